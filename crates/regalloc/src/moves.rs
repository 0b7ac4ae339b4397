//! Puts moves that happen at the same moment into an order that overwrites nothing too early.

use limpid_ir::Align;
use limpid_mir::{Class, Function, Inst, InstFlags, Opcode, Operand, Reg, RegSet, SlotKind, VirtualReg};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Source {
    Place(Reg),
    Constant(i64),
    /// A repeat of the instruction that defines this variable.
    Remade(Reg),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Move {
    pub to: Reg,
    pub from: Source,
    pub class: Class,
    /// A store fills all that its slot's variable may later read; a load takes no more than was stored.
    pub store_size: u8,
    pub size: u8,
}

impl Move {
    pub fn new(to: Reg, from: Source, to_info: VirtualReg, from_info: VirtualReg) -> Move {
        Move { to, from, class: to_info.class, store_size: to_info.size, size: to_info.size.min(from_info.size) }
    }

    fn source_place(&self) -> Option<Reg> {
        match self.from {
            Source::Place(place) => Some(place),
            _ => None,
        }
    }
}

pub(crate) struct MoveEmitter<'a> {
    pub func: &'a mut Function,
    pub remakes: &'a [Option<Inst>],
    pub order: &'a [Reg],
    /// One slot for a borrowed register, and one to break a cycle.
    pub emergency: [Option<Reg>; 2],
}

impl MoveEmitter<'_> {
    /// Emits `moves` as if they were simultaneous. `free` gives the registers that may be overwritten.
    pub fn emit(&mut self, moves: &mut Vec<Move>, free: &dyn Fn(Class) -> RegSet, out: &mut Vec<Inst>) {
        moves.retain(|entry| entry.from != Source::Place(entry.to));
        let involved = || moves.iter().flat_map(|entry| entry.source_place().into_iter().chain([entry.to]));
        let busy: RegSet = involved().filter(|reg| reg.is_physical()).collect();
        let spare = |class| free(class) - busy;
        if moves.iter().all(|entry| moves.len() <= 8 && moves.iter().all(|other| other.from != Source::Place(entry.to)))
        {
            return moves.drain(..).for_each(|entry| self.single(entry, &spare, out));
        }
        let mut readers: FxHashMap<Reg, u32> = FxHashMap::default();
        moves.iter().filter_map(Move::source_place).for_each(|place| *readers.entry(place).or_default() += 1);
        let mut writer: FxHashMap<Reg, usize> =
            moves.iter().enumerate().map(|(index, entry)| (entry.to, index)).collect();
        for first in 0..moves.len() {
            let mut next = Some(first);
            while let Some(entry) = next.map(|index| moves[index]) {
                if readers.get(&entry.to).is_some_and(|&count| count > 0) || writer.remove(&entry.to).is_none() {
                    break;
                }
                self.single(entry, &spare, out);
                next = entry.source_place().and_then(|place| {
                    readers.entry(place).and_modify(|count| *count -= 1);
                    writer.get(&place).copied()
                });
            }
        }
        // Only cycles are left. Setting one source aside opens each.
        for first in moves.clone() {
            if writer.remove(&first.to).is_none() {
                continue;
            }
            let aside = spare(first.class).iter().next().unwrap_or_else(|| self.emergency_slot(1));
            let spare = |class| spare(class).iter().filter(|&reg| reg != aside).collect();
            self.single(Move { to: aside, ..first }, &spare, out);
            let mut vacated = first.source_place();
            while let Some(index) = vacated.and_then(|place| writer.remove(&place)) {
                self.single(moves[index], &spare, out);
                vacated = moves[index].source_place();
            }
            self.single(Move { from: Source::Place(aside), ..first }, &spare, out);
        }
        moves.clear();
    }

    fn emergency_slot(&mut self, which: usize) -> Reg {
        let func = &mut *self.func;
        let add = || {
            Reg::spilled(func.frame.add_slot(
                SlotKind::Spill,
                func.widest(Class::Vector).max(8).into(),
                Align::covering(8),
            ))
        };
        *self.emergency[which].get_or_insert_with(add)
    }

    fn push(&mut self, opcode: Opcode, size: u8, to: Reg, from: Operand, out: &mut Vec<Inst>) {
        let inst = self.func.new_inst(opcode, size, &[Operand::write(to), from], None);
        out.push(Inst { flags: InstFlags::ALLOCATOR, ..inst });
    }

    /// Emits one move, through a register if neither end is one.
    pub fn single(&mut self, entry: Move, spare: &dyn Fn(Class) -> RegSet, out: &mut Vec<Inst>) {
        let size = if entry.to.is_physical() { entry.size } else { entry.store_size };
        let remade = match entry.from {
            Source::Remade(variable) => self.remakes[variable.index()].map(|inst| (variable, inst)),
            _ => None,
        };
        match (entry.from, remade) {
            (Source::Place(from), _) if entry.to.is_physical() || from.is_physical() => {
                self.push(Opcode::COPY, size, entry.to, Operand::read(from), out);
            }
            (Source::Constant(value), _) if entry.to.is_physical() || (size <= 8 && i32::try_from(value).is_ok()) => {
                self.push(Opcode::CONSTANT, size, entry.to, Operand::Imm(value), out);
            }
            (_, Some((variable, original))) if entry.to.is_physical() => {
                let inst = self.func.clone_inst(&original);
                if let Operand::Reg(result) = &mut self.func.pool[inst.operands.start as usize] {
                    (result.reg, result.value, result.completes) = (entry.to, variable, true);
                }
                out.push(Inst { flags: inst.flags | InstFlags::ALLOCATOR, loc: None, records: 0, ..inst });
            }
            _ => {
                let free = spare(entry.class).iter().next();
                let borrowed = self.order.iter().copied().find(|reg| reg.class() == entry.class);
                let through = free.or(borrowed).expect("a class in use has a register");
                let saved = free.is_none().then(|| self.emergency_slot(0));
                let whole = saved.map_or(0, |_| self.func.widest(entry.class).max(8));
                saved.into_iter().for_each(|slot| self.push(Opcode::COPY, whole, slot, Operand::read(through), out));
                self.single(Move { to: through, ..entry }, spare, out);
                self.single(Move { from: Source::Place(through), ..entry }, spare, out);
                saved.into_iter().for_each(|slot| self.push(Opcode::COPY, whole, through, Operand::read(slot), out));
            }
        }
    }
}
