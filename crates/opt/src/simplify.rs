//! One walk down the dominator tree that folds constants, applies rules, numbers values, uses what
//! branches have proved, and forwards memory.
//!
//! Each result feeds the next instruction, so one walk does the work of several passes. Edges are only
//! ever removed, which keeps the tree from before the walk sound.

mod address;
mod bytes;
mod call;
mod choices;
mod condition;
mod float;
mod forward;
mod library;
mod phi;
mod vector;

use std::collections::hash_map::Entry;
use std::rc::Rc;

pub(crate) use condition::{merge_comparisons, tested_range};
use limpid_analysis::{
    AliasAnalysis, Assumptions, Effects, Facts, Range, is_plain_access, is_speculatable, strip_offsets, tracked_width,
};
use limpid_graph::DomTree;
use limpid_ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::build::Builder;
use crate::dead_code::{erase_if_dead, is_dead};
use crate::{cfg, fold, rules};

/// Folds and numbers values.
pub(crate) fn simplify(editor: &mut Editor<'_>) {
    Simplifier::new(editor, false).run();
}

/// Also removes loads and stores that earlier accesses make redundant.
pub(crate) fn number_values(editor: &mut Editor<'_>) {
    Simplifier::new(editor, true).run();
}

/// An operation with its operands, padded.
#[derive(PartialEq, Eq, Hash)]
struct Expression(Op, Type, [Value; 3]);

struct Simplifier<'e, 'a> {
    editor: &'e mut Editor<'a>,
    cx: &'a Context,
    tree: Rc<DomTree>,
    visited: Vec<bool>,
    assumptions: Assumptions,
    /// The latest instruction to compute each expression. It may have been erased, or not dominate.
    expressions: FxHashMap<Expression, Inst>,
    forwards_memory: bool,
    aliases: AliasAnalysis,
    /// The bases, each with an eight-byte granule, accessed so far. Other loads need no search.
    accessed: FxHashSet<(Value, i64)>,
    /// By block: the number of the last search that passed it.
    searched: Vec<u32>,
    search_count: u32,
    /// Bounds the rewrites, in case rules undo each other.
    fuel: usize,
    maybe_dead: Vec<Inst>,
    removed_edges: bool,
}

impl<'e, 'a> Simplifier<'e, 'a> {
    fn new(editor: &'e mut Editor<'a>, forwards_memory: bool) -> Self {
        Self {
            cx: editor.cx,
            tree: editor.dom_tree(),
            visited: vec![false; editor.block_count()],
            assumptions: Assumptions::for_function(editor),
            expressions: FxHashMap::with_capacity_and_hasher(editor.block_count() * 2, Default::default()),
            forwards_memory: forwards_memory && fold::has_plain_addresses(editor.cx),
            aliases: AliasAnalysis::default(),
            accessed: FxHashSet::with_capacity_and_hasher(
                if forwards_memory { editor.block_count() } else { 0 },
                Default::default(),
            ),
            searched: Vec::new(),
            search_count: 0,
            fuel: 100 + editor.inst_count() * 8,
            maybe_dead: Vec::new(),
            removed_edges: false,
            editor,
        }
    }

    fn run(mut self) {
        let tree = self.tree.clone();
        // The state of the assumptions at the end of each dominator of the current block.
        let mut marks = Vec::with_capacity(self.editor.block_count() + 1);
        marks.push(0);
        let mut headers = Vec::new();
        for &block in tree.preorder() {
            marks.truncate(tree.depth(block) as usize + 1);
            self.assumptions.rewind(marks[marks.len() - 1]);
            let predecessors = self.editor.predecessors(block);
            if block != self.editor.entry() && predecessors.iter().all(|&source| tree.dominates(block, source)) {
                self.editor.set_terminator(block, Op::Unreachable, &[], &[]);
                self.removed_edges = true;
            } else {
                if predecessors.iter().any(|source| !self.visited[source.index()]) {
                    headers.push(block);
                }
                self.enter(block);
                self.visit_block(block);
            }
            self.visited[block.index()] = true;
            marks.push(self.assumptions.mark());
        }
        if self.removed_edges {
            self.editor.remove_unreachable_blocks();
        }
        for &header in headers.iter().rev() {
            self.remove_trivial_phis(header);
        }
    }

