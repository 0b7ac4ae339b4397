//! Guesses which way branches go, where the IR does not say.

use limpid_ir::{Block, Cfg, EntityRef, Inst, IntPredicate, Op, Value};

use super::Selector;

const COLD_WEIGHT: f32 = 1.0 / 2048.0;
const LOOP_EXIT_WEIGHT: f32 = 1.0 / 16.0;
/// Of an equality or a test for a negative number, which tend to check for the exceptional case.
const UNLIKELY_TEST: f32 = 0.375;

impl Selector<'_> {
    /// Marks the blocks from which every path reaches a cold call, or ends without returning.
    pub(super) fn spread_coldness(&mut self) {
        for &block in self.order.iter().rev() {
            let successors = self.ir.successors(block);
            let is_cold = match self.ir.op(self.ir.terminator(block)) {
                Op::Unreachable | Op::Resume => true,
                Op::Ret => false,
                _ => successors.iter().all(|successor| self.cold[successor.index()]),
            };
            self.cold[block.index()] |= is_cold;
        }
    }

    /// The relative likelihood of each edge out of `block`.
    pub(super) fn edge_weights(&self, block: Block, terminator: Inst) -> smallvec::SmallVec<[f32; 2]> {
        let successors = self.ir.successors(block);
        if let Some(weights) =
            self.ir.branch_weights(self.cx, terminator).filter(|weights| weights.len() == successors.len())
        {
            return weights.iter().map(|&weight| weight as f32 + 0.01).collect();
        }
        let cycle = self.cycles.innermost(block);
        let weight = |&successor: &Block| match cycle {
            _ if self.cold[successor.index()] => COLD_WEIGHT,
            Some(cycle) if !self.cycles.contains(cycle, successor) => LOOP_EXIT_WEIGHT,
            _ => 1.0,
        };
        let mut weights: smallvec::SmallVec<[f32; 2]> = successors.iter().map(weight).collect();
        if self.ir.op(terminator) == Op::CondBr && weights[0] == weights[1] {
            let taken = self.likelihood(self.ir.operand(terminator, 0));
            weights.copy_from_slice(&[taken, 1.0 - taken]);
        }
        weights
    }

    fn likelihood(&self, condition: Value) -> f32 {
        let Some((Op::ICmp(predicate), &[left, right])) = self.definition(condition) else { return 0.5 };
        let tests_flag = matches!(self.definition(left), Some((Op::And, _)));
        match (predicate, self.immediate(right)) {
            (IntPredicate::Eq, _) if self.ty(left).is_pointer() => UNLIKELY_TEST,
            (IntPredicate::Ne, _) if self.ty(left).is_pointer() => 1.0 - UNLIKELY_TEST,
            _ if tests_flag => 0.5,
            (IntPredicate::Eq, Some(_)) | (IntPredicate::Slt, Some(0 | 1)) | (IntPredicate::Sle, Some(-1 | 0)) => {
                UNLIKELY_TEST
            }
            (IntPredicate::Ne, Some(_)) | (IntPredicate::Sgt, Some(-1 | 0)) | (IntPredicate::Sge, Some(0 | 1)) => {
                1.0 - UNLIKELY_TEST
            }
            _ => 0.5,
        }
    }
}
