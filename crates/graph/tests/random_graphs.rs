//! Checks every algorithm against its definition on seeded random graphs.

use std::collections::BTreeSet;

use cranelift_entity::EntityRef;
use limpid_graph::{
    Block, Cfg, CycleInfo, DomTree, IteratedFrontier, can_reach, deciding_branches, strongly_connected_components,
};

type Set = BTreeSet<Block>;

struct Graph {
    successors: Vec<Vec<Block>>,
    predecessors: Vec<Vec<Block>>,
}

impl Cfg for Graph {
    fn block_count(&self) -> usize {
        self.successors.len()
    }
    fn entry(&self) -> Block {
        Block::new(0)
    }
    fn successors(&self, block: Block) -> &[Block] {
        &self.successors[block.index()]
    }
    fn predecessors(&self, block: Block) -> &[Block] {
        &self.predecessors[block.index()]
    }
}

impl Graph {
    fn new(count: usize, edges: &[(usize, usize)]) -> Self {
        let mut graph = Self { successors: vec![Vec::new(); count], predecessors: vec![Vec::new(); count] };
        for &(source, target) in edges {
            graph.successors[source].push(Block::new(target));
            graph.predecessors[target].push(Block::new(source));
        }
        graph
    }

    fn all(&self) -> Set {
        (0..self.block_count()).map(Block::new).collect()
    }

    /// The blocks reached from `start` within `allowed`, in depth-first order with the last successor first.
    fn reach(&self, start: &[Block], allowed: &Set) -> Vec<Block> {
        let (mut order, mut stack) = (Vec::new(), start.to_vec());
        while let Some(block) = stack.pop() {
            if allowed.contains(&block) && !order.contains(&block) {
                order.push(block);
                stack.extend(self.successors(block));
            }
        }
        order
    }

    fn reaches(&self, source: Block, target: Block, allowed: &Set) -> bool {
        self.reach(self.successors(source), allowed).contains(&target)
    }
}

fn random_edges(seed: u64) -> (usize, Vec<(usize, usize)>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let count = random.usize(2..14);
    let mut edges = vec![(0, 1)];
    edges.extend((0..random.usize(..count * 3)).map(|_| (random.usize(..count), random.usize(1..count))));
    (count, edges)
}

fn random_graphs() -> impl Iterator<Item = Graph> {
    (0..1500).map(random_edges).map(|(count, edges)| Graph::new(count, &edges))
}

#[test]
fn dominators_match_their_definition() {
    for graph in random_graphs() {
        let tree = DomTree::new(&graph);
        for dominator in graph.all() {
            let others = &graph.all() - &Set::from([dominator]);
            let without = graph.reach(&[graph.entry()], &others);
            for block in graph.all() {
                assert_eq!(tree.dominates(dominator, block), !without.contains(&block));
                assert_eq!(tree.children(dominator).any(|child| child == block), tree.idom(block) == Some(dominator));
                let common = tree.common_dominator(dominator, block);
                let covers = |candidate| tree.dominates(candidate, dominator) && tree.dominates(candidate, block);
                assert!(covers(common));
                assert!(!tree.children(common).any(covers));
            }
        }
    }
}

#[test]
fn iterated_frontiers_match_their_definition() {
    let mut frontiers = IteratedFrontier::default();
    for graph in random_graphs() {
        let tree = DomTree::new(&graph);
        let definitions: Set = tree.preorder().iter().copied().skip(1).step_by(3).collect();
        let mut expected = Set::new();
        for _ in 0..graph.block_count() {
            for source in &definitions | &expected {
                let targets = tree.subtree(source).iter().flat_map(|&block| graph.successors(block));
                expected.extend(targets.filter(|&&target| !tree.strictly_dominates(source, target)));
            }
        }
        assert_eq!(Set::from_iter(frontiers.compute(&graph, &tree, definitions, |_| true).to_vec()), expected);
    }
}

