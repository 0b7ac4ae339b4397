//! Branch conditions as sets of iterations, and the counters and bounds of loops.

use limpid_ir::*;
use limpid_presburger::{Affine, Constraint, Int, Kind, Set, System, Var};

use super::Builder;
use super::forms::Form;
use crate::obstacle::{Reason, Result};
use crate::polynomial::Polynomial;
use crate::scop::{LoopId, Node};
use crate::vars;

const MAX_DEPTH: u32 = 6;
const MAX_COEFFICIENT: i64 = 1 << 11;
pub(super) const MAX_PARTS: usize = 8;

/// Where a condition holds, provided that nothing in `needs` is negative.
pub(super) struct Condition {
    pub holds: Set,
    pub needs: Vec<Polynomial>,
}

/// The iterations of a loop.
#[derive(Default)]
pub(super) struct Iterations {
    /// Those that come to the test, and those that pass it.
    pub started: Set,
    pub continued: Set,
    pub first: Set,
}

/// A phi that moves by an invariant amount in each iteration.
struct Stepping {
    phi: Inst,
    start: Value,
    step: Form,
    flags: Flags,
}

pub(super) fn tame_affine(value: &Polynomial) -> Option<Affine> {
    let limit = |is_constant| if is_constant { 1 << 61 } else { MAX_COEFFICIENT };
    value
        .terms()
        .iter()
        .all(|(monomial, factor)| factor.abs() <= limit(monomial.is_empty()))
        .then(|| value.as_affine())?
}

