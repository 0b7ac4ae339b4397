//! The machine IR shared by all targets.
