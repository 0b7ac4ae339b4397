//! Where each attribute may stand, which types it suits, and which others it excludes.

use limpid_ir::AttrKind::*;
use limpid_ir::{Attr, AttrKind, AttrList, AttrSet, Constant, FunctionType, Type};

use crate::{Check, Verifier, ensure};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    Function,
    Result,
    Param,
}

fn may_stand(kind: AttrKind, position: Position) -> bool {
    match kind {
        AlignStack => true,
        NoFree | Preallocated => position != Position::Result,
        Align
        | NoUndef
        | Dereferenceable
        | DereferenceableOrNull
        | InReg
        | NoFpClass
        | NoAlias
        | NoExt
        | NonNull
        | Range
        | SignExt
        | ZeroExt => position != Position::Function,
        AllocAlign | AllocPtr | ByVal | ByRef | ElementType | InAlloca | Initializes | Nest | Captures
        | DeadOnUnwind | DeadOnReturn | ReadNone | ReadOnly | WriteOnly | Writable | Returned | ImmArg | StructRet
        | SwiftError | SwiftSelf | SwiftAsync => position == Position::Param,
        _ => position == Position::Function,
    }
}

/// No position has two attributes of one group.
const EXCLUSIVE: &[&[AttrKind]] = &[
    &[ByVal, InAlloca, Preallocated, StructRet, Nest, ByRef],
    &[ByVal, InAlloca, Preallocated, InReg, Nest, ByRef],
    &[SignExt, ZeroExt, NoExt],
    &[ReadNone, ReadOnly, WriteOnly],
    &[ReadNone, ReadOnly, Writable],
    &[InAlloca, ReadOnly],
    &[StructRet, Returned],
    &[NoInline, AlwaysInline],
    &[OptNone, OptSize, OptDebug],
    &[OptNone, MinSize, OptDebug],
    &[SanitizeRealtime, SanitizeRealtimeBlocking],
];

/// At most one parameter has each of these.
const UNIQUE: [AttrKind; 6] = [Nest, Returned, StructRet, SwiftSelf, SwiftAsync, SwiftError];

const EXCLUSIVE_STRINGS: &[&[&str]] = &[
    &["aarch64_pstate_sm_enabled", "aarch64_pstate_sm_compatible"],
    &[
        "aarch64_new_za",
        "aarch64_in_za",
        "aarch64_out_za",
        "aarch64_inout_za",
        "aarch64_preserves_za",
        "aarch64_za_state_agnostic",
    ],
    &[
        "aarch64_new_zt0",
        "aarch64_in_zt0",
        "aarch64_out_zt0",
        "aarch64_inout_zt0",
        "aarch64_preserves_zt0",
        "aarch64_za_state_agnostic",
    ],
];

fn is_valid_string_value(key: &[u8], value: &str) -> bool {
    let is_denormal_mode = |mode| matches!(mode, "" | "ieee" | "preserve-sign" | "positive-zero" | "dynamic");
    match key {
        b"less-precise-fpmad"
        | b"no-infs-fp-math"
        | b"no-nans-fp-math"
        | b"no-signed-zeros-fp-math"
        | b"no-jump-tables"
        | b"no-inline-line-tables"
        | b"profile-sample-accurate"
        | b"use-sample-profile"
        | b"branch-target-enforcement"
        | b"branch-protection-pauth-lr"
        | b"guarded-control-stack" => {
            matches!(value, "" | "true" | "false")
        }
        b"frame-pointer" => matches!(value, "all" | "non-leaf" | "non-leaf-no-reserve" | "none" | "reserved"),
        b"patchable-function-prefix" | b"patchable-function-entry" | b"warn-stack-size" => value.parse::<u32>().is_ok(),
        b"sign-return-address" => matches!(value, "none" | "all" | "non-leaf"),
        b"sign-return-address-key" => matches!(value, "a_key" | "b_key"),
        b"denormal-fp-math" | b"denormal-fp-math-f32" => value.splitn(2, ',').all(is_denormal_mode),
        b"alloc-variant-zeroed" | b"patchable-function-entry-section" => !value.is_empty(),
        _ => true,
    }
}

