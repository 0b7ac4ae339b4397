//! Bounds of an expression over a system, integer linear programming and lexicographic minima.

use crate::{Affine, Budget, Constraint, Int, Kind, Result, System, Var};

/// `None` is no bound on that side.
#[derive(Clone, PartialEq, Eq, Debug, Default)]
pub struct Interval {
    pub least: Option<Int>,
    pub greatest: Option<Int>,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Optimum<T> {
    Empty,
    Unbounded,
    At(T),
}

impl System {
    /// An interval that includes every value of `expr`. It is cheap, and may be too wide. `None` means that the
    /// system is empty.
    pub fn estimate(&self, expr: &Affine, budget: &Budget) -> Result<Option<Interval>> {
        let with_objective = self.clone().with(Constraint::zero(expr - Var::OBJECTIVE));
        let (shadow, _) = with_objective.shadow(&|var| var != Var::OBJECTIVE, budget)?;
        let mut interval = Interval::default();
        for Constraint { expr, kind } in shadow.constraints() {
            let sign = expr.sign_of(Var::OBJECTIVE);
            let value = &expr.constant * &Int::from(-sign);
            if sign > 0 || *kind == Kind::Zero {
                interval.least = Some(value.clone());
            }
            if sign < 0 || *kind == Kind::Zero {
                interval.greatest = Some(value);
            }
        }
        Ok((!shadow.is_contradictory()).then_some(interval))
    }

    /// The least value of `expr`.
    pub fn minimum(&self, expr: &Affine, budget: &Budget) -> Result<Optimum<Int>> {
        if self.is_empty(budget)? {
            return Ok(Optimum::Empty);
        }
        // With an integer point, a system is unbounded over the integers if it is over the rationals.
        let Some(mut low) = self.estimate(expr, budget)?.and_then(|interval| interval.least) else {
            return Ok(Optimum::Unbounded);
        };
        let is_out_of_reach =
            |limit: &Int| self.is_empty_with(Constraint::at_most(expr, &limit.clone().into()), budget);
        let (mut high, mut stride) = (low.clone(), Int::ONE);
        while is_out_of_reach(&high)? {
            (low, high) = (&high + &Int::ONE, &high + &stride);
            stride = &stride + &stride;
        }
        while low < high {
            let middle = (&low + &high).floor_div(&2.into());
            if is_out_of_reach(&middle)? { low = &middle + &Int::ONE } else { high = middle }
        }
        Ok(Optimum::At(low))
    }

    /// The lexicographically least values of `vars`.
    pub fn least_point(&self, vars: &[Var], budget: &Budget) -> Result<Optimum<Vec<Int>>> {
        let (mut rest, mut point) = (self.clone(), Vec::new());
        for &var in vars {
            match rest.minimum(&var.into(), budget)? {
                Optimum::Empty => return Ok(Optimum::Empty),
                Optimum::Unbounded => return Ok(Optimum::Unbounded),
                Optimum::At(value) => {
                    rest.substitute(var, &value.clone().into());
                    point.push(value);
                }
            }
        }
        Ok(if rest.is_empty(budget)? { Optimum::Empty } else { Optimum::At(point) })
    }
}
