//! Writes the new code beside the old, behind the checks that choose between them.

mod code;
mod debug;
mod memory;
mod statement;

use limpid_analysis::{add_hints, is_speculatable};
use limpid_ir::*;
use rustc_hash::FxHashMap;

use self::code::Code;
use self::memory::{Kept, Offsets};
use crate::checks::{Anchor, Check, Extent};
use crate::region::Source;
use crate::schedule::Motion;
use crate::schedule::tree::{Lanes, Loop, Treatment, Tree};
use crate::scop::{ArrayId, ArrayKind, Scop};
use crate::{markers, vars};

/// The weights of the new code and of the original.
const CHECK_WEIGHTS: [u32; 2] = [2000, 1];

struct Emitter<'e, 'a> {
    code: Code<'e, 'a>,
    scop: &'e Scop,
    /// The copies, before the region, of its invariant instructions.
    hoisted: FxHashMap<Inst, Value>,
    /// Where each buffer is.
    bases: Vec<Option<Value>>,
    registers: FxHashMap<(ArrayId, Offsets, Type), Value>,
    kept: Vec<Kept>,
    /// Elements whose stores also go to registers, for the next iteration.
    echoes: Vec<Kept>,
    lanes: Vec<Lanes>,
    counters: Vec<debug::Counter>,
    /// The checks that have been computed, and not yet branched on.
    pending: Vec<Value>,
    fallback: Block,
    is_fallback_rare: bool,
}

/// Returns how many conditions are checked.
pub fn install(editor: &mut Editor<'_>, scop: &Scop, checks: &[Check], trees: &[Tree]) -> usize {
    let (Some(entry), Some(exit)) = (scop.region.entry, scop.region.exit) else { return 0 };
    let results = uses_after(editor, scop);
    let (counters, loc) =
        (debug::find_counters(editor, scop), editor.loc(editor.terminator(scop.region.loops[0].exit.from)));
    let (fallback, join) = (editor.split_edge(entry), editor.split_edge(exit));
    let head = editor.split_edge(entry);
    editor.move_block_after(join, scop.region.blocks().last().unwrap_or(exit.from));
    let (hoisted, registers, kept, echoes, lanes, pending) = Default::default();
    let (code, bases) = (Code::new(editor, head), vec![None; scop.arrays.len()]);
    let is_fallback_rare = !checks.iter().any(|check| matches!(check, Check::OneOf(_)));
    let mut emitter = Emitter {
        code,
        scop,
        hoisted,
        bases,
        registers,
        kept,
        echoes,
        lanes,
        counters,
        pending,
        fallback,
        is_fallback_rare,
    };
    emitter.define_parameters();
    checks.iter().for_each(|check| emitter.check(check));
    emitter.branch_on_checks();
    let stale = emitter.hide_variables();
    emitter.code.loc = loc;
    emitter.with_buffers(trees, false);
    let values: Vec<Value> = results.iter().map(|result| emitter.result(result.array, result.inst)).collect();
    let end = emitter.code.finish_block(Op::Br, &[], &[join]);
    stale.iter().for_each(|declaration| editor.mark_fresh(declaration, end));

    let mut merged = FxHashMap::default();
    for (result, value) in results.into_iter().zip(values) {
        let phi = Value::from(editor.insert_phi(join, editor.ty(result.inst), &[result.inst.into(), value]));
        result.uses.iter().for_each(|at| editor.set_operand(at.user, at.index, phi));
        merged.insert(Value::from(result.inst), phi);
    }
    if editor.has_records() {
        for &block in editor.dom_tree().subtree(join) {
            editor.remap_records(block, |value| merged.get(&value).copied().unwrap_or(value));
        }
        editor.settle_records();
    }
    // Where nothing but a degenerate size can lead to the original, it is not worth any more code.
    if !checks.iter().any(|check| matches!(check, Check::Apart(..) | Check::OneOf(_))) {
        scop.region.loops.iter().for_each(|shape| add_hints(editor, shape.back.from, hints(Treatment::Finished)));
    }
    checks.iter().filter(|check| !matches!(check, Check::Hoist(_))).count()
}

/// A value of the region that later code uses.
struct Outgoing {
    array: ArrayId,
    inst: Inst,
    uses: Vec<Use>,
}

