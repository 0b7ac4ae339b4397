//! The `limpidcxx` command.

fn main() -> std::process::ExitCode {
    limpid::driver::main(limpid::driver::Language::Cxx)
}
