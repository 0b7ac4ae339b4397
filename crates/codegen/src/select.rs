//! The half of instruction selection that all targets share.
//!
//! Blocks are visited in postorder and instructions last to first, so every user is selected before what it uses.
//! An instruction without effects is selected only if a user has asked for its register; a user that folds it in
//! simply does not ask.

mod address;
mod branches;
mod probability;
mod slots;
mod switch;

use std::ops::DerefMut;

pub use address::{Address, Base};
pub use branches::{Condition, Successor};
use limpid_graph::CycleInfo;
use limpid_ir::{self as ir, AttrKind, Context, EntityRef, Flags, IntPredicate, Intrinsic, Op, Type, Value};
use limpid_mir::{self as mir, Block, Class, InstFlags, Lowered, Opcode, Operand, Reg, VirtualReg};
use rustc_hash::FxHashMap;

use crate::Unit;

/// Costly constants are made once before a loop of at most this many blocks.
const HOISTING_LOOP_BLOCKS: usize = 24;

#[derive(Clone, Copy, Default)]
struct Facts {
    uses: u32,
    /// Equal for two instructions only if they are in one block, with no write to memory between them.
    epoch: u32,
    feeds_phi: bool,
    /// Selected along with a later instruction.
    done: bool,
}

pub struct Selector<'a> {
    pub unit: &'a Unit<'a>,
    pub cx: &'a Context,
    pub ir: &'a ir::Function,
    pub func: mir::Function,
    pub optimize: bool,
    pub for_size: bool,
    /// The IR instruction being selected.
    pub root: ir::Inst,
    pub loc: Option<ir::Loc>,
    vector_bits: u32,
    order: Vec<Block>,
    cycles: CycleInfo,
    facts: Vec<Facts>,
    cold: Vec<bool>,
    /// The machine block that code goes to, and the code so far for the root.
    block: Block,
    pending: Vec<mir::Inst>,
    hoisted_constants: FxHashMap<(Block, Value), Reg>,
    hoisted_code: FxHashMap<Block, Vec<mir::Inst>>,
    error: Option<(ir::Inst, String)>,
}

/// Whether a call to `intrinsic` leaves no code behind.
pub fn is_marker(intrinsic: Intrinsic) -> bool {
    use Intrinsic::*;
    matches!(
        intrinsic,
        LifetimeStart
            | LifetimeEnd
            | InvariantEnd
            | NoAliasScopeDecl
            | Assume
            | DoNothing
            | SideEffect
            | VarAnnotation
            | VaEnd
    )
}

