//! `long double`. Its values live in memory, and the x87 stack is empty between operations.

use limpid_codegen::select::Select;
use limpid_ir::{Align, Inst, Intrinsic, Op, Type, Value};
use limpid_mir::SlotKind;

use super::X86Selector;
use super::operands::*;
use crate::features::Features;
use crate::opcodes as x86;

const ROUND_TOWARDS_ZERO: i32 = 0xc00;

impl X86Selector<'_> {
    pub(super) fn scratch(&mut self, offset: i32) -> Place {
        let frame = &mut self.base.func.frame;
        in_slot(*self.scratch.get_or_insert_with(|| frame.add_slot(SlotKind::Spill, 16, Align::covering(16))), offset)
    }

    /// Pushes a floating-point value of any of the three hardware types.
    pub(super) fn push_x87(&mut self, value: Value) {
        let ty = self.ty(value);
        let place = if value.is_constant() {
            self.literal(value)
        } else if let Some((pointer, _)) = self.foldable_load(value) {
            self.memory(pointer)
        } else if ty == Type::X86_FP80 {
            read(self.reg(value))
        } else {
            let scratch = self.scratch(0);
            self.store_into(scratch, value);
            scratch
        };
        self.op(
            [(Type::FLOAT, x86::FLDS), (Type::DOUBLE, x86::FLDL)]
                .iter()
                .find(|entry| entry.0 == ty)
                .map_or(x86::FLDT, |entry| entry.1),
            0,
            &[place],
        );
    }

    /// Pops the top of the stack into `to`, rounded to `ty`.
    pub(super) fn pop_x87(&mut self, to: limpid_mir::Reg, ty: Type) {
        if ty == Type::X86_FP80 {
            self.op(x86::FSTPT, 0, &[write(to)]);
        } else {
            let scratch = self.scratch(0);
            self.op(if ty == Type::FLOAT { x86::FSTPS } else { x86::FSTPL }, 0, &[scratch]);
            self.load_into(to, ty, scratch);
        }
    }

    pub(super) fn x87_op(&mut self, inst: Inst, op: Op, operands: &[Value]) {
        let (to, ty) = (self.result(inst), self.ir.ty(inst));
        if op == Op::SiToFp {
            let (scratch, wide) = (self.scratch(0), self.extended(operands[0], 8, true));
            self.op(x86::MOV, 8, &[scratch, read(wide)]);
            self.op(x86::FILD, 0, &[scratch]);
            return self.pop_x87(to, ty);
        }
        operands.iter().for_each(|&operand| self.push_x87(operand));
        let opcode = match op {
            Op::FpToSi => {
                self.pop_truncated();
                let scratch = self.scratch(0);
                return self.load_into(to, ty, scratch);
            }
            Op::FAdd => x86::FADDP,
            Op::FSub => x86::FSUBP,
            Op::FMul => x86::FMULP,
            Op::FDiv => x86::FDIVP,
            Op::FNeg => x86::FCHS,
            Op::Call(Intrinsic::FAbs, _) => x86::FABS,
            Op::Call(..) => x86::FSQRT,
            _ => return self.pop_x87(to, ty),
        };
        self.op(opcode, 0, &[]);
        self.pop_x87(to, ty);
    }

    /// Pops the top of the stack into the scratch slot, as an integer rounded towards zero.
    fn pop_truncated(&mut self) {
        let [result, saved, changed] = [0, 8, 12].map(|offset| self.scratch(offset));
        if self.features.contains(Features::SSE3) {
            self.op(x86::FISTTP, 0, &[result]);
            return;
        }
        self.op(x86::FNSTCW, 0, &[saved]);
        self.op(x86::FNSTCW, 0, &[changed]);
        self.op(x86::OR, 2, &[changed, imm(ROUND_TOWARDS_ZERO)]);
        self.op(x86::FLDCW, 0, &[changed]);
        self.op(x86::FISTP, 0, &[result]);
        self.op(x86::FLDCW, 0, &[saved]);
    }
}
