//! Makes two copies of a small loop that branches on an invariant, one for each way.

use limpid_analysis::{Facts, Loop};
use limpid_ir::*;

use super::for_each_loop;
use crate::build::Builder;
use crate::duplicate::{Duplicate, copy_cost, repair_uses};
use crate::hints::{LIKELY, UNLIKELY};

const MAX_COST: i32 = 32;
const MAX_COST_WITH_EXITS: i32 = 56;
const MAX_EXITS: usize = 6;

pub(crate) fn unswitch(editor: &mut Editor<'_>) {
    if for_each_loop(editor, |editor, the_loop| unswitch_loop(editor, the_loop).is_some()) {
        editor.remove_unreachable_blocks();
        editor.settle_records();
    }
}

fn unswitch_loop(editor: &mut Editor<'_>, the_loop: Loop<'_>) -> Option<()> {
    let Loop { header, preheader, cycles, cycle, .. } = the_loop;
    let condition_of = |&block: &Block| {
        let branch = Some(editor.terminator(block)).filter(|&branch| matches!(editor.op(branch), Op::CondBr))?;
        let stays = [0, 1].map(|side| the_loop.contains(editor.successors(block)[side]));
        Some((block, editor.operand(branch, 0), stays))
            .filter(|&(_, condition, _)| !condition.is_constant() && the_loop.is_invariant(editor, condition))
    };
    let mut tests: Vec<_> =
        the_loop.blocks().iter().filter(|_| cycles.is_innermost(cycle)).filter_map(condition_of).collect();
    // Exits that are not taken the first time never are, so one copy can do without them all.
    let leaves = tests.iter().any(|test| test.2 != [true; 2]);
    tests.retain(|test| !leaves || test.2 != [true; 2]);
    tests.truncate(if leaves { MAX_EXITS } else { 1 });
    copy_cost(editor, the_loop.blocks(), if leaves { MAX_COST_WITH_EXITS } else { MAX_COST })
        .filter(|_| !tests.is_empty())?;
    let mut condition = Value::TRUE;
    for &(_, mut own, stays) in &tests {
        // The loop may never have come to the branch, so the condition may be poison.
        if !Facts::new(editor.cx, editor).is_well_defined(own) {
            own = freeze(editor, preheader, own);
        }
        let mut builder = Builder::at_end(editor, preheader);
        own = builder.binary(Op::Xor, own, Value::bool(!stays[0]));
        condition = if condition == Value::TRUE { own } else { builder.binary(Op::And, condition, own) };
    }
    // The copy is entered like a peeled iteration, and then gets phis and a back edge of its own.
    let (starts, top) = (editor.edge_values(Edge { from: preheader, index: 0 }), editor.new_block(preheader));
    editor.set_terminator(preheader, Op::CondBr, &[condition], &[top, header]);
    let (mut copy, back) = (Duplicate::default(), editor.incoming_edge(header, 1 - the_loop.entry_position(editor)));
    for (phi, start) in editor.phis(header).zip(starts).collect::<Vec<_>>().into_iter().rev() {
        copy.values.insert(phi, editor.insert_phi(top, editor.ty(phi), &[start]).into());
    }
    copy.copy_region(editor, the_loop.blocks(), top);
    editor.set_jump(top, copy.blocks[&header]);
    let back = Edge { from: copy.blocks[&back.from], ..back };
    editor.redirect_edge(back, top, &editor.edge_values(back));
    let copied: Vec<Block> = tests.iter().map(|test| copy.blocks[&test.0]).collect();
    repair_uses(editor, the_loop.blocks(), &[copy]);
    for (&(_, _, stays), block) in tests.iter().zip(copied) {
        editor.set_jump(block, editor.successors(block)[usize::from(!stays[0])]);
    }
    if let [(block, _, stays)] = tests[..] {
        editor.set_jump(block, editor.successors(block)[usize::from(stays[0])]);
    } else {
        editor.set_branch_weights(editor.terminator(preheader), Some(&[LIKELY, UNLIKELY]));
        super::add_hints(editor, the_loop.latch, &["llvm.loop.isvectorized", "llvm.loop.unroll.disable"]);
    }
    Some(())
}

/// A well-defined form of `condition`. A comparison stays one, so that it can fuse with its branch.
fn freeze(editor: &mut Editor<'_>, block: Block, condition: Value) -> Value {
    let compared = condition.as_inst().map(|inst| (editor.op(inst), editor.operands(inst).to_vec()));
    let mut builder = Builder::at_end(editor, block);
    let mut frozen = |value| builder.operation(Op::Freeze, builder.editor.value_type(value), Flags::empty(), &[value]);
    match compared {
        Some((Op::ICmp(predicate), operands)) => {
            let [left, right] =
                [operands[0], operands[1]].map(|value| if value.is_constant() { value } else { frozen(value) });
            builder.compare(predicate, left, right)
        }
        _ => frozen(condition),
    }
}
