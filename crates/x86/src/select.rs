//! Instruction selection for x86-64.
//!
//! An integer narrower than its register has undefined bits above it, and is computed on with 32-bit
//! instructions. An `i1` is zero or one in its low byte. Between an instruction that sets the flags and those
//! that read them, only copies and constants may be emitted.

mod abi;
mod calls;
mod condition;
mod float;
mod inline_asm;
mod integer;
mod intrinsics;
mod memory;
mod operands;
pub mod shuffle;
mod simd_intrinsics;
pub mod vector;
mod x87;

use limpid_codegen::select::{self, Condition, Select, Selector};
use limpid_ir::{self as ir, IntPredicate, Intrinsic, Op, Type, Value};
use limpid_mir::{Block, Class, Function, InstFlags, Opcode, Operand, Reg, Slot, Symbol};
use operands::*;

use crate::features::Features;
use crate::opcodes::{self as x86, access};
use crate::regs::{RAX, RDX, cc};

pub struct X86Selector<'a> {
    base: Selector<'a>,
    features: Features,
    /// Holds the stack protector's value, in a function that has one.
    guard: Option<Slot>,
    /// Where the caller wants a result that does not fit in registers.
    result_pointer: Option<Reg>,
    /// Where a variadic function stores its argument registers.
    register_area: Option<Slot>,
    /// Sixteen bytes for moving values to and from the x87 unit.
    scratch: Option<Slot>,
    /// Operands that must skip the outgoing arguments, once their size is known.
    above_outgoing: Vec<u32>,
}

impl<'a> std::ops::Deref for X86Selector<'a> {
    type Target = Selector<'a>;

    #[inline]
    fn deref(&self) -> &Selector<'a> {
        &self.base
    }
}

impl std::ops::DerefMut for X86Selector<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.base
    }
}

pub fn run(base: Selector<'_>, features: Features) -> Result<Function, (ir::Inst, String)> {
    let mut selector = X86Selector {
        base,
        features,
        guard: None,
        result_pointer: None,
        register_area: None,
        scratch: None,
        above_outgoing: Vec::new(),
    };
    selector.guard = selector.stack_guard();
    let mut func = select::run(&mut selector)?;
    if !features.contains(Features::SSE2) && func.widest(Class::Vector) > 0 {
        return Err((selector.root, "floating point needs SSE2, which is switched off".into()));
    }
    for position in selector.above_outgoing {
        if let Operand::Memory { offset, .. } = &mut func.pool[position as usize] {
            *offset += func.frame.outgoing_size.next_multiple_of(16) as i32;
        }
    }
    Ok(func)
}

