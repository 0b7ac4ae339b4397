//! Reads blocks and records.
//!
//! Bits past the end read as zero, and the position is checked once per record rather than once per number.

use std::rc::Rc;

use super::*;
use crate::read::{Result, fail};

const BLOCK_INFO: u32 = 0;
const SET_BLOCK_ID: u32 = 1;
const MAX_WIDTH: u64 = 32;
/// Literal fields take no bits, so a long abbreviation could make short records enormous.
const MAX_ABBREVIATION_FIELDS: u64 = 128;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    End,
    /// The start of a block, to be followed by [`Cursor::enter`] or [`Cursor::skip`].
    Block(u32),
    Record(u32),
}

struct Abbreviation {
    code: Encoding,
    scalars: Vec<Encoding>,
    tail: Tail,
}

enum Tail {
    None,
    Array(Encoding),
    Blob,
}

#[derive(Clone, Copy)]
struct Bits<'a> {
    data: &'a [u8],
    position: usize,
}

impl Bits<'_> {
    /// At least the next 57 bits.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let byte = self.position / 8;
        let word = match self.data.get(byte..byte + 8) {
            Some(bytes) => u64::from_le_bytes(bytes.try_into().expect("eight bytes")),
            None => last_word(self.data, byte),
        };
        word >> (self.position % 8)
    }

    #[inline(always)]
    fn fixed(&mut self, width: u32) -> u64 {
        let value = self.peek() & ((1 << width) - 1);
        self.position += width as usize;
        value
    }

    #[inline(always)]
    fn variable(&mut self, width: u32) -> u64 {
        if width == 6 { self.variable6() } else { self.chunks(width) }
    }

    /// The usual width. Lengths are unpredictable, so up to four chunks are decoded without a branch.
    #[inline(always)]
    fn variable6(&mut self) -> u64 {
        let word = self.peek();
        let last_chunks = !word & 0b100000_100000_100000_100000;
        if last_chunks == 0 {
            return self.chunks(6);
        }
        self.position += last_chunks.trailing_zeros() as usize + 1;
        let word = word & (last_chunks ^ (last_chunks - 1));
        word & 0x1f | word >> 1 & 0x1f << 5 | word >> 2 & 0x1f << 10 | word >> 3 & 0x1f << 15
    }

    #[inline(always)]
    fn chunks(&mut self, width: u32) -> u64 {
        let more = 1 << (width - 1);
        let (mut value, mut shift) = (0, 0);
        loop {
            let chunk = self.fixed(width);
            value |= (chunk & (more - 1)) << shift;
            shift += width - 1;
            if chunk & more == 0 || shift >= 64 {
                return value;
            }
        }
    }

    #[inline(always)]
    fn scalar(&mut self, encoding: Encoding) -> u64 {
        match encoding {
            Encoding::Literal(value) => value,
            Encoding::Fixed(width) => self.fixed(width),
            Encoding::Variable(width) => self.variable(width),
            _ => CHAR6[self.fixed(6) as usize].into(),
        }
    }

    /// A count of things that take at least `bits_each`, so that no claimed length outgrows the file.
    #[inline(always)]
    fn length(&mut self, bits_each: u64) -> Result<usize> {
        let length = self.variable6();
        if length.saturating_mul(bits_each) > (self.data.len() * 8).saturating_sub(self.position) as u64 {
            return fail("a record is longer than the rest of the file");
        }
        Ok(length as usize)
    }

    fn align(&mut self) {
        self.position = self.position.next_multiple_of(32);
    }
}

#[cold]
fn last_word(data: &[u8], byte: usize) -> u64 {
    data.iter().skip(byte).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// The state of an enclosing block.
struct Scope {
    width: u32,
    first_abbreviation: usize,
    end: usize,
}

pub struct Cursor<'a> {
    bits: Bits<'a>,
    scope: Scope,
    outer: Vec<Scope>,
    /// Those of all open blocks, innermost last.
    abbreviations: Vec<Rc<Abbreviation>>,
    /// The abbreviations that every block with a given id starts with.
    shared: Vec<(u32, Rc<Abbreviation>)>,
    entry_start: usize,
    /// The blob of the last record that had one.
    pub blob: &'a [u8],
}

