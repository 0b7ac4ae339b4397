//! Builds the Rust programs from clean with plain Cargo and with `cargo limpid`, and runs both results.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::{self, Cost};
use crate::report::{self, Comparison, Figures};
use crate::tools::{PACKAGE_DIRECTORY, ToolArguments, cargo};

/// The packages of the workspace in `rust`.
const PROGRAMS: [&str; 2] = ["text", "collections"];

#[derive(clap::Args)]
pub struct Arguments {
    /// How often each program is built and run. Medians are reported.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    repetitions: u32,
    #[command(flatten)]
    tools: ToolArguments,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let tools = arguments.tools.resolve()?;
    ensure!(!tools.is_emulated(), "the Rust programs are built for this machine only");
    let manifest = Path::new(PACKAGE_DIRECTORY).join("rust/Cargo.toml");
    process::run(cargo().args(["fetch", "--locked", "--manifest-path"]).arg(&manifest))?;
    let mut rows = Vec::new();
    for program in PROGRAMS {
        eprintln!("measuring {program}");
        let (mut samples, mut outputs) = ([Vec::new(), Vec::new()], Vec::new());
        let executable = |index: usize| {
            Ok::<_, anyhow::Error>(tools.directory("rust")?.join(["limpid/release", "release"][index]).join(program))
        };
        for _ in 0..arguments.repetitions {
            std::fs::remove_dir_all(tools.directory("rust")?)?;
            for (index, mut build) in
                [Command::new(tools.beside_limpid("cargo-limpid")), cargo()].into_iter().enumerate()
            {
                build.args(["build", "--release", "--quiet", "--frozen", "--package", program, "--manifest-path"]);
                let cost = process::run(build.arg(&manifest).arg("--target-dir").arg(tools.directory("rust")?))?.cost;
                let finished = process::run(&mut tools.launch(600, &executable(index)?))?;
                samples[index].push((cost, finished.cost.seconds));
                outputs.push(finished.output);
            }
        }
        rows.push(Comparison {
            program,
            limpid: figures(&samples[0], &executable(0)?)?,
            clang: figures(&samples[1], &executable(1)?)?,
            outputs_agree: outputs.iter().all(|output| *output == outputs[0]),
        });
    }
    println!("cargo build --release from clean, with rustc's front end and the linker; code includes std");
    print!("{}", report::table(&rows, true));
    report::check_outputs(&rows)
}

fn figures(samples: &[(Cost, f64)], executable: &Path) -> Result<Figures> {
    Ok(Figures {
        compile_seconds: report::median(samples.iter().map(|sample| sample.0.seconds)),
        peak_megabytes: report::median(samples.iter().map(|sample| sample.0.peak_bytes as f64)) / 1e6,
        run_seconds: report::median(samples.iter().map(|sample| sample.1)),
        code_kilobytes: crate::measure::code_bytes(executable)? as f64 / 1e3,
    })
}
