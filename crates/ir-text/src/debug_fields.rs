//! How each field of a debug-info node is spelled, what it defaults to, and which ones must be given.

use std::sync::OnceLock;

use limpid_ir::{Field, NodeKind, llvm_op};
use rustc_hash::FxHashMap;

use crate::spellings::{Spellings, number_of, spelling_of};

/// A family of named constants: those of the DWARF standard, and those that LLVM adds to it.
pub struct Constants {
    standard: fn(u64) -> Option<&'static str>,
    added: Spellings,
    by_name: OnceLock<FxHashMap<&'static [u8], u64>>,
}

impl Constants {
    const fn new(standard: fn(u64) -> Option<&'static str>, added: Spellings) -> Constants {
        Constants { standard, added, by_name: OnceLock::new() }
    }

    const fn listed(added: Spellings) -> Constants {
        Constants::new(|_| None, added)
    }

    pub fn name(&self, number: u64) -> Option<&'static str> {
        // Where the range for extensions starts and ends is no constant to LLVM.
        spelling_of(self.added, number).or_else(|| (self.standard)(number).filter(|name| !name.ends_with("_user")))
    }

    pub fn number(&self, name: &[u8]) -> Option<u64> {
        let index = || (0..=0xffff).filter_map(|number| Some(((self.standard)(number)?.as_bytes(), number))).collect();
        number_of(self.added, name).or_else(|| self.by_name.get_or_init(index).get(name).copied())
    }
}

static TAGS: Constants = Constants::new(
    |number| gimli::DwTag(number.try_into().ok()?).static_string(),
    &[(0x4300, "DW_TAG_LLVM_ptrauth_type"), (0x6000, "DW_TAG_LLVM_annotation")],
);

pub static ENCODINGS: Constants = Constants::new(|number| gimli::DwAte(number.try_into().ok()?).static_string(), &[]);

pub static OPERATIONS: Constants = Constants::new(
    |number| gimli::DwOp(number.try_into().ok()?).static_string(),
    &[
        (llvm_op::FRAGMENT, "DW_OP_LLVM_fragment"),
        (llvm_op::CONVERT, "DW_OP_LLVM_convert"),
        (llvm_op::TAG_OFFSET, "DW_OP_LLVM_tag_offset"),
        (llvm_op::ENTRY_VALUE, "DW_OP_LLVM_entry_value"),
        (llvm_op::IMPLICIT_POINTER, "DW_OP_LLVM_implicit_pointer"),
        (llvm_op::ARG, "DW_OP_LLVM_arg"),
        (llvm_op::EXTRACT_BITS_SEXT, "DW_OP_LLVM_extract_bits_sext"),
        (llvm_op::EXTRACT_BITS_ZEXT, "DW_OP_LLVM_extract_bits_zext"),
    ],
);

macro_rules! prefixed {
    ($prefix:literal $($number:literal $name:ident)*) => { &[$(($number, concat!($prefix, stringify!($name)))),*] };
}

static LANGUAGES: Constants = Constants::new(
    |number| gimli::DwLang(number.try_into().ok()?).static_string(),
    prefixed! { "DW_LANG_"
        0x30 HIP 0x31 Assembly 0x32 C_sharp 0x33 Mojo 0x34 GLSL 0x35 GLSL_ES 0x36 HLSL 0x37 OpenCL_CPP
        0x38 CPP_for_OpenCL 0x39 SYCL 0x3d Metal 0x40 Ruby 0x41 Move 0x42 Hylo
    },
);

static LANGUAGE_NAMES: Constants = Constants::listed(prefixed! { "DW_LNAME_"
    1 Ada 2 BLISS 3 C 4 C_plus_plus 5 Cobol 6 Crystal 7 D 8 Dylan 9 Fortran 10 Go 11 Haskell 12 Java 13 Julia
    14 Kotlin 15 Modula2 16 Modula3 17 ObjC 18 ObjC_plus_plus 19 OCaml 20 OpenCL_C 21 Pascal 22 PLI 23 Python
    24 RenderScript 25 Rust 26 Swift 27 UPC 28 Zig 29 Assembly 30 C_sharp 31 Mojo 32 GLSL 33 GLSL_ES 34 HLSL
    35 OpenCL_CPP 36 CPP_for_OpenCL 37 SYCL 38 Ruby 39 Move 40 Hylo 44 Metal
});

