//! Scalar replacement of aggregates: splits stack slots into the pieces that are accessed, and turns
//! each piece into SSA values.

mod promote;
mod split;

use limpid_ir::*;

use crate::fold::has_plain_addresses;

/// Promoting a slot that held a pointer to another can free that one too.
const MAX_ROUNDS: usize = 4;

/// The slots of the entry block that have a fixed size, with that size.
pub(crate) fn static_slots<'f>(cx: &'f Context, func: &'f Function) -> impl Iterator<Item = (Inst, u64)> + 'f {
    func.insts(func.entry()).filter_map(|inst| {
        let Op::Alloca(_, ty) = func.op(inst) else { return None };
        let count = u64::try_from(cx.as_unsigned(func.operand(inst, 0))?).ok()?;
        func.flags(inst).is_empty().then_some((inst, cx.size_of(ty).checked_mul(count)?))
    })
}

pub(crate) fn is_lifetime_marker(op: Op) -> bool {
    matches!(op, Op::Call(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, _))
}

pub(crate) fn replace_aggregates(editor: &mut Editor<'_>) {
    for _ in 0..MAX_ROUNDS {
        let (mut promotable, mut remaining) = (Vec::new(), Vec::new());
        for (slot, size) in static_slots(editor.cx, editor) {
            match promote::accessed_type(editor, slot) {
                Some(ty) => promotable.push((slot, ty)),
                None => remaining.push((slot, size)),
            }
        }
        promote::promote(editor, &promotable);
        promotable.clear();
        let (mut declarations, count) = (None, remaining.len());
        remaining.retain(|&(slot, size)| {
            !(has_plain_addresses(editor.cx) && split::split(editor, slot, size, &mut declarations, &mut promotable))
        });
        promote::promote(editor, &promotable);
        if remaining.len() == count {
            break;
        }
    }
}

/// Turns those of `slots` that are only loaded and stored whole into values.
pub(crate) fn promote_slots(editor: &mut Editor<'_>, slots: &[Inst]) {
    let typed = slots.iter().filter_map(|&slot| Some((slot, promote::accessed_type(editor, slot)?)));
    promote::promote(editor, &typed.collect::<Vec<_>>());
}

/// The variables that live in `base`, out of all those of a function.
pub(crate) fn declarations_of(all: &[Declaration], base: Inst) -> &[Declaration] {
    let rest = &all[all.partition_point(|declaration| declaration.base < base)..];
    &rest[..rest.iter().take_while(|declaration| declaration.base == base).count()]
}
