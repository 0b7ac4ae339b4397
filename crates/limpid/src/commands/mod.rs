//! The subcommands of `limpid`.

mod compile;
mod doctor;
mod explain;
mod llc;
mod machine;
mod opt;
mod run;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};
use limpid_ir::{Context, Function, Module};

use crate::process;

const EXAMPLES: &str = "\
Examples:
  limpid run hello.ll                              Compile, link and run
  limpid compile -O2 input.bc -o output.o          Make an object
  limpid opt -S -passes=sroa,gvn input.ll          Run some passes, and print the IR
  limpid explain passes input.bc --function main -o main.html
  make CC=limpidcc                                 Build a C project";

/// An optimizing compiler for LLVM IR, as text or bitcode.
///
/// As in LLVM's tools, every option can start with one dash or with two.
#[derive(Parser)]
#[command(name = "limpid", version, args_override_self = true, after_help = EXAMPLES)]
enum Command {
    /// Compiles IR to an optimized, position-independent ELF object.
    Compile(compile::Arguments),
    /// Compiles IR, links it with the system's cc, and runs the program.
    Run(run::Arguments),
    /// Runs passes on IR and writes IR, like LLVM's opt.
    Opt(opt::Arguments),
    /// Generates code for IR without optimizing the IR, like LLVM's llc.
    Llc(llc::Arguments),
    /// Tells what the compiler knows about a module, by source line.
    #[command(subcommand)]
    Explain(explain::Topic),
    /// Says which front ends, linkers and other tools limpid finds.
    Doctor,
    /// Prints the script by which a shell completes limpid's command lines.
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
struct Threads {
    /// How many threads to use. The output is the same for any number [default: one per core].
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

impl Threads {
    fn run<T: Send>(&self, module: Module, work: impl FnOnce(Module) -> Result<T> + Send) -> Result<T> {
        // Threads that wait for each other would blur the times.
        let is_timed = !limpid_ir::phase::times().is_empty();
        let threads = process::useful_threads(&module, self.jobs.map(usize::from).or(is_timed.then_some(1)));
        process::with_progress(|| process::with_threads(threads, || work(module)))
    }
}

/// Ways to find the pass that is at fault.
#[derive(clap::Args)]
struct Debugging {
    /// Verifies each function after every pass that changes it.
    #[arg(long, hide_short_help = true)]
    verify_each: bool,
    /// Also prints it to standard error. Use with -j1.
    #[arg(long, visible_alias = "print-changed", hide_short_help = true)]
    print_after_all: bool,
    /// Gives each value of a module without debug info a variable, and fails a pass that loses track of one.
    #[arg(long, alias = "debugify-each", hide_short_help = true)]
    check_debug_info: bool,
    /// Prints how long each pass took to standard error.
    #[arg(long, hide_short_help = true)]
    time_passes: bool,
    /// Runs only the first N optional passes. Use with -j1.
    #[arg(long, value_name = "N", hide_short_help = true)]
    opt_bisect_limit: Option<usize>,
}

impl Debugging {
    fn start(&self) {
        if self.time_passes {
            limpid_ir::phase::start_timing();
        }
    }

    fn prepare(&self, module: &mut Module) -> Result<()> {
        let is_ready = !self.check_debug_info || limpid_opt::debug_check::add_variables(module);
        anyhow::ensure!(is_ready, "--check-debug-info needs a module without debug info; compile it without -g");
        Ok(())
    }

    fn options(&self, level: crate::Level) -> limpid_opt::Options {
        fn verify(cx: &Context, function: &Function, pass: &str) {
            if let Err(error) = limpid_verify::verify_function(cx, function) {
                panic!("{pass} made invalid IR: {error}");
            }
        }
        fn print(cx: &Context, function: &Function, pass: &str) {
            eprintln!("; after {pass}\n{}", limpid_ir_text::print_function(cx, function));
            verify(cx, function, pass);
        }
        let observer: limpid_opt::Observer = if self.print_after_all { print } else { verify };
        let after_each_pass = (self.verify_each || self.print_after_all || self.check_debug_info).then_some(observer);
        limpid_opt::Options {
            processors: Some(crate::target::processors(Default::default())),
            after_each_pass,
            pass_limit: self.opt_bisect_limit,
            ..limpid_opt::Options::new(level)
        }
    }
}

pub fn main() -> ExitCode {
    process::run("limpid", || {
        let grammar = Command::command();
        let arguments = normalize_dashes(&grammar, std::env::args_os().collect());
        match grammar.try_get_matches_from(arguments).and_then(|matches| Command::from_arg_matches(&matches)) {
            Ok(Command::Compile(arguments)) => arguments.execute()?,
            Ok(Command::Opt(arguments)) => arguments.execute()?,
            Ok(Command::Llc(arguments)) => arguments.execute()?,
            Ok(Command::Explain(topic)) => topic.execute()?,
            Ok(Command::Doctor) => crate::output::write("-".as_ref(), doctor::report().as_bytes())?,
            Ok(Command::Completions { shell }) => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Command::command(), "limpid", &mut script);
                crate::output::write("-".as_ref(), &script)?
            }
            Ok(Command::Run(arguments)) => return arguments.execute(),
            Err(usage) => {
                usage.print()?;
                return Ok(if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS });
            }
        }
        if !limpid_ir::phase::times().is_empty() {
            process::report_times();
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// Gives long options two dashes and short ones one, whichever they were written with.
fn normalize_dashes(grammar: &clap::Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    let grammar =
        arguments.iter().skip(1).take(2).fold(grammar, |outer, name| outer.find_subcommand(name).unwrap_or(outer));
    let longs = grammar
        .get_arguments()
        .flat_map(|option| option.get_long().into_iter().chain(option.get_all_aliases().into_iter().flatten()));
    let longs: Vec<&str> = longs.chain(["help", "version"]).collect();
    for argument in arguments.iter_mut().skip(1).take_while(|argument| *argument != "--") {
        let Some(option) = argument.to_str().and_then(|text| text.strip_prefix('-')) else { continue };
        let option = option.strip_prefix('-').unwrap_or(option);
        let name = option.split('=').next().unwrap_or(option);
        if name.len() == 1 || (name.len() == 2 && name.starts_with('O')) {
            *argument = format!("-{option}").into();
        // Left alone, `-opt-bisect-limit=1` would be read as `-o` and a file name.
        } else if longs.contains(&name)
            || (!name.is_empty() && !name.starts_with(['j', 'O']) && option.contains(['-', '=']))
        {
            *argument = format!("--{option}").into();
        }
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grammar_is_consistent() {
        Command::command().debug_assert();
    }
}
