//! AArch64's names in LLVM's MIR format.

use std::sync::LazyLock;

use limpid_mir::{
    AsmPiece, Class, Function, Inst, InstFlags, Marks, Opcode, Operand, Reg, RegOperand, RegSet, Role, Symbol,
};
use limpid_mir_text::{Named, Spelled, Syntax};
use rustc_hash::FxHashMap;

use crate::AArch64;
use crate::machine::{self, Arg, Real};
use crate::opcodes::*;
use crate::print::register_size;
use crate::regs::{self, CALLER_SAVED, FP, HALF_SAVED, LR, SCRATCH, SECOND_SCRATCH, SP, cc};

/// The operand of `mrs` that names `tpidr_el0`.
pub(crate) const THREAD_POINTER: i64 = 56962;

/// Says of inline assembly that it has side effects, and may load and store.
const ASSEMBLY_EFFECTS: u32 = 1 | 8 | 16;

/// The width that stands for the whole of a scalable vector register.
pub(crate) const SCALABLE: u8 = 32;

/// Starts of opcodes outside the table that only compute their results from their operands.
#[rustfmt::skip]
const PLAIN_ARITHMETIC: &[&str] = &[
    "COPY", "KILL", "IMPLICIT_DEF", "SUBREG_TO_REG", "INSERT_SUBREG", "REG_SEQUENCE", "MOV", "MVN", "ADD", "ADC", "ADR", "SUB", "SBC", "AND", "ORR",
    "ORN", "EOR", "EON", "BIC", "BIT", "BIF", "BSL", "BSP", "NEG", "NOT", "ABS", "MUL", "MLA", "MLS", "SMADD", "UMADD", "SMSUB", "UMSUB", "SMUL", "UMUL",
    "SMLA", "UMLA", "SADD", "UADD", "SSUB", "USUB", "SMAX", "SMIN", "UMAX", "UMIN", "SMOV", "UMOV", "SHL", "SHR", "SSH", "USH", "SSRA", "USRA", "SLI",
    "SRI", "CM", "CCM", "CNT", "CLS", "CLZ", "REV", "RBIT", "DUP", "INS", "EXT", "ZIP", "UZP", "TRN", "XTN", "TBL", "TBX", "SCVTF", "UCVTF", "FA", "FC",
    "FD", "FM", "FN", "FR", "FS", "MRS", "JumpTableDest",
];

/// LLVM's name for one member of a family.
fn opcode_name(row: &Description, size: u8, variant: u8) -> String {
    let (general, float) = (
        |size: u8| if size == 8 { "X" } else { "W" },
        |size: u8| ["B", "H", "S", "D", "Q"][size.max(1).ilog2().min(4) as usize],
    );
    let lanes = |kind: char| format!("v{}{kind}{}", 16 / variant.max(1), 8 * u32::from(variant));
    let narrow = ["B", "H", "W", "X", "X"][size.max(1).ilog2().min(4) as usize];
    let memory = match variant {
        data::INT if size < 4 => narrow.repeat(2),
        data::INT => narrow.to_owned(),
        data::VECTOR => float(size).to_owned(),
        _ if size == 4 => "SW".to_owned(),
        _ => format!("S{narrow}{}", general(data_size(size, variant))),
    };
    let parts = [
        ("{G}", general(size)),
        ("{g}", general(variant)),
        ("{F}", float(size)),
        ("{f}", float(variant)),
        ("{A}", narrow),
        ("{M}", &memory),
    ];
    let vectors = [("{V}", lanes('i')), ("{W}", lanes('f')), ("{B}", (8 * u32::from(variant)).to_string())];
    parts
        .into_iter()
        .chain(vectors.iter().map(|part| (part.0, &*part.1)))
        .fold(row.name.to_owned(), |name, (key, text)| name.replace(key, text))
}

static OPCODES: LazyLock<FxHashMap<String, (Opcode, u8, u8)>> = LazyLock::new(|| {
    let rows = (Opcode::FIRST_OF_TARGET..).map(Opcode).zip(TABLE).filter(|(_, row)| row.sizing != Sizing::Macro);
    rows.flat_map(|(opcode, row)| {
        row.members().into_iter().map(move |(size, variant)| (opcode_name(row, size, variant), (opcode, size, variant)))
    })
    .collect()
});

