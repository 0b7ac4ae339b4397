//! The `llvm.x86` intrinsics that ordinary operations, or narrower intrinsics, can express.

use limpid_ir::FloatPredicate::{Oeq, Oge, Ogt, Ole, Olt, Une};
use limpid_ir::{Align, Flags, IntPredicate, Op, Type, Value};

use crate::Legalizer;
use crate::build::Values;

/// AVX-512 intrinsics that treat each 128 bits alone, with the intrinsic for those.
#[rustfmt::skip]
const IN_QUARTERS: &[(&str, &str)] = &[
    ("pshuf.b", "pshuf.b"), ("pmaddw.d", "pmadd.wd"), ("pmaddubs.w", "pmadd.ub.sw"), ("psad.bw", "psad.bw"),
    ("pmulh.w", "pmulh.w"), ("pmulhu.w", "pmulhu.w"), ("pmul.hr.sw", "pmul.hr.sw"), ("pavg.b", "pavg.b"),
    ("pavg.w", "pavg.w"), ("packsswb", "packsswb"), ("packssdw", "packssdw"), ("packuswb", "packuswb"),
    ("packusdw", "packusdw"), ("psll.w", "psll.w"), ("psll.d", "psll.d"), ("psll.q", "psll.q"), ("psrl.w", "psrl.w"),
    ("psrl.d", "psrl.d"), ("psrl.q", "psrl.q"), ("psra.w", "psra.w"), ("psra.d", "psra.d"), ("pslli.w", "pslli.w"),
    ("pslli.d", "pslli.d"), ("pslli.q", "pslli.q"), ("psrli.w", "psrli.w"), ("psrli.d", "psrli.d"),
    ("psrli.q", "psrli.q"), ("psrai.w", "psrai.w"), ("psrai.d", "psrai.d"), ("psllv.d", "psllv.d"),
    ("psllv.q", "psllv.q"), ("psrlv.d", "psrlv.d"), ("psrlv.q", "psrlv.q"), ("psrav.d", "psrav.d"),
    ("vpermilvar.ps", "vpermilvar.ps"), ("pclmulqdq", "pclmulqdq"), ("aesenc", "aesenc"), ("aesenclast", "aesenclast"),
    ("aesdec", "aesdec"), ("aesdeclast", "aesdeclast"), ("vgf2p8mulb", "vgf2p8mulb"),
    ("vgf2p8affineqb", "vgf2p8affineqb"), ("vgf2p8affineinvqb", "vgf2p8affineinvqb"),
];

const INSTRUCTION_SETS: [&str; 11] =
    ["sse", "sse2", "sse3", "ssse3", "sse41", "sse42", "avx", "avx2", "avx512", "bmi", "aesni"];

/// The name of an `llvm.x86` intrinsic, without the instruction set at its start or the width at its end.
pub fn x86_stem(name: &[u8]) -> Option<&str> {
    let rest = std::str::from_utf8(name).ok()?.strip_prefix("llvm.x86.")?;
    let rest = rest.split_once('.').filter(|(set, _)| INSTRUCTION_SETS.contains(set)).map_or(rest, |(_, rest)| rest);
    let widths = [".8", ".16", ".32", ".64", ".128", ".256", ".512"];
    std::iter::successors(Some(rest), |rest| widths.iter().find_map(|width| rest.strip_suffix(width))).last()
}

