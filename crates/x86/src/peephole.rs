//! Local improvements that depend on which registers were chosen, and on whether the flags are in use.

use limpid_mir::{Class, Function, Inst, InstFlags, Opcode, Operand, RegOperand, Role};

use crate::machine::SPECIAL;
use crate::opcodes::{self as x86, Traits};
use crate::regs::{RSP, cc};

/// What later instructions read of the flags. They are never live across blocks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FlagUse {
    None,
    ZeroOrSign,
    Any,
}

pub fn run(func: &mut Function, optimize: bool) {
    for index in 0..func.layout.len() {
        let block = func.layout[index];
        let mut insts = std::mem::take(&mut func.blocks[block].insts);
        if optimize {
            drop_repeated_comparisons(func, &mut insts);
        }
        let mut flags = FlagUse::None;
        for position in (0..insts.len()).rev() {
            let (earlier, rest) = insts.split_at_mut(position);
            let inst = &mut rest[0];
            let opcode = inst.opcode;
            match opcode {
                Opcode::CONSTANT if flags == FlagUse::None => inst.flags |= SPECIAL,
                x86::TEST if optimize && flags == FlagUse::ZeroOrSign && repeats_flags(func, earlier, inst) => {
                    inst.erase()
                }
                x86::ADD | x86::SHL if optimize && flags == FlagUse::None && merge_copy(func, earlier, inst) => {}
                x86::ADD if optimize && flags <= FlagUse::ZeroOrSign => use_increment(func, inst),
                x86::LEA if optimize && flags == FlagUse::None => use_addition(func, inst),
                _ => {}
            }
            let traits = x86::describe(inst.opcode).map_or(Traits::empty(), |description| description.traits);
            if traits.contains(Traits::WRITES_FLAGS) || inst.opcode == Opcode::INLINE_ASM {
                flags = FlagUse::None;
            }
            if traits.contains(Traits::READS_FLAGS) || inst.opcode == Opcode::BRANCH {
                let is_simple =
                    !matches!(inst.opcode, x86::ADC | x86::SBB) && matches!(inst.variant & !1, cc::EQUAL | cc::SIGN);
                flags = flags.max(if is_simple { FlagUse::ZeroOrSign } else { FlagUse::Any });
            }
        }
        func.blocks[block].insts = insts;
    }
    if func.widest(Class::Vector) > 16 {
        clear_upper_halves(func);
    }
}

/// Several selects on one condition each set the flags anew, though they are often still there.
fn drop_repeated_comparisons(func: &Function, insts: &mut [Inst]) {
    let is_same = |a: &Operand, b: &Operand| if let Some(reg) = a.reg() { b.reg() == Some(reg) } else { a == b };
    let mut last: Option<Inst> = None;
    for inst in insts {
        let operands = func.operands(inst);
        if matches!(inst.opcode, x86::CMP | x86::TEST) {
            let is_plain =
                operands.len() == 2 && operands.iter().all(|operand| operand.reg().is_none_or(|reg| reg.is_physical()));
            let repeats = |last: Inst| {
                (last.opcode, last.size) == (inst.opcode, inst.size)
                    && func.operands(&last).iter().zip(operands).all(|(a, b)| is_same(a, b))
            };
            if is_plain && last.is_some_and(repeats) { inst.erase() } else { last = Some(*inst).filter(|_| is_plain) }
        } else if let Some(compared) = last.as_ref().map(|last| func.operands(last)) {
            let keeps_flags = func.is_silent(inst)
                || matches!(
                    inst.opcode,
                    Opcode::COPY
                        | x86::MOV
                        | x86::LEA
                        | x86::MOVZX
                        | x86::MOVSX
                        | x86::CMOV
                        | x86::SETCC
                        | x86::CMOV_VECTOR
                );
            let mut written = operands.iter().filter_map(Operand::as_reg).filter(|operand| operand.writes());
            if !keeps_flags || written.any(|written| compared.iter().any(|operand| operand.reg() == Some(written.reg)))
            {
                last = None;
            }
        }
    }
}

/// Whether `test` checks a register that the last instruction to set the flags has just computed.
fn repeats_flags(func: &Function, earlier: &[Inst], test: &Inst) -> bool {
    let [Operand::Reg(tested), Operand::Reg(mask)] = func.operands(test) else { return false };
    let writes_it = |inst: &Inst| {
        func.operands(inst)
            .iter()
            .filter_map(Operand::as_reg)
            .any(|operand| operand.writes() && operand.reg == tested.reg)
    };
    let is_harmless = |inst: &Inst| {
        func.is_silent(inst)
            || (matches!(inst.opcode, Opcode::COPY | x86::MOV | x86::LEA | x86::MOVZX | x86::MOVSX) && !writes_it(inst))
    };
    let setter = earlier.iter().rev().take(8).find(|inst| !is_harmless(inst));
    tested.reg == mask.reg
        && setter.is_some_and(|setter| {
            x86::has(setter.opcode, Traits::TESTS_RESULT) && setter.size == test.size && writes_it(setter)
        })
}

