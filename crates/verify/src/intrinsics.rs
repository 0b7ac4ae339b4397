//! Calls of intrinsics: their signatures, and the rules that a signature cannot express.

use limpid_ir::*;

use crate::calls::Call;
use crate::function::Body;
use crate::{Check, Verifier, ensure};

/// A called intrinsic.
#[derive(Clone, Copy)]
pub struct Callee<'a> {
    /// Without `llvm.`.
    pub name: &'a [u8],
    ty: Type,
    attrs: Attrs,
    signature: Option<IntrinsicSignature>,
    fits_signature: bool,
}

const ROUNDING_MODES: [&str; 6] =
    ["round.tonearest", "round.downward", "round.upward", "round.towardzero", "round.tonearestaway", "round.dynamic"];
const EXCEPTION_MODES: [&str; 3] = ["fpexcept.ignore", "fpexcept.maytrap", "fpexcept.strict"];

impl<'a> Verifier<'a> {
    #[inline]
    pub(crate) fn intrinsic_callee(&mut self, callee: Value) -> Option<Callee<'a>> {
        let cx = self.cx;
        let (name, ty, attrs) = match cx.constant(callee)? {
            Constant::Global(global) => {
                let data = cx.global(global);
                let header = data.as_function().filter(|header| header.intrinsic != Intrinsic::None)?;
                (&*data.name, data.value_type, header.attrs)
            }
            Constant::External { name, signature } => (name, signature, Attrs::default()),
            _ => return None,
        };
        *self.intrinsics.entry(callee).or_insert_with(|| {
            let signature = IntrinsicSignature::of(name);
            let fits_signature = signature.is_none_or(|signature| signature.overloads(cx, ty).is_some());
            Some(Callee { name: name.strip_prefix(b"llvm.")?, ty, attrs, signature, fits_signature })
        })
    }

    pub(crate) fn intrinsic_call(&mut self, body: &mut Body<'_>, call: Call<'_>, callee: Callee<'_>) -> Check {
        let cx = self.cx;
        let is_known = callee.signature.is_some();
        require!(
            !is_known || call.site.signature == callee.ty,
            "the intrinsic is declared as {}",
            self.show(callee.ty)
        );
        require!(
            callee.fits_signature,
            "llvm.{} cannot have type {}",
            callee.name.escape_ascii(),
            self.show(callee.ty)
        );
        let declared = cx.attrs(callee.attrs);
        for (index, &argument) in call.arguments.iter().enumerate() {
            let is_immediate = match callee.signature {
                Some(signature) => signature.is_immediate(index),
                None => declared.param(index).has(AttrKind::ImmArg),
            };
            require!(!is_immediate || self.is_number(argument), "argument {index} must be a constant number");
            require!(
                is_immediate || !is_known || !call.attrs.param(index).has(AttrKind::ImmArg),
                "argument {index} is not 'immarg'"
            );
        }
        match callee.signature {
            Some(signature) => {
                if !matches!(body.function.op(call.inst), Op::Call(..)) {
                    let may_unwind = matches!(signature.stem, "donothing" | "experimental.gc.statepoint");
                    require!(may_unwind, "this intrinsic can only be called with 'call'");
                }
                self.value_rules(call, signature.stem)?;
                self.placement_rules(body, call, signature.stem)
            }
            None => self.target_intrinsic(body, call, callee.name),
        }
    }

    pub(crate) fn is_number(&self, value: Value) -> bool {
        matches!(self.cx.constant(value), Some(Constant::Int(_) | Constant::WideInt(_) | Constant::Float(_)))
    }

    fn metadata_argument(&self, value: Value) -> Option<Md> {
        match self.cx.constant(value)? {
            Constant::Metadata(md) => Some(md),
            _ => None,
        }
    }

    fn string_argument(&self, value: Value) -> &'a str {
        let bytes = self.metadata_argument(value).and_then(|md| self.cx.md_string(md));
        bytes.and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
    }

    /// The rules about types and constant arguments.
    fn value_rules(&self, call: Call<'_>, stem: &str) -> Check {
        let (cx, result, types) = (self.cx, call.signature.result, call.types);
        let number = |index: usize| cx.as_unsigned(call.arguments[index]).unwrap_or(u128::MAX);
        let length = |ty| cx.vector_shape(ty).map_or(1, |(length, _)| u128::from(length));
        let is_same_shape = || cx.vector_shape(result) == cx.vector_shape(types[0]);
        let bits = |ty| cx.bits_of(cx.scalar_type(ty));
        match stem {
            "bswap" => ensure(bits(result) % 16 == 0, "bswap needs an even number of bytes"),
            "prefetch" => {
                ensure(number(1) <= 1 && number(2) <= 3 && number(3) <= 1, "a prefetch's hints are out of range")
            }
            "is.fpclass" | "vp.is.fpclass" => ensure(number(1) < 0x400, "this is no set of floating-point classes"),
            "scmp" | "ucmp" => {
                ensure(is_same_shape() && bits(result) >= 2, "the result needs two bits for each pair of operands")
            }
            "lround" | "llround" | "lrint" | "llrint" | "fptosi.sat" | "fptoui.sat" => {
                ensure(is_same_shape(), "the argument and the result must be equally long")
            }
            "ptrmask" => {
                let space = cx.scalar_type(result).address_space();
                let mask = space.map(|space| cx.with_scalar_type(result, Type::int(cx.layout.index_bits(space))));
                ensure(mask == Some(types[1]), "ptrmask needs pointers, and a mask as wide as their index")
            }
            "get.dynamic.area.offset" => {
                let width = cx.layout.pointer_bits(cx.layout.alloca_address_space);
                ensure(result == Type::int(width), "the offset must be as wide as a stack pointer")
            }
            "smul.fix" | "sdiv.fix" | "smul.fix.sat" | "sdiv.fix.sat" => {
                ensure(number(2) < bits(result).into(), "the scale is too large")
            }
            "umul.fix" | "udiv.fix" | "umul.fix.sat" | "udiv.fix.sat" => {
                ensure(number(2) <= bits(result).into(), "the scale is too large")
            }
            "threadlocal.address" => {
                let is_thread_local =
                    call.arguments[0].as_global().is_some_and(|global| cx.global(global).tls.is_some());
                ensure(is_thread_local, "the argument must be a thread-local global")
            }
            "experimental.noalias.scope.decl" => {
                let list = self.metadata_argument(call.arguments[0]);
                require!(
                    list.and_then(|list| cx.node(list)).is_some_and(|list| list.operands().len() == 1),
                    "this declares exactly one scope"
                );
                list.map_or(Ok(()), |list| self.scope_list(list))
            }
            "experimental.memset.pattern" => ensure(cx.is_sized(types[1]), "the pattern must have a size"),
            "fptrunc.round" => ensure(
                ROUNDING_MODES[..5].contains(&self.string_argument(call.arguments[1])),
                "this needs a fixed rounding mode",
            ),
            "get.active.lane.mask" => ensure(cx.scalar_type(result) == Type::I1, "a mask is a vector of i1"),
            "experimental.get.vector.length" => {
                ensure(cx.as_signed(call.arguments[1]) > Some(0), "the vector length must be positive")
            }
            "stepvector" => {
                ensure(cx.scalar_type(result).int_bits() >= Some(8), "stepvector makes integers of at least 8 bits")
            }
            "vector.insert" | "vector.extract" => {
                let (whole, part, start) =
                    if stem == "vector.insert" { (result, types[1], number(2)) } else { (types[0], result, number(1)) };
                let is_scalable = |ty| cx.type_contents(ty).contains(TypeContents::SCALABLE);
                require!(cx.scalar_type(whole) == cx.scalar_type(part), "the vectors must have one element type");
                require!(start % length(part) == 0, "the index must be a multiple of the part's length");
                ensure(
                    is_scalable(whole) != is_scalable(part) || start + length(part) <= length(whole),
                    "the part overruns the vector",
                )
            }
            "matrix.transpose" => ensure(number(1) * number(2) == length(result), "the matrix does not fit its vector"),
            "matrix.multiply" => {
                let sizes = [number(2) * number(3), number(3) * number(4), number(2) * number(4)];
                ensure(sizes == [types[0], types[1], result].map(length), "a matrix does not fit its vector")
            }
            "matrix.column.major.load" => {
                ensure(number(3) * number(4) == length(result), "the matrix does not fit its vector")
            }
            "matrix.column.major.store" => {
                ensure(number(4) * number(5) == length(types[0]), "the matrix does not fit its vector")
            }
            _ if stem.starts_with("vector.reduce.") => {
                let is_float = stem.starts_with("vector.reduce.f");
                ensure(
                    if is_float { result.is_float() } else { result.is_int() },
                    "this reduction is for the other kind of number",
                )
            }
            _ if stem.ends_with(".element.unordered.atomic") => {
                let size = number(3);
                let is_aligned =
                    |index| call.attrs.param(index).int(AttrKind::Align).is_some_and(|align| u128::from(align) >= size);
                require!(size.is_power_of_two(), "the element size must be a power of two");
                ensure(
                    (0..2).all(|index| !types[index].is_pointer() || is_aligned(index)),
                    "each pointer must be aligned for an element",
                )
            }
            _ => match (stem.strip_prefix("experimental.constrained."), stem.strip_prefix("vp.")) {
                (Some("trunc"), _) => self.constrained_modes(call, "trunc"),
                (Some(operation), _) => {
                    self.constrained_modes(call, operation).and_then(|()| self.conversion(call, operation))
                }
                (_, Some(operation)) => self.conversion(call, operation),
                _ => Ok(()),
            },
        }
    }

    /// Checks an intrinsic that stands for the cast or comparison `operation`; others pass.
    fn conversion(&self, call: Call<'_>, operation: &str) -> Check {
        let (from, to) = (call.types[0], call.signature.result);
        let predicate = || self.string_argument(call.arguments[2]);
        let is_valid = match operation {
            "fcmp" | "fcmps" => {
                self.cx.scalar_type(from).is_float() && FloatPredicate::from_name(predicate()).is_some()
            }
            "icmp" => IntPredicate::from_name(predicate()).is_some(),
            _ => Op::CASTS.iter().all(|&op| op.name() != operation || self.cx.is_valid_cast(op, from, to)),
        };
        require!(is_valid, "these are not valid operands for {operation}");
        Ok(())
    }

    fn constrained_modes(&self, call: Call<'_>, operation: &str) -> Check {
        let modes = call.arguments.iter().zip(call.types).rev().take_while(|&(_, &ty)| ty == Type::METADATA);
        let mut modes = modes.map(|(&mode, _)| self.string_argument(mode));
        require!(modes.next().is_some_and(|mode| EXCEPTION_MODES.contains(&mode)), "unknown exception behaviour");
        ensure(
            operation.starts_with("fcmp") || modes.all(|mode| ROUNDING_MODES.contains(&mode)),
            "unknown rounding mode",
        )
    }

    /// The rules about the function and the instructions around the call.
    fn placement_rules(&self, body: &mut Body<'_>, call: Call<'_>, stem: &str) -> Check {
        let (cx, function) = (self.cx, body.function);
        let is_alloca = |value: Value| matches!(body.op_of(value), Some(Op::Alloca(..)));
        let has_deopt_state = || call.site.bundles.iter().any(|bundle| *bundle.0 == *b"deopt");
        match stem {
            "lifetime.start" | "lifetime.end" => {
                let slot = call.arguments[0];
                ensure(is_alloca(slot) || cx.is_undef_or_poison(slot), "a lifetime marker needs an alloca")
            }
            "va_start" => ensure(body.signature.variadic, "va_start needs a variadic function"),
            "assume" => self
                .bundles(function, call.inst)
                .try_for_each(|(tag, operands)| self.assumption(function, tag, operands)),
            "vector.splice" | "vector.splice.left" | "vector.splice.right" => {
                let (length, is_scalable) = cx.vector_shape(call.signature.result).unwrap_or_default();
                let least_scale = body.attrs.function.int(AttrKind::VScaleRange).filter(|_| is_scalable);
                let lanes = u64::from(length) * least_scale.map_or(1, |range| range >> 32);
                let fits = cx.as_signed(call.arguments[2]).is_some_and(|offset| offset.unsigned_abs() <= lanes);
                ensure(fits, "the offset is beyond the lanes that the vector is sure to have")
            }
            "gcroot" => {
                require!(
                    is_alloca(call.arguments[0]) && call.arguments[1].is_constant(),
                    "a root is an alloca and a constant"
                );
                ensure(body.header.gc.is_some(), "this needs a function with a garbage collector")
            }
            "gcread" | "gcwrite" | "experimental.gc.result" | "experimental.gc.relocate" => {
                ensure(body.header.gc.is_some(), "this needs a function with a garbage collector")
            }
            "experimental.gc.statepoint" => {
                let target = call.attrs.param(2).ty(AttrKind::ElementType).and_then(|ty| cx.as_function_type(ty));
                require!(target.is_some(), "a statepoint's target needs its function type as 'elementtype'");
                ensure(body.header.gc.is_some(), "this needs a function with a garbage collector")
            }
            "localescape" => {
                require!(
                    function.block_of(call.inst) == Some(function.entry()),
                    "localescape belongs in the entry block"
                );
                require!(
                    call.arguments.iter().all(|&slot| is_alloca(slot) || cx.is_zero(slot)),
                    "only allocas can escape"
                );
                ensure(!std::mem::replace(&mut body.has_local_escape, true), "a function can have only one localescape")
            }
            "experimental.guard" => ensure(has_deopt_state(), "a guard needs a \"deopt\" bundle"),
            "experimental.deoptimize" => {
                require!(has_deopt_state(), "deoptimize needs a \"deopt\" bundle");
                let is_returned = function.next_inst(call.inst).is_some_and(|next| {
                    function.op(next) == Op::Ret
                        && function.operands(next).iter().all(|&value| value == call.inst.into())
                });
                ensure(is_returned, "deoptimize must be followed by a return of its result")
            }
            "call.preallocated.arg" => {
                ensure(call.attrs.function.has(AttrKind::Preallocated), "this call needs the attribute 'preallocated'")
            }
            _ => {
                body.has_convergence_tokens |= stem.starts_with("experimental.convergence.");
                Ok(())
            }
        }
    }

    fn assumption(&self, function: &Function, tag: &[u8], operands: &[Value]) -> Check {
        let types: Vec<Type> = operands.iter().map(|&operand| function.type_of(self.cx, operand)).collect();
        let fits = match (tag, &types[..]) {
            (b"ignore", _) => true,
            (b"separate_storage", [first, second]) => first.is_pointer() && second.is_pointer(),
            (b"align", [pointer, numbers @ ..]) => {
                pointer.is_pointer() && (1..=2).contains(&numbers.len()) && numbers.iter().all(|number| number.is_int())
            }
            _ => match str::from_utf8(tag).ok().and_then(AttrKind::from_name) {
                Some(kind) if kind.payload() == AttrPayload::Int => matches!(types[..], [_, number] if number.is_int()),
                Some(_) => types.len() <= 1,
                None => tag == b"nocapture",
            },
        };
        require!(fits, "\"{}\" with these operands is nothing that can be assumed", tag.escape_ascii());
        Ok(())
    }
}