fn is_register(field: Field) -> bool {
    use Field::*;
    matches!(
        field,
        G(_) | Sp(_)
            | W(_)
            | X(_)
            | Gv(_)
            | Extended
            | Base
            | WriteBack
            | F(_)
            | Fv(_)
            | V(_)
            | Whole(_)
            | Exact(..)
            | Data(_)
    )
}

fn result_count(opcode: Opcode, row: &Description) -> usize {
    let count = |wanted: fn(&Field) -> bool| row.fields.iter().filter(|field| wanted(field)).count();
    match opcode {
        _ if row.has(Traits::LOADS) => count(|field| matches!(field, Field::Data(_) | Field::WriteBack)),
        _ if row.has(Traits::STORES) => count(|field| *field == Field::WriteBack),
        CCMP | CCMP_IMM | CCMN_IMM | FCMP | FCMP_ZERO | STLR | CBZ | CBNZ | TBZ | TBNZ | BR | BLR | RET => 0,
        LDAXP => 2,
        _ => row.fields.first().is_some_and(|&first| is_register(first)).into(),
    }
}

/// The fields in the order of LLVM's operands, which list a tied register twice.
fn listed_fields(row: &Description) -> impl Iterator<Item = Field> + '_ {
    row.fields.iter().take(row.has(Traits::TIED).into()).chain(row.fields).copied()
}

/// The bytes that LLVM names of listed operand `index`, where that is half of a vector register.
fn half_size(row: &Description, index: usize) -> Option<u8> {
    let written = index.saturating_sub(row.has(Traits::TIED).into());
    let mut arrangements =
        row.text.split('{').filter_map(|rest| rest.split_once("}.").filter(|it| it.0.parse() == Ok(written)));
    arrangements.any(|(_, rest)| ["8b", "4h", "2s", "1d"].iter().any(|half| rest.starts_with(half))).then_some(8)
}

fn spell_row(opcode: Opcode, size: u8, variant: u8, operands: &[Operand]) -> Spelled {
    let row = describe(opcode).expect("an AArch64 opcode");
    let (results, mut name, mut operands) =
        (result_count(opcode, row), opcode_name(row, size, variant), operands.to_vec());
    let is_from_file = operands.iter().any(|operand| operand.as_reg().is_some_and(|operand| operand.width != 0));
    if row.has(Traits::TIED) && !is_from_file {
        operands.insert(0, operands[0]);
    }
    let (fields, extension) =
        (listed_fields(row).collect::<Vec<_>>(), operands.get(3).and_then(Operand::imm).unwrap_or(0));
    if row.fields.contains(&Field::Extended) && register_size(Field::Extended, size, variant, extension) == 8 {
        name += "64";
    }
    let sized = operands.into_iter().enumerate().map(|(index, mut operand)| {
        if let (Operand::Reg(register), Some(&field)) = (&mut operand, fields.get(index)) {
            register.role = if field == Field::WriteBack {
                Role::EarlyDef
            } else if index < results {
                Role::Def
            } else {
                Role::Use
            };
        }
        (
            operand,
            fields.get(index).map_or(8, |&field| {
                if matches!(field, Field::Target(..)) {
                    0
                } else {
                    half_size(row, index).unwrap_or(register_size(field, size, variant, extension))
                }
            }),
        )
    });
    let uses_rounding = ["F", "SCVTF", "UCVTF"].iter().any(|start| name.starts_with(start))
        && !["FMOV", "FABS", "FNEG", "FCSEL"].iter().any(|start| name.starts_with(start));
    let implicit = [
        (row.has(Traits::WRITES_FLAGS), "implicit-def $nzcv"),
        (row.has(Traits::READS_FLAGS), "implicit $nzcv"),
        (uses_rounding, "implicit $fpcr"),
    ];
    Spelled {
        opcode: name,
        results,
        operands: sized.collect(),
        rest: implicit.into_iter().filter(|entry| entry.0).map(|entry| entry.1.to_owned()).collect(),
    }
}

