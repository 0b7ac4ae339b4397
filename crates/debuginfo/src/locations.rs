//! Joins the bindings of one variable into a single expression or a location list.

use std::ops::Range;

use gimli::constants::DW_LLE_offset_pair;
use limpid_ir::Context;

use crate::buffer::Encode;
use crate::expression::Code;
use crate::{Binding, Version};

#[derive(Clone, Debug)]
pub enum Location {
    Nowhere,
    /// An expression in the function's code, right wherever the variable is in scope.
    Single(Range<u32>),
    /// List entries in the function's code, relative to the function's address and without a terminator.
    List(Range<u32>),
}

pub struct LocationWriter<'a> {
    cx: &'a Context,
    version: Version,
    pub code: Code,
    active: Vec<&'a Binding>,
    /// The entry that may still grow, and the candidate to follow it.
    pending: Code,
    candidate: Code,
}

impl<'a> LocationWriter<'a> {
    pub fn new(cx: &'a Context, version: Version) -> Self {
        LocationWriter {
            cx,
            version,
            code: Code::default(),
            active: Vec::new(),
            pending: Code::default(),
            candidate: Code::default(),
        }
    }

    /// `bindings` are in order of their starts; `scope` is the code of the variable's scope.
    pub fn write(&mut self, mut bindings: &[&'a Binding], mut scope: &[Range<u32>]) -> Location {
        let (start, whole) = (self.code.len(), scope[0].start..scope[scope.len() - 1].end);
        let (mut position, mut covered) = (whole.start, 0..0);
        self.active.clear();
        while position < whole.end {
            self.active.retain(|binding| binding.range.end > position);
            while let Some((&binding, rest)) = bindings.split_first().filter(|(first, _)| first.range.start <= position)
            {
                self.active.extend((binding.range.end > position).then_some(binding));
                bindings = rest;
            }
            let ends = self.active.iter().map(|binding| binding.range.end);
            let end = ends.chain(bindings.first().map(|next| next.range.start)).fold(whole.end, u32::min);
            while scope[0].end <= position {
                scope = &scope[1..];
            }
            if scope[0].start < end && self.describe_active() {
                let is_same =
                    self.candidate.bytes == self.pending.bytes && self.candidate.mentions == self.pending.mentions;
                if !(is_same && covered.end == position && !covered.is_empty()) {
                    self.flush(covered);
                    std::mem::swap(&mut self.pending, &mut self.candidate);
                    covered = position..position;
                }
                covered.end = end;
            }
            position = end;
        }
        if covered == whole {
            self.code.append(&self.pending);
            return Location::Single(start..self.code.len());
        }
        self.flush(covered);
        if self.code.len() == start { Location::Nowhere } else { Location::List(start..self.code.len()) }
    }

    /// Makes the candidate describe the active bindings, and says whether any part is known.
    fn describe_active(&mut self) -> bool {
        self.candidate.truncate(0);
        self.active.sort_by_key(|binding| binding.fragment);
        let mut described = 0;
        for binding in &self.active {
            let (recipe, before) = (&binding.recipe, self.candidate.len());
            match binding.fragment {
                Some(fragment) if fragment.offset < described || fragment.size == 0 => continue,
                Some(fragment) if fragment.offset > described => self.candidate.piece(fragment.offset - described),
                _ => {}
            }
            let words = recipe.expression.map_or(&[][..], |expression| self.cx.expression(expression));
            if self.candidate.location(self.version, words, &recipe.operands, recipe.is_address).is_none() {
                self.candidate.truncate(before);
                continue;
            }
            let Some(fragment) = binding.fragment else { break };
            self.candidate.piece(fragment.size);
            described = fragment.end();
        }
        // A debugger fills what the pieces leave out with zeros, and shows them.
        if described != 0
            && let Some(size) =
                limpid_ir::variable_bits(self.cx, self.active[0].variable).filter(|&size| size > described)
        {
            self.candidate.piece(size - described);
        }
        (1..=u16::MAX.into()).contains(&self.candidate.len())
    }

    fn flush(&mut self, range: Range<u32>) {
        if range.is_empty() {
            return;
        }
        let out = &mut self.code.bytes;
        if self.version == Version::V5 {
            out.push(DW_LLE_offset_pair.0);
            [range.start, range.end, self.pending.len()].into_iter().for_each(|number| out.unsigned(number.into()));
        } else {
            out.u64(range.start.into());
            out.u64(range.end.into());
            out.u16(self.pending.len() as u16);
        }
        self.code.append(&self.pending);
    }
}