impl Legalizer<'_, '_> {
    /// `None` for any other call.
    pub(crate) fn sse(&mut self, ty: Type, operands: &[Value]) -> Option<Value> {
        let name = &self.cx.global(operands[0].as_global()?).name;
        let (stem, args) = (x86_stem(name).filter(|_| self.cx.triple.starts_with("x86"))?, &operands[1..]);
        let family = stem.split('.').next()?;
        Some(match (family, args) {
            ("addcarry" | "subborrow", &[carry, a, b]) => {
                let (narrow, op) = (self.ty(a), if family == "addcarry" { Op::Add } else { Op::Sub });
                let (bits, carry) = (self.lane_bits(narrow), self.compare_with(IntPredicate::Ne, carry, 0));
                let [a, b, carry] = [a, b, carry].map(|term| self.resize(term, Type::int(2 * bits), false));
                let partial = self.binary(op, a, b);
                let whole = self.binary(op, partial, carry);
                let above = self.binary_with(Op::LShr, whole, bits);
                let (above, result) = (self.resize(above, Type::I8, false), self.resize(whole, narrow, false));
                let carry = self.binary_with(Op::And, above, 1);
                self.structure(ty, &[carry, result])
            }
            ("pblendvb" | "blendvps" | "blendvpd" | "blendv", &[a, b, signs]) => {
                let mask = self.has_sign(signs);
                self.select(mask, b, a)
            }
            ("maskload", &[pointer, signs]) => self.access_by_signs(ty, pointer, signs, None),
            ("maskstore", &[pointer, signs, value]) => {
                self.access_by_signs(self.ty(value), pointer, signs, Some(value))
            }
            ("maskmov", &[value, signs, pointer]) => {
                let (mask, (scratch, _)) = (self.has_sign(signs), self.temporary(Type::I8));
                for (offset, (byte, enabled)) in (0..).zip(self.lanes(value).into_iter().zip(self.lanes(mask))) {
                    let address = self.offset(pointer, offset);
                    let address = self.select(enabled, address, scratch);
                    self.store_at(byte, address, 0, Align::ONE, Flags::empty());
                }
                pointer
            }
            ("gather", &[rest, base, indices, signs, scale]) if self.ty(signs) == ty => {
                self.gather_by_signs(rest, base, indices, signs, self.cx.as_signed(scale)?)
            }
            ("ldu", &[pointer]) => self.load_at(ty, pointer, 0, Align::ONE, Flags::empty()),
            ("pternlog", &[a, b, c, table]) => self.truth_table(&[c, b, a], self.cx.as_unsigned(table)? as u8),
            (_, &[a, b]) if family.trim_start_matches('u').starts_with("comi") => {
                let tests = [("ieq", Oeq), ("neq", Une), ("lt", Olt), ("le", Ole), ("gt", Ogt), ("ge", Oge)];
                let predicate = tests.into_iter().find(|test| family.ends_with(test.0))?.1;
                let [a, b] = [a, b].map(|vector| self.lane(vector, 0));
                let holds = self.compare_floats(predicate, a, b);
                self.resize(holds, ty, false)
            }
            _ if name.ends_with(b".512") && self.cx.bits_of(ty) == 512 => {
                self.in_quarters(IN_QUARTERS.iter().find(|entry| entry.0 == stem)?.1, ty, args)
            }
            _ => return None,
        })
    }

    fn has_sign(&mut self, vector: Value) -> Value {
        let bits = self.bitcast(vector, self.as_integers(self.ty(vector)));
        self.compare_with(IntPredicate::Slt, bits, 0)
    }

    /// Lanes for which there is no index are zero.
    fn gather_by_signs(&mut self, rest: Value, base: Value, indices: Value, signs: Value, scale: i64) -> Value {
        let (ty, mask) = (self.ty(rest), self.has_sign(signs));
        let (element, (scratch, align)) = (self.cx.scalar_type(ty), self.temporary(self.cx.scalar_type(ty)));
        let mut lanes = vec![self.cx.zero(element); self.length(ty) as usize];
        let sources = self.lanes(indices).into_iter().zip(self.lanes(mask)).zip(self.lanes(rest));
        for (lane, ((index, enabled), own)) in lanes.iter_mut().zip(sources) {
            let index = self.resize(index, Type::I64, true);
            let distance = self.binary_with(Op::Mul, index, scale);
            let address = self.raw(Op::Gep(Type::I8), Type::PTR, &[base, distance]);
            let address = self.select(enabled, address, scratch);
            self.store_at(own, scratch, 0, align, Flags::empty());
            *lane = self.load_at(element, address, 0, Align::ONE, Flags::empty());
        }
        self.vector_of(ty, &lanes)
    }

    /// Bit `n` of `table` is the result where each input has the bit of `n` at its own position.
    fn truth_table(&mut self, inputs: &[Value], table: u8) -> Value {
        let mut level: Vec<Value> = (0..8).map(|bit| self.like(inputs[0], -i64::from(table >> bit & 1))).collect();
        let mut made: Vec<([Value; 3], Value)> = Vec::new();
        let ones = self.like(inputs[0], -1);
        for &input in inputs {
            let choose = |pair: &[Value]| {
                let key = [input, pair[0], pair[1]];
                if let Some(known) = made.iter().find(|entry| entry.0 == key) {
                    return known.1;
                }
                let differing =
                    if pair[0] == pair[1] { self.like(input, 0) } else { self.binary(Op::Xor, pair[0], pair[1]) };
                let flipped = if differing == ones { input } else { self.binary(Op::And, input, differing) };
                made.push_mut((key, self.binary(Op::Xor, flipped, pair[0]))).1
            };
            level = level.chunks(2).map(choose).collect();
        }
        level[0]
    }

    fn in_quarters(&mut self, stem: &str, ty: Type, args: &[Value]) -> Value {
        let quarter = self.cx.vector_type(self.cx.scalar_type(ty), self.length(ty) / 4);
        let results = (0..4).map(|index| {
            let piece = |&arg: &Value| {
                let lanes = self.length(self.ty(arg)) / 4;
                if self.cx.bits_of(self.ty(arg)) == 512 { self.slice(arg, index * lanes, lanes) } else { arg }
            };
            let pieces: Values = args.iter().map(piece).collect();
            self.call(&format!("llvm.x86.{stem}"), quarter, &pieces)
        });
        let results: Values = results.collect();
        self.concatenate(ty, &results)
    }
}
