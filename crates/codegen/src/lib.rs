//! Target-independent code generation: from optimized IR to an object.
//!
//! Each function goes through [`pipeline`] on its own, in parallel. The results are then placed in source order,
//! so the object is the same for any number of threads.

mod debug;
mod emit;
pub mod frame;
mod frequency;
mod layout;
mod object;
mod pipeline;
pub mod select;
mod tail_duplicate;
mod target;
mod unit;
mod unwind;

pub use emit::{Fixup, Sink};
pub use limpid_debuginfo::Base as FrameBase;
use limpid_ir::{EntityRef, Module};
use rayon::prelude::*;
pub use target::{Backend, Target};
pub use unit::{Error, Labels, Options, Unit};

/// Compiles `module` to an ELF object or to assembly, on the current thread pool.
pub fn compile(module: Module, target: &dyn Target, options: &Options) -> Result<Vec<u8>, Error> {
    let Module { context, bodies } = module;
    let unit = Unit::new(&context, options)?;
    let is_emitted =
        |body: &limpid_ir::Function| context.global(body.global()).linkage != limpid_ir::Linkage::AvailableExternally;
    let bodies: Vec<_> = bodies.into_iter().flatten().filter(is_emitted).collect();
    // Collecting before looking for an error makes the first one in source order the one reported.
    let stages: Vec<_> = bodies.into_par_iter().map(|body| pipeline::start(&unit, target, body)).collect();
    let stages = stages.into_iter().collect::<Result<Vec<_>, _>>()?;
    let (functions, assembled) = pipeline::finish_with_assembler(&unit, target, stages)?;
    debug_assert!(functions.is_sorted_by_key(|function| function.global.index()));
    let output = object::build(&unit, target, functions, assembled.as_ref());
    // The process is about to end, and freeing a big module takes longer than writing it.
    if options.leak_module {
        std::mem::forget(context);
    }
    output
}
