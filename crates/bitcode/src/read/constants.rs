//! Blocks of constants. One may name a later one, so those with operands are built when the block ends.

use limpid_ir::*;
use smallvec::SmallVec;

use super::fields::{Fields, int_type};
use super::{Reader, Result, fail, lookup};
use crate::codes::{block, constant};
use crate::encoding::{BINARY_OPS, CASTS, decode_flags, decode_signed, flag_bits};

enum Shape {
    Aggregate,
    PtrAuth,
    Expr(Op, Flags, Option<(i64, i64)>),
}

struct Pending {
    shape: Shape,
    operands: SmallVec<[u64; 4]>,
}

enum Parsed {
    Done(Value),
    Pending(Pending),
}

/// The constants of one block, by position.
enum State {
    Waiting(Pending),
    /// On the stack of constants being built.
    Building,
    Done {
        depth: usize,
    },
}

impl Reader<'_> {
    pub(super) fn constant_block(&mut self) -> Result<()> {
        let (first, mut ty) = (self.values.len(), Type::I32);
        let mut states = Vec::new();
        self.records(block::CONSTANTS, |reader, code, mut fields| {
            if code == constant::SET_TYPE {
                ty = reader.ty(&mut fields)?;
                let is_function = reader.module.context.as_function_type(ty).is_some();
                let is_invalid = is_function || matches!(ty, Type::VOID | Type::LABEL | Type::METADATA);
                return if is_invalid { fail("invalid type for a constant") } else { Ok(()) };
            }
            let (value, state) = match reader.constant_record(ty, code, fields)? {
                Parsed::Done(value) => (value, State::Done { depth: 0 }),
                Parsed::Pending(pending) => (Value::FALSE, State::Waiting(pending)),
            };
            reader.values.push((value, ty));
            states.push(state);
            Ok(())
        })?;
        (0..states.len()).try_for_each(|position| self.build_with_operands(first, position, &mut states))
    }

    fn build_with_operands(&mut self, first: usize, root: usize, states: &mut [State]) -> Result<()> {
        let start =
            |states: &mut [State], position: usize| match std::mem::replace(&mut states[position], State::Building) {
                State::Waiting(pending) => Ok((position, pending, 0, 0)),
                _ => fail("a constant contains itself"),
            };
        if let State::Done { .. } = states[root] {
            return Ok(());
        }
        let mut stack: SmallVec<[_; 2]> = smallvec::smallvec![start(states, root)?];
        while let Some((position, pending, next, depth)) = stack.last_mut() {
            let Some(&id) = pending.operands.get(*next) else {
                if *depth > NESTING_LIMIT {
                    return fail(format!("a constant is nested more than {NESTING_LIMIT} deep"));
                }
                self.values[first + *position].0 = self.build(self.values[first + *position].1, pending)?;
                states[*position] = State::Done { depth: *depth };
                stack.pop();
                continue;
            };
            let operand = (id as usize).wrapping_sub(first);
            match states.get(operand) {
                None => (*next, *depth) = (*next + 1, 1.max(*depth)),
                Some(State::Done { depth: inner }) => (*next, *depth) = (*next + 1, (inner + 1).max(*depth)),
                Some(_) => stack.push(start(states, operand)?),
            }
        }
        Ok(())
    }

    fn build(&self, ty: Type, pending: &Pending) -> Result<Value> {
        let cx = &self.module.context;
        let mut operands: SmallVec<[Value; 8]> =
            pending.operands.iter().map(|&id| self.constant(id)).collect::<Result<_>>()?;
        Ok(match pending.shape {
            Shape::Aggregate => {
                let fits = |(index, &member)| cx.member_type(ty, index) == Some(cx.constant_type(member));
                if !has_members(cx, ty, operands.len()) || !(0..).zip(&operands).all(fits) {
                    return fail("the members of a constant do not match its type");
                }
                cx.aggregate(ty, &operands)
            }
            Shape::PtrAuth => {
                operands.resize(5, cx.zero(Type::PTR));
                cx.intern_constant(ty, Constant::PtrAuth(&operands))
            }
            Shape::Expr(op, flags, in_range) => match splat_lane(cx, op, &operands).filter(|_| is_scalable(cx, ty)) {
                Some(lane) => cx.splat(ty, lane),
                // Typed pointers needed casts that now change nothing.
                None if op == Op::BitCast && cx.constant_type(operands[0]) == ty => operands[0],
                None => cx.intern_constant(
                    ty,
                    Constant::Expr(&ConstExpr { op, flags, operands: operands[..].into(), in_range }),
                ),
            },
        })
    }

    fn constant_record(&mut self, ty: Type, code: u32, mut fields: Fields<'_>) -> Result<Parsed> {
        let cx = &self.module.context;
        Ok(Parsed::Done(match code {
            constant::NULL => cx.zero(ty),
            constant::UNDEF => cx.undef(ty),
            constant::POISON => cx.poison(ty),
            constant::INTEGER if ty.is_int() => cx.int(ty, decode_signed(fields.next()?) as u64 as u128),
            constant::INTEGER | constant::WIDE_INTEGER | constant::FLOAT => {
                let (scalar, lanes) = cx.as_vector(ty).unwrap_or((ty, 1));
                self.claim(u64::from(lanes) - 1, "vector lanes")?;
                let cx = &self.module.context;
                match (code == constant::FLOAT, scalar.float_bits()) {
                    (false, _) if scalar.is_int() => cx.splat(ty, fields.wide_int(cx, scalar)),
                    (true, Some(width)) => {
                        let (first, second) = (u128::from(fields.next()?), u128::from(fields.or_zero()));
                        let bits = if width == 80 { first << 16 | second & 0xffff } else { second << 64 | first };
                        cx.float(ty, truncate(bits, width))
                    }
                    _ => return fail("a number does not match its type"),
                }
            }
            constant::STRING | constant::C_STRING | constant::DATA => {
                let terminator = (code == constant::C_STRING).then_some(&0);
                let length = fields.0.len() + usize::from(terminator.is_some());
                let is_sequence = cx.as_struct(ty).is_none() && has_members(cx, ty, length);
                let Some(size) = cx.member_type(ty, 0).and_then(data_element_size).filter(|_| is_sequence) else {
                    return fail("the data of a constant does not match its type");
                };
                let mut bytes = Vec::with_capacity(length * size);
                for element in fields.0.iter().chain(terminator) {
                    bytes.extend(element.to_le_bytes().into_iter().take(size));
                }
                cx.data(ty, &bytes)
            }
            constant::BLOCK_ADDRESS => {
                let (function, label) = (self.named_global(&mut fields)?, fields.narrow::<u32>()?.min(u32::MAX - 1));
                self.addressed_blocks.push((function, label));
                cx.intern_constant(ty, Constant::BlockAddress { function, label })
            }
            constant::DSO_LOCAL_EQUIVALENT => {
                cx.intern_constant(ty, Constant::DsoLocalEquivalent(self.named_global(&mut fields)?))
            }
            constant::NO_CFI => cx.intern_constant(ty, Constant::NoCfi(self.named_global(&mut fields)?)),
            constant::INLINE_ASM => {
                let (signature, bits) = (self.signature(&mut fields)?, fields.next()?);
                let [side_effects, align_stack, intel_dialect, can_unwind] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
                let (text, constraints) = (fields.length_prefixed()?, fields.length_prefixed()?);
                let asm =
                    InlineAsm { signature, text, constraints, side_effects, align_stack, intel_dialect, can_unwind };
                cx.intern_constant(ty, Constant::InlineAsm(&asm))
            }
            _ => return self.compound_record(code, fields).map(Parsed::Pending),
        }))
    }

    /// A global, after its type.
    fn named_global(&self, fields: &mut Fields<'_>) -> Result<Global> {
        fields.next()?;
        self.known_value(fields.next()?)?.0.as_global().map_or_else(|| fail("expected a global"), Ok)
    }

    #[inline]
    pub(super) fn signature(&self, fields: &mut Fields<'_>) -> Result<Type> {
        let ty = self.ty(fields)?;
        if self.module.context.as_function_type(ty).is_some() { Ok(ty) } else { fail("expected a function type") }
    }

    fn compound_record(&self, code: u32, mut fields: Fields<'_>) -> Result<Pending> {
        let expr = |op, bits, operands: &[u64]| {
            Ok(Pending { shape: Shape::Expr(op, decode_flags(flag_bits(op), bits), None), operands: operands.into() })
        };
        // Records also give some operands' types, which the operands themselves tell.
        match (code, fields.0) {
            (constant::AGGREGATE, members) => Ok(Pending { shape: Shape::Aggregate, operands: members.into() }),
            (constant::OLD_PTR_AUTH, operands @ [_, _, _, _]) | (constant::PTR_AUTH, operands @ [_, _, _, _, _]) => {
                Ok(Pending { shape: Shape::PtrAuth, operands: operands.into() })
            }
            (constant::BINARY, &[op, left, right, ref bits @ ..]) => {
                expr(lookup(&BINARY_OPS, op, "operation")?.0, Fields(bits).or_zero(), &[left, right])
            }
            (constant::CAST, &[op, _, value, ..]) => expr(*lookup(&CASTS, op, "cast")?, 0, &[value]),
            (constant::EXTRACT_ELEMENT, &[_, vector, _, index]) => expr(Op::ExtractElement, 0, &[vector, index]),
            (constant::INSERT_ELEMENT, &[vector, lane, _, index]) => expr(Op::InsertElement, 0, &[vector, lane, index]),
            (constant::SHUFFLE, operands @ [_, _, _]) => expr(Op::ShuffleVector, 0, operands),
            (constant::RESIZING_SHUFFLE, &[_, first, second, mask]) => {
                expr(Op::ShuffleVector, 0, &[first, second, mask])
            }
            (
                constant::GEP
                | constant::IN_RANGE_GEP
                | constant::OLD_GEP
                | constant::OLD_INBOUNDS_GEP
                | constant::OLD_IN_RANGE_GEP,
                _,
            ) => {
                let op = Op::Gep(self.ty(&mut fields)?);
                let bits = match code {
                    constant::OLD_GEP | constant::OLD_INBOUNDS_GEP => u64::from(code == constant::OLD_INBOUNDS_GEP),
                    constant::OLD_IN_RANGE_GEP => fields.next()? & 1,
                    _ => fields.next()?,
                };
                let mut in_range = None;
                if code == constant::IN_RANGE_GEP {
                    let ty = int_type(fields.next()?)?;
                    in_range = Some(fields.signed_range(&self.module.context, ty)?);
                }
                let (pairs @ [_, ..], []) = fields.0.as_chunks::<2>() else { return fail("malformed getelementptr") };
                let shape = Shape::Expr(op, decode_flags(flag_bits(op), bits), in_range);
                Ok(Pending { shape, operands: pairs.iter().map(|pair| pair[1]).collect() })
            }
            _ => fail(format!("unknown or malformed kind of constant {code}")),
        }
    }
}

fn is_scalable(cx: &Context, ty: Type) -> bool {
    matches!(cx.compound(ty), Some(Compound::Vector { scalable: true, .. }))
}

fn has_members(cx: &Context, ty: Type, count: usize) -> bool {
    cx.member_count(ty) == Some(count as u64) && !is_scalable(cx, ty)
}

/// Bitcode spells a scalable splat as an insertion into lane zero and a shuffle with a zero mask.
fn splat_lane(cx: &Context, op: Op, operands: &[Value]) -> Option<Value> {
    let (Op::ShuffleVector, &[inserted, _, mask]) = (op, operands) else { return None };
    let Constant::Expr(insertion) = cx.constant(inserted)? else { return None };
    let (Op::InsertElement, &[_, lane, index]) = (insertion.op, &insertion.operands[..]) else { return None };
    (cx.is_zero(mask) && cx.is_zero(index)).then_some(lane)
}
