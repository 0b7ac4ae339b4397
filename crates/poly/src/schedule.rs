//! The scheduler. It splits a group into the parts that can run one after another, and gives each the loop that
//! gains the most. What is inside that loop is again a group. Where nothing gains, the original order stays.

mod contraction;
mod group;
mod lanes;
mod promote;
mod rows;
mod scan;
mod stencil;
mod strategy;
mod traits;
pub mod tree;

use limpid_analysis::Machine;
use limpid_ir::Editor;
use limpid_presburger::{Affine, Budget, Constraint, Var};

use self::group::Group;
pub use self::traits::{Motion, has_vector_form};
use self::tree::Tree;
use crate::obstacle::{Reason, Result};
use crate::remark::Change;
use crate::scop::{ArrayId, LoopId, Precondition, Scop, StatementId};
use crate::vars;

/// Code for a group that is better than its original order, or `None`.
type Plan = Result<Option<Vec<Tree>>>;

pub struct Schedule {
    pub trees: Vec<Tree>,
    /// What was done, each time with the innermost loop around the statement that it was done for.
    pub changes: Vec<(LoopId, Change)>,
}

struct Scheduler<'a> {
    editor: &'a Editor<'a>,
    scop: &'a mut Scop,
    machine: Machine,
    budget: &'a Budget,
    /// Whether the loops made next may be shared among threads.
    may_use_threads: bool,
    var_count: usize,
    open_lanes: Vec<Var>,
    packing_buffers: Vec<ArrayId>,
    changes: Vec<(LoopId, Change)>,
    /// For some changes, by index: the iterator of a statement, and how far it must range for the change to pay.
    thresholds: Vec<(usize, StatementId, Var, i64)>,
}

pub fn schedule<'a>(
    editor: &'a Editor<'a>,
    scop: &'a mut Scop,
    machine: Machine,
    may_use_threads: bool,
    budget: &'a Budget,
) -> Result<Schedule> {
    let mut group = Group::new(scop);
    let mut scheduler = Scheduler {
        editor,
        scop,
        machine,
        budget,
        may_use_threads,
        var_count: 0,
        open_lanes: Vec::new(),
        packing_buffers: Vec::new(),
        changes: Vec::new(),
        thresholds: Vec::new(),
    };
    if !scheduler.may_gain(&group) {
        return Err(Reason::NoGain.into());
    }
    group.find_dependences(scheduler.scop, editor, budget)?;
    let mut trees = scheduler.improve(&group)?.ok_or(Reason::NoGain)?;
    let Scheduler { scop, changes, thresholds, .. } = scheduler;
    let deepest = scop.statements().map(|entry| scop.place_of(entry.0).loops.len()).max().unwrap_or(0);
    let is_deepest = |id: LoopId| scop.places.iter().any(|place| place.loops.get(deepest - 1) == Some(&id));
    if !may_use_threads && !changes.iter().any(|change| is_deepest(change.0)) {
        return Err(Reason::NoGain.into());
    }
    for &(_, statement, var, length) in thresholds.iter().filter(|threshold| threshold.0 + 1 == changes.len()) {
        let (domain, distance) = (&scop.place_of(statement).domain, &Affine::from(vars::primed(var)) - var);
        let far_apart =
            domain.intersect(&domain.renamed(vars::primed), budget)?.with(&Constraint::non_negative(distance - length));
        if far_apart.is_empty(budget)? {
            return Err(Reason::NoGain.into());
        }
        scop.preconditions.push(Precondition::Large(far_apart));
    }
    trees.iter_mut().try_for_each(|tree| promote::choose(tree, scop, &[], false, budget))?;
    let mut magnitudes =
        (0..scop.parameters.len()).map(vars::parameter).map(|var| (var, scop.magnitude(var))).collect();
    match trees.iter().all(|tree| tree.fits_64_bits(&mut magnitudes)) {
        true => Ok(Schedule { trees, changes }),
        false => Err(Reason::HugeIndices.into()),
    }
}

