//! Tells the legalizer what selection can handle.

use limpid_ir::{Intrinsic, Op, RmwOp, Type};
use limpid_legalize::Legality;

use crate::Generator;
use crate::select::{float, vector};

impl Legality for Generator<'_> {
    fn vector_bits(&self) -> u32 {
        128 * u32::from(self.features.vectors)
    }

    fn supports(&self, op: Op, result: Type, operand: Type) -> bool {
        let is_hardware = |ty: Type| matches!(ty, Type::FLOAT | Type::DOUBLE);
        let is_word = |ty: Type| matches!(ty, Type::I32 | Type::I64);
        match op {
            Op::ExtractElement | Op::InsertElement | Op::CmpXchg(..) => true,
            _ if self.unit.cx.as_vector(result).is_some() => vector::supports(self.unit.cx, op, result, operand),
            Op::Add | Op::Sub | Op::Mul => true,
            Op::FpExt | Op::FpTrunc => [result, operand].into_iter().all(|ty| is_hardware(ty) || ty == Type::HALF),
            Op::SiToFp | Op::UiToFp => is_hardware(result) && is_word(operand),
            Op::FpToSi | Op::FpToUi | Op::Call(Intrinsic::FpToSiSat | Intrinsic::FpToUiSat, _) => {
                is_word(result) && is_hardware(operand)
            }
            Op::AtomicRmw(update, _) => {
                self.features.lse
                    && update <= RmwOp::UMin
                    && update != RmwOp::Nand
                    && (operand.is_pointer() || operand.int_bits().is_some_and(|bits| bits <= 64))
            }
            Op::FCmp(_) | Op::Call(Intrinsic::Fma | Intrinsic::FMulAdd, _) => is_hardware(operand),
            Op::Call(intrinsic, _) if operand.is_int() => {
                use Intrinsic::*;
                let arithmetic = matches!(
                    intrinsic,
                    SMax | SMin | UMax | UMin | Abs | SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow
                );
                (is_word(operand)
                    && (arithmetic || matches!(intrinsic, Ctlz | Cttz | BitReverse | BSwap | FShl | FShr)))
                    || (intrinsic, operand) == (BSwap, Type::I16)
            }
            _ => is_hardware(operand) && float::opcodes(op).is_some(),
        }
    }

    fn supports_shuffle(&self, _: Type, _: &[Option<u32>]) -> bool {
        true
    }

    fn sign_mask_intrinsic(&self, _: Type) -> Option<&'static str> {
        None
    }
}
