//! The object model: sections, symbols and relocations, independent of how they are written.

use std::ops::{Index, IndexMut};

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

use crate::abi::{self, RelocationType, SectionFlags, SectionType};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SectionId(u32);
entity_impl!(SectionId, "section");

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolId(u32);
entity_impl!(SymbolId, "symbol");

/// Why an object cannot be read, merged or written.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    X86_64,
    Aarch64,
}

impl Machine {
    pub(crate) fn number(self) -> abi::Machine {
        self.pick(abi::EM_X86_64, abi::EM_AARCH64)
    }

    fn pick<T>(self, x86_64: T, aarch64: T) -> T {
        match self {
            Machine::X86_64 => x86_64,
            Machine::Aarch64 => aarch64,
        }
    }

    /// The relocation that stores an address in eight bytes.
    pub fn absolute64(self) -> RelocationType {
        self.pick(abi::R_X86_64_64, abi::R_AARCH64_ABS64)
    }

    /// The relocation that stores an address, or an offset into a debug section, in four bytes.
    pub fn absolute32(self) -> RelocationType {
        self.pick(abi::R_X86_64_32, abi::R_AARCH64_ABS32)
    }

    /// The relocation that stores the distance from itself to its target in four bytes.
    pub fn relative32(self) -> RelocationType {
        self.pick(abi::R_X86_64_PC32, abi::R_AARCH64_PREL32)
    }

    /// The relocation that stores the distance from itself to its target in eight bytes.
    pub fn relative64(self) -> RelocationType {
        self.pick(abi::R_X86_64_PC64, abi::R_AARCH64_PREL64)
    }

    /// The relocation by which debug info names a thread-local variable's offset, if the linkers have one.
    pub fn thread_local_offset64(self) -> Option<RelocationType> {
        self.pick(Some(abi::R_X86_64_DTPOFF64), None)
    }

    /// The type of `.eh_frame`.
    pub fn unwind_section_type(self) -> SectionType {
        self.pick(abi::SHT_X86_64_UNWIND, abi::SHT_PROGBITS)
    }

    /// Whether only the sum of symbol and addend matters, so that a section may stand in for a label.
    pub(crate) fn depends_on_address_only(self, kind: RelocationType) -> bool {
        match self {
            Machine::X86_64 => matches!(
                kind,
                abi::R_X86_64_64
                    | abi::R_X86_64_32
                    | abi::R_X86_64_32S
                    | abi::R_X86_64_PC8
                    | abi::R_X86_64_PC32
                    | abi::R_X86_64_PC64
                    | abi::R_X86_64_PLT32
            ),
            Machine::Aarch64 => (abi::R_AARCH64_ABS64..=abi::R_AARCH64_LDST128_ABS_LO12_NC).contains(&kind),
        }
    }
}

/// What a relocation points at, before its addend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Symbol(SymbolId),
    /// The start of a section.
    Section(SectionId),
}

/// A place that the linker patches. The bytes under it stay zero: the addend is explicit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    pub kind: RelocationType,
    pub target: Target,
    pub addend: i64,
}

/// Ready-made assembly text that is printed in place of a range's bytes and relocations.
///
/// The text must assemble to exactly `size` bytes, because unwind and debug tables hold plain offsets. A listing of
/// size zero carries labels or comments.
#[derive(Clone, Debug)]
pub struct Listing {
    pub offset: u64,
    pub size: u64,
    /// Whole lines, each ending in a newline.
    pub text: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Section {
    pub name: Vec<u8>,
    pub kind: SectionType,
    /// `SHF_GROUP` and `SHF_LINK_ORDER` follow from `group` and `linked_to`, and need not be set here.
    pub flags: SectionFlags,
    pub entry_size: u64,
    pub align: u64,
    /// The signature of the COMDAT group that the section belongs to.
    pub group: Option<SymbolId>,
    /// The section with which the linker keeps and orders this one.
    pub linked_to: Option<SectionId>,
    /// The contents; empty for `SHT_NOBITS`.
    pub bytes: Vec<u8>,
    /// The size of an `SHT_NOBITS` section.
    pub bss_size: u64,
    pub relocations: Vec<Relocation>,
    /// Disjoint, in order of offset. Only the assembly writer looks at them.
    pub listings: Vec<Listing>,
}

impl Section {
    pub fn new(name: impl Into<Vec<u8>>, kind: SectionType, flags: SectionFlags) -> Self {
        Section {
            name: name.into(),
            kind,
            flags,
            entry_size: 0,
            align: 1,
            group: None,
            linked_to: None,
            bytes: Vec::new(),
            bss_size: 0,
            relocations: Vec::new(),
            listings: Vec::new(),
        }
    }

