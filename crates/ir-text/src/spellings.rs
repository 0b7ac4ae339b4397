//! The keywords for flags, calling conventions and attribute payloads, shared by the reader and the writer.

use limpid_ir::{Flags, SanitizerFlags};

/// Numbers and their spellings.
pub type Spellings = &'static [(u64, &'static str)];

pub fn spelling_of(table: Spellings, number: u64) -> Option<&'static str> {
    table.iter().find(|entry| entry.0 == number).map(|entry| entry.1)
}

pub fn number_of(table: Spellings, word: &[u8]) -> Option<u64> {
    table.iter().find(|entry| entry.1.as_bytes() == word).map(|entry| entry.0)
}

/// Splits `bits` into the table's masks, earlier entries first. Also returns the bits that no entry covers.
pub fn split_mask(table: Spellings, mut bits: u64) -> (Vec<&'static str>, u64) {
    let mut words = Vec::new();
    for &(mask, word) in table {
        if mask != 0 && bits & mask == mask {
            bits &= !mask;
            words.push(word);
        }
    }
    (words, bits)
}

/// The flags that directly follow an opcode, in the order written. Wider masks come first.
pub const OPERATION_FLAGS: [(Flags, &str); 16] = [
    (Flags::INBOUNDS.union(Flags::NUSW), "inbounds"),
    (Flags::NUSW, "nusw"),
    (Flags::NUW, "nuw"),
    (Flags::NSW, "nsw"),
    (Flags::EXACT, "exact"),
    (Flags::DISJOINT, "disjoint"),
    (Flags::NNEG, "nneg"),
    (Flags::SAMESIGN, "samesign"),
    (Flags::FAST_MATH, "fast"),
    (Flags::REASSOC, "reassoc"),
    (Flags::NNAN, "nnan"),
    (Flags::NINF, "ninf"),
    (Flags::NSZ, "nsz"),
    (Flags::ARCP, "arcp"),
    (Flags::CONTRACT, "contract"),
    (Flags::AFN, "afn"),
];

pub const TAIL_MARKERS: [(Flags, &str); 3] =
    [(Flags::MUSTTAIL, "musttail"), (Flags::TAIL, "tail"), (Flags::NOTAIL, "notail")];

pub const SANITIZER_FLAGS: [(SanitizerFlags, &str); 4] = [
    (SanitizerFlags::NO_ADDRESS, "no_sanitize_address"),
    (SanitizerFlags::NO_HWADDRESS, "no_sanitize_hwaddress"),
    (SanitizerFlags::MEMTAG, "sanitize_memtag"),
    (SanitizerFlags::ADDRESS_DYNINIT, "sanitize_address_dyninit"),
];

#[rustfmt::skip]
pub const CALLING_CONVENTIONS: Spellings = &[
    (0, "ccc"), (8, "fastcc"), (9, "coldcc"), (10, "ghccc"), (13, "anyregcc"), (14, "preserve_mostcc"),
    (15, "preserve_allcc"), (16, "swiftcc"), (17, "cxx_fast_tlscc"), (18, "tailcc"), (19, "cfguard_checkcc"),
    (20, "swifttailcc"), (21, "preserve_nonecc"), (64, "x86_stdcallcc"), (65, "x86_fastcallcc"), (66, "arm_apcscc"),
    (67, "arm_aapcscc"), (68, "arm_aapcs_vfpcc"), (69, "msp430_intrcc"), (70, "x86_thiscallcc"), (71, "ptx_kernel"),
    (72, "ptx_device"), (75, "spir_func"), (76, "spir_kernel"), (77, "intel_ocl_bicc"), (78, "x86_64_sysvcc"),
    (79, "win64cc"), (80, "x86_vectorcallcc"), (81, "hhvmcc"), (82, "hhvm_ccc"), (83, "x86_intrcc"),
    (84, "avr_intrcc"), (85, "avr_signalcc"), (87, "amdgpu_vs"), (88, "amdgpu_gs"), (89, "amdgpu_ps"),
    (90, "amdgpu_cs"), (91, "amdgpu_kernel"), (92, "x86_regcallcc"), (93, "amdgpu_hs"), (95, "amdgpu_ls"),
    (96, "amdgpu_es"), (97, "aarch64_vector_pcs"), (98, "aarch64_sve_vector_pcs"), (100, "amdgpu_gfx"),
    (102, "aarch64_sme_preservemost_from_x0"), (103, "aarch64_sme_preservemost_from_x2"), (104, "amdgpu_cs_chain"),
    (105, "amdgpu_cs_chain_preserve"), (106, "m68k_rtdcc"), (107, "graalcc"), (110, "riscv_vector_cc"),
    (111, "aarch64_sme_preservemost_from_x1"), (124, "amdgpu_gfx_whole_wave"), (125, "cheriot_compartmentcallcc"),
    (126, "cheriot_compartmentcalleecc"), (127, "cheriot_librarycallcc"),
];

/// `riscv_vls_cc(32 << n)` is number `start + n`.
pub const RISCV_FIXED_VECTOR_CONVENTIONS: std::ops::RangeInclusive<u16> = 112..=123;

pub const MEMORY_ACCESSES: Spellings = &[(0, "none"), (1, "read"), (2, "write"), (3, "readwrite")];

/// Where each location's two access bits are in a `memory` attribute.
pub const MEMORY_LOCATIONS: Spellings =
    &[(0, "argmem"), (2, "inaccessiblemem"), (4, "errnomem"), (8, "target_mem0"), (10, "target_mem1")];
pub const OTHER_MEMORY_SHIFT: u64 = 6;
/// Multiplied by an access, gives that access to every location.
pub const EVERY_LOCATION: u64 = 0b01_01_01_01_01_01;

pub const CAPTURE_COMPONENTS: Spellings =
    &[(3, "address"), (1, "address_is_null"), (12, "provenance"), (4, "read_provenance"), (0, "none")];

pub const ALLOCATION_KINDS: Spellings =
    &[(1, "alloc"), (2, "realloc"), (4, "free"), (8, "uninitialized"), (16, "zeroed"), (32, "aligned")];

#[rustfmt::skip]
pub const FLOAT_CLASSES: Spellings = &[
    (0x3ff, "all"), (0x3, "nan"), (0x1, "snan"), (0x2, "qnan"), (0x204, "inf"), (0x4, "ninf"), (0x200, "pinf"),
    (0x60, "zero"), (0x20, "nzero"), (0x40, "pzero"), (0x90, "sub"), (0x10, "nsub"), (0x80, "psub"),
    (0x108, "norm"), (0x8, "nnorm"), (0x100, "pnorm"),
];

pub const UNWIND_TABLES: Spellings = &[(1, "sync"), (ASYNCHRONOUS_TABLES, "async")];
pub const ASYNCHRONOUS_TABLES: u64 = 2;

/// Whether `byte` can stand in a name without quotes.
#[inline]
pub const fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'$' | b'.' | b'_')
}
