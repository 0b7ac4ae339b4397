//! Frame layout, prologues and epilogues, and how to unwind through them.
//!
//! From the top: the return address, the frame pointer if there is one, saved registers, the guard, arrays,
//! scalars, spills and outgoing arguments.

use limpid_codegen::shrink_wrap;
use limpid_ir::{Align, AttrKind, AttrSet, EntityRef};
use limpid_mir::{Function, Inst, InstFlags, Opcode, Operand, Reg, RegSet, SlotKind, UnwindRule};

use crate::features::Features;
use crate::opcodes as x86;
use crate::regs::{self, CALLEE_SAVED, R11, RBP, RBX, RSP};

const STACK_ALIGN: Align = Align::from_log2(4);
const RED_ZONE: u64 = 128;
const PAGE: u64 = 4096;
const LARGEST_FRAME: u64 = 1 << 30;

#[derive(Default)]
pub struct Plan {
    pub allocation_order: Vec<Reg>,
    frame_pointer: bool,
    realign: Option<Align>,
    /// With both realignment and a moving stack pointer, this register keeps the aligned address.
    base_pointer: Option<Reg>,
    /// What holds from the prologue to an epilogue. The rule for the frame address comes first.
    rules: Vec<UnwindRule>,
}

pub fn probes_stack(attrs: &AttrSet) -> bool {
    attrs.string("probe-stack").is_some()
}

struct Sequence<'a> {
    func: &'a mut Function,
    insts: Vec<Inst>,
    flags: InstFlags,
}

impl Sequence<'_> {
    fn add(&mut self, opcode: Opcode, operands: &[Operand]) {
        let inst = self.func.new_inst(opcode, 8, operands, None);
        self.insts.push(Inst { flags: self.flags, ..inst });
    }

    fn rule(&mut self, rule: UnwindRule) {
        self.func.unwind_rules.push(rule);
        self.add(Opcode::UNWIND, &[Operand::Imm(self.func.unwind_rules.len() as i64 - 1)]);
    }

    fn frame_address(&mut self, reg: Reg, offset: u64) {
        self.rule(UnwindRule::FrameAddress { reg, offset: offset as i32 });
    }

    fn address(&mut self, to: Reg, base: Reg, offset: i64) {
        self.add(
            x86::LEA,
            &[
                Operand::write(to),
                Operand::Memory { offset: offset as i32, scale: 0, segment: 0 },
                Operand::read(base),
                Operand::None,
            ],
        );
    }
}

impl Plan {
    pub fn new(func: &Function, attrs: &AttrSet, features: Features) -> Plan {
        let frame = &func.frame;
        let forced = attrs.int(AttrKind::AlignStack).or(attrs.string("stackrealign").map(|_| 16)).map(Align::covering);
        let realign = forced
            .or((frame.max_align() > STACK_ALIGN).then_some(STACK_ALIGN))
            .map(|align| align.max(frame.max_align()).max(STACK_ALIGN));
        let requested = attrs.string("frame-pointer").unwrap_or(b"none");
        let wanted = requested == b"all" || (requested.starts_with(b"non-leaf") && frame.has_calls);
        let frame_pointer = wanted || frame.needs_frame_pointer || frame.is_dynamic || realign.is_some();
        let base_pointer = (realign.is_some() && frame.is_dynamic).then_some(RBX);
        let keeps_rbp = frame_pointer || matches!(requested, b"non-leaf" | b"reserved");
        let ints = regs::INT_ORDER.into_iter().filter(|&reg| (reg != RBP || !keeps_rbp) && Some(reg) != base_pointer);
        let vectors = (0..if features.contains(Features::SSE2) { 16 } else { 0 }).map(regs::xmm);
        Plan {
            allocation_order: ints.chain(vectors).collect(),
            frame_pointer,
            realign,
            base_pointer,
            rules: Vec::new(),
        }
    }

