//! Makes a file of functions that the pipeline has compiled.

use std::fmt::Write;

use limpid_ir::{Constant, Context, Editor, Global, Module, Value};
use limpid_ir_text::{FunctionText, NodeNumbers};
use limpid_mir::{Function, Inst, MemoryAccess, Note, Opcode, Operand, RegSet, Spelling, Symbol, UnwindRule, Verbatim};
use rustc_hash::FxHashMap;

use crate::debug_values::{DebugValues, Line};
use crate::read::label_number;
use crate::{BlockHeader, File, MachineFunction, Syntax};

/// A function before and after code generation.
pub type Compiled = (limpid_ir::Function, Function);

/// A module's text, and what machine code can refer to in it.
pub struct Printed {
    text: String,
    numbers: NodeNumbers,
    /// The names of the blocks whose addresses are taken.
    labels: FxHashMap<(Global, u32), String>,
}

impl Printed {
    pub fn new(module: &Module) -> Printed {
        let ((text, numbers), mut labels) = (limpid_ir_text::print_with_node_numbers(module), FxHashMap::default());
        for body in module.functions().filter(|body| body.blocks().any(|block| body.address_label(block).is_some())) {
            let mut names = FunctionText::new(&module.context, body);
            let named = |block| Some(((body.global(), body.address_label(block)?), names.block(block)));
            labels.extend(body.blocks().filter_map(named));
        }
        Printed { text: String::from_utf8_lossy(&text).into_owned(), numbers, labels }
    }
}

/// What symbols are spelled with.
struct Names<'a> {
    cx: &'a Context,
    printed: &'a Printed,
    /// The constant pool so far.
    literals: Vec<Value>,
}

/// `printed` is the module that `functions` came from, and `cx` its context.
pub fn describe(printed: &Printed, cx: &Context, functions: Vec<Compiled>, syntax: &dyn Syntax) -> File {
    let describe = |(mut body, mut func): Compiled| {
        syntax.prepare(&mut func);
        let global = body.global();
        let debug = DebugValues::new(Editor::new(cx, &mut body), &func, &printed.numbers, syntax);
        describe_function(Names { cx, printed, literals: Vec::new() }, global, func, &debug, syntax)
    };
    let functions = functions.into_iter().map(describe).collect();
    File {
        module: Module::default(),
        functions,
        module_text: printed.text.lines().flat_map(|line| ["  ", line, "\n"]).collect(),
    }
}

pub(crate) fn quoted(name: &[u8]) -> String {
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

fn symbol_text(names: &mut Names<'_>, symbol: Symbol) -> String {
    let (cx, literals) = (names.cx, &mut names.literals);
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
                let function_name = symbol_text(names, Symbol::Named(function.into()));
                format!("blockaddress({function_name}, %ir-block.{})", names.printed.labels[&(function, label)])
            }
            _ => unreachable!("only these constants have symbols"),
        },
    }
}

