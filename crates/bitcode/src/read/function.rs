//! A function's block: its values, locations, debug records, attachments and names.

use limpid_ir::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::fields::Fields;
use super::metadata::Item;
use super::{Reader, Result, fail, lookup};
use crate::bitstream::Entry;
use crate::codes::{block, inst, name};

/// Tables that are reused from one function to the next.
#[derive(Default)]
pub(super) struct Scratch {
    pub spare_records: Vec<Vec<u64>>,
    /// Every instruction in order, which is how attachments name them.
    pub insts: Vec<Inst>,
    pub operands: Vec<Value>,
    pub blocks: Vec<Block>,
    /// The storage of the last body, for the next one to grow in.
    pub builder: BuilderStorage,
}

pub(super) struct Body<'r, 'a> {
    pub reader: &'r mut Reader<'a>,
    pub builder: FunctionBuilder,
    pub block_count: u32,
    pub finished_blocks: u32,
    /// Stand-ins for values that are used before they are defined.
    awaited: FxHashMap<u32, Inst>,
    /// The bundles of the next call, and their operands.
    pub bundles: Vec<(Bytes, u32)>,
    pub bundle_operands: Vec<Value>,
    last_loc: Option<Loc>,
}

impl Reader<'_> {
    pub(super) fn function_block(&mut self) -> Result<()> {
        let Some(global) = self.globals.awaiting_bodies.pop_front() else { return fail("a body has no function") };
        self.cursor.enter(block::FUNCTION)?;
        let sizes = (self.values.len(), self.metadata.items.len(), self.metadata.arguments.len());
        let cx = &self.module.context;
        let params = &cx.as_function_type(cx.global(global).value_type).expect("checked with the header").params;
        let builder = FunctionBuilder::with_storage(global, params, std::mem::take(&mut self.scratch.builder));
        self.values.extend(builder.function().params().map(Value::from).zip(params.iter().copied()));
        self.scratch.insts.clear();
        let mut body = Body {
            reader: self,
            builder,
            block_count: 0,
            finished_blocks: 0,
            awaited: FxHashMap::default(),
            bundles: Vec::new(),
            bundle_operands: Vec::new(),
            last_loc: None,
        };
        let function =
            body.read().and_then(|()| body.builder.finish_keeping_storage().or_else(|error| fail(error.message)));
        let (function, storage) = function.or_else(|problem| {
            fail(format!("in function '{}': {}", self.module.context.global(global).name.escape_ascii(), problem.0))
        })?;
        self.scratch.builder = storage;
        self.module.set_body(global, Some(function));
        self.values.truncate(sizes.0);
        self.metadata.items.truncate(sizes.1);
        self.metadata.arguments.truncate(sizes.2);
        Ok(())
    }
}

impl Body<'_, '_> {
    fn read(&mut self) -> Result<()> {
        let mut record = self.reader.scratch.spare_records.pop().unwrap_or_default();
        let sought = self.reader.sought.map(|_| self.builder.function().global());
        loop {
            if let Some((global, &inst)) = sought.zip(self.reader.scratch.insts.last()) {
                self.reader.stop_if_sought(limpid_ir::Place::Inst(global, inst))?;
            }
            match self.reader.cursor.next(&mut record)? {
                Entry::Record(code) => self.record(code, Fields(&record))?,
                Entry::Block(block::CONSTANTS) => self.reader.constant_block()?,
                Entry::Block(block::METADATA) => self.reader.metadata_block()?,
                Entry::Block(block::ATTACHMENTS) => self.attachment_block()?,
                Entry::Block(block::VALUE_NAMES) => self.name_block()?,
                Entry::Block(_) => self.reader.cursor.skip()?,
                Entry::End => break,
            }
        }
        self.reader.scratch.spare_records.push(record);
        if self.block_count == 0 || self.finished_blocks < self.block_count {
            return fail("a block has no terminator");
        }
        if let Some(id) = self.awaited.keys().min() {
            return fail(format!("value {id} is used but never defined"));
        }
        self.reader.metadata.check_complete()
    }

