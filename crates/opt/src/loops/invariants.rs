//! Hoists what does not change in a loop, regrouping sums and addresses so that more of them does not.

use limpid_analysis::{AliasAnalysis, Effects, Loop, MemoryRef, is_dereferenceable, is_plain_access, is_speculatable};
use limpid_graph::DomTree;
use limpid_ir::*;

use super::{for_each_loop, promote};
use crate::build::Builder;
use crate::dead_code::erase_value_if_dead;
use crate::dead_stores::StaleMemory;
use crate::fold::constant_initializer;

/// With more writes than this, no load is taken to be invariant.
const MAX_WRITES: usize = 64;
/// In a loop of more blocks, a conditional one is too seldom run to earn a register.
const MAX_SPECULATED_BLOCKS: usize = 48;

/// The memory accesses of a loop, and where control is certain to pass.
pub(super) struct Survey {
    pub accesses: Vec<(Inst, Effects)>,
    writes: Vec<(Inst, Effects)>,
    pub effects: Effects,
    /// The last block that every iteration reaches, unless an instruction leaves first.
    last_certain: Block,
}

impl Survey {
    pub fn of(editor: &Editor<'_>, the_loop: Loop<'_>, tree: &DomTree) -> Survey {
        let all = the_loop.insts(editor).map(|inst| (inst, Effects::of(editor.cx, editor, inst)));
        let accesses: Vec<(Inst, Effects)> = all.filter(|access| !access.1.is_empty()).collect();
        let writes = accesses
            .iter()
            .copied()
            .filter(|access| access.1.intersects(Effects::WRITES_ARGS | Effects::WRITES_OTHER))
            .take(MAX_WRITES + 1)
            .collect();
        let effects = accesses.iter().fold(Effects::empty(), |all, access| all | access.1);
        let exiting = the_loop.cycles.exiting_blocks(editor.func(), the_loop.cycle);
        let last_certain = exiting.fold(the_loop.latch, |common, block| tree.common_dominator(common, block));
        Survey { accesses, writes, effects, last_certain }
    }

    /// Whether `inst` runs whenever the loop is entered.
    pub fn is_certain(&self, editor: &Editor<'_>, the_loop: Loop<'_>, tree: &DomTree, inst: Inst) -> bool {
        let Some(block) = editor.block_of(inst) else { return false };
        if !self.effects.intersects(Effects::LEAVES) {
            return tree.dominates(block, self.last_certain);
        }
        let earlier = std::iter::successors(editor.previous_inst(inst), |&inst| editor.previous_inst(inst));
        block == the_loop.header
            && earlier
                .enumerate()
                .all(|(count, inst)| count < 64 && !Effects::of(editor.cx, editor, inst).intersects(Effects::LEAVES))
    }
}

pub(crate) fn hoist_invariants(editor: &mut Editor<'_>) {
    let (mut aliases, mut stale, mut tree) = (AliasAnalysis::default(), StaleMemory::default(), None);
    for_each_loop(editor, |editor, the_loop| {
        // Splitting exit edges changes no dominance among the old blocks.
        let tree = tree.get_or_insert_with(|| editor.dom_tree()).clone();
        let survey = Survey::of(editor, the_loop, &tree);
        Hoister { editor, the_loop, tree: &tree, survey: &survey, aliases: &mut aliases }.run();
        promote::promote_memory(editor, the_loop, &tree, &survey, &mut aliases, &mut stale)
    });
}

struct Hoister<'h, 'a> {
    editor: &'h mut Editor<'a>,
    the_loop: Loop<'h>,
    tree: &'h DomTree,
    survey: &'h Survey,
    aliases: &'h mut AliasAnalysis,
}

impl Hoister<'_, '_> {
    fn run(&mut self) {
        let Loop { cycles, cycle, latch, .. } = self.the_loop;
        let is_small = self.the_loop.blocks().len() <= MAX_SPECULATED_BLOCKS;
        for &block in self.the_loop.blocks().iter().filter(|&&block| cycles.innermost(block) == Some(cycle)) {
            let mut cursor = self.editor.first_inst(block).filter(|_| is_small || self.tree.dominates(block, latch));
            while let Some(inst) = cursor {
                cursor = self.editor.next_inst(inst);
                if self.editor.block_of(inst).is_none() {
                    continue;
                }
                if !self.editor.operands(inst).iter().all(|&operand| self.is_invariant(operand)) {
                    self.regroup(inst);
                } else if let Some(motion) = self.motion(inst) {
                    self.editor.move_before(inst, self.editor.terminator(self.the_loop.preheader), motion);
                }
            }
        }
    }

    fn is_invariant(&self, value: Value) -> bool {
        self.the_loop.is_invariant(self.editor, value)
    }