    pub fn is_bss(&self) -> bool {
        self.kind == abi::SHT_NOBITS
    }

    pub fn has_flag(&self, flag: SectionFlags) -> bool {
        self.flags.0 & flag.0 != 0
    }

    pub fn size(&self) -> u64 {
        if self.is_bss() { self.bss_size } else { self.bytes.len() as u64 }
    }

    /// Pads with `fill` to a multiple of `align`, raises the section's alignment, and returns the new size.
    pub fn align_to(&mut self, align: u64, fill: u8) -> u64 {
        self.align = self.align.max(align);
        let size = self.size().next_multiple_of(align.max(1));
        if self.is_bss() {
            self.bss_size = size;
        } else {
            self.bytes.resize(size as usize, fill);
        }
        size
    }

    /// Appends `bytes` at a multiple of `align` and returns their offset.
    pub fn append(&mut self, bytes: &[u8], align: u64) -> u64 {
        debug_assert!(!self.is_bss());
        let offset = self.align_to(align, 0);
        self.bytes.extend_from_slice(bytes);
        offset
    }

    /// Appends `size` zeros at a multiple of `align` and returns their offset.
    pub fn append_zeros(&mut self, size: u64, align: u64) -> u64 {
        let offset = self.align_to(align, 0);
        if self.is_bss() {
            self.bss_size += size;
        } else {
            self.bytes.resize((offset + size) as usize, 0);
        }
        offset
    }

    pub(crate) fn all_flags(&self) -> SectionFlags {
        let group = self.group.map_or(0, |_| abi::SHF_GROUP.0);
        let link_order = self.linked_to.map_or(0, |_| abi::SHF_LINK_ORDER.0);
        SectionFlags(self.flags.0 | group | link_order)
    }

    fn can_hold_contents_of(&self, other: &Section) -> bool {
        let shape = |section: &Section| (section.kind, section.all_flags(), section.entry_size, section.group);
        shape(self) == shape(other) && self.linked_to == other.linked_to
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// An assembler-local label: it stays out of the symbol table unless a relocation cannot do without it.
    /// A name, if it has one, starts with `.L`.
    Label,
    Local,
    Global,
    Weak,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Unknown,
    Function,
    Data,
    ThreadLocal,
    /// A function whose address a resolver picks at load time.
    Indirect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Default,
    Internal,
    Hidden,
    Protected,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    Undefined,
    At { section: SectionId, offset: u64 },
    Absolute(u64),
    Common { align: u64 },
}

#[derive(Clone, Debug)]
pub struct Symbol {
    pub(crate) name: Box<[u8]>,
    pub binding: Binding,
    pub kind: SymbolKind,
    pub visibility: Visibility,
    pub definition: Definition,
    pub size: u64,
    /// Keeps an undefined symbol in the table although no relocation uses it.
    pub keep: bool,
}

impl Symbol {
    fn new(name: &[u8], binding: Binding, definition: Definition) -> Self {
        let (kind, visibility) = (SymbolKind::Unknown, Visibility::Default);
        Symbol { name: name.into(), binding, kind, visibility, definition, size: 0, keep: false }
    }

    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn is_defined(&self) -> bool {
        self.definition != Definition::Undefined
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self.binding, Binding::Label | Binding::Local)
    }

    pub(crate) fn error(&self, problem: &str) -> Error {
        Error(format!("symbol '{}' {problem}", self.name.escape_ascii()))
    }
}

/// A relocatable object. Index it with a [`SectionId`] or a [`SymbolId`].
#[derive(Clone, Debug)]
pub struct Object {
    pub machine: Machine,
    /// The name for the `STT_FILE` symbol; empty for none.
    pub source_name: Vec<u8>,
    pub(crate) sections: PrimaryMap<SectionId, Section>,
    pub(crate) symbols: PrimaryMap<SymbolId, Symbol>,
    sections_by_name: FxHashMap<(Vec<u8>, Option<SymbolId>), Vec<SectionId>>,
    symbols_by_name: FxHashMap<Box<[u8]>, SymbolId>,
}

impl Object {
    pub fn new(machine: Machine) -> Self {
        Object {
            machine,
            source_name: Vec::new(),
            sections: PrimaryMap::new(),
            symbols: PrimaryMap::new(),
            sections_by_name: FxHashMap::default(),
            symbols_by_name: FxHashMap::default(),
        }
    }

