//! The optimizer. `docs/optimizer.md` describes the pipeline and what the passes may assume.

mod build;
mod cfg;
mod dead_code;
mod dead_stores;
mod debug_records;
mod duplicate;
mod fix_irreducible;
mod fold;
mod hints;
mod home_slots;
mod inline;
mod jump_threading;
mod loops;
mod lower_switch;
mod merge_stores;
mod module;
mod passes;
mod pipeline;
mod rules;
mod scopes;
mod simplify;
mod sink;
mod square_roots;
mod sroa;
mod ssa;
mod tail_calls;
#[cfg(test)]
mod tests;

use limpid_ir::{Context, Function};
pub use passes::{UnknownPass, pass_names, run_passes, run_passes_with};
pub use pipeline::optimize;

#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Level {
    /// Only what the program needs in order to link: `alwaysinline`, and the answers to intrinsics that ask.
    O0,
    Og,
    O1,
    #[default]
    O2,
    O3,
    Os,
}

/// Looks at a function after the named pass has changed it.
pub type Observer = fn(&Context, &Function, &str);

#[derive(Clone, Default)]
pub struct Options {
    pub level: Level,
    /// For verifying or printing after each pass.
    pub after_each_pass: Option<Observer>,
    /// Skips every optional pass after this many, to find by bisection the one at fault. Use one thread.
    pub pass_limit: Option<usize>,
}

impl Options {
    pub fn new(level: Level) -> Options {
        Options { level, ..Options::default() }
    }
}
