//! A temporary directory in which to run the commands as a user would.

#![allow(dead_code, reason = "each test file uses its own part of this")]

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Output};

pub const LIMPID: &str = env!("CARGO_BIN_EXE_limpid");
pub const LIMPIDCC: &str = env!("CARGO_BIN_EXE_limpidcc");

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn with_files(files: &[(&str, &str)]) -> Sandbox {
        let sandbox = Sandbox(tempfile::tempdir().unwrap());
        for (name, text) in files {
            std::fs::write(sandbox.path(name), text).unwrap();
        }
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(name)).unwrap()).into_owned()
    }

    pub fn file_names(&self) -> Vec<String> {
        let entries = self.0.path().read_dir().unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Runs a shell command, in which `limpid` and `limpidcc` are the ones under test.
    pub fn run(&self, line: impl AsRef<OsStr>) -> Output {
        let own = [LIMPID, LIMPIDCC].map(|binary| PathBuf::from(binary).parent().unwrap().to_owned());
        let inherited = std::env::var_os("PATH").unwrap();
        let search_path = std::env::join_paths(own.into_iter().chain(std::env::split_paths(&inherited))).unwrap();
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(line).current_dir(&self.0).env("PATH", search_path).env("LIMPID_CHECK", "1");
        shell.env_remove("MAKEFLAGS").env_remove("CARGO_MAKEFLAGS").output().unwrap()
    }

    /// The standard output of a command that must succeed.
    pub fn succeed(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// The standard error of a command that must end with status 1.
    pub fn fail(&self, line: &str) -> String {
        let output = self.run(line);
        let message = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(1), "{line}: {message}");
        message
    }
}
