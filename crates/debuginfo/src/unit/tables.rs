//! The sections beside `.debug_info`, in the forms of DWARF 5 (indexed) and DWARF 4 (by offset).

use std::ops::Range;

use gimli::constants::*;
use limpid_elf::{Object, Section, abi};
use rustc_hash::FxHashMap;

use crate::Version;
use crate::buffer::{ADDRESS_SIZE, Address, Encode, SectionBuffer};

/// An address, with its index in the unit's pool if there is one.
#[derive(Clone, Copy)]
pub struct PooledAddress {
    pub address: Address,
    pub index: u64,
}

/// The location lists or range lists of the current unit.
pub struct Lists {
    pub section: SectionBuffer,
    version: Version,
    unit_start: usize,
    starts: Vec<u32>,
}

/// The bytes of a DWARF 5 header that come before a table's entries.
pub const LIST_HEADER_SIZE: usize = 12;
pub const POOL_HEADER_SIZE: usize = 8;

impl Lists {
    fn open(object: &mut Object, version: Version, name: &str) -> Lists {
        Lists { section: SectionBuffer::open_debug(object, name), version, unit_start: 0, starts: Vec::new() }
    }

    /// Starts a list, and gives its index or its offset.
    pub fn begin(&mut self) -> usize {
        self.starts.push((self.section.bytes.len() - self.unit_start) as u32);
        if self.version == Version::V5 { self.starts.len() - 1 } else { self.section.bytes.len() }
    }

    /// Both kinds of list use the same codes for a base address and for their end.
    pub fn set_base(&mut self, base: PooledAddress) {
        if self.version == Version::V5 {
            self.section.bytes.push(DW_RLE_base_addressx.0);
            self.section.bytes.unsigned(base.index);
        } else {
            self.section.bytes.u64(u64::MAX);
            self.section.address(base.address);
        }
    }

    pub fn range(&mut self, range: Range<u64>) {
        let out = &mut self.section.bytes;
        if self.version == Version::V5 {
            out.push(DW_RLE_offset_pair.0);
            out.unsigned(range.start);
            out.unsigned(range.end);
        } else {
            out.u64(range.start);
            out.u64(range.end);
        }
    }

    pub fn end(&mut self) {
        let size = if self.version == Version::V5 { 1 } else { 2 * usize::from(ADDRESS_SIZE) };
        self.section.bytes.extend(std::iter::repeat_n(0, size));
    }

    fn begin_unit(&mut self) {
        self.unit_start = self.section.bytes.len();
        self.starts.clear();
    }

    /// Puts the header and the offsets of the lists in front of them.
    fn end_unit(&mut self) {
        let (table_size, mut header) = (self.starts.len() as u32 * 4, Vec::new());
        let length = begin_table(&mut header, ADDRESS_SIZE);
        header.u32(self.starts.len() as u32);
        self.starts.iter().for_each(|start| header.u32(table_size + start));
        let (start, added) = (self.unit_start, header.len());
        for relocation in
            self.section.relocations.iter_mut().rev().take_while(|relocation| relocation.offset >= start as u64)
        {
            relocation.offset += added as u64;
        }
        self.section.bytes.splice(start..start, header);
        self.section.bytes.end_length(start + length);
    }
}

/// The start of every DWARF 5 table's header. `address_size` is zero where there is padding in its place.
fn begin_table(out: &mut Vec<u8>, address_size: u8) -> usize {
    let length = out.begin_length();
    out.u16(Version::V5 as u16);
    out.extend([address_size, 0]);
    length
}

/// The two pools of DWARF 5, with where the current unit's part of each starts.
pub struct Pools {
    pub strings: SectionBuffer,
    pub addresses: SectionBuffer,
    pub strings_start: usize,
    pub addresses_start: usize,
}

#[derive(Clone, Copy)]
struct StringPlace {
    offset: u32,
    /// The last unit that used the string, and its index there.
    unit: u32,
    index: u32,
}

