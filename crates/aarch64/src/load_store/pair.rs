//! Merges two accesses to neighbouring memory into `ldp` or `stp`.

use limpid_mir::{Inst, InstFlags, Marks, Note, Opcode, Operand, Reg, RegOperand, Spelling, Verbatim};

use super::{Access, Between, Optimizer, WINDOW, without};
use crate::opcodes::*;
use crate::regs::SP;

fn can_pair(first: &Access, second: &Access) -> bool {
    let (size, lowest) = (i64::from(first.size), first.offset.min(second.offset));
    (first.loads, first.size, first.base, first.kind == data::VECTOR)
        == (second.loads, second.size, second.base, second.kind == data::VECTOR)
        && (first.offset - second.offset).abs() == size
        && lowest % size == 0
        && (-64..64).contains(&(lowest / size))
}

impl Optimizer<'_> {
    pub(super) fn pair(&mut self, position: usize) {
        let first = self.insts[position];
        if matches!(first.opcode, LDR_PRE | STR_PRE) {
            self.pair_indexed(position);
            return;
        }
        let Some(ours) = self.movable(&first).filter(|access| access.size >= 4) else { return };
        if ours.loads && self.data(&first).reg().is_none_or(|reg| reg == ours.base) {
            return;
        }
        let mut between = Between::default();
        for later in self.window(position + 1..self.insts.len(), WINDOW) {
            let second = self.insts[later];
            if self.movable(&second).is_some_and(|theirs| can_pair(&ours, &theirs))
                && self.try_pair(position, later, ours.loads, &between)
            {
                return;
            }
            self.pass_over(&mut between, &second);
            if between.writes.contains(ours.base) {
                return;
            }
        }
    }

    /// Brings the access just above the new base up into one that updates its base first.
    fn pair_indexed(&mut self, position: usize) -> Option<()> {
        let (first, mut between) = (self.insts[position], Between::default());
        let &[updated, data, base, Operand::Imm(offset)] = self.func.operands(&first) else { return None };
        let (size, loads) = (i64::from(first.size), first.opcode == LDR_PRE);
        let is_plain =
            !first.is(InstFlags::ORDERED | InstFlags::PROLOGUE) && !self.func.note(&first).accesses.is_empty();
        (is_plain && size >= 4 && offset % size == 0 && (-64..64).contains(&(offset / size))).then_some(())?;
        let base_reg = base.reg().filter(|&reg| reg != SP)?;
        for later in self.window(position + 1..self.insts.len(), WINDOW) {
            let second = self.insts[later];
            let is_partner = self.movable(&second).is_some_and(|it| {
                (it.loads, it.size, it.kind, it.base, it.offset) == (loads, first.size, first.variant, base_reg, size)
            });
            if is_partner
                && self.data(&second).reg().is_none_or(|reg| reg != base_reg && !(loads && Some(reg) == data.reg()))
                && self.passes_code(&second, loads, &between)
                && between.accesses.iter().all(|other| !self.conflicts(&second, other))
            {
                let other = without(self.data(&second), Marks::KILLED);
                self.keep_alive(other.reg(), position..later);
                let operands = [updated, data, other, base, Operand::Imm(offset / size)];
                self.put(
                    position,
                    if loads { LDP_PRE } else { STP_PRE },
                    (first.size, first.variant),
                    &operands,
                    &[&first, &second],
                );
                self.insts[later].erase();
                self.follow_load(other.reg().filter(|_| loads), later, position);
                return Some(());
            }
            self.pass_over(&mut between, &second);
            (!between.writes.contains(base_reg)).then_some(())?;
        }
        None
    }

    fn passes_code(&self, moved: &Inst, loads: bool, between: &Between) -> bool {
        self.data(moved)
            .reg()
            .is_none_or(|reg| !(between.writes.contains(reg) || (loads && between.reads.contains(reg))))
    }

    /// Mends a file's debug instructions that name `reg`, now that its load has moved past them from `from` to `to`.
    /// Returns where the load is afterwards.
    fn follow_load(&mut self, reg: Option<Reg>, from: usize, mut to: usize) -> usize {
        let passed = if from < to { (from + 1..to).rev().collect() } else { (to + 1..from).collect::<Vec<_>>() };
        for at in passed.into_iter().filter(|_| reg.is_some() && self.around.is_from_file()) {
            let inst = self.insts[at];
            let Some(index) = self.func.operands(&inst).iter().position(|operand| operand.reg() == reg) else {
                continue;
            };
            match self.func.spelled_opcode(&inst) {
                "DBG_PHI" if from < to => {
                    self.insts[at..=to].rotate_left(1);
                    to -= 1;
                }
                "DBG_PHI" => {
                    self.insts[to..=at].rotate_right(1);
                    to += 1;
                }
                _ if inst.opcode != Opcode::DEBUG => continue,
                _ => {
                    self.func.pool[inst.operands.start as usize + index] =
                        self.func.add_verbatim(Verbatim::text("$noreg"))
                }
            }
            self.occupied.clear();
        }
        to
    }

    fn try_pair(&mut self, position: usize, later: usize, loads: bool, between: &Between) -> bool {
        let (first, second) = (self.insts[position], self.insts[later]);
        let passes_memory = |moved: &Inst| between.accesses.iter().all(|other| !self.conflicts(moved, other));
        let passes_code = |moved: &Inst| self.passes_code(moved, loads, between);
        let (first_passes, second_passes) = (passes_memory(&first), passes_memory(&second));
        let at = if loads && self.data(&first).reg() == self.data(&second).reg() {
            (second_passes && self.rename_loaded(position, later)).then_some(position)
        } else if second_passes && passes_code(&second) {
            Some(position)
        } else {
            (first_passes && (passes_code(&first) || (!loads && self.rename_stored(position, later)))).then_some(later)
        };
        at.map(|at| self.merge(position, later, at)).is_some()
    }

    /// Replaces the accesses at `position` and `later` by one at `at`, which is one of those.
    fn merge(&mut self, position: usize, later: usize, at: usize) {
        let insts = [self.insts[position], self.insts[later]];
        let [Some(first), Some(second)] = insts.each_ref().map(|inst| self.access(inst)) else { return };
        let mut data = insts.each_ref().map(|inst| self.data(inst));
        let base = without(self.func.operands(&self.insts[at])[1], Marks::KILLED);
        if at == position && !first.loads && self.is_read_within(data[1].reg(), position + 1..later) {
            data[1] = without(data[1], Marks::KILLED);
        }
        let moved = data[usize::from(at == position)].reg();
        self.keep_alive(moved, position..later);
        self.keep_alive(Some(first.base), position..later);
        // A pair extends both its words or neither, so a lone extension becomes an instruction of its own.
        let extended =
            [first, second].iter().position(|access| access.kind == data::SIGNED).filter(|_| first.kind != second.kind);
        let result = extended.and_then(|index| {
            let result = *data[index].as_reg()?;
            data[index] = Operand::write(result.reg);
            Some((insts[index], result))
        });
        data.rotate_left((second.offset < first.offset).into());
        let kind = if first.kind == second.kind { first.kind } else { data::INT };
        let offset = Operand::Imm(first.offset.min(second.offset) / i64::from(first.size));
        self.put(
            at,
            if first.loads { LDP } else { STP },
            (first.size, kind),
            &[data[0], data[1], base, offset],
            &[&insts[0], &insts[1]],
        );
        self.insts[position + later - at].erase();
        let at = self.follow_load(moved.filter(|_| first.loads), position + later - at, at);
        if let Some((original, result)) = result {
            self.extend_after(at, &original, result);
        }
    }

    fn is_read_within(&self, reg: Option<Reg>, positions: std::ops::Range<usize>) -> bool {
        reg.is_some_and(|reg| self.insts[positions].iter().any(|inst| self.func.register_effects(inst).0.contains(reg)))
    }

    /// The extension, rather than the pair, now defines the value that `original` loaded.
    fn extend_after(&mut self, at: usize, original: &Inst, result: RegOperand) {
        let (reg, blank) = (result.reg, Inst { records: 0, ..self.insts[at] });
        let mut next = at + 1;
        let mut add = |this: &mut Self| {
            this.insts.insert(next, blank);
            if let Some(&occupied) = this.occupied.get(at) {
                this.occupied.insert(next, occupied);
            }
            next += 1;
            next - 1
        };
        // LLVM tracks the halves of a register apart, and must be told that the whole of it is defined.
        if let Some(spelling) = self.func.note(original).spelling.as_deref() {
            let spelling = Spelling {
                opcode: Some(("KILL".into(), 1)),
                trailers: spelling.trailers.clone(),
                ..Spelling::default()
            };
            let part = |operand: Operand, width: u8, marks: Marks| {
                operand.as_reg().map_or(operand, |&operand| Operand::Reg(RegOperand { width, marks, ..operand }))
            };
            let operands = [
                part(Operand::write(reg), 4, Marks::empty()),
                part(Operand::read(reg), 4, Marks::empty()),
                part(Operand::write(reg), 8, Marks::IMPLICIT),
            ];
            let position = add(self);
            self.put(position, Opcode::FOREIGN, (0, 1), &operands, &[]);
            self.insts[position].note =
                self.func.add_note(Note { spelling: Some(Box::new(spelling)), ..Note::default() });
        }
        let (position, result) = (add(self), Operand::Reg(RegOperand { marks: Marks::empty(), ..result }));
        self.put(position, SBFM, (8, 0), &[result, Operand::read(reg), Operand::Imm(0), Operand::Imm(31)], &[original]);
    }
}
