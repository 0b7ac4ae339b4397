//! Where each variable lives at each source line, and what lost it where it is gone.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use limpid_codegen::{Sighting, SurveyedVariable};
use limpid_ir::{Context, Field, Function, Location, Md, Module, RecordKind};
use serde_json::json;

use crate::{Settings, target};

/// The first pass after which each inlined copy of a variable was unavailable somewhere. It is global because the
/// optimizer's observer is a plain function, so a process makes one report at a time.
static CULPRITS: LazyLock<Mutex<Culprits>> = LazyLock::new(Mutex::default);
type Culprits = HashMap<(Md, Option<Md>), String>;

fn culprits() -> MutexGuard<'static, Culprits> {
    CULPRITS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn note_losses(cx: &Context, function: &Function, pass: &str) {
    let insts = function.blocks().flat_map(|block| function.insts(block));
    for record in insts.flat_map(|inst| function.records_before(inst)).map(|record| function.record(record)) {
        if record.kind == RecordKind::Value && record.values.iter().any(|&value| cx.is_undef_or_poison(value)) {
            let mut culprits = culprits();
            // An inlined copy inherits the losses of the finished callee.
            let inherited = culprits.get(&(record.variable, None)).filter(|_| pass == "inline").cloned();
            let key = (record.variable, function.location(record.loc).inlined_at);
            culprits.entry(key).or_insert_with(|| inherited.unwrap_or_else(|| pass.to_owned()));
        }
    }
}

#[derive(PartialEq)]
enum State {
    Found(String),
    LostBy(String),
    /// Not yet assigned, different on paths that have joined, or never put in a register.
    Unknown,
}

impl State {
    fn new(sighting: &Sighting, culprit: Option<&String>) -> State {
        match culprit {
            _ if !sighting.places.is_empty() => State::Found(sighting.places.join("; ")),
            _ if sighting.is_overwritten => State::LostBy("register allocation".into()),
            Some(pass) => State::LostBy(pass.clone()),
            None => State::Unknown,
        }
    }

    fn text(&self) -> String {
        match self {
            State::Found(place) => place.clone(),
            State::LostBy(pass) => format!("lost by {pass}"),
            State::Unknown => "no known value".into(),
        }
    }
}

struct Variable {
    name: String,
    file: String,
    line: u64,
    /// The lines of the calls that it was inlined through, from the innermost.
    inlined_at: Vec<u32>,
    /// A line whose code is in several places can have several states.
    lines: BTreeMap<u32, Vec<State>>,
}

impl Variable {
    fn new(cx: &Context, surveyed: &SurveyedVariable) -> Option<Variable> {
        let text =
            |md, field| Some(String::from_utf8_lossy(cx.md_string(cx.node(md)?.reference(field)?)?).into_owned());
        let (node, culprit) =
            (cx.node(surveyed.variable)?, culprits().remove(&(surveyed.variable, surveyed.inlined_at)));
        let mut lines = BTreeMap::<u32, Vec<State>>::new();
        for sighting in &surveyed.sightings {
            let (states, state) = (lines.entry(sighting.line).or_default(), State::new(sighting, culprit.as_ref()));
            if !states.contains(&state) {
                states.push(state);
            }
        }
        let call = |md: Option<Md>| Location::from_metadata(cx, md?);
        let calls = std::iter::successors(call(surveyed.inlined_at), |inner| call(inner.inlined_at));
        Some(Variable {
            name: text(surveyed.variable, Field::Name).filter(|_| !lines.is_empty())?,
            file: node.reference(Field::File).and_then(|file| text(file, Field::Filename)).unwrap_or_default(),
            line: node.get(Field::Line),
            inlined_at: calls.map(|call| call.line).collect(),
            lines,
        })
    }
}

pub struct Report {
    pub functions: Vec<FunctionReport>,
}

pub struct FunctionReport {
    pub name: String,
    variables: Vec<Variable>,
}

impl Report {
    /// Compiles `module` as `settings` say, and reports on the functions that have code and debug info.
    pub fn new(mut module: Module, settings: &Settings) -> Result<Report> {
        let back_end = target::back_end(&module.context.triple)?;
        culprits().clear();
        module.functions().for_each(|function| note_losses(&module.context, function, "the input"));
        let observed = limpid_opt::Options { after_each_pass: Some(note_losses), ..settings.optimizer_options() };
        limpid_opt::optimize(&mut module, &observed);
        let (cx, options) = (&module.context, &settings.code);
        let surveys = limpid_codegen::survey_variables(cx, module.bodies.into_iter().flatten(), back_end, options)?;
        let functions = surveys.into_iter().map(|(global, surveyed)| {
            let mut variables: Vec<_> = surveyed.iter().filter_map(|surveyed| Variable::new(cx, surveyed)).collect();
            variables.sort_by_cached_key(|it| (it.inlined_at.iter().rev().copied().collect::<Vec<_>>(), it.line));
            FunctionReport { name: String::from_utf8_lossy(&cx.global(global).name).into_owned(), variables }
        });
        Ok(Report { functions: functions.collect() })
    }

    pub fn text(&self) -> String {
        let mut out = String::new();
        for function in &self.functions {
            let _ = writeln!(out, "function {}", function.name);
            for Variable { name, file, line, inlined_at, lines } in &function.variables {
                let _ = write!(out, "  {name} ({file}:{line}");
                out.extend(inlined_at.iter().map(|call| format!(", inlined at line {call}")));
                out.push_str(")\n");
                for run in lines.iter().collect::<Vec<_>>().chunk_by(|first, second| first.1 == second.1) {
                    let states = run[0].1.iter().map(State::text).collect::<Vec<_>>().join(" | ");
                    let _ = match run {
                        [(first, _), .., (last, _)] => writeln!(out, "    lines {first}-{last}: {states}"),
                        _ => writeln!(out, "    line {}: {states}", run[0].0),
                    };
                }
            }
        }
        out
    }

    pub fn json(&self) -> String {
        let state = |line: u32, state: &State| match state {
            State::Found(place) => json!({ "line": line, "place": place, "lost_by": null }),
            State::LostBy(pass) => json!({ "line": line, "place": null, "lost_by": pass }),
            State::Unknown => json!({ "line": line, "place": null, "lost_by": null }),
        };
        let variable = |Variable { name, file, line, inlined_at, lines }: &Variable| {
            let states = lines.iter().flat_map(|(&line, states)| states.iter().map(move |each| state(line, each)));
            let states: Vec<_> = states.collect();
            json!({ "name": name, "file": file, "line": line, "inlined_at": inlined_at, "states": states })
        };
        let function = |FunctionReport { name, variables }: &FunctionReport| json!({ "name": name, "variables": variables.iter().map(variable).collect::<Vec<_>>() });
        format!("{:#}\n", json!({ "functions": self.functions.iter().map(function).collect::<Vec<_>>() }))
    }
}
