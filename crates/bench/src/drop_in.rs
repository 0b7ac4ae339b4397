//! Builds each program from source with limpid's drivers, and compares its output with that of LLVM's build.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::process;
use crate::programs::{self, Maker, Program, derived_file, is_stale};
use crate::tools::{ToolArguments, Tools};

#[derive(clap::Args)]
pub struct Arguments {
    /// Which programs to build [default: all].
    programs: Vec<String>,
    /// The optimization levels.
    #[arg(short = 'O', value_delimiter = ',', default_value = "0,g,1,2,s")]
    levels: Vec<String>,
    #[command(flatten)]
    tools: ToolArguments,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let tools = arguments.tools.resolve()?;
    let mut failures = 0;
    for program in programs::select(&arguments.programs, &tools)? {
        let expected = expected_output(&program, &tools)?;
        for level in &arguments.levels {
            let directory = tools.directory(&format!("drop-in/{}-O{level}", program.name))?;
            let verdict = build_and_run(&program, &tools, Maker::Limpid, level, &directory).and_then(|output| {
                ensure!(output == expected, "{} differs from LLVM's", directory.join("output.txt").display());
                Ok(())
            });
            failures += u32::from(verdict.is_err());
            let verdict = verdict.map_or_else(|error| format!("FAILED: {error:#}"), |()| "agrees with LLVM".into());
            println!("{} -O{level} -g: {verdict}", program.name);
        }
    }
    ensure!(failures == 0, "{failures} builds failed");
    Ok(())
}

fn expected_output(program: &Program, tools: &Tools) -> Result<Vec<u8>> {
    let directory = tools.directory(&format!("drop-in/{}-clang", program.name))?;
    let saved = directory.join("output.txt");
    if program.sources.iter().any(|source| is_stale(&saved, source)) {
        return build_and_run(program, tools, Maker::Llvm, "0", &directory);
    }
    Ok(std::fs::read(saved)?)
}

fn build_and_run(program: &Program, tools: &Tools, maker: Maker, level: &str, directory: &Path) -> Result<Vec<u8>> {
    let compile = |source: &PathBuf| {
        let object = derived_file(directory, source, "o");
        let mut command = program.compiler(tools, maker, directory);
        command.args(["-c", "-w", "-g", &format!("-O{level}")]).args(&program.flags).arg(source);
        process::run(command.arg("-o").arg(&object))?;
        Ok(object)
    };
    let objects: Vec<_> = program.sources.par_iter().map(compile).collect::<Result<_>>()?;
    let executable = directory.join("program");
    program.link(tools, maker, &objects, &executable)?;
    let output = program.execute(tools, &executable)?.output;
    std::fs::write(directory.join("output.txt"), &output)?;
    Ok(output)
}
