//! Calls of C library functions whose results are known, or that have a cheaper form.

use limpid_analysis::CallAttrs;
use limpid_ir::*;

use super::{Outcome, Simplifier};
use crate::fold;
use crate::module::library::may_assume_library;

impl<'a> Simplifier<'_, 'a> {
    /// The name of the library function that `call` calls, if its meaning may be relied on.
    fn library_name(&self, call: Inst) -> Option<&'a [u8]> {
        let data = self.cx.global(self.editor.operand(call, 0).as_global()?);
        let is_candidate = matches!(data.name.first()?, b'_' | b'a' | b'b' | b'f' | b'l' | b'm' | b'p' | b's')
            && (data.is_declaration() || data.linkage == Linkage::AvailableExternally)
            && !CallAttrs::of(self.cx, self.editor, call)?.has(AttrKind::NoBuiltin)
            && !self.editor.flags(call).contains(Flags::MUSTTAIL);
        (is_candidate && may_assume_library(self.cx, self.editor.global(), &data.name)).then_some(&data.name)
    }

    pub(super) fn simplify_library_call(&mut self, call: Inst) -> Option<Outcome> {
        let (cx, name, ty) = (self.cx, self.library_name(call)?, self.editor.ty(call));
        let arguments = self.editor.call_args(cx, call);
        let string = |pointer| fold::string(cx, self.editor, pointer);
        let size = |value| cx.as_unsigned(value).and_then(|size| usize::try_from(size).ok());
        let has_types = |types: &[Type]| {
            arguments.iter().map(|&value| self.editor.value_type(value)).chain([ty]).eq(types.iter().copied())
        };
        let order = |left: &[u8], right: &[u8]| cx.signed_int(ty, left.cmp(right) as i64);
        const PTR: Type = Type::PTR;
        let value = match (name, arguments) {
            (b"strlen", &[text]) if has_types(&[PTR, Type::I64]) => cx.int(ty, string(text)?.len() as u128),
            (b"strcmp", &[left, right]) if has_types(&[PTR, PTR, Type::I32]) => order(string(left)?, string(right)?),
            (b"strncmp", &[left, right, limit]) if has_types(&[PTR, PTR, Type::I64, Type::I32]) => {
                let prefix = |text| string(text).zip(size(limit)).map(|(text, limit)| &text[..limit.min(text.len())]);
                order(prefix(left)?, prefix(right)?)
            }
            (b"memcmp" | b"bcmp", &[left, right, length]) if has_types(&[PTR, PTR, Type::I64, Type::I32]) => {
                self.expand_comparison(call, left, right, size(length)?)?
            }
            (b"strcpy", &[target, source]) if has_types(&[PTR, PTR, PTR]) => {
                let length = cx.int(Type::I64, string(source)?.len() as u128 + 1);
                self.before(call).block_operation(Intrinsic::Memcpy, target, source, length);
                target
            }
            (b"memcpy" | b"memmove" | b"memset", &[target, source, length]) => {
                self.lower_block_call(call, name, [target, source, length])?
            }
            (b"__memcpy_chk" | b"__memmove_chk" | b"__memset_chk", &[target, source, length, room]) => {
                let is_safe = cx.as_signed(room) == Some(-1)
                    || size(length).zip(size(room)).is_some_and(|(length, room)| length <= room);
                is_safe.then(|| self.lower_block_call(call, name, [target, source, length]))??
            }
            (b"abs" | b"labs" | b"llabs", &[value]) if ty.is_int() && has_types(&[ty, ty]) => {
                self.before(call).intrinsic(Intrinsic::Abs, &[ty], ty, &[value, Value::TRUE])
            }
            (b"free", &[pointer]) if cx.is_zero(pointer) && ty == Type::VOID => return Some(Outcome::Erased),
            (b"pow" | b"powf", &[base, exponent])
                if has_types(&[ty, ty, ty]) && self.as_double(exponent) == Some(2.0) =>
            {
                self.before(call).binary(Op::FMul, base, base)
            }
            _ => return None,
        };
        Some(Outcome::Replaced(value))
    }

    fn lower_block_call(&mut self, call: Inst, name: &[u8], operands: [Value; 3]) -> Option<Value> {
        let which = match name.strip_suffix(b"_chk").unwrap_or(name).last()? {
            b'y' => Intrinsic::Memcpy,
            b'e' => Intrinsic::Memmove,
            _ => Intrinsic::Memset,
        };
        let expected = [Type::PTR, if which == Intrinsic::Memset { Type::I32 } else { Type::PTR }, Type::I64];
        if operands.map(|value| self.editor.value_type(value)) != expected || self.editor.ty(call) != Type::PTR {
            return None;
        }
        let [target, source, length] = operands;
        let mut builder = self.before(call);
        let source = if which == Intrinsic::Memset { builder.resize(source, Type::I8, false) } else { source };
        builder.block_operation(which, target, source, length);
        Some(target)
    }

    /// A short `memcmp` whose result is only compared with zero, as at most two overlapping loads from each side.
    fn expand_comparison(&mut self, call: Inst, left: Value, right: Value, length: usize) -> Option<Value> {
        let cx = self.cx;
        if length == 0 || left == right {
            return Some(cx.zero(Type::I32));
        }
        let tests_equality = |user| {
            matches!(self.editor.op(user), Op::ICmp(predicate) if predicate.is_equality())
                && cx.is_zero(self.editor.operand(user, 1))
        };
        if length > 16 || !self.editor.users(call).all(tests_equality) {
            return None;
        }
        let size = 1 << length.ilog2().min(3);
        let ty = Type::int(size as u32 * 8);
        let mut builder = self.before(call);
        let mut difference = cx.zero(ty);
        for offset in std::iter::once(0).chain((length > size).then(|| length - size)) {
            let [left, right] = [left, right].map(|pointer| {
                let pointer = builder.offset(pointer, offset as i64);
                builder.load(ty, pointer, Align::ONE).into()
            });
            let here = builder.binary(Op::Xor, left, right);
            difference = builder.binary(Op::Or, here, difference);
        }
        let differs = builder.compare(IntPredicate::Ne, difference, cx.zero(ty));
        Some(builder.resize(differs, Type::I32, false))
    }
}
