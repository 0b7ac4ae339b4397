//! A function body. Everything here only reads; see [`crate::Editor`] for changes.

use cranelift_entity::PrimaryMap;
use cranelift_entity::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::*;

#[derive(Clone)]
pub(crate) struct InstData {
    pub op: Op,
    pub ty: Type,
    pub flags: Flags,
    /// The operands are `operands[start..start + count]`.
    pub start: u32,
    pub count: u32,
    pub block: PackedOption<Block>,
    pub previous: PackedOption<Inst>,
    pub next: PackedOption<Inst>,
    pub loc: Option<Loc>,
    pub attachments: Attachments,
    /// The last of the ring of records before this instruction.
    pub last_record: PackedOption<Record>,
}

/// Each edge is listed at both ends, and each end knows its position at the other.
#[derive(Clone, Default)]
pub(crate) struct BlockData {
    pub first: PackedOption<Inst>,
    pub last: PackedOption<Inst>,
    pub previous: PackedOption<Block>,
    pub next: PackedOption<Block>,
    pub address_label: Option<u32>,
    pub successors: SmallVec<[Block; 4]>,
    pub positions_in_successors: SmallVec<[u32; 4]>,
    pub predecessors: SmallVec<[Block; 4]>,
    pub positions_in_predecessors: SmallVec<[u32; 4]>,
}

/// Successor number `index` of `from`. A switch can have several edges to one block.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Edge {
    pub from: Block,
    pub index: u32,
}

#[derive(Clone)]
pub struct Function {
    pub(crate) global: Global,
    pub(crate) param_count: u32,
    pub(crate) insts: PrimaryMap<Inst, InstData>,
    pub(crate) operands: Vec<Value>,
    pub(crate) blocks: PrimaryMap<Block, BlockData>,
    pub(crate) first_block: PackedOption<Block>,
    pub(crate) last_block: PackedOption<Block>,
    pub(crate) locations: Vec<Location>,
    /// Each record with the next one in its ring.
    pub(crate) records: PrimaryMap<Record, (DebugRecord, Record)>,
    pub(crate) inst_names: crate::names::Names,
    pub(crate) block_names: crate::names::Names,
    /// For a phi that was read with its operands in another order: their positions, in the order read.
    pub(crate) phi_orders: FxHashMap<Inst, Box<[u32]>>,
}

impl Function {
    #[inline]
    pub fn global(&self) -> Global {
        self.global
    }

    pub fn params(&self) -> impl ExactSizeIterator<Item = Inst> + use<> {
        (0..self.param_count).map(Inst::from_u32)
    }

    /// One more than the largest index of an instruction, for sizing tables.
    #[inline]
    pub fn inst_count(&self) -> usize {
        self.insts.len()
    }

