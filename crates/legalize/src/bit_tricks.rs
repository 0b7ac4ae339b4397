//! Integer intrinsics in terms of plain arithmetic. Most work on vectors as they stand.

use limpid_ir::IntPredicate::*;
use limpid_ir::Intrinsic::*;
use limpid_ir::{Intrinsic, Op, Type, Value};

use crate::Legalizer;
use crate::build::Values;
use crate::types::carrier;

impl Legalizer<'_, '_> {
    /// The lowest signed value of the type of `like`.
    pub(crate) fn sign_bit(&self, like: Value) -> Value {
        let (ty, bits) = (self.ty(like), self.lane_bits(self.ty(like)));
        let mut words = vec![0; bits.div_ceil(64) as usize];
        words[(bits as usize - 1) / 64] = 1 << ((bits - 1) % 64);
        self.cx.splat(ty, self.cx.wide_int(Type::int(bits), &words))
    }

    /// A constant of the type of `like`, with `byte` in every byte.
    fn repeated(&self, like: Value, byte: u8) -> Value {
        let (ty, bits) = (self.ty(like), self.lane_bits(self.ty(like)));
        self.cx.splat(
            ty,
            self.cx.wide_int(Type::int(bits), &vec![u64::from_le_bytes([byte; 8]); bits.div_ceil(64) as usize]),
        )
    }

    /// Expands those intrinsics that need nothing but lane-wise arithmetic.
    pub(crate) fn arithmetic_intrinsic(&mut self, intrinsic: Intrinsic, ty: Type, args: &[Value]) -> Option<Value> {
        let (a, b) = (args[0], args.get(1).copied().unwrap_or(args[0]));
        Some(match intrinsic {
            SMax | SMin | UMax | UMin => {
                let first = self.compare([Sgt, Slt, Ugt, Ult][intrinsic as usize - SMax as usize], a, b);
                self.select(first, a, b)
            }
            Abs => {
                let (negative, negated) = (self.compare_with(Slt, a, 0), self.binary(Op::Sub, self.like(a, 0), a));
                self.select(negative, negated, a)
            }
            SCmp | UCmp => {
                let predicates = if intrinsic == SCmp { [Sgt, Slt] } else { [Ugt, Ult] };
                let [greater, less] = predicates.map(|predicate| {
                    let holds = self.compare(predicate, a, b);
                    self.resize(holds, ty, false)
                });
                self.binary(Op::Sub, greater, less)
            }
            BSwap if self.register_lanes(ty).is_some() => {
                let (size, count) = (self.lane_bits(ty) / 8, self.cx.store_size_of(ty) as u32);
                let bytes = self.bitcast(a, self.cx.vector_type(Type::I8, count));
                let swapped =
                    self.shuffle(bytes, bytes, &(0..count).map(|byte| Some(byte ^ (size - 1))).collect::<Vec<_>>());
                self.bitcast(swapped, ty)
            }
            CtPop if self.register_lanes(ty).is_some() => self.population(a),
            FShl | FShr => self.funnel_shift(intrinsic == FShl, a, b, args[2]),
            SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow | SMulOverflow | UMulOverflow => {
                let (result, overflow) = self.with_overflow(intrinsic, a, b);
                self.structure(ty, &[result, overflow])
            }
            SAddSat | UAddSat | SSubSat | USubSat => {
                let checked =
                    [SAddOverflow, UAddOverflow, SSubOverflow, USubOverflow][intrinsic as usize - SAddSat as usize];
                let (result, overflow) = self.with_overflow(checked, a, b);
                let limit = match intrinsic {
                    UAddSat => self.like(a, -1),
                    USubSat => self.like(a, 0),
                    _ => {
                        let wrong_sign = self.binary_with(Op::AShr, result, self.lane_bits(ty) - 1);
                        self.binary(Op::Xor, wrong_sign, self.sign_bit(a))
                    }
                };
                self.select(overflow, limit, result)
            }
            _ => return Option::None,
        })
    }

    fn with_overflow(&mut self, intrinsic: Intrinsic, a: Value, b: Value) -> (Value, Value) {
        if matches!(intrinsic, SMulOverflow | UMulOverflow) {
            let (ty, signed) = (self.ty(a), intrinsic == SMulOverflow);
            let double = self.cx.with_scalar_type(ty, carrier(2 * self.lane_bits(ty)));
            let [a, b] = [a, b].map(|value| self.resize(value, double, signed));
            let product = self.binary(Op::Mul, a, b);
            let result = self.resize(product, ty, false);
            let restored = self.resize(result, double, signed);
            return (result, self.compare(Ne, restored, product));
        }
        let adds = matches!(intrinsic, SAddOverflow | UAddOverflow);
        let result = self.binary(if adds { Op::Add } else { Op::Sub }, a, b);
        let overflow = match intrinsic {
            UAddOverflow => self.compare(Ult, result, a),
            USubOverflow => self.compare(Ult, a, b),
            _ => {
                let changed = self.binary(Op::Xor, result, a);
                let against = self.binary(Op::Xor, if adds { result } else { a }, b);
                let both = self.binary(Op::And, changed, against);
                self.compare_with(Slt, both, 0)
            }
        };
        (result, overflow)
    }

