//! Frame layout, prologues and epilogues, and how to unwind through them.
//!
//! From the top: the return address, the frame pointer if there is one, saved registers, the guard, arrays,
//! scalars, spills and outgoing arguments.

use limpid_codegen::FrameBase;
use limpid_codegen::frame::{self, Needs, STACK_ALIGN, Sequence};
use limpid_ir::{Align, AttrKind, AttrSet};
use limpid_mir::{Class, Function, Inst, InstFlags, Operand, Reg, RegSet, Slot, SlotKind, UnwindRule};

use crate::features::Features;
use crate::opcodes as x86;
use crate::regs::{self, CALLEE_SAVED, R11, RBP, RBX, RSP};

const RED_ZONE: u64 = 128;
const PAGE: u64 = 4096;

#[derive(Default)]
pub struct Plan {
    pub allocation_order: Vec<Reg>,
    needs: Needs,
    /// With both realignment and a moving stack pointer, this register keeps the aligned address.
    base_pointer: Option<Reg>,
    /// What holds from the prologue to an epilogue. The rule for the frame address comes first.
    rules: Vec<UnwindRule>,
}

fn address(code: &mut Sequence<'_>, to: Reg, base: Reg, offset: i64) {
    code.add(
        x86::LEA,
        &[
            Operand::write(to),
            Operand::Memory { offset: offset as i32, scale: 0, segment: 0 },
            Operand::read(base),
            Operand::None,
        ],
    );
}

impl Plan {
    pub fn new(func: &Function, attrs: &AttrSet, features: Features) -> Plan {
        let needs = Needs::of(func, attrs);
        let base_pointer = (needs.realign.is_some() && func.frame.is_dynamic).then_some(RBX);
        let is_free = |&reg: &Reg| match reg.class() {
            Class::Int => (reg != RBP || !needs.reserves_frame_pointer) && Some(reg) != base_pointer,
            Class::Vector => features.contains(Features::SSE2),
        };
        Plan {
            allocation_order: regs::ORDER.into_iter().filter(is_free).collect(),
            needs,
            base_pointer,
            rules: Vec::new(),
        }
    }

    pub fn build(&mut self, func: &mut Function, attrs: &AttrSet, optimize: bool) -> Result<(), String> {
        if attrs.has(AttrKind::Naked) {
            return Ok(());
        }
        let reserved: RegSet = self.base_pointer.into_iter().chain(self.needs.frame_pointer.then_some(RBP)).collect();
        let written = frame::written_registers(func, reserved)?;
        let mut saved: Vec<Reg> = frame::to_save(func, written | reserved, CALLEE_SAVED).iter().collect();
        saved.sort_by_key(|&reg| (reg != RBP, std::cmp::Reverse(reg)));
        let pushed = 8 + 8 * saved.len() as u64;
        let size = self.lay_out(func, pushed, !attrs.has(AttrKind::NoRedZone))?;
        if saved.is_empty() && size == 0 {
            return Ok(());
        }
        let probes = self.needs.probes && size + self.needs.realign.map_or(0, Align::bytes) >= PAGE;
        let (prologue, epilogue) = (self.prologue(func, &saved, size, probes), self.epilogue(func, &saved, size));
        let movable = optimize && !probes && !func.frame.returns_twice && self.needs.realign.is_none();
        frame::insert(func, prologue, &epilogue, movable.then(|| saved.iter().copied().chain([RSP]).collect()));
        Ok(())
    }

    /// Gives every slot its place, and returns how far the stack pointer moves below the pushed registers.
    fn lay_out(&self, func: &mut Function, pushed: u64, has_red_zone: bool) -> Result<u64, String> {
        // Depths are below the frame address, or below an aligned address under the pushed registers.
        let top = if self.needs.realign.is_some() { 0 } else { pushed };
        let depth = frame::stack_slots(func, top, self.needs.frame_pointer && self.needs.realign.is_none())?;
        let frame = &mut func.frame;
        let is_leaf = !frame.has_calls && !frame.is_dynamic && self.needs.realign.is_none();
        let bottom = match self.needs.realign.unwrap_or(STACK_ALIGN) {
            _ if is_leaf && has_red_zone && func.inline_asm.is_empty() => {
                depth.next_multiple_of(8).saturating_sub(RED_ZONE).max(top)
            }
            _ if is_leaf => depth.next_multiple_of(8),
            // A dynamic allocation starts above the outgoing arguments, at an aligned distance.
            align => align.round_up(depth + u64::from(frame.outgoing_size.next_multiple_of(16))),
        };
        frame.size = bottom;
        for slot in frame.slots.values_mut() {
            let above = if let SlotKind::Incoming(offset) = slot.kind { offset as i32 } else { -slot.offset };
            let from_frame_pointer = self.needs.frame_pointer
                && (self.needs.realign.is_none() || matches!(slot.kind, SlotKind::Incoming(_)));
            (slot.base, slot.offset) = if from_frame_pointer {
                (RBP, above + 16)
            } else {
                (self.base_pointer.unwrap_or(RSP), above + bottom as i32)
            };
        }
        Ok(bottom - top)
    }

