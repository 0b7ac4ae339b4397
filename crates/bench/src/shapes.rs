//! Programs of the shapes that make compilers quadratic, each at two sizes.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::process::{self, Cost};
use crate::programs::Language;
use crate::tools::{ToolArguments, Tools};

/// The most that ten times the input may cost.
const MAX_GROWTH: f64 = 15.0;

#[derive(clap::Args)]
pub struct Arguments {
    /// Which shapes to measure [default: all].
    shapes: Vec<String>,
    /// The repetitions in the smaller program. The larger has ten times as many.
    #[arg(long, default_value_t = 1000)]
    size: usize,
    /// The optimization level.
    #[arg(short = 'O', default_value = "2", value_parser = ["0", "1", "2", "3", "s", "g"])]
    level: String,
    #[command(flatten)]
    tools: ToolArguments,
}

fn repeat(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

fn in_function(body: &str) -> String {
    format!("void use(unsigned);\nunsigned f(unsigned *a, unsigned x, unsigned y) {{\n{body}return x + y;\n}}\n")
}

type Shape = fn(usize) -> String;

const SHAPES: [(&str, Shape); 11] = [
    ("block", |count| {
        in_function(&repeat(count, |n| format!("x = x * 33 + a[{}]; a[{n}] = x ^ y; y += x >> 3;", n * 7 % 1000)))
    }),
    ("branches", |count| {
        in_function(&repeat(count, |n| format!("if (a[{n}] > x) {{ x += {n}; use(y); }} else y ^= x;")))
    }),
    ("switch", |count| {
        let cases = repeat(count, |n| format!("case {n}: x = x * {n} + y; if (x & 1) y = a[{n}]; break;"));
        in_function(&format!("while (*a) switch (*a++) {{\n{cases}}}\n"))
    }),
    ("gotos", |count| {
        in_function(&repeat(count, |n| {
            format!("l{n}: x = x * 5 + {n}; if (a[{n}] & x) goto l{}; y += x;", (n * 7919 + 13) % count)
        }))
    }),
    ("loops", |count| {
        in_function(&repeat(count, |n| format!("for (unsigned i = 0; i < y; i++) x += a[i + {n}] ^ {n};")))
    }),
    ("nests", |count| {
        let nest = |n| {
            format!(
                "for (int i = 0; i < (int)y; i++) for (int j = 0; j < 64; j++) a[j * 64 + i] += a[i * 64 + j + {n}];"
            )
        };
        in_function(&repeat(count / 4, nest))
    }),
    ("inlining", |count| {
        let link = |n| {
            format!("static unsigned g{}(unsigned *a, unsigned x) {{ a[{n}] += x; return g{n}(a, x * 3) + 1; }}", n + 1)
        };
        let chain = "static unsigned g0(unsigned *a, unsigned x) { return x; }\n".to_owned() + &repeat(count, link);
        chain + &in_function(&format!("x = g{count}(a, x);\n"))
    }),
    ("initializers", |count| {
        let rows = repeat(count * 10, |n| format!("{{{n}, \"name{n}\", &table[{}], {n}.5}},", n / 2));
        format!(
            "struct row {{ int key; const char *name; struct row *parent; double weight; }} table[{}] = {{\n{rows}}};\n",
            count * 10
        )
    }),
    ("live", |count| {
        let (defined, used) = (
            repeat(count, |n| format!("unsigned v{n} = a[{n}] * x;")),
            repeat(count, |n| format!("y = y * 3 + v{n};")),
        );
        in_function(&format!("{defined}use(x);\n{used}"))
    }),
    ("slots", |count| {
        in_function(&repeat(count, |n| {
            format!("{{ struct {{ unsigned v[9]; }} s, t; s.v[x & 7] = {n}; t = s; use(t.v[y & 7]); }}")
        }))
    }),
    ("functions", |count| {
        repeat(count, |n| {
            format!("unsigned f{n}(unsigned *a, unsigned x) {{ while (x--) a[x] += x * {n}; return *a; }}")
        })
    }),
];

fn compile(tools: &Tools, arguments: &Arguments, file: &Path, text: &str) -> Result<Cost> {
    let (level, bitcode) = (format!("-O{}", arguments.level), file.with_extension("bc"));
    if std::fs::read_to_string(file).ok().as_deref() != Some(text) || !bitcode.exists() {
        std::fs::write(file, text)?;
        let mut front_end = tools.c_compiler(&tools.clang);
        front_end.args(["-c", "-w", "-g", "-emit-llvm", &level]).args(Language::C.without_passes());
        process::run(front_end.arg(file).arg("-o").arg(&bitcode))?;
    }
    let mut command = process::with_time_limit(120, &tools.limpid);
    command.args(["compile", "-j1", &level]).arg(&bitcode).arg("-o").arg(file.with_extension("o"));
    let mut least = process::run(&mut command)?.cost;
    for _ in 0..if least.seconds < 1.0 { 4 } else { 0 } {
        least.seconds = least.seconds.min(process::run(&mut command)?.cost.seconds);
    }
    Ok(least)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let tools = arguments.tools.resolve()?;
    let (directory, mut steep) = (tools.directory(&format!("shapes-O{}", arguments.level))?, Vec::new());
    let names = SHAPES.map(|shape| shape.0);
    ensure!(arguments.shapes.iter().all(|name| names.contains(&name.as_str())), "the shapes are {}", names.join(", "));
    println!("| Shape | Small | Large | Growth of time | Growth of memory |\n|---|---|---|---|---|");
    for (name, shape) in SHAPES
        .into_iter()
        .filter(|shape| arguments.shapes.is_empty() || arguments.shapes.iter().any(|name| name == shape.0))
    {
        let cost =
            |count: usize| compile(&tools, arguments, &directory.join(format!("{name}{count}.c")), &shape(count));
        let (small, large) = (cost(arguments.size)?, cost(10 * arguments.size)?);
        let (time, memory) = (large.seconds / small.seconds, large.peak_bytes as f64 / small.peak_bytes as f64);
        println!(
            "| {name} | {:.0} ms | {:.0} ms | {time:.1} | {memory:.1} |",
            1e3 * small.seconds,
            1e3 * large.seconds
        );
        steep.extend((time.max(memory) > MAX_GROWTH).then_some(name));
    }
    ensure!(steep.is_empty(), "ten times the input costs over {MAX_GROWTH} times as much: {}", steep.join(", "));
    Ok(())
}
