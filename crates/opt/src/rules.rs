//! Peephole rules on integers, kept as data in `rules/integer.rules`, whose header gives the syntax.
//!
//! The tests prove every rule at small widths, poison and flags included.

mod evaluate;
mod parse;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::sync::LazyLock;

use evaluate::Binding;
use limpid_analysis::Facts;
use limpid_ir::*;
use smallvec::SmallVec;

use crate::build::Builder;

const MAX_VARIABLES: usize = 6;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Operator {
    Op(Op),
    Intrinsic(Intrinsic),
    /// The bits of a variable that may be set.
    Bits,
    /// The width of a variable.
    Width,
    /// Whether a variable is known not to be negative.
    NonNegative,
    /// Whether a variable is known not to be poison.
    Defined,
    IsPowerOfTwo,
    /// The most negative number.
    SignBit,
}

#[derive(Clone, PartialEq, Debug)]
enum Term {
    Variable { index: usize, is_constant: bool, is_boolean: bool },
    Literal(i64),
    Node(Box<Node>),
}

#[derive(Clone, PartialEq, Debug)]
struct Node {
    operator: Operator,
    shape: u32,
    flags: Flags,
    one_use: bool,
    /// The variable whose type the result has.
    typed_as: Option<usize>,
    operands: Vec<Term>,
}

struct Rule {
    #[cfg(test)]
    text: String,
    pattern: Term,
    replacement: Term,
    conditions: Vec<Term>,
}

/// The shapes of values that are no operation of a pattern: those that are opaque, and the integer constants.
const OPAQUE: u32 = 0;
const OTHER_CONSTANT: u32 = 60;
const ZERO: u32 = 61;
const ONE: u32 = 62;
const ALL_ONES: u32 = 63;
const CONSTANTS: u64 = 0b1111 << OTHER_CONSTANT;

#[inline]
fn shape_of_value(editor: &Editor<'_>, value: Value) -> u32 {
    match value.as_inst() {
        Some(inst) => shape_of(editor.op(inst)),
        None => match editor.cx.as_signed(value) {
            Some(0) => ZERO,
            Some(1) => ONE,
            Some(-1) => ALL_ONES,
            _ => OTHER_CONSTANT,
        },
    }
}

/// A number below 64 for each operation that patterns can name.
#[inline]
fn shape_of(op: Op) -> u32 {
    match op {
        Op::Add => 2,
        Op::Sub => 3,
        Op::Mul => 4,
        Op::UDiv => 5,
        Op::SDiv => 6,
        Op::URem => 7,
        Op::SRem => 8,
        Op::Shl => 9,
        Op::LShr => 10,
        Op::AShr => 11,
        Op::And => 12,
        Op::Or => 13,
        Op::Xor => 14,
        Op::Trunc => 15,
        Op::ZExt => 16,
        Op::SExt => 17,
        Op::Select => 18,
        Op::ICmp(predicate) => 19 + predicate as u32,
        Op::Call(which, _) => intrinsic_shape(which),
        _ => OPAQUE,
    }
}

fn intrinsic_shape(which: Intrinsic) -> u32 {
    if (Intrinsic::Abs..=Intrinsic::FShr).contains(&which) { 29 + which as u32 - Intrinsic::Abs as u32 } else { OPAQUE }
}

impl Operator {
    fn shape(self) -> u32 {
        match self {
            Operator::Op(op) => shape_of(op),
            Operator::Intrinsic(which) => intrinsic_shape(which),
            _ => OTHER_CONSTANT,
        }
    }
}

impl Term {
    /// A bit for each shape that the term can match.
    fn shapes(&self) -> u64 {
        match self {
            Term::Variable { is_constant: false, .. } => u64::MAX,
            Term::Literal(0) => 1 << ZERO,
            // In one bit, one is all ones.
            Term::Literal(1) => 1 << ONE | 1 << ALL_ONES,
            Term::Literal(-1) => 1 << ALL_ONES,
            Term::Variable { .. } | Term::Literal(_) => CONSTANTS,
            Term::Node(node) => 1 << node.shape,
        }
    }
}

/// The rules for one root operation.
struct Group {
    rules: Vec<Rule>,
    /// For each of the root's first two operands and each shape: a bit for every rule that allows it.
    allowed: [[u128; 64]; 2],
}

static GROUPS: LazyLock<Vec<Group>> = LazyLock::new(|| {
    let mut groups: Vec<Group> = (0..64).map(|_| Group { rules: Vec::new(), allowed: [[0; 64]; 2] }).collect();
    for rule in parse::rules(include_str!("rules/integer.rules")) {
        let Term::Node(root) = &rule.pattern else { unreachable!("a pattern is an operation") };
        let group = &mut groups[rule.pattern.shapes().trailing_zeros() as usize];
        for (position, by_shape) in group.allowed.iter_mut().enumerate() {
            let shapes = root.operands.get(position).map_or(u64::MAX, Term::shapes);
            for (shape, allowed) in by_shape.iter_mut().enumerate() {
                *allowed |= u128::from(shapes >> shape & 1) << group.rules.len();
            }
        }
        group.rules.push(rule);
    }
    groups
});

/// A rule that applies to an instruction.
pub(crate) struct Match {
    replacement: &'static Term,
    values: [Option<Value>; MAX_VARIABLES],
    bindings: [Binding; MAX_VARIABLES],
    width: u32,
}

