//! The records of instructions.

use limpid_ir::*;

use super::fields::{Fields, decode_align};
use super::function::Body;
use super::{Result, fail, lookup};
use crate::codes::inst;
use crate::encoding::*;

/// An instruction, apart from its operands and successors.
type Head = (Op, Type, Flags);

fn plain(op: Op, ty: Type) -> Result<Head> {
    Ok((op, ty, Flags::empty()))
}

/// An operation whose record may end in flags.
#[inline]
fn flagged(op: Op, ty: Type, fields: &mut Fields<'_>) -> Result<Head> {
    Ok((op, ty, fields.optional().map_or(Flags::empty(), |bits| decode_flags(flag_bits(op), bits))))
}

#[inline]
fn flag_if(field: u64, flag: Flags) -> Flags {
    if field != 0 { flag } else { Flags::empty() }
}

#[inline]
fn required(align: Option<Align>) -> Result<Align> {
    align.map_or_else(|| fail("a memory access has no alignment"), Ok)
}

fn ordering(fields: &mut Fields<'_>) -> Result<Ordering> {
    lookup(Ordering::ALL, fields.next()?, "atomic ordering").copied()
}

impl Body<'_, '_> {
    #[inline]
    fn cx(&self) -> &Context {
        &self.reader.module.context
    }

    #[inline]
    pub(super) fn instruction(&mut self, code: u32, mut fields: Fields<'_>) -> Result<()> {
        if self.finished_blocks == self.block_count {
            return fail("an instruction is outside any block");
        }
        if code == inst::BUNDLE {
            return self.bundle(fields);
        }
        self.reader.scratch.operands.clear();
        self.reader.scratch.blocks.clear();
        let (op, ty, flags) = self.computation(code, &mut fields)?;
        if !self.bundles.is_empty() {
            return fail("an operand bundle belongs to no call");
        }
        let scratch = &self.reader.scratch;
        let inst = match op {
            Op::Phi => self.builder.append_phi(ty, flags, &scratch.operands, &scratch.blocks),
            _ => self.builder.append(op, ty, flags, &scratch.operands),
        };
        if op.is_terminator() {
            for &successor in &scratch.blocks {
                self.builder.add_successor(successor);
            }
            self.finished_blocks += 1;
            if self.finished_blocks < self.block_count {
                self.builder.start_block(Block::from_u32(self.finished_blocks));
            }
        }
        self.define(inst, ty)
    }

    #[inline]
    fn push(&mut self, value: Value) {
        self.reader.scratch.operands.push(value);
    }

    #[inline]
    fn push_typed(&mut self, fields: &mut Fields<'_>) -> Result<Type> {
        let (value, ty) = self.typed_operand(fields)?;
        self.push(value);
        Ok(ty)
    }

    #[inline]
    fn push_of_type(&mut self, fields: &mut Fields<'_>, ty: Type) -> Result<()> {
        let value = self.operand(fields, ty)?;
        self.push(value);
        Ok(())
    }

    #[inline]
    fn block(&self, fields: &mut Fields<'_>) -> Result<Block> {
        match fields.next()? {
            id if id < self.block_count.into() => Ok(Block::from_u32(id as u32)),
            id => fail(format!("invalid block {id}")),
        }
    }

    #[inline]
    fn push_blocks(&mut self, fields: &mut Fields<'_>, count: u64) -> Result<()> {
        for _ in 0..count {
            let block = self.block(fields)?;
            self.reader.scratch.blocks.push(block);
        }
        Ok(())
    }

    fn element_type(&self, vector: Type) -> Result<Type> {
        self.cx().as_vector(vector).map_or_else(|| fail("expected a vector"), |(element, _)| Ok(element))
    }

