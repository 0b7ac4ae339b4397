//! Operand forwarding and access simplification: removes scalars, since each ties its statements together.
//!
//! A use of a scalar is replaced by the expression that defines it, or by a read of an element that is known to
//! hold it. Either needs that nothing on the way writes what the expression reads.

use limpid_ir::*;
use limpid_presburger::Budget;

use crate::build::MAX_NODES;
use crate::obstacle::Result;
use crate::scop::{Access, Node, *};
use crate::vars;

/// An expression with no more operations than this may be computed again in an inner loop.
const MAX_REPEATED_OPERATIONS: usize = 3;

pub fn is_expensive(func: &Function, inst: Inst) -> bool {
    use Intrinsic::*;
    match func.op(inst) {
        Op::FDiv | Op::FRem | Op::SDiv | Op::UDiv | Op::SRem | Op::URem => true,
        Op::Call(intrinsic, _) => matches!(intrinsic, None | Other | Sqrt) || (Sin..=Modf).contains(&intrinsic),
        _ => false,
    }
}

/// Forwards what can be forwarded, and removes what is then idle.
pub fn simplify(scop: &mut Scop, func: &Function, budget: &Budget) -> Result<()> {
    const MAX_ROUNDS: usize = 4;
    for _ in 0..MAX_ROUNDS {
        let mut has_changed = false;
        for id in scop.statement_ids() {
            let write = &scop.statement(id).write;
            if let ArrayKind::Value(_) = scop.arrays[write.element.array].kind {
                for user in scop.chain(write.element.array).readers.clone() {
                    has_changed |= forward(scop, func, id, user, budget)?;
                }
            }
            if is_idle(scop, id) || repeats_store(scop, id, budget)? {
                scop.replace(id, None);
                has_changed = true;
            }
        }
        if !has_changed {
            break;
        }
    }
    Ok(())
}

fn is_idle(scop: &Scop, id: StatementId) -> bool {
    let statement = scop.statement(id);
    let written = &statement.write.element;
    let is_unread = matches!(scop.arrays[written.array].kind, ArrayKind::Value(_) | ArrayKind::Phi(_))
        && scop.chain(written.array).readers.is_empty();
    let copies_itself = written.subscripts.is_some() && statement.copied().is_some_and(|read| read.element == *written);
    (is_unread || copies_itself) && !statement.has_effect
}

/// Whether a statement stores a fixed value that its element is known to hold.
fn repeats_store(scop: &Scop, id: StatementId, budget: &Budget) -> Result<bool> {
    let fixed = |statement: &Statement| match statement.nodes[statement.result] {
        Node::Fixed(value) if statement.write.address.is_none() && !statement.has_effect => Some(value),
        _ => None,
    };
    let statement = scop.statement(id);
    let writers = &scop.chain(statement.write.element.array).writers;
    let Some(&earlier) = writers.iter().rfind(|&&other| other < id).filter(|_| fixed(statement).is_some()) else {
        return Ok(false);
    };
    let first = scop.statement(earlier);
    Ok(fixed(first) == fixed(statement)
        && first.write.element == statement.write.element
        && stay_unchanged(scop, &[&first.write], earlier, id, budget)?)
}

fn forward(scop: &mut Scop, func: &Function, id: StatementId, user: StatementId, budget: &Budget) -> Result<bool> {
    let definition = scop.statement(id);
    let (scalar, operations) = (definition.write.element.array, definition.operations().count());
    let is_only_user = scop.chain(scalar).readers.len() == 1;
    let is_deeper = scop.place_of(user).loops.len() > scop.common_loops([id, user]).len();
    let is_cheap = operations <= MAX_REPEATED_OPERATIONS
        && definition.operations().all(|inst| !is_expensive(func, inst) && func.op(inst) != Op::Freeze);
    let is_worthwhile = match definition.has_effect {
        true => is_only_user && definition.place == scop.statement(user).place && definition.guards.is_empty(),
        false => operations == 0 || if is_deeper { is_cheap } else { is_only_user },
    };
    let needed = needed_nodes(definition, &[definition.result]);
    let is_needed = |read: &usize| {
        definition.nodes.iter().zip(&needed).any(|pair| matches!(pair, (Node::Read(own), true) if own == read))
    };
    let reads: Vec<&Access> =
        (0..definition.reads.len()).filter(is_needed).map(|read| &definition.reads[read]).collect();
    if is_worthwhile
        && definition.nodes.len() + scop.statement(user).nodes.len() <= MAX_NODES
        && definition
            .nodes
            .iter()
            .all(|node| !matches!(node, Node::Induction { value, .. } if !are_in_scope(scop, user, value.vars())))
        && stay_unchanged(scop, &reads, id, user, budget)?
    {
        let (combined, has_effect) = (substitute(scop.statement(user), scalar, definition), definition.has_effect);
        scop.replace(user, Some(combined));
        if has_effect {
            scop.replace(id, Some(Statement { has_effect: false, ..scop.statement(id).clone() }));
        }
        return Ok(true);
    }
    let copies_scalar = |store: &Statement| store.copied().is_some_and(|read| read.element.array == scalar);
    for &store in scop.chain(scalar).readers.iter().filter(|&&store| is_deeper && store < user) {
        let target = &scop.statement(store).write;
        let is_memory = !scop.arrays[target.element.array].is_scalar() && target.address.is_none();
        if is_memory && copies_scalar(scop.statement(store)) && stay_unchanged(scop, &[target], store, user, budget)? {
            let mut reloading = scop.statement(user).clone();
            reloading
                .reads
                .iter_mut()
                .filter(|read| read.element.array == scalar)
                .for_each(|read| *read = target.clone());
            scop.replace(user, Some(reloading));
            return Ok(true);
        }
    }
    Ok(false)
}

