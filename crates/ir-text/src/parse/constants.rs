//! Constants. Expressions stay as written, unless they are over plain numbers or only typed pointers needed them.

use dashu_int::ops::BitTest;
use dashu_int::{IBig, UBig};
use limpid_ir::*;

use super::lexer::{Token, is_hexadecimal};
use super::tokens::small_integer;
use super::{ParseError, Parser, Result, error_at};
use crate::floats;

/// A `splat` is stored lane by lane, so its length is a claim on memory.
const SPLAT_LIMIT: u32 = 1 << 20;

pub const GEP_FLAGS: Flags = Flags::INBOUNDS.union(Flags::NUSW).union(Flags::NUW);

/// The value of an integer token.
pub fn big_integer(literal: &[u8]) -> IBig {
    let parse = |digits, radix| IBig::from_str_radix(&String::from_utf8_lossy(digits), radix).unwrap_or_default();
    match literal {
        [b'u', _, _, digits @ ..] => parse(digits, 16),
        // The highest bit that is set is the sign.
        [b's', _, _, digits @ ..] => match parse(digits, 16) {
            bits if bits.is_zero() => bits,
            bits => &bits - (IBig::ONE << bits.bit_len()),
        },
        _ => parse(literal, 10),
    }
}

/// `number` in two's complement, truncated to `width` bits.
pub fn integer_constant(cx: &Context, width: u32, number: IBig) -> Value {
    let bits = UBig::try_from(number & ((IBig::ONE << width as usize) - IBig::ONE)).unwrap_or_default();
    let word = |chunk: &[u8]| chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    cx.wide_int(Type::int(width), &bits.to_le_bytes().chunks(8).map(word).collect::<Vec<_>>())
}

/// The bits of a literal, if it is exactly a value of type `ty`.
fn float_bits(literal: &[u8], ty: Type) -> Option<u128> {
    let hexadecimal = |digits: &[u8], most: usize| match digits {
        [] => Some(0),
        _ if digits.len() <= most && is_hexadecimal(digits) => {
            u128::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
        }
        _ => None,
    };
    match (literal, ty) {
        ([b'0', b'x', b'H', digits @ ..], Type::HALF) | ([b'0', b'x', b'R', digits @ ..], Type::BFLOAT) => {
            hexadecimal(digits, 4)
        }
        ([b'0', b'x', b'K', digits @ ..], Type::X86_FP80) => {
            let (high, low) = digits.split_at(digits.len().min(4));
            Some(hexadecimal(high, 4)? << 64 | hexadecimal(low, 16)?)
        }
        // The low half comes first.
        ([b'0', b'x', b'L', digits @ ..], Type::FP128) | ([b'0', b'x', b'M', digits @ ..], Type::PPC_FP128) => {
            let (low, high) = digits.split_at_checked(16).unwrap_or((&[], digits));
            Some(hexadecimal(high, 16)? << 64 | hexadecimal(low, 16)?)
        }
        ([b'0', b'x'], _) => None,
        ([b'0', b'x', digits @ ..], _) => floats::narrow(hexadecimal(digits, 32)?.try_into().ok()?, ty),
        _ => floats::narrow(str::from_utf8(literal).ok()?.parse::<f64>().ok()?.to_bits(), ty),
    }
}

/// The value of a valid expression over plain numbers or null.
fn fold(cx: &Context, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
    match (op, operands) {
        (Op::PtrToInt | Op::IntToPtr | Op::Trunc, &[value]) if cx.is_valid_cast(op, cx.constant_type(value), ty) => {
            match op {
                Op::Trunc => Some(cx.int(ty, cx.as_unsigned(value)?)),
                _ => cx.is_zero(value).then(|| cx.zero(ty)),
            }
        }
        (Op::Add | Op::Sub | Op::Xor, &[left, right]) if cx.constant_type(right) == ty => {
            let (left, right) = (cx.as_unsigned(left)?, cx.as_unsigned(right)?);
            Some(cx.int(
                ty,
                match op {
                    Op::Add => left.wrapping_add(right),
                    Op::Sub => left.wrapping_sub(right),
                    _ => left ^ right,
                },
            ))
        }
        _ => None,
    }
}

