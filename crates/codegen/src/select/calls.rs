//! Parameters, calls and returns, given where a target's convention puts each value.

use limpid_ir::{Align, AttrKind, AttrList, AttrSet, CallConv, Constant, Flags, Inst, Op, Type, Value};
use limpid_mir::{Block, InstFlags, Operand, Reg, Slot, SlotKind};
use smallvec::SmallVec;

use super::place::*;
use super::preserving::{self, PRESERVE_MOST, PRESERVE_NONE};
use super::{Condition, Select, Selector, Successor, is_marker};

/// The conventions that are the platform's own: C's, two that may differ from it, and System V by name.
const PLAIN_CONVENTIONS: [CallConv; 4] = [CallConv::C, CallConv::FAST, CallConv::COLD, CallConv(78)];

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Location {
    Reg(Reg),
    /// This far into the arguments on the stack, or into the memory for the result.
    Memory(u32),
    /// What the argument points to is copied to the stack.
    Copied {
        offset: u32,
        size: u32,
        align: Align,
    },
    FloatStack,
}

/// One part of one argument, or of the result.
#[derive(Clone, Copy, Debug)]
pub struct Passed {
    pub argument: usize,
    pub part: usize,
    /// The type as which it is loaded and stored.
    pub ty: Type,
    pub location: Location,
}

#[derive(Default)]
pub struct Convention {
    pub arguments: SmallVec<[Passed; 6]>,
    pub results: SmallVec<[Passed; 2]>,
    /// The size of a result that is returned through a hidden argument.
    pub result_memory: Option<u32>,
    pub stack_size: u32,
    pub ints_used: u8,
    pub vectors_used: u8,
}

impl Convention {
    /// Takes room among the arguments on the stack, in whole words.
    pub fn on_stack(&mut self, size: u64, align: Align) -> u32 {
        let offset = align.round_up(self.stack_size.into());
        self.stack_size = (offset + size.next_multiple_of(8)).min(u32::MAX.into()) as u32;
        offset as u32
    }

