//! Puts vector loops before a scalar one.

use limpid_analysis::Loop;
use limpid_ir::*;

use super::accesses::Shape;
use super::carried::Carried;
use super::plan::{Kind, Node};
use super::scalars::Iteration;
use super::{Candidate, checks};
use crate::build::Builder;
use crate::loops::{add_hints, trip_count};

/// `stages` has the lanes of each loop, widest first.
pub(super) fn add_vector_loops(editor: &mut Editor<'_>, candidate: &Candidate<'_>, stages: &[u32]) {
    let (cx, the_loop @ Loop { header, preheader, latch, .. }) = (editor.cx, candidate.body.the_loop);
    let (starts, results) = (editor.edge_values(Edge { from: preheader, index: 0 }), results(editor, candidate));
    let (rounds, lanes_of) = (checks::count_rounds(editor, candidate), |lanes: u32| cx.int(Type::I64, lanes.into()));
    let mut builder = Builder::at_end(editor, preheader);
    let mut count = builder.with_constant(Op::Add, rounds, results.is_some().into());
    if candidate.accesses.reads_ahead && candidate.body.exact_exit.is_none() {
        count = builder.intrinsic(Intrinsic::USubSat, &[Type::I64], Type::I64, &[count, lanes_of(1)]);
    }
    let is_long = builder.compare(IntPredicate::Uge, count, lanes_of(stages[stages.len() - 1]));
    let checking = editor.new_block(preheader);
    editor.set_terminator(preheader, Op::CondBr, &[is_long], &[checking, header]);
    let is_safe = checks::emit(&mut Builder::at_end(editor, checking), candidate, count, stages[0]);
    let mut current = editor.new_block(checking);
    editor.set_terminator(checking, Op::CondBr, &[is_safe], &[current, header]);
    editor.set_edge_values(Edge { from: checking, index: 1 }, &starts);
    the_loop.blocks().iter().for_each(|&block| editor.abandon_records(block, editor.terminator(current), false));

    // The values of the header's phis, and last the iterations that are left.
    let mut state: Vec<Value> = starts.iter().copied().chain([count]).collect();
    for &lanes in stages {
        let setup = editor.new_block(current);
        let (end, after) = Stage::emit(editor, candidate, setup, lanes, &state);
        if stages.len() == 1 {
            editor.set_jump(current, setup);
            (current, state) = (end, after);
            break;
        }
        let is_long = Builder::at_end(editor, current).compare(IntPredicate::Uge, state[starts.len()], lanes_of(lanes));
        let join = editor.new_block(end);
        editor.set_terminator(current, Op::CondBr, &[is_long], &[setup, join]);
        editor.set_jump(end, join);
        for (value, after) in state.iter_mut().zip(after) {
            *value = editor.insert_phi(join, editor.value_type(after), &[*value, after]).into();
        }
        current = join;
    }
    let left = state.pop().expect("the state has a count");
    let (Some(results), Some(exit)) = (results, candidate.body.exact_exit) else {
        editor.set_jump(current, header);
        editor.set_edge_values(Edge { from: current, index: 0 }, &state);
        return add_hints(editor, latch, &FINISHED);
    };
    let goes_on = Builder::at_end(editor, current).compare(IntPredicate::Ne, left, lanes_of(0));
    let (target, at_exit) = (editor.edge_target(exit.edge), editor.edge_values(exit.edge));
    editor.set_terminator(current, Op::CondBr, &[goes_on], &[header, target]);
    editor.set_edge_values(Edge { from: current, index: 0 }, &state);
    editor.set_edge_values(Edge { from: current, index: 1 }, &at_exit);
    for (inst, index) in results {
        crate::ssa::repair_uses(editor, inst, &[(current, state[index])], |block| the_loop.contains(block));
    }
    add_hints(editor, latch, &FINISHED);
}

const FINISHED: [&str; 2] = ["llvm.loop.isvectorized", "llvm.loop.unroll.runtime.disable"];

/// The values that are used after the loop, each with the phi that it feeds, if the scalar loop need not run at all.
fn results(editor: &Editor<'_>, candidate: &Candidate<'_>) -> Option<Vec<(Inst, usize)>> {
    let the_loop = candidate.body.the_loop;
    candidate.body.exact_exit.filter(|_| !candidate.accesses.reads_ahead)?;
    let used = the_loop
        .insts(editor)
        .filter(|&inst| editor.users(inst).any(|user| the_loop.is_invariant(editor, user.into())));
    let feeds =
        |inst: Inst| candidate.carried.iter().position(|carried| the_loop.inputs(editor, carried.0).1 == inst.into());
    used.map(|inst| Some((inst, feeds(inst)?))).collect()
}

