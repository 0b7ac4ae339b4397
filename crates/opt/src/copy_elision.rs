//! Lets a stack slot be the memory that it is copied to or from, where the two never hold different live contents.

use limpid_analysis::{CallAttrs, Effects, MemoryRef, strip_offsets};
use limpid_ir::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::dead_stores::StaleMemory;
use crate::sroa::is_lifetime_marker;

const MAX_USES: usize = 96;
/// The instructions that all searches of a function may look at, for each that it has.
const STEPS_PER_INST: usize = 12;

/// What the shared memory holds of one of its two owners.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Contents {
    Undefined,
    Intact,
    Overwritten,
}

#[derive(Clone, Copy, PartialEq)]
enum Event {
    Access(Effects),
    /// Its lifetime starts or ends.
    Marker,
}

/// The bytes from `offset` on of an object that only this function's own uses of it can reach.
#[derive(Clone, Copy)]
struct Owner {
    object: Inst,
    offset: i64,
}

pub(crate) fn elide_copies(editor: &mut Editor<'_>) {
    let is_copy = |&inst: &Inst| {
        matches!(editor.op(inst), Op::Call(Intrinsic::Memcpy, _)) && editor.operand(inst, 4) == Value::FALSE
    };
    let copies: Vec<Inst> = editor.blocks().flat_map(|block| editor.insts(block)).filter(is_copy).collect();
    let mut steps = 1000 + STEPS_PER_INST * editor.inst_count();
    for copy in copies.into_iter().filter(|_| crate::fold::has_plain_addresses(editor.cx)) {
        elide(editor, copy, &mut steps);
    }
}

/// The size and alignment of a slot of fixed size.
fn slot_shape(editor: &Editor<'_>, slot: Inst) -> Option<(u64, Align)> {
    let Op::Alloca(align, ty) = editor.op(slot) else { return None };
    let is_plain = editor.block_of(slot) == Some(editor.entry()) && editor.flags(slot).is_empty();
    (is_plain && editor.cx.as_unsigned(editor.operand(slot, 0)) == Some(1)).then(|| (editor.cx.size_of(ty), align))
}