fn uses_after(editor: &Editor<'_>, scop: &Scop) -> Vec<Outgoing> {
    let source = Source { editor, cycles: &editor.cycles(), tree: &editor.dom_tree() };
    let outgoing = |(array, data): (ArrayId, &crate::scop::Array)| {
        let ArrayKind::ExitPhi(inst) = data.kind else { return None };
        let uses = editor.uses(inst).filter(|&at| scop.region.is_used_after(source, at) == Some(true));
        Some(Outgoing { array, inst, uses: uses.collect() })
    };
    scop.arrays.iter().enumerate().filter_map(outgoing).collect()
}

fn hints(treatment: Treatment) -> &'static [&'static str] {
    match treatment {
        Treatment::Ordinary => &["llvm.loop.mustprogress"],
        Treatment::Parallel | Treatment::Aligned(_) => &["llvm.loop.mustprogress", "limpid.loop.parallel"],
        Treatment::Finished => {
            &["llvm.loop.mustprogress", "llvm.loop.isvectorized", "llvm.loop.unroll.runtime.disable"]
        }
    }
}

impl Emitter<'_, '_> {
    /// `value` itself, or its copy if it is one of the region's invariants.
    fn invariant(&self, value: Value) -> Value {
        let equal = self.scop.invariants.iter().find(|entry| value == entry.0.into());
        equal.map_or(value, |entry| self.hoisted[&entry.1])
    }

    /// Defines the parameters whose values are known by now.
    fn define_parameters(&mut self) {
        for (index, parameter) in self.scop.parameters.iter().enumerate() {
            let is_waiting = self
                .scop
                .invariants
                .iter()
                .any(|entry| parameter.value == entry.0.into() && !self.hoisted.contains_key(&entry.1));
            if is_waiting || self.code.values.contains_key(&vars::parameter(index)) {
                continue;
            }
            let (mut value, editor) = (self.invariant(parameter.value), &*self.code.editor);
            let ty = editor.value_type(value);
            // The original might never have used the value, and so it may be poison.
            if !limpid_analysis::Facts::new(editor.cx, editor).is_well_defined(value) {
                value = self.code.here(Op::Freeze, ty, Flags::empty(), &[value]).into();
            }
            if ty != Type::I64 {
                value = self.code.pure(Op::SExt, Type::I64, Flags::empty(), &[value]);
            }
            if parameter.shift > 0 {
                value = self.code.pure(
                    Op::AShr,
                    Type::I64,
                    Flags::empty(),
                    &[value, self.code.number(parameter.shift.into())],
                );
            }
            if parameter.is_range_assumed {
                self.pending.push(self.code.is_between(value, parameter.least, parameter.greatest));
            }
            self.code.values.insert(vars::parameter(index), value);
        }
    }

    fn check(&mut self, check: &Check) {
        let passes = match check {
            &Check::Hoist(inst) => return self.hoist(inst),
            Check::Never(case) => {
                let holds = self.code.holds(case.constraints());
                self.code.pure(Op::Xor, Type::I1, Flags::empty(), &[holds, Value::TRUE])
            }
            Check::OneOf(cases) => {
                let truths = cases.iter().map(|case| self.code.holds(case.constraints())).collect();
                self.code.fold(Op::Or, truths)
            }
            Check::NonNegative(value) => {
                let value = self.code.quantity(value);
                self.code.compare(IntPredicate::Sle, self.code.number(0), value)
            }
            Check::Apart(first, second) => {
                let (first, second) = (self.addresses(first), self.addresses(second));
                let orders = [(first[1], second[0]), (second[1], first[0])]
                    .map(|(end, start)| self.code.compare(IntPredicate::Sle, end, start));
                self.code.fold(Op::Or, orders.to_vec())
            }
        };
        self.pending.push(passes);
    }

    fn hoist(&mut self, inst: Inst) {
        if !is_speculatable(self.code.cx, self.code.editor, inst) {
            self.branch_on_checks();
        }
        let editor = &*self.code.editor;
        let operands: Vec<Value> = editor.operands(inst).iter().map(|&operand| self.invariant(operand)).collect();
        let copy = self.code.here(editor.op(inst), editor.ty(inst), editor.flags(inst), &operands);
        self.hoisted.insert(inst, copy.into());
        self.define_parameters();
    }

