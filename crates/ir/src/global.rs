//! Functions, variables, aliases and their linkage.

use cranelift_entity::entity_impl;

use crate::{Align, AttrSet, Attrs, Bytes, CallConv, Intrinsic, Md, MdKind, Type, Value};

/// Globals are numbered in source order.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Global(u32);
entity_impl!(Global, "@");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Comdat(u32);
entity_impl!(Comdat, "$");

keywords! {
    pub enum Linkage {
        External "external", AvailableExternally "available_externally", LinkOnce "linkonce",
        LinkOnceOdr "linkonce_odr", Weak "weak", WeakOdr "weak_odr", Appending "appending", Internal "internal",
        Private "private", ExternWeak "extern_weak", Common "common",
    }
    pub enum Visibility { Default "default", Hidden "hidden", Protected "protected", }
    pub enum DllStorage { Import "dllimport", Export "dllexport", }
    pub enum TlsModel {
        GeneralDynamic "generaldynamic", LocalDynamic "localdynamic", InitialExec "initialexec", LocalExec "localexec",
    }
    pub enum UnnamedAddr { Global "unnamed_addr", Local "local_unnamed_addr", }
    pub enum ComdatSelection {
        Any "any", ExactMatch "exactmatch", Largest "largest", NoDeduplicate "nodeduplicate", SameSize "samesize",
    }
    pub enum CodeModel { Tiny "tiny", Small "small", Kernel "kernel", Medium "medium", Large "large", }
}

impl Linkage {
    pub fn is_local(self) -> bool {
        matches!(self, Linkage::Internal | Linkage::Private)
    }

    /// Whether the linker may choose a definition that behaves differently.
    pub fn is_interposable(self) -> bool {
        matches!(self, Linkage::LinkOnce | Linkage::Weak | Linkage::ExternWeak | Linkage::Common)
    }

    /// Whether the definition may be dropped when this module does not use it.
    pub fn is_discardable(self) -> bool {
        self.is_local() || matches!(self, Linkage::LinkOnce | Linkage::LinkOnceOdr | Linkage::AvailableExternally)
    }
}

#[derive(Clone, Debug)]
pub struct ComdatData {
    pub name: Bytes,
    pub selection: ComdatSelection,
}

bitflags::bitflags! {
    /// Laid out as in bitcode.
    #[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
    pub struct SanitizerFlags: u8 {
        const NO_ADDRESS = 1;
        const NO_HWADDRESS = 2;
        const MEMTAG = 4;
        const ADDRESS_DYNINIT = 8;
    }
}

#[derive(Clone, Debug)]
pub struct GlobalData {
    /// Empty for a global that is only numbered. Fixed once the global is added.
    pub name: Bytes,
    pub kind: GlobalKind,
    /// The type of what the global points to.
    pub value_type: Type,
    pub address_space: u32,
    pub linkage: Linkage,
    pub visibility: Visibility,
    pub dso_local: bool,
    pub dll_storage: Option<DllStorage>,
    pub tls: Option<TlsModel>,
    pub unnamed_addr: Option<UnnamedAddr>,
    pub align: Option<Align>,
    pub section: Option<Bytes>,
    pub partition: Option<Bytes>,
    pub comdat: Option<Comdat>,
    /// A kind may repeat.
    pub attachments: Vec<(MdKind, Md)>,
}

#[derive(Clone, Debug)]
pub enum GlobalKind {
    Variable(Variable),
    Function(FunctionHeader),
    Alias(Value),
    IFunc(Value),
    /// Deleted. Metadata that still names it reads as null.
    Removed,
}

#[derive(Clone, Debug, Default)]
pub struct Variable {
    pub initializer: Option<Value>,
    pub constant: bool,
    pub externally_initialized: bool,
    pub code_model: Option<CodeModel>,
    pub sanitizer: SanitizerFlags,
    pub attrs: AttrSet,
}

#[derive(Clone, Debug, Default)]
pub struct FunctionHeader {
    /// Whether the module has a body for it. [`crate::Module::set_body`] keeps this true.
    pub defined: bool,
    /// Set from the name when the global is added.
    pub intrinsic: Intrinsic,
    pub conv: CallConv,
    pub attrs: Attrs,
    pub gc: Option<Bytes>,
    pub prefix: Option<Value>,
    pub prologue: Option<Value>,
    pub personality: Option<Value>,
}

impl GlobalData {
    /// An external global with no other properties.
    pub fn new(name: &[u8], value_type: Type, kind: GlobalKind) -> GlobalData {
        GlobalData {
            name: name.into(),
            kind,
            value_type,
            address_space: 0,
            linkage: Linkage::External,
            visibility: Visibility::Default,
            dso_local: false,
            dll_storage: None,
            tls: None,
            unnamed_addr: None,
            align: None,
            section: None,
            partition: None,
            comdat: None,
            attachments: Vec::new(),
        }
    }

    #[inline]
    pub fn as_function(&self) -> Option<&FunctionHeader> {
        match &self.kind {
            GlobalKind::Function(header) => Some(header),
            _ => None,
        }
    }

    #[inline]
    pub fn as_variable(&self) -> Option<&Variable> {
        match &self.kind {
            GlobalKind::Variable(variable) => Some(variable),
            _ => None,
        }
    }

    pub fn is_declaration(&self) -> bool {
        match &self.kind {
            GlobalKind::Variable(variable) => variable.initializer.is_none(),
            GlobalKind::Function(header) => !header.defined,
            GlobalKind::Alias(_) | GlobalKind::IFunc(_) => false,
            GlobalKind::Removed => true,
        }
    }

    /// Whether references resolve within the linked image, as stated or as linkage and visibility imply.
    pub fn is_dso_local(&self) -> bool {
        self.dso_local || GlobalData::implies_dso_local(self.linkage, self.visibility)
    }

    pub fn implies_dso_local(linkage: Linkage, visibility: Visibility) -> bool {
        linkage.is_local() || (visibility != Visibility::Default && linkage != Linkage::ExternWeak)
    }

    pub fn attachment(&self, kind: MdKind) -> Option<Md> {
        self.attachments.iter().find(|attachment| attachment.0 == kind).map(|attachment| attachment.1)
    }
}