/// One vector loop in the making.
struct Stage<'s, 'a> {
    editor: &'s mut Editor<'a>,
    candidate: &'s Candidate<'s>,
    lanes: u32,
    setup: Block,
    body: Block,
    /// For each carried value: an induction's scalar phi, or else the vector one.
    phis: Vec<Inst>,
    first_lane: Iteration,
    /// Induction variables as vectors, with their steps.
    ramps: Vec<(Inst, i64)>,
    /// By node.
    values: Vec<Value>,
}

impl<'s, 'a> Stage<'s, 'a> {
    /// Returns the block after the loop, and the state there.
    fn emit(
        editor: &'s mut Editor<'a>,
        candidate: &'s Candidate<'s>,
        setup: Block,
        lanes: u32,
        state: &[Value],
    ) -> (Block, Vec<Value>) {
        let (the_loop, left) = (candidate.body.the_loop, state[state.len() - 1]);
        let body = editor.new_block(setup);
        let end = editor.new_block(body);
        editor.set_jump(setup, body);
        let branch = editor.set_terminator(body, Op::CondBr, &[Value::TRUE], &[body, end]);
        let first_lane = Iteration { known: Default::default() };
        let mut stage = Stage {
            editor,
            candidate,
            lanes,
            setup,
            body,
            phis: Vec::new(),
            first_lane,
            ramps: Vec::new(),
            values: Vec::new(),
        };
        stage.start_phis(state);
        stage.fill_body(state);
        let editor = &mut *stage.editor;
        editor.set_loc(branch, editor.loc(editor.terminator(the_loop.latch)));
        let taken = Builder::at_end(editor, setup).with_constant(Op::And, left, -i64::from(lanes));
        for &(phi, step) in &stage.ramps {
            let next = advance(&mut Builder::at_end(editor, body), phi.into(), step);
            editor.set_operand(phi, 1, next);
        }
        let mut is_counted = false;
        let mut after = Vec::new();
        for (index, (_, carried)) in candidate.carried.iter().enumerate() {
            let (phi, start) = (stage.phis[index], state[index]);
            let Carried::Induction(induction) = *carried else {
                let next = candidate.plan.updates[index].map_or(start, |update| stage.values[update]);
                editor.set_operand(phi, 1, next);
                after.push(join_lanes(&mut Builder::at_end(editor, end), carried, start, next, lanes));
                continue;
            };
            let last = trip_count::value_after(
                &mut Builder::at_end(editor, setup),
                &limpid_analysis::Induction { start, ..induction },
                taken,
            );
            let next =
                advance(&mut Builder::at_end(editor, body), phi.into(), induction.step.wrapping_mul(lanes.into()));
            editor.set_operand(phi, 1, next);
            after.push(last);
            // A narrower variable could pass through its last value early.
            let is_counter = candidate.body.exact_exit.is_some_and(|exit| exit.counter.phi == induction.phi);
            let is_wide = editor.cx.bits_of(editor.ty(phi)) == 64 && induction.step.unsigned_abs() == 1;
            if (is_counter || is_wide) && !std::mem::replace(&mut is_counted, true) {
                let goes_on = Builder::at_end(editor, body).compare(IntPredicate::Ne, next, last);
                editor.set_operand(branch, 0, goes_on);
            }
        }
        if !is_counted {
            let counter = editor.insert_phi(body, Type::I64, &[taken, taken]);
            let mut builder = Builder::at_end(editor, body);
            let next = builder.with_constant(Op::Add, counter.into(), -i64::from(lanes));
            let goes_on = builder.compare(IntPredicate::Ne, next, builder.editor.cx.zero(Type::I64));
            editor.set_operand(counter, 1, next);
            editor.set_operand(branch, 0, goes_on);
        }
        add_hints(editor, body, &FINISHED);
        stage.record_last_iteration(end, &after);
        after.push(Builder::at_end(stage.editor, end).with_constant(Op::And, left, i64::from(lanes) - 1));
        (end, after)
    }

    fn vector(&self, lane: Type) -> Type {
        self.editor.cx.vector_type(lane, self.lanes)
    }

