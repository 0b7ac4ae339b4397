//! Lane-wise vector operations, and access to single lanes.

use limpid_codegen::select::Select;
use limpid_ir::{Context, FloatPredicate, Inst, IntPredicate, Intrinsic, Op, Type, Value};
use limpid_mir::{Class, Opcode, Reg};

use super::X86Selector;
use super::operands::*;
use crate::features::Features;
use crate::opcodes::*;

pub fn float_opcode(op: Op, element: Type, packed: bool) -> Option<Opcode> {
    let opcodes = match op {
        Op::FAdd => [ADDSS, ADDSD, ADDPS, ADDPD],
        Op::FSub => [SUBSS, SUBSD, SUBPS, SUBPD],
        Op::FMul => [MULSS, MULSD, MULPS, MULPD],
        Op::FDiv => [DIVSS, DIVSD, DIVPS, DIVPD],
        _ => return None,
    };
    Some(opcodes[2 * usize::from(packed) + usize::from(element == Type::DOUBLE)])
}

/// The immediate of `roundsd` and its like.
pub fn rounding_mode(intrinsic: Intrinsic) -> Option<u8> {
    use Intrinsic::*;
    [(RoundEven, 8), (Floor, 9), (Ceil, 10), (FTrunc, 11), (Rint, 4), (NearbyInt, 12)]
        .iter()
        .find(|entry| entry.0 == intrinsic)
        .map(|entry| entry.1)
}

/// The one instruction that does `op` to lanes of `bits` bits. A `uniform` shift has one constant count.
fn integer_opcode(op: Op, bits: u64, uniform: bool, features: Features) -> Option<Opcode> {
    let with = |needed: Features, opcode: Opcode| features.contains(needed).then_some(opcode);
    let sse41 = |opcode| with(Features::SSE41, opcode);
    let avx2 = |opcode| with(Features::AVX2, opcode);
    let by_width: [Option<Opcode>; 4] = match op {
        Op::Add => [PADDB, PADDW, PADDD, PADDQ].map(Some),
        Op::Sub => [PSUBB, PSUBW, PSUBD, PSUBQ].map(Some),
        Op::And => [Some(PAND); 4],
        Op::Or => [Some(POR); 4],
        Op::Xor => [Some(PXOR); 4],
        Op::Mul => [None, Some(PMULLW), sse41(PMULLD), None],
        Op::Shl if uniform => [None, Some(PSLLW_IMM), Some(PSLLD_IMM), Some(PSLLQ_IMM)],
        Op::LShr if uniform => [None, Some(PSRLW_IMM), Some(PSRLD_IMM), Some(PSRLQ_IMM)],
        Op::AShr if uniform => [None, Some(PSRAW_IMM), Some(PSRAD_IMM), None],
        Op::Shl => [None, None, avx2(VPSLLVD), avx2(VPSLLVQ)],
        Op::LShr => [None, None, avx2(VPSRLVD), avx2(VPSRLVQ)],
        Op::AShr => [None, None, avx2(VPSRAVD), None],
        Op::ICmp(IntPredicate::Eq | IntPredicate::Ne) => [Some(PCMPEQB), Some(PCMPEQW), Some(PCMPEQD), sse41(PCMPEQQ)],
        Op::ICmp(_) => [Some(PCMPGTB), Some(PCMPGTW), Some(PCMPGTD), with(Features::SSE42, PCMPGTQ)],
        Op::Call(intrinsic, _) => match intrinsic {
            Intrinsic::SMax => [sse41(PMAXSB), Some(PMAXSW), sse41(PMAXSD), None],
            Intrinsic::SMin => [sse41(PMINSB), Some(PMINSW), sse41(PMINSD), None],
            Intrinsic::UMax => [Some(PMAXUB), sse41(PMAXUW), sse41(PMAXUD), None],
            Intrinsic::UMin => [Some(PMINUB), sse41(PMINUW), sse41(PMINUD), None],
            Intrinsic::SAddSat => [Some(PADDSB), Some(PADDSW), None, None],
            Intrinsic::UAddSat => [Some(PADDUSB), Some(PADDUSW), None, None],
            Intrinsic::SSubSat => [Some(PSUBSB), Some(PSUBSW), None, None],
            Intrinsic::USubSat => [Some(PSUBUSB), Some(PSUBUSW), None, None],
            Intrinsic::Abs => {
                [with(Features::SSSE3, PABSB), with(Features::SSSE3, PABSW), with(Features::SSSE3, PABSD), None]
            }
            _ => return None,
        },
        _ => return None,
    };
    by_width[bits.ilog2() as usize - 3]
}

