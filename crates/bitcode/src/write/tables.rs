//! The tables of types and attributes.

use limpid_ir::{Attr, AttrKind, Attrs, Compound, Type};

use super::Writer;
use super::constants::int_words;
use crate::bitstream::Stream;
use crate::codes::{attribute, block, ty};
use crate::encoding::{
    FUNCTION_ATTRIBUTES, MEMORY_VERSION, MEMORY_VERSION_SHIFT, PRIMITIVE_TYPES, attribute_form, encode_signed,
};

impl Writer<'_> {
    /// A type's number, which is above those of its parts. Recurses no deeper than [`limpid_ir::NESTING_LIMIT`].
    pub(super) fn ty(&mut self, ty: Type) -> u64 {
        self.types.get(ty).unwrap_or_else(|| {
            self.type_record(ty);
            self.types.number(ty)
        })
    }

    fn type_record(&mut self, ty: Type) -> (u32, Vec<u64>) {
        let Some(compound) = self.cx.compound(ty) else {
            return match (ty.int_bits(), ty.address_space()) {
                (Some(bits), _) => (ty::INTEGER, vec![bits.into()]),
                (_, Some(space)) => (ty::POINTER, vec![space.into()]),
                _ => (
                    PRIMITIVE_TYPES.iter().find(|primitive| primitive.1 == ty).expect("a primitive type").0,
                    Vec::new(),
                ),
            };
        };
        let mut fields = |first: u64, types: &[&[Type]]| -> Vec<u64> {
            [first].into_iter().chain(types.iter().copied().flatten().map(|&ty| self.ty(ty))).collect()
        };
        match compound {
            &Compound::Array { element, length } => (ty::ARRAY, fields(length, &[&[element]])),
            &Compound::Vector { element, length, scalable } => {
                (ty::VECTOR, [fields(length.into(), &[&[element]]), vec![scalable.into()]].concat())
            }
            Compound::Struct(definition) if definition.opaque => (ty::OPAQUE, vec![0]),
            Compound::Struct(definition) => {
                let code = if definition.name.is_some() { ty::NAMED_STRUCT } else { ty::LITERAL_STRUCT };
                (code, fields(definition.packed.into(), &[&definition.fields]))
            }
            Compound::Function(signature) => {
                (ty::FUNCTION, fields(signature.variadic.into(), &[&[signature.result], &signature.params]))
            }
            Compound::Target { types, ints, .. } => (
                ty::TARGET,
                [fields(types.len() as u64, &[types]), ints.iter().map(|&int| int.into()).collect()].concat(),
            ),
        }
    }

    pub(super) fn type_table(&mut self, out: &mut Stream) {
        out.record(ty::COUNT, &[self.types.items.len() as u64]);
        for ty in self.types.items.clone() {
            let name = match self.cx.compound(ty) {
                Some(Compound::Struct(definition)) => definition.name.as_ref(),
                Some(Compound::Target { name, .. }) => Some(name),
                _ => None,
            };
            if let Some(name) = name.filter(|name| !name.is_empty()) {
                out.text_record(ty::NAME, &[], name);
            }
            let (code, fields) = self.type_record(ty);
            out.record(code, &fields);
        }
    }

    /// A list's number plus one, or zero for the empty list.
    pub(super) fn attrs(&mut self, attrs: Attrs) -> u64 {
        if attrs == Attrs::default() { 0 } else { self.attribute_lists.number(attrs) + 1 }
    }

    pub(super) fn attribute_tables(&mut self, out: &mut Stream) {
        let mut lists = Vec::new();
        for list in self.attribute_lists.items.iter().map(|&attrs| self.cx.attrs(attrs)) {
            let sets =
                [(FUNCTION_ATTRIBUTES, &list.function), (0, &list.result)].into_iter().chain((1..).zip(&list.params));
            let groups = sets.filter(|(_, set)| !set.is_empty()).map(|group| self.attribute_groups.number(group) + 1);
            lists.push(groups.collect::<Vec<_>>());
        }
        out.block(block::ATTRIBUTE_GROUPS, |out| {
            for (id, (position, set)) in (1..).zip(self.attribute_groups.items.clone()) {
                let mut fields = vec![id, position];
                set.iter().for_each(|attr| self.attribute(&mut fields, attr));
                out.record(attribute::GROUP, &fields);
            }
        });
        out.block(block::ATTRIBUTE_LISTS, |out| lists.iter().for_each(|list| out.record(attribute::LIST, list)));
    }

    fn attribute(&mut self, fields: &mut Vec<u64>, attr: &Attr) {
        match *attr {
            Attr::Flag(kind) => fields.extend([attribute_form::FLAG, kind.bitcode()]),
            Attr::Int(kind, value) => {
                let version = if kind == AttrKind::Memory { MEMORY_VERSION << MEMORY_VERSION_SHIFT } else { 0 };
                fields.extend([attribute_form::INT, kind.bitcode(), version | value]);
            }
            Attr::Type(kind, ty) => fields.extend([attribute_form::TYPE, kind.bitcode(), self.ty(ty)]),
            Attr::Range(kind, low, high) => {
                let width = self.cx.bits_of(self.cx.constant_type(low));
                let (low, high) = (int_words(self.cx, low), int_words(self.cx, high));
                fields.extend([attribute_form::RANGE, kind.bitcode(), width]);
                fields.extend((width > 64).then_some((high.len() as u64) << 32 | low.len() as u64));
                fields.extend(low.into_iter().chain(high));
            }
            Attr::RangeList(kind, ref ranges) => {
                fields.extend([attribute_form::RANGE_LIST, kind.bitcode(), ranges.len() as u64, 64]);
                fields.extend(ranges.iter().flat_map(|&(low, high)| [low, high]).map(encode_signed));
            }
            Attr::String(ref key, ref value) => {
                fields.push(if value.is_empty() { attribute_form::KEY } else { attribute_form::KEY_AND_VALUE });
                for text in [key, value].into_iter().take(2 - usize::from(value.is_empty())) {
                    fields.extend(text.iter().map(|&byte| u64::from(byte)).chain([0]));
                }
            }
        }
    }
}
