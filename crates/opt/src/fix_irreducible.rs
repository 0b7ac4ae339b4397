//! Gives every cycle a single entry.
//!
//! The edges into an irreducible cycle, and those back to its header, are led through a new header that remembers
//! where each was going and branches there. The cycles inside keep their blocks, so one walk from the outside in
//! does for all, and whatever dominated a use before still does.

use limpid_graph::{Cycle, CycleInfo};
use limpid_ir::*;

use crate::lower_switch::lower_switch;

pub(crate) fn fix_irreducible(editor: &mut Editor<'_>) {
    let (cycles, dominators) = (editor.cycles(), editor.dom_tree());
    let original_count = editor.block_count();
    let mut is_left_alone = vec![false; cycles.len()];
    for cycle in cycles.cycles() {
        is_left_alone[cycle.index()] = cycles.parent(cycle).is_some_and(|parent| is_left_alone[parent.index()]);
        if is_left_alone[cycle.index()] || cycles.is_reducible(cycle) {
            continue;
        }
        // A new block lies on an edge that enters, or returns to the header of, a cycle that is not inside this one.
        let is_new = |block: Block| block.index() >= original_count;
        let is_outside = |block| is_new(block) || (dominators.is_reachable(block) && !cycles.contains(cycle, block));
        let is_inside = |block| !is_new(block) && cycles.contains(cycle, block);
        let entries = edges_to_gather(editor, &cycles, cycle, is_outside, is_inside);
        // Neither a computed jump nor unwinding can be sent elsewhere.
        let is_fixed = |(entry, edges): &(Block, Vec<Edge>)| {
            editor.insts(*entry).any(|inst| editor.op(inst).is_exception_pad())
                || edges.iter().any(|edge| editor.op(editor.terminator(edge.from)) == Op::IndirectBr)
        };
        if entries.iter().any(is_fixed) {
            is_left_alone[cycle.index()] = true;
        } else {
            add_header(editor, entries);
        }
    }
}

/// Each entry of `cycle`, the header first, with the edges into it that must go through the new header.
fn edges_to_gather(
    function: &Function,
    cycles: &CycleInfo,
    cycle: Cycle,
    is_outside: impl Fn(Block) -> bool,
    is_inside: impl Fn(Block) -> bool,
) -> Vec<(Block, Vec<Edge>)> {
    let gathered = |&block: &Block| {
        let incoming = (0..function.predecessors(block).len()).map(|position| function.incoming_edge(block, position));
        let is_gathered =
            |edge: &Edge| is_outside(edge.from) || (block == cycles.header(cycle) && is_inside(edge.from));
        let edges: Vec<Edge> = incoming.filter(is_gathered).collect();
        (!edges.is_empty()).then_some((block, edges))
    };
    cycles.blocks(cycle).iter().filter_map(gathered).collect()
}

fn add_header(editor: &mut Editor<'_>, entries: Vec<(Block, Vec<Edge>)>) {
    let cx = editor.cx;
    let header = editor.new_block(entries[0].1[0].from);
    let number = |entry: usize| cx.int(Type::I32, entry as u128);
    // Where each gathered edge was going, and what it carried, in the order of the new header's predecessors.
    let mut arrivals = Vec::new();
    let mut sources = rustc_hash::FxHashSet::default();
    for (entry, (_, edges)) in entries.iter().enumerate() {
        for &edge in edges {
            // A phi cannot tell two edges from one block apart.
            let edge = if sources.insert(edge.from) { edge } else { Edge { from: editor.split_edge(edge), index: 0 } };
            arrivals.push((entry, editor.edge_values(edge)));
            editor.redirect_edge(edge, header, &[]);
        }
    }
    let choices: Vec<Value> = arrivals.iter().map(|arrival| number(arrival.0)).collect();
    let choice = editor.insert_phi(header, Type::I32, &choices);
    let operands: Vec<Value> = std::iter::once(choice.into()).chain((1..entries.len()).map(number)).collect();
    let targets: Vec<Block> = entries.iter().map(|entry| entry.0).collect();
    editor.set_terminator(header, Op::Switch, &operands, &targets);

    for (entry, &target) in targets.iter().enumerate() {
        let types: Vec<Type> = editor.phis(target).map(|phi| editor.ty(phi)).collect();
        let forward = |(position, ty): (usize, Type)| {
            let carried = |(to, values): &(usize, smallvec::SmallVec<_>)| {
                if *to == entry { values[position] } else { cx.poison(ty) }
            };
            editor.insert_phi(header, ty, &arrivals.iter().map(carried).collect::<Vec<_>>()).into()
        };
        let values: Vec<Value> = types.into_iter().enumerate().map(forward).collect();
        editor.set_edge_values(Edge { from: header, index: entry as u32 }, &values);
    }
    lower_switch(editor, header);
}
