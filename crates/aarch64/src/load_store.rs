//! `aarch64-ldst-opt`: merges loads and stores with each other, and with the arithmetic on their addresses.
//!
//! Every rewrite moves the operands that define values into the new instructions. Since an operand carries the name
//! of its value, variable locations follow without further work.

mod forward;
mod pair;
mod rename;
mod update;

use limpid_codegen::Surroundings;
use limpid_mir::{Block, Function, Inst, InstFlags, Marks, Object, Opcode, Operand, Reg, RegSet};

use crate::opcodes::*;
use crate::regs::SCRATCH;

pub const NAME: &str = "aarch64-ldst-opt";

/// How many instructions are searched for a partner.
const WINDOW: usize = 20;

/// A load or store at a constant offset.
#[derive(Clone, Copy)]
struct Access {
    loads: bool,
    /// Of each register.
    size: u8,
    kind: u8,
    /// One register, or two for a pair.
    count: usize,
    base: Reg,
    offset: i64,
    is_scaled: bool,
}

impl Access {
    fn overlaps(&self, other: &Access) -> bool {
        let end = |access: &Access| access.offset + access.count as i64 * i64::from(access.size);
        self.offset < end(other) && other.offset < end(self)
    }
}

/// What the instructions between two others do.
#[derive(Default)]
struct Between {
    reads: RegSet,
    writes: RegSet,
    accesses: smallvec::SmallVec<[Inst; 8]>,
}

struct Optimizer<'a> {
    func: &'a mut Function,
    around: &'a Surroundings<'a>,
    live_ins: Vec<RegSet>,
    block: Block,
    /// The current block's.
    insts: Vec<Inst>,
    /// For each instruction, the registers that may not be taken over across it. Made on first demand.
    occupied: Vec<RegSet>,
}

pub fn run(func: &mut Function, around: &Surroundings<'_>) {
    let (live_ins, layout) = (func.live_registers(), func.layout.clone());
    let Some(&block) = layout.first() else { return };
    let mut optimizer = Optimizer { func, around, live_ins, block, insts: Vec::new(), occupied: Vec::new() };
    let steps = [
        Optimizer::forward_store,
        Optimizer::merge_zero_stores,
        Optimizer::pair,
        Optimizer::fold_update,
        Optimizer::fold_constant_index,
    ];
    for block in layout {
        (optimizer.block, optimizer.insts) = (block, std::mem::take(&mut optimizer.func.blocks[block].insts));
        optimizer.occupied.clear();
        for step in steps {
            let mut position = 0;
            while position < optimizer.insts.len() {
                if describe(optimizer.insts[position].opcode).is_some_and(|row| row.has(Traits::LOADS | Traits::STORES))
                {
                    step(&mut optimizer, position);
                }
                position += 1;
            }
        }
        optimizer.func.blocks[block].insts = std::mem::take(&mut optimizer.insts);
    }
}

fn without(mut operand: Operand, marks: Marks) -> Operand {
    if let Operand::Reg(operand) = &mut operand {
        operand.marks -= marks;
    }
    operand
}

fn touches_memory(inst: &Inst) -> bool {
    describe(inst.opcode).is_some_and(|row| row.has(Traits::LOADS | Traits::STORES))
}

