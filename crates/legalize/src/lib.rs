//! Rewrites IR into the types and operations that a target selects, once for all targets.
//!
//! Legal types are `i1`, `i8` to `i64`, pointers, floating-point scalars, and vectors that fill a register.
//! Any other value becomes an [`Op::Pack`] of its [`parts`]. Only parameters, calls, returns and the few
//! operations that a target takes whole keep their types: they take packs, and are read with [`Op::Part`].
//! A comparison of legal vectors gives a vector of integers, all ones where it holds.
//!
//! Each expansion is written as ordinary IR on any type, and is itself legalized as it is built.

mod aggregates;
mod atomics;
mod bit_tricks;
mod build;
mod conversions;
mod division;
mod floats;
mod integers;
mod intrinsics;
mod loops;
mod masked;
mod memory;
mod neon;
mod rounding;
mod shuffles;
mod sse;
mod trampolines;
mod types;
mod vectors;

use limpid_ir::*;
pub use sse::x86_stem;
pub use types::{Parts, parts};

/// The widest integer that arithmetic is unrolled for.
pub const MAX_INT_BITS: u32 = 4096;
/// The most registers' worth that one first-class aggregate or vector may hold.
pub const MAX_PARTS: u64 = 1 << 14;

/// What a target can select.
pub trait Legality {
    /// The width of the widest vector register, or zero. Registers of 128 bits exist if any do.
    fn vector_bits(&self) -> u32;
    /// Whether the target selects `op`, given the type of its result and of its first operand or argument.
    /// Asked only about legal types, `i128`, and conversions of fewer lanes than a register has. A `load` of a
    /// vector is supported if conversions can read their operand from memory.
    fn supports(&self, op: Op, result: Type, operand: Type) -> bool;
    /// Whether it selects this shuffle of two vectors of the legal type `ty`. `None` is a lane left undefined.
    fn supports_shuffle(&self, ty: Type, mask: &[Option<u32>]) -> bool;
    /// An intrinsic that gathers the sign bits of a legal vector's lanes in an `i32`.
    fn sign_mask_intrinsic(&self, ty: Type) -> Option<&'static str>;
    /// An intrinsic for the upper halves of the products of two legal vectors.
    fn high_product_intrinsic(&self, _: Type, _signed: bool) -> Option<&'static str> {
        None
    }
    /// The text and constraints of inline assembly for `__builtin_setjmp` or `__builtin_longjmp`.
    fn assembly_for(&self, _: Intrinsic) -> Option<(&'static str, &'static str)> {
        None
    }
}

/// Something in a function that limpid cannot compile.
#[derive(Debug)]
pub struct Unsupported {
    pub inst: Inst,
    pub what: String,
}

pub(crate) struct Legalizer<'e, 'a> {
    ed: &'e mut Editor<'a>,
    cx: &'a Context,
    target: &'e dyn Legality,
    vector_bits: u32,
    for_size: bool,
    /// New instructions go before this one.
    at: Inst,
    error: Option<Unsupported>,
}

/// Legalizes a function. With `for_size`, it prefers calls and single instructions to faster sequences.
pub fn legalize(ed: &mut Editor<'_>, target: &dyn Legality, for_size: bool) -> Result<(), Unsupported> {
    let (cx, at) = (ed.cx, ed.terminator(ed.entry()));
    let mut legalizer = Legalizer { ed, cx, target, vector_bits: target.vector_bits(), for_size, at, error: None };
    legalizer.run();
    legalizer.error.map_or(Ok(()), Err)
}

