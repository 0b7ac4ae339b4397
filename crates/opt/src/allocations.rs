//! Removes heap allocations that nothing reads, with their stores and their release.

use limpid_analysis::{CallAttrs, is_plain_access};
use limpid_ir::*;

use crate::cfg::turn_into_call;
use crate::dead_code::erase_if_dead;

const MAX_USES: usize = 64;
const ALLOCATES: u64 = 1;
const FREES: u64 = 4;

/// Whether `call` is known to do one of `kinds`, as the attribute `allockind` numbers them.
fn has_kind(editor: &Editor<'_>, call: Inst, kinds: u64) -> bool {
    CallAttrs::of(editor.cx, editor, call).is_some_and(|attrs| {
        let is_builtin = attrs.site.function.has(AttrKind::Builtin);
        // C++ allows leaving out only those calls of its operators that come from `new` and `delete` expressions.
        let name =
            editor.operand(call, 0).as_global().filter(|_| is_builtin).map(|callee| &editor.cx.global(callee).name[..]);
        let kind = match name {
            Some([b'_', b'Z', b'n', b'w' | b'a', ..]) => ALLOCATES,
            Some([b'_', b'Z', b'd', b'l' | b'a', ..]) => FREES,
            _ => attrs.callee.function.int(AttrKind::AllocKind).unwrap_or(0),
        };
        kind & kinds != 0 && (is_builtin || !attrs.has(AttrKind::NoBuiltin))
    })
}

pub(crate) fn is_allocation(editor: &Editor<'_>, call: Inst) -> bool {
    editor.ty(call).is_pointer() && has_kind(editor, call, ALLOCATES)
}

pub(crate) fn remove_unread_allocations(editor: &mut Editor<'_>) {
    let mut has_cut_edges = false;
    for call in (0..editor.inst_count()).map(Inst::new) {
        let is_call =
            matches!(editor.op(call), Op::Call(Intrinsic::None, _) | Op::Invoke(_)) && editor.ty(call) == Type::PTR;
        let Some(block) = editor.block_of(call).filter(|_| is_call && is_allocation(editor, call)) else { continue };
        let Some(users) = idle_users(editor, call) else { continue };
        let mut unused = Vec::new();
        for &user in users.iter().rev() {
            unused.extend(editor.operands(user).iter().filter_map(|operand| operand.as_inst()));
            match editor.op(user) {
                Op::ICmp(predicate) => editor.replace(user, Value::bool(predicate == IntPredicate::Ne)),
                _ => editor.erase(user),
            }
        }
        // Variables that pointed there have no address to show.
        let poison = editor.cx.poison(Type::PTR);
        if editor.op(call).is_terminator() {
            turn_into_call(editor, block);
            has_cut_edges = true;
        }
        let call = editor.resolve(call.into()).as_inst().unwrap_or(call);
        editor.replace(call, poison);
        erase_if_dead(editor, &mut unused);
    }
    if has_cut_edges {
        editor.remove_unreachable_blocks();
    }
}

/// All that depends on `allocation`, each after what it uses, unless something may read the memory.
fn idle_users(editor: &Editor<'_>, allocation: Inst) -> Option<Vec<Inst>> {
    let (mut users, mut pending) = (Vec::new(), vec![allocation]);
    while let Some(pointer) = pending.pop() {
        for Use { user, index } in editor.uses(pointer) {
            let is_idle = match (editor.op(user), index) {
                (Op::Gep(_), 0) => true,
                (Op::Store(_), 1) => is_plain_access(editor, user),
                (Op::Call(Intrinsic::Memcpy | Intrinsic::Memmove | Intrinsic::Memset, _), 1) => {
                    editor.operand(user, 4) == Value::FALSE
                }
                (Op::ICmp(predicate), 0) => {
                    predicate.is_equality() && pointer == allocation && editor.cx.is_zero(editor.operand(user, 1))
                }
                (Op::Call(Intrinsic::None, _), 1) => editor.ty(user) == Type::VOID && has_kind(editor, user, FREES),
                _ => false,
            };
            (is_idle && users.len() < MAX_USES).then(|| users.push(user))?;
            pending.extend(matches!(editor.op(user), Op::Gep(_)).then_some(user));
        }
    }
    Some(users)
}
