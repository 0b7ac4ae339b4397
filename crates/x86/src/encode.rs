//! Turns instructions into bytes. Where there is a choice it takes the form that GNU as takes, so that printed
//! assembly has the same offsets.

use limpid_codegen::{Fixup, Sink};
use limpid_elf::abi;
use limpid_mir::{Class, Reg};

use crate::machine::{Arg, Memory, Real};
use crate::opcodes::{Form, Traits, access};
use crate::regs::{RAX, RBP, RSP};

const LOCK: u8 = 0xf0;
const OPERAND_SIZE: u8 = 0x66;

/// The parts of one instruction.
#[derive(Clone, Copy)]
struct Fields {
    code: u32,
    /// A register's number or an opcode extension.
    reg: u8,
    /// With `None`, `reg` is added to the opcode instead.
    rm: Option<Arg>,
    /// The register in a VEX prefix.
    extra: u8,
    /// Value and size.
    immediate: (i64, u8),
}

fn number(arg: Arg) -> u8 {
    match arg {
        Arg::Reg(reg) => reg.number(),
        _ => unreachable!("the form has a register here"),
    }
}

pub fn encode(inst: &Real<'_>, sink: &mut Sink) {
    let (description, size) = (inst.description, inst.size);
    let byte_form = u32::from(size == 1 && description.has(Traits::HAS_BYTE_FORM));
    let code =
        description.code - byte_form + if description.has(Traits::CONDITIONAL) { inst.variant.into() } else { 0 };
    let trailing = match inst.args.last() {
        Some(&Arg::Imm(value)) if description.has(Traits::IMM8) => (value, 1),
        _ => (0, 0),
    };
    let with = |code: u32, reg: u8, rm: Arg| Fields { code, reg, rm: Some(rm), extra: 0, immediate: trailing };
    let with_immediate = |code: u32, reg: u8, rm: Option<Arg>, immediate| Fields { code, reg, rm, extra: 0, immediate };
    let (extension, full) = (description.extension, size.min(4));
    let fields = match (description.form, inst.args) {
        (Form::Fixed(bytes), _) => return sink.bytes.extend_from_slice(bytes),
        (Form::Macro, &[Arg::Imm(length)]) => return sink.bytes.extend([0x70 + inst.variant, length as u8]),
        (Form::Transfer, &[Arg::Symbol(symbol, _)]) => {
            sink.fixups.push(Fixup {
                offset: sink.bytes.len() as u32 + 1,
                kind: abi::R_X86_64_PLT32,
                symbol,
                addend: -4,
            });
            return sink.bytes.extend([code as u8, 0, 0, 0, 0]);
        }
        (Form::Transfer, &[target]) => with(0xff, extension, target),
        (Form::Arithmetic, &[to, Arg::Imm(value)]) if size > 1 && i8::try_from(value).is_ok() => {
            with_immediate(0x83, extension, Some(to), (value, 1))
        }
        (Form::Arithmetic, &[Arg::Reg(RAX), Arg::Imm(value)]) => with_immediate(code + 4, 0, None, (value, full)),
        (Form::Arithmetic, &[to, Arg::Imm(value)]) => {
            with_immediate(0x81 - byte_form, extension, Some(to), (value, full))
        }
        (Form::Test, &[Arg::Reg(RAX), Arg::Imm(value)]) => with_immediate(0xa9 - byte_form, 0, None, (value, full)),
        (Form::Test, &[to, Arg::Imm(value)]) => with_immediate(0xf7 - byte_form, 0, Some(to), (value, full)),
        (Form::Test, &[reg, memory @ Arg::Memory(_)]) => with(code, number(reg), memory),
        (Form::Move, &[Arg::Reg(to), Arg::Imm(value)]) if size < 8 || i32::try_from(value).is_err() => {
            with_immediate(if size == 1 { 0xb0 } else { 0xb8 }, to.number(), None, (value, size))
        }
        (Form::Move, &[to, Arg::Imm(value)]) => with_immediate(0xc7 - byte_form, 0, Some(to), (value, full)),
        (Form::Arithmetic | Form::Move, &[to, from @ Arg::Memory(_)]) => with(code + 2, number(to), from),
        (Form::Arithmetic | Form::Move | Form::Test | Form::Store, &[to, from, ..]) => with(code, number(from), to),
        (Form::Single, &[operand]) => with(code, extension, operand),
        (Form::Shift, &[operand, Arg::Imm(1)]) => with(code - 2, extension, operand),
        (Form::Shift, &[operand, Arg::Imm(count)]) => with_immediate(code - 0x12, extension, Some(operand), (count, 1)),
        (Form::Shift, &[operand, _]) => with(code, extension, operand),
        // The storing form of this move fits the shorter VEX prefix.
        (Form::Load, &[to @ Arg::Reg(low), Arg::Reg(high)])
            if inst.vex && matches!(code, 0x0f28 | 0x0f10) && low.number() < 8 && high.number() >= 8 =>
        {
            with(code + 1, high.number(), to)
        }
        (Form::Load, &[to, from, ..]) => with(code, number(to), from),
        (Form::Extend, &[to, from]) if code == 0x0fbf && inst.variant == 4 => with(0x63, number(to), from),
        (Form::Extend, &[to, from]) => with(code - u32::from(inst.variant == 1), number(to), from),
        (Form::Multiply, &[to, from, Arg::Imm(factor)]) if i8::try_from(factor).is_ok() => {
            with_immediate(0x6b, number(to), Some(from), (factor, 1))
        }
        (Form::Multiply, &[to, from, Arg::Imm(factor)]) => with_immediate(code, number(to), Some(from), (factor, full)),
        (Form::Register, &[reg]) => with_immediate(code, number(reg), None, (0, 0)),
        (Form::Binary, &[to, left, right, ..]) if inst.vex => {
            Fields { extra: number(left), ..with(code, number(to), right) }
        }
        (Form::Binary, &[to, right, ..]) => with(code, number(to), right),
        (Form::Blend, &[to, left, right, mask]) => Fields {
            extra: number(left),
            immediate: (i64::from(number(mask)) << 4, 1),
            ..with(code, number(to), right)
        },
        (Form::MaskedStore, &[to, mask, from]) => Fields { extra: number(mask), ..with(code, number(from), to) },
        (Form::Controlled, &[to, from, control]) => Fields { extra: number(control), ..with(code, number(to), from) },
        (Form::Extended, &[to, from, ..]) if inst.vex => Fields { extra: number(to), ..with(code, extension, from) },
        (Form::Extended, &[operand, _]) => with(code, extension, operand),
        (form, args) => unreachable!("'{}' of form {form:?} cannot take {args:?}", description.name),
    };
    write(inst, fields, sink);
}

