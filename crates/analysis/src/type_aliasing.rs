//! Type-based alias analysis, from `!tbaa` access tags.
//!
//! A tag is `(base type, access type, offset)`. A type is a name followed by `(member, offset)` pairs,
//! and a scalar's only member is its parent. Anything else is taken to alias everything.

use limpid_ir::{Context, Md};
use smallvec::SmallVec;

/// Bounds every walk, since metadata can be cyclic.
const MAX_DEPTH: usize = 64;

struct Tag {
    base: Md,
    access: Md,
    offset: u64,
}

fn read_tag(cx: &Context, md: Md) -> Option<Tag> {
    let node = cx.node(md)?;
    let base = node.operand(0)?;
    cx.md_string(cx.node(base)?.operand(0)?)?;
    Some(Tag { base, access: node.operand(1)?, offset: cx.md_unsigned(node.operand(2)?)? })
}

/// The member of `ty` at `offset`, and the offset within it.
fn member_at(cx: &Context, ty: Md, offset: u64) -> Option<(Md, u64)> {
    let node = cx.node(ty)?;
    let start = |member: usize| node.operand(2 + member * 2).and_then(|md| cx.md_unsigned(md)).unwrap_or(0);
    let (mut low, mut high) = (0, node.operands().len() / 2);
    while high - low > 1 {
        let middle = (low + high) / 2;
        if start(middle) <= offset { low = middle } else { high = middle }
    }
    Some((node.operand(1 + low * 2)?, offset.checked_sub(start(low))?))
}

fn ancestors(cx: &Context, scalar: Md) -> impl Iterator<Item = Md> {
    std::iter::successors(Some(scalar), |&ty| cx.node(ty)?.operand(1)).take(MAX_DEPTH)
}

/// If `inner` may access part of the object that `outer` names: whether it is the same part.
fn nested_overlap(cx: &Context, outer: &Tag, inner: &Tag, common: Md) -> Option<bool> {
    if outer.base == outer.access && outer.access == common {
        return Some(true);
    }
    let path = std::iter::successors(Some((outer.base, outer.offset)), |&(ty, offset)| member_at(cx, ty, offset));
    let (_, (ty, offset)) = path.enumerate().find(|&(depth, (ty, _))| ty == inner.base || depth == MAX_DEPTH)?;
    Some(ty != inner.base || offset == inner.offset || ty == outer.access || inner.base == inner.access)
}

pub fn tags_may_alias(cx: &Context, first: Md, second: Md) -> bool {
    let (Some(first), Some(second)) = (read_tag(cx, first), read_tag(cx, second)) else { return true };
    let above_first: SmallVec<[Md; 8]> = ancestors(cx, first.access).collect();
    let Some(common) = ancestors(cx, second.access).find(|ty| above_first.contains(ty)) else { return true };
    nested_overlap(cx, &first, &second, common).or_else(|| nested_overlap(cx, &second, &first, common)).unwrap_or(false)
}

/// Whether `tag` accesses a type of its own, rather than the character type just below the root.
pub(crate) fn is_scalar_tag(cx: &Context, tag: Md) -> bool {
    read_tag(cx, tag).is_some_and(|tag| ancestors(cx, tag.access).nth(2).is_some())
}
