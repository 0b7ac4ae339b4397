//! The shape of a body: blocks, edges, phis, and that definitions dominate their uses.

use limpid_graph::DomTree;
use limpid_ir::*;

use crate::{Check, Place, Verifier, at, ensure};

/// The function being checked, and what has been seen of it.
pub struct Body<'a> {
    pub function: &'a Function,
    pub data: &'a GlobalData,
    pub header: &'a FunctionHeader,
    pub attrs: &'a AttrList,
    pub signature: &'a FunctionType,
    pub subprogram: Option<Md>,
    pub dominators: DomTree,
    /// By [`Inst::index`]: whether the walk in layout order has passed it.
    is_passed: Vec<bool>,
    /// By [`Loc::index`].
    pub is_location_checked: Vec<bool>,
    /// The type that landing pads give and `resume` takes.
    pub exception_type: Option<Type>,
    pub has_funclets: bool,
    pub has_convergence_tokens: bool,
    pub has_local_escape: bool,
    has_swift_errors: bool,
}

impl Verifier<'_> {
    pub(crate) fn function(&mut self, function: &Function) -> Check {
        let cx = self.cx;
        let data = cx.global(function.global());
        let (Some(header), Some(signature)) = (data.as_function(), cx.as_function_type(data.value_type)) else {
            fail!("only a function can have a body");
        };
        let params = function.params().map(|param| function.ty(param));
        require!(params.eq(signature.params.iter().copied()), "the body's parameters differ from the function's");
        require!(function.blocks().next().is_some(), "a body needs a block");
        self.blocks(function)?;

        let attrs = cx.attrs(header.attrs);
        let mut body = Body {
            function,
            data,
            header,
            attrs,
            signature,
            subprogram: data.attachment(MdKind::DBG),
            dominators: DomTree::new(function),
            is_passed: vec![false; function.inst_count()],
            is_location_checked: vec![false; function.location_count()],
            exception_type: None,
            has_funclets: false,
            has_convergence_tokens: false,
            has_local_escape: false,
            has_swift_errors: attrs.params.iter().any(|param| param.has(AttrKind::SwiftError)),
        };
        let mut types = Vec::new();
        for block in function.blocks() {
            for inst in function.insts(block) {
                at(Place::Inst(function.global(), inst), self.instruction(&mut body, block, inst, &mut types))?;
                body.is_passed[inst.index()] = true;
            }
        }
        if body.has_swift_errors {
            body.each_instruction(|inst| self.swift_error_uses(&body, inst))?;
        }
        if body.has_funclets {
            self.funclet_calls(&body)?;
        }
        if body.has_convergence_tokens {
            self.convergence(&body)?;
        }
        Ok(())
    }

    /// What must hold before the graph can be walked.
    fn blocks(&self, function: &Function) -> Check {
        let mut is_placed = vec![false; function.block_count()];
        function.blocks().for_each(|block| is_placed[block.index()] = true);
        for block in function.blocks() {
            let Some(last) = function.last_inst(block) else { fail!("a block is empty") };
            at(Place::Inst(function.global(), last), self.edges(function, block, &is_placed))?;
        }
        Ok(())
    }

    fn edges(&self, function: &Function, block: Block, is_placed: &[bool]) -> Check {
        let (last, successors) = (function.terminator(block), function.successors(block));
        let allowed = match function.op(last) {
            Op::Ret | Op::Resume | Op::Unreachable => 0..=0,
            Op::Br | Op::CatchRet => 1..=1,
            Op::CondBr | Op::Invoke(_) => 2..=2,
            Op::Switch => function.operands(last).len()..=function.operands(last).len(),
            Op::CleanupRet => 0..=1,
            Op::IndirectBr => 0..=usize::MAX,
            Op::CallBr(_) => 1..=usize::MAX,
            Op::CatchSwitch { has_unwind_block } => 1 + usize::from(has_unwind_block)..=usize::MAX,
            _ => fail!("a block must end in a terminator"),
        };
        require!(allowed.contains(&successors.len()), "this terminator cannot have {} successors", successors.len());
        for (index, &target) in (0..).zip(successors) {
            require!(target != function.entry(), "nothing may branch to the entry block");
            let edge = Edge { from: block, index };
            let position = function.edge_position(edge);
            let is_listed =
                position < function.predecessors(target).len() && function.incoming_edge(target, position) == edge;
            require!(
                is_placed[target.index()] && is_listed,
                "successor {index} does not list this block as a predecessor"
            );
        }
        let is_linked = |(position, from): (usize, &Block)| {
            let index = function.incoming_edge(block, position).index as usize;
            is_placed[from.index()] && function.successors(*from).get(index) == Some(&block)
        };
        ensure(
            function.predecessors(block).iter().enumerate().all(is_linked),
            "a predecessor has no edge to this block",
        )
    }

    #[inline]
    fn instruction(&mut self, body: &mut Body<'_>, block: Block, inst: Inst, types: &mut Vec<Type>) -> Check {
        let (cx, function) = (self.cx, body.function);
        let (op, operands, flags) = (function.op(inst), function.operands(inst), function.flags(inst));
        require!(function.block_of(inst) == Some(block), "this instruction is listed in a block that is not its own");
        require!(!op.is_terminator() || function.next_inst(inst).is_none(), "a terminator must end its block");
        if op == Op::Phi {
            self.phi(body, block, inst)?;
        }
        types.clear();
        for (position, &operand) in operands.iter().enumerate() {
            match operand.as_inst() {
                Some(definition) => {
                    require!(definition.index() < function.inst_count(), "operand {position} does not exist");
                    types.push(function.ty(definition));
                    let edge = (op == Op::Phi).then(|| function.incoming_edge(block, position));
                    self.local_operand(body, definition, block, edge)?;
                }
                None => {
                    types.push(cx.constant_type(operand));
                    // Calls have their own rules for the constants that they take.
                    if op.call_site().is_none() {
                        self.constant(operand)?;
                    }
                }
            }
        }
        match op.call_site() {
            Some(site) => self.call(body, inst, site, types)?,
            None => self.operation(op, function.ty(inst), flags, operands, types)?,
        }
        match op {
            Op::Ret => {
                let (given, wanted) = (types.first().copied().unwrap_or(Type::VOID), body.signature.result);
                require!(
                    given == wanted,
                    "this returns {}, but the function returns {}",
                    self.show(given),
                    self.show(wanted)
                );
            }
            Op::Alloca(_, allocated) => {
                let is_private = !cx.triple.starts_with("amdgcn") || function.ty(inst) == Type::pointer(5);
                require!(is_private, "on AMDGPU the stack is in address space 5");
                if flags.contains(Flags::SWIFTERROR) {
                    let is_one_pointer = allocated.is_pointer() && cx.as_unsigned(operands[0]) == Some(1);
                    require!(is_one_pointer, "a swifterror alloca holds one pointer");
                    body.has_swift_errors = true;
                }
            }
            Op::Invoke(_) | Op::Resume | Op::CatchRet | Op::CleanupRet => self.exception_handling(body, block, inst)?,
            _ if op.is_exception_pad() => self.exception_handling(body, block, inst)?,
            _ => {}
        }
        if function.attachments(inst) != Attachments::default() {
            self.attachments(body, inst)?;
        }
        self.debug_info(body, inst)
    }

    fn phi(&self, body: &Body<'_>, block: Block, phi: Inst) -> Check {
        let function = body.function;
        let (values, predecessors) = (function.operands(phi), function.predecessors(block));
        let is_leading = function.previous_inst(phi).is_none_or(|previous| function.op(previous) == Op::Phi);
        require!(is_leading, "phis must come first in their block");
        require!(values.len() == predecessors.len(), "a phi needs one entry for each edge into its block");
        if predecessors.len() > 2 || matches!(predecessors, [first, second] if first == second) {
            let mut entries: Vec<(Block, Value)> = predecessors.iter().copied().zip(values.iter().copied()).collect();
            entries.sort_unstable_by_key(|entry| entry.0);
            let agree = entries.windows(2).all(|pair| pair[0].0 != pair[1].0 || pair[0].1 == pair[1].1);
            require!(agree, "a phi has different values for the same predecessor");
        }
        Ok(())
    }

    /// A use of `definition` in `block`, or by a phi on `edge`.
    #[inline]
    fn local_operand(&self, body: &Body<'_>, definition: Inst, block: Block, edge: Option<Edge>) -> Check {
        let (function, dominators) = (body.function, &body.dominators);
        let Some(home) = function.block_of(definition) else {
            return match function.op(definition) {
                Op::Param => {
                    ensure(!body.attrs.function.has(AttrKind::Naked), "a naked function cannot use its parameters")
                }
                Op::LocalMetadata | Op::Label(_) => Ok(()),
                _ => fail!("an operand is an instruction that was erased"),
            };
        };
        let user_block = edge.map_or(block, |edge| edge.from);
        let is_available = match (function.op(definition), edge) {
            (Op::Invoke(_), Some(edge)) if edge.from == home => edge.index == 0,
            // The result exists only on the edge to the normal successor.
            (Op::Invoke(_), _) => {
                let normal = function.successors(home)[0];
                let returns = |&from: &Block| {
                    from == home || !dominators.is_reachable(from) || dominators.dominates(normal, from)
                };
                dominators.dominates(normal, user_block) && function.predecessors(normal).iter().all(returns)
            }
            _ if home == user_block => edge.is_some() || body.is_passed[definition.index()],
            _ => dominators.dominates(home, user_block),
        };
        require!(
            is_available || !dominators.is_reachable(user_block),
            "{} is not defined on every path to this use",
            limpid_ir_text::print_operand(self.cx, Some(function), definition.into())
        );
        Ok(())
    }

    fn swift_error_uses(&self, body: &Body<'_>, inst: Inst) -> Check {
        let function = body.function;
        for (position, operand) in function.operands(inst).iter().enumerate() {
            let is_allowed = match function.op(inst) {
                _ if !operand.as_inst().is_some_and(|operand| body.is_swift_error(operand)) => true,
                Op::Load(_) => true,
                Op::Store(_) => position == 1,
                op => op.call_site().zip(position.checked_sub(1)).is_some_and(|(site, argument)| {
                    self.cx.attrs(self.cx.call_site(site).attrs).param(argument).has(AttrKind::SwiftError)
                }),
            };
            require!(is_allowed, "a swifterror slot can only be loaded, stored to, or passed as swifterror");
        }
        Ok(())
    }
}

impl Body<'_> {
    pub fn each_instruction(&self, mut check: impl FnMut(Inst) -> Check) -> Check {
        let mut insts = self.function.blocks().flat_map(|block| self.function.insts(block));
        insts.try_for_each(|inst| at(Place::Inst(self.function.global(), inst), check(inst)))
    }

    pub fn is_swift_error(&self, inst: Inst) -> bool {
        match self.function.op(inst) {
            Op::Param => self.attrs.param(inst.index()).has(AttrKind::SwiftError),
            _ => self.function.flags(inst).contains(Flags::SWIFTERROR),
        }
    }

    /// The operation that defines `value`, unless it is a constant.
    pub fn op_of(&self, value: Value) -> Option<Op> {
        value.as_inst().map(|inst| self.function.op(inst))
    }
}