    /// The place for an argument that has the `byval` attribute.
    pub fn by_value(&mut self, cx: &limpid_ir::Context, attrs: &AttrSet) -> Option<Location> {
        let pointee = attrs.ty(AttrKind::ByVal)?;
        let (size, align) =
            (cx.size_of(pointee), attrs.int(AttrKind::Align).map_or(cx.align_of(pointee), Align::covering));
        Some(Location::Copied { offset: self.on_stack(size, align), size: size as u32, align })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Exit {
    Call,
    TailCall,
    Return,
}

/// A register to fill, its value, and whether to extend that by its sign or with zeros.
type Fill = (Reg, Value, Option<bool>);

/// Whether a narrow integer with these attributes is extended to 32 bits, and if so whether by its sign.
fn extension(attrs: &AttrSet) -> Option<bool> {
    (attrs.has(AttrKind::SignExt) || attrs.has(AttrKind::ZeroExt)).then(|| attrs.has(AttrKind::SignExt))
}

impl Selector<'_> {
    /// The parts of an argument or result.
    pub fn passed_parts(&mut self, ty: Type) -> limpid_legalize::Parts {
        let parts = self.parts(ty);
        if parts.is_empty() && ty != Type::VOID && (self.cx.bits_of(ty) > 0 || !self.cx.is_aggregate(ty)) {
            self.fail("passing a value that is scalable, opaque or this large is not supported");
        }
        parts
    }

    /// A slot among the arguments that the caller left on the stack.
    pub fn incoming(&mut self, offset: u32, size: u64) -> Slot {
        self.func.frame.add_slot(SlotKind::Incoming(offset), size, Align::ONE)
    }

    /// The slot in which the function's entry saves its argument registers.
    pub fn register_area(&mut self, size: u64) -> Slot {
        *self.register_area.get_or_insert_with(|| self.func.frame.add_slot(SlotKind::Scalar, size, Align::covering(16)))
    }

    /// The slot for the stack protector's value, if the function's attributes and variables call for one.
    pub(super) fn stack_guard(&mut self) -> Option<Slot> {
        let (ir, attrs) = (self.ir, &self.attrs().function);
        let strong = attrs.has(AttrKind::SspStrong);
        let threshold = || {
            attrs
                .string("stack-protector-buffer-size")
                .and_then(|text| std::str::from_utf8(text).ok()?.parse().ok())
                .unwrap_or(8)
        };
        let is_exposed = |inst: Inst| match ir.op(inst) {
            Op::Alloca(..) if self.cx.as_unsigned(ir.operand(inst, 0)) != Some(1) => true,
            Op::Alloca(_, ty) => self
                .largest_array(ty, |element| strong || element == Type::I8)
                .is_some_and(|size| strong || size >= threshold()),
            Op::Load(_) => false,
            Op::Store(_) => strong && self.static_address(ir.operand(inst, 0)).is_some(),
            Op::Call(intrinsic, _) if is_marker(intrinsic) => false,
            _ => {
                strong
                    && self.static_address(inst.into()).is_none()
                    && ir.operands(inst).iter().any(|&operand| self.static_address(operand).is_some())
            }
        };
        let is_needed = attrs.has(AttrKind::SspReq)
            || ((strong || attrs.has(AttrKind::Ssp)) && ir.blocks().flat_map(|block| ir.insts(block)).any(is_exposed));
        if is_needed
            && ["", "-reg", "-offset", "-symbol"]
                .iter()
                .any(|end| self.cx.module_flag(&format!("stack-protector-guard{end}")).is_some())
        {
            self.fail("only the C library's own stack protector guard is supported");
        }
        is_needed.then(|| self.func.frame.add_slot(SlotKind::Guard, 8, Align::covering(8)))
    }
}

fn convention<'a>(
    s: &mut impl Select<'a>,
    conv: CallConv,
    attrs: &AttrList,
    result: Type,
    arguments: &[Type],
) -> Convention {
    if !PLAIN_CONVENTIONS.contains(&conv) && conv != PRESERVE_MOST && conv != PRESERVE_NONE {
        s.fail(format!("calling convention {} is not supported", conv.0));
    }
    let (mut convention, parts) = (Convention::default(), s.passed_parts(result));
    let locations = s.result_locations(&parts).unwrap_or_else(|| {
        let in_memory = parts.iter().map(|&ty| {
            let offset = s.cx.align_of(ty).round_up(convention.result_memory.unwrap_or(0).into()) as u32;
            convention.result_memory = Some(offset + s.cx.size_of(ty) as u32);
            Location::Memory(offset)
        });
        in_memory.collect()
    });
    convention.results = parts
        .into_iter()
        .zip(locations)
        .enumerate()
        .map(|(part, (ty, location))| Passed { argument: 0, part, ty, location })
        .collect();
    s.assign_arguments(&mut convention, attrs, arguments);
    if conv == PRESERVE_NONE {
        preserving::renumber_arguments(s, &mut convention, attrs, arguments);
    }
    convention
}

fn own_conv<'a>(s: &impl Select<'a>) -> CallConv {
    s.cx.global(s.ir.global()).as_function().map(|header| header.conv).unwrap_or_default()
}

/// How the function itself is called.
pub fn own_convention<'a>(s: &mut impl Select<'a>) -> Convention {
    let (ir, global, attrs) = (s.ir, s.cx.global(s.ir.global()), s.attrs());
    let result = s.cx.as_function_type(global.value_type).map_or(Type::VOID, |signature| signature.result);
    convention(s, own_conv(s), attrs, result, &ir.params().map(|param| ir.ty(param)).collect::<SmallVec<[Type; 8]>>())
}

/// The attributes by which the arguments of `call` are passed. A direct call may leave them to its callee's
/// declaration, as flang's do with `nest`.
fn passing_attrs<'a>(s: &impl Select<'a>, call: Inst) -> &'a AttrList {
    use AttrKind::{ByVal, Nest, SignExt, StructRet, ZeroExt};
    let (cx, site) = (s.cx, s.call_site(call));
    let own = cx.attrs(site.attrs);
    let callee = s.ir.operand(call, 0).as_global().filter(|&callee| cx.global(callee).value_type == site.signature);
    let declared = callee.map_or(&[][..], |callee| &cx.function_attrs(callee).params);
    let is_left_out = |(index, set): (usize, &AttrSet)| {
        [ByVal, Nest, SignExt, StructRet, ZeroExt].iter().any(|&kind| set.has(kind) && !own.param(index).has(kind))
    };
    if !declared.iter().enumerate().any(is_left_out) {
        return own;
    }
    let joined = |index: usize| {
        declared.get(index).into_iter().flat_map(AttrSet::iter).chain(own.param(index).iter()).cloned().collect()
    };
    let params = (0..declared.len().max(own.params.len())).map(joined).collect();
    cx.attrs(cx.intern_attrs(AttrList { params, ..own.clone() }))
}

