//! Proves that one integer is below another, from how they are computed and from chains of assumed relations.
//! This is what removes a bounds check.

use limpid_graph::DomTree;
use limpid_ir::*;

use crate::{Assumptions, Facts};

const DEPTH: u32 = 4;
const STEPS: u32 = 40;
/// How far above a decrement the branch that guards it may be.
const MAX_GUARD_DISTANCE: usize = 4;

struct Prover<'a> {
    cx: &'a Context,
    func: &'a Function,
    tree: &'a DomTree,
    assumptions: &'a Assumptions,
    signed: bool,
    steps: u32,
}

/// The result of a comparison by order, if it can be proved where `assumptions` hold.
pub fn decide_order(
    cx: &Context,
    func: &Function,
    tree: &DomTree,
    assumptions: &Assumptions,
    predicate: IntPredicate,
    [left, right]: [Value; 2],
) -> Option<bool> {
    use IntPredicate::*;
    let (low, high, strict) = match predicate.to_unsigned() {
        Ult => (left, right, true),
        Ule => (left, right, false),
        Ugt => (right, left, true),
        Uge => (right, left, false),
        _ => return None,
    };
    func.type_of(cx, left).int_bits().filter(|bits| (2..=64).contains(bits))?;
    let proves = |low, high, strict| {
        Prover { cx, func, tree, assumptions, signed: predicate.is_signed(), steps: STEPS }
            .is_below(low, high, strict, DEPTH)
    };
    if proves(low, high, strict) { Some(true) } else { proves(high, low, !strict).then_some(false) }
}

