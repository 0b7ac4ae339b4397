//! Which registers are taken at which points, as one bit for each.

use limpid_mir::{Class, Reg, RegSet};

use crate::numbering::{Point, Range};

/// The bits of one piece in one word of one register.
struct Resident {
    piece: u32,
    next: u32,
    bits: u64,
}

const NO_RESIDENT: u32 = u32::MAX;
/// Stands for the points at which the code itself names a register.
pub(crate) const FIXED: u32 = u32::MAX;

pub(crate) struct Occupancy {
    /// How many registers of each class have a column.
    width: usize,
    /// Indexed by word of points, then class, then register, so that one pass tests a whole class.
    taken: Vec<u64>,
    fixed: Vec<u64>,
    first_resident: Vec<u32>,
    residents: Vec<Resident>,
}

/// The words that `range` touches, each with its bits.
#[inline]
fn words(range: Range) -> impl Iterator<Item = (usize, u64)> {
    let (first, last) = (range.from / 64, (range.to - 1) / 64);
    (first..last + 1).map(move |word| {
        let low = if word == first { u64::MAX << (range.from % 64) } else { u64::MAX };
        let high = if word == last { u64::MAX >> (63 - (range.to - 1) % 64) } else { u64::MAX };
        (word as usize, low & high)
    })
}

impl Occupancy {
    pub fn new(point_count: usize, allocatable: &[Reg]) -> Occupancy {
        let width = allocatable.iter().map(|reg| usize::from(reg.number()) + 1).max().unwrap_or(0);
        let cells = (point_count / 64 + 1) * 2 * width;
        Occupancy {
            width,
            taken: vec![0; cells],
            fixed: vec![0; cells],
            first_resident: vec![NO_RESIDENT; cells],
            residents: Vec::with_capacity(point_count / 2),
        }
    }

    #[inline]
    fn cell(&self, word: usize, reg: Reg) -> usize {
        (2 * word + reg.class() as usize) * self.width + usize::from(reg.number())
    }

    /// Takes `reg` for good. A register that is never allocated needs no record.
    #[inline]
    pub fn reserve(&mut self, reg: Reg, range: Range) {
        if usize::from(reg.number()) < self.width {
            for (word, bits) in words(range) {
                let cell = self.cell(word, reg);
                self.taken[cell] |= bits;
                self.fixed[cell] |= bits;
            }
        }
    }

    /// Takes each of `regs` at the points that `bits` marks in the word of `point`.
    pub fn reserve_all(&mut self, regs: RegSet, point: Point, bits: u64) {
        for reg in regs.iter().filter(|reg| usize::from(reg.number()) < self.width) {
            let cell = self.cell(point as usize / 64, reg);
            self.taken[cell] |= bits;
            self.fixed[cell] |= bits;
        }
    }

    pub fn assign(&mut self, reg: Reg, ranges: &[Range], piece: u32) {
        for &range in ranges {
            for (word, bits) in words(range) {
                let cell = self.cell(word, reg);
                self.taken[cell] |= bits;
                let next = std::mem::replace(&mut self.first_resident[cell], self.residents.len() as u32);
                self.residents.push(Resident { piece, next, bits });
            }
        }
    }

    pub fn release(&mut self, reg: Reg, ranges: &[Range], piece: u32) {
        for (word, bits) in ranges.iter().flat_map(|&range| words(range)) {
            let cell = self.cell(word, reg);
            self.taken[cell] &= !bits;
            let mut link = self.first_resident[cell];
            while let Some(resident) = self.residents.get_mut(link as usize) {
                if resident.piece == piece {
                    resident.bits = 0;
                }
                link = resident.next;
            }
        }
    }

    fn scan(&self, table: &[u64], class: Class, ranges: &[Range], candidates: RegSet) -> RegSet {
        let mut free = candidates;
        for &range in ranges {
            for (word, bits) in words(range) {
                let row = &table[self.cell(word, Reg::physical(class, 0))..][..self.width];
                let busy = row.iter().rev().fold(0, |busy, cell| busy << 1 | u64::from(cell & bits != 0));
                free = free - RegSet(busy << (32 * class as u32));
                if free.is_empty() {
                    return free;
                }
            }
        }
        free
    }

    /// Those of `candidates` that are free throughout `ranges`.
    #[inline]
    pub fn free(&self, class: Class, ranges: &[Range], candidates: RegSet) -> RegSet {
        self.scan(&self.taken, class, ranges, candidates)
    }

    /// Those of `candidates` that evictions could make free throughout `ranges`.
    pub fn unreserved(&self, class: Class, ranges: &[Range], candidates: RegSet) -> RegSet {
        self.scan(&self.fixed, class, ranges, candidates)
    }

    pub fn is_free(&self, reg: Reg, ranges: &[Range]) -> bool {
        ranges.iter().all(|&range| words(range).all(|(word, bits)| self.taken[self.cell(word, reg)] & bits == 0))
    }

    /// Calls `visit` for the pieces that hold `reg` within `ranges`, some of them repeatedly, while it says so.
    pub fn all_residents(&self, reg: Reg, ranges: &[Range], mut visit: impl FnMut(u32) -> bool) -> bool {
        ranges.iter().flat_map(|&range| words(range)).all(|(word, bits)| {
            let cell = self.cell(word, reg);
            let mut link = if self.taken[cell] & bits == 0 { NO_RESIDENT } else { self.first_resident[cell] };
            while let Some(resident) = self.residents.get(link as usize) {
                if resident.bits & bits != 0 && !visit(resident.piece) {
                    return false;
                }
                link = resident.next;
            }
            self.fixed[cell] & bits == 0 || visit(FIXED)
        })
    }

    /// Calls `visit` for each longest part of `range` throughout which some register of `regs` is free.
    pub fn open_runs(&self, regs: RegSet, range: Range, mut visit: impl FnMut(Range)) {
        let mut from = range.from;
        for (word, bits) in words(range) {
            let mut blocked = bits;
            for reg in regs.iter() {
                blocked &= self.taken[self.cell(word, reg)];
                if blocked == 0 {
                    break;
                }
            }
            while blocked != 0 {
                let start = blocked.trailing_zeros();
                let length = (blocked >> start).trailing_ones();
                let to = 64 * word as u32 + start;
                if from < to {
                    visit(Range { from, to });
                }
                from = to + length;
                blocked &= u64::MAX.checked_shl(start + length).unwrap_or(0);
            }
        }
        if from < range.to {
            visit(Range { from, to: range.to });
        }
    }
}
