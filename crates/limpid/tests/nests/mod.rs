//! The polyhedral optimizer: its results, what it reports, and what a debugger sees.

use limpid_testing::nests;

use crate::sandbox::Sandbox;

const BITCODE: &str = "clang-22 -O3 -g -c -emit-llvm -Xclang -disable-llvm-passes";
const FOR_AVX2: &str = "--target=x86_64-linux-gnu -march=x86-64-v3";

/// Builds `sources` with clang at `-O0`, and with limpid at `-O3` and each of `variants`.
fn assert_same_output(sandbox: &Sandbox, sources: &str, variants: &[&str]) {
    let output = |compiler: String| {
        sandbox.succeed(&format!("{compiler} -w -ffp-contract=off {sources} -lm && OMP_NUM_THREADS=3 ./a.out"))
    };
    let expected = output("clang-22 -O0".to_owned());
    for flags in variants {
        let actual = output(format!("limpidcc -O3 {flags}"));
        assert_eq!(expected.lines().zip(actual.lines()).find(|(left, right)| left != right), None, "{flags}");
        assert_eq!(expected.len(), actual.len(), "{flags}");
    }
}

#[test]
fn random_nests_keep_their_results() {
    let sandbox = Sandbox::with_files(&[("nests.c", &nests::program(0..60)), ("driver.c", nests::DRIVER)]);
    sandbox.succeed("clang-22 -O2 -c driver.c");
    assert_same_output(&sandbox, "nests.c driver.o", &["-march=native -g", "-fparallel-loops"]);
}

#[test]
fn failed_checks_lead_to_the_original_code() {
    let sandbox = Sandbox::with_files(&[("cases.c", include_str!("cases.c"))]);
    assert_same_output(&sandbox, "cases.c", &["", "-march=native", "-fparallel-loops -g"]);
    sandbox.succeed(&format!("{BITCODE} cases.c"));
    for function in ["two_sums", "crossed_order", "bounds_in_memory", "overlapping_rows", "roots", "checked"] {
        let report = sandbox.succeed(&format!("limpid explain loops cases.bc --function {function}"));
        assert!(report.contains("runs as written"), "{report}");
    }
}

/// The kinds of finding for one of the benchmark's kernels.
fn findings(kernel: &str, options: &str) -> String {
    let path = format!("{}/../bench/kernels/{kernel}.c", env!("CARGO_MANIFEST_DIR"));
    let sandbox = Sandbox::with_files(&[("math.h", "double sqrt(double);\nfloat sqrtf(float);\n")]);
    sandbox.succeed(&format!(
        "{BITCODE} {FOR_AVX2} -I. -DN=500 '{path}' -o k.bc && limpid explain loops k.bc --format json {options}"
    ))
}

#[test]
fn each_kind_of_nest_gets_its_transformation() {
    for (kernel, kind) in [
        ("matmul_chain", "register-tiled"),
        ("matmul_scaled_sum", "expanded"),
        ("distances", "register-tiled"),
        ("covariance", "register-tiled"),
        ("lu", "blocked"),
        ("cholesky", "blocked"),
        ("gauss", "blocked"),
        ("convolution_layer", "outer-vectorized"),
        ("forward_substitution", "jammed"),
        ("two_sided_product", "fused"),
        ("maxwell_2d", "time-tiled"),
        ("gauss_seidel", "wavefront"),
        ("shortest_paths", "split"),
        ("rna_folding", "interchanged"),
        ("toeplitz_solver", "not-reordered"),
    ] {
        let report = findings(kernel, "");
        assert!(report.contains(&format!("\"kind\": \"{kind}\"")), "{kernel}: {report}");
    }
    assert!(findings("matmul", "--fparallel-loops").contains("\"threaded\""));
}

#[test]
fn common_idioms_are_seen_through() {
    let source = include_str!("idioms.c");
    let sandbox = Sandbox::with_files(&[("idioms.c", source)]);
    sandbox.succeed(&format!("{BITCODE} {FOR_AVX2} idioms.c"));
    for function in source.lines().filter_map(|line| Some(line.strip_prefix("void ")?.split_once('(')?.0)) {
        let report = sandbox.succeed(&format!("limpid explain loops idioms.bc --format json --function {function}"));
        let mut kinds = report.lines().filter_map(|line| line.trim().strip_prefix("\"kind\": \"")?.split('"').next());
        assert!(kinds.any(|kind| function.starts_with(&kind.replace('-', "_"))), "{function}: {report}");
    }
}

