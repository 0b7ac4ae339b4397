//! Unions of systems, which are closed under every operation of Presburger arithmetic.

use crate::{Affine, Budget, Constraint, Int, Kind, Result, System, Var};

/// The default is empty.
#[derive(Clone, Debug, Default)]
pub struct Set {
    parts: Vec<System>,
}

impl From<System> for Set {
    fn from(system: System) -> Set {
        [system].into_iter().collect()
    }
}

impl FromIterator<System> for Set {
    fn from_iter<I: IntoIterator<Item = System>>(parts: I) -> Set {
        Set { parts: parts.into_iter().filter(|part| !part.is_contradictory()).collect() }
    }
}

impl Set {
    pub fn universe() -> Set {
        System::default().into()
    }

    /// The points at which `quotient` is `dividend / divisor`, rounded down. The divisor is positive.
    pub fn division(quotient: Var, dividend: &Affine, divisor: i64) -> Set {
        let remainder = dividend - &(&Affine::from(quotient) * divisor);
        let limits = [Constraint::less(&remainder, &divisor.into()), Constraint::non_negative(remainder)];
        limits.into_iter().collect::<System>().into()
    }

    /// Intersection, subtraction and coalescing keep disjoint parts disjoint.
    pub fn parts(&self) -> &[System] {
        &self.parts
    }

    pub fn contains(&self, value_of: impl Fn(Var) -> Int) -> bool {
        self.parts.iter().any(|part| part.contains(&value_of))
    }

    pub fn is_empty(&self, budget: &Budget) -> Result<bool> {
        for part in &self.parts {
            if !part.is_empty(budget)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn is_subset(&self, other: &Set, budget: &Budget) -> Result<bool> {
        self.subtract(other, budget)?.is_empty(budget)
    }

    pub fn union(mut self, other: Set) -> Set {
        self.parts.extend(other.parts);
        self
    }

    /// The points that also satisfy `constraint`.
    pub fn with(&self, constraint: &Constraint) -> Set {
        self.parts.iter().map(|part| part.clone().with(constraint.clone())).collect()
    }

    pub fn substituted(&self, var: Var, value: &Affine) -> Set {
        let mut parts = self.parts.clone();
        parts.iter_mut().for_each(|part| part.substitute(var, value));
        parts.into_iter().collect()
    }

    /// `rename` must not give two variables the same name.
    pub fn renamed(&self, rename: impl Fn(Var) -> Var) -> Set {
        self.parts.iter().map(|part| part.renamed(&rename)).collect()
    }

    /// No part of the result is empty.
    pub fn intersect(&self, other: &Set, budget: &Budget) -> Result<Set> {
        let mut parts = Vec::new();
        for (left, right) in self.parts.iter().flat_map(|left| other.parts.iter().map(move |right| (left, right))) {
            let both = left.intersection(right);
            if !both.is_empty(budget)? {
                parts.push(both);
            }
        }
        Ok(Set { parts })
    }

    pub fn subtract(&self, other: &Set, budget: &Budget) -> Result<Set> {
        let mut parts = self.parts.clone();
        for removed in &other.parts {
            for mut inside in std::mem::take(&mut parts) {
                if inside.intersection(removed).into_is_empty(budget)? {
                    parts.push(inside);
                    continue;
                }
                for constraint in removed.constraints() {
                    for negation in constraint.negations() {
                        let outside = inside.clone().with(negation);
                        if !outside.is_empty(budget)? {
                            parts.push(outside);
                        }
                    }
                    inside.add(constraint.clone());
                }
            }
        }
        Ok(Set { parts })
    }

    /// The points for which some values of the `hidden` variables are in the set.
    pub fn project(&self, hidden: &dyn Fn(Var) -> bool, budget: &Budget) -> Result<Set> {
        let mut parts = Vec::new();
        for part in &self.parts {
            parts.extend(part.project(hidden, budget)?);
        }
        Ok(Set { parts })
    }

    /// The same points, without empty parts, and with any two parts whose union is convex made one.
    pub fn coalesce(&self, budget: &Budget) -> Result<Set> {
        let mut done: Vec<System> = Vec::new();
        for mut part in self.intersect(&Set::universe(), budget)?.parts {
            let mut position = 0;
            while let Some(other) = done.get(position) {
                position += 1;
                let hull = common_constraints(other, &part, budget)?;
                if Set::from(hull.clone()).is_subset(&Set { parts: vec![other.clone(), part.clone()] }, budget)? {
                    done.remove(position - 1);
                    (part, position) = (hull, 0);
                }
            }
            done.push(part.simplified(&System::default(), budget)?);
        }
        Ok(Set { parts: done })
    }

    /// For each value of the other variables, the point whose `vars` are lexicographically least, if there is one.
    pub fn lexicographic_minimum(&self, vars: &[Var], budget: &Budget) -> Result<Set> {
        let mut least = self.clone();
        let rival = Var::intermediate(0);
        for (position, &var) in vars.iter().enumerate() {
            let rivals = least.renamed(|other| if other == var { rival } else { other });
            let smaller = rivals.with(&Constraint::less(&rival.into(), &var.into()));
            let beaten = smaller.project(&|other| other == rival || vars[position + 1..].contains(&other), budget)?;
            least = least.subtract(&beaten, budget)?;
        }
        Ok(least)
    }

    /// The condition, in isl's syntax.
    pub fn text(&self, name: &dyn Fn(Var) -> String) -> String {
        match &self.parts[..] {
            [] => "false".to_owned(),
            [only] => only.text(name),
            parts => parts.iter().map(|part| format!("({})", part.text(name))).collect::<Vec<_>>().join(" or "),
        }
    }
}

/// The constraints of each system that hold throughout the other, with an equality taken as two inequalities.
fn common_constraints(first: &System, second: &System, budget: &Budget) -> Result<System> {
    let mut common = System::default();
    for (own, other) in [(first, second), (second, first)] {
        for constraint in own.constraints() {
            let halves = match constraint.kind {
                Kind::Zero => [constraint.expr.clone(), -&constraint.expr].map(Constraint::non_negative).to_vec(),
                _ => vec![constraint.clone()],
            };
            for half in halves {
                if other.implies(&half, budget)? {
                    common.add(half);
                }
            }
        }
    }
    Ok(common)
}
