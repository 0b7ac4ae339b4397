//! Frame layout, prologues and epilogues, and how to unwind through them.
//!
//! From the top: saved registers, with the frame record lowest, then the guard, arrays, scalars, spills and
//! outgoing arguments.

use limpid_codegen::FrameBase;
use limpid_codegen::frame::{self, Needs, STACK_ALIGN, Sequence};
use limpid_ir::{Align, AttrSet};
use limpid_mir::{
    Class, Function, Inst, InstFlags, Operand, Reg, RegOperand, RegSet, Role, Slot, SlotKind, UnwindRule,
};

use crate::machine::{self, Arg, Real};
use crate::opcodes::*;
use crate::protection::{Signing, toggle_signature};
use crate::regs::{self, BASE, CALLEE_SAVED, FP, LR, SCRATCH, SP};
use crate::{Features, immediates};

/// A callee may assume that no more than this lies between the stack pointer and the last touched address.
const UNPROBED: u64 = 1024;

#[derive(Default)]
pub struct Plan {
    pub allocation_order: Vec<Reg>,
    needs: Needs,
    signing: Signing,
    /// What holds from the prologue to an epilogue. The rule for the frame address comes first.
    rules: Vec<UnwindRule>,
}

/// `real` as an instruction like `model`. An operand that `model` has too keeps the value that it names.
fn adopt(func: &mut Function, real: &Real<'_>, model: &Inst, is_last: bool) -> Inst {
    let writes_first = !describe(real.opcode).is_some_and(|row| row.has(Traits::STORES));
    let own = func.operands(model).first().and_then(Operand::as_reg).copied().filter(|_| is_last);
    let operands = real.args.iter().enumerate().map(|(index, &arg)| match (arg, own) {
        (Arg::Reg(reg), Some(own)) if index == 0 && own.reg == reg => Operand::Reg(own),
        (Arg::Reg(reg), _) if index == 0 && real.opcode == MOVK => Operand::modify(reg),
        (Arg::Reg(reg), _) => {
            Operand::Reg(RegOperand::new(reg, if index == 0 && writes_first { Role::Def } else { Role::Use }))
        }
        (Arg::Imm(value), _) => Operand::Imm(value),
        _ => Operand::None,
    });
    let operands = func.add_operands(&operands.collect::<smallvec::SmallVec<[Operand; 4]>>());
    Inst { opcode: real.opcode, size: real.size, variant: real.variant, operands, records: 0, ..*model }
}