static CONVENTIONS: Constants = Constants::new(
    |number| gimli::DwCc(number.try_into().ok()?).static_string(),
    prefixed! { "DW_CC_"
        0x40 GNU_renesas_sh 0x41 GNU_borland_fastcall_i386 0xb0 BORLAND_safecall 0xb1 BORLAND_stdcall
        0xb2 BORLAND_pascal 0xb3 BORLAND_msfastcall 0xb4 BORLAND_msreturn 0xb5 BORLAND_thiscall 0xb6 BORLAND_fastcall
        0xc0 LLVM_vectorcall 0xc1 LLVM_Win64 0xc2 LLVM_X86_64SysV 0xc3 LLVM_AAPCS 0xc4 LLVM_AAPCS_VFP
        0xc5 LLVM_IntelOclBicc 0xc6 LLVM_SpirFunction 0xc7 LLVM_DeviceKernel 0xc8 LLVM_Swift 0xc9 LLVM_PreserveMost
        0xca LLVM_PreserveAll 0xcb LLVM_X86RegCall 0xcc LLVM_M68kRTD 0xcd LLVM_PreserveNone 0xce LLVM_RISCVVectorCall
        0xcf LLVM_SwiftTail 0xd0 LLVM_RISCVVLSCall 0xff GDB_IBM_OpenCL
    },
);

pub static VIRTUALITIES: Constants = Constants::listed(prefixed! { "DW_VIRTUALITY_" 0 none 1 virtual 2 pure_virtual });
static MACRO_KINDS: Constants =
    Constants::listed(prefixed! { "DW_MACINFO_" 1 define 2 undef 3 start_file 4 end_file 255 vendor_ext });
static EMISSION_KINDS: Constants =
    Constants::listed(prefixed! { "" 0 NoDebug 1 FullDebug 2 LineTablesOnly 3 DebugDirectivesOnly });
static NAME_TABLES: Constants = Constants::listed(prefixed! { "" 0 Default 1 GNU 2 None 3 Apple });
static CHECKSUMS: Constants = Constants::listed(prefixed! { "CSK_" 1 MD5 2 SHA1 3 SHA256 });
static ENUM_KINDS: Constants = Constants::listed(prefixed! { "DW_APPLE_ENUM_KIND_" 0 Closed 1 Open });
static FIXED_POINT_KINDS: Constants = Constants::listed(prefixed! { "" 0 Binary 1 Decimal 2 Rational });

/// Masks that contain others come first.
const NODE_FLAGS: Spellings = prefixed! { "DIFlag"
    3 Public 1 Private 2 Protected 0x30000 VirtualInheritance 0x10000 SingleInheritance 0x20000 MultipleInheritance
    0x24 IndirectVirtualBase 4 FwdDecl 8 AppleBlock 0x10 ReservedBit4 0x20 Virtual 0x40 Artificial 0x80 Explicit
    0x100 Prototyped 0x200 ObjcClassComplete 0x400 ObjectPointer 0x800 Vector 0x1000 StaticMember
    0x2000 LValueReference 0x4000 RValueReference 0x8000 ExportSymbols 0x40000 IntroducedVirtual 0x80000 BitField
    0x100000 NoReturn 0x400000 TypePassByValue 0x800000 TypePassByReference 0x1000000 EnumClass 0x2000000 Thunk
    0x4000000 NonTrivial 0x8000000 BigEndian 0x10000000 LittleEndian 0x20000000 AllCallsDescribed
    0x40000000 NameIsSimplified 0 Zero
};

pub const SUBPROGRAM_FLAGS: Spellings = prefixed! { "DISPFlag"
    1 Virtual 2 PureVirtual 4 LocalToUnit 8 Definition 0x10 Optimized 0x20 Pure 0x40 Elemental 0x80 Recursive
    0x100 MainSubprogram 0x200 Deleted 0x800 ObjCDirect 0 Zero
};

/// The name, first bit and width of each part of a derived type's `PtrAuth` word.
pub const POINTER_AUTH_PARTS: [(&str, u32, u32); 5] = [
    ("ptrAuthKey", 0, 4),
    ("ptrAuthIsAddressDiscriminated", 4, 1),
    ("ptrAuthExtraDiscriminator", 5, 16),
    ("ptrAuthIsaPointer", 21, 1),
    ("ptrAuthAuthenticatesNullValues", 22, 1),
];

