//! What a divergent branch does to control flow: where its threads meet again, and which cycles they leave apart.
//!
//! Each successor of the branch starts a path that is known by its first block. Origins flow forwards, and a block
//! that two of them reach is a join, which starts a path of its own. The walk ends when one path is left, so it
//! costs about as much as the region between the branch and its post-dominator.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::EntityRef;

use crate::{Block, Cfg, Cycle, CycleInfo, DomTree, PerCycle};

/// The consequences of one branch's threads going different ways.
#[derive(Default, Debug)]
pub struct BranchEffects {
    /// Blocks that threads reach over different edges.
    pub joins: Vec<Block>,
    /// Irreducible cycles in which threads are not sure to meet, whichever entry is taken as the header.
    pub unconverged_cycles: Vec<Cycle>,
    /// Cycles that threads can leave in different iterations.
    pub left_cycles: Vec<Cycle>,
}

pub struct ControlDivergence<'a, G> {
    cfg: &'a G,
    dominators: &'a DomTree,
    cycles: &'a CycleInfo,
    /// By block: a topological order without the edges out of headers, in which a cycle is contiguous and ends in
    /// its header. So all paths round a cycle reach the header before anything leaves through it.
    ranks: Vec<u32>,
    exits: OnceCell<PerCycle<Block>>,
    /// By cycle: the innermost irreducible one among it and those around it.
    irreducible: Vec<Option<Cycle>>,
    walk: Walk,
}

/// The state of one branch's walk.
#[derive(Default)]
struct Walk {
    origins: Vec<Option<Block>>,
    reached: Vec<Block>,
    pending: BinaryHeap<Reverse<(u32, Block)>>,
    is_pending: Vec<bool>,
}

impl Walk {
    /// Brings the path from `origin` to `block`, and returns whether it meets another there.
    fn arrive(&mut self, block: Block, rank: u32, origin: Block) -> bool {
        let earlier = self.origins[block.index()];
        if earlier == Some(origin) {
            return false;
        }
        if earlier.is_none() {
            self.reached.push(block);
        }
        self.origins[block.index()] = Some(if earlier.is_some() { block } else { origin });
        if earlier != Some(block) && !std::mem::replace(&mut self.is_pending[block.index()], true) {
            self.pending.push(Reverse((rank, block)));
        }
        earlier.is_some()
    }

    fn clear(&mut self) {
        self.pending.clear();
        for block in self.reached.drain(..) {
            (self.origins[block.index()], self.is_pending[block.index()]) = (None, false);
        }
    }
}

impl<'a, G: Cfg> ControlDivergence<'a, G> {
    pub fn new(cfg: &'a G, dominators: &'a DomTree, cycles: &'a CycleInfo) -> Self {
        let count = cfg.block_count();
        let walk = Walk { origins: vec![None; count], is_pending: vec![false; count], ..Walk::default() };
        let (ranks, mut irreducible) = (cycles.contiguous_order(dominators.reverse_postorder(), true), Vec::new());
        for cycle in cycles.cycles() {
            let outer = cycles.parent(cycle).and_then(|parent| irreducible[parent.index()]);
            irreducible.push(if cycles.is_reducible(cycle) { outer } else { Some(cycle) });
        }
        ControlDivergence { cfg, dominators, cycles, ranks, exits: OnceCell::new(), irreducible, walk }
    }

    /// The blocks outside `cycle` that it branches to.
    pub fn exits(&self, cycle: Cycle) -> &[Block] {
        let keep = |cycle, targets: &mut Vec<Block>| {
            targets.retain(|&target| !self.cycles.contains(cycle, target));
            targets.sort_unstable();
            targets.dedup();
        };
        self.exits
            .get_or_init(|| self.cycles.gather(|block, all| all.extend(self.cfg.successors(block)), keep))
            .of(cycle)
    }

