//! What this program does when Cargo runs it in front of rustc or rustdoc, and when rustc runs it as the linker.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{AS_LINKER, TOOLS, flags, variable};
use crate::driver::LLVM_VERSION;
use crate::native::{self, Cache, Compiler};
use crate::pipeline::parse_level;
use crate::{Settings, output, process, target};

/// Options whose effect would come from LLVM.
const REFUSED: [(&str, &str, &str); 6] = [
    ("-C", "instrument-coverage", "coverage instrumentation"),
    ("-C", "profile-generate", "profiling"),
    ("-C", "profile-use", "profile-guided optimization"),
    ("-C", "passes", "LLVM's passes"),
    ("-C", "llvm-args", "LLVM's options"),
    ("-Z", "sanitizer", "sanitizers"),
];

fn root() -> Result<PathBuf> {
    Ok(std::env::var_os(variable::ROOT).context("this program only works under 'cargo limpid'")?.into())
}

fn is_off(value: &OsStr) -> bool {
    ["no", "n", "off", "false"].iter().any(|word| value == *word)
}

fn compiler<'a>(level: &str, jobserver: Option<&'a jobserver::Client>) -> Result<Compiler<'a>> {
    let mut settings = Settings::for_command(parse_level(level).map_err(|why| anyhow!("opt-level={level}: {why}"))?);
    // rustc asks these of LLVM directly, so the IR does not show them.
    let code = &mut settings.code;
    (code.function_sections, code.data_sections, code.trap_unreachable) = (true, true, true);
    Ok(Compiler { settings, cache: Some(Cache::open(root()?.join("cache"))?), jobserver })
}

/// Changes the options so that rustc stops at bitcode and links through us. Returns limpid's level.
fn redirect(arguments: &mut Vec<OsString>, command: &mut Command) -> Result<String> {
    for (option, key, feature) in REFUSED {
        let is_on = flags::value(arguments, option, key).is_some_and(|value| !is_off(value));
        ensure!(!is_on, "unsupported option '{option} {key}': limpid does not provide {feature}");
    }
    if let Some(triple) = flags::value(arguments, "--target", "") {
        target::back_end(&triple.to_string_lossy())?;
    }
    let level = match flags::value(arguments, "-C", "opt-level") {
        _ if std::env::var_os(variable::FOR_DEBUGGING).is_some() => "g".into(),
        Some(level) => level.to_string_lossy().into_owned(),
        None => if arguments.iter().any(|argument| argument == "-O") { "3" } else { "0" }.into(),
    };
    let mut added = vec!["-Clinker-plugin-lto", "-Cno-prepopulate-passes", "-Csplit-debuginfo=off"];
    // One module for the crate lets any function be inlined into any other. limpid's threads share a module.
    if level != "0" {
        added.push("-Ccodegen-units=1");
    }
    // Thin LTO would be left to the linker, while for fat LTO rustc joins the modules.
    if flags::take(arguments, "-C", "lto").pop().is_some_and(|kind| !is_off(&kind)) {
        added.push("-Clto=fat");
    }
    match flags::take(arguments, "-C", "linker").pop() {
        Some(linker) => {
            // rustc tells a linker from a C compiler by its name.
            let name = Path::new(&linker).file_name().unwrap_or_default().to_string_lossy();
            if flags::value(arguments, "-C", "linker-flavor").is_none() {
                added.push(match name.rsplit('-').next() {
                    Some("ld" | "ld.bfd" | "ld.gold") => "-Clinker-flavor=ld",
                    Some("lld" | "ld.lld") => "-Clinker-flavor=ld.lld",
                    _ => "-Clinker-flavor=gcc",
                });
            }
            command.env(variable::LINKER, linker)
        }
        None => command.env_remove(variable::LINKER),
    };
    command.env(variable::LEVEL, &level);
    arguments.extend(added.into_iter().map(OsString::from));
    arguments.push(OsString::from_iter([OsStr::new("-Clinker="), root()?.join(TOOLS).join(AS_LINKER).as_os_str()]));
    Ok(level)
}

/// Replaces each `@file`, which Cargo uses for a long command line, by the lines of the file.
fn expand_argument_files(arguments: &[OsString]) -> Result<Vec<OsString>> {
    let mut expanded = Vec::new();
    for argument in arguments {
        match argument.to_str().and_then(|text| text.strip_prefix('@')) {
            Some(path) => {
                let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
                expanded.extend(text.lines().map(OsString::from));
            }
            None => expanded.push(argument.clone()),
        }
    }
    Ok(expanded)
}