impl<'a> Cursor<'a> {
    pub fn new(data: &'a [u8], start_byte: usize) -> Self {
        Cursor {
            bits: Bits { data, position: start_byte * 8 },
            scope: Scope { width: TOP_LEVEL_WIDTH, first_abbreviation: 0, end: data.len() * 8 },
            outer: Vec::new(),
            abbreviations: Vec::new(),
            shared: Vec::new(),
            entry_start: start_byte * 8,
            blob: &[],
        }
    }

    /// The byte in which the last entry starts.
    pub fn entry_offset(&self) -> usize {
        self.entry_start / 8
    }

    /// The byte that the next entry starts in.
    pub fn offset(&self) -> usize {
        self.bits.position / 8
    }

    /// How much of the current block is still to be read.
    pub fn remaining_bits(&self) -> usize {
        self.scope.end.saturating_sub(self.bits.position)
    }

    /// Reads a bare variable-width number, as in the blob of metadata strings.
    pub fn variable6(&mut self) -> u64 {
        self.bits.variable6()
    }

    /// Reads the next entry. A record's numbers replace the contents of `fields`.
    #[inline]
    pub fn next(&mut self, fields: &mut Vec<u64>) -> Result<Entry> {
        loop {
            if let Some(entry) = self.next_or_abbreviation(fields)? {
                return Ok(entry);
            }
        }
    }

    /// The code of the next record of this block, skipping any blocks in it; `None` at its end.
    #[inline]
    pub fn next_record(&mut self, fields: &mut Vec<u64>) -> Result<Option<u32>> {
        loop {
            match self.next(fields)? {
                Entry::End => return Ok(None),
                Entry::Block(_) => self.skip()?,
                Entry::Record(code) => return Ok(Some(code)),
            }
        }
    }

    fn next_or_abbreviation(&mut self, fields: &mut Vec<u64>) -> Result<Option<Entry>> {
        // A copy in registers: stores to `fields` might otherwise alias the position.
        let mut bits = self.bits;
        self.entry_start = bits.position;
        fields.clear();
        let code = match bits.fixed(self.scope.width) {
            UNABBREVIATED => {
                let code = bits.variable6();
                let length = bits.length(6)?;
                fields.resize(length, 0);
                for field in fields {
                    *field = bits.variable6();
                }
                code
            }
            id @ FIRST_ABBREVIATION.. => {
                let index = self.scope.first_abbreviation + (id - FIRST_ABBREVIATION) as usize;
                let Some(abbreviation) = self.abbreviations.get(index) else { return fail("undefined abbreviation") };
                let code = bits.scalar(abbreviation.code);
                for &encoding in &abbreviation.scalars {
                    fields.push(bits.scalar(encoding));
                }
                match abbreviation.tail {
                    Tail::None => {}
                    Tail::Array(element) => {
                        for _ in 0..bits.length(1)? {
                            fields.push(bits.scalar(element));
                        }
                    }
                    Tail::Blob => {
                        let length = bits.length(8)?;
                        bits.align();
                        self.blob = bits.data.get(bits.position / 8..bits.position / 8 + length).unwrap_or_default();
                        bits.position += length * 8;
                        bits.align();
                    }
                }
                code
            }
            id => {
                self.bits = bits;
                return self.structure(id);
            }
        };
        self.bits = bits;
        if bits.position > self.scope.end {
            return fail("a record runs past the end of its block");
        }
        Ok(Some(Entry::Record(code.try_into().unwrap_or(u32::MAX))))
    }

    fn structure(&mut self, id: u64) -> Result<Option<Entry>> {
        match id {
            END_BLOCK => {
                self.bits.align();
                let is_at_end = self.bits.position == self.scope.end;
                let Some(outer) = self.outer.pop().filter(|_| is_at_end) else {
                    return fail("a block does not end where its header says");
                };
                self.abbreviations.truncate(self.scope.first_abbreviation);
                self.scope = outer;
                Ok(Some(Entry::End))
            }
            ENTER_BLOCK => Ok(Some(Entry::Block(self.bits.chunks(8).try_into().unwrap_or(u32::MAX)))),
            _ => {
                debug_assert_eq!(id, DEFINE_ABBREVIATION);
                let abbreviation = self.abbreviation()?;
                self.abbreviations.push(Rc::new(abbreviation));
                Ok(None)
            }
        }
    }

