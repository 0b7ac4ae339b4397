//! Replaces a call by a copy of what is left of its callee.

use limpid_analysis::Effects;
use limpid_ir::*;
use smallvec::SmallVec;

use super::Summary;
use super::specialize::Specialization;
use crate::build::{Builder, new_slot};
use crate::sroa::static_slots;

struct Splicer<'e, 'a, 'c> {
    editor: &'e mut Editor<'a>,
    callee: &'c Function,
    importer: Importer<'c>,
    /// By instruction of the callee.
    values: Vec<Option<Value>>,
    /// The copies of the calls that may unwind.
    unwinding: Vec<Inst>,
}

pub(super) fn splice(
    editor: &mut Editor<'_>,
    call: Inst,
    callee: &Function,
    summary: &Summary,
    specialization: &Specialization,
) {
    let importer = Importer::new(editor, call, callee);
    let mut splicer =
        Splicer { editor, callee, importer, values: specialization.constants.clone(), unwinding: Vec::new() };
    let slots = splicer.prepare_frame(call);
    let saved_stack = summary
        .has_dynamic_slots
        .then(|| Builder::before(splicer.editor, call).intrinsic(Intrinsic::StackSave, &[Type::PTR], Type::PTR, &[]));
    let is_invoke = splicer.editor.op(call).is_terminator();
    let result = match summary.order[..] {
        [only] if !is_invoke && callee.op(callee.terminator(only)) == Op::Ret => {
            splicer.copy_body(only, call);
            splicer.copy_records(callee.terminator(only), call);
            callee.operands(callee.terminator(only)).first().map(|&value| splicer.map(value))
        }
        _ => splicer.copy_graph(call, summary, specialization),
    };
    let Splicer { unwinding, .. } = splicer;
    let mut builder = Builder::before(editor, call);
    slots.into_iter().for_each(|slot| builder.lifetime(Intrinsic::LifetimeEnd, slot));
    if let Some(saved) = saved_stack {
        builder.intrinsic(Intrinsic::StackRestore, &[Type::PTR], Type::VOID, &[saved]);
    }
    if let Some(block) = editor.block_of(call).filter(|_| is_invoke) {
        route_exceptions(editor, block, &unwinding);
        editor.set_jump(block, editor.successors(block)[0]);
    } else if editor.ty(call) == Type::VOID {
        editor.erase(call);
    }
    if editor.ty(call) != Type::VOID {
        editor.replace(call, result.map_or_else(|| editor.cx.poison(editor.ty(call)), |result| editor.resolve(result)));
    }
}

fn map(cx: &Context, callee: &Function, values: &[Option<Value>], value: Value) -> Value {
    value.as_inst().map_or(value, |inst| values[inst.index()].unwrap_or_else(|| cx.poison(callee.ty(inst))))
}

