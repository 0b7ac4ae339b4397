//! Types. Integers, pointers and primitives are encoded in the id, so the common queries need no table.

use crate::{Bytes, Context};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type(u32);

const TAG_SHIFT: u32 = 30;
const PAYLOAD: u32 = (1 << TAG_SHIFT) - 1;
const INTEGER: u32 = 1;
const POINTER: u32 = 2;
const COMPOUND: u32 = 3;

impl Type {
    pub const VOID: Type = Type(0);
    pub const LABEL: Type = Type(1);
    pub const METADATA: Type = Type(2);
    pub const TOKEN: Type = Type(3);
    pub const X86_AMX: Type = Type(4);
    pub const HALF: Type = Type(5);
    pub const BFLOAT: Type = Type(6);
    pub const FLOAT: Type = Type(7);
    pub const DOUBLE: Type = Type(8);
    pub const X86_FP80: Type = Type(9);
    pub const FP128: Type = Type(10);
    pub const PPC_FP128: Type = Type(11);
    pub const I1: Type = Type::int(1);
    pub const I8: Type = Type::int(8);
    pub const I16: Type = Type::int(16);
    pub const I32: Type = Type::int(32);
    pub const I64: Type = Type::int(64);
    pub const I128: Type = Type::int(128);
    pub const PTR: Type = Type::pointer(0);

    pub const MAX_INT_BITS: u32 = 1 << 23;
    pub const MAX_ADDRESS_SPACE: u32 = (1 << 24) - 1;

    /// The types without parameters, in id order, with their spelling.
    pub const PRIMITIVES: [(Type, &'static str); 12] = [
        (Type::VOID, "void"),
        (Type::LABEL, "label"),
        (Type::METADATA, "metadata"),
        (Type::TOKEN, "token"),
        (Type::X86_AMX, "x86_amx"),
        (Type::HALF, "half"),
        (Type::BFLOAT, "bfloat"),
        (Type::FLOAT, "float"),
        (Type::DOUBLE, "double"),
        (Type::X86_FP80, "x86_fp80"),
        (Type::FP128, "fp128"),
        (Type::PPC_FP128, "ppc_fp128"),
    ];

    pub const fn int(bits: u32) -> Type {
        Type(INTEGER << TAG_SHIFT | bits)
    }

    pub const fn pointer(address_space: u32) -> Type {
        Type(POINTER << TAG_SHIFT | address_space)
    }

    #[inline]
    fn payload_if(self, tag: u32) -> Option<u32> {
        (self.0 >> TAG_SHIFT == tag).then_some(self.0 & PAYLOAD)
    }

    #[inline]
    pub fn int_bits(self) -> Option<u32> {
        self.payload_if(INTEGER)
    }

    #[inline]
    pub fn address_space(self) -> Option<u32> {
        self.payload_if(POINTER)
    }

    #[inline]
    pub fn float_bits(self) -> Option<u32> {
        match self {
            Type::HALF | Type::BFLOAT => Some(16),
            Type::FLOAT => Some(32),
            Type::DOUBLE => Some(64),
            Type::X86_FP80 => Some(80),
            Type::FP128 | Type::PPC_FP128 => Some(128),
            _ => None,
        }
    }

    #[inline]
    pub fn is_int(self) -> bool {
        self.int_bits().is_some()
    }

    #[inline]
    pub fn is_pointer(self) -> bool {
        self.address_space().is_some()
    }

    #[inline]
    pub fn is_float(self) -> bool {
        self.float_bits().is_some()
    }

    /// A dense index, for types that [`Context::compound`] describes.
    #[inline]
    pub fn compound_index(self) -> Option<usize> {
        self.payload_if(COMPOUND).map(|index| index as usize)
    }

    pub fn primitive_name(self) -> Option<&'static str> {
        Type::PRIMITIVES.get(self.0 as usize).map(|entry| entry.1)
    }
}

impl std::fmt::Debug for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.primitive_name(), self.0 >> TAG_SHIFT, self.0 & PAYLOAD) {
            (Some(name), ..) => f.write_str(name),
            (_, INTEGER, bits) => write!(f, "i{bits}"),
            (_, POINTER, 0) => f.write_str("ptr"),
            (_, POINTER, space) => write!(f, "ptr addrspace({space})"),
            (_, _, index) => write!(f, "type{index}"),
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Compound {
    Array { element: Type, length: u64 },
    Vector { element: Type, length: u32, scalable: bool },
    Struct(StructType),
    Function(FunctionType),
    Target { name: Bytes, types: Box<[Type]>, ints: Box<[u32]> },
}

#[derive(Clone, PartialEq, Eq, Hash, Debug, Default)]
pub struct StructType {
    /// `None` for a literal structure; empty for an identified one that is only numbered.
    pub name: Option<Bytes>,
    pub fields: Box<[Type]>,
    pub packed: bool,
    pub opaque: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct FunctionType {
    pub result: Type,
    pub params: Box<[Type]>,
    pub variadic: bool,
}

/// A table entry. Its layout and contents are worked out on first demand and are no part of its identity.
pub(crate) struct TypeEntry {
    pub compound: Compound,
    pub layout: std::sync::OnceLock<crate::layout::CompoundLayout>,
    pub contents: std::sync::OnceLock<crate::TypeContents>,
}

impl TypeEntry {
    fn new(compound: Compound) -> TypeEntry {
        TypeEntry { compound, layout: Default::default(), contents: Default::default() }
    }
}

impl PartialEq for TypeEntry {
    fn eq(&self, other: &Self) -> bool {
        self.compound == other.compound
    }
}

impl Eq for TypeEntry {}

impl std::hash::Hash for TypeEntry {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.compound.hash(state);
    }
}

impl Context {
    /// The type with this structure. Identified structures come from [`Context::new_struct`] instead.
    pub fn compound_type(&self, compound: Compound) -> Type {
        Type(COMPOUND << TAG_SHIFT | self.types.intern(TypeEntry::new(compound)))
    }

