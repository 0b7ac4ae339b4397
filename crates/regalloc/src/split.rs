//! Splitting a piece that fits in no register.
//!
//! The central step takes a set of registers and calls a point *open* if one of them is free there. It decides,
//! for each block, whether the value should enter it in a register, by weighing the reloads that this needs on
//! the incoming edges against the chance of a use before the next closed point. What no use needs is trimmed.

use cranelift_entity::EntityRef;
use limpid_graph::Cycle;
use limpid_mir::{Block, Cfg, Reg, RegSet, Role};
use smallvec::SmallVec;

use crate::assign::{Assigner, Stage};
use crate::numbering::{Range, Ranges, covers, push_range};
use crate::variables::{Mention, Need};

/// Each level of a nest costs a walk over the piece, so deeper loops get no pieces of their own.
const DEEPEST_SPLIT: u32 = 16;

const NONE: u32 = u32::MAX;
const BEST_REGISTER_ROUNDS: u8 = 3;
/// Sweeps over the fragments; each lets a decision cross one more back edge.
const SWEEPS: usize = 3;

/// A run of open points within one block.
struct Fragment {
    block: Block,
    range: Range,
    /// The mentions that lie wholly inside, as indices into the piece's list.
    mentions: std::ops::Range<usize>,
    touches_entry: bool,
    touches_exit: bool,
    /// The chance, from the start, of a use before a closed point.
    use_chance: f32,
    enters_in_register: bool,
    entry_needed: bool,
    exit_needed: bool,
    /// The fragment's own first mention, if that is an instruction's, brings the value into a register.
    loads_itself: bool,
    component: u32,
}

impl Fragment {
    fn leaves_in_register(&self) -> bool {
        self.touches_exit && (self.enters_in_register || self.loads_itself)
    }
}

#[derive(Default)]
pub(crate) struct SplitScratch {
    fragments: Vec<Fragment>,
    /// For each block, the fragments at its entry and exit.
    ends: Vec<[u32; 2]>,
}

type Mentions = SmallVec<[Mention; 4]>;

/// Connected parts that could each live in one register, and the mentions that none of them covers.
#[derive(Default)]
struct Split {
    parts: Vec<(Ranges, Mentions)>,
    leftover: Mentions,
    /// The expected number of reloads and stores.
    cost: f32,
}

