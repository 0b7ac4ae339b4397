//! Which numbers fit in which instructions.

/// The immediate and its shift for an `add` or `sub` of `value`.
pub fn arithmetic(value: u64) -> Option<(i64, i64)> {
    [0, 12].into_iter().find(|shift| value & !(0xfff << shift) == 0).map(|shift| ((value >> shift) as i64, shift))
}

fn ones(count: u32) -> u64 {
    u64::MAX >> (64 - count)
}

/// The `N:immr:imms` field for `value` in a register of `size` bytes: a rotated run of ones, repeated.
pub fn logical(value: u64, size: u8) -> Option<i64> {
    let value = if size <= 4 { (value & ones(32)) * 0x1_0000_0001 } else { value };
    if value == 0 || value == u64::MAX {
        return None;
    }
    let period = [2, 4, 8, 16, 32, 64].into_iter().find(|&period| value.rotate_right(period) == value)?;
    // The run starts at a one that has a zero below it.
    let start = (value & !value.rotate_left(1)).trailing_zeros();
    let run = value.rotate_right(start).trailing_ones();
    let (rotation, length) = ((period - start) % period, (!(2 * period - 1) & 0x3f) | (run - 1));
    (value.rotate_right(start) & ones(period) == ones(run))
        .then(|| i64::from(u32::from(period == 64) << 12 | rotation << 6 | length))
}

/// The number that [`logical`] gave `field` for.
pub fn logical_value(field: i64, size: u8) -> u64 {
    let field = field as u32;
    let period = 1 << ((field >> 12 << 6) | (!field & 0x3f)).max(2).ilog2();
    let element = ones((field & (period - 1)) + 1);
    let repeated = (0..64).step_by(period as usize).fold(0, |bits, at| bits | element << at);
    repeated.rotate_right(field >> 6 & (period - 1)) & ones(8 * u32::from(size))
}

/// The eight bits with which `fmov` makes the `float` or `double` that has these `bits`.
pub fn float(bits: u64, size: u8) -> Option<i64> {
    let number = if size == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
    let field = (f64::to_bits(number) >> 56 & 0x80 | f64::to_bits(number) >> 48 & 0x7f) as i64;
    (float_value(field) == number).then_some(field)
}

pub fn float_value(field: i64) -> f64 {
    let exponent = ((field >> 4 & 7) ^ 4) - 3;
    (16 + (field & 15)) as f64 / 16.0 * 2f64.powi(exponent as i32) * if field & 0x80 != 0 { -1.0 } else { 1.0 }
}

/// The halfwords of `value` that differ from `background`, with their shifts.
pub fn halfwords(value: u64, size: u8, background: u16) -> impl Iterator<Item = (u16, i64)> + Clone {
    (0..8 * i64::from(size))
        .step_by(16)
        .map(move |shift| ((value >> shift) as u16, shift))
        .filter(move |part| part.0 != background)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_repeated_runs_are_logical_immediates() {
        let mut count = 0;
        for period in [2, 4, 8, 16, 32, 64] {
            for (run, rotation) in (1..period).flat_map(|run| (0..period).map(move |rotation| (run, rotation))) {
                let value =
                    (0..64).step_by(period as usize).fold(0, |bits, at| bits | ones(run) << at).rotate_right(rotation);
                assert_eq!(logical(value, 8).map(|field| logical_value(field, 8)), Some(value));
                count += 1;
            }
        }
        assert_eq!(count, 5334);
        assert!([0, u64::MAX, 5, 0x1_0000_0003, 0xff00ff].into_iter().all(|value| logical(value, 8).is_none()));
    }

    #[test]
    fn floats_round_trip() {
        assert!((0..256).all(|field| float(float_value(field).to_bits(), 8) == Some(field)));
        assert_eq!(
            (float(1f32.to_bits().into(), 4), float(0.1f64.to_bits(), 8), float(0, 8)),
            (Some(0x70), None, None)
        );
    }
}
