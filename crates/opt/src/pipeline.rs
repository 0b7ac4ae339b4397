//! The order of the passes.
//!
//! Functions are first cleaned up alone, then inlined bottom-up with light clean-up. The costly passes
//! run last, once, on the functions that survive.

use limpid_ir::*;
use rayon::prelude::*;

use crate::cfg::lookup_table;
use crate::module::{arguments, bottom_up, dead_globals, library, variables};
use crate::passes::*;
use crate::{Level, Options};

/// Optimizes `module` on the current thread pool, with the same result for any number of threads.
pub fn optimize(module: &mut Module, options: &Options) {
    let (runner, _phase) = (Runner::new(options), Phase::of_module("module passes"));
    phase::start_stage("simplifying and inlining", 0);
    edit_each(module, |editor| editor.lower_assignments());
    crate::debug_types::merge_if_repeated(module);
    crate::coroutines::lower(module);
    if options.level == Level::Og {
        edit_each(module, |editor| is_optimizable(editor.cx, editor.global()) && runner.insist(editor, STATEMENTS));
    }
    if options.level == Level::Og || (options.level == Level::O0 && crate::home_slots::is_fortran(&module.context)) {
        edit_each(module, |editor| runner.insist(editor, VALUE_HOMES));
    }
    if options.level == Level::O0 {
        inline_required(module, &runner);
        edit_each(module, |editor| runner.insist(editor, LOWER_HINTS));
    } else {
        library::annotate(module);
        edit_each(module, |editor| {
            is_optimizable(editor.cx, editor.global()) && runner.run(editor, &[SROA, SIMPLIFY, CLEAN_CFG])
        });
        let references = dead_globals::remove(module);
        arguments::propagate_constants(module, &references);
        variables::optimize(module);
        build_lookup_tables(module);
        bottom_up::inline_and_infer(module, &runner);
        dead_globals::drop_borrowed_definitions(module);
        let references = dead_globals::remove(module);
        arguments::drop_unused(module, &references);
        if uses_threads(options) {
            share_loops_among_threads(module, &runner);
        }
        phase::start_stage("optimizing", module.functions().count());
        edit_each(module, |editor| {
            phase::finish_function();
            if is_optimizable(editor.cx, editor.global()) {
                finish_function(editor, &runner);
                runner.run(editor, &[UNOBSERVABLE_RECORDS]);
            } else {
                runner.insist(editor, LOWER_HINTS);
            }
        });
        dead_globals::remove(module);
        variables::remove_marks(&mut module.context);
    }
    module.declare_externals();
}

/// Tidies a function that callees have been inlined into. Folding waits for the last phase, unless
/// `is_urgent`: its size or its indirect calls are about to be judged.
pub(crate) fn tidy_after_inlining(editor: &mut Editor<'_>, runner: &Runner<'_>, is_urgent: bool) {
    const MAX_PREDICATE_BLOCKS: usize = 4;
    runner.run(editor, &[SROA]);
    if is_urgent {
        runner.run(editor, &[GVN, CLEAN_CFG]);
        if runner.run(editor, &[THREAD]) {
            runner.run(editor, &[SIMPLIFY, CLEAN_CFG]);
        }
        // Only here is it still known that a predicate's parameters can be read on every path.
        let result =
            editor.cx.as_function_type(editor.cx.global(editor.global()).value_type).map(|signature| signature.result);
        if result == Some(Type::I1)
            && (2..=MAX_PREDICATE_BLOCKS).contains(&editor.blocks().take(MAX_PREDICATE_BLOCKS + 1).count())
        {
            runner.run(editor, &[FLATTEN_CFG]);
        }
    }
}

fn uses_threads(options: &Options) -> bool {
    options.parallel_loops && matches!(options.level, Level::O2 | Level::O3)
}

/// Optimizes loop nests ahead of the last phase, which then also sees the functions made for threads.
fn share_loops_among_threads(module: &mut Module, runner: &Runner<'_>) {
    edit_each(module, |editor| {
        if is_optimizable(editor.cx, editor.global()) && editor.has_cycles() && !is_for_size(editor) {
            prepare_for_loops(editor, runner);
            reorder_nests(editor, runner, NESTS_FOR_THREADS);
        }
    });
    crate::nests::outline_threads(module);
}

fn reorder_nests(editor: &mut Editor<'_>, runner: &Runner<'_>, pass: Pass) -> bool {
    runner.run(editor, &[CANONICAL_LOOPS]);
    if runner.run(editor, &[INCLUSIVE_RANGES]) {
        runner.run(editor, &[SIMPLIFY, DCE, CLEAN_CFG, CANONICAL_LOOPS]);
    }
    runner.run(editor, &[pass])
}

