//! Puts the prologue where it is first needed, so that early exits do without it.

use limpid_graph::{CycleInfo, DomTree};
use limpid_ir::EntityRef;
use limpid_mir::{Block, Cfg, Function, Inst, InstFlags, Opcode, Operand, Reg, RegSet};

/// Moving the prologue must spare at least this share of calls, since it can add epilogues.
const LEAST_GAIN: f32 = 0.05;

/// Whether `block` calls, uses a slot or names one of `frame_regs`.
fn needs_frame(func: &Function, block: Block, frame_regs: RegSet) -> bool {
    let data = &func.blocks[block];
    let in_frame = |reg: Reg| frame_regs.contains(reg) || reg.as_slot().is_some();
    let touches = |operand: &Operand| matches!(operand, Operand::Slot(_)) || operand.reg().is_some_and(in_frame);
    let calls =
        |inst: &Inst| (inst.is(InstFlags::CALL) && !inst.is(InstFlags::RETURN)) || inst.opcode == Opcode::INLINE_ASM;
    func.pool[data.phis.range()].iter().any(touches)
        || data.insts.iter().any(|inst| calls(inst) || func.operands(inst).iter().any(touches))
}

/// The block outside all loops, and nearest to `blocks`, that dominates them all.
pub fn enclosing_block(dominators: &DomTree, cycles: &CycleInfo, blocks: impl Iterator<Item = Block>) -> Option<Block> {
    let mut block = blocks.reduce(|a, b| dominators.common_dominator(a, b))?;
    while let Some(cycle) = cycles.top_level(block) {
        block = dominators.idom(cycles.header(cycle))?;
    }
    Some(block)
}

/// Inserts `prologue`, and a copy of `epilogue` on each way out. With `frame_regs`, the registers that the
/// prologue saves or sets up, it may go later than the entry.
pub fn insert(func: &mut Function, prologue: Vec<Inst>, epilogue: &[Inst], frame_regs: Option<RegSet>) {
    let entry = func.entry();
    let region =
        frame_regs.filter(|&regs| func.address_labels.is_empty() && !needs_frame(func, entry, regs)).and_then(|regs| {
            let dominators = DomTree::new(func);
            let needing = func.layout.iter().copied().filter(|&block| needs_frame(func, block, regs));
            let start = enclosing_block(&dominators, &CycleInfo::new(func), needing)?;
            (func.blocks[start].frequency < 1.0 - LEAST_GAIN).then_some((start, dominators))
        });
    let is_inside =
        |block: Block| region.as_ref().is_none_or(|(start, dominators)| dominators.dominates(*start, block));
    func.blocks[region.as_ref().map_or(entry, |region| region.0)].insts.splice(0..0, prologue);

    let mut edge_blocks = vec![None; if region.is_some() { func.blocks.len() } else { 0 }];
    let (blocks, count) = (func.layout.clone(), func.blocks.len());
    for block in blocks.into_iter().filter(|&block| is_inside(block)) {
        let last = *func.blocks[block].insts.last().expect("a block has a terminator");
        let copy = |func: &mut Function| {
            epilogue.iter().map(|inst| Inst { loc: last.loc, ..func.clone_inst(inst) }).collect::<Vec<_>>()
        };
        let exits: Vec<Block> =
            func.successors(block).iter().copied().filter(|&successor| !is_inside(successor)).collect();
        if last.is(InstFlags::RETURN)
            || (last.opcode == Opcode::JUMP && exits == func.successors(block) && exits.len() == 1)
        {
            let (at, mut insts) = (func.blocks[block].insts.len() - 1, copy(func));
            // Variables take their last values while the frame is still there.
            if let Some(first) = insts.first_mut() {
                first.records = std::mem::take(&mut func.blocks[block].insts[at].records);
            }
            func.blocks[block].insts.splice(at..at, insts);
        } else if !exits.is_empty() {
            for exit in exits {
                let insts = copy(func);
                edge_blocks[exit.index()] = Some(func.new_edge_block(insts, exit));
            }
            func.route_through(block, &mut edge_blocks);
        }
    }
    if func.blocks.len() > count {
        func.rebuild_predecessors();
    }
}

/// For each block, whether it is entered after the prologue and before any epilogue.
pub fn framed_blocks(func: &Function) -> Vec<bool> {
    let (mut framed, mut seen) = (vec![false; func.blocks.len()], vec![false; func.blocks.len()]);
    let mut pending = vec![func.entry()];
    while let Some(block) = pending.pop() {
        let change = func.blocks[block].insts.iter().rfind(|inst| inst.is(InstFlags::PROLOGUE | InstFlags::EPILOGUE));
        let on_exit = change.map_or(framed[block.index()], |inst| inst.is(InstFlags::PROLOGUE));
        for &successor in func.successors(block) {
            if !std::mem::replace(&mut seen[successor.index()], true) {
                framed[successor.index()] = on_exit;
                pending.push(successor);
            }
        }
    }
    framed
}
