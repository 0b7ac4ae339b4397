//! The machine IR shared by all targets.
//!
//! Before register allocation, every virtual register is defined in one block, by one phi or by a short run of
//! instructions (a copy, then instructions that modify it), and that definition dominates its uses. Physical
//! registers carry values only within a block, or into it from the caller or the unwinder.
//!
//! Allocation rewrites each operand's `reg` and keeps its `value`, so a value is still named by the
//! instruction and operand that define it. Variable locations are worked out from that, after all passes.
//! No pass removes an instruction: it becomes [`Opcode::NOP`], which keeps the debug records before it in place.

mod frame;
mod function;
mod inst;
mod notes;
mod reg;

pub use frame::*;
pub use function::*;
pub use inst::*;
pub use limpid_graph::{Block, Cfg};
pub use notes::*;
pub use reg::*;
