//! What happens to source variables when their memory or their blocks go away.

use smallvec::{SmallVec, smallvec};

use super::salvage::{dwarf, split_fragment};
use crate::*;

/// A source variable, or a fragment of one, that lives `offset` bytes into an alloca or a parameter's memory.
#[derive(Clone, Copy)]
pub struct Declaration {
    pub base: Inst,
    offset: u64,
    record: Record,
    /// Which bits of the variable live there, if that is known.
    first_bit: u64,
    bit_count: Option<u64>,
    is_fragment: bool,
    /// False if the expression does more than name an address.
    is_plain: bool,
    /// Whether the memory was up to date throughout when this was looked up.
    is_whole_scope: bool,
}

/// A range of bytes in the memory of a [`Declaration`]'s base.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Piece {
    pub offset: u64,
    pub size: u64,
}

/// The size in bits of a variable's type, looking through typedefs and qualifiers.
pub fn variable_bits(cx: &Context, variable: Md) -> Option<u64> {
    let declared = cx.node(cx.node(variable)?.reference(Field::Type)?);
    let types = std::iter::successors(declared, |node| cx.node(node.reference(Field::BaseType)?));
    let sizes = types.take(64).filter_map(|node| cx.md_unsigned(node.reference(Field::Size)?));
    sizes.into_iter().find(|&bits| bits != 0)
}

