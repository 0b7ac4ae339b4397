//! The fields of each kind of metadata node, in the order that IR text has them.

/// How the 64 bits of a field are to be read.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum FieldType {
    /// A packed `Option<Md>`.
    Node,
    /// A packed `Option<Md>` that is a string.
    String,
    /// A packed `Option<Md>`: an integer constant, which text writes as a bare number, or another node.
    Number,
    Unsigned,
    Signed,
    Bool,
    /// Zero if absent, else the value plus one.
    Optional,
}

macro_rules! fields {
    ($($field:ident $name:literal,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
        pub enum Field { $($field,)* }

        impl Field {
            const COUNT: usize = [$($name,)*].len();

            pub fn name(self) -> &'static str {
                match self { $(Field::$field => $name,)* }
            }
        }
    };
}

fields! {
    Align "align", Allocated "allocated", Annotations "annotations", ApiNotes "apinotes", Arg "arg",
    Associated "associated", AtomGroup "atomGroup", AtomRank "atomRank", Attributes "attributes", BaseType "baseType",
    Bias "bias", BitStride "bitStride", CallingConvention "cc", Checksum "checksum", ChecksumKind "checksumkind",
    Column "column", ConfigMacros "configMacros", ContainingType "containingType", CoroSuspendIdx "coroSuspendIdx",
    Count "count", DataLocation "dataLocation", DataSize "dataSize", DebugInfoForProfiling "debugInfoForProfiling",
    Declaration "declaration", Defaulted "defaulted", Denominator "denominator", Directory "directory",
    Discriminator "discriminator", DwarfAddressSpace "dwarfAddressSpace", DwoId "dwoId", Elements "elements",
    EmissionKind "emissionKind", Encoding "encoding", Entity "entity", EnumKind "enumKind", Enums "enums",
    ExportSymbols "exportSymbols", Expr "expr", ExtraData "extraData", Factor "factor", File "file",
    Filename "filename", Flags "flags", Getter "getter", Globals "globals", Header "header", Identifier "identifier",
    Imports "imports", IncludePath "includePath", InlinedAt "inlinedAt", IsArtificial "isArtificial", IsDecl "isDecl",
    IsDefinition "isDefinition", IsImplicitCode "isImplicitCode", IsLocal "isLocal", IsOptimized "isOptimized",
    IsUnsigned "isUnsigned", KeyInstructions "keyInstructions", Kind "kind", Language "language", Line "line",
    LinkageName "linkageName", LowerBound "lowerBound", Macros "macros", Name "name", NameTableKind "nameTableKind",
    Nodes "nodes", NumExtraInhabitants "num_extra_inhabitants", Numerator "numerator", Offset "offset",
    Producer "producer", PtrAuth "ptrAuth", RangesBaseAddress "rangesBaseAddress", Rank "rank",
    RetainedNodes "retainedNodes", RetainedTypes "retainedTypes", RuntimeLang "runtimeLang",
    RuntimeVersion "runtimeVersion", Scope "scope", ScopeLine "scopeLine", Sdk "sdk", Setter "setter", Size "size",
    Source "source", SourceLanguageName "sourceLanguageName", SourceLanguageVersion "sourceLanguageVersion",
    SpFlags "spFlags", Specification "specification", SplitDebugFilename "splitDebugFilename",
    SplitDebugInlining "splitDebugInlining", Stride "stride", StringLength "stringLength",
    StringLengthExpression "stringLengthExpression", StringLocationExpression "stringLocationExpression",
    Sysroot "sysroot", Tag "tag", TargetFuncName "targetFuncName", TemplateParams "templateParams",
    ThisAdjustment "thisAdjustment", ThrownTypes "thrownTypes", Type "type", Types "types", Unit "unit",
    UpperBound "upperBound", Value "value", Var "var", VirtualIndex "virtualIndex", VtableHolder "vtableHolder",
}

