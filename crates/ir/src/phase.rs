//! What the compiler is doing, for the report of an internal error, for timing, and for showing progress.
//!
//! The state belongs to the process, since those reports do.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crate::{Context, Global};

static IS_TIMED: AtomicBool = AtomicBool::new(false);
static TIMES: Mutex<BTreeMap<&str, (Duration, usize)>> = Mutex::new(BTreeMap::new());
static FAILED: OnceLock<String> = OnceLock::new();
static STAGE: Mutex<(&str, usize)> = Mutex::new(("", 0));
static DONE: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The time that this thread's finished phases have taken.
    static ACCOUNTED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Lasts as long as one pass works on one function, or on the module.
pub struct Phase<'a> {
    name: &'static str,
    function: Option<(&'a Context, Global)>,
    start: Option<(Instant, Duration)>,
}

impl<'a> Phase<'a> {
    #[inline]
    pub fn of_module(name: &'static str) -> Phase<'a> {
        Phase { name, function: None, start: IS_TIMED.load(Relaxed).then(|| (Instant::now(), ACCOUNTED.get())) }
    }

    #[inline]
    pub fn of_function(name: &'static str, cx: &'a Context, function: Global) -> Phase<'a> {
        let mut phase = Phase::of_module(name);
        phase.function = Some((cx, function));
        phase
    }

    /// Ends this phase, and starts the next on the same function.
    #[inline]
    pub fn next(&mut self, name: &'static str) {
        self.account();
        self.name = name;
    }

    /// A phase is not charged for those inside it.
    #[inline]
    fn account(&mut self) {
        if let Some((start, before)) = self.start {
            let (now, inner) = (Instant::now(), ACCOUNTED.get() - before);
            let own = (now - start).saturating_sub(inner);
            ACCOUNTED.set(ACCOUNTED.get() + own);
            let mut times = TIMES.lock().unwrap_or_else(PoisonError::into_inner);
            let (time, runs) = times.entry(self.name).or_default();
            (*time, *runs, self.start) = (*time + own, *runs + 1, Some((now, ACCOUNTED.get())));
        }
    }
}

impl Drop for Phase<'_> {
    #[inline]
    fn drop(&mut self) {
        self.account();
        if std::thread::panicking() {
            let name =
                self.function.map(|(cx, global)| format!(" on function '{}'", cx.global(global).name.escape_ascii()));
            FAILED.get_or_init(|| format!("'{}'{}", self.name, name.unwrap_or_default()));
        }
    }
}

/// The innermost phase that the first panic ended.
pub fn failed() -> Option<&'static str> {
    FAILED.get().map(String::as_str)
}

pub fn start_timing() {
    IS_TIMED.store(true, Relaxed);
}

/// Each phase's name, time and number of runs.
pub fn times() -> Vec<(&'static str, Duration, usize)> {
    let times = TIMES.lock().unwrap_or_else(PoisonError::into_inner);
    times.iter().map(|(&name, &(time, runs))| (name, time, runs)).collect()
}

/// Starts a long stage that goes through so many functions.
pub fn start_stage(name: &'static str, function_count: usize) {
    *STAGE.lock().unwrap_or_else(PoisonError::into_inner) = (name, function_count);
    DONE.store(0, Relaxed);
}

#[inline]
pub fn finish_function() {
    DONE.fetch_add(1, Relaxed);
}

/// The current stage, how many functions it has finished, and how many it has.
pub fn progress() -> (&'static str, usize, usize) {
    let (name, total) = *STAGE.lock().unwrap_or_else(PoisonError::into_inner);
    (name, DONE.load(Relaxed).min(total), total)
}
