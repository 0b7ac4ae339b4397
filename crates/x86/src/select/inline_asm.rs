//! Finds a place for each operand of inline assembly.

use limpid_codegen::inline_asm::{Constraint, Direction, parse_constraints, parse_template};
use limpid_codegen::select::Select;
use limpid_ir::{Align, AttrKind, EntityRef, InlineAsm, Inst, Type, Value};
use limpid_mir::{Block, Class, Opcode, Operand, Reg, RegOperand, RegSet, Role, SlotKind, Symbol};

use super::X86Selector;
use super::operands::*;
use crate::opcodes::{self as x86, access};
use crate::print::SYMBOLIC_CONSTANT;
use crate::regs::{self, INT_ORDER, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP, cc};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Fixed(Reg),
    Any(Class),
    /// One of the four registers that have a high byte.
    HighByte,
    Memory,
    Constant,
    /// This far down the x87 stack.
    X87(u8),
    Flag(u8),
}

/// One numbered operand.
struct Slot {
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

impl X86Selector<'_> {
    fn constraint_kind(&self, constraint: &Constraint<'_>, ty: Type, value: Option<Value>) -> Result<Kind, String> {
        let has = |letters: &str| constraint.letters.contains(|letter| letters.contains(letter));
        let fixed =
            [('a', RAX), ('b', RBX), ('c', RCX), ('d', RDX), ('S', RSI), ('D', RDI), ('A', RAX), ('z', regs::xmm(0))];
        let is_constant =
            value.is_some_and(|value| self.immediate(value).is_some() || self.unit.symbolic(value).is_some());
        let fits = value.and_then(|value| self.small_immediate(value)).is_some() || !has("rqRmg");
        Ok(match constraint.register {
            Some("st" | "st(0)") => Kind::X87(0),
            Some("st(1)") => Kind::X87(1),
            Some(name) => match name.strip_prefix("@cc") {
                Some(code) => Kind::Flag(
                    cc::named(code).ok_or_else(|| format!("inline assembly has the unknown condition '{code}'"))?,
                ),
                None => Kind::Fixed(
                    regs::named(name)
                        .ok_or_else(|| format!("inline assembly names the unsupported register '{name}'"))?,
                ),
            },
            None if constraint.indirect && has("moV<>Xg") => Kind::Memory,
            None if is_constant && fits && has("insIJKLMNOeZXg") => Kind::Constant,
            None if let Some(&(_, reg)) = fixed.iter().find(|entry| constraint.letters.contains(entry.0)) => {
                Kind::Fixed(reg)
            }
            None if has("Q") => Kind::HighByte,
            None if has("xvY") && (!has("rqRg") || !ty.is_int()) => Kind::Any(Class::Vector),
            None if has("tf") => Kind::X87(0),
            None if has("u") => Kind::X87(1),
            None if has("rqRlgpX") => Kind::Any(if has("X") { self.reg_info(ty).class } else { Class::Int }),
            None if has("moV<>") => Kind::Memory,
            None => {
                return Err(format!(
                    "inline assembly has an operand that does not fit the constraint '{}'",
                    constraint.letters
                ));
            }
        })
    }

    /// Moves the low bytes of a value between registers of either class.
    fn transfer(&mut self, to: Reg, from: Reg, size: u8) {
        let class = |reg: Reg| if reg.is_virtual() { self.func.reg_info(reg).class } else { reg.class() };
        match (class(from), class(to)) {
            (Class::Int, Class::Vector) => _ = self.op(x86::MOVD_IN, size.clamp(4, 8), &[write(to), read(from)]),
            (Class::Vector, Class::Int) => _ = self.op(x86::MOVD_OUT, size.clamp(4, 8), &[write(to), read(from)]),
            _ => self.copy(to, from),
        }
    }

    /// With `labels`, returns the registers of the outputs, for the next block to take them from.
    pub(super) fn inline_asm(&mut self, call: Inst, asm: &InlineAsm, labels: &[Block]) -> Vec<Reg> {
        self.try_inline_asm(call, asm, labels).unwrap_or_else(|message| {
            self.fail(message);
            Vec::new()
        })
    }

