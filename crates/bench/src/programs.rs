//! The table of benchmark programs. To add one, name its crate in `sources/Cargo.toml`, write a driver that prints
//! checksums, and add an entry here.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::{self, Finished};
use crate::tools::{PACKAGE_DIRECTORY, Tools, cargo};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
    pub fn name(self) -> &'static str {
        ["C", "C++", "Fortran"][self as usize]
    }

    fn extension(self) -> &'static str {
        ["c", "cpp", "f90"][self as usize]
    }

    /// The flags for IR on which no pass has run.
    pub fn without_passes(self) -> &'static [&'static str] {
        match self {
            Language::Fortran => &["-mllvm", "-opt-bisect-limit=0", "-mllvm", "-opt-bisect-verbose=false"],
            _ => &["-Xclang", "-disable-llvm-passes"],
        }
    }
}

/// Whose driver builds a program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Maker {
    Limpid,
    Llvm,
}

struct Entry {
    name: &'static str,
    language: Language,
    /// The crate that carries the sources, or empty if the driver is all. Directories are relative to its root.
    package: &'static str,
    /// Every source file directly inside these is compiled, except those in `skipped`.
    source_directories: &'static [&'static str],
    skipped: &'static [&'static str],
    include_directories: &'static [&'static str],
    defines: &'static [&'static str],
    /// The arguments of the driver, `drivers/NAME.*`, which runs in `drivers`.
    arguments: &'static [&'static str],
}

const PROGRAMS: &[Entry] = &[
    Entry {
        name: "sqlite",
        language: Language::C,
        package: "libsqlite3-sys",
        source_directories: &["sqlite3"],
        skipped: &["wasm32-wasi-vfs.c"],
        include_directories: &["sqlite3"],
        defines: &[],
        arguments: &[],
    },
    Entry {
        name: "lua",
        language: Language::C,
        package: "lua-src",
        source_directories: &["lua-5.4.9"],
        skipped: &[],
        include_directories: &["lua-5.4.9"],
        // Fixed seeds make every run do the same work.
        defines: &["LUA_USE_LINUX", "luai_makeseed(L)=0", "l_randomizePivot()=0"],
        arguments: &["lua/numeric.lua", "lua/tables.lua", "lua/strings.lua", "lua/control.lua"],
    },
    Entry {
        name: "zstd",
        language: Language::C,
        package: "zstd-sys",
        source_directories: &["zstd/lib/common", "zstd/lib/compress", "zstd/lib/decompress"],
        skipped: &[],
        include_directories: &["zstd/lib"],
        // Hand-written assembly would hide the compiler's part.
        defines: &["ZSTD_DISABLE_ASM"],
        arguments: &[],
    },
    Entry {
        name: "bzip2",
        language: Language::C,
        package: "bzip2-sys",
        source_directories: &["bzip2-1.0.8"],
        skipped: &["bzip2.c", "bzip2recover.c", "dlltest.c", "mk251.c", "spewG.c", "unzcrash.c"],
        include_directories: &["bzip2-1.0.8"],
        defines: &[],
        arguments: &[],
    },
    Entry {
        name: "zlib",
        language: Language::C,
        package: "libz-sys",
        source_directories: &["src/zlib"],
        skipped: &[],
        include_directories: &["src/zlib"],
        defines: &["Z_HAVE_UNISTD_H"],
        arguments: &[],
    },
    Entry {
        name: "liblz4",
        language: Language::C,
        package: "lz4-sys",
        source_directories: &["liblz4/lib"],
        skipped: &[],
        include_directories: &["liblz4/lib"],
        defines: &[],
        arguments: &[],
    },
    Entry {
        package: "rquickjs-sys",
        source_directories: &["quickjs"],
        skipped: &[
            "api-test.c",
            "ctest.c",
            "fuzz.c",
            "lre-test.c",
            "qjs-wasi-reactor.c",
            "qjs.c",
            "qjsc.c",
            "quickjs-libc.c",
            "run-test262.c",
            "unicode_gen.c",
        ],
        include_directories: &["quickjs"],
        defines: &["_GNU_SOURCE", "NDEBUG"],
        ..Entry::own("javascript", Language::C)
    },
    Entry {
        package: "libwebp-sys",
        source_directories: &[
            "vendor/sharpyuv",
            "vendor/src/dec",
            "vendor/src/dsp",
            "vendor/src/enc",
            "vendor/src/utils",
        ],
        include_directories: &["vendor"],
        defines: &["NDEBUG"],
        ..Entry::own("webp", Language::C)
    },
    Entry {
        package: "luau0-src",
        source_directories: &[
            "luau/Ast/src",
            "luau/Bytecode/src",
            "luau/Common/src",
            "luau/Compiler/src",
            "luau/VM/src",
        ],
        include_directories: &[
            "luau/Ast/include",
            "luau/Bytecode/include",
            "luau/Common/include",
            "luau/Compiler/include",
            "luau/VM/include",
        ],
        ..Entry::own("luau", Language::Cxx)
    },
    Entry::own("containers", Language::Cxx),
    Entry::own("algebra", Language::Fortran),
    Entry::own("heat", Language::Fortran),
    Entry::own("particles", Language::Fortran),
    Entry::own("words", Language::Fortran),
];

