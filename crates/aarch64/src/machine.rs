//! Real instructions, with macros and the shared opcodes spelled out.

use limpid_mir::{Class, Function, Inst, Opcode, Operand, Reg, Symbol};

use crate::immediates;
use crate::opcodes::*;
use crate::regs::{LR, SCRATCH, SECOND_SCRATCH, SP, cc, x};

const PAGE_SHIFT: i64 = 12;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Arg {
    Reg(Reg),
    Zero,
    Imm(i64),
    Symbol(Symbol, u8),
    /// The label that a branch is printed with.
    Label,
}

pub struct Real<'a> {
    pub opcode: Opcode,
    pub size: u8,
    pub variant: u8,
    pub args: &'a [Arg],
    /// Marks the call in a TLS descriptor sequence for the linker.
    pub descriptor: Option<Symbol>,
}

pub type Out<'a> = dyn FnMut(&Real<'_>) + 'a;

fn put(out: &mut Out<'_>, opcode: Opcode, size: u8, variant: u8, args: &[Arg]) {
    out(&Real { opcode, size, variant, args, descriptor: None });
}

/// The opcode and immediate of a load or store at `offset`, if one instruction reaches it.
pub fn addressing(loads: bool, size: u8, offset: i64) -> Option<(Opcode, i64)> {
    let units = offset / i64::from(size);
    if offset % i64::from(size) == 0 && (0..4096).contains(&units) {
        return Some((if loads { LDR } else { STR }, units));
    }
    (-256..256).contains(&offset).then_some((if loads { LDUR } else { STUR }, offset))
}

pub fn constant(out: &mut Out<'_>, to: Reg, size: u8, value: i64) {
    let (value, size) =
        if size <= 4 || u32::try_from(value).is_ok() { (u64::from(value as u32), 4) } else { (value as u64, 8) };
    let count = |background| immediates::halfwords(value, size, background).count();
    let (first, background) = if count(u16::MAX) < count(0) { (MOVN, u16::MAX) } else { (MOVZ, 0) };
    if let Some(field) = immediates::logical(value, size).filter(|_| count(background) > 1) {
        return put(out, ORR_IMM, size, 0, &[Arg::Reg(to), Arg::Zero, Arg::Imm(field)]);
    }
    let mut parts = immediates::halfwords(value, size, background);
    let (part, shift) = parts.next().unwrap_or((background, 0));
    put(out, first, size, 0, &[Arg::Reg(to), Arg::Imm((part ^ background).into()), Arg::Imm(shift)]);
    parts.for_each(|(part, shift)| put(out, MOVK, size, 0, &[Arg::Reg(to), Arg::Imm(part.into()), Arg::Imm(shift)]));
}

/// `to = base + offset`, where either may be the stack pointer.
pub fn add_offset(out: &mut Out<'_>, to: Reg, base: Reg, offset: i64) {
    let (magnitude, [to, mut from]) = (offset.abs(), [to, base].map(Arg::Reg));
    if magnitude >> 24 != 0 {
        constant(out, SECOND_SCRATCH, 8, offset);
        return put(out, ADD_EXT, 8, 0, &[to, from, Arg::Reg(SECOND_SCRATCH), Arg::Imm(shift::UXTX)]);
    }
    for (part, shift) in [(magnitude >> PAGE_SHIFT, PAGE_SHIFT), (magnitude & 0xfff, 0)] {
        if part != 0 || (shift == 0 && from != to) {
            put(out, if offset < 0 { SUB_IMM } else { ADD_IMM }, 8, 0, &[to, from, Arg::Imm(part), Arg::Imm(shift)]);
            from = to;
        }
    }
}

/// A load or store at any offset.
pub fn access(out: &mut Out<'_>, loads: bool, size: u8, kind: u8, data: Arg, base: Reg, offset: i64) {
    let low = offset & 0xfff;
    let (base, reached) = match (addressing(loads, size, offset), addressing(loads, size, low)) {
        (Some(direct), _) => (base, direct),
        (_, rest) => {
            add_offset(out, SCRATCH, base, offset - rest.map_or(0, |_| low));
            (SCRATCH, rest.unwrap_or((if loads { LDR } else { STR }, 0)))
        }
    };
    put(out, reached.0, size, kind, &[data, Arg::Reg(base), Arg::Imm(reached.1)]);
}