    /// How an instruction with invariant operands may leave the loop.
    fn motion(&mut self, inst: Inst) -> Option<Motion> {
        let (editor, cx) = (&*self.editor, self.editor.cx);
        if is_speculatable(cx, editor, inst) {
            return Some(Motion::Speculate);
        }
        let if_certain = || self.survey.is_certain(editor, self.the_loop, self.tree, inst).then_some(Motion::Hoist);
        match editor.op(inst) {
            Op::Load(access) if is_plain_access(editor, inst) => {
                let memory = MemoryRef::of(cx, editor, inst)?;
                let is_safe = || {
                    is_dereferenceable(
                        cx,
                        editor,
                        editor.operand(inst, 0),
                        memory.size.unwrap_or(u64::MAX),
                        access.align,
                    )
                };
                let motion = if_certain().or_else(|| is_safe().then_some(Motion::Speculate))?;
                let mut writes = self.survey.writes.iter();
                let is_unchanged = constant_initializer(cx, memory.root).is_some()
                    || (writes.len() <= MAX_WRITES
                        && !writes.any(|&(write, effects)| {
                            self.aliases.may_access(editor, write, effects, &memory, Effects::WRITES)
                        }));
                is_unchanged.then_some(motion)
            }
            Op::Call(Intrinsic::None, _) => {
                let (effects, attrs) =
                    (Effects::of(cx, editor, inst), limpid_analysis::CallAttrs::of(cx, editor, inst)?);
                let is_steady = effects.is_empty()
                    || (Effects::READS.contains(effects) && !self.survey.effects.intersects(Effects::WRITES));
                if_certain()
                    .filter(|_| is_steady && !attrs.has(AttrKind::Convergent) && !attrs.result_has(AttrKind::NoAlias))
            }
            op => if_certain().filter(|_| op.is_binary()),
        }
    }

    /// The varying and the invariant operand of `value`, if it is an `op` of one of each and has no other user.
    fn mixed_operands(&self, value: Value, op: Op) -> Option<(Value, Value)> {
        let inst = value.as_inst().filter(|&inst| self.editor.op(inst) == op && self.editor.has_one_use(inst))?;
        self.split_operands(inst)
    }

    fn split_operands(&self, inst: Inst) -> Option<(Value, Value)> {
        let &[left, right] = self.editor.operands(inst) else { return None };
        match (self.is_invariant(left), self.is_invariant(right)) {
            (false, true) => Some((left, right)),
            (true, false) => Some((right, left)),
            _ => None,
        }
    }

    /// Combines two invariant operands that a varying one separates.
    fn regroup(&mut self, inst: Inst) -> Option<()> {
        let (op, ty) = (self.editor.op(inst), self.editor.ty(inst));
        if !matches!(op, Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Gep(_)) {
            return None;
        }
        let (inner, outer_fixed) = self.split_operands(inst)?;
        let preheader = self.the_loop.preheader;
        let outside = |editor: &mut Editor<'_>, op, operands: [Value; 2]| {
            let value = Builder::at_end(editor, preheader).operation(op, ty, Flags::empty(), &operands);
            value.as_inst().into_iter().for_each(|inst| editor.drop_line(inst));
            value
        };
        let (op, operands) = match op {
            // Constants are free in an address, and the simplifier keeps them last.
            Op::Gep(_) if ty != Type::PTR || self.editor.value_type(self.editor.operand(inst, 1)) != Type::I64 => {
                return None;
            }
            Op::Gep(_) if outer_fixed == self.editor.operand(inst, 0) => {
                let indexes_fixed_array = |user| {
                    matches!(self.editor.op(user), Op::Gep(_)) && self.is_invariant(self.editor.operand(user, 0))
                };
                let sum = inner.as_inst().filter(|&sum| {
                    self.editor.op(sum) == Op::Add && self.editor.users(sum).take(8).all(indexes_fixed_array)
                })?;
                let (varying, fixed) = self.split_operands(sum).filter(|parts| !parts.1.is_constant())?;
                (op, [outside(self.editor, op, [outer_fixed, fixed]), varying])
            }
            Op::Gep(_) => {
                let step = self.editor.op(inner.as_inst()?);
                let (varying, base) = self.mixed_operands(inner, step).filter(|parts| {
                    matches!(step, Op::Gep(_)) && !outer_fixed.is_constant() && self.editor.value_type(parts.1) == ty
                })?;
                (step, [outside(self.editor, op, [base, outer_fixed]), varying])
            }
            _ => {
                // Regrouping loses `nsw`, without which an index cannot be widened.
                let is_index = self.editor.flags(inst).contains(Flags::NSW)
                    && self.editor.users(inst).take(4).any(|user| matches!(self.editor.op(user), Op::SExt | Op::ZExt));
                let (varying, fixed) = self.mixed_operands(inner, op).filter(|_| !is_index)?;
                (op, [varying, outside(self.editor, op, [fixed, outer_fixed])])
            }
        };
        let regrouped = self.editor.insert(inst, op, ty, Flags::empty(), &operands);
        self.editor.replace(inst, regrouped.into());
        erase_value_if_dead(self.editor, inner);
        Some(())
    }
}
