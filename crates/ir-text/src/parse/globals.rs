//! Variables, aliases and function headers. Every global exists before any is parsed, so ids follow source order.

use limpid_ir::*;
use rustc_hash::FxHashMap;

use super::lexer::{Name, Token};
use super::outline::Outline;
use super::{Parser, Result, error_at};
use crate::spellings::SANITIZER_FLAGS;

/// What is known of a global's address space.
#[derive(Clone, Copy)]
enum Space {
    Unknown,
    /// Taken on trust from the use at this offset.
    Assumed(usize),
    Defined,
}

#[derive(Default)]
pub struct GlobalTable {
    numbered: FxHashMap<u32, Global>,
    /// For each global that the text defines: where its name stands, and its address space.
    written: Vec<(usize, Space)>,
}

/// Hands out the numbers of unnamed things. Text may skip numbers but not go back.
#[derive(Default)]
pub struct Counter(u32);

impl Counter {
    /// The name that something defined as `name` goes by.
    #[inline]
    pub fn settle<'a>(&mut self, name: Option<Name<'a>>, offset: usize) -> Result<Name<'a>> {
        let number = match name {
            None | Some(Name::Quoted([])) => self.0,
            Some(Name::Number(number)) if number >= self.0 => number,
            Some(Name::Number(_)) => {
                return Err(error_at(offset, format!("this must be numbered {} or higher", self.0)));
            }
            Some(name) => return Ok(name),
        };
        self.0 = number.saturating_add(1);
        Ok(Name::Number(number))
    }
}

impl<'a> Parser<'a> {
    pub(super) fn declare_globals(&mut self, outline: &Outline<'a>) -> Result<()> {
        let mut counter = Counter::default();
        for written in &outline.globals {
            let name = counter.settle(Some(written.name), written.offset)?;
            if self.find_global(name).is_some() {
                return Err(error_at(written.offset, format!("@{name} is defined twice")));
            }
            let kind = match written.is_function {
                true => GlobalKind::Function(FunctionHeader::default()),
                false => GlobalKind::Variable(Variable::default()),
            };
            let global = self.module.context.add_global(GlobalData::new(&name.text(), Type::VOID, kind));
            self.globals.written.push((written.offset, Space::Unknown));
            if let Name::Number(number) = name {
                self.globals.numbered.insert(number, global);
            }
        }
        for &offset in &outline.block_addresses {
            self.lexer.seek(offset + 1);
            // Whatever is wrong here is reported when the constant itself is parsed.
            if let (Token::Global(function), _, Token::Local(block)) = (self.take(), self.take(), self.lexer.token)
                && let Some(function) = self.find_global(function)
            {
                let blocks = self.addressed_blocks.entry(function).or_default();
                let label = blocks.len() as u32;
                blocks.entry(block.key()).or_insert((label, block, self.lexer.offset));
            }
        }
        Ok(())
    }

