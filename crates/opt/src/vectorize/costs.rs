//! What scalar and vector code cost, in simple instructions.

use limpid_analysis::Machine;
use limpid_ir::*;

use super::accesses::{Access, Accesses, Shape};
use super::body::{Body, is_hint};
use super::plan::{Kind, Plan};

const DIVISION: u32 = 6;
/// Allows for some being mispredicted.
const BRANCH: u32 = 3;

pub(super) fn is_lane_type(ty: Type) -> bool {
    matches!(ty, Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::FLOAT | Type::DOUBLE | Type::PTR)
}

/// Whether the last argument of `intrinsic` is a constant that only allows poison.
pub(super) fn takes_flag(intrinsic: Intrinsic) -> bool {
    matches!(intrinsic, Intrinsic::Abs | Intrinsic::Ctlz | Intrinsic::Cttz)
}

/// Whether `inst` means the same on vectors, lane by lane.
pub(super) fn is_lane_wise(editor: &Editor<'_>, inst: Inst) -> bool {
    use Intrinsic::*;
    match editor.op(inst) {
        Op::Call(which, _) => {
            [Abs..=UMin, BSwap..=FShr, SAddSat..=RoundEven].iter().any(|range| range.contains(&which))
        }
        Op::Gep(_) => editor.operands(inst).len() == 2,
        Op::FRem | Op::AddrSpaceCast => false,
        op => {
            op.is_binary()
                || op.is_cast()
                || matches!(op, Op::ICmp(_) | Op::FCmp(_) | Op::FNeg | Op::Freeze | Op::Select)
        }
    }
}

pub(super) fn of_scalar(op: Op, has_constant: bool) -> u32 {
    use Intrinsic::*;
    match op {
        Op::Phi | Op::Br | Op::Gep(_) | Op::Freeze | Op::Trunc | Op::ZExt | Op::SExt => 0,
        Op::BitCast | Op::PtrToInt | Op::IntToPtr => 0,
        _ if is_hint(op) => 0,
        Op::UDiv | Op::SDiv | Op::URem | Op::SRem => [2 * DIVISION, 4][usize::from(has_constant)],
        Op::FDiv | Op::Call(Sqrt | MinNum | MaxNum | FpToSiSat | FpToUiSat, _) => DIVISION,
        Op::Call(CtPop, _) => 3,
        Op::Call(Abs | SMax | SMin | UMax | UMin | SAddSat | UAddSat | SSubSat | USubSat, _) => 2,
        _ => 1,
    }
}

pub(super) fn of_scalar_body(editor: &Editor<'_>, body: &Body<'_>) -> u32 {
    let doubled = body.the_loop.blocks().iter().map(|&block| {
        let chooses = editor.successors(block).iter().filter(|&&next| body.the_loop.contains(next)).count() > 1;
        let cost = |inst: Inst| match editor.op(inst) {
            op if op.is_terminator() => BRANCH * u32::from(chooses),
            op => of_scalar(op, editor.operands(inst).last().is_some_and(|last| last.is_constant())),
        };
        editor.insts(block).map(cost).sum::<u32>() * if body.is_skipped(block) { 1 } else { 2 }
    });
    doubled.sum::<u32>() / 2
}

#[derive(Clone, Copy)]
pub(super) struct Costs<'c> {
    pub cx: &'c Context,
    pub machine: &'c Machine,
    pub lanes: u32,
}

