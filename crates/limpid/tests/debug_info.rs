//! What gdb, `llvm-dwarfdump` and the unwinder make of compiled programs.

mod sandbox;

use std::collections::BTreeMap;

use sandbox::Sandbox;

const SHAPES: &str = include_str!("debugged/shapes.c");
const FILES: [(&str, &str); 4] = [
    ("shapes.c", SHAPES),
    ("values.c", include_str!("debugged/values.c")),
    ("probe.c", include_str!("debugged/probe.c")),
    ("exceptions.cpp", include_str!("debugged/exceptions.cpp")),
];
const MISSING: &str = "<optimized out>";

fn gdb(sandbox: &Sandbox, script: &str) -> String {
    std::fs::write(sandbox.path("script"), script).unwrap();
    sandbox.succeed("gdb -nx -batch -ex 'set width 0' -ex 'set print address off' -x script ./program")
}

#[test]
fn gdb_breaks_on_a_line_prints_a_structure_and_sees_inlined_calls() {
    let sandbox = Sandbox::with_files(&FILES);
    let line = 1 + SHAPES.lines().position(|line| line.contains("break here")).unwrap();
    for flags in
        ["-O0 -g", "-O1 -g", "-O2 -g", "-Os -g", "-Og -g", "-O2 -gdwarf-4", "-O2 -g -fno-asynchronous-unwind-tables"]
    {
        sandbox.succeed(&format!("limpidcc {flags} shapes.c -o program"));
        let answer = gdb(
            &sandbox,
            &format!("break shapes.c:{line}\nrun\nprint *shape\nprint far\nbacktrace\nup 2\nprint box.corner"),
        );
        for expected in [
            "$1 = {name = \"box\", corner = {x = 3, y = 4}, sides = 4, scale = 1.5}".to_owned(),
            "$2 = {x = 5, y = 6}".to_owned(),
            format!("#0  area_of (shape=, margin=2) at shapes.c:{line}"),
            "#1  measure (shape=".to_owned(),
            format!(") at shapes.c:{}\n#2  main (", line + 5),
            "$3 = {x = 3, y = 4}".to_owned(),
        ] {
            assert!(answer.contains(&expected), "{flags}: {expected} is not in:\n{answer}");
        }
    }
}

#[test]
fn lldb_shows_the_values_that_gdb_shows() {
    let sandbox = Sandbox::with_files(&FILES);
    // Each prints the integer variables of every frame above each call of `probe`.
    let for_gdb = "import gdb\ngdb.execute('break probe')\ngdb.execute('run')\nstop = 0\n\
        while gdb.selected_inferior().pid:\n frame, stop = gdb.newest_frame(), stop + 1\n while frame := frame.older():\n  \
        block = frame.block()\n  while block:\n   for it in block:\n    value = it.needs_frame and it.value(frame)\n    \
        if it.needs_frame and it.type.strip_typedefs().code == gdb.TYPE_CODE_INT and not value.is_optimized_out:\n     \
        print('value', stop, frame.name(), it.name, it.line, int(value) % 2 ** (8 * it.type.sizeof))\n   \
        block = None if block.function else block.superblock\n gdb.execute('continue')\n";
    let for_lldb = "import lldb\ndef __lldb_init_module(debugger, _):\n target, stop = debugger.GetSelectedTarget(), 0\n \
        target.BreakpointCreateByName('probe')\n process = target.LaunchSimple(None, None, '.')\n \
        while process.GetState() == lldb.eStateStopped:\n  stop += 1\n  for frame in process.GetSelectedThread().frames[1:]:\n   \
        for it in frame.GetVariables(True, True, False, True):\n    \
        if it.GetType().GetTypeFlags() & lldb.eTypeIsInteger and it.GetValue() is not None:\n     \
        print('value', stop, frame.GetFunctionName(), it.GetName(), it.GetDeclaration().GetLine(), \
        it.GetValueAsUnsigned() % 2 ** (8 * it.GetByteSize()))\n  process.Continue()\n";
    std::fs::write(sandbox.path("for_gdb.py"), for_gdb).unwrap();
    std::fs::write(sandbox.path("for_lldb.py"), for_lldb).unwrap();
    for level in ["-Og", "-O2"] {
        sandbox.succeed(&format!("limpidcc {level} -g -c values.c && clang-22 -O1 probe.c values.o -o program"));
        let values = |command: &str| -> BTreeMap<String, String> {
            let answer = sandbox.succeed(command);
            let lines = answer.lines().filter_map(|line| line.strip_prefix("value ")?.rsplit_once(' '));
            lines.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
        };
        let gdb = values("gdb -nx -batch -x for_gdb.py ./program");
        let lldb = values("lldb-22 -x -b -o 'command script import for_lldb.py' ./program");
        let both: Vec<_> = gdb.iter().filter_map(|(key, value)| Some((key, value, lldb.get(key)?))).collect();
        both.iter().for_each(|(key, in_gdb, in_lldb)| assert_eq!(in_gdb, in_lldb, "{level}: {key}"));
        assert!(gdb.len() > 100 && 10 * both.len() >= 9 * gdb.len(), "{level}: {} of {}", both.len(), gdb.len());
    }
}