    pub fn slot_address(&self, func: &Function, slot: Slot) -> (FrameBase, i64) {
        let (base, offset) = (func.frame.slots[slot].base, i64::from(func.frame.slots[slot].offset));
        match base {
            RBP => (FrameBase::Frame, offset - 16),
            _ if self.needs.realign.is_none() => (FrameBase::Frame, offset - func.frame.size as i64),
            _ => (FrameBase::Register(regs::dwarf_number(base)), offset),
        }
    }

    fn prologue(&mut self, func: &mut Function, saved: &[Reg], size: u64, probes: bool) -> Vec<Inst> {
        let mut code = Sequence::new(func, InstFlags::PROLOGUE);
        let mut depth = 8;
        for &reg in saved {
            code.add(x86::PUSH, &[Operand::read(reg)]);
            depth += 8;
            if !self.needs.frame_pointer || reg == RBP {
                code.frame_address(RSP, depth);
            }
            self.rules.push(UnwindRule::Saved { reg, offset: -(depth as i32) });
            if self.needs.frame_pointer && reg == RBP {
                code.add(x86::MOV, &[Operand::write(RBP), Operand::read(RSP)]);
                code.frame_address(RBP, depth);
                code.rule(self.rules[0]);
            }
        }
        // Until the last push, each register still holds the caller's value itself.
        self.rules.iter().skip(self.needs.frame_pointer.into()).for_each(|&rule| code.rule(rule));
        let moved = if probes { R11 } else { RSP };
        if probes {
            address(&mut code, R11, RSP, -(size as i64));
        } else if size == 8 && self.needs.realign.is_none() {
            code.add(x86::PUSH, &[Operand::read(regs::RAX)]);
        } else if size > 0 {
            code.add(x86::SUB, &[Operand::modify(RSP), Operand::Imm(size as i64)]);
        }
        if let Some(align) = self.needs.realign {
            code.add(x86::AND, &[Operand::modify(moved), Operand::Imm(-(align.bytes() as i64))]);
        }
        if probes {
            if !self.needs.frame_pointer {
                code.frame_address(R11, depth + size);
            }
            code.add(x86::PROBE_DOWN, &[]);
        }
        self.base_pointer
            .into_iter()
            .for_each(|base| _ = code.add(x86::MOV, &[Operand::write(base), Operand::read(RSP)]));
        let (reg, offset) = if self.needs.frame_pointer { (RBP, 16) } else { (RSP, depth + size) };
        if !self.needs.frame_pointer && size > 0 {
            code.frame_address(reg, offset);
        }
        self.rules.insert(0, UnwindRule::FrameAddress { reg, offset: offset as i32 });
        code.insts
    }

    fn epilogue(&self, func: &mut Function, saved: &[Reg], size: u64) -> Vec<Inst> {
        let is_fixed = !func.frame.is_dynamic && self.needs.realign.is_none();
        let mut code = Sequence::new(func, InstFlags::EPILOGUE);
        let mut depth = 8 + 8 * saved.len() as u64;
        if self.needs.frame_pointer && saved.len() == 1 && (size > 0 || !is_fixed) {
            code.add(x86::LEAVE, &[Operand::None, Operand::write(RBP)]);
            code.frame_address(RSP, 8);
            return code.insts;
        }
        if !is_fixed {
            address(&mut code, RSP, RBP, 16 - depth as i64);
        } else if size > 0 {
            code.add(x86::ADD, &[Operand::modify(RSP), Operand::Imm(size as i64)]);
            if !self.needs.frame_pointer {
                code.frame_address(RSP, depth);
            }
        }
        for &reg in saved.iter().rev() {
            code.add(x86::POP, &[Operand::write(reg)]);
            depth -= 8;
            if !self.needs.frame_pointer || reg == RBP {
                code.frame_address(RSP, depth);
            }
        }
        code.insts
    }

    pub fn describe(&self, func: &mut Function) {
        frame::restate_rules(func, UnwindRule::FrameAddress { reg: RSP, offset: 8 }, &self.rules);
    }
}
