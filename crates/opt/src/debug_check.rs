//! A check that passes keep debug info right, for a module that has none.
//!
//! Each instruction gets a line of its own, and each value a variable that is assigned right after it. After each pass:
//!
//! - Every instruction has a location. One that gave up its line through the editor has line zero.
//! - Wherever an instruction still has its line, the variable assigned just before that line is assigned, or said to
//!   be unavailable, in the same block or on every way there. Otherwise an older value would show.

use limpid_graph::DomTree;
use limpid_ir::*;
use rustc_hash::FxHashMap;

/// The column of an instruction that follows an assignment in its block.
const AFTER_ASSIGNMENT: u16 = 2;

/// Adds the lines and variables. Returns false, and does nothing, if the module has debug info of its own.
pub fn add_variables(module: &mut Module) -> bool {
    let cx = &mut module.context;
    if !cx.named_metadata("llvm.dbg.cu").is_empty() {
        return false;
    }
    let (debug, mut line) = (DebugBuilder::new(cx, b"module", b"/", "limpid"), 0);
    cx.marks_dropped_lines = true;
    for body in module.bodies.iter_mut().flatten() {
        let scope = debug.function(cx, body.global(), line + 1, &[]);
        annotate(&mut Editor::new(cx, body), debug, scope, &mut line);
    }
    true
}

fn annotate(editor: &mut Editor<'_>, debug: DebugBuilder, scope: Md, line: &mut u32) {
    let cx = editor.cx;
    for block in editor.blocks().collect::<Vec<_>>() {
        let (head, mut column) = (editor.first_insertion_point(block), 1);
        for inst in editor.insts(block).collect::<Vec<_>>() {
            *line += 1;
            let loc = editor.set_location(inst, Location::new(*line, std::mem::replace(&mut column, 1), scope, None));
            let (op, ty) = (editor.op(inst), editor.ty(inst));
            let is_leading = op == Op::Phi || op.is_exception_pad();
            // Nothing may stand between such a call and its return.
            let is_plain =
                cx.is_sized(ty) && !editor.flags(inst).contains(Flags::MUSTTAIL) && !editor.op(head).is_exception_pad();
            let Some(next) = editor.next_inst(inst).filter(|_| is_plain) else { continue };
            let ty = debug.integer_type(cx, "bits", cx.bits_of(ty), false);
            let variable = debug.variable(cx, scope, &format!("value{line}"), *line, ty, 0);
            editor.assign_variable(variable, loc, inst.into(), if is_leading { head } else { next });
            column = if is_leading || matches!(op, Op::Alloca(..)) { 1 } else { AFTER_ASSIGNMENT };
        }
    }
}

/// Checks a function of a module that [`add_variables`] has prepared.
pub fn check(cx: &Context, func: &Function) -> Result<(), String> {
    if cx.global(func.global()).attachment(MdKind::DBG).is_none() {
        return Ok(());
    }
    let (tree, mut assigned) = (DomTree::new(func), FxHashMap::<_, Vec<Block>>::default());
    let placed = || tree.preorder().iter().flat_map(|&block| func.insts(block).map(move |inst| (block, inst)));
    for (block, inst) in placed() {
        for record in func.records_before(inst).map(|record| func.record(record)) {
            let line = cx.node(record.variable).map_or(0, |variable| variable.get(Field::Line));
            assigned.entry((line, func.location(record.loc).inlined_at)).or_default().push(block);
        }
    }
    for (block, inst) in placed().filter(|&(_, inst)| !matches!(func.op(inst), Op::Phi | Op::Alloca(..))) {
        let Some(location) = func.loc(inst).map(|loc| func.location(loc)) else {
            return Err(format!("left {:?} without a location, and gave no reason", func.op(inst)));
        };
        let earlier = u64::from(location.line).saturating_sub(1);
        let blocks = assigned.get(&(earlier, location.inlined_at)).map_or(&[][..], |blocks| blocks);
        if location.column == AFTER_ASSIGNMENT && !is_on_every_way(func, &tree, blocks, block) {
            let (op, line) = (func.op(inst), location.line);
            return Err(format!(
                "lets {op:?} of line {line} run with a stale value{earlier}: its record is not on every way there"
            ));
        }
    }
    Ok(())
}

fn is_on_every_way(func: &Function, tree: &DomTree, blocks: &[Block], goal: Block) -> bool {
    if blocks.iter().rev().any(|&block| tree.dominates(block, goal)) {
        return true;
    }
    let (mut seen, mut pending) = (blocks.iter().copied().collect::<rustc_hash::FxHashSet<_>>(), vec![goal]);
    while let Some(block) = pending.pop() {
        if block == func.entry() {
            return false;
        }
        pending.extend(func.predecessors(block).iter().filter(|&&from| seen.insert(from)));
    }
    true
}
