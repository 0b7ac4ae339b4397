//! Random affine loop nests in C, and a program that runs them on many sizes and overlaps.
//!
//! Every counter stays in `2 ..= size + 1` and every subscript within 2 of a counter, so no access leaves its array.

use std::fmt::Write;

use fastrand::Rng;

/// Runs the table `nests`, and prints a line with a hash for each nest and input.
pub const DRIVER: &str = include_str!("nests_driver.c");

/// The nests for some seeds, with the table that [`DRIVER`] reads.
pub fn program(seeds: std::ops::Range<u64>) -> String {
    let mut text = "#include <math.h>\n#include <string.h>\n".to_owned();
    let mut table = String::new();
    for seed in seeds {
        let mut nest = Nest::new(seed);
        text += &nest.function(seed);
        let (kind, counter) = (ELEMENTS.iter().position(|&ty| ty == nest.element).unwrap_or(0), nest.counter);
        let shift = match (nest.is_shifted, counter) {
            (false, _) => "0",
            (true, "int") => "0x7fffffff",
            (true, "long") => "0x7fffffffffffffff",
            (true, _) => "-1",
        };
        let flags = [nest.is_stencil, nest.is_restrict, nest.wraps()].map(u8::from);
        let _ =
            writeln!(table, "    {{ nest{seed}, {seed}, {kind}, {}, {}, {}, {shift} }},", flags[0], flags[1], flags[2]);
    }
    text + "struct nest { void *run; long seed, element, is_stencil, is_restrict, wraps, limit; } nests[] = {\n"
        + &table
        + "    { 0 },\n};\n"
}

const ELEMENTS: [&str; 5] = ["double", "float", "unsigned", "unsigned long", "unsigned short"];

struct Nest {
    rng: Rng,
    element: &'static str,
    counter: &'static str,
    is_flat: bool,
    is_restrict: bool,
    /// Whether the loops count from near the limit of their type.
    is_shifted: bool,
    is_stencil: bool,
    takes_maxima: bool,
    /// The counters and the scalars in scope.
    counters: Vec<String>,
    scalars: Vec<String>,
    names: usize,
}

impl Nest {
    fn new(seed: u64) -> Nest {
        let mut rng = Rng::with_seed(seed);
        Nest {
            element: ELEMENTS[[0, 0, 1, 1, 2, 2, 2, 3, 4][rng.usize(..9)]],
            counter: ["int", "int", "int", "long", "unsigned", "unsigned long"][rng.usize(..6)],
            is_flat: rng.bool(),
            is_restrict: rng.u8(..4) == 0,
            is_shifted: rng.u8(..6) == 0,
            is_stencil: rng.u8(..5) == 0,
            takes_maxima: rng.u8(..10) == 0,
            counters: Vec::new(),
            scalars: vec!["total".to_owned()],
            names: 0,
            rng,
        }
    }

    /// Whether the counters may pass the limit of their type and start again.
    fn wraps(&self) -> bool {
        self.is_shifted && self.counter.starts_with('u')
    }