impl<'a> Selector<'a> {
    pub(crate) fn new(
        unit: &'a Unit<'a>,
        ir: &'a ir::Function,
        vector_bits: u32,
        optimize: bool,
        for_size: bool,
    ) -> Selector<'a> {
        use ir::Cfg;
        let mut func = mir::Function::default();
        (0..ir.block_count()).for_each(|_| _ = func.new_block());
        func.layout.push(ir.entry());
        func.lowered = vec![Lowered::Nothing; ir.inst_count()];
        func.pool.reserve(3 * ir.inst_count());
        let mut selector = Selector {
            unit,
            cx: unit.cx,
            ir,
            func,
            optimize,
            for_size,
            root: ir.terminator(ir.entry()),
            loc: None,
            vector_bits,
            order: limpid_graph::reverse_postorder(ir),
            cycles: CycleInfo::new(ir),
            facts: vec![Facts::default(); ir.inst_count()],
            cold: vec![false; ir.block_count()],
            block: ir.entry(),
            pending: Vec::new(),
            hoisted_constants: FxHashMap::default(),
            hoisted_code: FxHashMap::default(),
            error: None,
        };
        selector.survey();
        selector.place_allocas();
        selector
    }

    fn survey(&mut self) {
        let (ir, mut epoch) = (self.ir, 0);
        for index in 0..self.order.len() {
            let block = self.order[index];
            epoch += 1;
            let phis = self.func.pool.len() as u32;
            for inst in ir.insts(block) {
                let op = ir.op(inst);
                if matches!(op, Op::Call(intrinsic, _) if is_marker(intrinsic)) {
                    continue;
                }
                self.facts[inst.index()].epoch = epoch;
                epoch += u32::from(self.has_effects(inst));
                for operand in ir.operands(inst).iter().filter_map(|operand| operand.as_inst()) {
                    self.facts[operand.index()].uses += 1;
                    self.facts[operand.index()].feeds_phi |= op == Op::Phi;
                }
                if op == Op::Phi {
                    let reg = self.result(inst);
                    self.func.pool.push(Operand::write(reg));
                } else if op.call_site().is_some() {
                    self.cold[block.index()] |= self.call_has(inst, AttrKind::Cold);
                    self.func.frame.returns_twice |= self.call_has(inst, AttrKind::ReturnsTwice);
                }
            }
            self.func.blocks[block].phis = mir::Operands { start: phis, count: self.func.pool.len() as u32 - phis };
        }
        // A label in a block that nothing reaches only has to be somewhere.
        let is_reached = |block: Block| self.facts[ir.terminator(block).index()].epoch > 0;
        let labels = ir.blocks().filter_map(|block| {
            Some((ir.address_label(block)?, if is_reached(block) { block } else { self.order[0] }))
        });
        self.func.address_labels = labels.collect();
        self.spread_coldness();
    }

    fn has_effects(&self, inst: ir::Inst) -> bool {
        match self.ir.op(inst) {
            Op::Load(access) => access.is_atomic() || self.ir.flags(inst).contains(Flags::VOLATILE),
            Op::Call(intrinsic, _) => {
                !(Intrinsic::Abs..=Intrinsic::Canonicalize).contains(&intrinsic) && !is_marker(intrinsic)
            }
            Op::Alloca(..) => self.static_size(inst).is_none(),
            Op::Store(_) | Op::Fence(_) | Op::CmpXchg(..) | Op::AtomicRmw(..) | Op::VaArg => true,
            op => op.is_exception_pad(),
        }
    }

    /// Whether a call, or the function that it names, has a function attribute.
    pub fn call_has(&self, call: ir::Inst, kind: AttrKind) -> bool {
        self.ir.op(call).call_site().is_some_and(|site| self.cx.attrs(self.cx.call_site(site).attrs).function.has(kind))
            || self
                .ir
                .operand(call, 0)
                .as_global()
                .is_some_and(|callee| self.cx.function_attrs(callee).function.has(kind))
    }

    pub fn attrs(&self) -> &'a ir::AttrList {
        self.cx.function_attrs(self.ir.global())
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.ir.type_of(self.cx, value)
    }

    /// The operation and operands of the instruction that computes `value`.
    #[inline]
    pub fn definition(&self, value: Value) -> Option<(Op, &'a [Value])> {
        value.as_inst().map(|inst| (self.ir.op(inst), self.ir.operands(inst)))
    }

    /// As [`Selector::definition`], if the root is the only user and is close by, so that folding costs nothing.
    #[inline]
    pub fn foldable(&self, value: Value) -> Option<(Op, &'a [Value])> {
        let inst = value.as_inst()?;
        (self.facts[inst.index()].uses == 1 && self.ir.block_of(inst) == self.ir.block_of(self.root))
            .then(|| (self.ir.op(inst), self.ir.operands(inst)))
    }

    /// The pointer and access of a load that the root can do itself.
    #[inline]
    pub fn foldable_load(&self, value: Value) -> Option<(Value, ir::Access)> {
        let inst = value.as_inst()?;
        let Op::Load(access) = self.ir.op(inst) else { return None };
        let facts = self.facts[inst.index()];
        (facts.uses == 1 && facts.epoch == self.facts[self.root.index()].epoch && !self.has_effects(inst))
            .then(|| (self.ir.operand(inst, 0), access))
    }

    pub fn use_count(&self, inst: ir::Inst) -> u32 {
        self.facts[inst.index()].uses
    }

    /// Whether the root is the last to read `value`, as far as is known without liveness.
    pub fn dies_here(&self, value: Value) -> bool {
        value.as_inst().is_none_or(|inst| {
            let is_phi = self.ir.op(inst) == Op::Phi;
            let unasked = self.func.lowered[inst.index()] == Lowered::Nothing || (is_phi && self.use_count(inst) == 1);
            unasked && self.in_same_loop(inst)
        })
    }

    fn in_same_loop(&self, inst: ir::Inst) -> bool {
        let innermost = |inst| self.ir.block_of(inst).and_then(|block| self.cycles.innermost(block));
        innermost(inst) == innermost(self.root)
    }

    /// Lets the root select `inst` as part of itself, if no code lies between them.
    pub fn absorb(&mut self, inst: ir::Inst) -> bool {
        let earlier = std::iter::successors(self.ir.previous_inst(self.root), |&inst| self.ir.previous_inst(inst));
        let previous = earlier.take(8).find(|&inst| !matches!(self.ir.op(inst), Op::Part(_) | Op::Pack));
        let absorbed = previous == Some(inst)
            && self.ir.op(self.root).is_terminator()
            && self.ir.block_of(inst) == Some(self.block);
        self.facts[inst.index()].done |= absorbed;
        absorbed
    }

    /// The register that holds a value of a legal type.
    pub fn reg_info(&self, ty: Type) -> VirtualReg {
        match ty.int_bits() {
            Some(..=32) => VirtualReg::new(Class::Int, 4),
            _ if ty.is_int() || ty.is_pointer() || ty == Type::TOKEN => VirtualReg::new(Class::Int, 8),
            _ if ty == Type::X86_FP80 => VirtualReg { memory_only: true, ..VirtualReg::new(Class::Vector, 16) },
            _ => VirtualReg::new(Class::Vector, self.cx.store_size_of(ty).max(4) as u8),
        }
    }

    pub fn new_reg(&mut self, ty: Type) -> Reg {
        self.func.new_reg(self.reg_info(ty))
    }

    /// The legal types that a value of type `ty` is passed around as.
    pub fn parts(&self, ty: Type) -> limpid_legalize::Parts {
        if matches!(ty, Type::PTR | Type::I32 | Type::I64) {
            return limpid_legalize::Parts::from_elem(ty, 1);
        }
        limpid_legalize::parts(self.cx, self.vector_bits, ty).unwrap_or_default()
    }

    /// The first of the registers for the result of `inst`.
    #[inline]
    pub fn result(&mut self, inst: ir::Inst) -> Reg {
        if let Lowered::Reg(reg) = self.func.lowered[inst.index()] {
            return reg;
        }
        let first = Reg::from_index(self.func.reg_count());
        for part in self.parts(self.ir.ty(inst)) {
            self.new_reg(part);
        }
        self.func.lowered[inst.index()] = Lowered::Reg(first);
        first
    }

    /// Whether any user has asked for the result of `inst`.
    pub fn is_wanted(&self, inst: ir::Inst) -> bool {
        matches!(self.func.lowered[inst.index()], Lowered::Reg(_))
    }

    #[inline]
    pub fn emit(&mut self, opcode: Opcode, size: u8, operands: &[Operand]) -> &mut mir::Inst {
        let inst = self.func.new_inst(opcode, size, operands, self.loc);
        self.pending.push_mut(inst)
    }

    pub fn copy(&mut self, to: Reg, from: Reg) {
        let size = [to, from].into_iter().find(|reg| reg.is_virtual()).map_or(8, |reg| self.func.reg_info(reg).size);
        self.emit(Opcode::COPY, size, &[Operand::write(to), Operand::read(from)]);
    }

    pub fn constant(&mut self, to: Reg, size: u8, value: i64) {
        self.emit(Opcode::CONSTANT, size, &[Operand::write(to), Operand::Imm(value)]).flags |=
            InstFlags::REMATERIALIZABLE;
    }

    /// The number that a register holding the integer constant `value` can be given.
    #[inline]
    pub fn immediate(&self, value: Value) -> Option<i64> {
        match self.cx.as_signed(value) {
            Some(number) => Some(if value == Value::TRUE { 1 } else { number }),
            None if value.is_constant() && (self.cx.is_zero(value) || self.cx.is_undef_or_poison(value)) => Some(0),
            None => None,
        }
    }

    /// Reports that the root cannot be compiled. Selection goes on, and its result is thrown away.
    pub fn fail(&mut self, message: impl Into<String>) {
        self.error.get_or_insert((self.root, message.into()));
    }

    /// The block before the small loop that the root is in.
    fn hoisting_block(&self) -> Option<Block> {
        let cycle = self.cycles.innermost(self.ir.block_of(self.root)?)?;
        (self.optimize && self.cycles.blocks(cycle).len() <= HOISTING_LOOP_BLOCKS)
            .then(|| self.cycles.predecessor(self.ir, cycle))?
    }

    pub fn is_in_small_loop(&self) -> bool {
        self.hoisting_block().is_some()
    }
}

