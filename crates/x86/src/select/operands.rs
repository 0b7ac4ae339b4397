//! The ways to get a value into an operand.

use limpid_codegen::select::Select;
pub use limpid_codegen::select::place::*;
use limpid_ir::{Op, Type, Value};
use limpid_mir::{Inst, Opcode, Operand, Reg, Symbol};

use super::X86Selector;
use crate::opcodes::{self as x86, access};

/// Ends the explicit operands.
pub const IMPLICIT: Place = Place::Plain(Operand::None);

impl X86Selector<'_> {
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

    pub(super) fn extend_value(&mut self, to: Reg, size: u8, value: Value, signed: bool) {
        let (from, size) = (self.size(value), size.max(4));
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
}
