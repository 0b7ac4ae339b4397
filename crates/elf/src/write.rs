//! Writes an [`Object`] as a relocatable ELF file.

use cranelift_entity::{EntityRef, SecondaryMap};
use object::Endianness;
use object::write::StringId;
use object::write::elf::{FileHeader, Rel, SectionHeader, SectionIndex, Sym, SymbolIndex, Writer};

use crate::abi;
use crate::model::{
    Binding, Definition, Error, Object, Relocation, SectionId, Symbol, SymbolId, SymbolKind, Target, Visibility,
};

/// Sections are not padded further than this within the file, whatever their alignment in memory.
const MAX_FILE_ALIGN: u64 = 64;

struct Group {
    signature: SymbolId,
    members: Vec<SectionId>,
    /// Members and their relocation sections.
    entry_count: usize,
    index: SectionIndex,
    offset: u64,
}

struct SectionLayout {
    name: StringId,
    index: SectionIndex,
    offset: u64,
    relocations: Option<(StringId, SectionIndex)>,
    relocations_offset: u64,
    symbol: Option<SymbolIndex>,
}

impl Object {
    /// The bytes of the `.o` file.
    pub fn write_elf(&self) -> Result<Vec<u8>, Error> {
        self.check()?;
        let relocation_names: Vec<_> = self.sections.values().map(|s| [b".rela", &s.name[..]].concat()).collect();
        let mut file = Vec::new();
        let mut writer = ElfWriter {
            object: self,
            out: Writer::new(Endianness::Little, true, &mut file),
            groups: Vec::new(),
            sections: Vec::new(),
            symbols: Vec::new(),
            symbol_indices: SecondaryMap::new(),
            local_count: 0,
        };
        writer.write(&relocation_names).map_err(|error| Error(error.to_string()))?;
        Ok(file)
    }

    /// The target and addend to write: labels give way to their sections where that keeps the meaning.
    fn without_label(&self, relocation: &Relocation) -> (Target, i64) {
        if let Target::Symbol(symbol) = relocation.target
            && let Symbol { binding: Binding::Label, definition: Definition::At { section, offset }, kind, .. } = self[symbol]
            && kind != SymbolKind::Indirect
            && self.machine.depends_on_address_only(relocation.kind)
            // The linker finds the piece of a merged section by the offset, which an addend would falsify.
            && (relocation.addend == 0 || !self[section].has_flag(abi::SHF_MERGE))
        {
            return (Target::Section(section), relocation.addend.wrapping_add(offset as i64));
        }
        (relocation.target, relocation.addend)
    }
}

struct ElfWriter<'a> {
    object: &'a Object,
    out: Writer<'a>,
    groups: Vec<Group>,
    /// Indexed like the object's sections.
    sections: Vec<SectionLayout>,
    /// The symbol table after the file and section symbols: locals first.
    symbols: Vec<(SymbolId, Option<StringId>)>,
    symbol_indices: SecondaryMap<SymbolId, u32>,
    local_count: u32,
}

impl<'a> ElfWriter<'a> {
    fn write(&mut self, relocation_names: &'a [Vec<u8>]) -> object::write::Result<()> {
        self.out.reserve_file_header();
        self.out.reserve_null_section_index();
        self.reserve_groups();
        let group_name = (!self.groups.is_empty()).then(|| self.out.add_section_name(b".group"));
        self.reserve_sections(relocation_names);
        let source_name = &self.object.source_name;
        let source_name =
            (!source_name.is_empty() && !source_name.contains(&0)).then(|| self.out.add_string(source_name));
        self.reserve_symbols(source_name.is_some());
        let symbol_table = self.out.reserve_symtab_section_index();
        self.out.reserve_symtab();
        if self.out.symtab_shndx_needed() {
            self.out.reserve_symtab_shndx_section_index();
        }
        self.out.reserve_symtab_shndx();
        self.out.reserve_strtab_section_index();
        self.out.reserve_strtab()?;
        for (section, layout) in self.object.sections.values().zip(&mut self.sections) {
            if layout.relocations.is_some() {
                layout.relocations_offset = self.out.reserve_relocations(section.relocations.len(), true);
            }
        }
        self.out.reserve_shstrtab_section_index();
        self.out.reserve_shstrtab()?;
        self.out.reserve_section_headers();

        self.write_file_header()?;
        self.write_contents();
        self.write_symbols(source_name);
        self.out.write_symtab_shndx();
        self.out.write_strtab();
        self.write_relocations();
        self.out.write_shstrtab();
        self.write_section_headers(group_name, symbol_table);
        Ok(())
    }

    fn reserve_groups(&mut self) {
        let mut group_of: SecondaryMap<SymbolId, Option<usize>> = SecondaryMap::new();
        for (id, section) in &self.object.sections {
            let Some(signature) = section.group else { continue };
            let position = *group_of[signature].get_or_insert_with(|| {
                let index = self.out.reserve_section_index();
                self.groups.push(Group { signature, members: Vec::new(), entry_count: 0, index, offset: 0 });
                self.groups.len() - 1
            });
            self.groups[position].members.push(id);
            self.groups[position].entry_count += 1 + usize::from(!section.relocations.is_empty());
        }
        for group in &mut self.groups {
            group.offset = self.out.reserve_comdat(group.entry_count);
        }
    }

