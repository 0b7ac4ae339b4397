//! Builds the one source file that the system's assembler gets for a module.
//!
//! The user's text passes through line for line. Only statements that GNU as would read differently from LLVM's
//! assembler, or that speak of code which the assembler does not see, are rewritten.

use crate::assembler::Snippet;
use crate::model::Machine;

/// Starts the names of the sections and symbols that exist only between us and the assembler.
pub(crate) const PRIVATE_PREFIX: &str = ".limpid.";

pub(crate) fn snippet_section(index: usize) -> String {
    format!("{PRIVATE_PREFIX}snippet.{index}")
}

pub(crate) fn alias_section(index: usize) -> String {
    format!("{PRIVATE_PREFIX}alias.{index}")
}

pub(crate) fn cfi_label(index: usize) -> String {
    format!("{PRIVATE_PREFIX}cfi.{index}")
}

/// Directives about compiled symbols, which are carried out on import.
#[derive(Debug, Default)]
pub(crate) struct Deferred {
    /// The compiled symbol that each alias section stands for.
    pub aliased: Vec<Vec<u8>>,
    /// `.symver`: a symbol and its versioned name.
    pub versions: Vec<(Vec<u8>, Vec<u8>)>,
    /// Compiled symbols named by `.globl`.
    pub exported: Vec<Vec<u8>>,
    /// Symbols named by `.weak`, which the assembler drops unless it sees a use.
    pub weak: Vec<Vec<u8>>,
}

pub(crate) struct Source<'a> {
    machine: Machine,
    is_compiled: &'a dyn Fn(&[u8]) -> bool,
    pub text: Vec<u8>,
    line_count: usize,
    /// For each snippet, the number of lines before its text.
    pub snippet_lines: Vec<usize>,
    pub deferred: Deferred,
    /// `.cfi_*` statements about the enclosing function: the snippet and the text, each at its [`cfi_label`].
    pub cfi: Vec<(usize, Vec<u8>)>,
    is_in_procedure: bool,
    is_in_comment: bool,
}

impl<'a> Source<'a> {
    pub fn new(machine: Machine, module: &[u8], snippets: &[Snippet], is_compiled: &'a dyn Fn(&[u8]) -> bool) -> Self {
        let mut source = Source {
            machine,
            is_compiled,
            text: Vec::new(),
            line_count: 0,
            snippet_lines: Vec::new(),
            deferred: Deferred::default(),
            cfi: Vec::new(),
            is_in_procedure: false,
            is_in_comment: false,
        };
        source.add_text(module, None);
        for (index, snippet) in snippets.iter().enumerate() {
            if machine == Machine::X86_64 {
                source.add_line(if snippet.is_intel { ".intel_syntax noprefix" } else { ".att_syntax prefix" });
            }
            source.add_line(&enter_snippet(index));
            source.snippet_lines.push(source.line_count);
            source.add_text(&snippet.text, Some(index));
        }
        source
    }

    fn add_line(&mut self, line: &str) {
        self.text.extend(line.as_bytes());
        self.text.push(b'\n');
        self.line_count += 1;
    }

    fn add_text(&mut self, text: &[u8], snippet: Option<usize>) {
        for line in text.split(|&byte| byte == b'\n') {
            for (index, statement) in self.statements(line).into_iter().enumerate() {
                if index > 0 {
                    self.text.push(b';');
                }
                match self.rewrite(statement.trim_ascii(), snippet) {
                    Some(replacement) => self.text.extend(replacement),
                    None => self.text.extend(statement),
                }
            }
            self.add_line("");
        }
    }