    #[inline]
    fn record(&mut self, code: u32, mut fields: Fields<'_>) -> Result<()> {
        match code {
            inst::LOCATION | inst::SAME_LOCATION => {
                if code == inst::LOCATION {
                    self.last_loc = Some(self.location(fields)?);
                }
                self.builder.set_loc(self.last_inst()?, self.last_loc);
            }
            inst::DEBUG_VALUE..=inst::DEBUG_DECLARE_VALUE => self.debug_record(code, fields)?,
            inst::BLOCK_COUNT => {
                // Each block needs a terminator, which takes at least two bits.
                let count: u32 = fields.narrow()?;
                if self.block_count != 0 || count == 0 || count as usize > self.reader.cursor.remaining_bits() / 2 {
                    return fail("invalid number of blocks");
                }
                self.block_count = count;
                self.builder.new_blocks(count as usize);
                self.builder.start_block(Block::from_u32(0));
            }
            inst::BLOCK_ADDRESS_USERS => {}
            _ => self.instruction(code, fields)?,
        }
        Ok(())
    }

    #[inline]
    fn last_inst(&self) -> Result<Inst> {
        self.reader
            .scratch
            .insts
            .last()
            .map_or_else(|| fail("debug info comes before any instruction"), |&inst| Ok(inst))
    }

    #[inline]
    fn location(&mut self, fields: Fields<'_>) -> Result<Loc> {
        let &[line, column, scope @ (1..), inlined_at, ref rest @ ..] = fields.0 else {
            return fail("malformed location");
        };
        let mut rest = Fields(rest);
        Ok(self.builder.add_location(Location {
            line: line as u32,
            column: column.try_into().unwrap_or(0),
            scope: self.reader.md(scope - 1)?,
            inlined_at: self.reader.optional_md(inlined_at)?,
            implicit: rest.or_zero() != 0,
            atom_group: rest.or_zero(),
            atom_rank: rest.or_zero() as u8,
            distinct: None,
        }))
    }

    /// A record follows the instruction that it stands before.
    fn debug_record(&mut self, code: u32, mut fields: Fields<'_>) -> Result<()> {
        let location = self.reader.md(fields.next()?)?;
        let Some(location) = Location::from_metadata(&self.reader.module.context, location) else {
            return fail("a debug record has no location");
        };
        let (loc, variable) = (self.builder.add_location(location), self.reader.md(fields.next()?)?);
        let mut record = DebugRecord {
            kind: RecordKind::Label,
            variable,
            expression: None,
            loc,
            values: SmallVec::new(),
            is_list: false,
        };
        if code != inst::DEBUG_LABEL {
            record.expression = Some(self.reader.md(fields.next()?)?);
            if code == inst::DEBUG_SIMPLE_VALUE {
                record.values.push(self.typed_operand(&mut fields)?.0);
            } else if let Item::List { start, end } =
                self.reader.metadata_item(fields.0.first().copied().unwrap_or(u64::MAX))?
            {
                fields.next()?;
                record.is_list = true;
                for position in start..end {
                    let argument = self.wrapped_value(self.reader.metadata.arguments[position as usize])?;
                    record
                        .values
                        .push(argument.map_or_else(|| fail("a DIArgList holds something other than values"), Ok)?);
                }
            } else {
                record.values.extend(self.wrapped_value(fields.next()?)?);
            }
            record.kind = match code {
                inst::DEBUG_DECLARE => RecordKind::Declare,
                inst::DEBUG_DECLARE_VALUE => RecordKind::DeclareValue,
                inst::DEBUG_ASSIGN => {
                    let (id, address_expression) = (self.reader.md(fields.next()?)?, self.reader.md(fields.next()?)?);
                    let address_id = fields.next()?;
                    let address =
                        self.wrapped_value(address_id)?.map_or_else(|| self.metadata_operand(address_id), Ok)?;
                    RecordKind::Assign(Box::new(Assignment { id, address, address_expression }))
                }
                _ => RecordKind::Value,
            };
        }
        self.builder.add_record(Some(self.last_inst()?), record);
        Ok(())
    }

    /// The value that metadata wraps, if it is of that kind.
    fn wrapped_value(&mut self, id: u64) -> Result<Option<Value>> {
        match self.reader.metadata_item(id)? {
            Item::Shared(md) => Ok(self.reader.module.context.md_constant(md)),
            Item::Local { id, ty } => self.value(id, ty).map(Some),
            Item::List { .. } => fail("a DIArgList is used outside a debug record"),
        }
    }

