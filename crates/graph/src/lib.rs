//! Dominators, cycles and reachability over any control-flow graph.

mod cfg;
mod cycles;
mod divergence;
mod dominators;
mod reachability;
mod traversal;

pub use cfg::{Block, Cfg};
pub use cycles::{Cycle, CycleInfo, PerCycle};
pub use divergence::{BranchEffects, ControlDivergence};
pub use dominators::{DomTree, IteratedFrontier};
pub use reachability::{can_reach, deciding_branches};
pub use traversal::{reverse_postorder, strongly_connected_components};
