//! Both writers give the same object, and assembled snippets link and run.

use std::path::Path;
use std::process::Command;

use limpid_elf::{
    Assembler, Binding, Definition, Listing, Machine, Object, Relocation, Section, SectionId, Snippet, SymbolId,
    SymbolKind, Target, Visibility, abi,
};

fn run(directory: &Path, program: &str, arguments: &[&str]) -> Option<i32> {
    let output = Command::new(program).args(arguments).current_dir(directory).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{program}");
    output.status.code()
}

fn text_section() -> Section {
    Section::new(".text", abi::SHT_PROGBITS, abi::SHF_ALLOC | abi::SHF_EXECINSTR)
}

fn define(object: &mut Object, name: &[u8], section: SectionId, bytes: &[u8]) -> SymbolId {
    let offset = object[section].append(bytes, 1);
    let symbol = object.symbol(name);
    object[symbol].definition = Definition::At { section, offset };
    object[symbol].size = bytes.len() as u64;
    symbol
}

/// All that a linker sees, with places in this object's sections spelled alike however they are named.
fn describe(object: &Object) -> Vec<String> {
    let place = |section: SectionId, offset: i64| format!("{}{offset:+}", object[section].name.escape_ascii());
    let mut lines = Vec::new();
    for (_, section) in object.sections().filter(|(_, section)| section.size() > 0) {
        let (name, group) = (section.name.escape_ascii(), section.group.map(|group| object[group].name()));
        let Section { kind, flags, align, entry_size, bytes, .. } = section;
        lines.push(format!("{name} {kind:?} {flags:?} {align} {entry_size} {group:?} {} {bytes:?}", section.size()));
        for relocation in &section.relocations {
            let target = match relocation.target {
                Target::Section(section) => place(section, relocation.addend),
                Target::Symbol(symbol) => match (object[symbol].binding, object[symbol].definition) {
                    (Binding::Label | Binding::Local, Definition::At { section, offset }) => {
                        place(section, offset as i64 + relocation.addend)
                    }
                    _ => format!("{}{:+}", object[symbol].name().escape_ascii(), relocation.addend),
                },
            };
            lines.push(format!("{name}+{} {:?} {target}", relocation.offset, relocation.kind));
        }
    }
    for (_, symbol) in object.symbols().filter(|(_, symbol)| symbol.binding != Binding::Label) {
        let definition = match symbol.definition {
            Definition::At { section, offset } => place(section, offset as i64),
            other => format!("{other:?}"),
        };
        let name = symbol.name().escape_ascii();
        lines.push(format!(
            "{name} {:?} {:?} {:?} {} {definition}",
            symbol.binding, symbol.kind, symbol.visibility, symbol.size
        ));
    }
    lines.sort();
    lines
}

