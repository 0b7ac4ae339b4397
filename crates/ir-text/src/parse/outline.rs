//! A first, quick pass that finds where each top-level definition starts, without looking inside brackets.
//! The parser then takes definitions in the order that suits it, and so meets few forward references.

use super::lexer::{Lexer, Name, Token, UNCLOSED_STRING};
use super::{Result, error_at};

/// In the order in which they are parsed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Target, source file name, assembly, comdats, and what limpid skips.
    Property,
    Type,
    AttributeGroup,
    Node,
    /// Globals and named metadata.
    Symbol,
}

#[derive(Clone, Copy)]
pub struct Definition {
    pub phase: Phase,
    pub offset: usize,
}

pub struct GlobalName<'a> {
    pub name: Name<'a>,
    pub offset: usize,
    pub is_function: bool,
}

#[derive(Default)]
pub struct Outline<'a> {
    pub definitions: Vec<Definition>,
    pub globals: Vec<GlobalName<'a>>,
    /// The number and offset of each numbered metadata node.
    pub nodes: Vec<(u32, usize)>,
    /// The opening parenthesis of each `blockaddress`.
    pub block_addresses: Vec<usize>,
}

pub const EXPECTED_DEFINITION: &str = "a definition or declaration";

impl<'a> Outline<'a> {
    pub fn scan(mut lexer: Lexer<'a>) -> Result<Outline<'a>> {
        let mut outline = Outline::default();
        let mut open_brackets = Vec::new();
        let mut awaits_function_name = false;
        loop {
            let (token, offset) = (lexer.token, lexer.offset);
            match token {
                Token::End => return Ok(outline),
                Token::Invalid(reason) => return Err(error_at(offset, reason)),
                Token::Punctuation(b'(' | b'[' | b'{') => {
                    lexer.end = outline.skip_brackets(&lexer, &mut open_brackets)?;
                }
                _ => {}
            }
            lexer.advance();
            let is_assigned = lexer.token == Token::Punctuation(b'=');
            let phase = match token {
                Token::Word(b"declare" | b"define") => {
                    awaits_function_name = true;
                    Phase::Symbol
                }
                Token::Global(name) if is_assigned || awaits_function_name => {
                    outline.globals.push(GlobalName { name, offset, is_function: !is_assigned });
                    awaits_function_name = false;
                    if !is_assigned {
                        continue;
                    }
                    Phase::Symbol
                }
                Token::MetadataNumber(number) if is_assigned => {
                    outline.nodes.push((number, offset));
                    Phase::Node
                }
                Token::MetadataName(_) if is_assigned => Phase::Symbol,
                Token::Local(_) if is_assigned => Phase::Type,
                Token::Comdat(_) | Token::SummaryNumber if is_assigned => Phase::Property,
                Token::Word(b"attributes") => Phase::AttributeGroup,
                Token::Word(b"module" | b"source_filename" | b"uselistorder" | b"uselistorder_bb") => Phase::Property,
                Token::Word(b"target") if lexer.token != Token::Punctuation(b'(') => Phase::Property,
                _ if outline.definitions.is_empty() => {
                    return Err(error_at(offset, format!("expected {EXPECTED_DEFINITION}")));
                }
                _ => continue,
            };
            outline.definitions.push(Definition { phase, offset });
        }
    }

    /// Returns the position just past the bracket that closes the lexer's current token.
    fn skip_brackets(&mut self, lexer: &Lexer<'_>, open: &mut Vec<usize>) -> Result<usize> {
        static MATTERS: [bool; 256] = {
            let (mut table, bytes, mut index) = ([false; 256], b"()[]{}\";/", 0);
            while index < bytes.len() {
                table[bytes[index] as usize] = true;
                index += 1;
            }
            table
        };
        let text = lexer.text;
        let unclosed = |offset: usize| error_at(offset, format!("this '{}' is never closed", char::from(text[offset])));
        let mut at = lexer.offset;
        while let Some(distance) = text[at..].iter().position(|&byte| MATTERS[usize::from(byte)]) {
            let found = at + distance;
            at = found + 1;
            match text[found] {
                b'"' => at = lexer.string_end(found).ok_or_else(|| error_at(found, UNCLOSED_STRING))?,
                b';' | b'/' => at = lexer.comment_end(found).unwrap_or(at),
                opening @ (b'(' | b'[' | b'{') => {
                    if opening == b'(' && text[..found].trim_ascii_end().ends_with(b"blockaddress") {
                        self.block_addresses.push(found);
                    }
                    open.push(found);
                }
                closing => {
                    let start = open.pop().unwrap_or(lexer.offset);
                    match (text[start], closing) {
                        (b'(', b')') | (b'[', b']') | (b'{', b'}') if open.is_empty() => return Ok(at),
                        (b'(', b')') | (b'[', b']') | (b'{', b'}') => {}
                        // A function's brace is far away, and more likely right than the bracket at hand.
                        (b'{', _) => {
                            return Err(error_at(found, format!("this '{}' closes nothing", char::from(closing))));
                        }
                        _ => return Err(unclosed(start)),
                    }
                }
            }
        }
        Err(unclosed(open.pop().unwrap_or(lexer.offset)))
    }
}
