//! Elimination of integer variables, after Pugh's Omega test: emptiness and projection.
//!
//! Equalities are solved first. Pairing the lower bounds of a variable with its upper bounds is exact when all on
//! one side have the coefficient 1. Otherwise the answer is the part where the bounds are far enough apart to hold
//! an integer for sure (the dark shadow), and the finitely many planes that lie close to a lower bound.

use std::ops::ControlFlow;

use smallvec::SmallVec;

use crate::{Affine, Budget, Constraint, Int, Kind, Result, System, Var};

/// How a variable is bounded, from below and from above.
struct Tally {
    var: Var,
    counts: [usize; 2],
    all_units: [bool; 2],
}

impl Tally {
    fn is_exact(&self) -> bool {
        self.all_units[0] || self.all_units[1]
    }
}

impl System {
    pub fn is_empty(&self, budget: &Budget) -> Result<bool> {
        self.clone().into_is_empty(budget)
    }

    pub(crate) fn into_is_empty(self, budget: &Budget) -> Result<bool> {
        Ok(self.eliminate(&|_| true, budget, &mut |_| ControlFlow::Break(()))?.is_continue())
    }

    /// Systems, which may overlap, that together hold where some values of the `hidden` variables satisfy this one.
    pub fn project(&self, hidden: &dyn Fn(Var) -> bool, budget: &Budget) -> Result<Vec<System>> {
        let mut parts = Vec::new();
        let _ = self.clone().eliminate(hidden, budget, &mut |part| {
            parts.push(part);
            ControlFlow::Continue(())
        })?;
        Ok(parts)
    }

    /// One system without congruences that includes the projection, and whether it is sure to equal it.
    pub fn shadow(mut self, hidden: &dyn Fn(Var) -> bool, budget: &Budget) -> Result<(System, bool)> {
        let mut is_exact = true;
        let hidden = &|var: Var| var.is_quotient() || hidden(var);
        self.solve_equalities(hidden, budget)?;
        while let Some(tally) = self.cheapest(hidden) {
            is_exact &= tally.is_exact();
            self.pair_bounds(tally.var, false, budget)?;
            self.solve_equalities(hidden, budget)?;
        }
        is_exact &= self.take(|constraint| matches!(constraint.kind, Kind::MultipleOf(_))).is_empty();
        Ok((self, is_exact))
    }