#[test]
fn assembly_gives_the_same_object_as_elf() {
    let mut object = Object::new(Machine::X86_64);
    object.source_name = b"odd \"name\".c".to_vec();
    let text = object.add_section(text_section());
    let data = object.add_section(Section::new("da\"ta", abi::SHT_PROGBITS, abi::SHF_ALLOC | abi::SHF_WRITE));
    let mut strings =
        Section::new(".rodata.str1.1", abi::SHT_PROGBITS, abi::SHF_ALLOC | abi::SHF_MERGE | abi::SHF_STRINGS);
    strings.entry_size = 1;
    strings.append(b"first\0second \"\\\n\xff\0", 1);
    let strings = object.add_section(strings);
    let label = object.add_label(Definition::At { section: strings, offset: 6 });

    for name in [&b"plain"[..], b"a b", b"q\"uo\\te", b"v@1", b"$x", b"1", b"a;b#c", "é".as_bytes()] {
        let symbol = define(&mut object, name, data, &[0; 8]);
        let callee = object.symbol(&[name, b".callee"].concat());
        let offset = object[data].size() - 8;
        object[data].relocations.push(Relocation {
            offset,
            kind: abi::R_X86_64_64,
            target: Target::Symbol(symbol),
            addend: 3,
        });
        let offset = object[text].append(&[0xe8, 0, 0, 0, 0], 1);
        let call =
            Relocation { offset: offset + 1, kind: abi::R_X86_64_PLT32, target: Target::Symbol(callee), addend: -4 };
        object[text].relocations.push(call);
        let mut line = b"\tcall\t".to_vec();
        limpid_elf::write_symbol_name(&mut line, object[callee].name());
        line.extend(b"@PLT\n");
        object[text].listings.push(Listing { offset, size: 5, text: line });
    }
    for (kind, target, addend) in [
        (abi::R_X86_64_PC32, Target::Symbol(label), -4),
        (abi::R_X86_64_32, Target::Section(strings), 6),
        (abi::R_X86_64_32S, Target::Section(text), 7),
    ] {
        let offset = object[data].append_zeros(4, 4);
        object[data].relocations.push(Relocation { offset, kind, target, addend });
    }
    object[data].append(&(0..=255).chain([0; 40]).collect::<Vec<u8>>(), 32);

    for group in [&b"inline"[..], b"only, a signature"] {
        let section = Section { group: Some(object.symbol(group)), ..text_section() };
        let section = object.add_section(section);
        let symbol = define(&mut object, &group[..6], section, &[0xc3]);
        (object[symbol].binding, object[symbol].visibility) = (Binding::Weak, Visibility::Hidden);
    }
    let repeated = object.add_section(text_section());
    let resolver = define(&mut object, b"picked", repeated, &[0x90, 0xc3]);
    object[resolver].kind = SymbolKind::Indirect;
    let zeros =
        object.add_section(Section::new(".tbss", abi::SHT_NOBITS, abi::SHF_ALLOC | abi::SHF_WRITE | abi::SHF_TLS));
    let (offset, local) = (object[zeros].append_zeros(100, 16), object.symbol(b"per_thread"));
    object[local].definition = Definition::At { section: zeros, offset };
    (object[local].binding, object[local].kind) = (Binding::Local, SymbolKind::ThreadLocal);
    let common = object.symbol(b"common");
    (object[common].definition, object[common].size) = (Definition::Common { align: 8 }, 24);
    object[common].kind = SymbolKind::Data;
    object.symbol(b"never used");

    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("a.s"), object.write_assembly().unwrap()).unwrap();
    assert_eq!(run(directory.path(), "as", &["a.s", "-o", "a.o"]), Some(0));
    let assembled = Object::read_elf(&std::fs::read(directory.path().join("a.o")).unwrap()).unwrap();
    let direct = Object::read_elf(&object.write_elf().unwrap()).unwrap();
    assert_eq!(describe(&direct), describe(&assembled));
    assert_eq!(direct.source_name, assembled.source_name);
    assert!(direct.find_symbol(b"never used").is_none());
}

#[test]
fn spliced_snippets_link_and_run() {
    let module = b".data\nbase: .long 30 // from the module\n.globl other_name\n.set other_name, five";
    let snippets = [
        "movl base(%rip), %edi\n.section .rodata\n1: .long 7\n.text\naddl 1b(%rip), %edi; .cfi_undefined rip",
        "call other_name\nadd eax, edi\njmp .Ldone",
        "dead: nop",
    ];
    let snippets: Vec<_> =
        (0..).zip(snippets).map(|(index, text)| Snippet { text: text.into(), is_intel: index == 1 }).collect();
    let assembled = Assembler::new(Machine::X86_64).assemble(module, &snippets, &|name| name == b"five").unwrap();
    assert_eq!(assembled.snippet(0).cfi, [(12, b".cfi_undefined rip".to_vec())]);
    assert!(assembled.undefined_names().any(|name| name == b".Ldone"));

    let mut object = Object::new(Machine::X86_64);
    let text = object.add_section(text_section());
    object.add_section(Section::new(".note.GNU-stack", abi::SHT_PROGBITS, abi::SectionFlags(0)));
    define(&mut object, b"five", text, &[0xb8, 5, 0, 0, 0, 0xc3]);
    define(&mut object, b"main", text, &[0x90]);
    let places = [0, 1].map(|index| Some((text, object[text].append(assembled.snippet(index).bytes, 1))));
    object[text].append(&[0x0f, 0x0b], 1);
    let done = define(&mut object, b".Ldone", text, &[0xc3]);
    object[done].binding = Binding::Label;
    object.import(&assembled, &[places[0], places[1], None]).unwrap();

    let directory = tempfile::tempdir().unwrap();
    for (file, contents) in [("a.o", object.write_elf()), ("b.s", object.write_assembly())] {
        std::fs::write(directory.path().join(file), contents.unwrap()).unwrap();
        assert_eq!(run(directory.path(), "cc", &[file, "-o", "program"]), Some(0));
        assert_eq!(Command::new(directory.path().join("program")).status().unwrap().code(), Some(42));
    }
}

#[test]
fn errors_name_their_snippet() {
    let snippet = |text: &str| Snippet { text: text.into(), is_intel: false };
    let assembler = Assembler::new(Machine::X86_64);
    let error = assembler
        .assemble(b"nop", &[snippet("nop\nnop"), snippet("nop\nbogus 1"), snippet("")], &|_| false)
        .unwrap_err();
    assert_eq!(error.snippet, Some(1));
    assert!(error.message.ends_with("in: bogus 1"), "{error}");
    assert_eq!(assembler.assemble(b"bogus", &[snippet("nop")], &|_| false).unwrap_err().snippet, None);
}
