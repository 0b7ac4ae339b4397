//! Reader and writer of LLVM's MIR format.
//!
//! Instructions become ordinary machine IR. Whatever no pass needs to understand (the module's text, a function's
//! header, unusual operands) is carried through as it was written. An opcode that the target's table lacks becomes
//! [`Opcode::FOREIGN`], which is a barrier unless the target knows it to be plain arithmetic.
//!
//! A `debug-instr-number` turns into the `value` of each operand that its instruction defines. Passes move those
//! operands, and the writer then states where each went as a substitution.

mod debug_values;
mod describe;
mod edit;
mod instruction;
mod memory;
mod read;
mod symbols;
mod verify;
mod write;

pub use describe::{Compiled, Printed, describe};
use limpid_mir::{Function, Inst, Opcode, Operand, Reg, RegSet};
pub use read::read;
pub use symbols::{Reference, Symbols, unescaped};
pub use verify::verify;
pub use write::write;

/// What a register's name stands for.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Named {
    /// The low bytes of one register.
    Part(Reg, u8),
    /// A tuple, or a view that the machine IR has no form for. Empty for registers that it does not track.
    Several(RegSet),
    Zero,
}

/// An instruction as MIR spells it.
pub struct Spelled {
    pub opcode: String,
    pub results: usize,
    /// Each with the size of its register.
    pub operands: Vec<(Operand, u8)>,
    /// Operands that are only text.
    pub rest: Vec<String>,
}

/// A target's names.
pub trait Syntax {
    fn read_register(&self, name: &str) -> Option<Named>;
    /// `None` is the zero register.
    fn register_name(&self, reg: Option<Reg>, size: u8) -> String;
    /// The opcode, size and variant. For [`Opcode::FOREIGN`] the variant is one if it only computes its results.
    fn read_opcode(&self, name: &str) -> (Opcode, u8, u8);
    /// Whether instructions with this opcode neither touch memory nor have other effects.
    fn only_computes(&self, name: &str) -> bool;
    /// The registers that a call with this mask overwrites.
    fn read_mask(&self, name: &str) -> Option<RegSet>;
    /// Whether operand `index` of an instruction from the table can be the zero register.
    fn takes_zero(&self, inst: &Inst, index: usize) -> bool;
    /// The instructions that stand for one which did not come from a file as it is.
    fn spell(&self, func: &Function, inst: &Inst) -> Vec<Spelled>;
    /// Rewrites what LLVM does in another way, in a function that the pipeline has compiled.
    fn prepare(&self, func: &mut Function);
    /// What goes before a symbol that is relocated in this way.
    fn symbol_flags(&self, access: u8) -> &'static str;
    /// Checks an instruction from the table against its row: fully if it accesses memory, or if `is_strict`.
    fn check(&self, func: &Function, inst: &Inst, is_strict: bool) -> Result<(), String>;
    /// Whether control never goes on past the instruction with this opcode.
    fn ends_block(&self, name: &str) -> bool;
}

#[derive(Debug)]
pub struct ReadError {
    pub offset: usize,
    pub message: String,
}

/// A block's lines before its instructions.
#[derive(Clone, Default)]
struct BlockHeader {
    /// What follows `bb.N` in its label.
    suffix: String,
    live_ins: String,
    /// As written, for each successor.
    weights: Vec<Option<String>>,
    states_successors: bool,
}

pub struct MachineFunction {
    pub name: String,
    pub func: Function,
    /// For each block.
    pub live_ins: Vec<RegSet>,
    /// The keys other than the body and the substitutions, as written.
    header: String,
    substitutions: Vec<String>,
    block_headers: Vec<BlockHeader>,
    /// The number and class that each virtual register had in the file.
    virtual_regs: Vec<(String, String)>,
    /// The instruction number and operand that each value from `first_value` on stands for.
    numbered: Vec<(u32, usize)>,
    highest_number: u32,
    /// Where each note's instruction is in the file.
    offsets: Vec<usize>,
}

impl MachineFunction {
    /// A fault of an instruction that was read from the file.
    pub fn error_at(&self, inst: &Inst, message: &str) -> ReadError {
        let offset = self.offsets.get((inst.note as usize).wrapping_sub(1)).copied().unwrap_or(0);
        ReadError { offset, message: format!("in function '{}': {message}", self.name) }
    }

    /// As in a label, such as `bb.2.loop`.
    pub fn block_name(&self, block: limpid_mir::Block) -> String {
        format!("bb.{}", self.block_headers[block.as_u32() as usize].suffix.split(' ').next().unwrap_or_default())
    }
}

pub struct File {
    /// Empty if the file has none.
    pub module: limpid_ir::Module,
    pub functions: Vec<MachineFunction>,
    module_text: String,
}

/// Values for instruction numbers are this far up, clear of any virtual register.
const FIRST_VALUE: usize = 1 << 28;
