//! Carries in a register the element that one iteration stores and the next one loads.

use limpid_analysis::{AliasAnalysis, Effects, Loop, is_plain_access};
use limpid_ir::*;

use super::invariants::Survey;
use super::walk::Walk;
use super::{for_each_loop, new_header_phi, set_next_value};
use crate::build::Builder;
use crate::dead_code::erase_value_if_dead;

const MAX_ACCESSES: usize = 24;

pub(crate) fn carry_stored_values(editor: &mut Editor<'_>) {
    let mut aliases = AliasAnalysis::default();
    for_each_loop(editor, |editor, the_loop| {
        if the_loop.cycles.is_innermost(the_loop.cycle) && the_loop.blocks().len() <= MAX_ACCESSES {
            carry(editor, the_loop, &mut aliases);
        }
        false
    });
}

fn carry(editor: &mut Editor<'_>, the_loop: Loop<'_>, aliases: &mut AliasAnalysis) {
    let (cx, tree) = (editor.cx, editor.dom_tree());
    let survey = Survey::of(editor, the_loop, &tree);
    let walk_of = |editor: &Editor<'_>, access: Inst, ty: Type| {
        let pointer = *editor
            .operands(access)
            .last()
            .filter(|_| editor.block_of(access).is_some() && is_plain_access(editor, access))?;
        Walk::of(editor, the_loop, pointer, cx.store_size_of(ty))
    };
    for &(store, _) in survey.accesses.iter().filter(|_| survey.accesses.len() <= MAX_ACCESSES) {
        let (Op::Store(_), Some(block)) = (editor.op(store), editor.block_of(store)) else { continue };
        let ty = editor.value_type(editor.operand(store, 0));
        let Some(target) = walk_of(editor, store, ty).filter(|_| tree.dominates(block, the_loop.latch)) else {
            continue;
        };
        let stride = cx.store_size_of(ty) as i64 * if target.is_forward { 1 } else { -1 };
        for &(load, _) in &survey.accesses {
            let Op::Load(access) = editor.op(load) else { continue };
            let Some(source) = walk_of(editor, load, ty)
                .filter(|source| editor.ty(load) == ty && target.distance_from(source) == Some(stride))
            else {
                continue;
            };
            let extent = source.extent(editor, load);
            let mut others = survey.accesses.iter().filter(|other| other.0 != store);
            if !survey.is_certain(editor, the_loop, &tree, load)
                || others.any(|&(other, effects)| aliases.may_access(editor, other, effects, &extent, Effects::WRITES))
            {
                continue;
            }
            let mut builder = Builder::at_end(editor, the_loop.preheader);
            let address = source.first_address(&mut builder);
            let first = builder.load(ty, address, access.align);
            let (phi, old_address) = (new_header_phi(editor, the_loop, first.into()), editor.operand(load, 0));
            set_next_value(editor, the_loop, phi, editor.operand(store, 0));
            editor.replace(load, phi.into());
            erase_value_if_dead(editor, old_address);
        }
    }
}
