//! The instruction table, from which encoding, printing and the names in MIR all come.
//!
//! A row is a family of LLVM's opcodes, with LLVM's operand order. An instruction's size and variant pick the
//! member: the size is the width of the operation or access, and the variant a lane size, a second width or a
//! [`Data`] kind.

use limpid_mir::Opcode;

/// The variant of a load or store.
pub mod data {
    pub const INT: u8 = 0;
    pub const VECTOR: u8 = 1;
    /// Sign-extended to four bytes.
    pub const SIGNED_WORD: u8 = 2;
    /// Sign-extended to eight bytes.
    pub const SIGNED: u8 = 3;
}

/// How a symbol operand is relocated.
pub mod access {
    pub const PAGE: u8 = 0;
    pub const LOW: u8 = 1;
    pub const GOT_PAGE: u8 = 2;
    pub const GOT_LOW: u8 = 3;
    pub const THREAD_GOT_PAGE: u8 = 4;
    pub const THREAD_GOT_LOW: u8 = 5;
    pub const THREAD_HIGH: u8 = 6;
    pub const THREAD_LOW: u8 = 7;
    pub const DESCRIPTOR_PAGE: u8 = 8;
    pub const DESCRIPTOR_LOW: u8 = 9;

    pub const PREFIXES: [&str; 10] = [
        "",
        ":lo12:",
        ":got:",
        ":got_lo12:",
        ":gottprel:",
        ":gottprel_lo12:",
        ":tprel_hi12:",
        ":tprel_lo12_nc:",
        ":tlsdesc:",
        ":tlsdesc_lo12:",
    ];
}

/// The second operand's shift is `kind << 6 | amount`, and its extension `kind << 3 | amount`.
pub mod shift {
    pub const LSL: i64 = 0;
    pub const LSR: i64 = 1 << 6;
    pub const ASR: i64 = 2 << 6;
    pub const UXTX: i64 = 3 << 3;

    pub fn extension(bytes: u8, signed: bool) -> i64 {
        i64::from(bytes.ilog2() + 4 * u32::from(signed)) << 3
    }
}

/// An operand. A number is the position of its lowest bit.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Field {
    /// A general register of the instruction's size, or the zero register.
    G(u8),
    /// The same, or the stack pointer.
    Sp(u8),
    /// General registers of a fixed size, of the variant's size, and of the size that the extension after it reads.
    W(u8),
    X(u8),
    Gv(u8),
    Extended,
    /// The base of an address.
    Base,
    /// The base again, as the result of an access that updates it.
    WriteBack,
    /// A scalar floating-point register of the instruction's size, and of the variant's.
    F(u8),
    Fv(u8),
    /// A vector with lanes of the variant's size, and one without an arrangement.
    V(u8),
    Whole(u8),
    /// A vector register that is named by a fixed size in bytes.
    Exact(u8, u8),
    /// What a load or store moves.
    Data(u8),
    /// An unsigned number, with its width.
    Bits(u8, u8),
    /// A bit position within the instruction's size.
    Position(u8),
    /// For `tbz`.
    TestedBit,
    Cond(u8),
    Shift,
    Extend,
    /// Twelve bits or the low part of a symbol, and whether those are shifted up.
    Imm12,
    Shift12,
    Shift16,
    Logical,
    Float,
    /// Offsets in units of the size, in bytes, and in units for a pair.
    Scaled,
    Unscaled,
    PairOffset,
    /// Whether an index is signed, and whether it is scaled.
    IndexSigned,
    IndexScaled,
    /// A lane to write or to read alone, and one to read into another.
    Lane,
    SourceLane,
    ShiftLeft,
    ShiftRight,
    Page,
    /// A branch's distance in bytes, or a symbol, with its position and width.
    Target(u8, u8),
}

/// How size and variant go into the bits.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Sizing {
    Fixed,
    /// Four or eight bytes.
    Int,
    /// The same, stated twice.
    Bitfield,
    /// One to eight bytes, for atomic accesses.
    Access,
    /// A size and a kind of [`data`].
    Single,
    Pair,
    Float,
    /// To a floating-point type of the size, from one of the variant's.
    FloatToFloat,
    /// Between an integer of the variant's size and a floating-point type.
    Convert,
    /// Lanes of the variant's size: stated in the usual place, as a float's, or as part of an operand.
    Lanes,
    FloatLanes,
    Implied,
    /// Stands for several instructions.
    Macro,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq, Debug)]
    pub struct Traits: u8 {
        const LOADS = 1;
        const STORES = 1 << 1;
        /// Has an effect or an order that its operands do not show.
        const ORDERED = 1 << 2;
        /// The first operand is both read and written. LLVM lists it twice.
        const TIED = 1 << 3;
        /// Has no form for lanes of eight bytes.
        const NARROW_LANES = 1 << 4;
        const WRITES_FLAGS = 1 << 5;
        const READS_FLAGS = 1 << 6;
    }
}

#[derive(Debug)]
pub struct Description {
    /// LLVM's name, with a letter in braces for each part that size or variant decide.
    pub name: &'static str,
    /// Assembly, with an operand's number in braces. `{m}` is the suffix for the size of an access.
    pub text: &'static str,
    pub bits: u32,
    pub sizing: Sizing,
    pub fields: &'static [Field],
    pub traits: Traits,
}

