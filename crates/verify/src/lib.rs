//! The verifier of the intermediate representation.