fn call_convention<'a>(s: &mut impl Select<'a>, call: Inst) -> Convention {
    let (ir, cx, site) = (s.ir, s.cx, s.call_site(call));
    if let Some((tag, _)) = site.bundles.first() {
        s.fail(format!("the operand bundle '{}' is not supported", tag.escape_ascii()));
    }
    if let Some(message) =
        ir.operand(call, 0).as_global().and_then(|callee| cx.function_attrs(callee).function.string("dontcall-error"))
    {
        let name = s.unit.name_of(ir.operand(call, 0));
        s.fail(format!(
            "call to '{}' declared with the 'error' attribute: {}",
            name.escape_ascii(),
            String::from_utf8_lossy(message)
        ));
    }
    let types: SmallVec<[Type; 8]> = ir.call_args(cx, call).iter().map(|&arg| ir.type_of(cx, arg)).collect();
    convention(s, site.conv, passing_attrs(s, call), ir.ty(call), &types)
}

pub(super) fn receive_parameters<'a, S: Select<'a>>(s: &mut S) {
    if s.attrs().function.has(AttrKind::Naked) {
        return;
    }
    let (mut convention, params) = (own_convention(s), s.ir.params().collect::<SmallVec<[Inst; 8]>>());
    preserving::note_duties(s, own_conv(s), &convention);
    if let Some(pointer) = s.result_pointer {
        s.copy(pointer, S::ROLES.result_pointer);
    }
    s.forwarded.clone().into_iter().for_each(|(reg, kept)| s.copy(kept, reg));
    convention.arguments.sort_by_key(|passed| !matches!(passed.location, Location::Reg(_)));
    for passed in &convention.arguments {
        let to = s.result(params[passed.argument]).plus(passed.part);
        match passed.location {
            Location::Reg(reg) => s.copy(to, reg),
            Location::Copied { offset, size, .. } => {
                let slot = s.incoming(offset, size.into());
                s.address_into(to, in_slot(slot, 0));
                // Its users are all selected by now, so only debug info sees this.
                s.func.lowered[params[passed.argument].as_u32() as usize] = limpid_mir::Lowered::Address(slot, 0);
            }
            Location::Memory(offset) => {
                let size = s.cx.store_size_of(passed.ty);
                let slot = s.incoming(offset, size);
                s.load_into(to, passed.ty, in_slot(slot, 0));
                if passed.ty == s.ir.ty(params[passed.argument]) {
                    s.func.kept_in_slots.insert(params[passed.argument], slot);
                }
            }
            Location::FloatStack => unreachable!("only results are on the floating-point stack"),
        }
    }
    if let Some(area) = s.register_area {
        s.save_variadic_registers(&convention, area);
    }
    if let Some(guard) = s.guard {
        let value = s.guard_value();
        s.store_reg(in_slot(guard, 0), value, Type::I64);
    }
}

/// Puts each value in its register, and lists those as read.
fn fill_registers<'a>(s: &mut impl Select<'a>, fills: &[Fill], places: &mut Places) {
    // Finding a thread-local address takes a call, so every value is computed before any register is filled.
    let sources = fills.iter().map(|&(_, value, signed)| match signed.filter(|_| s.size(value) < 4) {
        Some(signed) => Some(s.extended(value, 4, signed)),
        None if s.unit.symbolic(value).is_some() && s.nearby_symbol(value).is_none() => Some(s.reg(value)),
        None => None,
    });
    let sources: SmallVec<[Option<Reg>; 8]> = sources.collect();
    for (&(reg, value, _), source) in fills.iter().zip(sources) {
        match source {
            Some(source) => s.copy(reg, source),
            None => s.move_value(reg, value),
        }
        places.push(read(reg));
    }
}

