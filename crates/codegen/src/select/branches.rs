//! Selects terminators, and the values that their edges hand to phis.

use limpid_ir::{self as ir, Cfg, Edge, EntityRef, Flags, Op, Type, Value};
use limpid_mir::{self as mir, Block, InstFlags, Opcode, Operand, Operands, Reg};
use smallvec::SmallVec;

use super::{Select, Selector, is_marker};

/// `and` and `or` of conditions become branches up to this depth.
const SHORT_CIRCUIT_DEPTH: u32 = 3;

/// What the flags must say, in the target's condition codes.
#[derive(Clone, Copy, Debug)]
pub enum Condition {
    Is(u8),
    Both(u8, u8),
    Either(u8, u8),
    /// For a target whose branches can test the low `size` bytes of a register, or one bit of it.
    Test {
        code: u8,
        reg: Reg,
        size: u8,
        bit: u8,
    },
}

impl Condition {
    pub fn inverse(self) -> Condition {
        match self {
            Condition::Is(code) => Condition::Is(code ^ 1),
            Condition::Test { code, reg, size, bit } => Condition::Test { code: code ^ 1, reg, size, bit },
            Condition::Both(first, second) => Condition::Either(first ^ 1, second ^ 1),
            Condition::Either(first, second) => Condition::Both(first ^ 1, second ^ 1),
        }
    }
}

/// A block to go to, with the values for its phis.
#[derive(Clone, Copy, Debug)]
pub struct Successor {
    pub block: Block,
    pub args: Operands,
}

impl Successor {
    pub(super) fn plain(block: Block) -> Successor {
        Successor { block, args: Operands::default() }
    }
}

impl Selector<'_> {
    /// Adds an edge from the current block, which has none to that successor yet.
    pub(super) fn connect(&mut self, to: Successor, probability: f32) {
        self.func.add_edge(self.block, to.block, mir::Edge { probability, args: to.args });
    }

    pub(super) fn jump(&mut self, to: Successor) {
        self.emit(Opcode::JUMP, 0, &[Operand::Block(to.block)]);
        self.connect(to, 1.0);
    }

    pub fn branch(&mut self, condition: Condition, if_true: Successor, if_false: Successor, probability: f32) {
        let codes = match condition {
            _ if if_true.block == if_false.block => return self.jump(if_true),
            Condition::Both(..) => return self.branch(condition.inverse(), if_false, if_true, 1.0 - probability),
            Condition::Is(code) => [Some(code), None],
            Condition::Test { code, reg, size, bit } => {
                self.emit(
                    Opcode::BRANCH,
                    size,
                    &[Operand::Block(if_true.block), Operand::read(reg), Operand::Imm(bit.into())],
                )
                .variant = code;
                [None, None]
            }
            Condition::Either(first, second) => [Some(first), Some(second)],
        };
        for code in codes.into_iter().flatten() {
            self.emit(Opcode::BRANCH, 0, &[Operand::Block(if_true.block)]).variant = code;
        }
        self.emit(Opcode::JUMP, 0, &[Operand::Block(if_false.block)]);
        // The successor listed last comes first in reverse postorder.
        self.connect(if_false, 1.0 - probability);
        self.connect(if_true, probability);
    }

    /// The call that may be made in place of returning `result` at the end of `block`.
    fn call_in_tail_position(&self, block: Block, result: Option<Value>) -> Option<ir::Inst> {
        let call = self.last_code_before(self.ir.terminator(block))?;
        let returned = result.filter(|&result| !self.cx.is_undef_or_poison(result));
        let returns_it = returned.is_none_or(|result| match self.definition(result) {
            Some((Op::Pack, parts)) => {
                let is_own_part = |(&part, index)| self.definition(part) == Some((Op::Part(index), &[call.into()]));
                self.ty(result) == self.ir.ty(call) && parts.iter().zip(0..).all(is_own_part)
            }
            _ => result == call.into(),
        });
        let flags = self.ir.flags(call);
        let allowed = flags.contains(Flags::TAIL)
            && self.optimize
            && self.attrs().function.string("disable-tail-calls") != Some(b"true");
        (matches!(self.ir.op(call), Op::Call(ir::Intrinsic::None, _))
            && returns_it
            && (allowed || flags.contains(Flags::MUSTTAIL)))
        .then_some(call)
    }

    fn last_code_before(&self, inst: ir::Inst) -> Option<ir::Inst> {
        let mut earlier = std::iter::successors(self.ir.previous_inst(inst), |&inst| self.ir.previous_inst(inst));
        earlier.find(|&inst| match self.ir.op(inst) {
            Op::Call(intrinsic, _) => !is_marker(intrinsic),
            op => !matches!(op, Op::Phi | Op::Pack | Op::Part(_)),
        })
    }

    /// What the function returns at once after `edge`, if it does.
    fn returned_after(&self, edge: Edge) -> Option<Option<Value>> {
        let target = self.ir.edge_target(edge);
        let exit = self.ir.terminator(target);
        (self.ir.op(exit) == Op::Ret && self.last_code_before(exit).is_none()).then(|| {
            let result = *self.ir.operands(exit).first()?;
            let phi =
                result.as_inst().filter(|&inst| self.ir.op(inst) == Op::Phi && self.ir.block_of(inst) == Some(target));
            Some(phi.map_or(result, |phi| self.ir.operand(phi, self.ir.edge_position(edge))))
        })
    }
}

