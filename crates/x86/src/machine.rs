//! Real instructions, with slots turned into addresses and shared opcodes into x86's own.

use limpid_mir::{Class, Function, Inst, InstFlags, Opcode, Operand, Reg, Slot, Symbol};

use crate::features::Features;
use crate::opcodes::{self as x86, Description, Traits};

/// On a read-modify-write instruction, the `lock` prefix. On a constant, leave to clobber the flags.
pub const SPECIAL: InstFlags = InstFlags::TARGET;

#[derive(Clone, Copy, PartialEq, Debug, Default)]
pub struct Memory {
    pub base: Option<Reg>,
    pub index: Option<Reg>,
    pub scale: u8,
    pub segment: u8,
    pub offset: i32,
    pub symbol: Option<(Symbol, u8)>,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Arg {
    Reg(Reg),
    Memory(Memory),
    Imm(i64),
    Symbol(Symbol, u8),
}

pub struct Real<'a> {
    pub description: &'static Description,
    pub size: u8,
    pub variant: u8,
    pub lock: bool,
    pub vex: bool,
    pub args: &'a [Arg],
}

fn slot_memory(func: &Function, slot: Slot, offset: i32) -> Memory {
    let data = &func.frame.slots[slot];
    Memory { base: Some(data.base), offset: data.offset + offset, ..Memory::default() }
}

/// The argument that starts `operands`, and how many of them it takes.
#[inline]
pub fn first_arg(func: &Function, operands: &[Operand]) -> Option<(Arg, usize)> {
    Some(match *operands.first()? {
        Operand::Reg(operand) => {
            (operand.reg.as_slot().map_or(Arg::Reg(operand.reg), |slot| Arg::Memory(slot_memory(func, slot, 0))), 1)
        }
        Operand::Imm(value) => (Arg::Imm(value), 1),
        Operand::Symbol { symbol, access } => (Arg::Symbol(symbol, access), 1),
        Operand::Memory { offset, scale, segment } => {
            let base = match operands[1] {
                Operand::Slot(slot) => slot_memory(func, slot, offset),
                Operand::Symbol { symbol, access } => {
                    Memory { symbol: Some((symbol, access)), offset, ..Memory::default() }
                }
                other => Memory { base: other.reg(), offset, ..Memory::default() },
            };
            let memory = match (base.base, operands[2].reg(), scale) {
                (None, index, 1) => Memory { base: index, segment, ..base },
                (_, index, _) => Memory { index, scale, segment, ..base },
            };
            (Arg::Memory(memory), 3)
        }
        _ => return None,
    })
}

pub fn load_opcode(class: Class, size: u8) -> Opcode {
    match (class, size) {
        (Class::Int, _) => x86::MOV,
        (_, ..=4) => x86::MOVSS,
        (_, 8) => x86::MOVSD,
        _ => x86::MOVUPS,
    }
}

pub fn store_opcode(class: Class, size: u8) -> Opcode {
    match (class, size) {
        (Class::Int, _) => x86::MOV,
        (_, ..=4) => x86::MOVSS_STORE,
        (_, 8) => x86::MOVSD_STORE,
        _ => x86::MOVUPS_STORE,
    }
}

/// Hands `out` the real instructions that `inst` stands for.
#[inline]
pub fn expand(func: &Function, inst: &Inst, features: Features, mut out: impl FnMut(&Real<'_>)) {
    let (mut args, mut count, mut rest) = ([Arg::Imm(0); 4], 0, func.operands(inst));
    while let Some((arg, taken)) = first_arg(func, rest).filter(|_| count < args.len()) {
        (args[count], rest) = (arg, &rest[taken..]);
        count += 1;
    }
    let (args, avx) = (&args[..count], features.contains(Features::AVX));
    let mut real = |opcode: Opcode, size: u8, variant: u8, args: &[Arg]| {
        let description = x86::describe(opcode).expect("an x86 opcode");
        let vex = description.has(Traits::VEX) || (avx && description.has(Traits::SSE));
        out(&Real { description, size, variant, lock: opcode == inst.opcode && inst.is(SPECIAL), vex, args });
    };
    match (inst.opcode, args) {
        (Opcode::COPY, [to, from]) if to == from => {}
        (Opcode::COPY, [Arg::Reg(to), Arg::Reg(_)]) if to.class() == Class::Vector => {
            real(x86::MOVAPS, inst.size, 0, args)
        }
        (Opcode::COPY, [Arg::Reg(to), _]) => real(load_opcode(to.class(), inst.size), inst.size, 0, args),
        (Opcode::COPY, [_, Arg::Reg(from)]) => real(store_opcode(from.class(), inst.size), inst.size, 0, args),
        (Opcode::CONSTANT, &[to @ Arg::Reg(reg), _]) if reg.class() == Class::Vector => {
            real(x86::XORPS, 16, 0, &[to; 3][..2 + usize::from(avx)])
        }
        (Opcode::CONSTANT, &[to @ Arg::Reg(_), Arg::Imm(0)]) if inst.is(SPECIAL) => real(x86::XOR, 4, 0, &[to, to]),
        // Writing the low half clears the high one.
        (Opcode::CONSTANT, &[to @ Arg::Reg(_), Arg::Imm(value)]) if inst.size <= 4 || u32::try_from(value).is_ok() => {
            real(x86::MOV, 4, 0, &[to, Arg::Imm((value as i32).into())]);
        }
        (Opcode::CONSTANT, _) => real(x86::MOV, inst.size, 0, args),
        (x86::CMOV_VECTOR, &[Arg::Reg(to), Arg::Reg(from)]) => {
            let is_long =
                if avx { from.number() >= 8 && to.number() >= 8 } else { from.number() >= 8 || to.number() >= 8 };
            real(x86::SKIP, 0, inst.variant ^ 1, &[Arg::Imm(3 + i64::from(avx) + i64::from(is_long))]);
            real(x86::MOVAPS, inst.size, 0, args);
        }
        (x86::TLS_CALL, &[index, callee]) => {
            real(x86::DATA16, 0, 0, &[]);
            real(x86::LEA, 8, 0, &[Arg::Reg(crate::regs::RDI), index]);
            real(x86::TLS_PREFIXES, 0, 0, &[]);
            real(x86::CALL, 8, 0, &[callee]);
        }
        (x86::JMP, _) if inst.variant != 0 => {
            real(x86::NOTRACK, 0, 0, &[]);
            real(x86::JMP, 8, 0, args);
        }
        _ => real(inst.opcode, inst.size, inst.variant, args),
    }
}
