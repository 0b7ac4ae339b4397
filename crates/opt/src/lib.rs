//! The optimizer. `docs/optimizer.md` describes the pipeline and what the passes may assume.

mod allocations;
mod build;
mod cfg;
mod copy_elision;
mod coroutines;
mod dead_code;
mod dead_stores;
pub mod debug_check;
mod debug_records;
mod debug_types;
mod divisions;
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
mod nests;
mod passes;
mod pipeline;
mod propagate;
mod rules;
mod scopes;
mod simplify;
mod sink;
mod slot_values;
mod square_roots;
mod sroa;
mod ssa;
mod statements;
mod tail_calls;
#[cfg(test)]
mod tests;
mod trampolines;
mod vectorize;

use std::sync::Arc;

use limpid_analysis::Machine;
use limpid_ir::{AttrSet, Context, Function, Global};
pub use nests::{Names, NestRemarks, Outcome, Remark, print_delicm, print_scops};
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

/// Describes the processor for a function with these attributes, in a module for this triple.
pub type Processors = Arc<dyn Fn(&str, &AttrSet) -> Machine + Send + Sync>;

#[derive(Clone, Default)]
pub struct Options {
    pub level: Level,
    /// For verifying or printing after each pass.
    pub after_each_pass: Option<Observer>,
    /// Skips every optional pass after this many, to find by bisection the one at fault. Use one thread.
    pub pass_limit: Option<usize>,
    /// Without it, nothing is vectorized.
    pub processors: Option<Processors>,
    pub keeps_loops_scalar: bool,
    pub keeps_straight_code_scalar: bool,
    /// At `-O2` and `-O3`, shares parallel loops among the threads of the OpenMP runtime.
    pub parallel_loops: bool,
    pub nest_remarks: Option<NestRemarks>,
}

impl Options {
    pub fn new(level: Level) -> Options {
        Options { level, ..Options::default() }
    }

    pub fn machine_of(&self, cx: &Context, function: Global) -> Machine {
        let attrs = &cx.function_attrs(function).function;
        self.processors.as_ref().map_or(Machine::SCALAR, |describe| describe(&cx.triple, attrs))
    }
}
