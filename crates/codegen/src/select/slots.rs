//! Gives each fixed-size alloca a slot. Those whose lifetimes never meet share one.

use limpid_ir::{Cfg, Compound, EntityRef, Inst, Intrinsic, MdKind, Op, Type};
use limpid_mir::{Lowered, MemoryAccess, Note, Object, Operand, SlotKind};

use super::Selector;
use super::address::{Address, Base, add_offset};

/// Only the largest allocas are considered for sharing, one bit each.
type Set = u128;

impl Selector<'_> {
    /// The size of an alloca that is part of the fixed frame.
    pub(super) fn static_size(&self, inst: Inst) -> Option<u64> {
        let Op::Alloca(_, ty) = self.ir.op(inst) else { return None };
        let count = self
            .cx
            .as_unsigned(self.ir.operand(inst, 0))
            .filter(|_| self.ir.block_of(inst) == Some(self.ir.entry()))?;
        Some(self.cx.size_of(ty).saturating_mul(count as u64))
    }

    /// The size of the largest array in `ty` for which `counts` holds of the element type.
    pub fn largest_array(&self, ty: Type, counts: impl Fn(Type) -> bool) -> Option<u64> {
        let (mut pending, mut largest) = (vec![ty], None);
        let mut seen = rustc_hash::FxHashSet::default();
        while let Some(ty) = pending.pop() {
            match self.cx.compound(ty) {
                Some(&Compound::Array { element, .. }) if counts(element) => {
                    largest = largest.max(Some(self.cx.size_of(ty)))
                }
                Some(Compound::Struct(definition)) if seen.insert(ty) => pending.extend(&definition.fields),
                _ => {}
            }
        }
        largest
    }

    /// Records what is known about an access at `base` that the root makes, for passes that reorder accesses.
    pub fn note_access(&mut self, loads: bool, base: Operand) -> u32 {
        let is_own = if loads {
            matches!(self.ir.op(self.root), Op::Load(_))
        } else {
            matches!(self.ir.op(self.root), Op::Store(_))
        };
        let access = match base {
            _ if !self.optimize => return 0,
            _ if !is_own => MemoryAccess::default(),
            Operand::Slot(slot) => MemoryAccess { object: Object::Stack(slot.as_u32()), ..MemoryAccess::default() },
            _ => {
                let tbaa =
                    self.cx.attachment(self.ir.attachments(self.root), MdKind::TBAA).filter(|_| !self.shares_slots);
                MemoryAccess { tbaa, ..MemoryAccess::default() }
            }
        };
        self.func.add_note(Note { accesses: [access].into(), spelling: None })
    }

    pub(super) fn place_allocas(&mut self) {
        let ir = self.ir;
        let mut allocas: Vec<(Inst, u64)> =
            ir.insts(ir.entry()).filter_map(|inst| Some((inst, self.static_size(inst)?))).collect();
        if allocas.is_empty() {
            return;
        }
        let shares = self.optimize && allocas.len() > 1 && !self.func.frame.returns_twice;
        if shares {
            allocas.sort_by_key(|alloca| std::cmp::Reverse(alloca.1));
        }
        let conflicts =
            if shares { self.conflicts(&allocas[..allocas.len().min(Set::BITS as usize)]) } else { Vec::new() };
        let mut shared = Vec::new();
        for (index, &(inst, size)) in allocas.iter().enumerate() {
            let Op::Alloca(align, ty) = ir.op(inst) else { continue };
            let is_array = size > self.cx.size_of(ty)
                || (ty.compound_index().is_some() && self.largest_array(ty, |_| true).is_some());
            let kind = if is_array { SlotKind::Array } else { SlotKind::Scalar };
            let frame = &mut self.func.frame;
            let partner =
                conflicts.get(index).and_then(|own| shared.iter_mut().find(|(_, members)| own & *members == 0));
            let slot = match partner {
                Some((slot, members)) => {
                    *members |= 1 << index;
                    self.shares_slots = true;
                    let data: &mut limpid_mir::SlotData = &mut frame.slots[*slot];
                    (data.align, data.kind) = (data.align.max(align), data.kind.max(kind));
                    *slot
                }
                None => {
                    let slot = frame.add_slot(kind, size.max(1), align);
                    shared.extend(conflicts.get(index).map(|_| (slot, 1 << index)));
                    slot
                }
            };
            self.func.lowered[inst.index()] = Lowered::Address(slot, 0);
        }
        for inst in self.order.iter().flat_map(|&block| ir.insts(block)) {
            if let Op::Gep(source) = ir.op(inst)
                && let Some((slot, offset)) = self.static_address(ir.operand(inst, 0))
            {
                let mut is_constant = true;
                let added = self.cx.gep_offset(source, &ir.operands(inst)[1..], |_, _| is_constant = false);
                if let Some(moved) =
                    add_offset(Address { base: Base::Slot(slot), index: None, offset }, added).filter(|_| is_constant)
                {
                    self.func.lowered[inst.index()] = Lowered::Address(slot, moved.offset);
                }
            }
        }
    }

    /// For each of `allocas`, those that may be alive at the same time.
    fn conflicts(&self, allocas: &[(Inst, u64)]) -> Vec<Set> {
        let ir = self.ir;
        let mut markers: Vec<(limpid_ir::Block, bool, usize)> = Vec::new();
        for &block in &self.order {
            for inst in ir.insts(block) {
                if let Op::Call(marker @ (Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd), _) = ir.op(inst) {
                    let named = ir.operands(inst).last().and_then(|pointer| pointer.as_inst());
                    let index = allocas.iter().position(|alloca| Some(alloca.0) == named);
                    markers.extend(index.map(|index| (block, marker == Intrinsic::LifetimeStart, index)));
                }
            }
        }
        let started = markers.iter().filter(|marker| marker.1).fold(0 as Set, |set, marker| set | 1 << marker.2);
        let mut conflicts: Vec<Set> =
            (0..allocas.len()).map(|index| if started >> index & 1 == 0 { Set::MAX } else { !started }).collect();
        let mut alive_on_entry = vec![0 as Set; ir.block_count()];
        let mut changed = started != 0;
        while std::mem::take(&mut changed) {
            let mut markers = markers.iter().peekable();
            for &block in &self.order {
                let mut alive = alive_on_entry[block.index()];
                while let Some(&(_, starts, index)) = markers.next_if(|marker| marker.0 == block) {
                    conflicts[index] |= if starts { alive } else { 0 };
                    alive = alive & !(1 << index) | Set::from(starts) << index;
                }
                for successor in ir.successors(block) {
                    changed |= alive & !alive_on_entry[successor.index()] != 0;
                    alive_on_entry[successor.index()] |= alive;
                }
            }
        }
        for (index, other) in (0..allocas.len()).flat_map(|index| (0..allocas.len()).map(move |other| (index, other))) {
            conflicts[index] |= (conflicts[other] >> index & 1) << other;
        }
        conflicts
    }
}
