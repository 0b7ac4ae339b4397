//! What the cost model knows of a group: how its accesses move, and how its operations map to the machine.

use limpid_ir::{Flags, Inst, Intrinsic, Op, Type};
use limpid_presburger::Var;

use super::Scheduler;
use super::group::{Group, Piece};
use crate::forward::{is_expensive, needed_nodes};
use crate::scop::{Element, Node, Statement};

/// How an access moves when an iterator rises by one.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Motion {
    Still,
    /// To the next element in memory, or with -1 to the one before.
    Adjacent(i64),
    Strided,
}

impl Element {
    pub fn mentions(&self, var: Var) -> bool {
        self.subscripts.as_ref().is_none_or(|all| all.iter().any(|subscript| subscript.mentions(var)))
    }

    pub fn motion(&self, var: Var) -> Motion {
        match self.subscripts().split_last() {
            _ if !self.mentions(var) => Motion::Still,
            Some((last, outer)) if outer.iter().all(|subscript| !subscript.mentions(var)) => {
                match last.coefficient(var) {
                    Some(step) if step.abs() == self.width.into() => Motion::Adjacent(step.signum()),
                    _ => Motion::Strided,
                }
            }
            _ => Motion::Strided,
        }
    }
}

impl Piece {
    /// Whether each iteration of `var` updates the same element.
    pub fn accumulates_over(&self, var: Var) -> bool {
        !self.written().mentions(var) && self.reads().contains(self.written())
    }
}

pub fn is_lane_type(ty: Type) -> bool {
    matches!(ty, Type::I1 | Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::FLOAT | Type::DOUBLE)
}

/// Whether an operation on scalars has the same form on vectors.
pub fn has_vector_form(op: Op) -> bool {
    use Intrinsic::*;
    match op {
        Op::Call(intrinsic, _) => {
            matches!(intrinsic, Abs | SMax | SMin | UMax | UMin | SAddSat | UAddSat | SSubSat | USubSat)
                || (FAbs..=RoundEven).contains(&intrinsic)
        }
        Op::ICmp(_) | Op::FCmp(_) | Op::FNeg | Op::Select | Op::Freeze => true,
        _ => op.is_binary() || op.is_cast(),
    }
}

impl Scheduler<'_> {
    /// The accesses of a piece that go to memory, and whether each is the write.
    pub(super) fn memory_of<'p>(&self, piece: &'p Piece) -> Vec<(&'p Element, bool)> {
        let all =
            piece.elements.iter().enumerate().map(|(position, element)| (element, position == piece.reads().len()));
        all.filter(|entry| !self.scop.arrays[entry.0.array].is_scalar()).collect()
    }

    /// The accesses of the innermost pieces that go to memory.
    pub(super) fn hot_accesses<'g>(&self, group: &'g Group) -> Vec<(&'g Element, bool)> {
        group.innermost_pieces().flat_map(|piece| self.memory_of(piece)).collect()
    }

    /// How many lanes a vector has for these statements. It is 1 if they cannot be run on vectors.
    pub(super) fn vector_width<'s>(&self, statements: impl IntoIterator<Item = &'s Statement>) -> i64 {
        let (editor, mut widest) = (self.editor, 8);
        for statement in statements {
            let is_plain = |inst: Inst| has_vector_form(editor.op(inst)) || matches!(editor.op(inst), Op::Call(..));
            let operands = |inst| editor.operands(inst).iter().skip(usize::from(editor.op(inst).call_site().is_some()));
            let computed =
                statement.operations().flat_map(|inst| operands(inst).map(|&operand| editor.value_type(operand)));
            let accessed = || statement.accesses().map(|access| access.ty);
            if !statement.guards.is_empty()
                || !statement.operations().all(is_plain)
                || statement.accesses().any(|access| access.address.is_some())
                || !computed.chain(accessed()).all(is_lane_type)
            {
                return 1;
            }
            widest = accessed().map(|ty| editor.cx.bits_of(ty)).fold(widest, u64::max);
        }
        (i64::from(self.machine.vector_bits) / widest as i64).max(1)
    }

    pub(super) fn width_for(&self, group: &Group) -> i64 {
        self.vector_width(group.pieces.iter().map(|piece| self.scop.statement(piece.statement)))
    }

    pub(super) fn has_expensive_operation(&self, group: &Group) -> bool {
        let mut operations =
            group.innermost_pieces().flat_map(|piece| self.scop.statement(piece.statement).operations());
        operations.any(|inst| is_expensive(self.editor, inst))
    }

    /// Roughly the cycles from the reads of `piece` that are `carried` to its result.
    pub(super) fn latency(&self, piece: &Piece, carried: &dyn Fn(&Element) -> bool) -> u32 {
        let statement = self.scop.statement(piece.statement);
        let (needed, mut ready) = (needed_nodes(statement, &[statement.result]), Vec::<Option<u32>>::new());
        for (node, is_needed) in statement.nodes.iter().zip(needed) {
            ready.push(match node {
                Node::Read(read) => carried(&piece.elements[*read]).then_some(0),
                Node::Operation(inst, operands) if is_needed => {
                    operands.iter().filter_map(|&operand| ready[operand]).max().map(|start| start + self.cycles(*inst))
                }
                _ => None,
            });
        }
        ready[statement.result].unwrap_or(0)
    }

    fn cycles(&self, inst: Inst) -> u32 {
        match self.editor.op(inst) {
            _ if is_expensive(self.editor, inst) => 14,
            Op::FNeg => 1,
            Op::Mul => 3,
            _ if self.editor.ty(inst).is_float() => 4,
            _ => 1,
        }
    }

    /// Whether the ordinary vectorizer may reorder the accumulation that `piece` does.
    pub(super) fn may_reassociate(&self, piece: &Piece) -> bool {
        let statement = self.scop.statement(piece.statement);
        matches!(statement.nodes[statement.result], Node::Operation(inst, _)
            if self.editor.ty(inst).is_int() || self.editor.flags(inst).contains(Flags::REASSOC))
    }
}
