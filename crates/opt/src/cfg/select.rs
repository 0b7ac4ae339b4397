//! Turns a small triangle or diamond into selects.

use limpid_analysis::{Facts, is_dereferenceable, is_plain_access, is_speculatable};
use limpid_ir::*;
use smallvec::SmallVec;

use super::jump_target;
use crate::build::Builder;
use crate::dead_code::erase_value_if_dead;
use crate::simplify::{merge_comparisons, tested_range};

/// The most instructions, selects included, that may take the place of a branch.
const BUDGET: usize = 5;

/// What it costs to run all of `block` when it was not needed.
fn speculation_cost(editor: &Editor<'_>, block: Block) -> Option<usize> {
    let cost = |inst| match editor.op(inst) {
        Op::Load(access) if is_plain_access(editor, inst) => {
            let size = editor.cx.store_size_of(editor.ty(inst));
            is_dereferenceable(editor.cx, editor, editor.operand(inst, 0), size, access.align).then_some(1)
        }
        Op::Gep(_) if editor.operands(inst)[1..].iter().all(|index| index.is_constant()) => Some(0),
        _ if !is_speculatable(editor.cx, editor, inst) => None,
        Op::Trunc | Op::BitCast | Op::PtrToInt | Op::IntToPtr | Op::Freeze => Some(0),
        Op::UDiv | Op::SDiv | Op::URem | Op::SRem | Op::FDiv | Op::FRem => None,
        Op::Call(which, _) => (Intrinsic::Abs..=Intrinsic::UMin).contains(&which).then_some(2),
        _ => Some(if editor.ty(inst).is_float() { 2 } else { 1 }),
    };
    editor
        .insts_reversed(block)
        .skip(1)
        .enumerate()
        .map(|(count, inst)| cost(inst).filter(|_| count < BUDGET * 2))
        .sum()
}

/// Whether the machine can choose between these values without a branch of its own.
fn is_selectable(editor: &Editor<'_>, condition: Value, sides: [Value; 2]) -> bool {
    let ty = editor.value_type(sides[0]);
    let is_extreme = || {
        let compare = condition.as_inst().filter(|&compare| matches!(editor.op(compare), Op::FCmp(_)));
        compare.is_some_and(|compare| editor.operands(compare).iter().all(|operand| sides.contains(operand)))
    };
    ty.is_pointer()
        || ty.int_bits().is_some_and(|width| width <= 64)
        || (matches!(ty, Type::FLOAT | Type::DOUBLE) && is_extreme())
}

/// With `only_ranges`, converts only where two comparisons of one value then become one, which hides nothing from
/// jump threading.
pub(super) fn convert(editor: &mut Editor<'_>, block: Block, only_ranges: bool) -> bool {
    let branch = editor.terminator(block);
    let (Op::CondBr, &[first, second]) = (editor.op(branch), editor.successors(block)) else { return false };
    let beyond = |arm: Block| {
        jump_target(editor, arm).filter(|_| editor.predecessors(arm).len() == 1 && editor.address_label(arm).is_none())
    };
    let join = match (beyond(first), beyond(second)) {
        (Some(join), _) if join == second => join,
        (_, Some(join)) if join == first => join,
        (Some(join), Some(other)) if join == other => join,
        _ => return false,
    };
    let arms: SmallVec<[Block; 2]> = [first, second].into_iter().filter(|&arm| arm != join).collect();
    if only_ranges && editor.phis(join).next().is_none_or(|phi| editor.ty(phi) != Type::I1) {
        return false;
    }
    let Some(work) = arms.iter().map(|&arm| speculation_cost(editor, arm)).sum::<Option<usize>>() else { return false };
    let incoming = |index: u32, arm| {
        editor.edge_values(if arm == join { Edge { from: block, index } } else { Edge { from: arm, index: 0 } })
    };
    let sides: SmallVec<[[Value; 2]; 8]> =
        incoming(0, first).into_iter().zip(incoming(1, second)).map(<[Value; 2]>::from).collect();
    let condition = editor.operand(branch, 0);
    let differing = sides.iter().filter(|sides| sides[0] != sides[1]);
    let subject = |test: Value| tested_range(editor, test, true).map(|found| found.0);
    let joins_ranges = |sides: &[Value; 2]| {
        sides.iter().any(|side| side.is_constant())
            && subject(condition).is_some_and(|own| sides.iter().any(|&side| subject(side) == Some(own)))
    };
    if only_ranges && !differing.clone().all(joins_ranges) {
        return false;
    }
    let is_predictable = editor
        .branch_weights(editor.cx, branch)
        .is_some_and(|weights| weights[0].min(weights[1]) < weights[0].max(weights[1]) / 64);
    let cost = work + differing.clone().count();
    if cost > if is_predictable { 0 } else { BUDGET }
        || !differing.clone().all(|&sides| is_selectable(editor, condition, sides))
    {
        return false;
    }
    for &arm in &arms {
        editor.abandon_records(arm, branch, false);
        editor.clear_records(arm);
        while let Some(inst) = editor.first_inst(arm).filter(|&inst| inst != editor.terminator(arm)) {
            editor.move_before(inst, branch, Motion::Speculate);
        }
    }
    let choose = |[if_true, if_false]: [Value; 2]| match if_true == if_false {
        true => if_true,
        false => {
            // Each is a way of saying "or", of the conditions or of their opposites.
            let either = match (if_true, if_false) {
                (Value::TRUE | Value::FALSE, other) => Some((true, other, if_true == Value::TRUE)),
                (other, Value::TRUE | Value::FALSE) => Some((false, other, if_false == Value::TRUE)),
                _ => None,
            };
            let merged = either.and_then(|(taken, other, result)| {
                merge_comparisons(&mut Builder::before(editor, branch), [(condition, taken), (other, result)], result)
            });
            if let Some(merged) = merged {
                return merged;
            }
            let operands = [condition, if_true, if_false];
            let select = editor.insert(branch, Op::Select, editor.value_type(if_true), Flags::empty(), &operands);
            // The loop passes, which come next, look for minima and maxima.
            let Some(rule) = crate::rules::find(editor, Facts::new(editor.cx, editor), select) else {
                return select.into();
            };
            let simpler = rule.emit(&mut Builder::before(editor, select));
            editor.replace(select, simpler);
            simpler
        }
    };
    let values: SmallVec<[Value; 8]> = sides.into_iter().map(choose).collect();
    editor.set_jump(block, join);
    editor.set_edge_values(Edge { from: block, index: 0 }, &values);
    editor.remove_blocks(&arms);
    erase_value_if_dead(editor, condition);
    true
}