fn spell_real(real: &Real<'_>, label: Operand) -> Spelled {
    let operands = real.args.iter().map(|&arg| match arg {
        Arg::Reg(reg) => Operand::read(reg),
        Arg::Zero => Operand::None,
        Arg::Imm(value) => Operand::Imm(value),
        Arg::Symbol(symbol, access) => Operand::Symbol { symbol, access },
        Arg::Label => label,
    });
    spell_row(real.opcode, real.size, real.variant, &operands.collect::<Vec<_>>())
}

/// A call or return, with the registers that it passes as implicit operands.
fn spell_exit(func: &Function, inst: &Inst) -> Spelled {
    let (opcode, explicit, rest): (_, _, &[&str]) = match inst.opcode {
        RETURN => ("RET", 0, &["undef $lr"]),
        B => ("TCRETURNdi", 1, &["0", "csr_aarch64_aapcs", "implicit $sp"]),
        BR => ("TCRETURNri", 1, &["0", "csr_aarch64_aapcs", "implicit $sp"]),
        TLS_CALL => ("TLSDESC_CALLSEQ", 1, &["implicit-def $nzcv", "implicit-def $lr", "implicit-def $x1"]),
        _ => (
            if inst.opcode == BL { "BL" } else { "BLR" },
            1,
            &["csr_aarch64_aapcs", "implicit-def $lr", "implicit $sp"],
        ),
    };
    let (callee, others) = func.operands(inst).split_at(explicit);
    let operands = callee.iter().map(|&callee| (callee, if callee.reg().is_some() { 8 } else { 0 })).collect();
    Spelled {
        opcode: opcode.to_owned(),
        results: 0,
        operands,
        rest: rest.iter().map(|&text| text.to_owned()).chain(implicit(others)).collect(),
    }
}

