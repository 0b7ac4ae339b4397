//! How the IR's enumerations and flags are numbered in bitcode. The reader and the writer share these tables.

use limpid_ir::{Flags, Linkage, Op, Type};

pub const PRIMITIVE_TYPES: [(u32, Type); 12] = [
    (2, Type::VOID),
    (3, Type::FLOAT),
    (4, Type::DOUBLE),
    (5, Type::LABEL),
    (10, Type::HALF),
    (13, Type::X86_FP80),
    (14, Type::FP128),
    (15, Type::PPC_FP128),
    (16, Type::METADATA),
    (22, Type::TOKEN),
    (23, Type::BFLOAT),
    (24, Type::X86_AMX),
];

pub const LINKAGES: [(u64, Linkage); 11] = [
    (0, Linkage::External),
    (2, Linkage::Appending),
    (3, Linkage::Internal),
    (7, Linkage::ExternWeak),
    (8, Linkage::Common),
    (9, Linkage::Private),
    (12, Linkage::AvailableExternally),
    (16, Linkage::Weak),
    (17, Linkage::WeakOdr),
    (18, Linkage::LinkOnce),
    (19, Linkage::LinkOnceOdr),
];

/// By code: the operation on integers, and the one on floating-point numbers.
pub const BINARY_OPS: [(Op, Option<Op>); 13] = [
    (Op::Add, Some(Op::FAdd)),
    (Op::Sub, Some(Op::FSub)),
    (Op::Mul, Some(Op::FMul)),
    (Op::UDiv, None),
    (Op::SDiv, Some(Op::FDiv)),
    (Op::URem, None),
    (Op::SRem, Some(Op::FRem)),
    (Op::Shl, None),
    (Op::LShr, None),
    (Op::AShr, None),
    (Op::And, None),
    (Op::Or, None),
    (Op::Xor, None),
];

/// By code.
pub const CASTS: [Op; 14] = [
    Op::Trunc,
    Op::ZExt,
    Op::SExt,
    Op::FpToUi,
    Op::FpToSi,
    Op::UiToFp,
    Op::SiToFp,
    Op::FpTrunc,
    Op::FpExt,
    Op::PtrToInt,
    Op::IntToPtr,
    Op::BitCast,
    Op::AddrSpaceCast,
    Op::PtrToAddr,
];

pub const FIRST_INT_PREDICATE: u64 = 32;

/// Stands before an operand of a bundle that is metadata.
pub const BUNDLE_METADATA: u64 = 1 << 31;

/// The position in an attribute list of the function's own attributes. The result has 0 and parameters count from 1.
pub const FUNCTION_ATTRIBUTES: u64 = u32::MAX as u64;

/// The top byte of `memory` holds the version of its layout.
pub const MEMORY_VERSION_SHIFT: u32 = 56;
pub const MEMORY_VERSION: u64 = 1;

/// How each attribute of a group starts.
pub mod attribute_form {
    pub const FLAG: u64 = 0;
    pub const INT: u64 = 1;
    pub const KEY: u64 = 3;
    pub const KEY_AND_VALUE: u64 = 4;
    pub const TYPE: u64 = 6;
    pub const RANGE: u64 = 7;
    pub const RANGE_LIST: u64 = 8;
}

/// The word that holds a call's convention.
pub mod call_bits {
    use limpid_ir::Flags;

    pub const CONVENTION_MASK: u64 = 0x3ff;
    pub const TAIL_KINDS: [(u64, Flags); 3] =
        [(1 << 14 | 1, Flags::MUSTTAIL), (1, Flags::TAIL), (1 << 16, Flags::NOTAIL)];
    pub const EXPLICIT_TYPE: u64 = 1 << 15;
    pub const HAS_FAST_MATH: u64 = 1 << 17;
    pub const INVOKE_EXPLICIT_TYPE: u64 = 1 << 13;
}

/// The word that holds an `alloca`'s alignment, which is split around the flags.
pub mod alloca_bits {
    pub const LOW_ALIGN_WIDTH: u32 = 5;
    pub const INALLOCA: u64 = 1 << 5;
    pub const EXPLICIT_TYPE: u64 = 1 << 6;
    pub const SWIFTERROR: u64 = 1 << 7;
    pub const HIGH_ALIGN_SHIFT: u32 = 8;
}

/// What each bit of an operation's flags field means, lowest first.
pub fn flag_bits(op: Op) -> &'static [Flags] {
    const INBOUNDS: Flags = Flags::INBOUNDS.union(Flags::NUSW);
    match op {
        Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Trunc => &[Flags::NUW, Flags::NSW],
        Op::UDiv | Op::SDiv | Op::LShr | Op::AShr => &[Flags::EXACT],
        Op::Or => &[Flags::DISJOINT],
        Op::ZExt | Op::UiToFp => &[Flags::NNEG],
        Op::ICmp(_) => &[Flags::SAMESIGN],
        Op::Gep(_) => &[INBOUNDS, Flags::NUSW, Flags::NUW],
        Op::FNeg | Op::FCmp(_) | Op::FpTrunc | Op::FpExt | Op::Select | Op::Phi | Op::Call(..) => FAST_MATH_BITS,
        _ if op.is_float_binary() => FAST_MATH_BITS,
        _ => &[],
    }
}

/// The lowest is an old spelling of all the others together.
pub const FAST_MATH_BITS: &[Flags] =
    &[Flags::FAST_MATH, Flags::NNAN, Flags::NINF, Flags::NSZ, Flags::ARCP, Flags::CONTRACT, Flags::AFN, Flags::REASSOC];

#[inline]
pub fn decode_flags(meanings: &[Flags], bits: u64) -> Flags {
    let set = meanings.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 != 0);
    set.fold(Flags::empty(), |flags, (_, &flag)| flags | flag)
}

/// Signed numbers have their sign in the lowest bit. "Minus zero" is the least number.
#[inline]
pub fn decode_signed(word: u64) -> i64 {
    match word {
        1 => i64::MIN,
        _ if word & 1 == 0 => (word >> 1) as i64,
        _ => -((word >> 1) as i64),
    }
}

pub fn encode_flags(meanings: &[Flags], flags: Flags) -> u64 {
    let set = meanings.iter().enumerate().filter(|&(_, &flag)| flag != Flags::FAST_MATH && flags.contains(flag));
    set.map(|(bit, _)| 1 << bit).sum()
}

pub fn encode_signed(value: i64) -> u64 {
    value.unsigned_abs() << 1 | u64::from(value < 0)
}

/// The code of a binary operation or a cast.
pub fn operation_code(op: Op) -> u64 {
    let binary = BINARY_OPS.iter().position(|&(int, float)| int == op || float == Some(op));
    binary.or_else(|| CASTS.iter().position(|&cast| cast == op)).expect("a binary operation or a cast") as u64
}
