//! Cleans up the control-flow graph: decided branches, empty blocks, straight chains and chains of comparisons.

mod common_code;
mod comparisons;
pub(crate) mod lookup_table;
mod select;

use limpid_analysis::Effects;
use limpid_ir::*;
use smallvec::SmallVec;

use crate::build::Builder;
use crate::dead_code::erase_value_if_dead;

const MAX_SWEEPS: usize = 4;
/// Merging costs the length of the second block, so long ones wait for a last pass from front to back.
const MAX_EAGER_MERGE: usize = 16;

/// Only simplifies, so that jump threading still sees every branch.
pub(crate) fn clean_up(editor: &mut Editor<'_>) {
    sweep(editor, false);
}

/// Also turns small branches into selects, and shares code that two ways have in common.
pub(crate) fn flatten(editor: &mut Editor<'_>) {
    sweep(editor, true);
}

fn sweep(editor: &mut Editor<'_>, flattens: bool) {
    editor.remove_unreachable_blocks();
    let mut blocks: Vec<Block> = editor.blocks().collect();
    let mut again = Vec::new();
    for _ in 0..MAX_SWEEPS {
        let mut removed_edges = false;
        // Going backwards settles the inside of a construct before its head.
        for &block in blocks.iter().rev() {
            if editor.is_removed(block) || (editor.predecessors(block).is_empty() && block != editor.entry()) {
                continue;
            }
            let mut fuel = 0..64;
            loop {
                removed_edges |= fold_terminator(editor, block);
                let changed = merge_successors(editor, block, MAX_EAGER_MERGE)
                    || comparisons::merge_next_test(editor, block)
                    || (flattens && common_code::hoist(editor, block))
                    || select::convert(editor, block, !flattens)
                    || (flattens && (common_code::sink(editor, block) || common_code::sink_loads(editor, block)));
                if !changed || fuel.next().is_none() {
                    break;
                }
            }
            let known = again.len();
            again.extend(editor.predecessors(block).iter().take(4));
            if !bypass(editor, block) && fuel.start == 0 {
                again.truncate(known);
            }
        }
        if removed_edges && editor.remove_unreachable_blocks() {
            again = editor.blocks().collect();
        }
        again.sort_unstable();
        again.dedup();
        blocks.clear();
        std::mem::swap(&mut blocks, &mut again);
    }
    let mut cursor = Some(editor.entry());
    while let Some(block) = cursor {
        merge_successors(editor, block, usize::MAX);
        cursor = editor.next_block(block);
    }
}

/// The first instruction of `block` that is not a phi.
fn first_real_inst(editor: &Editor<'_>, block: Block) -> Option<Inst> {
    editor.insts(block).find(|&inst| editor.op(inst) != Op::Phi)
}

/// Whether `block` only says that it is never reached.
pub(crate) fn is_impossible(editor: &Editor<'_>, block: Block) -> bool {
    editor.first_inst(block).is_some_and(|inst| matches!(editor.op(inst), Op::Unreachable))
}

/// The target of a block that ends in a plain jump.
pub(crate) fn jump_target(editor: &Editor<'_>, block: Block) -> Option<Block> {
    matches!(editor.op(editor.terminator(block)), Op::Br).then(|| editor.successors(block)[0])
}

/// Whether the edges out of `block` may be pointed elsewhere.
pub(crate) fn has_movable_edges(editor: &Editor<'_>, block: Block) -> bool {
    matches!(editor.op(editor.terminator(block)), Op::Br | Op::CondBr | Op::Switch)
}

/// What `target`'s phis receive from `source`, if that is one of its predecessors.
pub(crate) fn values_from(editor: &Editor<'_>, source: Block, target: Block) -> Option<SmallVec<[Value; 8]>> {
    let index = editor.successors(source).iter().position(|&next| next == target)?;
    Some(editor.edge_values(Edge { from: source, index: index as u32 }))
}

/// Removes the edges of `block` that are never taken, and returns whether there were any.
pub(crate) fn fold_terminator(editor: &mut Editor<'_>, block: Block) -> bool {
    let (terminator, count) = (editor.terminator(block), editor.successors(block).len());
    let op = editor.op(terminator);
    if !matches!(op, Op::CondBr | Op::Switch | Op::IndirectBr) {
        return false;
    }
    let (cx, tested) = (editor.cx, editor.operand(terminator, 0));
    if let &[first, second] = editor.successors(block)
        && matches!(op, Op::CondBr)
        && !tested.is_constant()
        && first != second
        && !is_impossible(editor, first)
        && !is_impossible(editor, second)
    {
        return false;
    }
    if op == Op::Switch {
        let default = editor.successors(block)[0];
        editor.retain_cases(block, |editor, _, target| target != default && !is_impossible(editor, target));
    }
    let (operands, targets) = (editor.operands(terminator), editor.successors(block));
    let chosen = match (op, cx.constant(tested)) {
        (Op::IndirectBr, Some(Constant::BlockAddress { label, .. })) => {
            targets.iter().position(|&target| editor.address_label(target) == Some(label))
        }
        (Op::IndirectBr, _) => None,
        (_, Some(Constant::Undef | Constant::Poison)) => Some(0),
        (Op::CondBr, Some(Constant::Int(bits))) => Some(usize::from(bits == 0)),
        (_, Some(Constant::Int(_))) => Some(operands.iter().rposition(|&case| case == tested).unwrap_or(0)),
        _ => match *targets {
            [_] => Some(0),
            [first, second] if first == second || is_impossible(editor, second) => Some(0),
            [first, _] if is_impossible(editor, first) => Some(1),
            _ => None,
        },
    };
    match (chosen, op, targets) {
        (Some(index), ..) => {
            let (target, is_informative) =
                (targets[index], op == Op::CondBr && !tested.is_constant() && targets[0] != targets[1]);
            if is_informative {
                let mut builder = Builder::before(editor, terminator);
                let holds = builder.binary(Op::Xor, tested, Value::bool(index == 1));
                builder.intrinsic(Intrinsic::Assume, &[], Type::VOID, &[holds]);
            }
            editor.set_jump(block, target);
        }
        (_, Op::Switch, &[default, target] | &[_, target, default])
            if targets.len() == 2 || is_impossible(editor, targets[0]) =>
        {
            let rest = if targets.len() == 2 { 0 } else { 2 };
            let weights = editor.branch_weights(cx, terminator).map(|weights| [weights[1], weights[rest]]);
            let operands = [tested, operands[1]];
            let condition = editor.insert(terminator, Op::ICmp(IntPredicate::Eq), Type::I1, Flags::empty(), &operands);
            let branch = editor.set_terminator(block, Op::CondBr, &[condition.into()], &[target, default]);
            editor.set_branch_weights(branch, weights.as_ref().map(|weights| &weights[..]));
        }
        _ => {}
    }
    erase_value_if_dead(editor, tested);
    editor.successors(block).len() < count
}

