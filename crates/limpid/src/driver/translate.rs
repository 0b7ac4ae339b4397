//! A front-end job that would go on to optimize and generate code, and how limpid takes that part over.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};

use super::plan::Job;
use crate::pipeline::{self, Settings, parse_level};
use crate::{Input, Level, output, process, target};

#[derive(Clone, Copy, PartialEq)]
enum Product {
    Object,
    Assembly,
    Text,
    Bitcode,
}

const ACTIONS: [(&str, Product); 4] = [
    ("-emit-obj", Product::Object),
    ("-S", Product::Assembly),
    ("-emit-llvm", Product::Text),
    ("-emit-llvm-bc", Product::Bitcode),
];

pub struct Translation<'a> {
    job: &'a Job,
    product: Product,
    destination: &'a Path,
}

fn product_of(argument: &OsStr) -> Option<Product> {
    ACTIONS.iter().find(|action| argument == action.0).map(|action| action.1)
}

/// Flang has no flag that turns LLVM's passes off, but it can be told to skip them all. It knows only numbered levels.
fn stop_flang_at_ir(arguments: &mut Vec<OsString>) {
    for argument in arguments.iter_mut() {
        match argument.to_str() {
            Some("-Og") => *argument = "-O0".into(),
            Some("-Os" | "-Oz") => *argument = "-O2".into(),
            _ => {}
        }
    }
    arguments.extend(["-mllvm", "-opt-bisect-limit=0", "-mllvm", "-opt-bisect-verbose=false"].map(OsString::from));
}

impl<'a> Translation<'a> {
    pub fn of(job: &'a Job) -> Option<Translation<'a>> {
        let product = job.arguments.iter().find_map(|argument| product_of(argument))?;
        let is_plain_ir = matches!(product, Product::Text | Product::Bitcode) && job.has("-disable-llvm-passes");
        let destination = Path::new(job.value("-o").unwrap_or(OsStr::new("-")));
        (job.is_front_end() && !is_plain_ir).then_some(Translation { job, product, destination })
    }

    /// For a job that asks only for IR, on the way to the object `destination`.
    pub fn to_object(job: &'a Job, destination: &'a Path) -> Translation<'a> {
        Translation { job, product: Product::Object, destination }
    }

    fn source(&self) -> &'a Path {
        self.job.arguments.last().map_or(Path::new("-"), Path::new)
    }

    fn triple(&self) -> Cow<'a, str> {
        self.job.value("-triple").unwrap_or_default().to_string_lossy()
    }

    pub fn prepare(&self) -> Result<()> {
        target::back_end(&self.triple())?;
        // As with clang, a failure leaves no older output for a build system to mistake for the new one.
        let output = self.destination;
        if output != "-" && output != self.source() && output.symlink_metadata().is_ok_and(|old| old.is_file()) {
            let _ = std::fs::remove_file(output);
        }
        Ok(())
    }

    /// Runs the front end, which writes `bitcode`, and then limpid. Returns false if the source has an error.
    pub fn execute(&self, bitcode: &Path, jobserver: Option<&jobserver::Client>) -> Result<bool> {
        self.prepare()?;
        if self.job.value("-x").is_some_and(|language| language == "ir") {
            return self.translate(Input::read(self.source())?, jobserver).map(|()| true);
        }
        let mut arguments = self.job.arguments.clone();
        if let Some(action) = arguments.iter_mut().find(|argument| product_of(argument).is_some()) {
            *action = "-emit-llvm-bc".into();
        }
        if self.job.is_flang() {
            stop_flang_at_ir(&mut arguments);
        } else {
            arguments.push("-disable-llvm-passes".into());
        }
        // Standard output is not ours: a dependency file may go there. Of two `-o` the later one counts.
        let mut command = Command::new(&self.job.program);
        command.args(arguments).arg("-o").arg(bitcode);
        let status = command.status().with_context(|| format!("cannot run {}", self.job.program.display()))?;
        self.finish(status, bitcode, jobserver)
    }

    /// Goes on from a run of the front end that ended with `status`.
    pub fn finish(&self, status: ExitStatus, bitcode: &Path, jobserver: Option<&jobserver::Client>) -> Result<bool> {
        ensure!(status.code().is_some(), "the front end ended with {status}");
        if status.success() {
            crate::reproducer::note_file(bitcode);
            let bytes = std::fs::read(bitcode).context("cannot read the front end's output")?;
            self.translate(Input::from_bytes(&self.source().to_string_lossy(), bytes), jobserver)?;
        }
        Ok(status.success())
    }

    fn translate(&self, input: Input, jobserver: Option<&jobserver::Client>) -> Result<()> {
        let (source, destination) = (self.source(), self.destination);
        process::keep_bitcode(&source.to_string_lossy(), &input.bytes)?;
        let mut module = input.load(Some(&self.triple()))?;
        let wanted = process::useful_threads(&module, None);
        let settings = self.settings();
        process::with_idle_threads(wanted, jobserver, || match self.product {
            Product::Object | Product::Assembly => {
                let bytes = pipeline::compile(module, &settings).map_err(|error| pipeline::name_file(error, source))?;
                output::write(destination, &bytes)
            }
            Product::Text | Product::Bitcode => {
                pipeline::optimize(&mut module, &settings);
                output::write_module(destination, module, self.product == Product::Text)
            }
        })
    }

    /// The options that change the object but leave no trace in the IR.
    fn settings(&self) -> Settings {
        let job = self.job;
        let level =
            job.arguments.iter().rev().find_map(|argument| parse_level(argument.to_str()?.strip_prefix("-O")?).ok());
        let mut settings = Settings::for_command(level.unwrap_or(Level::O0));
        settings.optimizer.parallel_loops = job.arguments.iter().any(|argument| argument == super::PARALLEL_LOOPS);
        settings.optimizer.keeps_loops_scalar = !job.has("-vectorize-loops");
        settings.optimizer.keeps_straight_code_scalar = !job.has("-vectorize-slp");
        let code = &mut settings.code;
        code.assembly = self.product == Product::Assembly;
        code.function_sections = job.has("-ffunction-sections");
        code.data_sections = job.has("-fdata-sections");
        code.repeat_section_names = job.has("-fno-unique-section-names");
        code.zeros_outside_bss = job.has("-fno-zero-initialized-in-bss");
        code.loop_alignment = job.suffix("-falign-loops=").and_then(|bytes| bytes.parse().ok());
        // Assembly's `.include` and `.incbin` search the same directories as `#include`.
        code.assembler_arguments = job.arguments.windows(2).filter(|pair| pair[0] == "-I").flatten().cloned().collect();
        let translated = [("-massembler-fatal-warnings", "--fatal-warnings"), ("-massembler-no-warn", "--no-warn")];
        code.assembler_arguments.extend(translated.iter().filter(|flag| job.has(flag.0)).map(|flag| flag.1.into()));
        settings
    }
}
