//! Operations, with the operands and successors that each one has.

use crate::{Align, Attrs, Bytes, Context, Intrinsic, Type};

/// An operation and the immediate part of an instruction. Comments give the operands.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Op {
    /// A parameter. In no block.
    Param,
    /// A local value passed as a `metadata` argument: `[value]`. In no block.
    LocalMetadata,
    /// A block passed as a `label` argument. In no block.
    Label(crate::Block),

    // [left, right]
    Add,
    Sub,
    Mul,
    UDiv,
    SDiv,
    URem,
    SRem,
    Shl,
    LShr,
    AShr,
    And,
    Or,
    Xor,
    FAdd,
    FSub,
    FMul,
    FDiv,
    FRem,
    ICmp(IntPredicate),
    FCmp(FloatPredicate),

    // [value]
    FNeg,
    Freeze,
    Trunc,
    ZExt,
    SExt,
    FpTrunc,
    FpExt,
    FpToUi,
    FpToSi,
    UiToFp,
    SiToFp,
    PtrToInt,
    PtrToAddr,
    IntToPtr,
    BitCast,
    AddrSpaceCast,

    /// `[condition, if true, if false]`
    Select,
    /// One operand for each entry of the block's predecessor list, in that order.
    Phi,
    /// `[pointer, indices...]` over the source element type.
    Gep(Type),
    /// `[count]` of the allocated type.
    Alloca(Align, Type),
    /// `[pointer]`
    Load(Access),
    /// `[value, pointer]`
    Store(Access),
    Fence(Access),
    /// `[pointer, expected, new]`, with the ordering on failure.
    CmpXchg(Access, Ordering),
    /// `[pointer, value]`
    AtomicRmw(RmwOp, Access),
    /// `[list]`
    VaArg,
    /// `[vector, index]`
    ExtractElement,
    /// `[vector, element, index]`
    InsertElement,
    /// `[first, second, constant mask]`
    ShuffleVector,
    /// `[aggregate, i32 constants...]`
    ExtractValue,
    /// `[aggregate, member, i32 constants...]`
    InsertValue,
    /// `[callee, arguments..., bundle operands...]`
    Call(Intrinsic, CallSite),
    /// `[clauses...]`. A clause of array type is a filter.
    LandingPad {
        cleanup: bool,
    },
    /// `[catchswitch, arguments...]`
    CatchPad,
    /// `[parent pad, arguments...]`
    CleanupPad,
    /// Only after legalization: `[parts...]`, the registers' worth of a value whose type the target lacks.
    Pack,
    /// Only after legalization: `[value]`, one part of a parameter or call result.
    Part(u32),

    /// `[value]` or nothing.
    Ret,
    Br,
    /// `[condition]`, to the first successor if it is true.
    CondBr,
    /// `[value, case constants...]`. The successors are the default, then one for each case.
    Switch,
    /// `[address]`
    IndirectBr,
    /// A call, with the normal and the unwinding successor.
    Invoke(CallSite),
    /// A call, with the fall-through successor and then the indirect ones.
    CallBr(CallSite),
    /// `[exception]`
    Resume,
    /// `[parent pad]`. The successors are the unwind block if there is one, then the handlers.
    CatchSwitch {
        has_unwind_block: bool,
    },
    /// `[catchpad]`
    CatchRet,
    /// `[cleanuppad]`, with an unwind successor or none.
    CleanupRet,
    Unreachable,
}

impl Op {
    pub const BINARY: [Op; 18] = {
        use Op::*;
        [Add, Sub, Mul, UDiv, SDiv, URem, SRem, Shl, LShr, AShr, And, Or, Xor, FAdd, FSub, FMul, FDiv, FRem]
    };

    pub const CASTS: [Op; 14] = {
        use Op::*;
        [
            Trunc,
            ZExt,
            SExt,
            FpTrunc,
            FpExt,
            FpToUi,
            FpToSi,
            UiToFp,
            SiToFp,
            PtrToInt,
            PtrToAddr,
            IntToPtr,
            BitCast,
            AddrSpaceCast,
        ]
    };

    #[inline]
    pub fn is_int_binary(self) -> bool {
        use Op::*;
        matches!(self, Add | Sub | Mul | UDiv | SDiv | URem | SRem | Shl | LShr | AShr | And | Or | Xor)
    }

    #[inline]
    pub fn is_float_binary(self) -> bool {
        matches!(self, Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FRem)
    }

    #[inline]
    pub fn is_binary(self) -> bool {
        self.is_int_binary() || self.is_float_binary()
    }

    #[inline]
    pub fn is_commutative(self) -> bool {
        matches!(self, Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor | Op::FAdd | Op::FMul)
    }

    #[inline]
    pub fn is_cast(self) -> bool {
        use Op::*;
        matches!(self, Trunc | ZExt | SExt | FpTrunc | FpExt | FpToUi | FpToSi | UiToFp | SiToFp)
            || matches!(self, PtrToInt | PtrToAddr | IntToPtr | BitCast | AddrSpaceCast)
    }

