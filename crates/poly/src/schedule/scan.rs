//! Makes the loops that scan a group along a row, and the code that runs a group in its original order.

use limpid_presburger::{Affine, Constraint, Kind, System, Var};

use super::group::{Group, Piece, Row};
use super::tree::{Instance, Loop, Treatment, Tree};
use super::{Plan, Scheduler};
use crate::obstacle::{Reason, Result};
use crate::quantity::{Quantity, Side};
use crate::scop::Statement;
use crate::vars;

/// The values that a row takes.
pub struct Span {
    pub var: Var,
    pub lower: Quantity,
    pub upper: Quantity,
    /// What every piece needs of the outer variables.
    pub guards: Vec<Constraint>,
    /// Those of the bounds on `var` that are linear constraints.
    pub bounds: Vec<Constraint>,
    /// The group's context, with the guards.
    pub context: System,
}

impl Span {
    /// What holds within a loop over the span.
    pub fn inside(&self) -> System {
        let mut context = self.context.clone();
        context.extend(self.bounds.iter().cloned());
        context
    }

    pub fn into_loop(self, step: i64, body: Vec<Tree>) -> Vec<Tree> {
        let Span { var, lower, upper, guards, .. } = self;
        Tree::guarded(guards, vec![Loop::new(var, lower, upper, step, body).into()])
    }
}

impl Loop {
    pub fn new(var: Var, lower: Quantity, upper: Quantity, step: i64, body: Vec<Tree>) -> Loop {
        let (treatment, kept) = (Treatment::Ordinary, Vec::new());
        Loop {
            var,
            lower,
            upper,
            step,
            end: None,
            is_never_empty: false,
            treatment,
            kept,
            recurrences: Vec::new(),
            body,
        }
    }
}

impl From<Loop> for Tree {
    fn from(the_loop: Loop) -> Tree {
        Tree::Loop(Box::new(the_loop))
    }
}

/// The constraints that keep `value` within `size` steps from `start`.
pub fn within_block(value: &Affine, start: Var, size: i64) -> Vec<Constraint> {
    let offset = value - start;
    vec![Constraint::less(&offset, &size.into()), Constraint::non_negative(offset)]
}

/// An equality as two inequalities.
fn halves(constraint: &Constraint) -> impl Iterator<Item = Constraint> {
    let other = (constraint.kind == Kind::Zero).then(|| -&constraint.expr);
    std::iter::once(constraint.expr.clone()).chain(other).map(Constraint::non_negative)
}

