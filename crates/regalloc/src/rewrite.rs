//! Writes the chosen places into the operands, and inserts the moves.

use cranelift_entity::EntityRef;
use limpid_mir::{Block, Class, Function, Inst, Opcode, Operand, Reg, RegSet, Role};
use smallvec::SmallVec;

use crate::Registers;
use crate::assign::Placement;
use crate::liveness::footprint;
use crate::moves::{Move, MoveEmitter, Source};
use crate::numbering::{Numbering, Point, Range};
use crate::resolve::{Resolution, Site};

/// Moves for one edge of a branch go before the branch if it takes that edge at least this often.
const HOIST_PROBABILITY: f32 = 0.3;

struct Rewriter<'a> {
    emitter: MoveEmitter<'a>,
    numbering: &'a Numbering,
    placement: &'a Placement,
    resolution: &'a Resolution,
    batch: Vec<Move>,
}

pub(crate) fn rewrite(func: &mut Function, numbering: &Numbering, registers: &Registers<'_>, placement: Placement) {
    mark_completions(func);
    let resolution = Resolution::new(func, numbering, &placement);
    let layout = func.layout.clone();
    let emitter =
        MoveEmitter { func, remakes: &placement.variables.remakes, order: registers.order, emergency: [None; 2] };
    let mut rewriter =
        Rewriter { emitter, numbering, placement: &placement, resolution: &resolution, batch: Vec::new() };
    let (mut inside, on_edges) =
        resolution.moves.split_at(resolution.moves.partition_point(|entry| matches!(entry.0, Site::Before(_))));
    let mut spare_insts = Vec::new();
    for &block in &layout {
        rewriter.block(block, &mut inside, &mut spare_insts);
    }
    let source = |entry: &(Site, Move)| if let Site::Edge(from, _) = entry.0 { Some(from) } else { None };
    let mut edge_blocks = vec![None; rewriter.emitter.func.blocks.len()];
    for leaving in on_edges.chunk_by(|a, b| source(a) == source(b)) {
        rewriter.edges(leaving, &mut edge_blocks);
    }
    if func.layout.len() > layout.len() {
        func.rebuild_predecessors();
    }
}

/// Marks the last definition of each virtual register.
fn mark_completions(func: &mut Function) {
    let mut seen = vec![false; func.reg_count()];
    for data in func.blocks.values() {
        for operands in data.insts.iter().rev().map(|inst| inst.operands).chain([data.phis]) {
            for operand in &mut func.pool[operands.range()] {
                if let Operand::Reg(operand) = operand
                    && operand.writes()
                    && operand.reg.is_virtual()
                {
                    operand.completes = !std::mem::replace(&mut seen[operand.reg.index()], true);
                }
            }
        }
    }
}

