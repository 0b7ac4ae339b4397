//! Writes debugging information entries straight into their section, finding each one's abbreviation as it ends.

use std::ops::Range;

use gimli::constants::*;
use limpid_elf::{Machine, Object, SectionId, SymbolId, Target};
use limpid_ir::{Global, Md};
use rustc_hash::FxHashMap;

use super::tables::{LIST_HEADER_SIZE, POOL_HEADER_SIZE, PooledAddress, Sections};
use crate::Version;
use crate::buffer::{Address, Encode, SectionBuffer};
use crate::expression::{Code, Mention};

/// What a reference names. A subprogram may have two entries: the abstract one, and the one with the code.
#[derive(Clone, Copy)]
pub enum Referent {
    Node(Md),
    CodeOf(Md),
}

pub struct EntryWriter<'a> {
    pub sections: Sections<'a>,
    version: Version,
    pub machine: Machine,
    pub symbol_of: &'a dyn Fn(Global) -> Option<SymbolId>,
    unit_start: usize,
    entry_start: usize,
    /// The current entry's tag, then each attribute with its form, then whether it has children.
    shape: Vec<u32>,
    /// The last entry may have children, so its abbreviation waits for what comes next.
    is_undecided: bool,
    abbreviation_codes: FxHashMap<Box<[u32]>, u64>,
    /// References to fill in when the unit ends, by offset in the section.
    pub references: Vec<(u32, Referent)>,
    /// The entries that implicit pointers may name.
    pub local_offsets: FxHashMap<(Md, Option<Md>), u32>,
    /// Those pointers: whether each is in a location list, the index of its relocation there, and what it names.
    pointers: Vec<(bool, usize, (Md, Option<Md>))>,
}

impl<'a> EntryWriter<'a> {
    pub fn new(
        sections: Sections<'a>,
        version: Version,
        machine: Machine,
        symbol_of: &'a dyn Fn(Global) -> Option<SymbolId>,
    ) -> Self {
        EntryWriter {
            sections,
            version,
            machine,
            symbol_of,
            unit_start: 0,
            entry_start: 0,
            shape: Vec::new(),
            is_undecided: false,
            abbreviation_codes: FxHashMap::default(),
            references: Vec::new(),
            local_offsets: FxHashMap::default(),
            pointers: Vec::new(),
        }
    }

    pub fn finish(mut self, object: &mut Object) {
        self.sections.abbreviations.bytes.push(0);
        self.sections.close(object);
    }

    pub fn begin_unit(&mut self, start: usize) {
        self.unit_start = start;
        self.sections.begin_unit();
    }

    pub fn end_unit(&mut self, offset_of: impl Fn(Referent) -> u32) {
        for (at, referent) in self.references.drain(..) {
            self.sections.info.bytes.patch_u32(at as usize, offset_of(referent));
        }
        for (is_in_list, relocation, local) in self.pointers.drain(..) {
            let section = if is_in_list { &mut self.sections.locations.section } else { &mut self.sections.info };
            section.relocations[relocation].addend =
                self.unit_start as i64 + self.local_offsets.get(&local).map_or(0, |&offset| i64::from(offset));
        }
        self.sections.end_unit();
    }

    /// Starts an entry, and gives its offset in the unit.
    #[inline]
    pub fn begin(&mut self, tag: DwTag) -> u32 {
        if std::mem::take(&mut self.is_undecided) {
            self.abbreviate(true);
        }
        self.entry_start = self.sections.info.bytes.len();
        self.sections.info.bytes.push(0);
        self.shape.clear();
        self.shape.push(tag.0.into());
        (self.entry_start - self.unit_start) as u32
    }

    /// Ends an entry that has no children.
    pub fn end(&mut self) {
        self.abbreviate(false);
    }

    /// Ends the entry's attributes. Any children follow, and then [`EntryWriter::end_children`].
    pub fn begin_children(&mut self) {
        self.is_undecided = true;
    }

    fn abbreviate(&mut self, has_children: bool) {
        self.shape.push(has_children.into());
        let code = self.abbreviation_codes.get(&self.shape[..]).copied().unwrap_or_else(|| self.add_abbreviation());
        let (info, start) = (&mut self.sections.info, self.entry_start);
        if code < 0x80 {
            info.bytes[start] = code as u8;
            return;
        }
        // One byte was left for the code, so the attributes have to move.
        let mut encoded = Vec::new();
        encoded.unsigned(code);
        let added = encoded.len() as u32 - 1;
        info.bytes.splice(start..=start, encoded);
        for relocation in info.relocations.iter_mut().rev().take_while(|relocation| relocation.offset > start as u64) {
            relocation.offset += u64::from(added);
        }
        for reference in self.references.iter_mut().rev().take_while(|reference| reference.0 as usize > start) {
            reference.0 += added;
        }
    }

