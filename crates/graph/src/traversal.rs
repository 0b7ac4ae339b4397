//! Depth-first traversals, without recursion.

use cranelift_entity::EntityRef;

use crate::{Block, Cfg};

/// The number of a block that the traversal did not reach.
pub(crate) const UNREACHED: u32 = u32::MAX;

/// A depth-first spanning tree.
///
/// Successors are visited last to first. Reverse postorder then follows source order, and
/// irreducible cycles get the same headers as in LLVM.
pub(crate) struct SpanningTree {
    /// The preorder number of each block.
    pub number: Vec<u32>,
    /// The reachable blocks by preorder number.
    pub preorder: Vec<Block>,
    /// The parent's number, by preorder number. The root is its own parent.
    pub parent: Vec<u32>,
    pub postorder: Vec<Block>,
}

impl SpanningTree {
    /// Builds the tree. `visit_edge` gets the numbers on the path from the root to an edge's
    /// source, and the number of its target.
    pub fn new(cfg: &impl Cfg, mut visit_edge: impl FnMut(&[u32], u32)) -> Self {
        let count = cfg.block_count();
        let mut tree = Self {
            number: vec![UNREACHED; count],
            preorder: Vec::with_capacity(count),
            parent: Vec::with_capacity(count),
            postorder: Vec::with_capacity(count),
        };
        if count == 0 {
            return tree;
        }
        let (mut path, mut unvisited) = (Vec::with_capacity(count), Vec::with_capacity(count));
        path.push(tree.discover(cfg.entry(), 0));
        unvisited.push(cfg.successors(cfg.entry()));
        while let (Some(&top), Some(successors)) = (path.last(), unvisited.last_mut()) {
            let Some(&next) = successors.split_off_last() else {
                tree.postorder.push(tree.preorder[top as usize]);
                path.pop();
                unvisited.pop();
                continue;
            };
            let known = tree.number[next.index()];
            if known == UNREACHED {
                let number = tree.discover(next, top);
                visit_edge(&path, number);
                path.push(number);
                unvisited.push(cfg.successors(next));
            } else {
                visit_edge(&path, known);
            }
        }
        tree
    }

    fn discover(&mut self, block: Block, parent: u32) -> u32 {
        let number = self.preorder.len() as u32;
        self.number[block.index()] = number;
        self.preorder.push(block);
        self.parent.push(parent);
        number
    }
}

/// The reachable blocks, each before its successors except along back edges.
pub fn reverse_postorder(cfg: &impl Cfg) -> Vec<Block> {
    let mut order = SpanningTree::new(cfg, |_, _| {}).postorder;
    order.reverse();
    order
}

/// The strongly connected components of a graph over `0..count`, each after all that it reaches.
pub fn strongly_connected_components<'a>(count: usize, successors: impl Fn(u32) -> &'a [u32]) -> Vec<Vec<u32>> {
    const FINISHED: u32 = UNREACHED - 1;
    let mut components = Vec::new();
    // The position of each open node in `open`.
    let mut position = vec![UNREACHED; count];
    let mut open = Vec::new();
    // Each frame holds a node, its remaining successors and the lowest position it reaches.
    let mut frames: Vec<(u32, &[u32], u32)> = Vec::new();
    for root in 0..count as u32 {
        let mut entering = (position[root as usize] == UNREACHED).then_some(root);
        loop {
            if let Some(node) = entering.take() {
                position[node as usize] = open.len() as u32;
                frames.push((node, successors(node), open.len() as u32));
                open.push(node);
            }
            let Some((node, remaining, lowest)) = frames.last_mut() else { break };
            if let Some(&next) = remaining.split_off_first() {
                match position[next as usize] {
                    UNREACHED => entering = Some(next),
                    reached => *lowest = reached.min(*lowest),
                }
                continue;
            }
            let (node, lowest) = (*node, *lowest);
            frames.pop();
            if lowest == position[node as usize] {
                let component = open.split_off(lowest as usize);
                component.iter().for_each(|&member| position[member as usize] = FINISHED);
                components.push(component);
            } else if let Some(caller) = frames.last_mut() {
                caller.2 = caller.2.min(lowest);
            }
        }
    }
    components
}
