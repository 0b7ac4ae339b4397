//! Chooses the section for each function and variable.

use limpid_elf::abi::{self, SectionFlags, SectionType};
use limpid_elf::{Section, SectionId, SymbolId};
use limpid_ir::{ComdatSelection, Global};

use super::Builder;

/// Marks data that the linker puts beyond all that the code reaches directly.
const SHF_X86_64_LARGE: u64 = 0x1000_0000;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Content {
    Code,
    ReadOnly,
    /// Zero-terminated, with characters of this size. The linker merges equal ones.
    Strings(u64),
    /// Of this size. The linker merges equal ones.
    Constants(u64),
    /// Read-only once the loader has relocated it.
    Relocated,
    Data,
    Zeros,
    ThreadData,
    ThreadZeros,
    ExceptionTable,
}

impl Content {
    pub(super) fn section(self) -> Section {
        let [write, merge, thread] = [abi::SHF_WRITE.0, abi::SHF_MERGE.0, abi::SHF_TLS.0];
        let (name, flags, entry_size) = match self {
            Content::Code => (".text".to_owned(), abi::SHF_EXECINSTR.0, 0),
            Content::ReadOnly => (".rodata".to_owned(), 0, 0),
            Content::Strings(size) => (format!(".rodata.str{size}.{size}"), merge | abi::SHF_STRINGS.0, size),
            Content::Constants(size) => (format!(".rodata.cst{size}"), merge, size),
            Content::Relocated => (".data.rel.ro".to_owned(), write, 0),
            Content::ExceptionTable => (".gcc_except_table".to_owned(), 0, 0),
            Content::Data => (".data".to_owned(), write, 0),
            Content::Zeros => (".bss".to_owned(), write, 0),
            Content::ThreadData => (".tdata".to_owned(), write | thread, 0),
            Content::ThreadZeros => (".tbss".to_owned(), write | thread, 0),
        };
        let kind =
            if matches!(self, Content::Zeros | Content::ThreadZeros) { abi::SHT_NOBITS } else { abi::SHT_PROGBITS };
        Section { entry_size, ..Section::new(name, kind, SectionFlags(abi::SHF_ALLOC.0 | flags)) }
    }
}

/// The type that linkers expect of a section with this name.
fn conventional_type(name: &[u8], is_zero: bool) -> SectionType {
    let is = |stem: &str| {
        name.strip_prefix(stem.as_bytes()).is_some_and(|rest| rest.first().is_none_or(|&next| next == b'.'))
    };
    match () {
        () if is(".init_array") => abi::SHT_INIT_ARRAY,
        () if is(".fini_array") => abi::SHT_FINI_ARRAY,
        () if is(".preinit_array") => abi::SHT_PREINIT_ARRAY,
        () if name.starts_with(b".note") => abi::SHT_NOTE,
        () if is_zero && (is(".bss") || is(".tbss") || is(".sbss")) => abi::SHT_NOBITS,
        () => abi::SHT_PROGBITS,
    }
}

impl Builder<'_> {
    /// The signature of the COMDAT group that `global` is in.
    pub(super) fn group_of(&mut self, global: Global) -> Option<SymbolId> {
        let cx = self.unit.cx;
        let comdat = &cx.comdats[cx.global(global).comdat?];
        (comdat.selection != ComdatSelection::NoDeduplicate).then(|| match cx.global_named(&comdat.name) {
            Some(leader) if cx.global(leader).linkage != limpid_ir::Linkage::Private => self.global_symbol(leader),
            _ => self.object.symbol(&comdat.name),
        })
    }

    /// The section for `content` that is `owner` itself, or that belongs to it as a jump table does.
    pub(super) fn section_for(&mut self, owner: Global, content: Content, is_owner: bool) -> SectionId {
        let (data, options) = (self.unit.cx.global(owner), self.unit.options);
        let mut section = Section { group: self.group_of(owner), ..content.section() };
        if is_owner && data.section.is_none() && self.unit.is_large(owner) && section.entry_size == 0 {
            section.name.insert(1, b'l');
            section.flags.0 |= SHF_X86_64_LARGE;
        }
        let is_retained = is_owner && self.retained.contains(&owner);
        if is_retained {
            section.flags.0 |= abi::SHF_GNU_RETAIN.0;
        }
        if let Some(name) = data.section.as_deref().filter(|_| is_owner) {
            let flags = section.flags.0 & !(abi::SHF_MERGE.0 | abi::SHF_STRINGS.0);
            let named = Section {
                group: section.group,
                ..Section::new(name, conventional_type(name, section.is_bss()), SectionFlags(flags))
            };
            let id = *self
                .named_sections
                .entry((name.to_vec(), section.group))
                .or_insert_with(|| self.object.add_section(named));
            self.object[id].flags.0 |= flags;
            if self.object[id].is_bss() && !section.is_bss() {
                let named = &mut self.object[id];
                (named.kind, named.bytes) = (abi::SHT_PROGBITS, vec![0; std::mem::take(&mut named.bss_size) as usize]);
            }
            return id;
        }
        let apart = if data.as_function().is_some() {
            options.function_sections
        } else {
            options.data_sections && section.entry_size == 0
        };
        if !apart && !is_retained && data.comdat.is_none() {
            return self.object.find_or_add_section(section);
        }
        if !options.repeat_section_names {
            section.name.push(b'.');
            section.name.extend_from_slice(&self.unit.global_name(owner));
        }
        self.object.add_section(section)
    }
}
