//! Turns a file of text or bitcode into a verified module, or into an error that says where it is wrong.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow};
use limpid_ir::{Module, Place};
use limpid_ir_text::Reader;
use limpid_verify::VerifyError;

use crate::{SourceError, target};

pub struct Input {
    name: String,
    pub(crate) bytes: Vec<u8>,
}

impl Input {
    /// The path `-` is standard input.
    pub fn read(path: &Path) -> Result<Input> {
        if path == "-" {
            let mut bytes = Vec::new();
            std::io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
            crate::reproducer::note_standard_input(&bytes);
            return Ok(Input::from_bytes("<stdin>", bytes));
        }
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        crate::reproducer::note_file(path);
        Ok(Input::from_bytes(&path.to_string_lossy(), bytes))
    }

    /// `name` is what error messages call it.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Input {
        Input { name: name.to_owned(), bytes }
    }

    /// Reads, upgrades and verifies the module. `triple` replaces its own.
    pub fn load(self, triple: Option<&str>) -> Result<Module> {
        self.load_with(triple, "", true)
    }

    /// Like [`Input::load`], for a module that is to be compiled: if it names no target, it gets the default one.
    pub fn load_for_target(self, triple: Option<&str>) -> Result<Module> {
        self.load_with(triple, target::DEFAULT_TRIPLE, true)
    }

    pub(crate) fn load_with(self, triple: Option<&str>, default_triple: &str, verify: bool) -> Result<Module> {
        let choose_target = |cx: &mut limpid_ir::Context| {
            if triple.is_some() || cx.triple.is_empty() {
                cx.triple = triple.unwrap_or(default_triple).to_owned();
            }
            target::infer_layout(cx);
        };
        let mut phase = limpid_ir::Phase::of_module("read");
        let reader = Reader { choose_target: Some(&choose_target) };
        let mut module = if limpid_bitcode::is_bitcode(&self.bytes) {
            let mut module = limpid_bitcode::read(&self.bytes).map_err(|error| {
                anyhow!("{}: malformed bitcode at byte {}: {}", self.name, error.offset, error.message)
            })?;
            choose_target(&mut module.context);
            module
        } else {
            reader.read(&self.bytes).map_err(|error| self.text_error(error.offset, error.message))?
        };
        module.context.source_filename.get_or_insert_with(|| self.name.as_bytes().into());
        module.upgrade();
        if verify {
            phase.next("verify");
            limpid_verify::verify_module(&module).map_err(|error| self.locate(&reader, error))?;
        }
        Ok(module)
    }

    pub(crate) fn text_error(&self, offset: usize, message: String) -> Error {
        match self.bytes[..] {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => anyhow!("{}: this text is UTF-16; save it as UTF-8", self.name),
            [0x7f, b'E', b'L', b'F', ..] => anyhow!("{}: this is an ELF file, not LLVM IR", self.name),
            _ => SourceError::new(&self.name, &self.bytes, offset, message).into(),
        }
    }

    fn locate(&self, reader: &Reader<'_>, error: VerifyError) -> Error {
        if limpid_bitcode::is_bitcode(&self.bytes) {
            let offset = limpid_bitcode::offset_of(&self.bytes, error.place);
            let place = offset.map_or_else(String::new, |offset| format!(" at byte {offset}"));
            return anyhow!("{}: invalid module{place}: {error}", self.name);
        }
        let offset = reader.positions(&self.bytes).and_then(|positions| match error.place {
            Place::Module => None,
            Place::Global(global) => positions.globals.get(&global).copied(),
            Place::Inst(global, inst) => positions.instructions.get(&(global, inst)).copied(),
            Place::Node(md) => positions.nodes.get(&md).copied(),
        });
        match offset {
            Some(offset) => self.text_error(offset, error.message),
            None => anyhow!("{}: invalid module: {error}", self.name),
        }
    }
}
