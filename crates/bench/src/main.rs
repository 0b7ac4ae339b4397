//! Measures limpid beside LLVM on real programs, and tests it on random ones.

mod commands;
mod csmith;
mod debug;
mod drop_in;
mod graphs;
mod kernels;
mod measure;
mod nests;
mod process;
mod programs;
mod report;
mod rust;
mod shapes;
mod tools;

use clap::{Parser, Subcommand};

/// Without a subcommand, compares compile time, peak memory, run time and code size with clang's.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    measure: measure::Arguments,
}

#[derive(Subcommand)]
enum Command {
    /// Builds each program from source with limpid's drivers and compares its output with LLVM's.
    DropIn(drop_in::Arguments),
    /// Compares clean release builds of Rust programs, and their run time, with plain Cargo's.
    Rust(rust::Arguments),
    /// Compiles random Csmith programs and compares their checksums with clang's.
    Csmith(csmith::Arguments),
    /// Compares the speed of numerical kernels at -O3 with that of clang and of Polly.
    Kernels(kernels::Arguments),
    /// Compiles random affine loop nests at -O3 and compares their results with unoptimized code.
    Nests(nests::Arguments),
    /// Measures how many variables gdb shows correctly in optimized builds.
    Debug(debug::Arguments),
    /// Times the cycle and uniformity analyses beside opt-22 on generated functions.
    Graphs(graphs::Arguments),
    /// Measures how compile time and memory grow on programs that make compilers quadratic.
    Shapes(shapes::Arguments),
    /// Times every command on a small and a large input.
    Commands(commands::Arguments),
}

fn main() -> anyhow::Result<()> {
    let arguments = CommandLine::parse();
    match arguments.command {
        None => measure::run(&arguments.measure),
        Some(Command::DropIn(arguments)) => drop_in::run(&arguments),
        Some(Command::Rust(arguments)) => rust::run(&arguments),
        Some(Command::Debug(arguments)) => debug::run(&arguments),
        Some(Command::Graphs(arguments)) => graphs::run(&arguments),
        Some(Command::Shapes(arguments)) => shapes::run(&arguments),
        Some(Command::Commands(arguments)) => commands::run(&arguments),
        Some(Command::Csmith(arguments)) => csmith::run(&arguments),
        Some(Command::Kernels(arguments)) => kernels::run(&arguments),
        Some(Command::Nests(arguments)) => nests::run(&arguments),
    }
}
