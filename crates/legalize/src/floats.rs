//! Floating point that the hardware lacks: narrow types, calls to the runtime library, and bit manipulation.

use limpid_ir::FloatPredicate as Float;
use limpid_ir::IntPredicate::*;
use limpid_ir::*;
use rustc_apfloat::{FloatConvert, Round, ieee};

use crate::Legalizer;
use crate::build::Values;

fn is_narrow(ty: Type) -> bool {
    ty.float_bits() == Some(16)
}

/// The letters for a type in the names of the compiler runtime's functions.
fn mode(ty: Type) -> &'static str {
    match ty {
        Type::HALF => "hf",
        Type::BFLOAT => "bf",
        Type::FLOAT => "sf",
        Type::DOUBLE => "df",
        Type::X86_FP80 => "xf",
        Type::I32 => "si",
        Type::I64 => "di",
        Type::I128 => "ti",
        _ => "tf",
    }
}

/// The bits of the stored significand, and of the exponent.
fn fields(ty: Type) -> (u32, u32) {
    match ty {
        Type::HALF => (10, 5),
        Type::BFLOAT => (7, 8),
        Type::FLOAT => (23, 8),
        Type::DOUBLE => (52, 11),
        Type::X86_FP80 => (64, 15),
        _ => (112, 15),
    }
}

impl Legalizer<'_, '_> {
    /// `value` rounded towards zero in the floating-point type `ty`.
    fn number(&self, ty: Type, value: ieee::Quad) -> Value {
        fn bits<T: rustc_apfloat::Float>(value: ieee::Quad) -> u128
        where
            ieee::Quad: FloatConvert<T>,
        {
            value.convert_r(Round::TowardZero, &mut false).value.to_bits()
        }
        let convert = match self.cx.scalar_type(ty) {
            Type::HALF => bits::<ieee::Half>,
            Type::BFLOAT => bits::<ieee::BFloat>,
            Type::FLOAT => bits::<ieee::Single>,
            Type::DOUBLE => bits::<ieee::Double>,
            Type::X86_FP80 => bits::<ieee::X87DoubleExtended>,
            _ => bits::<ieee::Quad>,
        };
        self.cx.float(ty, convert(value))
    }

    pub(crate) fn power_of_two(&self, ty: Type, exponent: i32, negative: bool) -> Value {
        use rustc_apfloat::Float;
        self.number(ty, ieee::Quad::from_i128(if negative { -1 } else { 1 }).value.scalbn(exponent))
    }

    /// The name of the C library's `stem` for arguments of type `ty`.
    fn libm(&self, stem: &str, ty: Type) -> String {
        let long_double = if self.cx.triple.starts_with("x86") { Type::X86_FP80 } else { Type::FP128 };
        let suffix = match ty {
            Type::FLOAT => "f",
            Type::DOUBLE => "",
            _ if ty == long_double => "l",
            _ => "f128",
        };
        format!("{stem}{suffix}")
    }

    /// Computes on 16-bit numbers in `float`, which is wide enough for rounding twice to do no harm.
    fn through_float(
        &mut self,
        ty: Type,
        operands: &[Value],
        compute: impl FnOnce(&mut Self, Type, &[Value]) -> Value,
    ) -> Value {
        let widen = |&value: &Value| {
            if is_narrow(self.ty(value)) { self.make(Op::FpExt, Type::FLOAT, &[value]) } else { value }
        };
        let operands: Values = operands.iter().map(widen).collect();
        let result = compute(self, if is_narrow(ty) { Type::FLOAT } else { ty }, &operands);
        if is_narrow(ty) { self.make(Op::FpTrunc, ty, &[result]) } else { result }
    }

