//! Describes finished machine code to a debugger: its lines, and where each variable is at each address.
//!
//! No machine pass maintains anything for this. It runs once, after them all, in four steps:
//!
//! 1. [`variables`] turns debug records into assignments of named values to *cells*, one for each part of a variable.
//! 2. [`events`] reduces the instructions to what they do to registers, spill slots and those cells.
//! 3. [`flow`] finds which of them are certain to hold the same thing on entry to each block.
//! 4. [`ranges`] replays the blocks in address order, and notes a place for each variable until no place holds it.
//!
//! A value is thus followed for as long as it physically exists, live or not, and a variable is never shown from a
//! place that holds something else on any path.

mod contents;
mod events;
mod flow;
mod ranges;
mod rows;
mod statements;
mod variables;

use limpid_debuginfo::{FunctionDebug, FunctionInfo, FunctionLines, SurveyedVariable, Surveyor};
use limpid_ir::{self as ir, Editor, Field, MdKind};
use limpid_mir::Function;

pub(crate) use statements::{keep_statement_blocks, pad_statements};

use crate::emit::Code;
use crate::{Backend, Target, Unit};

/// The flag by which a front end asks for a subprogram's calls to be described.
const ALL_CALLS_DESCRIBED: u64 = 1 << 29;

/// One function after code generation.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub unit: &'a Unit<'a>,
    pub target: &'a dyn Target,
    pub backend: &'a dyn Backend,
    pub func: &'a Function,
    pub code: &'a Code,
}

/// Also fills `survey`, if the options ask for one.
pub(crate) fn describe(
    subject: Subject<'_>,
    body: &mut ir::Function,
    survey: &mut Vec<SurveyedVariable>,
) -> Option<FunctionDebug> {
    let (cx, version) = (subject.unit.cx, subject.unit.dwarf?);
    let subprogram = cx.node(cx.global(body.global()).attachment(MdKind::DBG)?)?;
    let (rows, labels) = rows::rows_and_labels(subject, body);
    let surveyed_rows = subject.unit.options.survey_variables.then(|| rows.clone());
    let lines = FunctionLines::new(cx, body, rows, subject.code.bytes.len() as u32)?;
    let calls = (subprogram.get(Field::Flags) & ALL_CALLS_DESCRIBED != 0).then(Vec::new);
    let overwritten = surveyed_rows.is_some().then(Vec::new);
    let mut info = FunctionInfo { bindings: Vec::new(), labels, calls, overwritten };

    let mut contents = contents::Contents::default();
    let variables =
        variables::Variables::new(subject, &Editor::new(cx, body), &lines, &mut contents, &mut info.bindings);
    if !variables.parts.is_empty() || info.calls.is_some() {
        let program = events::Program::new(subject, &variables, &mut contents);
        let mut machine = flow::Machine::new(&program, &variables, contents);
        let entries = flow::solve(subject.func, &mut machine);
        ranges::collect(subject, body, machine, entries, &mut info);
    }
    ranges::exclude_tail_calls(subject, &mut info.bindings);
    if let Some(rows) = surveyed_rows {
        *survey = Surveyor { cx, version, machine: subject.target.machine() }.survey(body, &rows, &lines, &info);
    }
    Some(FunctionDebug::new(cx, version, lines, &info))
}
