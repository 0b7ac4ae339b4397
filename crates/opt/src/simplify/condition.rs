//! Joins two comparisons into one.

use limpid_analysis::{Range, Relation, low_mask, sign_bit};
use limpid_ir::*;

use super::Simplifier;
use crate::build::Builder;

impl Simplifier<'_, '_> {
    pub(super) fn combine_conditions(&mut self, inst: Inst) -> Option<Value> {
        let (first, second, both) = match (self.editor.op(inst), self.editor.operands(inst)) {
            (Op::And, &[first, second]) | (Op::Select, &[first, second, Value::FALSE]) => (first, second, true),
            (Op::Or, &[first, second]) | (Op::Select, &[first, Value::TRUE, second]) => (first, second, false),
            _ => return None,
        };
        // `a and b` is `not (not a or not b)`.
        merge_comparisons(&mut self.before(inst), [(first, !both), (second, !both)], !both)
    }
}

/// The integer that `condition` tests, and the exact range in which the condition has the value `holds`.
pub(crate) fn tested_range(editor: &Editor<'_>, condition: Value, holds: bool) -> Option<(Value, Range)> {
    let compare = condition.as_inst()?;
    let (Op::ICmp(predicate), &[tested, bound]) = (editor.op(compare), editor.operands(compare)) else { return None };
    let width = editor.value_type(tested).int_bits().filter(|&width| width <= 64)?;
    let constant = |value| Some(Range::constant(editor.cx.as_signed(value)? as u64, width));
    let range = Range::satisfying(if holds { predicate } else { predicate.inverse() }, constant(bound)?)?;
    let sum = tested.as_inst().filter(|&sum| editor.op(sum) == Op::Add);
    let shifted =
        sum.and_then(|sum| Some((editor.operand(sum, 0), range.plus(constant(editor.operand(sum, 1))?.negated()))));
    Some(shifted.unwrap_or((tested, range)))
}

/// One comparison whose value is `result` just when either condition has the value paired with it.
/// It is poison only if the first condition is.
pub(crate) fn merge_comparisons(
    builder: &mut Builder<'_, '_>,
    conditions: [(Value, bool); 2],
    result: bool,
) -> Option<Value> {
    let editor = &*builder.editor;
    let [first, second] = conditions.map(|(condition, holds)| tested_range(editor, condition, holds));
    if let (Some((tested, first)), Some((other, second))) = (first, second) {
        let union = first.exact_union(second).filter(|_| tested == other)?;
        let range = if result { Some(union) } else { union.complement() };
        return Some(range.map_or(Value::FALSE, |range| test_range(builder, tested, range)));
    }
    let [first, second] = conditions.map(|(condition, holds)| {
        let compare = condition.as_inst()?;
        let (Op::ICmp(predicate), &[left, right]) = (editor.op(compare), editor.operands(compare)) else { return None };
        Some((if holds { predicate } else { predicate.inverse() }, left, right))
    });
    let ((predicate, left, right), (other, other_left, other_right)) = (first?, second?);
    let other = match (other_left, other_right) {
        operands if operands == (left, right) => other,
        operands if operands == (right, left) => other.swapped(),
        _ => return None,
    };
    let merged = Relation::of(predicate).or(Relation::of(other)).predicate()?;
    Some(builder.compare(if result { merged } else { merged.inverse() }, left, right))
}

/// Whether `value` lies in `range`.
fn test_range(builder: &mut Builder<'_, '_>, mut value: Value, range: Range) -> Value {
    let Some(outside) = range.complement() else { return Value::TRUE };
    let (predicate, bound) = match (range.start, outside.start) {
        (start, _) if range.span == 0 => (IntPredicate::Eq, start),
        (_, excluded) if outside.span == 0 => (IntPredicate::Ne, excluded),
        (0, end) => (IntPredicate::Ult, end),
        (_, 0) => (IntPredicate::Ugt, outside.last()),
        (start, end) if start == sign_bit(range.width) => (IntPredicate::Slt, end),
        (_, end) if end == sign_bit(range.width) => (IntPredicate::Sgt, outside.last()),
        (start, _) if range.span <= low_mask(range.width) / 2 => {
            value = builder.with_constant(Op::Add, value, start.wrapping_neg() as i64);
            (IntPredicate::Ult, range.span + 1)
        }
        (_, end) => {
            value = builder.with_constant(Op::Add, value, end.wrapping_neg() as i64);
            (IntPredicate::Ugt, outside.span)
        }
    };
    builder.compare(predicate, value, builder.editor.cx.int(Type::int(range.width), bound.into()))
}
