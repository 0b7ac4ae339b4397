//! The names of the calls that enclose a loop which threads share. The optimizer outlines what lies between them.

/// These take the ends of the whole range, and give those of one thread's part.
pub const FIRST: &[u8] = b"limpid.share.first";
pub const LAST: &[u8] = b"limpid.share.last";
/// Takes the result of [`FIRST`].
pub const END: &[u8] = b"limpid.share.end";
