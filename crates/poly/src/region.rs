//! The control flow of a candidate region: its loops, their exits, and an order of its blocks.
//!
//! This is the first and cheapest filter, and it turns away nearly all of an ordinary program.

use limpid_analysis::{CallAttrs, Effects, MemoryRef, is_plain_access};
use limpid_graph::{Cycle, CycleInfo, DomTree};
use limpid_ir::*;
use rustc_hash::FxHashSet;

use crate::obstacle::{Reason, Result};
use crate::scop::LoopId;

/// This also bounds every recursion over a nest.
const MAX_DEPTH: u32 = 8;
const MAX_LOOPS: usize = 48;
const MAX_INSTRUCTIONS: usize = 1500;

/// A loop with one edge in, one back, and one out apart from those that end the program.
#[derive(Clone)]
pub struct LoopShape {
    pub cycle: Cycle,
    pub header: Block,
    pub entry: Edge,
    pub back: Edge,
    pub exit: Edge,
}

#[derive(Clone, Copy)]
pub enum Step {
    Open(LoopId),
    Block(Block),
    Close(LoopId),
}

#[derive(Clone, Default)]
pub struct Region {
    /// Both are `None` for a lone block.
    pub entry: Option<Edge>,
    pub exit: Option<Edge>,
    pub loops: Vec<LoopShape>,
    /// Every block after its predecessors, but for back edges.
    pub steps: Vec<Step>,
    /// Edges to code that panics or aborts. The new code runs only if none would be taken.
    pub failures: Vec<Edge>,
    members: FxHashSet<Block>,
    size: usize,
    /// The one error that calls in the region may store in `errno`, so that their order does not matter.
    error: Option<MathError>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum MathError {
    Domain,
    Range,
}

/// A function, with the analyses of its control flow.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub editor: &'a Editor<'a>,
    pub cycles: &'a CycleInfo,
    pub tree: &'a DomTree,
}

impl Region {
    pub fn of_block(source: Source<'_>, block: Block) -> Result<Region> {
        let mut region = Region::default();
        region.add_block(source, block)?;
        Ok(region)
    }

    pub fn of_loop(source: Source<'_>, cycle: Cycle) -> Result<Region> {
        let mut region = Region::default();
        region.add_loop(source, cycle, 1)?;
        (region.entry, region.exit) = (Some(region.loops[0].entry), Some(region.loops[0].exit));
        Ok(region)
    }

    /// Takes in the loop that follows, and the straight code before it.
    fn extend(mut self, source: Source<'_>) -> Option<Region> {
        let (editor, mut edge) = (source.editor, self.exit?);
        loop {
            let block = editor.edge_target(edge);
            if let Some(cycle) = source.cycles.innermost(block).filter(|_| source.cycles.is_header(block)) {
                let id = self.loops.len();
                self.add_loop(source, cycle, 1).ok()?;
                self.exit = Some(self.loops[id].exit);
                return (self.loops[id].entry == edge).then_some(self);
            }
            if editor.predecessors(block).len() != 1 || editor.op(editor.terminator(block)) != Op::Br {
                return None;
            }
            self.add_block(source, block).ok()?;
            edge = Edge { from: block, index: 0 };
        }
    }

    /// Whether new code may stand in for the region.
    pub fn check_rewritable(&self, editor: &Editor<'_>) -> Result<()> {
        let cx = editor.cx;
        for branch in self.loops.iter().map(|shape| editor.terminator(shape.back.from)) {
            let hints = cx.attachment(editor.attachments(branch), MdKind::LOOP).and_then(|hints| cx.node(hints));
            let forbids = |hint: &Node| match hint.operand(0).and_then(|name| cx.md_string(name)) {
                Some(b"llvm.loop.vectorize.enable") => hint.operand(1).and_then(|flag| cx.md_unsigned(flag)) == Some(0),
                Some(b"llvm.loop.vectorize.width") => {
                    hint.operand(1).and_then(|width| cx.md_unsigned(width)) == Some(1)
                }
                name => name == Some(b"llvm.loop.disable_nonforced"),
            };
            if hints.is_some_and(|hints| hints.operands().flatten().filter_map(|hint| cx.node(hint)).any(forbids)) {
                return Err(Reason::Pragma.at(branch));
            }
        }
        let may_not_return = |&inst: &Inst| has_side_effect(editor, inst) && math_error(editor, inst).is_none();
        if let Some(call) = self.insts(editor).find(may_not_return) {
            return Err(Reason::Call.at(call));
        }
        let is_foreign = |&value: &Value| editor.value_type(value).address_space().is_some_and(|space| space != 0);
        let foreign = self.insts(editor).find(|&inst| editor.operands(inst).iter().any(is_foreign));
        foreign.map_or(Ok(()), |inst| Err(Reason::UnusualInstruction.at(inst)))
    }

