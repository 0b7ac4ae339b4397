//! `machine-sink` for AArch64: what may move, and the pass on a function from a MIR file.

mod debug_values;
mod fold;

use limpid_codegen::sink::{self, Behavior, Move, Place, Rules, virtual_operands};
use limpid_graph::{CycleInfo, DomTree};
use limpid_mir::{Block, Class, Function, Inst, InstFlags, Note, Opcode, Operand, Reg, Spelling};
use limpid_mir_text::MachineFunction;
use rustc_hash::FxHashMap;

use crate::opcodes::*;

/// How many general registers a cycle can keep values in.
const REGISTER_COUNT: usize = 28;

pub(crate) fn behavior(inst: &Inst) -> Behavior {
    match describe(inst.opcode) {
        Some(row) if row.has(Traits::STORES) || inst.is(InstFlags::ORDERED) => Behavior::STORES,
        Some(row) if row.has(Traits::ORDERED) && !matches!(inst.opcode, B | B_COND | CBZ | CBNZ | TBZ | TBNZ | BR) => {
            Behavior::FENCE
        }
        Some(row) if row.has(Traits::ORDERED | Traits::READS_FLAGS | Traits::WRITES_FLAGS) => Behavior::STAYS,
        Some(row) if row.has(Traits::LOADS) => Behavior::LOADS,
        Some(_) => Behavior::empty(),
        None => Behavior::FENCE,
    }
}

struct FromFile<'a> {
    function: &'a MachineFunction,
    into_cycles: bool,
}

/// The conditional branch that ends a block, and the jump after it, by position.
struct Ending {
    conditional: usize,
    jump: Option<usize>,
}

fn ending(func: &Function, block: Block) -> Option<Ending> {
    let insts = &func.blocks[block].insts;
    let mut code =
        (0..insts.len()).rev().filter(|&at| !matches!(insts[at].opcode, Opcode::NOP | Opcode::DEBUG)).peekable();
    let jump = code.next_if(|&at| insts[at].opcode == B);
    let is_conditional = |&at: &usize| matches!(insts[at].opcode, B_COND | CBZ | CBNZ | TBZ | TBNZ);
    let conditional = code.next_if(is_conditional)?;
    let successors = &func.blocks[block].successors;
    (code.next_if(is_conditional).is_none() && successors.len() == 2 && successors[0] != successors[1])
        .then_some(Ending { conditional, jump })
}

impl Rules for FromFile<'_> {
    fn behavior(&self, inst: &Inst) -> Behavior {
        let func = &self.function.func;
        let name = func.spelled_opcode(inst);
        let is_quiet = func.note(inst).spelling.iter().any(|it| it.flags.iter().any(|flag| &**flag == "nofpexcept"));
        // Flags and other state are only text here.
        let names_state = func.operands(inst).iter().filter_map(|operand| func.verbatim_text(operand)).any(|text| {
            let register = text.split_once('$').map(|(_, name)| name);
            register.is_some_and(|name| !(matches!(name, "wzr" | "xzr" | "noreg") || (name == "fpcr" && is_quiet)))
        });
        let stays = if names_state || name.starts_with("MRS") { Behavior::STAYS } else { Behavior::empty() };
        stays
            | match inst.opcode {
                Opcode::NOP | Opcode::DEBUG => Behavior::UNSEEN,
                _ if name == "PHI" => Behavior::UNSEEN,
                _ if name.starts_with("LIFETIME_") => Behavior::STORES,
                Opcode::FOREIGN if inst.variant == 1 && name != "BUNDLE" => Behavior::empty(),
                // Without a note, a load may be volatile.
                _ if behavior(inst) == Behavior::LOADS && func.note(inst).accesses.is_empty() => Behavior::STORES,
                _ => behavior(inst),
            }
    }

    fn is_open(&self, place: Place) -> bool {
        match place {
            Place::Block(block) => !self.function.is_entered_abnormally(block),
            Place::Edge(from, to) => {
                !self.function.is_entered_abnormally(to) && ending(&self.function.func, from).is_some()
            }
        }
    }

    fn phi_arguments(&self, visit: &mut dyn FnMut(Reg, Block, Block)) {
        let func = &self.function.func;
        for (to, data) in &func.blocks {
            for phi in data.insts.iter().filter(|inst| func.spelled_opcode(inst) == "PHI") {
                let sources = func.operands(phi).iter().filter_map(|operand| match *operand {
                    Operand::Block(from) => Some(from),
                    _ => None,
                });
                virtual_operands(func, phi).skip(1).zip(sources).for_each(|((reg, _), from)| visit(reg, from, to));
            }
        }
    }

    fn register_limit(&self, _: Class) -> Option<usize> {
        self.into_cycles.then_some(REGISTER_COUNT)
    }
}

