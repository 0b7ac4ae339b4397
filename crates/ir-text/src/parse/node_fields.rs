//! The named fields of debug-info nodes.

use dashu_int::ops::BitTest;
use limpid_ir::*;

use super::constants::{big_integer, integer_constant};
use super::lexer::{Name, Token};
use super::metadata::Reference;
use super::{Parser, Result, error_at};
use crate::debug_fields::*;

impl Parser<'_> {
    pub(super) fn specialized_node(&mut self, kind: NodeKind, distinct: bool) -> Result<Node> {
        let start = self.lexer.offset;
        self.lexer.advance();
        if kind == NodeKind::Expression {
            return Ok(Node { kind, distinct: false, words: self.list(b"()", Self::expression_word)?.into() });
        }
        let fields = kind.fields();
        let words = fields.iter().map(|&(field, _)| default_word(kind, field)).collect();
        let mut node = Node { kind, distinct, words };
        self.expect(b'(')?;
        let (mut given, mut next, mut is_first) = (0u32, 0, true);
        while self.list_continues(b')', std::mem::take(&mut is_first))? {
            let offset = self.lexer.offset;
            let Token::Label(Name::Plain(name)) = self.lexer.token else { return Err(self.expected("a field's name")) };
            self.lexer.advance();
            // Fields nearly always come in order.
            let mut positions = (next..fields.len()).chain(0..next);
            match positions.find(|&at| fields[at].0.name().as_bytes() == name && fields[at].0 != Field::PtrAuth) {
                Some(position) if given >> position & 1 != 0 => {
                    return Err(error_at(offset, "this field is given twice"));
                }
                Some(position) => {
                    (given, next) = (given | 1 << position, position + 1);
                    node.words[position] = self.field(kind, fields[position])?;
                }
                None if self.derived_field(&mut node, name, given)? => {}
                None => {
                    return Err(error_at(offset, format!("{} has no field '{}'", kind.name(), name.escape_ascii())));
                }
            }
        }
        let is_given = |field| kind.position(field).is_some_and(|position| given >> position & 1 != 0);
        let problem = match required_fields(kind).iter().find(|&&field| !is_given(field)) {
            Some(field) => format!("needs the field '{}'", field.name()),
            None if is_given(Field::Checksum) != is_given(Field::ChecksumKind) => {
                "needs 'checksum' and 'checksumkind' together".into()
            }
            None if kind == NodeKind::CompileUnit
                && is_given(Field::Language) == is_given(Field::SourceLanguageName) =>
            {
                "needs either 'language' or 'sourceLanguageName'".into()
            }
            None if !distinct && matches!(kind, NodeKind::CompileUnit | NodeKind::AssignId) => {
                "must be distinct".into()
            }
            None => return Ok(node),
        };
        Err(error_at(start, format!("{} {problem}", kind.name())))
    }

    /// Takes a field that is stored as part of another, if `name` is one.
    fn derived_field(&mut self, node: &mut Node, name: &[u8], given: u32) -> Result<bool> {
        let (field, shift, width, value) = match (node.kind, name) {
            (NodeKind::Generic, b"operands") => {
                let operands = self.list(b"{}", Self::metadata_operand)?;
                node.words = [&node.words[..node.kind.fields().len()], &operands].concat().into();
                return Ok(true);
            }
            (NodeKind::Subprogram, b"virtuality") => (Field::SpFlags, 0, 2, self.named_constant(&VIRTUALITIES, 2)?),
            (NodeKind::Subprogram, b"isLocal") => (Field::SpFlags, 2, 1, self.boolean()?),
            (NodeKind::Subprogram, b"isDefinition") => (Field::SpFlags, 3, 1, self.boolean()?),
            (NodeKind::Subprogram, b"isOptimized") => (Field::SpFlags, 4, 1, self.boolean()?),
            (NodeKind::DerivedType, _) => match POINTER_AUTH_PARTS.iter().find(|part| part.0.as_bytes() == name) {
                Some(&(_, shift, 1)) => (Field::PtrAuth, shift, 1, self.boolean()?),
                Some(&(_, shift, width)) => (Field::PtrAuth, shift, width, self.unsigned((1 << width) - 1)?),
                None => return Ok(false),
            },
            _ => return Ok(false),
        };
        // `spFlags` overrides the older fields that it replaced.
        if node.kind.position(field).is_some_and(|position| given >> position & 1 == 0) {
            node.set(field, node.get(field) & !(((1 << width) - 1) << shift) | value << shift);
        }
        Ok(true)
    }

    fn expression_word(&mut self) -> Result<u64> {
        match self.keyword(|word| OPERATIONS.number(word.as_bytes()).or_else(|| ENCODINGS.number(word.as_bytes()))) {
            Some(number) => Ok(number),
            None if matches!(self.lexer.token, Token::Integer(_)) => self.integer(),
            None => Err(self.expected("a DWARF operation or a number")),
        }
    }

    fn boolean(&mut self) -> Result<u64> {
        self.spelled(&[(0, "false"), (1, "true")], "'true' or 'false'")
    }

    fn named_constant(&mut self, constants: &Constants, limit: u64) -> Result<u64> {
        match self.lexer.token {
            Token::Word(_) => {
                self.require_keyword(|word| constants.number(word.as_bytes()), "a constant for this field")
            }
            _ => self.unsigned(limit),
        }
    }

    fn field(&mut self, kind: NodeKind, (field, ty): (Field, FieldType)) -> Result<u64> {
        match (ty, self.lexer.token) {
            (FieldType::Node, Token::Integer(_)) if kind == NodeKind::GenericSubrange => {
                let words = [gimli::DW_OP_consts.0.into(), self.integer::<i64>()? as u64];
                Ok(Md::pack(Some(self.cx().intern_expression(&words))))
            }
            (FieldType::Number, Token::Integer(literal)) => self.number_field(field, literal),
            (FieldType::Node | FieldType::Number, _) => self.metadata_operand(),
            (FieldType::String, _) => {
                let text = self.string()?;
                // Only for embedded source does empty differ from absent.
                Ok(if text.is_empty() && field != Field::Source { 0 } else { self.leaf(Metadata::String(text.into())) })
            }
            (FieldType::Signed, _) => Ok(self.integer::<i64>()? as u64),
            (FieldType::Bool, _) => self.boolean(),
            (FieldType::Unsigned, _) => self.unsigned_field(kind, field),
            (FieldType::Optional, _) => Ok(self.unsigned_field(kind, field)? + 1),
        }
    }

    fn number_field(&mut self, field: Field, literal: &[u8]) -> Result<Reference> {
        let value = match field {
            Field::Size | Field::Offset => match self.integer::<u64>()? {
                0 => return Ok(0),
                bits => self.cx().int(Type::I64, bits.into()),
            },
            // These have any width, and keep their value whether they are read as signed or as unsigned.
            Field::Value | Field::Numerator | Field::Denominator => {
                let number = big_integer(literal);
                let magnitude = if number < dashu_int::IBig::ZERO { !&number } else { number.clone() };
                let width = u32::try_from(magnitude.bit_len() + 1).ok().filter(|&width| width <= Type::MAX_INT_BITS);
                let width = width.ok_or_else(|| self.error("this number is out of range"))?;
                self.lexer.advance();
                integer_constant(self.cx(), width.max(64), number)
            }
            _ => {
                let number = self.integer()?;
                self.cx().signed_int(Type::I64, number)
            }
        };
        Ok(self.leaf(Metadata::Constant(value)))
    }

    fn unsigned_field(&mut self, kind: NodeKind, field: Field) -> Result<u64> {
        match notation(kind, field) {
            Notation::Decimal => self.unsigned(limit(field)),
            Notation::Named(constants) => self.named_constant(constants, limit(field)),
            Notation::Mask(table) => {
                let mut mask = 0;
                loop {
                    mask |= match self.lexer.token {
                        Token::Integer(_) => self.unsigned(limit(field))?,
                        _ => self.spelled(table, "a debug-info flag")?,
                    };
                    if !self.eat(b'|') {
                        return Ok(mask);
                    }
                }
            }
        }
    }
}
