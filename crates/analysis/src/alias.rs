//! Which accesses can touch the same memory.
//!
//! Two pointers are compared as of one moment, so a value that both are computed from must not be
//! redefined between the two accesses.

use limpid_ir::*;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::type_aliasing::{is_scalar_tag, tags_may_alias};
use crate::{CallAttrs, Effects, Facts};

const MAX_GEP_CHAIN: usize = 16;

/// An attribute that the optimizer puts, while it runs, on a variable whose address is never stored or passed.
pub const UNALIASED: &str = "limpid-unaliased";

/// One step of address arithmetic: the source type, and the pointer with its indices.
#[inline]
fn gep_parts<'a>(cx: &'a Context, func: &'a Function, pointer: Value) -> Option<(Type, &'a [Value])> {
    let (op, operands) = match pointer.as_inst() {
        Some(inst) => {
            return if let Op::Gep(source) = func.op(inst) { Some((source, func.operands(inst))) } else { None };
        }
        None if pointer.as_global().is_some() => return None,
        None => match cx.constant(pointer)? {
            Constant::Expr(expr) => (expr.op, &expr.operands[..]),
            _ => return None,
        },
    };
    if let Op::Gep(source) = op { Some((source, operands)) } else { None }
}

/// Splits `pointer` into a base and a constant number of bytes.
#[inline]
pub fn strip_offsets(cx: &Context, func: &Function, mut pointer: Value) -> (Value, i64) {
    let mut total = 0i64;
    for _ in 0..MAX_GEP_CHAIN {
        let Some((source, operands)) = gep_parts(cx, func, pointer) else { break };
        let mut is_constant = true;
        let offset = match *operands {
            [_, index] if source == Type::I8 || !index.is_constant() => cx.as_signed(index),
            _ => Some(cx.gep_offset(source, &operands[1..], |_, _| is_constant = false)),
        };
        let Some(offset) = offset.filter(|_| is_constant) else { break };
        (pointer, total) = (operands[0], total.wrapping_add(offset));
    }
    (pointer, total)
}

/// `pointer` without any address arithmetic.
#[inline]
pub fn underlying_pointer(cx: &Context, func: &Function, mut pointer: Value) -> Value {
    for _ in 0..MAX_GEP_CHAIN {
        let Some((_, operands)) = gep_parts(cx, func, pointer) else { break };
        pointer = operands[0];
    }
    pointer
}

/// Whether `size` bytes at `pointer` can be loaded with `align` anywhere in the function.
pub fn is_dereferenceable(cx: &Context, func: &Function, pointer: Value, size: u64, align: Align) -> bool {
    let (base, offset) = strip_offsets(cx, func, pointer);
    let extent = || match (base.as_inst(), base.as_global()) {
        (Some(inst), _) => match func.op(inst) {
            Op::Alloca(align, ty) => {
                Some((cx.size_of(ty).checked_mul(cx.as_unsigned(func.operand(inst, 0))? as u64)?, align))
            }
            Op::Param => {
                let attrs = cx.function_attrs(func.global()).param(inst.index());
                let size =
                    attrs.int(AttrKind::Dereferenceable).or(attrs.ty(AttrKind::ByVal).map(|ty| cx.size_of(ty)))?;
                Some((size, attrs.int(AttrKind::Align).and_then(Align::from_bytes).unwrap_or(Align::ONE)))
            }
            _ => None,
        },
        (_, Some(global)) => {
            let data = cx.global(global);
            let is_opaque = cx.as_struct(data.value_type).is_some_and(|definition| definition.opaque);
            data.as_variable().filter(|_| data.linkage != Linkage::ExternWeak && !is_opaque)?;
            Some((cx.size_of(data.value_type), data.align.unwrap_or(Align::ONE)))
        }
        _ => None,
    };
    let fits = |limit| u64::try_from(offset).is_ok_and(|start| start.saturating_add(size) <= limit);
    extent().is_some_and(|(limit, known)| fits(limit) && known.at_offset(offset as u64) >= align)
}

