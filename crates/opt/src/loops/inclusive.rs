//! Turns a loop over an inclusive range, as Rust writes it, into a plain counted loop.
//!
//! So that it can end at the limit of its type, such a loop does not step past its end, but sets a flag. Where the
//! end is below the limit, stepping past it fails the loop's other test instead.

use limpid_analysis::{Facts, Loop};
use limpid_ir::*;

use super::{for_each_loop, set_next_value};

pub(crate) fn count_inclusive_ranges(editor: &mut Editor<'_>) {
    for_each_loop(editor, |editor, the_loop| {
        if let Some(Range { flag, counter, stepped, signed }) = Range::of(editor, the_loop) {
            let kept = editor.flags(stepped) & if signed { Flags::NSW } else { Flags::NUW };
            editor.set_flags(stepped, kept);
            set_next_value(editor, the_loop, counter, stepped.into());
            editor.replace(flag, editor.cx.zero(editor.ty(flag)));
        }
        false
    });
}

struct Range {
    flag: Inst,
    counter: Inst,
    stepped: Inst,
    signed: bool,
}

/// The operation and operands of `value`, looking through the phi of an inner loop that only passes it on.
fn definition(func: &Function, value: Value) -> Option<(Op, &[Value])> {
    const MAX_PHIS: usize = 8;
    let passed_on = |phi: &Inst| match (func.op(*phi), func.operands(*phi)) {
        (Op::Phi, &[first, second]) if first == (*phi).into() || second == (*phi).into() => {
            if first == (*phi).into() { second } else { first }.as_inst()
        }
        _ => None,
    };
    let inst = std::iter::successors(value.as_inst(), passed_on).take(MAX_PHIS).last()?;
    Some((func.op(inst), func.operands(inst)))
}

impl Range {
    fn of(editor: &Editor<'_>, the_loop: Loop<'_>) -> Option<Range> {
        let (cx, header) = (editor.cx, the_loop.header);
        let &[finished, second] = editor.successors(header) else { return None };
        let &[body, other_exit] = editor.successors(second) else { return None };
        let tests = [header, second].map(|block| editor.operands(editor.terminator(block)).first().copied());
        let flag = match definition(editor, tests[0]?)? {
            (Op::Trunc, &[flag]) => flag,
            _ => tests[0]?,
        };
        let (Op::ICmp(predicate @ (IntPredicate::Ule | IntPredicate::Sle)), &[counter, end]) =
            definition(editor, tests[1]?)?
        else {
            return None;
        };
        let is_own_phi = |phi: &Inst| editor.op(*phi) == Op::Phi && editor.block_of(*phi) == Some(header);
        let (flag, counter) = (flag.as_inst().filter(is_own_phi)?, counter.as_inst().filter(is_own_phi)?);
        let ((unset, next_flag), (start, next)) = (the_loop.inputs(editor, flag), the_loop.inputs(editor, counter));
        let (Op::Select, &[is_before, kept, set]) = definition(editor, next_flag)? else { return None };
        let (Op::Select, &[same_test, stepped, stays]) = definition(editor, next)? else { return None };
        let signed = predicate.is_signed();
        let before = Op::ICmp(if signed { IntPredicate::Slt } else { IntPredicate::Ult });
        let has_form = cx.is_zero(unset)
            && (kept == flag.into() || cx.is_zero(kept))
            && cx.as_unsigned(set) == Some(1)
            && (same_test, stays) == (is_before, counter.into())
            && definition(editor, is_before)? == (before, &[counter.into(), end])
            && stepped.as_inst().is_some_and(|stepped| editor.op(stepped) == Op::Add)
            && definition(editor, stepped)? == (Op::Add, &[counter.into(), cx.int(editor.ty(counter), 1)])
            && the_loop.is_invariant(editor, end);

        let exit_values = |from, index| editor.edge_values(Edge { from, index });
        let is_private = |phi| editor.users(phi).all(|user| !the_loop.is_invariant(editor, user.into()));
        let exits_agree = finished == other_exit
            && [header, second].iter().all(|&block| editor.op(editor.terminator(block)) == Op::CondBr)
            && !the_loop.contains(finished)
            && the_loop.contains(body)
            && editor.insts(second).count() == 2
            && editor.insts(header).count()
                == editor.phis(header).count() + 1 + usize::from(tests[0] != Some(flag.into()))
            && exit_values(header, 0) == exit_values(second, 1)
            && tests[0].and_then(Value::as_inst).is_some_and(is_private)
            && is_private(flag)
            && is_private(counter);

        // No run is long enough to count through half of 64 bits.
        let (facts, bits) = (Facts::new(cx, editor), editor.ty(counter).int_bits().filter(|&bits| bits <= 64)?);
        let limit = (1i128 << (bits - u32::from(signed))) - 1;
        let is_below = |value, limit| facts.range(value).is_some_and(|range| range.bounds(signed).1 < limit);
        let cannot_wrap = is_below(end, limit) || (bits == 64 && is_below(start, limit / 2));
        (has_form && exits_agree && cannot_wrap).then_some(Range { flag, counter, stepped: stepped.as_inst()?, signed })
    }
}
