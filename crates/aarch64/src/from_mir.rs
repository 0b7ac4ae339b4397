//! Turns a finished function from a MIR file into code that can be encoded.

use limpid_mir::{AsmPiece, Function, Inst, Opcode, Operand, Reg, UnwindRule};
use limpid_mir_text::{MachineFunction, ReadError, Reference, Symbols, Syntax, unescaped};

use crate::AArch64;
use crate::mir_syntax::THREAD_POINTER;
use crate::opcodes::*;
use crate::regs::{self, SP, cc};

/// What the unwind directives so far have said.
#[derive(Clone)]
struct Unwinding {
    base: Reg,
    offset: i32,
    saved: Vec<(Reg, i32)>,
}

struct Converter<'a> {
    source: &'a Function,
    reference: &'a dyn Fn(&Operand) -> Option<&'a Reference>,
    func: Function,
    insts: Vec<Inst>,
    unwinding: Unwinding,
    remembered: Vec<Unwinding>,
}

/// `index` is the function's place in its file.
pub fn convert(function: &MachineFunction, symbols: &Symbols, index: usize) -> Result<Function, ReadError> {
    let source = &function.func;
    let mut converter = Converter {
        source,
        reference: &|operand| symbols.get(index, operand),
        func: source.clone(),
        insts: Vec::new(),
        unwinding: Unwinding { base: SP, offset: 0, saved: Vec::new() },
        remembered: Vec::new(),
    };
    for &block in &source.layout {
        for inst in &source.blocks[block].insts {
            AArch64.check(source, inst, true).map_err(|message| function.error_at(inst, &message))?;
            let refusal =
                || function.error_at(inst, "limpid cannot encode this instruction; write MIR, and let llc finish");
            converter.instruction(inst).ok_or_else(refusal)?;
        }
        converter.func.blocks[block].insts = std::mem::take(&mut converter.insts);
    }
    Ok(converter.func)
}

fn relocation(reference: &Reference, loads: bool) -> Option<u8> {
    let flags = reference.flags.iter().map(|flag| flag.trim_start_matches("aarch64-"));
    Some(match flags.filter(|&flag| flag != "nc").collect::<Vec<_>>()[..] {
        [] | ["page"] | ["tls"] => access::PAGE,
        ["pageoff"] => access::LOW,
        ["page", "got"] => access::GOT_PAGE,
        ["pageoff", "got"] => access::GOT_LOW,
        ["page", "tls"] => access::THREAD_GOT_PAGE,
        ["pageoff", "tls"] if loads => access::THREAD_GOT_LOW,
        ["pageoff", "tls"] => access::THREAD_LOW,
        ["hi12", "tls"] => access::THREAD_HIGH,
        _ => return None,
    })
}