impl<'a> Select<'a> for X86Selector<'a> {
    fn enter(&mut self) {
        self.receive_parameters();
    }

    fn instruction(&mut self, inst: ir::Inst) {
        let (op, ty, operands) = (self.ir.op(inst), self.ir.ty(inst), self.ir.operands(inst));
        let source = operands.first().map_or(Type::VOID, |&first| self.ty(first));
        match op {
            Op::Load(_) => self.load(inst),
            Op::Store(access) => self.store(operands[0], operands[1], access),
            Op::Gep(source) => self.gep(inst, source),
            Op::Call(Intrinsic::None, _) => _ = self.call(inst, &[]),
            Op::Call(intrinsic, _) => self.intrinsic(inst, intrinsic, &operands[1..]),
            Op::Alloca(align, element) => self.dynamic_alloca(inst, align, element),
            Op::Fence(_) | Op::CmpXchg(..) | Op::AtomicRmw(..) => self.atomic(inst),
            Op::VaArg => self.variadic_argument(inst),
            Op::Resume => self.resume(operands[0]),
            Op::Pack => {
                let first = self.result(inst);
                for (index, &part) in operands.iter().enumerate() {
                    self.move_value(first.plus(index), part);
                }
            }
            Op::Select => self.select(inst),
            Op::BitCast => self.bitcast(inst),
            Op::ShuffleVector => self.shuffle(inst),
            Op::ExtractElement | Op::InsertElement => self.lane_access(inst),
            _ if self.cx.as_vector(ty).is_some() => self.vector_op(inst, op, operands),
            Op::ICmp(_) | Op::FCmp(_) | Op::Part(_) => {
                let to = self.result(inst);
                self.boolean(to, inst.into(), false);
            }
            _ if ty == Type::X86_FP80 || source == Type::X86_FP80 => self.x87_op(inst, op, operands),
            _ if ty.is_float() || source.is_float() => self.float_op(inst, op, operands),
            _ if op.is_cast() => self.integer_cast(inst, op, operands[0]),
            _ if ty == Type::I128 => self.wide_op(inst, op, operands[0], operands[1]),
            _ if op.is_binary() => self.integer_op(inst, op, operands[0], operands[1]),
            _ => self.fail(format!("'{}' is not supported", op.name())),
        }
    }

    fn materialize(&mut self, value: Value, to: Reg) {
        let (ty, info) = (self.ty(value), self.reg_info(self.ty(value)));
        match self.immediate(value) {
            _ if ty == Type::X86_FP80 => {
                self.push_x87(value);
                self.op(x86::FSTPT, 0, &[write(to)]);
            }
            Some(number) => self.constant(to, info.size, number),
            None if info.class == Class::Vector => {
                let literal = self.literal(value);
                self.op(crate::machine::load_opcode(info.class, info.size), info.size, &[write(to), literal]).flags |=
                    InstFlags::REMATERIALIZABLE;
            }
            None => self.take_address(value, to),
        }
    }

    fn is_zero_extended(&self, value: Value) -> bool {
        let Some((op, operands)) = self.definition(value) else { return false };
        match op {
            Op::Load(_) | Op::ZExt | Op::LShr | Op::UDiv | Op::URem => true,
            Op::And if operands[1].is_constant() => self.immediate(operands[1]).is_some(),
            Op::SExt
            | Op::Select
            | Op::Call(Intrinsic::SMax | Intrinsic::SMin | Intrinsic::UMax | Intrinsic::UMin, _) => {
                self.ty(value) == Type::I32
            }
            Op::Call(Intrinsic::Ctlz | Intrinsic::Cttz | Intrinsic::CtPop | Intrinsic::BSwap, _) => {
                self.ty(value) == Type::I32
            }
            _ => op.is_int_binary() && self.ty(value) == Type::I32,
        }
    }

    fn condition(&mut self, value: Value) -> Condition {
        self.set_flags(value)
    }

    fn return_from(&mut self, value: Option<Value>) {
        self.checking_guard(|this| this.return_value(value));
    }

    fn tail_call(&mut self, call: ir::Inst) -> bool {
        self.jump_to_callee(call)
    }

    fn branching_call(&mut self, call: ir::Inst, others: &[Block]) -> Vec<Reg> {
        self.call(call, others)
    }

    fn exception_registers(&self) -> [Reg; 2] {
        [RAX, RDX]
    }

    fn trap(&mut self) {
        self.op(x86::UD2, 0, &[]);
    }

    fn computed_goto(&mut self, address: Reg) {
        self.op(x86::JMP, 8, &[spillable(address)]);
    }

    fn switch_operand(&mut self, value: Value) -> (Reg, u8) {
        let size = self.size(value).max(4);
        (self.extended(value, size, false), size)
    }

    fn compare_with(&mut self, reg: Reg, size: u8, constant: i64, predicate: IntPredicate) -> u8 {
        let constant = self.number(constant, size);
        self.op(x86::CMP, size, &[spillable(reg), constant]);
        condition::code(predicate)
    }

    fn rebase(&mut self, reg: Reg, size: u8, constant: i64) -> Reg {
        let result = self.new_reg(Type::I64);
        if constant == 0 {
            self.op(x86::MOV, size, &[write(result), spillable(reg)]);
        } else {
            let constant = self.number(constant.wrapping_neg(), size);
            self.two_address(x86::ADD, size, result, reg, constant);
        }
        result
    }

    fn test_bit(&mut self, mask: u64, index: Reg) -> u8 {
        let bits = self.new_reg(Type::I64);
        self.constant(bits, 8, mask as i64);
        self.op(x86::BT, 8, &[read(bits), read(index)]);
        cc::BELOW
    }

    fn table_jump(&mut self, index: Reg, table: u32) {
        let [start, target] = [(); 2].map(|()| self.new_reg(Type::PTR));
        let symbol = Symbol::JumpTable(table);
        self.op(x86::LEA, 8, &[write(start), at_symbol(symbol, access::DIRECT, 0)]).flags |=
            InstFlags::REMATERIALIZABLE;
        self.op(x86::MOVSX, 8, &[write(target), indexed(start, index, 4, 0)]).variant = 4;
        self.op(x86::ADD, 8, &[modify(target), read(start)]);
        let table = Place::from(Operand::Symbol { symbol, access: access::DIRECT });
        self.op(x86::JMP, 8, &[read(target), IMPLICIT, table]).flags |= InstFlags::TERMINATOR;
    }
}

impl X86Selector<'_> {
    /// Puts `value` into `to`, without another register if it is a constant.
    fn move_value(&mut self, to: Reg, value: Value) {
        if (value.is_constant() || self.static_address(value).is_some()) && !self.is_thread_local(value) {
            return self.materialize(value, to);
        }
        let from = self.reg(value);
        self.copy(to, from);
    }

    fn bitcast(&mut self, inst: ir::Inst) {
        let (value, to) = (self.ir.operand(inst, 0), self.result(inst));
        let (from, info) = (self.reg(value), self.func.reg_info(to));
        match (self.func.reg_info(from).class, info.class) {
            (Class::Int, Class::Vector) => _ = self.op(x86::MOVD_IN, info.size, &[write(to), read(from)]),
            (Class::Vector, Class::Int) => {
                _ = self.op(x86::MOVD_OUT, self.size(value).max(4), &[write(to), read(from)])
            }
            _ => self.copy(to, from),
        }
    }

    /// An instruction that only keeps `operands` alive.
    fn keep_alive(&mut self, operands: &[Place]) {
        self.op(Opcode::NOP, 0, operands);
    }
}