    #[inline]
    pub fn is_terminator(self) -> bool {
        use Op::*;
        matches!(self, Ret | Br | CondBr | Switch | IndirectBr | Invoke(_) | CallBr(_) | Resume | Unreachable)
            || matches!(self, CatchSwitch { .. } | CatchRet | CleanupRet)
    }

    pub fn is_exception_pad(self) -> bool {
        matches!(self, Op::LandingPad { .. } | Op::CatchPad | Op::CleanupPad | Op::CatchSwitch { .. })
    }

    #[inline]
    pub fn call_site(self) -> Option<CallSite> {
        match self {
            Op::Call(_, site) | Op::Invoke(site) | Op::CallBr(site) => Some(site),
            _ => None,
        }
    }

    /// The keyword in IR text.
    #[rustfmt::skip]
    pub fn name(self) -> &'static str {
        use Op::*;
        match self {
            Param => "parameter", LocalMetadata => "metadata", Label(_) => "label", Pack => "pack", Part(_) => "part",
            Add => "add", Sub => "sub", Mul => "mul", UDiv => "udiv", SDiv => "sdiv", URem => "urem", SRem => "srem",
            Shl => "shl", LShr => "lshr", AShr => "ashr", And => "and", Or => "or", Xor => "xor",
            FAdd => "fadd", FSub => "fsub", FMul => "fmul", FDiv => "fdiv", FRem => "frem", FNeg => "fneg",
            ICmp(_) => "icmp", FCmp(_) => "fcmp", Freeze => "freeze", Select => "select", Phi => "phi",
            Trunc => "trunc", ZExt => "zext", SExt => "sext", FpTrunc => "fptrunc", FpExt => "fpext",
            FpToUi => "fptoui", FpToSi => "fptosi", UiToFp => "uitofp", SiToFp => "sitofp", PtrToInt => "ptrtoint",
            PtrToAddr => "ptrtoaddr", IntToPtr => "inttoptr", BitCast => "bitcast", AddrSpaceCast => "addrspacecast",
            Gep(_) => "getelementptr", Alloca(..) => "alloca", Load(_) => "load", Store(_) => "store",
            Fence(_) => "fence", CmpXchg(..) => "cmpxchg", AtomicRmw(..) => "atomicrmw", VaArg => "va_arg",
            ExtractElement => "extractelement", InsertElement => "insertelement", ShuffleVector => "shufflevector",
            ExtractValue => "extractvalue", InsertValue => "insertvalue", Call(..) => "call",
            LandingPad { .. } => "landingpad", CatchPad => "catchpad", CleanupPad => "cleanuppad",
            Ret => "ret", Br | CondBr => "br", Switch => "switch", IndirectBr => "indirectbr", Invoke(_) => "invoke",
            CallBr(_) => "callbr", Resume => "resume", CatchSwitch { .. } => "catchswitch", CatchRet => "catchret",
            CleanupRet => "cleanupret", Unreachable => "unreachable",
        }
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
    pub struct Flags: u32 {
        const NUW = 1;
        const NSW = 1 << 1;
        const EXACT = 1 << 2;
        const DISJOINT = 1 << 3;
        const NNEG = 1 << 4;
        const SAMESIGN = 1 << 5;
        /// Always comes with `NUSW`.
        const INBOUNDS = 1 << 6;
        const NUSW = 1 << 7;
        const REASSOC = 1 << 8;
        const NNAN = 1 << 9;
        const NINF = 1 << 10;
        const NSZ = 1 << 11;
        const ARCP = 1 << 12;
        const CONTRACT = 1 << 13;
        const AFN = 1 << 14;
        const VOLATILE = 1 << 15;
        /// Of `cmpxchg`.
        const WEAK = 1 << 16;
        const TAIL = 1 << 17;
        const MUSTTAIL = 1 << 18;
        const NOTAIL = 1 << 19;
        /// Of `alloca`.
        const INALLOCA = 1 << 20;
        const SWIFTERROR = 1 << 21;

        const FAST_MATH = 0x7f << 8;
        /// The flags that make a result poison when they do not hold.
        const POISON = 0xff | Self::NNAN.bits() | Self::NINF.bits();
    }
}

