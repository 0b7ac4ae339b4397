//! The `limpid` command.

fn main() -> std::process::ExitCode {
    limpid::commands::main()
}
