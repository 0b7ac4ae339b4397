//! Values that move by a constant in each iteration of a loop.

use limpid_analysis::{Loop, MemoryRef};
use limpid_ir::*;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

const MAX_TERMS: usize = 6;

/// An extension that moves as its operand does only while the operand does not wrap.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Extension {
    pub inst: Inst,
    pub step: i64,
    /// Whether wrapping would give poison.
    pub is_promised: bool,
}

/// `terms + constant + step * iteration`, modulo the width of its type.
#[derive(Clone, Default)]
pub(super) struct Linear {
    /// Values as they are in the first iteration, with their factors.
    terms: SmallVec<[(Value, i64); 3]>,
    pub constant: i64,
    pub step: i64,
    /// Those of `nsw` and `nuw` that every operation behind it has.
    promises: Flags,
    pub extensions: SmallVec<[Extension; 1]>,
}

impl Linear {
    fn term(value: Value, step: i64, promises: Flags) -> Linear {
        Linear { terms: smallvec![(value, 1)], step, promises, ..Linear::default() }
    }

    /// Whether the two always differ by the difference of their constants.
    pub fn is_parallel_to(&self, other: &Linear) -> bool {
        self.step == other.step
            && self.terms.len() == other.terms.len()
            && self.terms.iter().all(|term| other.terms.contains(term))
    }

    fn plus(mut self, other: &Linear, factor: i64) -> Linear {
        for &(value, own) in &other.terms {
            match self.terms.iter_mut().find(|term| term.0 == value) {
                Some(term) => term.1 = term.1.wrapping_add(own.wrapping_mul(factor)),
                None => self.terms.push((value, own.wrapping_mul(factor))),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        self.step = self.step.wrapping_add(other.step.wrapping_mul(factor));
        self.promises &= other.promises;
        let new = other.extensions.iter().filter(|extension| !self.extensions.contains(extension));
        self.extensions.extend(new.copied().collect::<SmallVec<[_; 1]>>());
        self
    }
}

/// The linear forms of a loop's values.
pub(super) struct Linears<'c> {
    the_loop: Loop<'c>,
    known: FxHashMap<Inst, Linear>,
    /// Invariant strides, each with the value at which its array is contiguous. Vector code runs only if they have it.
    pub strides: Vec<(Value, i64)>,
}

fn is_extension(editor: &Editor<'_>, value: Value) -> bool {
    value.as_inst().is_some_and(|inst| matches!(editor.op(inst), Op::SExt | Op::ZExt))
}

/// The invariant that scales the index of `access`, with the value that makes it step by one element.
fn symbolic_stride(editor: &Editor<'_>, the_loop: Loop<'_>, access: Inst) -> Option<(Value, i64)> {
    let memory = MemoryRef::of(editor.cx, editor, access)?;
    let step = memory.base.as_inst().filter(|&step| !the_loop.is_invariant(editor, step.into()))?;
    let (Op::Gep(element), &[_, index]) = (editor.op(step), editor.operands(step)) else { return None };
    let mut product = index.as_inst()?;
    for _ in 0..3 {
        let varying = editor.operands(product).iter().position(|&operand| !the_loop.is_invariant(editor, operand))?;
        match (editor.op(product), editor.operands(product)) {
            (Op::Mul, operands) => {
                let stride = Some(operands[1 - varying])
                    .filter(|&stride| !stride.is_constant() && the_loop.is_invariant(editor, stride))?;
                return Some((stride, (memory.size? / editor.cx.size_of(element).max(1)) as i64))
                    .filter(|guess| guess.1 > 0);
            }
            (Op::Add, operands) => product = operands[varying].as_inst()?,
            _ => return None,
        }
    }
    None
}

impl<'c> Linears<'c> {
    pub fn of(editor: &Editor<'_>, the_loop: Loop<'c>) -> Self {
        let mut linears = Linears { the_loop, known: FxHashMap::default(), strides: Vec::new() };
        for guess in the_loop.insts(editor).filter_map(|inst| symbolic_stride(editor, the_loop, inst)) {
            // A factor of an `int` index is more often the length of a row than a stride of one.
            if editor.value_type(guess.0) == Type::I64
                && !is_extension(editor, guess.0)
                && linears.strides.iter().all(|known| known.0 != guess.0)
            {
                linears.strides.push(guess);
            }
        }
        for inst in the_loop.insts(editor) {
            let ty = editor.ty(inst);
            let is_tracked = ty == Type::PTR || ty.int_bits().is_some_and(|bits| (8..=64).contains(&bits));
            if let Some(mut linear) = is_tracked.then(|| linears.compute(editor, inst)).flatten() {
                let wrapped = sign_extend(linear.step as u128, editor.cx.bits_of(ty) as u32) as i64;
                if wrapped != linear.step {
                    (linear.step, linear.promises) = (wrapped, Flags::empty());
                }
                if linear.terms.len() <= MAX_TERMS && linear.extensions.len() <= MAX_TERMS {
                    linears.known.insert(inst, linear);
                }
            }
        }
        linears
    }

