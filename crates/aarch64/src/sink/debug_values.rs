//! Keeps a file's `DBG_VALUE` instructions right when the registers that they name are defined later, or not at all.
//!
//! An instruction reference needs nothing: its number moves with the definition.

use limpid_codegen::sink::{Move, Place, virtual_operands};
use limpid_graph::DomTree;
use limpid_mir::{Function, Inst, Opcode, Operand, Reg, Verbatim};
use rustc_hash::{FxHashMap, FxHashSet};

/// Makes a debug instruction say that its variable has no known value.
pub(super) fn make_unavailable(func: &mut Function, inst: &Inst) {
    for position in inst.operands.range() {
        let names_register = match func.pool[position] {
            Operand::Verbatim(index) => func.verbatim[index as usize].virtual_reg.is_some(),
            operand => operand.reg().is_some(),
        };
        if names_register {
            func.pool[position] = func.add_verbatim(Verbatim::text("$noreg"));
        }
    }
}

/// Ends each value that would name a register before it is defined. Returns, for each register, the values that
/// still hold where its definition arrives.
pub(super) fn withdraw(func: &mut Function, tree: &DomTree, moves: &[Move]) -> FxHashMap<Reg, Vec<Inst>> {
    let moves: FxHashMap<Reg, &Move> = moves.iter().map(|chosen| (chosen.result, chosen)).collect();
    let mut restated = FxHashMap::<Reg, Vec<Inst>>::default();
    for block in func.layout.clone() {
        let mut assigned_later = FxHashSet::default();
        for inst in func.blocks[block].insts.clone().iter().rev().filter(|inst| inst.opcode == Opcode::DEBUG) {
            let texts = func.operands(inst).iter().filter_map(|operand| func.verbatim_text(operand));
            let is_last = assigned_later.insert(texts.filter(|text| text.starts_with('!')).take(1).collect::<String>());
            let named: Vec<Reg> = virtual_operands(func, inst).map(|(reg, _)| reg).collect();
            let comes_later = |chosen: &&Move| !matches!(chosen.to, Place::Block(to) if tree.dominates(to, block));
            let Some(chosen) = named.iter().filter_map(|reg| moves.get(reg).copied()).find(comes_later) else {
                continue;
            };
            let is_next = match chosen.to {
                Place::Block(to) => func.blocks[to].predecessors[..] == [block],
                Place::Edge(from, _) => from == block,
            };
            if is_last && is_next && named.len() == 1 {
                restated.entry(chosen.result).or_default().insert(0, func.clone_inst(inst));
            }
            make_unavailable(func, inst);
        }
    }
    restated
}
