//! Turns a module into bitcode.
//!
//! Values and metadata are numbered first. Types, attributes and bundle tags get their numbers as they are met, so
//! their tables are written last and put in front.

mod constants;
mod function;
mod globals;
mod metadata;
mod numbering;
mod tables;

use std::hash::Hash;

use limpid_ir::{Align, AttrSet, Attrs, Context, Module, SyncScope, Type};
use rustc_hash::FxHashMap;

use crate::bitstream::Stream;
use crate::codes::{self, block, identification, module};
use numbering::Numbering;

const PRODUCER: &str = concat!("limpid", env!("CARGO_PKG_VERSION"));

/// The bitcode of a valid module, in which [`Module::declare_externals`] has nothing left to do.
pub fn write(module: &Module) -> Vec<u8> {
    let cx = &module.context;
    let numbering = Numbering::new(module);
    let mut writer = Writer {
        module,
        cx,
        numbering: &numbering,
        types: Numbered::default(),
        attribute_lists: Numbered::default(),
        attribute_groups: Numbered::default(),
        bundle_tags: Numbered::default(),
        strings: Vec::new(),
    };
    let mut contents = Stream::default();
    writer.globals(&mut contents);
    contents.block(block::CONSTANTS, |out| writer.constants(out));
    contents.block(block::METADATA_KINDS, |out| writer.metadata_kinds(out));
    contents.block(block::METADATA, |out| writer.metadata(out));
    contents.block(block::SYNC_SCOPES, |out| {
        for scope in 0..cx.sync_scope_count() {
            out.text_record(codes::ONLY_RECORD, &[], cx.sync_scope_name(SyncScope(scope as u8)));
        }
    });
    for function in module.functions() {
        contents.block(block::FUNCTION, |out| writer.function(out, function));
    }
    let mut attributes = Stream::default();
    writer.attribute_tables(&mut attributes);

    let mut file = Stream::top_level();
    file.fixed(u32::from_le_bytes(*codes::MAGIC).into(), 32);
    file.block(block::IDENTIFICATION, |out| {
        out.text_record(identification::PRODUCER, &[], PRODUCER.as_bytes());
        out.record(identification::EPOCH, &[0]);
    });
    file.block(block::MODULE, |out| {
        out.record(module::VERSION, &[codes::MODULE_VERSION]);
        out.block(block::TYPES, |out| writer.type_table(out));
        out.append(attributes);
        out.block(block::BUNDLE_TAGS, |out| {
            writer.bundle_tags.items.iter().for_each(|tag| out.text_record(codes::ONLY_RECORD, &[], tag));
        });
        out.append(contents);
    });
    file.block(block::STRING_TABLE, |out| out.blob_record(codes::ONLY_RECORD, &[], &writer.strings));
    file.into_bytes()
}

/// Things numbered from zero, in order of first mention.
struct Numbered<T> {
    items: Vec<T>,
    numbers: FxHashMap<T, u64>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Numbered { items: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Copy + Eq + Hash> Numbered<T> {
    fn get(&self, item: T) -> Option<u64> {
        self.numbers.get(&item).copied()
    }

    fn number(&mut self, item: T) -> u64 {
        *self.numbers.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() as u64 - 1
        })
    }
}

struct Writer<'a> {
    module: &'a Module,
    cx: &'a Context,
    numbering: &'a Numbering<'a>,
    types: Numbered<Type>,
    attribute_lists: Numbered<Attrs>,
    /// A position in an attribute list, and the attributes there.
    attribute_groups: Numbered<(u64, &'a AttrSet)>,
    bundle_tags: Numbered<&'a [u8]>,
    strings: Vec<u8>,
}

fn encode_align(align: Option<Align>) -> u64 {
    align.map_or(0, |align| u64::from(align.log2()) + 1)
}
