//! Instruction selection for AArch64.
//!
//! An integer narrower than its register has undefined bits above it. An `i1` is zero or one in its low byte.

mod calls;
mod condition;
pub mod float;
mod integer;
mod intrinsics;
mod memory;
pub mod vector;

use limpid_codegen::select::inline_asm::{Constraint, Kind};
use limpid_codegen::select::place::*;
use limpid_codegen::select::{self, Condition, Convention, Exit, Location, Roles, Select, Selector};
use limpid_ir::{self as ir, Constant, IntPredicate, Op, Type, Value};
use limpid_mir::{Class, Function, Inst, InstFlags, Opcode, Operand, Reg, Slot, Symbol};
use smallvec::SmallVec;

use crate::opcodes::*;
use crate::regs::{self, cc, x};
use crate::{Features, immediates};

/// The zero register.
const ZERO: Place = Place::Plain(Operand::None);

pub struct ArmSelector<'a> {
    base: Selector<'a>,
    features: Features,
    /// Constants that must grow by the size of the outgoing arguments, once that is known.
    above_outgoing: Vec<u32>,
}

impl<'a> std::ops::Deref for ArmSelector<'a> {
    type Target = Selector<'a>;

    #[inline]
    fn deref(&self) -> &Selector<'a> {
        &self.base
    }
}

impl std::ops::DerefMut for ArmSelector<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.base
    }
}

pub fn run(base: Selector<'_>, features: Features) -> Result<Function, (ir::Inst, String)> {
    let mut selector = ArmSelector { base, features, above_outgoing: Vec::new() };
    let mut func = select::run(&mut selector)?;
    if !features.vectors && func.widest(Class::Vector) > 0 {
        return Err((selector.root, "floating point needs NEON, which is switched off".into()));
    }
    for position in selector.above_outgoing {
        if let Operand::Imm(offset) = &mut func.pool[position as usize] {
            *offset += i64::from(func.frame.outgoing_size.next_multiple_of(16));
        }
    }
    if func.widest(Class::Vector) > 8 {
        for operand in func.pool.iter_mut().filter(|operand| **operand == Operand::Clobbers(regs::CALLER_SAVED)) {
            *operand = Operand::Clobbers(regs::CALLER_SAVED | regs::HALF_SAVED);
        }
    }
    Ok(func)
}

fn symbol(symbol: Symbol, access: u8) -> Place {
    Operand::Symbol { symbol, access }.into()
}

impl ArmSelector<'_> {
    /// Emits an instruction whose result is a new register of `size` bytes.
    fn computed(&mut self, opcode: Opcode, size: u8, sources: &[Place]) -> Reg {
        let to = self.new_reg(Type::int(8 * u32::from(size)));
        self.compute(opcode, size, to, sources);
        to
    }

    fn compute(&mut self, opcode: Opcode, size: u8, to: Reg, sources: &[Place]) -> &mut Inst {
        self.op(opcode, size, &[write(to)].iter().chain(sources).copied().collect::<Places>())
    }

    fn source(&mut self, value: Value) -> Place {
        read(self.reg(value))
    }

    /// For an operand that can be the zero register.
    fn source_or_zero(&mut self, value: Value) -> Place {
        if self.immediate(value) == Some(0) { ZERO } else { self.source(value) }
    }

    fn number(&mut self, value: i64, size: u8) -> Place {
        self.source(self.cx.signed_int(Type::int(8 * u32::from(size)), value))
    }
}

