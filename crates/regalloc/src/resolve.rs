//! From the pieces of each variable: its spill slot, and the moves that carry it between pieces and memory.

use limpid_mir::{Block, Cfg, Function, Operand, Reg, Role, Slot, SlotKind, VirtualReg};
use rustc_hash::FxHashSet;

use crate::assign::{Piece, Placement};
use crate::moves::{Move, Source};
use crate::numbering::{Numbering, Point, Range, Ranges, covers, overlap, unite};
use crate::variables::{Need, Variables};

/// How many recent slots are tried for sharing before a new one is made.
const SLOT_PROBES: usize = 12;

/// One range of one assigned piece.
#[derive(Clone, Copy)]
struct Stay {
    variable: Reg,
    range: Range,
    reg: Reg,
    piece: u32,
}

/// Where a move goes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) enum Site {
    /// Before the instruction with this index.
    Before(u32),
    Edge(Block, Block),
}

#[derive(Clone, Copy)]
enum Home {
    /// One register throughout.
    Whole(Reg),
    Split {
        stays: (u32, u32),
        slot: Option<Slot>,
        stores_at_writes: bool,
    },
}

pub(crate) struct Resolution {
    homes: Vec<Home>,
    stays: Vec<Stay>,
    pub moves: Vec<(Site, Move)>,
}

/// A change of place. `None` is the variable's slot.
struct Transfer {
    site: Site,
    frequency: f32,
    from: Option<Stay>,
    to: Option<Stay>,
}

impl Resolution {
    pub fn new(func: &mut Function, numbering: &Numbering, placement: &Placement) -> Resolution {
        let variables = &placement.variables;
        let unplaced = Home::Split { stays: (0, 0), slot: None, stores_at_writes: false };
        let mut resolution =
            Resolution { homes: vec![unplaced; func.reg_count()], stays: Vec::new(), moves: Vec::new() };
        for (index, piece) in placement.pieces.iter().enumerate() {
            let Piece { variable, reg: Some(reg), .. } = *piece else { continue };
            if piece.ranges == variables.ranges[variable.index()] {
                resolution.homes[variable.index()] = Home::Whole(reg);
            } else {
                resolution.stays.extend(piece.ranges.iter().map(|&range| Stay {
                    variable,
                    range,
                    reg,
                    piece: index as u32,
                }));
            }
        }
        resolution.stays.sort_unstable_by_key(|stay| (stay.variable, stay.range.from));

        let mut phi_defined = FxHashSet::default();
        for &block in &func.layout {
            let phis = func.pool[func.blocks[block].phis.range()].iter().filter_map(Operand::reg);
            let split = phis
                .map(|phi| variables.of(phi))
                .filter(|phi| !matches!(resolution.homes[phi.index()], Home::Whole(_)));
            phi_defined.extend(split.map(|phi| (block, phi)));
        }
        let (mut next, mut slots) = (0, Vec::new());
        let mut dirty = vec![false; placement.pieces.len()];
        for variable in (Reg::PHYSICAL_COUNT..func.reg_count()).map(Reg::from_index) {
            let life = &variables.ranges[variable.index()];
            if life.is_empty() || matches!(resolution.homes[variable.index()], Home::Whole(_)) {
                continue;
            }
            let start = next;
            next += resolution.stays[start..].iter().take_while(|stay| stay.variable == variable).count();
            let stays = &resolution.stays[start..next];
            let length = |range: &Range| range.to - range.from;
            let needs_slot = variables.remakes[variable.index()].is_none()
                && stays.iter().map(|stay| length(&stay.range)).sum::<u32>() < life.iter().map(length).sum();
            let slot = needs_slot.then(|| find_slot(func, &mut slots, variables.info[variable.index()], life));
            resolution.homes[variable.index()] =
                Home::Split { stays: (start as u32, next as u32), slot, stores_at_writes: false };
            let mut transfers = resolution.transfers_within_blocks(func, numbering, variables, variable, start..next);
            resolution.transfers_on_edges(func, numbering, variables, variable, &phi_defined, &mut transfers);
            resolution.connect(variables, variable, &transfers, &mut dirty);
        }
        resolution.connect_phis(func, numbering, variables);
        resolution.moves.sort_by_key(|entry| entry.0);
        resolution
    }

