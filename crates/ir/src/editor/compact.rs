//! Renumbers a function densely, in layout order, without its tombstones.

use cranelift_entity::PrimaryMap;
use cranelift_entity::packed_option::PackedOption;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::function::BlockData;
use crate::*;

impl Editor<'_> {
    /// Settles the records and renumbers instructions and blocks, so every id from before is void.
    /// Afterwards, records name only constants and live values.
    pub fn compact(&mut self) {
        self.settle_records();
        let old = &*self.func;
        let params: Vec<Inst> = old.params().filter(|&param| old.op(param) == Op::Param).collect();
        let mut new_insts: Vec<PackedOption<Inst>> = vec![None.into(); old.inst_count()];
        let mut new_blocks = vec![Block::new(0); old.block_count()];
        let (mut inst_count, mut operand_count, mut block_count) = (0, 0, 0);
        let mut number = |inst: Inst| {
            new_insts[inst.index()] = Inst::new(inst_count).into();
            inst_count += 1;
            operand_count += old.operands(inst).len();
        };
        params.iter().copied().for_each(&mut number);
        for block in old.blocks() {
            new_blocks[block.index()] = Block::new(block_count);
            block_count += 1;
            old.insts(block).for_each(&mut number);
        }
        let mut compactor = Compactor {
            editor: self,
            new_insts,
            new_blocks,
            detached: Vec::new(),
            placed_count: inst_count,
            declared: FxHashSet::default(),
            new: Function {
                global: old.global,
                param_count: params.len() as u32,
                insts: PrimaryMap::with_capacity(inst_count),
                operands: Vec::with_capacity(operand_count),
                blocks: PrimaryMap::with_capacity(block_count),
                first_block: Block::new(0).into(),
                last_block: Block::new(block_count - 1).into(),
                locations: Vec::new(),
                records: PrimaryMap::with_capacity(old.records.len()),
                inst_names: Default::default(),
                block_names: Default::default(),
                phi_orders: Default::default(),
            },
        };
        params.iter().for_each(|&param| compactor.copy_inst(param));
        old.blocks().for_each(|block| compactor.copy_block(block, block_count));
        let mut new = compactor.finish();
        new.locations = std::mem::take(&mut self.func.locations);
        *self.func = new;
        (self.uses, self.dom_tree, self.cycles) = Default::default();
        self.phi_capacities.clear();
        self.promoted.clear();
    }
}

struct Compactor<'a> {
    editor: &'a Editor<'a>,
    new: Function,
    new_insts: Vec<PackedOption<Inst>>,
    new_blocks: Vec<Block>,
    /// Operands that are in no block. They are numbered after the `placed_count` others.
    detached: Vec<Inst>,
    placed_count: usize,
    /// Duplicated blocks repeat their declarations.
    declared: FxHashSet<(Md, Option<Md>, Option<Md>)>,
}

impl Compactor<'_> {
    #[inline]
    fn map(&mut self, value: Value) -> Value {
        let Some(inst) = value.as_inst() else { return value };
        self.new_insts[inst.index()].expand().map_or_else(|| self.map_unplaced(inst), Value::from)
    }

    fn map_unplaced(&mut self, inst: Inst) -> Value {
        if !matches!(self.editor.op(inst), Op::LocalMetadata | Op::Label(_)) {
            return self.editor.cx.poison(self.editor.ty(inst));
        }
        self.detached.push(inst);
        Inst::new(self.placed_count + self.detached.len() - 1).into()
    }

    fn copy_inst(&mut self, inst: Inst) {
        let old = self.editor.func();
        let mut data = old.insts[inst].clone();
        data.start = self.new.operands.len() as u32;
        for &operand in old.operands(inst) {
            let operand = self.map(if data.block.is_some() { operand } else { self.editor.resolve(operand) });
            self.new.operands.push(operand);
        }
        let index = self.new.insts.len();
        data.previous = data.previous.map(|_| Inst::new(index - 1)).into();
        data.next = data.next.map(|_| Inst::new(index + 1)).into();
        data.block = data.block.map(|block| self.new_blocks[block.index()]).into();
        if let Op::Label(block) = &mut data.op {
            *block = self.new_blocks[block.index()];
        }
        if data.last_record.is_some() {
            data.last_record = self.copy_records(inst).into();
        }
        self.new.insts.push(data);
    }

    fn copy_records(&mut self, inst: Inst) -> Option<Record> {
        let editor = self.editor;
        let mut run: SmallVec<[DebugRecord; 4]> = SmallVec::new();
        for record in editor.records_before(inst).map(|record| editor.record(record)) {
            let is_void_declare = record.kind == RecordKind::Declare
                && (record.values.iter().any(|&address| editor.cx.is_undef_or_poison(address))
                    || !self.declared.insert((
                        record.variable,
                        editor.location(record.loc).inlined_at,
                        record.expression,
                    )));
            if !is_void_declare {
                run.push(record.clone());
            }
        }
        editor.drop_overwritten(&mut run);
        run.into_iter().fold(None, |earlier, mut record| {
            record.for_each_value(|value| *value = self.map(*value));
            let record = self.new.new_record(record);
            self.new.join_records(earlier, Some(record))
        })
    }

    fn copy_block(&mut self, block: Block, block_count: usize) {
        let old = &self.editor.func().blocks[block];
        let (index, first) = (self.new.blocks.len(), self.new.insts.next_key());
        self.editor.func().insts(block).for_each(|inst| self.copy_inst(inst));
        let renumber = |blocks: &[Block]| {
            let mut blocks = SmallVec::<[Block; 4]>::from_slice(blocks);
            blocks.iter_mut().for_each(|block| *block = self.new_blocks[block.index()]);
            blocks
        };
        self.new.blocks.push(BlockData {
            first: first.into(),
            last: Inst::new(self.new.insts.len() - 1).into(),
            previous: index.checked_sub(1).map(Block::new).into(),
            next: (index + 1 < block_count).then(|| Block::new(index + 1)).into(),
            address_label: old.address_label,
            successors: renumber(&old.successors),
            positions_in_successors: SmallVec::from_slice(&old.positions_in_successors),
            predecessors: renumber(&old.predecessors),
            positions_in_predecessors: SmallVec::from_slice(&old.positions_in_predecessors),
        });
    }

    fn finish(mut self) -> Function {
        std::mem::take(&mut self.detached).into_iter().for_each(|inst| self.copy_inst(inst));
        for (index, name) in self.editor.inst_names.iter() {
            self.new_insts[index].expand().into_iter().for_each(|inst| self.new.inst_names.set(inst.index(), name));
        }
        for (index, name) in self.editor.block_names.iter().filter(|entry| !self.editor.is_removed(Block::new(entry.0)))
        {
            self.new.block_names.set(self.new_blocks[index].index(), name);
        }
        self.new
    }
}
