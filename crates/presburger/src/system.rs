//! Conjunctions of constraints, kept normalized: no common factors, and no two constraints in one direction.

use crate::{Affine, Budget, Int, Result, Var};

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Kind {
    NonNegative,
    Zero,
    /// A multiple of this positive number.
    MultipleOf(Int),
}

#[derive(Clone, PartialEq, Eq)]
pub struct Constraint {
    pub expr: Affine,
    pub kind: Kind,
}

impl Constraint {
    pub fn non_negative(expr: Affine) -> Constraint {
        Constraint { expr, kind: Kind::NonNegative }
    }

    pub fn zero(expr: Affine) -> Constraint {
        Constraint { expr, kind: Kind::Zero }
    }

    pub fn at_most(less: &Affine, greater: &Affine) -> Constraint {
        Constraint::non_negative(greater - less)
    }

    pub fn less(less: &Affine, greater: &Affine) -> Constraint {
        Constraint::non_negative((greater - less) - 1)
    }

    pub fn equal(left: &Affine, right: &Affine) -> Constraint {
        Constraint::zero(left - right)
    }

    pub fn holds(&self, value_of: impl Fn(Var) -> Int) -> bool {
        let value = self.expr.evaluate(value_of);
        match &self.kind {
            Kind::NonNegative => value.signum() >= 0,
            Kind::Zero => value.is_zero(),
            Kind::MultipleOf(modulus) => value.modulo(modulus).is_zero(),
        }
    }

    /// Disjoint constraints, one of which holds wherever this one does not.
    pub fn negations(&self) -> impl Iterator<Item = Constraint> + '_ {
        let count = match &self.kind {
            Kind::NonNegative => 1,
            Kind::Zero => 2,
            Kind::MultipleOf(modulus) => modulus.saturated() - 1,
        };
        (1..=count).map(|case| match self.kind {
            Kind::MultipleOf(_) => self.with_expr(self.expr.clone() + case),
            _ if case == 1 => Constraint::non_negative(-&self.expr - 1),
            _ => Constraint::non_negative(self.expr.clone() - 1),
        })
    }

    pub fn with_expr(&self, expr: Affine) -> Constraint {
        Constraint { expr, kind: self.kind.clone() }
    }

    /// Removes common factors. Returns the truth of a constraint that does not depend on its variables.
    fn normalize(&mut self) -> Option<bool> {
        let mut divisor = self.expr.content();
        if let Kind::MultipleOf(modulus) = &self.kind {
            self.expr.map_numbers(|number| number.modulo(modulus));
            divisor = divisor.gcd(modulus);
        }
        if self.expr.terms().is_empty() {
            return Some(self.holds(|_| Int::ZERO));
        }
        if !divisor.is_unit() {
            if self.kind != Kind::NonNegative && !self.expr.constant.modulo(&divisor).is_zero() {
                return Some(false);
            }
            self.expr.map_numbers(|number| number.floor_div(&divisor));
            if let Kind::MultipleOf(modulus) = &mut self.kind {
                *modulus = modulus.floor_div(&divisor);
            }
        }
        None
    }

    /// In isl's syntax.
    pub fn text(&self, name: &dyn Fn(Var) -> String) -> String {
        let positive_part = |expr: &Affine| {
            let mut part = expr.clone();
            part.map_numbers(|number| number.max(&Int::ZERO).clone());
            part.text(name)
        };
        let (left, right) = (positive_part(&self.expr), positive_part(&-&self.expr));
        match &self.kind {
            Kind::NonNegative => format!("{right} <= {left}"),
            Kind::Zero => format!("{left} = {right}"),
            Kind::MultipleOf(modulus) => format!("({}) mod {modulus} = 0", self.expr.text(name)),
        }
    }
}

impl std::fmt::Debug for Constraint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text(&|var| format!("x{}", var.0)))
    }
}

/// 1 if the two have the same terms, -1 if they have opposite ones, and otherwise 0.
#[inline]
fn alignment(left: &Affine, right: &Affine) -> i64 {
    let (left, right) = (left.terms(), right.terms());
    if left.len() != right.len() || left.iter().zip(right).any(|(a, b)| a.0 != b.0) {
        0
    } else if left == right {
        1
    } else {
        -i64::from(left.iter().zip(right).all(|(a, b)| (&a.1 + &b.1).is_zero()))
    }
}

/// The points at which all of some constraints hold. The default has none, and so holds everywhere.
#[derive(Clone, PartialEq, Eq, Debug, Default)]
pub struct System {
    constraints: Vec<Constraint>,
    is_contradictory: bool,
}

impl System {
    #[inline]
    pub fn constraints(&self) -> &[Constraint] {
        &self.constraints
    }

    /// Whether adding constraints has shown the system to be empty. It then holds one false constraint.
    #[inline]
    pub fn is_contradictory(&self) -> bool {
        self.is_contradictory
    }

    pub fn mentions(&self, var: Var) -> bool {
        self.constraints.iter().any(|constraint| constraint.expr.mentions(var))
    }

    pub fn contains(&self, value_of: impl Fn(Var) -> Int) -> bool {
        self.constraints.iter().all(|constraint| constraint.holds(&value_of))
    }

