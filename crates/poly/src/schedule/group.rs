//! What remains to be scheduled within some loops of the new code: pieces of statements, and their dependences.
//!
//! A dependence is the exact set of pairs of instances that touch the same memory, one of them writing, in their
//! original order. It is narrowed as loops are chosen, and dropped once those loops have put all its pairs in order.

use limpid_ir::{Function, Intrinsic, Op, Type};
use limpid_presburger::{Affine, Budget, Constraint, Int, Kind, System, Var};

use crate::obstacle::Result;
use crate::scop::{ArrayId, Element, LoopId, Node, NodeId, Scop, Statement, StatementId};
use crate::vars::{self, primed};

/// The instances of a statement that lie in one polyhedron.
#[derive(Clone, Debug)]
pub struct Piece {
    pub statement: StatementId,
    pub domain: System,
    /// The iterators that the loops so far do not determine, outermost first.
    pub free: Vec<Var>,
    /// The value of every iterator, in terms of the free ones and the new variables.
    pub iterators: Vec<(Var, Affine)>,
    /// The reads, then the write. A scalar has as subscripts the iterators in each of whose iterations it is new.
    pub elements: Vec<Element>,
}

/// An expression for each piece of a group, by which a loop may order them.
pub type Row = Vec<Affine>;

impl Piece {
    pub fn written(&self) -> &Element {
        &self.elements[self.elements.len() - 1]
    }

    pub fn reads(&self) -> &[Element] {
        &self.elements[..self.elements.len() - 1]
    }

    fn constrain(&mut self, constraint: &Constraint) {
        let is_solvable = |var: &&Var| constraint.expr.coefficient(**var).is_some_and(|factor| factor.is_unit());
        let Some(&var) = self.free.iter().rfind(is_solvable).filter(|_| constraint.kind == Kind::Zero) else {
            return self.domain.add(constraint.clone());
        };
        let value = &constraint.expr.without(var) * -constraint.expr.sign_of(var);
        self.free.retain(|&other| other != var);
        self.substitute(var, &value);
    }

    fn substitute(&mut self, var: Var, value: &Affine) {
        self.domain.substitute(var, value);
        let subscripts = self.elements.iter_mut().flat_map(|element| element.subscripts.iter_mut().flatten());
        subscripts
            .chain(self.iterators.iter_mut().map(|entry| &mut entry.1))
            .for_each(|expr| expr.substitute(var, value));
    }

    /// A constant that the number of values of `var` cannot exceed, if two of its bounds give one.
    pub fn extent(&self, var: Var) -> Option<i64> {
        let on_side = |sign| self.domain.constraints().iter().filter(move |bound| bound.expr.sign_of(var) == sign);
        if on_side(1).chain(on_side(-1)).any(|bound| bound.kind == Kind::Zero) {
            return Some(1);
        }
        let spans = on_side(1).flat_map(|lower| on_side(-1).map(move |upper| &lower.expr + &upper.expr));
        spans.filter_map(|span| span.as_constant().map(|span| span.saturated().saturating_add(1))).min()
    }

    pub fn is_longer_than(&self, var: Var, length: i64) -> bool {
        self.extent(var).is_none_or(|extent| extent > length)
    }
}

#[derive(Clone, Debug)]
pub struct Dependence {
    pub source: usize,
    pub sink: usize,
    /// The original loop whose iterations the two instances lie in different ones of, outermost.
    pub carrier: Option<LoopId>,
    /// Whether the two instances may run in either order, though not at once.
    pub commutes: bool,
    /// Over the source's iterators and the sink's primed ones, without those that are `solved`.
    pairs: System,
    solved: Vec<(Var, Affine)>,
}

impl Dependence {
    fn resolve(&self, expr: &Affine) -> Affine {
        expr.compose(|var| self.solved.iter().find(|entry| entry.0 == var).map(|entry| &entry.1))
    }

