//! The passes that one function goes through, in order.

use limpid_debuginfo::{FunctionDebug, SurveyedVariable, UnwindProgram};
use limpid_elf::{Assembled, Assembler, Snippet};
use limpid_graph::{CycleInfo, reverse_postorder};
use limpid_ir::{self as ir, AttrKind, Editor, Global};
use limpid_mir::{self as mir, Opcode};
use rayon::prelude::*;

use crate::emit::{self, Code};
use crate::select::Selector;
use crate::{
    Backend, Error, Labels, LatePass, Surroundings, Target, Unit, debug, frequency, layout, sink, tail_duplicate,
    unwind,
};

/// Attributes that ask for code which limpid does not generate.
const REFUSED_FLAGS: &[AttrKind] =
    &[AttrKind::SafeStack, AttrKind::ShadowCallStack, AttrKind::SpeculativeLoadHardening, AttrKind::FnRetThunkExtern];
const REFUSED_STRINGS: &[&str] = &[
    "instrument-function-entry",
    "instrument-function-entry-inlined",
    "instrument-function-exit",
    "instrument-function-exit-inlined",
    "fentry-call",
    "function-instrument",
    "split-stack",
    "zero-call-used-regs",
    "no_caller_saved_registers",
    "interrupt",
];

pub(crate) struct CompiledFunction {
    pub global: Global,
    pub code: Code,
    pub frame: UnwindProgram,
    pub exceptions: Option<unwind::ExceptionTable>,
    pub debug: Option<FunctionDebug>,
    pub survey: Vec<SurveyedVariable>,
}

/// A function whose machine code is final, but not yet encoded.
pub(crate) struct Finalized<'a> {
    body: ir::Function,
    func: mir::Function,
    backend: Box<dyn Backend + 'a>,
}

pub(crate) enum Stage<'a> {
    Done(Box<CompiledFunction>),
    /// Waits for the assembler, with its inline assembly in layout order.
    Waiting(Box<Finalized<'a>>, Vec<(Snippet, Option<ir::Loc>)>),
}

pub(crate) fn start<'a>(unit: &'a Unit<'a>, target: &dyn Target, body: ir::Function) -> Result<Stage<'a>, Error> {
    lower(unit, target, body, target.late_passes())?.into_stage(unit, target)
}

/// Goes on from machine code that is final.
pub(crate) fn resume<'a>(
    unit: &'a Unit<'a>,
    target: &dyn Target,
    body: ir::Function,
    func: mir::Function,
) -> Result<Stage<'a>, Error> {
    let backend = target.backend(unit, body.global()).map_err(|error| error.within(unit.cx, &body, None))?;
    Finalized { body, func, backend }.into_stage(unit, target)
}

pub(crate) fn lower<'a>(
    unit: &'a Unit<'a>,
    target: &dyn Target,
    mut body: ir::Function,
    late_passes: &[LatePass],
) -> Result<Finalized<'a>, Error> {
    let (cx, global) = (unit.cx, body.global());
    let attrs = &cx.function_attrs(global).function;
    let optimize = unit.options.optimize && !attrs.has(AttrKind::OptNone);
    let for_size = attrs.has(AttrKind::OptSize) || attrs.has(AttrKind::MinSize);
    let mut backend = refuse_attributes(cx, global)
        .and_then(|()| target.backend(unit, global))
        .map_err(|error| error.within(cx, &body, None))?;

    let mut phase = ir::Phase::of_function("legalize", cx, global);
    let legalized = limpid_legalize::legalize(&mut Editor::new(cx, &mut body), &*backend, attrs.has(AttrKind::MinSize));
    let fail = |body: &ir::Function, inst: Option<ir::Inst>, message: String| {
        Error::new(message).within(cx, body, inst.and_then(|inst| body.loc(inst)))
    };
    legalized.map_err(|fault| fail(&body, Some(fault.inst), format!("{} is not supported", fault.what)))?;

    phase.next("select");
    let selector = Selector::new(unit, &body, backend.vector_bits(), optimize, for_size);
    let mut func = backend.select(selector).map_err(|(inst, message)| fail(&body, Some(inst), message))?;
    order_blocks(&mut func);
    let (mut cycles, order) = (CycleInfo::new(&func), func.layout.clone());
    frequency::estimate(&mut func, &cycles, &order);
    phase.next(sink::NAME);
    let may_sink = optimize && !for_size && !attrs.has(AttrKind::StrictFp);
    if may_sink && sink::run(&mut func, &cycles, &*backend, unit.options.sink_into_cycles) {
        order_blocks(&mut func);
        cycles = CycleInfo::new(&func);
    }

    phase.next("allocate");
    let registers = backend.registers(&func);
    limpid_regalloc::allocate(&mut func, &cycles, &registers)
        .map_err(|_| fail(&body, None, "inline assembly needs more registers than there are".into()))?;
    if unit.options.check_allocation {
        limpid_regalloc::check(&func)
            .map_err(|reason| fail(&body, None, format!("internal error: wrong register allocation: {reason}")))?;
    }
    phase.next("frame");
    backend.complete(&mut func).map_err(|message| fail(&body, None, message))?;

    phase.next("layout");
    debug::keep_statement_blocks(unit, target, &body, &mut func);
    if optimize && !for_size {
        tail_duplicate::run(&mut func);
    }
    let loop_alignment =
        unit.options.loop_alignment.map_or(backend.alignments().1, |bytes| ir::Align::covering(bytes.into()));
    layout::run(&mut func, optimize, if for_size { ir::Align::ONE } else { loop_alignment });
    backend.describe_frame(&mut func);

    if optimize {
        let allocatable = backend.registers(&func).order;
        let others = (0..mir::Reg::PHYSICAL_COUNT).map(mir::Reg::from_index).filter(|reg| !allocatable.contains(reg));
        let around = Surroundings { cx, reserved: others.collect(), stated_live_ins: None };
        for (name, run) in late_passes {
            phase.next(name);
            run(&mut func, &around);
        }
    }
    Ok(Finalized { body, func, backend })
}

