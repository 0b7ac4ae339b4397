//! Merges the two ends of copies and phis, hottest first, where their lives do not overlap.

use limpid_mir::{Function, Opcode, Operand, Reg};

use crate::liveness::Liveness;
use crate::numbering::{overlap, unite};

fn find(parents: &mut [Reg], mut reg: Reg) -> Reg {
    while parents[reg.index()] != reg {
        parents[reg.index()] = parents[parents[reg.index()].index()];
        reg = parents[reg.index()];
    }
    reg
}

/// Returns each register's representative, which now holds the ranges of all that it stands for.
pub(crate) fn coalesce(func: &Function, liveness: &mut Liveness) -> Vec<Reg> {
    let mut parents: Vec<Reg> = (0..func.reg_count()).map(Reg::from_index).collect();
    // A shared slot would lose a value that is read again after a second return.
    if func.frame.returns_twice {
        return parents;
    }
    let mut affinities: Vec<(f32, Reg, Reg)> = Vec::new();
    let mut consider = |weight: f32, to: &Operand, from: &Operand| {
        let mergeable = |reg: &Reg| reg.is_virtual() && liveness.remakes[reg.index()].is_none();
        if let (Some(to), Some(from)) = (to.reg().filter(mergeable), from.reg().filter(mergeable)) {
            affinities.push((weight, to, from));
        }
    };
    for data in func.layout.iter().map(|&block| &func.blocks[block]) {
        for copy in data.insts.iter().filter(|inst| inst.opcode == Opcode::COPY) {
            consider(data.frequency, &func.operands(copy)[0], &func.operands(copy)[1]);
        }
        for (&successor, edge) in data.successors.iter().zip(&data.edges) {
            // A move on one edge of several may cost a jump as well.
            let weight = data.frequency * edge.probability * if data.edges.len() > 1 { 1.5 } else { 1.0 };
            for (phi, arg) in func.pool[func.blocks[successor].phis.range()].iter().zip(&func.pool[edge.args.range()]) {
                consider(weight, phi, arg);
            }
        }
    }
    affinities.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, to, from) in affinities {
        let (mut kept, mut merged) = (find(&mut parents, to), find(&mut parents, from));
        let ranges = &mut liveness.ranges;
        let alike = func.reg_info(to).memory_only == func.reg_info(from).memory_only;
        if kept != merged && alike && !overlap(&ranges[kept.index()], &ranges[merged.index()]) {
            if ranges[kept.index()].len() < ranges[merged.index()].len() {
                std::mem::swap(&mut kept, &mut merged);
            }
            let added = std::mem::take(&mut ranges[merged.index()]);
            unite(&mut ranges[kept.index()], &added);
            parents[merged.index()] = kept;
        }
    }
    for index in 0..parents.len() {
        parents[index] = find(&mut parents, Reg::from_index(index));
    }
    parents
}