    /// The blocks in layout order, the entry first.
    pub fn blocks(&self) -> impl Iterator<Item = Block> + '_ {
        std::iter::successors(self.first_block.expand(), |&block| self.next_block(block))
    }

    #[inline]
    pub fn next_block(&self, block: Block) -> Option<Block> {
        self.blocks[block].next.expand()
    }

    #[inline]
    pub fn insts(&self, block: Block) -> impl Iterator<Item = Inst> + '_ {
        std::iter::successors(self.first_inst(block), |&inst| self.next_inst(inst))
    }

    #[inline]
    pub fn insts_reversed(&self, block: Block) -> impl Iterator<Item = Inst> + '_ {
        std::iter::successors(self.last_inst(block), |&inst| self.previous_inst(inst))
    }

    #[inline]
    pub fn phis(&self, block: Block) -> impl Iterator<Item = Inst> + '_ {
        self.insts(block).take_while(|&inst| self.op(inst) == Op::Phi)
    }

    #[inline]
    pub fn first_inst(&self, block: Block) -> Option<Inst> {
        self.blocks[block].first.expand()
    }

    #[inline]
    pub fn last_inst(&self, block: Block) -> Option<Inst> {
        self.blocks[block].last.expand()
    }

    #[inline]
    pub fn terminator(&self, block: Block) -> Inst {
        self.last_inst(block).expect("a finished block ends in a terminator")
    }

    #[inline]
    pub fn next_inst(&self, inst: Inst) -> Option<Inst> {
        self.insts[inst].next.expand()
    }

    #[inline]
    pub fn previous_inst(&self, inst: Inst) -> Option<Inst> {
        self.insts[inst].previous.expand()
    }

    /// `None` for a parameter or an erased instruction.
    #[inline]
    pub fn block_of(&self, inst: Inst) -> Option<Block> {
        self.insts[inst].block.expand()
    }

    #[inline]
    pub fn op(&self, inst: Inst) -> Op {
        self.insts[inst].op
    }

    #[inline]
    pub fn ty(&self, inst: Inst) -> Type {
        self.insts[inst].ty
    }

    #[inline]
    pub fn flags(&self, inst: Inst) -> Flags {
        self.insts[inst].flags
    }

    #[inline]
    pub fn loc(&self, inst: Inst) -> Option<Loc> {
        self.insts[inst].loc
    }

    #[inline]
    pub fn attachments(&self, inst: Inst) -> Attachments {
        self.insts[inst].attachments
    }

    #[inline]
    pub fn operands(&self, inst: Inst) -> &[Value] {
        let data = &self.insts[inst];
        &self.operands[data.start as usize..][..data.count as usize]
    }

    #[inline]
    pub fn operand(&self, inst: Inst, index: usize) -> Value {
        self.operands(inst)[index]
    }

    /// The arguments of a call, invoke or callbr, without the callee and the bundles.
    pub fn call_args(&self, cx: &Context, inst: Inst) -> &[Value] {
        let bundles = self.op(inst).call_site().map_or(&[][..], |site| &cx.call_site(site).bundles);
        let operands = self.operands(inst);
        &operands[1..operands.len() - bundles.iter().map(|bundle| bundle.1 as usize).sum::<usize>()]
    }

    #[inline]
    pub fn type_of(&self, cx: &Context, value: Value) -> Type {
        value.as_inst().map_or_else(|| cx.constant_type(value), |inst| self.ty(inst))
    }

    #[inline]
    pub fn edge_target(&self, edge: Edge) -> Block {
        self.blocks[edge.from].successors[edge.index as usize]
    }

    /// The edge's position in its target's predecessor list, and so in each phi there.
    #[inline]
    pub fn edge_position(&self, edge: Edge) -> usize {
        self.blocks[edge.from].positions_in_successors[edge.index as usize] as usize
    }

    /// The edge at `position` in the predecessor list of `block`.
    #[inline]
    pub fn incoming_edge(&self, block: Block, position: usize) -> Edge {
        let data = &self.blocks[block];
        Edge { from: data.predecessors[position], index: data.positions_in_predecessors[position] }
    }

    /// A phi's values and predecessors, in the order in which writers list them.
    pub fn phi_incoming(&self, phi: Inst) -> impl Iterator<Item = (Value, Block)> + '_ {
        let predecessors = self.block_of(phi).map_or(&[][..], |block| self.predecessors(block));
        let order = self.phi_orders.get(&phi).filter(|order| order.len() == predecessors.len());
        let positions = (0..predecessors.len()).map(move |at| order.map_or(at, |order| order[at] as usize));
        positions.map(move |position| (self.operand(phi, position), predecessors[position]))
    }

    /// The number by which a `blockaddress` names this block, if one does.
    pub fn address_label(&self, block: Block) -> Option<u32> {
        self.blocks[block].address_label
    }

    pub fn inst_name(&self, inst: Inst) -> Option<&[u8]> {
        self.inst_names.get(inst.index())
    }

    pub fn block_name(&self, block: Block) -> Option<&[u8]> {
        self.block_names.get(block.index())
    }

    /// Adds an instruction that is in no block yet.
    #[inline]
    pub(crate) fn new_inst(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Inst {
        let start = self.operands.len() as u32;
        self.operands.extend_from_slice(operands);
        self.insts.push(InstData {
            op,
            ty,
            flags,
            start,
            count: operands.len() as u32,
            block: None.into(),
            previous: None.into(),
            next: None.into(),
            loc: None,
            attachments: Attachments::default(),
            last_record: None.into(),
        })
    }

    /// Puts `inst` into `block`, before `next` or at the end.
    #[inline]
    pub(crate) fn link_inst(&mut self, inst: Inst, block: Block, next: Option<Inst>) {
        let slot = match next {
            Some(next) => &mut self.insts[next].previous,
            None => &mut self.blocks[block].last,
        };
        let previous = std::mem::replace(slot, inst.into());
        match previous.expand() {
            Some(previous) => self.insts[previous].next = inst.into(),
            None => self.blocks[block].first = inst.into(),
        }
        let data = &mut self.insts[inst];
        (data.block, data.previous, data.next) = (block.into(), previous, next.into());
    }

    /// Puts `block` into the layout, after `previous` or first.
    pub(crate) fn link_block(&mut self, block: Block, previous: Option<Block>) {
        let slot = match previous {
            Some(previous) => &mut self.blocks[previous].next,
            None => &mut self.first_block,
        };
        let next = std::mem::replace(slot, block.into());
        match next.expand() {
            Some(next) => self.blocks[next].previous = block.into(),
            None => self.last_block = block.into(),
        }
        (self.blocks[block].previous, self.blocks[block].next) = (previous.into(), next);
    }

    /// Appends an edge to both its ends' lists. Phis are the caller's to extend.
    pub(crate) fn link_edge(&mut self, from: Block, to: Block) -> Edge {
        let (index, position) = (self.blocks[from].successors.len() as u32, self.blocks[to].predecessors.len() as u32);
        self.blocks[from].successors.push(to);
        self.blocks[from].positions_in_successors.push(position);
        self.blocks[to].predecessors.push(from);
        self.blocks[to].positions_in_predecessors.push(index);
        Edge { from, index }
    }
}

impl Cfg for Function {
    #[inline]
    fn block_count(&self) -> usize {
        self.blocks.len()
    }

    #[inline]
    fn entry(&self) -> Block {
        self.first_block.expect("a function has an entry block")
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
