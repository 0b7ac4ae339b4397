//! The passes by name, and the one place that runs them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use limpid_ir::*;
use rayon::prelude::*;

use crate::{
    Level, Options, cfg, dead_code, dead_stores, hints, jump_threading, loops, module, pipeline, simplify, sink, sroa,
    tail_calls,
};

#[derive(Clone, Copy)]
pub(crate) struct Pass {
    name: &'static str,
    run: fn(&mut Editor<'_>, &Options),
}

macro_rules! function_passes {
    ($($constant:ident $name:literal $run:path $([$options:ident])?,)*) => {
        $(pub(crate) const $constant: Pass = Pass { name: $name, run: |editor, _options| $run(editor $(, { let $options = _options; $options })?) };)*
        const FUNCTION_PASSES: &[Pass] = &[$($constant,)*];
    };
}

function_passes! {
    SROA "sroa" sroa::replace_aggregates,
    SIMPLIFY "simplify" simplify::simplify,
    GVN "gvn" simplify::number_values,
    CLEAN_CFG "clean-cfg" cfg::clean_up,
    FLATTEN_CFG "flatten-cfg" cfg::flatten,
    DCE "dce" dead_code::remove_dead_code,
    DSE "dse" dead_stores::remove_dead_stores,
    THREAD "jump-threading" jump_threading::thread_jumps,
    UPDATES "unconditional-updates" crate::nests::make_updates_unconditional,
    NESTS "loop-nests" crate::nests::optimize_nests [options],
    PROPAGATE "sccp" crate::propagate::propagate,
    ELIDE_COPIES "memcpyopt" crate::copy_elision::elide_copies,
    UNREAD_ALLOCATIONS "dead-allocations" crate::allocations::remove_unread_allocations,
    PAIR_DIVISIONS "div-rem-pairs" crate::divisions::pair_divisions,
    DROP_ASSUMPTIONS "drop-assumes" hints::drop_assumptions,
    CANONICAL_LOOPS "loop-simplify" loops::canonicalize,
    INCLUSIVE_RANGES "inclusive-ranges" loops::count_inclusive_ranges,
    ROTATE "loop-rotate" loops::rotate,
    LICM "licm" loops::hoist_invariants,
    UNSWITCH "loop-unswitch" loops::unswitch,
    WIDEN "indvars" loops::widen_inductions,
    IDIOMS "loop-idiom" loops::replace_idioms,
    UNROLL_FULLY "loop-unroll-full" loops::unroll_fully,
    UNROLL_PARTLY "loop-unroll" loops::unroll_partly,
    CARRY "loop-load-elim" loops::carry_stored_values,
    REDUCE "loop-reduce" loops::reduce_strength,
    VECTORIZE "loop-vectorize" crate::vectorize::vectorize_loops [options],
    VECTORIZE_STRAIGHT "slp-vectorizer" crate::vectorize::vectorize_straight_code [options],
    TAIL_RECURSION "tail-recursion" tail_calls::remove_tail_recursion,
    TAIL_CALLS "tail-calls" tail_calls::mark_tail_calls,
    MERGE_STORES "merge-stores" crate::merge_stores::merge_stores,
    SQUARE_ROOTS "inline-sqrt" crate::square_roots::inline_square_roots,
    TRAMPOLINES "bypass-trampolines" crate::trampolines::bypass_trampolines,
    SLOT_VALUES "slot-values" crate::slot_values::forward_slot_values,
    SINK "sink" sink::sink,
    STATEMENTS "mark-statements" crate::statements::mark_statements,
    HOME_SLOTS "home-slots" crate::home_slots::run,
    VALUE_HOMES "value-homes" crate::home_slots::keep_values,
    PRUNE_HOMES_EARLY "prune-home-slots-early" crate::home_slots::prune_early,
    PRUNE_HOMES "prune-home-slots" crate::home_slots::prune_late,
    REDUNDANT_RECORDS "redundant-dbg-inst-elim" crate::debug_records::remove_redundant,
    UNOBSERVABLE_RECORDS "dxil-delete-redundant-debug-values" crate::debug_records::remove_unobservable,
    LOWER_HINTS "lower-hints" hints::lower_hints,
    LOWER_SWITCH "lower-switch" crate::lower_switch::lower_switches,
    FIX_IRREDUCIBLE "fix-irreducible" crate::fix_irreducible::fix_irreducible,
}

/// It has no name of its own, since it leaves markers that only the pipeline removes.
pub(crate) const NESTS_FOR_THREADS: Pass = Pass { run: crate::nests::optimize_nests_for_threads, ..NESTS };

type ModulePass = fn(&mut Module, &Runner<'_>);

const MODULE_PASSES: &[(&str, ModulePass)] = &[
    ("inline", module::bottom_up::inline_and_infer),
    ("always-inline", pipeline::inline_required),
    ("lower-coroutines", |module, _| crate::coroutines::lower(module)),
    ("merge-debug-types", |module, _| crate::debug_types::merge(module)),
    ("globaldce", |module, _| drop(module::dead_globals::remove(module))),
    ("globalopt", |module, _| module::variables::optimize(module)),
    ("constant-args", |module, _| {
        module::arguments::propagate_constants(module, &module::references::of_module(module))
    }),
    ("dead-args", |module, _| module::arguments::drop_unused(module, &module::references::of_module(module))),
    ("inferattrs", |module, _| module::library::annotate(module)),
    ("lookup-tables", |module, _| pipeline::build_lookup_tables(module)),
];

/// LLVM's names for passes that do much the same.
const SYNONYMS: &[(&str, &str)] = &[
    ("mem2reg", "sroa"),
    ("instcombine", "simplify"),
    ("instsimplify", "simplify"),
    ("correlated-propagation", "simplify"),
    ("early-cse", "gvn"),
    ("simplifycfg", "flatten-cfg"),
    ("adce", "dce"),
];

pub(crate) struct Runner<'o> {
    pub options: &'o Options,
    started: AtomicUsize,
}

impl<'o> Runner<'o> {
    pub fn new(options: &'o Options) -> Self {
        Self { options, started: AtomicUsize::new(0) }
    }

