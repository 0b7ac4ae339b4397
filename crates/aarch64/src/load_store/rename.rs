//! Moves a short-lived value to a free register, where its own register is all that prevents a pair.

use limpid_mir::{Class, Inst, InstFlags, Marks, Opcode, Operand, Reg, RegSet};
use limpid_mir_text::{Named, Syntax};

use super::{Optimizer, WINDOW};
use crate::AArch64;
use crate::mir_syntax::SCALABLE;
use crate::opcodes::{BL, BLR, Field, Traits, describe};
use crate::regs::{ARGUMENT_COUNT, CALLEE_SAVED, FP, LR, SCRATCH, SECOND_SCRATCH, SP, x};

/// A line inside a bundle, with `new` for `old`.
fn renamed(line: &str, old: Reg, new: Reg) -> String {
    let word = |word: &str| {
        let name = word.trim_end_matches(',');
        match name.strip_prefix('$').and_then(|name| AArch64.read_register(name)) {
            Some(Named::Part(reg, width)) if reg == old => {
                format!("${}{}", AArch64.register_name(Some(new), width), &word[name.len()..])
            }
            _ => word.to_owned(),
        }
    };
    line.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

impl Optimizer<'_> {
    /// Renames what the load at `position` defines, up to the load at `later` that defines the register anew.
    pub(super) fn rename_loaded(&mut self, position: usize, later: usize) -> bool {
        let Some(reg) = self.data(&self.insts[position]).reg() else { return false };
        let is_redefined =
            self.insts[position + 1..later].iter().any(|inst| self.func.register_effects(inst).1.contains(reg));
        !is_redefined && self.rename(reg, position, later - 1, later)
    }

    /// Renames what the store at `position` is the last to read, so that it survives until `later`.
    pub(super) fn rename_stored(&mut self, position: usize, later: usize) -> bool {
        let Some(reg) = self.data(&self.insts[position]).reg() else { return false };
        let effects = |at: usize| self.func.register_effects(&self.insts[at]);
        let next_mention = (position + 1..later).map(effects).find(|(reads, writes)| (*reads | *writes).contains(reg));
        let is_marked_dead = self
            .func
            .operands(&self.insts[position])
            .iter()
            .filter_map(Operand::as_reg)
            .any(|operand| operand.reg == reg && operand.marks.contains(Marks::KILLED));
        let dies = next_mention.is_some_and(|(reads, _)| !reads.contains(reg))
            && (is_marked_dead || !self.around.is_from_file());
        let definition =
            self.window((0..position).rev(), 4 * WINDOW).into_iter().find(|&at| effects(at).1.contains(reg));
        dies && definition.is_some_and(|definition| self.rename(reg, definition, position, later))
    }

    /// Whether the mentions of `reg` in `inst` can change: its results if it `defines` the value, and else its sources.
    fn can_rename(&self, inst: &Inst, reg: Reg, defines: bool) -> bool {
        let (row, (reads, _)) = (describe(inst.opcode), self.func.register_effects(inst));
        let is_tied = match row {
            Some(row) => row.has(Traits::TIED) || row.fields.contains(&Field::WriteBack) || row.fields.is_empty(),
            None => inst.opcode == Opcode::FOREIGN && reads.contains(reg),
        };
        let is_free = |operand: &Operand| match *operand {
            Operand::Reg(operand) if operand.reg == reg && operand.writes() == defines => {
                operand.marks.intersects(Marks::RENAMABLE | Marks::IMPLICIT)
                    || !self.around.is_from_file()
                    || inst.opcode == Opcode::DEBUG
            }
            Operand::Verbatim(index) => {
                !(self.func.verbatim[index as usize].reads | self.func.verbatim[index as usize].writes).contains(reg)
            }
            _ => true,
        };
        let is_explicit = self
            .func
            .operands(inst)
            .iter()
            .filter_map(Operand::as_reg)
            .any(|operand| operand.reg == reg && operand.writes() && !operand.marks.contains(Marks::IMPLICIT));
        let is_fixed_inside = |line: &str| {
            line.split([',', '=']).any(|operand| {
                let (marks, name) = operand.rsplit_once('$').unwrap_or_default();
                match AArch64.read_register(name.trim_end()) {
                    Some(Named::Part(named, _)) => named == reg && (defines || !marks.contains("renamable")),
                    Some(Named::Several(named)) => named.contains(reg),
                    _ => false,
                }
            })
        };
        !inst.is(InstFlags::PROLOGUE)
            && !self.bundled(inst).iter().any(|line| is_fixed_inside(line))
            && (!defines || (is_explicit && !is_tied))
            && self.func.operands(inst).iter().all(is_free)
    }

    fn bundled(&self, inst: &Inst) -> &[Box<str>] {
        self.func.note(inst).spelling.as_ref().map_or(&[], |spelling| &spelling.bundled)
    }

    /// Gives the value that `definition` puts in `reg`, and that `last` is the last to read, a register that is
    /// free up to and including `end`.
    fn rename(&mut self, reg: Reg, definition: usize, last: usize, end: usize) -> bool {
        if !(definition..=last).all(|at| self.can_rename(&self.insts[at], reg, at == definition)) {
            return false;
        }
        self.find_occupied();
        let touched = (definition..=end).map(|at| (self.func.register_effects(&self.insts[at]), self.occupied[at]));
        let taken = touched.fold(
            self.around.reserved | CALLEE_SAVED | self.func.frame.also_preserved,
            |taken, ((reads, writes), occupied)| taken | reads | writes | occupied,
        );
        let free = RegSet::of_class(reg.class()) - taken - RegSet::of(&[SCRATCH, SECOND_SCRATCH, x(18), FP, LR, SP]);
        let code = &self.insts[definition..=last];
        let is_scalable = |inst: &Inst| {
            let mut operands = self.func.operands(inst).iter().filter_map(Operand::as_reg);
            operands.any(|operand| operand.reg == reg && operand.width == SCALABLE)
        };
        // Some instructions take only the lowest vector registers.
        let free = match (reg.class(), reg.number()) {
            (Class::Vector, ..8) if code.iter().any(is_scalable) => free & RegSet(0xff << 32),
            (Class::Vector, ..16) if code.iter().any(|inst| inst.opcode == Opcode::FOREIGN) => {
                free & RegSet(0xffff << 32)
            }
            _ => free,
        };
        let is_like = |other: &Reg| {
            reg.class() != Class::Int || (other.number() < ARGUMENT_COUNT) == (reg.number() < ARGUMENT_COUNT)
        };
        let Some(new) = free.iter().find(is_like).or(free.iter().next()) else { return false };
        // A debugger goes on finding the value where it is, until the old register gets its next one.
        let lingering = (last + 1..end).take_while(|&at| !self.func.register_effects(&self.insts[at]).1.contains(reg));
        for at in lingering.filter(|&at| self.insts[at].opcode == Opcode::DEBUG).collect::<Vec<_>>() {
            for operand in &mut self.func.pool[self.insts[at].operands.range()] {
                if let Operand::Reg(operand) = operand
                    && operand.reg == reg
                {
                    operand.reg = new;
                }
            }
        }
        for at in definition..=last {
            if !self.bundled(&self.insts[at]).is_empty() {
                self.func.respell(&mut self.insts[at], |spelling| {
                    spelling.bundled.iter_mut().for_each(|line| *line = renamed(line, reg, new).into())
                });
            }
            for operand in &mut self.func.pool[self.insts[at].operands.range()] {
                if let Operand::Reg(operand) = operand
                    && operand.reg == reg
                    && operand.writes() == (at == definition)
                {
                    (operand.reg, operand.marks) = (new, operand.marks - Marks::RENAMABLE);
                }
            }
        }
        self.occupied[definition..=end].iter_mut().for_each(|occupied| occupied.insert(new));
        true
    }

    fn find_occupied(&mut self) {
        if !self.occupied.is_empty() {
            return;
        }
        let live_in = |block: &limpid_mir::Block| {
            self.live_ins[block.as_u32() as usize]
                | self.around.stated_live_ins.map_or(RegSet::EMPTY, |stated| stated[block.as_u32() as usize])
        };
        let mut live =
            self.func.blocks[self.block].successors.iter().map(live_in).fold(RegSet::EMPTY, |all, live| all | live);
        self.occupied.resize(self.insts.len(), RegSet::EMPTY);
        for (occupied, inst) in self.occupied.iter_mut().zip(&self.insts).rev() {
            let (reads, writes) = self.func.register_effects(inst);
            (*occupied, live) = (live, (live - writes) | reads);
        }
        // In a file, a register counts as holding a value until an operand says that it dies.
        let Some(mut held) = self.around.stated_live_ins.map(|stated| stated[self.block.as_u32() as usize]) else {
            return;
        };
        for (occupied, inst) in self.occupied.iter_mut().zip(&self.insts) {
            let marked = |marks: Marks, writes: bool| -> RegSet {
                let operands = self.func.operands(inst).iter().filter_map(Operand::as_reg);
                let chosen =
                    operands.filter(|it| it.reg.is_physical() && it.marks.contains(marks) && it.writes() == writes);
                chosen.map(|operand| operand.reg).collect()
            };
            let is_call = matches!(inst.opcode, BL | BLR);
            let (written, results) = (self.func.register_effects(inst).1, marked(Marks::empty(), true));
            held = if is_call { (held - written) | results } else { (held - marked(Marks::KILLED, false)) | written };
            *occupied = *occupied | held;
        }
    }
}
