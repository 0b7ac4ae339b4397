//! Induction variables: merges equal ones, widens those that index memory, and turns products into sums.

use limpid_analysis::{Facts, Induction, Loop, Range};
use limpid_ir::*;
use smallvec::SmallVec;

use super::{for_each_loop, new_header_phi, set_next_value, trip_count};
use crate::build::Builder;
use crate::dead_code::erase_if_dead;

/// How far from an induction variable an extension may be.
const MAX_EXPRESSION_DEPTH: u32 = 3;
const MAX_NEW_VARIABLES: usize = 4;

fn inductions(editor: &Editor<'_>, the_loop: Loop<'_>) -> SmallVec<[Induction; 4]> {
    editor.phis(the_loop.header).filter_map(|phi| the_loop.induction(editor.cx, editor, phi)).take(16).collect()
}

pub(crate) fn widen_inductions(editor: &mut Editor<'_>) {
    for_each_loop(editor, |editor, the_loop| {
        for narrow in inductions(editor, the_loop) {
            if editor.ty(narrow.phi) == Type::I32 && editor.flags(narrow.next).contains(Flags::NSW) {
                widen(editor, the_loop, narrow);
            }
        }
        merge_equal(editor, the_loop);
        drop_counter(editor, the_loop);
        false
    });
}

fn merge_equal(editor: &mut Editor<'_>, the_loop: Loop<'_>) {
    let all = inductions(editor, the_loop);
    for (index, later) in all.iter().enumerate() {
        if let Some(kept) = all[..index].iter().find(|kept| (kept.start, kept.step) == (later.start, later.step)) {
            editor.set_flags(kept.next, editor.flags(kept.next) & editor.flags(later.next));
            editor.replace(later.phi, kept.phi.into());
        }
    }
}

/// Lets the exit test another variable, if the counter has no other purpose, as in a Fortran `do` loop.
fn drop_counter(editor: &mut Editor<'_>, the_loop: Loop<'_>) -> Option<()> {
    let exit = trip_count::countable_exit(editor, the_loop)?;
    let (Induction { phi, next, .. }, branch) = (exit.counter, editor.terminator(the_loop.latch));
    let test = editor.operand(branch, 0).as_inst().filter(|&test| editor.has_one_use(test))?;
    [phi, next].iter().all(|&own| editor.users(own).all(|user| [phi, next, test].contains(&user))).then_some(())?;
    // A variable that could wrap might come to its last value early.
    let is_fit = |other: &Induction| {
        let is_wide = editor.cx.bits_of(editor.ty(other.phi)) == 64;
        other.phi != phi && is_wide && other.step.unsigned_abs() == 1 && editor.ty(other.phi).is_int()
    };
    let other = inductions(editor, the_loop).into_iter().find(is_fit)?;
    let rounds = trip_count::emit_count(editor, the_loop, &exit);
    let mut builder = Builder::at_end(editor, the_loop.preheader);
    let count = builder.with_constant(Op::Add, rounds, 1);
    let last = trip_count::value_after(&mut builder, &other, count);
    // The last step may overflow, which did no harm while nothing read it. Narrow counts keep far from that.
    let start = Facts::new(editor.cx, editor).range(other.start).filter(|_| editor.cx.bits_of(editor.ty(phi)) < 64);
    let is_far = start.is_some_and(|range| Range::fits(range.bounds(true), 62, true));
    editor.set_flags(other.next, if is_far { editor.flags(other.next) & Flags::NSW } else { Flags::empty() });
    let predicate = if exit.edge.index == 0 { IntPredicate::Eq } else { IntPredicate::Ne };
    let goes_on = Builder::before(editor, branch).compare(predicate, other.next.into(), last);
    editor.set_operand(branch, 0, goes_on);
    [test, next, phi].into_iter().for_each(|unused| editor.erase(unused));
    Some(())
}

fn is_signed_extension(editor: &Editor<'_>, inst: Inst) -> bool {
    editor.ty(inst) == Type::I64
        && (editor.op(inst) == Op::SExt || (editor.op(inst) == Op::ZExt && editor.flags(inst).contains(Flags::NNEG)))
}

/// Whether `inst` gives the same number when its operands are first extended by sign, and all but `varying` are invariant.
fn commutes_with_extension(editor: &Editor<'_>, the_loop: Loop<'_>, inst: Inst, varying: Inst) -> bool {
    let operands = editor.operands(inst);
    let is_exact = match editor.op(inst) {
        Op::Add | Op::Sub | Op::Mul => true,
        Op::Shl => operands[1].is_constant(),
        _ => false,
    };
    is_exact
        && editor.flags(inst).contains(Flags::NSW)
        && operands.iter().all(|&operand| operand == varying.into() || the_loop.is_invariant(editor, operand))
}

/// Whether `value` is extended in the loop, directly or after arithmetic that commutes with that.
fn is_extended(editor: &Editor<'_>, the_loop: Loop<'_>, value: Inst, depth: u32) -> bool {
    editor.users(value).take(32).filter(|&user| !the_loop.is_invariant(editor, user.into())).any(|user| {
        is_signed_extension(editor, user)
            || (depth > 0
                && commutes_with_extension(editor, the_loop, user, value)
                && is_extended(editor, the_loop, user, depth - 1))
    })
}

