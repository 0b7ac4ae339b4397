//! Measures how many variables gdb shows correctly in optimized programs.
//!
//! The references are `-O0` builds by clang and by gcc that fill fresh variables with different patterns. A value counts
//! only if they agree on it. Unlike the coverage that DWARF claims, a false location cannot raise the score.

mod record;
mod score;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::process;
use crate::programs::{derived_file, is_stale, package_root};
use crate::tools::{PACKAGE_DIRECTORY, ToolArguments, Tools};
use record::{Recording, record};
use score::Score;

/// How many lines of a program get a breakpoint. Most of them never run.
const SAMPLED_LINES: usize = 2000;

struct Subject {
    name: &'static str,
    package: &'static str,
    directory: &'static str,
    /// Without `.c`. If empty, all in the directory.
    files: &'static str,
    defines: &'static [&'static str],
}

const SUBJECTS: &[Subject] = &[
    Subject {
        name: "sqlite",
        package: "libsqlite3-sys",
        directory: "sqlite3",
        files: "sqlite3",
        defines: &["SQLITE_THREADSAFE=0"],
    },
    Subject {
        name: "lua",
        package: "lua-src",
        directory: "lua-5.4.9",
        files: "",
        // The path through the program must not depend on addresses.
        defines: &["LUA_USE_POSIX", "luai_makeseed(L)=7", "l_randomizePivot()=0", "STRCACHE_N=1", "STRCACHE_M=2"],
    },
    Subject {
        name: "oniguruma",
        package: "onig_sys",
        directory: "oniguruma/src",
        files: "ascii onig_init regcomp regenc regerror regexec regparse regsyntax st unicode unicode_fold1_key \
                unicode_fold2_key unicode_fold3_key unicode_unfold_key utf8",
        defines: &[],
    },
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Which programs to measure: sqlite, lua, oniguruma or random [default: all].
    programs: Vec<String>,
    /// limpid's optimization levels.
    #[arg(short = 'O', value_delimiter = ',', default_value = "g,2")]
    levels: Vec<String>,
    /// Leaves out the -O2 builds by clang and gcc.
    #[arg(long)]
    alone: bool,
    /// How many random programs to try.
    #[arg(long, default_value_t = 200)]
    count: u64,
    /// The seed of the first.
    #[arg(long, default_value_t = 1)]
    first: u64,
    /// Lists each wrong value, and each line whose breakpoint was not hit.
    #[arg(long)]
    details: bool,
    #[command(flatten)]
    tools: ToolArguments,
}

#[derive(Clone, Copy, PartialEq)]
enum Compiler {
    Limpid,
    Clang,
    Gcc,
}

struct Program<'a> {
    tools: &'a Tools,
    directory: PathBuf,
    sources: Vec<PathBuf>,
    flags: Vec<String>,
}

fn drivers() -> PathBuf {
    Path::new(PACKAGE_DIRECTORY).join("drivers/debug")
}

impl Program<'_> {
    /// Builds of other compilers are kept, and so are their recordings.
    fn record(&self, compiler: Compiler, level: &str, lines: &[String]) -> Result<Recording> {
        let name = ["limpid", "clang", "gcc"][compiler as usize];
        let (tools, directory) = (self.tools, self.directory.join(format!("{name}-O{level}")));
        let executable = directory.join("program");
        if compiler == Compiler::Limpid || self.sources.iter().any(|source| is_stale(&executable, source)) {
            std::fs::create_dir_all(&directory)?;
            let compile = |source: &PathBuf| {
                let (mut command, filling) = match compiler {
                    Compiler::Limpid => (tools.c_compiler(&tools.limpidcc()), None),
                    Compiler::Clang => (tools.c_compiler(&tools.clang), Some("-ftrivial-auto-var-init=pattern")),
                    Compiler::Gcc => {
                        (Command::new(format!("{}-gcc", tools.triple())), Some("-ftrivial-auto-var-init=zero"))
                    }
                };
                let object = derived_file(&directory, source, "o");
                command.args(["-c", "-w", "-g", &format!("-O{level}")]).args(filling.filter(|_| level == "0"));
                process::run(command.args(&self.flags).arg(source).arg("-o").arg(&object)).map(|_| object)
            };
            let objects: Vec<_> = self.sources.par_iter().map(compile).collect::<Result<_>>()?;
            process::run(
                tools
                    .c_compiler(&tools.clang)
                    .args(objects)
                    .arg(probe_object(tools)?)
                    .args(["-lm", "-o"])
                    .arg(&executable),
            )?;
        }
        record(tools, &executable, lines)
    }

    fn truth(&self, lines: &[String]) -> Result<Recording> {
        let first = self.record(Compiler::Clang, "0", lines)?;
        let reached: Vec<String> = first.lines.keys().cloned().collect();
        score::truth(&first, &self.record(Compiler::Gcc, "0", &reached)?)
    }
}