    fn try_inline_asm(&mut self, call: Inst, asm: &InlineAsm, labels: &[Block]) -> Result<Vec<Reg>, String> {
        let constraints = parse_constraints(&asm.constraints)?;
        let (mut slots, numbering) = self.asm_slots(call, &constraints)?;
        let clobbers = constraints
            .iter()
            .filter(|constraint| constraint.direction == Direction::Clobber)
            .filter_map(|clobber| clobber.register);
        let clobbered: RegSet = clobbers.clone().filter_map(regs::named).filter(|&reg| reg != RSP).collect();
        let mut taken = clobbered
            | slots.iter().filter_map(|slot| if let Kind::Fixed(reg) = slot.kind { Some(reg) } else { None }).collect();
        for slot in &mut slots {
            // No code can follow assembly that branches, so its outputs get registers that outlive the block.
            let choices: Vec<Reg> = match slot.kind {
                Kind::HighByte => vec![RAX, RCX, RDX, RBX],
                Kind::Any(Class::Int) if slot.is_output && !labels.is_empty() => {
                    INT_ORDER.into_iter().filter(|&reg| reg != RBP).collect()
                }
                Kind::Any(_) if slot.is_output && !labels.is_empty() => (0..16).map(regs::xmm).collect(),
                _ => continue,
            };
            let reg = choices
                .into_iter()
                .find(|&reg| !taken.contains(reg))
                .ok_or("inline assembly needs more registers than there are")?;
            taken.insert(reg);
            (slot.kind, slot.is_early) = (Kind::Fixed(reg), slot.is_output);
        }
        self.place_asm_operands(&mut slots)?;

        let mut operands = vec![Operand::Imm(self.func.inline_asm.len() as i64)];
        let mut positions = Vec::new();
        for slot in &slots {
            let size = match slot.kind {
                Kind::Constant => SYMBOLIC_CONSTANT,
                Kind::X87(depth) => depth,
                _ => self.cx.store_size_of(slot.ty).clamp(1, 32).next_power_of_two() as u8,
            };
            positions.push((operands.len() as u32, size));
            operands.extend_from_slice(slot.place.operands());
        }
        let mut positions: Vec<_> = numbering.into_iter().map(|slot| positions[slot]).collect();
        positions.extend((operands.len() as u32..).zip(labels).map(|(position, _)| (position, 0)));
        operands.extend(labels.iter().map(|&block| Operand::Block(block)));
        let named: RegSet = slots.iter().filter_map(|slot| slot.reg.filter(|reg| reg.is_physical())).collect();
        operands.extend((clobbered - named).iter().map(Operand::write_early));
        operands.extend((clobbered & named).iter().map(Operand::write));
        if !asm.text.trim_ascii().is_empty() || !labels.is_empty() {
            let unique = format!("{}_{}", self.ir.global().index(), call.index());
            let pieces = parse_template(&asm.text, &positions, asm.intel_dialect.into(), &unique)?;
            self.func.inline_asm.push(pieces);
            self.emit(Opcode::INLINE_ASM, 0, &operands).variant = asm.intel_dialect.into();
        } else {
            self.emit(Opcode::NOP, 0, &operands);
        }
        self.func.frame.has_calls |= asm.align_stack;

        if labels.is_empty() {
            let popped = clobbers.filter(|name| name.starts_with("st")).count();
            self.take_asm_outputs(call, &slots, popped);
            return Ok(Vec::new());
        }
        let direct =
            slots.iter().filter(|slot| slot.is_output && (slot.kind != Kind::Memory || slot.stored_at.is_some()));
        direct
            .map(|slot| {
                slot.reg
                    .filter(|_| slot.stored_at.is_none())
                    .ok_or("assembly that branches can only have outputs in registers or memory".into())
            })
            .collect()
    }

