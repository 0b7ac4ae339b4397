//! Sinks the code that selection has just made.

use limpid_graph::{CycleInfo, DomTree};
use limpid_ir::EntityRef;
use limpid_mir::{Block, Class, Function, Inst, InstFlags, Opcode, Operand, Reg};

use super::{Behavior, Place, Rules, plan};
use crate::Backend;

struct Selected<'a> {
    func: &'a Function,
    backend: &'a dyn Backend,
    into_cycles: bool,
}

impl Selected<'_> {
    /// Whether `from` gets to `to` by a plain branch, rather than by a table, a call or an exception.
    fn branches_to(&self, from: Block, to: Block) -> bool {
        let data = &self.func.blocks[from];
        let branches = &data.insts[data.terminators_start()..];
        branches.iter().all(|inst| matches!(inst.opcode, Opcode::JUMP | Opcode::BRANCH))
            && branches.iter().any(|inst| self.func.operands(inst).contains(&Operand::Block(to)))
    }
}

impl Rules for Selected<'_> {
    #[inline]
    fn behavior(&self, inst: &Inst) -> Behavior {
        match inst.opcode {
            Opcode::COPY | Opcode::CONSTANT => Behavior::empty(),
            Opcode::NOP | Opcode::JUMP => Behavior::STAYS,
            Opcode::BRANCH => Behavior::READS_FLAGS,
            // Past a call, the operands would need the registers that calls preserve.
            Opcode::INLINE_ASM | Opcode::BARRIER => Behavior::FENCE,
            _ if inst.is(InstFlags::CALL) => Behavior::FENCE,
            _ => self.backend.behavior(self.func, inst),
        }
    }

    fn is_open(&self, place: Place) -> bool {
        match place {
            Place::Edge(from, to) => self.branches_to(from, to),
            // A landing pad starts with values in fixed registers.
            Place::Block(block) => {
                let data = &self.func.blocks[block];
                let reads_fixed = |inst: &Inst| !self.func.register_effects(inst).0.is_empty();
                data.predecessors
                    .first()
                    .is_some_and(|&from| self.branches_to(from, block) || !data.insts.iter().take(2).any(reads_fixed))
            }
        }
    }

    fn phi_arguments(&self, visit: &mut dyn FnMut(Reg, Block, Block)) {
        for (from, data) in &self.func.blocks {
            for (&to, edge) in data.successors.iter().zip(&data.edges) {
                let regs = self.func.pool[edge.args.range()].iter().filter_map(Operand::reg);
                regs.filter(|reg| reg.is_virtual()).for_each(|reg| visit(reg, from, to));
            }
        }
    }

    fn register_limit(&self, class: Class) -> Option<usize> {
        self.into_cycles
            .then(|| self.backend.registers(self.func).order.iter().filter(|reg| reg.class() == class).count())
    }
}

/// Returns whether it added blocks.
pub(crate) fn run(func: &mut Function, cycles: &CycleInfo, backend: &dyn Backend, into_cycles: bool) -> bool {
    if func.layout.len() < 3 || func.frame.returns_twice {
        return false;
    }
    let moves = plan(func, cycles, &DomTree::new(func), &Selected { func, backend, into_cycles });
    let mut arrivals: Vec<(Place, Inst)> = Vec::new();
    for chosen in moves.into_iter().rev() {
        for inst in &mut func.blocks[chosen.from].insts[chosen.positions] {
            // The records stay, and stepping must not seem to go back to the line that the code came from.
            arrivals.push((chosen.to, Inst { records: 0, loc: None, ..*inst }));
            inst.erase();
        }
    }
    arrivals.sort_by_key(|&(place, _)| match place {
        Place::Block(block) => (block, None),
        Place::Edge(from, to) => (from, Some(to)),
    });
    let mut edge_blocks = Vec::new();
    for code in arrivals.chunk_by(|first, second| first.0 == second.0) {
        let insts = code.iter().map(|arrival| arrival.1);
        match code[0].0 {
            Place::Block(block) => drop(func.blocks[block].insts.splice(0..0, insts)),
            Place::Edge(from, to) => {
                edge_blocks.resize(func.blocks.len(), None);
                edge_blocks[to.index()] = Some(func.new_edge_block(insts.collect(), to));
                func.route_through(from, &mut edge_blocks);
            }
        }
    }
    if !edge_blocks.is_empty() {
        func.rebuild_predecessors();
    }
    !edge_blocks.is_empty()
}
