//! What is computed before a vector loop: how many iterations it may do, and whether it may run at all.

use limpid_ir::*;

use super::Candidate;
use super::accesses::{Accesses, Check};
use super::body::Guard;
use super::linear::Extension;
use super::scalars::Iteration;
use crate::build::Builder;
use crate::loops::trip_count;

/// The number of iterations that are sure to come back to the header, computed in the preheader.
pub(super) fn count_rounds(editor: &mut Editor<'_>, candidate: &Candidate<'_>) -> Value {
    let (body, cx) = (&candidate.body, editor.cx);
    if let Some(exit) = &body.exact_exit {
        return trip_count::emit_count(editor, body.the_loop, exit);
    }
    let mut first = Iteration::first(editor, body);
    let mut builder = Builder::at_end(editor, body.the_loop.preheader);
    let mut least = None;
    for guard in &body.guards {
        let rounds = match *guard {
            Guard::Invariant { condition, wanted } => {
                let [holds, fails] = [wanted, !wanted].map(|stays| cx.signed_int(Type::I64, -i64::from(stays)));
                builder.select(condition, holds, fails)
            }
            Guard::Bounded { moving, ref linear, predicate, bound } => {
                let start = first.value(&mut builder, body, moving);
                trip_count::count_passes(&mut builder, start, linear.step, predicate, bound)
            }
        };
        // The loop may leave before it ever tests this guard.
        let rounds = builder.operation(Op::Freeze, Type::I64, Flags::empty(), &[rounds]);
        least = Some(
            least.map_or(rounds, |least| builder.intrinsic(Intrinsic::UMin, &[Type::I64], Type::I64, &[least, rounds])),
        );
    }
    least.unwrap_or(cx.zero(Type::I64))
}

/// Whether `count` iterations may run in groups of `lanes`.
pub(super) fn emit(builder: &mut Builder<'_, '_>, candidate: &Candidate<'_>, count: Value, lanes: u32) -> Value {
    let Candidate { body, accesses, .. } = candidate;
    let (cx, mut first) = (builder.editor.cx, Iteration::first(builder.editor, body));
    let mut extensions: Vec<Extension> = Vec::new();
    let of_accesses = accesses
        .all
        .iter()
        .filter_map(|access| Some((access.linear.as_ref()?, body.is_conditional(builder.editor, access.inst))));
    let of_guards = body
        .guards
        .iter()
        .filter_map(|guard| if let Guard::Bounded { linear, .. } = guard { Some((linear, true)) } else { None });
    for (linear, may_ignore_poison) in of_accesses.chain(of_guards) {
        for &extension in linear.extensions.iter().filter(|extension| may_ignore_poison || !extension.is_promised) {
            if !extensions.contains(&extension) {
                extensions.push(extension);
            }
        }
    }
    let is_contiguous =
        |&(stride, guess): &(Value, i64)| builder.compare(IntPredicate::Eq, stride, cx.signed_int(Type::I64, guess));
    let mut tests: Vec<Value> = body.linears.strides.iter().map(is_contiguous).collect();
    let spans_masked = |check: &Check| {
        check.hazards.iter().any(|hazard| [hazard.early, hazard.late].iter().any(|&at| accesses.all[at].is_masked))
    };
    if !extensions.is_empty() || accesses.checks.iter().any(spans_masked) {
        // Keeps products with steps from overflowing.
        tests.push(builder.compare(IntPredicate::Ult, count, cx.int(Type::I64, 1 << 36)));
    }
    let last = builder.with_constant(Op::Add, count, -1);
    for Extension { inst, step, .. } in extensions {
        let (narrow, signed) = (builder.editor.operand(inst, 0), builder.editor.op(inst) == Op::SExt);
        let (start, ty) = (first.value(builder, body, narrow), builder.editor.value_type(narrow));
        let (start, distance) = (builder.resize(start, Type::I64, signed), builder.with_constant(Op::Mul, last, step));
        let end = builder.binary(Op::Add, start, distance);
        let wrapped = builder.resize(end, ty, false);
        let wrapped = builder.resize(wrapped, Type::I64, signed);
        tests.push(builder.compare(IntPredicate::Eq, wrapped, end));
    }
    for check in &accesses.checks {
        let [from, to] = check.streams.map(|stream| {
            let address = first.value(builder, body, accesses.all[stream].pointer);
            builder.cast(Op::PtrToInt, address, Type::I64)
        });
        let distance = builder.binary(Op::Sub, to, from);
        tests.push(keeps_clear(builder, accesses, check, distance, last, lanes));
    }
    let all = tests.into_iter().reduce(|all, test| builder.binary(Op::And, all, test));
    // A conditional access may have an address that is poison.
    all.map_or(Value::TRUE, |all| builder.operation(Op::Freeze, Type::I1, Flags::empty(), &[all]))
}

/// Whether the `distance` between the first addresses of two streams is outside the interval in which they collide.
fn keeps_clear(
    builder: &mut Builder<'_, '_>,
    accesses: &Accesses,
    check: &Check,
    distance: Value,
    last: Value,
    lanes: u32,
) -> Value {
    let [(from_start, from_step), (to_start, to_step)] = check.streams.map(|stream| accesses.all[stream].motion());
    let (mut low, mut high) = (i64::MAX, i64::MIN);
    for hazard in &check.hazards {
        let is_forward = accesses.stream(hazard.early) == check.streams[0];
        let [from, to] = if is_forward { [hazard.early, hazard.late] } else { [hazard.late, hazard.early] }
            .map(|at| &accesses.all[at]);
        let apart = (from.motion().0 - from_start) - (to.motion().0 - to_start);
        // Streams that move in step can only collide at the leads that vector code reorders.
        let step = i64::from(from_step == to_step) * if is_forward { from_step } else { -from_step };
        for lead in [hazard.least_lead, i64::from(lanes) - 1] {
            (low, high) = (low.min(apart + step * lead - to.size + 1), high.max(apart + step * lead + from.size));
        }
    }
    let (falls, rises) = match from_step == to_step {
        true => (0, 0),
        false => (from_step.min(0) - to_step.max(0), from_step.max(0) - to_step.min(0)),
    };
    let [start, span] = [(falls, low), (rises - falls, high - low)].map(|(factor, constant)| match factor {
        0 => builder.editor.cx.signed_int(Type::I64, constant),
        _ => {
            let swept = builder.with_constant(Op::Mul, last, factor);
            builder.with_constant(Op::Add, swept, constant)
        }
    });
    let into = builder.binary(Op::Sub, distance, start);
    builder.compare(IntPredicate::Uge, into, span)
}
