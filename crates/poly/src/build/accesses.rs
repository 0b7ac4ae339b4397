//! Notes what each instruction accesses. A `memset` or `memcpy` counts as a loop over words.

use limpid_analysis::{MemoryRef, underlying_pointer};
use limpid_ir::*;
use limpid_presburger::{Affine, Constraint};
use smallvec::smallvec;

use super::Builder;
use super::forms::Form;
use crate::obstacle::{Reason, Result};
use crate::polynomial::Polynomial;
use crate::region::is_block_operation;
use crate::scop::{Place, PlaceId};
use crate::vars;

/// What an instruction reads or writes, before the array has dimensions.
pub struct Address {
    pub inst: Inst,
    pub is_write: bool,
    pub place: PlaceId,
    pub base: Value,
    pub offset: Option<Polynomial>,
    pub size: i64,
}

impl Builder<'_> {
    /// Returns the place of the instructions that follow.
    pub(super) fn note_accesses(&mut self, inst: Inst, place: PlaceId) -> Result<PlaceId> {
        let editor = self.editor;
        self.inst_places.insert(inst, place);
        let (pointer, is_write) = match (editor.op(inst), editor.operands(inst)) {
            _ if self.scop.places[place].domain.parts().is_empty() => return Ok(place),
            (Op::Load(_), &[pointer]) => (pointer, false),
            (Op::Store(_), &[_, pointer]) => (pointer, true),
            _ if is_block_operation(editor, inst) => return self.note_words(inst, place).ok_or(Reason::Call.at(inst)),
            _ => return Ok(place),
        };
        let size = MemoryRef::of(editor.cx, editor, inst).and_then(|memory| memory.size);
        let size = size.filter(|size| (1..1 << 16).contains(size)).ok_or(Reason::UnusualInstruction.at(inst))? as i64;
        let (base, offset) = match self.checked_form(pointer, place) {
            Some(Form { base: Some(base), value, .. }) => (base, Some(value)),
            _ => (underlying_pointer(editor.cx, editor, pointer), None),
        };
        self.addresses.push(Address { inst, is_write, place, base, offset, size });
        Ok(place)
    }

    fn checked_form(&mut self, value: Value, place: PlaceId) -> Option<Form> {
        let mut form = self.form_here(value)?;
        self.require(std::mem::take(&mut form.needs), &self.scop.places[place].domain.clone());
        Some(form)
    }

    fn note_words(&mut self, call: Inst, before: PlaceId) -> Option<PlaceId> {
        let &[_, target, source, length, _] = self.editor.operands(call) else { return None };
        let length = self.form_here(length)?.exact(self.width_of(length)?, false)?;
        self.require(length.needs, &self.scop.places[before].domain.clone());
        let pointers =
            [(target, true), (source, false)].into_iter().filter(|entry| self.editor.value_type(entry.0).is_pointer());
        let pointers: Vec<(Form, bool)> = (pointers.collect::<Vec<_>>().into_iter())
            .map(|(pointer, is_write)| Some((self.checked_form(pointer, before)?, is_write)))
            .collect::<Option<_>>()?;
        let terms = pointers.iter().flat_map(|entry| entry.0.value.terms()).chain(length.value.terms());
        let size = 1 << terms.map(|term| term.1.trailing_zeros()).fold(3, u32::min);
        let (mut place, mut step) = (before, Polynomial::default());
        if length.value.as_constant() != Some(size) {
            let (id, count) =
                (self.scop.inductions.len(), super::conditions::tame_affine(&length.value.divided(size)?)?);
            let (word, around) = (Affine::from(vars::iterator(id)), &self.scop.places[before]);
            let domain = around.domain.with(&Constraint::less(&word, &count)).with(&Constraint::non_negative(word));
            (place, step) = (self.scop.places.len(), Polynomial::var(vars::iterator(id)));
            let (loops, predecessors) = ([&around.loops[..], &[id]].concat(), smallvec![before, place]);
            let after = Place { predecessors: predecessors.clone(), ..around.clone() };
            self.scop.places.extend([Place { loops, domain, guards: after.guards.clone(), predecessors }, after]);
            self.scop.inductions.push(Vec::new());
            self.inst_places.insert(call, place);
        }
        for (form, is_write) in pointers {
            let (base, offset) = (form.base?, Some(form.value.plus(&step, size)?));
            self.addresses.push(Address { inst: call, is_write, place, base, offset, size });
        }
        Some(if place == before { before } else { place + 1 })
    }
}