    /// Adds a section, even if another has the same name.
    pub fn add_section(&mut self, section: Section) -> SectionId {
        let key = (section.name.clone(), section.group);
        let id = self.sections.push(section);
        self.sections_by_name.entry(key).or_default().push(id);
        id
    }

    /// Adds a note that gives a GNU program property these bits, unless they are all clear.
    pub fn add_property_note(&mut self, property: u32, bits: u32) {
        const PROPERTY_NOTE: u32 = 5;
        if bits != 0 {
            let words = [4, 16, PROPERTY_NOTE, u32::from_le_bytes(*b"GNU\0"), property, 4, bits, 0];
            let mut note = Section::new(".note.gnu.property", abi::SHT_NOTE, abi::SHF_ALLOC);
            note.append(words.map(u32::to_le_bytes).as_flattened(), 8);
            self.add_section(note);
        }
    }

    /// The first section with the name, type, flags, entry size and group of the empty `section`; added if there is none.
    pub fn find_or_add_section(&mut self, section: Section) -> SectionId {
        debug_assert_eq!(section.size(), 0);
        let mut candidates = self.sections_by_name.get(&(section.name.clone(), section.group)).into_iter().flatten();
        match candidates.find(|&&id| self.sections[id].can_hold_contents_of(&section)) {
            Some(&id) => id,
            None => self.add_section(section),
        }
    }

    /// The symbol called `name`. A new one is global and undefined, and is written only once it is defined or used.
    pub fn symbol(&mut self, name: &[u8]) -> SymbolId {
        self.find_symbol(name).unwrap_or_else(|| {
            let id = self.symbols.push(Symbol::new(name, Binding::Global, Definition::Undefined));
            self.symbols_by_name.insert(name.into(), id);
            id
        })
    }

    pub fn find_symbol(&self, name: &[u8]) -> Option<SymbolId> {
        self.symbols_by_name.get(name).copied()
    }

    /// Adds a nameless label. Its definition may be filled in later.
    pub fn add_label(&mut self, definition: Definition) -> SymbolId {
        self.symbols.push(Symbol::new(b"", Binding::Label, definition))
    }

    pub fn sections(&self) -> impl ExactSizeIterator<Item = (SectionId, &Section)> {
        self.sections.iter()
    }

    pub fn symbols(&self) -> impl ExactSizeIterator<Item = (SymbolId, &Symbol)> {
        self.symbols.iter()
    }

    /// Rejects what neither ELF nor assembly can express, and finds the symbols that relocations name.
    pub(crate) fn check(&self) -> Result<Vec<bool>, Error> {
        let mut is_used = vec![false; self.symbols.len()];
        for section in self.sections.values() {
            if section.name.contains(&0) {
                return Err(Error(format!("section name '{}' contains a zero byte", section.name.escape_ascii())));
            }
            for relocation in &section.relocations {
                if let Target::Symbol(symbol) = relocation.target {
                    is_used[symbol.0 as usize] = true;
                }
            }
        }
        for (symbol, &is_used) in self.symbols.values().zip(&is_used) {
            if symbol.name.contains(&0) {
                return Err(symbol.error("contains a zero byte"));
            }
            if is_used && symbol.is_local() && !symbol.is_defined() {
                return Err(symbol.error("is local and used, but never defined"));
            }
        }
        Ok(is_used)
    }
}

macro_rules! index_by {
    ($id:ty, $item:ty, $table:ident) => {
        impl Index<$id> for Object {
            type Output = $item;
            fn index(&self, id: $id) -> &$item {
                &self.$table[id]
            }
        }

        impl IndexMut<$id> for Object {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$table[id]
            }
        }
    };
}
index_by!(SectionId, Section, sections);
index_by!(SymbolId, Symbol, symbols);
