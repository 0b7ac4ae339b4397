//! Division by constants, as multiplication by a scaled reciprocal.

use limpid_ir::*;

use crate::Legalizer;

/// The least `shift` at which `ceil(2^(bits + shift) / divisor)` divides every dividend of `dividend_bits`
/// bits exactly, with that multiplier. It may need one bit more than `bits`.
fn reciprocal(divisor: u64, bits: u32, dividend_bits: u32) -> (u128, u32) {
    let divisor = u128::from(divisor);
    let candidate = |shift: u32| {
        let below_power = u128::MAX >> (128 - bits - shift);
        let (multiplier, excess) = (below_power / divisor + 1, divisor - 1 - below_power % divisor);
        (excess <= 1 << (bits + shift - dividend_bits)).then_some((multiplier, shift))
    };
    (0..=bits).find_map(candidate).expect("the divisor's own width is always enough")
}

impl Legalizer<'_, '_> {
    pub(crate) fn divide_by_constant(
        &mut self,
        op: Op,
        flags: Flags,
        dividend: Value,
        divisor: Value,
    ) -> Option<Value> {
        let (ty, signed) = (self.ty(dividend), matches!(op, Op::SDiv | Op::SRem));
        let (as_signed, as_unsigned) = (self.cx.as_signed(divisor)?, self.cx.as_unsigned(divisor)? as u64);
        let magnitude = if signed { as_signed.unsigned_abs() } else { as_unsigned };
        if magnitude == 0 || (self.for_size && !magnitude.is_power_of_two()) {
            return None;
        }
        if self.lane_bits(ty) < 32 && (ty.is_int() || (self.lane_bits(ty) == 8 && !magnitude.is_power_of_two())) {
            let wide = if ty.is_int() { Type::I32 } else { self.cx.with_scalar_type(ty, Type::I16) };
            let (dividend, divisor) = (self.resize(dividend, wide, signed), self.resize(divisor, wide, signed));
            let result = self.make_with(op, wide, flags, &[dividend, divisor]);
            return Some(self.resize(result, ty, false));
        }
        let zeros = magnitude.trailing_zeros();
        let quotient = if flags.contains(Flags::EXACT) {
            let odd = self.binary_with(if signed { Op::AShr } else { Op::LShr }, dividend, zeros);
            if magnitude.is_power_of_two() {
                odd
            } else {
                self.binary_with(Op::Mul, odd, limpid_analysis::odd_inverse(magnitude >> zeros) as i64)
            }
        } else if signed {
            self.signed_quotient(dividend, magnitude)
        } else if op == Op::URem && magnitude.is_power_of_two() {
            return Some(self.binary_with(Op::And, dividend, (magnitude - 1) as i64));
        } else {
            self.unsigned_quotient(dividend, magnitude)
        };
        Some(match op {
            Op::SDiv if as_signed < 0 => self.binary(Op::Sub, self.like(quotient, 0), quotient),
            Op::SDiv | Op::UDiv => quotient,
            _ if magnitude.is_power_of_two() => {
                let multiple = self.binary_with(Op::Shl, quotient, zeros);
                self.binary(Op::Sub, dividend, multiple)
            }
            _ => {
                let multiple = self.binary_with(Op::Mul, quotient, magnitude as i64);
                self.binary(Op::Sub, dividend, multiple)
            }
        })
    }