fn probe_object(tools: &Tools) -> Result<PathBuf> {
    let (source, object) = (drivers().join("probe.c"), tools.directory("debug")?.join("probe.o"));
    if is_stale(&object, &source) {
        process::run(tools.c_compiler(&tools.clang).args(["-c", "-g"]).arg(source).arg("-o").arg(&object))?;
    }
    Ok(object)
}

/// Evenly spread lines that look like the start of a statement other than a loop, as `file:line`.
fn sample_lines(sources: &[PathBuf]) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for source in sources {
        let (text, name) =
            (String::from_utf8_lossy(&std::fs::read(source)?).into_owned(), source.file_name().unwrap_or_default());
        for ((before, line), number) in text.lines().zip(text.lines().skip(1)).zip(2..) {
            let code = line.split("/*").next().unwrap_or(line).trim();
            let first_word = code.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or("");
            let is_statement = line.starts_with([' ', '\t'])
                && (code.ends_with(';') || first_word == "if")
                // A bare declaration has code only in the references, which fill it.
                && (code.contains(['=', '(']) || ["return", "break", "continue", "goto"].contains(&first_word))
                && !["", "for", "while", "do", "case", "else", "assert", "testcase"].contains(&first_word);
            if is_statement && before.trim_end().ends_with([';', '{', '}', ':', '/']) {
                found.push(format!("{}:{number}", name.display()));
            }
        }
    }
    let stride = found.len().div_ceil(SAMPLED_LINES).max(1);
    Ok(found.into_iter().step_by(stride).collect())
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let names = || SUBJECTS.iter().map(|subject| subject.name).chain(["random"]);
    for name in &arguments.programs {
        ensure!(
            names().any(|known| known == name),
            "no program is called {name}; there are {}",
            names().collect::<Vec<_>>().join(", ")
        );
    }
    let is_wanted =
        |name: &str| arguments.programs.is_empty() || arguments.programs.iter().any(|wanted| wanted == name);
    let tools = arguments.tools.resolve()?;
    probe_object(&tools)?;
    println!(
        "| Program | Build | Variables | Right | Wrong | Lines hit | Right there | Wrong there |\n|---|---|---|---|---|---|---|---|"
    );
    for subject in SUBJECTS.iter().filter(|subject| is_wanted(subject.name)) {
        measure(subject, arguments, &tools).with_context(|| format!("measuring {}", subject.name))?;
    }
    if is_wanted("random") { measure_random(arguments, &tools) } else { Ok(()) }
}

fn cells(score: &Score) -> String {
    let [right, wrong] = score.percentages();
    format!("{right:.2}% | {wrong:.2}%")
}