    pub fn build(&mut self, func: &mut Function, attrs: &AttrSet, optimize: bool) -> Result<(), String> {
        if attrs.has(AttrKind::Naked) {
            return Ok(());
        }
        let insts = func.layout.iter().flat_map(|&block| &func.blocks[block].insts);
        let operands = insts.flat_map(|inst| func.operands(inst)).filter_map(Operand::as_reg);
        let written: RegSet = operands
            .filter(|operand| operand.writes() && operand.reg.is_physical())
            .map(|operand| operand.reg)
            .collect();
        let reserved: RegSet = self.base_pointer.into_iter().chain(self.frame_pointer.then_some(RBP)).collect();
        if let Some(reg) = (written & reserved).iter().next().filter(|_| !func.inline_asm.is_empty()) {
            return Err(format!("inline assembly clobbers {}, which this function's frame needs", regs::name(reg, 8)));
        }
        let mut saved: Vec<Reg> = ((written | reserved) & CALLEE_SAVED).iter().collect();
        saved.sort_by_key(|&reg| (reg != RBP, std::cmp::Reverse(reg)));
        let pushed = 8 + 8 * saved.len() as u64;
        let size = self.lay_out(func, pushed, !attrs.has(AttrKind::NoRedZone))?;
        if saved.is_empty() && size == 0 {
            return Ok(());
        }
        let probes = probes_stack(attrs) && size + self.realign.map_or(0, Align::bytes) >= PAGE;
        let (prologue, epilogue) = (self.prologue(func, &saved, size, probes), self.epilogue(func, &saved, size));
        let movable = optimize && !probes && !func.frame.returns_twice && self.realign.is_none();
        shrink_wrap::insert(func, prologue, &epilogue, movable.then(|| saved.iter().copied().chain([RSP]).collect()));
        Ok(())
    }

    /// Gives every slot its place, and returns how far the stack pointer moves below the pushed registers.
    fn lay_out(&self, func: &mut Function, pushed: u64, has_red_zone: bool) -> Result<u64, String> {
        let frame = &mut func.frame;
        let mut locals: Vec<_> =
            frame.slots.values_mut().filter(|slot| !matches!(slot.kind, SlotKind::Incoming(_))).collect();
        // Small slots get the short offsets, unless a guard needs arrays to be on top.
        let small_on_top =
            self.frame_pointer && self.realign.is_none() && !locals.iter().any(|slot| slot.kind == SlotKind::Guard);
        locals.sort_by_key(|slot| (slot.kind, slot.size, slot.align));
        if !small_on_top {
            locals.reverse();
        }
        // Depths are below the frame address, or below an aligned address under the pushed registers.
        let top = if self.realign.is_some() { 0 } else { pushed };
        let mut depth = top;
        for slot in &mut locals {
            depth = slot.align.round_up(depth.saturating_add(slot.size).min(2 * LARGEST_FRAME));
            slot.offset = depth as i32;
        }
        if depth + u64::from(frame.outgoing_size) > LARGEST_FRAME {
            return Err(format!("the stack frame is larger than {LARGEST_FRAME} bytes"));
        }
        let is_leaf = !frame.has_calls && !frame.is_dynamic && self.realign.is_none();
        let bottom = match self.realign.unwrap_or(STACK_ALIGN) {
            _ if is_leaf && has_red_zone && func.inline_asm.is_empty() => {
                depth.next_multiple_of(8).saturating_sub(RED_ZONE).max(top)
            }
            _ if is_leaf => depth.next_multiple_of(8),
            align => align.round_up(depth + u64::from(frame.outgoing_size)),
        };
        frame.size = bottom;
        for slot in frame.slots.values_mut() {
            let above = if let SlotKind::Incoming(offset) = slot.kind { offset as i32 } else { -slot.offset };
            let from_frame_pointer =
                self.frame_pointer && (self.realign.is_none() || matches!(slot.kind, SlotKind::Incoming(_)));
            (slot.base, slot.offset) = if from_frame_pointer {
                (RBP, above + 16)
            } else {
                (self.base_pointer.unwrap_or(RSP), above + bottom as i32)
            };
        }
        Ok(bottom - top)
    }