pub(super) fn terminator<'a>(s: &mut impl Select<'a>, inst: ir::Inst) {
    let (ir, from) = (s.ir, s.block);
    let edge = |index: u32| Edge { from, index };
    match ir.op(inst) {
        Op::Ret => {
            let result = ir.operands(inst).first().copied();
            if !try_tail_call(s, result) {
                super::calls::return_value(s, result);
            }
        }
        Op::Br if s.returned_after(edge(0)).is_some_and(|result| try_tail_call(s, result)) => {}
        Op::Br => {
            let to = arguments(s, edge(0));
            s.jump(to);
        }
        Op::CondBr => {
            let (weights, if_true, if_false) =
                (s.edge_weights(from, inst), successor(s, edge(0)), successor(s, edge(1)));
            branch_on(s, ir.operand(inst, 0), if_true, if_false, weights[0] / (weights[0] + weights[1]), 0);
        }
        Op::Switch => super::switch::select(s, inst),
        Op::IndirectBr => computed_goto(s, inst),
        Op::Invoke(_) | Op::CallBr(_) => branching_call(s, inst),
        // Without an instruction here, a return address or a label would point into the next function.
        Op::Unreachable
            if s.unit.options.trap_unreachable
                || s.last_code_before(inst).is_none_or(|last| ir.op(last).call_site().is_none()) =>
        {
            s.trap()
        }
        Op::Unreachable => _ = s.emit(Opcode::NOP, 0, &[]),
        Op::Resume => {
            let exception = s.part_values(ir.operand(inst, 0)).first().copied();
            super::calls::call_for_good(s, "_Unwind_Resume", exception);
        }
        op => {
            s.fail(format!("'{}' is for Windows exceptions, which are not supported", op.name()));
            s.trap();
        }
    }
}

fn try_tail_call<'a>(s: &mut impl Select<'a>, result: Option<Value>) -> bool {
    let Some(call) = s.call_in_tail_position(s.block, result) else { return false };
    let outer = (s.root, s.loc);
    (s.root, s.loc) = (call, s.ir.loc(call));
    let made = super::calls::jump_to_callee(s, call);
    if !made && s.ir.flags(call).contains(Flags::MUSTTAIL) {
        s.fail("this musttail call cannot be made a jump");
    }
    s.facts[call.index()].done = made;
    (s.root, s.loc) = outer;
    made
}

