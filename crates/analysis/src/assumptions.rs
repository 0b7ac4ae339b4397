//! What the branches that lead to a point prove about values there. Entries come and go like a stack.

use limpid_ir::*;
use rustc_hash::FxHashMap;

use crate::{Facts, Range};

/// The orders in which two integers may stand: equal, or one of the four mixes of signed and unsigned order.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Relation(u8);

impl Relation {
    pub const ANY: Relation = Relation(0b11111);
    pub const NEVER: Relation = Relation(0);

    pub fn of(predicate: IntPredicate) -> Relation {
        const EQUAL: u8 = 1;
        const ABOVE: u8 = 0b11000;
        const BELOW: u8 = 0b00110;
        const GREATER: u8 = 0b10100;
        const LESS: u8 = 0b01010;
        const MASKS: [u8; 10] = [
            EQUAL,
            ABOVE | BELOW,
            ABOVE,
            ABOVE | EQUAL,
            BELOW,
            BELOW | EQUAL,
            GREATER,
            GREATER | EQUAL,
            LESS,
            LESS | EQUAL,
        ];
        Relation(MASKS[predicate as usize])
    }

    pub fn and(self, other: Relation) -> Relation {
        Relation(self.0 & other.0)
    }

    pub fn or(self, other: Relation) -> Relation {
        Relation(self.0 | other.0)
    }

    /// The predicate that holds in exactly these cases.
    pub fn predicate(self) -> Option<IntPredicate> {
        IntPredicate::ALL.iter().copied().find(|&predicate| Relation::of(predicate) == self)
    }

    /// The result of a comparison, if this relation settles it.
    pub fn decides(self, predicate: IntPredicate) -> Option<bool> {
        let common = self.and(Relation::of(predicate));
        (common == self || common == Relation::NEVER).then_some(common == self)
    }
}

enum Entry {
    /// A range for a value, and the index in `entries` of the one that it hides.
    Range(Inst, Range, u32),
    /// A pair, and the relation that it had before.
    Relation((Inst, Inst), Relation),
}

#[derive(Default)]
pub struct Assumptions {
    entries: Vec<Entry>,
    /// By instruction: the index in `entries` of its range.
    latest: Vec<u32>,
    relations: FxHashMap<(Inst, Inst), Relation>,
}

impl Assumptions {
    /// None yet, with room for those that a walk over all of `func` makes.
    pub fn for_function(func: &Function) -> Assumptions {
        Assumptions {
            entries: Vec::with_capacity(32),
            latest: vec![u32::MAX; func.inst_count()],
            ..Assumptions::default()
        }
    }

    /// A state to return to with [`Assumptions::rewind`].
    pub fn mark(&self) -> usize {
        self.entries.len()
    }

    pub fn rewind(&mut self, mark: usize) {
        for entry in self.entries.drain(mark..).rev() {
            match entry {
                Entry::Range(inst, _, hidden) => self.latest[inst.index()] = hidden,
                Entry::Relation(pair, Relation::ANY) => drop(self.relations.remove(&pair)),
                Entry::Relation(pair, earlier) => drop(self.relations.insert(pair, earlier)),
            }
        }
    }

    #[inline]
    pub fn range(&self, inst: Inst) -> Option<Range> {
        match *self.entries.get(*self.latest.get(inst.index())? as usize)? {
            Entry::Range(_, range, _) => Some(range),
            Entry::Relation(..) => None,
        }
    }

    /// What the assumed relations say of a comparison.
    pub fn compare(&self, predicate: IntPredicate, left: Value, right: Value) -> Option<bool> {
        let (pair, predicate) = ordered(predicate, left, right)?;
        self.relations.get(&pair)?.decides(predicate)
    }

