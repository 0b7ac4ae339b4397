//! Known bits and ranges of values, worked out on demand to a small depth.
//!
//! A fact says nothing about a value that is poison.

use limpid_ir::*;

use crate::{Assumptions, CallAttrs, KnownBits, Range, low_mask};

const DEPTH: u32 = 5;
const MAX_PHI_INPUTS: usize = 8;

/// The width at which values of `ty` have facts. A pointer's only fact is whether it is null.
#[inline]
pub fn tracked_width(ty: Type) -> Option<u32> {
    if ty == Type::PTR { Some(64) } else { ty.int_bits().filter(|&width| width <= 64) }
}

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    cx: &'a Context,
    func: &'a Function,
    assumptions: Option<&'a Assumptions>,
    depth: u32,
}

impl<'a> Facts<'a> {
    pub fn new(cx: &'a Context, func: &'a Function) -> Self {
        Self { cx, func, assumptions: None, depth: DEPTH }
    }

    /// Facts at a point where `assumptions` hold.
    pub fn assuming(self, assumptions: &'a Assumptions) -> Self {
        Self { assumptions: Some(assumptions), ..self }
    }

    fn deeper(self) -> Self {
        Self { depth: self.depth - 1, ..self }
    }

    /// A phi's inputs may be from an earlier iteration than the one that the assumptions are about.
    fn behind_phi(self) -> Self {
        Self { assumptions: None, depth: (self.depth - 1).min(2), ..self }
    }

    fn constant(self, value: Value) -> Option<u64> {
        self.cx.as_signed(value).map(|signed| signed as u64)
    }

    fn shift_amount(self, amount: Value, width: u32) -> Option<u32> {
        self.constant(amount).filter(|&amount| amount < width.into()).map(|amount| amount as u32)
    }

    /// `None` unless `value` is an integer of at most 64 bits.
    pub fn bits(self, value: Value) -> Option<KnownBits> {
        let width = self.func.type_of(self.cx, value).int_bits().filter(|&width| width <= 64)?;
        Some(self.bits_at(value, width))
    }

    fn bits_at(self, value: Value, width: u32) -> KnownBits {
        let unknown = KnownBits::unknown(width);
        let Some(inst) = value.as_inst() else {
            return self.constant(value).map_or(unknown, |constant| KnownBits::constant(constant, width));
        };
        let known = if self.depth == 0 { None } else { self.deeper().bits_of_operation(inst, width) };
        let known = known.unwrap_or(unknown);
        match self.assumptions.and_then(|assumptions| assumptions.range(inst)) {
            Some(range) => {
                let high_zeros = KnownBits::at_most(range.unsigned_max(), width).zeros;
                KnownBits { zeros: known.zeros | (high_zeros & !known.ones), ..known }
            }
            None => known,
        }
    }

    fn bits_of_operation(self, inst: Inst, width: u32) -> Option<KnownBits> {
        let operands = self.func.operands(inst);
        let operand = |index: usize| self.bits_at(operands[index], width);
        let amount = || self.shift_amount(operands[1], width);
        let from_range = || Some(KnownBits::at_most(self.range_of_operation(inst, width)?.unsigned_max(), width));
        let keeping_sign = |combine: fn(KnownBits, KnownBits) -> KnownBits| {
            let left = Some(operand(0)).filter(|left| !left.is_unknown() || self.func.op(inst) == Op::Mul)?;
            let right = operand(1);
            let is_non_negative =
                self.func.flags(inst).contains(Flags::NSW) && left.is_non_negative() && right.is_non_negative();
            let known = combine(left, right);
            Some(KnownBits { zeros: known.zeros | (u64::from(is_non_negative) << (width - 1) & !known.ones), ..known })
        };
        Some(match self.func.op(inst) {
            Op::And => operand(0).and(operand(1)),
            Op::Or => operand(0).or(operand(1)),
            Op::Xor => operand(0).xor(operand(1)),
            Op::Add => keeping_sign(KnownBits::plus)?,
            Op::Mul => keeping_sign(KnownBits::times)?,
            Op::Sub => Some(operand(0)).filter(|left| !left.is_unknown())?.minus(operand(1)),
            Op::Shl => match amount() {
                Some(amount) => operand(0).shift_left(amount),
                None => KnownBits::new(low_mask(operand(0).trailing_zeros()), 0, width),
            },
            Op::LShr => {
                amount().map_or_else(|| KnownBits::at_most(operand(0).max(), width), |n| operand(0).shift_right(n))
            }
            Op::AShr => amount().map(|amount| operand(0).shift_right_signed(amount))?,
            Op::ZExt | Op::Trunc => self.bits(operands[0])?.resize(width),
            Op::SExt => self.bits(operands[0])?.sign_extend(width),
            Op::Select => Some(operand(2)).filter(|known| !known.is_unknown())?.either(operand(1)),
            Op::Phi if self.depth > 0 && operands.len() <= MAX_PHI_INPUTS => {
                let mut known = KnownBits::new(u64::MAX, u64::MAX, width);
                for &input in operands {
                    known = known.either(match self.step_of(inst, input) {
                        Some((step, flags)) => {
                            let sign = u64::from(step >= 0 && flags.contains(Flags::NSW)) << (width - 1);
                            KnownBits::new(low_mask(step.trailing_zeros()) | sign, 0, width)
                        }
                        None => self.behind_phi().bits_at(input, width),
                    });
                    if known.is_unknown() {
                        break;
                    }
                }
                Some(known).filter(|known| known.zeros & known.ones == 0)?
            }
            Op::UDiv | Op::URem | Op::SDiv | Op::SRem | Op::Load(_) | Op::Call(..) | Op::Param => from_range()?,
            _ => return None,
        })
    }