impl Parser<'_> {
    pub(super) fn typed_constant(&mut self) -> Result<Value> {
        let ty = self.ty()?;
        self.constant(ty)
    }

    #[inline]
    pub(super) fn constant(&mut self, ty: Type) -> Result<Value> {
        let value = match (self.lexer.token, ty.int_bits()) {
            (Token::Integer(literal), Some(width)) => match small_integer(literal) {
                Some(number) if width <= 128 => self.cx().int(ty, number as u128),
                _ => integer_constant(self.cx(), width, big_integer(literal)),
            },
            (Token::Global(name), _) => self.global_reference(name, ty)?.into(),
            _ => return self.rarer_constant(ty),
        };
        self.lexer.advance();
        Ok(value)
    }

    #[cold]
    pub(super) fn type_mismatch(&self, offset: usize, found: Type, expected: Type) -> Box<ParseError> {
        error_at(offset, format!("this has type {}, but {} is expected", self.show(found), self.show(expected)))
    }

    fn rarer_constant(&mut self, ty: Type) -> Result<Value> {
        let cx = self.cx();
        let is_ordinary = !matches!(ty, Type::LABEL | Type::METADATA) && cx.is_first_class(ty);
        let value = match self.lexer.token {
            Token::Float(literal) if ty.is_float() => match float_bits(literal, ty) {
                Some(bits) => cx.float(ty, bits),
                None => {
                    return Err(self.error(format!("this literal is not exactly a value of type {}", self.show(ty))));
                }
            },
            Token::Word(word @ (b"true" | b"false")) if ty == Type::I1 => Value::bool(word == b"true"),
            Token::Word(b"null") if ty.is_pointer() => cx.zero(ty),
            Token::Word(b"none") if ty == Type::TOKEN => cx.zero(ty),
            Token::Word(b"zeroinitializer") if is_ordinary => cx.zero(ty),
            Token::Word(b"undef") if is_ordinary => cx.undef(ty),
            Token::Word(b"poison") if is_ordinary => cx.poison(ty),
            _ => {
                let offset = self.lexer.offset;
                let value = self.nested(|parser| parser.composite_constant(ty))?;
                let found = self.cx().constant_type(value);
                return if found == ty { Ok(value) } else { Err(self.type_mismatch(offset, found, ty)) };
            }
        };
        self.lexer.advance();
        Ok(value)
    }

    fn composite_constant(&mut self, ty: Type) -> Result<Value> {
        let offset = self.lexer.offset;
        match (self.lexer.token, self.cx().compound(ty)) {
            (Token::Punctuation(b'['), Some(Compound::Array { .. })) => self.aggregate(ty, b"[]"),
            (Token::Punctuation(b'<'), Some(Compound::Vector { scalable: false, .. })) => self.aggregate(ty, b"<>"),
            (Token::Punctuation(b'{'), Some(Compound::Struct(StructType { packed: false, opaque: false, .. }))) => {
                self.aggregate(ty, b"{}")
            }
            (Token::Punctuation(b'<'), Some(Compound::Struct(StructType { packed: true, .. }))) => {
                self.lexer.advance();
                let value = self.aggregate(ty, b"{}")?;
                self.expect(b'>')?;
                Ok(value)
            }
            (Token::Word(b"c"), _) => {
                self.lexer.advance();
                let bytes = self.string()?;
                Ok(self.cx().data(self.cx().array_type(Type::I8, bytes.len() as u64), &bytes))
            }
            (Token::Word(b"splat"), Some(&Compound::Vector { element, length, scalable })) => {
                if length > SPLAT_LIMIT && !scalable {
                    return Err(self.error(format!("limpid's limit for a splat is {SPLAT_LIMIT} lanes")));
                }
                self.lexer.advance();
                let lane = self.parenthesized(|parser| parser.member(element))?;
                Ok(self.cx().splat(ty, lane))
            }
            (Token::Word(b"blockaddress"), _) => self.block_address(ty),
            (Token::Word(keyword @ (b"dso_local_equivalent" | b"no_cfi")), _) => {
                self.lexer.advance();
                let global = self.constant(ty)?.as_global().ok_or_else(|| error_at(offset, "this needs a global"))?;
                let wrap = if keyword == b"no_cfi" { Constant::NoCfi } else { Constant::DsoLocalEquivalent };
                Ok(self.cx().intern_constant(ty, wrap(global)))
            }
            (Token::Word(b"ptrauth"), _) => {
                self.lexer.advance();
                let mut operands = self.list(b"()", Self::typed_constant)?;
                let optional = [Type::I64, Type::PTR, Type::PTR].map(|ty| self.cx().zero(ty));
                let omitted = operands.len().checked_sub(2).and_then(|given| optional.get(given..));
                operands.extend(omitted.ok_or_else(|| error_at(offset, "ptrauth takes two to five operands"))?);
                Ok(self.cx().intern_constant(self.cx().constant_type(operands[0]), Constant::PtrAuth(&operands)))
            }
            _ => self.expression()?.ok_or_else(|| self.expected(&format!("a constant of type {}", self.show(ty)))),
        }
    }

    /// A constant after its type, which must be `expected`.
    fn member(&mut self, expected: Type) -> Result<Value> {
        let offset = self.lexer.offset;
        match self.ty()? {
            found if found == expected => self.constant(found),
            found => Err(self.type_mismatch(offset, found, expected)),
        }
    }

    fn aggregate(&mut self, ty: Type, brackets: &[u8; 2]) -> Result<Value> {
        let (offset, wanted) = (self.lexer.offset, self.cx().member_count(ty).unwrap_or(0));
        let mut count = 0;
        let members = self.list(brackets, |parser| {
            count += 1;
            match parser.cx().member_type(ty, count - 1) {
                Some(expected) => parser.member(expected),
                None => parser.typed_constant(),
            }
        })?;
        if count != wanted {
            return Err(error_at(offset, format!("{} has {wanted} members, but {count} are given", self.show(ty))));
        }
        // LLVM reads `[]` as poison, which is the same when there are no bits.
        Ok(if members.is_empty() && brackets == b"[]" {
            self.cx().poison(ty)
        } else {
            self.cx().aggregate(ty, &members)
        })
    }

    fn block_address(&mut self, ty: Type) -> Result<Value> {
        self.lexer.advance();
        self.expect(b'(')?;
        let Token::Global(name) = self.lexer.token else { return Err(self.expected("a function")) };
        let function = self.global_reference(name, ty)?;
        self.lexer.advance();
        self.expect(b',')?;
        let label = match self.lexer.token {
            Token::Local(block) => self.addressed_blocks.get(&function).and_then(|blocks| blocks.get(&block.key())),
            _ => None,
        };
        let label = label.ok_or_else(|| self.expected("a block"))?.0;
        self.lexer.advance();
        self.expect(b')')?;
        Ok(self.cx().intern_constant(ty, Constant::BlockAddress { function, label }))
    }

    /// A constant expression, if one starts here.
    pub(super) fn expression(&mut self) -> Result<Option<Value>> {
        use Op::*;
        const ALLOWED: [Op; 13] = [
            Gep(Type::VOID),
            BitCast,
            IntToPtr,
            PtrToInt,
            PtrToAddr,
            AddrSpaceCast,
            Trunc,
            Add,
            Sub,
            Xor,
            ExtractElement,
            InsertElement,
            ShuffleVector,
        ];
        let offset = self.lexer.offset;
        let Some(mut op) = self.keyword(|word| ALLOWED.into_iter().find(|op| op.name() == word)) else {
            return Ok(None);
        };
        let flags = self.flags(match op {
            Gep(_) => GEP_FLAGS,
            Add | Sub => Flags::NUW | Flags::NSW,
            _ => Flags::empty(),
        });
        let in_range = if matches!(op, Gep(_)) && self.eat_word("inrange") { Some(self.bounds()?) } else { None };
        self.expect(b'(')?;
        if let Gep(source) = &mut op {
            *source = self.ty()?;
            self.expect(b',')?;
        }
        let mut operands = vec![self.typed_constant()?];
        let mut cast_type = None;
        if op.is_cast() {
            self.expect_word("to")?;
            cast_type = Some(self.ty()?);
        }
        while self.list_continues(b')', false)? {
            operands.push(self.typed_constant()?);
        }

        let cx = self.cx();
        let types: Vec<Type> = operands.iter().map(|&operand| cx.constant_type(operand)).collect();
        let ty = match (op, &types[..], cast_type) {
            (_, [_], Some(ty)) => ty,
            (Gep(_), [pointer, indices @ ..], _) => cx.gep_result_type(*pointer, indices.iter().copied()),
            (Add | Sub | Xor, &[first, _], _) | (InsertElement, &[first, _, _], _) => first,
            (ExtractElement, &[vector, _], _) => cx.scalar_type(vector),
            (ShuffleVector, &[vector, _, mask], _) => cx.with_scalar_type(mask, cx.scalar_type(vector)),
            _ => return Err(error_at(offset, format!("wrong number of operands for '{}'", op.name()))),
        };
        if let Some(folded) = fold(cx, op, ty, &operands) {
            return Ok(Some(folded));
        }
        let is_identity = match op {
            Gep(_) => in_range.is_none() && ty.is_pointer() && operands[1..].iter().all(|&index| cx.is_zero(index)),
            _ => op == BitCast && !cx.is_aggregate(ty),
        };
        if is_identity && ty == types[0] {
            return Ok(Some(operands[0]));
        }
        Ok(Some(cx.intern_constant(ty, Constant::Expr(&ConstExpr { op, flags, operands: operands.into(), in_range }))))
    }

    /// `(low, high)`, which must not be empty.
    pub(super) fn bounds(&mut self) -> Result<(i64, i64)> {
        let offset = self.lexer.offset;
        match self.list(b"()", Self::integer)?[..] {
            [low, high] if low < high => Ok((low, high)),
            _ => Err(error_at(offset, "expected two bounds, the lower one first")),
        }
    }
}
