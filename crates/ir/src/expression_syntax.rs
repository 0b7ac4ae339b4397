//! How the words of a `DIExpression` divide into operations, and which sequences are well formed.

/// The operations that exist only in IR. The others have their DWARF codes.
pub mod llvm_op {
    pub const FRAGMENT: u64 = 0x1000;
    pub const CONVERT: u64 = 0x1001;
    pub const TAG_OFFSET: u64 = 0x1002;
    pub const ENTRY_VALUE: u64 = 0x1003;
    pub const IMPLICIT_POINTER: u64 = 0x1004;
    pub const ARG: u64 = 0x1005;
    pub const EXTRACT_BITS_SEXT: u64 = 0x1006;
    pub const EXTRACT_BITS_ZEXT: u64 = 0x1007;
}

const SWAP: u64 = 0x16;
const STACK_VALUE: u64 = 0x9f;

/// How many words follow an operation, or `None` if IR does not allow it.
fn argument_count(operation: u64) -> Option<usize> {
    use llvm_op::*;
    Some(match operation {
        // bregx
        FRAGMENT | CONVERT | EXTRACT_BITS_SEXT | EXTRACT_BITS_ZEXT | 0x92 => 2,
        // constu, consts, plus_uconst, breg0 to breg31, regx, deref_size
        TAG_OFFSET | ENTRY_VALUE | ARG | 0x10 | 0x11 | 0x23 | 0x70..=0x90 | 0x94 => 1,
        // deref, dup, over, swap to xor, the comparisons, lit0, reg0 to reg31, push_object_address
        IMPLICIT_POINTER | STACK_VALUE | 0x06 | 0x12 | 0x14 | 0x16..=0x27 | 0x29..=0x2e | 0x30 | 0x50..=0x6f | 0x97 => {
            0
        }
        _ => return None,
    })
}

/// Splits an expression into operations, each an opcode and its arguments. The last may be cut short.
pub fn expression_operations(mut words: &[u64]) -> impl Iterator<Item = &[u64]> {
    std::iter::from_fn(move || words.split_off(..words.len().min(1 + argument_count(*words.first()?).unwrap_or(0))))
}

pub fn is_valid_expression(words: &[u64]) -> bool {
    let mut position = 0;
    expression_operations(words).filter_map(<[u64]>::split_first).all(|(&operation, arguments)| {
        let before = &words[..position];
        position += 1 + arguments.len();
        let after = &words[position..];
        argument_count(operation) == Some(arguments.len())
            && match operation {
                llvm_op::FRAGMENT => after.is_empty(),
                STACK_VALUE => matches!(after, [] | [llvm_op::FRAGMENT, ..]),
                SWAP => words.len() > 1,
                llvm_op::ENTRY_VALUE => matches!(before, [] | [llvm_op::ARG, 0]) && arguments == [1],
                _ => true,
            }
    })
}
