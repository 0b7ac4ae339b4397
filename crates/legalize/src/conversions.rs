//! Conversions between vectors whose lanes differ in width or kind.
//!
//! A selected conversion works on the first lanes of its source register, and fills the first lanes of its result.

use limpid_ir::*;

use crate::Legalizer;

impl Legalizer<'_, '_> {
    /// `None` if it has to be done by shuffles, or lane by lane.
    pub(crate) fn convert_vector(&mut self, op: Op, ty: Type, flags: Flags, value: Value) -> Option<Value> {
        self.register_lanes(self.ty(value)).and(self.register_lanes(ty))?;
        self.convert_registers(op, ty, value).or_else(|| self.convert_in_steps(op, ty, flags, value))
    }

    fn convert_registers(&mut self, op: Op, ty: Type, value: Value) -> Option<Value> {
        let (source, length) = (self.ty(value), self.length(ty));
        let (from, to) = (self.cx.scalar_type(source), self.cx.scalar_type(ty));
        let wider = if self.lane_bits(ty) > self.lane_bits(source) { ty } else { source };
        let is_selected =
            |&lanes: &u32| self.target.supports(op, self.cx.vector_type(to, lanes), self.cx.vector_type(from, lanes));
        let lanes = [self.register_lanes(wider)?, 128 / self.lane_bits(wider)].into_iter().find(is_selected)?;
        let (register, mut results) = (self.part_types(self.cx.vector_type(to, lanes))[0], Vec::new());
        for first in (0..length).step_by(lanes as usize) {
            let piece = self.reload(value, first, lanes).unwrap_or_else(|| self.slice(value, first, lanes));
            let piece = self.parts(piece)[0];
            let converted = self.raw(op, register, &[piece]);
            results.extend((0..lanes).map(|lane| Some((converted, lane))));
        }
        results.truncate(length as usize);
        Some(self.assemble(ty, results))
    }

    /// Loads again some lanes of a register that has been loaded, which is cheaper than moving them down.
    fn reload(&mut self, vector: Value, first: u32, count: u32) -> Option<Value> {
        let (ty, lanes) = (self.ty(vector), self.register_lanes(self.ty(vector))?);
        let load = self.parts(vector)[(first / lanes) as usize].as_inst().filter(|_| count < lanes)?;
        let is_plain = |access: &Access| !access.is_atomic() && !self.ed.flags(load).contains(Flags::VOLATILE);
        let Op::Load(access) = self.ed.op(load) else { return None };
        if !is_plain(&access) || !self.target.supports(Op::Load(access), ty, Type::PTR) {
            return None;
        }
        let (piece, offset) =
            (self.cx.vector_type(self.cx.scalar_type(ty), count), first % lanes * self.lane_bits(ty) / 8);
        let resume = std::mem::replace(&mut self.at, load);
        let loaded = self.load_at(piece, self.ed.operand(load, 0), offset.into(), access.align, Flags::empty());
        self.at = resume;
        Some(loaded)
    }

    fn convert_in_steps(&mut self, op: Op, ty: Type, flags: Flags, value: Value) -> Option<Value> {
        let (source, cx) = (self.ty(value), self.cx);
        let (from_bits, to_bits) = (self.lane_bits(source), self.lane_bits(ty));
        let shaped = |element: Type| cx.with_scalar_type(ty, element);
        let selects = |op, to: Type, from: Type| {
            let lanes = 128 / cx.bits_of(to).max(cx.bits_of(from)) as u32;
            self.target.supports(op, cx.vector_type(to, lanes), cx.vector_type(from, lanes))
        };
        let (from, to) = (cx.scalar_type(source), cx.scalar_type(ty));
        Some(match op {
            Op::ZExt | Op::SExt if to_bits > 2 * from_bits && selects(op, Type::int(2 * from_bits), from) => {
                let doubled = self.make(op, shaped(Type::int(2 * from_bits)), &[value]);
                self.make(op, ty, &[doubled])
            }
            Op::UiToFp if flags.contains(Flags::NNEG) => self.make(Op::SiToFp, ty, &[value]),
            Op::SiToFp | Op::UiToFp if matches!(to, Type::FLOAT | Type::DOUBLE) => {
                let mut wider = [Type::I32, Type::I64].into_iter().filter(|&int| cx.bits_of(int) > from_bits.into());
                if let Some(int) = wider.find(|&int| selects(Op::SiToFp, to, int)) {
                    let extended = self.resize(value, shaped(int), op == Op::SiToFp);
                    return Some(self.make(Op::SiToFp, ty, &[extended]));
                }
                (op == Op::UiToFp && from_bits == 32).then_some(())?;
                // Both halves convert exactly, so only their sum is rounded.
                let halves = [self.binary_with(Op::LShr, value, 16), self.binary_with(Op::And, value, 0xffff)];
                let [high, low] = halves.map(|half| self.make(Op::SiToFp, ty, &[half]));
                let raised = self.binary(Op::FMul, high, self.power_of_two(ty, 16, false));
                self.make(Op::FAdd, ty, &[raised, low])
            }
            Op::FpToSi | Op::FpToUi => {
                let mut wider = [Type::I32, Type::I64].into_iter().filter(|&int| cx.bits_of(int) > to_bits.into());
                let int = wider.find(|&int| selects(Op::FpToSi, int, from))?;
                let converted = self.make(Op::FpToSi, shaped(int), &[value]);
                self.resize(converted, ty, false)
            }
            _ => return None,
        })
    }
}