    /// Assumes what the only edge into `block` proves.
    fn enter(&mut self, block: Block) {
        if self.editor.predecessors(block).len() == 1 {
            assume_edge(&mut self.assumptions, self.editor, self.editor.incoming_edge(block, 0));
        }
    }

    fn visit_block(&mut self, block: Block) {
        let mut cursor = self.editor.first_inst(block);
        while let Some(inst) = cursor {
            let first_new = self.editor.inst_count();
            cursor = self.editor.next_inst(inst);
            if self.editor.block_of(inst).is_none() {
                continue;
            }
            if self.editor.op(inst).is_terminator() {
                return self.visit_terminator(block, inst);
            }
            match self.visit(inst, block) {
                Outcome::Kept => continue,
                Outcome::Replaced(value) => self.retire(inst, |editor| editor.replace(inst, value)),
                Outcome::Duplicate(kept) => self.retire(inst, |editor| editor.merge(inst, kept)),
                Outcome::Erased => self.retire(inst, |editor| editor.erase(inst)),
                Outcome::Unreachable(first) => {
                    self.removed_edges = true;
                    return self.editor.truncate_block(first);
                }
            }
            // New instructions stand where the old one did, and get their own visit.
            let is_here = |&new: &Inst| self.editor.block_of(new) == Some(block) && self.editor.op(new) != Op::Phi;
            cursor = (first_new..self.editor.inst_count()).map(Inst::new).find(is_here).or(cursor);
        }
    }

    /// Removes `inst` by `remove`, then the operands that only it used.
    fn retire(&mut self, inst: Inst, remove: impl FnOnce(&mut Editor<'a>)) {
        self.fuel = self.fuel.saturating_sub(1);
        self.maybe_dead.extend(self.editor.operands(inst).iter().filter_map(|operand| operand.as_inst()));
        remove(self.editor);
        erase_if_dead(self.editor, &mut self.maybe_dead);
    }

    fn facts(&self) -> Facts<'_> {
        Facts::new(self.cx, self.editor).assuming(&self.assumptions)
    }

    fn before(&mut self, inst: Inst) -> Builder<'_, 'a> {
        Builder::before(self.editor, inst)
    }

    /// The instruction behind `value`, if it is an `op`.
    fn defined_by(&self, value: Value, op: Op) -> Option<Inst> {
        value.as_inst().filter(|&inst| self.editor.op(inst) == op)
    }

    fn visit(&mut self, inst: Inst, block: Block) -> Outcome {
        let op = self.editor.op(inst);
        if is_dead(self.editor, inst) {
            return Outcome::Erased;
        }
        if self.fuel == 0 {
            return Outcome::Kept;
        }
        if matches!(op, Op::Phi) {
            return self.visit_phi(inst, block);
        }
        if self.substitute_constants(inst)
            && let Some(value) =
                fold::operation(self.cx, self.editor, op, self.editor.ty(inst), self.editor.operands(inst))
        {
            return Outcome::Replaced(value);
        }
        let simpler = match op {
            Op::Load(_) => return self.visit_load(inst),
            Op::Store(_) => return self.visit_store(inst),
            Op::Call(intrinsic, _) => return self.visit_call(inst, intrinsic, block),
            Op::Gep(source) => self.simplify_address(inst, source),
            Op::PtrToInt | Op::IntToPtr | Op::BitCast => self.simplify_reinterpretation(inst),
            Op::ExtractValue | Op::InsertValue | Op::ExtractElement | Op::ShuffleVector => self.simplify_member(inst),
            Op::InsertElement => self.insert_into_zeros(inst),
            Op::Freeze => Some(self.editor.operand(inst, 0)).filter(|&value| self.facts().is_well_defined(value)),
            Op::ICmp(_) | Op::Select | Op::Trunc | Op::ZExt | Op::SExt => self.simplify_integer(inst),
            _ if op.is_int_binary() => self.simplify_integer(inst),
            _ if op.is_cast() || op.is_float_binary() || matches!(op, Op::FNeg | Op::FCmp(_)) => {
                self.simplify_float(inst)
            }
            _ => return Outcome::Kept,
        };
        simpler.map_or_else(|| self.number(inst, block), Outcome::Replaced)
    }

