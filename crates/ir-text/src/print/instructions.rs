//! Function bodies.

use limpid_ir::*;

use super::values::{AddressSpace, Typed};
use super::{Piece, Printer, Quoted, when};
use crate::spellings::TAIL_MARKERS;

const CONTINUATION: &str = "\n          ";
const COMMENT_COLUMN: usize = 50;

fn label(block: Block) -> (&'static str, Block) {
    ("label ", block)
}

/// The scope and ordering of an atomic access.
impl Piece for Access {
    fn write(self, printer: &mut Printer<'_>) {
        if self.is_atomic() {
            if self.scope != SyncScope::SYSTEM {
                put!(printer, " syncscope(", Quoted(printer.cx.sync_scope_name(self.scope)), ")");
            }
            put!(printer, " ", self.ordering.name());
        }
    }
}

impl Piece for Align {
    fn write(self, printer: &mut Printer<'_>) {
        put!(printer, ", align ", self.bytes());
    }
}

impl<'a> Printer<'a> {
    pub(super) fn body(&mut self, function: &'a Function) {
        put!(self, " {");
        for block in function.blocks() {
            if block != function.entry() || function.block_name(block).is_some() {
                put!(self, "\n");
                self.block_header(function, block);
            }
            put!(self, "\n");
            for inst in function.insts(block) {
                for record in function.records_before(inst) {
                    self.record(function, function.record(record));
                }
                put!(self, "  ");
                self.instruction(function, inst);
                put!(self, "\n");
            }
        }
        put!(self, "}");
    }

    fn block_header(&mut self, function: &Function, block: Block) {
        let line_start = self.out.len();
        put!(self, self.locals.blocks[block.index()].clone(), ":");
        if block != function.entry() {
            self.out.resize((line_start + COMMENT_COLUMN).max(self.out.len() + 1), b' ');
            let predecessors = function.predecessors(block);
            put!(self, if predecessors.is_empty() { "; No predecessors!" } else { "; preds = " });
            self.list(predecessors.iter().copied());
        }
    }

    fn record(&mut self, function: &Function, record: &DebugRecord) {
        let keyword = match record.kind {
            RecordKind::Value | RecordKind::Pointer(_) => "value",
            RecordKind::Declare => "declare",
            RecordKind::DeclareValue => "declare_value",
            RecordKind::Assign(_) => "assign",
            RecordKind::Label => "label",
        };
        put!(self, "    #dbg_", keyword, "(");
        if record.kind != RecordKind::Label {
            put!(self, when(record.is_list, "!DIArgList("), when(!record.is_list && record.values.is_empty(), "!{}"));
            self.typed_list(&record.values);
            put!(self, when(record.is_list, ")"), ", ");
        }
        put!(self, record.variable, record.expression.map(|expression| (", ", expression)));
        if let RecordKind::Assign(assignment) = &record.kind {
            put!(self, ", ", assignment.id, ", ", Typed(assignment.address), ", ", assignment.address_expression);
        }
        put!(self, ", ", function.location(record.loc), ")\n");
    }

    fn typed_list(&mut self, values: &[Value]) {
        self.list(values.iter().copied().map(Typed));
    }

    fn label_list(&mut self, blocks: &[Block]) {
        put!(self, "[");
        self.list(blocks.iter().copied().map(label));
        put!(self, "]");
    }

    pub(super) fn instruction(&mut self, function: &'a Function, inst: Inst) {
        let (op, flags) = (function.op(inst), function.flags(inst));
        if function.ty(inst) != Type::VOID {
            put!(self, Value::from(inst), " = ");
        }
        put!(self, TAIL_MARKERS.iter().find(|marker| flags.contains(marker.0)).map(|marker| (marker.1, " ")));
        put!(self, op.name());
        put!(self, when(matches!(op, Op::Load(access) | Op::Store(access) if access.is_atomic()), " atomic"));
        put!(self, when(flags.contains(Flags::WEAK), " weak"), when(flags.contains(Flags::VOLATILE), " volatile"));
        put!(self, flags);
        if let Some(site) = op.call_site() {
            self.call(function, inst, self.cx.call_site(site));
        }
        if op.is_terminator() {
            let successors = function.block_of(inst).map_or(&[][..], |block| function.successors(block));
            self.terminator(op, function.operands(inst), successors);
        } else {
            self.operation(function, inst);
        }
        put!(self, function.loc(inst).map(|loc| (", !dbg ", function.location(loc))));
        self.attachments(", ", self.cx.attachments(function.attachments(inst)));
    }

