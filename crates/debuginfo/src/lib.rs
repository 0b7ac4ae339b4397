//! DWARF and unwind tables.