/// How a field that holds an unsigned number is written.
pub enum Notation {
    Decimal,
    Named(&'static Constants),
    Mask(Spellings),
}

pub fn notation(kind: NodeKind, field: Field) -> Notation {
    Notation::Named(match field {
        Field::Tag => &TAGS,
        Field::Encoding => &ENCODINGS,
        Field::Language | Field::RuntimeLang => &LANGUAGES,
        Field::SourceLanguageName => &LANGUAGE_NAMES,
        Field::CallingConvention => &CONVENTIONS,
        Field::EmissionKind => &EMISSION_KINDS,
        Field::NameTableKind => &NAME_TABLES,
        Field::ChecksumKind => &CHECKSUMS,
        Field::EnumKind => &ENUM_KINDS,
        Field::Kind => &FIXED_POINT_KINDS,
        Field::Type if matches!(kind, NodeKind::Macro | NodeKind::MacroFile) => &MACRO_KINDS,
        Field::Flags => return Notation::Mask(NODE_FLAGS),
        Field::SpFlags => return Notation::Mask(SUBPROGRAM_FLAGS),
        _ => return Notation::Decimal,
    })
}

/// The largest number that an unsigned field can hold.
pub fn limit(field: Field) -> u64 {
    use Field::*;
    match field {
        DwoId | AtomGroup => u64::MAX,
        Tag | Column | Arg | Language | RuntimeLang | SourceLanguageName => u16::MAX.into(),
        Encoding | CallingConvention | AtomRank | Type => u8::MAX.into(),
        EmissionKind | NameTableKind | ChecksumKind => 3,
        Kind => 2,
        _ => u32::MAX.into(),
    }
}

/// The word of a field that the text leaves out.
pub fn default_word(kind: NodeKind, field: Field) -> u64 {
    match (kind, field) {
        (NodeKind::BasicType | NodeKind::FixedPointType, Field::Tag) => gimli::DW_TAG_base_type.0.into(),
        (NodeKind::StringType, Field::Tag) => gimli::DW_TAG_string_type.0.into(),
        (NodeKind::TemplateValueParameter, Field::Tag) => gimli::DW_TAG_template_value_parameter.0.into(),
        (NodeKind::MacroFile, Field::Type) => gimli::DW_MACINFO_start_file.0.into(),
        (_, Field::SplitDebugInlining | Field::IsDefinition) => 1,
        // A definition.
        (_, Field::SpFlags) => 8,
        _ => 0,
    }
}

pub fn required_fields(kind: NodeKind) -> &'static [Field] {
    use Field::*;
    match kind {
        NodeKind::Generic | NodeKind::CompositeType => &[Tag],
        NodeKind::Location | NodeKind::LexicalBlock | NodeKind::Namespace => &[Scope],
        NodeKind::CommonBlock | NodeKind::LocalVariable => &[Scope],
        NodeKind::Enumerator => &[Name, Value],
        NodeKind::DerivedType => &[Tag, BaseType],
        NodeKind::SubroutineType => &[Types],
        NodeKind::File => &[Filename, Directory],
        NodeKind::CompileUnit | NodeKind::MacroFile => &[File],
        NodeKind::LexicalBlockFile => &[Scope, Discriminator],
        NodeKind::Macro => &[Type, Name],
        NodeKind::Module => &[Scope, Name],
        NodeKind::TemplateTypeParameter => &[Type],
        NodeKind::TemplateValueParameter => &[Value],
        NodeKind::Label => &[Scope, Name, File, Line],
        NodeKind::GlobalVariableExpression => &[Var, Expr],
        NodeKind::ImportedEntity => &[Tag, Scope],
        _ => &[],
    }
}

/// Whether LLVM writes the field even when it has its default.
pub fn is_always_written(kind: NodeKind, field: Field) -> bool {
    use Field::*;
    required_fields(kind).contains(&field)
        || matches!(field, IsOptimized | RuntimeVersion | EmissionKind | IsLocal | IsDefinition | SpFlags | Kind)
        || matches!(
            (kind, field),
            (NodeKind::Location, Line) | (NodeKind::Subprogram | NodeKind::GlobalVariable, Scope)
        )
}
