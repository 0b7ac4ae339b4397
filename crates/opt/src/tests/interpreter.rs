//! Runs integer and pointer IR, tracking poison, and reads variables from debug records as a debugger would.

use std::collections::BTreeMap;

use limpid_ir::*;
use rustc_hash::FxHashMap;

use crate::fold::{self, Undefined};

/// `None` is poison.
type Number = Option<u128>;

/// A call of `@emit` or `@probe`, or the final return.
pub(super) struct Event {
    pub output: u128,
    pub variables: BTreeMap<String, u128>,
}

/// Where a variable is.
#[derive(Clone, Copy)]
enum Place {
    Value(u64),
    Memory(u64),
}

struct Frame<'m> {
    func: &'m Function,
    values: Vec<Number>,
    /// By variable, inlined copy and first bit: the place and the number of bits.
    variables: FxHashMap<(Md, Option<Md>, u64), (Place, u64)>,
}

pub(super) struct Machine<'m> {
    module: &'m Module,
    cx: &'m Context,
    /// The high half of an address is the index here.
    objects: Vec<Vec<Option<u8>>>,
    events: Vec<Event>,
    fuel: u32,
}

const MAX_CALL_DEPTH: u32 = 40;

impl<'m> Machine<'m> {
    /// Calls `@main`. An error describes undefined behavior.
    pub fn run(module: &'m Module, arguments: &[u128]) -> Result<Vec<Event>, String> {
        let cx = &module.context;
        // Stack slots keep their addresses when a pass adds a global.
        let objects = vec![Vec::new(); (cx.global_count() + 1).next_multiple_of(256)];
        let mut machine = Machine { module, cx, objects, events: Vec::new(), fuel: 200_000 };
        for (global, data) in cx.globals() {
            let Some(initializer) = data.as_variable().and_then(|variable| variable.initializer) else { continue };
            let byte = |offset| {
                fold::read_constant(cx, initializer, offset, Type::I8)
                    .and_then(|byte| cx.as_unsigned(byte))
                    .map(|byte| byte as u8)
            };
            machine.objects[global.index() + 1] = (0..cx.size_of(data.value_type)).map(byte).collect();
        }
        let arguments = arguments.iter().map(|&argument| Some(truncate(argument, 32))).collect();
        let output = machine.call(cx.global_named(b"main").unwrap(), arguments, 0)?.ok_or("poison is returned")?;
        machine.events.push(Event { output, variables: BTreeMap::new() });
        Ok(machine.events)
    }

    fn bytes(&mut self, address: Number, size: u64) -> Result<&mut [Option<u8>], String> {
        let address = address.ok_or("an address is poison")? as u64;
        let (object, start) = (self.objects.get_mut((address >> 32) as usize), address as u32 as usize);
        Ok(object
            .and_then(|bytes| bytes.get_mut(start..start.checked_add(size as usize)?))
            .ok_or("an access is out of bounds")?)
    }

    fn load(&mut self, address: Number, size: u64) -> Result<Number, String> {
        Ok(self.bytes(address, size)?.iter().rev().try_fold(0, |number, &byte| Some(number << 8 | u128::from(byte?))))
    }

    fn value(&self, frame: &Frame<'_>, value: Value) -> Number {
        let Some(constant) = self.cx.constant(value) else { return frame.values[value.as_inst()?.index()] };
        match constant {
            Constant::Int(bits) => Some(bits),
            Constant::Zero | Constant::Undef => Some(0),
            Constant::Global(global) => Some((global.index() as u128 + 1) << 32),
            Constant::Expr(expr) if expr.op == Op::IntToPtr => self.value(frame, expr.operands[0]),
            Constant::Expr(expr) => self.address(frame, expr.op, &expr.operands),
            _ => None,
        }
    }

    fn address(&self, frame: &Frame<'_>, op: Op, operands: &[Value]) -> Number {
        let Op::Gep(source) = op else { panic!("{op:?} is not supported") };
        let mut address = self.value(frame, operands[0]);
        let offset = self.cx.gep_offset(source, &operands[1..], |index, stride| {
            let step =
                self.value(frame, index).map(|bits| sign_extend(bits, self.width(frame, index)) * i128::from(stride));
            address = address.zip(step).map(|(address, step)| address.wrapping_add_signed(step));
        });
        address.map(|address| truncate(address.wrapping_add_signed(offset.into()), 64))
    }

    fn width(&self, frame: &Frame<'_>, value: Value) -> u32 {
        self.cx.bits_of(frame.func.type_of(self.cx, value)) as u32
    }

