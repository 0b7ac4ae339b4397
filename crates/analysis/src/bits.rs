//! Which bits of an integer of at most 64 bits are certainly zero or one.

/// The low `width` bits.
#[inline]
pub fn low_mask(width: u32) -> u64 {
    if width >= 64 { u64::MAX } else { (1 << width) - 1 }
}

#[inline]
pub fn sign_bit(width: u32) -> u64 {
    1 << (width - 1)
}

/// Reads the low `width` bits as a signed number.
#[inline]
pub fn to_signed(value: u64, width: u32) -> i64 {
    ((value << (64 - width)) as i64) >> (64 - width)
}

/// The inverse of an odd number modulo 2^64, by Newton's iteration.
pub fn odd_inverse(odd: u64) -> u64 {
    (0..5).fold(odd, |guess, _| guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess))))
}

/// Bits above `width` are clear in both masks.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct KnownBits {
    pub zeros: u64,
    pub ones: u64,
    pub width: u32,
}

impl KnownBits {
    pub fn new(zeros: u64, ones: u64, width: u32) -> Self {
        Self { zeros: zeros & low_mask(width), ones: ones & low_mask(width), width }
    }

    pub fn unknown(width: u32) -> Self {
        Self { zeros: 0, ones: 0, width }
    }

    pub fn constant(value: u64, width: u32) -> Self {
        Self::new(!value, value, width)
    }

    /// What holds for every value up to `limit`.
    pub fn at_most(limit: u64, width: u32) -> Self {
        Self::new(!low_mask(64 - limit.leading_zeros()), 0, width)
    }

    pub fn is_unknown(self) -> bool {
        self.zeros | self.ones == 0
    }

    pub fn as_constant(self) -> Option<u64> {
        (self.zeros | self.ones == low_mask(self.width)).then_some(self.ones)
    }

    /// The largest unsigned value, which is also the bits that may be set.
    pub fn max(self) -> u64 {
        !self.zeros & low_mask(self.width)
    }

    pub fn is_non_negative(self) -> bool {
        self.zeros & sign_bit(self.width) != 0
    }

    pub fn trailing_zeros(self) -> u32 {
        self.zeros.trailing_ones()
    }

    pub fn leading_zeros(self) -> u32 {
        (self.zeros << (64 - self.width)).leading_ones()
    }

    /// What holds for a value that is one or the other.
    pub fn either(self, other: Self) -> Self {
        Self { zeros: self.zeros & other.zeros, ones: self.ones & other.ones, ..self }
    }

    pub fn inverted(self) -> Self {
        Self { zeros: self.ones, ones: self.zeros, ..self }
    }

    pub fn and(self, other: Self) -> Self {
        Self { zeros: self.zeros | other.zeros, ones: self.ones & other.ones, ..self }
    }

    pub fn or(self, other: Self) -> Self {
        self.inverted().and(other.inverted()).inverted()
    }

    pub fn xor(self, other: Self) -> Self {
        self.and(other.inverted()).or(self.inverted().and(other))
    }

    /// A bit of the sum is known where both inputs are, and the least and greatest sums carry alike into it.
    pub fn plus(self, other: Self) -> Self {
        let least = self.ones.wrapping_add(other.ones);
        let greatest = self.max().wrapping_add(other.max());
        let unknown = (least ^ greatest) | !(self.zeros | self.ones) | !(other.zeros | other.ones);
        Self::new(!least & !unknown, least & !unknown, self.width)
    }

    pub fn minus(self, other: Self) -> Self {
        self.inverted().plus(other).inverted()
    }

    pub fn times(self, other: Self) -> Self {
        let bound = self.max().saturating_mul(other.max());
        let high = Self::at_most(bound, self.width).zeros;
        Self::new(high | low_mask(self.trailing_zeros() + other.trailing_zeros()), 0, self.width)
    }

    /// `amount` is less than the width, in all three shifts.
    pub fn shift_left(self, amount: u32) -> Self {
        Self::new(self.zeros << amount | low_mask(amount), self.ones << amount, self.width)
    }

    pub fn shift_right(self, amount: u32) -> Self {
        Self::new(!(self.max() >> amount), self.ones >> amount, self.width)
    }

    pub fn shift_right_signed(self, amount: u32) -> Self {
        let shift = |mask| (to_signed(mask, self.width) >> amount) as u64;
        Self::new(shift(self.zeros), shift(self.ones), self.width)
    }

    /// Truncates, or extends with zeros.
    pub fn resize(self, width: u32) -> Self {
        Self::new(!self.max(), self.ones, width)
    }

    pub fn sign_extend(self, width: u32) -> Self {
        Self::new(to_signed(self.zeros, self.width) as u64, to_signed(self.ones, self.width) as u64, width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(known: KnownBits, value: u64) -> bool {
        value & known.zeros == 0 && !value & known.ones == 0
    }

    /// Every four-bit fact, with every value that it admits.
    fn cases() -> impl Iterator<Item = (KnownBits, u64)> {
        (0..256u64).map(|code| (KnownBits::new(!code & code >> 4, code & code >> 4, 4), code & 15))
    }

    #[test]
    fn results_admit_every_concrete_result() {
        for (left, a) in cases() {
            for amount in 0..4 {
                assert!(admits(left.shift_left(amount), a << amount));
                assert!(admits(left.shift_right(amount), a >> amount));
                assert!(admits(left.shift_right_signed(amount), (to_signed(a, 4) >> amount) as u64));
            }
            assert!(admits(left.resize(2), a) && admits(left.resize(7), a));
            assert!(admits(left.sign_extend(7), to_signed(a, 4) as u64));
            for (right, b) in cases() {
                assert!(admits(left.and(right), a & b) && admits(left.or(right), a | b));
                assert!(admits(left.xor(right), a ^ b) && admits(left.times(right), a * b));
                assert!(admits(left.plus(right), a + b) && admits(left.minus(right), a.wrapping_sub(b)));
            }
        }
    }
}
