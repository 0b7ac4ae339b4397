//! Comparisons, chains of conditional comparisons, and what reads their flags.

use limpid_codegen::select::place::*;
use limpid_codegen::select::{Condition, Select};
use limpid_ir::{FloatPredicate, Inst, IntPredicate, Op, Type, Value};
use limpid_mir::{Class, Reg};

use super::{ArmSelector, ZERO};
use crate::immediates;
use crate::opcodes::*;
use crate::regs::cc::*;

const LONGEST_CHAIN: u32 = 3;

pub(super) fn code(predicate: IntPredicate) -> u8 {
    [EQ, NE, HI, HS, LO, LS, GT, GE, LT, LE][predicate as usize]
}

impl ArmSelector<'_> {
    /// A test that a branch can make without the flags.
    pub(super) fn register_test(&mut self, value: Value) -> Option<Condition> {
        use IntPredicate::*;
        let (tested, code, bit) = match self.definition(value) {
            Some((Op::ICmp(predicate), &[left, right])) => {
                let single_bit = match self.foldable(left) {
                    Some((Op::And, &[inner, mask])) => {
                        self.unsigned(mask).filter(|mask| mask.is_power_of_two()).map(|mask| (inner, mask.ilog2()))
                    }
                    _ => None,
                };
                let sign = self.cx.bits_of(self.ty(left)) as u32 - 1;
                match (predicate, self.immediate(right)?, single_bit) {
                    (Eq | Ne, 0, Some((inner, bit))) => (inner, BIT_CLEAR + u8::from(predicate == Ne), bit),
                    (Eq | Ne, 0, _)
                        if !matches!(self.foldable(left), Some((Op::And, _)))
                            && (self.size(left) >= 4 || self.is_zero_extended(left)) =>
                    {
                        (left, IS_ZERO + u8::from(predicate == Ne), sign)
                    }
                    (Slt, 0, _) | (Sle, -1, _) => (left, BIT_SET, sign),
                    (Sge, 0, _) | (Sgt, -1, _) => (left, BIT_CLEAR, sign),
                    _ => return None,
                }
            }
            _ if self.is_flag_chain(value, 0) => return None,
            Some((Op::Trunc, &[wide])) => (wide, BIT_SET, 0),
            _ => (value, BIT_SET, 0),
        };
        Some(Condition::Test { code, reg: self.reg(tested), size: if bit < 32 { 4 } else { 8 }, bit: bit as u8 })
    }

    /// An integer comparison and another condition, of which `value` needs both or else either.
    fn chain_link(&self, value: Value, depth: u32) -> Option<(bool, Value, Value)> {
        let (needs_both, first, second) =
            match self.definition(value).filter(|_| depth < LONGEST_CHAIN && self.ty(value) == Type::I1)? {
                (op @ (Op::And | Op::Or), &[first, second]) => (op == Op::And, first, second),
                (Op::Select, &[first, second, Value::FALSE]) => (true, first, second),
                (Op::Select, &[first, Value::TRUE, second]) => (false, first, second),
                _ => return None,
            };
        let is_comparison = |value: Value| matches!(self.foldable(value), Some((Op::ICmp(_), _)));
        let starts_chain = |value: Value| {
            is_comparison(value) || (self.foldable(value).is_some() && self.chain_link(value, depth + 1).is_some())
        };
        [(first, second), (second, first)]
            .into_iter()
            .find(|&(earlier, last)| is_comparison(last) && starts_chain(earlier))
            .map(|(earlier, last)| (needs_both, earlier, last))
    }

    /// Whether `value` is best had from the flags.
    pub(super) fn is_flag_chain(&self, value: Value, depth: u32) -> bool {
        matches!(self.definition(value), Some((Op::ICmp(_) | Op::FCmp(_), _)))
            || self.overflow_of(value).is_some()
            || self.chain_link(value, depth).is_some()
    }

    pub(super) fn set_flags(&mut self, value: Value) -> Condition {
        self.flags_at(value, 0)
    }

    fn flags_at(&mut self, value: Value, depth: u32) -> Condition {
        match self.definition(value) {
            Some((Op::ICmp(predicate), &[left, right])) => Condition::Is(self.compare(predicate, left, right)),
            Some((Op::FCmp(predicate), &[left, right])) => self.compare_floats(predicate, left, right),
            _ if let Some((needs_both, earlier, last)) = self.chain_link(value, depth) => {
                self.chain(needs_both, earlier, last, depth)
            }
            _ if let Some((call, intrinsic)) = self.overflow_of(value) => {
                let (to, operands) = (self.checked_result(call), self.ir.operands(call));
                Condition::Is(self.checked_op(intrinsic, to, operands[1], operands[2]))
            }
            _ => {
                let value = self.source(value);
                self.op(ANDS_IMM, 4, &[ZERO, value, imm(0)]);
                Condition::Is(NE)
            }
        }
    }

    /// Makes the last comparison only if the earlier ones leave the answer open, and else forces the flags.
    fn chain(&mut self, needs_both: bool, earlier: Value, last: Value, depth: u32) -> Condition {
        let Some((Op::ICmp(predicate), &[left, right])) = self.definition(last) else { unreachable!("a comparison") };
        let (size, own) = (self.size(left).max(4), code(predicate));
        let left = read(self.extended(left, size, predicate.is_signed()));
        let (opcode, right) = match self.comparand(right, predicate) {
            Some(small @ 0..32) => (CCMP_IMM, imm(small)),
            Some(small @ -31..0) => (CCMN_IMM, imm(-small)),
            _ => (CCMP, read(self.extended(right, size, predicate.is_signed()))),
        };
        let Condition::Is(open) = self.flags_at(earlier, depth + 1) else {
            unreachable!("integer comparisons have one code")
        };
        let flip = u8::from(needs_both);
        self.op(opcode, size, &[left, right, imm(SATISFYING_FLAGS[usize::from(own ^ flip)]), imm(open ^ flip ^ 1)]);
        Condition::Is(own)
    }

    /// A constant as it compares with an operand that is extended for `predicate`.
    fn comparand(&self, value: Value, predicate: IntPredicate) -> Option<i64> {
        if predicate.is_signed() || self.size(value) >= 4 {
            self.immediate(value)
        } else {
            self.unsigned(value).map(|bits| bits as i64)
        }
    }

    pub(super) fn compare_constant(&mut self, reg: Reg, size: u8, constant: i64) {
        let constant = if size == 4 { (constant as i32).into() } else { constant };
        match immediates::arithmetic(constant.unsigned_abs()) {
            Some((field, shift)) => self.op(
                if constant < 0 { ADDS_IMM } else { SUBS_IMM },
                size,
                &[ZERO, read(reg), imm(field), imm(shift)],
            ),
            None => {
                let constant = self.number(constant, size);
                self.op(SUBS, size, &[ZERO, read(reg), constant, imm(0)])
            }
        };
    }

    fn compare(&mut self, predicate: IntPredicate, left: Value, right: Value) -> u8 {
        if left.is_constant() && !right.is_constant() {
            return self.compare(predicate.swapped(), right, left);
        }
        let (narrow, size, signed) = (self.size(left), self.size(left).max(4), predicate.is_signed());
        if predicate.is_equality() && self.immediate(right) == Some(0) && self.test_bits(size, left) {
            return code(predicate);
        }
        let left = self.extended(left, size, signed);
        let extension =
            if narrow < 4 { Some((right, shift::extension(narrow, signed))) } else { self.extension(right) };
        match (self.comparand(right, predicate), extension) {
            (Some(constant), _) => self.compare_constant(left, size, constant),
            (_, Some((right, extension))) => {
                let right = self.source(right);
                self.op(SUBS_EXT, size, &[ZERO, read(left), right, imm(extension)]);
            }
            _ => self.with_shifted(SUBS, size, ZERO, read(left), right),
        }
        code(predicate)
    }

    /// Sets the zero flag from `value` with `tst`, if that saves an instruction.
    fn test_bits(&mut self, size: u8, value: Value) -> bool {
        let (tested, mask) = match self.foldable(value) {
            Some((Op::And, &[left, right])) if self.size(value) >= 4 && !right.is_constant() => {
                let left = self.source(left);
                self.with_shifted(ANDS, size, ZERO, left, right);
                return true;
            }
            Some((Op::And, &[left, mask])) if let Some(mask) = self.unsigned(mask) => (left, mask),
            _ if self.size(value) < 4 && !self.is_zero_extended(value) => {
                (value, (1 << self.cx.bits_of(self.ty(value))) - 1)
            }
            _ => return false,
        };
        let tested = self.source(tested);
        match immediates::logical(mask, size) {
            Some(field) => self.op(ANDS_IMM, size, &[ZERO, tested, imm(field)]),
            None => {
                let mask = self.number(mask as i64, size);
                self.op(ANDS, size, &[ZERO, tested, mask, imm(0)])
            }
        };
        true
    }

    fn compare_floats(&mut self, predicate: FloatPredicate, left: Value, right: Value) -> Condition {
        let (size, left) = (self.size(left), self.source(left));
        if self.cx.is_zero(right) {
            self.op(FCMP_ZERO, size, &[left]);
        } else {
            let right = self.source(right);
            self.op(FCMP, size, &[left, right]);
        }
        match predicate {
            FloatPredicate::One => Condition::Either(MI, GT),
            FloatPredicate::Ueq => Condition::Either(EQ, VS),
            _ => Condition::Is([EQ, EQ, GT, GE, MI, LS, NE, VC, VS, EQ, HI, PL, LT, LE, NE][predicate as usize]),
        }
    }

    /// The one code that holds when `value` does, after combining two if need be.
    fn single_code(&mut self, value: Value) -> u8 {
        match self.set_flags(value) {
            Condition::Either(first, second) => {
                let one = self.computed(CSINC, 4, &[ZERO, ZERO, imm(first ^ 1)]);
                let either = self.computed(CSINC, 4, &[read(one), ZERO, imm(second ^ 1)]);
                self.compare_constant(either, 4, 0);
                NE
            }
            Condition::Is(code) | Condition::Both(code, _) | Condition::Test { code, .. } => code,
        }
    }

    /// Sets all of `to` to the truth of `value`: one, or with `signed` all ones.
    pub(super) fn boolean(&mut self, to: Reg, size: u8, value: Value, signed: bool) {
        let code = self.single_code(value);
        self.compute(if signed { CSINV } else { CSINC }, size, to, &[ZERO, ZERO, imm(code ^ 1)]);
    }

    pub(super) fn select(&mut self, inst: Inst) {
        let &[test, if_true, if_false] = self.ir.operands(inst) else { unreachable!("a select has three operands") };
        let (to, info) = (self.result(inst), self.reg_info(self.ir.ty(inst)));
        if self.is_flag_chain(inst.into(), 0) {
            return self.boolean(to, 4, inst.into(), false);
        }
        if info.class == Class::Vector {
            let ([if_true, if_false], code) =
                ([if_true, if_false].map(|value| self.reg(value)), self.single_code(test));
            if info.size <= 8 {
                self.compute(FCSEL, info.size, to, &[read(if_true), read(if_false), imm(code)]);
            } else {
                self.copy(to, if_false);
                self.op(V_CSEL, 16, &[modify(to), read(if_true), imm(code)]);
            }
            return;
        }
        // The instruction can increment, invert or negate its second source.
        let derived = |value: Value| match (self.immediate(value), self.foldable(value)) {
            (Some(1), _) => Some((CSINC, None)),
            (Some(-1), _) => Some((CSINV, None)),
            (_, Some((Op::Add, &[inner, step]))) if self.immediate(step) == Some(1) && self.ty(value) != Type::I1 => {
                Some((CSINC, Some(inner)))
            }
            (_, Some((Op::Sub, &[zero, inner]))) if self.cx.is_zero(zero) && self.ty(value) != Type::I1 => {
                Some((CSNEG, Some(inner)))
            }
            _ => None,
        };
        let (flip, first, (opcode, second)) = match (derived(if_true), derived(if_false)) {
            (Some(second), None) => (1, if_false, second),
            (_, second) => (0, if_true, second.unwrap_or((CSEL, Some(if_false)))),
        };
        let (first, second) = (self.source_or_zero(first), second.map_or(ZERO, |second| self.source_or_zero(second)));
        let code = self.single_code(test);
        self.compute(opcode, info.size, to, &[first, second, imm(code ^ flip)]);
    }
}