    /// Splits a line at semicolons and drops its comments.
    fn statements(&mut self, mut line: &[u8]) -> Vec<Vec<u8>> {
        let (mut statements, mut current) = (Vec::new(), Vec::new());
        let mut is_in_string = false;
        loop {
            let (keep, skip) = match line {
                [] => break,
                [b'*', b'/', ..] if self.is_in_comment => {
                    self.is_in_comment = false;
                    current.push(b' ');
                    (0, 2)
                }
                _ if self.is_in_comment => (0, 1),
                [b'\\', _, ..] if is_in_string => (2, 2),
                [b'"', ..] => {
                    is_in_string = !is_in_string;
                    (1, 1)
                }
                _ if is_in_string => (1, 1),
                [b'\'', b'\\', _, b'\'', ..] => (4, 4),
                [b'\'', _, b'\'', ..] => (3, 3),
                [b'/', b'*', ..] => {
                    self.is_in_comment = true;
                    (0, 2)
                }
                [b'/', b'/', ..] => break,
                [b'#', ..] if self.machine == Machine::X86_64 || current.trim_ascii().is_empty() => break,
                [b';', ..] => {
                    statements.push(std::mem::take(&mut current));
                    (0, 1)
                }
                _ => (1, 1),
            };
            current.extend_from_slice(&line[..keep]);
            line = &line[skip..];
        }
        statements.push(current);
        statements
    }

    /// What stands in for a statement, if it cannot go to the assembler as it is.
    fn rewrite(&mut self, statement: &[u8], snippet: Option<usize>) -> Option<Vec<u8>> {
        let word_end = statement.iter().position(u8::is_ascii_whitespace).unwrap_or(statement.len());
        let (word, rest) = statement.split_at(word_end);
        let operands: Vec<_> = rest.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).collect();
        match (word, &operands[..], snippet) {
            (b".intel_syntax", [b""], _) => return Some(b".intel_syntax noprefix".to_vec()),
            // Code that returns to `.text` means the function that it is in.
            (b".text", [b""], Some(index)) => return Some(enter_snippet(index).into_bytes()),
            (b".cfi_startproc", ..) => self.is_in_procedure = true,
            (b".cfi_endproc", ..) => self.is_in_procedure = false,
            (_, _, Some(index)) if word.starts_with(b".cfi_") && !self.is_in_procedure => {
                self.cfi.push((index, statement.to_vec()));
                return Some(format!(".set {}, .", cfi_label(self.cfi.len() - 1)).into_bytes());
            }
            (b".symver", [name, versioned, ..], _) => {
                self.deferred.versions.push((unquote(name).to_vec(), unquote(versioned).to_vec()));
                return Some(Vec::new());
            }
            (b".globl" | b".global", names, _) => {
                let names = names.iter().map(|name| unquote(name)).filter(|name| (self.is_compiled)(name));
                self.deferred.exported.extend(names.map(<[u8]>::to_vec));
            }
            (b".weak", names, _) => self.deferred.weak.extend(names.iter().map(|name| unquote(name).to_vec())),
            (b".set" | b".equ" | b".equiv", [alias, target], _) => return self.alias(alias, target),
            _ => {
                let (alias, target) = statement.split_at(statement.iter().position(|&byte| byte == b'=')?);
                let alias = alias.trim_ascii();
                return self
                    .alias(alias, target[1..].trim_ascii())
                    .filter(|_| !alias.iter().any(u8::is_ascii_whitespace));
            }
        }
        None
    }

    /// The assembler cannot equate a name with a symbol that it does not see, so an empty section stands in for that.
    fn alias(&mut self, alias: &[u8], target: &[u8]) -> Option<Vec<u8>> {
        let target = unquote(target);
        if !(self.is_compiled)(target) {
            return None;
        }
        let section = alias_section(self.deferred.aliased.len());
        self.deferred.aliased.push(target.to_vec());
        Some([b".pushsection ", section.as_bytes(), b",\"ax\",@progbits;", alias, b":;.popsection"].concat())
    }
}

fn enter_snippet(index: usize) -> String {
    format!(".section {},\"ax\",@progbits", snippet_section(index))
}

fn unquote(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"\"").and_then(|name| name.strip_suffix(b"\"")).unwrap_or(name)
}