/// Appends the instructions that `spell` gives, in place of `model`.
fn respell(func: &mut Function, model: &Inst, out: &mut Vec<Inst>, spell: impl Fn(&mut machine::Out<'_>)) {
    let (start, mut remaining) = (out.len(), 0);
    spell(&mut |_| remaining += 1);
    spell(&mut |real| {
        remaining -= 1;
        out.push(adopt(func, real, model, remaining == 0));
    });
    if let Some(first) = out.get_mut(start) {
        first.records = model.records;
    }
}

fn add_offset(code: &mut Sequence<'_>, to: Reg, base: Reg, offset: i64) {
    let model = *code.add(ADD_IMM, &[]);
    code.insts.pop();
    respell(code.func, &model, &mut code.insts, |out| machine::add_offset(out, to, base, offset));
}

/// Stores or loads one or two registers at `offset`. With `moves`, the stack pointer moves by that much instead.
fn save(code: &mut Sequence<'_>, loads: bool, regs: &[Reg], offset: i64, moves: bool) {
    let opcodes = match (regs.len(), moves) {
        (1, false) => [STR, LDR],
        (1, true) => [STR_PRE, LDR_POST],
        (_, false) => [STP, LDP],
        (_, true) => [STP_PRE, LDP_POST],
    };
    let data = regs.iter().map(|&reg| if loads { Operand::write(reg) } else { Operand::read(reg) });
    let address = [Operand::read(SP), Operand::Imm(if regs.len() == 1 && moves { offset } else { offset / 8 })];
    let operands: Vec<Operand> = moves.then(|| Operand::write(SP)).into_iter().chain(data).chain(address).collect();
    code.add(opcodes[usize::from(loads)], &operands).variant = machine::data_kind(regs[0].class());
}

impl Plan {
    pub fn new(func: &Function, attrs: &AttrSet, features: Features) -> Plan {
        let is_free = |&reg: &Reg| match reg.class() {
            Class::Int => !features.reserved.contains(reg) && (reg != BASE || !func.frame.is_dynamic),
            Class::Vector => features.vectors,
        };
        Plan {
            allocation_order: regs::ORDER.into_iter().filter(is_free).collect(),
            needs: Needs::of(func, attrs),
            signing: Signing::of(attrs),
            rules: Vec::new(),
        }
    }

    pub fn build(&mut self, func: &mut Function, optimize: bool) -> Result<(), String> {
        let reserved: RegSet =
            func.frame.is_dynamic.then_some(BASE).into_iter().chain(self.needs.frame_pointer.then_some(FP)).collect();
        let written = frame::written_registers(func, reserved)? | reserved;
        let has_record =
            func.frame.has_calls || written.contains(FP) || written.contains(LR) || self.signing == Signing::Always;
        if !has_record {
            self.signing = Signing::Never;
        }
        let saved: Vec<Reg> = [FP, LR]
            .into_iter()
            .filter(|_| has_record)
            .chain(frame::to_save(func, written, CALLEE_SAVED).iter())
            .collect();
        let groups: Vec<&[Reg]> =
            saved.chunk_by(|a, b| a.class() == b.class()).flat_map(|class| class.chunks(2)).collect();
        let size = self.lay_out(func, 16 * groups.len() as u64)?;
        resolve_slots(func);
        if groups.is_empty() && size == 0 {
            return Ok(());
        }
        let probes = self.needs.probes && size + self.needs.realign.map_or(0, Align::bytes) > UNPROBED;
        let (prologue, epilogue) = (self.prologue(func, &groups, size, probes), self.epilogue(func, &groups, size));
        let movable = optimize && !func.frame.returns_twice && self.needs.realign.is_none();
        frame::insert(
            func,
            prologue,
            &epilogue,
            movable.then(|| saved.iter().copied().chain([SP]).collect::<RegSet>() - RegSet::of(&[LR])),
        );
        Ok(())
    }

    /// Gives every slot its place, and returns how far the stack pointer moves below the saved registers.
    fn lay_out(&self, func: &mut Function, saved: u64) -> Result<u64, String> {
        let depth = frame::stack_slots(func, 0, false)?;
        let frame = &mut func.frame;
        // A dynamic allocation starts above the outgoing arguments, at an aligned distance.
        let size = self
            .needs
            .realign
            .unwrap_or(STACK_ALIGN)
            .round_up(depth + u64::from(frame.outgoing_size.next_multiple_of(16)));
        frame.size = saved + size;
        let is_fixed = !frame.is_dynamic && self.needs.realign.is_none();
        for slot in frame.slots.values_mut() {
            (slot.base, slot.offset) = match slot.kind {
                SlotKind::Incoming(offset) if is_fixed => (SP, (saved + size) as i32 + offset as i32),
                SlotKind::Incoming(offset) => (FP, saved as i32 + offset as i32),
                _ => (if frame.is_dynamic { BASE } else { SP }, size as i32 - slot.offset),
            };
        }
        Ok(size)
    }

    pub fn slot_address(&self, func: &Function, slot: Slot) -> (FrameBase, i64) {
        let data = &func.frame.slots[slot];
        match data.kind {
            SlotKind::Incoming(offset) => (FrameBase::Frame, offset.into()),
            _ if self.needs.realign.is_none() => (FrameBase::Frame, i64::from(data.offset) - func.frame.size as i64),
            _ => (FrameBase::Register(crate::regs::dwarf_number(data.base)), data.offset.into()),
        }
    }

    fn prologue(&mut self, func: &mut Function, groups: &[&[Reg]], size: u64, probes: bool) -> Vec<Inst> {
        let (is_dynamic, saved) = (func.frame.is_dynamic, 16 * groups.len() as u64);
        let mut code = Sequence::new(func, InstFlags::PROLOGUE);
        if self.signing != Signing::Never {
            toggle_signature(&mut code, true);
        }
        for (group, offset) in groups.iter().zip((0..).step_by(16)) {
            save(&mut code, false, group, if offset == 0 { -(saved as i64) } else { offset }, offset == 0);
            if offset == 0 {
                code.frame_address(SP, saved);
            }
            self.rules.extend(
                group
                    .iter()
                    .zip([0, 8])
                    .map(|(&reg, at)| UnwindRule::Saved { reg, offset: (offset + at) as i32 - saved as i32 }),
            );
        }
        let (reg, offset) = if self.needs.frame_pointer { (FP, saved) } else { (SP, saved + size) };
        if self.needs.frame_pointer {
            add_offset(&mut code, FP, SP, 0);
            code.frame_address(reg, offset);
        }
        self.rules.iter().for_each(|&rule| code.rule(rule));
        // A large frame takes several steps, during which only another register can say where it ends.
        if probes || self.needs.realign.is_some() || immediates::arithmetic(size).is_none() {
            add_offset(&mut code, SCRATCH, SP, -(size as i64));
            match self.needs.realign.and_then(|align| immediates::logical(align.bytes().wrapping_neg(), 8)) {
                Some(mask) => {
                    _ = code.add(AND_IMM, &[Operand::write(SCRATCH), Operand::read(SCRATCH), Operand::Imm(mask)])
                }
                None if reg == SP => code.frame_address(SCRATCH, offset),
                None => {}
            }
            if probes {
                _ = code.add(PROBE_DOWN, &[Operand::read(SCRATCH), Operand::write(SP)])
            } else {
                add_offset(&mut code, SP, SCRATCH, 0)
            }
        } else {
            add_offset(&mut code, SP, SP, -(size as i64));
        }
        if reg == SP {
            code.frame_address(reg, offset);
        }
        if is_dynamic {
            add_offset(&mut code, BASE, SP, 0);
        }
        self.rules.extend((self.signing != Signing::Never).then_some(UnwindRule::ToggleSigning));
        self.rules.insert(0, UnwindRule::FrameAddress { reg, offset: offset as i32 });
        code.insts
    }

    fn epilogue(&self, func: &mut Function, groups: &[&[Reg]], size: u64) -> Vec<Inst> {
        let (is_fixed, saved) = (!func.frame.is_dynamic && self.needs.realign.is_none(), 16 * groups.len() as u64);
        let mut code = Sequence::new(func, InstFlags::EPILOGUE);
        if self.needs.frame_pointer && (size > 0 || !is_fixed) {
            add_offset(&mut code, SP, FP, 0);
        } else if immediates::arithmetic(size).is_none() {
            add_offset(&mut code, SCRATCH, SP, size as i64);
            add_offset(&mut code, SP, SCRATCH, 0);
        } else {
            add_offset(&mut code, SP, SP, size as i64);
        }
        code.frame_address(SP, saved);
        for (index, group) in groups.iter().enumerate().rev() {
            save(&mut code, true, group, if index == 0 { saved as i64 } else { 16 * index as i64 }, index == 0);
        }
        code.frame_address(SP, 0);
        groups.concat().into_iter().for_each(|reg| code.rule(UnwindRule::Restored(reg)));
        if self.signing != Signing::Never {
            toggle_signature(&mut code, false);
        }
        code.insts
    }

    pub fn describe(&self, func: &mut Function) {
        frame::restate_rules(func, UnwindRule::FrameAddress { reg: SP, offset: 0 }, &self.rules);
    }
}

/// Selection names a slot as the base of an `add`, or of an unscaled access, with any offset.
fn resolve_slots(func: &mut Function) {
    let names_slot = |func: &Function, inst: &Inst| {
        matches!((inst.opcode, func.operands(inst)), (ADD_IMM | LDUR | STUR, [_, Operand::Slot(_), ..]))
    };
    for index in 0..func.layout.len() {
        let block = func.layout[index];
        if !func.blocks[block].insts.iter().any(|inst| names_slot(func, inst)) {
            continue;
        }
        let mut resolved = Vec::new();
        for inst in std::mem::take(&mut func.blocks[block].insts) {
            let (true, &[first, Operand::Slot(slot), Operand::Imm(offset), ..]) =
                (names_slot(func, &inst), func.operands(&inst))
            else {
                resolved.push(inst);
                continue;
            };
            let (base, offset) = (func.frame.slots[slot].base, offset + i64::from(func.frame.slots[slot].offset));
            respell(func, &inst, &mut resolved, |out| match (inst.opcode, machine::arg_of(&first)) {
                (ADD_IMM, Arg::Reg(to)) => machine::add_offset(out, to, base, offset),
                (opcode, data) => machine::access(out, opcode == LDUR, inst.size, inst.variant, data, base, offset),
            });
        }
        func.blocks[block].insts = resolved;
    }
}
