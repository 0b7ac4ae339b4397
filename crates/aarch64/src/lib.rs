//! The AArch64 target, for AAPCS64 on Linux.

mod encode;
#[cfg(test)]
mod encoding_tests;
mod frame;
pub mod from_mir;
mod immediates;
mod legality;
mod load_store;
mod machine;
mod mir_syntax;
pub mod opcodes;
mod print;
mod protection;
pub mod regs;
mod select;
pub mod sink;

use limpid_codegen::select::Selector;
use limpid_codegen::{Backend, Error, FrameBase, Labels, LatePass, Options, Processor, Sink, Target, Unit};
use limpid_elf::{Machine, Object};
use limpid_ir::{self as ir, Align, AttrKind, Global};
use limpid_mir::{AsmPiece, Function, Inst, Reg, RegSet, Slot};
use limpid_regalloc::Registers;

pub struct AArch64;

/// What a function may use.
#[derive(Clone, Copy)]
struct Features {
    /// The atomic instructions of Armv8.1.
    lse: bool,
    /// Floating point and NEON.
    vectors: bool,
    reserved: RegSet,
}

impl Features {
    fn of(attrs: &ir::AttrSet, extra: Option<&str>) -> Result<Features, String> {
        let mut features = Features { lse: false, vectors: true, reserved: RegSet::EMPTY };
        let own = attrs.string("target-features").and_then(|list| std::str::from_utf8(list).ok());
        for entry in own.into_iter().chain(extra).flat_map(|list| list.split(',')) {
            let (name, enabled) = (entry.trim_start_matches(['+', '-']), !entry.starts_with('-'));
            match (name, name.strip_prefix("reserve-").and_then(regs::named)) {
                (_, Some(reg)) if enabled => features.reserved.insert(reg),
                ("lse", _) => features.lse = enabled,
                ("neon" | "fp-armv8", _) if !enabled => features.vectors = false,
                ("strict-align" | "tagged-globals" | "harden-sls-blr" | "harden-sls-retbr" | "execute-only", _)
                    if enabled =>
                {
                    return Err(format!("the target feature '{name}' is not supported"));
                }
                _ => {}
            }
        }
        protection::check(attrs).map(|()| features)
    }
}

/// The registers that no pass may take over, given a list of features. Some systems keep x18, and some frames are
/// based on x19.
pub fn reserved_registers(features: Option<&str>) -> Result<RegSet, String> {
    Ok(Features::of(&ir::AttrSet::default(), features)?.reserved
        | RegSet::of(&[regs::SP, regs::FP, regs::x(18), regs::x(19)]))
}

/// The code generator for one function.
struct Generator<'a> {
    unit: &'a Unit<'a>,
    attrs: &'a ir::AttrSet,
    features: Features,
    optimize: bool,
    frame: frame::Plan,
}

impl Target for AArch64 {
    fn machine(&self) -> Machine {
        Machine::Aarch64
    }

    fn dwarf_register(&self, reg: Reg) -> u16 {
        regs::dwarf_number(reg)
    }

    fn dwarf_register_named(&self, name: &str) -> Option<u16> {
        regs::named(name).map(regs::dwarf_number)
    }

    fn backend<'a>(&self, unit: &'a Unit<'a>, function: Global) -> Result<Box<dyn Backend + 'a>, Error> {
        let attrs = &unit.cx.function_attrs(function).function;
        let features = Features::of(attrs, unit.options.features.as_deref()).map_err(Error::new)?;
        let optimize = unit.options.optimize && !attrs.has(AttrKind::OptNone);
        Ok(Box::new(Generator { unit, attrs, features, optimize, frame: frame::Plan::default() }))
    }

    fn late_passes(&self) -> &'static [LatePass] {
        &[(load_store::NAME, load_store::run)]
    }

    fn processor(&self, attrs: &ir::AttrSet, options: &Options) -> Processor {
        let features = Features::of(attrs, options.features.as_deref()).ok().filter(|features| features.vectors);
        features.map_or(Processor::SCALAR, |_| Processor {
            vector_bits: 128,
            vector_registers: 32,
            has_fma: true,
            has_byte_shuffles: true,
            features: 0,
            support: |cx, _, op, result, operand| select::vector::supports(cx, op, result, operand),
        })
    }

    fn pad(&self, count: usize, out: &mut Vec<u8>) {
        const NO_OP: u32 = 0xd503_201f;
        out.extend(std::iter::repeat_n(0, count % 4).chain(NO_OP.to_le_bytes().into_iter().cycle()).take(count));
    }

    fn add_notes(&self, unit: &Unit<'_>, object: &mut Object) {
        const FEATURES_IN_COMMON: u32 = 0xc000_0000;
        object.add_property_note(FEATURES_IN_COMMON, protection::feature_bits(unit));
    }
}

impl Backend for Generator<'_> {
    fn select(&mut self, selector: Selector<'_>) -> Result<Function, (ir::Inst, String)> {
        let func = select::run(selector, self.features)?;
        self.frame = frame::Plan::new(&func, self.attrs, self.features);
        Ok(func)
    }

    fn behavior(&self, _: &Function, inst: &Inst) -> limpid_codegen::sink::Behavior {
        sink::behavior(inst)
    }

    fn registers(&self, _: &Function) -> Registers<'_> {
        Registers { order: &self.frame.allocation_order, callee_saved: regs::CALLEE_SAVED }
    }

    fn complete(&mut self, func: &mut Function) -> Result<(), String> {
        if !self.attrs.has(AttrKind::Naked) {
            self.frame.build(func, self.optimize)?;
        }
        protection::mark_branch_targets(func, self.attrs);
        Ok(())
    }

    fn describe_frame(&self, func: &mut Function) {
        self.frame.describe(func);
    }

    fn slot_address(&self, func: &Function, slot: Slot) -> (FrameBase, i64) {
        self.frame.slot_address(func, slot)
    }

    fn alignments(&self) -> (Align, Align) {
        (Align::covering(4), Align::covering(4))
    }

    fn encode(&self, func: &Function, inst: &Inst, sink: &mut Sink) {
        machine::expand(func, inst, &mut |real| encode::encode(real, sink));
    }

    fn branch_size(&self, branch: &Inst, distance: i64) -> u8 {
        let reach = match branch.condition() {
            None => i64::MAX,
            Some(regs::cc::BIT_CLEAR..) => 1 << 15,
            Some(_) => 1 << 20,
        };
        if (-reach..reach).contains(&distance) { 4 } else { 8 }
    }

    fn encode_branch(&self, func: &Function, branch: &Inst, size: u8, distance: i64, out: &mut Vec<u8>) {
        let mut sink = Sink { bytes: std::mem::take(out), fixups: Vec::new() };
        machine::expand_branch(func, branch, size, machine::Arg::Imm(distance - i64::from(size - 4)), &mut |real| {
            encode::encode(real, &mut sink)
        });
        *out = sink.bytes;
    }

    fn print(&self, func: &Function, inst: &Inst, labels: &Labels<'_>, out: &mut Vec<u8>) {
        machine::expand(func, inst, &mut |real| {
            print::instruction(real, &|out, symbol| labels.write(out, symbol), "", out)
        });
    }

    fn print_branch(&self, func: &Function, branch: &Inst, size: u8, label: &str, out: &mut Vec<u8>) {
        machine::expand_branch(func, branch, size, machine::Arg::Label, &mut |real| {
            print::instruction(real, &|_, _| {}, label, out)
        });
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
