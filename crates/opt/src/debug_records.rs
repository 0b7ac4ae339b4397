//! Removes debug records that tell a debugger nothing.

use limpid_ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::scopes::Scopes;

/// Removes values that are overwritten before any code runs, and those that repeat what their block has said.
pub(crate) fn remove_redundant(editor: &mut Editor<'_>) {
    let linked = assignment_ids(editor);
    let mut unwanted = overwritten(editor, &linked);
    for block in editor.blocks() {
        let mut latest = FxHashMap::<_, &DebugRecord>::default();
        for id in editor.insts(block).flat_map(|inst| editor.records_before(inst)) {
            if unwanted.contains(&id) {
                continue;
            }
            let record = editor.record(id);
            let variable = (record.variable, editor.location(record.loc).inlined_at);
            let says_nothing = match latest.get(&variable) {
                Some(&last) => {
                    is_removable(last, &linked)
                        && (&last.values, last.expression) == (&record.values, record.expression)
                        && ![last, record].iter().any(|record| matches!(record.kind, RecordKind::Pointer(_)))
                }
                // Every variable starts out unknown.
                None => {
                    block == editor.entry()
                        && matches!(record.kind, RecordKind::Assign(_))
                        && record.values.iter().any(|&value| editor.cx.is_undef_or_poison(value))
                }
            };
            if says_nothing && is_removable(record, &linked) {
                unwanted.insert(id);
            } else {
                latest.insert(variable, record);
            }
        }
    }
    editor.erase_records(|id| unwanted.contains(&id));
}

/// Removes values that are overwritten before any code runs, and those of variables whose scope has no code.
pub(crate) fn remove_unobservable(editor: &mut Editor<'_>) {
    if !editor.has_records() {
        return;
    }
    let (linked, scopes) = (assignment_ids(editor), Scopes::new(editor, |_| true));
    let mut unwanted = overwritten(editor, &linked);
    unwanted.extend(instructions(editor).flat_map(|inst| editor.records_before(inst)).filter(|&id| {
        is_removable(editor.record(id), &linked) && scopes.of_variable(editor, editor.record(id)).is_none()
    }));
    editor.erase_records(|id| unwanted.contains(&id));
}

fn instructions(func: &Function) -> impl Iterator<Item = Inst> {
    func.blocks().flat_map(|block| func.insts(block))
}

fn assignment_ids(editor: &Editor<'_>) -> FxHashSet<Md> {
    let id = |inst| editor.cx.attachment(editor.attachments(inst), MdKind::ASSIGN_ID);
    instructions(editor).filter_map(id).collect()
}

/// A `#dbg_assign` that is linked to an instruction also says what that does to memory, so it stays.
fn is_removable(record: &DebugRecord, linked: &FxHashSet<Md>) -> bool {
    match &record.kind {
        RecordKind::Assign(assignment) => !linked.contains(&assignment.id),
        kind => matches!(kind, RecordKind::Value | RecordKind::Pointer(_)),
    }
}

fn overwritten(editor: &Editor<'_>, linked: &FxHashSet<Md>) -> FxHashSet<Record> {
    let (mut found, mut latest) = (FxHashSet::default(), FxHashMap::default());
    for inst in instructions(editor).filter(|&inst| editor.records_before(inst).nth(1).is_some()) {
        latest.clear();
        latest.shrink_to(64);
        for id in editor.records_before(inst) {
            let earlier = editor.assigned_part(editor.record(id)).and_then(|part| latest.insert(part, id));
            found.extend(earlier.filter(|&earlier| is_removable(editor.record(earlier), linked)));
        }
    }
    found
}
