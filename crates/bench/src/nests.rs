//! Differential testing of the loop optimizers, on random affine nests.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use limpid_testing::nests;
use rayon::prelude::*;

use crate::process;
use crate::tools::{ToolArguments, Tools};

const NESTS_IN_PROGRAM: u64 = 50;
const RUN_SECONDS: u32 = 300;

#[derive(clap::Args)]
pub struct Arguments {
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// How many nests to try.
    #[arg(long, default_value_t = 5000)]
    count: u64,
    /// How many programs to test at once [default: one per core].
    #[arg(short, long, default_value_t = 0, hide_default_value = true)]
    jobs: usize,
    #[command(flatten)]
    tools: ToolArguments,
    /// More options for limpidcc, such as -march=native or -fparallel-loops.
    #[arg(last = true)]
    options: Vec<String>,
}

/// The first line that differs for each failing nest, and for each kind of change the nests that got it.
#[derive(Default)]
struct Findings {
    failures: Vec<String>,
    changes: BTreeMap<String, BTreeSet<String>>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let tools = arguments.tools.resolve()?;
    let (directory, end) = (tools.directory("nests")?, arguments.first.saturating_add(arguments.count));
    let (source, driver) = (directory.join("driver.c"), directory.join("driver.o"));
    std::fs::write(&source, nests::DRIVER)?;
    process::run(tools.c_compiler(&tools.clang).args(["-O2", "-c"]).arg(&source).arg("-o").arg(&driver))?;
    let starts: Vec<u64> = (arguments.first..end).step_by(NESTS_IN_PROGRAM as usize).collect();
    let test_from =
        |start: u64| test(start..end.min(start.saturating_add(NESTS_IN_PROGRAM)), &driver, arguments, &tools);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(arguments.jobs).build()?;
    let mut all = Findings::default();
    for findings in pool.install(|| starts.into_par_iter().map(test_from).collect::<Result<Vec<_>>>())? {
        all.failures.extend(findings.failures);
        findings.changes.into_iter().for_each(|(kind, nests)| all.changes.entry(kind).or_default().extend(nests));
    }
    all.failures.iter().for_each(|failure| println!("{failure}"));
    let changed: BTreeSet<&String> = all.changes.values().flatten().collect();
    let kinds: Vec<String> = all.changes.iter().map(|(kind, nests)| format!("{} {kind}", nests.len())).collect();
    println!(
        "{} nests, {} failures; {} were reordered: {}",
        arguments.count,
        all.failures.len(),
        changed.len(),
        kinds.join(", ")
    );
    ensure!(all.failures.is_empty(), "the failing programs are kept in {}", directory.display());
    Ok(())
}

fn test(seeds: Range<u64>, driver: &Path, arguments: &Arguments, tools: &Tools) -> Result<Findings> {
    let directory = tools.directory(&format!("nests/{}", seeds.start))?;
    let (source, bitcode) = (directory.join("nests.c"), directory.join("nests.bc"));
    std::fs::write(&source, nests::program(seeds.clone()))?;
    let compiler = |program: &Path, level: &str| {
        let mut command = tools.c_compiler(program);
        command.args([level, "-w", "-ffp-contract=off"]).arg(&source);
        command
    };
    let output = |command: &mut Command, name: &str| -> Result<String> {
        process::run(command.arg(driver).args(["-lm", "-o"]).arg(directory.join(name)))?;
        // After a crash, the lines so far still say which nest it was.
        Ok(String::from_utf8(tools.launch(RUN_SECONDS, &directory.join(name)).output()?.stdout)?)
    };
    let expected = output(&mut compiler(&tools.clang, "-O0"), "unoptimized")?;
    ensure!(
        expected.lines().last().is_some_and(|last| last.starts_with(&format!("{}:", seeds.end - 1))),
        "{}: clang's build failed",
        source.display()
    );
    let mut findings = Findings::default();
    let actual = match output(compiler(&tools.limpidcc(), "-O3").args(&arguments.options), "optimized") {
        Ok(actual) => actual,
        Err(error) => return Ok(Findings { failures: vec![format!("{error}")], ..findings }),
    };
    let mut lines = actual.lines();
    for line in expected.lines() {
        let (seed, found) = (line.split(' ').next().unwrap_or(line), lines.next());
        if found != Some(line) && !findings.failures.last().is_some_and(|last| last.starts_with(seed)) {
            findings.failures.push(format!("{line} {}", if found.is_some() { "differs" } else { "is missing" }));
        }
        if found.is_none() {
            break;
        }
    }
    let (threads, options): (Vec<_>, Vec<_>) =
        arguments.options.iter().partition(|option| *option == "-fparallel-loops");
    process::run(
        compiler(&tools.clang, "-O3")
            .args(options)
            .args(["-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-o"])
            .arg(&bitcode),
    )?;
    let report = process::run(
        Command::new(&tools.limpid).args(["explain", "loops", "--format=json"]).args(threads).arg(&bitcode),
    )?;
    let report: serde_json::Value = serde_json::from_slice(&report.output)?;
    for function in report["functions"].as_array().into_iter().flatten() {
        let kinds =
            function["findings"].as_array().into_iter().flatten().filter_map(|finding| finding["kind"].as_str());
        for kind in kinds.filter(|kind| !["checked", "not-reordered", "vectorized", "not-vectorized"].contains(kind)) {
            findings.changes.entry(kind.to_owned()).or_default().insert(function["name"].to_string());
        }
    }
    if findings.failures.is_empty() {
        std::fs::remove_dir_all(directory)?;
    }
    Ok(findings)
}
