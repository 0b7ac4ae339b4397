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
        (
            "early-clobber $x0, $x3 = LDRXpre $x0, 16 :: (load (s64)); $x4 = LDRXui $x0, 1 :: (load (s64))",
            "early-clobber $x0, $x3, $x4 = LDPXpre $x0, 2",
        ),
        (
            "$x3 = LDRXui $x0, 0 :: (load (s64)); DBG_PHI $x1, 7; $x1 = LDRXui $x0, 1 :: (load (s64))",
            "DBG_PHI $x1, 7; $x3, $x1 = LDPXi $x0, 0",
        ),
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

/// The body that `machine-sink` makes of blocks given as lines.
fn sunk(options: &str, blocks: &[&str]) -> String {
    let block = |(number, lines): (usize, &&str)| {
        format!("  bb.{number}:\n{}", lines.split(';').flat_map(|line| ["    ", line.trim(), "\n"]).collect::<String>())
    };
    let body: String =
        blocks.iter().enumerate().map(block).collect::<String>().replacen("\n", "\n    liveins: $x0\n", 1);
    let sandbox =
        Sandbox::with_files(&[("in.mir", &format!("---\nname: f\ntracksRegLiveness: true\nbody: |\n{body}...\n"))]);
    sandbox.succeed(&format!("limpid llc -mtriple=aarch64 -run-pass=machine-sink {options} in.mir -o out.mir"));
    if !body.contains("DBG_") {
        sandbox.succeed("llc-22 -mtriple=aarch64 -run-pass=none -verify-machineinstrs out.mir -o /dev/null");
    }
    let output = sandbox.read("out.mir");
    let lines = output.lines().skip_while(|line| !line.starts_with("body")).skip(1).map(str::trim);
    let lines = lines.filter(|line| {
        !line.is_empty() && !line.starts_with("successors") && !line.starts_with("liveins") && *line != "..."
    });
    lines.map(|line| line.split(" :: ").next().unwrap()).collect::<Vec<_>>().join("; ")
}

#[test]
fn a_load_sinks_unless_a_store_is_in_the_way() {
    let code = |between: &str| {
        let entry =
            format!("%0:gpr64common = COPY $x0; %1:gpr64 = LDRXui %0, 0 :: (load (s64)); {between}; CBZX %0, %bb.2");
        sunk("", &[&entry, "$x0 = COPY %1", "RET_ReallyLR"])
    };
    assert!(code("").contains("bb.1:; %1:gpr64 = LDRXui"));
    assert!(code("STRXui %0, %0, 1 :: (store (s64))").contains("bb.1:; $x0 = COPY %1"));
}

#[test]
fn an_unlikely_edge_is_split_for_a_phi() {
    let entry = "successors: %bb.1(0x70000000), %bb.2(0x10000000); %0:gpr64 = COPY $x0; \
                 %1:gpr64 = MADDXrrr %0, %0, $xzr; CBZX %0, %bb.2";
    let output = sunk("", &[entry, "B %bb.2", "%2:gpr64 = PHI %1, %bb.0, %0, %bb.1; RET_ReallyLR"]);
    assert!(output.contains("CBNZX %0, %bb.1; bb.3:; %1:gpr64 = MADDXrrr %0, %0, $xzr; B %bb.2"), "{output}");
    assert!(output.contains("PHI %1, %bb.3, %0, %bb.1"), "{output}");
}

#[test]
fn additions_fold_into_addresses_and_copies() {
    let output = sunk(
        "",
        &["%0:gpr64common = COPY $x0; %1:gpr64sp = ADDXri %0, 16, 0; \
         %2:gpr64 = LDRXui %1, 1 :: (load (s64)); $x1 = COPY %1; \
         %3:gpr64common = ADDXrs %2, %0, 2; STRWui $wzr, %3, 0 :: (store (s32)); RET_ReallyLR"],
    );
    let folded = "%2:gpr64common = LDRXui %0, 3; $x1 = ADDXri %0, 16, 0; STRWroX $wzr, %2, %0, 0, 1; RET";
    assert!(output.contains(folded), "{output}");
}