const STEPS: &str = include_str!("debugged/steps.c");

fn line_with(text: &str) -> usize {
    1 + STEPS.lines().position(|line| line.contains(text)).unwrap()
}

#[test]
fn every_statement_has_a_breakpoint_at_og() {
    let sandbox = Sandbox::with_files(&[("steps.c", STEPS)]);
    sandbox.succeed("limpidcc -Og -g steps.c -o program");
    let first = line_with("int limit = 5");
    let answer = gdb(&sandbox, &format!("break {first}\nrun\nnext\nprint limit\nnext\nnext\nprint limit\nprint copy"));
    let lines: Vec<_> = answer.lines().filter_map(|line| line.split_once('\t')?.0.parse::<usize>().ok()).collect();
    assert_eq!(lines, [first, first + 1, first + 2, first + 3], "{answer}");
    assert!(["$1 = 5", "$2 = 7", "$3 = 5"].iter().all(|value| answer.contains(value)), "{answer}");
}

#[test]
fn key_instructions_spare_steps_within_a_statement() {
    let sandbox = Sandbox::with_files(&[("steps.c", STEPS)]);
    let stops_on_first_line = |flags: &str| {
        let table =
            sandbox.succeed(&format!("limpidcc -O2 -g {flags} -c steps.c && llvm-dwarfdump-22 --debug-line steps.o"));
        let line = line_with("total = values[0]").to_string();
        table.lines().filter(|row| row.contains("is_stmt") && row.split_whitespace().nth(1) == Some(&line)).count()
    };
    assert_eq!(stops_on_first_line(""), 1);
    assert!(stops_on_first_line("-gno-key-instructions") > 1);
}

#[test]
fn a_pointer_to_a_variable_without_memory_can_be_followed() {
    let sandbox = Sandbox::with_files(&[("steps.c", STEPS)]);
    for flags in ["-g", "-gdwarf-4"] {
        sandbox.succeed(&format!(
            "limpidcc -O2 {flags} -c steps.c && cc steps.o -o program && llvm-dwarfdump-22 --verify steps.o"
        ));
        let answer = gdb(&sandbox, "break observe\nrun\nup\nprint *counter\nprint *field");
        assert!(answer.contains("<synthetic pointer>") && answer.contains("$1 = 8\n$2 = 12"), "{flags}: {answer}");
    }
}

#[test]
fn assignments_that_llvm_tracked_are_followed_into_memory_and_out() {
    let sandbox = Sandbox::with_files(&[("steps.c", STEPS)]);
    sandbox.succeed("clang-22 -O2 -g -S -emit-llvm steps.c && grep -q dbg_assign steps.ll");
    for command in ["llc -filetype=obj", "compile -O2"] {
        sandbox.succeed(&format!("limpid {command} steps.ll && cc steps.o -o program"));
        let show = "continue\nup\nprint pair\nprint whole\n";
        let answer = gdb(&sandbox, &format!("break tracked\nrun\nbreak observe\n{show}{show}"));
        // The first values were written by a callee. The store of 30 is dead, and gone.
        assert!(answer.contains("$1 = {first = 1, second = 102}\n$2 = 103"), "{command}: {answer}");
        assert!(answer.contains("$3 = {first = 30, second = 102}\n$4 = 103"), "{command}: {answer}");
    }
}

/// The programs that the other tests run, as bitcode that no pass has seen.
fn for_each_program(sandbox: &Sandbox, flags: &str, check: impl Fn(&str)) {
    let sources = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/c")).unwrap();
    for source in sources.map(|entry| entry.unwrap().path().display().to_string()) {
        if source.ends_with(".c")
            && !["aarch64", "x86", "avx", "integers"]
                .iter()
                .any(|word| source.rsplit('/').next().unwrap().contains(word))
        {
            sandbox.succeed(&format!(
                "clang-22 -O2 {flags} -w -c -emit-llvm -Xclang -disable-llvm-passes '{source}' -o in.bc"
            ));
            check(&source);
        }
    }
}

