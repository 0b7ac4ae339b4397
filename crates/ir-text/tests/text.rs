//! Reading and writing text, with LLVM's assembler as the judge of what a text means.

use std::io::Write;
use std::process::{Command, Stdio};

use limpid_ir::NESTING_LIMIT;
use limpid_ir_text::{parse, print};

const FIXTURES: [&str; 4] = [
    include_str!("fixtures/globals.ll"),
    include_str!("fixtures/instructions.ll"),
    include_str!("fixtures/debug_info.ll"),
    include_str!("fixtures/older.ll"),
];

fn reprint(text: &str) -> String {
    let mut module = parse(text.as_bytes()).unwrap_or_else(|error| panic!("{error}: {:.60}", &text[error.offset..]));
    module.upgrade();
    String::from_utf8(print(&module)).unwrap()
}

/// The lines that LLVM prints for `text`, without comments.
fn as_llvm_reads(text: &str) -> Vec<String> {
    let mut tools = Command::new("sh");
    tools.args(["-c", "llvm-as-22 | llvm-dis-22"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = tools.spawn().unwrap();
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "LLVM rejects:\n{text}");
    let lines = str::from_utf8(&output.stdout).unwrap().lines();
    lines.map(|line| line.split(';').next().unwrap().trim_end().to_owned()).filter(|line| !line.is_empty()).collect()
}

#[test]
fn nothing_is_lost() {
    for text in FIXTURES {
        let (ours, theirs) = (as_llvm_reads(&reprint(text)), as_llvm_reads(text));
        ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
        assert_eq!(ours.len(), theirs.len());
    }
}

#[test]
fn printed_text_prints_the_same_again() {
    for text in FIXTURES {
        let once = reprint(text);
        assert_eq!(reprint(&once), once);
    }
}

#[test]
fn older_forms_are_upgraded_here_and_not_left_to_llvm() {
    let text = reprint(FIXTURES[3]);
    for wanted in [
        "@bytes = global ptr @head",
        "#dbg_declare(ptr %slot,",
        "#dbg_value(i32 %value,",
        "@llvm.lifetime.start.p0(ptr %slot)",
        "@llvm.memcpy.p0.p0.i64(ptr align 8 %raw, ptr align 8 %from, i64 16, i1 false)",
        "@llvm.objectsize.i64.p0(ptr %raw, i1 true, i1 false, i1 false)",
        "@llvm.vector.reduce.add.v4i32(",
        "@llvm.ctlz.i32(i32 %value, i1 false)",
        "@peek(ptr captures(none))",
        "memory(argmem: read)",
        ", i64 0}",
    ] {
        assert!(text.contains(wanted), "no {wanted} in:\n{text}");
    }
    assert!(!text.contains("@llvm.dbg") && !text.contains("p0(ptr %from)"), "{text}");
}

#[test]
fn line_endings_and_a_byte_order_mark_change_nothing() {
    for text in FIXTURES {
        assert_eq!(reprint(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), reprint(text));
    }
}

#[test]
fn equal_nodes_become_one_unless_distinct() {
    let text = "!all = !{!0, !1, !4, !5}\n!0 = !{!2}\n!1 = !{!3}\n!2 = !{i8 1}\n!3 = !{i8 1}\n\
                !4 = distinct !{}\n!5 = distinct !{}";
    assert!(reprint(text).contains("!all = !{!0, !0, !2, !3}"));
}

#[test]
fn summaries_and_use_list_orders_are_skipped() {
    let plain = "@g = global i8 0\n";
    let extras = "uselistorder ptr @g, { 1, 0 }\n^0 = module: (path: \"a)\", hash: (0, 0, 0, 0, 0))\n^1 = flags: 8\n";
    assert_eq!(reprint(&format!("{plain}{extras}")), reprint(plain));
}

#[test]
fn long_chains_of_metadata_need_no_stack() {
    let links: String = (0..100_000).map(|link| format!("!{link} = !{{!{}}}\n", link + 1)).collect();
    assert!(reprint(&format!("!chain = !{{!0}}\n{links}!100000 = !{{}}")).ends_with("!100000 = !{}\n"));
}

#[test]
fn nesting_has_a_limit() {
    let nest =
        |open: &str, core: &str, close: &str, depth| format!("{}{core}{}", open.repeat(depth), close.repeat(depth));
    let named: String = (0..10_000).map(|level| format!("%{level} = type {{ %{} }}\n", level + 1)).collect();
    for text in [
        format!("@g = external global {}", nest("[1 x ", "i8", "]", 100_000)),
        format!("@g = external global {}", nest("void (", "i8", ")*", 100_000)),
        format!("@g = global i8 {}", nest("xor (i8 1, i8 ", "0", ")", 100_000)),
        format!("!0 = {}", nest("!{", "", "}", 100_000)),
        format!("{named}%10000 = type {{}}"),
    ] {
        assert!(parse(text.as_bytes()).err().unwrap().message.contains("levels deep"));
    }
    let deepest = format!("@g = global {} zeroinitializer", nest("[1 x ", "i8", "]", NESTING_LIMIT - 1));
    assert!(reprint(&deepest).contains(&deepest));
}

#[test]
fn errors_point_at_their_cause() {
    // `^` marks the place.
    for (marked, message) in [
        ("^hello", "expected a definition"),
        ("@g = global i32 0 ^1", "expected a definition"),
        ("@g = global i32 ^1.5", "a constant of type i32"),
        ("@g = global float ^0.1", "not exactly"),
        ("@g = global ptr ^@missing", "@missing is not defined"),
        ("@g = global ptr ^@h\n@h = addrspace(1) global i8 0", "ptr addrspace(1)"),
        ("@g = global i8 0\n^@\"g\" = global i8 0", "defined twice"),
        ("@g = global [2 x i8] ^[i8 1]", "has 2 members, but 1"),
        ("@g = global [9 x i8] c^\"abc", "never closed"),
        ("@g = global i8 0, align ^3", "power of two"),
        ("@g = global <4000000000 x i8> ^splat (i8 1)", "limit"),
        ("^%t = type { [1 x %t] }", "contains itself"),
        ("!0 = !{^!1}", "!1 is not defined"),
        ("!0 = ^!DILocation(line: 1)", "needs the field 'scope'"),
        ("!0 = !DIBasicType(^colour: 1)", "no field 'colour'"),
        ("define void @f() ^{ ret void", "never closed"),
        ("define void @f() { call void @f^( \n ret void }", "never closed"),
        ("define void @f() { ^jump }", "no instruction 'jump'"),
        ("define void @f() { fence seq_cst ^}", "terminator"),
        ("define void @f() { br label ^%nowhere }", "%nowhere is not defined"),
        ("define i8 @f(i16 %x) { ret i8 ^%x }", "type i16, but i8"),
        ("define void @f(i8) { ^%0 = freeze i8 0 ret void }", "numbered 2 or higher"),
        ("define void @f() { ^%x = call void @f() ret void }", "no result"),
        ("define void @f() { br label %b b: ^%p = phi i8 [0, %b] ret void }", "predecessors"),
    ] {
        let error = parse(marked.replace('^', "").as_bytes()).err().unwrap_or_else(|| panic!("accepted: {marked}"));
        assert!(error.message.contains(message) && Some(error.offset) == marked.find('^'), "{marked}: {error}");
    }
}
