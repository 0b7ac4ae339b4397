//! `limpidcc`, `limpidcxx` and `limpidfc`: compilers that take the command line of clang or flang. Each runs its front
//! end's own plan for that line, except that wherever LLVM would optimize and generate code, the front end only makes
//! IR and limpid does the rest.

mod language;
mod plan;
mod refusals;
mod shortcut;
mod translate;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};

use crate::native::{self, Compiler};
use crate::{Level, Settings, process};
pub use language::{LLVM_VERSION, Language};
use plan::{Job, Plan};
use shortcut::Shortcut;
use translate::Translation;

pub fn main(language: Language) -> ExitCode {
    let jobserver = process::inherit_jobserver();
    process::run(language.driver(), std::panic::AssertUnwindSafe(|| drive(language, jobserver.as_ref())))
}

/// No front end knows `-fparallel-loops`, so it travels through their plans as this macro.
const PARALLEL_LOOPS: &str = "__LIMPID_PARALLEL_LOOPS__";

/// The arguments for the front end's driver.
fn arguments(language: Language) -> Vec<OsString> {
    let mode = (language == Language::Cxx).then(|| "--driver-mode=g++".into());
    let mut arguments: Vec<OsString> = mode.into_iter().chain(std::env::args_os().skip(1)).collect();
    let choices =
        arguments.extract_if(.., |argument| argument == "-fparallel-loops" || argument == "-fno-parallel-loops");
    if choices.last().is_some_and(|choice| choice == "-fparallel-loops") {
        let links = !arguments
            .iter()
            .any(|argument| ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"].iter().any(|stop| argument == stop));
        arguments.push(format!("-D{PARALLEL_LOOPS}").into());
        arguments.extend(links.then(|| "-Wl,--push-state,--as-needed,-lgomp,--pop-state".into()));
    }
    arguments
}

fn drive(language: Language, jobserver: Option<&jobserver::Client>) -> Result<ExitCode> {
    let arguments = arguments(language);
    let program = language.find_front_end()?;
    let misbehaves = || {
        format!("{} does not behave like {}; {}", program.display(), language.front_end(), language.how_to_install())
    };
    let scratch = crate::cleanup::scratch_directory()?;
    let bitcode = scratch.path().join("front-end.bc");
    if let Some(shortcut) = Shortcut::of(&arguments).filter(|_| language != Language::Fortran) {
        let (plan, status) = shortcut.run_front_end(&program, &bitcode).with_context(|| language.how_to_install())?;
        let [job] = &plan.jobs[..] else {
            ensure!(!status.success(), misbehaves());
            return Ok(ExitCode::FAILURE);
        };
        let translation = Translation::to_object(job, shortcut.object);
        check_job(language, job, &arguments)?;
        translation.prepare()?;
        let succeeded = translation.finish(status, &bitcode, jobserver)?;
        return Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }

    let plan = Plan::request(language, &program, &arguments, scratch.path());
    let plan = plan.with_context(|| language.how_to_install())?;
    let translations: Vec<_> = plan.jobs.iter().map(Translation::of).collect();
    for (job, _) in plan.jobs.iter().zip(&translations).filter(|(_, translation)| translation.is_some()) {
        check_job(language, job, &arguments)?;
    }
    if !plan.is_valid {
        ensure!(!plan.diagnostics.is_empty(), misbehaves());
        std::io::stderr().write_all(&plan.diagnostics)?;
        return Ok(ExitCode::FAILURE);
    }
    // Questions, preprocessing and assembling need nothing from limpid.
    let is_involved = translations.iter().any(Option::is_some) || plan.jobs.iter().any(Job::is_linker);
    if !is_involved || arguments.iter().any(|argument| argument == "-###") {
        drop(scratch);
        let error = Command::new(&program).args(&arguments).exec();
        return Err(error).with_context(|| format!("cannot run {}", program.display()));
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
            std::io::stderr().write_all(&job.listing())?;
        }
        let succeeded = has_inputs
            && match translation {
                Some(translation) => translation.execute(&bitcode, jobserver)?,
                None => execute_as_planned(language, job, scratch.path(), jobserver)?,
            };
        if !succeeded {
            missing.push(job.value("-o"));
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

/// Checks a job that limpid is to take over.
fn check_job(language: Language, job: &Job, arguments: &[OsString]) -> Result<()> {
    if let Some(version) = job.llvm_version().filter(|&version| version > LLVM_VERSION) {
        let (program, name, advice) = (job.program.display(), language.front_end(), language.how_to_install());
        bail!("{program} is {name} {version}, whose IR is too new for limpid; {advice}");
    }
    refusals::check(job, arguments)
}

fn execute_as_planned(
    language: Language,
    job: &Job,
    scratch: &Path,
    jobserver: Option<&jobserver::Client>,
) -> Result<bool> {
    let status = if job.is_linker() {
        let compiler = Compiler { settings: Settings::for_command(Level::O2), cache: None, jobserver };
        native::link(&job.program, job.arguments.clone(), &compiler, scratch)?
    } else {
        job.command().status().with_context(|| format!("cannot run {}", job.program.display()))?
    };
    if !status.success() && !job.is_front_end() {
        let (driver, program) = (language.driver(), job.program.display());
        eprintln!("{driver}: error: {program} failed with {status} (use -v to see the command)");
    }
    Ok(status.success())
}
