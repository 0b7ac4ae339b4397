//! Passes that look at more than one function.

pub(crate) mod arguments;
mod attributes;
pub(crate) mod bottom_up;
pub(crate) mod dead_globals;
pub(crate) mod library;
pub(crate) mod references;
pub(crate) mod variables;
