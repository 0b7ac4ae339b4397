//! What `print<scops>` and `print<delicm>` write: every region that can be modelled, whether or not it would gain.

use std::fmt::Write;

use limpid_ir::*;
use limpid_presburger::{Budget, Set, Var};

use crate::region::{Region, Source};
use crate::scop::{Access, ArrayKind, Precondition, Scop, StatementId};
use crate::{STEPS_FOR_NEST, build, delicm, vars};

/// How values and blocks are written in the text of a function.
pub trait Names {
    fn value(&mut self, value: Value) -> String;
    fn block(&mut self, block: Block) -> String;
}

/// The largest loops that can be modelled, and then each block that can and lies in none of them.
fn models(editor: &Editor<'_>) -> Vec<Scop> {
    let (cycles, tree) = (editor.cycles(), editor.dom_tree());
    let (source, mut scops) = (Source { editor, cycles: &cycles, tree: &tree }, Vec::new());
    let mut is_covered = vec![false; editor.block_count()];
    for &block in tree.reverse_postorder() {
        if is_covered[block.index()] {
            continue;
        }
        let model = |region: crate::obstacle::Result<Region>| {
            build::model(source, region.ok()?, &Budget::new(STEPS_FOR_NEST)).ok()
        };
        let cycle = cycles.innermost(block).filter(|_| cycles.is_header(block));
        let lone_block = || model(Region::of_block(source, block)).filter(|scop| scop.statements().next().is_some());
        if let Some(scop) = cycle.and_then(|cycle| model(Region::of_loop(source, cycle))).or_else(lone_block) {
            scop.region.blocks().for_each(|member| is_covered[member.index()] = true);
            scops.push(scop);
        }
    }
    scops
}

struct Printer<'a> {
    scop: &'a Scop,
    parameters: Vec<String>,
    arrays: Vec<String>,
    text: &'a mut String,
}

