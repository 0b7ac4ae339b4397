//! Rewrites debug records that name lost values, as DWARF expressions over values that remain.
//!
//! An expression works on 64-bit words. The bits above a narrower value are garbage, so every
//! operation that reads them first extends the value.

use smallvec::{SmallVec, smallvec};

use crate::*;

pub(super) mod dwarf {
    pub const DEREF: u64 = 0x06;
    pub const CONSTU: u64 = 0x10;
    pub const CONSTS: u64 = 0x11;
    pub const AND: u64 = 0x1a;
    pub const MINUS: u64 = 0x1c;
    pub const MUL: u64 = 0x1e;
    pub const OR: u64 = 0x21;
    pub const PLUS: u64 = 0x22;
    pub const PLUS_UCONST: u64 = 0x23;
    pub const SHL: u64 = 0x24;
    pub const SHR: u64 = 0x25;
    pub const SHRA: u64 = 0x26;
    pub const XOR: u64 = 0x27;
    pub const EQ: u64 = 0x29;
    pub const GE: u64 = 0x2a;
    pub const GT: u64 = 0x2b;
    pub const LE: u64 = 0x2c;
    pub const LT: u64 = 0x2d;
    pub const NE: u64 = 0x2e;
    pub const STACK_VALUE: u64 = 0x9f;
    pub const FRAGMENT: u64 = 0x1000;
    pub const ENTRY_VALUE: u64 = 0x1003;
    pub const ARG: u64 = 0x1005;
}

const MAX_VALUES: usize = 4;
const MAX_WORDS: usize = 64;
const MAX_STEPS: usize = 12;

type Words = SmallVec<[u64; 16]>;

/// Splits an expression into its computation and its fragment, which may be empty.
pub(super) fn split_fragment(words: &[u64]) -> (&[u64], &[u64]) {
    let fragment = expression_operations(words).last().filter(|last| last.len() == 3 && last[0] == dwarf::FRAGMENT);
    words.split_at(words.len() - fragment.map_or(0, <[u64]>::len))
}

fn extend(words: &mut Words, width: u32, signed: bool) {
    let spare = u64::from(64 - width);
    if spare != 0 && signed {
        words.extend([dwarf::CONSTU, spare, dwarf::SHL, dwarf::CONSTU, spare, dwarf::SHRA]);
    } else if spare != 0 {
        words.extend([dwarf::CONSTU, u64::MAX >> spare, dwarf::AND]);
    }
}

fn add_offset(words: &mut Words, offset: i64) {
    match offset {
        0 => {}
        1.. => words.extend([dwarf::PLUS_UCONST, offset as u64]),
        _ => words.extend([dwarf::CONSTU, offset.unsigned_abs(), dwarf::MINUS]),
    }
}

