//! Finds the orders that dependences allow.
//!
//! A row is legal if no dependence runs against it. A loop over a legal row, or over blocks of its values, keeps the
//! program's meaning whatever is done inside it, so loops are chosen one at a time.

use limpid_presburger::{Affine, Var};

use super::Scheduler;
use super::group::{Group, Row, Tie};
use crate::obstacle::Result;
use crate::quantity::{Quantity, Side};
use crate::vars;

/// How many expressions the search for one row may try.
const MAX_TRIALS: usize = 48;

/// Whether `row` leaves each value of a tied scalar within one of its iterations.
fn keeps_ties(ties: &[Tie], row: &[Option<&Affine>]) -> bool {
    ties.iter().all(|tie| {
        let mut chosen = tie.pieces.iter().filter_map(|&piece| row[piece]);
        chosen.next().is_none_or(|first| {
            first.vars().all(|var| !vars::is_iterator(var) || tie.iterators.contains(&var))
                && chosen.all(|other| other == first)
        })
    })
}

impl Scheduler<'_> {
    pub(super) fn is_legal(&self, group: &Group, row: &Row) -> Result<bool> {
        self.holds_for_all(group, row, &[1])
    }

    /// Whether instances with different values of `row` are independent.
    pub(super) fn is_parallel(&self, group: &Group, row: &Row) -> Result<bool> {
        self.holds_for_all(group, row, &[-1, 1])
    }

    fn holds_for_all(&self, group: &Group, row: &Row, signs: &[i64]) -> Result<bool> {
        for dependence in group.dependences.iter().filter(|dependence| !dependence.commutes || signs.len() > 1) {
            let distance = dependence.distance(&row[dependence.source], &row[dependence.sink]);
            for &sign in signs {
                if !dependence.is_never_negative(&distance * sign, self.budget)? {
                    return Ok(false);
                }
            }
        }
        Ok(keeps_ties(&group.ties(self.scop), &row.iter().map(Some).collect::<Vec<_>>()))
    }

    /// The row of an original loop, if every piece is in it.
    pub(super) fn shared_row(&self, group: &Group, var: Var) -> Option<Row> {
        group.pieces.iter().all(|piece| piece.free.contains(&var)).then(|| vec![var.into(); group.pieces.len()])
    }

    pub(super) fn parallel_row(&self, group: &Group, var: Var) -> Result<Option<Row>> {
        let Some(row) = self.shared_row(group, var) else { return Ok(None) };
        Ok(self.is_parallel(group, &row)?.then_some(row))
    }

    /// A legal row that is `var` for the main piece.
    pub(super) fn legal_row(&self, group: &Group, var: Var) -> Result<Option<Row>> {
        self.complete_row(group, &[(group.main(), var)])
    }

    /// A legal row with the `given` iterators. Any other piece gets one of its own, or a bound of the first given one.
    pub(super) fn complete_row(&self, group: &Group, given: &[(usize, Var)]) -> Result<Option<Row>> {
        let (leader, var) = given[0];
        let bounds = [Side::Lower, Side::Upper].map(|side| side.bound(group.pieces[leader].domain.constraints(), var));
        let ends =
            bounds.into_iter().filter_map(|bound| if let Quantity::Affine(end) = bound? { Some(end) } else { None });
        let ends: Vec<Affine> = ends.filter(|end| !end.vars().any(vars::is_iterator)).collect();
        let candidates = |index: usize| -> Vec<Affine> {
            let free = &group.pieces[index].free;
            if let Some(&(_, own)) = given.iter().find(|entry| entry.0 == index) {
                return vec![own.into()];
            }
            let own = free.iter().filter(|&&own| own == var).chain(free.iter().rev().filter(|&&own| own != var));
            own.map(|&own| own.into()).chain(ends.iter().cloned()).collect()
        };
        let mut options: Vec<(usize, Vec<Affine>)> =
            (0..group.pieces.len()).map(|index| (index, candidates(index))).collect();
        options.sort_by_key(|(index, _)| given.iter().all(|entry| entry.0 != *index));
        let (ties, mut row) = (group.ties(self.scop), vec![None; options.len()]);
        // The next candidate to try for each piece that has been reached.
        let mut cursors = vec![0];
        for _ in 0..MAX_TRIALS + options.len() {
            let depth = cursors.len().wrapping_sub(1);
            let Some((index, candidates)) = options.get(depth) else { break };
            row[*index] = candidates.get(cursors[depth]);
            cursors[depth] += 1;
            if row[*index].is_none() {
                cursors.pop();
            } else if keeps_ties(&ties, &row) && self.agrees(group, &row, *index)? {
                cursors.push(0);
            }
        }
        Ok((cursors.len() > options.len()).then(|| row.into_iter().flatten().cloned().collect()))
    }

    /// Whether the dependences between `piece` and the others that have an expression allow `row`.
    fn agrees(&self, group: &Group, row: &[Option<&Affine>], piece: usize) -> Result<bool> {
        for dependence in group.orderings().filter(|dependence| dependence.source == piece || dependence.sink == piece)
        {
            if let (Some(from), Some(to)) = (row[dependence.source], row[dependence.sink])
                && !dependence.is_never_negative(dependence.distance(from, to), self.budget)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
