//! The vectorizers: of innermost loops, and of straight-line code.
//!
//! Vector loops go before the original, which does the iterations that are left, or all of them if a check fails.

mod accesses;
mod body;
mod build;
mod carried;
mod checks;
mod costs;
mod emit;
mod linear;
mod plan;
mod scalars;
mod straight;
mod tuples;

use limpid_analysis::{AliasAnalysis, Loop, Machine};
use limpid_ir::*;
use limpid_poly::{Outcome, Remark};
pub(crate) use straight::vectorize_straight_code;

use self::accesses::Accesses;
use self::body::Body;
use self::carried::Carried;
use self::costs::Costs;
use self::plan::Plan;
use crate::loops::{for_each_loop, trip_count};
use crate::passes::is_for_size;
use crate::{Level, Options};

/// Why a loop stays scalar, in words for the programmer.
type Refusal = &'static str;

/// The cost up to which a vector body is repeated, to spend less on counting.
const REPEATED_COST: u32 = 24;
const MAX_LANES: u32 = 64;

/// All that is known of a loop that can be vectorized.
struct Candidate<'c> {
    body: Body<'c>,
    carried: Vec<(Inst, Carried)>,
    accesses: Accesses,
    plan: Plan,
}

fn is_wanted(editor: &Editor<'_>, machine: &Machine) -> bool {
    let attrs = &editor.cx.function_attrs(editor.global()).function;
    let forbids = [AttrKind::NoImplicitFloat, AttrKind::StrictFp].iter().any(|&kind| attrs.has(kind));
    machine.vector_bits > 0 && !forbids && crate::fold::has_plain_addresses(editor.cx)
}

pub(crate) fn vectorize_loops(editor: &mut Editor<'_>, options: &Options) {
    let (machine, mut aliases) = (options.machine_of(editor.cx, editor.global()), AliasAnalysis::default());
    if options.keeps_loops_scalar || !is_wanted(editor, &machine) {
        return;
    }
    let mut remarks = Vec::new();
    let has_changed = for_each_loop(editor, |editor, the_loop| {
        if !the_loop.cycles.is_innermost(the_loop.cycle)
            || the_loop.hint(editor.cx, editor, "llvm.loop.isvectorized").is_some()
        {
            return false;
        }
        let location = options.nest_remarks.as_ref().map(|_| limpid_poly::loop_location(editor, the_loop.header));
        let result = vectorize(editor, the_loop, &machine, options.level, &mut aliases);
        let has_changed = result.is_ok();
        remarks.extend(location.map(|location| Remark { location, outcome: result.unwrap_or_else(Outcome::Scalar) }));
        has_changed
    });
    crate::nests::report(editor, options, remarks);
    if has_changed {
        editor.settle_records();
    }
}

/// The number that the hint `name` gives, where `true` is one.
fn hinted(editor: &Editor<'_>, the_loop: Loop<'_>, name: &str) -> Option<u64> {
    editor.cx.md_unsigned(the_loop.hint(editor.cx, editor, name)?.operand(1)?)
}

fn vectorize(
    editor: &mut Editor<'_>,
    the_loop: Loop<'_>,
    machine: &Machine,
    level: Level,
    aliases: &mut AliasAnalysis,
) -> Result<Outcome, Refusal> {
    let request = hinted(editor, the_loop, "llvm.loop.vectorize.enable");
    if request == Some(0) || hinted(editor, the_loop, "llvm.loop.vectorize.width") == Some(1) {
        return Err("a pragma forbids it");
    }
    let body = Body::of(editor, the_loop)?;
    let carried = carried::classify(editor, &body)?;
    let accesses = Accesses::of(editor, &body, aliases)?;
    let plan = Plan::of(editor, &body, &carried, &accesses)?;
    let candidate = Candidate { body, carried, accesses, plan };
    let stages = choose_stages(editor, &candidate, machine, level, request == Some(1))?;
    emit::add_vector_loops(editor, &candidate, &stages);
    Ok(Outcome::Vectorized { lanes: stages[0], checks: candidate.accesses.checks.len() })
}

/// The lanes of each vector loop, widest first.
fn choose_stages(
    editor: &Editor<'_>,
    candidate: &Candidate<'_>,
    machine: &Machine,
    level: Level,
    is_requested: bool,
) -> Result<Vec<u32>, Refusal> {
    const MAX_KNOWN_COUNT: u32 = 256;
    let Candidate { body, accesses, plan, .. } = candidate;
    let known = body.exact_exit.and_then(|exit| trip_count::constant_count(editor, &exit, MAX_KNOWN_COUNT));
    let known = known.map(|rounds| rounds + u32::from(!accesses.reads_ahead));
    let limit = accesses.safe_lanes.min(known.unwrap_or(MAX_LANES));
    let cost_of = |lanes: u32| Costs { cx: editor.cx, machine, lanes }.of_plan(plan, accesses);
    let (narrowest, widest) = plan.lane_bits(editor.cx);
    let (least, most) = (128 / widest, (machine.vector_bits / narrowest).min(4 * machine.vector_bits / widest));
    let powers = (1..=MAX_LANES.ilog2()).map(|log| 1 << log);
    let choices = powers.filter(|&lanes| lanes <= most.min(limit) && (lanes >= least || 2 * lanes > limit));
    let best = choices
        .filter_map(|lanes| Some((lanes, cost_of(lanes)?)))
        .min_by_key(|&(lanes, cost)| cost * (MAX_LANES / lanes));
    let (lanes, cost) = best.ok_or("the target has no vector form for it, or too few iterations can run together")?;
    let scalar = costs::of_scalar_body(editor, body);
    let setup = (4 * accesses.checks.len() + body.linears.strides.len()) as u32;
    let pays = |lanes: u32, cost: u32| 10 * cost < 9 * scalar * lanes;
    if !is_requested
        && (!pays(lanes, cost) || known.is_some_and(|count| count / lanes * (scalar * lanes - cost) <= setup))
    {
        return Err("vector code would be no faster");
    }
    if is_for_size(editor) || level == Level::Os {
        let is_exact = known.is_some_and(|count| count % lanes == 0) && setup == 0 && !accesses.reads_ahead;
        return if is_exact || is_requested { Ok(vec![lanes]) } else { Err("it would grow the code") };
    }
    // Several accumulators hide the latency of floating point.
    let budget = if plan.accumulates_floats() { 2 * REPEATED_COST } else { REPEATED_COST };
    let fits = |&main: &u32| {
        main <= limit
            && main * widest <= 4 * machine.vector_bits
            && known.is_none_or(|count| count % main < lanes)
            && cost_of(main).is_some_and(|cost| cost <= budget)
    };
    let main = [4 * lanes, 2 * lanes].into_iter().find(fits).unwrap_or(lanes);
    let tail = (main / 4).max(if main > lanes && level == Level::O3 { 2 } else { 4 });
    let has_tail = tail < main
        && (main >= 16 || level == Level::O3)
        && known.is_none_or(|count| count % main >= tail)
        && cost_of(tail).is_some_and(|cost| pays(tail, cost));
    Ok([main].into_iter().chain(has_tail.then_some(tail)).collect())
}
