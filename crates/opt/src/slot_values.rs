//! Gives loads from a slot the value that was stored there, until the slot's address first gets out.
//!
//! Aliasing takes such a slot to be known to every call. Reachability tells which loads come too early for that.

use limpid_analysis::{can_follow, is_plain_access};
use limpid_ir::*;
use smallvec::SmallVec;

use crate::sroa::{is_lifetime_marker, static_slots};

const MAX_USES: usize = 24;
/// Each may walk the whole function.
const MAX_QUERIES: usize = 32;

type Insts = SmallVec<[Inst; 8]>;

pub(crate) fn forward_slot_values(editor: &mut Editor<'_>) {
    let mut queries = 0..MAX_QUERIES;
    for slot in static_slots(editor.cx, editor).map(|slot| slot.0).collect::<Insts>() {
        let (mut loads, mut stores, mut leaks) = (Insts::new(), Insts::new(), Insts::new());
        for Use { user, index } in editor.uses(slot).take(MAX_USES + 1) {
            match editor.op(user) {
                Op::Load(_) if is_plain_access(editor, user) => loads.push(user),
                Op::Store(_) if index == 1 && is_plain_access(editor, user) => stores.push(user),
                op if is_lifetime_marker(op) => {}
                _ => leaks.push(user),
            }
        }
        if stores.is_empty() || editor.uses(slot).nth(MAX_USES).is_some() {
            continue;
        }
        for load in loads {
            if let Some(value) =
                stored_value(editor, load, &stores, &leaks, &mut queries).filter(|_| !returns_twice(editor))
            {
                editor.replace(load, value);
            }
        }
    }
}

fn returns_twice(editor: &Editor<'_>) -> bool {
    let insts = editor.blocks().flat_map(|block| editor.insts(block));
    insts
        .filter_map(|inst| limpid_analysis::CallAttrs::of(editor.cx, editor, inst))
        .any(|attrs| attrs.has(AttrKind::ReturnsTwice))
}

fn stored_value(
    editor: &Editor<'_>,
    load: Inst,
    stores: &[Inst],
    leaks: &[Inst],
    queries: &mut std::ops::Range<usize>,
) -> Option<Value> {
    let (tree, home) = (editor.dom_tree(), editor.block_of(load)?);
    let is_before = |inst: Inst| editor.block_of(inst).is_some_and(|block| tree.strictly_dominates(block, home));
    if !tree.is_reachable(home) || leaks.iter().any(|&leak| is_before(leak)) {
        return None;
    }
    let nearest = stores
        .iter()
        .filter(|&&store| is_before(store))
        .max_by_key(|&&store| (editor.block_of(store).map(|block| tree.depth(block)), store))?;
    let value = Some(editor.operand(*nearest, 0)).filter(|&value| editor.value_type(value) == editor.ty(load))?;
    // A way through the store's block runs the store again, and takes the value of the same iteration.
    let (cycles, renewing) = (editor.cycles(), [editor.block_of(*nearest)?]);
    let mut precedes =
        |inst: Inst, excluded: &[Block]| queries.next().is_none() || can_follow(editor, &cycles, inst, load, excluded);
    let is_disturbed = leaks.iter().any(|&leak| precedes(leak, &[]))
        || stores.iter().any(|store| store != nearest && precedes(*store, &renewing));
    (!is_disturbed).then_some(value)
}
