//! Makes the debug metadata that a simple front end needs: a unit, its functions and their variables.

use crate::*;

const DEFINITION: u64 = 8;
const FULL_DEBUG: u64 = 1;
const BASE_TYPE: u64 = 0x24;
const SIGNED: u64 = 5;
const UNSIGNED: u64 = 7;
const LANGUAGE_C: u64 = 2;

/// One compile unit, which debuggers treat as C.
#[derive(Clone, Copy)]
pub struct DebugBuilder {
    pub file: Md,
    pub unit: Md,
}

fn node(cx: &Context, kind: NodeKind, numbers: &[(Field, u64)], references: &[(Field, Md)]) -> Md {
    let is_distinct = matches!(kind, NodeKind::CompileUnit | NodeKind::Subprogram);
    let mut node = Node::new(kind, is_distinct);
    numbers.iter().for_each(|&(field, number)| node.set(field, number));
    references.iter().for_each(|&(field, md)| node.set(field, Md::pack(Some(md))));
    if is_distinct { cx.add_metadata(Metadata::Node(node)) } else { cx.intern_metadata(Metadata::Node(node)) }
}

fn string(cx: &Context, text: &[u8]) -> Md {
    cx.intern_metadata(Metadata::String(text.into()))
}

fn number(cx: &Context, ty: Type, value: u64) -> Md {
    cx.intern_metadata(Metadata::Constant(cx.int(ty, value.into())))
}

impl DebugBuilder {
    /// Adds a unit for the source file `name` in `directory`.
    pub fn new(cx: &mut Context, name: &[u8], directory: &[u8], producer: &str) -> DebugBuilder {
        let file = node(
            cx,
            NodeKind::File,
            &[],
            &[(Field::Filename, string(cx, name)), (Field::Directory, string(cx, directory))],
        );
        let numbers = [(Field::Language, LANGUAGE_C), (Field::EmissionKind, FULL_DEBUG)];
        let unit = node(
            cx,
            NodeKind::CompileUnit,
            &numbers,
            &[(Field::File, file), (Field::Producer, string(cx, producer.as_bytes()))],
        );
        let version = [number(cx, Type::I32, 2), string(cx, b"Debug Info Version"), number(cx, Type::I32, 3)];
        let flag = cx.module_flag("Debug Info Version").is_none().then(|| Node::tuple(version.map(Some)));
        let flag = flag.map(|flag| (&b"llvm.module.flags"[..], cx.intern_metadata(Metadata::Node(flag))));
        for (key, md) in flag.into_iter().chain([(&b"llvm.dbg.cu"[..], unit)]) {
            match cx.named_metadata.iter_mut().find(|entry| *entry.0 == *key) {
                Some(entry) => entry.1.push(md),
                None => cx.named_metadata.push((key.into(), vec![md])),
            }
        }
        DebugBuilder { file, unit }
    }

    pub fn integer_type(self, cx: &Context, name: &str, bits: u64, is_signed: bool) -> Md {
        let numbers = [(Field::Tag, BASE_TYPE), (Field::Encoding, if is_signed { SIGNED } else { UNSIGNED })];
        node(
            cx,
            NodeKind::BasicType,
            &numbers,
            &[(Field::Name, string(cx, name.as_bytes())), (Field::Size, number(cx, Type::I64, bits))],
        )
    }

    /// Describes a function that starts at `line`, and returns its scope. `types` are its result and then its parameters.
    pub fn function(self, cx: &mut Context, function: Global, line: u32, types: &[Option<Md>]) -> Md {
        let types = cx.intern_metadata(Metadata::Node(Node::tuple(types.iter().copied())));
        let signature = node(cx, NodeKind::SubroutineType, &[], &[(Field::Types, types)]);
        let name = string(cx, &cx.global(function).name);
        let numbers = [(Field::SpFlags, DEFINITION), (Field::Line, line.into()), (Field::ScopeLine, line.into())];
        let references =
            [(Field::Name, name), (Field::File, self.file), (Field::Type, signature), (Field::Unit, self.unit)];
        let scope = node(cx, NodeKind::Subprogram, &numbers, &references);
        cx.global_mut(function).attachments.push((MdKind::DBG, scope));
        scope
    }

    /// `parameter` counts from one, and is zero for a local variable.
    pub fn variable(self, cx: &Context, scope: Md, name: &str, line: u32, ty: Md, parameter: u16) -> Md {
        let references = [
            (Field::Name, string(cx, name.as_bytes())),
            (Field::Scope, scope),
            (Field::File, self.file),
            (Field::Type, ty),
        ];
        node(cx, NodeKind::LocalVariable, &[(Field::Line, line.into()), (Field::Arg, parameter.into())], &references)
    }
}

impl DebugRecord {
    /// Says that `variable` is `value` from here on.
    pub fn assigning(cx: &Context, variable: Md, value: Value, loc: Loc) -> DebugRecord {
        let expression = Some(cx.intern_expression(&[]));
        DebugRecord {
            kind: RecordKind::Value,
            variable,
            expression,
            loc,
            values: smallvec::smallvec![value],
            is_list: false,
        }
    }
}