    #[inline]
    fn computation(&mut self, code: u32, fields: &mut Fields<'_>) -> Result<Head> {
        match code {
            inst::LOAD | inst::ATOMIC_LOAD => {
                self.push_typed(fields)?;
                let ty = self.reader.ty(fields)?;
                let (access, flags) = self.access(fields, code == inst::ATOMIC_LOAD)?;
                Ok((Op::Load(access), ty, flags))
            }
            inst::STORE | inst::ATOMIC_STORE => {
                let (pointer, _) = self.typed_operand(fields)?;
                self.push_typed(fields)?;
                self.push(pointer);
                let (access, flags) = self.access(fields, code == inst::ATOMIC_STORE)?;
                Ok((Op::Store(access), Type::VOID, flags))
            }
            inst::GEP => {
                let (bits, op) = (fields.next()?, Op::Gep(self.reader.ty(fields)?));
                let mut ty = self.push_typed(fields)?;
                while !fields.is_empty() {
                    let index = self.push_typed(fields)?;
                    if !index.is_int() && ty.is_pointer() {
                        ty = self.cx().with_scalar_type(index, ty);
                    }
                }
                Ok((op, ty, decode_flags(flag_bits(op), bits)))
            }
            inst::BINARY => {
                let ty = self.push_typed(fields)?;
                self.push_of_type(fields, ty)?;
                match *lookup(&BINARY_OPS, fields.next()?, "operation")? {
                    (_, Some(op)) if self.cx().scalar_type(ty).is_float() => flagged(op, ty, fields),
                    (op, _) => flagged(op, ty, fields),
                }
            }
            inst::CAST => {
                self.push_typed(fields)?;
                let ty = self.reader.ty(fields)?;
                flagged(*lookup(&CASTS, fields.next()?, "cast")?, ty, fields)
            }
            inst::COMPARE => {
                let ty = self.push_typed(fields)?;
                self.push_of_type(fields, ty)?;
                let op = match fields.next()? {
                    code @ FIRST_INT_PREDICATE.. => {
                        Op::ICmp(*lookup(IntPredicate::ALL, code - FIRST_INT_PREDICATE, "predicate")?)
                    }
                    code => Op::FCmp(*lookup(FloatPredicate::ALL, code, "predicate")?),
                };
                flagged(op, self.cx().with_scalar_type(ty, Type::I1), fields)
            }
            inst::CALL => {
                let (attrs, bits) = (self.reader.attrs(fields)?, fields.next()?);
                let tail = call_bits::TAIL_KINDS.iter().find(|kind| bits & kind.0 == kind.0);
                let mut flags = tail.map_or(Flags::empty(), |kind| kind.1);
                if bits & call_bits::HAS_FAST_MATH != 0 {
                    flags |= decode_flags(FAST_MATH_BITS, fields.next()?);
                }
                let (site, ty) = self.call(fields, attrs, bits >> 1)?;
                Ok((self.cx().call_op(self.reader.scratch.operands[0], site), ty, flags))
            }
            inst::BR => {
                if fields.0.len() == 1 {
                    self.push_blocks(fields, 1)?;
                    return plain(Op::Br, Type::VOID);
                }
                self.push_blocks(fields, 2)?;
                self.push_of_type(fields, Type::I1)?;
                plain(Op::CondBr, Type::VOID)
            }
            inst::ALLOCA => self.alloca(fields),
            inst::PHI => {
                let ty = self.reader.ty(fields)?;
                while fields.0.len() >= 2 {
                    let value = self.value(self.absolute(decode_signed(fields.next()?) as u64), ty)?;
                    self.push(value);
                    self.push_blocks(fields, 1)?;
                }
                flagged(Op::Phi, ty, fields)
            }
            inst::SELECT => {
                let ty = self.push_typed(fields)?;
                self.push_of_type(fields, ty)?;
                self.push_typed(fields)?;
                self.reader.scratch.operands.rotate_right(1);
                flagged(Op::Select, ty, fields)
            }
            _ => self.rare_computation(code, fields),
        }
    }

    fn rare_computation(&mut self, code: u32, fields: &mut Fields<'_>) -> Result<Head> {
        match code {
            inst::UNARY => match (self.push_typed(fields)?, fields.next()?) {
                (ty, 0) => flagged(Op::FNeg, ty, fields),
                (_, code) => fail(format!("invalid operation {code}")),
            },
            inst::FREEZE => plain(Op::Freeze, self.push_typed(fields)?),
            inst::EXTRACT_ELEMENT => {
                let (vector, _) = (self.push_typed(fields)?, self.push_typed(fields)?);
                plain(Op::ExtractElement, self.element_type(vector)?)
            }
            inst::INSERT_ELEMENT => {
                let vector = self.push_typed(fields)?;
                self.push_of_type(fields, self.element_type(vector)?)?;
                self.push_typed(fields)?;
                plain(Op::InsertElement, vector)
            }
            inst::SHUFFLE => {
                let vector = self.push_typed(fields)?;
                self.push_of_type(fields, vector)?;
                let mask = self.push_typed(fields)?;
                plain(Op::ShuffleVector, self.cx().with_scalar_type(mask, self.element_type(vector)?))
            }
            inst::EXTRACT_VALUE => {
                let aggregate = self.push_typed(fields)?;
                plain(Op::ExtractValue, self.member_path(aggregate, fields)?)
            }
            inst::INSERT_VALUE => {
                let (aggregate, _) = (self.push_typed(fields)?, self.push_typed(fields)?);
                self.member_path(aggregate, fields)?;
                plain(Op::InsertValue, aggregate)
            }
            inst::VA_ARG => {
                self.push_after_type(fields)?;
                plain(Op::VaArg, self.reader.ty(fields)?)
            }
            inst::FENCE => plain(Op::Fence(self.synchronized(fields)?), Type::VOID),
            inst::CMP_XCHG => {
                let (_, ty) = (self.push_typed(fields)?, self.push_typed(fields)?);
                self.push_of_type(fields, ty)?;
                let (volatile, access, failure) = (fields.next()?, self.synchronized(fields)?, ordering(fields)?);
                let flags = flag_if(volatile, Flags::VOLATILE) | flag_if(fields.next()?, Flags::WEAK);
                let op = Op::CmpXchg(Access { align: required(fields.align()?)?, ..access }, failure);
                Ok((op, self.cx().literal_struct(&[ty, Type::I1], false), flags))
            }
            inst::ATOMIC_RMW => {
                let (_, ty) = (self.push_typed(fields)?, self.push_typed(fields)?);
                let operation = *lookup(RmwOp::ALL, fields.next()?, "atomic operation")?;
                let (flags, access) = (flag_if(fields.next()?, Flags::VOLATILE), self.synchronized(fields)?);
                Ok((Op::AtomicRmw(operation, Access { align: required(fields.align()?)?, ..access }), ty, flags))
            }
            _ => self.control(code, fields),
        }
    }

