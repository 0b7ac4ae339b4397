//! The target-independent intrinsics that reach selection.

use limpid_codegen::select::Select;
use limpid_ir::{Inst, Intrinsic, Type, Value};
use limpid_mir::{Opcode, Reg};

use super::X86Selector;
use super::memory::thread_word;
use super::operands::*;
use crate::features::Features;
use crate::opcodes as x86;
use crate::regs::{self, RAX, RBP, RDX, RSP};

const VA_LIST_SIZE: u32 = 24;

impl X86Selector<'_> {
    pub(super) fn intrinsic(&mut self, inst: Inst, intrinsic: Intrinsic, args: &[Value]) {
        use Intrinsic::*;
        let (op, first) = (self.ir.op(inst), args.first().map_or(Type::VOID, |&first| self.ty(first)));
        match intrinsic {
            _ if (Abs..=Canonicalize).contains(&intrinsic) => match self.cx.scalar_type(first) {
                Type::X86_FP80 => self.x87_op(inst, op, args),
                element if element.is_float() => self.float_intrinsic(inst, intrinsic, args),
                element if element != first => self.vector_op(inst, op, args),
                _ => self.integer_intrinsic(inst, intrinsic, args),
            },
            MaskedLoad | MaskedStore => self.masked_access(inst, args),
            Trap | UbsanTrap => self.trap(),
            DebugTrap => _ = self.op(x86::INT3, 0, &[]),
            ClearCache => {}
            Prefetch => {
                let (writes, locality) = (!self.cx.is_zero(args[1]), self.immediate(args[2]).unwrap_or(3) as usize % 4);
                let reads = [x86::PREFETCHNTA, x86::PREFETCHT2, x86::PREFETCHT1, x86::PREFETCHT0][locality];
                let place = self.memory(args[0]);
                let opcode = if writes && self.features.contains(Features::PREFETCHW) { x86::PREFETCHW } else { reads };
                self.op(opcode, 0, &[place]);
            }
            VaStart => self.start_variadic(args[0]),
            VaCopy => {
                let (to, from) = (self.memory(args[0]), self.memory(args[1]));
                self.copy_memory(to, from, VA_LIST_SIZE);
            }
            StackRestore => {
                let saved = self.reg(args[0]);
                self.op(x86::MOV, 8, &[write(RSP), spillable(saved)]);
                self.func.frame.is_dynamic = true;
            }
            StackSave => self.produce(inst, x86::MOV, read(RSP)),
            ThreadPointer => self.produce(inst, x86::MOV, thread_word(0)),
            FrameAddress | ReturnAddress | AddressOfReturnAddress => {
                self.func.frame.needs_frame_pointer = true;
                let depth = args.first().and_then(|&depth| self.immediate(depth)).unwrap_or(0).min(1024);
                let frame = (0..depth).fold(RBP, |inner, _| {
                    let outer = self.new_reg(Type::PTR);
                    self.op(x86::MOV, 8, &[write(outer), at(inner, 0)]);
                    outer
                });
                self.produce(
                    inst,
                    if intrinsic == ReturnAddress { x86::MOV } else { x86::LEA },
                    at(frame, if intrinsic == FrameAddress { 0 } else { 8 }),
                );
            }
            ReadRegister => match self.readable_register(args[0]) {
                Some(reg) => self.produce(inst, x86::MOV, read(reg)),
                Option::None => self.unknown_intrinsic(inst),
            },
            ReadCycleCounter => self.register_pair(inst, x86::RDTSC, &[]),
            GetRounding => {
                // The control word's two bits pick a two-bit answer out of a constant.
                let (to, scratch, mode) = (self.result(inst), self.scratch(0), self.new_reg(Type::I32));
                self.op(x86::FNSTCW, 0, &[scratch]);
                self.load_into(mode, Type::I16, scratch);
                self.op(x86::SHR, 4, &[modify(mode), imm(9)]);
                self.op(x86::AND, 4, &[modify(mode), imm(6)]);
                self.op(Opcode::CONSTANT, 4, &[write(to), imm(0b00_10_11_01)]);
                self.copy(regs::RCX, mode);
                self.op(x86::SHR, 4, &[modify(to), read(regs::RCX)]);
                self.op(x86::AND, 4, &[modify(to), imm(3)]);
            }
            Other if self.target_intrinsic(inst, args) => {}
            _ => self.unknown_intrinsic(inst),
        }
    }

    fn produce(&mut self, inst: Inst, opcode: Opcode, source: Place) {
        let to = self.result(inst);
        self.op(opcode, 8, &[write(to), source]);
    }

    /// Only the stack and frame pointers mean anything when read by name.
    fn readable_register(&mut self, name: Value) -> Option<Reg> {
        let reg = regs::named(self.register_name(name)?)?;
        self.func.frame.needs_frame_pointer |= reg == RBP;
        matches!(reg, RSP | RBP).then_some(reg)
    }

    /// An instruction that leaves the halves of its result in edx and eax.
    pub(super) fn register_pair(&mut self, inst: Inst, opcode: Opcode, inputs: &[Place]) {
        let (to, low) = (self.result(inst), self.new_reg(Type::I64));
        self.op(opcode, 0, &[&[IMPLICIT, write(RAX), write(RDX)], inputs].concat());
        self.copy(low, RAX);
        self.copy(to, RDX);
        self.op(x86::SHL, 8, &[modify(to), imm(32)]);
        self.op(x86::OR, 8, &[modify(to), read(low)]);
    }
}