#[test]
fn no_pass_loses_track_of_a_variable_or_a_line() {
    let sandbox = Sandbox::with_files(&[]);
    for_each_program(&sandbox, "", |source| {
        sandbox.succeed(&format!(
            ": {source}; limpid opt -passes=sroa in.bc | limpid opt -O3 --check-debug-info -disable-output"
        ));
    });
}

#[test]
fn stripping_debug_info_changes_no_byte_of_code() {
    let sandbox = Sandbox::with_files(&[]);
    for_each_program(&sandbox, "-g", |source| {
        sandbox.succeed("opt-22 -strip-debug in.bc -o bare.bc");
        for level in ["-O0", "-O3"] {
            let code = |name| {
                format!("limpid compile {level} {name}.bc && llvm-objcopy-22 -O binary -j .text {name}.o {name}")
            };
            sandbox.succeed(&format!(": {source}; {} && {} && cmp in bare", code("in"), code("bare")));
        }
    });
}

#[test]
fn unoptimized_arrays_of_variable_length_outlive_their_last_use() {
    let program = "int puts(const char *);\nint main(int count, char **words) {\nint squares[count + 2], cubes[count + 1];\n\
        for (int i = 0; i < count + 2; i++) squares[i] = i * i, cubes[i / 2] = 8;\nputs(*words);\nreturn 0; }";
    let sandbox = Sandbox::with_files(&[("arrays.c", program)]);
    sandbox.succeed("limpidcc -O0 -g arrays.c -o program");
    let answer = gdb(&sandbox, "break 6\nrun\ninfo locals");
    assert!(answer.contains("squares = {0, 1, 4}") && answer.contains("cubes = {8, 8}"), "{answer}");
}

#[test]
fn stepping_follows_the_source() {
    let sandbox = Sandbox::with_files(&FILES);
    sandbox.succeed("limpidcc -O0 -g shapes.c -o program");
    let answer = gdb(&sandbox, "break main\nrun\nnext\nstep\nstep\nnext\nnext");
    let lines: Vec<_> = answer.lines().filter_map(|line| line.split_once('\t')?.0.parse::<u32>().ok()).collect();
    assert_eq!(lines, [19, 20, 15, 9, 10, 11], "{answer}");
}

/// At each call of `probe`, each variable of each frame above it, as `function variable` and its value.
fn variables_at_probes(sandbox: &Sandbox, compiler: &str) -> Vec<Vec<(String, String)>> {
    sandbox.succeed(&format!("{compiler} -g -c values.c && clang-22 -O1 probe.c values.o -o program"));
    let each_stop = "echo stop\\n\nframe apply all -s info args\nframe apply all -s info locals";
    let answer = gdb(sandbox, &format!("break probe\ncommands\nsilent\n{each_stop}\ncontinue\nend\nrun"));
    let variables = |stop: &str| {
        let (mut function, mut variables) = ("", Vec::<(String, String)>::new());
        for line in stop.lines() {
            if let Some(frame) = line.strip_prefix('#') {
                function = frame.split_whitespace().nth(1).unwrap();
            } else if let Some((name, value)) =
                line.split_once(" = ").filter(|(name, _)| !["code", "handlers"].contains(name))
            {
                // Structures are compared by member. Of two variables with one name, the inner comes first.
                for (index, member) in value.trim_matches(['{', '}']).split(", ").enumerate() {
                    let key = format!("{function} {name} {index}");
                    let shadows = variables.iter().filter(|(other, _)| other.starts_with(&key)).count();
                    variables.push((format!("{key} {shadows}"), member.to_owned()));
                }
            }
        }
        variables
    };
    answer.split("stop\n").skip(1).map(variables).collect()
}

#[test]
fn variables_are_right_or_missing() {
    let sandbox = Sandbox::with_files(&FILES);
    let truth = variables_at_probes(&sandbox, "clang-22 -O0");
    for (level, least_percent) in [("-O0", 100), ("-Og", 100), ("-O1", 80), ("-O2", 80), ("-Os", 80)] {
        let stops = variables_at_probes(&sandbox, &format!("limpidcc {level}"));
        assert_eq!(stops.len(), truth.len());
        let (mut right, mut total) = (0, 0);
        for (expected, shown) in truth.iter().zip(&stops) {
            for (key, value) in expected {
                let found = shown.iter().find(|(other, value)| other == key && !value.contains(MISSING));
                assert!(found.is_none_or(|(_, shown)| shown == value), "{level}: {key} is {value}, not {found:?}");
                (right, total) = (right + usize::from(found.is_some()), total + 1);
            }
        }
        assert!(total > 200 && 100 * right >= least_percent * total, "{level}: {right} of {total}");
    }
}

