//! Instructions and operands. One type serves every target.

use limpid_ir::{Loc, Value};

use crate::{Block, Reg, RegSet, Slot};

/// Opcodes from [`Opcode::FIRST_OF_TARGET`] up index the target's table.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Opcode(pub u16);

impl Opcode {
    /// Emits nothing. Any operands still count as uses and definitions.
    pub const NOP: Opcode = Opcode(0);
    /// `[destination, source]`: the low `size` bytes, within one class. One side may be a spill slot.
    pub const COPY: Opcode = Opcode(1);
    /// `[destination, immediate]`. A vector register can only be given zero.
    pub const CONSTANT: Opcode = Opcode(2);
    /// `[block]`
    pub const JUMP: Opcode = Opcode(3);
    /// `[block]` or `[block, register, bit]`, if the condition `variant` holds. Flipping its lowest bit inverts a condition.
    pub const BRANCH: Opcode = Opcode(4);
    /// `[index into Function::inline_asm, operands...]`
    pub const INLINE_ASM: Opcode = Opcode(5);
    /// `[index into Function::unwind_rules]`: takes effect at this address.
    pub const UNWIND: Opcode = Opcode(6);
    /// As [`Opcode::NOP`], but no access to memory may move across it.
    pub const BARRIER: Opcode = Opcode(7);
    /// From a MIR file, and not in the target's table. Unless `variant` is one, nothing moves across it.
    pub const FOREIGN: Opcode = Opcode(8);
    /// A debug instruction from a MIR file. Its operands are not uses.
    pub const DEBUG: Opcode = Opcode(9);
    /// The shortest instruction that does nothing. It gives a statement without code an address.
    pub const PAD: Opcode = Opcode(10);
    pub const FIRST_OF_TARGET: u16 = 11;
}

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
    pub struct InstFlags: u16 {
        /// One of the run of branches that ends a block.
        const TERMINATOR = 1;
        /// Defines its first operand from no virtual register, so it can be repeated instead of spilled.
        const REMATERIALIZABLE = 1 << 1;
        /// With `TERMINATOR`, a tail call. The first operand is the callee.
        const CALL = 1 << 2;
        /// Leaves the function, so the epilogue goes before it.
        const RETURN = 1 << 3;
        /// Jumps to a block of [`crate::Function::address_labels`].
        const COMPUTED_GOTO = 1 << 4;
        const PROLOGUE = 1 << 5;
        const EPILOGUE = 1 << 6;
        /// Put in by the allocator: it moves or remakes a value, and defines no new one.
        const ALLOCATOR = 1 << 7;
        /// A call to a function such as `setjmp`.
        const RETURNS_TWICE = 1 << 8;
        /// A volatile or atomic access, which must stay as it is and in its order.
        const ORDERED = 1 << 9;
        /// A bit whose meaning is the target's.
        const TARGET = 1 << 15;
    }
}

bitflags::bitflags! {
    /// What a MIR file says about a register operand.
    #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
    pub struct Marks: u8 {
        const IMPLICIT = 1;
        const KILLED = 1 << 1;
        const DEAD = 1 << 2;
        const UNDEF = 1 << 3;
        const RENAMABLE = 1 << 4;
        const INTERNAL = 1 << 5;
        const DEBUG = 1 << 6;
    }
}

/// A run of a function's operand pool.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub struct Operands {
    pub start: u32,
    pub count: u32,
}

impl Operands {
    #[inline]
    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..(self.start + self.count) as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Inst {
    pub opcode: Opcode,
    /// The width of the operation, in bytes.
    pub size: u8,
    /// A condition code, or whatever else the opcode is parameterized by.
    pub variant: u8,
    pub flags: InstFlags,
    pub operands: Operands,
    /// In the location table of the IR function.
    pub loc: Option<Loc>,
    /// The debug records just before this instruction; see [`crate::Function::records_before`].
    pub records: u32,
    /// See [`crate::Function::note`].
    pub note: u32,
}

impl Inst {
    #[inline]
    pub fn is(&self, flags: InstFlags) -> bool {
        self.flags.intersects(flags)
    }

