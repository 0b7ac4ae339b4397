//! The dominator tree, built by the semi-NCA algorithm. Edge edits invalidate it.
//!
//! Blocks are numbered in tree preorder, so a subtree is a range and dominance is O(1).

use std::collections::BinaryHeap;

use cranelift_entity::EntityRef;

use crate::traversal::{SpanningTree, UNREACHED};
use crate::{Block, Cfg};

#[derive(Clone, Copy)]
struct Node {
    /// The position in `DomTree::preorder`.
    start: u32,
    /// One past the position of the last descendant.
    end: u32,
    depth: u32,
    rpo_number: u32,
    /// The entry and unreachable blocks name themselves.
    idom: Block,
}

/// Which blocks lie on every path from the entry to a block. Blocks added later count as unreachable.
#[derive(Clone)]
pub struct DomTree {
    nodes: Vec<Node>,
    preorder: Vec<Block>,
    reverse_postorder: Vec<Block>,
}

impl DomTree {
    pub fn new(cfg: &impl Cfg) -> Self {
        let tree = SpanningTree::new(cfg, |_, _| {});
        let idoms = immediate_dominators(cfg, &tree);
        let mut sizes = vec![1u32; idoms.len()];
        for number in (1..idoms.len()).rev() {
            sizes[idoms[number] as usize] += sizes[number];
        }
        let mut reverse_postorder = tree.postorder;
        reverse_postorder.reverse();
        let unreachable =
            |index| Node { start: UNREACHED, end: 0, depth: 0, rpo_number: UNREACHED, idom: Block::new(index) };
        let mut nodes: Vec<Node> = (0..cfg.block_count()).map(unreachable).collect();
        let mut preorder = reverse_postorder.clone();
        // `end` grows as the children take their ranges.
        for (rpo_number, &block) in reverse_postorder.iter().enumerate() {
            let number = tree.number[block.index()] as usize;
            let idom = tree.preorder[idoms[number] as usize];
            let (mut start, mut depth) = (0, 0);
            if number != 0 {
                let parent = &mut nodes[idom.index()];
                (start, depth) = (parent.end, parent.depth + 1);
                parent.end += sizes[number];
            }
            nodes[block.index()] = Node { start, end: start + 1, depth, rpo_number: rpo_number as u32, idom };
            preorder[start as usize] = block;
        }
        Self { nodes, preorder, reverse_postorder }
    }

    #[inline]
    fn node(&self, block: Block) -> Option<&Node> {
        self.nodes.get(block.index()).filter(|node| node.start != UNREACHED)
    }

    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.node(block).is_some()
    }

    /// The immediate dominator. The entry and unreachable blocks have none.
    #[inline]
    pub fn idom(&self, block: Block) -> Option<Block> {
        self.nodes.get(block.index()).map(|node| node.idom).filter(|&idom| idom != block)
    }

    /// A block dominates itself, and every block dominates an unreachable one.
    #[inline]
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        let Some(inner) = self.node(block) else { return true };
        self.nodes.get(dominator.index()).is_some_and(|outer| outer.start <= inner.start && inner.start < outer.end)
    }

    #[inline]
    pub fn strictly_dominates(&self, dominator: Block, block: Block) -> bool {
        dominator != block && self.dominates(dominator, block)
    }

    /// The distance from the entry in the tree.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.node(block).map_or(0, |node| node.depth)
    }

    /// The reachable blocks, each before its successors except along back edges.
    pub fn reverse_postorder(&self) -> &[Block] {
        &self.reverse_postorder
    }

    /// The position in [`Self::reverse_postorder`], or `u32::MAX` for an unreachable block.
    #[inline]
    pub fn rpo_number(&self, block: Block) -> u32 {
        self.nodes.get(block.index()).map_or(UNREACHED, |node| node.rpo_number)
    }

    /// The reachable blocks in tree preorder, with siblings in reverse postorder.
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }

    /// `block` and all the reachable blocks that it dominates, in tree preorder.
    pub fn subtree(&self, block: Block) -> &[Block] {
        self.node(block).map_or(&[], |node| &self.preorder[node.start as usize..node.end as usize])
    }

    /// The blocks that `block` immediately dominates, in reverse postorder.
    pub fn children(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        let (mut position, end) = self.node(block).map_or((0, 0), |node| (node.start + 1, node.end));
        std::iter::from_fn(move || {
            let child = (position < end).then(|| self.preorder[position as usize])?;
            position = self.nodes[child.index()].end;
            Some(child)
        })
    }

    /// The deepest block that dominates both. An unreachable block places no constraint.
    pub fn common_dominator(&self, mut first: Block, second: Block) -> Block {
        if !self.is_reachable(first) {
            return second;
        }
        while !self.dominates(first, second) {
            first = self.nodes[first.index()].idom;
        }
        first
    }
}

