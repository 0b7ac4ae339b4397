//! Gets a remainder from the quotient of the same numbers, where both are wanted.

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
        let Some(&(other_position, quotient)) = known.get(&key(editor, dividing, remainder)) else { continue };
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
