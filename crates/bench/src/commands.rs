//! Times each command on a small and a large input, beside LLVM's counterpart where there is one.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::programs::{self, Language};
use crate::tools::{ToolArguments, Tools};
use crate::{process, report};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only the rows whose titles contain this.
    #[arg(default_value = "")]
    filter: String,
    #[command(flatten)]
    tools: ToolArguments,
}

const HELLO: [(&str, &str); 3] = [
    ("small.c", "#include <stdio.h>\nint main(void) { puts(\"Hello\"); }\n"),
    ("small.cpp", "#include <cstdio>\nint main() { std::puts(\"Hello\"); }\n"),
    ("small.f90", "print *, 'Hello'\nend\n"),
];

/// A title, our command and LLVM's. `@` stands for `small` or `large`, and a row runs if its input exists.
#[rustfmt::skip]
const ROWS: [(&str, &str, &str); 12] = [
    ("compile -O0", "limpid compile -j1 -O0 -o a.o @-O0.bc", "llc-22 -O0 -filetype=obj -relocation-model=pic -o a.o @-O0.bc"),
    ("compile -O2", "limpid compile -j1 -O2 -o a.o @-O2.bc", "clang-22 -c -O2 -o a.o @-O2.bc"),
    ("compile -O3", "limpid compile -j1 -O3 -o a.o @-O2.bc", ""),
    ("llc", "limpid llc -j1 -filetype=obj -o a.o @-O0.bc", "llc-22 -filetype=obj -relocation-model=pic -o a.o @-O0.bc"),
    ("opt, verifying bitcode", "limpid opt -j1 -passes=verify -disable-output @-O2.bc", "opt-22 -passes=verify -disable-output @-O2.bc"),
    ("opt, verifying text", "limpid opt -j1 -passes=verify -disable-output @-O2.ll", "opt-22 -passes=verify -disable-output @-O2.ll"),
    ("limpidcc, beside the front end", "limpidcc -c -g -O2 -o a.o @.c", "clang-22 -c -g -O2 -emit-llvm -Xclang -disable-llvm-passes -o a.o @.c"),
    ("limpidcxx", "limpidcxx -w -c -g -O2 -o a.o @.cpp", "clang++-22 -w -c -g -O2 -o a.o @.cpp"),
    ("limpidfc", "limpidfc -c -g -O2 -o a.o @.f90", "flang-22 -c -g -O2 -o a.o @.f90"),
    ("explain variables", "limpid explain variables -O2 @-O2.bc", ""),
    ("explain loops", "limpid explain loops @-O2.bc", ""),
    ("two threads, beside one", "limpid compile -j2 -O2 -o a.o @-O2.bc", "limpid compile -j1 -O2 -o a.o @-O2.bc"),
];

fn write_inputs(tools: &Tools, directory: &Path) -> Result<()> {
    for (name, text) in HELLO {
        std::fs::write(directory.join(name), text)?;
    }
    let drivers = Path::new(crate::tools::PACKAGE_DIRECTORY).join("drivers");
    let sqlite = programs::select(&["sqlite".to_owned()], tools)?.remove(0).sources.remove(0);
    for (source, name) in
        [(sqlite, "large.c"), (drivers.join("containers.cpp"), "large.cpp"), (drivers.join("heat.f90"), "large.f90")]
    {
        std::fs::copy(source, directory.join(name))?;
    }
    for size in ["small", "large"] {
        for (level, form, extension) in [("-O0", "-c", "bc"), ("-O2", "-c", "bc"), ("-O2", "-S", "ll")] {
            let module = format!("{size}{level}.{extension}");
            if !directory.join(&module).exists() {
                let mut command = tools.c_compiler(&tools.clang);
                command.args([form, level, "-w", "-g", "-emit-llvm", "-o", &module]).args(Language::C.without_passes());
                process::run(command.arg(format!("{size}.c")).current_dir(directory))?;
            }
        }
    }
    Ok(())
}

/// CPU time, or with `by_clock` elapsed time.
fn time(tools: &Tools, directory: &Path, line: &str, by_clock: bool) -> Result<f64> {
    let mut words = line.split(' ');
    let program = words.next().context("an empty command")?;
    let mut command =
        if program.starts_with("limpid") { Command::new(tools.beside_limpid(program)) } else { Command::new(program) };
    let start = Instant::now();
    let cost = process::run(command.args(words).current_dir(directory))?.cost;
    Ok(if by_clock { start.elapsed().as_secs_f64() } else { cost.seconds })
}

pub fn run(arguments: &Arguments) -> Result<()> {
    /// Runs are repeated until they have taken this long, or there are enough.
    const SECONDS: f64 = 3.0;
    const MAX_RUNS: usize = 25;
    let tools = arguments.tools.resolve()?;
    let directory = tools.directory("commands")?;
    write_inputs(&tools, &directory)?;
    println!("| Command | Small | Ratio | Large | Ratio |\n|---|---|---|---|---|");
    for (title, ours, theirs) in ROWS.into_iter().filter(|row| row.0.contains(&arguments.filter)) {
        print!("| {title} |");
        for size in ["small", "large"] {
            let mut samples: [Vec<f64>; 2] = Default::default();
            while samples[0].len() < MAX_RUNS && samples.iter().flatten().sum::<f64>() < SECONDS {
                for (line, samples) in [ours, theirs].into_iter().zip(&mut samples).filter(|entry| !entry.0.is_empty())
                {
                    samples.push(time(&tools, &directory, &line.replace('@', size), ours.contains("-j2"))?);
                }
            }
            let [own, other] =
                samples.map(|samples| (!samples.is_empty()).then(|| report::median(samples.into_iter())));
            let ratio = own.zip(other).map(|(own, other)| format!("{:.3}", own / other)).unwrap_or_default();
            print!(" {:.1} ms | {ratio} |", 1e3 * own.unwrap_or_default());
        }
        println!();
    }
    Ok(())
}