/// The preorder number of each reachable block's immediate dominator, by preorder number.
fn immediate_dominators(cfg: &impl Cfg, tree: &SpanningTree) -> Vec<u32> {
    let count = tree.preorder.len();
    let mut semi: Vec<u32> = (0..count as u32).collect();
    // The least semidominator on the compressed path from a node up to, not including, its `ancestor`.
    let mut least = semi.clone();
    let mut ancestor = tree.parent.clone();
    let mut path = Vec::new();
    for number in (1..count).rev() {
        let mut best = tree.parent[number];
        for predecessor in cfg.predecessors(tree.preorder[number]) {
            let source = tree.number[predecessor.index()];
            if source as usize <= number {
                best = best.min(source);
            } else if source != UNREACHED {
                let mut top = source as usize;
                while ancestor[top] as usize > number {
                    path.push(top);
                    top = ancestor[top] as usize;
                }
                while let Some(below) = path.pop() {
                    least[below] = least[below].min(least[top]);
                    ancestor[below] = ancestor[top];
                    top = below;
                }
                best = best.min(least[source as usize]);
            }
        }
        semi[number] = best;
        least[number] = best;
    }
    let mut idoms = ancestor;
    for number in 1..count {
        let mut candidate = tree.parent[number];
        while candidate > semi[number] {
            candidate = idoms[candidate as usize];
        }
        idoms[number] = candidate;
    }
    idoms
}

/// Computes iterated dominance frontiers, the places for phis. One value serves many queries.
#[derive(Default)]
pub struct IteratedFrontier {
    /// By block, the last query that walked it, put it in the frontier, and had it as a definition.
    marks: Vec<[u32; 3]>,
    query: u32,
    deepest_first: BinaryHeap<(u32, Block)>,
    frontier: Vec<Block>,
}

impl IteratedFrontier {
    /// The iterated frontier of `definitions`, in reverse postorder, limited to the blocks on entry to
    /// which the defined variable `is_live`.
    pub fn compute(
        &mut self,
        cfg: &impl Cfg,
        tree: &DomTree,
        definitions: impl IntoIterator<Item = Block>,
        mut is_live: impl FnMut(Block) -> bool,
    ) -> &[Block] {
        const WALKED: usize = 0;
        const JOINED: usize = 1;
        const DEFINED: usize = 2;
        self.marks.resize(cfg.block_count().max(self.marks.len()), [0; 3]);
        self.query += 1;
        self.frontier.clear();
        let (marks, query) = (&mut self.marks, self.query);
        let mut mark = |block: Block, kind: usize| std::mem::replace(&mut marks[block.index()][kind], query) != query;
        for block in definitions {
            if tree.is_reachable(block) && mark(block, DEFINED) {
                self.deepest_first.push((tree.depth(block), block));
            }
        }
        while let Some((depth, root)) = self.deepest_first.pop() {
            let mut subtree = tree.subtree(root);
            while let Some(&block) = subtree.first() {
                // Below a block where the variable is dead, only other definitions matter.
                if (block != root && !is_live(block)) || !mark(block, WALKED) {
                    subtree = &subtree[tree.subtree(block).len()..];
                    continue;
                }
                subtree = &subtree[1..];
                for &target in cfg.successors(block) {
                    if tree.depth(target) <= depth && mark(target, JOINED) && is_live(target) {
                        self.frontier.push(target);
                        if mark(target, DEFINED) {
                            self.deepest_first.push((tree.depth(target), target));
                        }
                    }
                }
            }
        }
        self.frontier.sort_unstable_by_key(|&block| tree.rpo_number(block));
        &self.frontier
    }
}