    /// The values to which `inst` has been related lately.
    pub fn partners(&self, inst: Inst) -> impl Iterator<Item = Inst> + '_ {
        const RECENT: usize = 48;
        self.entries.iter().rev().take(RECENT).filter_map(move |entry| match *entry {
            Entry::Relation((own, other), _) | Entry::Relation((other, own), _) if own == inst => Some(other),
            _ => None,
        })
    }

    pub fn assume_range(&mut self, inst: Inst, range: Range) {
        let range = self.range(inst).map_or(range, |earlier| range.refine(earlier));
        if self.latest.len() <= inst.index() {
            self.latest.resize((inst.index() + 1).next_power_of_two(), u32::MAX);
        }
        let hidden = std::mem::replace(&mut self.latest[inst.index()], self.entries.len() as u32);
        self.entries.push(Entry::Range(inst, range, hidden));
    }

    /// Assumes that `condition` has the value `holds`, and what follows from that.
    pub fn assume(&mut self, cx: &Context, func: &Function, condition: Value, holds: bool) {
        self.assume_nested(cx, func, condition, holds, 4);
    }

    fn assume_nested(&mut self, cx: &Context, func: &Function, condition: Value, holds: bool, depth: u32) {
        let Some(inst) = condition.as_inst().filter(|_| depth > 0) else { return };
        self.assume_range(inst, Range::constant(holds.into(), 1));
        match (func.op(inst), func.operands(inst), holds) {
            (Op::And, &[first, second], true)
            | (Op::Or, &[first, second], false)
            | (Op::Select, &[first, second, Value::FALSE], true)
            | (Op::Select, &[first, Value::TRUE, second], false) => {
                self.assume_nested(cx, func, first, holds, depth - 1);
                self.assume_nested(cx, func, second, holds, depth - 1);
            }
            (Op::Xor, &[inverted, Value::TRUE], _) => self.assume_nested(cx, func, inverted, !holds, depth - 1),
            (Op::ICmp(predicate), &[left, right], _) => {
                self.assume_comparison(cx, func, if holds { predicate } else { predicate.inverse() }, left, right);
            }
            _ => {}
        }
    }

    pub fn assume_comparison(
        &mut self,
        cx: &Context,
        func: &Function,
        predicate: IntPredicate,
        left: Value,
        right: Value,
    ) {
        if let Some((pair, predicate)) = ordered(predicate, left, right) {
            let relation = self.relations.entry(pair).or_insert(Relation::ANY);
            self.entries.push(Entry::Relation(pair, *relation));
            *relation = relation.and(Relation::of(predicate));
        }
        // Only a constant makes an inequality worth anything.
        let is_informative = right.is_constant() || predicate != IntPredicate::Ne;
        for (predicate, value, bound) in
            [(predicate, left, right), (predicate.swapped(), right, left)].into_iter().filter(|_| is_informative)
        {
            let Some(inst) = value.as_inst() else { continue };
            let bound = Facts::new(cx, func).assuming(self).range(bound);
            let Some(range) = bound.and_then(|bound| Range::satisfying(predicate, bound)) else { continue };
            if !range.is_full() {
                self.assume_range(inst, range);
                self.assume_for_operand(cx, func, inst, range);
            }
        }
    }

    /// Carries a range back through an operation that loses nothing.
    fn assume_for_operand(&mut self, cx: &Context, func: &Function, inst: Inst, range: Range) {
        let Some(operand) = func.operands(inst).first().and_then(|operand| operand.as_inst()) else { return };
        let range = match (func.op(inst), func.ty(operand).int_bits()) {
            (Op::Add, _) => cx
                .as_signed(func.operand(inst, 1))
                .map(|addend| range.plus(Range::constant(addend as u64, range.width).negated())),
            (op @ (Op::ZExt | Op::SExt), Some(width)) => range
                .intersection(Range::full(width).extend(range.width, op == Op::SExt))
                .map(|range| range.truncate(width)),
            _ => None,
        };
        if let Some(range) = range.filter(|range| !range.is_full()) {
            self.assume_range(operand, range);
        }
    }
}

fn ordered(predicate: IntPredicate, left: Value, right: Value) -> Option<((Inst, Inst), IntPredicate)> {
    let (left, right) = (left.as_inst()?, right.as_inst()?);
    Some(if left < right { ((left, right), predicate) } else { ((right, left), predicate.swapped()) })
}
