//! Runs several iterations of an outer loop side by side: outer-loop vectorization, and unroll-and-jam.

use limpid_presburger::{Affine, Constraint, Kind, Var};

use super::group::{Group, Row};
use super::scan::within_block;
use super::tree::{Lanes, Loop, Tree};
use super::{Change, Plan, Scheduler};
use crate::obstacle::Result;
use crate::quantity::{Quantity, Side};
use crate::scop::{Array, ArrayKind, Element};
use crate::vars;

/// Splitting stops where it would make more pieces than this many for each there was.
const MAX_GROWTH: usize = 4;

/// How many iterations run at once, and how many of them share a vector.
#[derive(Clone, Copy)]
pub struct Shape {
    pub count: i64,
    pub width: i64,
}

/// An original loop to run in lanes. What is left after each shape goes to the next, and at last runs in order.
#[derive(Clone, Copy)]
pub struct Level<'a> {
    pub var: Var,
    pub shapes: &'a [Shape],
}

impl Scheduler<'_> {
    /// A loop over the whole blocks of `size` values of a legal row, and then the values that are left.
    fn strips(
        &mut self,
        group: &Group,
        row: &Row,
        size: i64,
        whole: impl FnOnce(&mut Self, Group, Var) -> Plan,
        rest: impl FnOnce(&mut Self, Group) -> Result<Vec<Tree>>,
    ) -> Plan {
        let (span, end) = (self.span(group, row)?, self.new_var());
        let (mut inside, mut after) = (span.inside(), span.context.clone());
        let last = Affine::from(span.var) + (size - 1);
        for bound in &span.bounds {
            if Side::Upper.is_bounded_by(bound, span.var) {
                inside.add(bound.with_expr(bound.expr.substituted(span.var, &last)));
            }
            if bound.kind == Kind::NonNegative && Side::Lower.is_bounded_by(bound, span.var) {
                after.add(bound.with_expr(bound.expr.substituted(span.var, &end.into())));
            }
        }
        let strip = group.restrict(row, |value| within_block(value, span.var, size), inside, self.budget)?;
        let Some(body) = (if strip.pieces.is_empty() { None } else { whole(self, strip, span.var)? }) else {
            return Ok(None);
        };
        if let (Quantity::Affine(lower), Quantity::Affine(upper)) = (&span.lower, &span.upper)
            && let Some(count) = (upper - lower).as_constant().and_then(|count| count.to_i64()?.checked_add(1))
        {
            after.add(Constraint::zero(&(lower.clone() + count / size * size) - end));
        }
        let left = group.restrict(row, |value| within_block(value, end, size - 1), after, self.budget)?;
        let upper = span.upper.plus(1 - size);
        let mut trees = vec![Loop { end: Some(end), ..Loop::new(span.var, span.lower, upper, size, body) }.into()];
        if !left.pieces.is_empty() {
            trees.extend(rest(self, left)?);
        }
        Ok(Some(Tree::guarded(span.guards, trees)))
    }

    /// Splits each piece into the instances for which all of a block of `size` values of `row` lie in it, and the
    /// others. Only constraints that are `relevant` count. Says of each new piece whether it is of the first kind.
    pub(super) fn split_whole(
        &self,
        group: &Group,
        row: &Row,
        (start, size): (Var, i64),
        relevant: impl Fn(usize, Var, &Constraint) -> Option<bool>,
    ) -> Result<Option<(Group, Vec<bool>)>> {
        let (mut parts, mut are_whole) = (Vec::new(), Vec::new());
        for (index, (piece, value)) in group.pieces.iter().zip(row).enumerate() {
            let var = piece.free.iter().copied().find(|&var| *value == var.into());
            let at_worst = |var: Var| -> Option<Vec<Constraint>> {
                let mut tightened = Vec::new();
                for bound in piece.domain.constraints().iter().filter(|bound| bound.expr.mentions(var)) {
                    if relevant(index, var, bound)? {
                        let worst = Affine::from(start) + if bound.expr.sign_of(var) > 0 { 0 } else { size - 1 };
                        tightened.push(
                            (bound.kind == Kind::NonNegative)
                                .then(|| bound.with_expr(bound.expr.substituted(var, &worst)))?,
                        );
                    }
                }
                Some(tightened)
            };
            let Some(tightened) = var.and_then(at_worst) else {
                parts.push((index, Vec::new()));
                are_whole.push(false);
                continue;
            };
            let (mut whole, mut domain) = (Vec::new(), piece.domain.intersection(&group.context));
            for constraint in tightened {
                if !domain.implies(&constraint, self.budget)? {
                    parts.push((index, whole.iter().cloned().chain(constraint.negations()).collect()));
                    are_whole.push(false);
                    domain.add(constraint.clone());
                }
                whole.push(constraint);
            }
            if !domain.is_empty(self.budget)? {
                parts.push((index, whole));
                are_whole.push(true);
            }
        }
        if parts.len() > MAX_GROWTH * group.pieces.len() {
            return Ok(None);
        }
        let split = group.refine(&parts, group.context.clone(), self.budget)?;
        Ok((split.pieces.len() == parts.len()).then_some((split, are_whole)))
    }

    /// Gives a buffer to each tied scalar whose values only these blocks of iterators tell apart.
    pub(super) fn expand(&mut self, group: &mut Group, blocks: &[(Var, Var, i64)]) {
        for tie in group.ties(self.scop) {
            let block_of = |var: &Var| blocks.iter().find(|block| block.0 == *var);
            let Some(mut dimensions) = tie.iterators.iter().map(block_of).collect::<Option<Vec<_>>>() else { continue };
            dimensions.sort_by_key(|dimension| blocks.iter().position(|block| block == *dimension));
            let piece = &group.pieces[tie.pieces[0]];
            let is_in_lanes = |element: &Element| self.open_lanes.iter().any(|&lane| element.mentions(lane));
            if piece.elements.iter().any(|element| element.array == tie.scalar && is_in_lanes(element)) {
                continue;
            }
            // Each thread has buffers of its own, so none may be started within the life of this one.
            self.may_use_threads = false;
            let types = self.scop.statement(piece.statement).accesses().map(|access| access.ty);
            let Some((ty, _)) = types.zip(&piece.elements).filter(|pair| pair.1.array == tie.scalar).last() else {
                continue;
            };
            let (mut subscript, mut length) = (Affine::default(), 1);
            for &&(var, start, size) in &dimensions {
                (subscript, length) = (&(&subscript * size) + &(&Affine::from(var) - start), length * size);
            }
            let buffer = Element { array: self.add_buffer(ty, length), subscripts: Some(vec![subscript]), width: 1 };
            let elements = group.pieces.iter_mut().flat_map(|piece| &mut piece.elements);
            elements.filter(|element| element.array == tie.scalar).for_each(|element| *element = buffer.clone());
        }
    }

    pub(super) fn add_buffer(&mut self, ty: limpid_ir::Type, length: i64) -> usize {
        let strides = vec![crate::polynomial::Polynomial::constant(self.editor.cx.size_of(ty) as i64)];
        self.scop.add_array(Array { strides, ..Array::new(ArrayKind::Buffer(ty, length as u64)) })
    }

    /// Runs the first level in lanes, and the other levels within those lanes. The loops inside keep their order.
    pub(super) fn jam(&mut self, group: &Group, levels: &[Level<'_>]) -> Plan {
        let Some((&Level { var, shapes }, inner)) = levels.split_first().filter(|_| !group.pieces.is_empty()) else {
            return Ok(None);
        };
        let (Some(row), Some((&shape, narrower))) = (self.shared_row(group, var), shapes.split_first()) else {
            return self.jam(group, inner);
        };
        let remaining = [&[Level { var, shapes: narrower }], inner].concat();
        if !group.pieces[group.main()].is_longer_than(var, shape.count - 1) {
            return self.jam(group, &remaining);
        }
        if !self.is_legal(group, &row)? {
            return Ok(None);
        }
        self.strips(
            group,
            &row,
            shape.count,
            |this, strip, start| this.fill_strip(strip, (var, start), shape, inner),
            |this, left| this.jam_or_finish(&left, &remaining),
        )
    }

    fn jam_or_finish(&mut self, group: &Group, levels: &[Level<'_>]) -> Result<Vec<Tree>> {
        self.jam(group, levels)?.map_or_else(|| self.finished(group), Ok)
    }

    /// A group in its original order, for later passes to leave alone.
    pub(super) fn finished(&mut self, group: &Group) -> Result<Vec<Tree>> {
        let mut trees = self.in_order(group)?;
        trees.iter_mut().for_each(Tree::finish);
        Ok(trees)
    }

    fn fill_strip(&mut self, strip: Group, (var, start): (Var, Var), shape: Shape, inner: &[Level<'_>]) -> Plan {
        let row = vec![Affine::from(var); strip.pieces.len()];
        let Some((mut split, are_whole)) =
            self.split_whole(&strip, &row, (start, shape.count), |_, _, _| Some(true))?
        else {
            return Ok(None);
        };
        let is_uniform = !are_whole.contains(&false) && self.parallel_row(&split, var)?.is_some();
        let components = if is_uniform {
            vec![(0..split.pieces.len()).collect()]
        } else {
            self.expand(&mut split, &[(var, start, shape.count)]);
            split.components(self.scop, self.budget)?
        };
        let (mut trees, mut has_gained) = (Vec::new(), false);
        for component in components {
            let part = split.select(&component);
            if is_uniform
                || (component.iter().all(|&piece| are_whole[piece]) && self.parallel_row(&part, var)?.is_some())
            {
                has_gained |= part.depth() == strip.depth();
                trees.push(self.lanes(&part, (var, start), shape, inner)?);
            } else {
                trees.extend(self.finished(&part)?);
            }
        }
        Ok(has_gained.then_some(trees))
    }

    /// Every piece must have an instance in each lane or in none, and the lanes must be independent.
    fn lanes(&mut self, group: &Group, (var, start): (Var, Var), shape: Shape, inner: &[Level<'_>]) -> Result<Tree> {
        let lane = self.new_var();
        let value = &Affine::from(start) + lane;
        let row = vec![Affine::from(var); group.pieces.len()];
        let mut context = group.context.clone();
        context.extend(within_block(&value, start, shape.count));
        let mut body = group.restrict(&row, |own| vec![Constraint::equal(own, &value)], context, self.budget)?;
        body.pieces.iter_mut().for_each(|piece| drop(piece.domain.take(|bound| bound.expr.mentions(lane))));
        self.open_lanes.push(lane);
        let trees = self.jam_or_finish(&body, inner)?;
        self.open_lanes.pop();
        Ok(Tree::Lanes(Lanes { var: lane, count: shape.count, width: shape.width }, trees))
    }

    /// For two loops that both carry dependences: runs a few rows side by side, each some steps behind the one above.
    pub(super) fn wavefront(&mut self, group: &Group, [outer, inner]: [Var; 2], shape: Shape) -> Plan {
        const MAX_LAG: i64 = 4;
        let domain = &group.pieces[0].domain;
        let [Some(Quantity::Affine(lower)), Some(Quantity::Affine(upper))] =
            [Side::Lower, Side::Upper].map(|side| side.bound(domain.constraints(), inner))
        else {
            return Ok(None);
        };
        let is_rectangle = group.pieces.iter().all(|piece| piece.domain == *domain)
            && !lower.mentions(outer)
            && !upper.mentions(outer);
        let Some(row) = self.shared_row(group, outer).filter(|_| is_rectangle) else { return Ok(None) };
        let front = |lag: i64| vec![&(&Affine::from(outer) * lag) + inner; row.len()];
        // One step more than the dependences need makes the points of a front independent.
        let mut lag = 1;
        while !self.is_legal(group, &front(lag - 1))? {
            lag += 1;
            if lag > MAX_LAG {
                return Ok(None);
            }
        }
        if group.dependences.iter().any(|dependence| dependence.commutes) || !self.is_legal(group, &row)? {
            return Ok(None);
        }
        let sweep = |this: &mut Self, strip: Group, start: Var| {
            let front = &(&(&Affine::from(outer) - start) * lag) + inner;
            let first_whole = lower.clone() + lag * (shape.count - 1);
            let part = |this: &Self, limits: Vec<Constraint>| {
                strip.restrict(&row, |_| limits.clone(), strip.context.clone(), this.budget)
            };
            let has_begun = Constraint::at_most(&first_whole, &front);
            let rising = part(this, vec![Constraint::less(&front, &first_whole)])?;
            let mut steady = part(this, vec![has_begun.clone(), Constraint::at_most(&front, &upper)])?;
            let falling = part(this, vec![has_begun, Constraint::less(&upper, &front)])?;
            if steady.pieces.len() != row.len() {
                return Ok(None);
            }
            // The scan of the fronts must not see the bounds of single lanes, which those of the fronts imply.
            let is_own_bound = |bound: &Constraint| {
                bound.expr.mentions(inner) != bound.expr.mentions(outer) && !bound.expr.mentions(start)
            };
            steady.pieces.iter_mut().for_each(|piece| drop(piece.domain.take(is_own_bound)));
            let fronts = this.fix(&steady, &vec![front.clone(); row.len()], |this, points| {
                Ok(Some(vec![this.lanes(&points, (outer, start), shape, &[])?]))
            })?;
            let mut trees = [this.finished(&rising)?, fronts.unwrap_or_default(), this.finished(&falling)?]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>();
            trees.iter_mut().for_each(Tree::finish);
            Ok(Some(trees))
        };
        let is_plain_range = |bound: &Constraint| {
            !bound.expr.mentions(outer) || bound.expr.vars().all(|var| var == outer || !vars::is_iterator(var))
        };
        if !domain.constraints().iter().all(is_plain_range) {
            return Ok(None);
        }
        let plan = self.strips(group, &row, shape.count, sweep, |this, left| this.in_order(&left))?;
        self.noted(plan, group, Change::Wavefront { rows: shape.count })
    }
}
