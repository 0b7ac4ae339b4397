//! Proves each rule for every choice of small widths and every value of its variables, poison included.

use limpid_ir::*;

use super::evaluate::Binding;
use super::{GROUPS, MAX_VARIABLES, Node, Operator, Rule, Term};
use crate::fold::Undefined;

/// Widths for the variables, and for the operands of each node that changes width.
#[derive(Clone, Default)]
struct Typing {
    variables: [Option<(u32, bool)>; MAX_VARIABLES],
    inner: Vec<(*const Node, u32)>,
}

/// Every way to extend `typing` so that the pattern `term` has `width` bits.
fn typings(term: &Term, width: u32, limit: u32, mut typing: Typing) -> Vec<Typing> {
    let node = match *term {
        Term::Variable { index, is_constant, is_boolean } => {
            let fits =
                typing.variables[index].get_or_insert((width, is_constant)).0 == width && (!is_boolean || width == 1);
            return fits.then_some(typing).into_iter().collect();
        }
        Term::Literal(literal) => {
            let fits = sign_extend(literal as u128, width) == literal.into() || literal == 1;
            return fits.then_some(typing).into_iter().collect();
        }
        Term::Node(ref node) => &**node,
    };
    let choices = match node.operator {
        Operator::Op(Op::ICmp(_)) if width != 1 => return Vec::new(),
        Operator::Op(Op::ICmp(_)) => 1..=limit,
        Operator::Op(Op::Trunc) => width + 1..=limit,
        Operator::Op(Op::ZExt | Op::SExt) => 1..=width - 1,
        _ => width..=width,
    };
    let with_inner = |inner| {
        let mut start = typing.clone();
        start.inner.push((node, inner));
        node.operands.iter().enumerate().fold(vec![start], |partial, (position, operand)| {
            let width = if node.operator == Operator::Op(Op::Select) && position == 0 { 1 } else { inner };
            partial.into_iter().flat_map(|typing| typings(operand, width, limit, typing)).collect()
        })
    };
    choices.flat_map(with_inner).collect()
}

/// Checks one typing, and returns how many cases the rule applied to.
fn check(rule: &Rule, width: u32, typing: &Typing) -> Result<usize, String> {
    let variables: Vec<(u32, bool)> = typing.variables.iter().flatten().copied().collect();
    let choices = |&(width, is_constant): &(u32, bool)| (1u128 << width) + u128::from(!is_constant);
    let pattern_width = |node: &Node, position, _| match node.operator {
        Operator::Op(Op::Select) if position == 0 => 1,
        _ => typing.inner.iter().find(|entry| std::ptr::eq(entry.0, node)).unwrap().1,
    };
    let mut applied = 0;
    for mut case in 0..variables.iter().map(choices).product() {
        let mut bindings = [Binding::default(); MAX_VARIABLES];
        for (binding, variable) in bindings.iter_mut().zip(&variables) {
            let number = case % choices(variable);
            *binding = Binding { width: variable.0, number: (number >> variable.0 == 0).then_some(number) };
            case /= choices(variable);
        }
        // The most that an analysis could know. It may claim anything of poison, except that it is defined.
        let ask = |operator, index: usize| {
            let Binding { width, number } = bindings[index];
            Some(match operator {
                Operator::Bits => number.unwrap_or(0),
                Operator::NonNegative => (sign_extend(number.unwrap_or(0), width) >= 0).into(),
                _ => number.is_some().into(),
            })
        };
        if !rule.applies(&bindings, width, &ask) {
            continue;
        }
        applied += 1;
        let before = rule.pattern.evaluate_with(&bindings, width, &ask, &pattern_width);
        let after = rule.replacement.evaluate(&bindings, width, &ask);
        if !(before == after
            || before == Err(Undefined::Behavior)
            || (before == Err(Undefined::Poison) && after.is_ok()))
        {
            return Err(format!(
                "{before:?} became {after:?} at width {width} with {:?}",
                &bindings[..variables.len()]
            ));
        }
    }
    Ok(applied)
}

#[test]
fn every_rule_refines_its_pattern() {
    let mut failures = Vec::new();
    for rule in GROUPS.iter().flat_map(|group| &group.rules) {
        let is_affordable =
            |typing: &Typing| typing.variables.iter().flatten().map(|variable| variable.0).sum::<u32>() <= 12;
        let all = (1..=5).flat_map(|width| {
            typings(&rule.pattern, width, 5, Typing::default()).into_iter().map(move |typing| (width, typing))
        });
        match all.filter(|(_, typing)| is_affordable(typing)).map(|(width, typing)| check(rule, width, &typing)).sum() {
            Ok(0usize) => failures.push(format!("{}: never applies", rule.text)),
            Ok(_) => {}
            Err(message) => failures.push(format!("{}: {message}", rule.text)),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
