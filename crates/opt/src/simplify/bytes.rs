//! Integers put together byte by byte: byte swaps, and wide loads in either byte order.

use limpid_analysis::{Effects, is_plain_access, strip_offsets};
use limpid_ir::*;

use super::Simplifier;
use crate::fold::has_plain_addresses;

/// For each byte of a value, the instruction and the byte of it that it copies. `None` is zero.
type Sources = [Option<(Inst, u8)>; 8];

const MAX_DEPTH: u32 = 12;

impl Simplifier<'_, '_> {
    fn byte_count(&self, value: Value) -> Option<usize> {
        let width = self.editor.value_type(value).int_bits()?;
        (width <= 64 && width % 8 == 0).then_some(width as usize / 8)
    }

    fn byte_sources(&self, value: Value, depth: u32) -> Option<Sources> {
        let (inst, count) = (value.as_inst()?, self.byte_count(value)?);
        let is_inner = depth == MAX_DEPTH || (depth > 0 && self.editor.has_one_use(inst));
        let mut sources = (is_inner.then(|| self.moved_bytes(inst, depth - 1)).flatten())
            .unwrap_or(std::array::from_fn(|byte| Some((inst, byte as u8))));
        sources[count..].fill(None);
        Some(sources)
    }

    fn moved_bytes(&self, inst: Inst, depth: u32) -> Option<Sources> {
        let operands = self.editor.operands(inst);
        let first = || self.byte_sources(operands[0], depth);
        let shift = || {
            self.cx.as_unsigned(operands[1]).filter(|bits| bits % 8 == 0 && *bits < 64).map(|bits| bits as usize / 8)
        };
        match self.editor.op(inst) {
            Op::ZExt | Op::Trunc => first(),
            Op::Shl => {
                shift().and_then(|by| first().map(|inner| std::array::from_fn(|byte| inner[byte.checked_sub(by)?])))
            }
            Op::LShr => {
                shift().and_then(|by| first().map(|inner| std::array::from_fn(|byte| *inner.get(byte + by)?)))
            }
            Op::And => {
                let mask = (self.cx.as_unsigned(operands[1])? as u64).to_le_bytes();
                let inner = mask.iter().all(|byte| matches!(byte, 0 | 255)).then(first)??;
                Some(std::array::from_fn(|byte| inner[byte].filter(|_| mask[byte] != 0)))
            }
            Op::Or => {
                let (left, right) = (first()?, self.byte_sources(operands[1], depth)?);
                (0..8)
                    .all(|byte| left[byte].is_none() || right[byte].is_none())
                    .then(|| std::array::from_fn(|byte| left[byte].or(right[byte])))
            }
            _ => None,
        }
    }

    pub(super) fn combine_bytes(&mut self, inst: Inst) -> Option<Value> {
        let is_shift = |value: &Value| {
            value.as_inst().is_some_and(|inner| matches!(self.editor.op(inner), Op::Shl | Op::LShr | Op::Or))
        };
        let feeds_more =
            self.editor.has_one_use(inst) && self.editor.users(inst).all(|user| self.editor.op(user) == Op::Or);
        if !self.editor.operands(inst).iter().any(is_shift) || feeds_more {
            return None;
        }
        let sources = self.byte_sources(inst.into(), MAX_DEPTH)?;
        let count = sources.iter().take_while(|source| source.is_some()).count();
        if !matches!(count, 2 | 4 | 8) || sources[count..].iter().any(Option::is_some) {
            return None;
        }
        let sources: Vec<(Inst, u8)> = sources.into_iter().flatten().collect();
        let narrow = Type::int(count as u32 * 8);
        let (whole, is_swapped) = if (0..count).all(|byte| sources[byte] == (sources[0].0, (count - 1 - byte) as u8)) {
            (self.before(inst).resize(sources[0].0.into(), narrow, false), true)
        } else {
            self.load_together(inst, &sources)?
        };
        let ty = self.editor.ty(inst);
        let mut builder = self.before(inst);
        let ordered = if is_swapped { builder.intrinsic(Intrinsic::BSwap, &[narrow], narrow, &[whole]) } else { whole };
        Some(builder.resize(ordered, ty, false))
    }

    /// One load before `user` of bytes that were loaded apart, and whether they were taken in reverse.
    fn load_together(&mut self, user: Inst, sources: &[(Inst, u8)]) -> Option<(Value, bool)> {
        let address = |&(load, byte): &(Inst, u8)| {
            is_plain_access(self.editor, load)
                .then(|| strip_offsets(self.cx, self.editor, self.editor.operand(load, 0)))
                .map(|(base, offset)| (base, offset.wrapping_add(byte.into())))
        };
        let addresses: Vec<(Value, i64)> = sources.iter().map(address).collect::<Option<_>>()?;
        let (base, first) = addresses[0];
        let step = [1, -1]
            .into_iter()
            .find(|step| (0..).zip(&addresses).all(|(byte, &at)| at == (base, first.wrapping_add(byte * step))))?;
        let earlier = std::iter::successors(self.editor.previous_inst(user), |&inst| self.editor.previous_inst(inst));
        let undisturbed =
            earlier.take(64).take_while(|&inst| !Effects::of(self.cx, self.editor, inst).intersects(Effects::WRITES));
        let found: usize = undisturbed.map(|inst| sources.iter().filter(|source| source.0 == inst).count()).sum();
        if found < sources.len()
            || sources.iter().all(|source| source.0 == sources[0].0)
            || !has_plain_addresses(self.cx)
        {
            return None;
        }
        let mut builder = self.before(user);
        let pointer = builder.offset(base, if step == 1 { first } else { addresses[sources.len() - 1].1 });
        Some((builder.load(Type::int(sources.len() as u32 * 8), pointer, Align::ONE).into(), step == -1))
    }
}
