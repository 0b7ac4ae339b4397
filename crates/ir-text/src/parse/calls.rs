//! Calls and debug records. A call of an `llvm.dbg` intrinsic, as older text has them, becomes a record.

use limpid_ir::*;
use smallvec::SmallVec;

use super::body::BodyParser;
use super::instructions::Head;
use super::lexer::{Name, Token};
use super::{Parser, Result, error_at};
use crate::spellings::TAIL_MARKERS;

pub const DEBUG_INTRINSICS: [&str; 5] =
    ["llvm.dbg.value", "llvm.dbg.declare", "llvm.dbg.assign", "llvm.dbg.label", "llvm.dbg.addr"];

/// What comes before a call's callee.
struct CallPrefix {
    conv: CallConv,
    result_attrs: AttrSet,
    pointer: Type,
    /// The signature, or only its result.
    ty: Type,
}

/// Some callees take their type from the arguments, which come after them.
enum Callee<'a> {
    Known(Value),
    Assembly(InlineAsm),
    UndeclaredIntrinsic(Name<'a>),
}

impl<'a> BodyParser<'_, 'a> {
    /// Reads what follows the word `call`, or its tail marker; `None` if it became a debug record.
    pub fn call(&mut self, first_word: &[u8]) -> Result<Option<Head>> {
        let mut flags = Flags::empty();
        if let Some(marker) = TAIL_MARKERS.iter().find(|marker| marker.1.as_bytes() == first_word) {
            flags = marker.0;
            self.expect_word("call")?;
        }
        flags |= self.flags(Flags::FAST_MATH);
        let prefix = self.call_prefix()?;
        if let Token::Global(Name::Plain(name)) = self.lexer.token
            && let Some(keyword) = name.strip_prefix(b"llvm.dbg.")
            && DEBUG_INTRINSICS.iter().any(|known| known.as_bytes() == name)
        {
            return self.debug_call(keyword).map(|()| None);
        }
        let (site, ty) = self.call_rest(prefix, flags)?;
        Ok(Some(Head(self.cx().call_op(self.operands[0], site), ty, flags)))
    }

    pub fn invoke(&mut self) -> Result<Head> {
        let (site, ty) = self.call_and_first_successor()?;
        self.expect_word("unwind")?;
        self.successor()?;
        Ok(Head(Op::Invoke(site), ty, Flags::empty()))
    }

    pub fn call_branch(&mut self) -> Result<Head> {
        let (site, ty) = self.call_and_first_successor()?;
        self.successor_list()?;
        Ok(Head(Op::CallBr(site), ty, Flags::empty()))
    }

    fn call_and_first_successor(&mut self) -> Result<(CallSite, Type)> {
        let prefix = self.call_prefix()?;
        let call = self.call_rest(prefix, Flags::empty())?;
        self.expect_word("to")?;
        self.successor()?;
        Ok(call)
    }

    fn call_prefix(&mut self) -> Result<CallPrefix> {
        Ok(CallPrefix {
            conv: self.calling_convention()?,
            result_attrs: self.value_attributes()?,
            pointer: Type::pointer(self.address_space()?.unwrap_or(self.cx().layout.program_address_space)),
            ty: self.any_type()?,
        })
    }

    fn callee(&mut self, pointer: Type) -> Result<Callee<'a>> {
        match self.lexer.token {
            Token::Word(b"asm") => {
                self.lexer.advance();
                let [side_effects, align_stack, intel_dialect, can_unwind] =
                    ["sideeffect", "alignstack", "inteldialect", "unwind"].map(|word| self.eat_word(word));
                let text = self.string()?.into();
                self.expect(b',')?;
                let (constraints, signature) = (self.string()?.into(), Type::VOID);
                let asm =
                    InlineAsm { signature, text, constraints, side_effects, align_stack, intel_dialect, can_unwind };
                Ok(Callee::Assembly(asm))
            }
            Token::Global(name) if name.text().starts_with(b"llvm.") && self.find_global(name).is_none() => {
                self.lexer.advance();
                Ok(Callee::UndeclaredIntrinsic(name))
            }
            _ => self.value(pointer).map(Callee::Known),
        }
    }

    /// Reads from the callee to the operand bundles, and returns the call site and the result type.
    fn call_rest(&mut self, prefix: CallPrefix, flags: Flags) -> Result<(CallSite, Type)> {
        let offset = self.lexer.offset;
        let callee = self.callee(prefix.pointer)?;
        let mut attrs = AttrList { result: prefix.result_attrs, ..AttrList::default() };
        let mut types = SmallVec::<[Type; 8]>::new();
        self.expect(b'(')?;
        while self.list_continues(b')', types.is_empty())? {
            // It only says that the caller's own variadic arguments are passed on.
            if flags.contains(Flags::MUSTTAIL) && self.eat_ellipsis() {
                self.expect(b')')?;
                break;
            }
            let ty = self.ty()?;
            types.push(ty);
            attrs.params.push(self.value_attributes()?);
            let argument = self.argument(ty)?;
            self.operands.push(argument);
        }
        attrs.function = self.function_attributes()?.into_iter().collect();
        let mut bundles = Vec::new();
        if self.eat(b'[') {
            while self.list_continues(b']', bundles.is_empty())? {
                bundles.push((self.string()?.into(), self.argument_like_list(b"()")?));
            }
        }

        let (signature, result) = match self.cx().as_function_type(prefix.ty) {
            Some(signature) => (prefix.ty, signature.result),
            None => (self.cx().function_type(prefix.ty, &types, false), prefix.ty),
        };
        self.check_result_type(result, offset)?;
        let cx = &self.parser.module.context;
        let callee = match callee {
            Callee::Known(value) => value,
            Callee::Assembly(asm) => {
                cx.intern_constant(Type::PTR, Constant::InlineAsm(&InlineAsm { signature, ..asm }))
            }
            Callee::UndeclaredIntrinsic(name) => {
                self.parser.undeclared_calls.push((name.text(), signature));
                let name = &cx.intrinsic_symbol(&name.text(), signature);
                cx.intern_constant(prefix.pointer, Constant::External { name, signature })
            }
        };
        self.operands.insert(0, callee);
        let site =
            CallSiteData { signature, conv: prefix.conv, attrs: cx.intern_attrs(attrs), bundles: bundles.into() };
        Ok((cx.intern_call_site(site), result))
    }

    /// A value of any type, metadata and labels included.
    fn argument(&mut self, ty: Type) -> Result<Value> {
        let md = match (ty, self.lexer.token) {
            (Type::LABEL, _) => {
                let block = self.block_name()?;
                return Ok(self.builder.detached(Op::Label(block), ty, &[]));
            }
            (Type::METADATA, Token::Punctuation(b'!') | Token::MetadataName(_) | Token::MetadataNumber(_)) => {
                self.resolved(Parser::metadata_operand)?
            }
            (Type::METADATA, _) => match self.typed_value()? {
                wrapped if wrapped.is_constant() => self.cx().intern_metadata(Metadata::Constant(wrapped)),
                wrapped => return Ok(self.builder.detached(Op::LocalMetadata, ty, &[wrapped])),
            },
            _ => return self.value(ty),
        };
        Ok(self.cx().intern_constant(ty, Constant::Metadata(md)))
    }

    fn typed_value(&mut self) -> Result<Value> {
        let ty = self.ty()?;
        self.value(ty)
    }

    pub fn argument_like(&mut self) -> Result<Value> {
        let ty = self.ty()?;
        self.argument(ty)
    }

    /// Adds a bracketed list to the operands, and returns its length.
    pub fn argument_like_list(&mut self, brackets: &[u8; 2]) -> Result<u32> {
        self.expect(brackets[0])?;
        let mut count = 0;
        while self.list_continues(brackets[1], count == 0)? {
            let value = self.argument_like()?;
            self.operands.push(value);
            count += 1;
        }
        Ok(count)
    }

    pub fn record(&mut self, keyword: &[u8]) -> Result<()> {
        let offset = self.lexer.offset;
        self.lexer.advance();
        self.expect(b'(')?;
        let keyword = keyword.strip_prefix(b"dbg_").filter(|&keyword| keyword != b"addr").unwrap_or_default();
        let record = self.record_operands(keyword, false, offset)?;
        self.expect(b',')?;
        let loc = self.location()?;
        self.builder.add_record(None, record(loc));
        self.expect(b')')
    }

    fn debug_call(&mut self, keyword: &[u8]) -> Result<()> {
        let offset = self.lexer.offset;
        self.lexer.advance();
        self.expect(b'(')?;
        self.expect_word("metadata")?;
        let record = self.record_operands(keyword, true, offset)?;
        self.expect(b')')?;
        self.function_attributes()?;
        // Without a location it describes nothing.
        if let Some(loc) = self.trailing_attachments(|_, _| {})? {
            self.builder.add_record(None, record(loc));
        }
        Ok(())
    }

    /// Steps to a record's next operand.
    fn next_record_operand(&mut self, is_call: bool) -> Result<()> {
        self.expect(b',')?;
        // The oldest form of `llvm.dbg.value` has an offset, which was always zero.
        if is_call && self.lexer.token == Token::IntType(64) && self.lexer.peek() == Token::Integer(b"0") {
            self.typed_constant()?;
            self.expect(b',')?;
        }
        if is_call { self.expect_word("metadata") } else { Ok(()) }
    }

    fn next_record_node(&mut self, is_call: bool) -> Result<Md> {
        self.next_record_operand(is_call)?;
        self.resolved_node()
    }

    /// The values that a record describes, and whether they are a `DIArgList`.
    fn record_values(&mut self) -> Result<(SmallVec<[Value; 2]>, bool)> {
        let (mut values, offset) = (SmallVec::new(), self.lexer.offset);
        match self.lexer.token {
            Token::MetadataName(b"DIArgList") => {
                self.lexer.advance();
                self.expect(b'(')?;
                while self.list_continues(b')', values.is_empty())? {
                    values.push(self.typed_value()?);
                }
                return Ok((values, true));
            }
            Token::Punctuation(b'!') | Token::MetadataNumber(_) => {
                let md = self.resolved_node()?;
                if !self.cx().node(md).is_some_and(|node| node.words.is_empty()) {
                    return Err(error_at(offset, "expected a value, a DIArgList or an empty node"));
                }
            }
            _ => values.push(self.typed_value()?),
        }
        Ok((values, false))
    }

    /// Reads all of a record but its location.
    fn record_operands(
        &mut self,
        keyword: &[u8],
        is_call: bool,
        offset: usize,
    ) -> Result<impl FnOnce(Loc) -> DebugRecord + use<>> {
        let (mut values, mut is_list, mut expression) = (SmallVec::new(), false, None);
        let mut kind = match keyword {
            b"value" | b"assign" | b"addr" => RecordKind::Value,
            b"declare" => RecordKind::Declare,
            b"declare_value" => RecordKind::DeclareValue,
            b"label" => RecordKind::Label,
            _ => return Err(error_at(offset, "unknown kind of debug record")),
        };
        let variable = if kind == RecordKind::Label {
            self.resolved_node()?
        } else {
            (values, is_list) = self.record_values()?;
            let variable = self.next_record_node(is_call)?;
            expression = Some(self.next_record_node(is_call)?);
            variable
        };
        if keyword == b"addr" {
            expression = expression.map(|expression| with_dereference(self.cx(), expression));
        } else if keyword == b"assign" {
            let id = self.next_record_node(is_call)?;
            self.next_record_operand(is_call)?;
            let address = self.record_values()?.0.first().copied().unwrap_or_else(|| self.cx().poison(Type::PTR));
            let address_expression = self.next_record_node(is_call)?;
            kind = RecordKind::Assign(Box::new(Assignment { id, address, address_expression }));
        }
        Ok(move |loc| DebugRecord { kind, variable, expression, loc, values, is_list })
    }
}

/// `expression`, followed by a load, but before any fragment.
fn with_dereference(cx: &Context, expression: Md) -> Md {
    let mut words = cx.expression(expression).to_vec();
    let body = expression_operations(&words).take_while(|operation| operation[0] != llvm_op::FRAGMENT);
    words.insert(body.map(<[u64]>::len).sum(), gimli::DW_OP_deref.0.into());
    cx.intern_expression(&words)
}
