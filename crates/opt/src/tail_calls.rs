//! Calls in tail position: those of the function itself become a loop, and others are marked for the back end.

use limpid_analysis::CallAttrs;
use limpid_ir::*;

use crate::build::Builder;
use crate::cfg::jump_target;
use crate::duplicate::Duplicate;

/// Whether a callee could need this function's frame.
fn needs_frame(editor: &Editor<'_>) -> bool {
    let attrs = editor.cx.function_attrs(editor.global());
    let uses_frame = |inst| match editor.op(inst) {
        Op::Alloca(..)
        | Op::Call(
            Intrinsic::VaStart | Intrinsic::FrameAddress | Intrinsic::SjljSetjmp | Intrinsic::AddressOfReturnAddress,
            _,
        ) => true,
        Op::Call(..) | Op::Invoke(_) => {
            CallAttrs::of(editor.cx, editor, inst).is_some_and(|attrs| attrs.has(AttrKind::ReturnsTwice))
        }
        _ => false,
    };
    attrs.function.string("disable-tail-calls") == Some(b"true")
        || attrs.params.iter().any(|param| param.has(AttrKind::ByVal) || param.has(AttrKind::InAlloca))
        || editor.blocks().flat_map(|block| editor.insts(block)).any(uses_frame)
}

/// A call after which the function only returns.
#[derive(Clone, Copy)]
struct Site {
    block: Block,
    call: Inst,
    /// The addition or multiplication that the result goes through.
    combiner: Option<Inst>,
}

fn site_ending(editor: &Editor<'_>, block: Block, result: Option<Value>) -> Option<Site> {
    let last = editor.previous_inst(editor.terminator(block))?;
    if result.is_some_and(|result| result != last.into()) {
        return None;
    }
    let combiner = Some(last)
        .filter(|_| result.is_some() && matches!(editor.op(last), Op::Add | Op::Mul) && editor.has_one_use(last));
    let call = if combiner.is_some() { editor.previous_inst(last)? } else { last };
    let is_plain = matches!(editor.op(call), Op::Call(Intrinsic::None, site) if editor.cx.call_site(site).bundles.is_empty())
        && !editor.flags(call).intersects(Flags::NOTAIL | Flags::MUSTTAIL)
        && !matches!(editor.cx.constant(editor.operand(call, 0)), Some(Constant::InlineAsm(_)));
    (is_plain
        && combiner.is_none_or(|combiner| editor.has_one_use(call) && editor.operands(combiner).contains(&call.into())))
    .then_some(Site { block, call, combiner })
}

/// The sites that end in a return, or in a jump to a block that only returns.
fn sites(editor: &Editor<'_>) -> Vec<Site> {
    let mut sites = Vec::new();
    for block in editor.blocks().filter(|&block| editor.op(editor.terminator(block)) == Op::Ret) {
        let end = editor.terminator(block);
        let result = editor.operands(end).first().copied();
        if editor.first_insertion_point(block) != end {
            sites.extend(site_ending(editor, block, result));
            continue;
        }
        let phi = result
            .and_then(Value::as_inst)
            .filter(|&phi| editor.block_of(phi) == Some(block) && editor.op(phi) == Op::Phi);
        for (position, &source) in
            editor.predecessors(block).iter().enumerate().filter(|entry| jump_target(editor, *entry.1).is_some())
        {
            sites.extend(site_ending(editor, source, phi.map(|phi| editor.operand(phi, position)).or(result)));
        }
    }
    sites
}

/// Gives the block of each site a return of its own.
fn return_directly(editor: &mut Editor<'_>, sites: &[Site]) {
    for site in sites {
        let Some(shared) = jump_target(editor, site.block) else { continue };
        let mut duplicate = Duplicate::entered_by(editor, Edge { from: site.block, index: 0 });
        duplicate.blocks.insert(shared, site.block);
        editor.set_terminator(site.block, Op::Unreachable, &[], &[]);
        duplicate.copy_terminator(editor, shared);
    }
    editor.remove_unreachable_blocks();
}

pub(crate) fn mark_tail_calls(editor: &mut Editor<'_>) {
    let mut sites = sites(editor);
    sites.retain(|site| site.combiner.is_none());
    if !sites.is_empty() && !needs_frame(editor) {
        return_directly(editor, &sites);
        sites.iter().for_each(|site| editor.set_flags(site.call, editor.flags(site.call) | Flags::TAIL));
    }
}

pub(crate) fn remove_tail_recursion(editor: &mut Editor<'_>) {
    let (cx, data) = (editor.cx, editor.cx.global(editor.global()));
    let mut sites = sites(editor);
    sites.retain(|site| {
        editor.operand(site.call, 0) == editor.global().into()
            && editor.op(site.call).call_site().is_some_and(|call| cx.call_site(call).signature == data.value_type)
            && editor.operands(site.call).len() == 1 + editor.params().len()
    });
    let combining =
        sites.iter().find_map(|site| site.combiner).map(|combiner| (editor.op(combiner), editor.ty(combiner)));
    sites.retain(|site| {
        site.combiner.is_none_or(|combiner| Some(editor.op(combiner)) == combining.map(|found| found.0))
    });
    let has_promises = cx.function_attrs(editor.global()).params.iter().any(|param| param.has(AttrKind::NoAlias));
    if sites.is_empty() || data.linkage.is_interposable() || has_promises || needs_frame(editor) {
        return;
    }
    return_directly(editor, &sites);
    let entry = editor.entry();
    let header = editor.split_entry();
    // Splitting the entry may have moved a site.
    let sites: Vec<Site> = sites
        .into_iter()
        .map(|site| Site { block: if site.block == entry { header } else { site.block }, ..site })
        .collect();
    let accumulator =
        combining.map(|(op, ty)| (op, editor.insert_phi(header, ty, &[cx.int(ty, (op == Op::Mul).into())])));
    let mut phis = Duplicate::default();
    for param in editor.params().collect::<Vec<Inst>>().into_iter().rev() {
        let phi = editor.insert_empty_phi(header, editor.ty(param));
        editor.replace_uses(param, phi.into());
        editor.set_operand(phi, 0, param.into());
        phis.values.insert(param, phi.into());
    }
    for site in sites {
        let mut values = editor.operands(site.call)[1..].to_vec();
        values.extend(accumulator.map(|(op, total)| {
            let other = site.combiner.and_then(|combiner| {
                editor.operands(combiner).iter().copied().find(|&operand| operand != site.call.into())
            });
            other.map_or(total.into(), |other| Builder::before(editor, site.call).binary(op, total.into(), other))
        }));
        editor.set_jump(site.block, header);
        editor.set_edge_values(Edge { from: site.block, index: 0 }, &values);
        site.combiner.into_iter().chain([site.call]).for_each(|inst| editor.erase(inst));
    }
    for block in editor.blocks().collect::<Vec<Block>>() {
        editor.remap_records(block, |value| phis.map(value));
        let end = editor.terminator(block);
        if let Some((op, total)) = accumulator.filter(|_| editor.op(end) == Op::Ret) {
            let result = editor.operand(end, 0);
            let combined = Builder::before(editor, end).binary(op, total.into(), result);
            editor.set_operand(end, 0, combined);
        }
    }
}