fn refuse_attributes(cx: &ir::Context, global: Global) -> Result<(), Error> {
    let (attrs, header) = (&cx.function_attrs(global).function, cx.global(global).as_function());
    if attrs.has(AttrKind::PresplitCoroutine) {
        return Err(Error::new(
            "this coroutine is not split: the optimizer splits only those of C++'s kind, without alloca or label addresses",
        ));
    }
    let flag = REFUSED_FLAGS.iter().find(|&&kind| attrs.has(kind)).map(|kind| kind.name());
    let string = || REFUSED_STRINGS.iter().copied().find(|key| attrs.string(key).is_some());
    let patchable = || {
        ["patchable-function-entry", "patchable-function-prefix"]
            .into_iter()
            .find(|key| attrs.string(key).is_some_and(|count| count != b"0"))
    };
    let data = || {
        header.and_then(|header| {
            header.gc.as_ref().map(|_| "gc").or(header.prefix.map(|_| "prefix")).or(header.prologue.map(|_| "prologue"))
        })
    };
    flag.or_else(string)
        .or_else(patchable)
        .or_else(data)
        .map_or(Ok(()), |name| Err(Error::new(format!("the attribute '{name}' is not supported"))))
}

/// Lists the reachable blocks, definitions before uses, and cuts the others out of the graph.
fn order_blocks(func: &mut mir::Function) {
    func.layout = reverse_postorder(func);
    if func.layout.len() < func.blocks.len() {
        let mut reachable = vec![false; func.blocks.len()];
        func.layout.iter().for_each(|block| reachable[block.as_u32() as usize] = true);
        func.blocks
            .values_mut()
            .zip(&reachable)
            .filter(|(_, reachable)| !**reachable)
            .for_each(|(data, _)| *data = Default::default());
        func.rebuild_predecessors();
    }
}

