//! Adds the tables that describe the code: for unwinders, for personality routines and for debuggers.

use limpid_debuginfo::{CodePlace, UnwindEntry, UnwindTable, write_debug_info, write_unwind_table};
use limpid_elf::{Binding, Relocation, SymbolId, Target};
use limpid_ir::{AttrKind, EntityRef, Global, Value};

use super::Builder;
use super::sections::Content;
use crate::pipeline::CompiledFunction;
use crate::unwind::ExceptionTable;

impl Builder<'_> {
    fn code_place(&mut self, function: Global) -> CodePlace {
        let symbol = self.global_symbol(function);
        let (section, offset) = self.place_of(symbol).expect("the function is placed");
        CodePlace { section, offset }
    }

    /// Comes before constants are written, since it adds some.
    pub(super) fn add_unwind_tables(&mut self, functions: &[CompiledFunction]) {
        let (mut for_runtime, mut for_debuggers) = (Vec::new(), Vec::new());
        for function in functions.iter().filter(|function| !function.code.bytes.is_empty()) {
            let (global, cx) = (function.global, self.unit.cx);
            let (place, size) = (self.code_place(global), function.code.bytes.len() as u32);
            let mut entry = UnwindEntry { place, size, program: &function.frame, personality: None, lsda: None };
            if let Some((table, routine)) =
                function.exceptions.as_ref().zip(cx.global(global).as_function().and_then(|header| header.personality))
            {
                (entry.personality, entry.lsda) =
                    (Some(self.personality(routine)), Some(self.exception_table(global, table)));
            }
            let attrs = &cx.function_attrs(global).function;
            if attrs.has(AttrKind::UwTable) || !attrs.has(AttrKind::NoUnwind) || entry.lsda.is_some() {
                for_runtime.push(entry);
            } else if self.unit.dwarf.is_some() {
                for_debuggers.push(entry);
            }
        }
        write_unwind_table(&mut self.object, UnwindTable::Runtime, for_runtime);
        write_unwind_table(&mut self.object, UnwindTable::Debug, for_debuggers);
    }

    /// A word that holds `pointer`.
    fn word_holding(&mut self, pointer: Value) -> SymbolId {
        self.place_literal(pointer);
        self.literals[&pointer]
    }

    /// Linkers tell personalities apart by symbol alone, so the word that points to one needs a name.
    fn personality(&mut self, routine: Value) -> SymbolId {
        let name = self.unit.symbolic(routine).map(|(symbol, _)| self.unit.name_of(symbol)).unwrap_or_default();
        let (word, symbol) = (self.word_holding(routine), self.object.symbol(&[b"DW.ref.", &*name].concat()));
        (self.object[symbol].binding, self.object[symbol].definition) = (Binding::Local, self.object[word].definition);
        symbol
    }

    fn exception_table(&mut self, function: Global, table: &ExceptionTable) -> (Target, i64) {
        let section = self.section_for(function, Content::ExceptionTable, false);
        let (start, kind) = (self.object[section].append(&table.bytes, 4), self.object.machine.relative32());
        for &(at, ty) in table.types.iter().rev() {
            let target = Target::Symbol(self.word_holding(ty));
            self.object[section].relocations.push(Relocation { offset: start + at as u64, kind, target, addend: 0 });
        }
        (Target::Section(section), start as i64)
    }

    pub(super) fn add_debug_info(&mut self, functions: &[CompiledFunction]) {
        let Some(version) = self.unit.dwarf else { return };
        let described = functions.iter().filter_map(|function| Some((function.global, function.debug.as_ref()?)));
        let described: Vec<_> = described.map(|(global, debug)| (self.code_place(global), debug)).collect();
        let defined: Vec<_> =
            self.symbols.iter().map(|symbol| symbol.filter(|&symbol| self.object[symbol].is_defined())).collect();
        write_debug_info(self.unit.cx, version, &mut self.object, &described, &|global| defined[global.index()]);
    }
}