macro_rules! table {
    ($($sizing:ident $operands:literal $fields:tt { $($constant:ident $name:literal $mnemonic:literal $bits:literal $($own:ident)*,)* })*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Index { $($($constant,)*)* }

        $($(pub const $constant: Opcode = Opcode(Opcode::FIRST_OF_TARGET + Index::$constant as u16);)*)*

        pub static TABLE: &[Description] = &[$($(Description {
            name: $name,
            text: concat!($mnemonic, "\t", $operands),
            bits: $bits,
            sizing: Sizing::$sizing,
            fields: &$fields,
            traits: Traits::empty()$(.union(Traits::$own))*,
        },)*)*];
    };
}

use Field::*;

table! {
    Int "{0}, {1}, {2}{3}" [Sp(0), Sp(5), Imm12, Shift12] { ADD_IMM "ADD{G}ri" "add" 0x1100_0000, SUB_IMM "SUB{G}ri" "sub" 0x5100_0000, }
    Int "{0}, {1}, {2}{3}" [G(0), Sp(5), Imm12, Shift12] {
        ADDS_IMM "ADDS{G}ri" "adds" 0x3100_0000 WRITES_FLAGS, SUBS_IMM "SUBS{G}ri" "subs" 0x7100_0000 WRITES_FLAGS,
    }
    Int "{0}, {1}, {2}{3}" [G(0), G(5), G(16), Shift] {
        ADD "ADD{G}rs" "add" 0x0b00_0000, ADDS "ADDS{G}rs" "adds" 0x2b00_0000 WRITES_FLAGS, SUB "SUB{G}rs" "sub" 0x4b00_0000,
        SUBS "SUBS{G}rs" "subs" 0x6b00_0000 WRITES_FLAGS, AND "AND{G}rs" "and" 0x0a00_0000, BIC "BIC{G}rs" "bic" 0x0a20_0000,
        ORR "ORR{G}rs" "orr" 0x2a00_0000, ORN "ORN{G}rs" "orn" 0x2a20_0000, EOR "EOR{G}rs" "eor" 0x4a00_0000,
        EON "EON{G}rs" "eon" 0x4a20_0000, ANDS "ANDS{G}rs" "ands" 0x6a00_0000 WRITES_FLAGS, BICS "BICS{G}rs" "bics" 0x6a20_0000 WRITES_FLAGS,
    }
    Int "{0}, {1}, {2}{3}" [Sp(0), Sp(5), Extended, Extend] { ADD_EXT "ADD{G}rx" "add" 0x0b20_0000, SUB_EXT "SUB{G}rx" "sub" 0x4b20_0000, }
    Int "{0}, {1}, {2}{3}" [G(0), Sp(5), Extended, Extend] { SUBS_EXT "SUBS{G}rx" "subs" 0x6b20_0000 WRITES_FLAGS, }
    Int "{0}, {1}, {2}" [Sp(0), G(5), Logical] {
        AND_IMM "AND{G}ri" "and" 0x1200_0000, ORR_IMM "ORR{G}ri" "orr" 0x3200_0000, EOR_IMM "EOR{G}ri" "eor" 0x5200_0000,
    }
    Int "{0}, {1}, {2}" [G(0), G(5), Logical] { ANDS_IMM "ANDS{G}ri" "ands" 0x7200_0000 WRITES_FLAGS, }
    Int "{0}, {1}{2}" [G(0), Bits(5, 16), Shift16] {
        MOVN "MOVN{G}i" "movn" 0x1280_0000, MOVZ "MOVZ{G}i" "movz" 0x5280_0000, MOVK "MOVK{G}i" "movk" 0x7280_0000 TIED,
    }
    Bitfield "{0}, {1}, {2}, {3}" [G(0), G(5), Position(16), Position(10)] {
        SBFM "SBFM{G}ri" "sbfm" 0x1300_0000, BFM "BFM{G}ri" "bfm" 0x3300_0000 TIED, UBFM "UBFM{G}ri" "ubfm" 0x5300_0000,
    }
    Bitfield "{0}, {1}, {2}, {3}" [G(0), G(5), G(16), Position(10)] { EXTR "EXTR{G}rri" "extr" 0x1380_0000, }
    Int "{0}, {1}, {2}" [G(0), G(5), G(16)] {
        UDIV "UDIV{G}r" "udiv" 0x1ac0_0800, SDIV "SDIV{G}r" "sdiv" 0x1ac0_0c00, LSLV "LSLV{G}r" "lsl" 0x1ac0_2000,
        LSRV "LSRV{G}r" "lsr" 0x1ac0_2400, ASRV "ASRV{G}r" "asr" 0x1ac0_2800, RORV "RORV{G}r" "ror" 0x1ac0_2c00,
        ADC "ADC{G}r" "adc" 0x1a00_0000 READS_FLAGS, SBC "SBC{G}r" "sbc" 0x5a00_0000 READS_FLAGS,
    }
    Fixed "{0}, {1}, {2}" [X(0), X(5), X(16)] { SMULH "SMULHrr" "smulh" 0x9b40_7c00, UMULH "UMULHrr" "umulh" 0x9bc0_7c00, }
    Int "{0}, {1}, {2}, {3}" [G(0), G(5), G(16), G(10)] { MADD "MADD{G}rrr" "madd" 0x1b00_0000, MSUB "MSUB{G}rrr" "msub" 0x1b00_8000, }
    Fixed "{0}, {1}, {2}, {3}" [X(0), W(5), W(16), X(10)] { SMADDL "SMADDLrrr" "smaddl" 0x9b20_0000, UMADDL "UMADDLrrr" "umaddl" 0x9ba0_0000, }
    Int "{0}, {1}" [G(0), G(5)] { RBIT "RBIT{G}r" "rbit" 0x5ac0_0000, REV16 "REV16{G}r" "rev16" 0x5ac0_0400, CLZ "CLZ{G}r" "clz" 0x5ac0_1000, }
    Fixed "{0}, {1}" [W(0), W(5)] { REV_WORD "REVWr" "rev" 0x5ac0_0800, }
    Fixed "{0}, {1}" [X(0), X(5)] { REV "REVXr" "rev" 0xdac0_0c00, }
    Int "{0}, {1}, {2}, {3}" [G(0), G(5), G(16), Cond(12)] {
        CSEL "CSEL{G}r" "csel" 0x1a80_0000 READS_FLAGS, CSINC "CSINC{G}r" "csinc" 0x1a80_0400 READS_FLAGS,
        CSINV "CSINV{G}r" "csinv" 0x5a80_0000 READS_FLAGS, CSNEG "CSNEG{G}r" "csneg" 0x5a80_0400 READS_FLAGS,
    }
    Int "{0}, {1}, {2}, {3}" [G(5), Bits(16, 5), Bits(0, 4), Cond(12)] {
        CCMP_IMM "CCMP{G}i" "ccmp" 0x7a40_0800 READS_FLAGS WRITES_FLAGS, CCMN_IMM "CCMN{G}i" "ccmn" 0x3a40_0800 READS_FLAGS WRITES_FLAGS,
    }
    Int "{0}, {1}, {2}, {3}" [G(5), G(16), Bits(0, 4), Cond(12)] { CCMP "CCMP{G}r" "ccmp" 0x7a40_0000 READS_FLAGS WRITES_FLAGS, }
    Fixed "{0}, {1}" [X(0), Page] { ADRP "ADRP" "adrp" 0x9000_0000, }

    Single "{0}, [{1}, {2}]" [Data(0), Base, Scaled] { LDR "LDR{M}ui" "ldr{m}" 0x3940_0000 LOADS, STR "STR{M}ui" "str{m}" 0x3900_0000 STORES, }
    Single "{0}, [{1}, {2}]" [Data(0), Base, Unscaled] { LDUR "LDUR{M}i" "ldur{m}" 0x3840_0000 LOADS, STUR "STUR{M}i" "stur{m}" 0x3800_0000 STORES, }
    Single "{1}, [{2}, {3}]!" [WriteBack, Data(0), Base, Unscaled] {
        LDR_PRE "LDR{M}pre" "ldr{m}" 0x3840_0c00 LOADS, STR_PRE "STR{M}pre" "str{m}" 0x3800_0c00 STORES,
    }
    Single "{1}, [{2}], {3}" [WriteBack, Data(0), Base, Unscaled] {
        LDR_POST "LDR{M}post" "ldr{m}" 0x3840_0400 LOADS, STR_POST "STR{M}post" "str{m}" 0x3800_0400 STORES,
    }
    Single "{0}, [{1}, {2}{3}{4}]" [Data(0), Base, X(16), IndexSigned, IndexScaled] {
        LDR_INDEXED "LDR{M}roX" "ldr{m}" 0x3860_6800 LOADS, STR_INDEXED "STR{M}roX" "str{m}" 0x3820_6800 STORES,
    }
    Single "{0}, [{1}, {2}{3}{4}]" [Data(0), Base, W(16), IndexSigned, IndexScaled] {
        LDR_EXTENDED "LDR{M}roW" "ldr{m}" 0x3860_4800 LOADS, STR_EXTENDED "STR{M}roW" "str{m}" 0x3820_4800 STORES,
    }
    Pair "{0}, {1}, [{2}, {3}]" [Data(0), Data(10), Base, PairOffset] { LDP "LDP{M}i" "ldp{m}" 0x2940_0000 LOADS, STP "STP{M}i" "stp" 0x2900_0000 STORES, }
    Pair "{1}, {2}, [{3}, {4}]!" [WriteBack, Data(0), Data(10), Base, PairOffset] {
        LDP_PRE "LDP{M}pre" "ldp{m}" 0x29c0_0000 LOADS, STP_PRE "STP{M}pre" "stp" 0x2980_0000 STORES,
    }
    Pair "{1}, {2}, [{3}], {4}" [WriteBack, Data(0), Data(10), Base, PairOffset] {
        LDP_POST "LDP{M}post" "ldp{m}" 0x28c0_0000 LOADS, STP_POST "STP{M}post" "stp" 0x2880_0000 STORES,
    }
    Fixed "{0}, [{1}]" [Bits(0, 5), Base] { PRFM "PRFM" "prfm" 0xf980_0000 ORDERED, }
    Access "{0}, [{1}]" [G(0), Base] {
        LDAR "LDAR{A}" "ldar{m}" 0x08df_fc00 ORDERED, STLR "STLR{A}" "stlr{m}" 0x089f_fc00 ORDERED, LDAXR "LDAXR{A}" "ldaxr{m}" 0x085f_fc00 ORDERED,
    }
    Access "{0}, {1}, [{2}]" [W(16), G(0), Base] { STLXR "STLXR{A}" "stlxr{m}" 0x0800_fc00 ORDERED, }
    Fixed "{0}, {1}, [{2}]" [X(0), X(10), Base] { LDAXP "LDAXPX" "ldaxp" 0xc87f_8000 ORDERED, }
    Fixed "{0}, {1}, {2}, [{3}]" [W(16), X(0), X(10), Base] { STLXP "STLXPX" "stlxp" 0xc820_8000 ORDERED, }
    Access "{0}, {1}, [{2}]" [G(16), G(0), Base] { CASAL "CASAL{A}" "casal{m}" 0x08e0_fc00 ORDERED TIED, }
    Access "{1}, {0}, [{2}]" [G(0), G(16), Base] {
        LDADDAL "LDADDAL{A}" "ldaddal{m}" 0x38e0_0000 ORDERED, LDCLRAL "LDCLRAL{A}" "ldclral{m}" 0x38e0_1000 ORDERED,
        LDEORAL "LDEORAL{A}" "ldeoral{m}" 0x38e0_2000 ORDERED, LDSETAL "LDSETAL{A}" "ldsetal{m}" 0x38e0_3000 ORDERED,
        LDSMAXAL "LDSMAXAL{A}" "ldsmaxal{m}" 0x38e0_4000 ORDERED, LDSMINAL "LDSMINAL{A}" "ldsminal{m}" 0x38e0_5000 ORDERED,
        LDUMAXAL "LDUMAXAL{A}" "ldumaxal{m}" 0x38e0_6000 ORDERED, LDUMINAL "LDUMINAL{A}" "lduminal{m}" 0x38e0_7000 ORDERED,
        SWPAL "SWPAL{A}" "swpal{m}" 0x38e0_8000 ORDERED,
    }

    Fixed "{0}" [Target(0, 26)] { B "B" "b" 0x1400_0000 ORDERED, BL "BL" "bl" 0x9400_0000 ORDERED, }
    Fixed "{1}" [Cond(0), Target(5, 19)] { B_COND "Bcc" "b.{0}" 0x5400_0000 ORDERED READS_FLAGS, }
    Int "{0}, {1}" [G(0), Target(5, 19)] { CBZ "CBZ{G}" "cbz" 0x3400_0000 ORDERED, CBNZ "CBNZ{G}" "cbnz" 0x3500_0000 ORDERED, }
    Implied "{0}, {1}, {2}" [G(0), TestedBit, Target(5, 14)] { TBZ "TBZ{G}" "tbz" 0x3600_0000 ORDERED, TBNZ "TBNZ{G}" "tbnz" 0x3700_0000 ORDERED, }
    Fixed "{0}" [X(5)] { BR "BR" "br" 0xd61f_0000 ORDERED, BLR "BLR" "blr" 0xd63f_0000 ORDERED, RET "RET" "ret" 0xd65f_0000 ORDERED, }
    Fixed "{0}" [Bits(5, 16)] { BRK "BRK" "brk" 0xd420_0000 ORDERED, }
    Fixed "{0}" [Bits(8, 4)] { DMB "DMB" "dmb" 0xd503_30bf ORDERED, }
    Fixed "{0}" [Bits(5, 7)] { HINT "HINT" "hint" 0xd503_201f ORDERED, }
    Fixed "{0}, tpidr_el0" [X(0)] { READ_THREAD_POINTER "MOVbaseTLS" "mrs" 0xd53b_d040, }
    Fixed "{0}, fpcr" [X(0)] { READ_FPCR "MRS_FPCR" "mrs" 0xd53b_4400 ORDERED, }
    Fixed "{0}, cntvct_el0" [X(0)] { READ_COUNTER "MRS_CNTVCT" "mrs" 0xd53b_e040 ORDERED, }

    Float "{0}, {1}, {2}" [F(0), F(5), F(16)] {
        FMUL "FMUL{F}rr" "fmul" 0x1e20_0800, FDIV "FDIV{F}rr" "fdiv" 0x1e20_1800, FADD "FADD{F}rr" "fadd" 0x1e20_2800,
        FSUB "FSUB{F}rr" "fsub" 0x1e20_3800, FMAX "FMAX{F}rr" "fmax" 0x1e20_4800, FMIN "FMIN{F}rr" "fmin" 0x1e20_5800,
        FMAXNM "FMAXNM{F}rr" "fmaxnm" 0x1e20_6800, FMINNM "FMINNM{F}rr" "fminnm" 0x1e20_7800,
    }
    Float "{0}, {1}" [F(0), F(5)] {
        FMOV "FMOV{F}r" "fmov" 0x1e20_4000, FABS "FABS{F}r" "fabs" 0x1e20_c000, FNEG "FNEG{F}r" "fneg" 0x1e21_4000,
        FSQRT "FSQRT{F}r" "fsqrt" 0x1e21_c000, FRINTN "FRINTN{F}r" "frintn" 0x1e24_4000, FRINTP "FRINTP{F}r" "frintp" 0x1e24_c000,
        FRINTM "FRINTM{F}r" "frintm" 0x1e25_4000, FRINTZ "FRINTZ{F}r" "frintz" 0x1e25_c000, FRINTA "FRINTA{F}r" "frinta" 0x1e26_4000,
        FRINTX "FRINTX{F}r" "frintx" 0x1e27_4000, FRINTI "FRINTI{F}r" "frinti" 0x1e27_c000,
    }
    Float "{0}, {1}, {2}, {3}" [F(0), F(5), F(16), F(10)] { FMADD "FMADD{F}rrr" "fmadd" 0x1f00_0000, FMSUB "FMSUB{F}rrr" "fmsub" 0x1f00_8000, }
    Float "{0}, {1}" [F(5), F(16)] { FCMP "FCMP{F}rr" "fcmp" 0x1e20_2000 WRITES_FLAGS, }
    Float "{0}, #0.0" [F(5)] { FCMP_ZERO "FCMP{F}ri" "fcmp" 0x1e20_2008 WRITES_FLAGS, }
    Float "{0}, {1}, {2}, {3}" [F(0), F(5), F(16), Cond(12)] { FCSEL "FCSEL{F}rrr" "fcsel" 0x1e20_0c00 READS_FLAGS, }
    Float "{0}, {1}" [F(0), Float] { FMOV_IMM "FMOV{F}i" "fmov" 0x1e20_1000, }
    FloatToFloat "{0}, {1}" [F(0), Fv(5)] { FCVT "FCVT{F}{f}r" "fcvt" 0x1e22_4000, }
    Convert "{0}, {1}" [F(0), Gv(5)] {
        SCVTF "SCVTFU{g}{F}ri" "scvtf" 0x1e22_0000, UCVTF "UCVTFU{g}{F}ri" "ucvtf" 0x1e23_0000, FMOV_IN "FMOV{g}{F}r" "fmov" 0x1e27_0000,
    }
    Convert "{0}, {1}" [Gv(0), F(5)] {
        FCVTZS "FCVTZSU{g}{F}r" "fcvtzs" 0x1e38_0000, FCVTZU "FCVTZUU{g}{F}r" "fcvtzu" 0x1e39_0000, FMOV_OUT "FMOV{F}{g}r" "fmov" 0x1e26_0000,
    }

    Lanes "{0}, {1}, {2}" [V(0), V(5), V(16)] {
        V_ADD "ADD{V}" "add" 0x4e20_8400, V_SUB "SUB{V}" "sub" 0x6e20_8400, V_MUL "MUL{V}" "mul" 0x4e20_9c00 NARROW_LANES,
        CMEQ "CMEQ{V}" "cmeq" 0x6e20_8c00, CMGT "CMGT{V}" "cmgt" 0x4e20_3400, CMGE "CMGE{V}" "cmge" 0x4e20_3c00,
        CMHI "CMHI{V}" "cmhi" 0x6e20_3400, CMHS "CMHS{V}" "cmhs" 0x6e20_3c00, SMAX "SMAX{V}" "smax" 0x4e20_6400 NARROW_LANES,
        SMIN "SMIN{V}" "smin" 0x4e20_6c00 NARROW_LANES, UMAX "UMAX{V}" "umax" 0x6e20_6400 NARROW_LANES,
        UMIN "UMIN{V}" "umin" 0x6e20_6c00 NARROW_LANES, SQADD "SQADD{V}" "sqadd" 0x4e20_0c00, UQADD "UQADD{V}" "uqadd" 0x6e20_0c00,
        SQSUB "SQSUB{V}" "sqsub" 0x4e20_2c00, UQSUB "UQSUB{V}" "uqsub" 0x6e20_2c00, USHL "USHL{V}" "ushl" 0x6e20_4400,
        SSHL "SSHL{V}" "sshl" 0x4e20_4400, ZIP1 "ZIP1{V}" "zip1" 0x4e00_3800, ZIP2 "ZIP2{V}" "zip2" 0x4e00_7800,
        UZP1 "UZP1{V}" "uzp1" 0x4e00_1800, UZP2 "UZP2{V}" "uzp2" 0x4e00_5800, TRN1 "TRN1{V}" "trn1" 0x4e00_2800, TRN2 "TRN2{V}" "trn2" 0x4e00_6800,
    }
    Lanes "{0}, {1}" [V(0), V(5)] { V_NEG "NEG{V}" "neg" 0x6e20_b800, V_ABS "ABS{V}" "abs" 0x4e20_b800, }
    Fixed "{0}.16b, {1}.16b, {2}.16b" [Whole(0), Whole(5), Whole(16)] {
        V_AND "ANDv16i8" "and" 0x4e20_1c00, V_BIC "BICv16i8" "bic" 0x4e60_1c00, V_ORR "ORRv16i8" "orr" 0x4ea0_1c00, V_EOR "EORv16i8" "eor" 0x6e20_1c00,
    }
    Fixed "{0}.16b, {1}.16b" [Whole(0), Whole(5)] { V_NOT "NOTv16i8" "mvn" 0x6e20_5800, CNT "CNTv16i8" "cnt" 0x4e20_5800, }
    Fixed "{0}.16b, {{1}.16b}, {2}.16b" [Whole(0), Whole(5), Whole(16)] { TBL "TBLv16i8One" "tbl" 0x4e00_0000, }
    Fixed "{0}.16b, {1}.16b, {2}.16b, {3}" [Whole(0), Whole(5), Whole(16), Bits(11, 4)] { EXT "EXTv16i8" "ext" 0x6e00_0000, }
    Fixed "{0}.2d, {1}" [Whole(0), Bits(5, 0)] { V_ZERO "MOVIv2d_ns" "movi" 0x6f00_e400, }
    FloatLanes "{0}, {1}, {2}" [V(0), V(5), V(16)] {
        V_FADD "FADD{W}" "fadd" 0x4e20_d400, V_FSUB "FSUB{W}" "fsub" 0x4ea0_d400, V_FMUL "FMUL{W}" "fmul" 0x6e20_dc00,
        V_FDIV "FDIV{W}" "fdiv" 0x6e20_fc00, FCMEQ "FCMEQ{W}" "fcmeq" 0x4e20_e400, FCMGE "FCMGE{W}" "fcmge" 0x6e20_e400,
        FCMGT "FCMGT{W}" "fcmgt" 0x6ea0_e400, FMLA "FMLA{W}" "fmla" 0x4e20_cc00 TIED, FMLS "FMLS{W}" "fmls" 0x4ea0_cc00 TIED,
        V_FMAXNM "FMAXNM{W}" "fmaxnm" 0x4e20_c400,
        V_FMINNM "FMINNM{W}" "fminnm" 0x4ea0_c400, V_FMAX "FMAX{W}" "fmax" 0x4e20_f400, V_FMIN "FMIN{W}" "fmin" 0x4ea0_f400,
    }
    FloatLanes "{0}, {1}" [V(0), V(5)] {
        V_FNEG "FNEG{W}" "fneg" 0x6ea0_f800, V_FABS "FABS{W}" "fabs" 0x4ea0_f800, V_FSQRT "FSQRT{W}" "fsqrt" 0x6ea1_f800,
        V_SCVTF "SCVTF{W}" "scvtf" 0x4e21_d800, V_UCVTF "UCVTF{W}" "ucvtf" 0x6e21_d800, V_FCVTZS "FCVTZS{W}" "fcvtzs" 0x4ea1_b800,
        V_FCVTZU "FCVTZU{W}" "fcvtzu" 0x6ea1_b800, V_FRINTN "FRINTN{W}" "frintn" 0x4e21_8800, V_FRINTP "FRINTP{W}" "frintp" 0x4ea1_8800,
        V_FRINTM "FRINTM{W}" "frintm" 0x4e21_9800, V_FRINTZ "FRINTZ{W}" "frintz" 0x4ea1_9800, V_FRINTA "FRINTA{W}" "frinta" 0x6e21_8800,
        V_FRINTX "FRINTX{W}" "frintx" 0x6e21_9800, V_FRINTI "FRINTI{W}" "frinti" 0x6ea1_9800,
    }
    // Selection counts on the order of these: sign, then half, then width.
    Fixed "{0}.8h, {1}.8b, {2}" [Whole(0), Whole(5), Bits(16, 3)] { USHLL_B "USHLLv8i8_shift" "ushll" 0x2f08_a400, SSHLL_B "SSHLLv8i8_shift" "sshll" 0x0f08_a400, }
    Fixed "{0}.8h, {1}.16b, {2}" [Whole(0), Whole(5), Bits(16, 3)] { USHLL2_B "USHLLv16i8_shift" "ushll2" 0x6f08_a400, SSHLL2_B "SSHLLv16i8_shift" "sshll2" 0x4f08_a400, }
    Fixed "{0}.4s, {1}.4h, {2}" [Whole(0), Whole(5), Bits(16, 4)] { USHLL_H "USHLLv4i16_shift" "ushll" 0x2f10_a400, SSHLL_H "SSHLLv4i16_shift" "sshll" 0x0f10_a400, }
    Fixed "{0}.4s, {1}.8h, {2}" [Whole(0), Whole(5), Bits(16, 4)] { USHLL2_H "USHLLv8i16_shift" "ushll2" 0x6f10_a400, SSHLL2_H "SSHLLv8i16_shift" "sshll2" 0x4f10_a400, }
    Fixed "{0}.2d, {1}.2s, {2}" [Whole(0), Whole(5), Bits(16, 5)] { USHLL_S "USHLLv2i32_shift" "ushll" 0x2f20_a400, SSHLL_S "SSHLLv2i32_shift" "sshll" 0x0f20_a400, }
    Fixed "{0}.2d, {1}.4s, {2}" [Whole(0), Whole(5), Bits(16, 5)] { USHLL2_S "USHLLv4i32_shift" "ushll2" 0x6f20_a400, SSHLL2_S "SSHLLv4i32_shift" "sshll2" 0x4f20_a400, }
    Fixed "{0}.2d, {1}.2s" [Whole(0), Whole(5)] { FCVTL "FCVTLv2i32" "fcvtl" 0x0e61_7800, }
    Fixed "{0}.2d, {1}.4s" [Whole(0), Whole(5)] { FCVTL2 "FCVTLv4i32" "fcvtl2" 0x4e61_7800, }
    Fixed "{0}.2s, {1}.2d" [Whole(0), Whole(5)] { FCVTN "FCVTNv2i32" "fcvtn" 0x0e61_6800, }
    Fixed "{0}.16b, {1}.16b, {2}.16b" [Whole(0), Whole(5), Whole(16)] { BSL "BSLv16i8" "bsl" 0x6e60_1c00 TIED, }

    // From here to the shifts, each row is also the intrinsic that has its mnemonic.
    Lanes "{0}, {1}, {2}" [V(0), V(5), V(16)] {
        SRSHL "SRSHL{V}" "srshl" 0x4e20_5400, URSHL "URSHL{V}" "urshl" 0x6e20_5400, SQSHL "SQSHL{V}" "sqshl" 0x4e20_4c00,
        UQSHL "UQSHL{V}" "uqshl" 0x6e20_4c00, SQRSHL "SQRSHL{V}" "sqrshl" 0x4e20_5c00, UQRSHL "UQRSHL{V}" "uqrshl" 0x6e20_5c00,
        SHSUB "SHSUB{V}" "shsub" 0x4e20_2400 NARROW_LANES, UHSUB "UHSUB{V}" "uhsub" 0x6e20_2400 NARROW_LANES,
    }
    Lanes "{0}, {1}" [V(0), V(5)] {
        SQABS "SQABS{V}" "sqabs" 0x4e20_7800, SQNEG "SQNEG{V}" "sqneg" 0x6e20_7800, CLS "CLS{V}" "cls" 0x4e20_4800 NARROW_LANES,
    }
    FloatLanes "{0}, {1}, {2}" [V(0), V(5), V(16)] {
        FABD "FABD{W}" "fabd" 0x6ea0_d400, FRECPS "FRECPS{W}" "frecps" 0x4e20_fc00, FRSQRTS "FRSQRTS{W}" "frsqrts" 0x4ea0_fc00,
        FMULX "FMULX{W}" "fmulx" 0x4e20_dc00, FACGE "FACGE{W}" "facge" 0x6e20_ec00, FACGT "FACGT{W}" "facgt" 0x6ea0_ec00,
    }
    FloatLanes "{0}, {1}" [V(0), V(5)] {
        FRECPE "FRECPE{V}" "frecpe" 0x4ea1_d800, FRSQRTE "FRSQRTE{V}" "frsqrte" 0x6ea1_d800, FCVTNS "FCVTNS{W}" "fcvtns" 0x4e21_a800,
        FCVTNU "FCVTNU{W}" "fcvtnu" 0x6e21_a800, FCVTAS "FCVTAS{W}" "fcvtas" 0x4e21_c800, FCVTAU "FCVTAU{W}" "fcvtau" 0x6e21_c800,
        FCVTMS "FCVTMS{W}" "fcvtms" 0x4e21_b800, FCVTMU "FCVTMU{W}" "fcvtmu" 0x6e21_b800, FCVTPS "FCVTPS{W}" "fcvtps" 0x4ea1_a800,
        FCVTPU "FCVTPU{W}" "fcvtpu" 0x6ea1_a800,
    }
    Fixed "{0}.16b, {1}.16b" [Whole(0), Whole(5)] {
        AESE "AESErr" "aese" 0x4e28_4800 TIED, AESD "AESDrr" "aesd" 0x4e28_5800 TIED, AESMC "AESMCrr" "aesmc" 0x4e28_6800,
        AESIMC "AESIMCrr" "aesimc" 0x4e28_7800,
    }
    Fixed "{0}.16b, {1}.16b, {2}.16b" [Whole(0), Whole(5), Whole(16)] { PMUL "PMULv16i8" "pmul" 0x6e20_9c00, }
    Fixed "{0}.8h, {1}.8b, {2}.8b" [Whole(0), Whole(5), Whole(16)] { PMULL "PMULLv8i8" "pmull" 0x0e20_e000, }
    Fixed "{0}.1q, {1}.1d, {2}.1d" [Whole(0), Whole(5), Whole(16)] { PMULL64 "PMULLv1i64" "pmull" 0x0ee0_e000, }
    Fixed "{0}, {1}, {2}.4s" [Exact(0, 16), Exact(5, 4), Whole(16)] {
        SHA1C "SHA1Crrr" "sha1c" 0x5e00_0000 TIED, SHA1P "SHA1Prrr" "sha1p" 0x5e00_1000 TIED, SHA1M "SHA1Mrrr" "sha1m" 0x5e00_2000 TIED,
    }
    Fixed "{0}, {1}, {2}.4s" [Exact(0, 16), Exact(5, 16), Whole(16)] {
        SHA256H "SHA256Hrrr" "sha256h" 0x5e00_4000 TIED, SHA256H2 "SHA256H2rrr" "sha256h2" 0x5e00_5000 TIED,
    }
    Fixed "{0}.4s, {1}.4s, {2}.4s" [Whole(0), Whole(5), Whole(16)] {
        SHA1SU0 "SHA1SU0rrr" "sha1su0" 0x5e00_3000 TIED, SHA256SU1 "SHA256SU1rrr" "sha256su1" 0x5e00_6000 TIED,
    }
    Fixed "{0}.4s, {1}.4s" [Whole(0), Whole(5)] {
        SHA1SU1 "SHA1SU1rr" "sha1su1" 0x5e28_1800 TIED, SHA256SU0 "SHA256SU0rr" "sha256su0" 0x5e28_2800 TIED,
    }
    Fixed "{0}, {1}, {2}" [W(0), W(5), W(16)] {
        CRC32B "CRC32Brr" "crc32b" 0x1ac0_4000, CRC32H "CRC32Hrr" "crc32h" 0x1ac0_4400, CRC32W "CRC32Wrr" "crc32w" 0x1ac0_4800,
        CRC32CB "CRC32CBrr" "crc32cb" 0x1ac0_5000, CRC32CH "CRC32CHrr" "crc32ch" 0x1ac0_5400, CRC32CW "CRC32CWrr" "crc32cw" 0x1ac0_5800,
    }
    Fixed "{0}, {1}, {2}" [W(0), W(5), X(16)] { CRC32X "CRC32Xrr" "crc32x" 0x9ac0_4c00, CRC32CX "CRC32CXrr" "crc32cx" 0x9ac0_5c00, }

    Implied "{0}, {1}, {2}" [V(0), V(5), ShiftLeft] { V_SHL "SHL{V}_shift" "shl" 0x4f00_5400, }
    Implied "{0}, {1}, {2}" [V(0), V(5), ShiftRight] { USHR "USHR{V}_shift" "ushr" 0x6f00_0400, SSHR "SSHR{V}_shift" "sshr" 0x4f00_0400, }
    Implied "{0}, {1}{2}" [V(0), Whole(5), Lane] { DUP "DUP{V}lane" "dup" 0x4e00_0400, }
    Implied "{0}, {1}{2}" [Fv(0), Whole(5), Lane] { DUP_SCALAR "DUPi{B}" "dup" 0x5e00_0400, }
    Implied "{0}, {1}{2}" [Gv(0), Whole(5), Lane] { UMOV "UMOVvi{B}" "umov" 0x0e00_3c00, }
    Implied "{0}{1}, {2}" [Whole(0), Lane, Gv(5)] { INS "INSvi{B}gpr" "ins" 0x4e00_1c00 TIED, }
    Implied "{0}{1}, {2}{3}" [Whole(0), Lane, Whole(5), SourceLane] { INS_LANE "INSvi{B}lane" "ins" 0x6e00_0400 TIED, }

    Macro "" [] {
        // The epilogue comes before it, and puts the return address back in its register.
        RETURN "RET_ReallyLR" "" 0 ORDERED,
        // `reg, symbol`: its address, directly or from the global offset table.
        MOV_ADDRESS "MOVaddr" "" 0, LOAD_GOT "LOADgot" "" 0,
        // `symbol`: leaves a thread-local variable's offset in x0.
        TLS_CALL "TLSDESC_CALLSEQ" "" 0 ORDERED WRITES_FLAGS,
        // `old, address, expected, new`, or with pairs and a temporary. The flags say whether it stored.
        CMP_SWAP "CMP_SWAP" "" 0 ORDERED WRITES_FLAGS, CMP_SWAP_PAIR "CMP_SWAP_128" "" 0 ORDERED WRITES_FLAGS,
        // `reg, reg, condition`: a move between vector registers that a branch skips unless the condition holds.
        V_CSEL "F128CSEL" "" 0 READS_FLAGS,
        // `reg`: moves the stack pointer down to there, touching every page on the way.
        PROBE_DOWN "PROBED_STACKALLOC_DYN" "" 0 ORDERED WRITES_FLAGS,
    }
}

