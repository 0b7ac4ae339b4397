//! Replays the code in address order, and gives each variable a place for as long as any holds its value.

use std::ops::Range;
use std::rc::Rc;

use limpid_debuginfo::{Binding, Call, FunctionInfo, Operand, Recipe};
use limpid_ir::{self as ir, EntityRef};
use limpid_mir::{Class, InstFlags, Reg, RegSet};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Subject;
use super::contents::{CHUNK, Held, State, Width};
use super::events::{CallEvent, Event, REGISTER_CELLS};
use super::flow::{Machine, entry_register};

/// Where an operand is taken from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Cell(u32),
    Fixed,
    /// No place holds it any more, but the caller may know what it passed.
    Entry(Reg),
}

/// How a part of a variable has been described since `start`.
#[derive(Clone, Default)]
struct Shown {
    held: Held,
    /// One for each operand, or none if some operand is nowhere.
    origins: SmallVec<[Origin; 2]>,
    start: u32,
    is_doubtful: bool,
}

struct Replay<'a> {
    subject: Subject<'a>,
    body: &'a ir::Function,
    machine: Machine<'a>,
    state: State,
    shown: Vec<Shown>,
    /// The parts whose values are made from each content.
    users: FxHashMap<u32, SmallVec<[u32; 4]>>,
    /// The slot that each content was last seen to enter.
    slot_hints: FxHashMap<u32, u32>,
    /// Parts to look at again before the offset moves on.
    doubtful: Vec<u32>,
    /// The registers whose contents are known.
    filled: RegSet,
    offset: u32,
    info: &'a mut FunctionInfo,
}

pub(super) fn collect<'a>(
    subject: Subject<'a>,
    body: &'a ir::Function,
    machine: Machine<'a>,
    mut entries: Vec<Option<State>>,
    info: &'a mut FunctionInfo,
) {
    let (program, part_count) = (machine.program, machine.variables.parts.len());
    let mut replay = Replay {
        subject,
        body,
        state: State::unknown(program.first_part_cell as usize + part_count),
        machine,
        shown: vec![Shown::default(); part_count],
        users: FxHashMap::default(),
        slot_hints: FxHashMap::default(),
        doubtful: Vec::new(),
        filled: RegSet::EMPTY,
        offset: 0,
        info,
    };
    let mut changes = Vec::new();
    for &block in &subject.func.layout {
        let Some(entry) = entries[block.index()].take() else { continue };
        replay.advance(subject.code.block_offsets[block.index()]);
        if subject.unit.options.check_allocation {
            replay.check();
        }
        replay.enter(entry);
        for index in program.of_block[block.index()].clone() {
            let (event, offset) = program.events[index as usize];
            replay.advance(offset);
            if let Event::Call(call) = event {
                replay.call(&program.calls[call as usize]);
            }
            replay.machine.step(index, &mut replay.state, |cell, old| changes.push((cell, old)));
            changes.drain(..).for_each(|(cell, old)| replay.changed(cell, old));
        }
    }
    replay.advance(subject.code.bytes.len() as u32);
    (0..part_count as u32).for_each(|part| replay.close(part));
}

fn outlives_frame(operand: &Operand) -> bool {
    matches!(operand, Operand::Constant { .. } | Operand::Global(..) | Operand::EntryValue(_))
}

/// Takes the last byte of each tail call out of the bindings that need the frame. A debugger that shows such a call
/// in a backtrace looks there, when the frame is long gone.
pub(super) fn exclude_tail_calls(subject: Subject<'_>, bindings: &mut Vec<Binding>) {
    let tail_calls = subject
        .code
        .placed_insts(subject.func)
        .filter(|(inst, _)| inst.flags.contains(InstFlags::CALL | InstFlags::RETURN));
    let last_bytes: Vec<u32> = tail_calls.map(|(_, range)| range.end - 1).collect();
    for index in 0..if last_bytes.is_empty() { 0 } else { bindings.len() } {
        let Range { start, end } = bindings[index].range;
        let inside =
            last_bytes[last_bytes.partition_point(|&byte| byte < start)..].iter().take_while(|&&byte| byte < end);
        for &byte in inside {
            if !bindings[index].recipe.operands.iter().all(outlives_frame) {
                let before = std::mem::replace(&mut bindings[index].range.start, byte + 1)..byte;
                bindings.push(Binding { range: before, ..bindings[index].clone() });
            }
        }
    }
}