pub struct Program {
    pub name: &'static str,
    pub language: Language,
    pub sources: Vec<PathBuf>,
    /// Preprocessor flags for every source.
    pub flags: Vec<String>,
    arguments: &'static [&'static str],
}

fn drivers() -> PathBuf {
    Path::new(PACKAGE_DIRECTORY).join("drivers")
}

/// Downloads and locates the named programs, or all of them if `names` is empty. Fortran has its runtime library
/// only on this machine.
pub fn select(names: &[String], tools: &Tools) -> Result<Vec<Program>> {
    let known: Vec<_> = PROGRAMS.iter().map(|entry| entry.name).collect();
    for name in names {
        ensure!(known.contains(&name.as_str()), "no program is called {name}; there are {}", known.join(", "));
    }
    let wanted = |entry: &&Entry| {
        let is_possible = entry.language != Language::Fortran || !tools.is_emulated();
        (names.is_empty() && is_possible) || names.iter().any(|name| name == entry.name)
    };
    PROGRAMS.iter().filter(wanted).map(|entry| entry.locate()).collect()
}

/// Downloads a crate that carries sources, and says where it is.
pub fn package_root(name: &str) -> Result<PathBuf> {
    let manifest = Path::new(PACKAGE_DIRECTORY).join("sources/Cargo.toml");
    let query = ["metadata", "--format-version=1", "--filter-platform=x86_64-unknown-linux-gnu", "--manifest-path"];
    let metadata: serde_json::Value = serde_json::from_slice(&process::run(cargo().args(query).arg(manifest))?.output)?;
    metadata["packages"]
        .as_array()
        .and_then(|packages| packages.iter().find(|package| package["name"] == name))
        .and_then(|package| Some(Path::new(package["manifest_path"].as_str()?).parent()?.to_owned()))
        .with_context(|| format!("sources/Cargo.toml does not name {name}"))
}

impl Entry {
    /// A program that is all in its driver.
    const fn own(name: &'static str, language: Language) -> Entry {
        Entry {
            name,
            language,
            package: "",
            source_directories: &[],
            skipped: &[],
            include_directories: &[],
            defines: &[],
            arguments: &[],
        }
    }

    fn locate(&self) -> Result<Program> {
        let root = if self.package.is_empty() { PathBuf::new() } else { package_root(self.package)? };
        let mut sources = Vec::new();
        for directory in self.source_directories {
            for file in std::fs::read_dir(root.join(directory))? {
                let path = file?.path();
                let is_source = path.extension().is_some_and(|extension| extension == self.language.extension());
                if is_source && !self.skipped.iter().any(|name| path.ends_with(name)) {
                    sources.push(path);
                }
            }
        }
        sources.sort();
        sources.push(drivers().join(self.name).with_extension(self.language.extension()));
        let mut flags: Vec<_> =
            self.include_directories.iter().map(|directory| format!("-I{}", root.join(directory).display())).collect();
        flags.extend(self.defines.iter().map(|define| format!("-D{define}")));
        Ok(Program { name: self.name, language: self.language, sources, flags, arguments: self.arguments })
    }
}

impl Program {
    /// A run of the driver for this program's language. Fortran's module files go to `directory`.
    pub fn compiler(&self, tools: &Tools, maker: Maker, directory: &Path) -> Command {
        let mut command = tools.c_compiler(&match (maker, self.language) {
            (Maker::Limpid, language) => tools.beside_limpid(["limpidcc", "limpidcxx", "limpidfc"][language as usize]),
            (Maker::Llvm, Language::Fortran) => tools.flang.clone(),
            (Maker::Llvm, _) => tools.clang.clone(),
        });
        command.args((self.language == Language::Cxx).then_some("--driver-mode=g++")).current_dir(directory);
        command
    }

    pub fn link(&self, tools: &Tools, maker: Maker, objects: &[PathBuf], executable: &Path) -> Result<()> {
        let mut command = self.compiler(tools, maker, Path::new("."));
        process::run(command.args(objects).args(["-lm", "-ldl", "-lpthread", "-o"]).arg(executable))?;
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
