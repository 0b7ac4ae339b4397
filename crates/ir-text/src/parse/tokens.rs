//! The parser's small steps: punctuation, keywords, numbers, strings and lists.

use std::borrow::Cow;

use limpid_ir::{Align, Flags, NESTING_LIMIT, Type};

use super::lexer::{Token, unescape};
use super::{ParseError, Parser, Result, error_at};
use crate::spellings::{OPERATION_FLAGS, Spellings, number_of};

pub fn too_deep(offset: usize) -> Box<ParseError> {
    error_at(offset, format!("this nests more than {NESTING_LIMIT} levels deep, which is limpid's limit"))
}

/// The value of an integer token, if it has at most 127 bits.
#[inline]
pub fn small_integer(literal: &[u8]) -> Option<i128> {
    let magnitude = |digits: &[u8]| match digits.len() {
        ..=19 => Some(digits.iter().fold(0u64, |number, digit| number * 10 + u64::from(digit - b'0')).into()),
        _ => std::str::from_utf8(digits).ok()?.parse::<i128>().ok(),
    };
    match literal {
        [b'u' | b's', ..] => super::constants::big_integer(literal).try_into().ok(),
        [b'-', digits @ ..] => Some(-magnitude(digits)?),
        [b'+', digits @ ..] | digits => magnitude(digits),
    }
}

