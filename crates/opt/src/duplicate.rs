//! Copies blocks within a function. The caller settles the debug records afterwards.

use limpid_analysis::CallAttrs;
use limpid_ir::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::inline::size_of_operation;
use crate::{fold, ssa};

/// The size of `blocks` in machine instructions, if they can be copied and it is at most `limit`.
pub(crate) fn copy_cost(editor: &Editor<'_>, blocks: &[Block], limit: i32) -> Option<i32> {
    let mut total = 0;
    for (count, inst) in blocks.iter().flat_map(|&block| editor.insts(block)).enumerate() {
        let op = editor.op(inst);
        let is_unique = |attrs: CallAttrs<'_>| {
            [AttrKind::Convergent, AttrKind::NoDuplicate, AttrKind::ReturnsTwice].iter().any(|&kind| attrs.has(kind))
        };
        let resists = match op {
            Op::Call(..) | Op::Invoke(_) => {
                editor.ty(inst) == Type::TOKEN || CallAttrs::of(editor.cx, editor, inst).is_some_and(is_unique)
            }
            Op::IndirectBr
            | Op::CallBr(_)
            | Op::Alloca(..)
            | Op::CatchPad
            | Op::CleanupPad
            | Op::CatchSwitch { .. } => true,
            _ => false,
        };
        total += size_of_operation(op);
        if resists || total > limit || count > limit as usize * 4 + 32 {
            return None;
        }
    }
    Some(total)
}

/// What each instruction and block of the original has become in one copy.
#[derive(Default)]
pub(crate) struct Duplicate {
    pub values: FxHashMap<Inst, Value>,
    pub blocks: FxHashMap<Block, Block>,
}

impl Duplicate {
    /// A copy that is entered along `edge`, where the phis have known values.
    pub fn entered_by(editor: &Editor<'_>, edge: Edge) -> Duplicate {
        Duplicate {
            values: editor.phis(editor.edge_target(edge)).zip(editor.edge_values(edge)).collect(),
            ..Duplicate::default()
        }
    }

    #[inline]
    pub fn map(&self, value: Value) -> Value {
        value.as_inst().and_then(|inst| self.values.get(&inst).copied()).unwrap_or(value)
    }

    fn operands(&self, editor: &Editor<'_>, inst: Inst) -> SmallVec<[Value; 4]> {
        editor.operands(inst).iter().map(|&operand| self.map(operand)).collect()
    }

    /// Copies the records of `block`, and all its code but the phis and the terminator, to the end of `copy`.
    pub fn copy_body(&mut self, editor: &mut Editor<'_>, block: Block, copy: Block) {
        self.blocks.insert(block, copy);
        let (mut cursor, end) = (editor.first_inst(block), editor.terminator(copy));
        while let Some(inst) = cursor {
            cursor = editor.next_inst(inst);
            editor.copy_records(inst, end, |value| self.map(value));
            let op = editor.op(inst);
            if op == Op::Phi || op.is_terminator() {
                continue;
            }
            let operands = self.operands(editor, inst);
            let is_constant = !operands.is_empty() && operands.iter().all(|operand| operand.is_constant());
            let folded =
                is_constant.then(|| fold::operation(editor.cx, editor, op, editor.ty(inst), &operands)).flatten();
            self.values.insert(inst, folded.unwrap_or_else(|| editor.insert_copy(end, inst, &operands).into()));
        }
    }

    /// Gives the copy of `block`, whose edges are in place, the terminator of the original.
    pub fn copy_terminator(&mut self, editor: &mut Editor<'_>, block: Block) {
        let original = editor.terminator(block);
        let copy = editor.exchange_terminator(
            self.blocks[&block],
            editor.op(original),
            editor.ty(original),
            &self.operands(editor, original),
        );
        editor.describe_like(original, copy);
        self.values.insert(original, copy.into());
    }

    /// Makes `copy` bring to its target's phis what `original` brings there.
    pub fn copy_edge_values(&self, editor: &mut Editor<'_>, original: Edge, copy: Edge) {
        let values: SmallVec<[Value; 8]> =
            editor.edge_values(original).into_iter().map(|value| self.map(value)).collect();
        editor.set_edge_values(copy, &values);
    }

    /// Copies `blocks`, which are in reverse postorder, to after `previous`. The phis of the first must be mapped
    /// already. Edges back to it, like those that leave, keep their targets. Nothing branches to the copy yet.
    pub fn copy_region(&mut self, editor: &mut Editor<'_>, blocks: &[Block], mut previous: Block) {
        for &block in blocks {
            previous = editor.new_block(previous);
            self.blocks.insert(block, previous);
        }
        for &block in blocks {
            let target = |next: &Block| *self.blocks.get(next).filter(|_| *next != blocks[0]).unwrap_or(next);
            let targets: SmallVec<[Block; 4]> = editor.successors(block).iter().map(target).collect();
            editor.set_terminator(self.blocks[&block], Op::Br, &[], &targets);
        }
        for &block in blocks {
            let copy = self.blocks[&block];
            for phi in
                editor.phis(block).filter(|_| block != blocks[0]).collect::<SmallVec<[Inst; 8]>>().into_iter().rev()
            {
                self.values.insert(phi, editor.insert_empty_phi(copy, editor.ty(phi)).into());
            }
            self.copy_body(editor, block, copy);
            self.copy_terminator(editor, block);
        }
        for &from in blocks {
            for index in 0..editor.successors(from).len() as u32 {
                self.copy_edge_values(editor, Edge { from, index }, Edge { from: self.blocks[&from], index });
            }
        }
    }
}

/// Rewrites the uses of values of `blocks` that lie outside them, now that `copies` define those values too.
pub(crate) fn repair_uses(editor: &mut Editor<'_>, blocks: &[Block], copies: &[Duplicate]) {
    let Some(first) = copies.first() else { return };
    let is_inside = |block: Block| block == blocks[0] || (blocks.len() > 1 && first.blocks.contains_key(&block));
    for &block in blocks {
        let leaves = |&inst: &Inst| editor.uses(inst).any(|at| !is_inside(editor.use_block(at)));
        for inst in editor.insts(block).filter(leaves).collect::<SmallVec<[Inst; 8]>>() {
            let definitions: SmallVec<[(Block, Value); 4]> =
                copies.iter().map(|copy| (copy.blocks[&block], copy.map(inst.into()))).collect();
            ssa::repair_uses(editor, inst, &definitions, is_inside);
        }
    }
}
