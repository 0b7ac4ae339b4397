//! `limpid explain`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::explain::divergence::Report;
use crate::{Input, output};

#[derive(clap::Subcommand)]
pub enum Topic {
    /// Shows where the threads of a GPU kernel go different ways, and why.
    Divergence(Arguments),
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// IR as text or bitcode, or - for standard input.
    input: PathBuf,
    /// The file to write, or - for standard output.
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// What to write [default: by the output's extension, or else text].
    #[arg(long)]
    format: Option<Format>,
    /// Reports on this function only.
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
}

impl Topic {
    pub fn execute(self) -> Result<()> {
        let Topic::Divergence(arguments) = self;
        let (module, name) = (Input::read(&arguments.input)?.load(None)?, arguments.input.to_string_lossy());
        let triple = &module.context.triple;
        ensure!(
            limpid_analysis::is_gpu(&module.context),
            "{name}: the target is '{triple}', but divergence is known only for amdgcn and nvptx"
        );
        let report = Report::new(&module, arguments.function.as_deref());
        if let Some(function) = &arguments.function {
            ensure!(!report.functions.is_empty(), "{name}: no function called '{function}' is defined");
        }
        let by_extension = || clap::ValueEnum::from_str(arguments.output.extension()?.to_str()?, true).ok();
        let text = match arguments.format.or_else(by_extension).unwrap_or(Format::Text) {
            Format::Text => report.text(),
            Format::Json => report.json(),
            Format::Html => report.html(&name),
        };
        output::write(&arguments.output, text.as_bytes())
    }
}
