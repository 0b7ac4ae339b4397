//! Reports that tell what the compiler knows in terms of the source.

pub mod divergence;
mod divergence_page;
pub mod loops;
pub mod passes;
mod source;
pub mod variables;
