//! The `.cfi_*` directives by which inline assembly says what it does to the enclosing function's frame.

use limpid_debuginfo::Cfi;

use crate::Target;

/// The rule for the canonical frame address, which some directives are relative to.
pub(super) struct FrameAddress {
    current: (u16, i64),
    remembered: Vec<(u16, i64)>,
}

impl FrameAddress {
    pub fn new(on_entry: (u16, i64)) -> FrameAddress {
        FrameAddress { current: on_entry, remembered: Vec::new() }
    }

    pub fn follow(&mut self, change: Cfi) {
        match change {
            Cfi::FrameAddress { register, offset } => self.current = (register, offset),
            Cfi::RememberState => self.remembered.push(self.current),
            Cfi::RestoreState => self.current = self.remembered.pop().unwrap_or(self.current),
            _ => {}
        }
    }

    /// `None` for a directive that is malformed or not supported.
    pub fn parse(&self, target: &dyn Target, statement: &str) -> Option<Cfi> {
        let words: Vec<_> = statement.split([' ', '\t', ',']).filter(|word| !word.is_empty()).collect();
        let register =
            |word: &str| word.parse().ok().or_else(|| target.dwarf_register_named(word.trim_start_matches('%')));
        let (base, distance) = self.current;
        Some(match words[..] {
            [".cfi_def_cfa", name, offset] => Cfi::FrameAddress { register: register(name)?, offset: number(offset)? },
            [".cfi_def_cfa_register", name] => Cfi::FrameAddress { register: register(name)?, offset: distance },
            [".cfi_def_cfa_offset", offset] => Cfi::FrameAddress { register: base, offset: number(offset)? },
            [".cfi_adjust_cfa_offset", step] => Cfi::FrameAddress { register: base, offset: distance + number(step)? },
            [".cfi_offset", name, offset] => Cfi::Saved { register: register(name)?, offset: number(offset)? },
            [".cfi_rel_offset", name, offset] => {
                Cfi::Saved { register: register(name)?, offset: number(offset)? - distance }
            }
            [".cfi_restore", name] => Cfi::Restored(register(name)?),
            [".cfi_undefined", name] => Cfi::Undefined(register(name)?),
            [".cfi_remember_state"] => Cfi::RememberState,
            [".cfi_restore_state"] => Cfi::RestoreState,
            _ => return None,
        })
    }
}

fn number(word: &str) -> Option<i64> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
    let magnitude = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |digits| u32::from_str_radix(digits, 16));
    magnitude.ok().map(|magnitude| sign * i64::from(magnitude))
}