    pub fn contains(&self, block: Block) -> bool {
        self.members.contains(&block)
    }

    /// The instruction that computes `value`, if it is in the region.
    pub fn definition(&self, func: &Function, value: Value) -> Option<Inst> {
        let inst = value.as_inst()?;
        let comes_from_outside = self.entry.is_none() && func.op(inst) == Op::Phi;
        (self.contains(func.block_of(inst)?) && !comes_from_outside).then_some(inst)
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block> + '_ {
        self.steps.iter().filter_map(|step| if let Step::Block(block) = step { Some(*block) } else { None })
    }

    pub fn insts<'a>(&'a self, func: &'a Function) -> impl Iterator<Item = Inst> + 'a {
        self.blocks().flat_map(|block| func.insts(block))
    }

    /// Whether a use of one of the region's values comes after its exit, rather than within it or after a failure.
    /// `None` if it may come after either.
    pub fn is_used_after(&self, source: Source<'_>, at: Use) -> Option<bool> {
        let (editor, block) = (source.editor, source.editor.use_block(at));
        let Some(exit) = self.exit else {
            return Some(editor.block_of(at.user).is_some_and(|home| !self.contains(home)));
        };
        let next = editor.edge_target(exit);
        if self.contains(block) || !source.tree.is_reachable(block) {
            let is_phi_of_next = editor.op(at.user) == Op::Phi && editor.block_of(at.user) == Some(next);
            return Some(is_phi_of_next && editor.incoming_edge(next, at.index) == exit);
        }
        let leads_only_from = |target: Block, is_allowed: &dyn Fn(Edge) -> bool| {
            let mut incoming =
                (0..editor.predecessors(target).len()).map(|position| editor.incoming_edge(target, position));
            source.tree.dominates(target, block)
                && incoming.all(|edge| is_allowed(edge) || source.tree.dominates(target, edge.from))
        };
        if leads_only_from(next, &|edge| edge == exit) && !source.tree.dominates(next, exit.from) {
            return Some(true);
        }
        let is_failure = |edge| self.failures.contains(&edge);
        self.failures.iter().any(|&failure| leads_only_from(editor.edge_target(failure), &is_failure)).then_some(false)
    }