impl Costs<'_> {
    pub fn registers(self, bits: u32) -> u32 {
        (bits * self.lanes).div_ceil(self.machine.vector_bits)
    }

    fn bits(self, ty: Type) -> u32 {
        self.cx.bits_of(ty) as u32
    }

    /// The instructions for `op`, if the target has one for whole registers or for halves of them.
    fn native(self, op: Op, to: Type, from: Type, is_uniform: bool) -> Option<u32> {
        let bits = self.bits(to).max(self.bits(from));
        let supports = |width: u32| {
            let vector = |element| self.cx.vector_type(element, width / bits);
            self.machine.supports(self.cx, op, vector(to), if is_uniform { from } else { vector(from) })
        };
        let width = (bits * self.lanes).next_power_of_two().clamp(128, self.machine.vector_bits);
        let count = self.registers(bits);
        if supports(width) { Some(count) } else { (width > 128 && supports(128)).then_some(4 * count) }
    }

    /// Of changing the width of integer lanes.
    pub fn resizing(self, from: u32, to: u32) -> u32 {
        match from.cmp(&to) {
            std::cmp::Ordering::Equal => 0,
            std::cmp::Ordering::Less => {
                self.native(Op::SExt, Type::int(to), Type::int(from), false).unwrap_or(2 * self.registers(to))
            }
            std::cmp::Ordering::Greater => 2 * self.registers(from) + self.resizing(from / 2, to),
        }
    }

    /// `constant` is the last operand, if it is the same constant in every lane. Neither type is `i1`, but for the
    /// result of a comparison.
    pub fn operation(self, op: Op, to: Type, from: Type, constant: Option<Value>) -> u32 {
        use Intrinsic::*;
        let (to_bits, from_bits, is_modern) = (self.bits(to), self.bits(from), self.machine.has_byte_shuffles);
        let to = if to == Type::I1 { Type::int(from_bits) } else { to };
        let count = self.registers(to_bits.max(from_bits));
        let is_uniform = matches!(op, Op::Shl | Op::LShr | Op::AShr) && constant.is_some();
        let native = self.native(op, to, from, is_uniform);
        let comparing = || self.native(Op::ICmp(IntPredicate::Sgt), to, to, false);
        let divisor = constant.and_then(|constant| self.cx.as_unsigned(constant));
        let known = match op {
            Op::Freeze | Op::BitCast => Some(0),
            Op::ZExt | Op::SExt | Op::Trunc | Op::PtrToInt | Op::IntToPtr => Some(self.resizing(from_bits, to_bits)),
            Op::Gep(_) => Some(2 * count),
            Op::Select => Some(count * if is_modern { 1 } else { 3 }),
            Op::ICmp(predicate) if !predicate.is_equality() && !predicate.is_signed() => native.map(|cost| 2 * cost),
            Op::Mul if from_bits == 8 => native.or(Some(8 * count)),
            Op::Mul if from_bits == 64 || (from_bits == 32 && !is_modern) => native.map(|cost| 6 * cost),
            Op::FDiv | Op::Call(Sqrt, _) => native.map(|cost| DIVISION * cost),
            _ if native.is_some() => native,
            _ if is_uniform => Some(3 * count),
            Op::UDiv | Op::SDiv | Op::URem | Op::SRem if divisor.is_some_and(u128::is_power_of_two) => Some(5 * count),
            Op::UDiv | Op::URem if divisor.is_some() && from_bits == 16 => Some(6 * count),
            Op::Call(BSwap, _) if is_modern => Some(count),
            Op::Call(CtPop, _) => Some(16 * count),
            Op::UDiv | Op::SDiv | Op::URem | Op::SRem if divisor.is_some() && from_bits <= 32 => {
                self.native(Op::Mul, Type::I64, Type::I64, false).map(|cost| cost * if is_modern { 6 } else { 12 })
            }
            Op::SiToFp | Op::UiToFp if from_bits < 32 => Some(count + self.resizing(from_bits, 32)),
            Op::SiToFp | Op::UiToFp if from_bits == 32 => Some(5 * count),
            Op::FpToSi | Op::FpToUi if to_bits < 32 || (op, to_bits) == (Op::FpToSi, 32) => {
                Some(count + self.resizing(from_bits, to_bits))
            }
            Op::Call(SMax | SMin | UMax | UMin | Abs, _) => {
                comparing().map(|cost| cost * if is_modern { 2 } else { 4 })
            }
            Op::Call(SAddSat | UAddSat | SSubSat | USubSat, _) => comparing().map(|cost| 6 * cost),
            Op::Call(FShl | FShr, _) if constant.is_some() => Some(3 * count),
            Op::Call(FMulAdd, _) => Some(2 * count),
            Op::Call(MinNum | MaxNum, _) => Some(DIVISION * count),
            _ => Option::None,
        };
        known.unwrap_or_else(|| self.lanes * (of_scalar(op, constant.is_some()) + 3))
    }

    /// Of taking one element out of each tuple, or of putting it in.
    fn interleaving(self, bits: u32, factor: u32) -> u32 {
        let crossing = if self.machine.vector_bits > 128 && bits < 32 && factor > 2 { 2 } else { 1 };
        match self.machine.has_byte_shuffles || factor == 2 || bits >= 32 {
            true => self.registers(bits) * (factor - 1) * crossing * if bits < 32 { 3 } else { 2 },
            false => 5 * self.lanes,
        }
    }

    fn access(self, access: &Access) -> Option<u32> {
        let (bits, count) = (self.bits(access.ty), self.registers(self.bits(access.ty)));
        let moving = match access.shape {
            Shape::Uniform => 0,
            Shape::Forward => count,
            Shape::Backward if bits < 32 && !self.machine.has_byte_shuffles => 3 * self.lanes,
            Shape::Backward => 2 * count,
            Shape::Interleaved { factor, .. } => self.registers(bits * factor),
            Shape::Scattered => self.lanes * if access.linear.is_some() { 2 } else { 4 },
        };
        if !access.is_masked {
            return Some(moving);
        }
        let which = if access.writes { Intrinsic::MaskedStore } else { Intrinsic::MaskedLoad };
        let op = self.cx.intrinsic_call(which, &[], Type::VOID, &[]).0;
        self.native(op, access.ty, access.ty, false).filter(|_| bits * self.lanes >= 128)?;
        Some(moving + count * if access.writes { 6 } else { 1 })
    }

    /// `None` if the target cannot do it.
    pub fn of_plan(self, plan: &Plan, accesses: &Accesses) -> Option<u32> {
        // A mask has the width of what was compared, and zero stands for any width.
        let (mut widths, mut total) = (Vec::<u32>::with_capacity(plan.nodes.len()), 2);
        for (node, &is_needed) in plan.nodes.iter().zip(&plan.is_needed) {
            let is_mask = |&operand: &usize| plan.nodes[operand].ty == Type::I1;
            let widest_operand = node.operands.iter().map(|&operand| widths[operand]).find(|&width| width > 0);
            let width = if node.ty == Type::I1 { widest_operand.unwrap_or(0) } else { self.bits(node.ty) };
            widths.push(width);
            if !is_needed {
                continue;
            }
            let masks = node.operands.iter().copied().filter(is_mask).filter(|&mask| widths[mask] > 0);
            total += masks.map(|mask| self.resizing(widths[mask], width)).sum::<u32>();
            total += match node.kind {
                Kind::Splat(_) | Kind::Pattern => 0,
                Kind::Ramp(_) => self.registers(width),
                Kind::Interleave => node.factor * self.interleaving(width, node.factor),
                Kind::Carried(_) => self.registers(width) * if node.operands.is_empty() { 0 } else { 2 },
                Kind::Element { factor, .. } => self.interleaving(width, factor),
                Kind::Access(index) => self.access(&accesses.all[index])?,
                Kind::Operation(op, _) => {
                    let last = &plan.nodes[*node.operands.last()?];
                    let constant = if let Kind::Splat(value) = last.kind {
                        Some(value).filter(|value| value.is_constant())
                    } else {
                        None
                    };
                    let from = if op == Op::Select { node.ty } else { plan.nodes[node.operands[0]].ty };
                    match (op, from, node.ty) {
                        (Op::And | Op::Or | Op::Xor | Op::Select | Op::ZExt | Op::SExt, Type::I1, _) if width > 0 => {
                            self.registers(width)
                        }
                        (_, Type::I1, _) | (Op::Trunc, _, Type::I1) => 3 * self.lanes,
                        _ => Costs { lanes: self.lanes * node.factor, ..self }.operation(op, node.ty, from, constant),
                    }
                }
            };
        }
        Some(total)
    }
}
