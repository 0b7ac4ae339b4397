//! Joins a branch with a test of the same value that follows it, into one comparison or one switch.

use limpid_ir::*;
use smallvec::SmallVec;

use super::values_from;
use crate::build::Builder;
use crate::dead_code::erase_value_if_dead;
use crate::simplify::{merge_comparisons, tested_range};

/// The most values that one comparison may add to a switch as cases.
const MAX_RANGE_CASES: u64 = 4;
const MAX_CASES: usize = 256;

/// A terminator read as a switch.
struct Dispatch {
    tested: Value,
    default: Block,
    cases: SmallVec<[(Value, Block); 4]>,
}

fn as_dispatch(editor: &Editor<'_>, block: Block) -> Option<Dispatch> {
    let (terminator, targets) = (editor.terminator(block), editor.successors(block));
    let operands = editor.operands(terminator);
    if editor.cx.attachment(editor.attachments(terminator), MdKind::PROF).is_some() || targets.len() > MAX_CASES {
        return None;
    }
    match editor.op(terminator) {
        Op::Switch => {
            let cases = operands.iter().copied().zip(targets.iter().copied()).skip(1).collect();
            Some(Dispatch { tested: operands[0], default: targets[0], cases })
        }
        Op::CondBr => [0, 1].into_iter().find_map(|side| {
            let (tested, range) =
                tested_range(editor, operands[0], side == 0).filter(|found| found.1.span < MAX_RANGE_CASES)?;
            let case =
                |step| (editor.cx.int(Type::int(range.width), range.start.wrapping_add(step).into()), targets[side]);
            Some(Dispatch { tested, default: targets[1 - side], cases: (0..=range.span).map(case).collect() })
        }),
        _ => None,
    }
}

/// The value that the terminator of `block` dispatches on or compares, less any constant added to it.
fn tested_value(editor: &Editor<'_>, block: Block) -> Option<Value> {
    let mut inst = editor.terminator(block);
    if matches!(editor.op(inst), Op::CondBr) {
        inst = editor.operand(inst, 0).as_inst()?;
    }
    let tested = *editor.operands(inst).first()?;
    Some(
        tested
            .as_inst()
            .filter(|&sum| matches!(editor.op(sum), Op::Add) && editor.op(inst) != Op::Switch)
            .map_or(tested, |sum| editor.operand(sum, 0)),
    )
}

/// Whether `block` has one way in and does nothing but work out its terminator's operand.
fn only_tests(editor: &Editor<'_>, block: Block) -> bool {
    if editor.predecessors(block).len() != 1 || editor.address_label(block).is_some() {
        return false;
    }
    let mut user = editor.terminator(block);
    matches!(editor.op(user), Op::CondBr | Op::Switch)
        && editor.insts_reversed(block).skip(1).enumerate().all(|(depth, inst)| {
            let feeds_user = editor.operand(std::mem::replace(&mut user, inst), 0) == inst.into();
            feeds_user
                && matches!((depth, editor.op(inst)), (0, Op::ICmp(_)) | (1, Op::Add))
                && editor.has_one_use(inst)
        })
}

pub(super) fn merge_next_test(editor: &mut Editor<'_>, block: Block) -> bool {
    let sides = match editor.op(editor.terminator(block)) {
        Op::CondBr => 2,
        Op::Switch => 1,
        _ => 0,
    };
    (0..sides).any(|side| {
        let next = editor.successors(block)[side];
        next != block
            && tested_value(editor, next).is_some_and(|tested| Some(tested) == tested_value(editor, block))
            && only_tests(editor, next)
            && (merge_branches(editor, block, side, next) || merge_switches(editor, block, next))
    })
}

/// Removes `next`, whose work the terminator of `block` has taken over, and that one's old operand.
fn retire(editor: &mut Editor<'_>, block: Block, next: Block, old_operand: Value) {
    editor.abandon_records(next, editor.terminator(block), false);
    editor.remove_blocks(&[next]);
    erase_value_if_dead(editor, old_operand);
}

fn merge_branches(editor: &mut Editor<'_>, block: Block, side: usize, next: Block) -> bool {
    let (first, second) = (editor.terminator(block), editor.terminator(next));
    if editor.op(first) != Op::CondBr || editor.op(second) != Op::CondBr {
        return false;
    }
    let shared = editor.successors(block)[1 - side];
    let Some(shared_side) = editor.successors(next).iter().position(|&target| target == shared) else { return false };
    let other = editor.successors(next)[1 - shared_side];
    let (old, values) =
        (editor.operand(first, 0), editor.edge_values(Edge { from: next, index: 1 - shared_side as u32 }));
    if other == shared || values_from(editor, block, shared) != values_from(editor, next, shared) {
        return false;
    }
    let conditions = [(old, side == 1), (editor.operand(second, 0), shared_side == 0)];
    let Some(merged) = merge_comparisons(&mut Builder::before(editor, first), conditions, side == 1) else {
        return false;
    };
    let weights = editor
        .branch_weights(editor.cx, second)
        .map(|weights| if shared_side == side { [weights[1], weights[0]] } else { [weights[0], weights[1]] });
    if weights.is_some() || editor.branch_weights(editor.cx, first).is_some() {
        editor.set_branch_weights(first, weights.as_ref().map(|weights| &weights[..]));
    }
    editor.set_operand(first, 0, merged);
    editor.redirect_edge(Edge { from: block, index: side as u32 }, other, &values);
    retire(editor, block, next, old);
    true
}

fn merge_switches(editor: &mut Editor<'_>, block: Block, next: Block) -> bool {
    let Some((first, second)) = as_dispatch(editor, block).and_then(|first| Some((first, as_dispatch(editor, next)?)))
    else {
        return false;
    };
    if first.tested != second.tested || first.default != next {
        return false;
    }
    let mut cases = first.cases.clone();
    cases.extend(second.cases.iter().copied().filter(|case| first.cases.iter().all(|earlier| earlier.0 != case.0)));
    // Two comparisons are as good as a switch, unless another follows.
    let continues = || {
        only_tests(editor, second.default)
            && as_dispatch(editor, second.default).is_some_and(|third| third.tested == first.tested)
    };
    let incoming: Vec<_> = (0..)
        .zip(editor.successors(next))
        .map(|(index, &target)| (target, editor.edge_values(Edge { from: next, index })))
        .collect();
    let agrees = |(target, values): &(Block, SmallVec<[Value; 8]>)| {
        values.is_empty() || values_from(editor, block, *target).is_none_or(|own| own == *values)
    };
    if (cases.len() < 3 && !continues()) || !incoming.iter().all(agrees) {
        return false;
    }
    let old = editor.operand(editor.terminator(block), 0);
    let (operands, targets): (Vec<Value>, Vec<Block>) =
        std::iter::once((first.tested, second.default)).chain(cases).unzip();
    editor.set_terminator(block, Op::Switch, &operands, &targets);
    for (target, values) in incoming.iter().filter(|entry| !entry.1.is_empty()) {
        for (index, _) in (0..).zip(&targets).filter(|entry| entry.1 == target) {
            editor.set_edge_values(Edge { from: block, index }, values);
        }
    }
    retire(editor, block, next, old);
    true
}
