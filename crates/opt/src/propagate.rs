//! Finds the constants and copies that only show if a loop is first assumed not to change them.
//!
//! Every value starts unknown and every edge untaken. A worklist then makes each as general as its inputs demand.

use limpid_graph::DomTree;
use limpid_ir::*;
use smallvec::SmallVec;

use crate::{cfg, fold};

/// A value that has been several others is taken to be only itself.
const MAX_CHANGES: u8 = 4;

struct Solver<'s, 'a> {
    editor: &'s Editor<'a>,
    tree: &'s DomTree,
    /// By instruction: what it equals, which may be itself, and how often that has changed.
    values: Vec<(Option<Value>, u8)>,
    /// By block.
    ways: Vec<Way>,
    pending: Vec<Inst>,
}

/// Which edges out of a block are taken.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Unreached,
    Undecided,
    Only(u32),
    All,
}

pub(crate) fn propagate(editor: &mut Editor<'_>) {
    let tree = editor.dom_tree();
    let (values, ways) = (vec![(None, 0); editor.inst_count()], vec![Way::Unreached; editor.block_count()]);
    let mut solver = Solver { editor, tree: &tree, values, ways, pending: Vec::new() };
    solver.solve();
    let Solver { values, ways, .. } = solver;
    let mut has_decided = false;
    for (inst, value) in values.into_iter().enumerate().filter_map(|(index, value)| Some((Inst::new(index), value.0?)))
    {
        if value != inst.into() {
            editor.replace(inst, value);
        }
    }
    for &block in tree.reverse_postorder().iter().filter(|block| matches!(ways[block.index()], Way::Only(_))) {
        has_decided |= cfg::fold_terminator(editor, block);
    }
    if has_decided {
        editor.remove_unreachable_blocks();
    }
}

impl Solver<'_, '_> {
    fn solve(&mut self) {
        let editor = self.editor;
        editor.params().for_each(|param| self.values[param.index()].0 = Some(param.into()));
        // In reverse postorder, most values are final at their first visit.
        for &block in self.tree.reverse_postorder() {
            if block == editor.entry()
                || (0..editor.predecessors(block).len()).any(|position| self.is_taken(block, position))
            {
                self.reach(block);
            }
        }
        while let Some(inst) = self.pending.pop() {
            self.visit(inst, true);
        }
    }

    fn reach(&mut self, block: Block) {
        self.ways[block.index()] = Way::Undecided;
        self.editor.insts(block).for_each(|inst| self.visit(inst, false));
    }

    fn is_taken(&self, block: Block, position: usize) -> bool {
        let edge = self.editor.incoming_edge(block, position);
        [Way::All, Way::Only(edge.index)].contains(&self.ways[edge.from.index()])
    }

    fn value(&self, value: Value) -> Option<Value> {
        let is_placed = |&inst: &Inst| self.editor.block_of(inst).is_some();
        value.as_inst().filter(is_placed).map_or(Some(value), |inst| self.values[inst.index()].0)
    }

    /// In the first pass, only phis can have been visited before an input.
    fn visit(&mut self, inst: Inst, is_again: bool) {
        let editor = self.editor;
        let Some(block) = editor.block_of(inst).filter(|block| self.ways[block.index()] != Way::Unreached) else {
            return;
        };
        if editor.op(inst).is_terminator() {
            self.visit_terminator(inst, block, is_again);
        }
        let (old, changes) = self.values[inst.index()];
        if old == Some(inst.into()) || editor.ty(inst) == Type::VOID {
            return;
        }
        let new = if changes < MAX_CHANGES { self.evaluate(inst, block) } else { Some(inst.into()) };
        if new != old && new.is_some() {
            self.values[inst.index()] = (new, changes + 1);
            if is_again {
                self.pending.extend(editor.users(inst));
            }
        }
    }

    fn visit_terminator(&mut self, terminator: Inst, block: Block, is_again: bool) {
        let (editor, old) = (self.editor, self.ways[block.index()]);
        let (op, operands) = (editor.op(terminator), editor.operands(terminator));
        let new = match matches!(op, Op::CondBr | Op::Switch).then(|| self.value(operands[0])) {
            Some(None) => return,
            Some(Some(tested)) if editor.cx.as_unsigned(tested).is_some() => Way::Only(match op {
                Op::CondBr => u32::from(tested == Value::FALSE),
                _ => operands[1..].iter().position(|&case| case == tested).map_or(0, |at| at as u32 + 1),
            }),
            _ => Way::All,
        };
        if new == old || old == Way::All {
            return;
        }
        let new = if old == Way::Undecided { new } else { Way::All };
        self.ways[block.index()] = new;
        for (index, &target) in (0..).zip(editor.successors(block)) {
            let is_passed = is_again || self.tree.rpo_number(target) <= self.tree.rpo_number(block);
            if !is_passed || (new != Way::All && new != Way::Only(index)) {
                continue;
            } else if self.ways[target.index()] == Way::Unreached {
                self.ways[target.index()] = Way::Undecided;
                self.pending.extend(editor.insts_reversed(target));
            } else {
                self.pending.extend(editor.phis(target));
            }
        }
    }

    /// `None` while an input that matters is unknown.
    fn evaluate(&self, inst: Inst, block: Block) -> Option<Value> {
        const MAX_PHI_INPUTS: usize = 32;
        let (editor, own) = (self.editor, Some(Value::from(inst)));
        let (op, operands) = (editor.op(inst), editor.operands(inst));
        match op {
            Op::Phi if operands.len() <= MAX_PHI_INPUTS => {
                let taken = operands.iter().enumerate().filter(|&(position, _)| self.is_taken(block, position));
                let mut inputs = taken.filter_map(|(_, &input)| self.value(input));
                let first = inputs.next()?;
                let home = first.as_inst().and_then(|first| editor.block_of(first).map(|home| (first, home)));
                let dominates = home.is_none_or(|(first, home)| {
                    self.tree.strictly_dominates(home, block) && !editor.op(first).is_terminator()
                });
                if dominates && inputs.all(|input| input == first) { Some(first) } else { own }
            }
            Op::Select => match self.value(operands[0])? {
                Value::TRUE => self.value(operands[1]),
                Value::FALSE => self.value(operands[2]),
                _ if self.value(operands[1])? == self.value(operands[2])? => self.value(operands[1]),
                _ => own,
            },
            _ if op.is_int_binary() || op.is_cast() || matches!(op, Op::ICmp(_)) => {
                let inputs: SmallVec<[Value; 2]> =
                    operands.iter().map(|&operand| self.value(operand)).collect::<Option<_>>()?;
                let is_known = inputs.iter().all(|&input| input.is_constant() && !editor.cx.is_undef_or_poison(input));
                is_known.then(|| fold::operation(editor.cx, editor, op, editor.ty(inst), &inputs)).flatten().or(own)
            }
            _ => own,
        }
    }
}
