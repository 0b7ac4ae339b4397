//! Intrinsics that only speak to the optimizer: expectations, and questions about what it knows.

use limpid_analysis::{CallAttrs, Facts, strip_offsets};
use limpid_ir::*;

use crate::build::Builder;
use crate::{cfg, fold};

/// The weights of an expected edge and of the others.
pub(crate) const LIKELY: u32 = 2000;
pub(crate) const UNLIKELY: u32 = 1;

/// Turns `llvm.expect` into weights on the branches that depend on it, and returns its value.
pub(crate) fn lower_expectation(editor: &mut Editor<'_>, call: Inst) -> Value {
    let (cx, operands) = (editor.cx, editor.operands(call));
    let (value, expected) = (operands[1], operands[2]);
    let (hit, miss) = match operands.get(3).and_then(|&probability| cx.constant(probability)) {
        Some(Constant::Float(bits)) => {
            let hit = (f64::from_bits(bits as u64).clamp(0.0, 1.0) * 1e6) as u32;
            (hit + 1, 1_000_001 - hit)
        }
        _ => (LIKELY, UNLIKELY),
    };
    let mut pending = vec![(call, expected)];
    while let Some((inst, expected)) = pending.pop().filter(|(_, expected)| expected.is_constant()) {
        for user in editor.users(inst).collect::<Vec<Inst>>() {
            let (op, operands) = (editor.op(user), editor.operands(user));
            let taken = match op {
                Op::CondBr | Op::Select if operands[0] == inst.into() => usize::from(expected != Value::TRUE),
                Op::Switch => operands.iter().position(|&case| case == expected).unwrap_or(0),
                Op::ICmp(_) | Op::Trunc | Op::ZExt | Op::SExt | Op::Xor => {
                    let known: Vec<Value> = operands
                        .iter()
                        .map(|&operand| if operand == inst.into() { expected } else { operand })
                        .collect();
                    let result = known
                        .iter()
                        .all(|value| value.is_constant())
                        .then(|| fold::operation(cx, editor, op, editor.ty(user), &known));
                    pending.extend(result.flatten().map(|result| (user, result)));
                    continue;
                }
                _ => continue,
            };
            let count = if op == Op::Switch { operands.len() } else { 2 };
            let weights: Vec<u32> = (0..count).map(|index| if index == taken { hit } else { miss }).collect();
            editor.set_branch_weights(user, Some(&weights));
        }
    }
    value
}

/// The size in bytes of the object that starts at `base`.
fn object_size(editor: &Editor<'_>, base: Value) -> Option<u64> {
    let cx = editor.cx;
    let number = |value| u64::try_from(cx.as_unsigned(value)?).ok();
    let Some(inst) = base.as_inst() else {
        let data = cx.global(base.as_global()?);
        return (data.as_variable()?.initializer.is_some() && !data.linkage.is_interposable())
            .then(|| cx.size_of(data.value_type));
    };
    match editor.op(inst) {
        Op::Alloca(_, ty) => cx.size_of(ty).checked_mul(number(editor.operand(inst, 0))?),
        Op::Param => {
            cx.function_attrs(editor.global()).param(inst.index()).ty(AttrKind::ByVal).map(|ty| cx.size_of(ty))
        }
        _ => {
            let attrs = CallAttrs::of(cx, editor, inst)?;
            let positions =
                attrs.site.function.int(AttrKind::AllocSize).or(attrs.callee.function.int(AttrKind::AllocSize))?;
            let argument = |position: u32| number(*editor.call_args(cx, inst).get(position as usize)?);
            argument((positions >> 32) as u32)?.checked_mul(if positions as u32 == u32::MAX {
                1
            } else {
                argument(positions as u32)?
            })
        }
    }
}

