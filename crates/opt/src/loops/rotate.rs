//! Turns a loop that tests at the top into a guard and a loop that tests at the bottom.

use limpid_analysis::{Loop, is_speculatable};
use limpid_ir::*;
use rustc_hash::FxHashMap;

use super::for_each_loop;
use crate::duplicate::{Duplicate, copy_cost, repair_uses};

use crate::passes::is_for_size;

const MAX_HEADER_COST: i32 = 16;
const MAX_HEADER_COST_FOR_SIZE: i32 = 3;

pub(crate) fn rotate(editor: &mut Editor<'_>) {
    let mut has_rotated = false;
    for_each_loop(editor, |editor, the_loop| {
        has_rotated |= rotate_loop(editor, the_loop);
        false
    });
    if has_rotated {
        editor.settle_records();
    }
}

fn rotate_loop(editor: &mut Editor<'_>, the_loop: Loop<'_>) -> bool {
    let Loop { header, preheader, latch, .. } = the_loop;
    let (Op::CondBr, &[first, second]) = (editor.op(editor.terminator(header)), editor.successors(header)) else {
        return false;
    };
    let (body, exit) = if the_loop.contains(first) { (first, second) } else { (second, first) };
    let is_top_tested =
        !the_loop.contains(exit) && editor.successors(latch).iter().all(|&next| the_loop.contains(next));
    let limit = if is_for_size(editor) { MAX_HEADER_COST_FOR_SIZE } else { MAX_HEADER_COST };
    if !is_top_tested || editor.predecessors(body).len() != 1 || copy_cost(editor, &[header], limit).is_none() {
        return false;
    }
    // Two copies of an invariant would meet in a phi, which hides that it is one.
    for inst in editor.insts(header).collect::<Vec<Inst>>() {
        if is_speculatable(editor.cx, editor, inst)
            && editor.operands(inst).iter().all(|&operand| the_loop.is_invariant(editor, operand))
        {
            editor.move_before(inst, editor.terminator(preheader), Motion::Speculate);
        }
    }
    let mut guard = Duplicate::entered_by(editor, Edge { from: preheader, index: 0 });
    guard.copy_body(editor, header, preheader);
    editor.set_terminator(preheader, Op::Br, &[], &[first, second]);
    guard.copy_terminator(editor, header);
    (0..2).for_each(|index| {
        guard.copy_edge_values(editor, Edge { from: header, index }, Edge { from: preheader, index })
    });
    repair_uses(editor, &[header], &[guard]);
    if editor.has_records() {
        let position = editor.edge_position(Edge { from: header, index: (body == second).into() });
        let is_from_header =
            |pair: &(Value, Value)| pair.0.as_inst().is_some_and(|inst| editor.block_of(inst) == Some(header));
        let phis: FxHashMap<Value, Value> =
            editor.phis(body).map(|phi| (editor.operand(phi, position), phi.into())).filter(is_from_header).collect();
        for &block in &the_loop.blocks()[1..] {
            editor.remap_records(block, |value| phis.get(&value).copied().unwrap_or(value));
        }
    }
    let (test, hints) =
        (editor.terminator(header), editor.cx.attachment(editor.attachments(editor.terminator(latch)), MdKind::LOOP));
    editor.set_attachments(test, editor.cx.with_attachment(editor.attachments(test), MdKind::LOOP, hints));
    editor.move_block_after(header, latch);
    true
}