fn widen(editor: &mut Editor<'_>, the_loop: Loop<'_>, narrow: Induction) {
    if !is_extended(editor, the_loop, narrow.phi, MAX_EXPRESSION_DEPTH) {
        return;
    }
    let outside =
        |editor: &mut Editor<'_>, value| Builder::at_end(editor, the_loop.preheader).resize(value, Type::I64, true);
    let start = outside(editor, narrow.start);
    let phi = new_header_phi(editor, the_loop, start);
    let mut pending = vec![(narrow.phi, Value::from(phi), MAX_EXPRESSION_DEPTH)];
    let mut widened = Vec::new();
    while let Some((old, wide, depth)) = pending.pop() {
        widened.push((old, wide));
        let mut users: Vec<Inst> = editor.users(old).collect();
        users.sort_unstable();
        users.dedup();
        for user in users {
            let is_invariant_test = matches!(editor.op(user), Op::ICmp(_))
                && !the_loop.is_invariant(editor, user.into())
                && editor
                    .operands(user)
                    .iter()
                    .all(|&operand| operand == old.into() || the_loop.is_invariant(editor, operand));
            let is_step = user == narrow.next
                || (depth > 0
                    && !the_loop.is_invariant(editor, user.into())
                    && commutes_with_extension(editor, the_loop, user, old)
                    && is_extended(editor, the_loop, user, depth - 1));
            if is_signed_extension(editor, user) {
                editor.replace(user, wide);
            } else if is_invariant_test || is_step {
                let operands = [0, 1]
                    .map(|index| editor.operand(user, index))
                    .map(|operand| if operand == old.into() { wide } else { outside(editor, operand) });
                if is_step {
                    pending.push((
                        user,
                        editor.insert(user, editor.op(user), Type::I64, Flags::NSW, &operands).into(),
                        depth.saturating_sub(1),
                    ));
                } else {
                    let test = editor.insert(user, editor.op(user), Type::I1, Flags::empty(), &operands);
                    editor.replace(user, test.into());
                }
            }
        }
    }
    let mut truncations = Vec::new();
    for (old, wide) in widened {
        if old == narrow.next {
            set_next_value(editor, the_loop, phi, wide);
        }
        let next = if old == narrow.phi { editor.first_insertion_point(the_loop.header) } else { old };
        let truncated = editor.insert(next, Op::Trunc, Type::I32, Flags::NSW, &[wide]);
        editor.replace(old, truncated.into());
        truncations.push(truncated);
    }
    erase_if_dead(editor, &mut truncations);
}

/// Gives each product of an induction variable and an invariant, made in every iteration, a variable of its own.
pub(crate) fn reduce_strength(editor: &mut Editor<'_>) {
    for_each_loop(editor, |editor, the_loop| {
        let (cx, tree, mut budget) = (editor.cx, editor.dom_tree(), 0..MAX_NEW_VARIABLES);
        for base in inductions(editor, the_loop) {
            let offset_of =
                |sum: Inst| editor.cx.as_signed(*editor.operands(sum).get(1)?).filter(|_| editor.op(sum) == Op::Add);
            let shifted = editor.users(base.phi).take(16).filter_map(|sum| Some((sum, offset_of(sum)?)));
            let uses = shifted
                .chain([(base.phi, 0)])
                .flat_map(|(value, offset)| editor.uses(value).map(move |at| (at, offset)));
            let products: SmallVec<[(Use, i64); 4]> = uses.filter(|found| editor.op(found.0.user) == Op::Mul).collect();
            for (Use { user, index }, offset) in products {
                let (Some(block), factor) = (editor.block_of(user), editor.operand(user, 1 - index)) else { continue };
                // One address computation multiplies by these.
                let is_cheap = matches!(cx.as_signed(factor), Some(3 | 5 | 9));
                let is_hot = the_loop.contains(block)
                    && tree.dominates(block, the_loop.latch)
                    && the_loop.cycles.is_innermost(the_loop.cycle);
                if is_cheap || !is_hot || !the_loop.is_invariant(editor, factor) || budget.next().is_none() {
                    continue;
                }
                let mut builder = Builder::at_end(editor, the_loop.preheader);
                let first = builder.with_constant(Op::Add, base.start, offset);
                let (start, step) =
                    (builder.binary(Op::Mul, factor, first), builder.with_constant(Op::Mul, factor, base.step));
                let phi = new_header_phi(editor, the_loop, start);
                let next = editor.insert(
                    end_of_work(editor, the_loop.latch),
                    Op::Add,
                    editor.ty(phi),
                    Flags::empty(),
                    &[phi.into(), step],
                );
                set_next_value(editor, the_loop, phi, next.into());
                editor.replace(user, phi.into());
            }
        }
        false
    });
}

/// The place in `block` just before its terminator and the comparison that feeds it.
fn end_of_work(editor: &Editor<'_>, block: Block) -> Inst {
    let end = editor.terminator(block);
    editor.previous_inst(end).filter(|&test| matches!(editor.op(test), Op::ICmp(_))).unwrap_or(end)
}
