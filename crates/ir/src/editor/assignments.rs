//! Restates `#dbg_assign` records, which LLVM's passes leave, in the terms that limpid's passes keep right.
//!
//! Such a record stands where the source assigns, and is linked to the store that does it, if there still is one.
//! A variable whose stores are all at their records is simply declared. Any other is in memory after a record whose
//! store is in place, and has the record's value after one whose store has moved or gone.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::salvage::{dwarf, split_fragment};
use crate::*;

/// How far before its record a store may be and still count as in place, if nothing between them touches memory.
const NEARBY: usize = 8;

type Bits = std::ops::Range<u64>;

/// One inlined copy of a variable.
#[derive(Default)]
struct Tracked {
    /// Each record, and the instruction that it is before.
    records: Vec<(Record, Inst)>,
    has_plain_values: bool,
}

impl Editor<'_> {
    pub fn lower_assignments(&mut self) {
        if !self.func.records.values().any(|entry| matches!(entry.0.kind, RecordKind::Assign(_))) {
            return;
        }
        let insts: Vec<Inst> = self.blocks().flat_map(|block| self.insts(block)).collect();
        let (mut variables, mut positions) = (Vec::<Tracked>::new(), FxHashMap::default());
        let (mut linked, mut untagged) =
            (FxHashMap::<Md, SmallVec<[Inst; 1]>>::default(), FxHashMap::<Inst, Vec<Inst>>::default());
        for &inst in &insts {
            match (self.assignment_id(inst), self.written_slot(inst)) {
                (Some(id), _) => linked.entry(id).or_default().push(inst),
                (None, Some(slot)) => untagged.entry(slot).or_default().push(inst),
                _ => {}
            }
            for record in self.records_before(inst) {
                let Some((variable, inlined_at, _)) = self.assigned_part(self.record(record)) else { continue };
                let position = *positions.entry((variable, inlined_at)).or_insert(variables.len());
                variables.resize_with(variables.len().max(position + 1), Tracked::default);
                match self.record(record).kind {
                    RecordKind::Assign(_) => variables[position].records.push((record, inst)),
                    _ => variables[position].has_plain_values = true,
                }
            }
        }
        let mut replacements = FxHashMap::default();
        for variable in variables.iter().filter(|variable| !variable.records.is_empty()) {
            self.restate(variable, &linked, &untagged, &mut replacements);
        }
        for inst in insts {
            if self.records_before(inst).any(|record| replacements.contains_key(&record)) {
                let kept = |record| vec![self.record(record).clone()];
                let run = self
                    .records_before(inst)
                    .flat_map(|record| replacements.remove(&record).unwrap_or_else(|| kept(record)));
                let run: Vec<DebugRecord> = run.collect();
                self.func.insts[inst].last_record = None.into();
                run.into_iter().for_each(|record| self.add_record(inst, record, false));
            }
            self.retain_attachments(inst, |kind, _| kind != MdKind::ASSIGN_ID);
        }
        self.compact();
    }

    fn assignment_id(&self, inst: Inst) -> Option<Md> {
        self.cx.attachment(self.attachments(inst), MdKind::ASSIGN_ID)
    }

    fn slot_of(&self, address: Value) -> Option<Inst> {
        let base = |&inst: &Inst| matches!(self.op(inst), Op::Gep(_)).then(|| self.operand(inst, 0).as_inst())?;
        std::iter::successors(address.as_inst(), base)
            .take(NEARBY)
            .find(|&inst| matches!(self.op(inst), Op::Alloca(..)))
    }

    fn written_slot(&self, inst: Inst) -> Option<Inst> {
        let writes = matches!(
            self.op(inst),
            Op::Store(_) | Op::Call(Intrinsic::Memcpy | Intrinsic::Memmove | Intrinsic::Memset, _)
        );
        writes.then(|| self.slot_of(self.operand(inst, 1)))?
    }

    /// The store or slot that `record`, which is before `next`, is linked to and directly follows.
    fn store_in_place(&self, record: &Assignment, next: Inst) -> Option<Inst> {
        let earlier = std::iter::successors(self.previous_inst(next), |&inst| self.previous_inst(inst));
        let is_linked = |inst: Inst| self.assignment_id(inst) == Some(record.id);
        let is_opaque = |inst: Inst| matches!(self.op(inst), Op::Store(_)) || self.op(inst).call_site().is_some();
        let found = earlier.take(NEARBY).find(|&inst| is_linked(inst) || is_opaque(inst));
        found.filter(|&inst| is_linked(inst) && !self.cx.is_undef_or_poison(record.address))
    }

    fn bits_of_record(&self, record: &DebugRecord) -> Bits {
        match *split_fragment(record.expression.map_or(&[], |md| self.cx.expression(md))).1 {
            [_, first, count] => first..first.saturating_add(count),
            _ => 0..variable_bits(self.cx, record.variable).unwrap_or(u64::MAX),
        }
    }

    fn restate(
        &mut self,
        variable: &Tracked,
        linked: &FxHashMap<Md, SmallVec<[Inst; 1]>>,
        untagged: &FxHashMap<Inst, Vec<Inst>>,
        replacements: &mut FxHashMap<Record, Vec<DebugRecord>>,
    ) {
        let described = variable.records.iter().filter_map(|&(id, next)| {
            let record = self.record(id).clone();
            let RecordKind::Assign(assignment) = record.kind.clone() else { return None };
            let store = self.store_in_place(&assignment, next);
            Some((id, DebugRecord { kind: RecordKind::Value, ..record }, assignment, store))
        });
        let described: Vec<_> = described.collect();
        let in_place: rustc_hash::FxHashSet<Inst> = described.iter().filter_map(|entry| entry.3).collect();
        let is_slot = |inst: &Inst| matches!(self.op(*inst), Op::Alloca(..));
        let stores_of = |assignment: &Assignment| linked.get(&assignment.id).into_iter().flatten();
        let is_exact = !variable.has_plain_values
            && described.iter().any(|entry| stores_of(&entry.2).any(is_slot))
            && described.iter().all(|(_, _, assignment, store)| {
                stores_of(assignment).any(is_slot)
                    || (store.is_some() && stores_of(assignment).all(|it| in_place.contains(it)))
            });
        let mut cuts: Vec<u64> = described
            .iter()
            .map(|entry| self.bits_of_record(&entry.1))
            .flat_map(|bits| [bits.start, bits.end])
            .collect();
        cuts.sort_unstable();
        cuts.dedup();

        let mut surprises = Vec::new();
        for (id, record, assignment, store) in &described {
            let declares = stores_of(assignment).any(is_slot);
            let new = match (is_exact, declares || store.is_some()) {
                (true, _) if !declares => Vec::new(),
                (true, _) => {
                    let fragment = self.assigned_part(record).map_or(&[][..], |part| part.2);
                    let words = [self.cx.expression(assignment.address_expression), fragment].concat();
                    vec![DebugRecord { kind: RecordKind::Declare, ..self.at_address(record, assignment, &words) }]
                }
                (false, true) => self.in_memory(record, assignment, &cuts),
                (false, false) => vec![record.clone()],
            };
            replacements.insert(*id, new);
            // Memory that is written ahead of its record, or without one, is not what the last record says.
            let slot = self.slot_of(assignment.address).filter(|_| declares);
            let moved = stores_of(assignment).filter(|store| !in_place.contains(store) && !is_slot(store));
            let others = slot.and_then(|slot| untagged.get(&slot)).into_iter().flatten();
            surprises.extend(moved.chain(others).filter(|_| !is_exact).map(|&store| (store, record.clone())));
        }
        for (store, mut record) in surprises {
            self.make_unavailable(&mut record);
            if let Some(next) = self.next_inst(store) {
                self.add_record(next, record, true);
            }
        }
    }

    fn at_address(&self, record: &DebugRecord, assignment: &Assignment, words: &[u64]) -> DebugRecord {
        let expression = Some(self.cx.intern_expression(words));
        DebugRecord { expression, values: smallvec![assignment.address], is_list: false, ..record.clone() }
    }

    /// One record for each stretch between `cuts`, so that a later value of one stretch leaves the others alone.
    fn in_memory(&self, record: &DebugRecord, assignment: &Assignment, cuts: &[u64]) -> Vec<DebugRecord> {
        let (bits, address) = (self.bits_of_record(record), self.cx.expression(assignment.address_expression));
        let inside = &cuts[cuts.partition_point(|&cut| cut < bits.start)..cuts.partition_point(|&cut| cut <= bits.end)];
        if inside.len() <= 2 || bits.end == u64::MAX || inside.iter().any(|cut| cut % 8 != 0) {
            let fragment = self.assigned_part(record).map_or(&[][..], |part| part.2);
            return vec![self.at_address(record, assignment, &[address, &[dwarf::DEREF], fragment].concat())];
        }
        let stretch = |pair: &[u64]| {
            let own = [
                dwarf::PLUS_UCONST,
                (pair[0] - bits.start) / 8,
                dwarf::DEREF,
                dwarf::FRAGMENT,
                pair[0],
                pair[1] - pair[0],
            ];
            self.at_address(record, assignment, &[address, &own].concat())
        };
        inside.windows(2).map(stretch).collect()
    }
}
