//! Decides where source statements start, which is where a debugger stops for a breakpoint or a step.
//!
//! In order of preference, a line starts at its marks, which only `-Og` makes; at the stretches of its code that hold
//! one of the front end's key instructions; or wherever code changes to it from another line.

use limpid_elf::Machine;
use limpid_ir::{self as ir, Loc, Md};
use limpid_mir::{Function, Inst, InstFlags, Opcode};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Target, Unit};

/// What makes two instructions part of one step: the line, in one copy of one scope's file.
pub(super) type Line = (u32, Option<Md>, Option<Md>);

pub(super) fn line_of(cx: &ir::Context, location: &ir::Location) -> Line {
    (location.line, cx.node(location.scope).and_then(|scope| scope.reference(ir::Field::File)), location.inlined_at)
}

pub(super) fn has_code(func: &Function, inst: &Inst) -> bool {
    !func.is_silent(inst) && inst.opcode != Opcode::UNWIND
}

/// Before layout, gives code to each block that only starts a statement and jumps on, unless it is hot.
pub(crate) fn keep_statement_blocks(unit: &Unit<'_>, target: &dyn Target, body: &ir::Function, func: &mut Function) {
    let is_mark = |&record: &ir::Record| body.record(record).is_statement(unit.cx);
    if unit.dwarf.is_none() || !func.all_records().iter().any(is_mark) {
        return;
    }
    for block in func.layout.clone() {
        let data = &func.blocks[block];
        if let Some((&jump, rest)) =
            data.insts.split_last().filter(|(last, _)| last.opcode == Opcode::JUMP && data.frequency <= 1.0)
            && rest.iter().all(|inst| func.is_silent(inst))
            && data.insts.iter().flat_map(|inst| func.records_before(inst)).any(is_mark)
        {
            let pad = Inst { records: jump.records, ..func.new_inst(Opcode::PAD, pad_size(target), &[], jump.loc) };
            let insts = &mut func.blocks[block].insts;
            insts.splice(insts.len() - 1.., [pad, Inst { records: 0, ..jump }]);
        }
    }
}

fn pad_size(target: &dyn Target) -> u8 {
    if target.machine() == Machine::Aarch64 { 4 } else { 1 }
}

/// Gives each marked statement an address at which it has not yet assigned anything, and no later one has started.
pub(crate) fn pad_statements(unit: &Unit<'_>, target: &dyn Target, body: &ir::Function, func: &mut Function) {
    let is_mark = |&record: &ir::Record| body.record(record).is_statement(unit.cx);
    if unit.dwarf.is_none() || !func.all_records().iter().any(is_mark) {
        return;
    }
    for block in func.layout.clone() {
        let (mut padded, mut open, mut run) = (Vec::new(), None::<Loc>, Vec::new());
        let pad = |func: &mut Function, run: &mut Vec<ir::Record>, loc| Inst {
            records: func.add_records(run.drain(..)),
            ..func.new_inst(Opcode::PAD, pad_size(target), &[], Some(loc))
        };
        for mut inst in std::mem::take(&mut func.blocks[block].insts) {
            let count = padded.len();
            for record in func.records_before(&inst).to_vec() {
                padded.extend(open.take().map(|loc| pad(func, &mut run, loc)));
                open = is_mark(&record).then(|| body.record(record).loc);
                run.push(record);
            }
            if let Some(loc) = open.take_if(|_| has_code(func, &inst)) {
                // A call keeps its own line, which backtraces show.
                let place = |loc| Some(body.location(loc)).map(|at| (at.line, at.scope, at.inlined_at));
                if inst.is(InstFlags::CALL | InstFlags::PROLOGUE) && inst.loc.and_then(place) != place(loc) {
                    padded.push(pad(func, &mut run, loc));
                }
            }
            if padded.len() > count {
                inst.records = func.add_records(run.iter().copied());
            }
            run.clear();
            padded.push(inst);
        }
        padded.extend(open.map(|loc| pad(func, &mut run, loc)));
        func.blocks[block].insts = padded;
    }
}

pub(super) struct Statements {
    marked: FxHashSet<Line>,
    keyed: FxHashSet<Line>,
    /// For each instruction in layout order, whether it starts a stretch of one line that holds a key instruction.
    starts_key: Vec<bool>,
}

impl Statements {
    pub fn new(cx: &ir::Context, body: &ir::Function, func: &Function) -> Statements {
        let insts = || func.layout.iter().flat_map(|&block| &func.blocks[block].insts);
        let marks = insts()
            .flat_map(|inst| func.records_before(inst))
            .map(|&id| body.record(id))
            .filter(|it| it.is_statement(cx));
        let marked = marks.map(|mark| line_of(cx, body.location(mark.loc))).collect();
        let location = |inst: &Inst| {
            inst.loc.filter(|_| has_code(func, inst)).map(|loc| body.location(loc)).filter(|at| at.line != 0)
        };
        // Of the instructions that stand for one thing in the source, those of the best rank that is left are the key.
        let mut ranks = FxHashMap::default();
        for at in insts().filter_map(location).filter(|at| at.atom_group != 0) {
            let best = ranks.entry((at.atom_group, at.inlined_at)).or_insert(at.atom_rank);
            *best = at.atom_rank.min(*best);
        }
        let (mut keyed, mut starts_key) = (FxHashSet::default(), Vec::new());
        for &block in func.layout.iter().filter(|_| !ranks.is_empty()) {
            let mut stretch = None;
            for inst in &func.blocks[block].insts {
                starts_key.push(false);
                let Some(at) = location(inst) else { continue };
                let place = (at.line, at.inlined_at);
                let start =
                    stretch.filter(|&(other, _)| other == place).map_or(starts_key.len() - 1, |(_, start)| start);
                stretch = Some((place, start));
                let is_best = || at.atom_group != 0 && ranks[&(at.atom_group, at.inlined_at)] == at.atom_rank;
                if !starts_key[start] && (inst.is(InstFlags::CALL) || is_best()) {
                    starts_key[start] = true;
                    keyed.insert(line_of(cx, at));
                }
            }
        }
        Statements { marked, keyed, starts_key }
    }

    /// Whether a statement may start at the unmarked instruction with this index, which is the first of a stretch of `line`.
    pub fn may_start(&self, index: usize, line: Line) -> bool {
        !self.marked.contains(&line) && (self.starts_key.get(index) == Some(&true) || !self.keyed.contains(&line))
    }
}
