//! What all targets' frames share. The prologue goes where it is first needed, so that early exits do without it.

use limpid_graph::{CycleInfo, DomTree};
use limpid_ir::{Align, AttrKind, AttrSet, EntityRef};
use limpid_mir::{Block, Cfg, Function, Inst, InstFlags, Opcode, Operand, Reg, RegSet, SlotKind, UnwindRule};

/// Moving the prologue must spare at least this share of calls, since it can add epilogues.
const LEAST_GAIN: f32 = 0.05;

pub const STACK_ALIGN: Align = Align::from_log2(4);
const LARGEST_FRAME: u64 = 1 << 30;

/// What a function asks of its frame, as far as is known before registers are allocated.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub frame_pointer: bool,
    /// The frame pointer's register must hold nothing else, even if it is not set up.
    pub reserves_frame_pointer: bool,
    pub realign: Option<Align>,
    pub probes: bool,
}

impl Needs {
    pub fn of(func: &Function, attrs: &AttrSet) -> Needs {
        let frame = &func.frame;
        let forced = attrs.int(AttrKind::AlignStack).or(attrs.string("stackrealign").map(|_| 16)).map(Align::covering);
        let realign = forced
            .or((frame.max_align() > STACK_ALIGN).then_some(STACK_ALIGN))
            .map(|align| align.max(frame.max_align()).max(STACK_ALIGN));
        let requested = attrs.string("frame-pointer").unwrap_or(b"none");
        let wanted = requested == b"all" || (requested.starts_with(b"non-leaf") && frame.has_calls);
        let frame_pointer = wanted || frame.needs_frame_pointer || frame.is_dynamic || realign.is_some();
        let reserves_frame_pointer = frame_pointer || matches!(requested, b"non-leaf" | b"reserved");
        Needs { frame_pointer, reserves_frame_pointer, realign, probes: probes_stack(attrs) }
    }
}

pub fn probes_stack(attrs: &AttrSet) -> bool {
    attrs.string("probe-stack").is_some()
}

/// The physical registers that the code writes. It must leave those of `reserved` alone.
pub fn written_registers(func: &Function, reserved: RegSet) -> Result<RegSet, String> {
    let insts = func.layout.iter().flat_map(|&block| &func.blocks[block].insts);
    let operands = insts.flat_map(|inst| func.operands(inst)).filter_map(Operand::as_reg);
    let written: RegSet =
        operands.filter(|operand| operand.writes() && operand.reg.is_physical()).map(|operand| operand.reg).collect();
    if !(func.frame.overwritten_by_callees & reserved).is_empty() {
        Err("a call with preserve_none overwrites a register that this function's frame needs".into())
    } else if (written & reserved).is_empty() {
        Ok(written)
    } else {
        Err("inline assembly clobbers a register that this function's frame needs".into())
    }
}

/// Those of `written` that the prologue must save, given the `usual` callee-saved registers, and any that callees overwrite.
pub fn to_save(func: &Function, written: RegSet, usual: RegSet) -> RegSet {
    let frame = &func.frame;
    (written | frame.overwritten_by_callees) & ((usual | frame.also_preserved) - frame.not_preserved)
}

/// Sets each local slot's `offset` to its distance from an aligned address `top` bytes above the first, and
/// returns the greatest. Arrays lie just under the guard, unless `small_on_top` and there is none.
pub fn stack_slots(func: &mut Function, top: u64, small_on_top: bool) -> Result<u64, String> {
    let mut locals: Vec<_> =
        func.frame.slots.values_mut().filter(|slot| !matches!(slot.kind, SlotKind::Incoming(_))).collect();
    locals.sort_by_key(|slot| (slot.kind, slot.size, slot.align));
    if !small_on_top || locals.iter().any(|slot| slot.kind == SlotKind::Guard) {
        locals.reverse();
    }
    let mut depth = top;
    for slot in locals {
        depth = slot.align.round_up(depth.saturating_add(slot.size).min(2 * LARGEST_FRAME));
        slot.offset = depth as i32;
    }
    if depth + u64::from(func.frame.outgoing_size) > LARGEST_FRAME {
        return Err(format!("the stack frame is larger than {LARGEST_FRAME} bytes"));
    }
    Ok(depth)
}

/// A prologue or epilogue in the making.
pub struct Sequence<'a> {
    pub func: &'a mut Function,
    pub insts: Vec<Inst>,
    flags: InstFlags,
}

impl<'a> Sequence<'a> {
    pub fn new(func: &'a mut Function, flags: InstFlags) -> Sequence<'a> {
        Sequence { func, insts: Vec::new(), flags }
    }

    pub fn add(&mut self, opcode: Opcode, operands: &[Operand]) -> &mut Inst {
        let inst = self.func.new_inst(opcode, 8, operands, None);
        self.insts.push_mut(Inst { flags: self.flags, ..inst })
    }

    pub fn rule(&mut self, rule: UnwindRule) {
        self.func.unwind_rules.push(rule);
        self.add(Opcode::UNWIND, &[Operand::Imm(self.func.unwind_rules.len() as i64 - 1)]);
    }

    pub fn frame_address(&mut self, reg: Reg, offset: u64) {
        self.rule(UnwindRule::FrameAddress { reg, offset: offset as i32 });
    }
}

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

/// Unwind rules carry on in address order, so a block that follows one in another state restates them.
/// `rules` hold between the prologue and an epilogue, that for the frame address first. `bare` holds elsewhere.
pub fn restate_rules(func: &mut Function, bare: UnwindRule, rules: &[UnwindRule]) {
    let Some((&framed_address, saves)) = rules.split_first() else { return };
    let framed = framed_blocks(func);
    let (mut has_address, mut has_saves) = (false, false);
    for block in func.layout.clone() {
        let (mut code, is_framed) = (Sequence::new(func, InstFlags::empty()), framed[block.index()]);
        if has_address != is_framed {
            code.rule(if is_framed { framed_address } else { bare });
        }
        for &save in saves.iter().filter(|_| has_saves != is_framed) {
            code.rule(match save {
                UnwindRule::Saved { reg, .. } if !is_framed => UnwindRule::Restored(reg),
                _ => save,
            });
        }
        let (restated, own) = (code.insts, &func.blocks[block].insts);
        let has = |flags: InstFlags| own.iter().any(|inst| inst.is(flags));
        let restores = |inst: &Inst| {
            inst.opcode == Opcode::UNWIND
                && matches!(
                    func.unwind_rules[func.operands(inst)[0].imm().unwrap_or(0) as usize],
                    UnwindRule::Restored(_)
                )
        };
        let is_framed = is_framed || has(InstFlags::PROLOGUE);
        (has_address, has_saves) = (is_framed && !has(InstFlags::EPILOGUE), is_framed && !own.iter().any(restores));
        if !restated.is_empty() {
            func.blocks[block].insts.splice(0..0, restated);
        }
    }
}
