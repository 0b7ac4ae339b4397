//! Addresses that step through an array.

use limpid_analysis::{Induction, Loop, MemoryRef, strip_offsets};
use limpid_ir::*;

use super::trip_count;
use crate::build::Builder;

/// An address that moves through an array, one element in each iteration.
pub(super) struct Walk {
    induction: Induction,
    /// The array and its element type, unless the induction variable is itself the pointer.
    array: Option<(Value, Type)>,
    offset: i64,
    pub is_forward: bool,
}

impl Walk {
    pub fn of(editor: &Editor<'_>, the_loop: Loop<'_>, pointer: Value, size: u64) -> Option<Walk> {
        let (cx, (base, offset)) = (editor.cx, strip_offsets(editor.cx, editor, pointer));
        let base = base.as_inst()?;
        let (phi, array) = match (editor.op(base), editor.operands(base)) {
            (Op::Gep(element), &[array, index])
                if the_loop.is_invariant(editor, array) && editor.value_type(index) == Type::I64 =>
            {
                (index.as_inst()?, Some((array, element)))
            }
            _ => (base, None),
        };
        let induction = the_loop.induction(cx, editor, phi)?;
        let stride = induction.step.checked_mul(array.map_or(1, |array| cx.size_of(array.1) as i64))?;
        (stride.unsigned_abs() == size && editor.value_type(pointer) == Type::PTR).then_some(Walk {
            induction,
            array,
            offset,
            is_forward: stride > 0,
        })
    }

    /// Any byte that the walk may touch.
    pub fn extent(&self, editor: &Editor<'_>, access: Inst) -> MemoryRef {
        let whole = MemoryRef::new(editor.cx, editor, self.array.map_or(self.induction.start, |array| array.0), None);
        MemoryRef { type_tag: editor.cx.attachment(editor.attachments(access), MdKind::TBAA), ..whole }
    }

    /// How many bytes `self` is ahead of `other`, if both go through the same array in step.
    pub fn distance_from(&self, other: &Walk) -> Option<i64> {
        (self.induction.phi == other.induction.phi && self.array == other.array)
            .then(|| self.offset.wrapping_sub(other.offset))
    }

    pub fn first_address(&self, builder: &mut Builder<'_, '_>) -> Value {
        self.address_at(builder, self.induction.start)
    }

    pub fn lowest_address(&self, builder: &mut Builder<'_, '_>, rounds: Value) -> Value {
        let position = if self.is_forward {
            self.induction.start
        } else {
            trip_count::value_after(builder, &self.induction, rounds)
        };
        self.address_at(builder, position)
    }

    fn address_at(&self, builder: &mut Builder<'_, '_>, position: Value) -> Value {
        let base = self.array.map_or(position, |(array, element)| {
            builder.operation(Op::Gep(element), Type::PTR, Flags::empty(), &[array, position])
        });
        builder.offset(base, self.offset)
    }
}
