//! The part of `limpid llc` that reads or writes MIR.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use limpid_aarch64::AArch64;
use limpid_codegen::{Surroundings, Target, sink};
use limpid_mir_text::{File, ReadError, Symbols, Syntax};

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
    /// Reads MIR on which this pass has already run, and goes on from there.
    #[arg(long, value_name = "PASS")]
    start_after: Option<String>,
    /// Lets machine-sink move invariants into cycles that would run out of registers.
    #[arg(long)]
    pub sink_insts_to_avoid_spills: bool,
    /// What the input is [default: by its extension].
    #[arg(short = 'x', value_name = "LANGUAGE", value_parser = ["ir", "mir"])]
    language: Option<String>,
}

const PRINT_CYCLES: &str = "print-machine-cycles";

#[derive(Clone, Copy)]
enum Pass {
    PrintCycles,
    Sink,
    /// By its position among those that run on finished code.
    Late(usize),
}

fn position(pass: &str) -> Result<usize> {
    let names: Vec<_> = AArch64.late_passes().iter().map(|pass| pass.0).collect();
    ensure!(pass != sink::NAME, "{pass} runs on MIR only with -run-pass, since limpid allocates no registers for MIR");
    names
        .iter()
        .position(|&name| name == pass)
        .with_context(|| format!("unknown machine pass '{pass}'; limpid has {}, {}", sink::NAME, names.join(", ")))
}

fn pass_named(name: &str) -> Result<Pass> {
    match name {
        PRINT_CYCLES => Ok(Pass::PrintCycles),
        sink::NAME => Ok(Pass::Sink),
        _ => position(name).map(Pass::Late),
    }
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
        let (writes_code, all) = (end.is_none() && self.run_pass.is_empty(), AArch64.late_passes().len());
        ensure!(
            !writes_code || self.start_after.is_some(),
            "{}: say where the MIR comes from with -start-after, or give -run-pass, -stop-before or -stop-after",
            path.display()
        );
        let passes: Vec<Pass> = if self.run_pass.is_empty() {
            (self.start_after.as_deref().map_or(Ok(0), after)?..end.unwrap_or(all)).map(Pass::Late).collect()
        } else {
            self.run_pass.iter().filter(|&pass| pass != "none").map(|pass| pass_named(pass)).collect::<Result<_>>()?
        };
        let input = Input::read(path)?;
        let bytes = if self.reads_mir(path) {
            let (file, syntax) = run_passes(&input, &passes, triple, settings)?;
            if writes_code {
                encode(&input, file, triple, settings)?
            } else {
                limpid_mir_text::write(&file, syntax).into()
            }
        } else {
            ensure!(
                self.run_pass.is_empty() && self.start_after.is_none(),
                "{}: -run-pass and -start-after need a .mir file, or -x mir",
                path.display()
            );
            let text = lower(input.load_for_target(triple)?, passes.len(), settings);
            text.map_err(|error| pipeline::name_file(error, path))?.into()
        };
        let extension = if writes_code && !settings.code.assembly { "o" } else { "s" };
        let beside_input = || if path == "-" { path.into() } else { path.with_extension(extension) };
        output::write(&output.unwrap_or_else(beside_input), &bytes)
    }
}

fn run_passes(
    input: &Input,
    passes: &[Pass],
    triple: Option<&str>,
    settings: &Settings,
) -> Result<(File, &'static dyn Syntax)> {
    let locate = |error: ReadError| input.text_error(error.offset, error.message);
    let reserved =
        limpid_aarch64::reserved_registers(settings.code.features.as_deref()).map_err(|message| anyhow!(message))?;
    let (mut file, syntax) =
        limpid_mir_text::read(&input.bytes, |own| syntax_for(triple.unwrap_or(own))).map_err(locate)?;
    limpid_mir_text::verify(&file, syntax, settings.check.then_some(reserved)).map_err(locate)?;
    for function in &mut file.functions {
        for &pass in passes {
            match pass {
                Pass::PrintCycles => eprint!("{}", crate::reports::machine_cycles(function)),
                Pass::Sink => limpid_aarch64::sink::run(function, settings.code.sink_into_cycles),
                Pass::Late(position) => {
                    let stated_live_ins = Some(&function.live_ins[..]);
                    let around = Surroundings { cx: &file.module.context, reserved, stated_live_ins };
                    AArch64.late_passes()[position].1(&mut function.func, &around)
                }
            }
        }
    }
    Ok((file, syntax))
}

/// The object or assembly for a file on which every pass has run.
fn encode(input: &Input, mut file: File, triple: Option<&str>, settings: &Settings) -> Result<Vec<u8>> {
    let locate = |error: ReadError| input.text_error(error.offset, error.message);
    let (module, symbols) = Symbols::of(&mut file).map_err(locate)?;
    let target = crate::target::back_end(triple.unwrap_or(&module.context.triple))?;
    limpid_verify::verify_module(&module).map_err(|error| input.text_error(0, error.to_string()))?;
    let mut code = HashMap::new();
    for (index, function) in file.functions.iter().enumerate() {
        if module.context.global_named(function.name.as_bytes()).and_then(|global| module.body(global)).is_none() {
            return Err(input.text_error(0, format!("the file's module does not define '{}'", function.name)));
        }
        code.insert(
            function.name.as_bytes(),
            limpid_aarch64::from_mir::convert(function, &symbols, index).map_err(locate)?,
        );
    }
    if !module.context.named_metadata("llvm.dbg.cu").is_empty() {
        eprintln!("warning: code made from MIR has no debug info");
    }
    Ok(limpid_codegen::encode(module, |name| code.get(name).cloned(), target, &settings.code)?)
}

fn lower(mut module: limpid_ir::Module, passes: usize, settings: &Settings) -> Result<String> {
    let syntax = syntax_for(&module.context.triple).map_err(|message| anyhow!(message))?;
    let target = crate::target::back_end(&module.context.triple)?;
    pipeline::optimize(&mut module, settings);
    let jumps_from_assembly = |body: &limpid_ir::Function| {
        body.blocks().any(|block| matches!(body.op(body.terminator(block)), limpid_ir::Op::CallBr(..)))
    };
    ensure!(!module.functions().any(jumps_from_assembly), "limpid cannot write `asm goto` as MIR");
    let printed = limpid_mir_text::Printed::new(&module);
    let limpid_ir::Module { context, bodies } = module;
    let functions = limpid_codegen::lower(&context, bodies.into_iter().flatten(), target, &settings.code, passes)?;
    let file = limpid_mir_text::describe(&printed, &context, functions, syntax);
    Ok(limpid_mir_text::write(&file, syntax))
}
