//! NEON: lane-wise operations, single lanes and shuffles.

use limpid_codegen::select::place::*;
use limpid_codegen::select::{Select, mask_matches};
use limpid_ir::{Context, FloatPredicate, Inst, IntPredicate, Intrinsic, Op, Type, Value};
use limpid_mir::{Class, Opcode, Reg};

use super::{ArmSelector, float};
use crate::opcodes::*;

fn integer_opcode(op: Op) -> Option<Opcode> {
    use Intrinsic::*;
    Some(match op {
        Op::Add => V_ADD,
        Op::Sub => V_SUB,
        Op::Mul => V_MUL,
        Op::And => V_AND,
        Op::Or => V_ORR,
        Op::Xor => V_EOR,
        Op::Shl | Op::LShr => USHL,
        Op::AShr => SSHL,
        Op::Call(intrinsic, _) => {
            let known = [
                (SMax, SMAX),
                (SMin, SMIN),
                (UMax, UMAX),
                (UMin, UMIN),
                (SAddSat, SQADD),
                (UAddSat, UQADD),
                (SSubSat, SQSUB),
                (USubSat, UQSUB),
                (Abs, V_ABS),
                (CtPop, CNT),
            ];
            known.into_iter().find(|entry| entry.0 == intrinsic)?.1
        }
        _ => return Option::None,
    })
}

/// The instruction for a comparison, whether its operands are exchanged, and whether its result is inverted.
fn comparison(op: Op) -> Option<(Opcode, bool, bool)> {
    let direct = |op: Op| match op {
        Op::ICmp(predicate) => [
            (IntPredicate::Eq, CMEQ),
            (IntPredicate::Sgt, CMGT),
            (IntPredicate::Sge, CMGE),
            (IntPredicate::Ugt, CMHI),
            (IntPredicate::Uge, CMHS),
        ]
        .into_iter()
        .find(|entry| entry.0 == predicate)
        .map(|entry| entry.1),
        Op::FCmp(predicate) => {
            [(FloatPredicate::Oeq, FCMEQ), (FloatPredicate::Ogt, FCMGT), (FloatPredicate::Oge, FCMGE)]
                .into_iter()
                .find(|entry| entry.0 == predicate)
                .map(|entry| entry.1)
        }
        _ => None,
    };
    let forms = match op {
        Op::ICmp(predicate) => {
            [predicate, predicate.swapped(), predicate.inverse(), predicate.inverse().swapped()].map(Op::ICmp)
        }
        Op::FCmp(predicate) => {
            [predicate, predicate.swapped(), predicate.inverse(), predicate.inverse().swapped()].map(Op::FCmp)
        }
        _ => return None,
    };
    forms.into_iter().zip(0..).find_map(|(form, index)| Some((direct(form)?, index & 1 != 0, index & 2 != 0)))
}

pub fn supports(cx: &Context, op: Op, result: Type, operand: Type) -> bool {
    let (element, source) = (cx.scalar_type(result), cx.scalar_type(operand));
    let bits = cx.bits_of(source);
    match op {
        Op::Select => return true,
        Op::ZExt | Op::SExt => return matches!(bits, 8 | 16 | 32) && cx.bits_of(element) == 2 * bits,
        Op::FpExt | Op::FpTrunc => return [source, element].iter().all(|ty| matches!(*ty, Type::FLOAT | Type::DOUBLE)),
        _ => {}
    }
    if !matches!(bits, 8 | 16 | 32 | 64) || cx.bits_of(element) != bits {
        return false;
    }
    if element.is_float() || source.is_float() {
        return bits >= 32 && (float::opcodes(op).is_some() || comparison(op).is_some());
    }
    let fits = |opcode: Opcode| {
        if opcode == CNT {
            bits == 8
        } else {
            bits < 64 || !describe(opcode).is_some_and(|row| row.has(Traits::NARROW_LANES))
        }
    };
    comparison(op).is_some() || integer_opcode(op).is_some_and(fits)
}