impl<'a> Parser<'a> {
    #[inline]
    pub(super) fn take(&mut self) -> Token<'a> {
        let token = self.lexer.token;
        self.lexer.advance();
        token
    }

    /// An error at the current token.
    #[cold]
    pub(super) fn error(&self, message: impl Into<String>) -> Box<ParseError> {
        error_at(self.lexer.offset, message)
    }

    #[cold]
    pub(super) fn expected(&self, what: &str) -> Box<ParseError> {
        let found = &self.lexer.text[self.lexer.offset..self.lexer.end];
        match self.lexer.token {
            Token::Invalid(reason) => self.error(reason),
            Token::End => self.error(format!("expected {what}, but the file ends")),
            _ if found.len() > 40 => self.error(format!("expected {what}")),
            _ => self.error(format!("expected {what}, found '{}'", String::from_utf8_lossy(found))),
        }
    }

    pub(super) fn show(&self, ty: Type) -> String {
        crate::print_type(self.cx(), ty)
    }

    #[inline]
    pub(super) fn at(&self, punctuation: u8) -> bool {
        matches!(self.lexer.token, Token::Punctuation(found) if found == punctuation)
    }

    #[inline]
    fn advance_if(&mut self, condition: bool) -> bool {
        if condition {
            self.lexer.advance();
        }
        condition
    }

    #[inline]
    pub(super) fn eat(&mut self, punctuation: u8) -> bool {
        self.advance_if(self.at(punctuation))
    }

    #[inline]
    pub(super) fn expect(&mut self, punctuation: u8) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected_punctuation(punctuation)) }
    }

    #[cold]
    fn expected_punctuation(&self, punctuation: u8) -> Box<ParseError> {
        self.expected(&format!("'{}'", char::from(punctuation)))
    }

    /// The current token if it is a word, or else nothing.
    #[inline]
    pub(super) fn word(&self) -> &'a [u8] {
        match self.lexer.token {
            Token::Word(word) => word,
            _ => &[],
        }
    }

    #[inline]
    pub(super) fn eat_word(&mut self, word: &str) -> bool {
        self.advance_if(self.word() == word.as_bytes())
    }

    pub(super) fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(&format!("'{word}'"))) }
    }

    pub(super) fn eat_ellipsis(&mut self) -> bool {
        self.advance_if(matches!(self.lexer.token, Token::Ellipsis))
    }

    /// Takes the current token if it is a word that `lookup` knows.
    #[inline]
    pub(super) fn keyword<T>(&mut self, lookup: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let Token::Word(word) = self.lexer.token else { return None };
        let found = lookup(std::str::from_utf8(word).ok()?)?;
        self.lexer.advance();
        Some(found)
    }

    pub(super) fn require_keyword<T>(&mut self, lookup: impl FnOnce(&str) -> Option<T>, what: &str) -> Result<T> {
        self.keyword(lookup).ok_or_else(|| self.expected(what))
    }

    pub(super) fn spelled(&mut self, table: Spellings, what: &str) -> Result<u64> {
        self.require_keyword(|word| number_of(table, word.as_bytes()), what)
    }

    /// Takes any flags that `allowed` contains.
    pub(super) fn flags(&mut self, allowed: Flags) -> Flags {
        let mut flags = Flags::empty();
        while let Token::Word(word) = self.lexer.token
            && let Some(entry) =
                OPERATION_FLAGS.iter().find(|entry| allowed.contains(entry.0) && entry.1.as_bytes() == word)
        {
            flags |= entry.0;
            self.lexer.advance();
        }
        flags
    }

    pub(super) fn flag(&mut self, word: &str, flag: Flags) -> Flags {
        if self.eat_word(word) { flag } else { Flags::empty() }
    }

    pub(super) fn string(&mut self) -> Result<Cow<'a, [u8]>> {
        let Token::String(raw) = self.lexer.token else { return Err(self.expected("a string")) };
        self.lexer.advance();
        Ok(unescape(raw))
    }

    /// An integer that `T` can hold.
    #[inline]
    pub(super) fn integer<T: TryFrom<i128>>(&mut self) -> Result<T> {
        let Token::Integer(literal) = self.lexer.token else { return Err(self.expected("an integer")) };
        let number = small_integer(literal).and_then(|number| number.try_into().ok());
        let number = number.ok_or_else(|| self.error("this number is out of range"))?;
        self.lexer.advance();
        Ok(number)
    }

    #[inline]
    pub(super) fn unsigned(&mut self, limit: u64) -> Result<u64> {
        let offset = self.lexer.offset;
        let number = self.integer()?;
        if number <= limit { Ok(number) } else { Err(error_at(offset, format!("this number can be at most {limit}"))) }
    }

    pub(super) fn alignment(&mut self) -> Result<Align> {
        let offset = self.lexer.offset;
        let message = || format!("an alignment must be a power of two, at most {}", Align::MAX.bytes());
        Align::from_bytes(self.integer()?).ok_or_else(|| error_at(offset, message()))
    }

    pub(super) fn address_space(&mut self) -> Result<Option<u32>> {
        if !self.eat_word("addrspace") {
            return Ok(None);
        }
        self.parenthesized(|parser| {
            let layout = &parser.cx().layout;
            let space = match parser.lexer.token {
                Token::String(b"A") => layout.alloca_address_space,
                Token::String(b"G") => layout.globals_address_space,
                Token::String(b"P") => layout.program_address_space,
                _ => return Ok(Some(parser.unsigned(Type::MAX_ADDRESS_SPACE.into())? as u32)),
            };
            parser.lexer.advance();
            Ok(Some(space))
        })
    }

    pub(super) fn parenthesized<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect(b'(')?;
        let result = inside(self)?;
        self.expect(b')')?;
        Ok(result)
    }

    /// Steps through a list whose opening bracket is taken: returns whether an item comes next, or else takes `close`.
    #[inline]
    pub(super) fn list_continues(&mut self, close: u8, is_first: bool) -> Result<bool> {
        if self.eat(close) {
            Ok(false)
        } else if is_first || self.eat(b',') {
            Ok(true)
        } else {
            Err(self.expected(&format!("',' or '{}'", char::from(close))))
        }
    }

    /// Items between brackets, with commas between them.
    pub(super) fn list<T>(
        &mut self,
        brackets: &[u8; 2],
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(brackets[0])?;
        let mut items = Vec::new();
        while self.list_continues(brackets[1], items.is_empty())? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Bounds the parser's recursion.
    pub(super) fn nested<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == NESTING_LIMIT {
            return Err(too_deep(self.lexer.offset));
        }
        self.depth += 1;
        let result = inside(self);
        self.depth -= 1;
        result
    }
}
