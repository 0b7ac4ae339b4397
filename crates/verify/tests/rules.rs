//! Each invalid module is rejected for the right reason, and LLVM agrees that it is invalid.

use std::io::Write;
use std::process::{Command, Stdio};

use limpid_ir::Place;
use limpid_ir_text::parse;
use limpid_verify::{verify_function, verify_module};

fn llvm_accepts(text: &str) -> bool {
    let mut assembler = Command::new("llvm-as-22");
    let mut child = assembler.arg("-disable-output").stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    child.wait().unwrap().success()
}

fn assert_rejected(text: &str, reason: &str) {
    let module = parse(text.as_bytes()).unwrap_or_else(|error| panic!("{text}\n{error}"));
    let error = verify_module(&module).err().unwrap_or_else(|| panic!("accepted:\n{text}"));
    assert!(error.message.contains(reason), "{text}\n{error}");
    assert!(!llvm_accepts(text), "LLVM accepts:\n{text}");
}

/// Puts each case into the body of a function that ends in `ret void`.
fn assert_bodies_rejected(cases: &[(&str, &str)]) {
    for (body, reason) in cases {
        let header = "define void @f(i32 %i, i1 %c, ptr %p, <2 x i8> %v) convergent personality ptr null";
        assert_rejected(&format!("declare i32 @g(i32)\n{header} {{\nentry:\n{body}\nret void\n}}"), reason);
    }
}

const FIXTURES: [&str; 4] = [
    include_str!("../../ir-text/tests/fixtures/globals.ll"),
    include_str!("../../ir-text/tests/fixtures/instructions.ll"),
    include_str!("../../ir-text/tests/fixtures/debug_info.ll"),
    include_str!("../../ir-text/tests/fixtures/older.ll"),
];

#[test]
fn valid_modules_pass() {
    let unreachable_cycle = "define i8 @f() { ret i8 0\ndead: %a = add i8 %b, 1\n%b = add i8 %a, %b\nbr label %dead }";
    for text in FIXTURES.into_iter().chain([unreachable_cycle]) {
        let mut module = parse(text.as_bytes()).unwrap();
        module.upgrade();
        verify_module(&module).unwrap();
    }
}

#[test]
fn operand_types() {
    assert_bodies_rejected(&[
        ("fadd i32 %i, 1", "floating-point"),
        ("zext i32 %i to i32", "cannot turn i32 into i32"),
        ("bitcast ptr %p to i64", "cannot turn"),
        ("select i32 %i, i8 1, i8 2", "condition"),
        ("load i8, i32 %i", "must be a pointer"),
        ("load atomic i24, ptr %p acquire, align 4", "power of two"),
        ("store atomic i8 0, ptr %p acquire, align 1", "ordering"),
        ("getelementptr { i8 }, ptr %p, i32 0, i32 1", "selects nothing"),
        ("getelementptr { i8 }, ptr %p, i32 0, i32 %i", "selects nothing"),
        ("shufflevector <2 x i8> %v, <2 x i8> %v, <1 x i32> <i32 4>", "mask"),
        ("store i8 ptrtoint (i32 1 to i8), ptr %p", "cannot turn"),
        ("switch i32 %i, label %b [i32 1, label %b i32 1, label %b]\nb:", "same case twice"),
        ("ret i32 0", "the function returns void"),
        ("call i32 (i32) @g(i8 1)", "argument 0 has type i8"),
        ("call i32 asm \"\", \"r\"(i32 %i)", "0 results"),
    ]);
}

#[test]
fn structure_and_dominance() {
    assert_bodies_rejected(&[
        ("%a = add i32 %a, 1", "%a is not defined on every path"),
        ("br i1 %c, label %a, label %b\na: %x = freeze i8 0\nbr label %b\nb: freeze i8 %x", "%x is not defined"),
        ("br label %b\nb: phi i8 [%x, %entry]\n%x = freeze i8 0", "%x is not defined"),
        (
            "%x = invoke i32 @g(i32 0) to label %b unwind label %pad\npad: landingpad i8 cleanup\nret void\nb: br label %entry",
            "entry block",
        ),
        (
            "%x = invoke i32 @g(i32 0) to label %b unwind label %pad\npad: landingpad i8 cleanup\nbr label %b\nb: freeze i32 %x",
            "%x is not defined",
        ),
        ("br label %b\nb: freeze i8 0\nphi i8 [0, %entry]", "phis must come first"),
        ("invoke i32 @g(i32 0) to label %b unwind label %b\nb:", "exception pad"),
        ("br label %b\nb: landingpad i8 cleanup", "only unwinding"),
        ("musttail call i32 @g(i32 0)", "musttail"),
    ]);
}

