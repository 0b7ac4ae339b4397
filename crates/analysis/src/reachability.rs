//! Which instructions can run after others.

use limpid_graph::{CycleInfo, can_reach};
use limpid_ir::{Block, Cfg, Function, Inst};

/// Whether `later` can run after `earlier`, on a path that enters no block of `excluded` in between.
pub fn can_follow(function: &Function, cycles: &CycleInfo, earlier: Inst, later: Inst, excluded: &[Block]) -> bool {
    let Some((from, to)) = function.block_of(earlier).zip(function.block_of(later)) else { return false };
    (from == to && function.insts(from).skip_while(|&inst| inst != earlier).skip(1).any(|inst| inst == later))
        || can_reach(function, cycles, function.successors(from), to, excluded)
}
