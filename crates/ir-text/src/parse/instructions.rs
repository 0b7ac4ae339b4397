//! Instructions other than calls.

use limpid_ir::*;

use super::body::BodyParser;
use super::constants::GEP_FLAGS;
use super::lexer::Token;
use super::{Result, error_at};

/// An instruction, less the operands and blocks that the body parser has collected for it.
pub struct Head(pub Op, pub Type, pub Flags);

fn effect(op: Op) -> Head {
    Head(op, Type::VOID, Flags::empty())
}

fn allowed_flags(op: Op) -> Flags {
    use Op::*;
    match op {
        Add | Sub | Mul | Shl | Trunc => Flags::NUW | Flags::NSW,
        UDiv | SDiv | LShr | AShr => Flags::EXACT,
        Or => Flags::DISJOINT,
        ZExt | UiToFp => Flags::NNEG,
        FAdd | FSub | FMul | FDiv | FRem | FNeg | FpTrunc | FpExt | Select => Flags::FAST_MATH,
        _ => Flags::empty(),
    }
}

impl BodyParser<'_, '_> {
    /// Appends an instruction; `None` if it was a call that became a debug record.
    pub fn instruction(&mut self) -> Result<Option<Inst>> {
        let (word, offset) = (self.word(), self.lexer.offset);
        if word.is_empty() {
            return Err(self.expected("an instruction"));
        }
        self.lexer.advance();
        let Head(op, ty, flags) = match word {
            b"load" => self.load()?,
            b"store" => self.store()?,
            b"call" | b"tail" | b"musttail" | b"notail" => match self.call(word)? {
                Some(head) => head,
                None => return Ok(None),
            },
            b"br" => self.branch()?,
            b"getelementptr" => self.element_pointer()?,
            b"alloca" => self.alloca()?,
            b"icmp" => self.comparison(Flags::SAMESIGN, |word| IntPredicate::from_name(word).map(Op::ICmp))?,
            b"fcmp" => self.comparison(Flags::FAST_MATH, |word| FloatPredicate::from_name(word).map(Op::FCmp))?,
            b"phi" => return self.phi().map(Some),
            b"ret" => {
                let ty = self.any_type()?;
                if ty != Type::VOID {
                    self.operand(ty)?;
                }
                effect(Op::Ret)
            }
            b"switch" => self.switch()?,
            b"unreachable" => effect(Op::Unreachable),
            _ => match Op::CASTS.into_iter().chain(Op::BINARY).find(|op| op.name().as_bytes() == word) {
                Some(op) => self.arithmetic(op)?,
                None => self.rarer_instruction(word, offset)?,
            },
        };
        let inst = self.builder.append(op, ty, flags, &self.operands);
        for &block in &self.blocks {
            self.builder.add_successor(block);
        }
        Ok(Some(inst))
    }

    #[inline]
    pub fn operand(&mut self, ty: Type) -> Result<()> {
        let value = self.value(ty)?;
        self.operands.push(value);
        Ok(())
    }

    fn typed_operand(&mut self) -> Result<Type> {
        let offset = self.lexer.offset;
        let ty = self.ty()?;
        if matches!(ty, Type::LABEL | Type::METADATA) {
            return Err(error_at(offset, format!("this operand cannot have type {}", self.show(ty))));
        }
        self.operand(ty)?;
        Ok(ty)
    }

    fn typed_operands<const COUNT: usize>(&mut self) -> Result<[Type; COUNT]> {
        let mut types = [Type::VOID; COUNT];
        for (position, ty) in types.iter_mut().enumerate() {
            if position > 0 {
                self.expect(b',')?;
            }
            *ty = self.typed_operand()?;
        }
        Ok(types)
    }

    /// `type left, right`.
    fn operand_pair(&mut self) -> Result<Type> {
        let ty = self.typed_operand()?;
        self.expect(b',')?;
        self.operand(ty)?;
        Ok(ty)
    }

    pub fn successor(&mut self) -> Result<()> {
        self.expect_word("label")?;
        let block = self.block_name()?;
        self.blocks.push(block);
        Ok(())
    }

