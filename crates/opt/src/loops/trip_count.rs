//! How often a counted loop goes round.

use limpid_analysis::{CountedExit, Induction, Loop};
use limpid_ir::*;

use crate::build::Builder;
use crate::fold;

/// The number of back edges taken before `exit` is, if that is a constant of at most `limit`.
pub(super) fn constant_count(editor: &Editor<'_>, exit: &CountedExit, limit: u32) -> Option<u32> {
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
pub(super) fn countable_exit(editor: &Editor<'_>, the_loop: Loop<'_>) -> Option<CountedExit> {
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
    (is_countable && step.unsigned_abs().is_power_of_two() && fold::has_plain_addresses(editor.cx)).then_some(exit)
}

/// Computes in the preheader the number of back edges taken, as an `i64`.
pub(super) fn emit_count(editor: &mut Editor<'_>, the_loop: Loop<'_>, exit: &CountedExit) -> Value {
    let Induction { start, step, .. } = exit.counter;
    let mut builder = Builder::at_end(editor, the_loop.preheader);
    let [start, bound] = [start, exit.bound].map(|value| {
        if builder.editor.value_type(value).is_pointer() { builder.cast(Op::PtrToInt, value, Type::I64) } else { value }
    });
    let first = builder.with_constant(Op::Add, start, if exit.tests_next { step } else { 0 });
    let mut distance =
        if step > 0 { builder.binary(Op::Sub, bound, first) } else { builder.binary(Op::Sub, first, bound) };
    let shift = step.trailing_zeros().into();
    let count = if exit.predicate == IntPredicate::Ne {
        builder.with_constant(Op::LShr, distance, shift)
    } else {
        let is_strict = matches!(exit.predicate.to_unsigned(), IntPredicate::Ult | IntPredicate::Ugt);
        distance = builder.with_constant(Op::Add, distance, -i64::from(is_strict));
        let whole_steps = builder.with_constant(Op::LShr, distance, shift);
        let (count, goes_round) =
            (builder.with_constant(Op::Add, whole_steps, 1), builder.compare(exit.predicate, first, bound));
        builder.select(goes_round, count, builder.editor.cx.zero(builder.editor.value_type(count)))
    };
    builder.resize(count, Type::I64, false)
}

/// The value of `induction` after `rounds` back edges.
pub(super) fn value_after(builder: &mut Builder<'_, '_>, induction: &Induction, rounds: Value) -> Value {
    let (ty, distance) = (builder.editor.ty(induction.phi), builder.with_constant(Op::Mul, rounds, induction.step));
    if ty.is_pointer() {
        return builder.advance(induction.start, distance);
    }
    let distance = builder.resize(distance, ty, false);
    builder.binary(Op::Add, distance, induction.start)
}
