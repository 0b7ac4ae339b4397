//! Proves an allocation right by running it on symbols. It shares no logic with the allocator.
//!
//! Each register and slot holds a set of names, all known to be equal to its contents. Every operand must find
//! the virtual register that it had before allocation in the place that it has now.

use std::collections::BTreeSet;

use cranelift_entity::EntityRef;
use limpid_mir::{Block, Cfg, Function, Inst, InstFlags, Opcode, Operand, Operands, Reg, Role};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
enum Name {
    Value(Reg),
    Constant(i64),
    /// What the code itself last put into this physical register.
    Fixed(Reg),
}

/// Pairs of a place and a name that it holds, indexed both ways.
#[derive(Clone, PartialEq, Default)]
struct State {
    by_place: BTreeSet<(Reg, Name)>,
    by_name: BTreeSet<(Name, Reg)>,
}

impl State {
    fn names(&self, place: Reg) -> Vec<Name> {
        let from = (place, Name::Value(Reg::from_index(0)));
        self.by_place.range(from..).take_while(|pair| pair.0 == place).map(|pair| pair.1).collect()
    }

    fn remove(&mut self, place: Reg, name: Name) {
        self.by_place.remove(&(place, name));
        self.by_name.remove(&(name, place));
    }

    fn add(&mut self, place: Reg, name: Name) {
        self.by_place.insert((place, name));
        self.by_name.insert((name, place));
    }

    fn overwrite(&mut self, place: Reg, names: impl IntoIterator<Item = Name>) {
        self.names(place).into_iter().for_each(|old| self.remove(place, old));
        names.into_iter().for_each(|name| self.add(place, name));
    }

    fn places(&self, name: Name) -> Vec<Reg> {
        self.by_name.range((name, Reg::from_index(0))..).take_while(|pair| pair.0 == name).map(|pair| pair.1).collect()
    }

    /// `name` has a new value, which is in `places` alone.
    fn rebind(&mut self, name: Name, places: impl IntoIterator<Item = Reg>) {
        self.places(name).into_iter().for_each(|old| self.remove(old, name));
        places.into_iter().for_each(|place| self.add(place, name));
    }

    fn step(&mut self, inst: &Inst, operands: &[Operand]) -> Result<(), String> {
        let regs = || operands.iter().filter_map(Operand::as_reg);
        let name = |reg: Reg, value: Reg| if value == Reg::NONE { Name::Fixed(reg) } else { Name::Value(value) };
        let inserted = inst.is(InstFlags::ALLOCATOR);
        let mut outcome = Ok(());
        for operand in regs() {
            let clashes = operand.role == Role::EarlyDef
                && regs().any(|other| other.role == Role::Use && other.reg == operand.reg);
            let missing = operand.reads()
                && !inserted
                && !self.by_place.contains(&(operand.reg, name(operand.reg, operand.value)));
            if operand.reg.is_virtual() || clashes || missing {
                outcome = Err(format!("{:?} does not hold {:?} in {inst:?}", operand.reg, operand.value));
            }
        }
        let carried = match (inst.opcode, operands) {
            (Opcode::COPY, [_, Operand::Reg(from)]) => self.names(from.reg),
            (Opcode::CONSTANT, [_, Operand::Imm(value)]) => vec![Name::Constant(*value)],
            _ => Vec::new(),
        };
        for operand in operands {
            if let Operand::Clobbers(clobbered) = operand {
                clobbered.iter().for_each(|reg| self.overwrite(reg, []));
            }
        }
        for operand in regs().filter(|operand| operand.writes()) {
            self.overwrite(operand.reg, carried.iter().copied());
            match (inserted, operand.value) {
                (true, Reg::NONE) => {}
                (true, value) => self.add(operand.reg, Name::Value(value)),
                // A copy within one variable renames every place that holds its source.
                (false, value) => match (inst.opcode, operands) {
                    (Opcode::COPY, [_, Operand::Reg(from)]) if value != Reg::NONE => {
                        self.rebind(Name::Value(value), self.places(name(from.reg, from.value)));
                    }
                    _ => self.rebind(name(operand.reg, value), [operand.reg]),
                },
            }
        }
        outcome
    }

    /// Gives the phis of `target` the values of `args`.
    fn enter(&mut self, func: &Function, target: Block, args: Operands) {
        let phis = func.pool[func.blocks[target].phis.range()].iter().filter_map(Operand::as_reg);
        let bindings = phis.zip(&func.pool[args.range()]).map(|(phi, arg)| match *arg {
            Operand::Reg(arg) => (phi.value, self.places(Name::Value(arg.value))),
            Operand::Imm(constant) => (phi.value, self.places(Name::Constant(constant))),
            // Any contents will do for an undefined value.
            _ => (phi.value, all_places(func).collect()),
        });
        for (value, places) in bindings.collect::<Vec<_>>() {
            self.rebind(Name::Value(value), places);
        }
        for reg in (0..Reg::PHYSICAL_COUNT).map(Reg::from_index) {
            self.rebind(Name::Fixed(reg), [reg]);
        }
    }
}

fn all_places(func: &Function) -> impl Iterator<Item = Reg> {
    (0..Reg::PHYSICAL_COUNT).map(Reg::from_index).chain(func.frame.slots.keys().map(Reg::spilled))
}

/// Checks the output of [`crate::allocate`], before any other pass has changed it.
pub fn check(func: &Function) -> Result<(), String> {
    let order = limpid_graph::reverse_postorder(func);
    let mut entries: Vec<Option<State>> = vec![None; func.blocks.len()];
    let mut stale = vec![false; func.blocks.len()];
    let mut initial = State::default();
    initial.enter(func, func.entry(), Operands::default());
    (entries[func.entry().index()], stale[func.entry().index()]) = (Some(initial), true);
    while stale.contains(&true) {
        for &block in &order {
            let (true, Some(entry)) = (std::mem::take(&mut stale[block.index()]), &entries[block.index()]) else {
                continue;
            };
            let (mut state, data) = (entry.clone(), &func.blocks[block]);
            // States only shrink, so a name that is missing now is missing at the fixed point.
            for inst in &data.insts {
                state.step(inst, func.operands(inst)).map_err(|reason| format!("in {block}, {reason}"))?;
            }
            for (&successor, edge) in data.successors.iter().zip(&data.edges) {
                let mut arriving = state.clone();
                arriving.enter(func, successor, edge.args);
                match &mut entries[successor.index()] {
                    Some(known) => {
                        for (place, name) in known.by_place.difference(&arriving.by_place).copied().collect::<Vec<_>>()
                        {
                            known.remove(place, name);
                            stale[successor.index()] = true;
                        }
                    }
                    unknown => (*unknown, stale[successor.index()]) = (Some(arriving), true),
                }
            }
        }
    }
    Ok(())
}
