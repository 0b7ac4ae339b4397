//! `cargo limpid`: runs Cargo with this same program, under other names, around rustc and rustdoc and as the linker.
//!
//! rustc stops at unoptimized bitcode. A library's is compiled as soon as rustc has written it, and a program's
//! when rustc calls the linker. See `docs/rust.md`.

mod flags;
mod tools;

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::process;

/// The names of the links to this program, in the directory [`TOOLS`].
const AS_RUSTC: &str = "limpid-rustc";
const AS_RUSTDOC: &str = "limpid-rustdoc";
const AS_LINKER: &str = "limpid-linker";
const TOOLS: &str = "tools";

/// The variables through which each part tells the next what the user asked for.
mod variable {
    /// The directory of the artifacts, the tools and the cache.
    pub const ROOT: &str = "LIMPID_CARGO_ROOT";
    /// Set for `-Og`.
    pub const FOR_DEBUGGING: &str = "LIMPID_CARGO_OG";
    /// The level of the crate that is being linked.
    pub const LEVEL: &str = "LIMPID_CARGO_LEVEL";
    /// The programs that ours stand in front of.
    pub const WRAPPER: &str = "LIMPID_CARGO_WRAPPER";
    pub const RUSTDOC: &str = "LIMPID_CARGO_RUSTDOC";
    pub const LINKER: &str = "LIMPID_CARGO_LINKER";
}

const COMMANDS: [&str; 11] = ["build", "b", "run", "r", "test", "t", "bench", "rustc", "check", "c", "clean"];

const HELP: &str = "\
Builds a Rust package with limpid instead of LLVM.

Usage: cargo limpid COMMAND [-Og] [OPTIONS] [-- ARGUMENTS]

COMMAND is Cargo's build, run, test, bench, rustc, check or clean, and takes that command's options.
Artifacts go to target/limpid.

  -Og   Optimize every crate, but keep each variable for the debugger. Artifacts go to target/limpid/Og.

Examples:
  cargo limpid run --release
  cargo limpid test -Og";

pub fn main() -> ExitCode {
    let jobserver = process::inherit_jobserver();
    let mut arguments = std::env::args_os();
    let called = PathBuf::from(arguments.next().unwrap_or_default());
    let arguments: Vec<OsString> = arguments.collect();
    let body = || match called.file_name().and_then(OsStr::to_str) {
        Some(AS_RUSTC) => tools::rustc(arguments, jobserver.as_ref()),
        Some(AS_RUSTDOC) => tools::rustdoc(arguments),
        Some(AS_LINKER) => tools::linker(arguments, jobserver.as_ref()),
        _ => run_cargo(arguments),
    };
    process::run("cargo limpid", std::panic::AssertUnwindSafe(body))
}

fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

fn run_cargo(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    // Cargo passes the name of the subcommand first.
    if arguments.first().is_some_and(|first| first == "limpid") {
        arguments.remove(0);
    }
    let passed_on = arguments.split_off(arguments.iter().position(|word| word == "--").unwrap_or(arguments.len()));
    let for_debugging = arguments.extract_if(.., |word| word == "-Og").count() > 0;
    match arguments.first().map(|first| first.to_string_lossy()).as_deref() {
        None | Some("help" | "-h" | "--help") => return print(HELP),
        Some("-V" | "--version") => return print(concat!("cargo-limpid ", env!("CARGO_PKG_VERSION"))),
        Some(command) if COMMANDS.contains(&command) => {}
        Some(other) => bail!("there is no command '{other}'; see 'cargo limpid --help'"),
    }
    let mut command = cargo();
    if !arguments.iter().any(|word| word == "-h" || word == "--help") {
        let Some(target) = take_target_directory(&mut arguments)? else { return Ok(ExitCode::FAILURE) };
        let root = target.join(if for_debugging { "limpid/Og" } else { "limpid" });
        install_tools(&root).with_context(|| format!("cannot prepare {}", root.display()))?;
        configure(&mut command, &root, for_debugging);
    }
    Err(command.args(arguments).args(passed_on).exec()).context("cannot run cargo")
}

fn print(text: &str) -> Result<ExitCode> {
    crate::output::write(Path::new("-"), format!("{text}\n").as_bytes()).map(|()| ExitCode::SUCCESS)
}

/// Where plain Cargo would build. `None` if Cargo has reported an error.
fn take_target_directory(arguments: &mut Vec<OsString>) -> Result<Option<PathBuf>> {
    if let Some(given) = flags::take(arguments, "--target-dir", "").pop() {
        return Ok(Some(std::path::absolute(given)?));
    }
    let mut query = cargo();
    query.args(["metadata", "--no-deps", "--format-version=1"]).stderr(Stdio::inherit());
    for option in ["--manifest-path", "--config"] {
        for value in flags::values(arguments, option, "") {
            query.arg(option).arg(value);
        }
    }
    let answer = query.output().context("cannot run cargo")?;
    if !answer.status.success() {
        return Ok(None);
    }
    let metadata: serde_json::Value = serde_json::from_slice(&answer.stdout).context("cannot read Cargo's metadata")?;
    Ok(Some(metadata["target_directory"].as_str().context("Cargo names no target directory")?.into()))
}

fn install_tools(root: &Path) -> Result<()> {
    let (own, directory) = (std::env::current_exe()?, root.join(TOOLS));
    std::fs::create_dir_all(&directory)?;
    for link in [AS_RUSTC, AS_RUSTDOC, AS_LINKER].map(|name| directory.join(name)) {
        if !link.read_link().is_ok_and(|target| target == own) {
            // Another build may be using the link, so it is replaced in one step.
            let fresh = tempfile::Builder::new().make_in(&directory, |path| std::os::unix::fs::symlink(&own, path))?;
            fresh.persist(link)?;
        }
    }
    // Cargo marks its target directory only if it makes that itself, and will not clean one without the mark.
    let tag = root.join("CACHEDIR.TAG");
    ensure!(
        tag.exists() || std::fs::write(&tag, "Signature: 8a477f597d28d172789f06886806bc55\n").is_ok(),
        "it is read-only"
    );
    Ok(())
}

fn configure(command: &mut Command, root: &Path, for_debugging: bool) {
    command.env(variable::ROOT, root).env("CARGO_TARGET_DIR", root).env("CARGO_BUILD_BUILD_DIR", root);
    if for_debugging {
        command.env(variable::FOR_DEBUGGING, "1");
    } else {
        command.env_remove(variable::FOR_DEBUGGING);
    }
    for (cargo_name, inner, tool) in
        [("RUSTC_WRAPPER", variable::WRAPPER, AS_RUSTC), ("RUSTDOC", variable::RUSTDOC, AS_RUSTDOC)]
    {
        // A build script or a test may run `cargo limpid` again.
        if let Some(theirs) =
            std::env::var_os(cargo_name).filter(|path| !path.is_empty() && !Path::new(path).ends_with(tool))
        {
            command.env(inner, theirs);
        }
        command.env(cargo_name, root.join(TOOLS).join(tool));
    }
}
