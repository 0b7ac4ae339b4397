//! Compiles the same unoptimized bitcode with limpid and with clang, and runs both results.
//! Repetitions alternate between the two, so that a busy machine slows both alike.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::process::{self, Cost};
use crate::programs::{self, Maker, Program, derived_file, is_stale};
use crate::report::{self, Comparison, Figures};
use crate::tools::{ToolArguments, Tools};

#[derive(clap::Args)]
pub struct Arguments {
    /// Which programs to measure [default: all].
    programs: Vec<String>,
    /// The optimization level.
    #[arg(short = 'O', default_value = "2", value_parser = ["0", "1", "2", "3", "s", "g"])]
    level: String,
    /// How often each program is compiled and run. Medians are reported.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    repetitions: u32,
    /// Leaves out -g.
    #[arg(long)]
    no_debug_info: bool,
    /// Takes clang's objects and compile figures from an earlier run, if there was one.
    #[arg(long)]
    reuse_clang: bool,
    #[command(flatten)]
    tools: ToolArguments,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let tools = arguments.tools.resolve()?;
    let mut all = Vec::new();
    for programs in programs::select(&arguments.programs, &tools)?.chunk_by(|a, b| a.language == b.language) {
        let rows: Vec<_> = programs.iter().map(|program| compare(program, arguments, &tools)).collect::<Result<_>>()?;
        let (language, debug) = (programs[0].language.name(), if arguments.no_debug_info { "" } else { " -g" });
        println!("{language}, -O{}{debug}, one thread", arguments.level);
        print!("{}", report::table(&rows, !tools.is_emulated()));
        all.extend(rows);
    }
    report::check_outputs(&all)
}

/// One compiler's build of one program.
struct Contender<'a> {
    compiler: &'a Path,
    flags: Vec<&'a str>,
    directory: PathBuf,
    compilations: Vec<Cost>,
    run_seconds: Vec<f64>,
}

fn compare(program: &Program, arguments: &Arguments, tools: &Tools) -> Result<Comparison> {
    let level = format!("-O{}", arguments.level);
    let debug = if arguments.no_debug_info { "-g0" } else { "-g" };
    let directory = |part: &str| tools.directory(&format!("{}{level}{debug}/{part}", program.name));
    eprintln!("measuring {}", program.name);
    let (modules, fresh) = make_bitcode(program, tools, &[&level, debug], &directory("bitcode")?)?;

    let mut limpid = Contender::new(&tools.limpid, vec!["compile", "-j1", &level], directory("limpid")?);
    let target = format!("--target={}", tools.triple());
    let mut clang =
        Contender::new(&tools.clang, vec![&target, "-c", "-fPIC", "-w", &level, debug], directory("clang")?);
    let reused = arguments.reuse_clang && !fresh && clang.load_compilation();
    for _ in 0..arguments.repetitions {
        limpid.compile(&modules)?;
        if !reused {
            clang.compile(&modules)?;
        }
    }
    clang.save_compilation()?;

    for contender in [&limpid, &clang] {
        program.link(tools, Maker::Llvm, &contender.objects(&modules), &contender.executable())?;
    }
    let mut outputs_agree = true;
    for _ in 0..if tools.is_emulated() { 1 } else { arguments.repetitions } {
        outputs_agree &= limpid.execute(program, tools)? == clang.execute(program, tools)?;
    }
    Ok(Comparison {
        program: program.name,
        limpid: limpid.figures(&modules)?,
        clang: clang.figures(&modules)?,
        outputs_agree,
    })
}

/// Returns the program's modules, on which no pass has run, and whether any had to be made anew.
fn make_bitcode(program: &Program, tools: &Tools, flags: &[&str], directory: &Path) -> Result<(Vec<PathBuf>, bool)> {
    let mut modules = Vec::new();
    let mut fresh = false;
    for source in &program.sources {
        let module = derived_file(directory, source, "bc");
        if is_stale(&module, source) {
            let mut command = program.compiler(tools, Maker::Llvm, directory);
            command.args(["-c", "-w", "-fPIC", "-emit-llvm"]).args(program.language.without_passes()).args(flags);
            process::run(command.args(&program.flags).arg(source).arg("-o").arg(&module))?;
            fresh = true;
        }
        modules.push(module);
    }
    Ok((modules, fresh))
}

impl<'a> Contender<'a> {
    fn new(compiler: &'a Path, flags: Vec<&'a str>, directory: PathBuf) -> Self {
        Contender { compiler, flags, directory, compilations: Vec::new(), run_seconds: Vec::new() }
    }

    fn objects(&self, modules: &[PathBuf]) -> Vec<PathBuf> {
        modules.iter().map(|module| derived_file(&self.directory, module, "o")).collect()
    }

    fn executable(&self) -> PathBuf {
        self.directory.join("program")
    }

    fn compile(&mut self, modules: &[PathBuf]) -> Result<()> {
        let mut total = Cost::default();
        for (module, object) in modules.iter().zip(self.objects(modules)) {
            let mut command = Command::new(self.compiler);
            total = total.then(process::run(command.args(&self.flags).arg(module).arg("-o").arg(object))?.cost);
        }
        self.compilations.push(total);
        Ok(())
    }

    fn execute(&mut self, program: &Program, tools: &Tools) -> Result<Vec<u8>> {
        let finished = program.execute(tools, &self.executable())?;
        self.run_seconds.push(finished.cost.seconds);
        std::fs::write(self.directory.join("output.txt"), &finished.output)?;
        Ok(finished.output)
    }

    fn median_compilation(&self) -> Cost {
        Cost {
            seconds: report::median(self.compilations.iter().map(|cost| cost.seconds)),
            peak_bytes: report::median(self.compilations.iter().map(|cost| cost.peak_bytes as f64)) as u64,
        }
    }

    fn save_compilation(&self) -> Result<()> {
        let cost = self.median_compilation();
        Ok(std::fs::write(self.directory.join("cost.json"), serde_json::to_vec(&(cost.seconds, cost.peak_bytes))?)?)
    }

    /// Returns whether an earlier run had saved its figures.
    fn load_compilation(&mut self) -> bool {
        let saved = std::fs::read(self.directory.join("cost.json")).ok();
        let saved = saved.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        self.compilations.extend(saved.map(|(seconds, peak_bytes)| Cost { seconds, peak_bytes }));
        saved.is_some()
    }

    fn figures(&self, modules: &[PathBuf]) -> Result<Figures> {
        let compilation = self.median_compilation();
        Ok(Figures {
            compile_seconds: compilation.seconds,
            peak_megabytes: compilation.peak_bytes as f64 / 1e6,
            run_seconds: report::median(self.run_seconds.iter().copied()),
            code_kilobytes: self.objects(modules).iter().map(|path| code_bytes(path)).sum::<Result<u64>>()? as f64
                / 1e3,
        })
    }
}

pub fn code_bytes(path: &Path) -> Result<u64> {
    use object::{Object, ObjectSection, SectionKind};
    let bytes = std::fs::read(path)?;
    let file = object::File::parse(&*bytes)?;
    Ok(file.sections().filter(|section| section.kind() == SectionKind::Text).map(|section| section.size()).sum())
}
