//! Splits a stack slot that is only accessed at constant offsets into one slot for each piece.
//!
//! Every store and block operation covers whole pieces. A load may take part of a piece or join several.

use limpid_analysis::is_plain_access;
use limpid_ir::*;
use smallvec::SmallVec;

use super::{declarations_of, is_lifetime_marker};
use crate::build::{Builder, argument_align, is_reinterpretable, new_slot};

/// How many loads and stores the block operations of one slot may turn into.
const MAX_EXPANSION: usize = 512;
const MAX_MEMBERS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Load(Type),
    Store(Type),
    /// The target of a memset, memcpy or memmove.
    Fill,
    /// The source of a memcpy or memmove.
    Drain,
}

#[derive(Clone, Copy)]
struct Slice {
    inst: Inst,
    kind: Kind,
    start: u64,
    end: u64,
}

#[derive(Default)]
struct Uses {
    slices: Vec<Slice>,
    /// Address arithmetic, parents first.
    addresses: Vec<Inst>,
    markers: SmallVec<[Inst; 4]>,
}

#[derive(Clone, Copy)]
struct Part {
    start: u64,
    end: u64,
    /// `None` for a large part that only block operations touch, which stays in memory.
    ty: Option<Type>,
    slot: Inst,
}

/// Splits `slot` if it can, and adds the pieces that are ready for promotion to `promotable`.
pub(super) fn split(
    editor: &mut Editor<'_>,
    slot: Inst,
    size: u64,
    declarations: &mut Option<Vec<Declaration>>,
    promotable: &mut Vec<(Inst, Type)>,
) -> bool {
    let Some(mut uses) = collect_uses(editor, slot, size) else { return false };
    let is_aggregate =
        |slice: &&Slice| matches!(slice.kind, Kind::Load(ty) | Kind::Store(ty) if editor.cx.is_aggregate(ty));
    let aggregates: Vec<Inst> = uses.slices.iter().filter(is_aggregate).map(|slice| slice.inst).collect();
    if !aggregates.is_empty() {
        aggregates.into_iter().for_each(|inst| access_members(editor, inst));
        let Some(again) = collect_uses(editor, slot, size) else { return false };
        uses = again;
    }
    let Some(mut parts) = partition(editor.cx, &uses.slices, slot) else { return false };
    let Op::Alloca(align, _) = editor.op(slot) else { return false };
    let declarations = declarations_of(declarations.get_or_insert_with(|| editor.declarations()), slot);
    editor.note_promotion(declarations);
    for part in &mut parts {
        let size = part.end - part.start;
        part.slot = new_slot(
            editor,
            part.ty.unwrap_or_else(|| editor.cx.array_type(Type::I8, size)),
            align.at_offset(part.start),
        );
        for declaration in declarations {
            editor.relocate_piece(declaration, Piece { offset: part.start, size }, part.slot);
        }
        promotable.extend(part.ty.map(|ty| (part.slot, ty)));
    }
    for slice in uses.slices {
        rewrite(editor, slice, overlapping(&parts, &slice));
    }
    for marker in uses.markers {
        let (is_start, callee) =
            (matches!(editor.op(marker), Op::Call(Intrinsic::LifetimeStart, _)), editor.operand(marker, 0));
        for part in parts.iter().filter(|part| is_start || part.ty.is_none()) {
            editor.insert(marker, editor.op(marker), Type::VOID, Flags::empty(), &[callee, part.slot.into()]);
        }
        editor.erase(marker);
    }
    uses.addresses.into_iter().rev().chain([slot]).for_each(|inst| editor.erase(inst));
    true
}

fn collect_uses(editor: &Editor<'_>, slot: Inst, size: u64) -> Option<Uses> {
    let (cx, mut uses) = (editor.cx, Uses::default());
    let mut pending: SmallVec<[(Inst, u64); 8]> = smallvec::smallvec![(slot, 0)];
    while let Some((pointer, start)) = pending.pop() {
        for Use { user, index } in editor.uses(pointer) {
            let operands = editor.operands(user);
            let kind = match editor.op(user) {
                Op::Gep(source) if editor.ty(user) == Type::PTR => {
                    let mut is_constant = true;
                    let offset = cx.gep_offset(source, &operands[1..], |_, _| is_constant = false);
                    pending.push(is_constant.then_some((user, start.wrapping_add(offset as u64)))?);
                    uses.addresses.push(user);
                    continue;
                }
                op if is_lifetime_marker(op) && operands.len() == 2 => {
                    uses.markers.push(user);
                    continue;
                }
                Op::Load(_) if is_plain_access(editor, user) => Kind::Load(editor.ty(user)),
                Op::Store(_) if index == 1 && is_plain_access(editor, user) => {
                    Kind::Store(editor.value_type(operands[0]))
                }
                Op::Call(Intrinsic::Memcpy | Intrinsic::Memmove | Intrinsic::Memset, _)
                    if operands[4] == Value::FALSE =>
                {
                    if index == 1 {
                        Kind::Fill
                    } else {
                        Kind::Drain
                    }
                }
                _ => return None,
            };
            let length = match kind {
                Kind::Load(ty) | Kind::Store(ty) => cx.store_size_of(ty),
                _ => cx.as_unsigned(operands[3])? as u64,
            };
            uses.slices.push(Slice {
                inst: user,
                kind,
                start,
                end: start.checked_add(length).filter(|&end| end <= size)?,
            });
        }
    }
    uses.slices.sort_unstable_by_key(|slice| slice.inst);
    let copies_within = uses.slices.windows(2).any(|pair| pair[0].inst == pair[1].inst);
    (!copies_within && editor.ty(slot) == Type::PTR).then_some(uses)
}

