//! Finds the nodes that a unit needs, and which scope each belongs in.
//!
//! An entry's children must follow it in the section, but metadata only points from a node to its scope. This walk
//! turns those links around, before anything is written. It uses a work list, since the type graph has cycles and
//! chains of any length.

use limpid_ir::{Context, Field, FieldType, Md, Node, NodeKind};

use super::PlacedFunction;
use super::entries::Referent;
use crate::node::{scope_of, subprogram_flags};

/// What is known of one node, within the current unit.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    is_reached: bool,
    /// A subprogram that is described once without code, for its copies to refer to.
    pub is_abstract: bool,
    /// A lexical block that declares something, and so gets an entry.
    pub has_declarations: bool,
    /// For a subprogram, the first function that is a copy of it, counting from one.
    pub function: u32,
    /// The members of this scope, as a range of [`Outline::members`].
    first_member: u32,
    member_count: u32,
    /// While a scope's copy is written: this variable's position among the function's locals, counting from one.
    pub local: u32,
    /// The offset of the node's entry, or zero before it is written.
    pub offset: u32,
}

pub struct Outline<'a> {
    cx: &'a Context,
    /// Indexed by [`Md`].
    facts: Vec<Facts>,
    reached: Vec<Md>,
    /// Each node under its scope, and by rank within the scope.
    members: Vec<(Option<Md>, u16, Md)>,
    /// The offset of each function's entry.
    pub code_offsets: Vec<u32>,
    /// Functions that share their subprogram with an earlier one.
    pub further_copies: Vec<u32>,
    pub has_arrays: bool,
    /// Whether some type has a bound or a length in a local variable.
    pub has_variable_bounds: bool,
}

impl<'a> Outline<'a> {
    pub fn new(cx: &'a Context) -> Self {
        let facts = vec![Facts::default(); cx.metadata_count()];
        Outline {
            cx,
            facts,
            reached: Vec::new(),
            members: Vec::new(),
            code_offsets: Vec::new(),
            further_copies: Vec::new(),
            has_arrays: false,
            has_variable_bounds: false,
        }
    }

