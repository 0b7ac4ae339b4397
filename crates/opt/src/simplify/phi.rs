//! Phis that have one value, repeat another phi, or restate a branch.

use limpid_analysis::{Assumptions, Facts};
use limpid_ir::*;
use smallvec::SmallVec;

use super::{Outcome, Simplifier, assume_edge};

impl Simplifier<'_, '_> {
    pub(super) fn visit_phi(&mut self, phi: Inst, block: Block) -> Outcome {
        const MAX_COMPARED: usize = 16;
        if let Some(value) = self.sole_value(phi, block).or_else(|| self.value_by_branches(phi, block)) {
            return Outcome::Replaced(value);
        }
        let earlier = std::iter::successors(self.editor.previous_inst(phi), |&inst| self.editor.previous_inst(inst));
        let is_same = |&other: &Inst| self.editor.operands(other) == self.editor.operands(phi);
        earlier.take(MAX_COMPARED).find(is_same).map_or(Outcome::Kept, Outcome::Duplicate)
    }

    /// Removes the phis of `block` that the rest of its loop has made trivial, and those that then are.
    pub(super) fn remove_trivial_phis(&mut self, block: Block) {
        let mut pending: SmallVec<[Inst; 8]> = self.editor.phis(block).collect();
        while let Some(phi) = pending.pop() {
            if let Some(value) = self.editor.block_of(phi).and_then(|home| self.sole_value(phi, home)) {
                pending.extend(self.editor.users(phi).filter(|&user| matches!(self.editor.op(user), Op::Phi)));
                self.editor.replace(phi, value);
            }
        }
    }

    fn strictly_dominates(&self, value: Value, block: Block) -> bool {
        let home = value.as_inst().and_then(|inst| self.editor.block_of(inst).map(|home| (inst, home)));
        home.is_none_or(|(inst, home)| {
            self.tree.strictly_dominates(home, block) && !self.editor.op(inst).is_terminator()
        })
    }

    /// The one value, besides undefined ones, that flows into `phi` directly or through a few other phis.
    fn sole_value(&self, phi: Inst, block: Block) -> Option<Value> {
        let (mut sole, mut has_undefined) = (None, false);
        for &input in self.editor.operands(phi).iter().filter(|&&input| input != phi.into()) {
            if self.cx.is_undef_or_poison(input) {
                has_undefined = true;
            } else if *sole.get_or_insert(input) != input {
                return self.sole_value_of_web(phi, block);
            }
        }
        let Some(sole) = sole else { return Some(self.cx.undef(self.editor.ty(phi))) };
        // With every input equal, the value dominates if the block is reachable at all. If it is not, a value
        // from later on could come to use itself.
        let is_earlier = || {
            sole.as_inst()
                .and_then(|inst| self.editor.block_of(inst))
                .is_some_and(|home| home != block && self.visited[home.index()])
        };
        (self.strictly_dominates(sole, block) || (!has_undefined && is_earlier())).then_some(sole)
    }

    fn sole_value_of_web(&self, phi: Inst, block: Block) -> Option<Value> {
        const MAX_PHIS: usize = 8;
        let mut web: SmallVec<[Inst; MAX_PHIS]> = smallvec::smallvec![phi];
        let (mut next, mut sole) = (0, None);
        while let Some(&member) = web.get(next) {
            next += 1;
            for &input in self.editor.operands(member) {
                match self.defined_by(input, Op::Phi).filter(|_| !self.strictly_dominates(input, block)) {
                    Some(other) if web.contains(&other) => {}
                    Some(other) if web.len() < MAX_PHIS => web.push(other),
                    _ if *sole.get_or_insert(input) == input => {}
                    _ => return None,
                }
            }
        }
        sole.filter(|&value| self.strictly_dominates(value, block))
    }

    /// `phi(x, 0)` is `x` if the edge that brings 0 is only taken when `x` is 0.
    fn value_by_branches(&mut self, phi: Inst, block: Block) -> Option<Value> {
        let (position, variable, constant) = match *self.editor.operands(phi) {
            [first, second] if first.is_constant() && !second.is_constant() => (0, second, first),
            [first, second] if second.is_constant() && !first.is_constant() => (1, first, second),
            _ => return None,
        };
        let edge = self.editor.incoming_edge(block, position);
        let is_number = self.cx.as_signed(constant).is_some() || self.cx.is_zero(constant);
        if !is_number || self.editor.successors(edge.from).len() < 2 || !self.strictly_dominates(variable, block) {
            return None;
        }
        let assumptions: &mut Assumptions = &mut self.assumptions;
        let mark = assumptions.mark();
        assume_edge(assumptions, self.editor, edge);
        let is_equal =
            Facts::new(self.cx, self.editor).assuming(assumptions).compare(IntPredicate::Eq, variable, constant);
        assumptions.rewind(mark);
        (is_equal == Some(true) && self.visited[edge.from.index()]).then_some(variable)
    }
}
