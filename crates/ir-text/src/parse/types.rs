//! Types. A typed pointer such as `i8*` reads as `ptr`.

use limpid_ir::*;
use rustc_hash::FxHashMap;

use super::lexer::{Name, Token};
use super::outline::{Outline, Phase};
use super::tokens::too_deep;
use super::{Parser, Result, error_at};

impl<'a> Parser<'a> {
    pub(super) fn named_types(&mut self, outline: &Outline<'_>) -> Result<()> {
        let mut structures = Vec::new();
        for definition in outline.definitions.iter().filter(|definition| definition.phase == Phase::Type) {
            self.lexer.seek(definition.offset);
            let (name, is_structure) = self.type_definition_start()?;
            // A name for any other type is only an abbreviation, and holds from its definition on.
            if is_structure {
                let ty = self.module.context.new_struct(&name.text());
                structures.push((ty, definition.offset));
                self.name_type(name, ty, definition.offset)?;
            }
        }
        self.each_definition(outline, Phase::Type, |parser| {
            let offset = parser.lexer.offset;
            let (name, is_structure) = parser.type_definition_start()?;
            if !is_structure {
                let ty = parser.any_type()?;
                return parser.name_type(name, ty, offset);
            }
            if !parser.eat_word("opaque") {
                let (fields, packed) = parser.structure_body()?;
                let definition = parser.module.context.struct_mut(parser.named_types[&name.key()]);
                (definition.fields, definition.packed, definition.opaque) = (fields.into(), packed, false);
            }
            Ok(())
        })?;
        let mut heights = FxHashMap::default();
        for (ty, offset) in structures {
            self.height(ty, 0, offset, &mut heights)?;
        }
        Ok(())
    }

    /// How many levels of types `ty` contains. An entry of `None` marks a type that is being measured.
    fn height(
        &self,
        ty: Type,
        depth: usize,
        offset: usize,
        heights: &mut FxHashMap<Type, Option<usize>>,
    ) -> Result<usize> {
        let members = match self.cx().compound(ty) {
            Some(Compound::Struct(definition)) => &definition.fields,
            Some(Compound::Array { element, .. }) => std::slice::from_ref(element),
            _ => return Ok(0),
        };
        let height = match heights.insert(ty, None) {
            Some(Some(height)) => height,
            Some(None) => return Err(error_at(offset, format!("{} contains itself", self.show(ty)))),
            None if depth == NESTING_LIMIT => return Err(too_deep(offset)),
            None => members.iter().try_fold(1, |height, &member| {
                Result::Ok(height.max(1 + self.height(member, depth + 1, offset, heights)?))
            })?,
        };
        heights.insert(ty, Some(height));
        if height > NESTING_LIMIT { Err(too_deep(offset)) } else { Ok(height) }
    }

    /// Any type, `void` and function types included.
    #[inline]
    pub(super) fn any_type(&mut self) -> Result<Type> {
        let ty = match self.lexer.token {
            Token::IntType(bits @ 1..=Type::MAX_INT_BITS) => {
                self.lexer.advance();
                Type::int(bits)
            }
            Token::Word(b"ptr") => {
                self.lexer.advance();
                Type::pointer(self.address_space()?.unwrap_or(0))
            }
            _ => self.nested(Self::rarer_type)?,
        };
        match self.lexer.token {
            Token::Punctuation(b'(' | b'*') | Token::Word(b"addrspace") => self.type_suffixes(ty),
            _ => Ok(ty),
        }
    }

    /// A type that is not `void`.
    #[inline]
    pub(super) fn ty(&mut self) -> Result<Type> {
        let offset = self.lexer.offset;
        match self.any_type()? {
            Type::VOID => Err(error_at(offset, "only a function's result can be void")),
            ty => Ok(ty),
        }
    }

    /// A type that passes `is_allowed`, as `role` requires.
    pub(super) fn type_for(&mut self, role: &str, is_allowed: impl Fn(&Context, Type) -> bool) -> Result<Type> {
        let offset = self.lexer.offset;
        let ty = self.any_type()?;
        if is_allowed(self.cx(), ty) {
            Ok(ty)
        } else {
            Err(error_at(offset, format!("{role} cannot have type {}", self.show(ty))))
        }
    }

    pub(super) fn parameter_type(&mut self) -> Result<Type> {
        self.type_for("a parameter", |cx, ty| {
            ty != Type::LABEL && (cx.is_first_class(ty) || cx.as_struct(ty).is_some())
        })
    }

    pub(super) fn check_result_type(&self, ty: Type, offset: usize) -> Result<()> {
        if matches!(ty, Type::LABEL | Type::METADATA) || self.cx().as_function_type(ty).is_some() {
            return Err(error_at(offset, format!("a function cannot return {}", self.show(ty))));
        }
        Ok(())
    }

