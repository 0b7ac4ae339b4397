//! Relocatable objects for x86-64 and AArch64. This crate knows nothing of the IR.
//!
//! The back end fills one [`Object`], which is then written as ELF ([`Object::write_elf`]) or as assembly that GNU as
//! turns into an equivalent object ([`Object::write_assembly`]). Inline and module assembly goes through one call of
//! the system's assembler ([`Assembler`]), and the result is merged in with [`Object::import`].

mod assembler;
mod assembly;
mod import;
mod model;
mod read;
mod source;
mod write;

pub use assembler::{Assembled, Assembler, AssemblyError, Snippet, SnippetCode};
pub use assembly::{is_operand_safe, write_symbol_name};
pub use model::{
    Binding, Definition, Error, Listing, Machine, Object, Relocation, Section, SectionId, Symbol, SymbolId, SymbolKind,
    Target, Visibility,
};
/// The constants of the ELF specification: `SHT_*`, `SHF_*`, `R_X86_64_*`, `R_AARCH64_*`.
pub use object::elf as abi;
