//! Makes vector instructions.

use limpid_ir::*;

use crate::build::Builder;

impl Builder<'_, '_> {
    pub(super) fn lane(&mut self, vector: Value, index: u32) -> Value {
        let cx = self.editor.cx;
        let ty = cx.scalar_type(self.editor.value_type(vector));
        self.operation(Op::ExtractElement, ty, Flags::empty(), &[vector, cx.int(Type::I64, index.into())])
    }

    pub(super) fn insert_lane(&mut self, vector: Value, lane: Value, index: u32) -> Value {
        let index = self.editor.cx.int(Type::I64, index.into());
        self.operation(Op::InsertElement, self.editor.value_type(vector), Flags::empty(), &[vector, lane, index])
    }

    pub(super) fn shuffle(&mut self, first: Value, second: Value, order: impl Iterator<Item = u32>) -> Value {
        let cx = self.editor.cx;
        let order: Vec<Value> = order.map(|lane| cx.int(Type::I32, lane.into())).collect();
        let mask = cx.vector_type(Type::I32, order.len() as u32);
        let ty = cx.with_scalar_type(mask, cx.scalar_type(self.editor.value_type(first)));
        self.operation(Op::ShuffleVector, ty, Flags::empty(), &[first, second, cx.aggregate(mask, &order)])
    }

    pub(super) fn splat(&mut self, lane: Value, lanes: u32) -> Value {
        let cx = self.editor.cx;
        let ty = cx.vector_type(self.editor.value_type(lane), lanes);
        if lane.is_constant() {
            return cx.splat(ty, lane);
        }
        let first = self.insert_lane(cx.poison(ty), lane, 0);
        self.shuffle(first, cx.poison(ty), (0..lanes).map(|_| 0))
    }

    /// The vector form of a scalar operation. An intrinsic's operands lack its callee and its flag.
    pub(super) fn lane_wise(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Value {
        let Op::Call(which, _) = op else { return self.operation(op, ty, flags, operands) };
        let overloads = [ty, self.editor.value_type(operands[0])];
        let converts = matches!(which, Intrinsic::FpToSiSat | Intrinsic::FpToUiSat);
        let arguments: Vec<Value> =
            operands.iter().copied().chain(super::costs::takes_flag(which).then_some(Value::FALSE)).collect();
        let call = self.intrinsic(which, &overloads[..1 + usize::from(converts)], ty, &arguments);
        call.as_inst().into_iter().for_each(|call| self.editor.set_flags(call, flags));
        call
    }

    /// Loads a `ty`, or stores, `offset` bytes from where the scalar access `original` would.
    pub(super) fn access_like(
        &mut self,
        original: Inst,
        ty: Type,
        pointer: Value,
        stored: Option<Value>,
        offset: i64,
    ) -> Value {
        let (Op::Load(access) | Op::Store(access)) = self.editor.op(original) else { unreachable!("an access") };
        let (cx, pointer) = (self.editor.cx, self.offset(pointer, offset));
        let align = access.align.at_offset(offset as u64).min(Align::covering(cx.store_size_of(cx.scalar_type(ty))));
        match stored {
            Some(stored) => self.store(stored, pointer, align).into(),
            None => self.load(ty, pointer, align).into(),
        }
    }
}
