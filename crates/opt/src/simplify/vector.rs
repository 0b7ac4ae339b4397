//! Members of aggregates and lanes of vectors, traced to where they were put in.

use limpid_ir::*;
use smallvec::SmallVec;

use super::Simplifier;

const MAX_CHAIN: usize = 64;

impl Simplifier<'_, '_> {
    pub(super) fn simplify_member(&mut self, inst: Inst) -> Option<Value> {
        match self.editor.op(inst) {
            Op::ExtractValue | Op::ExtractElement => self.inserted_member(inst).or_else(|| self.checked_result(inst)),
            Op::InsertValue => self.rebuilt_aggregate(inst),
            _ => {
                let &[first, _, mask] = self.editor.operands(inst) else { return None };
                let is_in_place = |lane| {
                    self.cx.constant_member(mask, lane).and_then(|from| self.cx.as_unsigned(from)) == Some(lane.into())
                };
                let ty = self.editor.ty(inst);
                let is_fixed = matches!(self.cx.compound(ty), Some(Compound::Vector { scalable: false, .. }));
                (is_fixed && self.editor.value_type(first) == ty && (0..self.cx.member_count(ty)?).all(is_in_place))
                    .then_some(first)
            }
        }
    }

    /// A first lane that zeros follow is one insertion into zeros, which is a single move on x86-64.
    pub(super) fn insert_into_zeros(&mut self, inst: Inst) -> Option<Value> {
        let (cx, ty) = (self.cx, self.editor.ty(inst));
        let &[vector, zero, index] = self.editor.operands(inst) else { return None };
        let &[base, value, first] = self.editor.operands(self.defined_by(vector, Op::InsertElement)?) else {
            return None;
        };
        if !cx.is_zero(zero) || !cx.is_zero(first) || cx.as_unsigned(index)? == 0 {
            return None;
        } else if cx.is_zero(base) {
            return Some(vector);
        }
        let operands = [cx.zero(ty), value, first];
        cx.is_undef_or_poison(base)
            .then(|| self.before(inst).operation(Op::InsertElement, ty, Flags::empty(), &operands))
    }

    /// Rust keeps masks as integer lanes, and tests their sign bits.
    pub(super) fn test_lanes(&mut self, inst: Inst) -> Option<Value> {
        let (cx, mut tested) = (self.cx, self.editor.operand(inst, 0));
        let (ty, bits) = (self.editor.value_type(tested), cx.scalar_type(self.editor.value_type(tested)).int_bits()?);
        let is_sign_test = match (self.editor.op(inst), self.editor.operands(inst)) {
            (Op::Trunc, _) if cx.scalar_type(self.editor.ty(inst)) == Type::I1 => {
                let shift = self.defined_by(tested, Op::LShr).or(self.defined_by(tested, Op::AShr));
                let sign = shift.filter(|&shift| self.editor.operand(shift, 1) == cx.int(ty, (bits - 1).into()));
                tested = sign.map_or(tested, |shift| self.editor.operand(shift, 0));
                sign.is_some()
            }
            (Op::ICmp(IntPredicate::Slt | IntPredicate::Ne), &[_, zero]) if cx.is_zero(zero) => false,
            _ => return None,
        };
        let mask = self.defined_by(tested, Op::SExt).map(|extension| self.editor.operand(extension, 0));
        let mask = mask.filter(|&mask| self.editor.value_type(mask) == self.editor.ty(inst));
        mask.or_else(|| is_sign_test.then(|| self.before(inst).compare(IntPredicate::Slt, tested, cx.zero(ty))))
    }

    /// The element type of a pair of lanes, which the C ABI makes of two `float` members.
    fn lane_of_pair(&self, ty: Type) -> Option<Type> {
        self.cx
            .as_vector(ty)
            .filter(|&shape| shape == (Type::FLOAT, 2) && self.cx.store_size_of(ty) == 8)
            .map(|shape| shape.0)
    }

    /// Loads the lanes of a pair apart if they are only used apart, or loads the type that the value is cast to.
    pub(super) fn load_unpacked(&mut self, load: Inst) -> Option<Value> {
        let (Op::Load(access), ty, pointer) =
            (self.editor.op(load), self.editor.ty(load), self.editor.operand(load, 0))
        else {
            return None;
        };
        let first = self.editor.users(load).next()?;
        let parts = match self.editor.op(first) {
            Op::BitCast if self.editor.has_one_use(load) && ty.is_int() && self.editor.ty(first).is_float() => {
                let wanted = self.editor.ty(first);
                let retyped = self.before(load).load(wanted, pointer, access.align);
                self.editor.set_attachments(retyped, self.editor.attachments(load));
                self.editor.retain_attachments(retyped, |kind, _| kind == MdKind::TBAA);
                return Some(self.before(load).cast(Op::BitCast, retyped.into(), ty));
            }
            Op::ExtractElement if self.editor.users(load).all(|user| self.editor.op(user) == Op::ExtractElement) => {
                self.lane_of_pair(ty)?
            }
            _ => return None,
        };
        let (cx, mut builder) = (self.cx, self.before(load));
        Some((0..2u8).fold(cx.poison(ty), |pair, lane| {
            let address = builder.offset(pointer, i64::from(lane) * 4);
            let value = builder.load(parts, address, access.align.at_offset(u64::from(lane) * 4));
            builder.operation(
                Op::InsertElement,
                ty,
                Flags::empty(),
                &[pair, value.into(), cx.int(Type::I64, lane.into())],
            )
        }))
    }

