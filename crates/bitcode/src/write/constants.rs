//! The block of constants. All of them are the module's, whichever function uses them.

use limpid_ir::{ConstExpr, Constant, Context, Op, Type, Value, data_element_size};

use super::Writer;
use crate::bitstream::Stream;
use crate::codes::constant;
use crate::encoding::{encode_flags, encode_signed, flag_bits, operation_code};

/// An integer constant as signed words: one if its type fits in one, else as many as are not zero.
pub fn int_words(cx: &Context, value: Value) -> Vec<u64> {
    let mut words = match cx.constant(value) {
        _ if cx.constant_type(value).int_bits() <= Some(64) => vec![cx.as_signed(value).unwrap_or(0) as u64],
        Some(Constant::Int(bits)) => vec![bits as u64, (bits >> 64) as u64],
        Some(Constant::WideInt(words)) => words.to_vec(),
        _ => Vec::new(),
    };
    words.resize(words.iter().rposition(|&word| word != 0).unwrap_or(0) + 1, 0);
    words.into_iter().map(|word| encode_signed(word as i64)).collect()
}

impl Writer<'_> {
    pub(super) fn constants(&mut self, out: &mut Stream) {
        let mut current = None;
        for &value in &self.numbering.values.items[self.numbering.global_count..] {
            let ty = self.cx.constant_type(value);
            if current.replace(ty) != Some(ty) {
                out.record(constant::SET_TYPE, &[self.ty(ty)]);
            }
            let (code, fields) = self.constant(value, ty);
            out.record(code, &fields);
        }
    }

    /// A constant's type and number.
    fn typed(&mut self, value: Value) -> [u64; 2] {
        [self.ty(self.cx.constant_type(value)), self.numbering.value(value)]
    }

    fn constant(&mut self, value: Value, ty: Type) -> (u32, Vec<u64>) {
        let (cx, numbering) = (self.cx, self.numbering);
        let numbers = |values: &[Value]| values.iter().map(|&value| numbering.value(value)).collect();
        match cx.constant(value).expect("only constants are numbered") {
            Constant::Zero => (constant::NULL, Vec::new()),
            Constant::Undef => (constant::UNDEF, Vec::new()),
            // A global among the constants has been removed, and only debug info still mentions it.
            Constant::Poison | Constant::Global(_) => (constant::POISON, Vec::new()),
            Constant::Int(_) if ty.int_bits() <= Some(64) => (constant::INTEGER, int_words(cx, value)),
            Constant::Int(_) | Constant::WideInt(_) => (constant::WIDE_INTEGER, int_words(cx, value)),
            Constant::Float(bits) => match ty.float_bits() {
                Some(80) => (constant::FLOAT, vec![(bits >> 16) as u64, bits as u64 & 0xffff]),
                Some(128) => (constant::FLOAT, vec![bits as u64, (bits >> 64) as u64]),
                _ => (constant::FLOAT, vec![bits as u64]),
            },
            Constant::Aggregate(members) => (constant::AGGREGATE, numbers(members)),
            Constant::Data(bytes) => {
                let size = cx.member_type(ty, 0).and_then(data_element_size).expect("data has plain elements");
                let element = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
                (constant::DATA, bytes.chunks(size).map(element).collect())
            }
            Constant::Expr(expr) => self.expression(expr, ty),
            Constant::BlockAddress { function, label } => match numbering.addressed_blocks.get(&(function, label)) {
                Some(&block) => (constant::BLOCK_ADDRESS, [&self.typed(function.into())[..], &[block]].concat()),
                // The block was unreachable, and is gone.
                None => (constant::UNDEF, Vec::new()),
            },
            Constant::DsoLocalEquivalent(global) => (constant::DSO_LOCAL_EQUIVALENT, self.typed(global.into()).into()),
            Constant::NoCfi(global) => (constant::NO_CFI, self.typed(global.into()).into()),
            Constant::PtrAuth(operands) => (constant::PTR_AUTH, numbers(operands)),
            Constant::InlineAsm(asm) => {
                let flags = [asm.side_effects, asm.align_stack, asm.intel_dialect, asm.can_unwind];
                let mut fields =
                    vec![self.ty(asm.signature), (0..).zip(flags).map(|(bit, flag)| u64::from(flag) << bit).sum()];
                for text in [&asm.text, &asm.constraints] {
                    fields.push(text.len() as u64);
                    fields.extend(text.iter().map(|&byte| u64::from(byte)));
                }
                (constant::INLINE_ASM, fields)
            }
            Constant::Splat(_) | Constant::Metadata(_) => unreachable!("numbering replaces these"),
            Constant::External { .. } => unreachable!("external functions are declared before writing"),
        }
    }

    fn expression(&mut self, expr: &ConstExpr, ty: Type) -> (u32, Vec<u64>) {
        let typed: Vec<[u64; 2]> = expr.operands.iter().map(|&operand| self.typed(operand)).collect();
        let flags = encode_flags(flag_bits(expr.op), expr.flags);
        match (expr.op, &typed[..]) {
            (Op::Gep(source), _) => {
                let mut fields = vec![self.ty(source), flags];
                if let Some((low, high)) = expr.in_range {
                    let space = self.cx.scalar_type(ty).address_space().unwrap_or(0);
                    fields.extend([self.cx.layout.index_bits(space).into(), encode_signed(low), encode_signed(high)]);
                }
                fields.extend(typed.as_flattened());
                (if expr.in_range.is_some() { constant::IN_RANGE_GEP } else { constant::GEP }, fields)
            }
            (Op::ExtractElement, _) => (constant::EXTRACT_ELEMENT, typed.concat()),
            (Op::InsertElement, &[vector, lane, index]) => {
                (constant::INSERT_ELEMENT, vec![vector[1], lane[1], index[0], index[1]])
            }
            (Op::ShuffleVector, &[first, second, mask]) => {
                (constant::RESIZING_SHUFFLE, vec![first[0], first[1], second[1], mask[1]])
            }
            (op, &[left, right]) => (constant::BINARY, vec![operation_code(op), left[1], right[1], flags]),
            (op, _) => (constant::CAST, vec![operation_code(op), typed[0][0], typed[0][1]]),
        }
    }
}
