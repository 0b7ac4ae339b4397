//! What the optimizer knows of the processor that a function will run on.

use limpid_ir::{Context, Op, Type};

/// Whether a processor with these features does an operation on one vector register in an instruction or two,
/// given the types of its result and first operand. A shift by one count is asked about with a scalar operand.
pub type VectorSupport = fn(&Context, u32, Op, Type, Type) -> bool;

#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The width of the vector registers that are worth using, or zero.
    pub vector_bits: u32,
    pub vector_registers: u32,
    pub has_fma: bool,
    /// Whether any lanes of two 128-bit registers can be picked in a few instructions.
    pub has_byte_shuffles: bool,
    /// The target's own encoding, for `support`.
    pub features: u32,
    pub support: VectorSupport,
}

impl Machine {
    /// For a target that is not known.
    pub const SCALAR: Machine = Machine {
        vector_bits: 0,
        vector_registers: 0,
        has_fma: false,
        has_byte_shuffles: false,
        features: 0,
        support: |_, _, _, _, _| false,
    };

    /// See [`VectorSupport`].
    pub fn supports(&self, cx: &Context, op: Op, result: Type, operand: Type) -> bool {
        (self.support)(cx, self.features, op, result, operand)
    }
}
