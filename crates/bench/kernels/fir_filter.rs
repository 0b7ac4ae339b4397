// call filter(long n*32, long 32, float[n*32], float[32], float[n*32]) with n = 20000
use std::slice::{from_raw_parts, from_raw_parts_mut};

fn convolve(signal: &[f32], taps: &[f32], out: &mut [f32]) {
    for i in 0..signal.len() - taps.len() {
        let mut sum = 0.0;
        for (k, tap) in taps.iter().enumerate() {
            sum += tap * signal[i + k];
        }
        out[i] = sum;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn filter(n: usize, length: usize, signal: *const f32, taps: *const f32, out: *mut f32) {
    unsafe { convolve(from_raw_parts(signal, n), from_raw_parts(taps, length), from_raw_parts_mut(out, n)) }
}
