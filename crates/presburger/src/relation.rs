//! Maps from tuples of integers to sets of tuples.

use crate::{Affine, Budget, Constraint, Result, Set, Var};

/// The pairs of inputs and outputs that lie in a set. Its other variables are parameters.
#[derive(Clone, Debug)]
pub struct Relation {
    pub inputs: Vec<Var>,
    pub outputs: Vec<Var>,
    pub pairs: Set,
}

impl Relation {
    /// Maps each point of `domain` to the values of some expressions, each with the variable that names it.
    pub fn function(inputs: Vec<Var>, domain: &Set, results: &[(Var, Affine)]) -> Relation {
        let pairs =
            results.iter().fold(domain.clone(), |pairs, (var, value)| pairs.with(&Constraint::zero(value - *var)));
        Relation { inputs, outputs: results.iter().map(|result| result.0).collect(), pairs }
    }

    pub fn inverse(self) -> Relation {
        Relation { inputs: self.outputs, outputs: self.inputs, pairs: self.pairs }
    }

    pub fn domain(&self, budget: &Budget) -> Result<Set> {
        self.pairs.project(&|var| self.outputs.contains(&var), budget)
    }

    /// The outputs for the inputs in `set`.
    pub fn image(&self, set: &Set, budget: &Budget) -> Result<Set> {
        self.pairs.intersect(set, budget)?.project(&|var| self.inputs.contains(&var), budget)
    }

    /// This relation, and then `next`, none of whose outputs may be named like one of these inputs.
    pub fn then(&self, next: &Relation, budget: &Budget) -> Result<Relation> {
        let linked = |pairs: &Set, link: &[Var]| {
            pairs.renamed(|var| link.iter().position(|&other| other == var).map_or(var, Var::intermediate))
        };
        let chains = linked(&self.pairs, &self.outputs).intersect(&linked(&next.pairs, &next.inputs), budget)?;
        let pairs = chains.project(&|var| var >= Var::FIRST_RESERVED, budget)?;
        Ok(Relation { inputs: self.inputs.clone(), outputs: next.outputs.clone(), pairs })
    }

    /// Keeps for each input only its lexicographically least output.
    pub fn lexicographic_minimum(&self, budget: &Budget) -> Result<Relation> {
        Ok(Relation { pairs: self.pairs.lexicographic_minimum(&self.outputs, budget)?, ..self.clone() })
    }
}