    fn abbreviation(&mut self) -> Result<Abbreviation> {
        let count = self.bits.chunks(5);
        if count > MAX_ABBREVIATION_FIELDS {
            return fail("an abbreviation has too many fields");
        }
        let mut encodings = Vec::new();
        for _ in 0..count {
            let kind = if self.bits.fixed(1) == 1 { None } else { Some(self.bits.fixed(3)) };
            encodings.push(match kind {
                None => Encoding::Literal(self.bits.chunks(8)),
                Some(kind @ (1 | 2)) => match (kind, self.bits.chunks(5)) {
                    (_, 0) => Encoding::Literal(0),
                    (1, width @ ..=MAX_WIDTH) => Encoding::Fixed(width as u32),
                    (_, width @ 2..=MAX_WIDTH) => Encoding::Variable(width as u32),
                    _ => return fail("an abbreviation has a field of invalid width"),
                },
                Some(3) => Encoding::Array,
                Some(4) => Encoding::Char6,
                Some(5) => Encoding::Blob,
                Some(_) => return fail("an abbreviation has an unknown encoding"),
            });
        }
        let (scalars, tail) = match &encodings[..] {
            [
                scalars @ ..,
                Encoding::Array,
                element @ (Encoding::Fixed(_) | Encoding::Variable(_) | Encoding::Char6),
            ] => (scalars, Tail::Array(*element)),
            [scalars @ .., Encoding::Blob] => (scalars, Tail::Blob),
            scalars => (scalars, Tail::None),
        };
        if scalars.is_empty() || scalars.contains(&Encoding::Array) || scalars.contains(&Encoding::Blob) {
            return fail("an abbreviation has a misplaced array or blob");
        }
        Ok(Abbreviation { code: scalars[0], scalars: scalars[1..].to_vec(), tail })
    }

    /// The abbreviation width and the end of the block that starts here.
    fn block_header(&mut self) -> Result<(u64, usize)> {
        let width = self.bits.chunks(4);
        self.bits.align();
        let end = self.bits.fixed(32) as usize * 32 + self.bits.position;
        if end > self.scope.end {
            return fail(if self.outer.is_empty() { "the file is truncated" } else { "a block outgrows its parent" });
        }
        Ok((width, end))
    }

    pub fn enter(&mut self, id: u32) -> Result<()> {
        let (width @ 2..=MAX_WIDTH, end) = self.block_header()? else {
            return fail("a block has an invalid abbreviation width");
        };
        let scope = Scope { width: width as u32, first_abbreviation: self.abbreviations.len(), end };
        self.outer.push(std::mem::replace(&mut self.scope, scope));
        self.abbreviations.extend(self.shared.iter().filter(|shared| shared.0 == id).map(|shared| shared.1.clone()));
        Ok(())
    }

    pub fn skip(&mut self) -> Result<()> {
        self.bits.position = self.block_header()?.1;
        Ok(())
    }

    /// Reads the block that starts here if it defines abbreviations for others, and skips it if not.
    pub fn skip_or_learn(&mut self, id: u32) -> Result<()> {
        if id != BLOCK_INFO {
            return self.skip();
        }
        self.enter(id)?;
        let (mut subject, mut fields) = (None, Vec::new());
        loop {
            match self.next_or_abbreviation(&mut fields)? {
                None => match subject.zip(self.abbreviations.pop()) {
                    Some(shared) => self.shared.push(shared),
                    None => return fail("a shared abbreviation names no block"),
                },
                Some(Entry::Record(SET_BLOCK_ID)) => subject = fields.first().map(|&id| id as u32),
                Some(Entry::Record(_)) => {}
                Some(Entry::Block(_)) => self.skip()?,
                Some(Entry::End) => return Ok(()),
            }
        }
    }
}
