//! Works on tuples in place, where a loop does the same to each of their elements.

use smallvec::SmallVec;

use super::plan::{Id, Kind, Node, Plan};

/// Bounds the search, which does not notice shared operands.
const MAX_STEPS: u32 = 64;

impl Plan {
    /// The tuples that take one lane from each of `elements`.
    pub(super) fn interleave(&mut self, elements: &[Id]) -> Id {
        let known = self.nodes.len();
        self.in_place(elements, &mut (0..MAX_STEPS)).unwrap_or_else(|| {
            self.nodes.truncate(known);
            self.add_tuples(Kind::Interleave, elements, elements.into())
        })
    }

    fn add_tuples(&mut self, kind: Kind, elements: &[Id], operands: SmallVec<[Id; 3]>) -> Id {
        let Node { ty, origin, .. } = self.nodes[elements[0]];
        self.nodes.push(Node { kind, ty, factor: elements.len() as u32, operands, origin });
        self.nodes.len() - 1
    }

    /// `None` if some lanes would have to move inside the loop.
    fn in_place(&mut self, elements: &[Id], steps: &mut std::ops::Range<u32>) -> Option<Id> {
        steps.next()?;
        let (first, nodes) = (&self.nodes[elements[0]], || elements.iter().map(|&element| &self.nodes[element]));
        let is_next = |(node, index): (&Node, u32)| {
            node.kind == Kind::Element { factor: elements.len() as u32, index } && node.operands == first.operands
        };
        let source =
            |node: &Node| node.operands.iter().map(|&operand| self.nodes[operand].ty).collect::<SmallVec<[_; 3]>>();
        let is_alike = |node: &Node| (node.kind, node.ty) == (first.kind, first.ty) && source(node) == source(first);
        match first.kind {
            Kind::Element { .. } if nodes().zip(0..).all(is_next) => Some(first.operands[0]),
            Kind::Splat(value) if nodes().all(is_alike) => {
                Some(self.add_tuples(Kind::Splat(value), elements, SmallVec::new()))
            }
            Kind::Splat(_) if nodes().all(|node| matches!(node.kind, Kind::Splat(_))) => {
                Some(self.add_tuples(Kind::Pattern, elements, elements.into()))
            }
            kind @ Kind::Operation(..) if nodes().all(is_alike) => {
                let columns: SmallVec<[SmallVec<[Id; 4]>; 3]> =
                    (0..first.operands.len()).map(|at| nodes().map(|node| node.operands[at]).collect()).collect();
                let operands = columns.iter().map(|column| self.in_place(column, steps)).collect::<Option<_>>()?;
                Some(self.add_tuples(kind, elements, operands))
            }
            _ => None,
        }
    }

    /// By node, whether anything needs it.
    pub(super) fn find_needed(&self) -> Vec<bool> {
        let mut needed: Vec<bool> = self.nodes.iter().map(|node| matches!(node.kind, Kind::Access(_))).collect();
        self.updates.iter().flatten().chain(self.indices.values()).for_each(|&node| needed[node] = true);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if needed[index] {
                node.operands.iter().for_each(|&operand| needed[operand] = true);
            }
        }
        needed
    }
}
