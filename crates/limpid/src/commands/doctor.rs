//! `limpid doctor`.

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::driver::{LLVM_VERSION, Language};

/// Other programs, and what each is for.
const TOOLS: [(&str, &str); 8] = [
    ("rustc", "cargo limpid"),
    ("cc", "limpid run"),
    ("as", "inline assembly"),
    ("ld", "linking"),
    ("ld.lld", "-fuse-ld=lld"),
    ("mold", "-fuse-ld=mold"),
    ("gdb", "debugging"),
    (
        if cfg!(target_arch = "aarch64") { "x86_64-linux-gnu-ld" } else { "aarch64-linux-gnu-ld" },
        "linking for the other target",
    ),
];

fn version_of(program: &Path) -> Option<String> {
    let output = Command::new(program)
        .arg("--version")
        .stdin(Stdio::null())
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).lines().next()?.to_owned())
}

pub fn report() -> String {
    let mut out = format!(
        "limpid {} reads the IR of LLVM {LLVM_VERSION}. Compiling IR needs none of the following.\n\n",
        env!("CARGO_PKG_VERSION")
    );
    for language in [Language::C, Language::Cxx, Language::Fortran] {
        let found = language.find_front_end().ok().and_then(|program| Some((version_of(&program)?, program)));
        _ = match found {
            Some((version, program)) => {
                writeln!(out, "found    {}, for {}: {version}", program.display(), language.driver())
            }
            None => writeln!(
                out,
                "missing  {}, for {}: {}",
                language.front_end(),
                language.driver(),
                language.how_to_install()
            ),
        };
    }
    for (name, purpose) in TOOLS {
        _ = match version_of(name.as_ref()) {
            Some(version) => writeln!(out, "found    {name}, for {purpose}: {version}"),
            None => writeln!(out, "missing  {name}, for {purpose}"),
        };
    }
    out
}