    fn stay_at(&self, variable: Reg, point: Point) -> Option<Stay> {
        let Home::Split { stays: (start, end), .. } = self.homes[variable.index()] else { return None };
        let stays = &self.stays[start as usize..end as usize];
        stays.get(stays.partition_point(|stay| stay.range.to <= point)).filter(|stay| stay.range.from <= point).copied()
    }

    /// The register or slot of `variable` at `point`. `None` means that it has to be remade.
    #[inline]
    pub fn place(&self, variable: Reg, point: Point) -> Option<Reg> {
        match self.homes[variable.index()] {
            Home::Whole(reg) => Some(reg),
            Home::Split { slot, .. } => self.stay_at(variable, point).map(|stay| stay.reg).or(slot.map(Reg::spilled)),
        }
    }

    pub fn source(&self, variable: Reg, point: Point) -> Source {
        self.place(variable, point).map_or(Source::Remade(variable), Source::Place)
    }

    fn transfers_within_blocks(
        &self,
        func: &Function,
        numbering: &Numbering,
        variables: &Variables,
        variable: Reg,
        stays: std::ops::Range<usize>,
    ) -> Vec<Transfer> {
        let life = &variables.ranges[variable.index()];
        let mentions = &variables.mentions[variables.mention_span(variable)];
        let is_written_at = |point: Point| {
            let here = &mentions[mentions.partition_point(|mention| mention.range.from < point)..];
            here.first()
                .is_some_and(|first| first.range.from == point && matches!(first.role, Role::Def | Role::EarlyDef))
        };
        let carries_over = |point: Point| {
            covers(life, point)
                && numbering.span(numbering.block_at(point)).from != point
                && covers(life, point - 1)
                && !is_written_at(point)
        };
        let mut transfers = Vec::new();
        let mut add = |point: Point, from: Option<Stay>, to| {
            // The moves for both halves of an instruction run at once, before it, so each must read the place that
            // the variable had before either.
            let from = if point % 2 == 1 && carries_over(point - 1) { self.stay_at(variable, point - 2) } else { from };
            let frequency = func.blocks[numbering.block_at(point)].frequency;
            transfers.push(Transfer { site: Site::Before(point / 2), frequency, from, to });
        };
        for &stay in &self.stays[stays] {
            if carries_over(stay.range.from) {
                add(stay.range.from, self.stay_at(variable, stay.range.from - 1), Some(stay));
            }
            if carries_over(stay.range.to) && self.stay_at(variable, stay.range.to).is_none() {
                add(stay.range.to, Some(stay), None);
            }
        }
        transfers
    }

    fn transfers_on_edges(
        &self,
        func: &Function,
        numbering: &Numbering,
        variables: &Variables,
        variable: Reg,
        phi_defined: &FxHashSet<(Block, Reg)>,
        transfers: &mut Vec<Transfer>,
    ) {
        if matches!(self.homes[variable.index()], Home::Split { stays: (start, end), .. } if start == end) {
            return;
        }
        for (block, part) in numbering.by_block(&variables.ranges[variable.index()]) {
            if part.from != numbering.span(block).from {
                continue;
            }
            let to = self.stay_at(variable, part.from);
            let phis = &func.pool[func.blocks[block].phis.range()];
            let is_own = |operand: &Operand| operand.reg().is_some_and(|reg| variables.of(reg) == variable);
            let phi = phi_defined.contains(&(block, variable)).then(|| phis.iter().position(is_own)).flatten();
            for &predecessor in func.predecessors(block) {
                let from = self.stay_at(variable, numbering.span(predecessor).to - 1);
                if from.map(|stay| stay.piece) == to.map(|stay| stay.piece) {
                    continue;
                }
                let data = &func.blocks[predecessor];
                let edge = data.edges[data.successors.iter().position(|&successor| successor == block).unwrap_or(0)];
                if phi.is_none_or(|phi| is_own(&func.pool[edge.args.start as usize + phi])) {
                    let frequency = data.frequency * edge.probability;
                    transfers.push(Transfer { site: Site::Edge(predecessor, block), frequency, from, to });
                }
            }
        }
    }

