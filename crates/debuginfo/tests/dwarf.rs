//! The DWARF of real front ends' metadata is well formed, and gdb reads the types back.

use std::path::Path;
use std::process::Command;

use limpid_debuginfo::*;
use limpid_elf::{Machine, Object, Section, abi};
use limpid_ir::{Context, EntityRef, Function, MdKind, Module, Op, RecordKind};

/// Stands in for a back end: each instruction is one byte, and a declared variable moves through some registers.
fn describe(cx: &Context, function: &Function) -> (Vec<LineRow>, FunctionInfo) {
    let mut rows = Vec::new();
    let mut info = FunctionInfo { calls: Some(Vec::new()), ..FunctionInfo::default() };
    for inst in function.blocks().flat_map(|block| function.insts(block)) {
        let (offset, loc) = (rows.len() as u32, function.loc(inst));
        rows.push(LineRow {
            offset,
            loc,
            is_line_hidden: false,
            is_stmt: true,
            prologue_end: false,
            epilogue_begin: false,
        });
        for record in function.records_before(inst).map(|record| function.record(record)) {
            let inlined_at = function.location(record.loc).inlined_at;
            if record.kind == RecordKind::Label {
                info.labels.push(Label { label: record.variable, inlined_at, offset });
                continue;
            }
            let is_address = record.kind == RecordKind::Declare;
            let operands = record.values.iter().map(|_| Operand::Register(offset as u16 % 16)).collect();
            let recipe = Recipe { expression: record.expression, operands, is_address };
            let fragment = record.expression.and_then(|expression| Fragment::of(cx.expression(expression)));
            let range = if is_address { Binding::ALWAYS } else { offset..offset + 1 };
            info.bindings.push(Binding { variable: record.variable, inlined_at, range, fragment, recipe });
        }
        if let (Some(calls), Op::Call(..)) = (&mut info.calls, function.op(inst)) {
            let callee =
                function.operand(inst, 0).as_global().and_then(|callee| cx.global(callee).attachment(MdKind::DBG));
            let arguments = [(5, Operand::EntryValue(4))].into_iter().collect();
            calls.push(Call { return_offset: offset + 1, callee, target: None, is_tail: false, arguments });
        }
    }
    (rows, info)
}

fn object_with_debug_info(module: &Module) -> Vec<u8> {
    let (cx, mut object) = (&module.context, Object::new(Machine::X86_64));
    let version = Version::of(cx).unwrap();
    let section = object.add_section(Section::new(".text", abi::SHT_PROGBITS, abi::SHF_ALLOC | abi::SHF_EXECINSTR));
    let mut functions = Vec::new();
    for function in module.functions() {
        let (rows, info) = describe(cx, function);
        let size = rows.len() as u32;
        let place = CodePlace { section, offset: object[section].append_zeros(size.into(), 16) };
        functions.extend(
            FunctionLines::new(cx, function, rows, size)
                .map(|lines| (place, FunctionDebug::new(cx, version, lines, &info))),
        );
    }
    let symbols: Vec<_> = cx.globals().map(|(_, data)| object.symbol(&data.name)).collect();
    let functions: Vec<_> = functions.iter().map(|(place, debug)| (*place, debug)).collect();
    write_debug_info(cx, version, &mut object, &functions, &|global| Some(symbols[global.index()]));
    object.write_elf().unwrap()
}

fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{command:?}: {}",
        [output.stdout, output.stderr].concat().escape_ascii()
    );
    output.stdout
}

fn text_of(command: &mut Command) -> String {
    String::from_utf8(output_of(command)).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Compiles a program in several ways, verifies each result, and gives what gdb answers to `questions` each time.
fn answers(program: &str, questions: &[&str]) -> Vec<String> {
    let (directory, source) =
        (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(program));
    let object = directory.path().join("a.o");
    let ways = [["-O0", "-gdwarf-5"], ["-O2", "-gdwarf-5"], ["-O2", "-gdwarf-4"]].map(|flags| {
        let bitcode = output_of(
            Command::new("clang-22").args(flags).args(["-fdebug-macro", "-c", "-emit-llvm", "-o-"]).arg(&source),
        );
        std::fs::write(&object, object_with_debug_info(&limpid_bitcode::read(&bitcode).unwrap())).unwrap();
        output_of(Command::new("llvm-dwarfdump-22").arg("--verify").arg(&object));
        text_of(
            Command::new("gdb")
                .args(["-nx", "-batch"])
                .args(questions.iter().flat_map(|question| ["-ex", question]))
                .arg(&object),
        )
    });
    ways.into()
}

#[test]
fn c_types() {
    let questions =
        ["ptype struct list", "ptype enum colour", "ptype on_event", "whatis use", "info macros types.c:12"];
    for answer in answers("types.c", &questions) {
        for expected in [
            "struct list { struct list *next; unsigned int flag : 1; int depth : 5; union { float f; char c[3][2]; }; }",
            "enum colour {RED = -1, GREEN = 4}",
            "int (*)(const volatile void * restrict, ...)",
            "int (int, ...)",
            "#define LIMIT 3",
        ] {
            assert!(answer.contains(expected), "{expected} is not in: {answer}");
        }
    }
}

#[test]
fn cpp_types() {
    for answer in answers(
        "types.cpp",
        &["ptype object", "ptype 'outer::inner::Base'", "print 'outer::inner::Base::limit'", "whatis method"],
    ) {
        for expected in [
            "Derived<3, char, float> : public virtual outer::inner::Base",
            "virtual int get() const;",
            "protected: long held;",
            "$1 = -7",
            "int (outer::inner::Base::*)(",
        ] {
            assert!(answer.contains(expected), "{expected} is not in: {answer}");
        }
    }
}

#[test]
fn unwind_tables_read_back() {
    let changes = [
        (1, Cfi::FrameAddress { register: 7, offset: 16 }),
        (1, Cfi::Saved { register: 6, offset: -16 }),
        (4, Cfi::FrameAddress { register: 6, offset: 16 }),
        (300, Cfi::FrameAddress { register: 7, offset: 8 }),
        (300, Cfi::Restored(6)),
    ];
    let program = UnwindProgram::new(Machine::X86_64, changes);
    for table in [UnwindTable::Runtime, UnwindTable::Debug] {
        let mut object = Object::new(Machine::X86_64);
        let section = object.add_section(Section::new(".text", abi::SHT_PROGBITS, abi::SHF_ALLOC | abi::SHF_EXECINSTR));
        let place = CodePlace { section, offset: object[section].append_zeros(800, 1) };
        let plain = UnwindEntry { place, size: 400, program: &program, personality: None, lsda: None };
        let (personality, lsda) =
            (Some(object.symbol(b"DW.ref.routine")), Some((limpid_elf::Target::Section(section), 8)));
        write_unwind_table(
            &mut object,
            table,
            [plain, UnwindEntry { place: CodePlace { offset: 400, ..place }, personality, lsda, ..plain }],
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, object.write_elf().unwrap()).unwrap();
        let dump = text_of(Command::new("llvm-dwarfdump-22").arg("--debug-frame").arg(file.path()));
        assert_eq!(dump.matches("CFA=RBP+16: RBP=[CFA-16], RIP=[CFA-8]").count(), 2, "{dump}");
        assert!(dump.contains("0x2bc: CFA=RSP+8: RIP=[CFA-8]"), "{dump}");
        assert_eq!(dump.contains("\"zPLR\""), table == UnwindTable::Runtime);
    }
}
