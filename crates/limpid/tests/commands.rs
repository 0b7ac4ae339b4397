//! The `limpid` command: its flags, files and errors.

mod sandbox;

use sandbox::Sandbox;

const HELLO: &str = include_str!("../../../examples/hello.ll");
const GREETING: &str = "Hello! The first 10 squares sum to 385.\n";

fn hello() -> Sandbox {
    Sandbox::with_files(&[("hello.ll", HELLO)])
}

#[test]
fn the_example_runs_at_every_level() {
    for level in ["0", "g", "1", "2", "3", "s"] {
        assert_eq!(hello().succeed(&format!("limpid run -O{level} hello.ll")), GREETING);
    }
}

#[test]
fn run_links_its_inputs_and_passes_on_arguments_and_status() {
    let main = "declare i32 @twice(i32)\n\
                define i32 @main(i32 %count) { %status = call i32 @twice(i32 %count) ret i32 %status }";
    let twice = "define i32 @twice(i32 %n) { %result = shl i32 %n, 1 ret i32 %result }";
    let sandbox = Sandbox::with_files(&[("main.ll", main), ("a b.ll", twice)]);
    assert_eq!(sandbox.run("limpid run main.ll 'a b.ll' -- -O2 --help").status.code(), Some(6));
}

#[test]
fn objects_and_assembly_link_from_text_bitcode_and_standard_input() {
    let sandbox = hello();
    sandbox.succeed("limpid opt hello.ll -o hello.bc");
    for build in [
        "PATH= \"$(command -v limpid)\" compile hello.ll && cc hello.o",
        "limpid compile - -o piped.o < hello.bc && cc piped.o",
        "limpid compile -S hello.bc && cc hello.s",
        "limpid llc -O1 -mtriple=x86_64-linux -relocation-model=pic < hello.ll > llc.s && cc llc.s",
        "limpid llc --filetype obj hello.ll -o llc.o && cc llc.o",
    ] {
        assert_eq!(sandbox.succeed(&format!("{build} && ./a.out && rm a.out")), GREETING, "{build}");
    }
}

#[test]
fn flags_take_one_dash_or_two() {
    let sandbox = hello();
    let wanted = sandbox.succeed("limpid opt -S -O2 -mtriple=x86_64-linux hello.ll");
    assert!(wanted.contains("target datalayout = \"e-m:e-") && !wanted.contains("@sum_of_squares"));
    for flags in [
        "--S --O2 --mtriple x86_64-linux --o -",
        "-S '-passes=default<O2>' -mtriple x86_64-linux -o=-",
        "-S '--passes=verify,module(default<O2>),function(require<domtree>,verify<cycles>)' --mtriple=x86_64-linux",
    ] {
        assert_eq!(sandbox.succeed(&format!("limpid opt {flags} hello.ll")), wanted, "{flags}");
    }
    assert_eq!(sandbox.succeed("limpid opt -disable-output < hello.ll"), "");
}

#[test]
fn cycles_print_as_in_llvm() {
    let sandbox = hello();
    let arguments = "'-passes=print<cycles>' -disable-output hello.ll 2>&1";
    assert_eq!(sandbox.succeed(&format!("limpid opt {arguments}")), sandbox.succeed(&format!("opt-22 {arguments}")));
}

#[test]
fn errors_in_text_show_file_line_column_and_source() {
    let (unknown_name, wrong_type) =
        (HELLO.replace("%sum, %square", "%sum, %sqaure"), HELLO.replace("= mul", "= fmul"));
    let sandbox = Sandbox::with_files(&[("name.ll", &unknown_name), ("type.ll", &wrong_type.replace('\n', "\r\n"))]);
    for (file, parts) in [
        ("name.ll", ["%sqaure is not defined", "name.ll:17:26", "%total = add i64 %sum, %sqaure\n"]),
        ("type.ll", ["fmul needs floating-point", "type.ll:16:3", "%square = fmul i64 %n, %n\n"]),
    ] {
        for command in ["compile", "opt", "llc"] {
            let message = sandbox.fail(&format!("limpid {command} {file} -o out"));
            assert!(parts.iter().all(|part| message.contains(part)), "{message}");
        }
    }
    assert_eq!(sandbox.file_names(), ["name.ll", "type.ll"]);
}

