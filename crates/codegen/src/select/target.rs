//! What a target provides to selection, and what it gets in return.

use std::ops::DerefMut;

use limpid_ir::{self as ir, IntPredicate, Op, Type, Value};
use limpid_mir::{self as mir, Block, Class, Reg, RegSet};
use smallvec::SmallVec;

use super::calls::{Convention, Exit};
use super::inline_asm::{Constraint, Kind};
use super::place::Place;
use super::{Condition, Selector};

/// The registers with a fixed job in a target's calling convention.
pub struct Roles {
    pub stack_pointer: Reg,
    /// Brings the address for a result that does not fit in registers.
    pub result_pointer: Reg,
    /// Hands that address back, if the callee has to.
    pub returned_pointer: Option<Reg>,
    /// Holds the callee of an indirect tail call. Neither arguments nor epilogues touch it.
    pub tail_callee: Reg,
    /// What the unwinder hands a landing pad.
    pub exception: [Reg; 2],
    pub caller_saved: RegSet,
    pub preserving: super::Preserving,
    /// In order of preference.
    pub allocatable: &'static [Reg],
}

pub trait Select<'a>: DerefMut<Target = Selector<'a>> + Sized {
    const ROLES: Roles;

    /// Selects an instruction that is neither a terminator nor a call of a function.
    fn instruction(&mut self, inst: ir::Inst);
    /// Puts a constant, or an address that needs no register, into `to`.
    fn materialize(&mut self, value: Value, to: Reg);
    /// Whether a constant is worth keeping in a register through a loop.
    fn is_costly(&self, value: Value) -> bool;
    /// Whether the register of `value` has zeros above its type's width.
    fn is_zero_extended(&self, value: Value) -> bool {
        self.clears_upper_bits(value)
    }
    /// Puts `value`, extended to `size` bytes, into `to`.
    fn extend(&mut self, to: Reg, size: u8, value: Value, signed: bool);
    /// Moves the low bytes of a register into one of the other class.
    fn cross(&mut self, to: Reg, class: Class, from: Reg, size: u8);

    /// The memory that `pointer` points to.
    fn memory(&mut self, pointer: Value) -> Place;
    fn load_into(&mut self, to: Reg, ty: Type, place: Place);
    fn store_reg(&mut self, place: Place, reg: Reg, ty: Type);
    fn address_into(&mut self, to: Reg, place: Place);

    /// Prepares for a branch on an `i1`.
    fn condition(&mut self, value: Value) -> Condition;
    /// Compares a register with a constant, and returns the condition code for `predicate`.
    fn compare_with(&mut self, reg: Reg, size: u8, constant: i64, predicate: IntPredicate) -> u8;
    /// `reg - constant`, zero-extended to eight bytes.
    fn rebase(&mut self, reg: Reg, size: u8, constant: i64) -> Reg;
    /// Prepares for a branch on bit `index` of `mask` being set.
    fn test_bit(&mut self, mask: u64, index: Reg) -> Condition;
    fn table_jump(&mut self, index: Reg, table: u32);
    fn computed_goto(&mut self, address: Reg);
    fn trap(&mut self);

    /// Fills in where the arguments go. The results are already there.
    fn assign_arguments(&mut self, convention: &mut Convention, attrs: &ir::AttrList, types: &[Type]);
    /// The places for a result's parts, or `None` if they do not all fit in registers.
    fn result_locations(&mut self, parts: &[Type]) -> Option<SmallVec<[super::Location; 2]>>;
    /// The operand of a call to a function with a symbol, if that needs no register.
    fn direct_callee(&self, symbol: Value) -> Option<Place>;
    /// Ends a call or return. `places` are the callee, if there is one, and then the implicit operands.
    fn leave(&mut self, exit: Exit, convention: &Convention, places: &[Place]) -> &mut mir::Inst;
    /// Stores the argument registers that named parameters left over in the slot that `va_start` asked for.
    fn save_variadic_registers(&mut self, convention: &Convention, area: mir::Slot);
    /// A register that holds the stack protector's value.
    fn guard_value(&mut self) -> Reg;
    /// Returns the condition code for the eight bytes at `place` differing from `reg`.
    fn differs(&mut self, reg: Reg, place: Place) -> u8;

    /// Where an operand of inline assembly goes, by the letters and names that only this target has.
    fn constraint_kind(
        &self,
        constraint: &Constraint<'_>,
        ty: Type,
        value: Option<Value>,
    ) -> Result<Option<Kind>, String>;
    fn named_register(name: &str) -> Option<Reg>;
    /// Sets `to` to one if the condition code holds, and otherwise to zero.
    fn read_flag(&mut self, to: Reg, code: u8);

