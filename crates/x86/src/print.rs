//! Prints instructions in AT&T syntax, and fills the operands into inline assembly.

use limpid_codegen::Labels;
use limpid_codegen::select::inline_asm::SYMBOLIC_CONSTANT;
use limpid_mir::{AsmPiece, Class, Function, Inst, Operand, Symbol};

use crate::machine::{Arg, Memory, Real, first_arg};
use crate::opcodes::{Form, SEGMENT_FS, Traits, access};
use crate::regs::{self, cc};

pub type SymbolWriter<'a> = &'a dyn Fn(&mut Vec<u8>, Symbol);

fn put(out: &mut Vec<u8>, text: impl AsRef<str>) {
    out.extend_from_slice(text.as_ref().as_bytes());
}

fn suffix(size: u8) -> &'static str {
    ["b", "w", "l", "q"][size.ilog2().min(3) as usize]
}

fn mnemonic(inst: &Real<'_>) -> String {
    let description = inst.description;
    let mut name = format!("{}{}", if inst.vex && description.has(Traits::SSE) { "v" } else { "" }, description.name);
    if description.has(Traits::CONDITIONAL) {
        name += cc::NAMES[usize::from(inst.variant)];
    }
    match (description.form, inst.args) {
        (Form::Move, [_, Arg::Imm(value)]) if i32::try_from(*value).is_err() => name += "absq",
        (Form::Extend, _) if description.name == "crc32" => name += suffix(inst.variant),
        (Form::Extend, _) => name = name + suffix(inst.variant) + suffix(inst.size),
        _ if description.has(Traits::SIZED) || description.name.starts_with("cvtsi") => name += suffix(inst.size),
        _ if inst.size == 8 && description.has(Traits::WIDENS | Traits::SSE) && name.ends_with('d') => {
            name = format!("{}q", &name[..name.len() - 1])
        }
        _ => {}
    }
    name
}

pub fn instruction(inst: &Real<'_>, symbols: SymbolWriter<'_>, out: &mut Vec<u8>) {
    let description = inst.description;
    out.push(b'\t');
    match (description.form, inst.args) {
        (Form::Macro, &[Arg::Imm(length)]) => {
            return put(out, format!("j{} .+{}\n", cc::NAMES[usize::from(inst.variant)], length + 2));
        }
        // The assembler would shorten a jump to a function nearby.
        (Form::Transfer, [Arg::Symbol(..)]) if description.name == "jmp" => put(out, "{disp32} "),
        _ if inst.lock => put(out, "lock "),
        _ => {}
    }
    put(out, mnemonic(inst));
    let last_register = inst.args.iter().rposition(|arg| !matches!(arg, Arg::Imm(_)));
    let rm_position = if description.form == Form::Store { Some(0) } else { last_register };
    for (position, &arg) in inst.args.iter().enumerate().rev() {
        put(out, if position + 1 == inst.args.len() { "\t" } else { ", " });
        let is_general = matches!(arg, Arg::Reg(reg) if reg.class() == Class::Int);
        let size = match (description.form, position) {
            (Form::Extend, 1) => inst.variant,
            (Form::Shift, 1) | (Form::Store, 2) => 1,
            _ if description.has(Traits::NARROW) && Some(position) == rm_position => 16,
            (_, 0) if description.has(Traits::NARROW_RESULT) => 16,
            _ if is_general && description.has(Traits::SSE) && inst.size != 8 => 4,
            _ => inst.size,
        };
        if description.form == Form::Transfer && !matches!(arg, Arg::Symbol(..)) {
            out.push(b'*');
        }
        operand(arg, size, symbols, out);
    }
    out.push(b'\n');
}

fn operand(arg: Arg, size: u8, symbols: SymbolWriter<'_>, out: &mut Vec<u8>) {
    match arg {
        Arg::Reg(reg) => put(out, format!("%{}", regs::name(reg, size))),
        Arg::Imm(value) => put(out, format!("${value}")),
        Arg::Symbol(symbol, access) => {
            displacement(Memory { symbol: Some((symbol, access)), ..Memory::default() }, symbols, out)
        }
        Arg::Memory(memory) => {
            if memory.segment != 0 {
                put(out, if memory.segment == SEGMENT_FS { "%fs:" } else { "%gs:" });
            }
            if memory.symbol.is_some() || memory.offset != 0 || memory.base.is_none() {
                displacement(memory, symbols, out);
            }
            let base = memory.base.map(|base| format!("%{}", regs::name(base, 8))).unwrap_or_default();
            match (memory.symbol, memory.index) {
                (Some((_, access)), _) if access != access::THREAD_OFFSET => put(out, "(%rip)"),
                (_, Some(index)) => put(out, format!("({base},%{},{})", regs::name(index, 8), memory.scale)),
                _ if base.is_empty() => {}
                _ => put(out, format!("({base})")),
            }
        }
    }
}

