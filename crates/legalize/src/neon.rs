//! The NEON intrinsics that ordinary vector operations can express.

use limpid_ir::IntPredicate::{Sge, Slt};
use limpid_ir::{Align, Flags, Intrinsic, Op, Type, Value};

use crate::Legalizer;
use crate::build::Values;

impl Legalizer<'_, '_> {
    /// `None` for any other call.
    pub(crate) fn neon(&mut self, ty: Type, operands: &[Value]) -> Option<Value> {
        let name = self.cx.global(operands[0].as_global()?).name.strip_prefix(b"llvm.aarch64.")?;
        let name = name.strip_prefix(b"neon.").or(name.strip_prefix(b"crypto."))?;
        let (stem, args) = (std::str::from_utf8(name).ok()?.split('.').next()?, &operands[1..]);
        let (a, b, signed) = (*args.first()?, args[args.len() - 1], stem.starts_with('s'));
        let by_sign = |if_signed, otherwise| if signed { if_signed } else { otherwise };
        let (max, min) = (by_sign(Intrinsic::SMax, Intrinsic::UMax), by_sign(Intrinsic::SMin, Intrinsic::UMin));
        Some(match stem {
            "ld2" | "ld3" | "ld4" | "ld1x2" | "ld1x3" | "ld1x4" => self.load_structure(ty, b, !stem.contains('x')),
            "st2" | "st3" | "st4" | "st1x2" | "st1x3" | "st1x4" => {
                self.store_structure(&args[..args.len() - 1], b, !stem.contains('x'))
            }
            "ld2r" | "ld3r" | "ld4r" | "ld2lane" | "ld3lane" | "ld4lane" => self.load_tuple(ty, args)?,
            "st2lane" | "st3lane" | "st4lane" => {
                let [vectors @ .., lane, _] = args else { return None };
                for (index, &vector) in (0..).zip(vectors) {
                    let element = self.lane(vector, self.cx.as_unsigned(*lane)? as u32);
                    self.store_at(
                        element,
                        b,
                        index * self.cx.store_size_of(self.ty(element)),
                        Align::ONE,
                        Flags::empty(),
                    );
                }
                b
            }
            "smax" | "umax" => self.apply(max, args),
            "smin" | "umin" => self.apply(min, args),
            "fmax" | "fmin" | "fmaxnm" | "fminnm" => self.combine_floats(stem, a, b),
            "sqadd" | "uqadd" => self.apply(by_sign(Intrinsic::SAddSat, Intrinsic::UAddSat), args),
            "sqsub" | "uqsub" => self.apply(by_sign(Intrinsic::SSubSat, Intrinsic::USubSat), args),
            "abs" => self.apply(Intrinsic::Abs, &[a, Value::FALSE]),
            "sabd" | "uabd" => {
                let (larger, smaller) = (self.apply(max, args), self.apply(min, args));
                self.binary(Op::Sub, larger, smaller)
            }
            "smull" | "umull" => {
                let [a, b] = [a, b].map(|factor| self.resize(factor, ty, signed));
                self.binary(Op::Mul, a, b)
            }
            "shadd" | "uhadd" | "srhadd" | "urhadd" => {
                let rounds = stem.contains('r');
                let (shared, differing) =
                    (self.binary(if rounds { Op::Or } else { Op::And }, a, b), self.binary(Op::Xor, a, b));
                let half = self.binary_with(if signed { Op::AShr } else { Op::LShr }, differing, 1);
                self.binary(if rounds { Op::Sub } else { Op::Add }, shared, half)
            }
            "vsri" | "vsli" => {
                let (count, bits) = (self.cx.as_unsigned(b)? as u32, self.lane_bits(ty));
                let (op, ones) = (if stem == "vsri" { Op::LShr } else { Op::Shl }, u128::MAX >> (128 - bits));
                let kept = self.binary(
                    Op::And,
                    a,
                    self.cx.int(ty, !if op == Op::LShr { ones >> count } else { ones << count }),
                );
                let inserted = if count < bits { self.binary_with(op, args[1], count) } else { self.cx.zero(ty) };
                self.binary(Op::Or, kept, inserted)
            }
            "tbl2" | "tbl3" | "tbl4" => self.look_up(ty, &args[..args.len() - 1], b),
            "sshl" | "ushl" => self.shift_either_way(a, b, signed),
            "sha1h" => self.apply(Intrinsic::FShl, &[a, a, self.like(a, 30)]),
            "fcvtzs" | "fcvtzu" => self.call_intrinsic(
                if stem == "fcvtzs" { Intrinsic::FpToSiSat } else { Intrinsic::FpToUiSat },
                ty,
                args,
            ),
            "sqxtn" | "uqxtn" | "sqxtun" => self.saturate(a, ty, signed, stem == "sqxtn"),
            "rshrn" | "sqshrn" | "uqshrn" | "sqshrun" | "sqrshrn" | "uqrshrn" | "sqrshrun" => {
                let shifted = self.shift_right(a, self.cx.as_signed(b)?, signed, stem.contains("rsh"));
                if stem == "rshrn" {
                    self.resize(shifted, ty, false)
                } else {
                    self.saturate(shifted, ty, signed, signed && !stem.ends_with("un"))
                }
            }
            "raddhn" | "rsubhn" => {
                let whole = self.binary(if stem == "raddhn" { Op::Add } else { Op::Sub }, a, b);
                let shifted = self.shift_right(whole, self.lane_bits(ty).into(), false, true);
                self.resize(shifted, ty, false)
            }
            "sqdmulh" | "sqrdmulh" => {
                let bits = self.lane_bits(ty);
                let b = match *args {
                    [_, vector, lane] => {
                        let factor = self.lane(vector, self.cx.as_unsigned(lane)? as u32);
                        self.in_all_lanes(ty, factor)
                    }
                    _ => b,
                };
                let [a, b] =
                    [a, b].map(|factor| self.resize(factor, self.cx.with_scalar_type(ty, Type::int(2 * bits)), true));
                let product = self.binary(Op::Mul, a, b);
                let shifted = self.shift_right(product, i64::from(bits) - 1, true, stem == "sqrdmulh");
                self.saturate(shifted, ty, true, true)
            }
            "sqdmull" => {
                let [a, b] = [a, b].map(|factor| self.resize(factor, ty, true));
                let product = self.binary(Op::Mul, a, b);
                self.apply(Intrinsic::SAddSat, &[product, product])
            }
            "tbx1" | "tbx2" | "tbx3" | "tbx4" => {
                let tables = args.len() as i64 - 2;
                let found = self.look_up(ty, &args[1..args.len() - 1], b);
                let is_inside = self.compare_with(limpid_ir::IntPredicate::Ult, b, 16 * tables);
                self.select(is_inside, found, a)
            }
            "faddv" | "fmaxv" | "fminv" | "fmaxnmv" | "fminnmv" => {
                let mut lanes = self.lanes(a);
                while lanes.len() > 1 {
                    lanes =
                        lanes.chunks(2).map(|pair| self.combine_floats(stem, pair[0], pair[pair.len() - 1])).collect();
                }
                lanes[0]
            }
            "addp" | "faddp" | "fmaxp" | "fminp" | "fmaxnmp" | "fminnmp" | "smaxp" | "umaxp" | "sminp" | "uminp"
            | "saddlp" | "uaddlp" => {
                let [even, odd] = [0, 1].map(|first| {
                    let half = self.shuffle(
                        a,
                        b,
                        &(0..self.length(ty)).map(|lane| Some(2 * lane + first)).collect::<Vec<_>>(),
                    );
                    self.resize(half, ty, signed)
                });
                match stem {
                    _ if stem.starts_with('f') => self.combine_floats(stem, even, odd),
                    _ if stem.contains("add") => self.binary(Op::Add, even, odd),
                    _ => self.apply(if stem.contains("max") { max } else { min }, &[even, odd]),
                }
            }
            "saddv" | "uaddv" | "saddlv" | "uaddlv" | "smaxv" | "umaxv" | "sminv" | "uminv" => {
                let reduction = match &stem[1..4] {
                    "max" => by_sign(Intrinsic::ReduceSMax, Intrinsic::ReduceUMax),
                    "min" => by_sign(Intrinsic::ReduceSMin, Intrinsic::ReduceUMin),
                    _ => Intrinsic::ReduceAdd,
                };
                let lane = Type::int(self.lane_bits(self.ty(a)) << u32::from(stem.ends_with("lv")));
                let lanes = self.resize(a, self.cx.with_scalar_type(self.ty(a), lane), signed);
                let total = self.call_intrinsic(reduction, lane, &[lanes]);
                self.resize(total, ty, signed)
            }
            _ => return None,
        })
    }