    fn operation(&mut self, function: &Function, inst: Inst) {
        let (op, ty, operands) = (function.op(inst), function.ty(inst), function.operands(inst));
        match (op, operands) {
            (Op::Call(..), _) => {}
            (Op::ICmp(predicate), &[left, right]) => put!(self, " ", predicate.name(), " ", Typed(left), ", ", right),
            (Op::FCmp(predicate), &[left, right]) => put!(self, " ", predicate.name(), " ", Typed(left), ", ", right),
            (_, &[left, right]) if op.is_binary() => put!(self, " ", Typed(left), ", ", right),
            (_, &[value]) if op.is_cast() => put!(self, " ", Typed(value), " to ", ty),
            (Op::Phi, _) => {
                put!(self, " ", ty, " ");
                let predecessors = function.block_of(inst).map_or(0, |block| function.predecessors(block).len());
                if predecessors != operands.len() {
                    return self.list(operands.iter().map(|&value| (("[ ", value), ", <badref> ]")));
                }
                self.list(function.phi_incoming(inst).map(|(value, block)| (("[ ", value), ((", ", block), " ]"))));
            }
            (Op::Alloca(align, allocated), &[count]) => {
                let flags = function.flags(inst);
                put!(self, when(flags.contains(Flags::INALLOCA), " inalloca"));
                put!(self, when(flags.contains(Flags::SWIFTERROR), " swifterror"), " ", allocated);
                put!(self, when(count != self.cx.int(Type::I32, 1), (", ", Typed(count))), align);
                put!(self, ty.address_space().filter(|&space| space != 0).map(|space| (",", AddressSpace(space))));
            }
            (Op::Load(access), &[pointer]) => put!(self, " ", ty, ", ", Typed(pointer), access, access.align),
            (Op::Fence(access), _) => put!(self, access),
            (Op::VaArg, &[list]) => put!(self, " ", Typed(list), ", ", ty),
            (Op::ExtractValue | Op::InsertValue, _) => {
                let (values, path) = operands.split_at(operands.len().min(1 + usize::from(op == Op::InsertValue)));
                put!(self, " ");
                self.typed_list(values);
                for &index in path {
                    put!(self, ", ");
                    self.integer(index, false);
                }
            }
            (Op::LandingPad { cleanup }, _) => {
                put!(self, " ", ty, when(cleanup, (CONTINUATION, "cleanup")));
                for &clause in operands {
                    let is_filter = matches!(self.cx.compound(self.type_of(clause)), Some(Compound::Array { .. }));
                    put!(self, CONTINUATION, if is_filter { "filter " } else { "catch " }, Typed(clause));
                }
            }
            (Op::CatchPad | Op::CleanupPad, [parent, arguments @ ..]) => {
                put!(self, " within ", *parent, " [");
                self.typed_list(arguments);
                put!(self, "]");
            }
            _ => {
                match op {
                    Op::Gep(source) => put!(self, " ", source, ", "),
                    Op::Part(index) => put!(self, " ", u64::from(index), ", "),
                    Op::AtomicRmw(operation, _) => put!(self, " ", operation.name(), " "),
                    _ => put!(self, " "),
                }
                self.typed_list(operands);
                match op {
                    Op::Store(access) | Op::AtomicRmw(_, access) => put!(self, access, access.align),
                    Op::CmpXchg(access, on_failure) => put!(self, access, " ", on_failure.name(), access.align),
                    _ => {}
                }
            }
        }
    }

    fn terminator(&mut self, op: Op, operands: &[Value], successors: &[Block]) {
        match (op, operands, successors) {
            (Op::Unreachable, ..) => {}
            (Op::Ret, [], _) => put!(self, " void"),
            (Op::Switch, [value, cases @ ..], [default, targets @ ..]) => {
                put!(self, " ", Typed(*value), ", ", label(*default), " [");
                for (&case, &target) in cases.iter().zip(targets) {
                    put!(self, "\n    ", Typed(case), ", ", label(target));
                }
                put!(self, "\n  ]");
            }
            (Op::IndirectBr, &[address], _) => {
                put!(self, " ", Typed(address), ", ");
                self.label_list(successors);
            }
            (Op::Invoke(_), _, &[normal, unwind]) => {
                put!(self, CONTINUATION, "to ", label(normal), " unwind ", label(unwind));
            }
            (Op::CallBr(_), _, [normal, indirect @ ..]) => {
                put!(self, CONTINUATION, "to ", label(*normal), " ");
                self.label_list(indirect);
            }
            (Op::CatchSwitch { has_unwind_block }, &[parent], [_, ..]) => {
                let (unwind, handlers) = successors.split_at(usize::from(has_unwind_block));
                put!(self, " within ", parent, " ");
                self.label_list(handlers);
                self.unwind_target(unwind);
            }
            (Op::CatchRet, &[pad], &[target]) => put!(self, " from ", pad, " to ", label(target)),
            (Op::CleanupRet, &[pad], _) => {
                put!(self, " from ", pad);
                self.unwind_target(successors);
            }
            _ => {
                put!(self, " ");
                self.typed_list(operands);
                put!(self, when(!operands.is_empty() && !successors.is_empty(), ", "));
                self.list(successors.iter().copied().map(label));
            }
        }
    }

    fn unwind_target(&mut self, target: &[Block]) {
        match target.first() {
            Some(&block) => put!(self, " unwind ", label(block)),
            None => put!(self, " unwind to caller"),
        }
    }

    fn call(&mut self, function: &Function, inst: Inst, site: &CallSiteData) {
        let cx = self.cx;
        let attrs = cx.attrs(site.attrs);
        let (callee, arguments) = (function.operand(inst, 0), function.call_args(cx, inst));
        let is_variadic = |signature| cx.as_function_type(signature).is_some_and(|signature| signature.variadic);
        put!(self, site.conv, &attrs.result);
        if !matches!(function.op(inst), Op::CallBr(_)) {
            self.code_address_space(self.type_of(callee).address_space().unwrap_or(0));
        }
        put!(self, " ", if is_variadic(site.signature) { site.signature } else { function.ty(inst) }, " ", callee, "(");
        self.separated(", ", arguments.iter().enumerate(), |printer, (index, &argument)| {
            put!(printer, printer.type_of(argument), attrs.param(index), " ", argument);
        });
        if function.flags(inst).contains(Flags::MUSTTAIL) && is_variadic(cx.global(function.global()).value_type) {
            put!(self, when(!arguments.is_empty(), ", "), "...");
        }
        put!(self, ")");
        self.group_reference(&attrs.function);
        if !site.bundles.is_empty() {
            let mut rest = &function.operands(inst)[1 + arguments.len()..];
            put!(self, " [ ");
            self.separated(", ", &site.bundles, |printer, (tag, count)| {
                put!(printer, Quoted(tag), "(");
                printer.typed_list(rest.split_off(..*count as usize).unwrap_or_default());
                put!(printer, ")");
            });
            put!(self, " ]");
        }
    }
}
