//! Turns a switch into jump tables, bit tests and a tree of comparisons.

use limpid_ir::{self as ir, Cfg, Edge, IntPredicate, Op};
use limpid_mir::Reg;
use rustc_hash::FxHashMap;

use super::Select;
use super::branches::{Condition, Successor, successor};

const LEAST_TABLE_RUNS: usize = 4;
/// A table needs one case for every so many entries.
const SPARSEST_TABLE: u64 = 10;
const SPARSEST_SMALL_TABLE: u64 = 3;
const MOST_BIT_TESTS: usize = 3;
const LONGEST_CHAIN: usize = 3;

/// Consecutive values with one target.
#[derive(Clone, Copy)]
struct Run {
    low: i64,
    high: i64,
    target: usize,
    weight: f32,
}

struct Switch {
    operand: Reg,
    size: u8,
    /// The default comes first.
    targets: Vec<Successor>,
    /// Zero if the default cannot be reached.
    default_share: f32,
    allows_tables: bool,
    sparsest: u64,
}

fn span(runs: &[Run]) -> u64 {
    runs[runs.len() - 1].high.wrapping_sub(runs[0].low) as u64
}

fn weight(runs: &[Run]) -> f32 {
    runs.iter().map(|run| run.weight).sum()
}

pub(super) fn select<'a>(s: &mut impl Select<'a>, inst: ir::Inst) {
    let (ir, from) = (s.ir, s.block);
    let (operands, weights) = (ir.operands(inst), s.edge_weights(from, inst));
    let (mut targets, mut indices, mut runs) = (Vec::new(), FxHashMap::default(), Vec::new());
    let is_narrow = s.cx.bits_of(s.ty(operands[0])) < 32;
    for (index, &block) in ir.successors(from).iter().enumerate() {
        let target = *indices.entry(block).or_insert_with(|| {
            targets.push(successor(s, Edge { from, index: index as u32 }));
            targets.len() - 1
        });
        let value = if is_narrow {
            s.cx.as_unsigned(operands[index]).map(|value| value as i64)
        } else {
            s.cx.as_signed(operands[index])
        };
        runs.extend(value.filter(|_| target != 0).map(|value| Run {
            low: value,
            high: value,
            target,
            weight: weights[index],
        }));
    }
    runs.sort_unstable_by_key(|run| run.low);
    runs.dedup_by(|next, run| {
        let continues = run.target == next.target && run.high + 1 == next.low;
        if continues {
            (run.high, run.weight) = (next.high, run.weight + next.weight);
        }
        continues
    });
    if runs.is_empty() {
        return s.jump(targets[0]);
    }
    let default_is_dead = ir.first_inst(ir.successors(from)[0]).is_some_and(|first| ir.op(first) == Op::Unreachable);
    let size = s.size(operands[0]).max(4);
    let operand = s.extended(operands[0], size, false);
    let switch = Switch {
        operand,
        size,
        targets,
        default_share: if default_is_dead { 0.0 } else { (weights[0] / weight(&runs)).max(1e-6) },
        allows_tables: s.attrs().function.string("no-jump-tables") != Some(b"true"),
        sparsest: if s.for_size { SPARSEST_SMALL_TABLE } else { SPARSEST_TABLE },
    };
    switch.dispatch(s, &runs);
}

