//! Where the compilers and the scratch directory are.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process;

pub const PACKAGE_DIRECTORY: &str = env!("CARGO_MANIFEST_DIR");

#[derive(clap::Args)]
pub struct ToolArguments {
    /// The limpid binary, with limpidcc beside it [default: build the release binaries].
    #[arg(long, value_name = "PATH")]
    limpid: Option<PathBuf>,
    /// The clang to compare with.
    #[arg(long, value_name = "PATH", default_value = "clang-22")]
    clang: PathBuf,
    /// Where bitcode, objects and failing cases are kept [default: target/bench].
    #[arg(long, value_name = "DIRECTORY")]
    work: Option<PathBuf>,
}

pub struct Tools {
    pub limpid: PathBuf,
    pub clang: PathBuf,
    work: PathBuf,
}

impl ToolArguments {
    pub fn resolve(&self) -> Result<Tools> {
        let workspace = Path::new(PACKAGE_DIRECTORY).join("../..").canonicalize()?;
        let target = std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| workspace.join("target"), PathBuf::from);
        let limpid = match &self.limpid {
            Some(path) => path.clone(),
            None => {
                eprintln!("building limpid");
                process::run(cargo().args(["build", "--release", "--package", "limpid"]).current_dir(&workspace))?;
                target.join("release/limpid")
            }
        };
        Ok(Tools {
            limpid: limpid.canonicalize().with_context(|| format!("cannot find {}", limpid.display()))?,
            clang: self.clang.clone(),
            work: std::path::absolute(self.work.clone().unwrap_or_else(|| target.join("bench")))?,
        })
    }
}

impl Tools {
    pub fn limpidcc(&self) -> PathBuf {
        self.limpid.with_file_name("limpidcc")
    }

    /// A scratch directory, created if need be.
    pub fn directory(&self, name: &str) -> Result<PathBuf> {
        let directory = self.work.join(name);
        std::fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
        Ok(directory)
    }
}

pub fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}
