//! Copies a small block into those that jump to it. Each copy of an interpreter's dispatch jump is then
//! predicted on its own.

use limpid_ir::EntityRef;
use limpid_mir::{Block, BlockData, Edge, Function, InstFlags, Opcode, Operand, Operands};

const DISPATCH_LIMIT: usize = 12;
const RETURN_LIMIT: usize = 2;

pub(crate) fn run(func: &mut Function) {
    let mut changed = false;
    for index in 1..func.layout.len() {
        let block = func.layout[index];
        let data = &func.blocks[block];
        let limit = match data.insts.last() {
            Some(last) if last.is(InstFlags::COMPUTED_GOTO) => DISPATCH_LIMIT,
            Some(last) if last.is(InstFlags::RETURN) && !last.is(InstFlags::CALL) => RETURN_LIMIT,
            _ => continue,
        };
        let code = || data.insts.iter().filter(|inst| !func.is_silent(inst) && inst.opcode != Opcode::UNWIND);
        if data.predecessors.len() < 2 || code().count() > limit || code().any(|inst| inst.opcode == Opcode::INLINE_ASM)
        {
            continue;
        }
        let only_jumps_here = |from: &Block| {
            func.blocks[*from].successors.len() == 1
                && func.blocks[*from].insts.last().is_some_and(|last| last.opcode == Opcode::JUMP)
        };
        let sources: Vec<Block> =
            data.predecessors.iter().copied().filter(|from| *from != block).filter(only_jumps_here).collect();
        if !sources.is_empty() {
            share_successors(func, block);
            sources.into_iter().for_each(|source| copy_for(func, block, source));
            changed = true;
        }
    }
    if changed {
        func.rebuild_predecessors();
    }
}

/// Leads the edges out of `block` through a block without code, so that each copy needs only one edge.
fn share_successors(func: &mut Function, block: Block) {
    let data = &mut func.blocks[block];
    if !data.successors.is_empty() {
        let (successors, edges) = (std::mem::take(&mut data.successors), std::mem::take(&mut data.edges));
        let hub = BlockData { successors, edges, frequency: data.frequency, ..BlockData::default() };
        let hub = func.blocks.push(hub);
        func.add_edge(block, hub, Edge { probability: 1.0, args: Operands::default() });
    }
}

fn copy_for(func: &mut Function, block: Block, source: Block) {
    let data = &func.blocks[block];
    let mut copy = BlockData {
        phis: data.phis,
        insts: data.insts.clone(),
        successors: data.successors.clone(),
        edges: data.edges.clone(),
        frequency: func.blocks[source].frequency,
        ..BlockData::default()
    };
    copy.insts.iter_mut().for_each(|inst| *inst = func.clone_inst(inst));
    let copy = func.blocks.push(copy);
    debug_assert!(copy.index() > block.index());
    let data = &mut func.blocks[source];
    data.successors[0] = copy;
    if let Some(jump) = data.insts.last() {
        func.pool[jump.operands.start as usize] = Operand::Block(copy);
    }
    func.layout.push(copy);
}