    pub(crate) fn float_op(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Option<Value> {
        let (value, source) = (operands[0], self.ty(operands[0]));
        if ty == Type::PPC_FP128 || source == Type::PPC_FP128 {
            return Some(self.unsupported("arithmetic on ppc_fp128".into(), ty));
        }
        if let Op::FCmp(predicate @ (Float::False | Float::True)) = op {
            return Some(Value::bool(predicate == Float::True));
        }
        if self.is_legal(ty) && self.is_legal(source) && self.target.supports(op, ty, source) {
            return None;
        }
        Some(match op {
            Op::FNeg => self.on_sign(value, |this, bits, sign| this.binary(Op::Xor, bits, sign)),
            Op::FpExt if source == Type::BFLOAT && ty == Type::FLOAT => {
                let bits = self.bitcast(value, Type::I16);
                let wide = self.resize(bits, Type::I32, false);
                let raised = self.binary_with(Op::Shl, wide, 16);
                self.bitcast(raised, ty)
            }
            Op::FpExt if is_narrow(source) && ty != Type::FLOAT => {
                self.through_float(ty, operands, |this, ty, wide| this.make(op, ty, wide))
            }
            Op::FpExt => self.call(&format!("__extend{}{}2", mode(source), mode(ty)), ty, operands),
            Op::FpTrunc => self.call(&format!("__trunc{}{}2", mode(source), mode(ty)), ty, operands),
            Op::SiToFp | Op::UiToFp => self.int_to_float(op == Op::SiToFp, value, ty),
            _ if is_narrow(source) => {
                self.through_float(ty, operands, |this, ty, wide| this.make_with(op, ty, flags, wide))
            }
            Op::FpToSi | Op::FpToUi => self.float_to_int(op == Op::FpToSi, value, ty),
            Op::FCmp(predicate) => self.soft_compare(predicate, operands),
            Op::FRem => self.call(&self.libm("fmod", ty), ty, operands),
            _ => self.call(&format!("__{}{}3", &op.name()[1..], mode(ty)), ty, operands),
        })
    }

    /// Applies `change` to the bits of `value` and the mask of its sign.
    fn on_sign(&mut self, value: Value, change: impl FnOnce(&mut Self, Value, Value) -> Value) -> Value {
        let bits = self.bitcast(value, self.as_integers(self.ty(value)));
        let changed = change(self, bits, self.sign_bit(bits));
        self.bitcast(changed, self.ty(value))
    }

    fn without_sign(&mut self, bits: Value) -> Value {
        let ty = self.ty(bits);
        self.binary(Op::And, bits, self.cx.int(ty, u128::MAX >> (129 - self.lane_bits(ty))))
    }

    fn soft_compare(&mut self, predicate: Float, operands: &[Value]) -> Value {
        let tests: &[(&str, IntPredicate)] = match predicate {
            Float::Oeq => &[("eq", Eq)],
            Float::Une => &[("ne", Ne)],
            Float::Ogt => &[("gt", Sgt)],
            Float::Oge => &[("ge", Sge)],
            Float::Olt => &[("lt", Slt)],
            Float::Ole => &[("le", Sle)],
            Float::Uno => &[("unord", Ne)],
            Float::Ueq => &[("unord", Ne), ("eq", Eq)],
            _ => {
                let opposite = self.soft_compare(predicate.inverse(), operands);
                return self.not(opposite);
            }
        };
        tests.iter().fold(Value::FALSE, |any, &(name, test)| {
            let outcome = self.call(&format!("__{name}{}2", mode(self.ty(operands[0]))), Type::I32, operands);
            let holds = self.compare_with(test, outcome, 0);
            self.binary(Op::Or, any, holds)
        })
    }

    fn int_to_float(&mut self, signed: bool, value: Value, ty: Type) -> Value {
        let bits = self.lane_bits(self.ty(value));
        if is_narrow(ty) {
            // Exact in the wider type, or else far beyond the range of `half`.
            let wide = if ty == Type::HALF || bits <= 24 { Type::FLOAT } else { Type::DOUBLE };
            let wide = self.make(if signed { Op::SiToFp } else { Op::UiToFp }, wide, &[value]);
            return self.make(Op::FpTrunc, ty, &[wide]);
        }
        let holder = Type::int((bits + u32::from(!signed)).next_power_of_two().max(32));
        if bits > 128 {
            self.wide_int_to_float(signed, value, ty)
        } else if holder != self.ty(value) && (signed || !matches!(bits, 64 | 128)) {
            let wide = self.resize(value, holder, signed);
            self.make(Op::SiToFp, ty, &[wide])
        } else if bits == 64 && !signed && self.target.supports(Op::SiToFp, ty, Type::I64) {
            let is_large = self.compare_with(Slt, value, 0);
            if ty == Type::X86_FP80 {
                let correction = self.select(is_large, self.power_of_two(ty, 64, false), self.cx.zero(ty));
                let as_signed = self.make(Op::SiToFp, ty, &[value]);
                return self.binary(Op::FAdd, as_signed, correction);
            }
            // Halving keeps the lost bit sticky, so that the one rounding is right.
            let (half, sticky) = (self.binary_with(Op::LShr, value, 1), self.binary_with(Op::And, value, 1));
            let halved = self.binary(Op::Or, half, sticky);
            let small = self.select(is_large, halved, value);
            let converted = self.make(Op::SiToFp, ty, &[small]);
            let doubled = self.binary(Op::FAdd, converted, converted);
            self.select(is_large, doubled, converted)
        } else {
            self.call(
                &format!("__float{}{}{}", if signed { "" } else { "un" }, mode(self.ty(value)), mode(ty)),
                ty,
                &[value],
            )
        }
    }

    /// Converts the top 128 bits, with any lower ones kept sticky, and scales the result.
    fn wide_int_to_float(&mut self, signed: bool, value: Value, ty: Type) -> Value {
        let magnitude = if signed { self.apply(Intrinsic::Abs, &[value, Value::FALSE]) } else { value };
        let zeros = self.apply(Intrinsic::Ctlz, &[magnitude, Value::FALSE]);
        let excess =
            self.apply(Intrinsic::USubSat, &[self.like(value, i64::from(self.lane_bits(self.ty(value))) - 128), zeros]);
        let top = self.binary(Op::LShr, magnitude, excess);
        let restored = self.binary(Op::Shl, top, excess);
        let inexact = self.compare(Ne, restored, magnitude);
        let [top, sticky] = [top, inexact].map(|value| self.resize(value, Type::I128, false));
        let rounded = self.binary(Op::Or, top, sticky);
        let mut result = self.make(Op::UiToFp, ty, &[rounded]);
        let excess = self.resize(excess, Type::I32, false);
        for bit in 0..self.lane_bits(self.ty(value)).ilog2() + 1 {
            let is_set = self.binary_with(Op::And, excess, 1 << bit);
            let is_set = self.compare_with(Ne, is_set, 0);
            let scaled = self.binary(Op::FMul, result, self.power_of_two(ty, 1 << bit, false));
            result = self.select(is_set, scaled, result);
        }
        if !signed {
            return result;
        }
        let (is_negative, negated) = (self.compare_with(Slt, value, 0), self.make(Op::FNeg, ty, &[result]));
        self.select(is_negative, negated, result)
    }

    fn float_to_int(&mut self, signed: bool, value: Value, ty: Type) -> Value {
        let (source, bits) = (self.ty(value), self.lane_bits(ty));
        let holder = Type::int((bits + u32::from(!signed)).next_power_of_two().max(32));
        if bits > 128 {
            self.float_to_wide_int(value, ty)
        } else if holder != ty && (signed || !matches!(bits, 64 | 128)) {
            let wide = self.make(Op::FpToSi, holder, &[value]);
            self.resize(wide, ty, false)
        } else if bits == 64 && !signed && self.target.supports(Op::FpToSi, ty, source) {
            let limit = self.power_of_two(source, 63, false);
            let is_large = self.compare_floats(Float::Oge, value, limit);
            let bias = self.select(is_large, limit, self.cx.zero(source));
            let reduced = self.binary(Op::FSub, value, bias);
            let (low, top) = (self.make(Op::FpToSi, ty, &[reduced]), self.resize(is_large, ty, false));
            let top = self.binary_with(Op::Shl, top, 63);
            self.binary(Op::Xor, low, top)
        } else {
            self.call(&format!("__fix{}{}{}", if signed { "" } else { "uns" }, mode(source), mode(ty)), ty, &[value])
        }
    }

    /// Shifts the significand into place.
    fn float_to_wide_int(&mut self, value: Value, ty: Type) -> Value {
        let quad = if self.ty(value) == Type::FP128 { value } else { self.make(Op::FpExt, Type::FP128, &[value]) };
        let bits = self.bitcast(quad, Type::I128);
        let exponent = self.without_sign(bits);
        let exponent = self.binary_with(Op::LShr, exponent, 112);
        let exponent = self.binary_with(Op::Sub, exponent, 16383 + 112);
        let fraction = self.binary(Op::And, bits, self.cx.int(Type::I128, (1 << 112) - 1));
        let significand = self.binary(Op::Or, fraction, self.cx.int(Type::I128, 1 << 112));
        let [significand, up] = [significand, exponent].map(|value| self.resize(value, ty, true));
        let down = self.binary(Op::Sub, self.like(up, 0), up);
        let down = self.apply(Intrinsic::UMin, &[down, self.like(up, 113)]);
        let (raised, lowered) = (self.binary(Op::Shl, significand, up), self.binary(Op::LShr, significand, down));
        let is_small = self.compare_with(Slt, exponent, 0);
        let magnitude = self.select(is_small, lowered, raised);
        let (is_negative, negated) =
            (self.compare_with(Slt, bits, 0), self.binary(Op::Sub, self.like(up, 0), magnitude));
        self.select(is_negative, negated, magnitude)
    }

    /// Expands those floating-point intrinsics that need no library. They work on vectors as they stand.
    pub(crate) fn inline_float_intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        ty: Type,
        flags: Flags,
        args: &[Value],
    ) -> Option<Value> {
        use Intrinsic::*;
        let (a, b) = (args[0], args.get(1).copied().unwrap_or(args[0]));
        Some(match intrinsic {
            FAbs => self.on_sign(a, |this, bits, _| this.without_sign(bits)),
            CopySign => self.on_sign(a, |this, bits, sign| {
                let (magnitude, other) = (this.without_sign(bits), this.bitcast(b, this.ty(bits)));
                let sign = this.binary(Op::And, other, sign);
                this.binary(Op::Or, magnitude, sign)
            }),
            FMulAdd => {
                let negated = |value: Value| {
                    value.as_inst().filter(|&inst| self.ed.op(inst) == Op::FNeg).map(|inst| self.ed.operand(inst, 0))
                };
                let (factor, addend) = (negated(a), negated(args[2]).filter(|_| negated(a).is_none()));
                let product = self.make_with(Op::FMul, ty, flags, &[factor.unwrap_or(a), b]);
                match (factor, addend) {
                    (Some(_), _) => self.make_with(Op::FSub, ty, flags, &[args[2], product]),
                    (_, Some(addend)) => self.make_with(Op::FSub, ty, flags, &[product, addend]),
                    _ => self.make_with(Op::FAdd, ty, flags, &[product, args[2]]),
                }
            }
            Canonicalize => self.binary(Op::FMul, a, self.power_of_two(ty, 0, false)),
            MinNum | MaxNum | Minimum | Maximum | MinimumNum | MaximumNum => self.extremum(intrinsic, flags, a, b),
            IsFpClass => self.classify(a, self.cx.as_unsigned(b)? as u32),
            FpToSiSat | FpToUiSat => self.saturating_conversion(intrinsic == FpToSiSat, a, ty),
            _ => return Option::None,
        })
    }