keywords! {
    /// In the order of their codes in bitcode, from 32.
    pub enum IntPredicate {
        Eq "eq", Ne "ne", Ugt "ugt", Uge "uge", Ult "ult", Ule "ule", Sgt "sgt", Sge "sge", Slt "slt", Sle "sle",
    }
    /// As a number, a mask of the outcomes that make it true: equal 1, greater 2, less 4, unordered 8.
    pub enum FloatPredicate {
        False "false", Oeq "oeq", Ogt "ogt", Oge "oge", Olt "olt", Ole "ole", One "one", Ord "ord", Uno "uno",
        Ueq "ueq", Ugt "ugt", Uge "uge", Ult "ult", Ule "ule", Une "une", True "true",
    }
    /// In the order of their codes in bitcode.
    pub enum Ordering {
        NotAtomic "", Unordered "unordered", Monotonic "monotonic", Acquire "acquire", Release "release",
        AcqRel "acq_rel", SeqCst "seq_cst",
    }
    /// In the order of their codes in bitcode.
    pub enum RmwOp {
        Xchg "xchg", Add "add", Sub "sub", And "and", Nand "nand", Or "or", Xor "xor", Max "max", Min "min",
        UMax "umax", UMin "umin", FAdd "fadd", FSub "fsub", FMax "fmax", FMin "fmin", UIncWrap "uinc_wrap",
        UDecWrap "udec_wrap", USubCond "usub_cond", USubSat "usub_sat", FMaximum "fmaximum", FMinimum "fminimum",
    }
}

impl IntPredicate {
    pub fn inverse(self) -> IntPredicate {
        use IntPredicate::*;
        [Ne, Eq, Ule, Ult, Uge, Ugt, Sle, Slt, Sge, Sgt][self as usize]
    }

    /// The predicate that gives the same answer for exchanged operands.
    pub fn swapped(self) -> IntPredicate {
        use IntPredicate::*;
        [Eq, Ne, Ult, Ule, Ugt, Uge, Slt, Sle, Sgt, Sge][self as usize]
    }

    pub fn to_unsigned(self) -> IntPredicate {
        if self.is_signed() { IntPredicate::ALL[self as usize - 4] } else { self }
    }

    pub fn is_signed(self) -> bool {
        self >= IntPredicate::Sgt
    }

    pub fn is_equality(self) -> bool {
        self <= IntPredicate::Ne
    }
}

impl FloatPredicate {
    pub fn inverse(self) -> FloatPredicate {
        FloatPredicate::ALL[self as usize ^ 15]
    }

    pub fn swapped(self) -> FloatPredicate {
        let mask = self as usize;
        FloatPredicate::ALL[mask & 9 | (mask & 2) << 1 | (mask & 4) >> 1]
    }
}

/// The threads that an atomic operation synchronizes with.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct SyncScope(pub u8);

impl SyncScope {
    pub const SINGLE_THREAD: SyncScope = SyncScope(0);
    pub const SYSTEM: SyncScope = SyncScope(1);
}

/// How an instruction accesses memory. Volatility is a flag.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Access {
    pub align: Align,
    pub ordering: Ordering,
    pub scope: SyncScope,
}

impl Access {
    pub const fn plain(align: Align) -> Access {
        Access { align, ordering: Ordering::NotAtomic, scope: SyncScope::SYSTEM }
    }

    pub fn is_atomic(self) -> bool {
        self.ordering != Ordering::NotAtomic
    }
}

/// A calling convention, by its number.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub struct CallConv(pub u16);

impl CallConv {
    pub const C: CallConv = CallConv(0);
    pub const FAST: CallConv = CallConv(8);
    pub const COLD: CallConv = CallConv(9);
}

/// An interned [`CallSiteData`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct CallSite(u32);

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct CallSiteData {
    pub signature: Type,
    pub conv: CallConv,
    pub attrs: Attrs,
    /// The tag and number of operands of each operand bundle.
    pub bundles: Box<[(Bytes, u32)]>,
}

impl CallSiteData {
    /// A C call without attributes.
    pub fn plain(signature: Type) -> CallSiteData {
        CallSiteData { signature, conv: CallConv::C, attrs: Attrs::default(), bundles: Box::default() }
    }
}

impl Context {
    pub fn intern_call_site(&self, data: CallSiteData) -> CallSite {
        CallSite(self.call_sites.intern(data))
    }

    #[inline]
    pub fn call_site(&self, site: CallSite) -> &CallSiteData {
        self.call_sites.get(site.0)
    }

    /// The operation that calls `callee`, marked with the intrinsic that it names.
    pub fn call_op(&self, callee: crate::Value, site: CallSite) -> Op {
        let intrinsic = match self.constant(callee) {
            Some(crate::Constant::Global(global)) => self.global(global).as_function().map(|header| header.intrinsic),
            Some(crate::Constant::External { name, .. }) => Some(Intrinsic::from_symbol(name)),
            _ => None,
        };
        Op::Call(intrinsic.unwrap_or_default(), site)
    }

    /// `None` if the module already has 256 scopes.
    pub fn sync_scope(&self, name: &[u8]) -> Option<SyncScope> {
        self.sync_scopes.intern(name.into()).try_into().ok().map(SyncScope)
    }

    pub fn sync_scope_name(&self, scope: SyncScope) -> &[u8] {
        self.sync_scopes.get(scope.0.into())
    }

    pub fn sync_scope_count(&self) -> usize {
        self.sync_scopes.len()
    }
}
