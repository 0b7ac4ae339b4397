//! Reads one instruction.

use limpid_mir::{
    Block, Class, Inst, InstFlags, Marks, Note, Opcode, Operand, Reg, RegOperand, RegSet, Role, Spelling, Verbatim,
    VirtualReg,
};
use rustc_hash::FxHashMap;

use crate::read::{Result, Source, label_number};
use crate::{FIRST_VALUE, MachineFunction, Named, Syntax, memory};

pub(crate) const MARKS: [(&str, Marks); 6] = [
    ("internal", Marks::INTERNAL),
    ("dead", Marks::DEAD),
    ("killed", Marks::KILLED),
    ("undef", Marks::UNDEF),
    ("renamable", Marks::RENAMABLE),
    ("debug-use", Marks::DEBUG),
];

const TRAILERS: [&str; 8] = [
    "pre-instr-symbol",
    "post-instr-symbol",
    "heap-alloc-marker",
    "pcsections",
    "mmra",
    "cfi-type",
    "deactivation-symbol",
    "debug-location",
];

pub(crate) struct InstructionReader<'a> {
    pub source: Source<'a>,
    pub syntax: &'a dyn Syntax,
    pub scope: memory::Scope<'a>,
    pub blocks: FxHashMap<&'a str, Block>,
    /// From the function's list of registers.
    pub classes: FxHashMap<String, String>,
    pub virtual_regs: FxHashMap<&'a str, Reg>,
    pub function: MachineFunction,
}

/// Splits at each `separator` that is outside brackets, strings and comments.
pub(crate) fn split_outside<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut depth, mut in_string, mut in_comment) = (Vec::new(), 0, 0i32, false, false);
    for (at, letter) in text.char_indices() {
        match letter {
            '"' if !in_comment => in_string = !in_string,
            _ if in_string => {}
            '/' if text[at..].starts_with("/*") || text[..at].ends_with('*') => in_comment = !text[..at].ends_with('*'),
            _ if in_comment => {}
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ if depth == 0 && at >= start && text[at..].starts_with(separator) => {
                parts.push(text[start..at].trim());
                start = at + separator.len();
            }
            _ => {}
        }
    }
    parts.push(text[start..].trim());
    parts
}

impl<'a> InstructionReader<'a> {
    pub fn block(&self, text: &str) -> Result<Block> {
        let found = text.strip_prefix("%bb.").and_then(|label| self.blocks.get(label_number(label)));
        found.copied().map_or_else(|| self.source.fail(text, "there is no such block"), Ok)
    }

    pub fn register(&self, text: &str) -> Result<Named> {
        text.strip_prefix('$')
            .and_then(|name| self.syntax.read_register(name))
            .map_or_else(|| self.source.fail(text, "there is no such register"), Ok)
    }

