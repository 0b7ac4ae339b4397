//! Prints instructions, and fills the operands into inline assembly.

use limpid_codegen::Labels;
use limpid_codegen::select::inline_asm::SYMBOLIC_CONSTANT;
use limpid_mir::{AsmPiece, Class, Function, Inst, Operand, Symbol};

use crate::immediates;
use crate::machine::{Arg, Real};
use crate::opcodes::{self, Field, Sizing, access, data, data_size};
use crate::regs::{self, cc};

const EXTENSIONS: [&str; 8] = ["uxtb", "uxth", "uxtw", "uxtx", "sxtb", "sxth", "sxtw", "sxtx"];

fn lane_letter(bytes: u8) -> char {
    ['b', 'h', 's', 'd'][bytes.ilog2() as usize]
}

/// The size of the register in operand `index`, which must be one.
pub fn register_size(field: Field, size: u8, variant: u8, extension: i64) -> u8 {
    use Field::*;
    match field {
        W(_) => 4,
        X(_) | Base | WriteBack => 8,
        Gv(_) => variant.max(4),
        Fv(_) => variant,
        Exact(_, bytes) => bytes,
        Extended if size == 8 && extension >> 3 & 3 == 3 => 8,
        Extended => 4,
        Data(_) => data_size(size, variant),
        V(_) | Whole(_) => 16,
        _ => size,
    }
}

fn operand(inst: &Real<'_>, fields: &[Field], index: usize) -> String {
    use Field::*;
    let number = |index: usize| if let Some(&Arg::Imm(value)) = inst.args.get(index) { value } else { 0 };
    let (value, size, lane) = (number(index), inst.size, inst.variant);
    match (fields[index], inst.args[index]) {
        (V(_), Arg::Reg(reg)) => format!("v{}.{}{}", reg.number(), 16 / lane, lane_letter(lane)),
        (Whole(_), Arg::Reg(reg)) => format!("v{}", reg.number()),
        (field, Arg::Reg(reg)) => regs::name(Some(reg), register_size(field, size, lane, number(index + 1))),
        (field, Arg::Zero) => regs::name(None, register_size(field, size, lane, number(index + 1))),
        (Cond(_), _) => cc::NAMES[value as usize].to_owned(),
        (Shift | Shift12 | Shift16 | IndexScaled, _) if value == 0 => String::new(),
        (Shift | Shift12 | Shift16, _) => {
            format!(", {} #{}", ["lsl", "lsr", "asr", "ror"][value as usize >> 6], value & 63)
        }
        (Extend, _) => format!(", {} #{}", EXTENSIONS[value as usize >> 3], value & 7),
        (Logical, _) => format!("#{:#x}", immediates::logical_value(value, size)),
        (Float, _) => format!("#{:.8}", immediates::float_value(value)),
        (Scaled | PairOffset, _) => format!("#{}", value * i64::from(size)),
        (IndexSigned, _) if fields[2] == W(16) => format!(", {}", EXTENSIONS[2 + 4 * value as usize]),
        (IndexSigned, _) => ["", ", lsl", ", sxtx", ", sxtx"][(2 * value + number(index + 1)) as usize].to_owned(),
        (IndexScaled, _) => format!(" #{}", size.ilog2()),
        (Lane | SourceLane, _) => format!(".{}[{value}]", lane_letter(lane)),
        (Target(..), _) => format!(".{value:+}"),
        _ => format!("#{value}"),
    }
}

pub fn instruction(inst: &Real<'_>, symbols: &dyn Fn(&mut Vec<u8>, Symbol), label: &str, out: &mut Vec<u8>) {
    let row = opcodes::describe(inst.opcode).expect("an AArch64 opcode");
    if let Some(symbol) = inst.descriptor {
        out.extend(b"\t.tlsdesccall ");
        symbols(out, symbol);
        out.push(b'\n');
    }
    out.push(b'\t');
    let mut rest = row.text.as_bytes();
    while let Some(&byte) = rest.first() {
        let &[b'{', key, b'}', ..] = rest else {
            out.push(byte);
            rest = &rest[1..];
            continue;
        };
        rest = &rest[3..];
        match inst.args.get(usize::from(key.wrapping_sub(b'0'))) {
            Some(&Arg::Symbol(symbol, access)) => {
                out.extend(access::PREFIXES[usize::from(access)].bytes());
                symbols(out, symbol);
            }
            Some(Arg::Label) => out.extend(label.bytes()),
            Some(_) => out.extend(operand(inst, row.fields, usize::from(key - b'0')).bytes()),
            None if inst.variant >= data::SIGNED_WORD => out.extend([b's', b"bhw"[inst.size.ilog2() as usize]]),
            None if inst.variant == data::INT && inst.size < 4 && row.sizing != Sizing::Pair => {
                out.push(lane_letter(inst.size) as u8)
            }
            None => {}
        }
    }
    out.push(b'\n');
}

pub fn inline_asm(func: &Function, inst: &Inst, pieces: &[AsmPiece], labels: &Labels<'_>) -> Result<Vec<u8>, String> {
    AsmPiece::fill(func, inst, pieces, |out, operands, size, modifier| {
        let text = match (operands, modifier) {
            (&[Operand::Block(block), ..], _) => labels.block(block),
            (&[Operand::Imm(0), ..], b'w' | b'x') => regs::name(None, if modifier == b'w' { 4 } else { 8 }),
            (&[Operand::Imm(value), ..], _) => if modifier == b'n' { value.wrapping_neg() } else { value }.to_string(),
            (&[Operand::Memory { offset, .. }, Operand::Symbol { symbol, .. }, ..], _) if size == SYMBOLIC_CONSTANT => {
                labels.write(out, symbol);
                if offset == 0 { String::new() } else { format!("{offset:+}") }
            }
            (&[Operand::Memory { .. }, Operand::Reg(base), ..], _) | (&[Operand::Reg(base), ..], b'a') => {
                format!("[{}]", regs::name(Some(base.reg), 8))
            }
            (&[Operand::Reg(operand), ..], 0) if operand.reg.class() == Class::Vector => {
                format!("v{}", operand.reg.number())
            }
            (&[Operand::Reg(operand), ..], _) => {
                let sizes = [(0, 8), (b'x', 8), (b'w', 4), (b'b', 1), (b'h', 2), (b's', 4), (b'd', 8), (b'q', 16)];
                let size = sizes.iter().find(|entry| entry.0 == modifier);
                regs::name(
                    Some(operand.reg),
                    size.ok_or_else(|| {
                        format!("inline assembly has the unknown operand modifier '{}'", modifier.escape_ascii())
                    })?
                    .1,
                )
            }
            _ => return Err("inline assembly names an operand that has no text".into()),
        };
        out.extend(text.bytes());
        Ok(())
    })
}
