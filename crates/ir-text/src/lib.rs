//! Reader and writer of LLVM IR text.

mod debug_fields;
mod floats;
mod parse;
mod print;
mod spellings;

pub use parse::{ParseError, Positions, Reader, parse};
pub use print::{FunctionText, print, print_function, print_instruction, print_operand, print_type};