/// With `into_cycles`, invariants also move into cycles that would run out of registers.
pub fn run(function: &mut MachineFunction, into_cycles: bool) {
    let func = &function.func;
    let hides_uses = |inst: &Inst| {
        func.note(inst).spelling.iter().flat_map(|spelling| &spelling.bundled).any(|line| line.contains('%'))
    };
    if func.layout.is_empty() || func.blocks.values().flat_map(|data| &data.insts).any(hides_uses) {
        return;
    }
    let mut moved_uses = fold::run(function);
    let (cycles, tree) = (CycleInfo::new(&function.func), DomTree::new(&function.func));
    limpid_codegen::estimate_frequencies(&mut function.func, &cycles, tree.reverse_postorder());
    let moves = sink::plan(&function.func, &cycles, &tree, &FromFile { function, into_cycles });
    let mut restated = debug_values::withdraw(&mut function.func, &tree, &moves);
    let (mut places, mut arrivals) = (Vec::new(), FxHashMap::<Place, Vec<Inst>>::default());
    for Move { result, from, positions, to } in moves.into_iter().rev() {
        let (func, code) = (&mut function.func, arrivals.entry(to).or_default());
        places.extend(code.is_empty().then_some(to));
        for position in positions {
            let mut inst = func.blocks[from].insts[position];
            func.blocks[from].insts[position].erase();
            moved_uses.extend(virtual_operands(func, &inst).map(|(reg, _)| reg));
            // Stepping must not seem to go back to the line that it came from.
            func.respell(&mut inst, |spelling| spelling.trailers.retain(|text| !text.starts_with("debug-location")));
            code.push(inst);
        }
        code.extend(restated.remove(&result).into_iter().flatten());
    }
    for place in places {
        let block = match place {
            Place::Block(block) => block,
            Place::Edge(from, to) => split_edge(function, from, to),
        };
        let func = &mut function.func;
        let start =
            func.blocks[block].insts.iter().rposition(|inst| func.spelled_opcode(inst) == "PHI").map_or(0, |at| at + 1);
        func.blocks[block].insts.splice(start..start, arrivals.remove(&place).into_iter().flatten());
    }
    function.forget_last_uses(|reg| moved_uses.contains(&reg));
}

/// The new block follows `from`, which falls through to it.
fn split_edge(function: &mut MachineFunction, from: Block, to: Block) -> Block {
    let Ending { conditional, jump } = ending(&function.func, from).expect("only such edges are open");
    let other = function.func.blocks[from].successors.iter().copied().find(|&other| other != to).unwrap_or(to);
    let middle = function.split_edge(from, to);
    let func = &mut function.func;
    let mut branch = func.blocks[from].insts[conditional];
    let operands = &mut func.pool[branch.operands.range()];
    if let Some(target) = operands.iter_mut().find(|operand| **operand == Operand::Block(to)) {
        *target = Operand::Block(other);
        if let (B_COND, Operand::Imm(code)) = (branch.opcode, &mut operands[0]) {
            *code ^= 1;
        }
        let opposites = [(CBZ, CBNZ), (CBNZ, CBZ), (TBZ, TBNZ), (TBNZ, TBZ)];
        if let Some((_, opposite)) = opposites.into_iter().find(|pair| pair.0 == branch.opcode) {
            branch.opcode = opposite;
            func.respell(&mut branch, |spelling| spelling.opcode = None);
        }
    }
    func.blocks[from].insts[conditional] = branch;
    if let Some(jump) = jump {
        func.blocks[from].insts[jump].erase();
    }
    if func.layout.iter().skip_while(|&&block| block != middle).nth(1) != Some(&to) {
        let spelling = Spelling { opcode: Some(("B".into(), 0)), ..Spelling::default() };
        let note = func.add_note(Note { spelling: Some(Box::new(spelling)), ..Note::default() });
        let jump = Inst { note, ..func.new_inst(B, 8, &[Operand::Block(to)], None) };
        func.blocks[middle].insts.push(jump);
    }
    middle
}
