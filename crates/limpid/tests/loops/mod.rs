//! Random C loops, and runs of like statements, of the kinds that the vectorizers take or must refuse.
//!
//! Every function runs for many lengths, on arrays that are apart and on arrays that overlap.

use std::fmt::Write;

use fastrand::Rng;

const INTEGERS: [&str; 8] = ["uint8_t", "int8_t", "uint16_t", "int16_t", "uint32_t", "int32_t", "uint64_t", "int64_t"];

const HARNESS: &str = r#"#include "check.h"
typedef uint64_t Kernel(void *, void *, void *, int, int);
static _Alignas(64) unsigned char memory[3 * 8192];

// Floating-point arrays hold small multiples of a quarter, so that no result is a NaN or too large to convert.
static void run(Kernel *kernel, int float_size, int may_overlap, const char *name) {
    static const int lengths[] = {0, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65, 100, 131};
    for (int round = 0; round < 18; round++) {
        uint64_t *words = (uint64_t *)memory, mask = round % 3 ? -1 : 0x0303030303038303;
        for (int at = 0; at < sizeof memory / 8; at++) {
            uint64_t random = next_random();
            if (float_size == 8) ((double *)memory)[at] = (int)(random % 65) / 4.0 - 8;
            else if (float_size == 4) for (int half = 0; half < 2; half++) ((float *)memory)[2 * at + half] = (int)((random >> 9 * half) % 65) / 4.0f - 8;
            else words[at] = random & mask;
        }
        unsigned char *a = memory + 1024, *b = a + 8192, *c = b + 8192;
        if (may_overlap && round % 2) *(round % 4 == 1 ? &b : &c) = a + (float_size ? float_size : 8) * ((int)(next_random() % 41) - 20);
        note(kernel(a, b, c, lengths[round], next_random() % 40));
        for (int at = 0; at < sizeof memory / 8; at++) digest = digest * 31 + (words[at] ^ words[at] >> 32);
    }
    report(name);
}
"#;

struct Kernel {
    random: Rng,
    /// Of the arrays `a`, `b` and `c`.
    types: [&'static str; 3],
    is_float: bool,
    stride: u32,
}

impl Kernel {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn index(&mut self) -> String {
        let (stride, offset) = (self.stride, self.random.u32(..self.stride.max(3)));
        match self.random.u8(..24) {
            0 => "n - i".into(),
            1 => "k".into(),
            2 => format!("i + {}", self.random.u8(..40)),
            3 => "(uint8_t)(i + 7 * k)".into(),
            9 => "(long)i * ((long)k % 3 ^ 1)".into(),
            4 if !self.is_float => "c[i] & 63".into(),
            _ if stride > 1 => format!("{stride} * i + {offset}"),
            5..9 => format!("i + {offset}"),
            _ => "i".into(),
        }
    }

    fn condition(&mut self, depth: u32) -> String {
        let test =
            format!("{} {} {}", self.value(depth), self.pick(&["<", "<=", ">", ">=", "==", "!="]), self.value(0));
        if self.random.u8(..5) > 0 {
            test
        } else {
            format!("{test} {} {}", self.pick(&["&&", "||"]), self.condition(0))
        }
    }

    fn value(&mut self, depth: u32) -> String {
        if depth == 0 {
            return match self.random.u8(..14) {
                0 => self.pick(&["i", "k", "previous"]).into(),
                1 | 2 => self.pick(&["1", "3", "100"]).into(),
                _ => format!("{}[{}]", self.pick(&["a", "b", "b", "b", "c", "c", "c"]), self.index()),
            };
        }
        let shallower = self.random.u32(..depth);
        let (x, y, count) = (self.value(depth - 1), self.value(shallower), self.random.u8(1..8));
        match (self.is_float, self.random.u8(..14)) {
            (_, 0) => format!("({} ? {x} : {y})", self.condition(shallower)),
            (_, 1) => format!("({x} {} {y} ? {x} : {y})", self.pick(&["<", ">"])),
            (true, 2) => format!("__builtin_fabs({x})"),
            (true, 3) => format!("({})({x})", self.pick(&["float", "double"])),
            (true, 4) => {
                format!("({})({})(b[i] > 0 && b[i] < 100 ? b[i] : 3)", { self.types[0] }, self.pick(&INTEGERS))
            }
            (true, 5) => format!("({x} / 3.0f)"),
            (true, _) => format!("({x} {} {y})", self.pick(&["+", "-", "+"])),
            (_, 2) => format!("({x} >> {count})"),
            (_, 3) => format!("(({}){x} << {count})", self.pick(&["uint32_t", "uint64_t"])),
            (_, 4) => format!("({x} {} {})", self.pick(&["/", "%"]), self.pick(&[2, 3, 7, 8, 10, 255])),
            (_, 5) => format!("({})({x})", self.pick(&INTEGERS)),
            (_, 6) => format!("((int16_t){x} {} (uint8_t){y})", self.pick(&["+", "-", "*"])),
            (_, 7) => format!("abs((int8_t){x} - (uint8_t){y})"),
            (_, 8) => format!("({})", self.condition(shallower)),
            (_, 9) => format!("(int64_t)(({})(uint32_t){x} * 0.25f)", self.pick(&["float", "double"])),
            (_, 10) => format!("({x} {} {y})", self.pick(&["&", "|", "^"])),
            _ => {
                // Unsigned arithmetic cannot overflow.
                let ty = if self.types.iter().any(|ty| ty.contains("64")) { "uint64_t" } else { "uint32_t" };
                format!("(({ty}){x} {} ({ty}){y})", self.pick(&["+", "-", "*", "+"]))
            }
        }
    }

