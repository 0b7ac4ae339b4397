//! A module's layout, and the headers of its globals.

use limpid_ir::*;

use super::values::{AddressSpace, Typed, ellipsis};
use super::{Name, Printer, Quoted, when};
use crate::spellings::SANITIZER_FLAGS;

/// Text lists variables, aliases, indirect functions and functions, in this order.
pub const KINDS: u8 = 4;
const FUNCTIONS: u8 = 3;

pub fn of_kind(cx: &Context, kind: u8) -> impl Iterator<Item = (Global, &GlobalData)> {
    cx.globals().filter(move |(_, data)| {
        kind == match data.kind {
            GlobalKind::Variable(_) => 0,
            GlobalKind::Alias(_) => 1,
            GlobalKind::IFunc(_) => 2,
            GlobalKind::Function(_) | GlobalKind::Removed => FUNCTIONS,
        }
    })
}

impl<'a> Printer<'a> {
    pub(super) fn module(&mut self) {
        let cx = self.cx;
        for (position, comdat) in cx.comdats.values().enumerate() {
            put!(self, when(position == 0, "\n"), "$", Name(&comdat.name), " = comdat ", comdat.selection.name(), "\n");
        }
        for kind in 0..FUNCTIONS {
            for (position, (global, data)) in of_kind(cx, kind).enumerate() {
                put!(self, when(position == 0, "\n"));
                self.data_global(global, data);
            }
        }
        self.number_named_metadata();
        for (global, _) in of_kind(cx, FUNCTIONS) {
            put!(self, "\n");
            self.function(global, self.bodies.get(global.index()).and_then(Option::as_ref));
        }
        self.function = None;
        for (name, signature) in std::mem::take(&mut self.externals.items) {
            if let Some(signature) = cx.as_function_type(signature).filter(|_| cx.global_named(name).is_none()) {
                put!(self, "\ndeclare ", signature.result, " @", Name(name), "(");
                self.list(signature.params.iter().copied());
                put!(self, ellipsis(signature), ")\n");
            }
        }
        self.attribute_groups();
        self.module_metadata();

        // Only now is it known which structures the module mentions.
        let rest = std::mem::take(&mut self.out);
        self.preamble();
        self.out.extend_from_slice(&rest);
    }

    fn preamble(&mut self) {
        let cx = self.cx;
        let layout = cx.layout.text();
        let properties = [
            ("source_filename", cx.source_filename.as_deref().unwrap_or_default()),
            ("target datalayout", layout.as_bytes()),
            ("target triple", cx.triple.as_bytes()),
        ];
        for (name, value) in properties.into_iter().filter(|(_, value)| !value.is_empty()) {
            put!(self, name, " = ", Quoted(value), "\n");
        }
        for (position, line) in cx.assembly.split_inclusive(|&byte| byte == b'\n').enumerate() {
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            put!(self, when(position == 0, "\n"), "module asm ", Quoted(line), "\n");
        }
        let mut position = 0;
        while let Some(&ty) = self.structures.items.get(position) {
            put!(self, when(position == 0, "\n"), ty, " = type ");
            match cx.as_struct(ty).filter(|definition| !definition.opaque) {
                Some(definition) => self.structure(definition.packed, definition.fields.iter().copied()),
                None => put!(self, "opaque"),
            }
            put!(self, "\n");
            position += 1;
        }
    }

    /// Linkage to DLL storage, each after a space.
    fn binding(&mut self, data: &GlobalData) {
        let is_implied = GlobalData::implies_dso_local(data.linkage, data.visibility);
        put!(self, when(data.linkage != Linkage::External, (" ", data.linkage.name())));
        put!(self, when(data.dso_local && !is_implied, " dso_local"));
        put!(self, when(data.visibility != Visibility::Default, (" ", data.visibility.name())));
        put!(self, data.dll_storage.map(|storage| (" ", storage.name())));
    }

    fn placement(&mut self, separator: &str, data: &GlobalData) {
        for (keyword, name) in [("section ", &data.section), ("partition ", &data.partition)] {
            if let Some(name) = name {
                put!(self, separator, keyword, Quoted(name));
            }
        }
    }

