//! Keeps in a register a place in memory that a loop both reads and writes.

use limpid_analysis::{AliasAnalysis, Effects, Loop, MemoryRef, is_dereferenceable, is_plain_access};
use limpid_graph::DomTree;
use limpid_ir::*;

use super::invariants::Survey;
use crate::build::Builder;
use crate::cfg::has_movable_edges;
use crate::dead_stores::StaleMemory;
use crate::ssa::{self, Point};

const MAX_ACCESSES: usize = 128;
const MAX_PLACES: usize = 8;
const MAX_EXITS: usize = 8;

/// Returns whether it added blocks.
pub(super) fn promote_memory(
    editor: &mut Editor<'_>,
    the_loop: Loop<'_>,
    tree: &DomTree,
    survey: &Survey,
    aliases: &mut AliasAnalysis,
    stale: &mut StaleMemory,
) -> bool {
    let (cx, block_count) = (editor.cx, editor.block_count());
    let mut tried = Vec::new();
    for &(store, _) in survey.accesses.iter().filter(|_| survey.accesses.len() <= MAX_ACCESSES) {
        let is_inside = |editor: &Editor<'_>, inst| editor.block_of(inst).is_some_and(|block| the_loop.contains(block));
        let (Op::Store(access), &[value, pointer]) = (editor.op(store), editor.operands(store)) else { continue };
        if !is_inside(editor, store)
            || !the_loop.is_invariant(editor, pointer)
            || tried.contains(&pointer)
            || tried.len() == MAX_PLACES
        {
            continue;
        }
        tried.push(pointer);
        let (Some(mut memory), ty) = (MemoryRef::of(cx, editor, store), editor.value_type(value)) else { continue };
        let is_member = |&(inst, _): &(Inst, Effects)| {
            let accessed = if editor.ty(inst) == Type::VOID {
                editor.operands(inst).first().map(|&value| editor.value_type(value))
            } else {
                Some(editor.ty(inst))
            };
            is_plain_access(editor, inst) && editor.operands(inst).last() == Some(&pointer) && accessed == Some(ty)
        };
        let (members, others): (Vec<_>, Vec<_>) =
            survey.accesses.iter().copied().filter(|access| is_inside(editor, access.0)).partition(is_member);
        let members: Vec<Inst> = members.into_iter().map(|member| member.0).collect();
        if members.iter().any(|&member| cx.attachment(editor.attachments(member), MdKind::TBAA) != memory.type_tag) {
            memory.type_tag = None;
        }
        let mut is_touched =
            |wanted| others.iter().any(|&(inst, effects)| aliases.may_access(editor, inst, effects, &memory, wanted));
        if members.is_empty() || cx.is_aggregate(ty) || is_touched(Effects::WRITES) {
            continue;
        }
        let is_read_by_others = is_touched(Effects::READS);
        let certain: Vec<Inst> =
            members.iter().copied().filter(|&member| survey.is_certain(editor, the_loop, tree, member)).collect();
        if certain.is_empty() && !is_dereferenceable(cx, editor, pointer, cx.store_size_of(ty), access.align) {
            continue;
        }
        // A store on a path that had none could race with another thread, or fault.
        let is_own_slot = memory.root.as_inst().is_some_and(|root| matches!(editor.op(root), Op::Alloca(..)))
            && aliases.is_private(editor, &memory);
        let may_store = is_own_slot
            || (certain.iter().any(|&member| editor.ty(member) == Type::VOID)
                && !survey.effects.intersects(Effects::LEAVES));
        let exits: Vec<Edge> = the_loop.exits(editor).take(MAX_EXITS + 1).collect();
        let delays_stores = may_store
            && !is_read_by_others
            && exits.len() <= MAX_EXITS
            && exits.iter().all(|exit| has_movable_edges(editor, exit.from));
        if delays_stores {
            members
                .iter()
                .filter(|&&member| editor.ty(member) == Type::VOID)
                .copied()
                .collect::<Vec<Inst>>()
                .into_iter()
                .for_each(|store| stale.note(editor, store, &memory));
        }
        if delays_stores || members.iter().any(|&member| editor.ty(member) != Type::VOID) {
            let align = members.iter().fold(access.align, |least, &member| {
                if let Op::Load(how) | Op::Store(how) = editor.op(member) { least.min(how.align) } else { least }
            });
            let tag = cx.with_attachment(Attachments::default(), MdKind::TBAA, memory.type_tag);
            rewrite(editor, the_loop, &members, Place { pointer, ty, align, tag }, delays_stores.then_some(&exits));
        }
    }
    editor.block_count() > block_count
}

struct Place {
    pointer: Value,
    ty: Type,
    align: Align,
    tag: Attachments,
}

/// Replaces the loads among `members`, which are in order. With `exits`, the stores move there.
fn rewrite(editor: &mut Editor<'_>, the_loop: Loop<'_>, members: &[Inst], place: Place, exits: Option<&[Edge]>) {
    let describe = |editor: &mut Editor<'_>, inst| {
        editor.set_attachments(inst, place.tag);
        editor.drop_line(inst);
    };
    let initial = Builder::at_end(editor, the_loop.preheader).load(place.ty, place.pointer, place.align);
    describe(editor, initial);
    let mut definitions = vec![(the_loop.preheader, Value::from(initial))];
    let (mut exposed, mut points) = (Vec::new(), Vec::new());
    for &member in members {
        let Some(block) = editor.block_of(member) else { continue };
        match definitions.last().filter(|last| last.0 == block) {
            _ if editor.ty(member) == Type::VOID => definitions.push((block, editor.operand(member, 0))),
            Some(&(_, value)) => editor.replace(member, editor.resolve(value)),
            None => {
                exposed.push(member);
                points.push(Point::Entry(block));
            }
        }
    }
    definitions.iter_mut().for_each(|definition| definition.1 = editor.resolve(definition.1));
    points.extend(exits.into_iter().flatten().map(|exit| Point::End(exit.from)));
    let values = ssa::values_at(editor, place.ty, &definitions, &points);
    for (&exit, &value) in exits.into_iter().flatten().zip(&values[exposed.len()..]) {
        let target = editor.edge_target(exit);
        let block = if editor.predecessors(target).len() == 1 { target } else { editor.split_edge(exit) };
        let first = editor.first_insertion_point(block);
        let store = Builder::before(editor, first).store(value, place.pointer, place.align);
        describe(editor, store);
    }
    for (load, value) in exposed.into_iter().zip(values) {
        editor.replace(load, editor.resolve(value));
    }
    for &member in members.iter().filter(|_| exits.is_some()) {
        if editor.block_of(member).is_some() {
            editor.erase(member);
        }
    }
}