    fn reserve_sections(&mut self, relocation_names: &'a [Vec<u8>]) {
        for (section, relocation_name) in self.object.sections.values().zip(relocation_names) {
            let name = self.out.add_section_name(&section.name);
            let index = self.out.reserve_section_index();
            let offset = self.out.reserve(section.bytes.len() as u64, section.align.clamp(1, MAX_FILE_ALIGN));
            let relocations = (!section.relocations.is_empty())
                .then(|| (self.out.add_section_name(relocation_name), self.out.reserve_section_index()));
            self.sections.push(SectionLayout { name, index, offset, relocations, relocations_offset: 0, symbol: None });
        }
    }

    fn reserve_symbols(&mut self, has_file_symbol: bool) {
        let object = self.object;
        let mut needs_section_symbol = vec![false; self.sections.len()];
        let mut is_used = vec![false; object.symbols.len()];
        for relocation in object.sections.values().flat_map(|section| &section.relocations) {
            match object.without_label(relocation).0 {
                Target::Section(section) => needs_section_symbol[section.index()] = true,
                Target::Symbol(symbol) => is_used[symbol.index()] = true,
            }
        }
        self.out.reserve_null_symbol_index();
        if has_file_symbol {
            self.out.reserve_symbol_index(None);
        }
        for (layout, is_needed) in self.sections.iter_mut().zip(needs_section_symbol) {
            layout.symbol = is_needed.then(|| self.out.reserve_symbol_index(Some(layout.index)));
        }
        // A signature that is nothing else is a local symbol in its group's section.
        for group in &self.groups {
            let symbol = &object[group.signature];
            if !symbol.is_defined() && !is_used[group.signature.index()] {
                self.symbol_indices[group.signature] = self.out.reserve_symbol_index(Some(group.index)).0;
                self.symbols.push((group.signature, Some(self.out.add_string(&symbol.name))));
            }
            is_used[group.signature.index()] = true;
        }
        for wants_locals in [true, false] {
            for (id, symbol) in object.symbols().filter(|(_, symbol)| symbol.is_local() == wants_locals) {
                let is_wanted =
                    is_used[id.index()] || symbol.keep || (symbol.is_defined() && symbol.binding != Binding::Label);
                if is_wanted && self.symbol_indices[id] == 0 {
                    self.symbol_indices[id] = self.out.reserve_symbol_index(self.section_of(symbol)).0;
                    self.symbols.push((id, (!symbol.name.is_empty()).then(|| self.out.add_string(&symbol.name))));
                }
            }
            if wants_locals {
                self.local_count = self.out.symbol_count();
            }
        }
    }

    fn section_of(&self, symbol: &Symbol) -> Option<SectionIndex> {
        match symbol.definition {
            Definition::At { section, .. } => Some(self.sections[section.index()].index),
            _ => None,
        }
    }

    fn write_file_header(&mut self) -> object::write::Result<()> {
        let object = self.object;
        let uses_gnu_extension = object.symbols.values().any(|symbol| symbol.kind == SymbolKind::Indirect)
            || object.sections.values().any(|section| section.has_flag(abi::SHF_GNU_RETAIN));
        self.out.write_file_header(&FileHeader {
            os_abi: if uses_gnu_extension { abi::ELFOSABI_GNU } else { abi::ELFOSABI_NONE },
            abi_version: 0,
            e_type: abi::ET_REL,
            e_machine: object.machine.number(),
            e_entry: 0,
            e_flags: abi::FileFlags(0),
        })
    }

    fn write_contents(&mut self) {
        for group in &self.groups {
            self.out.write_comdat_header();
            for member in &group.members {
                let layout = &self.sections[member.index()];
                self.out.write_comdat_entry(layout.index);
                if let Some((_, index)) = layout.relocations {
                    self.out.write_comdat_entry(index);
                }
            }
        }
        for (section, layout) in self.object.sections.values().zip(&self.sections) {
            self.out.pad_until(layout.offset);
            self.out.write(&section.bytes);
        }
    }

