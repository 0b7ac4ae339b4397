//! C++, Fortran and Rust through their drivers: results beside LLVM's, and what gdb sees.

#[path = "../examples/debug_types.rs"]
#[allow(dead_code, reason = "the example's `main` is not called")]
mod example;
mod sandbox;

use limpid::debug_types::{Component, Error, TypeBuilder};
use sandbox::Sandbox;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

fn sandbox_with(sources: &str) -> Sandbox {
    let sandbox = Sandbox::with_files(&[]);
    sandbox.succeed(&format!("cp -r '{SOURCES}'/{sources} ."));
    sandbox
}

/// Each of `builds` must make a program that prints what the first one's does.
fn assert_agree(sandbox: &Sandbox, runner: &str, builds: &[String]) {
    let outputs: Vec<String> =
        builds.iter().map(|build| sandbox.succeed(&format!("{build} && {runner} ./a.out"))).collect();
    assert!(!outputs[0].is_empty());
    builds.iter().zip(&outputs).for_each(|(build, output)| assert_eq!(*output, outputs[0], "{build}"));
}

/// The flags and the runner for each target.
fn targets() -> impl Iterator<Item = (String, String)> {
    ["x86_64", "aarch64"].into_iter().map(|name| {
        let emulator = (name != std::env::consts::ARCH).then(|| format!("qemu-{name} -L /usr/{name}-linux-gnu"));
        (format!("--target={name}-linux-gnu -std=c++20 -w"), emulator.unwrap_or_default())
    })
}

/// Runs `commands` in gdb. `break @TEXT` stops at the line of `source` that holds the text.
fn assert_gdb_shows(sandbox: &Sandbox, program: &str, source: &str, commands: &[(&str, &str)]) {
    let expand = |command: &str| match command.strip_prefix("break @") {
        Some(mark) => {
            let line = 1 + sandbox.read(source).lines().position(|line| line.contains(mark)).unwrap();
            format!("break {source}:{line}\n")
        }
        None => format!("{command}\necho <next>\n"),
    };
    std::fs::write(sandbox.path("script"), commands.iter().map(|step| expand(step.0)).collect::<String>()).unwrap();
    let answer = sandbox.succeed(&format!(
        "gdb -nx -batch -ex 'set width 0' -ex 'set print address off' -x script {program} 2>&1 || true"
    ));
    let mut answers = answer.split("<next>");
    for (command, expected) in commands.iter().filter(|step| !step.0.starts_with("break @")) {
        assert!(answers.next().is_some_and(|text| text.contains(expected)), "{command} lacks {expected} in:\n{answer}");
    }
}

#[test]
fn cxx_objects_mix_with_clangs() {
    let sandbox = sandbox_with("cpp/language.cpp");
    for (flags, runner) in targets() {
        let halves = |first: &str, second: &str| {
            format!(
                "{second} {flags} -DSECOND_HALF -c language.cpp -o second.o && {first} {flags} language.cpp second.o"
            )
        };
        let ways = [
            ("clang++-22", "clang++-22"),
            ("limpidcxx -O2 -g", "clang++-22 -O2"),
            ("clang++-22 -O2", "limpidcxx -O2"),
            ("limpidcxx -g", "limpidcxx -O2 -fPIC"),
        ];
        assert_agree(&sandbox, &runner, &ways.map(|(first, second)| halves(first, second)));
    }
}

#[test]
fn cxx_objects_mix_with_gccs() {
    let builds = ["clang++-22", "limpidcxx -O2"]
        .map(|compiler| format!("{compiler} -std=c++20 -w -DOTHER_HALF_IS_GCC language.cpp second.o"));
    let sandbox = sandbox_with("cpp/language.cpp");
    sandbox.succeed("g++ -std=c++20 -O1 -w -DSECOND_HALF -c language.cpp -o second.o");
    assert_agree(&sandbox, "", &builds);
}

#[test]
fn coroutines() {
    let sandbox = sandbox_with("cpp/coroutines.cpp");
    for (flags, runner) in targets() {
        let compilers = ["clang++-22", "limpidcxx -g", "limpidcxx -O2 -g"];
        assert_agree(&sandbox, &runner, &compilers.map(|compiler| format!("{compiler} {flags} coroutines.cpp")));
    }
}

