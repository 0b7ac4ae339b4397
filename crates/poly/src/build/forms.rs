//! Integers and pointers as polynomials in the iterators and parameters.
//!
//! A form always equals its value modulo two to the width. Where the exact number matters and no flag promises
//! it, the form lists what must be checked. A 64-bit form needs no such check, since parameters and iterators are
//! held far below that limit.

use limpid_analysis::{Facts, MemoryRef, is_dereferenceable, is_speculatable};
use limpid_ir::*;
use limpid_presburger::{Affine, Constraint, Set};
use smallvec::SmallVec;

use super::Builder;
use crate::polynomial::Polynomial;
use crate::scop::{Parameter, Precondition};
use crate::vars;

/// How far operands are followed.
const MAX_DEPTH: u32 = 40;
/// A 64-bit parameter is assumed to be no larger than this.
const MAX_WIDE_PARAMETER: i64 = 1 << 36;

#[derive(Clone, Default)]
pub struct Form {
    /// For a pointer, what `value` counts bytes from.
    pub base: Option<Value>,
    pub value: Polynomial,
    /// Whether `value` is the number itself, when that is read as signed and as unsigned.
    pub is_signed: bool,
    pub is_unsigned: bool,
    /// The form is right only where all of these are at least zero.
    pub needs: Vec<Polynomial>,
}

impl Form {
    pub fn number(value: Polynomial) -> Form {
        let is_unsigned = value.as_constant().is_some_and(|constant| constant >= 0);
        Form { value, is_signed: true, is_unsigned, ..Form::default() }
    }

    /// The result of an operation on `self` and `other`.
    pub fn with(&self, other: &Form, value: Polynomial, flags: Flags) -> Form {
        Form {
            base: self.base,
            value,
            is_signed: self.is_signed && other.is_signed && flags.contains(Flags::NSW),
            is_unsigned: self.is_unsigned && other.is_unsigned && flags.contains(Flags::NUW),
            needs: [&self.needs[..], &other.needs[..]].concat(),
        }
    }

    /// Makes `value` the very number that `bits` bits give when read as signed or unsigned.
    pub fn exact(mut self, bits: u32, signed: bool) -> Option<Form> {
        let is_signed = self.is_signed || bits == 64;
        if (signed && is_signed) || (!signed && self.is_unsigned) {
            return Some(self);
        }
        let half = 1i64.checked_shl(bits - 1).filter(|_| bits < 63);
        let needs = [
            (signed && !self.is_unsigned).then(|| self.value.offset(half?)),
            (!signed).then(|| Some(self.value.clone())),
            (!is_signed).then(|| self.value.scaled(-1)?.offset(half? * if signed { 1 } else { 2 } - 1)),
        ];
        for need in needs.into_iter().flatten() {
            let need = need?;
            match need.as_constant() {
                Some(..0) => return None,
                Some(_) => {}
                None => self.needs.push(need),
            }
        }
        (self.is_signed, self.is_unsigned) = (signed || is_signed, !signed || self.is_unsigned);
        Some(self)
    }
}

