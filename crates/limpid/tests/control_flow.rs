//! Cycles, uniformity and the passes that reshape control flow, on seeded random graphs.

mod sandbox;
mod threads;

use std::fmt::Write;
use std::sync::LazyLock;

use sandbox::Sandbox;

/// Set `LIMPID_GRAPHS` for a longer campaign.
static FUNCTIONS: LazyLock<usize> =
    LazyLock::new(|| std::env::var("LIMPID_GRAPHS").map_or(400, |count| count.parse().unwrap()));
const VARIABLES: usize = 4;

/// A function whose blocks compute on a few variables, report to `@step`, and branch anywhere.
/// On a GPU, `%shared` is the same for all threads and `%own` is not.
fn random_function(number: usize) -> String {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let count = random.usize(2..12);
    let mut text = format!("define void @f{number}(i32 inreg %shared, i32 %own) {{\nentry:\n");
    for variable in 0..VARIABLES {
        writeln!(
            text,
            "%v{variable} = alloca i32, addrspace(\"A\")\nstore i32 %shared, ptr addrspace(\"A\") %v{variable}"
        )
        .unwrap();
    }
    text += "br label %b0\n";
    for block in 0..count {
        let [from, to] = [(); 2].map(|()| format!("ptr addrspace(\"A\") %v{}", random.usize(..VARIABLES)));
        let seasoning = if random.u8(..5) == 0 { "%own" } else { "%shared" };
        writeln!(
            text,
            "b{block}:\n%old{block} = load i32, {from}\n%new{block} = mul i32 %old{block}, {}\n\
             %next{block} = add i32 %new{block}, {block}\nstore i32 %next{block}, {to}\n\
             %mixed{block} = xor i32 %next{block}, {seasoning}\n%shifted{block} = ashr i32 %mixed{block}, 29\n\
             call void @step(i32 {block}, i32 %next{block})",
            random.i32(..) | 1
        )
        .unwrap();
        let shape = random.u8(..10);
        // Mostly forwards, so that not every graph is one cycle.
        let mut target = || {
            let first = if random.u8(..3) == 0 { 0 } else { (block + 1).min(count - 1) };
            format!("label %b{}", random.usize(first..count))
        };
        match shape {
            _ if block == count - 1 => writeln!(text, "ret void"),
            0..2 => writeln!(text, "br {}", target()),
            2..8 => writeln!(
                text,
                "%c{block} = icmp slt i32 %shifted{block}, 0\nbr i1 %c{block}, {}, {}",
                target(),
                target()
            ),
            _ => {
                let cases = [3, -4, -1, 0, 1].map(|case| format!("i32 {case}, {}", target())).join(" ");
                writeln!(text, "switch i32 %shifted{block}, {} [{cases}]", target())
            }
        }
        .unwrap();
    }
    text + "}\n"
}

/// A directory with the random functions in SSA form, in `graphs.ll`.
fn random_graphs(header: &str) -> Sandbox {
    let functions: String = (0..*FUNCTIONS).map(random_function).collect();
    let sandbox =
        Sandbox::with_files(&[("memory.ll", &format!("{header}\ndeclare void @step(i32, i32)\n{functions}"))]);
    sandbox.succeed("opt-22 -S -passes=mem2reg memory.ll -o graphs.ll");
    sandbox
}

/// For each function, the lines of a report in a fixed order, and so the blocks of each cycle.
fn facts(report: &str) -> Vec<Vec<String>> {
    let sort_words = |words: &str| {
        let mut words: Vec<_> = words.split_whitespace().collect();
        words.sort_unstable();
        words.join(" ")
    };
    let normalize =
        |line: &str| match line.split_once("entries(").and_then(|(start, rest)| Some((start, rest.split_once(')')?))) {
            Some((start, (entries, others))) => format!("{start} {} / {}", sort_words(entries), sort_words(others)),
            None => line.to_owned(),
        };
    let of_function = |text: &str| {
        let mut lines: Vec<_> = text.lines().map(normalize).collect();
        lines[1..].sort();
        lines
    };
    report.split("Info for function").skip(1).map(of_function).collect()
}