pub fn data_kind(class: Class) -> u8 {
    if class == Class::Int { data::INT } else { data::VECTOR }
}

pub fn arg_of(operand: &Operand) -> Arg {
    match *operand {
        Operand::Reg(operand) => Arg::Reg(operand.reg),
        Operand::Imm(value) => Arg::Imm(value),
        Operand::Symbol { symbol, access } => Arg::Symbol(symbol, access),
        _ => Arg::Zero,
    }
}

fn copy(out: &mut Out<'_>, func: &Function, size: u8, to: Reg, from: Arg) {
    let mut through_slot = |loads: bool, slot, data: Arg| {
        let (slot, kind) =
            (&func.frame.slots[slot], if let Arg::Reg(reg) = data { data_kind(reg.class()) } else { data::INT });
        access(out, loads, size, kind, data, slot.base, slot.offset.into());
    };
    match (to.as_slot(), from) {
        _ if from == Arg::Reg(to) => {}
        (Some(slot), _) => through_slot(false, slot, from),
        (_, Arg::Reg(from)) if let Some(slot) = from.as_slot() => through_slot(true, slot, Arg::Reg(to)),
        _ if to.class() == Class::Int => put(out, ORR, size, 0, &[Arg::Reg(to), Arg::Zero, from, Arg::Imm(0)]),
        _ if size <= 8 => put(out, FMOV, size, 0, &[Arg::Reg(to), from]),
        _ => put(out, V_ORR, size, 0, &[Arg::Reg(to), from, from]),
    }
}

