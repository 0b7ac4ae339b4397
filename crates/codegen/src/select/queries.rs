//! What selection asks about the IR.

use limpid_ir::{self as ir, AttrKind, EntityRef, Intrinsic, Op, Type, Value};
use limpid_mir::{self as mir, Lowered};
use smallvec::SmallVec;

use super::Selector;

impl<'a> Selector<'a> {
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

    /// The bytes that a value takes in memory.
    #[inline]
    pub fn size(&self, value: Value) -> u8 {
        match self.ty(value) {
            Type::PTR => 8,
            ty => self.cx.store_size_of(ty) as u8,
        }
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

    /// Whether `value` is computed as often as the root, so that computing it again here moves no work into a loop.
    pub fn is_nearby(&self, value: Value) -> bool {
        value.as_inst().is_some_and(|inst| self.in_same_loop(inst))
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

    pub(super) fn in_same_loop(&self, inst: ir::Inst) -> bool {
        let innermost = |inst| self.ir.block_of(inst).and_then(|block| self.cycles.innermost(block));
        innermost(inst) == innermost(self.root)
    }

    /// Orders the operands of a commutative operation so that the left one is the best to overwrite.
    pub fn commute(&self, left: Value, right: Value) -> (Value, Value) {
        let rank = |value: Value| match self.definition(value) {
            None => 0,
            _ if self.foldable_load(value).is_some() => 1,
            _ if !self.dies_here(value) => 2,
            Some((Op::Phi, _)) => 4,
            _ => 3,
        };
        if rank(right) > rank(left) { (right, left) } else { (left, right) }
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

    pub fn part_values(&self, value: Value) -> SmallVec<[Value; 2]> {
        match self.definition(value) {
            Some((Op::Pack, parts)) => parts.into(),
            _ => SmallVec::from_elem(value, 1),
        }
    }

    /// A constant address that instructions can name relative to themselves.
    #[inline]
    pub fn nearby_symbol(&self, value: Value) -> Option<(mir::Symbol, i32)> {
        let (symbol, offset) = self.unit.symbolic(value).filter(|(_, offset)| offset.unsigned_abs() < 1 << 24)?;
        let is_nearby = match symbol.as_global() {
            Some(global) => self.unit.is_nearby(global) && self.cx.global(global).tls.is_none(),
            None => matches!(self.cx.constant(symbol), Some(ir::Constant::BlockAddress { .. })),
        };
        is_nearby.then_some((mir::Symbol::Named(symbol), offset as i32))
    }

    pub fn is_thread_local(&self, value: Value) -> bool {
        self.unit
            .symbolic(value)
            .and_then(|(symbol, _)| symbol.as_global())
            .is_some_and(|global| self.cx.global(global).tls.is_some())
    }

    pub fn call_site(&self, call: ir::Inst) -> &'a ir::CallSiteData {
        self.cx.call_site(self.ir.op(call).call_site().expect("a call"))
    }

    /// A function of the runtime, by name.
    pub fn runtime_function(&self, name: &str) -> Value {
        self.cx.external_function(name.as_bytes(), self.cx.function_type(Type::VOID, &[], false))
    }

    /// The most direct way to a thread-local variable that the module allows.
    pub fn tls_model(&self, global: ir::Global) -> ir::TlsModel {
        let data = self.cx.global(global);
        // A module that says nothing about how it is linked may end up in a shared library.
        let is_executable = !self.unit.is_shared && (self.unit.flag("PIE Level") != 0 || data.dso_local);
        let implied = match (is_executable, data.is_dso_local() && !data.is_declaration()) {
            (false, _) => ir::TlsModel::GeneralDynamic,
            (true, false) => ir::TlsModel::InitialExec,
            (true, true) => ir::TlsModel::LocalExec,
        };
        data.tls.map_or(implied, |stated| stated.max(implied))
    }

    /// The name in the metadata operand of `llvm.read_register`.
    pub fn register_name(&self, operand: Value) -> Option<&'a str> {
        let ir::Constant::Metadata(md) = self.cx.constant(operand)? else { return None };
        std::str::from_utf8(self.cx.md_string(self.cx.node(md)?.operand(0)?)?).ok()
    }

    /// Whether `value` comes from an operation that every target must select so that it has zeros above its width.
    pub fn clears_upper_bits(&self, value: Value) -> bool {
        let Some((op, operands)) = self.definition(value) else { return false };
        match op {
            Op::Load(_) | Op::ZExt | Op::LShr | Op::UDiv | Op::URem => true,
            Op::And if operands[1].is_constant() => self.immediate(operands[1]).is_some(),
            Op::SExt
            | Op::Select
            | Op::Call(Intrinsic::SMax | Intrinsic::SMin | Intrinsic::UMax | Intrinsic::UMin, _) => {
                self.ty(value) == Type::I32
            }
            Op::Call(Intrinsic::Ctlz | Intrinsic::Cttz | Intrinsic::CtPop | Intrinsic::BSwap, _) => {
                self.ty(value) == Type::I32
            }
            _ => op.is_int_binary() && self.ty(value) == Type::I32,
        }
    }

    /// Whether the halves of an `i128` are those of a sign-extended `i64`.
    pub fn is_sign_extension(&self, halves: &[Value]) -> bool {
        match (self.definition(halves[1]), self.immediate(halves[0])) {
            (Some((Op::AShr, &[low, count])), _) => low == halves[0] && self.immediate(count) == Some(63),
            (_, low) => low.is_some_and(|low| self.immediate(halves[1]) == Some(low >> 63)),
        }
    }

    /// A value that agrees with the shift count `count` in the bits of `mask`, which are all that will be read.
    pub fn shift_count(&self, mut count: Value, mask: i64) -> Value {
        for _ in 0..3 {
            count = match self.definition(count) {
                Some((Op::And, &[inner, kept])) if self.immediate(kept).is_some_and(|kept| kept & mask == mask) => {
                    inner
                }
                Some((Op::ZExt | Op::SExt | Op::Trunc, &[inner]))
                    if self.ty(inner) != Type::I1 && self.ty(count) != Type::I1 =>
                {
                    inner
                }
                _ => break,
            };
        }
        count
    }

    /// The one number in every lane of a constant vector.
    pub fn uniform_count(&self, count: Value) -> Option<i64> {
        self.cx.as_signed(self.cx.splat_value(count)?)
    }

    /// The lanes that a shuffle takes. `None` is undefined.
    pub fn shuffle_mask(&self, shuffle: ir::Inst) -> Vec<Option<u32>> {
        let lane = |index: u64| {
            Some(self.cx.as_unsigned(self.cx.constant_member(self.ir.operand(shuffle, 2), index)?)? as u32)
        };
        (0..self.cx.member_count(self.ir.ty(shuffle)).unwrap_or(0)).map(lane).collect()
    }

    /// The call, if `value` is the overflow bit of checked arithmetic.
    pub fn overflow_of(&self, value: Value) -> Option<(ir::Inst, Intrinsic)> {
        let (Op::Part(1), &[whole]) = self.definition(value)? else { return None };
        let call = whole.as_inst()?;
        match self.ir.op(call) {
            Op::Call(intrinsic, _) if (Intrinsic::SAddOverflow..=Intrinsic::UMulOverflow).contains(&intrinsic) => {
                Some((call, intrinsic))
            }
            _ => None,
        }
    }
}