/// Computes, here, what `edge` hands to the phis of its target.
fn arguments<'a>(s: &mut impl Select<'a>, edge: Edge) -> Successor {
    let (ir, block) = (s.ir, s.ir.edge_target(edge));
    let args = ir.phis(block).map(|phi| {
        let value = ir.operand(phi, ir.edge_position(edge));
        match s.immediate(value).filter(|_| ir.ty(phi) != Type::X86_FP80) {
            // An `i1` must be zero or one, even when it is undefined.
            Some(_) if s.cx.is_undef_or_poison(value) && ir.ty(phi) != Type::I1 => Operand::None,
            Some(number) => Operand::Imm(number),
            None => Operand::read(s.reg(value)),
        }
    });
    let args: SmallVec<[Operand; 4]> = args.collect();
    Successor { block, args: s.func.add_operands(&args) }
}

/// As [`arguments`], for one edge of several: values that take code to make get a block on the edge.
pub(super) fn successor<'a>(s: &mut impl Select<'a>, edge: Edge) -> Successor {
    let values = s.ir.phis(s.ir.edge_target(edge)).map(|phi| s.ir.operand(phi, s.ir.edge_position(edge)));
    let takes_code = |value: Value| {
        if value.is_constant() { s.immediate(value).is_none() } else { s.static_address(value).is_some() }
    };
    if !values.into_iter().any(takes_code) {
        return arguments(s, edge);
    }
    Successor::plain(edge_block(s, edge, |_| {}))
}

/// A new block that does `first`, and then goes along `edge`.
fn edge_block<'a, S: Select<'a>>(s: &mut S, edge: Edge, first: impl FnOnce(&mut S)) -> Block {
    let block = s.func.new_block();
    s.in_block(block, |s| {
        first(s);
        let to = arguments(s, edge);
        s.jump(to);
    });
    block
}

fn branch_on<'a>(
    s: &mut impl Select<'a>,
    condition: Value,
    if_true: Successor,
    if_false: Successor,
    probability: f32,
    depth: u32,
) {
    let is_test = |value: Value| {
        matches!(s.definition(value), Some((Op::ICmp(_) | Op::FCmp(_) | Op::And | Op::Or | Op::Select, _)))
    };
    let split = match s.foldable(condition).filter(|_| depth < SHORT_CIRCUIT_DEPTH && s.optimize) {
        Some((Op::Xor, &[inner, Value::TRUE])) => {
            return branch_on(s, inner, if_false, if_true, 1.0 - probability, depth + 1);
        }
        Some((Op::Select, &[first, second, Value::FALSE])) => Some((true, first, second)),
        Some((Op::Select, &[first, Value::TRUE, second])) => Some((false, first, second)),
        Some((op @ (Op::And | Op::Or), &[first, second])) if is_test(first) || is_test(second) => {
            Some((op == Op::And, first, second))
        }
        _ => None,
    };
    let Some((needs_both, first, second)) = split else {
        if let Some(constant) = s.immediate(condition) {
            return s.jump(if constant == 0 { if_false } else { if_true });
        }
        let condition = s.condition(condition);
        return s.branch(condition, if_true, if_false, probability);
    };
    let middle = Successor::plain(s.func.new_block());
    let (each, on_true, on_false) = if needs_both {
        (probability.sqrt(), middle, if_false)
    } else {
        (1.0 - (1.0 - probability).sqrt(), if_true, middle)
    };
    branch_on(s, first, on_true, on_false, each, depth + 1);
    s.in_block(middle.block, |s| branch_on(s, second, if_true, if_false, each, depth + 1));
}

/// A label can stand for only one edge, so the legalizer leaves at most one computed jump in a function.
fn computed_goto<'a>(s: &mut impl Select<'a>, inst: ir::Inst) {
    let (ir, from) = (s.ir, s.block);
    let address = s.reg(ir.operand(inst, 0));
    let mut replaced = rustc_hash::FxHashMap::default();
    for (index, &target) in ir.successors(from).iter().enumerate() {
        if let std::collections::hash_map::Entry::Vacant(entry) = replaced.entry(target) {
            let to = successor(s, Edge { from, index: index as u32 });
            entry.insert(to.block);
            s.connect(to, 1.0);
        }
    }
    s.func.address_labels.iter_mut().for_each(|(_, block)| *block = replaced.get(block).copied().unwrap_or(*block));
    s.computed_goto(address);
    if let Some(jump) = s.pending.last_mut() {
        jump.flags |= InstFlags::TERMINATOR | InstFlags::COMPUTED_GOTO;
    }
}

