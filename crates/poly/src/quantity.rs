//! Numbers that the new code computes in 64 bits: the bounds of loops and of subscripts.

use limpid_presburger::{Affine, Constraint, Kind, Var};

use crate::polynomial::Polynomial;

#[derive(Clone, PartialEq, Debug)]
pub enum Quantity {
    Affine(Affine),
    /// Rounded down, by a positive constant.
    Quotient(Affine, i64),
    Least(Vec<Quantity>),
    Greatest(Vec<Quantity>),
    Sum(Vec<Quantity>),
    /// The first factor is over parameters. The checks make sure that it is not negative and that nothing overflows.
    Product(Polynomial, Box<Quantity>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Lower,
    Upper,
}

impl Side {
    pub fn opposite(self) -> Side {
        if self == Side::Lower { Side::Upper } else { Side::Lower }
    }

    /// The sign of a variable in a constraint that bounds it on this side.
    pub fn sign(self) -> i64 {
        if self == Side::Lower { 1 } else { -1 }
    }

    pub fn is_bounded_by(self, constraint: &Constraint, var: Var) -> bool {
        let sign = constraint.expr.sign_of(var);
        sign == self.sign() || (sign != 0 && constraint.kind == Kind::Zero)
    }

    /// The strictest of some bounds on this side. Of two that differ by a constant, only one is kept.
    pub fn tightest(self, bounds: impl IntoIterator<Item = Quantity>) -> Option<Quantity> {
        let mut kept: Vec<Quantity> = Vec::new();
        for bound in bounds {
            let lead = |other: &Quantity| match (&bound, other) {
                (Quantity::Affine(new), Quantity::Affine(old)) => (new - old).as_constant().map(|lead| lead.signum()),
                _ => (bound == *other).then_some(0),
            };
            match kept.iter().enumerate().find_map(|(position, other)| Some((position, lead(other)?))) {
                Some((position, lead)) if lead == self.sign() => kept[position] = bound,
                Some(_) => {}
                None => kept.push(bound),
            }
        }
        match self {
            _ if kept.len() < 2 => kept.pop(),
            Side::Lower => Some(Quantity::Greatest(kept)),
            Side::Upper => Some(Quantity::Least(kept)),
        }
    }

    pub fn loosest(self, bounds: impl IntoIterator<Item = Quantity>) -> Option<Quantity> {
        self.opposite().tightest(bounds)
    }

    /// The bound that `constraints` put on `var`.
    pub fn bound(self, constraints: &[Constraint], var: Var) -> Option<Quantity> {
        let solve = |constraint: &Constraint| {
            let factor = constraint.expr.coefficient(var)?;
            let (size, rest) = (factor.abs().to_i64()?, &constraint.expr.without(var) * -factor.signum());
            Some(match self {
                _ if size == 1 => Quantity::Affine(rest),
                Side::Lower => Quantity::Quotient(rest + (size - 1), size),
                Side::Upper => Quantity::Quotient(rest, size),
            })
        };
        let bounds = constraints.iter().filter(|constraint| self.is_bounded_by(constraint, var));
        self.tightest(bounds.map(solve).collect::<Option<Vec<_>>>()?)
    }
}

impl From<Affine> for Quantity {
    fn from(value: Affine) -> Quantity {
        Quantity::Affine(value)
    }
}

impl Quantity {
    pub fn plus(&self, constant: i64) -> Quantity {
        let each = |all: &[Quantity]| all.iter().map(|one| one.plus(constant)).collect();
        match self {
            Quantity::Affine(value) => Quantity::Affine(value.clone() + constant),
            Quantity::Quotient(value, divisor) => {
                Quantity::Quotient(value + &(&Affine::from(constant) * *divisor), *divisor)
            }
            Quantity::Least(all) => Quantity::Least(each(all)),
            Quantity::Greatest(all) => Quantity::Greatest(each(all)),
            _ => Quantity::Sum(vec![self.clone(), Affine::from(constant).into()]),
        }
    }

    /// Adds up the affine terms at once.
    pub fn sum(terms: impl IntoIterator<Item = Quantity>) -> Quantity {
        let (mut affine, mut others) = (Affine::default(), Vec::new());
        for term in terms {
            match term {
                Quantity::Affine(term) => affine = &affine + &term,
                other => others.push(other),
            }
        }
        if others.is_empty() { affine.into() } else { Quantity::Sum([others, vec![affine.into()]].concat()) }
    }

    pub fn negated(&self) -> Quantity {
        let each = |all: &[Quantity]| all.iter().map(Quantity::negated).collect();
        match self {
            Quantity::Affine(value) => Quantity::Affine(-value),
            Quantity::Quotient(value, divisor) => Quantity::Quotient(-value + (divisor - 1), *divisor),
            Quantity::Least(all) => Quantity::Greatest(each(all)),
            Quantity::Greatest(all) => Quantity::Least(each(all)),
            Quantity::Sum(all) => Quantity::Sum(each(all)),
            Quantity::Product(factor, value) => Quantity::Product(factor.clone(), Box::new(value.negated())),
        }
    }

    /// A limit on the absolute value of the quantity and of every step towards it.
    pub fn magnitude(&self, of_var: &dyn Fn(Var) -> f64) -> f64 {
        match self {
            Quantity::Affine(value) | Quantity::Quotient(value, _) => magnitude(value, of_var),
            Quantity::Least(all) | Quantity::Greatest(all) => {
                all.iter().map(|one| one.magnitude(of_var)).fold(0.0, f64::max)
            }
            Quantity::Sum(all) => all.iter().map(|one| one.magnitude(of_var)).sum(),
            Quantity::Product(_, value) if value.magnitude(of_var) < MAX_MAGNITUDE => MAX_PRODUCT,
            Quantity::Product(..) => f64::INFINITY,
        }
    }
}

/// No number that the new code compares may be larger.
pub const MAX_MAGNITUDE: f64 = (1u64 << 62) as f64 * 1.9;
pub const MAX_PRODUCT: f64 = (1u64 << 58) as f64;

pub fn magnitude(value: &Affine, of_var: &dyn Fn(Var) -> f64) -> f64 {
    let size = |number: &limpid_presburger::Int| number.to_i64().map_or(f64::INFINITY, |word| (word as f64).abs());
    size(&value.constant) + value.terms().iter().map(|(var, factor)| size(factor) * of_var(*var).max(1.0)).sum::<f64>()
}