#[test]
fn a_variable_follows_its_sunk_value() {
    let entry = "%0:gpr64 = COPY $x0; %1:gpr64 = CLZXr %0; DBG_VALUE %1, $noreg, !1, !2; \
                 DBG_VALUE %1, $noreg, !3, !2; DBG_VALUE %0, $noreg, !3, !2; CBZX %0, %bb.2";
    let output = sunk("", &[entry, "$x0 = COPY %1", "DBG_VALUE %1, $noreg, !4, !2; RET_ReallyLR"]);
    assert!(output.contains("bb.1:; %1:gpr64 = CLZXr %0; DBG_VALUE %1, $noreg, !1, !2; $x0"), "{output}");
    assert_eq!(output.matches("DBG_VALUE $noreg").count(), 3, "{output}");
}

#[test]
fn invariants_sink_into_a_cycle_only_to_avoid_spills() {
    let in_cycle = |count: usize, options: &str| {
        let sums: String = (1..=count).map(|reg| format!("%{reg}:gpr64common = ADDXri %0, {reg}, 0; ")).collect();
        let stores: String = (1..=count).map(|reg| format!("STRXui %{reg}, %0, 0 :: (store (s64)); ")).collect();
        let blocks =
            [format!("%0:gpr64common = COPY $x0; {sums}"), format!("{stores}CBZX %0, %bb.1"), "RET_ReallyLR".into()];
        sunk(options, &blocks.each_ref().map(String::as_str)).split("bb.1:").nth(1).unwrap().matches("ADDXri").count()
    };
    let option = "-sink-insts-to-avoid-spills";
    assert_eq!([in_cycle(40, ""), in_cycle(10, option), in_cycle(40, option)], [0, 0, 13]);
}

#[test]
fn objects_are_made_from_the_mir_of_either_compiler() {
    let runner = if cfg!(target_arch = "aarch64") { "" } else { "qemu-aarch64 -L /usr/aarch64-linux-gnu" };
    let program = "int printf(const char *, ...); static int counts[9]; static __thread int calls;\n\
        __attribute__((noinline)) double f(int n, double x) { calls++; switch (n % 9) { case 0: return x * 1.37; \
        case 1: counts[3]++; break; case 2: printf(\"two\\n\"); case 4: counts[5] += n; case 7: return f(n + 1, x); } return -x; }\n\
        int main(int n, char **words) { for (; n < 12; n++) printf(\"%g %d %d\\n\", f(n, n), counts[5], calls); }";
    let (sandbox, clang) = (Sandbox::with_files(&[("in.c", program)]), "clang-22 --target=aarch64-linux-gnu -w");
    let expected = sandbox.succeed(&format!("{clang} in.c && {runner} ./a.out && {clang} -O2 -g -emit-llvm -c in.c"));
    for first in ["limpid llc", "llc-22"] {
        for last in ["limpid llc", "llc-22"] {
            let printed = sandbox.succeed(&format!(
                "{first} -relocation-model=pic -stop-before=aarch64-ldst-opt in.bc -o in.mir \
                 && {last} -relocation-model=pic -start-after=aarch64-ldst-opt -filetype=obj in.mir \
                 && {clang} in.o && {runner} ./a.out"
            ));
            assert_eq!(printed, expected, "{first}, then {last}");
        }
    }
    let variables = sandbox.succeed(
        "limpid llc -stop-after=aarch64-ldst-opt in.bc -o in.mir \
         && llc-22 -start-after=aarch64-ldst-opt -filetype=obj in.mir && llvm-dwarfdump-22 in.o",
    );
    assert!(variables.matches("DW_OP_reg").count() >= 6, "{variables}");
}