fn displacement(memory: Memory, symbols: SymbolWriter<'_>, out: &mut Vec<u8>) {
    let Some((symbol, access)) = memory.symbol else { return put(out, memory.offset.to_string()) };
    symbols(out, symbol);
    put(out, access::SUFFIXES[usize::from(access)]);
    if memory.offset != 0 {
        put(out, format!("{:+}", memory.offset));
    }
}

fn intel_memory(memory: Memory, symbols: SymbolWriter<'_>, out: &mut Vec<u8>) {
    if memory.segment != 0 {
        put(out, if memory.segment == SEGMENT_FS { "fs:" } else { "gs:" });
    }
    out.push(b'[');
    let relative = memory.symbol.filter(|(_, access)| *access != access::THREAD_OFFSET).map(|_| "rip".to_owned());
    let base = memory.base.map(|base| regs::name(base, 8)).or(relative);
    for term in base.into_iter().chain(memory.index.map(|index| format!("{}*{}", regs::name(index, 8), memory.scale))) {
        put(out, term + " + ");
    }
    displacement(memory, symbols, out);
    out.push(b']');
}

pub fn branch(condition: Option<u8>, size: u8, label: &str, out: &mut Vec<u8>) {
    let name = condition.map_or("mp", |code| cc::NAMES[usize::from(code)]);
    put(out, format!("\t{}j{name}\t{label}\n", if size > 2 { "{disp32} " } else { "" }));
}

pub fn inline_asm(func: &Function, inst: &Inst, pieces: &[AsmPiece], labels: &Labels<'_>) -> Result<Vec<u8>, String> {
    let (is_intel, symbols): (_, SymbolWriter<'_>) = (inst.variant != 0, &|out, symbol| labels.write(out, symbol));
    AsmPiece::fill(func, inst, pieces, |out, operands, size, modifier| {
        let is_bare = is_intel || matches!(modifier, b'c' | b'P' | b'p' | b'a' | b'V');
        let sigil = |sigil: &'static str| if is_bare && !(modifier == b'a' && sigil == "%") { "" } else { sigil };
        match (first_arg(func, operands).map(|arg| arg.0), modifier) {
            (None, _) => match operands[0] {
                Operand::Block(block) => put(out, labels.block(block)),
                _ => put(out, format!("{}st({size})", sigil("%"))),
            },
            (Some(Arg::Imm(value)), b'n') => put(out, value.wrapping_neg().to_string()),
            (Some(Arg::Imm(value)), _) => put(out, format!("{}{value}", sigil("$"))),
            (Some(Arg::Memory(memory)), _) if size == SYMBOLIC_CONSTANT && modifier != b'a' => {
                put(out, if is_intel && modifier == 0 { "offset " } else { sigil("$") });
                displacement(memory, symbols, out);
            }
            (Some(Arg::Memory(mut memory)), _) => {
                memory.offset += if modifier == b'H' { 8 } else { 0 };
                put(out, if modifier == b'A' { "*" } else { "" });
                if is_intel {
                    intel_memory(memory, symbols, out)
                } else {
                    operand(Arg::Memory(memory), size, symbols, out)
                }
            }
            (Some(Arg::Reg(reg)), _) => {
                let name = match modifier {
                    b'h' => ["ah", "ch", "dh", "bh"]
                        .get(usize::from(reg.number()))
                        .ok_or("inline assembly wants a high byte that the register lacks")?
                        .to_string(),
                    b'b' => regs::name(reg, 1),
                    b'w' => regs::name(reg, 2),
                    b'k' => regs::name(reg, 4),
                    b'q' | b'a' | b'x' | b'A' => regs::name(reg, 8),
                    b't' => regs::name(reg, 32),
                    0 | b'V' | b'P' => regs::name(reg, size),
                    other => {
                        return Err(format!(
                            "inline assembly has the unknown operand modifier '{}'",
                            other.escape_ascii()
                        ));
                    }
                };
                let name = format!("{}{name}", if modifier == b'P' && !is_intel { "%" } else { sigil("%") });
                put(
                    out,
                    match modifier {
                        b'a' => format!("({name})"),
                        b'A' => format!("*{name}"),
                        _ => name,
                    },
                );
            }
            (Some(symbol), _) => operand(symbol, size, symbols, out),
        }
        Ok(())
    })
}
