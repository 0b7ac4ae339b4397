//! Scalar `float` and `double`, and the ways of emitting an SSE instruction.

use limpid_codegen::select::Select;
use limpid_ir::{Inst, Intrinsic, Op, Type, Value};
use limpid_mir::{Opcode, Reg};

use super::X86Selector;
use super::operands::*;
use super::vector::{float_opcode, rounding_mode};
use crate::features::Features;
use crate::opcodes::{self as x86, Traits};

impl X86Selector<'_> {
    pub(super) fn uses_vex(&self, opcode: Opcode) -> bool {
        x86::has(opcode, Traits::VEX) || (self.features.contains(Features::AVX) && x86::has(opcode, Traits::SSE))
    }

    /// `value` as the last operand of an instruction that reads exactly its size.
    pub(super) fn vector_operand(&mut self, value: Value) -> Place {
        if value.is_constant() && self.immediate(value).is_none() && !self.is_in_small_loop() {
            return self.literal(value);
        }
        let any_alignment = self.size(value) < 16 || self.features.contains(Features::AVX);
        match self.foldable_load(value) {
            Some((pointer, access)) if any_alignment || access.align.bytes() >= 16 => self.memory(pointer),
            _ => spillable(self.reg(value)),
        }
    }

    /// `to = left op rest`, in the two-operand or the three-operand encoding.
    pub(super) fn combine(&mut self, opcode: Opcode, size: u8, to: Reg, left: Reg, rest: &[Place]) {
        let mut places: smallvec::SmallVec<[Place; 4]> = Default::default();
        if self.uses_vex(opcode) {
            places.extend([write(to), read(left)]);
        } else {
            self.copy(to, left);
            places.push(modify(to));
        }
        places.extend_from_slice(rest);
        self.op(opcode, size, &places);
    }

    /// As [`Self::combine`], into a new register like `left`.
    pub(super) fn combined(&mut self, opcode: Opcode, left: Reg, rest: &[Place]) -> Reg {
        let info = self.func.reg_info(left);
        let to = self.func.new_reg(info);
        self.combine(opcode, info.size.max(16), to, left, rest);
        to
    }

    pub(super) fn vector_binary(&mut self, opcode: Opcode, to: Reg, left: Value, right: Value) {
        let (left, right) = if x86::has(opcode, Traits::COMMUTES) { self.commute(left, right) } else { (left, right) };
        let (size, right, left) = (self.size(left).max(16), self.vector_operand(right), self.reg(left));
        self.combine(opcode, size, to, left, &[right]);
    }

    /// The sign bit of `ty`, or with `inverted` its other bits, in every lane of a whole register.
    fn sign_mask(&mut self, ty: Type, inverted: bool) -> Place {
        let bits = self.cx.bits_of(self.cx.scalar_type(ty));
        let shape = self.cx.vector_type(Type::int(bits as u32), (self.cx.bits_of(ty).max(128) / bits) as u32);
        self.vector_operand(self.cx.int(shape, (1 << (bits - 1)) - u128::from(inverted)))
    }

    /// Negates or clears the sign of a scalar or vector.
    pub(super) fn change_sign(&mut self, to: Reg, value: Value, clears: bool) {
        let (mask, reg) = (self.sign_mask(self.ty(value), clears), self.reg(value));
        self.combine(if clears { x86::ANDPS } else { x86::XORPS }, self.size(value).max(16), to, reg, &[mask]);
    }

    pub(super) fn float_op(&mut self, inst: Inst, op: Op, operands: &[Value]) {
        let (to, ty, value) = (self.result(inst), self.ir.ty(inst), operands[0]);
        match op {
            Op::FNeg => self.change_sign(to, value, false),
            Op::FpExt | Op::FpTrunc => {
                // The instruction keeps the other lanes, so it must not wait for an unrelated register.
                let value = self.reg(value);
                self.combine(
                    if op == Op::FpExt { x86::CVTSS2SD } else { x86::CVTSD2SS },
                    16,
                    to,
                    value,
                    &[read(value)],
                );
            }
            Op::SiToFp => {
                let (size, zero) = (self.size(value), self.reg(self.cx.zero(ty)));
                let source = self.reg_or_memory(value, size);
                self.combine(if ty == Type::FLOAT { x86::CVTSI2SS } else { x86::CVTSI2SD }, size, to, zero, &[source]);
            }
            Op::FpToSi => {
                let (opcode, source) = (
                    if self.ty(value) == Type::FLOAT { x86::CVTTSS2SI } else { x86::CVTTSD2SI },
                    self.vector_operand(value),
                );
                let size = self.size(inst.into());
                self.op(opcode, size, &[write(to), source]);
            }
            _ => self.vector_binary(float_opcode(op, ty, false).expect("a legal operation"), to, value, operands[1]),
        }
    }

    /// Picks the variant of `plain` that takes in negations, and overwrites an operand that is not needed again.
    fn fused_multiply_add(&mut self, plain: Opcode, to: Reg, args: &[Value]) {
        const NEGATED_ADDEND: u16 = 4;
        const NEGATED_PRODUCT: u16 = 8;
        const OVERWRITES_FACTOR: u16 = 16;
        let mut variant = 0;
        let [left, right, addend] =
            [(0, NEGATED_PRODUCT), (1, NEGATED_PRODUCT), (2, NEGATED_ADDEND)].map(|(index, negation)| {
                match self.definition(args[index]) {
                    Some((Op::FNeg, &[inner])) if self.is_nearby(args[index]) => {
                        variant ^= negation;
                        inner
                    }
                    _ => args[index],
                }
            });
        let ((left, right), size) = (self.commute(left, right), self.size(left).max(16));
        let is_spare = |value: Value| !value.is_constant() && self.dies_here(value);
        let is_carried = matches!(self.definition(addend), Some((Op::Phi, _))) && self.is_nearby(addend);
        let overwrites_factor = is_spare(left) && !is_spare(addend) && !is_carried;
        let (first, second, third) = if overwrites_factor { (left, right, addend) } else { (addend, left, right) };
        let (second, third, first) = (self.reg(second), self.vector_operand(third), self.reg(first));
        self.copy(to, first);
        let form = if overwrites_factor { OVERWRITES_FACTOR } else { 0 };
        self.op(Opcode(plain.0 + variant + form), size, &[modify(to), read(second), third]);
    }

    /// Intrinsics on `float`, `double` and vectors of them.
    pub(super) fn float_intrinsic(&mut self, inst: Inst, intrinsic: Intrinsic, args: &[Value]) {
        let (to, ty, size) = (self.result(inst), self.ir.ty(inst), self.size(args[0]).max(16));
        let is_packed = !ty.is_float();
        let pick = |opcodes: [Opcode; 4]| {
            opcodes[2 * usize::from(is_packed) + usize::from(self.cx.scalar_type(ty) == Type::DOUBLE)]
        };
        match intrinsic {
            Intrinsic::FAbs => self.change_sign(to, args[0], true),
            Intrinsic::CopySign => {
                let (magnitude, mask, sign) = (self.new_reg(ty), self.sign_mask(ty, false), self.reg(args[1]));
                self.change_sign(magnitude, args[0], true);
                let sign = self.combined(x86::ANDPS, sign, &[mask]);
                self.combine(x86::ORPS, size, to, magnitude, &[read(sign)]);
            }
            Intrinsic::Fma | Intrinsic::FMulAdd => {
                self.fused_multiply_add(
                    pick([x86::VFMADD231SS, x86::VFMADD231SD, x86::VFMADD231PS, x86::VFMADD231PD]),
                    to,
                    args,
                );
            }
            _ => {
                let mode = rounding_mode(intrinsic);
                let opcode = pick(if mode.is_some() {
                    [x86::ROUNDSS, x86::ROUNDSD, x86::ROUNDPS, x86::ROUNDPD]
                } else {
                    [x86::SQRTSS, x86::SQRTSD, x86::SQRTPS, x86::SQRTPD]
                });
                let value = self.reg(args[0]);
                let places: Vec<Place> = [write(to), read(value)].into_iter().chain(mode.map(imm)).collect();
                if is_packed {
                    _ = self.op(opcode, size, &places)
                } else {
                    self.combine(opcode, size, to, value, &places[1..])
                }
            }
        }
    }
}
