//! Statistics, and the table of results.

use std::fmt::Write;

pub struct Figures {
    pub compile_seconds: f64,
    pub peak_megabytes: f64,
    pub run_seconds: f64,
    pub code_kilobytes: f64,
}

pub struct Comparison {
    pub program: &'static str,
    pub limpid: Figures,
    pub clang: Figures,
    pub outputs_agree: bool,
}

struct Quantity {
    title: &'static str,
    decimals: usize,
    of: fn(&Figures) -> f64,
}

const QUANTITIES: [Quantity; 4] = [
    Quantity { title: "compile CPU (s)", decimals: 2, of: |figures| figures.compile_seconds },
    Quantity { title: "peak memory (MB)", decimals: 0, of: |figures| figures.peak_megabytes },
    Quantity { title: RUN_TIME, decimals: 2, of: |figures| figures.run_seconds },
    Quantity { title: "code size (kB)", decimals: 0, of: |figures| figures.code_kilobytes },
];

const RUN_TIME: &str = "run CPU (s)";

pub fn table(rows: &[Comparison], with_run_time: bool) -> String {
    let mut text = String::new();
    for Quantity { title, decimals, of } in
        QUANTITIES.into_iter().filter(|quantity| with_run_time || quantity.title != RUN_TIME)
    {
        let _ = writeln!(text, "\n{title:<18}{:>10}{:>10}{:>10}", "limpid", "LLVM", "ratio");
        for row in rows {
            let (ours, theirs) = (of(&row.limpid), of(&row.clang));
            let (program, ratio) = (row.program, ours / theirs);
            let _ = writeln!(text, "  {program:<16}{ours:>10.decimals$}{theirs:>10.decimals$}{ratio:>10.3}");
        }
        let mean = geometric_mean(rows.iter().map(|row| of(&row.limpid) / of(&row.clang)));
        let _ = writeln!(text, "  {:<36}{mean:>10.3}", "geometric mean");
    }
    text + "\n"
}

pub fn check_outputs(rows: &[Comparison]) -> anyhow::Result<()> {
    let wrong: Vec<_> = rows.iter().filter(|row| !row.outputs_agree).map(|row| row.program).collect();
    anyhow::ensure!(wrong.is_empty(), "the output differs from LLVM's: {}", wrong.join(", "));
    println!("All outputs agree.");
    Ok(())
}

/// The median of at least one sample.
pub fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = samples.collect();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn median_of_odd_and_even_counts() {
        assert_eq!(median([9.0, 1.0, 2.0].into_iter()), 2.0);
        assert_eq!(median([9.0, 1.0, 2.0, 4.0].into_iter()), 3.0);
    }

    #[test]
    fn reciprocal_ratios_cancel() {
        assert!((geometric_mean([4.0, 0.25].into_iter()) - 1.0).abs() < 1e-12);
    }
}
