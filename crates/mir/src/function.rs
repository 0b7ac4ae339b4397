//! A machine function: blocks, edges and the tables that operands index.

use cranelift_entity::{EntityRef, PrimaryMap};
use limpid_ir::{self as ir, Loc};
use smallvec::SmallVec;

use crate::*;

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub probability: f32,
    /// One for each of the successor's phis: a register, an immediate, or none if undefined.
    pub args: Operands,
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    /// Definitions. After allocation, each says where its value is on entry to the block.
    pub phis: Operands,
    pub insts: Vec<Inst>,
    /// No block is listed twice.
    pub successors: SmallVec<[Block; 4]>,
    /// One for each successor.
    pub edges: SmallVec<[Edge; 2]>,
    pub predecessors: SmallVec<[Block; 4]>,
    /// Expected executions for each call of the function.
    pub frequency: f32,
    pub align: ir::Align,
}

impl BlockData {
    /// The position of the first of the branches that end the block.
    pub fn terminators_start(&self) -> usize {
        self.insts.iter().rposition(|inst| !inst.is(InstFlags::TERMINATOR)).map_or(0, |last| last + 1)
    }
}

/// What selection made of an IR value.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Lowered {
    /// Folded into its users, or unused.
    #[default]
    Nothing,
    /// The low bits of this virtual register. A value with several parts continues in the next ones.
    Reg(Reg),
    /// The address of a slot plus an offset.
    Address(Slot, i32),
}

/// How an unwinder finds the caller's frame and registers from here on.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum UnwindRule {
    /// The canonical frame address is `reg + offset`.
    FrameAddress { reg: Reg, offset: i32 },
    /// The caller's `reg` is this far from the canonical frame address.
    Saved { reg: Reg, offset: i32 },
    /// `reg` holds the caller's value again.
    Restored(Reg),
    /// The return address is signed from here on, or no longer is.
    ToggleSigning,
}

/// A piece of an inline assembly template.
#[derive(Clone, Debug)]
pub enum AsmPiece {
    Text(Vec<u8>),
    /// The instruction's operand at `position`, as a value of `size` bytes, with a modifier letter or zero.
    Operand {
        position: u32,
        size: u8,
        modifier: u8,
    },
}

impl AsmPiece {
    /// Joins `pieces`. `write` gets the operands of `inst` from a piece's position on, its size and its modifier.
    pub fn fill<E>(
        func: &Function,
        inst: &Inst,
        pieces: &[AsmPiece],
        mut write: impl FnMut(&mut Vec<u8>, &[Operand], u8, u8) -> Result<(), E>,
    ) -> Result<Vec<u8>, E> {
        let mut text = Vec::new();
        for piece in pieces {
            match *piece {
                AsmPiece::Text(ref literal) => text.extend_from_slice(literal),
                AsmPiece::Operand { position, size, modifier } => {
                    write(&mut text, &func.operands(inst)[position as usize..], size, modifier)?
                }
            }
        }
        Ok(text)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub blocks: PrimaryMap<Block, BlockData>,
    /// The blocks to emit, the entry first. Once laid out, it omits blocks that branches pass straight through;
    /// those stay in the graph for the sake of their debug records.
    pub layout: Vec<Block>,
    pub pool: Vec<Operand>,
    virtual_regs: Vec<VirtualReg>,
    pub frame: Frame,
    pub jump_tables: Vec<Vec<Block>>,
    /// Where each `blockaddress` label points.
    pub address_labels: Vec<(u32, Block)>,
    pub inline_asm: Vec<Vec<AsmPiece>>,
    pub unwind_rules: Vec<UnwindRule>,
    /// The exception types that the code knows by number; see [`type_id`].
    pub caught_types: Vec<ir::Value>,
    /// Indexed by IR instruction.
    pub lowered: Vec<Lowered>,
    /// Values that a debugger always finds in a slot: parameters on the stack, and saved results of dynamic allocas.
    pub kept_in_slots: std::collections::BTreeMap<ir::Inst, Slot>,
    pub verbatim: Vec<Verbatim>,
    pub(crate) notes: Vec<Note>,
    records: Vec<ir::Record>,
    /// Run `n` of records ends at `record_ends[n - 1]`. Run 0 is empty.
    record_ends: Vec<u32>,
}

/// The selector by which a landing pad learns that it caught `ty`: its position in `types`, counting from one.
pub fn type_id(types: &mut Vec<ir::Value>, ty: ir::Value) -> u32 {
    let position = types.iter().position(|&known| known == ty).unwrap_or_else(|| {
        types.push(ty);
        types.len() - 1
    });
    position as u32 + 1
}

impl Function {
    pub fn new_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    #[inline]
    pub fn new_reg(&mut self, info: VirtualReg) -> Reg {
        self.virtual_regs.push(info);
        Reg::from_index(self.reg_count() - 1)
    }

    /// One more than the largest register index.
    #[inline]
    pub fn reg_count(&self) -> usize {
        Reg::PHYSICAL_COUNT + self.virtual_regs.len()
    }

    #[inline]
    pub fn reg_info(&self, reg: Reg) -> VirtualReg {
        self.virtual_regs[reg.index() - Reg::PHYSICAL_COUNT]
    }

    pub fn reg_info_mut(&mut self, reg: Reg) -> &mut VirtualReg {
        &mut self.virtual_regs[reg.index() - Reg::PHYSICAL_COUNT]
    }

    #[inline]
    pub fn add_operands(&mut self, operands: &[Operand]) -> Operands {
        self.pool.extend_from_slice(operands);
        Operands { start: (self.pool.len() - operands.len()) as u32, count: operands.len() as u32 }
    }

