//! Program points. Index `i` has two: `2i`, where uses are read, and `2i + 1`, where results are written.
//! Each block has one index for its entry, and then one for each instruction.

use cranelift_entity::EntityRef;
use limpid_mir::{Block, Function};

pub(crate) type Point = u32;

/// The points from `from` up to but excluding `to`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Range {
    pub from: Point,
    pub to: Point,
}

/// Adds `range` to the end of a sorted list, joining it to a range that it touches.
#[inline]
pub(crate) fn push_range<A: smallvec::Array<Item = Range>>(ranges: &mut smallvec::SmallVec<A>, range: Range) {
    match ranges.last_mut() {
        Some(last) if last.to >= range.from => last.to = last.to.max(range.to),
        _ => ranges.push(range),
    }
}

pub(crate) fn covers(ranges: &[Range], point: Point) -> bool {
    ranges.get(ranges.partition_point(|range| range.to <= point)).is_some_and(|range| range.from <= point)
}

/// Whether two sorted lists share a point, in time that is logarithmic in the longer one.
pub(crate) fn overlap(first: &[Range], second: &[Range]) -> bool {
    let (short, mut long) = if first.len() <= second.len() { (first, second) } else { (second, first) };
    short.iter().any(|range| {
        long = &long[long.partition_point(|other| other.to <= range.from)..];
        long.first().is_some_and(|other| other.from < range.to)
    })
}

/// Adds the ranges of `other` to `ranges`, which it does not overlap.
pub(crate) fn unite(ranges: &mut Ranges, other: &[Range]) {
    let Some(first) = other.first() else { return };
    let tail: Ranges = ranges.drain(ranges.partition_point(|range| range.to < first.from)..).collect();
    let mut tail = tail.into_iter().peekable();
    for &range in other {
        while let Some(earlier) = tail.next_if(|own| own.from < range.from) {
            push_range(ranges, earlier);
        }
        push_range(ranges, range);
    }
    tail.for_each(|range| push_range(ranges, range));
}

pub(crate) type Ranges = smallvec::SmallVec<[Range; 2]>;

pub(crate) struct Numbering {
    spans: Vec<Range>,
    block_of_index: Vec<Block>,
}

impl Numbering {
    pub fn new(func: &Function) -> Numbering {
        let mut spans = vec![Range { from: 0, to: 0 }; func.blocks.len()];
        let mut block_of_index = Vec::new();
        for &block in &func.layout {
            let start = block_of_index.len();
            block_of_index.resize(start + 1 + func.blocks[block].insts.len(), block);
            spans[block.index()] = Range { from: 2 * start as u32, to: 2 * block_of_index.len() as u32 };
        }
        Numbering { spans, block_of_index }
    }

    pub fn point_count(&self) -> usize {
        2 * self.block_of_index.len()
    }

    #[inline]
    pub fn span(&self, block: Block) -> Range {
        self.spans[block.index()]
    }

    #[inline]
    pub fn block_at(&self, point: Point) -> Block {
        self.block_of_index[point as usize / 2]
    }

    /// The point at which the instruction at `position` in `block` reads.
    #[inline]
    pub fn inst_point(&self, block: Block, position: usize) -> Point {
        self.span(block).from + 2 + 2 * position as u32
    }

    /// `ranges`, cut at block boundaries.
    pub fn by_block<'a>(&'a self, ranges: &'a [Range]) -> impl Iterator<Item = (Block, Range)> + 'a {
        ranges.iter().flat_map(move |&range| {
            let part_from = move |from: Point| {
                (from < range.to).then(|| {
                    let block = self.block_at(from);
                    (block, Range { from, to: range.to.min(self.span(block).to) })
                })
            };
            std::iter::successors(part_from(range.from), move |(_, part)| part_from(part.to))
        })
    }
}
