//! The instruction table, from which encoding and printing both come.
//!
//! Operands are in Intel's order. Implicit ones follow an [`limpid_mir::Operand::None`].

use limpid_mir::Opcode;

/// Which operands an instruction has, and where each goes. `r/m` is a register or memory.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Form {
    /// `r/m, reg`, `reg, r/m` or `r/m, imm`, for the eight classic operations and for `mov` and `test`.
    Arithmetic,
    Move,
    Test,
    /// `r/m`, with the extension in the register field.
    Single,
    /// `r/m, imm` or `r/m, cl`
    Shift,
    /// `reg, r/m`
    Load,
    /// `r/m, reg`
    Store,
    /// `reg, r/m`, where the variant is the size of the source.
    Extend,
    /// `reg, r/m, imm`
    Multiply,
    /// `reg`, added to the opcode.
    Register,
    /// `symbol` or `r/m`, for calls and jumps.
    Transfer,
    /// `reg, r/m`, or with VEX `reg, reg, r/m`.
    Binary,
    /// `reg, r/m, reg`
    Controlled,
    /// `r/m, imm`, or with VEX `reg, r/m` and perhaps `imm`. The extension is in the register field.
    Extended,
    /// `reg, reg, r/m, reg`, with the last in an immediate byte.
    Blend,
    /// `m, reg, reg`, with the mask in the middle.
    MaskedStore,
    /// No explicit operands. The name is the whole text.
    Fixed(&'static [u8]),
    /// Stands for several instructions.
    Macro,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq, Debug)]
    pub struct Traits: u16 {
        const WRITES_FLAGS = 1;
        const READS_FLAGS = 1 << 1;
        /// The zero and sign flags describe the result.
        const TESTS_RESULT = 1 << 2 | 1;
        /// The size picks the operand-size prefix and the name's suffix.
        const SIZED = 1 << 3;
        /// The opcode before it does the same to bytes.
        const HAS_BYTE_FORM = 1 << 4 | 1 << 3;
        /// The variant is a condition code, added to the opcode and the name.
        const CONDITIONAL = 1 << 5 | 1 << 1;
        /// A byte of immediate follows.
        const IMM8 = 1 << 6;
        /// Takes a VEX prefix if the function has AVX.
        const SSE = 1 << 7;
        const VEX = 1 << 8;
        /// A size of eight sets the W bit.
        const WIDENS = 1 << 9;
        const ALWAYS_WIDE = 1 << 10;
        /// The `r/m` operand has 128 bits even when the others have 256.
        const NARROW = 1 << 11;
        const COMMUTES = 1 << 12;
        /// Has no VEX form, so its destination is always tied.
        const LEGACY = 1 << 13;
        /// The result has 128 bits even when the source has 256.
        const NARROW_RESULT = 1 << 14;
        /// The W bit is set in the VEX form alone.
        const VEX_WIDE = 1 << 15;
    }
}

#[derive(Debug)]
pub struct Description {
    pub name: &'static str,
    pub form: Form,
    /// The mandatory prefix, the escape bytes and the opcode, as the manuals write them.
    pub code: u32,
    pub extension: u8,
    pub traits: Traits,
}

impl Description {
    #[inline]
    pub fn has(&self, traits: Traits) -> bool {
        self.traits.contains(traits)
    }
}

