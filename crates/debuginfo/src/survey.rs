//! Where a function's variables are at each of its statements, for people to read.

use std::ops::Range;

use limpid_elf::Machine;
use limpid_ir::{Context, Function, Md};

use crate::expression::{Code, computation};
use crate::function::{group_by_variable, key};
use crate::{Base, Binding, FunctionInfo, FunctionLines, LineRow, Operand, Version};

/// One inlined copy of a variable.
pub struct SurveyedVariable {
    pub variable: Md,
    pub inlined_at: Option<Md>,
    /// At each statement of its own function that is in its scope, in address order.
    pub sightings: Vec<Sighting>,
}

pub struct Sighting {
    pub line: u32,
    /// One for each part that can be found.
    pub places: Vec<String>,
    /// The code has had a value for it, but no longer holds that anywhere.
    pub is_overwritten: bool,
}

pub struct Surveyor<'a> {
    pub cx: &'a Context,
    pub version: Version,
    pub machine: Machine,
}

impl Surveyor<'_> {
    /// `rows` are those that `lines` was made from.
    pub fn survey(
        &self,
        function: &Function,
        rows: &[LineRow],
        lines: &FunctionLines,
        info: &FunctionInfo,
    ) -> Vec<SurveyedVariable> {
        let last_at_offset = rows.chunk_by(|a, b| a.offset == b.offset).filter_map(<[_]>::last);
        let statements: Vec<_> = last_at_offset
            .filter(|row| row.is_stmt && !row.is_line_hidden)
            .filter_map(|row| Some((row.offset, function.location(row.loc?))))
            .filter(|(_, location)| location.line != 0)
            .collect();
        let lost = info.overwritten.as_deref().unwrap_or_default();
        let all = [&info.bindings[..], lost].concat();
        let survey = |bindings: &[&Binding]| {
            let (variable, inlined_at) = key(bindings[0]);
            let scope = lines.ranges_of(self.cx, variable, inlined_at)?.iter();
            let in_scope = scope.flat_map(|range| &statements[within(&statements, range)]);
            let mut sightings: Vec<(u32, Sighting)> = in_scope
                .filter(|(_, location)| location.inlined_at == inlined_at)
                .map(|(offset, at)| (*offset, Sighting { line: at.line, places: Vec::new(), is_overwritten: false }))
                .collect();
            for binding in bindings {
                let (covered, place) = (within(&sightings, &binding.range), self.place(binding));
                for (_, sighting) in &mut sightings[covered] {
                    sighting.is_overwritten |= binding.recipe.operands.is_empty();
                    sighting.places.extend(place.clone());
                }
            }
            let sightings = sightings.into_iter().map(|entry| entry.1).collect();
            Some(SurveyedVariable { variable, inlined_at, sightings })
        };
        group_by_variable(&all).chunk_by(|a, b| key(a) == key(b)).filter_map(survey).collect()
    }

    /// `None` if DWARF cannot say it.
    fn place(&self, Binding { recipe, fragment, .. }: &Binding) -> Option<String> {
        let words = recipe.expression.map_or(&[][..], |expression| self.cx.expression(expression));
        recipe.operands.first()?;
        Code::default().location(self.version, words, &recipe.operands, recipe.is_address)?;
        let operands: Vec<String> = recipe.operands.iter().map(|&operand| self.operand(operand)).collect();
        let place = match (computation(words).is_empty(), recipe.is_address) {
            (true, false) => operands.join(", "),
            (true, true) => format!("[{}]", operands.join(", ")),
            (false, _) => format!("derived from {}", operands.join(", ")),
        };
        Some(match fragment {
            Some(fragment) => format!("bits {}..{}: {place}", fragment.offset, fragment.end()),
            None => place,
        })
    }

    fn operand(&self, operand: Operand) -> String {
        let address = |base, offset: i64| match base {
            Base::Frame => format!("frame{offset:+}"),
            Base::Register(number) => format!("{}{offset:+}", self.register(number)),
        };
        match operand {
            Operand::Register(number) | Operand::VectorRegister(number) => self.register(number),
            Operand::Memory(base, offset) => format!("[{}]", address(base, offset)),
            Operand::Address(base, offset) => address(base, offset),
            Operand::Constant { words: [low, _], bytes: ..=8 } => format!("constant {}", low as i64),
            Operand::Constant { words: [low, high], .. } => format!("constant {high:#x}{low:016x}"),
            Operand::Global(global, offset) => {
                format!("&{}{offset:+}", String::from_utf8_lossy(&self.cx.global(global).name))
            }
            Operand::Pointer(variable, _, offset) => {
                let name = self
                    .cx
                    .node(variable)
                    .and_then(|node| crate::node::string_at(self.cx, node, limpid_ir::Field::Name));
                format!("pointer to {}{offset:+}", name.unwrap_or_default().escape_ascii())
            }
            Operand::EntryValue(number) => format!("{} on entry", self.register(number)),
        }
    }

    fn register(&self, number: u16) -> String {
        let name = match self.machine {
            Machine::X86_64 => gimli::X86_64::register_name(gimli::Register(number)),
            Machine::Aarch64 => gimli::AArch64::register_name(gimli::Register(number)),
        };
        name.map_or_else(|| format!("register {number}"), str::to_lowercase)
    }
}

/// The positions of the entries, which are sorted by offset, that lie in `code`.
fn within<T>(entries: &[(u32, T)], code: &Range<u32>) -> Range<usize> {
    let position = |offset| entries.partition_point(|entry| entry.0 < offset);
    position(code.start)..position(code.end.max(code.start))
}