    fn start_phis(&mut self, state: &[Value]) {
        use Intrinsic::*;
        let cx = self.editor.cx;
        for (&(original, ref carried), &start) in self.candidate.carried.iter().zip(state) {
            let (ty, mut builder) = (self.editor.ty(original), Builder::at_end(self.editor, self.setup));
            let neutral = match *carried {
                Carried::Reduction(ReduceAdd | ReduceXor, _) => Some(cx.zero(ty)),
                Carried::Reduction(ReduceMul, _) => Some(cx.int(ty, 1)),
                Carried::Reduction(ReduceFAdd, _) => Some(cx.float(ty, 1 << (cx.bits_of(ty) - 1))),
                Carried::Reduction(ReduceFMul, _) => Some(builder.cast(Op::SiToFp, cx.int(Type::I32, 1), ty)),
                _ => Option::None,
            };
            let first = match (carried, neutral) {
                (Carried::Induction(_), _) => start,
                (_, Some(neutral)) => {
                    let neutral = builder.splat(neutral, self.lanes);
                    builder.insert_lane(neutral, start, 0)
                }
                _ => builder.splat(start, self.lanes),
            };
            let phi = self.editor.insert_phi(self.body, self.editor.value_type(first), &[first, first]);
            self.phis.push(phi);
            if let Carried::Induction(_) = carried {
                self.first_lane.known.insert(original, phi.into());
            }
        }
    }

    /// Variables show what they are in the first lane, if that is an induction variable or an invariant.
    fn fill_body(&mut self, state: &[Value]) {
        let (Candidate { body, plan, accesses, .. }, end) = (self.candidate, self.editor.terminator(self.body));
        let inductions = self.first_lane.known.clone();
        body.the_loop.blocks().iter().for_each(|&block| self.editor.abandon_records(block, end, false));
        let originals: Vec<Inst> = body.the_loop.insts(self.editor).collect();
        let mut recorded = 0;
        for (node, &is_needed) in plan.nodes.iter().zip(&plan.is_needed) {
            if !is_needed {
                self.values.push(Value::FALSE);
                continue;
            }
            let turn = match node.kind {
                Kind::Access(index) => originals.iter().position(|&inst| inst == accesses.all[index].inst),
                _ => originals.iter().position(|&inst| self.editor.op(inst) != Op::Phi),
            };
            while Some(recorded) <= turn {
                self.copy_records(originals[recorded], end, |inst| inductions.get(&inst).copied());
                recorded += 1;
            }
            let origin = node.origin.filter(|&origin| !body.is_conditional(self.editor, origin));
            match origin.and_then(|origin| self.editor.loc(origin)) {
                Some(loc) => self.editor.set_loc(end, Some(loc)),
                None => self.editor.drop_line(end),
            }
            let value = self.node(node, state);
            self.values.push(value);
        }
        body.the_loop.blocks().iter().for_each(|&block| self.editor.abandon_records(block, end, false));
    }

    /// After the loop, variables are as its last iteration left them.
    fn record_last_iteration(&mut self, block: Block, after: &[Value]) {
        let (the_loop, end) = (self.candidate.body.the_loop, self.editor.terminator(block));
        let nexts: Vec<Value> =
            self.candidate.carried.iter().map(|carried| the_loop.inputs(self.editor, carried.0).1).collect();
        for inst in the_loop.insts(self.editor).collect::<Vec<_>>() {
            self.copy_records(inst, end, |inst| Some(after[nexts.iter().position(|&next| next == inst.into())?]));
        }
    }

    /// Copies the records before `original`. A value of the loop for which `known` has none becomes unavailable.
    fn copy_records(&mut self, original: Inst, next: Inst, known: impl Fn(Inst) -> Option<Value>) {
        let (body, editor) = (&self.candidate.body, &mut *self.editor);
        let Some(block) = editor.block_of(original).filter(|_| editor.has_records()) else { return };
        if body.is_skipped(block) {
            return if original == editor.terminator(block) {
                editor.abandon_records(block, next, false)
            };
        }
        if editor.records_before(original).next().is_some() {
            let varying: Vec<(Value, Value)> =
                (body.the_loop.insts(editor).filter(|&inst| editor.ty(inst) != Type::VOID))
                    .map(|inst| (inst.into(), known(inst).unwrap_or_else(|| editor.cx.poison(editor.ty(inst)))))
                    .collect();
            editor.copy_records(original, next, |value| {
                varying.iter().find(|entry| entry.0 == value).map_or(value, |entry| entry.1)
            });
        }
    }

