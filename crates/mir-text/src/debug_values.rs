//! Writes what the pipeline knows about source lines and variables in LLVM's terms: instruction references.
//!
//! A virtual register's index serves as its instruction number. It goes on the instruction that defines the register
//! where LLVM can follow that, and otherwise on a `DBG_PHI` just after it.

use limpid_ir::{self as ir, DebugRecord, Editor, EntityRef, Loc, RecordKind, Value, llvm_op};
use limpid_ir_text::{NodeNumbers, print_expression};
use limpid_mir::{Block, Function, Inst, InstFlags, Lowered, Opcode, Operand, Reg, RegOperand, RegSet};

use crate::Syntax;

const PLUS_UCONST: u64 = 0x23;
const CONSTU: u64 = 0x10;
const MINUS: u64 = 0x1c;

/// An opcode, and the text of its operands.
pub(crate) type Line = (&'static str, String);

pub(crate) struct DebugValues<'a> {
    body: Editor<'a>,
    numbers: &'a NodeNumbers,
    syntax: &'a dyn Syntax,
    /// For each virtual register that a variable refers to, how many places define it.
    definitions: Vec<Option<u32>>,
    /// By block, what its predecessors assigned that have no code of their own.
    skipped: Vec<Vec<ir::Record>>,
}

fn definitions<'f>(func: &'f Function, inst: &Inst) -> impl Iterator<Item = &'f RegOperand> + use<'f> {
    let is_original = !inst.is(InstFlags::ALLOCATOR);
    let operands = func.operands(inst).iter().filter_map(Operand::as_reg);
    operands.filter(move |operand| is_original && operand.completes && operand.value.is_virtual())
}

impl<'a> DebugValues<'a> {
    pub fn new(body: Editor<'a>, func: &Function, numbers: &'a NodeNumbers, syntax: &'a dyn Syntax) -> Self {
        let (definitions, skipped) = (vec![None; func.reg_count()], vec![Vec::new(); func.blocks.len()]);
        let mut this = DebugValues { body, numbers, syntax, definitions, skipped };
        for &record in func.all_records() {
            for value in this.lowered_record(func, record).values {
                if let Some(reg) = this.register_of(func, value) {
                    this.definitions[reg.index()] = Some(0);
                }
            }
        }
        let mut is_placed = vec![false; func.blocks.len()];
        func.layout.iter().for_each(|block| is_placed[block.index()] = true);
        for (block, data) in &func.blocks {
            for operand in data.insts.iter().flat_map(|inst| self::definitions(func, inst)) {
                this.definitions[operand.value.index()].iter_mut().for_each(|count| *count += 1);
            }
            let onward = std::iter::successors(Some(block), |&block| func.blocks[block].successors.first().copied());
            if let Some(next) =
                onward.take(func.blocks.len()).find(|next| is_placed[next.index()]).filter(|&next| next != block)
            {
                this.skipped[next.index()].extend(data.insts.iter().flat_map(|inst| func.records_before(inst)));
            }
        }
        this
    }

    fn lowered_record(&self, func: &Function, record: ir::Record) -> DebugRecord {
        self.body.recomputed(self.body.record(record), |inst| func.lowered[inst.index()] != Lowered::Nothing)
    }

    fn register_of(&self, func: &Function, value: Value) -> Option<Reg> {
        let Lowered::Reg(reg) = func.lowered[value.as_inst()?.index()] else { return None };
        let ty = self.body.value_type(value);
        let is_scalar = ty.is_pointer() || ty.int_bits().or(ty.float_bits()).is_some_and(|bits| bits <= 64);
        is_scalar.then_some(reg)
    }

    pub fn location(&self, loc: Loc) -> Option<String> {
        let ir::Location { line, column, scope, inlined_at, .. } = *self.body.location(loc);
        let site = match inlined_at {
            Some(site) => format!(", inlinedAt: !{}", self.numbers.get(site)?),
            None => String::new(),
        };
        Some(format!(
            "debug-location !DILocation(line: {line}, column: {column}, scope: !{}{site})",
            self.numbers.get(scope)?
        ))
    }

    fn phi(&self, func: &Function, operand: &RegOperand) -> Option<Line> {
        self.definitions.get(operand.value.index()).copied().flatten().filter(|_| operand.reg.is_physical())?;
        let name = self.syntax.register_name(Some(operand.reg), func.reg_info(operand.value).size);
        Some(("DBG_PHI", format!("${name}, {}", operand.value.index())))
    }

