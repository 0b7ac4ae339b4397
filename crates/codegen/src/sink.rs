//! `machine-sink`: moves computations of virtual registers to where they run less often.
//!
//! One backward walk meets every use before its definition. It keeps, for each register, the lowest place that all
//! its uses lie under, and picks the coldest place between that and the definition. The result is a plan, because
//! code from selection and code from a MIR file differ in how they write phis, branches and debug values.

mod selected;

use limpid_graph::{Cycle, CycleInfo, DomTree};
use limpid_mir::{Block, Class, Function, Inst, Operand, Reg, Role};
use rustc_hash::{FxHashMap, FxHashSet};
pub(crate) use selected::run;

pub const NAME: &str = "machine-sink";

/// How many dominators are looked at, for one instruction or one use.
const CLIMB: usize = 24;
/// A place must run this much less often than the home block to be worth a move.
const COLDER: f32 = 0.9;
/// A likelier edge is not split, since the new block costs a jump.
const SPLIT_PROBABILITY: f32 = 0.4;

bitflags::bitflags! {
    /// What an instruction does besides computing its results from its operands.
    #[derive(Clone, Copy, PartialEq, Eq, Debug)]
    pub struct Behavior: u8 {
        const STAYS = 1;
        const LOADS = 1 << 1;
        /// No load moves past it.
        const STORES = 1 << 2 | 1;
        /// Nothing moves past it.
        const FENCE = 1 << 3 | 1 << 2 | 1;
        const READS_FLAGS = 1 << 4 | 1;
        /// For targets whose flags are never live across blocks.
        const WRITES_FLAGS = 1 << 5;
        /// Has no code, and its operands are not uses at this point.
        const UNSEEN = 1 << 6;
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Place {
    /// The start of a block.
    Block(Block),
    /// An edge out of a block with several successors, which has to be split.
    Edge(Block, Block),
}

impl Place {
    /// The last block that is sure to have been entered.
    pub fn block(self) -> Block {
        let (Place::Block(block) | Place::Edge(block, _)) = self;
        block
    }
}

/// The instructions that define one register. Those of later moves go before those of earlier ones.
pub struct Move {
    pub result: Reg,
    pub from: Block,
    pub positions: std::ops::Range<usize>,
    pub to: Place,
}

pub trait Rules {
    fn behavior(&self, inst: &Inst) -> Behavior;
    /// Whether code may be put at `place`.
    fn is_open(&self, place: Place) -> bool;
    /// Calls `visit` with each register that an edge hands to a phi, and the two ends of that edge.
    fn phi_arguments(&self, visit: &mut dyn FnMut(Reg, Block, Block));
    /// How many registers of `class` there are, if invariants are to be sunk into cycles that need more.
    fn register_limit(&self, class: Class) -> Option<usize>;
}

/// The values from outside that a cycle reads, and how many registers of each class it keeps filled throughout.
struct Pressure {
    invariants: FxHashSet<Reg>,
    filled: [usize; 2],
}

struct Planner<'a, R> {
    func: &'a Function,
    cycles: &'a CycleInfo,
    tree: &'a DomTree,
    rules: &'a R,
    /// By register: where it is needed, how often it is defined afresh, and whether the walk has passed a write.
    needed: Vec<Option<Place>>,
    definitions: Vec<u8>,
    is_written_later: Vec<bool>,
    pressures: FxHashMap<Cycle, Pressure>,
}

/// Blocks must have their frequencies, and edges their probabilities.
pub fn plan(func: &Function, cycles: &CycleInfo, tree: &DomTree, rules: &impl Rules) -> Vec<Move> {
    let count = func.reg_count();
    let mut planner = Planner {
        func,
        cycles,
        tree,
        rules,
        needed: vec![None; count],
        definitions: vec![0; count],
        is_written_later: vec![false; count],
        pressures: FxHashMap::default(),
    };
    for inst in func.blocks.values().flat_map(|data| &data.insts) {
        for (reg, _) in virtual_operands(func, inst).filter(|&(_, role)| matches!(role, Role::Def | Role::EarlyDef)) {
            planner.definitions[reg.index()] = planner.definitions[reg.index()].saturating_add(1);
        }
    }
    rules.phi_arguments(&mut |reg, from, to| {
        if tree.is_reachable(from) {
            let has_choice = func.blocks[from].successors.len() > 1;
            planner.need(reg, if has_choice { Place::Edge(from, to) } else { Place::Block(from) });
        }
    });
    let mut moves = Vec::new();
    tree.reverse_postorder().iter().rev().for_each(|&block| planner.walk(block, &mut moves));
    moves
}

/// The virtual registers that `inst` names.
pub fn virtual_operands<'f>(func: &'f Function, inst: &Inst) -> impl Iterator<Item = (Reg, Role)> + 'f {
    let named = func.operands(inst).iter().filter_map(|operand| match *operand {
        Operand::Reg(operand) => Some((operand.reg, operand.role)),
        Operand::Verbatim(index) => func.verbatim[index as usize].virtual_reg,
        _ => None,
    });
    named.filter(|(reg, _)| reg.is_virtual())
}

