//! Affine expressions, stored sparsely.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Neg, Sub};

use crate::Int;

/// A variable. Numbers from [`Var::FIRST_RESERVED`] on belong to this crate.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Var(pub u32);

impl Var {
    pub const FIRST_RESERVED: Var = Var(1 << 30);
    /// Stands for the expression that is being bounded.
    pub(crate) const OBJECTIVE: Var = Var::FIRST_RESERVED;

    /// A variable that links two relations.
    pub(crate) fn intermediate(index: usize) -> Var {
        Var(Var::OBJECTIVE.0 + 1 + index as u32)
    }

    /// The quotient of a congruence, while that is written as an equality.
    pub(crate) fn quotient(index: u32) -> Var {
        Var((1 << 31) + index)
    }

    pub(crate) fn is_quotient(self) -> bool {
        self >= Var::quotient(0)
    }
}

/// A sum of multiples of variables, and a constant.
#[derive(Clone, PartialEq, Eq, Hash, Default)]
pub struct Affine {
    /// Sorted by variable, without zeros.
    terms: Vec<(Var, Int)>,
    pub constant: Int,
}

impl Affine {
    #[inline]
    pub fn terms(&self) -> &[(Var, Int)] {
        &self.terms
    }

    #[inline]
    pub fn vars(&self) -> impl Iterator<Item = Var> + '_ {
        self.terms.iter().map(|term| term.0)
    }

    #[inline]
    pub fn coefficient(&self, var: Var) -> Option<&Int> {
        self.terms.iter().find(|term| term.0 == var).map(|term| &term.1)
    }

    #[inline]
    pub fn mentions(&self, var: Var) -> bool {
        self.coefficient(var).is_some()
    }

    /// The sign of the coefficient of `var`.
    #[inline]
    pub fn sign_of(&self, var: Var) -> i64 {
        self.coefficient(var).map_or(0, Int::signum)
    }

    #[inline]
    pub fn as_constant(&self) -> Option<&Int> {
        self.terms.is_empty().then_some(&self.constant)
    }

    pub fn is_zero(&self) -> bool {
        self.terms.is_empty() && self.constant.is_zero()
    }

    /// `own_factor * self + factor * other`.
    pub fn combine(&self, own_factor: &Int, other: &Affine, factor: &Int) -> Affine {
        let mut terms = Vec::with_capacity(self.terms.len() + other.terms.len());
        let (mut left, mut right) = (&self.terms[..], &other.terms[..]);
        loop {
            let order = match (left.first(), right.first()) {
                (Some(first), Some(second)) => first.0.cmp(&second.0),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (None, None) => break,
            };
            let term = match order {
                Ordering::Less => (left[0].0, &left[0].1 * own_factor),
                Ordering::Greater => (right[0].0, &right[0].1 * factor),
                Ordering::Equal => (left[0].0, &(&left[0].1 * own_factor) + &(&right[0].1 * factor)),
            };
            (left, right) = (&left[usize::from(order.is_le())..], &right[usize::from(order.is_ge())..]);
            if !term.1.is_zero() {
                terms.push(term);
            }
        }
        Affine { terms, constant: &(&self.constant * own_factor) + &(&other.constant * factor) }
    }

    pub fn scaled(&self, factor: &Int) -> Affine {
        self.combine(factor, &Affine::default(), &Int::ZERO)
    }

    pub fn without(&self, var: Var) -> Affine {
        self.filtered(|other| other != var)
    }

    /// The constant, and the terms whose variables are `wanted`.
    pub fn filtered(&self, wanted: impl Fn(Var) -> bool) -> Affine {
        let terms = self.terms.iter().filter(|term| wanted(term.0)).cloned().collect();
        Affine { terms, constant: self.constant.clone() }
    }

    pub fn substitute(&mut self, var: Var, value: &Affine) {
        if let Some(position) = self.terms.iter().position(|term| term.0 == var) {
            let (_, factor) = self.terms.remove(position);
            *self = self.combine(&Int::ONE, value, &factor);
        }
    }

    pub fn substituted(&self, var: Var, value: &Affine) -> Affine {
        let mut result = self.clone();
        result.substitute(var, value);
        result
    }

    /// Substitutes for several variables at once.
    pub fn compose<'v>(&self, value_of: impl Fn(Var) -> Option<&'v Affine>) -> Affine {
        let replaced = self.terms.iter().filter_map(|(var, factor)| Some((value_of(*var)?, factor)));
        let kept = self.filtered(|var| value_of(var).is_none());
        replaced.fold(kept, |sum, (value, factor)| sum.combine(&Int::ONE, value, factor))
    }

    /// `rename` must not give two variables the same name.
    pub fn renamed(&self, rename: impl Fn(Var) -> Var) -> Affine {
        let mut terms: Vec<_> = self.terms.iter().map(|(var, factor)| (rename(*var), factor.clone())).collect();
        terms.sort_unstable_by_key(|term| term.0);
        Affine { terms, constant: self.constant.clone() }
    }

    pub fn evaluate(&self, value_of: impl Fn(Var) -> Int) -> Int {
        self.terms.iter().fold(self.constant.clone(), |sum, (var, factor)| &sum + &(factor * &value_of(*var)))
    }

    /// The greatest common divisor of the coefficients, or zero if there are none.
    #[inline]
    pub fn content(&self) -> Int {
        if self.terms.iter().any(|term| term.1.is_unit()) {
            return Int::ONE;
        }
        self.terms.iter().fold(Int::ZERO, |divisor, term| divisor.gcd(&term.1))
    }

    /// Applies `change` to each coefficient and to the constant.
    pub fn map_numbers(&mut self, change: impl Fn(&Int) -> Int) {
        self.terms.retain_mut(|term| {
            term.1 = change(&term.1);
            !term.1.is_zero()
        });
        self.constant = change(&self.constant);
    }

    /// In isl's syntax.
    pub fn text(&self, name: &dyn Fn(Var) -> String) -> String {
        let mut text = String::new();
        let constant = (!self.constant.is_zero() || self.terms.is_empty()).then_some((None, &self.constant));
        for (var, factor) in self.terms.iter().map(|(var, factor)| (Some(*var), factor)).chain(constant) {
            text += match (text.is_empty(), factor.signum() < 0) {
                (true, true) => "-",
                (true, false) => "",
                (false, true) => " - ",
                (false, false) => " + ",
            };
            text += &match var {
                None => factor.abs().to_string(),
                Some(var) if factor.is_unit() => name(var),
                Some(var) => format!("{}*{}", factor.abs(), name(var)),
            };
        }
        text
    }
}

