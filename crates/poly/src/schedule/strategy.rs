//! The cost model: which loop a component should get next, judged by how its accesses move and what it waits for.

use limpid_presburger::{Affine, Constraint, Kind, System, Var};

use super::group::{Group, Piece, Row};
use super::lanes::{Level, Shape};
use super::traits::Motion;
use super::tree::Tree;
use super::{Change, Plan, Scheduler};
use crate::obstacle::Result;
use crate::quantity::{Quantity, Side};
use crate::scop::Element;
use crate::vars;

/// A nest with fewer iterations than this is better unrolled.
const MIN_ITERATIONS: i64 = 512;
/// How many rows of a matrix are read at once. Prefetchers follow about this many streams.
const STREAMS: i64 = 8;
/// How many values of a scalar are kept when the loop that it was private to moves inwards.
const EXPANDED_LENGTH: i64 = 1024;
/// Independent chains of arithmetic that keep the floating-point units busy.
const CHAINS: i64 = 8;
const MAX_UNROLLED_WINDOW: i64 = 9;
const TRANSPOSITION_TILE: i64 = 64;

/// How many of some accesses move to an adjacent element with `var`, and how many stride. A write counts twice.
fn count_motions<'e>(accesses: impl IntoIterator<Item = &'e (&'e Element, bool)>, var: Var) -> (usize, usize) {
    accesses.into_iter().fold((0, 0), |(adjacent, strided), (element, is_write)| match element.motion(var) {
        Motion::Still => (adjacent, strided),
        Motion::Adjacent(_) => (adjacent + 1 + usize::from(*is_write), strided),
        Motion::Strided => (adjacent, strided + 1 + usize::from(*is_write)),
    })
}

fn others(piece: &Piece, var: Var) -> Vec<Var> {
    piece.free.iter().copied().filter(|&other| other != var).collect()
}

/// The constraints that relate `var` to other iterators.
fn couplings(domain: &System, var: Var) -> Vec<&Constraint> {
    let couples = |bound: &&Constraint| {
        bound.expr.mentions(var) && bound.expr.vars().any(|other| other != var && vars::is_iterator(other))
    };
    domain.constraints().iter().filter(couples).collect()
}