impl<R: Rules> Planner<'_, R> {
    #[inline]
    fn need(&mut self, reg: Reg, place: Place) {
        let needed = &mut self.needed[reg.index()];
        *needed = Some(match *needed {
            Some(earlier) if earlier != place => {
                let mut above = std::iter::successors(Some(place.block()), |&block| self.tree.idom(block)).take(CLIMB);
                let common = above.find(|&block| self.tree.dominates(block, earlier.block()));
                Place::Block(common.unwrap_or(self.tree.reverse_postorder()[0]))
            }
            _ => place,
        });
    }

    fn walk(&mut self, home: Block, moves: &mut Vec<Move>) {
        let (func, mut passed) = (self.func, Behavior::empty());
        let insts = &func.blocks[home].insts;
        let mut end = insts.len();
        while let Some(last) = insts[..end].last() {
            let chosen = if passed.contains(Behavior::FENCE) { None } else { self.choose(home, end, passed) };
            let (start, place) =
                chosen.as_ref().map_or((end - 1, Place::Block(home)), |it| (it.positions.start, it.to));
            let behavior = self.rules.behavior(last);
            if chosen.is_none() {
                if behavior.contains(Behavior::WRITES_FLAGS) {
                    passed = (passed - Behavior::READS_FLAGS) | (passed & Behavior::STAYS);
                }
                passed |= behavior;
            }
            for inst in insts[start..end].iter().filter(|_| !behavior.contains(Behavior::UNSEEN)) {
                for (reg, role) in virtual_operands(func, inst) {
                    match role {
                        Role::Use => self.need(reg, place),
                        _ => self.is_written_later[reg.index()] = true,
                    }
                }
            }
            moves.extend(chosen);
            end = start;
        }
    }

    /// The move for the instructions that end at `end`, if they should move. `passed` is what stays behind them.
    fn choose(&mut self, home: Block, end: usize, passed: Behavior) -> Option<Move> {
        let (func, insts) = (self.func, &self.func.blocks[home].insts);
        let (result, _) = virtual_operands(func, &insts[end - 1]).find(|&(_, role)| role != Role::Use)?;
        let needed = self.needed[result.index()].filter(|&place| place != Place::Block(home))?;
        if self.definitions[result.index()] != 1 || self.is_written_later[result.index()] {
            return None;
        }
        let (start, behavior) = self.definition_of(result, &insts[..end])?;
        let loads = behavior.contains(Behavior::LOADS);
        if (loads && passed.contains(Behavior::STORES))
            || (behavior.contains(Behavior::WRITES_FLAGS) && passed.contains(Behavior::READS_FLAGS))
        {
            return None;
        }
        let to = self
            .coldest(home, needed, loads)
            .or_else(|| (!loads && self.relieves_cycle(home, needed, result, &insts[start..end])).then_some(needed))?;
        Some(Move { result, from: home, positions: start..end, to })
    }

    /// Where the instructions start that end `insts` and compute `result`, and what they do. `None` if they must stay.
    fn definition_of(&self, result: Reg, insts: &[Inst]) -> Option<(usize, Behavior)> {
        let mut all = Behavior::empty();
        for (position, inst) in insts.iter().enumerate().rev().take(CLIMB) {
            all |= self.rules.behavior(inst);
            let is_movable = |(reg, role): (Reg, Role)| match role {
                Role::Use => !self.is_written_later[reg.index()] && self.definitions[reg.index()] <= 1,
                _ => reg == result,
            };
            let (reads, writes) = self.func.register_effects(inst);
            if all.intersects(Behavior::STAYS | Behavior::UNSEEN)
                || !(reads | writes).is_empty()
                || !virtual_operands(self.func, inst).all(is_movable)
            {
                return None;
            }
            if virtual_operands(self.func, inst).find(|&(_, role)| role != Role::Use)?.1 != Role::Modify {
                return Some((position, all));
            }
        }
        None
    }

    fn probability(&self, from: Block, to: Block) -> f32 {
        let data = &self.func.blocks[from];
        data.successors.iter().position(|&other| other == to).map_or(1.0, |position| data.edges[position].probability)
    }

    fn frequency(&self, place: Place) -> f32 {
        match place {
            Place::Block(block) => self.func.blocks[block].frequency,
            Place::Edge(from, to) => self.func.blocks[from].frequency * self.probability(from, to),
        }
    }

    /// The highest of the places from `needed` up to `home` that run least often.
    fn coldest(&self, home: Block, needed: Place, loads: bool) -> Option<Place> {
        let is_outside_other_cycles =
            |block| self.cycles.innermost(block).is_none_or(|cycle| self.cycles.contains(cycle, home));
        // A load goes one step only, so that no other block's stores lie on the way.
        let is_allowed = |&place: &Place| match place {
            Place::Block(block) => {
                is_outside_other_cycles(block) && (!loads || self.func.blocks[block].predecessors[..] == [home])
            }
            Place::Edge(from, to) => {
                is_outside_other_cycles(from)
                    && (!loads || from == home)
                    && self.tree.rpo_number(to) > self.tree.rpo_number(from)
                    && self.func.blocks[from].successors.len() <= CLIMB
                    && self.probability(from, to) <= SPLIT_PROBABILITY
            }
        };
        let blocks = std::iter::successors(Some(needed.block()), |&block| self.tree.idom(block))
            .take_while(|&block| self.tree.strictly_dominates(home, block))
            .take(CLIMB);
        let edge = Some(needed).filter(|&edge| matches!(edge, Place::Edge(from, _) if self.tree.dominates(home, from)));
        let places = edge.into_iter().chain(blocks.map(Place::Block));
        places
            .filter(|place| is_allowed(place) && self.rules.is_open(*place))
            .reduce(
                |lower, higher| if self.frequency(lower) < COLDER * self.frequency(higher) { lower } else { higher },
            )
            .filter(|&place| self.frequency(place) < COLDER * self.func.blocks[home].frequency)
    }

    /// Whether computing the invariant `result` at `needed`, inside the cycle that `home` leads into, helps to bring
    /// that cycle's values down to the number of registers.
    fn relieves_cycle(&mut self, home: Block, needed: Place, result: Reg, code: &[Inst]) -> bool {
        let (func, class) = (self.func, self.func.reg_info(result).class);
        let (Some(limit), Place::Block(block)) = (self.rules.register_limit(class), needed) else { return false };
        let around = std::iter::successors(self.cycles.innermost(block), |&cycle| self.cycles.parent(cycle));
        let Some(cycle) = around.take(CLIMB).take_while(|&cycle| !self.cycles.contains(cycle, home)).last() else {
            return false;
        };
        if self.cycles.predecessor(func, cycle) != Some(home) || !self.rules.is_open(needed) {
            return false;
        }
        let pressure =
            self.pressures.entry(cycle).or_insert_with(|| Pressure::of(func, self.cycles, cycle, self.rules));
        let operands = code.iter().flat_map(|inst| virtual_operands(func, inst)).map(|(reg, _)| reg);
        let added: Vec<Reg> = operands.filter(|reg| *reg != result && !pressure.invariants.contains(reg)).collect();
        let filled = &mut pressure.filled[usize::from(class != Class::Int)];
        let relieves = *filled > limit && added.len() <= 1;
        if relieves {
            *filled -= 1 - added.len();
            pressure.invariants.extend(added);
        }
        relieves
    }
}