impl Converter<'_> {
    fn put(&mut self, opcode: Opcode, size: u8, variant: u8, operands: &[Operand]) {
        self.insts.push(Inst { variant, ..self.func.new_inst(opcode, size, operands, None) });
    }

    fn operand(&self, operand: &Operand, loads: bool) -> Option<Operand> {
        match (operand, (self.reference)(operand)) {
            (_, Some(reference)) => {
                Some(Operand::Symbol { symbol: reference.symbol, access: relocation(reference, loads)? })
            }
            (Operand::Verbatim(_), _) => {
                let text = self.source.verbatim_text(operand)?;
                // A condition code may come with a comment.
                let number = text.split("/*").next().and_then(|digits| digits.trim().parse().ok()).map(Operand::Imm);
                number.or((text.ends_with("$wzr") || text.ends_with("$xzr")).then_some(Operand::None))
            }
            _ => operand.reg().is_none_or(Reg::is_physical).then_some(*operand),
        }
    }

    fn leading<const COUNT: usize>(&self, inst: &Inst) -> Option<[Operand; COUNT]> {
        let operands = self.source.operands(inst).iter().take(COUNT).map(|operand| self.operand(operand, false));
        operands.collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    fn instruction(&mut self, inst: &Inst) -> Option<()> {
        let is_symbol = |[operand]: &[Operand; 1]| matches!(operand, Operand::Symbol { .. });
        let is_register = |operand: &Operand| operand.reg().is_some();
        match (inst.opcode, self.source.spelled_opcode(inst)) {
            (Opcode::NOP | Opcode::DEBUG, _) | (_, "KILL" | "IMPLICIT_DEF" | "MEMBARRIER" | "FAKE_USE") => {}
            (Opcode::UNWIND, _) => self.unwind(self.source.verbatim_text(self.source.operands(inst).first()?)?)?,
            (_, "RET_ReallyLR") => self.put(RETURN, 8, 0, &[]),
            (_, "TCRETURNdi") => self.put(B, 8, 0, &self.leading(inst).filter(is_symbol)?),
            (_, "TLSDESC_CALLSEQ") => self.put(TLS_CALL, 8, 0, &self.leading(inst).filter(is_symbol)?),
            (_, name) if name.starts_with("TCRETURNri") => {
                self.put(BR, 8, 0, &self.leading::<1>(inst).filter(|[target]| is_register(target))?)
            }
            (_, "FMOVS0" | "FMOVD0") => self.put(V_ZERO, 16, 0, &[self.leading::<1>(inst)?[0], Operand::Imm(0)]),
            (_, "MOVID") => {
                self.put(V_ZERO, 16, 0, &self.leading::<2>(inst).filter(|[_, bits]| bits.imm() == Some(0))?)
            }
            (_, "MRS") => {
                let operands = self.leading::<2>(inst).filter(|[_, which]| which.imm() == Some(THREAD_POINTER))?;
                self.put(READ_THREAD_POINTER, 8, 0, &operands)
            }
            (_, "JumpTableDest32") => {
                let [target, entry, table, index] = self.leading(inst).filter(|all| all.iter().all(is_register))?;
                self.put(LDR_INDEXED, 4, data::SIGNED, &[entry, table, index, Operand::Imm(0), Operand::Imm(1)]);
                self.put(ADD, 8, 0, &[target, table, entry, Operand::Imm(0)]);
            }
            (_, "INLINEASM") => self.assembly(self.source.verbatim_text(self.source.operands(inst).first()?)?)?,
            _ => self.row(inst, describe(inst.opcode)?)?,
        }
        Some(())
    }

    fn row(&mut self, inst: &Inst, row: &Description) -> Option<()> {
        let is_listed_twice = row.has(Traits::TIED) && self.source.note(inst).spelling.is_some();
        let listed = self.source.operands(inst).iter().skip(is_listed_twice.into()).take(row.fields.len());
        let mut operands: Vec<_> =
            listed.map(|operand| self.operand(operand, row.has(Traits::LOADS))).collect::<Option<_>>()?;
        let fits = |(field, operand): (&Field, &Operand)| match (*field, *operand) {
            (Field::Bits(_, width), Operand::Imm(value)) => (0..1 << width).contains(&value),
            (Field::Target(..), operand) => operand.imm().is_none(),
            (_, Operand::Imm(value)) => value.unsigned_abs() < 1 << 16,
            (Field::Page | Field::Imm12 | Field::Scaled, _) => true,
            (_, operand) => !matches!(operand, Operand::Symbol { .. }),
        };
        row.fields.iter().zip(&operands).all(fits).then_some(())?;
        if let [_, _, Operand::Symbol { access: access::THREAD_HIGH, .. }, shift] = &mut operands[..] {
            *shift = Operand::Imm(12);
        }
        let tests = [(CBZ, cc::IS_ZERO), (CBNZ, cc::NOT_ZERO), (TBZ, cc::BIT_CLEAR), (TBNZ, cc::BIT_SET)];
        match (inst.opcode, &operands[..]) {
            (B, [Operand::Block(_)]) => self.put(Opcode::JUMP, 0, 0, &operands),
            (B_COND, &[Operand::Imm(code), target @ Operand::Block(_)]) => {
                self.put(Opcode::BRANCH, 0, code as u8, &[target])
            }
            (opcode, [.., Operand::Block(_)]) => {
                operands.rotate_right(1);
                self.put(Opcode::BRANCH, inst.size, tests.into_iter().find(|test| test.0 == opcode)?.1, &operands)
            }
            (B_COND | CBZ | CBNZ | TBZ | TBNZ, _) => return None,
            (opcode, _) => self.put(opcode, inst.size, inst.variant, &operands),
        }
        Some(())
    }

    /// Only text that names no operand.
    fn assembly(&mut self, quoted: &str) -> Option<()> {
        let text = String::from_utf8(unescaped(quoted.strip_prefix('&')?)).ok()?;
        text.split("$$").all(|part| !part.contains('$')).then_some(())?;
        self.func.inline_asm.push(vec![AsmPiece::Text(text.replace("$$", "$").into_bytes())]);
        self.put(Opcode::INLINE_ASM, 0, 0, &[Operand::Imm(self.func.inline_asm.len() as i64 - 1)]);
        Some(())
    }

    fn rule(&mut self, rule: UnwindRule) {
        self.func.unwind_rules.push(rule);
        self.put(Opcode::UNWIND, 0, 0, &[Operand::Imm(self.func.unwind_rules.len() as i64 - 1)]);
    }

    fn unwind(&mut self, directive: &str) -> Option<()> {
        let directive = directive.split(", debug-location").next()?;
        let words: Vec<&str> = directive.split([' ', ',']).filter(|word| !word.is_empty()).collect();
        let (register, number) =
            (|name: &str| regs::named(name.strip_prefix('$')?), |digits: &str| digits.parse::<i32>().ok());
        let (before, state) = (self.unwinding.clone(), &mut self.unwinding);
        match words[..] {
            ["def_cfa", base, offset] => (state.base, state.offset) = (register(base)?, number(offset)?),
            ["def_cfa_register", base] => state.base = register(base)?,
            ["def_cfa_offset", offset] => state.offset = number(offset)?,
            ["adjust_cfa_offset", change] => state.offset = state.offset.checked_add(number(change)?)?,
            ["offset", reg, offset] => state.saved.push((register(reg)?, number(offset)?)),
            ["restore" | "same_value", reg] => state.saved.retain(|saved| Some(saved.0) != register(reg)),
            ["remember_state"] => self.remembered.push(before.clone()),
            ["restore_state"] => *state = self.remembered.pop()?,
            _ => return None,
        }
        let after = self.unwinding.clone();
        if (before.base, before.offset) != (after.base, after.offset) {
            self.rule(UnwindRule::FrameAddress { reg: after.base, offset: after.offset });
        }
        for &(reg, _) in before.saved.iter().filter(|saved| !after.saved.contains(saved)) {
            self.rule(UnwindRule::Restored(reg));
        }
        for &(reg, offset) in after.saved.iter().filter(|saved| !before.saved.contains(saved)) {
            self.rule(UnwindRule::Saved { reg, offset });
        }
        Some(())
    }
}
