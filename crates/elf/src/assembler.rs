//! Assembles a module's inline and module-level assembly with one call of the system's assembler.
//!
//! Each snippet gets a section of its own, so its bytes can be spliced anywhere and every reference that leaves it is
//! a relocation. The back end copies the bytes; [`Object::import`] later brings in the relocations and all the rest.

use std::ffi::OsString;
use std::process::{Command, Stdio};

use rustc_hash::FxHashMap;

use crate::model::{Definition, Machine, Object, Relocation, SectionId, Target};
use crate::source::{self, Deferred, Source};

/// One use of inline assembly, with its operands already substituted.
#[derive(Clone, Debug, Default)]
pub struct Snippet {
    pub text: Vec<u8>,
    pub is_intel: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct AssemblyError {
    /// The snippet at fault; `None` for module assembly, or if the assembler names no line.
    pub snippet: Option<usize>,
    /// The assembler's complaint and the line that it is about.
    pub message: String,
}

impl AssemblyError {
    fn general(message: impl ToString) -> Self {
        AssemblyError { snippet: None, message: message.to_string() }
    }
}

/// How to run GNU as.
#[derive(Clone, Debug)]
pub struct Assembler {
    pub machine: Machine,
    pub program: OsString,
    pub arguments: Vec<OsString>,
}

/// The machine code of a snippet.
#[derive(Clone, Copy, Debug)]
pub struct SnippetCode<'a> {
    pub bytes: &'a [u8],
    /// What the snippet's own alignment directives assume of its start.
    pub align: u64,
    /// For inspection only, with [`Assembled::target_name`]: [`Object::import`] adds them to the object.
    pub relocations: &'a [Relocation],
    /// `.cfi_*` statements about the enclosing function, by offset into `bytes`.
    pub cfi: &'a [(u64, Vec<u8>)],
}

/// The assembler's output.
#[derive(Debug)]
pub struct Assembled {
    pub(crate) object: Object,
    pub(crate) snippets: Vec<SectionId>,
    /// The empty sections that stand for compiled symbols, and those symbols' names.
    pub(crate) aliases: Vec<(SectionId, Vec<u8>)>,
    pub(crate) deferred: Deferred,
    cfi: Vec<Vec<(u64, Vec<u8>)>>,
}

impl Assembled {
    pub fn snippet(&self, index: usize) -> SnippetCode<'_> {
        let section = &self.object[self.snippets[index]];
        SnippetCode {
            bytes: &section.bytes,
            align: section.align,
            relocations: &section.relocations,
            cfi: &self.cfi[index],
        }
    }

    /// The name of the symbol that a snippet's relocation refers to.
    pub fn target_name(&self, relocation: &Relocation) -> Option<&[u8]> {
        match relocation.target {
            Target::Symbol(symbol) => Some(self.object[symbol].name()),
            Target::Section(_) => None,
        }
    }

    /// The names that the assembly uses without defining them: compiled symbols, `asm goto` labels, library functions.
    pub fn undefined_names(&self) -> impl Iterator<Item = &[u8]> {
        let undefined = self.object.symbols.values().filter(|symbol| !symbol.is_defined());
        undefined.map(|symbol| symbol.name()).chain(self.aliases.iter().map(|(_, name)| &name[..]))
    }
}

impl Assembler {
    /// The system's `as`, or the cross assembler by its Debian name.
    pub fn new(machine: Machine) -> Self {
        let program = match machine {
            Machine::X86_64 if !cfg!(target_arch = "x86_64") => "x86_64-linux-gnu-as",
            Machine::Aarch64 if !cfg!(target_arch = "aarch64") => "aarch64-linux-gnu-as",
            _ => "as",
        };
        Assembler { machine, program: program.into(), arguments: Vec::new() }
    }

    /// Assembles `module` and `snippets`. `is_compiled` says whether the compiler itself defines a symbol.
    pub fn assemble(
        &self,
        module: &[u8],
        snippets: &[Snippet],
        is_compiled: &dyn Fn(&[u8]) -> bool,
    ) -> Result<Assembled, AssemblyError> {
        let mut source = Source::new(self.machine, module, snippets, is_compiled);
        let object = self.run(&source)?;
        let sections: FxHashMap<_, _> = object.sections().map(|(id, section)| (&section.name[..], id)).collect();
        let find = |name: String| sections.get(name.as_bytes()).copied();
        let snippet_sections = (0..snippets.len()).map(|index| {
            let message = "earlier assembly hides this assembly: a comment, macro or conditional is left open".into();
            find(source::snippet_section(index)).ok_or(AssemblyError { snippet: Some(index), message })
        });
        let snippets = snippet_sections.collect::<Result<Vec<_>, _>>()?;
        let aliased = std::mem::take(&mut source.deferred.aliased).into_iter().enumerate();
        let aliases = aliased.filter_map(|(index, name)| Some((find(source::alias_section(index))?, name))).collect();
        let mut cfi = vec![Vec::new(); snippets.len()];
        for (index, (snippet, statement)) in source.cfi.into_iter().enumerate() {
            if let Some(label) = object.find_symbol(source::cfi_label(index).as_bytes())
                && let Definition::At { section, offset } = object[label].definition
                && section == snippets[snippet]
            {
                cfi[snippet].push((offset, statement));
            }
        }
        Ok(Assembled { object, snippets, aliases, deferred: source.deferred, cfi })
    }

    fn run(&self, source: &Source<'_>) -> Result<Object, AssemblyError> {
        let io_error = |error| AssemblyError::general(format!("cannot use a temporary file for assembly: {error}"));
        let directory = tempfile::tempdir().map_err(io_error)?;
        let (input, output) = (directory.path().join("inline.s"), directory.path().join("inline.o"));
        std::fs::write(&input, &source.text).map_err(io_error)?;
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).arg(&input).arg("-o").arg(&output).env("LC_ALL", "C").stdin(Stdio::null());
        let result = command.output().map_err(|error| {
            let program = self.program.display();
            AssemblyError::general(format!("cannot run '{program}' for inline assembly: {error}; install GNU binutils"))
        })?;
        if !result.status.success() {
            return Err(first_error(&String::from_utf8_lossy(&result.stderr), &input.to_string_lossy(), source));
        }
        Object::read_elf(&std::fs::read(output).map_err(io_error)?).map_err(AssemblyError::general)
    }
}

/// Finds the first `path:line: Error: message` and traces its line to a snippet.
fn first_error(messages: &str, path: &str, source: &Source<'_>) -> AssemblyError {
    let located = messages.lines().find_map(|message| {
        let (line, message) = message.strip_prefix(path)?.strip_prefix(':')?.split_once(": ")?;
        let message = message.strip_prefix("Error: ").or_else(|| message.strip_prefix("Fatal error: "))?;
        Some((line.parse::<usize>().ok()?.checked_sub(1)?, message))
    });
    let Some((line, message)) = located else {
        return AssemblyError::general(format!(
            "the assembler failed: {}",
            messages.replace(path, "<assembly>").trim()
        ));
    };
    let text = source.text.split(|&byte| byte == b'\n').nth(line).unwrap_or_default().trim_ascii();
    AssemblyError {
        snippet: source.snippet_lines.partition_point(|&start| start <= line).checked_sub(1),
        message: format!("{message}, in: {}", String::from_utf8_lossy(text)),
    }
}
