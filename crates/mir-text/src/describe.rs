//! Makes a file of functions that the pipeline has compiled.

use std::fmt::Write;

use limpid_ir::{Constant, Context, Module, Value};
use limpid_mir::{Function, Inst, MemoryAccess, Note, Opcode, Operand, RegSet, Spelling, Symbol, UnwindRule, Verbatim};

use crate::{BlockHeader, File, MachineFunction, Syntax};

/// `module_text` is the IR that `functions` came from, and `cx` its context.
pub fn describe(
    module_text: &str,
    cx: &Context,
    functions: Vec<(limpid_ir::Global, Function)>,
    syntax: &dyn Syntax,
) -> File {
    let functions = functions
        .into_iter()
        .map(|(global, func)| describe_function(cx, &cx.global(global).name, func, syntax))
        .collect();
    File {
        module: Module::default(),
        functions,
        module_text: module_text.lines().flat_map(|line| ["  ", line, "\n"]).collect(),
    }
}

fn quoted(name: &[u8]) -> String {
    let escape = |&byte: &u8| {
        if byte.is_ascii_graphic() && !b"\"\\".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("\\{byte:02X}")
        }
    };
    let is_plain = name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(byte))
        && !name.first().is_some_and(u8::is_ascii_digit);
    if is_plain {
        String::from_utf8_lossy(name).into_owned()
    } else {
        format!("\"{}\"", name.iter().map(escape).collect::<String>())
    }
}

fn symbol_text(cx: &Context, symbol: Symbol, literals: &mut Vec<Value>) -> String {
    match symbol {
        Symbol::JumpTable(table) => format!("%jump-table.{table}"),
        Symbol::Literal(value) => {
            let index = literals.iter().position(|&known| known == value).unwrap_or(literals.len());
            literals.extend((index == literals.len()).then_some(value));
            format!("%const.{index}")
        }
        Symbol::Named(value) => match cx.constant(value) {
            Some(Constant::Global(global)) if cx.global(global).name.is_empty() => {
                format!(
                    "@{}",
                    cx.globals().take_while(|other| other.0 != global).filter(|other| other.1.name.is_empty()).count()
                )
            }
            Some(Constant::Global(global)) => format!("@{}", quoted(&cx.global(global).name)),
            Some(Constant::External { name, .. }) => format!("&{}", quoted(name)),
            Some(Constant::BlockAddress { function, label }) => {
                format!("<mcsymbol .Laddress{}_{label}>", function.as_u32())
            }
            _ => unreachable!("only these constants have symbols"),
        },
    }
}

fn describe_function(cx: &Context, name: &[u8], mut func: Function, syntax: &dyn Syntax) -> MachineFunction {
    let (mut literals, mut block_headers) = (Vec::new(), vec![BlockHeader::default(); func.blocks.len()]);
    let order = func.layout.clone();
    order
        .iter()
        .enumerate()
        .for_each(|(number, block)| block_headers[block.as_u32() as usize].suffix = number.to_string());
    for (position, &block) in order.iter().enumerate() {
        let (mut insts, mut successors) = (Vec::new(), Vec::new());
        for inst in std::mem::take(&mut func.blocks[block].insts) {
            for operand in func.operands(&inst) {
                match *operand {
                    Operand::Block(target) => successors.push(target),
                    Operand::Symbol { symbol: Symbol::JumpTable(table), .. }
                        if inst.is(limpid_mir::InstFlags::TERMINATOR) =>
                    {
                        successors.extend(&func.jump_tables[table as usize])
                    }
                    _ => {}
                }
            }
            successors.extend(
                func.address_labels
                    .iter()
                    .map(|label| label.1)
                    .filter(|_| inst.is(limpid_mir::InstFlags::COMPUTED_GOTO)),
            );
            spell_out(cx, &mut func, &inst, syntax, &mut literals, &mut insts);
        }
        let last = insts.last().and_then(|last| func.note(last).spelling.as_ref()?.opcode.as_ref());
        let falls =
            !func.blocks[block].successors.is_empty() && last.is_none_or(|opcode| !syntax.ends_block(&opcode.0));
        successors.extend(order.get(position + 1).filter(|_| falls));
        successors.sort_unstable();
        successors.dedup();
        (func.blocks[block].insts, func.blocks[block].successors) = (insts, successors.into());
        block_headers[block.as_u32() as usize].states_successors = true;
    }
    let name = String::from_utf8_lossy(name).into_owned();
    let mut header = format!(
        "name:            '{}'\nalignment:       4\nnoVRegs:         true\nisSSA:           false\n",
        name.replace('\'', "''")
    );
    _ = writeln!(
        header,
        "frameInfo:\n  stackSize:       {}\n  adjustsStack:    {1}\n  hasCalls:        {1}",
        func.frame.size, func.frame.has_calls
    );
    for (id, &literal) in literals.iter().enumerate() {
        let (key, value) = (
            if id == 0 { "constants:\n" } else { "" },
            format!(
                "{} {}",
                limpid_ir_text::print_type(cx, cx.constant_type(literal)),
                limpid_ir_text::print_operand(cx, None, literal)
            ),
        );
        _ = writeln!(
            header,
            "{key}  - id:              {id}\n    value:           '{value}'\n    alignment:       {}",
            cx.size_of(cx.constant_type(literal))
        );
    }
    for (id, table) in func.jump_tables.iter().enumerate() {
        let blocks: Vec<String> =
            table.iter().map(|block| format!("'%bb.{}'", block_headers[block.as_u32() as usize].suffix)).collect();
        let key = if id == 0 { "jumpTable:\n  kind:            label-difference32\n  entries:\n" } else { "" };
        _ = writeln!(header, "{key}    - id:              {id}\n      blocks:          [ {} ]", blocks.join(", "));
    }
    let (live_ins, substitutions, virtual_regs, numbered, offsets) =
        (vec![RegSet::EMPTY; func.blocks.len()], Vec::new(), Vec::new(), Vec::new(), Vec::new());
    MachineFunction {
        name,
        func,
        live_ins,
        header,
        substitutions,
        block_headers,
        virtual_regs,
        numbered,
        highest_number: 0,
        offsets,
    }
}

