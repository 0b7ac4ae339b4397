//! The flags whose effect LLVM's passes or back end provide and limpid does not. They are recognized on the front
//! end's command line, where negations, aliases and response files are already resolved.

use std::ffi::OsString;

use anyhow::{Result, bail};

use super::plan::Job;

struct Missing {
    feature: &'static str,
    /// Starts of front-end arguments that ask for it.
    internal: &'static [&'static str],
    /// Starts of the user's flags, where they are spelled differently.
    spellings: &'static [&'static str],
}

const fn missing(
    feature: &'static str,
    internal: &'static [&'static str],
    spellings: &'static [&'static str],
) -> Missing {
    Missing { feature, internal, spellings }
}

const MISSING: &[Missing] = &[
    missing(
        "sanitizers",
        &["-fsanitize=", "-fsanitize-coverage-", "-fexperimental-sanitize-metadata"],
        &["-fsanitize"],
    ),
    missing(
        "profiling",
        &["-fprofile-instrument=", "-fprofile-generate", "-fmemory-profile", "-fpseudo-probe-for-profiling", "-pg"],
        &["-fprofile-generate", "-fprofile-instr-generate", "-fcs-profile-generate"],
    ),
    missing(
        "profile-guided optimization",
        &["-fprofile-instrument-use", "-fprofile-use", "-fprofile-sample-use"],
        &["-fprofile-use", "-fprofile-instr-use", "-fauto-profile"],
    ),
    missing(
        "coverage instrumentation",
        &["-coverage-notes-file", "-coverage-data-file"],
        &["--coverage", "-coverage", "-fprofile-arcs", "-ftest-coverage"],
    ),
    missing(
        "function instrumentation",
        &["-finstrument-function", "-fxray-instrument", "-mfentry", "-fpatchable-function-entry=", "-fms-hotpatch"],
        &[],
    ),
    missing("bitcode for the linker", &["-fthinlto-index", "-fembed-bitcode"], &[]),
    missing("LLVM's plugins", &["-fpass-plugin"], &[]),
    missing("LLVM's optimization records", &["-opt-record-file"], &["-fsave-optimization-record", "-foptimization-r"]),
    missing(
        "hardening against speculative execution",
        &["+retpoline", "+harden-sls", "+lvi-", "+seses", "-mspeculative-load-hardening", "-mfunction-return=thunk"],
        &["-mretpoline", "-mharden-sls", "-mlvi-", "-mseses"],
    ),
    missing("clearing of registers on return", &["-fzero-call-used-regs=a", "-fzero-call-used-regs=u"], &[]),
    missing("segmented stacks", &["-fsplit-stack"], &[]),
    missing("the kernel and large code models", &["-mcmodel=kernel", "-mcmodel=large"], &[]),
    missing("emulated thread-local storage", &["-femulated-tls"], &[]),
    missing("TLS descriptors", &["-enable-tlsdesc"], &["-mtls-dialect"]),
    missing("vector math libraries", &["-fveclib="], &[]),
    missing(
        "sections for basic blocks",
        &["-fbasic-block-sections=", "-fbasic-block-address-map", "-fsplit-machine-functions"],
        &[],
    ),
    missing(
        "reports of frame sizes",
        &["-stack-usage-file", "-fstack-size-section", "-fwarn-stack-size"],
        &["-fstack-usage", "-Wframe-larger-than"],
    ),
    missing("call graph sections", &["-fexperimental-call-graph-section"], &[]),
    missing("split debug info", &["-split-dwarf-file"], &["-gsplit-dwarf"]),
    missing("compression of debug info", &["--compress-debug-sections=z"], &["-gz", "-Wa,--compress"]),
    missing("64-bit DWARF", &["-gdwarf64"], &[]),
    missing("CodeView debug info", &["-gcodeview"], &[]),
    missing("frame tables in .debug_frame", &["-fforce-dwarf-frame"], &[]),
    missing("constructors in .ctors", &["-fno-use-init-array"], &[]),
    missing("choice of relocation types", &["-mrelax-relocations=no", "--crel"], &["-Wa,-mrelax", "-Wa,--crel"]),
    missing("DWARF type units", &["-generate-type-units"], &["-fdebug-types-section"]),
    missing("address range tables", &["-generate-arange-section"], &["-gdwarf-aranges"]),
    missing("Intel assembly syntax", &["-x86-asm-syntax=intel"], &["-masm"]),
    missing("branch alignment", &["-x86-branches-within", "-x86-align-branch"], &["-mbranches-within", "-malign-b"]),
];

/// Front-end flags whose next argument is the user's own text, which may look like anything.
const BEFORE_TEXT: [&str; 9] =
    ["-o", "-D", "-U", "-I", "-MT", "-include", "-main-file-name", "-dependency-file", "-dumpdir"];

/// Fails if `job` asks for something that limpid cannot do, naming the flag as it stands in `user_arguments`.
pub fn check(job: &Job, user_arguments: &[OsString]) -> Result<()> {
    // The last argument is the input file.
    let flags = job.arguments.split_last().map_or(&[][..], |(_, flags)| flags);
    for pair in flags.windows(2).filter(|pair| !BEFORE_TEXT.iter().any(|flag| pair[0] == *flag)) {
        let argument = pair[1].to_string_lossy();
        let asks_for = |entry: &&Missing| entry.internal.iter().any(|start| argument.starts_with(start));
        // AArch64 has no other way to reach a thread-local variable in a shared library.
        let is_native = argument == "-enable-tlsdesc"
            && job.value("-triple").is_some_and(|triple| triple.to_string_lossy().starts_with("aarch64"));
        if let Some(entry) = MISSING.iter().find(asks_for).filter(|_| !is_native) {
            let starts = || entry.spellings.iter().chain(entry.internal);
            let mut given = user_arguments.iter().rev().filter_map(|argument| argument.to_str());
            let flag = given.find(|flag| starts().any(|start| flag.starts_with(start))).unwrap_or(&argument);
            bail!("unsupported option '{flag}': limpid does not provide {}", entry.feature);
        }
        if pair[0] == "-mllvm" {
            bail!("unsupported option '-mllvm {argument}': limpid does not run LLVM's passes");
        }
    }
    Ok(())
}
