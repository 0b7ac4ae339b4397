//! Numerical kernels, built from the same bitcode by clang, by clang with Polly, and by limpid.
//!
//! A kernel is one C, Fortran or Rust file in `kernels`. Its first line says how to call it:
//! `// call NAME(int n, double 1.5, double[n*n], dominant double[n*n]) with n = 1000`.
//! C also sees `n` as the macro `N`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::process;
use crate::tools::{PACKAGE_DIRECTORY, ToolArguments, Tools};

const SMALL_SIZE: u32 = 32;
/// Odd, so that tiles and vectors have remainders.
const LARGEST_EXACT_SIZE: u32 = 211;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only the kernels whose names contain one of these.
    names: Vec<String>,
    /// What to measure.
    #[arg(long, value_delimiter = ',', default_value = "large,small,exact")]
    cases: Vec<Case>,
    /// Keeps clang's and Polly's programs and figures from an earlier run, where the kernel has not changed.
    #[arg(long)]
    reuse: bool,
    /// How long to repeat each kernel, to find its least time.
    #[arg(long, default_value_t = 0.2)]
    seconds: f64,
    /// Where the kernels are [default: the project's].
    #[arg(long, value_name = "DIRECTORY")]
    from: Option<PathBuf>,
    #[command(flatten)]
    tools: ToolArguments,
}

#[derive(Clone, Copy, PartialEq, Debug, clap::ValueEnum)]
enum Case {
    /// Run time at the kernel's own size, and compile time.
    Large,
    /// Run time with 32 elements a side.
    Small,
    /// Whether the results have clang's bits under -ffp-contract=off.
    Exact,
}

#[derive(Clone, Copy, PartialEq, Debug)]
enum Compiler {
    Clang,
    Polly,
    Limpid,
}

struct Kernel {
    name: String,
    path: PathBuf,
    source: String,
    size: u32,
    /// What the driver includes.
    call: String,
}

struct Measurement {
    compile_seconds: f64,
    run_seconds: f64,
    hash: String,
}

impl Kernel {
    fn read(path: PathBuf) -> Result<Kernel> {
        let source = std::fs::read_to_string(&path)?;
        let parse = || {
            let (call, size) = source.lines().next()?.split_once(" call ")?.1.split_once(") with n = ")?;
            let (function, arguments) = call.split_once('(')?;
            let (mut types, mut values, mut arrays) = (Vec::new(), Vec::new(), Vec::new());
            for argument in arguments.split(", ") {
                let (ty, value) = match argument.strip_suffix(']').and_then(|array| array.split_once('[')) {
                    Some((kind, length)) => {
                        let (fill, element) = kind.split_once(' ').unwrap_or(("plain", kind));
                        arrays.push(format!("ARRAY({element}, {length}, {fill})"));
                        ("void *", format!("arrays[{}].data", arrays.len() - 1))
                    }
                    None => argument.split_once(' ').map(|(ty, value)| (ty, value.to_owned()))?,
                };
                types.push(ty);
                values.push(value);
            }
            let (types, values, arrays) = (types.join(", "), values.join(", "), arrays.join(" "));
            let call =
                format!("void {function}({types});\n#define ARRAYS {arrays}\n#define CALL {function}({values})\n");
            Some((call, size.trim().parse().ok()?))
        };
        let (call, size) =
            parse().with_context(|| format!("{}: the first line does not say how to call it", path.display()))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Kernel { name, path, source, size, call })
    }

    fn size_for(&self, case: Case) -> u32 {
        match case {
            Case::Large => self.size,
            Case::Small => SMALL_SIZE,
            Case::Exact => (self.size / 2).min(LARGEST_EXACT_SIZE) | 1,
        }
    }

    /// Makes bitcode on which no pass has run.
    fn translate(&self, tools: &Tools, case: Case, bitcode: &Path) -> Result<()> {
        let contraction = (case == Case::Exact).then_some("-ffp-contract=off");
        let mut command;
        match self.path.extension().and_then(|extension| extension.to_str()) {
            Some("c") => {
                command = Command::new(&tools.clang);
                command.args(["-O3", "-march=native", "-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes"]);
                command.arg(format!("-DN={}", self.size_for(case))).args(contraction);
            }
            Some("f90") => {
                command = Command::new("flang-22");
                command.args(["-O3", "-march=native", "-c", "-emit-llvm"]).args(contraction);
                command.args(["-mllvm", "-opt-bisect-limit=0", "-mllvm", "-opt-bisect-verbose=false"]);
            }
            Some("rs") => {
                command = Command::new("rustc");
                command.args(["--edition=2024", "--crate-type=lib", "--emit=llvm-bc", "-Copt-level=3"]);
                command.args(["-Ctarget-cpu=native", "-Cno-prepopulate-passes", "-Ccodegen-units=1", "-Cpanic=abort"]);
            }
            _ => bail!("{}: a kernel is a .c, .f90 or .rs file", self.path.display()),
        }
        process::run(command.arg(&self.path).arg("-o").arg(bitcode).current_dir(bitcode.with_file_name(""))).map(drop)
    }

    fn measure(&self, tools: &Tools, case: Case, arguments: &Arguments) -> Result<Vec<Measurement>> {
        let directory = tools.directory(&format!("kernels/{}/{case:?}", self.name))?;
        let (bitcode, driver, copy) =
            (directory.join("kernel.bc"), directory.join("driver.o"), directory.join("source"));
        if !arguments.reuse || std::fs::read_to_string(&copy).ok().as_ref() != Some(&self.source) {
            std::fs::remove_dir_all(&directory)?;
            std::fs::create_dir(&directory)?;
            self.translate(tools, case, &bitcode)?;
            std::fs::write(directory.join("call.h"), &self.call)?;
            let source = Path::new(PACKAGE_DIRECTORY).join("sources/kernel_driver.c");
            process::run(
                Command::new(&tools.clang).arg("-c").arg("-I").arg(&directory).arg(source).arg("-o").arg(&driver),
            )?;
            std::fs::write(&copy, &self.source)?;
        }
        let seconds = [arguments.seconds, arguments.seconds / 8.0, 0.0][case as usize];
        let build_and_run = |compiler: Compiler| -> Result<String> {
            let (object, program) =
                (directory.join(format!("{compiler:?}.o")), directory.join(format!("{compiler:?}")));
            let mut command = Command::new(if compiler == Compiler::Limpid { &tools.limpid } else { &tools.clang });
            command.args(match compiler {
                Compiler::Clang => &["-c", "-march=native", "-Wno-override-module"][..],
                Compiler::Polly => &[
                    "-c",
                    "-march=native",
                    "-Wno-override-module",
                    "-mllvm",
                    "-polly",
                    "-mllvm",
                    "-polly-vectorizer=stripmine",
                ],
                Compiler::Limpid => &["compile", "-j1"],
            });
            let cost = process::run(command.arg("-O3").arg(&bitcode).arg("-o").arg(&object))?.cost;
            // Rust's panics are never reached, so its library is left out.
            let link = ["-lm", "-no-pie", "-Wl,--unresolved-symbols=ignore-all", "-o"];
            process::run(Command::new("gcc").args([&driver, &object]).args(link).arg(&program))?;
            let output =
                process::run(Command::new(program).args([self.size_for(case).to_string(), seconds.to_string()]))?
                    .output;
            Ok(format!("{} {}", cost.seconds, String::from_utf8(output)?))
        };
        let compilers = [Compiler::Limpid, Compiler::Clang, Compiler::Polly];
        let measurement = |compiler: Compiler| {
            let saved = directory.join(format!("{compiler:?}.txt"));
            if compiler == Compiler::Limpid || !saved.exists() {
                std::fs::write(&saved, build_and_run(compiler)?)?;
            }
            let figures = std::fs::read_to_string(saved)?;
            let [compile, run, hash] = figures.split_whitespace().collect::<Vec<_>>()[..] else {
                bail!("{}: no figures", self.name)
            };
            Ok(Measurement { compile_seconds: compile.parse()?, run_seconds: run.parse()?, hash: hash.to_owned() })
        };
        compilers.into_iter().take(if case == Case::Exact { 2 } else { 3 }).map(measurement).collect()
    }
}

fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let tools = arguments.tools.resolve()?;
    ensure!(!tools.is_emulated(), "the kernels run on this machine only");
    let directory =
        std::path::absolute(arguments.from.clone().unwrap_or_else(|| Path::new(PACKAGE_DIRECTORY).join("kernels")))?;
    let entries = std::fs::read_dir(&directory).with_context(|| format!("cannot read {}", directory.display()))?;
    let mut kernels: Vec<Kernel> = entries.map(|entry| Kernel::read(entry?.path())).collect::<Result<_>>()?;
    kernels
        .retain(|kernel| arguments.names.is_empty() || arguments.names.iter().any(|name| kernel.name.contains(name)));
    kernels.sort_by(|left, right| left.name.cmp(&right.name));
    ensure!(!kernels.is_empty(), "no kernel has such a name");
    println!("Times are in ms. Speed is against the better of clang and Polly.");
    let titles = arguments.cases.iter().map(|case| match case {
        Case::Large => "     clang     Polly    limpid  speed  compile: Polly limpid",
        Case::Small => "  speed at 32",
        Case::Exact => "  bits",
    });
    println!("{:26}{}", "kernel", titles.collect::<String>());
    let (mut speeds, mut compile_seconds, mut differing) = ([Vec::new(), Vec::new()], [0.0; 3], 0);
    for kernel in &kernels {
        let mut line = format!("{:26}", kernel.name);
        for &case in &arguments.cases {
            let all = kernel.measure(&tools, case, arguments)?;
            let [limpid, clang, polly] = &all[..] else {
                differing += usize::from(all[0].hash != all[1].hash);
                line += if all[0].hash == all[1].hash { "  same" } else { "  DIFFER" };
                continue;
            };
            let speed = clang.run_seconds.min(polly.run_seconds) / limpid.run_seconds;
            speeds[case as usize].push(speed);
            if case == Case::Small {
                write!(line, "{speed:13.2}")?;
                continue;
            }
            [clang, polly, limpid].iter().try_for_each(|one| write!(line, "{:10.2}", one.run_seconds * 1e3))?;
            write!(line, "{speed:7.2}{:16.0}{:7.1}", polly.compile_seconds * 1e3, limpid.compile_seconds * 1e3)?;
            compile_seconds.iter_mut().zip(&all).for_each(|(total, one)| *total += one.compile_seconds);
        }
        println!("{line}");
    }
    for (speeds, title) in speeds.iter().zip(["speed", "speed at 32"]).filter(|entry| !entry.0.is_empty()) {
        let least = speeds.iter().copied().fold(f64::INFINITY, f64::min);
        println!("{title}: geometric mean {:.2}, least {least:.2}", geometric_mean(speeds));
    }
    if arguments.cases.contains(&Case::Large) {
        let [limpid, clang, polly] = compile_seconds;
        println!("compile time: {:.3} of Polly's, {:.3} of clang's", limpid / polly, limpid / clang);
    }
    ensure!(differing == 0, "{differing} kernels do not give clang's bits");
    Ok(())
}
