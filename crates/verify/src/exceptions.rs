//! Landing pads, funclets and the edges that reach them.

use limpid_ir::*;

use crate::function::Body;
use crate::{Check, Place, Verifier, at, ensure};

/// The first operation of `block` that is not a phi.
fn leading_op(function: &Function, block: Block) -> Option<Op> {
    function.insts(block).map(|inst| function.op(inst)).find(|&op| op != Op::Phi)
}

fn is_unwind_edge(function: &Function, edge: Edge) -> bool {
    match function.op(function.terminator(edge.from)) {
        Op::Invoke(_) => edge.index == 1,
        Op::CatchSwitch { has_unwind_block } => has_unwind_block && edge.index == 0,
        op => op == Op::CleanupRet,
    }
}

impl Verifier<'_> {
    pub(crate) fn exception_handling(&self, body: &mut Body<'_>, block: Block, inst: Inst) -> Check {
        let function = body.function;
        let (op, operands) = (function.op(inst), function.operands(inst));
        require!(body.header.personality.is_some(), "{} needs a function with a personality", op.name());
        if op.is_exception_pad() {
            self.pad_position(function, block, inst)?;
        }
        if op.is_terminator() {
            for (index, &target) in (0..).zip(function.successors(block)) {
                let fits = match (leading_op(function, target), is_unwind_edge(function, Edge { from: block, index })) {
                    (Some(Op::LandingPad { .. }), true) => matches!(op, Op::Invoke(_)),
                    (leading, true) => matches!(leading, Some(Op::CleanupPad | Op::CatchSwitch { .. })),
                    (leading, false) => !matches!(op, Op::CatchSwitch { .. }) || leading == Some(Op::CatchPad),
                };
                require!(
                    fits,
                    "successor {index} does not start with the kind of exception pad that {} needs",
                    op.name()
                );
            }
        }
        let parent = operands.first().and_then(|&operand| body.op_of(operand));
        match op {
            Op::LandingPad { cleanup } => {
                require!(cleanup || !operands.is_empty(), "a landing pad needs a clause or 'cleanup'");
                for &clause in operands {
                    let ty = function.type_of(self.cx, clause);
                    let is_filter = matches!(self.cx.compound(ty), Some(Compound::Array { .. }));
                    require!(
                        clause.is_constant() && (is_filter || ty.is_pointer()),
                        "a clause must be a constant pointer or array"
                    );
                }
                body.expect_exception_type(function.ty(inst))
            }
            Op::Resume => body.expect_exception_type(function.type_of(self.cx, operands[0])),
            Op::CatchPad | Op::CleanupPad | Op::CatchSwitch { .. } => {
                body.has_funclets = true;
                let fits = match parent {
                    _ if op == Op::CatchPad => matches!(parent, Some(Op::CatchSwitch { .. })),
                    None => self.cx.is_zero(operands[0]),
                    Some(parent) => matches!(parent, Op::CatchPad | Op::CleanupPad),
                };
                ensure(fits && operands[0] != inst.into(), "this pad cannot be within that parent")
            }
            Op::CatchRet => ensure(parent == Some(Op::CatchPad), "catchret must leave a catchpad"),
            Op::CleanupRet => ensure(parent == Some(Op::CleanupPad), "cleanupret must leave a cleanuppad"),
            _ => Ok(()),
        }
    }

    fn pad_position(&self, function: &Function, block: Block, pad: Inst) -> Check {
        let is_first = function.previous_inst(pad).is_none_or(|previous| function.op(previous) == Op::Phi);
        require!(
            is_first && block != function.entry(),
            "a pad must come first after any phis, and not in the entry block"
        );
        for edge in (0..function.predecessors(block).len()).map(|position| function.incoming_edge(block, position)) {
            let is_allowed = match function.op(pad) {
                Op::CatchPad => function.operand(pad, 0) == function.terminator(edge.from).into(),
                _ => is_unwind_edge(function, edge),
            };
            require!(is_allowed, "only unwinding, or its own catchswitch, may lead to a pad");
        }
        Ok(())
    }

    /// Inside a funclet, an intrinsic that becomes a real call must name the funclet, as real calls do.
    pub(crate) fn funclet_calls(&self, body: &Body<'_>) -> Check {
        let function = body.function;
        let starts_funclet =
            |&block: &Block| matches!(leading_op(function, block), Some(Op::CatchPad | Op::CleanupPad));
        let mut pending: Vec<Block> = function.blocks().filter(starts_funclet).collect();
        let mut is_seen = vec![false; function.block_count()];
        while let Some(block) = pending.pop() {
            if std::mem::replace(&mut is_seen[block.index()], true) {
                continue;
            }
            for inst in function.insts(block) {
                let Some(site) = function.op(inst).call_site() else { continue };
                let callee = function.operand(inst, 0).as_global().map(|callee| &self.cx.global(callee).name);
                let names_funclet = self.cx.call_site(site).bundles.iter().any(|bundle| *bundle.0 == *b"funclet");
                let fits = names_funclet || !callee.is_some_and(|name| name.starts_with(b"llvm.objc."));
                at(Place::Inst(function.global(), inst), ensure(fits, "this call needs a \"funclet\" bundle"))?;
            }
            if function.op(function.terminator(block)) != Op::CatchRet {
                let is_ordinary = |&&next: &&Block| !leading_op(function, next).is_some_and(Op::is_exception_pad);
                pending.extend(function.successors(block).iter().filter(is_ordinary));
            }
        }
        Ok(())
    }
}

impl Body<'_> {
    fn expect_exception_type(&mut self, ty: Type) -> Check {
        ensure(
            *self.exception_type.get_or_insert(ty) == ty,
            "a function's landing pads and resumes must agree on one type",
        )
    }
}