    /// The high half of the product, shifted right by `shift` more.
    fn multiply_high(&mut self, value: Value, multiplier: u128, signed: bool, shift: u32) -> Value {
        let (ty, bits) = (self.ty(value), self.lane_bits(self.ty(value)));
        if let Some(name) = self.register_lanes(ty).and_then(|_| {
            let register = self.part_types(ty)[0];
            self.target.high_product_intrinsic(register, signed)
        }) {
            let parts = self.parts(value);
            let multiply = |part| self.call(name, self.ty(part), &[part, self.cx.int(self.ty(part), multiplier)]);
            let highs: Vec<Value> = parts.into_iter().map(multiply).collect();
            let high = self.pack(ty, &highs);
            return self.binary_with(if signed { Op::AShr } else { Op::LShr }, high, shift);
        }
        let double = self.cx.with_scalar_type(ty, Type::int(2 * bits));
        let [wide, multiplier] =
            [value, self.cx.int(Type::int(bits), multiplier)].map(|half| self.resize(half, double, signed));
        let product = self.binary(Op::Mul, wide, multiplier);
        let right = if signed { Op::AShr } else { Op::LShr };
        if !ty.is_int() {
            let high = self.binary_with(Op::LShr, product, bits);
            let high = self.resize(high, ty, false);
            return self.binary_with(right, high, shift);
        }
        let high = self.binary_with(right, product, bits + shift);
        self.resize(high, ty, false)
    }

    fn unsigned_quotient(&mut self, dividend: Value, divisor: u64) -> Value {
        let (bits, zeros) = (self.lane_bits(self.ty(dividend)), divisor.trailing_zeros());
        if divisor.is_power_of_two() {
            return self.binary_with(Op::LShr, dividend, zeros);
        }
        let (multiplier, shift) = reciprocal(divisor, bits, bits);
        if multiplier >> bits == 0 {
            return self.multiply_high(dividend, multiplier, false, shift);
        }
        if zeros > 0 {
            let (multiplier, shift) = reciprocal(divisor >> zeros, bits, bits - zeros);
            let halved = self.binary_with(Op::LShr, dividend, zeros);
            return self.multiply_high(halved, multiplier, false, shift);
        }
        // The multiplier's top bit adds the dividend once more; averaging does that without overflow.
        let high = self.multiply_high(dividend, multiplier, false, 0);
        let gap = self.binary(Op::Sub, dividend, high);
        let half_gap = self.binary_with(Op::LShr, gap, 1);
        let average = self.binary(Op::Add, half_gap, high);
        self.binary_with(Op::LShr, average, shift - 1)
    }

    fn signed_quotient(&mut self, dividend: Value, magnitude: u64) -> Value {
        let (bits, zeros) = (self.lane_bits(self.ty(dividend)), magnitude.trailing_zeros());
        if magnitude == 1 {
            return dividend;
        }
        if magnitude.is_power_of_two() {
            let sign = if zeros == 1 { dividend } else { self.binary_with(Op::AShr, dividend, bits - 1) };
            let bias = self.binary_with(Op::LShr, sign, bits - zeros);
            let biased = self.binary(Op::Add, dividend, bias);
            return self.binary_with(Op::AShr, biased, zeros);
        }
        let (multiplier, shift) = reciprocal(magnitude, bits, bits - 1);
        let floor = if multiplier >> (bits - 1) == 0 {
            self.multiply_high(dividend, multiplier, true, shift)
        } else {
            let high = self.multiply_high(dividend, multiplier, true, 0);
            let corrected = self.binary(Op::Add, high, dividend);
            self.binary_with(Op::AShr, corrected, shift)
        };
        let is_negative = self.binary_with(Op::LShr, dividend, bits - 1);
        self.binary(Op::Add, floor, is_negative)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reciprocals_divide_every_small_dividend_exactly() {
        for divisor in (3..256u64).filter(|divisor| !divisor.is_power_of_two()) {
            let (multiplier, shift) = reciprocal(divisor, 8, 8);
            assert!((0..256u128).all(|n| (n * multiplier) >> (8 + shift) == n / u128::from(divisor)));
            if divisor < 128 {
                let (multiplier, shift) = reciprocal(divisor, 8, 7);
                let quotient = |n: i128| ((n * multiplier as i128) >> (8 + shift)) + i128::from(n < 0);
                assert!(multiplier < 256 && (-128..128).all(|n| quotient(n) == n / i128::from(divisor)));
            }
        }
    }

    #[test]
    fn inverses_undo_multiplication() {
        for odd in [1, 3, 7, 0x1234_5679, u64::MAX] {
            assert_eq!(limpid_analysis::odd_inverse(odd).wrapping_mul(odd), 1);
        }
    }
}
