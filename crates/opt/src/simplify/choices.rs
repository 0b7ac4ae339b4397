//! Tests of a value that is one of a few: a select, a phi of flags, or the result of a three-way comparison.

use limpid_analysis::{Effects, Relation};
use limpid_ir::*;
use smallvec::SmallVec;

use super::Simplifier;
use crate::fold;

const MAX_PHI_INPUTS: usize = 8;

impl Simplifier<'_, '_> {
    /// `inst` is a comparison with a constant, or a truncation to `i1`.
    pub(super) fn test_choice(&mut self, inst: Inst) -> Option<Value> {
        let operands = self.editor.operands(inst);
        let choice = operands[0]
            .as_inst()
            .filter(|_| self.editor.ty(inst) == Type::I1 && operands[1..].iter().all(|other| other.is_constant()))?;
        match (self.editor.op(choice), self.editor.operands(choice)) {
            (Op::Call(Intrinsic::SCmp | Intrinsic::UCmp, _), _) => {
                let (predicate, [left, right]) = self.as_comparison(inst, choice)?;
                Some(self.before(inst).compare(predicate, left, right))
            }
            (Op::Select, &[condition, if_true, if_false]) if self.editor.value_type(condition) == Type::I1 => {
                let known = [if_true, if_false].map(|side| self.known_result(inst, side));
                let is_free = known.iter().all(Option::is_some) || self.editor.has_one_use(choice);
                (is_free && known.iter().any(Option::is_some)).then_some(())?;
                let [if_true, if_false] = [(known[0], if_true), (known[1], if_false)]
                    .map(|(known, side)| known.unwrap_or_else(|| self.test_of(inst, side, inst)));
                Some(self.before(inst).select(condition, if_true, if_false))
            }
            (Op::Phi, inputs)
                if inputs.len() <= MAX_PHI_INPUTS
                    && self.editor.ty(choice) != Type::I1
                    && self.editor.has_one_use(choice) =>
            {
                let is_flag = |input: Value| {
                    let made_by = input.as_inst().map(|inst| (self.editor.op(inst), self.editor.operands(inst)));
                    matches!(made_by, Some((Op::Call(Intrinsic::SCmp | Intrinsic::UCmp, _), _)))
                        || matches!(made_by, Some((Op::ZExt, &[flag])) if self.editor.value_type(flag) == Type::I1)
                };
                let block = self.editor.block_of(choice)?;
                let inputs: SmallVec<[(Value, Block); MAX_PHI_INPUTS]> = self.editor.phi_incoming(choice).collect();
                let is_new_test = |&&(input, _): &&(Value, Block)| !input.is_constant() && !is_flag(input);
                let can_test = |&(input, source): &(Value, Block)| {
                    input.is_constant()
                        || (self.visited[source.index()] && crate::cfg::has_movable_edges(self.editor, source))
                };
                let is_truncation = self.editor.op(inst) == Op::Trunc;
                let is_distinct =
                    (1..inputs.len()).all(|at| inputs[..at].iter().all(|earlier| earlier.1 != inputs[at].1));
                (inputs.iter().filter(is_new_test).count() <= usize::from(is_truncation)
                    && inputs.iter().all(can_test)
                    && is_distinct)
                    .then_some(())?;
                let tests: SmallVec<[Value; MAX_PHI_INPUTS]> = inputs
                    .iter()
                    .map(|&(input, source)| self.test_of(inst, input, self.editor.terminator(source)))
                    .collect();
                Some(self.editor.insert_phi(block, Type::I1, &tests).into())
            }
            _ => None,
        }
    }

