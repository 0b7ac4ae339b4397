//! Finds a place for each operand of inline assembly.

use limpid_ir::{Align, AttrKind, EntityRef, InlineAsm, Inst, Type, Value};
use limpid_mir::{Block, Class, Opcode, Operand, Reg, RegOperand, RegSet, Role, SlotKind, Symbol, VirtualReg};

use super::Select;
pub use super::asm_syntax::Constraint;
use super::asm_syntax::{Direction, parse_constraints, parse_template};
use super::place::*;

/// The size that marks an address in a template as a constant, rather than as memory.
pub const SYMBOLIC_CONSTANT: u8 = 0;

const NOWHERE: Place = Place::Plain(Operand::None);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Fixed(Reg),
    Any(Class),
    OneOf(&'static [Reg]),
    Memory,
    Constant,
    /// This far down the floating-point stack. The template gets that as the operand's size.
    FloatStack(u8),
    Flag(u8),
}

/// One operand, which an output may share with an input.
struct Binding {
    kind: Kind,
    ty: Type,
    place: Place,
    /// Where its value goes in, and where it comes out.
    reg: Option<Reg>,
    input: Option<Value>,
    is_output: bool,
    is_early: bool,
    /// An output that is stored through a pointer afterwards.
    stored_at: Option<Value>,
}

/// With `labels`, returns the registers of the outputs, for the next block to take them from.
pub(super) fn select<'a>(s: &mut impl Select<'a>, call: Inst, asm: &InlineAsm, labels: &[Block]) -> Vec<Reg> {
    try_select(s, call, asm, labels).unwrap_or_else(|message| {
        s.fail(message);
        Vec::new()
    })
}

fn kind_of<'a, S: Select<'a>>(
    s: &S,
    constraint: &Constraint<'_>,
    ty: Type,
    value: Option<Value>,
) -> Result<Kind, String> {
    let is_constant = value.is_some_and(|value| s.immediate(value).is_some() || s.unit.symbolic(value).is_some());
    let is_small = value.and_then(|value| s.immediate(value)).is_some_and(|number| i32::try_from(number).is_ok());
    Ok(match (s.constraint_kind(constraint, ty, value)?, constraint.register) {
        (_, None) if constraint.indirect && constraint.has_any("moV<>Xg") => Kind::Memory,
        (_, None) if is_constant && (is_small || !constraint.has_any("rqRmg")) && constraint.has_any("insXg") => {
            Kind::Constant
        }
        (Some(kind), _) => kind,
        (_, Some(name)) => Kind::Fixed(
            S::named_register(name)
                .ok_or_else(|| format!("inline assembly names the unsupported register '{name}'"))?,
        ),
        _ if constraint.has_any("rgp") => Kind::Any(Class::Int),
        _ if constraint.has_any("X") => Kind::Any(s.reg_info(ty).class),
        _ if constraint.has_any("moV<>") => Kind::Memory,
        _ => {
            return Err(format!(
                "inline assembly has an operand that does not fit the constraint '{}'",
                constraint.letters
            ));
        }
    })
}

