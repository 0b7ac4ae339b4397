//! The command that build systems give for nearly every file, `-c file.c -o file.o`, needs only one run of clang
//! instead of a plan and then a run. Starting clang costs more than limpid spends on a typical file.
//!
//! Clang is asked for IR directly, and logs the job that it runs, which gives the same options as a plan would.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};

use super::plan::Plan;

const SOURCES: [&str; 4] = [".c", ".cc", ".cpp", ".cxx"];
/// Flags that are followed by a value.
const WITH_VALUE: [&str; 12] =
    ["-o", "-D", "-U", "-I", "-MF", "-MT", "-MQ", "-isystem", "-iquote", "-idirafter", "-include", "-target"];
/// Starts of flags that neither choose what clang produces nor name files after its output...
const PLAIN: [&str; 16] = [
    "--driver-mode=",
    "-stdlib=",
    "-O",
    "-g",
    "-W",
    "-D",
    "-U",
    "-I",
    "-f",
    "-m",
    "-std=",
    "-pedantic",
    "-pthread",
    "-pipe",
    "--target=",
    "--sysroot=",
];
/// ...unless they contain one of these.
const NOT_PLAIN: [&str; 13] = [
    "lto",
    "-Wa,",
    "-Wl,",
    "-Wp,",
    "-only",
    "-record",
    "-trace",
    "-embed",
    "integrated",
    "-fdriver",
    "-module",
    "-mllvm",
    "-stat",
];

pub struct Shortcut<'a> {
    /// Without `-o` and its value.
    arguments: Vec<&'a OsStr>,
    pub object: &'a Path,
}

impl<'a> Shortcut<'a> {
    /// `None` unless every argument is known to be harmless.
    pub fn of(arguments: &'a [OsString]) -> Option<Shortcut<'a>> {
        let (mut kept, mut objects, mut sources) = (Vec::new(), Vec::new(), 0);
        let mut rest = arguments.iter().map(OsString::as_os_str);
        while let Some(argument) = rest.next() {
            match argument.to_str()? {
                "-o" => objects.push(Path::new(rest.next()?)),
                flag if WITH_VALUE.contains(&flag) => kept.extend([argument, rest.next()?]),
                flag => {
                    let is_source = !flag.starts_with(['-', '@']) && SOURCES.iter().any(|end| flag.ends_with(end));
                    let is_plain = PLAIN.iter().any(|start| flag.starts_with(start))
                        && (flag.starts_with("-D")
                            || flag.starts_with("-I")
                            || !NOT_PLAIN.iter().any(|part| flag.contains(part)));
                    if !is_source && !is_plain && !["-c", "-w", "-MD", "-MMD", "-MP"].contains(&flag) {
                        return None;
                    }
                    sources += usize::from(is_source);
                    kept.push(argument);
                }
            }
        }
        match objects[..] {
            [object]
                if sources == 1 && kept.contains(&OsStr::new("-c")) && object.extension() == Some("o".as_ref()) =>
            {
                Some(Shortcut { arguments: kept, object })
            }
            _ => None,
        }
    }

    fn has(&self, flags: &[&str]) -> bool {
        self.arguments.iter().any(|argument| flags.iter().any(|flag| argument == flag))
    }

    /// Has clang write `bitcode`. The plan is empty if clang never got as far as its front end.
    pub fn run_front_end(&self, clang: &Path, bitcode: &Path) -> Result<(Plan, ExitStatus)> {
        let log = bitcode.with_extension("log");
        let mut command = Command::new(clang);
        command.env("CC_PRINT_OPTIONS", "1").env("CC_PRINT_OPTIONS_FILE", &log).args(&self.arguments);
        command
            .args(["-emit-llvm", "-Xclang", "-disable-llvm-passes", "-Xclang", "-no-emit-llvm-uselists", "-o"])
            .arg(bitcode);
        // By default both are named after the output.
        if self.has(&["-MD", "-MMD"]) {
            if !self.has(&["-MT", "-MQ"]) {
                command.arg("-MQ").arg(self.object);
            }
            if !self.has(&["-MF"]) {
                command.arg("-MF").arg(self.object.with_extension("d"));
            }
        }
        let status = command.status().with_context(|| format!("cannot run {}", clang.display()))?;
        Ok((Plan::parse(&std::fs::read(log).unwrap_or_default()), status))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applies(line: &str) -> bool {
        Shortcut::of(&line.split(' ').map(OsString::from).collect::<Vec<_>>()).is_some()
    }

    #[test]
    fn only_a_plain_compilation_takes_the_shortcut() {
        assert!(applies("-O2 -g -Wall -fPIC -DLEVEL=a-trace -I dir.c -MMD -MF x.d -c a.c -o a.o"));
        for extra in ["b.c", "-S", "-E", "-v", "@more.c", "-x", "-fsyntax-only", "-Wp,-MD,x", "-ftime-trace", "-o b.o"]
        {
            assert!(!applies(&format!("-c a.c -o a.o {extra}")), "{extra}");
        }
        assert!(!applies("a.c -o a.o") && !applies("-c a.c") && !applies("-c a.S -o a.o") && !applies("-c a.c -o -"));
    }
}
