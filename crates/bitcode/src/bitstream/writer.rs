//! Writes blocks and records. Only blobs, which need one, use an abbreviation.

use super::*;

/// Enough for the four built-in ids and a few abbreviations.
const BLOCK_WIDTH: u32 = 3;
const VARIABLE_ENCODING: u64 = 2;
const BLOB_ENCODING: u64 = 5;

pub struct Stream {
    bytes: Vec<u8>,
    /// Fewer than 32 bits that do not fill a word yet.
    pending: u64,
    pending_bits: u32,
    width: u32,
}

impl Stream {
    pub fn top_level() -> Stream {
        Stream { width: TOP_LEVEL_WIDTH, ..Stream::default() }
    }

    #[inline]
    pub fn fixed(&mut self, value: u64, width: u32) {
        self.pending |= value << self.pending_bits;
        self.pending_bits += width;
        if self.pending_bits >= 32 {
            self.bytes.extend_from_slice(&(self.pending as u32).to_le_bytes());
            self.pending >>= 32;
            self.pending_bits -= 32;
        }
    }

    #[inline]
    pub fn variable(&mut self, mut value: u64, width: u32) {
        let more = 1 << (width - 1);
        while value >= more {
            self.fixed(value & (more - 1) | more, width);
            value >>= width - 1;
        }
        self.fixed(value, width);
    }

    fn align(&mut self) {
        self.fixed(0, (32 - self.pending_bits) % 32);
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.align();
        self.bytes
    }

    pub fn record(&mut self, code: u32, fields: &[u64]) {
        self.fixed(UNABBREVIATED, self.width);
        self.variable(code.into(), 6);
        self.variable(fields.len() as u64, 6);
        fields.iter().for_each(|&field| self.variable(field, 6));
    }

    /// A record of some numbers and then the bytes of a name.
    pub fn text_record(&mut self, code: u32, numbers: &[u64], text: &[u8]) {
        let fields: Vec<u64> = numbers.iter().copied().chain(text.iter().map(|&byte| byte.into())).collect();
        self.record(code, &fields);
    }

    /// A block can hold one of these.
    pub fn blob_record(&mut self, code: u32, numbers: &[u64], blob: &[u8]) {
        self.fixed(DEFINE_ABBREVIATION, self.width);
        self.variable(numbers.len() as u64 + 2, 5);
        self.fixed(1, 1);
        self.variable(code.into(), 8);
        for _ in numbers {
            self.fixed(VARIABLE_ENCODING << 1, 4);
            self.variable(6, 5);
        }
        self.fixed(BLOB_ENCODING << 1, 4);

        self.fixed(FIRST_ABBREVIATION, self.width);
        numbers.iter().chain([&(blob.len() as u64)]).for_each(|&number| self.variable(number, 6));
        self.align();
        self.bytes.extend_from_slice(blob);
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
    }

    pub fn block(&mut self, id: u32, contents: impl FnOnce(&mut Stream)) {
        self.fixed(ENTER_BLOCK, self.width);
        self.variable(id.into(), 8);
        self.variable(BLOCK_WIDTH.into(), 4);
        self.align();
        self.fixed(0, 32);
        let (start, outer_width) = (self.bytes.len(), std::mem::replace(&mut self.width, BLOCK_WIDTH));
        contents(self);
        self.fixed(END_BLOCK, self.width);
        self.align();
        self.width = outer_width;
        let words = ((self.bytes.len() - start) / 4) as u32;
        self.bytes[start - 4..start].copy_from_slice(&words.to_le_bytes());
    }

    /// Appends entries that were written apart. They must directly follow the end of a block, which is aligned.
    pub fn append(&mut self, other: Stream) {
        debug_assert_eq!((self.pending_bits, self.width), (0, other.width));
        self.bytes.extend_from_slice(&other.bytes);
        (self.pending, self.pending_bits) = (other.pending, other.pending_bits);
    }
}

impl Default for Stream {
    /// For entries that go inside some block.
    fn default() -> Stream {
        Stream { bytes: Vec::new(), pending: 0, pending_bits: 0, width: BLOCK_WIDTH }
    }
}
