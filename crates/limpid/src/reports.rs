//! What the `print<...>` passes write, in LLVM's formats.

use std::fmt::Write;

use limpid_analysis::Uniformity;
use limpid_graph::{Block, Cfg, Cycle, CycleInfo, DomTree};
use limpid_ir::{Context, Editor, Function, Inst};
use limpid_ir_text::FunctionText;

pub fn function_name(cx: &Context, function: &Function) -> String {
    String::from_utf8_lossy(&cx.global(function.global()).name).into_owned()
}

struct Report<'a> {
    function: &'a Function,
    cycles: CycleInfo,
    names: FunctionText<'a>,
    text: String,
}

impl<'a> Report<'a> {
    fn new(cx: &'a Context, function: &'a Function, title: String) -> Report<'a> {
        Report {
            function,
            cycles: CycleInfo::new(function),
            names: FunctionText::new(cx, function),
            text: title + "\n",
        }
    }

    fn line(&mut self, start: &str, rest: impl std::fmt::Display) {
        let _ = writeln!(self.text, "{start}{rest}");
    }

    fn cycle(&mut self, start: &str, cycle: Cycle) {
        let line = describe_cycle(self.function, &self.cycles, cycle, |block| self.names.block(block));
        self.line(start, line);
    }
    fn instruction(&mut self, start: &str, inst: Inst) {
        let text = self.names.instruction(inst);
        self.line(start, format_args!("  {text}"));
    }
}

fn describe_cycle(cfg: &impl Cfg, cycles: &CycleInfo, cycle: Cycle, mut name: impl FnMut(Block) -> String) -> String {
    let mut entries: Vec<_> = cycles.entries(cfg, cycle).collect();
    let entry_names = entries.iter().map(|&block| name(block)).collect::<Vec<_>>().join(" ");
    entries.sort_unstable();
    let others = cycles.blocks(cycle).iter().filter(|block| entries.binary_search(block).is_err());
    let others: String = others.map(|&block| format!(" {}", name(block))).collect();
    format!("depth={}: entries({entry_names}){others}", cycles.depth(cycle))
}

fn cycle_tree(cfg: &impl Cfg, mut name: impl FnMut(Block) -> String) -> String {
    let cycles = CycleInfo::new(cfg);
    let line =
        |cycle| "    ".repeat(cycles.depth(cycle) as usize) + &describe_cycle(cfg, &cycles, cycle, &mut name) + "\n";
    cycles.cycles().map(line).collect()
}

pub fn machine_cycles(function: &limpid_mir_text::MachineFunction) -> String {
    let tree =
        (!function.func.layout.is_empty()).then(|| cycle_tree(&function.func, |block| function.block_name(block)));
    format!("MachineCycleInfo for function: {}\n{}", function.name, tree.unwrap_or_default())
}

struct Naming<'a>(FunctionText<'a>);

impl limpid_opt::Names for Naming<'_> {
    fn value(&mut self, value: limpid_ir::Value) -> String {
        self.0.operand(value)
    }

    fn block(&mut self, block: Block) -> String {
        self.0.block(block)
    }
}

/// Runs one of the polyhedral optimizer's printers.
pub fn regions(
    cx: &Context,
    function: &Function,
    print: fn(&Editor<'_>, &mut dyn limpid_opt::Names) -> String,
) -> String {
    print(&Editor::new(cx, &mut function.clone()), &mut Naming(FunctionText::new(cx, function)))
}

pub fn cycles(cx: &Context, function: &Function) -> String {
    let mut names = FunctionText::new(cx, function);
    format!(
        "CycleInfo for function: {}\n{}",
        function_name(cx, function),
        cycle_tree(function, |block| names.block(block))
    )
}
pub fn uniformity(cx: &Context, function: &Function) -> String {
    const DIVERGENT: &str = "  DIVERGENT: ";
    const UNIFORM: &str = "             ";
    let mut report =
        Report::new(cx, function, format!("UniformityInfo for function '{}':", function_name(cx, function)));
    let uniformity = Uniformity::new(cx, function, &DomTree::new(function), &report.cycles);
    if !uniformity.has_divergence() {
        return report.text + "ALL VALUES UNIFORM\n";
    }
    for (position, param) in function.params().filter(|&param| uniformity.is_divergent(param.into())).enumerate() {
        report.text += if position == 0 { "DIVERGENT ARGUMENTS:\n" } else { "" };
        let text = report.names.typed_operand(param.into());
        report.line(DIVERGENT, text);
    }
    for (title, cycles) in
        [("ASSUMED DIVERGENT:", &uniformity.assumed_divergent), ("WITH DIVERGENT EXIT:", &uniformity.divergent_exits)]
    {
        if !cycles.is_empty() {
            report.line("CYCLES ", title);
            cycles.iter().for_each(|&cycle| report.cycle("  ", cycle));
        }
    }
    for (position, temporal) in uniformity.temporal_uses.iter().enumerate() {
        report.text += if position == 0 { "\nTEMPORAL DIVERGENCE LIST:\n" } else { "" };
        report.instruction("Value         :", temporal.value);
        report.instruction("Used by       :", temporal.user);
        report.cycle("Outside cycle :", temporal.cycle);
        report.text += "\n";
    }
    for block in function.blocks() {
        let name = report.names.block(block);
        report.line("\nBLOCK ", format_args!("{name}\nDEFINITIONS"));
        for inst in function.insts(block) {
            report.text += if inst == function.terminator(block) { "TERMINATORS\n" } else { "" };
            report.instruction(if uniformity.is_divergent(inst.into()) { DIVERGENT } else { UNIFORM }, inst);
        }
        report.text += "END BLOCK\n";
    }
    report.text
}