    pub fn has(&self, inst: Inst) -> bool {
        self.known.contains_key(&inst)
    }

    pub fn get(&self, editor: &Editor<'_>, value: Value) -> Option<Linear> {
        let exact = Flags::NSW | Flags::NUW;
        if let Some(constant) = editor.cx.as_signed(value) {
            return Some(Linear { constant, promises: exact, ..Linear::default() });
        } else if !self.the_loop.is_invariant(editor, value) {
            return self.known.get(&value.as_inst()?).cloned();
        }
        let is_pointer = editor.value_type(value) == Type::PTR;
        let (base, constant) =
            if is_pointer { limpid_analysis::strip_offsets(editor.cx, editor, value) } else { (value, 0) };
        Some(Linear { constant, ..Linear::term(base, 0, exact) })
    }

    fn compute(&self, editor: &Editor<'_>, inst: Inst) -> Option<Linear> {
        let (cx, op, flags, operands) = (editor.cx, editor.op(inst), editor.flags(inst), editor.operands(inst));
        let operand = |index: usize| self.get(editor, operands[index]);
        // A negative constant is a huge one to `nuw`.
        let promised =
            |flags: Flags, constant: i64| flags & if constant < 0 { Flags::NSW } else { Flags::NSW | Flags::NUW };
        let start = |promises| Linear { promises, ..Linear::default() };
        Some(match op {
            Op::Phi => {
                let induction = self.the_loop.induction(cx, editor, inst)?;
                Linear::term(inst.into(), induction.step, promised(editor.flags(induction.next), induction.step))
            }
            Op::Add | Op::Sub => {
                start(promised(flags, 0)).plus(&operand(0)?, 1).plus(&operand(1)?, if op == Op::Add { 1 } else { -1 })
            }
            Op::Mul => {
                let guess = |side: usize| {
                    self.strides.iter().find(|guess| guess.0 == operands[side]).map(|guess| (side, guess.1))
                };
                let (side, factor) =
                    cx.as_signed(operands[1]).map(|factor| (1, factor)).or_else(|| guess(0).or(guess(1)))?;
                start(promised(flags, factor)).plus(&operand(1 - side)?, factor)
            }
            Op::Shl => {
                let count =
                    cx.as_unsigned(operands[1]).filter(|&count| count + 1 < cx.bits_of(editor.ty(inst)).into())?;
                start(promised(flags, 0)).plus(&operand(0)?, 1 << count)
            }
            Op::Trunc => start(promised(flags, 0)).plus(&operand(0)?, 1),
            Op::PtrToInt if editor.ty(inst) == Type::I64 => start(Flags::empty()).plus(&operand(0)?, 1),
            Op::SExt | Op::ZExt => {
                let narrow = operand(0).filter(|narrow| narrow.step.unsigned_abs() < 1 << 24)?;
                let as_signed = op == Op::SExt || flags.contains(Flags::NNEG);
                let is_promised = (as_signed && narrow.promises.contains(Flags::NSW))
                    || (op == Op::ZExt && narrow.promises.contains(Flags::NUW));
                let mut wide = Linear::term(inst.into(), narrow.step, Flags::NSW);
                wide.extensions = narrow.extensions;
                wide.extensions.push(Extension { inst, step: narrow.step, is_promised });
                wide
            }
            Op::Gep(element) => match *operands {
                [_, index] if editor.value_type(index) == Type::I64 && cx.as_vector(element).is_none() => {
                    start(Flags::empty()).plus(&operand(0)?, 1).plus(&operand(1)?, cx.size_of(element) as i64)
                }
                _ => return None,
            },
            _ => return None,
        })
    }
}
