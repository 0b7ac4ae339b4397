//! Decides what must outlive a suspension, and moves it into the coroutine's frame.

use limpid_ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{DESTROY_OFFSET, RESUME_OFFSET, WORD, calls, operation, promise_offset, word_align};
use crate::build::Builder;
use crate::sroa::{self, is_lifetime_marker, static_slots};

/// A point at which the coroutine can stop. Its call is the first instruction of its block.
pub(super) struct Suspension {
    pub call: Inst,
    pub block: Block,
    pub is_final: bool,
    /// The values that are needed after it, each with its place in the frame.
    pub live: Vec<(Inst, u64)>,
}

/// What the three functions need to know of the frame.
pub(super) struct Frame {
    /// The call of `llvm.coro.begin`, which stands for the frame's address.
    pub begin: Inst,
    /// Where the frame says, as an `i32`, at which suspension the coroutine is.
    pub index_offset: u64,
    pub suspensions: Vec<Suspension>,
    /// The addresses of the slots that moved into the frame.
    pub addresses: Vec<Inst>,
    /// The declarations of the variables that are in the frame, and where.
    pub variables: Vec<(Record, u64)>,
}

struct Layout {
    size: u64,
    align: Align,
}

impl Layout {
    fn add(&mut self, size: u64, align: Align) -> u64 {
        let offset = align.round_up(self.size);
        (self.size, self.align) = (offset.saturating_add(size.max(1)), self.align.max(align));
        offset
    }
}

fn find(editor: &Editor<'_>, wanted: &[u8]) -> Vec<Inst> {
    calls(editor.cx, editor).into_iter().filter(|call| call.1 == wanted).map(|call| call.0).collect()
}

fn declarations(func: &Function) -> Vec<(Record, Inst)> {
    let records = func.blocks().flat_map(|block| func.insts(block)).flat_map(|inst| func.records_before(inst));
    let declares = records.filter(|&record| func.record(record).kind == RecordKind::Declare);
    declares.filter_map(|record| Some((record, func.record(record).values.first()?.as_inst()?))).collect()
}

/// Checks that the coroutine has the form that this pass can split, and removes what cannot run.
pub(super) fn prepare(editor: &mut Editor<'_>) -> bool {
    editor.remove_unreachable_blocks();
    let is_known = |&(call, name): &(Inst, &[u8])| match (name, editor.call_args(editor.cx, call).len()) {
        (b"await.suspend.handle", 3) => true,
        _ if editor.op(call).is_terminator() => false,
        (b"id", 4) | (b"end", 3) | (b"begin" | b"free" | b"suspend", 2) | (b"alloc" | b"save", 1) => true,
        (b"frame" | b"is_in_ramp" | b"size.i32" | b"size.i64" | b"align.i32" | b"align.i64", 0) => true,
        _ => false,
    };
    let has_labels = editor.blocks().any(|block| editor.address_label(block).is_some());
    // Memory from `alloca` would not survive a suspension.
    let insts = editor.blocks().flat_map(|block| editor.insts(block));
    let slot_count = insts.filter(|&inst| matches!(editor.op(inst), Op::Alloca(..))).count();
    calls(editor.cx, editor).iter().all(is_known)
        && slot_count == static_slots(editor.cx, editor).count()
        && !has_labels
        && find(editor, b"id").len() == 1
        && find(editor, b"begin").len() == 1
}

fn has_lifetime(editor: &Editor<'_>, slot: Inst) -> bool {
    editor.users(slot).any(|user| is_lifetime_marker(editor.op(user)))
}

/// A parameter is declared where it arrives and again at its copy. Only the copy lasts, and takes assignments.
pub(super) fn keep_lasting_declarations(editor: &mut Editor<'_>) {
    let (lasting, others): (Vec<_>, Vec<_>) =
        declarations(editor).into_iter().partition(|&(_, slot)| has_lifetime(editor, slot));
    let copied: FxHashSet<Md> = lasting.iter().map(|&(record, _)| editor.record(record).variable).collect();
    let repeated: FxHashSet<Record> =
        others.iter().map(|other| other.0).filter(|&record| copied.contains(&editor.record(record).variable)).collect();
    editor.erase_records(|record| repeated.contains(&record));
}