    pub fn add(&mut self, mut new: Constraint) {
        match new.normalize() {
            _ if self.is_contradictory => return,
            Some(true) => return,
            Some(false) => return self.contradict(),
            None => {}
        }
        if let Kind::MultipleOf(_) = new.kind {
            if !self.constraints.contains(&new) {
                self.constraints.push(new);
            }
            return;
        }
        let mut position = 0;
        while let Some(old) = self.constraints.get(position) {
            let direction = alignment(&old.expr, &new.expr);
            position += 1;
            if direction == 0 || matches!(old.kind, Kind::MultipleOf(_)) {
                continue;
            }
            // The sign of the new expression where the old one is zero.
            let slack = (&new.expr.constant - &(&old.expr.constant * &direction.into())).signum();
            match (old.kind == Kind::Zero, new.kind == Kind::Zero) {
                (true, true) if slack != 0 => return self.contradict(),
                (true, _) if slack < 0 => return self.contradict(),
                (true, _) => return,
                (false, true) if slack * direction > 0 => return self.contradict(),
                (false, true) => {}
                (false, false) if direction > 0 && slack >= 0 => return,
                (false, false) if direction > 0 => {}
                (false, false) if slack < 0 => return self.contradict(),
                (false, false) if slack > 0 => continue,
                (false, false) => {
                    new.kind = Kind::Zero;
                    self.constraints.remove(position - 1);
                    position = 0;
                    continue;
                }
            }
            position -= 1;
            self.constraints.remove(position);
        }
        self.constraints.push(new);
    }

    fn contradict(&mut self) {
        *self = System { constraints: vec![Constraint::non_negative((-1).into())], is_contradictory: true };
    }

    pub fn with(mut self, constraint: Constraint) -> System {
        self.add(constraint);
        self
    }

    pub fn intersection(&self, other: &System) -> System {
        let mut both = self.clone();
        both.extend(other.constraints.iter().cloned());
        both
    }

    /// Removes the constraints that are `wanted`, and returns them.
    pub fn take(&mut self, wanted: impl Fn(&Constraint) -> bool) -> Vec<Constraint> {
        if self.is_contradictory {
            return Vec::new();
        }
        self.constraints.extract_if(.., |constraint| wanted(constraint)).collect()
    }

    pub fn substitute(&mut self, var: Var, value: &Affine) {
        for mut constraint in self.take(|constraint| constraint.expr.mentions(var)) {
            constraint.expr.substitute(var, value);
            self.add(constraint);
        }
    }

    /// `rename` must not give two variables the same name.
    pub fn renamed(&self, rename: impl Fn(Var) -> Var) -> System {
        let constraints = self.constraints.iter().map(|old| old.with_expr(old.expr.renamed(&rename))).collect();
        System { constraints, is_contradictory: self.is_contradictory }
    }

    /// Whether `constraint` holds at every point.
    pub fn implies(&self, constraint: &Constraint, budget: &Budget) -> Result<bool> {
        let is_as_tight = |own: &Constraint| {
            (&own.kind, &constraint.kind) == (&Kind::NonNegative, &Kind::NonNegative)
                && own.expr.terms() == constraint.expr.terms()
                && own.expr.constant <= constraint.expr.constant
        };
        if self.constraints.iter().any(|own| own == constraint || is_as_tight(own)) {
            return Ok(true);
        }
        for negation in constraint.negations() {
            if !self.is_empty_with(negation, budget)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether no point satisfies `constraint`.
    pub fn is_empty_with(&self, constraint: Constraint, budget: &Budget) -> Result<bool> {
        self.clone().with(constraint).into_is_empty(budget)
    }

    /// The same points within `context`, described without the constraints that the others imply there.
    pub fn simplified(&self, context: &System, budget: &Budget) -> Result<System> {
        let mut kept = self.constraints.clone();
        for position in (0..kept.len()).rev() {
            let candidate = kept.remove(position);
            // Nothing else can bound a variable on a side on which nothing else mentions it.
            let is_bounded = |(var, factor): &(Var, Int)| {
                kept.iter().chain(&context.constraints).any(|other| {
                    let sign = other.expr.sign_of(*var);
                    sign == factor.signum() || (sign != 0 && other.kind != Kind::NonNegative)
                })
            };
            let is_redundant = candidate.expr.terms().iter().all(is_bounded) && {
                let mut others = context.clone();
                others.extend(kept.iter().cloned());
                others.implies(&candidate, budget)?
            };
            if !is_redundant {
                kept.insert(position, candidate);
            }
        }
        Ok(kept.into_iter().collect())
    }

    /// In isl's syntax.
    pub fn text(&self, name: &dyn Fn(Var) -> String) -> String {
        let parts: Vec<String> = self.constraints.iter().map(|constraint| constraint.text(name)).collect();
        if parts.is_empty() { "true".to_owned() } else { parts.join(" and ") }
    }
}

impl Extend<Constraint> for System {
    fn extend<I: IntoIterator<Item = Constraint>>(&mut self, constraints: I) {
        constraints.into_iter().for_each(|constraint| self.add(constraint));
    }
}

impl FromIterator<Constraint> for System {
    fn from_iter<I: IntoIterator<Item = Constraint>>(constraints: I) -> System {
        let mut system = System::default();
        system.extend(constraints);
        system
    }
}