impl ArmSelector<'_> {
    fn lane_size(&self, vector: Value) -> u8 {
        self.cx.store_size_of(self.cx.scalar_type(self.ty(vector))) as u8
    }

    fn lanes_into(&mut self, opcode: Opcode, lane: u8, to: Reg, sources: &[Place]) {
        self.compute(opcode, 16, to, sources).variant = lane;
    }

    fn lanes(&mut self, opcode: Opcode, lane: u8, sources: &[Place]) -> Place {
        let to = self.new_reg(Type::FP128);
        self.lanes_into(opcode, lane, to, sources);
        read(to)
    }

    /// `args` are the operands, or an intrinsic's arguments.
    pub(super) fn vector_op(&mut self, inst: Inst, op: Op, args: &[Value]) {
        let (to, lane, last) = (self.result(inst), self.lane_size(args[0]), args[args.len() - 1]);
        if matches!(op, Op::ZExt | Op::SExt | Op::FpExt | Op::FpTrunc) {
            return self.resize_lanes(to, op, last);
        }
        if let (Op::Call(Intrinsic::Fma | Intrinsic::FMulAdd, _), &[left, right, addend]) = (op, args) {
            let negated = self.foldable(left).filter(|found| found.0 == Op::FNeg).map(|found| found.1[0]);
            let places = [modify(to), self.source(negated.unwrap_or(left)), self.source(right)];
            self.move_value(to, addend);
            self.op(if negated.is_some() { FMLS } else { FMLA }, 16, &places).variant = lane;
            return;
        }
        let (first, count) = (self.source(args[0]), self.uniform_count(last));
        match (op, count) {
            (Op::Shl | Op::LShr | Op::AShr, Some(count)) if (1..8 * i64::from(lane)).contains(&count) => {
                return self.lanes_into(
                    if op == Op::Shl {
                        V_SHL
                    } else if op == Op::LShr {
                        USHR
                    } else {
                        SSHR
                    },
                    lane,
                    to,
                    &[first, imm(count)],
                );
            }
            (Op::Xor, Some(-1)) => return self.lanes_into(V_NOT, lane, to, &[first]),
            _ => {}
        }
        let rest = args[1..].iter().filter(|&&arg| self.ty(arg) != Type::I1).copied().collect::<Vec<_>>();
        let mut sources: Places = [first].into_iter().chain(rest.into_iter().map(|arg| self.source(arg))).collect();
        if let Some((opcode, swaps, inverts)) = comparison(op) {
            sources.rotate_left(swaps.into());
            if !inverts {
                return self.lanes_into(opcode, lane, to, &sources);
            }
            let opposite = self.lanes(opcode, lane, &sources);
            return self.lanes_into(V_NOT, lane, to, &[opposite]);
        }
        let opcode = float::opcodes(op).map(|opcodes| opcodes[1]).or(integer_opcode(op)).expect("a legal operation");
        if matches!(op, Op::LShr | Op::AShr) {
            sources[1] = self.lanes(V_NEG, lane, &sources[1..]);
        }
        self.lanes_into(opcode, lane, to, &sources);
    }

    /// Doubles the width of the first lanes, or halves that of all.
    fn resize_lanes(&mut self, to: Reg, op: Op, value: Value) {
        let half = 8 / u32::from(self.lane_size(value));
        let takes_upper = |shuffle: &Inst| {
            let mask = self.shuffle_mask(*shuffle);
            op != Op::FpTrunc && mask_matches(&mask[..half as usize], |at| at + half)
        };
        let upper = value.as_inst().filter(|&inst| self.ir.op(inst) == Op::ShuffleVector).filter(takes_upper);
        let source = self.source(upper.map_or(value, |shuffle| self.ir.operand(shuffle, 0)));
        if matches!(op, Op::FpExt | Op::FpTrunc) {
            let opcode = if op == Op::FpTrunc { FCVTN } else { [FCVTL, FCVTL2][usize::from(upper.is_some())] };
            self.compute(opcode, 16, to, &[source]);
            return;
        }
        let variant =
            u16::from(op == Op::SExt) + 2 * u16::from(upper.is_some()) + 4 * self.lane_size(value).ilog2() as u16;
        self.compute(Opcode(USHLL_B.0 + variant), 16, to, &[source, imm(0)]);
    }

    /// Each lane of the first operand is all ones or all zeros.
    pub(super) fn blend(&mut self, inst: Inst, operands: &[Value]) {
        let to = self.result(inst);
        let places = [modify(to), self.source(operands[1]), self.source(operands[2])];
        self.move_value(to, operands[0]);
        self.op(BSL, 16, &places);
    }

    /// Returns whether the intrinsic is one of those that the table has an instruction for.
    pub(super) fn table_intrinsic(&mut self, inst: Inst, args: &[Value]) -> bool {
        let name = self.unit.name_of(self.ir.operand(inst, 0));
        let name =
            std::str::from_utf8(&name).ok().and_then(|name| name.strip_prefix("llvm.aarch64.")).unwrap_or_default();
        let stem = name.split('.').find(|part| !matches!(*part, "neon" | "crypto")).unwrap_or_default();
        let mut rows = (SRSHL.0..V_SHL.0).map(Opcode).filter_map(|opcode| Some((opcode, describe(opcode)?)));
        let is_named = |&(opcode, row): &(Opcode, &Description)| {
            if stem == "pmull64" { opcode == PMULL64 } else { row.text.split('\t').next() == Some(stem) }
        };
        let Some((opcode, row)) = rows.find(is_named).filter(|_| !args.is_empty()) else { return false };
        let lane = self.lane_size(args[0]);
        let has_lanes =
            self.cx.as_vector(self.ty(args[0])).is_some_and(|shape| shape.1 > 1) && row.members().contains(&(16, lane));
        if row.sizing != Sizing::Fixed && !has_lanes {
            return false;
        }
        let (to, is_general) = (self.result(inst), self.ir.ty(inst).is_int());
        let mut places = Places::new();
        for &arg in args {
            let part = self.part_values(arg)[0];
            let mut reg = self.reg(part);
            if !is_general && self.ty(part).is_int() {
                let (moved, size) = (self.new_reg(Type::DOUBLE), self.size(part));
                self.transfer(moved, reg, size);
                reg = moved;
            }
            places.push(read(reg));
        }
        if row.has(Traits::TIED) {
            self.move_value(to, args[0]);
            places[0] = modify(to);
        } else {
            places.insert(0, write(to));
        }
        self.op(opcode, 16, &places).variant = if row.sizing == Sizing::Fixed { 0 } else { lane };
        true
    }

    pub(super) fn lane_access(&mut self, inst: Inst) {
        let (to, operands) = (self.result(inst), self.ir.operands(inst));
        let (index, lane) = (self.immediate(operands[operands.len() - 1]).unwrap_or(0), self.lane_size(operands[0]));
        let is_int = self.reg_info(self.cx.scalar_type(self.ty(operands[0]))).class == Class::Int;
        match *operands {
            [vector, value, _] if index == 0 && self.cx.is_undef_or_poison(vector) => {
                let value = self.reg(value);
                self.transfer(to, value, lane);
            }
            [vector, value, _] => {
                let places = [modify(to), imm(index), self.source(value), imm(0)];
                self.move_value(to, vector);
                self.op(if is_int { INS } else { INS_LANE }, 16, &places[..4 - usize::from(is_int)]).variant = lane;
            }
            _ if index == 0 && !is_int => {
                let vector = self.reg(operands[0]);
                self.copy(to, vector);
            }
            _ => {
                let vector = self.source(operands[0]);
                self.lanes_into(if is_int { UMOV } else { DUP_SCALAR }, lane, to, &[vector, imm(index)]);
            }
        }
    }

    pub(super) fn shuffle(&mut self, inst: Inst) {
        let (to, mask, operands) = (self.result(inst), self.shuffle_mask(inst), self.ir.operands(inst));
        let (count, lane, sources) = (
            mask.len() as u32,
            self.lane_size(operands[0]),
            [operands[0], operands[1]].map(|source| self.source(source)),
        );
        let first = mask.iter().flatten().copied().next().unwrap_or(0);
        if mask_matches(&mask, |_| first) {
            return self.lanes_into(DUP, lane, to, &[sources[(first / count) as usize], imm(first % count)]);
        }
        for order in [[0, 1], [1, 0], [0, 0]] {
            let is = |pattern: &dyn Fn(u32) -> u32| {
                mask_matches(&mask, |at| order[(pattern(at) / count) as usize] * count + pattern(at) % count)
            };
            let places = order.map(|source| sources[source as usize]);
            for (second, [zip, unzip, transpose]) in [(0, [ZIP1, UZP1, TRN1]), (1, [ZIP2, UZP2, TRN2])] {
                let found = [
                    (zip, is(&|at| at % 2 * count + second * count / 2 + at / 2)),
                    (unzip, is(&|at| 2 * at + second)),
                    (transpose, is(&|at| at % 2 * count + at / 2 * 2 + second)),
                ];
                if let Some((opcode, _)) = found.into_iter().find(|entry| entry.1) {
                    return self.lanes_into(opcode, lane, to, &places);
                }
            }
            if let Some(skipped) = (1..count).find(|skipped| is(&|at| at + skipped)) {
                return self.lanes_into(EXT, lane, to, &[places[0], places[1], imm(skipped * u32::from(lane))]);
            }
        }
        // A table lookup gives zero for an index past the end, so each source fills only its own lanes.
        let looked_up = [0, 1]
            .into_iter()
            .filter(|&source| mask.iter().flatten().any(|taken| taken / count == source))
            .map(|source| {
                let index = |taken: &Option<u32>, byte: u8| {
                    taken
                        .filter(|taken| taken / count == source)
                        .map_or(u8::MAX, |taken| (taken % count) as u8 * lane + byte)
                };
                let bytes: Vec<u8> =
                    mask.iter().flat_map(|taken| (0..lane).map(move |byte| index(taken, byte))).collect();
                let indices = self.source(self.cx.data(self.cx.vector_type(Type::I8, 16), &bytes));
                self.lanes(TBL, 1, &[sources[source as usize], indices])
            });
        match looked_up.collect::<Vec<_>>()[..] {
            [first, second] => self.lanes_into(V_ORR, 1, to, &[first, second]),
            ref only => self.copy(to, only[0].operands()[0].reg().expect("a register")),
        }
    }
}
