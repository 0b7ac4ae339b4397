//! Reduces machine code to the few things that matter for finding values.
//!
//! Cells are numbered: the registers, the spill slots, names that have several definitions, then parts of variables.

use std::ops::Range;

use limpid_ir::{EntityRef, Loc, Md, MdKind};
use limpid_mir::{Class, Inst, InstFlags, Opcode, Operand, Reg, RegOperand, RegSet, Slot, SlotKind, Symbol};

use super::Subject;
use super::contents::{Contents, Held, MADE_LIMIT, Width};
use super::variables::{Source, Variables};

pub(super) const REGISTER_CELLS: u32 = Reg::PHYSICAL_COUNT as u32;
const UNTRACKED: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(super) enum Event {
    /// The cell gets a new content.
    Define(u32, Width),
    Load(u32, Held),
    Copy {
        to: u32,
        from: u32,
        width: Width,
    },
    Clobber(RegSet),
    /// The virtual register `name` now means what the cell holds.
    Name {
        name: Reg,
        cell: u32,
        width: Width,
    },
    /// By its index in [`Variables::assignments`].
    Assign(u32),
    /// By its index in [`Program::calls`]. It comes before the call's clobbers.
    Call(u32),
}

pub(super) struct CallEvent {
    pub return_offset: u32,
    pub callee: Option<Md>,
    /// The register that an indirect call goes through.
    pub target: Option<Reg>,
    pub is_tail: bool,
    pub loc: Option<Loc>,
    pub arguments: RegSet,
    pub clobbered: RegSet,
}

/// How a virtual register's meaning is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Naming {
    /// No variable refers to it.
    Unneeded,
    /// Its one definition dominates its uses, so one meaning serves the whole function.
    Once,
    /// Its block was duplicated, so its meaning depends on the path, and is kept in this cell.
    InCell(u32),
}

pub(super) struct Program {
    /// Each event, with the code offset from which it holds.
    pub events: Vec<(Event, u32)>,
    pub of_block: Vec<Range<u32>>,
    pub calls: Vec<CallEvent>,
    pub namings: Vec<Naming>,
    /// The slot of each cell after the registers.
    pub slots: Vec<Slot>,
    pub first_part_cell: u32,
    /// The registers that any event reads or writes. The others are never looked at.
    pub registers: RegSet,
    slot_cells: Vec<u32>,
}

impl Program {
    pub fn new(subject: Subject<'_>, variables: &Variables, contents: &mut Contents) -> Program {
        let func = subject.func;
        // Each join needs a number for each place. Only a function of absurd size has to leave some slots out.
        let most_slots = (MADE_LIMIT / 2 / func.blocks.len()).saturating_sub(Reg::PHYSICAL_COUNT);
        let spills = func.frame.slots.iter().filter(|(_, data)| data.kind == SlotKind::Spill);
        let slots: Vec<Slot> = spills.map(|(slot, _)| slot).take(most_slots).collect();
        let mut program = Program {
            events: Vec::with_capacity(2 * subject.code.inst_offsets.len()),
            of_block: vec![0..0; func.blocks.len()],
            calls: Vec::new(),
            namings: vec![Naming::Unneeded; func.reg_count()],
            first_part_cell: REGISTER_CELLS + slots.len() as u32,
            slot_cells: vec![UNTRACKED; func.frame.slots.len()],
            slots,
            registers: RegSet::EMPTY,
        };
        (REGISTER_CELLS..).zip(&program.slots).for_each(|(cell, slot)| program.slot_cells[slot.index()] = cell);
        for source in variables.assignments.iter().flat_map(|assignment| &assignment.sources) {
            if let Source::Named(name, _) = source {
                program.namings[name.index()] = Naming::Once;
            }
        }

        let mut first_insts = vec![None; func.blocks.len()];
        func.layout.iter().fold(0, |first, &block| {
            first_insts[block.index()] = Some(first);
            first + func.blocks[block].insts.len()
        });
        for (block, data) in &func.blocks {
            let start = program.events.len() as u32;
            // A block that branches pass straight through has effects, but no addresses.
            let offset = |position: usize| {
                first_insts[block.index()].map_or(0, |first| subject.code.inst_offsets[first + position])
            };
            for phi in func.pool[data.phis.range()].iter().filter_map(Operand::as_reg) {
                program.name(subject, phi, offset(0));
            }
            for (position, inst) in data.insts.iter().enumerate() {
                let assignments =
                    func.records_before(inst).iter().filter_map(|record| variables.of_record.get(record.index()));
                program
                    .events
                    .extend(assignments.cloned().flatten().map(|index| (Event::Assign(index), offset(position))));
                program.instruction(subject, contents, inst, offset(position + 1));
            }
            program.of_block[block.index()] = start..program.events.len() as u32;
        }
        program.find_repeated_names();
        program
    }

    /// One more than the last cell that is a register or a slot.
    pub fn place_count(&self) -> u32 {
        REGISTER_CELLS + self.slots.len() as u32
    }