impl Scheduler<'_> {
    fn new_var(&mut self) -> Var {
        self.var_count += 1;
        vars::generated(self.var_count)
    }

    /// Records `change` if `plan` came to something.
    fn noted(&mut self, plan: Option<Vec<Tree>>, group: &Group, change: Change) -> Plan {
        let innermost = self.scop.place_of(group.pieces[group.main()].statement).loops.last();
        self.changes.extend(innermost.filter(|_| plan.is_some()).map(|&id| (id, change)));
        Ok(plan)
    }

    /// As [`Self::noted`]. If this is the region's last and so outermost change, the original runs instead where one
    /// of the iterators takes no more values than its length.
    fn noted_if_long(
        &mut self,
        plan: Option<Vec<Tree>>,
        group: &Group,
        change: Change,
        lengths: &[(Var, i64)],
    ) -> Plan {
        let statement = group.pieces[group.main()].statement;
        let lengths = lengths.iter().filter(|_| plan.is_some());
        self.thresholds.extend(lengths.map(|&(var, length)| (self.changes.len(), statement, var, length)));
        self.noted(plan, group, change)
    }

    /// Tries a strategy, and forgets what it recorded if it comes to nothing.
    fn attempt(&mut self, group: &Group, strategy: fn(&mut Self, &Group) -> Plan) -> Plan {
        let before = self.changes.len();
        let plan = strategy(self, group)?;
        if plan.is_none() {
            self.changes.truncate(before);
            self.thresholds.retain(|threshold| threshold.0 < before);
        }
        Ok(plan)
    }

    fn improve_or_keep(&mut self, group: &Group) -> Result<Vec<Tree>> {
        self.improve(group)?.map_or_else(|| self.in_order(group), Ok)
    }

    /// Distributes a group, and improves each part. Neighbours that gain nothing stay together.
    fn improve(&mut self, group: &Group) -> Plan {
        if group.depth() == 0 {
            return Ok(None);
        }
        let components = group.components(self.scop, self.budget)?;
        if components.len() == 1 {
            return self.improve_component(group);
        }
        let (mut parts, mut rest) = (Vec::<(Vec<usize>, Option<_>)>::new(), &components[..]);
        while let Some(first) = rest.first() {
            let (taken, plan) = match self.fuse(group, rest)? {
                Some((taken, trees)) => (taken, Some(trees)),
                None => (1, self.improve_component(&group.select(first))?),
            };
            rest = &rest[taken..];
            // Two pieces of one statement would each need a test in a shared loop.
            let is_repeated = |earlier: &[usize]| {
                earlier
                    .iter()
                    .any(|&old| first.iter().any(|&new| group.pieces[old].statement == group.pieces[new].statement))
            };
            match parts.last_mut() {
                Some((pieces, None)) if plan.is_none() && !is_repeated(pieces) => pieces.extend(first),
                _ => parts.push((first.clone(), plan)),
            }
        }
        if parts.iter().all(|part| part.1.is_none()) {
            return Ok(None);
        }
        let mut trees = Vec::new();
        for (mut pieces, plan) in parts {
            pieces.sort_unstable();
            trees.extend(plan.map_or_else(|| self.in_order(&group.select(&pieces)), Ok)?);
        }
        Ok(Some(trees))
    }

    fn improve_component(&mut self, group: &Group) -> Plan {
        let strategies: &[fn(&mut Self, &Group) -> Plan] = match group.depth() {
            0 => &[],
            1 => &[Self::share_among_threads, Self::split_at_point],
            _ => &[
                Self::share_among_threads,
                Self::contract,
                Self::vectorize_outer,
                Self::tile_time,
                Self::tile_transposition,
                Self::interchange,
                Self::untie,
                Self::overlap_recurrences,
                Self::free_middle_loop,
                Self::descend,
            ],
        };
        for &strategy in strategies {
            if let Some(trees) = self.attempt(group, strategy)? {
                return Ok(Some(trees));
            }
        }
        Ok(None)
    }
}