/// How many parameters a name of the form `_ZGV<isa><mask><lanes><parameters>_<scalar name>` describes.
fn vector_variant_parameters(name: &str) -> Option<usize> {
    let rest = name.strip_prefix("_ZGV")?;
    let rest = rest.strip_prefix("_LLVM_").or_else(|| rest.get(1..))?.strip_prefix(['M', 'N'])?;
    let (parameters, scalar_name) = rest.split_once('_')?;
    let has_lanes = parameters.starts_with(|first: char| first == 'x' || first.is_ascii_digit());
    (has_lanes && !scalar_name.is_empty()).then(|| parameters.matches(['v', 'u', 'l', 'R', 'L', 'U']).count())
}

impl Verifier<'_> {
    /// `params` are the types of the parameters, or of all the arguments of a variadic call.
    pub(crate) fn attribute_list(&self, attrs: &AttrList, signature: &FunctionType, params: &[Type]) -> Check {
        require!(attrs.params.len() <= params.len(), "there are attributes for a parameter that does not exist");
        self.attribute_set(&attrs.function, Position::Function, Type::VOID)?;
        self.attribute_set(&attrs.result, Position::Result, signature.result)?;
        for (index, (set, &ty)) in attrs.params.iter().zip(params).enumerate().filter(|(_, (set, _))| !set.is_empty()) {
            self.attribute_set(set, Position::Param, ty)?;
            require!(
                !set.has(StructRet) || index < signature.params.len().min(2),
                "only the first or second fixed parameter can be sret"
            );
            require!(!set.has(InAlloca) || index + 1 == params.len(), "only the last parameter can be inalloca");
            let is_returnable =
                || ty == signature.result || self.cx.is_valid_cast(limpid_ir::Op::BitCast, ty, signature.result);
            require!(!set.has(Returned) || is_returnable(), "a 'returned' parameter must have the result's type");
            let may_write_arguments = attrs.function.int(Memory).is_none_or(|effects| effects & 2 != 0);
            require!(
                !set.has(Writable) || may_write_arguments,
                "'writable' needs a function that may write its arguments"
            );
        }
        for kind in UNIQUE {
            let count = attrs.params.iter().filter(|set| set.has(kind)).count();
            require!(count <= 1, "only one parameter can be '{}'", kind.name());
        }
        self.function_attributes(&attrs.function, signature)
    }

    fn attribute_set(&self, set: &AttrSet, position: Position, ty: Type) -> Check {
        for attr in set.iter() {
            let Some(kind) = attr.kind() else { continue };
            let place = ["a function", "a result", "a parameter"][position as usize];
            require!(may_stand(kind, position), "'{}' does not apply to {place}", kind.name());
            let suits = position == Position::Function || self.suits(kind, ty);
            require!(suits, "'{}' does not apply to type {}", kind.name(), self.show(ty));
            self.attribute_payload(attr, ty)?;
        }
        if set.iter().len() > 1 {
            for group in EXCLUSIVE {
                let mut present = group.iter().filter(|&&kind| set.has(kind));
                if let (Some(first), Some(second)) = (present.next(), present.next()) {
                    fail!("'{}' and '{}' exclude each other", first.name(), second.name());
                }
            }
            let is_alone = || set.iter().all(|attr| matches!(attr.kind(), Some(ImmArg | Range)));
            require!(!set.has(ImmArg) || is_alone(), "'immarg' goes with no other attribute but 'range'");
        }
        Ok(())
    }

    fn suits(&self, kind: AttrKind, ty: Type) -> bool {
        match kind {
            AllocAlign | SignExt | ZeroExt | NoExt => ty.is_int(),
            Range => self.cx.scalar_type(ty).is_int(),
            Align => self.cx.scalar_type(ty).is_pointer(),
            NoFpClass => self.holds_floats(ty),
            NoUndef => ty != Type::VOID,
            NoAlias
            | NonNull
            | ReadNone
            | ReadOnly
            | Dereferenceable
            | DereferenceableOrNull
            | Writable
            | DeadOnUnwind
            | DeadOnReturn
            | Initializes
            | Captures
            | Nest
            | SwiftError
            | Preallocated
            | InAlloca
            | ByVal
            | StructRet
            | ByRef
            | ElementType
            | AllocPtr => ty.is_pointer(),
            _ => true,
        }
    }

    fn attribute_payload(&self, attr: &Attr, ty: Type) -> Check {
        let cx = self.cx;
        match *attr {
            Attr::Type(kind @ (ByVal | ByRef | InAlloca | Preallocated), pointee) => {
                require!(cx.is_sized(pointee), "'{}' needs a type with a size", kind.name());
                ensure(cx.size_of(pointee) < 1 << 32, "an argument in memory must be smaller than 4 GiB")
            }
            Attr::Int(Dereferenceable | DereferenceableOrNull, bytes) => {
                ensure(bytes != 0, "zero bytes are always dereferenceable")
            }
            Attr::Int(NoFpClass, mask) => {
                ensure((1..0x400).contains(&mask), "this is no set of floating-point classes")
            }
            Attr::Range(_, low, high) => {
                require!(cx.constant_type(low) == cx.scalar_type(ty), "the range must have the type of its value");
                let is_empty = matches!(cx.constant(low), Some(Constant::Int(0) | Constant::WideInt([])));
                ensure(low != high || is_empty, "only the empty range, from 0 to 0, has equal bounds")
            }
            Attr::RangeList(_, ref ranges) => {
                let is_ordered =
                    ranges.iter().all(|range| range.0 < range.1) && ranges.windows(2).all(|pair| pair[0].1 < pair[1].0);
                ensure(is_ordered && !ranges.is_empty(), "'initializes' needs ascending ranges that do not touch")
            }
            _ => Ok(()),
        }
    }

    fn function_attributes(&self, set: &AttrSet, signature: &FunctionType) -> Check {
        require!(!set.has(OptNone) || set.has(NoInline), "'optnone' needs 'noinline'");
        let halves = |kind| set.int(kind).map(|packed| ((packed >> 32) as u32, packed as u32));
        if let Some((size, count)) = halves(AllocSize) {
            let is_integer = |index: u32| signature.params.get(index as usize).is_some_and(|ty| ty.is_int());
            let fits = size != count && is_integer(size) && (count == u32::MAX || is_integer(count));
            require!(fits, "'allocsize' must name one integer parameter, or two different ones");
        }
        if let Some((least, most)) = halves(VScaleRange) {
            let fits = least.is_power_of_two() && (most == 0 || (most.is_power_of_two() && least <= most));
            require!(fits, "'vscale_range' needs powers of two, the smaller first");
        }
        if let Some(mask) = set.int(AllocKind) {
            let (action, initial_state) = (mask & 0b111, mask >> 3 & 0b11);
            require!(action.count_ones() == 1, "'allockind' needs exactly one of alloc, realloc and free");
            require!(action != 0b100 || mask == action, "'allockind' allows nothing beside free");
            require!(initial_state != 0b11, "memory cannot be both zeroed and uninitialized");
        }
        let mut has_target_state = false;
        for attr in set.iter() {
            let Attr::String(key, value) = attr else { continue };
            let value = String::from_utf8_lossy(value);
            let is_valid = match &**key {
                b"vector-function-abi-variant" => {
                    value.split(',').all(|name| vector_variant_parameters(name) == Some(signature.params.len()))
                }
                _ => is_valid_string_value(key, &value),
            };
            require!(is_valid, "\"{}\" cannot be \"{value}\"", key.escape_ascii());
            has_target_state |= key.starts_with(b"aarch64_");
        }
        for group in EXCLUSIVE_STRINGS.iter().filter(|_| has_target_state) {
            let present: Vec<&str> = group.iter().copied().filter(|key| set.string(key).is_some()).collect();
            require!(present.len() <= 1, "\"{}\" exclude each other", present.join("\" and \""));
        }
        Ok(())
    }
}
