//! Cycle nesting, irreducible cycles included. Edge edits invalidate it, save for the updates here.
//!
//! A cycle is a maximal strongly connected region. Its header is the first of its blocks in
//! depth-first order, and its children are the cycles that remain without the header.
//!
//! Blocks lie in one Euler-tour array of which each cycle is a range. Ids follow forest preorder,
//! so descendants are contiguous and containment is O(1). Construction is near-linear at any depth:
//! an edge is looked at once, when the search reaches the common ancestor of its ends.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, entity_impl};

use crate::traversal::{SpanningTree, UNREACHED};
use crate::{Block, Cfg};

/// A cycle of one [`CycleInfo`]. A parent's id is less than its children's.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cycle(u32);
entity_impl!(Cycle, "cycle");

#[derive(Clone)]
struct CycleData {
    parent: PackedOption<Cycle>,
    top_level: Cycle,
    /// One past the id of the last descendant.
    subtree_end: u32,
    depth: u32,
    /// The range of `CycleInfo::tour`. The header comes first.
    start: u32,
    end: u32,
    reducible: bool,
}

#[derive(Clone, Default)]
pub struct CycleInfo {
    cycles: Vec<CycleData>,
    tour: Vec<Block>,
    /// Indexed by block, as is `reachable`.
    innermost: Vec<PackedOption<Cycle>>,
    reachable: Vec<bool>,
}

/// A list for each cycle.
pub struct PerCycle<T> {
    items: Vec<T>,
    ranges: Vec<(usize, usize)>,
}

impl<T> PerCycle<T> {
    pub fn of(&self, cycle: Cycle) -> &[T] {
        let (start, end) = self.ranges[cycle.index()];
        &self.items[start..end]
    }
}

const NONE: u32 = u32::MAX;

/// An edge between preorder numbers, linked into a list.
struct Edge {
    source: u32,
    target: u32,
    next: u32,
}

/// The nesting, in preorder numbers.
struct Nesting {
    /// The header of the innermost cycle around a block. For a header, that of the parent cycle.
    enclosing: Vec<u32>,
    is_header: Vec<bool>,
}

fn find_root(roots: &mut [u32], mut node: u32) -> u32 {
    while roots[node as usize] != node {
        roots[node as usize] = roots[roots[node as usize] as usize];
        node = roots[node as usize];
    }
    node
}

/// Collapses cycles from the innermost outwards. `by_ancestor` heads the lists of edges whose ends meet at a node.
fn find_nesting(edges: &mut [Edge], by_ancestor: &[u32], count: usize) -> Nesting {
    let mut nesting = Nesting { enclosing: vec![NONE; count], is_header: vec![false; count] };
    let mut roots: Vec<u32> = (0..count as u32).collect();
    // The edges into each collapsed node that lie within the subtrees handled so far.
    let mut incoming = vec![NONE; count];
    let mut lists = Vec::new();
    for header in (0..count).rev() {
        let mut edge = by_ancestor[header];
        while edge != NONE {
            let target = find_root(&mut roots, edges[edge as usize].target) as usize;
            let next = std::mem::replace(&mut edges[edge as usize].next, incoming[target]);
            incoming[target] = edge;
            edge = next;
        }
        nesting.is_header[header] = incoming[header] != NONE;
        lists.push(std::mem::replace(&mut incoming[header], NONE));
        while let Some(mut edge) = lists.pop() {
            while edge != NONE {
                let source = find_root(&mut roots, edges[edge as usize].source) as usize;
                if source != header {
                    roots[source] = header as u32;
                    nesting.enclosing[source] = header as u32;
                    lists.push(incoming[source]);
                }
                edge = edges[edge as usize].next;
            }
        }
    }
    nesting
}

impl CycleInfo {
    pub fn new(cfg: &impl Cfg) -> Self {
        let mut edges = Vec::with_capacity(cfg.block_count() * 2);
        let mut by_ancestor = vec![NONE; cfg.block_count()];
        let mut has_back_edge = false;
        let tree = SpanningTree::new(cfg, |path, target| {
            let source = path[path.len() - 1];
            let ancestor = if target >= source { source } else { path[path.partition_point(|&n| n <= target) - 1] };
            has_back_edge |= ancestor == target;
            let next = std::mem::replace(&mut by_ancestor[ancestor as usize], edges.len() as u32);
            edges.push(Edge { source, target, next });
        });
        let mut info = Self {
            innermost: vec![None.into(); cfg.block_count()],
            reachable: tree.number.iter().map(|&number| number != UNREACHED).collect(),
            ..Self::default()
        };
        if has_back_edge {
            info.lay_out(&tree, &find_nesting(&mut edges, &by_ancestor, tree.preorder.len()));
            info.find_irreducible(cfg);
        }
        info
    }