impl Scheduler<'_> {
    pub(super) fn span(&mut self, group: &Group, row: &Row) -> Result<Span> {
        let (var, budget) = (self.new_var(), self.budget);
        let mut shadows: Vec<System> = Vec::new();
        for (piece, value) in group.pieces.iter().zip(row) {
            let (shadow, _) =
                piece.domain.clone().with(Constraint::zero(value - var)).shadow(&vars::is_iterator, budget)?;
            if !shadow.is_contradictory() && !shadows.contains(&shadow) {
                shadows.push(shadow);
            }
        }
        let mut common = System::default();
        for (owner, shadow) in shadows.iter().enumerate() {
            'candidates: for candidate in shadow.constraints().iter().flat_map(halves) {
                for (_, other) in shadows.iter().enumerate().filter(|other| other.0 != owner) {
                    if !other.constraints().contains(&candidate)
                        && !other.intersection(&group.context).implies(&candidate, budget)?
                    {
                        continue 'candidates;
                    }
                }
                common.add(candidate);
            }
        }
        let (bounds, guards): (Vec<_>, Vec<_>) = common
            .simplified(&group.context, budget)?
            .constraints()
            .iter()
            .cloned()
            .partition(|bound| bound.expr.mentions(var));
        let limit = |side: Side| {
            let own_bounds =
                || shadows.iter().map(|shadow| side.bound(shadow.constraints(), var)).collect::<Option<Vec<_>>>();
            let never = || shadows.is_empty().then(|| Affine::from(side.sign()).into());
            side.bound(&bounds, var)
                .or_else(|| side.loosest(own_bounds()?))
                .or_else(never)
                .ok_or(Reason::UnknownTripCount)
        };
        let mut context = group.context.clone();
        context.extend(guards.iter().cloned());
        Ok(Span { var, lower: limit(Side::Lower)?, upper: limit(Side::Upper)?, guards, bounds, context })
    }

    /// A loop over each value of a legal row, if `inner` has a plan for its body.
    pub(super) fn fix(&mut self, group: &Group, row: &Row, inner: impl FnOnce(&mut Self, Group) -> Plan) -> Plan {
        let span = self.span(group, row)?;
        let body = group.restrict(row, |value| vec![Constraint::zero(value - span.var)], span.inside(), self.budget)?;
        let Some(body) = inner(self, body)? else { return Ok(None) };
        let is_never_empty = self.is_never_empty(&span)?;
        let the_loop = Loop { is_never_empty, ..Loop::new(span.var, span.lower, span.upper, 1, body) };
        Ok(Some(Tree::guarded(span.guards, vec![the_loop.into()])))
    }

    /// A loop over blocks of `size` values of a legal row. `inner` is told the variable that starts each block.
    pub(super) fn tile(
        &mut self,
        group: &Group,
        row: &Row,
        size: i64,
        inner: impl FnOnce(&mut Self, Group, Var) -> Plan,
    ) -> Plan {
        let span = self.span(group, row)?;
        let block = group.restrict(row, |value| within_block(value, span.var, size), span.inside(), self.budget)?;
        Ok(inner(self, block, span.var)?.map(|body| span.into_loop(size, body)))
    }

    fn is_never_empty(&self, span: &Span) -> Result<bool> {
        let is_linear = |side: Side| span.bounds.iter().any(|bound| side.is_bounded_by(bound, span.var));
        let bounds: System = span.bounds.iter().cloned().collect();
        let (needed, is_exact) = bounds.shadow(&|var| var == span.var, self.budget)?;
        let mut is_sure = is_exact && is_linear(Side::Lower) && is_linear(Side::Upper);
        for constraint in needed.constraints() {
            is_sure = is_sure && span.context.implies(constraint, self.budget)?;
        }
        Ok(is_sure)
    }

    /// Runs the instances of a group in the order that they had.
    pub(super) fn in_order(&mut self, group: &Group) -> Result<Vec<Tree>> {
        let carried = group.dependences.iter().filter_map(|dependence| Some((dependence.carrier?, dependence)));
        let statement = |piece: usize| group.pieces[piece].statement;
        let carried: Vec<_> = carried.map(|(id, edge)| (vars::iterator(id), statement(edge.source))).collect();
        let bare = Group { pieces: group.pieces.clone(), dependences: Vec::new(), context: group.context.clone() };
        self.in_order_from(&bare, 0, &carried)
    }

    /// `carried` pairs the iterator of each loop that carries a dependence with the statement that it starts from.
    fn in_order_from(&mut self, group: &Group, depth: usize, carried: &[(Var, usize)]) -> Result<Vec<Tree>> {
        let loop_of = |index: &usize| group.pieces[*index].iterators.get(depth).map(|entry| entry.0);
        let mut trees = Vec::new();
        for run in (0..group.pieces.len()).collect::<Vec<_>>().chunk_by(|left, right| loop_of(left) == loop_of(right)) {
            if loop_of(&run[0]).is_none() {
                trees.extend(self.run_all(&group.select(run))?);
                continue;
            }
            let inside = group.select(run);
            let row: Row = inside.pieces.iter().map(|piece| piece.iterators[depth].1.clone()).collect();
            if row.iter().all(|value| *value == row[0]) && !row[0].vars().any(vars::is_iterator) {
                trees.extend(self.in_order_from(&inside, depth + 1, carried)?);
                continue;
            }
            // A dependence that an inner loop carries may run against the order of the pieces.
            let carries = |piece: &Piece| {
                piece.iterators[depth..].iter().any(|entry| carried.contains(&(entry.0, piece.statement)))
            };
            let is_parallel = inside.depth() <= 1 && !inside.pieces.iter().any(carries);
            for chosen in self.separable(&inside, is_parallel)? {
                let row = chosen.iter().map(|&piece| row[piece].clone()).collect();
                let body = |this: &mut Self, body| this.in_order_from(&body, depth + 1, carried).map(Some);
                let mut made = self.fix(&inside.select(&chosen), &row, body)?.unwrap_or_default();
                made.iter_mut().filter(|_| is_parallel).for_each(mark_parallel);
                trees.extend(made);
            }
        }
        Ok(trees)
    }

    /// Divides the pieces of one loop among several loops, where that spares tests inside.
    fn separable(&self, group: &Group, is_parallel: bool) -> Result<Vec<Vec<usize>>> {
        let (all, pieces): (Vec<usize>, _) = ((0..group.pieces.len()).collect(), &group.pieces);
        let runs = all.chunk_by(|&left, &right| pieces[left].domain == pieces[right].domain);
        if group.depth() > 1 || runs.clone().count() == 1 {
            return Ok(vec![all]);
        }
        if is_parallel && group.ties(self.scop).is_empty() {
            return Ok(runs.map(<[_]>::to_vec).collect());
        }
        // Pieces that never have instances in the same iteration of the outer loops can run in any order.
        let mut classes: Vec<Vec<usize>> = Vec::new();
        for (index, piece) in pieces.iter().enumerate() {
            let (own, mut merged) = (piece.domain.renamed(vars::primed).intersection(&group.context), vec![index]);
            for class in std::mem::take(&mut classes) {
                let mut meets = false;
                for &other in &class {
                    meets = meets || !own.intersection(&pieces[other].domain).is_empty(self.budget)?;
                }
                if meets { merged.extend(class) } else { classes.push(class) }
            }
            merged.sort_unstable();
            classes.push(merged);
        }
        Ok(classes)
    }

    /// Runs pieces that have no free iterators. Neighbours that need the same conditions share one test.
    fn run_all(&mut self, group: &Group) -> Result<Vec<Tree>> {
        let mut runs: Vec<(System, Vec<Tree>)> = Vec::new();
        for piece in &group.pieces {
            let conditions = piece.domain.simplified(&group.context, self.budget)?;
            let run = instance(self.scop.statement(piece.statement), piece, &group.context);
            match runs.last_mut() {
                Some(last) if last.0 == conditions => last.1.push(run),
                _ => runs.push((conditions, vec![run])),
            }
        }
        Ok(runs
            .into_iter()
            .flat_map(|(conditions, run)| Tree::guarded(conditions.constraints().to_vec(), run))
            .collect())
    }
}

pub fn instance(statement: &Statement, piece: &Piece, context: &System) -> Tree {
    let mut statement = statement.clone();
    statement.accesses_mut().zip(&piece.elements).for_each(|(access, element)| access.element = element.clone());
    Tree::Run(Box::new(Instance {
        statement,
        iterators: piece.iterators.clone(),
        domain: piece.domain.intersection(context),
        is_whole: true,
    }))
}

fn mark_parallel(tree: &mut Tree) {
    match tree {
        Tree::Loop(the_loop) => the_loop.treatment = Treatment::Parallel,
        _ => tree.children_mut().for_each(mark_parallel),
    }
}
