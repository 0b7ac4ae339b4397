//! Integers that are machine words until they overflow.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Neg, Sub};

use dashu_int::IBig;
use dashu_int::ops::{DivEuclid, Gcd};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Int(Width);

/// `Wide` never holds a number that fits `Word`, so equal numbers are equal values.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Width {
    Word(i64),
    Wide(Box<IBig>),
}

impl Int {
    pub const ZERO: Int = Int(Width::Word(0));
    pub const ONE: Int = Int(Width::Word(1));

    #[inline]
    pub fn to_i64(&self) -> Option<i64> {
        if let Width::Word(word) = self.0 { Some(word) } else { None }
    }

    /// The nearest number whose negation also fits 64 bits.
    #[inline]
    pub fn saturated(&self) -> i64 {
        self.to_i64().map_or_else(|| self.signum() * i64::MAX, |word| word.max(-i64::MAX))
    }

    /// The low 64 bits, in two's complement.
    #[inline]
    pub fn wrapped(&self) -> i64 {
        self.to_i64().unwrap_or_else(|| u64::try_from(self.widen() & IBig::from(u64::MAX)).unwrap_or(0) as i64)
    }

    #[inline]
    pub fn is_zero(&self) -> bool {
        matches!(self.0, Width::Word(0))
    }

    /// Whether this is 1 or -1.
    #[inline]
    pub fn is_unit(&self) -> bool {
        matches!(self.0, Width::Word(1 | -1))
    }

    #[inline]
    pub fn signum(&self) -> i64 {
        match &self.0 {
            Width::Word(word) => word.signum(),
            Width::Wide(wide) => (**wide).cmp(&IBig::ZERO) as i64,
        }
    }

    #[inline]
    pub fn abs(&self) -> Int {
        if self.signum() < 0 { -self } else { self.clone() }
    }

    /// The quotient by a positive `divisor`, rounded down.
    #[inline]
    pub fn floor_div(&self, divisor: &Int) -> Int {
        self.combine(divisor, i64::checked_div_euclid, |left, right| left.div_euclid(right))
    }

    /// The remainder that goes with [`Int::floor_div`].
    pub fn modulo(&self, divisor: &Int) -> Int {
        self - &(&self.floor_div(divisor) * divisor)
    }

    pub fn gcd(&self, other: &Int) -> Int {
        let on_words = |left: i64, right: i64| {
            let (mut left, mut right) = (left.unsigned_abs(), right.unsigned_abs());
            while right != 0 {
                (left, right) = (right, left % right);
            }
            left.try_into().ok()
        };
        self.combine(other, on_words, |left, right| left.gcd(right).into())
    }

    #[inline]
    fn combine(&self, other: &Int, words: impl Fn(i64, i64) -> Option<i64>, wide: fn(IBig, IBig) -> IBig) -> Int {
        if let (Width::Word(left), Width::Word(right)) = (&self.0, &other.0)
            && let Some(word) = words(*left, *right)
        {
            return word.into();
        }
        self.combine_widely(other, wide)
    }

    #[cold]
    fn combine_widely(&self, other: &Int, operation: fn(IBig, IBig) -> IBig) -> Int {
        let result = operation(self.widen(), other.widen());
        i64::try_from(&result).map_or_else(|_| Int(Width::Wide(Box::new(result))), Int::from)
    }

    fn widen(&self) -> IBig {
        match &self.0 {
            Width::Word(word) => (*word).into(),
            Width::Wide(wide) => (**wide).clone(),
        }
    }
}

impl Default for Int {
    fn default() -> Int {
        Int::ZERO
    }
}

impl From<i64> for Int {
    #[inline]
    fn from(word: i64) -> Int {
        Int(Width::Word(word))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $checked:ident,)*) => {$(
        impl $name for &Int {
            type Output = Int;

            #[inline]
            fn $method(self, other: &Int) -> Int {
                self.combine(other, i64::$checked, IBig::$method)
            }
        }
    )*};
}

operators! {
    Add add checked_add,
    Sub sub checked_sub,
    Mul mul checked_mul,
}

impl Neg for &Int {
    type Output = Int;

    #[inline]
    fn neg(self) -> Int {
        &Int::ZERO - self
    }
}

impl Ord for Int {
    #[inline]
    fn cmp(&self, other: &Int) -> Ordering {
        match (&self.0, &other.0) {
            (Width::Word(left), Width::Word(right)) => left.cmp(right),
            _ => self.widen().cmp(&other.widen()),
        }
    }
}

impl PartialOrd for Int {
    #[inline]
    fn partial_cmp(&self, other: &Int) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl std::fmt::Display for Int {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.widen())
    }
}

impl std::fmt::Debug for Int {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self}")
    }
}
