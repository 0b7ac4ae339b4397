//! Runs child processes and accounts for their CPU time and memory.

use std::io::Read;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

/// What one or more processes cost.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// User plus system time.
    pub seconds: f64,
    pub peak_bytes: u64,
}

impl Cost {
    /// The cost of running one after the other.
    pub fn then(self, next: Cost) -> Cost {
        Cost { seconds: self.seconds + next.seconds, peak_bytes: self.peak_bytes.max(next.peak_bytes) }
    }
}

pub struct Finished {
    pub output: Vec<u8>,
    pub cost: Cost,
}

/// Runs `command` to a successful end. Its diagnostics go to our standard error.
pub fn run(command: &mut Command) -> Result<Finished> {
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot run {}; is it installed?", command.get_program().display()))?;
    let mut output = Vec::new();
    child.stdout.take().context("no pipe to the child")?.read_to_end(&mut output)?;
    let usage = child.wait4()?;
    ensure!(usage.status.success(), "{command:?} failed: {}", usage.status);
    let seconds = (usage.rusage.utime + usage.rusage.stime).as_secs_f64();
    Ok(Finished { output, cost: Cost { seconds, peak_bytes: usage.rusage.maxrss } })
}

/// A command that is stopped after `seconds`, and then exits with status 124.
pub fn with_time_limit(seconds: u32, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new("timeout");
    command.arg(seconds.to_string()).arg(program);
    command
}