impl Pressure {
    fn of(func: &Function, cycles: &CycleInfo, cycle: Cycle, rules: &impl Rules) -> Pressure {
        let (mut invariants, mut defined) = (FxHashSet::default(), FxHashSet::default());
        for data in cycles.blocks(cycle).iter().map(|&block| &func.blocks[block]) {
            defined.extend(func.pool[data.phis.range()].iter().filter_map(Operand::reg));
            for inst in &data.insts {
                let is_seen = !rules.behavior(inst).contains(Behavior::UNSEEN);
                for (reg, role) in virtual_operands(func, inst).filter(|&(_, role)| is_seen || role != Role::Use) {
                    if role == Role::Use {
                        invariants.insert(reg)
                    } else {
                        defined.insert(reg)
                    };
                }
            }
        }
        invariants.retain(|reg| !defined.contains(reg));
        let (header, mut carried) = (cycles.header(cycle), FxHashSet::default());
        rules.phi_arguments(&mut |reg, from, to| {
            carried.extend((to == header && cycles.contains(cycle, from)).then_some(reg))
        });
        let count = |class| invariants.union(&carried).filter(|&&reg| func.reg_info(reg).class == class).count();
        Pressure { filled: [count(Class::Int), count(Class::Vector)], invariants }
    }
}
