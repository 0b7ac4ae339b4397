//! The commands' memory allocator: each thread keeps freed blocks by size, in front of the system's allocator.
//!
//! Passes make and drop tables of the same few sizes for every function, and glibc's `malloc` spent an eighth of the
//! compile time on them.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

const ALIGNMENT: usize = 16;
const LARGEST_KEPT: usize = 32 << 10;
/// Of one class, in one thread.
const MOST_KEPT_BYTES: usize = 128 << 10;
const CLASS_COUNT: usize = Class::of_size(LARGEST_KEPT).index + 1;

/// For a program's `#[global_allocator]`. The blocks that a thread keeps, 5 MiB at most, are not freed when it ends.
pub struct Allocator;

/// Sizes are rounded up to one of four between each two powers of two.
#[derive(Clone, Copy, PartialEq)]
struct Class {
    index: usize,
    size: usize,
}

impl Class {
    const fn of_size(size: usize) -> Class {
        let last = size.saturating_sub(1);
        let shift = (last | (4 * ALIGNMENT)).ilog2() - 2;
        let steps = last >> shift;
        Class { index: 4 * (shift - ALIGNMENT.ilog2()) as usize + steps, size: (steps + 1) << shift }
    }

    fn of(size: usize, align: usize) -> Option<Class> {
        (size <= LARGEST_KEPT && align <= ALIGNMENT).then(|| Class::of_size(size))
    }

    fn layout(self) -> Layout {
        // SAFETY: the alignment is a power of two, and the size is small.
        unsafe { Layout::from_size_align_unchecked(self.size, ALIGNMENT) }
    }
}

/// Page faults otherwise take half of the time that a huge function takes to read.
fn with_huge_pages(block: *mut u8, size: usize) -> *mut u8 {
    const PAGE: usize = 4 << 10;
    const HUGE_PAGE: usize = 2 << 20;
    #[cfg(target_os = "linux")]
    if size >= HUGE_PAGE && !block.is_null() {
        let lead = block.addr() % PAGE;
        // SAFETY: this advice changes no contents, and at worst is refused.
        unsafe { libc::madvise(block.wrapping_sub(lead).cast(), lead + size, libc::MADV_HUGEPAGE) };
    }
    block
}

/// Each block starts with the address of the next.
struct FreeList {
    first: Cell<*mut u8>,
    bytes: Cell<usize>,
}

thread_local! {
    // Without a destructor, so that it can be used at any time and never allocates.
    static FREE: [FreeList; CLASS_COUNT] =
        const { [const { FreeList { first: Cell::new(null_mut()), bytes: Cell::new(0) } }; CLASS_COUNT] };
}

// SAFETY: a block with a class comes from `System` with that class's layout, which covers every layout in the class
// and has room for a pointer. It is on at most one list, and only while it is free. All else goes to `System` as it is.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(class) = Class::of(layout.size(), layout.align()) else {
            return with_huge_pages(unsafe { System.alloc(layout) }, layout.size());
        };
        FREE.with(|lists| {
            let (list, block) = (&lists[class.index], lists[class.index].first.get());
            if block.is_null() {
                return unsafe { System.alloc(class.layout()) };
            }
            list.first.set(unsafe { block.cast::<*mut u8>().read() });
            list.bytes.set(list.bytes.get() - class.size);
            block
        })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(class) = Class::of(layout.size(), layout.align()) else {
            return unsafe { System.dealloc(block, layout) };
        };
        FREE.with(|lists| {
            let list = &lists[class.index];
            if list.bytes.get() + class.size > MOST_KEPT_BYTES {
                return unsafe { System.dealloc(block, class.layout()) };
            }
            unsafe { block.cast::<*mut u8>().write(list.first.replace(block)) };
            list.bytes.set(list.bytes.get() + class.size);
        });
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if Class::of(layout.size(), layout.align()).is_none() {
            return with_huge_pages(unsafe { System.alloc_zeroed(layout) }, layout.size());
        }
        let block = unsafe { self.alloc(layout) };
        if !block.is_null() {
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        match [layout.size(), size].map(|size| Class::of(size, layout.align())) {
            [None, None] => with_huge_pages(unsafe { System.realloc(block, layout, size) }, size),
            [old, new] if old == new => block,
            _ => unsafe {
                let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_has_one_class_that_holds_it() {
        let mut sizes = [0; CLASS_COUNT];
        for size in 1..=LARGEST_KEPT {
            let class = Class::of_size(size);
            assert!((size..=size + (size / 4).max(ALIGNMENT)).contains(&class.size), "{size}");
            assert!([0, class.size].contains(&std::mem::replace(&mut sizes[class.index], class.size)), "{size}");
        }
        assert!(!sizes.contains(&0));
    }

    #[test]
    fn contents_survive_growing_and_reused_blocks_are_zeroed() {
        for align in [1, 16, 64] {
            let mut layout = Layout::from_size_align(1, align).unwrap();
            // SAFETY: each block is used within the layout that it has at the time.
            unsafe {
                let mut block = Allocator.alloc(layout);
                while layout.size() < 4 * LARGEST_KEPT {
                    let (old, size) = (layout, layout.size() * 9 / 8 + 1);
                    block.write_bytes(7, old.size());
                    (block, layout) =
                        (Allocator.realloc(block, old, size), Layout::from_size_align(size, align).unwrap());
                    let zeros = Allocator.alloc_zeroed(old);
                    assert_eq!((block.addr() | zeros.addr()) % align, 0);
                    assert!((0..old.size()).all(|at| (*block.add(at), *zeros.add(at)) == (7, 0)));
                    Allocator.dealloc(zeros, old);
                }
                Allocator.dealloc(block, layout);
            }
        }
    }
}