    fn eliminate(
        self,
        hidden: &dyn Fn(Var) -> bool,
        budget: &Budget,
        found: &mut dyn FnMut(System) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let hidden = &|var: Var| var.is_quotient() || hidden(var);
        let (mut current, mut pending) = (Some(self), Vec::new());
        while let Some(mut system) = current.take().or_else(|| pending.pop()) {
            system.solve_equalities(hidden, budget)?;
            match system.cheapest(hidden) {
                _ if system.is_contradictory() => {}
                None => {
                    if found(system).is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                Some(tally) if !tally.is_exact() && system.clone().shadow(&|_| true, budget)?.0.is_contradictory() => {}
                Some(tally) => {
                    if !tally.is_exact() {
                        system.splinter(tally.var, budget, &mut pending)?;
                    }
                    system.pair_bounds(tally.var, true, budget)?;
                    current = Some(system);
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Leaves `hidden` variables in inequalities only.
    fn solve_equalities(&mut self, hidden: &dyn Fn(Var) -> bool, budget: &Budget) -> Result<()> {
        loop {
            budget.spend(1 + self.constraints().len())?;
            let candidates = self.constraints().iter().filter(|constraint| constraint.kind != Kind::NonNegative);
            let terms = candidates.flat_map(|constraint| {
                constraint.expr.terms().iter().filter(|term| hidden(term.0)).map(move |term| (constraint, term))
            });
            let Some((chosen, _)) =
                terms.min_by_key(|(constraint, term)| (constraint.kind != Kind::Zero, term.1.abs()))
            else {
                return Ok(());
            };
            let chosen = chosen.clone();
            self.take(|constraint| *constraint == chosen);
            let mut expr = chosen.expr;
            if let Kind::MultipleOf(modulus) = &chosen.kind {
                let is_free = |&var: &Var| !self.mentions(var) && !expr.mentions(var);
                let quotient = (0..).map(Var::quotient).find(is_free).unwrap_or(Var::quotient(0));
                expr = expr.combine(&Int::ONE, &quotient.into(), modulus);
            }
            self.solve(expr, hidden, budget)?;
        }
    }

    /// Uses `expr = 0` to remove one hidden variable.
    fn solve(&mut self, mut expr: Affine, hidden: &dyn Fn(Var) -> bool, budget: &Budget) -> Result<()> {
        while let Some((var, factor)) =
            expr.terms().iter().filter(|term| hidden(term.0)).min_by_key(|term| term.1.abs())
        {
            let (var, size) = (*var, factor.abs());
            if factor.signum() < 0 {
                expr = -&expr;
            }
            if size.is_unit() {
                self.substitute(var, &-&expr.without(var));
                break;
            }
            if expr.vars().all(|other| other == var || !hidden(other)) {
                self.substitute_fraction(var, &size, &expr);
                break;
            }
            // A step of Euclid's algorithm, as a change of variables that keeps the integer points.
            let mut quotients = expr.filtered(|other| other != var && hidden(other));
            quotients.map_numbers(|number| number.floor_div(&size));
            let changed = &Affine::from(var) - &quotients;
            expr.substitute(var, &changed);
            self.substitute(var, &changed);
            budget.spend(1 + self.constraints().len())?;
        }
        Ok(())
    }

    /// Removes `var`, whose coefficient in `expr = 0` is `size`.
    fn substitute_fraction(&mut self, var: Var, size: &Int, expr: &Affine) {
        for old in self.take(|constraint| constraint.expr.mentions(var)) {
            let factor = -old.expr.coefficient(var).unwrap_or(&Int::ZERO);
            let kind =
                if let Kind::MultipleOf(modulus) = &old.kind { Kind::MultipleOf(modulus * size) } else { old.kind };
            self.add(Constraint { expr: old.expr.combine(size, expr, &factor), kind });
        }
        self.add(Constraint { expr: expr.without(var), kind: Kind::MultipleOf(size.clone()) });
    }

    /// The hidden variable whose elimination is exact if any is, and adds the fewest constraints.
    fn cheapest(&self, hidden: &dyn Fn(Var) -> bool) -> Option<Tally> {
        let mut tallies: SmallVec<[Tally; 16]> = SmallVec::new();
        for (var, factor) in self.constraints().iter().flat_map(|constraint| constraint.expr.terms()) {
            let position = tallies.iter().position(|tally| tally.var == *var).unwrap_or_else(|| {
                tallies.push(Tally { var: *var, counts: [0; 2], all_units: [true; 2] });
                tallies.len() - 1
            });
            let side = usize::from(factor.signum() < 0);
            tallies[position].counts[side] += 1;
            tallies[position].all_units[side] &= factor.is_unit();
        }
        let candidates = tallies.into_iter().filter(|tally| hidden(tally.var));
        candidates.min_by_key(|tally| (!tally.is_exact(), tally.counts[0] * tally.counts[1]))
    }

    /// Replaces the bounds of `var` by their real shadow, or their dark one.
    fn pair_bounds(&mut self, var: Var, is_dark: bool, budget: &Budget) -> Result<()> {
        let bounds = self.take(|constraint| constraint.expr.mentions(var));
        let side = |sign| {
            let on_side = bounds.iter().filter(move |bound| bound.expr.sign_of(var) == sign);
            on_side.filter_map(|bound| Some((&bound.expr, bound.expr.coefficient(var)?.abs())))
        };
        for (lower, lower_size) in side(1) {
            for (upper, upper_size) in side(-1) {
                budget.spend(1 + self.constraints().len() / 4)?;
                let mut expr = lower.combine(&upper_size, upper, &lower_size);
                if is_dark {
                    expr.constant = &expr.constant - &(&(&lower_size - &Int::ONE) * &(&upper_size - &Int::ONE));
                }
                self.add(Constraint::non_negative(expr));
            }
        }
        Ok(())
    }

    /// Adds to `pending` the planes that hold the solutions which the dark shadow misses.
    fn splinter(&self, var: Var, budget: &Budget, pending: &mut Vec<System>) -> Result<()> {
        let sizes = |sign| {
            let on_side = self.constraints().iter().filter(move |bound| bound.expr.sign_of(var) == sign);
            on_side.filter_map(|bound| Some((&bound.expr, bound.expr.coefficient(var)?.abs())))
        };
        let largest = |sign| sizes(sign).map(|bound| bound.1).max().unwrap_or(Int::ONE);
        let sign = if largest(1) <= largest(-1) { 1 } else { -1 };
        let opposite = largest(-sign);
        for (bound, size) in sizes(sign) {
            let last = (&(&(&size * &opposite) - &size) - &opposite).floor_div(&opposite);
            for distance in 0..=last.saturated() {
                budget.spend(self.constraints().len())?;
                pending.push(self.clone().with(Constraint::zero(bound.clone() - distance)));
            }
        }
        Ok(())
    }
}
