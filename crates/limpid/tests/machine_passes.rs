//! `limpid llc` on MIR.

mod sandbox;

use sandbox::Sandbox;

const RUN: &str = "limpid llc -mtriple=aarch64-linux-gnu -run-pass=aarch64-ldst-opt -o - in.mir";

fn file(body: &str) -> String {
    let lines: String = body.split(';').flat_map(|line| ["    ", line.trim(), "\n"]).collect();
    format!(
        "---\nname: f\ntracksRegLiveness: true\nbody: |\n  bb.0:\n    liveins: $x0, $x1, $x2\n{lines}    RET undef $lr\n...\n"
    )
}

fn run(body: &str) -> String {
    Sandbox::with_files(&[("in.mir", &file(body))]).succeed(RUN)
}

/// The instructions that the pass leaves, without their notes on memory.
fn rewritten(body: &str) -> String {
    let output = run(body);
    let lines = output.lines().skip_while(|line| !line.contains("liveins")).skip(1).map(str::trim);
    let lines = lines.take_while(|line| !line.starts_with("RET")).filter(|line| !line.is_empty());
    lines.map(|line| line.split(" :: ").next().unwrap().replace("killed ", "")).collect::<Vec<_>>().join("; ")
}

#[test]
fn each_rewrite_applies() {
    for (before, after) in [
        ("$x3 = LDRXui $x0, 1 :: (load (s64)); $x4 = LDRXui $x0, 0 :: (load (s64))", "$x4, $x3 = LDPXi $x0, 0"),
        ("STURWi $w1, $x0, -4 :: (store (s32)); STRWui $w2, $x0, 0 :: (store (s32))", "STPWi $w1, $w2, $x0, -1"),
        ("$x3 = LDRXui $x0, 0 :: (load (s64)); $x0 = ADDXri $x0, 8, 0", "early-clobber $x0, $x3 = LDRXpost $x0, 8"),
        ("STRHHui $wzr, $x0, 0 :: (store (s16)); STRHHui $wzr, $x0, 1 :: (store (s16))", "STRWui $wzr, $x0, 0"),
        (
            "STRWui $w1, $x0, 0 :: (store (s32)); $w3 = LDRHHui $x0, 1 :: (load (s16))",
            "STRWui $w1, $x0, 0; $w3 = UBFMWri $w1, 16, 31",
        ),
    ] {
        assert_eq!(rewritten(before), after);
    }
}

#[test]
fn order_is_kept_where_it_matters() {
    for between in ["STRXui $x2, $x1, 0 :: (store (s64))", "DMB 11", "$x0 = ADDXrs $x0, $x1, 0"] {
        let body = format!("$x3 = LDRXui $x0, 0 :: (load (s64)); {between}; $x4 = LDRXui $x0, 1 :: (load (s64))");
        assert_eq!(rewritten(&body).matches("LDRXui").count(), 2, "{between}");
    }
    let volatile = "$x3 = LDRXui $x0, 0 :: (volatile load (s64)); $x4 = LDRXui $x0, 1 :: (load (s64))";
    assert_eq!(rewritten(volatile).matches("LDRXui").count(), 2);
}

#[test]
fn a_pair_keeps_instruction_references() {
    let output = run("$x3 = LDRXui $x0, 1, debug-instr-number 1 :: (load (s64)); \
                      $x4 = LDRXui $x0, 0, debug-instr-number 2 :: (load (s64))");
    assert!(output.contains("LDPXi $x0, 0, debug-instr-number 3"), "{output}");
    assert!(output.contains("srcinst: 1, srcop: 0, dstinst: 3, dstop: 1, subreg: 0"), "{output}");
    assert!(output.contains("srcinst: 2, srcop: 0, dstinst: 3, dstop: 0, subreg: 0"), "{output}");
}

#[test]
fn a_sign_extension_becomes_the_definition() {
    let output = run("$w3 = LDRWui $x0, 0 :: (load (s32)); $x4 = LDRSWui $x0, 1, debug-instr-number 1 :: (load (s32))");
    assert!(output.contains("$x4 = SBFMXri $x4, 0, 31, debug-instr-number 2"), "{output}");
    assert!(output.contains("srcinst: 1, srcop: 0, dstinst: 2, dstop: 0, subreg: 0"), "{output}");
}

#[test]
fn a_wrong_instruction_is_shown() {
    let sandbox = Sandbox::with_files(&[("in.mir", &file("$x3 = LDRXui $x0, 5000"))]);
    let message = sandbox.succeed(&format!("! {RUN} 2>&1"));
    assert!(message.contains("in.mir:7:5") && message.contains("does not suit LDRXui"), "{message}");
}

#[test]
fn the_pass_works_inside_the_pipeline_of_llc() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/c/control.c");
    let runner = if cfg!(target_arch = "aarch64") { "" } else { "qemu-aarch64 -L /usr/aarch64-linux-gnu" };
    let (sandbox, clang) = (Sandbox::with_files(&[]), "clang-22 --target=aarch64-linux-gnu -w");
    let expected = sandbox.succeed(&format!("{clang} '{source}' -lm && {runner} ./a.out"));
    let through_limpid = format!(
        "{clang} -O2 -g -emit-llvm -c '{source}' -o in.bc \
         && llc-22 -relocation-model=pic -stop-before=aarch64-ldst-opt in.bc -o in.mir && {RUN} > out.mir \
         && llc-22 -relocation-model=pic -start-after=aarch64-ldst-opt -filetype=obj out.mir -o out.o \
         && {clang} out.o -lm && {runner} ./a.out"
    );
    assert_eq!(sandbox.succeed(&through_limpid), expected);
}

#[test]
fn machine_cycles_are_those_of_llc() {
    let body = "---\nname: f\nbody: |\n  bb.0:\n    CBZW $w0, %bb.2\n  bb.1:\n    CBZW $w1, %bb.1\n  bb.2:\n    CBZW $w2, %bb.1\n  bb.3:\n    RET undef $lr\n...\n";
    let sandbox = Sandbox::with_files(&[("in.mir", body)]);
    let report = |tool| {
        sandbox.succeed(&format!("{tool} -mtriple=aarch64 -run-pass=print-machine-cycles in.mir -o out.mir 2>&1"))
    };
    assert!(report("limpid llc").contains("depth=1"));
    assert_eq!(report("limpid llc"), report("llc-22"));
}
