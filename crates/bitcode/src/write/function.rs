//! A function's block.

use limpid_ir::*;

use super::{Writer, encode_align};
use crate::bitstream::Stream;
use crate::codes::{block, inst, metadata, name};
use crate::encoding::*;

struct Body<'w, 'a> {
    writer: &'w mut Writer<'a>,
    function: &'a Function,
    /// The numbers of values and of blocks, by their indices.
    value_ids: Vec<u32>,
    block_ids: Vec<u32>,
    next_value: u32,
    /// The function's own metadata, which must come before the instructions that turn out to need it.
    metadata: Stream,
    next_metadata: u64,
    instructions: Stream,
    fields: Vec<u64>,
}

impl<'a> Writer<'a> {
    pub(super) fn function(&mut self, out: &mut Stream, function: &'a Function) {
        let insts = || function.blocks().flat_map(|block| function.insts(block));
        let values = || function.params().chain(insts()).filter(|&inst| function.ty(inst) != Type::VOID);
        let first_value = self.numbering.values.items.len() as u32;
        let mut body = Body {
            function,
            value_ids: vec![0; function.inst_count()],
            block_ids: vec![0; function.block_count()],
            next_value: first_value + function.params().len() as u32,
            metadata: Stream::default(),
            next_metadata: self.numbering.metadata.len() as u64,
            instructions: Stream::default(),
            fields: Vec::new(),
            writer: self,
        };
        (first_value..).zip(values()).for_each(|(id, inst)| body.value_ids[inst.index()] = id);
        (0..).zip(function.blocks()).for_each(|(id, block)| body.block_ids[block.index()] = id);
        let mut last_location = None;
        for inst in insts() {
            let code = body.instruction(inst);
            body.emit(code);
            body.next_value += u32::from(function.ty(inst) != Type::VOID);
            if let Some(location) = function.loc(inst).map(|loc| function.location(loc)) {
                body.location(location, last_location.replace(location) == Some(location));
            }
            function.records_before(inst).for_each(|record| body.debug_record(function.record(record)));
        }

        let Body { metadata: local_metadata, instructions, .. } = body;
        out.record(inst::BLOCK_COUNT, &[function.blocks().count() as u64]);
        out.block(block::METADATA, |out| out.append(local_metadata));
        out.append(instructions);
        out.block(block::VALUE_NAMES, |out| {
            for (id, text) in
                (first_value..).zip(values()).filter_map(|(id, inst)| Some((id, function.inst_name(inst)?)))
            {
                out.text_record(name::VALUE, &[id.into()], text);
            }
            for (id, text) in
                (0..).zip(function.blocks()).filter_map(|(id, block)| Some((id, function.block_name(block)?)))
            {
                out.text_record(name::BLOCK, &[id], text);
            }
        });
        out.block(block::ATTACHMENTS, |out| {
            self.attachments(out, metadata::ATTACHMENT, None, &self.cx.global(function.global()).attachments);
            for (id, inst) in (0..).zip(insts()) {
                self.attachments(out, metadata::ATTACHMENT, Some(id), self.cx.attachments(function.attachments(inst)));
            }
        });
    }
}

