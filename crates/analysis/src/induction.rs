//! Loops in their simple form, their induction variables and their trip counts.

use limpid_graph::{Cycle, CycleInfo};
use limpid_ir::*;

/// A natural loop with one edge in, from a block that leads nowhere else, and one edge back.
#[derive(Clone, Copy)]
pub struct Loop<'c> {
    pub cycles: &'c CycleInfo,
    pub cycle: Cycle,
    pub header: Block,
    pub preheader: Block,
    pub latch: Block,
}

/// A phi of the header that moves by a constant in each iteration: an integer, or a pointer by bytes.
#[derive(Clone, Copy)]
pub struct Induction {
    pub phi: Inst,
    pub next: Inst,
    pub start: Value,
    pub step: i64,
}

/// An exit that every iteration passes. The loop goes on while `counter + offset` satisfies
/// `predicate` against the invariant `bound`, where `offset` is zero or one step.
#[derive(Clone, Copy)]
pub struct CountedExit {
    pub edge: Edge,
    pub counter: Induction,
    pub tests_next: bool,
    pub predicate: IntPredicate,
    pub bound: Value,
}

impl<'c> Loop<'c> {
    pub fn new(func: &Function, cycles: &'c CycleInfo, cycle: Cycle) -> Option<Self> {
        let header = cycles.header(cycle);
        let &[first, second] = func.predecessors(header) else { return None };
        let (preheader, latch) = if cycles.contains(cycle, first) { (second, first) } else { (first, second) };
        let is_simple = cycles.is_reducible(cycle)
            && cycles.contains(cycle, latch)
            && !cycles.contains(cycle, preheader)
            && func.op(func.terminator(preheader)) == Op::Br;
        is_simple.then_some(Self { cycles, cycle, header, preheader, latch })
    }

    /// The blocks, header first.
    pub fn blocks(self) -> &'c [Block] {
        self.cycles.blocks(self.cycle)
    }

    pub fn insts<'f>(self, func: &'f Function) -> impl Iterator<Item = Inst> + use<'f, 'c> {
        self.blocks().iter().flat_map(|&block| func.insts(block))
    }

    #[inline]
    pub fn contains(self, block: Block) -> bool {
        self.cycles.contains(self.cycle, block)
    }

    #[inline]
    pub fn is_invariant(self, func: &Function, value: Value) -> bool {
        value.as_inst().and_then(|inst| func.block_of(inst)).is_none_or(|home| !self.contains(home))
    }

    /// The position of the preheader among the header's predecessors. The latch has the other.
    pub fn entry_position(self, func: &Function) -> usize {
        usize::from(func.predecessors(self.header)[0] != self.preheader)
    }

    /// What a phi of the header starts as, and what it becomes for the next iteration.
    pub fn inputs(self, func: &Function, phi: Inst) -> (Value, Value) {
        let position = self.entry_position(func);
        (func.operand(phi, position), func.operand(phi, 1 - position))
    }

    pub fn exits(self, func: &Function) -> impl Iterator<Item = Edge> {
        let edges = self
            .blocks()
            .iter()
            .flat_map(|&from| (0..func.successors(from).len() as u32).map(move |index| Edge { from, index }));
        edges.filter(move |&edge| !self.contains(func.edge_target(edge)))
    }

    /// The hint `name` of the loop's `!llvm.loop`.
    pub fn hint<'a>(self, cx: &'a Context, func: &Function, name: &str) -> Option<&'a Node> {
        let hints = cx.node(cx.attachment(func.attachments(func.terminator(self.latch)), MdKind::LOOP)?)?;
        let is_named = |hint: &&Node| hint.operand(0).and_then(|md| cx.md_string(md)) == Some(name.as_bytes());
        hints.operands().flatten().filter_map(|md| cx.node(md)).find(is_named)
    }

    pub fn induction(self, cx: &Context, func: &Function, phi: Inst) -> Option<Induction> {
        if func.op(phi) != Op::Phi || func.block_of(phi) != Some(self.header) {
            return None;
        }
        let (start, next) = self.inputs(func, phi);
        let next = next.as_inst().filter(|&next| matches!(func.op(next), Op::Add | Op::Gep(Type::I8)))?;
        let &[base, step] = func.operands(next) else { return None };
        let is_tracked = crate::tracked_width(func.ty(phi)).is_some_and(|width| width > 1);
        Some(Induction {
            phi,
            next,
            start,
            step: cx.as_signed(step).filter(|&step| step != 0 && base == phi.into() && is_tracked)?,
        })
    }

    /// The test at the end of `block`, which must dominate the latch and lie in no inner loop.
    pub fn counted_exit(self, cx: &Context, func: &Function, block: Block) -> Option<CountedExit> {
        let branch = Some(func.terminator(block)).filter(|&branch| func.op(branch) == Op::CondBr)?;
        let stays = [0, 1].map(|side| self.contains(func.successors(block)[side]));
        let compare = func.operand(branch, 0).as_inst().filter(|_| stays[0] != stays[1])?;
        let (Op::ICmp(predicate), &[left, right]) = (func.op(compare), func.operands(compare)) else { return None };
        let predicate = if stays[0] { predicate } else { predicate.inverse() };
        [(predicate, left, right), (predicate.swapped(), right, left)].into_iter().find_map(
            |(predicate, tested, bound)| {
                let tested = tested.as_inst().filter(|_| self.is_invariant(func, bound))?;
                let phi = if func.op(tested) == Op::Phi { tested } else { func.operands(tested).first()?.as_inst()? };
                let counter =
                    self.induction(cx, func, phi).filter(|counter| tested == phi || tested == counter.next)?;
                Some(CountedExit {
                    edge: Edge { from: block, index: stays[0].into() },
                    counter,
                    tests_next: tested != phi,
                    predicate,
                    bound,
                })
            },
        )
    }
}

/// Gives the loop that `latch` closes these hints besides its own.
pub fn add_hints(editor: &mut Editor<'_>, latch: Block, names: &[&str]) {
    let (cx, branch) = (editor.cx, editor.terminator(latch));
    let tuple = |operands: Vec<Option<Md>>| Some(cx.intern_metadata(Metadata::Node(Node::tuple(operands))));
    let old = cx.attachment(editor.attachments(branch), MdKind::LOOP).and_then(|md| cx.node(md));
    let new = names.iter().map(|name| tuple(vec![Some(cx.intern_metadata(Metadata::String(name.as_bytes().into())))]));
    let hints =
        tuple([None].into_iter().chain(old.into_iter().flat_map(|old| old.operands().skip(1))).chain(new).collect());
    editor.set_attachments(branch, cx.with_attachment(editor.attachments(branch), MdKind::LOOP, hints));
}
