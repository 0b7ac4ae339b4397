//! Operands as selection writes them.

use limpid_mir::{Operand, Reg, Slot, Symbol};

/// One operand of an instruction. Memory takes three of the machine IR's.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Plain(Operand),
    Memory([Operand; 3]),
}

pub type Places = smallvec::SmallVec<[Place; 12]>;

impl From<Operand> for Place {
    #[inline]
    fn from(operand: Operand) -> Place {
        Place::Plain(operand)
    }
}

impl Place {
    #[inline]
    pub fn operands(&self) -> &[Operand] {
        match self {
            Place::Plain(operand) => std::slice::from_ref(operand),
            Place::Memory(operands) => operands,
        }
    }

    pub fn is_memory(self) -> bool {
        matches!(self, Place::Memory(_))
    }

    /// The memory `bytes` further on.
    pub fn plus(mut self, bytes: i32) -> Place {
        if let Place::Memory([Operand::Memory { offset, .. }, ..]) = &mut self {
            *offset += bytes;
        }
        self
    }

    pub fn in_segment(mut self, prefix: u8) -> Place {
        if let Place::Memory([Operand::Memory { segment, .. }, ..]) = &mut self {
            *segment = prefix;
        }
        self
    }
}

#[inline]
pub fn read(reg: Reg) -> Place {
    Operand::read(reg).into()
}

/// A register that is read, or its spill slot.
#[inline]
pub fn spillable(reg: Reg) -> Place {
    Operand::read(reg).or_spilled().into()
}

#[inline]
pub fn write(reg: Reg) -> Place {
    Operand::write(reg).into()
}

#[inline]
pub fn modify(reg: Reg) -> Place {
    Operand::modify(reg).into()
}

#[inline]
pub fn modify_spillable(reg: Reg) -> Place {
    Operand::modify(reg).or_spilled().into()
}

#[inline]
pub fn imm(value: impl Into<i64>) -> Place {
    Operand::Imm(value.into()).into()
}

#[inline]
pub fn memory(base: Operand, index: Option<(Reg, u8)>, offset: i32) -> Place {
    let (index, scale) = index.map_or((Operand::None, 0), |(index, scale)| (Operand::read(index), scale));
    Place::Memory([Operand::Memory { offset, scale, segment: 0 }, base, index])
}

pub fn at(base: Reg, offset: i32) -> Place {
    memory(Operand::read(base), None, offset)
}

pub fn indexed(base: Reg, index: Reg, scale: u8, offset: i32) -> Place {
    memory(Operand::read(base), Some((index, scale)), offset)
}

pub fn in_slot(slot: Slot, offset: i32) -> Place {
    memory(Operand::Slot(slot), None, offset)
}

pub fn at_symbol(symbol: Symbol, access: u8, offset: i32) -> Place {
    memory(Operand::Symbol { symbol, access }, None, offset)
}
