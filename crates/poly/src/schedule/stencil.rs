//! Time tiling: runs several sweeps of a stencil on one block of the grid while that is in the cache.
//!
//! Each axis of the grid is skewed by the time step, and each statement shifted along it, by the least amounts that
//! make the axis a legal row.

use limpid_presburger::{Affine, Var};

use super::group::{Group, Piece, Row};
use super::{Change, Plan, Scheduler};
use crate::obstacle::Result;
use crate::vars;

const MAX_SKEW: i64 = 8;
/// A square with a shorter side, or a cube with half of it, stays in the cache by itself.
const MIN_SIDE: i64 = 80;

/// The time steps in a tile, and its bytes along each axis from the innermost, for grids of one to three dimensions.
/// A tile of one dimension fits the first-level cache, and the others fit the second.
fn tile_shape(dimensions: usize) -> (i64, &'static [i64]) {
    match dimensions {
        1 => (64, &[24 << 10]),
        2 => (16, &[12 << 10, 16]),
        _ => (4, &[8 << 10, 16, 4]),
    }
}

/// The iterator that moves the element that `piece` writes along a dimension, counted from the last.
fn axis_of(piece: &Piece, dimension: usize) -> Option<Var> {
    let subscript = piece.written().subscripts().iter().rev().nth(dimension)?;
    piece.free[1..].iter().copied().find(|&var| subscript.mentions(var))
}

impl Scheduler<'_> {
    pub(super) fn tile_time(&mut self, group: &Group) -> Plan {
        let main = &group.pieces[group.main()];
        let (time, dimensions) = (main.free[0], main.free.len() - 1);
        let writes = group.pieces.iter().flat_map(|piece| self.memory_of(piece)).filter(|access| access.1);
        let mut written: Vec<_> = writes.map(|access| (access.0.array, access.0.mentions(time))).collect();
        written.sort_unstable();
        written.dedup();
        // A sweep whose innermost loop is serial waits for its own results, not for memory.
        let is_innermost = |id| {
            group.pieces.iter().any(|piece| piece.free.last() == Some(&vars::iterator(id)) && piece.free.len() > 1)
        };
        let is_serial = group.dependences.iter().any(|dependence| dependence.carrier.is_some_and(is_innermost));
        let Some(steps) = self.shared_row(group, time).filter(|_| !is_serial && dimensions <= 3) else {
            return Ok(None);
        };
        if written.iter().any(|entry| entry.1) || !main.is_longer_than(time, 3) || !self.is_legal(group, &steps)? {
            return Ok(None);
        }
        let (duration, extents) = tile_shape(dimensions);
        let point_bytes =
            written.len().max(1) as i64 * self.editor.cx.size_of(self.scop.statement(main.statement).write.ty) as i64;
        let (mut tiles, mut threshold, mut is_skewed) = (Vec::new(), None, false);
        for (dimension, &extent) in extents.iter().enumerate().rev() {
            let size = if dimension == 0 { (extent / point_bytes).max(64) / 16 * 16 } else { extent };
            let Some(axis) = axis_of(main, dimension) else { return Ok(None) };
            let Some(row) = self.skewed_row(group, time, dimension)? else { return Ok(None) };
            if main.is_longer_than(axis, size + size / 2) {
                threshold.get_or_insert((axis, if dimension == 0 { size } else { MIN_SIDE / dimension as i64 }));
                is_skewed |= row.iter().any(|value| value.mentions(time));
                tiles.push((row, size));
            }
        }
        let Some(threshold) = threshold.filter(|_| is_skewed) else { return Ok(None) };
        tiles.insert(0, (steps, duration));
        let (mut plan, vector_bytes) = (self.tile_all(group, &tiles)?, i64::from(self.machine.vector_bits) / 8);
        // From the cache, a sweep is as fast as its loads and stores, and those that straddle vectors count twice.
        if vector_bytes > 16 && main.is_longer_than(main.free[dimensions], 2 * MIN_SIDE) {
            plan.iter_mut().flatten().for_each(|tree| tree.align(vector_bytes));
        }
        self.noted_if_long(plan, group, Change::TimeTiled { steps: duration }, &[threshold])
    }

    /// Tiles by each of some legal rows in turn, and keeps the original order within a tile.
    fn tile_all(&mut self, group: &Group, tiles: &[(Row, i64)]) -> Plan {
        match tiles.split_first() {
            None => self.in_order(group).map(Some),
            Some(((row, size), inner)) if row.len() == group.pieces.len() => {
                self.tile(group, row, *size, |this, block, _| this.tile_all(&block, inner))
            }
            Some(_) => Ok(None),
        }
    }

    fn skewed_row(&self, group: &Group, time: Var, dimension: usize) -> Result<Option<Row>> {
        let ties = group.ties(self.scop);
        // A scalar's writer moves with the statements that it is tied to.
        let axis = |index: usize| {
            let partners = ties.iter().filter(|tie| tie.pieces.contains(&index)).flat_map(|tie| &tie.pieces);
            let mut stores = partners.chain([&index]).map(|&other| &group.pieces[other]);
            let store = stores.find(|piece| !self.scop.arrays[piece.written().array].is_scalar());
            store.and_then(|piece| axis_of(piece, dimension)).filter(|var| group.pieces[index].free.contains(var))
        };
        let axes: Row =
            (0..group.pieces.len()).map(|index| axis(index).map_or_else(Affine::default, Affine::from)).collect();
        // Each edge has the least distance along the axis, and whether it spans a time step.
        let mut edges = Vec::new();
        for dependence in &group.dependences {
            let distance = dependence.distance(&axes[dependence.source], &axes[dependence.sink]);
            let Some(least) = dependence.least(&distance, self.budget)?.filter(|least| least.unsigned_abs() < 1 << 20)
            else {
                return Ok(None);
            };
            edges.push((
                dependence.source,
                dependence.sink,
                least,
                dependence.carrier.map(vars::iterator) == Some(time),
            ));
        }
        let tied = ties.iter().flat_map(|tie| tie.pieces.iter().map(|&piece| (tie.pieces[0], piece)));
        edges.extend(tied.flat_map(|(first, second)| [(first, second, 0, false), (second, first, 0, false)]));
        for skew in 0..=MAX_SKEW {
            let mut shifts = vec![0; axes.len()];
            let mut relax = || {
                edges.iter().fold(false, |has_changed, &(source, sink, least, spans_step)| {
                    let needed = shifts[source] - least - if spans_step { skew } else { 0 };
                    let is_short = shifts[sink] < needed;
                    shifts[sink] = shifts[sink].max(needed);
                    has_changed | is_short
                })
            };
            self.budget.spend(axes.len() * edges.len() / 8)?;
            if (0..=axes.len()).any(|_| !relax()) {
                let row = axes
                    .iter()
                    .zip(shifts)
                    .map(|(axis, shift)| (axis + &(&Affine::from(time) * skew)) + shift)
                    .collect();
                return Ok(self.is_legal(group, &row)?.then_some(row));
            }
        }
        Ok(None)
    }
}
