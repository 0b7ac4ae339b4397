//! `limpid opt`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use limpid_ir::{Attr, AttrList, Context, GlobalKind};

use super::{Debugging, Threads};
use crate::pipeline::{self, parse_level};
use crate::{Input, Level, output, passes};

#[derive(clap::Args)]
pub struct Arguments {
    /// IR as text or bitcode, or - for standard input.
    #[arg(default_value = "-")]
    input: PathBuf,
    /// The file to write, or - for standard output.
    #[arg(short, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Writes text instead of bitcode.
    #[arg(short = 'S')]
    text: bool,
    /// Writes bitcode even to a terminal.
    #[arg(short)]
    force: bool,
    /// Runs the pipeline of this level: 0, g, 1, 2, 3 or s.
    #[arg(short = 'O', value_parser = parse_level, conflicts_with = "passes")]
    level: Option<Level>,
    /// The passes to run, such as sroa,verify or default<O2>.
    #[arg(short, long, value_name = "PIPELINE")]
    passes: Option<String>,
    /// Replaces the module's target triple.
    #[arg(long, value_name = "TRIPLE")]
    mtriple: Option<String>,
    /// The CPU of each function that names none.
    #[arg(long, value_name = "CPU")]
    mcpu: Option<String>,
    /// CPU features to add to each function, such as +avx2,-fma.
    #[arg(long, value_name = "FEATURES", allow_hyphen_values = true)]
    mattr: Vec<String>,
    /// Writes no IR.
    #[arg(long)]
    disable_output: bool,
    /// Verifies neither the input nor the result. Passes need valid input.
    #[arg(long)]
    disable_verify: bool,
    #[command(flatten)]
    debugging: Debugging,
    #[command(flatten)]
    threads: Threads,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let is_binary = !self.text && !self.disable_output;
        let would_garble =
            is_binary && !self.force && self.output.as_os_str() == "-" && std::io::stdout().is_terminal();
        ensure!(!would_garble, "bitcode would go to the terminal; use -S for text, -o for a file, or -f to insist");
        let passes = passes::flatten(self.passes.as_deref().unwrap_or_default())?;
        self.debugging.start();
        let mut module = Input::read(&self.input)?.load_with(self.mtriple.as_deref(), "", !self.disable_verify)?;
        self.set_cpu(&mut module.context);
        self.debugging.prepare(&mut module)?;

        let module = self.threads.run(module, |mut module| {
            let options = self.debugging.options(self.level.unwrap_or_default());
            let mut is_changed = self.level.is_some();
            if is_changed {
                limpid_opt::optimize(&mut module, &options);
            }
            for &pass in &passes {
                // Reading has verified it already.
                if pass != "verify" || is_changed || self.disable_verify {
                    passes::run(&mut module, pass, &options)?;
                }
                is_changed |= !["verify", "print", "require"].iter().any(|start| pass.starts_with(start));
            }
            if is_changed && !self.disable_verify {
                pipeline::check_optimized(&module);
            }
            Ok(module)
        })?;
        if self.disable_output {
            std::mem::forget(module);
            return Ok(());
        }
        output::write_module(&self.output, module, self.text)
    }

    fn set_cpu(&self, cx: &mut Context) {
        if self.mcpu.is_none() && self.mattr.is_empty() {
            return;
        }
        let string = |key: &str, value: &[u8]| Attr::String(key.as_bytes().into(), value.into());
        for global in cx.globals().map(|(global, _)| global).collect::<Vec<_>>() {
            let old = cx.function_attrs(global);
            let features =
                old.function.string("target-features").into_iter().chain(self.mattr.iter().map(String::as_bytes));
            let features = features.collect::<Vec<_>>().join(&b',');
            // Of two attributes with one key the later stays.
            let cpu = self.mcpu.iter().map(|cpu| string("target-cpu", cpu.as_bytes()));
            let features = (!features.is_empty()).then(|| string("target-features", &features));
            let function = cpu.chain(old.function.iter().cloned()).chain(features).collect();
            let attrs = cx.intern_attrs(AttrList { function, ..old.clone() });
            if let GlobalKind::Function(header) = &mut cx.global_mut(global).kind {
                header.attrs = attrs;
            }
        }
    }
}
