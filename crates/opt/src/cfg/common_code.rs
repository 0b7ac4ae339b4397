//! Shares the instructions with which both ways of a branch begin or end.

use limpid_analysis::is_plain_access;
use limpid_ir::*;

use super::jump_target;

/// The two successors of `block`, if it is the only way into each.
fn arms(editor: &Editor<'_>, block: Block) -> Option<[Block; 2]> {
    let (Op::CondBr, &[first, second]) = (editor.op(editor.terminator(block)), editor.successors(block)) else {
        return None;
    };
    Some([first, second]).filter(|arms| arms.iter().all(|&arm| arm != block && editor.predecessors(arm).len() == 1))
}

fn is_same_operation(editor: &Editor<'_>, first: Inst, second: Inst) -> bool {
    editor.op(first) == editor.op(second) && editor.ty(first) == editor.ty(second)
}

pub(super) fn hoist(editor: &mut Editor<'_>, block: Block) -> bool {
    let Some(arms) = arms(editor, block) else { return false };
    let mut has_hoisted = false;
    while let [Some(first), Some(second)] = arms.map(|arm| editor.first_inst(arm))
        && is_same_operation(editor, first, second)
        && editor.operands(first) == editor.operands(second)
        && match editor.op(first) {
            Op::Load(_) => is_plain_access(editor, first) && is_plain_access(editor, second),
            _ => limpid_analysis::is_speculatable(editor.cx, editor, first),
        }
    {
        editor.move_before(first, editor.terminator(block), Motion::Hoist);
        editor.merge(second, first);
        has_hoisted = true;
    }
    has_hoisted
}

/// Joins the stores to one address that end both arms of a diamond, which may then become a select.
pub(super) fn sink(editor: &mut Editor<'_>, block: Block) -> bool {
    let Some(arms) = arms(editor, block) else { return false };
    let [Some(join), Some(other)] = arms.map(|arm| jump_target(editor, arm)) else { return false };
    let [Some(first), Some(second)] = arms.map(|arm| editor.previous_inst(editor.terminator(arm))) else {
        return false;
    };
    let stored = [first, second].map(|store| editor.operands(store).first().copied().unwrap_or(Value::FALSE));
    let is_joinable = join == other
        && matches!(editor.op(first), Op::Store(_))
        && is_same_operation(editor, first, second)
        && [first, second].iter().all(|&store| is_plain_access(editor, store))
        && editor.operand(first, 1) == editor.operand(second, 1)
        && editor.value_type(stored[0]) == editor.value_type(stored[1]);
    if !is_joinable {
        return false;
    }
    let join = match editor.predecessors(join).len() {
        2 => join,
        _ => editor.split_predecessors(join, &arms.map(|from| Edge { from, index: 0 })),
    };
    let values = if editor.predecessors(join)[0] == arms[0] { stored } else { [stored[1], stored[0]] };
    let phi = editor.insert_phi(join, editor.value_type(stored[0]), &values);
    editor.move_before(first, editor.first_insertion_point(join), Motion::Sink);
    editor.set_operand(first, 0, phi.into());
    editor.merge_locs(first, second);
    editor.merge(second, first);
    true
}

/// Makes one load of two that end the arms of a diamond and meet in a phi, as in the walk down a tree.
pub(super) fn sink_loads(editor: &mut Editor<'_>, block: Block) -> bool {
    let Some(arms) = arms(editor, block) else { return false };
    let [Some(join), Some(other)] = arms.map(|arm| jump_target(editor, arm)) else { return false };
    let [Some(first), Some(second)] = arms.map(|arm| editor.previous_inst(editor.terminator(arm))) else {
        return false;
    };
    let is_lone = |load: Inst| {
        let address = editor.previous_inst(load);
        let has_only_address = address
            .is_none_or(|address| matches!(editor.op(address), Op::Gep(_)) && editor.previous_inst(address).is_none());
        matches!(editor.op(load), Op::Load(_))
            && is_plain_access(editor, load)
            && editor.has_one_use(load)
            && has_only_address
    };
    if join != other
        || editor.predecessors(join).len() != 2
        || !is_lone(first)
        || !is_lone(second)
        || !is_same_operation(editor, first, second)
    {
        return false;
    }
    let (addresses, phi) = ([first, second].map(|load| editor.operand(load, 0)), editor.users(first).next());
    let is_shared = |&phi: &Inst| {
        editor.op(phi) == Op::Phi && editor.block_of(phi) == Some(join) && editor.users(second).next() == Some(phi)
    };
    let [base, other_base] = addresses.map(|address| limpid_analysis::strip_offsets(editor.cx, editor, address).0);
    let is_in_slot = base.as_inst().is_some_and(|base| matches!(editor.op(base), Op::Alloca(..)));
    let Some(phi) = phi.filter(|phi| is_shared(phi) && base == other_base && !is_in_slot) else { return false };
    let addresses = if editor.predecessors(join)[0] == arms[0] { addresses } else { [addresses[1], addresses[0]] };
    let address = editor.insert_phi(join, editor.value_type(base), &addresses);
    let load = editor.insert(
        editor.first_insertion_point(join),
        editor.op(first),
        editor.ty(first),
        Flags::empty(),
        &[address.into()],
    );
    if editor.attachments(first) == editor.attachments(second) {
        editor.set_attachments(load, editor.attachments(first));
    }
    editor.replace(phi, load.into());
    [first, second].into_iter().for_each(|load| editor.erase(load));
    true
}
