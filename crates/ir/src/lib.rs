//! The intermediate representation: all of LLVM 22's IR, in id-indexed tables.
//!
//! A [`Module`] is a shared [`Context`] (types, constants, attributes, metadata, globals) and the function
//! bodies. Interning works through `&Context`, so bodies can be edited on different threads. Ids that threads
//! intern differ from run to run: never order by a [`Type`], a constant [`Value`] or an [`Md`].
//!
//! Readers make a body with a [`FunctionBuilder`]. After that only an [`Editor`] can change it.

#[macro_use]
mod keywords;

mod attributes;
mod builder;
mod constant;
mod debug_builder;
mod editor;
mod expression_syntax;
mod function;
mod function_debug;
mod global;
mod inst;
mod intern;
mod intrinsic;
mod layout;
mod metadata;
mod metadata_schema;
mod module;
mod names;
pub mod phase;
mod signatures;
mod types;
mod typing;
mod upgrade;
mod value;

pub use attributes::*;
pub use builder::*;
pub use constant::*;
pub use cranelift_entity::EntityRef;
pub use debug_builder::DebugBuilder;
pub use editor::*;
pub use expression_syntax::*;
pub use function::*;
pub use function_debug::*;
pub use global::*;
pub use inst::*;
pub use intrinsic::*;
pub use layout::*;
pub use limpid_graph::{Block, Cfg};
pub use metadata::*;
pub use metadata_schema::*;
pub use module::*;
pub use phase::Phase;
pub use signatures::*;
pub use types::*;
pub use typing::*;
pub use value::*;

/// A name or string. IR allows any bytes in them.
pub type Bytes = Box<[u8]>;
