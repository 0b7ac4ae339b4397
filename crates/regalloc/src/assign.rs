//! The queue of pieces, and the choice of a register for each.

use std::collections::BinaryHeap;

use limpid_graph::CycleInfo;
use limpid_mir::{Class, Function, Reg, RegSet};
use smallvec::SmallVec;

use crate::numbering::{Numbering, Range, Ranges};
use crate::occupancy::{FIXED, Occupancy};
use crate::split::SplitScratch;
use crate::variables::{Mention, Need, Variables};
use crate::{OutOfRegisters, Registers};

/// What to try next on a piece that fits nowhere.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) enum Stage {
    Loops,
    Pressure,
    /// The number is how often this was tried on the pieces that this one came from.
    BestRegister(u8),
    Spill,
    /// Covers one instruction, and cannot be made smaller.
    Minimal,
}

pub(crate) struct Piece {
    pub variable: Reg,
    pub ranges: Ranges,
    pub mentions: std::ops::Range<usize>,
    pub weight: f32,
    pub stage: Stage,
    pub reg: Option<Reg>,
}

/// The outcome of assignment.
pub(crate) struct Placement {
    pub variables: Variables,
    pub pieces: Vec<Piece>,
    pub occupancy: Occupancy,
    pub used: RegSet,
}

pub(crate) struct Assigner<'a> {
    pub func: &'a Function,
    pub numbering: &'a Numbering,
    pub cycles: &'a CycleInfo,
    pub registers: &'a Registers<'a>,
    pub variables: Variables,
    pub occupancy: Occupancy,
    pub pieces: Vec<Piece>,
    pub scratch: SplitScratch,
    allocatable: RegSet,
    /// Callee-saved registers that nothing has used yet.
    untouched: RegSet,
    /// Weight and inverted index, so that the heaviest and then the earliest comes first.
    queue: BinaryHeap<u64>,
    /// The register that a piece of each variable was last given.
    recent: Vec<Reg>,
    /// The indices of instructions that have an operand in memory now.
    folded: Vec<bool>,
}

/// Keeps a short piece with one use from outweighing a long one with many.
const LENGTH_BIAS: f32 = 24.0;
/// Evicting more pieces than this rarely pays.
const MOST_EVICTIONS: usize = 6;
/// An eviction must gain this much, or two similar pieces would only trade places.
const EVICTION_MARGIN: f32 = 1.1;
/// What splitting may cost, for each call of the function, to leave a callee-saved register untouched.
const SAVE_COST: f32 = 0.6;