    pub(super) fn finish_globals(&mut self) -> Result<()> {
        let orphans = self.addressed_blocks.iter().filter(|&(&function, _)| self.module.body(function).is_none());
        if let Some(offset) = orphans.flat_map(|(_, blocks)| blocks.values()).map(|&(.., offset)| offset).min() {
            return Err(error_at(offset, "only a function that is defined here has blocks"));
        }
        // The order in which LLVM declares them: by name as written, the last call first.
        self.undeclared_calls.reverse();
        self.undeclared_calls.sort_by(|first, second| first.0.cmp(&second.0));
        for (name, signature) in &self.undeclared_calls {
            self.module.context.declare_intrinsic(name, *signature);
        }
        if !self.undeclared_calls.is_empty() {
            self.module.declare_externals();
        }
        for name in super::calls::DEBUG_INTRINSICS {
            if let Some(global) = self.cx().global_named(name.as_bytes())
                && !self.debug_intrinsics_are_values
                && self.cx().global(global).is_declaration()
            {
                self.module.remove_global(global);
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn find_global(&self, name: Name<'_>) -> Option<Global> {
        match name {
            Name::Number(number) => self.globals.numbered.get(&number).copied(),
            _ => self.cx().global_named(&name.text()),
        }
    }

    /// The global that the current token names, as a value of type `ty`.
    pub(super) fn global_reference(&mut self, name: Name<'_>, ty: Type) -> Result<Global> {
        let global = self.find_global(name).ok_or_else(|| self.error(format!("@{name} is not defined")))?;
        if let (Some((_, known @ Space::Unknown)), Some(space)) =
            (self.globals.written.get_mut(global.index()), ty.address_space())
        {
            *known = Space::Assumed(self.lexer.offset);
            self.module.context.global_mut(global).address_space = space;
        }
        self.debug_intrinsics_are_values |= self.cx().global(global).name.starts_with(b"llvm.dbg.");
        match self.cx().constant_type(global.into()) {
            found if found == ty => Ok(global),
            found => Err(self.type_mismatch(self.lexer.offset, found, ty)),
        }
    }

    /// Takes the name in a global's definition.
    fn defined_global(&mut self) -> Result<Global> {
        let index = self.globals.written.binary_search_by_key(&self.lexer.offset, |written| written.0);
        let global = Global::new(index.map_err(|_| self.expected("a name such as @f"))?);
        if let Some(positions) = &mut self.positions {
            positions.globals.insert(global, self.lexer.offset);
        }
        self.lexer.advance();
        Ok(global)
    }

    fn define(&mut self, global: Global, mut data: GlobalData) -> Result<()> {
        let assumed = self.cx().constant_type(global.into());
        if let Space::Assumed(offset) = std::mem::replace(&mut self.globals.written[global.index()].1, Space::Defined)
            && assumed != Type::pointer(data.address_space)
        {
            return Err(self.type_mismatch(offset, Type::pointer(data.address_space), assumed));
        }
        let slot = self.module.context.global_mut(global);
        data.name = std::mem::take(&mut slot.name);
        *slot = data;
        Ok(())
    }

    /// Linkage to DLL storage. Also returns whether a linkage is written.
    fn binding(&mut self) -> Result<(GlobalData, bool)> {
        let mut data = GlobalData::new(b"", Type::VOID, GlobalKind::Removed);
        let linkage = self.keyword(Linkage::from_name);
        data.linkage = linkage.unwrap_or(Linkage::External);
        let offset = self.lexer.offset;
        data.dso_local = !self.eat_word("dso_preemptable") && self.eat_word("dso_local");
        data.visibility = self.keyword(Visibility::from_name).unwrap_or(Visibility::Default);
        data.dll_storage = self.keyword(DllStorage::from_name);
        if data.linkage.is_local() && (data.visibility != Visibility::Default || data.dll_storage.is_some()) {
            return Err(error_at(offset, "a private or internal symbol has no visibility or DLL storage class"));
        }
        data.dso_local = data.is_dso_local();
        Ok((data, linkage.is_some()))
    }

    pub(super) fn data_global(&mut self) -> Result<()> {
        let global = self.defined_global()?;
        self.expect(b'=')?;
        let (mut data, has_linkage) = self.binding()?;
        if self.eat_word("thread_local") {
            let model = |parser: &mut Self| parser.require_keyword(TlsModel::from_name, "a thread-local storage model");
            data.tls = Some(if self.at(b'(') { self.parenthesized(model)? } else { TlsModel::GeneralDynamic });
        }
        data.unnamed_addr = self.keyword(UnnamedAddr::from_name);
        if let keyword @ (b"alias" | b"ifunc") = self.word() {
            self.lexer.advance();
            data.value_type = self.ty()?;
            self.expect(b',')?;
            let offset = self.lexer.offset;
            let target = self.expression()?.map_or_else(|| self.typed_constant(), Ok)?;
            let space = self.cx().constant_type(target).address_space();
            data.address_space = space.ok_or_else(|| error_at(offset, "expected a pointer"))?;
            data.kind = if keyword == b"alias" { GlobalKind::Alias(target) } else { GlobalKind::IFunc(target) };
        } else {
            let is_declaration = has_linkage && matches!(data.linkage, Linkage::External | Linkage::ExternWeak);
            data.address_space = self.address_space()?.unwrap_or(0);
            let externally_initialized = self.eat_word("externally_initialized");
            let constant = self.eat_word("constant");
            if !constant && !self.eat_word("global") {
                return Err(self.expected("'global', 'constant', 'alias' or 'ifunc'"));
            }
            data.value_type = self.type_for("a variable", |cx, ty| {
                !matches!(ty, Type::VOID | Type::LABEL | Type::METADATA | Type::TOKEN | Type::X86_AMX)
                    && cx.as_function_type(ty).is_none()
            })?;
            let initializer = if is_declaration { None } else { Some(self.constant(data.value_type)?) };
            data.kind =
                GlobalKind::Variable(Variable { initializer, constant, externally_initialized, ..Variable::default() });
        }
        while self.eat(b',') {
            if let Token::MetadataName(_) = self.lexer.token {
                data.attachments.push(self.attachment()?);
            } else if !self.placement(global, &mut data)? && !self.variable_property(&mut data)? {
                return Err(self.expected("a property of a global, such as 'align' or 'section'"));
            }
        }
        if let GlobalKind::Variable(variable) = &mut data.kind {
            variable.attrs = self.function_attributes()?.into_iter().collect();
        }
        self.define(global, data)
    }

    /// Takes a section, partition, comdat or alignment, if one comes next.
    fn placement(&mut self, global: Global, data: &mut GlobalData) -> Result<bool> {
        let offset = self.lexer.offset;
        if self.eat_word("section") {
            data.section = Some(self.string()?).filter(|name| !name.is_empty()).map(Bytes::from);
        } else if self.eat_word("partition") {
            data.partition = Some(self.string()?).filter(|name| !name.is_empty()).map(Bytes::from);
        } else if self.eat_word("align") {
            data.align = Some(self.alignment()?);
        } else if self.eat_word("comdat") {
            let mut name = self.cx().global(global).name.to_vec();
            if self.eat(b'(') {
                let Token::Comdat(given) = self.lexer.token else { return Err(self.expected("a comdat's name")) };
                name = given.text().into();
                self.lexer.advance();
                self.expect(b')')?;
            }
            let undefined = || error_at(offset, format!("the comdat ${} is not defined", name.escape_ascii()));
            data.comdat = Some(*self.comdats.get(&name[..]).ok_or_else(undefined)?);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn variable_property(&mut self, data: &mut GlobalData) -> Result<bool> {
        let GlobalKind::Variable(variable) = &mut data.kind else { return Ok(false) };
        if self.eat_word("code_model") {
            let offset = self.lexer.offset;
            let model = str::from_utf8(&self.string()?).ok().and_then(CodeModel::from_name);
            variable.code_model = Some(model.ok_or_else(|| error_at(offset, "unknown code model"))?);
            return Ok(true);
        }
        let flag = self.keyword(|word| SANITIZER_FLAGS.into_iter().find(|entry| entry.1 == word));
        variable.sanitizer.extend(flag.map(|entry| entry.0));
        Ok(flag.is_some())
    }

    fn attachments(&mut self) -> Result<Vec<(MdKind, Md)>> {
        let mut attachments = Vec::new();
        while let Token::MetadataName(_) = self.lexer.token {
            attachments.push(self.attachment()?);
        }
        Ok(attachments)
    }

    pub(super) fn function(&mut self) -> Result<()> {
        let is_definition = self.take() == Token::Word(b"define");
        let leading_attachments = if is_definition { Vec::new() } else { self.attachments()? };
        let (mut data, _) = self.binding()?;
        let mut header = FunctionHeader { conv: self.calling_convention()?, ..FunctionHeader::default() };
        let mut attrs = AttrList { result: self.value_attributes()?, ..AttrList::default() };
        let offset = self.lexer.offset;
        let result = self.any_type()?;
        self.check_result_type(result, offset)?;
        let global = self.defined_global()?;

        self.expect(b'(')?;
        let (mut params, mut names, mut variadic) = (Vec::new(), Vec::new(), false);
        while self.list_continues(b')', params.is_empty())? {
            if self.eat_ellipsis() {
                variadic = true;
                self.expect(b')')?;
                break;
            }
            params.push(self.parameter_type()?);
            attrs.params.push(self.value_attributes()?);
            let offset = self.lexer.offset;
            names.push((if let Token::Local(name) = self.lexer.token { Some(name) } else { None }, offset));
            if let Token::Local(_) = self.lexer.token {
                self.lexer.advance();
            }
        }
        data.value_type = self.cx().function_type(result, &params, variadic);

        data.unnamed_addr = self.keyword(UnnamedAddr::from_name);
        data.address_space = self.address_space()?.unwrap_or(self.cx().layout.program_address_space);
        let mut function_attrs = self.function_attributes()?;
        // The grammar cannot tell the function's alignment from an attribute.
        for attr in function_attrs.extract_if(.., |attr| attr.kind() == Some(AttrKind::Align)) {
            if let Attr::Int(_, bytes) = attr {
                data.align = Align::from_bytes(bytes);
            }
        }
        attrs.function = function_attrs.into_iter().collect();
        header.attrs = self.cx().intern_attrs(attrs);
        while self.placement(global, &mut data)? {}
        if self.eat_word("gc") {
            header.gc = Some(self.string()?.into());
        }
        let constants = [&mut header.prefix, &mut header.prologue, &mut header.personality];
        for (keyword, constant) in ["prefix", "prologue", "personality"].into_iter().zip(constants) {
            if self.eat_word(keyword) {
                *constant = Some(self.typed_constant()?);
            }
        }
        data.attachments = if is_definition { self.attachments()? } else { leading_attachments };
        header.intrinsic = Intrinsic::from_symbol(&self.cx().global(global).name);
        data.kind = GlobalKind::Function(header);
        self.define(global, data)?;
        if is_definition {
            let body = self.body(global, &params, &names)?;
            self.module.set_body(global, Some(body));
        }
        Ok(())
    }
}
