//! Runs the polyhedral optimizer, and tidies what it writes.

mod threads;
mod updates;

use std::sync::{Arc, Mutex, PoisonError};

use limpid_ir::*;
pub use limpid_poly::{Names, Outcome, Remark, print_delicm, print_scops};
pub(crate) use threads::outline_threads;
pub(crate) use updates::make_updates_unconditional;

use crate::Options;

/// Collects, for each function, what was done to its loop nests.
pub type NestRemarks = Arc<Mutex<Vec<(Global, Vec<Remark>)>>>;

pub(crate) fn optimize_nests(editor: &mut Editor<'_>, options: &Options) {
    optimize_with(editor, options, false);
}

/// [`outline_threads`] must follow before any other pass.
pub(crate) fn optimize_nests_for_threads(editor: &mut Editor<'_>, options: &Options) {
    optimize_with(editor, options, true);
}

fn optimize_with(editor: &mut Editor<'_>, options: &Options, use_threads: bool) {
    let (mut machine, before) = (options.machine_of(editor.cx, editor.global()), editor.edit_count());
    if options.keeps_loops_scalar || editor.cx.function_attrs(editor.global()).function.has(AttrKind::NoImplicitFloat) {
        machine.vector_bits = 0;
    }
    let remarks = limpid_poly::optimize(editor, limpid_poly::Settings { machine, use_threads });
    if editor.edit_count() != before {
        crate::sroa::replace_aggregates(editor);
    }
    report(editor, options, remarks);
}

pub(crate) fn report(editor: &Editor<'_>, options: &Options, remarks: Vec<Remark>) {
    if let Some(collected) = &options.nest_remarks {
        collected.lock().unwrap_or_else(PoisonError::into_inner).push((editor.global(), remarks));
    }
}