    fn comdat_and_align(&mut self, separator: &str, data: &GlobalData) {
        if let Some(name) = data.comdat.map(|comdat| &self.cx.comdats[comdat].name) {
            put!(self, separator, "comdat", when(*name != data.name, (("($", Name(name)), ")")));
        }
        put!(self, data.align.map(|align| (separator, ("align ", align.bytes()))));
    }

    fn data_global(&mut self, global: Global, data: &'a GlobalData) {
        put!(self, global, " =", when(data.is_declaration() && data.linkage == Linkage::External, " external"));
        self.binding(data);
        if let Some(model) = data.tls {
            put!(self, " thread_local", when(model != TlsModel::GeneralDynamic, (("(", model.name()), ")")));
        }
        put!(self, data.unnamed_addr.map(|kind| (" ", kind.name())));
        match &data.kind {
            GlobalKind::Variable(variable) => {
                put!(self, when(data.address_space != 0, AddressSpace(data.address_space)));
                put!(self, when(variable.externally_initialized, " externally_initialized"));
                put!(self, if variable.constant { " constant " } else { " global " }, data.value_type);
                put!(self, variable.initializer.map(|initializer| (" ", initializer)));
                self.placement(", ", data);
                put!(self, variable.code_model.map(|model| (", code_model ", Quoted(model.name().as_bytes()))));
                for (flag, word) in SANITIZER_FLAGS {
                    put!(self, when(variable.sanitizer.contains(flag), (", ", word)));
                }
                self.comdat_and_align(", ", data);
                self.attachments(", ", &data.attachments);
                self.group_reference(&variable.attrs);
            }
            &(GlobalKind::Alias(target) | GlobalKind::IFunc(target)) => {
                let keyword = if matches!(data.kind, GlobalKind::Alias(_)) { " alias " } else { " ifunc " };
                put!(self, keyword, data.value_type, ", ");
                // The grammar has no type before the expressions that a target is usually made of.
                match self.cx.constant(target) {
                    Some(Constant::Expr(expr))
                        if matches!(expr.op, Op::Gep(_) | Op::BitCast | Op::AddrSpaceCast | Op::IntToPtr) =>
                    {
                        put!(self, target);
                    }
                    _ => put!(self, Typed(target)),
                }
                self.placement(", ", data);
                self.attachments(", ", &data.attachments);
            }
            GlobalKind::Function(_) | GlobalKind::Removed => {}
        }
        put!(self, "\n");
    }

    pub(super) fn function(&mut self, global: Global, body: Option<&'a Function>) {
        let cx = self.cx;
        let data = cx.global(global);
        let (Some(header), Some(signature)) = (data.as_function(), cx.as_function_type(data.value_type)) else {
            return;
        };
        let attrs = cx.attrs(header.attrs);
        match body {
            Some(body) => {
                self.enter(body);
                put!(self, "define");
            }
            None => {
                put!(self, "declare");
                self.attachments(" ", &data.attachments);
            }
        }
        self.binding(data);
        put!(self, header.conv, &attrs.result, " ", signature.result, " ", global, "(");
        self.separated(", ", signature.params.iter().enumerate(), |printer, (index, &ty)| {
            put!(printer, ty, attrs.param(index), when(body.is_some(), (" ", Value::from(Inst::new(index)))));
        });
        put!(self, ellipsis(signature), ")", data.unnamed_addr.map(|kind| (" ", kind.name())));
        self.code_address_space(data.address_space);
        self.group_reference(&attrs.function);
        self.placement(" ", data);
        self.comdat_and_align(" ", data);
        put!(self, header.gc.as_deref().map(|name| (" gc ", Quoted(name))));
        let constants = [header.prefix, header.prologue, header.personality];
        for (keyword, constant) in [" prefix ", " prologue ", " personality "].into_iter().zip(constants) {
            put!(self, constant.map(|constant| (keyword, Typed(constant))));
        }
        if let Some(body) = body {
            self.attachments(" ", &data.attachments);
            self.body(body);
        }
        put!(self, "\n");
    }

    /// The address space of a function or callee, unless it is zero and so is the default.
    pub(super) fn code_address_space(&mut self, space: u32) {
        put!(self, when(space != 0 || self.cx.layout.program_address_space != 0, AddressSpace(space)));
    }
}