pub(super) fn return_value<'a, S: Select<'a>>(s: &mut S, value: Option<Value>) {
    checking_guard(s, |s| {
        let convention = own_convention(s);
        let parts = value.map(|value| s.part_values(value)).unwrap_or_default();
        let (mut fills, mut places) = (SmallVec::<[Fill; 2]>::new(), Places::new());
        if convention.result_memory.is_some() && s.result_pointer.is_none() {
            s.result_pointer = Some(s.new_reg(Type::PTR));
        }
        for (passed, &part) in convention.results.iter().zip(&parts).rev() {
            match (passed.location, s.result_pointer) {
                (Location::Reg(_), _) if s.cx.is_undef_or_poison(part) => {}
                (Location::Reg(reg), _) => fills.push((reg, part, extension(&s.attrs().result))),
                (Location::Memory(offset), Some(pointer)) => s.store_into(at(pointer, offset as i32), part),
                _ => s.push_float(part),
            }
        }
        let stated = s.ir.params().zip(&s.attrs().params).find(|param| param.1.has(AttrKind::StructRet));
        fills.extend(S::ROLES.returned_pointer.zip(stated).map(|(reg, param)| (reg, param.0.into(), None)));
        fill_registers(s, &fills, &mut places);
        if let Some((reg, pointer)) = S::ROLES.returned_pointer.zip(s.result_pointer) {
            s.copy(reg, pointer);
            places.push(read(reg));
        }
        s.leave(Exit::Return, &convention, &places).flags |= InstFlags::TERMINATOR | InstFlags::RETURN;
    });
}

fn direct_callee<'a>(s: &impl Select<'a>, callee: Value) -> Option<Place> {
    s.direct_callee(s.unit.symbolic(callee).filter(|(_, offset)| *offset == 0)?.0)
}

/// Stores the arguments that go in memory through `stack`, fills the registers, and lists those as read.
/// `staged` has the arguments that are copied from a slot instead of from where they point.
fn pass_arguments<'a, S: Select<'a>>(
    s: &mut S,
    call: Inst,
    convention: &Convention,
    staged: &[(usize, Slot)],
    stack: impl Fn(&mut S, u32) -> Place,
    places: &mut Places,
) {
    let (args, site, attrs) = (s.ir.call_args(s.cx, call), s.call_site(call), passing_attrs(s, call));
    let mut fills = SmallVec::<[Fill; 8]>::new();
    for passed in &convention.arguments {
        let (value, signed) =
            (s.part_values(args[passed.argument])[passed.part], extension(attrs.param(passed.argument)));
        match passed.location {
            Location::Reg(_) if s.cx.is_undef_or_poison(value) => {}
            Location::Reg(reg) => fills.push((reg, value, signed)),
            Location::Copied { offset, size, align } => {
                // The callee may rely on this alignment, which a slot that has it forces on the frame.
                if align.bytes() > 16 {
                    s.func.frame.add_slot(SlotKind::Scalar, 0, align);
                }
                let slot = staged.iter().find(|entry| entry.0 == passed.argument).map(|entry| in_slot(entry.1, 0));
                let (to, from) = (stack(s, offset), slot.unwrap_or_else(|| s.memory(value)));
                s.copy_memory(to, from, size);
            }
            Location::Memory(offset) => {
                let place = stack(s, offset);
                let (reg, ty) = match signed.filter(|_| s.size(value) < 4) {
                    Some(signed) => (s.extended(value, 4, signed), Type::I32),
                    None if passed.ty != s.ty(value) => (s.reg(value), passed.ty),
                    None => {
                        s.store_into(place, value);
                        continue;
                    }
                };
                s.store_reg(place, reg, ty);
            }
            Location::FloatStack => unreachable!("only results are on the floating-point stack"),
        }
    }
    let is_variadic = s.cx.as_function_type(site.signature).is_some_and(|signature| signature.variadic);
    let forwards = is_variadic && s.ir.flags(call).contains(Flags::MUSTTAIL);
    if is_variadic && !forwards {
        fills.extend(s.variadic_argument(convention).map(|(reg, value)| (reg, value, None)));
    }
    fill_registers(s, &fills, places);
    for (reg, kept) in if forwards { forwarded_registers(s) } else { Vec::new() } {
        s.copy(reg, kept);
        places.push(read(reg));
    }
}

