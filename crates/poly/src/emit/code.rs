//! Writes structured code. Each pure operation is made once, in the outermost scope that has its operands.

use limpid_ir::*;
use limpid_presburger::{Affine, Constraint, Kind, Var};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::polynomial::Polynomial;
use crate::quantity::Quantity;

type Key = (Op, Type, Flags, SmallVec<[Value; 4]>);

struct Scope {
    /// The last block so far that runs whenever the scope does.
    block: Block,
    cached: Vec<Key>,
}

pub struct Code<'e, 'a> {
    pub editor: &'e mut Editor<'a>,
    pub cx: &'a Context,
    /// The source location of what is written next, if it has one.
    pub loc: Option<Loc>,
    /// The variables of the affine expressions, as 64-bit values.
    pub values: FxHashMap<Var, Value>,
    /// What the products written so far need in order not to overflow.
    pub provisos: Vec<Value>,
    scopes: Vec<Scope>,
    cache: FxHashMap<Key, Value>,
    depths: FxHashMap<Value, usize>,
    last_block: Block,
}

impl<'e, 'a> Code<'e, 'a> {
    /// Writes at the end of `block`.
    pub fn new(editor: &'e mut Editor<'a>, block: Block) -> Self {
        let (values, provisos, cache, depths) = Default::default();
        let scopes = vec![Scope { block, cached: Vec::new() }];
        Code { cx: editor.cx, editor, loc: None, values, provisos, scopes, cache, depths, last_block: block }
    }

    pub fn block(&self) -> Block {
        self.scopes[self.scopes.len() - 1].block
    }

    pub fn end(&self) -> Inst {
        self.editor.terminator(self.block())
    }

    pub fn new_block(&mut self) -> Block {
        self.last_block = self.editor.new_block(self.last_block);
        self.last_block
    }

    /// Goes on in `block`, which is laid out after everything so far.
    pub fn continue_in(&mut self, block: Block) {
        if block != self.last_block {
            self.editor.move_block_after(block, self.last_block);
        }
        self.last_block = block;
        self.scopes.last_mut().into_iter().for_each(|scope| scope.block = block);
    }

    pub fn enter(&mut self, block: Block) {
        self.scopes.push(Scope { block, cached: Vec::new() });
        self.continue_in(block);
    }

    pub fn leave(&mut self) {
        for key in self.scopes.pop().into_iter().flat_map(|scope| scope.cached) {
            self.cache.remove(&key);
        }
    }

    pub fn finish_block(&mut self, op: Op, operands: &[Value], targets: &[Block]) -> Inst {
        let terminator = self.editor.set_terminator(self.block(), op, operands, targets);
        self.locate(terminator);
        terminator
    }

    fn locate(&mut self, inst: Inst) {
        if self.loc.is_some() { self.editor.set_loc(inst, self.loc) } else { self.editor.drop_line(inst) }
    }

    /// Opens a scope that runs if `condition` is `wanted`. Returns the block that control goes to otherwise.
    pub fn begin_if(&mut self, condition: Value, wanted: bool) -> Block {
        let (then, join) = (self.new_block(), self.new_block());
        self.finish_block(Op::CondBr, &[condition], &if wanted { [then, join] } else { [join, then] });
        self.enter(then);
        join
    }

    /// Closes the scope of [`Code::begin_if`], and opens one in `otherwise`. Returns the block after both.
    pub fn begin_else(&mut self, otherwise: Block) -> Block {
        let join = self.new_block();
        self.finish_block(Op::Br, &[], &[join]);
        self.leave();
        self.enter(otherwise);
        join
    }

    pub fn end_if(&mut self, join: Block) {
        self.finish_block(Op::Br, &[], &[join]);
        self.leave();
        self.continue_in(join);
    }

    pub fn depth_of(&self, value: Value) -> usize {
        self.depths.get(&value).copied().unwrap_or(0)
    }

    /// Notes that `inst` was made in the current scope.
    pub fn adopt(&mut self, inst: Inst) -> Value {
        self.depths.insert(inst.into(), self.scopes.len() - 1);
        inst.into()
    }

