//! Loads and stores of the new code: addresses, vectors of lanes, and the registers that stand in for memory.
//!
//! A register is a stack slot that is only ever loaded and stored whole, which a later pass turns into SSA values.

use limpid_ir::*;
use limpid_presburger::{Affine, Var};
use smallvec::SmallVec;

use super::Emitter;
use crate::schedule::Motion;
use crate::scop::{Access as ScopAccess, ArrayId, ArrayKind, Element};

/// A buffer of more bytes than this takes room on the stack only while the new code runs.
const MAX_FIXED_BUFFER: u64 = 1 << 10;

/// For each of the open lanes, the first one that a copy of a statement stands for.
pub type Offsets = SmallVec<[i64; 2]>;

/// An element that is not in memory for the time being.
pub struct Kept {
    pub element: Element,
    pub is_written: bool,
    /// For each copy, its register. If the element is only read, its value.
    pub copies: Vec<(Offsets, Value)>,
}

impl Emitter<'_, '_> {
    /// The lanes that share a vector, if there are any.
    pub(super) fn vector_lanes(&self) -> Option<(Var, i64)> {
        self.lanes.last().filter(|lanes| lanes.width > 1).map(|lanes| (lanes.var, lanes.width))
    }

    /// A bit for each of the open lanes that is `mentioned`.
    pub(super) fn lane_mask(&self, mentioned: impl Fn(Var) -> bool) -> u8 {
        self.lanes
            .iter()
            .enumerate()
            .fold(0, |mask, (position, lanes)| mask | u8::from(mentioned(lanes.var)) << position)
    }

    /// The offsets of all copies of something that varies with the lanes in `mask`.
    pub(super) fn copies(&self, mask: u8) -> Vec<Offsets> {
        self.lanes.iter().enumerate().fold(vec![Offsets::new()], |outer, (position, lanes)| {
            let own = (0..if mask >> position & 1 == 1 { lanes.count } else { 1 }).step_by(lanes.width as usize);
            outer
                .iter()
                .flat_map(|start| own.clone().map(move |offset| start.iter().copied().chain([offset]).collect()))
                .collect()
        })
    }

    pub(super) fn at_offsets(&self, expr: &Affine, offsets: &[i64]) -> Affine {
        let mut moved = expr.clone();
        self.lanes.iter().zip(offsets).for_each(|(lanes, &offset)| moved.substitute(lanes.var, &offset.into()));
        moved
    }

    /// The offsets of those lanes that tell copies of `element` apart.
    fn own_offsets(&self, element: &Element, offsets: &[i64]) -> Offsets {
        self.lanes
            .iter()
            .zip(offsets)
            .filter(|(lanes, _)| element.mentions(lanes.var))
            .map(|(_, &offset)| offset)
            .collect()
    }

    pub(super) fn shaped(&self, ty: Type, is_vector: bool) -> Type {
        self.vector_lanes().filter(|_| is_vector).map_or(ty, |(_, width)| self.code.cx.vector_type(ty, width as u32))
    }

    fn type_of(&self, access: &ScopAccess) -> Type {
        self.shaped(access.ty, self.vector_lanes().is_some_and(|(var, _)| access.element.mentions(var)))
    }

    fn new_slot(&mut self, ty: Type) -> Value {
        let (editor, cx) = (&mut *self.code.editor, self.code.cx);
        let first = editor.first_insertion_point(editor.entry());
        let slot =
            editor.insert(first, Op::Alloca(cx.align_of(ty), ty), Type::PTR, Flags::empty(), &[cx.int(Type::I32, 1)]);
        editor.drop_line(slot);
        slot.into()
    }

    /// Makes the buffers that `trees` use. Returns the stack pointer to restore after them, if it has moved.
    pub(super) fn allocate_buffers(&mut self, arrays: &[ArrayId], must_be_private: bool) -> Option<Value> {
        let mut saved = None;
        for &array in arrays {
            let ArrayKind::Buffer(element, length) = self.scop.arrays[array].kind else { continue };
            let (cx, ty) = (self.code.cx, self.code.cx.array_type(element, length));
            if cx.size_of(ty) <= MAX_FIXED_BUFFER && !must_be_private {
                self.bases[array] = Some(self.new_slot(ty));
                continue;
            }
            let (op, operands) = self.code.intrinsic(Intrinsic::StackSave, &[Type::PTR], Type::PTR, &[]);
            saved.get_or_insert_with(|| self.code.here(op, Type::PTR, Flags::empty(), &operands).into());
            let slot =
                self.code.here(Op::Alloca(Align::from_log2(6), ty), Type::PTR, Flags::empty(), &[cx.int(Type::I32, 1)]);
            self.bases[array] = Some(slot.into());
        }
        saved
    }