impl Optimizer<'_> {
    fn access(&self, inst: &Inst) -> Option<Access> {
        let (loads, count, is_scaled) = match inst.opcode {
            LDR | STR => (inst.opcode == LDR, 1, true),
            LDUR | STUR => (inst.opcode == LDUR, 1, false),
            LDP | STP => (inst.opcode == LDP, 2, true),
            _ => return None,
        };
        let &[Operand::Reg(base), Operand::Imm(offset)] = self.func.operands(inst).get(count..count + 2)? else {
            return None;
        };
        let is_plain = self.func.operands(inst)[..count]
            .iter()
            .all(|data| data.reg().map_or(*data == Operand::None, Reg::is_physical));
        // Our own frames are complete, and our spills use the scratch register without saying so.
        let is_ours_to_change =
            self.around.is_from_file() || (!inst.is(InstFlags::PROLOGUE | InstFlags::EPILOGUE) && base.reg != SCRATCH);
        let offset = if is_scaled { offset.checked_mul(inst.size.into())? } else { offset };
        (is_plain && is_ours_to_change && base.reg.is_physical() && offset.unsigned_abs() < 1 << 20).then_some(Access {
            loads,
            size: inst.size,
            kind: inst.variant,
            count,
            base: base.reg,
            offset,
            is_scaled,
        })
    }

    /// A single access that may be moved or merged.
    fn movable(&self, inst: &Inst) -> Option<Access> {
        self.access(inst).filter(|access| {
            access.count == 1 && !inst.is(InstFlags::ORDERED) && !self.func.note(inst).accesses.is_empty()
        })
    }

    fn data(&self, inst: &Inst) -> Operand {
        self.func.operands(inst)[0]
    }

    /// Whether `inst` takes no room, and so does not count towards the window.
    fn is_transparent(&self, inst: &Inst) -> bool {
        matches!(inst.opcode, Opcode::NOP | Opcode::DEBUG | Opcode::UNWIND)
            || (inst.opcode == Opcode::COPY && self.func.is_silent(inst))
    }

    fn is_barrier(&self, inst: &Inst) -> bool {
        match inst.opcode {
            Opcode::FOREIGN => inst.variant == 0,
            Opcode::BARRIER | Opcode::INLINE_ASM | Opcode::JUMP | Opcode::BRANCH => true,
            opcode => {
                describe(opcode).is_some_and(|row| row.has(Traits::ORDERED))
                    || (!self.around.is_from_file() && inst.is(InstFlags::PROLOGUE | InstFlags::EPILOGUE))
            }
        }
    }

    /// The positions that `positions` leads through, up to a barrier or the end of the window.
    fn window(&self, positions: impl Iterator<Item = usize>, length: usize) -> smallvec::SmallVec<[usize; WINDOW]> {
        positions
            .take_while(|&at| !self.is_barrier(&self.insts[at]))
            .filter(|&at| !self.is_transparent(&self.insts[at]))
            .take(length)
            .collect()
    }

    fn pass_over(&self, between: &mut Between, inst: &Inst) {
        let (reads, writes) = self.func.register_effects(inst);
        (between.reads, between.writes) = (between.reads | reads, between.writes | writes);
        between.accesses.extend(touches_memory(inst).then_some(*inst));
    }

    /// Whether the order of two accesses matters. If they have the same base, it has the same value at both.
    fn conflicts(&self, first: &Inst, second: &Inst) -> bool {
        let stores = |inst: &Inst| describe(inst.opcode).is_some_and(|row| row.has(Traits::STORES));
        let is_spill =
            |inst: &Inst| self.func.note(inst).accesses.iter().any(|access| matches!(access.object, Object::Spill(_)));
        let is_ordered = first.is(InstFlags::ORDERED) || second.is(InstFlags::ORDERED);
        match (self.access(first), self.access(second)) {
            _ if !is_ordered && !stores(first) && !stores(second) => false,
            (Some(one), Some(other)) if one.base == other.base && !is_ordered => one.overlaps(&other),
            // LLVM cannot follow a variable into a paired spill, so for it we pair no more of those than it would.
            _ if self.around.is_from_file() && is_spill(first) && is_spill(second) => true,
            _ => self.around.may_overlap(self.func, first, second),
        }
    }

    /// Puts a new instruction at `position`, which does the work of `originals`.
    fn put(
        &mut self,
        position: usize,
        opcode: Opcode,
        (size, variant): (u8, u8),
        operands: &[Operand],
        originals: &[&Inst],
    ) {
        let is_access = describe(opcode).is_some_and(|row| row.has(Traits::LOADS | Traits::STORES));
        let flags = originals.iter().fold(InstFlags::empty(), |flags, inst| flags | inst.flags)
            - InstFlags::REMATERIALIZABLE
            - InstFlags::ALLOCATOR;
        let (note, operands) = (self.func.merge_notes(originals, is_access), self.func.add_operands(operands));
        self.insts[position] = Inst { opcode, size, variant, flags, operands, note, ..self.insts[position] };
    }

    /// Takes the mark of a last use from the operands in `positions` that read `reg`.
    fn keep_alive(&mut self, reg: Option<Reg>, positions: std::ops::Range<usize>) {
        for position in positions {
            for operand in self.func.pool[self.insts[position].operands.range()]
                .iter_mut()
                .filter(|operand| reg.is_some() && operand.reg() == reg)
            {
                *operand = without(*operand, Marks::KILLED);
            }
            if let Some((occupied, reg)) = self.occupied.get_mut(position).zip(reg) {
                occupied.insert(reg);
            }
        }
    }
}