    fn add_abbreviation(&mut self) -> u64 {
        let (code, out) = (self.abbreviation_codes.len() as u64 + 1, &mut self.sections.abbreviations.bytes);
        let [tag, attributes @ .., has_children] = &self.shape[..] else { unreachable!("an entry was begun") };
        out.unsigned(code);
        out.unsigned((*tag).into());
        out.push(*has_children as u8);
        for attribute in attributes.iter().chain([&0]) {
            out.unsigned((attribute >> 16).into());
            out.unsigned((attribute & 0xffff).into());
        }
        self.abbreviation_codes.insert(self.shape[..].into(), code);
        code
    }

    pub fn end_children(&mut self) {
        if std::mem::take(&mut self.is_undecided) { self.abbreviate(false) } else { self.sections.info.bytes.push(0) }
    }

    #[inline]
    fn attribute(&mut self, attribute: DwAt, form: DwForm) -> &mut SectionBuffer {
        self.shape.push(u32::from(attribute.0) << 16 | u32::from(form.0));
        &mut self.sections.info
    }

    #[inline]
    pub fn flag(&mut self, attribute: DwAt, is_set: bool) {
        if is_set {
            self.attribute(attribute, DW_FORM_flag_present);
        }
    }

    #[inline]
    pub fn number(&mut self, attribute: DwAt, value: u64) {
        self.attribute(attribute, DW_FORM_udata).bytes.unsigned(value);
    }

    #[inline]
    pub fn nonzero(&mut self, attribute: DwAt, value: u64) {
        if value != 0 {
            self.number(attribute, value);
        }
    }

    pub fn signed(&mut self, attribute: DwAt, value: i64) {
        self.attribute(attribute, DW_FORM_sdata).bytes.signed(value);
    }

    pub fn block(&mut self, attribute: DwAt, bytes: &[u8]) {
        let out = &mut self.attribute(attribute, DW_FORM_block).bytes;
        out.unsigned(bytes.len() as u64);
        out.extend_from_slice(bytes);
    }

    #[inline]
    pub fn string(&mut self, attribute: DwAt, text: &'a [u8]) {
        let (number, strings) = (self.sections.string(text), self.sections.strings.id);
        match self.version {
            Version::V5 => self.attribute(attribute, DW_FORM_strx).bytes.unsigned(number.into()),
            Version::V4 => self.attribute(attribute, DW_FORM_strp).offset_into(strings, number as usize),
        }
    }

    #[inline]
    pub fn reference(&mut self, attribute: DwAt, referent: Referent) {
        self.references.push((self.sections.info.bytes.len() as u32, referent));
        self.reference_to_offset(attribute, 0);
    }

    #[inline]
    pub fn reference_to_offset(&mut self, attribute: DwAt, offset: u32) {
        self.attribute(attribute, DW_FORM_ref4).bytes.u32(offset);
    }

    pub fn section_offset(&mut self, attribute: DwAt, section: SectionId, offset: usize) {
        self.attribute(attribute, DW_FORM_sec_offset).offset_into(section, offset);
    }

    /// Where the unit's indexed tables are. Readers want these before any attribute that uses an index.
    pub fn table_bases(&mut self) {
        let sections = &self.sections;
        let Some(pools) = &sections.pools else { return };
        let (locations, ranges) = (&sections.locations.section, &sections.ranges.section);
        for (attribute, section, offset) in [
            (DW_AT_str_offsets_base, pools.strings.id, pools.strings_start + POOL_HEADER_SIZE),
            (DW_AT_addr_base, pools.addresses.id, pools.addresses_start + POOL_HEADER_SIZE),
            (DW_AT_rnglists_base, ranges.id, ranges.bytes.len() + LIST_HEADER_SIZE),
            (DW_AT_loclists_base, locations.id, locations.bytes.len() + LIST_HEADER_SIZE),
        ] {
            self.section_offset(attribute, section, offset);
        }
    }

