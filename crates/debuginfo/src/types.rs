//! Describes a front end's derived types, and makes the metadata of each exactly once.
//!
//! A record is declared before it is defined, so types can refer to each other in any order. The description is a
//! graph with real cycles, and so is the metadata: time and size are linear in the number of types and components.
//! Allocatable and pointer arrays are laid out as the C descriptors of Fortran 2018, in flang's order of fields.
//!
//! ```
//! use limpid_debuginfo::types::{Component, TypeBuilder};
//!
//! let mut builder = TypeBuilder::default();
//! let node = builder.declare("node", 3);
//! let (value, next) = (builder.integer(4), builder.pointer(node));
//! builder.define(node, [Component::new("value", value), Component::new("next", next)]);
//!
//! let mut context = limpid_ir::Context::default();
//! let types = builder.finish(&mut context, None, None)?;
//! assert_eq!((types.size(node), types.offsets(node)), (16, &[0, 8][..]));
//! assert!(context.node(types.metadata(node)).is_some());
//! # Ok::<(), limpid_debuginfo::types::Error>(())
//! ```

mod layout;
mod nodes;

use gimli::constants::{DW_ATE_boolean, DW_ATE_complex_float, DW_ATE_float, DW_ATE_signed, DwAte};
pub use layout::Error;
use limpid_ir::{Context, Md};
use rustc_hash::FxHashMap;

/// A type of one [`TypeBuilder`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct TypeId(u32);

impl TypeId {
    fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Component {
    name: String,
    ty: TypeId,
    offset: Option<u64>,
    align: Option<u64>,
}

impl Component {
    /// A component that follows the one before it, at its type's alignment.
    pub fn new(name: impl Into<String>, ty: TypeId) -> Component {
        Component { name: name.into(), ty, offset: None, align: None }
    }

    /// Puts it this many bytes into its record.
    pub fn at(self, offset: u64) -> Component {
        Component { offset: Some(offset), ..self }
    }

    /// Aligns it to this many bytes, a power of two, instead of as its type is.
    pub fn aligned(self, bytes: u64) -> Component {
        Component { align: Some(bytes), ..self }
    }
}

/// One dimension of an array of fixed shape.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Dimension {
    pub lower_bound: i64,
    pub extent: u64,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
enum Shape {
    Basic {
        name: String,
        bytes: u64,
        encoding: DwAte,
    },
    /// Without a length, it has a descriptor.
    Character {
        length: Option<u64>,
    },
    Pointer(TypeId),
    Array {
        element: TypeId,
        dimensions: Vec<Dimension>,
    },
    Described {
        element: TypeId,
        rank: u8,
        is_pointer: bool,
    },
    /// A tuple has no name. The components are missing until they are defined.
    Record {
        name: String,
        line: u32,
        components: Option<Vec<Component>>,
    },
}

/// Asking twice for the same type gives the same id. Only records have an identity of their own.
#[derive(Default)]
pub struct TypeBuilder {
    shapes: Vec<Shape>,
    known: FxHashMap<Shape, TypeId>,
    /// The first misuse, which [`TypeBuilder::finish`] reports.
    error: Option<Error>,
}

impl TypeBuilder {
    fn intern(&mut self, shape: Shape) -> TypeId {
        *self.known.entry(shape).or_insert_with_key(|shape| {
            self.shapes.push(shape.clone());
            TypeId(self.shapes.len() as u32 - 1)
        })
    }

    fn basic(&mut self, family: &str, kind: u8, bytes: u64, encoding: DwAte) -> TypeId {
        self.intern(Shape::Basic { name: format!("{family}(kind={kind})"), bytes, encoding })
    }

    pub fn integer(&mut self, bytes: u8) -> TypeId {
        self.basic("integer", bytes, bytes.into(), DW_ATE_signed)
    }

    pub fn logical(&mut self, bytes: u8) -> TypeId {
        self.basic("logical", bytes, bytes.into(), DW_ATE_boolean)
    }

    pub fn real(&mut self, bytes: u8) -> TypeId {
        self.basic("real", bytes, bytes.into(), DW_ATE_float)
    }