    /// Ends the blocks from which a phi would bring a constant that breaks the `assumption` right after it.
    pub(super) fn cut_refuted_edges(&mut self, assumption: Inst, block: Block) -> Option<()> {
        const MAX_DISTANCE: usize = 16;
        let test = self.editor.operand(assumption, 1).as_inst()?;
        let phi = match (self.editor.op(test), self.editor.operands(test)) {
            (Op::Phi, _) => test,
            (Op::ICmp(_) | Op::Trunc, [tested, rest @ ..]) if rest.iter().all(|other| other.is_constant()) => {
                self.defined_by(*tested, Op::Phi)?
            }
            _ => return None,
        };
        let passes = |inst: &Inst| !Effects::of(self.cx, self.editor, *inst).intersects(Effects::LEAVES);
        let is_close = self.editor.insts(block).take(MAX_DISTANCE).take_while(passes).any(|inst| inst == assumption);
        (is_close && self.editor.block_of(phi) == Some(block) && self.editor.predecessors(block).len() == 2)
            .then_some(())?;
        let result = |input: Value| if phi == test { Some(input) } else { self.known_result(test, input) };
        let refutes = |&(input, source): &(Value, Block)| {
            input.is_constant()
                && result(input) == Some(Value::FALSE)
                && self.visited[source.index()]
                && crate::cfg::has_movable_edges(self.editor, source)
        };
        let position = self.editor.phi_incoming(phi).position(|incoming| refutes(&incoming))?;
        let edge = self.editor.incoming_edge(block, position);
        (self.editor.predecessors(block)[1 - position] != edge.from
            && self.visited[self.editor.predecessors(block)[1 - position].index()])
        .then_some(())?;
        match *self.editor.successors(edge.from) {
            [_] => self.editor.set_terminator(edge.from, Op::Unreachable, &[], &[]),
            [first, second] => self.editor.set_jump(edge.from, if edge.index == 0 { second } else { first }),
            _ => return None,
        };
        self.removed_edges = true;
        Some(())
    }

    /// What the test `inst` gives for `tested`, if that is known where it stands.
    fn known_result(&self, inst: Inst, tested: Value) -> Option<Value> {
        match self.editor.op(inst) {
            Op::ICmp(predicate) => {
                self.facts().compare(predicate, tested, self.editor.operand(inst, 1)).map(Value::bool)
            }
            _ => self.cx.as_unsigned(tested).map(|bits| Value::bool(bits & 1 == 1)),
        }
    }

    /// Makes the test `inst` of `tested`, before `next`.
    fn test_of(&mut self, inst: Inst, tested: Value, next: Inst) -> Value {
        let (op, mut operands) = (self.editor.op(inst), SmallVec::<[Value; 2]>::from(self.editor.operands(inst)));
        operands[0] = tested;
        if let Some((predicate, [left, right])) = tested.as_inst().and_then(|order| self.as_comparison(inst, order)) {
            return self.before(next).compare(predicate, left, right);
        }
        let flag = self.defined_by(tested, Op::ZExt).map(|extension| self.editor.operand(extension, 0));
        let results = [0, 1].map(|bit| self.result_for(inst, bit));
        match (flag.filter(|&flag| self.editor.value_type(flag) == Type::I1), results) {
            (Some(flag), [Some(Value::FALSE), Some(Value::TRUE)]) => flag,
            (Some(flag), [Some(Value::TRUE), Some(Value::FALSE)]) => {
                self.before(next).binary(Op::Xor, flag, Value::TRUE)
            }
            _ => self.before(next).operation(op, Type::I1, Flags::empty(), &operands),
        }
    }

    /// What the test `inst` gives for a number.
    fn result_for(&self, inst: Inst, number: i64) -> Option<Value> {
        let mut operands = SmallVec::<[Value; 2]>::from(self.editor.operands(inst));
        let ty = Some(self.editor.value_type(operands[0])).filter(|ty| ty.is_int())?;
        operands[0] = self.cx.signed_int(ty, number);
        fold::operation(self.cx, self.editor, self.editor.op(inst), Type::I1, &operands)
    }

    /// The plain comparison that the test `inst` of a three-way one amounts to.
    fn as_comparison(&self, inst: Inst, order: Inst) -> Option<(IntPredicate, [Value; 2])> {
        use IntPredicate::*;
        let (Op::Call(which @ (Intrinsic::SCmp | Intrinsic::UCmp), _), &[_, left, right]) =
            (self.editor.op(order), self.editor.operands(order))
        else {
            return None;
        };
        let outcomes = if which == Intrinsic::SCmp { [Slt, Eq, Sgt] } else { [Ult, Eq, Ugt] };
        let holding = (-1..).zip(outcomes).try_fold(Relation::NEVER, |all, (number, outcome)| {
            Some(if self.result_for(inst, number)? == Value::TRUE { all.or(Relation::of(outcome)) } else { all })
        });
        Some((holding?.predicate()?, [left, right]))
    }
}
