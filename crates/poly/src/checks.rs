//! Turns what the model assumes into a few tests on the parameters, which run once before the new code.

use limpid_analysis::{AliasAnalysis, MemoryRef};
use limpid_ir::*;
use limpid_presburger::{Affine, Budget, Constraint, Set, System};

use crate::obstacle::{Reason, Result};
use crate::polynomial::Polynomial;
use crate::quantity::{MAX_MAGNITUDE, MAX_PRODUCT, Quantity, Side, magnitude};
use crate::scop::{ArrayId, ArrayKind, Precondition, Scop};
use crate::vars::{self, SOUGHT};

const MAX_OVERLAP_CHECKS: usize = 96;

/// Where some bytes are counted from.
#[derive(Clone, Copy, PartialEq)]
pub enum Anchor {
    /// The element of an array whose subscripts are zero.
    Array(ArrayId),
    /// The address of a hoisted load.
    Load(Inst),
}

/// The bytes from `start` up to `end`.
#[derive(Clone, PartialEq)]
pub struct Extent {
    pub anchor: Anchor,
    pub start: Quantity,
    pub end: Quantity,
}

#[derive(PartialEq)]
pub enum Check {
    /// Computes an instruction. All earlier checks must have passed, unless it is harmless.
    Hoist(Inst),
    Never(System),
    OneOf(Vec<System>),
    NonNegative(Quantity),
    Apart(Extent, Extent),
}

struct Planner<'a> {
    editor: &'a Editor<'a>,
    scop: &'a Scop,
    budget: &'a Budget,
    /// The ranges of the parameters, and what the checks so far make sure of.
    known: System,
    checks: Vec<Check>,
    /// The bounds of linear expressions over domains, as far as they have been sought.
    ranges: Vec<(&'a System, Affine, Option<[Quantity; 2]>)>,
}

pub fn plan<'a>(editor: &'a Editor<'a>, scop: &'a Scop, budget: &'a Budget) -> Result<Vec<Check>> {
    let mut planner =
        Planner { editor, scop, budget, known: System::default(), checks: Vec::new(), ranges: Vec::new() };
    for (index, parameter) in scop.parameters.iter().enumerate() {
        let value = Affine::from(vars::parameter(index));
        planner.known.extend([
            Constraint::at_most(&parameter.least.into(), &value),
            Constraint::at_most(&value, &parameter.greatest.into()),
        ]);
    }
    for precondition in &scop.preconditions {
        match precondition {
            Precondition::Hoist(inst) => planner.checks.push(Check::Hoist(*inst)),
            Precondition::Reached(domain) => planner.reach(domain)?,
            Precondition::Large(pairs) => planner.prefer(pairs)?,
            Precondition::Unreached(domain) => planner.avoid(domain)?,
            Precondition::NonNegative { value, throughout } => planner.keep_non_negative(value, throughout)?,
        }
    }
    planner.separate_arrays()?;
    let of_var = |var| scop.magnitude(var);
    let is_small = |system: &System| {
        system.constraints().iter().all(|constraint| magnitude(&constraint.expr, &of_var) < MAX_MAGNITUDE)
    };
    let fits = |check: &Check| match check {
        Check::Hoist(_) => true,
        Check::Never(system) => is_small(system),
        Check::OneOf(systems) => systems.iter().all(is_small),
        Check::NonNegative(value) => value.magnitude(&of_var) < MAX_MAGNITUDE,
        Check::Apart(first, second) => [&first.start, &first.end, &second.start, &second.end]
            .iter()
            .all(|offset| offset.magnitude(&of_var) < 16.0 * MAX_PRODUCT),
    };
    if planner.checks.iter().all(fits) { Ok(planner.checks) } else { Err(Reason::HugeIndices.into()) }
}

fn times(factor: &Polynomial, value: Quantity) -> Quantity {
    match (factor.as_constant(), value) {
        (Some(1), value) => value,
        (Some(factor), Quantity::Affine(value)) if factor < 1 << 20 => Quantity::Affine(&value * factor),
        (_, Quantity::Affine(value)) if value.is_zero() => Quantity::Affine(value),
        (_, value) => Quantity::Product(factor.clone(), Box::new(value)),
    }
}

impl<'a> Planner<'a> {
    fn add(&mut self, check: Check) {
        if !self.checks.contains(&check) {
            self.checks.push(check);
        }
    }

