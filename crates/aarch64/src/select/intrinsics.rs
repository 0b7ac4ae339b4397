//! The target-independent intrinsics that reach selection.

use limpid_codegen::select::Select;
use limpid_codegen::select::place::*;
use limpid_ir::{Inst, Intrinsic, Type, Value};

use super::ArmSelector;
use crate::opcodes::*;
use crate::regs::{self, FP, SP};

const VA_LIST_SIZE: u32 = 32;
const DEBUG_TRAP: i64 = 0xf000;

impl ArmSelector<'_> {
    pub(super) fn intrinsic(&mut self, inst: Inst, intrinsic: Intrinsic, args: &[Value]) {
        use Intrinsic::*;
        let (op, first) = (self.ir.op(inst), args.first().map_or(Type::VOID, |&first| self.ty(first)));
        match intrinsic {
            _ if (Abs..=Canonicalize).contains(&intrinsic) => match first {
                _ if first.is_float() => self.float_op(inst, op, args),
                _ if first.is_int() => self.integer_intrinsic(inst, intrinsic, args),
                _ => self.vector_op(inst, op, args),
            },
            Trap | UbsanTrap => self.trap(),
            DebugTrap => _ = self.op(BRK, 8, &[imm(DEBUG_TRAP)]),
            Prefetch => {
                let [writes, locality, is_data] = [1, 2, 3].map(|index| self.immediate(args[index]).unwrap_or(0) & 3);
                let policy = if locality == 0 { 1 } else { (3 - locality) << 1 };
                let address = self.source(args[0]);
                self.op(PRFM, 8, &[imm((writes & is_data & 1) << 4 | (!is_data & 1) << 3 | policy), address]);
            }
            VaStart => self.start_variadic(args[0]),
            VaCopy => {
                let (to, from) = (self.memory(args[0]), self.memory(args[1]));
                self.copy_memory(to, from, VA_LIST_SIZE);
            }
            StackRestore => {
                let saved = self.source(args[0]);
                self.compute(ADD_IMM, 8, SP, &[saved, imm(0), imm(0)]);
                self.func.frame.is_dynamic = true;
            }
            ThreadPointer | ReadCycleCounter => {
                let to = self.result(inst);
                self.compute(if intrinsic == ThreadPointer { READ_THREAD_POINTER } else { READ_COUNTER }, 8, to, &[]);
            }
            StackSave | ReadRegister => {
                let named = args.first().map_or(Some(SP), |&name| regs::named(self.register_name(name)?));
                let Some(reg) = named.filter(|&reg| matches!(reg, SP | FP) || self.features.reserved.contains(reg))
                else {
                    return self.unknown_intrinsic(inst);
                };
                let to = self.result(inst);
                self.add_constant(to, 8, reg, 0);
            }
            FrameAddress | ReturnAddress | AddressOfReturnAddress => {
                self.func.frame.needs_frame_pointer = true;
                let (to, depth) =
                    (self.result(inst), args.first().and_then(|&depth| self.immediate(depth)).unwrap_or(0).min(1024));
                let frame = (0..depth).fold(FP, |inner, _| self.computed(LDR, 8, &[read(inner), imm(0)]));
                match intrinsic {
                    ReturnAddress => {
                        // The address may be signed, and the hint that takes a signature off works only on x30.
                        const XPACLRI: i64 = 7;
                        let signed = self.computed(LDR, 8, &[read(frame), imm(1)]);
                        self.copy(crate::regs::LR, signed);
                        self.op(HINT, 8, &[imm(XPACLRI), modify(crate::regs::LR)]);
                        self.copy(to, crate::regs::LR);
                    }
                    _ => self.add_constant(to, 8, frame, if intrinsic == FrameAddress { 0 } else { 8 }),
                }
            }
            GetRounding => {
                // C's numbering of the modes is the register's plus one, modulo four.
                let (to, control) = (self.result(inst), self.computed(READ_FPCR, 8, &[]));
                let stepped = self.computed(ADD_IMM, 4, &[read(control), imm(1 << 10), imm(12)]);
                self.compute(UBFM, 4, to, &[read(stepped), imm(22), imm(23)]);
            }
            Other if self.unit.name_of(self.ir.operand(inst, 0)).starts_with(b"llvm.aarch64.neon.tbl1.") => {
                let (to, indices) = (self.result(inst), self.part_values(args[1])[0]);
                let sources = [args[0], indices].map(|value| self.source(value));
                self.compute(TBL, 16, to, &sources);
            }
            Other if self.unit.name_of(self.ir.operand(inst, 0)).as_ref() == b"llvm.aarch64.hint" => {
                let hint = self.immediate(args[0]).unwrap_or(0) & 127;
                self.op(HINT, 8, &[imm(hint)]);
            }
            Other if self.table_intrinsic(inst, args) => {}
            _ => self.unknown_intrinsic(inst),
        }
    }
}
