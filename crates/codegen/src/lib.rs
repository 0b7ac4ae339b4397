//! Target-independent code generation.
