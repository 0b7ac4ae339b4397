//! Why threads of a GPU kernel go different ways, and what that endangers.

use std::collections::BTreeSet;
use std::fmt::Write;

use limpid_analysis::{Cause, KERNEL_BODY, Uniformity};
use limpid_graph::{CycleInfo, DomTree, deciding_branches};
use limpid_ir::{AttrKind, Block, Cfg, Context, EntityRef, Function, Global, Inst, Module, Op};
use limpid_ir_text::FunctionText;
use serde_json::json;

use super::source::{Place, Sources};
use crate::reports::function_name;

/// Parts of the names of functions that wait for the other threads.
const BARRIERS: &[&str] = &[
    "llvm.amdgcn.s.barrier",
    "llvm.amdgcn.wave.barrier",
    "llvm.nvvm.bar",
    "_Z7barrierj",
    "_Z18work_group_barrier",
    "_Z17sub_group_barrier",
    "_Z13__syncthreads",
    "__syncthreads",
];

/// A longer chain keeps only its two ends, so that a report grows no faster than its function.
const LONGEST_CHAIN: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Barrier,
    Branch,
    UseAfterExit,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Barrier => "barrier",
            Kind::Branch => "branch",
            Kind::UseAfterExit => "use-after-exit",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Kind::Barrier => "barrier under divergent control",
            Kind::Branch => "divergent branch",
            Kind::UseAfterExit => "value used after a divergent exit",
        }
    }
}

pub struct Step {
    pub role: &'static str,
    pub instruction: String,
    pub place: Option<Place>,
}

pub struct Finding {
    pub kind: Kind,
    pub block: Block,
    /// From the source of divergence to the instruction in question, which is last.
    pub chain: Vec<Step>,
}

impl Finding {
    pub fn subject(&self) -> &Step {
        &self.chain[self.chain.len() - 1]
    }
}

pub struct FunctionReport<'a> {
    pub name: String,
    pub function: &'a Function,
    pub dominators: DomTree,
    pub cycles: CycleInfo,
    pub uniformity: Uniformity,
    /// By block: the divergent branch that decides whether it runs.
    pub deciders: Vec<Option<Block>>,
    /// By block: its name, and the places of its instructions.
    pub blocks: Vec<(String, BTreeSet<Place>)>,
    pub findings: Vec<Finding>,
    /// Its variables are then in private memory, all of which is divergent.
    pub is_unoptimized: bool,
}

pub struct Report<'a> {
    pub functions: Vec<FunctionReport<'a>>,
    pub sources: Sources,
}

pub const UNOPTIMIZED: &str =
    "This function is not optimized, so all its variables look divergent. Compile it with -O1 -g.";

fn instructions(function: &Function) -> impl Iterator<Item = Inst> {
    function.blocks().flat_map(|block| function.insts(block))
}

fn callee(function: &Function, inst: Inst) -> Option<Global> {
    matches!(function.op(inst), Op::Call(..) | Op::Invoke(_)).then(|| function.operand(inst, 0).as_global())?
}

/// The barriers, and the functions that call one.
fn waiting_functions(module: &Module) -> BTreeSet<Global> {
    let mut callers = std::collections::BTreeMap::<_, Vec<_>>::new();
    for function in module.bodies.iter().flatten() {
        let callees = instructions(function).filter_map(|inst| callee(function, inst));
        callees.for_each(|callee| callers.entry(callee).or_default().push(function.global()));
    }
    let is_barrier =
        |global: &Global| BARRIERS.iter().any(|name| module.context.global(*global).name.starts_with(name.as_bytes()));
    let (mut pending, mut waiting): (Vec<_>, _) =
        (callers.keys().copied().filter(is_barrier).collect(), BTreeSet::new());
    while let Some(global) = pending.pop() {
        pending.extend(callers.get(&global).filter(|_| !waiting.contains(&global)).into_iter().flatten());
        waiting.insert(global);
    }
    waiting
}

struct Explainer<'a> {
    cx: &'a Context,
    function: &'a Function,
    uniformity: &'a Uniformity,
    names: FunctionText<'a>,
    sources: &'a mut Sources,
    /// By instruction: the source that its divergence goes back to. Filled on demand.
    origins: Vec<Option<Inst>>,
}