/// The bytes that an access touches.
#[derive(Clone, Copy, Debug)]
pub struct MemoryRef {
    pub base: Value,
    pub offset: i64,
    /// `None` for any bytes of the object, before or after the pointer.
    pub size: Option<u64>,
    /// `base` without its variable offsets.
    pub root: Value,
    pub type_tag: Option<Md>,
}

impl MemoryRef {
    #[inline]
    pub fn new(cx: &Context, func: &Function, pointer: Value, size: Option<u64>) -> MemoryRef {
        let (base, offset) = strip_offsets(cx, func, pointer);
        MemoryRef { base, offset, size, root: underlying_pointer(cx, func, base), type_tag: None }
    }

    /// What a load reads, or what a store, memset, memcpy or memmove writes.
    #[inline]
    pub fn of(cx: &Context, func: &Function, inst: Inst) -> Option<MemoryRef> {
        let (pointer, ty) = match (func.op(inst), func.operands(inst)) {
            (Op::Load(_), &[pointer]) => (pointer, func.ty(inst)),
            (Op::Store(_), &[value, pointer]) => (pointer, func.type_of(cx, value)),
            (Op::Call(intrinsic, _), _) if (Intrinsic::Memcpy..=Intrinsic::MemsetInline).contains(&intrinsic) => {
                return Some(MemoryRef::of_block_operand(cx, func, inst, 1));
            }
            _ => return None,
        };
        let is_scalable = matches!(cx.compound(ty), Some(Compound::Vector { scalable: true, .. }));
        let size = (!is_scalable).then(|| cx.store_size_of(ty));
        Some(MemoryRef {
            type_tag: cx.attachment(func.attachments(inst), MdKind::TBAA),
            ..MemoryRef::new(cx, func, pointer, size)
        })
    }

    /// What a memcpy or memmove reads.
    pub fn source_of(cx: &Context, func: &Function, inst: Inst) -> Option<MemoryRef> {
        matches!(func.op(inst), Op::Call(Intrinsic::Memcpy | Intrinsic::MemcpyInline | Intrinsic::Memmove, _))
            .then(|| MemoryRef::of_block_operand(cx, func, inst, 2))
    }

    fn of_block_operand(cx: &Context, func: &Function, call: Inst, index: usize) -> MemoryRef {
        let size = cx.as_signed(func.operand(call, 3)).and_then(|size| size.try_into().ok());
        MemoryRef::new(cx, func, func.operand(call, index), size)
    }

    /// How far into `self` the bytes of `inner` start, if they all lie within it.
    #[inline]
    pub fn position_of(&self, inner: &MemoryRef) -> Option<u64> {
        let start = u64::try_from(inner.offset.checked_sub(self.offset)?).ok()?;
        (self.base == inner.base && start.checked_add(inner.size?)? <= self.size?).then_some(start)
    }
}

/// What a function does with a pointer and all that it derives from it.
#[derive(Clone, Copy)]
pub struct PointerUsage {
    /// Whether code that was not handed the pointer may come to access its memory.
    pub escapes: bool,
    /// Whether a function is handed the pointer, if only for the length of the call.
    pub is_lent: bool,
    pub access: Effects,
}

impl PointerUsage {
    pub fn of(editor: &Editor<'_>, root: Inst) -> PointerUsage {
        Self::of_uses(editor, editor.uses(root))
    }