/// The registers in which the function's own variadic arguments may be, each with the one that keeps its value.
fn forwarded_registers<'a>(s: &mut impl Select<'a>) -> Vec<(Reg, Reg)> {
    const MOST_OF_A_CLASS: usize = 8;
    if s.forwarded.is_empty() {
        let (ir, named) = (s.ir, s.ir.params().len());
        let unnamed = [[Type::I64; MOST_OF_A_CLASS], [Type::FP128; MOST_OF_A_CLASS]].into_iter().flatten();
        let types: Vec<Type> = ir.params().map(|param| ir.ty(param)).chain(unnamed).collect();
        let full = convention(s, CallConv::C, s.attrs(), Type::VOID, &types);
        let in_registers = full.arguments.iter().filter_map(|passed| match passed.location {
            Location::Reg(reg) if passed.argument >= named => Some((reg, passed.ty)),
            _ => None,
        });
        let count = s.variadic_argument(&full).map(|(reg, _)| (reg, Type::I64));
        s.forwarded = in_registers.chain(count).map(|(reg, ty)| (reg, s.new_reg(ty))).collect();
    }
    s.forwarded.clone()
}

/// Copies each `byval` argument of a tail call aside, since it may lie where another one is to go.
fn stage_copies<'a>(s: &mut impl Select<'a>, call: Inst, convention: &Convention) -> Vec<(usize, Slot)> {
    let stage = |passed: &Passed| {
        let Location::Copied { size, align, .. } = passed.location else { return None };
        let slot = s.func.frame.add_slot(SlotKind::Scalar, size.into(), align);
        let from = s.memory(s.ir.call_args(s.cx, call)[passed.argument]);
        s.copy_memory(in_slot(slot, 0), from, size);
        Some((passed.argument, slot))
    };
    convention.arguments.iter().filter_map(stage).collect()
}

pub fn copy_unrolled<'a>(s: &mut impl Select<'a>, to: Place, from: Place, size: u32) {
    let mut offset = 0;
    while offset < size as i32 {
        let bytes = (1 << (size as i32 - offset).ilog2()).min(if s.vector_bits > 0 { 16 } else { 8 });
        let ty = if bytes == 16 { Type::FP128 } else { Type::int(8 * bytes as u32) };
        let piece = s.new_reg(ty);
        s.load_into(piece, ty, from.plus(offset));
        s.store_reg(to.plus(offset), piece, ty);
        offset += bytes;
    }
}

/// Makes a call that may also go on at `others`. In that case it returns the registers of the results, for the
/// next block to take them from.
pub(super) fn call<'a, S: Select<'a>>(s: &mut S, call: Inst, others: &[Block]) -> Vec<Reg> {
    let callee = s.ir.operand(call, 0);
    if let Some(Constant::InlineAsm(asm)) = s.cx.constant(callee) {
        return super::inline_asm::select(s, call, asm, others);
    }
    let convention = call_convention(s, call);
    let mut places = Places::from_elem(direct_callee(s, callee).unwrap_or_else(|| s.indirect_callee(callee)), 1);
    pass_arguments(s, call, &convention, &[], |_, offset| at(S::ROLES.stack_pointer, offset as i32), &mut places);
    let result_slot =
        convention.result_memory.map(|size| s.func.frame.add_slot(SlotKind::Scalar, size.into(), Align::covering(16)));
    if let Some(slot) = result_slot {
        s.address_into(S::ROLES.result_pointer, in_slot(slot, 0));
        places.push(read(S::ROLES.result_pointer));
    }
    let result_regs = convention
        .results
        .iter()
        .filter_map(|passed| if let Location::Reg(reg) = passed.location { Some(reg) } else { None });
    places.push(Operand::Clobbers(preserving::clobbered_by(s, s.call_site(call).conv)).into());
    places.extend(result_regs.map(write).chain(others.iter().map(|&block| Operand::Block(block).into())));
    let mut flags = InstFlags::CALL;
    flags.set(InstFlags::RETURNS_TWICE, s.call_has(call, AttrKind::ReturnsTwice));
    s.leave(Exit::Call, &convention, &places).flags |= flags;
    let frame = &mut s.func.frame;
    (frame.has_calls, frame.outgoing_size) = (true, frame.outgoing_size.max(convention.stack_size));

    let (is_wanted, mut later) = (s.is_wanted(call) || !others.is_empty(), Vec::new());
    for passed in convention.results.iter().filter(|passed| is_wanted || passed.location == Location::FloatStack) {
        if let (Location::Reg(reg), false) = (passed.location, others.is_empty()) {
            later.push(reg);
            continue;
        }
        let to = if others.is_empty() { s.result(call).plus(passed.part) } else { s.new_reg(passed.ty) };
        match (passed.location, result_slot) {
            (Location::Reg(reg), _) => s.copy(to, reg),
            (Location::Memory(offset), Some(slot)) => s.load_into(to, passed.ty, in_slot(slot, offset as i32)),
            _ => s.pop_float(Some((to, passed.ty))),
        }
        later.extend(others.first().map(|_| to));
    }
    later
}