/// The width of an integer that rules can handle. Pointers get a width that no integer has.
fn width_of(ty: Type) -> Option<u32> {
    ty.int_bits().filter(|&width| width <= 128).or((ty == Type::PTR).then_some(evaluate::POINTER))
}

fn arguments(func: &Function, inst: Inst) -> &[Value] {
    &func.operands(inst)[usize::from(matches!(func.op(inst), Op::Call(..)))..]
}

/// The first rule that applies to `inst`.
#[inline]
pub(crate) fn find(editor: &Editor<'_>, facts: Facts<'_>, inst: Inst) -> Option<Match> {
    let group = &GROUPS[shape_of(editor.op(inst)) as usize];
    let width = width_of(editor.ty(inst)).filter(|_| !group.rules.is_empty())?;
    let mut candidates = u128::MAX;
    for (by_shape, &operand) in group.allowed.iter().zip(arguments(editor, inst)) {
        candidates &= by_shape[shape_of_value(editor, operand) as usize];
    }
    let last_bits = Cell::new(None);
    while candidates != 0 {
        let rule = &group.rules[candidates.trailing_zeros() as usize];
        candidates &= candidates - 1;
        let mut values = [None; MAX_VARIABLES];
        if matches(editor, &rule.pattern, inst.into(), &mut values)
            && let Some(found) = confirm(editor, facts, &last_bits, rule, values, width)
        {
            return Some(found);
        }
    }
    None
}

fn matches(editor: &Editor<'_>, term: &Term, value: Value, values: &mut [Option<Value>; MAX_VARIABLES]) -> bool {
    match term {
        &Term::Variable { index, is_constant, is_boolean } => {
            *values[index].get_or_insert(value) == value
                && (!is_constant || editor.cx.as_unsigned(value).is_some())
                && (!is_boolean || editor.value_type(value) == Type::I1)
        }
        &Term::Literal(literal) => {
            editor.cx.as_signed(value) == Some(literal) || (literal == 1 && value == Value::TRUE)
        }
        Term::Node(node) => {
            let Some(inst) = value.as_inst() else { return false };
            node.shape == shape_of(editor.op(inst))
                && editor.flags(inst).contains(node.flags)
                && node
                    .operands
                    .iter()
                    .zip(arguments(editor, inst))
                    .all(|(term, &value)| matches(editor, term, value, values))
                && (!node.one_use || editor.has_one_use(inst))
        }
    }
}

fn confirm(
    editor: &Editor<'_>,
    facts: Facts<'_>,
    last_bits: &Cell<Option<(Value, u64)>>,
    rule: &'static Rule,
    values: [Option<Value>; MAX_VARIABLES],
    width: u32,
) -> Option<Match> {
    let mut bindings = [Binding::default(); MAX_VARIABLES];
    for (binding, value) in bindings.iter_mut().zip(values.into_iter().map_while(|value| value)) {
        *binding = Binding { width: width_of(editor.value_type(value))?, number: editor.cx.as_unsigned(value) };
    }
    let ask = |operator, index: usize| {
        let value = values[index]?;
        Some(match operator {
            Operator::Bits => {
                let known =
                    last_bits.get().filter(|last| last.0 == value).or_else(|| Some((value, facts.bits(value)?.max())));
                last_bits.set(known);
                known?.1.into()
            }
            Operator::NonNegative => facts.is_non_negative(value).into(),
            _ => facts.is_well_defined(value).into(),
        })
    };
    rule.applies(&bindings, width, &ask).then_some(Match { replacement: &rule.replacement, values, bindings, width })
}

impl Match {
    pub fn emit(&self, builder: &mut Builder<'_, '_>) -> Value {
        self.emit_term(builder, self.replacement, self.width)
    }

    fn emit_term(&self, builder: &mut Builder<'_, '_>, term: &Term, width: u32) -> Value {
        let (cx, ty) = (builder.editor.cx, if width == evaluate::POINTER { Type::PTR } else { Type::int(width) });
        if let Term::Variable { index, .. } = *term {
            return self.values[index].expect("the pattern binds every variable");
        }
        if let Ok(number) = term.evaluate(&self.bindings, width, &|_, _| None) {
            return cx.int(ty, number);
        }
        let Term::Node(node) = term else { unreachable!("a literal has a value") };
        let operand =
            |(position, term)| self.emit_term(builder, term, node.operand_width(position, &self.bindings, width));
        let mut operands: SmallVec<[Value; 3]> = node.operands.iter().enumerate().map(operand).collect();
        match node.operator {
            Operator::Op(op @ (Op::ZExt | Op::SExt | Op::Trunc)) if node.flags.is_empty() => {
                builder.resize(operands[0], ty, op == Op::SExt)
            }
            Operator::Op(op) => builder.operation(op, ty, node.flags, &operands),
            Operator::Intrinsic(which) => {
                operands.extend(
                    matches!(which, Intrinsic::Abs | Intrinsic::Ctlz | Intrinsic::Cttz).then_some(Value::FALSE),
                );
                builder.intrinsic(which, &[ty], ty, &operands)
            }
            _ => unreachable!("questions appear only in conditions"),
        }
    }
}