/// Replaces a load or store of a small aggregate by one for each scalar in it.
fn access_members(editor: &mut Editor<'_>, inst: Inst) {
    let (cx, operands) = (editor.cx, editor.operands(inst));
    let (Op::Load(access) | Op::Store(access)) = editor.op(inst) else { return };
    let (stored, pointer) = (operands.first().copied().filter(|_| operands.len() == 2), operands[operands.len() - 1]);
    let ty = stored.map_or(editor.ty(inst), |value| editor.value_type(value));
    // Each member with its offset and its path of indices. Aggregates among them are expanded in turn.
    let mut members = vec![(ty, 0, Vec::new())];
    let mut next = 0;
    while let Some((whole, offset, path)) = members.get(next).cloned() {
        next += 1;
        for index in 0..cx.member_count(whole).filter(|_| cx.is_aggregate(whole)).unwrap_or(0) {
            let Some(member) = cx.member_type(whole, index).filter(|_| members.len() <= MAX_MEMBERS) else { return };
            members.push((
                member,
                offset + cx.member_offset(whole, index),
                [&path[..], &[cx.int(Type::I32, index.into())]].concat(),
            ));
        }
    }
    let (mut builder, mut loaded) = (Builder::before(editor, inst), cx.poison(ty));
    for (member, offset, path) in members.into_iter().filter(|member| !cx.is_aggregate(member.0)) {
        let (address, align) = (builder.offset(pointer, offset as i64), access.align.at_offset(offset));
        if let Some(stored) = stored {
            let value = builder.operation(Op::ExtractValue, member, Flags::empty(), &[&[stored], &path[..]].concat());
            builder.store(value, address, align);
        } else {
            let value = builder.load(member, address, align).into();
            loaded = builder.operation(Op::InsertValue, ty, Flags::empty(), &[&[loaded, value], &path[..]].concat());
        }
    }
    if stored.is_some() { editor.erase(inst) } else { editor.replace(inst, loaded) }
}

fn overlapping<'p>(parts: &'p [Part], slice: &Slice) -> &'p [Part] {
    let rest = &parts[parts.partition_point(|part| part.end <= slice.start)..];
    &rest[..rest.partition_point(|part| part.start < slice.end)]
}

/// The parts, in order, or `None` if splitting is impossible or gains nothing.
fn partition(cx: &Context, slices: &[Slice], slot: Inst) -> Option<Vec<Part>> {
    let mut stores: Vec<(u64, u64)> = slices
        .iter()
        .filter(|slice| matches!(slice.kind, Kind::Store(_)))
        .map(|slice| (slice.start, slice.end))
        .collect();
    stores.sort_unstable();
    // Each entry then has the farthest end of the stores up to it.
    (1..stores.len()).for_each(|index| stores[index].1 = stores[index].1.max(stores[index - 1].1));
    let is_inside_store =
        |cut: u64| stores[..stores.partition_point(|store| store.0 < cut)].last().is_some_and(|store| cut < store.1);
    let bounds =
        slices.iter().flat_map(|slice| [slice.start, slice.end].map(|cut| (cut, matches!(slice.kind, Kind::Load(_)))));
    let mut cuts: Vec<u64> =
        bounds.filter(|&(cut, is_load)| !(is_load && is_inside_store(cut))).map(|(cut, _)| cut).collect();
    cuts.sort_unstable();
    cuts.dedup();
    let mut parts: Vec<Part> =
        cuts.windows(2).map(|pair| Part { start: pair[0], end: pair[1], ty: None, slot }).collect();
    let (mut touched, mut expansion) = (vec![false; parts.len()], 0);
    for slice in slices {
        let first = parts.partition_point(|part| part.end <= slice.start);
        let count = overlapping(&parts, slice).len();
        expansion += count.saturating_sub(1);
        touched.get_mut(first..first + count).filter(|_| expansion <= MAX_EXPANSION)?.fill(true);
        let (Kind::Load(ty) | Kind::Store(ty)) = slice.kind else { continue };
        Some(ty).filter(|&ty| is_reinterpretable(cx, ty))?;
        for part in &mut parts[first..first + count] {
            // A type of the part's own is better than the integer that other accesses fall back on.
            if (part.start, part.end) == (slice.start, slice.end)
                && cx.bits_of(ty).is_multiple_of(8)
                && part.ty.is_none_or(Type::is_int)
            {
                part.ty = Some(ty);
            }
            part.ty.get_or_insert(Type::int((part.end - part.start) as u32 * 8));
            let is_whole = (part.start, part.end) == (slice.start, slice.end);
            if !is_whole && (slice.end - slice.start).max(part.end - part.start) > 16 {
                return None;
            }
        }
    }
    let mut result = Vec::with_capacity(parts.len());
    for (part, _) in parts.into_iter().zip(touched).filter(|entry| entry.1) {
        if part.ty.is_some() || part.end - part.start > 16 {
            result.push(part);
            continue;
        }
        let mut start = part.start;
        while start < part.end {
            let size = 1 << (part.end - start).ilog2().min(3).min(start.trailing_zeros());
            result.push(Part { start, end: start + size, ty: Some(Type::int(size as u32 * 8)), slot });
            start += size;
        }
    }
    let is_read = slices.iter().any(|slice| matches!(slice.kind, Kind::Load(_) | Kind::Drain));
    if !is_read {
        result.retain(|part| part.ty.is_some());
    }
    (!is_read || result.iter().any(|part| part.ty.is_some())).then_some(result)
}

