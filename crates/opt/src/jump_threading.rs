//! Leads an edge past a branch whose outcome it decides, by copying the small block in between.

use limpid_analysis::{Assumptions, Facts, Range, is_speculatable};
use limpid_graph::DomTree;
use limpid_ir::*;
use smallvec::SmallVec;

use crate::cfg::has_movable_edges;
use crate::dead_code::erase_value_if_dead;
use crate::duplicate::{Duplicate, copy_cost, repair_uses};
use crate::fold;
use crate::hints::{LIKELY, UNLIKELY};
use crate::passes::is_for_size;
use crate::simplify::assume_edge;

/// The largest block that is copied, its comparison and branch included.
const MAX_COST: i32 = 8;
const MAX_COST_FOR_SIZE: i32 = 2;
/// Copies of one block become edges of the next, so their number needs a bound.
const MAX_EDGES: usize = 48;
/// How many dominators of a predecessor are asked what they prove.
const MAX_DOMINATORS: usize = 6;

struct Threader<'e, 'a> {
    editor: &'e mut Editor<'a>,
    /// From before any change. It still holds of the blocks that are not `copied`.
    tree: &'e DomTree,
    copied: Vec<bool>,
    assumptions: Assumptions,
}

pub(crate) fn thread_jumps(editor: &mut Editor<'_>) {
    let (tree, before) = (editor.dom_tree(), editor.edit_count());
    // Copying a block that a cycle is entered through would make the cycle irreducible.
    let is_plain_join = |&block: &Block| {
        let predecessors = editor.predecessors(block);
        predecessors.iter().all(|&source| tree.rpo_number(source) < tree.rpo_number(block))
            && editor.successors(block).len() > 1
    };
    let candidates: Vec<Block> = tree.reverse_postorder().iter().copied().filter(is_plain_join).collect();
    let copied = vec![false; editor.block_count()];
    let mut threader = Threader { editor, tree: &tree, copied, assumptions: Assumptions::default() };
    candidates.into_iter().for_each(|block| threader.thread(block));
    if editor.edit_count() != before {
        editor.remove_unreachable_blocks();
        editor.settle_records();
    }
}

impl Threader<'_, '_> {
    /// Whether anything about `value` could depend on the edge into `block`.
    fn is_promising(&self, block: Block, mut value: Value) -> bool {
        for _ in 0..4 {
            let Some(inst) = value.as_inst() else { return false };
            if self.editor.block_of(inst) != Some(block) {
                return !self.editor.has_one_use(inst);
            }
            value = match self.editor.op(inst) {
                Op::Phi => return true,
                Op::ICmp(_) if self.is_local_phi(block, self.editor.operand(inst, 1)) => return true,
                _ if is_speculatable(self.editor.cx, self.editor, inst) => self.editor.operand(inst, 0),
                _ => return false,
            };
        }
        false
    }

    fn is_local_phi(&self, block: Block, value: Value) -> bool {
        value.as_inst().is_some_and(|inst| self.editor.op(inst) == Op::Phi && self.editor.block_of(inst) == Some(block))
    }

