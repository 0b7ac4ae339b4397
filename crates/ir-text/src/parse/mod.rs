//! Reads IR text. It checks what it must to build a module and leaves the rest to the verifier.

mod attributes;
mod body;
mod calls;
mod constants;
mod globals;
mod instructions;
mod lexer;
mod locals;
mod metadata;
mod node_fields;
mod outline;
mod tokens;
mod types;

use std::borrow::Cow;

use limpid_ir::*;
use rustc_hash::FxHashMap;

use lexer::{Key, Lexer, Name, Token};
use outline::{EXPECTED_DEFINITION, Outline, Phase};

#[derive(Debug, PartialEq, Eq)]
pub struct ParseError {
    /// In bytes from the start of the text.
    pub offset: usize,
    pub message: String,
}

impl std::fmt::Display for ParseError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "at byte {}: {}", self.offset, self.message)
    }
}

impl std::error::Error for ParseError {}

/// Boxed, so that results fit in registers.
type Result<T> = std::result::Result<T, Box<ParseError>>;

#[cold]
fn error_at(offset: usize, message: impl Into<String>) -> Box<ParseError> {
    Box::new(ParseError { offset, message: message.into() })
}

/// Where the parts of a module stand in its text, as byte offsets.
#[derive(Default)]
pub struct Positions {
    pub globals: FxHashMap<Global, usize>,
    pub instructions: FxHashMap<(Global, Inst), usize>,
    pub nodes: FxHashMap<Md, usize>,
}

pub fn parse(text: &[u8]) -> std::result::Result<Module, ParseError> {
    Reader::default().read(text)
}

/// Reads text with options.
#[derive(Default)]
pub struct Reader<'a> {
    /// Called once the triple and the data layout are read, to change them. Default alignments depend on the layout.
    pub choose_target: Option<&'a dyn Fn(&mut Context)>,
}

impl Reader<'_> {
    pub fn read(&self, text: &[u8]) -> std::result::Result<Module, ParseError> {
        let mut parser = Parser::new(text, None);
        parser.module(self).map_err(|error| *error)?;
        Ok(parser.module)
    }

    /// Positions in the module that [`Reader::read`] makes of `text`. Only an error message needs them, so they
    /// come from a second reading and cost the first nothing.
    pub fn positions(&self, text: &[u8]) -> Option<Positions> {
        let mut parser = Parser::new(text, Some(Positions::default()));
        parser.module(self).ok()?;
        Some(Positions { nodes: parser.nodes.positions(), ..parser.positions? })
    }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    module: Module,
    depth: usize,
    named_types: FxHashMap<Key<'a>, Type>,
    attribute_groups: FxHashMap<u32, Vec<Attr>>,
    comdats: FxHashMap<Cow<'a, [u8]>, Comdat>,
    named_metadata: FxHashMap<Cow<'a, [u8]>, usize>,
    globals: globals::GlobalTable,
    /// For each function, the blocks whose address is taken: their label, name and first mention.
    addressed_blocks: FxHashMap<Global, FxHashMap<Key<'a>, (u32, Name<'a>, usize)>>,
    nodes: metadata::NodeTable,
    body_storage: BuilderStorage,
    /// The callee and signature of each call to an intrinsic that has no declaration.
    undeclared_calls: Vec<(Cow<'a, [u8]>, Type)>,
    /// Whether an `llvm.dbg` function is used other than by the calls that become records.
    debug_intrinsics_are_values: bool,
    positions: Option<Positions>,
}

impl<'a> Parser<'a> {
    fn new(text: &'a [u8], positions: Option<Positions>) -> Parser<'a> {
        const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
        Parser {
            lexer: Lexer::new(text, if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 }),
            module: Module::default(),
            depth: 0,
            named_types: FxHashMap::default(),
            attribute_groups: FxHashMap::default(),
            comdats: FxHashMap::default(),
            named_metadata: FxHashMap::default(),
            globals: Default::default(),
            addressed_blocks: FxHashMap::default(),
            nodes: Default::default(),
            body_storage: BuilderStorage::default(),
            undeclared_calls: Vec::new(),
            debug_intrinsics_are_values: false,
            positions,
        }
    }

    #[inline]
    fn cx(&self) -> &Context {
        &self.module.context
    }

    fn module(&mut self, options: &Reader<'_>) -> Result<()> {
        let mut outline = Outline::scan(self.lexer.clone())?;
        self.each_definition(&outline, Phase::Property, Self::property)?;
        if let Some(choose_target) = options.choose_target {
            choose_target(&mut self.module.context);
        }
        self.named_types(&outline)?;
        self.declare_globals(&outline)?;
        self.each_definition(&outline, Phase::AttributeGroup, Self::attribute_group)?;
        self.nodes.declare(std::mem::take(&mut outline.nodes))?;
        self.each_definition(&outline, Phase::Node, Self::numbered_node)?;
        self.each_definition(&outline, Phase::Symbol, |parser| match parser.lexer.token {
            Token::MetadataName(name) => parser.named_metadata(name),
            Token::Global(_) => parser.data_global(),
            _ => parser.function(),
        })?;
        self.finish_globals()
    }

    /// Parses the definitions of one phase, and checks that each reaches the next.
    fn each_definition(
        &mut self,
        outline: &Outline<'_>,
        phase: Phase,
        mut parse: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        for (index, definition) in outline.definitions.iter().enumerate().filter(|(_, found)| found.phase == phase) {
            if self.lexer.offset != definition.offset {
                self.lexer.seek(definition.offset);
            }
            let end = outline.definitions.get(index + 1).map_or(self.lexer.text.len(), |next| next.offset);
            let is_skipped =
                matches!(self.lexer.token, Token::SummaryNumber | Token::Word(b"uselistorder" | b"uselistorder_bb"));
            if !is_skipped {
                parse(self)?;
                if self.lexer.offset != end {
                    return Err(self.expected(EXPECTED_DEFINITION));
                }
            }
        }
        Ok(())
    }

    fn property(&mut self) -> Result<()> {
        let start = self.lexer.offset;
        match self.take() {
            Token::Comdat(name) => {
                self.expect(b'=')?;
                self.expect_word("comdat")?;
                let selection = self.require_keyword(ComdatSelection::from_name, "a comdat selection kind")?;
                let comdat = self.module.context.comdats.push(ComdatData { name: name.text().into(), selection });
                if self.comdats.insert(name.text(), comdat).is_some() {
                    return Err(error_at(start, format!("${name} is defined twice")));
                }
            }
            Token::Word(b"module") => {
                self.expect_word("asm")?;
                let line = self.string()?;
                let assembly = &mut self.module.context.assembly;
                assembly.extend_from_slice(&line);
                if assembly.last().is_some_and(|&last| last != b'\n') {
                    assembly.push(b'\n');
                }
            }
            Token::Word(b"source_filename") => {
                self.expect(b'=')?;
                self.module.context.source_filename = Some(self.string()?.into());
            }
            _ => {
                let is_triple = self.eat_word("triple");
                if !is_triple && !self.eat_word("datalayout") {
                    return Err(self.expected("'triple' or 'datalayout'"));
                }
                self.expect(b'=')?;
                let offset = self.lexer.offset;
                let text = String::from_utf8_lossy(&self.string()?).into_owned();
                if is_triple {
                    self.module.context.triple = text;
                } else {
                    self.module.context.set_layout(DataLayout::parse(&text).map_err(|why| error_at(offset, why))?);
                }
            }
        }
        Ok(())
    }
}
