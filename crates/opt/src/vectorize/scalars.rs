//! Computes the addresses and other linear values of one iteration of a loop, somewhere else.

use limpid_ir::*;
use rustc_hash::FxHashMap;

use super::body::Body;
use crate::build::Builder;

pub(super) struct Iteration {
    /// Starts with the induction variables.
    pub known: FxHashMap<Inst, Value>,
}

impl Iteration {
    pub fn first(editor: &Editor<'_>, body: &Body<'_>) -> Iteration {
        let the_loop = body.the_loop;
        Iteration { known: editor.phis(the_loop.header).map(|phi| (phi, the_loop.inputs(editor, phi).0)).collect() }
    }

    /// The copies carry no flags, since the iteration may not have run the originals.
    pub fn value(&mut self, builder: &mut Builder<'_, '_>, body: &Body<'_>, value: Value) -> Value {
        let Some(inst) = value.as_inst().filter(|_| !body.the_loop.is_invariant(builder.editor, value)) else {
            return value;
        };
        if let Some(&known) = self.known.get(&inst) {
            return known;
        }
        let originals = smallvec::SmallVec::<[Value; 2]>::from(builder.editor.operands(inst));
        let operands: smallvec::SmallVec<[Value; 2]> =
            originals.iter().map(|&operand| self.value(builder, body, operand)).collect();
        let copy = builder.operation(builder.editor.op(inst), builder.editor.ty(inst), Flags::empty(), &operands);
        self.known.insert(inst, copy);
        copy
    }
}
