//! Builds instructions on any type, legalizing each as it is made.

use limpid_ir::*;
use smallvec::SmallVec;

use crate::Legalizer;

pub(crate) type Values = SmallVec<[Value; 4]>;

impl Legalizer<'_, '_> {
    pub(crate) fn make_with(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Value {
        // After an error, values may lack the shape that their types promise.
        if self.error.is_some() {
            return self.cx.poison(ty);
        }
        self.expand(op, ty, flags, operands).unwrap_or_else(|| {
            let inst = self.ed.insert(self.at, op, ty, flags, operands);
            self.pack_operands(inst);
            inst.into()
        })
    }

    pub(crate) fn make(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        self.make_with(op, ty, Flags::empty(), operands)
    }

    /// Adds an instruction that is known to be selectable, or that a later step will legalize.
    pub(crate) fn raw(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        self.ed.insert(self.at, op, ty, Flags::empty(), operands).into()
    }

    pub(crate) fn ty(&self, value: Value) -> Type {
        self.ed.value_type(value)
    }

    /// An integer constant of the type of `like`.
    pub(crate) fn like(&self, like: Value, value: i64) -> Value {
        self.cx.signed_int(self.ty(like), value)
    }

    pub(crate) fn binary(&mut self, op: Op, left: Value, right: Value) -> Value {
        let (left_is_zero, right_is_zero) = (self.cx.is_zero(left), self.cx.is_zero(right));
        match op {
            Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::LShr | Op::AShr if right_is_zero => left,
            Op::Add | Op::Or | Op::Xor if left_is_zero => right,
            Op::And | Op::Mul | Op::Shl | Op::LShr | Op::AShr if left_is_zero => left,
            Op::And | Op::Mul if right_is_zero => right,
            Op::And if self.cx.as_signed(right) == Some(-1) => left,
            _ => self.make(op, self.ty(left), &[left, right]),
        }
    }

    pub(crate) fn binary_with(&mut self, op: Op, left: Value, right: impl Into<i64>) -> Value {
        self.binary(op, left, self.like(left, right.into()))
    }

    pub(crate) fn not(&mut self, value: Value) -> Value {
        self.binary_with(Op::Xor, value, -1)
    }

    pub(crate) fn compare(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        self.make(Op::ICmp(predicate), self.cx.with_scalar_type(self.ty(left), Type::I1), &[left, right])
    }

    pub(crate) fn compare_with(&mut self, predicate: IntPredicate, left: Value, right: i64) -> Value {
        self.compare(predicate, left, self.like(left, right))
    }

    pub(crate) fn compare_floats(&mut self, predicate: FloatPredicate, left: Value, right: Value) -> Value {
        self.make(Op::FCmp(predicate), self.cx.with_scalar_type(self.ty(left), Type::I1), &[left, right])
    }

    pub(crate) fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        if if_true == if_false {
            if_true
        } else {
            self.make(Op::Select, self.ty(if_true), &[condition, if_true, if_false])
        }
    }

    /// Truncates or extends an integer, or each lane of a vector.
    pub(crate) fn resize(&mut self, value: Value, to: Type, signed: bool) -> Value {
        let (from_bits, to_bits) = (self.lane_bits(self.ty(value)), self.lane_bits(to));
        match self.cx.as_unsigned(value) {
            _ if from_bits == to_bits => value,
            Some(bits) if !signed => self.cx.int(to, bits),
            Some(bits) if to_bits <= 128 => self.cx.int(to, sign_extend(bits, from_bits) as u128),
            _ if from_bits > to_bits => self.make(Op::Trunc, to, &[value]),
            _ => self.make(if signed { Op::SExt } else { Op::ZExt }, to, &[value]),
        }
    }

    pub(crate) fn bitcast(&mut self, value: Value, to: Type) -> Value {
        match self.cx.constant(value) {
            _ if self.ty(value) == to => value,
            Some(Constant::Poison | Constant::Undef) => self.cx.poison(to),
            Some(Constant::Float(bits)) if to.is_int() => self.cx.int(to, bits),
            _ if self.cx.is_zero(value) => self.cx.zero(to),
            _ => self.make(Op::BitCast, to, &[value]),
        }
    }

    pub(crate) fn offset(&mut self, pointer: Value, bytes: u64) -> Value {
        if bytes == 0 {
            pointer
        } else {
            self.raw(Op::Gep(Type::I8), self.ty(pointer), &[pointer, self.cx.int(Type::I64, bytes.into())])
        }
    }

    pub(crate) fn load_at(&mut self, ty: Type, pointer: Value, offset: u64, align: Align, flags: Flags) -> Value {
        let pointer = self.offset(pointer, offset);
        self.make_with(Op::Load(Access::plain(align.at_offset(offset))), ty, flags, &[pointer])
    }

    pub(crate) fn store_at(&mut self, value: Value, pointer: Value, offset: u64, align: Align, flags: Flags) -> Value {
        let pointer = self.offset(pointer, offset);
        self.make_with(Op::Store(Access::plain(align.at_offset(offset))), Type::VOID, flags, &[value, pointer])
    }

    /// A stack slot for one value of type `ty`.
    pub(crate) fn temporary(&mut self, ty: Type) -> (Value, Align) {
        let align = self.cx.preferred_align_of(ty).min(Align::covering(16));
        let start = self.ed.first_insertion_point(self.ed.entry());
        (
            self.ed
                .insert(start, Op::Alloca(align, ty), Type::PTR, Flags::empty(), &[self.cx.int(Type::I32, 1)])
                .into(),
            align,
        )
    }