/// Turns the front end's own temporaries, which have no lifetime markers, into values. Some are read after the frame
/// is freed. Returns the declarations of the parameters that have no copy in the frame, such as `this`.
fn promote_temporaries(editor: &mut Editor<'_>) -> Vec<(Record, Inst)> {
    let slots: Vec<Inst> =
        static_slots(editor.cx, editor).map(|slot| slot.0).filter(|&slot| !has_lifetime(editor, slot)).collect();
    let only_value = |slot: Inst| {
        let mut writers = editor.users(slot).filter(|&user| !matches!(editor.op(user), Op::Load(_)));
        let store =
            writers.next().filter(|&store| matches!(editor.op(store), Op::Store(_)) && writers.next().is_none())?;
        editor.operand(store, 0).as_inst().filter(|&value| editor.op(value) == Op::Param)
    };
    let declared = declarations(editor).into_iter().filter(|(_, slot)| slots.binary_search(slot).is_ok());
    let parameters = declared.filter_map(|(record, slot)| Some((record, only_value(slot)?))).collect();
    sroa::promote_slots(editor, &slots);
    parameters
}

/// The blocks that only the ramp runs: those after the coroutine's last exit.
fn ramp_only_blocks(editor: &mut Editor<'_>) -> FxHashSet<Block> {
    let mut pending = Vec::new();
    for end in find(editor, b"end") {
        if let Some(next) = editor.next_inst(end).filter(|_| editor.operand(end, 2) == Value::FALSE) {
            pending.push(editor.split_block(next));
        }
    }
    let mut blocks = FxHashSet::default();
    while let Some(block) = pending.pop() {
        if blocks.insert(block) {
            pending.extend(editor.successors(block));
        }
    }
    blocks
}

/// Whether a suspension can come while `slot` is alive.
fn outlives_suspension(editor: &Editor<'_>, slot: Inst, suspensions: &FxHashMap<Block, usize>) -> bool {
    let is = |inst: Inst, marker| matches!(editor.op(inst), Op::Call(found, _) if found == marker);
    let has_start = editor.users(slot).any(|user| is(user, Intrinsic::LifetimeStart));
    let ends: Vec<Inst> = editor.users(slot).filter(|&user| has_start && is(user, Intrinsic::LifetimeEnd)).collect();
    let ending_blocks: FxHashSet<Block> = ends.iter().filter_map(|&end| editor.block_of(end)).collect();
    let mut pending = Vec::<Block>::new();
    for start in editor.users(slot).filter(|&user| !has_start || is(user, Intrinsic::LifetimeStart)) {
        let mut rest = std::iter::successors(Some(start), |&inst| editor.next_inst(inst));
        if let Some(block) =
            editor.block_of(start).filter(|_| ends.is_empty() || !rest.any(|inst| ends.contains(&inst)))
        {
            pending.extend(editor.successors(block));
        }
    }
    let mut seen = FxHashSet::default();
    while let Some(block) = pending.pop() {
        if suspensions.contains_key(&block) {
            return true;
        }
        if seen.insert(block) && !ending_blocks.contains(&block) {
            pending.extend(editor.successors(block));
        }
    }
    false
}

/// The suspensions that lie between `value` and a use of it.
fn suspensions_crossed(
    editor: &Editor<'_>,
    value: Inst,
    suspensions: &FxHashMap<Block, usize>,
    ramp_only: &FxHashSet<Block>,
) -> Vec<usize> {
    let home = editor.block_of(value).unwrap_or(editor.entry());
    let mut pending: Vec<Block> =
        editor.uses(value).map(|at| editor.use_block(at)).filter(|&block| block != home).collect();
    let (mut seen, mut crossed) = (FxHashSet::default(), Vec::new());
    while let Some(block) = pending.pop() {
        if block != home && !ramp_only.contains(&block) && seen.insert(block) {
            crossed.extend(suspensions.get(&block));
            pending.extend(editor.predecessors(block));
        }
    }
    crossed
}