/// Whether an operand is one of the four byte registers that exist only with a REX prefix.
fn names_new_byte_register(inst: &Real<'_>) -> bool {
    let is_new =
        |arg: &Arg| matches!(arg, Arg::Reg(reg) if reg.class() == Class::Int && (4..8).contains(&reg.number()));
    match inst.description.form {
        Form::Extend => inst.variant == 1 && is_new(&inst.args[1]),
        _ => inst.size == 1 && inst.args.iter().any(is_new),
    }
}

#[inline]
fn write(inst: &Real<'_>, fields: Fields, sink: &mut Sink) {
    let description = inst.description;
    let [_, _, escape, opcode] = fields.code.to_be_bytes();
    let (prefix, map) = match (fields.code >> 8, escape) {
        (0, _) => (0, 0),
        (_, 0x38) => ((fields.code >> 24) as u8, 2),
        (_, 0x3a) => ((fields.code >> 24) as u8, 3),
        _ => ((fields.code >> 16) as u8, 1),
    };
    let sized = description.has(Traits::SIZED) || description.form == Form::Extend;
    let wide = description.has(Traits::ALWAYS_WIDE)
        || (inst.vex && description.has(Traits::VEX_WIDE))
        || (inst.size == 8 && (sized || description.has(Traits::WIDENS)));
    let high = |reg: Option<Reg>| reg.map_or(0, |reg| reg.number() >> 3);
    let (memory, extensions) = match fields.rm {
        Some(Arg::Memory(memory)) => (Some(memory), fields.reg >> 3 << 2 | high(memory.index) << 1 | high(memory.base)),
        Some(rm) => (None, fields.reg >> 3 << 2 | number(rm) >> 3),
        None => (None, fields.reg >> 3),
    };
    let bytes = &mut sink.bytes;
    bytes.reserve(16);
    if let Some(Memory { segment: segment @ 1.., .. }) = memory {
        bytes.push(segment);
    }
    let mut has_rex = false;
    if inst.vex {
        let prefix_code = [0, OPERAND_SIZE, 0xf3, 0xf2].iter().position(|&known| known == prefix).unwrap_or(0) as u8;
        let last = (!fields.extra & 15) << 3 | u8::from(inst.size == 32) << 2 | prefix_code;
        if map == 1 && !wide && extensions & 3 == 0 {
            bytes.extend([0xc5, (!extensions & 4) << 5 | last]);
        } else {
            bytes.extend([0xc4, !extensions << 5 | map, u8::from(wide) << 7 | last]);
        }
    } else {
        let halves =
            if description.form == Form::Extend && map == 2 { inst.variant == 2 } else { sized && inst.size == 2 };
        for (present, byte) in [(halves, OPERAND_SIZE), (inst.lock, LOCK), (prefix != 0, prefix)] {
            if present {
                bytes.push(byte);
            }
        }
        has_rex = wide || extensions != 0 || names_new_byte_register(inst);
        if has_rex {
            bytes.push(0x40 | u8::from(wide) << 3 | extensions);
        }
        bytes.extend_from_slice([&[][..], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]][usize::from(map)]);
    }
    match (fields.rm, memory) {
        (_, Some(memory)) => {
            bytes.push(opcode);
            write_address(fields.reg & 7, memory, fields.immediate.1, has_rex, sink);
        }
        (Some(rm), _) => bytes.extend([opcode, 0xc0 | (fields.reg & 7) << 3 | number(rm) & 7]),
        (None, _) => bytes.push(opcode + (fields.reg & 7)),
    }
    sink.bytes.extend_from_slice(&fields.immediate.0.to_le_bytes()[..fields.immediate.1.into()]);
}

