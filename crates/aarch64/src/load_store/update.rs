//! Folds a change of the base register into an access, and a constant index into its offset.

use limpid_mir::{Block, Inst, InstFlags, Marks, Opcode, Operand, Reg, RegOperand, Role};

use super::{Access, Optimizer, WINDOW, touches_memory, without};
use crate::opcodes::*;
use crate::regs::SP;

/// An update can be further off than a partner, since nothing in between has to be compared with it.
const UPDATE_WINDOW: usize = 5 * WINDOW;

impl Optimizer<'_> {
    /// The amount, if `inst` adds a constant to `base` that `access` could add itself.
    fn update_amount(&self, inst: &Inst, access: &Access) -> Option<i64> {
        let &[to, from, Operand::Imm(amount), Operand::Imm(0), ..] = self.func.operands(inst) else { return None };
        let amount = [(ADD_IMM, amount), (SUB_IMM, amount.wrapping_neg())]
            .into_iter()
            .find(|entry| entry.0 == inst.opcode && inst.size == 8)?
            .1;
        let (unit, limit) = if access.count == 2 { (access.size.into(), 64) } else { (1, 256) };
        let is_update = to.reg() == Some(access.base) && from.reg() == Some(access.base);
        (is_update && amount % unit == 0 && (-limit..limit).contains(&(amount / unit))).then_some(amount)
    }

    /// Whether a search for an update of `base` must stop at `inst`.
    fn blocks_update(&self, inst: &Inst, base: Reg) -> bool {
        let (reads, writes) = self.func.register_effects(inst);
        let is_branch = matches!(inst.opcode, Opcode::JUMP | Opcode::BRANCH | B | B_COND | CBZ | CBNZ | TBZ | TBNZ)
            && !inst.is(InstFlags::CALL);
        (reads | writes).contains(base) || (self.is_barrier(inst) && !is_branch)
    }

    /// The next instruction that concerns `base`. The search goes on into the one successor that needs it.
    fn next_mention(&self, position: usize, base: Reg) -> Option<(Block, usize)> {
        let (mut block, mut start, mut budget) = (self.block, position + 1, UPDATE_WINDOW);
        loop {
            let insts = if block == self.block { &self.insts } else { &self.func.blocks[block].insts };
            for (at, inst) in insts
                .iter()
                .enumerate()
                .skip(start)
                .filter(|(_, inst)| !matches!(inst.opcode, Opcode::NOP | Opcode::DEBUG))
            {
                budget = budget.checked_sub(1)?;
                // Memory below the stack pointer is not safe, and unwind rules depend on where it is.
                if self.blocks_update(inst, base)
                    || (base == SP && (touches_memory(inst) || inst.opcode == Opcode::UNWIND))
                {
                    return Some((block, at));
                }
            }
            let mut needing = self.func.blocks[block]
                .successors
                .iter()
                .filter(|next| self.live_ins[next.as_u32() as usize].contains(base));
            let (Some(&next), None) = (needing.next(), needing.next()) else { return None };
            budget = budget
                .checked_sub(1)
                .filter(|_| base != SP && next != self.block && self.func.blocks[next].predecessors.len() == 1)?;
            (block, start) = (next, 0);
        }
    }

    pub(super) fn fold_update(&mut self, position: usize) {
        let inst = self.insts[position];
        let Some(access) = self.access(&inst) else { return };
        if self.func.operands(&inst)[..access.count].iter().any(|data| data.reg() == Some(access.base)) {
            return;
        }
        if let Some((block, at)) = self.next_mention(position, access.base) {
            let update = if block == self.block { self.insts[at] } else { self.func.blocks[block].insts[at] };
            if let Some(amount) =
                self.update_amount(&update, &access).filter(|&amount| access.offset == 0 || access.offset == amount)
            {
                self.merge_update(position, &inst, &update, &access, amount, access.offset != 0);
                if block != self.block {
                    return self.func.blocks[block].insts[at].erase();
                }
                self.insts[at].erase();
                return self.follow_with_rules(at, position, access.base);
            }
        }
        let earlier = (0..position).rev().filter(|&at| !self.is_transparent(&self.insts[at])).take(UPDATE_WINDOW);
        let Some(at) = earlier
            .into_iter()
            .find(|&at| self.blocks_update(&self.insts[at], access.base))
            .filter(|_| access.offset == 0)
        else {
            return;
        };
        let (update, passed) = (self.insts[at], &self.insts[at + 1..position]);
        let Some(amount) = self.update_amount(&update, &access).filter(|_| !self.is_barrier(&update)) else { return };
        let rules = passed.iter().filter(|inst| inst.opcode == Opcode::UNWIND).count();
        let is_adjacent = passed.iter().all(|inst| self.is_transparent(inst));
        if access.base == SP && !is_adjacent && (rules > 1 || (amount < -256 && passed.iter().any(touches_memory))) {
            return;
        }
        let (kept, dropped) = if is_adjacent && rules > 0 { (at, position) } else { (position, at) };
        self.merge_update(kept, &inst, &update, &access, amount, true);
        self.insts[dropped].erase();
        if kept == position {
            self.follow_with_rules(at, position, access.base);
        }
    }

    /// Moves the unwind rule that followed a change of the stack pointer at `from` to follow it at `to`.
    fn follow_with_rules(&mut self, from: usize, to: usize, base: Reg) {
        let next =
            (from + 1..self.insts.len()).find(|&at| !matches!(self.insts[at].opcode, Opcode::NOP | Opcode::DEBUG));
        match next.filter(|&at| base == SP && self.insts[at].opcode == Opcode::UNWIND) {
            Some(rule) if rule < to => self.insts[rule..=to].rotate_left(1),
            Some(rule) => self.insts[to + 1..=rule].rotate_right(1),
            None => {}
        }
    }

    fn merge_update(&mut self, at: usize, inst: &Inst, update: &Inst, access: &Access, amount: i64, is_before: bool) {
        let opcodes = [[[STR_POST, STR_PRE], [LDR_POST, LDR_PRE]], [[STP_POST, STP_PRE], [LDP_POST, LDP_PRE]]];
        let updated = self
            .data(update)
            .as_reg()
            .map_or(Operand::None, |&result| Operand::Reg(RegOperand { role: Role::EarlyDef, ..result }));
        let own = self.func.operands(inst)[..=access.count]
            .iter()
            .enumerate()
            .map(|(index, &operand)| if index == access.count { without(operand, Marks::KILLED) } else { operand });
        let amount = Operand::Imm(if access.count == 2 { amount / i64::from(access.size) } else { amount });
        let operands: smallvec::SmallVec<[Operand; 5]> = [updated].into_iter().chain(own).chain([amount]).collect();
        self.put(
            at,
            opcodes[access.count - 1][usize::from(access.loads)][usize::from(is_before)],
            (access.size, access.kind),
            &operands,
            &[inst, update],
        );
    }

    /// Turns two moves of a 24-bit index and an indexed access into an addition and a plain access.
    pub(super) fn fold_constant_index(&mut self, position: usize) {
        let inst = self.insts[position];
        let (LDR_INDEXED | STR_INDEXED, &[data, base, Operand::Reg(index), Operand::Imm(0), Operand::Imm(0), ..]) =
            (inst.opcode, self.func.operands(&inst))
        else {
            return;
        };
        let [high_at, low_at] = self.window((0..position).rev(), 2)[..] else { return };
        let (high, low) = (self.insts[high_at], self.insts[low_at]);
        let (
            MOVK,
            MOVZ,
            &[result, _, Operand::Imm(upper), Operand::Imm(16), ..],
            &[start, Operand::Imm(lower), Operand::Imm(0), ..],
        ) = (high.opcode, low.opcode, self.func.operands(&high), self.func.operands(&low))
        else {
            return;
        };
        let (offset, size) = (upper.wrapping_shl(16) | lower, i64::from(inst.size));
        let is_only_index = [result.reg(), start.reg()] == [Some(index.reg); 2]
            && base.reg() != Some(index.reg)
            && (inst.opcode == LDR_INDEXED || data.reg() != Some(index.reg));
        // A variable that names the constant would otherwise come to show an address, so it is left unnamed.
        if is_only_index && index.marks.contains(Marks::KILLED) && offset >> 24 == 0 && offset % size == 0 {
            let (sum, base) = (
                Operand::Reg(RegOperand { value: Reg::NONE, marks: Marks::KILLED | index.marks, ..index }),
                without(base, Marks::all()),
            );
            self.put(
                high_at,
                ADD_IMM,
                (8, 0),
                &[Operand::write(index.reg), base, Operand::Imm(offset >> 12), Operand::Imm(12)],
                &[&inst],
            );
            self.put(
                position,
                if inst.opcode == LDR_INDEXED { LDR } else { STR },
                (inst.size, inst.variant),
                &[data, sum, Operand::Imm((offset & 0xfff) / size)],
                &[&inst],
            );
            self.insts[low_at].erase();
        }
    }
}
