//! What the algorithms need to know of a graph.

use cranelift_entity::entity_impl;

/// A basic block, of IR or of machine IR.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);
entity_impl!(Block, "block");

/// A control-flow graph. An edge may repeat, and blocks may be unreachable.
pub trait Cfg {
    /// One more than the largest block index.
    fn block_count(&self) -> usize;
    fn entry(&self) -> Block;
    fn successors(&self, block: Block) -> &[Block];
    fn predecessors(&self, block: Block) -> &[Block];
}
