//! The operand and result types of each operation, for instructions and constant expressions alike.

use limpid_ir::*;

use crate::{Check, Verifier, ensure};

impl Verifier<'_> {
    /// `types` are those of `operands`.
    #[inline]
    pub(crate) fn operation(&self, op: Op, ty: Type, flags: Flags, operands: &[Value], types: &[Type]) -> Check {
        let cx = self.cx;
        if flags.intersects(Flags::FAST_MATH) && !matches!(op, Op::FCmp(_)) {
            require!(self.holds_floats(ty), "fast-math flags need a floating-point result");
        }
        let result = match (op, types) {
            (Op::Load(access), &[pointer]) => {
                self.access(ty, pointer, access, [Ordering::Release, Ordering::AcqRel])?;
                ty
            }
            (Op::Store(access), &[value, pointer]) => {
                self.access(value, pointer, access, [Ordering::Acquire, Ordering::AcqRel])?;
                Type::VOID
            }
            (Op::Gep(source), &[pointer, ..]) => self.element_pointer(source, pointer, &operands[1..], &types[1..])?,
            (Op::Br | Op::Unreachable, []) | (Op::Ret, [] | [_]) | (Op::Resume, [_]) => Type::VOID,
            (Op::CondBr, &[condition]) => {
                require!(condition == Type::I1, "a branch needs an i1 condition");
                Type::VOID
            }
            (Op::ICmp(_), &[left, right]) => {
                let scalar = cx.scalar_type(left);
                require!(
                    left == right && (scalar.is_int() || scalar.is_pointer()),
                    "icmp compares integers or pointers"
                );
                cx.with_scalar_type(left, Type::I1)
            }
            (Op::FCmp(_), &[left, right]) => {
                require!(left == right && cx.scalar_type(left).is_float(), "fcmp compares floating-point values");
                cx.with_scalar_type(left, Type::I1)
            }
            (_, &[left, right]) if op.is_int_binary() => {
                require!(left == right && cx.scalar_type(left).is_int(), "{} needs integers of one type", op.name());
                left
            }
            (_, &[left, right]) if op.is_float_binary() => {
                let is_valid = left == right && cx.scalar_type(left).is_float();
                require!(is_valid, "{} needs floating-point values of one type", op.name());
                left
            }
            (_, &[from]) if op.is_cast() => {
                let is_valid = cx.is_valid_cast(op, from, ty);
                require!(is_valid, "{} cannot turn {} into {}", op.name(), self.show(from), self.show(ty));
                ty
            }
            (Op::Alloca(_, allocated), &[count]) => {
                let barred = TypeContents::UNSIZED | TypeContents::NOT_FOR_STACK;
                let fits = !cx.type_contents(allocated).intersects(barred) && allocated != Type::X86_AMX;
                require!(fits, "{} cannot be put on the stack", self.show(allocated));
                require!(count.is_int() && ty.is_pointer(), "an alloca's count must be an integer");
                ty
            }
            (Op::Phi, _) => {
                require!(types.iter().all(|&incoming| incoming == ty), "a phi's values must have its type");
                require!(ty != Type::TOKEN, "a phi cannot have type token");
                ty
            }
            _ => self.rarer_operation(op, ty, operands, types)?,
        };
        require!(ty == result, "the result has type {}, but should have {}", self.show(ty), self.show(result));
        Ok(())
    }

    /// Returns the type that the result should have.
    fn rarer_operation(&self, op: Op, ty: Type, operands: &[Value], types: &[Type]) -> Check<Type> {
        let cx = self.cx;
        let element = |vector| cx.as_vector(vector).map(|(element, _)| element);
        Ok(match (op, types) {
            (Op::Select, &[condition, if_true, if_false]) => {
                require!(if_true == if_false && if_true != Type::TOKEN, "select needs values of one type, not token");
                let fits = condition == Type::I1 || condition == cx.with_scalar_type(if_true, Type::I1);
                require!(fits, "select's condition must be i1, or a vector of i1 as long as the values");
                if_true
            }
            (Op::FNeg, &[value]) => {
                require!(cx.scalar_type(value).is_float(), "fneg needs a floating-point value");
                value
            }
            (Op::Freeze, &[value]) => value,
            (Op::VaArg, [_]) if cx.is_first_class(ty) => ty,
            (Op::ExtractElement, &[vector, index]) => {
                require!(element(vector).is_some() && index.is_int(), "extractelement needs a vector and an integer");
                cx.scalar_type(vector)
            }
            (Op::InsertElement, &[vector, lane, index]) => {
                let fits = element(vector) == Some(lane) && index.is_int();
                require!(fits, "insertelement needs a vector, a value of its element type and an integer");
                vector
            }
            (Op::ShuffleVector, &[first, second, mask]) => {
                require!(first == second && element(first).is_some(), "shufflevector needs two vectors of one type");
                require!(
                    self.is_shuffle_mask(operands[2], mask, first),
                    "the mask must be constant i32 lanes in range"
                );
                cx.with_scalar_type(mask, cx.scalar_type(first))
            }
            (Op::ExtractValue, &[aggregate, _, ..]) => match cx.indexed_type(aggregate, &operands[1..]) {
                Some(member) => member,
                None => fail!("the indices select no member of {}", self.show(aggregate)),
            },
            (Op::InsertValue, &[aggregate, member, _, ..]) => {
                let fits = cx.indexed_type(aggregate, &operands[2..]) == Some(member);
                require!(fits, "the indices select no member of type {}", self.show(member));
                aggregate
            }
            (Op::Fence(access), []) => {
                require!(access.ordering > Ordering::Monotonic, "a fence must be acquire, release, acq_rel or seq_cst");
                Type::VOID
            }
            (Op::CmpXchg(access, on_failure), &[pointer, expected, new]) => {
                let fits = expected == new && (new.is_int() || new.is_pointer());
                require!(fits, "cmpxchg needs two integers or pointers of one type");
                let can_fail_so = matches!(on_failure, Ordering::Monotonic | Ordering::Acquire | Ordering::SeqCst);
                require!(can_fail_so, "the ordering on failure must be monotonic, acquire or seq_cst");
                self.access(new, pointer, access, [Ordering::NotAtomic, Ordering::Unordered])?;
                cx.literal_struct(&[new, Type::I1], false)
            }
            (Op::AtomicRmw(operation, access), &[pointer, value]) => {
                let fits = match operation {
                    RmwOp::Xchg => value.is_int() || value.is_float() || value.is_pointer(),
                    _ if operation.name().starts_with('f') => cx.scalar_type(value).is_float(),
                    _ => value.is_int(),
                };
                require!(fits, "atomicrmw {} does not take {}", operation.name(), self.show(value));
                self.access(value, pointer, access, [Ordering::NotAtomic, Ordering::Unordered])?;
                value
            }
            (Op::Switch, [value, case_types @ ..]) => {
                require!(
                    value.is_int() && case_types.iter().all(|case| case == value),
                    "a switch needs integers of one type"
                );
                let is_number =
                    |&case: &Value| matches!(cx.constant(case), Some(Constant::Int(_) | Constant::WideInt(_)));
                require!(operands[1..].iter().all(is_number), "a case must be a plain constant");
                let mut cases: Vec<u32> = operands[1..].iter().map(|case| case.to_bits()).collect();
                cases.sort_unstable();
                require!(cases.windows(2).all(|pair| pair[0] != pair[1]), "the switch has the same case twice");
                Type::VOID
            }
            (Op::IndirectBr, [address]) if address.is_pointer() => Type::VOID,
            (Op::CatchRet | Op::CleanupRet, [Type::TOKEN]) => Type::VOID,
            (Op::CatchPad | Op::CleanupPad, [Type::TOKEN, ..]) | (Op::CatchSwitch { .. }, [Type::TOKEN]) => Type::TOKEN,
            (Op::LandingPad { .. } | Op::Pack | Op::Part(_), _) => ty,
            _ => fail!("these are not valid operands for {}", op.name()),
        })
    }

    #[inline]
    fn access(&self, value: Type, pointer: Type, access: Access, barred: [Ordering; 2]) -> Check {
        require!(pointer.is_pointer(), "the address must be a pointer, not {}", self.show(pointer));
        require!(self.cx.is_sized(value), "{} has no size, so it cannot be in memory", self.show(value));
        require!(
            !barred.contains(&access.ordering),
            "this access cannot have the ordering '{}'",
            access.ordering.name()
        );
        if access.is_atomic() {
            let (scalar, bits) = (self.cx.scalar_type(value), self.cx.bits_of(value));
            let is_plain = (scalar.is_int() || scalar.is_float() || scalar.is_pointer())
                && !self.cx.type_contents(value).contains(TypeContents::SCALABLE);
            ensure(is_plain, "an atomic access needs integers, pointers or floating-point values")?;
            ensure(bits >= 8 && bits.is_power_of_two(), "the size of an atomic access must be a power of two bytes")?;
        }
        Ok(())
    }

    fn element_pointer(&self, source: Type, pointer: Type, indices: &[Value], types: &[Type]) -> Check<Type> {
        let cx = self.cx;
        require!(cx.scalar_type(pointer).is_pointer(), "getelementptr needs a pointer, or a vector of them");
        let contents = cx.type_contents(source);
        require!(indices.is_empty() || !contents.contains(TypeContents::UNSIZED), "{} has no size", self.show(source));
        let is_scalable_structure = contents.contains(TypeContents::SCALABLE) && cx.as_struct(source).is_some();
        require!(!is_scalable_structure, "getelementptr cannot index a structure of scalable vectors");
        let (mut result, mut current) = (pointer, source);
        for (position, (&index, &index_type)) in indices.iter().zip(types).enumerate() {
            if !index_type.is_int() {
                require!(cx.scalar_type(index_type).is_int(), "an index must be an integer, or a vector of them");
                result = cx.gep_result_type(result, [index_type]);
                require!(cx.vector_shape(result) == cx.vector_shape(index_type), "the vectors must be equally long");
            }
            let member = match cx.compound(current) {
                _ if position == 0 => continue,
                Some(Compound::Struct(definition)) => cx
                    .splat_value(index)
                    .filter(|_| cx.scalar_type(index_type) == Type::I32)
                    .and_then(|field| definition.fields.get(cx.as_unsigned(field)? as usize).copied()),
                _ => cx.member_type(current, 0),
            };
            let Some(member) = member else { fail!("index {position} selects nothing in {}", self.show(current)) };
            current = member;
        }
        Ok(result)
    }

    fn is_shuffle_mask(&self, mask: Value, mask_type: Type, source: Type) -> bool {
        let cx = self.cx;
        let (Some((_, is_scalable)), Some((length, source_is_scalable))) =
            (cx.vector_shape(mask_type), cx.vector_shape(source))
        else {
            return false;
        };
        let is_lane = |&lane: &Value| {
            cx.is_undef_or_poison(lane) || cx.as_unsigned(lane).is_some_and(|lane| lane < 2 * u128::from(length))
        };
        cx.scalar_type(mask_type) == Type::I32
            && is_scalable == source_is_scalable
            && match cx.constant(mask) {
                Some(Constant::Zero | Constant::Undef | Constant::Poison) => true,
                Some(Constant::Aggregate(lanes)) => lanes.iter().all(is_lane),
                _ => false,
            }
    }

    /// Whether `ty` is floating-point values and nothing else.
    pub(crate) fn holds_floats(&self, ty: Type) -> bool {
        match self.cx.compound(ty) {
            Some(&(Compound::Array { element, .. } | Compound::Vector { element, .. })) => self.holds_floats(element),
            Some(Compound::Struct(StructType { name: None, fields, .. })) => fields
                .first()
                .is_some_and(|&first| self.holds_floats(first) && fields.iter().all(|&other| other == first)),
            _ => ty.is_float(),
        }
    }
}
