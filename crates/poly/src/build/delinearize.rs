//! Recovers the dimensions of arrays from the byte offsets of their accesses.
//!
//! The strides are guessed from what the iterators are multiplied by. Any guess gives the right addresses. It gives
//! the right dependences if no subscript spans more than the next stride, which is checked at run time.

use limpid_analysis::strip_offsets;
use limpid_ir::*;
use limpid_presburger::{Affine, Constraint, Int, Set, System, Var};
use rustc_hash::FxHashMap;

use super::{Address, Builder};
use crate::obstacle::Result;
use crate::polynomial::Polynomial;
use crate::scop::{Array, ArrayKind, Element};
use crate::vars;

/// A constant stride starts a dimension if it is at least this many times the one before.
const MIN_ROW: i64 = 12;

fn gcd(left: i64, right: i64) -> i64 {
    Int::from(left).gcd(&right.into()).saturated()
}

/// The degree of the leading term, and its coefficient.
fn rank(stride: &Polynomial) -> (usize, i64) {
    stride.terms().last().map_or((0, 0), |(monomial, factor)| (monomial.len(), *factor))
}

/// What each iterator is multiplied by, without its sign.
fn steps(offset: &Polynomial) -> impl Iterator<Item = Polynomial> + '_ {
    let mut iterators: Vec<Var> = offset.vars().filter(|&var| vars::is_iterator(var)).collect();
    iterators.sort_unstable();
    iterators.dedup();
    iterators.into_iter().filter_map(|var| {
        let step = offset.split(var).0;
        step.scaled(rank(&step).1.signum())
    })
}

/// Outermost first, and ending in `unit`.
fn guess_strides(offsets: &[&Polynomial], unit: i64) -> Vec<Polynomial> {
    let mut candidates: Vec<Polynomial> = offsets.iter().flat_map(|offset| steps(offset)).collect();
    candidates.sort_by(|left, right| (rank(left), left.terms()).cmp(&(rank(right), right.terms())));
    let mut strides = vec![Polynomial::constant(unit)];
    let mut rest = &candidates[..];
    while let Some((leading, factor)) = rest.first().and_then(|first| first.terms().last()) {
        // Steps that are nearly the same, such as those of a row and of a diagonal, elect one stride.
        let is_near = |step: &Polynomial| {
            step.terms().last().is_some_and(|term| term.0 == *leading && term.1 - factor <= factor / 4)
        };
        let cluster;
        (cluster, rest) = rest.split_at(rest.iter().take_while(|step| is_near(step)).count());
        let merit = |step: &&Polynomial| {
            let votes = cluster.iter().filter(|other| other == step).count();
            (votes, usize::MAX - step.terms().len(), rank(step).1.trailing_zeros())
        };
        let is_new = |known: &Polynomial| {
            known
                .terms()
                .last()
                .is_some_and(|term| term.0 != *leading || (leading.is_empty() && term.1 <= factor / MIN_ROW))
        };
        if strides.iter().all(is_new) {
            strides.extend(cluster.iter().max_by_key(merit).cloned());
        }
    }
    strides.reverse();
    strides
}

/// Divides `offset` by each stride in turn. What no stride takes is left over.
fn divide(offset: &Polynomial, strides: &[Polynomial]) -> Option<(Vec<Affine>, Polynomial)> {
    let (mut rest, mut subscripts) = (offset.clone(), Vec::new());
    for stride in strides {
        let (leading, size) = stride.terms().last()?;
        let mut subscript = Polynomial::default();
        // Taking out a term may change those of lower degree, so the constant comes last.
        for degree in [leading.len() + 1, leading.len()] {
            let mut quotient = Polynomial::default();
            for (monomial, factor) in rest.terms().iter().filter(|term| term.0.len() == degree) {
                let mut others = monomial.clone();
                let divides = leading
                    .iter()
                    .all(|var| others.iter().position(|other| other == var).map(|at| others.remove(at)).is_some());
                let nearest = factor.checked_add(size / 2 * factor.signum())? / size;
                quotient = quotient.plus(&Polynomial::term(others, nearest), divides.into())?;
            }
            (rest, subscript) = (rest.plus(&quotient.times(stride)?, -1)?, subscript.plus(&quotient, 1)?);
        }
        subscripts.push(subscript.as_affine()?);
    }
    rest.is_invariant().then_some((subscripts, rest))
}

