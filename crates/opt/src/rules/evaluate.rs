//! Types and values of terms. Conditions, constant parts of replacements and the proofs all use them.

use limpid_ir::*;

use super::{Node, Operator, Rule, Term};
use crate::fold::{self, Undefined};

/// The stand-in width of a pointer, which can only be compared and selected.
pub(super) const POINTER: u32 = u32::MAX;

#[derive(Clone, Copy, Default, Debug)]
pub(super) struct Binding {
    pub width: u32,
    /// `None` if the value is not known, which evaluates as poison.
    pub number: Option<u128>,
}

/// Answers a question about a variable.
pub(super) type Oracle<'a> = dyn Fn(Operator, usize) -> Option<u128> + 'a;

impl Node {
    /// Whether the operands' width is independent of the result's.
    pub fn changes_width(&self) -> bool {
        matches!(self.operator, Operator::Op(Op::ICmp(_) | Op::ZExt | Op::SExt | Op::Trunc) | Operator::IsPowerOfTwo)
    }

    pub fn operand_width(&self, position: usize, bindings: &[Binding], width: u32) -> u32 {
        match self.operator {
            Operator::Op(Op::Select) if position == 0 => 1,
            _ if self.changes_width() => self.operands.iter().find_map(|term| term.width(bindings)).unwrap_or(64),
            _ => width,
        }
    }

    fn asked_variable(&self) -> Option<usize> {
        match (self.operator, &self.operands[..]) {
            (
                Operator::Bits | Operator::Width | Operator::NonNegative | Operator::Defined,
                &[Term::Variable { index, .. }],
            ) => Some(index),
            _ => None,
        }
    }
}

impl Term {
    /// The width that the term has by itself. Others take theirs from the context.
    fn width(&self, bindings: &[Binding]) -> Option<u32> {
        let node = match self {
            Term::Variable { index, .. } => return Some(bindings[*index].width),
            Term::Literal(_) => return None,
            Term::Node(node) => node,
        };
        match node.operator {
            Operator::Op(Op::ICmp(_)) | Operator::NonNegative | Operator::Defined | Operator::IsPowerOfTwo => Some(1),
            _ if node.changes_width() || node.operator == Operator::Width => {
                node.typed_as.map(|index| bindings[index].width)
            }
            operator => node
                .operands
                .iter()
                .skip(usize::from(operator == Operator::Op(Op::Select)))
                .find_map(|term| term.width(bindings)),
        }
    }

    fn is_well_typed(&self, bindings: &[Binding], width: u32) -> bool {
        self.width(bindings).is_none_or(|own| own == width)
            && match self {
                Term::Variable { .. } => true,
                Term::Literal(_) => width != POINTER,
                Term::Node(node) if node.asked_variable().is_some() => width != POINTER,
                Term::Node(node) => node.operands.iter().enumerate().all(|(position, term)| {
                    let operand_width = node.operand_width(position, bindings, width);
                    let takes_pointers = matches!(node.operator, Operator::Op(Op::Select | Op::ICmp(_)));
                    (takes_pointers || (operand_width != POINTER && width != POINTER))
                        && term.is_well_typed(bindings, operand_width)
                }),
            }
    }

    pub(super) fn evaluate(&self, bindings: &[Binding], width: u32, ask: &Oracle<'_>) -> Result<u128, Undefined> {
        self.evaluate_with(bindings, width, ask, &|node, position, width| node.operand_width(position, bindings, width))
    }

    /// `operand_width` gives the width of a node's operand from the node's own.
    pub(super) fn evaluate_with(
        &self,
        bindings: &[Binding],
        width: u32,
        ask: &Oracle<'_>,
        operand_width: &dyn Fn(&Node, usize, u32) -> u32,
    ) -> Result<u128, Undefined> {
        let node = match self {
            Term::Variable { index, .. } => {
                return bindings[*index].number.filter(|_| bindings[*index].width == width).ok_or(Undefined::Poison);
            }
            Term::Literal(literal) => return Ok(truncate(*literal as u128, width)),
            Term::Node(node) => node,
        };
        if let Some(index) = node.asked_variable() {
            let fitting_width = || Some(bindings[index].width.into()).filter(|&asked| truncate(asked, width) == asked);
            return if node.operator == Operator::Width { fitting_width() } else { ask(node.operator, index) }
                .ok_or(Undefined::Poison);
        }
        let (mut operands, mut inner) = ([Ok(0); 3], width);
        for (position, term) in node.operands.iter().enumerate() {
            inner = operand_width(node, position, width);
            operands[position] = term.evaluate_with(bindings, inner, ask, operand_width);
        }
        let [first, second, third] = operands;
        match node.operator {
            _ if operands.contains(&Err(Undefined::Behavior)) => Err(Undefined::Behavior),
            Operator::Op(Op::UDiv | Op::SDiv | Op::URem | Op::SRem) if matches!(second, Ok(0) | Err(_)) => {
                Err(Undefined::Behavior)
            }
            Operator::Op(Op::Select) => {
                if first? == 1 {
                    second
                } else {
                    third
                }
            }
            Operator::Op(Op::ICmp(predicate)) => Ok(fold::compare(predicate, inner, first?, second?).into()),
            Operator::Op(op) if op.is_cast() => fold::cast(op, node.flags, inner, width, first?),
            Operator::Op(op) => fold::binary(op, node.flags, width, first?, second?),
            Operator::Intrinsic(which) => {
                fold::intrinsic(which, width, &[first?, second?, third?][..node.operands.len()])
                    .ok_or(Undefined::Poison)
            }
            Operator::SignBit => Ok(1 << (width - 1)),
            _ => Ok(first?.is_power_of_two().into()),
        }
    }
}

impl Rule {
    /// Whether the replacement has a type for these variables, and the conditions hold.
    pub(super) fn applies(&self, bindings: &[Binding], width: u32, ask: &Oracle<'_>) -> bool {
        // Evaluation is harmless at any integer width, and fails more often than typing does.
        let is_evaluable = self.conditions.is_empty() || bindings.iter().all(|binding| binding.width != POINTER);
        is_evaluable
            && self.conditions.iter().all(|condition| condition.evaluate(bindings, 1, ask) == Ok(1))
            && self.conditions.iter().all(|condition| condition.is_well_typed(bindings, 1))
            && self.replacement.is_well_typed(bindings, width)
    }
}
