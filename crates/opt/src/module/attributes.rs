//! Infers attributes from a function's body, for its callers to rely on.

use limpid_analysis::{CallAttrs, Effects, Facts, PointerUsage, Range, is_plain_access, underlying_pointer};
use limpid_ir::*;

use crate::fold::constant_initializer;

pub(super) fn set(cx: &mut Context, function: Global, attrs: Attrs) {
    if let GlobalKind::Function(header) = &mut cx.global_mut(function).kind {
        header.attrs = attrs;
    }
}

/// What callers see of `access` (reads, writes or both) through `pointer`.
fn visible_access(editor: &Editor<'_>, pointer: Value, access: Effects) -> Effects {
    let root = underlying_pointer(editor.cx, editor, pointer);
    match root.as_inst().map(|inst| editor.op(inst)) {
        Some(Op::Alloca(..)) => Effects::empty(),
        Some(Op::Param) => access,
        _ if constant_initializer(editor.cx, root).is_some() => Effects::empty(),
        _ => access | Effects::from_bits_retain(access.bits() << 4),
    }
}

fn visible_effects(editor: &Editor<'_>, inst: Inst) -> Effects {
    let (cx, effects) = (editor.cx, Effects::of(editor.cx, editor, inst));
    let (through_operands, mut visible) = (effects & Effects::ARGS, effects - Effects::ARGS);
    // What a callee reaches by other means may be what our own arguments point to.
    visible |= Effects::from_bits_retain((effects & Effects::OTHER).bits() >> 4);
    if matches!(editor.op(inst), Op::Invoke(_)) {
        visible -= Effects::UNWINDS;
    }
    // An exception that no clause takes passes through.
    if matches!(editor.op(inst), Op::LandingPad { cleanup: false }) {
        visible |= Effects::UNWINDS;
    }
    if through_operands.is_empty() {
        return visible;
    }
    let operands = editor.operands(inst);
    if is_plain_access(editor, inst) {
        return visible | visible_access(editor, operands[operands.len() - 1], through_operands);
    }
    let attrs = CallAttrs::of(cx, editor, inst);
    let pointers = operands
        .iter()
        .skip(usize::from(attrs.is_some()))
        .enumerate()
        .filter(|(_, operand)| cx.scalar_type(editor.value_type(**operand)).is_pointer());
    pointers.fold(visible, |visible, (index, &pointer)| {
        visible
            | visible_access(
                editor,
                pointer,
                attrs.map_or(through_operands, |attrs| through_operands & attrs.param_access(index)),
            )
    })
}

/// The attributes of the function, with all that its body proves. The body must be the one that runs.
pub(super) fn infer(editor: &Editor<'_>) -> Attrs {
    let cx = editor.cx;
    let mut list = cx.function_attrs(editor.global()).clone();
    let mut effects = Effects::empty();
    for inst in editor.blocks().flat_map(|block| editor.insts(block)) {
        effects |= visible_effects(editor, inst);
        if effects.contains(Effects::MEMORY | Effects::MAY_NOT_RETURN)
            && (list.function.has(AttrKind::NoUnwind) || effects.is_all())
        {
            break;
        }
    }
    // A function that must make progress, and has no other way to, returns.
    let must_return = list.function.has(AttrKind::MustProgress) && !effects.intersects(Effects::WRITES);
    effects.set(
        Effects::MAY_NOT_RETURN,
        !must_return && (effects.contains(Effects::MAY_NOT_RETURN) || editor.has_cycles()),
    );
    effects &= Effects::of_attrs(&list.function);
    if list.params.iter().any(|param| param.has(AttrKind::Writable)) {
        effects |= Effects::WRITES_ARGS;
    }
    let returns: Vec<Inst> =
        editor.blocks().map(|block| editor.terminator(block)).filter(|&end| editor.op(end) == Op::Ret).collect();
    let flags = [
        (AttrKind::NoUnwind, !effects.contains(Effects::UNWINDS)),
        (AttrKind::WillReturn, !effects.contains(Effects::MAY_NOT_RETURN)),
        (AttrKind::NoReturn, returns.is_empty()),
    ];
    let memory = (!effects.contains(Effects::MEMORY)).then(|| Attr::Int(AttrKind::Memory, effects.to_memory_attr()));
    extend(&mut list.function, flags.into_iter().filter(|flag| flag.1).map(|flag| Attr::Flag(flag.0)).chain(memory));
    if !list.result.has(AttrKind::Range) {
        extend(&mut list.result, result_attr(editor, &returns));
    }
    list.params.resize(editor.params().len(), AttrSet::default());
    for (param, attrs) in editor.params().zip(&mut list.params).filter(|entry| editor.ty(entry.0) == Type::PTR) {
        extend_pointer_param(attrs, PointerUsage::of(editor, param));
    }
    cx.intern_attrs(list)
}

fn extend(set: &mut AttrSet, added: impl IntoIterator<Item = Attr>) {
    let added: Vec<Attr> =
        added.into_iter().filter(|attr| attr.kind().is_none_or(|kind| set.get(kind) != Some(attr))).collect();
    if !added.is_empty() {
        *set = set.iter().cloned().chain(added).collect();
    }
}

fn result_attr(editor: &Editor<'_>, returns: &[Inst]) -> Option<Attr> {
    let (cx, facts) = (editor.cx, Facts::new(editor.cx, editor));
    let ty = editor.value_type(*editor.operands(*returns.first()?).first()?);
    let range = returns
        .iter()
        .map(|&end| facts.range(editor.operand(end, 0)))
        .reduce(|all, next| Some(Range::union(all?, next?)))??;
    if ty.is_pointer() {
        return (!range.contains(0)).then_some(Attr::Flag(AttrKind::NonNull));
    }
    Some(Attr::Range(AttrKind::Range, cx.int(ty, range.start.into()), cx.int(ty, range.complement()?.start.into())))
}

fn extend_pointer_param(attrs: &mut AttrSet, usage: PointerUsage) {
    use AttrKind::*;
    /// The address may be compared, but no access can be made through it later.
    const ONLY_ADDRESS: u64 = 0x33;
    if usage.escapes || [ByVal, InAlloca, Preallocated, Returned].iter().any(|&kind| attrs.has(kind)) {
        return;
    }
    let has_access = [ReadNone, ReadOnly, WriteOnly, Writable].iter().any(|&kind| attrs.has(kind));
    let access = match usage.access {
        _ if has_access => None,
        Effects::WRITES_ARGS => Some(WriteOnly),
        access => (!access.contains(Effects::WRITES_ARGS)).then_some(ReadOnly),
    };
    let captures = Attr::Int(Captures, attrs.int(Captures).unwrap_or(u64::MAX) & ONLY_ADDRESS);
    extend(attrs, access.map(Attr::Flag).into_iter().chain([captures]));
}
