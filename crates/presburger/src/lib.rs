//! Presburger arithmetic: sets of integer points that affine constraints describe.
//!
//! Variables are named, not positional, so a parameter is just a variable that an operation leaves alone.
//! Projection eliminates its variables at once and leaves congruences behind, so no set holds a quantifier.
//! Every answer is exact unless its name says otherwise, and every search draws on a [`Budget`].

mod affine;
mod eliminate;
mod integer;
mod optimize;
mod relation;
mod set;
mod system;

use std::cell::Cell;

pub use affine::{Affine, Var};
pub use integer::Int;
pub use optimize::{Interval, Optimum};
pub use relation::Relation;
pub use set::Set;
pub use system::{Constraint, Kind, System};

/// The steps that operations may still take. A step is about one constraint looked at.
pub struct Budget(Cell<usize>);

/// An operation ran out of steps.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Exhausted;

pub type Result<T> = std::result::Result<T, Exhausted>;

impl Budget {
    pub fn new(steps: usize) -> Budget {
        Budget(Cell::new(steps))
    }

    pub fn remaining(&self) -> usize {
        self.0.get()
    }

    #[inline]
    pub fn spend(&self, steps: usize) -> Result<()> {
        let left = self.0.get().checked_sub(steps);
        self.0.set(left.unwrap_or(0));
        left.map(drop).ok_or(Exhausted)
    }
}
