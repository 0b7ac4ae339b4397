//! Sizes, alignments and offsets, as the module's data layout string gives them.

use crate::{Compound, Context, Type};

/// A power of two, in bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug, Default)]
pub struct Align(u8);

impl Align {
    pub const ONE: Align = Align(0);
    pub const MAX: Align = Align(32);

    pub const fn from_log2(log2: u8) -> Align {
        Align(log2)
    }

    pub fn from_bytes(bytes: u64) -> Option<Align> {
        (bytes.is_power_of_two() && bytes <= Align::MAX.bytes()).then(|| Align(bytes.trailing_zeros() as u8))
    }

    /// The least alignment that is at least `bytes`, up to the largest there is.
    pub fn covering(bytes: u64) -> Align {
        Align(bytes.min(Align::MAX.bytes()).next_power_of_two().trailing_zeros() as u8)
    }

    pub fn log2(self) -> u8 {
        self.0
    }

    pub fn bytes(self) -> u64 {
        1 << self.0
    }

    pub fn round_up(self, offset: u64) -> u64 {
        offset.wrapping_add(self.bytes() - 1) & !(self.bytes() - 1)
    }

    /// The alignment of an address `offset` bytes past one with this alignment.
    pub fn at_offset(self, offset: u64) -> Align {
        Align(self.0.min(offset.trailing_zeros() as u8))
    }
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    /// A width in bits, or for pointers an address space.
    key: u32,
    abi: Align,
    preferred: Align,
}

#[derive(Clone, Debug)]
pub struct DataLayout {
    text: String,
    pub big_endian: bool,
    pub alloca_address_space: u32,
    pub program_address_space: u32,
    pub globals_address_space: u32,
    ints: Vec<Entry>,
    floats: Vec<Entry>,
    vectors: Vec<Entry>,
    pointers: Vec<Entry>,
    /// Address space, pointer bits and index bits.
    pointer_widths: Vec<(u32, u32, u32)>,
    aggregate: Entry,
}

impl Default for DataLayout {
    fn default() -> DataLayout {
        let entry = |key, abi, preferred| Entry { key, abi: Align(abi), preferred: Align(preferred) };
        DataLayout {
            text: String::new(),
            big_endian: false,
            alloca_address_space: 0,
            program_address_space: 0,
            globals_address_space: 0,
            ints: vec![entry(1, 0, 0), entry(8, 0, 0), entry(16, 1, 1), entry(32, 2, 2), entry(64, 2, 3)],
            floats: vec![entry(16, 1, 1), entry(32, 2, 2), entry(64, 3, 3), entry(128, 4, 4)],
            vectors: vec![entry(64, 3, 3), entry(128, 4, 4)],
            pointers: vec![entry(0, 3, 3)],
            pointer_widths: vec![(0, 64, 64)],
            aggregate: entry(0, 0, 3),
        }
    }
}

impl DataLayout {
    pub fn parse(text: &str) -> Result<DataLayout, String> {
        let mut layout = DataLayout { text: text.to_owned(), ..DataLayout::default() };
        for part in text.split('-').filter(|_| !text.is_empty()) {
            layout.apply(part).ok_or_else(|| format!("malformed part '{part}' in the data layout"))?;
        }
        Ok(layout)
    }