    fn is_float(&self) -> bool {
        ELEMENTS[..2].contains(&self.element)
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn function(&mut self, seed: u64) -> String {
        let (element, counter, qualifier) =
            (self.element, self.counter, if self.is_restrict { "restrict " } else { "" });
        let array = |name| {
            if self.is_flat {
                format!("{element} *{qualifier}{name}")
            } else {
                format!("{element} {name}[{qualifier}][row]")
            }
        };
        let arrays = ["a", "b", "c"].map(array).join(", ");
        let body = match self.rng.u8(..5) {
            _ if self.is_stencil => self.stencil(),
            0 | 1 => self.contraction(),
            2 if self.one_in(3) => self.convolution(),
            4 if self.one_in(6) => self.scatter(),
            3 if self.one_in(4) => self.running_index(),
            2 => self.sweep() + &self.sweep(),
            _ => self.any_loop(3),
        };
        format!(
            "double nest{seed}({counter} n, {counter} m, {counter} steps, {counter} shift, {counter} row, {arrays}) {{\n\
             {element} total = 1;\n{body}return total;\n}}\n"
        )
    }

    /// A loop over `first .. beyond`, in either direction and in one of several spellings.
    fn loop_between(&mut self, first: &str, beyond: &str, body: impl FnOnce(&mut Nest) -> String) -> String {
        let (name, ty, scalars) = (self.name("i"), self.counter, self.scalars.len());
        let head = match self.rng.u8(..24) {
            _ if self.is_shifted && self.wraps() => format!(
                "if ({first} < {beyond}) for ({ty} x = shift + ({first}); x != shift + ({beyond}); x++) {{ {ty} {name} = x - shift;"
            ),
            _ if self.is_shifted => {
                format!("for ({ty} x = shift + ({first}); x < shift + ({beyond}); x++) {{ {ty} {name} = x - shift;")
            }
            0 | 1 => format!("for ({ty} {name} = {beyond} - 1; {name} >= {first}; {name}--) {{"),
            2 => format!("for ({ty} {name} = {beyond}; {name}-- > {first};) {{"),
            3 => format!("for ({ty} {name} = {first}; {name} < {beyond}; {name} += 2) {{"),
            4 => format!("if ({first} <= {beyond}) for ({ty} {name} = {first}; {name} != {beyond}; {name}++) {{"),
            5 => format!("for ({ty} {name} = {first}; {name} <= {beyond} - 1; {name}++) {{"),
            _ => format!("for ({ty} {name} = {first}; {name} < {beyond}; {name}++) {{"),
        };
        self.counters.push(name);
        let body = body(self);
        self.counters.pop();
        self.scalars.truncate(scalars);
        format!("{head}\n{body}}}\n")
    }

    /// One time in `rarity`, a bound depends on an outer counter.
    fn any_range(&mut self, rarity: u8, body: impl FnOnce(&mut Nest) -> String) -> String {
        let (mut first, mut beyond) = ("2".to_owned(), self.pick(&["n + 2", "n + 2", "m + 2"]).to_owned());
        if !self.counters.is_empty() && self.one_in(rarity) {
            let outer = self.pick(&self.counters.clone());
            match self.rng.u8(..10) {
                0..4 => beyond = format!("{outer} + {}", self.rng.u8(..2)),
                4..8 => first = format!("{outer} + {}", self.rng.u8(..2)),
                8 => beyond = format!("({outer} + 9 < {beyond} ? {outer} + 9 : {beyond})"),
                _ => first = format!("({outer} > 7 ? {outer} - 5 : 2)"),
            }
        }
        self.loop_between(&first, &beyond, body)
    }

    fn near(&mut self, counter: &str, rarity: u8) -> String {
        if self.one_in(rarity) {
            format!("{counter} {}", self.pick(&["- 2", "- 1", "- 1", "+ 1", "+ 1", "+ 2"]))
        } else {
            counter.to_owned()
        }
    }

    fn at(&self, array: &str, row: &str, column: &str) -> String {
        if self.is_flat { format!("{array}[({row}) * row + {column}]") } else { format!("{array}[{row}][{column}]") }
    }

    fn any_element(&mut self, arrays: &[&str]) -> String {
        let [row, column] = [(); 2].map(|()| match self.rng.u8(..12) {
            0 => self.pick(&["0", "3", "n + 1", "m + 1"]).to_owned(),
            _ if self.counters.is_empty() => "1".to_owned(),
            1 => format!("row - 1 - {}", self.pick(&self.counters.clone())),
            _ => {
                let counter = self.pick(&self.counters.clone());
                self.near(&counter, 5)
            }
        });
        let array = self.pick(arrays);
        self.at(array, &row, &column)
    }

    /// Combines two values in a way that depends on their order, and that keeps floats from growing fast.
    fn combine(&mut self, left: &str, right: &str) -> String {
        match (self.rng.u8(..8), self.is_float()) {
            (0, true) => format!("({left} / (2 + {right} * {right}))"),
            (1, true) => format!(
                "({left} * 0.5f + {}({right} * {right}) * 0.25f)",
                if self.element == "float" { "sqrtf" } else { "sqrt" }
            ),
            (2, _) => format!("({left} < {right} ? {left} : {right})"),
            (3 | 4, true) => format!("({left} * {right})"),
            (_, true) => format!("({left} * 0.5f - {right} * 0.25f)"),
            (0, false) => format!("({left} ^ {right} >> 3)"),
            (3 | 4, false) => format!("(1u * {left} * {right})"),
            (_, false) => format!("({left} * 3u + {right})"),
        }
    }

    fn any_value(&mut self, depth: u32) -> String {
        match self.rng.u8(..10) {
            0..5 if depth > 0 => {
                let (left, right) = (self.any_value(depth - 1), self.any_value(depth - 1));
                self.combine(&left, &right)
            }
            5 | 6 if self.scalars.len() > 1 => self.pick(&self.scalars.clone()[1..]),
            7 if !self.counters.is_empty() && self.one_in(3) => {
                format!("({}){}", { self.element }, self.pick(&self.counters.clone()))
            }
            _ => self.any_element(&["a", "a", "a", "b", "b", "b", "c"]),
        }
    }

    fn update(&mut self, target: &str, value: &str) -> String {
        match self.rng.u8(..6) {
            0 => format!("{target} = {value};\n"),
            3 | 4 if self.takes_maxima => {
                format!("{{ {} new = {value}; if (new > {target}) {target} = new; }}\n", self.element)
            }
            _ if self.takes_maxima => format!("{target} = {target} > {value} ? {target} : {value};\n"),
            1 | 2 => format!("{target} += {value};\n"),
            _ => format!("{target} = {};\n", self.combine(target, value)),
        }
    }

    fn any_statement(&mut self) -> String {
        let value = self.any_value(2);
        let target = match self.rng.u8(..20) {
            0..3 => {
                let name = self.name("s");
                self.scalars.push(name.clone());
                return format!("{} {name} = {value};\n", self.element);
            }
            3 => "total".to_owned(),
            19 if !self.counters.is_empty() => {
                let (row, length) = (self.pick(&self.counters.clone()), self.pick(&["1", "3", "n", "m"]));
                let target = self.at("c", &row, "2");
                let size = format!("{length} * sizeof({})", self.element);
                return match self.rng.bool() {
                    true => format!("memset(&{target}, {}, {size});\n", self.pick(&[0, 0x3f])),
                    false => format!("memcpy(&{target}, &{}, {size});\n", self.at("c", "0", "2")),
                };
            }
            4..10 if self.scalars.len() > 1 => self.pick(&self.scalars.clone()[1..]),
            _ => self.any_element(&["c", "c", "c", "c", "b"]),
        };
        let statement = self.update(&target, &value);
        self.sometimes_guarded(statement)
    }

    fn sometimes_guarded(&mut self, statement: String) -> String {
        let operands = [&self.counters[..], &["5".to_owned(), "n".to_owned()]].concat();
        match self.rng.u8(..24) {
            0 | 1 => format!(
                "if ({} {} {}) {statement}",
                self.pick(&operands),
                self.pick(&["<", ">=", "==", "!="]),
                self.pick(&operands)
            ),
            2 if !self.is_stencil => format!("if ({} < {}) {statement}", self.any_value(0), self.any_value(0)),
            _ => statement,
        }
    }

    fn any_loop(&mut self, depth: u32) -> String {
        self.any_range(3, |nest| {
            let (count, mut body) = (nest.pick(&[1, 1, 2, 3]), String::new());
            let nested = nest.rng.usize(..count);
            for item in 0..count {
                let goes_deeper = depth > 1 && (item == nested || nest.one_in(4));
                body += &if goes_deeper {
                    nest.any_loop(depth - 1 - u32::from(depth > 2 && nest.rng.clone().bool()))
                } else {
                    nest.any_statement()
                };
            }
            body
        })
    }

    /// An element for two counters, in either order.
    fn crossing(&mut self, arrays: &[&str], first: &str, second: &str) -> String {
        let (array, first, second) = (self.pick(arrays), self.near(first, 12), self.near(second, 12));
        if self.one_in(3) { self.at(array, &second, &first) } else { self.at(array, &first, &second) }
    }

    /// A loop that accumulates `term` into `target`, in place or in a scalar, with statements before and after.
    fn reduction(&mut self, target: &str, rarity: u8, term: impl FnOnce(&mut Nest, &str) -> String) -> String {
        let (is_scalar, value) = (self.rng.bool(), self.any_value(0));
        let (sum, start) =
            (if is_scalar { self.name("s") } else { target.to_owned() }, self.pick(&["1", target, target, &value]));
        let before = format!("{} {sum} = {start};\n", if is_scalar { self.element } else { "" });
        let inner = self.any_range(rarity, |nest| {
            let term = term(nest, &nest.counters[nest.counters.len() - 1].clone());
            let statement = nest.update(&sum, &term);
            nest.sometimes_guarded(statement) + &if nest.one_in(8) { nest.any_statement() } else { String::new() }
        });
        let last = self.pick(&self.counters.clone());
        let other = self.pick(&[target.to_owned(), self.at("c", &last, &last), self.at("a", &last, "0")]);
        let after = if self.rng.bool() { self.combine(&sum, &other) } else { sum };
        format!("{before}{inner}{target} = {after};\n")
    }

    /// Like a matrix product, or with operands from the target like a factorization.
    fn contraction(&mut self) -> String {
        let is_in_place = self.one_in(3);
        let (left, right, rarity): (&[&str], &[&str], _) =
            if is_in_place { (&["c", "c", "a"], &["c"], 1) } else { (&["a"], &["a", "b"], 4) };
        let product = move |nest: &mut Nest, [i, j, k]: [&str; 3]| {
            let (left, right) = (nest.crossing(left, i, k), nest.crossing(right, k, j));
            nest.combine(&left, &right)
        };
        self.any_range(4, |nest| {
            let inner = |nest: &mut Nest| {
                nest.any_range(rarity.max(2), |nest| {
                    let [i, j] = [0, 1].map(|depth| nest.counters[depth].clone());
                    if !nest.one_in(3) {
                        let target = nest.crossing(&["c"], &i, &j);
                        return nest.reduction(&target, rarity, |nest, k| product(nest, [&i, &j, k]));
                    }
                    nest.any_range(rarity.max(2), |nest| {
                        let mut order = nest.counters.clone();
                        nest.rng.shuffle(&mut order);
                        let (target, term) = (
                            nest.crossing(&["c"], &order[0], &order[1]),
                            product(nest, [&order[0], &order[1], &order[2]]),
                        );
                        nest.update(&target, &term)
                    })
                })
            };
            inner(nest) + &if nest.one_in(5) { inner(nest) } else { String::new() }
        })
    }

    /// Like a product of a matrix and a vector, a triangular solve, or a recurrence along rows or columns.
    fn sweep(&mut self) -> String {
        self.any_range(4, |nest| {
            let (i, vector) = (nest.counters[0].clone(), nest.pick(&["b", "c"]));
            if !nest.one_in(3) {
                return nest.reduction(&nest.at("c", "0", &i), 3, |nest, k| {
                    let (left, right) = (nest.crossing(&["a"], &i, k), nest.at(vector, "0", k));
                    nest.combine(&left, &right)
                });
            }
            let (old, older) = (nest.name("s"), nest.name("s"));
            let steps = nest.any_range(6, |nest| {
                let j = nest.counters[1].clone();
                let (input, output) = (nest.crossing(&["a"], &i, &j), nest.crossing(&["c"], &i, &j));
                let mixed = nest.combine(&old, &older);
                format!("{output} = {};\n{older} = {old};\n{old} = {output};\n", nest.combine(&input, &mixed))
            });
            format!("{} {old} = 1, {older} = 2;\n{steps}", nest.element)
        })
    }

    /// Writes through an index or a pointer that runs on from row to row.
    fn running_index(&mut self) -> String {
        let (first, is_pointer) = (format!("&{}", self.at("c", "0", "0")), self.rng.bool());
        let target = if is_pointer { "*next++".to_owned() } else { format!("({first})[next++]") };
        let loops = self.any_range(9, |nest| {
            nest.any_range(9, |nest| {
                let ([i, j], sum) = ([0, 1].map(|depth| nest.counters[depth].clone()), nest.name("s"));
                let inner = nest.reduction(&sum, 9, |nest, k| {
                    let (left, right) = (nest.crossing(&["a"], &i, k), nest.crossing(&["b"], k, &j));
                    nest.combine(&left, &right)
                });
                format!("{} {sum} = 1;\n{inner}{target} = {sum};\n", nest.element)
            })
        });
        if is_pointer {
            format!("{} *next = {first};\n{loops}", self.element)
        } else {
            format!("int next = 0;\n{loops}total = next;\n")
        }
    }

    /// Like a product of polynomials.
    fn scatter(&mut self) -> String {
        self.any_range(6, |nest| {
            nest.any_range(6, |nest| {
                let [i, j] = [0, 1].map(|depth| nest.counters[depth].clone());
                let column = nest.pick(&[format!("{i} + {j}"), format!("row + {j} - {i}")]);
                let (target, left, right) =
                    (nest.at("c", "0", &column), nest.at("a", "0", &i), nest.any_element(&["b", "b", "c"]));
                let right = if nest.one_in(4) { right } else { nest.at("b", "1", &j) };
                let term = nest.combine(&left, &right);
                nest.update(&target, &term)
            })
        })
    }

    /// A window that slides along rows, and is cut off at their ends.
    fn convolution(&mut self) -> String {
        self.any_range(8, |nest| {
            nest.any_range(8, |nest| {
                let ([i, j], reach) =
                    ([0, 1].map(|depth| nest.counters[depth].clone()), nest.pick(&["5", "7", "steps + 2"]));
                let (sum, lead) = (nest.name("s"), nest.pick(&[2, 3, 4]));
                let window = nest.loop_between("2", reach, |nest| {
                    let k = nest.counters[2].clone();
                    let (input, weight) = (nest.at("a", &i, &format!("{j} + {k} - {lead}")), nest.at("b", "0", "1"));
                    let term = nest.combine(&input, &weight);
                    format!("if ({j} + {k} >= {lead} + 2 && {j} + {k} - {lead} < n + 2) {}", nest.update(&sum, &term))
                });
                format!("{} {sum} = 0;\n{window}{} = {sum};\n", nest.element, nest.at("c", &i, &j))
            })
        })
    }

    /// Time steps of a few sweeps over a grid of `n` rows and `m` columns.
    fn stencil(&mut self) -> String {
        let is_line = self.one_in(4);
        self.loop_between("2", "steps + 2", |nest| {
            let point = |nest: &mut Nest, target: &'static str| {
                let (row, column) = (
                    if is_line { "2".to_owned() } else { nest.counters[1].clone() },
                    nest.counters[nest.counters.len() - 1].clone(),
                );
                let neighbour = |nest: &mut Nest| {
                    let source = if nest.one_in(5) {
                        target
                    } else if target == "a" {
                        "b"
                    } else {
                        "a"
                    };
                    let (row, column) = (nest.near(&row, 2), nest.near(&column, 2));
                    nest.at(source, &row, &column)
                };
                let value = (0..nest.rng.u8(1..4)).fold(neighbour(nest), |value, _| {
                    let next = neighbour(nest);
                    if nest.is_float() {
                        format!("({value} + {next}) * 0.45f")
                    } else {
                        format!("({value} * 3u + {next})")
                    }
                });
                let statement = nest.update(&nest.at(target, &row, &column), &value);
                nest.sometimes_guarded(statement)
            };
            let sweeps = ["b", "a", "c"].into_iter().take(nest.rng.usize(1..=3)).map(|target| {
                let (first, beyond) = (nest.pick(&["2", "2", "3"]), nest.pick(&["m + 2", "m + 2", "m + 1"]));
                let along = |nest: &mut Nest| nest.loop_between(first, beyond, |nest| point(nest, target));
                if is_line { along(nest) } else { nest.loop_between("2", "n + 2", along) }
            });
            sweeps.collect()
        })
    }
}
