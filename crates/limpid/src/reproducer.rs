//! Saves what it takes to run into an internal error again.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

enum Source {
    File(PathBuf),
    Bytes(Vec<u8>),
}

static INPUTS: Mutex<Vec<Source>> = Mutex::new(Vec::new());

/// The file must still be there when the error comes.
pub fn note_file(path: &Path) {
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner).push(Source::File(path.to_owned()));
}

pub fn note_standard_input(bytes: &[u8]) {
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner).push(Source::Bytes(bytes.to_owned()));
}

/// Writes the command line and the inputs to a new temporary directory.
pub fn save() -> std::io::Result<PathBuf> {
    let directory = tempfile::Builder::new().prefix("limpid-crash-").tempdir()?;
    let words: Vec<_> = std::env::args_os().collect();
    let mut command =
        shlex::bytes::try_join(words.iter().map(|word| word.as_bytes())).map_err(std::io::Error::other)?;
    command.extend(concat!("\n# limpid ", env!("CARGO_PKG_VERSION"), "\n").bytes());
    std::fs::write(directory.path().join("command.sh"), command)?;
    for input in INPUTS.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        match input {
            Source::Bytes(bytes) => std::fs::write(directory.path().join("standard-input"), bytes)?,
            Source::File(path) if path.is_file() => {
                _ = std::fs::copy(path, directory.path().join(path.file_name().unwrap_or_default()))?
            }
            Source::File(_) => {}
        }
    }
    Ok(directory.keep())
}
