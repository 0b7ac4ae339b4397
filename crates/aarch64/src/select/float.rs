//! Scalar floating point, and the table that vectors of it share.

use limpid_codegen::select::place::*;
use limpid_ir::{Inst, Intrinsic, Op, Value};
use limpid_mir::Opcode;

use super::ArmSelector;
use crate::opcodes::*;

/// The scalar and the vector instruction for `op`.
pub fn opcodes(op: Op) -> Option<[Opcode; 2]> {
    use Intrinsic::*;
    Some(match op {
        Op::FAdd => [FADD, V_FADD],
        Op::FSub => [FSUB, V_FSUB],
        Op::FMul => [FMUL, V_FMUL],
        Op::FDiv => [FDIV, V_FDIV],
        Op::FNeg => [FNEG, V_FNEG],
        Op::SiToFp => [SCVTF, V_SCVTF],
        Op::UiToFp => [UCVTF, V_UCVTF],
        Op::FpToSi | Op::Call(FpToSiSat, _) => [FCVTZS, V_FCVTZS],
        Op::FpToUi | Op::Call(FpToUiSat, _) => [FCVTZU, V_FCVTZU],
        Op::Call(intrinsic, _) => match intrinsic {
            FAbs => [FABS, V_FABS],
            Sqrt => [FSQRT, V_FSQRT],
            Fma | FMulAdd => [FMADD, FMLA],
            MaxNum => [FMAXNM, V_FMAXNM],
            MinNum => [FMINNM, V_FMINNM],
            Maximum => [FMAX, V_FMAX],
            Minimum => [FMIN, V_FMIN],
            RoundEven => [FRINTN, V_FRINTN],
            Ceil => [FRINTP, V_FRINTP],
            Floor => [FRINTM, V_FRINTM],
            FTrunc => [FRINTZ, V_FRINTZ],
            Round => [FRINTA, V_FRINTA],
            Rint => [FRINTX, V_FRINTX],
            NearbyInt => [FRINTI, V_FRINTI],
            _ => return Option::None,
        },
        _ => return Option::None,
    })
}

impl ArmSelector<'_> {
    /// `args` are the operands, or an intrinsic's arguments.
    pub(super) fn float_op(&mut self, inst: Inst, op: Op, args: &[Value]) {
        let (to, result_size, source_size) = (self.result(inst), self.size(inst.into()), self.size(args[0]));
        let (mut opcode, mut args) =
            (opcodes(op).map_or(FCVT, |opcodes| opcodes[0]), smallvec::SmallVec::<[Value; 3]>::from(args));
        if let (FMADD, Some((Op::FNeg, &[factor]))) = (opcode, self.foldable(args[0])) {
            (opcode, args[0]) = (FMSUB, factor);
        }
        let (size, variant) = match opcode {
            FCVTZS | FCVTZU => (source_size, result_size),
            FCVT | SCVTF | UCVTF => (result_size, source_size),
            _ => (result_size, 0),
        };
        let sources: Places = args.iter().map(|&arg| self.source(arg)).collect();
        self.compute(opcode, size, to, &sources).variant = variant;
    }
}
