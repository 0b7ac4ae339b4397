//! Times the cycle and uniformity analyses beside LLVM's, as whole commands on generated functions.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;

use crate::process::{self, with_time_limit};
use crate::tools::ToolArguments;

/// LLVM needs hours for some of the functions.
const SECONDS: u32 = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// The numbers of blocks.
    #[arg(long, value_delimiter = ',', default_value = "10000,100000")]
    blocks: Vec<usize>,
    /// Of this many runs, the one with the least CPU time counts.
    #[arg(long, default_value_t = 5)]
    repetitions: u32,
    /// Leaves LLVM out.
    #[arg(long)]
    alone: bool,
    #[command(flatten)]
    tools: ToolArguments,
}

/// The two successors of a block, out of so many.
type Shape = fn(usize, usize) -> [usize; 2];

const SHAPES: [(&str, Shape); 3] = [
    ("flat", |block, _| [block + 1, [block + 2, block + 1, block.saturating_sub(2), block + 1][block % 4]]),
    ("irreducible", |block, _| [block + 1, [block + 2, block + 2, block.saturating_sub(1), block + 1][block % 4]]),
    // The second half of the blocks lead back to the first, so the depth is half their number.
    ("nested", |block, count| [block + 1, if block < count / 2 { block + 1 } else { count - 1 - block }]),
];

/// Every condition depends on the thread.
fn function(shape: Shape, count: usize) -> String {
    let mut text =
        "target triple = \"amdgcn-amd-amdhsa\"\ndefine void @f(i32 %own) {\nentry:\n  br label %b0\n".to_owned();
    for block in 0..count {
        _ = match shape(block, count).map(|target| target.min(count)) {
            [first, second] if first == second => writeln!(text, "b{block}:\n  br label %b{first}"),
            [first, second] => writeln!(
                text,
                "b{block}:\n  %c{block} = icmp ult i32 %own, {block}\n  br i1 %c{block}, label %b{first}, label %b{second}"
            ),
        };
    }
    text + &format!("b{count}:\n  ret void\n}}\n")
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let tools = arguments.tools.resolve()?;
    let file = tools.directory("graphs")?.join("function.ll");
    println!("| Shape | Blocks | Analysis | limpid | opt-22 | Ratio |\n|---|---|---|---|---|---|");
    for ((name, shape), &count) in
        SHAPES.iter().flat_map(|shape| arguments.blocks.iter().map(move |count| (shape, count)))
    {
        std::fs::write(&file, function(*shape, count))?;
        for analysis in ["cycles", "uniformity"] {
            let time = |program: &Path, words: &[&str]| {
                let mut least = f64::MAX;
                for _ in 0..arguments.repetitions {
                    let mut command = with_time_limit(SECONDS, program);
                    command.args(words).arg(format!("-passes=require<{analysis}>")).arg("-disable-output").arg(&file);
                    least = least.min(process::run(&mut command)?.cost.seconds);
                    if least > 1.0 {
                        break;
                    }
                }
                anyhow::Ok(least)
            };
            let ours = time(&tools.limpid, &["opt"])?;
            let theirs = match (!arguments.alone).then(|| time(Path::new("opt-22"), &[])) {
                Some(Ok(theirs)) => format!("{:.0} ms | {:.3}", 1e3 * theirs, ours / theirs),
                Some(Err(_)) => format!("no answer in {SECONDS} s |"),
                None => "|".to_owned(),
            };
            println!("| {name} | {count} | {analysis} | {:.0} ms | {theirs} |", 1e3 * ours);
        }
    }
    Ok(())
}
