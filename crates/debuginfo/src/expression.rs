//! Turns a `DIExpression` and its operands into a DWARF expression.
//!
//! All arithmetic is on the generic 64-bit type, so conversions become shifts and masks and need no base type entries.
//! What cannot be expressed exactly is refused, and the variable then shows as optimized out.

use gimli::constants::*;
use limpid_ir::{Global, Md, llvm_op};
use smallvec::SmallVec;

use crate::buffer::Encode;
use crate::{Base, Operand, Version};

const WORD_BITS: u64 = 64;
const SHORT_FORM_REGISTERS: u16 = 32;

/// What an expression names that has no number yet.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Mention {
    /// Eight bytes for its address plus an addend.
    Global(Global, i64),
    /// Four bytes for the offset of the entry of a variable in an inlined copy.
    Local(Md, Option<Md>),
}

/// Bytes that hold expressions, and the addresses in them.
#[derive(Clone, Debug, Default)]
pub struct Code {
    pub bytes: Vec<u8>,
    /// In order of offset.
    pub mentions: Vec<(u32, Mention)>,
}

impl Code {
    pub fn len(&self) -> u32 {
        self.bytes.len() as u32
    }

    pub fn truncate(&mut self, length: u32) {
        self.bytes.truncate(length as usize);
        self.mentions.truncate(self.mentions.partition_point(|mention| mention.0 < length));
    }

    /// With offsets from the start of `range`.
    pub fn mentions_in(&self, range: std::ops::Range<u32>) -> impl Iterator<Item = (u32, Mention)> {
        let from_start = &self.mentions[self.mentions.partition_point(|mention| mention.0 < range.start)..];
        let inside = from_start.iter().take_while(move |mention| mention.0 < range.end);
        inside.map(move |&(offset, mention)| (offset - range.start, mention))
    }

    pub fn append(&mut self, other: &Code) {
        let start = self.len();
        self.mentions.extend(other.mentions.iter().map(|&(offset, mention)| (start + offset, mention)));
        self.bytes.extend_from_slice(&other.bytes);
    }

    pub fn op(&mut self, op: DwOp) {
        self.bytes.push(op.0);
    }

    pub fn op_unsigned(&mut self, op: DwOp, argument: u64) {
        self.op(op);
        self.bytes.unsigned(argument);
    }

    pub fn constant(&mut self, value: u64) {
        match value as i64 {
            0..32 => self.bytes.push(DW_OP_lit0.0 + value as u8),
            32.. => self.op_unsigned(DW_OP_constu, value),
            negative => {
                self.op(DW_OP_consts);
                self.bytes.signed(negative);
            }
        }
    }

    pub fn register(&mut self, number: u16) {
        if number < SHORT_FORM_REGISTERS {
            self.bytes.push(DW_OP_reg0.0 + number as u8);
        } else {
            self.op_unsigned(DW_OP_regx, number.into());
        }
    }

    fn address(&mut self, base: Base, offset: i64) {
        match base {
            Base::Frame => self.op(DW_OP_fbreg),
            Base::Register(number @ ..SHORT_FORM_REGISTERS) => self.bytes.push(DW_OP_breg0.0 + number as u8),
            Base::Register(number) => self.op_unsigned(DW_OP_bregx, number.into()),
        }
        self.bytes.signed(offset);
    }

    /// Ends the description of `bits` bits of a variable.
    pub fn piece(&mut self, bits: u64) {
        if bits.is_multiple_of(8) {
            self.op_unsigned(DW_OP_piece, bits / 8);
        } else {
            self.op_unsigned(DW_OP_bit_piece, bits);
            self.bytes.push(0);
        }
    }