    fn funnel_shift(&mut self, left: bool, high: Value, low: Value, amount: Value) -> Value {
        let bits = self.lane_bits(self.ty(high));
        if let Some(constant) = self.cx.splat_value(amount).and_then(|amount| self.cx.as_unsigned(amount)) {
            let up = (if left { constant } else { u128::from(bits) - constant % u128::from(bits) } % u128::from(bits))
                as u32;
            if up == 0 {
                return if left { high } else { low };
            }
            let (high, low) = (self.binary_with(Op::Shl, high, up), self.binary_with(Op::LShr, low, bits - up));
            return self.binary(Op::Or, high, low);
        }
        if bits == 1 {
            return if left { high } else { low };
        }
        let amount = if bits.is_power_of_two() {
            self.binary_with(Op::And, amount, bits - 1)
        } else {
            // Wide division needs a loop, which cannot be made here; this remainder is taken 32 bits at a time.
            let ty = self.ty(amount);
            let words = self.cx.with_scalar_type(ty, Type::I64);
            let remainder = (0..bits.div_ceil(32)).rev().fold(self.cx.zero(words), |remainder, word| {
                let shifted = self.binary_with(Op::LShr, amount, 32 * word);
                let digit = self.resize(shifted, words, false);
                let (digit, raised) =
                    (self.binary_with(Op::And, digit, u32::MAX), self.binary_with(Op::Shl, remainder, 32));
                let joined = self.binary(Op::Or, raised, digit);
                self.binary_with(Op::URem, joined, bits)
            });
            self.resize(remainder, ty, false)
        };
        // Shifting by one first keeps the other amount below the width.
        let rest = self.binary(Op::Sub, self.like(amount, i64::from(bits) - 1), amount);
        let (main, other) = if left { ((Op::Shl, high), (Op::LShr, low)) } else { ((Op::LShr, low), (Op::Shl, high)) };
        let (main, once) = (self.binary(main.0, main.1, amount), self.binary_with(other.0, other.1, 1));
        let other = self.binary(other.0, once, rest);
        self.binary(Op::Or, main, other)
    }

    /// Expands the intrinsics that count or reorder the bits of one scalar.
    pub(crate) fn bit_intrinsic(&mut self, intrinsic: Intrinsic, value: Value) -> Value {
        let (ty, bits) = (self.ty(value), self.lane_bits(self.ty(value)));
        let whole = carrier(bits.max(32));
        let spare = self.lane_bits(whole) - bits;
        let again = |this: &mut Self, value: Value| match intrinsic {
            Ctlz | Cttz => this.apply(intrinsic, &[value, Value::FALSE]),
            _ => this.apply(intrinsic, &[value]),
        };
        if spare > 0 {
            let mut wide = self.resize(value, whole, false);
            if intrinsic == Cttz {
                let stop = self.binary_with(Op::Shl, self.like(wide, 1), bits);
                wide = self.binary(Op::Or, wide, stop);
            }
            let result = if intrinsic == Cttz { self.apply(Cttz, &[wide, Value::TRUE]) } else { again(self, wide) };
            let result = match intrinsic {
                Ctlz => self.binary_with(Op::Sub, result, spare),
                BSwap | BitReverse => self.binary_with(Op::LShr, result, spare),
                _ => result,
            };
            return self.resize(result, ty, false);
        }
        if bits <= 64 {
            return if intrinsic == CtPop { self.population(value) } else { self.reverse_bits(value) };
        }
        let mut limbs = self.parts(value);
        if intrinsic != Ctlz {
            limbs.reverse();
        }
        let results: Values = limbs.iter().map(|&limb| again(self, limb)).collect();
        if matches!(intrinsic, BSwap | BitReverse) {
            return self.pack(ty, &results);
        }
        let total = limbs.iter().zip(&results).skip(1).fold(results[0], |further, (&limb, &own)| {
            let sum = self.binary(Op::Add, further, own);
            if intrinsic == CtPop {
                return sum;
            }
            let is_empty = self.compare_with(Eq, limb, 0);
            self.select(is_empty, sum, own)
        });
        self.resize(total, ty, false)
    }

    /// The groups of `width` bits that `byte` selects, and their upper neighbours moved down onto them.
    fn neighbours(&mut self, value: Value, width: u32, byte: u8) -> (Value, Value) {
        let (mask, shifted) = (self.repeated(value, byte), self.binary_with(Op::LShr, value, width));
        (self.binary(Op::And, value, mask), self.binary(Op::And, shifted, mask))
    }

    fn population(&mut self, value: Value) -> Value {
        let per_byte = [(1, 0x55), (2, 0x33), (4, 0x0f)].into_iter().fold(value, |counts, (width, byte)| {
            let (low, high) = self.neighbours(counts, width, byte);
            self.binary(Op::Add, low, high)
        });
        let summed = if self.ty(value).is_int() {
            self.binary(Op::Mul, per_byte, self.repeated(value, 1))
        } else {
            (3..self.lane_bits(self.ty(value)).ilog2()).fold(per_byte, |sums, log| {
                let raised = self.binary_with(Op::Shl, sums, 1 << log);
                self.binary(Op::Add, sums, raised)
            })
        };
        self.binary_with(Op::LShr, summed, self.lane_bits(self.ty(value)) - 8)
    }

    fn reverse_bits(&mut self, value: Value) -> Value {
        let swapped = self.apply(BSwap, &[value]);
        [(4, 0x0f), (2, 0x33), (1, 0x55)].into_iter().fold(swapped, |value, (width, byte)| {
            let (low, high) = self.neighbours(value, width, byte);
            let raised = self.binary_with(Op::Shl, low, width);
            self.binary(Op::Or, raised, high)
        })
    }
}
