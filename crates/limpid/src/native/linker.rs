//! Runs a linker, or a C compiler as one, so that no bitcode reaches it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};

use super::Compiler;

/// A longer command line goes into a response file. Linux allows at least this much.
const MAX_LINE_BYTES: usize = 100_000;
const MAX_RESPONSE_FILES: usize = 1000;

/// Links with `arguments`, after compiling the bitcode among its inputs into `scratch`.
pub fn link(program: &OsStr, arguments: Vec<OsString>, compiler: &Compiler<'_>, scratch: &Path) -> Result<ExitStatus> {
    let mut arguments = without_plugin(expand_response_files(arguments)?);
    let inputs = inputs(&arguments);
    let converted = compiler.convert(&inputs.iter().map(|(_, path)| &**path).collect::<Vec<_>>())?;
    for ((position, path), bytes) in inputs.iter().zip(converted) {
        let Some(bytes) = bytes else { continue };
        // The name stays, for the linker's messages and for scripts that match it.
        let directory = scratch.join(position.to_string());
        let replacement = directory.join(path.file_name().unwrap_or_default());
        let written = std::fs::create_dir_all(&directory).and_then(|()| std::fs::write(&replacement, bytes));
        written.with_context(|| format!("cannot write {}", replacement.display()))?;
        arguments[*position] = replacement.into();
    }
    if arguments.iter().map(|argument| argument.len() + 1).sum::<usize>() > MAX_LINE_BYTES {
        let path = scratch.join("arguments");
        std::fs::write(&path, response_file(&arguments)).with_context(|| format!("cannot write {}", path.display()))?;
        arguments = vec![OsString::from_iter([OsStr::new("@"), path.as_os_str()])];
    }
    Command::new(program).args(arguments).status().with_context(|| format!("cannot run {}", program.display()))
}

fn expand_response_files(arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let (mut pending, mut expanded, mut files) = (Vec::from_iter(arguments.into_iter().rev()), Vec::new(), 0);
    while let Some(argument) = pending.pop() {
        let text = argument.as_bytes().strip_prefix(b"@").and_then(|path| std::fs::read(OsStr::from_bytes(path)).ok());
        match text.and_then(|text| shlex::bytes::split(&text)) {
            Some(words) => {
                files += 1;
                ensure!(files <= MAX_RESPONSE_FILES, "the response file {} includes itself", argument.display());
                pending.extend(words.into_iter().rev().map(OsString::from_vec));
            }
            None => expanded.push(argument),
        }
    }
    Ok(expanded)
}

fn response_file(arguments: &[OsString]) -> Vec<u8> {
    let escape =
        |&byte: &u8| (!byte.is_ascii_alphanumeric() && byte.is_ascii()).then_some(b'\\').into_iter().chain([byte]);
    arguments.iter().flat_map(|argument| argument.as_bytes().iter().flat_map(escape).chain([b'\n'])).collect()
}

/// Drops the options that load or configure LLVM inside the linker.
fn without_plugin(arguments: Vec<OsString>) -> Vec<OsString> {
    let (mut rest, mut kept) = (arguments.into_iter(), Vec::new());
    while let Some(argument) = rest.next() {
        let option = argument.as_bytes().strip_prefix(b"-Wl,").unwrap_or(argument.as_bytes());
        if argument == "-plugin" {
            rest.next();
        } else if !option.starts_with(b"-plugin-opt") {
            kept.push(argument);
        }
    }
    kept
}

/// The files that the linker will read, each with the position of the argument that names it.
fn inputs(arguments: &[OsString]) -> Vec<(usize, PathBuf)> {
    let follows = |position: usize, flag: &str| position > 0 && arguments[position - 1] == flag;
    let directories: Vec<&Path> = (arguments.iter().enumerate())
        .filter_map(|(position, argument)| match argument.as_bytes().strip_prefix(b"-L") {
            _ if follows(position, "-L") => Some(Path::new(argument)),
            Some(path) if !path.is_empty() => Some(Path::new(OsStr::from_bytes(path))),
            _ => None,
        })
        .collect();
    let (mut inputs, mut is_static) = (Vec::new(), false);
    for (position, argument) in arguments.iter().enumerate().filter(|&(position, _)| !follows(position, "-o")) {
        let path = match argument.as_bytes() {
            [b'-', b'l', name @ ..] => find_library(name, &directories, is_static),
            option @ [b'-', ..] => {
                match option.strip_prefix(b"-Wl,").unwrap_or(option) {
                    b"-Bstatic" | b"-static" => is_static = true,
                    b"-Bdynamic" => is_static = false,
                    _ => {}
                }
                None
            }
            _ => Some(argument.into()),
        };
        inputs.extend(path.map(|path| (position, path)));
    }
    inputs
}

/// The file that `-lNAME` stands for, if it is in one of `directories`.
fn find_library(name: &[u8], directories: &[&Path], is_static: bool) -> Option<PathBuf> {
    let names = match name.strip_prefix(b":") {
        Some(exact) => vec![exact.to_vec()],
        None => [&b".so"[..], b".a"][usize::from(is_static)..].iter().map(|end| [b"lib", name, end].concat()).collect(),
    };
    let candidates =
        directories.iter().flat_map(|directory| names.iter().map(|name| directory.join(OsStr::from_bytes(name))));
    candidates.into_iter().find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_file_keeps_every_argument_whole() {
        let arguments: Vec<OsString> = ["a b.o", "it's", "\"#$x\\", "é"].map(OsString::from).into();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, response_file(&arguments)).unwrap();
        assert_eq!(expand_response_files(vec![format!("@{}", file.path().display()).into()]).unwrap(), arguments);
    }
}
