//! The control flow of a loop: which blocks always run, and how long no exit is taken.

use limpid_analysis::{CountedExit, Loop, is_plain_access, is_speculatable};
use limpid_ir::*;

use super::Refusal;
use super::linear::{Linear, Linears};
use crate::loops::trip_count;

/// Bounds the time spent on a loop, and the depth of the recursions over its values.
const MAX_INSTS: usize = 300;
const MAX_BLOCKS: usize = 16;
const MAX_CASES: usize = 8;
const MAX_GUARDS: usize = 8;

/// Something that must hold for an iteration to go on.
pub(super) enum Guard {
    Invariant { condition: Value, wanted: bool },
    Bounded { moving: Value, linear: Linear, predicate: IntPredicate, bound: Value },
}

pub(super) struct Body<'c> {
    pub the_loop: Loop<'c>,
    pub linears: Linears<'c>,
    /// The blocks that some complete iterations skip.
    conditional: Vec<Block>,
    /// The only exit, if it is the latch's and its count is exact. Otherwise there are `guards`.
    pub exact_exit: Option<CountedExit>,
    pub guards: Vec<Guard>,
}

/// Whether vector code can do without `inst`.
pub(super) fn is_hint(op: Op) -> bool {
    matches!(op, Op::Call(Intrinsic::Assume | Intrinsic::NoAliasScopeDecl, _))
}

impl<'c> Body<'c> {
    pub fn of(editor: &Editor<'_>, the_loop: Loop<'c>) -> Result<Self, Refusal> {
        let blocks = the_loop.blocks();
        if blocks.len() > MAX_BLOCKS || the_loop.insts(editor).nth(MAX_INSTS).is_some() {
            return Err("its body is too large");
        }
        for inst in the_loop.insts(editor) {
            match editor.op(inst) {
                op if is_hint(op) || is_speculatable(editor.cx, editor, inst) => {}
                Op::Phi | Op::Br | Op::CondBr | Op::UDiv | Op::SDiv | Op::URem | Op::SRem => {}
                Op::Switch if editor.operands(inst).len() <= MAX_CASES + 1 => {}
                Op::Load(_) | Op::Store(_) if is_plain_access(editor, inst) => {}
                op if op.call_site().is_some() => return Err("it calls a function"),
                _ => return Err("it has a volatile or atomic access, or a large switch"),
            }
        }
        // The blocks are in reverse postorder, so a block always runs unless an edge passes over it.
        let (mut conditional, mut furthest) = (Vec::new(), 0);
        for (index, &block) in blocks.iter().enumerate() {
            conditional.extend((furthest > index).then_some(block));
            let targets = editor.successors(block).iter().filter_map(|next| blocks.iter().position(|own| own == next));
            furthest = targets.fold(furthest, usize::max);
        }
        let (linears, exact_exit) = (Linears::of(editor, the_loop), trip_count::countable_exit(editor, the_loop));
        let mut body = Body { the_loop, linears, conditional, exact_exit, guards: Vec::new() };
        let unknown = "the number of its iterations is not known when it starts";
        for exit in the_loop.exits(editor).filter(|_| exact_exit.is_none()) {
            let branch = Some(editor.terminator(exit.from)).filter(|&branch| editor.op(branch) == Op::CondBr);
            body.add_guards(editor, editor.operand(branch.ok_or(unknown)?, 0), exit.index == 1).ok_or(unknown)?;
        }
        let is_bounded = exact_exit.is_some() || body.guards.iter().any(|guard| matches!(guard, Guard::Bounded { .. }));
        if is_bounded && editor.phis(the_loop.header).any(|phi| body.linears.has(phi)) {
            Ok(body)
        } else {
            Err(unknown)
        }
    }

    pub fn is_conditional(&self, editor: &Editor<'_>, inst: Inst) -> bool {
        editor.block_of(inst).is_some_and(|block| self.is_skipped(block))
    }

    pub fn is_skipped(&self, block: Block) -> bool {
        self.conditional.contains(&block)
    }

    fn add_guards(&mut self, editor: &Editor<'_>, condition: Value, wanted: bool) -> Option<()> {
        use IntPredicate::*;
        (self.guards.len() < MAX_GUARDS).then_some(())?;
        if self.the_loop.is_invariant(editor, condition) {
            self.guards.push(Guard::Invariant { condition, wanted });
            return Some(());
        }
        let inst = condition.as_inst()?;
        match (editor.op(inst), editor.operands(inst), wanted) {
            (Op::And, &[first, second], true)
            | (Op::Or, &[first, second], false)
            | (Op::Select, &[first, second, Value::FALSE], true)
            | (Op::Select, &[first, Value::TRUE, second], false) => {
                self.add_guards(editor, first, wanted).and_then(|()| self.add_guards(editor, second, wanted))
            }
            (Op::ICmp(predicate), &[left, right], _) => {
                let predicate = if wanted { predicate } else { predicate.inverse() };
                let (predicate, moving, bound) = match self.the_loop.is_invariant(editor, right) {
                    true => (predicate, left, right),
                    false => (predicate.swapped(), right, left),
                };
                let linear = self.linears.get(editor, moving).filter(|_| self.the_loop.is_invariant(editor, bound))?;
                let approaches = match predicate.to_unsigned() {
                    Ne => linear.step != 0,
                    Ult | Ule => linear.step > 0,
                    Ugt | Uge => linear.step < 0,
                    _ => false,
                };
                approaches.then(|| self.guards.push(Guard::Bounded { moving, linear, predicate, bound }))
            }
            _ => None,
        }
    }
}
