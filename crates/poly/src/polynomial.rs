//! Polynomials that are linear in the iterators, such as the offset `8*n*i + 8*j`.

use limpid_presburger::{Affine, Var};
use smallvec::{SmallVec, smallvec};

use crate::vars;

const MAX_TERMS: usize = 32;
const MAX_DEGREE: usize = 5;

/// A sorted product of variables. An iterator comes last.
pub type Monomial = SmallVec<[Var; 4]>;

/// Arithmetic gives `None` for a result that is too large, or has a product of iterators.
#[derive(Clone, PartialEq, Eq, Hash, Default, Debug)]
pub struct Polynomial {
    /// By degree and then by variables, without zeros.
    terms: Vec<(Monomial, i64)>,
}

impl Polynomial {
    pub fn term(monomial: Monomial, factor: i64) -> Polynomial {
        Polynomial { terms: if factor == 0 { Vec::new() } else { vec![(monomial, factor)] } }
    }

    pub fn constant(value: i64) -> Polynomial {
        Polynomial::term(Monomial::new(), value)
    }

    pub fn var(var: Var) -> Polynomial {
        Polynomial::term(smallvec![var], 1)
    }

    pub fn terms(&self) -> &[(Monomial, i64)] {
        &self.terms
    }

    pub fn vars(&self) -> impl Iterator<Item = Var> + '_ {
        self.terms.iter().flat_map(|term| term.0.iter().copied())
    }

    pub fn is_invariant(&self) -> bool {
        !self.vars().any(vars::is_iterator)
    }

    /// Whether the coefficients are too small to make 64 bits wrap, for any size that memory can hold.
    pub fn is_moderate(&self) -> bool {
        self.terms.iter().all(|(monomial, factor)| factor.abs() <= if monomial.is_empty() { 1 << 61 } else { 1 << 24 })
    }

    pub fn as_constant(&self) -> Option<i64> {
        match &self.terms[..] {
            [] => Some(0),
            [(monomial, value)] if monomial.is_empty() => Some(*value),
            _ => None,
        }
    }

    pub fn as_affine(&self) -> Option<Affine> {
        self.terms.iter().try_fold(Affine::default(), |sum, (monomial, factor)| match monomial[..] {
            [] => Some(sum + *factor),
            [var] => Some(&sum + &(&Affine::from(var) * *factor)),
            _ => None,
        })
    }

    fn add_term(&mut self, monomial: &[Var], factor: i64) -> Option<()> {
        match self.terms.binary_search_by(|term| (term.0.len(), &term.0[..]).cmp(&(monomial.len(), monomial))) {
            Ok(position) => match self.terms[position].1.checked_add(factor).filter(|&sum| sum != i64::MIN)? {
                0 => drop(self.terms.remove(position)),
                sum => self.terms[position].1 = sum,
            },
            Err(_) if self.terms.len() == MAX_TERMS || factor == i64::MIN => return None,
            Err(position) if factor != 0 => self.terms.insert(position, (Monomial::from_slice(monomial), factor)),
            Err(_) => {}
        }
        Some(())
    }

    /// `self + factor * other`.
    pub fn plus(&self, other: &Polynomial, factor: i64) -> Option<Polynomial> {
        let mut sum = self.clone();
        other.terms.iter().try_for_each(|term| sum.add_term(&term.0, term.1.checked_mul(factor)?))?;
        Some(sum)
    }

    pub fn offset(&self, constant: i64) -> Option<Polynomial> {
        self.plus(&Polynomial::constant(1), constant)
    }

    pub fn scaled(&self, factor: i64) -> Option<Polynomial> {
        Polynomial::default().plus(self, factor)
    }

    /// `None` unless every coefficient is a multiple of `divisor`.
    pub fn divided(&self, divisor: i64) -> Option<Polynomial> {
        let divide = |(monomial, factor): &(Monomial, i64)| {
            (factor % divisor == 0).then(|| (monomial.clone(), factor / divisor))
        };
        Some(Polynomial { terms: self.terms.iter().map(divide).collect::<Option<_>>()? })
    }

    pub fn times(&self, other: &Polynomial) -> Option<Polynomial> {
        let mut product = Polynomial::default();
        for (left, right) in self.terms.iter().flat_map(|left| other.terms.iter().map(move |right| (left, right))) {
            let mut monomial: Monomial = left.0.iter().chain(&right.0).copied().collect();
            monomial.sort_unstable();
            if monomial.len() > MAX_DEGREE || monomial.iter().filter(|&&var| vars::is_iterator(var)).count() > 1 {
                return None;
            }
            product.add_term(&monomial, left.1.checked_mul(right.1)?)?;
        }
        Some(product)
    }

    /// What `var` is multiplied by, and the terms without it.
    pub fn split(&self, var: Var) -> (Polynomial, Polynomial) {
        let (mut coefficient, mut rest) = (Polynomial::default(), Polynomial::default());
        for (mut monomial, factor) in self.terms.iter().cloned() {
            match monomial.iter().position(|&other| other == var) {
                Some(position) => {
                    monomial.remove(position);
                    coefficient.terms.push((monomial, factor));
                }
                None => rest.terms.push((monomial, factor)),
            }
        }
        (coefficient, rest)
    }

    /// Replaces one factor `var` in each term.
    pub fn substituted(&self, var: Var, value: &Polynomial) -> Option<Polynomial> {
        let (coefficient, rest) = self.split(var);
        rest.plus(&coefficient.times(value)?, 1)
    }

    /// The polynomial as a sum of products of parameters, each times an affine expression.
    pub fn as_weighted_sum(&self) -> Vec<(Monomial, Affine)> {
        let mut parts: Vec<(Monomial, Affine)> = Vec::new();
        for (monomial, factor) in self.terms.iter().rev() {
            let (weight, term) = match monomial.split_last() {
                Some((&last, weight)) => (weight, &Affine::from(last) * *factor),
                None => (&[][..], Affine::from(*factor)),
            };
            match parts.iter_mut().find(|part| part.0[..] == *weight) {
                Some(part) => part.1 = &part.1 + &term,
                None => parts.push((Monomial::from_slice(weight), term)),
            }
        }
        parts
    }

    pub fn text(&self, name: &dyn Fn(Var) -> String) -> String {
        let term = |(monomial, factor): &(Monomial, i64)| {
            let number = (*factor != 1 || monomial.is_empty()).then(|| factor.to_string());
            number.into_iter().chain(monomial.iter().map(|&var| name(var))).collect::<Vec<_>>().join("*")
        };
        if self.terms.is_empty() {
            "0".into()
        } else {
            self.terms.iter().rev().map(term).collect::<Vec<_>>().join(" + ")
        }
    }
}
