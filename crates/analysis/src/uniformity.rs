//! Which values are the same in all the threads of a GPU that compute them together. Any edit invalidates it.
//!
//! Divergence starts at what the target calls a source, such as a thread's id. It spreads to users, from a branch to
//! the phis where its paths join, and from a cycle that threads leave at different times to the users outside it.

mod sources;

use limpid_graph::{ControlDivergence, Cycle, CycleInfo, DomTree, PerCycle};
use limpid_ir::*;

use sources::{Gpu, Nature};
pub use sources::{KERNEL_BODY, is_gpu};

/// The first reason found for an instruction to be divergent.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Cause {
    Source,
    Operand(Inst),
    /// It is a phi where the paths from this branch meet.
    Join(Inst),
    /// It uses a value from a cycle that this branch makes threads leave apart.
    Exit(Inst),
    /// It is in a cycle that this branch makes threads enter apart.
    Irreducible(Inst),
}

impl Cause {
    pub fn earlier(self) -> Option<Inst> {
        match self {
            Cause::Source => None,
            Cause::Operand(inst) | Cause::Join(inst) | Cause::Exit(inst) | Cause::Irreducible(inst) => Some(inst),
        }
    }
}

/// A value that each thread may have taken from a different iteration of `cycle`.
#[derive(Clone, Copy, Debug)]
pub struct TemporalUse {
    pub value: Inst,
    pub user: Inst,
    pub cycle: Cycle,
    /// The divergent branch that makes threads leave `cycle` apart.
    pub branch: Inst,
}

#[derive(Default)]
pub struct Uniformity {
    /// By [`Inst::index`]. A terminator is divergent if threads can take different successors.
    causes: Vec<Option<Cause>>,
    /// Irreducible cycles of which every value is taken to be divergent.
    pub assumed_divergent: Vec<Cycle>,
    pub divergent_exits: Vec<Cycle>,
    pub temporal_uses: Vec<TemporalUse>,
}

impl Uniformity {
    /// On a target without threads in lockstep, everything is uniform.
    pub fn new(cx: &Context, function: &Function, dominators: &DomTree, cycles: &CycleInfo) -> Uniformity {
        Uniformity::on(Gpu::of(cx, function), cx, function, dominators, cycles)
    }

    /// As [`Uniformity::new`], but calls of OpenCL's and the device libraries' functions mean what their names say.
    pub fn knowing_libraries(
        cx: &Context,
        function: &Function,
        dominators: &DomTree,
        cycles: &CycleInfo,
    ) -> Uniformity {
        Uniformity::on(Gpu::of(cx, function).map(Gpu::knowing_libraries), cx, function, dominators, cycles)
    }

    fn on(
        gpu: Option<Gpu<'_>>,
        cx: &Context,
        function: &Function,
        dominators: &DomTree,
        cycles: &CycleInfo,
    ) -> Uniformity {
        let result = Uniformity { causes: vec![None; function.inst_count()], ..Uniformity::default() };
        let Some(gpu) = gpu else { return result };
        let mut solver = Solver {
            cx,
            function,
            dominators,
            cycles,
            control: ControlDivergence::new(function, dominators, cycles),
            users: &Users::new(function),
            escaping: None,
            is_always_uniform: vec![false; function.inst_count()],
            is_assumed: vec![false; cycles.len()],
            has_divergent_exit: vec![false; cycles.len()],
            pending: Vec::new(),
            result,
        };
        for inst in function.params().chain(placed(function)) {
            match gpu.nature(inst) {
                Nature::AlwaysUniform => solver.is_always_uniform[inst.index()] = true,
                Nature::Divergent => solver.mark(inst, Cause::Source),
                Nature::LikeOperands => {}
            }
        }
        solver.solve();
        solver.result
    }

    pub fn is_divergent(&self, value: Value) -> bool {
        value.as_inst().is_some_and(|inst| self.cause(inst).is_some())
    }

    pub fn cause(&self, inst: Inst) -> Option<Cause> {
        self.causes[inst.index()]
    }

