//! Takes a loaded value from the register that was just stored, and merges narrow stores of zero.

use limpid_mir::{Marks, Opcode, Operand, RegOperand};

use super::{Between, Optimizer, WINDOW, without};
use crate::immediates;
use crate::opcodes::*;

impl Optimizer<'_> {
    pub(super) fn forward_store(&mut self, position: usize) {
        let load = self.insts[position];
        let Some(wanted) = self.movable(&load).filter(|access| access.loads && access.kind == data::INT) else {
            return;
        };
        let mut between = Between::default();
        for earlier in self.window((0..position).rev(), WINDOW) {
            let store = self.insts[earlier];
            let stored = self
                .movable(&store)
                .filter(|stored| !stored.loads && stored.kind == data::INT && stored.base == wanted.base);
            if let Some(stored) = stored.filter(|stored| {
                (0..=i64::from(stored.size) - i64::from(wanted.size)).contains(&(wanted.offset - stored.offset))
            }) && self.data(&store).reg().is_none_or(|reg| !between.writes.contains(reg))
            {
                return self.extract(earlier, position, stored.size.max(4), 8 * (wanted.offset - stored.offset));
            }
            self.pass_over(&mut between, &store);
            if between.writes.contains(wanted.base) || (super::touches_memory(&store) && self.conflicts(&store, &load))
            {
                return;
            }
        }
    }

    /// Replaces the load at `position` by the bits from `low` up of the register that `earlier` stores.
    fn extract(&mut self, earlier: usize, position: usize, size: u8, low: i64) {
        let (load, source) = (self.insts[position], self.data(&self.insts[earlier]));
        let Operand::Reg(result) = self.data(&load) else { return };
        self.keep_alive(source.reg(), earlier..position);
        let (bits, result) = (
            8 * i64::from(load.size),
            Operand::Reg(RegOperand { width: 0, marks: result.marks - Marks::RENAMABLE, ..result }),
        );
        let source = without(source, Marks::RENAMABLE);
        let (opcode, operands): (_, &[Operand]) = match immediates::logical(u64::MAX >> (64 - bits), size) {
            // The copy is silent, and still says that the register now holds the loaded value.
            None if size == 8 && result.reg() == source.reg() => (Opcode::COPY, &[result, source]),
            None => (ORR, &[result, Operand::None, source, Operand::Imm(0)]),
            Some(mask) if low == 0 => (AND_IMM, &[result, source, Operand::Imm(mask)]),
            Some(_) => (UBFM, &[result, source, Operand::Imm(low), Operand::Imm(low + bits - 1)]),
        };
        self.put(position, opcode, (size, 0), operands, &[&load]);
    }

    pub(super) fn merge_zero_stores(&mut self, position: usize) {
        let zero_store = |inst: &_| {
            self.movable(inst).filter(|access| !access.loads && access.size < 8 && self.data(inst) == Operand::None)
        };
        let first = self.insts[position];
        let Some(ours) = zero_store(&first) else { return };
        let mut between = Between::default();
        for later in self.window(position + 1..self.insts.len(), WINDOW) {
            let second = self.insts[later];
            let size = i64::from(ours.size);
            let neighbour = zero_store(&second).filter(|theirs| {
                (theirs.base, theirs.size) == (ours.base, ours.size) && (theirs.offset - ours.offset).abs() == size
            });
            let lowest = neighbour.map(|theirs| theirs.offset.min(ours.offset));
            let field = lowest.and_then(|lowest| {
                if ours.is_scaled {
                    (lowest >= 0 && lowest % (2 * size) == 0).then(|| lowest / (2 * size))
                } else {
                    (lowest >= -256).then_some(lowest)
                }
            });
            let is_free = |moved| between.accesses.iter().all(|other| !self.conflicts(moved, other));
            if let Some(field) = field.filter(|_| is_free(&second) || is_free(&first)) {
                let (kept, dropped) = if is_free(&second) { (position, later) } else { (later, position) };
                let base = self.func.operands(&self.insts[kept])[1];
                self.put(
                    kept,
                    first.opcode,
                    (2 * ours.size, data::INT),
                    &[Operand::None, base, Operand::Imm(field)],
                    &[&first, &second],
                );
                return self.insts[dropped].erase();
            }
            self.pass_over(&mut between, &second);
            if between.writes.contains(ours.base) {
                return;
            }
        }
    }
}
