//! Operands. Small integers are encoded in the id, so matching and making them touches no table.

use cranelift_entity::{EntityRef, entity_impl};

use crate::{Global, Type};

/// An instruction or parameter of one function. Parameter `n` has index `n`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Inst(u32);
entity_impl!(Inst, "%");

/// A local value or a constant. Constants are canonical: equal constants have equal ids.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value(u32);

const GLOBAL: u32 = 0b100 << 29;
const POOLED: u32 = 0b101 << 29;
const SMALL_INT: u32 = 0b11 << 30;
const INDEX: u32 = (1 << 29) - 1;
const SMALL_BITS: u32 = 27;
const SMALL_TYPES: [Type; 8] =
    [Type::I1, Type::I8, Type::I16, Type::I32, Type::I64, Type::I128, Type::int(24), Type::int(48)];

impl Value {
    pub const FALSE: Value = Value(SMALL_INT);
    pub const TRUE: Value = Value(SMALL_INT | ((1 << SMALL_BITS) - 1));

    pub const fn bool(value: bool) -> Value {
        if value { Value::TRUE } else { Value::FALSE }
    }

    #[inline]
    pub fn as_inst(self) -> Option<Inst> {
        (self.0 < GLOBAL).then_some(Inst(self.0))
    }

    #[inline]
    pub fn as_global(self) -> Option<Global> {
        (self.0 & !INDEX == GLOBAL).then(|| Global::new((self.0 & INDEX) as usize))
    }

    #[inline]
    pub fn is_constant(self) -> bool {
        self.0 >= GLOBAL
    }

    /// The id, for hashing and packing. Constants' ids must not decide any order.
    #[inline]
    pub fn to_bits(self) -> u32 {
        self.0
    }

    #[inline]
    pub(crate) fn pooled(index: u32) -> Value {
        Value(POOLED | index)
    }

    #[inline]
    pub(crate) fn pool_index(self) -> u32 {
        self.0 & INDEX
    }

    /// `signed` is already sign-extended from the width of `ty`.
    #[inline]
    pub(crate) fn small_int(ty: Type, signed: i128) -> Option<Value> {
        let code = SMALL_TYPES.iter().position(|&small| small == ty)? as u32;
        let limit = 1 << (SMALL_BITS - 1);
        let payload = signed as u32 & ((1 << SMALL_BITS) - 1);
        (-limit..limit).contains(&signed).then_some(Value(SMALL_INT | code << SMALL_BITS | payload))
    }

    /// The type and signed value of an integer that is encoded in the id.
    #[inline]
    pub(crate) fn as_small_int(self) -> Option<(Type, i32)> {
        let spare = 32 - SMALL_BITS;
        (self.0 >= SMALL_INT)
            .then(|| (SMALL_TYPES[(self.0 >> SMALL_BITS & 7) as usize], (self.0 << spare) as i32 >> spare))
    }
}

impl From<Inst> for Value {
    #[inline]
    fn from(inst: Inst) -> Value {
        Value(inst.0)
    }
}

impl From<Global> for Value {
    #[inline]
    fn from(global: Global) -> Value {
        Value(GLOBAL | global.as_u32())
    }
}

impl std::fmt::Debug for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.as_inst(), self.as_global(), self.as_small_int()) {
            (Some(inst), ..) => write!(f, "{inst}"),
            (_, Some(global), _) => write!(f, "{global}"),
            (_, _, Some((ty, value))) => write!(f, "{ty:?} {value}"),
            _ => write!(f, "constant{}", self.pool_index()),
        }
    }
}

/// The low `bits` bits of `value`, for `bits` in `1..=128`.
#[inline]
pub fn truncate(value: u128, bits: u32) -> u128 {
    value & (u128::MAX >> (128 - bits))
}

/// `value` read as a signed number of `bits` bits, for `bits` in `1..=128`.
#[inline]
pub fn sign_extend(value: u128, bits: u32) -> i128 {
    (value << (128 - bits)) as i128 >> (128 - bits)
}