    pub fn instruction(&mut self, line: &'a str, bundled: Vec<Box<str>>) -> Result<Inst> {
        let (code, accesses) = match split_outside(line, "::")[..] {
            [code, accesses] => (code, split_outside(accesses, ",")),
            _ => (line, Vec::new()),
        };
        let (results, mut rest) = match split_outside(code, "=")[..] {
            [results, rest] => (split_outside(results, ","), rest),
            _ => (Vec::new(), code),
        };
        let mut spelling = Spelling { bundled, ..Spelling::default() };
        let name = loop {
            let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, &rest[rest.len()..]));
            rest = after.trim_start();
            match word.chars().next() {
                Some(first)
                    if first.is_ascii_uppercase()
                        && word.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_') =>
                {
                    break word;
                }
                Some(first) if first.is_ascii_lowercase() => spelling.flags.push(word.into()),
                _ => return self.source.fail(word, "expected an opcode"),
            }
        };
        let (opcode, size, variant) = match name {
            "CFI_INSTRUCTION" => (Opcode::UNWIND, 0, 0),
            _ if name.starts_with("DBG_") || name == "JUMP_TABLE_DEBUG_INFO" => (Opcode::DEBUG, 0, 0),
            "BUNDLE" => (Opcode::FOREIGN, 0, spelling.bundled.iter().all(|line| self.only_computes(line)).into()),
            _ => self.syntax.read_opcode(name),
        };
        let mut inst = Inst { variant, ..self.function.func.new_inst(opcode, size, &[], None) };
        let mut operands = Vec::new();
        let uses = if opcode == Opcode::UNWIND { vec![rest] } else { split_outside(rest, ",") };
        for text in results.iter().chain(&uses).copied().filter(|text| !text.is_empty()) {
            if let Some(number) = text.strip_prefix("debug-instr-number") {
                spelling.number = Some(number.trim().parse().or_else(|_| self.source.fail(text, "expected a number"))?);
            } else if TRAILERS.iter().any(|trailer| text.starts_with(trailer)) {
                spelling.trailers.push(text.into());
            } else {
                let is_result = operands.len() < results.len();
                operands.push(self.operand(text, &inst, operands.len(), is_result)?);
            }
        }
        self.name_values(spelling.number, &mut operands);
        if name == "DBG_PHI" {
            self.function.highest_number =
                self.function.highest_number.max(operands.get(1).and_then(Operand::imm).unwrap_or(0) as u32);
        }
        spelling.opcode = Some((name.into(), results.len()));
        inst.flags.set(InstFlags::PROLOGUE, spelling.flags.iter().any(|flag| &**flag == "frame-setup"));
        inst.flags.set(InstFlags::EPILOGUE, spelling.flags.iter().any(|flag| &**flag == "frame-destroy"));
        inst.flags.set(InstFlags::ORDERED, accesses.iter().any(|access| memory::is_ordered(access)));
        let accesses = accesses.into_iter().map(|access| self.scope.access(access)).collect();
        let func = &mut self.function.func;
        (inst.operands, inst.note) =
            (func.add_operands(&operands), func.add_note(Note { accesses, spelling: Some(Box::new(spelling)) }));
        self.function.offsets.push(self.source.offset(line));
        Ok(inst)
    }

    /// Whether a line inside a bundle touches nothing but physical registers.
    fn only_computes(&self, line: &str) -> bool {
        let name = line.split(' ').find(|word| word.starts_with(|first: char| first.is_ascii_uppercase()));
        !line.contains(['%', ':']) && name.is_some_and(|name| self.syntax.only_computes(name))
    }

    fn name_values(&mut self, number: Option<u32>, operands: &mut [Operand]) {
        let Some(number) = number else { return };
        self.function.highest_number = self.function.highest_number.max(number);
        for (index, operand) in operands.iter_mut().enumerate() {
            if let Operand::Reg(operand) = operand
                && operand.writes()
            {
                operand.value = Reg::from_index(FIRST_VALUE + self.function.numbered.len());
                self.function.numbered.push((number, index));
            }
        }
    }

    fn verbatim(&mut self, text: &str, reads: RegSet, writes: RegSet) -> Operand {
        self.function.func.add_verbatim(Verbatim { reads, writes, ..Verbatim::text(text) })
    }

    fn operand(&mut self, text: &'a str, inst: &Inst, index: usize, is_result: bool) -> Result<Operand> {
        if let Ok(number) = text.parse() {
            return Ok(Operand::Imm(number));
        }
        if text.starts_with("%bb.") {
            return self.block(text).map(Operand::Block);
        }
        let (mut role, mut marks, mut name) = (if is_result { Role::Def } else { Role::Use }, Marks::empty(), text);
        while let Some((word, rest)) = name.split_once(' ') {
            match (word, MARKS.iter().find(|mark| mark.0 == word)) {
                (_, Some(mark)) => marks |= mark.1,
                ("implicit", _) => marks |= Marks::IMPLICIT,
                ("implicit-def" | "def", _) => {
                    (role, marks) = (Role::Def, marks | if word == "def" { Marks::empty() } else { Marks::IMPLICIT })
                }
                ("early-clobber", _) => role = Role::EarlyDef,
                _ => break,
            }
            name = rest.trim_start();
        }
        let operand = |reg: Reg, width: u8| {
            Operand::Reg(RegOperand { value: Reg::NONE, width, marks, ..RegOperand::new(reg, role) })
        };
        if name.starts_with('$') && inst.opcode != Opcode::UNWIND {
            let plain = name.split('(').next().unwrap_or(name);
            let regs = match self.register(plain)? {
                Named::Part(reg, width) if plain == name => return Ok(operand(reg, width)),
                Named::Zero if name == text && self.syntax.takes_zero(inst, index) => return Ok(Operand::None),
                Named::Part(reg, _) => RegSet::of(&[reg]),
                Named::Several(regs) => regs,
                Named::Zero => RegSet::EMPTY,
            };
            return Ok(if role == Role::Use {
                self.verbatim(text, regs, RegSet::EMPTY)
            } else {
                self.verbatim(text, RegSet::EMPTY, regs)
            });
        }
        let (number, class) =
            name.strip_prefix('%').map_or(("", ""), |name| name.split_once(':').unwrap_or((name, "")));
        if !number.is_empty()
            && number.chars().chain(class.chars()).all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        {
            return Ok(operand(self.virtual_reg(number, class), 0));
        }
        let digits = label_number(number);
        if !digits.is_empty() {
            // Writing a part of a register keeps the rest.
            let is_partial = role != Role::Use && number[digits.len()..].starts_with('.');
            let virtual_reg = Some((self.virtual_reg(digits, ""), if is_partial { Role::Modify } else { role }));
            return Ok(self.function.func.add_verbatim(Verbatim { virtual_reg, ..Verbatim::text(text) }));
        }
        let clobbers = self.syntax.read_mask(text).unwrap_or_default();
        Ok(self.verbatim(text, RegSet::EMPTY, clobbers))
    }

    fn virtual_reg(&mut self, number: &'a str, class: &str) -> Reg {
        let function = &mut self.function;
        let reg = *self.virtual_regs.entry(number).or_insert_with(|| {
            function.virtual_regs.push((number.to_owned(), self.classes.get(number).cloned().unwrap_or_default()));
            function.func.new_reg(VirtualReg::new(Class::Int, 8))
        });
        if !class.is_empty() {
            function.virtual_regs[reg.index() - Reg::PHYSICAL_COUNT].1 = class.to_owned();
        }
        reg
    }
}
