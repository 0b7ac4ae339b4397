//! Floating-point identities. All but those under a fast-math flag give the very same number.

use limpid_ir::*;

use super::Simplifier;

impl Simplifier<'_, '_> {
    /// The value of a `float` or `double` constant.
    pub(super) fn as_double(&self, value: Value) -> Option<f64> {
        match (self.cx.constant(value)?, self.cx.constant_type(value)) {
            (Constant::Float(bits), Type::DOUBLE) => Some(f64::from_bits(bits as u64)),
            (Constant::Float(bits), Type::FLOAT) => Some(f32::from_bits(bits as u32).into()),
            _ => None,
        }
    }

    /// `number` as a `float` or `double`, if that is exact and not subnormal.
    fn exact_constant(&self, ty: Type, number: f64) -> Option<Value> {
        let narrow = number as f32;
        match ty {
            Type::DOUBLE if !number.is_subnormal() => Some(self.cx.float(ty, number.to_bits().into())),
            Type::FLOAT if f64::from(narrow) == number && !narrow.is_subnormal() => {
                Some(self.cx.float(ty, narrow.to_bits().into()))
            }
            _ => None,
        }
    }

    /// The `float` that a `double` was extended from.
    fn narrowed(&self, value: Value) -> Option<Value> {
        let extended = self.defined_by(value, Op::FpExt).map(|extension| self.editor.operand(extension, 0));
        let narrow = extended.or_else(|| self.exact_constant(Type::FLOAT, self.as_double(value)?))?;
        (self.editor.value_type(narrow) == Type::FLOAT && self.editor.value_type(value) == Type::DOUBLE)
            .then_some(narrow)
    }

    pub(super) fn simplify_float(&mut self, inst: Inst) -> Option<Value> {
        self.order_operands(inst);
        let (op, ty, flags) = (self.editor.op(inst), self.editor.ty(inst), self.editor.flags(inst));
        let operand_of = |value, op| self.defined_by(value, op).map(|inner| self.editor.operand(inner, 0));
        let (left, right) = match *self.editor.operands(inst) {
            [value] if op == Op::FNeg => return operand_of(value, Op::FNeg),
            [value] if op == Op::FpTrunc => return self.simplify_rounding(inst, value),
            [value] if op == Op::UiToFp && self.facts().is_non_negative(value) => {
                return Some(self.before(inst).cast(Op::SiToFp, value, ty));
            }
            [left, right] => (left, right),
            _ => return None,
        };
        let constant = self.as_double(right);
        let is_zero_of_sign = |negative| {
            constant
                .is_some_and(|zero| zero == 0.0 && (zero.is_sign_negative() == negative || flags.contains(Flags::NSZ)))
        };
        let (op, left, right) = match op {
            Op::FMul | Op::FDiv if constant == Some(1.0) => return Some(left),
            Op::FAdd | Op::FSub if is_zero_of_sign(op == Op::FAdd) => return Some(left),
            Op::FAdd if let Some(negated) = operand_of(left, Op::FNeg) => (Op::FSub, right, negated),
            Op::FAdd => (Op::FSub, left, operand_of(right, Op::FNeg)?),
            Op::FSub => (Op::FAdd, left, operand_of(right, Op::FNeg)?),
            Op::FMul if constant == Some(-1.0) => {
                return Some(self.before(inst).operation(Op::FNeg, ty, flags, &[left]));
            }
            Op::FMul if constant == Some(2.0) => (Op::FAdd, left, left),
            Op::FDiv => {
                let is_power_of_two = |divisor: &f64| divisor.is_normal() && divisor.to_bits() << 12 == 0;
                (Op::FMul, left, self.exact_constant(ty, constant.filter(is_power_of_two)?.recip())?)
            }
            Op::FCmp(_) => (op, self.narrowed(left)?, self.narrowed(right)?),
            _ => return None,
        };
        Some(self.before(inst).operation(op, ty, flags, &[left, right]))
    }

    /// A `double` has over twice the precision of a `float`, so rounding one operation twice is harmless.
    fn simplify_rounding(&mut self, inst: Inst, value: Value) -> Option<Value> {
        let (ty, inner) = (self.editor.ty(inst), value.as_inst()?);
        match (self.editor.op(inner), self.editor.operands(inner)) {
            (Op::FpExt, &[original]) => (self.editor.value_type(original) == ty).then_some(original),
            (op @ (Op::FAdd | Op::FSub | Op::FMul | Op::FDiv), &[left, right])
                if ty == Type::FLOAT && self.editor.has_one_use(inner) =>
            {
                let (left, right) = (self.narrowed(left)?, self.narrowed(right)?);
                Some(self.before(inst).binary(op, left, right))
            }
            _ => None,
        }
    }
}