    fn reach(&mut self, domain: &Set) -> Result<()> {
        let cases = domain.project(&vars::is_iterator, self.budget)?.coalesce(self.budget)?;
        let cases: Vec<System> = cases
            .parts()
            .iter()
            .map(|case| case.simplified(&self.known, self.budget))
            .collect::<std::result::Result<_, _>>()?;
        if let [only] = &cases[..] {
            self.known = self.known.intersection(only);
        }
        if cases.iter().all(|case| !case.constraints().is_empty()) {
            self.add(Check::OneOf(cases));
        }
        Ok(())
    }

    fn prefer(&mut self, pairs: &Set) -> Result<()> {
        let mut cases = Vec::new();
        for part in pairs.parts() {
            let (shadow, _) = part.clone().shadow(&|var| vars::as_parameter(var).is_none(), self.budget)?;
            cases.push(shadow.simplified(&self.known, self.budget)?);
        }
        if cases.iter().all(|case| !case.constraints().is_empty()) {
            self.add(Check::OneOf(cases));
        }
        Ok(())
    }

    fn avoid(&mut self, domain: &Set) -> Result<()> {
        for part in domain.parts() {
            let (shadow, _) = part.clone().shadow(&vars::is_iterator, self.budget)?;
            if shadow.is_contradictory() || shadow.intersection(&self.known).is_empty(self.budget)? {
                continue;
            }
            let case = shadow.simplified(&self.known, self.budget)?;
            match case.constraints() {
                [] => return Err(Reason::UnprovableCheck.into()),
                [only] if only.negations().count() == 1 => self.known.extend(only.negations()),
                _ => {}
            }
            self.add(Check::Never(case));
        }
        Ok(())
    }

    fn keep_non_negative(&mut self, value: &Polynomial, domain: &'a Set) -> Result<()> {
        if let Some(value) = value.as_affine() {
            return self.avoid(&domain.with(&Constraint::less(&value, &0.into())));
        }
        'parts: for part in domain.parts() {
            let mut terms = Vec::new();
            for (weight, term) in value.as_weighted_sum() {
                let Some([least, _]) = self.range(part, &term)? else { continue 'parts };
                terms.push(times(&Polynomial::term(weight, 1), least));
            }
            self.add(Check::NonNegative(Quantity::Sum(terms)));
        }
        Ok(())
    }

    /// Bounds on `value` in terms of the parameters. `None` if the domain is empty.
    fn range(&mut self, domain: &'a System, value: &Affine) -> Result<Option<[Quantity; 2]>> {
        let constant = value.constant.to_i64().ok_or(Reason::HugeIndices)?;
        let linear = value.clone() - constant;
        let position =
            self.ranges.iter().position(|entry| entry.1 == linear && entry.0 == domain).unwrap_or(self.ranges.len());
        if position == self.ranges.len() {
            let (shadow, _) =
                domain.clone().with(Constraint::zero(&linear - SOUGHT)).shadow(&vars::is_iterator, self.budget)?;
            let shadow = shadow.simplified(&System::default(), self.budget)?;
            let [least, greatest] = [Side::Lower, Side::Upper].map(|side| side.bound(shadow.constraints(), SOUGHT));
            let range = (!shadow.is_contradictory())
                .then(|| least.zip(greatest).map(<[_; 2]>::from).ok_or(Reason::UnknownTripCount));
            self.ranges.push((domain, linear, range.transpose()?));
        }
        Ok(self.ranges[position].2.as_ref().map(|range| range.each_ref().map(|bound| bound.plus(constant))))
    }

    /// The least and greatest subscript in each dimension, over the affine accesses of an array.
    fn hull(&mut self, array: ArrayId) -> Result<Option<Vec<[Quantity; 2]>>> {
        let scop = self.scop;
        let mut ends = vec![[Vec::new(), Vec::new()]; scop.arrays[array].strides.len()];
        for id in scop.accessors(array) {
            for access in scop.statement(id).accesses().filter(|access| access.element.array == array) {
                let subscripts = access.element.subscripts();
                for (dimension, subscript) in subscripts.iter().enumerate() {
                    for part in scop.place_of(id).domain.parts() {
                        let Some([least, greatest]) = self.range(part, subscript)? else { continue };
                        let width = if dimension + 1 == subscripts.len() { access.element.width } else { 1 };
                        ends[dimension][0].push(least);
                        ends[dimension][1].push(greatest.plus(width - 1));
                    }
                }
            }
        }
        Ok(ends
            .into_iter()
            .map(|[lows, highs]| Some([Side::Lower.loosest(lows)?, Side::Upper.loosest(highs)?]))
            .collect())
    }