impl<'a> Body<'_, 'a> {
    fn emit(&mut self, code: u32) {
        self.instructions.record(code, &self.fields);
        self.fields.clear();
    }

    fn id(&self, value: Value) -> u32 {
        value.as_inst().map_or_else(|| self.writer.numbering.value(value) as u32, |inst| self.value_ids[inst.index()])
    }

    fn type_of(&self, value: Value) -> Type {
        self.function.type_of(self.writer.cx, value)
    }

    fn push_type(&mut self, ty: Type) {
        self.fields.push(self.writer.ty(ty));
    }

    fn push_relative(&mut self, id: u32) {
        self.fields.push(self.next_value.wrapping_sub(id).into());
    }

    /// An operand whose type the instruction implies.
    fn push(&mut self, value: Value) {
        let id = match (self.type_of(value), value.as_inst().map(|inst| self.function.op(inst))) {
            (_, Some(Op::Label(block))) => return self.push_blocks(&[block]),
            (Type::METADATA, Some(Op::LocalMetadata)) => {
                self.wrap(value.as_inst().map_or(value, |wrapper| self.function.operand(wrapper, 0))) as u32
            }
            (Type::METADATA, None) => self.wrap(value) as u32,
            _ => self.id(value),
        };
        self.push_relative(id);
    }

    /// Operands, each followed by its type if it is defined later.
    fn push_typed(&mut self, values: &[Value]) {
        for &value in values {
            self.push_relative(self.id(value));
            if self.id(value) >= self.next_value {
                self.push_type(self.type_of(value));
            }
        }
    }

    fn push_after_type(&mut self, value: Value) {
        self.push_type(self.type_of(value));
        self.push(value);
    }

    fn push_blocks(&mut self, blocks: &[Block]) {
        self.fields.extend(blocks.iter().map(|block| u64::from(self.block_ids[block.index()])));
    }

    /// Flags at the end of a record, which are left out if there are none.
    fn push_flags(&mut self, op: Op, flags: Flags) {
        self.fields.extend(Some(encode_flags(flag_bits(op), flags)).filter(|&bits| bits != 0));
    }

    fn push_synchronization(&mut self, access: Access) {
        self.fields.extend([access.ordering as u64, access.scope.0.into()]);
    }

    /// Collects the fields of an instruction's record, and gives its code.
    fn instruction(&mut self, inst: Inst) -> u32 {
        let function = self.function;
        let (op, ty, flags, operands) =
            (function.op(inst), function.ty(inst), function.flags(inst), function.operands(inst));
        let code = match op {
            Op::ICmp(_) | Op::FCmp(_) => self.binary(op, operands, inst::COMPARE),
            _ if op.is_binary() => self.binary(op, operands, inst::BINARY),
            _ if op.is_cast() => {
                self.push_typed(operands);
                self.push_type(ty);
                self.fields.push(operation_code(op));
                inst::CAST
            }
            Op::FNeg => {
                self.push_typed(operands);
                self.fields.push(0);
                inst::UNARY
            }
            Op::Select => {
                self.push_typed(&operands[1..2]);
                self.push(operands[2]);
                self.push_typed(&operands[..1]);
                inst::SELECT
            }
            Op::Phi => {
                self.push_type(ty);
                for (value, block) in function.phi_incoming(inst) {
                    self.fields.push(encode_signed(i64::from(self.next_value) - i64::from(self.id(value))));
                    self.push_blocks(&[block]);
                }
                inst::PHI
            }
            _ if op.is_terminator() || op.is_exception_pad() => return self.control(inst, operands),
            _ => return self.without_trailing_flags(inst, operands),
        };
        self.push_flags(op, flags);
        code
    }

    fn binary(&mut self, op: Op, operands: &[Value], code: u32) -> u32 {
        self.push_typed(&operands[..1]);
        self.push(operands[1]);
        self.fields.push(match op {
            Op::ICmp(predicate) => FIRST_INT_PREDICATE + predicate as u64,
            Op::FCmp(predicate) => predicate as u64,
            _ => operation_code(op),
        });
        code
    }

    fn without_trailing_flags(&mut self, inst: Inst, operands: &[Value]) -> u32 {
        let (op, ty, flags) = (self.function.op(inst), self.function.ty(inst), self.function.flags(inst));
        let volatile = u64::from(flags.contains(Flags::VOLATILE));
        match op {
            Op::Gep(source) => {
                self.fields.push(encode_flags(flag_bits(op), flags));
                self.push_type(source);
                self.push_typed(operands);
                inst::GEP
            }
            Op::Alloca(align, allocated) => {
                use alloca_bits::*;
                let (align, flag) = (encode_align(Some(align)), |flag, bit| if flags.contains(flag) { bit } else { 0 });
                let align = align & ((1 << LOW_ALIGN_WIDTH) - 1) | (align >> LOW_ALIGN_WIDTH) << HIGH_ALIGN_SHIFT;
                let bits =
                    align | EXPLICIT_TYPE | flag(Flags::INALLOCA, INALLOCA) | flag(Flags::SWIFTERROR, SWIFTERROR);
                self.push_type(allocated);
                self.push_type(self.type_of(operands[0]));
                self.fields.extend([self.id(operands[0]).into(), bits, ty.address_space().unwrap_or(0).into()]);
                inst::ALLOCA
            }
            Op::Load(access) | Op::Store(access) => {
                let codes = if let &[value, pointer] = operands {
                    self.push_typed(&[pointer, value]);
                    [inst::STORE, inst::ATOMIC_STORE]
                } else {
                    self.push_typed(operands);
                    self.push_type(ty);
                    [inst::LOAD, inst::ATOMIC_LOAD]
                };
                self.fields.extend([encode_align(Some(access.align)), volatile]);
                if access.is_atomic() {
                    self.push_synchronization(access);
                }
                codes[usize::from(access.is_atomic())]
            }
            Op::Fence(access) => {
                self.push_synchronization(access);
                inst::FENCE
            }
            Op::CmpXchg(access, failure) => {
                self.push_typed(&operands[..2]);
                self.push(operands[2]);
                self.fields.push(volatile);
                self.push_synchronization(access);
                self.fields.extend([
                    failure as u64,
                    flags.contains(Flags::WEAK).into(),
                    encode_align(Some(access.align)),
                ]);
                inst::CMP_XCHG
            }
            Op::AtomicRmw(operation, access) => {
                self.push_typed(operands);
                self.fields.extend([operation as u64, volatile]);
                self.push_synchronization(access);
                self.fields.push(encode_align(Some(access.align)));
                inst::ATOMIC_RMW
            }
            Op::VaArg => {
                self.push_after_type(operands[0]);
                self.push_type(ty);
                inst::VA_ARG
            }
            Op::Freeze | Op::ExtractElement => {
                self.push_typed(operands);
                if op == Op::Freeze { inst::FREEZE } else { inst::EXTRACT_ELEMENT }
            }
            Op::InsertElement | Op::ShuffleVector => {
                self.push_typed(&operands[..1]);
                self.push(operands[1]);
                self.push_typed(&operands[2..]);
                if op == Op::InsertElement { inst::INSERT_ELEMENT } else { inst::SHUFFLE }
            }
            Op::ExtractValue | Op::InsertValue => {
                let (values, path) = operands.split_at(if op == Op::ExtractValue { 1 } else { 2 });
                self.push_typed(values);
                self.fields.extend(
                    path.iter().filter_map(|&index| self.writer.cx.as_unsigned(index)).map(|index| index as u64),
                );
                if op == Op::ExtractValue { inst::EXTRACT_VALUE } else { inst::INSERT_VALUE }
            }
            Op::Call(_, site) => {
                let tail = call_bits::TAIL_KINDS.iter().find(|kind| flags.contains(kind.1)).map_or(0, |kind| kind.0);
                let fast_math = if flags.intersects(Flags::FAST_MATH) { call_bits::HAS_FAST_MATH } else { 0 };
                self.begin_call(inst, site, 1, tail | fast_math | call_bits::EXPLICIT_TYPE);
                self.push_flags(op, flags);
                self.end_call(inst, site);
                inst::CALL
            }
            _ => unreachable!("'{}' is no instruction of a valid module", op.name()),
        }
    }

    /// Terminators and exception handling.
    fn control(&mut self, inst: Inst, operands: &[Value]) -> u32 {
        let (function, op) = (self.function, self.function.op(inst));
        let successors = function.block_of(inst).map_or(&[][..], |block| function.successors(block));
        match op {
            Op::Ret | Op::Resume => {
                self.push_typed(operands);
                if op == Op::Ret { inst::RET } else { inst::RESUME }
            }
            Op::Br | Op::CondBr => {
                self.push_blocks(successors);
                operands.iter().for_each(|&condition| self.push(condition));
                inst::BR
            }
            Op::Switch => {
                self.push_after_type(operands[0]);
                self.push_blocks(&successors[..1]);
                for (&case, &block) in operands.iter().zip(successors).skip(1) {
                    self.fields.push(self.id(case).into());
                    self.push_blocks(&[block]);
                }
                inst::SWITCH
            }
            Op::IndirectBr => {
                self.push_after_type(operands[0]);
                self.push_blocks(successors);
                inst::INDIRECT_BR
            }
            Op::Invoke(site) => {
                self.begin_call(inst, site, 0, call_bits::INVOKE_EXPLICIT_TYPE);
                self.push_blocks(successors);
                self.end_call(inst, site);
                inst::INVOKE
            }
            Op::CallBr(site) => {
                self.begin_call(inst, site, 1, call_bits::EXPLICIT_TYPE);
                self.push_blocks(&successors[..1]);
                self.fields.push(successors.len() as u64 - 1);
                self.push_blocks(&successors[1..]);
                self.end_call(inst, site);
                inst::CALL_BR
            }
            Op::LandingPad { cleanup } => {
                self.push_type(function.ty(inst));
                self.fields.extend([cleanup.into(), operands.len() as u64]);
                for &clause in operands {
                    let is_filter =
                        matches!(self.writer.cx.compound(self.type_of(clause)), Some(Compound::Array { .. }));
                    self.fields.push(is_filter.into());
                    self.push_typed(&[clause]);
                }
                inst::LANDING_PAD
            }
            Op::CatchPad | Op::CleanupPad => {
                self.push(operands[0]);
                self.fields.push(operands.len() as u64 - 1);
                self.push_typed(&operands[1..]);
                if op == Op::CatchPad { inst::CATCH_PAD } else { inst::CLEANUP_PAD }
            }
            Op::CatchRet | Op::CleanupRet => {
                self.push(operands[0]);
                self.push_blocks(successors);
                if op == Op::CatchRet { inst::CATCH_RET } else { inst::CLEANUP_RET }
            }
            Op::CatchSwitch { has_unwind_block } => {
                let (unwind, handlers) = successors.split_at(has_unwind_block.into());
                self.push(operands[0]);
                self.fields.push(handlers.len() as u64);
                self.push_blocks(handlers);
                self.push_blocks(unwind);
                inst::CATCH_SWITCH
            }
            _ => inst::UNREACHABLE,
        }
    }

    /// Writes a call's bundles, and starts its own record with the attributes and the convention.
    fn begin_call(&mut self, inst: Inst, site: CallSite, convention_shift: u32, bits: u64) {
        let (cx, function) = (self.writer.cx, self.function);
        let (site, mut rest) = (cx.call_site(site), &function.operands(inst)[1 + function.call_args(cx, inst).len()..]);
        for (tag, count) in &site.bundles {
            self.fields.push(self.writer.bundle_tags.number(tag));
            for &operand in rest.split_off(..*count as usize).unwrap_or_default() {
                if self.type_of(operand) == Type::METADATA {
                    self.fields.push(BUNDLE_METADATA);
                    self.push(operand);
                } else {
                    self.push_typed(&[operand]);
                }
            }
            self.emit(inst::BUNDLE);
        }
        self.fields.extend([self.writer.attrs(site.attrs), u64::from(site.conv.0) << convention_shift | bits]);
    }

    fn end_call(&mut self, inst: Inst, site: CallSite) {
        let (cx, function) = (self.writer.cx, self.function);
        let signature = cx.call_site(site).signature;
        let fixed_count = cx.as_function_type(signature).map_or(0, |signature| signature.params.len());
        let (fixed, further) = function.call_args(cx, inst).split_at(fixed_count);
        self.push_type(signature);
        self.push_typed(&[function.operand(inst, 0)]);
        fixed.iter().for_each(|&argument| self.push(argument));
        self.push_typed(further);
    }

    fn location(&mut self, location: &Location, is_repeated: bool) {
        if !is_repeated {
            let md = |md| self.writer.numbering.optional_md(md);
            let (scope, inlined_at) = (md(Some(location.scope)), md(location.inlined_at));
            self.fields.extend([location.line.into(), location.column.into(), scope, inlined_at]);
            self.fields.extend([location.implicit.into(), location.atom_group, location.atom_rank.into()]);
        }
        self.emit(if is_repeated { inst::SAME_LOCATION } else { inst::LOCATION });
    }

    /// The id of the local metadata that was just written.
    fn new_metadata_id(&mut self) -> u64 {
        self.next_metadata += 1;
        self.next_metadata - 1
    }

    /// The id of metadata that stands for `value`.
    fn wrap(&mut self, value: Value) -> u64 {
        if let Some(Constant::Metadata(md)) = self.writer.cx.constant(value) {
            return self.writer.numbering.md(md);
        }
        let fields = [self.writer.ty(self.type_of(value)), self.id(value).into()];
        self.metadata.record(metadata::VALUE, &fields);
        self.new_metadata_id()
    }

    fn debug_record(&mut self, record: &DebugRecord) {
        let (numbering, location) = (self.writer.numbering, self.function.location(record.loc));
        let location = location.distinct.map(|md| numbering.md(md)).unwrap_or_else(|| {
            self.writer.node(&mut self.metadata, &location.to_node(false), &mut self.fields);
            self.fields.clear();
            self.new_metadata_id()
        });
        self.fields.extend([location, numbering.md(record.variable)]);
        let Some(expression) = record.expression else { return self.emit(inst::DEBUG_LABEL) };
        let mut values: Vec<u64> = record.values.iter().map(|&value| self.wrap(value)).collect();
        if record.is_list || values.is_empty() {
            self.metadata.record(if record.is_list { metadata::ARGUMENT_LIST } else { metadata::TUPLE }, &values);
            values = vec![self.new_metadata_id()];
        }
        self.fields.extend([numbering.md(expression), values[0]]);
        let code = match &record.kind {
            RecordKind::Declare => inst::DEBUG_DECLARE,
            RecordKind::DeclareValue => inst::DEBUG_DECLARE_VALUE,
            RecordKind::Assign(assignment) => {
                let address = self.wrap(assignment.address);
                self.fields.extend([numbering.md(assignment.id), numbering.md(assignment.address_expression), address]);
                inst::DEBUG_ASSIGN
            }
            RecordKind::Value | RecordKind::Pointer(_) | RecordKind::Label => inst::DEBUG_VALUE,
        };
        self.emit(code);
    }
}