    pub fn has_divergence(&self) -> bool {
        self.causes.iter().any(Option::is_some)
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

    fn of(&self, value: Inst) -> impl Iterator<Item = Inst> {
        let links = std::iter::successors(self.last[value.index()], |&link| self.links[link as usize].1);
        links.map(|link| self.links[link as usize].0)
    }
}

struct Solver<'a> {
    cx: &'a Context,
    function: &'a Function,
    dominators: &'a DomTree,
    cycles: &'a CycleInfo,
    control: ControlDivergence<'a, Function>,
    users: &'a Users,
    /// For each cycle, its values and their users outside it. Made on first demand.
    escaping: Option<PerCycle<(Inst, Inst)>>,
    is_always_uniform: Vec<bool>,
    /// By cycle: whether it is, or is inside, one that is assumed divergent.
    is_assumed: Vec<bool>,
    has_divergent_exit: Vec<bool>,
    pending: Vec<Inst>,
    result: Uniformity,
}

impl Solver<'_> {
    fn mark(&mut self, inst: Inst, cause: Cause) {
        if !self.is_always_uniform[inst.index()] && self.result.cause(inst).is_none() {
            self.result.causes[inst.index()] = Some(cause);
            self.pending.push(inst);
        }
    }

    fn solve(&mut self) {
        while let Some(inst) = self.pending.pop() {
            self.users.of(inst).for_each(|user| self.mark(user, Cause::Operand(inst)));
            if let Some(block) = self.function.block_of(inst).filter(|_| self.function.op(inst).is_terminator()) {
                self.spread_from_branch(block);
            }
        }
    }

    fn spread_from_branch(&mut self, branch: Block) {
        let function = self.function;
        let (mut effects, branch) = (self.control.effects_of(branch), function.terminator(branch));
        for phi in effects.joins.into_iter().flat_map(|join| function.phis(join)) {
            let mut choices = function
                .operands(phi)
                .iter()
                .filter(|&&value| value != phi.into() && !self.cx.is_undef_or_poison(value));
            let first = choices.next();
            if choices.any(|other| Some(other) != first) {
                self.mark(phi, Cause::Join(branch));
            }
        }
        effects.unconverged_cycles.sort_by_key(|&cycle| std::cmp::Reverse(self.cycles.depth(cycle)));
        effects.unconverged_cycles.into_iter().for_each(|cycle| self.assume_divergent(cycle, branch));
        for cycle in effects.left_cycles {
            if !std::mem::replace(&mut self.has_divergent_exit[cycle.index()], true) {
                self.result.divergent_exits.push(cycle);
                if !self.is_assumed[cycle.index()] {
                    self.spread_out_of(cycle, branch);
                }
            }
        }
    }

    fn assume_divergent(&mut self, cycle: Cycle, branch: Inst) {
        if self.is_assumed[cycle.index()] {
            return;
        }
        self.result.assumed_divergent.push(cycle);
        let (function, cycles) = (self.function, self.cycles);
        for &block in cycles.blocks(cycle) {
            if let Some(inner) = cycles.innermost(block) {
                self.is_assumed[inner.index()] = true;
            }
            function
                .insts(block)
                .filter(|&inst| !function.op(inst).is_terminator())
                .for_each(|inst| self.mark(inst, Cause::Irreducible(branch)));
        }
    }

    fn spread_out_of(&mut self, cycle: Cycle, branch: Inst) {
        let (function, cycles) = (self.function, self.cycles);
        let escaping = self.escaping.take().unwrap_or_else(|| {
            let uses_of = |block, all: &mut Vec<(Inst, Inst)>| {
                function.insts(block).for_each(|value| all.extend(self.users.of(value).map(|user| (value, user))))
            };
            let is_outside = |cycle, user| function.block_of(user).is_some_and(|home| !cycles.contains(cycle, home));
            cycles.gather(uses_of, |cycle, uses| uses.retain(|&(_, user)| is_outside(cycle, user)))
        });
        for uses in
            escaping.of(cycle).chunk_by(|first, second| function.block_of(first.0) == function.block_of(second.0))
        {
            // A value from any other block can only reach a phi on an exit edge.
            let dominates = |exit: &Block| {
                function.block_of(uses[0].0).is_some_and(|block| self.dominators.dominates(block, *exit))
            };
            let dominates_exit = self.control.exits(cycle).iter().any(dominates);
            for &(value, user) in uses {
                self.result.temporal_uses.extend(dominates_exit.then_some(TemporalUse { value, user, cycle, branch }));
                if dominates_exit || function.block_of(user).is_some_and(|home| self.dominators.is_reachable(home)) {
                    self.mark(user, Cause::Exit(branch));
                }
            }
        }
        self.escaping = Some(escaping);
    }
}
