//! Address arithmetic, brought to the shape of an addressing mode.
//!
//! A canonical `getelementptr` has one `i64` index: a variable one over `i8`, `i16`, `i32` or `i64`, or a
//! constant one over `i8`. Constant offsets come last, so that accesses to neighbours share a base.

use limpid_analysis::strip_offsets;
use limpid_ir::*;
use smallvec::SmallVec;

use super::Simplifier;
use crate::fold::has_plain_addresses;

impl Simplifier<'_, '_> {
    pub(super) fn simplify_address(&mut self, inst: Inst, source: Type) -> Option<Value> {
        let (cx, operands) = (self.cx, self.editor.operands(inst));
        if self.editor.ty(inst) != Type::PTR || !has_plain_addresses(cx) || is_scalable(cx, source) {
            return None;
        }
        let mut terms: SmallVec<[(Value, i64); 2]> = SmallVec::new();
        let mut offset = cx.gep_offset(source, &operands[1..], |index, stride| terms.push((index, stride as i64)));
        let mut is_canonical = matches!(*operands, [_, index] if self.editor.value_type(index) == Type::I64)
            && if terms.is_empty() {
                source == Type::I8 && offset != 0
            } else {
                matches!(source, Type::I8 | Type::I16 | Type::I32 | Type::I64)
            };
        let (mut pointer, mut flags) = (operands[0], self.editor.flags(inst));
        if let Some(inner) = self.defined_by(pointer, Op::Gep(Type::I8))
            && let &[base, earlier] = self.editor.operands(inner)
            && let Some(earlier) = cx.as_signed(earlier)
        {
            (pointer, offset, is_canonical) = (base, offset.wrapping_add(earlier), false);
            flags &= self.editor.flags(inner);
        }
        for (index, stride) in &mut terms {
            while let Some((rest, addend)) = self.split_addend(inst, *index) {
                (*index, offset, is_canonical) = (rest, offset.wrapping_add(addend.wrapping_mul(*stride)), false);
                flags = Flags::empty();
            }
        }
        if is_canonical {
            return None;
        }
        // The promises were about partial sums in the old order, which matters if any step can be negative.
        if terms.len() + usize::from(offset != 0) > 1 && !flags.contains(Flags::NUW | Flags::INBOUNDS) {
            flags = Flags::empty();
        }
        let mut builder = self.before(inst);
        for (index, stride) in terms.into_iter().filter(|term| term.1 != 0) {
            let scale = 1 << stride.trailing_zeros().min(3);
            let wide = builder.resize(index, Type::I64, true);
            let scaled = builder.with_constant(Op::Mul, wide, stride / scale);
            pointer = builder.operation(Op::Gep(Type::int(scale as u32 * 8)), Type::PTR, flags, &[pointer, scaled]);
        }
        if offset != 0 {
            pointer =
                builder.operation(Op::Gep(Type::I8), Type::PTR, flags, &[pointer, cx.signed_int(Type::I64, offset)]);
        }
        Some(pointer)
    }

    /// Splits an index into a rest and a constant, making the rest before `user` if need be.
    fn split_addend(&mut self, user: Inst, index: Value) -> Option<(Value, i64)> {
        let outer = index.as_inst()?;
        let (op, flags) = (self.editor.op(outer), self.editor.flags(outer));
        let sum = match op {
            Op::Add if self.editor.ty(outer) == Type::I64 || flags.contains(Flags::NSW) => outer,
            Op::SExt | Op::ZExt if self.editor.ty(outer) == Type::I64 => {
                self.defined_by(self.editor.operand(outer, 0), Op::Add)?
            }
            _ => return None,
        };
        let (rest, addend) = (self.editor.operand(sum, 0), self.cx.as_signed(self.editor.operand(sum, 1))?);
        let signed = op != Op::ZExt || (flags.contains(Flags::NNEG) && self.editor.flags(sum).contains(Flags::NSW));
        let is_exact = sum == outer || self.editor.flags(sum).contains(if signed { Flags::NSW } else { Flags::NUW });
        // A sum that feeds a phi lives on anyway, and using its operand afterwards would keep both alive.
        let advances_phi = || self.editor.users(sum).take(8).any(|user| Value::from(user) == rest);
        if !is_exact || (!signed && addend < 0) || addend.unsigned_abs() >= 1 << 20 || advances_phi() {
            return None;
        }
        Some((self.before(user).resize(rest, Type::I64, signed), addend))
    }

