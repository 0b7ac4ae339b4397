//! The register allocator and its checker.
//!
//! Virtual registers that copies and phis join are first merged into *variables*. A variable is covered by
//! *pieces*, each in one register; wherever no piece covers it, it is in its spill slot or can be remade.
//! Pieces are assigned densest first. One that fits nowhere evicts lighter ones, or is split: around loops,
//! then around the points where every register is taken, then to fit the one register that suits it best.
//! Moves, reloads and stores are worked out last, from where the pieces lie.

mod assign;
mod checker;
mod coalesce;
mod liveness;
mod moves;
mod numbering;
mod occupancy;
mod resolve;
#[cfg(test)]
mod resolve_tests;
mod rewrite;
mod split;
mod variables;

pub use checker::check;
use limpid_graph::CycleInfo;
use limpid_mir::{Function, Reg, RegSet};

/// What the target lets the allocator use in one function.
pub struct Registers<'a> {
    /// Most preferred first.
    pub order: &'a [Reg],
    /// The first use of one of these costs a save and a restore.
    pub callee_saved: RegSet,
}

/// One instruction needs more registers than there are, which only inline assembly can.
#[derive(Debug)]
pub struct OutOfRegisters;

/// Replaces every virtual register in `func`. Its layout must list each reachable block, definitions before
/// their uses, and its blocks must have frequencies. Blocks added on edges go to the end of the layout.
pub fn allocate(func: &mut Function, cycles: &CycleInfo, registers: &Registers<'_>) -> Result<(), OutOfRegisters> {
    let numbering = numbering::Numbering::new(func);
    let mut occupancy = occupancy::Occupancy::new(numbering.point_count(), registers.order);
    let mut liveness = liveness::Liveness::new(func, &numbering, &mut occupancy);
    let representatives = coalesce::coalesce(func, &mut liveness);
    let variables = variables::Variables::new(func, &numbering, liveness, representatives);
    let mut assigner = assign::Assigner::new(func, &numbering, cycles, registers, variables, occupancy);
    assigner.run()?;
    let placement = assigner.finish();
    rewrite::rewrite(func, &numbering, registers, placement);
    Ok(())
}