    /// The sum, maximum or minimum that `stem` starts with.
    fn combine_floats(&mut self, stem: &str, a: Value, b: Value) -> Value {
        use Intrinsic::*;
        let extremes = [("fmaxnm", MaxNum), ("fminnm", MinNum), ("fmax", Maximum), ("fmin", Minimum)];
        match extremes.into_iter().find(|entry| stem.starts_with(entry.0)) {
            Some((_, extreme)) => self.apply(extreme, &[a, b]),
            Option::None => self.binary(Op::FAdd, a, b),
        }
    }

    /// An index outside a table gives zero, so only one of the lookups contributes to each lane.
    fn look_up(&mut self, ty: Type, tables: &[Value], indices: Value) -> Value {
        let (single, mut found) = (format!("llvm.aarch64.neon.tbl1.v{}i8", self.length(ty)), self.cx.zero(ty));
        for (start, &table) in (0i64..).step_by(16).zip(tables) {
            let indices = self.binary_with(Op::Sub, indices, start);
            let part = self.call(&single, ty, &[table, indices]);
            found = self.binary(Op::Or, found, part);
        }
        found
    }

    /// Narrows to the nearest number that `ty` holds.
    fn saturate(&mut self, value: Value, ty: Type, from_signed: bool, to_signed: bool) -> Value {
        let top = (1i64 << (self.lane_bits(ty) - u32::from(to_signed))) - 1;
        let mut clamped =
            self.apply(if from_signed { Intrinsic::SMin } else { Intrinsic::UMin }, &[value, self.like(value, top)]);
        if from_signed {
            clamped = self.apply(Intrinsic::SMax, &[clamped, self.like(value, if to_signed { !top } else { 0 })]);
        }
        self.resize(clamped, ty, false)
    }

