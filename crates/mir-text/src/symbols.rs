//! Finds what the symbol operands of a file stand for, so that an object can be made from it.
//!
//! Constant pools and symbols with offsets become private globals of the module, which is then read anew.

use std::fmt::Write;

use limpid_ir::{Constant, Module, Type};
use limpid_mir::{Block, Operand, Symbol};
use rustc_hash::FxHashMap;

use crate::read::{entry_value, label_number};
use crate::{File, MachineFunction, ReadError};

const LIST: &str = "limpid.mir.symbols";

/// A symbol operand.
#[derive(Clone, Debug)]
pub struct Reference {
    pub symbol: Symbol,
    /// Those in `target-flags(...)`.
    pub flags: Vec<String>,
}

/// For each function, by the index of the operand's text.
pub struct Symbols(Vec<FxHashMap<u32, Reference>>);

/// The entries of a list under a key of a function's header.
fn entries<'a>(function: &'a MachineFunction, key: &str) -> impl Iterator<Item = &'a str> {
    let rest = function.header.split_once(&format!("\n{key}:")).map_or("", |(_, rest)| rest);
    let next_key =
        rest.match_indices('\n').find(|(at, _)| rest[at + 1..].starts_with(|first: char| first.is_ascii_alphabetic()));
    rest[..next_key.map_or(rest.len(), |(at, _)| at)].split("- id:").skip(1)
}

/// The text between the quotes of an external symbol or of assembly, without its escapes.
pub fn unescaped(text: &str) -> Vec<u8> {
    let mut parts = text.trim_matches('"').split('\\');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        let code = part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.push(code.unwrap_or(b'\\'));
        bytes.extend(&part.as_bytes()[if code.is_some() { 2 } else { 0 }..]);
    }
    bytes
}

fn split_flags(text: &str) -> (Vec<String>, &str) {
    match text.strip_prefix("target-flags(").and_then(|rest| rest.split_once(')')) {
        Some((flags, target)) => (flags.split(',').map(|flag| flag.trim().to_owned()).collect(), target.trim()),
        None => (Vec::new(), text),
    }
}

/// The blocks whose addresses are taken, with their names in the IR.
fn labelled_blocks(function: &MachineFunction) -> impl Iterator<Item = (&str, Block)> {
    function.block_headers.iter().zip(function.func.blocks.keys()).filter_map(|(header, block)| {
        Some((header.suffix.split_once("ir-block-address-taken %ir-block.")?.1.split([',', ')']).next()?, block))
    })
}

fn read_jump_tables(function: &mut MachineFunction) -> Option<()> {
    let labels = function.block_headers.iter().map(|header| label_number(&header.suffix));
    let blocks: FxHashMap<&str, _> = labels.zip(function.func.blocks.keys()).collect();
    let table =
        |entry: &str| entry.split("%bb.").skip(1).map(|label| blocks.get(label_number(label)).copied()).collect();
    function.func.jump_tables = entries(function, "jumpTable").map(table).collect::<Option<_>>()?;
    Some(())
}

impl Symbols {
    /// Also fills in each function's jump tables and address labels, and gives the module that the symbols belong to.
    pub fn of(file: &mut File) -> Result<(Module, Symbols), ReadError> {
        let fail = |message: String| ReadError { offset: 0, message };
        let (mut text, mut listed) = (file.module_text.clone(), Vec::new());
        for (number, function) in file.functions.iter_mut().enumerate() {
            read_jump_tables(function)
                .ok_or_else(|| fail(format!("a jump table of '{}' names no block", function.name)))?;
            for entry in entries(function, "constants") {
                let value =
                    entry.split_once("value:").map_or("", |(_, rest)| rest.split("alignment:").next().unwrap_or(rest));
                let (id, value) = (label_number(entry.trim_start()), value.trim().trim_matches('\''));
                let align = entry_value(entry, "alignment").unwrap_or("16");
                _ = writeln!(text, "@{LIST}.{number}.{id} = private unnamed_addr constant {value}, align {align}");
            }
            for verbatim in &function.func.verbatim {
                let target = split_flags(&verbatim.text).1;
                let offset = target.rsplit_once(" + ").or(target.rsplit_once(" - ")).filter(|_| !target.ends_with('"'));
                let name = offset.map_or(target, |(name, _)| name);
                let mut name = match name.strip_prefix("%const.") {
                    Some(id) => format!("@{LIST}.{number}.{id}"),
                    None if name.starts_with('@') => name.to_owned(),
                    None if name.starts_with("blockaddress(") => name.replacen("%ir-block.", "%", 1),
                    None => continue,
                };
                if let Some((base, _)) = offset {
                    let (alias, offset) =
                        (format!("@{LIST}.sum{}", listed.len()), target[base.len()..].replace([' ', '+'], ""));
                    _ = writeln!(text, "{alias} = private alias i8, getelementptr (i8, ptr {name}, i64 {offset})");
                    name = alias;
                }
                listed.push(format!("ptr {name}"));
            }
            let own = crate::describe::quoted(function.name.as_bytes());
            listed.extend(labelled_blocks(function).map(|(name, _)| format!("ptr blockaddress(@{own}, %{name})")));
        }
        _ = writeln!(text, "!{LIST} = !{{!4000000000}}\n!4000000000 = !{{{}}}", listed.join(", "));
        let module = limpid_ir_text::parse(text.as_bytes()).map_err(|error| fail(error.message))?;

        let cx = &module.context;
        let list = cx.named_metadata(LIST).first().and_then(|&list| cx.node(list));
        let mut values = (0..).map_while(|index| cx.md_constant(list?.operand(index)?));
        let mut of_function = |function: &mut MachineFunction| {
            let reference = |(verbatim, index): (&limpid_mir::Verbatim, u32)| {
                let (flags, target) = split_flags(&verbatim.text);
                let symbol = match (target.strip_prefix('&'), target.strip_prefix("%jump-table.")) {
                    (Some(name), _) => {
                        Symbol::Named(cx.external_function(&unescaped(name), cx.function_type(Type::VOID, &[], false)))
                    }
                    (_, Some(table)) => Symbol::JumpTable(
                        table.parse().ok().filter(|&table| (table as usize) < function.func.jump_tables.len())?,
                    ),
                    _ if ["@", "%const.", "blockaddress("].iter().any(|start| target.starts_with(start)) => {
                        Symbol::Named(values.next()?)
                    }
                    _ => return None,
                };
                Some((index, Reference { symbol, flags }))
            };
            let references = function.func.verbatim.iter().zip(0..).filter_map(reference).collect();
            let label = |(_, block)| match cx.constant(values.next()?)? {
                Constant::BlockAddress { label, .. } => Some((label, block)),
                _ => None,
            };
            function.func.address_labels = labelled_blocks(function).filter_map(label).collect();
            references
        };
        let symbols = Symbols(file.functions.iter_mut().map(&mut of_function).collect());
        Ok((module, symbols))
    }

    pub fn get(&self, function: usize, operand: &Operand) -> Option<&Reference> {
        if let Operand::Verbatim(index) = operand { self.0[function].get(index) } else { None }
    }
}
