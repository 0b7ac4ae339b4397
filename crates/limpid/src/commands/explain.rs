//! `limpid explain`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use crate::explain::divergence::Report;
use crate::explain::{loops, passes, variables};
use crate::pipeline::{name_file, parse_level};
use crate::{Input, Level, Settings, output};

#[derive(clap::Subcommand)]
pub enum Topic {
    /// Shows where the threads of a GPU kernel go different ways, and why.
    Divergence(Arguments),
    /// Shows what was done to each loop, or why nothing was and what would help.
    Loops {
        #[command(flatten)]
        arguments: Arguments,
        /// The optimization level: 0, g, 1, 2, 3 or s.
        #[arg(short = 'O', default_value = "3", value_parser = parse_level)]
        level: Level,
        /// Shares parallel loops among threads.
        #[arg(long)]
        fparallel_loops: bool,
    },
    /// Writes an HTML page with a function's source, its IR after each pass, and its assembly.
    Passes {
        #[command(flatten)]
        arguments: Arguments,
        /// The optimization level: 0, g, 1, 2, 3 or s.
        #[arg(short = 'O', default_value = "2", value_parser = parse_level)]
        level: Level,
    },
    /// Shows where each variable lives at each source line, and what lost it where it is gone.
    Variables {
        #[command(flatten)]
        arguments: Arguments,
        /// The optimization level: 0, g, 1, 2, 3 or s.
        #[arg(short = 'O', default_value = "2", value_parser = parse_level)]
        level: Level,
    },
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

impl Arguments {
    fn format(&self) -> Format {
        let by_extension = || clap::ValueEnum::from_str(self.output.extension()?.to_str()?, true).ok();
        self.format.or_else(by_extension).unwrap_or(Format::Text)
    }
}

impl Topic {
    pub fn execute(self) -> Result<()> {
        match self {
            Topic::Divergence(arguments) => explain_divergence(&arguments),
            Topic::Loops { arguments, level, fparallel_loops } => explain_loops(&arguments, level, fparallel_loops),
            Topic::Passes { arguments, level } => explain_passes(&arguments, level),
            Topic::Variables { arguments, level } => explain_variables(&arguments, level),
        }
    }
}

fn explain_divergence(arguments: &Arguments) -> Result<()> {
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
    let text = match arguments.format() {
        Format::Text => report.text(),
        Format::Json => report.json(),
        Format::Html => report.html(&name),
    };
    output::write(&arguments.output, text.as_bytes())
}

fn explain_loops(arguments: &Arguments, level: Level, parallel_loops: bool) -> Result<()> {
    let print = match arguments.format() {
        Format::Text => loops::Report::text,
        Format::Json => loops::Report::json,
        Format::Html => bail!("loops are explained as text or JSON, but not as HTML"),
    };
    let (module, name) = (Input::read(&arguments.input)?.load_for_target(None)?, arguments.input.display());
    let mut settings = Settings::new(level);
    settings.optimizer.parallel_loops = parallel_loops;
    let mut report = loops::Report::new(module, &settings);
    if let Some(wanted) = &arguments.function {
        report.functions.retain(|function| function.name == *wanted);
        ensure!(!report.functions.is_empty(), "{name}: no function called '{wanted}' has loops of its own");
    }
    output::write(&arguments.output, print(&report).as_bytes())
}

fn explain_passes(arguments: &Arguments, level: Level) -> Result<()> {
    ensure!(matches!(arguments.format, None | Some(Format::Html)), "passes are explained only as HTML");
    let Some(function) = &arguments.function else { bail!("say which function to follow, with --function NAME") };
    let module = Input::read(&arguments.input)?.load_for_target(None)?;
    let page =
        passes::page(module, function, &Settings::new(level)).map_err(|error| name_file(error, &arguments.input))?;
    output::write(&arguments.output, page.as_bytes())
}

fn explain_variables(arguments: &Arguments, level: Level) -> Result<()> {
    let print = match arguments.format() {
        Format::Text => variables::Report::text,
        Format::Json => variables::Report::json,
        Format::Html => bail!("variables are explained as text or JSON, but not as HTML"),
    };
    let (module, name) = (Input::read(&arguments.input)?.load_for_target(None)?, arguments.input.display());
    let report = variables::Report::new(module, &Settings::new(level));
    let mut report = report.map_err(|error| name_file(error, &arguments.input))?;
    ensure!(!report.functions.is_empty(), "{name}: no function has both code and debug info; compile it with -g");
    if let Some(wanted) = &arguments.function {
        report.functions.retain(|function| function.name == *wanted);
        ensure!(!report.functions.is_empty(), "{name}: no function called '{wanted}' has code of its own");
    }
    output::write(&arguments.output, print(&report).as_bytes())
}
