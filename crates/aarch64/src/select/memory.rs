//! Addresses, loads, stores and atomic operations.

use limpid_codegen::select::place::*;
use limpid_codegen::select::{Base, Select};
use limpid_ir::{Access, Align, Flags, Global, Inst, Op, Ordering, RmwOp, SyncScope, TlsModel, Type, Value};
use limpid_mir::{InstFlags, Opcode, Operand, Reg, RegSet, Symbol};

use super::{ArmSelector, ZERO, symbol};
use crate::immediates;
use crate::machine::{addressing, data_kind};
use crate::opcodes::*;
use crate::regs::{LR, SP, cc, x};

/// The `segment` of memory whose index is 32 bits wide.
const SIGNED_INDEX: u8 = 1;
const UNSIGNED_INDEX: u8 = 2;
const INNER_SHAREABLE: i64 = 11;
const INNER_SHAREABLE_LOADS: i64 = 9;

impl ArmSelector<'_> {
    pub(super) fn page_of(&mut self, target: Symbol) -> Reg {
        let page = self.new_reg(Type::PTR);
        self.compute(ADRP, 8, page, &[symbol(target, access::PAGE)]).flags |= InstFlags::REMATERIALIZABLE;
        page
    }

    /// The memory that `pointer` points to, for an access of `size` bytes. With zero, it is a base and an offset.
    pub(super) fn pointee(&mut self, pointer: Value, size: u8) -> Place {
        let mut address = self.address(pointer, false, |stride| size > 0 && (stride == 1 || stride == size.into()));
        if address.index.is_some() && (address.offset != 0 || matches!(address.base, Base::Slot(_))) {
            address = self.address(pointer, false, |_| false);
        }
        let base = match address.base {
            Base::Slot(slot) => return in_slot(slot, address.offset),
            Base::Value(base) => base,
        };
        let Some((index, stride)) = address.index else {
            let Some((named, offset)) = self.unit.symbolic(base).filter(|(_, offset)| offset.unsigned_abs() < 1 << 24)
            else {
                return at(self.reg(base), address.offset);
            };
            let (offset, align) =
                (offset as i32 + address.offset, named.as_global().and_then(|global| self.cx.global(global).align));
            let is_direct =
                offset == 0 && size > 0 && align >= Some(Align::covering(size.into())) && !self.is_in_small_loop();
            return match self.nearby_symbol(named).filter(|_| is_direct) {
                Some((named, _)) => Place::Memory([
                    Operand::Memory { offset: 0, scale: 0, segment: 0 },
                    Operand::read(self.page_of(named)),
                    Operand::Symbol { symbol: named, access: access::LOW },
                ]),
                None => at(self.reg(named), offset),
            };
        };
        let (index, extension) = match self.narrow_source(index) {
            Some((inner, 4, signed)) => (self.reg(inner), if signed { SIGNED_INDEX } else { UNSIGNED_INDEX }),
            _ if self.ty(index) == Type::I32 => (self.reg(index), SIGNED_INDEX),
            _ => (self.extended(index, 8, true), 0),
        };
        indexed(self.reg(base), index, stride as u8, 0).in_segment(extension)
    }

    pub(super) fn access(&mut self, loads: bool, size: u8, kind: u8, data: Place, place: Place) {
        let pick = |opcodes: [Opcode; 2]| opcodes[usize::from(loads)];
        let [Operand::Memory { offset, scale, segment }, base, index] = *place.operands() else {
            unreachable!("memory")
        };
        let inst = match (base, index, addressing(loads, size, offset.into())) {
            (Operand::Slot(_), ..) => self.op(pick([STUR, LDUR]), size, &[data, base.into(), imm(offset)]),
            (_, Operand::Symbol { .. }, _) => self.op(pick([STR, LDR]), size, &[data, base.into(), index.into()]),
            (_, Operand::Reg(_), _) => {
                let opcode = pick(if segment == 0 { [STR_INDEXED, LDR_INDEXED] } else { [STR_EXTENDED, LDR_EXTENDED] });
                self.op(opcode, size, &[data, base.into(), index.into(), imm(segment == SIGNED_INDEX), imm(scale > 1)])
            }
            (.., Some((opcode, field))) => self.op(opcode, size, &[data, base.into(), imm(field)]),
            _ => {
                let (nearer, low) = (
                    self.new_reg(Type::PTR),
                    Some(offset & 0xfff).filter(|&low| addressing(loads, size, low.into()).is_some()).unwrap_or(0),
                );
                self.address_into(nearer, place.plus(-low));
                return self.access(loads, size, kind, data, at(nearer, low));
            }
        };
        inst.variant = kind;
        let is_ordered = match self.ir.op(self.root) {
            Op::Load(access) | Op::Store(access) => {
                access.is_atomic() || self.ir.flags(self.root).contains(Flags::VOLATILE)
            }
            _ => false,
        };
        let note = self.note_access(loads, base);
        let inst = self.last_emitted();
        inst.flags.set(InstFlags::ORDERED, is_ordered);
        inst.note = note;
    }

    pub(super) fn access_as(&mut self, loads: bool, ty: Type, data: Place, place: Place) {
        self.access(loads, self.cx.store_size_of(ty) as u8, data_kind(self.reg_info(ty).class), data, place);
    }

    pub(super) fn load(&mut self, inst: Inst, access: Access) {
        let (to, pointer, size) = (self.result(inst), self.ir.operand(inst, 0), self.size(inst.into()));
        if access.ordering >= Ordering::Acquire {
            let pointer = self.source(pointer);
            self.compute(LDAR, size, to, &[pointer]);
        } else {
            let place = self.pointee(pointer, size);
            self.load_into(to, self.ir.ty(inst), place);
        }
    }

    pub(super) fn store_value(&mut self, place: Place, value: Value) {
        match (self.immediate(value), self.size(value)) {
            (Some(0), size @ ..=8) => self.access(false, size, data::INT, ZERO, place),
            _ => {
                let data = self.source(value);
                self.access_as(false, self.ty(value), data, place);
            }
        }
    }

    pub(super) fn store(&mut self, value: Value, pointer: Value, access: Access) {
        let size = self.size(value);
        if access.ordering >= Ordering::Release {
            let places = [self.source_or_zero(value), self.source(pointer)];
            self.op(STLR, size, &places);
        } else {
            let place = self.pointee(pointer, size);
            self.store_value(place, value);
        }
    }

    /// Puts a constant address, or one in the frame, into `to`.
    pub(super) fn take_address(&mut self, value: Value, to: Reg) {
        if let Some((slot, offset)) = self.static_address(value) {
            return self.address_into(to, in_slot(slot, offset));
        }
        let Some((named, offset)) = self.unit.symbolic(value) else {
            self.fail("this kind of constant is not supported");
            return self.constant(to, 8, 0);
        };
        if offset != 0 {
            let start = self.reg(named);
            return self.add_constant(to, 8, start, offset);
        }
        if let Some(global) = named.as_global().filter(|_| self.is_thread_local(named)) {
            return self.thread_local_address(global, to);
        }
        let opcode = if self.nearby_symbol(named).is_some() { MOV_ADDRESS } else { LOAD_GOT };
        self.compute(opcode, 8, to, &[symbol(Symbol::Named(named), access::GOT_PAGE)]).flags |=
            InstFlags::REMATERIALIZABLE;
    }

    fn thread_local_address(&mut self, global: Global, to: Reg) {
        let named = |access| symbol(Symbol::Named(global.into()), access);
        let offset = match self.tls_model(global) {
            TlsModel::LocalExec => {
                let thread = self.computed(READ_THREAD_POINTER, 8, &[]);
                let high = self.computed(ADD_IMM, 8, &[read(thread), named(access::THREAD_HIGH), imm(12)]);
                self.compute(ADD_IMM, 8, to, &[read(high), named(access::THREAD_LOW), imm(0)]);
                return;
            }
            TlsModel::InitialExec => self.computed(LOAD_GOT, 8, &[named(access::THREAD_GOT_PAGE)]),
            _ => {
                let offset = self.new_reg(Type::I64);
                self.op(
                    TLS_CALL,
                    8,
                    &[named(access::DESCRIPTOR_PAGE), Operand::Clobbers(RegSet::of(&[x(1), LR])).into(), write(x(0))],
                )
                .flags |= InstFlags::CALL;
                self.func.frame.has_calls = true;
                self.copy(offset, x(0));
                offset
            }
        };
        let thread = self.computed(READ_THREAD_POINTER, 8, &[]);
        self.compute(ADD, 8, to, &[read(thread), read(offset), imm(0)]);
    }

    pub(super) fn gep(&mut self, inst: Inst, source: Type) {
        let (to, operands, address) =
            (self.result(inst), self.ir.operands(inst), self.address(inst.into(), true, |_| false));
        if let (Base::Value(base), None) = (address.base, address.index)
            && base != inst.into()
        {
            let base = self.reg(base);
            return self.add_constant(to, 8, base, address.offset.into());
        }
        let mut terms: smallvec::SmallVec<[(Value, u64); 2]> = Default::default();
        let offset = self.cx.gep_offset(source, &operands[1..], |index, stride| terms.push((index, stride)));
        let mut sum = self.reg(operands[0]);
        for (position, &(index, stride)) in terms.iter().enumerate() {
            let next = if position + 1 == terms.len() && offset == 0 { to } else { self.new_reg(Type::PTR) };
            self.add_scaled(next, sum, index, stride);
            sum = next;
        }
        if sum != to {
            self.add_constant(to, 8, sum, offset);
        }
    }

    fn add_scaled(&mut self, to: Reg, base: Reg, index: Value, stride: u64) {
        if !stride.is_power_of_two() {
            return self.multiply(8, to, index, self.cx.int(Type::I64, stride.into()), read(base));
        }
        let amount = i64::from(stride.ilog2());
        let narrow = if matches!(self.size(index), 1..=4) && self.ty(index) != Type::I1 {
            Some((index, self.size(index), true))
        } else {
            self.narrow_source(index)
        };
        match narrow.filter(|_| amount <= 4) {
            Some((inner, bytes, signed)) => {
                let inner = self.source(inner);
                self.compute(ADD_EXT, 8, to, &[read(base), inner, imm(shift::extension(bytes, signed) | amount)]);
            }
            None if amount == 0 && self.ty(index) == Type::I64 => {
                self.with_shifted(ADD, 8, write(to), read(base), index)
            }
            None => {
                let index = self.extended(index, 8, true);
                self.compute(ADD, 8, to, &[read(base), read(index), imm(amount)]);
            }
        }
    }

    pub(super) fn atomic(&mut self, inst: Inst) {
        let (op, operands) = (self.ir.op(inst), self.ir.operands(inst));
        if let Op::Fence(access) = op {
            match (access.scope, access.ordering) {
                (SyncScope::SINGLE_THREAD, _) => self.op(Opcode::BARRIER, 0, &[]),
                (_, ordering) => self.op(
                    DMB,
                    8,
                    &[imm(if ordering == Ordering::Acquire { INNER_SHAREABLE_LOADS } else { INNER_SHAREABLE })],
                ),
            };
            return;
        }
        let (to, address, size) = (self.result(inst), self.source(operands[0]), self.size(operands[1]));
        let mut values = Places::new();
        for &operand in &operands[1..] {
            values.extend(self.part_regs(operand).into_iter().map(read));
        }
        let early = |reg: Reg| Place::from(Operand::write_early(reg));
        match op {
            Op::AtomicRmw(update, _) => {
                let operand = match update {
                    RmwOp::Sub | RmwOp::And => read(self.computed(
                        if update == RmwOp::Sub { SUB } else { ORN },
                        size.max(4),
                        &[ZERO, values[0], imm(0)],
                    )),
                    _ => values[0],
                };
                let opcodes = [
                    SWPAL, LDADDAL, LDADDAL, LDCLRAL, LDCLRAL, LDSETAL, LDEORAL, LDSMAXAL, LDSMINAL, LDUMAXAL, LDUMINAL,
                ];
                self.compute(opcodes[update as usize], size, to, &[operand, address]);
                return;
            }
            _ if size == 16 => {
                let status = self.new_reg(Type::I32);
                self.op(
                    CMP_SWAP_PAIR,
                    8,
                    &[&[early(to), early(to.plus(1)), early(status), address], &values[..]].concat(),
                );
            }
            _ if self.features.lse => {
                self.move_value(to, operands[1]);
                self.op(CASAL, size, &[modify(to), values[1], address]);
                self.op(SUBS_EXT, size.max(4), &[ZERO, read(to), values[0], imm(shift::extension(size, false))]);
            }
            _ => _ = self.op(CMP_SWAP, size, &[early(to), address, values[0], values[1]]),
        }
        self.read_flag(to.plus(usize::from(size).div_ceil(8)), cc::EQ);
    }

    pub(super) fn dynamic_alloca(&mut self, inst: Inst, align: Align, element: Type) {
        let (to, count) = (self.result(inst), self.extended(self.ir.operand(inst, 0), 8, false));
        let mask = |bytes: u64| imm(immediates::logical(bytes.wrapping_neg(), 8).expect("a run of ones"));
        let slack = align.bytes().saturating_sub(16) as i64;
        let (stride, padding) = (self.number(self.cx.size_of(element) as i64, 8), self.number(slack + 15, 8));
        let padded = self.computed(MADD, 8, &[read(count), stride, padding]);
        let bytes = self.computed(AND_IMM, 8, &[read(padded), mask(16)]);
        let bottom = self.computed(SUB_EXT, 8, &[read(SP), read(bytes), imm(shift::UXTX)]);
        if limpid_codegen::frame::probes_stack(&self.attrs().function) {
            self.op(PROBE_DOWN, 8, &[read(bottom), write(SP)]);
        } else {
            self.compute(ADD_IMM, 8, SP, &[read(bottom), imm(0), imm(0)]);
        }
        let above = self.new_reg(Type::I64);
        let position = self.compute(Opcode::CONSTANT, 8, above, &[imm(slack)]).operands.start + 1;
        self.above_outgoing.push(position);
        let start = self.computed(ADD, 8, &[read(bottom), read(above), imm(0)]);
        self.compute(AND_IMM, 8, to, &[read(start), mask(align.bytes().max(16))]);
        self.func.frame.is_dynamic = true;
    }
}
