//! The `cargo limpid` command.

#[global_allocator]
static ALLOCATOR: limpid::Allocator = limpid::Allocator;

fn main() -> std::process::ExitCode {
    limpid::cargo::main()
}