#[test]
fn intrinsics_and_attachments() {
    assert_bodies_rejected(&[
        ("call i32 @llvm.ctlz.i32(i32 %i, i1 %c)", "constant number"),
        ("call i32 @llvm.sqrt.i32(i32 %i)", "cannot have type"),
        ("call i24 @llvm.bswap.i24(i24 1)", "even number of bytes"),
        ("call void @llvm.lifetime.start.p0(ptr %p)", "needs an alloca"),
        ("call void @llvm.va_start.p0(ptr %p)", "variadic"),
        ("load i32, ptr %p, !range !{i8 0, i8 1}", "pairs of i32"),
        ("load i32, ptr %p, !nonnull !{}", "does not suit"),
        ("load i32, ptr %p, !alias.scope !{!{}}", "scope list"),
        ("br i1 %c, label %b, label %b, !prof !{!\"branch_weights\", i32 1}\nb:", "does not suit"),
    ]);
}

#[test]
fn convergence_tokens() {
    let anchor = "call token @llvm.experimental.convergence.anchor()";
    let using = |token: &str| format!("call i32 @g(i32 0) convergent [\"convergencectrl\"(token %{token})]");
    assert_bodies_rejected(&[
        (&format!("{anchor}\ncall i32 @g(i32 0) convergent"), "every convergent call"),
        (&format!("{anchor}\ncall token @llvm.experimental.convergence.entry()"), "comes first"),
        (&format!("%a = {anchor}\n%b = {anchor}\n{}\n{}", using("a"), using("b")), "must nest"),
        (
            &format!("%a = {anchor}\nbr label %l\nl: {}\nbr i1 %c, label %l, label %out\nout:", using("a")),
            "inside a cycle",
        ),
    ]);
}

#[test]
fn globals_and_attributes() {
    for (text, reason) in [
        ("declare internal void @f()", "internal linkage"),
        ("@g = common global i8 1", "common"),
        ("@a = alias i8, ptr @b\n@b = alias i8, ptr @a", "cycle"),
        ("@g = external global i8\n@a = alias i8, ptr @g", "definition"),
        ("@llvm.used = appending global [1 x i8] [i8 1]", "named globals"),
        ("@g = global ptr @llvm.trap\ndeclare void @llvm.trap()", "address"),
        ("@g = global ptr blockaddress(@f, %e)\ndefine void @f() { e: ret void }", "entry block"),
        ("define void @llvm.trap() { ret void }", "cannot be defined"),
        ("declare void @f(i8 nonnull)", "does not apply to type i8"),
        ("declare void @f(ptr cold)", "a parameter"),
        ("declare void @f(i8 signext zeroext)", "exclude each other"),
        ("declare void @f(ptr) allocsize(0)", "allocsize"),
        ("declare void @f() \"frame-pointer\"=\"some\"", "frame-pointer"),
        ("declare void @f(token)", "only an intrinsic"),
        ("!llvm.module.flags = !{!0, !1}\n!0 = !{i32 1, !\"k\", i8 1}\n!1 = !{i32 1, !\"k\", i8 2}", "twice"),
    ] {
        assert_rejected(text, reason);
    }
}

#[test]
fn debug_info() {
    for (old, new, reason) in [
        ("fragment, 0, 8", "fragment, 32, 8", "proper part"),
        ("DW_OP_stack_value,", "DW_OP_stack_value, DW_OP_dup,", "valid DIExpression"),
        ("#dbg_label(!13", "#dbg_label(!12", "needs a DILabel"),
        ("arg: 1, scope: !10, file: !2", "arg: 1, scope: !10, file: !3", "'file' of a DILocalVariable"),
        ("line: 4, scope: !10)", "line: 4, scope: !99)\n!99 = distinct !DISubprogram(unit: !1)", "another function"),
        ("tag: DW_TAG_member", "tag: DW_TAG_label", "cannot have the tag"),
    ] {
        assert!(FIXTURES[2].contains(old));
        assert_rejected(&FIXTURES[2].replace(old, new), reason);
    }
}

#[test]
fn scopes_that_go_round_in_a_circle_are_an_error() {
    let module = parse(FIXTURES[2].replace("Block(scope: !10", "Block(scope: !11").as_bytes()).unwrap();
    assert!(verify_module(&module).unwrap_err().message.contains("do not lead to a subprogram"));
}

#[test]
fn an_error_names_its_instruction() {
    let module = parse(b"define void @f() { %bad = fneg i8 1\nret void }").unwrap();
    let error = verify_function(&module.context, module.functions().next().unwrap()).unwrap_err();
    assert!(matches!(error.place, Place::Inst(..)));
    assert_eq!(error.description, "@f, at: %bad = fneg i8 1");
}

#[test]
fn damaged_text_never_causes_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut verified = 0;
    for text in FIXTURES {
        let words: Vec<&str> = text.split_inclusive([' ', '\n', ',', '(', ')']).collect();
        for _ in 0..3000 {
            let mut damaged = words.clone();
            damaged[random.usize(..words.len())] = words.get(random.usize(..words.len() * 5 / 4)).unwrap_or(&"");
            if let Ok(mut module) = parse(damaged.concat().as_bytes()) {
                module.upgrade();
                if verify_module(&module).is_ok() {
                    parse(&limpid_ir_text::print(&module)).unwrap();
                    verified += 1;
                }
            }
        }
    }
    assert!(verified > 100);
}
