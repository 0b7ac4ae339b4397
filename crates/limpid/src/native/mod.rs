//! Turns bitcode that poses as object files, loose or inside archives, into machine code. A linker that met such a
//! file would hand it to LLVM and say nothing.

mod archive;
mod cache;
mod linker;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::{Input, Settings, pipeline, process};
pub use cache::{Cache, compiler_identity};
pub use linker::link;

/// A thread costs more than it saves on less bitcode than this.
const BYTES_PER_THREAD: usize = 32 << 10;

pub struct Compiler<'a> {
    pub settings: Settings,
    pub cache: Option<Cache>,
    pub jobserver: Option<&'a jobserver::Client>,
}

/// A file, or one member of an archive.
pub struct Member {
    pub name: Vec<u8>,
    pub bytes: Vec<u8>,
}

/// A file that holds bitcode.
struct Container {
    is_archive: bool,
    members: Vec<Member>,
}

impl Container {
    /// `None` if there is no bitcode at `path`. What cannot be opened is for the linker to report.
    fn open(path: &Path) -> Result<Option<Container>> {
        let mut magic = [0; 8];
        if !path.is_file() || File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_err() {
            return Ok(None);
        }
        if limpid_bitcode::is_bitcode(&magic) {
            let name = path.as_os_str().as_encoded_bytes().to_vec();
            return Ok(Some(Container {
                is_archive: false,
                members: vec![Member { name, bytes: std::fs::read(path)? }],
            }));
        }
        if !archive::is_archive(&magic) {
            return Ok(None);
        }
        Ok(archive::read_if_any_is_bitcode(path)?.map(|members| Container { is_archive: true, members }))
    }

    fn into_bytes(mut self) -> Result<Vec<u8>> {
        if self.is_archive { archive::write(&self.members) } else { Ok(self.members.swap_remove(0).bytes) }
    }
}

impl Compiler<'_> {
    /// The new contents of each file, or `None` if it holds no bitcode.
    pub fn convert(&self, paths: &[&Path]) -> Result<Vec<Option<Vec<u8>>>> {
        let open = |path: &&Path| Container::open(path).with_context(|| format!("cannot read {}", path.display()));
        let mut containers = paths.iter().map(open).collect::<Result<Vec<_>>>()?;
        let members = containers.iter_mut().flatten().flat_map(|container| &mut container.members);
        self.compile_all(members.filter(|member| limpid_bitcode::is_bitcode(&member.bytes)).collect())?;
        containers.into_iter().map(|container| container.map(Container::into_bytes).transpose()).collect()
    }

    /// Replaces each module by its object.
    fn compile_all(&self, modules: Vec<&mut Member>) -> Result<()> {
        let mut missing = Vec::new();
        for module in modules {
            process::keep_bitcode(&String::from_utf8_lossy(&module.name), &module.bytes)?;
            let entry = self.cache.as_ref().map(|cache| cache.entry(&module.bytes, &self.settings));
            match entry.as_ref().and_then(cache::Entry::load) {
                Some(object) => module.bytes = object,
                None => missing.push((module, entry)),
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let mut settings = self.settings.clone();
        settings.code.leak_module &= missing.len() == 1;
        let compile = |(module, entry): &mut (&mut Member, Option<cache::Entry>)| -> Result<()> {
            let name = String::from_utf8_lossy(&module.name);
            let loaded = Input::from_bytes(&name, std::mem::take(&mut module.bytes)).load_for_target(None)?;
            let object = pipeline::compile(loaded, &settings);
            module.bytes = object.map_err(|error| pipeline::name_file(error, Path::new(&*name)))?;
            entry.iter().for_each(|entry| entry.store(&module.bytes));
            Ok(())
        };
        let bytes: usize = missing.iter().map(|(module, _)| module.bytes.len()).sum();
        let wanted = (bytes / BYTES_PER_THREAD).clamp(1, std::thread::available_parallelism().map_or(1, usize::from));
        // Collecting first makes the error that is reported the same on every run.
        process::with_idle_threads(wanted, self.jobserver, || {
            missing.par_iter_mut().map(compile).collect::<Vec<_>>().into_iter().collect::<Result<()>>()
        })?;
        self.cache.iter().for_each(Cache::trim);
        Ok(())
    }
}