    fn thread(&mut self, block: Block) {
        let terminator = self.editor.terminator(block);
        if !(2..=MAX_EDGES).contains(&self.editor.predecessors(block).len())
            || !matches!(self.editor.op(terminator), Op::CondBr | Op::Switch)
            || !self.is_promising(block, self.editor.operand(terminator, 0))
        {
            return;
        }
        let limit = if is_for_size(self.editor) { MAX_COST_FOR_SIZE } else { MAX_COST };
        let Some(cost) = copy_cost(self.editor, &[block], limit) else { return };
        // Each edge with the successor that it leads to. `None` takes the branch along, onto a condition of its own.
        let mut outcomes: SmallVec<[(Option<u32>, Edge); 4]> = SmallVec::new();
        let tests_phi =
            self.is_local_phi(block, self.editor.operand(terminator, 0)) && self.editor.op(terminator) == Op::CondBr;
        for position in 0..self.editor.predecessors(block).len() {
            let edge = self.editor.incoming_edge(block, position);
            let is_only_edge =
                || self.editor.successors(edge.from).iter().filter(|&&target| target == block).count() == 1;
            if !has_movable_edges(self.editor, edge.from) || !is_only_edge() {
                continue;
            }
            match self.outcome(block, edge) {
                None if !(tests_phi && cost == 1 && self.editor.successors(edge.from).len() == 1) => {}
                outcome => outcomes.push((outcome, edge)),
            }
        }
        outcomes.sort_by_key(|outcome| outcome.0);
        // A block that only tests is free to copy, and one copy for each edge keeps what the edge knows.
        let groups = outcomes.chunk_by(|first, second| first.0 == second.0 && cost > 2);
        let copies: Vec<Duplicate> = groups.map(|group| self.copy_for(block, group)).collect();
        repair_uses(self.editor, &[block], &copies);
        for copy in &copies {
            erase_value_if_dead(self.editor, copy.map(self.editor.operand(terminator, 0)));
        }
        self.copied[block.index()] = !copies.is_empty();
    }

    /// The index of the successor that `block` goes to after `edge`.
    fn outcome(&mut self, block: Block, edge: Edge) -> Option<u32> {
        let terminator = self.editor.terminator(block);
        let tested = self.editor.operand(terminator, 0);
        self.assumptions.rewind(0);
        let value = self.evaluate(block, edge, tested, 4).or_else(|| {
            self.assume_path(block, edge, tested);
            (self.assumptions.mark() > 0).then(|| self.evaluate(block, edge, tested, 4))?
        })?;
        self.editor.cx.as_unsigned(value)?;
        Some(match self.editor.op(terminator) {
            Op::CondBr => u32::from(value == Value::FALSE),
            _ => self.editor.operands(terminator).iter().rposition(|&case| case == value).unwrap_or(0) as u32,
        })
    }

    /// The value at the bottom of the comparison, casts and arithmetic with constants that `value` is.
    fn subject(&self, mut value: Value) -> Value {
        for _ in 0..4 {
            let Some(inst) = value.as_inst() else { break };
            match (self.editor.op(inst), self.editor.operands(inst)) {
                (Op::ICmp(_) | Op::ZExt | Op::SExt | Op::Trunc, &[inner, ..]) => value = inner,
                (Op::Add | Op::And | Op::Xor, &[inner, constant]) if constant.is_constant() => value = inner,
                _ => break,
            }
        }
        value
    }

    /// Assumes what the branches on the way to `edge` prove about the subject of `tested`.
    fn assume_path(&mut self, block: Block, edge: Edge, tested: Value) {
        let Some(subject) = self.translate(block, edge, self.subject(tested)).map(|value| self.subject(value)) else {
            return;
        };
        let mut edges: SmallVec<[Edge; 8]> = SmallVec::new();
        edges.push(edge);
        let mut current = edge.from;
        for _ in 0..MAX_DOMINATORS {
            if Some(current) == self.tree.idom(block) {
                break;
            }
            if let &[only] = self.editor.predecessors(current) {
                edges.push(self.editor.incoming_edge(current, 0));
                current = only;
            } else {
                let Some(above) = self.tree.idom(current).filter(|above| !self.copied[above.index()]) else { break };
                current = above;
            }
        }
        for &edge in edges.iter().rev() {
            let Some(&condition) = self.editor.operands(self.editor.terminator(edge.from)).first() else { continue };
            let compares_with = || {
                condition.as_inst().is_some_and(|test| {
                    self.editor.operands(test).iter().any(|&operand| self.subject(operand) == subject)
                })
            };
            if self.subject(condition) == subject || compares_with() {
                assume_edge(&mut self.assumptions, self.editor, edge);
            }
        }
    }

    /// `value` as it is at the end of the edge's source, unless `block` computes it.
    fn translate(&self, block: Block, edge: Edge, value: Value) -> Option<Value> {
        match value.as_inst().filter(|&inst| self.editor.block_of(inst) == Some(block)) {
            Some(inst) => {
                (self.editor.op(inst) == Op::Phi).then(|| self.editor.operand(inst, self.editor.edge_position(edge)))
            }
            None => Some(value),
        }
    }