    pub fn at_start_of(&self, func: &Function, block: Block) -> Vec<Line> {
        let phis = func.pool[func.blocks[block].phis.range()].iter().filter_map(|phi| self.phi(func, phi.as_reg()?));
        phis.chain(self.skipped[block.index()].iter().filter_map(|&record| self.end(self.body.record(record))))
            .collect()
    }

    /// The number of `inst`, and the lines that follow it.
    pub fn results_of(&self, func: &Function, inst: &Inst, result: RegSet) -> (Option<u32>, Vec<Line>) {
        let is_numbered = |operand: &&RegOperand| {
            inst.opcode != Opcode::COPY
                && operand.reg.is_physical()
                && result.contains(operand.reg)
                && self.definitions[operand.value.index()] == Some(1)
        };
        let others = definitions(func, inst).filter(|operand| !is_numbered(operand));
        (
            definitions(func, inst).find(is_numbered).map(|operand| operand.value.index() as u32),
            others.filter_map(|operand| self.phi(func, operand)).collect(),
        )
    }

    pub fn before(&self, func: &Function, inst: &Inst) -> Vec<Line> {
        func.records_before(inst).iter().filter_map(|&record| self.assignment(func, record)).collect()
    }

    /// The variables that live in the frame, which exists once the prologue is done.
    pub fn in_frame(&self, func: &Function) -> Vec<Line> {
        let declaration = |&record: &ir::Record| {
            let record = Some(self.lowered_record(func, record)).filter(|record| record.kind == RecordKind::Declare)?;
            let Lowered::Address(slot, offset) = func.lowered[record.values.first()?.as_inst()?.index()] else {
                return None;
            };
            let offset = i64::from(func.frame.slots[slot].offset) + i64::from(offset);
            let sum: &[u64] =
                if offset < 0 { &[CONSTU, offset.unsigned_abs(), MINUS] } else { &[PLUS_UCONST, offset as u64] };
            let base = self.syntax.register_name(Some(func.frame.slots[slot].base), 8);
            let words = [sum, self.body.cx.expression(record.expression?)].concat();
            Some((
                "DBG_VALUE",
                format!("${base}, 0, {}, {}", self.subject(&record, &words)?, self.location(record.loc)?),
            ))
        };
        func.all_records().iter().filter_map(declaration).collect()
    }

    fn subject(&self, record: &DebugRecord, words: &[u64]) -> Option<String> {
        Some(format!("!{}, {}", self.numbers.get(record.variable)?, print_expression(self.body.cx, words)))
    }

    fn end(&self, record: &DebugRecord) -> Option<Line> {
        let fragment = self.body.assigned_part(record)?.2;
        Some((
            "DBG_VALUE",
            format!("$noreg, $noreg, {}, {}", self.subject(record, fragment)?, self.location(record.loc)?),
        ))
    }

    fn assignment(&self, func: &Function, record: ir::Record) -> Option<Line> {
        let (cx, record) = (self.body.cx, self.lowered_record(func, record));
        let location = self.location(record.loc)?;
        if record.kind == RecordKind::Label && !record.is_statement(cx) {
            return Some(("DBG_LABEL", format!("!{}, {location}", self.numbers.get(record.variable)?)));
        }
        self.body.assigned_part(&record)?;
        let operand = |&value: &Value| match self.register_of(func, value) {
            Some(reg) => Some(format!("dbg-instr-ref({}, 0)", reg.index())),
            None if cx.is_zero(value) => Some("0".to_owned()),
            None if self.body.value_type(value) == ir::Type::I1 => Some(cx.as_unsigned(value)?.to_string()),
            None => Some(cx.as_signed(value)?.to_string()),
        };
        let operands: Option<Vec<String>> = record.values.iter().map(operand).collect();
        let Some(operands) = operands.filter(|operands| !operands.is_empty()) else { return self.end(&record) };
        let first: &[u64] = if record.is_list { &[] } else { &[llvm_op::ARG, 0] };
        let subject = self.subject(&record, &[first, cx.expression(record.expression?)].concat())?;
        let opcode =
            if record.values.iter().all(|value| value.is_constant()) { "DBG_VALUE_LIST" } else { "DBG_INSTR_REF" };
        Some((opcode, format!("{subject}, {}, {location}", operands.join(", "))))
    }
}
