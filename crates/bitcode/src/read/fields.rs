//! Takes the numbers of a record from the front, one meaning at a time.

use limpid_ir::{Align, Bytes, Context, Type, Value};

use super::{Result, fail};
use crate::encoding::decode_signed;

#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u64]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn optional(&mut self) -> Option<u64> {
        self.0.split_off_first().copied()
    }

    #[inline]
    pub fn next(&mut self) -> Result<u64> {
        self.optional().map_or_else(|| fail("a record is too short"), Ok)
    }

    /// A field that writers may leave out.
    #[inline]
    pub fn or_zero(&mut self) -> u64 {
        self.optional().unwrap_or(0)
    }

    pub fn take(&mut self, count: u64) -> Result<Fields<'a>> {
        self.0.split_off(..count as usize).map_or_else(|| fail("a record is too short"), |taken| Ok(Fields(taken)))
    }

    pub fn narrow<T: TryFrom<u64>>(&mut self) -> Result<T> {
        self.next()?.try_into().or_else(|_| fail("a number is out of range"))
    }

    /// All that remains, one byte to a number.
    pub fn bytes(self) -> Bytes {
        self.0.iter().map(|&byte| byte as u8).collect()
    }

    pub fn zero_terminated(&mut self) -> Result<Bytes> {
        let text = self.take(self.0.iter().take_while(|&&byte| byte != 0).count() as u64)?;
        self.next().map(|_| text.bytes())
    }

    pub fn length_prefixed(&mut self) -> Result<Bytes> {
        let length = self.next()?;
        self.take(length).map(Fields::bytes)
    }

    #[inline]
    pub fn align(&mut self) -> Result<Option<Align>> {
        decode_align(self.or_zero())
    }

    pub fn address_space(&mut self) -> Result<u32> {
        check_address_space(self.or_zero())
    }

    /// All that remains, as the words of an integer.
    pub fn wide_int(self, cx: &Context, ty: Type) -> Value {
        let words: smallvec::SmallVec<[u64; 2]> = self.0.iter().map(|&word| decode_signed(word) as u64).collect();
        cx.wide_int(ty, &words)
    }

    /// The two bounds of a range of integers of type `ty`.
    pub fn range(&mut self, cx: &Context, ty: Type) -> Result<(Value, Value)> {
        let counts = if ty.int_bits() > Some(64) { self.next()? } else { 1 << 32 | 1 };
        Ok((self.take(counts & 0xffff_ffff)?.wide_int(cx, ty), self.take(counts >> 32)?.wide_int(cx, ty)))
    }

    pub fn signed_range(&mut self, cx: &Context, ty: Type) -> Result<(i64, i64)> {
        let (low, high) = self.range(cx, ty)?;
        cx.as_signed(low).zip(cx.as_signed(high)).map_or_else(|| fail("a range does not fit in 64 bits"), Ok)
    }
}

/// An alignment is its logarithm plus one, or zero for none.
#[inline]
pub fn decode_align(field: u64) -> Result<Option<Align>> {
    match field.checked_sub(1) {
        Some(log2) if log2 > Align::MAX.log2().into() => fail("an alignment is too large"),
        log2 => Ok(log2.map(|log2| Align::from_log2(log2 as u8))),
    }
}

pub fn check_address_space(space: u64) -> Result<u32> {
    if space <= Type::MAX_ADDRESS_SPACE.into() { Ok(space as u32) } else { fail("an address space is too large") }
}

pub fn int_type(bits: u64) -> Result<Type> {
    if (1..=Type::MAX_INT_BITS.into()).contains(&bits) {
        Ok(Type::int(bits as u32))
    } else {
        fail("invalid integer width")
    }
}