/// Turns a copy and an addition, or a small shift, into one `lea`.
fn merge_copy(func: &mut Function, earlier: &mut [Inst], inst: &mut Inst) -> bool {
    let Some(copy) = earlier.last_mut().filter(|copy| copy.opcode == Opcode::COPY && inst.size >= 4) else {
        return false;
    };
    let (&[Operand::Reg(to), Operand::Reg(from)], &[Operand::Reg(result), added]) =
        (func.operands(copy), func.operands(inst))
    else {
        return false;
    };
    if to.reg != result.reg
        || to.reg == from.reg
        || !to.reg.is_physical()
        || !from.reg.is_physical()
        || to.value != result.value
    {
        return false;
    }
    let (source, memory) =
        (Operand::Reg(from), |offset: i64, scale: u8| Operand::Memory { offset: offset as i32, scale, segment: 0 });
    let address = match (inst.opcode, added) {
        (x86::ADD, Operand::Imm(offset)) => [memory(offset, 0), source, Operand::None],
        (x86::ADD, Operand::Reg(other)) if other.reg.is_physical() && other.reg != to.reg && other.reg != RSP => {
            [memory(0, 1), source, added]
        }
        (x86::SHL, Operand::Imm(1)) if from.reg != RSP => [memory(0, 1), source, source],
        _ => return false,
    };
    let result = Operand::Reg(RegOperand { role: Role::Def, ..result });
    (inst.opcode, inst.operands) = (x86::LEA, func.add_operands(&[result, address[0], address[1], address[2]]));
    copy.erase();
    true
}

fn use_increment(func: &Function, inst: &mut Inst) {
    if let Some(&Operand::Imm(step @ (1 | -1))) = func.operands(inst).last() {
        inst.opcode = if step == 1 { x86::INC } else { x86::DEC };
        inst.operands.count -= 1;
    }
}

/// Turns a `lea` that adds to its own result into the shorter `add`.
fn use_addition(func: &mut Function, inst: &mut Inst) {
    let &[Operand::Reg(result), Operand::Memory { offset, scale, .. }, base @ Operand::Reg(_), index] =
        func.operands(inst)
    else {
        return;
    };
    let added = match (offset, scale, index) {
        (_, _, Operand::None) if base.reg() == Some(result.reg) && offset != 0 => Operand::Imm(offset.into()),
        (0, 1, _) if base.reg() == Some(result.reg) => index,
        (0, 1, _) if index.reg() == Some(result.reg) => base,
        _ => return,
    };
    (inst.opcode, inst.operands) =
        (x86::ADD, func.add_operands(&[Operand::Reg(RegOperand { role: Role::Modify, ..result }), added]));
    use_increment(func, inst);
}

/// Code without AVX runs slowly while the upper halves of the vector registers are in use.
/// A call or return whose size is 32 passes values in them.
fn clear_upper_halves(func: &mut Function) {
    let clear = func.new_inst(x86::VZEROUPPER, 0, &[], None);
    for data in func.blocks.values_mut() {
        let leaves = |inst: &Inst| inst.is(InstFlags::CALL | InstFlags::RETURN) && inst.size != 32;
        data.insts = data
            .insts
            .iter()
            .flat_map(|&inst| leaves(&inst).then_some(Inst { loc: inst.loc, ..clear }).into_iter().chain([inst]))
            .collect();
    }
}

/// Puts `endbr64` wherever an indirect branch may arrive. Jump tables are exempted instead.
pub fn mark_branch_targets(func: &mut Function, entry: bool) {
    let mark = Inst { flags: InstFlags::empty(), ..func.new_inst(x86::ENDBR64, 0, &[], None) };
    let mut targets: Vec<_> =
        func.address_labels.iter().map(|label| label.1).chain(entry.then_some(func.layout[0])).collect();
    for index in 0..func.layout.len() {
        let block = func.layout[index];
        for position in (0..func.blocks[block].insts.len()).rev() {
            let inst = func.blocks[block].insts[position];
            if inst.opcode == x86::CALL {
                targets.extend(
                    func.operands(&inst)
                        .iter()
                        .filter_map(|operand| if let Operand::Block(pad) = *operand { Some(pad) } else { None }),
                );
                if inst.is(InstFlags::RETURNS_TWICE) {
                    func.blocks[block].insts.insert(position + 1, mark);
                }
            } else if inst.opcode == x86::JMP && !inst.is(InstFlags::CALL | InstFlags::COMPUTED_GOTO) {
                func.blocks[block].insts[position].variant = 1;
            }
        }
    }
    targets.sort_unstable();
    targets.dedup();
    targets.into_iter().for_each(|block| func.blocks[block].insts.insert(0, mark));
}
