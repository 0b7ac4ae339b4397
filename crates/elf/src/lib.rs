//! Relocatable objects, written as ELF or as assembly.