impl Assigner<'_> {
    fn edge_frequency(&self, from: Block, to: Block) -> f32 {
        let data = &self.func.blocks[from];
        // Searching a big switch for each of its targets would be quadratic.
        if data.successors.len() > 8 {
            return self.func.blocks[to].frequency / self.func.predecessors(to).len() as f32;
        }
        let position = data.successors.iter().position(|&successor| successor == to).unwrap_or(0);
        data.frequency * data.edges[position].probability
    }

    /// Cuts `ranges` into fragments. With no `regs`, every point is open.
    fn cut(&self, scratch: &mut SplitScratch, ranges: &[Range], mentions: &[Mention], regs: Option<RegSet>) {
        let mut next = 0;
        for (block, part) in self.numbering.by_block(ranges) {
            let span = self.numbering.span(block);
            let mut add = |mut range: Range| {
                // Mentions at one point stay together, and a reload cannot go in the middle of an instruction.
                while next < mentions.len() && mentions[next].range.from < range.from {
                    range.from = range.from.max(mentions[next].range.to);
                    next += 1;
                }
                let start = next;
                while next < mentions.len() && mentions[next].range.to <= range.to {
                    next += 1;
                }
                if let Some(straddling) = mentions.get(next).filter(|mention| mention.range.from < range.to) {
                    range.to = straddling.range.from;
                    next = start + mentions[start..next].partition_point(|mention| mention.range.from < range.to);
                }
                if range.from >= range.to {
                    return;
                }
                let own = &mentions[start..next];
                let (touches_entry, touches_exit) = (range.from == span.from, range.to == span.to);
                for (side, touches) in [touches_entry, touches_exit].into_iter().enumerate() {
                    if touches {
                        scratch.ends[block.index()][side] = scratch.fragments.len() as u32;
                    }
                }
                let first_read = own.iter().find(|mention| mention.need != Need::Edge || mention.role == Role::Use);
                scratch.fragments.push(Fragment {
                    block,
                    range,
                    mentions: start..next,
                    touches_entry,
                    touches_exit,
                    use_chance: first_read.map_or(0.0, |first| if first.need == Need::Register { 1.0 } else { 0.8 }),
                    enters_in_register: touches_entry,
                    entry_needed: false,
                    exit_needed: false,
                    loads_itself: own.iter().any(|mention| mention.need != Need::Edge),
                    component: scratch.fragments.len() as u32,
                });
            };
            match regs {
                Some(regs) => self.occupancy.open_runs(regs, part, &mut add),
                None => add(part),
            }
        }
    }

    /// Decides which fragments the value enters in a register.
    fn choose_entries(&self, scratch: &mut SplitScratch, variable: Reg) {
        let SplitScratch { fragments, ends } = scratch;
        for _ in 0..SWEEPS {
            for index in (0..fragments.len()).rev() {
                let fragment = &fragments[index];
                if fragment.touches_entry && fragment.touches_exit && !fragment.loads_itself {
                    let data = &self.func.blocks[fragment.block];
                    let onward = data.successors.iter().zip(&data.edges).filter_map(|(successor, edge)| {
                        Some(fragments.get(ends[successor.index()][0] as usize)?.use_chance * edge.probability)
                    });
                    fragments[index].use_chance = onward.sum::<f32>().max(fragment.use_chance);
                }
            }
        }
        let life = &self.variables.ranges[variable.index()];
        for _ in 0..SWEEPS {
            let mut changed = false;
            for index in 0..fragments.len() {
                let Fragment { block, use_chance, enters_in_register: true, .. } = fragments[index] else { continue };
                let mut reloads = 0.0;
                for &from in self.func.predecessors(block) {
                    let ready = match fragments.get(ends[from.index()][1] as usize) {
                        Some(exit) => exit.leaves_in_register(),
                        // Where the variable is not live, a phi gives it a new value.
                        None => !covers(life, self.numbering.span(from).to - 1),
                    };
                    if !ready {
                        reloads += self.edge_frequency(from, block);
                    }
                }
                if reloads > 0.0 && reloads >= 0.9 * use_chance * self.func.blocks[block].frequency {
                    (fragments[index].enters_in_register, changed) = (false, true);
                }
            }
            if !changed {
                break;
            }
        }
    }

    /// Marks the block boundaries across which a use needs the register, and joins the fragments there.
    fn mark_needed(&self, scratch: &mut SplitScratch, mentions: &[Mention], delays_stores: bool) -> f32 {
        let SplitScratch { fragments, ends } = scratch;
        let hottest_write = mentions.iter().filter(|m| m.role != Role::Use).map(|m| m.frequency).fold(0.0, f32::max);
        let mut pending: Vec<usize> = Vec::new();
        for (index, fragment) in fragments.iter_mut().enumerate() {
            let own = &mentions[fragment.mentions.clone()];
            let feeds_phi = own.last().is_some_and(|last| last.need == Need::Edge && last.role == Role::Use);
            fragment.exit_needed = feeds_phi && fragment.leaves_in_register();
            // Staying in the register as far as a cold closed point moves the store there too.
            let stores_here = delays_stores
                && !fragment.touches_exit
                && self.func.blocks[fragment.block].frequency < 0.4 * hottest_write;
            if fragment.enters_in_register && (fragment.loads_itself || feeds_phi || stores_here) {
                fragment.entry_needed = true;
                pending.push(index);
            }
        }
        let mut reloads = 0.0;
        while let Some(index) = pending.pop() {
            let block = fragments[index].block;
            for &from in self.func.predecessors(block) {
                let exit = ends[from.index()][1] as usize;
                if !fragments.get(exit).is_some_and(Fragment::leaves_in_register) {
                    reloads += self.edge_frequency(from, block);
                    continue;
                }
                let (own, other) = (component(fragments, index), component(fragments, exit));
                fragments[own.max(other)].component = own.min(other) as u32;
                let exit_fragment = &mut fragments[exit];
                exit_fragment.exit_needed = true;
                if exit_fragment.enters_in_register && !std::mem::replace(&mut exit_fragment.entry_needed, true) {
                    pending.push(exit);
                }
            }
        }
        reloads
    }

    fn plan(
        &mut self,
        variable: Reg,
        ranges: &[Range],
        mentions: &[Mention],
        regs: Option<RegSet>,
        delays_stores: bool,
    ) -> Split {
        let mut scratch = std::mem::take(&mut self.scratch);
        scratch.ends.resize(self.func.blocks.len(), [NONE; 2]);
        self.cut(&mut scratch, ranges, mentions, regs);
        self.choose_entries(&mut scratch, variable);
        let remade = self.variables.remakes[variable.index()].is_some();
        let mut split =
            Split { cost: self.mark_needed(&mut scratch, mentions, delays_stores && !remade), ..Split::default() };
        let mut part_of_root = vec![NONE; scratch.fragments.len()];
        let mut taken = 0;
        for index in 0..scratch.fragments.len() {
            let root = component(&mut scratch.fragments, index);
            let fragment = &scratch.fragments[index];
            scratch.ends[fragment.block.index()] = [NONE; 2];
            let own = &mentions[fragment.mentions.clone()];
            let mut inside = own.iter().filter(|mention| mention.need != Need::Edge);
            let first = inside.next();
            let from =
                if fragment.entry_needed { Some(fragment.range.from) } else { first.map(|first| first.range.from) };
            let Some(from) = from else { continue };
            let last = own.iter().filter(|mention| mention.need != Need::Edge).map(|mention| mention.range.to).max();
            let to =
                if fragment.exit_needed { fragment.range.to } else { last.unwrap_or(from + 2).min(fragment.range.to) };
            if !fragment.entry_needed && !fragment.exit_needed && inside.next().is_none() {
                continue;
            }
            if !fragment.entry_needed && first.is_some_and(|first| first.role != Role::Def) {
                split.cost += self.func.blocks[fragment.block].frequency;
            }
            if part_of_root[root] == NONE {
                part_of_root[root] = split.parts.len() as u32;
                split.parts.push(Default::default());
            }
            let part = &mut split.parts[part_of_root[root] as usize];
            push_range(&mut part.0, Range { from, to });
            let start = fragment.mentions.start + own.partition_point(|mention| mention.range.from < from);
            let end = fragment.mentions.start + own.partition_point(|mention| mention.range.from < to);
            split.leftover.extend_from_slice(&mentions[taken..start]);
            part.1.extend_from_slice(&mentions[start..end]);
            taken = end;
        }
        split.leftover.extend_from_slice(&mentions[taken..]);
        split.cost += split.leftover.iter().map(|mention| mention.frequency).sum::<f32>();
        scratch.fragments.clear();
        self.scratch = scratch;
        split
    }

    fn plan_piece(&mut self, index: usize, regs: RegSet, delays_stores: bool) -> Split {
        let (ranges, mentions) = (self.pieces[index].ranges.clone(), Mentions::from(self.mentions(index)));
        self.plan(self.pieces[index].variable, &ranges, &mentions, Some(regs), delays_stores)
    }

    fn commit(&mut self, variable: Reg, split: Split, stage: Stage) {
        for (ranges, mentions) in split.parts {
            self.enqueue(variable, ranges, &mentions, stage);
        }
        self.spill(variable, &split.leftover);
    }

    /// Splits a piece to make do with `regs`, if that costs less than `budget`.
    pub fn split_if_cheaper(&mut self, index: usize, regs: RegSet, budget: f32) -> bool {
        let (piece, mut stores) = (&self.pieces[index], 0.0);
        if self.variables.remakes[piece.variable.index()].is_none() {
            for (block, part) in self.numbering.by_block(&piece.ranges) {
                let mut open = 0;
                self.occupancy.open_runs(regs, part, |run| open += run.to - run.from);
                stores += if open < part.to - part.from { self.func.blocks[block].frequency } else { 0.0 };
                if stores > budget / 2.0 {
                    return false;
                }
            }
        }
        let split = self.plan_piece(index, regs, true);
        let cheaper = split.cost + stores < budget;
        if cheaper {
            self.commit(self.pieces[index].variable, split, Stage::BestRegister(0));
        }
        cheaper
    }

    pub fn split_around_pressure(&mut self, index: usize) {
        let split = self.plan_piece(index, self.candidates(index), true);
        self.commit(self.pieces[index].variable, split, Stage::BestRegister(0));
    }

    /// Gives each outermost loop that uses the value, and that the piece extends beyond, a piece of its own.
    pub fn split_around_loops(&mut self, index: usize) -> bool {
        let (piece, cycles) = (&self.pieces[index], self.cycles);
        if cycles.is_empty() {
            return false;
        }
        let blocks = || self.numbering.by_block(&piece.ranges).map(|(block, _)| block);
        let around = blocks()
            .map(|block| cycles.innermost(block))
            .reduce(|a, b| if a == b { a } else { cycles.smallest_common_cycle(a?, b?) })
            .flatten();
        let outer_depth = around.map_or(0, |cycle| cycles.depth(cycle));
        if outer_depth > DEEPEST_SPLIT {
            return false;
        }
        // Neighbouring blocks mostly share the answer, and climbing a deep nest for each would be quadratic.
        let mut last = None;
        let mut loop_of = |block: Block| {
            if last.is_some_and(|cycle| cycles.contains(cycle, block)) {
                return last;
            }
            let mut cycle = cycles.innermost(block).filter(|&cycle| cycles.depth(cycle) > outer_depth)?;
            while cycles.depth(cycle) > outer_depth + 1 {
                cycle = cycles.parent(cycle)?;
            }
            last = Some(cycle);
            last
        };
        let mut parts: Vec<(Ranges, Mentions)> = vec![Default::default()];
        let mut part_of: rustc_hash::FxHashMap<Cycle, usize> = Default::default();
        for &mention in self.mentions(index) {
            let part = loop_of(self.numbering.block_at(mention.range.from))
                .map_or(0, |cycle| *part_of.entry(cycle).or_insert(parts.len()));
            parts.resize_with(parts.len().max(part + 1), Default::default);
            parts[part].1.push(mention);
        }
        if parts.len() == 1 {
            return false;
        }
        for (block, range) in self.numbering.by_block(&piece.ranges) {
            let part = loop_of(block).and_then(|cycle| part_of.get(&cycle).copied()).unwrap_or(0);
            push_range(&mut parts[part].0, range);
        }
        let variable = piece.variable;
        for (position, (ranges, mentions)) in parts.into_iter().enumerate().filter(|(_, part)| !part.1.is_empty()) {
            self.enqueue(variable, ranges, &mentions, if position == 0 { Stage::Pressure } else { Stage::Loops });
        }
        true
    }

    /// The register whose other users get least in the way of this piece.
    fn best_register(&self, index: usize) -> Option<Reg> {
        let (class, candidates) = (self.class(index), self.candidates(index));
        let mut conflict = [0f32; 32];
        let mut charge = |range: Range, frequency: f32| {
            for reg in (candidates - self.occupancy.free(class, &[range], candidates)).iter() {
                conflict[usize::from(reg.number())] += frequency;
            }
        };
        let mentions = self.mentions(index);
        mentions.iter().for_each(|mention| charge(mention.range, mention.frequency));
        for (block, part) in self.numbering.by_block(&self.pieces[index].ranges) {
            charge(part, self.func.blocks[block].frequency);
        }
        // Within a block, what counts is whether one use can pass the value on to the next.
        for pair in mentions.windows(2).filter(|pair| pair[0].range.to < pair[1].range.from) {
            if self.numbering.block_at(pair[0].range.from) == self.numbering.block_at(pair[1].range.from) {
                charge(Range { from: pair[0].range.to, to: pair[1].range.from }, pair[1].frequency);
            }
        }
        let cost = |reg: Reg| conflict[usize::from(reg.number())];
        let least = candidates.iter().map(cost).fold(f32::INFINITY, f32::min);
        self.prefer(index, candidates.iter().filter(|&reg| cost(reg) <= least).collect())
    }

    pub fn split_for_best_register(&mut self, index: usize, round: u8) {
        let variable = self.pieces[index].variable;
        let next = if round + 1 < BEST_REGISTER_ROUNDS { Stage::BestRegister(round + 1) } else { Stage::Spill };
        let regs = self.best_register(index).into_iter().collect();
        let mut split = self.plan_piece(index, regs, round == 0);
        if split.leftover.len() > 1 && next != Stage::Spill {
            // What that register could not hold may suit another.
            let mut taken: Vec<Range> = split.parts.iter().flat_map(|part| &part.0).copied().collect();
            taken.sort_unstable_by_key(|range| range.from);
            let rest = subtract(&self.pieces[index].ranges, &taken);
            let second = self.plan(variable, &rest, &split.leftover, Some(self.candidates(index)), false);
            split.parts.extend(second.parts);
            split.leftover = second.leftover;
        }
        self.commit(variable, split, next);
    }
}

fn component(fragments: &mut [Fragment], mut index: usize) -> usize {
    while fragments[index].component as usize != index {
        fragments[index].component = fragments[fragments[index].component as usize].component;
        index = fragments[index].component as usize;
    }
    index
}

/// `ranges` without `holes`, each of which lies within one of them.
fn subtract(ranges: &[Range], holes: &[Range]) -> Ranges {
    let (mut rest, mut holes) = (Ranges::new(), holes.iter().peekable());
    for range in ranges {
        let mut from = range.from;
        while let Some(hole) = holes.next_if(|hole| hole.from < range.to) {
            rest.extend((from < hole.from).then_some(Range { from, to: hole.from }));
            from = hole.to;
        }
        rest.extend((from < range.to).then_some(Range { from, to: range.to }));
    }
    rest
}