/// The immediate of `cmpps`, and whether the operands must be exchanged.
fn comparison(predicate: FloatPredicate, features: Features) -> Option<(u8, bool)> {
    use FloatPredicate::*;
    let known = &[Oeq, Olt, Ole, Uno, Une, Uge, Ugt, Ord, Ueq, Ult, Ule, False, One]
        [..if features.contains(Features::AVX) { 13 } else { 8 }];
    let find = |predicate| known.iter().position(|&known| known == predicate).map(|code| code as u8);
    find(predicate).map(|code| (code, false)).or_else(|| Some((find(predicate.swapped())?, true)))
}

pub fn supports(cx: &Context, op: Op, result: Type, operand: Type, features: Features) -> bool {
    let (element, source) = (cx.scalar_type(result), cx.scalar_type(operand));
    let (is_float, bits) = (matches!(source, Type::FLOAT | Type::DOUBLE), cx.bits_of(source));
    match op {
        _ if op.is_cast() => super::conversion::opcode(op, element, source, cx.bits_of(result), features).is_some(),
        Op::Load(_) => true,
        Op::Select => bits >= 32 || cx.bits_of(result) <= 128 || features.contains(Features::AVX2),
        Op::Call(Intrinsic::MaskedLoad | Intrinsic::MaskedStore, _) => bits >= 32 && features.contains(Features::AVX),
        Op::FCmp(predicate) => is_float && comparison(predicate, features).is_some(),
        Op::FNeg | Op::Call(Intrinsic::FAbs | Intrinsic::CopySign | Intrinsic::Sqrt, _) => is_float,
        Op::Call(Intrinsic::Fma | Intrinsic::FMulAdd, _) => is_float && features.contains(Features::FMA),
        Op::Call(intrinsic, _) if is_float => rounding_mode(intrinsic).is_some() && features.contains(Features::SSE41),
        _ if source.is_float() => is_float && float_opcode(op, source, true).is_some(),
        _ if !matches!(bits, 8 | 16 | 32 | 64) || (cx.bits_of(result) > 128 && !features.contains(Features::AVX2)) => {
            false
        }
        _ => (op == Op::Mul && bits >= 32) || integer_opcode(op, bits, operand == source, features).is_some(),
    }
}

/// Whether any lane of `bits` bits can be extracted or inserted.
pub fn reaches_lanes(op: Op, bits: u64, features: Features) -> bool {
    features.contains(Features::SSE41) || matches!(bits, 16 | 64) || (bits == 32 && op == Op::ExtractElement)
}