fn are_in_scope(scop: &Scop, user: StatementId, vars: impl Iterator<Item = limpid_presburger::Var>) -> bool {
    vars.filter_map(vars::as_iterator).all(|id| scop.place_of(user).loops.contains(&id))
}

/// Whether `from` runs before every instance of `to`, and `reads` would give the same values at both.
fn stay_unchanged(scop: &Scop, reads: &[&Access], from: StatementId, to: StatementId, budget: &Budget) -> Result<bool> {
    let Some(is_between) = places_between(scop, from, to, budget)? else { return Ok(false) };
    let (first, last) = (scop.statement(from).place, scop.statement(to).place);
    for read in reads {
        if !are_in_scope(scop, to, read.element.subscripts().iter().flat_map(|subscript| subscript.vars())) {
            return Ok(false);
        }
        for &writer in &scop.chain(read.element.array).writers {
            let statement = scop.statement(writer);
            let intervenes = match statement.place {
                place if place == first => writer > from && (first != last || writer < to),
                place => is_between[place] || (place == last && writer < to),
            };
            if intervenes
                && statement.write.element.may_overlap(&read.element, scop.place_of(writer).domain.parts(), budget)?
            {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// The places that control may pass wholly on its way from `from` to `to`. `None` if it can bypass `from`.
fn places_between(scop: &Scop, from: StatementId, to: StatementId, budget: &Budget) -> Result<Option<Vec<bool>>> {
    let (first, last) = (scop.statement(from).place, scop.statement(to).place);
    let mut is_between = vec![false; scop.places.len()];
    let mut pending = if first == last { Vec::new() } else { vec![last] };
    while let Some(place) = pending.pop() {
        budget.spend(1)?;
        if scop.places[place].predecessors.is_empty() {
            return Ok(None);
        }
        for &earlier in scop.places[place].predecessors.iter().filter(|&&earlier| earlier != first) {
            if !std::mem::replace(&mut is_between[earlier], true) {
                pending.push(earlier);
            }
        }
    }
    Ok((from < to).then_some(is_between))
}

/// Which nodes `roots` are computed from.
pub fn needed_nodes(statement: &Statement, roots: &[NodeId]) -> Vec<bool> {
    let mut is_needed = vec![false; statement.nodes.len()];
    roots.iter().for_each(|&root| is_needed[root] = true);
    for node in (0..statement.nodes.len()).rev() {
        if is_needed[node] {
            statement.operands(node).iter().for_each(|&operand| is_needed[operand] = true);
        }
    }
    is_needed
}

/// `user`, computing the result of `definition` itself rather than reading `scalar`.
fn substitute(user: &Statement, scalar: ArrayId, definition: &Statement) -> Statement {
    let mut combined = Statement { nodes: Vec::new(), reads: Vec::new(), ..user.clone() };
    let needed = needed_nodes(definition, &[definition.result]);
    let mut moved = Vec::new();
    for (node, is_needed) in definition.nodes.iter().zip(needed) {
        moved.push(if is_needed { append(&mut combined, definition, node, &moved) } else { 0 });
    }
    let value = moved[definition.result];
    moved.clear();
    for node in &user.nodes {
        let reads_scalar = matches!(node, Node::Read(read) if user.reads[*read].element.array == scalar);
        moved.push(if reads_scalar { value } else { append(&mut combined, user, node, &moved) });
    }
    combined.guards.iter_mut().for_each(|guard| guard.0 = moved[guard.0]);
    combined.write.address = user.write.address.map(|address| moved[address]);
    Statement { result: moved[user.result], has_effect: user.has_effect || definition.has_effect, ..combined }
}

/// Copies a node of `source`, whose operands have been `moved`. All reads of one element become one.
fn append(target: &mut Statement, source: &Statement, node: &Node, moved: &[NodeId]) -> NodeId {
    let copy = match node {
        Node::Operation(inst, operands) => {
            Node::Operation(*inst, operands.iter().map(|&operand| moved[operand]).collect())
        }
        Node::Read(read) => {
            let access = &source.reads[*read];
            let is_alike = |old: &Access| (&old.element, old.ty) == (&access.element, access.ty);
            let is_same = |node: &Node| matches!(node, Node::Read(old) if is_alike(&target.reads[*old]));
            if let Some(same) = target.nodes.iter().position(is_same).filter(|_| access.address.is_none()) {
                return same;
            }
            target.reads.push(Access { address: access.address.map(|address| moved[address]), ..access.clone() });
            Node::Read(target.reads.len() - 1)
        }
        leaf => leaf.clone(),
    };
    target.nodes.push(copy);
    target.nodes.len() - 1
}
