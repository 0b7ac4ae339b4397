//! Visits functions callees first, inlining into each and inferring its attributes.
//!
//! The call graph, less the edges that close its cycles, is cut into waves. The functions of a wave run in
//! parallel and read only those of earlier waves, so no result depends on scheduling.

use limpid_analysis::underlying_pointer;
use limpid_ir::*;
use rayon::prelude::*;

use super::attributes;
use super::references::{self, References};
use crate::fold::constant_initializer;
use crate::inline::{Callees, Summary, inline_calls};
use crate::passes::{Runner, edit, is_optimizable};
use crate::{Level, pipeline};

/// How often the calls that inlining made direct are looked at.
const MAX_ROUNDS: usize = 4;
/// A function with more instructions, erased ones included, is too large to inline at several calls.
const MAX_JUDGED_SIZE: usize = 400;

pub(crate) fn inline_and_infer(module: &mut Module, runner: &Runner<'_>) {
    run(module, runner, runner.options.level);
}

pub(crate) fn inline_required(module: &mut Module, runner: &Runner<'_>) {
    run(module, runner, Level::O0);
}

fn is_always_inlined(cx: &Context, function: Global) -> bool {
    cx.function_attrs(function).function.has(AttrKind::AlwaysInline)
}

/// The functions in waves. Those that must be inlined, or can be for free, are not where a cycle is cut, if possible.
fn waves(module: &Module, references: &[References], is_single: &[bool], level: Level) -> Vec<Vec<Global>> {
    const OPEN: u32 = u32::MAX;
    let cx = &module.context;
    let is_relevant =
        |global: &Global| module.body(*global).is_some() && (level != Level::O0 || is_always_inlined(cx, *global));
    let mut roots: Vec<Global> = module.functions().map(Function::global).collect();
    roots.sort_by_key(|&global| (is_always_inlined(cx, global), is_single[global.index()]));
    // One more than the wave of each finished function.
    let mut heights = vec![0; references.len()];
    let mut waves: Vec<Vec<Global>> = Vec::new();
    let mut frames = Vec::new();
    for root in roots {
        let mut entering = Some(root).filter(|root| heights[root.index()] == 0);
        loop {
            if let Some(function) = entering.take() {
                heights[function.index()] = OPEN;
                frames.push((function, references[function.index()].all().filter(is_relevant)));
            }
            let Some((function, callees)) = frames.last_mut() else { break };
            entering = callees.find(|callee| heights[callee.index()] == 0);
            if entering.is_none() {
                let below =
                    references[function.index()].all().filter(is_relevant).map(|callee| heights[callee.index()]);
                let wave = below.filter(|&height| height != OPEN).max().unwrap_or(0);
                heights[function.index()] = wave + 1;
                waves.resize(waves.len().max(wave as usize + 1), Vec::new());
                waves[wave as usize].push(*function);
                frames.pop();
            }
        }
    }
    waves
}

/// What a task found, to be written into the module after its wave.
struct Finished {
    attrs: Option<Attrs>,
    /// The personality that inlined code needs.
    personality: Option<Value>,
    depth: u32,
}

