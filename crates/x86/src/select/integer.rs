//! Integer arithmetic.

use limpid_codegen::select::Select;
use limpid_ir::{Flags, Inst, Intrinsic, Op, Type, Value};
use limpid_mir::{Opcode, Operand, Reg};

use super::X86Selector;
use super::operands::*;
use crate::features::Features;
use crate::opcodes as x86;
use crate::regs::{RAX, RBX, RCX, RDX, cc};

/// The instruction that does `op` to a register or to memory.
pub(super) fn arithmetic_opcode(op: Op) -> Option<Opcode> {
    Some(match op {
        Op::Add => x86::ADD,
        Op::Sub => x86::SUB,
        Op::And => x86::AND,
        Op::Or => x86::OR,
        Op::Xor => x86::XOR,
        _ => return None,
    })
}

impl X86Selector<'_> {
    pub(super) fn integer_op(&mut self, inst: Inst, op: Op, left: Value, right: Value) {
        let (to, size) = (self.result(inst), self.size(inst.into()).max(4));
        let (left, right) = if op.is_commutative() { self.commute(left, right) } else { (left, right) };
        let adds = op == Op::Add || (op == Op::Or && self.ir.flags(inst).contains(Flags::DISJOINT));
        match (op, self.immediate(right)) {
            _ if adds && self.add_by_address(to, size, left, right) => {}
            (Op::Sub, _) if self.cx.is_zero(left) => self.unary(x86::NEG, size, to, right),
            (Op::Xor, Some(-1)) => self.unary(x86::NOT, size, to, left),
            (Op::Sub, Some(constant)) => {
                let (left, negated) = (self.reg(left), self.number(constant.wrapping_neg(), size));
                self.two_address(x86::ADD, size, to, left, negated);
            }
            (Op::And, Some(_)) => self.mask(to, left, self.cx.as_unsigned(right).unwrap_or(0) as u64),
            (Op::And, _)
                if self.bit_manipulation(to, size, left, right) || self.bit_manipulation(to, size, right, left) => {}
            (Op::Mul, Some(factor)) => {
                let left = self.reg(left);
                self.multiply_by(to, size, left, factor);
            }
            (Op::Shl | Op::LShr | Op::AShr, _) => self.shift(op, size, to, left, right),
            (Op::UDiv | Op::SDiv | Op::URem | Op::SRem, _) => self.divide(op, size, to, left, right),
            _ => {
                let (right, left) = (self.any_operand(right, size), self.reg(left));
                self.two_address(
                    if adds { x86::ADD } else { arithmetic_opcode(op).unwrap_or(x86::IMUL) },
                    size,
                    to,
                    left,
                    right,
                );
            }
        }
    }

    fn unary(&mut self, opcode: Opcode, size: u8, to: Reg, value: Value) {
        let value = self.reg(value);
        self.copy(to, value);
        self.op(opcode, size, &[modify_spillable(to)]);
    }

    /// Uses `lea` where it does the work of two instructions.
    fn add_by_address(&mut self, to: Reg, size: u8, mut left: Value, mut right: Value) -> bool {
        let offset = self.small_immediate(right);
        if let (Some(_), Some((Op::Add, &[first, second]))) = (offset, self.foldable(left))
            && [first, second].into_iter().all(|term| !term.is_constant() && self.foldable_load(term).is_none())
        {
            (left, right) = (first, second);
        }
        let scaled = |value: Value| match self.foldable(value)? {
            (Op::Shl, &[index, count]) => {
                self.immediate(count).filter(|count| (1..4).contains(count)).map(|count| (index, 1 << count))
            }
            _ => None,
        };
        let (base, (index, scale)) = match (scaled(left), scaled(right)) {
            (_, Some(scaled)) => (left, scaled),
            (Some(scaled), _) => (right, scaled),
            _ if offset.is_some() && !right.is_constant() => (left, (right, 1)),
            _ => return false,
        };
        let base = if offset.is_some() && base.is_constant() { Operand::None } else { Operand::read(self.reg(base)) };
        let index = self.reg(index);
        self.op(x86::LEA, size, &[write(to), memory(base, Some((index, scale)), offset.unwrap_or(0))]);
        true
    }

    /// Clears all the bits of the register that `mask` does not have.
    fn mask(&mut self, to: Reg, value: Value, mask: u64) {
        if let Some(bytes) = [1, 2, 4].into_iter().find(|bytes| mask == (1 << (8 * bytes)) - 1) {
            let source = self.reg_or_memory(value, bytes);
            self.op(if bytes == 4 { x86::MOV } else { x86::MOVZX }, 4, &[write(to), source]).variant = bytes;
            return;
        }
        let size = if mask >> 32 == 0 { 4 } else { 8 };
        let (value, mask) = (self.reg(value), self.number(mask as i64, size));
        self.two_address(x86::AND, size, to, value, mask);
    }

    /// `value & other`, where `other` has a shape that BMI has an instruction for.
    fn bit_manipulation(&mut self, to: Reg, size: u8, value: Value, other: Value) -> bool {
        let is = |value: Value, number: i64| self.immediate(value) == Some(number);
        let shape = self.definition(other).filter(|_| self.features.contains(Features::BMI) && self.size(value) >= 4);
        let Some((op, &[inner, constant])) = shape.filter(|shape| shape.1.len() == 2 && is(shape.1[1], -1)) else {
            return false;
        };
        let low_bits = match self.definition(inner).filter(|_| self.features.contains(Features::BMI2)) {
            Some((Op::Shl, &[one, count])) if (op == Op::Add && is(one, 1)) || (op == Op::Xor && one == constant) => {
                Some(count)
            }
            _ => None,
        };
        if let Some(count) = low_bits {
            let (source, count) = (self.reg_or_memory(value, size), self.count_reg(count, 255));
            self.op(x86::BZHI, size, &[write(to), source, read(count)]);
        } else if op == Op::Xor {
            let (inverted, source) = (self.reg(inner), self.reg_or_memory(value, size));
            self.op(x86::ANDN, size, &[write(to), read(inverted), source]);
        } else if op == Op::Add && inner == value {
            let source = self.reg(value);
            self.op(x86::BLSR, size, &[write(to), spillable(source)]);
        } else {
            return false;
        }
        true
    }

    pub(super) fn multiply_by(&mut self, to: Reg, size: u8, value: Reg, factor: i64) {
        let (odd, zeros) = (factor >> factor.trailing_zeros().min(63), factor.trailing_zeros());
        match odd {
            1 => _ = self.two_address(x86::SHL, size, to, value, imm(zeros)),
            3 | 5 | 9 if zeros == 0 || !self.for_size => {
                self.op(x86::LEA, size, &[write(to), indexed(value, value, odd as u8 - 1, 0)]);
                if zeros > 0 {
                    self.op(x86::SHL, size, &[modify(to), imm(zeros)]);
                }
            }
            _ => match self.number(factor, size) {
                factor @ Place::Plain(Operand::Imm(_)) => {
                    _ = self.op(x86::IMUL_IMM, size, &[write(to), spillable(value), factor])
                }
                factor => _ = self.two_address(x86::IMUL, size, to, value, factor),
            },
        }
    }

    fn count_reg(&mut self, count: Value, mask: i64) -> Reg {
        self.reg(self.shift_count(count, mask))
    }

    fn count_operand(&mut self, count: Value, size: u8) -> Place {
        let mask = 8 * i64::from(size) - 1;
        self.immediate(count).map(|count| imm(count & mask)).unwrap_or_else(|| {
            let count = self.count_reg(count, mask);
            self.copy(RCX, count);
            read(RCX)
        })
    }

    fn shift(&mut self, op: Op, size: u8, to: Reg, value: Value, count: Value) {
        let (classic, modern) = match op {
            Op::Shl => (x86::SHL, x86::SHLX),
            Op::LShr => (x86::SHR, x86::SHRX),
            _ => (x86::SAR, x86::SARX),
        };
        let value = if op == Op::Shl { self.reg(value) } else { self.extended(value, size, op == Op::AShr) };
        if !count.is_constant() && self.features.contains(Features::BMI2) {
            let count = self.count_reg(count, 8 * i64::from(size) - 1);
            self.op(modern, size, &[write(to), spillable(value), read(count)]);
        } else {
            self.copy(to, value);
            let count = self.count_operand(count, size);
            self.op(classic, size, &[modify_spillable(to), count]);
        }
    }

    fn divide(&mut self, op: Op, size: u8, to: Reg, dividend: Value, divisor: Value) {
        let signed = matches!(op, Op::SDiv | Op::SRem);
        let [dividend, divisor] = [dividend, divisor].map(|value| self.extended(value, size, signed));
        self.copy(RAX, dividend);
        if signed {
            self.op(if size == 8 { x86::CQO } else { x86::CDQ }, size, &[IMPLICIT, read(RAX), write(RDX)]);
        } else {
            self.constant(RDX, 4, 0);
        }
        self.op(
            if signed { x86::IDIV } else { x86::DIV },
            size,
            &[spillable(divisor), IMPLICIT, modify(RAX), modify(RDX)],
        );
        self.copy(to, if matches!(op, Op::UDiv | Op::SDiv) { RAX } else { RDX });
    }

    pub(super) fn integer_cast(&mut self, inst: Inst, op: Op, value: Value) {
        let (to, size) = (self.result(inst), self.size(inst.into()));
        if self.ir.ty(inst) == Type::I1 {
            let value = self.reg(value);
            self.two_address(x86::AND, 4, to, value, imm(1));
        } else if self.cx.bits_of(self.ty(value)) >= 8 * u64::from(size) {
            self.move_value(to, value);
        } else if value.is_constant() {
            let reg = self.extended(value, size.max(4), op == Op::SExt);
            self.copy(to, reg);
        } else {
            let is_positive = op == Op::SExt && self.ir.flags(inst).contains(Flags::NNEG);
            self.extend(to, size, value, op == Op::SExt && !is_positive);
        }
    }

    /// Arithmetic on `i128`.
    pub(super) fn wide_op(&mut self, inst: Inst, op: Op, left: Value, right: Value) {
        let (to, a, b) = (self.result(inst), self.part_values(left), self.part_values(right));
        if op != Op::Mul {
            let (a, b) = (self.part_regs(left), [b[0], b[1]].map(|part| self.reg_or_immediate(part)));
            for (index, opcode) in
                if op == Op::Add { [x86::ADD, x86::ADC] } else { [x86::SUB, x86::SBB] }.into_iter().enumerate()
            {
                self.two_address(opcode, 8, to.plus(index), a[index], b[index]);
            }
            return;
        }
        let signed = self.is_sign_extension(&a) && self.is_sign_extension(&b);
        let (first, second) = if a[0].is_constant() { (a[0], b[0]) } else { (b[0], a[0]) };
        let (first, second) = (self.reg(first), self.reg(second));
        self.copy(RAX, first);
        self.op(
            if signed { x86::IMUL_WIDE } else { x86::MUL },
            8,
            &[spillable(second), IMPLICIT, modify(RAX), write(RDX)],
        );
        self.copy(to, RAX);
        self.copy(to.plus(1), RDX);
        for (high, low) in [(a[1], b[0]), (b[1], a[0])] {
            if !signed && !self.cx.is_zero(high) {
                let (cross, high, low) = (self.new_reg(Type::I64), self.reg(high), self.reg(low));
                self.two_address(x86::IMUL, 8, cross, high, spillable(low));
                self.op(x86::ADD, 8, &[modify(to.plus(1)), read(cross)]);
            }
        }
    }

    /// Arithmetic that reports overflow. Returns the condition code for that.
    pub(super) fn checked_op(&mut self, intrinsic: Intrinsic, to: Reg, left: Value, right: Value) -> u8 {
        let size = self.size(left);
        let (opcode, code) = match intrinsic {
            Intrinsic::SAddOverflow => (x86::ADD, cc::OVERFLOW),
            Intrinsic::UAddOverflow => (x86::ADD, cc::BELOW),
            Intrinsic::SSubOverflow => (x86::SUB, cc::OVERFLOW),
            Intrinsic::USubOverflow => (x86::SUB, cc::BELOW),
            Intrinsic::SMulOverflow => (x86::IMUL, cc::OVERFLOW),
            _ => (x86::MUL, cc::OVERFLOW),
        };
        let right = if matches!(opcode, x86::ADD | x86::SUB) {
            self.reg_or_immediate(right)
        } else {
            spillable(self.reg(right))
        };
        let left = self.reg(left);
        if opcode == x86::MUL {
            self.copy(RAX, left);
            self.op(opcode, size, &[right, IMPLICIT, modify(RAX), write(RDX)]);
            self.copy(to, RAX);
        } else {
            self.two_address(opcode, size, to, left, right);
        }
        code
    }

    /// `to = reg`, unless the condition code holds: then `other`.
    pub(super) fn move_if(&mut self, code: u8, size: u8, to: Reg, reg: Reg, other: Reg) {
        self.two_address(x86::CMOV, size.max(4), to, reg, spillable(other)).variant = code;
    }

    pub(super) fn integer_intrinsic(&mut self, inst: Inst, intrinsic: Intrinsic, args: &[Value]) {
        use Intrinsic::*;
        let (to, size) = (self.result(inst), self.size(args[0]));
        let bits = 8 * i64::from(size);
        match intrinsic {
            SMax | SMin | UMax | UMin => {
                let (kept, other) = self.commute(args[0], args[1]);
                let (kept, other) = (self.reg(kept), self.reg(other));
                self.op(x86::CMP, size, &[read(kept), read(other)]);
                self.move_if(
                    [cc::LESS, cc::GREATER, cc::BELOW, cc::ABOVE][intrinsic as usize - SMax as usize],
                    size,
                    to,
                    kept,
                    other,
                );
            }
            Abs => {
                self.unary(x86::NEG, size, to, args[0]);
                let value = self.reg(args[0]);
                self.op(x86::CMOV, size, &[modify(to), spillable(value)]).variant = cc::SIGN;
            }
            BSwap => {
                let value = self.reg(args[0]);
                self.copy(to, value);
                if size == 2 {
                    self.op(x86::ROL, 2, &[modify(to), imm(8)])
                } else {
                    self.op(x86::BSWAP, size, &[modify(to)])
                };
            }
            CtPop | Ctlz | Cttz => {
                let defined_at_zero = intrinsic != CtPop && self.cx.is_zero(args[1]);
                let opcode = match intrinsic {
                    CtPop => x86::POPCNT,
                    Ctlz if self.features.contains(Features::LZCNT) => x86::LZCNT,
                    Ctlz => x86::BSR,
                    // Without BMI, this encoding runs as `bsf`.
                    _ if self.features.contains(Features::BMI) || !defined_at_zero => x86::TZCNT,
                    _ => x86::BSF,
                };
                let source = self.reg_or_memory(args[0], size);
                self.op(opcode, size, &[write(to), source]);
                if defined_at_zero && matches!(opcode, x86::BSR | x86::BSF) {
                    let fallback = self.reg(
                        self.cx.signed_int(self.ty(args[0]), if opcode == x86::BSR { 2 * bits - 1 } else { bits }),
                    );
                    self.op(x86::CMOV, size, &[modify(to), read(fallback)]).variant = cc::EQUAL;
                }
                if opcode == x86::BSR {
                    self.op(x86::XOR, 4, &[modify(to), imm(bits - 1)]);
                }
            }
            FShl | FShr => self.funnel_shift(to, intrinsic == FShl, args),
            _ => _ = self.checked_op(intrinsic, to, args[0], args[1]),
        }
    }

    fn funnel_shift(&mut self, to: Reg, left: bool, args: &[Value]) {
        let (size, high, low) = (self.size(args[0]), self.reg(args[0]), self.reg(args[1]));
        let bits = 8 * i64::from(size);
        let up = self.immediate(args[2]).map(|count| if left { count } else { count.wrapping_neg() } & (bits - 1));
        match up {
            Some(0) => self.copy(to, if left { high } else { low }),
            Some(up) if args[0] != args[1] => {
                self.copy(to, high);
                self.op(x86::SHLD_IMM, size, &[modify(to), read(low), imm(up)]);
            }
            Some(up) if self.features.contains(Features::BMI2) => {
                _ = self.op(x86::RORX, size, &[write(to), spillable(high), imm(bits - up)])
            }
            _ => {
                self.copy(to, if left { high } else { low });
                let count = self.count_operand(args[2], size);
                if args[0] == args[1] {
                    self.op(if left { x86::ROL } else { x86::ROR }, size, &[modify(to), count]);
                } else {
                    self.op(
                        if left { x86::SHLD } else { x86::SHRD },
                        size,
                        &[modify(to), read(if left { low } else { high }), count],
                    );
                }
            }
        }
    }

    pub(super) fn wide_compare_exchange(&mut self, to: Reg, place: Place, expected: Value, new: Value) {
        let regs = [self.part_regs(expected), self.part_regs(new)].concat();
        [RAX, RDX, RBX, RCX].into_iter().zip(regs).for_each(|(fixed, reg)| self.copy(fixed, reg));
        self.op(x86::CMPXCHG16B, 8, &[place, IMPLICIT, modify(RAX), modify(RDX), read(RBX), read(RCX)]).flags |=
            crate::machine::SPECIAL;
        self.copy(to, RAX);
        self.copy(to.plus(1), RDX);
    }
}
