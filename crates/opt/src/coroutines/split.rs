//! Makes the ramp and the two continuations out of a coroutine whose frame is laid out.

use limpid_ir::*;

use super::frame::{self, Frame, Suspension};
use super::{RESUME_OFFSET, add_continuation, calls, load_continuation, redirect_call, word_align};
use crate::build::Builder;
use crate::{hints, ssa};

/// The results of `llvm.coro.suspend`.
const SUSPENDED: i64 = -1;
const RESUMED: i64 = 0;
const DESTROYED: i64 = 1;

/// `func` becomes the ramp.
pub(super) fn split(module: &mut Module, func: &mut Function) {
    let (cx, global) = (&mut module.context, func.global());
    let mut attrs = cx.function_attrs(global).clone();
    let without = |set: &AttrSet, kinds: &[AttrKind]| {
        set.iter().filter(|attr| attr.kind().is_none_or(|kind| !kinds.contains(&kind))).cloned().collect::<AttrSet>()
    };
    attrs.function = without(&attrs.function, &[AttrKind::PresplitCoroutine]);
    // The frame keeps the arguments beyond the call.
    attrs.params.iter_mut().for_each(|set| *set = without(set, &[AttrKind::NoAlias, AttrKind::Captures]));
    let function = without(&attrs.function, &[AttrKind::AlwaysInline, AttrKind::NoReturn, AttrKind::Memory]);
    let (ramp_attrs, inner_attrs) =
        (cx.intern_attrs(attrs), cx.intern_attrs(AttrList { function, ..AttrList::default() }));
    let GlobalKind::Function(header) = &mut cx.global_mut(global).kind else { return };
    header.attrs = ramp_attrs;
    let inner = FunctionHeader { attrs: inner_attrs, personality: header.personality, ..FunctionHeader::default() };
    let continuations = [&b".resume"[..], b".destroy"].map(|suffix| {
        let name = [&cx.global(global).name, suffix].concat();
        add_continuation(cx, &name, inner.clone())
    });

    // Nothing is compacted until the end, so ids mean the same in all three functions.
    let frame = frame::build(&mut Editor::new(cx, func), continuations);
    for (continuation, outcome) in continuations.into_iter().zip([RESUMED, DESTROYED]) {
        let mut copy = module.context.derive_function(func, continuation);
        make_continuation(&mut Editor::new(&module.context, &mut copy), &frame, outcome);
        module.set_body(continuation, Some(copy));
    }
    make_ramp(&mut Editor::new(&module.context, func), &frame);
}

fn make_ramp(editor: &mut Editor<'_>, frame: &Frame) {
    finish_intrinsics(editor, true);
    for suspension in &frame.suspensions {
        decide(editor, suspension.call, editor.cx.signed_int(Type::I8, SUSPENDED));
    }
    editor.replace(frame.begin, editor.operand(frame.begin, 2));
    editor.remove_unreachable_blocks();
    editor.compact();
}

fn make_continuation(editor: &mut Editor<'_>, frame: &Frame, outcome: i64) {
    let cx = editor.cx;
    // The new entry block keeps the slots, and makes the addresses in the frame. The ramp's own code is cut off.
    let entry = editor.entry();
    let slots: Vec<Inst> = crate::sroa::static_slots(cx, editor).map(|slot| slot.0).collect();
    editor.split_entry();
    let end = editor.terminator(entry);
    for &inst in slots.iter().chain([&frame.begin]).chain(&frame.addresses) {
        editor.move_before(inst, end, Motion::Hoist);
        editor.set_loc(inst, None);
    }
    for &(record, offset) in &frame.variables {
        let address = Builder::before(editor, end).offset(frame.begin.into(), offset as i64);
        editor.redeclare(record, address, end);
    }
    let mut builder = Builder::before(editor, end);
    let address = builder.offset(frame.begin.into(), frame.index_offset as i64);
    let mut operands = vec![builder.load(Type::I32, address, Align::covering(4)).into()];
    let mut targets = vec![editor.new_block(entry)];
    let mut reloads: Vec<(Inst, Block, Value)> = Vec::new();
    let can_continue = |(_, suspension): &(usize, &Suspension)| outcome == DESTROYED || !suspension.is_final;
    let mut arrivals = Vec::new();
    for (index, suspension) in frame.suspensions.iter().enumerate().filter(can_continue) {
        let arrival = editor.new_block(editor.predecessors(suspension.block)[0]);
        let jump = editor.set_jump(arrival, suspension.block);
        editor.set_loc(jump, editor.loc(suspension.call));
        for &(value, offset) in &suspension.live {
            let (ty, mut builder) = (editor.ty(value), Builder::before(editor, jump));
            let address = builder.offset(frame.begin.into(), offset as i64);
            reloads.push((value, arrival, builder.load(ty, address, word_align().at_offset(offset)).into()));
        }
        operands.push(cx.int(Type::I32, index as u128));
        targets.push(arrival);
        arrivals.push(arrival);
    }
    editor.set_terminator(entry, Op::Switch, &operands, &targets);
    frame.suspensions.iter().for_each(|suspension| bypass_when_suspending(editor, suspension));
    reloads.sort_by_key(|reload| reload.0);
    for group in reloads.chunk_by(|first, second| first.0 == second.0) {
        let (value, copies) = (group[0].0, group.iter().map(|reload| (reload.1, reload.2)).collect::<Vec<_>>());
        let home = editor.block_of(value);
        // A parameter has no block, and no use of it is reached without a reload.
        let value = if home.is_some() { value } else { stand_in(editor, value, targets[0]) };
        ssa::repair_uses(editor, value, &copies, |block| Some(block) == home);
    }
    for suspension in &frame.suspensions {
        let result = |from| cx.signed_int(Type::I8, if arrivals.contains(from) { outcome } else { SUSPENDED });
        let results: Vec<Value> = editor.predecessors(suspension.block).iter().map(result).collect();
        let result = match results[..] {
            [] => cx.poison(Type::I8),
            [only] => only,
            _ => editor.insert_phi(suspension.block, Type::I8, &results).into(),
        };
        decide(editor, suspension.call, result);
    }
    finish_intrinsics(editor, false);
    editor.remove_unreachable_blocks();
    // What is left of the ramp's returns cannot be reached, except after an exit that is not marked.
    for block in editor.blocks().collect::<Vec<_>>() {
        if editor.op(editor.terminator(block)) == Op::Ret {
            editor.set_terminator(block, Op::Ret, &[], &[]);
        }
    }
    editor.compact_with_only_param(frame.begin);
}