fn elide(editor: &mut Editor<'_>, copy: Inst, steps: &mut usize) -> Option<()> {
    let (cx, size) = (editor.cx, u64::try_from(editor.cx.as_unsigned(editor.operand(copy, 3))?).ok()?);
    let owner = |index| {
        let (object, offset) = strip_offsets(cx, editor, editor.operand(copy, index));
        Some(Owner { object: object.as_inst().filter(|&object| editor.ty(object) == Type::PTR)?, offset })
    };
    let owners @ [target, source] = [owner(1)?, owner(2)?];
    let is_whole_slot = |owner: &Owner| owner.offset == 0 && is_whole_slot_of(editor, owner.object, size);
    let gone =
        [1, 0].into_iter().find(|&side| is_whole_slot(&owners[side])).filter(|_| target.object != source.object)?;
    let (slot, kept) = (owners[gone].object, owners[1 - gone]);
    let (align, offset) = (slot_shape(editor, slot)?.1, u64::try_from(kept.offset).ok()?);
    let attrs =
        (editor.op(kept.object) == Op::Param).then(|| cx.function_attrs(editor.global()).param(kept.object.index()));
    let (room, known) = match attrs {
        Some(attrs) => {
            let pointee = attrs.ty(AttrKind::StructRet).or(attrs.ty(AttrKind::ByVal));
            let room = attrs.int(AttrKind::Dereferenceable).or(pointee.map(|ty| cx.size_of(ty)))?;
            let is_exclusive = attrs.has(AttrKind::NoAlias) || attrs.has(AttrKind::ByVal);
            (room, attrs.int(AttrKind::Align).and_then(Align::from_bytes).filter(|_| is_exclusive)?)
        }
        None => slot_shape(editor, kept.object).map(|(room, known)| (room, known.max(align)))?,
    };
    (offset.checked_add(size)? <= room && known.at_offset(offset) >= align).then_some(())?;

    let mut events = FxHashMap::default();
    for (side, &owner) in owners.iter().enumerate() {
        collect_events(editor, owner, size, copy, |inst, event| {
            events.insert(inst, (side, event)).is_none_or(|old| old == (side, event))
        })?;
    }
    let has_write = |wanted: usize| events.values().any(|&(side, event)| side == wanted && writes(event));
    let (mut first, mut is_returned) = ([Contents::Undefined; 2], false);
    if let Some(attrs) = attrs {
        is_returned =
            attrs.has(AttrKind::StructRet) && attrs.has(AttrKind::DeadOnUnwind) && attrs.has(AttrKind::Writable);
        let is_given = attrs.has(AttrKind::ByVal) || attrs.has(AttrKind::DeadOnReturn) && !may_unwind(editor);
        // The caller may look at any other memory, or have it read-only.
        (is_returned || is_given && !attrs.has(AttrKind::ReadOnly) || !has_write(gone)).then_some(())?;
        first[1 - gone] = if is_returned && gone == 1 { Contents::Undefined } else { Contents::Intact };
    }
    let returned = is_returned.then_some(1 - gone);
    Flow { editor, events: &events, copy, returned }.is_conflict_free(first, steps).then_some(())?;

    let mut ordered: Vec<(Inst, (usize, Event))> = events.into_iter().collect();
    ordered.sort_unstable_by_key(|entry| entry.0);
    let mut stale = StaleMemory::default();
    for (inst, (side, event)) in ordered {
        if writes(event) {
            let other = MemoryRef::new(cx, editor, owners[1 - side].object.into(), None);
            stale.note(editor, inst, &other);
        }
        match event {
            Event::Marker => editor.erase(inst),
            // The two may have been used for different types.
            _ if side == gone => editor.retain_attachments(inst, |kind, _| kind != MdKind::TBAA),
            _ => {}
        }
    }
    if target.offset == 0 && is_whole_slot_of(editor, target.object, size) {
        stale.refresh_after_last(editor, editor.block_of(copy)?, &[copy]);
    }
    editor.erase(copy);
    let start = editor.first_insertion_point(editor.entry());
    if let Op::Alloca(_, ty) = editor.op(kept.object) {
        editor.set_op(kept.object, Op::Alloca(known, ty));
        if start != kept.object {
            editor.move_before(kept.object, start, Motion::Hoist);
        }
    }
    let next = if attrs.is_some() { start } else { editor.next_inst(kept.object)? };
    let address = crate::build::Builder::before(editor, next).offset(kept.object.into(), kept.offset);
    editor.replace(slot, address);
    Some(())
}

fn is_whole_slot_of(editor: &Editor<'_>, slot: Inst, size: u64) -> bool {
    slot_shape(editor, slot).is_some_and(|shape| shape.0 == size)
}

fn may_unwind(editor: &Editor<'_>) -> bool {
    !editor.cx.function_attrs(editor.global()).function.has(AttrKind::NoUnwind)
}

fn writes(event: Event) -> bool {
    matches!(event, Event::Access(effects) if effects.contains(Effects::WRITES_ARGS))
}

