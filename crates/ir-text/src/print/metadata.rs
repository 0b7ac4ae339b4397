//! Metadata nodes, numbered in preorder from their first mention.

use limpid_ir::*;

use super::values::Typed;
use super::{Piece, Printer, Quoted, escape, when};
use crate::debug_fields::{self, ENCODINGS, Notation, OPERATIONS, POINTER_AUTH_PARTS};
use crate::spellings::{is_name_byte, split_mask};

/// The name of an attachment or of named metadata, with its `!`.
struct MetadataName<'a>(&'a [u8]);

impl Piece for MetadataName<'_> {
    fn write(self, printer: &mut Printer<'_>) {
        let (first, rest) = self.0.split_at(self.0.len().min(1));
        printer.out.push(b'!');
        escape(&mut printer.out, first, |byte| is_name_byte(byte) && !byte.is_ascii_digit());
        escape(&mut printer.out, rest, is_name_byte);
    }
}

/// A reference that may be null.
struct Nullable(Option<Md>);

impl Piece for Nullable {
    fn write(self, printer: &mut Printer<'_>) {
        put!(printer, self.0, when(self.0.is_none(), "null"));
    }
}

impl Piece for Md {
    fn write(self, printer: &mut Printer<'_>) {
        match printer.cx.metadata(self) {
            Metadata::String(bytes) => put!(printer, "!", Quoted(bytes)),
            &Metadata::Constant(value) if printer.names_removed_global(value) => put!(printer, "null"),
            &Metadata::Constant(value) => put!(printer, Typed(value)),
            Metadata::Node(node) if node.kind == NodeKind::Expression => printer.node(node),
            Metadata::Node(_) => put!(printer, "!", printer.node_number(self)),
        }
    }
}

impl Piece for &Location {
    fn write(self, printer: &mut Printer<'_>) {
        let md = self.distinct.unwrap_or_else(|| printer.cx.intern_metadata(Metadata::Node(self.to_node(false))));
        md.write(printer);
    }
}