impl Editor<'_> {
    /// Every variable that lives in memory for its whole scope, sorted by base.
    pub fn declarations(&self) -> Vec<Declaration> {
        self.declarations_where(|record| record.kind == RecordKind::Declare)
    }

    /// Also those that live there for a while, such as one that has been marked stale somewhere.
    pub fn variables_in_memory(&self) -> Vec<Declaration> {
        let is_indirect = |record: &DebugRecord| {
            let computation = record.expression.map_or(&[][..], |md| split_fragment(self.cx.expression(md)).0);
            expression_operations(computation).last() == Some(&[dwarf::DEREF])
        };
        self.declarations_where(|record| record.kind == RecordKind::Declare || is_indirect(record))
    }

    /// The record that `declaration` was found in.
    pub fn declared(&self, declaration: &Declaration) -> &DebugRecord {
        self.record(declaration.record)
    }

    fn declarations_where(&self, is_wanted: impl Fn(&DebugRecord) -> bool) -> Vec<Declaration> {
        let records = self.func.records.iter().filter(|(_, entry)| is_wanted(&entry.0));
        let mut all: Vec<Declaration> = records.filter_map(|(record, _)| self.describe(record)).collect();
        all.sort_by_key(|declaration| declaration.base);
        all
    }

    fn describe(&self, record: Record) -> Option<Declaration> {
        let data = self.record(record);
        let (computation, fragment) = split_fragment(self.cx.expression(data.expression?));
        let (mut offset, mut is_plain) = match *computation {
            [dwarf::PLUS_UCONST, offset] => (offset, true),
            _ => (0, computation.is_empty()),
        };
        let mut base = self.resolve(*data.values.first()?).as_inst()?;
        for _ in 0..16 {
            let Op::Gep(source) = self.op(base) else { break };
            let step = self.cx.gep_offset(source, &self.operands(base)[1..], |_, _| is_plain = false);
            offset = offset.wrapping_add(step as u64);
            base = self.resolve(self.operand(base, 0)).as_inst()?;
        }
        let (first_bit, bit_count) = match *fragment {
            [_, first, count] => (first, Some(count)),
            _ => (0, variable_bits(self.cx, data.variable)),
        };
        Some(Declaration {
            base,
            offset,
            record,
            first_bit,
            bit_count,
            is_fragment: !fragment.is_empty(),
            is_plain,
            is_whole_scope: data.kind == RecordKind::Declare,
        })
    }

    /// Adds `record` ahead of those before `next`, or behind them.
    pub(super) fn add_record(&mut self, next: Inst, record: DebugRecord, ahead: bool) {
        let (new, old) = (Some(self.func.new_record(record)), self.func.insts[next].last_record.expand());
        let (earlier, later) = if ahead { (new, old) } else { (old, new) };
        self.func.insts[next].last_record = self.func.join_records(earlier, later).into();
    }

    /// The expression for the part of a variable that lies in `piece`, how many bytes into the piece
    /// that part starts, and whether it can be described at all.
    fn overlap(&self, declaration: &Declaration, piece: Piece) -> Option<(Md, u64)> {
        let start = declaration.offset.checked_mul(8)?;
        let end = start
            .checked_add(declaration.bit_count.or((piece.offset == declaration.offset).then_some(piece.size * 8))?)?;
        let (first, last) = (start.max(piece.offset * 8), end.min((piece.offset + piece.size) * 8));
        if first >= last || !declaration.is_plain {
            return None;
        }
        let original = self.record(declaration.record).expression?;
        let expression = if declaration.is_fragment || (first, last) != (start, end) {
            self.cx.intern_expression(&[dwarf::FRAGMENT, declaration.first_bit + (first - start), last - first])
        } else if self.cx.expression(original).is_empty() {
            original
        } else {
            self.cx.intern_expression(&[])
        };
        Some((expression, first / 8 - piece.offset))
    }

    /// Records that `piece` of a promoted variable's memory holds `value` from `next` on. The record goes
    /// behind those already there, except at the head of a block, where it describes a phi.
    pub fn assign_piece(&mut self, declaration: &Declaration, piece: Piece, value: Value, next: Inst, is_phi: bool) {
        let declare = self.record(declaration.record);
        let (variable, loc) = (declare.variable, declare.loc);
        let (expression, value) = match self.overlap(declaration, piece) {
            Some((expression, 0)) => (expression, value),
            Some((expression, _)) => (expression, self.cx.poison(Type::I32)),
            // The memory holds the variable's address.
            None => match declare.expression.filter(|&md| self.cx.expression(md) == [dwarf::DEREF]) {
                Some(expression) if piece.offset == declaration.offset => (expression, value),
                _ => return,
            },
        };
        let (kind, expression, values) = (RecordKind::Value, Some(expression), smallvec![value]);
        self.add_record(next, DebugRecord { kind, variable, expression, loc, values, is_list: false }, is_phi);
    }

    /// Notes that the memory of these variables is about to go, so that pointers to it can name the variable instead.
    pub fn note_promotion(&mut self, declarations: &[Declaration]) {
        for declaration in declarations.iter().filter(|declaration| declaration.is_plain && declaration.offset == 0) {
            let DebugRecord { variable, loc, .. } = *self.record(declaration.record);
            let pointee = u32::try_from(declaration.first_bit / 8).map(|offset| Pointee { variable, loc, offset });
            self.promoted.extend(pointee.map(|pointee| (declaration.base, pointee)));
        }
    }

    /// Records that `piece` of a split variable's memory now lies at `address`, an alloca.
    pub fn relocate_piece(&mut self, declaration: &Declaration, piece: Piece, address: Inst) {
        let Some((expression, skipped)) = self.overlap(declaration, piece) else { return };
        let mut record = self.record(declaration.record).clone();
        let mut words: SmallVec<[u64; 5]> =
            if skipped == 0 { smallvec![] } else { smallvec![dwarf::PLUS_UCONST, skipped] };
        words.extend_from_slice(self.cx.expression(expression));
        (record.expression, record.values) = (Some(self.cx.intern_expression(&words)), smallvec![address.into()]);
        if let Some(next) = self.next_inst(address) {
            self.add_record(next, record, false);
        }
    }

    /// Records that a variable's memory is out of date from `next` on, because a store was removed or delayed.
    pub fn mark_stale(&mut self, declaration: &Declaration, next: Inst) {
        let mut record = self.record(declaration.record).clone();
        if let (RecordKind::Declare, Some(expression)) = (&record.kind, record.expression) {
            let (computation, fragment) = split_fragment(self.cx.expression(expression));
            record.expression = Some(self.cx.intern_expression(&[computation, &[dwarf::DEREF], fragment].concat()));
            record.kind = RecordKind::Value;
            self.func.records[declaration.record].0 = record.clone();
        }
        self.make_unavailable(&mut record);
        self.add_record(next, record, false);
    }

    /// Records that every store since [`Editor::mark_stale`] has been made good before `next`. Nothing is
    /// recorded if an earlier pass may have left the memory out of date there.
    pub fn mark_fresh(&mut self, declaration: &Declaration, next: Inst) {
        if declaration.is_whole_scope {
            self.add_record(next, self.record(declaration.record).clone(), false);
        }
    }

    /// Moves the records of `block`, which is about to be bypassed, to a point that other paths reach
    /// too: ahead of the records before `next`, or behind them. Their variables are unavailable there.
    pub fn abandon_records(&mut self, block: Block, next: Inst, ahead: bool) {
        let mut records: SmallVec<[DebugRecord; 4]> = SmallVec::new();
        for record in self.insts(block).flat_map(|inst| self.records_before(inst)) {
            let mut record = self.record(record).clone();
            match record.kind {
                RecordKind::Label => continue,
                RecordKind::Declare => {}
                _ => self.make_unavailable(&mut record),
            }
            records.push(record);
        }
        self.drop_overwritten(&mut records);
        records.into_iter().for_each(|record| self.add_record(next, record, ahead));
    }

    /// Deletes the records of `block`, after [`Editor::abandon_records`], so that its code can move elsewhere.
    pub fn clear_records(&mut self, block: Block) {
        let mut cursor = self.first_inst(block);
        while let Some(inst) = cursor {
            self.func.insts[inst].last_record = None.into();
            cursor = self.next_inst(inst);
        }
    }

    /// Deletes the records for which `is_unwanted` holds.
    pub fn erase_records(&mut self, is_unwanted: impl Fn(Record) -> bool) {
        for inst in (0..self.inst_count()).map(Inst::new) {
            if self.records_before(inst).any(&is_unwanted) {
                let kept: SmallVec<[Record; 8]> = self.records_before(inst).filter(|&id| !is_unwanted(id)).collect();
                for (&record, &next) in kept.iter().zip(kept.iter().cycle().skip(1)) {
                    self.func.records[record].1 = next;
                }
                self.func.insts[inst].last_record = kept.last().copied().into();
                self.edit_count += 1;
            }
        }
    }

    /// The variable, inlined copy and fragment to which `record` gives a value, if it does.
    #[inline]
    pub fn assigned_part(&self, record: &DebugRecord) -> Option<(Md, Option<Md>, &[u64])> {
        let fragment = split_fragment(self.cx.expression(record.expression?)).1;
        matches!(record.kind, RecordKind::Value | RecordKind::Assign(_) | RecordKind::Pointer(_))
            .then(|| (record.variable, self.location(record.loc).inlined_at, fragment))
    }

    /// Drops each value of an unbroken run that a later one overwrites.
    pub(super) fn drop_overwritten(&self, run: &mut SmallVec<[DebugRecord; 4]>) {
        if run.len() < 2 {
            return;
        }
        let key =
            |record: &DebugRecord| self.assigned_part(record).filter(|_| !matches!(record.kind, RecordKind::Assign(_)));
        if run.len() <= 8 {
            let mut index = 0;
            while index + 1 < run.len() {
                let this = &run[index];
                let repeats = |later: &DebugRecord| later.variable == this.variable && key(later) == key(this);
                if run[index + 1..].iter().any(repeats) && key(this).is_some() {
                    run.remove(index);
                } else {
                    index += 1;
                }
            }
            return;
        }
        let mut seen = rustc_hash::FxHashSet::default();
        run.reverse();
        run.retain(|record| key(record).is_none_or(|key| seen.insert(key)));
        run.reverse();
    }

    /// Makes the records in `block` name `map(value)` for each value, where uses have been rewritten alike.
    pub fn remap_records(&mut self, block: Block, map: impl Fn(Value) -> Value) {
        let records: SmallVec<[Record; 8]> = self.insts(block).flat_map(|inst| self.records_before(inst)).collect();
        for record in records {
            self.func.records[record].0 = self.mapped_record(record, &map);
        }
    }

    /// A copy of `record` in terms of live values, with `map` applied to them.
    pub(super) fn mapped_record(&self, record: Record, map: impl Fn(Value) -> Value) -> DebugRecord {
        let mut record = self.record(record).clone();
        self.salvage(&mut record, |inst| self.block_of(inst).is_some() || self.op(inst) == Op::Param);
        record.for_each_value(|value| *value = map(*value));
        record
    }

    /// Makes unavailable the variables whose values are built from globals that have been removed.
    pub fn forget_removed_globals(&mut self) {
        let cx = self.cx;
        let is_removed = |value: Value| {
            value.as_global().is_some_and(|global| matches!(cx.global(global).kind, GlobalKind::Removed))
        };
        let names_removed = |&value: &Value| {
            let mut parts: SmallVec<[Value; 4]> = smallvec![value];
            while let Some(part) = parts.pop().filter(|&part| part.is_constant()) {
                if is_removed(part) {
                    return true;
                }
                parts.extend(cx.constant_operands(part));
            }
            false
        };
        for record in self.func.records.keys() {
            if self.record(record).values.iter().any(|value| value.is_constant() && names_removed(value)) {
                let mut data = self.record(record).clone();
                self.make_unavailable(&mut data);
                self.func.records[record].0 = data;
            }
        }
    }

    /// Rewrites every reachable record to name only constants and live values that dominate it.
    pub fn settle_records(&mut self) {
        if !self.has_records() {
            return;
        }
        let tree = self.dom_tree();
        let mut passed = vec![false; self.inst_count()];
        for &block in tree.reverse_postorder() {
            let mut cursor = self.first_inst(block);
            while let Some(inst) = cursor {
                let last = self.func.insts[inst].last_record.expand();
                let mut pending = last;
                while let Some(record) = pending {
                    self.settle(record, |editor, inst| match editor.block_of(inst) {
                        Some(home) => passed[inst.index()] && (home == block || tree.dominates(home, block)),
                        None => editor.op(inst) == Op::Param,
                    });
                    pending = Some(self.func.records[record].1).filter(|&next| Some(next) != last);
                }
                passed[inst.index()] = true;
                cursor = self.next_inst(inst);
            }
        }
    }

    #[inline]
    fn settle(&mut self, record: Record, is_available: impl Fn(&Self, Inst) -> bool) {
        let data = self.record(record);
        let is_sound = |value: &Value| value.as_inst().is_none_or(|inst| is_available(self, inst));
        if matches!(data.kind, RecordKind::Assign(_)) || !data.values.iter().all(is_sound) {
            let mut data = data.clone();
            data.values.iter().for_each(|&value| self.shorten_replacements(value));
            let is_declare = data.kind == RecordKind::Declare;
            let is_slot = |inst| matches!(self.op(inst), Op::Alloca(..)) && self.block_of(inst).is_some();
            self.salvage(&mut data, |inst| is_available(self, inst) || (is_declare && is_slot(inst)));
            self.func.records[record].0 = data;
        }
    }
}

impl DebugRecord {
    pub(super) fn for_each_value(&mut self, mut visit: impl FnMut(&mut Value)) {
        self.values.iter_mut().for_each(&mut visit);
        if let RecordKind::Assign(assignment) = &mut self.kind {
            visit(&mut assignment.address);
        }
    }
}
