//! DeLICM: keeps scalars in an array element that is about to be overwritten.
//!
//! An accumulator in a register serializes the loops around it, and the same accumulator in `C[i][j]` does not.
//! A set of scalars may share an element if, within one iteration of the innermost loop that the element's subscripts
//! mention, each read finds its own value there, and the element ends up with its own. That is decided by following
//! which of them the element is known to hold, so a copy between two of them is no conflict.

use limpid_ir::{Context, Type, Value};
use limpid_presburger::{Affine, Budget};

use crate::obstacle::Result;
use crate::scop::*;
use crate::vars;

/// Which values the element is known to hold: a bit for each mapped scalar, each [`Source`] and [`OWN`].
type Contents = u64;
/// The value that the element has in the original program.
const OWN: Contents = 1 << 63;
const MAX_SCALARS: usize = 32;

/// Scalars that now live in the element that `store` writes.
pub struct Mapping {
    pub store: StatementId,
    pub target: Access,
    pub scalars: Vec<ArrayId>,
}

/// How an access relates to the target and the scalars of a mapping.
#[derive(Clone, Copy)]
enum Touch {
    Nothing,
    Exactly(Contents),
    /// It may or may not be the target.
    Perhaps,
}

/// With `is_selective`, only scalars whose mapping may free a loop are mapped.
pub fn map_scalars(scop: &mut Scop, cx: &Context, is_selective: bool, budget: &Budget) -> Result<Vec<Mapping>> {
    let mut mappings = Vec::new();
    for store in scop.statement_ids() {
        let target = scop.statement(store).write.clone();
        let mentioned = target.element.subscripts().iter().flat_map(|subscript| subscript.vars());
        let Some(scope) = mentioned.filter_map(vars::as_iterator).max() else { continue };
        let fits = |ty| ty == target.ty || (!is_selective && cx.store_size_of(ty) < cx.store_size_of(target.ty));
        let mut candidates = candidates(scop, store, scope, &fits);
        if !is_selective {
            candidates.extend(carried_phi(scop, scope, &fits));
        }
        if candidates.is_empty() {
            continue;
        }
        let trial = Trial::new(scop, &target, scope, budget)?;
        let mut scalars = candidates.clone();
        if !trial.admits(&scalars)? {
            scalars.clear();
            for candidate in candidates {
                scalars.push(candidate);
                if !trial.admits(&scalars)? {
                    scalars.pop();
                }
            }
        }
        let frees_loop = |&scalar: &ArrayId| {
            let depth = scop.common_loops(scop.accessors(scalar)).len();
            scop.accessors(scalar).any(|id| scop.place_of(id).loops.len() > depth) || trial.copies_target(scalar)
        };
        if !scalars.is_empty() && (!is_selective || scalars.iter().any(frees_loop)) {
            scalars.iter().for_each(|&scalar| redirect(scop, scalar, &target, scope));
            mappings.push(Mapping { store, target, scalars });
        }
    }
    Ok(mappings)
}

/// Makes every access of `scalar` one of `target`.
fn redirect(scop: &mut Scop, scalar: ArrayId, target: &Access, scope: LoopId) {
    let (is_carried, iterator) = (is_header_phi(scop, scalar, scope), vars::iterator(scope));
    for id in scop.accessors(scalar).collect::<Vec<_>>() {
        let mut statement = scop.statement(id).clone();
        let mapped = |access: &Access| Access { ty: access.ty, ..target.clone() };
        statement.reads.iter_mut().filter(|read| read.element.array == scalar).for_each(|read| *read = mapped(read));
        if statement.write.element.array == scalar {
            statement.write = mapped(&statement.write);
            // The incoming value of a phi of the header goes to the element of the iteration that receives it.
            if let Some((_, start)) = scop.starts.iter().find(|entry| is_carried && entry.0 == scope) {
                let next =
                    if scop.place_of(id).loops.contains(&scope) { Affine::from(iterator) + 1 } else { start.clone() };
                statement.write.element = target.element.map(|subscript| subscript.substituted(iterator, &next));
            }
        }
        scop.replace(id, Some(statement));
    }
}

