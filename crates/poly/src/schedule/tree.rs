//! The new code, as a tree of loops.

use limpid_presburger::{Affine, Constraint, System, Var};

use crate::quantity::{MAX_MAGNITUDE, Quantity, magnitude};
use crate::scop::{Access, Element, Statement};

/// Counters stay below this, so that no affine form of them wraps.
const MAX_COUNTER: f64 = (1u64 << 47) as f64;

#[derive(Debug)]
pub enum Tree {
    Loop(Box<Loop>),
    If {
        conditions: Vec<Constraint>,
        then: Vec<Tree>,
        otherwise: Vec<Tree>,
    },
    /// Gives a variable a value for the rest of the list.
    Let(Var, Quantity),
    /// Runs each statement of the body for all values of a variable at once. No bound or condition mentions it.
    Lanes(Lanes, Vec<Tree>),
    /// Runs the body on several threads, each with its own part of a range: from `first` to `last`.
    Threads {
        first: Var,
        last: Var,
        range: [Quantity; 2],
        body: Vec<Tree>,
    },
    Run(Box<Instance>),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Lanes {
    /// Runs from zero.
    pub var: Var,
    pub count: i64,
    /// How many lanes share a vector. Only the innermost lanes may have more than one.
    pub width: i64,
}

/// What later passes should do with a loop.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Treatment {
    Ordinary,
    /// Its iterations are independent.
    Parallel,
    /// It is parallel and long, and so first runs single iterations until its stores are aligned to this many bytes.
    Aligned(i64),
    /// It is already as wide as it should be, or too short to gain.
    Finished,
}

#[derive(Debug)]
pub struct Loop {
    pub var: Var,
    /// Both are included.
    pub lower: Quantity,
    pub upper: Quantity,
    pub step: i64,
    /// After the loop, holds the first value that it did not run.
    pub end: Option<Var>,
    pub is_never_empty: bool,
    pub treatment: Treatment,
    /// Elements that live in registers while the loop runs, and whether it writes them.
    pub kept: Vec<(Access, bool)>,
    /// Reads of what the iteration before wrote, each with that write.
    pub recurrences: Vec<(Access, Element)>,
    pub body: Vec<Tree>,
}

/// A statement whose subscripts are in terms of the new variables.
#[derive(Debug)]
pub struct Instance {
    pub statement: Statement,
    /// The value of each of the original iterators.
    pub iterators: Vec<(Var, Affine)>,
    pub domain: System,
    /// Whether it is one of the program's statements, and not a part of one.
    pub is_whole: bool,
}

impl Tree {
    pub fn guarded(conditions: Vec<Constraint>, then: Vec<Tree>) -> Vec<Tree> {
        if conditions.is_empty() || then.is_empty() {
            then
        } else {
            vec![Tree::If { conditions, then, otherwise: Vec::new() }]
        }
    }

    pub fn children(&self) -> impl Iterator<Item = &Tree> {
        let (first, second): (&[Tree], &[Tree]) = match self {
            Tree::Loop(the_loop) => (&the_loop.body, &[]),
            Tree::If { then, otherwise, .. } => (then, otherwise),
            Tree::Lanes(_, body) | Tree::Threads { body, .. } => (body, &[]),
            Tree::Let(..) | Tree::Run(_) => (&[], &[]),
        };
        first.iter().chain(second)
    }

    pub fn children_mut(&mut self) -> impl Iterator<Item = &mut Tree> {
        let (first, second): (&mut [Tree], &mut [Tree]) = match self {
            Tree::Loop(the_loop) => (&mut the_loop.body, &mut []),
            Tree::If { then, otherwise, .. } => (then, otherwise),
            Tree::Lanes(_, body) | Tree::Threads { body, .. } => (body, &mut []),
            Tree::Let(..) | Tree::Run(_) => (&mut [], &mut []),
        };
        first.iter_mut().chain(second)
    }

    /// Visits this node and then all below it.
    pub fn visit<'t>(&'t self, action: &mut dyn FnMut(&'t Tree)) {
        action(self);
        self.children().for_each(|child| child.visit(action));
    }

    /// Keeps later passes from vectorizing or unrolling any of the loops.
    pub fn finish(&mut self) {
        if let Tree::Loop(the_loop) = self {
            the_loop.treatment = Treatment::Finished;
        }
        self.children_mut().for_each(Tree::finish);
    }

    /// Aligns the stores of the parallel loops.
    pub fn align(&mut self, bytes: i64) {
        match self {
            Tree::Loop(the_loop) if the_loop.treatment == Treatment::Parallel => {
                the_loop.treatment = Treatment::Aligned(bytes)
            }
            _ => self.children_mut().for_each(|child| child.align(bytes)),
        }
    }

    /// Whether no bound or condition can overflow. `known` has the magnitudes of the variables in scope.
    pub fn fits_64_bits(&self, known: &mut Vec<(Var, f64)>) -> bool {
        let of_var = |var| known.iter().rfind(|entry| entry.0 == var).map_or(f64::INFINITY, |entry| entry.1);
        let (largest, defined) = match self {
            Tree::Loop(the_loop) => {
                let reach = the_loop.lower.magnitude(&of_var).max(the_loop.upper.magnitude(&of_var));
                (reach + the_loop.step as f64, [Some(the_loop.var), the_loop.end])
            }
            Tree::If { conditions, .. } => {
                (conditions.iter().map(|condition| magnitude(&condition.expr, &of_var)).fold(0.0, f64::max), [None; 2])
            }
            Tree::Let(var, value) => (value.magnitude(&of_var), [Some(*var), None]),
            Tree::Threads { first, last, range, .. } => {
                (3.0 * range[0].magnitude(&of_var).max(range[1].magnitude(&of_var)), [Some(*first), Some(*last)])
            }
            Tree::Lanes(..) | Tree::Run(_) => (0.0, [None; 2]),
        };
        known.extend(defined.into_iter().flatten().map(|var| (var, largest)));
        let limit = if matches!(self, Tree::If { .. }) { MAX_MAGNITUDE } else { MAX_COUNTER };
        largest < limit && self.children().all(|child| child.fits_64_bits(known))
    }
}