    /// The cycles around `block`, from the inside out.
    fn enclosing(&self, block: Block) -> impl Iterator<Item = Cycle> + use<'a, G> {
        let cycles = self.cycles;
        std::iter::successors(cycles.innermost(block), move |&cycle| cycles.parent(cycle))
    }

    pub fn effects_of(&mut self, branch: Block) -> BranchEffects {
        let mut effects = BranchEffects::default();
        if self.cfg.successors(branch).len() < 2 || !self.dominators.is_reachable(branch) {
            return effects;
        }
        let mut walk = std::mem::take(&mut self.walk);
        let (mut joins, exits) = self.follow_paths(&mut walk, branch);
        walk.clear();
        self.walk = walk;

        joins.sort_unstable_by_key(|&join| self.ranks[join.index()]);
        joins.dedup();
        for join in joins {
            match self.unconverged_cycle(branch, join) {
                Some(cycle) => effects.unconverged_cycles.push(cycle),
                None => effects.joins.push(join),
            }
        }
        let left_through = |exit| {
            let depth = self.cycles.block_depth(exit);
            let deeper = self.enclosing(branch).take_while(|&cycle| self.cycles.depth(cycle) > depth);
            deeper.last().or(self.cycles.innermost(branch))
        };
        effects.left_cycles.extend(exits.into_iter().filter_map(left_through));
        effects
    }

    /// Returns the joins, and the exits that only some threads take in a given iteration.
    fn follow_paths(&self, walk: &mut Walk, branch: Block) -> (Vec<Block>, Vec<Block>) {
        let cycles = self.cycles;
        let (mut joins, mut divergent_exits) = (Vec::new(), Vec::new());
        for &first in self.cfg.successors(branch) {
            walk.arrive(first, self.ranks[first.index()], first);
            divergent_exits
                .extend(cycles.innermost(branch).filter(|&cycle| !cycles.contains(cycle, first)).map(|_| first));
        }
        // In here a lone path can still come round and meet where another has been.
        let tangle = self.enclosing(branch).take_while(|&cycle| !cycles.is_reducible(cycle)).last();
        while let Some(Reverse((_, block))) = walk.pending.pop() {
            if walk.pending.is_empty() && !tangle.is_some_and(|cycle| cycles.contains(cycle, block)) {
                break;
            }
            walk.is_pending[block.index()] = false;
            let Some(origin) = walk.origins[block.index()].filter(|_| block != branch) else { continue };
            // All that enters a reducible cycle's header moves as one, and can come out at any exit.
            let natural_loop =
                cycles.innermost(block).filter(|&cycle| cycles.is_header(block) && cycles.is_reducible(cycle));
            let targets = natural_loop.map_or(self.cfg.successors(block), |cycle| self.exits(cycle));
            let is_next_iteration = natural_loop.is_some_and(|cycle| cycles.contains(cycle, branch));
            let meetings = if is_next_iteration { &mut divergent_exits } else { &mut joins };
            meetings.extend(targets.iter().filter(|&&target| walk.arrive(target, self.ranks[target.index()], origin)));
        }
        let irreducible = |cycle: Option<Cycle>| self.irreducible[cycle?.index()];
        for cycle in
            std::iter::successors(irreducible(cycles.innermost(branch)), |&cycle| irreducible(cycles.parent(cycle)))
        {
            let staying = walk.origins[cycles.header(cycle).index()];
            divergent_exits.extend(self.exits(cycle).iter().filter(|exit| walk.origins[exit.index()] != staying));
        }
        (joins, divergent_exits)
    }

    /// The largest cycle around `join` that the threads of `branch` can enter, or re-enter, at different blocks.
    fn unconverged_cycle(&self, branch: Block, join: Block) -> Option<Cycle> {
        let cycles = self.cycles;
        let precedes_join = |block| self.dominators.strictly_dominates(block, join);
        let is_irreducible = |cycle: &Cycle| !cycles.is_reducible(*cycle);
        let mut shared = self.enclosing(join).skip_while(|&cycle| !cycles.contains(cycle, branch)).peekable();
        let from_inside = (!precedes_join(branch) && shared.peek().is_some_and(is_irreducible))
            .then(|| shared.take_while(|&cycle| !precedes_join(cycles.header(cycle))).last());
        let from_outside = || self.enclosing(join).take_while(|&cycle| !cycles.contains(cycle, branch)).last();
        from_inside.flatten().or_else(|| from_outside().filter(is_irreducible))
    }
}