    /// The constant that `input` adds to `phi`, with the addition's flags.
    fn step_of(self, phi: Inst, input: Value) -> Option<(i64, Flags)> {
        let add =
            input.as_inst().filter(|&add| self.func.op(add) == Op::Add && self.func.operand(add, 0) == phi.into())?;
        Some((self.cx.as_signed(self.func.operand(add, 1))?, self.func.flags(add)))
    }

    /// `None` unless the type of `value` has a [`tracked_width`].
    pub fn range(self, value: Value) -> Option<Range> {
        Some(self.range_at(value, tracked_width(self.func.type_of(self.cx, value))?))
    }

    fn range_at(self, value: Value, width: u32) -> Range {
        let Some(inst) = value.as_inst() else { return self.range_of_constant(value, width) };
        let computed = if self.depth == 0 { None } else { self.deeper().range_of_operation(inst, width) };
        match (computed, self.assumptions.and_then(|assumptions| assumptions.range(inst))) {
            (Some(computed), Some(assumed)) => computed.refine(assumed),
            (computed, assumed) => computed.or(assumed).unwrap_or(Range::full(width)),
        }
    }

    fn range_of_constant(self, value: Value, width: u32) -> Range {
        if let Some(constant) = self.constant(value).or(self.cx.is_zero(value).then_some(0)) {
            return Range::constant(constant, width);
        }
        let is_allocated = |global| {
            let data = self.cx.global(global);
            data.linkage != Linkage::ExternWeak
                && matches!(data.kind, GlobalKind::Variable(_) | GlobalKind::Function(_))
        };
        let (base, offset) = crate::strip_offsets(self.cx, self.func, value);
        let is_non_null = base.as_global().is_some_and(is_allocated) && (0..1 << 32).contains(&offset);
        Range::inclusive(is_non_null.into(), u64::MAX, width)
    }

    fn range_of_attrs(self, attrs: &AttrSet, width: u32) -> Option<Range> {
        if attrs.has(AttrKind::NonNull) || (attrs.has(AttrKind::Dereferenceable) && !self.null_is_valid()) {
            return Some(Range::inclusive(1, u64::MAX, width));
        }
        let &Attr::Range(_, first, end) = attrs.get(AttrKind::Range)? else { return None };
        Some(Range::inclusive(self.constant(first)?, self.constant(end)?.wrapping_sub(1), width))
    }

    fn range_of_attachments(self, inst: Inst, width: u32) -> Option<Range> {
        let (kind, md) = *self
            .cx
            .attachments(self.func.attachments(inst))
            .iter()
            .find(|at| matches!(at.0, MdKind::RANGE | MdKind::NONNULL))?;
        if kind == MdKind::NONNULL {
            return Some(Range::inclusive(1, u64::MAX, width));
        }
        let node = self.cx.node(md).filter(|node| node.operands().len() == 2)?;
        let bound = |index| self.cx.md_unsigned(node.operand(index)?);
        Some(Range::inclusive(bound(0)?, bound(1)?.wrapping_sub(1), width))
    }

    /// Whether this function may access memory at address zero.
    pub fn null_is_valid(self) -> bool {
        self.cx.function_attrs(self.func.global()).function.has(AttrKind::NullPointerIsValid)
    }

