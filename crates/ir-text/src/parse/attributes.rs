//! Attributes and calling conventions. Older spellings of memory effects and of `captures(none)` are upgraded.

use limpid_ir::*;

use super::lexer::{Name, Token};
use super::{Parser, Result, error_at};
use crate::spellings::*;

/// The effects that an attribute of a function allowed before `memory` replaced it.
fn older_memory_effects(word: &str) -> Option<u64> {
    Some(match word {
        "readnone" => 0,
        "readonly" => EVERY_LOCATION,
        "writeonly" => 2 * EVERY_LOCATION,
        "argmemonly" => 0b11,
        "inaccessiblememonly" => 0b11_00,
        "inaccessiblemem_or_argmemonly" => 0b11_11,
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn calling_convention(&mut self) -> Result<CallConv> {
        const LARGEST: u16 = 1023;
        let numbered = |word: &str| word.strip_prefix("cc")?.parse().ok().filter(|&number| number <= LARGEST.into());
        let number = if self.eat_word("cc") {
            self.unsigned(LARGEST.into())?
        } else if self.eat_word("riscv_vls_cc") {
            let offset = self.lexer.offset;
            let bits: u64 = self.parenthesized(Self::integer)?;
            let mut conventions = RISCV_FIXED_VECTOR_CONVENTIONS.zip(0..);
            let found = conventions.find(|&(_, shift)| 32 << shift == bits);
            found.ok_or_else(|| error_at(offset, "expected a power of two from 32 to 65536"))?.0.into()
        } else if matches!(self.word(), b"void" | b"ptr") {
            0
        } else {
            self.keyword(|word| number_of(CALLING_CONVENTIONS, word.as_bytes()).or_else(|| numbered(word))).unwrap_or(0)
        };
        Ok(CallConv(number as u16))
    }

    pub(super) fn attribute_group(&mut self) -> Result<()> {
        self.lexer.advance();
        let Token::AttributeGroup(number) = self.lexer.token else { return Err(self.expected("a number such as #0")) };
        self.lexer.advance();
        self.expect(b'=')?;
        self.expect(b'{')?;
        let attrs = self.function_attributes()?;
        if !self.eat(b'}') {
            return Err(self.expected("an attribute or '}'"));
        }
        self.attribute_groups.entry(number).or_default().extend(attrs);
        Ok(())
    }

    /// The attributes of a parameter or result.
    #[inline]
    pub(super) fn value_attributes(&mut self) -> Result<AttrSet> {
        if !matches!(self.lexer.token, Token::Word(_) | Token::String(_)) {
            return Ok(AttrSet::default());
        }
        std::iter::from_fn(|| self.attribute().transpose()).collect()
    }

    pub(super) fn function_attributes(&mut self) -> Result<Vec<Attr>> {
        let (mut from_groups, mut attrs, mut effects) = (Vec::new(), Vec::new(), None);
        loop {
            if let Token::AttributeGroup(number) = self.lexer.token {
                // As in LLVM, a group that is never defined is empty.
                from_groups.extend(self.attribute_groups.get(&number).into_iter().flatten().cloned());
                self.lexer.advance();
            } else if let Some(allowed) = self.keyword(older_memory_effects) {
                effects = Some(effects.unwrap_or(allowed) & allowed);
            } else if let Some(attr) = self.attribute()? {
                attrs.push(attr);
            } else {
                attrs.extend(effects.map(|effects| Attr::Int(AttrKind::Memory, effects)));
                attrs.append(&mut from_groups);
                return Ok(attrs);
            }
        }
    }

    fn attribute(&mut self) -> Result<Option<Attr>> {
        if let Token::String(_) = self.lexer.token {
            let key = self.string()?.into();
            return Ok(Some(Attr::String(key, if self.eat(b'=') { self.string()?.into() } else { Bytes::default() })));
        }
        if self.eat_word("nocapture") {
            return Ok(Some(Attr::Int(AttrKind::Captures, 0)));
        }
        let Some(kind) = self.keyword(AttrKind::from_name) else { return Ok(None) };
        Ok(Some(match kind.payload() {
            AttrPayload::None => Attr::Flag(kind),
            AttrPayload::Type => Attr::Type(kind, self.parenthesized(Self::ty)?),
            AttrPayload::RangeList => Attr::RangeList(kind, self.list(b"()", Self::bounds)?.into()),
            AttrPayload::Range => self.parenthesized(|parser| {
                let ty = parser.type_for("a range", |_, ty| ty.is_int())?;
                let low = parser.range_bound(ty)?;
                parser.expect(b',')?;
                Ok(Attr::Range(kind, low, parser.range_bound(ty)?))
            })?,
            AttrPayload::Int => Attr::Int(
                kind,
                match kind {
                    AttrKind::Align | AttrKind::AlignStack if !self.at(b'(') => {
                        self.eat(b'=');
                        self.alignment()?.bytes()
                    }
                    AttrKind::UwTable if !self.at(b'(') => ASYNCHRONOUS_TABLES,
                    _ => self.parenthesized(|parser| parser.packed_payload(kind))?,
                },
            ),
        }))
    }

    fn range_bound(&mut self, ty: Type) -> Result<Value> {
        if matches!(self.lexer.token, Token::Integer(_)) { self.constant(ty) } else { Err(self.expected("an integer")) }
    }

    fn packed_payload(&mut self, kind: AttrKind) -> Result<u64> {
        let offset = self.lexer.offset;
        match kind {
            AttrKind::Align | AttrKind::AlignStack => Ok(self.alignment()?.bytes()),
            AttrKind::UwTable => self.spelled(UNWIND_TABLES, "'sync' or 'async'"),
            AttrKind::AllocSize | AttrKind::VScaleRange => {
                let first: u32 = self.integer()?;
                let default = if kind == AttrKind::AllocSize { u32::MAX } else { first };
                let second = if self.eat(b',') { self.integer()? } else { default };
                Ok(u64::from(first) << 32 | u64::from(second))
            }
            AttrKind::AllocKind => {
                let text = self.string()?;
                let kinds = text.split(|&byte| byte == b',').map(|word| number_of(ALLOCATION_KINDS, word));
                let mask = kinds.reduce(|mask, kind| Some(mask? | kind?)).flatten();
                mask.ok_or_else(|| error_at(offset, "unknown kind of allocation"))
            }
            AttrKind::NoFpClass if matches!(self.lexer.token, Token::Word(_)) => {
                let mut mask = 0;
                while !self.at(b')') {
                    mask |= self.spelled(FLOAT_CLASSES, "a class of floating-point values")?;
                }
                Ok(mask)
            }
            AttrKind::Memory => self.memory_effects(),
            AttrKind::Captures => self.captures(),
            _ => self.integer(),
        }
    }

    /// Takes `word:`, with or without a space before the colon, if `lookup` knows the word.
    fn qualifier<T>(&mut self, lookup: impl Fn(&[u8]) -> Option<T>) -> Result<Option<T>> {
        let (Token::Label(Name::Plain(word)) | Token::Word(word)) = self.lexer.token else { return Ok(None) };
        let Some(found) = lookup(word) else { return Ok(None) };
        if let Token::Word(_) = self.take() {
            self.expect(b':')?;
        }
        Ok(Some(found))
    }

    fn memory_effects(&mut self) -> Result<u64> {
        let mut effects = None;
        loop {
            let location = self.qualifier(|word| number_of(MEMORY_LOCATIONS, word))?;
            if location.is_none() && effects.is_some() {
                return Err(self.expected("a memory location, such as 'argmem:'"));
            }
            let access = self.spelled(MEMORY_ACCESSES, "'none', 'read', 'write' or 'readwrite'")?;
            let earlier: u64 = effects.unwrap_or(0);
            let now = location.map_or(access * EVERY_LOCATION, |shift| earlier & !(3 << shift) | access << shift);
            if !self.eat(b',') {
                return Ok(now);
            }
            effects = Some(now);
        }
    }

    fn captures(&mut self) -> Result<u64> {
        let (mut general, mut returned) = (0, None);
        loop {
            if self.qualifier(|word| (word == b"ret").then_some(()))?.is_some() {
                returned = Some(0);
            }
            *returned.as_mut().unwrap_or(&mut general) |= self.spelled(CAPTURE_COMPONENTS, "what is captured")?;
            if !self.eat(b',') {
                return Ok(general << 4 | returned.unwrap_or(general));
            }
        }
    }
}
