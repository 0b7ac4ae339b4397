//! Reads the initializers of constant globals.

use limpid_analysis::strip_offsets;
use limpid_ir::*;

use super::has_plain_addresses;

/// What `pointer` points to for the whole run, if it is a global that never changes.
pub(crate) fn constant_initializer(cx: &Context, pointer: Value) -> Option<Value> {
    let data = cx.global(pointer.as_global()?);
    let variable = data.as_variable().filter(|variable| variable.constant && !variable.externally_initialized)?;
    variable.initializer.filter(|_| !data.linkage.is_interposable())
}

/// The result of loading `ty` from the constant `pointer`.
pub(crate) fn load(cx: &Context, func: &Function, pointer: Value, ty: Type) -> Option<Value> {
    let (base, offset) = strip_offsets(cx, func, pointer);
    read_constant(cx, constant_initializer(cx, base)?, offset.try_into().ok()?, ty)
}

/// The bytes before the terminator of the constant C string at `pointer`.
pub(crate) fn string<'a>(cx: &'a Context, func: &Function, pointer: Value) -> Option<&'a [u8]> {
    let (base, offset) = strip_offsets(cx, func, pointer);
    match cx.constant(constant_initializer(cx, base)?)? {
        Constant::Data(bytes) => {
            let rest = bytes.get(usize::try_from(offset).ok()?..)?;
            Some(&rest[..rest.iter().position(|&byte| byte == 0)?])
        }
        Constant::Zero => Some(&[]),
        _ => None,
    }
}

/// The member of an aggregate that holds the byte at `offset`, and the offset within it.
fn member_at(cx: &Context, whole: Value, offset: u64) -> Option<(Value, u64)> {
    let ty = cx.constant_type(whole);
    let index = match *cx.compound(ty)? {
        Compound::Struct(_) => cx.field_offsets(ty).partition_point(|&start| start <= offset).checked_sub(1)? as u64,
        Compound::Vector { element, .. } if cx.bits_of(element) != cx.size_of(element) * 8 => return None,
        _ => offset.checked_div(cx.size_of(cx.member_type(ty, 0)?))?,
    };
    Some((cx.constant_member(whole, index)?, offset - cx.member_offset(ty, index)))
}

/// The innermost member of `whole` that holds all `size` bytes at `offset`, stopping early at one of type `wanted`.
fn descend(cx: &Context, mut whole: Value, mut offset: u64, size: u64, wanted: Type) -> (Value, u64) {
    while (offset != 0 || cx.constant_type(whole) != wanted) && !cx.is_zero(whole) {
        match member_at(cx, whole, offset) {
            Some((member, within)) if within + size <= cx.size_of(cx.constant_type(member)) => {
                (whole, offset) = (member, within)
            }
            _ => break,
        }
    }
    (whole, offset)
}

fn byte_at(cx: &Context, whole: Value, offset: u64) -> Option<u8> {
    let (member, offset) = descend(cx, whole, offset, 1, Type::I8);
    match cx.constant(member)? {
        Constant::Int(bits) | Constant::Float(bits) => bits.to_le_bytes().get(offset as usize).copied(),
        Constant::Zero | Constant::Undef | Constant::Poison => Some(0),
        // Only padding is left over in a structure.
        Constant::Aggregate(_) => cx.as_struct(cx.constant_type(member)).map(|_| 0),
        _ => None,
    }
}

/// The value of type `ty` that lies `offset` bytes into the constant `whole`.
pub(crate) fn read_constant(cx: &Context, whole: Value, offset: u64, ty: Type) -> Option<Value> {
    let size = cx.store_size_of(ty);
    if offset.checked_add(size)? > cx.store_size_of(cx.constant_type(whole)) || !has_plain_addresses(cx) {
        return None;
    }
    let (member, offset) = descend(cx, whole, offset, size, ty);
    if offset == 0 && cx.constant_type(member) == ty {
        return Some(member);
    }
    let scalar = cx.scalar_type(ty);
    if cx.is_zero(member) && (scalar.is_int() || scalar.is_float() || scalar.is_pointer()) {
        return Some(cx.zero(ty));
    }
    let is_vector = matches!(cx.compound(ty), Some(Compound::Vector { scalable: false, .. }))
        && data_element_size(scalar).is_some();
    if !(if is_vector { size <= 64 } else { (ty.is_int() || ty.is_float()) && size <= 16 }) {
        return None;
    }
    let mut bytes = [0; 64];
    for index in 0..size {
        bytes[index as usize] = byte_at(cx, member, offset + index)?;
    }
    let bits = u128::from_le_bytes(*bytes.first_chunk()?);
    Some(match (is_vector, ty.is_int()) {
        (true, _) => cx.data(ty, &bytes[..size as usize]),
        (_, true) => cx.int(ty, bits),
        _ => cx.float(ty, bits),
    })
}