/// Each successor starts with a block of its own, which takes the results out of their registers.
fn branching_call<'a, S: Select<'a>>(s: &mut S, inst: ir::Inst) {
    let (ir, from) = (s.ir, s.block);
    let blocks: Vec<Block> = ir.successors(from).iter().map(|_| s.func.new_block()).collect();
    let results = super::calls::call(s, inst, &blocks[1..]);
    s.note_landing_pad(inst);
    s.emit(Opcode::JUMP, 0, &[Operand::Block(blocks[0])]);
    for (index, (&block, &target)) in blocks.iter().zip(ir.successors(from)).enumerate().rev() {
        s.connect(
            Successor::plain(block),
            if index == 0 {
                1.0
            } else if matches!(ir.op(inst), Op::CallBr(_)) {
                0.1
            } else {
                0.0
            },
        );
        s.in_block(block, |s| {
            let pad = ir
                .insts(target)
                .find(|&inst| ir.op(inst) != Op::Phi)
                .filter(|&first| matches!(ir.op(first), Op::LandingPad { .. }));
            let mut received: SmallVec<[Operand; 2]> = SmallVec::new();
            if let Some(pad) = pad {
                for (reg, part) in S::ROLES.exception.into_iter().zip(s.parts(ir.ty(pad))) {
                    let value = s.new_reg(part);
                    s.copy(value, reg);
                    received.push(Operand::read(value));
                }
                s.define_pad(pad, target);
            } else if matches!(ir.op(inst), Op::CallBr(_)) || s.is_wanted(inst) || ir.phis(target).next().is_some() {
                if matches!(ir.op(inst), Op::CallBr(_)) {
                    s.func.lowered[inst.index()] = mir::Lowered::Nothing;
                }
                let first = s.result(inst);
                results.iter().enumerate().for_each(|(part, &reg)| s.copy(first.plus(part), reg));
            }
            let to = arguments(s, Edge { from, index: index as u32 });
            let mut args = s.func.pool[to.args.range()].to_vec();
            args.extend(received);
            let args = s.func.add_operands(&args);
            s.jump(Successor { args, ..to });
        });
    }
}

impl Selector<'_> {
    /// Ends the operands of the call just selected, if it is an `invoke`, with its `landingpad`.
    fn note_landing_pad(&mut self, invoke: ir::Inst) {
        let (ir, Op::Invoke(_)) = (self.ir, self.ir.op(invoke)) else { return };
        let unwind = ir.block_of(invoke).map(|block| ir.successors(block)[1]);
        let pad = unwind.and_then(|block| ir.insts(block).find(|&inst| ir.op(inst) != Op::Phi));
        let is_invoke = |inst: &&mut mir::Inst| {
            inst.is(InstFlags::CALL) && matches!(self.func.operands(inst), [.., Operand::Block(_)])
        };
        if let Some((pad, call)) = pad.zip(self.pending.iter_mut().rfind(is_invoke)) {
            call.operands =
                self.func.add_operands(&[self.func.operands(call), &[Operand::Imm(pad.index() as i64)]].concat());
        }
    }

    /// Selects `llvm.eh.typeid.for`.
    pub(super) fn type_id(&mut self, call: ir::Inst) {
        let (to, id) = (self.result(call), mir::type_id(&mut self.func.caught_types, self.ir.operand(call, 1)));
        self.constant(to, 4, id.into());
    }

    /// Makes the values of a landing pad the last phis of its block.
    fn define_pad(&mut self, pad: ir::Inst, block: Block) {
        if !std::mem::replace(&mut self.facts[pad.index()].done, true) {
            let first: Reg = self.result(pad);
            let mut phis = self.func.pool[self.func.blocks[block].phis.range()].to_vec();
            phis.extend((0..self.parts(self.ir.ty(pad)).len().min(2)).map(|part| Operand::write(first.plus(part))));
            self.func.blocks[block].phis = self.func.add_operands(&phis);
        }
    }
}
