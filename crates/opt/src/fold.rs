//! Evaluates operations on constants.

mod float;
mod integer;
mod memory;

pub(crate) use integer::{Undefined, binary, cast, compare, intrinsic};
use limpid_analysis::{Facts, strip_offsets};
use limpid_ir::*;
pub(crate) use memory::{constant_initializer, load, read_constant, string};
use smallvec::SmallVec;

/// The constant that `op` yields for these constant operands, if it can be worked out.
/// Flags play no part: a value is always a fair replacement for poison.
pub(crate) fn operation(cx: &Context, func: &Function, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
    match (op, operands) {
        (Op::Select, &[Value::TRUE, chosen, _] | &[Value::FALSE, _, chosen]) => Some(chosen),
        (Op::Gep(source), _) if ty == Type::PTR => {
            let mut is_known = true;
            let offset = cx.gep_offset(source, &operands[1..], |_, _| is_known = false);
            (is_known && has_plain_addresses(cx)).then(|| offset_pointer(cx, func, operands[0], offset))
        }
        (Op::ExtractValue | Op::ExtractElement, [aggregate, indices @ ..]) => indices
            .iter()
            .try_fold(*aggregate, |whole, &index| cx.constant_member(whole, cx.as_unsigned(index)? as u64)),
        (Op::InsertElement, &[vector, element, index]) => {
            let index = cx.as_unsigned(index)?;
            lanes(
                cx,
                ty,
                |lane| if u128::from(lane) == index { Some(element) } else { cx.constant_member(vector, lane) },
            )
        }
        (Op::ShuffleVector, &[first, second, mask]) => {
            let (element, length) = cx.as_vector(cx.constant_type(first))?;
            lanes(cx, ty, |lane| match cx.as_unsigned(cx.constant_member(mask, lane)?) {
                Some(from) if from < length.into() => cx.constant_member(first, from as u64),
                Some(from) => cx.constant_member(second, from as u64 - u64::from(length)),
                None => Some(cx.poison(element)),
            })
        }
        (Op::BitCast, &[value]) if cx.bits_of(ty).is_multiple_of(8) => read_constant(cx, value, 0, ty),
        (Op::Freeze, &[value]) if cx.is_undef_or_poison(value) => Some(cx.zero(ty)),
        _ if ty.compound_index().is_some() => lane_wise(cx, func, op, ty, operands),
        _ => scalar(cx, func, op, ty, operands),
    }
}

/// Whether addresses are the 64-bit little-endian numbers that offsets and byte-wise reasoning assume.
pub(crate) fn has_plain_addresses(cx: &Context) -> bool {
    cx.layout.index_bits(0) == 64 && cx.layout.pointer_bits(0) == 64 && !cx.layout.big_endian
}

fn lanes(cx: &Context, ty: Type, lane: impl FnMut(u64) -> Option<Value>) -> Option<Value> {
    let &Compound::Vector { length: length @ ..=64, scalable: false, .. } = cx.compound(ty)? else { return None };
    Some(cx.aggregate(ty, &(0..length.into()).map(lane).collect::<Option<Vec<Value>>>()?))
}

fn lane_wise(cx: &Context, func: &Function, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
    let is_lane_wise =
        op.is_binary() || (op.is_cast() && op != Op::BitCast) || matches!(op, Op::ICmp(_) | Op::FCmp(_) | Op::FNeg);
    lanes(cx, Some(ty).filter(|_| is_lane_wise)?, |lane| {
        let operands: Option<SmallVec<[Value; 2]>> =
            operands.iter().map(|&vector| cx.constant_member(vector, lane)).collect();
        scalar(cx, func, op, cx.scalar_type(ty), &operands?)
    })
}

