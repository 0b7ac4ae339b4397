//! Reads the rule file. It is part of the program, so a mistake in it is a panic that any test shows.

use limpid_ir::*;

use super::{Node, Operator, Rule, Term};

/// Every rule in `source`, once for each choice of alternatives and each order of commutative operands.
pub(super) fn rules(source: &str) -> Vec<Rule> {
    let mut lists: Vec<(&str, &str)> = Vec::new();
    let mut rules = Vec::new();
    for line in source.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line.split_once(" = ").filter(|_| line.starts_with('$')) {
            Some(definition) => lists.push(definition),
            None if line.contains('$') => {
                expand(&lists.iter().fold(line.to_owned(), |line, (name, list)| line.replace(name, list)), &mut rules);
            }
            None => expand(line, &mut rules),
        }
    }
    rules
}

fn expand(line: &str, rules: &mut Vec<Rule>) {
    // Text and lists of alternatives take turns.
    let parts: Vec<&str> = line.split(['{', '}']).collect();
    for choice in 0..parts.get(1).map_or(1, |list| list.split('|').count()) {
        let chosen = parts.iter().enumerate().map(|(index, part)| match index % 2 {
            0 => part,
            _ => part.split('|').nth(choice).expect("the lists of a rule are equally long"),
        });
        let text: String = chosen.collect();
        let mut parser = Parser { rest: &text, variables: Vec::new() };
        let pattern = parser.term();
        assert!(parser.accept("=>"), "no replacement in {text}");
        let (replacement, mut conditions) = (parser.term(), Vec::new());
        while parser.accept("if") || parser.accept(",") {
            conditions.push(parser.term());
        }
        assert!(parser.rest.is_empty(), "text is left over in {text}");
        rules.extend(commuted(&pattern).into_iter().map(|pattern| Rule {
            #[cfg(test)]
            text: text.clone(),
            pattern,
            replacement: replacement.clone(),
            conditions: conditions.clone(),
        }));
    }
}

/// The forms of a pattern with commutative operands in either order. Constants are always on the right.
fn commuted(pattern: &Term) -> Vec<Term> {
    let Term::Node(node) = pattern else { return vec![pattern.clone()] };
    let mut forms = vec![(**node).clone()];
    for (position, operand) in node.operands.iter().enumerate() {
        let count = forms.len();
        for variant in commuted(operand).into_iter().skip(1) {
            forms.extend_from_within(..count);
            forms.iter_mut().rev().take(count).for_each(|form| form.operands[position] = variant.clone());
        }
    }
    let is_commutative = match node.operator {
        Operator::Op(Op::ICmp(predicate)) => predicate.is_equality(),
        Operator::Op(op) => op.is_commutative(),
        _ => false,
    };
    if is_commutative && node.operands[1].shapes() & !super::CONSTANTS != 0 && node.operands[0] != node.operands[1] {
        let count = forms.len();
        forms.extend_from_within(..);
        forms[count..].iter_mut().for_each(|form| form.operands.swap(0, 1));
    }
    forms.into_iter().map(|form| Term::Node(Box::new(form))).collect()
}

struct Parser<'a> {
    rest: &'a str,
    variables: Vec<&'a str>,
}

impl<'a> Parser<'a> {
    fn accept(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let word;
        (word, self.rest) =
            text.split_at(text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'-').count());
        word
    }

    fn variable(&mut self, name: &'a str) -> usize {
        self.variables.iter().position(|&known| known == name).unwrap_or_else(|| {
            self.variables.push(name);
            self.variables.len() - 1
        })
    }

    fn term(&mut self) -> Term {
        let word = self.word();
        if let Ok(literal) = word.parse() {
            return Term::Literal(literal);
        }
        if word.len() == 1 {
            return Term::Variable {
                index: self.variable(word),
                is_constant: word.as_bytes()[0].is_ascii_uppercase(),
                is_boolean: matches!(word, "c" | "d"),
            };
        }
        let operator = operator(word);
        let mut node = Node {
            operator,
            shape: operator.shape(),
            flags: Flags::empty(),
            one_use: false,
            typed_as: None,
            operands: Vec::new(),
        };
        while self.accept(".") {
            node.flags |= Flags::from_name(&self.word().to_ascii_uppercase()).expect("a flag");
        }
        node.one_use = self.accept("!");
        if self.accept(":") {
            let name = self.word();
            node.typed_as = Some(self.variable(name));
        }
        if self.accept("(") {
            while node.operands.is_empty() || self.accept(",") {
                node.operands.push(self.term());
            }
            assert!(self.accept(")"), "a parenthesis is missing before {}", self.rest);
        }
        Term::Node(Box::new(node))
    }
}

fn operator(name: &str) -> Operator {
    let mut ops = Op::BINARY.into_iter().chain([Op::Trunc, Op::ZExt, Op::SExt, Op::Select]);
    match name {
        "bits" => Operator::Bits,
        "width" => Operator::Width,
        "nonneg" => Operator::NonNegative,
        "defined" => Operator::Defined,
        "pow2" => Operator::IsPowerOfTwo,
        "signbit" => Operator::SignBit,
        _ => {
            (IntPredicate::from_name(name).map(Op::ICmp).or_else(|| ops.find(|op| op.name() == name)).map(Operator::Op))
                .or_else(|| Intrinsic::from_name(name).map(Operator::Intrinsic))
                .unwrap_or_else(|| panic!("{name} is no operator"))
        }
    }
}
