//! Loads, stores and address arithmetic on illegal types, bit casts, and the memory intrinsics.

use limpid_ir::*;

use crate::Legalizer;
use crate::build::Values;

/// Copies and fills up to this many accesses of the widest kind are done in line.
const INLINE_ACCESSES: u64 = 8;

/// Covers `size` bytes by power-of-two pieces of at most `widest` bytes, as offset and size.
/// With `overlapping`, one last piece may reach back over the one before it.
fn pieces(size: u64, widest: u64, overlapping: bool) -> Vec<(u64, u64)> {
    let (mut found, mut offset) = (Vec::new(), 0);
    while offset < size {
        let rest = size - offset;
        if overlapping && rest < widest && rest.next_power_of_two() <= size {
            found.push((size - rest.next_power_of_two(), rest.next_power_of_two()));
            break;
        }
        found.push((offset, widest.min(1 << rest.ilog2())));
        offset += widest.min(1 << rest.ilog2());
    }
    found
}

impl Legalizer<'_, '_> {
    /// The integer type through which a value of type `ty` goes to and from memory, if it does.
    fn memory_integer(&self, ty: Type) -> Option<Type> {
        let packs_bits = self.cx.as_vector(ty).is_some() && self.register_lanes(ty).is_none();
        (ty.float_bits() == Some(16) || packs_bits).then(|| Type::int(self.cx.bits_of(ty) as u32))
    }

    /// The pieces in which the last, partly filled register of a vector is accessed: type, offset and lane.
    fn vector_pieces(&self, bytes: u64) -> Vec<(Type, u64, u32)> {
        pieces(bytes, 8, false)
            .into_iter()
            .map(|(offset, size)| (Type::int(8 * size as u32), offset, (offset / size) as u32))
            .collect()
    }

    fn reshape(&mut self, register: Value, element: Type) -> Value {
        let lanes = self.cx.bits_of(self.ty(register)) / self.cx.bits_of(element);
        self.bitcast(register, self.cx.vector_type(element, lanes as u32))
    }

    #[inline]
    pub(crate) fn load(&mut self, access: Access, ty: Type, flags: Flags, pointer: Value) -> Option<Value> {
        (!self.is_legal(ty) || ty.float_bits() == Some(16)).then(|| self.split_load(access.align, ty, flags, pointer))
    }

    fn split_load(&mut self, align: Align, ty: Type, flags: Flags, pointer: Value) -> Value {
        let (types, size) = (self.part_types(ty), self.cx.store_size_of(ty));
        if self.error.is_some() {
            return self.cx.poison(ty);
        }
        if let Some(integer) = self.memory_integer(ty) {
            let bits = self.load_at(integer, pointer, 0, align, flags);
            return self.bitcast(bits, ty);
        }
        if self.cx.is_aggregate(ty) {
            let members = (0..self.cx.member_count(ty).unwrap_or(0)).filter_map(|index| {
                Some(self.load_at(
                    self.cx.member_type(ty, index)?,
                    pointer,
                    self.cx.member_offset(ty, index),
                    align,
                    flags,
                ))
            });
            let members: Vec<Value> = members.collect();
            return self.structure(ty, &members);
        }
        let (part, stride) = (types[0], self.cx.store_size_of(types[0]));
        let parts = (0..types.len() as u64).map(|index| index * stride).map(|start| {
            if start + stride <= size {
                return self.load_at(part, pointer, start, align, flags);
            }
            let empty = if part.is_int() { self.cx.zero(part) } else { self.cx.poison(part) };
            self.vector_pieces(size - start).into_iter().fold(empty, |whole, (piece, offset, lane)| {
                let bits = self.load_at(piece, pointer, start + offset, align, flags);
                if part.is_int() {
                    let wide = self.resize(bits, part, false);
                    let placed = self.binary_with(Op::Shl, wide, 8 * offset as u32);
                    return self.binary(Op::Or, whole, placed);
                }
                let reshaped = self.reshape(whole, piece);
                let filled = self.insert_lane(reshaped, bits, lane);
                self.bitcast(filled, part)
            })
        });
        let parts: Values = parts.collect();
        self.pack(ty, &parts)
    }

    #[inline]
    pub(crate) fn store(&mut self, access: Access, flags: Flags, value: Value, pointer: Value) -> Option<Value> {
        let ty = self.ty(value);
        (!self.is_legal(ty) || ty.float_bits() == Some(16)).then(|| {
            self.split_store(access.align, flags, value, pointer);
            value
        })
    }

