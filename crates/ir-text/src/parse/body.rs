//! A function body's blocks and local names.

use limpid_ir::*;
use rustc_hash::FxHashMap;

use super::globals::Counter;
use super::lexer::{Lexer, Name, Token};
use super::locals::{Local, Locals, Meaning};
use super::metadata::Reference;
use super::{Parser, Result, error_at};

pub(super) struct BodyParser<'p, 'a> {
    pub parser: &'p mut Parser<'a>,
    pub builder: FunctionBuilder,
    /// The operands and blocks of the instruction being read.
    pub operands: Vec<Value>,
    pub blocks: Vec<Block>,
    locals: Locals,
    counter: Counter,
    /// Where names were used before they were defined, and how many of them still are not.
    forward_uses: Vec<usize>,
    undefined: usize,
    locations: FxHashMap<Reference, Loc>,
    phi_offsets: Vec<(Inst, usize)>,
}

impl<'a> std::ops::Deref for BodyParser<'_, 'a> {
    type Target = Parser<'a>;

    fn deref(&self) -> &Parser<'a> {
        self.parser
    }
}

impl std::ops::DerefMut for BodyParser<'_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.parser
    }
}

impl<'a> Parser<'a> {
    pub(super) fn body(
        &mut self,
        global: Global,
        params: &[Type],
        names: &[(Option<Name<'a>>, usize)],
    ) -> Result<Function> {
        let storage = std::mem::take(&mut self.body_storage);
        let mut body = BodyParser {
            parser: self,
            builder: FunctionBuilder::with_storage(global, params, storage),
            operands: Vec::new(),
            blocks: Vec::new(),
            locals: Locals::default(),
            counter: Counter::default(),
            forward_uses: Vec::new(),
            undefined: 0,
            locations: FxHashMap::default(),
            phi_offsets: Vec::new(),
        };
        for (index, &(name, offset)) in names.iter().enumerate() {
            body.define_value(name, Inst::new(index), offset)?;
        }
        body.expect(b'{')?;
        body.block()?;
        while !body.at(b'}') && body.word() != b"uselistorder" {
            body.block()?;
        }
        // Use lists have no order here.
        while body.eat_word("uselistorder") {
            body.argument_like()?;
            body.expect(b',')?;
            body.list(b"{}", Parser::integer::<u32>)?;
        }
        body.expect(b'}')?;
        body.finish(global)
    }
}

impl<'a> BodyParser<'_, 'a> {
    /// Only an error needs these, so their names are read again.
    fn forward_names(&self) -> Vec<(Name<'a>, usize)> {
        let name_at = |&offset: &usize| match Lexer::new(self.lexer.text, offset).token {
            Token::Local(name) => Some((name, offset)),
            _ => None,
        };
        self.forward_uses.iter().filter_map(name_at).collect()
    }

    fn finish(mut self, global: Global) -> Result<Function> {
        for (name, offset) in if self.undefined == 0 { Vec::new() } else { self.forward_names() } {
            if !self.locals.slot(name).is_some_and(|local| local.is_defined) {
                return Err(error_at(offset, format!("%{name} is not defined")));
            }
        }
        let mut addressed: Vec<_> =
            self.addressed_blocks.get(&global).into_iter().flat_map(FxHashMap::values).copied().collect();
        addressed.sort_by_key(|&(label, ..)| label);
        for (label, name, offset) in addressed {
            let Some(Local { meaning: Meaning::Block(block), .. }) = *self.locals.slot(name) else {
                return Err(error_at(offset, format!("the function has no block %{name}")));
            };
            self.builder.set_address_label(block, label);
        }
        let (function, storage) = self.builder.finish_keeping_storage().map_err(|error| {
            let phi = self.phi_offsets.iter().find(|phi| phi.0 == error.inst);
            error_at(phi.map_or(self.parser.lexer.offset, |phi| phi.1), error.message)
        })?;
        self.parser.body_storage = storage;
        Ok(function)
    }

    fn block(&mut self) -> Result<()> {
        let offset = self.lexer.offset;
        let label = if let Token::Label(name) = self.lexer.token { Some(name) } else { None };
        if label.is_some() {
            self.lexer.advance();
        }
        let name = self.counter.settle(label, offset)?;
        let slot = self.locals.slot(name);
        let block = match *slot {
            None => self.builder.new_block(),
            Some(Local { meaning: Meaning::Block(block), is_defined: false }) => {
                self.undefined -= 1;
                block
            }
            Some(other) => return Err(clash(name, other, offset)),
        };
        *slot = Some(Local { meaning: Meaning::Block(block), is_defined: true });
        self.builder.start_block(block);
        if !matches!(name, Name::Number(_)) {
            self.builder.name_block(block, name.text());
        }
        while !self.statement()? {}
        Ok(())
    }

    /// Reads an instruction or a record, and returns whether it ends the block.
    fn statement(&mut self) -> Result<bool> {
        let offset = self.lexer.offset;
        let name = match self.lexer.token {
            Token::Record(keyword) => return self.record(keyword).map(|()| false),
            Token::Local(name) => {
                self.lexer.advance();
                self.expect(b'=')?;
                Some(name)
            }
            Token::Label(_) | Token::Punctuation(b'}') => {
                return Err(self.error("the block before this does not end in a terminator, such as 'br' or 'ret'"));
            }
            _ => None,
        };
        self.operands.clear();
        self.blocks.clear();
        let Some(inst) = self.instruction()? else { return Ok(false) };
        self.instruction_attachments(inst)?;

        let function = self.builder.function();
        let (op, ty) = (function.op(inst), function.ty(inst));
        if let Some(positions) = &mut self.parser.positions {
            positions.instructions.insert((function.global(), inst), offset);
        }
        if op == Op::Phi {
            self.phi_offsets.push((inst, offset));
        }
        if ty != Type::VOID {
            self.define_value(name, inst, offset)?;
        } else if name.is_some() {
            return Err(error_at(offset, "this instruction has no result to name"));
        }
        Ok(op.is_terminator())
    }

    /// Takes a comma unless attachments follow it.
    #[inline]
    pub fn eat_operand_comma(&mut self) -> bool {
        if !self.at(b',') {
            return false;
        }
        let (comma, end) = (self.lexer.offset, self.lexer.end);
        if self.lexer.text[end..].starts_with(b" !") {
            return false;
        }
        self.lexer.advance();
        let is_attachment = matches!(self.lexer.token, Token::MetadataName(_));
        if is_attachment {
            self.lexer.seek(comma);
        }
        !is_attachment
    }

    /// The location and the other attachments after an instruction.
    #[inline]
    pub fn trailing_attachments(&mut self, mut other: impl FnMut(MdKind, Md)) -> Result<Option<Loc>> {
        let mut loc = None;
        while self.eat(b',') {
            if let Token::MetadataName(b"dbg") = self.lexer.token {
                self.lexer.advance();
                loc = Some(self.location()?);
            } else {
                let (kind, md) = self.attachment()?;
                other(kind, md);
            }
        }
        Ok(loc)
    }

    fn instruction_attachments(&mut self, inst: Inst) -> Result<()> {
        if !self.at(b',') {
            return Ok(());
        }
        let mut attachments = smallvec::SmallVec::<[(MdKind, Md); 4]>::new();
        let loc = self.trailing_attachments(|kind, md| {
            attachments.retain(|earlier| earlier.0 != kind);
            attachments.push((kind, md));
        })?;
        self.builder.set_loc(inst, loc);
        self.builder.set_attachments(inst, self.parser.cx().intern_attachments(&attachments));
        Ok(())
    }

    pub fn location(&mut self) -> Result<Loc> {
        let offset = self.lexer.offset;
        let reference = self.node_reference()?;
        if let Some(&loc) = self.locations.get(&reference) {
            return Ok(loc);
        }
        let location = self.parser.nodes.location(&mut self.parser.module.context, reference);
        let loc =
            self.builder.add_location(location.ok_or_else(|| error_at(offset, "expected a DILocation with a scope"))?);
        self.locations.insert(reference, loc);
        Ok(loc)
    }

    fn define_value(&mut self, name: Option<Name<'a>>, inst: Inst, offset: usize) -> Result<()> {
        let name = self.counter.settle(name, offset)?;
        match self.locals.slot(name).replace(Local { meaning: Meaning::Value(inst), is_defined: true }) {
            None => {}
            Some(Local { meaning: Meaning::Value(placeholder), is_defined: false }) => {
                let [expected, found] = [placeholder, inst].map(|inst| self.builder.function().ty(inst));
                if found != expected {
                    let first_use = self.forward_names().into_iter().find(|forward| forward.0.key() == name.key());
                    return Err(self.type_mismatch(first_use.map_or(offset, |forward| forward.1), found, expected));
                }
                self.undefined -= 1;
                self.builder.resolve(placeholder, inst.into());
            }
            Some(other) => return Err(clash(name, other, offset)),
        }
        if !matches!(name, Name::Number(_)) {
            self.builder.name_inst(inst, name.text());
        }
        Ok(())
    }

    /// Takes the local name that is the current token. `invent` stands in for one that is not defined yet.
    #[inline]
    fn local(&mut self, name: Name<'a>, invent: impl FnOnce(&mut FunctionBuilder) -> Meaning) -> Meaning {
        let offset = self.lexer.offset;
        self.lexer.advance();
        let slot = self.locals.slot(name);
        if let Some(local) = slot {
            return local.meaning;
        }
        let meaning = invent(&mut self.builder);
        *slot = Some(Local { meaning, is_defined: false });
        self.forward_uses.push(offset);
        self.undefined += 1;
        meaning
    }

    #[inline]
    pub fn value(&mut self, ty: Type) -> Result<Value> {
        let (Token::Local(name), offset) = (self.lexer.token, self.lexer.offset) else { return self.constant(ty) };
        let found = match self.local(name, |builder| Meaning::Value(builder.placeholder(ty))) {
            Meaning::Value(inst) if self.builder.function().ty(inst) == ty => return Ok(inst.into()),
            Meaning::Value(inst) => self.builder.function().ty(inst),
            Meaning::Block(_) => Type::LABEL,
        };
        Err(self.type_mismatch(offset, found, ty))
    }

    /// A block's name, without `label` before it.
    pub fn block_name(&mut self) -> Result<Block> {
        let (Token::Local(name), offset) = (self.lexer.token, self.lexer.offset) else {
            return Err(self.expected("a block's name"));
        };
        match self.local(name, |builder| Meaning::Block(builder.new_block())) {
            Meaning::Block(block) => Ok(block),
            Meaning::Value(_) => Err(error_at(offset, format!("%{name} is a value, not a block"))),
        }
    }
}

fn clash(name: Name<'_>, other: Local, offset: usize) -> Box<super::ParseError> {
    let problem = if other.is_defined { "is defined twice" } else { "is used both as a value and as a block" };
    error_at(offset, format!("%{name} {problem}"))
}