    /// Puts in the constants that branches have proved, and returns whether all operands are constants.
    #[inline]
    fn substitute_constants(&mut self, inst: Inst) -> bool {
        let mut all_constant = true;
        let has_known_value = |operand: Inst| self.assumptions.range(operand).is_some_and(|range| range.span == 0);
        let mut locals = self.editor.operands(inst).iter().filter_map(|operand| operand.as_inst());
        match locals.next() {
            None => return true,
            Some(first) if !has_known_value(first) && !locals.any(has_known_value) => return false,
            Some(_) => {}
        }
        for index in 0..self.editor.operands(inst).len() {
            let Some(operand) = self.editor.operand(inst, index).as_inst() else { continue };
            let Some(constant) = self.assumptions.range(operand).and_then(Range::as_constant) else {
                all_constant = false;
                continue;
            };
            match (constant, self.editor.ty(operand)) {
                (0, Type::PTR) => self.editor.set_operand(inst, index, self.cx.zero(Type::PTR)),
                (_, ty) if ty.is_int() => self.editor.set_operand(inst, index, self.cx.int(ty, constant.into())),
                _ => {
                    all_constant = false;
                    continue;
                }
            }
            self.maybe_dead.push(operand);
        }
        all_constant
    }

    /// Puts a constant operand on the right, where the operation allows it.
    fn order_operands(&mut self, inst: Inst) {
        let &[left, right] = self.editor.operands(inst) else { return };
        let swapped = match self.editor.op(inst) {
            _ if !left.is_constant() || right.is_constant() => return,
            Op::ICmp(predicate) => Op::ICmp(predicate.swapped()),
            Op::FCmp(predicate) => Op::FCmp(predicate.swapped()),
            op if op.is_commutative() => op,
            _ => return,
        };
        self.editor.set_op(inst, swapped);
        self.editor.set_operand(inst, 0, right);
        self.editor.set_operand(inst, 1, left);
    }

    fn simplify_integer(&mut self, inst: Inst) -> Option<Value> {
        self.order_operands(inst);
        let op = self.editor.op(inst);
        let decided = match (op, self.editor.operands(inst)) {
            (Op::ICmp(predicate), &[left, right]) if self.editor.ty(inst) == Type::I1 => {
                self.decide(predicate, left, right).map(Value::bool)
            }
            (Op::Call(which, _), &[_, left, right]) if (Intrinsic::SMax..=Intrinsic::UMin).contains(&which) => {
                use IntPredicate::*;
                let keeps_left = [Sge, Sle, Uge, Ule][which as usize - Intrinsic::SMax as usize];
                let wins = |own, other| self.decide(keeps_left, own, other) == Some(true);
                [(left, right), (right, left)].into_iter().find(|&(own, other)| wins(own, other)).map(|found| found.0)
            }
            (Op::URem, &[dividend, divisor]) if self.editor.ty(inst).is_int() => {
                (self.decide(IntPredicate::Ult, dividend, divisor) == Some(true)).then_some(dividend)
            }
            (Op::Select, &[Value::TRUE, chosen, _] | &[Value::FALSE, _, chosen]) => Some(chosen),
            (Op::Select, &[_, chosen, other] | &[_, other, chosen]) if self.cx.is_undef_or_poison(other) => {
                Some(chosen)
            }
            _ => None,
        };
        if decided.is_some() {
            return decided;
        }
        if let Some(found) = rules::find(self.editor, self.facts(), inst) {
            return Some(found.emit(&mut self.before(inst)));
        }
        match op {
            Op::ICmp(_) | Op::Trunc if self.cx.as_vector(self.editor.ty(inst)).is_some() => self.test_lanes(inst),
            Op::ICmp(predicate) => self.compare_addresses(inst, predicate).or_else(|| self.test_choice(inst)),
            Op::Trunc => self.test_choice(inst),
            Op::Call(Intrinsic::Ctlz | Intrinsic::Cttz, _) => self.count_in_nonzero(inst),
            Op::Sub => self.subtract_addresses(inst),
            Op::And | Op::Or | Op::Select if self.editor.ty(inst) == Type::I1 => self.combine_conditions(inst),
            Op::Or => self.combine_bytes(inst),
            _ => None,
        }
        .or_else(|| self.choose_undefined_operand(inst))
    }

