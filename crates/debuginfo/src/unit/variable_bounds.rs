//! Types whose bounds or length are in local variables, for the copies of an inlined function.
//!
//! The one entry of such a type names the abstract variables, which have no location, and gdb then takes a string's
//! length for 1. So each copy of a variable gets a copy of its type, and of the bounds with their locations there.

use gimli::constants::*;
use limpid_ir::{Context, Field, Md, Node, NodeKind};
use smallvec::SmallVec;

use super::UnitWriter;
use super::attributes::tag_of;
use crate::node::{MAX_CHAIN, nodes_at};
use crate::scopes::ScopeIndex;

/// The local variables that the fields of `node` name.
pub fn variables_in<'a>(cx: &'a Context, node: &'a Node) -> impl Iterator<Item = (Md, &'a Node)> {
    let named = node.references().filter_map(|md| Some((md, cx.node(md)?)));
    named.filter(|(_, named)| named.kind == NodeKind::LocalVariable)
}

/// The subranges of an array; none for any other type.
fn subranges<'a>(cx: &'a Context, ty: &'a Node) -> impl Iterator<Item = (Md, &'a Node)> {
    nodes_at(cx, ty, Field::Elements).take(if tag_of(ty) == Some(DW_TAG_array_type) { usize::MAX } else { 0 })
}

fn bounds_of<'a>(cx: &'a Context, ty: &'a Node) -> impl Iterator<Item = (Md, &'a Node)> {
    let parts = subranges(cx, ty).map(|(_, subrange)| subrange).chain([ty]);
    parts.flat_map(|part| variables_in(cx, part))
}

impl<'a> UnitWriter<'a, '_> {
    /// Writes the type of `variable` for its copy in `scope`, if that needs one of its own, and gives its offset.
    pub(super) fn copy_of_type(&mut self, function: u32, scope: ScopeIndex, variable: &Node) -> Option<u32> {
        let cx = self.cx;
        let with_node = |md: Option<Md>| Some((md?, cx.node(md?)?));
        let chain = std::iter::successors(with_node(variable.reference(Field::Type)), |(_, ty)| {
            with_node(ty.reference(Field::BaseType))
        });
        let chain: SmallVec<[(Md, &'a Node); 4]> = chain.take(MAX_CHAIN).collect();
        let deepest = chain.iter().rposition(|(_, ty)| bounds_of(cx, ty).next().is_some())?;
        for &(md, ty) in chain[..=deepest].iter().rev() {
            bounds_of(cx, ty).for_each(|(md, bound)| self.copy_bound(function, scope, md, bound));
            let tag = tag_of(ty).unwrap_or(DW_TAG_unspecified_type);
            let offset = self.out.begin(tag);
            self.attributes(md, ty, tag);
            self.out.begin_children();
            for (md, subrange) in subranges(cx, ty) {
                let tag = tag_of(subrange).unwrap_or(DW_TAG_subrange_type);
                self.out.begin(tag);
                self.attributes(md, subrange, tag);
                self.out.end();
            }
            self.out.end_children();
            self.stand_ins.push((md, offset));
        }
        std::mem::take(&mut self.stand_ins).pop().map(|(_, offset)| offset)
    }

    /// Writes a nameless variable that is wherever the nearest copy of `bound` is.
    fn copy_bound(&mut self, function: u32, scope: ScopeIndex, md: Md, bound: &Node) {
        let debug = self.functions[function as usize].1;
        let local = debug.scopes.outwards(scope).find_map(|scope| {
            let start = debug.locals.partition_point(|local| local.scope < scope);
            debug.locals[start..].iter().take_while(|local| local.scope == scope).find(|local| local.node == md)
        });
        let offset = self.out.begin(DW_TAG_variable);
        self.whereabouts(function, local);
        self.reference(DW_AT_type, bound.reference(Field::Type));
        self.out.flag(DW_AT_artificial, true);
        self.out.end();
        self.stand_ins.push((md, offset));
    }
}