    /// The operands, and for each number in the template the one that it names.
    fn asm_slots(&mut self, call: Inst, constraints: &[Constraint<'_>]) -> Result<(Vec<Slot>, Vec<usize>), String> {
        let (result, site) = (self.ir.ty(call), self.cx.call_site(self.ir.op(call).call_site().expect("a call")));
        let mut results =
            self.cx.as_struct(result).map_or_else(|| vec![result], |definition| definition.fields.to_vec()).into_iter();
        let mut args = self.ir.call_args(self.cx, call).iter().copied().enumerate();
        let (mut slots, mut numbering): (Vec<Slot>, Vec<usize>) = Default::default();
        for constraint in
            constraints.iter().filter(|constraint| matches!(constraint.direction, Direction::Output | Direction::Input))
        {
            let is_output = constraint.direction == Direction::Output;
            let arg = if is_output && !constraint.indirect { None } else { args.next() };
            let pointee = arg.and_then(|(index, _)| self.cx.attrs(site.attrs).param(index).ty(AttrKind::ElementType));
            let value = arg.map(|arg| arg.1);
            let ty = pointee
                .or(value.map(|value| self.ty(value)))
                .or_else(|| results.next())
                .ok_or("inline assembly has too few operands")?;
            if let Some(tied) = constraint.tied_to.and_then(|tied| numbering.get(tied).copied()) {
                slots[tied].input = value;
                numbering.push(tied);
                continue;
            }
            let kind = self.constraint_kind(constraint, ty, value.filter(|_| !constraint.indirect))?;
            let in_place = kind == Kind::Memory && constraint.indirect;
            if !in_place && self.parts(ty).len() != 1 {
                return Err("inline assembly operands that need several registers are not supported".into());
            }
            let place = value.filter(|_| in_place).map_or(IMPLICIT, |pointer| self.memory(pointer));
            let (input, stored_at) = if in_place {
                (None, None)
            } else if is_output {
                (None, value)
            } else {
                (value, None)
            };
            numbering.push(slots.len());
            slots.push(Slot {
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
        Ok((slots, numbering))
    }

    fn place_asm_operands(&mut self, slots: &mut [Slot]) -> Result<(), String> {
        let mut fills = Vec::new();
        for slot in slots.iter_mut().filter(|slot| !slot.place.is_memory()) {
            let (input, size) = (slot.input.map(|input| self.part_values(input)[0]), self.cx.store_size_of(slot.ty));
            slot.reg = match (slot.kind, input) {
                (Kind::Constant, Some(value)) => {
                    let symbolic = self
                        .unit
                        .symbolic(value)
                        .map(|(symbol, offset)| at_symbol(Symbol::Named(symbol), access::DIRECT, offset as i32));
                    slot.place =
                        symbolic.or(self.immediate(value).map(imm)).ok_or("inline assembly needs a constant")?;
                    continue;
                }
                (Kind::Memory, _) => {
                    slot.place =
                        in_slot(self.func.frame.add_slot(SlotKind::Scalar, size, Align::covering(size.min(16))), 0);
                    input.into_iter().for_each(|value| self.store_into(slot.place, value));
                    continue;
                }
                (Kind::Fixed(reg), _) => Some(reg),
                (Kind::Any(class), Some(value)) if !slot.is_output && self.reg_info(self.ty(value)).class == class => {
                    slot.place = read(self.reg(value));
                    continue;
                }
                (Kind::Any(class), _) => {
                    Some(self.func.new_reg(limpid_mir::VirtualReg::new(class, size.next_power_of_two().max(8) as u8)))
                }
                _ => continue,
            };
            let role = match (slot.is_output, input) {
                (false, _) => Role::Use,
                (true, Some(_)) => Role::Modify,
                (true, None) if slot.is_early => Role::EarlyDef,
                (true, None) => Role::Def,
            };
            slot.place = slot.reg.map_or(IMPLICIT, |reg| Operand::Reg(RegOperand::new(reg, role)).into());
            fills.extend(slot.reg.zip(input).map(|(reg, value)| (reg, self.reg(value), self.size(value))));
        }
        fills.sort_by_key(|fill| fill.0.is_physical());
        for depth in [1, 0] {
            slots
                .iter()
                .filter(|slot| slot.kind == Kind::X87(depth))
                .filter_map(|slot| slot.input)
                .for_each(|value| self.push_x87(value));
        }
        fills.into_iter().for_each(|(to, from, size)| self.transfer(to, from, size));
        Ok(())
    }

    /// `popped` is how many x87 inputs the assembly says it pops itself.
    fn take_asm_outputs(&mut self, call: Inst, slots: &[Slot], popped: usize) {
        let mut next_result = (self.ir.ty(call) != Type::VOID).then(|| self.result(call));
        let outputs = slots.iter().filter(|slot| slot.is_output).map(|slot| {
            match next_result.filter(|_| slot.stored_at.is_none()) {
                Some(reg) => {
                    next_result = Some(reg.plus(1));
                    (slot, reg)
                }
                None => (slot, self.new_reg(slot.ty)),
            }
        });
        let mut outputs: Vec<(&Slot, Reg)> = outputs.collect();
        // Fixed registers are read before anything can need them, and the x87 stack from its top.
        outputs.sort_by_key(|(slot, _)| match slot.kind {
            Kind::Fixed(_) => 0,
            Kind::X87(depth) => 2 + depth,
            _ => 1,
        });
        for &(slot, to) in &outputs {
            match (slot.kind, slot.reg) {
                (_, Some(reg)) => self.transfer(to, reg, self.cx.store_size_of(slot.ty) as u8),
                (Kind::Flag(code), _) => {
                    let byte = self.new_reg(Type::I8);
                    self.op(x86::SETCC, 1, &[write(byte)]).variant = code;
                    self.op(x86::MOVZX, 4, &[write(to), read(byte)]).variant = 1;
                }
                (Kind::X87(_), _) => self.pop_x87(to, slot.ty),
                _ => self.load_into(to, slot.ty, slot.place),
            }
        }
        for _ in slots.iter().filter(|slot| matches!(slot.kind, Kind::X87(_)) && !slot.is_output).skip(popped) {
            self.op(x86::FPOP, 0, &[]);
        }
        for (slot, reg) in outputs {
            if let Some(pointer) = slot.stored_at {
                let (place, size) = (self.memory(pointer), self.cx.store_size_of(slot.ty) as u8);
                self.op(crate::machine::store_opcode(self.func.reg_info(reg).class, size), size, &[place, read(reg)]);
            }
        }
    }
}