    fn extremum(&mut self, intrinsic: Intrinsic, flags: Flags, a: Value, b: Value) -> Value {
        use Intrinsic::*;
        let least = matches!(intrinsic, MinNum | Minimum | MinimumNum);
        let first = self.compare_floats(if least { Float::Olt } else { Float::Ogt }, a, b);
        let mut result = self.select(first, a, b);
        if !matches!(intrinsic, MinNum | MaxNum) && !flags.contains(Flags::NSZ) {
            // Equal numbers differ at most in the sign of zero.
            let merged = self.on_sign(a, |this, bits, _| {
                let other = this.bitcast(b, this.ty(bits));
                this.binary(if least { Op::Or } else { Op::And }, bits, other)
            });
            let equal = self.compare_floats(Float::Oeq, a, b);
            result = self.select(equal, merged, result);
        }
        if flags.contains(Flags::NNAN) {
            return result;
        }
        let tested = if matches!(intrinsic, Minimum | Maximum) { a } else { b };
        let is_nan = self.compare_floats(Float::Uno, tested, tested);
        self.select(is_nan, a, result)
    }

    /// `classes` has a bit each for the two kinds of NaN, and then for the classes of numbers in increasing order.
    fn classify(&mut self, value: Value, classes: u32) -> Value {
        let (scalar, integers) = (self.cx.scalar_type(self.ty(value)), self.as_integers(self.ty(value)));
        let (significand, exponent) = fields(scalar);
        let explicit = if scalar == Type::X86_FP80 { 1u128 << 63 } else { 0 };
        let infinity = ((1u128 << exponent) - 1) << significand | explicit;
        let quiet = infinity | 1 << (significand - 1 - u32::from(explicit != 0));
        let sign = 1u128 << (significand + exponent);
        let numbers = [(0, 1), (1, 1 << significand), (1 << significand, infinity), (infinity, infinity + 1)];
        let bits = self.bitcast(value, integers);
        let magnitude = self.without_sign(bits);
        let mut tests =
            vec![(classes & 1 != 0, magnitude, infinity + 1, quiet), (classes & 2 != 0, magnitude, quiet, sign)];
        for (index, (from, to)) in numbers.into_iter().enumerate().rev() {
            let (positive, negative) = (classes >> (6 + index) & 1 != 0, classes >> (5 - index) & 1 != 0);
            let shift = if positive { 0 } else { sign };
            tests.push((
                positive || negative,
                if positive == negative { magnitude } else { bits },
                from + shift,
                to + shift,
            ));
        }
        tests.retain(|test| test.0);
        tests.sort_by_key(|test| (test.1 == bits, test.2));
        tests.dedup_by(|next, run| (run.1 == next.1 && run.3 == next.2).then(|| run.3 = next.3).is_some());
        tests.into_iter().fold(
            self.cx.zero(self.cx.with_scalar_type(integers, Type::I1)),
            |any, (_, tested, from, to)| {
                let offset = self.binary(Op::Sub, tested, self.cx.int(integers, from));
                let within = self.compare(Ult, offset, self.cx.int(integers, to - from));
                self.binary(Op::Or, any, within)
            },
        )
    }