    fn call(&mut self, callee: Global, mut values: Vec<Number>, depth: u32) -> Result<Number, String> {
        let func = self.module.body(callee).filter(|_| depth < MAX_CALL_DEPTH).ok_or("the calls are too deep")?;
        values.resize(func.inst_count(), None);
        let (mut frame, mut block) = (Frame { func, values, variables: FxHashMap::default() }, func.entry());
        loop {
            for inst in func.insts(block).filter(|&inst| func.op(inst) != Op::Phi) {
                self.fuel = self.fuel.checked_sub(1).ok_or("the program runs too long")?;
                func.records_before(inst).for_each(|record| self.note(&mut frame, func.record(record)));
                if !func.op(inst).is_terminator() {
                    frame.values[inst.index()] = self.execute(&frame, inst, depth)?;
                }
            }
            let (end, operands) = (func.op(func.terminator(block)), func.operands(func.terminator(block)));
            let first = operands.first().and_then(|&value| self.value(&frame, value));
            let index = match end {
                Op::Ret => return Ok(first),
                Op::Br => 0,
                Op::CondBr => 1 - first.ok_or("a branch is on poison")? as usize,
                Op::Switch => first
                    .and(operands.iter().rposition(|&case| self.value(&frame, case) == first))
                    .ok_or("a switch is on poison")?,
                _ => return Err("unreachable is reached".into()),
            };
            let edge = Edge { from: block, index: index as u32 };
            block = func.edge_target(edge);
            let incoming: Vec<_> = func
                .phis(block)
                .map(|phi| (phi, self.value(&frame, func.operand(phi, func.edge_position(edge)))))
                .collect();
            incoming.into_iter().for_each(|(phi, number)| frame.values[phi.index()] = number);
        }
    }

    fn execute(&mut self, frame: &Frame<'_>, inst: Inst, depth: u32) -> Result<Number, String> {
        let (cx, func) = (self.cx, frame.func);
        let (op, flags, operands) = (func.op(inst), func.flags(inst), func.operands(inst));
        let numbers: Vec<Number> = operands.iter().map(|&operand| self.value(frame, operand)).collect();
        let (width, known) = (self.width(frame, operands[0]), numbers.iter().copied().collect::<Option<Vec<u128>>>());
        let defined = |outcome| match outcome {
            Err(Undefined::Behavior) => Err("a division is undefined".to_owned()),
            _ => Ok(outcome.ok()),
        };
        Ok(match (op, known.as_deref()) {
            (Op::Alloca(_, ty), _) => {
                self.objects.push(vec![None; cx.size_of(ty) as usize]);
                Some((self.objects.len() as u128 - 1) << 32)
            }
            (Op::Load(_), _) => self.load(numbers[0], cx.store_size_of(func.ty(inst)))?,
            (Op::Store(_), _) => {
                let bytes = self.bytes(numbers[1], width.div_ceil(8).into())?;
                bytes
                    .iter_mut()
                    .enumerate()
                    .for_each(|(index, byte)| *byte = numbers[0].map(|number| number.to_le_bytes()[index]));
                None
            }
            (Op::Gep(_), _) => self.address(frame, op, operands),
            (Op::Select, _) => numbers[0].and_then(|condition| numbers[2 - condition as usize]),
            (Op::Freeze, _) => numbers[0].or(Some(0)),
            (Op::Call(Intrinsic::None, _), _) => {
                let callee = Global::new((numbers[0].ok_or("a callee is poison")? >> 32) as usize - 1);
                if self.module.body(callee).is_some() {
                    return self.call(callee, numbers[1..].to_vec(), depth + 1);
                }
                let variables =
                    if *cx.global(callee).name == *b"probe" { self.variables(frame, inst) } else { BTreeMap::new() };
                self.events.push(Event { output: numbers[1].ok_or("poison is shown")?, variables });
                None
            }
            (Op::Call(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, _), _) => None,
            (Op::Call(which @ (Intrinsic::Memcpy | Intrinsic::Memmove | Intrinsic::Memset), _), _) => {
                let length = numbers[3].ok_or("a length is poison")? as u64;
                self.bytes(numbers[1], length)?;
                let filling = match which {
                    Intrinsic::Memset => vec![numbers[2].map(|byte| byte as u8); length as usize],
                    _ => self.bytes(numbers[2], length)?.to_vec(),
                };
                if which == Intrinsic::Memcpy
                    && numbers[1]
                        .zip(numbers[2])
                        .is_some_and(|(to, from)| (1..length.into()).contains(&to.abs_diff(from)))
                {
                    return Err("a memcpy overlaps".into());
                }
                self.bytes(numbers[1], length)?.copy_from_slice(&filling);
                None
            }
            (Op::UDiv | Op::SDiv | Op::URem | Op::SRem, None) if numbers[1].is_none_or(|divisor| divisor == 0) => {
                defined(Err(Undefined::Behavior))?
            }
            (_, None) => None,
            (Op::Call(which, _), Some(known)) => fold::intrinsic(which, self.width(frame, operands[1]), &known[1..]),
            (Op::ICmp(predicate), Some(&[left, right])) => Some(fold::compare(predicate, width, left, right).into()),
            (_, Some(&[value])) => defined(fold::cast(op, flags, width, cx.bits_of(func.ty(inst)) as u32, value))?,
            (_, Some(&[left, right])) if op.is_int_binary() => defined(fold::binary(op, flags, width, left, right))?,
            _ => panic!("{op:?} is not supported"),
        })
    }

