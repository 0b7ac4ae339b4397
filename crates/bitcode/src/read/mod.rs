//! Turns bitcode into a module, in one pass over the file.

mod attributes;
mod constants;
mod fields;
mod function;
mod globals;
mod instruction;
mod metadata;
mod types;

use std::borrow::Cow;

use limpid_ir::{
    Attachments, Attrs, Block, Bytes, CallSite, DataLayout, Global, Md, MdKind, Module, NESTING_LIMIT, Place,
    SyncScope, Type, Value,
};
use rustc_hash::FxHashMap;

use crate::bitstream::{Cursor, Entry};
use crate::codes::{self, block, identification, module};
use fields::Fields;

/// Why a file is not valid bitcode, and where.
#[derive(Debug, thiserror::Error)]
#[error("byte {offset}: {message}")]
pub struct ReadError {
    pub offset: usize,
    pub message: String,
}

/// An error without its place. One word wide, so that results stay in registers.
#[derive(Debug)]
pub(crate) struct Problem(Box<Cow<'static, str>>);

pub(crate) type Result<T> = std::result::Result<T, Problem>;

#[cold]
pub(crate) fn fail<T>(message: impl Into<Cow<'static, str>>) -> Result<T> {
    Err(Problem(Box::new(message.into())))
}

/// Entry `index` of `table`, where `what` names the kind of entry.
#[inline]
fn lookup<'a, T>(table: &'a [T], index: u64, what: &'static str) -> Result<&'a T> {
    #[cold]
    fn missing<T>(index: u64, what: &str) -> Result<T> {
        fail(format!("invalid {what} {index}"))
    }
    table.get(index as usize).map_or_else(|| missing(index, what), Ok)
}

/// As [`lookup`], for an index that counts from one and is zero for none.
fn lookup_optional<T: Clone>(table: &[T], index: u64, what: &'static str) -> Result<Option<T>> {
    index.checked_sub(1).map(|index| lookup(table, index, what).cloned()).transpose()
}

/// Whether `file` starts like bitcode, bare or wrapped.
pub fn is_bitcode(file: &[u8]) -> bool {
    file.starts_with(codes::MAGIC) || file.starts_with(codes::WRAPPER_MAGIC)
}

pub fn read(file: &[u8]) -> std::result::Result<Module, ReadError> {
    read_until(file, None)
}

/// Where a file that reads without error has the record of `place`, for the verifier's messages.
pub fn offset_of(file: &[u8], place: Place) -> Option<usize> {
    read_until(file, Some(place)).err().map(|stop| stop.offset)
}

fn read_until(file: &[u8], sought: Option<Place>) -> std::result::Result<Module, ReadError> {
    let (start, data) = unwrap(file).map_err(|problem| ReadError { offset: 0, message: problem.0.into_owned() })?;
    let mut reader = Reader { sought, ..Reader::new(data) };
    match reader.file() {
        Ok(()) => Ok(reader.module),
        Err(problem) => {
            Err(ReadError { offset: start + reader.cursor.entry_offset(), message: problem.0.into_owned() })
        }
    }
}

/// The bitstream in a file, and its offset.
fn unwrap(file: &[u8]) -> Result<(usize, &[u8])> {
    let (mut start, mut data) = (0, file);
    if file.starts_with(codes::WRAPPER_MAGIC) {
        let word = |index: usize| Some(u32::from_le_bytes(*file.as_chunks().0.get(index)?) as usize);
        let contents = word(2).zip(word(3)).and_then(|(start, size)| Some((start, file.get(start..)?.get(..size)?)));
        let Some(contents) = contents else { return fail("the bitcode wrapper points outside the file") };
        (start, data) = contents;
    }
    if data.starts_with(codes::MAGIC) { Ok((start, data)) } else { fail("not LLVM bitcode") }
}

struct Reader<'a> {
    data: &'a [u8],
    cursor: Cursor<'a>,
    module: Module,
    strings: &'a [u8],
    types: Vec<Type>,
    /// Globals, module constants, then those of the current function: parameters, constants and results.
    values: Vec<(Value, Type)>,
    attribute_groups: FxHashMap<u64, attributes::Group>,
    attribute_lists: Vec<Attrs>,
    globals: globals::Tables,
    metadata: metadata::Table,
    metadata_kinds: FxHashMap<u64, MdKind>,
    bundle_tags: Vec<Bytes>,
    sync_scopes: Vec<SyncScope>,
    addressed_blocks: Vec<(Global, u32)>,
    /// Caches in front of the context's interners, by attributes, convention and signature, and by sole attachment.
    call_sites: FxHashMap<(Attrs, u16, Type), CallSite>,
    attachments: FxHashMap<(MdKind, Md), Attachments>,
    scratch: function::Scratch,
    /// How many more entries may be made that the file only claims, and spends no bits on.
    spare_entries: u64,
    /// Reading stops with an error at this place.
    sought: Option<Place>,
}