#[test]
fn the_cxx_library() {
    let builds = ["clang++-22", "limpidcxx -O2 -g"].map(|compiler| format!("{compiler} library.cpp"));
    let sandbox = sandbox_with("cpp/library.cpp");
    assert_agree(&sandbox, "", &builds);
}

#[test]
fn gdb_sees_classes_templates_namespaces_and_coroutines() {
    let sandbox = sandbox_with("debugged/classes.cpp");
    for level in ["-O0", "-Og"] {
        sandbox.succeed(&format!("limpidcxx -std=c++20 {level} -g -c classes.cpp && llvm-dwarfdump-22 --verify classes.o && limpidcxx classes.o"));
        let commands = [
            ("break @in a method", ""),
            ("break @in a coroutine", ""),
            ("run", "geometry::Box<short, 3>::area (this="),
            ("print *this", "width = 4, height = 5"),
            ("print id", "= 7"),
            ("print geometry::Shape::dimensions", "= 2"),
            ("print unit", "geometry::Unit::foot"),
            ("continue", "measure"),
            ("print before + extra + shape.id", "= 69"),
        ];
        assert_gdb_shows(&sandbox, "a.out", "classes.cpp", &commands);
    }
}

#[test]
fn fortran() {
    let sandbox = sandbox_with("fortran/*");
    for source in ["language.f90", "-fopenmp parallel.f90"] {
        let compilers = ["flang-22", "limpidfc -g", "limpidfc -Og -g", "limpidfc -O2 -g", "limpidfc -Os"];
        assert_agree(&sandbox, "", &compilers.map(|compiler| format!("{compiler} {source}")));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn static_arrays_pass_two_gibibytes_in_the_medium_code_model() {
    let program = "module big\nreal(8) :: a(200000000), b(200000000), c(200000000)\ninteger :: k = 3\nend module\n\
        use big\na(k) = 1\nb(size(b)) = 2\nc(size(c)) = 4\nprint '(f3.1)', a(3) + b(size(b) - 3 + k) + c(size(c) - 3 + k)\nend\n";
    let sandbox = Sandbox::with_files(&[("big.f90", program)]);
    for level in ["-O0", "-O2"] {
        assert_eq!(sandbox.succeed(&format!("limpidfc -mcmodel=medium {level} big.f90 && ./a.out")), "7.0\n");
    }
}

#[test]
fn only_a_trampoline_that_stays_makes_the_stack_executable() {
    let program = "program p\nk = command_argument_count()\ncall twice(bump)\nprint *, k\ncontains\n\
        subroutine bump\nk = k + 3\nend subroutine\nsubroutine twice(f)\nexternal f\ncall f\ncall f\nend subroutine\nend\n";
    let sandbox = Sandbox::with_files(&[("p.f90", program)]);
    for (level, permissions) in [("-O0", " RWE "), ("-O2", " RW  ")] {
        let answer =
            sandbox.succeed(&format!("limpidfc {level} p.f90 && ./a.out && readelf -lW a.out | grep GNU_STACK"));
        assert!(answer.starts_with(" 6\n") && answer.contains(permissions), "{level}: {answer}");
    }
}

#[test]
fn gdb_sees_fortran_arrays_strings_modules_and_common_blocks() {
    let sandbox = sandbox_with("debugged/lists.f90");
    for level in ["-O0", "-Og"] {
        sandbox.succeed(&format!(
            "limpidfc {level} -g -c lists.f90 && llvm-dwarfdump-22 --verify lists.o && limpidfc lists.o"
        ));
        let commands = [
            ("break @in the program", ""),
            ("break @after the last use", ""),
            ("run", "lists.f90"),
            ("ptype grid", "allocatable (-1:0,3)"),
            ("print grid(0, 2)", "= 4"),
            ("print row", "(2, 4, 6)"),
            ("print chain%first%next%owner%weights(3)", "= 1.5"),
            ("print chain%first%next%value", "= 20"),
            ("print name", "'oak'"),
            ("print z", "(1,2)"),
            ("print lists::calls", "= 3"),
            ("info common limits", "high = 9"),
            ("continue", "lists::show"),
            ("print title", "'oak'"),
            ("print section", "(1, 5)"),
            ("print section(1)", "= 5"),
        ];
        assert_gdb_shows(&sandbox, "a.out", "lists.f90", &commands);
    }
}

/// How many structures describe Fortran types with these components, of which `used` have variables.
fn structure_count(types: &[(String, Vec<String>)], used: &[&str]) -> usize {
    let mut source = "subroutine s()\n".to_owned();
    for (name, components) in types {
        let components = components.iter().enumerate().map(|(index, component)| match component.strip_prefix('*') {
            Some(target) => format!("type({target}), pointer :: c{index}\n"),
            None => format!("type({component}) :: c{index}\n"),
        });
        source += &format!("type {name}\n{}end type\n", components.collect::<String>());
    }
    source.extend(used.iter().map(|name| format!("type({name}) :: x{name}\n")));
    let sandbox = Sandbox::with_files(&[("s.f90", &format!("{source}call bar(x{})\nend\n", used.join(", x")))]);
    let [in_ir, in_dwarf] = ["-S -emit-llvm -o - s.f90", "-c s.f90 && llvm-dwarfdump-22 s.o"]
        .map(|rest| sandbox.succeed(&format!("limpidfc -g {rest}")).matches("DW_TAG_structure_type").count());
    assert_eq!(in_ir, in_dwarf);
    in_ir
}

#[test]
fn cyclic_fortran_types_are_described_once() {
    let parse = |text: &str| -> Vec<(String, Vec<String>)> {
        let entries = text.split("; ").map(|entry| entry.split(' ').map(str::to_owned));
        entries.map(|mut words| (words.next().unwrap(), words.collect())).collect()
    };
    assert_eq!(
        structure_count(&parse("g *b; f g *d; e f; h e; d e h; c d; i e c; b c i; a b c e"), &["a", "c", "e"]),
        9
    );
    assert_eq!(structure_count(&parse("t0 *base; t1 t0 t0; base t1"), &["base", "t0"]), 3);
    let pointers = |index: usize| [index + 1, index * 7 + 3, index * 5 + 11].map(|to| format!("*t{}", to % 24)).into();
    let graph: Vec<_> = (0..24).map(|index| (format!("t{index}"), pointers(index))).collect();
    assert_eq!(structure_count(&graph, &["t0"]), 24);
}

#[test]
fn types_that_a_debugger_can_tell_apart_stay_apart() {
    // Three lists of one name. The last one's value differs in its offset, two steps along the cycle.
    let list = |id: u32, next: u32, offset: u32| {
        format!(
            "!{id} = distinct !DICompositeType(tag: DW_TAG_structure_type, name: \"list\", size: 128, elements: !{{\
             !DIDerivedType(tag: DW_TAG_member, name: \"next\", scope: !{id}, offset: {offset}, baseType: \
             !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !{next}, size: 64))}})\n"
        )
    };
    let lists = [(0, 0, 0), (1, 2, 0), (2, 1, 0), (3, 4, 0), (4, 5, 0), (5, 3, 64)];
    let text = lists
        .iter()
        .fold("!types = !{!0, !1, !3}\n".to_owned(), |text, &(id, next, offset)| text + &list(id, next, offset));
    let merged = Sandbox::with_files(&[("t.ll", &text)]).succeed("limpid opt -S -passes=merge-debug-types t.ll");
    assert_eq!(merged.matches("DW_TAG_structure_type").count(), 4, "{merged}");
    assert!(merged.contains("!types = !{!0, !0, "), "{merged}");
}

#[test]
fn gdb_prints_what_the_type_builder_describes() {
    let sandbox = Sandbox::with_files(&[]);
    std::fs::write(sandbox.path("tree.o"), example::tree_object().unwrap()).unwrap();
    sandbox.succeed("llvm-dwarfdump-22 --verify tree.o && cc tree.o");
    let commands = [
        ("set language fortran", ""),
        ("print root%weights", "(0.5, 1.5, 2.5)"),
        ("print lbound(root%weights)", "(-1)"),
        ("print root%first%owner%name", "'oak '"),
        ("print root%first%counts(0)", "= 7"),
        ("print root%first%saved", "_0 = 1, _1 = 2"),
    ];
    assert_gdb_shows(&sandbox, "a.out", "", &commands);
}

#[test]
fn the_type_builder_makes_each_of_many_types_once() {
    let nodes = |count| {
        let (mut builder, mut cx) = (TypeBuilder::default(), limpid::ir::Context::default());
        example::describe_graph(&mut builder, count);
        builder.finish(&mut cx, None, None).unwrap();
        cx.metadata_count()
    };
    // A name, a structure, a list, three members and a pointer.
    assert_eq!(nodes(100_000) - nodes(1000), 7 * 99_000);
    let object = example::compile(|builder| example::describe_graph(builder, 100_000)).unwrap();
    assert!(object.windows(7).any(|name| name == b"t99999\0"));
}

#[test]
fn the_type_builder_names_what_is_wrong() {
    let fault = |describe: fn(&mut TypeBuilder, limpid::debug_types::TypeId)| {
        let mut builder = TypeBuilder::default();
        let record = builder.declare("r", 1);
        describe(&mut builder, record);
        builder.finish(&mut limpid::ir::Context::default(), None, None).err()
    };
    assert_eq!(fault(|_, _| {}), Some(Error::Undefined("r".into())));
    assert_eq!(
        fault(|builder, r| builder.define(r, [Component::new("x", r)])),
        Some(Error::ContainsItself("r".into()))
    );
    assert_eq!(fault(|builder, r| (0..2).for_each(|_| builder.define(r, []))), Some(Error::Redefined("r".into())));
}

const RUST_OUTPUT: &str = "Path([(-1, 1267650600228229401496703205376)]) Some(42) true\n\
    Circle { radius: 2.5 } None true\nHELLO 3 3 17\nlocal\ndropped local\n";

fn cargo_limpid(sandbox: &Sandbox, rest: &str) -> String {
    sandbox.succeed(&format!("unset CARGO_TARGET_DIR RUSTFLAGS; cargo-limpid limpid {rest}"))
}

#[test]
fn cargo_builds_runs_and_tests_every_kind_of_crate() {
    let sandbox = sandbox_with("rust/*");
    let unwound = format!("{RUST_OUTPUT}dropped in a panic\ntrue\n");
    assert_eq!(cargo_limpid(&sandbox, "run --release"), unwound);
    assert_eq!(cargo_limpid(&sandbox, "run --profile whole"), RUST_OUTPUT);
    let tested = cargo_limpid(&sandbox, "test --release -p helper");
    assert!(tested.contains("ok. 1 passed") && tested.contains("ok. 2 passed"), "{tested}");
    assert_eq!(sandbox.succeed("ls target"), "limpid\n");

    std::fs::write(sandbox.path("main.c"), "int triangle(int); int main(void) { return triangle(4) != 10; }").unwrap();
    cargo_limpid(&sandbox, "build --release -p helper");
    // GNU ld reads no bitcode without a plugin.
    for library in ["libhelper.a", "libhelper.so"] {
        sandbox.succeed(&format!("gcc -fno-use-linker-plugin main.c $PWD/target/limpid/release/{library} && ./a.out"));
    }
    let refusal = sandbox.run("RUSTFLAGS=-Cinstrument-coverage cargo-limpid build -p helper --target-dir other");
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("unsupported option '-C instrument-coverage'"));
}

#[test]
fn cargos_cache_is_used_bounded_and_harmless_to_damage() {
    let sandbox = sandbox_with("rust/*");
    let rebuild = |setting: &str| {
        sandbox.succeed(&format!("touch helper/src/lib.rs; {setting} cargo-limpid build -p helper --target-dir t"));
        sandbox.succeed("cksum t/limpid/debug/libhelper.so")
    };
    let (first, entries) = (rebuild(""), || sandbox.succeed("ls -i t/limpid/cache"));
    let before = entries();
    assert!(!before.is_empty());
    assert_eq!((rebuild(""), entries()), (first.clone(), before));
    sandbox.succeed("for entry in t/limpid/cache/*; do echo damage >> $entry; done");
    assert_eq!(rebuild(""), first);
    sandbox.succeed("rm -r t/limpid/cache");
    assert_eq!((rebuild("LIMPID_CACHE_MB=0"), entries()), (first, String::new()));
}

#[test]
fn gdb_sees_rust_enums_in_optimized_code() {
    let sandbox = sandbox_with("rust/*");
    assert!(cargo_limpid(&sandbox, "run -Og").starts_with(RUST_OUTPUT));
    let commands = [
        ("break @break here", ""),
        ("run", "app::inspect"),
        ("print doubled", "Some(42)"),
        ("continue", "app::inspect"),
        ("print *shape", "Circle{radius: 2.5}"),
    ];
    assert_gdb_shows(&sandbox, "target/limpid/Og/debug/app", "app/src/main.rs", &commands);
}
