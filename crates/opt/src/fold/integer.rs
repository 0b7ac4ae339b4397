//! The meaning of integer operations of up to 128 bits. Numbers are zero-extended.

use limpid_ir::*;

/// Why an operation has no value.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Undefined {
    Poison,
    Behavior,
}

pub(crate) fn binary(op: Op, flags: Flags, width: u32, left: u128, right: u128) -> Result<u128, Undefined> {
    let (signed_left, signed_right) = (sign_extend(left, width), sign_extend(right, width));
    let overflows_division = signed_right == -1 && left == 1 << (width - 1);
    let result = match op {
        Op::UDiv | Op::URem | Op::SDiv | Op::SRem if right == 0 => return Err(Undefined::Behavior),
        Op::SDiv | Op::SRem if overflows_division => return Err(Undefined::Behavior),
        Op::Shl | Op::LShr | Op::AShr if right >= width.into() => return Err(Undefined::Poison),
        Op::Add => left.wrapping_add(right),
        Op::Sub => left.wrapping_sub(right),
        Op::Mul => left.wrapping_mul(right),
        Op::UDiv => left / right,
        Op::URem => left % right,
        Op::SDiv => (signed_left / signed_right) as u128,
        Op::SRem => (signed_left % signed_right) as u128,
        Op::Shl => left << right,
        Op::LShr => left >> right,
        Op::AShr => (signed_left >> right) as u128,
        Op::And => left & right,
        Op::Or => left | right,
        _ => left ^ right,
    };
    let result = truncate(result, width);
    if flags.is_empty() {
        return Ok(result);
    }
    let signed = sign_extend(result, width);
    let kept = |unsigned_holds: bool, signed_holds: bool| {
        (unsigned_holds || !flags.contains(Flags::NUW)) && (signed_holds || !flags.contains(Flags::NSW))
    };
    let holds = match op {
        Op::Add => kept(left.checked_add(right) == Some(result), signed_left.checked_add(signed_right) == Some(signed)),
        Op::Sub => kept(left >= right, signed_left.checked_sub(signed_right) == Some(signed)),
        Op::Mul => kept(left.checked_mul(right) == Some(result), signed_left.checked_mul(signed_right) == Some(signed)),
        Op::Shl => kept(result >> right == left, signed >> right == signed_left),
        Op::Or => !flags.contains(Flags::DISJOINT) || left & right == 0,
        _ if !flags.contains(Flags::EXACT) => true,
        Op::UDiv => left.is_multiple_of(right),
        Op::SDiv => signed_left % signed_right == 0,
        _ => u128::from(left.trailing_zeros()) >= right,
    };
    if holds { Ok(result) } else { Err(Undefined::Poison) }
}

pub(crate) fn compare(predicate: IntPredicate, width: u32, left: u128, right: u128) -> bool {
    let order =
        if predicate.is_signed() { sign_extend(left, width).cmp(&sign_extend(right, width)) } else { left.cmp(&right) };
    match predicate.to_unsigned() {
        IntPredicate::Eq => order.is_eq(),
        IntPredicate::Ne => order.is_ne(),
        IntPredicate::Ugt => order.is_gt(),
        IntPredicate::Uge => order.is_ge(),
        IntPredicate::Ult => order.is_lt(),
        _ => order.is_le(),
    }
}

pub(crate) fn cast(op: Op, flags: Flags, from: u32, to: u32, value: u128) -> Result<u128, Undefined> {
    let signed = sign_extend(value, from);
    let result = truncate(if op == Op::SExt { signed as u128 } else { value }, to);
    let is_broken = (flags.contains(Flags::NNEG) && signed < 0)
        || (flags.contains(Flags::NUW) && result != value)
        || (flags.contains(Flags::NSW) && sign_extend(result, to) != signed);
    if is_broken { Err(Undefined::Poison) } else { Ok(result) }
}

/// The value of an intrinsic whose first argument has `width` bits, if it is one that computes an integer.
pub(crate) fn intrinsic(which: Intrinsic, width: u32, arguments: &[u128]) -> Option<u128> {
    let first = *arguments.first()?;
    let (signed, spare) = (sign_extend(first, width), 128 - width);
    let pick = |predicate| {
        arguments.get(1).map(|&second| if compare(predicate, width, first, second) { first } else { second })
    };
    let result = match (which, arguments) {
        (Intrinsic::SMax, _) => pick(IntPredicate::Sgt)?,
        (Intrinsic::SMin, _) => pick(IntPredicate::Slt)?,
        (Intrinsic::UMax, _) => pick(IntPredicate::Ugt)?,
        (Intrinsic::UMin, _) => pick(IntPredicate::Ult)?,
        (Intrinsic::Abs, _) => signed.unsigned_abs(),
        (Intrinsic::BSwap, _) => first.swap_bytes() >> spare,
        (Intrinsic::BitReverse, _) => first.reverse_bits() >> spare,
        (Intrinsic::CtPop, _) => first.count_ones().into(),
        (Intrinsic::Ctlz, _) => (first.leading_zeros() - spare).into(),
        (Intrinsic::Cttz, _) => first.trailing_zeros().min(width).into(),
        (Intrinsic::USubSat, &[_, second]) => first.saturating_sub(second),
        (Intrinsic::UAddSat, &[_, second]) => first.saturating_add(second).min(u128::MAX >> spare),
        (Intrinsic::FShl | Intrinsic::FShr, &[high, low, amount]) => match ((amount % u128::from(width)) as u32, which)
        {
            (0, Intrinsic::FShl) => high,
            (0, _) => low,
            (amount, Intrinsic::FShl) => high << amount | low >> (width - amount),
            (amount, _) => high << (width - amount) | low >> amount,
        },
        _ => return None,
    };
    Some(truncate(result, width))
}
