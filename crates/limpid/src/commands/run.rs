//! `limpid run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

use super::compile::CodeArguments;
use crate::process;

#[derive(clap::Args)]
pub struct Arguments {
    /// IR files, or - for standard input. Files that end in .o, .a or .so go to the linker as they are.
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// A library to link with, besides libc and libm.
    #[arg(short = 'l', value_name = "LIBRARY")]
    libraries: Vec<String>,
    #[command(flatten)]
    code: CodeArguments,
    /// The program's arguments.
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

impl Arguments {
    /// Ends with the program's status.
    pub fn execute(self) -> Result<ExitCode> {
        let scratch = crate::cleanup::scratch_directory()?;
        let executable = scratch.path().join("program");
        let mut link = Command::new("cc");
        link.arg("-o").arg(&executable);
        for (index, input) in self.inputs.iter().enumerate() {
            if input.extension().is_some_and(|extension| ["o", "a", "so"].iter().any(|known| extension == *known)) {
                link.arg(std::path::absolute(input)?);
            } else {
                let stem = input.file_stem().unwrap_or_default().to_string_lossy();
                let object = scratch.path().join(format!("{index}-{stem}.o"));
                self.code.translate(input, Some(object.clone()), &self.code.settings())?;
                link.arg(object);
            }
        }
        link.args(self.libraries.iter().map(|name| format!("-l{name}"))).arg("-lm");
        let linked = link.status().context("cannot run cc, which links the program; install gcc or clang")?;
        ensure!(linked.success(), "linking failed");
        let status = Command::new(&executable).args(&self.arguments).status().context("cannot start the program")?;
        if status.code().is_none() {
            eprintln!("limpid: the program ended with {status}");
        }
        Ok(process::forward(status))
    }
}