    /// The constant that `value` is in `block` after `edge`.
    fn evaluate(&self, block: Block, edge: Edge, value: Value, depth: u32) -> Option<Value> {
        let (editor, cx) = (&*self.editor, self.editor.cx);
        let facts = Facts::new(cx, editor).assuming(&self.assumptions);
        if let Some(outer) = self.translate(block, edge, value) {
            let Some(inst) = outer.as_inst() else { return Some(outer) };
            return match (self.assumptions.range(inst).and_then(Range::as_constant), editor.op(inst)) {
                (Some(constant), _) if editor.ty(inst).is_int() => Some(cx.int(editor.ty(inst), constant.into())),
                (_, Op::ICmp(predicate)) if editor.ty(inst) == Type::I1 => {
                    facts.compare(predicate, editor.operand(inst, 0), editor.operand(inst, 1)).map(Value::bool)
                }
                _ => None,
            };
        }
        let inst = value.as_inst().filter(|&inst| depth > 0 && is_speculatable(cx, editor, inst))?;
        if let (Op::ICmp(predicate), &[left, right]) = (editor.op(inst), editor.operands(inst))
            && let Some((left, right)) = self.translate(block, edge, left).zip(self.translate(block, edge, right))
            && !(left.is_constant() && right.is_constant())
        {
            return facts.compare(predicate, left, right).filter(|_| editor.ty(inst) == Type::I1).map(Value::bool);
        }
        let operands = editor.operands(inst).iter().map(|&operand| self.evaluate(block, edge, operand, depth - 1));
        fold::operation(
            cx,
            editor,
            editor.op(inst),
            editor.ty(inst),
            &operands.collect::<Option<SmallVec<[Value; 3]>>>()?,
        )
    }

    fn copy_for(&mut self, block: Block, group: &[(Option<u32>, Edge)]) -> Duplicate {
        let editor = &mut *self.editor;
        let edges: SmallVec<[Edge; 4]> = group.iter().map(|entry| entry.1).collect();
        let copy = editor.split_predecessors(block, &edges);
        let mut duplicate = Duplicate::entered_by(editor, Edge { from: copy, index: 0 });
        duplicate.copy_body(editor, block, copy);
        let Some(index) = group[0].0 else {
            let targets: SmallVec<[Block; 2]> = editor.successors(block).into();
            editor.set_terminator(copy, Op::Br, &[], &targets);
            duplicate.copy_terminator(editor, block);
            (0..2).for_each(|index| {
                duplicate.copy_edge_values(editor, Edge { from: block, index }, Edge { from: copy, index })
            });
            return duplicate;
        };
        let (original, terminator) = (Edge { from: block, index }, editor.terminator(block));
        let jump = editor.set_jump(copy, editor.edge_target(original));
        editor.set_loc(jump, editor.loc(terminator));
        duplicate.copy_edge_values(editor, original, Edge { from: copy, index: 0 });
        let weights = editor.branch_weights(editor.cx, terminator);
        if weights.is_some_and(|weights| weights.iter().any(|&other| other / 64 > weights[index as usize])) {
            edges.into_iter().for_each(|edge| mark_unlikely(editor, edge));
        }
        duplicate
    }
}

/// Notes on the branch that leads to `edge` that it is seldom taken.
fn mark_unlikely(editor: &mut Editor<'_>, mut edge: Edge) {
    if editor.successors(edge.from).len() == 1 && editor.predecessors(edge.from).len() == 1 {
        edge = editor.incoming_edge(edge.from, 0);
    }
    let branch = editor.terminator(edge.from);
    if editor.op(branch) == Op::CondBr && editor.branch_weights(editor.cx, branch).is_none() {
        editor.set_branch_weights(branch, Some(&if edge.index == 0 { [UNLIKELY, LIKELY] } else { [LIKELY, UNLIKELY] }));
    }
}