impl Prover<'_> {
    fn predicate(&self, strict: bool) -> IntPredicate {
        [[IntPredicate::Ule, IntPredicate::Ult], [IntPredicate::Sle, IntPredicate::Slt]][usize::from(self.signed)]
            [usize::from(strict)]
    }

    fn facts(&self) -> Facts<'_> {
        Facts::new(self.cx, self.func).assuming(self.assumptions)
    }

    fn is_below(&mut self, low: Value, high: Value, strict: bool, depth: u32) -> bool {
        let Some(steps) = self.steps.checked_sub(1) else { return false };
        self.steps = steps;
        if let Some(known) = (depth < DEPTH).then(|| self.facts().compare(self.predicate(strict), low, high)).flatten()
        {
            return known;
        }
        depth > 0
            && (low.as_inst().is_some_and(|low| self.by_lower(low, high, strict, depth - 1))
                || high.as_inst().is_some_and(|high| self.by_higher(low, high, strict, depth - 1)))
    }

    /// The flag with which arithmetic is exact in the order at hand.
    fn is_exact(&self, inst: Inst) -> bool {
        self.func.flags(inst).contains(if self.signed { Flags::NSW } else { Flags::NUW })
    }

    /// The least that `value` can be.
    fn least(&self, value: Value, signed: bool) -> i128 {
        self.facts().range(value).map_or(i128::MIN, |range| range.bounds(signed).0)
    }

    fn by_lower(&mut self, low: Inst, high: Value, strict: bool, depth: u32) -> bool {
        use Intrinsic::*;
        let (func, signed, own) = (self.func, self.signed, self.predicate(false));
        let by_shape = match (func.op(low), func.operands(low)) {
            (Op::Call(which @ (UMin | SMin), _), &[_, a, b]) if (which == SMin) == signed => {
                self.is_below(a, high, strict, depth) || self.is_below(b, high, strict, depth)
            }
            (Op::Call(which @ (UMax | SMax), _), &[_, a, b]) if (which == SMax) == signed => {
                self.is_below(a, high, strict, depth) && self.is_below(b, high, strict, depth)
            }
            (Op::And, &[a, b]) if !signed => {
                self.is_below(a, high, strict, depth) || self.is_below(b, high, strict, depth)
            }
            (Op::LShr | Op::UDiv, &[a, _]) | (Op::Call(USubSat, _), &[_, a, _]) if !signed => {
                self.is_below(a, high, strict, depth)
            }
            (Op::URem, &[_, divisor]) if !signed => self.is_below(divisor, high, false, depth),
            (Op::Add, &[a, step]) => match self.cx.as_signed(step) {
                Some(1) => !strict && self.is_below(a, high, true, depth),
                Some(step @ ..=0) => {
                    let stays = if signed { self.is_exact(low) } else { self.least(a, false) >= -i128::from(step) };
                    stays && self.is_below(a, high, false, depth)
                }
                _ => false,
            },
            (Op::Sub, &[a, b]) if !signed => {
                (self.is_exact(low) || self.is_below(b, a, false, depth))
                    && self.is_below(a, high, strict && self.least(b, false) == 0, depth)
            }
            (Op::Phi, _) => {
                self.monotonic_start(low, false).is_some_and(|start| self.is_below(start, high, strict, depth))
            }
            _ => false,
        };
        let assumptions = self.assumptions;
        by_shape
            || assumptions.partners(low).any(|middle| {
                assumptions.compare(own, low.into(), middle.into()) == Some(true) && {
                    let is_strict = assumptions.compare(self.predicate(true), low.into(), middle.into()) == Some(true);
                    self.is_below(middle.into(), high, strict && !is_strict, depth)
                }
            })
    }

    fn by_higher(&mut self, low: Value, high: Inst, strict: bool, depth: u32) -> bool {
        use Intrinsic::*;
        let (func, signed) = (self.func, self.signed);
        match (func.op(high), func.operands(high)) {
            (Op::Call(which @ (UMax | SMax), _), &[_, a, b]) if (which == SMax) == signed => {
                self.is_below(low, a, strict, depth) || self.is_below(low, b, strict, depth)
            }
            (Op::Call(which @ (UMin | SMin), _), &[_, a, b]) if (which == SMin) == signed => {
                self.is_below(low, a, strict, depth) && self.is_below(low, b, strict, depth)
            }
            (Op::Add, &[a, b]) => {
                // Adding one to what is below something else cannot wrap.
                let has_room = || {
                    let is_above =
                        |other: Inst| self.assumptions.compare(self.predicate(true), a, other.into()) == Some(true);
                    self.cx.as_signed(b) == Some(1)
                        && a.as_inst().is_some_and(|a| self.assumptions.partners(a).any(is_above))
                };
                (self.is_exact(high) || has_room())
                    && [(a, b), (b, a)].into_iter().any(|(base, added)| {
                        let least = self.least(added, signed);
                        least >= 0 && self.is_below(low, base, strict && least == 0, depth)
                    })
            }
            (Op::Phi, _) => {
                self.monotonic_start(high, true).is_some_and(|start| self.is_below(low, start, strict, depth))
            }
            _ => false,
        }
    }

    /// The first value of a phi that only ever `rises`, or falls, from there.
    fn monotonic_start(&self, phi: Inst, rises: bool) -> Option<Value> {
        let &[first, second] = self.func.operands(phi) else { return None };
        let start = [(first, second), (second, first)].into_iter().find_map(|(start, next)| {
            let next = next
                .as_inst()
                .filter(|&next| self.func.op(next) == Op::Add && self.func.operand(next, 0) == phi.into())?;
            let step = self.cx.as_signed(self.func.operand(next, 1)).filter(|&step| (step > 0) == rises)?;
            let is_exact = self.is_exact(next) && (rises || self.signed);
            (is_exact || (step.abs() == 1 && self.has_room(phi, next, rises))).then_some(start)
        })?;
        // Only a value from above the phi is sure not to have been computed anew since the phi took it.
        let (home, header) = (start.as_inst().and_then(|start| self.func.block_of(start)), self.func.block_of(phi)?);
        home.is_none_or(|home| self.tree.strictly_dominates(home, header)).then_some(start)
    }

    /// Whether `step` only runs where a branch has found something above `phi`, if it `rises`, or else below it.
    fn has_room(&self, phi: Inst, step: Inst, rises: bool) -> bool {
        let func = self.func;
        let only_edge = |block: Block| (func.predecessors(block).len() == 1).then(|| func.incoming_edge(block, 0));
        let edges = std::iter::successors(func.block_of(step).and_then(only_edge), |edge| only_edge(edge.from));
        edges.take(MAX_GUARD_DISTANCE).any(|edge| {
            let branch = Some(func.terminator(edge.from)).filter(|&branch| func.op(branch) == Op::CondBr);
            let Some(test) = branch.and_then(|branch| func.operand(branch, 0).as_inst()) else { return false };
            let (Op::ICmp(predicate), &[left, right]) = (func.op(test), func.operands(test)) else { return false };
            let predicate = if edge.index == 0 { predicate } else { predicate.inverse() };
            let wanted = if rises { self.predicate(true) } else { self.predicate(true).swapped() };
            let is_nonzero = predicate == IntPredicate::Ne && self.cx.is_zero(right) && !rises && !self.signed;
            (left == phi.into() && (predicate == wanted || is_nonzero))
                || (right == phi.into() && predicate.swapped() == wanted)
        })
    }
}
