//! For `-Og`: marks where each source statement starts, before any code moves.
//!
//! The back end puts a line's breakpoint at its mark, where the variables are as the source has them.

use limpid_ir::*;

use crate::dead_code::erase_if_dead;
use crate::sroa::is_lifetime_marker;

/// How many lines back a block remembers, so that a statement of several lines does not start again on its first.
const REMEMBERED: usize = 8;

pub(crate) fn mark_statements(editor: &mut Editor<'_>) {
    remove_fake_uses(editor);
    let line = |editor: &Editor<'_>, inst: Inst| {
        let location = editor.loc(inst).map(|loc| editor.location(loc)).filter(|location| location.line != 0)?;
        // The jump at a closing brace is no statement. That of a `break` belongs to an atom.
        let is_statement = match editor.op(inst) {
            Op::Br => location.atom_group != 0,
            op => !(matches!(op, Op::Phi | Op::Alloca(..)) || op.is_exception_pad() || is_lifetime_marker(op)),
        };
        let file = || editor.cx.node(location.scope).and_then(|scope| scope.reference(Field::File));
        is_statement.then(|| (location.line, file(), location.inlined_at))
    };
    let (mut last_lines, cycles) = (vec![None; editor.block_count()], editor.cycles());
    for &block in editor.dom_tree().reverse_postorder() {
        // A line goes on into a block if every way there is from that line. A way back has none yet.
        let incoming = editor.predecessors(block).iter().map(|from| last_lines[from.index()]);
        let mut recent: Vec<_> =
            incoming.reduce(|first, second| first.filter(|_| first == second)).flatten().into_iter().collect();
        let mut last = recent.first().copied();
        for inst in editor.insts(block).collect::<Vec<_>>() {
            let Some((own, loc)) = line(editor, inst).zip(editor.loc(inst)) else { continue };
            last = Some(own);
            if !recent.iter().rev().take(REMEMBERED).any(|&seen| seen == own) {
                recent.push(own);
                editor.mark_statement(inst, loc, cycles.innermost(block).is_some());
            }
        }
        last_lines[block.index()] = last;
    }
}

/// A front end adds these to keep variables alive, which home slots do for less.
fn remove_fake_uses(editor: &mut Editor<'_>) {
    let insts = editor.blocks().flat_map(|block| editor.insts(block));
    let mut operands = Vec::new();
    for hint in insts.filter(|&inst| matches!(editor.op(inst), Op::Call(Intrinsic::FakeUse, _))).collect::<Vec<_>>() {
        operands.extend(editor.operands(hint).iter().filter_map(|operand| operand.as_inst()));
        editor.erase(hint);
    }
    erase_if_dead(editor, &mut operands);
}