    /// Pushes an operand's value.
    pub fn push(&mut self, version: Version, operand: Operand) -> Option<()> {
        match operand {
            Operand::Register(number) => self.address(Base::Register(number), 0),
            Operand::Address(base, offset) => self.address(base, offset),
            Operand::Memory(base, offset) => {
                self.address(base, offset);
                self.op(DW_OP_deref);
            }
            Operand::Constant { words, bytes: ..=8 } => self.constant(words[0]),
            Operand::Global(global, addend) => {
                self.op(DW_OP_addr);
                self.mentions.push((self.len(), Mention::Global(global, addend)));
                self.bytes.u64(0);
            }
            Operand::EntryValue(number) => {
                self.op(if version == Version::V5 { DW_OP_entry_value } else { DW_OP_GNU_entry_value });
                let length_at = self.bytes.len();
                self.bytes.push(0);
                self.register(number);
                self.bytes[length_at] = (self.bytes.len() - length_at - 1) as u8;
            }
            Operand::VectorRegister(_) | Operand::Constant { .. } | Operand::Pointer(..) => return None,
        }
        Some(())
    }

    /// Appends where a variable is. On failure nothing is appended.
    pub fn location(&mut self, version: Version, words: &[u64], operands: &[Operand], is_address: bool) -> Option<()> {
        let start = self.len();
        let result = self.try_location(version, words, operands, is_address);
        if result.is_none() {
            self.truncate(start);
        }
        result
    }

    fn try_location(&mut self, version: Version, words: &[u64], operands: &[Operand], is_address: bool) -> Option<()> {
        if words.is_empty() && !is_address {
            return self.place_of(version, *operands.first()?);
        }
        let all = computation(words);
        let mut operations = &all[..];
        let is_list = operations.iter().any(|operation| operation.0 == llvm_op::ARG);
        // The first operand is pushed by itself, or by a leading reference to it.
        let mut first = (!is_list).then(|| operands.first().copied()).flatten();
        if let &[(llvm_op::ARG, &[index]), ref rest @ ..] = operations {
            (first, operations) = (Some(*operands.get(index as usize)?), rest);
        }
        if let [(llvm_op::ENTRY_VALUE, _), rest @ ..] = operations {
            // The operand is a parameter, which is the very value that its register held on entry.
            operations = rest;
        }
        let ends_in = |op: DwOp| operations.last().is_some_and(|last| last.0 == op.0.into());
        let is_value = ends_in(DW_OP_stack_value);
        if operations.len() == usize::from(is_value) && (is_value || !is_address) {
            return self.place_of(version, first?);
        }
        if is_value || (!is_address && ends_in(DW_OP_deref)) {
            operations = &operations[..operations.len() - 1];
        }
        if let Some(first) = first {
            let (first, folded) = with_leading_offset(first, operations);
            self.push(version, first)?;
            operations = &operations[folded..];
        }
        self.operations(version, operations, operands)?;
        if is_value {
            self.op(DW_OP_stack_value);
        }
        Some(())
    }