    /// With `rounds`, the last bit shifted out is added.
    fn shift_right(&mut self, value: Value, count: i64, signed: bool, rounds: bool) -> Value {
        let shifted = self.binary_with(if signed { Op::AShr } else { Op::LShr }, value, count);
        if !rounds {
            return shifted;
        }
        let last = self.binary_with(Op::LShr, value, count - 1);
        let last = self.binary_with(Op::And, last, 1);
        self.binary(Op::Add, shifted, last)
    }

    /// The low byte of each count is signed, and a negative one shifts right.
    fn shift_either_way(&mut self, value: Value, counts: Value, signed: bool) -> Value {
        let (ty, bits) = (self.ty(value), i64::from(self.lane_bits(self.ty(value))));
        let raised = self.binary_with(Op::Shl, counts, bits - 8);
        let up = self.binary_with(Op::AShr, raised, bits - 8);
        let distance = self.apply(Intrinsic::Abs, &[up, Value::FALSE]);
        let within = self.apply(Intrinsic::UMin, &[distance, self.like(up, bits - 1)]);
        let (left, right) =
            (self.binary(Op::Shl, value, within), self.binary(if signed { Op::AShr } else { Op::LShr }, value, within));
        let is_right = self.compare_with(Slt, up, 0);
        let shifted = self.select(is_right, right, left);
        let is_gone = if signed {
            self.compare_with(Sge, up, bits)
        } else {
            self.compare(limpid_ir::IntPredicate::Ne, within, distance)
        };
        self.select(is_gone, self.cx.zero(ty), shifted)
    }

    /// Which lane of memory is lane `lane` of vector `index`, among `count` vectors of `length` lanes.
    fn lane_in_memory(index: u32, lane: u32, count: u32, length: u32, interleaved: bool) -> u32 {
        if interleaved { lane * count + index } else { index * length + lane }
    }

    fn load_structure(&mut self, ty: Type, pointer: Value, interleaved: bool) -> Value {
        let (count, member) = (self.cx.member_count(ty).unwrap_or(0) as u32, self.cx.member_type(ty, 0).unwrap_or(ty));
        let length = self.length(member);
        let all = self.load_at(
            self.cx.vector_type(self.cx.scalar_type(member), count * length),
            pointer,
            0,
            Align::ONE,
            Flags::empty(),
        );
        let mask = |index: u32| {
            (0..length)
                .map(|lane| Some(Self::lane_in_memory(index, lane, count, length, interleaved)))
                .collect::<Vec<_>>()
        };
        let members: Values = (0..count).map(|index| self.shuffle(all, all, &mask(index))).collect();
        self.structure(ty, &members)
    }

    fn in_all_lanes(&mut self, ty: Type, element: Value) -> Value {
        self.vector_of(ty, &vec![element; self.length(ty) as usize])
    }

    /// Loads one element for each vector: into the lane that `args` name, or else into all.
    fn load_tuple(&mut self, ty: Type, args: &[Value]) -> Option<Value> {
        let ((&pointer, rest), member) = (args.split_last()?, self.cx.member_type(ty, 0)?);
        let (scalar, mut members) = (self.cx.scalar_type(member), Values::new());
        for index in 0..self.cx.member_count(ty)? as usize {
            let offset = index as u64 * self.cx.store_size_of(scalar);
            let element = self.load_at(scalar, pointer, offset, Align::ONE, Flags::empty());
            members.push(match rest.last() {
                Some(&lane) => self.make(Op::InsertElement, member, &[rest[index], element, lane]),
                None => self.in_all_lanes(member, element),
            });
        }
        Some(self.structure(ty, &members))
    }

    fn store_structure(&mut self, vectors: &[Value], pointer: Value, interleaved: bool) -> Value {
        let (count, length) = (vectors.len() as u32, self.length(self.ty(vectors[0])));
        let both: Vec<_> = (0..2 * length).map(Some).collect();
        let pairs: Values = vectors.chunks(2).map(|pair| self.shuffle(pair[0], pair[pair.len() - 1], &both)).collect();
        let mut mask = vec![None; (count * length) as usize];
        for source in 0..count * length {
            mask[Self::lane_in_memory(source / length, source % length, count, length, interleaved) as usize] =
                Some(source);
        }
        let all = self.shuffle(pairs[0], pairs[pairs.len() - 1], &mask);
        self.store_at(all, pointer, 0, Align::ONE, Flags::empty())
    }
}