    pub(super) fn release_buffers(&mut self, saved: Option<Value>) {
        if let Some(saved) = saved {
            let (op, operands) = self.code.intrinsic(Intrinsic::StackRestore, &[Type::PTR], Type::VOID, &[saved]);
            self.code.here(op, Type::VOID, Flags::empty(), &operands);
        }
    }

    /// The address of the element whose subscripts are zero.
    pub(super) fn origin_of(&mut self, array: ArrayId) -> Value {
        let data = &self.scop.arrays[array];
        let base = match data.kind {
            ArrayKind::Memory(base) => self.invariant(base),
            _ => self.bases[array].expect("a buffer is allocated around its uses"),
        };
        let offset = self.code.polynomial(&data.offset, &[]);
        self.code.advance(base, offset, 1)
    }

    /// Adds the terms from the outermost inwards and the constant last, so that neighbouring accesses share the rest.
    pub(super) fn address(&mut self, element: &Element, offsets: &[i64]) -> Value {
        let (mut terms, mut displacement) = (SmallVec::<[(Value, i64); 8]>::new(), 0i64);
        for (subscript, stride) in element.subscripts().iter().zip(&self.scop.arrays[element.array].strides) {
            let subscript = self.at_offsets(subscript, offsets);
            let constant = subscript.constant.wrapped();
            let own = subscript.terms().iter().map(|(var, factor)| (self.code.values[var], factor.wrapped()));
            let own: SmallVec<[(Value, i64); 4]> = own.collect();
            if let Some(bytes) = stride.as_constant() {
                terms.extend(own.into_iter().map(|(value, factor)| (value, factor.wrapping_mul(bytes))));
                displacement = displacement.wrapping_add(constant.wrapping_mul(bytes));
            } else {
                let bytes = self.code.polynomial(stride, &[]);
                for (value, factor) in
                    own.into_iter().chain([(self.code.number(1), constant)]).filter(|term| term.1 != 0)
                {
                    let step = self.code.multiply(bytes, self.code.number(factor));
                    terms.push((self.code.multiply(value, step), 1));
                }
            }
        }
        terms.sort_by_key(|term| self.code.depth_of(term.0));
        let origin = self.origin_of(element.array);
        let pointer =
            terms.into_iter().fold(origin, |pointer, (count, bytes)| self.code.advance(pointer, count, bytes));
        self.code.advance(pointer, self.code.number(displacement), 1)
    }

    fn register(&mut self, access: &ScopAccess, offsets: &[i64]) -> Option<(Value, bool)> {
        let own = self.own_offsets(&access.element, offsets);
        if self.scop.arrays[access.element.array].is_scalar() {
            let key = (access.element.array, own, self.type_of(access));
            let slot = self.registers.get(&key).copied().unwrap_or_else(|| self.new_slot(key.2));
            return Some((*self.registers.entry(key).or_insert(slot), true));
        }
        let kept = self.kept.iter().rfind(|kept| kept.element == access.element)?;
        kept.copies.iter().find(|copy| copy.0 == own).map(|copy| (copy.1, kept.is_written))
    }

    /// A load of `ty`, or with `value` a store.
    fn transfer(&mut self, origin: Option<Inst>, pointer: Value, ty: Type, value: Option<Value>) -> Value {
        let (editor, cx) = (&*self.code.editor, self.code.cx);
        let how = match origin.map(|origin| editor.op(origin)) {
            Some(Op::Load(how) | Op::Store(how)) => how,
            Some(_) => Access::plain(Align::ONE),
            None => Access::plain(cx.align_of(cx.scalar_type(ty))),
        };
        let tag = origin.and_then(|origin| cx.attachment(editor.attachments(origin), MdKind::TBAA));
        let inst = match value {
            Some(value) => self.code.here(Op::Store(how), Type::VOID, Flags::empty(), &[value, pointer]),
            None => self.code.here(Op::Load(how), ty, Flags::empty(), &[pointer]),
        };
        if tag.is_some() {
            self.code.editor.set_attachments(inst, cx.with_attachment(Attachments::default(), MdKind::TBAA, tag));
        }
        inst.into()
    }