    pub fn array_type(&self, element: Type, length: u64) -> Type {
        self.compound_type(Compound::Array { element, length })
    }

    pub fn vector_type(&self, element: Type, length: u32) -> Type {
        self.compound_type(Compound::Vector { element, length, scalable: false })
    }

    pub fn literal_struct(&self, fields: &[Type], packed: bool) -> Type {
        self.compound_type(Compound::Struct(StructType { fields: fields.into(), packed, ..Default::default() }))
    }

    pub fn function_type(&self, result: Type, params: &[Type], variadic: bool) -> Type {
        self.compound_type(Compound::Function(FunctionType { result, params: params.into(), variadic }))
    }

    /// A new identified structure, opaque until [`Context::struct_mut`] gives it a body.
    pub fn new_struct(&mut self, name: &[u8]) -> Type {
        let compound = Compound::Struct(StructType { name: Some(name.into()), opaque: true, ..Default::default() });
        Type(COMPOUND << TAG_SHIFT | self.types.push(TypeEntry::new(compound)))
    }

    /// The definition of a type made by [`Context::new_struct`].
    pub fn struct_mut(&mut self, ty: Type) -> &mut StructType {
        let entry = self.types.get_mut(ty.0 & PAYLOAD);
        entry.layout.take();
        entry.contents.take();
        match &mut entry.compound {
            Compound::Struct(definition) if definition.name.is_some() => definition,
            _ => panic!("only identified structures can be redefined"),
        }
    }

    #[inline]
    pub fn compound(&self, ty: Type) -> Option<&Compound> {
        ty.payload_if(COMPOUND).map(|index| &self.types.get(index).compound)
    }

    pub fn compound_count(&self) -> usize {
        self.types.len()
    }

    pub fn as_struct(&self, ty: Type) -> Option<&StructType> {
        match self.compound(ty)? {
            Compound::Struct(definition) => Some(definition),
            _ => None,
        }
    }

    pub fn as_function_type(&self, ty: Type) -> Option<&FunctionType> {
        match self.compound(ty)? {
            Compound::Function(signature) => Some(signature),
            _ => None,
        }
    }

    /// The element type and (least) length of a vector.
    #[inline]
    pub fn as_vector(&self, ty: Type) -> Option<(Type, u32)> {
        match *self.compound(ty)? {
            Compound::Vector { element, length, .. } => Some((element, length)),
            _ => None,
        }
    }

    pub fn is_aggregate(&self, ty: Type) -> bool {
        matches!(self.compound(ty), Some(Compound::Array { .. } | Compound::Struct(_)))
    }

    /// A vector's element type, or `ty` itself.
    #[inline]
    pub fn scalar_type(&self, ty: Type) -> Type {
        self.as_vector(ty).map_or(ty, |(element, _)| element)
    }

    /// `scalar`, or a vector of it if `shape` is a vector.
    pub fn with_scalar_type(&self, shape: Type, scalar: Type) -> Type {
        match self.compound(shape) {
            Some(&Compound::Vector { length, scalable, .. }) => {
                self.compound_type(Compound::Vector { element: scalar, length, scalable })
            }
            _ => scalar,
        }
    }

    /// How many members an array, vector or structure has.
    pub fn member_count(&self, ty: Type) -> Option<u64> {
        match self.compound(ty)? {
            Compound::Array { length, .. } => Some(*length),
            Compound::Vector { length, .. } => Some(u64::from(*length)),
            Compound::Struct(definition) => Some(definition.fields.len() as u64),
            _ => None,
        }
    }

    /// The type of member `index`. Only a structure's index is checked.
    pub fn member_type(&self, ty: Type, index: u64) -> Option<Type> {
        match self.compound(ty)? {
            Compound::Array { element, .. } | Compound::Vector { element, .. } => Some(*element),
            Compound::Struct(definition) => definition.fields.get(usize::try_from(index).ok()?).copied(),
            _ => None,
        }
    }
}