impl Splicer<'_, '_, '_> {
    fn map(&self, value: Value) -> Value {
        map(self.editor.cx, self.callee, &self.values, value)
    }

    /// Binds the parameters and moves the callee's slots to the entry. Returns the slots whose lives start here.
    fn prepare_frame(&mut self, call: Inst) -> Vec<Inst> {
        let (cx, callee) = (self.editor.cx, self.callee);
        let mut unmarked = Vec::new();
        for param in callee.params() {
            let (mut argument, attrs) =
                (self.editor.operand(call, 1 + param.index()), cx.function_attrs(callee.global()).param(param.index()));
            if let Some(ty) = attrs.ty(AttrKind::ByVal) {
                let align = attrs
                    .int(AttrKind::Align)
                    .and_then(Align::from_bytes)
                    .unwrap_or(Align::ONE)
                    .max(cx.preferred_align_of(ty));
                let (slot, size) = (new_slot(self.editor, ty, align), cx.int(Type::I64, cx.size_of(ty).into()));
                let mut builder = Builder::before(self.editor, call);
                builder.lifetime(Intrinsic::LifetimeStart, slot);
                builder.block_operation(Intrinsic::Memcpy, slot.into(), argument, size);
                unmarked.push(slot);
                argument = slot.into();
            }
            self.values[param.index()] = Some(argument);
        }
        let mut marked = None;
        for (slot, _) in static_slots(cx, callee) {
            let first = self.editor.first_insertion_point(self.editor.entry());
            let copy =
                self.editor.insert(first, callee.op(slot), callee.ty(slot), Flags::empty(), callee.operands(slot));
            self.editor.set_loc(copy, None);
            self.editor.set_attachments(copy, callee.attachments(slot));
            self.editor.retain_attachments(copy, |kind, _| kind == MdKind::ANNOTATION);
            self.values[slot.index()] = Some(copy.into());
            let marked: &rustc_hash::FxHashSet<Value> = marked.get_or_insert_with(|| {
                let markers = (0..callee.inst_count())
                    .map(Inst::new)
                    .filter(|&inst| crate::sroa::is_lifetime_marker(callee.op(inst)));
                markers.filter_map(|marker| callee.operands(marker).last().copied()).collect()
            });
            if !marked.contains(&slot.into()) {
                Builder::before(self.editor, call).lifetime(Intrinsic::LifetimeStart, copy);
                unmarked.push(copy);
            }
        }
        unmarked
    }

    fn copy_records(&mut self, inst: Inst, next: Inst) {
        let (cx, callee, values) = (self.editor.cx, self.callee, &self.values);
        self.importer.copy_records(self.editor, inst, next, |value| map(cx, callee, values, value));
    }

    fn operands(&self, inst: Inst) -> SmallVec<[Value; 8]> {
        let mut operands = SmallVec::from_slice(self.callee.operands(inst));
        operands.iter_mut().for_each(|operand| *operand = self.map(*operand));
        operands
    }

    fn finish_copy(&mut self, inst: Inst, copy: Inst) {
        self.importer.describe(self.editor, inst, copy);
        self.values[inst.index()] = Some(copy.into());
        if matches!(self.callee.op(inst), Op::Call(..) | Op::LandingPad { .. } | Op::Resume) {
            self.editor.set_flags(copy, self.callee.flags(inst) - Flags::TAIL);
            self.unwinding.push(copy);
        }
    }

    /// Copies all of `block` but its phis and its terminator.
    fn copy_body(&mut self, block: Block, next: Inst) {
        let callee = self.callee;
        for inst in callee.insts(block).filter(|&inst| callee.op(inst) != Op::Phi && !callee.op(inst).is_terminator()) {
            self.copy_records(inst, next);
            if self.values[inst.index()].is_none()
                && !matches!(callee.op(inst), Op::Call(Intrinsic::NoAliasScopeDecl, _))
            {
                let copy =
                    self.editor.insert(next, callee.op(inst), callee.ty(inst), Flags::empty(), &self.operands(inst));
                self.finish_copy(inst, copy);
            }
        }
    }

    /// Copies the live blocks between the halves of the call's block, and returns the result.
    fn copy_graph(&mut self, call: Inst, summary: &Summary, specialization: &Specialization) -> Option<Value> {
        let (cx, callee, head) = (self.editor.cx, self.callee, self.editor.block_of(call)?);
        let tail = self.editor.split_block(call);
        let is_live = |block: &Block| specialization.live[block.index()];
        let (mut copies, mut previous) = (vec![head; callee.block_count()], head);
        for block in callee.blocks().skip(1).filter(is_live) {
            previous = self.editor.new_block(previous);
            copies[block.index()] = previous;
        }
        // Edges come first, while there are no phis to extend.
        for block in callee.blocks().filter(is_live) {
            let mut targets: SmallVec<[Block; 4]> =
                specialization.successors(cx, callee, block).iter().map(|next| copies[next.index()]).collect();
            targets.extend((callee.op(callee.terminator(block)) == Op::Ret).then_some(tail));
            self.editor.set_terminator(copies[block.index()], Op::Br, &[], &targets);
        }
        let mut phis = Vec::new();
        for block in summary.order.iter().copied().filter(is_live) {
            let (copy, terminator) = (copies[block.index()], callee.terminator(block));
            for phi in callee.phis(block).filter(|phi| specialization.constants[phi.index()].is_none()) {
                phis.push((phi, self.editor.insert_empty_phi(copy, callee.ty(phi))));
                self.values[phi.index()] = phis.last().map(|pair| pair.1.into());
            }
            let mut end = self.editor.terminator(copy);
            self.copy_body(block, end);
            self.copy_records(terminator, end);
            if callee.op(terminator) == Op::Ret || specialization.is_decided(cx, callee, block) {
                self.importer.describe(self.editor, terminator, end);
                self.editor.retain_attachments(end, |kind, _| kind == MdKind::LOOP);
            } else {
                end = self.editor.exchange_terminator(
                    copy,
                    callee.op(terminator),
                    callee.ty(terminator),
                    &self.operands(terminator),
                );
                self.finish_copy(terminator, end);
            }
        }
        for (phi, copy) in phis {
            let block = callee.block_of(phi)?;
            for position in
                (0..callee.predecessors(block).len()).filter(|&position| is_live(&callee.predecessors(block)[position]))
            {
                let Edge { from, index } = callee.incoming_edge(block, position);
                let edge = Edge {
                    from: copies[from.index()],
                    index: if specialization.is_decided(cx, callee, from) { 0 } else { index },
                };
                if self.editor.edge_target(edge) == copies[block.index()] {
                    self.editor.set_operand(
                        copy,
                        self.editor.edge_position(edge),
                        self.map(callee.operand(phi, position)),
                    );
                }
            }
        }
        // Nothing has left the predecessors of `tail` since its edges were made, so they are in this order.
        let returns = callee
            .blocks()
            .filter(is_live)
            .map(|block| callee.terminator(block))
            .filter(|&end| callee.op(end) == Op::Ret);
        let results: Vec<Value> = returns.filter_map(|end| Some(self.map(*callee.operands(end).first()?))).collect();
        match results[..] {
            [] => None,
            [only] => Some(only),
            _ => Some(self.editor.insert_phi(tail, self.editor.ty(call), &results).into()),
        }
    }
}

