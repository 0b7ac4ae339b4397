//! Expansions that need control flow. They come first, and leave ordinary IR for the main step to legalize.

use limpid_ir::IntPredicate::*;
use limpid_ir::*;

use crate::Legalizer;
use crate::build::Values;

impl Legalizer<'_, '_> {
    /// Returns whether there was anything to expand.
    pub(crate) fn expand_loops(&mut self, blocks: &[Block]) -> bool {
        let found: Vec<Inst> = blocks
            .iter()
            .flat_map(|&block| self.ed.insts(block))
            .filter(|&inst| self.needs_control_flow(inst))
            .collect();
        for &inst in &found {
            self.at = inst;
            let (ty, operands) = (self.ed.ty(inst), Values::from(self.ed.operands(inst)));
            let result = match self.ed.op(inst) {
                Op::CallBr(_) => {
                    self.route_asm_outputs(inst);
                    continue;
                }
                Op::AtomicRmw(update, access) => self.update_loop(update, access, operands[0], operands[1]),
                Op::Store(access) => self.update_loop(RmwOp::Xchg, access, operands[1], operands[0]),
                Op::Call(intrinsic, _) => self.masked_lanes(intrinsic, ty, &operands[1..]),
                op => self.long_division(op, operands[0], operands[1]),
            };
            if ty == Type::VOID { self.ed.erase(inst) } else { self.ed.replace(inst, result) }
        }
        !found.is_empty()
    }

    #[inline]
    fn needs_control_flow(&self, inst: Inst) -> bool {
        let (op, ty) = (self.ed.op(inst), self.ed.ty(inst));
        match op {
            Op::UDiv | Op::SDiv | Op::URem | Op::SRem => self.lane_bits(ty) > 128,
            // Asking with no result type lets a target take updates whose old value is not wanted.
            Op::AtomicRmw(..) => !self.target.supports(op, if self.ed.is_unused(inst) { Type::VOID } else { ty }, ty),
            Op::Store(access) if access.is_atomic() => {
                let wide = self.cx.bits_of(self.ty(self.ed.operand(inst, 0))) == 128;
                wide && !self.target.supports(op, Type::I128, Type::PTR) && self.exchanges_natively(Type::I128)
            }
            Op::CallBr(_) => ty != Type::VOID,
            Op::Call(intrinsic, _) if (Intrinsic::MaskedLoad..=Intrinsic::MaskedScatter).contains(&intrinsic) => {
                !self.masks_natively(op, if ty == Type::VOID { self.ty(self.ed.operand(inst, 1)) } else { ty })
            }
            _ => false,
        }
    }

    /// The outputs of assembly that branches arrive anew on each edge, so only a phi there may name them.
    fn route_asm_outputs(&mut self, call: Inst) {
        let (ty, from) = (self.ed.ty(call), self.ed.block_of(call).expect("the call is placed"));
        let (slot, align) = self.temporary(ty);
        let arrivals: Vec<Block> =
            (0..self.ed.successors(from).len() as u32).map(|index| self.ed.split_edge(Edge { from, index })).collect();
        for at in self.ed.uses(call).collect::<Vec<_>>() {
            self.at = if self.ed.op(at.user) == Op::Phi { self.ed.terminator(self.ed.use_block(at)) } else { at.user };
            let loaded = self.raw(Op::Load(Access::plain(align)), ty, &[slot]);
            self.ed.set_operand(at.user, at.index, loaded);
        }
        for block in arrivals {
            let outputs = self.ed.insert_phi(block, ty, &[call.into()]);
            self.at = self.ed.first_insertion_point(block);
            self.raw(Op::Store(Access::plain(align)), Type::VOID, &[outputs.into(), slot]);
        }
    }

    /// Puts a loop before the current instruction. `body` gets the loop's phis, which start as `initial`, and
    /// returns their next values and whether to stop.
    fn repeat<const N: usize>(
        &mut self,
        initial: [Value; N],
        body: impl FnOnce(&mut Self, [Value; N]) -> ([Value; N], Value),
    ) {
        let (resume, before) = (self.at, self.ed.block_of(self.at).expect("the instruction is placed"));
        let after = self.ed.split_block(resume);
        let head = self.ed.split_edge(Edge { from: before, index: 0 });
        self.at = self.ed.set_terminator(head, Op::CondBr, &[Value::TRUE], &[after, head]);
        let phis = initial.map(|value| self.ed.insert_phi(head, self.ty(value), &[value, value]));
        let (next, done) = body(self, phis.map(Value::from));
        let back = self.ed.edge_position(Edge { from: head, index: 1 });
        phis.iter().zip(next).for_each(|(&phi, value)| self.ed.set_operand(phi, back, value));
        self.ed.set_operand(self.at, 0, done);
        self.at = resume;
    }

    fn plain(&mut self, op: Op, left: Value, right: Value) -> Value {
        let ty =
            if matches!(op, Op::ICmp(_)) { self.cx.with_scalar_type(self.ty(left), Type::I1) } else { self.ty(left) };
        self.raw(op, ty, &[left, right])
    }