fn try_select<'a, S: Select<'a>>(s: &mut S, call: Inst, asm: &InlineAsm, labels: &[Block]) -> Result<Vec<Reg>, String> {
    let constraints = parse_constraints(&asm.constraints)?;
    let (mut bindings, numbering) = bind(s, call, &constraints)?;
    let clobbers = constraints
        .iter()
        .filter(|constraint| constraint.direction == Direction::Clobber)
        .filter_map(|clobber| clobber.register);
    let clobbered: RegSet =
        clobbers.clone().filter_map(S::named_register).filter(|&reg| reg != S::ROLES.stack_pointer).collect();
    let mut taken = clobbered
        | bindings
            .iter()
            .filter_map(|binding| if let Kind::Fixed(reg) = binding.kind { Some(reg) } else { None })
            .collect();
    for binding in &mut bindings {
        // No code can follow assembly that branches, so its outputs get registers that outlive the block.
        let (choices, class) = match binding.kind {
            Kind::OneOf(choices) => (choices, choices[0].class()),
            Kind::Any(class) if binding.is_output && !labels.is_empty() => (S::ROLES.allocatable, class),
            _ => continue,
        };
        let reg = choices.iter().copied().find(|&reg| reg.class() == class && !taken.contains(reg));
        let reg = reg.ok_or("inline assembly needs more registers than there are")?;
        taken.insert(reg);
        (binding.kind, binding.is_early) = (Kind::Fixed(reg), binding.is_output);
    }
    place_operands(s, &mut bindings)?;

    let mut operands = vec![Operand::Imm(s.func.inline_asm.len() as i64)];
    let mut positions = Vec::new();
    for binding in &bindings {
        let size = match binding.kind {
            Kind::Constant => SYMBOLIC_CONSTANT,
            Kind::FloatStack(depth) => depth,
            _ => s.cx.store_size_of(binding.ty).clamp(1, 32).next_power_of_two() as u8,
        };
        positions.push((operands.len() as u32, size));
        operands.extend_from_slice(binding.place.operands());
    }
    let mut positions: Vec<_> = numbering.into_iter().map(|binding| positions[binding]).collect();
    positions.extend((operands.len() as u32..).zip(labels).map(|(position, _)| (position, 0)));
    operands.extend(labels.iter().map(|&block| Operand::Block(block)));
    let named: RegSet = bindings.iter().filter_map(|binding| binding.reg.filter(|reg| reg.is_physical())).collect();
    operands.extend((clobbered - named).iter().map(Operand::write_early));
    operands.extend((clobbered & named).iter().map(Operand::write));
    let unique = format!("{}_{}", s.ir.global().index(), call.index());
    let pieces = parse_template(&asm.text, &positions, asm.intel_dialect.into(), &unique)?;
    s.func.inline_asm.push(pieces);
    let is_empty = asm.text.trim_ascii().is_empty() && labels.is_empty();
    s.emit(if is_empty { Opcode::BARRIER } else { Opcode::INLINE_ASM }, 0, &operands).variant =
        asm.intel_dialect.into();
    s.func.frame.has_calls |= asm.align_stack;

    if labels.is_empty() {
        take_outputs(s, call, &bindings, clobbers.filter(|name| name.starts_with("st")).count());
        return Ok(Vec::new());
    }
    let refusal = || "assembly that branches can only have outputs in registers or memory".to_owned();
    bindings
        .iter()
        .filter(|binding| binding.is_output)
        .map(|output| output.reg.filter(|_| output.stored_at.is_none()).ok_or_else(refusal))
        .collect()
}

/// The operands, and for each number in the template the one that it names.
fn bind<'a>(
    s: &mut impl Select<'a>,
    call: Inst,
    constraints: &[Constraint<'_>],
) -> Result<(Vec<Binding>, Vec<usize>), String> {
    let (result, site) = (s.ir.ty(call), s.call_site(call));
    let mut results =
        s.cx.as_struct(result).map_or_else(|| vec![result], |definition| definition.fields.to_vec()).into_iter();
    let mut args = s.ir.call_args(s.cx, call).iter().copied().enumerate();
    let (mut bindings, mut numbering): (Vec<Binding>, Vec<usize>) = Default::default();
    for constraint in
        constraints.iter().filter(|constraint| matches!(constraint.direction, Direction::Output | Direction::Input))
    {
        let is_output = constraint.direction == Direction::Output;
        let arg = if is_output && !constraint.indirect { None } else { args.next() };
        let pointee = arg.and_then(|(index, _)| s.cx.attrs(site.attrs).param(index).ty(AttrKind::ElementType));
        let value = arg.map(|arg| arg.1);
        let ty = pointee
            .or(value.map(|value| s.ty(value)))
            .or_else(|| results.next())
            .ok_or("inline assembly has too few operands")?;
        if let Some(tied) = constraint.tied_to.and_then(|tied| numbering.get(tied).copied()) {
            bindings[tied].input = value;
            numbering.push(tied);
            continue;
        }
        let kind = kind_of(s, constraint, ty, value.filter(|_| !constraint.indirect))?;
        let in_place = kind == Kind::Memory && constraint.indirect;
        if !in_place && s.parts(ty).len() != 1 {
            return Err("inline assembly operands that need several registers are not supported".into());
        }
        let place = value.filter(|_| in_place).map_or(NOWHERE, |pointer| {
            let place = s.memory(pointer);
            s.asm_memory(place)
        });
        let (input, stored_at) = if in_place {
            (None, None)
        } else if is_output {
            (None, value)
        } else {
            (value, None)
        };
        numbering.push(bindings.len());
        bindings.push(Binding {
            kind,
            ty,
            place,
            reg: None,
            input,
            is_output: is_output && !in_place,
            is_early: constraint.early_clobber,
            stored_at,
        });
    }
    Ok((bindings, numbering))
}