impl Switch {
    /// Each step leaves at most three quarters of the runs, so the recursion is shallow.
    fn dispatch<'a>(&self, s: &mut impl Select<'a>, runs: &[Run]) {
        let mut distinct: Vec<usize> = runs.iter().map(|run| run.target).collect();
        distinct.sort_unstable();
        distinct.dedup();
        if span(runs) < 64 && distinct.len() <= MOST_BIT_TESTS && runs.len() > distinct.len() + 1 {
            return self.within_range(s, runs, |s, index| self.bit_tests(s, index, runs, &distinct));
        }
        let cases: u64 = runs.iter().map(|run| run.high.wrapping_sub(run.low) as u64 + 1).sum();
        if self.allows_tables && runs.len() >= LEAST_TABLE_RUNS && span(runs) / self.sparsest < cases {
            return self.within_range(s, runs, |s, index| self.table(s, index, runs));
        }
        if runs.len() <= LONGEST_CHAIN {
            let mut chain = runs.to_vec();
            chain.sort_by(|a, b| b.weight.total_cmp(&a.weight));
            return self.chain(s, &chain);
        }
        // Splitting at the widest gap near the middle keeps dense stretches together.
        let gap = |at: usize| runs[at].low.wrapping_sub(runs[at - 1].high) as u64;
        let candidates = runs.len().div_ceil(4)..=runs.len() * 3 / 4;
        let pivot = candidates
            .max_by_key(|&at| (gap(at).ilog2() / 3, std::cmp::Reverse(at.abs_diff(runs.len() / 2))))
            .unwrap_or(1);
        let (low, high) = runs.split_at(pivot);
        let blocks = [s.func.new_block(), s.func.new_block()];
        let code = s.compare_with(self.operand, self.size, high[0].low, IntPredicate::Slt);
        s.branch(
            Condition::Is(code),
            Successor::plain(blocks[0]),
            Successor::plain(blocks[1]),
            weight(low) / weight(runs),
        );
        s.in_block(blocks[0], |s| self.dispatch(s, low));
        s.in_block(blocks[1], |s| self.dispatch(s, high));
    }

    /// Branches on `condition` to `target`, and otherwise goes on with `rest`, or to the default.
    fn step<'a, S: Select<'a>>(
        &self,
        s: &mut S,
        condition: Condition,
        target: usize,
        probability: f32,
        rest: Option<impl FnOnce(&mut S)>,
    ) {
        let otherwise = if rest.is_some() { Successor::plain(s.func.new_block()) } else { self.targets[0] };
        s.branch(condition, self.targets[target], otherwise, probability);
        rest.into_iter().for_each(|rest| s.in_block(otherwise.block, rest));
    }

    fn chain<'a, S: Select<'a>>(&self, s: &mut S, runs: &[Run]) {
        let (run, rest) = (runs[0], &runs[1..]);
        if rest.is_empty() && self.default_share == 0.0 {
            return s.jump(self.targets[run.target]);
        }
        let code = if run.low == run.high {
            s.compare_with(self.operand, self.size, run.low, IntPredicate::Eq)
        } else {
            let index = s.rebase(self.operand, self.size, run.low);
            s.compare_with(index, self.size, span(&[run]) as i64, IntPredicate::Ule)
        };
        let probability =
            run.weight / (weight(runs) * (1.0 + self.default_share) + run.weight * 0.5 * self.default_share.min(1.0));
        self.step(
            s,
            Condition::Is(code),
            run.target,
            probability,
            (!rest.is_empty()).then_some(|s: &mut S| self.chain(s, rest)),
        );
    }

    /// Hands `inside` the operand's offset from [`Switch::origin`], once that is known to be in range.
    fn within_range<'a, S: Select<'a>>(&self, s: &mut S, runs: &[Run], inside: impl FnOnce(&mut S, Reg)) {
        let index = s.rebase(self.operand, self.size, Switch::origin(runs));
        if self.default_share == 0.0 {
            return inside(s, index);
        }
        let code = s.compare_with(
            index,
            self.size,
            runs[runs.len() - 1].high.wrapping_sub(Switch::origin(runs)),
            IntPredicate::Ugt,
        );
        let outside = 0.5 * self.default_share / (1.0 + self.default_share);
        self.step(s, Condition::Is(code), 0, outside, Some(|s: &mut S| inside(s, index)));
    }

    /// A few more entries are cheaper than a subtraction.
    fn origin(runs: &[Run]) -> i64 {
        let last = runs[runs.len() - 1].high;
        if (0..4).contains(&runs[0].low) && (last < 64 || span(runs) >= 64) { 0 } else { runs[0].low }
    }

    fn bit_tests<'a, S: Select<'a>>(&self, s: &mut S, index: Reg, runs: &[Run], targets: &[usize]) {
        let own = || runs.iter().filter(|run| run.target == targets[0]);
        let mask = own()
            .flat_map(|run| run.low..=run.high)
            .fold(0, |mask, value| mask | 1 << value.wrapping_sub(Switch::origin(runs)));
        let is_set = s.test_bit(mask, index);
        let remaining: f32 = runs.iter().filter(|run| targets.contains(&run.target)).map(|run| run.weight).sum();
        let probability =
            own().map(|run| run.weight).sum::<f32>() / (remaining + weight(runs) * self.default_share.max(0.2));
        self.step(
            s,
            is_set,
            targets[0],
            probability,
            (targets.len() > 1).then_some(|s: &mut S| self.bit_tests(s, index, runs, &targets[1..])),
        );
    }

    fn table<'a>(&self, s: &mut impl Select<'a>, index: Reg, runs: &[Run]) {
        let (mut entries, mut edges) = (Vec::new(), Vec::new());
        let offset = |value: i64| value.wrapping_sub(Switch::origin(runs)) as usize;
        for run in runs {
            if entries.len() < offset(run.low) {
                entries.resize(offset(run.low), self.targets[0].block);
                edges.push((0, 0.5 * self.default_share * run.weight));
            }
            entries.resize(offset(run.high) + 1, self.targets[run.target].block);
            edges.push((run.target, run.weight));
        }
        edges.sort_by_key(|edge| std::cmp::Reverse(edge.0));
        for same in edges.chunk_by(|a, b| a.0 == b.0) {
            s.connect(self.targets[same[0].0], same.iter().map(|edge| edge.1).sum());
        }
        s.func.jump_tables.push(entries);
        let table = s.func.jump_tables.len() as u32 - 1;
        s.table_jump(index, table);
    }
}
