//! Typing rules that the readers and the verifier share.

use crate::{Compound, Context, DataLayout, Op, Type, Value};

/// How deeply types, constants and inline metadata may nest. Readers refuse more, so later code may recurse.
pub const NESTING_LIMIT: usize = 512;

bitflags::bitflags! {
    /// What a type holds, at any depth.
    #[derive(Clone, Copy, PartialEq, Eq, Debug)]
    pub struct TypeContents: u8 {
        const UNSIZED = 1;
        const SCALABLE = 2;
        const NOT_FOR_GLOBALS = 4;
        const NOT_FOR_STACK = 8;
    }
}

/// The properties that LLVM fixes for a target's type, by its name.
fn target_type_contents(name: &[u8]) -> TypeContents {
    match name {
        b"aarch64.svcount" | b"riscv.vector.tuple" => TypeContents::SCALABLE | TypeContents::NOT_FOR_GLOBALS,
        b"amdgcn.named.barrier" => TypeContents::NOT_FOR_STACK,
        b"llvm.test.vectorelement" => TypeContents::NOT_FOR_GLOBALS,
        _ if name.starts_with(b"spirv.") || name.starts_with(b"dx.") => TypeContents::empty(),
        _ => TypeContents::UNSIZED | TypeContents::NOT_FOR_GLOBALS | TypeContents::NOT_FOR_STACK,
    }
}

impl Context {
    /// Ask only once every structure has its body: the answer is cached.
    #[inline]
    pub fn type_contents(&self, ty: Type) -> TypeContents {
        match ty.compound_index() {
            Some(index) => {
                let entry = self.types.get(index as u32);
                *entry.contents.get_or_init(|| self.compound_contents(&entry.compound))
            }
            None if matches!(ty, Type::VOID | Type::LABEL | Type::METADATA | Type::TOKEN) => TypeContents::UNSIZED,
            None => TypeContents::empty(),
        }
    }

    /// The type whose size and alignment the target type `name` has.
    pub(crate) fn target_layout_type(&self, name: &[u8]) -> Type {
        match name {
            b"aarch64.svcount" => self.vector_type(Type::I1, 16),
            b"riscv.vector.tuple" => self.vector_type(Type::I8, 8),
            b"amdgcn.named.barrier" => self.vector_type(Type::I32, 4),
            b"llvm.test.vectorelement" => Type::I32,
            _ if target_type_contents(name).contains(TypeContents::UNSIZED) => Type::VOID,
            _ => Type::PTR,
        }
    }

    fn compound_contents(&self, compound: &Compound) -> TypeContents {
        match compound {
            Compound::Array { element, .. } => self.type_contents(*element),
            Compound::Vector { scalable: true, .. } => TypeContents::SCALABLE,
            Compound::Vector { .. } => TypeContents::empty(),
            Compound::Function(_) => TypeContents::UNSIZED,
            Compound::Target { name, .. } => target_type_contents(name),
            Compound::Struct(definition) if definition.opaque => TypeContents::UNSIZED,
            Compound::Struct(definition) => {
                let fields = &definition.fields;
                let mut contents = fields.iter().map(|&field| self.type_contents(field)).collect::<TypeContents>();
                // Scalable fields have offsets only when they are all the same vector.
                if contents.contains(TypeContents::SCALABLE)
                    && !fields.iter().all(|&field| field == fields[0] && self.as_vector(field).is_some())
                {
                    contents |= TypeContents::UNSIZED;
                }
                contents
            }
        }
    }

    #[inline]
    pub fn is_sized(&self, ty: Type) -> bool {
        !self.type_contents(ty).contains(TypeContents::UNSIZED)
    }

    /// Whether a value can have this type.
    pub fn is_first_class(&self, ty: Type) -> bool {
        match self.compound(ty) {
            Some(Compound::Function(_)) => false,
            Some(Compound::Struct(definition)) => !definition.opaque,
            _ => ty != Type::VOID,
        }
    }

    /// The length of a vector and whether it is scalable.
    #[inline]
    pub fn vector_shape(&self, ty: Type) -> Option<(u32, bool)> {
        match *self.compound(ty)? {
            Compound::Vector { length, scalable, .. } => Some((length, scalable)),
            _ => None,
        }
    }

    /// The type that a path of constant indices selects inside structures and arrays, if the path is in range.
    pub fn indexed_type(&self, aggregate: Type, path: &[Value]) -> Option<Type> {
        path.iter().try_fold(aggregate, |ty, &index| {
            let index = u64::try_from(self.as_unsigned(index)?).ok()?;
            (self.is_aggregate(ty) && Some(index) < self.member_count(ty)).then(|| self.member_type(ty, index))?
        })
    }

    /// The result of a `getelementptr`, from the types of its pointer and indices.
    pub fn gep_result_type(&self, pointer: Type, indices: impl IntoIterator<Item = Type>) -> Type {
        let vector = indices.into_iter().find(|&index| self.as_vector(index).is_some());
        vector.filter(|_| pointer.is_pointer()).map_or(pointer, |shape| self.with_scalar_type(shape, pointer))
    }

    pub fn is_valid_cast(&self, op: Op, from: Type, to: Type) -> bool {
        let (source, result) = (self.scalar_type(from), self.scalar_type(to));
        let (source_shape, result_shape) = (self.vector_shape(from), self.vector_shape(to));
        if op == Op::BitCast {
            if source.is_pointer() || result.is_pointer() {
                return source == result && source_shape.unwrap_or((1, false)) == result_shape.unwrap_or((1, false));
            }
            let is_number = |ty: Type| ty.is_int() || ty.is_float() || ty == Type::X86_AMX;
            let is_scalable = |shape: Option<(u32, bool)>| shape.is_some_and(|(_, scalable)| scalable);
            return (from == to && self.is_first_class(from) && !self.is_aggregate(from))
                || (is_number(source) && is_number(result))
                    && is_scalable(source_shape) == is_scalable(result_shape)
                    && self.bits_of(from) == self.bits_of(to);
        }
        source_shape == result_shape
            && match op {
                Op::Trunc => result.is_int() && source.int_bits() > result.int_bits(),
                Op::ZExt | Op::SExt => source.is_int() && source.int_bits() < result.int_bits(),
                Op::FpTrunc => result.is_float() && source.float_bits() > result.float_bits(),
                Op::FpExt => source.is_float() && source.float_bits() < result.float_bits(),
                Op::FpToUi | Op::FpToSi => source.is_float() && result.is_int(),
                Op::UiToFp | Op::SiToFp => source.is_int() && result.is_float(),
                Op::PtrToInt => source.is_pointer() && result.is_int(),
                Op::PtrToAddr => {
                    source.address_space().is_some_and(|space| result == Type::int(self.layout.index_bits(space)))
                }
                Op::IntToPtr => source.is_int() && result.is_pointer(),
                Op::AddrSpaceCast => source.is_pointer() && result.is_pointer() && source != result,
                _ => false,
            }
    }

    /// Replaces the data layout, and forgets every size that came from the old one.
    pub fn set_layout(&mut self, layout: DataLayout) {
        self.layout = layout;
        for index in 0..self.types.len() {
            self.types.get_mut(index as u32).layout.take();
        }
    }
}
