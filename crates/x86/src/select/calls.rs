//! The System V calling convention. Front ends have already classified C's aggregates.

use limpid_codegen::select::{self, Convention, Exit, Location, Passed, Select};
use limpid_ir::{Align, AttrKind, AttrList, Inst, Type, Value};
use limpid_mir::{Class, Slot};
use smallvec::SmallVec;

use super::X86Selector;
use super::operands::*;
use crate::features::Features;
use crate::opcodes as x86;
use crate::regs::{INT_ARGUMENTS, INT_RESULTS, R10, RCX, RDI, RSI, VECTOR_ARGUMENTS, VECTOR_RESULTS, cc, xmm};

const LONGEST_UNROLLED_COPY: u32 = 256;
const SAVED_INTS: i32 = 8 * INT_ARGUMENTS.len() as i32;
const SAVED_REGISTERS: i32 = SAVED_INTS + 16 * VECTOR_ARGUMENTS as i32;

impl X86Selector<'_> {
    pub(super) fn place_arguments(&mut self, convention: &mut Convention, attrs: &AttrList, types: &[Type]) {
        convention.ints_used = convention.result_memory.is_some().into();
        for (argument, &whole) in types.iter().enumerate() {
            let (attrs, parts) = (attrs.param(argument), self.passed_parts(whole));
            if self.features.contains(Features::AVX512)
                && self.cx.as_vector(whole).is_some()
                && self.cx.bits_of(whole) > 256
            {
                self.fail("passing vectors in AVX-512 registers is not supported");
            }
            // The halves of an `i128` go in registers together or not at all.
            let is_pair = whole == Type::I128;
            let fits = !is_pair || usize::from(convention.ints_used) + 2 <= INT_ARGUMENTS.len();
            for (part, ty) in parts.into_iter().enumerate() {
                let (info, next_int) = (self.reg_info(ty), INT_ARGUMENTS.get(usize::from(convention.ints_used)));
                let location = if let Some(copied) = convention.by_value(self.cx, attrs) {
                    copied
                } else if attrs.has(AttrKind::Nest) {
                    Location::Reg(R10)
                } else if let Some(&reg) = next_int.filter(|_| info.class == Class::Int && fits) {
                    convention.ints_used += 1;
                    Location::Reg(reg)
                } else if info.class == Class::Vector && !info.memory_only && convention.vectors_used < VECTOR_ARGUMENTS
                {
                    convention.vectors_used += 1;
                    Location::Reg(xmm(convention.vectors_used - 1))
                } else {
                    Location::Memory(convention.on_stack(
                        info.size.into(),
                        Align::covering(if is_pair && part == 0 { 16 } else { info.size.into() }),
                    ))
                };
                convention.arguments.push(Passed { argument, part, ty, location });
            }
        }
    }

    pub(super) fn place_results(&self, parts: &[Type]) -> Option<SmallVec<[Location; 2]>> {
        let (mut ints, mut vectors, mut x87) = (INT_RESULTS.into_iter(), (0..VECTOR_RESULTS).map(xmm), 0..2);
        let locations = parts.iter().map(|&ty| match self.reg_info(ty) {
            info if info.memory_only => x87.next().map(|_| Location::FloatStack),
            info if info.class == Class::Int => ints.next().map(Location::Reg),
            _ => vectors.next().map(Location::Reg),
        });
        locations.collect()
    }

    /// A size of 32 marks a call or return that passes whole AVX registers.
    pub(super) fn transfer_control(
        &mut self,
        exit: Exit,
        convention: &Convention,
        places: &[Place],
    ) -> &mut limpid_mir::Inst {
        let (opcode, passed, explicit) = match exit {
            Exit::Call => (x86::CALL, &convention.arguments[..], 1),
            Exit::TailCall => (x86::JMP, &convention.arguments[..], 1),
            Exit::Return => (x86::RET, &convention.results[..], 0),
        };
        let is_wide =
            passed.iter().any(|passed| passed.ty.compound_index().is_some() && self.reg_info(passed.ty).size > 16);
        let mut places = Places::from_slice(places);
        places.insert(explicit, IMPLICIT);
        self.op(opcode, if is_wide { 32 } else { 8 }, &places)
    }

    pub(super) fn copy_bytes(&mut self, to: Place, from: Place, size: u32) {
        if size <= LONGEST_UNROLLED_COPY {
            return select::copy_unrolled(self, to, from, size);
        }
        let [target, source] = [to, from].map(|place| {
            let address = self.new_reg(Type::PTR);
            self.address_into(address, place);
            address
        });
        self.copy(RDI, target);
        self.copy(RSI, source);
        self.constant(RCX, 4, size.into());
        self.op(x86::REP_MOVSB, 0, &[IMPLICIT, modify(RDI), modify(RSI), modify(RCX)]);
    }

    pub(super) fn save_argument_registers(&mut self, convention: &Convention, area: Slot) {
        for (reg, offset) in INT_ARGUMENTS.into_iter().zip((0..).step_by(8)).skip(convention.ints_used.into()) {
            self.store_reg(in_slot(area, offset), reg, Type::I64);
        }
        for number in convention.vectors_used..if self.features.contains(Features::SSE2) { VECTOR_ARGUMENTS } else { 0 }
        {
            self.store_reg(in_slot(area, SAVED_INTS + 16 * i32::from(number)), xmm(number), Type::FP128);
        }
    }

    pub(super) fn start_variadic(&mut self, list: Value) {
        let (convention, list, area) =
            (select::own_convention(self), self.memory(list), self.register_area(SAVED_REGISTERS as u64));
        self.op(x86::MOV, 4, &[list, imm(8 * convention.ints_used)]);
        self.op(x86::MOV, 4, &[list.plus(4), imm(SAVED_INTS + 16 * i32::from(convention.vectors_used))]);
        for (offset, slot) in [(8, self.incoming(convention.stack_size, 0)), (16, area)] {
            let address = self.new_reg(Type::PTR);
            self.address_into(address, in_slot(slot, 0));
            self.store_reg(list.plus(offset), address, Type::PTR);
        }
    }

    /// The `va_arg` instruction, for scalars of up to eight bytes. C front ends expand theirs themselves.
    pub(super) fn next_variadic(&mut self, inst: Inst) {
        let (to, ty, list) = (self.result(inst), self.ir.ty(inst), self.memory(self.ir.operand(inst, 0)));
        if self.cx.store_size_of(ty) > 8 || ty.compound_index().is_some() {
            self.fail("va_arg of an aggregate, or of more than eight bytes, is not supported");
        }
        let (counter, limit, step) = if self.reg_info(ty).class == Class::Int {
            (list, SAVED_INTS, 8)
        } else {
            (list.plus(4), SAVED_REGISTERS, 16)
        };
        let [used, on_stack, address, next_used, next_on_stack] = [(); 5].map(|()| self.new_reg(Type::I64));
        self.op(x86::MOV, 4, &[write(used), counter]);
        self.op(x86::MOV, 8, &[write(on_stack), list.plus(8)]);
        self.two_address(x86::ADD, 8, address, used, list.plus(16));
        self.op(x86::LEA, 8, &[write(next_used), at(used, step)]);
        self.op(x86::LEA, 8, &[write(next_on_stack), at(on_stack, 8)]);
        self.op(x86::CMP, 4, &[read(used), imm(limit)]);
        for (result, other, code) in [
            (address, on_stack, cc::ABOVE_OR_EQUAL),
            (next_used, used, cc::ABOVE_OR_EQUAL),
            (next_on_stack, on_stack, cc::BELOW),
        ] {
            self.op(x86::CMOV, 8, &[modify(result), read(other)]).variant = code;
        }
        self.op(x86::MOV, 4, &[counter, read(next_used)]);
        self.op(x86::MOV, 8, &[list.plus(8), read(next_on_stack)]);
        self.load_into(to, ty, at(address, 0));
    }
}
