//! The intermediate representation and its editor.
