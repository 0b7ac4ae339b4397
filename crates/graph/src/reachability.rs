//! Which blocks control can get to from others.

use cranelift_entity::{EntityRef, EntitySet};

use crate::{Block, Cfg, CycleInfo, DomTree};

/// Whether a path leads from one of `starts` to `target` without going on from a block in `excluded`. A start reaches
/// itself.
///
/// Every block of a cycle reaches all the others, so a cycle without an excluded block is crossed in one step.
pub fn can_reach(cfg: &impl Cfg, cycles: &CycleInfo, starts: &[Block], target: Block, excluded: &[Block]) -> bool {
    let (mut seen, mut broken) = (EntitySet::new(), EntitySet::new());
    for &block in excluded {
        seen.insert(block);
        let mut around = cycles.innermost(block);
        while let Some(cycle) = around.filter(|&cycle| broken.insert(cycle)) {
            around = cycles.parent(cycle);
        }
    }
    let (mut pending, mut crossed) = (starts.to_vec(), EntitySet::new());
    while let Some(block) = pending.pop() {
        if block == target {
            return true;
        }
        if !seen.insert(block) {
            continue;
        }
        let around = std::iter::successors(cycles.innermost(block), |&cycle| cycles.parent(cycle));
        match around.take_while(|&cycle| !broken.contains(cycle)).last() {
            Some(cycle) if cycles.contains(cycle, target) => return true,
            Some(cycle) if crossed.insert(cycle) => pending.extend(cycles.exit_blocks(cfg, cycle)),
            Some(_) => {}
            None => pending.extend(cfg.successors(block)),
        }
    }
    false
}

/// A graph with its edges turned round, entered from one more block that follows every block without successors.
struct Reversed<'a, G> {
    cfg: &'a G,
    ends: Vec<Block>,
    exit: [Block; 1],
}

impl<G: Cfg> Cfg for Reversed<'_, G> {
    fn block_count(&self) -> usize {
        self.cfg.block_count() + 1
    }

    fn entry(&self) -> Block {
        self.exit[0]
    }

    fn successors(&self, block: Block) -> &[Block] {
        if block == self.entry() { &self.ends } else { self.cfg.predecessors(block) }
    }

    fn predecessors(&self, block: Block) -> &[Block] {
        match block {
            _ if block == self.entry() => &[],
            _ if self.cfg.successors(block).is_empty() => &self.exit,
            _ => self.cfg.successors(block),
        }
    }
}

/// For each block, the earliest of `branches` whose outcome decides whether it runs, or how often.
pub fn deciding_branches(cfg: &impl Cfg, branches: impl Iterator<Item = Block>) -> Vec<Option<Block>> {
    let ends = (0..cfg.block_count()).map(Block::new).filter(|&block| cfg.successors(block).is_empty()).collect();
    let post_dominators = DomTree::new(&Reversed { cfg, ends, exit: [Block::new(cfg.block_count())] });
    let mut deciders = vec![None; cfg.block_count()];
    let mut visitor = deciders.clone();
    for branch in branches {
        // What a branch decides is also decided by any branch that decides it.
        if deciders[branch.index()].is_some() {
            continue;
        }
        let (meeting, mut pending) = (post_dominators.idom(branch), cfg.successors(branch).to_vec());
        while let Some(block) = pending.pop() {
            if Some(block) != meeting && visitor[block.index()].replace(branch) != Some(branch) {
                deciders[block.index()].get_or_insert(branch);
                pending.extend(cfg.successors(block));
            }
        }
    }
    deciders
}