    /// Terminators and exception handling.
    fn control(&mut self, code: u32, fields: &mut Fields<'_>) -> Result<Head> {
        match code {
            inst::RET if fields.is_empty() => plain(Op::Ret, Type::VOID),
            inst::RET => self.push_typed(fields).and(plain(Op::Ret, Type::VOID)),
            inst::RESUME => self.push_typed(fields).and(plain(Op::Resume, Type::VOID)),
            inst::UNREACHABLE => plain(Op::Unreachable, Type::VOID),
            inst::SWITCH => {
                self.push_after_type(fields)?;
                self.push_blocks(fields, 1)?;
                while let Some(case) = fields.optional() {
                    self.push(self.reader.constant(case)?);
                    self.push_blocks(fields, 1)?;
                }
                plain(Op::Switch, Type::VOID)
            }
            inst::INDIRECT_BR => {
                self.push_after_type(fields)?;
                self.push_blocks(fields, fields.0.len() as u64)?;
                plain(Op::IndirectBr, Type::VOID)
            }
            inst::INVOKE => {
                let (attrs, bits) = (self.reader.attrs(fields)?, fields.next()?);
                self.push_blocks(fields, 2)?;
                let (site, ty) = self.call(fields, attrs, bits)?;
                plain(Op::Invoke(site), ty)
            }
            inst::CALL_BR => {
                let (attrs, bits) = (self.reader.attrs(fields)?, fields.next()?);
                self.push_blocks(fields, 1)?;
                let count = fields.next()?;
                self.push_blocks(fields, count)?;
                let (site, ty) = self.call(fields, attrs, bits >> 1)?;
                plain(Op::CallBr(site), ty)
            }
            inst::LANDING_PAD => {
                let (ty, cleanup) = (self.reader.ty(fields)?, fields.next()? != 0);
                for _ in 0..fields.next()? {
                    // Whether the clause is a filter, which its type tells too.
                    fields.next()?;
                    self.push_typed(fields)?;
                }
                plain(Op::LandingPad { cleanup }, ty)
            }
            inst::CATCH_PAD | inst::CLEANUP_PAD => {
                self.push_of_type(fields, Type::TOKEN)?;
                for _ in 0..fields.next()? {
                    self.push_typed(fields)?;
                }
                plain(if code == inst::CATCH_PAD { Op::CatchPad } else { Op::CleanupPad }, Type::TOKEN)
            }
            inst::CATCH_RET | inst::CLEANUP_RET => {
                self.push_of_type(fields, Type::TOKEN)?;
                self.push_blocks(fields, u64::from(code == inst::CATCH_RET || !fields.is_empty()))?;
                plain(if code == inst::CATCH_RET { Op::CatchRet } else { Op::CleanupRet }, Type::VOID)
            }
            inst::CATCH_SWITCH => {
                self.push_of_type(fields, Type::TOKEN)?;
                let count = fields.next()?;
                let mut handlers = fields.take(count)?;
                let has_unwind_block = !fields.is_empty();
                self.push_blocks(fields, has_unwind_block.into())?;
                self.push_blocks(&mut handlers, count)?;
                plain(Op::CatchSwitch { has_unwind_block }, Type::TOKEN)
            }
            _ => fail(format!("unknown kind of instruction {code}")),
        }
    }

    fn push_after_type(&mut self, fields: &mut Fields<'_>) -> Result<()> {
        let ty = self.reader.ty(fields)?;
        self.push_of_type(fields, ty)
    }