fn run(module: &mut Module, runner: &Runner<'_>, level: Level) {
    let references = references::of_module(module);
    let callers = references::known_callers(&module.context, &references);
    let sole_caller = |index: usize| callers[index].as_ref().filter(|calls| calls.len() == 1).map(|calls| calls[0].0);
    // A caller that must be inlined in several places would take its callee to each.
    let is_copied =
        |caller: Global| is_always_inlined(&module.context, caller) && sole_caller(caller.index()).is_none();
    let is_single: Vec<bool> =
        (0..callers.len()).map(|index| sole_caller(index).is_some_and(|caller| !is_copied(caller))).collect();
    let mut is_passed_around = vec![false; references.len()];
    references
        .iter()
        .flat_map(|references| &references.others)
        .for_each(|global| is_passed_around[global.index()] = true);
    let mut summaries: Vec<Option<Summary>> = references.iter().map(|_| None).collect();
    let cx = &module.context;
    let allows_interposition =
        cx.module_flag("SemanticInterposition").and_then(|flag| cx.md_unsigned(flag)).is_some_and(|flag| flag != 0);
    let mut waves = waves(module, &references, &is_single, level);
    // A function that was finished before an `alwaysinline` callee in the same cycle gets a second turn.
    let mut wave_of = vec![0; references.len()];
    waves
        .iter()
        .enumerate()
        .for_each(|(index, wave)| wave.iter().for_each(|function| wave_of[function.index()] = index));
    let is_early = |function: &Global| {
        references[function.index()].calls.iter().any(|&(callee, _)| {
            is_always_inlined(cx, callee) && callee != *function && wave_of[callee.index()] >= wave_of[function.index()]
        })
    };
    waves.push(
        module
            .functions()
            .map(Function::global)
            .filter(|&function| !is_always_inlined(cx, function))
            .filter(is_early)
            .collect(),
    );
    for wave in waves {
        let mut tasks: Vec<Function> =
            wave.iter().filter_map(|function| module.bodies[function.index()].take()).collect();
        tasks.sort_by_key(|func| std::cmp::Reverse(func.inst_count()));
        let (cx, callees) = (
            &module.context,
            Callees {
                bodies: &module.bodies,
                summaries: &summaries,
                is_passed_around: &is_passed_around,
                level,
                allows_interposition,
            },
        );
        let finish = |func: &mut Function| {
            let is_single = is_single[func.global().index()];
            let finished = edit(cx, func, |editor| process(editor, &callees, runner, is_single));
            let is_wanted = level != Level::O0 || is_always_inlined(cx, func.global());
            (is_wanted.then(|| Summary::of(cx, func, is_single, finished.depth)), finished)
        };
        let results: Vec<_> = tasks.par_iter_mut().with_max_len(1).map(finish).collect();
        for (func, (summary, finished)) in tasks.into_iter().zip(results) {
            let global = func.global();
            if let GlobalKind::Function(header) = &mut module.context.global_mut(global).kind {
                header.attrs = finished.attrs.unwrap_or(header.attrs);
                header.personality = header.personality.or(finished.personality);
            }
            (summaries[global.index()], module.bodies[global.index()]) = (summary, Some(func));
        }
    }
}

/// Whether folding could find the callee of a call through a pointer.
fn may_become_direct(editor: &Editor<'_>, call: Inst) -> bool {
    let load = editor.operand(call, 0).as_inst().filter(|&callee| matches!(editor.op(callee), Op::Load(_)));
    let Some(load) = load else { return editor.operand(call, 0).as_inst().is_some() };
    let root = underlying_pointer(editor.cx, editor, editor.operand(load, 0));
    constant_initializer(editor.cx, root).is_some()
        || root.as_inst().is_some_and(|root| matches!(editor.op(root), Op::Alloca(..)))
}

fn process(editor: &mut Editor<'_>, callees: &Callees<'_>, runner: &Runner<'_>, is_single: bool) -> Finished {
    let (cx, global) = (editor.cx, editor.global());
    let optimizes = callees.level != Level::O0 && is_optimizable(cx, global);
    let (mut personality, mut depth) = (None, 0);
    let mut indirect: Vec<Inst> = Vec::new();
    for round in 0..MAX_ROUNDS {
        let first_new = editor.inst_count();
        let inlined = inline_calls(editor, callees, |call| round == 0 || indirect.binary_search(&call).is_ok());
        personality = personality.or(inlined.iter().find_map(|&callee| cx.global(callee).as_function()?.personality));
        depth = inlined
            .iter()
            .filter_map(|callee| callees.summaries[callee.index()].as_ref())
            .fold(depth, |depth, callee| depth.max(callee.depth + 1));
        if !inlined.is_empty() {
            editor.remove_unreachable_blocks();
        }
        if !optimizes {
            break;
        }
        // Calls through a pointer, and those that a constant argument has just made direct.
        indirect = (first_new..editor.inst_count())
            .map(Inst::new)
            .filter(|&inst| editor.op(inst).call_site().is_some())
            .collect();
        indirect.retain(|&call| {
            editor.operand(call, 0).as_global().is_none_or(|callee| callees.is_passed_around[callee.index()])
        });
        if !inlined.is_empty() {
            runner.report(editor, "inline");
            let may_be_copied = !is_single && (editor.inst_count() <= MAX_JUDGED_SIZE || is_always_inlined(cx, global));
            let is_urgent = may_be_copied || indirect.iter().any(|&call| may_become_direct(editor, call));
            pipeline::tidy_after_inlining(editor, runner, is_urgent);
        }
        // Tidying may have erased a call, or turned an invoke into a jump.
        indirect.retain(|&call| editor.block_of(call).is_some() && editor.op(call).call_site().is_some());
        indirect.retain(|&call| editor.operand(call, 0).as_global().is_some());
        if indirect.is_empty() {
            break;
        }
    }
    let data = cx.global(global);
    let is_exact = matches!(data.linkage, Linkage::External | Linkage::Internal | Linkage::Private)
        && (data.is_dso_local() || !callees.allows_interposition);
    Finished { attrs: (optimizes && is_exact).then(|| attributes::infer(editor)), personality, depth }
}
