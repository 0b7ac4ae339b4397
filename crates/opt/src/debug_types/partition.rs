//! The coarsest partition of a graph in which two nodes of a class have, at each position, successors of one class.
//!
//! Only the referrers of nodes that have moved are looked at again, and the largest part of a class that splits counts
//! as having stayed. So a node moves at most log n times, as in Hopcroft's algorithm, however long the cycles are.

/// An edge, as seen from its end: the node that it leaves, and its position there.
pub(super) type Referrer = (u32, u32);

/// A node, a position at which its successor has moved, and that successor's new class.
type Change = (u32, u32, u32);

struct Partition {
    class_of: Vec<u32>,
    /// The nodes, with each class in one run.
    order: Vec<u32>,
    place_of: Vec<usize>,
    runs: Vec<std::ops::Range<usize>>,
}

impl Partition {
    /// Moves `nodes`, which are part of `class`, to a new class.
    fn split_off(&mut self, class: usize, nodes: impl Iterator<Item = u32>) {
        let end = self.runs[class].end;
        for node in nodes {
            self.runs[class].end -= 1;
            let (from, to) = (self.place_of[node as usize], self.runs[class].end);
            self.order.swap(from, to);
            (self.place_of[self.order[from] as usize], self.place_of[node as usize]) = (from, to);
            self.class_of[node as usize] = self.runs.len() as u32;
        }
        self.runs.push(self.runs[class].end..end);
    }

    /// Splits each of `groups` off `class`, and adds to `moved` the nodes of all the parts but the largest.
    fn split(&mut self, class: usize, groups: &[&[&[Change]]], moved: &mut Vec<u32>) {
        let first_new = self.runs.len();
        groups.iter().for_each(|group| self.split_off(class, group.iter().map(|seen| seen[0].0)));
        let parts = || [class].into_iter().chain(first_new..self.runs.len());
        let largest = parts().max_by_key(|&part| self.runs[part].len());
        parts()
            .filter(|&part| Some(part) != largest)
            .for_each(|part| moved.extend(&self.order[self.runs[part].clone()]));
    }
}

/// Orders what two nodes have seen.
fn compare(first: &[Change], second: &[Change]) -> std::cmp::Ordering {
    let view = |change: &Change| (change.1, change.2);
    first.iter().map(view).cmp(second.iter().map(view))
}

/// Refines `class_of`, whose classes are numbered from zero. Nodes that start in one class have edges at the same
/// positions. `referrers` gives the edges that end at a node.
pub(super) fn refine<'r>(class_of: Vec<u32>, referrers: impl Fn(u32) -> &'r [Referrer]) -> Vec<u32> {
    let mut order: Vec<u32> = (0..class_of.len() as u32).collect();
    order.sort_by_key(|&node| class_of[node as usize]);
    let (mut place_of, mut runs) = (vec![0; order.len()], Vec::<std::ops::Range<usize>>::new());
    order.iter().enumerate().for_each(|(place, &node)| place_of[node as usize] = place);
    for run in order.chunk_by(|&first, &second| class_of[first as usize] == class_of[second as usize]) {
        let start = runs.last().map_or(0, |last| last.end);
        runs.push(start..start + run.len());
    }
    let mut moved = order.clone();
    let mut partition = Partition { class_of, order, place_of, runs };
    while !moved.is_empty() {
        // What each node sees of the last round: the positions at which a successor moved, and where to.
        let can_split = |node: u32| partition.runs[partition.class_of[node as usize] as usize].len() > 1;
        let mut changes: Vec<Change> = Vec::new();
        for node in moved.drain(..) {
            let edges = referrers(node).iter().filter(|edge| can_split(edge.0));
            changes.extend(edges.map(|&(from, position)| (from, position, partition.class_of[node as usize])));
        }
        changes.sort_unstable();
        let mut touched: Vec<&[Change]> = changes.chunk_by(|first, second| first.0 == second.0).collect();
        let class_of = |seen: &[Change]| partition.class_of[seen[0].0 as usize] as usize;
        touched.sort_by(|first, second| class_of(first).cmp(&class_of(second)).then_with(|| compare(first, second)));
        let classes = touched.chunk_by(|first, second| class_of(first) == class_of(second));
        for (class, members) in classes.map(|members| (class_of(members[0]), members)).collect::<Vec<_>>() {
            let groups: Vec<_> = members.chunk_by(|first, second| compare(first, second).is_eq()).collect();
            partition.split(class, &groups, &mut moved);
        }
    }
    partition.class_of
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Renumbers classes in order of their first members.
    fn canonical<T: PartialEq>(keys: &[T]) -> Vec<u32> {
        let mut known = Vec::new();
        let number = |key| {
            let position = known.iter().position(|&other| other == key);
            position.unwrap_or_else(|| (known.len(), known.push(key)).0) as u32
        };
        keys.iter().map(number).collect()
    }

    #[test]
    fn agrees_with_refining_every_node_until_nothing_changes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (count, degree) = (random.u32(1..40), random.u32(1..4));
            let edges: Vec<Vec<u32>> = (0..count).map(|_| (0..degree).map(|_| random.u32(..count)).collect()).collect();
            let start = canonical(&(0..count).map(|_| random.u32(..12) == 0).collect::<Vec<_>>());
            let mut expected = start.clone();
            for _ in 0..count {
                let look =
                    |node: usize| (expected[node], edges[node].iter().map(|&to| expected[to as usize]).collect());
                expected = canonical(&(0..count as usize).map(look).collect::<Vec<(u32, Vec<u32>)>>());
            }
            let mut referrers = vec![Vec::new(); count as usize];
            for (from, targets) in (0..).zip(&edges) {
                (0..).zip(targets).for_each(|(position, &to)| referrers[to as usize].push((from, position)));
            }
            assert_eq!(canonical(&refine(start, |node| &referrers[node as usize])), expected);
        }
    }
}