#[test]
fn errors_in_bitcode_give_the_byte_offset() {
    let sandbox = hello();
    sandbox.succeed("limpid opt hello.ll | head -c 300 > cut.bc");
    assert!(sandbox.fail("limpid compile cut.bc").contains("cut.bc: malformed bitcode at byte "));
    sandbox.succeed("sed 's/%n, %n/%n, %total/' hello.ll | llvm-as-22 -disable-verify -o invalid.bc");
    let message = sandbox.fail("limpid compile invalid.bc");
    assert!(message.contains("invalid module at byte ") && message.contains("mul i64 %n, %total"), "{message}");
    for module in ["@g = common global i32 1", "!n = !{!0} !0 = !DIBasicType(tag: DW_TAG_member)"] {
        sandbox.succeed(&format!("echo '{module}' | llvm-as-22 -disable-verify -o invalid.bc"));
        assert!(sandbox.fail("limpid compile invalid.bc").contains("invalid module at byte "), "{module}");
    }
    assert_eq!(sandbox.file_names(), ["cut.bc", "hello.ll", "invalid.bc"]);
}

#[test]
fn mistakes_are_named() {
    let sandbox = hello();
    for (arguments, part) in [
        ("compile missing.ll", "cannot read missing.ll"),
        ("compile hello.ll -o nowhere/hello.o", "cannot write nowhere/hello.o: No such file"),
        ("compile hello.ll --target riscv64-linux", "cannot compile for 'riscv64-linux'"),
        ("compile hello.ll -mcpu=z80", "z80"),
        ("compile hello.ll -O7", "the levels are"),
        ("compile \"$(command -v limpid)\" -o out", "an ELF file"),
        ("opt -S hello.ll -passes=polish", "polish"),
        ("opt -S hello.ll '-passes=function(sroa'", "lacks a ')'"),
        ("opt -S hello.ll -opaque-pointers", "opaque-pointers"),
    ] {
        let message = sandbox.fail(&format!("limpid {arguments}"));
        assert!(message.contains(part), "{arguments}: {message}");
    }
    assert_eq!(sandbox.file_names(), ["hello.ll"]);
}

#[test]
fn output_goes_through_links_and_into_devices() {
    let sandbox = hello();
    sandbox.succeed("ln -s real.ll link.ll && limpid opt -S hello.ll -o link.ll && test -L link.ll");
    assert!(sandbox.read("real.ll").contains("@main"));
    assert!(sandbox.succeed("limpid opt -S hello.ll -o /dev/stdout").contains("@main"));
}

#[test]
fn the_object_is_the_same_for_any_number_of_threads() {
    let copy = |index| HELLO.replace("@sum_of", &format!("@sum{index}_of")).replace("@main", &format!("@main{index}"));
    let bodies: String = (0..300).map(|index| copy(index).split_once("...)\n").unwrap().1.to_owned()).collect();
    let sandbox = Sandbox::with_files(&[("many.ll", &format!("{HELLO}{bodies}"))]);
    sandbox.succeed("limpid compile -j1 many.ll -o one.o && limpid compile -j5 many.ll -o five.o && cmp one.o five.o");
}

const TRIPLE: &str = "define i32 @triple(i32 %x) {\n  %product = mul i32 %x, 3\n  ret i32 %product\n}\n";

#[test]
fn an_internal_error_names_its_pass_and_function_and_saves_a_reproducer() {
    // With the reader's check off, the check after the first pass finds this invalid code and blames that pass.
    let invalid = "define i32 @broken() {\n  %slot = alloca i32\n  ret i64 0\n}\n";
    let sandbox = Sandbox::with_files(&[("in.ll", invalid)]);
    let output =
        sandbox.run("mkdir tmp && TMPDIR=$PWD/tmp limpid opt -disable-verify -verify-each -O2 in.ll -o out.bc");
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(70), "{message}");
    assert!(message.contains("in 'sroa' on function 'broken'") && message.contains("limpid-crash-"), "{message}");
    assert_eq!(sandbox.run("cd tmp/limpid-crash-* && TMPDIR=$PWD sh command.sh").status.code(), Some(70));
    assert_eq!(sandbox.file_names(), ["in.ll", "tmp"]);
}

#[test]
fn a_write_that_fails_leaves_the_old_output_and_nothing_else() {
    let large = format!("@data = global [20000 x i8] c\"{}\"", "x".repeat(20000));
    let sandbox = Sandbox::with_files(&[("in.ll", &large), ("out.o", "old")]);
    assert!(sandbox.fail("ulimit -f 8 && limpid compile in.ll -o out.o").contains("cannot write out.o"));
    assert!(sandbox.fail("limpid compile in.ll -o /dev/full").contains("No space left"));
    assert_eq!((sandbox.file_names(), sandbox.read("out.o")), (vec!["in.ll".into(), "out.o".into()], "old".into()));
}

