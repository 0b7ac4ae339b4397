//! Which types are legal, and what the others are made of.

use limpid_ir::*;
use smallvec::SmallVec;

use crate::{Legalizer, MAX_PARTS};

pub type Parts = SmallVec<[Type; 4]>;

/// The integer type whose parts hold `bits` bits. The bits above those are undefined.
pub(crate) fn carrier(bits: u32) -> Type {
    Type::int(if bits > 64 { bits.next_multiple_of(64) } else { bits.next_power_of_two().max(8) })
}

/// The lanes in each register of a vector that lives in vector registers. Those past its end are undefined.
pub(crate) fn lanes_per_part(cx: &Context, vector_bits: u32, element: Type, length: u32) -> Option<u32> {
    let bits = cx.bits_of(element) as u32;
    let width = (u64::from(bits) * u64::from(length)).next_power_of_two().max(128).min(vector_bits.into());
    (matches!(bits, 8 | 16 | 32 | 64) && length > 1 && vector_bits > 0).then(|| width as u32 / bits)
}

/// The legal types that hold a value of type `ty`, least significant or first member first.
/// `None` if there are more than [`MAX_PARTS`], or the type has no fixed size.
pub fn parts(cx: &Context, vector_bits: u32, ty: Type) -> Option<Parts> {
    let (mut found, mut pending) = (Parts::new(), Parts::from_elem(ty, 1));
    let mut budget = 4 * MAX_PARTS;
    while let Some(ty) = pending.pop() {
        let mut repeat = |list: &mut Parts, ty: Type, count: u64| {
            budget = budget.checked_sub(count)?;
            list.extend(std::iter::repeat_n(ty, count as usize));
            Some(())
        };
        match (ty.int_bits(), cx.compound(ty)) {
            (Some(bits @ 65..), _) => repeat(&mut found, Type::I64, bits.div_ceil(64).into())?,
            (Some(bits @ 2..), _) => found.push(carrier(bits)),
            (_, Some(&Compound::Array { element, length })) => repeat(&mut pending, element, length)?,
            (_, Some(Compound::Struct(definition))) => {
                definition.fields.iter().rev().try_for_each(|&field| repeat(&mut pending, field, 1))?;
            }
            (_, Some(&Compound::Vector { element, length, scalable: false })) => {
                match lanes_per_part(cx, vector_bits, element, length) {
                    Some(lanes) => repeat(&mut found, cx.vector_type(element, lanes), length.div_ceil(lanes).into())?,
                    None => repeat(&mut pending, element, length.into())?,
                }
            }
            (_, Some(_)) => return None,
            _ if ty == Type::VOID => {}
            _ => found.push(ty),
        }
    }
    (found.len() as u64 <= MAX_PARTS).then_some(found)
}

impl Legalizer<'_, '_> {
    #[inline]
    pub(crate) fn is_legal(&self, ty: Type) -> bool {
        match (ty.int_bits(), ty.compound_index()) {
            (Some(bits), _) => matches!(bits, 1 | 8 | 16 | 32 | 64),
            (_, Some(_)) => self.cx.as_vector(ty).is_some_and(|(_, length)| self.register_lanes(ty) == Some(length)),
            _ => true,
        }
    }

    /// See [`lanes_per_part`].
    pub(crate) fn register_lanes(&self, ty: Type) -> Option<u32> {
        match *self.cx.compound(ty)? {
            Compound::Vector { element, length, scalable: false } => {
                lanes_per_part(self.cx, self.vector_bits, element, length)
            }
            _ => None,
        }
    }

    pub(crate) fn part_types(&mut self, ty: Type) -> Parts {
        parts(self.cx, self.vector_bits, ty).unwrap_or_else(|| {
            self.unsupported(format!("a value that is scalable, opaque or larger than {MAX_PARTS} registers"), ty);
            Parts::from_elem(Type::I64, 1)
        })
    }

    pub(crate) fn length(&self, vector: Type) -> u32 {
        self.cx.as_vector(vector).map_or(1, |(_, length)| length)
    }

    /// The width of a scalar, or of a vector's lanes.
    pub(crate) fn lane_bits(&self, ty: Type) -> u32 {
        self.cx.bits_of(self.cx.scalar_type(ty)) as u32
    }

    /// The integer type, or vector of them, with the same shape and size.
    pub(crate) fn as_integers(&self, ty: Type) -> Type {
        self.cx.with_scalar_type(ty, Type::int(self.lane_bits(ty)))
    }
}