/// The answer to `llvm.is.constant` or `llvm.objectsize`. Until `is_final`, only one that cannot improve.
pub(crate) fn answer_query(editor: &Editor<'_>, call: Inst, is_final: bool) -> Option<Value> {
    let (cx, subject) = (editor.cx, editor.operand(call, 1));
    if matches!(editor.op(call), Op::Call(Intrinsic::IsConstant, _)) {
        let is_manifest = matches!(
            cx.constant(subject),
            Some(Constant::Int(_) | Constant::WideInt(_) | Constant::Float(_) | Constant::Zero)
        );
        return (is_manifest || is_final).then_some(Value::bool(is_manifest));
    }
    let (base, offset) = strip_offsets(cx, editor, subject);
    let remaining =
        object_size(editor, base).map(|size| u64::try_from(offset).map_or(0, |offset| size.saturating_sub(offset)));
    let unknown = if editor.operand(call, 2) == Value::TRUE { 0 } else { u128::MAX };
    remaining.map(u128::from).or(is_final.then_some(unknown)).map(|size| cx.int(editor.ty(call), size))
}

/// Assumptions stand in the way of selects and of loop passes, so they go once branches have been decided.
pub(crate) fn drop_assumptions(editor: &mut Editor<'_>) {
    for inst in (0..editor.inst_count()).map(Inst::new) {
        if matches!(editor.op(inst), Op::Call(Intrinsic::Assume, _)) && editor.block_of(inst).is_some() {
            let condition = editor.operand(inst, 1);
            editor.erase(inst);
            crate::dead_code::erase_value_if_dead(editor, condition);
        }
    }
}

/// Replaces `load` by `value`, and keeps its promise of a pointer that is not null.
pub(crate) fn replace_load(editor: &mut Editor<'_>, load: Inst, value: Value) {
    let (cx, attachments) = (editor.cx, editor.attachments(load));
    let is_promised = editor.ty(load) == Type::PTR
        && [MdKind::NONNULL, MdKind::NOUNDEF].iter().all(|&kind| cx.attachment(attachments, kind).is_some());
    if is_promised && !value.is_constant() && Facts::new(cx, editor).range(value).is_some_and(|range| range.contains(0))
    {
        let mut builder = Builder::before(editor, load);
        let is_not_null = builder.compare(IntPredicate::Ne, value, cx.zero(Type::PTR));
        builder.intrinsic(Intrinsic::Assume, &[], Type::VOID, &[is_not_null]);
    }
    editor.replace(load, value);
}

fn is_hint(op: Op) -> bool {
    matches!(
        op,
        Op::Call(
            Intrinsic::IsConstant | Intrinsic::ObjectSize | Intrinsic::Expect | Intrinsic::ExpectWithProbability,
            _
        )
    )
}

/// Replaces every remaining hint, and removes the code that the answers rule out.
pub(crate) fn lower_hints(editor: &mut Editor<'_>) {
    const MAX_ROUNDS: usize = 8;
    let all = editor.blocks().flat_map(|block| editor.insts(block));
    let mut pending: Vec<Inst> = all.filter(|&inst| is_hint(editor.op(inst))).collect();
    for _ in 0..MAX_ROUNDS {
        if !propagate(editor, &mut pending) {
            break;
        }
        editor.remove_unreachable_blocks();
        pending.extend(editor.blocks().flat_map(|block| editor.phis(block)));
    }
}

/// Folds `pending` and what depends on it. Returns whether a branch was decided.
pub(crate) fn propagate(editor: &mut Editor<'_>, pending: &mut Vec<Inst>) -> bool {
    let mut removed_edges = false;
    while let Some(inst) = pending.pop() {
        let (Some(block), op, operands) = (editor.block_of(inst), editor.op(inst), editor.operands(inst)) else {
            continue;
        };
        let value = match op {
            Op::Call(Intrinsic::IsConstant | Intrinsic::ObjectSize, _) => answer_query(editor, inst, true),
            _ if is_hint(op) => Some(lower_expectation(editor, inst)),
            _ if !operands.iter().all(|operand| operand.is_constant()) => None,
            Op::CondBr | Op::Switch => {
                removed_edges |= cfg::fold_terminator(editor, block);
                None
            }
            Op::Phi => operands.first().copied().filter(|first| operands.iter().all(|other| other == first)),
            _ => fold::operation(editor.cx, editor, op, editor.ty(inst), operands),
        };
        if let Some(value) = value {
            pending.extend(editor.users(inst).filter(|_| value.is_constant()));
            editor.replace(inst, value);
        }
    }
    removed_edges
}
