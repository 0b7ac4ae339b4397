//! Removes instructions whose results nothing observable needs.

use limpid_analysis::Effects;
use limpid_ir::*;

use crate::allocations::is_allocation;

/// Whether `inst` can go if its result is unused.
#[inline]
fn is_removable(editor: &Editor<'_>, inst: Inst) -> bool {
    match editor.op(inst) {
        Op::Call(Intrinsic::StackSave | Intrinsic::NoAliasScopeDecl, _) => true,
        Op::Call(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, _) => {
            editor.operands(inst).last().is_some_and(|slot| slot.is_constant())
        }
        Op::Call(..) => {
            let effects = Effects::of(editor.cx, editor, inst);
            !editor.flags(inst).contains(Flags::MUSTTAIL)
                && (!effects.intersects(Effects::OBSERVABLE) || is_allocation(editor, inst))
        }
        op => !op.is_terminator() && !Effects::of(editor.cx, editor, inst).intersects(Effects::OBSERVABLE),
    }
}

#[inline]
pub(crate) fn is_dead(editor: &Editor<'_>, inst: Inst) -> bool {
    editor.is_unused(inst) && is_removable(editor, inst)
}

/// Erases those of `candidates` that are dead, and what only they used.
#[inline]
pub(crate) fn erase_if_dead(editor: &mut Editor<'_>, candidates: &mut Vec<Inst>) {
    while let Some(inst) = candidates.pop() {
        if editor.block_of(inst).is_some() && is_dead(editor, inst) {
            candidates.extend(editor.operands(inst).iter().filter_map(|operand| operand.as_inst()));
            editor.erase(inst);
        }
    }
}

/// Erases `value` if it is dead, and what only it used.
pub(crate) fn erase_value_if_dead(editor: &mut Editor<'_>, value: Value) {
    if let Some(inst) = value.as_inst().filter(|&inst| editor.is_unused(inst)) {
        erase_if_dead(editor, &mut vec![inst]);
    }
}

/// Marks from the instructions that must stay and sweeps the rest, dead cycles of phis included.
pub(crate) fn remove_dead_code(editor: &mut Editor<'_>) {
    let mut live = vec![false; editor.inst_count()];
    let (mut pending, mut candidates) = (Vec::new(), Vec::new());
    for inst in editor.blocks().flat_map(|block| editor.insts(block)) {
        if is_removable(editor, inst) {
            candidates.push(inst);
            continue;
        }
        pending.push(inst);
        while let Some(user) = pending.pop() {
            let operands = editor.operands(user).iter().filter_map(|operand| operand.as_inst());
            pending.extend(operands.filter(|operand| !std::mem::replace(&mut live[operand.index()], true)));
        }
    }
    for inst in candidates.into_iter().filter(|inst| !live[inst.index()]) {
        editor.erase(inst);
    }
}
