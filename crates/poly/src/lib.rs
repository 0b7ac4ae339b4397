//! The polyhedral loop optimizer. `docs/loops.md` describes what it does.
//!
//! A loop nest passes through these steps, and stays as it is if any of them finds an obstacle:
//! `region` checks its control flow, `build` makes its model, `forward` and `delicm` remove scalars, `schedule`
//! makes the new loops, `checks` plans the run-time tests, and only then does `emit` change the function.

mod build;
mod checks;
mod delicm;
mod emit;
mod forward;
pub mod markers;
mod obstacle;
mod polynomial;
mod print;
mod quantity;
mod region;
mod remark;
mod schedule;
mod scop;
mod vars;

use limpid_analysis::Machine;
use limpid_graph::Cycle;
use limpid_ir::*;
use limpid_presburger::Budget;

pub use self::obstacle::{Obstacle, Reason};
pub use self::print::{Names, print_delicm, print_scops};
use self::region::{Region, Source};
pub use self::remark::{Change, Outcome, Remark};
use self::scop::Scop;

/// The steps that one nest may take, and all the nests of a function. A step takes some tens of nanoseconds.
const STEPS_FOR_NEST: usize = 1_500_000;
const STEPS_FOR_FUNCTION: usize = 12_000_000;

#[derive(Clone, Copy)]
pub struct Settings {
    pub machine: Machine,
    /// Whether to put parallel loops between [`markers`].
    pub use_threads: bool,
}

/// What is to be done to a region.
struct Rewrite {
    scop: Scop,
    schedule: schedule::Schedule,
    checks: Vec<checks::Check>,
}

/// Optimizes the loop nests of a function. The new code keeps scalars in stack slots, for SROA to promote.
pub fn optimize(editor: &mut Editor<'_>, settings: Settings) -> Vec<Remark> {
    let (mut remarks, mut steps) = (Vec::new(), STEPS_FOR_FUNCTION);
    if editor.cx.layout.pointer_bits(0) != 64
        || editor.cx.function_attrs(editor.global()).function.has(AttrKind::StrictFp)
    {
        return remarks;
    }
    // The headers of the loops that have had their turn. New blocks are numbered beyond them.
    let mut is_done = vec![false; editor.block_count()];
    loop {
        let (cycles, tree) = (editor.cycles(), editor.dom_tree());
        let source = Source { editor, cycles: &cycles, tree: &tree };
        let mut in_order: Vec<Cycle> =
            cycles.cycles().filter(|&cycle| settings.use_threads || !cycles.is_innermost(cycle)).collect();
        in_order.sort_by_key(|&cycle| tree.rpo_number(cycles.header(cycle)));
        let found = in_order.into_iter().find_map(|cycle| {
            if is_done.get_mut(cycles.header(cycle).index()).is_none_or(|is_done| std::mem::replace(is_done, true)) {
                return None;
            }
            let budget = Budget::new(steps.min(STEPS_FOR_NEST));
            steps -= budget.remaining();
            let planned = plan_from(source, cycle, settings, &budget);
            steps += budget.remaining();
            let obstacle = planned.as_ref().err().copied();
            if let Some(Obstacle { reason, at }) = obstacle {
                let outcome = Outcome::Left(reason, at.and_then(|at| location(editor, at)));
                remarks.push(Remark { location: loop_location(editor, cycles.header(cycle)), outcome });
                // The scheduler has looked at the inner loops too.
                let settled = cycles.blocks(cycle).iter().filter(|_| reason == Reason::NoGain);
                settled
                    .for_each(|block| is_done.get_mut(block.index()).into_iter().for_each(|is_done| *is_done = true));
            }
            planned.ok()
        });
        let Some(Rewrite { scop, schedule, checks }) = found else { return remarks };
        scop.region
            .blocks()
            .for_each(|block| is_done.get_mut(block.index()).into_iter().for_each(|is_done| *is_done = true));
        let location_of =
            |id: usize| loop_location(editor, scop.region.loops.get(id).unwrap_or(&scop.region.loops[0]).header);
        remarks.extend(
            schedule
                .changes
                .iter()
                .rev()
                .map(|&(id, change)| Remark { location: location_of(id), outcome: Outcome::Changed(change) }),
        );
        let location = location_of(0);
        let conditions = emit::install(editor, &scop, &checks, &schedule.trees);
        remarks.extend((conditions > 0).then_some(Remark { location, outcome: Outcome::Checked { conditions } }));
    }
}

fn location(func: &Function, inst: Inst) -> Option<Location> {
    func.loc(inst).map(|loc| *func.location(loc)).filter(|location| location.line != 0)
}

pub fn loop_location(func: &Function, header: Block) -> Option<Location> {
    func.insts_reversed(header).find_map(|inst| location(func, inst))
}

/// Plans the nest of `cycle`, together with the nests right after it if they can be fused.
fn plan_from(source: Source<'_>, cycle: Cycle, settings: Settings, budget: &Budget) -> obstacle::Result<Rewrite> {
    let region = Region::of_loop(source, cycle)?;
    if let Some(chain) = region::chain_over_matrix(source, &region)
        && let Ok(rewrite) = plan(source, chain, settings, budget)
        && rewrite.schedule.changes.iter().any(|change| matches!(change.1, Change::Fused { .. }))
    {
        return Ok(rewrite);
    }
    plan(source, region, settings, budget)
}

fn plan(source: Source<'_>, region: Region, settings: Settings, budget: &Budget) -> obstacle::Result<Rewrite> {
    let editor = source.editor;
    region.check_rewritable(editor)?;
    let mut scop = build::model(source, region, budget)?;
    forward::simplify(&mut scop, editor, budget)?;
    if !delicm::map_scalars(&mut scop, editor.cx, true, budget)?.is_empty() {
        forward::simplify(&mut scop, editor, budget)?;
    }
    debug_assert!(scop.has_exact_chains());
    let schedule = schedule::schedule(editor, &mut scop, settings.machine, settings.use_threads, budget)?;
    let checks = checks::plan(editor, &scop, budget)?;
    Ok(Rewrite { scop, schedule, checks })
}
