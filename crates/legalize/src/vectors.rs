//! Vector arithmetic: register by register where the target can, and lane by lane where it cannot.
//!
//! A vector of `i1` is normally a pack of its lanes. Straight from a comparison it is a *mask*: a pack of the
//! registers of a wider vector whose lanes are all ones or all zeros.

use limpid_ir::*;

use crate::Legalizer;
use crate::build::Values;

impl Legalizer<'_, '_> {
    /// The type of the wider vector, and its registers, if `value` is a mask.
    pub(crate) fn as_mask(&self, value: Value) -> Option<(Type, Values)> {
        let (Type::I1, length) = self.cx.as_vector(self.ty(value))? else { return None };
        let registers = self.packed(value)?;
        Some((self.cx.vector_type(self.cx.as_vector(self.ty(*registers.first()?))?.0, length), registers))
    }

    /// The vector of `i1` that is true where the lanes of `wide` are all ones.
    fn mask_of(&mut self, wide: Value) -> Value {
        let registers = self.parts(wide);
        self.raw(Op::Pack, self.cx.with_scalar_type(self.ty(wide), Type::I1), &registers)
    }

    /// Sign-extends a vector of `i1` to `ty`.
    pub(crate) fn spread(&mut self, condition: Value, ty: Type) -> Value {
        if let Some((wide, registers)) = self.as_mask(condition) {
            let wide = self.pack(wide, &registers);
            return self.resize(wide, ty, true);
        }
        let element = self.cx.scalar_type(ty);
        if let Some(lane) = self.repeated_lane(condition) {
            let lane = self.resize(lane, element, true);
            return self.broadcast_to(lane, ty);
        }
        let lanes: Vec<Value> =
            self.lanes(condition).into_iter().map(|lane| self.resize(lane, element, true)).collect();
        self.vector_of(ty, &lanes)
    }

    /// The one value in every lane of a pack.
    fn repeated_lane(&self, vector: Value) -> Option<Value> {
        self.packed(vector).filter(|lanes| lanes.iter().all(|&lane| lane == lanes[0])).map(|lanes| lanes[0])
    }

    /// The lanes of a mask as the bits of the integer type `whole`, if the target can gather them.
    pub(crate) fn sign_bits(&mut self, mask: Value, whole: Type) -> Option<Value> {
        let (wide, _) = self.as_mask(mask)?;
        let element = if self.lane_bits(wide) == 16 { Type::I8 } else { self.cx.scalar_type(wide) };
        let spread = self.spread(mask, self.cx.with_scalar_type(wide, element));
        let registers = self.parts(spread);
        let name = self.target.sign_mask_intrinsic(self.ty(registers[0]))?;
        let lanes = self.length(self.ty(registers[0]));
        Some(registers.into_iter().zip(0..).fold(self.cx.zero(whole), |joined, (register, index)| {
            let bits = self.call(name, Type::I32, &[register]);
            let bits = self.resize(bits, whole, false);
            let placed = self.binary_with(Op::Shl, bits, index * lanes);
            self.binary(Op::Or, joined, placed)
        }))
    }

