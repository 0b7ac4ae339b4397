//! Registers, their names, and their roles in AAPCS64. An operand that is `None` is the zero register.

use limpid_codegen::select::Preserving;
use limpid_mir::{Class, Reg, RegSet};

pub const fn x(number: u8) -> Reg {
    Reg::physical(Class::Int, number)
}

pub const fn v(number: u8) -> Reg {
    Reg::physical(Class::Vector, number)
}

pub fn dwarf_number(reg: Reg) -> u16 {
    const FIRST_VECTOR: u16 = 64;
    u16::from(reg.number()) + if reg.class() == Class::Vector { FIRST_VECTOR } else { 0 }
}

pub const RESULT_POINTER: Reg = x(8);
pub const NEST: Reg = x(15);
/// Never allocated: sequences that are made after allocation use these two.
pub const SCRATCH: Reg = x(16);
pub const SECOND_SCRATCH: Reg = x(17);
/// Keeps the address of the fixed frame when the stack pointer moves.
pub const BASE: Reg = x(19);
pub const FP: Reg = x(29);
pub const LR: Reg = x(30);
pub const SP: Reg = x(31);

pub const ARGUMENT_COUNT: u8 = 8;
/// Only the low eight bytes of these survive a call.
pub const HALF_SAVED: RegSet = RegSet(0xff00 << 32);
pub const CALLEE_SAVED: RegSet = RegSet(0x1ff8_0000 | HALF_SAVED.0);
pub const CALLER_SAVED: RegSet = RegSet(!CALLEE_SAVED.0 & !RegSet::of(&[FP, SP]).0);

#[rustfmt::skip]
pub const PRESERVING: Preserving = Preserving {
    extra: RegSet::of(&[x(9), x(10), x(11), x(12), x(13), x(14), x(15)]),
    given_up: CALLEE_SAVED,
    arguments: &[
        x(20), x(21), x(22), x(23), x(24), x(25), x(26), x(27), x(28), x(0), x(1), x(2), x(3), x(4), x(5), x(6), x(7),
        x(10), x(11), x(12), x(13), x(14),
    ],
};

/// Argument registers come after the other temporaries, which leaves them free for what is headed there.
pub const ORDER: [Reg; 59] = {
    let numbers = [8, 9, 10, 11, 12, 13, 14, 15, 18, 0, 1, 2, 3, 4, 5, 6, 7, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28];
    let (mut order, mut index) = ([SP; 59], 0);
    while index < order.len() {
        order[index] = match index.checked_sub(numbers.len()) {
            None => x(numbers[index]),
            Some(rank @ ..8) => v(rank as u8),
            Some(rank @ ..24) => v(rank as u8 + 8),
            Some(rank) => v(rank as u8 - 16),
        };
        index += 1;
    }
    order
};

/// The name of the low `size` bytes of `reg`, or of the zero register.
pub fn name(reg: Option<Reg>, size: u8) -> String {
    let is_wide = size > 4;
    match reg {
        None => if is_wide { "xzr" } else { "wzr" }.to_owned(),
        Some(SP) => if is_wide { "sp" } else { "wsp" }.to_owned(),
        Some(reg) if reg.class() == Class::Int => format!("{}{}", if is_wide { 'x' } else { 'w' }, reg.number()),
        Some(reg) => format!("{}{}", ['b', 'h', 's', 'd', 'q'][size.ilog2().min(4) as usize], reg.number()),
    }
}

/// The register that has a part called `text`.
pub fn named(text: &str) -> Option<Reg> {
    let (letter, digits) = text.split_at_checked(1)?;
    match (text, letter, digits.parse::<u8>()) {
        ("sp" | "wsp", ..) => Some(SP),
        ("fp", ..) => Some(FP),
        ("lr", ..) => Some(LR),
        (_, "x" | "w" | "r", Ok(number @ ..31)) => Some(x(number)),
        (_, "b" | "h" | "s" | "d" | "q" | "v", Ok(number @ ..32)) => Some(v(number)),
        _ => None,
    }
}

/// Condition codes, and after them the tests that a branch can make itself. Flipping the lowest bit inverts one.
pub mod cc {
    pub const EQ: u8 = 0;
    pub const NE: u8 = 1;
    pub const HS: u8 = 2;
    pub const LO: u8 = 3;
    pub const MI: u8 = 4;
    pub const PL: u8 = 5;
    pub const VS: u8 = 6;
    pub const VC: u8 = 7;
    pub const HI: u8 = 8;
    pub const LS: u8 = 9;
    pub const GE: u8 = 10;
    pub const LT: u8 = 11;
    pub const GT: u8 = 12;
    pub const LE: u8 = 13;
    pub const IS_ZERO: u8 = 16;
    pub const NOT_ZERO: u8 = 17;
    pub const BIT_CLEAR: u8 = 18;
    pub const BIT_SET: u8 = 19;

    pub const NAMES: [&str; 16] =
        ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", "al", "nv"];

    /// For each code, values of the four flags under which it holds.
    pub const SATISFYING_FLAGS: [u8; 14] = [4, 0, 2, 0, 8, 0, 1, 0, 2, 0, 0, 8, 0, 4];

    pub fn named(name: &str) -> Option<u8> {
        let name = [("cs", "hs"), ("cc", "lo")].iter().find(|alias| alias.0 == name).map_or(name, |alias| alias.1);
        NAMES.iter().position(|&known| known == name).map(|code| code as u8)
    }
}
