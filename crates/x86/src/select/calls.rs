//! Parameters, calls, returns, variadic arguments and the stack protector.

use limpid_codegen::select::Select;
use limpid_ir::{self as ir, Align, AttrKind, AttrSet, Constant, Flags, Inst, Op, Type, Value};
use limpid_mir::{Block, Class, InstFlags, Operand, Reg, Slot, SlotKind, Symbol};
use smallvec::SmallVec;

use super::X86Selector;
use super::abi::{Convention, Location, Passed};
use super::memory::thread_word;
use super::operands::*;
use crate::features::Features;
use crate::opcodes::{self as x86, access};
use crate::peephole::RETURNS_TWICE;
use crate::regs::{CALLER_SAVED, INT_ARGUMENTS, R11, RAX, RCX, RDI, RSI, RSP, VECTOR_ARGUMENTS, cc, xmm};

/// Where the C library keeps the stack protector's value.
const GUARD_OFFSET: i32 = 0x28;
const LONGEST_INLINE_COPY: u32 = 256;
const SAVED_INTS: i32 = 8 * INT_ARGUMENTS.len() as i32;
const SAVED_REGISTERS: i32 = SAVED_INTS + 16 * VECTOR_ARGUMENTS as i32;

type Places = SmallVec<[Place; 12]>;

/// Whether a narrow integer with these attributes is extended to 32 bits, and if so whether by its sign.
fn extension(attrs: &AttrSet) -> Option<bool> {
    (attrs.has(AttrKind::SignExt) || attrs.has(AttrKind::ZeroExt)).then(|| attrs.has(AttrKind::SignExt))
}