    fn node(&mut self, node: &Node, state: &[Value]) -> Value {
        let (ty, lanes) = (self.editor.cx.vector_type(node.ty, self.lanes * node.factor), self.lanes);
        let operands: smallvec::SmallVec<[Value; 4]> =
            node.operands.iter().map(|&operand| self.values[operand]).collect();
        let mut builder = Builder::at_end(self.editor, self.body);
        match node.kind {
            Kind::Splat(value) => {
                let mut builder = Builder::at_end(self.editor, self.setup);
                let narrow = builder.cast(Op::Trunc, value, node.ty);
                builder.splat(narrow, lanes * node.factor)
            }
            Kind::Pattern => interleave(&mut Builder::at_end(self.editor, self.setup), &operands, lanes),
            Kind::Interleave => interleave(&mut builder, &operands, lanes),
            Kind::Ramp(inst) => self.ramp(inst, state, node.ty),
            Kind::Carried(index) => match self.candidate.carried[index].1 {
                Carried::Previous => builder.shuffle(self.phis[index].into(), operands[0], lanes - 1..2 * lanes - 1),
                _ => self.phis[index].into(),
            },
            Kind::Operation(op, flags) => builder.lane_wise(op, ty, flags, &operands),
            Kind::Element { factor, index } => {
                builder.shuffle(operands[0], operands[0], (0..lanes).map(|lane| lane * factor + index))
            }
            Kind::Access(index) => self.access(index, &operands),
        }
    }

    /// A linear value as a vector with lanes of type `lane`.
    fn ramp(&mut self, inst: Inst, state: &[Value], lane: Type) -> Value {
        let Candidate { body, carried, .. } = self.candidate;
        let step = body.linears.get(self.editor, inst.into()).map_or(0, |linear| linear.step);
        let mut first =
            Iteration { known: carried.iter().map(|carried| carried.0).zip(state.iter().copied()).collect() };
        let (cx, ty) = (self.editor.cx, self.vector(lane));
        let mut builder = Builder::at_end(self.editor, self.setup);
        let start = first.value(&mut builder, body, inst.into());
        let start = builder.cast(Op::Trunc, start, lane);
        let start = builder.splat(start, self.lanes);
        let leads: Vec<Value> = (0..self.lanes).map(|at| cx.signed_int(lane, step.wrapping_mul(at.into()))).collect();
        let first = builder.binary(Op::Add, start, cx.aggregate(ty, &leads));
        let phi = self.editor.insert_phi(self.body, ty, &[first, first]);
        self.ramps.push((phi, step.wrapping_mul(self.lanes.into())));
        phi.into()
    }

    fn access(&mut self, index: usize, operands: &[Value]) -> Value {
        let Candidate { body, accesses, plan, .. } = self.candidate;
        let (access, lanes, ty) = (&accesses.all[index], self.lanes, self.vector(accesses.all[index].ty));
        let mut builder = Builder::at_end(self.editor, self.body);
        if access.shape == Shape::Scattered {
            let mut vector = builder.editor.cx.poison(ty);
            for lane in 0..lanes {
                let pointer = if access.linear.is_some() {
                    let first = self.first_lane.value(&mut builder, body, access.pointer);
                    builder.offset(first, access.motion().1 * i64::from(lane))
                } else {
                    let mut iteration = Iteration { known: Default::default() };
                    for (&(original, ref carried), &phi) in self.candidate.carried.iter().zip(&self.phis) {
                        if let Carried::Induction(induction) = carried {
                            iteration.known.insert(
                                original,
                                advance(&mut builder, phi.into(), induction.step.wrapping_mul(lane.into())),
                            );
                        }
                    }
                    for inst in body.the_loop.insts(builder.editor).collect::<Vec<_>>() {
                        if let Some(&indices) = plan.indices.get(&inst).and_then(|&node| self.values.get(node)) {
                            iteration.known.insert(inst, builder.lane(indices, lane));
                        }
                    }
                    iteration.value(&mut builder, body, access.pointer)
                };
                let stored = access.writes.then(|| builder.lane(operands[0], lane));
                let done = builder.access_like(access.inst, access.ty, pointer, stored, 0);
                vector = if access.writes { vector } else { builder.insert_lane(vector, done, lane) };
            }
            return vector;
        }
        if access.shape == Shape::Uniform {
            // The checks have shown that the loop does not write there.
            let (mut first, mut builder) =
                (Iteration::first(self.editor, body), Builder::at_end(self.editor, self.setup));
            let pointer = first.value(&mut builder, body, access.pointer);
            let loaded = builder.access_like(access.inst, access.ty, pointer, None, 0);
            return builder.splat(loaded, lanes);
        }
        let first = self.first_lane.value(&mut builder, body, access.pointer);
        match access.shape {
            Shape::Interleaved { factor, index, .. } => {
                let stored = operands.first().copied();
                let ty = builder.editor.cx.vector_type(access.ty, lanes * factor);
                builder.access_like(access.inst, ty, first, stored, -access.size * i64::from(index))
            }
            _ => {
                let is_backward = access.shape == Shape::Backward;
                let order = |builder: &mut Builder<'_, '_>, vector| {
                    if is_backward { builder.shuffle(vector, vector, (0..lanes).rev()) } else { vector }
                };
                let offset = if is_backward { -access.size * i64::from(lanes - 1) } else { 0 };
                let stored = access.writes.then(|| order(&mut builder, operands[0]));
                let done = match operands.get(usize::from(access.writes)) {
                    Some(&mask) => {
                        // Integers are cheaper to reverse than a vector of `i1`.
                        let integers = builder.editor.cx.vector_type(Type::int(8 * access.size as u32), lanes);
                        let mask = if is_backward { reverse_mask(&mut builder, mask, integers, lanes) } else { mask };
                        let pointer = builder.offset(first, offset);
                        masked_access(&mut builder, ty, pointer, stored, mask)
                    }
                    None => builder.access_like(access.inst, ty, first, stored, offset),
                };
                if access.writes { done } else { order(&mut builder, done) }
            }
        }
    }
}