fn is_header_phi(scop: &Scop, scalar: ArrayId, scope: LoopId) -> bool {
    !scop.common_loops(scop.accessors(scalar)).contains(&scope)
}

/// The scalars that `fit`, live within `scope` and flow into `store`, nearest first, or copy its element.
fn candidates(scop: &Scop, store: StatementId, scope: LoopId, fits: &dyn Fn(Type) -> bool) -> Vec<ArrayId> {
    let (mut found, mut pending) = (Vec::<ArrayId>::new(), std::collections::VecDeque::from([store]));
    let is_new = |array: ArrayId, found: &[ArrayId]| {
        scop.arrays[array].is_scalar()
            && found.len() + 1 < MAX_SCALARS
            && !found.contains(&array)
            && scop.common_loops(scop.accessors(array)).contains(&scope)
    };
    let target = &scop.statement(store).write.element;
    while let Some(id) = pending.pop_front() {
        for array in scop.statement(id).reads.iter().filter(|read| fits(read.ty)).map(|read| read.element.array) {
            if is_new(array, &found) {
                found.push(array);
                pending.extend(&scop.chain(array).writers);
            }
        }
    }
    for (_, statement) in scop.statements() {
        let is_member = |read: &Access| read.element == *target || found.contains(&read.element.array);
        if statement.copied().is_some_and(is_member) && is_new(statement.write.element.array, &found) {
            found.push(statement.write.element.array);
        }
    }
    found
}

/// A phi of the header of `scope` that `fits`, is read only within the loop, and is the last thing written on both
/// edges into the header.
fn carried_phi(scop: &Scop, scope: LoopId, fits: &dyn Fn(Type) -> bool) -> Option<ArrayId> {
    let header = scop.places.iter().find(|place| place.loops.contains(&scope))?;
    let last_in = |place| scop.statements().rfind(|entry| entry.1.place == place).map(|entry| &entry.1.write);
    let (entering, returning) = (last_in(*header.predecessors.first()?)?, last_in(*header.predecessors.get(1)?)?);
    let phi = entering.element.array;
    let is_fit = returning.element.array == phi
        && matches!(scop.arrays[phi].kind, ArrayKind::Phi(_))
        && fits(entering.ty)
        && scop.starts.iter().any(|entry| entry.0 == scope)
        && scop.chain(phi).readers.iter().all(|&id| scop.place_of(id).loops.contains(&scope));
    is_fit.then_some(phi)
}

/// A value that stays the same throughout an iteration of the scope.
#[derive(PartialEq)]
enum Source<'a> {
    Value(Value),
    Element(&'a Element, Type),
}

/// What `statement` writes, if that is such a value.
fn source<'a>(scop: &Scop, statement: &'a Statement, scope: LoopId) -> Option<Source<'a>> {
    if let Node::Fixed(value) = statement.nodes[statement.result] {
        return Some(Source::Value(value));
    }
    let read = statement.copied().filter(|read| scop.chain(read.element.array).writers.is_empty())?;
    let mut iterators = read.element.subscripts.as_ref()?.iter().flat_map(Affine::vars).filter_map(vars::as_iterator);
    iterators.all(|id| id <= scope).then_some(Source::Element(&read.element, read.ty))
}

/// Tries sets of scalars on one element.
struct Trial<'a> {
    scop: &'a Scop,
    budget: &'a Budget,
    scope: LoopId,
    /// The places of the scope, which are consecutive, with the header first.
    places: std::ops::Range<PlaceId>,
    /// The statements of the scope, with how each of their accesses touches the target.
    statements: Vec<(&'a Statement, Vec<Touch>)>,
    /// The fixed values that those statements write.
    fixed: Vec<Source<'a>>,
}

