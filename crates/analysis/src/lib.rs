//! Aliasing, ranges and induction variables.