fn advance(builder: &mut Builder<'_, '_>, value: Value, distance: i64) -> Value {
    if builder.editor.value_type(value).is_pointer() {
        builder.offset(value, distance)
    } else {
        builder.with_constant(Op::Add, value, distance)
    }
}

fn reverse_mask(builder: &mut Builder<'_, '_>, mask: Value, integers: Type, lanes: u32) -> Value {
    let spread = builder.cast(Op::SExt, mask, integers);
    let reversed = builder.shuffle(spread, spread, (0..lanes).rev());
    builder.compare(IntPredicate::Slt, reversed, builder.editor.cx.zero(integers))
}

fn masked_access(builder: &mut Builder<'_, '_>, ty: Type, pointer: Value, stored: Option<Value>, mask: Value) -> Value {
    match stored {
        Some(stored) => {
            builder.intrinsic(Intrinsic::MaskedStore, &[ty, Type::PTR], Type::VOID, &[stored, pointer, mask])
        }
        None => {
            builder.intrinsic(Intrinsic::MaskedLoad, &[ty, Type::PTR], ty, &[pointer, mask, builder.editor.cx.zero(ty)])
        }
    }
}

/// The tuples that take one lane from each of two to four `vectors`.
fn interleave(builder: &mut Builder<'_, '_>, vectors: &[Value], lanes: u32) -> Value {
    let count = vectors.len() as u32;
    let order = (0..count * lanes).map(|at| at % count * lanes + at / count);
    if let [first, second] = *vectors {
        return builder.shuffle(first, second, order);
    }
    let [low, high] =
        [&vectors[..2], &vectors[2..]].map(|pair| builder.shuffle(pair[0], pair[pair.len() - 1], 0..2 * lanes));
    builder.shuffle(low, high, order)
}

/// What a carried value that began as `start` is after the iterations in `vector`.
fn join_lanes(builder: &mut Builder<'_, '_>, carried: &Carried, start: Value, vector: Value, lanes: u32) -> Value {
    let (cx, ty, lane) = (builder.editor.cx, builder.editor.value_type(vector), builder.editor.value_type(start));
    match *carried {
        Carried::Reduction(which, flags) => {
            let neutral = match which {
                Intrinsic::ReduceFAdd => Some(cx.float(lane, 1 << (cx.bits_of(lane) - 1))),
                Intrinsic::ReduceFMul => Some(builder.cast(Op::SiToFp, cx.int(Type::I32, 1), lane)),
                _ => None,
            };
            let total = builder.intrinsic(which, &[ty], lane, &neutral.into_iter().chain([vector]).collect::<Vec<_>>());
            total
                .as_inst()
                .filter(|_| lane.is_float())
                .into_iter()
                .for_each(|total| builder.editor.set_flags(total, flags));
            total
        }
        Carried::Latch(chosen) => {
            let unchanged = builder.splat(start, lanes);
            let changes = builder.binary(Op::Xor, vector, unchanged);
            let changes = builder.intrinsic(Intrinsic::ReduceOr, &[ty], lane, &[changes]);
            let has_changed = builder.compare(IntPredicate::Ne, changes, cx.zero(lane));
            builder.select(has_changed, chosen, start)
        }
        _ => builder.lane(vector, lanes - 1),
    }
}