impl<'a> Select<'a> for ArmSelector<'a> {
    const ROLES: Roles = Roles {
        stack_pointer: regs::SP,
        result_pointer: regs::RESULT_POINTER,
        returned_pointer: None,
        tail_callee: x(9),
        exception: [x(0), x(1)],
        caller_saved: regs::CALLER_SAVED,
        preserving: regs::PRESERVING,
        allocatable: &regs::ORDER,
    };

    fn instruction(&mut self, inst: ir::Inst) {
        let (op, ty, operands) = (self.ir.op(inst), self.ir.ty(inst), self.ir.operands(inst));
        let source = operands.first().map_or(Type::VOID, |&first| self.ty(first));
        match op {
            _ if ty == Type::X86_FP80 || source == Type::X86_FP80 => self.fail("x86_fp80 does not exist on AArch64"),
            Op::Load(access) => self.load(inst, access),
            Op::Store(access) => self.store(operands[0], operands[1], access),
            Op::Gep(source) => self.gep(inst, source),
            Op::Call(intrinsic, _) => self.intrinsic(inst, intrinsic, &operands[1..]),
            Op::Alloca(align, element) => self.dynamic_alloca(inst, align, element),
            Op::Fence(_) | Op::CmpXchg(..) | Op::AtomicRmw(..) => self.atomic(inst),
            Op::VaArg => self.next_variadic(inst),
            Op::Select if source != Type::I1 => self.blend(inst, operands),
            Op::Select => self.select(inst),
            Op::ShuffleVector => self.shuffle(inst),
            Op::ExtractElement | Op::InsertElement => self.lane_access(inst),
            _ if self.cx.as_vector(ty).is_some() => self.vector_op(inst, op, operands),
            Op::ICmp(_) | Op::FCmp(_) | Op::Part(_) => {
                let to = self.result(inst);
                self.boolean(to, 4, inst.into(), false);
            }
            _ if ty.is_float() || source.is_float() => self.float_op(inst, op, operands),
            _ if op.is_cast() => self.integer_cast(inst, op, operands[0]),
            _ if ty == Type::I128 => self.wide_op(inst, op, operands[0], operands[1]),
            _ if op.is_binary() => self.integer_op(inst, op, operands[0], operands[1]),
            _ => self.fail(format!("'{}' is not supported", op.name())),
        }
    }

    fn materialize(&mut self, value: Value, to: Reg) {
        let (ty, info) = (self.ty(value), self.reg_info(self.ty(value)));
        let small_float = match self.cx.constant(value) {
            Some(Constant::Float(bits)) if matches!(ty, Type::FLOAT | Type::DOUBLE) => {
                immediates::float(bits as u64, info.size)
            }
            _ => None,
        };
        match (self.immediate(value), small_float) {
            (Some(number), _) => self.constant(to, info.size, number),
            (_, Some(field)) => {
                self.compute(FMOV_IMM, info.size, to, &[imm(field)]).flags |= InstFlags::REMATERIALIZABLE
            }
            _ if info.class == Class::Vector => {
                let page = self.page_of(Symbol::Literal(value));
                self.compute(LDR, info.size, to, &[read(page), symbol(Symbol::Literal(value), access::LOW)]).variant =
                    data::VECTOR;
            }
            _ => self.take_address(value, to),
        }
    }

    fn is_costly(&self, _: Value) -> bool {
        true
    }

    fn is_zero_extended(&self, value: Value) -> bool {
        self.clears_upper_bits(value)
            || matches!(self.definition(value), Some((Op::ICmp(_) | Op::FCmp(_) | Op::ExtractElement, _)))
    }

    fn extend(&mut self, to: Reg, size: u8, value: Value, signed: bool) {
        self.extend_value(to, size.max(4), value, signed);
    }

    fn cross(&mut self, to: Reg, class: Class, from: Reg, size: u8) {
        self.compute(if class == Class::Vector { FMOV_IN } else { FMOV_OUT }, size, to, &[read(from)]).variant = size;
    }

    fn memory(&mut self, pointer: Value) -> Place {
        self.pointee(pointer, 0)
    }

    fn load_into(&mut self, to: Reg, ty: Type, place: Place) {
        self.access_as(true, ty, write(to), place);
    }

    fn store_reg(&mut self, place: Place, reg: Reg, ty: Type) {
        self.access_as(false, ty, read(reg), place);
    }

    fn store_into(&mut self, place: Place, value: Value) {
        self.store_value(place, value);
    }

    fn address_into(&mut self, to: Reg, place: Place) {
        match *place.operands() {
            [Operand::Memory { offset, .. }, Operand::Reg(base), _] => {
                self.add_constant(to, 8, base.reg, offset.into())
            }
            [Operand::Memory { offset, .. }, slot, _] => {
                self.compute(ADD_IMM, 8, to, &[slot.into(), imm(offset), imm(0)]).flags |= InstFlags::REMATERIALIZABLE
            }
            _ => unreachable!("only memory has an address"),
        }
    }

    fn asm_memory(&mut self, place: Place) -> Place {
        let address = self.new_reg(Type::PTR);
        self.address_into(address, place);
        at(address, 0)
    }

    fn condition(&mut self, value: Value) -> Condition {
        self.register_test(value).unwrap_or_else(|| self.set_flags(value))
    }

    fn compare_with(&mut self, reg: Reg, size: u8, constant: i64, predicate: IntPredicate) -> u8 {
        self.compare_constant(reg, size, constant);
        condition::code(predicate)
    }

    fn rebase(&mut self, reg: Reg, size: u8, constant: i64) -> Reg {
        let result = self.new_reg(Type::I64);
        self.add_constant(result, size, reg, constant.wrapping_neg());
        result
    }

    fn test_bit(&mut self, mask: u64, index: Reg) -> Condition {
        let mask = self.number(mask as i64, 8);
        Condition::Test { code: cc::BIT_SET, reg: self.computed(LSRV, 8, &[mask, read(index)]), size: 4, bit: 0 }
    }

    fn table_jump(&mut self, index: Reg, table: u32) {
        let ([start, distance], table) =
            ([(); 2].map(|()| self.new_reg(Type::PTR)), symbol(Symbol::JumpTable(table), access::PAGE));
        self.compute(MOV_ADDRESS, 8, start, &[table]).flags |= InstFlags::REMATERIALIZABLE;
        self.compute(LDR_INDEXED, 4, distance, &[read(start), read(index), imm(0), imm(1)]).variant = data::SIGNED;
        let target = self.computed(ADD, 8, &[read(start), read(distance), imm(0)]);
        self.op(BR, 8, &[read(target), table]).flags |= InstFlags::TERMINATOR;
    }

    fn computed_goto(&mut self, address: Reg) {
        self.op(BR, 8, &[read(address)]);
    }

    fn trap(&mut self) {
        self.op(BRK, 8, &[imm(1)]);
    }

    fn assign_arguments(&mut self, convention: &mut Convention, attrs: &ir::AttrList, types: &[Type]) {
        self.place_arguments(convention, attrs, types);
    }

    fn result_locations(&mut self, parts: &[Type]) -> Option<SmallVec<[Location; 2]>> {
        let mut used = [0, 0];
        let locations = parts.iter().map(|&ty| {
            let class = self.reg_info(ty).class;
            used[class as usize] += 1;
            (used[class as usize] <= regs::ARGUMENT_COUNT)
                .then(|| Location::Reg(Reg::physical(class, used[class as usize] - 1)))
        });
        locations.collect()
    }

    fn direct_callee(&self, callee: Value) -> Option<Place> {
        Some(symbol(Symbol::Named(callee), access::PAGE))
    }

    fn leave(&mut self, exit: Exit, _: &Convention, places: &[Place]) -> &mut Inst {
        let is_direct = matches!(places.first(), Some(Place::Plain(Operand::Symbol { .. })));
        match exit {
            Exit::Call => self.op(if is_direct { BL } else { BLR }, 8, places),
            Exit::TailCall => self.op(if is_direct { B } else { BR }, 8, places),
            Exit::Return => self.op(RETURN, 8, places),
        }
    }

    fn save_variadic_registers(&mut self, convention: &Convention, area: Slot) {
        self.save_argument_registers(convention, area);
    }

    fn guard_value(&mut self) -> Reg {
        let (address, value) = (self.reg(self.runtime_function("__stack_chk_guard")), self.new_reg(Type::I64));
        self.load_into(value, Type::I64, at(address, 0));
        value
    }

    fn differs(&mut self, reg: Reg, place: Place) -> u8 {
        let stored = self.new_reg(Type::I64);
        self.load_into(stored, Type::I64, place);
        self.op(SUBS, 8, &[ZERO, read(reg), read(stored), imm(0)]);
        cc::NE
    }

    fn constraint_kind(
        &self,
        constraint: &Constraint<'_>,
        _: Type,
        value: Option<Value>,
    ) -> Result<Option<Kind>, String> {
        let has = |letters: &str| constraint.has_any(letters);
        let fits = |number: i64| {
            let tests = [
                ("I", immediates::arithmetic(number as u64).is_some()),
                ("J", immediates::arithmetic(number.wrapping_neg() as u64).is_some()),
            ];
            let logical = [
                ("KM", immediates::logical(number as u64, 4).is_some()),
                ("LN", immediates::logical(number as u64, 8).is_some()),
            ];
            tests
                .into_iter()
                .chain(logical)
                .chain([("MN", (0..65536).contains(&number)), ("Zz", number == 0)])
                .any(|(letters, holds)| holds && has(letters))
        };
        Ok(Some(match constraint.register.map(|name| name.strip_prefix("@cc")) {
            Some(Some(code)) => Kind::Flag(
                cc::named(code).ok_or_else(|| format!("inline assembly has the unknown condition '{code}'"))?,
            ),
            None if value.is_some_and(|value| {
                self.immediate(value).is_some_and(fits) || (has("S") && self.unit.symbolic(value).is_some())
            }) =>
            {
                Kind::Constant
            }
            None if has("QU") && (constraint.indirect || !has("r")) => Kind::Memory,
            None if has("xy") => Kind::OneOf(&regs::ORDER[27..35]),
            None if has("w") => Kind::Any(Class::Vector),
            _ => return Ok(None),
        }))
    }

    fn named_register(name: &str) -> Option<Reg> {
        regs::named(name)
    }

    fn read_flag(&mut self, to: Reg, code: u8) {
        self.compute(CSINC, 4, to, &[ZERO, ZERO, imm(code ^ 1)]);
    }
}
