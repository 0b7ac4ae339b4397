//! Attributes of functions, calls, parameters and results.

use crate::{Bytes, Context, Type, Value};

/// What an attribute of a given kind carries.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum AttrPayload {
    None,
    /// Packed as in bitcode. Alignments are in bytes.
    Int,
    Type,
    Range,
    RangeList,
}

macro_rules! attribute_kinds {
    ($($payload:ident { $($kind:ident $name:literal $code:literal,)* })*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
        pub enum AttrKind { $($($kind,)*)* }

        impl AttrKind {
            pub const ALL: &[AttrKind] = &[$($(AttrKind::$kind,)*)*];

            pub fn name(self) -> &'static str {
                match self { $($(AttrKind::$kind => $name,)*)* }
            }

            pub fn from_name(name: &str) -> Option<AttrKind> {
                match name { $($($name => Some(AttrKind::$kind),)*)* _ => None }
            }

            pub fn bitcode(self) -> u64 {
                match self { $($(AttrKind::$kind => $code,)*)* }
            }

            pub fn from_bitcode(code: u64) -> Option<AttrKind> {
                match code { $($($code => Some(AttrKind::$kind),)*)* _ => None }
            }

            pub fn payload(self) -> AttrPayload {
                match self { $($(AttrKind::$kind => AttrPayload::$payload,)*)* }
            }
        }
    };
}