/// Appends instructions that are printed as they stand in place of `inst`.
fn spell_out(
    cx: &Context,
    func: &mut Function,
    inst: &Inst,
    syntax: &dyn Syntax,
    literals: &mut Vec<Value>,
    out: &mut Vec<Inst>,
) {
    let mut lines =
        if func.is_silent(inst) || inst.opcode == Opcode::UNWIND { Vec::new() } else { syntax.spell(func, inst) };
    if let (Opcode::UNWIND, &[Operand::Imm(rule)]) = (inst.opcode, func.operands(inst)) {
        let name = |reg| syntax.register_name(Some(reg), if reg.class() == limpid_mir::Class::Int { 4 } else { 1 });
        let text = match func.unwind_rules[rule as usize] {
            UnwindRule::FrameAddress { reg, offset } => format!("def_cfa ${}, {offset}", name(reg)),
            UnwindRule::Saved { reg, offset } => format!("offset ${}, {offset}", name(reg)),
            UnwindRule::Restored(reg) => format!("restore ${}", name(reg)),
        };
        lines.push(crate::Spelled {
            opcode: "CFI_INSTRUCTION".into(),
            results: 0,
            operands: Vec::new(),
            rest: vec![text],
        });
    }
    let frame_flags =
        [(limpid_mir::InstFlags::PROLOGUE, "frame-setup"), (limpid_mir::InstFlags::EPILOGUE, "frame-destroy")];
    let flags: Vec<Box<str>> =
        frame_flags.into_iter().filter(|flag| inst.is(flag.0)).map(|flag| flag.1.into()).collect();
    for line in lines {
        let accesses = func.note(inst).accesses.iter().filter(|_| {
            !inst.is(limpid_mir::InstFlags::ORDERED)
                && line.opcode.starts_with(['L', 'S'])
                && line.opcode.contains(['R', 'P'])
                && !line.opcode.starts_with("SUB")
        });
        let verb = if line.opcode.starts_with('L') { "load" } else { "store" };
        let accesses = accesses
            .map(|_| MemoryAccess {
                text: Some(format!("({verb} (s{}))", 8 * u32::from(inst.size)).into()),
                ..MemoryAccess::default()
            })
            .collect();
        let mut verbatim = |text: String| {
            func.verbatim.push(Verbatim { text: text.into(), reads: RegSet::EMPTY, writes: RegSet::EMPTY });
            Operand::Verbatim(func.verbatim.len() as u32 - 1)
        };
        let mut operands: Vec<Operand> = Vec::new();
        for (operand, width) in line.operands {
            operands.push(match operand {
                Operand::Reg(operand) => Operand::Reg(limpid_mir::RegOperand { width, ..operand }),
                Operand::None => verbatim(format!("${}", syntax.register_name(None, width))),
                Operand::Symbol { symbol, access } => verbatim(format!(
                    "{}{}",
                    if width == 0 { "" } else { syntax.symbol_flags(access) },
                    symbol_text(cx, symbol, literals)
                )),
                other => other,
            });
        }
        operands.extend(line.rest.into_iter().map(verbatim));
        let spelling =
            Spelling { opcode: Some((line.opcode.into(), line.results)), flags: flags.clone(), ..Spelling::default() };
        let note = func.add_note(Note { accesses, spelling: Some(Box::new(spelling)) });
        out.push(Inst { note, ..func.new_inst(Opcode::FOREIGN, 0, &operands, None) });
    }
}