fn store_at(editor: &mut Editor<'_>, next: Inst, value: Value, frame: Inst, offset: u64) {
    let mut builder = Builder::before(editor, next);
    let address = builder.offset(frame.into(), offset as i64);
    builder.store(value, address, word_align().at_offset(offset));
}

/// Makes the frame say that the coroutine is at suspension `index`.
fn save_state(editor: &mut Editor<'_>, next: Inst, frame: &Frame, index: Option<usize>) {
    if let Some(index) = index {
        store_at(editor, next, editor.cx.int(Type::I32, index as u128), frame.begin, frame.index_offset);
    }
    // A finished coroutine is known by having nothing to resume.
    if index.is_none_or(|index| frame.suspensions[index].is_final) {
        store_at(editor, next, editor.cx.zero(Type::PTR), frame.begin, RESUME_OFFSET as u64);
    }
}

/// Lays out the frame and makes the code keep it up to date. `continuations` resume and destroy it.
pub(super) fn build(editor: &mut Editor<'_>, continuations: [Global; 2]) -> Frame {
    let cx = editor.cx;
    let parameters = promote_temporaries(editor);
    let (id, begin) = (find(editor, b"id")[0], find(editor, b"begin")[0]);
    // Whatever is made before the frame exists is then in a block that `after_begin` does not dominate.
    let after_begin = editor.split_block(editor.next_inst(begin).expect("a call is not a terminator"));
    let setup = editor.terminator(editor.predecessors(after_begin)[0]);
    let ramp_only = ramp_only_blocks(editor);
    let stops = find(editor, b"suspend");
    let suspend = |call| Suspension {
        call,
        is_final: editor.operand(call, 2) == Value::TRUE,
        block: editor.split_block(call),
        live: Vec::new(),
    };
    let suspensions: Vec<Suspension> = stops.into_iter().map(suspend).collect();
    let numbers: FxHashMap<Block, usize> = suspensions.iter().map(|suspension| suspension.block).zip(0..).collect();

    let mut layout = Layout { size: 2 * WORD as u64, align: word_align() };
    let promise = editor.operand(id, 2).as_inst();
    let belongs_in_frame = |&(slot, _): &(Inst, u64)| {
        let is_outside = cx.attachment(editor.attachments(slot), MdKind::CORO_OUTSIDE_FRAME).is_some()
            || editor
                .uses(slot)
                .any(|at| ramp_only.contains(&editor.use_block(at)) && !is_lifetime_marker(editor.op(at.user)));
        Some(slot) == promise || (!is_outside && outlives_suspension(editor, slot, &numbers))
    };
    let align_of = |slot| if let Op::Alloca(align, _) = editor.op(slot) { align } else { Align::ONE };
    let mut slots: Vec<(Inst, u64)> = static_slots(cx, editor).filter(belongs_in_frame).collect();
    slots.sort_by_key(|&(slot, _)| (Some(slot) != promise, std::cmp::Reverse(align_of(slot))));
    let slots: Vec<(Inst, u64, u64)> =
        slots.into_iter().map(|(slot, size)| (slot, size, layout.add(size, align_of(slot)))).collect();
    debug_assert!(promise.is_none_or(|promise| slots[0].2 == promise_offset(align_of(promise))));
    let index_offset = layout.add(4, Align::covering(4));
    let mut frame = Frame { begin, index_offset, suspensions, addresses: Vec::new(), variables: Vec::new() };

    let is_made_anew = |inst| {
        let is_slot = matches!(editor.op(inst), Op::Alloca(..)) && editor.block_of(inst) == Some(editor.entry());
        is_slot || operation(cx, editor, inst).is_some_and(|name| name != b"suspend")
    };
    let values = editor.params().chain(editor.blocks().flat_map(|block| editor.insts(block)));
    let mut spills = Vec::new();
    for value in values.filter(|&value| editor.ty(value) != Type::VOID && !is_made_anew(value)) {
        let (crossed, ty) = (suspensions_crossed(editor, value, &numbers, &ramp_only), editor.ty(value));
        if !crossed.is_empty() {
            let offset = layout.add(cx.size_of(ty), Align::covering(cx.size_of(ty).min(WORD as u64)));
            crossed.into_iter().for_each(|index| frame.suspensions[index].live.push((value, offset)));
            spills.push((value, offset));
        }
    }
    let places: FxHashMap<Inst, u64> =
        spills.iter().copied().chain(slots.iter().map(|&(slot, _, offset)| (slot, offset))).collect();
    let in_slots = declarations(editor).into_iter().filter(|&(_, base)| matches!(editor.op(base), Op::Alloca(..)));
    frame.variables =
        in_slots.chain(parameters).filter_map(|(record, base)| Some((record, *places.get(&base)?))).collect();

    for (function, offset) in continuations.into_iter().zip([RESUME_OFFSET, DESTROY_OFFSET]) {
        store_at(editor, setup, function.into(), begin, offset as u64);
    }
    let tree = editor.dom_tree();
    for (slot, size, offset) in slots {
        let address = editor.insert(
            setup,
            Op::Gep(Type::I8),
            Type::PTR,
            Flags::empty(),
            &[begin.into(), cx.int(Type::I64, offset.into())],
        );
        let is_early = |at: &Use| at.user != id && !tree.dominates(after_begin, editor.use_block(*at));
        let (markers, uses): (Vec<Use>, Vec<Use>) =
            editor.uses(slot).partition(|at| is_lifetime_marker(editor.op(at.user)));
        let (early, late): (Vec<Use>, Vec<Use>) = uses.into_iter().partition(is_early);
        markers.into_iter().for_each(|marker| editor.erase(marker.user));
        late.into_iter().for_each(|at| editor.set_operand(at.user, at.index, address.into()));
        if early.is_empty() {
            editor.replace(slot, address.into());
        } else {
            let size = cx.int(Type::I64, size.into());
            Builder::before(editor, setup).block_operation(Intrinsic::Memcpy, address.into(), slot.into(), size);
        }
        frame.addresses.push(address);
    }
    let is_late = |value: Inst| editor.block_of(value).is_some_and(|block| tree.dominates(after_begin, block));
    let spills: Vec<_> = spills.into_iter().map(|(value, offset)| (value, offset, is_late(value))).collect();
    for (value, offset, is_late) in spills {
        let next = match (editor.block_of(value).filter(|_| is_late), editor.next_inst(value)) {
            (None, _) => setup,
            (Some(from), None) => {
                let normal = editor.split_edge(Edge { from, index: 0 });
                editor.terminator(normal)
            }
            (Some(block), Some(_)) if editor.op(value) == Op::Phi => editor.first_insertion_point(block),
            (Some(_), Some(next)) => next,
        };
        store_at(editor, next, value.into(), begin, offset);
    }
    answer_intrinsics(editor, &frame, &layout);
    frame
}

