//! Calls: arguments, operand bundles, guaranteed tail calls and inline assembly.

use limpid_ir::*;

use crate::function::Body;
use crate::globals::is_entry_point;
use crate::{Check, Verifier, ensure};

/// One call, invoke or callbr.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub inst: Inst,
    pub site: &'a CallSiteData,
    pub attrs: &'a AttrList,
    pub signature: &'a FunctionType,
    pub arguments: &'a [Value],
    pub types: &'a [Type],
}

/// The attributes that decide how an argument is passed.
const PASSING: [AttrKind; 10] = {
    use AttrKind::*;
    [StructRet, ByVal, InAlloca, InReg, AlignStack, SwiftSelf, SwiftAsync, SwiftError, Preallocated, ByRef]
};

impl<'a> Verifier<'a> {
    /// The tag and operands of each bundle of a call.
    pub(crate) fn bundles<'f>(
        &self,
        function: &'f Function,
        inst: Inst,
    ) -> impl Iterator<Item = (&'a [u8], &'f [Value])> + use<'a, 'f> {
        let mut rest = &function.operands(inst)[1 + function.call_args(self.cx, inst).len()..];
        let bundles = function.op(inst).call_site().map_or(&[][..], |site| &self.cx.call_site(site).bundles);
        bundles.iter().map(move |(tag, count)| (&**tag, rest.split_off(..*count as usize).unwrap_or_default()))
    }

    /// `operand_types` starts with the callee's.
    pub(crate) fn call(&mut self, body: &mut Body<'_>, inst: Inst, site_id: CallSite, operand_types: &[Type]) -> Check {
        let (cx, function) = (self.cx, body.function);
        let site = cx.call_site(site_id);
        let Some(signature) = cx.as_function_type(site.signature) else { fail!("a call needs a function type") };
        let bundled: usize = site.bundles.iter().map(|bundle| bundle.1 as usize).sum();
        require!(operand_types.len() > bundled && operand_types[0].is_pointer(), "the callee must be a pointer");
        let (callee, arguments) = (function.operand(inst, 0), function.call_args(cx, inst));
        let types = &operand_types[1..][..arguments.len()];
        let call = Call { inst, site, attrs: cx.attrs(site.attrs), signature, arguments, types };
        self.call_types(call, function.ty(inst))?;
        for &argument in arguments {
            self.constant(argument)?;
        }
        if self.checked_call_sites.insert(site_id)
            || (signature.variadic && call.attrs.params.len() > signature.params.len())
        {
            self.call_site(call)?;
        }

        match (cx.constant(callee), self.intrinsic_callee(callee)) {
            (_, Some(intrinsic)) => self.intrinsic_call(body, call, intrinsic)?,
            (Some(Constant::InlineAsm(asm)), _) => self.inline_assembly(body, call, asm)?,
            _ => {
                self.constant(callee)?;
                require!(!matches!(function.op(inst), Op::CallBr(_)), "callbr can only call inline assembly");
                self.ordinary_signature(signature.result, types, call.attrs)?;
            }
        }
        if call.attrs.function.has(AttrKind::Speculatable) {
            let is_declared_so = callee.as_global().is_some_and(|callee| {
                cx.function_attrs(callee).function.has(AttrKind::Speculatable)
                    || cx.global(callee).name.starts_with(b"llvm.")
            });
            require!(is_declared_so, "a call is 'speculatable' only if its callee is");
        }
        self.stack_arguments(body, call)?;
        if !site.bundles.is_empty() {
            self.operand_bundles(body, call)?;
        }
        if function.flags(inst).contains(Flags::MUSTTAIL) {
            self.guaranteed_tail_call(body, call)?;
        }
        Ok(())
    }

    fn call_types(&self, Call { signature, types, .. }: Call<'_>, result: Type) -> Check {
        let (wanted, given) = (signature.params.len(), types.len());
        require!(
            given == wanted || (signature.variadic && given > wanted),
            "this passes {given} arguments for {wanted} parameters"
        );
        for (index, (&param, &argument)) in signature.params.iter().zip(types).enumerate() {
            require!(param == argument, "argument {index} has type {}, not {}", self.show(argument), self.show(param));
        }
        ensure(result == signature.result, "the call's type differs from its signature's result")
    }

    /// What depends only on the signature, convention and attributes.
    fn call_site(&self, call: Call<'_>) -> Check {
        require!(!is_entry_point(call.site.conv), "a function with this calling convention cannot be called");
        self.attribute_list(call.attrs, call.signature, call.types)?;
        // A vector is aligned to its size.
        let mut passed = call.signature.params.iter().chain([&call.signature.result]);
        let is_passable =
            |&ty: &Type| self.cx.as_vector(ty).is_none() || self.cx.store_size_of(ty) <= Align::MAX.bytes();
        ensure(passed.all(is_passable), "a value that needs more than 4 GiB of alignment cannot be passed")
    }

    /// Rules out the types and attributes that only intrinsics may have.
    pub(crate) fn ordinary_signature(&self, result: Type, params: &[Type], attrs: &AttrList) -> Check {
        let is_special = |ty: &&Type| matches!(**ty, Type::METADATA | Type::TOKEN | Type::X86_AMX | Type::LABEL);
        if let Some(&ty) = params.iter().chain([&result]).find(is_special) {
            fail!("only an intrinsic can take or return {}", self.show(ty));
        }
        let is_for_intrinsics = |set: &AttrSet| set.has(AttrKind::ImmArg) || set.has(AttrKind::ElementType);
        ensure(
            !attrs.params.iter().any(is_for_intrinsics),
            "only an intrinsic has 'immarg' or 'elementtype' parameters",
        )
    }

    /// Arguments that must be particular stack slots.
    fn stack_arguments(&self, body: &Body<'_>, call: Call<'_>) -> Check {
        for (set, argument) in call.attrs.params.iter().zip(call.arguments) {
            let slot = argument.as_inst();
            if set.has(AttrKind::SwiftError) {
                require!(
                    slot.is_some_and(|slot| body.is_swift_error(slot)),
                    "a swifterror argument must be a swifterror slot"
                );
            }
            if set.has(AttrKind::InAlloca) && matches!(body.op_of(*argument), Some(Op::Alloca(..))) {
                let is_marked = slot.is_some_and(|slot| body.function.flags(slot).contains(Flags::INALLOCA));
                require!(is_marked, "an inalloca argument needs an inalloca alloca");
            }
            if set.has(AttrKind::Preallocated) {
                let has_bundle = call.site.bundles.iter().any(|bundle| *bundle.0 == *b"preallocated");
                let is_tail = body.function.flags(call.inst).contains(Flags::MUSTTAIL);
                require!(has_bundle != is_tail, "a preallocated argument needs either its bundle or a musttail call");
            }
        }
        Ok(())
    }

    fn operand_bundles(&mut self, body: &mut Body<'_>, call: Call<'_>) -> Check {
        let (cx, function) = (self.cx, body.function);
        for (index, (tag, operands)) in self.bundles(function, call.inst).enumerate() {
            let types: Vec<Type> = operands.iter().map(|&operand| function.type_of(cx, operand)).collect();
            let starts_with_constant = operands.first().is_some_and(|&first| cx.as_unsigned(first).is_some());
            // Its operand is the runtime's function, which may be an intrinsic.
            if tag != b"clang.arc.attachedcall" {
                operands.iter().try_for_each(|&operand| self.constant(operand))?;
            }
            let fits = match tag {
                b"deopt" | b"gc-transition" | b"gc-live" => true,
                b"cfguardtarget" | b"clang.arc.attachedcall" => types.len() == 1,
                b"funclet" => {
                    types.len() == 1 && matches!(body.op_of(operands[0]), Some(Op::CatchPad | Op::CleanupPad))
                }
                b"kcfi" => types == [Type::I32] && starts_with_constant,
                b"ptrauth" => {
                    let is_direct = function
                        .operand(call.inst, 0)
                        .as_global()
                        .is_some_and(|callee| cx.global(callee).as_function().is_some());
                    types == [Type::I32, Type::I64] && starts_with_constant && !is_direct
                }
                b"preallocated" | b"convergencectrl" => types == [Type::TOKEN],
                _ => continue,
            };
            body.has_convergence_tokens |= tag == b"convergencectrl";
            require!(fits, "these are not the operands of a \"{}\" bundle", tag.escape_ascii());
            let is_first = call.site.bundles[..index].iter().all(|earlier| *earlier.0 != *tag);
            require!(is_first, "a call can have only one \"{}\" bundle", tag.escape_ascii());
        }
        Ok(())
    }

    fn guaranteed_tail_call(&self, body: &Body<'_>, call: Call<'_>) -> Check {
        let function = body.function;
        let (caller, callee) = (body.signature, call.signature);
        require!(body.header.conv == call.site.conv, "a musttail call must have its caller's calling convention");
        require!(
            caller.variadic == callee.variadic && caller.result == callee.result,
            "a musttail call must have its caller's result type, and be variadic only if that is"
        );

        let is_assembly = matches!(self.cx.constant(function.operand(call.inst, 0)), Some(Constant::InlineAsm(_)));
        require!(!is_assembly, "inline assembly cannot be a musttail call");

        let mut last = call.inst;
        if let Some(cast) = function.next_inst(last).filter(|&next| function.op(next) == Op::BitCast) {
            require!(function.operands(cast) == [last.into()], "a cast after a musttail call must be of its result");
            last = cast;
        }
        let is_returned = function.next_inst(last).is_some_and(|next| {
            let is_result = |&value: &Value| value == last.into() || self.cx.is_undef_or_poison(value);
            function.op(next) == Op::Ret && function.operands(next).iter().all(is_result)
        });
        require!(is_returned, "a musttail call must be followed by a return of its result");

        // With tailcc and swifttailcc the callee pops its arguments, so the two signatures may differ.
        if matches!(call.site.conv, CallConv(18 | 20)) {
            use AttrKind::*;
            let is_barred =
                |set: &AttrSet| [InAlloca, InReg, SwiftError, Preallocated, ByRef].iter().any(|&kind| set.has(kind));
            let fits = !caller.variadic && !body.attrs.params.iter().chain(&call.attrs.params).any(is_barred);
            return ensure(fits, "a musttail call with this convention cannot pass arguments in that way");
        }
        let is_intrinsic = !matches!(function.op(call.inst), Op::Call(Intrinsic::None, _));
        require!(
            is_intrinsic || caller.params == callee.params,
            "a musttail call must have its caller's parameter types"
        );
        let agrees = |index| {
            let (ours, theirs) = (body.attrs.param(index), call.attrs.param(index));
            let is_in_memory = ours.has(AttrKind::ByVal) || ours.has(AttrKind::ByRef);
            PASSING
                .into_iter()
                .chain(is_in_memory.then_some(AttrKind::Align))
                .all(|kind| ours.get(kind) == theirs.get(kind))
        };
        ensure(
            (0..caller.params.len()).all(agrees),
            "a musttail call must pass each argument as its caller receives it",
        )
    }

    fn inline_assembly(&self, body: &Body<'_>, call: Call<'_>, asm: &InlineAsm) -> Check {
        require!(
            asm.signature == call.site.signature && !call.signature.variadic,
            "the call does not fit its assembly"
        );
        let (mut outputs, mut inputs, mut labels) = (0, 0, 0);
        for constraint in asm.constraints.split(|&byte| byte == b',').filter(|_| !asm.constraints.is_empty()) {
            let is_indirect = match constraint {
                [] => fail!("an assembly constraint is empty"),
                [b'~', ..] => continue,
                [b'!', ..] => {
                    labels += 1;
                    continue;
                }
                [b'=', b'*', ..] | [b'*', ..] => true,
                [b'=', ..] => {
                    outputs += 1;
                    continue;
                }
                _ => false,
            };
            let has_pointee = call.attrs.param(inputs).has(AttrKind::ElementType);
            require!(is_indirect == has_pointee, "exactly the indirect operands of assembly have an 'elementtype'");
            inputs += 1;
        }
        require!(
            inputs == call.arguments.len(),
            "the constraints describe {inputs} arguments, not {}",
            call.arguments.len()
        );
        let results = match self.cx.as_struct(call.signature.result) {
            Some(definition) => definition.fields.len(),
            None => usize::from(call.signature.result != Type::VOID),
        };
        require!(outputs == results, "the constraints describe {outputs} results, not {results}");
        let function = body.function;
        let targets = match (function.op(call.inst), function.block_of(call.inst)) {
            (Op::CallBr(_), Some(block)) => function.successors(block).len() - 1,
            _ => 0,
        };
        require!(labels == targets, "the constraints describe {labels} labels, not {targets}");
        Ok(())
    }
}
