//! The x86-64 target, for the System V ABI.

mod encode;
#[cfg(test)]
mod encoding_tests;
mod features;
mod frame;
mod legality;
mod machine;
mod opcodes;
mod peephole;
mod print;
mod regs;
mod select;
mod sink;

use features::Features;
use limpid_codegen::select::Selector;
use limpid_codegen::{Backend, Error, FrameBase, Labels, Options, Processor, Sink, Target, Unit};
use limpid_elf::{Machine, Object};
use limpid_ir::{self as ir, Align, AttrKind, Global};
use limpid_mir::{AsmPiece, Function, Inst, Reg, Slot};
use limpid_regalloc::Registers;

pub struct X86;

/// The code generator for one function.
struct Generator<'a> {
    unit: &'a Unit<'a>,
    attrs: &'a ir::AttrSet,
    features: Features,
    optimize: bool,
    frame: frame::Plan,
}

impl Target for X86 {
    fn machine(&self) -> Machine {
        Machine::X86_64
    }

    fn dwarf_register(&self, reg: Reg) -> u16 {
        regs::dwarf_number(reg)
    }

    fn dwarf_register_named(&self, name: &str) -> Option<u16> {
        const RETURN_ADDRESS: u16 = 16;
        regs::named(name).map(regs::dwarf_number).or((name == "rip").then_some(RETURN_ADDRESS))
    }

    fn backend<'a>(&self, unit: &'a Unit<'a>, function: Global) -> Result<Box<dyn Backend + 'a>, Error> {
        let attrs = &unit.cx.function_attrs(function).function;
        let features = Features::of(attrs, unit.options).map_err(Error::new)?;
        let optimize = unit.options.optimize && !attrs.has(AttrKind::OptNone);
        Ok(Box::new(Generator { unit, attrs, features, optimize, frame: frame::Plan::default() }))
    }

    fn processor(&self, attrs: &ir::AttrSet, options: &Options) -> Processor {
        let features = Features::of(attrs, options).ok().filter(|features| features.contains(Features::SSE2));
        features.map_or(Processor::SCALAR, |features| Processor {
            // AVX alone has no wide integer operations, but its floating point pays for that.
            vector_bits: if features.contains(Features::AVX) { 256 } else { 128 },
            vector_registers: 16,
            has_fma: features.contains(Features::FMA),
            has_byte_shuffles: features.contains(Features::SSSE3),
            features: features.bits(),
            support: |cx, features, op, result, operand| {
                select::vector::supports(cx, op, result, operand, Features::from_bits_retain(features))
            },
        })
    }

    fn pad(&self, count: usize, out: &mut Vec<u8>) {
        encode::pad(count, out);
    }

    fn add_notes(&self, unit: &Unit<'_>, object: &mut Object) {
        let protections =
            u32::from(unit.flag("cf-protection-branch") != 0) | u32::from(unit.flag("cf-protection-return") != 0) << 1;
        const FEATURES_IN_COMMON: u32 = 0xc000_0002;
        object.add_property_note(FEATURES_IN_COMMON, protections);
    }
}

impl Backend for Generator<'_> {
    fn select(&mut self, selector: Selector<'_>) -> Result<Function, (ir::Inst, String)> {
        let func = select::run(selector, self.features)?;
        self.frame = frame::Plan::new(&func, self.attrs, self.features);
        Ok(func)
    }

    fn behavior(&self, func: &Function, inst: &Inst) -> limpid_codegen::sink::Behavior {
        sink::behavior(func, inst)
    }

    fn registers(&self, _: &Function) -> Registers<'_> {
        Registers { order: &self.frame.allocation_order, callee_saved: regs::CALLEE_SAVED }
    }

    fn complete(&mut self, func: &mut Function) -> Result<(), String> {
        peephole::run(func, self.optimize);
        self.frame.build(func, self.attrs, self.optimize)?;
        if self.unit.flag("cf-protection-branch") != 0 {
            peephole::mark_branch_targets(func, !self.attrs.has(AttrKind::NoCfCheck));
        }
        Ok(())
    }

    fn describe_frame(&self, func: &mut Function) {
        self.frame.describe(func);
    }

    fn slot_address(&self, func: &Function, slot: Slot) -> (FrameBase, i64) {
        self.frame.slot_address(func, slot)
    }

    fn alignments(&self) -> (Align, Align) {
        (Align::covering(16), Align::covering(16))
    }

    fn encode(&self, func: &Function, inst: &Inst, sink: &mut Sink) {
        machine::expand(func, inst, self.features, |inst| encode::encode(inst, sink));
    }

    fn branch_size(&self, branch: &Inst, distance: i64) -> u8 {
        if i8::try_from(distance - 2).is_ok() { 2 } else { 5 + u8::from(branch.condition().is_some()) }
    }

    fn encode_branch(&self, _: &Function, branch: &Inst, size: u8, distance: i64, out: &mut Vec<u8>) {
        encode::branch(branch.condition(), size, distance, out);
    }

    fn print(&self, func: &Function, inst: &Inst, labels: &Labels<'_>, out: &mut Vec<u8>) {
        machine::expand(func, inst, self.features, |inst| {
            print::instruction(inst, &|out, symbol| labels.write(out, symbol), out)
        });
    }

    fn print_branch(&self, _: &Function, branch: &Inst, size: u8, label: &str, out: &mut Vec<u8>) {
        print::branch(branch.condition(), size, label, out);
    }

    fn inline_asm_text(
        &self,
        func: &Function,
        inst: &Inst,
        pieces: &[AsmPiece],
        labels: &Labels<'_>,
    ) -> Result<Vec<u8>, String> {
        print::inline_asm(func, inst, pieces, labels)
    }
}