    /// What happens to a pointer through these of its uses.
    pub fn of_uses(editor: &Editor<'_>, uses: impl Iterator<Item = Use>) -> PointerUsage {
        const MAX_USES: usize = 400;
        let escaping = PointerUsage { escapes: true, is_lent: true, access: Effects::ARGS };
        let (mut access, mut is_lent, mut budget) = (Effects::empty(), false, 0..MAX_USES);
        let mut pending: SmallVec<[Use; 16]> = uses.take(MAX_USES + 1).collect();
        let mut joins: SmallVec<[Inst; 8]> = SmallVec::new();
        while let Some(Use { user, index }) = pending.pop() {
            match editor.op(user) {
                _ if budget.next().is_none() || editor.flags(user).contains(Flags::VOLATILE) => return escaping,
                Op::Load(_) => access |= Effects::READS_ARGS,
                Op::Store(_) if index == 1 => access |= Effects::WRITES_ARGS,
                Op::Gep(_) if editor.ty(user).is_pointer() => pending.extend(editor.uses(user)),
                Op::Phi | Op::Select if joins.contains(&user) => {}
                Op::Phi | Op::Select => {
                    joins.push(user);
                    pending.extend(editor.uses(user));
                }
                Op::ICmp(_) | Op::Call(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, _) => {}
                Op::Call(intrinsic, _) if (Intrinsic::Memcpy..=Intrinsic::MemsetInline).contains(&intrinsic) => {
                    access |= if index == 1 { Effects::WRITES_ARGS } else { Effects::READS_ARGS };
                }
                _ => {
                    let is_argument = |_: &_| (1..=editor.call_args(editor.cx, user).len()).contains(&index);
                    match CallAttrs::of(editor.cx, editor, user).filter(is_argument) {
                        Some(attrs) if !attrs.may_capture(index - 1) => {
                            is_lent = true;
                            access |= attrs.param_access(index - 1) & Effects::of(editor.cx, editor, user);
                        }
                        _ => return escaping,
                    }
                }
            }
        }
        PointerUsage { escapes: false, is_lent, access }
    }
}

/// Where a pointer without offsets comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// An alloca, a fresh allocation, or a `noalias` or `byval` parameter.
    Local(Inst),
    Global,
    Param,
    /// Memory, a call or an integer, none of which can yield a local object that does not escape.
    Outside,
    Unknown,
}

/// Answers alias queries for one function. It stays valid while no pointer gains a new way to escape.
#[derive(Default)]
pub struct AliasAnalysis {
    escapes: FxHashMap<Inst, bool>,
    joins: FxHashMap<Inst, Sources>,
    type_pairs: FxHashMap<(Md, Md), bool>,
}

impl AliasAnalysis {
    /// Whether anything but this function's own uses of `object` can reach it.
    pub fn escapes(&mut self, editor: &Editor<'_>, object: Inst) -> bool {
        *self.escapes.entry(object).or_insert_with(|| PointerUsage::of(editor, object).escapes)
    }

    /// Whether `memory` lies in an object that only this function can reach.
    pub fn is_private(&mut self, editor: &Editor<'_>, memory: &MemoryRef) -> bool {
        matches!(origin(editor, memory.root), Origin::Local(object) if !self.escapes(editor, object))
    }

    pub fn may_alias(&mut self, editor: &Editor<'_>, first: &MemoryRef, second: &MemoryRef) -> bool {
        if first.base == second.base {
            let distance = i128::from(first.offset.wrapping_sub(second.offset));
            return may_overlap((distance, distance), first, second);
        }
        if let (Some(a), Some(b)) = (first.type_tag, second.type_tag)
            && a != b
            && !*self.type_pairs.entry((a, b)).or_insert_with(|| tags_may_alias(editor.cx, a, b))
        {
            return false;
        }
        if first.root == second.root {
            return indexed_may_overlap(editor, first, second);
        }
        let [firsts, seconds] = [first.root, second.root].map(|root| self.sources(editor, root));
        firsts.iter().any(|&a| seconds.iter().any(|&b| self.roots_may_alias(editor, a, b)))
    }

    fn sources(&mut self, editor: &Editor<'_>, root: Value) -> Sources {
        match root.as_inst().filter(|&join| matches!(editor.op(join), Op::Phi | Op::Select)) {
            Some(join) => self.joins.entry(join).or_insert_with(|| look_through_joins(editor, root)).clone(),
            None => smallvec![root],
        }
    }