impl Printer<'_> {
    fn names_removed_global(&self, value: Value) -> bool {
        match value.as_global() {
            Some(global) => matches!(self.cx.global(global).kind, GlobalKind::Removed),
            None => self.cx.constant_operands(value).into_iter().any(|operand| self.names_removed_global(operand)),
        }
    }

    fn node_number(&mut self, root: Md) -> Option<u32> {
        if let Some(&Some(number)) = self.node_numbers.get(root.index()) {
            return Some(number);
        }
        self.node_numbers.resize(self.cx.metadata_count(), None);
        let mut pending = vec![root];
        while let Some(md) = pending.pop() {
            let node = self.cx.node(md).filter(|node| node.kind != NodeKind::Expression);
            if let (Some(node), None) = (node, self.node_numbers[md.index()]) {
                self.node_numbers[md.index()] = Some(self.nodes.len() as u32);
                self.nodes.push(md);
                pending.extend(node.references().rev());
            }
        }
        self.node_numbers[root.index()]
    }

    pub(super) fn number_named_metadata(&mut self) {
        for &md in self.cx.named_metadata.iter().flat_map(|(_, operands)| operands) {
            self.node_number(md);
        }
    }

    pub(super) fn attachments(&mut self, separator: &str, attachments: &[(MdKind, Md)]) {
        for &(kind, md) in attachments {
            put!(self, separator, MetadataName(self.cx.md_kind_name(kind)), " ", md);
        }
    }

    pub(super) fn module_metadata(&mut self) {
        let cx = self.cx;
        for (position, (name, operands)) in cx.named_metadata.iter().enumerate() {
            put!(self, when(position == 0, "\n"), MetadataName(name), " = !{");
            self.list(operands.iter().copied());
            put!(self, "}\n");
        }
        for (number, node) in std::mem::take(&mut self.nodes).into_iter().filter_map(|md| cx.node(md)).enumerate() {
            put!(self, when(number == 0, "\n"), "!", number, " = ", when(node.distinct, "distinct "));
            self.node(node);
            put!(self, "\n");
        }
    }

    fn node(&mut self, node: &Node) {
        if node.kind == NodeKind::Tuple {
            put!(self, "!");
            return self.node_operands(node);
        }
        put!(self, "!", node.kind.name(), "(");
        if node.kind == NodeKind::Expression {
            self.expression_words(&node.words);
        }
        let cx = self.cx;
        let fields = node.kind.fields().iter().zip(&node.words);
        let written = fields.filter(|&(&(field, _), &word)| is_written(cx, node, field, word));
        self.separated(", ", written, |printer, (&(field, ty), &word)| printer.field(node, field, ty, word));
        if node.kind == NodeKind::Generic && node.operands().len() > 0 {
            put!(self, ", operands: ");
            self.node_operands(node);
        }
        put!(self, ")");
    }

    fn node_operands(&mut self, node: &Node) {
        put!(self, "{");
        self.list(node.operands().map(Nullable));
        put!(self, "}");
    }

    fn expression_words(&mut self, words: &[u64]) {
        if !is_valid_expression(words) {
            return self.list(words.iter().copied());
        }
        let operations = expression_operations(words).filter_map(<[u64]>::split_first);
        self.separated(", ", operations, |printer, (&operation, arguments)| {
            put!(printer, OPERATIONS.name(operation));
            for (position, &argument) in arguments.iter().enumerate() {
                match ENCODINGS.name(argument).filter(|_| operation == llvm_op::CONVERT && position == 1) {
                    Some(encoding) => put!(printer, ", ", encoding),
                    None => put!(printer, ", ", argument),
                }
            }
        });
    }

    fn field(&mut self, node: &Node, field: Field, ty: FieldType, word: u64) {
        let cx = self.cx;
        if field == Field::PtrAuth {
            return self.separated(", ", POINTER_AUTH_PARTS, |printer, (name, shift, width)| {
                let part = word >> shift & ((1 << width) - 1);
                put!(printer, name, ": ", when(width == 1, part != 0), when(width > 1, part));
            });
        }
        put!(self, field.name(), ": ");
        let md = Md::unpack(word);
        match ty {
            FieldType::Node => put!(self, Nullable(md)),
            FieldType::String => put!(self, Quoted(md.and_then(|md| cx.md_string(md)).unwrap_or_default())),
            FieldType::Number => match md.and_then(|md| cx.md_constant(md)) {
                Some(value) => {
                    self.integer(
                        value,
                        !matches!(field, Field::Size | Field::Offset) && node.get(Field::IsUnsigned) == 0,
                    );
                }
                None => put!(self, Nullable(md)),
            },
            FieldType::Signed => put!(self, word as i64),
            FieldType::Bool => put!(self, word != 0),
            FieldType::Unsigned => self.unsigned_field(node.kind, field, word),
            FieldType::Optional => self.unsigned_field(node.kind, field, word - 1),
        }
    }

    fn unsigned_field(&mut self, kind: NodeKind, field: Field, number: u64) {
        match debug_fields::notation(kind, field) {
            Notation::Named(constants) if constants.name(number).is_some() => put!(self, constants.name(number)),
            Notation::Mask(table) => {
                let (words, rest) = split_mask(table, number);
                put!(self, words.join(" | "));
                put!(self, when(rest != 0 || number == 0, (when(!words.is_empty(), " | "), rest)));
            }
            _ => put!(self, number),
        }
    }
}

fn is_written(cx: &Context, node: &Node, field: Field, word: u64) -> bool {
    match field {
        Field::Size | Field::Offset => Md::unpack(word).is_some_and(|md| cx.md_unsigned(md) != Some(0)),
        Field::Language => node.get(Field::SourceLanguageName) == 0,
        Field::Checksum => node.get(Field::ChecksumKind) != 0,
        _ => word != debug_fields::default_word(node.kind, field) || debug_fields::is_always_written(node.kind, field),
    }
}