    /// Pushes a value on the floating-point stack, for a target that has one.
    fn push_float(&mut self, _: Value) {}
    /// Pops that stack into a register of the given type, or to nowhere.
    fn pop_float(&mut self, _: Option<(Reg, Type)>) {}
    /// A register that a variadic call must fill, with its value.
    fn variadic_argument(&self, _: &Convention) -> Option<(Reg, Value)> {
        None
    }
    /// `callee` as the operand of an indirect call.
    fn indirect_callee(&mut self, callee: Value) -> Place {
        super::place::read(self.reg(callee))
    }
    /// A place that inline assembly can name.
    fn asm_memory(&mut self, place: Place) -> Place {
        place
    }

    fn store_into(&mut self, place: Place, value: Value) {
        let reg = self.reg(value);
        self.store_reg(place, reg, self.ty(value));
    }

    /// Copies `size` bytes without a call.
    fn copy_memory(&mut self, to: Place, from: Place, size: u32) {
        super::calls::copy_unrolled(self, to, from, size);
    }

    /// A register that holds `value`. For a value of several parts, the first.
    fn reg(&mut self, mut value: Value) -> Reg {
        let (mut part, mut widened) = (0, false);
        while let Some(inst) = value.as_inst().filter(|_| self.static_address(value).is_none()) {
            let (op, ty) = (self.ir.op(inst), self.ir.ty(inst));
            let source = || self.ir.operand(inst, 0);
            let is_same_register = match op {
                Op::Freeze => true,
                Op::AddrSpaceCast | Op::PtrToInt | Op::PtrToAddr | Op::Trunc => ty != Type::I1,
                Op::IntToPtr => self.cx.bits_of(self.ty(source())) == self.cx.bits_of(ty),
                Op::BitCast => self.reg_info(ty) == self.reg_info(self.ty(source())),
                Op::ZExt => ty.is_int() && self.is_zero_extended(source()),
                Op::Part(_) => self.overflow_of(value).is_none(),
                _ => false,
            };
            if !is_same_register {
                let reg = self.result(inst).plus(part);
                if widened {
                    self.func.reg_info_mut(reg).size = 8;
                }
                return reg;
            }
            widened |= op == Op::ZExt && ty == Type::I64;
            part = if let Op::Part(index) = op { index as usize } else { 0 };
            value = source();
        }
        let before_loop = if value.is_constant() && self.is_costly(value) { self.hoisting_block() } else { None };
        if let Some(&reg) = before_loop.and_then(|block| self.hoisted_constants.get(&(block, value))) {
            return reg;
        }
        let (ty, start) = (self.ty(value), self.pending.len());
        let reg = self.new_reg(ty);
        self.materialize(value, reg);
        if let Some(block) = before_loop {
            let code: Vec<_> = self.pending.drain(start..).map(|inst| mir::Inst { loc: None, ..inst }).collect();
            self.hoisted_code.entry(block).or_default().extend(code);
            self.hoisted_constants.insert((block, value), reg);
        }
        reg
    }

    /// The registers of a value's parts.
    fn part_regs(&mut self, value: Value) -> SmallVec<[Reg; 2]> {
        self.part_values(value).into_iter().map(|part| self.reg(part)).collect()
    }

    /// A register that holds `value` extended to `size` bytes.
    fn extended(&mut self, value: Value, size: u8, signed: bool) -> Reg {
        if self.cx.bits_of(self.ty(value)) >= 8 * u64::from(size) {
            return self.reg(value);
        }
        let wide = Type::int(8 * u32::from(size));
        if let Some(bits) = self.cx.as_unsigned(value) {
            let number = if signed { self.cx.as_signed(value).unwrap_or(0) } else { bits as i64 };
            return self.reg(self.cx.signed_int(wide, number));
        }
        if !signed && self.is_zero_extended(value) {
            let reg = self.reg(value);
            self.func.reg_info_mut(reg).size = self.func.reg_info(reg).size.max(size);
            return reg;
        }
        let to = self.new_reg(wide);
        self.extend(to, size, value, signed);
        to
    }

    /// Puts `value` into `to`, without another register if it is a constant.
    fn move_value(&mut self, to: Reg, value: Value) {
        if (value.is_constant() || self.static_address(value).is_some()) && !self.is_thread_local(value) {
            return self.materialize(value, to);
        }
        let from = self.reg(value);
        self.copy(to, from);
    }

    /// Moves the low `size` bytes between registers of any class.
    fn transfer(&mut self, to: Reg, from: Reg, size: u8) {
        let class = |reg: Reg| if reg.is_virtual() { self.func.reg_info(reg).class } else { reg.class() };
        let (to_class, from_class) = (class(to), class(from));
        if to_class == from_class { self.copy(to, from) } else { self.cross(to, to_class, from, size.clamp(4, 8)) }
    }

    /// Selects into `block`, which must be empty, and then goes on where it was.
    fn in_block(&mut self, block: Block, select: impl FnOnce(&mut Self)) {
        let outer = (std::mem::replace(&mut self.block, block), std::mem::take(&mut self.pending));
        select(self);
        self.block = outer.0;
        self.func.blocks[block].insts = std::mem::replace(&mut self.pending, outer.1);
    }
}