    /// Stores a value as it was before a cast to an integer, and a pair that was just put together as its lanes.
    pub(super) fn store_unpacked(&mut self, store: Inst) -> Option<()> {
        let (Op::Store(access), &[value, pointer]) = (self.editor.op(store), self.editor.operands(store)) else {
            return None;
        };
        if let Some(cast) = self.defined_by(value, Op::BitCast).filter(|&cast| self.editor.ty(cast).is_int()) {
            let original = self.editor.operand(cast, 0);
            let ty = self.editor.value_type(original);
            return (ty.is_float() || self.lane_of_pair(ty).is_some())
                .then(|| self.editor.insert_copy(store, store, &[original, pointer]))
                .map(drop);
        }
        let lane_type = self.lane_of_pair(self.editor.ty(self.defined_by(value, Op::InsertElement)?))?;
        let (cx, mut builder) = (self.cx, self.before(store));
        for lane in 0..2u8 {
            let part = builder.operation(
                Op::ExtractElement,
                lane_type,
                Flags::empty(),
                &[value, cx.int(Type::I64, lane.into())],
            );
            let address = builder.offset(pointer, i64::from(lane) * 4);
            builder.store(part, address, access.align.at_offset(u64::from(lane) * 4));
        }
        Some(())
    }

    fn inserted_member(&mut self, inst: Inst) -> Option<Value> {
        let (op, ty) = (self.editor.op(inst), self.editor.ty(inst));
        let mut operands: SmallVec<[Value; 4]> = self.editor.operands(inst).into();
        let path = |indices: &[Value]| {
            indices.iter().map(|&index| self.cx.as_unsigned(index)).collect::<Option<SmallVec<[u128; 2]>>>()
        };
        let wanted = path(&operands[1..])?;
        for _ in 0..MAX_CHAIN {
            let insert = operands[0]
                .as_inst()
                .filter(|&insert| matches!(self.editor.op(insert), Op::InsertValue | Op::InsertElement));
            let Some([whole, member, indices @ ..]) = insert.map(|insert| self.editor.operands(insert)) else { break };
            match path(indices) {
                Some(written) if written == wanted => return Some(*member),
                Some(written) if !written.starts_with(&wanted) && !wanted.starts_with(&written) => operands[0] = *whole,
                _ => break,
            }
        }
        (operands[0] != self.editor.operand(inst, 0))
            .then(|| self.before(inst).operation(op, ty, Flags::empty(), &operands))
    }

    /// A part of an overflow-checked operation whose check is unused, or cannot fail.
    fn checked_result(&mut self, inst: Inst) -> Option<Value> {
        let call = self.editor.operand(inst, 0).as_inst()?;
        let (Op::Call(which, _), &[_, left, right]) = (self.editor.op(call), self.editor.operands(call)) else {
            return None;
        };
        let (op, signed) = match which {
            Intrinsic::SAddOverflow | Intrinsic::UAddOverflow => (Op::Add, which == Intrinsic::SAddOverflow),
            Intrinsic::SSubOverflow | Intrinsic::USubOverflow => (Op::Sub, which == Intrinsic::SSubOverflow),
            Intrinsic::SMulOverflow | Intrinsic::UMulOverflow => (Op::Mul, which == Intrinsic::SMulOverflow),
            _ => return None,
        };
        let (left_range, right_range) = (self.facts().range(left)?, self.facts().range(right)?);
        let bounds = limpid_analysis::Facts::exact_bounds(op, left_range, right_range, signed);
        let fits = bounds.is_some_and(|bounds| limpid_analysis::Range::fits(bounds, left_range.width, signed));
        let is_constant = left.is_constant() && right.is_constant();
        if self.cx.is_zero(self.editor.operand(inst, 1)) {
            (fits || is_constant || self.editor.has_one_use(call)).then(|| self.before(inst).binary(op, left, right))
        } else {
            (fits || left_range.span | right_range.span == 0).then_some(Value::bool(!fits))
        }
    }

    /// An aggregate put together from all the members of another, in order.
    fn rebuilt_aggregate(&self, inst: Inst) -> Option<Value> {
        let ty = self.editor.ty(inst);
        let (mut rest, mut original) = (Value::from(inst), None);
        for position in (0..self.cx.member_count(ty).filter(|&count| count <= 8)?).rev() {
            let &[whole, member, index] = self.editor.operands(self.defined_by(rest, Op::InsertValue)?) else {
                return None;
            };
            let &[source, read] = self.editor.operands(self.defined_by(member, Op::ExtractValue)?) else { return None };
            if read != index
                || self.cx.as_unsigned(index) != Some(position.into())
                || *original.get_or_insert(source) != source
            {
                return None;
            }
            rest = whole;
        }
        original.filter(|&original| self.editor.value_type(original) == ty)
    }
}