    fn addresses(&mut self, extent: &Extent) -> [Value; 2] {
        let pointer = match extent.anchor {
            Anchor::Array(array) => self.origin_of(array),
            Anchor::Load(load) => self.invariant(self.code.editor.operand(load, 0)),
        };
        let address = self.code.pure(Op::PtrToInt, Type::I64, Flags::empty(), &[pointer]);
        let address = self.code.pure(Op::Freeze, Type::I64, Flags::empty(), &[address]);
        [&extent.start, &extent.end].map(|offset| {
            let offset = self.code.quantity(offset);
            self.code.add(address, offset)
        })
    }

    fn branch_on_checks(&mut self) {
        let conditions = [std::mem::take(&mut self.pending), std::mem::take(&mut self.code.provisos)].concat();
        let passes = self.code.fold(Op::And, conditions);
        if passes != Value::TRUE {
            let next = self.code.new_block();
            let branch = self.code.finish_block(Op::CondBr, &[passes], &[next, self.fallback]);
            self.code.editor.set_branch_weights(branch, self.is_fallback_rare.then_some(&CHECK_WEIGHTS));
            self.code.continue_in(next);
        }
    }

    fn result(&mut self, array: ArrayId, inst: Inst) -> Value {
        let element = crate::scop::Element { array, subscripts: Some(Vec::new()), width: 1 };
        self.load(
            &crate::scop::Access { element, ty: self.code.editor.ty(inst), origin: None, address: None },
            &[],
            None,
        )
    }

    /// Writes `trees`, with the buffers that they use outside threads of their own.
    fn with_buffers(&mut self, trees: &[Tree], is_thread: bool) {
        let (mut arrays, mut pending): (Vec<ArrayId>, Vec<&Tree>) = (Vec::new(), trees.iter().collect());
        while let Some(tree) = pending.pop() {
            match tree {
                Tree::Run(instance) => arrays.extend(instance.statement.accesses().map(|access| access.element.array)),
                Tree::Threads { .. } => {}
                _ => pending.extend(tree.children()),
            }
        }
        arrays.sort_unstable();
        arrays.dedup();
        let outer = self.bases.clone();
        let saved = self.allocate_buffers(&arrays, is_thread);
        self.trees(trees);
        self.release_buffers(saved);
        self.bases = outer;
    }

    fn trees(&mut self, trees: &[Tree]) {
        for tree in trees {
            match tree {
                Tree::Run(instance) => self.run(instance),
                Tree::Loop(the_loop) => self.repeat(the_loop),
                Tree::Let(var, value) => {
                    let value = self.code.quantity(value);
                    self.code.values.insert(*var, value);
                }
                Tree::Lanes(lanes, body) => {
                    self.lanes.push(*lanes);
                    self.trees(body);
                    self.lanes.pop();
                }
                Tree::If { conditions, then, otherwise } => {
                    let holds = self.code.holds(conditions);
                    let mut join = self.code.begin_if(holds, true);
                    self.trees(then);
                    if !otherwise.is_empty() {
                        join = self.code.begin_else(join);
                        self.trees(otherwise);
                    }
                    self.code.end_if(join);
                }
                Tree::Threads { first, last, range, body } => {
                    let range = range.each_ref().map(|end| self.code.quantity(end));
                    let has_work = self.code.compare(IntPredicate::Sle, range[0], range[1]);
                    let join = self.code.begin_if(has_work, true);
                    for (var, marker) in [(*first, markers::FIRST), (*last, markers::LAST)] {
                        let (op, callee) = self.code.cx.library_call(marker, Type::I64, &[Type::I64; 2]);
                        let value = self.code.here(op, Type::I64, Flags::empty(), &[callee, range[0], range[1]]);
                        self.code.values.insert(var, value.into());
                    }
                    self.with_buffers(body, true);
                    let (op, callee) = self.code.cx.library_call(markers::END, Type::VOID, &[Type::I64]);
                    self.code.here(op, Type::VOID, Flags::empty(), &[callee, self.code.values[first]]);
                    self.code.end_if(join);
                }
            }
        }
    }

