//! Reader and writer of LLVM IR text.
