//! Gives a home to each value that the front end's records name directly, as flang's do with the addresses of dummy
//! arguments and the extents of arrays. The code may be done with such a value long before its scope ends.

use limpid_analysis::strip_offsets;
use limpid_ir::*;

use crate::build::{Builder, new_slot};

/// Other front ends give variables slots of their own when they do not optimize.
pub(crate) fn is_fortran(cx: &Context) -> bool {
    use gimli::constants::*;
    let languages = [DW_LANG_Fortran77, DW_LANG_Fortran90, DW_LANG_Fortran95, DW_LANG_Fortran03, DW_LANG_Fortran08];
    let mut units = cx.named_metadata("llvm.dbg.cu").iter().filter_map(|&unit| cx.node(unit));
    units.any(|unit| languages.iter().any(|language| unit.get(Field::Language) == language.0.into()))
}

/// The value that `record` would lose with its register.
fn fleeting_value(editor: &Editor<'_>, record: &DebugRecord) -> Option<Inst> {
    let (cx, &[value]) = (editor.cx, &record.values[..]) else { return None };
    let base = strip_offsets(cx, editor, value).0.as_inst()?;
    let is_in_frame = match editor.op(base) {
        Op::Alloca(..) => true,
        Op::Param => cx.function_attrs(editor.global()).param(base.index()).has(AttrKind::ByVal),
        _ => false,
    };
    let ty = editor.value_type(value);
    let is_plain = matches!(record.kind, RecordKind::Value | RecordKind::Declare) && !record.is_list;
    value.as_inst().filter(|_| is_plain && !is_in_frame && (ty.is_pointer() || ty.is_int() || ty.is_float()))
}

pub(crate) fn keep_values(editor: &mut Editor<'_>) {
    if !editor.has_records() || editor.cx.function_attrs(editor.global()).function.has(AttrKind::Naked) {
        return;
    }
    let insts = editor.blocks().flat_map(|block| editor.insts(block));
    let places = insts.flat_map(|inst| editor.records_before(inst).map(move |record| (inst, record)));
    let places: Vec<(Inst, Record)> = places.collect();
    // A variable that is given several values has them computed for its sake, and the records' order matters.
    let mut counts = rustc_hash::FxHashMap::<Md, usize>::default();
    places.iter().for_each(|&(_, record)| *counts.entry(editor.record(record).variable).or_default() += 1);
    let (start, tree) = (editor.first_insertion_point(editor.entry()), editor.dom_tree());
    let mut replaced = rustc_hash::FxHashSet::default();
    for (next, record) in places {
        let data = editor.record(record);
        let Some(value) = fleeting_value(editor, data).filter(|_| counts[&data.variable] == 1) else { continue };
        let is_argument = editor.op(value) == Op::Param && data.kind == RecordKind::Declare;
        let next = if is_argument { start } else { next };
        let is_ready = editor
            .block_of(value)
            .zip(editor.block_of(next))
            .is_none_or(|(home, block)| if home == block { value < next } else { tree.dominates(home, block) });
        // Nothing may come between a call that must be a jump and its return.
        let follows_jump = editor.previous_inst(next).is_some_and(|call| editor.flags(call).contains(Flags::MUSTTAIL));
        if !is_ready || follows_jump || editor.op(next).is_exception_pad() || editor.op(next) == Op::Phi {
            continue;
        }
        let (ty, align) = (editor.ty(value), editor.cx.align_of(editor.ty(value)));
        let slot = new_slot(editor, ty, align);
        super::mark_as_home(editor, slot);
        let store = Builder::before(editor, next).store(value.into(), slot.into(), align);
        editor.set_flags(store, Flags::VOLATILE);
        editor.set_loc(store, None);
        editor.describe_through(record, slot, next);
        replaced.insert(record);
    }
    editor.erase_records(|record| replaced.contains(&record));
}
