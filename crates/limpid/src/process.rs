//! What a command does as a process: threads, exit status, and the report of an error or a panic.

use std::io::{IsTerminal, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use limpid_ir::{Module, phase};
use rayon::ThreadPoolBuilder;

use crate::SourceError;

/// The status of an internal error, `EX_SOFTWARE`. Bad input gives 1.
const INTERNAL_ERROR: u8 = 70;
/// As much as the main thread usually has.
const STACK_BYTES: usize = 8 << 20;
/// A thread costs more than it saves on fewer instructions than this.
const INSTRUCTIONS_PER_THREAD: usize = 500;

/// Runs the body of the command `name`, and reports how it ended.
pub fn run(name: &'static str, body: impl FnOnce() -> Result<ExitCode> + std::panic::UnwindSafe) -> ExitCode {
    static REPRODUCER: OnceLock<Option<PathBuf>> = OnceLock::new();
    let usual_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        static FIRST: std::sync::Once = std::sync::Once::new();
        FIRST.call_once(|| {
            let place = panic.location().map_or_else(String::new, |place| format!(" ({place})"));
            report(format_args!("{name}: internal error: {}{place}", panic.payload_as_str().unwrap_or("panic")));
            // Unwinding is about to remove the front end's output.
            _ = REPRODUCER.set(crate::reproducer::save().ok());
            if std::env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0") {
                usual_hook(panic);
            }
        });
    }));
    match std::panic::catch_unwind(body) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            match error.downcast_ref::<SourceError>() {
                Some(error) => report(format_args!("{}", error.render(wants_color()))),
                None => report(format_args!("{name}: error: {error:#}")),
            }
            ExitCode::FAILURE
        }
        Err(_) => {
            phase::failed().into_iter().for_each(|phase| report(format_args!("It happened in {phase}.")));
            let saved = REPRODUCER
                .get()
                .and_then(Option::as_ref)
                .map(|path| format!(", which are saved in {}", path.display()));
            report(format_args!(
                "This is a bug in limpid. Please report it, with the input and the command line{}.",
                saved.unwrap_or_default()
            ));
            ExitCode::from(INTERNAL_ERROR)
        }
    }
}

/// Unlike `eprintln!`, survives a closed standard error.
fn report(line: std::fmt::Arguments<'_>) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// Prints how long each phase took, longest first.
pub fn report_times() {
    let mut times = phase::times();
    times.sort_by_key(|&(_, time, _)| std::cmp::Reverse(time));
    let total: f64 = times.iter().map(|entry| entry.1.as_secs_f64()).sum();
    report(format_args!("{:>10} {:>6} {:>8}  phase", "ms", "share", "runs"));
    for (name, time, runs) in times {
        report(format_args!(
            "{:10.2} {:5.1}% {runs:8}  {name}",
            1e3 * time.as_secs_f64(),
            1e2 * time.as_secs_f64() / total
        ));
    }
    report(format_args!("{:10.2} {:5.1}% {:8}  total", 1e3 * total, 100.0, ""));
}

/// Runs `work`. If that takes long, and standard error is a terminal, a bar there shows how far it is.
pub fn with_progress<T>(work: impl FnOnce() -> T) -> T {
    const WIDTH: usize = 30;
    if !std::io::stderr().is_terminal() || std::env::var_os("TERM").is_none_or(|name| name == "dumb") {
        return work();
    }
    let (working, ended) = std::sync::mpsc::channel::<()>();
    let show = move || {
        let (mut wait, mut is_shown) = (Duration::from_millis(700), false);
        while ended.recv_timeout(wait) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
            let (stage, done, total) = phase::progress();
            _ = write!(std::io::stderr(), "\r\x1b[K[{:WIDTH$}] {stage}", "=".repeat(WIDTH * done / total.max(1)));
            (wait, is_shown) = (Duration::from_millis(100), true);
        }
        _ = write!(std::io::stderr(), "{}", if is_shown { "\r\x1b[K" } else { "" });
    };
    std::thread::scope(|scope| {
        let _working = working;
        scope.spawn(show);
        work()
    })
}

pub fn wants_color() -> bool {
    std::io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_some_and(|name| name != "dumb")
}

/// A child's status as our own, with a signal shown as shells show it.
pub fn forward(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// How many threads `module` can keep busy, up to `limit` or else the number of cores.
pub fn useful_threads(module: &Module, limit: Option<usize>) -> usize {
    let instructions: usize = module.functions().map(|function| function.inst_count()).sum();
    match module.functions().count().min(instructions / INSTRUCTIONS_PER_THREAD) {
        0 | 1 => 1,
        most => most.min(limit.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))),
    }
}

/// Runs `work` with `threads` threads for its parallel parts.
pub fn with_threads<T: Send>(threads: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if threads > 1 {
        return ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build()?.install(work);
    }
    // It fails only when an earlier call has done the same.
    let _ = ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global();
    work()
}

/// The job slots of the `make` or Cargo that started this process. Call it before opening any file.
pub fn inherit_jobserver() -> Option<jobserver::Client> {
    // SAFETY: nothing has opened a file yet, so a descriptor that is open and a pipe is the one that was passed down.
    #[allow(unsafe_code)]
    unsafe { jobserver::Client::from_env_ext(true) }.client.ok()
}

/// Like [`with_threads`], but in a parallel build takes only the job slots that are idle.
pub fn with_idle_threads<T: Send>(
    wanted: usize,
    jobserver: Option<&jobserver::Client>,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let tokens: Option<Vec<_>> =
        jobserver.map(|client| (1..wanted).map_while(|_| client.try_acquire().ok()?).collect());
    with_threads(tokens.as_ref().map_or(wanted, |tokens| 1 + tokens.len()), work)
}

/// Copies a front end's module into the directory `LIMPID_KEEP_BITCODE`, if that is set.
pub fn keep_bitcode(name: &str, bytes: &[u8]) -> Result<()> {
    let Some(directory) = std::env::var_os("LIMPID_KEEP_BITCODE").filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let stem = std::path::Path::new(name).file_stem().unwrap_or_default().to_string_lossy();
    let name = format!("{stem:.100}-{:08x}.bc", twox_hash::XxHash3_128::oneshot(bytes) as u32);
    std::fs::create_dir_all(&directory)?;
    crate::output::write(&std::path::Path::new(&directory).join(name), bytes)
}
