//! Writes one statement for all the open lanes. What several copies have in common is computed once.

use limpid_analysis::is_speculatable;
use limpid_ir::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Emitter;
use super::memory::{Offsets, lane_offsets};
use crate::polynomial::Polynomial;
use crate::schedule::has_vector_form;
use crate::schedule::tree::Instance;
use crate::scop::{Node, NodeId};

struct Evaluation<'i> {
    instance: &'i Instance,
    /// For each node, a bit for each of the open lanes that it varies with.
    masks: Vec<u8>,
    known: FxHashMap<(NodeId, Offsets), Value>,
}

impl Emitter<'_, '_> {
    pub(super) fn run(&mut self, instance: &Instance) {
        let (statement, mut masks) = (&instance.statement, Vec::<u8>::new());
        for node in &statement.nodes {
            masks.push(match node {
                Node::Fixed(_) => 0,
                Node::Read(read) => self.lane_mask(|var| statement.reads[*read].element.mentions(var)),
                Node::Induction { value, .. } => self.lane_mask(|var| {
                    instance
                        .iterators
                        .iter()
                        .any(|(own, now)| now.mentions(var) && value.vars().any(|used| used == *own))
                }),
                Node::Operation(_, operands) => operands.iter().fold(0, |all, &operand| all | masks[operand]),
            });
        }
        let (outer_loc, shown) = (self.code.loc, self.show_counters(instance));
        let mut evaluation = Evaluation { instance, masks, known: FxHashMap::default() };
        for offsets in self.copies(u8::MAX) {
            let mut joins = Vec::new();
            for &(guard, wanted) in &statement.guards {
                let condition = self.evaluate(&mut evaluation, guard, &offsets);
                joins.push(self.code.begin_if(condition, wanted));
            }
            let value = self.evaluate(&mut evaluation, statement.result, &offsets);
            let pointer = statement.write.address.map(|address| self.evaluate(&mut evaluation, address, &offsets));
            self.locate(statement.write.origin);
            self.store(&statement.write, &offsets, pointer, value);
            for join in joins.into_iter().rev() {
                self.code.end_if(join);
                evaluation.known.clear();
            }
        }
        self.hide_counters(shown);
        self.code.loc = outer_loc;
    }

    fn locate(&mut self, origin: Option<Inst>) {
        self.code.loc = origin.and_then(|origin| self.code.editor.loc(origin)).or(self.code.loc);
    }

    fn evaluate(&mut self, evaluation: &mut Evaluation<'_>, node: NodeId, offsets: &[i64]) -> Value {
        let (mask, statement) = (evaluation.masks[node], &evaluation.instance.statement);
        let offsets: Offsets =
            offsets.iter().enumerate().map(|(position, offset)| offset * i64::from(mask >> position & 1)).collect();
        if let Some(&known) = evaluation.known.get(&(node, offsets.clone())) {
            return known;
        }
        let width = self.vector_lanes().filter(|_| mask >> (self.lanes.len() - 1) == 1).map(|lanes| lanes.1);
        let operands: SmallVec<[Value; 4]> =
            statement.operands(node).iter().map(|&operand| self.evaluate(evaluation, operand, &offsets)).collect();
        let value = match (&statement.nodes[node], width) {
            (Node::Fixed(value), _) => *value,
            (Node::Read(read), _) => {
                self.locate(statement.reads[*read].origin);
                self.load(&statement.reads[*read], &offsets, operands.first().copied())
            }
            (Node::Induction { phi, base, value }, None) => {
                self.induction(evaluation.instance, (*phi, *base, value), &offsets)
            }
            (Node::Induction { phi, base, value }, Some(width)) => {
                let lane =
                    |lane| self.induction(evaluation.instance, (*phi, *base, value), &lane_offsets(&offsets, lane));
                let lanes: Vec<Value> = (0..width).map(lane).collect();
                self.gather(self.code.editor.ty(*phi), &lanes)
            }
            (Node::Operation(inst, _), None) => {
                self.operation(*inst, self.code.editor.op(*inst), self.code.editor.ty(*inst), &operands)
            }
            (Node::Operation(inst, _), Some(width)) => self.vector_operation(*inst, operands, width as usize),
        };
        evaluation.known.insert((node, offsets), value);
        value
    }