impl Replay<'_> {
    /// Panics if a variable is shown from a place that has lost its value without that being noticed.
    fn check(&self) {
        for shown in self.shown.iter().filter(|shown| !shown.is_doubtful && !shown.origins.is_empty()) {
            for (&operand, origin) in self.operands(shown.held).iter().zip(&shown.origins) {
                let is_stale = matches!(*origin, Origin::Cell(cell) if !self.state.get(cell).provides(operand));
                assert!(!is_stale, "a variable is shown from a place that was overwritten");
            }
        }
    }

    fn enter(&mut self, entry: State) {
        let left = std::mem::replace(&mut self.state, entry);
        for (index, old) in left.chunks.iter().enumerate() {
            let new = self.state.chunks[index].clone();
            if !Rc::ptr_eq(old, &new) {
                for (at, (&old, _)) in old.iter().zip(new.iter()).enumerate().filter(|(_, (old, new))| old != new) {
                    self.changed((index * CHUNK + at) as u32, old);
                }
            }
        }
    }

    fn doubt(shown: &mut Shown, doubtful: &mut Vec<u32>, part: u32) {
        if !std::mem::replace(&mut shown.is_doubtful, true) {
            doubtful.push(part);
        }
    }

    #[inline]
    fn changed(&mut self, cell: u32, old: Held) {
        let (program, new) = (self.machine.program, self.state.get(cell));
        if let Some(part) = cell.checked_sub(program.first_part_cell) {
            let (shown, extent) = (&mut self.shown[part as usize], &self.machine.variables.parts[part as usize].extent);
            if self.offset < extent.end {
                Self::doubt(shown, &mut self.doubtful, part);
            }
            return;
        }
        if cell < REGISTER_CELLS {
            self.filled = RegSet(self.filled.0 & !(1 << cell) | u64::from(new.is_known()) << cell);
        }
        if (REGISTER_CELLS..program.place_count()).contains(&cell) && new.is_known() {
            self.slot_hints.insert(new.content(), cell);
        }
        for (held, is_gone) in [(old, true), (new, false)].into_iter().filter(|(held, _)| held.is_known()) {
            for &part in self.users.get(&held.content()).into_iter().flatten() {
                let shown = &mut self.shown[part as usize];
                let is_wanting = || {
                    shown.origins.is_empty() || shown.origins.iter().any(|origin| matches!(origin, Origin::Entry(_)))
                };
                if if is_gone { shown.origins.contains(&Origin::Cell(cell)) } else { is_wanting() } {
                    Self::doubt(shown, &mut self.doubtful, part);
                }
            }
        }
    }

    /// Settles what holds at the current offset, and moves on.
    #[inline]
    fn advance(&mut self, offset: u32) {
        if offset > self.offset {
            while let Some(part) = self.doubtful.pop() {
                self.review(part);
            }
            self.offset = offset;
        }
    }

    fn operands(&self, held: Held) -> SmallVec<[Held; 4]> {
        match self.machine.contents.as_derived(held) {
            Some(derived) => SmallVec::from_slice(&derived.operands),
            None => SmallVec::from_buf_and_len([held; 4], held.is_known().into()),
        }
    }

    fn review(&mut self, part: u32) {
        let is_in_scope = self.offset < self.machine.variables.parts[part as usize].extent.end;
        let held =
            if is_in_scope { self.state.get(self.machine.program.first_part_cell + part) } else { Held::UNKNOWN };
        let shown = &mut self.shown[part as usize];
        shown.is_doubtful = false;
        let (old, operands) = (shown.held, self.operands(held));
        if old != held {
            for operand in self.operands(old) {
                if let Some(users) = self.users.get_mut(&operand.content()) {
                    users.iter().rposition(|&user| user == part).map(|position| users.swap_remove(position));
                }
            }
            for operand in operands.iter().filter(|&&operand| self.machine.contents.as_fixed(operand).is_none()) {
                self.users.entry(operand.content()).or_default().push(part);
            }
        }
        let is_inlined = self.machine.variables.parts[part as usize].inlined_at.is_some();
        let kept = &self.shown[part as usize].origins;
        let origins = operands.iter().enumerate().map(|(index, &operand)| match kept.get(index) {
            // Nothing watches the places that hold constants.
            _ if self.machine.contents.as_fixed(operand).is_some() => Some(Origin::Fixed),
            Some(&Origin::Cell(cell)) if self.state.get(cell).provides(operand) => Some(Origin::Cell(cell)),
            _ => self.find(operand, RegSet::EMPTY, is_inlined),
        });
        let origins: SmallVec<[Origin; 2]> = origins.collect::<Option<_>>().unwrap_or_default();
        // A new value in the same place needs no new range.
        let is_in_place =
            |held| self.machine.contents.as_derived(held).is_none() && matches!(origins[..], [Origin::Cell(_)]);
        if origins != *kept || (old != held && !(is_in_place(old) && is_in_place(held))) {
            self.close(part);
            (self.shown[part as usize].origins, self.shown[part as usize].start) = (origins, self.offset);
        }
        self.shown[part as usize].held = held;
    }

    /// A slot is preferred, since it tends to last longest.
    ///
    /// Inlined code gets no entry values: gdb 13 reads the caller's registers for them from the wrong frame.
    fn find(&self, needed: Held, excluded: RegSet, is_inlined: bool) -> Option<Origin> {
        if self.machine.contents.as_fixed(needed).is_some() {
            return Some(Origin::Fixed);
        }
        let slot =
            self.slot_hints.get(&needed.content()).copied().filter(|&cell| self.state.get(cell).provides(needed));
        let (registers, mut candidates) = (&*self.state.chunks[0], (self.filled - excluded).iter().map(Reg::index));
        let register = || candidates.find(|&cell| registers[cell % CHUNK].provides(needed)).map(|cell| cell as u32);
        let passed =
            || entry_register(needed).filter(|reg| reg.class() == Class::Int && !is_inlined).map(Origin::Entry);
        slot.or_else(register).map(Origin::Cell).or_else(passed)
    }

    fn operand(&self, held: Held, origin: Origin) -> Operand {
        let Subject { target, backend, func, .. } = self.subject;
        match origin {
            Origin::Fixed => self.machine.contents.as_fixed(held).expect("the origin was chosen for this content"),
            Origin::Entry(reg) => Operand::EntryValue(target.dwarf_register(reg)),
            Origin::Cell(cell @ REGISTER_CELLS..) => {
                let (base, offset) =
                    backend.slot_address(func, self.machine.program.slots[(cell - REGISTER_CELLS) as usize]);
                Operand::Memory(base, offset)
            }
            Origin::Cell(cell) => match Reg::from_index(cell as usize) {
                reg if reg.class() == Class::Int => Operand::Register(target.dwarf_register(reg)),
                reg => Operand::VectorRegister(target.dwarf_register(reg)),
            },
        }
    }

    /// Ends the range in which a part was shown as it is now.
    fn close(&mut self, part: u32) {
        let (shown, part) = (&self.shown[part as usize], &self.machine.variables.parts[part as usize]);
        if shown.start == self.offset || self.offset <= part.extent.start {
            return;
        }
        if shown.origins.is_empty() {
            if let Some(overwritten) = self.info.overwritten.as_mut().filter(|_| shown.held.is_known()) {
                let nowhere = Recipe { expression: None, operands: SmallVec::new(), is_address: false };
                overwritten.push(part.binding(shown.start..self.offset, nowhere));
            }
            return;
        }
        let formula = self.machine.contents.as_derived(shown.held).map(|derived| derived.formula);
        let recipe = Recipe {
            expression: formula.and_then(|formula| formula.expression),
            operands: self
                .operands(shown.held)
                .iter()
                .zip(&shown.origins)
                .map(|(&held, &origin)| self.operand(held, origin))
                .collect(),
            is_address: formula.is_some_and(|formula| formula.is_address),
        };
        self.info.bindings.push(part.binding(shown.start..self.offset, recipe));
    }

    /// Says where the values that a call passes can still be found while it runs.
    fn call(&mut self, call: &CallEvent) {
        let is_inlined = call.loc.is_some_and(|loc| self.body.location(loc).inlined_at.is_some());
        let survivor = |reg: Reg| {
            let held = Some(self.state.get(reg.index() as u32)).filter(|held| held.is_known())?;
            let held = held.with_width(held.width().min(Width::WORD));
            let operand = self.operand(held, self.find(held, call.clobbered, is_inlined)?);
            Some(operand).filter(|operand| !call.is_tail || outlives_frame(operand))
        };
        let target = call.target.and_then(survivor);
        if self.info.calls.is_none() || !(call.is_tail || call.callee.is_some() || target.is_some()) {
            return;
        }
        let arguments = call
            .arguments
            .iter()
            .filter_map(|reg| Some((self.subject.target.dwarf_register(reg), survivor(reg)?)))
            .collect();
        let described =
            Call { return_offset: call.return_offset, callee: call.callee, target, is_tail: call.is_tail, arguments };
        self.info.calls.get_or_insert_default().push(described);
    }
}
