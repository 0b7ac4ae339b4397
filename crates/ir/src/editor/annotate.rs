//! Debug info that limpid adds of its own.

use smallvec::smallvec;

use crate::*;

impl Editor<'_> {
    /// Records that the statement at `loc` starts before `next`. The mark is an artificial label without a line, so it
    /// stays at its program point whatever becomes of the statement's code.
    pub fn mark_statement(&mut self, next: Inst, loc: Loc, is_in_cycle: bool) {
        let mut label = Node::new(NodeKind::Label, false);
        label.set(Field::Scope, Md::pack(Some(self.location(loc).scope)));
        label.set(Field::Name, Md::pack(Some(self.cx.intern_metadata(Metadata::String(b"statement"[..].into())))));
        label.set(Field::IsArtificial, 1);
        label.set(Field::Column, is_in_cycle.into());
        let (variable, kind) = (self.cx.intern_metadata(Metadata::Node(label)), RecordKind::Label);
        self.add_record(
            next,
            DebugRecord { kind, variable, expression: None, loc, values: smallvec![], is_list: false },
            false,
        );
    }

    /// Whether a statement starts before `inst` that is in no loop of its own function, and so can afford a jump.
    pub fn has_cool_statement(&self, inst: Inst) -> bool {
        let mut marks =
            self.records_before(inst).map(|id| self.record(id)).filter(|record| record.is_statement(self.cx));
        marks.any(|mark| self.cx.node(mark.variable).is_some_and(|label| label.get(Field::Column) == 0))
    }

    pub fn set_location(&mut self, inst: Inst, location: Location) -> Loc {
        let loc = self.func.add_location(location);
        self.set_loc(inst, Some(loc));
        loc
    }

    /// Records that `variable` is `value` from `next` on.
    pub fn assign_variable(&mut self, variable: Md, loc: Loc, value: Value, next: Inst) {
        self.add_record(next, DebugRecord::assigning(self.cx, variable, value, loc), false);
    }
}
