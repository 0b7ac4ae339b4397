//! What can be known about code without changing it: effects, aliasing, ranges and induction variables.

mod alias;
mod assumptions;
mod bits;
mod effects;
mod facts;
mod induction;
mod machine;
mod order;
mod range;
mod reachability;
mod type_aliasing;
mod uniformity;

pub use alias::{
    AliasAnalysis, MemoryRef, PointerUsage, UNALIASED, is_dereferenceable, strip_offsets, underlying_pointer,
};
pub use assumptions::{Assumptions, Relation};
pub use bits::{KnownBits, low_mask, odd_inverse, sign_bit, to_signed};
pub use effects::{CallAttrs, Effects, is_plain_access, is_speculatable};
pub use facts::{Facts, tracked_width};
pub use induction::{CountedExit, Induction, Loop, add_hints};
pub use machine::{Machine, VectorSupport};
pub use order::decide_order;
pub use range::Range;
pub use reachability::can_follow;
pub use type_aliasing::tags_may_alias;
pub use uniformity::{Cause, KERNEL_BODY, TemporalUse, Uniformity, is_gpu};
