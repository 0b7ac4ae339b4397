//! Attributes and calling conventions.

use limpid_ir::*;

use super::{Piece, Printer, Quoted, when};
use crate::spellings::*;

/// Nothing for the C convention, or else a space and its name.
impl Piece for CallConv {
    fn write(self, printer: &mut Printer<'_>) {
        match spelling_of(CALLING_CONVENTIONS, self.0.into()) {
            _ if self == CallConv::C => {}
            Some(name) => put!(printer, " ", name),
            None if RISCV_FIXED_VECTOR_CONVENTIONS.contains(&self.0) => {
                put!(printer, " riscv_vls_cc(", 32u32 << (self.0 - RISCV_FIXED_VECTOR_CONVENTIONS.start()), ")");
            }
            None => put!(printer, " cc", self.0),
        }
    }
}

/// Each attribute after a space.
impl Piece for &AttrSet {
    fn write(self, printer: &mut Printer<'_>) {
        for attr in self.iter() {
            put!(printer, " ");
            printer.attribute(attr);
        }
    }
}

impl<'a> Printer<'a> {
    /// A reference to the group that holds `set`, after a space.
    pub(super) fn group_reference(&mut self, set: &'a AttrSet) {
        if !set.is_empty() {
            put!(self, " #", self.attribute_groups.number(set));
        }
    }

    pub(super) fn attribute_groups(&mut self) {
        for (number, set) in std::mem::take(&mut self.attribute_groups.items).into_iter().enumerate() {
            put!(self, when(number == 0, "\n"), "attributes #", number, " = {");
            for attr in set.iter() {
                put!(self, " ");
                match *attr {
                    Attr::Int(kind @ (AttrKind::Align | AttrKind::AlignStack), bytes) => {
                        put!(self, kind.name(), "=", bytes);
                    }
                    _ => self.attribute(attr),
                }
            }
            put!(self, " }\n");
        }
    }

    fn attribute(&mut self, attr: &Attr) {
        put!(self, attr.kind().map(AttrKind::name));
        match *attr {
            Attr::Flag(_) | Attr::Int(AttrKind::UwTable, ASYNCHRONOUS_TABLES) => {}
            Attr::Int(AttrKind::Align, bytes) => put!(self, " ", bytes),
            Attr::Int(kind, number) => {
                put!(self, "(");
                self.packed_payload(kind, number);
                put!(self, ")");
            }
            Attr::Type(_, ty) => put!(self, "(", ty, ")"),
            Attr::Range(_, low, high) => {
                put!(self, "(", self.cx.constant_type(low), " ");
                self.separated(", ", [low, high], |printer, bound| printer.integer(bound, true));
                put!(self, ")");
            }
            Attr::RangeList(_, ref ranges) => {
                put!(self, "(");
                self.separated(", ", ranges, |printer, &(low, high)| put!(printer, "(", low, ", ", high, ")"));
                put!(self, ")");
            }
            Attr::String(ref key, ref value) => put!(self, Quoted(key), when(!value.is_empty(), ("=", Quoted(value)))),
        }
    }

    fn packed_payload(&mut self, kind: AttrKind, number: u64) {
        let (high, low) = ((number >> 32) as u32, number as u32);
        match kind {
            AttrKind::AllocKind => put!(self, "\"", split_mask(ALLOCATION_KINDS, number).0.join(","), "\""),
            AttrKind::AllocSize => put!(self, high, when(low != u32::MAX, (",", low))),
            AttrKind::VScaleRange => put!(self, high, ",", low),
            AttrKind::UwTable => put!(self, spelling_of(UNWIND_TABLES, number)),
            AttrKind::NoFpClass => put!(self, split_mask(FLOAT_CLASSES, number).0.join(" ")),
            AttrKind::Captures => {
                let components = |bits| match bits {
                    0 => "none".to_owned(),
                    _ => split_mask(CAPTURE_COMPONENTS, bits).0.join(", "),
                };
                let (general, returned) = (number >> 4, number & 15);
                let general_part = when(general != 0 || returned == 0, components(general));
                let returned_part = when(returned != general, format!("ret: {}", components(returned)));
                self.list(general_part.into_iter().chain(returned_part));
            }
            AttrKind::Memory => {
                let access = |shift: u64| MEMORY_ACCESSES[(number >> shift & 3) as usize].1;
                let usual = access(OTHER_MEMORY_SHIFT);
                let exceptions = MEMORY_LOCATIONS.iter().filter(|&&(shift, _)| access(shift) != usual);
                let exceptions = exceptions.map(|&(shift, location)| format!("{location}: {}", access(shift)));
                self.list(when(usual != "none" || number == 0, usual.to_owned()).into_iter().chain(exceptions));
            }
            _ => put!(self, number),
        }
    }
}
