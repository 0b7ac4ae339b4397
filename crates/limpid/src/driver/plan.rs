//! Asks clang or flang which commands it would run for a command line. Its driver stays the only reader of the user's
//! flags, so file names, dependency targets and the link line come out exactly as it has them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::Language;

/// One command of a plan: a program and its arguments.
#[derive(Debug, PartialEq)]
pub struct Job {
    pub program: OsString,
    pub arguments: Vec<OsString>,
}

impl Job {
    /// Whether this is a run of the compiler proper, as against its assembler or a system tool.
    pub fn is_front_end(&self) -> bool {
        self.is_flang() || self.arguments.first().is_some_and(|first| first == "-cc1")
    }

    pub fn is_flang(&self) -> bool {
        self.arguments.first().is_some_and(|first| first == "-fc1")
    }

    /// The drivers name an emulation to every ELF linker, and to no other tool.
    pub fn is_linker(&self) -> bool {
        !self.is_front_end() && self.has("-m") && self.has("-o")
    }

    /// The line that `-v` shows. Build systems find the implicit libraries in it.
    pub fn listing(&self) -> Vec<u8> {
        let mut line = Vec::new();
        for word in std::iter::once(&self.program).chain(&self.arguments) {
            let word = word.as_encoded_bytes();
            let is_special = |byte: &u8| b"\"\\$".contains(byte);
            let quote: &[u8] =
                if line.is_empty() || word.contains(&b' ') || word.iter().any(is_special) { b"\"" } else { b"" };
            line.push(b' ');
            line.extend(quote);
            line.extend(word.iter().flat_map(|byte| is_special(byte).then_some(b'\\').into_iter().chain([*byte])));
            line.extend(quote);
        }
        line.push(b'\n');
        line
    }

    pub fn has(&self, flag: &str) -> bool {
        self.arguments.iter().any(|argument| argument == flag)
    }

    /// The argument after the last `flag`.
    pub fn value(&self, flag: &str) -> Option<&OsStr> {
        self.arguments.windows(2).rfind(|pair| pair[0] == flag).map(|pair| &*pair[1])
    }

    /// What follows `prefix` in the last argument that starts with it.
    pub fn suffix(&self, prefix: &str) -> Option<&str> {
        self.arguments.iter().rev().find_map(|argument| argument.to_str()?.strip_prefix(prefix))
    }

    /// The version of the front end that planned this job, which names the directory of its own headers after it.
    pub fn llvm_version(&self) -> Option<u32> {
        Path::new(self.value("-resource-dir")?).file_name()?.to_str()?.split('.').next()?.parse().ok()
    }

    /// Under `-flto`, makes an ordinary object instead of bitcode for the linker to optimize.
    fn forgo_link_time_optimization(&mut self) {
        const FLAGS: [&str; 5] =
            ["-flto", "-ffat-lto-objects", "-fsplit-lto-unit", "-fwhole-program-vtables", "-fvirtual-function-elim"];
        if self.suffix("-flto").is_none() {
            return;
        }
        // Only an explicit `-emit-llvm` makes the driver ask for the order of uses.
        let wants_bitcode = self.has("-emit-llvm-uselists");
        self.arguments
            .retain(|argument| !FLAGS.iter().any(|flag| argument.as_encoded_bytes().starts_with(flag.as_bytes())));
        for action in self.arguments.iter_mut().filter(|argument| *argument == "-emit-llvm-bc" && !wants_bitcode) {
            *action = "-emit-obj".into();
        }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        command
    }
}

#[derive(Default)]
pub struct Plan {
    pub jobs: Vec<Job>,
    /// The lines in which the driver introduces itself, shown for `-v`.
    pub banner: Vec<u8>,
    /// The driver's own warnings and errors.
    pub diagnostics: Vec<u8>,
    pub is_valid: bool,
}

impl Plan {
    /// Intermediate files get names inside `scratch`.
    pub fn request(language: Language, program: &Path, arguments: &[OsString], scratch: &Path) -> Result<Plan> {
        let mut command = Command::new(program);
        command.arg("-###").env("TMPDIR", scratch).stdin(Stdio::null());
        // The driver would decide this by looking at the pipe that we read its answer from.
        if crate::process::wants_color() && language != Language::Fortran {
            command.args(["--start-no-unused-arguments", "-fcolor-diagnostics", "--end-no-unused-arguments"]);
        }
        let answer = command.args(arguments).output();
        let answer = answer.with_context(|| format!("cannot run {}", program.display()))?;
        let mut plan = Plan { is_valid: answer.status.success(), ..Plan::parse(&answer.stderr) };
        plan.jobs.iter_mut().filter(|job| job.is_front_end()).for_each(Job::forgo_link_time_optimization);
        Ok(plan)
    }

    pub fn parse(listing: &[u8]) -> Plan {
        const BANNER: [&str; 6] =
            ["Target:", "Thread model:", "InstalledDir:", "Build config:", "Configuration file:", " (in-process)"];
        let mut plan = Plan::default();
        let mut pending = Vec::new();
        for line in listing.split_inclusive(|&byte| byte == b'\n') {
            if !pending.is_empty() || line.starts_with(b" \"") {
                // An argument can hold a line break, which leaves its quotes open.
                pending.extend_from_slice(line);
                if let Some(words) = shlex::bytes::split(&pending) {
                    let mut words = words.into_iter().map(OsString::from_vec);
                    plan.jobs.extend(words.next().map(|program| Job { program, arguments: words.collect() }));
                    pending.clear();
                }
            } else if BANNER.iter().any(|start| line.starts_with(start.as_bytes()))
                || (plan.banner.is_empty() && line.utf8_chunks().any(|text| text.valid().contains("lang version ")))
            {
                plan.banner.extend_from_slice(line);
            } else {
                plan.diagnostics.extend_from_slice(line);
            }
        }
        plan
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separates_banner_diagnostics_and_jobs() {
        let plan = Plan::parse(
            b"Debian clang version 22.1.8\nTarget: x86_64\nclang: warning: unused\n (in-process)\n \
              \"clang\" \"-cc1\" \"-D\" \"A=\\\"x\ny\\$\\\\\\\"\" \"\xff.c\"\n \"ld\" \"a b.o\"\n",
        );
        assert!(plan.banner.starts_with(b"Debian clang version"));
        assert_eq!(plan.diagnostics, b"clang: warning: unused\n");
        assert_eq!(plan.jobs[0].value("-D").unwrap(), "A=\"x\ny$\\\"");
        assert_eq!(plan.jobs[0].arguments[3].as_encoded_bytes(), b"\xff.c");
        assert_eq!(plan.jobs[1], Job { program: "ld".into(), arguments: vec!["a b.o".into()] });
    }
}
