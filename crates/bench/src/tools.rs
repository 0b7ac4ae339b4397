//! Where the compilers and the scratch directory are.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{self, with_time_limit};

const COMPILE_SECONDS: u32 = 600;
pub const PACKAGE_DIRECTORY: &str = env!("CARGO_MANIFEST_DIR");

#[derive(clap::Args)]
pub struct ToolArguments {
    /// The limpid binary, with the drivers beside it [default: build the release binaries].
    #[arg(long, value_name = "PATH")]
    limpid: Option<PathBuf>,
    /// The clang to compare with.
    #[arg(long, value_name = "PATH", default_value = "clang-22")]
    clang: PathBuf,
    /// The flang to compare with.
    #[arg(long, value_name = "PATH", default_value = "flang-22")]
    flang: PathBuf,
    /// The architecture to compile for. Programs for another one than this machine's run under QEMU.
    #[arg(long, default_value = ARCH, value_parser = ["x86_64", "aarch64"])]
    target: String,
    /// Where bitcode, objects and failing cases are kept [default: target/bench].
    #[arg(long, value_name = "DIRECTORY")]
    work: Option<PathBuf>,
}

pub struct Tools {
    pub limpid: PathBuf,
    pub clang: PathBuf,
    pub flang: PathBuf,
    work: PathBuf,
    /// The target, unless it is this machine.
    foreign: Option<String>,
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
        let foreign = (self.target != ARCH).then(|| self.target.clone());
        let mut work = std::path::absolute(self.work.clone().unwrap_or_else(|| target.join("bench")))?;
        work.extend(&foreign);
        Ok(Tools {
            limpid: limpid.canonicalize().with_context(|| format!("cannot find {}", limpid.display()))?,
            clang: self.clang.clone(),
            flang: self.flang.clone(),
            work,
            foreign,
        })
    }
}

impl Tools {
    pub fn limpidcc(&self) -> PathBuf {
        self.beside_limpid("limpidcc")
    }

    pub fn beside_limpid(&self, program: &str) -> PathBuf {
        self.limpid.with_file_name(program)
    }

    pub fn triple(&self) -> String {
        format!("{}-linux-gnu", self.foreign.as_deref().unwrap_or(ARCH))
    }

    pub fn is_emulated(&self) -> bool {
        self.foreign.is_some()
    }

    /// A run of a compiler driver for the target. limpid checks its own work.
    pub fn c_compiler(&self, compiler: &Path) -> Command {
        let mut command = with_time_limit(COMPILE_SECONDS, compiler);
        // flang finds its runtime library only under its own spelling of this machine's triple.
        command.args(self.is_emulated().then(|| format!("--target={}", self.triple()))).env("LIMPID_CHECK", "1");
        command
    }

    /// A run of a program that was built for the target.
    pub fn launch(&self, seconds: u32, executable: &Path) -> Command {
        let Some(target) = &self.foreign else { return with_time_limit(seconds, executable) };
        let mut command = with_time_limit(seconds, format!("qemu-{target}"));
        command.arg("-L").arg(format!("/usr/{target}-linux-gnu")).arg(executable);
        command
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
