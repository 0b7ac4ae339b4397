//! The entries for code: functions, their blocks and inlined calls, and the variables, labels and calls in those.
//!
//! Every copy of a scope lists all the variables that the scope declares, found or not. One that was left out would
//! let an outer variable of the same name show through.

use gimli::constants::*;
use limpid_ir::{Field, Md, Node, NodeKind};

use super::UnitWriter;
use super::attributes::tag_of;
use super::entries::Referent;
use super::walk::Task;
use crate::Version;
use crate::expression::Code;
use crate::function::{CallSite, Local, Whereabouts};
use crate::locations::Location;
use crate::node::node_at;
use crate::scopes::{ROOT, ScopeIndex};

impl<'a> UnitWriter<'a, '_> {
    /// DWARF 4 has call sites as a GNU extension.
    fn standard_or_gnu<T>(&self, standard: T, gnu: T) -> T {
        if self.version == Version::V5 { standard } else { gnu }
    }

    pub(super) fn function(&mut self, index: u32) {
        let (md, function) = (self.functions[index as usize].1.subprogram, self.functions[index as usize].1);
        let Some(node) = self.cx.node(md).filter(|_| self.outline.code_offsets[index as usize] == 0) else { return };
        let offset = self.out.begin(DW_TAG_subprogram);
        self.outline.code_offsets[index as usize] = offset;
        self.out.code_ranges(self.function_addresses[index as usize], function.scopes.ranges(ROOT));
        self.out.begin_expression(DW_AT_frame_base, 1).bytes.push(DW_OP_call_frame_cfa.0);
        self.out.flag(
            self.standard_or_gnu(DW_AT_call_all_tail_calls, DW_AT_GNU_all_tail_call_sites),
            function.describes_calls,
        );
        let first = self.tasks.len();
        if self.outline[md].is_abstract {
            self.reference(DW_AT_abstract_origin, Some(md));
        } else {
            self.outline.set_offset(md, offset);
            self.attributes(md, node, DW_TAG_subprogram);
            self.push_parameters(node_at(self.cx, node, Field::Type), false);
            self.push_list(node, Field::TemplateParams);
        }
        self.scope_contents(index, ROOT, first);
    }

    pub(super) fn scope(&mut self, function: u32, index: ScopeIndex) {
        let (scopes, first) = (&self.functions[function as usize].1.scopes, self.tasks.len());
        let scope = &scopes.list[index as usize];
        let call_site = scope.call_site.and_then(|call_site| self.cx.node(call_site));
        if call_site.is_none() && !self.outline[scope.node].has_declarations {
            self.tasks.extend(scopes.children(index).map(|child| Task::Scope(function, child)));
            return self.tasks[first..].reverse();
        }
        let offset = self.out.begin(if call_site.is_some() { DW_TAG_inlined_subroutine } else { DW_TAG_lexical_block });
        if self.is_copy(function, index) {
            self.reference(DW_AT_abstract_origin, Some(scope.node));
        } else {
            self.outline.set_offset(scope.node, offset);
        }
        self.out.code_ranges(self.function_addresses[function as usize], scopes.ranges(index));
        if let Some(call_site) = call_site {
            if let Some(file) = node_at(self.cx, call_site, Field::Scope).and_then(|scope| scope.reference(Field::File))
            {
                self.out.number(DW_AT_call_file, self.files.number(file));
            }
            self.out.number(DW_AT_call_line, call_site.get(Field::Line));
            self.out.nonzero(DW_AT_call_column, call_site.get(Field::Column));
        }
        self.scope_contents(function, index, first);
    }

    /// Whether a scope is also described in the abstract.
    fn is_copy(&self, function: u32, scope: ScopeIndex) -> bool {
        let function = self.functions[function as usize].1;
        function.scopes.list[scope as usize].is_inlined || self.outline[function.subprogram].is_abstract
    }

    /// Ends the attributes of a scope's entry and writes its children, which include the tasks from `first` on.
    fn scope_contents(&mut self, function_index: u32, scope: ScopeIndex, first: usize) {
        let (function, is_copy) = (self.functions[function_index as usize].1, self.is_copy(function_index, scope));
        let members = self.outline.members_of(Some(function.scopes.list[scope as usize].node));
        // Calls go directly under the function, which is the only place where LLVM's verifier can cope with them.
        let calls = if scope == ROOT { &function.calls[..] } else { &[] };
        let is_local = |node: &Node| matches!(node.kind, NodeKind::LocalVariable | NodeKind::Label);

        if !is_copy {
            let is_shared =
                |&md: &Md| self.cx.node(md).is_some_and(|node| !is_local(node) && node.kind != NodeKind::LexicalBlock);
            self.tasks.extend(
                members.clone().map(|position| self.outline.member(position)).filter(is_shared).map(Task::Node),
            );
        }
        self.tasks.extend(function.scopes.children(scope).map(|child| Task::Scope(function_index, child)));
        self.end_with_children(first);

        let start = function.locals.partition_point(|local| local.scope < scope);
        for (position, local) in (start..).zip(&function.locals[start..]).take_while(|(_, local)| local.scope == scope)
        {
            self.outline[local.node].local = position as u32 + 1;
        }
        for position in members {
            let md = self.outline.member(position);
            if let Some(node) = self.cx.node(md).filter(|node| is_local(node)) {
                self.local(function_index, scope, md, node, is_copy);
            }
        }
        calls.iter().for_each(|call| self.call(function_index, call));
    }

    pub(super) fn whereabouts(&mut self, function: u32, local: Option<&Local>) {
        let (address, function) = (self.function_addresses[function as usize], self.functions[function as usize].1);
        match local.map(|local| &local.whereabouts) {
            None | Some(Whereabouts::Variable(Location::Nowhere)) => {}
            Some(Whereabouts::Variable(Location::Single(range))) => {
                self.out.expression(DW_AT_location, &function.code, range.clone())
            }
            Some(Whereabouts::Variable(Location::List(range))) => {
                self.out.location_list(address, &function.code, range.clone())
            }
            Some(&Whereabouts::Label(offset)) => self.out.code_address(DW_AT_low_pc, address, offset),
        }
    }

    fn local(&mut self, function: u32, scope: ScopeIndex, md: Md, node: &'a Node, is_copy: bool) {
        let may_need_type = is_copy && self.outline.has_variable_bounds;
        let own_type = may_need_type.then(|| self.copy_of_type(function, scope, node)).flatten();
        let position = std::mem::take(&mut self.outline[md].local).checked_sub(1);
        let tag = tag_of(node).unwrap_or(DW_TAG_variable);
        let (offset, locals) = (self.out.begin(tag), &self.functions[function as usize].1.locals);
        let local = position.map(|position| &locals[position as usize]);
        if let Some(local) = local.filter(|_| !self.functions[function as usize].1.code.mentions.is_empty()) {
            self.out.local_offsets.insert((md, local.inlined_at), offset);
        }
        self.whereabouts(function, local);
        own_type.into_iter().for_each(|offset| self.out.reference_to_offset(DW_AT_type, offset));
        if is_copy {
            self.out.reference(DW_AT_abstract_origin, Referent::Node(md));
        } else {
            self.outline.set_offset(md, offset);
            self.attributes(md, node, tag);
        }
        self.out.end();
    }

    fn call(&mut self, function: u32, call: &CallSite) {
        let (address, function) = (self.function_addresses[function as usize], self.functions[function as usize].1);
        self.out.begin(self.standard_or_gnu(DW_TAG_call_site, DW_TAG_GNU_call_site));
        self.out.code_address(self.standard_or_gnu(DW_AT_call_return_pc, DW_AT_low_pc), address, call.return_offset);
        let origin = self.standard_or_gnu(DW_AT_call_origin, DW_AT_abstract_origin);
        match (call.callee, &call.target) {
            (Some(callee), _) if self.outline[callee].function != 0 => {
                self.out.reference(origin, Referent::CodeOf(callee))
            }
            (Some(callee), _) if self.outline.is_declaration(callee) => {
                self.out.reference(origin, Referent::Node(callee))
            }
            (_, Some(target)) => {
                self.out.expression(
                    self.standard_or_gnu(DW_AT_call_target, DW_AT_GNU_call_site_target),
                    &function.code,
                    target.clone(),
                );
            }
            _ => {}
        }
        self.out.flag(self.standard_or_gnu(DW_AT_call_tail_call, DW_AT_GNU_tail_call), call.is_tail);
        self.out.begin_children();
        let mut register_code = Code::default();
        for (register, value) in &function.arguments[call.arguments.start as usize..call.arguments.end as usize] {
            self.out.begin(self.standard_or_gnu(DW_TAG_call_site_parameter, DW_TAG_GNU_call_site_parameter));
            register_code.truncate(0);
            register_code.register(*register);
            self.out.expression(DW_AT_location, &register_code, 0..register_code.len());
            self.out.expression(
                self.standard_or_gnu(DW_AT_call_value, DW_AT_GNU_call_site_value),
                &function.code,
                value.clone(),
            );
            self.out.end();
        }
        self.out.end_children();
    }
}