    fn rarer_type(&mut self) -> Result<Type> {
        match self.lexer.token {
            Token::Local(name) => {
                let ty = self.named_types.get(&name.key()).copied();
                let ty = ty.ok_or_else(|| self.error(format!("the type %{name} is not defined")))?;
                self.lexer.advance();
                Ok(ty)
            }
            Token::Punctuation(b'[') => {
                self.lexer.advance();
                let length = self.integer()?;
                self.expect_word("x")?;
                let element =
                    self.type_for("an array element", |cx, ty| is_member_type(cx, ty) && ty != Type::X86_AMX)?;
                self.expect(b']')?;
                Ok(self.cx().array_type(element, length))
            }
            _ if self.at_structure() => {
                let (fields, packed) = self.structure_body()?;
                Ok(self.cx().literal_struct(&fields, packed))
            }
            Token::Punctuation(b'<') => self.vector_type(),
            Token::Word(b"target") => self.target_type(),
            Token::IntType(_) => Err(self.error(format!("an integer has 1 to {} bits", Type::MAX_INT_BITS))),
            _ => self.require_keyword(
                |word| Type::PRIMITIVES.iter().find(|entry| entry.1 == word).map(|entry| entry.0),
                "a type",
            ),
        }
    }

    fn vector_type(&mut self) -> Result<Type> {
        self.expect(b'<')?;
        let scalable = self.eat_word("vscale");
        if scalable {
            self.expect_word("x")?;
        }
        let offset = self.lexer.offset;
        let length = self.integer()?;
        if length == 0 {
            return Err(error_at(offset, "a vector cannot be empty"));
        }
        self.expect_word("x")?;
        let element = self.type_for("a vector element", |cx, ty| {
            let is_test_type =
                matches!(cx.compound(ty), Some(Compound::Target { name, .. }) if **name == *b"llvm.test.vectorelement");
            ty.is_int() || ty.is_float() || ty.is_pointer() || is_test_type
        })?;
        self.expect(b'>')?;
        Ok(self.cx().compound_type(Compound::Vector { element, length, scalable }))
    }

    fn target_type(&mut self) -> Result<Type> {
        self.lexer.advance();
        self.expect(b'(')?;
        let name = self.string()?.into();
        let (mut types, mut ints) = (Vec::new(), Vec::new());
        while self.list_continues(b')', false)? {
            if matches!(self.lexer.token, Token::Integer(_)) || !ints.is_empty() {
                ints.push(self.integer()?);
            } else {
                types.push(self.any_type()?);
            }
        }
        Ok(self.cx().compound_type(Compound::Target { name, types: types.into(), ints: ints.into() }))
    }

    pub(super) fn at_structure(&self) -> bool {
        self.at(b'{') || (self.at(b'<') && self.lexer.peek() == Token::Punctuation(b'{'))
    }

    /// The fields, and whether they are packed.
    fn structure_body(&mut self) -> Result<(Vec<Type>, bool)> {
        let packed = self.eat(b'<');
        let fields = self.list(b"{}", |parser| parser.type_for("a field", is_member_type))?;
        if packed {
            self.expect(b'>')?;
        }
        Ok((fields, packed))
    }

    fn type_suffixes(&mut self, mut ty: Type) -> Result<Type> {
        loop {
            let offset = self.lexer.offset;
            if self.eat(b'(') {
                self.check_result_type(ty, offset)?;
                let (mut params, mut variadic) = (Vec::new(), false);
                while !variadic && self.list_continues(b')', params.is_empty())? {
                    variadic = self.eat_ellipsis();
                    if variadic {
                        self.expect(b')')?;
                    } else {
                        params.push(self.nested(Self::parameter_type)?);
                    }
                }
                ty = self.cx().function_type(ty, &params, variadic);
            } else if self.at(b'*') || self.word() == b"addrspace" {
                if matches!(ty, Type::VOID | Type::LABEL | Type::METADATA | Type::TOKEN) {
                    return Err(self.error(format!("there is no pointer to {}; write 'ptr'", self.show(ty))));
                }
                ty = Type::pointer(self.address_space()?.unwrap_or(0));
                self.expect(b'*')?;
            } else {
                return Ok(ty);
            }
        }
    }

    /// Takes `%name = type`, and tells whether a structure follows.
    fn type_definition_start(&mut self) -> Result<(Name<'a>, bool)> {
        let Token::Local(name) = self.take() else { return Err(self.expected("a type's name")) };
        self.expect(b'=')?;
        if !self.eat_word("type") {
            return Err(self.expected("'type' (an instruction must be inside a function)"));
        }
        Ok((name, self.at_structure() || self.word() == b"opaque"))
    }

    fn name_type(&mut self, name: Name<'a>, ty: Type, offset: usize) -> Result<()> {
        match self.named_types.insert(name.key(), ty) {
            Some(_) => Err(error_at(offset, format!("the type %{name} is defined twice"))),
            None => Ok(()),
        }
    }
}

fn is_member_type(cx: &Context, ty: Type) -> bool {
    !matches!(ty, Type::VOID | Type::LABEL | Type::METADATA | Type::TOKEN) && cx.as_function_type(ty).is_none()
}
