//! Debug info that limpid adds of its own.

use smallvec::smallvec;

use crate::*;

impl Editor<'_> {
    /// Records that the statement at `loc` starts before `next`. The mark is an artificial label without a line, so it
    /// stays at its program point whatever becomes of the statement's code.
    pub fn mark_statement(&mut self, next: Inst, loc: Loc) {
        let mut label = Node::new(NodeKind::Label, false);
        label.set(Field::Scope, Md::pack(Some(self.location(loc).scope)));
        label.set(Field::Name, Md::pack(Some(self.cx.intern_metadata(Metadata::String(b"statement"[..].into())))));
        label.set(Field::IsArtificial, 1);
        let (variable, kind) = (self.cx.intern_metadata(Metadata::Node(label)), RecordKind::Label);
        self.add_record(
            next,
            DebugRecord { kind, variable, expression: None, loc, values: smallvec![], is_list: false },
            false,
        );
    }

    pub fn set_location(&mut self, inst: Inst, location: Location) -> Loc {
        let loc = self.func.add_location(location);
        self.set_loc(inst, Some(loc));
        loc
    }

    /// Records that `variable` is `value` from `next` on.
    pub fn assign_variable(&mut self, variable: Md, loc: Loc, value: Value, next: Inst) {
        let (kind, expression) = (RecordKind::Value, Some(self.cx.intern_expression(&[])));
        self.add_record(
            next,
            DebugRecord { kind, variable, expression, loc, values: smallvec![value], is_list: false },
            false,
        );
    }
}
