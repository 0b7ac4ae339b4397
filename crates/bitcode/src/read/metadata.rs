//! Blocks of metadata, of the module and of single functions.

use limpid_ir::{Field, FieldType, Md, MdKind, Metadata, Node, NodeKind, Type};
use rustc_hash::FxHashMap;

use super::fields::{Fields, int_type};
use super::{Reader, Result, fail, lookup};
use crate::bitstream::Cursor;
use crate::codes::{block, metadata};
use crate::node_layout::{LANGUAGE_IS_NAME, NodeLayout, Slot, layout_of_code};

/// What a metadata id stands for. Only a function's block has the last two.
#[derive(Clone, Copy)]
pub(super) enum Item {
    Shared(Md),
    /// A value of the function, which may be defined after the metadata.
    Local {
        id: u32,
        ty: Type,
    },
    /// A range of [`Table::arguments`].
    List {
        start: u32,
        end: u32,
    },
}

#[derive(Default)]
pub(super) struct Table {
    pub items: Vec<Item>,
    pub arguments: Vec<u64>,
    /// Metadata that has been named but not defined. It has its final id already.
    awaited: FxHashMap<u64, Md>,
}

impl Table {
    pub fn check_complete(&self) -> Result<()> {
        self.awaited.keys().min().map_or(Ok(()), |id| fail(format!("metadata {id} is used but never defined")))
    }
}