    pub(super) fn induction(
        &mut self,
        instance: &Instance,
        (phi, base, value): (Inst, Option<Value>, &Polynomial),
        offsets: &[i64],
    ) -> Value {
        let iterators: Vec<_> =
            instance.iterators.iter().map(|(var, now)| (*var, self.at_offsets(now, offsets))).collect();
        let (number, ty) = (self.code.polynomial(value, &iterators), self.code.editor.ty(phi));
        match base.map(|base| self.invariant(base)) {
            Some(base) => self.code.advance(base, number, 1),
            None if ty == Type::I64 => number,
            None => self.code.pure(Op::Trunc, ty, Flags::empty(), &[number]),
        }
    }

    /// Does what `inst` does, as `op`.
    fn operation(&mut self, inst: Inst, op: Op, ty: Type, operands: &[Value]) -> Value {
        let (editor, flags) = (&*self.code.editor, self.code.editor.flags(inst));
        let is_harmless = is_speculatable(editor.cx, editor, inst) && op != Op::Freeze;
        self.locate(Some(inst));
        if is_harmless {
            self.code.pure(op, ty, flags, operands)
        } else {
            self.code.here(op, ty, flags, operands).into()
        }
    }

    /// The library is called only to set `errno`, and only if some lane is negative.
    fn vector_square_root(&mut self, call: Inst, callee: Value, vector: Value, width: usize) -> Value {
        let (cx, ty, scalar) = (self.code.cx, self.code.editor.value_type(vector), self.code.editor.ty(call));
        self.locate(Some(call));
        let is_negative = self.code.pure(
            Op::FCmp(FloatPredicate::Olt),
            self.shaped(Type::I1, true),
            Flags::empty(),
            &[vector, cx.zero(ty)],
        );
        let bits = Type::int(width as u32);
        let mask = self.code.pure(Op::BitCast, bits, Flags::empty(), &[is_negative]);
        let fails = self.code.compare(IntPredicate::Ne, mask, cx.zero(bits));
        let test = self.code.block();
        let join = self.code.begin_if(fails, true);
        self.code.editor.set_branch_weights(self.code.editor.terminator(test), Some(&[1, super::CHECK_WEIGHTS[0]]));
        let minus_one = if scalar == Type::FLOAT { (-1f32).to_bits().into() } else { (-1f64).to_bits().into() };
        self.code.here(self.code.editor.op(call), scalar, Flags::empty(), &[callee, cx.float(scalar, minus_one)]);
        self.code.end_if(join);
        let (op, operands) = self.code.intrinsic(Intrinsic::Sqrt, &[ty], ty, &[vector]);
        self.code.pure(op, ty, Flags::empty(), &operands)
    }

    fn vector_operation(&mut self, inst: Inst, mut operands: SmallVec<[Value; 4]>, width: usize) -> Value {
        let (op, ty) = (self.code.editor.op(inst), self.code.editor.ty(inst));
        if crate::region::is_square_root(self.code.editor, inst) {
            return self.vector_square_root(inst, operands[0], operands[1], width);
        }
        if !has_vector_form(op) {
            let lane = |lane| {
                let operands: SmallVec<[Value; 4]> = operands.iter().map(|&operand| self.lane(operand, lane)).collect();
                self.operation(inst, op, ty, &operands)
            };
            let lanes: Vec<Value> = (0..width).map(lane).collect();
            return self.gather(ty, &lanes);
        }
        let vector = self.shaped(ty, true);
        let Op::Call(intrinsic, _) = op else {
            operands.iter_mut().for_each(|operand| *operand = self.spread(*operand));
            return self.operation(inst, op, vector, &operands);
        };
        let lane_operands = if intrinsic == Intrinsic::Abs { 1..2 } else { 1..operands.len() };
        operands[lane_operands].iter_mut().for_each(|operand| *operand = self.spread(*operand));
        let (op, operands) = self.code.intrinsic(intrinsic, &[vector], vector, &operands[1..]);
        self.operation(inst, op, vector, &operands)
    }
}