/// Ends the block in a jump to the callee of `call`, unless that is impossible.
pub(super) fn jump_to_callee<'a, S: Select<'a>>(s: &mut S, call: Inst) -> bool {
    let (callee, required) = (s.ir.operand(call, 0), s.ir.flags(call).contains(Flags::MUSTTAIL));
    if matches!(s.cx.constant(callee), Some(Constant::InlineAsm(_))) || s.func.frame.returns_twice {
        return false;
    }
    if !preserving::allows_tail_call(own_conv(s), s.call_site(call).conv) {
        return false;
    }
    let (own, convention) = (own_convention(s), call_convention(s, call));
    let returns_pointer =
        S::ROLES.returned_pointer.is_some() && s.attrs().params.iter().any(|param| param.has(AttrKind::StructRet));
    let uses_float_stack =
        |convention: &Convention| convention.results.iter().any(|passed| passed.location == Location::FloatStack);
    let may_be_absent =
        callee.as_global().is_some_and(|global| s.cx.global(global).linkage == limpid_ir::Linkage::ExternWeak);
    let is_alike = extension(&s.attrs().result)
        .is_none_or(|signed| extension(&s.cx.attrs(s.call_site(call).attrs).result) == Some(signed))
        && uses_float_stack(&own) == uses_float_stack(&convention)
        && !returns_pointer
        && !may_be_absent
        && convention.stack_size == 0;
    if !(is_alike || required) || own.result_memory.or(convention.result_memory).is_some() {
        return false;
    }
    checking_guard(s, |s| {
        let direct = direct_callee(s, callee);
        let indirect = direct.is_none().then(|| s.reg(callee));
        let mut places = Places::from_elem(direct.unwrap_or(read(S::ROLES.tail_callee)), 1);
        let staged = stage_copies(s, call, &convention);
        pass_arguments(s, call, &convention, &staged, |s, offset| in_slot(s.incoming(offset, 8), 0), &mut places);
        indirect.into_iter().for_each(|address| s.copy(S::ROLES.tail_callee, address));
        s.leave(Exit::TailCall, &convention, &places).flags |=
            InstFlags::TERMINATOR | InstFlags::RETURN | InstFlags::CALL;
    });
    true
}

/// Calls a function of the runtime that does not return.
pub(super) fn call_for_good<'a, S: Select<'a>>(s: &mut S, name: &str, argument: Option<Value>) {
    let callee = s.runtime_function(name);
    let convention = convention(s, CallConv::C, &AttrList::default(), Type::VOID, &[Type::PTR]);
    let mut places = Places::from_elem(direct_callee(s, callee).unwrap_or_else(|| s.indirect_callee(callee)), 1);
    if let (Some(argument), Location::Reg(reg)) = (argument, convention.arguments[0].location) {
        fill_registers(s, &[(reg, argument, None)], &mut places);
    }
    places.push(Operand::Clobbers(S::ROLES.caller_saved).into());
    s.leave(Exit::Call, &convention, &places).flags |= InstFlags::CALL;
    s.func.frame.has_calls = true;
}

/// Checks the stack protector, if there is one, before `leave` ends the block.
fn checking_guard<'a, S: Select<'a>>(s: &mut S, leave: impl FnOnce(&mut S)) {
    let Some(guard) = s.guard else { return leave(s) };
    let (expected, failed, intact) = (s.guard_value(), s.func.new_block(), s.func.new_block());
    let code = s.differs(expected, in_slot(guard, 0));
    s.branch(Condition::Is(code), Successor::plain(failed), Successor::plain(intact), 0.0);
    s.in_block(failed, |s| call_for_good(s, "__stack_chk_fail", None));
    s.in_block(intact, leave);
}