    fn statement(&mut self, may_nest: bool) -> String {
        let depth = self.random.u32(..3);
        let value = self.value(depth);
        match self.random.u8(..16) {
            0 | 1 if may_nest => format!("if ({}) {{ {} }}", self.condition(0), self.statement(false)),
            2 if may_nest => format!(
                "if ({}) {{ {} }} else {{ {} }}",
                self.condition(0),
                self.statement(false),
                self.statement(false)
            ),
            3 if may_nest => format!("if (i + 1 >= k + {}) break;", self.random.u8(..60)),
            4 => format!("previous = b[{}];", self.index()),
            5 => format!("if ({}) found = 7;", self.condition(0)),
            6 | 7 if !self.is_float => format!("total {}= {value};", self.pick(&["+", "-", "^", "|", "&", "*"])),
            8 if !self.is_float => {
                format!("{{ __typeof__(extreme) x = {value}; if (x {} extreme) extreme = x; }}", self.pick(&["<", ">"]))
            }
            9..13 if self.stride > 1 => {
                let stride = self.stride;
                (0..stride).fold(String::new(), |text, at| {
                    text + &format!("a[{stride} * i + {at}] = {}; ", self.value(depth.min(1)))
                })
            }
            _ => format!("a[{}] = {value};", self.index()),
        }
    }

    fn body(&mut self) -> String {
        let statements: String = (0..self.pick(&[1, 1, 1, 2, 2, 3])).map(|_| self.statement(true)).collect();
        let counter = self.pick(&["int", "int", "long", "unsigned", "size_t"]);
        match self.random.u8(..10) {
            0 => format!("for (int i = n - 1; i >= 0; i--) {{ {statements} }}"),
            1 => format!("for ({counter} i = 0; i < {}; i++) {{ {statements} }}", self.pick(&[2, 4, 8, 16, 37, 64])),
            2 => format!("for ({counter} i = k; i <= n; i += {}) {{ {statements} }}", self.random.u8(1..4)),
            3 => (0..self.pick(&[2, 4, 6, 8]))
                .map(|i| format!("do {{ const long i = {i}; {statements} }} while (0);\n"))
                .collect(),
            _ => format!("for ({counter} i = 0; i < n; i++) {{ {statements} }}"),
        }
        .replace("n - i", "n + 64 - i")
    }
}

pub fn generate(seed: u64, count: usize) -> String {
    let (mut random, mut text, mut calls) = (Rng::with_seed(seed), HARNESS.to_owned(), String::new());
    for number in 0..count {
        let is_float = random.u8(..4) == 0;
        let mut kernel = Kernel { random: random.fork(), types: [""; 3], is_float, stride: 1 };
        let common = kernel.pick(if is_float { &["float", "double"][..] } else { &INTEGERS });
        kernel.types = [(); 3].map(|()| if is_float || random.bool() { common } else { kernel.pick(&INTEGERS) });
        kernel.stride = kernel.pick(&[1, 1, 1, 1, 1, 2, 3, 4, 5]);
        let ([a, b, c], restrict) = (kernel.types, kernel.pick(&["", "restrict"]));
        let (total, extreme) = (kernel.pick(&["uint32_t", "uint64_t"]), kernel.pick(&INTEGERS));
        writeln!(
            text,
            "static OPAQUE uint64_t kernel{number}({a} *{restrict} a, {b} *{restrict} b, {c} *{restrict} c, int n, int k) {{
    {total} total = 5; {extreme} extreme = 9; {b} previous = 2; int found = k;
    {}
    absorb(&previous, sizeof previous);
    return total + 3 * (uint64_t)extreme + found;\n}}",
            kernel.body()
        )
        .unwrap();
        let (float_size, may_overlap) =
            (if is_float { format!("sizeof({common})") } else { "0".into() }, u8::from(restrict.is_empty()));
        writeln!(calls, "    run((Kernel *)kernel{number}, {float_size}, {may_overlap}, \"kernel{number}\");").unwrap();
    }
    text + "int main(void) {\n" + &calls + "}\n"
}
