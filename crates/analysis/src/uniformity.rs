//! Which values are the same in all the threads of a GPU that compute them together. Any edit invalidates it.
//!
//! Divergence starts at what the target calls a source, such as a thread's id. It spreads to users, from a branch to
//! the phis where its paths join, and from a cycle that threads leave at different times to the users outside it.

mod sources;

use limpid_graph::{ControlDivergence, Cycle, CycleInfo, DomTree};
use limpid_ir::*;

use sources::{Gpu, Nature};

/// A value that each thread may have taken from a different iteration of `cycle`.
#[derive(Clone, Copy, Debug)]
pub struct TemporalUse {
    pub value: Inst,
    pub user: Inst,
    pub cycle: Cycle,
}

#[derive(Default)]
pub struct Uniformity {
    /// By [`Inst::index`]. For a terminator, whether threads can take different successors.
    is_divergent: Vec<bool>,
    /// Irreducible cycles of which every value is taken to be divergent.
    pub assumed_divergent: Vec<Cycle>,
    pub divergent_exits: Vec<Cycle>,
    pub temporal_uses: Vec<TemporalUse>,
}

impl Uniformity {
    /// On a target without threads in lockstep, everything is uniform.
    pub fn new(cx: &Context, function: &Function, dominators: &DomTree, cycles: &CycleInfo) -> Uniformity {
        let result = Uniformity { is_divergent: vec![false; function.inst_count()], ..Uniformity::default() };
        let Some(gpu) = Gpu::of(cx, function) else { return result };
        let mut solver = Solver {
            cx,
            function,
            dominators,
            cycles,
            control: ControlDivergence::new(function, dominators, cycles),
            users: Users::new(function),
            is_always_uniform: vec![false; function.inst_count()],
            is_assumed: vec![false; cycles.len()],
            has_divergent_exit: vec![false; cycles.len()],
            pending: Vec::new(),
            result,
        };
        for inst in function.params().chain(placed(function)) {
            match gpu.nature(inst) {
                Nature::AlwaysUniform => solver.is_always_uniform[inst.index()] = true,
                Nature::Divergent => solver.mark(inst),
                Nature::LikeOperands => {}
            }
        }
        solver.solve();
        solver.result
    }

    pub fn is_divergent(&self, value: Value) -> bool {
        value.as_inst().is_some_and(|inst| self.is_divergent[inst.index()])
    }

    pub fn has_divergence(&self) -> bool {
        self.is_divergent.contains(&true)
    }
}

fn placed(function: &Function) -> impl Iterator<Item = Inst> {
    function.blocks().flat_map(|block| function.insts(block))
}

/// The user of each use, as linked lists from the last use to the first.
struct Users {
    last: Vec<Option<u32>>,
    links: Vec<(Inst, Option<u32>)>,
}

impl Users {
    fn new(function: &Function) -> Users {
        let mut users = Users { last: vec![None; function.inst_count()], links: Vec::new() };
        for user in placed(function) {
            for value in function.operands(user).iter().filter_map(|operand| operand.as_inst()) {
                let earlier = users.last[value.index()].replace(users.links.len() as u32);
                users.links.push((user, earlier));
            }
        }
        users
    }

    fn of(&self, value: Inst) -> smallvec::SmallVec<[Inst; 8]> {
        let links = std::iter::successors(self.last[value.index()], |&link| self.links[link as usize].1);
        links.map(|link| self.links[link as usize].0).collect()
    }
}

struct Solver<'a> {
    cx: &'a Context,
    function: &'a Function,
    dominators: &'a DomTree,
    cycles: &'a CycleInfo,
    control: ControlDivergence<'a, Function>,
    users: Users,
    is_always_uniform: Vec<bool>,
    /// By cycle: whether it is, or is inside, one that is assumed divergent.
    is_assumed: Vec<bool>,
    has_divergent_exit: Vec<bool>,
    pending: Vec<Inst>,
    result: Uniformity,
}

impl Solver<'_> {
    fn mark(&mut self, inst: Inst) {
        if !self.is_always_uniform[inst.index()]
            && !std::mem::replace(&mut self.result.is_divergent[inst.index()], true)
        {
            self.pending.push(inst);
        }
    }

    fn solve(&mut self) {
        while let Some(inst) = self.pending.pop() {
            self.users.of(inst).into_iter().for_each(|user| self.mark(user));
            if let Some(block) = self.function.block_of(inst).filter(|_| self.function.op(inst).is_terminator()) {
                self.spread_from_branch(block);
            }
        }
    }

    fn spread_from_branch(&mut self, branch: Block) {
        let function = self.function;
        let mut effects = self.control.effects_of(branch);
        for phi in effects.joins.into_iter().flat_map(|join| function.phis(join)) {
            let mut choices = function
                .operands(phi)
                .iter()
                .filter(|&&value| value != phi.into() && !self.cx.is_undef_or_poison(value));
            let first = choices.next();
            if choices.any(|other| Some(other) != first) {
                self.mark(phi);
            }
        }
        effects.unconverged_cycles.sort_by_key(|&cycle| std::cmp::Reverse(self.cycles.depth(cycle)));
        effects.unconverged_cycles.into_iter().for_each(|cycle| self.assume_divergent(cycle));
        for cycle in effects.left_cycles {
            if !std::mem::replace(&mut self.has_divergent_exit[cycle.index()], true) {
                self.result.divergent_exits.push(cycle);
                if !self.is_assumed[cycle.index()] {
                    self.spread_out_of(cycle);
                }
            }
        }
    }

    fn assume_divergent(&mut self, cycle: Cycle) {
        if self.is_assumed[cycle.index()] {
            return;
        }
        self.result.assumed_divergent.push(cycle);
        let (function, cycles) = (self.function, self.cycles);
        for &block in cycles.blocks(cycle) {
            if let Some(inner) = cycles.innermost(block) {
                self.is_assumed[inner.index()] = true;
            }
            function.insts(block).filter(|&inst| !function.op(inst).is_terminator()).for_each(|inst| self.mark(inst));
        }
    }

    fn spread_out_of(&mut self, cycle: Cycle) {
        let (function, cycles) = (self.function, self.cycles);
        for &block in cycles.blocks(cycle) {
            // A value from any other block can only reach a phi on an exit edge.
            let mut dominates_exit = None;
            for value in function.insts(block) {
                for user in self.users.of(value) {
                    let Some(outside) = function.block_of(user).filter(|&home| !cycles.contains(cycle, home)) else {
                        continue;
                    };
                    let exits = self.control.exits(cycle);
                    if *dominates_exit
                        .get_or_insert_with(|| exits.iter().any(|&exit| self.dominators.dominates(block, exit)))
                    {
                        self.result.temporal_uses.push(TemporalUse { value, user, cycle });
                    } else if !self.dominators.is_reachable(outside) {
                        continue;
                    }
                    self.mark(user);
                }
            }
        }
    }
}
