//! Reader and writer of LLVM IR text.

mod debug_fields;
mod floats;
mod print;
mod spellings;

pub use print::{print, print_function, print_instruction, print_operand, print_type};