impl<'a> Printer<'a> {
    fn new(editor: &Editor<'_>, scop: &'a Scop, names: &mut dyn Names, text: &'a mut String) -> Printer<'a> {
        let function = String::from_utf8_lossy(&editor.cx.global(editor.global()).name);
        let blocks: Vec<String> = scop.region.blocks().map(|block| names.block(block)).collect();
        let _ = writeln!(text, "Function: {function}\nRegion: {}", blocks.join(" "));
        let parameter = |parameter: &crate::scop::Parameter| match parameter.shift {
            0 => names.value(parameter.value),
            shift => format!("({} >> {shift})", names.value(parameter.value)),
        };
        let parameters = scop.parameters.iter().map(parameter).collect();
        let mut name = |kind| match kind {
            ArrayKind::Memory(base) => format!("memory {}", names.value(base)),
            ArrayKind::Value(inst) => format!("value {}", names.value(inst.into())),
            ArrayKind::Phi(inst) => format!("phi {}", names.value(inst.into())),
            ArrayKind::ExitPhi(inst) => format!("exit phi {}", names.value(inst.into())),
            ArrayKind::Buffer(..) | ArrayKind::Accumulator => "buffer".to_owned(),
        };
        Printer { scop, parameters, arrays: scop.arrays.iter().map(|array| name(array.kind)).collect(), text }
    }

    fn name(&self, var: Var) -> String {
        match vars::as_parameter(var) {
            Some(index) => self.parameters[index].clone(),
            None => format!("i{}", vars::as_iterator(var).unwrap_or(0)),
        }
    }

    fn condition(&self, set: &Set) -> String {
        set.coalesce(&Budget::new(STEPS_FOR_NEST)).as_ref().unwrap_or(set).text(&|var| self.name(var))
    }

    fn instance(&self, id: StatementId) -> String {
        let iterators: Vec<String> =
            self.scop.place_of(id).loops.iter().map(|&id| self.name(vars::iterator(id))).collect();
        format!("S{id}[{}]", iterators.join(", "))
    }

    fn element(&self, access: &Access) -> String {
        let subscripts =
            access.element.subscripts().iter().map(|subscript| format!("[{}]", subscript.text(&|var| self.name(var))));
        let anywhere = access.element.subscripts.is_none().then(|| "[*]".to_owned());
        self.arrays[access.element.array].clone() + &subscripts.chain(anywhere).collect::<String>()
    }

    fn line(&mut self, depth: usize, line: String) {
        let _ = writeln!(self.text, "{}{line}", "    ".repeat(depth));
    }

    fn assumptions_and_arrays(&mut self) {
        for precondition in &self.scop.preconditions {
            let line = match precondition {
                Precondition::NonNegative { value, throughout } => {
                    format!("{} >= 0 where {}", value.text(&|var| self.name(var)), self.condition(throughout))
                }
                Precondition::Unreached(set) => format!("never {}", self.condition(set)),
                Precondition::Reached(set) => format!("somewhere {}", self.condition(set)),
                Precondition::Hoist(_) | Precondition::Large(_) => continue,
            };
            self.line(1, format!("Assumed: {line}"));
        }
        for (array, data) in self.scop.arrays.iter().enumerate() {
            let list = |ids: &[StatementId]| ids.iter().map(|id| format!(" S{id}")).collect::<String>();
            let (strides, chain) = (
                data.strides.iter().map(|stride| format!("[{}]", stride.text(&|var| self.name(var)))),
                self.scop.chain(array),
            );
            let strides =
                if data.is_scalar() { String::new() } else { format!(", strides {}", strides.collect::<String>()) };
            self.line(
                1,
                format!(
                    "Array: {}{strides}, writers:{}, readers:{}",
                    self.arrays[array],
                    list(&chain.writers),
                    list(&chain.readers)
                ),
            );
        }
    }

    fn statements(&mut self) {
        for (id, statement) in self.scop.statements() {
            let (instance, place) = (self.instance(id), self.scop.place_of(id));
            let first_in = |inner| {
                self.scop
                    .statements()
                    .find(|entry| self.scop.place_of(entry.0).loops.contains(&inner))
                    .map_or(id, |entry| entry.0)
            };
            let order: String = place
                .loops
                .iter()
                .map(|&inner| format!("{}, {}, ", first_in(inner), self.name(vars::iterator(inner))))
                .collect();
            self.line(1, format!("Statement S{id}"));
            self.line(2, format!("Domain := {{ {instance} : {} }}", self.condition(&place.domain)));
            self.line(2, format!("Schedule := {{ {instance} -> [{order}{id}] }}"));
            statement.reads.iter().for_each(|read| self.line(2, format!("ReadAccess := {}", self.element(read))));
            let is_sure = statement.guards.is_empty() && statement.write.element.subscripts.is_some();
            self.line(
                2,
                format!("{}WriteAccess := {}", if is_sure { "Must" } else { "May" }, self.element(&statement.write)),
            );
        }
    }
}

pub fn print_scops(editor: &Editor<'_>, names: &mut dyn Names) -> String {
    let mut text = String::new();
    for scop in models(editor) {
        let mut printer = Printer::new(editor, &scop, names, &mut text);
        printer.assumptions_and_arrays();
        printer.statements();
    }
    text
}

pub fn print_delicm(editor: &Editor<'_>, names: &mut dyn Names) -> String {
    let mut text = String::new();
    for mut scop in models(editor) {
        let Ok(mappings) = delicm::map_scalars(&mut scop, editor.cx, false, &Budget::new(STEPS_FOR_NEST)) else {
            continue;
        };
        let mut printer = Printer::new(editor, &scop, names, &mut text);
        let mut counts = [0; 2];
        for mapping in &mappings {
            for &scalar in &mapping.scalars {
                counts[usize::from(matches!(scop.arrays[scalar].kind, ArrayKind::Phi(_)))] += 1;
                let line = format!(
                    "{} -> {}, for S{}",
                    printer.arrays[scalar],
                    printer.element(&mapping.target),
                    mapping.store
                );
                printer.line(1, line);
            }
        }
        printer.line(1, format!("Value scalars mapped: {}", counts[0]));
        printer.line(1, format!("PHI scalars mapped: {}", counts[1]));
        printer.assumptions_and_arrays();
        printer.statements();
    }
    text
}
