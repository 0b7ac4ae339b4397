//! Dominators, cycles and reachability over any control-flow graph.

mod cfg;

pub use cfg::{Block, Cfg};