    pub(crate) fn call_made(&mut self, (op, callee): (Op, Value), result: Type, args: &[Value]) -> Value {
        self.make(op, result, &[callee].iter().chain(args).copied().collect::<Values>())
    }

    fn types_of(&self, values: &[Value]) -> crate::Parts {
        values.iter().map(|&value| self.ty(value)).collect()
    }

    pub(crate) fn call(&mut self, name: &str, result: Type, args: &[Value]) -> Value {
        self.call_made(self.cx.library_call(name.as_bytes(), result, &self.types_of(args)), result, args)
    }

    /// Calls an intrinsic that is overloaded on the type of its first argument.
    pub(crate) fn call_intrinsic(&mut self, intrinsic: Intrinsic, result: Type, args: &[Value]) -> Value {
        let params = self.types_of(args);
        self.call_made(self.cx.intrinsic_call(intrinsic, &params[..1], result, &params), result, args)
    }

    /// Calls an intrinsic whose result has the type of its first argument.
    pub(crate) fn apply(&mut self, intrinsic: Intrinsic, args: &[Value]) -> Value {
        self.call_intrinsic(intrinsic, self.ty(args[0]), args)
    }

    /// A value of the structure type `ty`, from its members.
    pub(crate) fn structure(&mut self, ty: Type, members: &[Value]) -> Value {
        let parts: Values = members.iter().flat_map(|&member| self.parts(member)).collect();
        self.pack(ty, &parts)
    }

    pub(crate) fn member(&mut self, aggregate: Value, index: u32) -> Value {
        let ty = self.cx.member_type(self.ty(aggregate), index.into()).expect("the member exists");
        self.make(Op::ExtractValue, ty, &[aggregate, self.cx.int(Type::I32, index.into())])
    }

    pub(crate) fn pack(&mut self, ty: Type, parts: &[Value]) -> Value {
        if self.is_legal(ty) { parts[0] } else { self.raw(Op::Pack, ty, parts) }
    }

    /// The operands of `value`, if it is a pack.
    pub(crate) fn packed(&self, value: Value) -> Option<Values> {
        value.as_inst().filter(|&inst| self.ed.op(inst) == Op::Pack).map(|pack| self.ed.operands(pack).into())
    }

    pub(crate) fn parts(&mut self, value: Value) -> Values {
        let ty = self.ty(value);
        if self.is_legal(ty) {
            return Values::from_elem(value, 1);
        }
        if self.as_mask(value).is_some() {
            return self.lanes(value).into_iter().collect();
        }
        if let Some(parts) = self.packed(value) {
            return parts;
        }
        let types = self.part_types(ty);
        let limb =
            |words: &[u64], index: usize| self.cx.int(types[index], words.get(index).copied().unwrap_or(0).into());
        match self.cx.constant(value) {
            None => types.iter().zip(0..).map(|(&part, index)| self.raw(Op::Part(index), part, &[value])).collect(),
            Some(Constant::Int(bits)) => {
                (0..types.len()).map(|index| limb(&[bits as u64, (bits >> 64) as u64], index)).collect()
            }
            Some(Constant::WideInt(words)) => (0..types.len()).map(|index| limb(words, index)).collect(),
            Some(Constant::Zero) => types.iter().map(|&part| self.cx.zero(part)).collect(),
            Some(Constant::Aggregate(_) | Constant::Data(_)) if self.error.is_none() => {
                let count = self.cx.member_count(ty).unwrap_or(0);
                let members: Vec<Value> =
                    (0..count).filter_map(|index| self.cx.constant_member(value, index)).collect();
                match self.register_lanes(ty) {
                    Some(lanes) => {
                        members.chunks(lanes as usize).map(|chunk| self.build_register(types[0], chunk)).collect()
                    }
                    None => {
                        let members: Vec<Value> =
                            members.into_iter().map(|member| self.expand_constant(member)).collect();
                        members.into_iter().flat_map(|member| self.parts(member)).collect()
                    }
                }
            }
            Some(_) => types.iter().map(|&part| self.cx.poison(part)).collect(),
        }
    }

    /// Turns each illegal operand of an instruction that stays into a pack.
    #[inline]
    pub(crate) fn pack_operands(&mut self, inst: Inst) {
        let op = self.ed.op(inst);
        if matches!(op, Op::Load(_) | Op::Gep(_) | Op::Switch) {
            return;
        }
        for index in 0..self.ed.operands(inst).len() {
            let operand = self.ed.operand(inst, index);
            if !self.is_legal(self.ty(operand)) {
                let attrs = match op.call_site() {
                    Some(site) => self.cx.attrs(self.cx.call_site(site).attrs).param(index.wrapping_sub(1)),
                    None => &self.cx.function_attrs(self.ed.global()).result,
                };
                let signed = attrs.has(AttrKind::SignExt);
                let extends = self.ty(operand).is_int() && (signed || attrs.has(AttrKind::ZeroExt));
                let extended = if extends { self.widen(operand, Some(signed)) } else { operand };
                let parts = self.parts(extended);
                let pack = self.raw(Op::Pack, self.ty(operand), &parts);
                self.ed.set_operand(inst, index, pack);
            }
        }
    }
}
