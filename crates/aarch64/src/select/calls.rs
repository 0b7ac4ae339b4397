//! AAPCS64. Front ends pass a homogeneous aggregate, or a small structure, as an array.

use limpid_codegen::select::place::*;
use limpid_codegen::select::{self, Convention, Location, Passed, Select};
use limpid_ir::{Align, AttrKind, AttrList, Compound, Inst, Type, Value};
use limpid_mir::{Class, Reg, Slot};

use super::{ArmSelector, ZERO};
use crate::opcodes::*;
use crate::regs::{ARGUMENT_COUNT, NEST, RESULT_POINTER, cc, v, x};

const SAVED_INTS: i32 = 8 * ARGUMENT_COUNT as i32;
const SAVED_REGISTERS: i32 = SAVED_INTS + 16 * ARGUMENT_COUNT as i32;

impl ArmSelector<'_> {
    pub(super) fn place_arguments(&mut self, convention: &mut Convention, attrs: &AttrList, types: &[Type]) {
        for (argument, &whole) in types.iter().enumerate() {
            let (attrs, mut parts) = (attrs.param(argument), self.passed_parts(whole));
            let member = match self.cx.compound(whole) {
                Some(&Compound::Array { element, .. }) => Some(element),
                _ => (whole == Type::I128).then_some(whole),
            };
            // Only the low half of the register holds a vector of 64 bits.
            if self.cx.as_vector(member.unwrap_or(whole)).is_some() && self.cx.bits_of(member.unwrap_or(whole)) <= 64 {
                parts.iter_mut().filter(|part| part.compound_index().is_some()).for_each(|part| *part = Type::DOUBLE);
            }
            let fixed = [(AttrKind::StructRet, RESULT_POINTER), (AttrKind::Nest, NEST)]
                .into_iter()
                .find(|entry| attrs.has(entry.0));
            let fixed = convention.by_value(self.cx, attrs).or(fixed.map(|entry| Location::Reg(entry.1)));
            // The members of an array go in registers together or not at all.
            let mut part = 0;
            for block in parts.chunks(if member.is_some() { parts.len().max(1) } else { 1 }) {
                let class = self.reg_info(block[0]).class;
                let size = self.cx.store_size_of(block[0]);
                let align = attrs
                    .int(AttrKind::AlignStack)
                    .unwrap_or(if member == Some(Type::I128) { 16 } else { size })
                    .clamp(8, 16);
                let used = if class == Class::Int { &mut convention.ints_used } else { &mut convention.vectors_used };
                let first = if class == Class::Int && align == 16 { used.next_multiple_of(2) } else { *used };
                let fits = usize::from(first) + block.len() <= ARGUMENT_COUNT.into();
                if fixed.is_none() {
                    *used = if fits { first + block.len() as u8 } else { ARGUMENT_COUNT };
                }
                let start = (fixed.is_none() && !fits)
                    .then(|| convention.on_stack(size * block.len() as u64, Align::covering(align)));
                for (index, &ty) in block.iter().enumerate() {
                    let in_memory = start.map(|start| Location::Memory(start + index as u32 * size as u32));
                    let location =
                        fixed.or(in_memory).unwrap_or_else(|| Location::Reg(Reg::physical(class, first + index as u8)));
                    convention.arguments.push(Passed { argument, part, ty, location });
                    part += 1;
                }
            }
        }
    }

    pub(super) fn save_argument_registers(&mut self, convention: &Convention, area: Slot) {
        for number in convention.ints_used..ARGUMENT_COUNT {
            self.store_reg(in_slot(area, 8 * i32::from(number)), x(number), Type::I64);
        }
        for number in convention.vectors_used..if self.features.vectors { ARGUMENT_COUNT } else { 0 } {
            self.store_reg(in_slot(area, SAVED_INTS + 16 * i32::from(number)), v(number), Type::FP128);
        }
    }

    /// A list holds the next argument on the stack, the ends of the two saved areas, and an offset back from each.
    pub(super) fn start_variadic(&mut self, list: Value) {
        let (convention, list, area) =
            (select::own_convention(self), self.memory(list), self.register_area(SAVED_REGISTERS as u64));
        let on_stack = self.incoming(convention.stack_size, 0);
        for (offset, place) in
            [(0, in_slot(on_stack, 0)), (8, in_slot(area, SAVED_INTS)), (16, in_slot(area, SAVED_REGISTERS))]
        {
            let address = self.new_reg(Type::PTR);
            self.address_into(address, place);
            self.store_reg(list.plus(offset), address, Type::PTR);
        }
        for (offset, used, size) in [(24, convention.ints_used, 8), (28, convention.vectors_used, 16)] {
            self.store_into(list.plus(offset), self.cx.signed_int(Type::I32, -size * i64::from(ARGUMENT_COUNT - used)));
        }
    }

    /// The `va_arg` instruction, for scalars of up to eight bytes. C front ends expand theirs themselves.
    pub(super) fn next_variadic(&mut self, inst: Inst) {
        let (to, ty, list) = (self.result(inst), self.ir.ty(inst), self.memory(self.ir.operand(inst, 0)));
        if self.cx.store_size_of(ty) > 8 || ty.compound_index().is_some() {
            self.fail("va_arg of an aggregate, or of more than eight bytes, is not supported");
        }
        let (end_at, offset_at, step) = if self.reg_info(ty).class == Class::Int { (8, 24, 8) } else { (16, 28, 16) };
        let [on_stack, end, offset] = [(0, Type::PTR), (end_at, Type::PTR), (offset_at, Type::I32)].map(|(at, ty)| {
            let field = self.new_reg(ty);
            self.load_into(field, ty, list.plus(at));
            read(field)
        });
        let saved = self.computed(ADD_EXT, 8, &[end, offset, imm(shift::extension(4, true))]);
        let (next_offset, next_on_stack) = (
            self.computed(ADD_IMM, 4, &[offset, imm(step), imm(0)]),
            self.computed(ADD_IMM, 8, &[on_stack, imm(8), imm(0)]),
        );
        self.op(SUBS_IMM, 4, &[ZERO, offset, imm(0), imm(0)]);
        let [address, offset, on_stack] =
            [(read(saved), on_stack), (read(next_offset), offset), (on_stack, read(next_on_stack))]
                .map(|(if_saved, otherwise)| self.computed(CSEL, 8, &[if_saved, otherwise, imm(cc::LT)]));
        self.store_reg(list.plus(offset_at), offset, Type::I32);
        self.store_reg(list, on_stack, Type::PTR);
        self.load_into(to, ty, at(address, 0));
    }
}
