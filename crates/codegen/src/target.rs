//! What a target provides.

use limpid_elf::{Machine, Object};
use limpid_ir::{self as ir, Align, Global};
use limpid_legalize::Legality;
use limpid_mir::{AsmPiece, Function, Inst, Reg, Slot};
use limpid_regalloc::Registers;

use crate::select::Selector;
use crate::{Error, FrameBase, Labels, LatePass, Options, Processor, Sink, Unit};

pub trait Target: Sync {
    fn machine(&self) -> Machine;
    /// The number by which unwind tables and debug info name a physical register.
    fn dwarf_register(&self, reg: Reg) -> u16;
    /// The same, for a name in assembly.
    fn dwarf_register_named(&self, name: &str) -> Option<u16>;
    /// The code generator for one function, with the CPU features that it may use.
    fn backend<'a>(&self, unit: &'a Unit<'a>, function: Global) -> Result<Box<dyn Backend + 'a>, Error>;
    /// What the optimizer may count on in a function with these attributes.
    fn processor(&self, attrs: &ir::AttrSet, options: &Options) -> Processor;
    /// In the order in which they run on optimized code.
    fn late_passes(&self) -> &'static [LatePass] {
        &[]
    }
    /// Appends `count` bytes of instructions that do nothing.
    fn pad(&self, count: usize, out: &mut Vec<u8>);
    /// Adds what the target's objects carry besides code and data.
    fn add_notes(&self, unit: &Unit<'_>, object: &mut Object);
}

pub trait Backend: Legality + Send {
    /// Selects instructions for a legalized function. An error names the instruction at fault.
    fn select(&mut self, selector: Selector<'_>) -> Result<Function, (ir::Inst, String)>;
    /// What keeps an instruction from the target's table in its place, before registers are allocated.
    fn behavior(&self, func: &Function, inst: &Inst) -> crate::sink::Behavior;
    fn registers(&self, func: &Function) -> Registers<'_>;
    /// After register allocation: lays out the frame, adds prologue and epilogues, and improves the code locally.
    fn complete(&mut self, func: &mut Function) -> Result<(), String>;
    /// After block layout: says how to unwind at each address.
    fn describe_frame(&self, func: &mut Function);
    /// Where a debugger finds a slot, from the canonical frame address if the distance is fixed.
    fn slot_address(&self, func: &Function, slot: Slot) -> (FrameBase, i64);
    /// Of functions and of loops.
    fn alignments(&self) -> (Align, Align);

    /// Encodes any instruction but a jump, a branch or inline assembly.
    fn encode(&self, func: &Function, inst: &Inst, sink: &mut Sink);
    /// The size of the shortest jump, or branch, that reaches `distance` bytes from its own start.
    fn branch_size(&self, branch: &Inst, distance: i64) -> u8;
    fn encode_branch(&self, func: &Function, branch: &Inst, size: u8, distance: i64, out: &mut Vec<u8>);
    /// Appends whole lines that assemble to what [`Backend::encode`] gives.
    fn print(&self, func: &Function, inst: &Inst, labels: &Labels<'_>, out: &mut Vec<u8>);
    fn print_branch(&self, func: &Function, branch: &Inst, size: u8, label: &str, out: &mut Vec<u8>);
    /// The text of an inline assembly instruction, with its operands filled in.
    fn inline_asm_text(
        &self,
        func: &Function,
        inst: &Inst,
        pieces: &[AsmPiece],
        labels: &Labels<'_>,
    ) -> Result<Vec<u8>, String>;
}
