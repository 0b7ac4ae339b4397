//! The module's metadata.

use limpid_ir::{Field, Md, MdKind, Metadata, Node, NodeKind};

use super::Writer;
use super::constants::int_words;
use crate::bitstream::Stream;
use crate::codes::metadata;
use crate::encoding::encode_signed;
use crate::node_layout::{LANGUAGE_IS_NAME, Slot, layout_of_kind};

impl Writer<'_> {
    pub(super) fn metadata_kinds(&self, out: &mut Stream) {
        for kind in 0..self.cx.md_kind_count() as u32 {
            out.text_record(metadata::KIND, &[kind.into()], self.cx.md_kind_name(MdKind(kind)));
        }
    }

    pub(super) fn metadata(&mut self, out: &mut Stream) {
        let (cx, numbering) = (self.cx, self.numbering);
        let (strings, others) = numbering.metadata.split_at(numbering.string_count);
        if !strings.is_empty() {
            let (mut lengths, mut characters) = (Stream::default(), Vec::new());
            for string in strings.iter().filter_map(|&md| cx.md_string(md)) {
                lengths.variable(string.len() as u64, 6);
                characters.extend_from_slice(string);
            }
            let lengths = lengths.into_bytes();
            out.blob_record(
                metadata::STRINGS,
                &[strings.len() as u64, lengths.len() as u64],
                &[lengths, characters].concat(),
            );
        }
        let mut fields = Vec::new();
        for &md in others {
            match cx.metadata(md) {
                Metadata::Node(node) => self.node(out, node, &mut fields),
                &Metadata::Constant(value) => {
                    out.record(metadata::VALUE, &[self.ty(cx.constant_type(value)), numbering.value(value)])
                }
                Metadata::String(_) => unreachable!("strings come first"),
            }
        }
        for (name, nodes) in &cx.named_metadata {
            out.text_record(metadata::NAME, &[], name);
            out.record(metadata::NAMED, &nodes.iter().map(|&md| numbering.md(md)).collect::<Vec<_>>());
        }
        // A definition's attachments are in its body.
        for (global, data) in cx.globals().filter(|&(global, _)| self.module.body(global).is_none()) {
            self.attachments(out, metadata::GLOBAL_ATTACHMENT, Some(numbering.value(global.into())), &data.attachments);
        }
    }

    pub(super) fn attachments(&self, out: &mut Stream, code: u32, owner: Option<u64>, attachments: &[(MdKind, Md)]) {
        if !attachments.is_empty() {
            let pairs = attachments.iter().flat_map(|&(kind, md)| [kind.0.into(), self.numbering.md(md)]);
            out.record(code, &owner.into_iter().chain(pairs).collect::<smallvec::SmallVec<[u64; 8]>>());
        }
    }

    pub(super) fn node(&self, out: &mut Stream, node: &Node, fields: &mut Vec<u64>) {
        let operands = node.operands().map(|operand| self.numbering.optional_md(operand));
        fields.clear();
        let Some(layout) = layout_of_kind(node.kind) else {
            fields.extend(operands);
            return out.record(if node.distinct { metadata::DISTINCT_TUPLE } else { metadata::TUPLE }, fields);
        };
        let flag = layout.flag.map_or(0, |flag| node.get(flag) << 1);
        fields.push(layout.version | layout.sizes_are_nodes | flag | u64::from(node.distinct));
        layout.slots.iter().for_each(|&slot| self.slot(node, slot, fields));
        if node.kind == NodeKind::Expression {
            fields.extend(&node.words);
        } else {
            fields.extend(operands);
        }
        out.record(layout.code, fields);
    }

    fn slot(&self, node: &Node, slot: Slot, fields: &mut Vec<u64>) {
        let cx = self.cx;
        // An absent integer is a zero of one bit.
        let integer =
            |field| node.reference(field).and_then(|md| cx.md_constant(md)).unwrap_or(limpid_ir::Value::FALSE);
        let width = |field| cx.bits_of(cx.constant_type(integer(field)));
        let words = |field| match cx.as_unsigned(integer(field)) {
            Some(bits) if width(field) <= 64 => vec![encode_signed(bits as i64)],
            _ => int_words(cx, integer(field)),
        };
        match slot {
            Slot::Trailing(field) if node.get(field) == 0 => {}
            Slot::Plain(field) | Slot::Size(field) | Slot::Trailing(field) => {
                let is_reference = node.kind.position(field).is_some_and(|position| node.is_reference(position));
                fields.push(if is_reference {
                    self.numbering.optional_md(node.reference(field))
                } else {
                    node.get(field)
                });
            }
            Slot::Required(field) => fields.push(self.numbering.optional_md(node.reference(field)).saturating_sub(1)),
            Slot::Unless(field, absent) => fields.push(node.get(field).checked_sub(1).unwrap_or(absent)),
            Slot::Signed(field) => fields.push(node.get(field)),
            Slot::Language => fields.push(match node.get(Field::SourceLanguageName) {
                0 => node.get(Field::Language),
                name => name | LANGUAGE_IS_NAME,
            }),
            Slot::Width => fields.push(width(Field::Value)),
            Slot::WideValue => fields.extend(words(Field::Value)),
            Slot::CountedValue(field) => {
                fields.push((words(field).len() as u64) << 32 | width(field));
                fields.extend(words(field));
            }
            Slot::Unused => fields.push(0),
        }
    }
}
