//! What differs between the drivers: their names, and the front end that each one runs.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// The version of LLVM whose IR limpid reads.
pub const LLVM_VERSION: u32 = 22;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
    pub fn driver(self) -> &'static str {
        match self {
            Language::C => "limpidcc",
            Language::Cxx => "limpidcxx",
            Language::Fortran => "limpidfc",
        }
    }

    pub fn front_end(self) -> &'static str {
        if self == Language::Fortran { "flang" } else { "clang" }
    }

    /// The environment variable that names the front end.
    fn variable(self) -> String {
        format!("LIMPID_{}", self.front_end().to_uppercase())
    }

    pub fn how_to_install(self) -> String {
        let (name, variable) = (self.front_end(), self.variable());
        format!(
            "install {name} {LLVM_VERSION} (the package {name}-{LLVM_VERSION} on Debian, or see \
             https://apt.llvm.org), or set {variable} to its path"
        )
    }

    pub fn find_front_end(self) -> Result<PathBuf> {
        if let Some(path) = std::env::var_os(self.variable()).filter(|path| !path.is_empty()) {
            return Ok(path.into());
        }
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let own = std::env::current_exe().and_then(|path| path.canonicalize()).ok();
        // Someone may have made `clang` a link to this program.
        let is_other_program = |path: &PathBuf| path.is_file() && path.canonicalize().ok() != own;
        let find = |name: &str| {
            std::env::split_paths(&search_path).map(|directory| directory.join(name)).find(is_other_program)
        };
        let name = self.front_end();
        find(&format!("{name}-{LLVM_VERSION}"))
            .or_else(|| find(name))
            .with_context(|| format!("cannot find {name}; {}", self.how_to_install()))
    }
}