    /// Turns transfers into moves. The slot is written either after each write or on leaving a register that
    /// may be newer than it, whichever runs less often.
    fn connect(&mut self, variables: &Variables, variable: Reg, transfers: &[Transfer], dirty: &mut [bool]) {
        let Home::Split { stays, slot, .. } = self.homes[variable.index()] else { return };
        let info = variables.info[variable.index()];
        let mentions =
            variables.mentions[variables.mention_span(variable)].iter().filter(|mention| mention.role != Role::Use);
        let writes: Vec<_> =
            mentions.filter_map(|write| Some((write, self.stay_at(variable, write.range.to - 1)?))).collect();
        writes.iter().for_each(|(_, stay)| dirty[stay.piece as usize] = true);
        let between_registers =
            || transfers.iter().filter_map(|transfer| Some((transfer.from?.piece, transfer.to?.piece)));
        let mut spreading = true;
        while std::mem::take(&mut spreading) {
            for (from, to) in between_registers() {
                spreading |= dirty[from as usize] && !std::mem::replace(&mut dirty[to as usize], true);
            }
        }
        let is_store =
            |transfer: &Transfer| transfer.to.is_none() && transfer.from.is_some_and(|from| dirty[from.piece as usize]);
        let on_leaving: f32 = transfers.iter().filter(|transfer| is_store(transfer)).map(|store| store.frequency).sum();
        let stores_at_writes =
            slot.is_some() && writes.iter().map(|write| write.0.frequency).sum::<f32>() <= on_leaving * 1.05;
        self.homes[variable.index()] = Home::Split { stays, slot, stores_at_writes };

        let slot = slot.map(Reg::spilled);
        for transfer in transfers {
            let from = transfer.from.map(|stay| stay.reg).or(slot).map_or(Source::Remade(variable), Source::Place);
            let to = transfer.to.map(|stay| stay.reg).or(slot.filter(|_| !stores_at_writes && is_store(transfer)));
            self.moves.extend(to.map(|to| (transfer.site, Move::new(to, from, info, info))));
        }
        if let Some(slot) = slot.filter(|_| stores_at_writes) {
            for (write, stay) in writes.iter().filter(|write| write.0.need != Need::Edge) {
                self.moves
                    .push((Site::Before(write.range.to / 2), Move::new(slot, Source::Place(stay.reg), info, info)));
            }
        }
    }

    fn connect_phis(&mut self, func: &Function, numbering: &Numbering, variables: &Variables) {
        for &block in &func.layout {
            let data = &func.blocks[block];
            for (&successor, edge) in data.successors.iter().zip(&data.edges).filter(|(_, edge)| edge.args.count > 0) {
                let phis = func.pool[func.blocks[successor].phis.range()].iter().filter_map(Operand::reg);
                for (phi, arg) in phis.map(|phi| variables.of(phi)).zip(&func.pool[edge.args.range()]) {
                    let info = variables.info[phi.index()];
                    let (from, from_info) = match (arg.reg().map(|arg| variables.of(arg)), arg.imm()) {
                        (Some(arg), _) if arg != phi => {
                            (self.source(arg, numbering.span(block).to - 1), variables.info[arg.index()])
                        }
                        (_, Some(constant)) => (Source::Constant(constant), info),
                        _ => continue,
                    };
                    let place = self.place(phi, numbering.span(successor).from);
                    let also_slot = match self.homes[phi.index()] {
                        Home::Split { slot, stores_at_writes: true, .. } => {
                            slot.map(Reg::spilled).filter(|&slot| Some(slot) != place)
                        }
                        _ => None,
                    };
                    for to in place.into_iter().chain(also_slot) {
                        self.moves.push((Site::Edge(block, successor), Move::new(to, from, info, from_info)));
                    }
                }
            }
        }
    }
}

/// A slot that no variable living at the same time has.
fn find_slot(func: &mut Function, slots: &mut Vec<(Slot, Ranges)>, info: VirtualReg, life: &Ranges) -> Slot {
    let size = u64::from(info.size).max(8);
    let probes = if func.frame.returns_twice { 0 } else { SLOT_PROBES };
    let fits = |(slot, taken): &&mut (Slot, Ranges)| func.frame.slots[*slot].size == size && !overlap(taken, life);
    if let Some((slot, taken)) = slots.iter_mut().rev().take(probes).find(fits) {
        unite(taken, life);
        return *slot;
    }
    let slot = func.frame.add_slot(SlotKind::Spill, size, limpid_ir::Align::covering(size.min(16)));
    slots.push((slot, life.clone()));
    slot
}
