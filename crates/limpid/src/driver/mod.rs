//! `limpidcc`: a C compiler that takes clang's command line. It runs clang's own plan for that line, except that
//! wherever clang would optimize and generate code, clang only makes IR and limpid does the rest.

mod plan;
mod refusals;
mod shortcut;
mod translate;

use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};

use crate::process;
use plan::{Job, Plan};
use shortcut::Shortcut;
use translate::Translation;

/// The version of LLVM whose IR limpid reads.
const LLVM_VERSION: u32 = 22;
const HOW_TO_INSTALL: &str =
    "install clang 22 (the package clang-22 on Debian, or see https://apt.llvm.org), or set LIMPID_CLANG to its path";

pub fn main() -> ExitCode {
    // SAFETY: nothing has opened a file yet, so the descriptors that make passed down are still the ones it meant.
    #[allow(unsafe_code)]
    let jobserver = unsafe { jobserver::Client::from_env() };
    process::run("limpidcc", std::panic::AssertUnwindSafe(|| drive(jobserver.as_ref())))
}

fn drive(jobserver: Option<&jobserver::Client>) -> Result<ExitCode> {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let clang = find_clang()?;
    let scratch = tempfile::tempdir().context("cannot create a temporary directory")?;
    let bitcode = scratch.path().join("front-end.bc");
    if let Some(shortcut) = Shortcut::of(&arguments) {
        let (plan, status) = shortcut.run_front_end(&clang, &bitcode).context(HOW_TO_INSTALL)?;
        let [job] = &plan.jobs[..] else {
            ensure!(!status.success(), "{} does not behave like clang; {HOW_TO_INSTALL}", clang.display());
            return Ok(ExitCode::FAILURE);
        };
        let translation = Translation::to_object(job, shortcut.object);
        check_job(job, &arguments)?;
        translation.prepare()?;
        let succeeded = translation.finish(status, &bitcode, jobserver)?;
        return Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }

    let plan = Plan::request(&clang, &arguments, scratch.path()).context(HOW_TO_INSTALL)?;
    let translations: Vec<_> = plan.jobs.iter().map(Translation::of).collect();
    for (job, translation) in plan.jobs.iter().zip(&translations) {
        match translation {
            Some(_) => check_job(job, &arguments)?,
            None => refuse_bitcode_for_linker(job)?,
        }
    }
    if !plan.is_valid {
        ensure!(!plan.diagnostics.is_empty(), "{} does not behave like clang; {HOW_TO_INSTALL}", clang.display());
        std::io::stderr().write_all(&plan.diagnostics)?;
        return Ok(ExitCode::FAILURE);
    }
    // Questions, preprocessing, assembling and linking need nothing from limpid.
    if translations.iter().all(Option::is_none) || arguments.iter().any(|argument| argument == "-###") {
        drop(scratch);
        return Err(Command::new(&clang).args(&arguments).exec()).context("cannot run clang");
    }

    let is_verbose = arguments.iter().any(|argument| argument == "-v");
    if is_verbose {
        std::io::stderr().write_all(&plan.banner)?;
    }
    std::io::stderr().write_all(&plan.diagnostics)?;
    // As with clang, a failure stops only the jobs that need its result.
    let (mut missing, mut status) = (Vec::new(), ExitCode::SUCCESS);
    for (job, translation) in plan.jobs.iter().zip(translations) {
        let has_inputs = !job.arguments.iter().any(|argument| missing.contains(&Some(&**argument)));
        if is_verbose && has_inputs {
            eprintln!(" {:?}", job.command());
        }
        let succeeded = has_inputs
            && match translation {
                Some(translation) => translation.execute(&bitcode, jobserver)?,
                None => execute_as_planned(job)?,
            };
        if !succeeded {
            missing.push(job.value("-o"));
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

/// Checks a job that limpid is to take over.
fn check_job(job: &Job, arguments: &[OsString]) -> Result<()> {
    if let Some(version) = job.clang_version().filter(|&version| version > LLVM_VERSION) {
        bail!("{} is clang {version}, whose IR is too new for limpid; {HOW_TO_INSTALL}", job.program.display());
    }
    refusals::check(job, arguments)
}

fn execute_as_planned(job: &Job) -> Result<bool> {
    let status = job.command().status().with_context(|| format!("cannot run {}", job.program.display()))?;
    if !status.success() && !job.is_front_end() {
        eprintln!("limpidcc: error: {} failed with {status} (use -v to see the command)", job.program.display());
    }
    Ok(status.success())
}

fn find_clang() -> Result<PathBuf> {
    if let Some(path) = std::env::var_os("LIMPID_CLANG").filter(|path| !path.is_empty()) {
        return Ok(path.into());
    }
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let own = std::env::current_exe().and_then(|path| path.canonicalize()).ok();
    // Someone may have made `clang` a link to this program.
    let is_other_program = |path: &PathBuf| path.is_file() && path.canonicalize().ok() != own;
    let find =
        |name: &str| std::env::split_paths(&search_path).map(|directory| directory.join(name)).find(is_other_program);
    find(&format!("clang-{LLVM_VERSION}"))
        .or_else(|| find("clang"))
        .with_context(|| format!("cannot find clang; {HOW_TO_INSTALL}"))
}

/// A linker would hand bitcode to LLVM to compile, and say nothing.
fn refuse_bitcode_for_linker(job: &Job) -> Result<()> {
    if job.is_front_end() {
        return Ok(());
    }
    let uses_plugin = job.suffix("-plugin-opt=O").or(job.suffix("-plugin-opt=mcpu")).is_some();
    ensure!(!uses_plugin, "unsupported option '-flto': limpid does not provide link-time optimization");
    let inputs = job.arguments.iter().filter(|&argument| Some(&**argument) != job.value("-o")).map(Path::new);
    for path in inputs.filter(|path| path.extension().is_some_and(|extension| extension == "o")) {
        let mut magic = [0; 4];
        let is_read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok();
        ensure!(
            !is_read || !limpid_bitcode::is_bitcode(&magic),
            "{} holds bitcode; compile it with 'limpid compile' first",
            path.display()
        );
    }
    Ok(())
}