impl Explainer<'_> {
    fn step(&mut self, inst: Inst, role: &'static str) -> Step {
        if self.function.op(inst) == Op::Param {
            return Step { role, instruction: self.names.typed_operand(inst.into()), place: None };
        }
        let text = self.names.instruction(inst);
        let instruction = text.split(", !").next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
        Step { role, instruction, place: self.sources.place(self.cx, self.function, inst) }
    }

    fn origin(&mut self, inst: Inst) -> Inst {
        let mut path = vec![inst];
        while let Some(earlier) = path
            .last()
            .filter(|last| self.origins[last.index()].is_none())
            .and_then(|&last| self.uniformity.cause(last)?.earlier())
        {
            path.push(earlier);
        }
        let last = path[path.len() - 1];
        let origin = self.origins[last.index()].unwrap_or(last);
        path.into_iter().for_each(|inst| self.origins[inst.index()] = Some(origin));
        origin
    }

    /// What makes `inst` divergent, ending in itself.
    fn chain(&mut self, inst: Inst) -> Vec<Step> {
        let uniformity = self.uniformity;
        let mut links: Vec<_> =
            std::iter::successors(Some(inst), |&inst| uniformity.cause(inst)?.earlier()).take(LONGEST_CHAIN).collect();
        let origin = self.origin(inst);
        let is_cut = links.last() != Some(&origin);
        links.extend(is_cut.then_some(origin));
        let step = |inst: Inst| {
            let role = match uniformity.cause(inst) {
                Some(Cause::Source) | None if is_cut => "differs between threads, and after more steps:",
                Some(Cause::Source) | None => "differs between threads",
                Some(Cause::Operand(_)) if self.function.op(inst).is_terminator() => "branches on that",
                Some(Cause::Operand(_)) => "uses that",
                Some(Cause::Join(_)) => "chooses by the path taken",
                Some(Cause::Exit(_)) => "uses a value from the iteration in which each thread left",
                Some(Cause::Irreducible(_)) => "is in a cycle that threads enter at different blocks",
            };
            self.step(inst, role)
        };
        links.into_iter().rev().map(step).collect()
    }

    fn finding(&mut self, kind: Kind, branch: Inst, steps: &[(Inst, &'static str)]) -> Option<Finding> {
        let mut chain = self.chain(branch);
        chain.extend(steps.iter().map(|&(inst, role)| self.step(inst, role)));
        Some(Finding { kind, block: self.function.block_of(steps.last().map_or(branch, |last| last.0))?, chain })
    }
}

impl<'a> FunctionReport<'a> {
    fn new(cx: &Context, function: &'a Function, waiting: &BTreeSet<Global>, sources: &mut Sources) -> Self {
        let (dominators, cycles) = (DomTree::new(function), CycleInfo::new(function));
        let uniformity = Uniformity::knowing_libraries(cx, function, &dominators, &cycles);
        let is_divergent = |&block: &Block| {
            function.successors(block).len() > 1 && uniformity.is_divergent(function.terminator(block).into())
        };
        let branches: Vec<_> = dominators.reverse_postorder().iter().copied().filter(is_divergent).collect();
        let deciders = deciding_branches(function, branches.iter().copied());

        let (names, origins) = (FunctionText::new(cx, function), vec![None; function.inst_count()]);
        let mut explainer = Explainer { cx, function, uniformity: &uniformity, names, sources, origins };
        let (mut findings, mut blocks) = (Vec::new(), vec![Default::default(); function.block_count()]);
        for &block in dominators.reverse_postorder() {
            let places = function.insts(block).filter_map(|inst| explainer.sources.place(cx, function, inst)).collect();
            blocks[block.index()] = (explainer.names.block(block), places);
            let Some(decider) = deciders[block.index()] else { continue };
            for barrier in function
                .insts(block)
                .filter(|&inst| callee(function, inst).is_some_and(|callee| waiting.contains(&callee)))
            {
                findings.extend(explainer.finding(
                    Kind::Barrier,
                    function.terminator(decider),
                    &[(barrier, "waits for threads that may not come")],
                ));
            }
        }
        findings.extend(
            branches.iter().filter_map(|&block| explainer.finding(Kind::Branch, function.terminator(block), &[])),
        );
        for used in &uniformity.temporal_uses {
            let steps = [
                (used.value, "is computed in the cycle that threads thus leave apart"),
                (used.user, "gets it from a different iteration in each thread"),
            ];
            findings.extend(explainer.finding(Kind::UseAfterExit, used.branch, &steps));
        }
        let name = function_name(cx, function).trim_start_matches(KERNEL_BODY).to_owned();
        let is_unoptimized = cx.function_attrs(function.global()).function.has(AttrKind::OptNone);
        FunctionReport { name, function, dominators, cycles, uniformity, deciders, blocks, findings, is_unoptimized }
    }

    /// The place of a finding, or its block.
    pub fn whereabouts(&self, finding: &Finding) -> String {
        finding
            .subject()
            .place
            .as_ref()
            .map_or_else(|| format!("block {}", self.blocks[finding.block.index()].0), Place::to_string)
    }
}

impl<'a> Report<'a> {
    /// Of the function called `only`, or of all.
    pub fn new(module: &'a Module, only: Option<&str>) -> Report<'a> {
        let (cx, waiting, mut sources) = (&module.context, waiting_functions(module), Sources::default());
        let names: BTreeSet<_> = module.bodies.iter().flatten().map(|body| function_name(cx, body)).collect();
        let is_wanted = |name: String| {
            !names.contains(&format!("{KERNEL_BODY}{name}"))
                && only.is_none_or(|only| only == name.trim_start_matches(KERNEL_BODY))
        };
        let bodies = module.bodies.iter().flatten().filter(|body| is_wanted(function_name(cx, body)));
        Report {
            functions: bodies.map(|body| FunctionReport::new(cx, body, &waiting, &mut sources)).collect(),
            sources,
        }
    }

    pub fn source_of(&self, step: &Step) -> Option<&str> {
        step.place.as_ref().and_then(|place| self.sources.line(&place.file, place.line)).map(str::trim)
    }

    pub fn text(&self) -> String {
        let mut out = String::new();
        for function in &self.functions {
            _ = writeln!(
                out,
                "function {}{}",
                function.name,
                if function.findings.is_empty() { ": control flow is uniform" } else { "" }
            );
            if function.is_unoptimized {
                _ = writeln!(out, "{UNOPTIMIZED}");
            }
            for finding in &function.findings {
                _ = writeln!(out, "\n{}: {}", function.whereabouts(finding), finding.kind.title());
                let mut shown = None;
                for step in &finding.chain {
                    if let Some(place) = step
                        .place
                        .as_ref()
                        .filter(|place| shown.replace((&place.file, place.line)) != Some((&place.file, place.line)))
                    {
                        _ = writeln!(out, "{:>6} | {}", place.line, self.source_of(step).unwrap_or(&place.file));
                    }
                    _ = writeln!(out, "       |     {}  ; {}", step.instruction, step.role);
                }
            }
            out.push('\n');
        }
        out
    }

    pub fn json(&self) -> String {
        let step = |step: &Step| {
            let place = step
                .place
                .as_ref()
                .map(|place| json!({ "file": place.file, "line": place.line, "column": place.column }));
            json!({ "role": step.role, "instruction": step.instruction, "place": place, "source": self.source_of(step) })
        };
        let function = |function: &FunctionReport<'_>| {
            let findings = function.findings.iter().map(|finding| {
                let chain: Vec<_> = finding.chain.iter().map(step).collect();
                json!({ "kind": finding.kind.name(), "block": function.blocks[finding.block.index()].0, "place": chain[chain.len() - 1]["place"], "chain": chain })
            });
            json!({ "name": function.name, "optimized": !function.is_unoptimized, "findings": findings.collect::<Vec<_>>() })
        };
        format!("{:#}\n", json!({ "functions": self.functions.iter().map(function).collect::<Vec<_>>() }))
    }
}
