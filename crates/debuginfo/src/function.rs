//! The part of the work that concerns one function alone, and so can run on any thread.

use std::ops::Range;

use limpid_ir::{Context, Field, Function, Md, MdKind, NodeKind};
use rustc_hash::FxHashMap;

use crate::expression::Code;
use crate::lines::Sequence;
use crate::locations::{Location, LocationWriter};
use crate::scopes::{ScopeFinder, ScopeIndex, Scopes};
use crate::{Binding, Call, FunctionInfo, LineRow, Operand, Version};

#[derive(Clone, Debug)]
pub(crate) enum Whereabouts {
    Variable(Location),
    /// A label's code offset.
    Label(u32),
}

/// A variable or label in one copy of its scope.
#[derive(Clone, Debug)]
pub(crate) struct Local {
    pub scope: ScopeIndex,
    pub node: Md,
    pub inlined_at: Option<Md>,
    pub whereabouts: Whereabouts,
}

#[derive(Clone, Debug)]
pub(crate) struct CallSite {
    pub return_offset: u32,
    pub callee: Option<Md>,
    /// An expression in the function's code.
    pub target: Option<Range<u32>>,
    pub is_tail: bool,
    /// Into [`FunctionDebug::arguments`].
    pub arguments: Range<u32>,
}

/// A function's debug info, encoded as far as is possible without the rest of the module.
#[derive(Clone, Debug)]
pub struct FunctionDebug {
    pub(crate) subprogram: Md,
    pub(crate) size: u32,
    pub(crate) lines: Sequence,
    pub(crate) scopes: Scopes,
    /// In order of scope.
    pub(crate) locals: Vec<Local>,
    pub(crate) calls: Vec<CallSite>,
    pub(crate) describes_calls: bool,
    /// A register, and the expression for its value.
    pub(crate) arguments: Vec<(u16, Range<u32>)>,
    pub(crate) code: Code,
}

/// A function's line table and scopes. They come first, since they say where variables are worth locating.
pub struct FunctionLines {
    subprogram: Md,
    size: u32,
    sequence: Sequence,
    finder: ScopeFinder,
    scopes: Scopes,
}

impl FunctionLines {
    /// `rows` are in order of offset. `None` if the function has no subprogram or no code.
    pub fn new(cx: &Context, function: &Function, mut rows: Vec<LineRow>, size: u32) -> Option<FunctionLines> {
        let subprogram = cx.global(function.global()).attachment(MdKind::DBG)?;
        cx.node(subprogram).filter(|node| node.kind == NodeKind::Subprogram && size > 0)?;
        drop_rows_without_code(&mut rows, size);
        let mut finder = ScopeFinder::default();
        let scopes = finder.scopes(cx, function, subprogram, &rows, size);
        Some(FunctionLines {
            subprogram,
            size,
            sequence: Sequence::new(cx, function, subprogram, &rows, size),
            finder,
            scopes,
        })
    }

    fn scope_of(&self, cx: &Context, local: Md, inlined_at: Option<Md>) -> Option<ScopeIndex> {
        self.finder.find(cx, cx.node(local)?.reference(Field::Scope)?, inlined_at)
    }

    pub(crate) fn ranges_of(&self, cx: &Context, variable: Md, inlined_at: Option<Md>) -> Option<&[Range<u32>]> {
        Some(self.scopes.ranges(self.scope_of(cx, variable, inlined_at)?))
    }

    /// From the first to the last byte of code in which a variable is in scope, if there is any.
    pub fn extent_of(&self, cx: &Context, variable: Md, inlined_at: Option<Md>) -> Option<Range<u32>> {
        let ranges = self.ranges_of(cx, variable, inlined_at)?;
        Some(ranges.first()?.start..ranges.last()?.end)
    }
}

impl FunctionDebug {
    pub fn new(cx: &Context, version: Version, lines: FunctionLines, info: &FunctionInfo) -> FunctionDebug {
        let (scopes, scope_of) = (&lines.scopes, |node, inlined_at| lines.scope_of(cx, node, inlined_at));

        let mut writer = LocationWriter::new(cx, version);
        let mut locals = Vec::new();
        for bindings in group_by_variable(&info.bindings).chunk_by(|a, b| key(a) == key(b)) {
            let (node, inlined_at) = key(bindings[0]);
            if let Some(scope) = scope_of(node, inlined_at) {
                locals.push(Local {
                    scope,
                    node,
                    inlined_at,
                    whereabouts: Whereabouts::Variable(writer.write(bindings, scopes.ranges(scope))),
                });
            }
        }
        locals.extend(info.labels.iter().filter_map(|label| {
            let scope = scope_of(label.label, label.inlined_at)?;
            Some(Local {
                scope,
                node: label.label,
                inlined_at: label.inlined_at,
                whereabouts: Whereabouts::Label(label.offset),
            })
        }));
        locals.sort_by_key(|local| local.scope);

        let mut debug = FunctionDebug {
            subprogram: lines.subprogram,
            size: lines.size,
            lines: lines.sequence,
            scopes: lines.scopes,
            locals,
            calls: Vec::new(),
            describes_calls: info.calls.is_some(),
            arguments: Vec::new(),
            code: writer.code,
        };
        info.calls.iter().flatten().for_each(|call| debug.add_call(version, call));
        debug
    }

    fn add_call(&mut self, version: Version, call: &Call) {
        let mut value = |operand: Operand| {
            let start = self.code.len();
            self.code.push(version, operand).map(|()| start..self.code.len())
        };
        let (target, first) = (call.target.and_then(&mut value), self.arguments.len() as u32);
        self.arguments
            .extend(call.arguments.iter().filter_map(|&(register, operand)| Some((register, value(operand)?))));
        let &Call { return_offset, callee, is_tail, .. } = call;
        self.calls.push(CallSite {
            return_offset,
            callee,
            target,
            is_tail,
            arguments: first..self.arguments.len() as u32,
        });
    }
}

/// Of several rows at one offset the last stays, with the marks of the others.
fn drop_rows_without_code(rows: &mut Vec<LineRow>, size: u32) {
    rows.truncate(rows.partition_point(|row| row.offset < size));
    rows.dedup_by(|later, earlier| {
        let is_same_offset = later.offset == earlier.offset;
        if is_same_offset {
            *earlier = LineRow { prologue_end: earlier.prologue_end || later.prologue_end, ..*later };
        }
        is_same_offset
    });
}

pub(crate) fn key(binding: &Binding) -> (Md, Option<Md>) {
    (binding.variable, binding.inlined_at)
}

/// Sorts by first mention of the variable, then by start.
pub(crate) fn group_by_variable(bindings: &[Binding]) -> Vec<&Binding> {
    let mut numbers = FxHashMap::default();
    let mut numbered: Vec<(u64, &Binding)> = Vec::with_capacity(bindings.len());
    for binding in bindings {
        let fresh = numbers.len() as u64;
        numbered.push((*numbers.entry(key(binding)).or_insert(fresh) << 32 | u64::from(binding.range.start), binding));
    }
    numbered.sort_by_key(|entry| entry.0);
    numbered.into_iter().map(|entry| entry.1).collect()
}