    fn range_of_operation(self, inst: Inst, width: u32) -> Option<Range> {
        let (op, flags, operands) = (self.func.op(inst), self.func.flags(inst), self.func.operands(inst));
        let operand = |index: usize| self.range_at(operands[index], width);
        let between = |least, greatest| Range::between(least, greatest, width);
        let positive = || self.cx.as_signed(operands[1]).filter(|&constant| constant > 0).map(i128::from);
        Some(match op {
            Op::Mul if operands[0] == operands[1] && flags.contains(Flags::NSW) => between(0, (1 << (width - 1)) - 1),
            Op::Add | Op::Sub | Op::Mul => self.range_of_arithmetic(op, flags, operand(0), operand(1))?,
            Op::Shl => {
                let factor = 1 << self.shift_amount(operands[1], width - 1)?;
                self.range_of_arithmetic(Op::Mul, flags, operand(0), Range::constant(factor, width))?
            }
            Op::And => between(0, operand(0).unsigned_max().min(operand(1).unsigned_max()).into()),
            Op::Or | Op::Xor => Range::from_bits(self.bits_of_operation(inst, width)?),
            Op::LShr | Op::AShr => {
                let (least, greatest) = operand(0).bounds(op == Op::AShr);
                match self.shift_amount(operands[1], width) {
                    Some(amount) => between(least >> amount, greatest >> amount),
                    None => between(least.min(0), greatest.max(0)),
                }
            }
            Op::UDiv => between(0, operand(0).bounds(false).1 / operand(1).bounds(false).0.max(1)),
            Op::URem => between(0, operand(0).bounds(false).1.min(operand(1).bounds(false).1.max(1) - 1)),
            Op::SDiv => positive()
                .map(|by| (operand(0).bounds(true), by))
                .map(|((low, high), by)| between(low / by, high / by))?,
            Op::SRem => positive().map(|by| between(if operand(0).is_non_negative() { 0 } else { 1 - by }, by - 1))?,
            Op::ZExt | Op::SExt => {
                let source = self.range(operands[0])?;
                let non_negative = Range::inclusive(0, low_mask(source.width - 1), source.width);
                if flags.contains(Flags::NNEG) { source.refine(non_negative) } else { source }
                    .extend(width, op == Op::SExt)
            }
            Op::Trunc => self.range(operands[0])?.truncate(width),
            Op::Select => Some(operand(2)).filter(|range| !range.is_full())?.union(operand(1)),
            Op::Phi if self.depth > 0 && operands.len() <= MAX_PHI_INPUTS => self.range_of_phi(inst, width)?,
            Op::Alloca(..) => Range::inclusive(1, u64::MAX, width),
            Op::Gep(_) if flags.contains(Flags::INBOUNDS) && !operand(0).contains(0) && !self.null_is_valid() => {
                Range::inclusive(1, u64::MAX, width)
            }
            Op::Param => self.range_of_attrs(self.cx.function_attrs(self.func.global()).param(inst.index()), width)?,
            Op::Load(_) => self.range_of_attachments(inst, width)?,
            Op::Call(Intrinsic::CtPop | Intrinsic::Ctlz | Intrinsic::Cttz, _) => {
                between(0, i128::from(width) - i128::from(operands.get(2) == Some(&Value::TRUE)))
            }
            Op::Call(Intrinsic::Abs, _) => between(0, (1 << (width - 1)) - i128::from(operands[2] == Value::TRUE)),
            Op::Call(choice @ (Intrinsic::SMax | Intrinsic::SMin | Intrinsic::UMax | Intrinsic::UMin), _) => {
                let signed = matches!(choice, Intrinsic::SMax | Intrinsic::SMin);
                let pick = if matches!(choice, Intrinsic::SMax | Intrinsic::UMax) { i128::max } else { i128::min };
                let (left, right) = (operand(1).bounds(signed), operand(2).bounds(signed));
                between(pick(left.0, right.0), pick(left.1, right.1))
            }
            Op::Call(..) | Op::Invoke(_) => {
                let attrs = CallAttrs::of(self.cx, self.func, inst)?;
                self.range_of_attrs(&attrs.site.result, width)
                    .or_else(|| self.range_of_attrs(&attrs.callee.result, width))?
            }
            _ => return None,
        })
    }

    /// The least and greatest exact results of an addition, subtraction or multiplication.
    pub fn exact_bounds(op: Op, left: Range, right: Range, signed: bool) -> Option<(i128, i128)> {
        let ((a, b), (c, d)) = (left.bounds(signed), right.bounds(signed));
        match op {
            Op::Add => Some((a + c, b + d)),
            Op::Sub => Some((a - d, b - c)),
            _ => {
                let products = [a.checked_mul(c)?, a.checked_mul(d)?, b.checked_mul(c)?, b.checked_mul(d)?];
                products.into_iter().min().zip(products.into_iter().max())
            }
        }
    }

    fn range_of_arithmetic(self, op: Op, flags: Flags, left: Range, right: Range) -> Option<Range> {
        let width = left.width;
        if left.is_full() && right.is_full() {
            return None;
        }
        let mut range = match op {
            Op::Add => left.plus(right),
            Op::Sub => left.plus(right.negated()),
            _ => Self::exact_bounds(op, left, right, true)
                .map(|(least, greatest)| Range::between(least, greatest, width))?,
        };
        for (flag, signed) in [(Flags::NSW, true), (Flags::NUW, false)] {
            if let Some((least, greatest)) =
                flags.contains(flag).then(|| Self::exact_bounds(op, left, right, signed)).flatten()
            {
                let (floor, ceiling) = Range::full(width).bounds(signed);
                range =
                    range.refine(Range::between(least.clamp(floor, ceiling), greatest.clamp(floor, ceiling), width));
            }
        }
        Some(range)
    }