    fn roots_may_alias(&mut self, editor: &Editor<'_>, a: Value, b: Value) -> bool {
        match (origin(editor, a), origin(editor, b)) {
            _ if a == b => true,
            (Origin::Unknown, _) | (_, Origin::Unknown) => true,
            (Origin::Local(object), Origin::Outside) | (Origin::Outside, Origin::Local(object)) => {
                self.escapes(editor, object)
            }
            (Origin::Local(_), _) | (_, Origin::Local(_)) | (Origin::Global, Origin::Global) => false,
            _ => ![a, b].into_iter().any(|root| is_unaliased(editor.cx, root)),
        }
    }

    /// Whether `inst`, which has `effects`, may do to `memory` any of `wanted`: reads, writes or both.
    pub fn may_access(
        &mut self,
        editor: &Editor<'_>,
        inst: Inst,
        effects: Effects,
        memory: &MemoryRef,
        wanted: Effects,
    ) -> bool {
        let (cx, effects) = (editor.cx, effects & wanted);
        // Only a character type or `int` may access `errno`, and a wider access with a type tag is neither.
        let misses_errno = || {
            memory.size > Some(4)
                && memory.type_tag.is_some_and(|tag| is_scalar_tag(cx, tag))
                && CallAttrs::of(cx, editor, inst).is_some_and(CallAttrs::reaches_only_errno)
        };
        if effects.intersects(Effects::OTHER) && !self.is_private(editor, memory) && !misses_errno() {
            return true;
        }
        if !effects.intersects(Effects::ARGS) {
            return false;
        }
        if let Some(accessed) = MemoryRef::of(cx, editor, inst) {
            let source = MemoryRef::source_of(cx, editor, inst);
            return ((source.is_none() || effects.contains(Effects::WRITES_ARGS))
                && self.may_alias(editor, &accessed, memory))
                || (effects.contains(Effects::READS_ARGS)
                    && source.is_some_and(|source| self.may_alias(editor, &source, memory)));
        }
        let attrs = CallAttrs::of(cx, editor, inst);
        let operands = editor.operands(inst).iter().skip(usize::from(attrs.is_some()));
        operands.enumerate().any(|(index, &operand)| {
            let ty = editor.value_type(operand);
            if !ty.is_pointer() {
                return cx.scalar_type(ty).is_pointer();
            }
            attrs.is_none_or(|attrs| attrs.param_access(index).intersects(effects))
                && self.may_alias(editor, &MemoryRef::new(cx, editor, operand, None), memory)
        })
    }
}

fn is_unaliased(cx: &Context, root: Value) -> bool {
    root.as_global()
        .and_then(|global| cx.global(global).as_variable())
        .is_some_and(|variable| variable.attrs.string(UNALIASED).is_some())
}

fn origin(editor: &Editor<'_>, root: Value) -> Origin {
    let Some(inst) = root.as_inst() else {
        let is_object =
            |global| matches!(editor.cx.global(global).kind, GlobalKind::Variable(_) | GlobalKind::Function(_));
        return match root.as_global() {
            Some(global) if is_object(global) => Origin::Global,
            // A chain of constant offsets that was too long to follow may still lead to any global.
            None if gep_parts(editor.cx, editor, root).is_some() => Origin::Unknown,
            _ => Origin::Param,
        };
    };
    match editor.op(inst) {
        Op::Alloca(..) => Origin::Local(inst),
        Op::Param => {
            let attrs = editor.cx.function_attrs(editor.global()).param(inst.index());
            if attrs.has(AttrKind::NoAlias) || attrs.has(AttrKind::ByVal) { Origin::Local(inst) } else { Origin::Param }
        }
        Op::Call(Intrinsic::None, _) | Op::Invoke(_) => {
            let is_fresh =
                CallAttrs::of(editor.cx, editor, inst).is_some_and(|attrs| attrs.result_has(AttrKind::NoAlias));
            if is_fresh { Origin::Local(inst) } else { Origin::Outside }
        }
        Op::Load(_) | Op::IntToPtr | Op::ExtractValue | Op::Call(Intrinsic::ThreadLocalAddress, _) => Origin::Outside,
        _ => Origin::Unknown,
    }
}

