//! Differential testing on Csmith's random programs, which are free of undefined behaviour and print a checksum.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::process;
use crate::tools::{ToolArguments, Tools};

#[derive(clap::Args)]
pub struct Arguments {
    /// The first seed.
    #[arg(long, default_value_t = 1)]
    first: u64,
    /// How many seeds to try.
    #[arg(long, default_value_t = 600)]
    count: u64,
    /// The optimization levels.
    #[arg(short = 'O', value_delimiter = ',', default_value = "0,2")]
    levels: Vec<String>,
    /// Programs that run longer than this when clang builds them are skipped; many never end.
    #[arg(long, value_name = "SECONDS", default_value_t = 1)]
    timeout: u32,
    /// How many programs to test at once [default: one per core].
    #[arg(short, long, default_value_t = 0, hide_default_value = true)]
    jobs: usize,
    /// Where csmith.h is.
    #[arg(long, value_name = "DIRECTORY", default_value = "/usr/include/csmith")]
    include: PathBuf,
    #[command(flatten)]
    tools: ToolArguments,
    /// Options for Csmith.
    #[arg(last = true)]
    csmith_options: Vec<String>,
}

#[derive(PartialEq, Clone, Copy)]
enum Outcome {
    Agrees,
    TooSlow,
    Fails,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let tools = arguments.tools.resolve()?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(arguments.jobs).build()?;
    let seeds = arguments.first..arguments.first.saturating_add(arguments.count);
    let outcomes: Vec<_> =
        pool.install(|| seeds.into_par_iter().map(|seed| test(seed, arguments, &tools)).collect::<Result<_>>())?;
    let [agreed, slow, failed] = [Outcome::Agrees, Outcome::TooSlow, Outcome::Fails]
        .map(|kind| outcomes.iter().filter(|&&outcome| outcome == kind).count());
    println!("{agreed} agree with clang, {failed} fail, {slow} skipped because clang's build ran too long");
    ensure!(failed == 0, "the failing cases are kept in {}", tools.directory("csmith")?.display());
    Ok(())
}

fn test(seed: u64, arguments: &Arguments, tools: &Tools) -> Result<Outcome> {
    let directory = tools.directory(&format!("csmith/{seed}"))?;
    let mut generate = Command::new("csmith");
    generate.args(["--seed", &seed.to_string(), "--output", "program.c"]).args(&arguments.csmith_options);
    process::run(generate.current_dir(&directory))?;

    let build = |compiler: &Path, flags: &[&str], name: &str| -> Result<PathBuf> {
        let executable = directory.join(name);
        let mut command = tools.c_compiler(compiler);
        command.args(flags).args(["-w", "-I"]).arg(&arguments.include).arg(directory.join("program.c"));
        process::run(command.arg("-o").arg(&executable))?;
        Ok(executable)
    };
    let reference = build(&tools.clang, &["-O0"], "clang")?;
    let mut outcome = Outcome::TooSlow;
    if let Ok(expected) = process::run(&mut tools.launch(arguments.timeout, &reference)) {
        outcome = Outcome::Agrees;
        for level in &arguments.levels {
            let flag = format!("-O{level}");
            let verdict = build(&tools.limpidcc(), &[&flag, "-g"], &format!("limpid{flag}")).and_then(|executable| {
                let actual = process::run(&mut tools.launch(arguments.timeout.saturating_mul(20), &executable))?;
                ensure!(actual.output == expected.output, "wrong checksum");
                Ok(())
            });
            if let Err(error) = verdict {
                println!("seed {seed} {flag}: {error:#}");
                outcome = Outcome::Fails;
            }
        }
    }
    if outcome != Outcome::Fails {
        std::fs::remove_dir_all(directory)?;
    }
    Ok(outcome)
}