    /// Counting zeros is cheaper where some bit is known to be set.
    fn count_in_nonzero(&mut self, count: Inst) -> Option<Value> {
        let &[callee, counted, Value::FALSE] = self.editor.operands(count) else { return None };
        self.facts().range(counted).filter(|range| !range.contains(0))?;
        let stricter = self.editor.insert(
            count,
            self.editor.op(count),
            self.editor.ty(count),
            Flags::empty(),
            &[callee, counted, Value::TRUE],
        );
        Some(stricter.into())
    }

    /// The result of a comparison, if it is always the same here.
    fn decide(&self, predicate: IntPredicate, left: Value, right: Value) -> Option<bool> {
        self.facts().compare(predicate, left, right).or_else(|| {
            let is_worth_proving = self.forwards_memory && !left.is_constant();
            is_worth_proving.then(|| {
                limpid_analysis::decide_order(
                    self.cx,
                    self.editor,
                    &self.tree,
                    &self.assumptions,
                    predicate,
                    [left, right],
                )
            })?
        })
    }

    /// Lets an undefined operand be zero, so that the rules see a number.
    fn choose_undefined_operand(&mut self, inst: Inst) -> Option<Value> {
        let (op, ty, &[left, right]) = (self.editor.op(inst), self.editor.ty(inst), self.editor.operands(inst)) else {
            return None;
        };
        let is_undefined = [left, right].map(|operand| self.cx.is_undef_or_poison(operand));
        let [left, right] = [(left, 0), (right, 1)].map(|(operand, index)| {
            if is_undefined[index] { self.cx.zero(self.editor.value_type(operand)) } else { operand }
        });
        is_undefined.contains(&true).then(|| self.before(inst).operation(op, ty, Flags::empty(), &[left, right]))
    }

    /// Looks for an earlier instruction that computes the same, and otherwise records this one.
    fn number(&mut self, inst: Inst, block: Block) -> Outcome {
        self.earlier_equal(inst, block).map_or(Outcome::Kept, Outcome::Duplicate)
    }

    fn earlier_equal(&mut self, inst: Inst, block: Block) -> Option<Inst> {
        let (mut op, mut operands) = (self.editor.op(inst), [Value::FALSE; 3]);
        let names_callee = matches!(op, Op::Call(intrinsic, _) if intrinsic > Intrinsic::Other);
        let actual = &self.editor.operands(inst)[usize::from(names_callee)..];
        operands.get_mut(..actual.len())?.copy_from_slice(actual);
        if actual.len() == 2 && operands[0].as_inst() < operands[1].as_inst() {
            match op {
                Op::ICmp(predicate) => {
                    (op, operands) = (Op::ICmp(predicate.swapped()), [actual[1], actual[0], Value::FALSE])
                }
                _ if op.is_commutative() => operands.swap(0, 1),
                _ => {}
            }
        }
        let count = actual.len();
        match self.expressions.entry(Expression(op, self.editor.ty(inst), operands)) {
            Entry::Occupied(mut entry) => {
                let earlier = *entry.get();
                let dominates = self.editor.block_of(earlier).is_some_and(|home| self.tree.dominates(home, block));
                let is_same_shape = self.editor.operands(earlier).len() == count + usize::from(names_callee);
                if dominates && earlier != inst && is_same_shape {
                    return Some(earlier);
                }
                let sibling = self.editor.block_of(earlier).filter(|&home| home != block && is_same_shape);
                if let Some(branch) = sibling.and_then(|home| shared_branch(self.editor, [home, block], inst)) {
                    self.editor.move_before(earlier, branch, Motion::Speculate);
                    return Some(earlier);
                }
                entry.insert(inst);
            }
            Entry::Vacant(entry) => drop(entry.insert(inst)),
        }
        None
    }