fn place_operands<'a>(s: &mut impl Select<'a>, bindings: &mut [Binding]) -> Result<(), String> {
    let mut fills = Vec::new();
    for binding in bindings.iter_mut().filter(|binding| !binding.place.is_memory()) {
        let (input, size) = (binding.input.map(|input| s.part_values(input)[0]), s.cx.store_size_of(binding.ty));
        binding.reg = match (binding.kind, input) {
            (Kind::Constant, Some(value)) => {
                let symbolic =
                    s.unit.symbolic(value).map(|(symbol, offset)| at_symbol(Symbol::Named(symbol), 0, offset as i32));
                binding.place = symbolic.or(s.immediate(value).map(imm)).ok_or("inline assembly needs a constant")?;
                continue;
            }
            (Kind::Memory, _) => {
                let place = in_slot(s.func.frame.add_slot(SlotKind::Scalar, size, Align::covering(size.min(16))), 0);
                input.into_iter().for_each(|value| s.store_into(place, value));
                binding.place = s.asm_memory(place);
                continue;
            }
            (Kind::Fixed(reg), _) => Some(reg),
            (Kind::Any(class), Some(value)) if !binding.is_output && s.reg_info(s.ty(value)).class == class => {
                binding.place = read(s.reg(value));
                continue;
            }
            (Kind::Any(class), _) => {
                Some(s.func.new_reg(VirtualReg::new(class, size.next_power_of_two().max(8) as u8)))
            }
            _ => continue,
        };
        let role = match (binding.is_output, input) {
            (false, _) => Role::Use,
            (true, Some(_)) => Role::Modify,
            (true, None) if binding.is_early => Role::EarlyDef,
            (true, None) => Role::Def,
        };
        binding.place = binding.reg.map_or(NOWHERE, |reg| Operand::Reg(RegOperand::new(reg, role)).into());
        fills.extend(binding.reg.zip(input).map(|(reg, value)| (reg, s.reg(value), s.size(value))));
    }
    fills.sort_by_key(|fill| fill.0.is_physical());
    for depth in [1, 0] {
        bindings
            .iter()
            .filter(|binding| binding.kind == Kind::FloatStack(depth))
            .filter_map(|binding| binding.input)
            .for_each(|value| s.push_float(value));
    }
    fills.into_iter().for_each(|(to, from, size)| s.transfer(to, from, size));
    Ok(())
}

/// `popped` is how many inputs on the floating-point stack the assembly says it pops itself.
fn take_outputs<'a>(s: &mut impl Select<'a>, call: Inst, bindings: &[Binding], popped: usize) {
    let mut next_result = (s.ir.ty(call) != Type::VOID).then(|| s.result(call));
    let outputs = bindings.iter().filter(|binding| binding.is_output).map(|output| {
        match next_result.filter(|_| output.stored_at.is_none()) {
            Some(reg) => {
                next_result = Some(reg.plus(1));
                (output, reg)
            }
            None => (output, s.new_reg(output.ty)),
        }
    });
    let mut outputs: Vec<(&Binding, Reg)> = outputs.collect();
    // Fixed registers are read before anything can need them, and the floating-point stack from its top.
    outputs.sort_by_key(|(output, _)| match output.kind {
        Kind::Fixed(_) => 0,
        Kind::FloatStack(depth) => 2 + depth,
        _ => 1,
    });
    for &(output, to) in &outputs {
        match (output.kind, output.reg) {
            (_, Some(reg)) => s.transfer(to, reg, s.cx.store_size_of(output.ty) as u8),
            (Kind::Flag(code), _) => s.read_flag(to, code),
            (Kind::FloatStack(_), _) => s.pop_float(Some((to, output.ty))),
            _ => s.load_into(to, output.ty, output.place),
        }
    }
    bindings
        .iter()
        .filter(|binding| matches!(binding.kind, Kind::FloatStack(_)) && !binding.is_output)
        .skip(popped)
        .for_each(|_| s.pop_float(None));
    for (output, reg) in outputs {
        if let Some(pointer) = output.stored_at {
            let place = s.memory(pointer);
            s.store_reg(place, reg, output.ty);
        }
    }
}
