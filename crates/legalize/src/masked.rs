//! Loads and stores under a mask.
//!
//! A selected `llvm.masked.load` takes a pointer and a vector of integers whose signs are the mask, and gives zeros in
//! the other lanes. A selected `llvm.masked.store` takes the value first.

use limpid_ir::*;

use crate::Legalizer;
use crate::build::Values;

impl Legalizer<'_, '_> {
    /// Whether the target has instructions for masked accesses to whole registers of a vector of type `ty`.
    pub(crate) fn masks_natively(&self, op: Op, ty: Type) -> bool {
        let lanes = self.register_lanes(ty).filter(|&lanes| self.length(ty).is_multiple_of(lanes));
        let register = lanes.map(|lanes| self.cx.vector_type(self.cx.scalar_type(ty), lanes));
        matches!(op, Op::Call(Intrinsic::MaskedLoad | Intrinsic::MaskedStore, _))
            && register.is_some_and(|register| self.target.supports(op, register, register))
    }

    /// `args` are those of the intrinsic.
    pub(crate) fn masked_registers(&mut self, loads: bool, args: &[Value]) -> Value {
        let (vector, mask) =
            if loads { (args[args.len() - 1], args[args.len() - 2]) } else { (args[0], args[args.len() - 1]) };
        let (ty, pointer) = (self.ty(vector), args[usize::from(!loads)]);
        let signs = self.spread(mask, self.as_integers(ty));
        let accessed = self.access_by_signs(ty, pointer, signs, (!loads).then_some(vector));
        let is_complete = !loads || self.cx.is_zero(vector) || self.cx.is_undef_or_poison(vector);
        if is_complete { accessed } else { self.select(mask, accessed, vector) }
    }

    pub(crate) fn access_by_signs(&mut self, ty: Type, pointer: Value, signs: Value, stored: Option<Value>) -> Value {
        let (register, stored) = (self.part_types(ty)[0], stored.map(|stored| self.parts(stored)));
        let results = self.parts(signs).into_iter().enumerate().map(|(index, signs)| {
            let address = self.offset(pointer, index as u64 * self.cx.store_size_of(register));
            let (which, result) =
                if stored.is_some() { (Intrinsic::MaskedStore, Type::VOID) } else { (Intrinsic::MaskedLoad, register) };
            let (op, callee) = self.cx.intrinsic_call(which, &[register], result, &[]);
            let value = stored.as_ref().map(|stored| stored[index]);
            self.raw(op, result, &[callee].into_iter().chain(value).chain([address, signs]).collect::<Values>())
        });
        let results: Values = results.collect();
        if stored.is_some() { pointer } else { self.pack(ty, &results) }
    }

    /// Sends the lanes that are masked off to a scratch slot, which needs no branch.
    pub(crate) fn masked_lanes(&mut self, intrinsic: Intrinsic, ty: Type, args: &[Value]) -> Value {
        let loads = matches!(intrinsic, Intrinsic::MaskedLoad | Intrinsic::MaskedGather);
        let (pointers, mask) = if loads { (args[0], args[args.len() - 2]) } else { (args[1], args[args.len() - 1]) };
        let mut vector = if loads { args[args.len() - 1] } else { args[0] };
        let (element, length) = (self.cx.scalar_type(self.ty(vector)), self.length(self.ty(vector)));
        let ((scratch, _), access) = (self.temporary(element), Access::plain(Align::ONE));
        for index in (0..length).map(|index| self.cx.int(Type::I64, index.into())).collect::<Vec<_>>() {
            let locate = if self.ty(pointers).is_pointer() { Op::Gep(element) } else { Op::ExtractElement };
            let (address, enabled) = (
                self.raw(locate, Type::PTR, &[pointers, index]),
                self.raw(Op::ExtractElement, Type::I1, &[mask, index]),
            );
            let (address, own) =
                (self.plain_select(enabled, address, scratch), self.raw(Op::ExtractElement, element, &[vector, index]));
            self.raw(Op::Store(access), Type::VOID, &[own, if loads { scratch } else { address }]);
            if loads {
                let lane = self.raw(Op::Load(access), element, &[address]);
                vector = self.raw(Op::InsertElement, ty, &[vector, lane, index]);
            }
        }
        vector
    }
}