/// Hands `note` all that happens to `size` bytes of `owner`, but for `copy`. Fails if that cannot be known, or if
/// `note` refuses.
fn collect_events(
    editor: &Editor<'_>,
    owner: Owner,
    size: u64,
    copy: Inst,
    mut note: impl FnMut(Inst, Event) -> bool,
) -> Option<()> {
    let (cx, mut budget) = (editor.cx, 0..MAX_USES);
    let mut pending: SmallVec<[Use; 16]> = editor.uses(owner.object).take(MAX_USES + 1).collect();
    let shared = MemoryRef { offset: owner.offset, ..MemoryRef::new(cx, editor, owner.object.into(), Some(size)) };
    while let Some(Use { user, index }) = pending.pop() {
        budget.next().filter(|_| !editor.flags(user).intersects(Flags::VOLATILE | Flags::TAIL | Flags::MUSTTAIL))?;
        let (effects, touched) = match (editor.op(user), index) {
            _ if user == copy => continue,
            (Op::Gep(_), 0) if editor.ty(user) == Type::PTR => {
                pending.extend(editor.uses(user).take(MAX_USES + 1));
                continue;
            }
            (op, _) if is_lifetime_marker(op) => {
                note(user, Event::Marker).then_some(())?;
                continue;
            }
            (Op::Load(_), _) => (Effects::READS_ARGS, MemoryRef::of(cx, editor, user)),
            (Op::Store(_), 1) | (Op::Call(Intrinsic::Memcpy | Intrinsic::Memmove | Intrinsic::Memset, _), 1) => {
                (Effects::WRITES_ARGS, MemoryRef::of(cx, editor, user))
            }
            (Op::Call(Intrinsic::Memcpy | Intrinsic::Memmove, _), 2) => {
                (Effects::READS_ARGS, MemoryRef::source_of(cx, editor, user))
            }
            _ => {
                let attrs = CallAttrs::of(cx, editor, user)
                    .filter(|_| (1..=editor.call_args(cx, user).len()).contains(&index))?;
                let is_result =
                    attrs.param_has(index - 1, AttrKind::StructRet) && attrs.param_has(index - 1, AttrKind::Writable);
                (!attrs.may_capture(index - 1) && !attrs.has(AttrKind::ReturnsTwice)).then_some(())?;
                (if is_result { Effects::WRITES_ARGS } else { attrs.param_access(index - 1) }, None)
            }
        };
        let is_apart = |touched: MemoryRef| {
            let ends_before = |first: &MemoryRef, second: &MemoryRef| {
                first.size.is_some_and(|size| first.offset.saturating_add_unsigned(size) <= second.offset)
            };
            touched.base == shared.base && (ends_before(&touched, &shared) || ends_before(&shared, &touched))
        };
        if !touched.is_some_and(is_apart) {
            note(user, Event::Access(effects)).then_some(())?;
        }
    }
    Some(())
}

/// Follows the contents of the target and of the source of a copy, as they would be in shared memory.
struct Flow<'f, 'a> {
    editor: &'f Editor<'a>,
    /// With the side that each is about.
    events: &'f FxHashMap<Inst, (usize, Event)>,
    copy: Inst,
    /// The side that the caller reads.
    returned: Option<usize>,
}

impl Flow<'_, '_> {
    fn is_conflict_free(&self, first: [Contents; 2], steps: &mut usize) -> bool {
        let editor = self.editor;
        let mut eventful: Vec<Block> =
            self.events.keys().chain([&self.copy]).filter_map(|&inst| editor.block_of(inst)).collect();
        eventful.sort_unstable();
        eventful.dedup();
        let mut at_start: FxHashMap<Block, [Contents; 2]> = [(editor.entry(), first)].into_iter().collect();
        let mut pending: Vec<Block> = eventful.iter().copied().chain([editor.entry()]).collect();
        while let Some(block) = pending.pop() {
            let mut state = at_start.get(&block).copied().unwrap_or([Contents::Undefined; 2]);
            let (is_eventful, end) = (eventful.binary_search(&block).is_ok(), editor.terminator(block));
            for inst in editor.insts(block).take_while(|_| is_eventful).chain([end]) {
                *steps = steps.saturating_sub(1);
                if *steps == 0 || !self.step(inst, &mut state) {
                    return false;
                }
            }
            for &next in editor.successors(block).iter().filter(|_| state != [Contents::Undefined; 2]) {
                let known = at_start.entry(next).or_insert([Contents::Undefined; 2]);
                let joined = [known[0].max(state[0]), known[1].max(state[1])];
                if std::mem::replace(known, joined) != joined {
                    pending.push(next);
                }
            }
        }
        true
    }

    /// Returns whether `inst` finds what it should.
    fn step(&self, inst: Inst, state: &mut [Contents; 2]) -> bool {
        if inst == self.copy {
            state[0] = Contents::Intact;
            return state[1] != Contents::Overwritten;
        }
        match self.events.get(&inst) {
            Some(&(side, Event::Marker)) => state[side] = Contents::Undefined,
            Some(&(side, event @ Event::Access(effects))) => {
                if effects.contains(Effects::READS_ARGS) && state[side] == Contents::Overwritten {
                    return false;
                } else if writes(event) {
                    state[side] = state[side].max(Contents::Intact);
                    state[1 - side] = if state[1 - side] == Contents::Undefined {
                        Contents::Undefined
                    } else {
                        Contents::Overwritten
                    };
                }
            }
            None if self.editor.op(inst) == Op::Ret => {
                return self.returned.is_none_or(|side| state[side] != Contents::Overwritten);
            }
            None => {}
        }
        true
    }
}
