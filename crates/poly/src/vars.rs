//! How the variables of all systems are numbered.

use limpid_presburger::Var;

const ITERATORS: u32 = 1 << 10;
const PRIMED: u32 = 2 << 10;
const GENERATED: u32 = 3 << 10;

pub const MAX_PARAMETERS: usize = 64;

/// Stands for an expression while its bounds are sought.
pub const SOUGHT: Var = Var(ITERATORS - 1);

/// A value that is fixed throughout the region.
pub fn parameter(index: usize) -> Var {
    Var(index as u32)
}

/// The counter of one of the program's loops. It rises by one in each iteration.
pub fn iterator(loop_index: usize) -> Var {
    Var(ITERATORS + loop_index as u32)
}

/// A variable of the new code.
pub fn generated(index: usize) -> Var {
    Var(GENERATED + index as u32)
}

pub fn as_parameter(var: Var) -> Option<usize> {
    (var < SOUGHT).then_some(var.0 as usize)
}

pub fn as_iterator(var: Var) -> Option<usize> {
    (ITERATORS..PRIMED).contains(&var.0).then(|| (var.0 - ITERATORS) as usize)
}

pub fn is_iterator(var: Var) -> bool {
    as_iterator(var).is_some()
}

/// An iterator as the second instance of a pair sees it. Both see the same parameters and generated variables.
pub fn primed(var: Var) -> Var {
    if is_iterator(var) { Var(var.0 - ITERATORS + PRIMED) } else { var }
}

pub fn is_primed(var: Var) -> bool {
    (PRIMED..GENERATED).contains(&var.0)
}