    fn add_loop(&mut self, source: Source<'_>, cycle: Cycle, depth: u32) -> Result<()> {
        let Source { editor, cycles, tree } = source;
        let (header, blocks) = (cycles.header(cycle), cycles.blocks(cycle));
        let at_header = |reason: Reason| reason.at(editor.terminator(header));
        if depth > MAX_DEPTH || self.loops.len() == MAX_LOOPS || blocks.len() > MAX_INSTRUCTIONS / 4 {
            return Err(at_header(Reason::TooLarge));
        }
        let (true, &[first, second]) = (cycles.is_reducible(cycle), editor.predecessors(header)) else {
            return Err(at_header(Reason::Shape));
        };
        let back = usize::from(cycles.contains(cycle, second));
        let (entry, back) = (editor.incoming_edge(header, 1 - back), editor.incoming_edge(header, back));
        let is_branch = matches!(editor.op(editor.terminator(entry.from)), Op::Br | Op::CondBr | Op::Switch);
        if cycles.contains(cycle, first) == cycles.contains(cycle, second) || !is_branch {
            return Err(at_header(Reason::Shape));
        }
        let id = self.loops.len();
        self.loops.push(LoopShape { cycle, header, entry, back, exit: back });
        self.steps.push(Step::Open(id));
        let own_blocks = blocks.iter().copied().filter(|&block| cycles.innermost(block) == Some(cycle));
        let mut items: Vec<Block> =
            own_blocks.chain(cycles.children(cycle).map(|child| cycles.header(child))).collect();
        items.sort_unstable_by_key(|&block| tree.rpo_number(block));
        let mut exits = Vec::new();
        for block in items {
            if let Some(child) = cycles.innermost(block).filter(|&child| child != cycle) {
                let inner = self.loops.len();
                self.add_loop(source, child, depth + 1)?;
                if !cycles.contains(cycle, editor.edge_target(self.loops[inner].exit)) {
                    return Err(Reason::EarlyExit.at(editor.terminator(self.loops[inner].exit.from)));
                }
                continue;
            }
            self.add_block(source, block)?;
            let edges = (0..editor.successors(block).len() as u32).map(|index| Edge { from: block, index });
            exits.extend(edges.filter(|&edge| !cycles.contains(cycle, editor.edge_target(edge))));
        }
        // A loop may well be followed by a call of `exit`, so the first way out counts as the normal one at worst.
        let normal = exits.iter().copied().find(|&edge| !is_doomed(editor, editor.edge_target(edge)));
        let exit = normal.or(exits.first().copied()).ok_or_else(|| at_header(Reason::EarlyExit))?;
        for other in exits.into_iter().filter(|&edge| edge != exit) {
            if !is_doomed(editor, editor.edge_target(other)) {
                return Err(Reason::EarlyExit.at(editor.terminator(other.from)));
            }
            self.failures.push(other);
        }
        self.loops[id].exit = exit;
        self.steps.push(Step::Close(id));
        Ok(())
    }

    fn add_block(&mut self, source: Source<'_>, block: Block) -> Result<()> {
        let (editor, is_alone) = (source.editor, self.loops.is_empty());
        for inst in editor.insts(block) {
            self.size += 1;
            let reason = match editor.op(inst) {
                _ if self.size > MAX_INSTRUCTIONS => Reason::TooLarge,
                Op::Load(_) | Op::Store(_) if is_plain_access(editor, inst) => continue,
                Op::Load(_) | Op::Store(_) | Op::AtomicRmw(..) | Op::CmpXchg(..) | Op::Fence(_) => {
                    Reason::SpecialAccess
                }
                Op::Br | Op::CondBr | Op::Switch => continue,
                Op::Ret if is_alone => continue,
                Op::Call(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, _) => Reason::UnusualInstruction,
                Op::Call(..) if self.admits_call(editor, inst) => continue,
                Op::Call(..) | Op::Invoke(_) => Reason::Call,
                Op::Alloca(..) | Op::VaArg => Reason::UnusualInstruction,
                op if op.is_terminator() || op.is_exception_pad() => Reason::UnusualInstruction,
                _ => continue,
            };
            return Err(reason.at(inst));
        }
        if !self.members.insert(block) || editor.address_label(block).is_some() {
            return Err(Reason::Shape.at(editor.terminator(block)));
        }
        self.steps.push(Step::Block(block));
        Ok(())
    }

    fn admits_call(&mut self, editor: &Editor<'_>, call: Inst) -> bool {
        let is_plain = CallAttrs::of(editor.cx, editor, call).is_some_and(|attrs| {
            ![AttrKind::Convergent, AttrKind::NoDuplicate, AttrKind::StrictFp].into_iter().any(|kind| attrs.has(kind))
        });
        let has_plain_operands = editor.operands(call).iter().all(|&operand| {
            operand.as_inst().is_none_or(|inst| !matches!(editor.op(inst), Op::LocalMetadata | Op::Label(_)))
        });
        let touches_memory = Effects::of(editor.cx, editor, call).intersects(Effects::MEMORY);
        is_hint(editor, call)
            || is_block_operation(editor, call)
            || (is_plain && has_plain_operands && !touches_memory)
            || (is_plain && math_error(editor, call).is_some_and(|error| *self.error.get_or_insert(error) == error))
    }
}