fn scalar(cx: &Context, func: &Function, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
    let number = |value: Value| match cx.constant(value)? {
        Constant::Int(bits) => Some(bits),
        Constant::Undef | Constant::Poison => Some(0),
        _ => None,
    };
    let width = |value: Value| cx.constant_type(value).int_bits().filter(|&width| width <= 128);
    let result = |outcome: Result<u128, Undefined>| outcome.map_or_else(|_| cx.poison(ty), |bits| cx.int(ty, bits));
    match (op, operands) {
        (_, &[left, right]) if op.is_int_binary() => {
            Some(result(binary(op, Flags::empty(), width(left)?, number(left)?, number(right)?)))
        }
        (Op::ICmp(predicate), &[left, right]) => match width(left) {
            Some(width) => Some(compare(predicate, width, number(left)?, number(right)?)),
            None => compare_pointers(cx, func, predicate, left, right),
        }
        .map(Value::bool),
        (Op::Trunc | Op::ZExt | Op::SExt, &[value]) => {
            let to = ty.int_bits().filter(|&to| to <= 128)?;
            Some(result(cast(op, Flags::empty(), width(value)?, to, number(value)?)))
        }
        (Op::PtrToInt, &[pointer]) => Some(cx.int(ty, address(cx, func, pointer)?.into())),
        (Op::IntToPtr, &[value]) if ty == Type::PTR => Some(match cx.as_unsigned(value)? as u64 {
            0 => cx.zero(ty),
            bits => expression(cx, Op::IntToPtr, &[cx.int(Type::I64, bits.into())]),
        }),
        (Op::Call(which, _), [_, arguments @ ..]) if which > Intrinsic::Other && ty.is_int() => {
            let numbers: SmallVec<[u128; 3]> =
                arguments.iter().map(|&value| cx.as_unsigned(value)).collect::<Option<_>>()?;
            Some(cx.int(ty, intrinsic(which, width(*arguments.first()?)?, &numbers)?))
        }
        _ => float::operation(cx, op, ty, operands),
    }
}

fn expression(cx: &Context, op: Op, operands: &[Value]) -> Value {
    let expr = ConstExpr { op, flags: Flags::empty(), operands: operands.into(), in_range: None };
    cx.intern_constant(Type::PTR, Constant::Expr(&expr))
}

/// The constant `pointer`, moved by `bytes`.
pub(crate) fn offset_pointer(cx: &Context, func: &Function, pointer: Value, bytes: i64) -> Value {
    let (base, earlier) = strip_offsets(cx, func, pointer);
    match earlier.wrapping_add(bytes) {
        0 => base,
        total => expression(cx, Op::Gep(Type::I8), &[base, cx.signed_int(Type::I64, total)]),
    }
}

/// The number that a constant pointer is, if it names no global.
fn address(cx: &Context, func: &Function, pointer: Value) -> Option<u64> {
    let (base, offset) = strip_offsets(cx, func, pointer);
    let start = match cx.constant(base).filter(|_| cx.constant_type(base) == Type::PTR && has_plain_addresses(cx))? {
        Constant::Zero => 0,
        Constant::Expr(expr) if expr.op == Op::IntToPtr => cx.as_unsigned(expr.operands[0])? as u64,
        _ => return None,
    };
    Some(start.wrapping_add(offset as u64))
}

fn compare_pointers(cx: &Context, func: &Function, predicate: IntPredicate, left: Value, right: Value) -> Option<bool> {
    if let Some((left, right)) = address(cx, func, left).zip(address(cx, func, right)) {
        return Some(compare(predicate, 64, left.into(), right.into()));
    }
    // The linker may give one address to globals that do not mind, or that have no size.
    let has_own_address = |value: Value| {
        value.as_global().map(|global| cx.global(global)).is_some_and(|data| {
            let has_extent =
                data.as_function().is_some() || (data.as_variable().is_some() && cx.size_of(data.value_type) > 0);
            has_extent && !data.linkage.is_interposable() && data.unnamed_addr != Some(UnnamedAddr::Global)
        })
    };
    if predicate.is_equality() && left != right && has_own_address(left) && has_own_address(right) {
        return Some(predicate == IntPredicate::Ne);
    }
    Facts::new(cx, func).compare(predicate, left, right)
}
