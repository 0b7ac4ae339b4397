//! What the back end tells this crate. Code offsets count from the start of the function.

use std::ops::Range;

use limpid_elf::SectionId;
use limpid_ir::{Context, Field, Global, Loc, Md};
use smallvec::SmallVec;

/// The version of DWARF to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V4 = 4,
    V5 = 5,
}

impl Version {
    /// What the module asks for, or `None` if it wants no debug info.
    pub fn of(cx: &Context) -> Option<Version> {
        let mut units = cx.named_metadata("llvm.dbg.cu").iter().filter_map(|&unit| cx.node(unit));
        units.find(|unit| unit.get(Field::EmissionKind) != 0)?;
        let asked = cx.module_flag("Dwarf Version").and_then(|flag| cx.md_unsigned(flag));
        Some(if asked >= Some(5) { Version::V5 } else { Version::V4 })
    }
}

/// The source position of the code from `offset` to the next row.
#[derive(Clone, Copy, Debug)]
pub struct LineRow {
    pub offset: u32,
    /// `None` for the function's opening line, and no scope but the function's.
    pub loc: Option<Loc>,
    /// Keeps the location's scope, but names no line.
    pub is_line_hidden: bool,
    pub is_stmt: bool,
    pub prologue_end: bool,
    pub epilogue_begin: bool,
}

/// What an address in the frame is relative to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// The canonical frame address, which is every function's frame base.
    Frame,
    /// By its DWARF number.
    Register(u16),
}

/// Where a value that an expression works on comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// It is in the general register with this DWARF number.
    Register(u16),
    /// It is in a register that expressions cannot compute with.
    VectorRegister(u16),
    /// It is in memory at this address.
    Memory(Base, i64),
    /// It is this address.
    Address(Base, i64),
    /// Its bits, little-endian. A value of up to eight bytes is extended to the first word.
    Constant { words: [u64; 2], bytes: u8 },
    /// It is the address of a global that the module defines, plus an offset.
    Global(Global, i64),
    /// It is what this register held when the function was entered.
    EntryValue(u16),
    /// It points this many bytes into a variable, in an inlined copy, that has a binding but no address.
    Pointer(Md, Option<Md>, u32),
}

/// A part of a variable, in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Fragment {
    pub offset: u64,
    pub size: u64,
}

/// How to find a value: a `DIExpression` over operands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipe {
    /// Any fragment that it names is ignored. `None` is the empty expression.
    pub expression: Option<Md>,
    pub operands: SmallVec<[Operand; 1]>,
    /// The result is the variable's address, as with `#dbg_declare`.
    pub is_address: bool,
}

/// Where a variable, or a part of it, is for a range of code.
///
/// Bindings of overlapping parts of one variable must not overlap in code.
#[derive(Clone, Debug)]
pub struct Binding {
    pub variable: Md,
    pub inlined_at: Option<Md>,
    /// [`Binding::ALWAYS`] for the whole scope. An empty range only says that the variable exists.
    pub range: Range<u32>,
    pub fragment: Option<Fragment>,
    pub recipe: Recipe,
}

impl Binding {
    pub const ALWAYS: Range<u32> = 0..u32::MAX;
}

#[derive(Clone, Copy, Debug)]
pub struct Label {
    pub label: Md,
    pub inlined_at: Option<Md>,
    pub offset: u32,
}

/// A call, described so that a debugger can recover the callee's entry values and the frames of tail calls.
#[derive(Clone, Debug)]
pub struct Call {
    /// The end of the instruction.
    pub return_offset: u32,
    /// The callee's `DISubprogram`.
    pub callee: Option<Md>,
    /// For an indirect call, a place that holds the callee's address and survives the call.
    pub target: Option<Operand>,
    pub is_tail: bool,
    /// Argument registers, each with a place that holds the same value and survives the call.
    pub arguments: SmallVec<[(u16, Operand); 4]>,
}

/// What the back end knows about one compiled function, besides its lines.
#[derive(Clone, Debug, Default)]
pub struct FunctionInfo {
    /// In any order, except that the first mention of each variable decides its place among its neighbours.
    pub bindings: Vec<Binding>,
    pub labels: Vec<Label>,
    /// If present, it holds at least every tail call.
    pub calls: Option<Vec<Call>>,
    /// For a survey only: where variables have values that no place holds any more. These have no operands.
    pub overwritten: Option<Vec<Binding>>,
}

/// Where a function's code ended up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodePlace {
    pub section: SectionId,
    pub offset: u64,
}
