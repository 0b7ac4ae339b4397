//! The `limpid` command.

#[global_allocator]
static ALLOCATOR: limpid::Allocator = limpid::Allocator;

fn main() -> std::process::ExitCode {
    limpid::commands::main()
}
