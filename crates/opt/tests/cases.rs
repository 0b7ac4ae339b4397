//! Runs the cases in `cases/*.ll`, which pin down what each pass must do and what it must not.
//!
//! A case is a module after a line `;; name: passes`, where `passes` is a list or a level such as `O2`.
//! `; has: text` and `; lacks: text` look in the printed result, and several `has` must match in order.

use limpid_opt::{Level, Options, optimize, run_passes};

fn run_case(case: &str) -> Result<(), String> {
    let (title, body) = case.split_once('\n').unwrap();
    let text = format!("target datalayout = \"e-i64:64-n8:16:32:64\"\n{body}");
    let mut module = limpid_ir_text::parse(text.as_bytes()).map_err(|error| format!("{title}: {}", error.message))?;
    limpid_verify::verify_module(&module).map_err(|error| format!("{title}: before: {error}"))?;
    match title.rsplit_once(": ").unwrap().1 {
        "O0" => optimize(&mut module, &Options::new(Level::O0)),
        "Og" => optimize(&mut module, &Options::new(Level::Og)),
        "O2" => optimize(&mut module, &Options::new(Level::O2)),
        passes => run_passes(&mut module, passes).unwrap(),
    }
    limpid_verify::verify_module(&module).map_err(|error| format!("{title}: after: {error}"))?;
    let printed = String::from_utf8(limpid_ir_text::print(&module)).unwrap();
    let mut rest = &*printed;
    for wanted in body.lines().filter_map(|line| line.strip_prefix("; has: ")) {
        rest = rest.split_once(wanted).ok_or_else(|| format!("{title}: no `{wanted}` in\n{printed}"))?.1;
    }
    let mut unwanted = body.lines().filter_map(|line| line.strip_prefix("; lacks: "));
    assert!(body.contains("; has: ") || body.contains("; lacks: "), "{title} checks nothing");
    unwanted
        .find(|text| printed.contains(text))
        .map_or(Ok(()), |text| Err(format!("{title}: `{text}` is in\n{printed}")))
}

fn run_file(text: &str) {
    let failures: Vec<String> = text.split(";; ").skip(1).filter_map(|case| run_case(case).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn values_and_memory() {
    run_file(include_str!("cases/values.ll"));
}

#[test]
fn control_flow_and_loops() {
    run_file(include_str!("cases/control.ll"));
}

#[test]
fn calls_and_globals() {
    run_file(include_str!("cases/calls.ll"));
}

#[test]
fn debug_records_and_home_slots() {
    let metadata = include_str!("cases/debug-metadata.ll");
    run_file(&include_str!("cases/debug.ll").replace("; metadata\n", metadata));
}

#[test]
fn an_unknown_pass_is_named_in_the_error() {
    let error = run_passes(&mut Default::default(), "sroa,polish").unwrap_err();
    assert!(error.to_string().starts_with("unknown pass 'polish'"));
}