/// `first` with the nests that follow it, up to the last that reads in its inner loop an array that `first` does.
/// All are at most two deep, since deeper ones use their data often enough by themselves.
pub fn chain_over_matrix(source: Source<'_>, first: &Region) -> Option<Region> {
    const MAX_NESTS: usize = 4;
    let Source { editor, cycles, .. } = source;
    let outer_depth = cycles.depth(first.loops[0].cycle);
    let arrays_of = |loops: &[LoopShape]| -> Option<Vec<Value>> {
        loops.iter().all(|shape| cycles.depth(shape.cycle) <= outer_depth + 1).then_some(())?;
        let inner = loops.iter().filter(|shape| cycles.depth(shape.cycle) > outer_depth);
        let insts = inner.flat_map(|shape| cycles.blocks(shape.cycle)).flat_map(|&block| editor.insts(block));
        Some(insts.filter_map(|inst| MemoryRef::of(editor.cx, editor, inst)).map(|memory| memory.root).collect())
    };
    let (shared, mut chain, mut best) = (arrays_of(&first.loops)?, first.clone(), None);
    for _ in 1..MAX_NESTS {
        let known = chain.loops.len();
        let Some(longer) = chain.extend(source) else { break };
        let Some(arrays) = arrays_of(&longer.loops[known..]) else { break };
        if arrays.iter().any(|array| shared.contains(array)) {
            best = Some(longer.clone());
        }
        chain = longer;
    }
    best
}

/// Whether the new code can do without `inst`.
fn is_hint(func: &Function, inst: Inst) -> bool {
    matches!(func.op(inst), Op::Call(Intrinsic::Assume | Intrinsic::NoAliasScopeDecl, _))
}

/// Whether `inst` is a `memcpy`, or a `memset` to a constant, that is not volatile.
pub fn is_block_operation(editor: &Editor<'_>, inst: Inst) -> bool {
    match (editor.op(inst), editor.operands(inst)) {
        (Op::Call(Intrinsic::Memset, _), &[_, _, byte, _, Value::FALSE]) => editor.cx.as_unsigned(byte).is_some(),
        (Op::Call(Intrinsic::Memcpy, _), &[_, _, _, _, Value::FALSE]) => true,
        _ => false,
    }
}

pub fn writes_memory(editor: &Editor<'_>, inst: Inst) -> bool {
    matches!(editor.op(inst), Op::Store(_)) || is_block_operation(editor, inst)
}

/// Whether `inst`, of a region, is a call that may set `errno` or fail to return.
pub fn has_side_effect(editor: &Editor<'_>, inst: Inst) -> bool {
    matches!(editor.op(inst), Op::Call(..))
        && !is_hint(editor, inst)
        && !is_block_operation(editor, inst)
        && !Effects::of(editor.cx, editor, inst).is_empty()
}

/// Whether `inst` calls the C library for a square root.
pub fn is_square_root(editor: &Editor<'_>, inst: Inst) -> bool {
    let &[callee, argument] = editor.operands(inst) else { return false };
    let name = || callee.as_global().map(|callee| &editor.cx.global(callee).name[..]);
    CallAttrs::of(editor.cx, editor, inst)
        .is_some_and(|attrs| attrs.reaches_only_errno() && !attrs.has(AttrKind::NoBuiltin))
        && editor.value_type(argument) == editor.ty(inst)
        && matches!((name(), editor.ty(inst)), (Some(b"sqrt"), Type::DOUBLE) | (Some(b"sqrtf"), Type::FLOAT))
}

fn math_error(editor: &Editor<'_>, call: Inst) -> Option<MathError> {
    CallAttrs::of(editor.cx, editor, call).filter(|attrs| attrs.reaches_only_errno())?;
    let name = &editor.cx.global(editor.operand(call, 0).as_global()?).name;
    match name.strip_suffix(b"f").unwrap_or(name) {
        b"sqrt" | b"cos" | b"acos" => Some(MathError::Domain),
        b"exp" | b"exp2" | b"cosh" | b"sinh" | b"tanh" | b"hypot" => Some(MathError::Range),
        _ => None,
    }
}

/// Whether control that reaches `block` soon ends in a call that does not return.
fn is_doomed(func: &Function, mut block: Block) -> bool {
    const MAX_BLOCKS: usize = 4;
    for _ in 0..MAX_BLOCKS {
        match func.op(func.terminator(block)) {
            Op::Unreachable => return true,
            Op::Br | Op::Invoke(_) => block = func.successors(block)[0],
            _ => return false,
        }
    }
    false
}