/// Hands `out` the real instructions that `inst` stands for.
pub fn expand(func: &Function, inst: &Inst, out: &mut Out<'_>) {
    let (mut args, operands, size) = ([Arg::Zero; 8], func.operands(inst), inst.size);
    args.iter_mut().zip(operands).for_each(|(arg, operand)| *arg = arg_of(operand));
    let [scratch, second] = [SCRATCH, SECOND_SCRATCH].map(Arg::Reg);
    let number = |value: u8| Arg::Imm(value.into());
    match (inst.opcode, args) {
        (Opcode::COPY, [Arg::Reg(to), from, ..]) => copy(out, func, size, to, from),
        (Opcode::CONSTANT, [Arg::Reg(to), Arg::Imm(0), ..]) if to.as_slot().is_some() => {
            copy(out, func, size, to, Arg::Zero)
        }
        (Opcode::CONSTANT, [Arg::Reg(to), Arg::Imm(value), ..]) if to.as_slot().is_some() => {
            constant(out, SECOND_SCRATCH, size, value);
            copy(out, func, size, to, second);
        }
        (Opcode::CONSTANT, [Arg::Reg(to), ..]) if to.class() == Class::Vector => {
            put(out, V_ZERO, 16, 0, &[args[0], Arg::Imm(0)])
        }
        (Opcode::CONSTANT, [Arg::Reg(to), Arg::Imm(value), ..]) => constant(out, to, size, value),
        (RETURN, _) => put(out, RET, 8, 0, &[Arg::Reg(LR)]),
        (MOV_ADDRESS, [to, Arg::Symbol(symbol, _), ..]) => {
            put(out, ADRP, 8, 0, &[to, Arg::Symbol(symbol, access::PAGE)]);
            put(out, ADD_IMM, 8, 0, &[to, to, Arg::Symbol(symbol, access::LOW), Arg::Imm(0)]);
        }
        (LOAD_GOT, [to, Arg::Symbol(symbol, page), ..]) => {
            put(out, ADRP, 8, 0, &[to, Arg::Symbol(symbol, page)]);
            put(out, LDR, 8, data::INT, &[to, to, Arg::Symbol(symbol, page + 1)]);
        }
        (TLS_CALL, [Arg::Symbol(symbol, _), ..]) => {
            let ([descriptor, resolver], low) =
                ([x(0), x(1)].map(Arg::Reg), Arg::Symbol(symbol, access::DESCRIPTOR_LOW));
            put(out, ADRP, 8, 0, &[descriptor, Arg::Symbol(symbol, access::DESCRIPTOR_PAGE)]);
            put(out, LDR, 8, data::INT, &[resolver, descriptor, low]);
            put(out, ADD_IMM, 8, 0, &[descriptor, descriptor, low, Arg::Imm(0)]);
            out(&Real { opcode: BLR, size: 8, variant: 0, args: &[resolver], descriptor: Some(symbol) });
        }
        (CMP_SWAP, [old, address, expected, new, ..]) => {
            put(out, LDAXR, size, 0, &[old, address]);
            put(out, SUBS_EXT, size.max(4), 0, &[Arg::Zero, old, expected, Arg::Imm(shift::extension(size, false))]);
            put(out, B_COND, 8, 0, &[number(cc::NE), Arg::Imm(12)]);
            put(out, STLXR, size, 0, &[scratch, new, address]);
            put(out, CBNZ, 4, 0, &[scratch, Arg::Imm(-16)]);
        }
        // Only a successful store shows that the two halves were read together, so a mismatch stores them back.
        (CMP_SWAP_PAIR, [low, high, status, address, expected_low, expected_high, new_low, new_high]) => {
            put(out, LDAXP, 8, 0, &[low, high, address]);
            put(out, SUBS, 8, 0, &[Arg::Zero, low, expected_low, Arg::Imm(0)]);
            put(out, CCMP, 8, 0, &[high, expected_high, Arg::Imm(0), number(cc::EQ)]);
            put(out, CSEL, 8, 0, &[scratch, new_low, low, number(cc::EQ)]);
            put(out, CSEL, 8, 0, &[second, new_high, high, number(cc::EQ)]);
            put(out, STLXP, 8, 0, &[status, scratch, second, address]);
            put(out, CBNZ, 4, 0, &[status, Arg::Imm(-24)]);
        }
        (V_CSEL, [to, from, Arg::Imm(code), ..]) => {
            put(out, B_COND, 8, 0, &[Arg::Imm(code ^ 1), Arg::Imm(8)]);
            put(out, V_ORR, 16, 0, &[to, from, from]);
        }
        (PROBE_DOWN, [bottom, ..]) => {
            let stack = Arg::Reg(SP);
            put(out, SUB_IMM, 8, 0, &[stack, stack, Arg::Imm(1), Arg::Imm(PAGE_SHIFT)]);
            put(out, SUBS_EXT, 8, 0, &[Arg::Zero, stack, bottom, Arg::Imm(shift::UXTX)]);
            put(out, B_COND, 8, 0, &[number(cc::LS), Arg::Imm(12)]);
            put(out, LDR, 8, data::INT, &[Arg::Zero, stack, Arg::Imm(0)]);
            put(out, B, 8, 0, &[Arg::Imm(-16)]);
            put(out, ADD_IMM, 8, 0, &[stack, bottom, Arg::Imm(0), Arg::Imm(0)]);
            put(out, LDR, 8, data::INT, &[Arg::Zero, stack, Arg::Imm(0)]);
        }
        _ => {
            put(out, inst.opcode, size, inst.variant, &args[..describe(inst.opcode).map_or(0, |row| row.fields.len())])
        }
    }
}

/// A branch of eight bytes skips a jump on the opposite condition.
pub fn expand_branch(func: &Function, branch: &Inst, size: u8, target: Arg, out: &mut Out<'_>) {
    if let Some(code) = branch.condition() {
        let (code, near) = if size == 8 { (code ^ 1, Arg::Imm(8)) } else { (code, target) };
        let tested = |index: usize| arg_of(&func.operands(branch)[index]);
        match code {
            cc::IS_ZERO | cc::NOT_ZERO => {
                put(out, if code == cc::IS_ZERO { CBZ } else { CBNZ }, branch.size, 0, &[tested(1), near])
            }
            cc::BIT_CLEAR | cc::BIT_SET => {
                put(out, if code == cc::BIT_CLEAR { TBZ } else { TBNZ }, branch.size, 0, &[tested(1), tested(2), near])
            }
            _ => put(out, B_COND, 8, 0, &[Arg::Imm(code.into()), near]),
        }
    }
    if branch.condition().is_none() || size == 8 {
        put(out, B, 8, 0, &[target]);
    }
}
