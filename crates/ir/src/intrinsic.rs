//! The intrinsics that passes and targets know by name.

use crate::{CallSiteData, Compound, Context, Op, Type, Value};

keywords! {
    /// `None` marks an ordinary call, and `Other` an intrinsic that is not listed here.
    #[derive(Default)]
    pub enum Intrinsic {
        #[default] None "", Other "?",
        Memcpy "memcpy", MemcpyInline "memcpy.inline", Memmove "memmove", Memset "memset",
        MemsetInline "memset.inline", LifetimeStart "lifetime.start", LifetimeEnd "lifetime.end",
        InvariantStart "invariant.start", InvariantEnd "invariant.end",
        LaunderInvariantGroup "launder.invariant.group", StripInvariantGroup "strip.invariant.group",
        NoAliasScopeDecl "experimental.noalias.scope.decl", Assume "assume", Expect "expect",
        ExpectWithProbability "expect.with.probability", IsConstant "is.constant", ObjectSize "objectsize",
        FakeUse "fake.use", DoNothing "donothing", SideEffect "sideeffect", Annotation "annotation",
        VarAnnotation "var.annotation", PtrAnnotation "ptr.annotation", Trap "trap", DebugTrap "debugtrap",
        UbsanTrap "ubsantrap", Prefetch "prefetch", ClearCache "clear_cache", ReadCycleCounter "readcyclecounter",
        VaStart "va_start", VaEnd "va_end", VaCopy "va_copy", StackSave "stacksave", StackRestore "stackrestore",
        FrameAddress "frameaddress", ReturnAddress "returnaddress", AddressOfReturnAddress "addressofreturnaddress",
        ThreadLocalAddress "threadlocal.address", ThreadPointer "thread.pointer", PtrMask "ptrmask",
        LoadRelative "load.relative", ReadRegister "read_register", WriteRegister "write_register",
        EhTypeIdFor "eh.typeid.for", SjljSetjmp "eh.sjlj.setjmp", SjljLongjmp "eh.sjlj.longjmp",
        InitTrampoline "init.trampoline", AdjustTrampoline "adjust.trampoline", GetRounding "get.rounding",
        Abs "abs", SMax "smax", SMin "smin", UMax "umax", UMin "umin", SCmp "scmp", UCmp "ucmp", BSwap "bswap",
        BitReverse "bitreverse", CtPop "ctpop", Ctlz "ctlz", Cttz "cttz", FShl "fshl", FShr "fshr",
        SAddOverflow "sadd.with.overflow", UAddOverflow "uadd.with.overflow", SSubOverflow "ssub.with.overflow",
        USubOverflow "usub.with.overflow", SMulOverflow "smul.with.overflow", UMulOverflow "umul.with.overflow",
        SAddSat "sadd.sat", UAddSat "uadd.sat", SSubSat "ssub.sat", USubSat "usub.sat",
        FpToSiSat "fptosi.sat", FpToUiSat "fptoui.sat",
        FAbs "fabs", CopySign "copysign", Sqrt "sqrt", Fma "fma", FMulAdd "fmuladd", MinNum "minnum", MaxNum "maxnum",
        Minimum "minimum", Maximum "maximum", MinimumNum "minimumnum", MaximumNum "maximumnum", Floor "floor",
        Ceil "ceil", FTrunc "trunc", Rint "rint", NearbyInt "nearbyint", Round "round", RoundEven "roundeven",
        LRound "lround", LlRound "llround", LRint "lrint", LlRint "llrint", Sin "sin", Cos "cos", Tan "tan",
        ASin "asin", ACos "acos", ATan "atan", ATan2 "atan2", Sinh "sinh", Cosh "cosh", Tanh "tanh", SinCos "sincos",
        Pow "pow", PowI "powi", Exp "exp", Exp2 "exp2", Exp10 "exp10", Log "log", Log2 "log2", Log10 "log10",
        Ldexp "ldexp", Frexp "frexp", Modf "modf", IsFpClass "is.fpclass", Canonicalize "canonicalize",
        ArithmeticFence "arithmetic.fence", Constrained "experimental.constrained",
        ReduceAdd "vector.reduce.add", ReduceMul "vector.reduce.mul", ReduceAnd "vector.reduce.and",
        ReduceOr "vector.reduce.or", ReduceXor "vector.reduce.xor", ReduceSMax "vector.reduce.smax",
        ReduceSMin "vector.reduce.smin", ReduceUMax "vector.reduce.umax", ReduceUMin "vector.reduce.umin",
        ReduceFAdd "vector.reduce.fadd", ReduceFMul "vector.reduce.fmul", ReduceFMax "vector.reduce.fmax",
        ReduceFMin "vector.reduce.fmin", MaskedLoad "masked.load", MaskedStore "masked.store",
        MaskedGather "masked.gather", MaskedScatter "masked.scatter",
    }
}

/// Whether a part of an intrinsic's name could be a mangled type rather than more of its stem.
fn is_type_suffix(part: &str) -> bool {
    let after_letters = part.trim_start_matches(|letter: char| letter.is_ascii_lowercase());
    after_letters.starts_with(|next: char| next.is_ascii_digit() || next == '_')
}

impl Intrinsic {
    /// The intrinsic that a function of this name is.
    pub fn from_symbol(name: &[u8]) -> Intrinsic {
        let Some(rest) = name.strip_prefix(b"llvm.") else { return Intrinsic::None };
        let Ok(full) = std::str::from_utf8(rest) else { return Intrinsic::Other };
        let mut stem = full;
        loop {
            if let Some(known) = Intrinsic::from_name(stem).filter(|&known| known > Intrinsic::Other) {
                let next = full[stem.len()..].split('.').nth(1);
                let is_whole = known == Intrinsic::Constrained || next.is_none_or(is_type_suffix);
                return if is_whole { known } else { Intrinsic::Other };
            }
            match stem.rsplit_once('.') {
                Some((shorter, _)) => stem = shorter,
                None => return Intrinsic::Other,
            }
        }
    }
}

impl Context {
    /// The operation and callee of a call to `intrinsic`, whose name ends in the `overloads` types.
    pub fn intrinsic_call(
        &self,
        intrinsic: Intrinsic,
        overloads: &[Type],
        result: Type,
        params: &[Type],
    ) -> (Op, Value) {
        let mut name = format!("llvm.{}", intrinsic.name());
        for &ty in overloads {
            name.push('.');
            if let Some(&Compound::Vector { length, scalable, .. }) = self.compound(ty) {
                name += &format!("{}v{length}", if scalable { "nx" } else { "" });
            }
            name += &match self.scalar_type(ty) {
                Type::BFLOAT => "bf16".to_owned(),
                Type::PPC_FP128 => "ppcf128".to_owned(),
                scalar => match (scalar.address_space(), scalar.float_bits()) {
                    (Some(space), _) => format!("p{space}"),
                    (_, Some(bits)) => format!("f{bits}"),
                    _ => format!("{scalar:?}"),
                },
            };
        }
        self.library_call(name.as_bytes(), result, params)
    }

    /// The operation and callee of a C call to the function `name`.
    pub fn library_call(&self, name: &[u8], result: Type, params: &[Type]) -> (Op, Value) {
        let signature = self.function_type(result, params, false);
        let callee = self.external_function(name, signature);
        (self.call_op(callee, self.intern_call_site(CallSiteData::plain(signature))), callee)
    }
}
