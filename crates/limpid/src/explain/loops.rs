//! `limpid explain loops`: what the optimizer did to each loop, or why it did nothing.

use std::fmt::Write;
use std::sync::PoisonError;

use limpid_ir::{Context, Location, Module};
use limpid_opt::{NestRemarks, Outcome, Remark};
use serde_json::json;

use super::source::{Place, Sources};
use crate::Settings;

struct Finding {
    place: Option<Place>,
    /// A word for programs to match.
    kind: &'static str,
    message: String,
    /// Where the obstacle is.
    cause: Option<Place>,
    advice: Option<&'static str>,
}

pub struct FunctionReport {
    pub name: String,
    findings: Vec<Finding>,
}

pub struct Report {
    pub functions: Vec<FunctionReport>,
    sources: Sources,
}

impl Finding {
    fn new(cx: &Context, remark: &Remark, sources: &mut Sources) -> Finding {
        let mut place = |location: Option<Location>| sources.locate(cx, &location?);
        let (kind, message, cause, advice) = match remark.outcome {
            Outcome::Changed(change) => (change.name(), change.description(), None, None),
            Outcome::Checked { conditions } => {
                let message = format!("runs as written if any of {conditions} checks on sizes and overlaps fails");
                ("checked", message, None, None)
            }
            Outcome::Vectorized { lanes, checks } => {
                let checked = if checks == 0 { "" } else { ", unless its arrays overlap" };
                ("vectorized", format!("runs {lanes} iterations at a time{checked}"), None, None)
            }
            Outcome::Scalar(refusal) => {
                let (reason, advice) =
                    refusal.split_once("; ").map_or((refusal, None), |(reason, advice)| (reason, Some(advice)));
                ("not-vectorized", format!("not vectorized: {reason}"), None, advice)
            }
            Outcome::Left(reason, cause) => (
                "not-reordered",
                format!("nest not reordered: {}", reason.description()),
                place(cause),
                reason.advice(),
            ),
        };
        Finding { place: place(remark.location), kind, message, cause, advice }
    }
}

impl Report {
    /// Optimizes `module` as `settings` say, and reports on the functions that have loops.
    pub fn new(mut module: Module, settings: &Settings) -> Report {
        let collected = NestRemarks::default();
        let options = limpid_opt::Options { nest_remarks: Some(collected.clone()), ..settings.optimizer_options() };
        limpid_opt::optimize(&mut module, &options);
        let mut remarks = std::mem::take(&mut *collected.lock().unwrap_or_else(PoisonError::into_inner));
        remarks.sort_by_key(|entry| entry.0);
        let (cx, mut sources, mut functions) = (&module.context, Sources::default(), Vec::new());
        for entries in remarks.chunk_by(|left, right| left.0 == right.0) {
            let mut findings: Vec<Finding> = Vec::new();
            for finding in
                entries.iter().flat_map(|entry| &entry.1).map(|remark| Finding::new(cx, remark, &mut sources))
            {
                if findings.iter().all(|known| (&known.place, &known.message) != (&finding.place, &finding.message)) {
                    findings.push(finding);
                }
            }
            findings.sort_by_key(|finding| finding.place.clone());
            let name = String::from_utf8_lossy(&cx.global(entries[0].0).name).into_owned();
            functions.extend((!findings.is_empty()).then_some(FunctionReport { name, findings }));
        }
        Report { functions, sources }
    }

    pub fn text(&self) -> String {
        let mut out = String::new();
        for function in &self.functions {
            let _ = writeln!(out, "function {}", function.name);
            for findings in function.findings.chunk_by(|left, right| left.place == right.place) {
                let _ = match &findings[0].place {
                    Some(place) => writeln!(
                        out,
                        "  {place}: {}",
                        self.sources.line(&place.file, place.line).unwrap_or("loop").trim()
                    ),
                    None => writeln!(out, "  loops without a source line (compile with -g)"),
                };
                for Finding { message, cause, advice, .. } in findings {
                    let _ = writeln!(
                        out,
                        "    {message}{}",
                        cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default()
                    );
                    out.extend(advice.map(|advice| format!("      to change that: {advice}\n")));
                }
            }
        }
        if out.is_empty() { "no loops to report on\n".to_owned() } else { out }
    }

    pub fn json(&self) -> String {
        let place = |place: &Option<Place>| {
            place.as_ref().map(|at| json!({ "file": at.file, "line": at.line, "column": at.column }))
        };
        let finding = |finding: &Finding| {
            let Finding { kind, message, advice, .. } = finding;
            json!({ "loop": place(&finding.place), "kind": kind, "message": message, "cause": place(&finding.cause), "advice": advice })
        };
        let function = |function: &FunctionReport| json!({ "name": function.name, "findings": function.findings.iter().map(finding).collect::<Vec<_>>() });
        format!("{:#}\n", json!({ "functions": self.functions.iter().map(function).collect::<Vec<_>>() }))
    }
}
