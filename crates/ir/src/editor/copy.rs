//! Copies instructions and their records, within a function or from an inlined one.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::*;

/// Translates a callee's locations and attachments for one inlined copy.
pub struct Importer<'a> {
    callee: &'a Function,
    call_loc: Option<Loc>,
    /// By location of the callee.
    locs: Vec<Option<Loc>>,
    /// The new `inlinedAt` for each of the callee's.
    sites: FxHashMap<Option<Md>, Md>,
    attachments: FxHashMap<Attachments, Attachments>,
}

impl<'a> Importer<'a> {
    /// `callee` must be compacted.
    pub fn new(editor: &Editor<'_>, call: Inst, callee: &'a Function) -> Importer<'a> {
        let (call_loc, locs) = (editor.loc(call), vec![None; callee.location_count()]);
        Importer { callee, call_loc, locs, sites: FxHashMap::default(), attachments: FxHashMap::default() }
    }

    fn loc(&mut self, editor: &mut Editor<'_>, loc: Loc) -> Option<Loc> {
        if self.locs[loc.index()].is_none() {
            let location = self.callee.location(loc);
            let inlined_at = Some(self.site(editor, location.inlined_at)?);
            self.locs[loc.index()] =
                Some(editor.func.add_location(Location { inlined_at, distinct: None, ..*location }));
        }
        self.locs[loc.index()]
    }

    /// Copies a chain of call sites, with this call at its outer end.
    fn site(&mut self, editor: &Editor<'_>, mut old: Option<Md>) -> Option<Md> {
        let call = editor.location(self.call_loc?);
        let mut chain: SmallVec<[(Option<Md>, Location); 4]> = SmallVec::new();
        let mut outer = loop {
            if let Some(&known) = self.sites.get(&old) {
                break Some(known);
            }
            match old.and_then(|md| Location::from_metadata(editor.cx, md)).filter(|_| chain.len() < 1 << 16) {
                Some(location) => chain.push((std::mem::replace(&mut old, location.inlined_at), location)),
                None => {
                    chain.push((old, *call));
                    break call.inlined_at;
                }
            }
        };
        for (old, location) in chain.into_iter().rev() {
            let node = Location::new(location.line, location.column, location.scope, outer).to_node(true);
            let new = editor.cx.add_metadata(Metadata::Node(node));
            self.sites.insert(old, new);
            outer = Some(new);
        }
        outer
    }

    fn attachments(&mut self, cx: &Context, old: Attachments) -> Attachments {
        if old == Attachments::default() || matches!(cx.attachments(old), [(MdKind::TBAA, _)]) {
            return old;
        }
        *self.attachments.entry(old).or_insert_with(|| copied_attachments(cx, old))
    }

    /// Copies the records before the callee's `inst` to just before `next`.
    pub fn copy_records(&mut self, editor: &mut Editor<'_>, inst: Inst, next: Inst, map: impl Fn(Value) -> Value) {
        let callee = self.callee;
        for record in callee.records_before(inst) {
            let mut record = callee.record(record).clone();
            let Some(loc) = self.loc(editor, record.loc) else { return };
            record.loc = loc;
            match &mut record.kind {
                RecordKind::Assign(_) => record.kind = RecordKind::Value,
                RecordKind::Pointer(pointee) => pointee.loc = self.loc(editor, pointee.loc).unwrap_or(loc),
                _ => {}
            }
            record.for_each_value(|value| *value = map(*value));
            editor.add_record(next, record, false);
        }
    }

    /// Gives `copy` the flags, location and attachments of the callee's `inst`.
    pub fn describe(&mut self, editor: &mut Editor<'_>, inst: Inst, copy: Inst) {
        let loc = match self.callee.loc(inst) {
            Some(loc) => self.loc(editor, loc),
            None => self
                .call_loc
                .filter(|_| self.callee.location_count() == 0 || self.callee.op(inst).call_site().is_some()),
        };
        let attachments = self.attachments(editor.cx, self.callee.attachments(inst));
        let data = &mut editor.func.insts[copy];
        (data.flags, data.loc, data.attachments) = (self.callee.flags(inst), loc, attachments);
    }
}

/// Drops the attachments whose identity ties them to one copy of the code. A loop keeps its hints.
pub(super) fn copied_attachments(cx: &Context, old: Attachments) -> Attachments {
    let copy = |&(kind, md): &(MdKind, Md)| match kind {
        MdKind::ALIAS_SCOPE | MdKind::NOALIAS | MdKind::ASSIGN_ID | MdKind::ACCESS_GROUP => None,
        MdKind::LOOP => {
            let is_hint =
                |hint: &Option<Md>| hint.and_then(|md| cx.node(md)).is_some_and(|node| node.kind == NodeKind::Tuple);
            let hints = cx.node(md)?.operands().skip(1).filter(is_hint);
            Some((kind, cx.intern_metadata(Metadata::Node(Node::tuple(std::iter::once(None).chain(hints))))))
        }
        _ => Some((kind, md)),
    };
    cx.intern_attachments(&cx.attachments(old).iter().filter_map(copy).collect::<SmallVec<[_; 4]>>())
}

impl Editor<'_> {
    /// Copies the records before `inst` to just before `next`, with `map` applied to their values.
    pub fn copy_records(&mut self, inst: Inst, next: Inst, map: impl Fn(Value) -> Value) {
        for record in self.records_before(inst).collect::<SmallVec<[Record; 8]>>() {
            self.add_record(next, self.mapped_record(record, &map), false);
        }
    }

    /// Gives `copy` the flags, location and attachments of `inst`.
    pub fn describe_like(&mut self, inst: Inst, copy: Inst) {
        let mut attachments = self.attachments(inst);
        if attachments != Attachments::default() && !matches!(self.cx.attachments(attachments), [(MdKind::TBAA, _)]) {
            attachments = copied_attachments(self.cx, attachments);
        }
        let (flags, loc) = (self.flags(inst), self.loc(inst));
        let data = &mut self.func.insts[copy];
        (data.flags, data.loc, data.attachments) = (flags, loc, attachments);
    }

    /// Inserts before `next` a copy of `inst` with other operands.
    pub fn insert_copy(&mut self, next: Inst, inst: Inst, operands: &[Value]) -> Inst {
        let copy = self.insert(next, self.op(inst), self.ty(inst), Flags::empty(), operands);
        self.describe_like(inst, copy);
        copy
    }
}
