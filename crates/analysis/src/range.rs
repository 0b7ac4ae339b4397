//! Intervals of integers of at most 64 bits. An interval may wrap, so it serves signed and unsigned readings alike.

use limpid_ir::IntPredicate;

use crate::bits::{KnownBits, low_mask, sign_bit, to_signed};

/// The values `start..=start + span`, modulo two to the `width`. It is never empty.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Range {
    pub start: u64,
    pub span: u64,
    pub width: u32,
}

impl Range {
    fn with_span(start: u64, span: u128, width: u32) -> Self {
        let mask = low_mask(width);
        if span >= u128::from(mask) {
            Self::full(width)
        } else {
            Self { start: start & mask, span: span as u64, width }
        }
    }

    pub fn full(width: u32) -> Self {
        Self { start: 0, span: low_mask(width), width }
    }

    pub fn constant(value: u64, width: u32) -> Self {
        Self::inclusive(value, value, width)
    }

    /// From `first` upwards to `last`, wrapping if need be.
    pub fn inclusive(first: u64, last: u64, width: u32) -> Self {
        Self::with_span(first, u128::from(last.wrapping_sub(first) & low_mask(width)), width)
    }

    /// The exact integers `least..=greatest`, reduced to `width` bits.
    pub fn between(least: i128, greatest: i128, width: u32) -> Self {
        Self::with_span(least as u64, greatest.abs_diff(least), width)
    }

    pub fn from_bits(known: KnownBits) -> Self {
        Self::inclusive(known.ones, known.max(), known.width)
    }

    /// The values that satisfy `predicate` against some value of `other`. It is exact for a constant.
    pub fn satisfying(predicate: IntPredicate, other: Self) -> Option<Self> {
        match predicate {
            IntPredicate::Eq => return Some(other),
            IntPredicate::Ne if other.span == 0 => return other.complement(),
            _ => {}
        }
        let width = other.width;
        let between = |least: i128, greatest: i128| (least <= greatest).then(|| Self::between(least, greatest, width));
        let signed = predicate.is_signed();
        let ((floor, ceiling), (least, greatest)) = (Self::full(width).bounds(signed), other.bounds(signed));
        match predicate {
            IntPredicate::Eq | IntPredicate::Ne => Some(Self::full(width)),
            IntPredicate::Ult | IntPredicate::Slt => between(floor, greatest - 1),
            IntPredicate::Ule | IntPredicate::Sle => between(floor, greatest),
            IntPredicate::Ugt | IntPredicate::Sgt => between(least + 1, ceiling),
            IntPredicate::Uge | IntPredicate::Sge => between(least, ceiling),
        }
    }

    /// The result of comparing any value of `self` with any value of `other`, if it is always the same.
    pub fn compare(self, predicate: IntPredicate, other: Self) -> Option<bool> {
        let possible = |predicate| Self::satisfying(predicate, other).is_some_and(|allowed| allowed.overlaps(self));
        if !possible(predicate) { Some(false) } else { (!possible(predicate.inverse())).then_some(true) }
    }

    pub fn is_full(self) -> bool {
        self.span == low_mask(self.width)
    }

    pub fn as_constant(self) -> Option<u64> {
        (self.span == 0).then_some(self.start)
    }

    pub fn last(self) -> u64 {
        self.start.wrapping_add(self.span) & low_mask(self.width)
    }

    fn distance_to(self, value: u64) -> u64 {
        value.wrapping_sub(self.start) & low_mask(self.width)
    }

    pub fn contains(self, value: u64) -> bool {
        self.distance_to(value) <= self.span
    }

    pub fn includes(self, other: Self) -> bool {
        self.is_full() || (other.span <= self.span && self.distance_to(other.start) <= self.span - other.span)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.contains(other.start) || other.contains(self.start)
    }

    pub fn complement(self) -> Option<Self> {
        (!self.is_full()).then(|| Self::inclusive(self.last().wrapping_add(1), self.start.wrapping_sub(1), self.width))
    }

    /// The least and the greatest value, read as signed or unsigned.
    pub fn bounds(self, signed: bool) -> (i128, i128) {
        let bias = if signed { sign_bit(self.width) } else { 0 };
        let (first, last) = (self.start ^ bias, self.last() ^ bias);
        let (least, greatest) = if first <= last { (first, last) } else { (0, low_mask(self.width)) };
        (i128::from(least) - i128::from(bias), i128::from(greatest) - i128::from(bias))
    }