impl<'a> Reader<'a> {
    fn new(data: &'a [u8]) -> Self {
        Reader {
            data,
            cursor: Cursor::new(data, codes::MAGIC.len()),
            module: Module::default(),
            strings: &[],
            types: Vec::new(),
            values: Vec::new(),
            attribute_groups: FxHashMap::default(),
            attribute_lists: Vec::new(),
            globals: globals::Tables::default(),
            metadata: metadata::Table::default(),
            metadata_kinds: FxHashMap::default(),
            bundle_tags: Vec::new(),
            sync_scopes: Vec::new(),
            addressed_blocks: Vec::new(),
            call_sites: FxHashMap::default(),
            attachments: FxHashMap::default(),
            scratch: function::Scratch::default(),
            spare_entries: (1 << 22) + 8 * data.len() as u64,
            sought: None,
        }
    }

    /// Names are in a table after the module, so the top level is scanned before the module is read.
    fn file(&mut self) -> Result<()> {
        const LEAST_BLOCK_BITS: usize = 96;
        let (mut module_start, mut producer) = (None, String::new());
        while self.cursor.remaining_bits() >= LEAST_BLOCK_BITS {
            let start = self.cursor.offset();
            match self.cursor.next(&mut Vec::new()) {
                Ok(Entry::Block(block::IDENTIFICATION)) => producer = self.identification()?,
                Ok(Entry::Block(block::MODULE)) => {
                    if module_start.replace(start).is_some() {
                        return fail("the file holds more than one module");
                    }
                    self.cursor.skip()?;
                }
                Ok(Entry::Block(block::STRING_TABLE)) => self.records(block::STRING_TABLE, |reader, _, _| {
                    reader.strings = reader.cursor.blob;
                    Ok(())
                })?,
                Ok(Entry::Block(_)) => self.cursor.skip()?,
                // Archivers pad files.
                _ if !self.strings.is_empty() || self.data[start..].iter().all(|&byte| byte == 0) => break,
                _ => return fail("expected a block"),
            }
        }
        let Some(start) = module_start else { return fail("the file holds no module") };
        self.cursor = Cursor::new(self.data, start);
        self.cursor.next(&mut Vec::new())?;
        self.module_block().or_else(|problem| match producer.as_str() {
            "" => Err(problem),
            _ => fail(format!("{} (written by {producer}; this reader is for LLVM 22)", problem.0)),
        })
    }

    #[inline]
    fn stop_if_sought(&self, place: Place) -> Result<()> {
        if self.sought == Some(place) { fail("here") } else { Ok(()) }
    }