/// `None` for the opcodes that all targets share.
#[inline]
pub fn describe(opcode: Opcode) -> Option<&'static Description> {
    TABLE.get(usize::from(opcode.0.wrapping_sub(Opcode::FIRST_OF_TARGET)))
}

/// The size of the register that a load or store moves.
pub fn data_size(size: u8, kind: u8) -> u8 {
    match kind {
        data::VECTOR => size,
        data::SIGNED => 8,
        _ => size.max(4),
    }
}

impl Description {
    pub fn has(&self, traits: Traits) -> bool {
        self.traits.intersects(traits)
    }

    /// Each size and variant that the family has.
    pub fn members(&self) -> Vec<(u8, u8)> {
        let cross = |sizes: &[u8], variants: &[u8]| {
            sizes.iter().flat_map(|&size| variants.iter().map(move |&variant| (size, variant))).collect::<Vec<_>>()
        };
        let signed = |members: &[(u8, u8)]| if self.has(Traits::LOADS) { members.to_vec() } else { Vec::new() };
        match self.sizing {
            Sizing::Fixed | Sizing::Macro => vec![(8, 0)],
            Sizing::Int | Sizing::Bitfield | Sizing::Float => cross(&[4, 8], &[0]),
            Sizing::Implied if self.fields.contains(&TestedBit) => cross(&[4, 8], &[0]),
            Sizing::Access => cross(&[1, 2, 4, 8], &[0]),
            Sizing::Single => {
                let extending = signed(&[
                    (1, data::SIGNED_WORD),
                    (2, data::SIGNED_WORD),
                    (1, data::SIGNED),
                    (2, data::SIGNED),
                    (4, data::SIGNED),
                ]);
                [cross(&[1, 2, 4, 8], &[data::INT]), cross(&[1, 2, 4, 8, 16], &[data::VECTOR]), extending].concat()
            }
            Sizing::Pair => {
                [cross(&[4, 8], &[data::INT]), cross(&[4, 8, 16], &[data::VECTOR]), signed(&[(4, data::SIGNED)])]
                    .concat()
            }
            Sizing::FloatToFloat => cross(&[2, 4, 8], &[2, 4, 8]).into_iter().filter(|(to, from)| to != from).collect(),
            Sizing::Convert => cross(&[4, 8], &[4, 8])
                .into_iter()
                .filter(|(float, int)| float == int || !self.name.starts_with("FMOV"))
                .collect(),
            Sizing::Lanes if self.has(Traits::NARROW_LANES) => cross(&[16], &[1, 2, 4]),
            Sizing::Lanes | Sizing::Implied => cross(&[16], &[1, 2, 4, 8]),
            Sizing::FloatLanes => cross(&[16], &[4, 8]),
        }
    }
}