fn rewrite(editor: &mut Editor<'_>, slice: Slice, parts: &[Part]) {
    let (inst, operands) = (slice.inst, SmallVec::<[Value; 5]>::from(editor.operands(slice.inst)));
    match slice.kind {
        Kind::Load(ty) => {
            let value = join_parts(&mut Builder::before(editor, inst), &slice, ty, parts);
            return crate::hints::replace_load(editor, inst, value);
        }
        Kind::Store(_) => {
            let mut builder = Builder::before(editor, inst);
            for (part, ty) in parts.iter().filter_map(|part| Some((part, part.ty?))) {
                let value = builder.extract_bytes(operands[0], part.start - slice.start, ty);
                builder.store(value, part.slot.into(), Align::ONE);
            }
        }
        Kind::Fill | Kind::Drain => {
            parts.iter().for_each(|part| rewrite_block_operation(editor, &slice, part, &operands))
        }
    }
    editor.erase(inst);
}

fn rewrite_block_operation(editor: &mut Editor<'_>, slice: &Slice, part: &Part, operands: &[Value]) {
    let (slot, offset) = (Value::from(part.slot), part.start - slice.start);
    let is_memset = matches!(editor.op(slice.inst), Op::Call(Intrinsic::Memset, _));
    let other = usize::from(slice.kind == Kind::Fill);
    let align = argument_align(editor, slice.inst, other).at_offset(offset);
    let length = editor.cx.int(Type::I64, (part.end - part.start).into());
    let mut builder = Builder::before(editor, slice.inst);
    let outside = if is_memset { operands[2] } else { builder.offset(operands[1 + other], offset as i64) };
    let (target, source) = if slice.kind == Kind::Fill { (slot, outside) } else { (outside, slot) };
    match part.ty {
        None => builder.block_operation(
            if is_memset { Intrinsic::Memset } else { Intrinsic::Memcpy },
            target,
            source,
            length,
        ),
        Some(ty) => {
            let value =
                if is_memset { builder.repeat_byte(source, ty) } else { builder.load(ty, source, align).into() };
            builder.store(value, target, align);
        }
    }
}

/// The value that a load of `ty` finds in `parts`.
fn join_parts(builder: &mut Builder<'_, '_>, slice: &Slice, ty: Type, parts: &[Part]) -> Value {
    let cx = builder.editor.cx;
    let loaded = |part: &Part| Value::from(builder.load(part.ty.unwrap_or(ty), part.slot.into(), Align::ONE));
    let values: SmallVec<[Value; 4]> = parts.iter().map(loaded).collect();
    if let [part] = parts {
        return builder.extract_bytes(values[0], slice.start - part.start, ty);
    }
    let size = slice.end - slice.start;
    let lane =
        parts[0].ty.filter(|&lane| data_element_size(lane).is_some_and(|bytes| (bytes * parts.len()) as u64 == size));
    if let Some(lane) = lane.filter(|_| {
        cx.as_vector(ty).is_some() && parts[0].start == slice.start && parts.iter().all(|part| part.ty == lane)
    }) {
        let vector = cx.vector_type(lane, parts.len() as u32);
        let insert = |whole, (index, value)| {
            builder.operation(Op::InsertElement, vector, Flags::empty(), &[whole, value, cx.int(Type::I64, index)])
        };
        let whole = (0..).zip(values).fold(cx.poison(vector), insert);
        return builder.reinterpret(whole, ty);
    }
    let wide = Type::int(size as u32 * 8);
    let mut whole = cx.zero(wide);
    for (part, value) in parts.iter().zip(values) {
        let (start, end) = (part.start.max(slice.start), part.end.min(slice.end));
        let bytes = builder.extract_bytes(value, start - part.start, Type::int((end - start) as u32 * 8));
        let extended = builder.resize(bytes, wide, false);
        let placed = builder.with_constant(Op::Shl, extended, (start - slice.start) as i64 * 8);
        whole = builder.binary(Op::Or, placed, whole);
    }
    builder.reinterpret(whole, ty)
}