fn measure(subject: &Subject, arguments: &Arguments, tools: &Tools) -> Result<()> {
    let root = package_root(subject.package)?.join(subject.directory);
    let mut sources: Vec<PathBuf> =
        subject.files.split_whitespace().map(|file| root.join(file).with_extension("c")).collect();
    if sources.is_empty() {
        sources = std::fs::read_dir(&root)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
        sources.sort();
    }
    let lines = sample_lines(&sources)?;
    sources.push(drivers().join(subject.name).with_extension("c"));
    let renamed = ["malloc", "calloc", "realloc", "free"].map(|name| format!("-D{name}=probe_{name}"));
    let includes = [root, drivers()].map(|directory| format!("-I{}", directory.display()));
    let flags = subject.defines.iter().map(|define| format!("-D{define}")).chain(renamed).chain(includes).collect();
    let program = Program { tools, directory: tools.directory(&format!("debug/{}", subject.name))?, sources, flags };

    let truth = program.truth(&lines)?;
    let lines: Vec<String> = truth.lines.keys().cloned().collect();
    let own = arguments.levels.iter().map(|level| (Compiler::Limpid, "limpid", &**level));
    let peers = [(Compiler::Clang, "clang", "2"), (Compiler::Gcc, "gcc", "2")].into_iter().filter(|_| !arguments.alone);
    for (compiler, name, level) in own.chain(peers) {
        let shown = program.record(compiler, level, &lines)?;
        let (at_probes, (at_lines, missed)) = (score::at_probes(&truth, &shown)?, score::at_lines(&truth, &shown));
        let hit = format!("{} of {}", lines.len() - missed.len(), lines.len());
        println!(
            "| {} | {name} -O{level} | {} | {} | {hit} | {} |",
            subject.name,
            at_probes.variables,
            cells(&at_probes),
            cells(&at_lines)
        );
        if arguments.details && compiler == Compiler::Limpid {
            at_probes.faults.iter().for_each(|fault| eprintln!("-O{level} at a probe: {fault}"));
            at_lines.faults.iter().for_each(|fault| eprintln!("-O{level} at a breakpoint: {fault}"));
            eprintln!("-O{level} did not stop at {}", missed.join(" "));
        }
    }
    Ok(())
}

/// A Csmith program with a probe at the start of each block, and before each jump and return.
fn random_program(seed: u64, tools: &Tools) -> Result<Program<'_>> {
    let directory = tools.directory(&format!("debug/random/{seed}"))?;
    let source = directory.join("random.c");
    if !source.exists() {
        let options = ["--seed", &seed.to_string(), "--max-funcs", "5", "--no-checksum"];
        let text =
            String::from_utf8(process::run(Command::new("csmith").args(options).current_dir(&directory))?.output)?;
        // Every loop has a block or a `goto`, so the probes also end a program that would run for ever.
        let probed = |line: &str| match line.trim_start() {
            code if code.starts_with("{ /* block id") => format!("{line} probe_statement();\n"),
            code if code.starts_with("return ") || code.starts_with("goto ") => {
                format!("{{ probe_statement(); {code} }}\n")
            }
            _ => format!("{line}\n"),
        };
        let body: String = text.lines().map(probed).collect();
        std::fs::write(&source, format!("void probe_statement(void); const int probe_interval = 1; {body}"))?;
    }
    Ok(Program { tools, directory, sources: vec![source], flags: vec!["-I/usr/include/csmith".into()] })
}

fn measure_random(arguments: &Arguments, tools: &Tools) -> Result<()> {
    let scores_of = |seed: u64| {
        let program = random_program(seed, tools)?;
        let truth = program.truth(&[])?;
        let score = |level: &String| score::at_probes(&truth, &program.record(Compiler::Limpid, level, &[])?);
        let scores = arguments.levels.iter().map(score).collect::<Result<Vec<Score>>>()?;
        for (level, score) in arguments.levels.iter().zip(&scores).filter(|_| arguments.details) {
            score.faults.iter().for_each(|fault| eprintln!("seed {seed} -O{level}: {fault}"));
        }
        anyhow::Ok(scores)
    };
    let seeds = arguments.first..arguments.first.saturating_add(arguments.count);
    let all: Vec<Vec<Score>> = seeds
        .into_par_iter()
        .map(|seed| scores_of(seed).with_context(|| format!("seed {seed}")))
        .collect::<Result<_>>()?;
    for (index, level) in arguments.levels.iter().enumerate() {
        let mut total = Score::default();
        all.iter().for_each(|scores| total.add(scores[index].clone()));
        println!("| {} random | limpid -O{level} | {} | {} | | | |", all.len(), total.variables, cells(&total));
    }
    Ok(())
}
