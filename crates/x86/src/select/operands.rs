//! Operands as selection writes them, and the ways to get a value into one.

use limpid_codegen::select::Select;
use limpid_ir::{Op, Type, Value};
use limpid_mir::{Inst, Opcode, Operand, Reg, Slot, Symbol};
use smallvec::SmallVec;

use super::X86Selector;
use crate::opcodes::{self as x86, access};

/// One operand of an x86 instruction. Memory takes three of the machine IR's.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    Plain(Operand),
    Memory([Operand; 3]),
}

/// Ends the explicit operands.
pub const IMPLICIT: Place = Place::Plain(Operand::None);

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

impl X86Selector<'_> {
    #[inline]
    pub(super) fn op(&mut self, opcode: Opcode, size: u8, places: &[Place]) -> &mut Inst {
        let mut operands: SmallVec<[Operand; 8]> = SmallVec::new();
        places.iter().for_each(|place| operands.extend_from_slice(place.operands()));
        self.emit(opcode, size, &operands)
    }

    /// The bytes that a value takes in memory.
    #[inline]
    pub(super) fn size(&self, value: Value) -> u8 {
        match self.ty(value) {
            Type::PTR => 8,
            ty => self.cx.store_size_of(ty) as u8,
        }
    }

    /// `to = left`, then `to op= right`.
    pub(super) fn two_address(&mut self, opcode: Opcode, size: u8, to: Reg, left: Reg, right: Place) -> &mut Inst {
        self.copy(to, left);
        let takes_memory = x86::describe(opcode)
            .is_some_and(|description| matches!(description.form, x86::Form::Arithmetic | x86::Form::Shift));
        self.op(opcode, size, &[if takes_memory { modify_spillable(to) } else { modify(to) }, right])
    }

    /// An immediate if `value` fits one, else a register.
    pub(super) fn number(&mut self, value: i64, size: u8) -> Place {
        if size <= 4 || i32::try_from(value).is_ok() {
            return imm(value as i32);
        }
        read(self.reg(self.cx.signed_int(Type::I64, value)))
    }

    pub(super) fn small_immediate(&self, value: Value) -> Option<i32> {
        self.immediate(value)?.try_into().ok()
    }

    /// `value` for an operand that reads `size` bytes from a register or memory.
    #[inline]
    pub(super) fn reg_or_memory(&mut self, value: Value, size: u8) -> Place {
        match self.foldable_load(value) {
            Some((pointer, _)) if self.size(value) >= size => self.memory(pointer),
            _ => spillable(self.reg(value)),
        }
    }

    /// As [`Self::reg_or_memory`], or an immediate.
    #[inline]
    pub(super) fn any_operand(&mut self, value: Value, size: u8) -> Place {
        self.small_immediate(value).map_or_else(|| self.reg_or_memory(value, size), imm)
    }

    pub(super) fn reg_or_immediate(&mut self, value: Value) -> Place {
        self.small_immediate(value).map_or_else(|| read(self.reg(value)), imm)
    }

    pub(super) fn literal(&self, value: Value) -> Place {
        at_symbol(Symbol::Literal(value), access::DIRECT, 0)
    }

    /// A register that holds `value` extended to `size` bytes.
    pub(super) fn extended(&mut self, value: Value, size: u8, signed: bool) -> Reg {
        if self.cx.bits_of(self.ty(value)) >= 8 * u64::from(size) {
            return self.reg(value);
        }
        if !signed && self.is_zero_extended(value) {
            let reg = self.reg(value);
            self.func.reg_info_mut(reg).size = self.func.reg_info(reg).size.max(size);
            return reg;
        }
        let to = self.new_reg(Type::int(8 * u32::from(size)));
        self.extend(to, size, value, signed);
        to
    }

    pub(super) fn extend(&mut self, to: Reg, size: u8, value: Value, signed: bool) {
        let (from, size) = (self.size(value), size.max(4));
        if let Some(bits) = self.cx.as_unsigned(value) {
            let number = if signed { self.cx.as_signed(value).unwrap_or(0) } else { bits as i64 };
            return self.constant(to, size, number);
        }
        if self.ty(value) == Type::I1
            && (signed || matches!(self.foldable(value), Some((Op::ICmp(_) | Op::FCmp(_), _))))
        {
            self.boolean(to, value, true);
            if signed {
                self.op(x86::NEG, size, &[modify(to)]);
            }
            return;
        }
        let source = self.reg_or_memory(value, from);
        match (signed, from) {
            (false, 4) => _ = self.op(x86::MOV, 4, &[write(to), source]),
            (false, _) => self.op(x86::MOVZX, 4, &[write(to), source]).variant = from,
            (true, _) => self.op(x86::MOVSX, size, &[write(to), source]).variant = from,
        }
    }

    /// The registers of a value's parts.
    pub(super) fn part_regs(&mut self, value: Value) -> SmallVec<[Reg; 2]> {
        self.part_values(value).into_iter().map(|part| self.reg(part)).collect()
    }

    pub(super) fn part_values(&self, value: Value) -> SmallVec<[Value; 2]> {
        match self.definition(value) {
            Some((Op::Pack, parts)) => parts.into(),
            _ => SmallVec::from_elem(value, 1),
        }
    }
}
