//! Places functions, with their jump tables and literals.

use limpid_elf::{Definition, Relocation, SectionId, SymbolId, Target};
use limpid_ir::Value;
use limpid_mir::Symbol;

use super::Builder;
use super::sections::Content;
use crate::Labels;
use crate::pipeline::CompiledFunction;

impl Builder<'_> {
    /// Returns where each piece of inline assembly went.
    pub(super) fn place_functions(&mut self, functions: &mut [CompiledFunction]) -> Vec<Option<(SectionId, u64)>> {
        let mut snippet_places = Vec::new();
        for CompiledFunction { global, code, .. } in functions {
            let id = self.section_for(*global, Content::Code, true);
            let section = &mut self.object[id];
            let start = code.align.round_up(section.size());
            self.target.pad((start - section.size()) as usize, &mut section.bytes);
            section.append(&code.bytes, code.align.bytes());
            section.listings.extend(
                code.listings
                    .drain(..)
                    .map(|listing| limpid_elf::Listing { offset: start + listing.offset, ..listing }),
            );
            self.define(*global, id, start, code.bytes.len() as u64);
            for (name, offset) in &code.labels {
                self.define_label(name, Definition::At { section: id, offset: start + u64::from(*offset) });
            }
            snippet_places.extend(code.snippets.iter().map(|&(_, offset)| Some((id, start + u64::from(offset)))));
            code.literals.iter().for_each(|&literal| self.place_literal(literal));
        }
        snippet_places
    }

    pub(super) fn place_literal(&mut self, value: Value) {
        if !self.literals.contains_key(&value) {
            let size = self.unit.cx.size_of(self.unit.cx.constant_type(value)).next_power_of_two().max(4);
            let content = if self.has_relocations(value) { Content::Relocated } else { Content::Constants(size) };
            let section = self.object.find_or_add_section(content.section());
            let offset = self.object[section].append_zeros(size, size);
            self.unwritten.push((section, offset, value));
            self.literals.insert(value, self.object.add_label(Definition::At { section, offset }));
        }
    }

    pub(super) fn place_of(&self, symbol: SymbolId) -> Option<(SectionId, u64)> {
        match self.object[symbol].definition {
            Definition::At { section, offset } => Some((section, offset)),
            _ => None,
        }
    }

    pub(super) fn relocate_functions(&mut self, functions: &[CompiledFunction]) {
        for CompiledFunction { global, code, .. } in functions {
            let own = self.global_symbol(*global);
            let (section, start) = self.place_of(own).expect("the function is placed");
            let table_section =
                (!code.jump_tables.is_empty()).then(|| self.section_for(*global, Content::ReadOnly, false));
            let tables: Vec<SymbolId> = table_section
                .iter()
                .flat_map(|&id| code.jump_tables.iter().map(move |table| (id, table)))
                .map(|(id, table)| self.jump_table(id, table, section, start))
                .collect();
            for fixup in &code.fixups {
                let mut symbol = match fixup.symbol {
                    Symbol::Named(value) => self.named_symbol(value),
                    Symbol::Literal(value) => self.literals[&value],
                    Symbol::JumpTable(table) => tables[table as usize],
                };
                if self.unit.options.assembly && !matches!(fixup.symbol, Symbol::Named(_)) {
                    let labels = Labels { unit: self.unit, function: *global, literals: &code.literals };
                    self.define_label(&labels.name(fixup.symbol), self.object[symbol].definition);
                    symbol = self.object.symbol(&labels.name(fixup.symbol));
                }
                let relocation = Relocation {
                    offset: start + u64::from(fixup.offset),
                    kind: fixup.kind,
                    target: Target::Symbol(symbol),
                    addend: fixup.addend,
                };
                self.object[section].relocations.push(relocation);
            }
        }
    }

    /// Each entry is its block's distance from the start of the table.
    fn jump_table(&mut self, section: SectionId, offsets: &[u32], code: SectionId, function_start: u64) -> SymbolId {
        let kind = self.object.machine.relative32();
        let start = self.object[section].append_zeros(4 * offsets.len() as u64, 4);
        self.object[section].relocations.extend(offsets.iter().zip((0..).step_by(4)).map(|(&offset, at)| Relocation {
            offset: start + at,
            kind,
            target: Target::Section(code),
            addend: (function_start + u64::from(offset) + at) as i64,
        }));
        self.object.add_label(Definition::At { section, offset: start })
    }
}