attribute_kinds! {
    None {
        AllocAlign "allocalign" 80, AllocPtr "allocptr" 81, AlwaysInline "alwaysinline" 2, Builtin "builtin" 35,
        Cold "cold" 36, Convergent "convergent" 43, CoroOnlyDestroyWhenComplete "coro_only_destroy_when_complete" 90,
        CoroElideSafe "coro_elide_safe" 98, DeadOnReturn "dead_on_return" 103, DeadOnUnwind "dead_on_unwind" 91,
        DisableSanitizerInstrumentation "disable_sanitizer_instrumentation" 78,
        FnRetThunkExtern "fn_ret_thunk_extern" 84, Hot "hot" 72, HybridPatchable "hybrid_patchable" 95,
        ImmArg "immarg" 60, InReg "inreg" 5, InlineHint "inlinehint" 4, JumpTable "jumptable" 40, MinSize "minsize" 6,
        MustProgress "mustprogress" 70, Naked "naked" 7, Nest "nest" 8, NoAlias "noalias" 9, NoBuiltin "nobuiltin" 10,
        NoCallback "nocallback" 71, NoCfCheck "nocf_check" 56, NoCreateUndefOrPoison "nocreateundeforpoison" 105,
        NoDivergenceSource "nodivergencesource" 100, NoDuplicate "noduplicate" 12, NoExt "noext" 99,
        NoFree "nofree" 62, NoImplicitFloat "noimplicitfloat" 13, NoInline "noinline" 14, NoMerge "nomerge" 66,
        NoProfile "noprofile" 73, NoRecurse "norecurse" 48, NoRedZone "noredzone" 16, NoReturn "noreturn" 17,
        NoSanitizeBounds "nosanitize_bounds" 79, NoSanitizeCoverage "nosanitize_coverage" 76, NoSync "nosync" 63,
        NoUndef "noundef" 68, NoUnwind "nounwind" 18, NonLazyBind "nonlazybind" 15, NonNull "nonnull" 39,
        NullPointerIsValid "null_pointer_is_valid" 67, OptForFuzzing "optforfuzzing" 57, OptDebug "optdebug" 88,
        OptSize "optsize" 19, OptNone "optnone" 37, PresplitCoroutine "presplitcoroutine" 83, ReadNone "readnone" 20,
        ReadOnly "readonly" 21, Returned "returned" 22, ReturnsTwice "returns_twice" 23, SignExt "signext" 24,
        SafeStack "safestack" 44, SanitizeAddress "sanitize_address" 30, SanitizeAllocToken "sanitize_alloc_token" 104,
        SanitizeHwAddress "sanitize_hwaddress" 55, SanitizeMemTag "sanitize_memtag" 64,
        SanitizeMemory "sanitize_memory" 32, SanitizeNumericalStability "sanitize_numerical_stability" 93,
        SanitizeRealtime "sanitize_realtime" 96, SanitizeRealtimeBlocking "sanitize_realtime_blocking" 97,
        SanitizeThread "sanitize_thread" 31, SanitizeType "sanitize_type" 101, ShadowCallStack "shadowcallstack" 58,
        SkipProfile "skipprofile" 85, Speculatable "speculatable" 53,
        SpeculativeLoadHardening "speculative_load_hardening" 59, Ssp "ssp" 26, SspReq "sspreq" 27,
        SspStrong "sspstrong" 28, StrictFp "strictfp" 54, SwiftAsync "swiftasync" 75, SwiftError "swifterror" 47,
        SwiftSelf "swiftself" 46, WillReturn "willreturn" 61, Writable "writable" 89, WriteOnly "writeonly" 52,
        ZeroExt "zeroext" 34,
    }
    Type {
        ByRef "byref" 69, ByVal "byval" 3, ElementType "elementtype" 77, InAlloca "inalloca" 38,
        Preallocated "preallocated" 65, StructRet "sret" 29,
    }
    Int {
        Align "align" 1, AllocKind "allockind" 82, AllocSize "allocsize" 51, Captures "captures" 102,
        Dereferenceable "dereferenceable" 41, DereferenceableOrNull "dereferenceable_or_null" 42, Memory "memory" 86,
        NoFpClass "nofpclass" 87, AlignStack "alignstack" 25, UwTable "uwtable" 33, VScaleRange "vscale_range" 74,
    }
    Range { Range "range" 92, }
    RangeList { Initializes "initializes" 94, }
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Attr {
    Flag(AttrKind),
    Int(AttrKind, u64),
    Type(AttrKind, Type),
    /// Half-open bounds, as integer constants.
    Range(AttrKind, Value, Value),
    RangeList(AttrKind, Box<[(i64, i64)]>),
    String(Bytes, Bytes),
}

impl Attr {
    pub fn kind(&self) -> Option<AttrKind> {
        match *self {
            Attr::Flag(kind)
            | Attr::Int(kind, _)
            | Attr::Type(kind, _)
            | Attr::Range(kind, ..)
            | Attr::RangeList(kind, _) => Some(kind),
            Attr::String(..) => None,
        }
    }

    fn sort_key(&self) -> (usize, &[u8]) {
        match self {
            Attr::String(key, _) => (usize::MAX, key),
            other => (other.kind().map_or(0, |kind| kind as usize), &[]),
        }
    }
}

/// The attributes of one position, sorted by kind and then by key.
#[derive(Clone, PartialEq, Eq, Hash, Debug, Default)]
pub struct AttrSet {
    present: u128,
    attrs: Box<[Attr]>,
}

const _: () = assert!(AttrKind::ALL.len() <= 128);

static NO_ATTRIBUTES: std::sync::LazyLock<AttrSet> = std::sync::LazyLock::new(AttrSet::default);

impl FromIterator<Attr> for AttrSet {
    /// Of two attributes with one kind or key, the later stays.
    fn from_iter<I: IntoIterator<Item = Attr>>(attrs: I) -> Self {
        let mut attrs: Vec<Attr> = attrs.into_iter().collect();
        attrs.reverse();
        attrs.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
        attrs.dedup_by(|a, b| a.sort_key() == b.sort_key());
        let present = attrs.iter().filter_map(Attr::kind).fold(0, |bits, kind| bits | 1 << kind as u32);
        AttrSet { present, attrs: attrs.into() }
    }
}

impl AttrSet {
    pub fn iter(&self) -> std::slice::Iter<'_, Attr> {
        self.attrs.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.attrs.is_empty()
    }

    #[inline]
    pub fn has(&self, kind: AttrKind) -> bool {
        self.present >> kind as u32 & 1 != 0
    }

    #[inline]
    pub fn get(&self, kind: AttrKind) -> Option<&Attr> {
        self.has(kind).then(|| &self.attrs[(self.present & ((1 << kind as u32) - 1)).count_ones() as usize])
    }

    pub fn int(&self, kind: AttrKind) -> Option<u64> {
        match self.get(kind)? {
            Attr::Int(_, value) => Some(*value),
            _ => None,
        }
    }

    pub fn ty(&self, kind: AttrKind) -> Option<Type> {
        match self.get(kind)? {
            Attr::Type(_, ty) => Some(*ty),
            _ => None,
        }
    }

    pub fn string(&self, key: &str) -> Option<&[u8]> {
        self.attrs[self.present.count_ones() as usize..].iter().find_map(|attr| match attr {
            Attr::String(name, value) if **name == *key.as_bytes() => Some(&**value),
            _ => None,
        })
    }
}

/// The attributes of a function or call.
#[derive(Clone, PartialEq, Eq, Hash, Debug, Default)]
pub struct AttrList {
    pub function: AttrSet,
    pub result: AttrSet,
    pub params: Vec<AttrSet>,
}

impl AttrList {
    #[inline]
    pub fn param(&self, index: usize) -> &AttrSet {
        self.params.get(index).unwrap_or_else(|| &NO_ATTRIBUTES)
    }
}

/// An interned [`AttrList`]. The default is the empty list.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub struct Attrs(u32);

impl Context {
    pub fn intern_attrs(&self, mut list: AttrList) -> Attrs {
        while list.params.last().is_some_and(AttrSet::is_empty) {
            list.params.pop();
        }
        Attrs(self.attr_lists.intern(list))
    }

    #[inline]
    pub fn attrs(&self, attrs: Attrs) -> &AttrList {
        self.attr_lists.get(attrs.0)
    }
}
