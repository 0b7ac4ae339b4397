//! What an instruction may do besides computing its result.

use limpid_ir::*;

bitflags::bitflags! {
    /// The low six bits are three pairs of read and write, as in the `memory` attribute.
    #[derive(Clone, Copy, PartialEq, Eq, Debug)]
    pub struct Effects: u8 {
        /// Memory reached through pointer operands.
        const READS_ARGS = 1;
        const WRITES_ARGS = 1 << 1;
        /// State that no pointer in the module can reach.
        const READS_HIDDEN = 1 << 2;
        const WRITES_HIDDEN = 1 << 3;
        const READS_OTHER = 1 << 4;
        const WRITES_OTHER = 1 << 5;
        const UNWINDS = 1 << 6;
        const MAY_NOT_RETURN = 1 << 7;

        const ARGS = 0b11;
        const HIDDEN = 0b1100;
        const OTHER = 0b11_0000;
        const READS = 0b01_0101;
        const WRITES = 0b10_1010;
        const MEMORY = 0b11_1111;
        /// Control may not reach the next instruction.
        const LEAVES = 0b1100_0000;
        const OBSERVABLE = Self::WRITES.bits() | Self::LEAVES.bits();
    }
}

/// The attributes of a call, together with those of the function that it names.
#[derive(Clone, Copy)]
pub struct CallAttrs<'a> {
    pub site: &'a AttrList,
    pub callee: &'a AttrList,
    has_bundles: bool,
}

impl<'a> CallAttrs<'a> {
    #[inline]
    pub fn of(cx: &'a Context, func: &Function, call: Inst) -> Option<Self> {
        let data = cx.call_site(func.op(call).call_site()?);
        let site = cx.attrs(data.attrs);
        let callee = func.operand(call, 0).as_global().filter(|&global| cx.global(global).value_type == data.signature);
        Some(Self {
            site,
            callee: callee.map_or(site, |global| cx.function_attrs(global)),
            has_bundles: !data.bundles.is_empty(),
        })
    }

    #[inline]
    pub fn has(self, kind: AttrKind) -> bool {
        self.site.function.has(kind) || self.callee.function.has(kind)
    }

    pub fn param_has(self, index: usize, kind: AttrKind) -> bool {
        self.site.param(index).has(kind) || self.callee.param(index).has(kind)
    }

    pub fn result_has(self, kind: AttrKind) -> bool {
        self.site.result.has(kind) || self.callee.result.has(kind)
    }

    /// What the call may do to the memory behind argument `index`, as far as its own attributes say.
    pub fn param_access(self, index: usize) -> Effects {
        let mut access = Effects::ARGS;
        if self.param_has(index, AttrKind::ByVal) {
            return Effects::READS_ARGS;
        }
        access.set(Effects::WRITES_ARGS, !self.param_has(index, AttrKind::ReadOnly));
        access.set(Effects::READS_ARGS, !self.param_has(index, AttrKind::WriteOnly));
        if self.param_has(index, AttrKind::ReadNone) { Effects::empty() } else { access }
    }

    /// Whether the callee may keep, or return, a pointer through which argument `index` can be accessed.
    pub fn may_capture(self, index: usize) -> bool {
        const PROVENANCE: u64 = 0xcc;
        let forbids =
            |attrs: &AttrList| attrs.param(index).int(AttrKind::Captures).is_some_and(|what| what & PROVENANCE == 0);
        !(forbids(self.site) || forbids(self.callee) || self.param_has(index, AttrKind::ByVal))
    }

    /// Whether `errno` is the only memory that the call can reach other than through its arguments.
    pub fn reaches_only_errno(self) -> bool {
        const OTHER_MEMORY: u64 = 0b11 << 6;
        !self.has_bundles
            && [self.site, self.callee]
                .iter()
                .any(|attrs| attrs.function.int(AttrKind::Memory).is_some_and(|pairs| pairs & OTHER_MEMORY == 0))
    }

    fn effects(self) -> Effects {
        let mut effects = Effects::of_attrs(&self.site.function) & Effects::of_attrs(&self.callee.function);
        if self.has_bundles {
            effects |= Effects::MEMORY;
        } else if !effects.contains(Effects::READS_ARGS)
            && self.site.params.iter().any(|param| param.has(AttrKind::ByVal))
        {
            effects |= Effects::READS_ARGS;
        }
        effects
    }
}

impl Effects {
    /// What a function with these attributes may do.
    #[inline]
    pub fn of_attrs(attrs: &AttrSet) -> Effects {
        // The attribute's pairs are arguments, inaccessible memory, errno, other memory, and target state.
        let memory = |pairs: u64| pairs & 0x3f | (pairs >> 6 & 3) << 4 | ((pairs >> 8 | pairs >> 10) & 3) << 2;
        let mut effects =
            attrs.int(AttrKind::Memory).map_or(Effects::MEMORY, |pairs| Effects::from_bits_retain(memory(pairs) as u8));
        effects.set(Effects::UNWINDS, !attrs.has(AttrKind::NoUnwind));
        effects.set(Effects::MAY_NOT_RETURN, !attrs.has(AttrKind::WillReturn));
        effects
    }

