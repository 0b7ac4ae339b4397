//! Compiles C programs for both targets, runs them, and compares what they print with clang's builds.

mod loops;
mod nests;
mod sandbox;
mod signatures;

use sandbox::Sandbox;

#[derive(Clone, Copy)]
struct Machine(&'static str);

const X86_64: Machine = Machine("x86_64");
const AARCH64: Machine = Machine("aarch64");
const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/c");
const LIBRARIES: &str = "-lm -lpthread -latomic";

fn assert_same_lines(found: &str, expected: &str, command: &str) {
    found.lines().zip(expected.lines()).for_each(|(found, expected)| assert_eq!(found, expected, "{command}"));
    assert_eq!(found.len(), expected.len(), "{command}");
}

impl Machine {
    fn flags(self, extra: &str) -> String {
        format!("--target={}-linux-gnu -w -ffp-contract=off {extra}", self.0)
    }

    /// What goes before a program's name to run it.
    fn runner(self) -> String {
        if self.0 == std::env::consts::ARCH { String::new() } else { format!("qemu-{0} -L /usr/{0}-linux-gnu", self.0) }
    }

    /// Builds `program` with clang, and with limpid in each of `ways`, as an object and once through assembly.
    fn compare(self, program: &str, common: &str, ways: &[&str]) {
        self.compare_file(&Sandbox::with_files(&[]), &format!("{PROGRAMS}/{program}.c"), common, ways);
    }

    fn compare_file(self, sandbox: &Sandbox, source: &str, common: &str, ways: &[&str]) {
        let (flags, run) = (self.flags(common), self.runner());
        let expected = sandbox.succeed(&format!("clang-22 {flags} '{source}' {LIBRARIES} && {run} ./a.out"));
        assert!(!expected.is_empty());
        for way in ways {
            let build = format!("limpidcc {flags} {way} '{source}' {LIBRARIES}");
            assert_same_lines(&sandbox.succeed(&format!("{build} && {run} ./a.out")), &expected, &build);
        }
        let build = format!("limpidcc {flags} {} -S '{source}' -o a.s && {}-linux-gnu-as a.s -o a.o", ways[0], self.0);
        assert_eq!(
            sandbox.succeed(&format!("{build} && clang-22 {flags} a.o {LIBRARIES} && {run} ./a.out")),
            expected,
            "{build}"
        );
    }

    /// The levels, and then the target's newer instructions.
    fn compare_levels(self, program: &str) {
        let newer = if self.0 == "aarch64" { "-O2 -march=armv8.1-a" } else { "-O2 -march=x86-64-v3" };
        self.compare(program, "", &["-O2 -g", "-O0", "-Os", newer]);
    }

    /// `LIMPID_SEEDS=A..B` runs more of them.
    fn random_loops_keep_their_results(self) {
        let seeds = std::env::var("LIMPID_SEEDS").unwrap_or("0..1".into());
        let (first, end) = seeds.split_once("..").expect("a range of seeds");
        let ways: &[&str] = if self.0 == "aarch64" {
            &["-O3 -g"]
        } else {
            &["-O2 -g", "-O2 -march=x86-64-v2", "-O3 -march=x86-64-v3", "-O2 -mavx"]
        };
        for seed in first.parse().unwrap()..end.parse().unwrap() {
            println!("seed {seed}");
            let sandbox = Sandbox::with_files(&[("loops.c", &loops::generate(seed, 150))]);
            self.compare_file(
                &sandbox,
                "loops.c",
                &format!("-I'{PROGRAMS}' -fno-math-errno -fno-strict-aliasing"),
                ways,
            );
        }
    }

    fn loops_are_vectorized_where_they_can_be(self) {
        let sandbox = Sandbox::with_files(&[]);
        let emit = format!("clang-22 {} -c -O2 -g -emit-llvm -Xclang -disable-llvm-passes -o a.bc", self.flags(""));
        let report = sandbox.succeed(&format!("{emit} '{PROGRAMS}/vectorizable.c' && limpid explain loops -O2 a.bc"));
        let functions: Vec<&str> = report.split("function ").skip(1).collect();
        assert_eq!(functions.len(), 14, "{report}");
        for function in functions {
            assert_eq!(function.contains("iterations at a time"), function.starts_with("yes_"), "{function}");
        }
        let optimized = sandbox.succeed("limpid opt -O2 -S a.bc");
        assert!(optimized.split_once("@straight").unwrap().1.contains("fmul <2 x double>"), "{optimized}");
        let emit = format!("limpidcc {} -O2 -S -emit-llvm -o - '{PROGRAMS}/vectorizable.c'", self.flags(""));
        assert!(sandbox.succeed(&emit).contains("<4 x "));
        assert!(!sandbox.succeed(&format!("{emit} -fno-vectorize -fno-slp-vectorize")).contains("load <"));
    }

    fn calls_work_both_ways(self) {
        for seed in 0..3 {
            let (caller, callee) = signatures::generate(seed, 120);
            let (sandbox, flags, run) =
                (Sandbox::with_files(&[("caller.c", &caller), ("callee.c", &callee)]), self.flags(""), self.runner());
            for (ours, theirs, level) in
                [("caller", "callee", "-O2"), ("callee", "caller", if seed == 0 { "-O0" } else { "-O2" })]
            {
                let build = format!("limpidcc {flags} {level} -c {ours}.c && clang-22 {flags} -O1 {theirs}.c {ours}.o");
                assert_eq!(
                    sandbox.succeed(&format!("{build} && {run} ./a.out")),
                    "120 calls agree\n",
                    "seed {seed}: {build}"
                );
            }
        }
    }
}

macro_rules! for_each_machine {
    ($($module:ident: $machine:expr;)*) => {$(
        mod $module {
            use super::*;

            #[test]
            fn integers() {
                $machine.compare_levels("integers");
            }

            #[test]
            fn floats() {
                $machine.compare_levels("floats");
            }

            #[test]
            fn vectors() {
                $machine.compare_levels("vectors");
            }

            #[test]
            fn control_flow_and_frames() {
                $machine.compare_levels("control");
                let hardened = "-O2 -fstack-protector-strong -fstack-clash-protection -D_FORTIFY_SOURCE=3";
                $machine.compare("control", "", &[hardened, "-O1 -fno-omit-frame-pointer -fstack-protector-all", "-O2 -fomit-frame-pointer"]);
            }

            #[test]
            fn atomics_and_threads() {
                $machine.compare_levels("atomics");
                $machine.compare("atomics", "-fPIC", &["-O2"]);
            }

            #[test]
            fn linkage() {
                $machine.compare("linkage", "-fexceptions", &["-O2 -g", "-O0", "-O2 -fPIC", "-O2 -ffunction-sections -fdata-sections -Wl,--gc-sections"]);
                $machine.compare("linkage", "-fno-pic -no-pie", &["-O1"]);
            }

            #[test]
            fn inline_assembly() {
                $machine.compare_levels(concat!("assembly_", stringify!($module)));
            }

            #[test]
            fn simd_intrinsics() {
                $machine.compare_levels(concat!("simd_", stringify!($module)));
            }

            #[test]
            fn random_loops() {
                $machine.random_loops_keep_their_results();
            }

            #[test]
            fn vectorizable_loops() {
                $machine.loops_are_vectorized_where_they_can_be();
            }

            #[test]
            fn random_signatures() {
                $machine.calls_work_both_ways();
            }
        }
    )*};
}

for_each_machine! {
    x86_64: X86_64;
    aarch64: AARCH64;
}
