//! Turns instructions into words.

use limpid_codegen::{Fixup, Sink};
use limpid_elf::abi::{self, RelocationType};

use crate::machine::{Arg, Real};
use crate::opcodes::{self, Field, Sizing, access, data};

const WIDE: u32 = 1 << 31;
const VECTOR: u32 = 1 << 26;
const LOADS: u32 = 1 << 22;

fn float_type(size: u8) -> u32 {
    [3, 0, 1][size.ilog2() as usize - 1]
}

fn sized(bits: u32, sizing: Sizing, size: u8, variant: u8) -> u32 {
    let wide = |size: u8| if size == 8 { WIDE } else { 0 };
    match (sizing, variant) {
        (Sizing::Fixed | Sizing::Implied | Sizing::Macro, _) => bits,
        (Sizing::Int, _) => bits | wide(size),
        (Sizing::Bitfield, _) => bits | wide(size) | wide(size) >> 9,
        (Sizing::Single, data::VECTOR) => bits | VECTOR | size.ilog2() << 30 | u32::from(size == 16) << 23,
        (Sizing::Single, data::SIGNED_WORD) => bits | size.ilog2() << 30 | 1 << 23,
        (Sizing::Single, data::SIGNED) => bits & !LOADS | size.ilog2() << 30 | 1 << 23,
        (Sizing::Single | Sizing::Access, _) => bits | size.ilog2() << 30,
        (Sizing::Pair, data::VECTOR) => bits | VECTOR | (size.ilog2() - 2) << 30,
        (Sizing::Pair, _) => bits | wide(size) | u32::from(variant == data::SIGNED) << 30,
        (Sizing::Float, _) => bits | float_type(size) << 22,
        (Sizing::FloatToFloat, _) => bits | float_type(variant) << 22 | float_type(size) << 15,
        (Sizing::Convert, _) => bits | wide(variant) | float_type(size) << 22,
        (Sizing::Lanes, _) => bits | variant.ilog2() << 22,
        (Sizing::FloatLanes, _) => bits | u32::from(variant == 8) << 22,
    }
}

fn relocation(inst: &Real<'_>, access: u8) -> RelocationType {
    let adds = inst.opcode == opcodes::ADD_IMM;
    match access {
        _ if inst.opcode == opcodes::BL => abi::R_AARCH64_CALL26,
        _ if inst.opcode == opcodes::B => abi::R_AARCH64_JUMP26,
        access::PAGE => abi::R_AARCH64_ADR_PREL_PG_HI21,
        access::LOW if adds => abi::R_AARCH64_ADD_ABS_LO12_NC,
        access::LOW => [
            abi::R_AARCH64_LDST8_ABS_LO12_NC,
            abi::R_AARCH64_LDST16_ABS_LO12_NC,
            abi::R_AARCH64_LDST32_ABS_LO12_NC,
            abi::R_AARCH64_LDST64_ABS_LO12_NC,
            abi::R_AARCH64_LDST128_ABS_LO12_NC,
        ][inst.size.ilog2() as usize],
        access::GOT_PAGE => abi::R_AARCH64_ADR_GOT_PAGE,
        access::GOT_LOW => abi::R_AARCH64_LD64_GOT_LO12_NC,
        access::THREAD_GOT_PAGE => abi::R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21,
        access::THREAD_GOT_LOW => abi::R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC,
        access::THREAD_HIGH => abi::R_AARCH64_TLSLE_ADD_TPREL_HI12,
        access::THREAD_LOW => abi::R_AARCH64_TLSLE_ADD_TPREL_LO12_NC,
        access::DESCRIPTOR_PAGE => abi::R_AARCH64_TLSDESC_ADR_PAGE21,
        _ if adds => abi::R_AARCH64_TLSDESC_ADD_LO12,
        _ => abi::R_AARCH64_TLSDESC_LD64_LO12,
    }
}

fn field_bits(field: Field, value: i64, inst: &Real<'_>) -> u32 {
    use Field::*;
    let (bits, lane) = (value as u32, u32::from(inst.variant));
    let within = |width: u8| bits & ((1 << width) - 1);
    match field {
        G(at)
        | Sp(at)
        | W(at)
        | X(at)
        | Gv(at)
        | F(at)
        | Fv(at)
        | V(at)
        | Whole(at)
        | Exact(at, _)
        | Data(at)
        | Bits(at, _)
        | Position(at)
        | Cond(at) => bits << at,
        Extended => bits << 16,
        Base => bits << 5,
        WriteBack | Page => 0,
        TestedBit => bits >> 5 << 31 | within(5) << 19,
        Shift => bits >> 6 << 22 | within(6) << 10,
        Extend | Imm12 | Logical | Scaled => bits << 10,
        Shift12 => (bits / 12) << 22,
        Shift16 => (bits / 16) << 21,
        Float => bits << 13,
        Unscaled => within(9) << 12,
        PairOffset => within(7) << 15,
        IndexSigned => bits << 15,
        IndexScaled => bits << 12,
        Lane => ((2 * bits + 1) * lane) << 16 | u32::from(inst.opcode == opcodes::UMOV && lane == 8) << 30,
        SourceLane => (bits * lane) << 11,
        ShiftLeft => (8 * lane + bits) << 16,
        ShiftRight => (16 * lane - bits) << 16,
        Target(at, width) => (bits >> 2 & ((1 << width) - 1)) << at,
    }
}

pub fn encode(inst: &Real<'_>, sink: &mut Sink) {
    let row = opcodes::describe(inst.opcode).expect("an AArch64 opcode");
    let (mut word, offset) = (sized(row.bits, row.sizing, inst.size, inst.variant), sink.bytes.len() as u32);
    sink.fixups.extend(inst.descriptor.map(|symbol| Fixup {
        offset,
        kind: abi::R_AARCH64_TLSDESC_CALL,
        symbol,
        addend: 0,
    }));
    for (&field, &arg) in row.fields.iter().zip(inst.args) {
        let value = match arg {
            Arg::Reg(reg) => reg.number().into(),
            Arg::Zero | Arg::Label => 31,
            Arg::Imm(value) => value,
            Arg::Symbol(symbol, access) => {
                sink.fixups.push(Fixup { offset, kind: relocation(inst, access), symbol, addend: 0 });
                0
            }
        };
        word |= field_bits(field, value, inst);
    }
    sink.bytes.extend(word.to_le_bytes());
}
