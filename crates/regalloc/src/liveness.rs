//! The live ranges of virtual registers, and the points at which the code names physical ones.

use cranelift_entity::EntityRef;
use limpid_mir::{Block, Cfg, Function, Inst, InstFlags, Operand, Reg, RegOperand, RegSet, Role};

use crate::numbering::{Numbering, Point, Range, Ranges, push_range};
use crate::occupancy::Occupancy;

pub(crate) struct Liveness {
    /// Indexed by register.
    pub ranges: Vec<Ranges>,
    /// The one instruction that defines a register, if it can be repeated anywhere.
    pub remakes: Vec<Option<Inst>>,
}

const UNDEFINED: Point = Point::MAX;

struct Scan<'a> {
    numbering: &'a Numbering,
    /// The part of each register's life that lies in its defining block.
    local: Vec<Range>,
    /// Uses outside the defining block, as register and the point after the use.
    remote: Vec<(Reg, Point)>,
}

impl Scan<'_> {
    #[inline]
    fn define(&mut self, reg: Reg, from: Point, to: Point) {
        let range = &mut self.local[reg.index()];
        *range = Range { from: range.from.min(from), to };
    }

    #[inline]
    fn read(&mut self, reg: Reg, block_start: Point, to: Point) {
        let range = &mut self.local[reg.index()];
        assert!(range.from != UNDEFINED, "{reg:?} is used before its definition");
        if range.from >= block_start {
            range.to = range.to.max(to);
        } else {
            self.remote.push((reg, to));
        }
    }

    /// Extends each register from its remote uses back to its definition.
    fn into_ranges(mut self, func: &Function) -> Vec<Ranges> {
        let single = |range: &Range| if range.from == UNDEFINED { Ranges::new() } else { Ranges::from_elem(*range, 1) };
        let mut ranges: Vec<Ranges> = self.local.iter().map(single).collect();
        self.remote.sort_unstable();
        // For each block: the last register found live in it, and up to which point.
        let mut reach = vec![(Reg::NONE, 0); func.blocks.len()];
        let (mut pending, mut starts): (Vec<(Block, Point)>, Vec<Point>) = Default::default();
        for uses in self.remote.chunk_by(|a, b| a.0 == b.0) {
            let reg = uses[0].0;
            let local = self.local[reg.index()];
            reach[self.numbering.block_at(local.from).index()] = (reg, local.to);
            starts.push(local.from);
            pending.extend(uses.iter().map(|&(_, to)| (self.numbering.block_at(to - 1), to)));
            while let Some((block, to)) = pending.pop() {
                let seen = &mut reach[block.index()];
                if seen.0 == reg {
                    seen.1 = seen.1.max(to);
                    continue;
                }
                *seen = (reg, to);
                starts.push(self.numbering.span(block).from);
                pending.extend(func.predecessors(block).iter().map(|&from| (from, self.numbering.span(from).to)));
            }
            starts.sort_unstable();
            let list = &mut ranges[reg.index()];
            list.clear();
            for from in starts.drain(..) {
                push_range(list, Range { from, to: reach[self.numbering.block_at(from).index()].1 });
            }
        }
        ranges
    }
}

/// The points that an operand of the instruction at `point` occupies.
#[inline]
pub(crate) fn footprint(role: Role, point: Point) -> Range {
    Range { from: point + u32::from(role == Role::Def), to: point + 1 + u32::from(role != Role::Use) }
}

/// Clobbers by calls in one word of points, which nearly always name the same registers.
#[derive(Default)]
struct ClobberBatch {
    regs: RegSet,
    point: Point,
    bits: u64,
}

impl ClobberBatch {
    fn add(&mut self, regs: RegSet, point: Point, occupancy: &mut Occupancy) {
        if regs != self.regs || point / 64 != self.point / 64 {
            occupancy.reserve_all(self.regs, self.point, self.bits);
            *self = ClobberBatch { regs, point, bits: 0 };
        }
        self.bits |= 1 << (point % 64);
    }
}

impl Liveness {
    pub fn new(func: &Function, numbering: &Numbering, occupancy: &mut Occupancy) -> Liveness {
        let local = vec![Range { from: UNDEFINED, to: 0 }; func.reg_count()];
        let mut scan = Scan { numbering, local, remote: Vec::new() };
        let mut remakes = vec![None; func.reg_count()];
        let mut clobbers = ClobberBatch::default();
        let mut last_written = [0; Reg::PHYSICAL_COUNT];
        for &block in &func.layout {
            let (data, span) = (&func.blocks[block], numbering.span(block));
            for phi in func.pool[data.phis.range()].iter().filter_map(Operand::reg) {
                scan.define(phi, span.from, span.from + 2);
            }
            for (position, inst) in data.insts.iter().enumerate() {
                let point = numbering.inst_point(block, position);
                let operands = func.operands(inst);
                for &RegOperand { reg, .. } in operands.iter().filter_map(Operand::as_reg).filter(|reg| reg.reads()) {
                    if reg.is_virtual() {
                        scan.read(reg, span.from, point + 1);
                    } else {
                        occupancy.reserve(reg, Range { from: last_written[reg.index()].max(span.from), to: point + 1 });
                    }
                }
                for operand in operands {
                    match *operand {
                        Operand::Reg(RegOperand { reg, role, .. }) if role != Role::Use => {
                            let range = footprint(role, point);
                            if reg.is_virtual() {
                                let repeatable = inst.is(InstFlags::REMATERIALIZABLE) && role == Role::Def;
                                remakes[reg.index()] = repeatable.then_some(*inst);
                                scan.define(reg, range.from, range.to);
                            } else {
                                occupancy.reserve(reg, range);
                                last_written[reg.index()] = range.from;
                            }
                        }
                        Operand::Clobbers(regs) => clobbers.add(regs, point + 1, occupancy),
                        _ => {}
                    }
                }
            }
            for reg in data.edges.iter().flat_map(|edge| &func.pool[edge.args.range()]).filter_map(Operand::reg) {
                scan.read(reg, span.from, span.to);
            }
        }
        occupancy.reserve_all(clobbers.regs, clobbers.point, clobbers.bits);
        Liveness { ranges: scan.into_ranges(func), remakes }
    }
}