    pub(crate) fn vector_op(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Option<Value> {
        let source = self.ty(operands[0]);
        if self.is_legal(ty) && self.is_legal(source) && op != Op::Select && self.selects(op, ty, operands) {
            return None;
        }
        let whole = self.mask_op(op, ty, operands).or_else(|| self.by_registers(op, ty, flags, operands));
        let converted = whole.or_else(|| op.is_cast().then(|| self.convert_vector(op, ty, flags, operands[0]))?);
        let rewritten = converted.or_else(|| self.rewrite_vector_op(op, ty, flags, operands));
        Some(rewritten.unwrap_or_else(|| self.by_lanes(op, ty, flags, operands)))
    }

    /// Whether the target selects `op` on registers of type `ty`. Shifts by one constant are asked about as
    /// shifts whose operand is a scalar.
    fn selects(&self, op: Op, ty: Type, operands: &[Value]) -> bool {
        let uniform = matches!(op, Op::Shl | Op::LShr | Op::AShr) && self.uniform_amount(operands[1]).is_some();
        let element = self.cx.scalar_type(self.ty(operands[0]));
        self.target.supports(op, ty, if uniform { element } else { self.cx.with_scalar_type(ty, element) })
    }

    fn uniform_amount(&self, amount: Value) -> Option<u32> {
        Some(self.cx.as_unsigned(self.cx.splat_value(amount)?)? as u32)
    }

    fn mask_op(&mut self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        match op {
            Op::Select if self.register_lanes(ty).is_some() => {
                let integers = self.as_integers(ty);
                let mask = self.spread(operands[0], integers);
                let register = self.part_types(ty)[0];
                if self.target.supports(op, register, register) {
                    let [masks, if_true, if_false] = [mask, operands[1], operands[2]].map(|value| self.parts(value));
                    let blend = |index: usize| self.raw(op, register, &[masks[index], if_true[index], if_false[index]]);
                    let blended: Values = (0..masks.len()).map(blend).collect();
                    return Some(self.pack(ty, &blended));
                }
                let (there, back) = if self.cx.scalar_type(ty).is_pointer() {
                    (Op::PtrToInt, Op::IntToPtr)
                } else {
                    (Op::BitCast, Op::BitCast)
                };
                let [if_true, if_false] = [operands[1], operands[2]].map(|value| self.make(there, integers, &[value]));
                let inverse = self.not(mask);
                let (kept, others) = (self.binary(Op::And, mask, if_true), self.binary(Op::And, inverse, if_false));
                let blended = self.binary(Op::Or, kept, others);
                Some(self.make(back, ty, &[blended]))
            }
            Op::Select if self.cx.scalar_type(ty) == Type::I1 => {
                let (wide, _) = operands.iter().find_map(|&operand| self.as_mask(operand))?;
                let [mask, if_true, if_false] = [0, 1, 2].map(|index| self.spread(operands[index], wide));
                let result = if self.cx.splat_value(operands[1]) == Some(Value::TRUE) {
                    self.binary(Op::Or, mask, if_false)
                } else {
                    let inverse = self.not(mask);
                    let (kept, others) = (self.binary(Op::And, mask, if_true), self.binary(Op::And, inverse, if_false));
                    self.binary(Op::Or, kept, others)
                };
                Some(self.mask_of(result))
            }
            Op::Trunc if self.cx.scalar_type(ty) == Type::I1 && self.register_lanes(self.ty(operands[0])).is_some() => {
                let lowest = self.binary_with(Op::And, operands[0], 1);
                Some(self.compare_with(IntPredicate::Eq, lowest, 1))
            }
            Op::And | Op::Or | Op::Xor => {
                let (wide, _) = self.as_mask(operands[0]).or_else(|| self.as_mask(operands[1]))?;
                let [left, right] = [operands[0], operands[1]].map(|mask| self.spread(mask, wide));
                let result = self.binary(op, left, right);
                Some(self.mask_of(result))
            }
            Op::SExt | Op::ZExt if self.as_mask(operands[0]).is_some() && self.register_lanes(ty).is_some() => {
                let spread = self.spread(operands[0], ty);
                Some(if op == Op::ZExt { self.binary_with(Op::And, spread, 1) } else { spread })
            }
            _ => None,
        }
    }

    /// Applies `op` to each register of the operands, or to each half of one, if the target selects that.
    pub(crate) fn by_registers(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Option<Value> {
        let source = self.ty(operands[0]);
        let compares = matches!(op, Op::ICmp(_) | Op::FCmp(_));
        let result = if compares { self.as_integers(source) } else { ty };
        let mut lanes = self.register_lanes(source).filter(|&lanes| Some(lanes) == self.register_lanes(result))?;
        let (element, length) = (self.cx.scalar_type(result), self.length(result));
        while !self.selects(op, self.cx.vector_type(element, lanes), operands) {
            lanes /= 2;
            if lanes * self.lane_bits(source).min(self.lane_bits(result)) < 128 {
                return None;
            }
        }
        let register = self.cx.vector_type(element, lanes);
        let results = (0..length.div_ceil(lanes)).map(|index| {
            let piece = |&operand: &Value| match self.cx.as_vector(self.ty(operand)) {
                Some((element, _)) => match self.cx.splat_value(operand) {
                    Some(lane) => self.cx.splat(self.cx.vector_type(element, lanes), lane),
                    None => self.slice(operand, index * lanes, lanes),
                },
                None => operand,
            };
            let mut pieces: Values = operands.iter().map(piece).collect();
            let mut op = op;
            if let Op::Call(intrinsic, _) = op {
                let params: crate::Parts = pieces.iter().map(|&piece| self.ty(piece)).collect();
                let (call, callee) = self.cx.intrinsic_call(intrinsic, &[register], register, &params);
                op = call;
                pieces.insert(0, callee);
            }
            self.ed.insert(self.at, op, register, flags, &pieces).into()
        });
        let results: Values = results.collect();
        let joined = self.concatenate(result, &results);
        Some(if compares { self.mask_of(joined) } else { joined })
    }

    /// Builds what the target lacks from other vector operations.
    fn rewrite_vector_op(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Option<Value> {
        let (value, source) = (operands[0], self.ty(operands[0]));
        self.register_lanes(source)?;
        let (length, from_bits, to_bits) = (self.length(ty), self.lane_bits(source), self.lane_bits(ty));
        let narrow_lanes = |count: u32| self.cx.vector_type(Type::int(from_bits.min(to_bits)), count);
        Some(match op {
            Op::PtrToInt | Op::PtrToAddr | Op::IntToPtr if from_bits == to_bits => self.bitcast(value, ty),
            Op::ZExt | Op::SExt if self.register_lanes(ty).is_some() => {
                // Doubling the width interleaves each lane with zeros, or with copies of its sign.
                let upper = if op == Op::ZExt {
                    self.cx.zero(source)
                } else {
                    let negative = self.compare_with(IntPredicate::Slt, value, 0);
                    self.spread(negative, source)
                };
                let mask: Vec<_> = (0..2 * length).map(|lane| Some(lane / 2 + lane % 2 * length)).collect();
                let woven = self.shuffle(value, upper, &mask);
                let doubled = self.bitcast(woven, self.cx.vector_type(Type::int(2 * from_bits), length));
                self.resize(doubled, ty, op == Op::SExt)
            }
            Op::Trunc if self.register_lanes(ty).is_some() => {
                let halves = self.bitcast(value, self.cx.vector_type(Type::int(from_bits / 2), 2 * length));
                let lower = self.shuffle(halves, halves, &(0..length).map(|lane| Some(2 * lane)).collect::<Vec<_>>());
                self.resize(lower, ty, false)
            }
            Op::Shl | Op::LShr if from_bits == 8 && length % 2 == 0 && length > 2 => {
                let (amount, bytes) = (self.uniform_amount(operands[1])? % 8, narrow_lanes(length));
                let words = self.bitcast(value, self.cx.vector_type(Type::I16, length / 2));
                let shifted = self.binary_with(op, words, amount);
                let shifted = self.bitcast(shifted, bytes);
                self.binary_with(Op::And, shifted, if op == Op::Shl { 0xff << amount } else { 0xff >> amount })
            }
            Op::Mul if from_bits == 8 => {
                let words = self.cx.with_scalar_type(ty, Type::I16);
                let [left, right] = [value, operands[1]].map(|factor| self.resize(factor, words, false));
                let product = self.binary(Op::Mul, left, right);
                self.resize(product, ty, false)
            }
            Op::UDiv | Op::SDiv | Op::URem | Op::SRem => {
                let divisor = self.cx.splat_value(operands[1])?;
                let is_simple = from_bits < 64 || self.cx.as_unsigned(divisor)?.is_power_of_two();
                is_simple.then(|| self.divide_by_constant(op, flags, value, divisor))??
            }
            Op::AShr => {
                let amount = self.uniform_amount(operands[1])? % from_bits;
                let (shifted, sign) =
                    (self.binary_with(Op::LShr, value, amount), self.cx.int(ty, 1 << (from_bits - 1 - amount)));
                let flipped = self.binary(Op::Xor, shifted, sign);
                self.binary(Op::Sub, flipped, sign)
            }
            _ => return None,
        })
    }

    pub(crate) fn by_lanes(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Value {
        let vectors: Vec<Type> =
            self.cx.as_struct(ty).map_or_else(|| vec![ty], |definition| definition.fields.to_vec());
        let scalars: Vec<Type> = vectors.iter().map(|&vector| self.cx.scalar_type(vector)).collect();
        let scalar = if self.cx.is_aggregate(ty) { self.cx.literal_struct(&scalars, false) } else { scalars[0] };
        let lanes: Vec<Vec<Value>> = operands.iter().map(|&operand| self.lanes(operand)).collect();
        let results = (0..lanes[0].len()).map(|index| {
            let operands: Values = lanes.iter().map(|lanes| lanes[index % lanes.len()]).collect();
            match op {
                Op::Call(intrinsic, _) => self.call_intrinsic(intrinsic, scalar, &operands),
                _ => self.make_with(op, scalar, flags, &operands),
            }
        });
        let results: Vec<Value> = results.collect();
        if !self.cx.is_aggregate(ty) {
            return self.vector_of(ty, &results);
        }
        let members = vectors.into_iter().zip(0..).map(|(vector, index)| {
            let lanes: Vec<Value> = results.iter().map(|&result| self.member(result, index)).collect();
            self.vector_of(vector, &lanes)
        });
        let members: Values = members.collect();
        self.structure(ty, &members)
    }
}
