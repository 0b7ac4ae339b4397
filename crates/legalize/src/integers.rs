//! Integers of odd widths, which compute in the next legal type, and wide ones, which compute limb by limb.

use limpid_ir::IntPredicate::*;
use limpid_ir::*;

use crate::build::Values;
use crate::types::carrier;
use crate::{Legalizer, MAX_INT_BITS};

impl Legalizer<'_, '_> {
    #[inline]
    pub(crate) fn integer_op(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Option<Value> {
        let source = self.ty(operands[0]);
        if op.is_cast() {
            return (!self.is_legal(ty) || !self.is_legal(source)).then(|| self.integer_cast(op, ty, operands[0]));
        }
        let bits = source.int_bits()?;
        let (left, right) = (operands[0], operands[1]);
        match op {
            Op::UDiv | Op::SDiv | Op::URem | Op::SRem if matches!(bits, 8 | 16 | 32 | 64) => {
                self.divide_by_constant(op, flags, left, right)
            }
            _ if matches!(bits, 8 | 16 | 32 | 64) => None,
            Op::And | Op::Or | Op::Xor | Op::ICmp(Eq | Ne | Ugt | Uge | Ult | Ule) if bits == 1 => None,
            _ if bits > MAX_INT_BITS => {
                Some(self.unsupported(format!("arithmetic on more than {MAX_INT_BITS} bits"), ty))
            }
            _ if carrier(bits) != source => Some(self.in_carrier(op, ty, left, right)),
            _ if bits == 128 && self.target.supports(op, ty, source) => None,
            _ => Some(self.wide_op(op, ty, left, right)),
        }
    }

    /// `value` in its carrier type, sign-extended, zero-extended, or with `None` not extended at all.
    pub(crate) fn widen(&mut self, value: Value, signed: Option<bool>) -> Value {
        let bits = self.lane_bits(self.ty(value));
        if bits == 1 || self.cx.as_unsigned(value).is_some() {
            return self.resize(value, carrier(bits), signed == Some(true));
        }
        let mut limbs = self.parts(value);
        let top = limbs.last_mut().expect("an integer has a part");
        let spare = carrier(bits).int_bits().unwrap_or(bits) - bits;
        match signed.filter(|_| spare > 0) {
            Some(true) => {
                let raised = self.binary_with(Op::Shl, *top, spare);
                *top = self.binary_with(Op::AShr, raised, spare);
            }
            Some(false) => *top = self.binary_with(Op::And, *top, ((1u64 << (bits % 64)) - 1) as i64),
            None => {}
        }
        self.pack(carrier(bits), &limbs)
    }

    fn integer_cast(&mut self, op: Op, to: Type, value: Value) -> Value {
        match op {
            Op::IntToPtr => {
                let address = self.resize(value, Type::I64, false);
                return self.make(op, to, &[address]);
            }
            Op::PtrToInt | Op::PtrToAddr => {
                let address = self.make(op, Type::I64, &[value]);
                return self.resize(address, to, false);
            }
            _ => {}
        }
        let signed = op == Op::SExt;
        let widened =
            if self.is_legal(self.ty(value)) { value } else { self.widen(value, (op != Op::Trunc).then_some(signed)) };
        let (mut limbs, types) = (self.parts(widened), self.part_types(to));
        limbs.truncate(types.len());
        if limbs.len() == 1 {
            limbs[0] = self.resize(limbs[0], types[0], signed);
        }
        if let Some(&top) = limbs.last().filter(|_| limbs.len() < types.len()) {
            let fill = if signed { self.binary_with(Op::AShr, top, 63) } else { self.like(top, 0) };
            limbs.resize(types.len(), fill);
        }
        self.pack(to, &limbs)
    }

    fn in_carrier(&mut self, op: Op, ty: Type, left: Value, right: Value) -> Value {
        let (left_signed, right_signed) = match op {
            Op::Shl => (None, Some(false)),
            Op::AShr => (Some(true), Some(false)),
            Op::LShr | Op::UDiv | Op::URem => (Some(false), Some(false)),
            Op::SDiv | Op::SRem => (Some(true), Some(true)),
            Op::ICmp(predicate) => (Some(predicate.is_signed()), Some(predicate.is_signed())),
            _ => (None, None),
        };
        let (left, right) = (self.widen(left, left_signed), self.widen(right, right_signed));
        if let Op::ICmp(predicate) = op {
            return self.compare(predicate, left, right);
        }
        let result = self.binary(op, left, right);
        self.resize(result, ty, false)
    }

    fn wide_op(&mut self, op: Op, ty: Type, left: Value, right: Value) -> Value {
        let (a, b) = (self.parts(left), self.parts(right));
        let limbs: Values = match op {
            Op::And | Op::Or | Op::Xor => a.iter().zip(&b).map(|(&a, &b)| self.binary(op, a, b)).collect(),
            Op::Add | Op::Sub => self.carry_chain(op, &a, &b),
            Op::Mul => self.long_multiply(&a, &b),
            Op::Shl | Op::LShr | Op::AShr => self.wide_shift(op, a, b[0]),
            Op::ICmp(predicate) => return self.wide_compare(predicate, &a, &b),
            Op::UDiv => return self.call("__udivti3", ty, &[left, right]),
            Op::SDiv => return self.call("__divti3", ty, &[left, right]),
            Op::URem => return self.call("__umodti3", ty, &[left, right]),
            _ => return self.call("__modti3", ty, &[left, right]),
        };
        self.pack(ty, &limbs)
    }

    fn double_limb(&mut self, limb: Value) -> Value {
        self.resize(limb, Type::I128, false)
    }

    fn carry_chain(&mut self, op: Op, a: &[Value], b: &[Value]) -> Values {
        let mut carry = self.like(a[0], 0);
        let limbs = a.iter().zip(b).map(|(&a, &b)| {
            let [a, b, carry_in] = [a, b, carry].map(|limb| self.double_limb(limb));
            let partial = self.binary(op, a, b);
            let total = self.binary(op, partial, carry_in);
            let halves = self.parts(total);
            carry = self.binary_with(Op::And, halves[1], 1);
            halves[0]
        });
        limbs.collect()
    }

    fn long_multiply(&mut self, a: &[Value], b: &[Value]) -> Values {
        let zero = self.like(a[0], 0);
        let mut product = Values::from_elem(zero, a.len());
        for (row, &a) in a.iter().enumerate() {
            let mut carry = zero;
            for (sum, &b) in product[row..].iter_mut().zip(b) {
                let [a, b, earlier, carry_in] = [a, b, *sum, carry].map(|limb| self.double_limb(limb));
                let term = self.binary(Op::Mul, a, b);
                let partial = self.binary(Op::Add, term, earlier);
                let total = self.binary(Op::Add, partial, carry_in);
                let halves = self.parts(total);
                (*sum, carry) = (halves[0], halves[1]);
            }
        }
        product
    }

    /// Shifts within limbs first, and then by whole limbs, one bit of the amount at a time.
    fn wide_shift(&mut self, op: Op, mut limbs: Values, amount: Value) -> Values {
        let count = limbs.len();
        let fill = if op == Op::AShr { self.binary_with(Op::AShr, limbs[count - 1], 63) } else { self.like(amount, 0) };
        // With the limbs reversed, a left shift also takes each from the next.
        if op == Op::Shl {
            limbs.reverse();
        }
        let constant = self.cx.as_unsigned(amount);
        let within = constant
            .map(|bits| self.cx.int(Type::I64, bits % 64))
            .unwrap_or_else(|| self.binary_with(Op::And, amount, 63));
        let skipped = constant.map_or(0, |bits| (bits / 64).min(count as u128) as usize);
        let shifted = (skipped..skipped + count).map(|index| match (limbs.get(index), limbs.get(index + 1)) {
            (None, _) => fill,
            (Some(&own), _) if self.cx.is_zero(within) => own,
            (Some(&own), None) => self.binary(op, own, within),
            (Some(&own), Some(&next)) if op == Op::Shl => self.apply(Intrinsic::FShl, &[own, next, within]),
            (Some(&own), Some(&next)) => self.apply(Intrinsic::FShr, &[next, own, within]),
        });
        let mut limbs: Values = shifted.collect();
        for step in (0..).map(|power| 1 << power).take_while(|&step| step < count && constant.is_none()) {
            let bit = self.binary_with(Op::And, amount, 64 * step as i64);
            let moves = self.compare_with(Ne, bit, 0);
            for index in 0..count {
                limbs[index] = self.select(moves, limbs.get(index + step).copied().unwrap_or(fill), limbs[index]);
            }
        }
        if op == Op::Shl {
            limbs.reverse();
        }
        limbs
    }

    fn wide_compare(&mut self, predicate: IntPredicate, a: &[Value], b: &[Value]) -> Value {
        if predicate.is_equality() {
            let differences: Values = a.iter().zip(b).map(|(&a, &b)| self.binary(Op::Xor, a, b)).collect();
            let any = differences[1..].iter().fold(differences[0], |any, &next| self.binary(Op::Or, any, next));
            return self.compare_with(predicate, any, 0);
        }
        let mut result = self.compare(predicate.to_unsigned(), a[0], b[0]);
        for index in 1..a.len() {
            let own = self.compare(
                if index + 1 == a.len() { predicate } else { predicate.to_unsigned() },
                a[index],
                b[index],
            );
            let tie = self.compare(Eq, a[index], b[index]);
            result = self.select(tie, result, own);
        }
        result
    }
}