    /// Writes an operation right here.
    pub fn here(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Inst {
        let inst = self.editor.insert(self.end(), op, ty, flags, operands);
        self.locate(inst);
        self.adopt(inst);
        inst
    }

    /// Writes an operation that is harmless wherever its operands are known.
    pub fn pure(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Value {
        let key = (op, ty, flags, SmallVec::from_slice(operands));
        if let Some(&known) = self.cache.get(&key) {
            return known;
        }
        let depth = operands.iter().map(|&operand| self.depth_of(operand)).max().unwrap_or(0);
        let inst = self.editor.insert(self.editor.terminator(self.scopes[depth].block), op, ty, flags, operands);
        self.locate(inst);
        if depth + 1 < self.scopes.len() {
            self.editor.drop_line(inst);
        }
        self.depths.insert(inst.into(), depth);
        self.scopes[depth].cached.push(key.clone());
        self.cache.insert(key, inst.into());
        inst.into()
    }

    pub fn number(&self, value: i64) -> Value {
        self.cx.signed_int(Type::I64, value)
    }

    pub fn add(&mut self, left: Value, right: Value) -> Value {
        match (self.cx.as_signed(left), self.cx.as_signed(right)) {
            (Some(left), Some(right)) => self.number(left.wrapping_add(right)),
            (_, Some(0)) => left,
            (Some(_), _) => self.add(right, left),
            _ => self.pure(Op::Add, Type::I64, Flags::empty(), &[left, right]),
        }
    }

    pub fn multiply(&mut self, left: Value, right: Value) -> Value {
        match (self.cx.as_signed(left), self.cx.as_signed(right)) {
            (Some(left), Some(right)) => self.number(left.wrapping_mul(right)),
            (_, Some(0)) => right,
            (_, Some(1)) => left,
            (Some(_), _) => self.multiply(right, left),
            _ => self.pure(Op::Mul, Type::I64, Flags::empty(), &[left, right]),
        }
    }

    pub fn compare(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        match (predicate, self.cx.as_signed(left), self.cx.as_signed(right)) {
            (IntPredicate::Sle, Some(left), Some(right)) => Value::bool(left <= right),
            _ => self.pure(Op::ICmp(predicate), Type::I1, Flags::empty(), &[left, right]),
        }
    }

    /// Joins truth values by `Op::And` or `Op::Or`.
    pub fn fold(&mut self, op: Op, mut values: Vec<Value>) -> Value {
        let neutral = Value::bool(op == Op::And);
        values.retain(|&value| value != neutral);
        values.sort_by_key(|&value| self.depth_of(value));
        values
            .into_iter()
            .reduce(|left, right| self.pure(op, Type::I1, Flags::empty(), &[left, right]))
            .unwrap_or(neutral)
    }

    pub fn intrinsic(
        &self,
        which: Intrinsic,
        overloads: &[Type],
        result: Type,
        arguments: &[Value],
    ) -> (Op, SmallVec<[Value; 4]>) {
        let params: SmallVec<[Type; 4]> = arguments.iter().map(|&argument| self.editor.value_type(argument)).collect();
        let (op, callee) = self.cx.intrinsic_call(which, overloads, result, &params);
        (op, [callee].into_iter().chain(arguments.iter().copied()).collect())
    }

    /// `pointer`, moved on by `count` times `bytes`.
    pub fn advance(&mut self, pointer: Value, count: Value, bytes: i64) -> Value {
        let scale = if count.is_constant() { 1 } else { 1 << bytes.trailing_zeros().min(3) };
        let index = self.multiply(count, self.number(bytes / scale));
        let step = Op::Gep(Type::int(8 * scale as u32));
        if self.cx.is_zero(index) { pointer } else { self.pure(step, Type::PTR, Flags::empty(), &[pointer, index]) }
    }

    pub fn affine(&mut self, expr: &Affine) -> Value {
        let mut terms: SmallVec<[(Value, i64); 4]> =
            expr.terms().iter().map(|(var, factor)| (self.values[var], factor.wrapped())).collect();
        terms.sort_by_key(|term| self.depth_of(term.0));
        terms.into_iter().fold(self.number(expr.constant.wrapped()), |sum, (value, factor)| {
            if factor == -1 && !value.is_constant() {
                return self.pure(Op::Sub, Type::I64, Flags::empty(), &[sum, value]);
            }
            let term = self.multiply(value, self.number(factor));
            self.add(sum, term)
        })
    }

    /// The variables that are not known have their values in `others`.
    pub fn polynomial(&mut self, value: &Polynomial, others: &[(Var, Affine)]) -> Value {
        value.terms().iter().fold(self.number(0), |sum, (monomial, factor)| {
            let term = monomial.iter().fold(self.number(*factor), |product, var| {
                let value = match others.iter().find(|entry| entry.0 == *var) {
                    Some((_, value)) => self.affine(value),
                    None => self.values[var],
                };
                self.multiply(product, value)
            });
            self.add(sum, term)
        })
    }

    pub fn holds(&mut self, constraints: &[Constraint]) -> Value {
        let mut truth = |constraint: &Constraint| {
            let (mut left, mut right) = (-&constraint.expr, constraint.expr.clone());
            [&mut left, &mut right]
                .into_iter()
                .for_each(|side| side.map_numbers(|number| number.max(&0.into()).clone()));
            let (left, right) = (self.affine(&left), self.affine(&right));
            match &constraint.kind {
                Kind::NonNegative => self.compare(IntPredicate::Sle, left, right),
                Kind::Zero => self.compare(IntPredicate::Eq, left, right),
                Kind::MultipleOf(modulus) => {
                    let operands = [self.affine(&constraint.expr), self.number(modulus.saturated())];
                    let remainder = self.pure(Op::SRem, Type::I64, Flags::empty(), &operands);
                    self.compare(IntPredicate::Eq, remainder, self.number(0))
                }
            }
        };
        let truths = constraints.iter().map(&mut truth).collect();
        self.fold(Op::And, truths)
    }

    /// Whether `least <= value <= greatest`.
    pub fn is_between(&mut self, value: Value, least: i64, greatest: i64) -> Value {
        if let Some(known) = self.cx.as_signed(value) {
            return Value::bool((least..=greatest).contains(&known));
        }
        let shifted = self.add(value, self.number(-least));
        self.compare(IntPredicate::Ult, shifted, self.number(greatest - least + 1))
    }

    fn limit(&mut self, value: Value, least: i64, greatest: i64) -> Value {
        let proviso = self.is_between(value, least, greatest);
        if !self.provisos.contains(&proviso) {
            self.provisos.push(proviso);
        }
        value
    }

    pub fn quantity(&mut self, quantity: &Quantity) -> Value {
        const MAX_FACTOR: i64 = (1 << 31) - 1;
        const MAX_COUNT: i64 = (1 << 27) - 1;
        match quantity {
            Quantity::Affine(value) => self.affine(value),
            Quantity::Quotient(value, divisor) => {
                let (value, cx) = (self.affine(value), self.cx);
                let mut binary = |op, left, right| self.pure(op, Type::I64, Flags::empty(), &[left, right]);
                if divisor.count_ones() == 1 {
                    return binary(Op::AShr, value, cx.signed_int(Type::I64, divisor.ilog2().into()));
                }
                // Complementing a negative dividend, and then its quotient, rounds down.
                let sign = binary(Op::AShr, value, cx.signed_int(Type::I64, 63));
                let positive = binary(Op::Xor, value, sign);
                let quotient = binary(Op::UDiv, positive, cx.signed_int(Type::I64, *divisor));
                binary(Op::Xor, quotient, sign)
            }
            Quantity::Least(all) | Quantity::Greatest(all) => {
                let which = if matches!(quantity, Quantity::Least(_)) { Intrinsic::SMin } else { Intrinsic::SMax };
                let mut values: SmallVec<[Value; 4]> = all.iter().map(|one| self.quantity(one)).collect();
                values.sort_by_key(|&value| self.depth_of(value));
                values[1..].iter().fold(values[0], |left, &right| {
                    let (op, operands) = self.intrinsic(which, &[Type::I64], Type::I64, &[left, right]);
                    self.pure(op, Type::I64, Flags::empty(), &operands)
                })
            }
            Quantity::Sum(all) => all.iter().fold(self.number(0), |sum, one| {
                let term = self.quantity(one);
                self.add(sum, term)
            }),
            Quantity::Product(factor, count) => {
                let sum = factor.terms().iter().fold(self.number(0), |sum, (monomial, coefficient)| {
                    let start = self.limit(self.number(*coefficient), -MAX_FACTOR, MAX_FACTOR);
                    let term = monomial.iter().enumerate().fold(start, |product, (position, var)| {
                        let product = if position > 0 { self.limit(product, -MAX_FACTOR, MAX_FACTOR) } else { product };
                        let value = self.limit(self.values[var], 0, MAX_FACTOR);
                        self.multiply(product, value)
                    });
                    let term = if factor.terms().len() > 1 { self.limit(term, -MAX_FACTOR, MAX_FACTOR) } else { term };
                    self.add(sum, term)
                });
                let count = self.quantity(count);
                let (factor, count) = (self.limit(sum, 0, MAX_FACTOR), self.limit(count, -MAX_COUNT, MAX_COUNT));
                self.multiply(factor, count)
            }
        }
    }
}