#[inline]
fn write_address(reg: u8, memory: Memory, bytes_after: u8, has_rex: bool, sink: &mut Sink) {
    const HAS_INDEX_BYTE: u8 = 4;
    const NO_BASE: u8 = 5;
    let is_relative = memory.symbol.is_some_and(|(_, access)| access != access::THREAD_OFFSET);
    let (mode, offset_size) = match memory.base {
        None => (0, 4),
        Some(_) if memory.symbol.is_some() || i8::try_from(memory.offset).is_err() => (2, 4),
        Some(base) if memory.offset != 0 || base.number() & 7 == RBP.number() => (1, 1),
        Some(_) => (0, 0),
    };
    let base = memory.base.map_or(NO_BASE, |base| base.number() & 7);
    if is_relative || (memory.index.is_none() && memory.base.is_some() && base != RSP.number()) {
        sink.bytes.push(mode << 6 | reg << 3 | base);
    } else {
        let index = memory
            .index
            .map_or(RSP.number() << 3, |index| (memory.scale.ilog2() as u8) << 6 | (index.number() & 7) << 3);
        sink.bytes.extend([mode << 6 | reg << 3 | HAS_INDEX_BYTE, index | base]);
    }
    let Some((symbol, access)) = memory.symbol else {
        return sink.bytes.extend_from_slice(&memory.offset.to_le_bytes()[..offset_size]);
    };
    let kind = match access {
        access::GOT if has_rex => abi::R_X86_64_REX_GOTPCRELX,
        access::GOT => abi::R_X86_64_GOTPCRELX,
        access::GOT_THREAD_OFFSET => abi::R_X86_64_GOTTPOFF,
        access::THREAD_OFFSET => abi::R_X86_64_TPOFF32,
        access::TLS_INDEX => abi::R_X86_64_TLSGD,
        _ => abi::R_X86_64_PC32,
    };
    let addend = i64::from(memory.offset) - if is_relative { 4 + i64::from(bytes_after) } else { 0 };
    sink.fixups.push(Fixup { offset: sink.bytes.len() as u32, kind, symbol, addend });
    sink.bytes.extend([0; 4]);
}

pub fn branch(condition: Option<u8>, size: u8, distance: i64, out: &mut Vec<u8>) {
    let offset = (distance - i64::from(size)) as i32;
    match (condition, size) {
        (_, 2) => return out.extend([condition.map_or(0xeb, |code| 0x70 + code), offset as u8]),
        (Some(code), _) => out.extend([0x0f, 0x80 + code]),
        (None, _) => out.push(0xe9),
    }
    out.extend(offset.to_le_bytes());
}

pub fn pad(mut count: usize, out: &mut Vec<u8>) {
    const NO_OPS: [&[u8]; 10] = [
        &[0x90],
        &[0x66, 0x90],
        &[0x0f, 0x1f, 0x00],
        &[0x0f, 0x1f, 0x40, 0x00],
        &[0x0f, 0x1f, 0x44, 0x00, 0x00],
        &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
        &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
        &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
        &[0x66, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
        &[0x66, 0x2e, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    ];
    while count > 0 {
        let no_op = NO_OPS[count.min(NO_OPS.len()) - 1];
        out.extend_from_slice(no_op);
        count -= no_op.len();
    }
}