impl<'a> Finalized<'a> {
    fn into_stage(self, unit: &Unit<'_>, target: &dyn Target) -> Result<Stage<'a>, Error> {
        let snippets = self.snippets(unit)?;
        Ok(if snippets.is_empty() {
            Stage::Done(Box::new(self.encode(unit, target, None)?))
        } else {
            Stage::Waiting(Box::new(self), snippets)
        })
    }

    /// Each label and instruction as assembly, with its place in the source.
    pub fn listing(&self, unit: &Unit<'_>) -> Vec<(String, Option<ir::Location>)> {
        let (func, mut lines) = (&self.func, Vec::new());
        let operands =
            func.layout.iter().flat_map(|&block| &func.blocks[block].insts).flat_map(|inst| func.operands(inst));
        let literal = |operand: &mir::Operand| match *operand {
            mir::Operand::Symbol { symbol: mir::Symbol::Literal(value), .. } => Some(value),
            _ => None,
        };
        let labels =
            Labels { unit, function: self.body.global(), literals: &operands.filter_map(literal).collect::<Vec<_>>() };
        for &block in &func.layout {
            lines.push((format!("{}:", labels.block(block)), None));
            for inst in func.blocks[block].insts.iter().filter(|inst| !func.is_silent(inst)) {
                let mut text = Vec::new();
                match (inst.opcode, func.operands(inst)) {
                    (Opcode::UNWIND | Opcode::PAD, _) => {}
                    (Opcode::JUMP | Opcode::BRANCH, &[mir::Operand::Block(to), ..]) => self.backend.print_branch(
                        func,
                        inst,
                        self.backend.branch_size(inst, 0),
                        &labels.block(to),
                        &mut text,
                    ),
                    (Opcode::INLINE_ASM, &[mir::Operand::Imm(index), ..]) => {
                        text = self
                            .backend
                            .inline_asm_text(func, inst, &func.inline_asm[index as usize], &labels)
                            .unwrap_or_default()
                    }
                    _ => self.backend.print(func, inst, &labels, &mut text),
                }
                let location = inst.loc.map(|loc| *self.body.location(loc));
                lines.extend(
                    String::from_utf8_lossy(&text).lines().map(|line| (format!("  {}", line.trim()), location)),
                );
            }
        }
        lines
    }

    /// Each piece of inline assembly becomes plain text, with its operands filled in.
    pub fn into_parts(self, unit: &Unit<'_>) -> Result<(ir::Function, mir::Function), Error> {
        let (mut snippets, mut func) = (self.snippets(unit)?.into_iter(), self.func);
        for inst in func.layout.iter().flat_map(|&block| &func.blocks[block].insts) {
            if let Some((snippet, _)) = (inst.opcode == Opcode::INLINE_ASM).then(|| snippets.next()).flatten() {
                func.pool[inst.operands.start as usize] = mir::Operand::Imm(func.inline_asm.len() as i64);
                func.inline_asm.push(vec![mir::AsmPiece::Text(snippet.text)]);
            }
        }
        Ok((self.body, func))
    }

    fn snippets(&self, unit: &Unit<'_>) -> Result<Vec<(Snippet, Option<ir::Loc>)>, Error> {
        let func = &self.func;
        if func.inline_asm.is_empty() {
            return Ok(Vec::new());
        }
        let labels = Labels { unit, function: self.body.global(), literals: &[] };
        let insts = func
            .layout
            .iter()
            .flat_map(|&block| &func.blocks[block].insts)
            .filter(|inst| inst.opcode == Opcode::INLINE_ASM);
        let snippets = insts.map(|inst| {
            let pieces = &func.inline_asm[func.operands(inst)[0].imm().unwrap_or(0) as usize];
            let text = self.backend.inline_asm_text(func, inst, pieces, &labels);
            let text = text.map_err(|message| Error::new(message).within(unit.cx, &self.body, inst.loc))?;
            Ok((Snippet { text, is_intel: inst.variant != 0 }, inst.loc))
        });
        snippets.collect()
    }

    /// `snippets` gives the assembler's output, and the index there of this function's first snippet.
    fn encode(
        mut self,
        unit: &Unit<'_>,
        target: &dyn Target,
        snippets: Option<(&Assembled, usize)>,
    ) -> Result<CompiledFunction, Error> {
        let global = self.body.global();
        let mut phase = ir::Phase::of_function("encode", unit.cx, global);
        ir::phase::finish_function();
        debug::pad_statements(unit, target, &self.body, &mut self.func);
        let code = emit::emit(unit, target, &*self.backend, global, &self.func, snippets);
        let (func, backend) = (&self.func, &*self.backend);
        let frame = unwind::frame_program(target, func, &code, snippets.map(|(assembled, _)| assembled));
        let frame = frame.map_err(|error| error.within(unit.cx, &self.body, None))?;
        let exceptions = unwind::exception_table(unit.cx, &self.body, func, &code);
        let (subject, mut survey) = (debug::Subject { unit, target, backend, func, code: &code }, Vec::new());
        phase.next("locate variables");
        let debug = debug::describe(subject, &mut self.body, &mut survey);
        Ok(CompiledFunction { global, code, frame, exceptions, debug, survey })
    }
}

/// Runs the system's assembler once, if the module needs it, and encodes the functions that waited for it.
pub(crate) fn finish_with_assembler<'a>(
    unit: &'a Unit<'a>,
    target: &dyn Target,
    stages: Vec<Stage<'a>>,
) -> Result<(Vec<CompiledFunction>, Option<Assembled>), Error> {
    let (mut snippets, mut origins, mut firsts) = (Vec::new(), Vec::new(), Vec::new());
    for stage in &stages {
        firsts.push(snippets.len());
        if let Stage::Waiting(waiting, own) = stage {
            snippets.extend(own.iter().map(|(snippet, _)| snippet.clone()));
            origins.extend(own.iter().map(|(_, loc)| (&waiting.body, *loc)));
        }
    }
    let mut assembled = None;
    if !snippets.is_empty() || !unit.cx.assembly.trim_ascii().is_empty() {
        let defined = unit.cx.globals().filter(|(_, data)| !data.is_declaration());
        let defined: rustc_hash::FxHashSet<_> = defined.map(|(global, _)| unit.global_name(global)).collect();
        let assembler =
            Assembler { arguments: unit.options.assembler_arguments.clone(), ..Assembler::new(target.machine()) };
        assembled = Some(assembler.assemble(&unit.cx.assembly, &snippets, &|name| defined.contains(name)).map_err(
            |fault| {
                let (origin, error) = (fault.snippet.map(|index| origins[index]), Error::new(fault));
                match origin {
                    Some((body, loc)) => error.within(unit.cx, body, loc),
                    None => error,
                }
            },
        )?);
    }
    let finish = |(stage, first)| match stage {
        Stage::Done(function) => Ok(*function),
        Stage::Waiting(waiting, _) => {
            waiting.encode(unit, target, assembled.as_ref().map(|assembled| (assembled, first)))
        }
    };
    let functions: Vec<_> = stages.into_par_iter().zip(firsts).map(finish).collect();
    Ok((functions.into_iter().collect::<Result<_, _>>()?, assembled))
}