/// Returns the count of edits after value numbering.
fn prepare_for_loops(editor: &mut Editor<'_>, runner: &Runner<'_>) -> usize {
    if runner.options.level == Level::O3 {
        runner.run(editor, &[UPDATES]);
    }
    runner.run(editor, &[SLOT_VALUES, GVN]);
    let after_numbering = editor.edit_count();
    runner.run(editor, &[TRAMPOLINES, SROA, CLEAN_CFG]);
    runner.insist(editor, LOWER_HINTS);
    // Each round of threading shows the next what its copies know.
    if runner.run(editor, &[THREAD]) && runner.run(editor, &[CLEAN_CFG, THREAD]) && runner.run(editor, &[SIMPLIFY]) {
        runner.run(editor, &[CLEAN_CFG, THREAD]);
    }
    if editor.has_cycles() && runner.run(editor, &[PROPAGATE]) {
        runner.run(editor, &[SIMPLIFY, CLEAN_CFG]);
    }
    runner.run(editor, &[DROP_ASSUMPTIONS]);
    // At -Og every frame stays, and so does every store to a variable.
    let may_discard = runner.options.level != Level::Og;
    runner.run(
        editor,
        if may_discard {
            &[ELIDE_COPIES, DCE, FLATTEN_CFG, TAIL_RECURSION]
        } else {
            &[PRUNE_HOMES_EARLY, DCE, FLATTEN_CFG]
        },
    );
    after_numbering
}

fn finish_function(editor: &mut Editor<'_>, runner: &Runner<'_>) {
    let (after_numbering, may_discard) = (prepare_for_loops(editor, runner), runner.options.level != Level::Og);
    if editor.has_cycles() {
        let reorders = runner.options.level == Level::O3 && !uses_threads(runner.options) && !is_for_size(editor);
        if reorders && reorder_nests(editor, runner, NESTS) {
            runner.run(editor, &[SIMPLIFY, CLEAN_CFG]);
        }
        optimize_loops(editor, runner);
    }
    let has_changed = editor.edit_count() != after_numbering && runner.run(editor, &[GVN]);
    if (may_discard && runner.run(editor, &[DSE, UNREAD_ALLOCATIONS])) || has_changed {
        runner.run(editor, &[DCE, FLATTEN_CFG]);
    }
    if may_vectorize(runner) {
        runner.run(editor, &[VECTORIZE_STRAIGHT]);
    }
    runner.run(
        editor,
        if may_discard {
            &[MERGE_STORES, PAIR_DIVISIONS, SQUARE_ROOTS, SINK, TAIL_CALLS]
        } else {
            &[SINK, PRUNE_HOMES]
        },
    );
}

fn may_vectorize(runner: &Runner<'_>) -> bool {
    matches!(runner.options.level, Level::O2 | Level::O3 | Level::Os)
}

fn optimize_loops(editor: &mut Editor<'_>, runner: &Runner<'_>) {
    const MAX_UNROLLED_NEST: usize = 3;
    runner.run(editor, &[CANONICAL_LOOPS]);
    if runner.run(editor, &[ROTATE]) {
        runner.run(editor, &[CLEAN_CFG, CANONICAL_LOOPS]);
    }
    runner.run(editor, &[LICM]);
    let may_grow = matches!(runner.options.level, Level::O2 | Level::O3) && !is_for_size(editor);
    let mut has_changed =
        may_grow && runner.run(editor, &[UNSWITCH]) && runner.run(editor, &[CLEAN_CFG, CANONICAL_LOOPS]);
    has_changed |= runner.run(editor, &[WIDEN]);
    has_changed |= runner.run(editor, &[IDIOMS]);
    for _ in 0..MAX_UNROLLED_NEST {
        if !runner.run(editor, &[UNROLL_FULLY]) {
            break;
        }
        has_changed |= runner.run(editor, &[SIMPLIFY, SROA, CLEAN_CFG, CANONICAL_LOOPS]);
    }
    if has_changed {
        runner.run(editor, &[LICM]);
    }
    if may_vectorize(runner) && runner.run(editor, &[VECTORIZE]) {
        runner.run(editor, &[CANONICAL_LOOPS]);
    }
    runner.run(editor, &[CARRY, REDUCE]);
    if may_grow {
        runner.run(editor, &[UNROLL_PARTLY]);
    }
}

/// Inlines `alwaysinline` functions, and drops those that nothing needs any more.
pub(crate) fn inline_required(module: &mut Module, runner: &Runner<'_>) {
    let cx = &module.context;
    if module.functions().any(|func| cx.function_attrs(func.global()).function.has(AttrKind::AlwaysInline)) {
        bottom_up::inline_required(module, runner);
        dead_globals::drop_borrowed_definitions(module);
        dead_globals::remove_inlined(module);
    }
}

pub(crate) fn build_lookup_tables(module: &mut Module) {
    let cx = &module.context;
    let plans = |func: &mut Function| {
        let allows_tables = cx.function_attrs(func.global()).function.string("no-jump-tables") != Some(b"true");
        let editor = Editor::new(cx, func);
        let blocks = editor.blocks().filter(|_| allows_tables && is_optimizable(cx, editor.global()));
        (editor.global(), blocks.filter_map(|block| lookup_table::plan(&editor, block)).collect::<Vec<_>>())
    };
    let all: Vec<_> = module.bodies.par_iter_mut().flatten().map(plans).filter(|entry| !entry.1.is_empty()).collect();
    for (global, plans) in all {
        let tables: Vec<_> = plans.iter().map(|plan| plan.add_tables(&mut module.context)).collect();
        let Some(func) = &mut module.bodies[global.index()] else { continue };
        edit(&module.context, func, |editor| {
            plans.iter().zip(&tables).for_each(|(plan, tables)| plan.apply(editor, tables));
            crate::cfg::clean_up(editor);
        });
    }
}
