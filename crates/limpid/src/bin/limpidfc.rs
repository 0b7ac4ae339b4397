//! The `limpidfc` command.

#[global_allocator]
static ALLOCATOR: limpid::Allocator = limpid::Allocator;

fn main() -> std::process::ExitCode {
    limpid::driver::main(limpid::driver::Language::Fortran)
}
