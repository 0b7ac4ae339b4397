//! An optimizing compiler for LLVM IR.
//!
//! ```
//! use limpid::{Input, Settings};
//!
//! let input = Input::from_bytes("answer.ll", b"define i32 @answer() { ret i32 42 }".to_vec());
//! let object = limpid::compile(input.load_for_target(None)?, &Settings::default())?;
//! assert!(object.starts_with(b"\x7fELF"));
//! # Ok::<(), anyhow::Error>(())
//! ```

pub mod cargo;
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
mod target;

pub use diagnostic::SourceError;
pub use input::Input;
pub use limpid_codegen::Options as CodeOptions;
pub use limpid_debuginfo::types as debug_types;
pub use limpid_ir as ir;
pub use limpid_opt::Level;
pub use pipeline::{Settings, compile, optimize};
