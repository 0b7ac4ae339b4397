//! Calls: hints, block operations, and calls without effects.

use limpid_analysis::{CallAttrs, Effects, MemoryRef, Range, underlying_pointer};
use limpid_ir::*;

use super::{Outcome, Simplifier};
use crate::build::argument_align;
use crate::{fold, hints};

impl Simplifier<'_, '_> {
    pub(super) fn visit_call(&mut self, call: Inst, intrinsic: Intrinsic, block: Block) -> Outcome {
        let argument = self.editor.operands(call).get(1).copied().unwrap_or(Value::FALSE);
        let simpler = match intrinsic {
            Intrinsic::Expect | Intrinsic::ExpectWithProbability => Some(hints::lower_expectation(self.editor, call)),
            Intrinsic::IsConstant | Intrinsic::ObjectSize => hints::answer_query(self.editor, call, false),
            Intrinsic::Memcpy | Intrinsic::Memmove | Intrinsic::Memset => {
                return self.visit_block_operation(call, intrinsic);
            }
            Intrinsic::Assume => {
                self.cut_refuted_edges(call, block);
                self.assumptions.assume(self.cx, self.editor, argument, true);
                return match argument {
                    Value::FALSE => Outcome::Unreachable(call),
                    Value::TRUE => Outcome::Erased,
                    _ => Outcome::Kept,
                };
            }
            Intrinsic::None => match self.simplify_library_call(call) {
                Some(outcome) => return outcome,
                None => None,
            },
            _ => self.simplify_integer(call),
        };
        if let Some(value) = simpler {
            return Outcome::Replaced(value);
        }
        let Some(attrs) = CallAttrs::of(self.cx, self.editor, call) else { return Outcome::Kept };
        if attrs.has(AttrKind::NoReturn) && !self.editor.flags(call).contains(Flags::MUSTTAIL) {
            let next = self.editor.next_inst(call).filter(|&next| self.editor.op(next) != Op::Unreachable);
            return next.map_or(Outcome::Kept, Outcome::Unreachable);
        }
        let ty = self.editor.ty(call);
        if ty.is_int()
            && !self.editor.flags(call).contains(Flags::MUSTTAIL)
            && let Some(result) = self.facts().range(call.into()).and_then(Range::as_constant)
        {
            self.editor.replace_uses(call, self.cx.int(ty, result.into()));
        }
        let effects = Effects::of(self.cx, self.editor, call);
        let has_identity = attrs.has(AttrKind::Convergent)
            || attrs.result_has(AttrKind::NoAlias)
            || self.editor.ty(call) == Type::TOKEN;
        if effects.intersects(Effects::WRITES) || has_identity || self.editor.flags(call).contains(Flags::MUSTTAIL) {
            return Outcome::Kept;
        }
        match self.earlier_equal(call, block) {
            Some(earlier) if !effects.intersects(Effects::READS) || self.nothing_written_since(earlier, call) => {
                Outcome::Duplicate(earlier)
            }
            _ => Outcome::Kept,
        }
    }

    fn visit_block_operation(&mut self, call: Inst, which: Intrinsic) -> Outcome {
        let &[_, target, source, length, Value::FALSE] = self.editor.operands(call) else { return Outcome::Kept };
        if self.cx.is_zero(length) || target == source || self.cx.is_undef_or_poison(source) {
            return Outcome::Erased;
        }
        if let Some(size @ (1 | 2 | 4 | 8)) = self.cx.as_signed(length) {
            let ty = Type::int(size as u32 * 8);
            let aligns = [0, 1].map(|index| argument_align(self.editor, call, index));
            let mut builder = self.before(call);
            let value = if which == Intrinsic::Memset {
                builder.repeat_byte(source, ty)
            } else {
                builder.load(ty, source, aligns[1]).into()
            };
            builder.store(value, target, aligns[0]);
            return Outcome::Erased;
        }
        if !self.forwards_memory {
            return Outcome::Kept;
        }
        let (Some(written), read) =
            (MemoryRef::of(self.cx, self.editor, call), MemoryRef::source_of(self.cx, self.editor, call))
        else {
            return Outcome::Kept;
        };
        self.note_block_write(&written);
        let Some(read) = read else { return Outcome::Kept };
        let reads_constant =
            fold::constant_initializer(self.cx, underlying_pointer(self.cx, self.editor, source)).is_some();
        if which == Intrinsic::Memmove && (reads_constant || !self.aliases.may_alias(self.editor, &written, &read)) {
            self.before(call).block_operation(Intrinsic::Memcpy, target, source, length);
            return Outcome::Erased;
        }
        self.forward_copy(call, &written, &read)
    }
}