    fn note(&self, frame: &mut Frame<'_>, record: &DebugRecord) {
        let Some(words) = record.expression.map(|expression| self.cx.expression(expression)) else { return };
        let fragment = expression_operations(words).find(|operation| operation[0] == 0x1000);
        let ty = self.cx.node(self.cx.node(record.variable).unwrap().reference(Field::Type).unwrap()).unwrap();
        let (first_bit, bits) = fragment
            .map_or((0, self.cx.md_unsigned(ty.reference(Field::Size).unwrap()).unwrap()), |fragment| {
                (fragment[1], fragment[2])
            });
        let key = (record.variable, frame.func.location(record.loc).inlined_at, first_bit);
        frame.variables.retain(|other, &mut (_, length)| {
            (other.0, other.1) != (key.0, key.1) || other.2 >= first_bit + bits || other.2 + length <= first_bit
        });
        if let Some(place) = self.locate(frame, record, words) {
            frame.variables.insert(key, (place, bits));
        }
    }

    fn locate(&self, frame: &Frame<'_>, record: &DebugRecord, words: &[u64]) -> Option<Place> {
        // The bits above a narrow value are garbage, as they are in a register.
        let word = |&value: &Value| {
            let garbage = 0xa5a5_a5a5_a5a5_a5a5_u64.checked_shl(self.width(frame, value)).unwrap_or(0);
            self.value(frame, value)
                .filter(|_| !self.cx.is_undef_or_poison(value))
                .map(|number| number as u64 | garbage)
        };
        let arguments: Vec<u64> = record.values.iter().map(word).collect::<Option<_>>()?;
        let mut stack = if record.is_list { Vec::new() } else { arguments.clone() };
        let mut is_address = record.kind == RecordKind::Declare;
        for operation in expression_operations(words) {
            let result = match *operation {
                [0x1000, ..] | [0x9f] => continue,
                [0x06] => {
                    is_address = true;
                    continue;
                }
                [0x1005, index] => arguments[index as usize],
                [0x10 | 0x11, constant] => constant,
                [0x23, constant] => stack.pop()?.wrapping_add(constant),
                _ => {
                    let (right, left) = (stack.pop()?, stack.pop()?);
                    let order = (left as i64).cmp(&(right as i64));
                    match operation[0] {
                        0x1a => left & right,
                        0x1c => left.wrapping_sub(right),
                        0x1e => left.wrapping_mul(right),
                        0x21 => left | right,
                        0x22 => left.wrapping_add(right),
                        0x24 => left.wrapping_shl(right as u32),
                        0x25 => left.wrapping_shr(right as u32),
                        0x26 => (left as i64).wrapping_shr(right as u32) as u64,
                        0x27 => left ^ right,
                        code => {
                            [order.is_eq(), order.is_ge(), order.is_gt(), order.is_le(), order.is_lt(), order.is_ne()]
                                [code as usize - 0x29]
                                .into()
                        }
                    }
                }
            };
            stack.push(result);
        }
        stack.pop().map(if is_address { Place::Memory } else { Place::Value })
    }

    /// Each byte of each variable of the function that `call` was written in.
    fn variables(&mut self, frame: &Frame<'_>, call: Inst) -> BTreeMap<String, u128> {
        let here = frame.func.loc(call).map(|loc| frame.func.location(loc));
        let mut shown = BTreeMap::new();
        for (&(variable, inlined_at, first_bit), &(place, bits)) in &frame.variables {
            let variable = self.cx.node(variable).unwrap();
            if here.is_none_or(|here| {
                (Some(here.scope), here.inlined_at) != (variable.reference(Field::Scope), inlined_at)
            }) {
                continue;
            }
            let name = String::from_utf8_lossy(self.cx.md_string(variable.reference(Field::Name).unwrap()).unwrap());
            for index in 0..bits / 8 {
                let byte = match place {
                    Place::Value(word) => word.to_le_bytes().get(index as usize).map(|&byte| byte.into()),
                    Place::Memory(address) => self.load(Some((address + index).into()), 1).ok().flatten(),
                };
                shown.extend(byte.map(|byte| (format!("{name} byte {}", first_bit / 8 + index), byte)));
            }
        }
        shown
    }
}