    /// Notes that `pointer` is not null, since `access` goes through it. Returns whether it certainly is null.
    fn note_dereference(&mut self, access: Inst, pointer: Value) -> bool {
        let (base, offset) = strip_offsets(self.cx, self.editor, pointer);
        let Some(inst) = base.as_inst() else {
            let is_invalid = (self.cx.is_zero(base) && offset == 0) || self.cx.is_undef_or_poison(base);
            return is_invalid && self.proves_validity(access, pointer);
        };
        let is_news =
            self.assumptions.range(inst).is_none() && !matches!(self.editor.op(inst), Op::Gep(_) | Op::Alloca(..));
        if is_news && (0..1 << 16).contains(&offset) && self.proves_validity(access, pointer) {
            self.assumptions.assume_range(inst, Range::inclusive(1, u64::MAX, 64));
        }
        false
    }

    fn proves_validity(&self, access: Inst, pointer: Value) -> bool {
        is_plain_access(self.editor, access)
            && self.editor.value_type(pointer) == Type::PTR
            && !self.facts().null_is_valid()
    }

    fn visit_terminator(&mut self, block: Block, terminator: Inst) {
        self.substitute_constants(terminator);
        match self.editor.op(terminator) {
            Op::CondBr => {
                let condition = self.editor.operand(terminator, 0);
                if let Some(not) =
                    self.defined_by(condition, Op::Xor).filter(|&not| self.editor.operand(not, 1) == Value::TRUE)
                {
                    self.editor.set_operand(terminator, 0, self.editor.operand(not, 0));
                    self.editor.swap_successors(block);
                    self.maybe_dead.push(not);
                }
            }
            Op::Switch => {
                if let Some(range) =
                    self.facts().range(self.editor.operand(terminator, 0)).filter(|range| !range.is_full())
                {
                    let count = self.editor.successors(block).len();
                    let is_possible = |case| self.cx.as_signed(case).is_none_or(|case| range.contains(case as u64));
                    self.editor.retain_cases(block, |_, case, _| is_possible(case));
                    self.removed_edges |= self.editor.successors(block).len() < count;
                }
            }
            Op::Invoke(_) if !Effects::of(self.cx, self.editor, terminator).contains(Effects::UNWINDS) => {
                cfg::turn_into_call(self.editor, block);
                self.removed_edges = true;
            }
            _ => {}
        }
        self.removed_edges |= cfg::fold_terminator(self.editor, block);
        erase_if_dead(self.editor, &mut self.maybe_dead);
    }
}

/// The branch whose two ways start with `arms`, if `inst`, which both compute, can be computed before it.
fn shared_branch(editor: &Editor<'_>, arms: [Block; 2], inst: Inst) -> Option<Inst> {
    let [&[source], &[other]] = arms.map(|arm| editor.predecessors(arm)) else { return None };
    let is_shared = source == other && editor.op(editor.terminator(source)) == Op::CondBr;
    (is_shared && !matches!(editor.op(inst), Op::ICmp(_)) && is_speculatable(editor.cx, editor, inst))
        .then(|| editor.terminator(source))
}

/// What a visit found.
enum Outcome {
    Kept,
    Replaced(Value),
    Duplicate(Inst),
    Erased,
    /// Control never reaches this instruction.
    Unreachable(Inst),
}

/// Assumes what taking `edge` proves.
pub(crate) fn assume_edge(assumptions: &mut Assumptions, editor: &Editor<'_>, edge: Edge) {
    let terminator = editor.terminator(edge.from);
    match (editor.op(terminator), editor.operands(terminator)) {
        (Op::CondBr, &[condition]) => assumptions.assume(editor.cx, editor, condition, edge.index == 0),
        (Op::Switch, operands) if edge.index > 0 && tracked_width(editor.value_type(operands[0])).is_some() => {
            assumptions.assume_comparison(
                editor.cx,
                editor,
                IntPredicate::Eq,
                operands[0],
                operands[edge.index as usize],
            );
        }
        _ => {}
    }
}
