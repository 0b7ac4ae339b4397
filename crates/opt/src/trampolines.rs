//! Calls a nested function directly where inlining has brought the call and its trampoline together. A trampoline
//! that is left without users goes, and with it the need for an executable stack.

use limpid_ir::*;

use crate::sroa::is_lifetime_marker;

pub(crate) fn bypass_trampolines(editor: &mut Editor<'_>) {
    if editor.cx.global_named(b"llvm.init.trampoline").is_none() {
        return;
    }
    let all = editor.blocks().flat_map(|block| editor.insts(block));
    let inits: Vec<Inst> =
        all.filter(|&inst| matches!(editor.op(inst), Op::Call(Intrinsic::InitTrampoline, _))).collect();
    for init in inits {
        let Some(slot) = editor.operand(init, 1).as_inst().filter(|&slot| matches!(editor.op(slot), Op::Alloca(..)))
        else {
            continue;
        };
        let pointers: Vec<Inst> =
            editor.users(slot).filter(|&user| user != init && !is_lifetime_marker(editor.op(user))).collect();
        if !pointers.iter().all(|&user| matches!(editor.op(user), Op::Call(Intrinsic::AdjustTrampoline, _))) {
            continue;
        }
        let calls = pointers.iter().flat_map(|&pointer| editor.uses(pointer)).filter(|at| at.index == 0);
        for call in calls.map(|at| at.user).collect::<Vec<Inst>>() {
            call_directly(editor, call, init);
        }
        if pointers.iter().all(|&pointer| editor.is_unused(pointer)) {
            pointers.into_iter().chain([init]).for_each(|inst| editor.erase(inst));
        }
    }
}

fn call_directly(editor: &mut Editor<'_>, call: Inst, init: Inst) -> Option<()> {
    let (cx, function, chain) = (editor.cx, editor.operand(init, 2).as_global()?, editor.operand(init, 3));
    let Op::Call(Intrinsic::None, site) = editor.op(call) else { return None };
    // The chain must be one and the same value wherever the trampoline is used.
    let is_fixed = |inst| {
        editor.op(inst) == Op::Param
            || (matches!(editor.op(inst), Op::Alloca(..)) && editor.block_of(inst) == Some(editor.entry()))
    };
    let (home, block) = (editor.block_of(init)?, editor.block_of(call)?);
    let mut later = std::iter::successors(Some(init), |&inst| editor.next_inst(inst));
    let is_after = editor.dom_tree().strictly_dominates(home, block) || later.any(|inst| inst == call);
    let (site, signature) = (cx.call_site(site), cx.global(function).value_type);
    let position = cx.function_attrs(function).params.iter().position(|param| param.has(AttrKind::Nest))?;
    let (mut attrs, given) = (cx.attrs(site.attrs).clone(), cx.as_function_type(site.signature)?);
    let mut types = given.params.to_vec();
    (is_after && chain.as_inst().is_none_or(is_fixed) && position <= types.len()).then_some(())?;
    types.insert(position, Type::PTR);
    (cx.function_type(given.result, &types, given.variadic) == signature).then_some(())?;
    attrs.params.resize(attrs.params.len().max(position), AttrSet::default());
    attrs.params.insert(position, AttrSet::from_iter([Attr::Flag(AttrKind::Nest)]));
    let site = cx.intern_call_site(CallSiteData { signature, attrs: cx.intern_attrs(attrs), ..site.clone() });
    let mut operands = editor.operands(call).to_vec();
    operands[0] = function.into();
    operands.insert(1 + position, chain);
    let flags = editor.flags(call) & Flags::FAST_MATH;
    let direct = editor.insert(call, Op::Call(Intrinsic::None, site), editor.ty(call), flags, &operands);
    if editor.ty(call) == Type::VOID {
        editor.erase(call)
    } else {
        editor.replace(call, direct.into())
    }
    Some(())
}
