//! The part of `limpid llc` that reads or writes MIR.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use limpid_aarch64::AArch64;
use limpid_codegen::{Surroundings, Target};
use limpid_mir_text::{ReadError, Syntax};

use crate::{Input, Settings, output, pipeline};

#[derive(clap::Args)]
pub struct MachineArguments {
    /// Runs only these machine passes on MIR, and writes MIR. `none` runs nothing.
    #[arg(long, value_name = "PASS", value_delimiter = ',', conflicts_with_all = ["stop_before", "stop_after", "start_after"])]
    run_pass: Vec<String>,
    /// Writes MIR as it is before this pass.
    #[arg(long, value_name = "PASS", conflicts_with = "stop_after")]
    stop_before: Option<String>,
    /// Writes MIR as it is after this pass.
    #[arg(long, value_name = "PASS")]
    stop_after: Option<String>,
    /// Reads MIR on which this pass has already run.
    #[arg(long, value_name = "PASS")]
    start_after: Option<String>,
    /// What the input is [default: by its extension].
    #[arg(short = 'x', value_name = "LANGUAGE", value_parser = ["ir", "mir"])]
    language: Option<String>,
}

const PRINT_CYCLES: &str = "print-machine-cycles";

fn position(pass: &str) -> Result<usize> {
    let names: Vec<_> = AArch64.late_passes().iter().map(|pass| pass.0).collect();
    names
        .iter()
        .position(|&name| name == pass)
        .with_context(|| format!("unknown machine pass '{pass}'; limpid has {}", names.join(", ")))
}

fn syntax_for(triple: &str) -> Result<&'static dyn Syntax, String> {
    match triple.split('-').next() {
        Some("aarch64" | "arm64" | "arm64e") => Ok(&AArch64),
        _ => Err(format!(
            "MIR is supported for little-endian AArch64, not for '{triple}'; use -mtriple to name the target"
        )),
    }
}

impl MachineArguments {
    fn reads_mir(&self, input: &Path) -> bool {
        self.language
            .as_ref()
            .map_or(input.extension().is_some_and(|extension| extension == "mir"), |language| language == "mir")
    }

    pub fn applies_to(&self, input: &Path) -> bool {
        self.reads_mir(input)
            || !self.run_pass.is_empty()
            || self.stop_before.is_some()
            || self.stop_after.is_some()
            || self.start_after.is_some()
    }

    pub fn execute(
        &self,
        path: &Path,
        output: Option<PathBuf>,
        triple: Option<&str>,
        settings: &Settings,
    ) -> Result<()> {
        let after = |pass: &str| position(pass).map(|position| position + 1);
        let end = self.stop_before.as_deref().map(position).or(self.stop_after.as_deref().map(after)).transpose()?;
        let passes = match end {
            Some(end) => (self.start_after.as_deref().map_or(Ok(0), after)?..end).collect(),
            None if self.run_pass.is_empty() => bail!(
                "{}: limpid makes no object from MIR; give -run-pass, -stop-before or -stop-after",
                path.display()
            ),
            None => self
                .run_pass
                .iter()
                .filter(|&pass| pass != "none" && pass != PRINT_CYCLES)
                .map(|pass| position(pass))
                .collect::<Result<Vec<_>>>()?,
        };
        let input = Input::read(path)?;
        let text = if self.reads_mir(path) {
            run_passes(&input, &passes, self.run_pass.iter().any(|pass| pass == PRINT_CYCLES), triple, settings)?
        } else {
            ensure!(
                self.run_pass.is_empty() && self.start_after.is_none(),
                "{}: -run-pass and -start-after need a .mir file, or -x mir",
                path.display()
            );
            lower(input.load_for_target(triple)?, passes.len(), settings)
                .map_err(|error| pipeline::name_file(error, path))?
        };
        let beside_input = || if path == "-" { path.into() } else { path.with_extension("s") };
        output::write(&output.unwrap_or_else(beside_input), text.as_bytes())
    }
}

fn run_passes(
    input: &Input,
    passes: &[usize],
    prints_cycles: bool,
    triple: Option<&str>,
    settings: &Settings,
) -> Result<String> {
    let locate = |error: ReadError| input.text_error(error.offset, error.message);
    let reserved =
        limpid_aarch64::reserved_registers(settings.code.features.as_deref()).map_err(|message| anyhow!(message))?;
    let (mut file, syntax) =
        limpid_mir_text::read(&input.bytes, |own| syntax_for(triple.unwrap_or(own))).map_err(locate)?;
    limpid_mir_text::verify(&file, syntax, settings.check.then_some(reserved)).map_err(locate)?;
    for function in &mut file.functions {
        if prints_cycles {
            eprint!("{}", crate::reports::machine_cycles(function));
        }
        let around = Surroundings { cx: &file.module.context, reserved, stated_live_ins: Some(&function.live_ins) };
        passes.iter().for_each(|&pass| AArch64.late_passes()[pass].1(&mut function.func, &around));
    }
    Ok(limpid_mir_text::write(&file, syntax))
}

fn lower(mut module: limpid_ir::Module, passes: usize, settings: &Settings) -> Result<String> {
    let syntax = syntax_for(&module.context.triple).map_err(|message| anyhow!(message))?;
    let target = crate::target::back_end(&module.context.triple)?;
    pipeline::optimize(&mut module, settings);
    let module_text = String::from_utf8(limpid_ir_text::print(&module))?;
    let limpid_ir::Module { context, bodies } = module;
    let functions = limpid_codegen::lower(&context, bodies.into_iter().flatten(), target, &settings.code, passes)?;
    Ok(limpid_mir_text::write(&limpid_mir_text::describe(&module_text, &context, functions, syntax), syntax))
}
