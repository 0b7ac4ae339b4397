//! What was done to a loop nest, or why nothing was.

use limpid_ir::Location;

use crate::obstacle::Reason;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Change {
    RegisterTiled { rows: i64, columns: i64, packed: usize },
    Blocked { size: i64 },
    OuterVectorized { lanes: i64, width: i64 },
    Jammed { rows: i64 },
    Wavefront { rows: i64 },
    TimeTiled { steps: i64 },
    Tiled { size: i64 },
    Fused { rows: i64 },
    Interchanged,
    Split,
    Expanded,
    Threaded,
}

impl Change {
    /// A word for programs to match.
    pub fn name(self) -> &'static str {
        match self {
            Change::RegisterTiled { .. } => "register-tiled",
            Change::Blocked { .. } => "blocked",
            Change::OuterVectorized { .. } => "outer-vectorized",
            Change::Jammed { .. } => "jammed",
            Change::Wavefront { .. } => "wavefront",
            Change::TimeTiled { .. } => "time-tiled",
            Change::Tiled { .. } => "tiled",
            Change::Fused { .. } => "fused",
            Change::Interchanged => "interchanged",
            Change::Split => "split",
            Change::Expanded => "expanded",
            Change::Threaded => "threaded",
        }
    }

    pub fn description(self) -> String {
        match self {
            Change::RegisterTiled { rows, columns, packed } => {
                format!(
                    "tiled for the cache and for {rows} x {columns} elements in registers, with {packed} operands packed"
                )
            }
            Change::Blocked { size } => {
                format!("run in blocks of {size} steps, so that most of the work is a contraction")
            }
            Change::OuterVectorized { lanes, width } => {
                format!("run for {lanes} outer iterations at once, in vectors of {width}")
            }
            Change::Jammed { rows } => format!("run for {rows} outer iterations at once, to overlap its waits"),
            Change::Wavefront { rows } => format!("skewed, and run for {rows} rows at once"),
            Change::TimeTiled { steps } => format!("skewed, and tiled over {steps} time steps"),
            Change::Tiled { size } => format!("tiled in squares of {size}"),
            Change::Fused { rows } => format!("fused with the other loops over the same matrix, {rows} rows at a time"),
            Change::Interchanged => "interchanged, so that the innermost loop walks along rows".to_owned(),
            Change::Split => "split around the one iteration that the others depend on".to_owned(),
            Change::Expanded => "given a buffer in place of a scalar".to_owned(),
            Change::Threaded => "shared among threads".to_owned(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Changed(Change),
    /// The new code runs only if this many conditions on sizes and overlaps hold.
    Checked {
        conditions: usize,
    },
    /// By the vectorizer of innermost loops, which runs afterwards.
    Vectorized {
        lanes: u32,
        checks: usize,
    },
    /// Why that left a loop alone, and after a semicolon what could change that.
    Scalar(&'static str),
    /// With the place of the instruction at fault.
    Left(Reason, Option<Location>),
}

#[derive(Clone, Debug)]
pub struct Remark {
    /// Where the loop is tested.
    pub location: Option<Location>,
    pub outcome: Outcome,
}