    /// How an access moves from lane to lane of a vector, and the offsets of each of those lanes.
    fn lanes_of(&self, access: &ScopAccess, offsets: &[i64]) -> (Motion, Vec<Offsets>) {
        let Some((var, width)) = self.vector_lanes() else { return (Motion::Still, Vec::new()) };
        let (cx, unit) =
            (self.code.cx, self.scop.arrays[access.element.array].strides.last().and_then(|unit| unit.as_constant()));
        let is_dense = unit.is_some_and(|unit| (unit * access.element.width * 8) as u64 == cx.bits_of(access.ty));
        let motion = match access.element.motion(var) {
            Motion::Adjacent(_) if !is_dense => Motion::Strided,
            motion => motion,
        };
        (motion, (0..width).map(|lane| lane_offsets(offsets, lane)).collect())
    }

    fn reversed(&mut self, vector: Value, width: usize) -> Value {
        let (cx, ty) = (self.code.cx, self.code.editor.value_type(vector));
        let order: Vec<Value> = (0..width as u128).rev().map(|lane| cx.int(Type::I32, lane)).collect();
        let mask = cx.aggregate(cx.vector_type(Type::I32, width as u32), &order);
        self.code.pure(Op::ShuffleVector, ty, Flags::empty(), &[vector, cx.poison(ty), mask])
    }

    pub(super) fn gather(&mut self, ty: Type, lanes: &[Value]) -> Value {
        let (cx, ty) = (self.code.cx, self.shaped(ty, true));
        let insert = |vector, (lane, &value)| {
            self.code.pure(Op::InsertElement, ty, Flags::empty(), &[vector, value, cx.int(Type::I32, lane)])
        };
        (0..).zip(lanes).fold(cx.poison(ty), insert)
    }

    pub(super) fn lane(&mut self, value: Value, lane: usize) -> Value {
        let Some((ty, _)) = self.code.cx.as_vector(self.code.editor.value_type(value)) else { return value };
        self.code.pure(Op::ExtractElement, ty, Flags::empty(), &[value, self.code.cx.int(Type::I32, lane as u128)])
    }

    /// `value` in every lane, unless it is a vector already.
    pub(super) fn spread(&mut self, value: Value) -> Value {
        let (cx, ty) = (self.code.cx, self.code.editor.value_type(value));
        let Some((_, width)) = self.vector_lanes().filter(|_| cx.as_vector(ty).is_none()) else { return value };
        let vector = self.shaped(ty, true);
        if value.is_constant() {
            return cx.splat(vector, value);
        }
        let operands = [self.gather(ty, &[value]), cx.poison(vector), cx.zero(cx.vector_type(Type::I32, width as u32))];
        self.code.pure(Op::ShuffleVector, vector, Flags::empty(), &operands)
    }

    /// `pointer` is the address if the subscripts are not affine.
    pub(super) fn load(&mut self, access: &ScopAccess, offsets: &[i64], pointer: Option<Value>) -> Value {
        let ty = self.type_of(access);
        match self.register(access, offsets) {
            Some((slot, true)) => return self.transfer(None, slot, ty, None),
            Some((value, false)) => return value,
            None => {}
        }
        let (motion, lanes) = self.lanes_of(access, offsets);
        let load_at = |this: &mut Self, offsets: &[i64], ty| {
            let pointer = pointer.unwrap_or_else(|| this.address(&access.element, offsets));
            this.transfer(access.origin, pointer, ty, None)
        };
        match motion {
            Motion::Still | Motion::Adjacent(1) => load_at(self, offsets, ty),
            Motion::Adjacent(_) => {
                let backwards = load_at(self, &lanes[lanes.len() - 1], ty);
                self.reversed(backwards, lanes.len())
            }
            Motion::Strided => {
                let values: Vec<Value> = lanes.iter().map(|lane| load_at(self, lane, access.ty)).collect();
                self.gather(access.ty, &values)
            }
        }
    }