impl Builder<'_> {
    /// The width of an integer or pointer that forms can describe.
    pub(super) fn width_of(&self, value: Value) -> Option<u32> {
        let ty = self.editor.value_type(value);
        if ty.is_pointer() { Some(64) } else { ty.int_bits().filter(|&bits| bits <= 64) }
    }

    /// The form of `value`, if it mentions only the iterators of the loops that are open.
    pub(super) fn form_here(&mut self, value: Value) -> Option<Form> {
        self.form(value, 0).filter(|form| self.is_in_scope(&form.value, &self.open_loops))
    }

    pub(super) fn is_in_scope(&self, value: &Polynomial, loops: &[usize]) -> bool {
        value.vars().filter_map(vars::as_iterator).all(|id| loops.contains(&id))
    }

    fn form(&mut self, value: Value, depth: u32) -> Option<Form> {
        if let Some(known) = self.forms.get(&value) {
            return Some(known.clone());
        }
        self.budget.spend(4).ok()?;
        let bits = self.width_of(value)?;
        if let Some(constant) = self.editor.cx.as_signed(value) {
            return Polynomial::constant(0).offset(constant).map(Form::number);
        }
        let derived = (depth < MAX_DEPTH).then(|| self.derive(value, bits, depth + 1)).flatten();
        let form = derived.or_else(|| self.leaf(value, bits))?;
        self.forms.insert(value, form.clone());
        Some(form)
    }

    fn derive(&mut self, value: Value, bits: u32, depth: u32) -> Option<Form> {
        let (editor, cx) = (self.editor, self.editor.cx);
        let (op, mut flags, operands) = match value.as_inst() {
            Some(inst) => (editor.op(inst), editor.flags(inst), editor.operands(inst)),
            None => match cx.constant(value)? {
                Constant::Expr(expr) if matches!(expr.op, Op::Gep(_)) => (expr.op, Flags::empty(), &expr.operands[..]),
                _ => return None,
            },
        };
        match (op, operands) {
            (Op::Add | Op::Sub | Op::Mul | Op::Or, &[left, right]) => {
                if op == Op::Or {
                    flags = flags.contains(Flags::DISJOINT).then_some(Flags::NSW | Flags::NUW)?;
                }
                let (left, right) = (self.form(left, depth)?, self.form(right, depth)?);
                let result = match op {
                    Op::Mul => left.value.times(&right.value),
                    _ => left.value.plus(&right.value, if op == Op::Sub { -1 } else { 1 }),
                };
                Some(left.with(&right, result?, flags))
            }
            (Op::Shl, &[left, count]) => {
                let count = cx.as_unsigned(count).filter(|&count| count + 1 < bits.into())?;
                let left = self.form(left, depth)?;
                Some(left.with(&Form::number(Polynomial::default()), left.value.scaled(1 << count)?, flags))
            }
            (Op::AShr | Op::SDiv, &[left, right]) => {
                let right = cx.as_signed(right).filter(|right| (1..=16).contains(right))?;
                let left = self.form(left, depth).filter(|left| left.value.is_moderate())?.exact(bits, true)?;
                let value = self.quotient(left.value, if op == Op::AShr { 1 << right } else { right })?;
                Some(Form { value, is_unsigned: false, ..left })
            }
            (Op::Xor, &[left, right]) if cx.as_signed(right) == Some(-1) => {
                let left = self.form(left, depth)?;
                Some(left.with(&Form::number(Polynomial::default()), left.value.scaled(-1)?.offset(-1)?, Flags::NSW))
            }
            (Op::Trunc, &[wide]) if bits >= 16 => {
                let (is_widest, wide) = (self.width_of(wide)? == 64, self.form(wide, depth)?);
                let wide = Form { is_signed: wide.is_signed || is_widest, ..wide };
                Some(wide.with(&Form::number(Polynomial::default()), wide.value.clone(), flags))
            }
            (Op::SExt | Op::ZExt, &[narrow]) => {
                let (narrow_bits, form) = (self.width_of(narrow)?, self.form(narrow, depth)?);
                if narrow_bits < 32 && form.value.is_invariant() && !(op == Op::SExt && form.is_signed) {
                    return None;
                }
                let is_non_negative = flags.contains(Flags::NNEG);
                let signed = op == Op::SExt || (is_non_negative && form.is_signed);
                let form = form.exact(narrow_bits, signed)?;
                Some(Form { is_signed: true, is_unsigned: op == Op::ZExt, ..form })
            }
            (Op::Gep(source), &[pointer, ref indices @ ..]) => {
                let mut scaled = SmallVec::<[(Value, u64); 4]>::new();
                let constant = cx.gep_offset(source, indices, |index, scale| scaled.push((index, scale)));
                let mut form = self.form(pointer, depth)?;
                form.value = form.value.offset(constant)?;
                for (index, scale) in scaled {
                    let index = self.form(index, depth)?.exact(self.width_of(index)?, true)?;
                    form = form.with(&index, form.value.plus(&index.value, scale.try_into().ok()?)?, Flags::empty());
                }
                Some(form)
            }
            _ => None,
        }
    }

    /// A value that is not looked into: a base pointer, or a parameter.
    pub(super) fn leaf(&mut self, value: Value, bits: u32) -> Option<Form> {
        let value = self.invariant(value, 0)?;
        if self.editor.value_type(value).is_pointer() {
            return Some(Form { base: Some(value), ..Form::default() });
        }
        let index = self.parameter(value, bits, 0)?;
        let is_unsigned = self.scop.parameters[index].least >= 0;
        Some(Form { is_unsigned, ..Form::number(Polynomial::var(vars::parameter(index))) })
    }

    fn parameter(&mut self, value: Value, bits: u32, shift: u32) -> Option<usize> {
        let parameters = &mut self.scop.parameters;
        let index = parameters
            .iter()
            .position(|known| (known.value, known.shift) == (value, shift))
            .unwrap_or(parameters.len());
        if index == parameters.len() {
            // What flags promise holds only where the original code uses the value, so it counts only if checked.
            let is_range_assumed = bits > 32;
            let limit = if is_range_assumed { MAX_WIDE_PARAMETER } else { 1 << (bits - 1) };
            let is_non_negative = is_range_assumed && Facts::new(self.editor.cx, self.editor).is_non_negative(value);
            let least = if is_non_negative { 0 } else { -limit };
            (index < vars::MAX_PARAMETERS).then_some(())?;
            parameters.push(Parameter { value, shift, least, greatest: limit - 1, is_range_assumed });
        }
        Some(index)
    }

    /// Whether `value` is a word from memory, as the fields of an array descriptor are.
    pub(super) fn is_loaded(&self, value: Value) -> bool {
        value
            .as_inst()
            .is_some_and(|inst| matches!(self.editor.op(inst), Op::Load(_)) && self.editor.ty(inst) == Type::I64)
    }

    /// Divides exactly. A descriptor's stride in bytes that multiplies an iterator is assumed to leave no remainder.
    fn quotient(&mut self, mut dividend: Polynomial, divisor: i64) -> Option<Polynomial> {
        let is_stride =
            |var| vars::as_parameter(var).is_some_and(|index| self.is_loaded(self.scop.parameters[index].value));
        let strides = dividend.terms().iter().filter_map(|(monomial, factor)| match monomial[..] {
            [stride, counter] if factor % divisor != 0 && vars::is_iterator(counter) && is_stride(stride) => {
                Some(stride)
            }
            _ => None,
        });
        for stride in strides.filter(|_| divisor.count_ones() == 1).collect::<Vec<_>>() {
            let bytes = &self.scop.parameters[vars::as_parameter(stride)?];
            let elements = vars::parameter(self.parameter(bytes.value, 64, bytes.shift + divisor.ilog2())?);
            dividend = dividend.substituted(stride, &Polynomial::var(elements).scaled(divisor)?)?;
            let remainder = &Affine::from(stride) - &(&Affine::from(elements) * divisor);
            self.forbid(Set::universe().with(&Constraint::non_negative(remainder - 1)));
        }
        dividend.divided(divisor)
    }

    /// A value equal to `value` that is known before the region, or that the preconditions compute.
    pub(super) fn invariant(&mut self, value: Value, depth: u32) -> Option<Value> {
        let (editor, cx) = (self.editor, self.editor.cx);
        let Some(inst) = self.scop.region.definition(editor, value) else { return Some(value) };
        if let Some(&(_, hoisted)) = self.scop.invariants.iter().find(|entry| entry.0 == inst) {
            return Some(hoisted.into());
        }
        self.budget.spend(4).ok()?;
        let is_load = matches!(editor.op(inst), Op::Load(_));
        let is_division = matches!(editor.op(inst), Op::SDiv | Op::UDiv | Op::SRem | Op::URem);
        let is_harmless = is_speculatable(cx, editor, inst);
        if depth == MAX_DEPTH || !(is_harmless || is_division || (is_load && self.may_hoist_loads)) {
            return None;
        }
        let operands: SmallVec<[Value; 4]> =
            editor.operands(inst).iter().map(|&operand| self.invariant(operand, depth + 1)).collect::<Option<_>>()?;
        let key = (editor.op(inst), editor.ty(inst), editor.flags(inst), operands);
        let hoisted = match self.hoisted.get(&key) {
            Some(&equal) => equal,
            None => {
                if !is_harmless {
                    self.prepare_hoisting(inst)?;
                }
                self.scop.preconditions.push(Precondition::Hoist(inst));
                self.hoisted.insert(key, inst);
                inst
            }
        };
        self.scop.invariants.push((inst, hoisted));
        Some(hoisted.into())
    }

    /// Whether `inst` loads a member of a structure, another of whose members is loaded before the region already.
    fn is_field_of_known_record(&self, inst: Inst) -> bool {
        let (editor, cx) = (self.editor, self.editor.cx);
        let record = |load: Inst| {
            let memory = MemoryRef::of(cx, editor, load)?;
            let tag = cx.node(memory.type_tag?).filter(|tag| tag.operand(0) != tag.operand(1))?;
            Some((memory.base, memory.offset.checked_sub(cx.md_unsigned(tag.operand(2)?)? as i64)?, tag.operand(0)?))
        };
        record(inst).is_some_and(|own| self.scop.invariants.iter().any(|entry| record(entry.1) == Some(own)))
    }

    /// Makes it safe to run a load or a division before the region.
    fn prepare_hoisting(&mut self, inst: Inst) -> Option<()> {
        let (editor, cx) = (self.editor, self.editor.cx);
        let (mut is_safe, mut may_change) = (false, false);
        if let (Op::Load(access), Some(memory)) = (editor.op(inst), MemoryRef::of(cx, editor, inst)) {
            for stored in &self.stored {
                // The whole object, since offsets that differ within one iteration may meet across two.
                let whole = |part: &MemoryRef| MemoryRef {
                    type_tag: part.type_tag,
                    ..MemoryRef::new(cx, editor, part.root, None)
                };
                if self.aliases.may_alias(editor, &whole(stored), &whole(&memory)) {
                    (stored.root != memory.root).then_some(())?;
                    may_change = true;
                }
            }
            is_safe = is_dereferenceable(cx, editor, editor.operand(inst, 0), memory.size?, access.align);
        }
        if !is_safe {
            let mut domain = self.reach_of(editor.block_of(inst)?)?;
            // Overlaps are checked last. Until then, the model is known to be right only up to the first store.
            if self.has_doubtful_load && !self.is_field_of_known_record(inst) {
                let mut earlier = self.scop.region.insts(editor).take_while(|&other| other != inst);
                earlier.all(|other| !crate::region::writes_memory(editor, other)).then_some(())?;
                domain = domain.intersect(&self.first_iteration, self.budget).ok()?;
            }
            self.scop.preconditions.push(Precondition::Reached(domain));
        }
        self.has_doubtful_load |= may_change;
        Some(())
    }
}
