//! Takes a file apart into its module, its functions and their blocks.

use limpid_mir::{Block, Edge, Function, Operand, Operands, RegSet};
use rustc_hash::FxHashMap;

use crate::instruction::InstructionReader;
use crate::{BlockHeader, File, MachineFunction, Named, ReadError, Syntax, memory};

pub(crate) type Result<T> = std::result::Result<T, ReadError>;

/// The whole text, by which a part of it can say where it is.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a>(pub &'a str);

impl Source<'_> {
    pub fn offset(self, part: &str) -> usize {
        (part.as_ptr() as usize).wrapping_sub(self.0.as_ptr() as usize).min(self.0.len())
    }

    pub fn fail<T>(self, part: &str, message: impl Into<String>) -> Result<T> {
        Err(ReadError { offset: self.offset(part), message: message.into() })
    }
}

/// `syntax_for` gets the module's triple, which may be empty.
pub fn read<'s>(
    bytes: &[u8],
    syntax_for: impl FnOnce(&str) -> std::result::Result<&'s dyn Syntax, String>,
) -> Result<(File, &'s dyn Syntax)> {
    let text = std::str::from_utf8(bytes)
        .map_err(|error| ReadError { offset: error.valid_up_to(), message: "MIR must be UTF-8".into() })?;
    let (source, mut documents) = (Source(text), Vec::<(&str, Vec<&str>)>::new());
    let mut is_open = false;
    for line in text.trim_start_matches('\u{feff}').lines() {
        match documents.last_mut() {
            _ if line.starts_with("---") => (is_open, _) = (true, documents.push((line, Vec::new()))),
            _ if line.starts_with("...") => is_open = false,
            _ if line.starts_with('#') || (!is_open && line.trim().is_empty()) => {}
            // The module's text ends where its indentation does.
            Some((start, lines)) if is_open && (!start.contains('|') || line.is_empty() || line.starts_with(' ')) => {
                lines.push(line)
            }
            _ => (is_open, _) = (true, documents.push((&line[..0], vec![line]))),
        }
    }
    let module_lines = documents.first().filter(|first| first.0.contains('|')).map_or(&[][..], |first| &first.1);
    let functions = documents
        .iter()
        .filter(|document| !document.0.contains('|') && document.1.iter().any(|line| !line.trim().is_empty()));
    let names =
        memory::Names::new(source, module_lines, functions.clone().flat_map(|document| document.1.iter().copied()))?;
    let syntax = syntax_for(&names.module.context.triple).or_else(|message| source.fail(text, message))?;
    let functions =
        functions.map(|(start, lines)| read_function(source, syntax, &names, start, lines)).collect::<Result<_>>()?;
    let module_text = module_lines.iter().flat_map(|line| [line, "\n"]).collect();
    Ok((File { module: names.module, functions, module_text }, syntax))
}

/// The value of `key` in an entry such as `{ id: 0, class: gpr32 }`.
pub(crate) fn entry_value<'a>(entry: &'a str, key: &str) -> Option<&'a str> {
    entry
        .split([',', '{', '}', '\n'])
        .find_map(|pair| Some(pair.trim().trim_start_matches("- ").strip_prefix(key)?.strip_prefix(':')?.trim()))
}

