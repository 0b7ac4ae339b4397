//! Makes instructions at one point, folding those whose operands are constants.

use limpid_ir::*;

use crate::fold;

pub(crate) struct Builder<'e, 'a> {
    pub editor: &'e mut Editor<'a>,
    next: Inst,
}

impl<'e, 'a> Builder<'e, 'a> {
    /// Inserts before `next`, with its location.
    pub fn before(editor: &'e mut Editor<'a>, next: Inst) -> Self {
        Self { editor, next }
    }

    pub fn at_end(editor: &'e mut Editor<'a>, block: Block) -> Self {
        Self { next: editor.terminator(block), editor }
    }

    pub fn operation(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Value {
        let is_constant = operands.iter().all(|operand| operand.is_constant());
        let folded = is_constant.then(|| fold::operation(self.editor.cx, self.editor, op, ty, operands)).flatten();
        folded.unwrap_or_else(|| self.editor.insert(self.next, op, ty, flags, operands).into())
    }

    pub fn binary(&mut self, op: Op, left: Value, right: Value) -> Value {
        self.flagged(op, Flags::empty(), left, right)
    }

    pub fn flagged(&mut self, op: Op, flags: Flags, left: Value, right: Value) -> Value {
        let is_identity = match op {
            Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::LShr | Op::AShr => self.editor.cx.is_zero(right),
            Op::Mul | Op::UDiv => self.editor.cx.as_unsigned(right) == Some(1),
            _ => false,
        };
        if is_identity { left } else { self.operation(op, self.editor.value_type(left), flags, &[left, right]) }
    }

    pub fn with_constant(&mut self, op: Op, left: Value, right: i64) -> Value {
        self.binary(op, left, self.editor.cx.signed_int(self.editor.value_type(left), right))
    }

    pub fn compare(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        let ty = self.editor.cx.with_scalar_type(self.editor.value_type(left), Type::I1);
        self.operation(Op::ICmp(predicate), ty, Flags::empty(), &[left, right])
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.operation(Op::Select, self.editor.value_type(if_true), Flags::empty(), &[condition, if_true, if_false])
    }

    pub fn cast(&mut self, op: Op, value: Value, ty: Type) -> Value {
        if self.editor.value_type(value) == ty { value } else { self.operation(op, ty, Flags::empty(), &[value]) }
    }

    /// Truncates or extends an integer.
    pub fn resize(&mut self, value: Value, ty: Type, signed: bool) -> Value {
        let extension = if signed { Op::SExt } else { Op::ZExt };
        self.cast(
            if self.editor.value_type(value).int_bits() > ty.int_bits() { Op::Trunc } else { extension },
            value,
            ty,
        )
    }

    /// Reads the low bytes of `value` as `ty`, padding with zeros. Both types must satisfy [`is_reinterpretable`].
    pub fn reinterpret(&mut self, value: Value, ty: Type) -> Value {
        let (cx, source) = (self.editor.cx, self.editor.value_type(value));
        if source == ty || (cx.bits_of(source) == cx.bits_of(ty) && !source.is_pointer() && !ty.is_pointer()) {
            return self.cast(Op::BitCast, value, ty);
        }
        let bits = self.cast(
            if source.is_pointer() { Op::PtrToInt } else { Op::BitCast },
            value,
            Type::int(cx.bits_of(source) as u32),
        );
        let resized = self.resize(bits, Type::int(cx.bits_of(ty) as u32), false);
        self.cast(if ty.is_pointer() { Op::IntToPtr } else { Op::BitCast }, resized, ty)
    }

    /// The value of type `ty` that lies `offset` bytes into `value`.
    pub fn extract_bytes(&mut self, value: Value, offset: u64, ty: Type) -> Value {
        let (cx, source) = (self.editor.cx, self.editor.value_type(value));
        let (size, whole) = (cx.store_size_of(ty), cx.store_size_of(source));
        let is_lane = data_element_size(ty).is_some() && offset.is_multiple_of(size) && whole.is_multiple_of(size);
        if cx.as_vector(source).is_some() && is_lane && size < whole {
            let lanes = self.cast(Op::BitCast, value, cx.vector_type(ty, (whole / size) as u32));
            return self.operation(
                Op::ExtractElement,
                ty,
                Flags::empty(),
                &[lanes, cx.int(Type::I64, (offset / size).into())],
            );
        }
        if offset == 0 {
            return self.reinterpret(value, ty);
        }
        let bits = self.reinterpret(value, Type::int(whole as u32 * 8));
        let shifted = self.with_constant(Op::LShr, bits, offset as i64 * 8);
        self.reinterpret(shifted, ty)
    }

    /// A value of type `ty` whose every byte is `byte`.
    pub fn repeat_byte(&mut self, byte: Value, ty: Type) -> Value {
        let cx = self.editor.cx;
        if cx.is_zero(byte) {
            return cx.zero(ty);
        }
        let size = cx.store_size_of(ty);
        let wide = Type::int(size as u32 * 8);
        let extended = self.resize(byte, wide, false);
        let repeated =
            self.binary(Op::Mul, extended, cx.wide_int(wide, &vec![u64::MAX / 255; size.div_ceil(8) as usize]));
        self.reinterpret(repeated, ty)
    }

    pub fn offset(&mut self, pointer: Value, bytes: i64) -> Value {
        if bytes == 0 { pointer } else { self.advance(pointer, self.editor.cx.signed_int(Type::I64, bytes)) }
    }

    /// `pointer` plus a number of bytes.
    pub fn advance(&mut self, pointer: Value, bytes: Value) -> Value {
        self.operation(Op::Gep(Type::I8), self.editor.value_type(pointer), Flags::empty(), &[pointer, bytes])
    }

    pub fn load(&mut self, ty: Type, pointer: Value, align: Align) -> Inst {
        self.editor.insert(self.next, Op::Load(Access::plain(align)), ty, Flags::empty(), &[pointer])
    }

    pub fn store(&mut self, value: Value, pointer: Value, align: Align) -> Inst {
        self.editor.insert(self.next, Op::Store(Access::plain(align)), Type::VOID, Flags::empty(), &[value, pointer])
    }

    pub fn intrinsic(&mut self, which: Intrinsic, overloads: &[Type], result: Type, arguments: &[Value]) -> Value {
        let params: Vec<Type> = arguments.iter().map(|&argument| self.editor.value_type(argument)).collect();
        let (op, callee) = self.editor.cx.intrinsic_call(which, overloads, result, &params);
        self.operation(op, result, Flags::empty(), &[&[callee], arguments].concat())
    }

    /// A memcpy or memmove from the pointer `source`, or a memset to the byte `source`.
    pub fn block_operation(&mut self, which: Intrinsic, target: Value, source: Value, length: Value) {
        let types = [target, source, length].map(|operand| self.editor.value_type(operand));
        let overloads = if which == Intrinsic::Memset { &[types[0], types[2]][..] } else { &types };
        self.intrinsic(which, overloads, Type::VOID, &[target, source, length, Value::FALSE]);
    }

    pub fn lifetime(&mut self, marker: Intrinsic, slot: Inst) {
        self.intrinsic(marker, &[self.editor.ty(slot)], Type::VOID, &[slot.into()]);
    }
}

/// Adds a stack slot to the entry block.
pub(crate) fn new_slot(editor: &mut Editor<'_>, ty: Type, align: Align) -> Inst {
    let (first, one) = (editor.first_insertion_point(editor.entry()), editor.cx.int(Type::I32, 1));
    let slot = editor.insert(first, Op::Alloca(align, ty), Type::PTR, Flags::empty(), &[one]);
    editor.set_loc(slot, None);
    slot
}

/// Whether a value of `ty` can pass through an integer and back.
pub(crate) fn is_reinterpretable(cx: &Context, ty: Type) -> bool {
    match cx.compound(ty) {
        Some(&Compound::Vector { element, length, scalable: false }) => {
            data_element_size(element).is_some() && length <= 64
        }
        Some(_) => false,
        None => ty == Type::PTR || ty.is_float() || ty.int_bits().is_some_and(|width| width <= 128),
    }
}

/// The alignment that a call promises for argument `index`.
pub(crate) fn argument_align(editor: &Editor<'_>, call: Inst, index: usize) -> Align {
    let attrs = editor.op(call).call_site().map(|site| editor.cx.attrs(editor.cx.call_site(site).attrs));
    attrs.and_then(|attrs| Align::from_bytes(attrs.param(index).int(AttrKind::Align)?)).unwrap_or(Align::ONE)
}