    fn split_store(&mut self, align: Align, flags: Flags, mut value: Value, pointer: Value) {
        let (ty, size) = (self.ty(value), self.cx.store_size_of(self.ty(value)));
        self.part_types(ty);
        if self.error.is_some() || self.cx.is_undef_or_poison(value) {
            return;
        }
        if let Some(integer) = self.memory_integer(ty) {
            let bits = self.bitcast(value, integer);
            self.store_at(bits, pointer, 0, align, flags);
            return;
        }
        if self.cx.is_aggregate(ty) {
            let mut parts = &self.parts(value)[..];
            for index in 0..self.cx.member_count(ty).unwrap_or(0) {
                let member = self.cx.member_type(ty, index).expect("the member exists");
                let own = parts.split_off(..self.part_types(member).len()).unwrap_or_default();
                let member = self.pack(member, own);
                self.store_at(member, pointer, self.cx.member_offset(ty, index), align, flags);
            }
            return;
        }
        if ty.int_bits().is_some_and(|bits| bits % 8 != 0) {
            value = self.widen(value, Some(false));
        }
        for (index, part) in self.parts(value).into_iter().enumerate() {
            let stride = self.cx.store_size_of(self.ty(part));
            let start = index as u64 * stride;
            if start + stride <= size {
                self.store_at(part, pointer, start, align, flags);
                continue;
            }
            for (piece, offset, lane) in self.vector_pieces(size - start) {
                let bits = if self.ty(part).is_int() {
                    let lowered = self.binary_with(Op::LShr, part, 8 * offset as u32);
                    self.resize(lowered, piece, false)
                } else {
                    let reshaped = self.reshape(part, piece);
                    self.lane(reshaped, lane)
                };
                self.store_at(bits, pointer, start + offset, align, flags);
            }
        }
    }

    #[inline]
    pub(crate) fn gep(&mut self, source: Type, ty: Type, operands: &[Value]) -> Option<Value> {
        if ty.is_pointer() && operands[1..].iter().all(|&index| self.is_legal(self.ty(index))) {
            return None;
        }
        let integers = self.as_integers(ty);
        let mut terms = Vec::new();
        let offset = self.cx.gep_offset(source, &operands[1..], |index, stride| terms.push((index, stride)));
        let base = self.broadcast_to(operands[0], ty);
        let base = self.make(Op::PtrToInt, integers, &[base]);
        let start = self.binary_with(Op::Add, base, offset);
        let address = terms.into_iter().fold(start, |sum, (index, stride)| {
            let index = self.broadcast_to(index, ty);
            let index = self.resize(index, integers, true);
            let scaled = self.binary_with(Op::Mul, index, stride as i64);
            self.binary(Op::Add, sum, scaled)
        });
        Some(self.make(Op::IntToPtr, ty, &[address]))
    }

    pub(crate) fn bitcast_instruction(&mut self, to: Type, value: Value) -> Option<Value> {
        let from = self.ty(value);
        if self.is_legal(from) && self.is_legal(to) && from != Type::X86_FP80 {
            return None;
        }
        let in_registers = |ty: Type| self.register_lanes(ty).is_some() || ty == Type::FP128;
        let by_lanes = |ty: Type| self.cx.as_vector(ty).is_some() && !in_registers(ty);
        let whole = Type::int(self.cx.bits_of(to) as u32);
        let (from_types, to_types) =
            (crate::parts(self.cx, self.vector_bits, from), crate::parts(self.cx, self.vector_bits, to));
        let (Some(from_types), Some(to_types)) = (from_types, to_types) else {
            self.part_types(from);
            self.part_types(to);
            return Some(self.cx.poison(to));
        };
        Some(if from == to {
            value
        } else if by_lanes(from) {
            let bits = self.join_lanes(value, whole);
            self.bitcast(bits, to)
        } else if by_lanes(to) {
            let (bits, element) = (self.bitcast(value, whole), self.cx.scalar_type(to));
            let lanes = (0..self.length(to)).map(|index| {
                let lowered = self.binary_with(Op::LShr, bits, index * self.lane_bits(to));
                let lane = self.resize(lowered, self.as_integers(element), false);
                self.make(if element.is_pointer() { Op::IntToPtr } else { Op::BitCast }, element, &[lane])
            });
            let lanes: Vec<Value> = lanes.collect();
            self.vector_of(to, &lanes)
        } else if in_registers(from) && in_registers(to) {
            let parts: Values = self.parts(value).into_iter().map(|part| self.bitcast(part, to_types[0])).collect();
            self.pack(to, &parts)
        } else if in_registers(from) && from_types.len() == 1 && to != Type::X86_FP80 {
            let register = self.parts(value)[0];
            let reshaped = self.reshape(register, to_types[0]);
            let parts: Values = (0..to_types.len() as u32).map(|lane| self.lane(reshaped, lane)).collect();
            self.pack(to, &parts)
        } else if in_registers(to) && to_types.len() == 1 && from != Type::X86_FP80 {
            let shape = self
                .cx
                .vector_type(from_types[0], (self.cx.bits_of(to_types[0]) / self.cx.bits_of(from_types[0])) as u32);
            let parts = self.parts(value);
            let register = self.build_register(shape, &parts);
            let register = self.bitcast(register, to_types[0]);
            self.pack(to, &[register])
        } else {
            let (slot, align) = self.temporary(from);
            self.store_at(value, slot, 0, align, Flags::empty());
            self.load_at(to, slot, 0, align, Flags::empty())
        })
    }