fn describe_function(
    mut names: Names<'_>,
    global: Global,
    mut func: Function,
    debug: &DebugValues<'_>,
    syntax: &dyn Syntax,
) -> MachineFunction {
    let (cx, mut block_headers) = (names.cx, vec![BlockHeader::default(); func.blocks.len()]);
    let order = func.layout.clone();
    order
        .iter()
        .enumerate()
        .for_each(|(number, block)| block_headers[block.as_u32() as usize].suffix = number.to_string());
    for &(label, block) in &func.address_labels {
        let (suffix, name) =
            (&mut block_headers[block.as_u32() as usize].suffix, &names.printed.labels[&(global, label)]);
        *suffix = format!("{} (ir-block-address-taken %ir-block.{name})", label_number(suffix));
    }
    for (position, &block) in order.iter().enumerate() {
        let (mut insts, mut successors) = (Vec::new(), Vec::new());
        append(debug.at_start_of(&func, block), &mut func, &mut insts);
        let code = std::mem::take(&mut func.blocks[block].insts);
        let prologue_end = code.iter().rposition(|inst| inst.is(limpid_mir::InstFlags::PROLOGUE));
        for (index, inst) in code.into_iter().enumerate() {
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
            append(debug.before(&func, &inst), &mut func, &mut insts);
            let start = insts.len();
            spell_out(&mut names, &mut func, &inst, syntax, &mut insts);
            let result = insts[start..].last().and_then(|last| func.operands(last).first()?.as_reg());
            let result = result.filter(|operand| operand.writes()).map(|operand| operand.reg).into_iter().collect();
            let (number, lines) = debug.results_of(&func, &inst, result);
            let (location, end) = (inst.loc.and_then(|loc| debug.location(loc)), insts.len());
            for (position, spelled) in
                insts.iter_mut().enumerate().skip(start).filter(|_| inst.opcode != Opcode::UNWIND)
            {
                func.respell(spelled, |spelling| {
                    spelling.trailers.extend(location.as_deref().map(Box::from));
                    spelling.number = number.filter(|_| position + 1 == end);
                });
            }
            append(lines, &mut func, &mut insts);
            if prologue_end == Some(index) {
                append(debug.in_frame(&func), &mut func, &mut insts);
            }
        }
        let last = insts.iter().rfind(|inst| inst.opcode != Opcode::DEBUG).map(|last| func.spelled_opcode(last));
        let falls = !func.blocks[block].successors.is_empty() && last.is_none_or(|opcode| !syntax.ends_block(opcode));
        successors.extend(order.get(position + 1).filter(|_| falls));
        successors.sort_unstable();
        successors.dedup();
        (func.blocks[block].insts, func.blocks[block].successors) = (insts, successors.into());
        block_headers[block.as_u32() as usize].states_successors = true;
    }
    let name = String::from_utf8_lossy(&cx.global(global).name).into_owned();
    let mut header = format!(
        "name:            '{}'\nalignment:       4\nnoVRegs:         true\nisSSA:           false\ndebugInstrRef:   true\n",
        name.replace('\'', "''")
    );
    _ = writeln!(
        header,
        "frameInfo:\n  stackSize:       {}\n  adjustsStack:    {1}\n  hasCalls:        {1}",
        func.frame.size, func.frame.has_calls
    );
    for (id, &literal) in names.literals.iter().enumerate() {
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
            cx.size_of(cx.constant_type(literal)).next_power_of_two().max(4)
        );
    }
    for (id, table) in func.jump_tables.iter().enumerate() {
        let blocks: Vec<String> = table
            .iter()
            .map(|block| format!("'%bb.{}'", label_number(&block_headers[block.as_u32() as usize].suffix)))
            .collect();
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

fn append(lines: Vec<Line>, func: &mut Function, out: &mut Vec<Inst>) {
    for (opcode, text) in lines {
        let operands = [func.add_verbatim(Verbatim::text(text))];
        let inst = out.push_mut(func.new_inst(Opcode::DEBUG, 0, &operands, None));
        func.respell(inst, |spelling| spelling.opcode = Some((opcode.into(), 0)));
    }
}

/// Appends instructions that are printed as they stand in place of `inst`.
fn spell_out(names: &mut Names<'_>, func: &mut Function, inst: &Inst, syntax: &dyn Syntax, out: &mut Vec<Inst>) {
    let mut lines =
        if func.is_silent(inst) || inst.opcode == Opcode::UNWIND { Vec::new() } else { syntax.spell(func, inst) };
    if let (Opcode::UNWIND, &[Operand::Imm(rule)]) = (inst.opcode, func.operands(inst)) {
        let name = |reg| syntax.register_name(Some(reg), if reg.class() == limpid_mir::Class::Int { 4 } else { 1 });
        let text = match func.unwind_rules[rule as usize] {
            UnwindRule::FrameAddress { reg, offset } => format!("def_cfa ${}, {offset}", name(reg)),
            UnwindRule::Saved { reg, offset } => format!("offset ${}, {offset}", name(reg)),
            UnwindRule::ToggleSigning => "negate_ra_sign_state".to_owned(),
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
        let mut verbatim = |text: String| func.add_verbatim(Verbatim::text(text));
        let mut operands: Vec<Operand> = Vec::new();
        for (operand, width) in line.operands {
            operands.push(match operand {
                Operand::Reg(operand) => Operand::Reg(limpid_mir::RegOperand { width, ..operand }),
                Operand::None => verbatim(format!("${}", syntax.register_name(None, width))),
                Operand::Symbol { symbol, access } => verbatim(format!(
                    "{}{}",
                    if width == 0 { "" } else { syntax.symbol_flags(access) },
                    symbol_text(names, symbol)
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