impl X86Selector<'_> {
    fn own_convention(&mut self) -> Convention {
        let (ir, global) = (self.ir, self.cx.global(self.ir.global()));
        let result = self.cx.as_function_type(global.value_type).map_or(Type::VOID, |signature| signature.result);
        let conv = global.as_function().map(|header| header.conv).unwrap_or_default();
        self.convention(conv, self.attrs(), result, ir.params().map(|param| ir.ty(param)))
    }

    fn incoming(&mut self, offset: u32, size: u64) -> Slot {
        self.func.frame.add_slot(SlotKind::Incoming(offset), size, Align::ONE)
    }

    pub(super) fn receive_parameters(&mut self) {
        if self.attrs().function.has(AttrKind::Naked) {
            return;
        }
        let (convention, params) = (self.own_convention(), self.ir.params().collect::<SmallVec<[Inst; 8]>>());
        if let Some(pointer) = self.result_pointer.filter(|_| convention.result_memory.is_some()) {
            self.copy(pointer, RDI);
        }
        let (in_registers, in_memory): (SmallVec<[Passed; 6]>, _) =
            convention.arguments.iter().copied().partition(|passed| matches!(passed.location, Location::Reg(_)));
        for passed in in_registers.into_iter().chain::<SmallVec<[Passed; 6]>>(in_memory) {
            let to = self.result(params[passed.argument]).plus(passed.part);
            match passed.location {
                Location::Reg(reg) => self.copy(to, reg),
                Location::Copied { offset, size, .. } => {
                    let slot = self.incoming(offset, size.into());
                    self.op(x86::LEA, 8, &[write(to), in_slot(slot, 0)]).flags |= InstFlags::REMATERIALIZABLE;
                }
                Location::Memory(offset) => {
                    let slot = self.incoming(offset, self.cx.store_size_of(passed.ty));
                    self.load_into(to, passed.ty, in_slot(slot, 0));
                }
                Location::X87 => unreachable!("only results are in x87 registers"),
            }
        }
        if let Some(area) = self.register_area {
            for (reg, offset) in INT_ARGUMENTS.into_iter().zip((0..).step_by(8)).skip(convention.ints_used) {
                self.op(x86::MOV, 8, &[in_slot(area, offset), read(reg)]);
            }
            for number in
                convention.vectors_used..if self.features.contains(Features::SSE2) { VECTOR_ARGUMENTS } else { 0 }
            {
                self.op(
                    x86::MOVUPS_STORE,
                    16,
                    &[in_slot(area, SAVED_INTS + 16 * i32::from(number)), read(xmm(number))],
                );
            }
        }
        if let Some(guard) = self.guard {
            let value = self.new_reg(Type::I64);
            self.op(x86::MOV, 8, &[write(value), thread_word(GUARD_OFFSET)]);
            self.op(x86::MOV, 8, &[in_slot(guard, 0), read(value)]);
        }
    }

    /// Puts each value in its register, and lists those as read.
    fn fill_registers(&mut self, moves: &[(Reg, Value, Option<bool>)], places: &mut Places) {
        // Finding a thread-local address takes a call, so every value is computed before any register is filled.
        let sources = moves.iter().map(|&(_, value, signed)| match signed.filter(|_| self.size(value) < 4) {
            Some(signed) => Some(self.extended(value, 4, signed)),
            None if self.unit.symbolic(value).is_some() && self.nearby_symbol(value).is_none() => Some(self.reg(value)),
            None => None,
        });
        let sources: SmallVec<[Option<Reg>; 8]> = sources.collect();
        for (&(reg, value, _), source) in moves.iter().zip(sources) {
            match source {
                Some(source) => self.copy(reg, source),
                None => self.move_value(reg, value),
            }
            places.push(read(reg));
        }
    }

    pub(super) fn return_value(&mut self, value: Option<Value>) {
        let convention = self.own_convention();
        let parts = value.map(|value| self.part_values(value)).unwrap_or_default();
        let (mut moves, mut places) = (SmallVec::<[_; 2]>::new(), Places::from_elem(IMPLICIT, 1));
        let pointer =
            convention.result_memory.map(|_| *self.result_pointer.get_or_insert_with(|| self.base.new_reg(Type::PTR)));
        for (passed, &part) in convention.results.iter().zip(&parts).rev() {
            match (passed.location, pointer) {
                (Location::Reg(_), _) if self.cx.is_undef_or_poison(part) => {}
                (Location::Reg(reg), _) => moves.push((reg, part, extension(&self.attrs().result))),
                (Location::Memory(offset), Some(pointer)) => self.store_into(at(pointer, offset as i32), part),
                _ => self.push_x87(part),
            }
        }
        moves.extend(
            self.ir
                .params()
                .zip(&self.attrs().params)
                .find(|param| param.1.has(AttrKind::StructRet))
                .map(|param| (RAX, param.0.into(), None)),
        );
        self.fill_registers(&moves, &mut places);
        if let Some(pointer) = pointer {
            self.copy(RAX, pointer);
            places.push(read(RAX));
        }
        let width = Convention::width(&convention.results, self);
        self.op(x86::RET, width, &places).flags |= InstFlags::TERMINATOR | InstFlags::RETURN;
    }

    pub(super) fn runtime_function(&self, name: &str) -> Place {
        let callee = self.cx.external_function(name.as_bytes(), self.cx.function_type(Type::VOID, &[], false));
        Operand::Symbol { symbol: Symbol::Named(callee), access: access::PLT }.into()
    }

    /// The operand of a call to `callee`, if it needs no register.
    fn direct_callee(&self, callee: Value) -> Option<Place> {
        let (symbol, _) = self.unit.symbolic(callee).filter(|(_, offset)| *offset == 0)?;
        let skips_plt = symbol.as_global().is_some_and(|global| {
            !self.unit.is_nearby(global) && self.cx.function_attrs(global).function.has(AttrKind::NonLazyBind)
        });
        let symbol = Symbol::Named(symbol);
        Some(if skips_plt {
            at_symbol(symbol, access::GOT, 0)
        } else {
            Operand::Symbol { symbol, access: access::PLT }.into()
        })
    }

    fn call_convention(&mut self, call: Inst) -> Convention {
        let (ir, cx) = (self.ir, self.cx);
        let site = cx.call_site(ir.op(call).call_site().expect("a call"));
        if let Some((tag, _)) = site.bundles.first() {
            self.fail(format!("the operand bundle '{}' is not supported", tag.escape_ascii()));
        }
        if let Some(message) = ir
            .operand(call, 0)
            .as_global()
            .and_then(|callee| cx.function_attrs(callee).function.string("dontcall-error"))
        {
            let name = self.unit.name_of(ir.operand(call, 0));
            self.fail(format!(
                "call to '{}' declared with the 'error' attribute: {}",
                name.escape_ascii(),
                String::from_utf8_lossy(message)
            ));
        }
        self.convention(
            site.conv,
            cx.attrs(site.attrs),
            ir.ty(call),
            ir.call_args(cx, call).iter().map(|&arg| ir.type_of(cx, arg)),
        )
    }

    /// Stores the arguments that go in memory through `stack`, fills the registers, and lists those as read.
    fn pass_arguments(
        &mut self,
        call: Inst,
        convention: &Convention,
        stack: impl Fn(&mut Self, u32) -> Place,
        places: &mut Places,
    ) {
        let (args, site) =
            (self.ir.call_args(self.cx, call), self.cx.call_site(self.ir.op(call).call_site().expect("a call")));
        let mut moves = SmallVec::<[_; 8]>::new();
        for passed in &convention.arguments {
            let (value, signed) = (
                self.part_values(args[passed.argument])[passed.part],
                extension(self.cx.attrs(site.attrs).param(passed.argument)),
            );
            match passed.location {
                Location::Reg(_) if self.cx.is_undef_or_poison(value) => {}
                Location::Reg(reg) => moves.push((reg, value, signed)),
                Location::Copied { offset, size, align } => {
                    // The callee may rely on this alignment, which a slot that has it forces on the frame.
                    if align.bytes() > 16 {
                        self.func.frame.add_slot(SlotKind::Scalar, 0, align);
                    }
                    let place = stack(self, offset);
                    self.copy_memory(place, value, size);
                }
                Location::Memory(offset) => match (stack(self, offset), signed.filter(|_| self.size(value) < 4)) {
                    (place, Some(signed)) => {
                        let wide = self.extended(value, 4, signed);
                        self.op(x86::MOV, 4, &[place, read(wide)]);
                    }
                    (place, None) => self.store_into(place, value),
                },
                Location::X87 => unreachable!("only results are in x87 registers"),
            }
        }
        if self.cx.as_function_type(site.signature).is_some_and(|signature| signature.variadic) {
            moves.push((RAX, self.cx.int(Type::I32, convention.vectors_used.into()), None));
        }
        self.fill_registers(&moves, places);
    }

    pub(super) fn copy_memory(&mut self, to: Place, pointer: Value, size: u32) {
        let from = self.memory(pointer);
        if size > LONGEST_INLINE_COPY {
            let [target, source] = [to, from].map(|place| {
                let address = self.new_reg(Type::PTR);
                self.op(x86::LEA, 8, &[write(address), place]);
                address
            });
            self.copy(RDI, target);
            self.copy(RSI, source);
            self.constant(RCX, 4, size.into());
            self.op(x86::REP_MOVSB, 0, &[IMPLICIT, modify(RDI), modify(RSI), modify(RCX)]);
            return;
        }
        let mut offset = 0;
        while offset < size as i32 {
            let bytes =
                (1 << (size as i32 - offset).ilog2()).min(if self.features.contains(Features::SSE2) { 16 } else { 8 });
            let ty = if bytes == 16 { Type::FP128 } else { Type::int(8 * bytes as u32) };
            let piece = self.new_reg(ty);
            self.load_into(piece, ty, from.plus(offset));
            self.op(
                crate::machine::store_opcode(self.reg_info(ty).class, bytes as u8),
                bytes as u8,
                &[to.plus(offset), read(piece)],
            );
            offset += bytes;
        }
    }

    /// Makes a call that may also go on at `others`. In that case it returns the registers of the results, for
    /// the next block to take them from.
    pub(super) fn call(&mut self, call: Inst, others: &[Block]) -> Vec<Reg> {
        let callee = self.ir.operand(call, 0);
        if let Some(Constant::InlineAsm(asm)) = self.cx.constant(callee) {
            return self.inline_asm(call, asm, others);
        }
        let convention = self.call_convention(call);
        let target = self.direct_callee(callee).unwrap_or_else(|| self.reg_or_memory(callee, 8));
        let mut places = Places::from_slice(&[target, IMPLICIT]);
        self.pass_arguments(call, &convention, |_, offset| at(RSP, offset as i32), &mut places);
        let result_slot = convention
            .result_memory
            .map(|size| self.func.frame.add_slot(SlotKind::Scalar, size.into(), Align::covering(16)));
        if let Some(slot) = result_slot {
            self.op(x86::LEA, 8, &[write(RDI), in_slot(slot, 0)]);
            places.push(read(RDI));
        }
        let result_regs = convention
            .results
            .iter()
            .filter_map(|passed| if let Location::Reg(reg) = passed.location { Some(reg) } else { None });
        places.push(Operand::Clobbers(CALLER_SAVED).into());
        places.extend(result_regs.map(write).chain(others.iter().map(|&block| Operand::Block(block).into())));
        let (width, returns_twice) =
            (Convention::width(&convention.arguments, self), self.call_has(call, AttrKind::ReturnsTwice));
        let inst = self.op(x86::CALL, width, &places);
        (inst.flags, inst.variant) = (InstFlags::CALL, if returns_twice { RETURNS_TWICE } else { 0 });
        let frame = &mut self.func.frame;
        (frame.has_calls, frame.outgoing_size) = (true, frame.outgoing_size.max(convention.stack_size));

        let (is_wanted, mut later) = (self.is_wanted(call) || !others.is_empty(), Vec::new());
        for passed in convention.results.iter().filter(|passed| is_wanted || passed.location == Location::X87) {
            let to = if others.is_empty() { self.result(call).plus(passed.part) } else { self.new_reg(passed.ty) };
            match (passed.location, result_slot) {
                (Location::Reg(reg), _) if !others.is_empty() => {
                    later.push(reg);
                    continue;
                }
                (Location::Reg(reg), _) => self.copy(to, reg),
                (Location::Memory(offset), Some(slot)) => self.load_into(to, passed.ty, in_slot(slot, offset as i32)),
                _ => self.pop_x87(to, passed.ty),
            }
            later.extend(others.first().map(|_| to));
        }
        later
    }

    pub(super) fn jump_to_callee(&mut self, call: Inst) -> bool {
        let (callee, required) = (self.ir.operand(call, 0), self.ir.flags(call).contains(Flags::MUSTTAIL));
        if matches!(self.cx.constant(callee), Some(Constant::InlineAsm(_))) || self.func.frame.returns_twice {
            return false;
        }
        let (own, convention) = (self.own_convention(), self.call_convention(call));
        let call_attrs = self.cx.attrs(self.cx.call_site(self.ir.op(call).call_site().expect("a call")).attrs);
        let returns_pointer = self.attrs().params.iter().any(|param| param.has(AttrKind::StructRet));
        let uses_x87 =
            |convention: &Convention| convention.results.iter().any(|passed| passed.location == Location::X87);
        let copies = convention.arguments.iter().any(|passed| matches!(passed.location, Location::Copied { .. }));
        let is_alike = extension(&self.attrs().result)
            .is_none_or(|signed| extension(&call_attrs.result) == Some(signed))
            && uses_x87(&own) == uses_x87(&convention)
            && !returns_pointer
            && convention.stack_size == 0;
        if !(is_alike || required) || copies || own.result_memory.or(convention.result_memory).is_some() {
            return false;
        }
        self.checking_guard(|this| {
            let direct = this.direct_callee(callee);
            let indirect = direct.is_none().then(|| this.reg(callee));
            let mut places = Places::from_slice(&[direct.unwrap_or(read(R11)), IMPLICIT]);
            this.pass_arguments(call, &convention, |this, offset| in_slot(this.incoming(offset, 8), 0), &mut places);
            // The epilogue comes between this and the jump, and leaves this register alone.
            indirect.into_iter().for_each(|address| this.copy(R11, address));
            let width = Convention::width(&convention.arguments, this);
            this.op(x86::JMP, width, &places).flags |= InstFlags::TERMINATOR | InstFlags::RETURN | InstFlags::CALL;
        });
        true
    }

    /// Calls a function of the runtime that does not return.
    fn call_for_good(&mut self, name: &str, argument: Option<Value>) {
        let mut places = Places::from_slice(&[self.runtime_function(name), IMPLICIT]);
        self.fill_registers(argument.map(|argument| (RDI, argument, None)).as_slice(), &mut places);
        places.push(Operand::Clobbers(CALLER_SAVED).into());
        self.op(x86::CALL, 8, &places).flags |= InstFlags::CALL;
        self.func.frame.has_calls = true;
    }

    pub(super) fn resume(&mut self, exception: Value) {
        self.call_for_good("_Unwind_Resume", self.part_values(exception).first().copied());
    }

    /// The slot for the stack protector's value, if the function's attributes and variables call for one.
    pub(super) fn stack_guard(&mut self) -> Option<Slot> {
        let (ir, attrs) = (self.ir, &self.attrs().function);
        let strong = attrs.has(AttrKind::SspStrong);
        let threshold = attrs
            .string("stack-protector-buffer-size")
            .and_then(|text| std::str::from_utf8(text).ok()?.parse().ok())
            .unwrap_or(8);
        let is_exposed = |inst: Inst| match ir.op(inst) {
            Op::Alloca(..) if self.cx.as_unsigned(ir.operand(inst, 0)) != Some(1) => true,
            Op::Alloca(_, ty) => self
                .largest_array(ty, |element| strong || element == Type::I8)
                .is_some_and(|size| strong || size >= threshold),
            Op::Load(_) => false,
            Op::Store(_) => strong && self.static_address(ir.operand(inst, 0)).is_some(),
            Op::Call(intrinsic, _) if limpid_codegen::select::is_marker(intrinsic) => false,
            _ => {
                strong
                    && self.static_address(inst.into()).is_none()
                    && ir.operands(inst).iter().any(|&operand| self.static_address(operand).is_some())
            }
        };
        let is_needed = attrs.has(AttrKind::SspReq)
            || ((strong || attrs.has(AttrKind::Ssp)) && ir.blocks().flat_map(|block| ir.insts(block)).any(is_exposed));
        if is_needed
            && self
                .cx
                .module_flag("stack-protector-guard")
                .and_then(|kind| self.cx.md_string(kind))
                .is_some_and(|kind| kind != b"tls")
        {
            self.fail("only the stack protector guard in thread-local storage is supported");
        }
        is_needed.then(|| self.func.frame.add_slot(SlotKind::Guard, 8, Align::covering(8)))
    }

    /// Checks the stack protector, if there is one, before `leave` ends the block.
    pub(super) fn checking_guard(&mut self, leave: impl FnOnce(&mut Self)) {
        let Some(guard) = self.guard else { return leave(self) };
        let (expected, failed) = (self.new_reg(Type::I64), self.func.new_block());
        self.op(x86::MOV, 8, &[write(expected), thread_word(GUARD_OFFSET)]);
        self.op(x86::CMP, 8, &[read(expected), in_slot(guard, 0)]);
        let intact = self.leave_if(cc::NOT_EQUAL, failed);
        self.in_block(failed, |this| this.call_for_good("__stack_chk_fail", None));
        self.in_block(intact, leave);
    }

    pub(super) fn start_variadic(&mut self, list: Value) {
        let (convention, list) = (self.own_convention(), self.memory(list));
        let frame = &mut self.base.func.frame;
        let area = *self
            .register_area
            .get_or_insert_with(|| frame.add_slot(SlotKind::Scalar, SAVED_REGISTERS as u64, Align::covering(16)));
        self.op(x86::MOV, 4, &[list, imm(8 * convention.ints_used as i32)]);
        self.op(x86::MOV, 4, &[list.plus(4), imm(SAVED_INTS + 16 * i32::from(convention.vectors_used))]);
        for (offset, slot) in [(8, self.incoming(convention.stack_size, 0)), (16, area)] {
            let address = self.new_reg(Type::PTR);
            self.op(x86::LEA, 8, &[write(address), in_slot(slot, 0)]);
            self.op(x86::MOV, 8, &[list.plus(offset), read(address)]);
        }
    }

    /// The `va_arg` instruction, for scalars of up to eight bytes. C front ends expand theirs themselves.
    pub(super) fn variadic_argument(&mut self, inst: ir::Inst) {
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