impl Scheduler<'_> {
    /// A cheap test, before any dependence is known.
    pub(super) fn may_gain(&self, group: &Group) -> bool {
        let iterations =
            |piece: &Piece| piece.free.iter().try_fold(1i64, |product, &var| product.checked_mul(piece.extent(var)?));
        let is_large = |piece: &Piece| iterations(piece).is_none_or(|count| count >= MIN_ITERATIONS);
        group.pieces.iter().any(|piece| piece.free.len() + usize::from(self.may_use_threads) > 1 && is_large(piece))
    }

    /// The iterators along which the innermost accesses would be contiguous vectors, best first.
    fn contiguous_iterators(&self, group: &Group) -> Vec<Var> {
        let (main, accesses) = (&group.pieces[group.main()], self.hot_accesses(group));
        let merit = |var: Var| {
            // What stays put in the loop that would be innermost costs nothing.
            let innermost = others(main, var).pop()?;
            let (adjacent, strided) = count_motions(accesses.iter().filter(|access| access.0.mentions(innermost)), var);
            let (cold_adjacent, cold_strided) = count_motions(&accesses, var);
            let is_contiguous = adjacent > strided || (strided == 0 && cold_adjacent > cold_strided);
            (is_contiguous && main.is_longer_than(var, 3)).then(|| adjacent - strided)
        };
        let mut ranked: Vec<(usize, Var)> = main.free.iter().filter_map(|&var| Some((merit(var)?, var))).collect();
        ranked.sort_unstable();
        ranked.into_iter().rev().map(|entry| entry.1).collect()
    }

    /// How many elements or scalars the innermost pieces carry from one iteration of `var` to the next in registers.
    fn carried_count(&self, group: &Group, var: Var) -> i64 {
        let is_read = |element| group.innermost_pieces().any(|piece| piece.reads().contains(element));
        let mut carried: Vec<&Element> = Vec::new();
        for written in group.innermost_pieces().map(Piece::written) {
            if !written.mentions(var) && is_read(written) && !carried.contains(&written) {
                carried.push(written);
            }
        }
        carried.len() as i64
    }

    /// Where an inner loop accumulates and another is parallel and contiguous, keeps vectors of sums in registers.
    pub(super) fn vectorize_outer(&mut self, group: &Group) -> Plan {
        let (main, width) = (&group.pieces[group.main()], self.width_for(group));
        for lane in self.contiguous_iterators(group).into_iter().filter(|_| width > 1) {
            let rest = others(main, lane);
            let innermost = rest[rest.len() - 1];
            let carried = self.carried_count(group, innermost);
            let Some(row) = self.parallel_row(group, lane)?.filter(|_| carried > 0) else { continue };
            let accesses = self.hot_accesses(group);
            let is_reused_over = |var| {
                accesses
                    .iter()
                    .any(|(element, _)| element.mentions(lane) && element.mentions(innermost) && !element.mentions(var))
            };
            let outer: Vec<Var> =
                rest.iter().copied().filter(|&var| var != innermost && self.carried_count(group, var) == 0).collect();
            if let Some(&var) =
                outer.iter().find(|&&var| !is_reused_over(var)).or(outer.first().filter(|_| outer.len() > 1))
                && let Some(order) = self.legal_row(group, var)?
            {
                return self.fix(group, &order, |this, body| this.improve(&body));
            }
            // A small window of a fixed size is better unrolled, with its weights in registers.
            let window = rest.iter().try_fold(1i64, |product, &var| product.checked_mul(main.extent(var)?));
            let slides = |(element, _): &(&Element, bool)| {
                element.subscripts().last().is_some_and(|last| last.mentions(lane) && last.mentions(innermost))
            };
            let is_window = accesses.iter().any(slides);
            if is_window && let Some(plan) = self.peel_borders(group, lane, &row)? {
                return Ok(Some(plan));
            }
            if is_window
                && window.is_some_and(|size| size <= MAX_UNROLLED_WINDOW)
                && self.scop.place_of(main.statement).domain.parts().iter().all(|part| couplings(part, lane).is_empty())
            {
                return Ok(None);
            }
            let streams = accesses
                .iter()
                .any(|(element, _)| element.mentions(lane) && element.motion(innermost) == Motion::Strided);
            if streams
                && rest.len() == 1
                && main.is_longer_than(innermost, 2 * STREAMS)
                && main.is_longer_than(lane, CHAINS * width)
            {
                if let Some(plan) = self.expand_along(group, lane, &row, EXPANDED_LENGTH)? {
                    return Ok(Some(plan));
                }
                if let Some(order) = self.legal_row(group, innermost)? {
                    return self.tile(group, &order, STREAMS, |this, block, _| this.improve(&block));
                }
            }
            let partner = match outer[..] {
                [var] if main.is_longer_than(var, 3) && carried == 1 => self.parallel_row(group, var)?.map(|_| var),
                _ => None,
            };
            let updates_memory = accesses.iter().any(|(element, is_write)| *is_write && element.mentions(innermost));
            let vectors = match partner {
                Some(_) => i64::from(self.machine.vector_registers) / 8 + 1,
                None if updates_memory || !main.is_longer_than(innermost, 2 * STREAMS) && rest.len() == 1 => {
                    (4 / carried).max(2)
                }
                None => (CHAINS / carried).max(1),
            };
            let mut shapes = vec![Shape { count: vectors * width, width }, Shape { count: width, width }];
            if width >= 8 && partner.is_none() && rest.len() > 1 {
                shapes.push(Shape { count: width / 2, width: width / 2 });
            }
            shapes.dedup_by_key(|shape| shape.count);
            let rows = [Shape { count: 4, width: 1 }];
            let levels = partner
                .map(|var| Level { var, shapes: &rows })
                .into_iter()
                .chain([Level { var: lane, shapes: &shapes }]);
            // The corners of a triangle run in order, where the original inner loop would have been vectorized.
            let has_corners = main.free.last() == Some(&lane) && !couplings(&main.domain, lane).is_empty();
            let least = if has_corners { 3 * CHAINS * width / 2 } else { width - 1 };
            let plan = self.jam(group, &levels.collect::<Vec<_>>())?;
            return self.noted_if_long(
                plan,
                group,
                Change::OuterVectorized { lanes: vectors * width, width },
                &[(lane, least)],
            );
        }
        Ok(None)
    }

    /// Where a window is cut off at the ends of a parallel loop, runs the ends apart from the middle.
    fn peel_borders(&mut self, group: &Group, lane: Var, row: &Row) -> Plan {
        let main = &group.pieces[group.main()];
        let own_bounds: Vec<Constraint> =
            main.domain.constraints().iter().filter(|bound| !bound.expr.mentions(lane)).cloned().collect();
        let at_worst = |coupling: &Constraint| {
            let mut expr = (coupling.kind == Kind::NonNegative).then(|| coupling.expr.clone())?;
            for &var in main.free.iter().rev().filter(|&&var| var != lane) {
                let side = match expr.sign_of(var) {
                    0 => continue,
                    1 => Side::Lower,
                    _ => Side::Upper,
                };
                let Quantity::Affine(end) = side.bound(&own_bounds, var)? else { return None };
                expr.substitute(var, &end);
            }
            Some(expr)
                .filter(|expr| expr.vars().all(|var| var == lane || !vars::is_iterator(var)))
                .map(Constraint::non_negative)
        };
        let Some(whole) = couplings(&main.domain, lane).into_iter().map(at_worst).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let mut middle = group.restrict(row, |_| whole.clone(), group.context.clone(), self.budget)?;
        for piece in &mut middle.pieces {
            for coupling in couplings(&piece.domain.clone(), lane) {
                let mut rest = piece.domain.clone();
                rest.take(|bound| bound == coupling);
                if rest.implies(coupling, self.budget)? {
                    piece.domain = rest;
                }
            }
        }
        if whole.is_empty() || middle.pieces.iter().any(|piece| !couplings(&piece.domain, lane).is_empty()) {
            return Ok(None);
        }
        let Some(mut trees) = self.improve(&middle)? else { return Ok(None) };
        for (position, limit) in whole.iter().enumerate() {
            let limits: Vec<Constraint> = whole[..position].iter().cloned().chain(limit.negations()).collect();
            let border = group.restrict(row, |_| limits.clone(), group.context.clone(), self.budget)?;
            trees.extend(self.finished(&border)?);
        }
        Ok(Some(trees))
    }

    /// Frees the scalars that are private to a loop with a legal row, with room for a block of its iterations.
    fn expand_along(&mut self, group: &Group, var: Var, row: &Row, most: i64) -> Plan {
        if !group.ties(self.scop).iter().any(|tie| tie.iterators == [var]) {
            return Ok(None);
        }
        let size = group.pieces[group.main()].extent(var).map_or(most, |extent| extent.min(most));
        let plan = self.tile(group, row, size, |this, mut block, start| {
            this.expand(&mut block, &[(var, start, size)]);
            this.improve(&block)
        })?;
        self.noted(plan, group, Change::Expanded)
    }

    /// Where only scalars hold several inner loops together, lets each of those loops have its own few rows at a time.
    pub(super) fn untie(&mut self, group: &Group) -> Plan {
        let main = &group.pieces[group.main()];
        let has_sibling = group.pieces.iter().any(|piece| piece.free.len() > 1 && piece.free[1] != main.free[1]);
        match self.shared_row(group, main.free[0]).filter(|_| has_sibling) {
            Some(row) if self.is_legal(group, &row)? => self.expand_along(group, main.free[0], &row, STREAMS),
            _ => Ok(None),
        }
    }

    /// Moves inwards a loop that walks along rows, where the innermost one walks down columns or cannot be vectorized.
    pub(super) fn interchange(&mut self, group: &Group) -> Plan {
        let (main, accesses) = (&group.pieces[group.main()], self.hot_accesses(group));
        let innermost = main.free[main.free.len() - 1];
        let merit = |var| {
            let (adjacent, strided) = count_motions(&accesses, var);
            adjacent as i64 - 2 * strided as i64
        };
        let best = main.free.iter().copied().filter(|&var| main.is_longer_than(var, 3)).max_by_key(|&var| merit(var));
        let Some(best) =
            best.filter(|&best| count_motions(&accesses, innermost).1 > 0 && merit(best) > merit(innermost).max(-1))
        else {
            return Ok(None);
        };
        let next = others(main, best)[0];
        if next == main.free[0] {
            return Ok(None);
        }
        if let Some(row) = self.parallel_row(group, best)?
            && let Some(plan) = self.expand_along(group, best, &row, EXPANDED_LENGTH)?
        {
            return Ok(Some(plan));
        }
        let backwards = self.shared_row(group, next).map(|row| row.iter().map(|value| -value).collect());
        let row = match (self.legal_row(group, next)?, backwards) {
            (Some(row), _) => row,
            (None, Some(row)) if self.is_legal(group, &row)? => row,
            _ => return Ok(None),
        };
        let plan = self.fix(group, &row, |this, body| this.distribute(&body).map(Some))?;
        // A sum that leaves its register for memory needs long rows, and half of a triangle's are short.
        let is_triangle = couplings(&main.domain, best).iter().any(|bound| bound.expr.mentions(innermost));
        let least = (is_triangle && main.accumulates_over(innermost)).then_some((best, 5 * CHAINS));
        self.noted_if_long(plan, group, Change::Interchanged, least.as_slice())
    }

    /// Improves a group, and even without a gain gives each of its components loops of its own.
    fn distribute(&mut self, group: &Group) -> Result<Vec<Tree>> {
        let components = group.components(self.scop, self.budget)?;
        if group.pieces.iter().all(|piece| piece.free == group.pieces[0].free) {
            return self.improve_or_keep(group);
        }
        let mut trees = Vec::new();
        for component in components {
            trees.extend(self.improve_or_keep(&group.select(&component))?);
        }
        Ok(trees)
    }

    /// Whether many iterations of `var` would make vectors of the innermost accesses without gathering.
    fn has_adjacent_rows(&self, group: &Group, var: Var) -> bool {
        let (adjacent, strided) = count_motions(&self.hot_accesses(group), var);
        adjacent > 0 && strided == 0 && group.pieces[group.main()].is_longer_than(var, 4 * CHAINS)
    }

    /// Where each iteration of the innermost loop waits for the one before, runs several outer iterations at once.
    pub(super) fn overlap_recurrences(&mut self, group: &Group) -> Plan {
        let main = &group.pieces[group.main()];
        let (outer, innermost) = (main.free[0], main.free[main.free.len() - 1]);
        let carried = self.carried_count(group, innermost);
        let is_serial =
            group.dependences.iter().any(|dependence| dependence.carrier.map(vars::iterator) == Some(innermost));
        if !is_serial
            || main.free[1..main.free.len() - 1].iter().any(|&var| !main.accumulates_over(var))
            || !main.is_longer_than(innermost, 7)
        {
            return Ok(None);
        }
        let is_written =
            |element: &Element| group.innermost_pieces().any(|piece| piece.written().array == element.array);
        let waits = group
            .innermost_pieces()
            .filter(|piece| !(piece.accumulates_over(innermost) && self.may_reassociate(piece)));
        let latency: u32 = waits.map(|piece| self.latency(piece, &is_written)).sum();
        let accesses = self.hot_accesses(group);
        let mut streams: Vec<_> = accesses
            .iter()
            .filter(|access| access.0.mentions(outer) && access.0.mentions(innermost))
            .map(|access| access.0.array)
            .collect();
        streams.sort_unstable();
        streams.dedup();
        if latency < 3 {
            return Ok(None);
        }
        // Gathering a vector from several rows pays only where it saves slow operations, or many.
        let operations: usize =
            group.innermost_pieces().map(|piece| self.scop.statement(piece.statement).operations().count()).sum();
        let is_contiguous = self.has_adjacent_rows(group, outer);
        let width = if is_contiguous || self.has_expensive_operation(group) || operations > 3 * accesses.len() {
            self.width_for(group)
        } else {
            1
        };
        // Rows whose distance is a power of two share one set of the cache, which holds eight.
        let count = match is_contiguous && width > 1 {
            true => 2 * CHAINS,
            false if streams.len() > 1 || (width == 1 && carried > 1) => CHAINS / 2,
            false => CHAINS,
        };
        let shapes = [Shape { count: count.max(width), width }];
        if let Some(trees) = self.jam(group, &[Level { var: outer, shapes: &shapes }])? {
            let change = Change::Jammed { rows: shapes[0].count };
            // In a triangle, the corner of each strip runs in order. Short rows overlap well enough by themselves.
            let is_triangle = main
                .domain
                .constraints()
                .iter()
                .any(|bound| bound.expr.mentions(outer) && bound.expr.mentions(innermost));
            return self.noted_if_long(
                Some(trees),
                group,
                change,
                &[(innermost, if is_triangle { 5 * CHAINS } else { CHAINS / 2 })],
            );
        }
        match main.free[..] {
            [outer, inner] if latency >= 8 => self.wavefront(group, [outer, inner], Shape { count: CHAINS, width: 1 }),
            _ => Ok(None),
        }
    }

    /// Where some accesses walk along rows and others down columns in either order, works on small squares.
    pub(super) fn tile_transposition(&mut self, group: &Group) -> Plan {
        let (main, accesses) = (&group.pieces[group.main()], self.hot_accesses(group));
        let &[outer, inner] = &main.free[..] else { return Ok(None) };
        let walks = |along: Var, down: Var| {
            let fits = |element: &Element| {
                matches!(element.motion(along), Motion::Adjacent(_)) && element.motion(down) == Motion::Strided
            };
            accesses.iter().any(|access| fits(access.0) && access.0.subscripts().len() > 1)
        };
        let is_large = main.free.iter().all(|&var| main.is_longer_than(var, 2 * TRANSPOSITION_TILE));
        if !is_large || !walks(outer, inner) || !walks(inner, outer) {
            return Ok(None);
        }
        let lane = if main.written().motion(inner) == Motion::Strided { outer } else { inner };
        let (Some(rows), Some(columns)) = (self.parallel_row(group, outer)?, self.parallel_row(group, inner)?) else {
            return Ok(None);
        };
        // Whole vectors are stored, and gathered from few enough rows to fit one set of the cache.
        let width = self.width_for(group).min(STREAMS);
        let shapes = [Shape { count: STREAMS, width }];
        let plan = self.tile(group, &rows, TRANSPOSITION_TILE, |this, band, _| {
            this.tile(&band, &columns[..band.pieces.len()].to_vec(), TRANSPOSITION_TILE, |this, block, _| {
                this.jam(&block, &[Level { var: lane, shapes: &shapes }])
            })
        })?;
        self.noted_if_long(
            plan,
            group,
            Change::Tiled { size: TRANSPOSITION_TILE },
            &[(outer, STREAMS), (inner, STREAMS)],
        )
    }

    /// For a sum in two serial loops: puts outermost the one that leaves the other parallel, so sums can overlap.
    pub(super) fn free_middle_loop(&mut self, group: &Group) -> Plan {
        let main = &group.pieces[group.main()];
        let &[first, second, innermost] = &main.free[..] else { return Ok(None) };
        if !main.accumulates_over(innermost) || self.may_reassociate(main) {
            return Ok(None);
        }
        // Sums of different lengths would walk down a column together, and no blocking keeps that in the cache.
        let is_ragged = couplings(&main.domain, innermost).iter().any(|bound| bound.expr.mentions(first));
        if is_ragged
            && self.has_adjacent_rows(group, second)
            && let Some(plan) = self.descend(group)?
        {
            return Ok(Some(plan));
        }
        for (outer, middle) in [(first, second), (second, first)] {
            let Some(row) = self.legal_row(group, outer)? else { continue };
            let plan = self.fix(group, &row, |this, body| {
                let has_main = |component: &Vec<usize>| component.contains(&body.main());
                let Some(component) = body.components(this.scop, this.budget)?.into_iter().find(has_main) else {
                    return Ok(None);
                };
                if this.parallel_row(&body.select(&component), middle)?.is_some() {
                    this.improve(&body)
                } else {
                    Ok(None)
                }
            })?;
            if plan.is_some() {
                return Ok(plan);
            }
        }
        Ok(None)
    }

    /// Keeps the outermost loop, and looks for a gain inside it.
    pub(super) fn descend(&mut self, group: &Group) -> Plan {
        let Some(row) = self.legal_row(group, group.pieces[group.main()].free[0])? else { return Ok(None) };
        self.fix(group, &row, |this, body| this.improve(&body))
    }

    /// Where one iteration of a loop writes what all the others read, runs those before and after it as parallel loops.
    pub(super) fn split_at_point(&mut self, group: &Group) -> Plan {
        let main = &group.pieces[group.main()];
        let var = main.free[0];
        let (Some(row), Motion::Adjacent(sign)) = (self.shared_row(group, var), main.written().motion(var)) else {
            return Ok(None);
        };
        let reads = group.pieces.iter().flat_map(Piece::reads);
        let fixed_reads = reads.filter(|read| read.array == main.written().array && !read.mentions(var));
        let carries = |part: &Group| {
            part.dependences.iter().any(|dependence| dependence.carrier.map(vars::iterator) == Some(var))
        };
        if !carries(group)
            || main.written().width != 1
            || !main.is_longer_than(var, 15)
            || !self.is_legal(group, &row)?
        {
            return Ok(None);
        }
        'points: for read in fixed_reads {
            let (Some(wanted), Some(written)) = (read.subscripts().last(), main.written().subscripts().last()) else {
                continue;
            };
            let point = &(wanted - &written.without(var)) * sign;
            let mut trees = Vec::new();
            for limit in [
                Constraint::less(&var.into(), &point),
                Constraint::zero(&point - var),
                Constraint::less(&point, &var.into()),
            ] {
                let part = group.restrict(&row, |_| vec![limit.clone()], group.context.clone(), self.budget)?;
                if carries(&part) {
                    continue 'points;
                }
                trees.extend(self.in_order(&part)?);
            }
            return self.noted(Some(trees), group, Change::Split);
        }
        Ok(None)
    }

    /// If the first of `components` and some after it read the same matrix, runs them on a few of its rows at a time.
    /// Returns how many components that takes in.
    pub(super) fn fuse(&mut self, group: &Group, components: &[Vec<usize>]) -> Result<Option<(usize, Vec<Tree>)>> {
        const MAX_FUSED: usize = 6;
        // The matrix that a piece goes through once, and the iterator of its rows.
        let matrices = |index: usize| {
            let piece = &group.pieces[index];
            let is_swept =
                |element: &&Element| piece.free.len() == 2 && piece.free.iter().all(|&var| element.mentions(var));
            let rows = |element: &Element| {
                piece
                    .free
                    .iter()
                    .copied()
                    .find(|&var| element.subscripts.is_some() && element.motion(var) == Motion::Strided)
            };
            let swept =
                self.memory_of(piece).into_iter().filter(|access| !access.1).map(|access| access.0).filter(is_swept);
            swept
                .filter_map(|element| {
                    Some((element.array, rows(element).filter(|&var| piece.is_longer_than(var, 4 * STREAMS))?))
                })
                .collect::<Vec<_>>()
        };
        let Some((matrix, _)) = components[0].iter().flat_map(|&index| matrices(index)).next() else { return Ok(None) };
        let rows_of = |index: usize| matrices(index).into_iter().find(|entry| entry.0 == matrix).map(|entry| entry.1);
        let is_shallow = |component: &&Vec<usize>| component.iter().all(|&index| group.pieces[index].free.len() <= 2);
        for taken in (2..=components.iter().take(MAX_FUSED).take_while(is_shallow).count()).rev() {
            if components[taken - 1].iter().all(|&index| rows_of(index).is_none()) {
                continue;
            }
            let mut pieces = components[..taken].concat();
            pieces.sort_unstable();
            let given: Vec<_> =
                pieces.iter().enumerate().filter_map(|(new, &old)| Some((new, rows_of(old)?))).collect();
            let together = group.select(&pieces);
            if let Some(row) = self.complete_row(&together, &given)? {
                let plan = self.tile(&together, &row, STREAMS, |this, block, _| this.improve(&block))?;
                return Ok(self.noted(plan, &together, Change::Fused { rows: STREAMS })?.map(|trees| (taken, trees)));
            }
        }
        Ok(None)
    }

    /// Gives each thread a range of the outermost loop, if that is parallel and has enough work.
    pub(super) fn share_among_threads(&mut self, group: &Group) -> Plan {
        let main = &group.pieces[group.main()];
        // Threads are started anew in each iteration of the loops around, which a single inner loop cannot repay.
        let is_worthwhile = main.free.len() > 1 || main.iterators.len() == 1;
        // Each thread has its own `errno`.
        let sets_errno = group.pieces.iter().any(|piece| self.scop.statement(piece.statement).has_effect);
        if !self.may_use_threads || sets_errno || !is_worthwhile || !main.is_longer_than(main.free[0], STREAMS) {
            return Ok(None);
        }
        for &var in main.free.iter().take(main.free.len().max(2) - 1).filter(|&&var| main.is_longer_than(var, STREAMS))
        {
            let Some(row) = self.parallel_row(group, var)? else { continue };
            let (span, last) = (self.span(group, &row)?, self.new_var());
            let first = span.var;
            let limits = |value: &Affine| {
                vec![Constraint::at_most(&first.into(), value), Constraint::at_most(value, &last.into())]
            };
            let share = group.restrict(&row, limits, span.context, self.budget)?;
            self.may_use_threads = false;
            let body = self.improve_or_keep(&share);
            self.may_use_threads = true;
            let threads = Tree::Threads { first, last, range: [span.lower, span.upper], body: body? };
            return self.noted(Some(Tree::guarded(span.guards, vec![threads])), group, Change::Threaded);
        }
        Ok(None)
    }
}
