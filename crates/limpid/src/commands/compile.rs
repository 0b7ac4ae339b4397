//! `limpid compile`, and the options about code that other subcommands share with it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Debugging, Threads};
use crate::pipeline::{self, parse_level};
use crate::{Input, Level, Settings, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// IR as text or bitcode, or - for standard input.
    input: PathBuf,
    /// The file to write, or - for standard output [default: the input's name with .o or .s].
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Writes assembly instead of an object.
    #[arg(short = 'S')]
    assembly: bool,
    #[command(flatten)]
    code: CodeArguments,
}

#[derive(clap::Args)]
pub struct CodeArguments {
    /// The optimization level: 0, g, 1, 2, 3 or s.
    #[arg(short = 'O', default_value = "2", value_parser = parse_level)]
    level: Level,
    /// The target triple [default: the module's, or Linux on this machine's architecture].
    #[arg(long, visible_alias = "mtriple", value_name = "TRIPLE")]
    pub target: Option<String>,
    /// The CPU to generate code for [default: each function's own].
    #[arg(long, value_name = "CPU")]
    mcpu: Option<String>,
    /// CPU features to add or remove, such as +avx2,-fma.
    #[arg(long, value_name = "FEATURES", allow_hyphen_values = true)]
    mattr: Vec<String>,
    /// Puts each function in a section of its own.
    #[arg(long)]
    function_sections: bool,
    /// Puts each variable in a section of its own.
    #[arg(long)]
    data_sections: bool,
    /// Shares parallel loops among threads. The program must then be linked with an OpenMP runtime.
    #[arg(long)]
    fparallel_loops: bool,
    /// Checks the compiler's own work, for finding its bugs.
    #[arg(long, alias = "verify-machineinstrs", hide = true)]
    check: bool,
    #[command(flatten)]
    debugging: Debugging,
    #[command(flatten)]
    threads: Threads,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let mut settings = self.code.settings();
        settings.code.assembly = self.assembly;
        self.code.translate(&self.input, self.output, &settings)
    }
}

impl CodeArguments {
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::for_command(self.level);
        settings.optimizer = self.debugging.options(self.level);
        settings.optimizer.parallel_loops = self.fparallel_loops;
        settings.check |= self.check;
        settings.code.cpu = self.mcpu.clone();
        settings.code.features = (!self.mattr.is_empty()).then(|| self.mattr.join(","));
        (settings.code.function_sections, settings.code.data_sections) = (self.function_sections, self.data_sections);
        settings
    }

    /// Compiles one file into another.
    pub fn translate(&self, input: &Path, output: Option<PathBuf>, settings: &Settings) -> Result<()> {
        self.debugging.start();
        let mut module = Input::read(input)?.load_for_target(self.target.as_deref())?;
        self.debugging.prepare(&mut module)?;
        let bytes = self.threads.run(module, |module| crate::compile(module, settings));
        let extension = if settings.code.assembly { "s" } else { "o" };
        let beside_input = || if input == "-" { input.into() } else { input.with_extension(extension) };
        output::write(&output.unwrap_or_else(beside_input), &bytes.map_err(|error| pipeline::name_file(error, input))?)
    }
}
