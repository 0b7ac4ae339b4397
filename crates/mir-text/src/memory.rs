//! Reads what an instruction says about the memory that it accesses, against the file's IR.

use limpid_ir::{AttrKind, Function, Md, Module, Op, Type, Value};
use limpid_mir::{MemoryAccess, Object};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ReadError;
use crate::read::{Result, Source, label_number};

/// The named metadata through which numbered nodes are found again after the module is read.
const TAGS: &str = "limpid.mir.tags";

pub(crate) struct Names {
    pub module: Module,
    tags: FxHashMap<String, Md>,
}

pub(crate) struct Scope<'a> {
    names: &'a Names,
    function: Option<&'a Function>,
    /// By name or number.
    values: FxHashMap<String, Value>,
    spills: FxHashSet<u32>,
}

fn number_after<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    Some(label_number(text.split_once(prefix)?.1)).filter(|number| !number.is_empty())
}

pub(crate) fn is_ordered(access: &str) -> bool {
    access.split([' ', '(', ',']).any(|word| {
        matches!(word, "volatile" | "unordered" | "monotonic" | "acquire" | "release" | "acq_rel" | "seq_cst")
    })
}

impl Names {
    pub fn new<'a>(source: Source<'_>, module_lines: &[&str], code: impl Iterator<Item = &'a str>) -> Result<Names> {
        let defined: FxHashSet<&str> =
            module_lines.iter().filter_map(|line| Some(label_number(line.trim_start().strip_prefix('!')?))).collect();
        let mut numbers: Vec<&str> = code
            .flat_map(|line| line.split("!tbaa !").skip(1))
            .map(label_number)
            .filter(|number| !number.is_empty() && defined.contains(number))
            .collect();
        numbers.sort_unstable();
        numbers.dedup();
        let mut text = module_lines.join("\n");
        text += &format!(
            "\n!{TAGS} = !{{{}}}\n",
            numbers.iter().map(|number| format!("!{number}")).collect::<Vec<_>>().join(", ")
        );
        let module = limpid_ir_text::parse(text.as_bytes()).map_err(|error| {
            let before = &text.as_bytes()[..error.offset.min(text.len())];
            let (line, column) = (
                before.iter().filter(|&&byte| byte == b'\n').count(),
                before.iter().rev().take_while(|&&byte| byte != b'\n').count(),
            );
            ReadError {
                offset: module_lines
                    .get(line)
                    .or(module_lines.last())
                    .map_or(0, |line| source.offset(line) + column.min(line.len())),
                message: error.message,
            }
        })?;
        let tags =
            numbers.into_iter().map(str::to_owned).zip(module.context.named_metadata(TAGS).iter().copied()).collect();
        Ok(Names { module, tags })
    }

    pub fn scope(&self, name: &str, spills: FxHashSet<u32>) -> Scope<'_> {
        let function = self.module.context.global_named(name.as_bytes()).and_then(|global| self.module.body(global));
        let (mut values, mut numbers) = (FxHashMap::default(), 0..);
        let mut name_of = |name: Option<&[u8]>| {
            name.map_or_else(
                || numbers.next().unwrap_or(0).to_string(),
                |name| String::from_utf8_lossy(name).into_owned(),
            )
        };
        if let Some(function) = function {
            values.extend(function.params().map(|param| (name_of(function.inst_name(param)), param.into())));
            for block in function.blocks() {
                name_of(function.block_name(block));
                let results = function.insts(block).filter(|&inst| function.ty(inst) != Type::VOID);
                values.extend(results.map(|inst| (name_of(function.inst_name(inst)), inst.into())));
            }
        }
        Scope { names: self, function, values, spills }
    }
}

impl Scope<'_> {
    pub fn access(&self, text: &str) -> MemoryAccess {
        let place =
            [" from ", " into ", " on "].iter().find_map(|word| text.split_once(word)).map_or("", |(_, place)| place);
        let place = place.split([',', ')', ' ']).next().unwrap_or_default();
        let stack = number_after(place, "%stack.").and_then(|number| number.parse().ok());
        let object = match stack {
            _ if text.contains("invariant load") || matches!(place, "got" | "constant-pool" | "jump-table") => {
                Object::Constant
            }
            Some(number) if self.spills.contains(&number) => Object::Spill(number),
            Some(number) => Object::Stack(number),
            None => self.identified(place).unwrap_or_default(),
        };
        let tbaa = number_after(text, "!tbaa !").and_then(|number| self.names.tags.get(number).copied());
        MemoryAccess { object, tbaa, text: Some(text.into()) }
    }

    /// The object that a pointer is known to point into.
    fn identified(&self, place: &str) -> Option<Object> {
        let (cx, function) = (&self.names.module.context, self.function?);
        let pointer = match place.strip_prefix('@') {
            Some(name) => cx.global_named(name.as_bytes())?.into(),
            None => *self.values.get(place.strip_prefix("%ir.")?)?,
        };
        let base = limpid_analysis::underlying_pointer(cx, function, pointer);
        match base.as_inst().map(|inst| (function.op(inst), inst.as_u32() as usize)) {
            Some((Op::Param, index)) => {
                let is_alone = cx.function_attrs(function.global()).param(index).has(AttrKind::NoAlias);
                Some(if is_alone { Object::Value(base) } else { Object::Passed })
            }
            Some((op, _)) => matches!(op, Op::Alloca(..)).then_some(Object::Local(base)),
            None => base.as_global().and_then(|global| cx.global(global).as_variable()).map(|_| Object::Value(base)),
        }
    }
}
