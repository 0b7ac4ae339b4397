//! Which instructions `machine-sink` may move.

use limpid_codegen::sink::Behavior;
use limpid_mir::{Function, Inst, Operand};

use crate::opcodes::{self as x86, Form, Traits};

pub fn behavior(func: &Function, inst: &Inst) -> Behavior {
    let Some(row) = x86::describe(inst.opcode) else { return Behavior::FENCE };
    let touches_memory = || func.operands(inst).iter().any(|operand| matches!(operand, Operand::Memory { .. }));
    let mut behavior = match row.form {
        _ if inst.opcode == x86::LDMXCSR => Behavior::FENCE,
        _ if matches!(inst.opcode, x86::LEA) => Behavior::empty(),
        // Nothing here says whether an access is volatile.
        _ if touches_memory() => Behavior::STORES,
        _ if matches!(inst.opcode, x86::NOT | x86::NEG | x86::BSWAP) => Behavior::empty(),
        Form::Macro => Behavior::STAYS | Behavior::READS_FLAGS,
        Form::Single | Form::Register | Form::Transfer | Form::Fixed(_) => Behavior::STAYS,
        _ => Behavior::empty(),
    };
    behavior.set(Behavior::WRITES_FLAGS, row.has(Traits::WRITES_FLAGS));
    if row.has(Traits::READS_FLAGS) { behavior | Behavior::READS_FLAGS } else { behavior }
}
