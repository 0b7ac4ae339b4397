//! Vector conversions, choices between lanes, and masked accesses.

use limpid_codegen::select::Select;
use limpid_ir::{Inst, IntPredicate, Op, Type, Value};
use limpid_mir::Opcode;

use super::X86Selector;
use super::operands::*;
use crate::features::Features;
use crate::opcodes::*;

/// The instruction that converts the first lanes of a register, where the wider side has `bits` bits.
pub fn opcode(op: Op, to: Type, from: Type, bits: u64, features: Features) -> Option<Opcode> {
    const EXTENSIONS: [(u32, u32); 6] = [(8, 16), (8, 32), (8, 64), (16, 32), (16, 64), (32, 64)];
    Some(match (op, from, to) {
        (Op::SiToFp, Type::I32, Type::FLOAT) => CVTDQ2PS,
        (Op::SiToFp, Type::I32, Type::DOUBLE) => CVTDQ2PD,
        (Op::FpToSi, Type::FLOAT, Type::I32) => CVTTPS2DQ,
        (Op::FpToSi, Type::DOUBLE, Type::I32) => CVTTPD2DQ,
        (Op::FpExt, Type::FLOAT, Type::DOUBLE) => CVTPS2PD,
        (Op::FpTrunc, Type::DOUBLE, Type::FLOAT) => CVTPD2PS,
        (Op::ZExt | Op::SExt, ..) if features.contains(if bits > 128 { Features::AVX2 } else { Features::SSE41 }) => {
            let widths = from.int_bits().zip(to.int_bits())?;
            let first = if op == Op::ZExt { PMOVZXBW } else { PMOVSXBW };
            Opcode(first.0 + EXTENSIONS.iter().position(|&known| known == widths)? as u16)
        }
        _ => return None,
    })
}

impl X86Selector<'_> {
    pub(super) fn convert_vector(&mut self, inst: Inst, op: Op, value: Value) {
        let (to, size) = (self.result(inst), self.size(inst.into()).max(self.size(value)));
        let [target, source] = [inst.into(), value].map(|vector| self.cx.scalar_type(self.ty(vector)));
        let opcode = opcode(op, target, source, 8 * u64::from(size), self.features).expect("a legal conversion");
        let read_bytes = u64::from(size) * self.cx.bits_of(source) / self.cx.bits_of(target);
        let source = match read_bytes.cmp(&size.into()) {
            std::cmp::Ordering::Less => self.first_bytes(value, read_bytes as u8),
            std::cmp::Ordering::Equal => self.vector_operand(value),
            // With an operand in memory, the name would have to tell its size.
            std::cmp::Ordering::Greater => read(self.reg(value)),
        };
        self.op(opcode, size, &[write(to), source]);
    }

    /// An operand that starts with the same `count` bytes as the vector `value`.
    pub(super) fn first_bytes(&mut self, mut value: Value, count: u8) -> Place {
        let mut register = value;
        for _ in 0..4 {
            value = match self.definition(value) {
                Some((Op::BitCast, &[inner])) => inner,
                Some((Op::ShuffleVector, &[low, ..])) if self.size(low) < self.size(value) => low,
                Some((Op::InsertElement, &[_, lane, index])) if self.cx.is_zero(index) && self.size(lane) >= count => {
                    lane
                }
                _ => break,
            };
            if self.reg_info(self.ty(value)).class == limpid_mir::Class::Vector {
                register = value;
            }
        }
        match self.foldable_load(value) {
            Some((pointer, _)) => self.memory(pointer),
            None => read(self.reg(register)),
        }
    }

    /// Each lane of `mask` is all ones or all zeros.
    pub(super) fn blend(&mut self, inst: Inst, mask: Value, mut if_set: Value, mut if_clear: Value) {
        use IntPredicate::*;
        let (to, size) = (self.result(inst), self.size(inst.into()));
        let mask = match (self.foldable(mask), self.inverted(mask)) {
            (Some((Op::ICmp(predicate @ (Ne | Sle | Sge | Ule | Uge)), &[left, right])), _) => {
                let ty = self.ty(mask);
                let opposite = self.new_reg(ty);
                self.compare_vectors(opposite, predicate.inverse(), left, right);
                (if_set, if_clear) = (if_clear, if_set);
                opposite
            }
            (_, Some(opposite)) => {
                (if_set, if_clear) = (if_clear, if_set);
                self.reg(opposite)
            }
            _ => self.reg(mask),
        };
        let is_wide = self.cx.bits_of(self.cx.scalar_type(self.ty(if_set))) >= 32;
        let (and, and_not) = if is_wide { (ANDPS, ANDNPS) } else { (PAND, PANDN) };
        if self.cx.is_zero(if_set) || self.cx.is_zero(if_clear) {
            let (opcode, other) = if self.cx.is_zero(if_clear) { (and, if_set) } else { (and_not, if_clear) };
            let other = self.vector_operand(other);
            return self.combine(opcode, size, to, mask, &[other]);
        }
        let (if_set, if_clear) = (self.vector_operand(if_set), self.reg(if_clear));
        if self.features.contains(Features::AVX) {
            return self.combine(
                if is_wide { VBLENDVPS } else { VPBLENDVB },
                size,
                to,
                if_clear,
                &[if_set, read(mask)],
            );
        }
        let (kept, others) = (self.combined(PAND, mask, &[if_set]), self.combined(PANDN, mask, &[spillable(if_clear)]));
        self.combine(POR, size, to, others, &[read(kept)]);
    }

    pub(super) fn masked_access(&mut self, inst: Inst, args: &[Value]) {
        let (signs, pointer) = (args[args.len() - 1], args[args.len() - 2]);
        let (size, is_quad) = (self.size(signs), self.cx.bits_of(self.cx.scalar_type(self.ty(signs))) == 64);
        let (signs, memory) = (read(self.reg(signs)), self.memory(pointer));
        if let [value, _, _] = *args {
            let value = read(self.reg(value));
            self.op(if is_quad { VMASKMOVPD_STORE } else { VMASKMOVPS_STORE }, size, &[memory, signs, value]);
        } else {
            let to = write(self.result(inst));
            self.op(if is_quad { VMASKMOVPD } else { VMASKMOVPS }, size, &[to, signs, memory]);
        }
    }
}