    pub(super) fn store(&mut self, access: &ScopAccess, offsets: &[i64], pointer: Option<Value>, value: Value) {
        let ty = self.type_of(access);
        let value = if ty == access.ty { value } else { self.spread(value) };
        if let Some((slot, _)) = self.register(access, offsets) {
            self.transfer(None, slot, ty, Some(value));
            return;
        }
        let own = self.own_offsets(&access.element, offsets);
        let echoes = self.echoes.iter().filter(|echo| echo.element == access.element).flat_map(|echo| &echo.copies);
        if let Some(&(_, slot)) = echoes.into_iter().find(|copy| copy.0 == own) {
            self.transfer(None, slot, ty, Some(value));
        }
        let (motion, lanes) = self.lanes_of(access, offsets);
        let store_at = |this: &mut Self, offsets: &[i64], value| {
            let pointer = pointer.unwrap_or_else(|| this.address(&access.element, offsets));
            this.transfer(access.origin, pointer, access.ty, Some(value));
        };
        match motion {
            Motion::Still | Motion::Adjacent(1) => store_at(self, offsets, value),
            Motion::Adjacent(_) => {
                let backwards = self.reversed(value, lanes.len());
                store_at(self, &lanes[lanes.len() - 1], backwards);
            }
            Motion::Strided => {
                for (position, lane) in lanes.iter().enumerate() {
                    let value = self.lane(value, position);
                    store_at(self, lane, value);
                }
            }
        }
    }

    /// Loads an element into registers, where it stays until [`Emitter::write_back`].
    pub(super) fn keep(&mut self, access: &ScopAccess, is_written: bool) {
        let mut copies = Vec::new();
        for offsets in self.copies(self.lane_mask(|var| access.element.mentions(var))) {
            let (mut holder, ty) = (self.load(access, &offsets, None), self.type_of(access));
            if is_written {
                let slot = self.new_slot(ty);
                self.transfer(None, slot, ty, Some(std::mem::replace(&mut holder, slot)));
            }
            copies.push((self.own_offsets(&access.element, &offsets), holder));
        }
        self.kept.push(Kept { element: access.element.clone(), is_written, copies });
    }

    /// Before a loop, with its variable at the first value: keeps `read` in registers, to be refilled from `written`.
    pub(super) fn begin_recurrence(&mut self, read: &ScopAccess, written: &Element) {
        self.keep(read, true);
        let offsets = self.kept.last().into_iter().flat_map(|kept| &kept.copies).map(|copy| copy.0.clone());
        let (offsets, ty) = (offsets.collect::<Vec<_>>(), self.type_of(read));
        let copies = offsets.into_iter().map(|own| (own, self.new_slot(ty))).collect();
        self.echoes.push(Kept { element: written.clone(), is_written: true, copies });
    }

    /// At the end of the loop's body.
    pub(super) fn end_recurrence(&mut self, read: &ScopAccess) {
        let (Some(kept), Some(echo), ty) = (self.kept.pop(), self.echoes.pop(), self.type_of(read)) else { return };
        for ((_, to), (_, from)) in kept.copies.into_iter().zip(echo.copies) {
            let value = self.transfer(None, from, ty, None);
            self.transfer(None, to, ty, Some(value));
        }
    }

    pub(super) fn write_back(&mut self, access: &ScopAccess) {
        let Some(kept) = self.kept.pop().filter(|kept| kept.is_written) else { return };
        for (offsets, (_, slot)) in
            self.copies(self.lane_mask(|var| access.element.mentions(var))).iter().zip(kept.copies)
        {
            let value = self.transfer(None, slot, self.type_of(access), None);
            self.store(access, offsets, None, value);
        }
    }
}

/// The offsets of one lane of a vector.
pub fn lane_offsets(offsets: &[i64], lane: i64) -> Offsets {
    let mut moved = Offsets::from_slice(offsets);
    moved.last_mut().into_iter().for_each(|last| *last += lane);
    moved
}