    /// Numbers the cycles and fills the tour, both in reverse postorder among siblings.
    fn lay_out(&mut self, tree: &SpanningTree, nesting: &Nesting) {
        let count = tree.preorder.len();
        // How many cycles and blocks each node stands for.
        let mut sizes: Vec<(u32, u32)> = nesting.is_header.iter().map(|&header| (u32::from(header), 1)).collect();
        let mut total = (0, 0);
        for node in (0..count).rev() {
            let size = sizes[node];
            let sum = match nesting.enclosing[node] {
                NONE if nesting.is_header[node] => &mut total,
                NONE => continue,
                header => &mut sizes[header as usize],
            };
            *sum = (sum.0 + size.0, sum.1 + size.1);
        }
        let (parent, top_level) = (None.into(), Cycle(0));
        let blank = CycleData { parent, top_level, subtree_end: 0, depth: 0, start: 0, end: 0, reducible: true };
        self.cycles = vec![blank.clone(); total.0 as usize];
        self.tour = vec![tree.preorder[0]; total.1 as usize];
        // A cycle's `subtree_end` and `end` grow as its members take their places.
        let mut forest = blank;
        for &block in tree.postorder.iter().rev() {
            let node = tree.number[block.index()] as usize;
            let parent = match nesting.enclosing[node] {
                NONE if nesting.is_header[node] => None,
                NONE => continue,
                header => self.innermost[tree.preorder[header as usize].index()].expand(),
            };
            let outer = parent.map_or(&mut forest, |parent| &mut self.cycles[parent.index()]);
            let (cycle, start, depth) = (Cycle(outer.subtree_end), outer.end, outer.depth + 1);
            let top_level = if parent.is_some() { outer.top_level } else { cycle };
            outer.subtree_end += sizes[node].0;
            outer.end += sizes[node].1;
            self.tour[start as usize] = block;
            self.innermost[block.index()] = parent.into();
            if nesting.is_header[node] {
                self.innermost[block.index()] = cycle.into();
                let (parent, subtree_end, end) = (parent.into(), cycle.0 + 1, start + 1);
                self.cycles[cycle.index()] =
                    CycleData { parent, top_level, subtree_end, depth, start, end, reducible: true };
            }
        }
    }

    /// A cycle is reducible if every predecessor of its other blocks lies in its range of ids.
    fn find_irreducible(&mut self, cfg: &impl Cfg) {
        let widen = |range: (u32, u32), other: (u32, u32)| (range.0.min(other.0), range.1.max(other.1));
        let mut sources = vec![(NONE, 0); self.cycles.len()];
        // The tour backwards meets each header after the rest of its cycle.
        for &block in self.tour.iter().rev() {
            let Some(cycle) = self.innermost(block) else { continue };
            let mut range = (cfg.predecessors(block).iter())
                .filter(|predecessor| self.reachable[predecessor.index()])
                .map(|&predecessor| self.innermost(predecessor).map_or(NONE, |cycle| cycle.0))
                .fold((NONE, 0), |range, id| widen(range, (id, id)));
            let mut owner = Some(cycle);
            if self.header(cycle) == block {
                let (data, inner) = (&mut self.cycles[cycle.index()], sources[cycle.index()]);
                data.reducible = inner.0 >= cycle.0 && inner.1 < data.subtree_end;
                (owner, range) = (data.parent.expand(), widen(range, inner));
            }
            if let Some(owner) = owner {
                sources[owner.index()] = widen(sources[owner.index()], range);
            }
        }
    }

    pub fn len(&self) -> usize {
        self.cycles.len()
    }

    pub fn is_empty(&self) -> bool {
        self.cycles.is_empty()
    }

    /// Every cycle, parents before children.
    pub fn cycles(&self) -> impl DoubleEndedIterator<Item = Cycle> + use<> {
        (0..self.cycles.len() as u32).map(Cycle)
    }

