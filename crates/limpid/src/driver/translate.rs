//! A front-end job that would go on to optimize and generate code, and how limpid takes that part over.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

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
    /// Where the flag that asks for the product is among the job's arguments.
    action: usize,
}

impl<'a> Translation<'a> {
    pub fn of(job: &'a Job) -> Option<Translation<'a>> {
        let mut arguments = job.arguments.iter().enumerate();
        let (action, product) =
            arguments.find_map(|(at, argument)| Some((at, ACTIONS.iter().find(|action| argument == action.0)?.1)))?;
        let is_plain_ir = matches!(product, Product::Text | Product::Bitcode) && job.has("-disable-llvm-passes");
        (job.is_front_end() && !is_plain_ir).then_some(Translation { job, product, action })
    }

    /// Returns false if clang has reported an error in the source.
    pub fn execute(&self, scratch: &Path, jobserver: Option<&jobserver::Client>) -> Result<bool> {
        let job = self.job;
        let source = Path::new(job.arguments.last().context("clang's command has no input")?);
        let destination = Path::new(job.value("-o").unwrap_or(OsStr::new("-")));
        let triple = job.value("-triple").unwrap_or_default().to_string_lossy();
        target::back_end(&triple)?;
        // As with clang, a failure leaves no older output for a build system to mistake for the new one.
        if destination != "-" && destination != source && destination.symlink_metadata().is_ok_and(|old| old.is_file())
        {
            let _ = std::fs::remove_file(destination);
        }
        let input = if job.value("-x").is_some_and(|language| language == "ir") {
            Some(Input::read(source)?)
        } else {
            self.front_end(source, scratch)?
        };
        let Some(input) = input else { return Ok(false) };
        let mut module = input.load(Some(&triple))?;

        let wanted = process::useful_threads(&module, None);
        // Under a parallel make, take only the cores that are idle.
        let tokens: Option<Vec<_>> =
            jobserver.map(|client| (1..wanted).map_while(|_| client.try_acquire().ok()?).collect());
        let settings = self.settings();
        process::with_threads(tokens.as_ref().map_or(wanted, |tokens| 1 + tokens.len()), || match self.product {
            Product::Object | Product::Assembly => {
                let bytes = pipeline::compile(module, &settings).map_err(|error| pipeline::name_file(error, source))?;
                output::write(destination, &bytes)
            }
            Product::Text | Product::Bitcode => {
                pipeline::optimize(&mut module, &settings);
                output::write_module(destination, module, self.product == Product::Text)
            }
        })?;
        Ok(true)
    }

    /// Runs clang for bitcode on which no pass has run.
    fn front_end(&self, source: &Path, scratch: &Path) -> Result<Option<Input>> {
        let mut arguments = self.job.arguments.clone();
        arguments[self.action] = "-emit-llvm-bc".into();
        // Standard output is not ours: a dependency file may go there. Of two `-o` the later one counts.
        let bitcode = scratch.join("front-end.bc");
        let mut command = Command::new(&self.job.program);
        command.args(arguments).args(["-disable-llvm-passes", "-o"]).arg(&bitcode);
        let status = command.status().with_context(|| format!("cannot run {}", self.job.program.display()))?;
        ensure!(status.code().is_some(), "clang ended with {status}");
        if !status.success() {
            return Ok(None);
        }
        let bytes = std::fs::read(&bitcode).context("cannot read clang's output")?;
        Ok(Some(Input::from_bytes(&source.to_string_lossy(), bytes)))
    }

    /// The options that change the object but leave no trace in the IR.
    fn settings(&self) -> Settings {
        let job = self.job;
        let level =
            job.arguments.iter().rev().find_map(|argument| parse_level(argument.to_str()?.strip_prefix("-O")?).ok());
        let mut settings = Settings::for_command(level.unwrap_or(Level::O0));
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
