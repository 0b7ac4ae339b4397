//! Block frequencies from branch probabilities.
//!
//! Each loop, innermost first, is entered with a unit of flow. The share that comes back to its header says how
//! many times it runs. One last pass through the whole function then multiplies those counts in.

use limpid_graph::{Cycle, CycleInfo};
use limpid_ir::EntityRef;
use limpid_mir::{Block, Function};

/// Deeper loops are assumed to run twice, which keeps the work linear.
const MEASURED_DEPTH: u32 = 8;
const MOST_ITERATIONS: f32 = 256.0;

struct Flow {
    position: Vec<usize>,
    /// For a loop's header, its number of iterations.
    iterations: Vec<f32>,
    mass: Vec<f32>,
}

impl Flow {
    /// Sends a unit of flow through `blocks`, and returns how much comes back to the first.
    fn spread(&mut self, func: &Function, cycles: &CycleInfo, blocks: &[Block], within: Option<Cycle>) -> f32 {
        blocks.iter().for_each(|block| self.mass[block.index()] = 0.0);
        self.mass[blocks[0].index()] = 1.0;
        let mut returned = 0.0;
        for &block in blocks {
            let mass = (self.mass[block.index()] * self.iterations[block.index()]).clamp(1e-9, 1e15);
            self.mass[block.index()] = mass;
            for (&successor, edge) in func.blocks[block].successors.iter().zip(&func.blocks[block].edges) {
                if successor == blocks[0] {
                    returned += mass * edge.probability;
                } else if self.position[successor.index()] > self.position[block.index()]
                    && within.is_none_or(|cycle| cycles.contains(cycle, successor))
                {
                    self.mass[successor.index()] += mass * edge.probability;
                }
            }
        }
        returned
    }
}

/// `order` is the reverse postorder. Probabilities are scaled to sum to one for each block.
pub fn estimate(func: &mut Function, cycles: &CycleInfo, order: &[Block]) {
    let count = func.blocks.len();
    let mut flow = Flow { position: vec![0; count], iterations: vec![1.0; count], mass: vec![0.0; count] };
    for (position, &block) in order.iter().enumerate() {
        flow.position[block.index()] = position;
        let edges = &mut func.blocks[block].edges;
        let total: f32 = edges.iter().map(|edge| edge.probability + 1e-9).sum();
        edges.iter_mut().for_each(|edge| edge.probability = (edge.probability + 1e-9) / total);
    }
    for cycle in cycles.cycles().rev() {
        let mut returned = 0.5;
        if cycles.depth(cycle) <= MEASURED_DEPTH {
            let mut blocks = cycles.blocks(cycle).to_vec();
            blocks.sort_unstable_by_key(|block| flow.position[block.index()]);
            returned = flow.spread(func, cycles, &blocks, Some(cycle));
        }
        flow.iterations[cycles.header(cycle).index()] = 1.0 / (1.0 - returned).max(1.0 / MOST_ITERATIONS);
    }
    flow.spread(func, cycles, order, None);
    func.blocks.values_mut().zip(flow.mass).for_each(|(data, mass)| data.frequency = mass);
}