    /// Runs a pass that the program needs, and returns whether it changed the function.
    pub fn insist(&self, editor: &mut Editor<'_>, pass: Pass) -> bool {
        if self.options.level == crate::Level::Og && pass.name == SROA.name {
            self.insist(editor, HOME_SLOTS);
        }
        let (before, _phase) = (editor.edit_count(), Phase::of_function(pass.name, editor.cx, editor.global()));
        (pass.run)(editor, self.options);
        let has_changed = editor.edit_count() != before;
        if has_changed {
            self.report(editor, pass.name);
        }
        has_changed
    }

    /// Shows the function to the observer after the pass `name` has changed it.
    pub fn report(&self, editor: &Editor<'_>, name: &str) {
        // Inlined landing pads get their personality only when the wave ends, and are incomplete until then.
        let lacks_personality = || {
            let has_pad = |block| editor.insts(block).any(|inst| editor.op(inst).is_exception_pad());
            editor.cx.global(editor.global()).as_function().is_some_and(|header| header.personality.is_none())
                && editor.blocks().any(has_pad)
        };
        if let Some(observe) = self.options.after_each_pass.filter(|_| !lacks_personality()) {
            let mut copy = editor.func().clone();
            Editor::new(editor.cx, &mut copy).compact();
            observe(editor.cx, &copy, name);
            if editor.cx.marks_dropped_lines
                && let Err(fault) = crate::debug_check::check(editor.cx, &copy)
            {
                panic!("{name} {fault}");
            }
        }
    }

