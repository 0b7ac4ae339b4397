//! The locations of global variables, and the table of macros.

use gimli::constants::*;
use limpid_elf::{Object, SymbolId, Target};
use limpid_ir::{Context, Field, Global, Md, MdKind, Node, NodeKind, variable_bits};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::UnitWriter;
use super::attributes::is_unsigned;
use crate::buffer::{Address, Encode, SectionBuffer};
use crate::expression::{Code, computation};
use crate::node::{node_at, nodes_at, string_at};
use crate::{Fragment, Operand, Version};

/// The macro table's header flag that says that the offset of a line program follows.
const HAS_LINE_OFFSET: u8 = 2;

/// A global variable or a part of one: an expression, and the global whose address it starts from.
type Part = (Option<Md>, Option<Global>);

/// For each `DIGlobalVariableExpression`, the global that it is attached to.
pub struct GlobalPlaces<'a> {
    cx: &'a Context,
    globals: FxHashMap<Md, Global>,
}

pub type UnitGlobals = FxHashMap<Md, SmallVec<[Part; 1]>>;

impl<'a> GlobalPlaces<'a> {
    pub fn new(cx: &'a Context, symbol_of: &dyn Fn(Global) -> Option<SymbolId>) -> Self {
        let mut globals = FxHashMap::default();
        for (global, data) in cx.globals().filter(|(_, data)| data.as_variable().is_some() && !data.is_declaration()) {
            let attached =
                data.attachments.iter().filter(|attachment| attachment.0 == MdKind::DBG && symbol_of(global).is_some());
            globals.extend(attached.map(|attachment| (attachment.1, global)));
        }
        GlobalPlaces { cx, globals }
    }

    /// The parts of each of a unit's variables.
    pub fn of_unit(&self, unit: &Node) -> UnitGlobals {
        let mut variables = UnitGlobals::default();
        for (md, node) in nodes_at(self.cx, unit, Field::Globals) {
            if let Some(variable) = node.reference(Field::Var) {
                variables
                    .entry(variable)
                    .or_default()
                    .push((node.reference(Field::Expr), self.globals.get(&md).copied()));
            }
        }
        variables
    }
}

impl UnitWriter<'_, '_> {
    pub(super) fn global_location(&mut self, variable: Md, node: &Node) {
        let cx = self.cx;
        let words = |part: &Part| part.0.map_or(&[][..], |expression| cx.expression(expression));
        let mut parts = self.globals.get(&variable).cloned().unwrap_or_default();
        parts.retain(|part| {
            part.1.is_some() || computation(words(part)).last().is_some_and(|last| last.0 == DW_OP_stack_value.0.into())
        });
        if let [part @ (_, None)] = &parts[..]
            && let &[push, value, _] = words(part)
            && [DW_OP_constu, DW_OP_consts].contains(&DwOp(push as u8))
        {
            return match is_unsigned(cx, node_at(cx, node, Field::Type)) {
                true => self.out.number(DW_AT_const_value, value),
                false => self.out.signed(DW_AT_const_value, value as i64),
            };
        }
        parts.sort_by_key(|part| Fragment::of(words(part)));
        let (mut code, mut described) = (Code::default(), 0);
        let mut thread_locals = Vec::new();
        for part in &parts {
            let fragment = Fragment::of(words(part));
            match fragment {
                Some(fragment) if fragment.offset < described => continue,
                Some(fragment) if fragment.offset > described => code.piece(fragment.offset - described),
                _ => {}
            }
            let start = code.len();
            if self.global_part(&mut code, words(part), part.1, &mut thread_locals).is_none() {
                code.truncate(start);
                thread_locals.retain(|&(offset, _)| offset < start);
            }
            let Some(fragment) = fragment else { break };
            code.piece(fragment.size);
            described = fragment.end();
        }
        if let Some(size) = variable_bits(cx, variable).filter(|&size| described != 0 && size > described) {
            code.piece(size - described);
        }
        if code.bytes.is_empty() {
            return;
        }
        self.out.expression(DW_AT_location, &code, 0..code.len());
        let start = self.out.sections.info.bytes.len() - code.bytes.len();
        for ((offset, symbol), kind) in
            thread_locals.into_iter().zip(self.out.machine.thread_local_offset64().into_iter().cycle())
        {
            self.out.sections.info.relocate(
                start + offset as usize,
                kind,
                Address { target: Target::Symbol(symbol), addend: 0 },
            );
        }
    }

    fn global_part(
        &self,
        code: &mut Code,
        words: &[u64],
        global: Option<Global>,
        thread_locals: &mut Vec<(u32, SymbolId)>,
    ) -> Option<()> {
        match global {
            Some(global) if self.cx.global(global).tls.is_some() => {
                self.out.machine.thread_local_offset64()?;
                code.op(DW_OP_const8u);
                thread_locals.push((code.len(), (self.out.symbol_of)(global)?));
                code.bytes.u64(0);
                code.op(if self.version == Version::V5 { DW_OP_form_tls_address } else { DW_OP_GNU_push_tls_address });
            }
            Some(global) => code.push(self.version, Operand::Global(global, 0))?,
            None => {}
        }
        code.operations(self.version, &computation(words), &[])
    }

    /// Writes the unit's macros. The operations have the same codes in both versions' sections.
    pub(super) fn macros(&mut self, object: &mut Object, macros: &Node) {
        let (cx, is_v5) = (self.cx, self.version == Version::V5);
        let mut section = SectionBuffer::open_debug(object, if is_v5 { ".debug_macro" } else { ".debug_macinfo" });
        self.out.section_offset(if is_v5 { DW_AT_macros } else { DW_AT_macro_info }, section.id, section.bytes.len());
        if is_v5 {
            section.bytes.u16(self.version as u16);
            section.bytes.push(HAS_LINE_OFFSET);
            section.offset_into(self.out.sections.line.id, self.out.sections.line.bytes.len());
        }
        // With each node, whether its file is being left. A file that includes itself is entered once.
        let mut pending: Vec<_> = macros.operands().flatten().rev().map(|md| (md, false)).collect();
        let (out, mut open_files) = (&mut section.bytes, FxHashSet::default());
        while let Some((md, is_leaving)) = pending.pop() {
            let Some(node) = cx.node(md) else { continue };
            if is_leaving {
                open_files.remove(&md);
                out.push(DW_MACRO_end_file.0);
            } else if node.kind == NodeKind::Macro {
                let is_definition = node.get(Field::Type) == DW_MACRO_define.0.into();
                out.push(if is_definition { DW_MACRO_define.0 } else { DW_MACRO_undef.0 });
                out.unsigned(node.get(Field::Line));
                let [name, value] =
                    [Field::Name, Field::Value].map(|field| string_at(cx, node, field).unwrap_or_default());
                out.string(&[name, if is_definition { b" " } else { b"" }, value].concat());
            } else if node.kind == NodeKind::MacroFile
                && let Some(file) = node.reference(Field::File)
                && open_files.insert(md)
            {
                out.push(DW_MACRO_start_file.0);
                out.unsigned(node.get(Field::Line));
                out.unsigned(self.files.number(file));
                pending.push((md, true));
                pending.extend(nodes_at(cx, node, Field::Nodes).rev().map(|(md, _)| (md, false)));
            }
        }
        out.push(0);
        section.close(object);
    }
}
