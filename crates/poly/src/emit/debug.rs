//! What a debugger sees in the new code.
//!
//! Every variable that the region assigns is unavailable, and so is a local array that it writes. During a statement
//! that runs for one iteration at a time, the counters of its loops have their values again.

use limpid_ir::*;

use super::Emitter;
use crate::schedule::tree::Instance;
use crate::scop::{ArrayKind, Node, Scop};

/// Records before `holder` give a stepping phi to variables, which keep it during `lasts`.
pub struct Counter {
    holder: Inst,
    phi: Inst,
    lasts: Vec<Inst>,
}

pub fn find_counters(editor: &Editor<'_>, scop: &Scop) -> Vec<Counter> {
    let insts: Vec<Inst> = scop.region.insts(editor).filter(|_| editor.has_records()).collect();
    let records = |inst| editor.records_before(inst).map(|record| editor.record(record));
    let mut counters = Vec::new();
    for node in scop.inductions.iter().flatten().filter(|_| !insts.is_empty()) {
        let &Node::Induction { phi, .. } = node else { continue };
        let names_phi = |record: &&DebugRecord| {
            record.kind == RecordKind::Value && record.values.iter().any(|&value| editor.resolve(value) == phi.into())
        };
        for (position, &holder) in insts.iter().enumerate() {
            let variables: Vec<Md> = records(holder).filter(names_phi).map(|record| record.variable).collect();
            let (Some(home), false) = (editor.block_of(holder), variables.is_empty()) else { continue };
            let is_undisturbed =
                |inst: &Inst| *inst == holder || records(*inst).all(|record| !variables.contains(&record.variable));
            let (tree, undisturbed) = (editor.dom_tree(), insts[position..].iter().copied().take_while(is_undisturbed));
            let mut lasts: Vec<Inst> = undisturbed.collect();
            // An assignment further down in an inner loop comes before this point in that loop's next iteration.
            let (cycles, next) =
                (editor.cycles(), insts.get(position + lasts.len()).and_then(|&next| editor.block_of(next)));
            lasts.retain(|&inst| {
                editor.block_of(inst).is_some_and(|block| {
                    let shared = cycles.innermost(block).zip(next.and_then(|next| cycles.innermost(next)));
                    let shared = shared.and_then(|(own, later)| cycles.smallest_common_cycle(own, later));
                    tree.dominates(home, block) && shared.is_none_or(|cycle| cycles.contains(cycle, home))
                })
            });
            counters.push(Counter { holder, phi, lasts });
        }
    }
    counters
}

impl Emitter<'_, '_> {
    /// Returns the variables in memory that are out of date until the new code ends.
    pub(super) fn hide_variables(&mut self) -> Vec<Declaration> {
        let (scop, end, editor) = (self.scop, self.code.end(), &mut *self.code.editor);
        if !editor.has_records() {
            return Vec::new();
        }
        scop.region.blocks().for_each(|block| editor.abandon_records(block, end, false));
        let written = scop.arrays.iter().enumerate().filter(|(array, _)| !scop.chain(*array).writers.is_empty());
        let root = |(_, array): (usize, &crate::scop::Array)| match array.kind {
            ArrayKind::Memory(base) => limpid_analysis::underlying_pointer(editor.cx, editor, base).as_inst(),
            _ => None,
        };
        let roots: Vec<Inst> = written.filter_map(root).collect();
        let mut stale = editor.variables_in_memory();
        stale.retain(|declaration| roots.contains(&declaration.base));
        stale.iter().for_each(|declaration| editor.mark_stale(declaration, end));
        stale
    }

    /// Returns the instructions whose records were copied.
    pub(super) fn show_counters(&mut self, instance: &Instance) -> Vec<Inst> {
        let statement = &instance.statement;
        let mut shown: Vec<(Inst, Vec<(Inst, Value)>)> = Vec::new();
        let loops = instance.iterators.iter().filter_map(|entry| crate::vars::as_iterator(entry.0));
        let is_known =
            instance.iterators.iter().all(|entry| entry.1.vars().all(|var| self.code.values.contains_key(&var)));
        let inductions = loops
            .flat_map(|id| &self.scop.inductions[id])
            .filter(|_| self.lanes.is_empty() && is_known && instance.is_whole);
        for node in inductions.collect::<Vec<_>>() {
            let Node::Induction { phi, base, value } = node else { continue };
            // Computed with or without debug information, so that the code is the same.
            let now = self.induction(instance, (*phi, *base, value), &[]);
            let insts = || statement.operations().chain(statement.accesses().filter_map(|access| access.origin));
            let covers = |counter: &&Counter| {
                counter.phi == *phi
                    && statement.write.origin.or(insts().last()).is_some_and(|last| counter.lasts.contains(&last))
            };
            for counter in self.counters.iter().filter(covers) {
                match shown.iter_mut().find(|entry| entry.0 == counter.holder) {
                    Some(entry) => entry.1.push((*phi, now)),
                    None => shown.push((counter.holder, vec![(*phi, now)])),
                }
            }
        }
        shown.iter().for_each(|(holder, values)| self.copy_records(*holder, values));
        shown.into_iter().map(|entry| entry.0).collect()
    }

    pub(super) fn hide_counters(&mut self, shown: Vec<Inst>) {
        shown.into_iter().for_each(|holder| self.copy_records(holder, &[]));
    }

    /// Any value that is not among `values` becomes unavailable.
    fn copy_records(&mut self, holder: Inst, values: &[(Inst, Value)]) {
        let (end, unknown) = (self.code.end(), self.code.cx.poison(Type::I32));
        let map = |old: Value| values.iter().find(|entry| old == entry.0.into()).map_or(unknown, |entry| entry.1);
        self.code.editor.copy_records(holder, end, map);
    }
}