/// Loops and skips inside one instruction have no blocks to branch to, so they are written as assembly.
fn spell_as_assembly(func: &Function, inst: &Inst) -> Spelled {
    let mut text = Vec::new();
    if inst.opcode == Opcode::INLINE_ASM {
        let pieces = &func.inline_asm[func.operands(inst)[0].imm().unwrap_or(0) as usize];
        text.extend(pieces.iter().flat_map(|piece| if let AsmPiece::Text(text) = piece { &text[..] } else { &[] }));
    } else {
        machine::expand(func, inst, &mut |real| crate::print::instruction(real, &|_, _| {}, "", &mut text));
    }
    let escaped = |&byte: &u8| match byte {
        b'$' => "$$".to_owned(),
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    let text: String = text.iter().map(escaped).collect();
    let hidden = ["implicit $nzcv", "implicit-def $nzcv", "implicit-def $x16", "implicit-def $x17"];
    let rest = [format!("&\"{text}\""), ASSEMBLY_EFFECTS.to_string()].into_iter().chain(implicit(func.operands(inst)));
    let rest = rest.chain(hidden.map(str::to_owned)).collect();
    Spelled { opcode: "INLINEASM".into(), results: 0, operands: Vec::new(), rest }
}

/// The registers among `operands`, as implicit operands.
fn implicit(operands: &[Operand]) -> impl Iterator<Item = String> {
    operands.iter().filter_map(Operand::as_reg).flat_map(|operand| {
        let name = AArch64.register_name(Some(operand.reg), if operand.reg.class() == Class::Int { 8 } else { 16 });
        let [read, written] = ["implicit", "implicit-def"].map(|kind| format!("{kind} ${name}"));
        operand.reads().then_some(read).into_iter().chain(operand.writes().then_some(written))
    })
}

impl Syntax for AArch64 {
    fn read_register(&self, name: &str) -> Option<Named> {
        let part = |name: &str| {
            let width = [('w', 4), ('b', 1), ('h', 2), ('s', 4), ('q', 16), ('z', SCALABLE)]
                .into_iter()
                .find(|entry| name.starts_with(entry.0) && name != "sp");
            Some((regs::named(&name.replacen('z', "v", 1))?, width.map_or(8, |entry| entry.1)))
        };
        let is_untracked = ["noreg", "nzcv", "fpcr", "fpsr", "fpmr", "ffr", "vg", "za", "zt0"].contains(&name)
            || name.starts_with("za")
            || name.starts_with('p');
        Some(match part(name) {
            _ if matches!(name, "wzr" | "xzr") => Named::Zero,
            _ if is_untracked => Named::Several(RegSet::EMPTY),
            Some((reg, width)) if !name.contains('_') => Named::Part(reg, width),
            _ => Named::Several(
                name.split('_')
                    .filter(|member| !matches!(*member, "hi" | "wzr" | "xzr"))
                    .map(|member| Some(part(member)?.0))
                    .collect::<Option<_>>()?,
            ),
        })
    }

    fn register_name(&self, reg: Option<Reg>, size: u8) -> String {
        match (reg, size) {
            (Some(FP), 8) => "fp".into(),
            (Some(LR), 8) => "lr".into(),
            (Some(reg), SCALABLE) => format!("z{}", reg.number()),
            _ => regs::name(reg, size),
        }
    }

    fn read_opcode(&self, name: &str) -> (Opcode, u8, u8) {
        let is_plain = || {
            PLAIN_ARITHMETIC.iter().any(|start| name.starts_with(start))
                && !["SWAP", "MOPS", "CMP_"].iter().any(|word| name.contains(word))
        };
        OPCODES
            .get(name.strip_suffix("64").filter(|name| name.ends_with("rx")).unwrap_or(name))
            .copied()
            .unwrap_or_else(|| (Opcode::FOREIGN, 0, is_plain().into()))
    }

    fn only_computes(&self, name: &str) -> bool {
        let (opcode, _, variant) = self.read_opcode(name);
        describe(opcode).map_or(variant == 1, |row| !row.has(Traits::LOADS | Traits::STORES | Traits::ORDERED))
    }

    fn read_mask(&self, name: &str) -> Option<RegSet> {
        let is_usual = name.ends_with("_aapcs");
        (name.starts_with("csr_") || name.starts_with("CustomRegMask")).then_some(if is_usual {
            CALLER_SAVED | HALF_SAVED
        } else {
            RegSet(u64::MAX) - RegSet::of(&[SP])
        })
    }

    fn takes_zero(&self, inst: &Inst, index: usize) -> bool {
        describe(inst.opcode)
            .and_then(|row| listed_fields(row).nth(index))
            .is_some_and(|field| matches!(field, Field::Data(_)))
    }

    fn spell(&self, func: &Function, inst: &Inst) -> Vec<Spelled> {
        let (mut lines, operands) = (Vec::new(), func.operands(inst));
        let is_from_file = func.note(inst).spelling.is_some();
        match inst.opcode {
            Opcode::FOREIGN | Opcode::DEBUG | Opcode::UNWIND | Opcode::PAD => {}
            _ if is_from_file => lines.push(spell_row(inst.opcode, inst.size, inst.variant, operands)),
            Opcode::JUMP | Opcode::BRANCH => {
                machine::expand_branch(func, inst, 4, Arg::Label, &mut |real| lines.push(spell_real(real, operands[0])))
            }
            _ if inst.is(InstFlags::CALL | InstFlags::RETURN) => lines.push(spell_exit(func, inst)),
            LDR_INDEXED if let [_, start, index, table @ Operand::Symbol { .. }] = *operands => {
                let [target, entry] = [SECOND_SCRATCH, SCRATCH].map(Operand::write_early);
                let operands = vec![(target, 8), (entry, 8), (start, 8), (index, 8), (table, 0)];
                lines.push(Spelled { opcode: "JumpTableDest32".into(), results: 2, operands, rest: Vec::new() })
            }
            READ_THREAD_POINTER => lines.push(Spelled {
                opcode: "MRS".into(),
                results: 1,
                operands: vec![(operands[0], 8), (Operand::Imm(THREAD_POINTER), 0)],
                rest: vec!["implicit-def $nzcv".into()],
            }),
            CMP_SWAP | CMP_SWAP_PAIR | V_CSEL | PROBE_DOWN | READ_COUNTER | READ_FPCR | Opcode::INLINE_ASM => {
                lines.push(spell_as_assembly(func, inst))
            }
            _ => machine::expand(func, inst, &mut |real| lines.push(spell_real(real, Operand::None))),
        }
        lines
    }

    /// LLVM counts the entries of a jump table from the instruction that reads them, and does all the arithmetic there.
    fn prepare(&self, func: &mut Function) {
        for block in func.layout.clone() {
            let mut insts = std::mem::take(&mut func.blocks[block].insts);
            let last = |opcode| insts.iter().rposition(|inst| inst.opcode == opcode);
            if let [Some(load), Some(sum), Some(jump)] = [LDR_INDEXED, ADD, BR].map(last)
                && let [_, table @ Operand::Symbol { symbol: Symbol::JumpTable(_), .. }] = *func.operands(&insts[jump])
            {
                let operands = [&func.operands(&insts[load])[..3], &[table]].concat();
                insts[load].operands = func.add_operands(&operands);
                insts[sum].erase();
                insts[jump].operands = func.add_operands(&[Operand::read(SECOND_SCRATCH), table]);
            }
            func.blocks[block].insts = insts;
        }
    }

    fn symbol_flags(&self, access: u8) -> &'static str {
        [
            "target-flags(aarch64-page) ",
            "target-flags(aarch64-pageoff, aarch64-nc) ",
            "target-flags(aarch64-page, aarch64-got) ",
            "target-flags(aarch64-pageoff, aarch64-got, aarch64-nc) ",
            "target-flags(aarch64-page, aarch64-tls) ",
            "target-flags(aarch64-pageoff, aarch64-nc, aarch64-tls) ",
            "target-flags(aarch64-hi12, aarch64-tls) ",
            "target-flags(aarch64-pageoff, aarch64-nc, aarch64-tls) ",
        ]
        .get(usize::from(access))
        .unwrap_or(&"target-flags(aarch64-tls) ")
    }

    fn check(&self, func: &Function, inst: &Inst, is_strict: bool) -> Result<(), String> {
        let Some(row) = describe(inst.opcode) else { return Ok(()) };
        let is_explicit = |operand: &&Operand| {
            operand.as_reg().is_none_or(|operand: &RegOperand| !operand.marks.contains(Marks::IMPLICIT))
        };
        let operands: Vec<&Operand> = func.operands(inst).iter().take_while(is_explicit).collect();
        if operands.len() < listed_fields(row).count() {
            return Err(format!(
                "{} needs {} operands",
                opcode_name(row, inst.size, inst.variant),
                listed_fields(row).count()
            ));
        }
        for (index, (field, operand)) in listed_fields(row).zip(operands).enumerate() {
            let is_vector =
                matches!(field, Field::F(_) | Field::Fv(_) | Field::V(_) | Field::Whole(_) | Field::Exact(..))
                    || (matches!(field, Field::Data(_)) && inst.variant == data::VECTOR);
            let fits = match (*operand, field) {
                (Operand::Verbatim(_) | Operand::None, _) | (Operand::Block(_), Field::Target(..)) => true,
                (Operand::Reg(operand), _) if operand.reg.is_virtual() => is_register(field),
                (Operand::Reg(operand), _) => {
                    let size = half_size(row, index).unwrap_or(register_size(field, inst.size, inst.variant, 0));
                    is_register(field)
                        && (operand.reg.class() == Class::Vector) == is_vector
                        && (field == Field::Extended
                            || [0, if is_vector { size } else { size.max(4) }].contains(&operand.width))
                }
                (Operand::Imm(value), Field::Imm12 | Field::Scaled) => (0..4096).contains(&value),
                (Operand::Imm(value), Field::Unscaled) => (-256..256).contains(&value),
                (Operand::Imm(value), Field::PairOffset) => (-64..64).contains(&value),
                (Operand::Imm(value), Field::Cond(_)) => (0..cc::IS_ZERO.into()).contains(&value),
                (Operand::Imm(_), _) => !is_register(field),
                _ => false,
            };
            if !fits && (is_strict || row.has(Traits::LOADS | Traits::STORES)) {
                return Err(format!("operand {index} does not suit {}", opcode_name(row, inst.size, inst.variant)));
            }
        }
        Ok(())
    }

    fn ends_block(&self, name: &str) -> bool {
        matches!(name, "B" | "BR" | "RET" | "RET_ReallyLR") || name.starts_with("TCRETURN")
    }
}
