//! Moves instructions down to the only way that needs them.

use limpid_analysis::{Effects, is_plain_access, is_speculatable};
use limpid_graph::{CycleInfo, DomTree};
use limpid_ir::*;

const MAX_USES: usize = 16;

/// The block below `home` that has all the uses of `inst` under it, and that only branches lead to.
fn destination(editor: &Editor<'_>, tree: &DomTree, cycles: &CycleInfo, inst: Inst, home: Block) -> Option<Block> {
    let mut common = None;
    for (count, at) in editor.uses(inst).enumerate() {
        let block = Some(editor.use_block(at))
            .filter(|&block| block != home && count < MAX_USES && tree.is_reachable(block))?;
        common = Some(common.map_or(block, |common| tree.common_dominator(common, block)));
    }
    let below =
        tree.children(home).take(MAX_USES).find(|&child| common.is_some_and(|common| tree.dominates(child, common)))?;
    // Threads that leave a cycle at different times would no longer agree on a value computed after it.
    let stays_in_cycle = limpid_analysis::is_gpu(editor.cx);
    let is_no_hotter = match cycles.innermost(below) {
        cycle if stays_in_cycle => cycle == cycles.innermost(home),
        cycle => cycle.is_none_or(|cycle| cycles.contains(cycle, home)),
    };
    (editor.predecessors(below).len() == 1
        && is_no_hotter
        && !editor.op(editor.first_insertion_point(below)).is_exception_pad())
    .then_some(below)
}

pub(crate) fn sink(editor: &mut Editor<'_>) {
    let (tree, cycles) = (editor.dom_tree(), if editor.has_cycles() { editor.cycles() } else { Default::default() });
    // Going down the tree lets an instruction sink several steps.
    for &block in tree.preorder().iter().filter(|&&block| editor.successors(block).len() > 1).collect::<Vec<_>>() {
        let (mut cursor, mut is_overwritten) = (editor.last_inst(block), false);
        while let Some(inst) = cursor {
            cursor = editor.previous_inst(inst);
            let is_movable = match editor.op(inst) {
                Op::Load(_) => !is_overwritten && is_plain_access(editor, inst),
                Op::Freeze => false,
                op => op.is_binary() || is_speculatable(editor.cx, editor, inst),
            };
            match is_movable.then(|| destination(editor, &tree, &cycles, inst, block)).flatten() {
                Some(below) => editor.sink_to_head(inst, below),
                None => {
                    is_overwritten = is_overwritten || Effects::of(editor.cx, editor, inst).intersects(Effects::WRITES)
                }
            }
        }
    }
}
