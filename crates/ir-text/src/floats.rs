//! Text writes `half`, `bfloat` and `float` literals as the `double` of the same value. These conversions keep
//! a NaN's payload and its quiet bit, which arithmetic conversions do not.

use limpid_ir::Type;
use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert};

const DOUBLE_FRACTION_BITS: u32 = 52;

/// The bits of `double` as a number of type `ty`, if that is the same number.
pub fn narrow(double: u64, ty: Type) -> Option<u128> {
    match ty {
        Type::DOUBLE => Some(double.into()),
        Type::FLOAT => narrow_to::<Single>(double),
        Type::HALF => narrow_to::<Half>(double),
        Type::BFLOAT => narrow_to::<BFloat>(double),
        _ => None,
    }
}

fn narrow_to<T: Float>(double: u64) -> Option<u128>
where
    Double: FloatConvert<T>,
{
    if f64::from_bits(double).is_nan() {
        let dropped = DOUBLE_FRACTION_BITS - (T::PRECISION as u32 - 1);
        let fraction = double & ((1 << DOUBLE_FRACTION_BITS) - 1);
        let bits = u128::from(double >> 63) << (T::BITS - 1) | T::INFINITY.to_bits() | u128::from(fraction >> dropped);
        return (fraction.trailing_zeros() >= dropped).then_some(bits);
    }
    let mut is_inexact = false;
    let narrowed: T = Double::from_bits(double.into()).convert(&mut is_inexact).value;
    (!is_inexact).then(|| narrowed.to_bits())
}

pub fn widen(float: u32) -> u64 {
    let value = f32::from_bits(float);
    if value.is_nan() {
        u64::from(float >> 31) << 63 | f64::INFINITY.to_bits() | u64::from(float & 0x7f_ffff) << 29
    } else {
        f64::from(value).to_bits()
    }
}

/// Six decimals with an exponent if that reads back exactly, or else the bits in hexadecimal.
pub fn double_literal(bits: u64) -> String {
    let decimal = format!("{:.6e}", f64::from_bits(bits));
    match decimal.split_once('e') {
        Some((digits, exponent)) if decimal.parse().map(f64::to_bits) == Ok(bits) => {
            format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
        }
        _ => format!("0x{bits:X}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_survive_the_trip_through_double() {
        for bits in [0, 1, 0x8000_0000, 0x3dcc_cccd, 0x7f80_0000, 0x7f80_0001, 0xffc0_1234] {
            assert_eq!(narrow(widen(bits), Type::FLOAT), Some(bits.into()));
        }
        assert_eq!(narrow(0.1f64.to_bits(), Type::FLOAT), None);
        assert_eq!(narrow(1.5f64.to_bits(), Type::HALF), Some(0x3e00));
    }

    #[test]
    fn literals_are_decimal_only_when_exact() {
        assert_eq!(double_literal((-0.025f64).to_bits()), "-2.500000e-02");
        assert_eq!(double_literal((1.0f64 / 3.0).to_bits()), "0x3FD5555555555555");
        assert_eq!(double_literal(f64::INFINITY.to_bits()), "0x7FF0000000000000");
    }
}