    pub fn successor_list(&mut self) -> Result<()> {
        self.expect(b'[')?;
        let before = self.blocks.len();
        while self.parser.list_continues(b']', self.blocks.len() == before)? {
            self.successor()?;
        }
        Ok(())
    }

    fn arithmetic(&mut self, op: Op) -> Result<Head> {
        let flags = self.flags(allowed_flags(op));
        if op.is_binary() {
            return Ok(Head(op, self.operand_pair()?, flags));
        }
        self.typed_operand()?;
        self.expect_word("to")?;
        Ok(Head(op, self.ty()?, flags))
    }

    fn comparison(&mut self, allowed: Flags, predicate: impl FnOnce(&str) -> Option<Op>) -> Result<Head> {
        let flags = self.flags(allowed);
        let op = self.require_keyword(predicate, "a predicate")?;
        let ty = self.operand_pair()?;
        Ok(Head(op, self.cx().with_scalar_type(ty, Type::I1), flags))
    }

    fn phi(&mut self) -> Result<Inst> {
        let flags = self.flags(Flags::FAST_MATH);
        let ty =
            self.type_for("a phi", |cx, ty| cx.is_first_class(ty) && !matches!(ty, Type::LABEL | Type::METADATA))?;
        let mut has_entry = self.at(b'[');
        while has_entry {
            self.expect(b'[')?;
            self.operand(ty)?;
            self.expect(b',')?;
            let block = self.block_name()?;
            self.blocks.push(block);
            self.expect(b']')?;
            has_entry = self.eat_operand_comma();
        }
        Ok(self.builder.append_phi(ty, flags, &self.operands, &self.blocks))
    }

    fn branch(&mut self) -> Result<Head> {
        if self.word() == b"label" {
            self.successor()?;
            return Ok(effect(Op::Br));
        }
        self.typed_operand()?;
        for _ in 0..2 {
            self.expect(b',')?;
            self.successor()?;
        }
        Ok(effect(Op::CondBr))
    }

    fn switch(&mut self) -> Result<Head> {
        self.operand_and_successor()?;
        self.expect(b'[')?;
        while !self.eat(b']') {
            self.operand_and_successor()?;
        }
        Ok(effect(Op::Switch))
    }

    fn operand_and_successor(&mut self) -> Result<()> {
        self.typed_operand()?;
        self.expect(b',')?;
        self.successor()
    }

    fn element_pointer(&mut self) -> Result<Head> {
        let flags = self.flags(GEP_FLAGS);
        let source = self.ty()?;
        self.expect(b',')?;
        let mut ty = self.typed_operand()?;
        while self.eat_operand_comma() {
            let index = self.typed_operand()?;
            ty = self.cx().gep_result_type(ty, [index]);
        }
        Ok(Head(Op::Gep(source), ty, flags))
    }

    fn alloca(&mut self) -> Result<Head> {
        let flags = self.flag("inalloca", Flags::INALLOCA) | self.flag("swifterror", Flags::SWIFTERROR);
        let allocated = self.ty()?;
        let (mut align, mut space) = (None, None);
        while self.eat_operand_comma() {
            match self.word() {
                b"align" if align.is_none() => {
                    self.lexer.advance();
                    align = Some(self.alignment()?);
                }
                b"addrspace" if space.is_none() => space = self.address_space()?,
                _ if self.operands.is_empty() => drop(self.typed_operand()?),
                _ => return Err(self.expected("'align', 'addrspace' or an attachment")),
            }
        }
        if self.operands.is_empty() {
            self.operands.push(self.parser.cx().int(Type::I32, 1));
        }
        let align = align.unwrap_or_else(|| self.cx().preferred_align_of(allocated));
        Ok(Head(Op::Alloca(align, allocated), Type::pointer(space.unwrap_or(0)), flags))
    }

    fn ordering(&mut self) -> Result<Ordering> {
        self.require_keyword(Ordering::from_name, "an atomic ordering")
    }