/// The target's half of selection.
pub trait Select<'a>: DerefMut<Target = Selector<'a>> + Sized {
    /// Receives the parameters, at the start of the entry block.
    fn enter(&mut self);
    /// Selects an instruction that is not a terminator, or the call of an `invoke` or `callbr`.
    fn instruction(&mut self, inst: ir::Inst);
    /// Puts a constant, or an address that needs no register, into `to`.
    fn materialize(&mut self, value: Value, to: Reg);
    /// Whether the register of `value` has zeros above its type's width.
    fn is_zero_extended(&self, value: Value) -> bool;
    /// Sets the flags from an `i1`.
    fn condition(&mut self, value: Value) -> Condition;
    fn return_from(&mut self, value: Option<Value>);
    /// Ends the block in a jump to the callee of `call`, unless that is impossible.
    fn tail_call(&mut self, call: ir::Inst) -> bool;
    /// Makes the call of an `invoke` or `callbr`, which may go on at `others`. Returns the registers of its results.
    fn branching_call(&mut self, call: ir::Inst, others: &[Block]) -> Vec<Reg>;
    /// The registers in which the unwinder hands a landing pad its two values.
    fn exception_registers(&self) -> [Reg; 2];
    fn trap(&mut self);
    fn computed_goto(&mut self, address: Reg);