/// Replaces the intrinsics that mean the same in all three functions.
fn answer_intrinsics(editor: &mut Editor<'_>, frame: &Frame, layout: &Layout) {
    let cx = editor.cx;
    for (index, suspension) in frame.suspensions.iter().enumerate() {
        let save = editor.operand(suspension.call, 1).as_inst();
        let next = save.unwrap_or_else(|| editor.terminator(editor.predecessors(suspension.block)[0]));
        save_state(editor, next, frame, Some(index));
    }
    for (call, name) in calls(cx, editor) {
        let answer = match name {
            b"id" | b"save" => cx.zero(Type::TOKEN),
            b"alloc" => Value::TRUE,
            b"frame" | b"free" => frame.begin.into(),
            b"size.i32" | b"size.i64" => cx.int(editor.ty(call), layout.align.round_up(layout.size).into()),
            b"align.i32" | b"align.i64" => cx.int(editor.ty(call), layout.align.bytes().into()),
            // An exception that leaves the coroutine finishes it.
            b"end" if editor.operand(call, 2) == Value::TRUE => {
                save_state(editor, call, frame, frame.suspensions.iter().position(|suspension| suspension.is_final));
                editor.erase(call);
                continue;
            }
            _ => continue,
        };
        editor.replace(call, answer);
    }
}
