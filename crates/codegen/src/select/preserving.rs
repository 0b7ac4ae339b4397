//! `preserve_most` and `preserve_none`, which differ from the platform's convention in who saves which registers.
//!
//! Libraries use the first for cold paths, and the second for interpreters and parsers made of tail calls.

use limpid_ir::{AttrKind, AttrList, CallConv, Type};
use limpid_mir::{Class, Reg, RegSet};

use super::{Convention, Location, Select};

pub const PRESERVE_MOST: CallConv = CallConv(14);
pub const PRESERVE_NONE: CallConv = CallConv(21);

/// How the two conventions use a target's registers.
pub struct Preserving {
    /// What a `preserve_most` function saves beyond the usual, unless its result is there.
    pub extra: RegSet,
    /// What is usually saved, but not by a `preserve_none` function.
    pub given_up: RegSet,
    /// The integer arguments of a `preserve_none` function.
    pub arguments: &'static [Reg],
}

/// Moves the integer arguments from where C has them to where `preserve_none` does.
pub(super) fn renumber_arguments<'a, S: Select<'a>>(
    s: &mut S,
    convention: &mut Convention,
    attrs: &AttrList,
    types: &[Type],
) {
    let is_special = |kind| attrs.params.iter().any(|param| param.has(kind));
    let mut is_plain = convention.result_memory.is_none()
        && !types.contains(&Type::I128)
        && ![AttrKind::ByVal, AttrKind::StructRet, AttrKind::Nest].into_iter().any(is_special);
    let mut free = S::ROLES.preserving.arguments.iter();
    for passed in &mut convention.arguments {
        if s.reg_info(passed.ty).class == Class::Int {
            passed.location = free.next().map_or(Location::Memory(0), |&reg| Location::Reg(reg));
        }
        is_plain &= matches!(passed.location, Location::Reg(_));
    }
    convention.stack_size = 0;
    if !is_plain {
        s.fail("preserve_none is supported only with scalar arguments that all fit in registers");
    }
}

/// The registers that a call with the convention `conv` overwrites.
pub(super) fn clobbered_by<'a, S: Select<'a>>(s: &mut S, conv: CallConv) -> RegSet {
    if conv != PRESERVE_NONE {
        return S::ROLES.caller_saved;
    }
    s.func.frame.overwritten_by_callees = S::ROLES.preserving.given_up;
    S::ROLES.caller_saved | S::ROLES.preserving.given_up
}

/// Whether a function can end in a jump to a callee, and leave it to keep the promise to its own caller.
pub(super) fn allows_tail_call(own: CallConv, callee: CallConv) -> bool {
    own == PRESERVE_NONE || (own != PRESERVE_MOST && callee != PRESERVE_NONE)
}

/// Tells the frame what the function's own convention has it save. All its calls have been selected.
pub(super) fn note_duties<'a, S: Select<'a>>(s: &mut S, conv: CallConv, own: &Convention) {
    if conv == PRESERVE_NONE {
        s.func.frame.not_preserved = S::ROLES.preserving.given_up;
    } else if conv == PRESERVE_MOST {
        let in_register =
            |passed: &super::Passed| if let Location::Reg(reg) = passed.location { Some(reg) } else { None };
        let results: RegSet = own.results.iter().filter_map(in_register).collect();
        let returns_pointer =
            own.result_memory.is_some() || s.attrs().params.iter().any(|param| param.has(AttrKind::StructRet));
        let pointer: RegSet = S::ROLES.returned_pointer.filter(|_| returns_pointer).into_iter().collect();
        let frame = &mut s.func.frame;
        frame.also_preserved = S::ROLES.preserving.extra - results - pointer;
        if frame.has_calls {
            frame.overwritten_by_callees = frame.overwritten_by_callees | frame.also_preserved;
        }
    }
}
