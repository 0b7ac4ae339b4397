//! Metadata: a graph with real cycles, and its attachment to instructions and globals.

use std::num::NonZeroU32;

use crate::{Bytes, Context, Field, FieldType, NodeKind, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Md(NonZeroU32);

impl Md {
    fn from_index(index: u32) -> Md {
        Md(NonZeroU32::MIN.saturating_add(index))
    }

    /// A dense index below [`Context::metadata_count`].
    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }

    /// The form in which a node's field holds a reference.
    #[inline]
    pub fn pack(md: Option<Md>) -> u64 {
        md.map_or(0, |md| md.0.get().into())
    }

    #[inline]
    pub fn unpack(word: u64) -> Option<Md> {
        NonZeroU32::new(word as u32).map(Md)
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Metadata {
    String(Bytes),
    Constant(Value),
    Node(Node),
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Node {
    pub kind: NodeKind,
    pub distinct: bool,
    /// One word for each of [`NodeKind::fields`], then any operands.
    pub words: Box<[u64]>,
}

impl Node {
    /// A node whose fields are all zero or null.
    pub fn new(kind: NodeKind, distinct: bool) -> Node {
        Node { kind, distinct, words: vec![0; kind.fields().len()].into() }
    }

    pub fn tuple(operands: impl IntoIterator<Item = Option<Md>>) -> Node {
        Node { kind: NodeKind::Tuple, distinct: false, words: operands.into_iter().map(Md::pack).collect() }
    }

    /// A field's word; zero if this kind of node lacks the field.
    #[inline]
    pub fn get(&self, field: Field) -> u64 {
        self.kind.position(field).map_or(0, |position| self.words[position])
    }

    /// A field that refers to other metadata.
    #[inline]
    pub fn reference(&self, field: Field) -> Option<Md> {
        Md::unpack(self.get(field))
    }

    pub fn set(&mut self, field: Field, word: u64) {
        self.words[self.kind.position(field).expect("the node has this field")] = word;
    }

    /// The operands of a tuple or generic node.
    pub fn operands(&self) -> impl ExactSizeIterator<Item = Option<Md>> + DoubleEndedIterator + Clone + '_ {
        self.words[self.kind.fields().len()..].iter().map(|&word| Md::unpack(word))
    }

    pub fn operand(&self, index: usize) -> Option<Md> {
        Md::unpack(*self.words.get(self.kind.fields().len() + index)?)
    }

    /// Whether word `position` holds a reference rather than a number.
    pub fn is_reference(&self, position: usize) -> bool {
        match self.kind.fields().get(position) {
            Some((_, ty)) => matches!(ty, FieldType::Node | FieldType::String | FieldType::Number),
            None => self.kind != NodeKind::Expression,
        }
    }

    /// All the metadata that this node refers to.
    pub fn references(&self) -> impl DoubleEndedIterator<Item = Md> + '_ {
        (0..self.words.len()).filter(|&at| self.is_reference(at)).filter_map(|at| Md::unpack(self.words[at]))
    }
}

/// The name of an attachment, such as `!tbaa`. The well-known ones have the ids that bitcode gives them.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct MdKind(pub u32);

macro_rules! fixed_kinds {
    ($($constant:ident $name:literal,)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Fixed { $($constant,)* }

        impl MdKind {
            $(pub const $constant: MdKind = MdKind(Fixed::$constant as u32);)*
            pub(crate) const FIXED_NAMES: &[&str] = &[$($name,)*];
        }
    };
}

fixed_kinds! {
    DBG "dbg", TBAA "tbaa", PROF "prof", FPMATH "fpmath", RANGE "range", TBAA_STRUCT "tbaa.struct",
    INVARIANT_LOAD "invariant.load", ALIAS_SCOPE "alias.scope", NOALIAS "noalias", NONTEMPORAL "nontemporal",
    PARALLEL_LOOP_ACCESS "llvm.mem.parallel_loop_access", NONNULL "nonnull", DEREFERENCEABLE "dereferenceable",
    DEREFERENCEABLE_OR_NULL "dereferenceable_or_null", MAKE_IMPLICIT "make.implicit", UNPREDICTABLE "unpredictable",
    INVARIANT_GROUP "invariant.group", ALIGN "align", LOOP "llvm.loop", TYPE "type", SECTION_PREFIX "section_prefix",
    ABSOLUTE_SYMBOL "absolute_symbol", ASSOCIATED "associated", CALLEES "callees", IRR_LOOP "irr_loop",
    ACCESS_GROUP "llvm.access.group", CALLBACK "callback", PRESERVE_ACCESS_INDEX "llvm.preserve.access.index",
    VCALL_VISIBILITY "vcall_visibility", NOUNDEF "noundef", ANNOTATION "annotation", NOSANITIZE "nosanitize",
    FUNC_SANITIZE "func_sanitize", EXCLUDE "exclude", MEMPROF "memprof", CALLSITE "callsite", KCFI_TYPE "kcfi_type",
    PCSECTIONS "pcsections", ASSIGN_ID "DIAssignID", CORO_OUTSIDE_FRAME "coro.outside.frame", MMRA "mmra",
    NOALIAS_ADDRSPACE "noalias.addrspace", CALLEE_TYPE "callee_type", NOFREE "nofree", CAPTURES "captures",
    ALLOC_TOKEN "alloc_token", IMPLICIT_REF "implicit.ref",
}

/// An interned list of an instruction's attachments, other than `!dbg`. The default is the empty list.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub struct Attachments(u32);

impl Context {
    /// Adds metadata with an identity of its own, which [`Context::metadata_mut`] may fill in later.
    pub fn add_metadata(&self, metadata: Metadata) -> Md {
        Md::from_index(self.metadata.push(metadata))
    }

    /// Finds or adds metadata by content. It never finds what [`Context::add_metadata`] added, so two ids
    /// can have the same content: compare expressions by their words.
    pub fn intern_metadata(&self, metadata: Metadata) -> Md {
        Md::from_index(self.metadata.intern(metadata))
    }

    #[inline]
    pub fn metadata(&self, md: Md) -> &Metadata {
        self.metadata.get(md.index() as u32)
    }

    /// Interned metadata may only be changed into an equivalent, since others may share it.
    pub fn metadata_mut(&mut self, md: Md) -> &mut Metadata {
        self.metadata.get_mut(md.index() as u32)
    }

    /// All that there is so far, in the order in which it was added.
    pub fn all_metadata(&self) -> impl Iterator<Item = Md> + use<> {
        (0..self.metadata.len() as u32).map(Md::from_index)
    }

    pub fn metadata_count(&self) -> usize {
        self.metadata.len()
    }

    #[inline]
    pub fn node(&self, md: Md) -> Option<&Node> {
        match self.metadata(md) {
            Metadata::Node(node) => Some(node),
            _ => None,
        }
    }

    pub fn md_string(&self, md: Md) -> Option<&[u8]> {
        match self.metadata(md) {
            Metadata::String(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn md_constant(&self, md: Md) -> Option<Value> {
        match self.metadata(md) {
            Metadata::Constant(value) => Some(*value),
            _ => None,
        }
    }

    /// The zero-extended value of metadata that wraps an integer.
    pub fn md_unsigned(&self, md: Md) -> Option<u64> {
        self.as_unsigned(self.md_constant(md)?)?.try_into().ok()
    }

    /// The operations of a `DIExpression`.
    pub fn expression(&self, md: Md) -> &[u64] {
        self.node(md).filter(|node| node.kind == NodeKind::Expression).map_or(&[], |node| &node.words)
    }

    pub fn intern_expression(&self, words: &[u64]) -> Md {
        self.intern_metadata(Metadata::Node(Node { kind: NodeKind::Expression, distinct: false, words: words.into() }))
    }

    pub fn md_kind(&self, name: &[u8]) -> MdKind {
        MdKind(self.md_kinds.intern(name.into()))
    }

    pub fn md_kind_name(&self, kind: MdKind) -> &[u8] {
        self.md_kinds.get(kind.0)
    }

    pub fn md_kind_count(&self) -> usize {
        self.md_kinds.len()
    }

    pub fn intern_attachments(&self, attachments: &[(MdKind, Md)]) -> Attachments {
        if attachments.is_empty() {
            return Attachments::default();
        }
        let mut sorted: smallvec::SmallVec<[(MdKind, Md); 2]> = attachments.into();
        sorted.sort_by_key(|attachment| attachment.0);
        Attachments(self.attachment_lists.intern(sorted))
    }

    #[inline]
    pub fn attachments(&self, attachments: Attachments) -> &[(MdKind, Md)] {
        self.attachment_lists.get(attachments.0)
    }

    #[inline]
    pub fn attachment(&self, attachments: Attachments, kind: MdKind) -> Option<Md> {
        if attachments == Attachments::default() {
            return None;
        }
        self.attachments(attachments).iter().find(|attachment| attachment.0 == kind).map(|attachment| attachment.1)
    }

    /// `attachments`, with the one of `kind` replaced or removed.
    pub fn with_attachment(&self, attachments: Attachments, kind: MdKind, md: Option<Md>) -> Attachments {
        let others = self.attachments(attachments).iter().copied().filter(|attachment| attachment.0 != kind);
        self.intern_attachments(&others.chain(md.map(|md| (kind, md))).collect::<smallvec::SmallVec<[_; 4]>>())
    }
}
