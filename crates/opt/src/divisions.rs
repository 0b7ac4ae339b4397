//! Cheaper remainders: from the quotient of the same numbers, or not at all where only divisibility is asked.

use limpid_ir::*;
use rustc_hash::FxHashMap;

use crate::build::Builder;

pub(crate) fn pair_divisions(editor: &mut Editor<'_>) {
    let all = editor.blocks().flat_map(|block| editor.insts(block));
    let is_division =
        |&inst: &Inst| matches!(editor.op(inst), Op::UDiv | Op::SDiv | Op::URem | Op::SRem) && editor.ty(inst).is_int();
    let divisions: Vec<Inst> = all.filter(is_division).collect();
    let key = |editor: &Editor<'_>, op: Op, inst: Inst| (op, editor.operand(inst, 0), editor.operand(inst, 1));
    let known: FxHashMap<_, (usize, Inst)> =
        divisions.iter().copied().enumerate().map(|found| (key(editor, editor.op(found.1), found.1), found)).collect();
    for (position, &remainder) in divisions.iter().enumerate() {
        let dividing = match editor.op(remainder) {
            Op::URem => Op::UDiv,
            Op::SRem => Op::SDiv,
            _ => continue,
        };
        let Some(&(other_position, quotient)) = known.get(&key(editor, dividing, remainder)) else {
            test_divisibility(editor, remainder);
            continue;
        };
        let (Some(here), Some(there), tree) =
            (editor.block_of(remainder), editor.block_of(quotient), editor.dom_tree())
        else {
            continue;
        };
        let is_earlier = if here == there { other_position < position } else { tree.dominates(there, here) };
        if !is_earlier && !tree.dominates(here, there) {
            continue;
        } else if !is_earlier {
            // The two are undefined for the same operands.
            editor.move_before(quotient, remainder, Motion::Speculate);
        }
        editor.set_flags(quotient, Flags::empty());
        let (dividend, divisor, mut builder) =
            (editor.operand(remainder, 0), editor.operand(remainder, 1), Builder::before(editor, remainder));
        let multiple = match builder.editor.cx.as_unsigned(divisor).filter(|divisor| divisor.is_power_of_two()) {
            Some(power) => builder.with_constant(Op::Shl, quotient.into(), power.ilog2().into()),
            None => builder.binary(Op::Mul, quotient.into(), divisor),
        };
        let rest = builder.binary(Op::Sub, dividend, multiple);
        editor.replace(remainder, rest);
    }
}

/// Multiplying by the inverse of an odd divisor maps its multiples, and only those, to the numbers up to the greatest
/// quotient. A rotation does the same for a factor of two.
fn test_divisibility(editor: &mut Editor<'_>, remainder: Inst) -> Option<()> {
    let (cx, ty, test) = (editor.cx, editor.ty(remainder), editor.users(remainder).next()?);
    let (bits, divisor) =
        (ty.int_bits().filter(|bits| matches!(bits, 32 | 64))?, cx.as_unsigned(editor.operand(remainder, 1))? as u64);
    let Op::ICmp(predicate @ (IntPredicate::Eq | IntPredicate::Ne)) = editor.op(test) else { return None };
    let is_only_test = editor.has_one_use(remainder) && cx.is_zero(editor.operand(test, 1));
    (is_only_test && editor.op(remainder) == Op::URem && divisor > 2 && !divisor.is_power_of_two()).then_some(())?;
    let (dividend, twos, mut builder) =
        (editor.operand(remainder, 0), divisor.trailing_zeros(), Builder::before(editor, test));
    let mut mapped = builder.with_constant(Op::Mul, dividend, limpid_analysis::odd_inverse(divisor >> twos) as i64);
    if twos > 0 {
        mapped = builder.intrinsic(Intrinsic::FShr, &[ty], ty, &[mapped, mapped, cx.int(ty, twos.into())]);
    }
    let greatest = cx.int(ty, (limpid_analysis::low_mask(bits) / divisor).into());
    let result = builder.compare(
        if predicate == IntPredicate::Eq { IntPredicate::Ule } else { IntPredicate::Ugt },
        mapped,
        greatest,
    );
    editor.replace(test, result);
    editor.erase(remainder);
    Some(())
}
