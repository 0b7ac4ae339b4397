//! Reader and writer of LLVM IR text.

mod debug_fields;
mod floats;
mod parse;
mod print;
mod spellings;

pub use parse::{ParseError, Positions, Reader, parse};
pub use print::{
    FunctionText, NodeNumbers, print, print_expression, print_function, print_instruction, print_operand, print_type,
    print_with_node_numbers,
};
