//! `llvm.set.rounding`, as a call of the C library, which sets every floating-point unit that there is.

use limpid_ir::{Op, Type, Value};

use crate::Legalizer;

impl Legalizer<'_, '_> {
    pub(crate) fn is_set_rounding(&self, callee: Value) -> bool {
        callee.as_global().is_some_and(|callee| *self.cx.global(callee).name == *b"llvm.set.rounding")
    }

    pub(crate) fn set_rounding(&mut self, mode: Value) -> Value {
        // Two bits for each of downward, upward, to nearest and toward zero, and where `fesetround` wants them.
        let is_x86 = self.cx.triple.starts_with("x86") || self.cx.triple.starts_with("amd64");
        let (table, position) = if is_x86 { (0b01_10_00_11, 10) } else { (0b10_01_00_11, 22) };
        let distance = self.binary_with(Op::Shl, mode, 1);
        let shifted = self.binary(Op::LShr, self.like(mode, table), distance);
        let bits = self.binary_with(Op::And, shifted, 3);
        let direction = self.binary_with(Op::Shl, bits, position);
        self.call("fesetround", Type::I32, &[direction])
    }
}