fn assert_same_report(sandbox: &Sandbox, analysis: &str) {
    let report =
        |tool| facts(&sandbox.succeed(&format!("{tool} '-passes=print<{analysis}>' -disable-output graphs.ll 2>&1")));
    let (ours, theirs) = (report("limpid opt"), report("opt-22"));
    assert_eq!((ours.len(), theirs.len()), (*FUNCTIONS, *FUNCTIONS));
    let differing: Vec<_> = ours.iter().zip(&theirs).filter(|(ours, theirs)| ours != theirs).collect();
    if let Some((ours, theirs)) = differing.first() {
        assert_eq!(ours, theirs, "{} functions differ", differing.len());
    }
}

#[test]
fn cycles_and_uniformity_agree_with_llvm() {
    let sandbox = random_graphs("target datalayout = \"A5\"\ntarget triple = \"amdgcn-amd-amdhsa\"");
    assert_same_report(&sandbox, "cycles");
    assert_same_report(&sandbox, "uniformity");
}

#[test]
fn threads_agree_on_every_uniform_value() {
    let sandbox = random_graphs("target datalayout = \"A5\"\ntarget triple = \"amdgcn-amd-amdhsa\"");
    let module = limpid::Input::read(&sandbox.path("graphs.ll")).unwrap().load(None).unwrap();
    let compared: usize =
        module.bodies.iter().flatten().map(|function| threads::simulate(&module.context, function)).sum();
    assert!(compared > 100 * *FUNCTIONS, "only {compared} values were compared");
}

#[test]
fn reshaped_functions_take_the_same_steps() {
    let sandbox = random_graphs("");
    let calls: String =
        (0..*FUNCTIONS).map(|number| format!("{{ void f{number}(int, int); trace(f{number}); }}\n")).collect();
    let harness = "#include <setjmp.h>\n#include <stdio.h>\nstatic jmp_buf out; static int steps;\n\
        void step(int block, int value) { printf(\"%d:%d \", block, value); if (++steps == 40) longjmp(out, 1); }\n\
        static void trace(void (*f)(int, int)) {\n\
          static unsigned n; for (n = 1; n < 9; n++) { steps = 0; if (!setjmp(out)) f(n * 0x9e3779b9u, n << 29); puts(\"\"); } }\n";
    std::fs::write(sandbox.path("harness.c"), format!("{harness}int main(void) {{\n{calls}}}\n")).unwrap();
    sandbox.succeed("cc -c harness.c");
    let expected = sandbox.succeed("limpid run -O0 graphs.ll harness.o");

    // Irreducible cycles list several entries.
    let irreducible =
        |file| format!("opt-22 '-passes=print<cycles>' -disable-output {file} 2>&1 | grep -q 'entries([^)]* '");
    sandbox.succeed(&irreducible("graphs.ll"));
    for passes in ["lower-switch", "fix-irreducible", "lower-switch,fix-irreducible"] {
        sandbox.succeed(&format!(
            "limpid opt -S -passes={passes} graphs.ll -o out.ll && llvm-as-22 -disable-output out.ll"
        ));
        assert!(sandbox.succeed("limpid run -O0 out.ll harness.o") == expected, "{passes} changes what runs");
        assert_eq!(sandbox.read("out.ll").contains("  switch "), !passes.contains("lower-switch"));
        assert_eq!(sandbox.run(irreducible("out.ll")).status.success(), !passes.contains("fix-irreducible"));
    }
}

#[test]
fn unusual_terminators_are_reshaped_or_left_alone() {
    let entered_by = |terminator: &str| {
        format!(
            "define i8 @f(i200 %wide, ptr %address) {{\nentry:\n{terminator}\n\
             a: %x = phi i8 [1, %entry], [%y, %b]\nbr label %b\n\
             b: %y = phi i8 [2, %entry], [%x, %a]\nbr label %a\n}}"
        )
    };
    for (terminator, entries) in [
        ("callbr void asm \"\", \"!i\"() to label %a [label %b]", 1),
        ("switch i200 %wide, label %a [i200 -1, label %b]", 1),
        ("indirectbr ptr %address, [label %a, label %b]", 2),
    ] {
        let sandbox = Sandbox::with_files(&[("f.ll", &entered_by(terminator))]);
        let report = sandbox.succeed(
            "limpid opt -passes=lower-switch,fix-irreducible f.ll | opt-22 '-passes=print<cycles>' -disable-output 2>&1",
        );
        let (listed, _) = report.split_once("entries(").unwrap().1.split_once(')').unwrap();
        assert_eq!(listed.split(' ').count(), entries, "{terminator}");
    }
}
