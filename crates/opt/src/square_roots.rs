//! Computes a square root inline, and calls the library only for the arguments for which it sets `errno`.

use limpid_analysis::CallAttrs;
use limpid_ir::*;

use crate::build::Builder;
use crate::hints::{LIKELY, UNLIKELY};
use crate::module::library::may_assume_library;

fn is_square_root(editor: &Editor<'_>, call: Inst) -> bool {
    let (Op::Call(Intrinsic::None, _), &[callee, argument]) = (editor.op(call), editor.operands(call)) else {
        return false;
    };
    let (cx, ty) = (editor.cx, editor.ty(call));
    callee.as_global().map(|callee| cx.global(callee)).is_some_and(|data| {
        matches!((&*data.name, ty), (b"sqrt", Type::DOUBLE) | (b"sqrtf", Type::FLOAT))
            && data.is_declaration()
            && editor.value_type(argument) == ty
            && !editor.flags(call).contains(Flags::MUSTTAIL)
            && CallAttrs::of(cx, editor, call)
                .is_some_and(|attrs| !attrs.has(AttrKind::NoBuiltin) && !attrs.has(AttrKind::StrictFp))
            && may_assume_library(cx, editor.global(), &data.name)
    })
}

pub(crate) fn inline_square_roots(editor: &mut Editor<'_>) {
    if [&b"sqrt"[..], b"sqrtf"].iter().all(|name| editor.cx.global_named(name).is_none()) {
        return;
    }
    let calls: Vec<Inst> =
        editor.blocks().flat_map(|block| editor.insts(block)).filter(|&call| is_square_root(editor, call)).collect();
    for call in calls.into_iter().rev() {
        let (Some(head), ty, operands) = (editor.block_of(call), editor.ty(call), editor.operands(call).to_vec())
        else {
            continue;
        };
        let (zero, tail) = (editor.cx.zero(ty), editor.split_block(call));
        let is_negative = Builder::at_end(editor, head).operation(
            Op::FCmp(FloatPredicate::Olt),
            Type::I1,
            Flags::empty(),
            &[operands[1], zero],
        );
        let slow = editor.new_block(head);
        let branch = editor.set_terminator(head, Op::CondBr, &[is_negative], &[slow, tail]);
        editor.set_branch_weights(branch, Some(&[UNLIKELY, LIKELY]));
        let jump = editor.set_jump(slow, tail);
        // The call is only there to set `errno`: the instruction gives a NaN as well.
        editor.insert_copy(jump, call, &operands);
        let root = Builder::before(editor, call).intrinsic(Intrinsic::Sqrt, &[ty], ty, &operands[1..]);
        editor.replace(call, root);
    }
}
