//! Edits that also concern what a file says around the instructions.

use limpid_mir::{Block, Edge, Marks, Operand, Operands, Reg};

use crate::{BlockHeader, MachineFunction};

impl MachineFunction {
    /// The register class of a virtual register.
    pub fn class_of(&self, reg: Reg) -> &str {
        &self.virtual_regs[reg.index() - Reg::PHYSICAL_COUNT].1
    }

    pub fn set_class(&mut self, reg: Reg, class: &str) {
        self.virtual_regs[reg.index() - Reg::PHYSICAL_COUNT].1 = class.to_owned();
    }

    /// Whether control can get to `block` other than by a branch.
    pub fn is_entered_abnormally(&self, block: Block) -> bool {
        let suffix = &self.block_headers[block.as_u32() as usize].suffix;
        ["landing-pad", "inlineasm-br-indirect-target", "ehfunclet-entry"].iter().any(|word| suffix.contains(word))
    }

    /// Takes the marks of last uses from the virtual registers whose uses have moved.
    pub fn forget_last_uses(&mut self, has_moved: impl Fn(Reg) -> bool) {
        for operand in &mut self.func.pool {
            if let Operand::Reg(operand) = operand
                && has_moved(operand.reg)
            {
                operand.marks -= Marks::KILLED;
            }
        }
        for verbatim in &mut self.func.verbatim {
            if verbatim.virtual_reg.is_some_and(|(reg, _)| has_moved(reg)) {
                verbatim.text = verbatim.text.replacen("killed ", "", 1).into();
            }
        }
    }

    /// Puts an empty block on an edge, and right after `from` in the layout. The caller sees to the branches.
    pub fn split_edge(&mut self, from: Block, to: Block) -> Block {
        let suffix = self.block_headers.len().to_string();
        let live_ins = self.block_headers[to.as_u32() as usize].live_ins.clone();
        self.block_headers.push(BlockHeader { suffix, live_ins, weights: Vec::new(), states_successors: true });
        self.block_headers[from.as_u32() as usize].states_successors = true;
        self.live_ins.push(self.live_ins[to.as_u32() as usize]);

        let func = &mut self.func;
        let middle = func.new_block();
        let replace = |blocks: &mut [Block], old| {
            blocks.iter_mut().filter(|block| **block == old).for_each(|block| *block = middle)
        };
        replace(&mut func.blocks[from].successors, to);
        replace(&mut func.blocks[to].predecessors, from);
        let data = &mut func.blocks[middle];
        data.predecessors.push(from);
        data.successors.push(to);
        data.edges.push(Edge { probability: 1.0, args: Operands::default() });
        let phis = func.blocks[to].insts.iter().filter(|inst| func.spelled_opcode(inst) == "PHI");
        for position in phis.flat_map(|phi| phi.operands.range()).collect::<Vec<_>>() {
            if func.pool[position] == Operand::Block(from) {
                func.pool[position] = Operand::Block(middle);
            }
        }
        let position = func.layout.iter().position(|&block| block == from).map_or(func.layout.len(), |at| at + 1);
        func.layout.insert(position, middle);
        middle
    }
}
