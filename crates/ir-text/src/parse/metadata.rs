//! Metadata. Nodes are first read as drafts that refer to each other by index. A draft enters the context when
//! something uses it, after its operands, so that equal nodes become one.

use limpid_ir::*;
use rustc_hash::FxHashMap;

use super::lexer::{Token, unescape};
use super::{Parser, Result, error_at};

/// A word of a draft: a packed `Option<Md>`, or a draft's index with this bit.
pub type Reference = u64;
const DRAFT: u64 = 1 << 32;

fn draft_index(reference: Reference) -> Option<usize> {
    (reference & DRAFT != 0).then_some(reference as u32 as usize)
}

struct Draft {
    /// Taken out when it enters the context.
    node: Option<Node>,
    md: Option<Md>,
    is_reached: bool,
    offset: usize,
}

#[derive(Default)]
pub struct NodeTable {
    /// Sorted. The draft with the same index is that node.
    numbers: Vec<u32>,
    drafts: Vec<Draft>,
    /// The drafts being entered, each with the next word to look at.
    path: Vec<(usize, usize)>,
    /// Distinct nodes that have an identity but no content yet.
    unfilled: Vec<usize>,
}

impl NodeTable {
    pub fn declare(&mut self, mut nodes: Vec<(u32, usize)>) -> Result<()> {
        nodes.sort_unstable();
        if let Some(pair) = nodes.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(error_at(pair[1].1, format!("!{} is defined twice", pair[1].0)));
        }
        self.numbers = nodes.iter().map(|node| node.0).collect();
        self.drafts =
            nodes.iter().map(|&(_, offset)| Draft { node: None, md: None, is_reached: false, offset }).collect();
        Ok(())
    }

    #[inline]
    fn find(&self, number: u32) -> Option<usize> {
        match self.numbers.get(number as usize) {
            Some(&found) if found == number => Some(number as usize),
            _ => self.numbers.binary_search(&number).ok(),
        }
    }

    pub fn positions(&self) -> FxHashMap<Md, usize> {
        self.drafts.iter().rev().filter_map(|draft| Some((draft.md?, draft.offset))).collect()
    }

    #[inline]
    pub fn resolve(&mut self, cx: &mut Context, reference: Reference) -> Option<Md> {
        let Some(index) = draft_index(reference) else { return Md::unpack(reference) };
        if self.drafts[index].md.is_none() {
            self.reach(cx, index);
            while let Some(next) = self.path.pop().or_else(|| Some((self.unfilled.pop()?, 0))) {
                self.step(cx, next);
            }
        }
        self.drafts[index].md
    }

    /// Makes sure that a draft without an id gets one before the node that refers to it is entered.
    fn reach(&mut self, cx: &Context, index: usize) {
        let draft = &mut self.drafts[index];
        let closes_cycle = std::mem::replace(&mut draft.is_reached, true);
        if closes_cycle || draft.node.as_ref().is_some_and(|node| node.distinct) {
            draft.md = Some(cx.add_metadata(Metadata::Node(Node::tuple([]))));
            self.unfilled.extend((!closes_cycle).then_some(index));
        } else {
            self.path.push((index, 0));
        }
    }

    /// Resolves a draft's words from `start` on, until one needs another draft entered first.
    fn step(&mut self, cx: &mut Context, (index, start): (usize, usize)) {
        let Some(mut node) = self.drafts[index].node.take() else { return };
        for position in start..node.words.len() {
            let Some(target) = draft_index(node.words[position]).filter(|_| node.is_reference(position)) else {
                continue;
            };
            // No other node can equal one that contains itself.
            node.distinct |= target == index;
            if self.drafts[target].md.is_none() {
                self.drafts[index].node = Some(node);
                self.path.push((index, position));
                return self.reach(cx, target);
            }
            node.words[position] = Md::pack(self.drafts[target].md);
        }
        match &mut self.drafts[index].md {
            Some(md) => *cx.metadata_mut(*md) = Metadata::Node(node),
            unset => *unset = Some(cx.intern_metadata(Metadata::Node(node))),
        }
    }

    /// Reads a `DILocation` without entering it into the context, where most would only take up room.
    pub fn location(&mut self, cx: &mut Context, reference: Reference) -> Option<Location> {
        let draft = draft_index(reference).and_then(|index| self.drafts[index].node.as_ref());
        let Some(node) = draft.filter(|node| node.kind == NodeKind::Location && !node.distinct) else {
            let md = self.resolve(cx, reference)?;
            return Location::from_metadata(cx, md);
        };
        let [line, column, scope, inlined_at, implicit, atom_group, atom_rank] = *node.words else { return None };
        let (scope, inlined_at) = (self.resolve(cx, scope)?, self.resolve(cx, inlined_at));
        let plain = Location::new(line as u32, column as u16, scope, inlined_at);
        Some(Location { implicit: implicit != 0, atom_group, atom_rank: atom_rank as u8, ..plain })
    }
}