    #[inline]
    pub fn operands(&self, inst: &Inst) -> &[Operand] {
        &self.pool[inst.operands.range()]
    }

    /// An instruction that is in no block yet.
    #[inline]
    pub fn new_inst(&mut self, opcode: Opcode, size: u8, operands: &[Operand], loc: Option<Loc>) -> Inst {
        let flags =
            if opcode == Opcode::JUMP || opcode == Opcode::BRANCH { InstFlags::TERMINATOR } else { InstFlags::empty() };
        Inst { opcode, size, variant: 0, flags, operands: self.add_operands(operands), loc, records: 0, note: 0 }
    }

    /// A copy of `inst` with operands of its own.
    pub fn clone_inst(&mut self, inst: &Inst) -> Inst {
        let start = self.pool.len() as u32;
        self.pool.extend_from_within(inst.operands.range());
        Inst { operands: Operands { start, ..inst.operands }, ..*inst }
    }

    /// Whether `inst` leaves no bytes in the object.
    #[inline]
    pub fn is_silent(&self, inst: &Inst) -> bool {
        matches!(inst.opcode, Opcode::NOP | Opcode::BARRIER)
            || (inst.opcode == Opcode::COPY && matches!(self.operands(inst), [to, from] if to.reg() == from.reg()))
    }

    /// Adds an edge that does not exist yet.
    pub fn add_edge(&mut self, from: Block, to: Block, edge: Edge) {
        self.blocks[from].successors.push(to);
        self.blocks[from].edges.push(edge);
        self.blocks[to].predecessors.push(from);
    }

    /// Works out predecessor lists again, after successor lists were edited.
    pub fn rebuild_predecessors(&mut self) {
        self.blocks.values_mut().for_each(|block| block.predecessors.clear());
        for block in self.blocks.keys() {
            for position in 0..self.blocks[block].successors.len() {
                let successor = self.blocks[block].successors[position];
                self.blocks[successor].predecessors.push(block);
            }
        }
    }

    /// Passes every block that the instructions of `block` can jump to through `map`. Edges are left alone.
    pub fn retarget(&mut self, block: Block, map: impl Fn(Block) -> Block) {
        for inst in &self.blocks[block].insts {
            if !inst.is(InstFlags::TERMINATOR | InstFlags::CALL) && inst.opcode != Opcode::INLINE_ASM {
                continue;
            }
            if inst.is(InstFlags::COMPUTED_GOTO) {
                self.address_labels.iter_mut().for_each(|(_, target)| *target = map(*target));
            }
            for operand in &mut self.pool[inst.operands.range()] {
                match operand {
                    Operand::Block(target) => *target = map(*target),
                    Operand::Symbol { symbol: Symbol::JumpTable(table), .. } => {
                        self.jump_tables[*table as usize].iter_mut().for_each(|target| *target = map(*target));
                    }
                    _ => {}
                }
            }
        }
    }

    /// A block that runs `insts` and jumps to `to`, for [`Function::route_through`].
    pub fn new_edge_block(&mut self, mut insts: Vec<Inst>, to: Block) -> Block {
        insts.push(self.new_inst(Opcode::JUMP, 0, &[Operand::Block(to)], None));
        self.blocks.push(BlockData { insts, ..BlockData::default() })
    }

    /// Sends each edge out of `from` through the block that `edge_blocks` has for its target, and clears those
    /// entries. Predecessor lists must be rebuilt afterwards.
    pub fn route_through(&mut self, from: Block, edge_blocks: &mut [Option<Block>]) {
        self.retarget(from, |target| edge_blocks.get(target.index()).copied().flatten().unwrap_or(target));
        for position in 0..self.blocks[from].successors.len() {
            let (to, edge) = (self.blocks[from].successors[position], self.blocks[from].edges[position]);
            let Some(middle) = edge_blocks.get_mut(to.index()).and_then(Option::take) else { continue };
            self.blocks[from].successors[position] = middle;
            self.blocks[from].edges[position].args = Operands::default();
            self.blocks[middle].frequency = self.blocks[from].frequency * edge.probability;
            self.add_edge(middle, to, Edge { probability: 1.0, ..edge });
            self.layout.push(middle);
        }
    }

    /// The size of the widest value in a register of `class`.
    pub fn widest(&self, class: Class) -> u8 {
        self.virtual_regs.iter().filter(|info| info.class == class).map(|info| info.size).max().unwrap_or(0)
    }

    /// Stores a run of debug records, and returns what [`Inst::records`] calls it.
    pub fn add_records(&mut self, records: impl IntoIterator<Item = ir::Record>) -> u32 {
        let before = self.records.len();
        self.records.extend(records);
        if self.records.len() == before {
            return 0;
        }
        self.record_ends.push(self.records.len() as u32);
        self.record_ends.len() as u32
    }

    /// Every debug record that some instruction has, in no particular order.
    pub fn all_records(&self) -> &[ir::Record] {
        &self.records
    }

    /// The IR's debug records that take effect just before `inst`, in order.
    #[inline]
    pub fn records_before(&self, inst: &Inst) -> &[ir::Record] {
        let end_of = |run: u32| if run == 0 { 0 } else { self.record_ends[run as usize - 1] as usize };
        &self.records[end_of(inst.records.saturating_sub(1))..end_of(inst.records)]
    }
}

impl Cfg for Function {
    #[inline]
    fn block_count(&self) -> usize {
        self.blocks.len()
    }

    #[inline]
    fn entry(&self) -> Block {
        self.layout[0]
    }

    #[inline]
    fn successors(&self, block: Block) -> &[Block] {
        &self.blocks[block].successors
    }

    #[inline]
    fn predecessors(&self, block: Block) -> &[Block] {
        &self.blocks[block].predecessors
    }
}
