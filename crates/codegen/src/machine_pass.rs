//! What a machine pass knows besides the function. It may run in the pipeline, or on a function from a MIR file.

use limpid_ir::Context;
use limpid_mir::{Function, Inst, InstFlags, MemoryAccess, Object, RegSet};

/// A pass over allocated and laid out code, and its name on the command line.
pub type LatePass = (&'static str, fn(&mut Function, &Surroundings<'_>));

pub struct Surroundings<'a> {
    pub cx: &'a Context,
    /// Registers that a pass may not start to use.
    pub reserved: RegSet,
    /// For a function from a file, its stated live-in registers by block. Its operands then say for themselves
    /// which of them die and which may be renamed.
    pub stated_live_ins: Option<&'a [RegSet]>,
}

impl Surroundings<'_> {
    pub fn is_from_file(&self) -> bool {
        self.stated_live_ins.is_some()
    }

    /// Whether two instructions that access memory might touch the same bytes, going by their notes alone.
    pub fn may_overlap(&self, func: &Function, first: &Inst, second: &Inst) -> bool {
        let (ours, theirs) = (&func.note(first).accesses, &func.note(second).accesses);
        let overlap = |a: &MemoryAccess, b: &MemoryAccess| match (a.object, b.object) {
            (Object::Constant, _) | (_, Object::Constant) => false,
            (Object::Spill(_), _) | (_, Object::Spill(_)) => a.object == b.object,
            (Object::Value(one), Object::Value(other)) if one != other => false,
            (Object::Local(one), Object::Local(other)) if one != other => false,
            (Object::Value(_) | Object::Passed, Object::Local(_) | Object::Stack(_))
            | (Object::Local(_) | Object::Stack(_), Object::Value(_) | Object::Passed) => false,
            (Object::Stack(one), Object::Stack(other)) if one != other => false,
            _ => a.tbaa.zip(b.tbaa).is_none_or(|(one, other)| limpid_analysis::tags_may_alias(self.cx, one, other)),
        };
        let is_vague =
            first.is(InstFlags::ORDERED) || second.is(InstFlags::ORDERED) || ours.is_empty() || theirs.is_empty();
        is_vague || ours.iter().any(|a| theirs.iter().any(|b| overlap(a, b)))
    }
}
