//! Reading debug metadata that may be of any shape: what is missing or of the wrong kind reads as absent.

use limpid_ir::{Context, Field, Md, Node, NodeKind};

/// Bits of the `flags` field.
pub mod flags {
    pub const ACCESS: u64 = 3;
    pub const FORWARD_DECLARATION: u64 = 1 << 2;
    pub const VIRTUAL: u64 = 1 << 5;
    pub const ARTIFICIAL: u64 = 1 << 6;
    pub const EXPLICIT: u64 = 1 << 7;
    pub const PROTOTYPED: u64 = 1 << 8;
    pub const VECTOR: u64 = 1 << 11;
    pub const STATIC_MEMBER: u64 = 1 << 12;
    pub const LVALUE_REFERENCE: u64 = 1 << 13;
    pub const RVALUE_REFERENCE: u64 = 1 << 14;
    pub const EXPORT_SYMBOLS: u64 = 1 << 15;
    pub const BIT_FIELD: u64 = 1 << 19;
    pub const NO_RETURN: u64 = 1 << 20;
    pub const PASS_BY_VALUE: u64 = 1 << 22;
    pub const PASS_BY_REFERENCE: u64 = 1 << 23;
    pub const ENUM_CLASS: u64 = 1 << 24;
    pub const BIG_ENDIAN: u64 = 1 << 27;
    pub const LITTLE_ENDIAN: u64 = 1 << 28;
}

/// Bits of a subprogram's `spFlags` field.
pub mod subprogram_flags {
    pub const VIRTUALITY: u64 = 3;
    pub const LOCAL: u64 = 1 << 2;
    pub const DEFINITION: u64 = 1 << 3;
    pub const PURE: u64 = 1 << 5;
    pub const ELEMENTAL: u64 = 1 << 6;
    pub const RECURSIVE: u64 = 1 << 7;
    pub const MAIN: u64 = 1 << 8;
    pub const DELETED: u64 = 1 << 9;
}

/// Chains that are a few links long in any real program are followed no further than this, which ends cycles.
pub const MAX_CHAIN: usize = 256;

#[inline]
pub fn node_at<'a>(cx: &'a Context, node: &Node, field: Field) -> Option<&'a Node> {
    cx.node(node.reference(field)?)
}

/// A string that is not empty.
#[inline]
pub fn string_at<'a>(cx: &'a Context, node: &Node, field: Field) -> Option<&'a [u8]> {
    cx.md_string(node.reference(field)?).filter(|string| !string.is_empty())
}

#[inline]
pub fn number_at(cx: &Context, node: &Node, field: Field) -> Option<u64> {
    cx.md_unsigned(node.reference(field)?)
}

/// The entries of a tuple.
pub fn list<'a>(cx: &'a Context, tuple: Option<Md>) -> impl DoubleEndedIterator<Item = Option<Md>> + use<'a> {
    let tuple = tuple.and_then(|tuple| cx.node(tuple)).filter(|node| node.kind == NodeKind::Tuple);
    tuple.map_or(&[][..], |tuple| &tuple.words).iter().map(|&word| Md::unpack(word))
}

/// The nodes in a field that is a tuple.
pub fn nodes_at<'a>(
    cx: &'a Context,
    node: &Node,
    field: Field,
) -> impl DoubleEndedIterator<Item = (Md, &'a Node)> + use<'a> {
    list(cx, node.reference(field)).filter_map(|md| Some((md?, cx.node(md?)?)))
}

/// The scope that a node belongs to, past any that only change the file.
#[inline]
pub fn scope_of(cx: &Context, node: &Node) -> Option<Md> {
    without_file_blocks(cx, node.reference(Field::Scope)?)
}

#[inline]
pub fn without_file_blocks(cx: &Context, mut scope: Md) -> Option<Md> {
    for _ in 0..MAX_CHAIN {
        match cx.node(scope)? {
            node if node.kind == NodeKind::LexicalBlockFile => scope = node.reference(Field::Scope)?,
            _ => return Some(scope),
        }
    }
    None
}

/// A type, and then those that it is a name or a qualified form of.
pub fn underlying_types<'a>(cx: &'a Context, ty: Option<&'a Node>) -> impl Iterator<Item = &'a Node> {
    std::iter::successors(ty, |ty| node_at(cx, ty, Field::BaseType)).take(MAX_CHAIN)
}