    pub fn top_level_cycles(&self) -> impl Iterator<Item = Cycle> + '_ {
        self.siblings(0, self.cycles.len() as u32)
    }

    pub fn children(&self, cycle: Cycle) -> impl Iterator<Item = Cycle> + '_ {
        self.siblings(cycle.0 + 1, self.cycles[cycle.index()].subtree_end)
    }

    fn siblings(&self, first: u32, end: u32) -> impl Iterator<Item = Cycle> + '_ {
        let within = move |id| (id < end).then_some(Cycle(id));
        std::iter::successors(within(first), move |cycle| within(self.cycles[cycle.index()].subtree_end))
    }

    /// Whether `cycle` has no children.
    pub fn is_innermost(&self, cycle: Cycle) -> bool {
        self.cycles[cycle.index()].subtree_end == cycle.0 + 1
    }

    /// The smallest cycle around `block`.
    #[inline]
    pub fn innermost(&self, block: Block) -> Option<Cycle> {
        self.innermost.get(block.index())?.expand()
    }

    /// The largest cycle around `block`.
    pub fn top_level(&self, block: Block) -> Option<Cycle> {
        self.innermost(block).map(|cycle| self.cycles[cycle.index()].top_level)
    }

    #[inline]
    pub fn parent(&self, cycle: Cycle) -> Option<Cycle> {
        self.cycles[cycle.index()].parent.expand()
    }

    /// One for a top-level cycle.
    #[inline]
    pub fn depth(&self, cycle: Cycle) -> u32 {
        self.cycles[cycle.index()].depth
    }

    /// The number of cycles around `block`.
    #[inline]
    pub fn block_depth(&self, block: Block) -> u32 {
        self.innermost(block).map_or(0, |cycle| self.depth(cycle))
    }

    #[inline]
    pub fn header(&self, cycle: Cycle) -> Block {
        self.tour[self.cycles[cycle.index()].start as usize]
    }

    #[inline]
    pub fn is_header(&self, block: Block) -> bool {
        self.innermost(block).is_some_and(|cycle| self.header(cycle) == block)
    }

    /// Whether the header is the only entry, which makes the cycle a natural loop.
    pub fn is_reducible(&self, cycle: Cycle) -> bool {
        self.cycles[cycle.index()].reducible
    }

    /// The blocks of `cycle` and its descendants, header first. Until an update, and if no cycle
    /// within is irreducible, each comes before its successors except along back edges.
    pub fn blocks(&self, cycle: Cycle) -> &[Block] {
        let data = &self.cycles[cycle.index()];
        &self.tour[data.start as usize..data.end as usize]
    }

    #[inline]
    pub fn contains(&self, cycle: Cycle, block: Block) -> bool {
        self.innermost(block).is_some_and(|inner| self.contains_cycle(cycle, inner))
    }

    /// A cycle contains itself.
    #[inline]
    pub fn contains_cycle(&self, outer: Cycle, inner: Cycle) -> bool {
        outer <= inner && inner.0 < self.cycles[outer.index()].subtree_end
    }

    pub fn smallest_common_cycle(&self, first: Cycle, second: Cycle) -> Option<Cycle> {
        std::iter::successors(Some(first), |&cycle| self.parent(cycle))
            .find(|&cycle| self.contains_cycle(cycle, second))
    }

    fn is_reachable(&self, block: Block) -> bool {
        self.reachable.get(block.index()).is_some_and(|&reachable| reachable)
    }

    /// The header, then the other blocks with a reachable predecessor outside `cycle`.
    pub fn entries<'a>(&'a self, cfg: &'a impl Cfg, cycle: Cycle) -> impl Iterator<Item = Block> + 'a {
        let others = if self.is_reducible(cycle) { &[] } else { &self.blocks(cycle)[1..] };
        let is_outside = move |&block: &Block| self.is_reachable(block) && !self.contains(cycle, block);
        let others = others.iter().copied().filter(move |&block| cfg.predecessors(block).iter().any(is_outside));
        std::iter::once(self.header(cycle)).chain(others)
    }

    /// The blocks of `cycle` with an edge to its header, once for each edge.
    pub fn latches<'a>(&'a self, cfg: &'a impl Cfg, cycle: Cycle) -> impl Iterator<Item = Block> + 'a {
        cfg.predecessors(self.header(cycle)).iter().copied().filter(move |&block| self.contains(cycle, block))
    }

    /// The blocks of `cycle` with a successor outside it.
    pub fn exiting_blocks<'a>(&'a self, cfg: &'a impl Cfg, cycle: Cycle) -> impl Iterator<Item = Block> + 'a {
        let leaves = move |&block: &Block| cfg.successors(block).iter().any(|&next| !self.contains(cycle, next));
        self.blocks(cycle).iter().copied().filter(leaves)
    }

    /// The blocks outside `cycle` with a predecessor in it, by id and without repeats.
    pub fn exit_blocks(&self, cfg: &impl Cfg, cycle: Cycle) -> Vec<Block> {
        let successors = self.blocks(cycle).iter().flat_map(|&block| cfg.successors(block));
        let mut exits: Vec<Block> = successors.copied().filter(|&next| !self.contains(cycle, next)).collect();
        exits.sort_unstable();
        exits.dedup();
        exits
    }

    /// For each cycle, what `keep` leaves of the items of its blocks. What it drops for a cycle is
    /// dropped for those around it too, so that a deep nest costs no more than its result.
    pub fn gather<T: Copy>(
        &self,
        mut items_of: impl FnMut(Block, &mut Vec<T>),
        mut keep: impl FnMut(Cycle, &mut Vec<T>),
    ) -> PerCycle<T> {
        let (mut all, mut items) = (PerCycle { items: Vec::new(), ranges: vec![(0, 0); self.len()] }, Vec::new());
        for cycle in self.cycles().rev() {
            let mut blocks = self.blocks(cycle);
            while let Some(&block) = blocks.first() {
                let child = self.innermost(block).filter(|&inner| inner != cycle);
                match child {
                    Some(child) => items.extend_from_slice(all.of(child)),
                    None => items_of(block, &mut items),
                }
                blocks = &blocks[child.map_or(1, |child| self.blocks(child).len())..];
            }
            keep(cycle, &mut items);
            all.ranges[cycle.index()] = (all.items.len(), all.items.len() + items.len());
            all.items.append(&mut items);
        }
        all
    }

    /// For each block, its position in an order that follows `reverse_postorder` but keeps each cycle together, with
    /// its header first or last.
    pub fn contiguous_order(&self, reverse_postorder: &[Block], are_headers_last: bool) -> Vec<u32> {
        let mut positions = vec![0; self.innermost.len()];
        // The next free position outside all cycles, and then in each cycle.
        let mut next = vec![0; 1 + self.len()];
        let slot = |cycle: Option<Cycle>| cycle.map_or(0, |cycle| 1 + cycle.index());
        for &block in reverse_postorder {
            let own = self.innermost(block);
            let headed = own.filter(|_| self.is_header(block));
            let (around, size) = headed.map_or((own, 1), |cycle| (self.parent(cycle), self.blocks(cycle).len() as u32));
            let start = next[slot(around)];
            next[slot(around)] += size;
            if headed.is_some() {
                next[slot(own)] = start + u32::from(!are_headers_last);
            }
            positions[block.index()] = if are_headers_last { start + size - 1 } else { start };
        }
        positions
    }

    /// The one block outside a reducible cycle that branches into it.
    pub fn predecessor(&self, cfg: &impl Cfg, cycle: Cycle) -> Option<Block> {
        let mut outside = cfg.predecessors(self.header(cycle)).iter().filter(|&&block| !self.contains(cycle, block));
        let first = outside.next()?;
        (self.is_reducible(cycle) && outside.all(|block| block == first)).then_some(*first)
    }

    /// The predecessor, if the header is its only successor.
    pub fn preheader(&self, cfg: &impl Cfg, cycle: Cycle) -> Option<Block> {
        self.predecessor(cfg, cycle).filter(|&block| cfg.successors(block).len() == 1)
    }

    /// Records a new reachable block whose innermost cycle is `cycle`. Linear in the blocks of all cycles.
    pub fn add_block(&mut self, block: Block, cycle: Option<Cycle>) {
        let count = self.innermost.len().max(block.index() + 1);
        self.innermost.resize(count, None.into());
        self.reachable.resize(count, false);
        self.innermost[block.index()] = cycle.into();
        self.reachable[block.index()] = true;
        let Some(cycle) = cycle else { return };
        let CycleData { end: position, subtree_end, .. } = self.cycles[cycle.index()];
        self.tour.insert(position as usize, block);
        for (id, data) in (0..).zip(&mut self.cycles) {
            let follows = id >= subtree_end;
            data.start += u32::from(follows);
            data.end += u32::from(follows || (id <= cycle.0 && cycle.0 < data.subtree_end));
        }
    }

    /// Records that `middle` now lies on the edge from `source` to `target`.
    pub fn split_edge(&mut self, source: Block, target: Block, middle: Block) {
        if self.is_reachable(source) {
            let ends = self.innermost(source).zip(self.innermost(target));
            self.add_block(middle, ends.and_then(|(first, second)| self.smallest_common_cycle(first, second)));
        }
    }

    /// Checks this info against one computed afresh, and names a block on which they differ.
    pub fn verify(&self, cfg: &impl Cfg) -> Result<(), Block> {
        let fresh = Self::new(cfg);
        let describe = |info: &Self, block| {
            info.innermost(block).map(|cycle| {
                let parent = info.parent(cycle).map(|parent| info.header(parent));
                (info.header(cycle), parent, info.depth(cycle), info.blocks(cycle).len(), info.is_reducible(cycle))
            })
        };
        let lies_in_range = |(position, block): (u32, Block)| {
            let data = self.innermost(block).map(|cycle| &self.cycles[cycle.index()]);
            data.is_some_and(|data| (data.start..data.end).contains(&position))
        };
        let misplaced = (0..).zip(self.tour.iter().copied()).find(|&entry| !lies_in_range(entry)).map(|entry| entry.1);
        let differs = |&block: &Block| describe(self, block) != describe(&fresh, block);
        misplaced.or_else(|| (0..cfg.block_count()).map(Block::new).find(differs)).map_or(Ok(()), Err)
    }
}