    /// Two reals of `bytes` each.
    pub fn complex(&mut self, bytes: u8) -> TypeId {
        self.basic("complex", bytes, 2 * u64::from(bytes), DW_ATE_complex_float)
    }

    pub fn character(&mut self, length: u64) -> TypeId {
        self.intern(Shape::Character { length: Some(length) })
    }

    /// `character(:), allocatable`, whose descriptor holds the length.
    pub fn deferred_character(&mut self) -> TypeId {
        self.intern(Shape::Character { length: None })
    }

    /// A plain address, as a scalar pointer or a scalar allocatable is to a debugger.
    pub fn pointer(&mut self, target: TypeId) -> TypeId {
        self.intern(Shape::Pointer(target))
    }

    /// An array of fixed shape, whose first index varies fastest.
    pub fn array(&mut self, element: TypeId, dimensions: &[Dimension]) -> TypeId {
        self.intern(Shape::Array { element, dimensions: dimensions.to_vec() })
    }

    /// An allocatable array, whose descriptor holds the bounds.
    pub fn allocatable(&mut self, element: TypeId, rank: u8) -> TypeId {
        self.described(element, rank, false)
    }

    /// A pointer array, whose descriptor holds the bounds and strides.
    pub fn array_pointer(&mut self, element: TypeId, rank: u8) -> TypeId {
        self.described(element, rank, true)
    }

    fn described(&mut self, element: TypeId, rank: u8, is_pointer: bool) -> TypeId {
        if rank == 0 { self.pointer(element) } else { self.intern(Shape::Described { element, rank, is_pointer }) }
    }

    /// A record without a name, whose components are called `_0`, `_1` and so on.
    pub fn tuple(&mut self, members: &[TypeId]) -> TypeId {
        let components = members.iter().enumerate().map(|(index, &ty)| Component::new(format!("_{index}"), ty));
        self.intern(Shape::Record { name: String::new(), line: 0, components: Some(components.collect()) })
    }

    /// A new derived type, which other types may use at once. [`TypeBuilder::define`] gives it its components.
    pub fn declare(&mut self, name: impl Into<String>, line: u32) -> TypeId {
        self.shapes.push(Shape::Record { name: name.into(), line, components: None });
        TypeId(self.shapes.len() as u32 - 1)
    }

    pub fn define(&mut self, record: TypeId, components: impl IntoIterator<Item = Component>) {
        match &mut self.shapes[record.index()] {
            Shape::Record { components: unset @ None, .. } => *unset = Some(components.into_iter().collect()),
            other => drop(self.error.get_or_insert(Error::Redefined(other.name().to_owned()))),
        }
    }

    /// Lays the types out and adds their metadata to `cx`. Records are declared in `file`, a `DIFile`, and `scope`.
    pub fn finish(self, cx: &mut Context, file: Option<Md>, scope: Option<Md>) -> Result<Types, Error> {
        self.error.map_or(Ok(()), Err)?;
        let layouts = layout::of_all(&self.shapes)?;
        Ok(Types { metadata: nodes::build(cx, &self.shapes, &layouts, file, scope), layouts })
    }
}

impl Shape {
    fn name(&self) -> &str {
        match self {
            Shape::Basic { name, .. } | Shape::Record { name, .. } if !name.is_empty() => name,
            _ => "(unnamed)",
        }
    }
}

/// The finished types.
pub struct Types {
    metadata: Vec<Md>,
    layouts: Vec<layout::Layout>,
}

impl Types {
    /// The node for a variable's `type` field.
    pub fn metadata(&self, ty: TypeId) -> Md {
        self.metadata[ty.index()]
    }

    /// In bytes, like the two below.
    pub fn size(&self, ty: TypeId) -> u64 {
        self.layouts[ty.index()].size
    }

    pub fn align(&self, ty: TypeId) -> u64 {
        self.layouts[ty.index()].align
    }

    /// Where each component of a record is.
    pub fn offsets(&self, record: TypeId) -> &[u64] {
        &self.layouts[record.index()].offsets
    }
}
