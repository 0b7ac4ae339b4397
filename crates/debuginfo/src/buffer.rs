//! The number formats of DWARF, and sections under construction.

use limpid_elf::{Object, Relocation, Section, SectionId, Target, abi};

use crate::CodePlace;

pub const ADDRESS_SIZE: u8 = 8;

/// Appends numbers as DWARF and the tables modelled on it spell them.
pub trait Encode {
    fn unsigned(&mut self, value: u64);
    fn signed(&mut self, value: i64);
    fn u16(&mut self, value: u16);
    fn u32(&mut self, value: u32);
    fn u64(&mut self, value: u64);
    /// Up to its first zero byte, and then a zero byte.
    fn string(&mut self, text: &[u8]);
    fn patch_u32(&mut self, at: usize, value: u32);
    /// Leaves room for a length that [`Encode::end_length`] fills in.
    fn begin_length(&mut self) -> usize;
    fn end_length(&mut self, at: usize);
}

impl Encode for Vec<u8> {
    #[inline]
    fn unsigned(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline]
    fn signed(&mut self, mut value: i64) {
        while !(-0x40..0x40).contains(&value) {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8 & 0x7f);
    }

    #[inline]
    fn u16(&mut self, value: u16) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn u32(&mut self, value: u32) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn u64(&mut self, value: u64) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    fn string(&mut self, text: &[u8]) {
        self.extend_from_slice(if text.contains(&0) {
            text.split(|&byte| byte == 0).next().unwrap_or(text)
        } else {
            text
        });
        self.push(0);
    }

    #[inline]
    fn patch_u32(&mut self, at: usize, value: u32) {
        self[at..at + 4].copy_from_slice(&value.to_le_bytes());
    }

    fn begin_length(&mut self) -> usize {
        self.u32(0);
        self.len() - 4
    }

    fn end_length(&mut self, at: usize) {
        self.patch_u32(at, (self.len() - at - 4) as u32);
    }
}

/// A place that only the linker can give a number to.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub target: Target,
    pub addend: i64,
}

impl CodePlace {
    pub(crate) fn plus(self, offset: u32) -> Address {
        Address { target: Target::Section(self.section), addend: self.offset as i64 + i64::from(offset) }
    }
}

/// The contents of a section, taken out of the object while they grow. Offsets count from the section's start.
pub struct SectionBuffer {
    pub id: SectionId,
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
    machine: limpid_elf::Machine,
}

impl SectionBuffer {
    pub fn open(object: &mut Object, section: Section) -> Self {
        let (id, machine) = (object.find_or_add_section(section), object.machine);
        let section = &mut object[id];
        SectionBuffer {
            id,
            bytes: std::mem::take(&mut section.bytes),
            relocations: std::mem::take(&mut section.relocations),
            machine,
        }
    }

    pub fn open_debug(object: &mut Object, name: &str) -> Self {
        Self::open(object, Section::new(name, abi::SHT_PROGBITS, abi::SectionFlags(0)))
    }

    pub fn close(self, object: &mut Object) {
        (object[self.id].bytes, object[self.id].relocations) = (self.bytes, self.relocations);
    }

    #[inline]
    pub fn relocate(&mut self, at: usize, kind: abi::RelocationType, Address { target, addend }: Address) {
        self.relocations.push(Relocation { offset: at as u64, kind, target, addend });
    }

    #[inline]
    pub fn address_at(&mut self, at: usize, address: Address) {
        self.relocate(at, self.machine.absolute64(), address);
    }

    #[inline]
    pub fn address(&mut self, address: Address) {
        self.address_at(self.bytes.len(), address);
        self.bytes.u64(0);
    }

    /// The distance to `address`, in four bytes.
    pub fn relative_address(&mut self, address: Address) {
        self.relocate(self.bytes.len(), self.machine.relative32(), address);
        self.bytes.u32(0);
    }

    /// An offset into another debug section.
    #[inline]
    pub fn offset_into(&mut self, section: SectionId, offset: usize) {
        let address = Address { target: Target::Section(section), addend: offset as i64 };
        self.relocate(self.bytes.len(), self.machine.absolute32(), address);
        self.bytes.u32(0);
    }
}
