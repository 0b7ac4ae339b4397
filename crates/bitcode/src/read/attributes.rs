//! Groups of attributes, and the lists that are made of them.

use limpid_ir::{Align, Attr, AttrKind, AttrList, AttrPayload, AttrSet, Attrs};

use super::fields::{Fields, int_type};
use super::{Reader, Result, fail, lookup_optional};
use crate::codes::attribute;
use crate::encoding::{FUNCTION_ATTRIBUTES, MEMORY_VERSION_SHIFT, attribute_form};

/// What `captures(none)` was called before LLVM 21.
const NO_CAPTURE: u64 = 11;
const ASYNCHRONOUS_UNWIND_TABLES: u64 = 2;

pub(super) struct Group {
    position: u64,
    attrs: AttrSet,
}

impl Reader<'_> {
    pub(super) fn attribute_group(&mut self, code: u32, mut fields: Fields<'_>) -> Result<()> {
        if code == attribute::GROUP {
            let (id, position) = (fields.next()?, fields.next()?);
            let mut attrs = Vec::new();
            while !fields.is_empty() {
                attrs.push(self.attribute(&mut fields)?);
            }
            self.attribute_groups.insert(id, Group { position, attrs: attrs.into_iter().collect() });
        }
        Ok(())
    }

    fn attribute(&self, fields: &mut Fields<'_>) -> Result<Attr> {
        let cx = &self.module.context;
        let form = fields.next()?;
        if matches!(form, attribute_form::KEY | attribute_form::KEY_AND_VALUE) {
            let key = fields.zero_terminated()?;
            return Ok(Attr::String(
                key,
                if form == attribute_form::KEY { [].into() } else { fields.zero_terminated()? },
            ));
        }
        let code = fields.next()?;
        if (form, code) == (attribute_form::FLAG, NO_CAPTURE) {
            return Ok(Attr::Int(AttrKind::Captures, 0));
        }
        let Some(kind) = AttrKind::from_bitcode(code) else { return fail(format!("unknown attribute {code}")) };
        Ok(match (form, kind.payload()) {
            (attribute_form::FLAG, AttrPayload::None) => Attr::Flag(kind),
            (attribute_form::FLAG, _) if kind == AttrKind::UwTable => Attr::Int(kind, ASYNCHRONOUS_UNWIND_TABLES),
            (attribute_form::INT, AttrPayload::Int) => match (kind, fields.next()?) {
                (AttrKind::Memory, effects) => Attr::Int(kind, memory_effects(effects)),
                (AttrKind::Align | AttrKind::AlignStack, bytes) if Align::from_bytes(bytes).is_none() => {
                    return fail("an attribute has an invalid alignment");
                }
                (_, value) => Attr::Int(kind, value),
            },
            (attribute_form::TYPE, AttrPayload::Type) => Attr::Type(kind, self.ty(fields)?),
            (attribute_form::RANGE, AttrPayload::Range) => {
                let ty = int_type(fields.next()?)?;
                let (low, high) = fields.range(cx, ty)?;
                Attr::Range(kind, low, high)
            }
            (attribute_form::RANGE_LIST, AttrPayload::RangeList) => {
                let (count, ty) = (fields.next()?, int_type(fields.next()?)?);
                Attr::RangeList(kind, (0..count).map(|_| fields.signed_range(cx, ty)).collect::<Result<_>>()?)
            }
            _ => return fail(format!("attribute '{}' has the wrong kind of argument", kind.name())),
        })
    }

    pub(super) fn attribute_list(&mut self, code: u32, fields: Fields<'_>) -> Result<()> {
        if code != attribute::LIST {
            return fail("unsupported form of attribute list");
        }
        let positions = fields.0.iter().filter_map(|id| self.attribute_groups.get(id)).map(|group| group.position);
        self.claim(positions.filter(|&position| position != FUNCTION_ATTRIBUTES).max().unwrap_or(0), "parameters")?;
        let mut list = AttrList::default();
        for id in fields.0 {
            let Some(group) = self.attribute_groups.get(id) else {
                return fail(format!("invalid attribute group {id}"));
            };
            let set = match group.position {
                FUNCTION_ATTRIBUTES => &mut list.function,
                0 => &mut list.result,

                position => {
                    list.params.resize(list.params.len().max(position as usize), AttrSet::default());
                    &mut list.params[position as usize - 1]
                }
            };
            *set = if set.is_empty() {
                group.attrs.clone()
            } else {
                set.iter().chain(group.attrs.iter()).cloned().collect()
            };
        }
        self.attribute_lists.push(self.module.context.intern_attrs(list));
        Ok(())
    }

    #[inline]
    pub(super) fn attrs(&self, fields: &mut Fields<'_>) -> Result<Attrs> {
        Ok(lookup_optional(&self.attribute_lists, fields.or_zero(), "attribute list")?.unwrap_or_default())
    }
}

/// Two bits for each kind of memory. The first version knew three kinds; the later ones were part of its last.
fn memory_effects(field: u64) -> u64 {
    match field >> MEMORY_VERSION_SHIFT {
        0 => field & 0xf | ((field >> 4 & 3) * 0b0101) << 4,
        _ => field & ((1 << MEMORY_VERSION_SHIFT) - 1),
    }
}