pub fn rustc(line: Vec<OsString>, jobserver: Option<&jobserver::Client>) -> Result<ExitCode> {
    let (rustc, given) = line.split_first().context("the first argument must be the path of rustc")?;
    let wrapper = std::env::var_os(variable::WRAPPER);
    let mut command = Command::new(wrapper.as_ref().unwrap_or(rustc));
    command.args(wrapper.map(|_| rustc));
    // A wrapper for the workspace's own crates comes between us and rustc.
    let (inner, given) =
        given.split_at(usize::from(given.first().is_some_and(|first| Path::new(first).ends_with("rustc"))));
    command.args(inner);
    if given == ["-vV"] {
        return describe_version(command.args(given));
    }
    let mut arguments = expand_argument_files(given)?;
    let emitted = flags::values(&arguments, "--emit", "").join(OsStr::new(",")).to_string_lossy().into_owned();
    let emits = |kind: &str| emitted.split(',').any(|entry| entry.split('=').next() == Some(kind));
    ensure!(!emits("asm"), "unsupported option '--emit asm'; emit llvm-bc, and run 'limpid compile -S' on that");
    let is_question = flags::value(&arguments, "--print", "").is_some() && emitted.is_empty();
    if is_question || !(emitted.is_empty() || emits("link") || emits("obj") || emits("llvm-bc") || emits("llvm-ir")) {
        return Err(command.args(given).exec()).context("cannot run rustc");
    }

    // Under LTO, Cargo lets libraries keep their bitcode, and rustc will want it when it links.
    let keeps_bitcode = !flags::value(&arguments, "-C", "embed-bitcode").is_some_and(is_off);
    let level = redirect(&mut arguments, &mut command)?;
    let file =
        given.iter().any(|argument| argument.as_encoded_bytes().starts_with(b"@")).then(tempfile::NamedTempFile::new);
    let file = file.transpose().context("cannot create a temporary file")?;
    match &file {
        Some(file) => {
            std::fs::write(file, arguments.join(OsStr::new("\n")).as_encoded_bytes())?;
            command.arg(OsString::from_iter([OsStr::new("@"), file.path().as_os_str()]))
        }
        None => command.args(&arguments),
    };
    let status = command.status().context("cannot run rustc")?;
    if status.success() {
        let outputs = unlinked_outputs(&arguments, &emitted);
        let is_wanted = |path: &&Path| !keeps_bitcode || path.extension().is_none_or(|extension| extension != "rlib");
        let outputs: Vec<&Path> = outputs.iter().map(PathBuf::as_path).filter(is_wanted).collect();
        let converted = compiler(&level, jobserver)?.convert(&outputs).inspect_err(|_| {
            outputs.iter().for_each(|path| drop(std::fs::remove_file(path)));
        })?;
        for (path, bytes) in outputs.iter().zip(converted) {
            bytes.map_or(Ok(()), |bytes| output::write(path, &bytes))?;
        }
    }
    Ok(process::forward(status))
}

/// Cargo rebuilds everything when this answer changes, so limpid's own version is added to it.
fn describe_version(rustc: &mut Command) -> Result<ExitCode> {
    let answer = rustc.stderr(Stdio::inherit()).output().context("cannot run rustc")?;
    let text = String::from_utf8_lossy(&answer.stdout);
    let version =
        text.lines().find_map(|line| line.strip_prefix("LLVM version: ")?.split('.').next()?.parse::<u32>().ok());
    if let Some(version) = version.filter(|&version| version != LLVM_VERSION) {
        bail!("this rustc makes the IR of LLVM {version}, and limpid reads that of {LLVM_VERSION}; use Rust 1.95");
    }
    output::write(Path::new("-"), format!("{text}limpid: {:x}\n", native::compiler_identity()?).as_bytes())?;
    Ok(process::forward(answer.status))
}

/// The files that rustc may have written without calling the linker: libraries and objects.
fn unlinked_outputs(arguments: &[OsString], emitted: &str) -> Vec<PathBuf> {
    let text = |option, key| flags::value(arguments, option, key).unwrap_or_default().to_string_lossy();
    let (directory, stem) = (
        Path::new(flags::value(arguments, "--out-dir", "").unwrap_or_default()),
        text("--crate-name", "") + text("-C", "extra-filename"),
    );
    let named = emitted.split(',').filter_map(|entry| entry.strip_prefix("obj=").or(entry.strip_prefix("link=")));
    let wants_bitcode = emitted.contains("llvm-bc");
    let explicit =
        named.map(PathBuf::from).chain(flags::value(arguments, "-o", "").filter(|_| !wants_bitcode).map(PathBuf::from));
    [format!("lib{stem}.rlib"), format!("lib{stem}.a"), format!("{stem}.o")]
        .map(|name| directory.join(name))
        .into_iter()
        .chain(explicit)
        .collect()
}

/// rustdoc starts rustc for doctests by itself, and passes its `-C` options on.
pub fn rustdoc(given: Vec<OsString>) -> Result<ExitCode> {
    let mut command = Command::new(std::env::var_os(variable::RUSTDOC).unwrap_or_else(|| "rustdoc".into()));
    let mut arguments = expand_argument_files(&given)?;
    if arguments.iter().any(|argument| argument == "--test") {
        redirect(&mut arguments, &mut command)?;
    }
    Err(command.args(arguments).exec()).context("cannot run rustdoc")
}

pub fn linker(arguments: Vec<OsString>, jobserver: Option<&jobserver::Client>) -> Result<ExitCode> {
    let compiler = compiler(&std::env::var(variable::LEVEL).unwrap_or_else(|_| "0".into()), jobserver)?;
    let program = std::env::var_os(variable::LINKER).unwrap_or_else(|| "cc".into());
    let scratch = crate::cleanup::scratch_directory()?;
    native::link(&program, arguments, &compiler, scratch.path()).map(process::forward)
}