#[test]
fn an_obstacle_comes_with_its_line_and_advice() {
    let source = "void log_it(int);\nvoid f(int n, double a[n][n]) {\n  for (int j = 0; j < n; j++)\n    \
        for (int i = 0; i < n; i++) {\n      a[i][j] = 0;\n      log_it(i);\n    }\n}\n";
    let sandbox = Sandbox::with_files(&[("f.c", source)]);
    let report = sandbox.succeed(&format!("{BITCODE} f.c && limpid explain loops f.bc"));
    for expected in ["f.c:3:3: for (int j = 0; j < n; j++)", "it calls a function", "(f.c:6:7)", "move the call out"] {
        assert!(report.contains(expected), "{expected} is not in:\n{report}");
    }
    assert!(sandbox.fail("limpid explain loops f.bc --function g").contains("no function called 'g'"));
}

const ROW_SUMS: &str = "define void @f(i64 %n, ptr %a, ptr %sums) {
entry:
  br label %rows
rows:
  %i = phi i64 [ 0, %entry ], [ %i.next, %done ]
  %more = icmp slt i64 %i, %n
  br i1 %more, label %columns, label %exit
columns:
  %j = phi i64 [ 0, %rows ], [ %j.next, %body ]
  %sum = phi double [ 0.0, %rows ], [ %add, %body ]
  %left = icmp slt i64 %j, %i
  br i1 %left, label %body, label %done
body:
  %row = mul i64 %i, %n
  %index = add i64 %row, %j
  %from = getelementptr double, ptr %a, i64 %index
  %term = load double, ptr %from
  %add = fadd double %sum, %term
  %j.next = add i64 %j, 1
  br label %columns
done:
  %to = getelementptr double, ptr %sums, i64 %i
  store double %sum, ptr %to
  %i.next = add i64 %i, 1
  br label %rows
exit:
  ret void
}
";

#[test]
fn the_printers_show_domains_chains_and_mappings() {
    let sandbox = Sandbox::with_files(&[("f.ll", ROW_SUMS)]);
    let printed =
        |pass: &str| sandbox.succeed(&format!("limpid opt -passes='print<{pass}>' -disable-output f.ll 2>&1"));
    let (model, mapped) = (printed("scops"), printed("delicm"));
    for expected in [
        "Domain := { S2[i0, i1] : ",
        "i1 + 1 <= i0",
        "ReadAccess := memory %a[i0][i1]",
        "phi %sum, writers: S0 S3, readers: S1",
    ] {
        assert!(model.contains(expected), "{expected} is not in:\n{model}");
    }
    for expected in [
        "phi %sum -> memory %sums[i0]",
        "Value scalars mapped: 2",
        "PHI scalars mapped: 1",
        "phi %sum, writers:, readers:\n",
    ] {
        assert!(mapped.contains(expected), "{expected} is not in:\n{mapped}");
    }
}

#[test]
fn gdb_sees_true_counters_after_an_interchange() {
    let source = "int grid[40][40];\n__attribute__((noinline)) void fill(int n) {\n  for (int j = 0; j < n; j++)\n    \
        for (int i = 1; i < n; i++)\n      grid[i][j] = grid[i - 1][j] / (j + 1) + 1000;\n}\nvolatile int size = 30;\nint main(void) { fill(size); }\n";
    let sandbox = Sandbox::with_files(&[("f.c", source)]);
    sandbox.succeed("limpidcc -O3 -fno-vectorize -c f.c -o plain.o && limpidcc -O3 -fno-vectorize -g -c f.c && limpidcc f.o -o program");
    let code = |object: &str| sandbox.succeed(&format!("llvm-objdump-22 -d {object} | tail -n +3"));
    assert_eq!(code("plain.o"), code("f.o"));
    let script = "-ex 'break f.c:5' -ex 'ignore 1 20' -ex run -ex 'print i > 1 && j > 0' \
        -ex 'print grid[i][j] == 0 && grid[i][j - 1] != 0 && grid[i - 1][29] != 0'";
    let answer = sandbox.succeed(&format!("gdb -nx -batch {script} ./program"));
    assert!(answer.contains("$1 = 1\n$2 = 1"), "{answer}");
}