    /// An argument of type `metadata`.
    pub fn metadata_operand(&mut self, id: u64) -> Result<Value> {
        if let Item::Shared(md) = self.reader.metadata_item(id)? {
            return Ok(self.reader.module.context.intern_constant(Type::METADATA, Constant::Metadata(md)));
        }
        let wrapped = self.wrapped_value(id)?;
        Ok(self.builder.detached(Op::LocalMetadata, Type::METADATA, wrapped.as_slice()))
    }

    fn attachment_block(&mut self) -> Result<()> {
        let builder = &mut self.builder;
        self.reader.records(block::ATTACHMENTS, |reader, _, mut fields| {
            if fields.0.len() % 2 == 0 {
                return reader.attach_to_global(builder.function().global(), fields);
            }
            let inst = *lookup(&reader.scratch.insts, fields.next()?, "instruction")?;
            let attachments = if fields.0.len() == 2 {
                let only = reader.attachment(&mut fields)?;
                *reader.attachments.entry(only).or_insert_with(|| reader.module.context.intern_attachments(&[only]))
            } else {
                let all: Result<SmallVec<[_; 4]>> =
                    (0..fields.0.len() / 2).map(|_| reader.attachment(&mut fields)).collect();
                reader.module.context.intern_attachments(&all?)
            };
            builder.set_attachments(inst, attachments);
            Ok(())
        })
    }

    fn name_block(&mut self) -> Result<()> {
        let (builder, block_count) = (&mut self.builder, self.block_count);
        self.reader.records(block::VALUE_NAMES, |reader, code, mut fields| {
            match (code, fields.narrow::<u32>()?) {
                (_, _) if fields.is_empty() => {}
                (name::VALUE, id) => match reader.known_value(id.into())?.0.as_inst() {
                    Some(inst) => builder.name_inst(inst, fields.bytes()),
                    None => return fail("a constant has a local name"),
                },
                (name::BLOCK, id) if id < block_count => builder.name_block(Block::from_u32(id), fields.bytes()),
                _ => return fail("a name belongs to no value or block"),
            }
            Ok(())
        })
    }

    /// The value `id`, which must have type `ty` and may be defined later.
    #[inline]
    pub fn value(&mut self, id: u32, ty: Type) -> Result<Value> {
        match self.reader.values.get(id as usize) {
            Some(&(value, actual)) if actual == ty => Ok(value),
            Some(_) => fail("an operand has the wrong type"),
            None => self.await_value(id, ty),
        }
    }

    fn await_value(&mut self, id: u32, ty: Type) -> Result<Value> {
        let placeholder = *self.awaited.entry(id).or_insert_with(|| self.builder.placeholder(ty));
        if self.builder.function().ty(placeholder) == ty {
            Ok(placeholder.into())
        } else {
            fail("an operand has the wrong type")
        }
    }

    /// Operands count backwards from the next value, modulo 2³².
    #[inline]
    pub fn absolute(&self, relative: u64) -> u32 {
        (self.reader.values.len() as u32).wrapping_sub(relative as u32)
    }

    /// An operand whose type the instruction implies.
    #[inline]
    pub fn operand(&mut self, fields: &mut Fields<'_>, ty: Type) -> Result<Value> {
        self.value(self.absolute(fields.next()?), ty)
    }

    /// An operand that is followed by its type if it is defined later.
    #[inline]
    pub fn typed_operand(&mut self, fields: &mut Fields<'_>) -> Result<(Value, Type)> {
        let id = self.absolute(fields.next()?);
        match self.reader.values.get(id as usize) {
            Some(&known) => Ok(known),
            None => {
                let ty = self.reader.ty(fields)?;
                Ok((self.await_value(id, ty)?, ty))
            }
        }
    }

    /// Gives a new instruction its number, and its result the next value id.
    #[inline]
    pub fn define(&mut self, inst: Inst, ty: Type) -> Result<()> {
        self.reader.scratch.insts.push(inst);
        if ty == Type::VOID {
            return Ok(());
        }
        if !self.awaited.is_empty()
            && let Some(placeholder) = self.awaited.remove(&(self.reader.values.len() as u32))
        {
            if self.builder.function().ty(placeholder) != ty {
                return fail("a value has another type than its earlier use");
            }
            self.builder.resolve(placeholder, inst.into());
        }
        self.reader.values.push((inst.into(), ty));
        Ok(())
    }
}
