//! The `cargo limpid` command.

fn main() -> std::process::ExitCode {
    limpid::cargo::main()
}
