//! An optimizing compiler for LLVM IR.