macro_rules! table {
    ($([$form:expr $(, $shared:ident)*] { $($constant:ident $name:literal $code:literal $(/ $extension:literal)? $($own:ident)*,)* })*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Index { $($($constant,)*)* }

        $($(#[allow(dead_code, reason = "selection reaches some rows by counting from another")] pub const $constant: Opcode = Opcode(Opcode::FIRST_OF_TARGET + Index::$constant as u16);)*)*

        pub static TABLE: &[&[Description]] = &[$({
            const FORM: Form = $form;
            const SHARED: Traits = Traits::empty()$(.union(Traits::$shared))*;
            &[$(Description { name: $name, form: FORM, code: $code, extension: 0 $(+ $extension)?, traits: SHARED$(.union(Traits::$own))* },)*]
        },)*];
    };
}

use Form::*;

table! {
    [Arithmetic, HAS_BYTE_FORM, WRITES_FLAGS] {
        ADD "add" 0x01 / 0 TESTS_RESULT COMMUTES, OR "or" 0x09 / 1 TESTS_RESULT COMMUTES, ADC "adc" 0x11 / 2 READS_FLAGS,
        SBB "sbb" 0x19 / 3 READS_FLAGS, AND "and" 0x21 / 4 TESTS_RESULT COMMUTES, SUB "sub" 0x29 / 5 TESTS_RESULT,
        XOR "xor" 0x31 / 6 TESTS_RESULT COMMUTES, CMP "cmp" 0x39 / 7,
    }
    [Move, HAS_BYTE_FORM] { MOV "mov" 0x89, }
    [Test, HAS_BYTE_FORM] { TEST "test" 0x85 WRITES_FLAGS, }
    [Single, HAS_BYTE_FORM] {
        NOT "not" 0xf7 / 2, NEG "neg" 0xf7 / 3 TESTS_RESULT, MUL "mul" 0xf7 / 4 WRITES_FLAGS,
        IMUL_WIDE "imul" 0xf7 / 5 WRITES_FLAGS, DIV "div" 0xf7 / 6 WRITES_FLAGS, IDIV "idiv" 0xf7 / 7 WRITES_FLAGS,
        INC "inc" 0xff / 0 TESTS_RESULT, DEC "dec" 0xff / 1 TESTS_RESULT,
    }
    [Single] {
        SETCC "set" 0x0f90 CONDITIONAL, CMPXCHG16B "cmpxchg16b" 0x0fc7 / 1 ALWAYS_WIDE WRITES_FLAGS,
        PREFETCHNTA "prefetchnta" 0x0f18 / 0, PREFETCHT0 "prefetcht0" 0x0f18 / 1, PREFETCHT1 "prefetcht1" 0x0f18 / 2,
        PREFETCHT2 "prefetcht2" 0x0f18 / 3, PREFETCHW "prefetchw" 0x0f0d / 1, CLFLUSH "clflush" 0x0fae / 7,
        LDMXCSR "ldmxcsr" 0x0fae / 2, STMXCSR "stmxcsr" 0x0fae / 3,
        FLDS "flds" 0xd9 / 0, FLDL "fldl" 0xdd / 0, FLDT "fldt" 0xdb / 5, FSTPS "fstps" 0xd9 / 3,
        FSTPL "fstpl" 0xdd / 3, FSTPT "fstpt" 0xdb / 7, FILD "fildll" 0xdf / 5, FISTP "fistpll" 0xdf / 7,
        FISTTP "fisttpll" 0xdd / 1, FNSTCW "fnstcw" 0xd9 / 7, FLDCW "fldcw" 0xd9 / 5,
    }
    [Shift, HAS_BYTE_FORM, WRITES_FLAGS] { ROL "rol" 0xd3 / 0, ROR "ror" 0xd3 / 1, SHL "shl" 0xd3 / 4, SHR "shr" 0xd3 / 5, SAR "sar" 0xd3 / 7, }
    [Load, SIZED] {
        LEA "lea" 0x8d, CMOV "cmov" 0x0f40 CONDITIONAL, IMUL "imul" 0x0faf WRITES_FLAGS COMMUTES, BSF "bsf" 0x0fbc WRITES_FLAGS,
        BSR "bsr" 0x0fbd WRITES_FLAGS, TZCNT "tzcnt" 0xf30fbc WRITES_FLAGS, LZCNT "lzcnt" 0xf30fbd WRITES_FLAGS,
        POPCNT "popcnt" 0xf30fb8 WRITES_FLAGS,
    }
    [Store, SIZED] {
        XCHG "xchg" 0x87 HAS_BYTE_FORM, XADD "xadd" 0x0fc1 HAS_BYTE_FORM WRITES_FLAGS,
        CMPXCHG "cmpxchg" 0x0fb1 HAS_BYTE_FORM WRITES_FLAGS, BT "bt" 0x0fa3 WRITES_FLAGS,
        SHLD_IMM "shld" 0x0fa4 IMM8 WRITES_FLAGS, SHLD "shld" 0x0fa5 WRITES_FLAGS, SHRD "shrd" 0x0fad WRITES_FLAGS,
    }
    [Extend] { MOVZX "movz" 0x0fb7, MOVSX "movs" 0x0fbf, CRC32 "crc32" 0xf20f38f1, }
    [Multiply, SIZED] { IMUL_IMM "imul" 0x69 WRITES_FLAGS, }
    [Register] { PUSH "pushq" 0x50, POP "popq" 0x58, BSWAP "bswap" 0x0fc8 SIZED, }
    [Transfer] { CALL "call" 0xe8 / 2 WRITES_FLAGS, JMP "jmp" 0xe9 / 4, }

    [Binary, VEX, WIDENS] { ANDN "andn" 0x0f38f2 TESTS_RESULT, PDEP "pdep" 0xf20f38f5, PEXT "pext" 0xf30f38f5, }
    [Controlled, VEX, WIDENS] {
        SHLX "shlx" 0x660f38f7, SHRX "shrx" 0xf20f38f7, SARX "sarx" 0xf30f38f7, BZHI "bzhi" 0x0f38f5 WRITES_FLAGS,
        BEXTR "bextr" 0x0f38f7 WRITES_FLAGS,
    }
    [Extended, VEX, WIDENS] { BLSR "blsr" 0x0f38f3 / 1 TESTS_RESULT, }
    [Load, VEX, WIDENS] { RORX "rorx" 0xf20f3af0 IMM8, }

    [Load, SSE] {
        MOVAPS "movaps" 0x0f28, MOVUPS "movups" 0x0f10, MOVSS "movss" 0xf30f10, MOVSD "movsd" 0xf20f10,
        MOVD_IN "movd" 0x660f6e WIDENS, UCOMISS "ucomiss" 0x0f2e WRITES_FLAGS, UCOMISD "ucomisd" 0x660f2e WRITES_FLAGS,
        CVTTSS2SI "cvttss2si" 0xf30f2c WIDENS, CVTTSD2SI "cvttsd2si" 0xf20f2c WIDENS, CVTSS2SI "cvtss2si" 0xf30f2d WIDENS,
        CVTSD2SI "cvtsd2si" 0xf20f2d WIDENS, CVTDQ2PS "cvtdq2ps" 0x0f5b, CVTTPS2DQ "cvttps2dq" 0xf30f5b,
        CVTPS2DQ "cvtps2dq" 0x660f5b, SQRTPS "sqrtps" 0x0f51, SQRTPD "sqrtpd" 0x660f51, RSQRTPS "rsqrtps" 0x0f52,
        RCPPS "rcpps" 0x0f53, ROUNDPS "roundps" 0x660f3a08 IMM8, ROUNDPD "roundpd" 0x660f3a09 IMM8,
        PSHUFD "pshufd" 0x660f70 IMM8, PSHUFLW "pshuflw" 0xf20f70 IMM8, PSHUFHW "pshufhw" 0xf30f70 IMM8,
        PMOVMSKB "pmovmskb" 0x660fd7, MOVMSKPS "movmskps" 0x0f50, MOVMSKPD "movmskpd" 0x660f50,
        PEXTRW "pextrw" 0x660fc5 IMM8, PABSB "pabsb" 0x660f381c, PABSW "pabsw" 0x660f381d, PABSD "pabsd" 0x660f381e,
        PTEST "ptest" 0x660f3817 WRITES_FLAGS, PHMINPOSUW "phminposuw" 0x660f3841, AESIMC "aesimc" 0x660f38db,
        AESKEYGENASSIST "aeskeygenassist" 0x660f3adf IMM8,
        CVTPD2PS "cvtpd2ps" 0x660f5a NARROW_RESULT, CVTPD2DQ "cvtpd2dq" 0xf20fe6 NARROW_RESULT,
        CVTTPD2DQ "cvttpd2dq" 0x660fe6 NARROW_RESULT, MOVDDUP "movddup" 0xf20f12,
    }
    [Load, SSE, IMM8, WRITES_FLAGS] {
        PCMPESTRM "pcmpestrm" 0x660f3a60, PCMPESTRI "pcmpestri" 0x660f3a61, PCMPISTRM "pcmpistrm" 0x660f3a62,
        PCMPISTRI "pcmpistri" 0x660f3a63,
    }
    [Load, SSE, NARROW] {
        PMOVSXBW "pmovsxbw" 0x660f3820, PMOVSXBD "pmovsxbd" 0x660f3821, PMOVSXBQ "pmovsxbq" 0x660f3822,
        PMOVSXWD "pmovsxwd" 0x660f3823, PMOVSXWQ "pmovsxwq" 0x660f3824, PMOVSXDQ "pmovsxdq" 0x660f3825,
        PMOVZXBW "pmovzxbw" 0x660f3830, PMOVZXBD "pmovzxbd" 0x660f3831, PMOVZXBQ "pmovzxbq" 0x660f3832,
        PMOVZXWD "pmovzxwd" 0x660f3833, PMOVZXWQ "pmovzxwq" 0x660f3834, PMOVZXDQ "pmovzxdq" 0x660f3835,
        CVTDQ2PD "cvtdq2pd" 0xf30fe6, CVTPS2PD "cvtps2pd" 0x0f5a,
    }
    [Store, SSE] {
        MOVUPS_STORE "movups" 0x0f11, MOVSS_STORE "movss" 0xf30f11, MOVSD_STORE "movsd" 0xf20f11,
        MOVD_OUT "movd" 0x660f7e WIDENS, PEXTRB "pextrb" 0x660f3a14 IMM8, PEXTRD "pextrd" 0x660f3a16 IMM8 WIDENS,
    }
    [Binary, SSE] {
        ADDSS "addss" 0xf30f58 COMMUTES, ADDSD "addsd" 0xf20f58 COMMUTES, ADDPS "addps" 0x0f58 COMMUTES, ADDPD "addpd" 0x660f58 COMMUTES,
        MULSS "mulss" 0xf30f59 COMMUTES, MULSD "mulsd" 0xf20f59 COMMUTES, MULPS "mulps" 0x0f59 COMMUTES, MULPD "mulpd" 0x660f59 COMMUTES,
        SUBSS "subss" 0xf30f5c, SUBSD "subsd" 0xf20f5c, SUBPS "subps" 0x0f5c, SUBPD "subpd" 0x660f5c,
        DIVSS "divss" 0xf30f5e, DIVSD "divsd" 0xf20f5e, DIVPS "divps" 0x0f5e, DIVPD "divpd" 0x660f5e,
        MINSS "minss" 0xf30f5d, MINSD "minsd" 0xf20f5d, MINPS "minps" 0x0f5d, MINPD "minpd" 0x660f5d,
        MAXSS "maxss" 0xf30f5f, MAXSD "maxsd" 0xf20f5f, MAXPS "maxps" 0x0f5f, MAXPD "maxpd" 0x660f5f,
        CMPSS "cmpss" 0xf30fc2 IMM8, CMPSD "cmpsd" 0xf20fc2 IMM8, CMPPS "cmpps" 0x0fc2 IMM8, CMPPD "cmppd" 0x660fc2 IMM8,
        SQRTSS "sqrtss" 0xf30f51, SQRTSD "sqrtsd" 0xf20f51, RSQRTSS "rsqrtss" 0xf30f52, RCPSS "rcpss" 0xf30f53,
        ROUNDSS "roundss" 0x660f3a0a IMM8, ROUNDSD "roundsd" 0x660f3a0b IMM8,
        CVTSS2SD "cvtss2sd" 0xf30f5a, CVTSD2SS "cvtsd2ss" 0xf20f5a, CVTSI2SS "cvtsi2ss" 0xf30f2a WIDENS,
        CVTSI2SD "cvtsi2sd" 0xf20f2a WIDENS, ANDPS "andps" 0x0f54 COMMUTES, ORPS "orps" 0x0f56 COMMUTES, XORPS "xorps" 0x0f57 COMMUTES,
        SHUFPS "shufps" 0x0fc6 IMM8, SHUFPD "shufpd" 0x660fc6 IMM8, INSERTPS "insertps" 0x660f3a21 IMM8,
        HADDPS "haddps" 0xf20f7c, HADDPD "haddpd" 0x660f7c, HSUBPS "hsubps" 0xf20f7d, HSUBPD "hsubpd" 0x660f7d,
        ADDSUBPS "addsubps" 0xf20fd0, ADDSUBPD "addsubpd" 0x660fd0, DPPS "dpps" 0x660f3a40 IMM8,
        PADDB "paddb" 0x660ffc COMMUTES, PADDW "paddw" 0x660ffd COMMUTES, PADDD "paddd" 0x660ffe COMMUTES, PADDQ "paddq" 0x660fd4 COMMUTES,
        PSUBB "psubb" 0x660ff8, PSUBW "psubw" 0x660ff9, PSUBD "psubd" 0x660ffa, PSUBQ "psubq" 0x660ffb,
        PADDSB "paddsb" 0x660fec, PADDSW "paddsw" 0x660fed, PADDUSB "paddusb" 0x660fdc, PADDUSW "paddusw" 0x660fdd,
        PSUBSB "psubsb" 0x660fe8, PSUBSW "psubsw" 0x660fe9, PSUBUSB "psubusb" 0x660fd8, PSUBUSW "psubusw" 0x660fd9,
        PMULLW "pmullw" 0x660fd5 COMMUTES, PMULLD "pmulld" 0x660f3840 COMMUTES, PMULUDQ "pmuludq" 0x660ff4 COMMUTES,
        PMULHW "pmulhw" 0x660fe5, PMULHUW "pmulhuw" 0x660fe4, PMULHRSW "pmulhrsw" 0x660f380b, PMADDWD "pmaddwd" 0x660ff5,
        PMADDUBSW "pmaddubsw" 0x660f3804, PSADBW "psadbw" 0x660ff6, PAVGB "pavgb" 0x660fe0, PAVGW "pavgw" 0x660fe3,
        PAND "pand" 0x660fdb COMMUTES, PANDN "pandn" 0x660fdf, POR "por" 0x660feb COMMUTES, PXOR "pxor" 0x660fef COMMUTES,
        PCMPEQB "pcmpeqb" 0x660f74 COMMUTES, PCMPEQW "pcmpeqw" 0x660f75 COMMUTES, PCMPEQD "pcmpeqd" 0x660f76 COMMUTES,
        PCMPEQQ "pcmpeqq" 0x660f3829 COMMUTES, PCMPGTB "pcmpgtb" 0x660f64, PCMPGTW "pcmpgtw" 0x660f65, PCMPGTD "pcmpgtd" 0x660f66,
        PCMPGTQ "pcmpgtq" 0x660f3837, PMAXSB "pmaxsb" 0x660f383c, PMAXSW "pmaxsw" 0x660fee, PMAXSD "pmaxsd" 0x660f383d,
        PMINSB "pminsb" 0x660f3838, PMINSW "pminsw" 0x660fea, PMINSD "pminsd" 0x660f3839, PMAXUB "pmaxub" 0x660fde,
        PMAXUW "pmaxuw" 0x660f383e, PMAXUD "pmaxud" 0x660f383f, PMINUB "pminub" 0x660fda, PMINUW "pminuw" 0x660f383a,
        PMINUD "pminud" 0x660f383b, PUNPCKLBW "punpcklbw" 0x660f60, PUNPCKLWD "punpcklwd" 0x660f61,
        PUNPCKLDQ "punpckldq" 0x660f62, PUNPCKLQDQ "punpcklqdq" 0x660f6c, PUNPCKHBW "punpckhbw" 0x660f68,
        PUNPCKHWD "punpckhwd" 0x660f69, PUNPCKHDQ "punpckhdq" 0x660f6a, PUNPCKHQDQ "punpckhqdq" 0x660f6d,
        PACKSSWB "packsswb" 0x660f63, PACKSSDW "packssdw" 0x660f6b, PACKUSWB "packuswb" 0x660f67, PACKUSDW "packusdw" 0x660f382b,
        PSHUFB "pshufb" 0x660f3800, PALIGNR "palignr" 0x660f3a0f IMM8, MPSADBW "mpsadbw" 0x660f3a42 IMM8,
        PHADDW "phaddw" 0x660f3801, PHADDD "phaddd" 0x660f3802, PHADDSW "phaddsw" 0x660f3803, PHSUBW "phsubw" 0x660f3805,
        PHSUBD "phsubd" 0x660f3806, PHSUBSW "phsubsw" 0x660f3807, PSIGNB "psignb" 0x660f3808, PSIGNW "psignw" 0x660f3809,
        PSIGND "psignd" 0x660f380a, PINSRB "pinsrb" 0x660f3a20 IMM8, PINSRW "pinsrw" 0x660fc4 IMM8, PINSRD "pinsrd" 0x660f3a22 IMM8 WIDENS,
        PSLLW "psllw" 0x660ff1 NARROW, PSLLD "pslld" 0x660ff2 NARROW, PSLLQ "psllq" 0x660ff3 NARROW, PSRLW "psrlw" 0x660fd1 NARROW,
        PSRLD "psrld" 0x660fd2 NARROW, PSRLQ "psrlq" 0x660fd3 NARROW, PSRAW "psraw" 0x660fe1 NARROW, PSRAD "psrad" 0x660fe2 NARROW,
        AESENC "aesenc" 0x660f38dc, AESENCLAST "aesenclast" 0x660f38dd, AESDEC "aesdec" 0x660f38de,
        AESDECLAST "aesdeclast" 0x660f38df, PCLMULQDQ "pclmulqdq" 0x660f3a44 IMM8, ANDNPS "andnps" 0x0f55,
        BLENDPS "blendps" 0x660f3a0c IMM8, PBLENDW "pblendw" 0x660f3a0e IMM8, PMULDQ "pmuldq" 0x660f3828 COMMUTES,
        DPPD "dppd" 0x660f3a41 IMM8, GF2P8MULB "gf2p8mulb" 0x660f38cf,
        GF2P8AFFINEQB "gf2p8affineqb" 0x660f3ace IMM8 VEX_WIDE, GF2P8AFFINEINVQB "gf2p8affineinvqb" 0x660f3acf IMM8 VEX_WIDE,
    }
    [Binary, LEGACY] {
        SHA1RNDS4 "sha1rnds4" 0x0f3acc IMM8, SHA1NEXTE "sha1nexte" 0x0f38c8, SHA1MSG1 "sha1msg1" 0x0f38c9,
        SHA1MSG2 "sha1msg2" 0x0f38ca, SHA256RNDS2 "sha256rnds2" 0x0f38cb, SHA256MSG1 "sha256msg1" 0x0f38cc,
        SHA256MSG2 "sha256msg2" 0x0f38cd,
    }
    [Extended, SSE, IMM8] {
        PSLLW_IMM "psllw" 0x660f71 / 6, PSLLD_IMM "pslld" 0x660f72 / 6, PSLLQ_IMM "psllq" 0x660f73 / 6,
        PSRLW_IMM "psrlw" 0x660f71 / 2, PSRLD_IMM "psrld" 0x660f72 / 2, PSRLQ_IMM "psrlq" 0x660f73 / 2,
        PSRAW_IMM "psraw" 0x660f71 / 4, PSRAD_IMM "psrad" 0x660f72 / 4, PSRLDQ "psrldq" 0x660f73 / 3,
        PSLLDQ "pslldq" 0x660f73 / 7,
    }
    [Binary, VEX] {
        // Selection counts on the order of these: type, then negations, then form.
        VFMADD231SS "vfmadd231ss" 0x660f38b9, VFMADD231SD "vfmadd231sd" 0x660f38b9 ALWAYS_WIDE,
        VFMADD231PS "vfmadd231ps" 0x660f38b8, VFMADD231PD "vfmadd231pd" 0x660f38b8 ALWAYS_WIDE,
        VFMSUB231SS "vfmsub231ss" 0x660f38bb, VFMSUB231SD "vfmsub231sd" 0x660f38bb ALWAYS_WIDE,
        VFMSUB231PS "vfmsub231ps" 0x660f38ba, VFMSUB231PD "vfmsub231pd" 0x660f38ba ALWAYS_WIDE,
        VFNMADD231SS "vfnmadd231ss" 0x660f38bd, VFNMADD231SD "vfnmadd231sd" 0x660f38bd ALWAYS_WIDE,
        VFNMADD231PS "vfnmadd231ps" 0x660f38bc, VFNMADD231PD "vfnmadd231pd" 0x660f38bc ALWAYS_WIDE,
        VFNMSUB231SS "vfnmsub231ss" 0x660f38bf, VFNMSUB231SD "vfnmsub231sd" 0x660f38bf ALWAYS_WIDE,
        VFNMSUB231PS "vfnmsub231ps" 0x660f38be, VFNMSUB231PD "vfnmsub231pd" 0x660f38be ALWAYS_WIDE,
        VFMADD213SS "vfmadd213ss" 0x660f38a9, VFMADD213SD "vfmadd213sd" 0x660f38a9 ALWAYS_WIDE,
        VFMADD213PS "vfmadd213ps" 0x660f38a8, VFMADD213PD "vfmadd213pd" 0x660f38a8 ALWAYS_WIDE,
        VFMSUB213SS "vfmsub213ss" 0x660f38ab, VFMSUB213SD "vfmsub213sd" 0x660f38ab ALWAYS_WIDE,
        VFMSUB213PS "vfmsub213ps" 0x660f38aa, VFMSUB213PD "vfmsub213pd" 0x660f38aa ALWAYS_WIDE,
        VFNMADD213SS "vfnmadd213ss" 0x660f38ad, VFNMADD213SD "vfnmadd213sd" 0x660f38ad ALWAYS_WIDE,
        VFNMADD213PS "vfnmadd213ps" 0x660f38ac, VFNMADD213PD "vfnmadd213pd" 0x660f38ac ALWAYS_WIDE,
        VFNMSUB213SS "vfnmsub213ss" 0x660f38af, VFNMSUB213SD "vfnmsub213sd" 0x660f38af ALWAYS_WIDE,
        VFNMSUB213PS "vfnmsub213ps" 0x660f38ae, VFNMSUB213PD "vfnmsub213pd" 0x660f38ae ALWAYS_WIDE,
        VPERMILPS "vpermilps" 0x660f380c, VPERMILPD "vpermilpd" 0x660f380d, VMASKMOVPS "vmaskmovps" 0x660f382c,
        VMASKMOVPD "vmaskmovpd" 0x660f382d,
        VINSERTF128 "vinsertf128" 0x660f3a18 IMM8 NARROW, VPERM2F128 "vperm2f128" 0x660f3a06 IMM8, VPERMD "vpermd" 0x660f3836,
        VPSLLVD "vpsllvd" 0x660f3847, VPSLLVQ "vpsllvq" 0x660f3847 ALWAYS_WIDE, VPSRLVD "vpsrlvd" 0x660f3845,
        VPSRLVQ "vpsrlvq" 0x660f3845 ALWAYS_WIDE, VPSRAVD "vpsravd" 0x660f3846,
    }
    [Load, VEX] {
        VPBROADCASTB "vpbroadcastb" 0x660f3878 NARROW, VPBROADCASTW "vpbroadcastw" 0x660f3879 NARROW,
        VPBROADCASTD "vpbroadcastd" 0x660f3858 NARROW, VPBROADCASTQ "vpbroadcastq" 0x660f3859 NARROW,
        VPERMQ "vpermq" 0x660f3a00 IMM8 ALWAYS_WIDE,
        VTESTPS "vtestps" 0x660f380e WRITES_FLAGS, VTESTPD "vtestpd" 0x660f380f WRITES_FLAGS,
    }
    [Store, VEX] { VEXTRACTF128 "vextractf128" 0x660f3a19 IMM8 NARROW, VCVTPS2PH "vcvtps2ph" 0x660f3a1d IMM8 NARROW, }
    [Blend, VEX] { VBLENDVPS "vblendvps" 0x660f3a4a, VPBLENDVB "vpblendvb" 0x660f3a4c, }
    [MaskedStore, VEX] { VMASKMOVPS_STORE "vmaskmovps" 0x660f382e, VMASKMOVPD_STORE "vmaskmovpd" 0x660f382f, }

    [Fixed(&[0xc3])] { RET "ret" 0, }
    [Fixed(&[0xc9])] { LEAVE "leave" 0, }
    [Fixed(&[0x99])] { CDQ "cltd" 0, }
    [Fixed(&[0x48, 0x99])] { CQO "cqto" 0, }
    [Fixed(&[0x0f, 0x0b])] { UD2 "ud2" 0, }
    [Fixed(&[0xcc])] { INT3 "int3" 0, }
    [Fixed(&[0xf3, 0x90])] { PAUSE "pause" 0, }
    [Fixed(&[0x0f, 0x31])] { RDTSC "rdtsc" 0, }
    [Fixed(&[0x0f, 0x01, 0xd0])] { XGETBV "xgetbv" 0, }
    [Fixed(&[0x0f, 0xae, 0xe8])] { LFENCE "lfence" 0, }
    [Fixed(&[0x0f, 0xae, 0xf0])] { MFENCE "mfence" 0, }
    [Fixed(&[0x0f, 0xae, 0xf8])] { SFENCE "sfence" 0, }
    [Fixed(&[0xf3, 0x0f, 0x1e, 0xfa])] { ENDBR64 "endbr64" 0, }
    [Fixed(&[0xc5, 0xf8, 0x77])] { VZEROUPPER "vzeroupper" 0, }
    [Fixed(&[0xf3, 0xa4])] { REP_MOVSB "rep movsb" 0, }
    [Fixed(&[0xde, 0xc1])] { FADDP "faddp %st, %st(1)" 0, }
    [Fixed(&[0xde, 0xc9])] { FMULP "fmulp %st, %st(1)" 0, }
    [Fixed(&[0xde, 0xe9])] { FSUBP "fsubrp %st, %st(1)" 0, }
    [Fixed(&[0xde, 0xf9])] { FDIVP "fdivrp %st, %st(1)" 0, }
    [Fixed(&[0xd9, 0xe0])] { FCHS "fchs" 0, }
    [Fixed(&[0xd9, 0xe1])] { FABS "fabs" 0, }
    [Fixed(&[0xd9, 0xfa])] { FSQRT "fsqrt" 0, }
    [Fixed(&[0xdd, 0xd8])] { FPOP "fstp %st(0)" 0, }
    [Fixed(&[0xdf, 0xe9])] { FUCOMIP "fucomip %st(1), %st" 0 WRITES_FLAGS, }
    // The linker rewrites the call for a thread-local address, and needs it to have exactly these prefixes.
    [Fixed(&[0x66])] { DATA16 ".byte 0x66" 0, }
    [Fixed(&[0x66, 0x66, 0x48])] { TLS_PREFIXES ".byte 0x66, 0x66, 0x48" 0, }
    [Fixed(&[0x3e])] { NOTRACK ".byte 0x3e" 0, }
    // Moves the stack pointer down to r11, touching every page on the way.
    [Fixed(&[
        0x48, 0x81, 0xec, 0x00, 0x10, 0x00, 0x00, 0x4c, 0x39, 0xdc, 0x76, 0x07, 0x48, 0x83, 0x0c, 0x24, 0x00, 0xeb, 0xed,
        0x4c, 0x89, 0xdc, 0x48, 0x83, 0x0c, 0x24, 0x00,
    ])] {
        PROBE_DOWN "subq $4096, %rsp; cmpq %r11, %rsp; jbe .+9; orq $0, (%rsp); jmp .-17; movq %r11, %rsp; orq $0, (%rsp)" 0 WRITES_FLAGS,
    }
    [Macro] {
        // `reg, reg`: a move between vector registers that a branch skips unless the condition holds.
        CMOV_VECTOR "" 0 READS_FLAGS,
        // `symbol`: leaves the address of a thread-local variable in rax.
        TLS_CALL "" 0 WRITES_FLAGS,
        // `imm`: skips that many bytes if the condition holds.
        SKIP "" 0 READS_FLAGS,
    }
}

static FLAT: std::sync::LazyLock<Vec<&'static Description>> =
    std::sync::LazyLock::new(|| TABLE.iter().copied().flatten().collect());

/// `None` for the opcodes that all targets share.
#[inline]
pub fn describe(opcode: Opcode) -> Option<&'static Description> {
    FLAT.get(usize::from(opcode.0.wrapping_sub(Opcode::FIRST_OF_TARGET))).copied()
}

pub fn has(opcode: Opcode, traits: Traits) -> bool {
    describe(opcode).is_some_and(|description| description.has(traits))
}

/// How a symbol operand is relocated.
pub mod access {
    /// Relative to the instruction.
    pub const DIRECT: u8 = 0;
    pub const GOT: u8 = 1;
    pub const PLT: u8 = 2;
    /// The table entry that holds a thread-local variable's offset.
    pub const GOT_THREAD_OFFSET: u8 = 3;
    /// That offset itself.
    pub const THREAD_OFFSET: u8 = 4;
    /// The argument of `__tls_get_addr`.
    pub const TLS_INDEX: u8 = 5;

    pub const SUFFIXES: [&str; 6] = ["", "@GOTPCREL", "@PLT", "@GOTTPOFF", "@TPOFF", "@TLSGD"];
}

pub const SEGMENT_FS: u8 = 0x64;
pub const SEGMENT_GS: u8 = 0x65;