    /// The address `offset` bytes into a function.
    pub fn code_address(&mut self, attribute: DwAt, function: PooledAddress, offset: u32) {
        let address = Address { addend: function.address.addend + i64::from(offset), ..function.address };
        if self.version == Version::V4 {
            return self.attribute(attribute, DW_FORM_addr).address(address);
        }
        let index = if offset == 0 { function.index } else { self.sections.pool(address).index };
        self.attribute(attribute, DW_FORM_addrx).bytes.unsigned(index);
    }

    /// The code that a scope covers.
    pub fn code_ranges(&mut self, function: PooledAddress, ranges: &[Range<u32>]) {
        if let [only] = ranges {
            self.code_address(DW_AT_low_pc, function, only.start);
            return self.attribute(DW_AT_high_pc, DW_FORM_data4).bytes.u32(only.end - only.start);
        }
        let lists = &mut self.sections.ranges;
        let list = lists.begin();
        lists.set_base(function);
        ranges.iter().for_each(|range| lists.range(range.start.into()..range.end.into()));
        lists.end();
        self.list(DW_AT_ranges, DW_FORM_rnglistx, self.sections.ranges.section.id, list);
    }

    /// The code of a unit, as starts and lengths.
    pub fn unit_ranges(&mut self, runs: &[(PooledAddress, u64)]) {
        match *runs {
            [] => {}
            [(start, length)] => {
                self.code_address(DW_AT_low_pc, start, 0);
                self.attribute(DW_AT_high_pc, DW_FORM_data8).bytes.u64(length);
            }
            _ => {
                self.attribute(DW_AT_low_pc, DW_FORM_addr).bytes.u64(0);
                let lists = &mut self.sections.ranges;
                let list = lists.begin();
                for &(start, length) in runs {
                    lists.set_base(start);
                    lists.range(0..length);
                }
                lists.end();
                self.list(DW_AT_ranges, DW_FORM_rnglistx, self.sections.ranges.section.id, list);
            }
        }
    }

    fn list(&mut self, attribute: DwAt, indexed_form: DwForm, section: SectionId, list: usize) {
        match self.version {
            Version::V5 => self.attribute(attribute, indexed_form).bytes.unsigned(list as u64),
            Version::V4 => self.section_offset(attribute, section, list),
        }
    }

    /// Starts an expression of `length` bytes, which the caller appends.
    pub fn begin_expression(&mut self, attribute: DwAt, length: usize) -> &mut SectionBuffer {
        let info = self.attribute(attribute, DW_FORM_exprloc);
        info.bytes.unsigned(length as u64);
        info
    }

    pub fn expression(&mut self, attribute: DwAt, code: &Code, range: Range<u32>) {
        if self.has_symbols(code, &range) {
            self.begin_expression(attribute, range.len());
            self.copy_code(false, code, range);
        }
    }

    pub fn location_list(&mut self, function: PooledAddress, code: &Code, range: Range<u32>) {
        if self.has_symbols(code, &range) {
            let lists = &mut self.sections.locations;
            let list = lists.begin();
            lists.set_base(function);
            self.copy_code(true, code, range);
            self.sections.locations.end();
            self.list(DW_AT_location, DW_FORM_loclistx, self.sections.locations.section.id, list);
        }
    }

    fn has_symbols(&self, code: &Code, range: &Range<u32>) -> bool {
        let is_defined = |mention| !matches!(mention, Mention::Global(global, _) if (self.symbol_of)(global).is_none());
        code.mentions_in(range.clone()).all(|(_, mention)| is_defined(mention))
    }

    fn copy_code(&mut self, is_in_list: bool, code: &Code, range: Range<u32>) {
        let entries = Address { target: Target::Section(self.sections.info.id), addend: 0 };
        let section = if is_in_list { &mut self.sections.locations.section } else { &mut self.sections.info };
        let start = section.bytes.len();
        section.bytes.extend_from_slice(&code.bytes[range.start as usize..range.end as usize]);
        for (offset, mention) in code.mentions_in(range) {
            match mention {
                Mention::Global(global, addend) => {
                    let Some(symbol) = (self.symbol_of)(global) else { continue };
                    section.address_at(start + offset as usize, Address { target: Target::Symbol(symbol), addend });
                }
                Mention::Local(variable, inlined_at) => {
                    self.pointers.push((is_in_list, section.relocations.len(), (variable, inlined_at)));
                    section.relocate(start + offset as usize, self.machine.absolute32(), entries);
                }
            }
        }
    }
}