impl Editor<'_> {
    /// Follows replacements to the value that now stands for `value`.
    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        while let Some(inst) = value.as_inst().filter(|&inst| matches!(self.op(inst), Op::BitCast)) {
            if self.block_of(inst).is_some() || self.value_type(self.operand(inst, 0)) != self.ty(inst) {
                break;
            }
            value = self.operand(inst, 0);
        }
        value
    }

    /// Points every replacement on the way from `value` at the last, so that no chain is followed twice.
    pub(super) fn shorten_replacements(&mut self, mut value: Value) {
        let last = self.resolve(value);
        while let Some(inst) = value.as_inst().filter(|_| value != last) {
            let slot = self.func.insts[inst].start as usize;
            value = std::mem::replace(&mut self.func.operands[slot], last);
        }
    }

    fn word_width(&self, ty: Type) -> Option<u32> {
        let pointer = || ty.address_space().map(|space| self.cx.layout.pointer_bits(space));
        ty.int_bits().or_else(pointer).or(ty.float_bits()).filter(|&width| width <= 64)
    }

    /// The operations that compute `inst` from its first operand. Other operands are added to `values`.
    fn recompute(&self, inst: Inst, values: &mut SmallVec<[Value; 2]>) -> Option<Words> {
        let operands = self.operands(inst);
        self.word_width(self.ty(inst))?;
        let width = self.word_width(self.value_type(*operands.first()?))?;
        let mut words = Words::new();
        let mut push = |words: &mut Words, operand: Value, extension: Option<bool>| {
            let operand = self.resolve(operand);
            match self.cx.as_signed(operand) {
                Some(value) => words.extend([if value < 0 { dwarf::CONSTS } else { dwarf::CONSTU }, value as u64]),
                None if self.cx.is_zero(operand) => words.extend([dwarf::CONSTU, 0]),
                None => {
                    words.extend([dwarf::ARG, values.len() as u64]);
                    values.push(operand);
                }
            }
            let is_small = self.cx.as_signed(operand).is_some_and(|value| value >= 0);
            if let Some(signed) = extension.filter(|_| !is_small) {
                extend(words, self.word_width(self.value_type(operand))?, signed);
            }
            Some(())
        };
        let (operation, extension) = match self.op(inst) {
            Op::Trunc | Op::BitCast | Op::Freeze => return Some(words),
            op @ (Op::ZExt | Op::SExt | Op::PtrToInt | Op::IntToPtr) => {
                extend(&mut words, width, op == Op::SExt);
                return Some(words);
            }
            Op::Gep(source) => {
                let mut terms = SmallVec::<[_; 2]>::new();
                let offset = self.cx.gep_offset(source, &operands[1..], |index, stride| terms.push((index, stride)));
                add_offset(&mut words, offset);
                for (index, stride) in terms {
                    push(&mut words, index, Some(true))?;
                    words.extend([dwarf::CONSTU, stride, dwarf::MUL, dwarf::PLUS]);
                }
                return Some(words);
            }
            Op::Add => (dwarf::PLUS, None),
            Op::Sub => (dwarf::MINUS, None),
            Op::Mul => (dwarf::MUL, None),
            Op::And => (dwarf::AND, None),
            Op::Or => (dwarf::OR, None),
            Op::Xor => (dwarf::XOR, None),
            Op::Shl | Op::LShr => (if self.op(inst) == Op::Shl { dwarf::SHL } else { dwarf::SHR }, Some(false)),
            Op::AShr => (dwarf::SHRA, Some(true)),
            // DWARF compares signed words.
            Op::ICmp(predicate) if width < 64 || predicate.is_signed() || predicate.is_equality() => {
                let operations = [dwarf::EQ, dwarf::NE, dwarf::GT, dwarf::GE, dwarf::LT, dwarf::LE];
                (operations[predicate.to_unsigned() as usize], Some(predicate.is_signed()))
            }
            _ => return None,
        };
        if let Some(signed) = extension {
            extend(&mut words, width, signed);
        }
        push(&mut words, operands[1], extension)?;
        words.push(operation);
        Some(words)
    }

    /// A copy of `record` that names only constants and values that are `available`.
    pub fn recomputed(&self, record: &DebugRecord, available: impl Fn(Inst) -> bool) -> DebugRecord {
        let mut record = record.clone();
        self.salvage(&mut record, available);
        record
    }

    /// Rewrites `record` to name only constants and values that are `available`, or else ends its variable's value.
    pub(super) fn salvage(&self, record: &mut DebugRecord, available: impl Fn(Inst) -> bool) {
        let is_lost = |value: &Value| value.as_inst().is_some_and(|inst| !available(inst));
        record.values.iter_mut().for_each(|value| *value = self.resolve(*value));
        if let RecordKind::Assign(assignment) = &mut record.kind {
            assignment.address = self.resolve(assignment.address);
            if is_lost(&assignment.address) {
                assignment.address = self.cx.poison(Type::PTR);
            }
        }
        if !record.values.iter().any(is_lost) {
            return;
        }
        let pointee = self.pointee(record);
        if pointee.is_some() || self.rewrite(record, is_lost).is_none() {
            self.make_unavailable(record);
        }
        if let Some(pointee) = pointee {
            record.kind = RecordKind::Pointer(pointee);
        }
    }

    /// The place that `record` points to, if that is in a variable whose memory is gone.
    fn pointee(&self, record: &DebugRecord) -> Option<Pointee> {
        let (RecordKind::Value, &[mut pointer], false) = (&record.kind, &record.values[..], self.promoted.is_empty())
        else {
            return None;
        };
        let mut offset = match *split_fragment(self.cx.expression(record.expression?)).0 {
            [] => 0,
            [dwarf::PLUS_UCONST, offset, dwarf::STACK_VALUE] => offset as i64,
            _ => return None,
        };
        for _ in 0..MAX_STEPS {
            let inst = self.resolve(pointer).as_inst()?;
            let Op::Gep(source) = self.op(inst) else {
                let start = *self.promoted.get(&inst).filter(|_| self.block_of(inst).is_none())?;
                return Some(Pointee { offset: offset.checked_add(start.offset.into())?.try_into().ok()?, ..start });
            };
            let mut is_constant = true;
            offset = offset
                .checked_add(self.cx.gep_offset(source, &self.operands(inst)[1..], |_, _| is_constant = false))?;
            pointer = is_constant.then(|| self.operand(inst, 0))?;
        }
        None
    }

    fn rewrite(&self, record: &mut DebugRecord, is_lost: impl Fn(&Value) -> bool) -> Option<()> {
        let (computation, fragment) = split_fragment(self.cx.expression(record.expression?));
        if computation.first() == Some(&dwarf::ENTRY_VALUE) {
            return None;
        }
        let is_address = record.kind == RecordKind::Declare;
        let mut words: Words = if record.is_list { smallvec![] } else { smallvec![dwarf::ARG, 0] };
        words.extend_from_slice(computation);
        let names_value_itself = words.len() == 2 && !is_address;
        let mut steps = 0..MAX_STEPS;
        while let Some(position) = record.values.iter().position(&is_lost) {
            steps.next()?;
            let inst = record.values[position].as_inst()?;
            let operations = self.recompute(inst, &mut record.values)?;
            record.values[position] = self.resolve(self.operand(inst, 0));
            for operation in expression_operations(&std::mem::take(&mut words)) {
                words.extend_from_slice(operation);
                if operation == [dwarf::ARG, position as u64] {
                    words.extend_from_slice(&operations);
                }
            }
            if record.values.len() > if is_address { 1 } else { MAX_VALUES } || words.len() > MAX_WORDS {
                return None;
            }
        }
        if record.values.iter().any(|&value| self.cx.is_undef_or_poison(value)) {
            return None;
        }
        if names_value_itself && words.len() > 2 {
            words.push(dwarf::STACK_VALUE);
        }
        words.extend_from_slice(fragment);
        record.is_list |= record.values.len() > 1;
        record.expression = Some(self.cx.intern_expression(&words[if record.is_list { 0 } else { 2 }..]));
        Some(())
    }

    /// Makes `record` say that its part of the variable has no known value.
    pub(super) fn make_unavailable(&self, record: &mut DebugRecord) {
        let Some(expression) = record.expression else { return };
        let (computation, fragment) = split_fragment(self.cx.expression(expression));
        if !computation.is_empty() {
            record.expression = Some(self.cx.intern_expression(fragment));
        }
        if matches!(record.kind, RecordKind::Pointer(_)) {
            record.kind = RecordKind::Value;
        }
        let ty = if record.kind == RecordKind::Declare { Type::PTR } else { Type::I32 };
        (record.values, record.is_list) = (smallvec![self.cx.poison(ty)], false);
    }
}
