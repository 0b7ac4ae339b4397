//! Comparisons, and what reads their flags.

use limpid_codegen::select::{Condition, Select};
use limpid_ir::{FloatPredicate, Inst, IntPredicate, Op, Type, Value};
use limpid_mir::{Class, Opcode, Operand, Reg, VirtualReg};

use super::X86Selector;
use super::operands::*;
use crate::opcodes as x86;
use crate::regs::cc::*;

pub(super) fn code(predicate: IntPredicate) -> u8 {
    [EQUAL, NOT_EQUAL, ABOVE, ABOVE_OR_EQUAL, BELOW, BELOW_OR_EQUAL, GREATER, GREATER_OR_EQUAL, LESS, LESS_OR_EQUAL]
        [predicate as usize]
}

impl X86Selector<'_> {
    pub(super) fn set_flags(&mut self, mut value: Value) -> Condition {
        let mut inverted = false;
        if let Some((Op::Xor, &[inner, Value::TRUE])) = self.definition(value) {
            (value, inverted) = (inner, true);
        }
        let condition = match self.definition(value) {
            Some((Op::ICmp(predicate), &[left, right])) => Condition::Is(self.compare(predicate, left, right)),
            Some((Op::FCmp(predicate), &[left, right])) => self.compare_floats(predicate, left, right),
            Some((Op::Trunc, &[wide])) => {
                let wide = self.reg_or_memory(wide, 1);
                self.op(x86::TEST, 1, &[wide, imm(1)]);
                Condition::Is(NOT_EQUAL)
            }
            _ if let Some((call, intrinsic)) = self.overflow_of(value) => {
                let (to, operands) = (self.checked_result(call), self.ir.operands(call));
                Condition::Is(self.checked_op(intrinsic, to, operands[1], operands[2]))
            }
            _ => Condition::Is(self.compare_with_zero(IntPredicate::Ne, value)),
        };
        if inverted { condition.inverse() } else { condition }
    }

    fn compare(&mut self, predicate: IntPredicate, left: Value, right: Value) -> u8 {
        use IntPredicate::*;
        if left.is_constant() && !right.is_constant() {
            return self.compare(predicate.swapped(), right, left);
        }
        let size = self.size(left);
        match (predicate, self.small_immediate(right)) {
            (Eq | Ne | Slt | Sge | Sgt | Sle, Some(0)) => return self.compare_with_zero(predicate, left),
            (Sgt, Some(-1)) => return self.compare_with_zero(Sge, left),
            (Slt, Some(1)) => return self.compare_with_zero(Sle, left),
            _ => {}
        }
        let right = self.any_operand(right, size);
        let left = if right.is_memory() { read(self.reg(left)) } else { self.reg_or_memory(left, size) };
        self.op(x86::CMP, size, &[left, right]);
        code(predicate)
    }

    fn compare_with_zero(&mut self, predicate: IntPredicate, value: Value) -> u8 {
        let size = self.size(value);
        if let Some((Op::And, &[left, right])) = self.foldable(value).filter(|_| predicate.is_equality()) {
            return self.test_bits(size, left, right) ^ u8::from(predicate == IntPredicate::Eq);
        }
        match self.reg_or_memory(value, size) {
            Place::Plain(Operand::Reg(operand)) => self.op(x86::TEST, size, &[read(operand.reg), read(operand.reg)]),
            memory => self.op(x86::CMP, size, &[memory, imm(0)]),
        };
        match predicate {
            IntPredicate::Slt => SIGN,
            IntPredicate::Sge => NO_SIGN,
            _ => code(predicate),
        }
    }

    /// Returns the condition code for `left & right` having any bit set.
    fn test_bits(&mut self, size: u8, left: Value, right: Value) -> u8 {
        let is_one = |value: Value| self.immediate(value) == Some(1);
        let single_bit = |value: Value, mask: Value| match (self.foldable(value), self.foldable(mask)) {
            (_, Some((Op::Shl, &[one, bit]))) if is_one(one) => Some((value, bit)),
            (Some((Op::LShr, &[inner, bit])), _) if is_one(mask) && !bit.is_constant() => Some((inner, bit)),
            _ => None,
        };
        if let Some((value, bit)) = single_bit(left, right).or_else(|| single_bit(right, left)) {
            let (value, bit) = (self.reg(value), self.reg(bit));
            self.op(x86::BT, size.max(4), &[read(value), read(bit)]);
            return BELOW;
        }
        let mask = self.cx.as_unsigned(right).map(|mask| mask as u64);
        let byte = mask
            .filter(|&mask| mask != 0)
            .map(|mask| mask.trailing_zeros() / 8)
            .filter(|byte| mask.unwrap_or(0) >> (8 * byte) < 256);
        match (mask, byte) {
            (Some(mask), Some(byte)) if byte == 0 || self.foldable_load(left).is_some() => {
                let left = self.reg_or_memory(left, 1).plus(byte as i32);
                self.op(x86::TEST, 1, &[left, imm((mask >> (8 * byte)) as i8)]);
            }
            (Some(mask), _) if mask >> 32 == 0 => {
                let left = self.reg_or_memory(left, 4);
                self.op(x86::TEST, 4, &[left, imm(mask as i32)]);
            }
            _ => {
                let (left, right) = self.commute(left, right);
                let (left, right) = if right.is_constant() {
                    (self.reg_or_memory(left, size), self.reg_or_immediate(right))
                } else {
                    (self.reg_or_memory(right, size), read(self.reg(left)))
                };
                self.op(x86::TEST, size, &[left, right]);
            }
        }
        NOT_EQUAL
    }

    fn compare_floats(&mut self, predicate: FloatPredicate, left: Value, right: Value) -> Condition {
        use FloatPredicate::*;
        // An unordered result sets the flags for both "below" and "equal", and parity too.
        let condition = match predicate {
            Olt | Ole | Ugt | Uge => return self.compare_floats(predicate.swapped(), right, left),
            Oeq if left != right => Condition::Both(EQUAL, NO_PARITY),
            Une if left != right => Condition::Either(NOT_EQUAL, PARITY),
            Ogt => Condition::Is(ABOVE),
            Oge => Condition::Is(ABOVE_OR_EQUAL),
            Ult => Condition::Is(BELOW),
            Ule => Condition::Is(BELOW_OR_EQUAL),
            Ueq => Condition::Is(EQUAL),
            One => Condition::Is(NOT_EQUAL),
            Ord | Oeq => Condition::Is(NO_PARITY),
            Uno | Une => Condition::Is(PARITY),
            False | True => unreachable!("the legalizer folds these"),
        };
        if self.ty(left) == Type::X86_FP80 {
            self.push_x87(right);
            self.push_x87(left);
            self.op(x86::FUCOMIP, 0, &[]);
            self.op(x86::FPOP, 0, &[]);
        } else {
            let (opcode, right, left) = (
                if self.ty(left) == Type::FLOAT { x86::UCOMISS } else { x86::UCOMISD },
                self.vector_operand(right),
                self.reg(left),
            );
            self.op(opcode, 16, &[read(left), right]);
        }
        condition
    }

    /// Puts the truth of `value` in the low byte of `to`, and with `whole` clears the rest.
    pub(super) fn boolean(&mut self, to: Reg, value: Value, whole: bool) {
        if whole {
            self.op(Opcode::CONSTANT, 4, &[write(to), imm(0)]);
        }
        let (first, second) = match self.set_flags(value) {
            Condition::Is(code) | Condition::Test { code, .. } => (code, None),
            Condition::Both(first, second) => (first, Some((x86::AND, second))),
            Condition::Either(first, second) => (first, Some((x86::OR, second))),
        };
        self.op(x86::SETCC, 1, &[if whole { modify(to) } else { write(to) }]).variant = first;
        if let Some((opcode, code)) = second {
            let other = self.new_reg(Type::I1);
            self.op(x86::SETCC, 1, &[write(other)]).variant = code;
            self.op(opcode, 1, &[modify(to), read(other)]);
        }
    }

    pub(super) fn select(&mut self, inst: Inst) {
        let &[test, if_true, if_false] = self.ir.operands(inst) else { unreachable!("a select has three operands") };
        let (to, info) = (self.result(inst), self.reg_info(self.ir.ty(inst)));
        if self.select_extremum(to, test, if_true, if_false) {
            return;
        }
        if self.ty(test) != Type::I1 {
            return self.blend(inst, test, if_true, if_false);
        }
        if self.ir.ty(inst) == Type::I1 && (if_true == Value::TRUE || if_false == Value::FALSE) {
            // Even a poison `i1` is zero or one here, so this needs no conditional move.
            let (opcode, other) = if if_true == Value::TRUE { (x86::OR, if_false) } else { (x86::AND, if_true) };
            let (test, other) = (self.reg(test), self.reg(other));
            self.two_address(opcode, 4, to, test, spillable(other));
            return;
        }
        let keeps_true = if_true != if_false
            && (if_true.is_constant() || self.dies_here(if_true))
            && !if_false.is_constant()
            && self.commute(if_false, if_true).0 == if_true;
        let [mut kept, mut other] = [if_false, if_true].map(|value| self.in_register(value));
        let mut condition = self.set_flags(test);
        if matches!(condition, Condition::Both(..)) || (keeps_true && matches!(condition, Condition::Is(_))) {
            (kept, other, condition) = (other, kept, condition.inverse());
        }
        let codes = match condition {
            Condition::Is(code) | Condition::Test { code, .. } => [Some(code), None],
            Condition::Either(first, second) | Condition::Both(first, second) => [Some(first), Some(second)],
        };
        let result = if info.memory_only { self.func.new_reg(VirtualReg { memory_only: false, ..info }) } else { to };
        self.copy(result, kept);
        for code in codes.into_iter().flatten() {
            let (opcode, other) =
                if info.class == Class::Int { (x86::CMOV, spillable(other)) } else { (x86::CMOV_VECTOR, read(other)) };
            self.op(opcode, info.size, &[modify(result), other]).variant = code;
        }
        if result != to {
            self.copy(to, result);
        }
    }

    /// As `reg`, but never one that lives in memory.
    fn in_register(&mut self, value: Value) -> Reg {
        let reg = self.reg(value);
        let info = self.func.reg_info(reg);
        if !info.memory_only {
            return reg;
        }
        let copy = self.func.new_reg(VirtualReg { memory_only: false, ..info });
        self.copy(copy, reg);
        copy
    }

    /// `a < b ? a : b` is exactly what `minsd` does, even for NaNs and zeros.
    fn select_extremum(&mut self, to: Reg, test: Value, if_true: Value, if_false: Value) -> bool {
        let Some((Op::FCmp(predicate), &[left, right])) = self.definition(test) else { return false };
        let predicate = if (left, right) == (if_true, if_false) {
            predicate
        } else if (right, left) == (if_true, if_false) {
            predicate.swapped()
        } else {
            return false;
        };
        let opcodes = match predicate {
            FloatPredicate::Olt => [x86::MINSS, x86::MINSD, x86::MINPS, x86::MINPD],
            FloatPredicate::Ogt => [x86::MAXSS, x86::MAXSD, x86::MAXPS, x86::MAXPD],
            _ => return false,
        };
        let element = self.cx.scalar_type(self.ty(left));
        let Some(precision) = [Type::FLOAT, Type::DOUBLE].iter().position(|&known| known == element) else {
            return false;
        };
        let opcode = opcodes[2 * usize::from(element != self.ty(left)) + precision];
        self.vector_binary(opcode, to, if_true, if_false);
        true
    }
}
