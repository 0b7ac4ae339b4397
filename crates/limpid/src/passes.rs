//! Pipelines as `opt -passes` writes them, and the passes that only check or print.

use std::io::Write;

use anyhow::{Result, anyhow, bail, ensure};
use limpid_analysis::Uniformity;
use limpid_graph::{CycleInfo, DomTree};
use limpid_ir::{Context, Function, Module};
use limpid_ir_text::FunctionText;
use limpid_opt::Options;

use crate::pipeline;
use crate::reports::{self, function_name};

/// LLVM's pass managers. Each of limpid's passes knows what it runs on, so these only group.
const GROUPS: [&str; 5] = ["module", "cgscc", "function", "loop", "loop-mssa"];

/// LLVM's analyses that limpid's passes work out when they need them, so that asking for one changes nothing.
const ON_DEMAND: [&str; 18] = [
    "aa",
    "assumptions",
    "basic-aa",
    "block-freq",
    "branch-prob",
    "callgraph",
    "demanded-bits",
    "globals-aa",
    "lazy-value-info",
    "memdep",
    "memoryssa",
    "opt-remark-emit",
    "postdomtree",
    "profile-summary",
    "scalar-evolution",
    "target-ir",
    "target-lib-info",
    "tbaa",
];

/// The names of the passes in `pipeline`, in order, each with its `<parameters>`.
pub fn flatten(pipeline: &str) -> Result<Vec<&str>> {
    let (mut passes, mut depth) = (Vec::new(), 0usize);
    for piece in pipeline.split_inclusive([',', '(', ')']) {
        let name = piece.trim_end_matches([',', '(', ')']).trim();
        if piece.ends_with('(') {
            let group = name.split('<').next().unwrap_or(name);
            ensure!(GROUPS.contains(&group), "'{name}' cannot contain other passes");
            depth += 1;
            continue;
        }
        if piece.ends_with(')') {
            depth = depth.checked_sub(1).ok_or_else(|| anyhow!("the pipeline has a ')' too many"))?;
        }
        passes.extend((!name.is_empty()).then_some(name));
    }
    ensure!(depth == 0, "the pipeline lacks a ')'");
    Ok(passes)
}

pub fn run(module: &mut Module, pass: &str, options: &Options) -> Result<()> {
    match pass.strip_suffix('>').and_then(|pass| pass.split_once('<')).unwrap_or((pass, "")) {
        ("verify", "") => limpid_verify::verify_module(module)?,
        ("default", level) => {
            let level =
                pipeline::parse_level(level.strip_prefix('O').unwrap_or("")).map_err(|why| anyhow!("{pass}: {why}"))?;
            limpid_opt::optimize(module, &Options { level, ..options.clone() });
        }
        ("require", "cycles" | "loops") => module.functions().for_each(|body| drop(CycleInfo::new(body))),
        ("require", "uniformity") => {
            for body in module.functions() {
                Uniformity::new(&module.context, body, &DomTree::new(body), &CycleInfo::new(body));
            }
        }
        ("require", "domtree") => module.functions().for_each(|body| drop(DomTree::new(body))),
        ("require", analysis) if ON_DEMAND.contains(&analysis) => {}
        ("require", analysis) => bail!("there is no analysis '{analysis}'"),
        ("invalidate", _) => {}
        ("verify", "cycles") => {
            for body in module.functions() {
                CycleInfo::new(body).verify(body).map_err(|block| {
                    let (name, block) =
                        (function_name(&module.context, body), FunctionText::new(&module.context, body).block(block));
                    anyhow!("the cycles of {name} are wrong at block {block}")
                })?;
            }
        }
        ("print", "cycles") => print_each(module, reports::cycles)?,
        ("print", "scops") => print_each(module, |cx, body| reports::regions(cx, body, limpid_opt::print_scops))?,
        ("print", "delicm") => print_each(module, |cx, body| reports::regions(cx, body, limpid_opt::print_delicm))?,
        ("print", "uniformity") => print_each(module, reports::uniformity)?,
        _ => limpid_opt::run_passes_with(module, pass, options).map_err(|error| anyhow!("{error}"))?,
    }
    Ok(())
}

/// Like LLVM's printers, these write to standard error.
fn print_each(module: &Module, print: impl Fn(&Context, &Function) -> String) -> Result<()> {
    let mut stderr = std::io::stderr().lock();
    Ok(module.functions().try_for_each(|body| stderr.write_all(print(&module.context, body).as_bytes()))?)
}
