//! Takes a pointer apart into a base, a scaled index and an offset.

use limpid_ir::{EntityRef, Op, Type, Value};
use limpid_mir::{Lowered, Slot};

use super::Selector;

/// Chains of address arithmetic are followed this far.
const DEPTH: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Base {
    Value(Value),
    Slot(Slot),
}

#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub base: Base,
    /// An integer, to be sign-extended, and its stride.
    pub index: Option<(Value, u64)>,
    pub offset: i32,
}

impl Selector<'_> {
    /// The slot and offset of a pointer into the fixed part of the frame.
    #[inline]
    pub fn static_address(&self, value: Value) -> Option<(Slot, i32)> {
        match self.func.lowered[value.as_inst()?.index()] {
            Lowered::Address(slot, offset) => Some((slot, offset)),
            _ => None,
        }
    }

    /// Looks through the address arithmetic behind `pointer`, for as long as `takes_stride` allows an index.
    /// With `whole`, the pointer's own instruction is the one being selected.
    pub fn address(&self, pointer: Value, whole: bool, takes_stride: impl Fn(u64) -> bool) -> Address {
        let mut address = Address { base: Base::Value(pointer), index: None, offset: 0 };
        for depth in 0..DEPTH {
            let Base::Value(value) = address.base else { break };
            if let Some((slot, offset)) = self.static_address(value) {
                return add_offset(address, offset.into())
                    .map_or(address, |moved| Address { base: Base::Slot(slot), ..moved });
            }
            let Some(inst) = value.as_inst() else { break };
            let Op::Gep(source) = self.ir.op(inst) else { break };
            let (operands, is_root) = (self.ir.operands(inst), whole && depth == 0);
            // A pointer that a loop steps is in a register anyway, and using the old one would keep both alive.
            if self.facts[inst.index()].feeds_phi && !is_root {
                break;
            }
            let (mut folded, mut fits) = (Address { base: Base::Value(operands[0]), ..address }, true);
            let offset = self.cx.gep_offset(source, &operands[1..], |index, stride| {
                fits &= folded.index.replace((index, stride)).is_none()
                    && takes_stride(stride)
                    && (is_root || self.is_worth_repeating(inst));
            });
            match add_offset(folded, offset).filter(|_| fits) {
                Some(folded) => address = self.simplify_index(folded, &takes_stride),
                None => break,
            }
        }
        address
    }

    /// Whether using the base and index of `gep` again is better than keeping its result in a register.
    fn is_worth_repeating(&self, gep: limpid_ir::Inst) -> bool {
        let uses = self.use_count(gep);
        self.in_same_loop(gep) && (uses <= 2 || (uses <= 4 && self.ir.block_of(gep) == self.ir.block_of(self.root)))
    }

    /// Moves constants that are added to the index, or that it is shifted by, into the address.
    fn simplify_index(&self, mut address: Address, takes_stride: &impl Fn(u64) -> bool) -> Address {
        for _ in 0..2 {
            let Some((index, stride)) = address.index.filter(|(index, _)| self.ty(*index) == Type::I64) else { break };
            let Some(inst) =
                index.as_inst().filter(|&inst| !self.facts[inst.index()].feeds_phi && self.in_same_loop(inst))
            else {
                break;
            };
            let &[inner, constant] = self.ir.operands(inst) else { break };
            let simpler = match (self.ir.op(inst), self.cx.as_signed(constant)) {
                (Op::Add, Some(added)) => {
                    add_offset(Address { index: Some((inner, stride)), ..address }, added.wrapping_mul(stride as i64))
                }
                (Op::Shl, Some(shift @ 1..4)) if stride < 16 && takes_stride(stride << shift) => {
                    Some(Address { index: Some((inner, stride << shift)), ..address })
                }
                _ => None,
            };
            address = simpler.unwrap_or(address);
        }
        address
    }
}

/// Leaves room for a frame offset or a symbol's address to be added.
pub(super) fn add_offset(address: Address, offset: i64) -> Option<Address> {
    let sum = offset.checked_add(address.offset.into()).filter(|sum| sum.unsigned_abs() < 1 << 24)?;
    Some(Address { offset: sum as i32, ..address })
}
