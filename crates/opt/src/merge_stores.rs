//! Joins stores of constants to neighbouring bytes into fewer, wider ones, each in the place of its last part.

use limpid_analysis::{Effects, MemoryRef, is_plain_access, strip_offsets};
use limpid_ir::*;
use smallvec::SmallVec;

use crate::build::Builder;
use crate::dead_code::erase_value_if_dead;
use crate::dead_stores::StaleMemory;
use crate::fold::has_plain_addresses;

const MAX_RUN: usize = 16;

#[derive(Clone, Copy)]
struct Write {
    store: Inst,
    /// Its place in the run.
    position: usize,
    offset: i64,
    size: i64,
    bits: u64,
}

/// The base and the bytes of a store of a constant of less than eight bytes.
fn narrow_write(editor: &Editor<'_>, store: Inst, position: usize) -> Option<(Value, Write)> {
    let (Op::Store(_), &[value, pointer]) = (editor.op(store), editor.operands(store)) else { return None };
    let (Constant::Int(bits) | Constant::Float(bits)) = editor.cx.constant(value)? else { return None };
    let size =
        data_element_size(editor.value_type(value)).filter(|&size| size < 8 && is_plain_access(editor, store))? as i64;
    let (base, offset) = strip_offsets(editor.cx, editor, pointer);
    (offset.unsigned_abs() < 1 << 32).then_some((base, Write { store, position, offset, size, bits: bits as u64 }))
}

pub(crate) fn merge_stores(editor: &mut Editor<'_>) {
    let mut run: SmallVec<[Write; MAX_RUN]> = SmallVec::new();
    let (mut stale, mut delayed) = (StaleMemory::default(), Vec::new());
    let (mut run_base, mut cursor) = (Value::FALSE, Some(editor.entry()).filter(|_| has_plain_addresses(editor.cx)));
    while let Some(block) = cursor {
        cursor = editor.next_block(block);
        let mut next = editor.first_inst(block);
        while let Some(inst) = next {
            next = editor.next_inst(inst);
            let write = narrow_write(editor, inst, run.len());
            let continues = match write {
                Some((base, new)) => {
                    base == run_base
                        && run.len() < MAX_RUN
                        && run
                            .iter()
                            .all(|old| old.offset + old.size <= new.offset || new.offset + new.size <= old.offset)
                }
                None => run.is_empty() || (next.is_some() && Effects::of(editor.cx, editor, inst).is_empty()),
            };
            if !continues {
                merge_run(editor, run_base, &mut run, &mut stale, &mut delayed);
                run.clear();
            }
            if let Some((base, write)) = write {
                run_base = base;
                run.push(Write { position: run.len(), ..write });
            }
        }
        stale.refresh_after_last(editor, block, &delayed);
        delayed.clear();
    }
}

fn merge_run(
    editor: &mut Editor<'_>,
    base: Value,
    run: &mut [Write],
    stale: &mut StaleMemory,
    delayed: &mut Vec<Inst>,
) {
    run.sort_unstable_by_key(|write| write.offset);
    let mut rest = &*run;
    while let [first, _, ..] = *rest {
        let adjacent = 1 + rest.windows(2).take_while(|pair| pair[0].offset + pair[0].size == pair[1].offset).count();
        let size_of = |count: usize| rest[count - 1].offset + rest[count - 1].size - first.offset;
        // A wide store at an odd offset could span two cache lines.
        let count = (2..=adjacent)
            .rev()
            .find(|&count| matches!(size_of(count), 2 | 4 | 8) && first.offset % size_of(count).min(4) == 0)
            .unwrap_or(1);
        let (group, ty) = (&rest[..count], Type::int(size_of(count) as u32 * 8));
        rest = &rest[count..];
        let (Some(last), Op::Store(access)) =
            (group.iter().max_by_key(|write| write.position).filter(|_| count > 1), editor.op(first.store))
        else {
            continue;
        };
        let bits = group.iter().fold(0, |bits, write| bits | write.bits << ((write.offset - first.offset) * 8));
        let (value, mut builder) = (editor.cx.int(ty, bits.into()), Builder::before(editor, last.store));
        let pointer = builder.offset(base, first.offset);
        delayed.push(builder.store(value, pointer, access.align));
        for write in group {
            if let Some(memory) = MemoryRef::of(editor.cx, editor, write.store).filter(|_| write.store != last.store) {
                stale.note(editor, write.store, &memory);
            }
            editor.erase(write.store);
            erase_value_if_dead(editor, editor.operand(write.store, 1));
        }
    }
}
