//! DWARF and unwind tables, as bytes and relocations in a [`limpid_elf::Object`].
//!
//! [`FunctionLines`] and then [`FunctionDebug`] do the work that concerns one function alone, on any thread.
//! [`write_debug_info`] then
//! joins the functions with the module's types and variables. Unwind tables are split the same way, between
//! [`UnwindProgram::new`] and [`write_unwind_table`].

mod buffer;
mod expression;
mod function;
mod input;
mod lines;
mod locations;
mod node;
mod scopes;
mod survey;
pub mod types;
mod unit;
mod unwind;

pub use buffer::Encode;
pub use function::{FunctionDebug, FunctionLines};
pub use input::*;
pub use survey::{Sighting, SurveyedVariable, Surveyor};
pub use unit::write_debug_info;
pub use unwind::{Cfi, UnwindEntry, UnwindProgram, UnwindTable, frame_address_on_entry, write_unwind_table};