    fn constrain(&mut self, constraints: impl IntoIterator<Item = Constraint>) {
        for constraint in constraints {
            self.pairs.add(constraint.with_expr(self.resolve(&constraint.expr)));
        }
        let solution = |constraint: &Constraint| {
            let terms = constraint.expr.terms().iter().filter(|_| constraint.kind == Kind::Zero);
            let (var, factor) =
                terms.rev().find(|term| term.1.is_unit() && (vars::is_primed(term.0) || vars::is_iterator(term.0)))?;
            Some((*var, constraint.expr.without(*var).scaled(&-factor)))
        };
        while let Some((var, value)) = self.pairs.constraints().iter().find_map(solution) {
            self.pairs.substitute(var, &value);
            self.solved.iter_mut().for_each(|entry| entry.1.substitute(var, &value));
            self.solved.push((var, value));
        }
    }

    /// How far `row` rises from source to sink.
    pub fn distance(&self, from: &Affine, to: &Affine) -> Affine {
        self.resolve(&(&to.renamed(primed) - from))
    }

    pub fn is_never_negative(&self, distance: Affine, budget: &Budget) -> Result<bool> {
        Ok(match distance.as_constant() {
            Some(constant) => constant.signum() >= 0,
            None => self.pairs.implies(&Constraint::non_negative(distance), budget)?,
        })
    }

