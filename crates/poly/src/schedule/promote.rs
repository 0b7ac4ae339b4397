//! Picks the elements that a loop keeps in registers. Later passes could not: they know nothing of the run-time
//! checks, nor of the bounds that keep two accesses to one array apart.

use limpid_presburger::{Affine, Budget, Var};

use super::tree::{Instance, Loop, Tree};
use crate::obstacle::Result;
use crate::scop::{Access, Element, Scop, Statement};

const MAX_KEPT: usize = 12;

/// `outer` holds what the loops around `tree` keep already.
pub fn choose(tree: &mut Tree, scop: &Scop, outer: &[Access], is_in_lanes: bool, budget: &Budget) -> Result<()> {
    let mut kept = outer.to_vec();
    let is_in_lanes = is_in_lanes || matches!(tree, Tree::Lanes(..));
    if let Tree::Loop(the_loop) = tree {
        the_loop.kept = kept_by(the_loop, scop, outer, is_in_lanes, budget)?;
        the_loop.recurrences = recurrences(the_loop, scop);
        kept.extend(the_loop.kept.iter().map(|entry| entry.0.clone()));
    }
    tree.children_mut().try_for_each(|child| choose(child, scop, &kept, is_in_lanes, budget))
}

fn recurrences(the_loop: &Loop, scop: &Scop) -> Vec<(Access, Element)> {
    let body = the_loop.body.iter().map(|tree| if let Tree::Run(run) = tree { Some(&run.statement) } else { None });
    let statements: Vec<&Statement> = body.collect::<Option<_>>().unwrap_or_default();
    let (previous, mut found) = (Affine::from(the_loop.var) - the_loop.step, Vec::<(Access, Element)>::new());
    let sure = || statements.iter().filter(|statement| statement.guards.is_empty());
    for write in sure().map(|statement| &statement.write).filter(|write| write.address.is_none()) {
        let is_same = |other: &Access, element: &Element| other.element == *element && other.ty == write.ty;
        let mut writes =
            statements.iter().map(|other| &other.write).filter(|other| other.element.array == write.element.array);
        let earlier = write.element.map(|subscript| subscript.substituted(the_loop.var, &previous));
        let is_candidate = !scop.arrays[earlier.array].is_scalar()
            && write.element.mentions(the_loop.var)
            && write.element.width == 1
            && writes.all(|other| is_same(other, &write.element))
            && found.iter().all(|known| known.1 != write.element);
        let read = sure().flat_map(|statement| &statement.reads).find(|read| is_same(read, &earlier));
        let mut reads = statements.iter().flat_map(|statement| &statement.reads);
        if let Some(read) =
            read.filter(|_| is_candidate && reads.all(|read| read.element != earlier || read.ty == write.ty))
        {
            found.push((read.clone(), write.element.clone()));
        }
    }
    found
}

/// The instances that run in every iteration of a loop with this body.
fn certain<'t>(body: &'t [Tree], found: &mut Vec<&'t Instance>) {
    for tree in body {
        match tree {
            Tree::Run(instance) if instance.statement.guards.is_empty() => found.push(instance),
            Tree::Loop(inner) if inner.is_never_empty => certain(&inner.body, found),
            Tree::Lanes(_, inner) => certain(inner, found),
            _ => {}
        }
    }
}

fn kept_by(
    the_loop: &Loop,
    scop: &Scop,
    outer: &[Access],
    is_in_lanes: bool,
    budget: &Budget,
) -> Result<Vec<(Access, bool)>> {
    let (mut varying, mut instances, mut has_loops): (Vec<Var>, Vec<&Instance>, _) =
        (vec![the_loop.var], Vec::new(), false);
    for tree in &the_loop.body {
        tree.visit(&mut |tree| match tree {
            Tree::Loop(inner) => {
                has_loops = true;
                varying.extend([inner.var].into_iter().chain(inner.end));
            }
            Tree::Let(var, _) => varying.push(*var),
            Tree::Lanes(lanes, _) => varying.push(lanes.var),
            Tree::Threads { first, last, .. } => varying.extend([first, last]),
            Tree::Run(instance) => instances.push(instance),
            Tree::If { .. } => {}
        });
    }
    let (mut sure, mut kept) = (Vec::new(), Vec::<(Access, bool)>::new());
    if is_in_lanes || !has_loops {
        certain(&the_loop.body, &mut sure);
    }
    'candidates: for candidate in sure.iter().flat_map(|instance| instance.statement.accesses()) {
        let element = &candidate.element;
        let is_known = outer.iter().chain(kept.iter().map(|entry| &entry.0)).any(|known| known.element == *element);
        if is_known
            || kept.len() == MAX_KEPT
            || scop.arrays[element.array].is_scalar()
            || varying.iter().any(|&var| element.mentions(var))
        {
            continue;
        }
        let writes = |instance: &&Instance| instance.statement.write.element == *element;
        let is_written = instances.iter().any(writes);
        // A store that the program might not make could race with another thread.
        if (is_written && !sure.iter().any(writes)) || (!is_written && has_loops) {
            continue;
        }
        for instance in &instances {
            let reads = instance.statement.reads.iter().map(|read| (read, false));
            for (other, is_write) in reads.chain([(&instance.statement.write, true)]) {
                let conflicts = match other.element == *element {
                    true => other.ty != candidate.ty,
                    false => {
                        (is_written || is_write)
                            && other.element.may_overlap(element, std::slice::from_ref(&instance.domain), budget)?
                    }
                };
                if conflicts {
                    continue 'candidates;
                }
            }
        }
        kept.push((candidate.clone(), is_written));
    }
    Ok(kept)
}
