//! Unrolls loops: wholly if they go round a few known times, and in part if they are tiny.
//!
//! The copies always run before the original, so that a debug record after the loop never shows a
//! value from an iteration that was not the last.

use limpid_analysis::Loop;
use limpid_ir::*;

use super::{for_each_loop, trip_count};
use crate::build::Builder;
use crate::duplicate::{Duplicate, copy_cost, repair_uses};

use crate::passes::is_for_size;

const MAX_UNROLLED_COST: i32 = 200;
const MAX_REQUESTED_COST: i32 = 8000;
/// The largest body that partial unrolling makes.
const MAX_PARTIAL_COST: i32 = 28;

fn is_forbidden(editor: &Editor<'_>, the_loop: Loop<'_>) -> bool {
    the_loop.hint(editor.cx, editor, "llvm.loop.unroll.disable").is_some()
}

/// Whether the loop walks through a small stack slot, which could live in registers once it is unrolled.
fn indexes_slot(editor: &Editor<'_>, the_loop: Loop<'_>) -> bool {
    const MAX_SLOT: u64 = 128;
    the_loop.insts(editor).take(MAX_UNROLLED_COST as usize).any(|inst| match (editor.op(inst), editor.operands(inst)) {
        (Op::Gep(_), &[base, index]) if !the_loop.is_invariant(editor, index) => {
            let slot = limpid_analysis::strip_offsets(editor.cx, editor, base).0.as_inst().map(|slot| editor.op(slot));
            matches!(slot, Some(Op::Alloca(_, ty)) if editor.cx.size_of(ty) <= MAX_SLOT)
        }
        _ => false,
    })
}

pub(crate) fn unroll_fully(editor: &mut Editor<'_>) {
    let mut tree = None;
    let has_unrolled = for_each_loop(editor, |editor, the_loop| {
        let is_requested = ["llvm.loop.unroll.full", "llvm.loop.unroll.enable"]
            .iter()
            .any(|name| the_loop.hint(editor.cx, editor, name).is_some());

        let limit = if is_requested {
            MAX_REQUESTED_COST
        } else if is_for_size(editor) {
            8
        } else if indexes_slot(editor, the_loop) {
            2 * MAX_UNROLLED_COST
        } else {
            MAX_UNROLLED_COST
        };
        let tree = tree.get_or_insert_with(|| editor.dom_tree()).clone();
        let always_passed =
            std::iter::successors(Some(the_loop.latch), |&block| tree.idom(block).filter(|_| block != the_loop.header));
        let is_own = |&block: &Block| the_loop.cycles.innermost(block) == Some(the_loop.cycle);
        let exits =
            always_passed.take(16).filter(is_own).filter_map(|block| the_loop.counted_exit(editor.cx, editor, block));
        let counted =
            exits.filter_map(|exit| Some((trip_count::constant_count(editor, &exit, limit as u32 / 3)?, exit.edge)));
        let Some((rounds, exit)) = counted.min_by_key(|found| found.0) else { return false };
        // The counter's step, test and branch vanish from each copy.
        let fits = || copy_cost(editor, the_loop.blocks(), limit / (rounds as i32 + 1) + 3).is_some();
        if rounds > 0 && (is_forbidden(editor, the_loop) || !the_loop.cycles.is_innermost(the_loop.cycle) || !fits()) {
            return false;
        }
        peel(editor, the_loop, rounds);
        editor.set_jump(exit.from, editor.edge_target(exit));
        true
    });
    if has_unrolled {
        editor.remove_unreachable_blocks();
        editor.settle_records();
    }
}

/// Puts `count` copies of the body on the edge into the loop.
fn peel(editor: &mut Editor<'_>, the_loop: Loop<'_>, count: u32) {
    let back_index = editor.incoming_edge(the_loop.header, 1 - the_loop.entry_position(editor)).index;
    let mut entry = Edge { from: the_loop.preheader, index: 0 };
    let mut copies = Vec::new();
    for _ in 0..count {
        let mut copy = Duplicate::entered_by(editor, entry);
        copy.copy_region(editor, the_loop.blocks(), entry.from);
        editor.redirect_edge(entry, copy.blocks[&the_loop.header], &[]);
        entry = Edge { from: copy.blocks[&the_loop.latch], index: back_index };
        copies.push(copy);
    }
    repair_uses(editor, the_loop.blocks(), &copies);
}

pub(crate) fn unroll_partly(editor: &mut Editor<'_>) {
    if for_each_loop(editor, |editor, the_loop| add_unrolled_loop(editor, the_loop).is_some()) {
        editor.settle_records();
    }
}

/// Puts a loop that does several iterations at a time before a small loop, which then does the last few.
fn add_unrolled_loop(editor: &mut Editor<'_>, the_loop: Loop<'_>) -> Option<()> {
    let (cx, Loop { header, preheader, latch, cycles, cycle }) = (editor.cx, the_loop);
    let cost = copy_cost(editor, the_loop.blocks(), MAX_PARTIAL_COST)
        .filter(|_| cycles.is_innermost(cycle) && !is_forbidden(editor, the_loop))?;
    let factor = [4, 2].into_iter().find(|factor| (cost - 3) * factor + 3 <= MAX_PARTIAL_COST)?;
    let calls = |inst| {
        editor.op(inst).call_site().is_some()
            && !matches!(editor.op(inst), Op::Call(which, _) if (Intrinsic::Abs..=Intrinsic::MaxNum).contains(&which))
    };
    if the_loop.insts(editor).any(calls) || the_loop.hint(cx, editor, "llvm.loop.unroll.runtime.disable").is_some() {
        return None;
    }
    let exit = trip_count::countable_exit(editor, the_loop)?;
    let back = editor.incoming_edge(header, 1 - the_loop.entry_position(editor));
    let rounds = trip_count::emit_count(editor, the_loop, &exit);
    let mut builder = Builder::at_end(editor, preheader);
    let taken = builder.with_constant(Op::And, rounds, -i64::from(factor));
    let last = trip_count::value_after(&mut builder, &exit.counter, taken);
    let is_long = builder.compare(IntPredicate::Ne, taken, cx.zero(Type::I64));

    let (starts, top) = (editor.edge_values(Edge { from: preheader, index: 0 }), editor.new_block(preheader));
    editor.set_terminator(preheader, Op::CondBr, &[is_long], &[top, header]);
    let originals: Vec<Inst> = editor.phis(header).collect();
    let mut values: Vec<Value> =
        starts.iter().rev().map(|&start| editor.insert_phi(top, editor.value_type(start), &[start]).into()).collect();
    values.reverse();
    let (mut counter, mut bottom) = (last, top);
    for _ in 0..factor {
        let mut copy = Duplicate { values: originals.iter().copied().zip(values).collect(), ..Duplicate::default() };
        copy.copy_region(editor, the_loop.blocks(), bottom);
        editor.set_jump(bottom, copy.blocks[&header]);
        values = editor.edge_values(back).into_iter().map(|value| copy.map(value)).collect();
        (counter, bottom) = (copy.map(exit.counter.next.into()), copy.blocks[&latch]);
    }
    let goes_on = Builder::at_end(editor, bottom).compare(IntPredicate::Ne, counter, last);
    editor.set_terminator(bottom, Op::CondBr, &[goes_on], &[top, header]);
    (0..2).for_each(|index| editor.set_edge_values(Edge { from: bottom, index }, &values));
    Some(())
}
