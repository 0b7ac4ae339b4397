//! Target-independent code generation: from optimized IR to an object.
//!
//! Each function goes through [`pipeline`] on its own, in parallel. The results are then placed in source order,
//! so the object is the same for any number of threads.

mod debug;
mod emit;
pub mod frame;
mod frequency;
mod layout;
mod machine_pass;
mod object;
mod pipeline;
pub mod select;
pub mod sink;
mod tail_duplicate;
mod target;
mod unit;
mod unwind;

pub use emit::{Fixup, Sink};
pub use frequency::estimate as estimate_frequencies;
pub use limpid_analysis::Machine as Processor;
pub use limpid_debuginfo::{Base as FrameBase, Sighting, SurveyedVariable};
use limpid_ir::{Context, EntityRef, Function, Global, Intrinsic, Linkage, Module, Op};
pub use machine_pass::{LatePass, Surroundings};
use rayon::prelude::*;
pub use target::{Backend, Target};
pub use unit::{Error, Labels, Options, Unit};

/// Compiles `module` to an ELF object or to assembly, on the current thread pool.
pub fn compile(module: Module, target: &dyn Target, options: &Options) -> Result<Vec<u8>, Error> {
    let Module { context, bodies } = module;
    let mut unit = Unit::new(&context, options)?;
    unit.needs_executable_stack =
        context.global_named(b"llvm.init.trampoline").is_some() && bodies.iter().flatten().any(builds_trampoline);
    let (functions, assembled) = compile_functions(&unit, target, bodies.into_iter().flatten())?;
    debug_assert!(functions.is_sorted_by_key(|function| function.global.index()));
    let _phase = limpid_ir::Phase::of_module("write object");
    let output = object::build(&unit, target, functions, assembled.as_ref());
    // The process is about to end, and freeing a big module takes longer than writing it.
    if options.leak_module {
        std::mem::forget(context);
    }
    output
}

fn builds_trampoline(body: &Function) -> bool {
    let mut insts = body.blocks().flat_map(|block| body.insts(block));
    insts.any(|inst| matches!(body.op(inst), Op::Call(Intrinsic::InitTrampoline, _)))
}

fn compile_functions(
    unit: &Unit<'_>,
    target: &dyn Target,
    bodies: impl Iterator<Item = Function>,
) -> Result<(Vec<pipeline::CompiledFunction>, Option<limpid_elf::Assembled>), Error> {
    // Collecting before looking for an error makes the first one in source order the one reported.
    let bodies = emitted(unit.cx, bodies);
    limpid_ir::phase::start_stage("generating code", bodies.len());
    let stages: Vec<_> = bodies.into_par_iter().map(|body| pipeline::start(unit, target, body)).collect();
    pipeline::finish_with_assembler(unit, target, stages.into_iter().collect::<Result<_, _>>()?)
}

/// Where the variables of each function with debug info are, in the code that [`compile`] would make.
pub fn survey_variables(
    cx: &Context,
    bodies: impl Iterator<Item = Function>,
    target: &dyn Target,
    options: &Options,
) -> Result<Vec<(Global, Vec<SurveyedVariable>)>, Error> {
    let options = Options { survey_variables: true, ..options.clone() };
    let functions = compile_functions(&Unit::new(cx, &options)?, target, bodies)?.0.into_iter();
    Ok(functions
        .filter(|function| function.debug.is_some())
        .map(|function| (function.global, function.survey))
        .collect())
}

/// Each function and its machine code, with only the first `late_passes` of [`Target::late_passes`] run on it.
pub fn lower(
    cx: &Context,
    bodies: impl Iterator<Item = Function>,
    target: &dyn Target,
    options: &Options,
    late_passes: usize,
) -> Result<Vec<(Function, limpid_mir::Function)>, Error> {
    let (unit, passes) = (Unit::new(cx, options)?, &target.late_passes()[..late_passes]);
    let lower = |body: Function| pipeline::lower(&unit, target, body, passes)?.into_parts(&unit);
    emitted(cx, bodies).into_par_iter().map(lower).collect::<Vec<_>>().into_iter().collect()
}

/// The assembly of one function, line by line, with the source of each line.
pub fn list(
    cx: &Context,
    body: Function,
    target: &dyn Target,
    options: &Options,
) -> Result<Vec<(String, Option<limpid_ir::Location>)>, Error> {
    let unit = Unit::new(cx, options)?;
    Ok(pipeline::lower(&unit, target, body, target.late_passes())?.listing(&unit))
}

/// Makes an object, without debug info, from a module and the finished machine code of its functions.
pub fn encode(
    module: Module,
    mut code_of: impl FnMut(&[u8]) -> Option<limpid_mir::Function>,
    target: &dyn Target,
    options: &Options,
) -> Result<Vec<u8>, Error> {
    let Module { context, bodies } = module;
    let unit = Unit { dwarf: None, ..Unit::new(&context, options)? };
    let stages = emitted(&context, bodies.into_iter().flatten()).into_iter().map(|body| {
        let func = code_of(&context.global(body.global()).name).filter(|func| !func.layout.is_empty());
        let func = func.ok_or_else(|| Error::new("there is no machine code").within(&context, &body, None))?;
        pipeline::resume(&unit, target, body, func)
    });
    let (functions, assembled) = pipeline::finish_with_assembler(&unit, target, stages.collect::<Result<_, _>>()?)?;
    object::build(&unit, target, functions, assembled.as_ref())
}

fn emitted(cx: &Context, bodies: impl Iterator<Item = Function>) -> Vec<Function> {
    bodies.filter(|body| cx.global(body.global()).linkage != Linkage::AvailableExternally).collect()
}