    fn apply(&mut self, part: &str) -> Option<()> {
        let (letter, rest) = part.split_at_checked(1)?;
        let fields: Vec<&str> = rest.split(':').collect();
        let number = |index: usize| fields.get(index)?.parse::<u32>().ok().filter(|&number| number < 1 << 24);
        let align = |index: usize| Align::from_bytes(u64::from(number(index).filter(|bits| bits % 8 == 0)?.max(8) / 8));
        let entry = |key: u32, at: usize| {
            let abi = align(at)?;
            Some(Entry { key, abi, preferred: if fields.len() > at + 1 { align(at + 1)? } else { abi } })
        };
        let set = |table: &mut Vec<Entry>, entry: Entry| match table.binary_search_by_key(&entry.key, |old| old.key) {
            Ok(at) => table[at] = entry,
            Err(at) => table.insert(at, entry),
        };
        match letter {
            "e" | "E" if rest.is_empty() => self.big_endian = letter == "E",
            "A" => self.alloca_address_space = number(0)?,
            "P" => self.program_address_space = number(0)?,
            "G" => self.globals_address_space = number(0)?,
            "i" => set(&mut self.ints, entry(number(0)?, 1)?),
            "f" => set(&mut self.floats, entry(number(0)?, 1)?),
            "v" => set(&mut self.vectors, entry(number(0)?, 1)?),
            "a" => self.aggregate = entry(0, 1)?,
            "p" => {
                let space = fields[0].trim_start_matches(['u', 'e']).split('(').next()?;
                let space = if space.is_empty() { 0 } else { space.parse().ok()? };
                let bits = number(1).filter(|&bits| bits > 0)?;
                set(&mut self.pointers, entry(space, 2)?);
                self.pointer_widths.insert(0, (space, bits, if fields.len() > 4 { number(4)? } else { bits }));
            }
            "m" | "n" | "S" | "s" | "F" => {}
            _ => return None,
        }
        Some(())
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    fn widths(&self, space: u32) -> (u32, u32, u32) {
        let find = |space| self.pointer_widths.iter().find(|widths| widths.0 == space).copied();
        find(space).or_else(|| find(0)).unwrap_or((0, 64, 64))
    }

    #[inline]
    pub fn pointer_bits(&self, space: u32) -> u32 {
        self.widths(space).1
    }

    /// The width in which `getelementptr` computes offsets.
    pub fn index_bits(&self, space: u32) -> u32 {
        self.widths(space).2
    }

    fn exact_or_natural(table: &[Entry], bits: u64) -> (Align, Align) {
        let natural = Align::covering(bits.div_ceil(8));
        let exact = table.iter().find(|entry| u64::from(entry.key) == bits);
        exact.map_or((natural, natural), |entry| (entry.abi, entry.preferred))
    }

    fn scalar_aligns(&self, ty: Type) -> (Align, Align) {
        let entry = if let Some(bits) = ty.int_bits() {
            self.ints.iter().find(|entry| entry.key >= bits).or(self.ints.last())
        } else if let Some(space) = ty.address_space() {
            self.pointers.iter().find(|entry| entry.key == space).or(self.pointers.first())
        } else {
            let bits = if ty == Type::X86_AMX { 512 } else { ty.float_bits().unwrap_or(8) };
            return DataLayout::exact_or_natural(&self.floats, bits.into());
        };
        entry.map_or((Align::ONE, Align::ONE), |entry| (entry.abi, entry.preferred))
    }
}

pub(crate) struct CompoundLayout {
    bits: u64,
    abi: Align,
    preferred: Align,
    field_offsets: Box<[u64]>,
}

impl Context {
    #[inline]
    fn compound_layout(&self, ty: Type) -> Option<&CompoundLayout> {
        let entry = self.types.get(ty.compound_index()? as u32);
        Some(entry.layout.get_or_init(|| self.lay_out(&entry.compound)))
    }