    /// The condition code of a conditional branch.
    pub fn condition(&self) -> Option<u8> {
        (self.opcode == Opcode::BRANCH).then_some(self.variant)
    }

    pub fn erase(&mut self) {
        (self.opcode, self.flags, self.operands) = (Opcode::NOP, InstFlags::empty(), Operands::default());
        self.note = 0;
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Role {
    Use,
    Def,
    /// Written before all uses are read, so it shares a register with none of them.
    EarlyDef,
    /// Read and then written: a definition tied to a use.
    Modify,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct RegOperand {
    pub reg: Reg,
    /// The virtual register that this was before allocation, or [`Reg::NONE`].
    pub value: Reg,
    pub role: Role,
    /// The instruction accepts a spill slot here, if no other operand is in memory.
    pub may_spill: bool,
    /// Set by allocation on the last definition of `value`: after it, `reg` holds that value.
    pub completes: bool,
    /// The bytes of `reg` that a MIR file named, or zero.
    pub width: u8,
    pub marks: Marks,
}

impl RegOperand {
    #[inline]
    pub fn new(reg: Reg, role: Role) -> RegOperand {
        let value = if reg.is_virtual() { reg } else { Reg::NONE };
        RegOperand { reg, value, role, may_spill: false, completes: false, width: 0, marks: Marks::empty() }
    }

    #[inline]
    pub fn reads(&self) -> bool {
        matches!(self.role, Role::Use | Role::Modify)
    }

    #[inline]
    pub fn writes(&self) -> bool {
        self.role != Role::Use
    }
}

/// Something whose address the linker decides.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Symbol {
    /// A global, an external function or a block address.
    Named(Value),
    /// A read-only copy of this constant.
    Literal(Value),
    JumpTable(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Operand {
    None,
    Reg(RegOperand),
    Imm(i64),
    Block(Block),
    /// The address of a stack object.
    Slot(Slot),
    /// `access` is the target's choice of relocation.
    Symbol {
        symbol: Symbol,
        access: u8,
    },
    /// A memory access. A base (register, slot, symbol or none) and an index (register or none) follow.
    Memory {
        offset: i32,
        scale: u8,
        segment: u8,
    },
    /// Registers whose values do not survive the instruction.
    Clobbers(RegSet),
    /// An index into [`crate::Function::verbatim`].
    Verbatim(u32),
}

impl Operand {
    #[inline]
    pub fn read(reg: Reg) -> Operand {
        Operand::Reg(RegOperand::new(reg, Role::Use))
    }

    #[inline]
    pub fn write(reg: Reg) -> Operand {
        Operand::Reg(RegOperand::new(reg, Role::Def))
    }

    #[inline]
    pub fn write_early(reg: Reg) -> Operand {
        Operand::Reg(RegOperand::new(reg, Role::EarlyDef))
    }

    #[inline]
    pub fn modify(reg: Reg) -> Operand {
        Operand::Reg(RegOperand::new(reg, Role::Modify))
    }

    /// This operand, allowed to become a spill slot.
    #[inline]
    pub fn or_spilled(self) -> Operand {
        match self {
            Operand::Reg(operand) => Operand::Reg(RegOperand { may_spill: true, ..operand }),
            other => other,
        }
    }

    #[inline]
    pub fn as_reg(&self) -> Option<&RegOperand> {
        match self {
            Operand::Reg(operand) => Some(operand),
            _ => None,
        }
    }

    #[inline]
    pub fn reg(&self) -> Option<Reg> {
        self.as_reg().map(|operand| operand.reg)
    }

    #[inline]
    pub fn imm(&self) -> Option<i64> {
        match *self {
            Operand::Imm(value) => Some(value),
            _ => None,
        }
    }
}
