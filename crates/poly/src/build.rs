//! Builds the model of a region: walks its blocks in order, and works out where each runs and what it accesses.

mod accesses;
mod conditions;
mod delinearize;
mod forms;
mod statements;

use limpid_analysis::{AliasAnalysis, MemoryRef};
use limpid_ir::*;
use limpid_presburger::{Budget, Set};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use self::accesses::Address;
use self::conditions::{Condition, Iterations, MAX_PARTS};
use self::forms::Form;
pub use self::statements::MAX_NODES;
use crate::obstacle::{Reason, Result};
use crate::polynomial::Polynomial;
use crate::region::{Region, Source, Step, writes_memory};
use crate::scop::{LoopId, Place, PlaceId, Precondition, Scop};

/// One outcome of a branch, or the top of a loop's body.
struct Path {
    domain: Set,
    guards: Vec<(Value, bool)>,
    fork: Option<usize>,
}

/// A branch. Where all of its outcomes have met again, control is where it was before.
struct Fork {
    before: Paths,
    outcomes: usize,
}

/// The paths that have met at a place.
type Paths = SmallVec<[usize; 2]>;

struct OpenLoop {
    /// The paths before the loop, up to its test and after it.
    outside: Paths,
    started: usize,
    continued: usize,
    header: PlaceId,
    outer_first_iteration: Set,
}

type InvariantKey = (Op, Type, Flags, SmallVec<[Value; 4]>);

struct Builder<'a> {
    editor: &'a Editor<'a>,
    source: Source<'a>,
    budget: &'a Budget,
    scop: Scop,
    aliases: AliasAnalysis,
    stored: Vec<MemoryRef>,
    forms: FxHashMap<Value, Form>,
    hoisted: FxHashMap<InvariantKey, Inst>,
    may_hoist_loads: bool,
    /// Whether a hoisted load may overlap a store, for all that is known before the run-time checks.
    has_doubtful_load: bool,
    open_loops: Vec<LoopId>,
    loop_states: Vec<OpenLoop>,
    /// Where every open loop is in its first iteration.
    first_iteration: Set,
    /// The header of the loop whose bounds are being sought, and where that loop is entered.
    opening: Option<(Block, Set)>,
    loop_needs: Vec<Polynomial>,
    paths: Vec<Path>,
    forks: Vec<Fork>,
    /// The edges whose source has been visited.
    edges: FxHashMap<Edge, (Paths, PlaceId)>,
    block_places: FxHashMap<Block, PlaceId>,
    inst_places: FxHashMap<Inst, PlaceId>,
    edge_places: FxHashMap<Edge, PlaceId>,
    addresses: Vec<Address>,
}

pub fn model(source: Source<'_>, region: Region, budget: &Budget) -> Result<Scop> {
    let editor = source.editor;
    let stores = region.insts(editor).filter(|&inst| writes_memory(editor, inst));
    let mut builder = Builder {
        editor,
        source,
        budget,
        aliases: AliasAnalysis::default(),
        stored: stores.filter_map(|store| MemoryRef::of(editor.cx, editor, store)).collect(),
        scop: Scop::new(region),
        forms: FxHashMap::default(),
        hoisted: FxHashMap::default(),
        may_hoist_loads: true,
        has_doubtful_load: false,
        open_loops: Vec::new(),
        loop_states: Vec::new(),
        first_iteration: Set::universe(),
        opening: None,
        loop_needs: Vec::new(),
        paths: vec![Path { domain: Set::universe(), guards: Vec::new(), fork: None }],
        forks: Vec::new(),
        edges: FxHashMap::default(),
        block_places: FxHashMap::default(),
        inst_places: FxHashMap::default(),
        edge_places: FxHashMap::default(),
        addresses: Vec::new(),
    };
    builder.walk()?;
    let elements = builder.delinearize()?;
    builder.add_statements(elements)?;
    Ok(builder.scop)
}

