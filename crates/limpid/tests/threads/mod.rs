//! Runs a random function in many threads, and compares what they compute together.

use std::collections::HashMap;

use limpid_analysis::Uniformity;
use limpid_graph::{CycleInfo, DomTree};
use limpid_ir::{Cfg, Context, Function, Inst, Op, Value};

const THREADS: usize = 12;
const STEPS: usize = 60;

/// Panics if a uniform value differs between two threads that are in the same iteration of every cycle around it.
/// Returns the number of comparisons.
pub fn simulate(cx: &Context, function: &Function) -> usize {
    let cycles = CycleInfo::new(function);
    let uniformity = Uniformity::new(cx, function, &DomTree::new(function), &cycles);
    let mut random = fastrand::Rng::with_seed(1);
    let (shared, mut seen, mut compared) = (random.i32(..), HashMap::new(), 0);
    for _ in 0..THREADS {
        let mut values: HashMap<Inst, i32> = function.params().zip([shared, random.i32(..)]).collect();
        let (mut previous, mut block, mut iterations) = (function.entry(), function.entry(), Vec::<usize>::new());
        for _ in 0..STEPS {
            let stays_in = cycles
                .innermost(previous)
                .zip(cycles.innermost(block))
                .and_then(|(from, to)| cycles.smallest_common_cycle(from, to));
            iterations.truncate(stays_in.map_or(0, |cycle| cycles.depth(cycle)) as usize);
            iterations.resize(cycles.block_depth(block) as usize, 0);
            if cycles.is_header(block) {
                *iterations.last_mut().unwrap() += 1;
            }
            let (on_entry, mut next) = (values.clone(), None);
            let read = |values: &HashMap<Inst, i32>, value: Value| {
                value.as_inst().map_or_else(|| cx.as_unsigned(value).unwrap() as i32, |inst| values[&inst])
            };
            for inst in function.insts(block) {
                let operand = |index| read(&values, function.operand(inst, index));
                let result = match function.op(inst) {
                    Op::Phi => {
                        read(&on_entry, function.phi_incoming(inst).find(|incoming| incoming.1 == previous).unwrap().0)
                    }
                    Op::Add => operand(0).wrapping_add(operand(1)),
                    Op::Mul => operand(0).wrapping_mul(operand(1)),
                    Op::Xor => operand(0) ^ operand(1),
                    Op::AShr => operand(0) >> operand(1),
                    Op::ICmp(_) => (operand(0) < operand(1)).into(),
                    op if op.is_terminator() => {
                        let count = function.operands(inst).len();
                        let taken = if op == Op::Switch {
                            (1..count).find(|&case| operand(case) == operand(0)).unwrap_or(0)
                        } else {
                            usize::from(count == 1 && operand(0) == 0)
                        };
                        next = function.successors(block).get(taken).copied();
                        taken as i32
                    }
                    _ => continue,
                };
                values.insert(inst, result);
                if let Some(other) =
                    seen.insert((inst, iterations.clone()), result).filter(|_| !uniformity.is_divergent(inst.into()))
                {
                    assert_eq!(other, result, "{inst:?} in\n{}", limpid_ir_text::print_function(cx, function));
                    compared += 1;
                }
            }
            let Some(next) = next else { break };
            (previous, block) = (block, next);
        }
    }
    compared
}
