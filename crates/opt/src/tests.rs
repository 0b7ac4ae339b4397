//! Runs random programs before and after optimization. They must do the same, and at each probe a
//! debugger must find every variable either as it was or unavailable.

mod generator;
mod interpreter;

use interpreter::{Event, Machine};
use limpid_ir::*;

use crate::{Level, Options, optimize, run_passes_with};

/// Set `LIMPID_SEEDS=first..end` for a longer campaign.
fn seeds(default: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let parse = |text: String| text.split_once("..").map(|(first, end)| first.parse().unwrap()..end.parse().unwrap());
    std::env::var("LIMPID_SEEDS").ok().and_then(parse).unwrap_or(default)
}

fn parse(text: &str) -> Module {
    let module = limpid_ir_text::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{}\n{text}", error.message));
    limpid_verify::verify_module(&module).unwrap_or_else(|error| panic!("{error}\n{text}"));
    module
}

fn verifying(level: Level) -> Options {
    let verify = |cx: &Context, func: &Function, pass: &str| {
        limpid_verify::verify_function(cx, func).unwrap_or_else(|error| panic!("after {pass}: {error}"));
    };
    Options { after_each_pass: Some(verify), ..Options::new(level) }
}

fn printed(module: &Module) -> String {
    String::from_utf8(limpid_ir_text::print(module)).unwrap()
}

#[derive(Default)]
struct Tally {
    runs: usize,
    shown: usize,
    unavailable: usize,
}

fn compare(before: &[Event], after: &[Event], tally: &mut Tally) -> Result<(), String> {
    for (index, (before, after)) in before.iter().zip(after).enumerate() {
        if before.output != after.output {
            return Err(format!("event {index} was {} and is {}", before.output, after.output));
        }
        for (name, expected) in &before.variables {
            match after.variables.get(name) {
                Some(shown) if shown != expected => {
                    return Err(format!("{name} shows {shown} for {expected} at event {index}, {}", before.output));
                }
                Some(_) => tally.shown += 1,
                None => tally.unavailable += 1,
            }
        }
    }
    if before.len() == after.len() { Ok(()) } else { Err(format!("{} events became {}", before.len(), after.len())) }
}

fn check(seed: u64, tally: &mut Tally, transform: impl FnOnce(&mut Module)) {
    check_text(&generator::program(seed, true), seed, tally, transform);
}

fn check_text(text: &str, seed: u64, tally: &mut Tally, transform: impl FnOnce(&mut Module)) {
    let (original, mut optimized) = (parse(text), parse(text));
    let report =
        |optimized: &Module, problem| format!("{text}\n; became\n{}\n; seed {seed}: {problem}", printed(optimized));
    let attempt = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| transform(&mut optimized)));
    assert!(attempt.is_ok(), "{text}\n; seed {seed}");
    for arguments in [[0, 1], [3, 7], [9, 2], [seed as u128 * 0x9e37_79b9, 0xffff_fff0]] {
        // A run with undefined behavior proves nothing.
        let Ok(before) = Machine::run(&original, &arguments) else { continue };
        tally.runs += 1;
        if let Err(problem) = Machine::run(&optimized, &arguments).and_then(|after| compare(&before, &after, tally)) {
            panic!("{}", report(&optimized, format!("{problem}, with arguments {arguments:?}")));
        }
    }
}

#[test]
fn pipelines_keep_behavior_and_variables() {
    let mut tally = Tally::default();
    for seed in seeds(0..600) {
        let level = [Level::O2, Level::O3, Level::Os, Level::O2, Level::O1, Level::Og][seed as usize % 6];
        check(seed, &mut tally, |module| optimize(module, &verifying(level)));
    }
    assert!(tally.runs > seeds(0..600).count() * 2, "only {} runs were defined", tally.runs);
    // Marking everything unavailable would pass the comparison, but not this.
    assert!(tally.shown * 3 > tally.unavailable, "{} shown and {} unavailable", tally.shown, tally.unavailable);
}

#[test]
fn passes_in_any_order_keep_behavior_and_variables() {
    let names: Vec<&str> = crate::pass_names().collect();
    for seed in seeds(0..600) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut chosen = vec![if seed % 8 == 0 { "gvn" } else { "sroa,simplify,clean-cfg,loop-simplify" }];
        chosen.extend((0..24).map(|_| names[random.usize(..names.len())]));
        check(seed, &mut Tally::default(), |module| {
            eprintln!("{}", chosen.join(","));
            run_passes_with(module, &chosen.join(","), &verifying(Level::O2)).unwrap();
        });
    }
}

#[test]
fn a_variable_for_every_value_is_never_stale() {
    for seed in seeds(0..200) {
        let mut module = parse(&generator::program(seed, false));
        crate::run_passes(&mut module, "sroa").unwrap();
        assert!(crate::debug_check::add_variables(&mut module));
        // The interpreter numbers slots as it makes them, so a slot's address changes when another one goes.
        let hide_address = |line: &str| match line.split_once(',') {
            Some((start, rest)) if start.contains("#dbg_value(ptr ") => format!("#dbg_value(ptr poison,{rest}"),
            _ => line.to_owned(),
        };
        let text: String = printed(&module).split_inclusive('\n').map(hide_address).collect();
        check_text(&text, seed, &mut Tally::default(), |module| {
            module.context.marks_dropped_lines = true;
            optimize(module, &verifying([Level::O2, Level::O3, Level::Os][seed as usize % 3]))
        });
    }
}

#[test]
fn the_debug_check_finds_dropped_records_and_locations() {
    let verdict = |spoil: fn(&mut Editor<'_>)| {
        let mut module = parse("define i32 @f(i32 %a) {\n%b = add i32 %a, 1\n%c = mul i32 %b, %b\nret i32 %c\n}");
        crate::debug_check::add_variables(&mut module);
        let func = module.bodies.iter_mut().flatten().next().unwrap();
        spoil(&mut Editor::new(&module.context, func));
        crate::debug_check::check(&module.context, func)
    };
    assert_eq!(verdict(|editor| editor.drop_line(editor.terminator(editor.entry()))), Ok(()));
    assert!(
        verdict(|editor| editor.set_loc(editor.terminator(editor.entry()), None)).unwrap_err().contains("no reason")
    );
    assert!(verdict(|editor| editor.clear_records(editor.entry())).unwrap_err().contains("stale value1"));
}

/// The code of the optimized module, as text without debug information.
fn code(text: &str, threads: usize) -> Vec<String> {
    let mut module = parse(text);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    pool.install(|| optimize(&mut module, &Options::new(Level::O2)));
    let printed = printed(&module);
    let lines = printed.lines().filter(|line| line.starts_with("  ") && !line.trim_start().starts_with("#dbg"));
    lines.map(|line| line.split(", !").next().unwrap().to_owned()).collect()
}

#[test]
fn neither_debug_information_nor_threads_change_the_code() {
    for seed in seeds(0..60) {
        assert_eq!(code(&generator::program(seed, true), 1), code(&generator::program(seed, false), 3), "seed {seed}");
    }
}