    pub(crate) fn plain_select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.raw(Op::Select, self.ty(if_true), &[condition, if_true, if_false])
    }

    fn updated(&mut self, update: RmwOp, old: Value, operand: Value) -> Value {
        let ty = self.ty(old);
        let intrinsic = match update {
            RmwOp::Xchg => return operand,
            RmwOp::Add => return self.plain(Op::Add, old, operand),
            RmwOp::Sub => return self.plain(Op::Sub, old, operand),
            RmwOp::And => return self.plain(Op::And, old, operand),
            RmwOp::Or => return self.plain(Op::Or, old, operand),
            RmwOp::Xor => return self.plain(Op::Xor, old, operand),
            RmwOp::FAdd => return self.plain(Op::FAdd, old, operand),
            RmwOp::FSub => return self.plain(Op::FSub, old, operand),
            RmwOp::Nand => {
                let both = self.plain(Op::And, old, operand);
                return self.plain(Op::Xor, both, self.like(old, -1));
            }
            RmwOp::UIncWrap => {
                let (wraps, next) =
                    (self.plain(Op::ICmp(Uge), old, operand), self.plain(Op::Add, old, self.like(old, 1)));
                return self.plain_select(wraps, self.like(old, 0), next);
            }
            RmwOp::UDecWrap => {
                let previous = self.plain(Op::Sub, old, self.like(old, 1));
                let wraps = self.plain(Op::ICmp(Uge), previous, operand);
                return self.plain_select(wraps, operand, previous);
            }
            RmwOp::USubCond => {
                let (enough, less) = (self.plain(Op::ICmp(Uge), old, operand), self.plain(Op::Sub, old, operand));
                return self.plain_select(enough, less, old);
            }
            RmwOp::Max => Intrinsic::SMax,
            RmwOp::Min => Intrinsic::SMin,
            RmwOp::UMax => Intrinsic::UMax,
            RmwOp::UMin => Intrinsic::UMin,
            RmwOp::FMax => Intrinsic::MaxNum,
            RmwOp::FMin => Intrinsic::MinNum,
            RmwOp::FMaximum => Intrinsic::Maximum,
            RmwOp::FMinimum => Intrinsic::Minimum,
            RmwOp::USubSat => Intrinsic::USubSat,
        };
        let (op, callee) = self.cx.intrinsic_call(intrinsic, &[ty], ty, &[ty, ty]);
        self.raw(op, ty, &[callee, old, operand])
    }

    fn update_loop(&mut self, update: RmwOp, access: Access, pointer: Value, operand: Value) -> Value {
        let ty = self.ty(operand);
        let integer = if ty.is_pointer() { ty } else { Type::int(self.cx.bits_of(ty) as u32) };
        // A torn first guess only costs one more round.
        let guess = self.raw(Op::Load(Access::plain(access.align)), integer, &[pointer]);
        let mut old = guess;
        self.repeat([guess], |this, [expected]| {
            old = this.raw(Op::BitCast, ty, &[expected]);
            let new = this.updated(update, old, operand);
            let new = this.raw(Op::BitCast, integer, &[new]);
            let pair = this.cx.literal_struct(&[integer, Type::I1], false);
            let outcome = this.raw(Op::CmpXchg(access, Ordering::Monotonic), pair, &[pointer, expected, new]);
            let [seen, stored] = [(integer, 0), (Type::I1, 1)]
                .map(|(ty, index)| this.raw(Op::ExtractValue, ty, &[outcome, this.cx.int(Type::I32, index)]));
            ([seen], stored)
        });
        old
    }

    /// `value`, negated where `sign` is all ones.
    fn with_sign(&mut self, value: Value, sign: Value) -> Value {
        let flipped = self.plain(Op::Xor, value, sign);
        self.plain(Op::Sub, flipped, sign)
    }

    /// Finds one bit of the quotient in each round. The quotient fills the dividend from below as that moves up.
    fn long_division(&mut self, op: Op, dividend: Value, divisor: Value) -> Value {
        let bits = i64::from(self.lane_bits(self.ty(dividend)));
        let (zero, one, top) = (self.like(dividend, 0), self.like(dividend, 1), self.like(dividend, bits - 1));
        let signs = [dividend, divisor]
            .map(|value| if matches!(op, Op::SDiv | Op::SRem) { self.plain(Op::AShr, value, top) } else { zero });
        let (dividend, divisor) = (self.with_sign(dividend, signs[0]), self.with_sign(divisor, signs[1]));
        let mut last = [zero; 3];
        self.repeat([dividend, zero, self.cx.signed_int(Type::I32, bits)], |this, [quotient, remainder, count]| {
            let (next_bit, doubled) = (this.plain(Op::LShr, quotient, top), this.plain(Op::Shl, remainder, one));
            let partial = this.plain(Op::Or, doubled, next_bit);
            let (carried, large) =
                (this.plain(Op::ICmp(Slt), remainder, zero), this.plain(Op::ICmp(Uge), partial, divisor));
            let fits = this.plain(Op::Or, carried, large);
            let (taken, bit) = (this.plain_select(fits, divisor, zero), this.plain_select(fits, one, zero));
            let raised = this.plain(Op::Shl, quotient, one);
            last = [
                this.plain(Op::Or, raised, bit),
                this.plain(Op::Sub, partial, taken),
                this.plain(Op::Sub, count, this.like(count, 1)),
            ];
            (last, this.plain(Op::ICmp(Eq), last[2], this.like(count, 0)))
        });
        if matches!(op, Op::URem | Op::SRem) {
            return self.with_sign(last[1], signs[0]);
        }
        let sign = self.plain(Op::Xor, signs[0], signs[1]);
        self.with_sign(last[0], sign)
    }
}
