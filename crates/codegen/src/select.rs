//! The half of instruction selection that all targets share.
//!
//! Blocks are visited in postorder and instructions last to first, so every user is selected before what it uses.
//! An instruction without effects is selected only if a user has asked for its register; a user that folds it in
//! simply does not ask.

mod address;
mod asm_syntax;
mod branches;
mod calls;
pub mod inline_asm;
pub mod place;
mod preserving;
mod probability;
mod queries;
mod slots;
mod switch;
mod target;

pub use address::{Address, Base};
pub use branches::{Condition, Successor};
pub use calls::{Convention, Exit, Location, Passed, copy_unrolled, own_convention};
use limpid_graph::CycleInfo;
use limpid_ir::{self as ir, AttrKind, Context, EntityRef, Flags, Intrinsic, Op, Type, Value};
use limpid_mir::{self as mir, Block, Class, InstFlags, Lowered, Opcode, Operand, Reg, VirtualReg};
use place::Place;
pub use preserving::Preserving;
use rustc_hash::FxHashMap;
pub use target::{Roles, Select};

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
    /// Whether one slot holds several allocas, and so values of unrelated types.
    shares_slots: bool,
    /// Holds the stack protector's value, in a function that has one.
    guard: Option<mir::Slot>,
    /// Where the caller wants a result that does not fit in registers.
    result_pointer: Option<Reg>,
    /// Where a variadic function stores its argument registers.
    register_area: Option<mir::Slot>,
    /// The argument registers that a variadic function passes on unseen, and where it keeps them meanwhile.
    forwarded: Vec<(Reg, Reg)>,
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
            shares_slots: false,
            guard: None,
            result_pointer: None,
            register_area: None,
            forwarded: Vec::new(),
            error: None,
        };
        selector.survey();
        selector.place_allocas();
        selector.guard = selector.stack_guard();
        selector
    }

    fn survey(&mut self) {
        let (ir, mut epoch, mut has_packs) = (self.ir, 0, false);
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
                has_packs |= op == Op::Pack || op == Op::ShuffleVector;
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
        if has_packs {
            self.discount_dead_users();
        }
        // A label in a block that nothing reaches only has to be somewhere.
        let is_reached = |block: Block| self.facts[ir.terminator(block).index()].epoch > 0;
        let labels = ir.blocks().filter_map(|block| {
            Some((ir.address_label(block)?, if is_reached(block) { block } else { self.order[0] }))
        });
        self.func.address_labels = labels.collect();
        self.spread_coldness();
    }

    /// Legalization leaves packs and pieces that nothing reads, which must not keep their operands from being folded.
    fn discount_dead_users(&mut self) {
        for inst in self.order.iter().rev().flat_map(|&block| self.ir.insts_reversed(block)) {
            let op = self.ir.op(inst);
            let is_dead = self.facts[inst.index()].uses == 0 && op != Op::Phi && self.ir.ty(inst) != Type::VOID;
            if is_dead && !op.is_terminator() && !self.has_effects(inst) && op.call_site().is_none() {
                let operands = self.ir.operands(inst).iter().filter_map(|operand| operand.as_inst());
                operands.for_each(|operand| self.facts[operand.index()].uses -= 1);
            }
        }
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

    /// Lets the root select `inst` as part of itself, if no code lies between them.
    fn absorb(&mut self, inst: ir::Inst) -> bool {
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

    #[inline]
    pub fn op(&mut self, opcode: Opcode, size: u8, places: &[Place]) -> &mut mir::Inst {
        let mut operands: smallvec::SmallVec<[Operand; 8]> = Default::default();
        places.iter().for_each(|place| operands.extend_from_slice(place.operands()));
        self.emit(opcode, size, &operands)
    }

    pub fn unknown_intrinsic(&mut self, call: ir::Inst) {
        let name = self.unit.name_of(self.ir.operand(call, 0));
        self.fail(format!("the intrinsic {} is not supported", name.escape_ascii()));
    }

    /// The register for repeating checked arithmetic for its flags: its own, if the call is right before.
    pub fn checked_result(&mut self, call: ir::Inst) -> Reg {
        if self.absorb(call) { self.result(call) } else { self.new_reg(self.ty(self.ir.operand(call, 1))) }
    }

    pub fn last_emitted(&mut self) -> &mut mir::Inst {
        self.pending.last_mut().expect("the root has code")
    }

    pub fn copy(&mut self, to: Reg, from: Reg) {
        let size = [to, from].into_iter().find(|reg| reg.is_virtual()).map_or(8, |reg| self.func.reg_info(reg).size);
        self.emit(Opcode::COPY, size, &[Operand::write(to), Operand::read(from)]);
    }

    pub fn constant(&mut self, to: Reg, size: u8, value: i64) {
        self.emit(Opcode::CONSTANT, size, &[Operand::write(to), Operand::Imm(value)]).flags |=
            InstFlags::REMATERIALIZABLE;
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

/// Whether each defined lane of a shuffle is the one `wanted` at its position.
pub fn mask_matches(mask: &[Option<u32>], wanted: impl Fn(u32) -> u32) -> bool {
    mask.iter().zip(0..).all(|(lane, position)| lane.is_none_or(|lane| lane == wanted(position)))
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
                    // Unoptimized code keeps every variable findable, so the address must outlive its register.
                    Op::Alloca(..) if !target.optimize && target.static_size(inst).is_none() => {
                        target.instruction(inst);
                        let slot = target.func.frame.add_slot(mir::SlotKind::Scalar, 8, ir::Align::covering(8));
                        target.store_into(place::in_slot(slot, 0), inst.into());
                        target.func.kept_in_slots.insert(inst, slot);
                    }
                    Op::Call(Intrinsic::EhTypeIdFor, _) => target.type_id(inst),
                    Op::Call(Intrinsic::None, _) => _ = calls::call(target, inst, &[]),
                    Op::Pack => {
                        let first = target.result(inst);
                        ir.operands(inst)
                            .iter()
                            .enumerate()
                            .for_each(|(index, &part)| target.move_value(first.plus(index), part));
                    }
                    Op::BitCast => {
                        let (to, from, size) =
                            (target.result(inst), target.reg(ir.operand(inst, 0)), target.size(inst.into()));
                        target.transfer(to, from, size);
                    }
                    Op::Call(Intrinsic::ThreadLocalAddress, _) => {
                        let (to, address) = (target.result(inst), target.reg(ir.operand(inst, 1)));
                        target.copy(to, address);
                    }
                    Op::Call(Intrinsic::FakeUse, _) => {
                        let args = ir.operands(inst)[1..].iter().filter(|arg| !arg.is_constant());
                        for reg in args.flat_map(|&arg| target.part_regs(arg)).collect::<Vec<_>>() {
                            target.op(Opcode::NOP, 0, &[place::spillable(reg)]);
                        }
                    }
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
            calls::receive_parameters(target);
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