impl Parser<'_> {
    pub(super) fn numbered_node(&mut self) -> Result<()> {
        let reference = self.node_reference()?;
        self.expect(b'=')?;
        let distinct = self.eat_word("distinct");
        let node = self.node(distinct)?;
        if let Some(index) = draft_index(reference) {
            self.nodes.drafts[index].node = Some(node);
        }
        Ok(())
    }

    pub(super) fn named_metadata(&mut self, name: &[u8]) -> Result<()> {
        self.lexer.advance();
        self.expect(b'=')?;
        self.expect(b'!')?;
        let operands = self.list(b"{}", Self::resolved_node)?;
        let all = &mut self.module.context.named_metadata;
        let index = *self.named_metadata.entry(unescape(name).into_owned().into()).or_insert_with(|| {
            all.push((unescape(name).into(), Vec::new()));
            all.len() - 1
        });
        all[index].1.extend(operands);
        Ok(())
    }

    /// `!kind !node`.
    pub(super) fn attachment(&mut self) -> Result<(MdKind, Md)> {
        let kind = match self.lexer.token {
            Token::MetadataName(b"tbaa") => MdKind::TBAA,
            Token::MetadataName(name) => self.cx().md_kind(&unescape(name)),
            _ => return Err(self.expected("an attachment, such as '!dbg !0'")),
        };
        self.lexer.advance();
        Ok((kind, self.resolved_node()?))
    }

    pub(super) fn resolved_node(&mut self) -> Result<Md> {
        self.resolved(Self::node_reference)
    }

    pub(super) fn resolved(&mut self, parse: impl FnOnce(&mut Self) -> Result<Reference>) -> Result<Md> {
        let offset = self.lexer.offset;
        let reference = parse(self)?;
        self.nodes.resolve(&mut self.module.context, reference).ok_or_else(|| error_at(offset, "this cannot be null"))
    }

    /// A node, by number or written in place.
    #[inline]
    pub(super) fn node_reference(&mut self) -> Result<Reference> {
        let Token::MetadataNumber(number) = self.lexer.token else { return self.nested(Self::inline_node) };
        let index = self.nodes.find(number).ok_or_else(|| self.error(format!("!{number} is not defined")))?;
        self.lexer.advance();
        Ok(DRAFT | index as u64)
    }

    fn inline_node(&mut self) -> Result<Reference> {
        let offset = self.lexer.offset;
        let node = Some(self.node(false)?);
        self.nodes.drafts.push(Draft { node, md: None, is_reached: false, offset });
        Ok(DRAFT | (self.nodes.drafts.len() - 1) as u64)
    }

    /// Any operand of a node: null, a string, a constant or a node.
    pub(super) fn metadata_operand(&mut self) -> Result<Reference> {
        match self.lexer.token {
            Token::Word(b"null") => {
                self.lexer.advance();
                Ok(0)
            }
            Token::Punctuation(b'!') if matches!(self.lexer.peek(), Token::String(_)) => {
                self.lexer.advance();
                let text = self.string()?.into();
                Ok(self.leaf(Metadata::String(text)))
            }
            Token::Punctuation(b'!') | Token::MetadataNumber(_) | Token::MetadataName(_) => self.node_reference(),
            _ => {
                let value = self.typed_constant()?;
                Ok(self.leaf(Metadata::Constant(value)))
            }
        }
    }

    pub(super) fn leaf(&self, metadata: Metadata) -> Reference {
        Md::pack(Some(self.cx().intern_metadata(metadata)))
    }

    fn node(&mut self, distinct: bool) -> Result<Node> {
        if self.eat(b'!') {
            let words = self.list(b"{}", Self::metadata_operand)?.into();
            return Ok(Node { kind: NodeKind::Tuple, distinct, words });
        }
        let kind = match self.lexer.token {
            Token::MetadataName(b"DIArgList") => return Err(self.error("only a debug record can hold a DIArgList")),
            Token::MetadataName(name) => NodeKind::ALL.iter().find(|kind| kind.name().as_bytes() == name),
            _ => None,
        };
        let kind = *kind.ok_or_else(|| self.expected("a metadata node"))?;
        self.specialized_node(kind, distinct)
    }
}