impl Builder<'_> {
    /// Makes the arrays, and says which element each instruction reads or writes, and how many bytes.
    pub(super) fn delinearize(&mut self) -> Result<FxHashMap<(Inst, bool), (Element, i64)>> {
        let (mut addresses, mut elements) = (std::mem::take(&mut self.addresses), FxHashMap::default());
        while let Some(base) = addresses.first().map(|address| address.base) {
            let mut group: Vec<Address> = addresses.extract_if(.., |address| address.base == base).collect();
            self.assume_contiguous(&mut group);
            let offsets: Vec<&Polynomial> = group.iter().filter_map(|address| address.offset.as_ref()).collect();
            let terms = offsets.iter().flat_map(|offset| offset.terms());
            let constant_steps =
                terms.filter(|term| term.0.iter().all(|&var| vars::is_iterator(var))).map(|term| term.1);
            let unit = group.iter().map(|address| address.size).chain(constant_steps).fold(0, gcd);
            let (strides, first_array) = (guess_strides(&offsets, unit), self.scop.arrays.len());
            for address in &group {
                let (mut subscripts, offset) =
                    address.offset.as_ref().and_then(|offset| divide(offset, &strides)).unzip();
                if let Some(subscripts) = &mut subscripts {
                    self.borrow(subscripts, &strides, &self.scop.places[address.place].domain)?;
                }
                let offset = offset.unwrap_or_default();
                let known =
                    (first_array..self.scop.arrays.len()).find(|&array| self.scop.arrays[array].offset == offset);
                let array = known.unwrap_or_else(|| {
                    self.scop.add_array(Array { kind: ArrayKind::Memory(base), strides: strides.clone(), offset })
                });
                let element = Element { array, subscripts, width: address.size / unit };
                elements.insert((address.inst, address.is_write), (element, address.size));
            }
        }
        Ok(elements)
    }

    /// An array descriptor gives every stride in bytes. The first is assumed to be the size of an element.
    fn assume_contiguous(&mut self, group: &mut [Address]) -> Option<()> {
        let (editor, size) = (self.editor, Some(group[0].size).filter(|&size| size > 1)?);
        let all_steps: Vec<Polynomial> =
            group.iter().filter_map(|address| address.offset.as_ref()).flat_map(steps).collect();
        let as_field = |step: &Polynomial| {
            let [(monomial, 1)] = step.terms() else { return None };
            let &[var] = &monomial[..] else { return None };
            let load = self.scop.parameters[vars::as_parameter(var)?].value.as_inst()?;
            matches!(editor.op(load), Op::Load(_))
                .then(|| (strip_offsets(editor.cx, editor, editor.operand(load, 0)).1, var))
        };
        let (_, var) = all_steps.iter().map(as_field).collect::<Option<Vec<_>>>()?.into_iter().min()?;
        for address in group {
            address.offset =
                address.offset.as_ref().and_then(|offset| offset.substituted(var, &Polynomial::constant(size)));
        }
        let others = Constraint::zero(Affine::from(var) - size);
        self.forbid(others.negations().map(|other| System::default().with(other)).collect());
        Some(())
    }

    /// Division cannot tell `A[i][n - 1]` from `A[i + 1][-1]`. This picks the one whose subscripts are not negative.
    fn borrow(&self, subscripts: &mut [Affine], strides: &[Polynomial], domain: &Set) -> Result<()> {
        for inner in (1..strides.len()).rev() {
            let subscript = &subscripts[inner];
            if subscript.constant.signum() >= 0 && subscript.terms().iter().all(|term| term.1.signum() > 0) {
                continue;
            }
            let Some((row, _)) =
                divide(&strides[inner - 1], &strides[inner..=inner]).filter(|row| row.1.terms().is_empty())
            else {
                continue;
            };
            let is_far_below = Constraint::less(subscript, &(-MIN_ROW).into());
            let is_negative = match row[0].as_constant() {
                Some(_)
                    if subscript.vars().all(vars::is_iterator)
                        && !domain.with(&is_far_below).is_empty(self.budget)? =>
                {
                    true
                }
                _ => domain.with(&Constraint::non_negative(subscript.clone())).is_empty(self.budget)?,
            };
            if is_negative {
                subscripts[inner] = subscript + &row[0];
                subscripts[inner - 1] = subscripts[inner - 1].clone() - 1;
            }
        }
        Ok(())
    }
}
