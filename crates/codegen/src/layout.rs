//! Block layout: the hottest edges become fall-throughs, and cold code moves to the end.

use limpid_ir::{Align, EntityRef};
use limpid_mir::{Block, Cfg, Function, Opcode, Operand};

/// A block is cold if it runs this much less often than the block that leads to it, or than the function.
const COLD_RATIO: f32 = 0.02;

/// Decides the order of blocks, and drops the jumps that this makes needless.
pub(crate) fn run(func: &mut Function, optimize: bool, loop_alignment: Align) {
    let destinations = bypass_empty_blocks(func);
    let mut order = limpid_graph::reverse_postorder(func);
    order.retain(|&block| destinations[block.index()] == block && !func.blocks[block].insts.is_empty());
    if optimize {
        order = chain(func, &order, &destinations);
        align_loops(func, &order, &destinations, loop_alignment);
    } else {
        order[1..].sort_unstable();
    }
    for pair in order.windows(2) {
        fall_through(func, pair[0], pair[1]);
    }
    func.layout = order;
}

/// Redirects jumps past blocks that only jump on, and returns where each block's jumps now go.
fn bypass_empty_blocks(func: &mut Function) -> Vec<Block> {
    let mut destinations: Vec<Block> = func.blocks.keys().collect();
    let resolve = |destinations: &mut [Block], mut block: Block| {
        while destinations[block.index()] != block {
            destinations[block.index()] = destinations[destinations[block.index()].index()];
            block = destinations[block.index()];
        }
        block
    };
    let mut any = false;
    // Different labels keep different addresses.
    let labelled: rustc_hash::FxHashSet<Block> = func.address_labels.iter().map(|label| label.1).collect();
    for &block in &func.layout[1..] {
        if let Some((last, rest)) = func.blocks[block].insts.split_last()
            && let (Opcode::JUMP, &[Operand::Block(target)]) = (last.opcode, func.operands(last))
            && rest.iter().all(|inst| func.is_silent(inst))
            && !labelled.contains(&block)
        {
            destinations[block.index()] = resolve(&mut destinations, target);
            any = true;
        }
    }
    if any {
        for block in func.blocks.keys() {
            destinations[block.index()] = resolve(&mut destinations, block);
        }
        func.blocks.keys().for_each(|block| func.retarget(block, |target| destinations[target.index()]));
    }
    destinations
}

/// The edges out of `block` that could become fall-throughs, with their frequencies.
fn direct_edges<'a>(
    func: &'a Function,
    block: Block,
    destinations: &'a [Block],
) -> impl Iterator<Item = (Block, f32)> + 'a {
    let data = &func.blocks[block];
    let last_branches =
        data.insts.iter().rev().take(2).take_while(|inst| matches!(inst.opcode, Opcode::JUMP | Opcode::BRANCH));
    last_branches.filter_map(move |inst| {
        let Operand::Block(target) = func.operands(inst)[0] else { return None };
        let edges =
            data.successors.iter().zip(&data.edges).filter(|(successor, _)| destinations[successor.index()] == target);
        Some((target, data.frequency * edges.map(|(_, edge)| edge.probability).sum::<f32>()))
    })
}

/// Joins blocks into chains along the heaviest edges first.
fn chain(func: &Function, order: &[Block], destinations: &[Block]) -> Vec<Block> {
    let mut position = vec![0; func.blocks.len()];
    order.iter().enumerate().for_each(|(index, block)| position[block.index()] = index);
    let mut edges: Vec<(f32, Block, Block)> = Vec::new();
    for &block in order {
        let is_jump = func.successors(block).len() == 1;
        for (target, frequency) in direct_edges(func, block, destinations) {
            // Falling through saves a whole instruction in place of a jump. A loop is best closed by its own branch.
            let is_back_branch = !is_jump && position[target.index()] <= position[block.index()];
            let factor = if is_jump {
                1.1
            } else if is_back_branch {
                0.2
            } else {
                1.0
            };
            if frequency > COLD_RATIO * func.blocks[block].frequency.max(func.blocks[target].frequency.min(1.0)) {
                edges.push((frequency * factor, block, target));
            }
        }
    }
    edges.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut next: Vec<Option<Block>> = vec![None; func.blocks.len()];
    let mut is_head = vec![true; func.blocks.len()];
    // For the first and last block of a chain, its other end.
    let mut other_end: Vec<Block> = func.blocks.keys().collect();
    for (_, from, to) in edges {
        if next[from.index()].is_none() && is_head[to.index()] && other_end[from.index()] != to {
            (next[from.index()], is_head[to.index()]) = (Some(to), false);
            let (head, tail) = (other_end[from.index()], other_end[to.index()]);
            (other_end[head.index()], other_end[tail.index()]) = (tail, head);
        }
    }
    let members = |head: Block| std::iter::successors(Some(head), |block| next[block.index()]);
    let mut heads: Vec<Block> = order.iter().copied().filter(|block| is_head[block.index()]).collect();
    heads[1..].sort_by_cached_key(|&head| {
        let is_cold = members(head).all(|block| func.blocks[block].frequency < COLD_RATIO / 4.0);
        (is_cold, members(head).map(|block| position[block.index()]).min())
    });
    heads.into_iter().flat_map(members).collect()
}

/// Aligns blocks that hot backward branches reach, where the padding itself seldom runs.
fn align_loops(func: &mut Function, order: &[Block], destinations: &[Block], alignment: Align) {
    let mut placed = vec![false; func.blocks.len()];
    let (mut backward, mut falling) = (vec![0f32; func.blocks.len()], vec![0f32; func.blocks.len()]);
    for (index, &block) in order.iter().enumerate() {
        placed[block.index()] = true;
        for (target, frequency) in direct_edges(func, block, destinations) {
            if placed[target.index()] {
                backward[target.index()] += frequency;
            } else if order.get(index + 1) == Some(&target) {
                falling[target.index()] = frequency;
            }
        }
    }
    for &block in &order[1..] {
        if backward[block.index()] > 2.0 && backward[block.index()] > 4.0 * falling[block.index()] {
            func.blocks[block].align = alignment;
        }
    }
}

fn fall_through(func: &mut Function, block: Block, next: Block) {
    let pool = &mut func.pool;
    match &mut func.blocks[block].insts[..] {
        [.., jump] if jump.opcode == Opcode::JUMP && pool[jump.operands.start as usize] == Operand::Block(next) => {
            jump.erase()
        }
        [.., branch, jump]
            if (branch.opcode, jump.opcode) == (Opcode::BRANCH, Opcode::JUMP)
                && pool[branch.operands.start as usize] == Operand::Block(next) =>
        {
            (branch.variant, pool[branch.operands.start as usize]) =
                (branch.variant ^ 1, pool[jump.operands.start as usize]);
            jump.erase();
        }
        _ => {}
    }
}
