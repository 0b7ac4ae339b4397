//! Source locations and debug records.
//!
//! A record sits at the program point just before an instruction. It is not an instruction and not a use,
//! so no heuristic can see it.

use std::num::NonZeroU32;

use cranelift_entity::entity_impl;
use smallvec::SmallVec;

use crate::{Context, Field, Function, Inst, Md, Node, NodeKind, Value};

/// A [`Location`] in one function's table. Equal locations need not have equal ids.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Loc(NonZeroU32);

impl Loc {
    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// A `DILocation`. These are too many, and too often copied, to live in the shared metadata table.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Location {
    pub line: u32,
    pub column: u16,
    pub implicit: bool,
    pub atom_rank: u8,
    pub atom_group: u64,
    pub scope: Md,
    /// A `DILocation` node. Its identity tells inlined copies apart.
    pub inlined_at: Option<Md>,
    /// The node that this came from, if that is `distinct` and so must be written as itself.
    pub distinct: Option<Md>,
}

impl Location {
    pub fn new(line: u32, column: u16, scope: Md, inlined_at: Option<Md>) -> Location {
        Location { line, column, implicit: false, atom_rank: 0, atom_group: 0, scope, inlined_at, distinct: None }
    }

    /// `None` unless `md` is a `DILocation` with a scope.
    pub fn from_metadata(cx: &Context, md: Md) -> Option<Location> {
        let node = cx.node(md).filter(|node| node.kind == NodeKind::Location)?;
        Some(Location {
            line: node.get(Field::Line) as u32,
            column: node.get(Field::Column) as u16,
            implicit: node.get(Field::IsImplicitCode) != 0,
            atom_rank: node.get(Field::AtomRank) as u8,
            atom_group: node.get(Field::AtomGroup),
            scope: node.reference(Field::Scope)?,
            inlined_at: node.reference(Field::InlinedAt),
            distinct: node.distinct.then_some(md),
        })
    }

    pub fn to_node(&self, distinct: bool) -> Node {
        let mut node = Node::new(NodeKind::Location, distinct);
        node.set(Field::Line, self.line.into());
        node.set(Field::Column, self.column.into());
        node.set(Field::Scope, Md::pack(Some(self.scope)));
        node.set(Field::InlinedAt, Md::pack(self.inlined_at));
        node.set(Field::IsImplicitCode, self.implicit.into());
        node.set(Field::AtomGroup, self.atom_group);
        node.set(Field::AtomRank, self.atom_rank.into());
        node
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Record(u32);
entity_impl!(Record, "record");

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum RecordKind {
    Value,
    /// The value is the variable's address, for the whole of its scope.
    Declare,
    DeclareValue,
    Assign(Box<Assignment>),
    Label,
    /// The variable points into another that has no memory. Files know nothing of this, and get a poison value.
    Pointer(Pointee),
}

/// A place in a variable.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Pointee {
    pub variable: Md,
    /// Tells which inlined copy is meant.
    pub loc: Loc,
    pub offset: u32,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Assignment {
    pub id: Md,
    pub address: Value,
    pub address_expression: Md,
}

#[derive(Debug)]
pub struct DebugRecord {
    pub kind: RecordKind,
    /// A `DILocalVariable`, or a `DILabel`.
    pub variable: Md,
    /// `None` only for a label.
    pub expression: Option<Md>,
    pub loc: Loc,
    /// Undef or poison ends the variable's value. `!{}` is an empty list that is no `DIArgList`.
    pub values: SmallVec<[Value; 2]>,
    /// Whether the values form a `DIArgList`.
    pub is_list: bool,
}

impl DebugRecord {
    /// Whether this marks the start of a source statement: see [`crate::Editor::mark_statement`].
    #[inline]
    pub fn is_statement(&self, cx: &Context) -> bool {
        let is_marker = |label: &Node| label.get(Field::Line) == 0 && label.get(Field::IsArtificial) != 0;
        self.kind == RecordKind::Label && cx.node(self.variable).is_some_and(is_marker)
    }
}

impl Clone for DebugRecord {
    /// A derived clone would copy the values one by one, which shows in profiles.
    #[inline]
    fn clone(&self) -> Self {
        Self { kind: self.kind.clone(), values: SmallVec::from_slice(&self.values), ..*self }
    }
}

impl Function {
    #[inline]
    pub fn location(&self, loc: Loc) -> &Location {
        &self.locations[loc.index()]
    }

    pub fn location_count(&self) -> usize {
        self.locations.len()
    }

    pub(crate) fn add_location(&mut self, location: Location) -> Loc {
        self.locations.push(location);
        Loc(NonZeroU32::MIN.saturating_add(self.locations.len() as u32 - 1))
    }

    #[inline]
    pub fn record(&self, record: Record) -> &DebugRecord {
        &self.records[record].0
    }

    pub fn has_records(&self) -> bool {
        !self.records.is_empty()
    }

    /// The records just before `inst`, in order.
    #[inline]
    pub fn records_before(&self, inst: Inst) -> impl Iterator<Item = Record> + '_ {
        let last = self.insts[inst].last_record.expand();
        let first = last.map(|last| self.records[last].1);
        std::iter::successors(first, move |&record| (Some(record) != last).then(|| self.records[record].1))
    }

    /// A ring of one record, to be joined to others.
    pub(crate) fn new_record(&mut self, record: DebugRecord) -> Record {
        self.records.push((record, self.records.next_key()))
    }

    /// Joins two rings of records, each named by its last member, in constant time.
    pub(crate) fn join_records(&mut self, earlier: Option<Record>, later: Option<Record>) -> Option<Record> {
        if let (Some(earlier), Some(later)) = (earlier, later) {
            let first = self.records[earlier].1;
            self.records[earlier].1 = std::mem::replace(&mut self.records[later].1, first);
        }
        later.or(earlier)
    }
}
