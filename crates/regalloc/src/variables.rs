//! Variables (merged virtual registers) and the places where each is read or written.

use limpid_mir::{Function, Inst, Opcode, Operand, Reg, RegOperand, Role, VirtualReg};

use crate::liveness::{Liveness, footprint};
use crate::numbering::{Numbering, Point, Range, Ranges};

/// How much a mention needs a register.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Need {
    Register,
    /// Memory will do, unless another operand of the instruction is there already.
    Foldable,
    /// One end of a copy, which can be a load or store instead.
    Copy,
    /// A phi or its argument. No code can be put between it and the block boundary.
    Edge,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Mention {
    pub range: Range,
    pub role: Role,
    pub need: Need,
    pub frequency: f32,
    /// The physical register or variable at the other end of a copy or phi.
    pub partner: Reg,
}

pub(crate) struct Variables {
    pub representatives: Vec<Reg>,
    /// These three are indexed by representative.
    pub ranges: Vec<Ranges>,
    pub remakes: Vec<Option<Inst>>,
    pub info: Vec<VirtualReg>,
    /// Sorted by variable and then by point. Split pieces append their own lists.
    pub mentions: Vec<Mention>,
    mention_starts: Vec<u32>,
}

impl Variables {
    pub fn new(func: &Function, numbering: &Numbering, liveness: Liveness, representatives: Vec<Reg>) -> Variables {
        let mut info = vec![VirtualReg::new(limpid_mir::Class::Int, 0); func.reg_count()];
        for reg in (Reg::PHYSICAL_COUNT..func.reg_count()).map(Reg::from_index) {
            let merged = &mut info[representatives[reg.index()].index()];
            *merged = VirtualReg { size: merged.size.max(func.reg_info(reg).size), ..func.reg_info(reg) };
        }
        let mut collector = Collector { representatives: &representatives, info: &info, found: Vec::new() };
        collector.found.reserve(numbering.point_count());
        collector.collect(func, numbering);

        let mut mention_starts = vec![0u32; func.reg_count() + 2];
        collector.found.iter().for_each(|(variable, _)| mention_starts[variable.index() + 2] += 1);
        for index in 1..mention_starts.len() {
            mention_starts[index] += mention_starts[index - 1];
        }
        let mut mentions: Vec<Mention> = collector.found.iter().map(|found| found.1).collect();
        for (variable, mention) in collector.found {
            let next = &mut mention_starts[variable.index() + 1];
            mentions[*next as usize] = mention;
            *next += 1;
        }
        Variables {
            representatives,
            ranges: liveness.ranges,
            remakes: liveness.remakes,
            info,
            mentions,
            mention_starts,
        }
    }

    #[inline]
    pub fn of(&self, reg: Reg) -> Reg {
        self.representatives[reg.index()]
    }

    #[inline]
    pub fn mention_span(&self, variable: Reg) -> std::ops::Range<usize> {
        self.mention_starts[variable.index()] as usize..self.mention_starts[variable.index() + 1] as usize
    }
}

struct Collector<'a> {
    representatives: &'a [Reg],
    info: &'a [VirtualReg],
    found: Vec<(Reg, Mention)>,
}

impl Collector<'_> {
    #[inline]
    fn add(&mut self, reg: Reg, range: Range, role: Role, need: Need, frequency: f32, partner: Option<Reg>) {
        let variable = self.representatives[reg.index()];
        let partner = partner.map_or(Reg::NONE, |partner| self.representatives[partner.index()]);
        if variable.is_virtual() && variable != partner {
            self.found.push((variable, Mention { range, role, need, frequency, partner }));
        }
    }

    fn collect(&mut self, func: &Function, numbering: &Numbering) {
        // A phi is mentioned once for each edge into it, and those must come before the rest of its block.
        let mut incoming = vec![Vec::new(); func.blocks.len()];
        for data in func.layout.iter().map(|&block| &func.blocks[block]) {
            for (successor, edge) in data.successors.iter().zip(&data.edges).filter(|(_, edge)| edge.args.count > 0) {
                incoming[successor.as_u32() as usize].push((edge.args, data.frequency * edge.probability));
            }
        }
        for &block in &func.layout {
            let (data, span) = (&func.blocks[block], numbering.span(block));
            for &(args, frequency) in &incoming[block.as_u32() as usize] {
                let entry = Range { from: span.from, to: span.from + 1 };
                for (phi, arg) in
                    func.pool[data.phis.range()].iter().filter_map(Operand::reg).zip(&func.pool[args.range()])
                {
                    self.add(phi, entry, Role::Def, Need::Edge, frequency, arg.reg());
                }
            }
            for (position, inst) in data.insts.iter().enumerate() {
                self.instruction(func, inst, numbering.inst_point(block, position), data.frequency);
            }
            for (&successor, edge) in data.successors.iter().zip(&data.edges) {
                let exit = Range { from: span.to - 1, to: span.to };
                for (phi, arg) in
                    func.pool[func.blocks[successor].phis.range()].iter().zip(&func.pool[edge.args.range()])
                {
                    if let Some(arg) = arg.reg() {
                        self.add(arg, exit, Role::Use, Need::Edge, data.frequency * edge.probability, phi.reg());
                    }
                }
            }
        }
    }

    fn instruction(&mut self, func: &Function, inst: &Inst, point: Point, frequency: f32) {
        let operands = func.operands(inst);
        if let (Opcode::COPY, [Operand::Reg(to), Operand::Reg(from)]) = (inst.opcode, operands) {
            self.add(from.reg, footprint(Role::Use, point), Role::Use, Need::Copy, frequency, Some(to.reg));
            self.add(to.reg, footprint(Role::Def, point), Role::Def, Need::Copy, frequency, Some(from.reg));
            return;
        }
        let has_memory = operands.iter().any(|operand| matches!(operand, Operand::Memory { .. }));
        // Reads come first, to keep each variable's mentions sorted.
        for writing in [false, true] {
            for &RegOperand { reg, role, may_spill, .. } in operands.iter().filter_map(Operand::as_reg) {
                if (role == Role::Def) == writing && reg.is_virtual() {
                    // A narrow write to a slot would leave the rest of the variable stale.
                    let whole =
                        role == Role::Use || inst.size >= self.info[self.representatives[reg.index()].index()].size;
                    let need = if may_spill && whole && !has_memory { Need::Foldable } else { Need::Register };
                    self.add(reg, footprint(role, point), role, need, frequency, None);
                }
            }
        }
    }
}
