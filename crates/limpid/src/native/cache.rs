//! Objects, filed under a hash of everything that they depend on: the bitcode, the settings and this compiler.
//!
//! An entry is the object followed by its checksum. It appears by a rename and is read whole, so builds can share the
//! directory without a lock. Any entry may be missing or damaged at any time, which only costs a compilation.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use twox_hash::XxHash3_128;

use crate::{Settings, output};

const DEFAULT_MEGABYTES: u64 = 1024;

pub struct Cache {
    directory: PathBuf,
    /// In bytes.
    limit: u64,
    compiler: u128,
}

pub struct Entry(PathBuf);

/// A hash of this program's own file.
pub fn compiler_identity() -> Result<u128> {
    let program = std::env::current_exe().and_then(std::fs::read).context("cannot read this program's own file")?;
    Ok(XxHash3_128::oneshot(&program))
}

impl Cache {
    /// Its size comes from `LIMPID_CACHE_MB`.
    pub fn open(directory: PathBuf) -> Result<Cache> {
        let megabytes: u64 = match std::env::var("LIMPID_CACHE_MB") {
            Ok(text) => text.parse().with_context(|| format!("LIMPID_CACHE_MB is '{text}', which is not a number"))?,
            Err(_) => DEFAULT_MEGABYTES,
        };
        Ok(Cache { directory, limit: megabytes.saturating_mul(1 << 20), compiler: compiler_identity()? })
    }

    pub fn entry(&self, bitcode: &[u8], settings: &Settings) -> Entry {
        let code = crate::CodeOptions { leak_module: false, ..settings.code.clone() };
        let (content, level, check) = (XxHash3_128::oneshot(bitcode), settings.optimizer.level, settings.check);
        let key = format!("{content:x} {} {level:?} {check} {code:?}", self.compiler);
        Entry(self.directory.join(format!("{:032x}", XxHash3_128::oneshot(key.as_bytes()))))
    }

    /// Deletes the entries that have gone unused for longest, until the rest fit the limit.
    pub fn trim(&self) {
        let describe = |entry: std::fs::DirEntry| {
            let file = entry.metadata().ok()?;
            Some((file.modified().ok()?, file.len(), entry.path()))
        };
        let mut entries: Vec<_> =
            self.directory.read_dir().into_iter().flatten().flatten().filter_map(describe).collect();
        entries.sort_unstable();
        let mut total = 0;
        for (_, size, path) in entries.into_iter().rev() {
            total += size;
            if total > self.limit {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}

impl Entry {
    pub fn load(&self) -> Option<Vec<u8>> {
        let (mut file, mut bytes) = (File::open(&self.0).ok()?, Vec::new());
        file.read_to_end(&mut bytes).ok()?;
        let checksum = bytes.split_off(bytes.len().checked_sub(size_of::<u128>())?);
        let _ = file.set_modified(SystemTime::now());
        (checksum == XxHash3_128::oneshot(&bytes).to_le_bytes()).then_some(bytes)
    }

    /// A cache that cannot be written does not fail the build.
    pub fn store(&self, object: &[u8]) {
        let _ = self.0.parent().map(std::fs::create_dir_all);
        let _ = output::write(&self.0, &[object, &XxHash3_128::oneshot(object).to_le_bytes()].concat());
    }
}