    fn moves_within_object(self, phi: Inst, input: Value) -> bool {
        let is_step = |step: Inst| matches!(self.func.op(step), Op::Gep(_)) && self.func.operand(step, 0) == phi.into();
        input.as_inst().is_some_and(|step| is_step(step) && self.func.flags(step).contains(Flags::INBOUNDS))
            && !self.null_is_valid()
    }

    fn adds_non_negative(self, phi: Inst, input: Value, width: u32) -> bool {
        let sum =
            input.as_inst().filter(|&sum| self.func.op(sum) == Op::Add && self.func.flags(sum).contains(Flags::NSW));
        sum.is_some_and(|sum| {
            self.func.operand(sum, 0) == phi.into()
                && self.behind_phi().range_at(self.func.operand(sum, 1), width).is_non_negative()
        })
    }

    fn range_of_phi(self, phi: Inst, width: u32) -> Option<Range> {
        let (mut range, mut rises, mut falls, mut is_pointer) = (None::<Range>, false, false, false);
        for &input in self.func.operands(phi) {
            match self.step_of(phi, input) {
                Some((step, flags)) if flags.contains(Flags::NSW) => {
                    (rises, falls) = (rises || step > 0, falls || step < 0)
                }
                Some(_) => return None,
                None if input == phi.into() => {}
                None if self.moves_within_object(phi, input) => is_pointer = true,
                None if self.adds_non_negative(phi, input, width) => rises = true,
                None => {
                    let input = self.behind_phi().range_at(input, width);
                    range =
                        Some(Some(range.map_or(input, |range| range.union(input))).filter(|range| !range.is_full())?);
                }
            }
        }
        if is_pointer {
            return range.filter(|range| !range.contains(0)).map(|_| Range::inclusive(1, u64::MAX, width));
        } else if !rises && !falls {
            return range;
        }
        let ((least, greatest), (floor, ceiling)) = (range?.bounds(true), Range::full(width).bounds(true));
        Some(Range::between(if falls { floor } else { least }, if rises { ceiling } else { greatest }, width))
    }

    pub fn is_non_negative(self, value: Value) -> bool {
        self.range(value).is_some_and(Range::is_non_negative)
    }

    /// The result of a comparison, if it is always the same.
    pub fn compare(self, predicate: IntPredicate, left: Value, right: Value) -> Option<bool> {
        if left == right {
            return crate::Relation::of(IntPredicate::Eq).decides(predicate);
        }
        if let Some(result) = self.assumptions.and_then(|assumptions| assumptions.compare(predicate, left, right)) {
            return Some(result);
        }
        let (left_range, right_range) = (self.range(left)?, self.range(right)?);
        left_range.compare(predicate, right_range).or_else(|| {
            let constant = self.constant(right).filter(|_| predicate.is_equality())?;
            left.as_inst().filter(|&inst| matches!(self.func.op(inst), Op::And | Op::Or | Op::Shl))?;
            let known = self.bits(left)?;
            (known.zeros & constant != 0 || known.ones & !constant != 0).then_some(predicate == IntPredicate::Ne)
        })
    }

    /// Whether `value` is certainly neither undef nor poison.
    pub fn is_well_defined(self, value: Value) -> bool {
        let Some(inst) = value.as_inst() else {
            return !matches!(
                self.cx.constant(value),
                Some(Constant::Undef | Constant::Poison | Constant::Aggregate(_) | Constant::Expr(_))
            );
        };
        let operands_are = || {
            self.depth > 0
                && !self.func.flags(inst).intersects(Flags::POISON)
                && self.func.operands(inst).iter().all(|&operand| self.deeper().is_well_defined(operand))
        };
        match self.func.op(inst) {
            Op::Freeze | Op::Alloca(..) => true,
            Op::Param => self.cx.function_attrs(self.func.global()).param(inst.index()).has(AttrKind::NoUndef),
            Op::Load(_) => self.cx.attachment(self.func.attachments(inst), MdKind::NOUNDEF).is_some(),
            Op::Call(..) => {
                CallAttrs::of(self.cx, self.func, inst).is_some_and(|attrs| attrs.result_has(AttrKind::NoUndef))
            }
            Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor | Op::ICmp(_) | Op::FCmp(_) | Op::Select => {
                operands_are()
            }
            Op::ZExt | Op::SExt | Op::Trunc | Op::PtrToInt | Op::Gep(_) => operands_are(),
            _ => false,
        }
    }
}