#[test]
fn a_signal_or_a_killed_front_end_leaves_no_file() {
    let sandbox = Sandbox::with_files(&[("in.c", "int x;")]);
    // The first stand-in for clang ends its driver, and waits until that has cleaned up. The second ends itself.
    for (ending, status) in [("kill $PPID; while [ -d tmp/limpid* ]; do sleep 0.01; done", 143), ("kill -9 $$", 1)] {
        let front_end = format!("#!/bin/sh\nclang-22 \"$@\"\n{ending}\n");
        std::fs::write(sandbox.path("front"), front_end).unwrap();
        let line = "mkdir -p tmp && chmod +x front && TMPDIR=$PWD/tmp LIMPID_CLANG=$PWD/front limpidcc -c in.c -o out.o; echo $?; ls -A tmp";
        assert_eq!(sandbox.succeed(line), format!("{status}\n"));
        assert_eq!(sandbox.file_names(), ["front", "in.c", "tmp"]);
    }
}

#[test]
fn odd_line_ends_and_paths_work_like_clean_ones() {
    let mir = "---\nname: f\nbody: |\n  bb.0:\n    $x0 = ADDXri $x0, 1, 0\n    RET undef $lr\n...\n";
    for (text, extension, command) in [(TRIPLE, "ll", "llc"), (mir, "mir", "llc -mtriple=aarch64 -run-pass=none")] {
        let odd = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let sandbox = Sandbox::with_files(&[("clean", text), ("odd", &odd)]);
        let through = |name: &str| {
            sandbox.succeed(&format!(
                "path=\"$(printf 'a b\\377').{extension}\" && cp {name} \"$path\" && limpid {command} \"$path\" -o \"$path.out\" && cat \"$path.out\""
            ))
        };
        assert!(through("clean").len() > 100);
        assert_eq!(through("odd"), through("clean"));
    }
}

#[test]
fn passes_are_timed() {
    let report = Sandbox::with_files(&[("in.ll", TRIPLE)]).succeed("limpid compile -time-passes in.ll 2>&1");
    assert!(
        ["read", "gvn", "allocate", "total"].iter().all(|phase| report.contains(&format!("  {phase}\n"))),
        "{report}"
    );
}

#[test]
fn the_doctor_tells_what_is_there_and_shells_get_completions() {
    let sandbox = Sandbox::with_files(&[]);
    assert!(sandbox.succeed("limpid doctor").contains("clang-22, for limpidcc: "));
    let bare = sandbox.succeed(&format!("PATH= {} doctor", sandbox::LIMPID));
    assert!(bare.contains("missing  clang, for limpidcc") && !bare.contains("found  "), "{bare}");
    let completed = "source <(limpid completions bash); COMP_WORDS=(limpid expl) COMP_CWORD=1; _limpid limpid expl limpid; echo $COMPREPLY";
    assert_eq!(sandbox.succeed(&format!("bash -c '{completed}'")), "explain\n");
}

#[test]
fn a_click_in_the_page_of_passes_finds_the_line_in_every_column() {
    let source = "int total(int *values, int count) {\nint sum = 0; // </pre><script>\nfor (int i = 0; i < count; i++)\nsum += values[i] / 7;\nreturn sum; }\n";
    let sandbox = Sandbox::with_files(&[("in.c", source)]);
    sandbox.succeed("clang-22 -O2 -g -c -emit-llvm -Xclang -disable-llvm-passes in.c && limpid explain passes in.bc --function total -o page.html");
    let click = "<script>document.querySelector('[data-line=\"4\"]').click()</script>";
    std::fs::write(sandbox.path("clicked.html"), sandbox.read("page.html") + click).unwrap();
    let page = sandbox.succeed("chromium --headless --no-sandbox --user-data-dir=profile --dump-dom clicked.html");
    let columns: Vec<&str> = page.split("<section").skip(1).collect();
    assert!(
        columns.len() > 5 && page.contains("<h2>sroa</h2>") && page.contains("&lt;/pre&gt;&lt;script&gt;"),
        "{page}"
    );
    assert!(columns.iter().all(|column| column.contains("chosen\">")), "{page}");
    assert!(page.split("<div").filter(|row| row.contains("chosen\">")).all(|row| row.starts_with(" data-line=\"4\"")));
    assert!(sandbox.fail("limpid explain passes in.bc --function other").contains("no function called 'other'"));
}

#[test]
fn the_examples_work() {
    let sandbox =
        Sandbox::with_files(&[("in.ll", TRIPLE), ("area.calc", "width = 6\narea = width 7 *\nless = area 2 -\n")]);
    let examples = std::path::Path::new(sandbox::LIMPID).with_file_name("examples");
    let examples = examples.display();
    assert!(sandbox.succeed(&format!("'{examples}/custom_pass' in.ll")).contains("shl i32 %x, 1"));
    assert_eq!(
        sandbox.succeed(&format!("'{examples}/calculator' area.calc area.o && cc area.o && ./a.out")),
        "6\n42\n40\n"
    );
    assert!(sandbox.succeed("gdb -nx -batch -ex 'break 3' -ex run -ex 'print area' a.out").contains("$1 = 42"));
}