#[test]
fn dwarf_is_well_formed_and_changes_no_code() {
    let sandbox = Sandbox::with_files(&FILES);
    for level in ["-O0", "-O2", "-Os"] {
        let code = |flags: &str| {
            sandbox
                .succeed(&format!("limpidcc {level} {flags} -c values.c && objcopy -O binary -j .text values.o code"));
            std::fs::read(sandbox.path("code")).unwrap()
        };
        let plain = code("");
        for debug in ["-g", "-gdwarf-4", "-gline-tables-only"] {
            assert!(code(debug) == plain, "{level} {debug}");
            let report = sandbox.succeed("llvm-dwarfdump-22 --verify values.o");
            assert!(report.ends_with("No errors.\n") && !report.contains("warning"), "{level} {debug}: {report}");
        }
    }
}

#[test]
fn assembly_carries_the_same_debug_info() {
    let sandbox = Sandbox::with_files(&FILES);
    let dump = |build: &str| {
        sandbox.succeed(&format!("{build} && llvm-dwarfdump-22 --debug-info --debug-line --eh-frame values.o"))
    };
    assert_eq!(dump("limpidcc -O2 -g -c values.c"), dump("limpidcc -O2 -g -S values.c && as values.s -o values.o"));
}

#[test]
fn inline_assembly_describes_its_own_frame_changes() {
    let program = |text: &str| format!("void f(void) {{ __asm__(\"{text}\"); }}");
    let pushes =
        program("pushq %rbx; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %rbx, 0; popq %rbx; .cfi_def_cfa_offset 8");
    let sandbox = Sandbox::with_files(&[("pushes.c", &pushes), ("odd.c", &program(".cfi_escape 0"))]);
    let table = sandbox.succeed("limpidcc -O2 -c pushes.c && llvm-dwarfdump-22 --eh-frame pushes.o");
    assert!(table.contains("0x1: CFA=RSP+16: RBX=[CFA-16]") && table.contains("0x2: CFA=RSP+8"), "{table}");
    assert!(sandbox.fail("limpidcc -c odd.c").contains("'.cfi_escape 0' in inline assembly is not supported"));
}

#[test]
fn exceptions_reach_their_cleanups_catches_and_filters() {
    let sandbox = Sandbox::with_files(&FILES);
    for level in ["-O0", "-O2"] {
        let printed = sandbox.succeed(&format!(
            "clang-22 {level} -g -std=c++14 -c -emit-llvm -Xclang -disable-llvm-passes exceptions.cpp \
             && limpid compile {level} exceptions.bc -o exceptions.o && cc exceptions.o -lstdc++ -o program && ./program"
        ));
        assert_eq!(printed, "~0 ~10 0\n~1 ~11 7\n~2 ~12 2\n~3 ~13 other\n~4 ~14 8\n");
        sandbox.succeed("llvm-dwarfdump-22 --verify exceptions.o");
    }
}

#[test]
fn explain_says_where_variables_are_and_what_lost_them() {
    let sandbox = Sandbox::with_files(&[("lost.c", include_str!("debugged/lost.c"))]);
    let front_end = "clang-22 -O2 -Xclang -disable-llvm-passes -emit-llvm -c lost.c";
    sandbox.succeed(&format!("{front_end} -g -o lost.bc && {front_end} -o bare.bc"));
    let at_second_call = |level: &str, name: &str| {
        let report = sandbox.succeed(&format!("limpid explain variables {level} --format json lost.bc"));
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        let variables = report["functions"][0]["variables"].as_array().unwrap();
        let states = variables.iter().find(|variable| variable["name"] == name).unwrap()["states"].as_array().unwrap();
        states.iter().find(|state| state["line"] == 7).unwrap().clone()
    };
    assert_eq!(at_second_call("-O2", "seven")["place"], "constant 7");
    assert!(at_second_call("-O2", "kept")["place"].is_string());
    assert_eq!(at_second_call("-O2", "passed")["lost_by"], "register allocation");
    assert_eq!(at_second_call("-O2", "unused")["lost_by"], "simplify");
    assert!(at_second_call("-Og", "passed")["place"].as_str().unwrap().starts_with("[frame"));
    let text = sandbox.succeed("limpid explain variables lost.bc --function f");
    assert!(text.starts_with("function f\n") && text.contains("  seven (lost.c:3)\n"), "{text}");
    assert!(sandbox.fail("limpid explain variables bare.bc").contains("compile it with -g"));
    assert!(sandbox.fail("limpid explain variables lost.bc --function g").contains("no function called 'g'"));
}
