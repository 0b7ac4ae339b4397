//! Loop passes. They leave alone a cycle that [`canonicalize`] has not made a simple loop.

mod carry;
mod idioms;
mod inclusive;
mod induction;
mod invariants;
mod promote;
mod rotate;
pub(crate) mod trip_count;
mod unroll;
mod unswitch;
mod walk;

use limpid_analysis::Loop;
pub(crate) use limpid_analysis::add_hints;
use limpid_ir::*;

pub(crate) use carry::carry_stored_values;
pub(crate) use idioms::replace_idioms;
pub(crate) use inclusive::count_inclusive_ranges;
pub(crate) use induction::{reduce_strength, widen_inductions};
pub(crate) use invariants::hoist_invariants;
pub(crate) use rotate::rotate;
pub(crate) use unroll::{unroll_fully, unroll_partly};

pub(crate) use unswitch::unswitch;

use crate::cfg::has_movable_edges;

/// Deeper loops are skipped, which keeps the passes linear.
const MAX_DEPTH: u32 = 12;

/// Gives each natural loop a preheader and a single latch.
pub(crate) fn canonicalize(editor: &mut Editor<'_>) {
    let cycles = editor.cycles();
    // Outer loops go first: their headers have no edges from the blocks made for inner ones.
    for cycle in cycles.cycles().filter(|&cycle| cycles.is_reducible(cycle) && cycles.depth(cycle) <= MAX_DEPTH) {
        let header = cycles.header(cycle);
        let edges = (0..editor.predecessors(header).len()).map(|position| editor.incoming_edge(header, position));
        let (back, entering): (Vec<Edge>, Vec<Edge>) = edges.partition(|edge| cycles.contains(cycle, edge.from));
        let can_split = |edge: &Edge| {
            has_movable_edges(editor, edge.from)
                || (edge.index == 0 && matches!(editor.op(editor.terminator(edge.from)), Op::Invoke(_)))
        };
        if !back.iter().chain(&entering).all(can_split) {
            continue;
        }
        if entering.len() > 1 || editor.op(editor.terminator(entering[0].from)) != Op::Br {
            editor.split_predecessors(header, &entering);
        }
        if let [_, .., last] = back[..] {
            let hints = back
                .iter()
                .find_map(|edge| editor.cx.attachment(editor.attachments(editor.terminator(edge.from)), MdKind::LOOP));
            let latch = editor.split_predecessors(header, &back);
            editor.set_attachments(
                editor.terminator(latch),
                editor.cx.with_attachment(Attachments::default(), MdKind::LOOP, hints),
            );
            editor.move_block_after(latch, last.from);
        }
    }
}

/// Visits the simple loops, inner ones first. A visit that adds or removes blocks returns `true`, and the
/// loops around it are then skipped.
pub(crate) fn for_each_loop(editor: &mut Editor<'_>, mut visit: impl FnMut(&mut Editor<'_>, Loop<'_>) -> bool) -> bool {
    let cycles = editor.cycles();
    let mut is_stale = vec![false; cycles.len()];
    for cycle in cycles.cycles().rev().filter(|&cycle| cycles.depth(cycle) <= MAX_DEPTH) {
        if is_stale[cycle.index()] || Loop::new(editor, &cycles, cycle).is_some_and(|found| visit(editor, found)) {
            is_stale[cycle.index()] = true;
            cycles.parent(cycle).into_iter().for_each(|parent| is_stale[parent.index()] = true);
        }
    }
    is_stale.contains(&true)
}

/// Adds a phi to the header that starts as `start`. Its value for the next iteration is the caller's to set.
fn new_header_phi(editor: &mut Editor<'_>, the_loop: Loop<'_>, start: Value) -> Inst {
    editor.insert_phi(the_loop.header, editor.value_type(start), &[start, start])
}

fn set_next_value(editor: &mut Editor<'_>, the_loop: Loop<'_>, phi: Inst, next: Value) {
    editor.set_operand(phi, 1 - the_loop.entry_position(editor), next);
}
