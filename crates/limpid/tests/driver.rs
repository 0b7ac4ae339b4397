//! `limpidcc` in the place of a C compiler.

mod build_systems;
mod sandbox;

use sandbox::Sandbox;

const MAIN: &str = "#include <stdio.h>\n#include \"add.h\"\nint main(void) { printf(\"%d\\n\", add(BASE, 2)); }\n";

fn project() -> Sandbox {
    Sandbox::with_files(&[
        ("main.c", MAIN),
        ("add.h", "#define BASE 40\nint add(int, int);\n"),
        ("add.c", "int add(int a, int b) { return a + b; }\n"),
        ("fast.S", "#define NAME add\n.globl NAME\nNAME: lea (%rdi,%rsi), %eax\nret\n.section .note.GNU-stack,\"\"\n"),
    ])
}

#[test]
fn compiles_assembles_and_links() {
    let sandbox = project();
    for build in [
        "limpidcc main.c add.c",
        "limpidcc -O2 -g main.c fast.S",
        "limpidcc -Os -c main.c add.c && limpidcc main.o add.o",
        "limpidcc -O1 -S main.c -o - > out.s && cc out.s add.c",
        "limpidcc -x c - -x none add.c < main.c",
        "echo 'main.c \"-DUNUSED=a b\" add.c' > flags && limpidcc @flags",
        "limpidcc -fPIC -shared add.c -o libadd.so && limpidcc main.c ./libadd.so",
        "limpidcc -O2 -S -emit-llvm add.c && ! grep -q alloca add.ll && limpidcc main.c add.ll",
        "limpidcc -save-temps -O2 main.c add.c && test -f main.i",
        "limpidcc -fno-integrated-as -fno-pie -no-pie main.c add.c",
    ] {
        assert_eq!(sandbox.succeed(&format!("{build} && ./a.out && rm a.out")), "42\n", "{build}");
    }
}

#[test]
fn the_code_is_limpids_and_not_clangs() {
    let sandbox = project();
    let front_end = "clang-22 -O2 -c -emit-llvm -Xclang -disable-llvm-passes add.c";
    sandbox.succeed(&format!(
        "limpidcc -O2 -c add.c -o direct.o && {front_end} && limpid compile add.bc && cmp add.o direct.o"
    ));
}

#[test]
fn one_run_of_clang_gives_the_same_object_as_a_plan() {
    let flags = "-O2 -g -fPIC -ffunction-sections -fno-unique-section-names -c main.c";
    project().succeed(&format!("limpidcc {flags} && limpidcc {flags} -o short.o && cmp main.o short.o"));
}

#[test]
fn works_for_a_parallel_make_with_dependency_files() {
    let sandbox = project();
    std::fs::write(sandbox.path("Makefile"), "CFLAGS = -O2 -MMD -MP\nmain: main.o add.o\n-include *.d\n").unwrap();
    assert_eq!(sandbox.succeed("make -s -j2 CC=limpidcc && ./main"), "42\n");
    sandbox.succeed("sed -i s/40/50/ add.h && touch -d 2001-01-01 main.c add.c && touch -d 2002-01-01 *.o main");
    assert_eq!(sandbox.succeed("make -s -j2 CC=limpidcc && ./main"), "52\n");
}

#[test]
fn everything_but_code_is_as_clang_gives_it() {
    let sandbox = project();
    std::fs::write(sandbox.path("warns.c"), "int f(void) { int unused; return 0; }\n").unwrap();
    std::fs::write(sandbox.path("wrong.c"), "int f(void) { return missing; }\n").unwrap();
    for arguments in [
        "-c -MD main.c -o 'odd $name.o' && cat 'odd $name.d'",
        "-c -MMD -MT target -MF - main.c",
        "-c -MMD -MP -MT target -MF - main.c -o main.o",
        "-Wall -c warns.c -o warns.o -mno-such-flag",
        "-c wrong.c -o wrong.o; ls",
        "-Wall -O2 -c warns.c -o warns.o",
        "-E -P add.c",
        "-Wall -c warns.c -lm",
        "-c wrong.c add.c; ls *.o",
        "-Wall -Werror -fsyntax-only warns.c",
        "-c missing.c add.c",
        "--no-such-flag add.c",
        "-dumpmachine",
        "--version",
    ] {
        let [ours, theirs] =
            ["limpidcc", "clang-22"].map(|compiler| sandbox.run(format!("rm -f *.o; {compiler} {arguments}")));
        assert_eq!(ours, theirs, "{arguments}");
    }
}

#[test]
fn flags_without_an_effect_here_are_refused_by_name() {
    let sandbox = project();
    for flag in ["-fsanitize=address", "-fprofile-generate", "--coverage", "-pg", "-mretpoline", "-gz", "-mllvm -x"] {
        for output in ["", "-o add.o"] {
            let message = sandbox.fail(&format!("limpidcc -g -c add.c {flag} {output}"));
            assert!(message.contains(&format!("unsupported option '{flag}'")), "{message}");
        }
    }
    assert!(sandbox.fail("limpidcc -m32 -c add.c").contains("i386"));
    assert!(!sandbox.file_names().contains(&"add.o".to_owned()));
    sandbox.succeed("limpidcc -c add.c -fsanitize=address -fno-sanitize=all -flto -fno-lto -DTEXT=-pg -o -pg");
}

#[test]
fn options_that_leave_no_trace_in_the_ir_reach_the_object() {
    let sandbox = Sandbox::with_files(&[("data.c", "int zero; int one = 1; int get(void) { return one; }")]);
    sandbox.succeed("limpidcc -c -ffunction-sections -fdata-sections -fno-zero-initialized-in-bss data.c");
    let object = sandbox.read("data.o");
    assert!([".text.get", ".data.one", ".data.zero"].iter().all(|section| object.contains(section)));
}

#[test]
fn bitcode_never_reaches_the_linker() {
    // GNU ld cannot read bitcode without the plugin, which limpidcc keeps from it.
    let sandbox = project();
    sandbox.succeed("clang-22 -O2 -flto -c add.c && llvm-ar-22 rc libadd.a add.o && llvm-ar-22 rcT libthin.a add.o");
    for inputs in ["add.o", "libadd.a", "-L. -ladd", "libthin.a", "-flto add.o"] {
        assert_eq!(sandbox.succeed(&format!("limpidcc main.c {inputs} && ./a.out && rm a.out")), "42\n", "{inputs}");
    }
    sandbox.succeed("limpidcc -O2 -flto=thin -c main.c -o main.o && limpidcc -flto -c add.c && gcc main.o add.o");
}

#[test]
fn says_what_to_install() {
    let sandbox = project();
    assert!(sandbox.fail("PATH= \"$(command -v limpidcc)\" -c add.c").contains("cannot find clang; install clang 22"));
    let script = "#!/bin/sh\nexec clang-22 -resource-dir /usr/lib/clang/99 \"$@\"\n";
    std::fs::write(sandbox.path("future.txt"), script).unwrap();
    for output in ["", "-o add.o"] {
        let message =
            sandbox.fail(&format!("install future.txt future && LIMPID_CLANG=./future limpidcc -c add.c {output}"));
        assert!(message.contains("clang 99, whose IR is too new") && message.contains("install clang 22"), "{message}");
    }
}