impl Builder<'_> {
    /// Where the `i1` `value` is `wanted`.
    pub(super) fn condition(&mut self, value: Value, wanted: bool, depth: u32) -> Option<Condition> {
        if value == Value::TRUE || value == Value::FALSE {
            let holds = if value == Value::bool(wanted) { Set::universe() } else { Set::default() };
            return Some(Condition { holds, needs: Vec::new() });
        }
        self.compound_condition(value, wanted, depth).or_else(|| {
            let flag = tame_affine(&self.leaf(value, 1)?.value)?;
            let holds = Constraint::non_negative(if wanted { -&flag - 1 } else { flag });
            Some(Condition { holds: Set::universe().with(&holds), needs: Vec::new() })
        })
    }

    fn compound_condition(&mut self, value: Value, wanted: bool, depth: u32) -> Option<Condition> {
        let (editor, inst) = (self.editor, value.as_inst().filter(|_| depth < MAX_DEPTH)?);
        let (is_conjunction, left, right) = match (editor.op(inst), editor.operands(inst)) {
            (Op::ICmp(predicate), &[left, right]) => {
                return self.comparison(if wanted { predicate } else { predicate.inverse() }, left, right, depth);
            }
            (Op::Xor, &[operand, Value::TRUE]) => return self.condition(operand, !wanted, depth + 1),
            (Op::And, &[left, right]) | (Op::Select, &[left, right, Value::FALSE]) => (true, left, right),
            (Op::Or, &[left, right]) | (Op::Select, &[left, Value::TRUE, right]) => (false, left, right),
            _ => return None,
        };
        let (left, right) = (self.condition(left, wanted, depth + 1)?, self.condition(right, wanted, depth + 1)?);
        self.join(left, right, is_conjunction == wanted)
    }

    fn join(&self, left: Condition, right: Condition, is_conjunction: bool) -> Option<Condition> {
        let holds = match is_conjunction {
            true => left.holds.intersect(&right.holds, self.budget).ok()?,
            false => right.holds.subtract(&left.holds, self.budget).ok()?.union(left.holds),
        };
        (holds.parts().len() <= MAX_PARTS).then(|| Condition { holds, needs: [left.needs, right.needs].concat() })
    }

    /// The operands of a minimum or maximum that varies, and whether it is a maximum and signed.
    fn extremum(&mut self, value: Value) -> Option<([Value; 2], bool, bool)> {
        use Intrinsic::{SMax, SMin, UMax, UMin};
        let inst = value.as_inst()?;
        let (Op::Call(which @ (SMax | SMin | UMax | UMin), _), &[_, left, right]) =
            (self.editor.op(inst), self.editor.operands(inst))
        else {
            return None;
        };
        self.form_here(value).is_none().then_some((
            [left, right],
            matches!(which, SMax | UMax),
            matches!(which, SMax | SMin),
        ))
    }

    pub(super) fn comparison(
        &mut self,
        predicate: IntPredicate,
        left: Value,
        right: Value,
        depth: u32,
    ) -> Option<Condition> {
        use IntPredicate::*;
        for (predicate, other, value) in [(predicate, left, right), (predicate.swapped(), right, left)] {
            if let Some((operands, is_maximum, signed)) = self.extremum(value) {
                (!predicate.is_equality() && predicate.is_signed() == signed && depth < MAX_DEPTH).then_some(())?;
                let [first, second] = operands.map(|operand| self.comparison(predicate, other, operand, depth + 1));
                return self.join(first?, second?, matches!(predicate, Slt | Sle | Ult | Ule) != is_maximum);
            }
        }
        let Form { value, needs, .. } = self.difference(predicate, left, right, true)?;
        let margin = tame_affine(&value)?;
        let cases = match predicate {
            Eq => vec![Constraint::zero(margin)],
            Ne => Constraint::zero(margin).negations().collect(),
            _ => vec![Constraint::non_negative(margin)],
        };
        Some(Condition { holds: cases.into_iter().map(|case| System::default().with(case)).collect(), needs })
    }

    /// For an ordering, what is at least zero where it holds. Otherwise the difference of the operands.
    pub(super) fn difference(
        &mut self,
        predicate: IntPredicate,
        left: Value,
        right: Value,
        as_affine: bool,
    ) -> Option<Form> {
        use IntPredicate::*;
        let bits = self.width_of(left)?;
        let mut operand = |value| {
            let form = self.form_here(value).filter(|form| as_affine || form.value.is_moderate())?;
            let is_product = as_affine && form.base.is_none() && tame_affine(&form.value).is_none();
            if is_product && !value.is_constant() { self.leaf(value, bits) } else { Some(form) }
        };
        let (left, right) = (operand(left)?, operand(right)?);
        (left.base == right.base).then_some(())?;
        let signed = predicate.is_signed()
            || left.base.is_some()
            || (predicate.is_equality() && !(left.is_unsigned && right.is_unsigned));
        let (left, right) = (left.exact(bits, signed)?, right.exact(bits, signed)?);
        let (less, greater) = if matches!(predicate, Sgt | Sge | Ugt | Uge) { (right, left) } else { (left, right) };
        let margin =
            greater.value.plus(&less.value, -1)?.offset(-i64::from(matches!(predicate, Sgt | Slt | Ugt | Ult)))?;
        Some(Form { base: None, ..less.with(&greater, margin, Flags::empty()) })
    }

    /// Follows the next value of a header's phi back to the phi, through additions of invariants and inner
    /// loops that make them.
    fn stepping(&mut self, id: LoopId, phi: Inst) -> Option<Stepping> {
        let (editor, shape) = (self.editor, &self.scop.region.loops[id]);
        let [start, mut next] = [shape.entry, shape.back].map(|edge| editor.operand(phi, editor.edge_position(edge)));
        let (mut step, mut flags) = (Form::number(Polynomial::default()), Flags::NSW | Flags::NUW);
        self.width_of(start).filter(|&bits| bits > 1)?;
        self.budget.spend(4).ok()?;
        for _ in 0..MAX_DEPTH {
            if next == phi.into() {
                let is_fixed = step.value.is_invariant() && step.value.as_constant() != Some(0);
                return is_fixed.then_some(Stepping { phi, start, step, flags });
            }
            let inst = next.as_inst()?;
            if let Some(inner) = self
                .scop
                .region
                .loops
                .iter()
                .position(|shape| editor.block_of(inst) == Some(shape.header))
                .filter(|&inner| inner > id && editor.op(inst) == Op::Phi)
            {
                let (whole, count) = (self.stepping(inner, inst)?, self.trip_count(inner)?);
                flags &= whole.flags;
                let moved = whole.step.with(&count, whole.step.value.times(&count.value)?, flags);
                (next, step) = (whole.start, step.with(&moved, step.value.plus(&moved.value, 1)?, flags));
                continue;
            }
            let (amount, factor);
            (next, amount, factor) = match (editor.op(inst), editor.operands(inst)) {
                (Op::Add, &[amount, rest]) if rest == phi.into() => (rest, amount, 1),
                (Op::Add, &[rest, amount]) => (rest, amount, 1),
                (Op::Sub, &[rest, amount]) => (rest, amount, -1),
                (Op::Gep(element), &[rest, amount]) => (rest, amount, editor.cx.size_of(element).try_into().ok()?),
                _ => return None,
            };
            let mut form = self.form_here(amount)?;
            if let Op::Gep(_) = editor.op(inst) {
                form = form.exact(self.width_of(amount)?, true)?;
            }
            flags &= editor.flags(inst);
            step = step.with(&form, step.value.plus(&form.value, factor)?, flags);
        }
        None
    }

    /// How often the body of a loop that is not yet open runs, if its header counts up by one to a bound.
    fn trip_count(&mut self, id: LoopId) -> Option<Form> {
        let (editor, shape) = (self.editor, &self.scop.region.loops[id]);
        let (branch, header) = (editor.terminator(shape.header), shape.header);
        (shape.exit == Edge { from: header, index: 1 } && editor.op(branch) == Op::CondBr).then_some(())?;
        let test = editor.operand(branch, 0).as_inst()?;
        let (Op::ICmp(predicate), &[counter, bound]) = (editor.op(test), editor.operands(test)) else { return None };
        let counter =
            counter.as_inst().filter(|&phi| editor.op(phi) == Op::Phi && editor.block_of(phi) == Some(header))?;
        let is_strict = matches!(predicate, IntPredicate::Slt | IntPredicate::Ult);
        let (start, next) = (
            editor.operand(counter, editor.edge_position(shape.entry)),
            editor.operand(counter, editor.edge_position(shape.back)),
        );
        let by_one = [counter.into(), editor.cx.int(editor.ty(counter).int_bits().map(Type::int)?, 1)];
        next.as_inst().filter(|&next| is_strict && editor.op(next) == Op::Add && editor.operands(next) == by_one)?;
        let margin = self.difference(predicate, start, bound, false)?;
        let count = margin.value.offset(1)?;
        Some(Form { needs: [margin.needs, vec![count.clone()]].concat(), is_unsigned: true, ..Form::number(count) })
    }

    /// Gives forms to the phis of a loop that step. Returns the values of which its iterator starts as the greatest.
    fn count(&mut self, id: LoopId) -> Option<Vec<Affine>> {
        let (editor, iterator) = (self.editor, Polynomial::var(vars::iterator(id)));
        let phis = editor.phis(self.scop.region.loops[id].header);
        let mut all: Vec<Stepping> = phis.filter_map(|phi| self.stepping(id, phi)).collect();
        // The iterator is the program's own index where it can be, so that subscripts stay as they were written.
        all.sort_by_key(|stepping| std::cmp::Reverse(editor.users(stepping.phi).count()));
        let (mut origin, mut starts) = (Form::number(Polynomial::default()), vec![Affine::default()]);
        for stepping in all.iter().filter(|stepping| !editor.ty(stepping.phi).is_pointer()) {
            let Some(sign @ (1 | -1)) = stepping.step.value.as_constant() else { continue };
            if let Some((operands, is_maximum, signed)) = self.extremum(stepping.start) {
                (all.len() == 1 && is_maximum == (sign > 0)).then_some(())?;
                let bits = self.width_of(stepping.start)?;
                let [first, second] = operands.map(|operand| self.form_here(operand)?.exact(bits, signed));
                let (first, second) = (first?, second?);
                let start = first.with(&second, Polynomial::default(), if signed { Flags::NSW } else { Flags::NUW });
                self.define(id, stepping, start.with(&stepping.step, iterator.scaled(sign)?, stepping.flags));
                return [first, second].iter().map(|start| tame_affine(&start.value.scaled(sign)?)).collect();
            }
            let start = self.form_here(stepping.start).and_then(|start| start.value.scaled(sign));
            if let Some((start, affine)) = start.and_then(|start| tame_affine(&start).map(|affine| (start, affine))) {
                (origin.value, starts) = (start, vec![affine]);
                break;
            }
        }
        let completed = iterator.plus(&origin.value, -1)?;
        for stepping in &all {
            let form = self.form_here(stepping.start).and_then(|start| {
                let value = start.value.plus(&stepping.step.value.times(&completed)?, 1)?;
                Some(start.with(&stepping.step, value, stepping.flags))
            });
            form.into_iter().for_each(|form| self.define(id, stepping, form));
        }
        Some(starts)
    }

    fn define(&mut self, id: LoopId, stepping: &Stepping, form: Form) {
        // The phi may be used as data, which checks nothing, so its needs are settled for the whole loop.
        self.loop_needs.extend(form.needs.iter().cloned());
        self.scop.inductions[id].push(Node::Induction {
            phi: stepping.phi,
            base: form.base,
            value: form.value.clone(),
        });
        self.forms.insert(stepping.phi.into(), Form { needs: Vec::new(), ..form });
    }

    /// Works out the iterations of a loop that is entered in `entry`, and opens it.
    pub(super) fn iterations(&mut self, id: LoopId, entry: &Set) -> Result<Iterations> {
        let (editor, budget, var) = (self.editor, self.budget, vars::iterator(id));
        let exit = self.scop.region.loops[id].exit;
        let branch = editor.terminator(exit.from);
        let unknown = Reason::UnknownTripCount.at(branch);
        let starts = self.count(id).filter(|_| editor.op(branch) == Op::CondBr).ok_or(unknown)?;
        self.scop.starts.extend((starts.len() == 1).then(|| (id, starts[0].clone())));
        let needs = std::mem::take(&mut self.loop_needs);
        self.require(needs, entry);
        self.open_loops.push(id);
        let (stays, needs) =
            self.staying(var, editor.operand(branch, 0), exit.index == 1, &starts, entry).ok_or(unknown)?;
        let lower_bounds: System = starts.iter().map(|start| Constraint::at_most(start, &var.into())).collect();
        let begun: Set = entry.parts().iter().map(|part| part.intersection(&lower_bounds)).collect();
        let continued = begun.intersect(&stays.clone().into(), budget)?;
        let mut stayed = stays;
        stayed.substitute(var, &(Affine::from(var) - 1));
        let mut first = Set::default();
        for start in &starts {
            first = begun.with(&Constraint::zero(start - var)).subtract(&first, budget)?.union(first);
        }
        let later = begun.intersect(&stayed.into(), budget)?;
        let started = first.subtract(&later, budget)?.union(later);
        self.require(needs, &started);
        Ok(Iterations { started, continued, first })
    }

    /// Upper bounds on `var` that hold while `test` is `wanted`, and their needs.
    fn staying(
        &mut self,
        var: Var,
        test: Value,
        wanted: bool,
        starts: &[Affine],
        entry: &Set,
    ) -> Option<(System, Vec<Polynomial>)> {
        let Condition { holds, needs } = self.condition(test, wanted, 0)?;
        let is_upper_bound = |bound: &Constraint| {
            bound.expr.sign_of(var) <= 0 && (bound.kind == Kind::NonNegative || !bound.expr.mentions(var))
        };
        let is_bounded = |part: &System| part.mentions(var) && part.constraints().iter().all(is_upper_bound);
        let never = || System::default().with(Constraint::non_negative((-1).into()));
        let stays = match holds.parts() {
            [only] if is_bounded(only) => only.clone(),
            // A test that never changes ends an inner loop at once, or never.
            parts
                if parts.iter().all(|part| !part.mentions(var)) && (parts.is_empty() || self.open_loops.len() > 1) =>
            {
                self.forbid(entry.intersect(&holds, self.budget).ok()?);
                never()
            }
            // A test for inequality is a bound, if the counter starts before its end and cannot step over it.
            [first, second] => {
                let (below, above) = if is_bounded(first) { (first, second) } else { (second, first) };
                let ([below_end], [past_end], [start]) = (below.constraints(), above.constraints(), starts) else {
                    return None;
                };
                let gap = &below_end.expr + &past_end.expr;
                let is_unit = below_end.expr.coefficient(var).is_some_and(Int::is_unit);
                (is_bounded(below) && is_unit && gap == (-2).into()).then_some(())?;
                self.forbid(entry.with(&past_end.with_expr(past_end.expr.substituted(var, start))));
                below.clone()
            }
            _ => return None,
        };
        Some((stays, needs))
    }
}