    pub fn unsigned_max(self) -> u64 {
        self.bounds(false).1 as u64
    }

    pub fn is_non_negative(self) -> bool {
        to_signed(self.unsigned_max(), self.width) >= 0
    }

    /// Whether the exact integers `least..=greatest` all fit in `width` bits.
    pub fn fits((least, greatest): (i128, i128), width: u32, signed: bool) -> bool {
        let (floor, ceiling) = Self::full(width).bounds(signed);
        floor <= least && greatest <= ceiling
    }

    /// The smallest interval that includes both.
    pub fn union(self, other: Self) -> Self {
        let cover = |first: Self, second: Self| {
            let reach = u128::from(first.distance_to(second.start)) + u128::from(second.span);
            Self::with_span(first.start, reach.max(u128::from(first.span)), first.width)
        };
        std::cmp::min_by_key(cover(self, other), cover(other, self), |range| range.span)
    }

    /// The union, if it leaves no gap.
    pub fn exact_union(self, other: Self) -> Option<Self> {
        let touches =
            |first: Self, second: Self| first.contains(second.start) || first.contains(second.start.wrapping_sub(1));
        (touches(self, other) || touches(other, self)).then(|| self.union(other))
    }

    /// An interval that includes the common values, if there are any.
    pub fn intersection(self, other: Self) -> Option<Self> {
        let from = |inner: Self, outer: Self| Self {
            span: inner.span.min(outer.span - outer.distance_to(inner.start)),
            ..inner
        };
        match (self.contains(other.start), other.contains(self.start)) {
            (true, true) => Some(std::cmp::min_by_key(self, other, |range| range.span)),
            (true, false) => Some(from(other, self)),
            (false, true) => Some(from(self, other)),
            (false, false) => None,
        }
    }

    /// The intersection, or `self` where the two contradict each other, which only happens in dead code.
    pub fn refine(self, other: Self) -> Self {
        self.intersection(other).unwrap_or(self)
    }

    pub fn plus(self, other: Self) -> Self {
        let span = u128::from(self.span) + u128::from(other.span);
        Self::with_span(self.start.wrapping_add(other.start), span, self.width)
    }

    pub fn negated(self) -> Self {
        Self::with_span(self.last().wrapping_neg(), u128::from(self.span), self.width)
    }

    pub fn extend(self, width: u32, signed: bool) -> Self {
        let (least, greatest) = self.bounds(signed);
        Self::between(least, greatest, width)
    }

    pub fn truncate(self, width: u32) -> Self {
        Self::with_span(self.start, u128::from(self.span), width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranges() -> impl Iterator<Item = Range> {
        (0..64).map(|code| Range::inclusive(code & 7, code >> 3, 3))
    }

    fn members(range: Range) -> impl Iterator<Item = u64> {
        (0..8).filter(move |&value| range.contains(value))
    }

    #[test]
    fn set_operations_are_sound() {
        for (left, right) in ranges().flat_map(|left| ranges().map(move |right| (left, right))) {
            assert_eq!(left.includes(right), members(right).all(|value| left.contains(value)));
            assert_eq!(left.overlaps(right), members(right).any(|value| left.contains(value)));
            for value in 0..8 {
                let (in_left, in_right) = (left.contains(value), right.contains(value));
                assert!(!(in_left || in_right) || left.union(right).contains(value));
                assert!(left.exact_union(right).is_none_or(|union| union.contains(value) == (in_left || in_right)));
                assert!(!(in_left && in_right) || left.intersection(right).unwrap().contains(value));
                assert_eq!(left.complement().is_some_and(|rest| rest.contains(value)), !in_left);
            }
            for (a, b) in members(left).flat_map(|a| members(right).map(move |b| (a, b))) {
                assert!(left.plus(right.negated()).contains(a.wrapping_sub(b)));
                assert!(left.extend(5, true).contains(to_signed(a, 3) as u64) && left.truncate(2).contains(a));
                assert!(left.compare(IntPredicate::Ult, right).is_none_or(|result| result == (a < b)));
                assert!(left.compare(IntPredicate::Ne, right).is_none_or(|result| result == (a != b)));
                let signed = to_signed(a, 3) >= to_signed(b, 3);
                assert!(left.compare(IntPredicate::Sge, right).is_none_or(|result| result == signed));
            }
        }
    }
}