/// Makes what unwinds out of inlined code go where the invoke that ends `block` would have gone.
fn route_exceptions(editor: &mut Editor<'_>, block: Block, unwinding: &[Inst]) {
    let edge = Edge { from: block, index: 1 };
    let (pad_block, incoming) = (editor.edge_target(edge), editor.edge_values(edge));
    let Some(pad) = editor.previous_inst(editor.first_insertion_point(pad_block)) else { return };
    let mut handler = None;
    for &inst in unwinding.iter().rev() {
        let (Some(home), operands) = (editor.block_of(inst), editor.operands(inst).to_vec()) else { continue };
        match (editor.op(inst), editor.op(pad)) {
            (Op::Call(Intrinsic::None, site), _)
                if Effects::of(editor.cx, editor, inst).contains(Effects::UNWINDS)
                    && can_unwind(editor.cx, operands[0]) =>
            {
                let Some(rest) = editor.next_inst(inst).map(|next| editor.split_block(next)) else { continue };
                editor.set_terminator(home, Op::Br, &[], &[rest, pad_block]);
                editor.set_edge_values(Edge { from: home, index: 1 }, &incoming);
                let invoke = editor.exchange_terminator(home, Op::Invoke(site), editor.ty(inst), &operands);
                editor.describe_like(inst, invoke);
                editor.replace(inst, invoke.into());
            }
            (Op::LandingPad { cleanup }, Op::LandingPad { cleanup: outer }) => {
                let clauses = [&operands, editor.operands(pad)].concat();
                let merged = editor.insert(
                    inst,
                    Op::LandingPad { cleanup: cleanup || outer },
                    editor.ty(inst),
                    Flags::empty(),
                    &clauses,
                );
                editor.replace(inst, merged.into());
            }
            (Op::Resume, _) => {
                let handler = *handler.get_or_insert_with(|| split_after_pad(editor, pad_block, pad));
                editor.set_jump(home, handler);
                editor.set_edge_values(Edge { from: home, index: 0 }, &[&incoming[..], &operands].concat());
            }
            _ => {}
        }
    }
}

fn can_unwind(cx: &Context, callee: Value) -> bool {
    !matches!(cx.constant(callee), Some(Constant::InlineAsm(asm)) if !asm.can_unwind)
}

/// Splits off the code after a landing pad, with a phi for each of the block's phis and then one for the pad.
fn split_after_pad(editor: &mut Editor<'_>, block: Block, pad: Inst) -> Block {
    let handler = editor.split_block(editor.first_insertion_point(block));
    let leading: Vec<Inst> = editor.phis(block).chain([pad]).collect();
    for &inst in leading.iter().rev() {
        let phi = editor.insert_empty_phi(handler, editor.ty(inst));
        editor.replace_uses(inst, phi.into());
        editor.set_operand(phi, 0, inst.into());
    }
    handler
}