macro_rules! node_kinds {
    ($($kind:ident $name:literal { $($field:ident: $ty:ident),* })*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
        pub enum NodeKind { $($kind,)* }

        impl NodeKind {
            pub const ALL: &[NodeKind] = &[$(NodeKind::$kind,)*];

            pub fn name(self) -> &'static str {
                match self { $(NodeKind::$kind => $name,)* }
            }

            /// The named fields. After them, a tuple or generic node has operands, and an expression has words.
            pub const fn fields(self) -> &'static [(Field, FieldType)] {
                match self { $(NodeKind::$kind => &[$((Field::$field, FieldType::$ty)),*],)* }
            }
        }
    };
}

node_kinds! {
    Tuple "" {}
    Expression "DIExpression" {}
    AssignId "DIAssignID" {}
    Generic "GenericDINode" { Tag: Unsigned, Header: String }
    Location "DILocation" {
        Line: Unsigned, Column: Unsigned, Scope: Node, InlinedAt: Node, IsImplicitCode: Bool, AtomGroup: Unsigned,
        AtomRank: Unsigned
    }
    Subrange "DISubrange" { Count: Number, LowerBound: Number, UpperBound: Number, Stride: Number }
    GenericSubrange "DIGenericSubrange" { Count: Node, LowerBound: Node, UpperBound: Node, Stride: Node }
    SubrangeType "DISubrangeType" {
        Name: String, Scope: Node, File: Node, Line: Unsigned, Size: Number, Align: Unsigned, Flags: Unsigned,
        BaseType: Node, LowerBound: Number, UpperBound: Number, Stride: Number, Bias: Number
    }
    Enumerator "DIEnumerator" { Name: String, Value: Number, IsUnsigned: Bool }
    BasicType "DIBasicType" {
        Tag: Unsigned, Name: String, Size: Number, Align: Unsigned, DataSize: Unsigned, Encoding: Unsigned,
        NumExtraInhabitants: Unsigned, Flags: Unsigned
    }
    FixedPointType "DIFixedPointType" {
        Tag: Unsigned, Name: String, Size: Number, Align: Unsigned, Encoding: Unsigned, Flags: Unsigned,
        Kind: Unsigned, Factor: Signed, Numerator: Number, Denominator: Number
    }
    StringType "DIStringType" {
        Tag: Unsigned, Name: String, StringLength: Node, StringLengthExpression: Node, StringLocationExpression: Node,
        Size: Number, Align: Unsigned, Encoding: Unsigned
    }
    DerivedType "DIDerivedType" {
        Tag: Unsigned, Name: String, Scope: Node, File: Node, Line: Unsigned, BaseType: Node, Size: Number,
        Align: Unsigned, Offset: Number, Flags: Unsigned, ExtraData: Node, DwarfAddressSpace: Optional,
        Annotations: Node, PtrAuth: Unsigned
    }
    CompositeType "DICompositeType" {
        Tag: Unsigned, Name: String, Scope: Node, File: Node, Line: Unsigned, BaseType: Node, Size: Number,
        Align: Unsigned, Offset: Number, NumExtraInhabitants: Unsigned, Flags: Unsigned, Elements: Node,
        RuntimeLang: Unsigned, VtableHolder: Node, TemplateParams: Node, Identifier: String, Discriminator: Node,
        DataLocation: Node, Associated: Node, Allocated: Node, Rank: Number, Annotations: Node, Specification: Node,
        EnumKind: Optional, BitStride: Node
    }
    SubroutineType "DISubroutineType" { Flags: Unsigned, CallingConvention: Unsigned, Types: Node }
    File "DIFile" { Filename: String, Directory: String, ChecksumKind: Unsigned, Checksum: String, Source: String }
    CompileUnit "DICompileUnit" {
        Language: Unsigned, SourceLanguageName: Unsigned, SourceLanguageVersion: Unsigned, File: Node,
        Producer: String, IsOptimized: Bool, Flags: String, RuntimeVersion: Unsigned, SplitDebugFilename: String,
        EmissionKind: Unsigned, Enums: Node, RetainedTypes: Node, Globals: Node, Imports: Node, Macros: Node,
        DwoId: Unsigned, SplitDebugInlining: Bool, DebugInfoForProfiling: Bool, NameTableKind: Unsigned,
        RangesBaseAddress: Bool, Sysroot: String, Sdk: String
    }
    Subprogram "DISubprogram" {
        Name: String, LinkageName: String, Scope: Node, File: Node, Line: Unsigned, Type: Node, ScopeLine: Unsigned,
        ContainingType: Node, VirtualIndex: Unsigned, ThisAdjustment: Signed, Flags: Unsigned, SpFlags: Unsigned,
        Unit: Node, TemplateParams: Node, Declaration: Node, RetainedNodes: Node, ThrownTypes: Node,
        Annotations: Node, TargetFuncName: String, KeyInstructions: Bool
    }
    LexicalBlock "DILexicalBlock" { Scope: Node, File: Node, Line: Unsigned, Column: Unsigned }
    LexicalBlockFile "DILexicalBlockFile" { Scope: Node, File: Node, Discriminator: Unsigned }
    Namespace "DINamespace" { Name: String, Scope: Node, ExportSymbols: Bool }
    CommonBlock "DICommonBlock" { Scope: Node, Declaration: Node, Name: String, File: Node, Line: Unsigned }
    Macro "DIMacro" { Type: Unsigned, Line: Unsigned, Name: String, Value: String }
    MacroFile "DIMacroFile" { Type: Unsigned, Line: Unsigned, File: Node, Nodes: Node }
    Module "DIModule" {
        Scope: Node, Name: String, ConfigMacros: String, IncludePath: String, ApiNotes: String, File: Node,
        Line: Unsigned, IsDecl: Bool
    }
    TemplateTypeParameter "DITemplateTypeParameter" { Name: String, Type: Node, Defaulted: Bool }
    TemplateValueParameter "DITemplateValueParameter" {
        Tag: Unsigned, Name: String, Type: Node, Defaulted: Bool, Value: Node
    }
    GlobalVariable "DIGlobalVariable" {
        Name: String, LinkageName: String, Scope: Node, File: Node, Line: Unsigned, Type: Node, IsLocal: Bool,
        IsDefinition: Bool, Declaration: Node, TemplateParams: Node, Align: Unsigned, Annotations: Node
    }
    LocalVariable "DILocalVariable" {
        Name: String, Arg: Unsigned, Scope: Node, File: Node, Line: Unsigned, Type: Node, Flags: Unsigned,
        Align: Unsigned, Annotations: Node
    }
    Label "DILabel" {
        Scope: Node, Name: String, File: Node, Line: Unsigned, Column: Unsigned, IsArtificial: Bool,
        CoroSuspendIdx: Optional
    }
    GlobalVariableExpression "DIGlobalVariableExpression" { Var: Node, Expr: Node }
    ObjCProperty "DIObjCProperty" {
        Name: String, File: Node, Line: Unsigned, Setter: String, Getter: String, Attributes: Unsigned, Type: Node
    }
    ImportedEntity "DIImportedEntity" {
        Tag: Unsigned, Name: String, Scope: Node, Entity: Node, File: Node, Line: Unsigned, Elements: Node
    }
}

const ABSENT: u8 = u8::MAX;

static POSITIONS: [[u8; Field::COUNT]; NodeKind::ALL.len()] = {
    let mut positions = [[ABSENT; Field::COUNT]; NodeKind::ALL.len()];
    let mut kind = 0;
    while kind < NodeKind::ALL.len() {
        let fields = NodeKind::ALL[kind].fields();
        let mut position = 0;
        while position < fields.len() {
            positions[kind][fields[position].0 as usize] = position as u8;
            position += 1;
        }
        kind += 1;
    }
    positions
};

impl NodeKind {
    /// Where nodes of this kind keep `field`, if they have it.
    #[inline]
    pub fn position(self, field: Field) -> Option<usize> {
        let position = POSITIONS[self as usize][field as usize];
        (position != ABSENT).then_some(position.into())
    }
}
