//! Prints functions as LLVM does.

use std::fmt::Write;

use limpid_mir::{Block, Inst, Marks, Opcode, Operand, Reg, RegOperand, Role};

use crate::instruction::MARKS;
use crate::read::{entry_value, label_number};
use crate::{FIRST_VALUE, File, MachineFunction, Spelled, Syntax};

struct Writer<'a> {
    syntax: &'a dyn Syntax,
    function: &'a MachineFunction,
    substitutions: Vec<String>,
    highest_number: u32,
}

pub fn write(file: &File, syntax: &dyn Syntax) -> String {
    let mut out = if file.module_text.is_empty() { String::new() } else { format!("--- |\n{}...\n", file.module_text) };
    for function in &file.functions {
        let mut writer =
            Writer { syntax, function, substitutions: Vec::new(), highest_number: function.highest_number };
        // LLVM prints the nameless labels of outlined functions' CFI, and cannot read them.
        let body: Vec<String> =
            function.func.layout.iter().map(|&block| writer.block(block).replace("<mcsymbol >", "")).collect();
        writer
            .substitutions
            .sort_by_key(|entry| label_number(entry.trim_start_matches("{ srcinst: ")).parse::<u32>().ok());
        let substitutions: String =
            function.substitutions.iter().chain(&writer.substitutions).map(|entry| format!("\n  - {entry}")).collect();
        let substitutions = if substitutions.is_empty() { " []" } else { &substitutions };
        _ = write!(
            out,
            "---\n{}debugValueSubstitutions:{substitutions}\nbody:             |\n{}...\n",
            one_variable_per_slot(&with_current_classes(function)),
            body.join("  \n")
        );
    }
    out
}

