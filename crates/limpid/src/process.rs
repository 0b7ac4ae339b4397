//! What a command does as a process: threads, exit status, and the report of an error or a panic.

use std::io::{IsTerminal, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;
use limpid_ir::Module;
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
    let usual_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        static FIRST: std::sync::Once = std::sync::Once::new();
        FIRST.call_once(|| {
            let place = panic.location().map_or_else(String::new, |place| format!(" ({place})"));
            report(format_args!("{name}: internal error: {}{place}", panic.payload_as_str().unwrap_or("panic")));
            report(format_args!("This is a bug in limpid. Please report it, with the input and the command line."));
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
        Err(_) => ExitCode::from(INTERNAL_ERROR),
    }
}

/// Unlike `eprintln!`, survives a closed standard error.
fn report(line: std::fmt::Arguments<'_>) {
    let _ = writeln!(std::io::stderr(), "{line}");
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
