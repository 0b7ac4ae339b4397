//! Registers, their names, and their roles in the System V ABI.

use limpid_codegen::select::Preserving;
use limpid_mir::{Class, Reg, RegSet};

pub const fn gpr(number: u8) -> Reg {
    Reg::physical(Class::Int, number)
}

pub const fn xmm(number: u8) -> Reg {
    Reg::physical(Class::Vector, number)
}

pub const RAX: Reg = gpr(0);
pub const RCX: Reg = gpr(1);
pub const RDX: Reg = gpr(2);
pub const RBX: Reg = gpr(3);
pub const RSP: Reg = gpr(4);
pub const RBP: Reg = gpr(5);
pub const RSI: Reg = gpr(6);
pub const RDI: Reg = gpr(7);
pub const R10: Reg = gpr(10);
pub const R11: Reg = gpr(11);

pub const INT_ARGUMENTS: [Reg; 6] = [RDI, RSI, RDX, RCX, gpr(8), gpr(9)];
pub const INT_RESULTS: [Reg; 3] = [RAX, RDX, RCX];
pub const VECTOR_ARGUMENTS: u8 = 8;
pub const VECTOR_RESULTS: u8 = 4;
pub const CALLEE_SAVED: RegSet = RegSet::of(&[RBX, RBP, gpr(12), gpr(13), gpr(14), gpr(15)]);
pub const CALLER_SAVED: RegSet = RegSet(0xffff_0000_ffff & !CALLEE_SAVED.0 & !RegSet::of(&[RSP]).0);

pub const PRESERVING: Preserving = Preserving {
    extra: RegSet::of(&[RAX, RCX, RDX, RSI, RDI, gpr(8), gpr(9), R10]),
    given_up: RegSet(CALLEE_SAVED.0 & !RegSet::of(&[RBP]).0),
    arguments: &[gpr(12), gpr(13), gpr(14), gpr(15), RDI, RSI, RDX, RCX, gpr(8), gpr(9)],
};

/// Registers that need no prefix come first, and those that make addresses longer come last.
#[rustfmt::skip]
pub const ORDER: [Reg; 31] = [
    RAX, RCX, RDX, RSI, RDI, gpr(8), gpr(9), R10, R11, RBX, gpr(14), gpr(15), RBP, gpr(12), gpr(13),
    xmm(0), xmm(1), xmm(2), xmm(3), xmm(4), xmm(5), xmm(6), xmm(7),
    xmm(8), xmm(9), xmm(10), xmm(11), xmm(12), xmm(13), xmm(14), xmm(15),
];

/// The psABI numbers the first eight general registers in an order of its own.
pub fn dwarf_number(reg: Reg) -> u16 {
    const FIRST_VECTOR: u16 = 17;
    let number = u16::from(reg.number());
    match reg.class() {
        Class::Int => [0, 2, 1, 3, 7, 6, 4, 5].get(usize::from(number)).copied().unwrap_or(number),
        Class::Vector => FIRST_VECTOR + number,
    }
}

/// The name of the low `size` bytes of `reg`, without a `%`.
pub fn name(reg: Reg, size: u8) -> String {
    const STEMS: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];
    let number = reg.number();
    match (reg.class(), STEMS.get(usize::from(number)), size) {
        (Class::Vector, _, 32) => format!("ymm{number}"),
        (Class::Vector, ..) => format!("xmm{number}"),
        (_, Some(stem), 1) => format!("{}l", stem.trim_end_matches('x')),
        (_, Some(stem), 2) => (*stem).to_owned(),
        (_, Some(stem), 4) => format!("e{stem}"),
        (_, Some(stem), _) => format!("r{stem}"),
        (_, None, 1) => format!("r{number}b"),
        (_, None, 2) => format!("r{number}w"),
        (_, None, 4) => format!("r{number}d"),
        (_, None, _) => format!("r{number}"),
    }
}

/// The register that has a part called `text`.
pub fn named(text: &str) -> Option<Reg> {
    let text = text.to_ascii_lowercase().replace("zmm", "xmm");
    let high_byte = ["ah", "ch", "dh", "bh"].iter().position(|&high| high == text).map(|number| gpr(number as u8));
    let mut all = (0..16).flat_map(|number| [gpr(number), xmm(number)]);
    high_byte.or_else(|| all.find(|&reg| [1, 2, 4, 8, 32].into_iter().any(|size| name(reg, size) == text)))
}

/// Condition codes. Flipping the lowest bit inverts one.
pub mod cc {
    pub const OVERFLOW: u8 = 0;
    pub const BELOW: u8 = 2;
    pub const ABOVE_OR_EQUAL: u8 = 3;
    pub const EQUAL: u8 = 4;
    pub const NOT_EQUAL: u8 = 5;
    pub const BELOW_OR_EQUAL: u8 = 6;
    pub const ABOVE: u8 = 7;
    pub const SIGN: u8 = 8;
    pub const NO_SIGN: u8 = 9;
    pub const PARITY: u8 = 10;
    pub const NO_PARITY: u8 = 11;
    pub const LESS: u8 = 12;
    pub const GREATER_OR_EQUAL: u8 = 13;
    pub const LESS_OR_EQUAL: u8 = 14;
    pub const GREATER: u8 = 15;

    pub const NAMES: [&str; 16] =
        ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"];

    /// Accepts every spelling that assemblers do.
    pub fn named(name: &str) -> Option<u8> {
        let plain = |name: &str| match name {
            "c" => Some(BELOW),
            "z" => Some(EQUAL),
            "pe" => Some(PARITY),
            "po" => Some(NO_PARITY),
            _ => NAMES.iter().position(|&known| known == name).map(|code| code as u8),
        };
        plain(name).or_else(|| Some(plain(name.strip_prefix('n')?)? ^ 1))
    }
}
