//! Temporary files that go away even if a signal ends the process.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

static DOOMED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn doomed() -> MutexGuard<'static, Vec<PathBuf>> {
    DOOMED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whoever started the process may have asked it to ignore a signal, as `nohup` does.
fn is_ignored(status: &str, signal: i32) -> bool {
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 != 0)
}

fn watch_signals() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let wanted = [SIGHUP, SIGINT, SIGTERM, SIGXFSZ].into_iter().filter(|&signal| !is_ignored(&status, signal));
    let Ok(mut signals) = signal_hook::iterator::Signals::new(wanted) else { return };
    let watch = move || {
        // A write past the limit on file sizes fails by itself, and is reported like one to a full disk.
        if let Some(signal) = signals.forever().find(|&signal| signal != SIGXFSZ) {
            // The lock stays taken, so nothing new is made meanwhile.
            let paths = doomed();
            paths.iter().for_each(|path| drop(std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path))));
            _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    _ = std::thread::Builder::new().stack_size(1 << 18).spawn(watch);
}

/// Makes a file or directory that removes itself when dropped, and sees to it that a signal removes it too.
pub fn guarded<T: AsRef<Path>>(make: impl FnOnce() -> std::io::Result<T>) -> std::io::Result<T> {
    static WATCHING: Once = Once::new();
    WATCHING.call_once(watch_signals);
    let mut paths = doomed();
    make().inspect(|made| paths.push(made.as_ref().to_owned()))
}

pub fn scratch_directory() -> Result<tempfile::TempDir> {
    guarded(|| tempfile::Builder::new().prefix("limpid").tempdir()).context("cannot create a temporary directory")
}
