//! The stack frame: its objects, and what the prologue has to provide.

use cranelift_entity::{PrimaryMap, entity_impl};
use limpid_ir::Align;

use crate::Reg;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot(u32);
entity_impl!(Slot, "slot");

/// In the order of their addresses, lowest first, so that an overrun array reaches the guard before anything else.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum SlotKind {
    Spill,
    Scalar,
    Array,
    Guard,
    /// In the caller's frame, this many bytes above the canonical frame address.
    Incoming(u32),
}

#[derive(Clone, Debug)]
pub struct SlotData {
    pub kind: SlotKind,
    pub size: u64,
    pub align: Align,
    /// Once the frame is laid out, the slot is at `base + offset` from the prologue to the epilogue.
    pub base: Reg,
    pub offset: i32,
}

#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub slots: PrimaryMap<Slot, SlotData>,
    /// The most bytes of stack arguments that any call takes.
    pub outgoing_size: u32,
    pub has_calls: bool,
    /// The stack pointer moves after the prologue.
    pub is_dynamic: bool,
    pub needs_frame_pointer: bool,
    /// A callee such as `setjmp` may return again, so slots must keep values that look dead.
    pub returns_twice: bool,
    /// How the function's convention departs from the usual callee-saved registers.
    pub also_preserved: crate::RegSet,
    pub not_preserved: crate::RegSet,
    /// Registers that the function may have to preserve, and that its callees do not.
    pub overwritten_by_callees: crate::RegSet,
    /// Once laid out: the bytes from the stack pointer up to the canonical frame address, if that is fixed.
    pub size: u64,
}

impl Frame {
    pub fn add_slot(&mut self, kind: SlotKind, size: u64, align: Align) -> Slot {
        self.slots.push(SlotData { kind, size, align, base: Reg::NONE, offset: 0 })
    }

    pub fn max_align(&self) -> Align {
        let locals = self.slots.values().filter(|slot| !matches!(slot.kind, SlotKind::Incoming(_)));
        locals.map(|slot| slot.align).max().unwrap_or_default()
    }
}
