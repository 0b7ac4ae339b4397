//! Integer arithmetic, with shifted and extended operands and bit fields.

use limpid_codegen::select::Select;
use limpid_codegen::select::place::*;
use limpid_ir::{Flags, Inst, Intrinsic, Op, Type, Value};
use limpid_mir::{Opcode, Reg};

use super::{ArmSelector, ZERO};
use crate::immediates;
use crate::opcodes::*;
use crate::regs::cc;

/// The number of bits in `mask`, if it is ones at the bottom and zeros above.
fn low_mask(mask: u64) -> Option<i64> {
    (mask != 0 && mask & mask.wrapping_add(1) == 0).then(|| mask.count_ones().into())
}

impl ArmSelector<'_> {
    pub(super) fn unsigned(&self, value: Value) -> Option<u64> {
        self.cx.as_unsigned(value).map(|bits| bits as u64)
    }

    fn bits(&self, value: Value) -> i64 {
        self.cx.bits_of(self.ty(value)) as i64
    }

    /// A value and a shift that together give `value`.
    pub(super) fn shifted(&self, value: Value) -> Option<(Value, i64)> {
        let (op, &[inner, count]) = self.foldable(value)? else { return None };
        let count = self.immediate(count).filter(|count| (0..self.bits(value)).contains(count))?;
        match op {
            Op::Shl => Some((inner, shift::LSL | count)),
            Op::LShr if self.size(value) >= 4 => Some((inner, shift::LSR | count)),
            Op::AShr if self.size(value) >= 4 => Some((inner, shift::ASR | count)),
            _ => None,
        }
    }

    /// A narrower value that `value` extends, with its size in bytes and whether by its sign, unless that is free.
    pub(super) fn narrow_source(&self, value: Value) -> Option<(Value, u8, bool)> {
        let (inner, bytes, signed) = match self.definition(value).filter(|_| self.is_nearby(value))? {
            (op @ (Op::SExt | Op::ZExt), &[inner]) if self.ty(inner) != Type::I1 => {
                (inner, self.size(inner), op == Op::SExt)
            }
            (Op::And, &[inner, mask]) => (
                inner,
                [1, 2, 4].into_iter().find(|bytes| self.unsigned(mask).and_then(low_mask) == Some(8 * bytes))? as u8,
                false,
            ),
            _ => return None,
        };
        let is_free = self.foldable_load(inner).is_some()
            || (!signed && bytes == self.size(inner) && self.is_zero_extended(inner));
        (!is_free && !inner.is_constant()).then_some((inner, bytes, signed))
    }

    /// A value and an extension with a small shift that together give `value`.
    pub(super) fn extension(&self, value: Value) -> Option<(Value, i64)> {
        let (value, amount) = self.shifted(value).filter(|(_, shift)| *shift <= 4).unwrap_or((value, 0));
        self.narrow_source(value).map(|(inner, bytes, signed)| (inner, shift::extension(bytes, signed) | amount))
    }

    pub(super) fn add_constant(&mut self, to: Reg, size: u8, value: Reg, constant: i64) {
        let constant = if size == 4 { (constant as i32).into() } else { constant };
        let (opcode, magnitude) = (if constant < 0 { SUB_IMM } else { ADD_IMM }, constant.unsigned_abs());
        if let Some((field, shift)) = immediates::arithmetic(magnitude) {
            self.compute(opcode, size, to, &[read(value), imm(field), imm(shift)]);
        } else if magnitude >> 24 == 0 {
            let partial = self.computed(opcode, size, &[read(value), imm(magnitude as i64 >> 12), imm(12)]);
            self.compute(opcode, size, to, &[read(partial), imm(magnitude as i64 & 0xfff), imm(0)]);
        } else {
            let constant = self.number(constant, size);
            self.compute(ADD, size, to, &[read(value), constant, imm(0)]);
        }
    }

    /// `opcode` with the last operand shifted if it can be.
    pub(super) fn with_shifted(&mut self, opcode: Opcode, size: u8, to: Place, left: Place, right: Value) {
        let (right, shift) = self.shifted(right).unwrap_or((right, 0));
        let right = self.source_or_zero(right);
        self.op(opcode, size, &[to, left, right, imm(shift)]);
    }

    pub(super) fn integer_op(&mut self, inst: Inst, op: Op, mut left: Value, mut right: Value) {
        let (to, size) = (self.result(inst), self.size(inst.into()).max(4));
        let folds = |value: Value| {
            value.is_constant()
                || self.shifted(value).or(self.extension(value)).is_some()
                || self.inverted(value).is_some()
                || matches!(self.foldable(value), Some((Op::Mul, _)))
        };
        if op.is_commutative() && !right.is_constant() && (left.is_constant() || (folds(left) && !folds(right))) {
            (left, right) = (right, left);
        }
        match (op, self.immediate(right)) {
            (Op::Add | Op::Sub, Some(constant)) => {
                let left = self.reg(left);
                self.add_constant(to, size, left, if op == Op::Add { constant } else { constant.wrapping_neg() });
            }
            (Op::Add | Op::Sub, _) => self.add_or_subtract(op == Op::Add, size, to, left, right),
            (Op::And | Op::Or | Op::Xor, _) => self.logical(op, size, to, left, right),
            (Op::Mul, _) => self.multiply(size, to, left, right, ZERO),
            (Op::Shl | Op::LShr | Op::AShr, Some(count)) => {
                self.shift_by(op, size, to, left, count.rem_euclid(self.bits(left)))
            }
            (Op::Shl | Op::LShr | Op::AShr, _) => {
                let value = if op == Op::Shl { self.reg(left) } else { self.extended(left, size, op == Op::AShr) };
                let count = self.source(self.shift_count(right, 8 * i64::from(size) - 1));
                self.compute(
                    if op == Op::Shl {
                        LSLV
                    } else if op == Op::LShr {
                        LSRV
                    } else {
                        ASRV
                    },
                    size,
                    to,
                    &[read(value), count],
                );
            }
            _ => {
                let signed = matches!(op, Op::SDiv | Op::SRem);
                let [dividend, divisor] = [left, right].map(|value| read(self.extended(value, size, signed)));
                let quotient = if matches!(op, Op::SDiv | Op::UDiv) { to } else { self.new_reg(Type::I64) };
                self.compute(if signed { SDIV } else { UDIV }, size, quotient, &[dividend, divisor]);
                if quotient != to {
                    self.compute(MSUB, size, to, &[read(quotient), divisor, dividend]);
                }
            }
        }
    }

    fn add_or_subtract(&mut self, adds: bool, size: u8, to: Reg, left: Value, right: Value) {
        if let Some((Op::Mul, &[first, second])) = self.foldable(right) {
            let addend = self.source_or_zero(left);
            if adds {
                return self.multiply(size, to, first, second, addend);
            }
            let [first, second] = [first, second].map(|factor| self.source(factor));
            self.compute(MSUB, size, to, &[first, second, addend]);
        } else if let Some((narrow, extension)) = self.extension(right).filter(|_| !left.is_constant()) {
            let [left, narrow] = [left, narrow].map(|value| self.source(value));
            self.compute(if adds { ADD_EXT } else { SUB_EXT }, size, to, &[left, narrow, imm(extension)]);
        } else {
            let left = self.source_or_zero(left);
            self.with_shifted(if adds { ADD } else { SUB }, size, write(to), left, right);
        }
    }

    /// `to = left * right + addend`
    pub(super) fn multiply(&mut self, size: u8, to: Reg, left: Value, right: Value, addend: Place) {
        let factor = self.immediate(right).map(|factor| factor as u64);
        if let Some(factor) = factor.filter(|factor| {
            factor.wrapping_sub(1).is_power_of_two() && *factor < 1 << 31 && addend.operands()[0].reg().is_none()
        }) {
            let value = self.source(left);
            self.compute(ADD, size, to, &[value, value, imm((factor - 1).ilog2())]);
            return;
        }
        let word = |value: Value, signed: bool| match self.definition(value) {
            Some((op @ (Op::SExt | Op::ZExt), &[inner]))
                if self.ty(inner) == Type::I32 && (op == Op::SExt) == signed =>
            {
                Some(inner)
            }
            _ if self.ty(value) == Type::I32 => signed.then_some(value),
            _ => self
                .immediate(value)
                .filter(|&factor| if signed { i32::try_from(factor).is_ok() } else { u32::try_from(factor).is_ok() })
                .map(|_| value),
        };
        let widening = [(SMADDL, true), (UMADDL, false)]
            .into_iter()
            .find_map(|(opcode, signed)| Some((opcode, word(left, signed)?, word(right, signed)?)));
        let (opcode, left, right) = widening.filter(|_| size == 8).unwrap_or((MADD, left, right));
        let [left, right] = [left, right].map(|factor| {
            read(if opcode == MADD && size == 8 { self.extended(factor, 8, true) } else { self.reg(factor) })
        });
        self.compute(opcode, size, to, &[left, right, addend]);
    }

    fn inverted(&self, value: Value) -> Option<Value> {
        match self.foldable(value)? {
            (Op::Xor, &[inner, ones]) if self.immediate(ones) == Some(-1) => Some(inner),
            _ => None,
        }
    }

    fn logical(&mut self, op: Op, size: u8, to: Reg, left: Value, right: Value) {
        let [plain, inverting, immediate] = match op {
            Op::And => [AND, BIC, AND_IMM],
            Op::Or => [ORR, ORN, ORR_IMM],
            _ => [EOR, EON, EOR_IMM],
        };
        if self.ty(left) == Type::I1 && self.is_flag_chain(self.root.into(), 0) {
            return self.boolean(to, 4, self.root.into(), false);
        }
        let constant = self.unsigned(right);
        if let (Op::And, Some(width), Some((Op::LShr | Op::AShr, &[inner, count]))) =
            (op, constant.and_then(low_mask), self.foldable(left))
            && let Some(low) = self.immediate(count).filter(|&low| low >= 0 && low + width <= self.bits(left))
        {
            let inner = self.source(inner);
            self.compute(UBFM, size, to, &[inner, imm(low), imm(low + width - 1)]);
        } else if op == Op::Or && (self.insert_field(size, to, left, right) || self.insert_field(size, to, right, left))
        {
        } else if op == Op::Xor && self.immediate(right) == Some(-1) {
            self.with_shifted(ORN, size, write(to), ZERO, left);
        } else if let Some(constant) = constant {
            let left = self.source(left);
            match immediates::logical(constant, size) {
                Some(field) => self.compute(immediate, size, to, &[left, imm(field)]),
                None => {
                    let constant = self.number(constant as i64, size);
                    self.compute(plain, size, to, &[left, constant, imm(0)])
                }
            };
        } else {
            let (opcode, right) = self.inverted(right).map_or((plain, right), |inner| (inverting, inner));
            let left = self.source(left);
            self.with_shifted(opcode, size, write(to), left, right);
        }
    }

    /// `(outer & !field) | (inner & ones) << low`, where the masks match.
    fn insert_field(&mut self, size: u8, to: Reg, cleared: Value, placed: Value) -> bool {
        let masked = |value: Value| match self.foldable(value)? {
            (Op::And, &[inner, mask]) => Some((inner, self.unsigned(mask)?)),
            _ => None,
        };
        let (placed, low) = self.shifted(placed).filter(|(_, shift)| *shift < shift::LSR).unwrap_or((placed, 0));
        let (Some((outer, kept)), Some((inner, ones))) = (masked(cleared), masked(placed)) else { return false };
        let (bits, all) = (8 * i64::from(size), u64::MAX >> (64 - self.bits(cleared)));
        let Some(width) =
            low_mask(ones).filter(|width| low + width <= self.bits(cleared) && kept == all & !(ones << low))
        else {
            return false;
        };
        let (outer, inner) = (self.reg(outer), self.source(inner));
        self.copy(to, outer);
        self.op(BFM, size, &[modify(to), inner, imm((bits - low) % bits), imm(width - 1)]);
        true
    }

    fn shift_by(&mut self, op: Op, size: u8, to: Reg, value: Value, count: i64) {
        let (register_bits, bits) = (8 * i64::from(size), self.bits(value));
        let field = match (op, self.foldable(value)) {
            (Op::Shl, Some((Op::And, &[inner, mask]))) => {
                self.unsigned(mask).and_then(low_mask).map(|width| (inner, width, false))
            }
            (Op::Shl, _) => {
                self.narrow_source(value).map(|(inner, bytes, signed)| (inner, 8 * i64::from(bytes), signed))
            }
            _ => None,
        };
        let (inner, signed, rotation, top) = match (op, self.shifted(value)) {
            (Op::Shl, _) => {
                let (inner, width, signed) = field.unwrap_or((value, register_bits, false));
                (inner, signed, (register_bits - count) % register_bits, width.min(register_bits - count) - 1)
            }
            (_, Some((inner, raised))) if raised <= count => (inner, op == Op::AShr, count - raised, bits - raised - 1),
            _ => (value, op == Op::AShr, count, bits - 1),
        };
        let inner = self.source(inner);
        self.compute(if signed { SBFM } else { UBFM }, size, to, &[inner, imm(rotation), imm(top)]);
    }

    pub(super) fn extend_value(&mut self, to: Reg, size: u8, value: Value, signed: bool) {
        let from = self.size(value);
        if self.ty(value) == Type::I1 && self.foldable(value).is_some() && self.is_flag_chain(value, 0) {
            self.boolean(to, size, value, signed);
        } else if let Some((pointer, _)) = self.foldable_load(value).filter(|_| signed && self.ty(value) != Type::I1) {
            let place = self.pointee(pointer, from);
            self.access(true, from, if size == 8 { data::SIGNED } else { data::SIGNED_WORD }, write(to), place);
        } else {
            let (top, value) = (self.bits(value) - 1, self.source(value));
            self.compute(
                if signed { SBFM } else { UBFM },
                if signed { size } else { 4 },
                to,
                &[value, imm(0), imm(top)],
            );
        }
    }

    pub(super) fn integer_cast(&mut self, inst: Inst, op: Op, value: Value) {
        let (to, size) = (self.result(inst), self.size(inst.into()));
        if self.ir.ty(inst) == Type::I1 {
            let value = self.source(value);
            self.compute(UBFM, 4, to, &[value, imm(0), imm(0)]);
        } else if self.bits(value) >= 8 * i64::from(size) {
            self.move_value(to, value);
        } else {
            self.extend(to, size, value, op == Op::SExt && !self.ir.flags(inst).contains(Flags::NNEG));
        }
    }

    /// Arithmetic on `i128`.
    pub(super) fn wide_op(&mut self, inst: Inst, op: Op, left: Value, right: Value) {
        let (to, a, b) = (self.result(inst), self.part_values(left), self.part_values(right));
        let (a_low, b_low) = (self.source_or_zero(a[0]), self.source_or_zero(b[0]));
        if op != Op::Mul {
            let highs = [a[1], b[1]].map(|high| self.source_or_zero(high));
            self.compute(if op == Op::Add { ADDS } else { SUBS }, 8, to, &[a_low, b_low, imm(0)]);
            self.compute(if op == Op::Add { ADC } else { SBC }, 8, to.plus(1), &highs);
            return;
        }
        let signed = self.is_sign_extension(&a) && self.is_sign_extension(&b);
        let mut high = self.computed(if signed { SMULH } else { UMULH }, 8, &[a_low, b_low]);
        for (upper, lower) in [(a[1], b_low), (b[1], a_low)] {
            if !signed && !self.cx.is_zero(upper) {
                let upper = self.source(upper);
                high = self.computed(MADD, 8, &[upper, lower, read(high)]);
            }
        }
        self.compute(MADD, 8, to, &[a_low, b_low, ZERO]);
        self.copy(to.plus(1), high);
    }

    /// Addition or subtraction that reports overflow. Returns the condition code for that.
    pub(super) fn checked_op(&mut self, intrinsic: Intrinsic, to: Reg, left: Value, right: Value) -> u8 {
        let (opcode, code) = match intrinsic {
            Intrinsic::SAddOverflow => (ADDS, cc::VS),
            Intrinsic::UAddOverflow => (ADDS, cc::HS),
            Intrinsic::SSubOverflow => (SUBS, cc::VS),
            _ => (SUBS, cc::LO),
        };
        let (size, left) = (self.size(left), self.source_or_zero(left));
        self.with_shifted(opcode, size, write(to), left, right);
        code
    }

    pub(super) fn integer_intrinsic(&mut self, inst: Inst, intrinsic: Intrinsic, args: &[Value]) {
        use Intrinsic::*;
        let (to, size, value) = (self.result(inst), self.size(args[0]), self.source(args[0]));
        match intrinsic {
            SMax | SMin | UMax | UMin => {
                let other = self.source_or_zero(args[1]);
                self.op(SUBS, size, &[ZERO, value, other, imm(0)]);
                self.compute(
                    CSEL,
                    size,
                    to,
                    &[value, other, imm([cc::GT, cc::LT, cc::HI, cc::LO][intrinsic as usize - SMax as usize])],
                );
            }
            Abs => {
                self.op(SUBS, size, &[ZERO, value, ZERO, imm(0)]);
                self.compute(CSNEG, size, to, &[value, value, imm(cc::PL)]);
            }
            BSwap => _ = self.compute([REV16, REV_WORD, REV][size.ilog2() as usize - 1], size.max(4), to, &[value]),
            BitReverse => _ = self.compute(RBIT, size, to, &[value]),
            Ctlz | Cttz => {
                let value = if intrinsic == Cttz { read(self.computed(RBIT, size, &[value])) } else { value };
                self.compute(CLZ, size, to, &[value]);
            }
            FShl | FShr => self.funnel_shift(to, size, intrinsic == FShl, args),
            _ => _ = self.checked_op(intrinsic, to, args[0], args[1]),
        }
    }

    fn funnel_shift(&mut self, to: Reg, size: u8, left: bool, args: &[Value]) {
        let (bits, high, low) = (8 * i64::from(size), self.source(args[0]), self.source(args[1]));
        if let Some(count) = self.immediate(args[2]).map(|count| count & (bits - 1)) {
            let (low, down) =
                if left { (if count == 0 { high } else { low }, (bits - count) % bits) } else { (low, count) };
            self.compute(EXTR, size, to, &[high, low, imm(down)]);
            return;
        }
        let count = self.source(self.shift_count(args[2], bits - 1));
        if args[0] == args[1] {
            let down = if left { read(self.computed(SUB, size, &[ZERO, count, imm(0)])) } else { count };
            self.compute(RORV, size, to, &[high, down]);
            return;
        }
        // Shifting the other half by one first keeps its count below the width.
        let (main, other, once) = if left {
            ((LSLV, high), (LSRV, low), shift::LSR | 1)
        } else {
            ((LSRV, low), (LSLV, high), shift::LSL | 1)
        };
        let (rest, stepped) =
            (self.computed(ORN, size, &[ZERO, count, imm(0)]), self.computed(ORR, size, &[ZERO, other.1, imm(once)]));
        let (main, other) =
            (self.computed(main.0, size, &[main.1, count]), self.computed(other.0, size, &[read(stepped), read(rest)]));
        self.compute(ORR, size, to, &[read(main), read(other), imm(0)]);
    }
}
