//! Runs a program in gdb, and keeps what gdb shows.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::process::with_time_limit;
use crate::programs::is_stale;
use crate::tools::Tools;

const SECONDS: u32 = 1200;

/// By the path of each member that can be read, its value.
pub type Parts = BTreeMap<String, String>;
/// A function, a line, and the variables by name and line.
pub type Frame = (String, u32, BTreeMap<String, Parts>);

pub struct Recording {
    /// The stack at each probe, innermost frame first.
    pub stops: Vec<Vec<Frame>>,
    /// For each `file:line` that was reached, the program's clock and the innermost frame at the first time.
    pub lines: BTreeMap<String, (u64, Frame)>,
}

/// A recording that is newer than `executable` is used again.
pub fn record(tools: &Tools, executable: &Path, lines: &[String]) -> Result<Recording> {
    let [output, script, requests] = ["json", "py", "lines"].map(|extension| executable.with_extension(extension));
    if is_stale(&output, executable) {
        std::fs::write(&script, include_str!("record.py"))?;
        std::fs::write(&requests, serde_json::to_vec(lines)?)?;
        let mut gdb = with_time_limit(SECONDS, if tools.is_emulated() { "gdb-multiarch" } else { "gdb" });
        // The symbols of libraries are of no use here, and take longer to read than a small program takes to run.
        gdb.args(["-nx", "-batch", "-iex", "set auto-solib-add off", "-iex", "set debug-file-directory"]);
        gdb.env("RECORD_LINES", &requests).env("RECORD_OUTPUT", &output).stdin(Stdio::null());
        let (directory, mut emulator) = (tempfile::tempdir()?, None);
        if tools.is_emulated() {
            let socket = directory.path().join("socket");
            let mut child = tools.launch(SECONDS, executable).env("QEMU_GDB", &socket).stdout(Stdio::null()).spawn()?;
            while !socket.exists() && child.try_wait()?.is_none() {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            gdb.env("RECORD_SOCKET", socket).arg("-ex").arg(format!("set sysroot /usr/{}", tools.triple()));
            emulator = Some(child);
        }
        let finished = gdb.arg("-x").arg(&script).arg(executable).output().context("cannot run gdb")?;
        let message = String::from_utf8_lossy(&finished.stderr);
        ensure!(!is_stale(&output, executable), "gdb failed on {}: {message}", executable.display());
        emulator.map(|mut child| child.wait()).transpose()?;
    }
    let (stops, lines) = serde_json::from_slice(&std::fs::read(output)?)?;
    Ok(Recording { stops, lines })
}