impl Reader<'_> {
    pub(super) fn metadata_block(&mut self) -> Result<()> {
        let mut name = None;
        self.records(block::METADATA, |reader, code, mut fields| {
            let node = match code {
                metadata::TUPLE | metadata::DISTINCT_TUPLE => {
                    let mut words: Box<[u64]> = fields.0.into();
                    reader.translate(&mut words)?;
                    Node { kind: NodeKind::Tuple, distinct: code == metadata::DISTINCT_TUPLE, words }
                }
                metadata::STRINGS => return reader.metadata_strings(fields),
                metadata::VALUE => return reader.metadata_value(fields),
                metadata::ARGUMENT_LIST => {
                    let table = &mut reader.metadata;
                    let start = table.arguments.len() as u32;
                    table.arguments.extend(fields.0);
                    table.items.push(Item::List { start, end: table.arguments.len() as u32 });
                    return Ok(());
                }
                metadata::NAME => {
                    name = Some(fields.bytes());
                    return Ok(());
                }
                metadata::NAMED => {
                    let Some(name) = name.take() else { return fail("named metadata has no name") };
                    let nodes = fields.0.iter().map(|&id| reader.md(id)).collect::<Result<_>>()?;
                    reader.module.context.named_metadata.push((name, nodes));
                    return Ok(());
                }
                metadata::GLOBAL_ATTACHMENT => {
                    let Some(global) = reader.known_value(fields.next()?)?.0.as_global() else {
                        return fail("metadata is attached to a value that is not a global");
                    };
                    return reader.attach_to_global(global, fields);
                }
                metadata::INDEX | metadata::INDEX_OFFSET => return Ok(()),
                _ => match layout_of_code(code) {
                    Some(layout) => reader.debug_node(layout, fields)?,
                    None => return fail(format!("unknown kind of metadata {code}")),
                },
            };
            reader.define(Metadata::Node(node));
            match reader.metadata.items.last() {
                Some(&Item::Shared(md)) => reader.stop_if_sought(limpid_ir::Place::Node(md)),
                _ => Ok(()),
            }
        })
    }

    #[inline]
    fn define(&mut self, metadata: Metadata) {
        let (cx, table) = (&mut self.module.context, &mut self.metadata);
        let awaited = if table.awaited.is_empty() { None } else { table.awaited.remove(&(table.items.len() as u64)) };
        table.items.push(Item::Shared(match awaited {
            Some(md) => {
                *cx.metadata_mut(md) = metadata;
                md
            }
            None => cx.add_metadata(metadata),
        }));
    }

    /// The metadata with this id, which may be defined later.
    #[inline]
    pub(super) fn md(&mut self, id: u64) -> Result<Md> {
        match self.metadata.items.get(id as usize) {
            Some(&Item::Shared(md)) => Ok(md),
            Some(_) => fail("function-local metadata is used inside other metadata"),
            None => Ok(self.await_metadata(id)),
        }
    }

    fn await_metadata(&mut self, id: u64) -> Md {
        let cx = &self.module.context;
        *self.metadata.awaited.entry(id).or_insert_with(|| cx.add_metadata(Metadata::String([].into())))
    }

    /// A reference that counts from one, and is zero for null.
    #[inline]
    pub(super) fn optional_md(&mut self, field: u64) -> Result<Option<Md>> {
        field.checked_sub(1).map(|id| self.md(id)).transpose()
    }

    /// Turns optional references into the words that a node holds.
    fn translate(&mut self, words: &mut [u64]) -> Result<()> {
        for word in words {
            *word = Md::pack(self.optional_md(*word)?);
        }
        Ok(())
    }

    /// The blob holds the lengths as a bitstream, and then the characters.
    fn metadata_strings(&mut self, mut fields: Fields<'_>) -> Result<()> {
        let (count, offset) = (fields.next()?, fields.next()?);
        let Some((lengths, mut characters)) = self.cursor.blob.split_at_checked(offset as usize) else {
            return fail("metadata strings lie outside their record");
        };
        if count > lengths.len() as u64 * 8 / 6 {
            return fail("metadata strings have too few lengths");
        }
        let mut lengths = Cursor::new(lengths, 0);
        for _ in 0..count {
            let Some(string) = characters.split_off(..lengths.variable6() as usize) else {
                return fail("metadata strings lie outside their record");
            };
            self.define(Metadata::String(string.into()));
        }
        Ok(())
    }

    fn metadata_value(&mut self, mut fields: Fields<'_>) -> Result<()> {
        let (ty, id) = (self.ty(&mut fields)?, fields.narrow::<u32>()?);
        match self.values.get(id as usize) {
            Some(&(value, _)) if value.is_constant() => self.define(Metadata::Constant(value)),
            _ => self.metadata.items.push(Item::Local { id, ty }),
        }
        Ok(())
    }

    fn debug_node(&mut self, layout: &NodeLayout, mut fields: Fields<'_>) -> Result<Node> {
        let (kind, header) = (layout.kind, fields.next()?);
        if header & layout.version != layout.version {
            return fail(format!("unsupported form of {}", kind.name()));
        }
        let mut node = Node::new(kind, header & 1 != 0);
        if let Some(flag) = layout.flag {
            node.set(flag, header >> 1 & 1);
        }
        let mut width = 0;
        // Older writers end the record before the newer fields.
        for &slot in layout.slots {
            let Some(number) = fields.optional() else { break };
            let cx = &self.module.context;
            let constant = |value| Md::pack(Some(cx.intern_metadata(Metadata::Constant(value))));
            let (field, word) = match slot {
                Slot::Size(field) if header & layout.sizes_are_nodes == 0 => {
                    (field, constant(cx.int(Type::I64, number.into())))
                }
                Slot::Plain(field) | Slot::Size(field) | Slot::Trailing(field) => {
                    let position = kind.position(field).expect("layouts name their nodes' fields");
                    node.words[position] = match kind.fields()[position].1 {
                        FieldType::Node | FieldType::String | FieldType::Number => Md::pack(self.optional_md(number)?),
                        FieldType::Bool => u64::from(number != 0),
                        _ => number,
                    };
                    continue;
                }
                Slot::Required(field) => (field, Md::pack(Some(self.md(number)?))),
                Slot::Unless(field, absent) => (field, if number == absent { 0 } else { number.wrapping_add(1) }),
                Slot::Signed(field) => (field, i64::from(number as i32) as u64),
                Slot::Language if number & LANGUAGE_IS_NAME == 0 => (Field::Language, number),
                Slot::Language => (Field::SourceLanguageName, number & !LANGUAGE_IS_NAME),
                Slot::Width => {
                    width = number;
                    continue;
                }
                Slot::WideValue => {
                    let words: Vec<u64> = [number].iter().chain(fields.0).copied().collect();
                    (Field::Value, constant(Fields(&words).wide_int(cx, int_type(width)?)))
                }
                Slot::CountedValue(field) => {
                    (field, constant(fields.take(number >> 32)?.wide_int(cx, int_type(number & 0xffff_ffff)?)))
                }
                Slot::Unused => continue,
            };
            node.set(field, word);
        }
        if kind == NodeKind::Expression {
            node.words = fields.0.into();
        } else if kind == NodeKind::Generic {
            node.words = [&node.words, fields.0].concat().into();
            self.translate(&mut node.words[kind.fields().len()..])?;
        }
        Ok(node)
    }

    #[inline]
    pub(super) fn attachment(&mut self, fields: &mut Fields<'_>) -> Result<(MdKind, Md)> {
        let kind = fields.next()?;
        let Some(&kind) = self.metadata_kinds.get(&kind) else { return fail(format!("invalid metadata kind {kind}")) };
        Ok((kind, self.md(fields.next()?)?))
    }

    pub(super) fn attach_to_global(&mut self, global: limpid_ir::Global, mut fields: Fields<'_>) -> Result<()> {
        while !fields.is_empty() {
            let attachment = self.attachment(&mut fields)?;
            self.module.context.global_mut(global).attachments.push(attachment);
        }
        Ok(())
    }

    pub(super) fn metadata_item(&self, id: u64) -> Result<Item> {
        lookup(&self.metadata.items, id, "metadata").copied()
    }
}
