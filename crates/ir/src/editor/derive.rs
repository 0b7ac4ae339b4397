//! Makes a new function out of a copy of another, as when a coroutine is split.

use rustc_hash::FxHashMap;

use super::salvage::{dwarf, split_fragment};
use crate::*;

impl Context {
    /// A copy of `source` to be the body of `global`, which gets a subprogram of its own with all its scopes.
    pub fn derive_function(&mut self, source: &Function, global: Global) -> Function {
        let mut func = Function { global, ..source.clone() };
        let Some(old) = self.global(source.global).attachment(MdKind::DBG) else { return func };
        let Some(mut subprogram) = self.node(old).cloned() else { return func };
        let new = self.add_metadata(Metadata::Node(subprogram.clone()));
        let mut copies = FxHashMap::from_iter([(old, new)]);
        for location in &mut func.locations {
            location.scope = self.rescope(location.scope, &mut copies);
            location.inlined_at = location.inlined_at.map(|site| self.rescope(site, &mut copies));
            location.distinct = None;
        }
        for (record, _) in func.records.values_mut() {
            record.variable = self.rescope(record.variable, &mut copies);
        }
        // A loop's hints name places in the old scopes.
        for data in func.insts.values_mut().filter(|data| data.op.is_terminator()) {
            data.attachments = super::copy::copied_attachments(self, data.attachments);
        }
        if let Some(retained) = subprogram.reference(Field::RetainedNodes).and_then(|list| self.node(list)) {
            let moved =
                retained.references().filter_map(|md| Some(self.rescope(md, &mut copies)).filter(|&new| new != md));
            let list = self.add_metadata(Metadata::Node(Node::tuple(moved.map(Some))));
            subprogram.set(Field::RetainedNodes, Md::pack(Some(list)));
        }
        let name = self.intern_metadata(Metadata::String(self.global(global).name.clone()));
        subprogram.set(Field::LinkageName, Md::pack(Some(name)));
        *self.metadata_mut(new) = Metadata::Node(subprogram);
        self.global_mut(global).attachments = vec![(MdKind::DBG, new)];
        func
    }

    /// The counterpart of a local scope, variable, label or call site; `md` itself if it lies in no copied scope.
    fn rescope(&self, md: Md, copies: &mut FxHashMap<Md, Md>) -> Md {
        use NodeKind::*;
        let mut pending = vec![md];
        while let Some(&old) = pending.last() {
            let is_local =
                |node: &&Node| matches!(node.kind, LexicalBlock | LexicalBlockFile | LocalVariable | Label | Location);
            let Some(node) = self.node(old).filter(is_local).filter(|_| !copies.contains_key(&old)) else {
                copies.entry(old).or_insert(old);
                pending.pop();
                continue;
            };
            let parents = [Field::Scope, Field::InlinedAt].map(|field| Some((field, node.reference(field)?)));
            let waiting =
                parents.iter().flatten().find(|(_, parent)| !copies.contains_key(parent) && !pending.contains(parent));
            if let Some(&(_, parent)) = waiting {
                pending.push(parent);
                continue;
            }
            let mut copy = node.clone();
            for (field, parent) in parents.into_iter().flatten() {
                copy.set(field, Md::pack(Some(copies.get(&parent).copied().unwrap_or(parent))));
            }
            copies.insert(old, if copy == *node { old } else { self.add_metadata(Metadata::Node(copy)) });
        }
        copies[&md]
    }
}

impl Editor<'_> {
    /// Makes `inst` the function's only parameter, and compacts. The old ones must have no users.
    pub fn compact_with_only_param(&mut self, inst: Inst) {
        self.params().for_each(|param| self.erase_param(param));
        self.erase(inst);
        let data = &mut self.func.insts[inst];
        (data.op, data.count, data.loc) = (Op::Param, 0, None);
        (data.previous, data.next) = (None.into(), None.into());
        // Compaction looks for parameters among this many instructions, and numbers those it finds from zero.
        self.func.param_count = inst.as_u32() + 1;
        self.compact();
    }

    /// Repeats what `record` says just before `next`, where `slot` holds its value.
    pub fn describe_through(&mut self, record: Record, slot: Inst, next: Inst) {
        let old = self.record(record);
        let (computation, fragment) = split_fragment(old.expression.map_or(&[][..], |md| self.cx.expression(md)));
        let load = [dwarf::DEREF];
        let last = if old.kind == RecordKind::Declare { &load[..] } else { &[] };
        let expression = Some(self.cx.intern_expression(&[&load, computation, last, fragment].concat()));
        let values = smallvec::smallvec![slot.into()];
        self.add_record(next, DebugRecord { kind: RecordKind::Value, expression, values, ..old.clone() }, false);
    }

    /// Declares that the variable of `record` lives at `address` for its whole scope.
    pub fn redeclare(&mut self, record: Record, address: Value, next: Inst) {
        let values = smallvec::smallvec![address];
        self.add_record(next, DebugRecord { kind: RecordKind::Declare, values, ..self.record(record).clone() }, false);
    }
}
