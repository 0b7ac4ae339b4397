/// ```
/// assert_eq!(helper::triangle(4), 10);
/// ```
/// ```should_panic
/// helper::triangle(u32::MAX);
/// ```
#[unsafe(no_mangle)]
pub extern "C-unwind" fn triangle(rows: u32) -> u32 {
    (1..=rows).try_fold(0u32, u32::checked_add).expect("too many rows")
}

#[test]
fn empty() {
    assert_eq!(triangle(0), 0);
}
