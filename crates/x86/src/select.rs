//! Instruction selection for x86-64.
//!
//! An integer narrower than its register has undefined bits above it, and is computed on with 32-bit
//! instructions. An `i1` is zero or one in its low byte. Between an instruction that sets the flags and those
//! that read them, only copies and constants may be emitted.

mod calls;
mod condition;
mod conversion;
mod float;
mod integer;
mod intrinsics;
mod memory;
mod operands;
pub mod shuffle;
mod simd_intrinsics;
pub mod vector;
mod x87;

use limpid_codegen::select::inline_asm::{Constraint, Kind};
use limpid_codegen::select::{self, Condition, Convention, Exit, Location, Roles, Select, Selector};
use limpid_ir::{self as ir, AttrKind, IntPredicate, Op, Type, Value};
use limpid_mir::{Class, Function, Inst, InstFlags, Operand, Reg, Slot, Symbol};
use operands::*;
use smallvec::SmallVec;

use crate::features::Features;
use crate::opcodes::{self as x86, access};
use crate::regs::{self, R11, RAX, RBX, RCX, RDI, RDX, RSI, RSP, cc};

/// Where in a thread's control block the C library keeps the stack protector's value.
const GUARD_OFFSET: i32 = 0x28;

pub struct X86Selector<'a> {
    base: Selector<'a>,
    features: Features,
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
    let mut selector = X86Selector { base, features, scratch: None, above_outgoing: Vec::new() };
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
    const ROLES: Roles = Roles {
        stack_pointer: RSP,
        result_pointer: RDI,
        returned_pointer: Some(RAX),
        tail_callee: R11,
        exception: [RAX, RDX],
        caller_saved: regs::CALLER_SAVED,
        preserving: regs::PRESERVING,
        allocatable: &regs::ORDER,
    };

    fn instruction(&mut self, inst: ir::Inst) {
        let (op, ty, operands) = (self.ir.op(inst), self.ir.ty(inst), self.ir.operands(inst));
        let source = operands.first().map_or(Type::VOID, |&first| self.ty(first));
        match op {
            Op::Load(_) => self.load(inst),
            Op::Store(access) => self.store(operands[0], operands[1], access),
            Op::Gep(source) => self.gep(inst, source),
            Op::Call(intrinsic, _) => self.intrinsic(inst, intrinsic, &operands[1..]),
            Op::Alloca(align, element) => self.dynamic_alloca(inst, align, element),
            Op::Fence(_) | Op::CmpXchg(..) | Op::AtomicRmw(..) => self.atomic(inst),
            Op::VaArg => self.next_variadic(inst),
            Op::Select => self.select(inst),
            Op::ShuffleVector => self.shuffle(inst),
            Op::ExtractElement | Op::InsertElement => self.lane_access(inst),
            _ if op.is_cast() && self.cx.as_vector(ty).is_some() => self.convert_vector(inst, op, operands[0]),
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

    fn condition(&mut self, value: Value) -> Condition {
        self.set_flags(value)
    }

    fn trap(&mut self) {
        self.op(x86::UD2, 0, &[]);
    }

    fn computed_goto(&mut self, address: Reg) {
        self.op(x86::JMP, 8, &[spillable(address)]);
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

    fn test_bit(&mut self, mask: u64, index: Reg) -> Condition {
        let bits = self.new_reg(Type::I64);
        self.constant(bits, 8, mask as i64);
        self.op(x86::BT, 8, &[read(bits), read(index)]);
        Condition::Is(cc::BELOW)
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

    fn is_costly(&self, value: Value) -> bool {
        self.small_immediate(value).is_none()
    }

    fn extend(&mut self, to: Reg, size: u8, value: Value, signed: bool) {
        self.extend_value(to, size, value, signed);
    }

    fn cross(&mut self, to: Reg, class: Class, from: Reg, size: u8) {
        self.op(if class == Class::Vector { x86::MOVD_IN } else { x86::MOVD_OUT }, size, &[write(to), read(from)]);
    }

    #[inline]
    fn memory(&mut self, pointer: Value) -> Place {
        self.pointee(pointer)
    }

    fn load_into(&mut self, to: Reg, ty: Type, place: Place) {
        self.load_from(to, ty, place);
    }

    fn store_into(&mut self, place: Place, value: Value) {
        self.store_value(place, value);
    }

    fn store_reg(&mut self, place: Place, reg: Reg, ty: Type) {
        let (class, size) = (self.reg_info(ty).class, self.cx.store_size_of(ty) as u8);
        self.op(crate::machine::store_opcode(class, size), size, &[place, read(reg)]);
    }

    fn address_into(&mut self, to: Reg, place: Place) {
        let is_constant = place.operands().iter().all(|operand| operand.reg().is_none());
        self.op(x86::LEA, 8, &[write(to), place]).flags.set(InstFlags::REMATERIALIZABLE, is_constant);
    }

    fn copy_memory(&mut self, to: Place, from: Place, size: u32) {
        self.copy_bytes(to, from, size);
    }

    fn assign_arguments(&mut self, convention: &mut Convention, attrs: &ir::AttrList, types: &[Type]) {
        self.place_arguments(convention, attrs, types);
    }

    fn result_locations(&mut self, parts: &[Type]) -> Option<SmallVec<[Location; 2]>> {
        self.place_results(parts)
    }

    fn direct_callee(&self, callee: Value) -> Option<Place> {
        let skips_plt = callee.as_global().is_some_and(|global| {
            !self.unit.is_nearby(global) && self.cx.function_attrs(global).function.has(AttrKind::NonLazyBind)
        });
        let symbol = Symbol::Named(callee);
        Some(if skips_plt {
            at_symbol(symbol, access::GOT, 0)
        } else {
            Operand::Symbol { symbol, access: access::PLT }.into()
        })
    }

    fn indirect_callee(&mut self, callee: Value) -> Place {
        self.reg_or_memory(callee, 8)
    }

    fn leave(&mut self, exit: Exit, convention: &Convention, places: &[Place]) -> &mut Inst {
        self.transfer_control(exit, convention, places)
    }

    fn variadic_argument(&self, convention: &Convention) -> Option<(Reg, Value)> {
        Some((RAX, self.cx.int(Type::I32, convention.vectors_used.into())))
    }

    fn save_variadic_registers(&mut self, convention: &Convention, area: Slot) {
        self.save_argument_registers(convention, area);
    }

    fn guard_value(&mut self) -> Reg {
        let value = self.new_reg(Type::I64);
        self.op(x86::MOV, 8, &[write(value), memory::thread_word(GUARD_OFFSET)]);
        value
    }

    fn differs(&mut self, reg: Reg, place: Place) -> u8 {
        self.op(x86::CMP, 8, &[read(reg), place]);
        cc::NOT_EQUAL
    }

    fn push_float(&mut self, value: Value) {
        self.push_x87(value);
    }

    fn pop_float(&mut self, to: Option<(Reg, Type)>) {
        match to {
            Some((to, ty)) => self.pop_x87(to, ty),
            None => _ = self.op(x86::FPOP, 0, &[]),
        }
    }

    fn constraint_kind(
        &self,
        constraint: &Constraint<'_>,
        ty: Type,
        value: Option<Value>,
    ) -> Result<Option<Kind>, String> {
        let fixed =
            [('a', RAX), ('b', RBX), ('c', RCX), ('d', RDX), ('S', RSI), ('D', RDI), ('A', RAX), ('z', regs::xmm(0))];
        let has = |letters: &str| constraint.has_any(letters);
        Ok(Some(match constraint.register {
            Some("st" | "st(0)") => Kind::FloatStack(0),
            Some("st(1)") => Kind::FloatStack(1),
            Some(name) => match name.strip_prefix("@cc") {
                Some(code) => Kind::Flag(
                    cc::named(code).ok_or_else(|| format!("inline assembly has the unknown condition '{code}'"))?,
                ),
                None => return Ok(None),
            },
            None if has("IJKLMNOeZ")
                && value
                    .and_then(|value| self.immediate(value))
                    .is_some_and(|number| !has("rqRm") || (0..32).contains(&number)) =>
            {
                Kind::Constant
            }
            None if let Some(&(_, reg)) = fixed.iter().find(|entry| constraint.letters.contains(entry.0)) => {
                Kind::Fixed(reg)
            }
            None if has("Q") => Kind::OneOf(&[RAX, RCX, RDX, RBX]),
            None if has("xvY") && (!has("rqRg") || !ty.is_int()) => Kind::Any(Class::Vector),
            None if has("tfu") => Kind::FloatStack(has("u").into()),
            None if has("qRl") => Kind::Any(Class::Int),
            None => return Ok(None),
        }))
    }

    fn named_register(name: &str) -> Option<Reg> {
        regs::named(name)
    }

    fn read_flag(&mut self, to: Reg, code: u8) {
        let byte = self.new_reg(Type::I8);
        self.op(x86::SETCC, 1, &[write(byte)]).variant = code;
        self.op(x86::MOVZX, 4, &[write(to), read(byte)]).variant = 1;
    }
}