    /// The scope and ordering of an atomic operation. Its alignment is the caller's to fill in.
    fn atomic_access(&mut self) -> Result<Access> {
        let (mut scope, offset) = (SyncScope::SYSTEM, self.lexer.offset);
        if self.eat_word("syncscope") {
            let name = self.parenthesized(|parser| parser.string())?;
            scope = self.cx().sync_scope(&name).ok_or_else(|| error_at(offset, "there can be only 256 scopes"))?;
        }
        Ok(Access { align: Align::ONE, ordering: self.ordering()?, scope })
    }

    fn trailing_alignment(&mut self) -> Result<Option<Align>> {
        if !self.eat_operand_comma() {
            return Ok(None);
        }
        self.expect_word("align")?;
        self.alignment().map(Some)
    }

    /// What follows the operands of a load or store of `ty`.
    fn load_or_store_access(&mut self, is_atomic: bool, ty: Type) -> Result<Access> {
        let access = if is_atomic { self.atomic_access()? } else { Access::plain(Align::ONE) };
        let offset = self.lexer.offset;
        match self.trailing_alignment()? {
            Some(align) => Ok(Access { align, ..access }),
            None if is_atomic => Err(error_at(offset, "an atomic load or store must state its alignment")),
            None => Ok(Access::plain(self.cx().align_of(ty))),
        }
    }

    /// Gives `access` the alignment that follows, or else the size of `ty`.
    fn naturally_aligned(&mut self, access: Access, ty: Type) -> Result<Access> {
        let align = self.trailing_alignment()?.unwrap_or_else(|| Align::covering(self.cx().store_size_of(ty)));
        Ok(Access { align, ..access })
    }

    fn load(&mut self) -> Result<Head> {
        let (is_atomic, flags) = (self.eat_word("atomic"), self.flag("volatile", Flags::VOLATILE));
        let ty = self.ty()?;
        self.expect(b',')?;
        self.typed_operand()?;
        Ok(Head(Op::Load(self.load_or_store_access(is_atomic, ty)?), ty, flags))
    }

    fn store(&mut self) -> Result<Head> {
        let (is_atomic, flags) = (self.eat_word("atomic"), self.flag("volatile", Flags::VOLATILE));
        let [ty, _] = self.typed_operands()?;
        Ok(Head(Op::Store(self.load_or_store_access(is_atomic, ty)?), Type::VOID, flags))
    }

    /// Takes the indices of an `extractvalue` or `insertvalue`, and returns the type that they select.
    fn member_path(&mut self, aggregate: Type) -> Result<Type> {
        let (start, offset) = (self.operands.len(), self.lexer.offset);
        while self.eat_operand_comma() {
            let index: u32 = self.integer()?;
            self.operands.push(self.parser.cx().int(Type::I32, index.into()));
        }
        let path = &self.operands[start..];
        let member = self.cx().indexed_type(aggregate, path).filter(|_| !path.is_empty());
        member.ok_or_else(|| error_at(offset, format!("expected the indices of a member of {}", self.show(aggregate))))
    }