impl Rewriter<'_> {
    /// Registers that hold nothing at any of `points` and that need no new save.
    fn free_at<'a>(placement: &'a Placement, points: &'a [Point]) -> impl Fn(Class) -> RegSet + 'a {
        move |class| {
            let ranges: SmallVec<[Range; 2]> = points.iter().map(|&from| Range { from, to: from + 1 }).collect();
            placement.occupancy.free(class, &ranges, placement.used & RegSet::of_class(class))
        }
    }

    fn block(&mut self, block: Block, moves: &mut &[(Site, Move)], spare_insts: &mut Vec<Inst>) {
        let data = &mut self.emitter.func.blocks[block];
        let (phis, mut original) = (data.phis, std::mem::take(&mut data.insts));
        self.operands(phis.range(), self.numbering.span(block).from, true);
        let mut out = std::mem::take(spare_insts);
        for (position, mut inst) in original.drain(..).enumerate() {
            let point = self.numbering.inst_point(block, position);
            let due = moves.iter().take_while(|entry| entry.0 <= Site::Before(point / 2)).count();
            if due > 0 {
                // Moves that fall on a block's entry index come before those of its first instruction.
                for group in moves[..due].chunk_by(|a, b| a.0 == b.0) {
                    self.batch.extend(group.iter().map(|entry| entry.1));
                    let points = [point - 2, point - 1, point];
                    self.emitter.emit(&mut self.batch, &Self::free_at(self.placement, &points), &mut out);
                }
                *moves = &moves[due..];
            }
            if inst.opcode == Opcode::COPY {
                self.copy(inst, point, &mut out);
                continue;
            }
            if !self.operands(inst.operands.range(), point, false) {
                inst.erase();
            }
            out.push(inst);
        }
        self.emitter.func.blocks[block].insts = out;
        *spare_insts = original;
    }

    /// Returns false for the definition of a value that is only ever remade.
    #[inline]
    fn operands(&mut self, operands: std::ops::Range<usize>, point: Point, are_phis: bool) -> bool {
        for operand in &mut self.emitter.func.pool[operands] {
            if let Operand::Reg(operand) = operand
                && operand.reg.is_virtual()
            {
                let at = if are_phis { point } else { footprint(operand.role, point).from };
                match self.resolution.place(self.placement.variables.of(operand.reg), at) {
                    Some(place) => operand.reg = place,
                    None if operand.role == Role::Def => return false,
                    None => unreachable!("a use of a remade value has a register"),
                }
            }
        }
        true
    }

    fn copy(&mut self, mut inst: Inst, point: Point, out: &mut Vec<Inst>) {
        let (variables, start) = (&self.placement.variables, inst.operands.start as usize);
        let [Operand::Reg(mut to), Operand::Reg(mut from)] = self.emitter.func.pool[start..start + 2] else {
            unreachable!("a copy has two registers")
        };
        let info = |reg: Reg| reg.is_virtual().then(|| variables.info[variables.of(reg).index()]);
        let (to_info, from_info) = (info(to.reg), info(from.reg));
        let merged = variables.of(to.reg) == variables.of(from.reg);
        let mut source =
            from_info.map_or(Source::Place(from.reg), |_| self.resolution.source(variables.of(from.reg), point));
        if to_info.is_some() {
            let at = if merged { point } else { point + 1 };
            to.reg = self.resolution.place(variables.of(to.reg), at).expect("a copy's result is not remade");
        }
        if let (Some(to_info), Some(from_info)) = (to_info.or(from_info), from_info.or(to_info)) {
            let entry = Move::new(to.reg, source, to_info, from_info);
            inst.size = if to.reg.is_physical() { entry.size } else { entry.store_size };
            if !matches!(source, Source::Place(place) if place.is_physical() || to.reg.is_physical() || place == to.reg)
            {
                // The copy stays, from its result to itself, to name the value.
                let (first, points) = (out.len(), [point, point + 1]);
                self.emitter.single(entry, &Self::free_at(self.placement, &points), out);
                out[first..].iter_mut().for_each(|moved| moved.loc = inst.loc);
                out[first].records = std::mem::take(&mut inst.records);
                source = Source::Place(to.reg);
            }
        }
        if let Source::Place(place) = source {
            from.reg = place;
        }
        self.emitter.func.pool[start..start + 2].copy_from_slice(&[Operand::Reg(to), Operand::Reg(from)]);
        out.push(inst);
    }

    /// Whether moves for the edge to `target` can run before the branch without harming its other edge.
    fn can_hoist(&self, from: Block, target: Block, others_move: bool) -> bool {
        let data = &self.emitter.func.blocks[from];
        let only_branches = data.insts[data.terminators_start()..]
            .iter()
            .all(|inst| matches!(inst.opcode, Opcode::JUMP | Opcode::BRANCH));
        match data.successors[..] {
            [_] => only_branches,
            [first, second] if !others_move && only_branches && data.insts.len() - data.terminators_start() > 1 => {
                let (other, edge) = if first == target { (second, data.edges[0]) } else { (first, data.edges[1]) };
                let entry = self.numbering.span(other).from;
                let func = &*self.emitter.func;
                let is_tested = |reg: Reg| {
                    data.insts[data.terminators_start()..]
                        .iter()
                        .flat_map(|inst| func.operands(inst))
                        .any(|operand| operand.reg() == Some(reg))
                };
                let unneeded = |reg: Reg| {
                    self.placement.occupancy.is_free(reg, &[Range { from: entry, to: entry + 1 }]) && !is_tested(reg)
                };
                edge.probability >= HOIST_PROBABILITY
                    && self.batch.len() <= if edge.probability > 0.8 { 8 } else { 2 }
                    && self.batch.iter().all(|entry| entry.to.is_physical() && unneeded(entry.to))
                    && self
                        .batch
                        .iter()
                        .all(|entry| !matches!(entry.from, Source::Place(place) if !place.is_physical()))
            }
            _ => false,
        }
    }

    /// Places the moves of all the edges that leave one block.
    fn edges(&mut self, leaving: &[(Site, Move)], edge_blocks: &mut [Option<Block>]) {
        let Site::Edge(from, _) = leaving[0].0 else { return };
        let is_real = |entry: &&(Site, Move)| entry.1.from != Source::Place(entry.1.to);
        let real_count = leaving.iter().filter(is_real).count();
        let mut split_any = false;
        for group in leaving.chunk_by(|a, b| a.0 == b.0) {
            let Site::Edge(_, to) = group[0].0 else { continue };
            self.batch.extend(group.iter().filter(is_real).map(|entry| entry.1));
            if self.batch.is_empty() {
                continue;
            }
            let target = &self.emitter.func.blocks[to];
            let at_target = target.predecessors.len() == 1 && target.phis.count == 0;
            let hoist = !at_target && self.can_hoist(from, to, self.batch.len() < real_count);
            let (points, mut insts) = ([self.numbering.span(from).to - 1, self.numbering.span(to).from], Vec::new());
            self.emitter.emit(&mut self.batch, &Self::free_at(self.placement, &points), &mut insts);
            let func = &mut *self.emitter.func;
            if hoist {
                let at = func.blocks[from].terminators_start();
                func.blocks[from].insts.splice(at..at, insts);
            } else if at_target {
                func.blocks[to].insts.splice(0..0, insts);
            } else {
                edge_blocks[to.index()] = Some(func.new_edge_block(insts, to));
                split_any = true;
            }
        }
        if split_any {
            self.emitter.func.route_through(from, edge_blocks);
        }
    }
}