    /// A switch's operand, zero-extended if it is narrower than the returned size in bytes.
    fn switch_operand(&mut self, value: Value) -> (Reg, u8);
    /// Compares a register with a constant, and returns the condition code for `predicate`.
    fn compare_with(&mut self, reg: Reg, size: u8, constant: i64, predicate: IntPredicate) -> u8;
    /// `reg - constant`, zero-extended to eight bytes.
    fn rebase(&mut self, reg: Reg, size: u8, constant: i64) -> Reg;
    /// Returns the condition code for bit `index` of `mask` being set.
    fn test_bit(&mut self, mask: u64, index: Reg) -> u8;
    fn table_jump(&mut self, index: Reg, table: u32);

    /// A register that holds `value`. For a value of several parts, the first.
    fn reg(&mut self, mut value: Value) -> Reg {
        let (mut part, mut widened) = (0, false);
        while let Some(inst) = value.as_inst().filter(|_| self.static_address(value).is_none()) {
            let (op, ty) = (self.ir.op(inst), self.ir.ty(inst));
            let source = || self.ir.operand(inst, 0);
            let is_same_register = match op {
                Op::Freeze | Op::AddrSpaceCast | Op::PtrToInt | Op::PtrToAddr | Op::Trunc => {
                    ty != Type::I1 || op == Op::Freeze
                }
                Op::IntToPtr => self.cx.bits_of(self.ty(source())) == self.cx.bits_of(ty),
                Op::BitCast => self.reg_info(ty) == self.reg_info(self.ty(source())),
                Op::ZExt => self.is_zero_extended(source()),
                Op::Part(_) => self.definition(source()).is_some_and(
                    |(op, _)| !matches!(op, Op::Call(intrinsic, _) if ty == Type::I1 && is_checked(intrinsic)),
                ),
                _ => false,
            };
            if !is_same_register {
                let reg = self.result(inst).plus(part);
                if widened {
                    self.func.reg_info_mut(reg).size = 8;
                }
                return reg;
            }
            widened |= op == Op::ZExt && ty == Type::I64;
            part = if let Op::Part(index) = op { index as usize } else { 0 };
            value = source();
        }
        let is_costly =
            value.is_constant() && self.immediate(value).is_none_or(|number| i32::try_from(number).is_err());
        let before_loop = if is_costly { self.hoisting_block() } else { None };
        if let Some(&reg) = before_loop.and_then(|block| self.hoisted_constants.get(&(block, value))) {
            return reg;
        }
        let (ty, start) = (self.ty(value), self.pending.len());
        let reg = self.new_reg(ty);
        self.materialize(value, reg);
        if let Some(block) = before_loop {
            let code: Vec<_> = self.pending.drain(start..).map(|inst| mir::Inst { loc: None, ..inst }).collect();
            self.hoisted_code.entry(block).or_default().extend(code);
            self.hoisted_constants.insert((block, value), reg);
        }
        reg
    }