fn read_function(
    source: Source<'_>,
    syntax: &dyn Syntax,
    names: &memory::Names,
    start: &str,
    lines: &[&str],
) -> Result<MachineFunction> {
    let is_key = |line: &str| line.starts_with(|first: char| first.is_ascii_alphabetic());
    let mut sections: FxHashMap<&str, &[&str]> = FxHashMap::default();
    let mut header = String::new();
    for section in lines.chunk_by(|_, next| !is_key(next)) {
        let key = section[0].split(':').next().unwrap_or_default().trim();
        sections.insert(key, section);
        if !matches!(key, "body" | "debugValueSubstitutions") {
            header.extend(section.iter().flat_map(|line| [line, "\n"]));
        }
    }
    let entries = |key: &str| {
        sections
            .get(key)
            .map_or(String::new(), |lines| lines.join("\n"))
            .split("- ")
            .skip(1)
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    let Some((_, name)) = sections.get("name").and_then(|lines| lines[0].split_once(':')) else {
        return source.fail(start, "this function has no name");
    };
    let mut function = MachineFunction {
        name: name.trim().trim_matches(['\'', '"']).to_owned(),
        func: Function::default(),
        live_ins: Vec::new(),
        header,
        substitutions: entries("debugValueSubstitutions")
            .iter()
            .map(|entry| entry.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect(),
        block_headers: Vec::new(),
        virtual_regs: Vec::new(),
        numbered: Vec::new(),
        highest_number: 0,
        offsets: Vec::new(),
    };
    let numbers = function
        .substitutions
        .iter()
        .flat_map(|entry| ["srcinst", "dstinst"].map(|key| entry_value(entry, key)?.parse().ok()));
    function.highest_number = numbers.flatten().max().unwrap_or(0);
    let spills = entries("stack").into_iter().filter(|entry| entry_value(entry, "type") == Some("spill-slot"));
    let scope =
        names.scope(&function.name, spills.filter_map(|entry| entry_value(&entry, "id")?.parse().ok()).collect());
    let classes = entries("registers")
        .iter()
        .filter_map(|entry| Some((entry_value(entry, "id")?.to_owned(), entry_value(entry, "class")?.to_owned())))
        .collect();

    let body = sections.get("body").map_or(&[][..], |lines| &lines[1..]);
    let body: Vec<&str> =
        body.iter().map(|line| without_comment(line).trim()).filter(|line| !line.is_empty()).collect();
    let mut blocks = FxHashMap::default();
    for &line in body.iter().filter(|line| line.starts_with("bb.")) {
        if blocks.insert(label_number(&line[3..]), function.func.new_block()).is_some() {
            return source.fail(line, "this block is defined twice");
        }
    }
    let mut reader =
        InstructionReader { source, syntax, scope, blocks, classes, virtual_regs: FxHashMap::default(), function };
    for lines in body.chunk_by(|_, next| !next.starts_with("bb.")) {
        read_block(&mut reader, lines)?;
    }
    let mut function = reader.function;
    // As in LLVM, blocks are numbered anew in the order of the file.
    let mut mentions = function.header.split("%bb.");
    let start = mentions.next().unwrap_or_default().to_owned();
    function.header = mentions.fold(start, |header, rest| match reader.blocks.get(label_number(rest)) {
        Some(block) => header + &format!("%bb.{}{}", block.as_u32(), &rest[label_number(rest).len()..]),
        None => header + "%bb." + rest,
    });
    infer_successors(&mut function, syntax);
    Ok(function)
}

fn without_comment(line: &str) -> &str {
    let mut in_string = false;
    let end = line.find(|letter| {
        in_string ^= letter == '"';
        letter == ';' && !in_string
    });
    &line[..end.unwrap_or(line.len())]
}

/// The digits that start `text`.
pub(crate) fn label_number(text: &str) -> &str {
    &text[..text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len())]
}

fn read_block<'a>(reader: &mut InstructionReader<'a>, lines: &[&'a str]) -> Result<()> {
    let Some(label) = lines[0].strip_prefix("bb.").and_then(|label| label.strip_suffix(':')) else {
        return reader.source.fail(lines[0], "expected a block's label");
    };
    let block = reader.blocks[label_number(label)];
    let (mut header, mut live_ins) = (
        BlockHeader {
            suffix: format!("{}{}", block.as_u32(), &label[label_number(label).len()..]),
            ..BlockHeader::default()
        },
        RegSet::EMPTY,
    );
    let mut lines = lines[1..].iter().copied();
    while let Some(line) = lines.next() {
        let items = |list: &'a str| list.split(',').map(str::trim).filter(|item| !item.is_empty());
        if let Some(list) = line.strip_prefix("successors:") {
            header.states_successors = true;
            for item in items(list) {
                let successor = reader.block(item)?;
                let weight = item
                    .split_once("(0x")
                    .and_then(|(_, rest)| u32::from_str_radix(rest.trim_end_matches(')'), 16).ok());
                let probability = weight.map_or(1.0, |weight| weight as f32 / (1u32 << 31) as f32);
                reader.function.func.add_edge(block, successor, Edge { probability, args: Operands::default() });
                header.weights.push(item.find('(').map(|open| item[open..].to_owned()));
            }
        } else if let Some(list) = line.strip_prefix("liveins:") {
            for item in items(list) {
                header.live_ins += &format!("{}{item}", if header.live_ins.is_empty() { "" } else { ", " });
                live_ins = live_ins
                    | match reader.register(item.split(':').next().unwrap_or(item))? {
                        Named::Part(reg, _) => RegSet::of(&[reg]),
                        Named::Several(regs) => regs,
                        Named::Zero => RegSet::EMPTY,
                    };
            }
        } else {
            let bundled = if line.ends_with('{') {
                lines.by_ref().take_while(|&line| line != "}").map(Box::from).collect()
            } else {
                Vec::new()
            };
            let inst = reader.instruction(line.trim_end_matches('{').trim_end(), bundled)?;
            reader.function.func.blocks[block].insts.push(inst);
        }
    }
    reader.function.func.layout.push(block);
    reader.function.block_headers.push(header);
    reader.function.live_ins.push(live_ins);
    Ok(())
}

/// A block that lists no successors has those that its instructions name, and the next if it can fall through.
fn infer_successors(function: &mut MachineFunction, syntax: &dyn Syntax) {
    let func = &mut function.func;
    for (index, block) in func
        .layout
        .clone()
        .into_iter()
        .enumerate()
        .filter(|(index, _)| !function.block_headers[*index].states_successors)
    {
        let name = |inst| func.spelled_opcode(inst);
        let code =
            || func.blocks[block].insts.iter().filter(|inst| name(inst) != "PHI" && !name(inst).starts_with("DBG_"));
        let named = code()
            .flat_map(|inst| func.operands(inst))
            .filter_map(|operand| if let Operand::Block(target) = *operand { Some(target) } else { None });
        let next = func
            .layout
            .get(index + 1)
            .copied()
            .filter(|_| code().next_back().is_none_or(|last| !syntax.ends_block(name(last))));
        for successor in named.chain(next).collect::<Vec<Block>>() {
            if !func.blocks[block].successors.contains(&successor) {
                func.add_edge(block, successor, Edge { probability: 1.0, args: Operands::default() });
            }
        }
    }
}
