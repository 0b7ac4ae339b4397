//! Writes an [`Object`] as assembly that GNU as turns into an equivalent object.
//!
//! Names are always quoted where they could be taken for syntax. Where the assembler cannot parse a name as an
//! operand, the bytes and a `.reloc` directive are printed in place of the instruction.

use std::io::Write;

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashSet;

use crate::abi;
use crate::model::{
    Binding, Definition, Error, Listing, Machine, Object, Relocation, Section, SectionId, Symbol, SymbolId, SymbolKind,
    Target, Visibility,
};

const BYTES_PER_LINE: usize = 16;
const MIN_ZERO_RUN: usize = 8;
const MIN_TEXT_RUN: usize = 4;
const MAX_TEXT_RUN: usize = 96;

fn is_plain(name: &[u8]) -> bool {
    name.first().is_some_and(|first| !first.is_ascii_digit())
        && name != b"."
        && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'))
}

/// Whether GNU as can parse `name`, quoted if need be, inside an instruction's operand.
pub fn is_operand_safe(name: &[u8]) -> bool {
    !name.iter().any(|byte| br#""\@;,:(){}"#.contains(byte) || byte.is_ascii_control())
}

/// Appends a symbol's name, in quotes unless it is a plain identifier. The result never contains a line break.
pub fn write_symbol_name(out: &mut Vec<u8>, name: &[u8]) {
    if is_plain(name) {
        return out.extend_from_slice(name);
    }
    out.push(b'"');
    for &byte in name {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            b'\n' => out.extend(b"\\n"),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}

/// Appends a string literal.
fn write_string(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    for &byte in text {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            b'\n' => out.extend(b"\\n"),
            b' '..=b'~' => out.push(byte),
            _ => out.extend([b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)]),
        }
    }
    out.push(b'"');
}

/// Appends formatted text to a printer's buffer, which cannot fail.
macro_rules! print {
    ($printer:expr, $($format:tt)*) => {{
        let _ = write!($printer.out, $($format)*);
    }};
}

impl Object {
    /// The text of the `.s` file.
    pub fn write_assembly(&self) -> Result<Vec<u8>, Error> {
        let is_used = self.check()?;
        if let Some(symbol) =
            self.symbols.values().find(|symbol| symbol.name.contains(&b'\n') || symbol.name.starts_with(b"%"))
        {
            return Err(symbol.error("has a line break or starts with '%', which GNU as cannot read"));
        }
        let mut printer = Printer { object: self, out: Vec::new() };
        if self.machine == Machine::Aarch64 {
            // Each function has kept to its own features already.
            print!(printer, "\t.arch\tarmv8.5-a+crypto\n");
        }
        if !self.source_name.is_empty() {
            print!(printer, "\t.file\t");
            write_string(&mut printer.out, &self.source_name);
            print!(printer, "\n");
        }
        let mut marks = printer.marks();
        let mut names = FxHashSet::default();
        for (id, section) in &self.sections {
            printer.section_header(id, !names.insert((&section.name, section.group)));
            printer.section_contents(id, std::mem::take(&mut marks[id]))?;
        }
        for (id, symbol) in self.symbols() {
            printer.symbol_outside_sections(id, is_used[id.index()] || symbol.keep);
        }
        Ok(printer.out)
    }
}

/// Something to define at an offset of a section.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Symbol(SymbolId),
    /// A place in a mergeable section that a relocation names by its offset.
    Piece,
}

struct Printer<'a> {
    object: &'a Object,
    out: Vec<u8>,
}