impl std::fmt::Debug for Affine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text(&|var| format!("x{}", var.0)))
    }
}

impl From<Var> for Affine {
    fn from(var: Var) -> Affine {
        Affine { terms: vec![(var, Int::ONE)], constant: Int::ZERO }
    }
}

impl From<Int> for Affine {
    fn from(constant: Int) -> Affine {
        Affine { terms: Vec::new(), constant }
    }
}

impl From<i64> for Affine {
    fn from(constant: i64) -> Affine {
        Int::from(constant).into()
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $sign:literal,)*) => {$(
        impl $name<&Affine> for &Affine {
            type Output = Affine;

            fn $method(self, other: &Affine) -> Affine {
                self.combine(&Int::ONE, other, &Int::from($sign))
            }
        }

        impl $name<Var> for &Affine {
            type Output = Affine;

            fn $method(self, var: Var) -> Affine {
                self.$method(&Affine::from(var))
            }
        }

        impl $name<i64> for Affine {
            type Output = Affine;

            fn $method(self, constant: i64) -> Affine {
                Affine { constant: self.constant.$method(&Int::from(constant)), terms: self.terms }
            }
        }
    )*};
}

operators! {
    Add add 1,
    Sub sub -1,
}

impl Mul<i64> for &Affine {
    type Output = Affine;

    fn mul(self, factor: i64) -> Affine {
        self.scaled(&factor.into())
    }
}

impl Neg for &Affine {
    type Output = Affine;

    fn neg(self) -> Affine {
        self.scaled(&Int::from(-1))
    }
}