    pub fn build(&mut self, unit: &Node, functions: &[PlacedFunction<'_>]) {
        for md in self.reached.drain(..) {
            self.facts[md.index()] = Facts::default();
        }
        self.members.clear();
        self.further_copies.clear();
        (self.has_arrays, self.has_variable_bounds) = (false, false);
        self.code_offsets = vec![0; functions.len()];
        for (index, (_, function)) in (0..).zip(functions) {
            let facts = &mut self[function.subprogram];
            if facts.function == 0 {
                facts.function = index + 1;
            } else {
                facts.is_abstract = true;
                self.further_copies.push(index);
            }
        }
        for field in [Field::Globals, Field::Enums, Field::RetainedTypes, Field::Imports] {
            self.reach_all(unit.reference(field));
        }
        for (_, function) in functions {
            for scope in &function.scopes.list {
                self.reach_all(Some(scope.node));
                self[scope.node].is_abstract |= scope.call_site.is_some();
            }
            function.locals.iter().for_each(|local| self.reach_all(Some(local.node)));
            for callee in function.calls.iter().filter_map(|call| call.callee) {
                self.reach_all(Some(callee).filter(|&callee| self.is_declaration(callee)));
            }
        }
        self.members.sort_by_key(|&(scope, rank, _)| (scope.map(Md::index), rank));
        for (position, &(scope, ..)) in self.members.iter().enumerate().rev() {
            if let Some(scope) = scope {
                let facts = &mut self.facts[scope.index()];
                (facts.first_member, facts.member_count) = (position as u32, facts.member_count + 1);
            }
        }
    }

    pub fn is_declaration(&self, subprogram: Md) -> bool {
        let node = self.cx.node(subprogram).filter(|node| node.kind == NodeKind::Subprogram);
        node.is_some_and(|node| node.get(Field::SpFlags) & subprogram_flags::DEFINITION == 0)
    }

    fn reach_all(&mut self, root: Option<Md>) {
        let mut next = self.reached.len();
        self.reach(root);
        while let Some(&md) = self.reached.get(next) {
            next += 1;
            if let Some(node) = self.cx.node(md) {
                self.visit(md, node);
            }
        }
    }

    #[inline]
    fn reach(&mut self, md: Option<Md>) {
        if let Some(md) = md
            && !std::mem::replace(&mut self[md].is_reached, true)
        {
            self.reached.push(md);
        }
    }

    fn visit(&mut self, md: Md, node: &Node) {
        match node.kind {
            NodeKind::Tuple => node.operands().for_each(|operand| self.reach(operand)),
            NodeKind::CompileUnit | NodeKind::File | NodeKind::Location => {}
            kind => {
                for (&(field, ty), &word) in kind.fields().iter().zip(&node.words) {
                    // A subprogram's signature is spelled out in its own entry.
                    if kind == NodeKind::Subprogram && field == Field::Type {
                        self.reach(Md::unpack(word).and_then(|ty| self.cx.node(ty)?.reference(Field::Types)));
                    } else if ty == FieldType::Node
                        || (ty == FieldType::Number && !matches!(field, Field::Size | Field::Offset))
                    {
                        self.reach(Md::unpack(word));
                    }
                }
                self.has_arrays |= matches!(kind, NodeKind::Subrange | NodeKind::GenericSubrange);
                self.has_variable_bounds |=
                    matches!(kind, NodeKind::Subrange | NodeKind::GenericSubrange | NodeKind::StringType)
                        && super::variable_bounds::variables_in(self.cx, node).next().is_some();
                if has_one_place(node) {
                    self.add_to_scope(md, node);
                }
            }
        }
    }

    fn add_to_scope(&mut self, md: Md, node: &Node) {
        use NodeKind::*;
        let scope = scope_of(self.cx, node).and_then(|scope| Some((scope, self.cx.node(scope)?.kind)));
        // A definition that was declared elsewhere finds its class through that declaration.
        let is_declared_elsewhere =
            matches!(node.kind, Subprogram | GlobalVariable) && node.get(Field::Declaration) != 0;
        let scope = scope.filter(|&(_, kind)| match kind {
            Subprogram | LexicalBlock | CommonBlock => true,
            CompositeType | Namespace | Module => !is_declared_elsewhere,
            _ => false,
        });
        if let Some((block, LexicalBlock)) = scope {
            self[block].has_declarations |= node.kind != LexicalBlock;
        }
        // Parameters come first, in their order.
        let rank = (node.get(Field::Arg).min(u16::MAX.into()) as u16).wrapping_sub(1);
        self.members.push((scope.map(|scope| scope.0), rank, md));
    }

    /// Positions for [`Outline::member`]. `None` is the unit itself.
    pub fn members_of(&self, scope: Option<Md>) -> std::ops::Range<usize> {
        match scope.map(|scope| &self[scope]) {
            Some(facts) => facts.first_member as usize..(facts.first_member + facts.member_count) as usize,
            None => 0..self.members.partition_point(|member| member.0.is_none()),
        }
    }

    pub fn member(&self, position: usize) -> Md {
        self.members[position].2
    }

    pub fn offset(&self, referent: Referent) -> u32 {
        match referent {
            Referent::Node(md) => self[md].offset,
            Referent::CodeOf(md) => self.code_offsets[self[md].function as usize - 1],
        }
    }

    pub fn set_offset(&mut self, md: Md, offset: u32) {
        // So that the next unit forgets it.
        self.reach(Some(md));
        self[md].offset = offset;
    }
}

/// Whether a node has a single entry, in its scope. The others are written wherever a list names them.
pub fn has_one_place(node: &Node) -> bool {
    use NodeKind::*;
    use gimli::constants::{DW_TAG_friend, DW_TAG_inheritance, DW_TAG_member, DW_TAG_variant_part};
    let tag = gimli::DwTag(node.get(Field::Tag) as u16);
    match node.kind {
        DerivedType if node.get(Field::Flags) & crate::node::flags::STATIC_MEMBER != 0 => true,
        DerivedType => ![DW_TAG_member, DW_TAG_inheritance, DW_TAG_friend].contains(&tag),
        CompositeType => tag != DW_TAG_variant_part,
        BasicType | FixedPointType | StringType | SubrangeType | SubroutineType => true,
        Subprogram | LexicalBlock | Namespace | Module | CommonBlock => true,
        GlobalVariable | LocalVariable | Label | ImportedEntity => true,
        _ => false,
    }
}

impl std::ops::Index<Md> for Outline<'_> {
    type Output = Facts;

    #[inline]
    fn index(&self, md: Md) -> &Facts {
        &self.facts[md.index()]
    }
}

impl std::ops::IndexMut<Md> for Outline<'_> {
    #[inline]
    fn index_mut(&mut self, md: Md) -> &mut Facts {
        &mut self.facts[md.index()]
    }
}
