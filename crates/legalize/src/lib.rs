//! Rewrites IR into the types and operations that a target selects.
