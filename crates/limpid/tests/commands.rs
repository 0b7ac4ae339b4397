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
