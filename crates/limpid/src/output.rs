//! Writes a result so that the file is either complete or as it was before.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use limpid_ir::Module;

/// The path `-` is standard output.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    if path != "-" {
        return replace_file(path, bytes).with_context(|| format!("cannot write {}", path.display()));
    }
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // The reader has seen all that it wants, as `head` does.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub fn write_module(path: &Path, mut module: Module, as_text: bool) -> Result<()> {
    module.declare_externals();
    let bytes = if as_text { limpid_ir_text::print(&module) } else { limpid_bitcode::write(&module) };
    // Freeing a large module takes a noticeable part of the run.
    std::mem::forget(module);
    write(path, &bytes)
}

fn replace_file(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    // Renaming would replace a device, a pipe or a link itself.
    if path.symlink_metadata().is_ok_and(|existing| !existing.is_file()) {
        return std::fs::write(path, bytes);
    }
    let directory = path.parent().unwrap_or(Path::new(""));
    let mut file = crate::cleanup::guarded(|| {
        tempfile::Builder::new().prefix(".limpid").make_in(directory, |path| File::create_new(path))
    })?;
    file.as_file_mut().write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