impl Writer<'_> {
    fn label(&self, block: Block) -> String {
        format!("%bb.{}", label_number(&self.function.block_headers[block.as_u32() as usize].suffix))
    }

    fn block(&mut self, block: Block) -> String {
        let (data, header) = (&self.function.func.blocks[block], &self.function.block_headers[block.as_u32() as usize]);
        let mut out = format!("  bb.{}:\n", header.suffix);
        if header.states_successors {
            let weight = |index: usize| header.weights.get(index).and_then(Option::as_deref).unwrap_or_default();
            let successors: Vec<String> =
                data.successors.iter().enumerate().map(|(index, &to)| self.label(to) + weight(index)).collect();
            _ = writeln!(out, "    successors: {}", successors.join(", "));
        }
        if !header.live_ins.is_empty() {
            _ = writeln!(out, "    liveins: {}", header.live_ins);
        }
        if header.states_successors || !header.live_ins.is_empty() {
            out += "  \n";
        }
        data.insts.iter().for_each(|inst| self.instruction(inst, &mut out));
        out
    }

    /// The instruction number and operand that `operand` was in the file, if they had a number.
    fn origin(&self, operand: &Operand) -> Option<(u32, usize)> {
        self.function
            .numbered
            .get(operand.as_reg().filter(|operand| operand.writes())?.value.index().checked_sub(FIRST_VALUE)?)
            .copied()
    }

    fn instruction(&mut self, inst: &Inst, out: &mut String) {
        let func = &self.function.func;
        let (note, unspelled) = (func.note(inst), Default::default());
        let spelling = note.spelling.as_deref().unwrap_or(&unspelled);
        let lines = match &spelling.opcode {
            _ if inst.opcode == Opcode::NOP => return,
            Some((opcode, results)) => {
                let sized = self.syntax.spell(func, inst).pop().map(|spelled| spelled.operands).unwrap_or_default();
                let operands = func
                    .operands(inst)
                    .iter()
                    .enumerate()
                    .map(|(index, &operand)| (operand, sized.get(index).map_or(8, |sized| sized.1)));
                vec![Spelled {
                    opcode: opcode.to_string(),
                    results: *results,
                    operands: operands.collect(),
                    rest: Vec::new(),
                }]
            }
            // A pass found the value already in its register, where a debugger can still be told to look.
            None if func.is_silent(inst) => {
                let origin = func.operands(inst).first().and_then(|result| Some((result.reg()?, self.origin(result)?)));
                let Some((reg, origin)) = origin else { return };
                let number = self.renumber([(origin, 0)]).unwrap_or(0);
                _ = writeln!(out, "    DBG_PHI ${}, {number}", self.syntax.register_name(Some(reg), inst.size));
                return;
            }
            None => self.syntax.spell(func, inst),
        };
        for line in lines {
            let moved: Vec<_> = line
                .operands
                .iter()
                .zip(0..)
                .filter_map(|(operand, index)| Some((self.origin(&operand.0)?, index)))
                .collect();
            let number = spelling.number.or_else(|| self.renumber(moved));
            let mut operands = line
                .operands
                .iter()
                .enumerate()
                .map(|(index, &(operand, size))| self.operand(operand, size, index < line.results));
            let results: Vec<String> = operands.by_ref().take(line.results).collect();
            let (locations, others): (Vec<_>, Vec<_>) = spelling
                .trailers
                .iter()
                .map(|trailer| trailer.to_string())
                .partition(|trailer| trailer.starts_with("debug-location"));
            let rest: Vec<String> = operands
                .chain(line.rest)
                .chain(others)
                .chain(number.map(|number| format!("debug-instr-number {number}")))
                .chain(locations)
                .collect();
            let accesses: Vec<&str> = note.accesses.iter().filter_map(|access| access.text.as_deref()).collect();
            let flags: String = spelling.flags.iter().flat_map(|flag| [flag, " "]).collect();
            let joined = |before: &str, parts: String, after: &str| {
                if parts.is_empty() { parts } else { format!("{before}{parts}{after}") }
            };
            let bundled: String = spelling.bundled.iter().map(|line| format!("      {line}\n")).collect();
            _ = writeln!(
                out,
                "    {}{flags}{}{}{}{}",
                joined("", results.join(", "), " = "),
                line.opcode,
                joined(" ", rest.join(", "), ""),
                joined(" :: ", accesses.join(", "), ""),
                joined(" {\n", bundled, "    }")
            );
        }
    }

    /// A new instruction number, with a substitution for each value that moved to one of its operands.
    fn renumber(&mut self, moved: impl IntoIterator<Item = ((u32, usize), usize)>) -> Option<u32> {
        let (number, count) = (self.highest_number.saturating_add(1), self.substitutions.len());
        let entry = |((source, from), to)| {
            format!("{{ srcinst: {source}, srcop: {from}, dstinst: {number}, dstop: {to}, subreg: 0 }}")
        };
        self.substitutions.extend(moved.into_iter().map(entry));
        (self.substitutions.len() > count).then(|| {
            self.highest_number = number;
            number
        })
    }

    fn operand(&self, operand: Operand, size: u8, is_result: bool) -> String {
        match operand {
            Operand::Reg(operand) => self.register(operand, size, is_result),
            Operand::Imm(number) => number.to_string(),
            Operand::Block(block) => self.label(block),
            Operand::Verbatim(index) => self.function.func.verbatim[index as usize].text.to_string(),
            _ => format!("${}", self.syntax.register_name(None, size)),
        }
    }

    fn register(&self, operand: RegOperand, size: u8, is_result: bool) -> String {
        let kind = match (operand.marks.contains(Marks::IMPLICIT), operand.writes()) {
            (true, true) => "implicit-def ",
            (true, false) => "implicit ",
            (false, true) if !is_result => "def ",
            _ => "",
        };
        let marked = |marks: &[(&str, Marks)]| {
            marks
                .iter()
                .filter(|mark| operand.marks.contains(mark.1))
                .flat_map(|mark| [mark.0, " "])
                .collect::<String>()
        };
        let early = if operand.role == Role::EarlyDef { "early-clobber " } else { "" };
        let name = match operand
            .reg
            .index()
            .checked_sub(Reg::PHYSICAL_COUNT)
            .and_then(|index| self.function.virtual_regs.get(index))
        {
            Some((number, class)) if operand.writes() && !class.is_empty() => format!("%{number}:{class}"),
            Some((number, _)) => format!("%{number}"),
            None => format!(
                "${}",
                self.syntax.register_name(Some(operand.reg), if operand.width == 0 { size } else { operand.width })
            ),
        };
        format!("{kind}{}{early}{}{name}", marked(&MARKS[..4]), marked(&MARKS[4..]))
    }
}

/// LLVM prints all the variables of a shared stack slot run together, and cannot read that. Keeps the first.
fn one_variable_per_slot(header: &str) -> String {
    let first_node = |(index, part): (usize, &str)| {
        let Some((key, value)) = part.split_once('\'').filter(|_| index > 0) else { return part.to_owned() };
        let mut depth = 0;
        let end = value.char_indices().skip(1).find(|&(_, letter)| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            depth == 0 && matches!(letter, '!' | '\'')
        });
        match (end, value.find('\'')) {
            (Some((end, _)), Some(quote)) if end < quote => format!("{key}'{}{}", &value[..end], &value[quote..]),
            _ => part.to_owned(),
        }
    };
    header.split("debug-info-").enumerate().map(first_node).collect::<Vec<_>>().join("debug-info-")
}

/// The header, whose list of registers must agree with the body on their classes.
fn with_current_classes(function: &MachineFunction) -> String {
    let classes: rustc_hash::FxHashMap<&str, &str> =
        function.virtual_regs.iter().map(|(number, class)| (&**number, &**class)).collect();
    let updated = |line: &str| {
        let (old, new) = (entry_value(line, "class")?, classes.get(entry_value(line, "id")?)?);
        Some(line.replacen(&format!("class: {old}"), &format!("class: {new}"), 1))
    };
    function.header.lines().map(|line| updated(line).unwrap_or_else(|| line.to_owned()) + "\n").collect()
}