pub struct Sections<'a> {
    pub info: SectionBuffer,
    pub abbreviations: SectionBuffer,
    pub abbreviation_start: usize,
    pub line: SectionBuffer,
    pub strings: SectionBuffer,
    pub locations: Lists,
    pub ranges: Lists,
    pub pools: Option<Pools>,
    string_places: FxHashMap<&'a [u8], StringPlace>,
    unit: u32,
}

impl<'a> Sections<'a> {
    pub fn open(object: &mut Object, version: Version) -> Self {
        let is_v5 = version == Version::V5;
        let abbreviations = SectionBuffer::open_debug(object, ".debug_abbrev");
        let strings = Section {
            entry_size: 1,
            ..Section::new(".debug_str", abi::SHT_PROGBITS, abi::SHF_MERGE | abi::SHF_STRINGS)
        };
        Sections {
            info: SectionBuffer::open_debug(object, ".debug_info"),
            abbreviation_start: abbreviations.bytes.len(),
            abbreviations,
            line: SectionBuffer::open_debug(object, ".debug_line"),
            strings: SectionBuffer::open(object, strings),
            locations: Lists::open(object, version, if is_v5 { ".debug_loclists" } else { ".debug_loc" }),
            ranges: Lists::open(object, version, if is_v5 { ".debug_rnglists" } else { ".debug_ranges" }),
            pools: is_v5.then(|| Pools {
                strings: SectionBuffer::open_debug(object, ".debug_str_offsets"),
                addresses: SectionBuffer::open_debug(object, ".debug_addr"),
                strings_start: 0,
                addresses_start: 0,
            }),
            string_places: FxHashMap::default(),
            unit: 0,
        }
    }

    pub fn close(self, object: &mut Object) {
        let pools = self.pools.into_iter().flat_map(|pools| [pools.strings, pools.addresses]);
        let others =
            [self.info, self.abbreviations, self.line, self.strings, self.locations.section, self.ranges.section];
        pools.chain(others).for_each(|section| section.close(object));
    }

    pub fn begin_unit(&mut self) {
        self.unit += 1;
        self.locations.begin_unit();
        self.ranges.begin_unit();
        if let Some(pools) = &mut self.pools {
            pools.strings_start = begin_table(&mut pools.strings.bytes, 0);
            pools.addresses_start = begin_table(&mut pools.addresses.bytes, ADDRESS_SIZE);
        }
    }

    pub fn end_unit(&mut self) {
        if let Some(pools) = &mut self.pools {
            pools.strings.bytes.end_length(pools.strings_start);
            pools.addresses.bytes.end_length(pools.addresses_start);
            self.locations.end_unit();
            self.ranges.end_unit();
        }
    }

    /// A string's index in the unit's pool, or without a pool its offset.
    #[inline]
    pub fn string(&mut self, text: &'a [u8]) -> u32 {
        let place = self.string_places.entry(text).or_insert_with(|| {
            let offset = self.strings.bytes.len() as u32;
            self.strings.bytes.string(text);
            StringPlace { offset, unit: 0, index: 0 }
        });
        let Some(pools) = &mut self.pools else { return place.offset };
        if place.unit != self.unit {
            place.unit = self.unit;
            place.index = ((pools.strings.bytes.len() - pools.strings_start - POOL_HEADER_SIZE) / 4) as u32;
            pools.strings.offset_into(self.strings.id, place.offset as usize);
        }
        place.index
    }

    #[inline]
    pub fn pool(&mut self, address: Address) -> PooledAddress {
        let Some(pools) = &mut self.pools else { return PooledAddress { address, index: 0 } };
        let index =
            (pools.addresses.bytes.len() - pools.addresses_start - POOL_HEADER_SIZE) / usize::from(ADDRESS_SIZE);
        pools.addresses.address(address);
        PooledAddress { address, index: index as u64 }
    }
}