    /// The lanes of `vector` side by side in the integer type `whole`.
    fn join_lanes(&mut self, vector: Value, whole: Type) -> Value {
        if let Some(bits) = self.sign_bits(vector, whole) {
            return bits;
        }
        let bits = self.lane_bits(self.ty(vector));
        self.lanes(vector).into_iter().zip(0..).fold(self.cx.zero(whole), |joined, (lane, index)| {
            let lane = self.make(
                if self.ty(lane).is_pointer() { Op::PtrToInt } else { Op::BitCast },
                Type::int(bits),
                &[lane],
            );
            let wide = self.resize(lane, whole, false);
            let placed = self.binary_with(Op::Shl, wide, index * bits);
            self.binary(Op::Or, joined, placed)
        })
    }

    pub(crate) fn memory_intrinsic(&mut self, intrinsic: Intrinsic, call_flags: Flags, args: &[Value]) -> Value {
        let (destination, source) = (args[0], args[1]);
        let fills = matches!(intrinsic, Intrinsic::Memset | Intrinsic::MemsetInline);
        let flags = if self.cx.is_zero(args[3]) { Flags::empty() } else { Flags::VOLATILE };
        let widest = u64::from(self.vector_bits / 8).max(8);
        let limit = match intrinsic {
            Intrinsic::MemcpyInline | Intrinsic::MemsetInline => crate::MAX_PARTS,
            _ => widest * if self.for_size { INLINE_ACCESSES / 2 } else { INLINE_ACCESSES * (1 + u64::from(fills)) },
        };
        let Some(size) = self.cx.as_unsigned(args[2]).filter(|&size| size <= limit.into()) else {
            let source = if fills { self.resize(source, Type::I32, false) } else { source };
            let size = self.resize(args[2], Type::I64, false);
            let name = intrinsic.name().trim_end_matches(".inline");
            let (op, callee) =
                self.cx.library_call(name.as_bytes(), Type::VOID, &[Type::PTR, self.ty(source), Type::I64]);
            return self.make_with(op, Type::VOID, call_flags & Flags::TAIL, &[callee, destination, source, size]);
        };
        let mut pending = Vec::new();
        let mut patterns: [Option<Value>; 7] = [None; 7];
        for (offset, bytes) in pieces(size as u64, widest, flags.is_empty()) {
            let ty = if bytes > 8 { self.cx.vector_type(Type::I8, bytes as u32) } else { Type::int(8 * bytes as u32) };
            let value = if fills {
                *patterns[bytes.ilog2() as usize].get_or_insert_with(|| self.fill_pattern(source, ty))
            } else {
                self.constant_bytes(source, offset, ty)
                    .unwrap_or_else(|| self.load_at(ty, source, offset, Align::ONE, flags))
            };
            pending.push((value, offset));
            // Regions that may overlap are read whole before any of it is written.
            if intrinsic != Intrinsic::Memmove || offset + bytes == size as u64 {
                for (value, offset) in pending.drain(..) {
                    self.store_at(value, destination, offset, Align::ONE, flags);
                }
            }
        }
        destination
    }

    fn fill_pattern(&mut self, byte: Value, ty: Type) -> Value {
        let ones = u64::MAX / 255;
        match self.cx.as_unsigned(byte) {
            _ if !ty.is_int() => self.broadcast_to(byte, ty),
            Some(byte) => self.cx.int(ty, byte * u128::from(ones)),
            None if ty == Type::I8 => byte,
            None => {
                let wide = self.resize(byte, ty, false);
                self.binary_with(Op::Mul, wide, ones as i64)
            }
        }
    }

    /// The integer that a load would read from a constant string.
    fn constant_bytes(&self, pointer: Value, offset: u64, ty: Type) -> Option<Value> {
        let global = self.cx.global(pointer.as_global()?);
        let variable = global.as_variable().filter(|variable| variable.constant && global.linkage.is_local())?;
        let Constant::Data(bytes) = self.cx.constant(variable.initializer?)? else { return None };
        let bytes = bytes.get(offset as usize..)?.get(..ty.int_bits()? as usize / 8)?;
        Some(self.cx.int(ty, bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))))
    }
}

#[cfg(test)]
mod tests {
    use super::pieces;

    #[test]
    fn pieces_cover_exactly_the_bytes_asked_for() {
        for (size, overlapping) in (0..100).flat_map(|size| [(size, false), (size, true)]) {
            let mut counts = vec![0; size as usize];
            for (offset, bytes) in pieces(size, 16, overlapping) {
                assert!(bytes.is_power_of_two() && bytes <= 16);
                counts[offset as usize..(offset + bytes) as usize].iter_mut().for_each(|count| *count += 1);
            }
            assert!(counts.iter().all(|&count| count == 1 || (overlapping && count == 2)));
        }
    }
}