    /// Checks that different subscripts of an array name different bytes.
    fn keep_rows_apart(&mut self, array: ArrayId) -> Result<()> {
        let strides = &self.scop.arrays[array].strides;
        let Some(hull) = (if strides.len() > 1 { self.hull(array)? } else { None }) else { return Ok(()) };
        let mut used = vec![times(&strides[strides.len() - 1], Affine::from(-1).into())];
        for inner in (1..strides.len()).rev() {
            let [least, greatest] = hull[inner].clone();
            used.extend([times(&strides[inner], least), times(&strides[inner], greatest.negated())]);
            let room = times(&strides[inner - 1], Affine::from(1).into());
            let slack = Quantity::sum(used.iter().cloned().chain([room]));
            match &slack {
                Quantity::Affine(slack) => self.avoid(&Set::universe().with(&Constraint::less(slack, &0.into())))?,
                _ => self.add(Check::NonNegative(slack)),
            }
        }
        Ok(())
    }

    fn extent(&mut self, anchor: Anchor, memory: &MemoryRef) -> Result<Option<Extent>> {
        let Anchor::Array(array) = anchor else {
            let size = memory.size.ok_or(Reason::UnusualInstruction)? as i64;
            return Ok(Some(Extent { anchor, start: Affine::default().into(), end: Affine::from(size).into() }));
        };
        let mut accesses = self.scop.accessors(array).flat_map(|id| self.scop.statement(id).accesses());
        if let Some(unbounded) =
            accesses.find(|access| access.element.array == array && access.element.subscripts.is_none())
        {
            return Err(crate::Obstacle { reason: Reason::UnboundedAliasing, at: unbounded.origin });
        }
        let (strides, Some(mut hull)) = (&self.scop.arrays[array].strides, self.hull(array)?) else { return Ok(None) };
        hull.last_mut().into_iter().for_each(|last| last[1] = last[1].plus(1));
        let [start, end] = [0, 1].map(|side| {
            Quantity::sum(strides.iter().zip(&hull).map(|(stride, ends)| times(stride, ends[side].clone())))
        });
        Ok(Some(Extent { anchor, start, end }))
    }

    fn separate_arrays(&mut self) -> Result<()> {
        let (editor, cx, scop) = (self.editor, self.editor.cx, self.scop);
        let mut objects: Vec<(Anchor, MemoryRef, bool)> = Vec::new();
        for (array, data) in scop.arrays.iter().enumerate().filter(|entry| scop.accessors(entry.0).next().is_some()) {
            let ArrayKind::Memory(base) = data.kind else { continue };
            let accesses = scop.accessors(array).flat_map(|id| scop.statement(id).accesses());
            let own = accesses.filter(|access| access.element.array == array);
            let tags = own.map(|access| cx.attachment(editor.attachments(access.origin?), MdKind::TBAA));
            let type_tag = tags.reduce(|common, tag| common.filter(|_| common == tag)).flatten();
            let is_written = !scop.chain(array).writers.is_empty();
            objects.push((
                Anchor::Array(array),
                MemoryRef { type_tag, ..MemoryRef::new(cx, editor, base, None) },
                is_written,
            ));
            if is_written {
                self.keep_rows_apart(array)?;
            }
        }
        // Loads of one address with different type tags are hoisted as one, but each has its own rights.
        objects.extend(
            scop.invariants
                .iter()
                .filter_map(|&(load, _)| Some((Anchor::Load(load), MemoryRef::of(cx, editor, load)?, false))),
        );
        let (mut aliases, mut extents, before) =
            (AliasAnalysis::default(), vec![None; objects.len()], self.checks.len());
        let whole =
            |part: &MemoryRef| MemoryRef { type_tag: part.type_tag, ..MemoryRef::new(cx, editor, part.root, None) };
        for second in 0..objects.len() {
            for first in (0..second).filter(|&first| objects[first].2 || objects[second].2) {
                if !aliases.may_alias(editor, &whole(&objects[first].1), &whole(&objects[second].1)) {
                    continue;
                }
                for object in [first, second] {
                    if extents[object].is_none() {
                        extents[object] = self.extent(objects[object].0, &objects[object].1)?;
                    }
                }
                self.checks.extend(
                    extents[first]
                        .clone()
                        .zip(extents[second].clone())
                        .map(|(first, second)| Check::Apart(first, second)),
                );
            }
        }
        if self.checks.len() - before > MAX_OVERLAP_CHECKS { Err(Reason::TooLarge.into()) } else { Ok(()) }
    }
}
