//! Writes the few instructions that give a nested function its static chain and jump to it.

use limpid_ir::{Align, Flags, Type, Value};

use crate::Legalizer;

/// `movabs chain, %r10`, `movabs function, %r11` and `jmp *%r11`, without the two addresses.
const X86_64: [(u64, Type, u128); 3] = [(0, Type::I16, 0xba49), (10, Type::I16, 0xbb49), (20, Type::I32, 0x90e3_ff41)];
const X86_64_ADDRESSES: [u64; 2] = [2, 12];
/// `ldr x15, chain`, `ldr x17, function` and `br x17`.
const AARCH64: [(u64, Type, u128); 3] =
    [(0, Type::I32, 0x5800_008f), (4, Type::I32, 0x5800_00b1), (8, Type::I32, 0xd61f_0220)];
const AARCH64_ADDRESSES: [u64; 2] = [16, 24];

impl Legalizer<'_, '_> {
    /// `llvm.init.trampoline`.
    pub(crate) fn write_trampoline(&mut self, memory: Value, function: Value, chain: Value) -> Value {
        let is_x86 = self.cx.triple.starts_with("x86") || self.cx.triple.starts_with("amd64");
        let (code, [chain_at, function_at]) =
            if is_x86 { (X86_64, X86_64_ADDRESSES) } else { (AARCH64, AARCH64_ADDRESSES) };
        for (offset, ty, bits) in code {
            self.store_at(self.cx.int(ty, bits), memory, offset, Align::ONE, Flags::empty());
        }
        self.store_at(chain, memory, chain_at, Align::ONE, Flags::empty());
        let last = self.store_at(function, memory, function_at, Align::ONE, Flags::empty());
        if is_x86 {
            return last;
        }
        let end = self.offset(memory, chain_at);
        self.call("__clear_cache", Type::VOID, &[memory, end])
    }
}