    /// A lower bound on `distance`, if it has one.
    pub fn least(&self, distance: &Affine, budget: &Budget) -> Result<Option<i64>> {
        Ok(match distance.as_constant() {
            Some(constant) => constant.to_i64(),
            None => self.pairs.estimate(distance, budget)?.and_then(|interval| interval.least?.to_i64()),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Group {
    /// In the order of the text.
    pub pieces: Vec<Piece>,
    pub dependences: Vec<Dependence>,
    /// What the code around the group has made sure of.
    pub context: System,
}

impl Group {
    /// All of a region, without its dependences.
    pub fn new(scop: &Scop) -> Group {
        let mut pieces = Vec::new();
        for (id, statement) in scop.statements() {
            let free: Vec<Var> = scop.place_of(id).loops.iter().map(|&id| vars::iterator(id)).collect();
            let expanded = |element: &Element| match scop.arrays[element.array].is_scalar() {
                true => {
                    let private = scop.common_loops(scop.accessors(element.array));
                    Element {
                        subscripts: Some(private.iter().map(|&id| vars::iterator(id).into()).collect()),
                        ..*element
                    }
                }
                false => element.clone(),
            };
            pieces.extend(scop.place_of(id).domain.parts().iter().map(|domain| Piece {
                statement: id,
                domain: domain.clone(),
                free: free.clone(),
                iterators: free.iter().map(|&var| (var, var.into())).collect(),
                elements: statement.accesses().map(|access| expanded(&access.element)).collect(),
            }));
        }
        let mut group = Group { pieces, dependences: Vec::new(), context: System::default() };
        group.count_by_target();
        group
    }

    /// Where a loop of one statement updates `c[i + j]`, lets it count that subscript instead of `j`, which turns the
    /// outer loop into a sum. Adding outer iterators to an inner one keeps the order of all instances.
    fn count_by_target(&mut self) {
        for index in 0..self.pieces.len() {
            let piece = &self.pieces[index];
            let (&[.., outer, inner], Some(last)) = (&piece.free[..], piece.written().subscripts().last()) else {
                continue;
            };
            let is_alone = self.pieces.iter().filter(|other| other.free.contains(&inner)).count() == 1;
            let is_sum = [outer, inner].iter().all(|&var| last.coefficient(var).is_some_and(Int::is_unit));
            let leading = &piece.written().subscripts()[..piece.written().subscripts().len() - 1];
            if is_alone
                && is_sum
                && piece.reads().contains(piece.written())
                && !leading.iter().any(|subscript| subscript.mentions(outer))
            {
                let old = &Affine::from(inner) - &(&Affine::from(outer) * (last.sign_of(outer) * last.sign_of(inner)));
                self.pieces[index].substitute(inner, &old);
            }
        }
    }

    pub fn find_dependences(&mut self, scop: &Scop, func: &Function, budget: &Budget) -> Result<()> {
        let extrema: Vec<_> = self.pieces.iter().map(|piece| extremum(scop.statement(piece.statement), func)).collect();
        for (source, first) in self.pieces.iter().enumerate() {
            for (sink, second) in self.pieces.iter().enumerate() {
                let mut conflicts: Vec<(&Element, &Element)> = Vec::new();
                let with_first_write = second.elements.iter().map(|element| (first.written(), element));
                for pair in with_first_write.chain(first.reads().iter().map(|element| (element, second.written()))) {
                    if pair.0.array == pair.1.array && !conflicts.contains(&pair) {
                        conflicts.push(pair);
                    }
                }
                budget.spend(1)?;
                if conflicts.is_empty() {
                    continue;
                }
                let both = first.domain.intersection(&second.domain.renamed(primed));
                for (earlier, later) in conflicts {
                    let commutes = extrema[source].is_some()
                        && extrema[source] == extrema[sink]
                        && (earlier, later) == (first.written(), second.written());
                    let mut same =
                        Dependence { source, sink, carrier: None, commutes, pairs: both.clone(), solved: Vec::new() };
                    earlier.constrain_to_overlap(&later.map(|subscript| subscript.renamed(primed)), &mut same.pairs);
                    same.constrain([]);
                    for &id in scop.common_loops([first.statement, second.statement]) {
                        let iterator = Affine::from(vars::iterator(id));
                        let distance = same.distance(&iterator, &iterator);
                        if same.pairs.is_contradictory() || distance.is_zero() {
                            continue;
                        }
                        if distance.as_constant().is_none_or(|constant| constant.signum() > 0) {
                            let mut carried = Dependence { carrier: Some(id), ..same.clone() };
                            carried.constrain([Constraint::non_negative(distance.clone() - 1)]);
                            if !carried.pairs.is_empty(budget)? {
                                self.dependences.push(carried);
                            }
                        }
                        same.constrain([Constraint::zero(distance)]);
                    }
                    if first.statement < second.statement && !same.pairs.is_empty(budget)? {
                        self.dependences.push(same);
                    }
                }
            }
        }
        Ok(())
    }

    /// Replaces the pieces by `parts`: each an old piece and more constraints. An equality determines an iterator.
    pub fn refine(&self, parts: &[(usize, Vec<Constraint>)], context: System, budget: &Budget) -> Result<Group> {
        let (mut pieces, mut kept) = (Vec::new(), Vec::new());
        for part in parts {
            let mut piece = self.pieces[part.0].clone();
            part.1.iter().for_each(|constraint| piece.constrain(constraint));
            if part.1.is_empty() || !piece.domain.intersection(&context).is_empty(budget)? {
                pieces.push(piece);
                kept.push(part);
            }
        }
        let mut dependences = Vec::new();
        let parts_of =
            |old| kept.iter().enumerate().filter(move |entry| entry.1.0 == old).map(|(new, part)| (new, &part.1));
        for dependence in &self.dependences {
            for (source, on_source) in parts_of(dependence.source) {
                for (sink, on_sink) in parts_of(dependence.sink) {
                    let mut narrowed = Dependence { source, sink, ..dependence.clone() };
                    let on_sink =
                        on_sink.iter().map(|constraint| constraint.with_expr(constraint.expr.renamed(primed)));
                    let added: Vec<Constraint> = on_source.iter().cloned().chain(on_sink).collect();
                    let is_unchanged = added.is_empty();
                    narrowed.constrain(added);
                    if is_unchanged || !narrowed.pairs.is_empty(budget)? {
                        dependences.push(narrowed);
                    }
                }
            }
        }
        Ok(Group { pieces, dependences, context })
    }

    /// Constrains each piece by its expression in `row`.
    pub fn restrict(
        &self,
        row: &Row,
        limit: impl Fn(&Affine) -> Vec<Constraint>,
        context: System,
        budget: &Budget,
    ) -> Result<Group> {
        assert_eq!(row.len(), self.pieces.len());
        self.refine(&row.iter().map(limit).enumerate().collect::<Vec<_>>(), context, budget)
    }

    /// Some of the pieces, by rising index.
    pub fn select(&self, chosen: &[usize]) -> Group {
        let renumber = |dependence: &Dependence| {
            let (source, sink) =
                (chosen.binary_search(&dependence.source).ok()?, chosen.binary_search(&dependence.sink).ok()?);
            Some(Dependence { source, sink, ..dependence.clone() })
        };
        Group {
            pieces: chosen.iter().map(|&index| self.pieces[index].clone()).collect(),
            dependences: self.dependences.iter().filter_map(renumber).collect(),
            context: self.context.clone(),
        }
    }

    /// The scalars that would need more than one register if the instances of the group were reordered, each with the
    /// free iterators that tell its values apart and the pieces that access it.
    pub fn ties(&self, scop: &Scop) -> Vec<Tie> {
        let mut ties: Vec<Tie> = Vec::new();
        for (index, piece) in self.pieces.iter().enumerate() {
            for element in piece.elements.iter().filter(|element| scop.arrays[element.array].is_scalar()) {
                let mentioned = element.subscripts().iter().flat_map(|subscript| subscript.vars());
                let iterators: Vec<Var> = mentioned.filter(|&var| vars::is_iterator(var)).collect();
                match ties.iter_mut().find(|tie| tie.scalar == element.array) {
                    Some(tie) => tie.pieces.push(index),
                    None if iterators.is_empty() => {}
                    None => ties.push(Tie { scalar: element.array, iterators, pieces: vec![index] }),
                }
            }
        }
        ties
    }

    /// The smallest sets of pieces that can run one after another, in such an order.
    pub fn components(&self, scop: &Scop, budget: &Budget) -> Result<Vec<Vec<usize>>> {
        let count = self.pieces.len();
        budget.spend(count * count * count / 64)?;
        let mut reaches: Vec<Vec<bool>> = (0..count).map(|from| (0..count).map(|to| from == to).collect()).collect();
        self.orderings().for_each(|dependence| reaches[dependence.source][dependence.sink] = true);
        for Tie { pieces, .. } in self.ties(scop) {
            pieces.iter().for_each(|&piece| (reaches[piece][pieces[0]], reaches[pieces[0]][piece]) = (true, true));
        }
        for middle in 0..count {
            let onward = reaches[middle].clone();
            for row in reaches.iter_mut().filter(|row| row[middle]) {
                row.iter_mut().zip(&onward).for_each(|(reached, further)| *reached |= further);
            }
        }
        let (mut waiting, mut components): (Vec<usize>, _) = ((0..count).collect(), Vec::new());
        let is_ready = |piece: usize, waiting: &[usize]| {
            waiting.iter().all(|&other| !reaches[other][piece] || reaches[piece][other])
        };
        while let Some(&first) = waiting.iter().find(|&&piece| is_ready(piece, &waiting)) {
            components.push(waiting.extract_if(.., |&mut other| reaches[other][first]).collect());
        }
        Ok(components)
    }

    /// The dependences that fix an order.
    pub fn orderings(&self) -> impl Iterator<Item = &Dependence> {
        self.dependences.iter().filter(|dependence| !dependence.commutes)
    }

    /// The piece that does the most work.
    pub fn main(&self) -> usize {
        let weight =
            |&index: &usize| (self.pieces[index].free.len(), self.pieces[index].elements.len(), usize::MAX - index);
        (0..self.pieces.len()).max_by_key(weight).unwrap_or(0)
    }

    pub fn depth(&self) -> usize {
        self.pieces.iter().map(|piece| piece.free.len()).max().unwrap_or(0)
    }

    /// The pieces that have all the free iterators of the main one.
    pub fn innermost_pieces(&self) -> impl Iterator<Item = &Piece> {
        let free = &self.pieces[self.main()].free;
        self.pieces.iter().filter(move |piece| piece.free == *free)
    }
}

/// The operation and type, if `statement` only raises or lowers an integer in memory to some other value.
fn extremum(statement: &Statement, func: &Function) -> Option<(Intrinsic, Type)> {
    use Intrinsic::{SMax, SMin, UMax, UMin};
    let (Node::Operation(inst, operands), target) = (&statement.nodes[statement.result], &statement.write) else {
        return None;
    };
    let Op::Call(which @ (SMax | SMin | UMax | UMin), _) = func.op(*inst) else { return None };
    let is_old = |node: &&NodeId| match statement.nodes[**node] {
        Node::Read(read) => statement.reads[read].element == target.element,
        _ => false,
    };
    let uses = (0..statement.nodes.len()).flat_map(|node| statement.operands(node)).filter(is_old).count();
    let is_plain =
        statement.guards.is_empty() && target.address.is_none() && target.element.width == 1 && target.origin.is_some();
    (is_plain && uses == 1 && operands.iter().any(|operand| is_old(&operand))).then_some((which, target.ty))
}

pub struct Tie {
    pub scalar: ArrayId,
    pub iterators: Vec<Var>,
    pub pieces: Vec<usize>,
}