    fn lay_out(&self, compound: &Compound) -> CompoundLayout {
        let plain = |bits, (abi, preferred)| CompoundLayout { bits, abi, preferred, field_offsets: Box::default() };
        match *compound {
            Compound::Array { element, length } => plain(
                self.size_of(element).wrapping_mul(length).wrapping_mul(8),
                (self.align_of(element), self.preferred_align_of(element)),
            ),
            Compound::Vector { element, length, .. } => {
                let bits = self.bits_of(element) * u64::from(length);
                plain(bits, DataLayout::exact_or_natural(&self.layout.vectors, bits))
            }
            Compound::Struct(ref definition) => {
                let (mut end, mut widest) = (0, Align::ONE);
                let place = |&field: &Type| {
                    let align = if definition.packed { Align::ONE } else { self.align_of(field) };
                    let offset = align.round_up(end);
                    (end, widest) = (offset.wrapping_add(self.size_of(field)), widest.max(align));
                    offset
                };
                let field_offsets = definition.fields.iter().map(place).collect();
                let aggregate = self.layout.aggregate;
                let abi = if definition.packed { Align::ONE } else { widest.max(aggregate.abi) };
                let bits = widest.round_up(end).wrapping_mul(8);
                CompoundLayout { bits, abi, preferred: widest.max(aggregate.preferred), field_offsets }
            }
            Compound::Target { ref name, .. } => {
                let like = self.target_layout_type(name);
                plain(self.bits_of(like), (self.align_of(like), self.preferred_align_of(like)))
            }
            Compound::Function(_) => plain(0, (Align::ONE, Align::ONE)),
        }
    }

    /// The number of bits in a value. For a scalable type, the least number.
    #[inline]
    pub fn bits_of(&self, ty: Type) -> u64 {
        match ty.int_bits().or_else(|| ty.address_space().map(|space| self.layout.pointer_bits(space))) {
            Some(bits) => bits.into(),
            None if ty == Type::X86_AMX => 8192,
            None => self.compound_layout(ty).map_or(ty.float_bits().unwrap_or(0).into(), |layout| layout.bits),
        }
    }

    /// The bytes that a store writes.
    #[inline]
    pub fn store_size_of(&self, ty: Type) -> u64 {
        self.bits_of(ty).div_ceil(8)
    }

    /// The distance between array elements.
    #[inline]
    pub fn size_of(&self, ty: Type) -> u64 {
        if ty == Type::I8 { 1 } else { self.align_of(ty).round_up(self.store_size_of(ty)) }
    }

    pub fn align_of(&self, ty: Type) -> Align {
        self.compound_layout(ty).map_or_else(|| self.layout.scalar_aligns(ty).0, |layout| layout.abi)
    }

    pub fn preferred_align_of(&self, ty: Type) -> Align {
        self.compound_layout(ty).map_or_else(|| self.layout.scalar_aligns(ty).1, |layout| layout.preferred)
    }

    /// The byte offsets of a structure's fields; empty for other types.
    #[inline]
    pub fn field_offsets(&self, ty: Type) -> &[u64] {
        self.compound_layout(ty).map_or(&[], |layout| &layout.field_offsets)
    }

    /// The byte offset of member `index` in a structure, array or vector.
    pub fn member_offset(&self, ty: Type, index: u64) -> u64 {
        match self.compound(ty) {
            Some(&(Compound::Array { element, .. } | Compound::Vector { element, .. })) => {
                self.size_of(element).wrapping_mul(index)
            }
            _ => self.field_offsets(ty)[index as usize],
        }
    }

    /// Takes apart a `getelementptr` over `source`: calls `scaled(index, stride)` for each index that is not
    /// a constant, and returns the sum of the other offsets, wrapping.
    #[inline]
    pub fn gep_offset(&self, source: Type, indices: &[crate::Value], mut scaled: impl FnMut(crate::Value, u64)) -> i64 {
        let (mut ty, mut offset) = (source, 0u64);
        for (position, &index) in indices.iter().enumerate() {
            let constant = self.as_signed(index).or_else(|| self.as_signed(self.splat_value(index)?));
            if position > 0 {
                let field = constant.unwrap_or(0) as u64;
                let field_offset = self.field_offsets(ty).get(field as usize).copied();
                ty = self.member_type(ty, field).unwrap_or(ty);
                if let Some(field_offset) = field_offset {
                    offset = offset.wrapping_add(field_offset);
                    continue;
                }
            }
            match constant {
                Some(0) => {}
                Some(count) => offset = offset.wrapping_add(self.size_of(ty).wrapping_mul(count as u64)),
                None => scaled(index, self.size_of(ty)),
            }
        }
        offset as i64
    }
}