    fn prologue(&mut self, func: &mut Function, saved: &[Reg], size: u64, probes: bool) -> Vec<Inst> {
        let mut code = Sequence { func, insts: Vec::new(), flags: InstFlags::PROLOGUE };
        let mut depth = 8;
        for &reg in saved {
            code.add(x86::PUSH, &[Operand::read(reg)]);
            depth += 8;
            if !self.frame_pointer || reg == RBP {
                code.frame_address(RSP, depth);
            }
            self.rules.push(UnwindRule::Saved { reg, offset: -(depth as i32) });
            if self.frame_pointer && reg == RBP {
                code.add(x86::MOV, &[Operand::write(RBP), Operand::read(RSP)]);
                code.frame_address(RBP, depth);
                code.rule(self.rules[0]);
            }
        }
        // Until the last push, each register still holds the caller's value itself.
        self.rules.iter().skip(self.frame_pointer.into()).for_each(|&rule| code.rule(rule));
        let moved = if probes { R11 } else { RSP };
        if probes {
            code.address(R11, RSP, -(size as i64));
        } else if size == 8 && self.realign.is_none() {
            code.add(x86::PUSH, &[Operand::read(regs::RAX)]);
        } else if size > 0 {
            code.add(x86::SUB, &[Operand::modify(RSP), Operand::Imm(size as i64)]);
        }
        if let Some(align) = self.realign {
            code.add(x86::AND, &[Operand::modify(moved), Operand::Imm(-(align.bytes() as i64))]);
        }
        if probes {
            if !self.frame_pointer {
                code.frame_address(R11, depth + size);
            }
            code.add(x86::PROBE_DOWN, &[]);
        }
        self.base_pointer.into_iter().for_each(|base| code.add(x86::MOV, &[Operand::write(base), Operand::read(RSP)]));
        let (reg, offset) = if self.frame_pointer { (RBP, 16) } else { (RSP, depth + size) };
        if !self.frame_pointer && size > 0 {
            code.frame_address(reg, offset);
        }
        self.rules.insert(0, UnwindRule::FrameAddress { reg, offset: offset as i32 });
        code.insts
    }

    fn epilogue(&self, func: &mut Function, saved: &[Reg], size: u64) -> Vec<Inst> {
        let is_fixed = !func.frame.is_dynamic && self.realign.is_none();
        let mut code = Sequence { func, insts: Vec::new(), flags: InstFlags::EPILOGUE };
        let mut depth = 8 + 8 * saved.len() as u64;
        if self.frame_pointer && saved.len() == 1 && (size > 0 || !is_fixed) {
            code.add(x86::LEAVE, &[Operand::None, Operand::write(RBP)]);
            code.frame_address(RSP, 8);
            return code.insts;
        }
        if !is_fixed {
            code.address(RSP, RBP, 16 - depth as i64);
        } else if size > 0 {
            code.add(x86::ADD, &[Operand::modify(RSP), Operand::Imm(size as i64)]);
            if !self.frame_pointer {
                code.frame_address(RSP, depth);
            }
        }
        for &reg in saved.iter().rev() {
            code.add(x86::POP, &[Operand::write(reg)]);
            depth -= 8;
            if !self.frame_pointer || reg == RBP {
                code.frame_address(RSP, depth);
            }
        }
        code.insts
    }

    /// Unwind rules carry on in address order, so a block that follows one in another state restates them.
    pub fn describe(&self, func: &mut Function) {
        let Some((&framed_address, saves)) = self.rules.split_first() else { return };
        let framed = shrink_wrap::framed_blocks(func);
        let (mut has_address, mut has_saves) = (false, false);
        for block in func.layout.clone() {
            let mut code = Sequence { func, insts: Vec::new(), flags: InstFlags::empty() };
            let is_framed = framed[block.index()];
            if has_address != is_framed {
                code.rule(if is_framed { framed_address } else { UnwindRule::FrameAddress { reg: RSP, offset: 8 } });
            }
            for &save in saves.iter().filter(|_| has_saves != is_framed) {
                code.rule(match save {
                    UnwindRule::Saved { reg, .. } if !is_framed => UnwindRule::Restored(reg),
                    _ => save,
                });
            }
            let (restated, insts) = (code.insts, &mut func.blocks[block].insts);
            if !restated.is_empty() {
                insts.splice(0..0, restated);
            }
            let has = |flags: InstFlags| insts.iter().any(|inst| inst.is(flags));
            has_saves = is_framed || has(InstFlags::PROLOGUE);
            has_address = has_saves && !has(InstFlags::EPILOGUE);
        }
    }
}
