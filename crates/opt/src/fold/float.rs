//! Folds the floating-point operations whose results IEEE 754 fixes exactly. A NaN result is left to run time.

use std::cmp::Ordering;

use limpid_ir::*;
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

/// Evaluates `$body` with `$format` naming the format of `$ty`.
macro_rules! in_format {
    ($ty:expr, $format:ident => $body:expr) => {
        in_format!($ty, $format, $body, HALF Half, BFLOAT BFloat, FLOAT Single, DOUBLE Double, X86_FP80 X87DoubleExtended, FP128 Quad)
    };
    ($ty:expr, $format:ident, $body:expr, $($name:ident $actual:ty),*) => {
        match $ty {
            $(Type::$name => {
                type $format = $actual;
                $body
            })*
            _ => None,
        }
    };
}

fn number<F: Float>(cx: &Context, value: Value) -> Option<F> {
    if let Constant::Float(bits) = cx.constant(value)? { Some(F::from_bits(bits)) } else { None }
}

fn constant<F: Float>(cx: &Context, ty: Type, value: F) -> Option<Value> {
    (!value.is_nan()).then(|| cx.float(ty, value.to_bits()))
}

pub(super) fn operation(cx: &Context, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
    let operands = if matches!(op, Op::Call(..)) { &operands[1..] } else { operands };
    let first = *operands.first()?;
    let source = cx.constant_type(first);
    match op {
        Op::SiToFp | Op::UiToFp => {
            let bits = cx.as_unsigned(first)?;
            let signed = sign_extend(bits, source.int_bits()?);
            in_format!(ty, F => constant(cx, ty, if op == Op::SiToFp { F::from_i128(signed) } else { F::from_u128(bits) }.value))
        }
        Op::FpExt | Op::FpTrunc => {
            let exact: Quad =
                in_format!(source, F => number::<F>(cx, first).map(|value| value.convert(&mut false).value))?;
            in_format!(ty, F => constant::<F>(cx, ty, exact.convert(&mut false).value))
        }
        _ => in_format!(source, F => within_format::<F>(cx, op, ty, operands)),
    }
}

fn within_format<F: Float>(cx: &Context, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
    let operand = |index: usize| number::<F>(cx, *operands.get(index)?);
    let first = operand(0)?;
    let result = match op {
        Op::FAdd => (first + operand(1)?).value,
        Op::FSub => (first - operand(1)?).value,
        Op::FMul => (first * operand(1)?).value,
        Op::FDiv => (first / operand(1)?).value,
        Op::FNeg => -first,
        Op::Call(Intrinsic::FAbs, _) => first.abs(),
        Op::Call(Intrinsic::CopySign, _) => first.copy_sign(operand(1)?),
        Op::Call(Intrinsic::Floor, _) => first.round_to_integral(Round::TowardNegative).value,
        Op::Call(Intrinsic::Ceil, _) => first.round_to_integral(Round::TowardPositive).value,
        Op::Call(Intrinsic::FTrunc, _) => first.round_to_integral(Round::TowardZero).value,
        Op::FCmp(predicate) => {
            let outcome = match first.partial_cmp(&operand(1)?) {
                Some(Ordering::Equal) => 1,
                Some(Ordering::Greater) => 2,
                Some(Ordering::Less) => 4,
                None => 8,
            };
            return Some(Value::bool(predicate as u8 & outcome != 0));
        }
        Op::FpToSi | Op::FpToUi => {
            let width = ty.int_bits().filter(|&width| width <= 128)? as usize;
            let whole =
                if op == Op::FpToSi { first.to_i128(width).map(|signed| signed as u128) } else { first.to_u128(width) };
            return (!whole.status.contains(Status::INVALID_OP)).then(|| cx.int(ty, whole.value));
        }
        _ => return None,
    };
    constant(cx, ty, result)
}