    fn rarer_instruction(&mut self, word: &[u8], offset: usize) -> Result<Head> {
        let plain = |op, ty| Head(op, ty, Flags::empty());
        Ok(match word {
            b"select" => {
                let flags = self.flags(allowed_flags(Op::Select));
                Head(Op::Select, self.typed_operands::<3>()?[1], flags)
            }
            b"fneg" => {
                let flags = self.flags(allowed_flags(Op::FNeg));
                Head(Op::FNeg, self.typed_operand()?, flags)
            }
            b"freeze" => plain(Op::Freeze, self.typed_operand()?),
            b"extractvalue" => {
                let aggregate = self.typed_operand()?;
                plain(Op::ExtractValue, self.member_path(aggregate)?)
            }
            b"insertvalue" => {
                let [aggregate, _] = self.typed_operands()?;
                self.member_path(aggregate)?;
                plain(Op::InsertValue, aggregate)
            }
            b"extractelement" => {
                let [vector, _] = self.typed_operands()?;
                plain(Op::ExtractElement, self.cx().scalar_type(vector))
            }
            b"insertelement" => plain(Op::InsertElement, self.typed_operands::<3>()?[0]),
            b"shufflevector" => {
                let [vector, _, mask] = self.typed_operands()?;
                plain(Op::ShuffleVector, self.cx().with_scalar_type(mask, self.cx().scalar_type(vector)))
            }
            b"va_arg" => {
                self.typed_operand()?;
                self.expect(b',')?;
                plain(Op::VaArg, self.ty()?)
            }
            b"fence" => effect(Op::Fence(self.atomic_access()?)),
            b"cmpxchg" => {
                let flags = self.flag("weak", Flags::WEAK) | self.flag("volatile", Flags::VOLATILE);
                let [_, ty, _] = self.typed_operands()?;
                let (access, on_failure) = (self.atomic_access()?, self.ordering()?);
                let op = Op::CmpXchg(self.naturally_aligned(access, ty)?, on_failure);
                Head(op, self.cx().literal_struct(&[ty, Type::I1], false), flags)
            }
            b"atomicrmw" => {
                let flags = self.flag("volatile", Flags::VOLATILE);
                let operation = self.require_keyword(RmwOp::from_name, "an atomic operation")?;
                let [_, ty] = self.typed_operands()?;
                let access = self.atomic_access()?;
                Head(Op::AtomicRmw(operation, self.naturally_aligned(access, ty)?), ty, flags)
            }
            b"indirectbr" => {
                self.typed_operand()?;
                self.expect(b',')?;
                self.successor_list()?;
                effect(Op::IndirectBr)
            }
            b"invoke" => self.invoke()?,
            b"callbr" => self.call_branch()?,
            _ => self.exception_instruction(word, offset)?,
        })
    }

    /// A token after `keyword`, written without its type.
    fn pad_operand(&mut self, keyword: &str) -> Result<()> {
        self.expect_word(keyword)?;
        self.operand(Type::TOKEN)
    }

    /// Takes `unwind to caller` or `unwind label %block`, and returns whether there is a block.
    fn unwind_target(&mut self) -> Result<bool> {
        self.expect_word("unwind")?;
        if self.eat_word("to") { self.expect_word("caller").map(|()| false) } else { self.successor().map(|()| true) }
    }

    fn exception_instruction(&mut self, word: &[u8], offset: usize) -> Result<Head> {
        Ok(match word {
            b"resume" => {
                self.typed_operand()?;
                effect(Op::Resume)
            }
            b"landingpad" => {
                let (ty, cleanup) = (self.ty()?, self.eat_word("cleanup"));
                while let Token::Word(keyword @ (b"catch" | b"filter")) = self.lexer.token {
                    self.lexer.advance();
                    let clause = self.type_for("this clause", |cx, ty| {
                        ty != Type::VOID
                            && matches!(cx.compound(ty), Some(Compound::Array { .. })) == (keyword == b"filter")
                    })?;
                    let clause = self.constant(clause)?;
                    self.operands.push(clause);
                }
                Head(Op::LandingPad { cleanup }, ty, Flags::empty())
            }
            b"catchpad" | b"cleanuppad" => {
                self.pad_operand("within")?;
                self.argument_like_list(b"[]")?;
                Head(if word == b"catchpad" { Op::CatchPad } else { Op::CleanupPad }, Type::TOKEN, Flags::empty())
            }
            b"catchswitch" => {
                self.pad_operand("within")?;
                self.successor_list()?;
                let has_unwind_block = self.unwind_target()?;
                self.blocks.rotate_right(has_unwind_block.into());
                Head(Op::CatchSwitch { has_unwind_block }, Type::TOKEN, Flags::empty())
            }
            b"catchret" => {
                self.pad_operand("from")?;
                self.expect_word("to")?;
                self.successor()?;
                effect(Op::CatchRet)
            }
            b"cleanupret" => {
                self.pad_operand("from")?;
                self.unwind_target()?;
                effect(Op::CleanupRet)
            }
            _ => return Err(error_at(offset, format!("there is no instruction '{}'", word.escape_ascii()))),
        })
    }
}
