//! Checks the functions of a file.

use limpid_mir::{Inst, Marks, Opcode, Operand, RegSet};

use crate::{File, MachineFunction, ReadError, Syntax};

/// `always_live` are the registers that need no definition, such as the stack pointer. Without it, only what passes
/// rely on is checked.
pub fn verify(file: &File, syntax: &dyn Syntax, always_live: Option<RegSet>) -> Result<(), ReadError> {
    file.functions.iter().try_for_each(|function| verify_function(function, syntax, always_live))
}

fn verify_function(
    function: &MachineFunction,
    syntax: &dyn Syntax,
    always_live: Option<RegSet>,
) -> Result<(), ReadError> {
    let func = &function.func;
    let fail = |inst: &Inst, message: &str| Err(function.error_at(inst, message));
    let states =
        |key: &str| function.header.lines().any(|line| line.starts_with(key) && line.trim_end().ends_with("true"));
    let (tracks_liveness, is_ssa) = (always_live.is_some() && states("tracksRegLiveness:"), states("isSSA:"));
    let mut defined = vec![false; func.reg_count()];
    for &block in &func.layout {
        let (data, mut live, mut has_ended) = (
            &func.blocks[block],
            always_live.unwrap_or(RegSet::EMPTY) | function.live_ins[block.as_u32() as usize],
            false,
        );
        for inst in data.insts.iter().filter(|inst| !matches!(inst.opcode, Opcode::DEBUG | Opcode::NOP)) {
            let name = func.spelled_opcode(inst);
            if std::mem::replace(&mut has_ended, syntax.ends_block(name)) {
                return fail(inst, "this instruction follows the end of its block");
            }
            if let Err(message) = syntax.check(func, inst, always_live.is_some()) {
                return fail(inst, &message);
            }
            for operand in func.operands(inst) {
                match *operand {
                    Operand::Block(target)
                        if name != "PHI" && inst.opcode != Opcode::FOREIGN && !data.successors.contains(&target) =>
                    {
                        return fail(inst, "this branches to a block that is not among the successors");
                    }
                    Operand::Reg(operand)
                        if operand.reg.is_virtual()
                            && operand.writes()
                            && std::mem::replace(&mut defined[operand.reg.index()], true)
                            && is_ssa =>
                    {
                        return fail(inst, "this defines a virtual register a second time");
                    }
                    Operand::Reg(operand)
                        if operand.reg.is_physical()
                            && operand.reads()
                            && tracks_liveness
                            && !operand.marks.contains(Marks::UNDEF)
                            && !live.contains(operand.reg) =>
                    {
                        return fail(
                            inst,
                            &format!(
                                "this reads ${}, which holds no value",
                                syntax.register_name(Some(operand.reg), operand.width)
                            ),
                        );
                    }
                    _ => {}
                }
            }
            live = live | func.register_effects(inst).1;
        }
    }
    Ok(())
}
