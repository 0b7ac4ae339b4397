//! For `-Og`: keeps source variables in the memory that debug info gives them, at little cost to the code.
//!
//! It runs before each scalar replacement. A variable that could be replaced gets a nameless working copy, which is
//! replaced in its stead. The original memory becomes the variable's *home*: it is written once for each assignment,
//! by a volatile store that later passes must keep and that nothing waits for, and only a debugger reads it.

mod prune;
mod values;

use limpid_analysis::strip_offsets;
use limpid_ir::*;
pub(crate) use prune::{prune_early, prune_late};
use rustc_hash::FxHashMap;
pub(crate) use values::{is_fortran, keep_values};

/// Larger variables seldom become registers, and writing them twice would gain nothing.
const LARGEST: u64 = 256;
const ANNOTATION: &[u8] = b"home slot";

pub(crate) fn run(editor: &mut Editor<'_>) {
    let mut variables: Vec<Inst> = editor.declarations().iter().map(|declaration| declaration.base).collect();
    variables.dedup();
    variables.retain(|&variable| match editor.op(variable) {
        Op::Alloca(_, ty) => {
            editor.block_of(variable).is_some()
                && editor.cx.size_of(ty) <= LARGEST
                && !is_home(editor.cx, editor, variable)
        }
        _ => false,
    });
    for variable in variables {
        if let Some(accesses) = accesses(editor, variable) {
            add_working_copy(editor, variable, &accesses);
        }
    }
}

fn is_home(cx: &Context, func: &Function, alloca: Inst) -> bool {
    let annotation = cx.attachment(func.attachments(alloca), MdKind::ANNOTATION);
    annotation.and_then(|list| cx.md_string(cx.node(list)?.operand(0)?)) == Some(ANNOTATION)
}

/// The position of the operand that says where a store or a memory intrinsic writes.
fn destination(op: Op) -> Option<usize> {
    matches!(op, Op::Store(_) | Op::Call(Intrinsic::Memcpy | Intrinsic::Memmove | Intrinsic::Memset, _)).then_some(1)
}

pub(crate) fn writes_to_home(cx: &Context, func: &Function, inst: Inst) -> bool {
    let position = destination(func.op(inst));
    let base = position.and_then(|position| strip_offsets(cx, func, func.operand(inst, position)).0.as_inst());
    base.is_some_and(|base| matches!(func.op(base), Op::Alloca(..)) && is_home(cx, func, base))
}

/// All that computes an address in `variable`, each before its users, or reads or writes it. `None` if it escapes.
fn accesses(editor: &Editor<'_>, variable: Inst) -> Option<Vec<Inst>> {
    let (mut found, mut pointers) = (Vec::new(), vec![variable]);
    while let Some(pointer) = pointers.pop() {
        for user in editor.users(pointer) {
            let (op, operands) = (editor.op(user), editor.operands(user));
            let is_volatile = editor.flags(user).contains(Flags::VOLATILE);
            match op {
                Op::Call(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, _) => continue,
                // A pointer to the variable is to be seen pointing to its home.
                Op::Store(_) if operands[0] == pointer.into() && writes_to_home(editor.cx, editor, user) => continue,
                Op::Gep(_) if operands[1..].iter().all(|index| index.is_constant()) => pointers.push(user),
                Op::Load(access) if !access.is_atomic() && !is_volatile => {}
                Op::Store(access) if !access.is_atomic() && !is_volatile && operands[0] != pointer.into() => {}
                Op::Call(..)
                    if destination(op).is_some()
                        && (operands[4] == Value::FALSE || writes_to_home(editor.cx, editor, user)) => {}
                _ => return None,
            }
            found.push(user);
        }
    }
    Some(found)
}

fn add_working_copy(editor: &mut Editor<'_>, home: Inst, accesses: &[Inst]) {
    let mut copies = FxHashMap::<Value, Value>::default();
    let duplicate = |editor: &mut Editor<'_>, inst: Inst, copies: &FxHashMap<Value, Value>| {
        let operands: Vec<Value> =
            editor.operands(inst).iter().map(|operand| *copies.get(operand).unwrap_or(operand)).collect();
        editor.insert(inst, editor.op(inst), editor.ty(inst), editor.flags(inst), &operands)
    };
    let (pointers, accesses): (Vec<Inst>, Vec<Inst>) =
        accesses.iter().partition(|&&inst| matches!(editor.op(inst), Op::Gep(_)));
    for pointer in [home].into_iter().chain(pointers) {
        let copy = duplicate(editor, pointer, &copies);
        copies.insert(pointer.into(), copy.into());
    }
    for access in accesses {
        let written = destination(editor.op(access)).map(|position| (position, editor.operand(access, position)));
        if let Some((position, place)) = written.filter(|(_, place)| copies.contains_key(place)) {
            let to_home = duplicate(editor, access, &copies);
            editor.set_operand(to_home, position, place);
            match editor.op(access) {
                Op::Store(_) => editor.set_flags(to_home, Flags::VOLATILE),
                _ => editor.set_operand(to_home, 4, Value::TRUE),
            }
        }
        for position in 0..editor.operands(access).len() {
            if let Some(&copy) = copies.get(&editor.operand(access, position)) {
                editor.set_operand(access, position, copy);
            }
        }
    }
    mark_as_home(editor, home);
}

fn mark_as_home(editor: &mut Editor<'_>, home: Inst) {
    let cx = editor.cx;
    let name = cx.intern_metadata(Metadata::String(ANNOTATION.into()));
    let annotation = cx.intern_metadata(Metadata::Node(Node::tuple([Some(name)])));
    editor.set_attachments(home, cx.with_attachment(editor.attachments(home), MdKind::ANNOTATION, Some(annotation)));
}
