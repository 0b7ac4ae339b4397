//! From a verified module to an object. Parallel parts run on the current rayon pool.

use anyhow::Result;
use limpid_ir::Module;

use crate::{CodeOptions, Level, target};

#[derive(Clone)]
pub struct Settings {
    pub optimizer: limpid_opt::Options,
    /// Verifies the optimizer's output and proves each register allocation right.
    pub check: bool,
    pub code: CodeOptions,
}

impl Settings {
    pub fn new(level: Level) -> Settings {
        Settings {
            optimizer: limpid_opt::Options::new(level),
            check: false,
            code: CodeOptions { optimize: level != Level::O0, ..CodeOptions::default() },
        }
    }

    /// [`Settings::optimizer`], for the processors that [`Settings::code`] selects.
    pub fn optimizer_options(&self) -> limpid_opt::Options {
        limpid_opt::Options { processors: Some(target::processors(self.code.clone())), ..self.optimizer.clone() }
    }

    /// For a command, which frees nothing and takes `LIMPID_CHECK` from its environment.
    pub(crate) fn for_command(level: Level) -> Settings {
        let mut settings = Settings::new(level);
        settings.check = std::env::var_os("LIMPID_CHECK").is_some_and(|value| !value.is_empty() && value != "0");
        settings.code.leak_module = true;
        settings
    }
}

impl Default for Settings {
    fn default() -> Settings {
        Settings::new(Level::O2)
    }
}

/// Reads what follows `-O`.
pub fn parse_level(text: &str) -> Result<Level, &'static str> {
    Ok(match text {
        "0" => Level::O0,
        "g" => Level::Og,
        "1" => Level::O1,
        "2" => Level::O2,
        "3" | "fast" => Level::O3,
        "s" | "z" => Level::Os,
        _ => return Err("the levels are 0, g, 1, 2, 3, s and z"),
    })
}

pub fn optimize(module: &mut Module, settings: &Settings) {
    limpid_opt::optimize(module, &settings.optimizer_options());
    if settings.check {
        check_optimized(module);
    }
}

/// Runs passes that are listed as for `limpid opt -passes`.
pub fn run_passes(module: &mut Module, passes: &str, settings: &Settings) -> Result<()> {
    let options = settings.optimizer_options();
    crate::passes::flatten(passes)?.into_iter().try_for_each(|pass| crate::passes::run(module, pass, &options))
}

/// Gives a new module its triple and data layout. `None` is Linux on this machine's architecture.
pub fn set_target(module: &mut Module, triple: Option<&str>) -> Result<()> {
    module.context.triple = triple.unwrap_or(target::DEFAULT_TRIPLE).to_owned();
    target::infer_layout(&mut module.context);
    target::back_end(&module.context.triple).map(drop)
}

/// Panics if `module`, which was valid before the optimizer ran, no longer is.
pub fn check_optimized(module: &Module) {
    if let Err(error) = limpid_verify::verify_module(module) {
        panic!("the optimizer made invalid IR: {error}");
    }
}

/// Optimizes `module`, and returns an ELF object or assembly for it.
pub fn compile(mut module: Module, settings: &Settings) -> Result<Vec<u8>> {
    let back_end = target::back_end(&module.context.triple)?;
    optimize(&mut module, settings);
    let options =
        CodeOptions { check_allocation: settings.check || settings.code.check_allocation, ..settings.code.clone() };
    Ok(limpid_codegen::compile(module, back_end, &options)?)
}

/// Adds `file` to an error of [`compile`], unless debug info has given it a place in the source.
pub fn name_file(error: anyhow::Error, file: &std::path::Path) -> anyhow::Error {
    let has_place = error.downcast_ref::<limpid_codegen::Error>().is_some_and(|error| error.place.is_some());
    if has_place { error } else { error.context(file.display().to_string()) }
}