#[test]
fn cycles_match_their_definition() {
    for graph in random_graphs() {
        let order = graph.reach(&[graph.entry()], &graph.all());
        let mut expected = BTreeSet::new();
        let mut regions = vec![(Set::from_iter(order.clone()), 1)];
        while let Some((mut region, depth)) = regions.pop() {
            for &header in &order {
                let mutual = |&b: &Block| graph.reaches(header, b, &region) && graph.reaches(b, header, &region);
                let blocks: Set = region.iter().copied().filter(mutual).collect();
                if !blocks.is_empty() {
                    let outside = |source: &Block| order.contains(source) && !blocks.contains(source);
                    let entries = blocks.iter().copied().filter(|&block| graph.predecessors(block).iter().any(outside));
                    expected.insert((header, depth, entries.collect::<Set>(), blocks.clone()));
                    region = &region - &blocks;
                    regions.push((&blocks - &Set::from([header]), depth + 1));
                }
            }
        }
        let info = CycleInfo::new(&graph);
        let mut actual = BTreeSet::new();
        for cycle in info.cycles() {
            let (entries, blocks): (Set, Set) =
                (info.entries(&graph, cycle).collect(), info.blocks(cycle).iter().copied().collect());
            assert_eq!(info.is_reducible(cycle), entries.len() == 1);
            assert!(graph.all().iter().all(|block| info.contains(cycle, *block) == blocks.contains(block)));
            assert!(info.children(cycle).all(|child| info.parent(child) == Some(cycle)));
            actual.insert((info.header(cycle), info.depth(cycle), entries, blocks));
        }
        assert_eq!(actual, expected);
    }
}

#[test]
fn splitting_edges_keeps_cycles_valid() {
    for seed in 0..1500 {
        let (mut count, mut edges) = random_edges(seed);
        let mut info = CycleInfo::new(&Graph::new(count, &edges));
        for index in (0..edges.len()).step_by(2) {
            let (source, target) = edges[index];
            edges[index].1 = count;
            edges.push((count, target));
            info.split_edge(Block::new(source), Block::new(target), Block::new(count));
            count += 1;
            assert_eq!(info.verify(&Graph::new(count, &edges)), Ok(()), "seed {seed}");
        }
    }
}

#[test]
fn components_are_mutually_reachable_and_ordered() {
    for graph in random_graphs() {
        let lists: Vec<Vec<u32>> = graph.successors.iter().map(|s| s.iter().map(|b| b.as_u32()).collect()).collect();
        let components = strongly_connected_components(lists.len(), |node| &lists[node as usize]);
        let place = |block: Block| components.iter().position(|nodes| nodes.contains(&block.as_u32())).unwrap();
        for source in graph.all() {
            for target in graph.reach(&[source], &graph.all()) {
                let mutual = source == target || graph.reaches(target, source, &graph.all());
                assert!(if mutual { place(target) == place(source) } else { place(target) < place(source) });
            }
        }
    }
}

#[test]
fn deep_irreducible_nests_need_no_stack() {
    let depth = 100_000;
    // The entry also jumps to the innermost block, which is thus an entry of every cycle.
    let mut edges = vec![(0, depth + 1)];
    edges.extend((0..=depth).map(|block| (block, block + 1)));
    edges.extend((1..=depth).map(|header| (depth + 1, header)));
    let graph = Graph::new(depth + 2, &edges);
    let info = CycleInfo::new(&graph);
    assert_eq!(info.block_depth(Block::new(depth + 1)), depth as u32);
    assert!(info.cycles().all(|cycle| !info.is_reducible(cycle)));
    assert!(DomTree::new(&graph).is_reachable(Block::new(depth)));
}

#[test]
fn reachability_matches_a_plain_search() {
    let mut random = fastrand::Rng::with_seed(0);
    for graph in random_graphs() {
        let cycles = CycleInfo::new(&graph);
        let excluded: Vec<_> = graph.all().into_iter().filter(|_| random.u8(..8) == 0).collect();
        let allowed = &graph.all() - &excluded.iter().copied().collect();
        for start in graph.all() {
            let passed = graph.reach(&[start], &allowed);
            for target in graph.all() {
                let expected = start == target || passed.iter().any(|&block| graph.successors(block).contains(&target));
                assert_eq!(can_reach(&graph, &cycles, &[start], target, &excluded), expected);
            }
        }
    }
}

#[test]
fn a_branch_decides_the_blocks_before_its_paths_meet() {
    // A diamond, and then a loop that block 5 leaves.
    let graph = Graph::new(7, &[(0, 1), (0, 2), (1, 3), (2, 3), (3, 4), (4, 5), (5, 4), (5, 6)]);
    let deciders = deciding_branches(&graph, [0, 5].map(Block::new).into_iter());
    assert_eq!(deciders, [None, Some(0), Some(0), None, Some(5), Some(5), None].map(|branch| branch.map(Block::new)));
}