impl Legalizer<'_, '_> {
    fn run(&mut self) {
        let mut order = limpid_graph::reverse_postorder(self.ed.func());
        if self.expand_loops(&order) {
            order = limpid_graph::reverse_postorder(self.ed.func());
        }
        let (mut phis, mut has_computed_jump) = (Vec::new(), false);
        for &block in &order {
            let mut next = self.ed.first_inst(block);
            while let Some(inst) = next.filter(|_| self.error.is_none()) {
                next = self.ed.next_inst(inst);
                // Its clauses are data for the exception table.
                if matches!(self.ed.op(inst), Op::LandingPad { .. }) {
                    continue;
                }
                self.at = inst;
                self.expand_constants(inst);
                match self.ed.op(inst) {
                    Op::Phi if !self.is_legal(self.ed.ty(inst)) => phis.push(self.split_phi(inst)),
                    Op::IndirectBr if std::mem::replace(&mut has_computed_jump, true) => self.switch_on_label(block),
                    Op::Phi | Op::Br | Op::CondBr | Op::Pack | Op::Part(_) => {}
                    _ => self.instruction(inst),
                }
            }
        }
        if !phis.is_empty() {
            let mut reachable = vec![false; self.ed.block_count()];
            order.iter().for_each(|block| reachable[block.index()] = true);
            phis.iter().for_each(|phi| self.fill_phi(phi, &reachable));
        }
    }

    fn instruction(&mut self, inst: Inst) {
        let (op, ty, flags) = (self.ed.op(inst), self.ed.ty(inst), self.ed.flags(inst));
        let operands: build::Values = self.ed.operands(inst).into();
        if op == Op::Switch && !self.is_legal(self.ed.value_type(operands[0])) {
            return self.switch(inst, &operands);
        }
        match self.expand(op, ty, flags, &operands) {
            Some(_) if ty == Type::VOID => self.ed.erase(inst),
            Some(value) => self.ed.replace(inst, value),
            None => self.pack_operands(inst),
        }
    }

    /// The legal replacement for an instruction, or `None` if the target selects it as it is.
    #[inline]
    fn expand(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Option<Value> {
        let first = operands.first().map_or(Type::VOID, |&first| self.ed.value_type(first));
        match op {
            Op::Call(Intrinsic::None, _) | Op::Invoke(_) | Op::CallBr(_) => None,
            Op::Call(Intrinsic::Other, _) if self.is_set_rounding(operands[0]) => Some(self.set_rounding(operands[1])),
            Op::Call(Intrinsic::Other, _) => self.neon(ty, operands).or_else(|| self.sse(ty, operands)),
            Op::Call(intrinsic, _) => self.intrinsic(intrinsic, op, ty, flags, &operands[1..]),
            Op::Load(access) if !access.is_atomic() => self.load(access, ty, flags, operands[0]),
            Op::Store(access) if !access.is_atomic() => self.store(access, flags, operands[0], operands[1]),
            Op::Load(_) | Op::Store(_) | Op::AtomicRmw(..) | Op::CmpXchg(..) => self.atomic(op, ty, flags, operands),
            Op::Gep(source) => self.gep(source, ty, operands),
            Op::Alloca(..) if !self.is_legal(first) => {
                let count = self.resize(operands[0], Type::I64, false);
                Some(self.ed.insert(self.at, op, ty, flags, &[count]).into())
            }
            Op::ExtractValue | Op::InsertValue => Some(self.member_access(op, ty, operands)),
            Op::ExtractElement | Op::InsertElement => self.lane_access(op, ty, operands),
            Op::ShuffleVector => self.shuffle_instruction(ty, operands),
            Op::BitCast => self.bitcast_instruction(ty, operands[0]),
            Op::Freeze | Op::Select if first.compound_index().is_none() || op == Op::Freeze => {
                self.by_parts(op, ty, operands)
            }
            _ if !(op.is_binary()
                || op.is_cast()
                || matches!(op, Op::ICmp(_) | Op::FCmp(_) | Op::FNeg | Op::Select)) =>
            {
                None
            }
            _ if first.compound_index().is_some() => self.vector_op(op, ty, flags, operands),
            _ if ty.is_float() || first.is_float() => self.float_op(op, ty, flags, operands),
            _ => self.integer_op(op, ty, flags, operands),
        }
    }

    fn unsupported(&mut self, what: String, ty: Type) -> Value {
        self.error.get_or_insert(Unsupported { inst: self.at, what });
        self.cx.poison(ty)
    }
}
