//! Turns `if (new < *p) *p = new` into a store of the minimum, which the loop optimizers can reorder.
//!
//! A store that the program did not make could race with another thread. It cannot where the same thread has stored
//! to the same place before, and has not synchronized since.

use limpid_analysis::{Effects, is_plain_access};
use limpid_ir::*;

use crate::build::Builder;

/// Larger loops are not searched for calls.
const MAX_BLOCKS: usize = 32;

struct Update {
    store: Inst,
    branch: Inst,
    /// What is stored if the condition is true, and if it is false.
    values: [Value; 2],
}

pub(crate) fn make_updates_unconditional(editor: &mut Editor<'_>) {
    for block in editor.blocks().collect::<Vec<_>>() {
        let Some(Update { store, branch, values }) = find_update(editor, block) else { continue };
        let condition = editor.operand(branch, 0);
        editor.move_before(store, branch, Motion::Speculate);
        let chosen = Builder::before(editor, store).select(condition, values[0], values[1]);
        editor.set_operand(store, 0, chosen);
    }
}

fn find_update(editor: &Editor<'_>, block: Block) -> Option<Update> {
    let (store, &[head]) = (editor.first_inst(block)?, editor.predecessors(block)) else { return None };
    let (Op::Store(_), &[new, pointer]) = (editor.op(store), editor.operands(store)) else { return None };
    let branch = Some(editor.terminator(head)).filter(|&branch| editor.op(branch) == Op::CondBr)?;
    let test = editor.operand(branch, 0).as_inst()?;
    let old = match (editor.op(test), editor.operands(test)) {
        (Op::ICmp(_) | Op::FCmp(_), &[left, right]) if left == new => right,
        (Op::ICmp(_) | Op::FCmp(_), &[left, right]) if right == new => left,
        _ => return None,
    };
    let is_access = |inst: Inst| is_plain_access(editor, inst) && editor.operands(inst).last() == Some(&pointer);
    let writes = |inst| Effects::of(editor.cx, editor, inst).intersects(Effects::OBSERVABLE);
    let load = editor.insts_reversed(head).take_while(|&inst| !writes(inst)).find(|&inst| old == inst.into())?;
    (is_access(store) && is_access(load)).then_some(())?;

    let (cycles, tree) = (editor.cycles(), editor.dom_tree());
    let is_quiet = |inst| is_plain_access(editor, inst) || Effects::of(editor.cx, editor, inst).is_empty();
    let licenses = |earlier: Inst| {
        let is_alike = matches!(editor.op(earlier), Op::Store(_))
            && is_access(earlier)
            && editor.value_type(editor.operand(earlier, 0)) == editor.ty(load);
        let home = editor.block_of(earlier).filter(|&home| is_alike && tree.dominates(home, head));
        home.and_then(|home| cycles.innermost(home)).is_some_and(|cycle| {
            let blocks = cycles.blocks(cycle);
            cycles.contains(cycle, head)
                && blocks.len() <= MAX_BLOCKS
                && blocks.iter().flat_map(|&block| editor.insts(block)).all(is_quiet)
        })
    };
    let values = if editor.successors(head)[0] == block { [new, old] } else { [old, new] };
    editor.users(pointer.as_inst()?).take(MAX_BLOCKS).any(licenses).then_some(Update { store, branch, values })
}
