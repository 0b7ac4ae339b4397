//! `limpid llc`.

use std::path::PathBuf;

use anyhow::Result;

use super::compile::CodeArguments;
use super::machine::MachineArguments;
use crate::Level;

#[derive(clap::Args)]
pub struct Arguments {
    /// IR as text or bitcode, MIR, or - for standard input.
    #[arg(default_value = "-")]
    input: PathBuf,
    /// The file to write, or - for standard output [default: the input's name with .s or .o].
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What to write.
    #[arg(long, default_value = "asm", value_parser = ["asm", "obj", "null"])]
    filetype: String,
    /// The code is position-independent in any case, which suits both models.
    #[arg(long, value_name = "MODEL", value_parser = ["static", "pic"])]
    relocation_model: Option<String>,
    /// Stands for a Linux triple, unless -mtriple is given.
    #[arg(long, value_name = "ARCHITECTURE", value_parser = ["x86-64", "aarch64"])]
    march: Option<String>,
    /// Puts a trap where control cannot reach.
    #[arg(long)]
    trap_unreachable: bool,
    #[command(flatten)]
    machine: MachineArguments,
    #[command(flatten)]
    code: CodeArguments,
}

impl Arguments {
    pub fn execute(mut self) -> Result<()> {
        if let Some(architecture) = &self.march {
            self.code.target.get_or_insert_with(|| format!("{}-unknown-linux-gnu", architecture.replace('-', "_")));
        }
        let mut settings = self.code.settings();
        // The level stays in force for the back end. Of the IR passes, only those run that code generation needs.
        settings.optimizer.level = Level::O0;
        settings.code.assembly = self.filetype == "asm";
        settings.code.trap_unreachable = self.trap_unreachable;
        settings.code.sink_into_cycles = self.machine.sink_insts_to_avoid_spills;
        let output = if self.filetype == "null" { Some("/dev/null".into()) } else { self.output };
        if self.machine.applies_to(&self.input) {
            return self.machine.execute(&self.input, output, self.code.target.as_deref(), &settings);
        }
        self.code.translate(&self.input, output, &settings)
    }
}
