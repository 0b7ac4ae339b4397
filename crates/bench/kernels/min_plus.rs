// call min_plus(long n, int[n*n], int[n*n], int[n*n]) with n = 500
use std::slice::{from_raw_parts, from_raw_parts_mut};

fn relax(n: usize, first: &[i32], second: &[i32], best: &mut [i32]) {
    for i in 0..n {
        for j in 0..n {
            let mut least = i32::MAX;
            for k in 0..n {
                least = least.min(first[i * n + k] + second[k * n + j]);
            }
            best[i * n + j] = least;
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn min_plus(n: usize, first: *const i32, second: *const i32, best: *mut i32) {
    unsafe { relax(n, from_raw_parts(first, n * n), from_raw_parts(second, n * n), from_raw_parts_mut(best, n * n)) }
}