    #[inline]
    fn cell(&mut self, reg: Reg) -> Option<u32> {
        if reg.is_physical() {
            self.registers.insert(reg);
        }
        match reg.as_slot() {
            Some(slot) => Some(self.slot_cells[slot.index()]).filter(|&cell| cell != UNTRACKED),
            None => reg.is_physical().then_some(reg.index() as u32),
        }
    }

    #[inline]
    fn name(&mut self, subject: Subject<'_>, operand: &RegOperand, offset: u32) {
        if operand.value.is_virtual()
            && self.namings[operand.value.index()] != Naming::Unneeded
            && let Some(cell) = self.cell(operand.reg)
        {
            let width = Width::of_bytes(subject.func.reg_info(operand.value).size.into());
            self.events.push((Event::Name { name: operand.value, cell, width }, offset));
        }
    }

    fn instruction(&mut self, subject: Subject<'_>, contents: &mut Contents, inst: &Inst, end: u32) {
        let operands = subject.func.operands(inst);
        let clobbers =
            operands.iter().filter_map(|operand| if let Operand::Clobbers(set) = *operand { Some(set) } else { None });
        let is_tail_call = inst.flags.contains(InstFlags::CALL | InstFlags::RETURN);
        let clobbered =
            clobbers.fold(if is_tail_call { RegSet(u64::MAX) } else { RegSet::EMPTY }, |all, set| all | set);
        // A debugger looks an outer frame up one byte before its return address, when the callee has done its worst.
        let last_byte = end.saturating_sub(1);
        if inst.is(InstFlags::CALL) {
            self.call(subject, inst, clobbered, end);
        }
        if !clobbered.is_empty() {
            self.events.push((Event::Clobber(clobbered), last_byte));
        }
        for written in operands.iter().filter_map(Operand::as_reg).filter(|operand| operand.writes()) {
            let Some(to) = self.cell(written.reg) else { continue };
            let size = Width::of_bytes(inst.size.into());
            let is_int_register = written.reg.is_physical() && written.reg.class() == Class::Int;
            let event = match (inst.opcode, operands) {
                (Opcode::COPY, [_, Operand::Reg(from)]) if from.reg == written.reg => None,
                (Opcode::COPY, [_, Operand::Reg(from)]) => {
                    Some(self.cell(from.reg).map_or(Event::Define(to, size), |from| Event::Copy {
                        to,
                        from,
                        width: size,
                    }))
                }
                (Opcode::CONSTANT, &[_, Operand::Imm(number)]) if inst.size <= 8 => Some(Event::Load(
                    to,
                    contents.integer(number, inst.size.into(), if is_int_register { Width::WORD } else { size }),
                )),
                _ if written.value.is_virtual() => {
                    Some(Event::Define(to, Width::of_bytes(subject.func.reg_info(written.value).size.into())))
                }
                _ => Some(Event::Define(to, if is_int_register { Width::WORD } else { Width::WHOLE })),
            };
            self.events.extend(event.map(|event| (event, end)));
            if written.completes && !inst.is(InstFlags::ALLOCATOR) {
                self.name(subject, written, end);
            }
        }
    }

    fn call(&mut self, subject: Subject<'_>, inst: &Inst, clobbered: RegSet, end: u32) {
        let operands = subject.func.operands(inst);
        // The callee comes first, as a symbol, a register, or the three operands of a memory access.
        let (callee, rest) = operands.split_at(if matches!(operands[0], Operand::Memory { .. }) { 3 } else { 1 });
        let global = callee.iter().find_map(|operand| match *operand {
            Operand::Symbol { symbol: Symbol::Named(value), .. } => value.as_global(),
            _ => None,
        });
        let read =
            rest.iter().filter_map(Operand::as_reg).filter(|operand| operand.reads() && operand.reg.is_physical());
        let arguments = read.map(|operand| operand.reg).collect::<RegSet>() & RegSet::of_class(Class::Int);
        let is_tail = inst.is(InstFlags::RETURN);
        self.events.push((Event::Call(self.calls.len() as u32), end.saturating_sub(1)));
        self.calls.push(CallEvent {
            return_offset: end,
            callee: global
                .map(|global| subject.unit.cx.global(global))
                .filter(|data| data.as_function().is_some())
                .and_then(|data| data.attachment(MdKind::DBG)),
            target: callee[0].reg().filter(|reg| reg.is_physical()),
            is_tail,
            loc: inst.loc,
            arguments,
            clobbered,
        });
    }

    fn find_repeated_names(&mut self) {
        let mut is_defined = vec![false; self.namings.len()];
        for (event, _) in &self.events {
            if let Event::Name { name, .. } = *event
                && std::mem::replace(&mut is_defined[name.index()], true)
                && self.namings[name.index()] == Naming::Once
            {
                self.namings[name.index()] = Naming::InCell(self.first_part_cell);
                self.first_part_cell += 1;
            }
        }
    }
}