    /// Calls `each` with the code and fields of every record in the block that starts here.
    #[inline]
    fn records(&mut self, id: u32, mut each: impl FnMut(&mut Self, u32, Fields<'_>) -> Result<()>) -> Result<()> {
        self.cursor.enter(id)?;
        let mut record = self.scratch.spare_records.pop().unwrap_or_default();
        while let Some(code) = self.cursor.next_record(&mut record)? {
            each(self, code, Fields(&record))?;
        }
        self.scratch.spare_records.push(record);
        Ok(())
    }

    /// The producer, if it is not of our version.
    fn identification(&mut self) -> Result<String> {
        let mut producer = String::new();
        self.records(block::IDENTIFICATION, |_, code, mut fields| match code {
            identification::PRODUCER => {
                producer = fields.bytes().escape_ascii().to_string();
                Ok(())
            }
            identification::EPOCH if fields.next()? != 0 => fail("the bitcode is of a later, incompatible epoch"),
            _ => Ok(()),
        })?;
        Ok(if producer.starts_with("LLVM22") || producer.starts_with("limpid") { String::new() } else { producer })
    }

    fn module_block(&mut self) -> Result<()> {
        self.cursor.enter(block::MODULE)?;
        let mut record = Vec::new();
        loop {
            match self.cursor.next(&mut record)? {
                Entry::Block(id) => self.module_subblock(id)?,
                Entry::Record(code) => self.module_record(code, Fields(&record))?,
                Entry::End => break,
            }
        }
        self.finish_globals()?;
        self.metadata.check_complete()?;
        for &(function, label) in &self.addressed_blocks {
            if !self.module.set_address_label(function, Block::from_u32(label), label) {
                return fail("a blockaddress names no block");
            }
        }
        Ok(())
    }

    fn module_subblock(&mut self, id: u32) -> Result<()> {
        match id {
            block::TYPES => self.type_block(),
            block::ATTRIBUTE_GROUPS => self.records(id, Self::attribute_group),
            block::ATTRIBUTE_LISTS => self.records(id, Self::attribute_list),
            block::CONSTANTS => self.constant_block(),
            block::METADATA => self.metadata_block(),
            block::FUNCTION => self.function_block(),
            block::METADATA_KINDS => self.records(id, |reader, _, mut fields| {
                reader.metadata_kinds.insert(fields.next()?, reader.module.context.md_kind(&fields.bytes()));
                Ok(())
            }),
            block::BUNDLE_TAGS => self.records(id, |reader, _, fields| {
                reader.bundle_tags.push(fields.bytes());
                Ok(())
            }),
            block::SYNC_SCOPES => self.records(id, |reader, _, fields| {
                let Some(scope) = reader.module.context.sync_scope(&fields.bytes()) else {
                    return fail("too many synchronization scopes");
                };
                reader.sync_scopes.push(scope);
                Ok(())
            }),
            _ => self.cursor.skip_or_learn(id),
        }
    }

    fn module_record(&mut self, code: u32, mut fields: Fields<'_>) -> Result<()> {
        let cx = &mut self.module.context;
        match code {
            module::VERSION if fields.next()? != codes::MODULE_VERSION => return fail("unsupported module version"),
            module::TRIPLE => cx.triple = String::from_utf8_lossy(&fields.bytes()).into_owned(),
            module::DATA_LAYOUT => {
                cx.set_layout(DataLayout::parse(&String::from_utf8_lossy(&fields.bytes())).or_else(fail)?)
            }
            module::SOURCE_FILENAME => cx.source_filename = Some(fields.bytes()),
            module::ASSEMBLY => {
                cx.assembly = fields.bytes().into();
                if cx.assembly.last().is_some_and(|&last| last != b'\n') {
                    cx.assembly.push(b'\n');
                }
            }
            _ => self.global_record(code, fields)?,
        }
        Ok(())
    }

    /// Accounts for a table that a short record asks for, such as the lanes of a splat.
    fn claim(&mut self, entries: u64, what: &str) -> Result<()> {
        let left = self.spare_entries.checked_sub(entries);
        left.map_or_else(
            || fail(format!("too many {what} for a file of this size")),
            |left| {
                self.spare_entries = left;
                Ok(())
            },
        )
    }

    #[inline]
    fn ty(&self, fields: &mut Fields<'_>) -> Result<Type> {
        lookup(&self.types, fields.next()?, "type").copied()
    }

    /// A value by its position in the table, where it must already be.
    #[inline]
    fn known_value(&self, id: u64) -> Result<(Value, Type)> {
        lookup(&self.values, id, "value").copied()
    }

    fn constant(&self, id: u64) -> Result<Value> {
        let (value, _) = self.known_value(id)?;
        if value.is_constant() { Ok(value) } else { fail("expected a constant") }
    }
}
