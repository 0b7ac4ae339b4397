//! The table of benchmark programs. To add one, name its crate in `sources/Cargo.toml`, write a driver that prints
//! checksums, and add an entry here.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::process::{self, Finished};
use crate::tools::{PACKAGE_DIRECTORY, Tools, cargo};

struct Entry {
    name: &'static str,
    /// The crate that carries the sources. Directories are relative to its root.
    package: &'static str,
    /// Every C file directly inside these is compiled, except those in `skipped`.
    source_directories: &'static [&'static str],
    skipped: &'static [&'static str],
    include_directory: &'static str,
    defines: &'static [&'static str],
    /// The arguments of `drivers/NAME.c`, which runs in `drivers`.
    arguments: &'static [&'static str],
}

const PROGRAMS: &[Entry] = &[
    Entry {
        name: "sqlite",
        package: "libsqlite3-sys",
        source_directories: &["sqlite3"],
        skipped: &["wasm32-wasi-vfs.c"],
        include_directory: "sqlite3",
        defines: &[],
        arguments: &[],
    },
    Entry {
        name: "lua",
        package: "lua-src",
        source_directories: &["lua-5.4.9"],
        skipped: &[],
        include_directory: "lua-5.4.9",
        // Fixed seeds make every run do the same work.
        defines: &["LUA_USE_LINUX", "luai_makeseed(L)=0", "l_randomizePivot()=0"],
        arguments: &["lua/numeric.lua", "lua/tables.lua", "lua/strings.lua", "lua/control.lua"],
    },
    Entry {
        name: "zstd",
        package: "zstd-sys",
        source_directories: &["zstd/lib/common", "zstd/lib/compress", "zstd/lib/decompress"],
        skipped: &[],
        include_directory: "zstd/lib",
        // Hand-written assembly would hide the compiler's part.
        defines: &["ZSTD_DISABLE_ASM"],
        arguments: &[],
    },
    Entry {
        name: "bzip2",
        package: "bzip2-sys",
        source_directories: &["bzip2-1.0.8"],
        skipped: &["bzip2.c", "bzip2recover.c", "dlltest.c", "mk251.c", "spewG.c", "unzcrash.c"],
        include_directory: "bzip2-1.0.8",
        defines: &[],
        arguments: &[],
    },
    Entry {
        name: "zlib",
        package: "libz-sys",
        source_directories: &["src/zlib"],
        skipped: &[],
        include_directory: "src/zlib",
        defines: &["Z_HAVE_UNISTD_H"],
        arguments: &[],
    },
    Entry {
        name: "liblz4",
        package: "lz4-sys",
        source_directories: &["liblz4/lib"],
        skipped: &[],
        include_directory: "liblz4/lib",
        defines: &[],
        arguments: &[],
    },
];

pub struct Program {
    pub name: &'static str,
    pub sources: Vec<PathBuf>,
    /// Preprocessor flags for every source.
    pub flags: Vec<String>,
    arguments: &'static [&'static str],
}

fn drivers() -> PathBuf {
    Path::new(PACKAGE_DIRECTORY).join("drivers")
}

/// Downloads and locates the named programs, or all of them if `names` is empty.
pub fn select(names: &[String]) -> Result<Vec<Program>> {
    let known: Vec<_> = PROGRAMS.iter().map(|entry| entry.name).collect();
    for name in names {
        ensure!(known.contains(&name.as_str()), "no program is called {name}; there are {}", known.join(", "));
    }
    let manifest = Path::new(PACKAGE_DIRECTORY).join("sources/Cargo.toml");
    let query = ["metadata", "--format-version=1", "--filter-platform=x86_64-unknown-linux-gnu", "--manifest-path"];
    let metadata = serde_json::from_slice(&process::run(cargo().args(query).arg(manifest))?.output)?;
    let wanted = |entry: &&Entry| names.is_empty() || names.iter().any(|name| name == entry.name);
    PROGRAMS.iter().filter(wanted).map(|entry| entry.locate(&metadata)).collect()
}

impl Entry {
    fn locate(&self, metadata: &serde_json::Value) -> Result<Program> {
        let root = metadata["packages"]
            .as_array()
            .and_then(|packages| packages.iter().find(|package| package["name"] == self.package))
            .and_then(|package| Path::new(package["manifest_path"].as_str()?).parent())
            .with_context(|| format!("sources/Cargo.toml does not name {}", self.package))?;
        let mut sources = Vec::new();
        for directory in self.source_directories {
            for file in std::fs::read_dir(root.join(directory))? {
                let path = file?.path();
                let is_c = path.extension().is_some_and(|extension| extension == "c");
                if is_c && !self.skipped.iter().any(|name| path.ends_with(name)) {
                    sources.push(path);
                }
            }
        }
        sources.sort();
        sources.push(drivers().join(self.name).with_extension("c"));
        let mut flags = vec![format!("-I{}", root.join(self.include_directory).display())];
        flags.extend(self.defines.iter().map(|define| format!("-D{define}")));
        Ok(Program { name: self.name, sources, flags, arguments: self.arguments })
    }
}

impl Program {
    pub fn link(&self, tools: &Tools, driver: &Path, objects: &[PathBuf], executable: &Path) -> Result<()> {
        process::run(tools.c_compiler(driver).args(objects).args(["-lm", "-ldl", "-lpthread", "-o"]).arg(executable))?;
        Ok(())
    }

    pub fn execute(&self, tools: &Tools, executable: &Path) -> Result<Finished> {
        process::run(tools.launch(600, executable).args(self.arguments).current_dir(drivers()))
    }
}

/// The file in `directory` that `source` is translated into.
pub fn derived_file(directory: &Path, source: &Path, extension: &str) -> PathBuf {
    directory.join(source.file_name().unwrap_or_default()).with_extension(extension)
}

/// Whether `product` is missing or older than `source`.
pub fn is_stale(product: &Path, source: &Path) -> bool {
    let modified = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    modified(product) < modified(source)
}