    /// Runs each optional pass, and returns whether any changed the function.
    pub fn run(&self, editor: &mut Editor<'_>, passes: &[Pass]) -> bool {
        let is_allowed = || self.options.pass_limit.is_none_or(|limit| self.started.fetch_add(1, Relaxed) < limit);
        passes.iter().fold(false, |has_changed, &pass| {
            (keeps_convergence(editor, pass) && is_allowed() && self.insist(editor, pass)) | has_changed
        })
    }
}

/// On a GPU, whether `pass` is sure to leave each convergent call with the same threads.
fn keeps_convergence(editor: &Editor<'_>, pass: Pass) -> bool {
    const HARMLESS: &[Pass] = &[SROA, SIMPLIFY, GVN, DCE, DSE, LOWER_HINTS, LOWER_SWITCH, FIX_IRREDUCIBLE];
    if !limpid_analysis::is_gpu(editor.cx) || HARMLESS.iter().any(|harmless| harmless.name == pass.name) {
        return true;
    }
    let is_convergent = |inst| {
        limpid_analysis::CallAttrs::of(editor.cx, editor, inst).is_some_and(|attrs| attrs.has(AttrKind::Convergent))
    };
    !editor.blocks().flat_map(|block| editor.insts(block)).any(is_convergent)
}

/// Edits `func`, and compacts it if that changed it.
pub(crate) fn edit<R>(cx: &Context, func: &mut Function, action: impl FnOnce(&mut Editor<'_>) -> R) -> R {
    let mut editor = Editor::new(cx, func);
    let result = action(&mut editor);
    if editor.edit_count() != 0 {
        let _phase = Phase::of_function("compact", cx, editor.global());
        editor.compact();
    }
    result
}

/// Edits every function in parallel. The results are in source order.
pub(crate) fn edit_each<R: Send>(module: &mut Module, action: impl Fn(&mut Editor<'_>) -> R + Sync) -> Vec<R> {
    let cx = &module.context;
    module.bodies.par_iter_mut().with_max_len(16).flatten().map(|func| edit(cx, func, &action)).collect()
}

/// Whether passes that the program does not need may change this function.
pub(crate) fn is_optimizable(cx: &Context, function: Global) -> bool {
    let attrs = &cx.function_attrs(function).function;
    !attrs.has(AttrKind::OptNone) && !attrs.has(AttrKind::Naked) && !attrs.has(AttrKind::PresplitCoroutine)
}

/// Whether the function asks for small code rather than fast code.
pub(crate) fn is_for_size(editor: &Editor<'_>) -> bool {
    let attrs = &editor.cx.function_attrs(editor.global()).function;
    attrs.has(AttrKind::OptSize) || attrs.has(AttrKind::MinSize)
}

#[derive(Debug, thiserror::Error)]
#[error("unknown pass '{0}'; the passes are {names}", names = pass_names().collect::<Vec<_>>().join(", "))]
pub struct UnknownPass(pub String);

pub fn pass_names() -> impl Iterator<Item = &'static str> {
    FUNCTION_PASSES.iter().map(|pass| pass.name).chain(MODULE_PASSES.iter().map(|pass| pass.0))
}

/// Runs passes named in a comma-separated list. With an unknown name, none runs.
pub fn run_passes(module: &mut Module, names: &str) -> Result<(), UnknownPass> {
    run_passes_with(module, names, &Options::new(Level::O2))
}

pub fn run_passes_with(module: &mut Module, names: &str, options: &Options) -> Result<(), UnknownPass> {
    let own_name = |name| SYNONYMS.iter().find(|synonym| synonym.0 == name).map_or(name, |synonym| synonym.1);
    let names: Vec<&str> = names.split(',').map(str::trim).map(own_name).collect();
    if let Some(unknown) = names.iter().find(|&&name| pass_names().all(|known| known != name)) {
        return Err(UnknownPass((*unknown).to_owned()));
    }
    let runner = Runner::new(options);
    for name in names {
        if let Some(&pass) = FUNCTION_PASSES.iter().find(|pass| pass.name == name) {
            edit_each(module, |editor| is_optimizable(editor.cx, editor.global()) && runner.run(editor, &[pass]));
        }
        MODULE_PASSES.iter().filter(|pass| pass.0 == name).for_each(|pass| pass.1(module, &runner));
    }
    module::variables::remove_marks(&mut module.context);
    module.declare_externals();
    Ok(())
}