impl Printer<'_> {
    fn marks(&self) -> SecondaryMap<SectionId, Vec<(u64, Mark)>> {
        let mut marks: SecondaryMap<SectionId, Vec<_>> = SecondaryMap::new();
        for (id, symbol) in self.object.symbols() {
            if let Definition::At { section, offset } = symbol.definition {
                marks[section].push((offset, Mark::Symbol(id)));
            }
        }
        for relocation in self.object.sections.values().flat_map(|section| &section.relocations) {
            if let Some(section) = self.piece_section(relocation) {
                marks[section].push((relocation.addend as u64, Mark::Piece));
            }
        }
        marks
    }

    fn piece_section(&self, relocation: &Relocation) -> Option<SectionId> {
        match relocation.target {
            Target::Section(section) if self.object[section].has_flag(abi::SHF_MERGE) => Some(section),
            _ => None,
        }
    }

    fn name(&mut self, id: SymbolId) {
        match self.object[id].name() {
            b"" => print!(self, ".Llimpid.label{}", id.index()),
            name => write_symbol_name(&mut self.out, name),
        }
    }

    fn directive(&mut self, directive: &str, id: SymbolId, rest: std::fmt::Arguments<'_>) {
        print!(self, "\t{directive}\t");
        self.name(id);
        print!(self, "{rest}\n");
    }

    fn section_header(&mut self, id: SectionId, is_repeated: bool) {
        const LETTERS: [(abi::SectionFlags, char); 9] = [
            (abi::SHF_ALLOC, 'a'),
            (abi::SHF_WRITE, 'w'),
            (abi::SHF_EXECINSTR, 'x'),
            (abi::SHF_MERGE, 'M'),
            (abi::SHF_STRINGS, 'S'),
            (abi::SHF_TLS, 'T'),
            (abi::SHF_GROUP, 'G'),
            (abi::SHF_GNU_RETAIN, 'R'),
            (abi::SHF_EXCLUDE, 'e'),
        ];
        let section = &self.object[id];
        print!(self, "\n\t.section\t");
        if is_plain(&section.name) {
            self.out.extend(&section.name);
        } else {
            write_string(&mut self.out, &section.name);
        }
        let mut unnamed = section.all_flags().0 & !abi::SHF_LINK_ORDER.0;
        print!(self, ",\"");
        for (flag, letter) in LETTERS.into_iter().filter(|(flag, _)| section.all_flags().0 & flag.0 != 0) {
            unnamed &= !flag.0;
            print!(self, "{letter}");
        }
        if section.linked_to.is_some() {
            print!(self, "o");
        }
        if unnamed != 0 {
            print!(self, "{unnamed}");
        }
        match section.kind {
            abi::SHT_PROGBITS => print!(self, "\",@progbits"),
            abi::SHT_NOBITS => print!(self, "\",@nobits"),
            abi::SHT_NOTE => print!(self, "\",@note"),
            abi::SHT_INIT_ARRAY => print!(self, "\",@init_array"),
            abi::SHT_FINI_ARRAY => print!(self, "\",@fini_array"),
            kind => print!(self, "\",@{:#x}", kind.0),
        }
        if section.has_flag(abi::SHF_MERGE) {
            print!(self, ",{}", section.entry_size);
        }
        if let Some(linked) = section.linked_to {
            print!(self, ",.Llimpid.section{}", linked.index());
        }
        if let Some(signature) = section.group {
            print!(self, ",");
            write_string(&mut self.out, self.object[signature].name());
            print!(self, ",comdat");
        }
        if is_repeated {
            print!(self, ",unique,{}", id.index());
        }
        print!(self, "\n\t.balign\t{}\n.Llimpid.section{}:\n", section.align, id.index());
    }

    fn section_contents(&mut self, id: SectionId, mut marks: Vec<(u64, Mark)>) -> Result<(), Error> {
        let section = &self.object[id];
        marks.sort_unstable();
        marks.dedup();
        let mut relocations: Vec<_> = section.relocations.iter().collect();
        relocations.sort_by_key(|relocation| relocation.offset);
        let (mut marks, mut relocations, mut listings) = (&marks[..], &relocations[..], &section.listings[..]);
        let mut position = 0;
        while position < section.size() || !listings.is_empty() {
            while let Some(&(offset, mark)) = marks.split_off_first_if(|mark| mark.0 <= position) {
                self.mark(id, offset, mark, offset == position);
            }
            if let Some(listing) = listings.split_off_first_if(|listing| listing.offset <= position) {
                let end = listing.offset + listing.size;
                let covered = relocations.iter().take_while(|relocation| relocation.offset < end).count();
                if self.listing(listing, &relocations[..covered]) {
                    relocations = &relocations[covered..];
                    position = position.max(end);
                }
                continue;
            }
            let next_listing = listings.first().map_or(section.size(), |listing| listing.offset);
            let limit = marks.first().map_or(next_listing, |mark| mark.0.min(next_listing));
            if let Some(relocation) = relocations.split_off_first_if(|relocation| relocation.offset <= position) {
                let limit = relocations.first().map_or(limit, |next| next.offset.min(limit));
                position += self.relocation(relocation, limit.saturating_sub(position))?;
                continue;
            }
            let end = relocations.first().map_or(limit, |relocation| relocation.offset.min(limit));
            self.data(section, position, end);
            position = end;
        }
        for relocation in relocations {
            self.relocation(relocation, 0)?;
        }
        for &(offset, mark) in marks {
            self.mark(id, offset, mark, offset == position);
        }
        Ok(())
    }

    /// Prints the listing, unless the assembler could not parse its operands.
    fn listing(&mut self, listing: &Listing, relocations: &[&Relocation]) -> bool {
        let is_usable = relocations.iter().all(|relocation| match relocation.target {
            Target::Symbol(symbol) => is_operand_safe(self.object[symbol].name()),
            Target::Section(_) => true,
        });
        if is_usable {
            self.out.extend(&listing.text);
        } else {
            // The bytes follow. Other listings may still need the labels.
            for line in listing.text.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b":\n")) {
                self.out.extend(line);
            }
        }
        is_usable
    }

    fn mark(&mut self, section: SectionId, offset: u64, mark: Mark, is_here: bool) {
        if let Mark::Symbol(id) = mark {
            self.attributes(id);
        }
        if !is_here {
            print!(self, "\t.set\t");
        }
        match mark {
            Mark::Symbol(id) => self.name(id),
            Mark::Piece => print!(self, ".Llimpid.section{}.{offset}", section.index()),
        }
        if is_here {
            print!(self, ":\n");
        } else {
            print!(self, ", .Llimpid.section{}{:+}\n", section.index(), offset as i64);
        }
    }

    fn attributes(&mut self, id: SymbolId) {
        let &Symbol { binding, kind, visibility, size, definition, .. } = &self.object[id];
        let binding = match binding {
            Binding::Label | Binding::Local => None,
            Binding::Global => Some(".globl"),
            Binding::Weak => Some(".weak"),
        };
        let visibility = match visibility {
            Visibility::Default => None,
            Visibility::Internal => Some(".internal"),
            Visibility::Hidden => Some(".hidden"),
            Visibility::Protected => Some(".protected"),
        };
        for directive in [binding, visibility].into_iter().flatten() {
            self.directive(directive, id, format_args!(""));
        }
        let kind = match kind {
            SymbolKind::Unknown => None,
            SymbolKind::Function => Some("function"),
            SymbolKind::Data => Some("object"),
            SymbolKind::ThreadLocal => Some("tls_object"),
            SymbolKind::Indirect => Some("gnu_indirect_function"),
        };
        if let Some(kind) = kind {
            self.directive(".type", id, format_args!(",@{kind}"));
        }
        if size != 0 && !matches!(definition, Definition::Common { .. }) {
            self.directive(".size", id, format_args!(", {size}"));
        }
    }

    fn symbol_outside_sections(&mut self, id: SymbolId, is_used: bool) {
        let symbol = &self.object[id];
        match symbol.definition {
            Definition::Undefined if is_used => self.attributes(id),
            Definition::Undefined | Definition::At { .. } => {}
            Definition::Absolute(value) => {
                self.attributes(id);
                self.directive(".set", id, format_args!(", {value}"));
            }
            Definition::Common { align } => {
                self.attributes(id);
                self.directive(".comm", id, format_args!(",{},{align}", symbol.size));
            }
        }
    }

    /// Prints a relocation, as a data directive if one fits in `room` bytes, and returns the bytes that this covers.
    fn relocation(&mut self, relocation: &Relocation, room: u64) -> Result<u64, Error> {
        let machine = self.object.machine;
        let is_parsable = match relocation.target {
            Target::Symbol(symbol) => is_operand_safe(self.object[symbol].name()),
            Target::Section(_) => true,
        };
        let (directive, size, suffix) = match relocation.kind {
            kind if kind == machine.absolute64() => (".quad", 8, ""),
            kind if kind == machine.absolute32() => (".long", 4, ""),
            kind if kind == machine.relative32() => (".long", 4, "-."),
            _ => ("", u64::MAX, ""),
        };
        let is_directive = is_parsable && size <= room;
        if is_directive {
            print!(self, "\t{directive}\t");
        } else {
            print!(self, "\t.reloc\t., {}, ", relocation_name(machine, relocation.kind)?);
        }
        if let Some(section) = self.piece_section(relocation) {
            print!(self, ".Llimpid.section{}.{}", section.index(), relocation.addend as u64);
        } else {
            match relocation.target {
                Target::Symbol(symbol) => self.name(symbol),
                Target::Section(section) => print!(self, ".Llimpid.section{}", section.index()),
            }
            if relocation.addend != 0 {
                print!(self, "{:+}", relocation.addend);
            }
        }
        print!(self, "{}\n", if is_directive { suffix } else { "" });
        Ok(if is_directive { size } else { 0 })
    }

    fn data(&mut self, section: &Section, start: u64, end: u64) {
        if section.is_bss() {
            return print!(self, "\t.zero\t{}\n", end - start);
        }
        let zeros = |bytes: &[u8], limit| bytes.iter().take(limit).take_while(|&&byte| byte == 0).count();
        let text =
            |bytes: &[u8], limit| bytes.iter().take(limit).take_while(|b| matches!(b, b' '..=b'~' | b'\n')).count();
        let mut rest = &section.bytes[start as usize..end as usize];
        while !rest.is_empty() {
            let mut count = zeros(rest, usize::MAX);
            if count >= MIN_ZERO_RUN {
                print!(self, "\t.zero\t{count}");
            } else if text(rest, MIN_TEXT_RUN) == MIN_TEXT_RUN {
                count = text(rest, MAX_TEXT_RUN);
                let is_terminated = rest.get(count) == Some(&0);
                print!(self, "\t{}\t", if is_terminated { ".asciz" } else { ".ascii" });
                write_string(&mut self.out, &rest[..count]);
                count += usize::from(is_terminated);
            } else {
                let starts_run = |at: &usize| {
                    zeros(&rest[*at..], MIN_ZERO_RUN) == MIN_ZERO_RUN
                        || text(&rest[*at..], MIN_TEXT_RUN) == MIN_TEXT_RUN
                };
                let most = rest.len().min(BYTES_PER_LINE);
                count = (1..most).find(starts_run).unwrap_or(most);
                print!(self, "\t.byte\t{}", rest[0]);
                for byte in &rest[1..count] {
                    print!(self, ",{byte}");
                }
            }
            self.out.push(b'\n');
            rest = &rest[count..];
        }
    }
}

fn relocation_name(machine: Machine, kind: abi::RelocationType) -> Result<&'static str, Error> {
    let name = abi::machine_names(machine.number()).r.name(kind);
    name.ok_or_else(|| Error(format!("relocation type {} has no name in assembly", kind.0)))
}

trait Queue<'a, T> {
    fn split_off_first_if(&mut self, condition: impl FnOnce(&T) -> bool) -> Option<&'a T>;
}

impl<'a, T> Queue<'a, T> for &'a [T] {
    fn split_off_first_if(&mut self, condition: impl FnOnce(&T) -> bool) -> Option<&'a T> {
        if self.first().is_some_and(condition) { self.split_off_first() } else { None }
    }
}