    fn write_symbols(&mut self, source_name: Option<StringId>) {
        let local = |kind, section: Option<SectionIndex>, st_name| Sym {
            section: section.map(|index| index.0),
            st_name,
            st_info: abi::SymbolInfo::new(abi::STB_LOCAL, kind),
            st_other: abi::SymbolOther(0),
            st_shndx: abi::SHN_ABS,
            st_value: 0,
            st_size: 0,
        };
        self.out.write_null_symbol();
        if source_name.is_some() {
            self.out.write_symbol(&local(abi::STT_FILE, None, self.out.string_offset(source_name)));
        }
        for layout in self.sections.iter().filter(|layout| layout.symbol.is_some()) {
            self.out.write_symbol(&local(abi::STT_SECTION, Some(layout.index), 0));
        }
        let mut groups = self.groups.iter();
        for &(id, name) in &self.symbols {
            let (symbol, name) = (&self.object[id], self.out.string_offset(name));
            let entry = if !symbol.is_defined() && self.symbol_indices[id] < self.local_count {
                local(abi::STT_NOTYPE, groups.find(|group| group.signature == id).map(|group| group.index), name)
            } else {
                symbol_entry(symbol, self.section_of(symbol), name)
            };
            self.out.write_symbol(&entry);
        }
    }

    fn write_relocations(&mut self) {
        for section in self.object.sections.values().filter(|section| !section.relocations.is_empty()) {
            self.out.write_align_relocation();
            for relocation in &section.relocations {
                let (target, r_addend) = self.object.without_label(relocation);
                let r_sym = match target {
                    Target::Symbol(symbol) => self.symbol_indices[symbol],
                    Target::Section(section) => self.sections[section.index()].symbol.map_or(0, |index| index.0),
                };
                self.out.write_relocation(
                    true,
                    &Rel { r_offset: relocation.offset, r_sym, r_type: relocation.kind, r_addend },
                );
            }
        }
    }

    fn write_section_headers(&mut self, group_name: Option<StringId>, symbol_table: SectionIndex) {
        self.out.write_null_section_header();
        for (group, name) in self.groups.iter().zip(group_name.into_iter().cycle()) {
            let signature = SymbolIndex(self.symbol_indices[group.signature]);
            self.out.write_comdat_section_header(name, symbol_table, signature, group.offset, group.entry_count);
        }
        for (section, layout) in self.object.sections.values().zip(&self.sections) {
            self.out.write_section_header(&SectionHeader {
                sh_name: self.out.section_name_offset(Some(layout.name)),
                sh_type: section.kind,
                sh_flags: section.all_flags(),
                sh_addr: 0,
                sh_offset: layout.offset,
                sh_size: section.size(),
                sh_link: section.linked_to.map_or(0, |linked| self.sections[linked.index()].index.0),
                sh_info: 0,
                sh_addralign: section.align,
                sh_entsize: section.entry_size,
            });
            let Some((name, _)) = layout.relocations else { continue };
            let entry_size = size_of::<abi::Rela64<Endianness>>() as u64;
            self.out.write_section_header(&SectionHeader {
                sh_name: self.out.section_name_offset(Some(name)),
                sh_type: abi::SHT_RELA,
                sh_flags: abi::SectionFlags(abi::SHF_INFO_LINK.0 | section.all_flags().0 & abi::SHF_GROUP.0),
                sh_addr: 0,
                sh_offset: layout.relocations_offset,
                sh_size: section.relocations.len() as u64 * entry_size,
                sh_link: symbol_table.0,
                sh_info: layout.index.0,
                sh_addralign: 8,
                sh_entsize: entry_size,
            });
        }
        self.out.write_symtab_section_header(self.local_count);
        self.out.write_symtab_shndx_section_header();
        self.out.write_strtab_section_header();
        self.out.write_shstrtab_section_header();
    }
}

pub(crate) const SYMBOL_KINDS: [(SymbolKind, abi::SymbolType); 5] = [
    (SymbolKind::Unknown, abi::STT_NOTYPE),
    (SymbolKind::Function, abi::STT_FUNC),
    (SymbolKind::Data, abi::STT_OBJECT),
    (SymbolKind::ThreadLocal, abi::STT_TLS),
    (SymbolKind::Indirect, abi::STT_GNU_IFUNC),
];

/// Indexed by the `STV_*` value, which is also each variant's discriminant.
pub(crate) const VISIBILITIES: [Visibility; 4] =
    [Visibility::Default, Visibility::Internal, Visibility::Hidden, Visibility::Protected];

fn symbol_entry(symbol: &Symbol, section: Option<SectionIndex>, st_name: u32) -> Sym {
    let binding = match symbol.binding {
        Binding::Label | Binding::Local => abi::STB_LOCAL,
        Binding::Global => abi::STB_GLOBAL,
        Binding::Weak => abi::STB_WEAK,
    };
    let (st_shndx, st_value) = match symbol.definition {
        Definition::Undefined => (abi::SHN_UNDEF, 0),
        Definition::At { offset, .. } => (abi::SHN_UNDEF, offset),
        Definition::Absolute(value) => (abi::SHN_ABS, value),
        Definition::Common { align } => (abi::SHN_COMMON, align),
    };
    Sym {
        section: section.map(|index| index.0),
        st_name,
        st_info: abi::SymbolInfo::new(binding, SYMBOL_KINDS[symbol.kind as usize].1),
        st_other: abi::SymbolOther(symbol.visibility as u8),
        st_shndx,
        st_value,
        st_size: symbol.size,
    }
}