    /// A location that is the operand itself.
    fn place_of(&mut self, version: Version, operand: Operand) -> Option<()> {
        match operand {
            Operand::Register(number) | Operand::VectorRegister(number) => self.register(number),
            Operand::Memory(base, offset) => self.address(base, offset),
            Operand::Pointer(variable, inlined_at, offset) => {
                self.op(if version == Version::V5 { DW_OP_implicit_pointer } else { DW_OP_GNU_implicit_pointer });
                self.mentions.push((self.len(), Mention::Local(variable, inlined_at)));
                self.bytes.u32(0);
                self.bytes.signed(offset.into());
            }
            Operand::Constant { words, bytes: bytes @ 9.. } => {
                self.op_unsigned(DW_OP_implicit_value, bytes.into());
                self.bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()).take(bytes.into()));
            }
            _ => {
                self.push(version, operand)?;
                self.op(DW_OP_stack_value);
            }
        }
        Some(())
    }

    /// Appends operations as they are, apart from those that DWARF lacks.
    pub fn operations(&mut self, version: Version, operations: &[(u64, &[u64])], operands: &[Operand]) -> Option<()> {
        // Conversions come in pairs: the first says what the value is, the second what it becomes.
        let mut converted_from = None;
        for &(code, arguments) in operations {
            let source = converted_from.take();
            match (code, arguments) {
                (llvm_op::ARG, &[index]) => self.push(version, *operands.get(index as usize)?)?,
                (llvm_op::CONVERT, &[bits @ 1..=WORD_BITS, encoding]) if encoding != DW_ATE_float.0.into() => {
                    if source.is_none_or(|source| bits < source) {
                        self.extract(
                            0,
                            bits,
                            encoding == DW_ATE_signed.0.into() || encoding == DW_ATE_signed_char.0.into(),
                        )?;
                    }
                    converted_from = Some(bits);
                }
                (llvm_op::EXTRACT_BITS_SEXT | llvm_op::EXTRACT_BITS_ZEXT, &[offset, bits]) => {
                    self.extract(offset, bits, code == llvm_op::EXTRACT_BITS_SEXT)?;
                }
                _ => self.plain_operation(DwOp(code.try_into().ok()?), arguments)?,
            }
        }
        Some(())
    }

    fn plain_operation(&mut self, op: DwOp, arguments: &[u64]) -> Option<()> {
        match *arguments {
            [] => self.op(op),
            [value] if op == DW_OP_constu || op == DW_OP_consts => self.constant(value),
            [value] if op == DW_OP_plus_uconst => self.op_unsigned(op, value),
            [size] if op == DW_OP_deref_size => self.bytes.extend([op.0, size.try_into().ok()?]),
            // The rest name registers, which mean nothing after allocation.
            _ => return None,
        }
        Some(())
    }

    /// Replaces the top of the stack with `bits` of its bits, extended.
    fn extract(&mut self, offset: u64, bits: u64, is_signed: bool) -> Option<()> {
        let above = WORD_BITS.checked_sub(offset.checked_add(bits)?)?;
        for (amount, shift) in [(above, DW_OP_shl), (WORD_BITS - bits, if is_signed { DW_OP_shra } else { DW_OP_shr })]
        {
            if amount != 0 {
                self.constant(amount);
                self.op(shift);
            }
        }
        Some(())
    }
}

/// The operations of an expression that compute something.
pub fn computation(words: &[u64]) -> SmallVec<[(u64, &[u64]); 8]> {
    limpid_ir::expression_operations(words)
        .map(|operation| (operation[0], &operation[1..]))
        .filter(|operation| !matches!(operation.0, llvm_op::FRAGMENT | llvm_op::TAG_OFFSET))
        .collect()
}

/// Folds a leading addition into the operand, and says how many operations that used up.
fn with_leading_offset(operand: Operand, operations: &[(u64, &[u64])]) -> (Operand, usize) {
    let (offset, count) = match *operations {
        [(add, &[offset]), ..] if add == DW_OP_plus_uconst.0.into() => (offset as i64, 1),
        [(push, &[offset]), (subtract, _), ..] if (push, subtract) == (DW_OP_constu.0.into(), DW_OP_minus.0.into()) => {
            ((offset as i64).wrapping_neg(), 2)
        }
        _ => return (operand, 0),
    };
    match operand {
        Operand::Register(number) => (Operand::Address(Base::Register(number), offset), count),
        Operand::Address(base, start) => (Operand::Address(base, start.wrapping_add(offset)), count),
        _ => (operand, 0),
    }
}

impl crate::Fragment {
    /// The fragment that an expression names.
    pub fn of(words: &[u64]) -> Option<Self> {
        if words.len() < 3 || words[words.len() - 3] != llvm_op::FRAGMENT {
            return None;
        }
        match limpid_ir::expression_operations(words).last()? {
            &[llvm_op::FRAGMENT, offset, size] => Some(Self { offset, size }),
            _ => None,
        }
    }

    pub fn end(self) -> u64 {
        self.offset.saturating_add(self.size)
    }
}
