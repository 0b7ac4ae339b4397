//! Registers, and the other places that can hold a value.

use cranelift_entity::EntityRef;

use crate::Slot;

/// A physical register, a virtual register or, after allocation, a spill slot.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(u32);

const SPILLED: u32 = 1 << 31;

impl Reg {
    /// Physical registers have indices below this: 32 for each [`Class`].
    pub const PHYSICAL_COUNT: usize = 64;
    /// The `value` of an operand that holds no named value.
    pub const NONE: Reg = Reg(SPILLED - 1);

    pub const fn physical(class: Class, number: u8) -> Reg {
        Reg(class as u32 * 32 + number as u32)
    }

    #[inline]
    pub const fn from_index(index: usize) -> Reg {
        Reg(index as u32)
    }

    pub fn spilled(slot: Slot) -> Reg {
        Reg(SPILLED | slot.as_u32())
    }

    /// A dense index over physical, then virtual registers.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub fn is_physical(self) -> bool {
        self.index() < Reg::PHYSICAL_COUNT
    }

    #[inline]
    pub fn is_virtual(self) -> bool {
        !self.is_physical() && self.0 < Reg::NONE.0
    }

    #[inline]
    pub fn as_slot(self) -> Option<Slot> {
        (self.0 >= SPILLED).then(|| Slot::new((self.0 - SPILLED) as usize))
    }

    /// A physical register's number within its class.
    #[inline]
    pub fn number(self) -> u8 {
        (self.0 % 32) as u8
    }

    /// A physical register's class.
    #[inline]
    pub fn class(self) -> Class {
        if self.0 < 32 { Class::Int } else { Class::Vector }
    }

    /// The virtual register made `count` after this one.
    #[inline]
    pub fn plus(self, count: usize) -> Reg {
        Reg(self.0 + count as u32)
    }
}

impl std::fmt::Debug for Reg {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.as_slot() {
            Some(slot) => write!(f, "[{slot}]"),
            None if *self == Reg::NONE => f.write_str("_"),
            None if self.is_virtual() => write!(f, "%{}", self.0),
            None => write!(f, "${}{}", if self.class() == Class::Int { 'r' } else { 'v' }, self.number()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Class {
    Int,
    /// Floating-point numbers and vectors.
    Vector,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct VirtualReg {
    pub class: Class,
    /// How many low bytes a move or spill must preserve.
    pub size: u8,
    /// Lives in a spill slot throughout; every operand that names it accepts memory.
    pub memory_only: bool,
}

impl VirtualReg {
    pub const fn new(class: Class, size: u8) -> VirtualReg {
        VirtualReg { class, size, memory_only: false }
    }
}

/// A set of physical registers.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub struct RegSet(pub u64);

impl RegSet {
    pub const EMPTY: RegSet = RegSet(0);

    pub const fn of(regs: &[Reg]) -> RegSet {
        let (mut bits, mut index) = (0, 0);
        while index < regs.len() {
            bits |= 1 << regs[index].0;
            index += 1;
        }
        RegSet(bits)
    }

    pub const fn of_class(class: Class) -> RegSet {
        RegSet((u32::MAX as u64) << (class as u32 * 32))
    }

    #[inline]
    pub fn contains(self, reg: Reg) -> bool {
        reg.is_physical() && self.0 >> reg.0 & 1 != 0
    }

    #[inline]
    pub fn insert(&mut self, reg: Reg) {
        self.0 |= 1 << reg.0;
    }

    #[inline]
    pub fn remove(&mut self, reg: Reg) {
        self.0 &= !(1 << reg.0);
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Reg> {
        let nonzero = |bits: u64| (bits != 0).then_some(bits);
        std::iter::successors(nonzero(self.0), move |bits| nonzero(bits & (bits - 1)))
            .map(|bits| Reg(bits.trailing_zeros()))
    }
}

impl std::ops::BitOr for RegSet {
    type Output = RegSet;

    fn bitor(self, other: RegSet) -> RegSet {
        RegSet(self.0 | other.0)
    }
}

impl std::ops::BitAnd for RegSet {
    type Output = RegSet;

    fn bitand(self, other: RegSet) -> RegSet {
        RegSet(self.0 & other.0)
    }
}

impl std::ops::Sub for RegSet {
    type Output = RegSet;

    fn sub(self, other: RegSet) -> RegSet {
        RegSet(self.0 & !other.0)
    }
}

impl FromIterator<Reg> for RegSet {
    fn from_iter<I: IntoIterator<Item = Reg>>(regs: I) -> RegSet {
        RegSet(regs.into_iter().fold(0, |bits, reg| bits | 1 << reg.0))
    }
}
