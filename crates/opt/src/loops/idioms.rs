//! Loops that fill or copy memory become calls, and loops that then do nothing go away.

use limpid_analysis::{AliasAnalysis, Effects, Loop, is_plain_access};
use limpid_ir::*;

use super::walk::Walk;
use super::{for_each_loop, trip_count};
use crate::build::Builder;
use crate::dead_code::erase_value_if_dead;
use crate::module::library::may_assume_library;

const MAX_ACCESSES: usize = 8;

pub(crate) fn replace_idioms(editor: &mut Editor<'_>) {
    let mut aliases = AliasAnalysis::default();
    let has_deleted = for_each_loop(editor, |editor, the_loop| {
        if the_loop.header == the_loop.latch {
            replace_stores(editor, the_loop, &mut aliases);
        }
        the_loop.cycles.is_innermost(the_loop.cycle) && delete_if_idle(editor, the_loop).is_some()
    });
    if has_deleted {
        editor.remove_unreachable_blocks();
    }
}

/// The byte that `value` repeats.
fn repeated_byte(editor: &Editor<'_>, the_loop: Loop<'_>, value: Value) -> Option<Value> {
    let (cx, ty) = (editor.cx, editor.value_type(value));
    if ty == Type::I8 {
        return the_loop.is_invariant(editor, value).then_some(value);
    }
    let bytes = cx.as_unsigned(value).or(cx.is_zero(value).then_some(0))?.to_le_bytes();
    bytes
        .get(..cx.store_size_of(ty) as usize)?
        .iter()
        .all(|&byte| byte == bytes[0])
        .then(|| cx.int(Type::I8, bytes[0].into()))
}

fn replace_stores(editor: &mut Editor<'_>, the_loop: Loop<'_>, aliases: &mut AliasAnalysis) -> Option<()> {
    let cx = editor.cx;
    let accesses: Vec<Inst> = the_loop
        .insts(editor)
        .filter(|&inst| !Effects::of(cx, editor, inst).is_empty())
        .take(MAX_ACCESSES + 1)
        .collect();
    if accesses.len() > MAX_ACCESSES || !accesses.iter().all(|&access| is_plain_access(editor, access)) {
        return None;
    }
    let exit = trip_count::countable_exit(editor, the_loop)?;
    for &store in &accesses {
        let (Some(_), &[value, pointer]) = (editor.block_of(store), editor.operands(store)) else { continue };
        let size = cx.store_size_of(editor.value_type(value));
        let Some(target) = Walk::of(editor, the_loop, pointer, size) else { continue };
        let load = value.as_inst().filter(|load| accesses.contains(load));
        let source = load
            .and_then(|load| Walk::of(editor, the_loop, editor.operand(load, 0), size))
            .filter(|source| source.is_forward == target.is_forward);
        let byte = repeated_byte(editor, the_loop, value);
        let mut conflicts = |walk: &Walk, own: Inst, wanted| {
            let others = accesses.iter().copied().filter(|&other| other != own && editor.block_of(other).is_some());
            others.into_iter().any(|other| {
                aliases.may_access(editor, other, Effects::of(cx, editor, other), &walk.extent(editor, own), wanted)
            })
        };
        let which = if byte.is_some() { Intrinsic::Memset } else { Intrinsic::Memcpy };
        if (byte.is_none() && source.is_none())
            || !may_assume_library(cx, editor.global(), which.name().as_bytes())
            || conflicts(&target, store, Effects::MEMORY)
            || source.as_ref().zip(load).is_some_and(|(source, load)| conflicts(source, load, Effects::WRITES))
        {
            continue;
        }
        let rounds = trip_count::emit_count(editor, the_loop, &exit);
        let mut builder = Builder::at_end(editor, the_loop.preheader);
        let elements = builder.with_constant(Op::Add, rounds, 1);
        let (length, start) =
            (builder.with_constant(Op::Mul, elements, size as i64), target.lowest_address(&mut builder, rounds));
        let filling = byte.or_else(|| source.map(|source| source.lowest_address(&mut builder, rounds)))?;
        builder.block_operation(which, start, filling, length);
        editor.erase(store);
        [value, pointer].into_iter().for_each(|operand| erase_value_if_dead(editor, operand));
    }
    Some(())
}

/// Bypasses a loop that ends, has no effects, and leaves behind only the last values of induction variables.
fn delete_if_idle(editor: &mut Editor<'_>, the_loop: Loop<'_>) -> Option<()> {
    let cx = editor.cx;
    let exit_edge = the_loop.exits(editor).next().filter(|_| the_loop.exits(editor).nth(1).is_none())?;
    let mut results = Vec::new();
    for inst in the_loop.insts(editor) {
        if Effects::of(cx, editor, inst).intersects(Effects::OBSERVABLE)
            || editor.op(inst).is_exception_pad()
            || matches!(editor.op(inst), Op::Invoke(_))
        {
            return None;
        }
        if editor.users(inst).any(|user| the_loop.is_invariant(editor, user.into())) {
            let phi = if editor.op(inst) == Op::Phi { inst } else { editor.operands(inst).first()?.as_inst()? };
            results.push((
                inst,
                the_loop.induction(cx, editor, phi).filter(|induction| inst == phi || inst == induction.next)?,
            ));
        }
    }
    let counted = trip_count::countable_exit(editor, the_loop);
    let must_end = the_loop.hint(cx, editor, "llvm.loop.mustprogress").is_some()
        || cx.function_attrs(editor.global()).function.has(AttrKind::MustProgress);
    if counted.is_none() && !(must_end && results.is_empty()) {
        return None;
    }
    let rounds = counted.filter(|_| !results.is_empty()).map(|exit| trip_count::emit_count(editor, the_loop, &exit));
    for (inst, induction) in results {
        let mut builder = Builder::at_end(editor, the_loop.preheader);
        let steps = builder.with_constant(Op::Add, rounds?, (inst == induction.next).into());
        let last = trip_count::value_after(&mut builder, &induction, steps);
        editor.replace_uses(inst, last);
    }
    let end = editor.terminator(the_loop.preheader);
    the_loop.blocks().iter().for_each(|&block| editor.abandon_records(block, end, false));
    let values = editor.edge_values(exit_edge);
    editor.redirect_edge(Edge { from: the_loop.preheader, index: 0 }, editor.edge_target(exit_edge), &values);
    editor.remove_blocks(the_loop.blocks());
    Some(())
}