type Sources = SmallVec<[Value; 3]>;

/// The few roots that a web of phis and selects draws on, or else `root` itself.
fn look_through_joins(editor: &Editor<'_>, root: Value) -> Sources {
    const MAX_SEEN: usize = 32;
    let mut seen: SmallVec<[Value; MAX_SEEN]> = smallvec![root];
    let (mut next, mut sources) = (0, Sources::new());
    while let Some(&value) = seen.get(next) {
        next += 1;
        let inputs = match value.as_inst().map(|inst| (editor.op(inst), editor.operands(inst))) {
            Some((Op::Phi, inputs)) => inputs,
            Some((Op::Select, inputs)) => &inputs[1..],
            _ if editor.cx.is_undef_or_poison(value) => continue,
            _ if sources.len() == sources.inline_size() => return smallvec![root],
            _ => {
                sources.push(value);
                continue;
            }
        };
        for &input in inputs {
            let input = underlying_pointer(editor.cx, editor, input);
            if seen.len() == MAX_SEEN || inputs.len() > MAX_SEEN {
                return smallvec![root];
            } else if !seen.contains(&input) {
                seen.push(input);
            }
        }
    }
    sources
}

/// Whether the accesses can overlap when `first` starts between these distances after `second`.
fn may_overlap((least, greatest): (i128, i128), first: &MemoryRef, second: &MemoryRef) -> bool {
    let (Some(first), Some(second)) = (first.size, second.size) else { return true };
    least < i128::from(second) && greatest > -i128::from(first)
}

/// Compares two accesses at variable offsets from one pointer.
fn indexed_may_overlap(editor: &Editor<'_>, first: &MemoryRef, second: &MemoryRef) -> bool {
    let cx = editor.cx;
    let mut distance = first.offset.wrapping_sub(second.offset);
    let mut terms: SmallVec<[(Value, i64); 4]> = SmallVec::new();
    for (mut pointer, sign) in [(first.base, 1i64), (second.base, -1)] {
        while let Some((source, operands)) = gep_parts(cx, editor, pointer).filter(|_| pointer != first.root) {
            let offset = cx.gep_offset(source, &operands[1..], |index, stride| {
                let stride = (stride as i64).wrapping_mul(sign);
                match terms.iter_mut().find(|term| term.0 == index) {
                    Some(term) => term.1 = term.1.wrapping_add(stride),
                    None => terms.push((index, stride)),
                }
            });
            (pointer, distance) = (operands[0], distance.wrapping_add(offset.wrapping_mul(sign)));
        }
    }
    terms.retain(|term| term.1 != 0);
    // Addresses wrap, so only a power of two in the strides survives as a period.
    if let Some(period) = terms.iter().map(|term| 1i128 << term.1.trailing_zeros()).min() {
        let phase = i128::from(distance).rem_euclid(period);
        if !may_overlap((phase, phase), first, second) && !may_overlap((phase - period, phase - period), first, second)
        {
            return false;
        }
    }
    let mut bounds = (i128::from(distance), i128::from(distance));
    for (index, stride) in terms {
        let Some(range) = Facts::new(cx, editor).range(index) else { return true };
        let (least, greatest) = range.bounds(true);
        let ends = (least * i128::from(stride), greatest * i128::from(stride));
        bounds = (bounds.0 + ends.0.min(ends.1), bounds.1 + ends.0.max(ends.1));
        if !crate::Range::fits(bounds, 62, true) {
            return true;
        }
    }
    may_overlap(bounds, first, second)
}