impl Builder<'_> {
    fn walk(&mut self) -> Result<()> {
        let start = self.add_place(&smallvec![0], SmallVec::new())?;
        self.edges.extend(self.scop.region.entry.map(|entry| (entry, (smallvec![0], start))));
        for step in self.scop.region.steps.clone() {
            match step {
                Step::Open(id) => self.open(id)?,
                Step::Block(block) => self.visit(block)?,
                Step::Close(id) => {
                    let (_, back) = self.cross(self.scop.region.loops[id].back)?;
                    self.open_loops.pop();
                    let state = self.loop_states.pop().ok_or(Reason::Shape)?;
                    self.scop.places[state.header].predecessors.push(back);
                    self.first_iteration = state.outer_first_iteration;
                }
            }
        }
        self.scop.region.exit.map(|exit| self.cross(exit)).transpose().map(drop)
    }

    fn add_path(&mut self, domain: Set, guards: Vec<(Value, bool)>, fork: Option<usize>) -> usize {
        self.paths.push(Path { domain, guards, fork });
        self.paths.len() - 1
    }

    fn add_place(&mut self, paths: &Paths, predecessors: SmallVec<[PlaceId; 2]>) -> Result<PlaceId> {
        let guards = self.paths[paths[0]].guards.clone();
        if paths.iter().any(|&path| self.paths[path].guards != guards) {
            return Err(Reason::TangledBranches.into());
        }
        let mut domain = paths.iter().fold(Set::default(), |all, &path| all.union(self.paths[path].domain.clone()));
        if paths.len() > 1 {
            domain = domain.coalesce(self.budget)?;
        }
        if domain.parts().len() > 2 * MAX_PARTS {
            return Err(Reason::TooLarge.into());
        }
        self.scop.places.push(Place { loops: self.open_loops.clone(), domain, guards, predecessors });
        Ok(self.scop.places.len() - 1)
    }

    /// Makes the place of an edge.
    fn cross(&mut self, edge: Edge) -> Result<(Paths, PlaceId)> {
        let (paths, from) = self.edges.remove(&edge).ok_or(Reason::Shape)?;
        let place = self.add_place(&paths, smallvec![from])?;
        self.edge_places.insert(edge, place);
        Ok((paths, place))
    }

    fn open(&mut self, id: LoopId) -> Result<()> {
        let (entry, header) = (self.scop.region.loops[id].entry, self.scop.region.loops[id].header);
        let (outside, before) = self.cross(entry)?;
        if !self.scop.places[before].guards.is_empty() {
            return Err(Reason::ConditionalLoop.at(self.editor.terminator(header)));
        }
        let domain = self.scop.places[before].domain.clone();
        self.opening = Some((header, domain.clone()));
        let iterations = if domain.parts().is_empty() {
            self.open_loops.push(id);
            Iterations::default()
        } else {
            self.iterations(id, &domain)?
        };
        self.opening = None;
        let first = self.first_iteration.intersect(&iterations.first, self.budget)?;
        let outer_first_iteration = std::mem::replace(&mut self.first_iteration, first);
        let [started, continued] =
            [iterations.started, iterations.continued].map(|domain| self.add_path(domain, Vec::new(), None));
        let header = self.add_place(&smallvec![started], smallvec![before])?;
        self.loop_states.push(OpenLoop { outside, started, continued, header, outer_first_iteration });
        Ok(())
    }

    /// Where `block` is sure to run.
    fn reach_of(&self, block: Block) -> Option<Set> {
        match (self.block_places.get(&block), &self.opening) {
            (Some(&place), _) => {
                Some(&self.scop.places[place]).filter(|place| place.guards.is_empty()).map(|place| place.domain.clone())
            }
            (None, Some((header, entry))) => (block == *header).then(|| entry.clone()),
            (None, None) => None,
        }
    }

    fn visit(&mut self, block: Block) -> Result<()> {
        let editor = self.editor;
        let (paths, place) = match self.loop_states.last() {
            Some(state) if self.source.cycles.is_header(block) => (smallvec![state.started], state.header),
            _ if self.scop.region.entry.is_none() => (smallvec![0], 0),
            _ => self.merge(block).map_err(|obstacle| obstacle.reason.at(editor.terminator(block)))?,
        };
        self.block_places.insert(block, place);
        let place = editor.insts(block).try_fold(place, |place, inst| self.note_accesses(inst, place))?;
        if self.scop.region.entry.is_none() { Ok(()) } else { self.branch(block, paths, place) }
    }

    fn merge(&mut self, block: Block) -> Result<(Paths, PlaceId)> {
        let (mut paths, mut predecessors) = (Paths::new(), SmallVec::new());
        for position in 0..self.editor.predecessors(block).len() {
            let edge = self.editor.incoming_edge(block, position);
            if self.source.tree.is_reachable(edge.from) {
                let (incoming, place) = self.cross(edge)?;
                paths.extend(incoming);
                predecessors.push(place);
            }
        }
        let outcomes_here =
            |paths: &Paths, fork| paths.iter().filter(|&&path| self.paths[path].fork == Some(fork)).count();
        while let Some(fork) = (paths.iter().filter_map(|&path| self.paths[path].fork))
            .find(|&fork| outcomes_here(&paths, fork) == self.forks[fork].outcomes)
        {
            paths.retain(|path| self.paths[*path].fork != Some(fork));
            paths.extend_from_slice(&self.forks[fork].before);
        }
        let place = self.add_place(&paths, predecessors)?;
        Ok((paths, place))
    }

    fn branch(&mut self, block: Block, paths: Paths, place: PlaceId) -> Result<()> {
        let (editor, branch) = (self.editor, self.editor.terminator(block));
        let edges: SmallVec<[Edge; 2]> =
            (0..editor.successors(block).len() as u32).map(|index| Edge { from: block, index }).collect();
        let exit = self.open_loops.last().map(|&id| self.scop.region.loops[id].exit).filter(|exit| exit.from == block);
        let failure = edges.iter().find(|edge| self.scop.region.failures.contains(edge));
        let outcomes: Vec<(Edge, Paths)> = match (&edges[..], exit, self.loop_states.last(), failure) {
            (&[only], None, _, None) => vec![(only, paths)],
            (&[first, second], Some(exit), Some(state), None) if paths[..] == [state.started] => {
                vec![
                    (exit, state.outside.clone()),
                    (if exit == first { second } else { first }, smallvec![state.continued]),
                ]
            }
            (_, Some(_), ..) => return Err(Reason::EarlyExit.at(branch)),
            (&[_, _], _, _, Some(failure)) if editor.op(branch) == Op::CondBr => {
                self.rule_out(editor.operand(branch, 0), failure.index == 0, place)
                    .ok_or(Reason::UnprovableCheck.at(branch))?;
                vec![(edges[1 - failure.index as usize], paths)]
            }
            (.., Some(_)) => return Err(Reason::UnprovableCheck.at(branch)),
            _ => {
                self.forks.push(Fork { before: paths, outcomes: edges.len() });
                edges.into_iter().zip(self.fork(branch, place)?).map(|(edge, path)| (edge, smallvec![path])).collect()
            }
        };
        self.edges.extend(outcomes.into_iter().map(|(edge, paths)| (edge, (paths, place))));
        Ok(())
    }

    /// A path for each successor of the latest fork.
    fn fork(&mut self, branch: Inst, place: PlaceId) -> Result<Vec<usize>> {
        let (editor, fork) = (self.editor, Some(self.forks.len() - 1));
        let (domain, guards) = (self.scop.places[place].domain.clone(), self.scop.places[place].guards.clone());
        let (tested, is_switch) = (editor.operand(branch, 0), editor.op(branch) == Op::Switch);
        if domain.parts().is_empty() {
            let successors = editor.block_of(branch).map_or(0, |block| editor.successors(block).len());
            return Ok((0..successors).map(|_| self.add_path(Set::default(), guards.clone(), fork)).collect());
        }
        // A test of memory is better taken as data than assumed never to change, unless whole loops depend on it.
        let guarded_loops = self.successors_with_loops(branch);
        self.may_hoist_loads = guarded_loops > 0;
        let mut cases: Option<Vec<Condition>> = match is_switch {
            true => editor.operands(branch)[1..]
                .iter()
                .map(|&case| self.comparison(IntPredicate::Eq, tested, case, 0))
                .collect(),
            false => self.condition(tested, true, 0).map(|condition| vec![condition]),
        };
        self.may_hoist_loads = true;
        if let Some([case]) = cases.as_deref_mut().filter(|_| guarded_loops == 2 && self.is_test_of_strides(tested)) {
            self.forbid(Set::universe().subtract(&case.holds, self.budget)?);
            case.holds = Set::universe();
        }
        let Some(cases) = cases.filter(|cases| cases.len() <= 2 * MAX_PARTS) else {
            let guarded = |value| [&guards[..], &[(tested, value)]].concat();
            let paths = [true, false].map(|value| self.add_path(domain.clone(), guarded(value), fork));
            return if is_switch { Err(Reason::TangledBranches.at(branch)) } else { Ok(paths.to_vec()) };
        };
        let (mut rest, mut paths) = (domain.clone(), Vec::new());
        for case in cases {
            self.require(case.needs, &domain);
            rest = rest.subtract(&case.holds, self.budget)?;
            paths.push(self.add_path(domain.intersect(&case.holds, self.budget)?, guards.clone(), fork));
        }
        let otherwise = self.add_path(rest, guards, fork);
        paths.insert(if is_switch { 0 } else { 1 }, otherwise);
        Ok(paths)
    }

    /// How many successors of a branch lead to a loop that the others do not.
    fn successors_with_loops(&self, branch: Inst) -> usize {
        let (editor, loops) = (self.editor, &self.scop.region.loops);
        let has_loop = |&&next: &&Block| {
            editor.predecessors(next).len() == 1
                && loops.iter().any(|shape| self.source.tree.dominates(next, shape.header))
        };
        editor.block_of(branch).map_or(0, |block| editor.successors(block).iter().filter(has_loop).count())
    }

    /// Flang makes two versions of a loop, and picks one by whether the strides in some descriptors are the size of an
    /// element. Only that version is modelled.
    fn is_test_of_strides(&self, test: Value) -> bool {
        let (editor, mut pending) = (self.editor, vec![test]);
        for _ in 0..4 * MAX_PARTS {
            let Some(part) = pending.pop() else { return true };
            let is_field = |value: Value| {
                self.forms.get(&value).is_some_and(|form| form.value.is_invariant()) && self.is_loaded(value)
            };
            match part.as_inst().map(|inst| (editor.op(inst), editor.operands(inst))) {
                Some((Op::And, both)) => pending.extend(both),
                Some((Op::ICmp(IntPredicate::Eq), &[stride, size])) if size.is_constant() && is_field(stride) => {}
                _ => break,
            }
        }
        false
    }

    /// Adds the precondition that `test` is never `fatal` at `place`.
    fn rule_out(&mut self, test: Value, fatal: bool, place: PlaceId) -> Option<()> {
        let domain = self.scop.places[place].domain.clone();
        if domain.parts().is_empty() {
            return Some(());
        }
        if let Some(inst) = test.as_inst()
            && let (Op::ICmp(predicate), &[left, right]) = (self.editor.op(inst), self.editor.operands(inst))
            && !predicate.is_equality()
            && let Some(margin) =
                self.difference(if fatal { predicate.inverse() } else { predicate }, left, right, false)
        {
            self.require([margin.needs, vec![margin.value]].concat(), &domain);
            return Some(());
        }
        let Condition { holds, needs } = self.condition(test, fatal, 0)?;
        self.require(needs, &domain);
        self.forbid(domain.intersect(&holds, self.budget).ok()?);
        Some(())
    }

    fn require(&mut self, needs: Vec<Polynomial>, domain: &Set) {
        for value in needs {
            let is_same = |known: &Precondition| match known {
                Precondition::NonNegative { value: old, throughout } => {
                    *old == value && throughout.parts() == domain.parts()
                }
                _ => false,
            };
            if !self.scop.preconditions.iter().any(is_same) {
                self.scop.preconditions.push(Precondition::NonNegative { value, throughout: domain.clone() });
            }
        }
    }

    fn forbid(&mut self, iterations: Set) {
        self.scop.preconditions.push(Precondition::Unreached(iterations));
    }
}
