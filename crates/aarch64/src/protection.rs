//! `-mbranch-protection`: signed return addresses, and marks where indirect branches may land.
//!
//! All of it is made of hints, which a processor without the features ignores.

use limpid_codegen::Unit;
use limpid_codegen::frame::Sequence;
use limpid_ir::AttrSet;
use limpid_mir::{Cfg, Function, InstFlags, Operand, UnwindRule};

use crate::opcodes::{ADD_IMM, BL, BLR, BR, HINT};
use crate::regs::SCRATCH;

const PACIASP: i64 = 25;
const AUTIASP: i64 = 29;
const BTI_CALL: i64 = 34;
const BTI_JUMP: i64 = 36;

/// Which functions sign their return address.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Signing {
    #[default]
    Never,
    /// Those that save it in memory.
    IfSaved,
    Always,
}

impl Signing {
    pub fn of(attrs: &AttrSet) -> Signing {
        match attrs.string("sign-return-address") {
            Some(b"all") => Signing::Always,
            Some(b"non-leaf") => Signing::IfSaved,
            _ => Signing::Never,
        }
    }
}

fn is_set(attrs: &AttrSet, key: &str) -> bool {
    attrs.string(key).is_some_and(|value| value != b"false")
}

/// Fails for the kinds of pointer authentication that limpid does not provide.
pub fn check(attrs: &AttrSet) -> Result<(), String> {
    if Signing::of(attrs) != Signing::Never && attrs.string("sign-return-address-key") == Some(b"b_key") {
        return Err("signing return addresses with the B key is not supported".into());
    }
    let refused = ["branch-protection-pauth-lr", "ptrauth-returns"].into_iter().find(|key| is_set(attrs, key));
    refused.map_or(Ok(()), |key| Err(format!("the attribute '{key}' is not supported")))
}

/// Signs the return address, or checks it and takes the signature off. The stack pointer must be as on entry.
pub fn toggle_signature(code: &mut Sequence<'_>, signs: bool) {
    code.add(HINT, &[Operand::Imm(if signs { PACIASP } else { AUTIASP })]);
    code.rule(UnwindRule::ToggleSigning);
}

/// The bits of `GNU_PROPERTY_AARCH64_FEATURE_1_AND`. The guarded control stack asks nothing of the code.
pub fn feature_bits(unit: &Unit<'_>) -> u32 {
    let flags = ["branch-target-enforcement", "sign-return-address", "guarded-control-stack"];
    (0..).zip(flags).map(|(bit, flag)| u32::from(unit.flag(flag) != 0) << bit).sum()
}

pub fn mark_branch_targets(func: &mut Function, attrs: &AttrSet) {
    if !is_set(attrs, "branch-target-enforcement") {
        return;
    }
    let mark = |func: &mut Function, kind| func.new_inst(HINT, 8, &[Operand::Imm(kind)], None);
    let mut targets: Vec<_> = func.address_labels.iter().map(|label| label.1).collect();
    for block in func.layout.clone() {
        for position in (0..func.blocks[block].insts.len()).rev() {
            let inst = func.blocks[block].insts[position];
            if inst.opcode == BL || inst.opcode == BLR {
                let pad = |operand: &Operand| if let Operand::Block(pad) = *operand { Some(pad) } else { None };
                targets.extend(func.operands(&inst).iter().filter_map(pad));
                if inst.is(InstFlags::RETURNS_TWICE) {
                    let mark = mark(func, BTI_JUMP);
                    func.blocks[block].insts.insert(position + 1, mark);
                }
            } else if inst.opcode == BR && inst.is(InstFlags::CALL) {
                // A function's entry accepts a jump only through x16 or x17.
                let mut operands = func.operands(&inst).to_vec();
                let callee = std::mem::replace(&mut operands[0], Operand::read(SCRATCH));
                let copy = [Operand::write(SCRATCH), callee, Operand::Imm(0), Operand::Imm(0)];
                let copy = func.new_inst(ADD_IMM, 8, &copy, inst.loc);
                func.blocks[block].insts[position].operands = func.add_operands(&operands);
                func.blocks[block].insts.insert(position, copy);
            } else if inst.opcode == BR {
                targets.extend(func.successors(block));
            }
        }
    }
    targets.sort_unstable();
    targets.dedup();
    for (block, kind) in targets.into_iter().map(|block| (block, BTI_JUMP)).chain([(func.entry(), BTI_CALL)]) {
        let mark = mark(func, kind);
        func.blocks[block].insts.insert(0, mark);
    }
}