impl X86Selector<'_> {
    /// `args` are the operands, or an intrinsic's arguments.
    pub(super) fn vector_op(&mut self, inst: Inst, op: Op, args: &[Value]) {
        let (to, size, element) = (self.result(inst), self.size(inst.into()), self.cx.scalar_type(self.ty(args[0])));
        let (left, right, bits) = (args[0], args[args.len() - 1], self.cx.bits_of(element));
        let count = self.uniform_count(right).filter(|_| matches!(op, Op::Shl | Op::LShr | Op::AShr));
        let opcode = if element.is_float() {
            float_opcode(op, element, true)
        } else {
            integer_opcode(op, bits, count.is_some(), self.features)
        };
        match (op, opcode, count) {
            (Op::FNeg, ..) => self.change_sign(to, left, false),
            (Op::Call(Intrinsic::Abs, _), Some(opcode), _) => {
                let source = self.vector_operand(left);
                self.op(opcode, size, &[write(to), source]);
            }
            (Op::FCmp(predicate), ..) => {
                let (code, swaps) = comparison(predicate, self.features).expect("a legal comparison");
                let (left, right) = if swaps { (right, left) } else { (left, right) };
                let (right, left) = (self.vector_operand(right), self.reg(left));
                self.combine(if element == Type::FLOAT { CMPPS } else { CMPPD }, size, to, left, &[right, imm(code)]);
            }
            (Op::ICmp(predicate), ..) => self.compare_vectors(to, predicate, left, right),
            (_, Some(opcode), Some(count)) => {
                let left = self.reg(left);
                self.combine(opcode, size, to, left, &[imm(count as u8)]);
            }
            (Op::And, ..) if self.inverted(left).or(self.inverted(right)).is_some() => {
                let (mask, other) = self
                    .inverted(left)
                    .map_or_else(|| (self.inverted(right).unwrap_or(right), left), |mask| (mask, right));
                self.vector_binary(PANDN, to, mask, other);
            }
            (_, Some(opcode), _) => self.vector_binary(opcode, to, left, right),
            _ if bits == 32 => self.multiply_words(to, left, right),
            _ => self.multiply_quads(to, left, right),
        }
    }

    /// The vector whose complement `value` is.
    pub(super) fn inverted(&self, value: Value) -> Option<Value> {
        match self.definition(value) {
            Some((Op::Xor, &[inner, ones])) if self.uniform_count(ones) == Some(-1) => Some(inner),
            _ => None,
        }
    }

    pub(super) fn compare_vectors(&mut self, to: Reg, predicate: IntPredicate, left: Value, right: Value) {
        use IntPredicate::*;
        let (size, bits) = (self.size(left), self.cx.bits_of(self.cx.scalar_type(self.ty(left))) as u32);
        let integers = self.cx.with_scalar_type(self.ty(left), Type::int(bits));
        let opcode =
            integer_opcode(Op::ICmp(predicate), bits.into(), false, self.features).expect("a legal comparison");
        let order = if matches!(predicate, Ult | Uge | Slt | Sge) { [right, left] } else { [left, right] };
        let [greater, lesser] = order.map(|value| {
            let reg = self.reg(value);
            if predicate.is_equality() || predicate.is_signed() {
                return reg;
            }
            let bias = self.vector_operand(self.cx.int(integers, 1 << (bits - 1)));
            self.combined(PXOR, reg, &[bias])
        });
        if matches!(predicate, Eq | Ugt | Ult | Sgt | Slt) {
            return self.combine(opcode, size, to, greater, &[spillable(lesser)]);
        }
        let (opposite, ones) = (
            self.combined(opcode, greater, &[spillable(lesser)]),
            self.vector_operand(self.cx.signed_int(integers, -1)),
        );
        self.combine(PXOR, size, to, opposite, &[ones]);
    }

    pub(super) fn permuted(&mut self, opcode: Opcode, value: Reg, order: u8) -> Reg {
        let info = self.func.reg_info(value);
        let to = self.func.new_reg(info);
        self.op(opcode, info.size.max(16), &[write(to), read(value), imm(order)]);
        to
    }

    /// 32-bit lanes without SSE4.1: the even and the odd ones apart.
    fn multiply_words(&mut self, to: Reg, left: Value, right: Value) {
        let even = [left, right].map(|value| self.reg(value));
        let odd = even.map(|reg| self.permuted(PSHUFD, reg, 0b11_11_01_01));
        let [even, odd] = [even, odd].map(|[left, right]| {
            let products = self.combined(PMULUDQ, left, &[read(right)]);
            self.permuted(PSHUFD, products, 0b10_00)
        });
        self.combine(PUNPCKLDQ, 16, to, even, &[read(odd)]);
    }

    /// `value`, if its 64-bit lanes are 32-bit ones extended by sign.
    fn signed_half(&self, value: Value) -> Option<Value> {
        let is_small = self.uniform_count(value).is_some_and(|constant| i32::try_from(constant).is_ok());
        (is_small || matches!(self.definition(value), Some((Op::SExt, _)))).then_some(value)
    }

    /// 64-bit lanes, from the products of their halves that can be other than zero.
    fn multiply_quads(&mut self, to: Reg, left: Value, right: Value) {
        if let [Some(left), Some(right)] = [left, right].map(|value| self.signed_half(value))
            && self.features.contains(Features::SSE41)
        {
            return self.vector_binary(PMULDQ, to, left, right);
        }
        let [(left, left_is_small), (right, right_is_small)] =
            [left, right].map(|value| match self.definition(value) {
                Some((Op::And, &[inner, mask])) if self.uniform_count(mask) == Some(u32::MAX.into()) => (inner, true),
                Some((Op::ZExt, _)) => (value, true),
                Some((Op::LShr, &[_, count])) => (value, self.uniform_count(count).is_some_and(|count| count >= 32)),
                _ => (value, self.uniform_count(value).is_some_and(|constant| u32::try_from(constant).is_ok())),
            });
        let (left, right) = (self.reg(left), self.reg(right));
        let mut product = self.combined(PMULUDQ, left, &[read(right)]);
        for (large, other) in [(left, right, left_is_small), (right, left, right_is_small)]
            .into_iter()
            .filter(|term| !term.2)
            .map(|term| (term.0, term.1))
        {
            let high = self.combined(PSRLQ_IMM, large, &[imm(32)]);
            let cross = self.combined(PMULUDQ, high, &[read(other)]);
            let raised = self.combined(PSLLQ_IMM, cross, &[imm(32)]);
            product = self.combined(PADDQ, product, &[read(raised)]);
        }
        self.copy(to, product);
    }

    pub(super) fn lane_access(&mut self, inst: Inst) {
        let (to, operands) = (self.result(inst), self.ir.operands(inst));
        let lane = self.immediate(operands[operands.len() - 1]).unwrap_or(0) as u8;
        match *operands {
            [vector, value, _] => self.insert_lane(to, vector, value, lane),
            _ => self.extract_lane(to, operands[0], self.size(inst.into()), lane),
        }
    }

    fn extract_lane(&mut self, to: Reg, vector: Value, size: u8, lane: u8) {
        let (mut vector, is_int) = (self.reg(vector), self.func.reg_info(to).class == Class::Int);
        let direct = match size {
            _ if lane == 0 || !is_int => None,
            2 => Some(PEXTRW),
            _ => self.features.contains(Features::SSE41).then_some(if size == 1 { PEXTRB } else { PEXTRD }),
        };
        if let Some(opcode) = direct {
            self.op(opcode, size.max(4), &[write(to), read(vector), imm(lane)]);
            return;
        }
        vector = match (lane, size) {
            (0, _) => vector,
            (_, 2) => self.combined(PSRLDQ, vector, &[imm(2 * lane)]),
            _ => self.permuted(PSHUFD, vector, if size == 8 { 0b11_10 } else { lane }),
        };
        if is_int { _ = self.op(MOVD_OUT, size.max(4), &[write(to), read(vector)]) } else { self.copy(to, vector) }
    }

    fn insert_lane(&mut self, to: Reg, vector: Value, value: Value, lane: u8) {
        let (size, is_int) = (self.size(value), self.reg_info(self.ty(value)).class == Class::Int);
        let is_alone = lane == 0 && self.cx.is_undef_or_poison(vector);
        if is_alone && !is_int {
            return self.move_value(to, value);
        }
        // Each of these instructions clears the other lanes.
        if is_alone || (lane == 0 && size >= 4 && self.cx.is_zero(vector)) {
            match self.reg_or_memory(value, size.max(4)) {
                Place::Plain(source) => {
                    let mut source = source.reg().expect("a register");
                    if !is_int {
                        let float = std::mem::replace(&mut source, self.new_reg(Type::int(8 * u32::from(size))));
                        self.op(MOVD_OUT, size, &[write(source), read(float)]);
                    }
                    self.op(MOVD_IN, size.max(4), &[write(to), read(source)])
                }
                memory => self.op(if size == 8 { MOVSD } else { MOVSS }, size, &[write(to), memory]),
            };
            return;
        }
        let (vector, mut value) = (self.reg(vector), self.reg(value));
        let through_vector = size == 8 && !(is_int && self.features.contains(Features::SSE41));
        if (is_int && through_vector) || (!is_int && size == 2) {
            let moved = self.new_reg(if is_int { Type::DOUBLE } else { Type::I32 });
            self.op(if is_int { MOVD_IN } else { MOVD_OUT }, size.max(4), &[write(moved), read(value)]);
            value = moved;
        }
        match size {
            8 if through_vector && lane == 0 => self.combine(SHUFPD, 16, to, value, &[read(vector), imm(0b10)]),
            8 if through_vector => self.combine(PUNPCKLQDQ, 16, to, vector, &[read(value)]),
            4 if !is_int => self.combine(INSERTPS, 16, to, vector, &[read(value), imm(lane << 4)]),
            _ => self.combine(
                [PINSRB, PINSRW, PINSRD, PINSRD][size.ilog2() as usize],
                size.max(4),
                to,
                vector,
                &[read(value), imm(lane)],
            ),
        }
    }
}
