//! Addresses, loads, stores and atomic operations.

use limpid_codegen::select::{Address, Base, Select};
use limpid_ir::{Access, Align, Constant, Flags, Global, Inst, Op, Ordering, RmwOp, SyncScope, TlsModel, Type, Value};
use limpid_mir::{Class, InstFlags, Operand, Reg, Symbol};

use super::X86Selector;
use super::integer::arithmetic_opcode;
use super::operands::*;
use crate::machine::{SPECIAL, load_opcode};
use crate::opcodes::{self as x86, SEGMENT_FS, SEGMENT_GS, access};
use crate::regs::{CALLER_SAVED, R11, RAX, RSP, cc};

fn is_scale(stride: u64) -> bool {
    matches!(stride, 1 | 2 | 4 | 8)
}

/// A word of the thread's control block.
pub(super) fn thread_word(offset: i32) -> Place {
    memory(Operand::None, None, offset).in_segment(SEGMENT_FS)
}

impl X86Selector<'_> {
    /// The memory that `pointer` points to.
    #[inline]
    pub(super) fn pointee(&mut self, pointer: Value) -> Place {
        let address = self.address(pointer, false, is_scale);
        let place = self.place_of(address);
        match self.ty(pointer).address_space() {
            Some(256) => place.in_segment(SEGMENT_GS),
            Some(257) => place.in_segment(SEGMENT_FS),
            _ => place,
        }
    }

    #[inline]
    fn place_of(&mut self, address: Address) -> Place {
        let index = address.index.map(|(index, stride)| (self.extended(index, 8, true), stride as u8));
        let base = match address.base {
            Base::Slot(slot) => Operand::Slot(slot),
            Base::Value(value) => match self.nearby_symbol(value).filter(|_| index.is_none()) {
                Some((symbol, offset)) => return at_symbol(symbol, access::DIRECT, offset + address.offset),
                None => Operand::read(self.reg(value)),
            },
        };
        memory(base, index, address.offset)
    }

    /// Puts a constant address, or one in the frame, into `to`.
    pub(super) fn take_address(&mut self, value: Value, to: Reg) {
        let in_frame = self.static_address(value).map(|(slot, offset)| in_slot(slot, offset));
        if let Some(place) = in_frame
            .or_else(|| self.nearby_symbol(value).map(|(symbol, offset)| at_symbol(symbol, access::DIRECT, offset)))
        {
            return self.address_into(to, place);
        }
        let Some((symbol, offset)) = self.unit.symbolic(value) else {
            self.fail("this kind of constant is not supported");
            return self.constant(to, 8, 0);
        };
        match symbol.as_global().filter(|_| self.is_thread_local(symbol)) {
            Some(global) => self.thread_local_address(global, to),
            None => {
                self.op(x86::MOV, 8, &[write(to), at_symbol(Symbol::Named(symbol), access::GOT, 0)]).flags |=
                    InstFlags::REMATERIALIZABLE
            }
        }
        // This may come between a comparison and its branch, so it leaves the flags alone.
        if let Some(offset) = i32::try_from(offset).ok().filter(|&offset| offset != 0) {
            self.op(x86::LEA, 8, &[write(to), at(to, offset)]);
        } else if offset != 0 {
            let far = self.new_reg(Type::I64);
            self.constant(far, 8, offset);
            self.op(x86::LEA, 8, &[write(to), indexed(to, far, 1, 0)]);
        }
    }

    fn thread_local_address(&mut self, global: Global, to: Reg) {
        let symbol = Symbol::Named(global.into());
        match self.tls_model(global) {
            TlsModel::LocalExec => {
                let thread = self.new_reg(Type::PTR);
                self.op(x86::MOV, 8, &[write(thread), thread_word(0)]);
                self.op(
                    x86::LEA,
                    8,
                    &[
                        write(to),
                        memory(Operand::Symbol { symbol, access: access::THREAD_OFFSET }, Some((thread, 1)), 0),
                    ],
                );
            }
            TlsModel::InitialExec => {
                self.op(x86::MOV, 8, &[write(to), at_symbol(symbol, access::GOT_THREAD_OFFSET, 0)]);
                self.op(x86::ADD, 8, &[modify(to), thread_word(0)]);
            }
            _ => {
                let places = [
                    at_symbol(symbol, access::TLS_INDEX, 0),
                    Operand::Symbol {
                        symbol: Symbol::Named(self.runtime_function("__tls_get_addr")),
                        access: access::PLT,
                    }
                    .into(),
                    IMPLICIT,
                    Operand::Clobbers(CALLER_SAVED).into(),
                    write(RAX),
                ];
                self.op(x86::TLS_CALL, 8, &places).flags |= InstFlags::CALL;
                self.func.frame.has_calls = true;
                self.copy(to, RAX);
            }
        }
    }

    pub(super) fn gep(&mut self, inst: Inst, source: Type) {
        let (to, operands) = (self.result(inst), self.ir.operands(inst));
        let address = self.address(inst.into(), true, is_scale);
        if address.base != Base::Value(inst.into()) {
            let place = self.place_of(address);
            self.op(x86::LEA, 8, &[write(to), place]);
            return;
        }
        let mut terms: smallvec::SmallVec<[(Value, u64); 2]> = Default::default();
        let offset = self.cx.gep_offset(source, &operands[1..], |index, stride| terms.push((index, stride)));
        if i32::try_from(offset).is_err() || terms.is_empty() {
            terms.push((self.cx.signed_int(Type::I64, offset), 1));
        }
        let offset = if terms[terms.len() - 1].0 == self.cx.signed_int(Type::I64, offset) { 0 } else { offset as i32 };
        let mut sum = self.reg(operands[0]);
        for (position, &(index, stride)) in terms.iter().enumerate() {
            let scale = 1 << stride.trailing_zeros().min(3);
            let (factor, scale) = if is_scale(stride) || matches!(stride / scale, 3 | 5 | 9) {
                (stride / scale, scale)
            } else {
                (stride, 1)
            };
            let mut index = self.extended(index, 8, true);
            if factor != 1 {
                let product = self.new_reg(Type::I64);
                self.multiply_by(product, 8, index, factor as i64);
                index = product;
            }
            let (next, offset) = if position + 1 == terms.len() { (to, offset) } else { (self.new_reg(Type::PTR), 0) };
            self.op(x86::LEA, 8, &[write(next), indexed(sum, index, scale as u8, offset)]);
            sum = next;
        }
    }

    pub(super) fn load_from(&mut self, to: Reg, ty: Type, place: Place) {
        let (size, class) = (self.cx.store_size_of(ty) as u8, self.reg_info(ty).class);
        if ty == Type::X86_FP80 {
            self.op(x86::FLDT, 0, &[place]);
            self.op(x86::FSTPT, 0, &[write(to)]);
        } else if class == Class::Int && size < 4 {
            self.op(x86::MOVZX, 4, &[write(to), place]).variant = size;
        } else {
            self.op(load_opcode(class, size), size, &[write(to), place]);
        }
    }

    pub(super) fn load(&mut self, inst: Inst) {
        let (to, place) = (self.result(inst), self.memory(self.ir.operand(inst, 0)));
        self.load_into(to, self.ir.ty(inst), place);
    }

    pub(super) fn store_value(&mut self, place: Place, value: Value) {
        let (ty, size) = (self.ty(value), self.size(value));
        let bits = match self.cx.constant(value) {
            Some(Constant::Float(bits)) if size == 4 => Some(bits as i32),
            Some(Constant::Float(bits)) if size == 8 => (bits as i64).try_into().ok(),
            _ => self.small_immediate(value).filter(|_| size <= 8),
        };
        if ty == Type::X86_FP80 {
            self.push_x87(value);
            self.op(x86::FSTPT, 0, &[place]);
        } else if let Some(bits) = bits {
            self.op(x86::MOV, size, &[place, imm(bits)]);
        } else {
            let reg = self.reg(value);
            self.store_reg(place, reg, ty);
        }
    }

    pub(super) fn store(&mut self, value: Value, pointer: Value, access: Access) {
        let (place, size) = (self.memory(pointer), self.size(value));
        if access.ordering == Ordering::SeqCst {
            let old = self.base.new_reg(self.base.ty(value));
            self.move_value(old, value);
            self.op(x86::XCHG, size, &[place, modify(old)]);
        } else if access.is_atomic()
            || self.ir.flags(self.root).contains(Flags::VOLATILE)
            || !self.update_in_place(place, value, pointer)
        {
            self.store_into(place, value);
        }
    }

    /// Stores `value` with one instruction, if it is arithmetic on what `pointer` holds now.
    fn update_in_place(&mut self, place: Place, value: Value, pointer: Value) -> bool {
        let Some((op, &[left, right])) =
            self.foldable(value).filter(|_| self.ty(value).is_int() || self.ty(value).is_pointer())
        else {
            return false;
        };
        let is_old = |operand: Value| self.foldable_load(operand).is_some_and(|(loaded, _)| loaded == pointer);
        let (opcode, other) = match (op, arithmetic_opcode(op)) {
            (Op::Gep(Type::I8), _) if is_old(left) && self.ty(right) == Type::I64 => (x86::ADD, right),
            (_, Some(opcode)) if is_old(left) => (opcode, right),
            (_, Some(opcode)) if is_old(right) && op.is_commutative() => (opcode, left),
            _ => return false,
        };
        let (other, size) = (self.reg_or_immediate(other), self.size(value));
        self.op(opcode, size, &[place, other]);
        true
    }

    pub(super) fn atomic(&mut self, inst: Inst) {
        let operands = self.ir.operands(inst);
        if let Op::Fence(access) = self.ir.op(inst) {
            if access.ordering == Ordering::SeqCst && access.scope != SyncScope::SINGLE_THREAD {
                self.op(x86::MFENCE, 0, &[]);
            }
            return;
        }
        let (place, size, is_wanted) = (self.memory(operands[0]), self.size(operands[1]), self.use_count(inst) > 0);
        let to = self.result(inst);
        match self.ir.op(inst) {
            Op::AtomicRmw(RmwOp::Xchg, _) => {
                self.move_value(to, operands[1]);
                self.op(x86::XCHG, size, &[place, modify(to)]);
            }
            Op::AtomicRmw(update @ (RmwOp::Add | RmwOp::Sub), _) if is_wanted => {
                self.move_value(to, operands[1]);
                if update == RmwOp::Sub {
                    self.op(x86::NEG, size.max(4), &[modify(to)]);
                }
                self.op(x86::XADD, size, &[place, modify(to)]).flags |= SPECIAL;
            }
            Op::AtomicRmw(update, _) => {
                let plain =
                    [(RmwOp::Add, x86::ADD), (RmwOp::Sub, x86::SUB), (RmwOp::And, x86::AND), (RmwOp::Or, x86::OR)];
                let operand = self.reg_or_immediate(operands[1]);
                self.op(
                    plain.iter().find(|entry| entry.0 == update).map_or(x86::XOR, |entry| entry.1),
                    size,
                    &[place, operand],
                )
                .flags |= SPECIAL;
            }
            _ => {
                if size == 16 {
                    self.wide_compare_exchange(to, place, operands[1], operands[2]);
                } else {
                    let new = self.reg(operands[2]);
                    self.move_value(RAX, operands[1]);
                    self.op(x86::CMPXCHG, size, &[place, read(new), IMPLICIT, modify(RAX)]).flags |= SPECIAL;
                    self.copy(to, RAX);
                }
                self.op(x86::SETCC, 1, &[write(to.plus(usize::from(size).div_ceil(8)))]).variant = cc::EQUAL;
            }
        }
    }

    pub(super) fn dynamic_alloca(&mut self, inst: Inst, align: Align, element: Type) {
        let (to, count) = (self.result(inst), self.extended(self.ir.operand(inst, 0), 8, false));
        let [bytes, bottom] = [(); 2].map(|()| self.new_reg(Type::I64));
        let slack = align.bytes().saturating_sub(16) as i64;
        self.multiply_by(bytes, 8, count, self.cx.size_of(element) as i64);
        let padding = self.number(slack + 15, 8);
        self.op(x86::ADD, 8, &[modify(bytes), padding]);
        self.op(x86::AND, 8, &[modify(bytes), imm(-16)]);
        self.op(x86::MOV, 8, &[write(bottom), read(RSP)]);
        self.op(x86::SUB, 8, &[modify(bottom), read(bytes)]);
        if limpid_codegen::frame::probes_stack(&self.attrs().function) {
            self.copy(R11, bottom);
            self.op(x86::PROBE_DOWN, 0, &[IMPLICIT, read(R11), write(RSP)]);
        } else {
            self.op(x86::MOV, 8, &[write(RSP), read(bottom)]);
        }
        let address = self.op(x86::LEA, 8, &[write(to), at(RSP, slack as i32)]).operands.start + 1;
        self.above_outgoing.push(address);
        if slack > 0 {
            let mask = self.number(-(align.bytes() as i64), 8);
            self.op(x86::AND, 8, &[modify(to), mask]);
        }
        self.func.frame.is_dynamic = true;
    }
}
