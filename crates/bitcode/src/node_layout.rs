//! The record of each kind of debug node: which field of the node each number holds.

use limpid_ir::{Field, NodeKind};

/// One number of a record, after the first, whose lowest bit says `distinct`.
#[derive(Clone, Copy)]
pub enum Slot {
    /// A number as it is, or a reference as its id plus one.
    Plain(Field),
    /// A reference that cannot be null, as its id.
    Required(Field),
    /// A reference if the first number has [`NodeLayout::sizes_are_nodes`]; in older files a number of bits.
    Size(Field),
    /// An optional number, which is absent if it has this value.
    Unless(Field, u64),
    /// A signed 32-bit number.
    Signed(Field),
    /// The source language; with the top bit set, its DWARF 6 name.
    Language,
    /// The width of an enumerator's value.
    Width,
    /// An enumerator's value, in all remaining numbers.
    WideValue,
    /// An integer: its count of words and its width in one number, then the words.
    CountedValue(Field),
    /// A reference that is left out of the record if it is null.
    Trailing(Field),
    Unused,
}

pub struct NodeLayout {
    pub code: u32,
    pub kind: NodeKind,
    /// Bits of the first number that mark the current form of the record.
    pub version: u64,
    pub sizes_are_nodes: u64,
    /// The field that is kept in the second bit of the first number.
    pub flag: Option<Field>,
    pub slots: &'static [Slot],
}

pub const LANGUAGE_IS_NAME: u64 = 1 << 63;

macro_rules! slot {
    (($($slot:tt)*)) => {{ use Slot::*; $($slot)* }};
    ($field:ident) => { Slot::Plain(Field::$field) };
}

macro_rules! layouts {
    ($($code:literal $kind:ident($version:literal, $sizes:literal, $flag:expr) { $($slot:tt)* })*) => {
        pub fn layout_of_code(code: u32) -> Option<&'static NodeLayout> {
            match code {
                $($code => Some(&NodeLayout {
                    code: $code,
                    kind: NodeKind::$kind,
                    version: $version,
                    sizes_are_nodes: $sizes,
                    flag: $flag,
                    slots: &[$(slot!($slot)),*],
                }),)*
                _ => None,
            }
        }

        /// `None` for a tuple.
        pub fn layout_of_kind(kind: NodeKind) -> Option<&'static NodeLayout> {
            match kind {
                $(NodeKind::$kind => layout_of_code($code),)*
                NodeKind::Tuple => None,
            }
        }
    };
}

layouts! {
    7 Location(0, 0, None) { Line Column (Required(Field::Scope)) InlinedAt IsImplicitCode AtomGroup AtomRank }
    12 Generic(0, 0, None) { Tag (Unused) Header }
    13 Subrange(4, 0, None) { Count LowerBound UpperBound Stride }
    14 Enumerator(4, 0, Some(Field::IsUnsigned)) { (Width) Name (WideValue) }
    15 BasicType(0, 2, None) { Tag Name (Size(Field::Size)) Align Encoding Flags NumExtraInhabitants DataSize }
    16 File(0, 0, None) { Filename Directory ChecksumKind Checksum (Trailing(Field::Source)) }
    17 DerivedType(0, 2, None) {
        Tag Name File Line Scope BaseType (Size(Field::Size)) Align (Size(Field::Offset)) Flags ExtraData
        DwarfAddressSpace Annotations PtrAuth
    }
    18 CompositeType(2, 4, None) {
        Tag Name File Line Scope BaseType (Size(Field::Size)) Align (Size(Field::Offset)) Flags Elements RuntimeLang
        VtableHolder TemplateParams Identifier Discriminator DataLocation Associated Allocated Rank Annotations
        NumExtraInhabitants Specification (Unless(Field::EnumKind, u32::MAX as u64)) BitStride
    }
    19 SubroutineType(2, 0, None) { Flags Types CallingConvention }
    20 CompileUnit(0, 0, None) {
        (Language) File Producer IsOptimized Flags RuntimeVersion SplitDebugFilename EmissionKind Enums RetainedTypes
        (Unused) Globals Imports DwoId Macros SplitDebugInlining DebugInfoForProfiling NameTableKind RangesBaseAddress
        Sysroot Sdk SourceLanguageVersion
    }
    21 Subprogram(6, 0, None) {
        Scope Name LinkageName File Line Type ScopeLine ContainingType SpFlags VirtualIndex Flags Unit TemplateParams
        Declaration RetainedNodes (Signed(Field::ThisAdjustment)) ThrownTypes Annotations TargetFuncName KeyInstructions
    }
    22 LexicalBlock(0, 0, None) { Scope File Line Column }
    23 LexicalBlockFile(0, 0, None) { Scope File Discriminator }
    24 Namespace(0, 0, Some(Field::ExportSymbols)) { Scope Name }
    25 TemplateTypeParameter(0, 0, None) { Name Type Defaulted }
    26 TemplateValueParameter(0, 0, None) { Tag Name Type Defaulted Value }
    27 GlobalVariable(4, 0, None) {
        Scope Name LinkageName File Line Type IsLocal IsDefinition Declaration TemplateParams Align Annotations
    }
    28 LocalVariable(2, 0, None) { Scope Name File Line Type Arg Flags Align Annotations }
    29 Expression(6, 0, None) {}
    30 ObjCProperty(0, 0, None) { Name File Line Setter Getter Attributes Type }
    31 ImportedEntity(0, 0, None) { Tag Scope Entity Line Name File Elements }
    32 Module(0, 0, None) { File Scope Name ConfigMacros IncludePath ApiNotes Line IsDecl }
    33 Macro(0, 0, None) { Type Line Name Value }
    34 MacroFile(0, 0, None) { Type Line File Nodes }
    37 GlobalVariableExpression(0, 0, None) { Var Expr }
    40 Label(0, 0, Some(Field::IsArtificial)) { Scope Name File Line Column (Unless(Field::CoroSuspendIdx, u64::MAX)) }
    41 StringType(0, 2, None) {
        Tag Name StringLength StringLengthExpression StringLocationExpression (Size(Field::Size)) Align Encoding
    }
    44 CommonBlock(0, 0, None) { Scope Declaration Name File Line }
    45 GenericSubrange(0, 0, None) { Count LowerBound UpperBound Stride }
    47 AssignId(0, 0, None) {}
    48 SubrangeType(0, 2, None) {
        Name File Line Scope (Size(Field::Size)) Align Flags BaseType LowerBound UpperBound Stride Bias
    }
    49 FixedPointType(0, 2, None) {
        Tag Name (Size(Field::Size)) Align Encoding Flags Kind (Signed(Field::Factor))
        (CountedValue(Field::Numerator)) (CountedValue(Field::Denominator))
    }
}
