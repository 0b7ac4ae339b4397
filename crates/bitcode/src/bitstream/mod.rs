//! The container format: nested blocks of records, each a code and a list of numbers, packed at the bit level.

mod reader;
mod writer;

pub use reader::{Cursor, Entry};
pub use writer::Stream;

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const UNABBREVIATED: u64 = 3;
const FIRST_ABBREVIATION: u64 = 4;
const TOP_LEVEL_WIDTH: u32 = 2;

/// One element of an abbreviation, which says how the numbers of a record are packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Literal(u64),
    Fixed(u32),
    /// Chunks of this width, whose top bit says that another follows.
    Variable(u32),
    /// A length, then that many numbers in the next encoding.
    Array,
    Char6,
    Blob,
}
