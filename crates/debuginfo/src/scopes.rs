//! The lexical blocks and inlined calls of one function, and the code that each covers.

use std::ops::Range;

use limpid_ir::{Context, Field, Function, Md, NodeKind};
use rustc_hash::FxHashMap;

use crate::LineRow;
use crate::node::{scope_of, without_file_blocks};

pub type ScopeIndex = u32;
pub const ROOT: ScopeIndex = 0;

/// A scope and the call site that it was inlined at.
type Key = (Md, Option<Md>);

#[derive(Clone, Debug)]
pub struct Scope {
    /// A subprogram or a lexical block.
    pub node: Md,
    /// Set only for an inlined subprogram.
    pub call_site: Option<Md>,
    /// Whether it is an inlined subprogram or lies within one.
    pub is_inlined: bool,
    /// Comes before this scope in the list.
    parent: ScopeIndex,
    /// [`ROOT`] stands for none.
    first_child: ScopeIndex,
    next_sibling: ScopeIndex,
    depth: u32,
    /// Into [`Scopes::ranges`].
    ranges: Range<u32>,
}

impl Scope {
    fn new(node: Md, call_site: Option<Md>, is_inlined: bool, parent: ScopeIndex, depth: u32) -> Scope {
        Scope { node, call_site, is_inlined, parent, first_child: ROOT, next_sibling: ROOT, depth, ranges: 0..0 }
    }
}

#[derive(Clone, Debug)]
pub struct Scopes {
    pub list: Vec<Scope>,
    ranges: Vec<Range<u32>>,
}

impl Scopes {
    pub fn children(&self, scope: ScopeIndex) -> impl Iterator<Item = ScopeIndex> {
        let some = |scope: ScopeIndex| (scope != ROOT).then_some(scope);
        std::iter::successors(some(self.list[scope as usize].first_child), move |&child| {
            some(self.list[child as usize].next_sibling)
        })
    }

    /// `scope`, and those around it in the same copy of its function.
    pub fn outwards(&self, scope: ScopeIndex) -> impl Iterator<Item = ScopeIndex> {
        std::iter::successors(Some(scope), |&scope| {
            Some(&self.list[scope as usize])
                .filter(|data| scope != ROOT && data.call_site.is_none())
                .map(|data| data.parent)
        })
    }

    /// Disjoint and in order. Never empty.
    pub fn ranges(&self, scope: ScopeIndex) -> &[Range<u32>] {
        let range = &self.list[scope as usize].ranges;
        &self.ranges[range.start as usize..range.end as usize]
    }
}

/// Finds the scopes that have code.
#[derive(Default)]
pub struct ScopeFinder {
    indices: FxHashMap<Key, ScopeIndex>,
    path: Vec<(Key, Key)>,
}

impl ScopeFinder {
    /// `rows` have increasing offsets below `size`.
    pub fn scopes(&mut self, cx: &Context, function: &Function, subprogram: Md, rows: &[LineRow], size: u32) -> Scopes {
        let mut list = vec![Scope::new(subprogram, None, false, ROOT, 0)];
        self.indices.insert((subprogram, None), ROOT);
        // Each scope's `ranges.start` holds where it was last entered, until the ranges are grouped below.
        let mut spans = Vec::new();
        let (mut current, mut current_key) = (ROOT, None);
        let changes = rows.iter().map(|row| (row.offset, row.loc.map(|loc| function.location(loc))));
        for (offset, location) in changes.chain([(size, None)]) {
            let key = location.map(|location| (location.scope, location.inlined_at));
            if key == std::mem::replace(&mut current_key, key) {
                continue;
            }
            let next = key.map_or(ROOT, |key| self.find_or_add(cx, &mut list, key));
            let (mut left, mut entered) = (current, next);
            while left != entered {
                if list[left as usize].depth >= list[entered as usize].depth {
                    spans.push((left, list[left as usize].ranges.start..offset));
                    left = list[left as usize].parent;
                } else {
                    list[entered as usize].ranges.start = offset;
                    entered = list[entered as usize].parent;
                }
            }
            current = next;
        }
        spans.push((ROOT, 0..size));
        spans.sort_by_key(|span| span.0);
        let mut start = 0;
        for group in spans.chunk_by(|a, b| a.0 == b.0) {
            list[group[0].0 as usize].ranges = start..start + group.len() as u32;
            start += group.len() as u32;
        }
        for index in (1..list.len()).rev() {
            let parent = list[index].parent as usize;
            list[index].next_sibling = std::mem::replace(&mut list[parent].first_child, index as ScopeIndex);
        }
        Scopes { list, ranges: spans.into_iter().map(|span| span.1).collect() }
    }

    /// `None` if the scope has no code.
    pub fn find(&self, cx: &Context, scope: Md, inlined_at: Option<Md>) -> Option<ScopeIndex> {
        self.indices.get(&(without_file_blocks(cx, scope)?, inlined_at)).copied()
    }

    fn find_or_add(&mut self, cx: &Context, list: &mut Vec<Scope>, mut key: Key) -> ScopeIndex {
        let mut index = loop {
            if let Some(&index) = self.indices.get(&key) {
                break index;
            }
            // Until it is known, which also ends a cycle.
            self.indices.insert(key, ROOT);
            let Some(outer) = outer_key(cx, key) else { break ROOT };
            self.path.push((key, outer));
            key = outer;
        };
        while let Some(((node, inlined_at), outer)) = self.path.pop() {
            if cx.node(node).is_some_and(|node| node.kind != NodeKind::LexicalBlockFile) {
                let call_site = inlined_at.filter(|_| outer.1 != inlined_at);
                list.push(Scope::new(node, call_site, inlined_at.is_some(), index, list[index as usize].depth + 1));
                index = list.len() as u32 - 1;
            }
            self.indices.insert((node, inlined_at), index);
        }
        index
    }
}

fn outer_key(cx: &Context, (scope, inlined_at): Key) -> Option<Key> {
    let node = cx.node(scope)?;
    match node.kind {
        NodeKind::LexicalBlock | NodeKind::LexicalBlockFile => Some((scope_of(cx, node)?, inlined_at)),
        NodeKind::Subprogram => {
            let call_site = cx.node(inlined_at?)?;
            Some((call_site.reference(Field::Scope)?, call_site.reference(Field::InlinedAt)))
        }
        _ => None,
    }
}
