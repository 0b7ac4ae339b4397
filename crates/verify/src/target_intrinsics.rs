//! Intrinsics of targets that limpid has no back end for. It knows their signatures only from their declarations,
//! and checks the arguments of the families listed here.

use limpid_ir::*;

use crate::calls::Call;
use crate::function::Body;
use crate::{Check, Verifier};

#[derive(Clone, Copy)]
enum Rule {
    Constant,
    /// A constant from the first bound to the second, in steps of the third number.
    Steps(u128, u128, u128),
    /// A pointer with an `elementtype`.
    TypedPointer,
    /// A pointer into one of these address spaces.
    Space(&'static [u32]),
    /// A parameter of the caller that is `inreg`.
    RegisterParameter,
    /// A vector of `i32`, of one of these lengths.
    Words(&'static [u32]),
}

use Rule::*;

/// Starts of names, and rules for the arguments at the given positions.
const FAMILIES: &[(&[&str], &[usize], Rule)] = &[
    (&["aarch64.ldxr.", "aarch64.ldaxr.", "arm.ldrex.", "arm.ldaex."], &[0], TypedPointer),
    (&["aarch64.stxr.", "aarch64.stlxr.", "arm.strex.", "arm.stlex."], &[1], TypedPointer),
    (&["preserve.array.access.index", "preserve.struct.access.index"], &[0], TypedPointer),
    (&["arm.cdp"], &[0, 1, 2, 3, 4, 5], Constant),
    (&["amdgcn.cs.chain"], &[4], Constant),
    (&["amdgcn.init.exec.from.input"], &[0], RegisterParameter),
    (&["amdgcn.s.prefetch.data"], &[0], Space(&[0, 1, 4, 6])),
    (&["amdgcn.mfma.scale."], &[0, 1], Words(&[4, 6, 8])),
    (&["amdgcn.raw.buffer.load", "amdgcn.raw.ptr.buffer.load"], &[3], Constant),
    (&["amdgcn.struct.buffer.load", "amdgcn.struct.ptr.buffer.load"], &[4], Constant),
    (&["loongarch.dbar", "loongarch.ibar", "loongarch.break", "loongarch.syscall"], &[0], Constant),
    (&["nvvm.fence.proxy.tensormap_generic.acquire."], &[1], Steps(128, 128, 1)),
    (&["nvvm.setmaxnreg."], &[0], Steps(24, 256, 8)),
    (&["s390.lcbb", "s390.vlbb"], &[1], Constant),
];

impl Verifier<'_> {
    pub(crate) fn target_intrinsic(&self, body: &Body<'_>, call: Call<'_>, name: &[u8]) -> Check {
        let cx = self.cx;
        let families = FAMILIES.iter().filter(|family| family.0.iter().any(|start| name.starts_with(start.as_bytes())));
        for (index, rule) in
            families.flat_map(|&(_, positions, rule)| positions.iter().map(move |&index| (index, rule)))
        {
            let (Some(&argument), Some(&ty)) = (call.arguments.get(index), call.types.get(index)) else {
                fail!("this intrinsic needs more arguments");
            };
            match rule {
                Constant => require!(self.is_number(argument), "argument {index} must be a constant number"),
                Steps(least, most, step) => {
                    let fits = cx
                        .as_unsigned(argument)
                        .is_some_and(|number| (least..=most).contains(&number) && number % step == 0);
                    require!(fits, "argument {index} must be a constant multiple of {step} from {least} to {most}");
                }
                TypedPointer => require!(
                    call.attrs.param(index).has(AttrKind::ElementType),
                    "argument {index} needs an 'elementtype'"
                ),
                Space(spaces) => {
                    let fits = ty.address_space().is_some_and(|space| spaces.contains(&space));
                    require!(fits, "argument {index} must point into one of the address spaces {spaces:?}");
                }
                RegisterParameter => {
                    let param = argument.as_inst().filter(|&inst| body.function.op(inst) == Op::Param);
                    let fits = param.is_some_and(|param| body.attrs.param(param.index()).has(AttrKind::InReg));
                    require!(fits, "argument {index} must be an 'inreg' parameter of the caller");
                }
                Words(lengths) => {
                    let fits = cx
                        .as_vector(ty)
                        .is_some_and(|(element, length)| element == Type::I32 && lengths.contains(&length));
                    require!(fits, "argument {index} must be a vector of i32 whose length is one of {lengths:?}");
                }
            }
        }
        Ok(())
    }
}