    /// Adds the indices of `extractvalue` or `insertvalue`, and gives the type that they reach.
    fn member_path(&mut self, mut ty: Type, fields: &mut Fields<'_>) -> Result<Type> {
        loop {
            let (index, cx) = (fields.narrow::<u32>()?, self.cx());
            let is_inside = cx.is_aggregate(ty) && Some(index.into()) < cx.member_count(ty);
            let Some(member) = cx.member_type(ty, index.into()).filter(|_| is_inside) else {
                return fail("an index names no member of the aggregate");
            };
            self.push(cx.int(Type::I32, index.into()));
            ty = member;
            if fields.is_empty() {
                return Ok(ty);
            }
        }
    }

    fn alloca(&mut self, fields: &mut Fields<'_>) -> Result<Head> {
        use alloca_bits::*;
        let (allocated, count_type) = (self.reader.ty(fields)?, self.reader.ty(fields)?);
        let count = self.value(fields.narrow()?, count_type)?;
        self.push(count);
        let bits = fields.next()?;
        if bits & EXPLICIT_TYPE == 0 {
            return fail("unsupported form of alloca");
        }
        let align = bits & ((1 << LOW_ALIGN_WIDTH) - 1) | (bits >> HIGH_ALIGN_SHIFT & 7) << LOW_ALIGN_WIDTH;
        let flags = flag_if(bits & INALLOCA, Flags::INALLOCA) | flag_if(bits & SWIFTERROR, Flags::SWIFTERROR);
        let space = if fields.is_empty() { self.cx().layout.alloca_address_space } else { fields.address_space()? };
        Ok((Op::Alloca(required(decode_align(align)?)?, allocated), Type::pointer(space), flags))
    }

    #[inline]
    fn access(&self, fields: &mut Fields<'_>, is_atomic: bool) -> Result<(Access, Flags)> {
        let (align, flags) = (required(fields.align()?)?, flag_if(fields.next()?, Flags::VOLATILE));
        Ok((if is_atomic { Access { align, ..self.synchronized(fields)? } } else { Access::plain(align) }, flags))
    }

    /// An ordering and a scope.
    fn synchronized(&self, fields: &mut Fields<'_>) -> Result<Access> {
        let (ordering, id) = (ordering(fields)?, fields.next()?);
        let scopes = match &self.reader.sync_scopes[..] {
            [] => &[SyncScope::SINGLE_THREAD, SyncScope::SYSTEM],
            scopes => scopes,
        };
        Ok(Access { align: Align::ONE, ordering, scope: *lookup(scopes, id, "synchronization scope")? })
    }

    /// The signature, callee and arguments of any kind of call. Gives the result type too.
    fn call(&mut self, fields: &mut Fields<'_>, attrs: Attrs, convention: u64) -> Result<(CallSite, Type)> {
        let signature = self.reader.signature(fields)?;
        self.push_typed(fields)?;
        let FunctionType { result, params, variadic } = self.cx().as_function_type(signature).expect("checked above");
        let (result, variadic, params) = (*result, *variadic, smallvec::SmallVec::<[Type; 16]>::from_slice(params));
        for ty in params {
            let argument = match ty {
                Type::LABEL => self.builder.detached(Op::Label(self.block(fields)?), ty, &[]),
                Type::METADATA => self.metadata_operand(self.absolute(fields.next()?).into())?,
                _ => self.operand(fields, ty)?,
            };
            self.push(argument);
        }
        if !variadic && !fields.is_empty() {
            return fail("a call has too many arguments");
        }
        while !fields.is_empty() {
            self.push_typed(fields)?;
        }
        let (reader, conv) = (&mut *self.reader, CallConv((convention & call_bits::CONVENTION_MASK) as u16));
        let intern = |bundles| reader.module.context.intern_call_site(CallSiteData { signature, conv, attrs, bundles });
        if self.bundles.is_empty() {
            return Ok((
                *reader.call_sites.entry((attrs, conv.0, signature)).or_insert_with(|| intern([].into())),
                result,
            ));
        }
        reader.scratch.operands.append(&mut self.bundle_operands);
        Ok((intern(std::mem::take(&mut self.bundles).into()), result))
    }

    fn bundle(&mut self, mut fields: Fields<'_>) -> Result<()> {
        let (tag, start) =
            (lookup(&self.reader.bundle_tags, fields.next()?, "bundle tag")?.clone(), self.bundle_operands.len());
        while let Some(&first) = fields.0.first() {
            let operand = match first {
                BUNDLE_METADATA => self.metadata_operand(self.absolute(fields.take(2)?.0[1]).into())?,
                _ => self.typed_operand(&mut fields)?.0,
            };
            self.bundle_operands.push(operand);
        }
        self.bundles.push((tag, (self.bundle_operands.len() - start) as u32));
        Ok(())
    }
}