/// Replaces the invoke that ends `block`, which cannot unwind, by a call and a jump.
pub(crate) fn turn_into_call(editor: &mut Editor<'_>, block: Block) {
    let invoke = editor.terminator(block);
    let (Op::Invoke(site), operands) = (editor.op(invoke), editor.operands(invoke).to_vec()) else { return };
    let call =
        editor.insert(invoke, editor.cx.call_op(operands[0], site), editor.ty(invoke), editor.flags(invoke), &operands);
    editor.set_jump(block, editor.successors(block)[0]);
    if editor.ty(call) != Type::VOID {
        editor.replace(invoke, call.into());
    }
}

/// Appends to `block` the chain of blocks that only it leads to, stopping at one of more than `limit` instructions.
fn merge_successors(editor: &mut Editor<'_>, block: Block, limit: usize) -> bool {
    let mut has_merged = false;
    while let Some(next) = jump_target(editor, block)
        && next != block
        && editor.predecessors(next).len() == 1
        && editor.address_label(next).is_none()
        && (limit == usize::MAX || editor.insts(next).nth(limit).is_none())
    {
        editor.merge_successor(block);
        has_merged = true;
    }
    if has_merged {
        trim_before_unreachable(editor, block);
    }
    has_merged
}

/// Code that certainly runs into `unreachable` never runs.
fn trim_before_unreachable(editor: &mut Editor<'_>, block: Block) {
    let end = editor.terminator(block);
    let is_passed = |&inst: &Inst| {
        !editor.op(inst).is_exception_pad()
            && (editor.op(inst).call_site().is_none() || matches!(editor.op(inst), Op::Call(Intrinsic::Assume, _)))
            && !Effects::of(editor.cx, editor, inst).intersects(Effects::LEAVES)
    };
    if editor.op(end) == Op::Unreachable
        && let Some(first) =
            editor.insts_reversed(block).skip(1).take_while(is_passed).filter(|&inst| editor.op(inst) != Op::Phi).last()
    {
        editor.truncate_block(first);
    }
}

/// Leads the predecessors of a block that holds only phis and a jump straight to its target.
fn bypass(editor: &mut Editor<'_>, block: Block) -> bool {
    let jump = editor.terminator(block);
    let Some(target) = jump_target(editor, block).filter(|_| first_real_inst(editor, block) == Some(jump)) else {
        return false;
    };
    if target == block
        || block == editor.entry()
        || editor.address_label(block).is_some()
        || editor.predecessors(target).len() == 1
        || editor.has_cool_statement(jump)
    {
        return false;
    }
    let is_private =
        |phi| editor.uses(phi).all(|at| editor.block_of(at.user) == Some(target) && editor.use_block(at) == block);
    if !editor.phis(block).all(is_private) {
        return false;
    }
    let outgoing = editor.edge_values(Edge { from: block, index: 0 });
    let through = |editor: &Editor<'_>, position: usize| -> SmallVec<[Value; 8]> {
        let local = |value: &Value| value.as_inst().filter(|&inst| editor.block_of(inst) == Some(block));
        outgoing.iter().map(|value| local(value).map_or(*value, |phi| editor.operand(phi, position))).collect()
    };
    let can_move = |(position, &source): (usize, &Block)| {
        has_movable_edges(editor, source)
            && (outgoing.is_empty()
                || values_from(editor, source, target).is_none_or(|values| values == through(editor, position)))
    };
    if !editor.predecessors(block).iter().enumerate().all(can_move) {
        return false;
    }
    let hints = editor.cx.attachment(editor.attachments(jump), MdKind::LOOP);
    for position in (0..editor.predecessors(block).len()).rev() {
        let edge = editor.incoming_edge(block, position);
        editor.redirect_edge(edge, target, &through(editor, position));
        if hints.is_some() {
            let branch = editor.terminator(edge.from);
            editor.set_attachments(branch, editor.cx.with_attachment(editor.attachments(branch), MdKind::LOOP, hints));
        }
    }
    editor.abandon_records(block, editor.first_insertion_point(target), true);
    editor.remove_blocks(&[block]);
    true
}