    pub(super) fn simplify_reinterpretation(&mut self, inst: Inst) -> Option<Value> {
        let (op, ty, value) = (self.editor.op(inst), self.editor.ty(inst), self.editor.operand(inst, 0));
        if op == Op::BitCast && self.editor.value_type(value) == ty {
            return Some(value);
        }
        let inner = value.as_inst()?;
        let original = *self.editor.operands(inner).first()?;
        match (op, self.editor.op(inner)) {
            (Op::BitCast, Op::BitCast) => Some(self.before(inst).cast(Op::BitCast, original, ty)),
            (Op::PtrToInt, Op::IntToPtr) | (Op::IntToPtr, Op::PtrToInt) if self.editor.value_type(original) == ty => {
                (self.cx.bits_of(ty) <= self.cx.bits_of(self.editor.ty(inner))).then_some(original)
            }
            _ => None,
        }
    }

    /// Comparisons of two offsets from one pointer, or of pointers that were cast to integers.
    pub(super) fn compare_addresses(&mut self, inst: Inst, predicate: IntPredicate) -> Option<Value> {
        let &[left, right] = self.editor.operands(inst) else { return None };
        if let Some(pointer) = self.address_behind(left) {
            let other = self.address_behind(right).or(self.cx.is_zero(right).then(|| self.cx.zero(Type::PTR)))?;
            return Some(self.before(inst).compare(predicate, pointer, other));
        }
        if self.editor.value_type(left) != Type::PTR || !predicate.is_equality() || !has_plain_addresses(self.cx) {
            return None;
        }
        let ((base, offset), (other_base, other_offset)) =
            (strip_offsets(self.cx, self.editor, left), strip_offsets(self.cx, self.editor, right));
        (base == other_base).then(|| Value::bool((offset == other_offset) == (predicate == IntPredicate::Eq)))
    }

    fn address_behind(&self, integer: Value) -> Option<Value> {
        let cast = self.defined_by(integer, Op::PtrToInt).filter(|&cast| self.editor.ty(cast) == Type::I64)?;
        Some(self.editor.operand(cast, 0))
            .filter(|&pointer| self.editor.value_type(pointer) == Type::PTR && has_plain_addresses(self.cx))
    }

    /// The distance from a pointer to one derived from it.
    pub(super) fn subtract_addresses(&mut self, inst: Inst) -> Option<Value> {
        let cx = self.cx;
        let side = |index| Some(strip_offsets(cx, self.editor, self.address_behind(self.editor.operand(inst, index))?));
        let ((end, end_offset), (start, start_offset)) = (side(0)?, side(1)?);
        let distance = end_offset.wrapping_sub(start_offset);
        if end == start {
            return Some(cx.signed_int(Type::I64, distance));
        }
        let step = end.as_inst()?;
        let (Op::Gep(element), &[base, index]) = (self.editor.op(step), self.editor.operands(step)) else {
            return None;
        };
        if base != start || self.editor.value_type(index) != Type::I64 {
            return None;
        }
        let flags = if self.editor.flags(step).contains(Flags::NUSW) { Flags::NSW } else { Flags::empty() };
        let mut builder = self.before(inst);
        let bytes = builder.flagged(Op::Mul, flags, index, cx.int(Type::I64, cx.size_of(element).into()));
        Some(builder.with_constant(Op::Add, bytes, distance))
    }
}

fn is_scalable(cx: &Context, ty: Type) -> bool {
    matches!(cx.compound(ty), Some(Compound::Vector { scalable: true, .. }))
}
