//! Reads a relocatable ELF file, such as the system assembler's output, into an [`Object`].

use object::LittleEndian as Little;
use object::read::elf::{FileHeader, Rela, SectionHeader, Sym};

use crate::abi;
use crate::model::{Binding, Definition, Error, Machine, Object, Relocation, Section, SymbolKind, Target};
use crate::write::{SYMBOL_KINDS, VISIBILITIES};

impl From<object::read::Error> for Error {
    fn from(error: object::read::Error) -> Self {
        Error(format!("malformed object file: {error}"))
    }
}

/// The entry of a table that an index from the file names.
fn entry<T: Copy>(table: &[Option<T>], index: usize) -> Result<T, Error> {
    table.get(index).copied().flatten().ok_or_else(|| Error(format!("malformed object file: bad index {index}")))
}

impl Object {
    pub fn read_elf(file: &[u8]) -> Result<Object, Error> {
        let header = abi::FileHeader64::<Little>::parse(file)?;
        let machine = [Machine::X86_64, Machine::Aarch64].into_iter().find(|m| m.number() == header.e_machine(Little));
        let mut object = Object::new(machine.ok_or_else(|| Error("object file for an unknown machine".into()))?);
        let headers = header.sections(Little, file)?;
        let symbols = headers.symbols(Little, file, abi::SHT_SYMTAB)?;

        let mut sections = vec![None; headers.len()];
        for (index, header) in headers.enumerate() {
            let kind = header.sh_type(Little);
            if matches!(
                kind,
                abi::SHT_NULL
                    | abi::SHT_SYMTAB
                    | abi::SHT_SYMTAB_SHNDX
                    | abi::SHT_STRTAB
                    | abi::SHT_RELA
                    | abi::SHT_GROUP
            ) {
                continue;
            }
            let flags = abi::SectionFlags(header.sh_flags(Little).0 & !abi::SHF_GROUP.0);
            let mut section = Section::new(headers.section_name(Little, header)?, kind, flags);
            section.entry_size = header.sh_entsize(Little);
            section.align = header.sh_addralign(Little).max(1);
            section.bytes = header.data(Little, file)?.to_vec();
            section.bss_size = if section.is_bss() { header.sh_size(Little) } else { 0 };
            sections[index.0] = Some(object.add_section(section));
        }

        let mut targets = vec![None; symbols.len()];
        for (index, symbol) in symbols.enumerate() {
            let name = symbols.symbol_name(Little, symbol)?;
            let section = symbols.symbol_section(Little, symbol, index)?.and_then(|at| entry(&sections, at.0).ok());
            match symbol.st_type() {
                abi::STT_FILE => object.source_name = name.to_vec(),
                abi::STT_SECTION => targets[index.0] = section.map(Target::Section),
                // Mapping symbols repeat their names, and only disassemblers read them.
                _ if object.machine == Machine::Aarch64 && matches!(name, b"$x" | b"$d") => {}
                kind => {
                    let value = symbol.st_value(Little);
                    let definition = match (section, symbol.st_shndx(Little)) {
                        (Some(section), _) => Definition::At { section, offset: value },
                        (None, abi::SHN_COMMON) => Definition::Common { align: value },
                        (None, abi::SHN_ABS) => Definition::Absolute(value),
                        // Relocations against a plain number name the null symbol.
                        (None, _) if index.0 == 0 => Definition::Absolute(0),
                        (None, _) => Definition::Undefined,
                    };
                    let id = if name.is_empty() { object.add_label(definition) } else { object.symbol(name) };
                    let ours = &mut object[id];
                    ours.definition = definition;
                    ours.binding = match symbol.st_bind() {
                        // A group's signature that is nothing else.
                        abi::STB_LOCAL if !ours.is_defined() => Binding::Global,
                        abi::STB_LOCAL if name.is_empty() || name.starts_with(b".L") => Binding::Label,
                        abi::STB_LOCAL => Binding::Local,
                        abi::STB_WEAK => Binding::Weak,
                        _ => Binding::Global,
                    };
                    ours.kind = SYMBOL_KINDS.iter().find(|pair| pair.1 == kind).map_or(SymbolKind::Data, |pair| pair.0);
                    ours.visibility = VISIBILITIES[usize::from(symbol.st_visibility().0)];
                    ours.size = symbol.st_size(Little);
                    ours.keep = !ours.is_defined() && symbol.st_bind() != abi::STB_LOCAL;
                    targets[index.0] = Some(Target::Symbol(id));
                }
            }
        }

        for (index, header) in headers.enumerate() {
            let info = header.sh_info(Little) as usize;
            if let Some((relocations, _)) = header.rela(Little, file)? {
                for relocation in relocations {
                    object[entry(&sections, info)?].relocations.push(Relocation {
                        offset: relocation.r_offset(Little),
                        kind: relocation.r_type(Little, false),
                        target: entry(&targets, relocation.r_sym(Little, false) as usize)?,
                        addend: relocation.r_addend(Little),
                    });
                }
            } else if let Some((abi::GRP_COMDAT, members)) = header.group(Little, file)? {
                let signature = match entry(&targets, info)? {
                    Target::Symbol(symbol) => symbol,
                    Target::Section(section) => object.symbol(&object[section].name.clone()),
                };
                for member in members.iter().filter_map(|member| entry(&sections, member.get(Little) as usize).ok()) {
                    object[member].group = Some(signature);
                }
            } else if let Some(section) = sections[index.0].filter(|&id| object[id].has_flag(abi::SHF_LINK_ORDER)) {
                object[section].linked_to = entry(&sections, header.sh_link(Little) as usize).ok();
            }
        }
        Ok(object)
    }
}