    /// The value of a `memory` attribute that allows these effects.
    pub fn to_memory_attr(self) -> u64 {
        let bits = u64::from(self.bits());
        let (hidden, other) = (bits >> 2 & 3, bits >> 4 & 3);
        bits & 0x3f | other << 6 | hidden << 8 | hidden << 10
    }

    /// The effects of `inst`. Branches have none.
    #[inline]
    pub fn of(cx: &Context, func: &Function, inst: Inst) -> Effects {
        let access = |access: Access, plain: Effects| match func.flags(inst).contains(Flags::VOLATILE) {
            _ if access.ordering > Ordering::Unordered => Effects::MEMORY,
            true => Effects::ARGS | Effects::HIDDEN | Effects::MAY_NOT_RETURN,
            false => plain,
        };
        match func.op(inst) {
            Op::Load(how) => access(how, Effects::READS_ARGS),
            Op::Store(how) => access(how, Effects::WRITES_ARGS),
            Op::Call(intrinsic, _) => Self::of_call(cx, func, inst, intrinsic),
            Op::Invoke(_) | Op::CallBr(_) => Self::of_call(cx, func, inst, Intrinsic::None),
            Op::Fence(_) | Op::CmpXchg(..) | Op::AtomicRmw(..) | Op::VaArg => Effects::MEMORY,
            Op::LandingPad { .. } => Effects::WRITES_HIDDEN,
            Op::Resume => Effects::UNWINDS,
            Op::CatchPad | Op::CleanupPad | Op::CatchSwitch { .. } | Op::CatchRet | Op::CleanupRet => Effects::all(),
            _ => Effects::empty(),
        }
    }

    fn of_call(cx: &Context, func: &Function, call: Inst, intrinsic: Intrinsic) -> Effects {
        use Intrinsic::*;
        let unless_volatile = |plain| match func.operands(call).get(4) {
            Some(&Value::FALSE) => plain,
            _ => Effects::ARGS | Effects::HIDDEN | Effects::MAY_NOT_RETURN,
        };
        match intrinsic {
            LifetimeStart | LifetimeEnd => Effects::WRITES_ARGS,
            Memcpy | MemcpyInline | Memmove => unless_volatile(Effects::ARGS),
            Memset | MemsetInline => unless_volatile(Effects::WRITES_ARGS),
            MaskedLoad => Effects::READS_ARGS,
            MaskedStore => Effects::WRITES_ARGS,
            Assume | SideEffect | NoAliasScopeDecl | Prefetch | FakeUse => Effects::WRITES_HIDDEN,
            VaStart | VaEnd | VaCopy => Effects::MEMORY,
            Trap | UbsanTrap | DebugTrap => Effects::WRITES_HIDDEN | Effects::MAY_NOT_RETURN,
            StackSave | StackRestore => Effects::MEMORY,
            _ if is_pure(intrinsic) => Effects::empty(),
            _ => CallAttrs::of(cx, func, call).map_or(Effects::all(), CallAttrs::effects),
        }
    }
}

/// Whether an intrinsic only computes a result, and is defined for all arguments.
fn is_pure(intrinsic: Intrinsic) -> bool {
    use Intrinsic::*;
    (Abs..=ArithmeticFence).contains(&intrinsic)
        || (ReduceAdd..=ReduceFMin).contains(&intrinsic)
        || matches!(
            intrinsic,
            Expect | ExpectWithProbability | IsConstant | ObjectSize | PtrMask | ThreadLocalAddress | DoNothing
        )
}

/// Whether a load or store is neither volatile nor atomic.
#[inline]
pub fn is_plain_access(func: &Function, inst: Inst) -> bool {
    matches!(func.op(inst), Op::Load(access) | Op::Store(access) if !access.is_atomic())
        && !func.flags(inst).contains(Flags::VOLATILE)
}

/// Whether `inst` can run where it did not before. Loads never can; see [`crate::is_dereferenceable`].
#[inline]
pub fn is_speculatable(cx: &Context, func: &Function, inst: Inst) -> bool {
    let divisor = || cx.splat_value(func.operand(inst, 1)).and_then(|divisor| cx.as_signed(divisor));
    match func.op(inst) {
        Op::UDiv | Op::URem => divisor().is_some_and(|divisor| divisor != 0),
        Op::SDiv | Op::SRem => divisor().is_some_and(|divisor| divisor != 0 && divisor != -1),
        Op::Call(intrinsic, _) => is_pure(intrinsic),
        Op::ICmp(_) | Op::FCmp(_) | Op::FNeg | Op::Freeze | Op::Select | Op::Gep(_) => true,
        Op::ExtractElement | Op::InsertElement | Op::ShuffleVector | Op::ExtractValue | Op::InsertValue => true,
        op => op.is_binary() || op.is_cast(),
    }
}
