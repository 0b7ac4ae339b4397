//! An optimizing compiler for LLVM IR.
//!
//! | To | Use |
//! |---|---|
//! | read text or bitcode | [`Input`] |
//! | build a module | [`ir::FunctionBuilder`], [`ir::DebugBuilder`], [`debug_types`], and then [`set_target`] |
//! | check it | [`verify`] |
//! | transform it | [`optimize`], [`run_passes`], or an [`ir::Editor`] for a pass of your own |
//! | write it | [`compile`], [`to_text`], [`to_bitcode`] |
//!
//! Bad input is an error value. What transforms or compiles a module needs one that verifies.
//!
//! ```
//! use limpid::{Input, Settings};
//!
//! let input = Input::from_bytes("answer.ll", b"define i32 @answer() { ret i32 42 }".to_vec());
//! let object = limpid::compile(input.load_for_target(None)?, &Settings::default())?;
//! assert!(object.starts_with(b"\x7fELF"));
//! # Ok::<(), anyhow::Error>(())
//! ```

mod allocator;
pub mod cargo;
mod cleanup;
pub mod commands;
mod diagnostic;
pub mod driver;
mod explain;
mod input;
mod native;
mod output;
mod passes;
mod pipeline;
mod process;
mod reports;
mod reproducer;
mod target;

pub use allocator::Allocator;
pub use diagnostic::SourceError;
pub use input::Input;
pub use limpid_bitcode::write as to_bitcode;
pub use limpid_codegen::Options as CodeOptions;
pub use limpid_debuginfo::types as debug_types;
pub use limpid_ir as ir;
pub use limpid_ir_text::print as to_text;
pub use limpid_opt::Level;
pub use limpid_verify::{VerifyError, verify_module as verify};
pub use pipeline::{Settings, compile, optimize, run_passes, set_target};
