//! Has the allocator's checker prove seeded random functions that keep more values alive than there are registers.

mod sandbox;

use std::fmt::Write;

use sandbox::Sandbox;

const FUNCTIONS: u64 = 300;

fn statements(random: &mut fastrand::Rng, variables: usize, depth: usize, out: &mut String) {
    for _ in 0..random.usize(1..5) {
        let [a, b, c] = [(); 3].map(|()| format!("v{}", random.usize(..variables)));
        let opening = match random.u8(..if depth < 3 { 10 } else { 7 }) {
            0 | 1 => format!("{a} += {b}; seen = {a};"),
            2 => format!("{a} = call({b}, {c});"),
            3 => format!("{{ long t = (int)call({b}, 0); call({a}, t); {a} += t; seen = {a}; }}"),
            4 => format!("{a} = {b} << ({c} & 31);"),
            5 => format!("{a} = {b} / ({c} | 1);"),
            6 => format!("{a} = {};", random.u8(..2)),
            7 => format!("while (call({a}, 1)) {{"),
            _ => format!("if ({a} < {b}) {{"),
        };
        *out += &opening;
        if opening.ends_with('{') {
            statements(random, variables, depth + 1, out);
            *out += "}\n";
        }
    }
}

fn function(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let count = random.usize(5..14);
    let mut text = format!("void f{seed}(long *p) {{\n");
    (0..count).for_each(|number| writeln!(text, "long v{number} = p[{number}];").unwrap());
    text += "while (call(0, 0)) {";
    statements(&mut random, count, 0, &mut text);
    text += "}";
    (0..count).for_each(|number| writeln!(text, "p[{number}] = v{number};").unwrap());
    text + "}\n"
}

#[test]
fn allocations_under_pressure_are_proved_right() {
    let source = "extern volatile long seen; long call(long, long);\n".to_owned()
        + &(0..FUNCTIONS).map(function).collect::<String>();
    let sandbox = Sandbox::with_files(&[("pressure.c", &source)]);
    for flags in ["--target=x86_64-linux-gnu -O2", "--target=x86_64-linux-gnu -Og -g", "--target=aarch64-linux-gnu -O2"]
    {
        sandbox.succeed(&format!("LIMPID_CHECK=1 limpidcc -w {flags} -c pressure.c"));
    }
}
