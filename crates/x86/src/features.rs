//! The CPU features that a function may use.

use limpid_codegen::Options;
use limpid_ir::AttrSet;

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq, Debug)]
    pub struct Features: u32 {
        const SSE2 = 1;
        const SSE3 = 1 << 1;
        const SSSE3 = 1 << 2;
        const SSE41 = 1 << 3;
        const SSE42 = 1 << 4;
        const AVX = 1 << 5;
        const AVX2 = 1 << 6;
        const AVX512 = 1 << 7;
        const FMA = 1 << 8;
        const POPCNT = 1 << 9;
        const LZCNT = 1 << 10;
        const BMI = 1 << 11;
        const BMI2 = 1 << 12;
        const CX16 = 1 << 13;
        const PREFETCHW = 1 << 14;
    }
}

/// Each of these implies those before it.
const VECTOR_LEVELS: [&str; 8] = ["sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2", "avx512f"];

/// Features that change what code must do, rather than what it may use.
const REFUSED: [&str; 6] = ["retpoline", "lvi-", "seses", "harden-sls", "soft-float", "tagged-globals"];

impl Features {
    const LEVEL2: Features = Features::from_bits_retain(0x1f).union(Features::POPCNT).union(Features::CX16);
    const LEVEL3: Features = Features::LEVEL2.union(Features::from_bits_retain(0x1d60));

    /// Front ends list a CPU's features as well as naming it, so one that is not known here loses nothing.
    fn of_cpu(name: &str) -> Option<Features> {
        Some(match name {
            "x86-64" | "generic" | "k8" | "opteron" | "athlon64" => Features::SSE2,
            "core2" => Features::SSE2 | Features::SSE3 | Features::SSSE3 | Features::CX16,
            "x86-64-v2" | "nehalem" | "westmere" | "silvermont" | "goldmont" | "tremont" => Features::LEVEL2,
            "sandybridge" | "ivybridge" => Features::LEVEL2 | Features::AVX,
            "x86-64-v3" | "haswell" | "broadwell" | "skylake" | "alderlake" | "raptorlake" | "meteorlake"
            | "arrowlake" | "znver1" | "znver2" | "znver3" => Features::LEVEL3,
            "x86-64-v4" | "skylake-avx512" | "cascadelake" | "icelake-client" | "icelake-server" | "tigerlake"
            | "sapphirerapids" | "znver4" | "znver5" => Features::LEVEL3 | Features::AVX512,
            "native" => return Features::of_host(),
            _ => return None,
        })
    }

    #[cfg(target_arch = "x86_64")]
    fn of_host() -> Option<Features> {
        macro_rules! detect {
            ($($name:tt)*) => { [$(($name, std::arch::is_x86_feature_detected!($name))),*] };
        }
        let found = detect!("sse3" "ssse3" "sse4.1" "sse4.2" "avx" "avx2" "avx512f" "fma" "popcnt" "lzcnt" "bmi1" "bmi2" "cmpxchg16b");
        Some(
            found
                .into_iter()
                .filter(|found| found.1)
                .fold(Features::SSE2, |features, (name, _)| features.with(name, true)),
        )
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn of_host() -> Option<Features> {
        None
    }

    fn with(mut self, name: &str, enabled: bool) -> Features {
        let level = VECTOR_LEVELS.iter().position(|&level| level == name || (name == "sse" && !enabled));
        let affected = match (level, name) {
            (Some(level), _) if enabled => Features::from_bits_retain((2 << level) - 1),
            (Some(level), _) => Features::from_bits_retain(0xff << level & 0xff),
            (_, "fma") if enabled => self.with("avx", true) | Features::FMA,
            (_, "fma") => Features::FMA,
            (_, "popcnt") => Features::POPCNT,
            (_, "lzcnt") => Features::LZCNT,
            (_, "bmi" | "bmi1") => Features::BMI,
            (_, "bmi2") => Features::BMI2,
            (_, "cx16" | "cmpxchg16b") => Features::CX16,
            (_, "prfchw") => Features::PREFETCHW,
            _ => Features::empty(),
        };
        self.set(affected, enabled);
        if self.contains(Features::AVX) { self } else { self - Features::FMA }
    }

    pub fn of(attrs: &AttrSet, options: &Options) -> Result<Features, String> {
        let text = |key: &str| attrs.string(key).and_then(|value| std::str::from_utf8(value).ok());
        let mut features = text("target-cpu").and_then(Features::of_cpu).unwrap_or(Features::SSE2);
        if let Some(cpu) = &options.cpu {
            features = Features::of_cpu(cpu).ok_or_else(|| format!("'{cpu}' is not a known x86-64 CPU"))?;
        }
        for entry in
            text("target-features").into_iter().chain(options.features.as_deref()).flat_map(|list| list.split(','))
        {
            let (name, enabled) = (entry.trim_start_matches(['+', '-']), !entry.starts_with('-'));
            if enabled && REFUSED.iter().any(|refused| name.starts_with(refused)) {
                return Err(format!("the target feature '{name}' is not supported"));
            }
            features = features.with(name, enabled);
        }
        Ok(features)
    }
}