/// Gives the uses of `param` to an instruction in `block`.
fn stand_in(editor: &mut Editor<'_>, param: Inst, block: Block) -> Inst {
    let ty = editor.ty(param);
    let inst = editor.insert(editor.terminator(block), Op::Freeze, ty, Flags::empty(), &[editor.cx.poison(ty)]);
    editor.replace_uses(param, inst.into());
    inst
}

/// Leads the code that suspends straight to its case of the switch on the result, which leaves that switch to resumption.
fn bypass_when_suspending(editor: &mut Editor<'_>, suspension: &Suspension) {
    let (call, switch) = (suspension.call, editor.terminator(suspension.block));
    let is_plain = editor.op(switch) == Op::Switch && editor.next_inst(call) == Some(switch);
    if is_plain
        && editor.operand(switch, 0) == call.into()
        && editor.has_one_use(call)
        && editor.first_inst(suspension.block) == Some(call)
    {
        let suspended = editor.cx.signed_int(Type::I8, SUSPENDED);
        let index = editor.operands(switch).iter().position(|&case| case == suspended).unwrap_or(0) as u32;
        let edge = Edge { from: suspension.block, index };
        editor.redirect_edge(
            editor.incoming_edge(suspension.block, 0),
            editor.edge_target(edge),
            &editor.edge_values(edge),
        );
    }
}

/// Replaces `call` by `value`, and follows the branches that this decides.
fn decide(editor: &mut Editor<'_>, call: Inst, value: Value) {
    let mut users = editor.users(call).collect();
    editor.replace(call, value);
    hints::propagate(editor, &mut users);
}

fn return_before(editor: &mut Editor<'_>, next: Inst) {
    let block = editor.block_of(next).expect("the instruction is in a block");
    editor.split_block(next);
    editor.set_terminator(block, Op::Ret, &[], &[]);
}

/// Replaces the intrinsics that tell the ramp from the continuations.
fn finish_intrinsics(editor: &mut Editor<'_>, is_ramp: bool) {
    for (call, name) in calls(editor.cx, editor) {
        match name {
            b"is_in_ramp" => decide(editor, call, Value::bool(is_ramp)),
            b"end" if is_ramp => editor.erase(call),
            b"end" => return_before(editor, call),
            b"await.suspend.handle" => transfer(editor, call, is_ramp),
            _ => {}
        }
    }
}

/// Resumes the coroutine that the awaiter names. A continuation jumps there, so that a chain of them needs no stack.
fn transfer(editor: &mut Editor<'_>, call: Inst, is_ramp: bool) {
    let (cx, [awaiter, frame, wrapper]) = (editor.cx, [1, 2, 3].map(|index| editor.operand(call, index)));
    let handle = redirect_call(editor, call, wrapper, Type::PTR, &[awaiter, frame]);
    let next = match (editor.next_inst(handle), editor.block_of(handle)) {
        (Some(next), _) => next,
        (None, from) => {
            let normal = editor.split_edge(Edge { from: from.expect("the invoke is in a block"), index: 0 });
            editor.terminator(normal)
        }
    };
    let resume = load_continuation(editor, next, handle.into(), RESUME_OFFSET);
    let site = cx.intern_call_site(CallSiteData::plain(cx.function_type(Type::VOID, &[Type::PTR], false)));
    let flags = if is_ramp { Flags::empty() } else { Flags::MUSTTAIL };
    let jump = editor.insert(next, Op::Call(Intrinsic::None, site), Type::VOID, flags, &[resume, handle.into()]);
    editor.set_loc(jump, editor.loc(handle));
    if !is_ramp {
        return_before(editor, next);
    }
}
