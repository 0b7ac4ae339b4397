//! The order in which entries are written: a walk down the scopes, with a stack of tasks in place of recursion.

use gimli::constants::*;
use limpid_ir::{Field, Md, Node, NodeKind};

use super::UnitWriter;
use super::attributes::{is_unsigned, tag_of};
use super::entries::Referent;
use super::outline::has_one_place;
use crate::node::{flags, list, node_at, nodes_at, subprogram_flags};
use crate::scopes::ScopeIndex;

const INDEX_TYPE_NAME: &[u8] = b"__ARRAY_SIZE_TYPE__";

#[derive(Clone, Copy)]
pub(super) enum Task {
    /// A node's entry and its children.
    Node(Md),
    /// A member of a variant part, wrapped in its variant. The flag says that discriminants are unsigned.
    Variant(Md, bool),
    /// A parameter in a signature, by its type; `None` stands for any further ones.
    Parameter(Option<Md>),
    /// A function's code.
    Function(u32),
    /// A scope of a function's code.
    Scope(u32, ScopeIndex),
    EndChildren,
}

impl<'a> UnitWriter<'a, '_> {
    pub(super) fn write_contents(&mut self) {
        if self.outline.has_arrays {
            self.write_index_type();
        }
        self.push_members(None);
        self.tasks.extend(self.outline.further_copies.iter().map(|&function| Task::Function(function)));
        self.tasks.reverse();
        self.run_tasks();
        // What is referred to but has found no place, such as a type in a block that lost all its code, goes last.
        let mut next = 0;
        while let Some(&(_, referent)) = self.out.references.get(next) {
            next += 1;
            if self.outline.offset(referent) == 0 {
                self.tasks.push(match referent {
                    Referent::Node(md) => Task::Node(md),
                    Referent::CodeOf(md) => Task::Function(self.outline[md].function - 1),
                });
                self.run_tasks();
            }
        }
        for function in 0..self.functions.len() as u32 {
            self.tasks.push(Task::Function(function));
            self.run_tasks();
        }
    }

    fn run_tasks(&mut self) {
        while let Some(task) = self.tasks.pop() {
            match task {
                Task::Node(md) => self.node(md),
                Task::Variant(member, is_unsigned) => self.variant(member, is_unsigned),
                Task::Parameter(ty) => self.parameter(ty),
                Task::Function(function) => self.function(function),
                Task::Scope(function, scope) => self.scope(function, scope),
                Task::EndChildren => self.out.end_children(),
            }
        }
    }

    /// Pushes tasks in the order in which they are to run. The caller reverses them.
    pub(super) fn push_members(&mut self, scope: Option<Md>) {
        self.tasks.extend(self.outline.members_of(scope).map(|position| Task::Node(self.outline.member(position))));
    }

    /// Ends the attributes of an entry whose children are the tasks from `first` on, and puts those in running order.
    pub(super) fn end_with_children(&mut self, first: usize) {
        self.out.begin_children();
        self.tasks.push(Task::EndChildren);
        self.tasks[first..].reverse();
    }

    fn node(&mut self, md: Md) {
        let Some((node, tag)) = self.cx.node(md).and_then(|node| Some((node, tag_of(node)?))) else { return };
        let (facts, first) = (self.outline[md], self.tasks.len());
        // Only leaves may be written twice, which keeps a malformed cycle from going on for ever.
        let is_pack = tag == DW_TAG_GNU_template_parameter_pack;
        if facts.offset != 0 && (has_one_place(node) || tag == DW_TAG_variant_part) {
            return;
        }
        if node.kind == NodeKind::LexicalBlock && !facts.has_declarations {
            self.outline.set_offset(md, u32::MAX);
            self.push_members(Some(md));
            return self.tasks[first..].reverse();
        }
        if facts.function != 0 {
            self.tasks.push(Task::Function(facts.function - 1));
            if !facts.is_abstract {
                return;
            }
        }
        let (offset, first) = (self.out.begin(tag), self.tasks.len());
        self.outline.set_offset(md, offset);
        self.attributes(md, node, tag);
        match node.kind {
            NodeKind::Subprogram => {
                let is_definition = node.get(Field::SpFlags) & subprogram_flags::DEFINITION != 0;
                self.out.nonzero(DW_AT_inline, if is_definition { DW_INL_inlined.0.into() } else { 0 });
                self.push_list(node, Field::TemplateParams);
                self.push_members(Some(md));
                self.push_parameters(node_at(self.cx, node, Field::Type), !is_definition);
            }
            NodeKind::SubroutineType => self.push_parameters(Some(node), true),
            NodeKind::TemplateValueParameter if is_pack => {
                let elements =
                    nodes_at(self.cx, node, Field::Value).filter(|(_, element)| tag_of(element) != Some(tag));
                self.tasks.extend(elements.map(|(element, _)| Task::Node(element)));
            }
            NodeKind::CompositeType if tag == DW_TAG_variant_part => self.push_variants(node),
            NodeKind::CompositeType if tag == DW_TAG_namelist => {}
            _ if has_one_place(node) => {
                self.push_list(node, Field::Elements);
                self.push_list(node, Field::TemplateParams);
                self.push_members(Some(md));
            }
            _ => {}
        }
        if tag == DW_TAG_namelist {
            return self.namelist_items(node);
        }
        self.end_with_children(first);
    }

    pub(super) fn push_list(&mut self, node: &Node, field: Field) {
        self.tasks.extend(nodes_at(self.cx, node, field).map(|(md, _)| Task::Node(md)));
    }

    /// Pushes a signature's `...`, and with `is_complete` its other parameters.
    pub(super) fn push_parameters(&mut self, signature: Option<&Node>, is_complete: bool) {
        let parameters = list(self.cx, signature.and_then(|signature| signature.reference(Field::Types))).skip(1);
        self.tasks.extend(parameters.filter(|ty| is_complete || ty.is_none()).map(Task::Parameter));
    }

    fn parameter(&mut self, ty: Option<Md>) {
        self.out.begin(if ty.is_some() { DW_TAG_formal_parameter } else { DW_TAG_unspecified_parameters });
        self.reference(DW_AT_type, ty);
        let type_flags = ty.and_then(|ty| self.cx.node(ty)).map_or(0, |ty| ty.get(Field::Flags));
        self.out.flag(DW_AT_artificial, type_flags & flags::ARTIFICIAL != 0);
        self.out.end();
    }

    fn push_variants(&mut self, part: &Node) {
        let discriminant = node_at(self.cx, part, Field::Discriminator);
        let is_unsigned = is_unsigned(self.cx, discriminant);
        self.tasks.extend(part.reference(Field::Discriminator).map(Task::Node));
        self.tasks
            .extend(nodes_at(self.cx, part, Field::Elements).map(|(member, _)| Task::Variant(member, is_unsigned)));
    }

    fn variant(&mut self, member: Md, is_unsigned: bool) {
        let first = self.tasks.len();
        self.out.begin(DW_TAG_variant);
        let discriminant = self.cx.node(member).and_then(|member| member.reference(Field::ExtraData));
        self.constant(DW_AT_discr_value, discriminant, is_unsigned);
        self.tasks.push(Task::Node(member));
        self.end_with_children(first);
    }

    fn namelist_items(&mut self, namelist: &Node) {
        self.out.begin_children();
        for (item, _) in nodes_at(self.cx, namelist, Field::Elements) {
            self.out.begin(DW_TAG_namelist_item);
            self.reference(DW_AT_namelist_item, Some(item));
            self.out.end();
        }
        self.out.end_children();
    }

    fn write_index_type(&mut self) {
        self.index_type = Some(self.out.begin(DW_TAG_base_type));
        self.out.string(DW_AT_name, INDEX_TYPE_NAME);
        self.out.number(DW_AT_byte_size, 8);
        self.out.number(DW_AT_encoding, DW_ATE_signed.0.into());
        self.out.end();
    }
}