    /// Selects into `block`, which must be empty, and then goes on where it was.
    fn in_block(&mut self, block: Block, select: impl FnOnce(&mut Self)) {
        let outer = (std::mem::replace(&mut self.block, block), std::mem::take(&mut self.pending));
        select(self);
        self.block = outer.0;
        self.func.blocks[block].insts = std::mem::replace(&mut self.pending, outer.1);
    }

    /// Branches to `target` if the condition code holds. Returns the block that follows otherwise.
    fn leave_if(&mut self, code: u8, target: Block) -> Block {
        let (next, args) = (self.func.new_block(), mir::Operands::default());
        self.branch(Condition::Is(code), Successor { block: target, args }, Successor { block: next, args }, 0.0);
        next
    }
}

/// Whether `intrinsic` is arithmetic that also reports overflow.
pub fn is_checked(intrinsic: Intrinsic) -> bool {
    (Intrinsic::SAddOverflow..=Intrinsic::UMulOverflow).contains(&intrinsic)
}

/// Selects a whole function.
pub fn run<'a>(target: &mut impl Select<'a>) -> Result<mir::Function, (ir::Inst, String)> {
    let ir = target.ir;
    let (mut reversed, mut records): (Vec<mir::Inst>, Vec<(usize, ir::Record)>) = Default::default();
    for index in (0..target.order.len()).rev() {
        let block = target.order[index];
        target.block = block;
        for inst in ir.insts_reversed(block) {
            let op = ir.op(inst);
            (target.root, target.loc) = (inst, ir.loc(inst));
            if op.is_terminator() {
                branches::terminator(target, inst);
                let hoisted = if target.hoisted_code.is_empty() { None } else { target.hoisted_code.remove(&block) };
                target.pending.splice(0..0, hoisted.into_iter().flatten());
            } else if op != Op::Phi
                && !target.facts[inst.index()].done
                && (target.is_wanted(inst) || target.has_effects(inst))
            {
                match op {
                    Op::LandingPad { .. } => {}
                    _ => target.instruction(inst),
                }
            }
            reversed.extend(target.pending.drain(..).rev());
            let start = records.len();
            records.extend(ir.records_before(inst).map(|record| (reversed.len() - 1, record)));
            records[start..].reverse();
        }
        if index == 0 {
            target.loc = None;
            target.enter();
            reversed.extend(target.pending.drain(..).rev());
        }
        for run in records.chunk_by(|a, b| a.0 == b.0) {
            reversed[run[0].0].records = target.func.add_records(run.iter().rev().map(|entry| entry.1));
        }
        records.clear();
        target.func.blocks[block].insts = reversed.drain(..).rev().collect();
    }
    target.error.take().map_or_else(|| Ok(std::mem::take(&mut target.func)), Err)
}
