//! Writes each compile unit: its entries, and its share of the other debug sections.
//!
//! A unit holds its own copy of every type and inlined function that it uses, so none refers to another.

mod attributes;
mod entries;
mod functions;
mod globals;
mod outline;
mod tables;
mod variable_bounds;
mod walk;

use gimli::constants::*;
use limpid_elf::{Object, SymbolId};
use limpid_ir::{Context, Field, Global, Md, Node, NodeKind};
use rustc_hash::FxHashMap;

use crate::buffer::{ADDRESS_SIZE, Encode};
use crate::lines::FileTable;
use crate::node::{node_at, string_at};
use crate::{CodePlace, FunctionDebug, Version};
use entries::EntryWriter;
use globals::GlobalPlaces;
use outline::Outline;
use tables::Sections;

type PlacedFunction<'a> = (CodePlace, &'a FunctionDebug);

/// Adds the debug sections to `object`.
///
/// `functions` are in the order of their code. `symbol_of` gives the symbol of each global that the object defines.
pub fn write_debug_info(
    cx: &Context,
    version: Version,
    object: &mut Object,
    functions: &[(CodePlace, &FunctionDebug)],
    symbol_of: &dyn Fn(Global) -> Option<SymbolId>,
) {
    // With each function, whether it directly follows another of the same unit.
    let mut by_unit: FxHashMap<Option<Md>, Vec<(PlacedFunction<'_>, bool)>> = FxHashMap::default();
    let mut previous = None;
    for &(place, function) in functions {
        let unit = cx.node(function.subprogram).and_then(|node| node.reference(Field::Unit));
        let follows = previous.replace((unit, place.section)) == Some((unit, place.section));
        by_unit.entry(unit).or_default().push(((place, function), follows));
    }
    let global_places = GlobalPlaces::new(cx, symbol_of);
    let mut out = EntryWriter::new(Sections::open(object, version), version, object.machine, symbol_of);
    let mut outline = Outline::new(cx);
    for &unit in cx.named_metadata("llvm.dbg.cu") {
        let node =
            cx.node(unit).filter(|node| node.kind == NodeKind::CompileUnit && node.get(Field::EmissionKind) != 0);
        let Some((node, file)) = node.and_then(|node| Some((node, node.reference(Field::File)?))) else { continue };
        let (functions, follows): (Vec<_>, Vec<_>) =
            by_unit.remove(&Some(unit)).unwrap_or_default().into_iter().unzip();
        outline.build(node, &functions);
        let mut writer = UnitWriter {
            cx,
            version,
            out: &mut out,
            files: FileTable::new(cx, version, file),
            outline: &mut outline,
            functions: &functions,
            function_addresses: Vec::new(),
            globals: global_places.of_unit(node),
            tasks: Vec::new(),
            index_type: None,
            stand_ins: Vec::new(),
        };
        writer.write(object, node, &follows);
        let sequences: Vec<_> = functions.iter().map(|(place, function)| (*place, &function.lines)).collect();
        writer.files.write(&mut out.sections.line, &sequences);
    }
    out.finish(object);
}

struct UnitWriter<'a, 'w> {
    cx: &'a Context,
    version: Version,
    out: &'w mut EntryWriter<'a>,
    files: FileTable<'a>,
    outline: &'w mut Outline<'a>,
    functions: &'w [PlacedFunction<'a>],
    function_addresses: Vec<tables::PooledAddress>,
    globals: globals::UnitGlobals,
    tasks: Vec<walk::Task>,
    /// The offset of the type of array indices.
    index_type: Option<u32>,
    /// While a type is being copied: the entries that references to these nodes go to instead.
    stand_ins: Vec<(Md, u32)>,
}

impl<'a> UnitWriter<'a, '_> {
    fn write(&mut self, object: &mut Object, unit: &'a Node, follows: &[bool]) {
        let sections = &mut self.out.sections;
        let (length, abbreviations) = (sections.info.bytes.begin_length(), sections.abbreviation_start);
        sections.info.bytes.u16(self.version as u16);
        if self.version == Version::V5 {
            sections.info.bytes.extend([DW_UT_compile.0, ADDRESS_SIZE]);
        }
        sections.info.offset_into(sections.abbreviations.id, abbreviations);
        if self.version == Version::V4 {
            sections.info.bytes.push(ADDRESS_SIZE);
        }
        self.out.begin_unit(length);
        self.function_addresses =
            self.functions.iter().map(|(place, _)| self.out.sections.pool(place.plus(0))).collect();
        self.unit_entry(object, unit, follows);
        self.write_contents();
        self.out.end_children();
        self.out.end_unit(|md| self.outline.offset(md));
        self.out.sections.info.bytes.end_length(length);
    }

    fn unit_entry(&mut self, object: &mut Object, unit: &'a Node, follows: &[bool]) {
        let cx = self.cx;
        self.out.begin(DW_TAG_compile_unit);
        self.out.table_bases();
        let file = node_at(cx, unit, Field::File).unwrap_or(unit);
        for (attribute, node, field) in [
            (DW_AT_producer, unit, Field::Producer),
            (DW_AT_name, file, Field::Filename),
            (DW_AT_comp_dir, file, Field::Directory),
        ] {
            if let Some(text) = string_at(cx, node, field) {
                self.out.string(attribute, text);
            }
        }
        self.out.number(DW_AT_language, attributes::language(unit).0.into());
        let line = &self.out.sections.line;
        self.out.section_offset(DW_AT_stmt_list, line.id, line.bytes.len());
        if let Some(macros) = node_at(cx, unit, Field::Macros).filter(|macros| !macros.words.is_empty()) {
            self.macros(object, macros);
        }
        // Runs of neighbouring functions: the first one's address, and the length.
        let mut runs: Vec<(usize, u64)> = Vec::new();
        for (index, &(place, function)) in self.functions.iter().enumerate() {
            let end = place.offset + u64::from(function.size);
            match runs.last_mut() {
                Some((first, length))
                    if follows[index] && place.offset >= self.functions[*first].0.offset + *length =>
                {
                    *length = end - self.functions[*first].0.offset;
                }
                _ => runs.push((index, function.size.into())),
            }
        }
        let runs: Vec<_> = runs.iter().map(|&(first, length)| (self.function_addresses[first], length)).collect();
        self.out.unit_ranges(&runs);
        self.out.begin_children();
    }
}