impl<'a> Assigner<'a> {
    pub fn new(
        func: &'a Function,
        numbering: &'a Numbering,
        cycles: &'a CycleInfo,
        registers: &'a Registers<'a>,
        variables: Variables,
        occupancy: Occupancy,
    ) -> Assigner<'a> {
        Assigner {
            func,
            numbering,
            cycles,
            registers,
            variables,
            occupancy,
            pieces: Vec::with_capacity(func.reg_count()),
            scratch: SplitScratch::default(),
            allocatable: registers.order.iter().copied().collect(),
            untouched: registers.callee_saved,
            queue: BinaryHeap::new(),
            recent: (0..func.reg_count()).map(Reg::from_index).collect(),
            folded: vec![false; numbering.point_count() / 2],
        }
    }

    pub fn run(&mut self) -> Result<(), OutOfRegisters> {
        for variable in (Reg::PHYSICAL_COUNT..self.func.reg_count()).map(Reg::from_index) {
            let ranges = &self.variables.ranges[variable.index()];
            if !ranges.is_empty() && !self.variables.info[variable.index()].memory_only {
                self.add_piece(variable, ranges.clone(), self.variables.mention_span(variable), Stage::Loops);
            }
        }
        let mut initial: Vec<u64> = (0..self.pieces.len()).map(|index| self.priority(index)).collect();
        initial.sort_unstable_by(|a, b| b.cmp(a));
        // Pieces tied to a particular register go first, so that others do not take it by chance.
        initial.retain(|&key| !self.take_fixed_hint(!key as u32 as usize));
        let mut initial = initial.into_iter().peekable();
        while let Some(key) = initial.next_if(|key| Some(key) > self.queue.peek()).or_else(|| self.queue.pop()) {
            self.place(!key as u32 as usize)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Placement {
        let used = self.allocatable - self.untouched;
        Placement { variables: self.variables, pieces: self.pieces, occupancy: self.occupancy, used }
    }

    fn priority(&self, index: usize) -> u64 {
        u64::from(self.pieces[index].weight.to_bits()) << 32 | u64::from(!(index as u32))
    }

    fn add_piece(&mut self, variable: Reg, ranges: Ranges, mentions: std::ops::Range<usize>, stage: Stage) -> usize {
        let length: u32 = ranges.iter().map(|range| range.to - range.from).sum();
        let cost = |mention: &Mention| mention.frequency * if mention.need == Need::Register { 1.0 } else { 0.7 };
        let mut benefit: f32 = self.variables.mentions[mentions.clone()].iter().map(cost).sum();
        if self.variables.remakes[variable.index()].is_some() {
            benefit *= 0.4;
        }
        let weight = if stage == Stage::Minimal { f32::INFINITY } else { benefit / (length as f32 + LENGTH_BIAS) };
        self.pieces.push(Piece { variable, ranges, mentions, weight, stage, reg: None });
        self.pieces.len() - 1
    }

    /// Queues a new piece of `variable`.
    pub fn enqueue(&mut self, variable: Reg, ranges: Ranges, mentions: &[Mention], stage: Stage) {
        let start = self.variables.mentions.len();
        self.variables.mentions.extend_from_slice(mentions);
        let index = self.add_piece(variable, ranges, start..start + mentions.len(), stage);
        self.queue.push(self.priority(index));
    }

    pub fn mentions(&self, index: usize) -> &[Mention] {
        &self.variables.mentions[self.pieces[index].mentions.clone()]
    }

    pub fn class(&self, index: usize) -> Class {
        self.variables.info[self.pieces[index].variable.index()].class
    }

    pub fn candidates(&self, index: usize) -> RegSet {
        self.allocatable & RegSet::of_class(self.class(index))
    }

    fn take_fixed_hint(&mut self, index: usize) -> bool {
        let mut best: Option<&Mention> = None;
        for mention in self.mentions(index).iter().filter(|mention| self.allocatable.contains(mention.partner)) {
            if best.is_none_or(|best| mention.frequency > best.frequency)
                && self.occupancy.is_free(mention.partner, &self.pieces[index].ranges)
            {
                best = Some(mention);
            }
        }
        best.map(|mention| mention.partner).map(|reg| self.assign(index, reg)).is_some()
    }

    fn assign(&mut self, index: usize, reg: Reg) {
        let piece = &mut self.pieces[index];
        piece.reg = Some(reg);
        self.occupancy.assign(reg, &piece.ranges, index as u32);
        self.recent[piece.variable.index()] = reg;
        self.untouched.remove(reg);
    }

    /// The one of `choices` that saves the most moves, else the first in the target's order.
    pub fn prefer(&self, index: usize, choices: RegSet) -> Option<Reg> {
        let mut savings: SmallVec<[(Reg, f32); 4]> = SmallVec::new();
        let sibling = (self.pieces[index].variable, f32::MIN_POSITIVE);
        let partners = self.mentions(index).iter().map(|mention| (mention.partner, mention.frequency));
        for (partner, frequency) in partners.filter(|partner| partner.0 != Reg::NONE).chain([sibling]) {
            let reg = self.recent[partner.index()];
            match savings.iter_mut().find(|saving| saving.0 == reg) {
                Some(saving) => saving.1 += frequency,
                None if choices.contains(reg) => savings.push((reg, frequency)),
                None => {}
            }
        }
        let first_of = |regs: RegSet| self.registers.order.iter().copied().find(|&reg| regs.contains(reg));
        let hinted = savings.iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|saving| saving.0);
        hinted.or_else(|| first_of(choices - self.untouched)).or_else(|| first_of(choices))
    }

    fn place(&mut self, index: usize) -> Result<(), OutOfRegisters> {
        let candidates = self.candidates(index);
        let free = self.occupancy.free(self.class(index), &self.pieces[index].ranges, candidates);
        let stage = self.pieces[index].stage;
        if let Some(reg) = self.prefer(index, free) {
            let spares_a_save = (free - self.untouched).is_empty()
                && stage <= Stage::Pressure
                && self.split_if_cheaper(index, candidates - self.untouched, SAVE_COST);
            if !spares_a_save {
                self.assign(index, reg);
            }
        } else if !self.evict_for(index) {
            match stage {
                Stage::Loops if self.split_around_loops(index) => {}
                Stage::Loops | Stage::Pressure => self.split_around_pressure(index),
                Stage::BestRegister(round) => self.split_for_best_register(index, round),
                Stage::Spill => {
                    self.spill(self.pieces[index].variable, &SmallVec::<[_; 8]>::from(self.mentions(index)))
                }
                Stage::Minimal => return Err(OutOfRegisters),
            }
        }
        Ok(())
    }

    fn evict_for(&mut self, index: usize) -> bool {
        let piece = &self.pieces[index];
        let mut limit = piece.weight / EVICTION_MARGIN;
        let mut best: Option<(Reg, SmallVec<[u32; MOST_EVICTIONS]>)> = None;
        let possible = self.occupancy.unreserved(self.class(index), &piece.ranges, self.candidates(index));
        for &reg in self.registers.order.iter().filter(|&&reg| possible.contains(reg)) {
            let (mut victims, mut heaviest) = (SmallVec::new(), 0f32);
            let evictable = self.occupancy.all_residents(reg, &piece.ranges, |victim| {
                if victim != FIXED && !victims.contains(&victim) {
                    victims.push(victim);
                    heaviest = heaviest.max(self.pieces[victim as usize].weight);
                }
                victim != FIXED && heaviest < limit && victims.len() <= MOST_EVICTIONS
            });
            if evictable {
                (limit, best) = (heaviest, Some((reg, victims)));
            }
        }
        let Some((reg, victims)) = best else { return false };
        for victim in victims {
            self.occupancy.release(reg, &self.pieces[victim as usize].ranges, victim);
            self.pieces[victim as usize].reg = None;
            self.queue.push(self.priority(victim as usize));
        }
        self.assign(index, reg);
        true
    }

    /// Leaves `mentions` in memory where their instructions allow it, and gives the rest minimal pieces.
    pub fn spill(&mut self, variable: Reg, mentions: &[Mention]) {
        let remade = self.variables.remakes[variable.index()].is_some();
        let mentions: SmallVec<[Mention; 8]> =
            mentions.iter().copied().filter(|mention| mention.need != Need::Edge).collect();
        for group in mentions.chunk_by(|a, b| a.range.from == b.range.from) {
            let at = group[0].range.from as usize / 2;
            match group {
                // The definition of a value that is remade at each use is dropped.
                [only] if only.need == Need::Copy || (remade && only.role != limpid_mir::Role::Use) => {}
                [only] if only.need == Need::Foldable && !remade && !self.folded[at] => self.folded[at] = true,
                _ => {
                    let to = group.iter().map(|mention| mention.range.to).max().unwrap_or_default();
                    let ranges = Ranges::from_elem(Range { from: group[0].range.from, to }, 1);
                    self.enqueue(variable, ranges, group, Stage::Minimal);
                }
            }
        }
    }
}
