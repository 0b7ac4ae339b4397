//! How often a counted loop goes round.

use limpid_analysis::{CountedExit, Induction, Loop};
use limpid_ir::*;

use crate::build::Builder;
use crate::fold;

/// The number of back edges taken before `exit` is, if that is a constant of at most `limit`.
pub(crate) fn constant_count(editor: &Editor<'_>, exit: &CountedExit, limit: u32) -> Option<u32> {
    let (cx, counter) = (editor.cx, exit.counter);
    let (start, bound, width) = match editor.ty(counter.phi).int_bits() {
        Some(width) => (cx.as_unsigned(counter.start)?, cx.as_unsigned(exit.bound)?, width),
        None => {
            let [(base, start), (other, bound)] =
                [counter.start, exit.bound].map(|pointer| limpid_analysis::strip_offsets(cx, editor, pointer));
            Some((start as u128, bound as u128, 64))
                .filter(|_| base == other && exit.predicate.is_equality() && start >= 0 && bound >= 0)?
        }
    };
    let tested = |round: u32| {
        truncate(
            start.wrapping_add((i128::from(round + u32::from(exit.tests_next)) * i128::from(counter.step)) as u128),
            width,
        )
    };
    (0..=limit).find(|&round| !fold::compare(exit.predicate, width, tested(round), bound))
}

/// The latch's exit, if it is the only one and [`emit_count`] can count it.
pub(crate) fn countable_exit(editor: &Editor<'_>, the_loop: Loop<'_>) -> Option<CountedExit> {
    use IntPredicate::*;
    let exit =
        the_loop.counted_exit(editor.cx, editor, the_loop.latch).filter(|_| the_loop.exits(editor).nth(1).is_none())?;
    let Induction { step, next, .. } = exit.counter;
    let promise = if editor.ty(next).is_pointer() {
        Flags::INBOUNDS
    } else if exit.predicate.is_signed() {
        Flags::NSW
    } else {
        Flags::NUW
    };
    // A test that is strict and goes by ones meets its bound before it could wrap.
    let is_bounded = editor.flags(next).contains(promise)
        && (step > 0 || promise != Flags::NUW)
        && !(promise == Flags::INBOUNDS && exit.predicate.is_signed());
    let is_countable = match exit.predicate {
        Ne => step.unsigned_abs() == 1 || editor.flags(next).intersects(Flags::NSW | Flags::INBOUNDS),
        Ult | Slt => step == 1 || (step > 0 && is_bounded),
        Ugt | Sgt => step == -1 || (step < 0 && is_bounded),
        Ule | Sle => step > 0 && is_bounded,
        Uge | Sge => step < 0 && is_bounded,
        Eq => false,
    };
    (is_countable && fold::has_plain_addresses(editor.cx)).then_some(exit)
}

/// Computes in the preheader the number of back edges taken, as an `i64`.
pub(crate) fn emit_count(editor: &mut Editor<'_>, the_loop: Loop<'_>, exit: &CountedExit) -> Value {
    let Induction { start, step, .. } = exit.counter;
    let mut builder = Builder::at_end(editor, the_loop.preheader);
    let start = as_number(&mut builder, start);
    let first = builder.with_constant(Op::Add, start, if exit.tests_next { step } else { 0 });
    count_passes(&mut builder, first, step, exit.predicate, exit.bound)
}

fn as_number(builder: &mut Builder<'_, '_>, value: Value) -> Value {
    if builder.editor.value_type(value).is_pointer() { builder.cast(Op::PtrToInt, value, Type::I64) } else { value }
}

/// How often a value that moves from `first` towards `bound` satisfies `predicate`, as an `i64`. If it can wrap or step
/// over the bound, the true number may be greater.
pub(crate) fn count_passes(
    builder: &mut Builder<'_, '_>,
    first: Value,
    step: i64,
    predicate: IntPredicate,
    bound: Value,
) -> Value {
    let [first, bound] = [first, bound].map(|value| as_number(builder, value));
    let is_strict = matches!(predicate.to_unsigned(), IntPredicate::Ult | IntPredicate::Ugt);
    if is_strict && step.unsigned_abs() == 1 {
        let ty = builder.editor.value_type(first);
        let further = [[Intrinsic::UMin, Intrinsic::UMax], [Intrinsic::SMin, Intrinsic::SMax]];
        let end = builder.intrinsic(
            further[usize::from(predicate.is_signed())][usize::from(step > 0)],
            &[ty],
            ty,
            &[bound, first],
        );
        return count_passes(builder, first, step, IntPredicate::Ne, end);
    }
    let distance = if step > 0 { builder.binary(Op::Sub, bound, first) } else { builder.binary(Op::Sub, first, bound) };
    let steps_in = |builder: &mut Builder<'_, '_>, distance| match step.unsigned_abs() {
        size if size.is_power_of_two() => builder.with_constant(Op::LShr, distance, size.ilog2().into()),
        size => builder.with_constant(Op::UDiv, distance, size as i64),
    };
    let count = if predicate == IntPredicate::Ne {
        steps_in(builder, distance)
    } else {
        let within = builder.with_constant(Op::Add, distance, -i64::from(is_strict));
        let whole_steps = steps_in(builder, within);
        let (count, goes_round) =
            (builder.with_constant(Op::Add, whole_steps, 1), builder.compare(predicate, first, bound));
        builder.select(goes_round, count, builder.editor.cx.zero(builder.editor.value_type(count)))
    };
    builder.resize(count, Type::I64, false)
}

/// The value of `induction` after `rounds` back edges.
pub(crate) fn value_after(builder: &mut Builder<'_, '_>, induction: &Induction, rounds: Value) -> Value {
    let (ty, distance) = (builder.editor.ty(induction.phi), builder.with_constant(Op::Mul, rounds, induction.step));
    if ty.is_pointer() {
        return builder.advance(induction.start, distance);
    }
    let distance = builder.resize(distance, ty, false);
    builder.binary(Op::Add, distance, induction.start)
}