impl<'a> Trial<'a> {
    fn new(scop: &'a Scop, target: &Access, scope: LoopId, budget: &'a Budget) -> Result<Self> {
        let is_inside = |place: &Place| place.loops.contains(&scope);
        let first = scop.places.iter().position(is_inside).unwrap_or(0);
        let places = first..first + scop.places[first..].iter().take_while(|place| is_inside(place)).count();
        let mut statements = Vec::new();
        for (id, statement) in scop.statements().filter(|entry| places.contains(&entry.1.place)) {
            let touch = |access: &Access| {
                Ok(match (&access.element, access.ty) == (&target.element, target.ty) {
                    true => Touch::Exactly(OWN),
                    false
                        if access.element.may_overlap(&target.element, scop.place_of(id).domain.parts(), budget)? =>
                    {
                        Touch::Perhaps
                    }
                    false => Touch::Nothing,
                })
            };
            statements.push((statement, statement.accesses().map(touch).collect::<Result<_>>()?));
        }
        let sources = statements.iter().filter_map(|entry| source(scop, entry.0, scope));
        let fixed = sources.take(OWN.ilog2() as usize - MAX_SCALARS).collect();
        Ok(Trial { scop, budget, scope, places, statements, fixed })
    }

    /// Whether `scalar` is somewhere given the target's value.
    fn copies_target(&self, scalar: ArrayId) -> bool {
        self.statements.iter().any(|(statement, touches)| {
            statement.write.element.array == scalar && touches.iter().any(|touch| matches!(touch, Touch::Exactly(_)))
        })
    }

    fn admits(&self, scalars: &[ArrayId]) -> Result<bool> {
        let places = &self.scop.places;
        let carried = scalars.iter().position(|&scalar| is_header_phi(self.scop, scalar, self.scope));
        let at_start = carried.map_or(OWN, |bit| 1 << bit);
        // Contents only shrink from round to round, so a read that fails in any round fails in the last.
        let mut at_end = vec![Contents::MAX; places.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            self.budget.spend(self.places.len() + self.statements.len())?;
            let mut statements = self.statements.iter().peekable();
            for place in self.places.clone().filter(|&place| !places[place].domain.parts().is_empty()) {
                let joined =
                    places[place].predecessors.iter().fold(Contents::MAX, |all, &earlier| all & at_end[earlier]);
                let mut contents = Some(if place == self.places.start { at_start } else { joined });
                while let Some((statement, touches)) = statements.next_if(|entry| entry.0.place == place) {
                    contents = contents.and_then(|before| self.run(statement, touches, scalars, before));
                }
                let Some(contents) = contents else { return Ok(false) };
                has_changed |= std::mem::replace(&mut at_end[place], contents) != contents;
            }
        }
        let leaving = (0..places.len()).filter(|place| *place == self.places.start || !self.places.contains(place));
        Ok(leaving.flat_map(|place| &places[place].predecessors).all(|&last| at_end[last] & OWN != 0))
    }

    /// What the element holds after `statement`. `None` if the statement would read a wrong value.
    fn run(&self, statement: &Statement, touches: &[Touch], scalars: &[ArrayId], before: Contents) -> Option<Contents> {
        let touch = |position: usize, access: &Access| match scalars
            .iter()
            .position(|&scalar| scalar == access.element.array)
        {
            Some(bit) => Touch::Exactly(1 << bit),
            None => touches[position],
        };
        let own = source(self.scop, statement, self.scope);
        let bit = self.fixed.iter().position(|known| Some(known) == own.as_ref());
        let fixed: Contents = bit.map_or(0, |bit| 1 << (MAX_SCALARS + bit));
        let mut is_copy = before & fixed != 0;
        for (position, read) in statement.reads.iter().enumerate() {
            match touch(position, read) {
                Touch::Nothing => {}
                Touch::Perhaps => (before & OWN != 0).then_some(())?,
                Touch::Exactly(value) => {
                    (before & value != 0).then_some(())?;
                    is_copy |= matches!(statement.nodes[statement.result], Node::Read(copied) if copied == position);
                }
            }
        }
        Some(match touch(statement.reads.len(), &statement.write) {
            Touch::Nothing => before,
            // This goes to the next iteration's element.
            Touch::Exactly(value)
                if value != OWN && is_header_phi(self.scop, statement.write.element.array, self.scope) =>
            {
                before
            }
            Touch::Perhaps => before & OWN,
            Touch::Exactly(value) if is_copy => before | value,
            Touch::Exactly(value) => value | fixed,
        })
    }
}
