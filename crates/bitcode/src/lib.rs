//! Reads and writes LLVM 22 bitcode.
//!
//! Reading checks what it needs in order to build a module at all; the verifier checks the rest. A ThinLTO summary,
//! the symbol table and use-list orders are skipped.

mod bitstream;
mod codes;
mod encoding;
mod node_layout;
mod read;
mod write;

pub use read::{ReadError, is_bitcode, offset_of, read};
pub use write::write;