    fn repeat(&mut self, the_loop: &Loop) {
        let (lower, upper) = (self.code.quantity(&the_loop.lower), self.code.quantity(&the_loop.upper.plus(1)));
        match self.aligned_start(the_loop, lower) {
            None => self.repeat_between(the_loop, [lower, upper], the_loop.treatment, the_loop.is_never_empty),
            Some(aligned) => {
                let (op, operands) = self.code.intrinsic(Intrinsic::SMin, &[Type::I64], Type::I64, &[aligned, upper]);
                let middle = self.code.pure(op, Type::I64, Flags::empty(), &operands);
                self.repeat_between(the_loop, [lower, middle], Treatment::Finished, false);
                self.repeat_between(the_loop, [aligned, upper], Treatment::Parallel, false);
            }
        }
    }

    /// The first iteration from `lower` on whose last store is aligned, if the loop asks for that.
    fn aligned_start(&mut self, the_loop: &Loop, lower: Value) -> Option<Value> {
        let (Treatment::Aligned(bytes), Some(Tree::Run(last))) = (the_loop.treatment, the_loop.body.last()) else {
            return None;
        };
        let (target, size) = (&last.statement.write.element, self.code.cx.size_of(last.statement.write.ty) as i64);
        let is_memory = !self.scop.arrays[target.array].is_scalar();
        (is_memory && target.motion(the_loop.var) == Motion::Adjacent(1) && (4..bytes).contains(&size)).then_some(())?;
        self.code.values.insert(the_loop.var, lower);
        let pointer = self.address(target, &[]);
        let address = self.code.pure(Op::PtrToInt, Type::I64, Flags::empty(), &[pointer]);
        // The loop may have no iterations, and its array no address.
        let address = self.code.here(Op::Freeze, Type::I64, Flags::empty(), &[address]).into();
        let [zero, mask, shift] = [0, bytes - 1, size.ilog2().into()].map(|number| self.code.number(number));
        let mut binary = |op, left, right| self.code.pure(op, Type::I64, Flags::empty(), &[left, right]);
        let negated = binary(Op::Sub, zero, address);
        let gap = binary(Op::And, negated, mask);
        let count = binary(Op::LShr, gap, shift);
        Some(self.code.add(lower, count))
    }

    /// `upper` is the first value that does not run.
    fn repeat_between(
        &mut self,
        the_loop: &Loop,
        [lower, upper]: [Value; 2],
        treatment: Treatment,
        is_never_empty: bool,
    ) {
        let runs = if is_never_empty { Value::TRUE } else { self.code.compare(IntPredicate::Slt, lower, upper) };
        let join = (runs != Value::TRUE).then(|| self.code.begin_if(runs, true));
        the_loop.kept.iter().for_each(|(access, is_written)| self.keep(access, *is_written));
        self.code.values.insert(the_loop.var, lower);
        the_loop.recurrences.iter().for_each(|(read, written)| self.begin_recurrence(read, written));
        let (header, after) = (self.code.new_block(), self.code.new_block());
        self.code.finish_block(Op::Br, &[], &[header]);
        self.code.enter(header);
        let counter = self.code.editor.insert_phi(header, Type::I64, &[lower]);
        let value = self.code.adopt(counter);
        self.code.values.insert(the_loop.var, value);
        self.trees(&the_loop.body);
        the_loop.recurrences.iter().rev().for_each(|(read, _)| self.end_recurrence(read));
        let next =
            Value::from(self.code.here(Op::Add, Type::I64, Flags::NSW, &[value, self.code.number(the_loop.step)]));
        let goes_on = self.code.here(Op::ICmp(IntPredicate::Slt), Type::I1, Flags::empty(), &[next, upper]);
        self.code.finish_block(Op::CondBr, &[goes_on.into()], &[header, after]);
        let latch = self.code.block();
        add_hints(self.code.editor, latch, hints(treatment));
        self.code.editor.set_operand(counter, 1, next);
        self.code.values.remove(&the_loop.var);
        self.code.leave();
        self.code.continue_in(after);
        the_loop.kept.iter().rev().for_each(|(access, _)| self.write_back(access));
        join.into_iter().for_each(|join| self.code.end_if(join));
        if let Some(end) = the_loop.end {
            let incoming = if join.is_some() { &[lower, next][..] } else { &[next] };
            let value = self.code.editor.insert_phi(self.code.block(), Type::I64, incoming);
            let value = self.code.adopt(value);
            self.code.values.insert(end, value);
        }
    }
}
