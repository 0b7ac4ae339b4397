// call moments(long n, long n, double[n*n], double[n], double[n*n]) with n = 500
use std::slice::{from_raw_parts, from_raw_parts_mut};

fn second_moments(samples: usize, features: usize, x: &[f64], weights: &[f64], out: &mut [f64]) {
    for p in 0..features {
        for q in 0..features {
            let mut sum = 0.0;
            for s in 0..samples {
                sum += weights[s] * x[s * features + p] * x[s * features + q];
            }
            out[p * features + q] = sum / samples as f64;
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn moments(m: usize, n: usize, x: *const f64, weights: *const f64, out: *mut f64) {
    unsafe { second_moments(m, n, from_raw_parts(x, m * n), from_raw_parts(weights, m), from_raw_parts_mut(out, n * n)) }
}