    fn saturating_conversion(&mut self, signed: bool, mut value: Value, ty: Type) -> Value {
        if is_narrow(self.cx.scalar_type(self.ty(value)))
            || self.lane_bits(ty) >= 128 && self.lane_bits(self.ty(value)) == 32
        {
            value = self.make(Op::FpExt, self.cx.with_scalar_type(ty, Type::DOUBLE), &[value]);
        }
        let (source, magnitude_bits) = (self.ty(value), self.lane_bits(ty) as i32 - i32::from(signed));
        let plain = self.make(if signed { Op::FpToSi } else { Op::FpToUi }, ty, &[value]);
        let lowest = if signed { self.sign_bit(plain) } else { self.cx.zero(ty) };
        let floor = if signed { self.power_of_two(source, magnitude_bits, true) } else { self.cx.zero(source) };
        let limits = [
            (Float::Olt, floor, lowest),
            (Float::Oge, self.power_of_two(source, magnitude_bits, false), self.not(lowest)),
            (Float::Uno, value, self.cx.zero(ty)),
        ];
        limits.into_iter().fold(plain, |result, (predicate, bound, limit)| {
            let beyond = self.compare_floats(predicate, value, bound);
            self.select(beyond, limit, result)
        })
    }

    /// Calls the C library for a scalar intrinsic.
    pub(crate) fn math_call(&mut self, intrinsic: Intrinsic, ty: Type, args: &[Value]) -> Value {
        let source = self.ty(args[0]);
        if self.cx.is_aggregate(ty) {
            let wide = if is_narrow(source) { self.make(Op::FpExt, Type::FLOAT, &args[..1]) } else { args[0] };
            let name = self.libm(intrinsic.name(), self.ty(wide));
            let members = if intrinsic == Intrinsic::SinCos {
                ["sin", "cos"].map(|stem| self.call(&self.libm(stem, self.ty(wide)), self.ty(wide), &[wide]))
            } else {
                let second = if intrinsic == Intrinsic::Frexp { Type::I32 } else { self.ty(wide) };
                let (slot, align) = self.temporary(second);
                [self.call(&name, self.ty(wide), &[wide, slot]), self.load_at(second, slot, 0, align, Flags::empty())]
            };
            let narrow = |member| {
                if is_narrow(source) && self.ty(member).is_float() {
                    self.make(Op::FpTrunc, source, &[member])
                } else {
                    member
                }
            };
            let members = members.map(narrow);
            return self.structure(ty, &members);
        }
        if is_narrow(source) {
            return self.through_float(ty, args, |this, ty, wide| this.call_intrinsic(intrinsic, ty, wide));
        }
        match intrinsic {
            Intrinsic::PowI | Intrinsic::Ldexp => {
                let name =
                    if intrinsic == Intrinsic::PowI { format!("__powi{}2", mode(ty)) } else { self.libm("ldexp", ty) };
                let exponent = self.resize(args[1], Type::I32, true);
                self.call(&name, ty, &[args[0], exponent])
            }
            _ if ty.is_int() => {
                let long = self.call(&self.libm(intrinsic.name(), source), Type::I64, args);
                self.resize(long, ty, true)
            }
            _ => self.call(&self.libm(intrinsic.name(), source), ty, args),
        }
    }
}
