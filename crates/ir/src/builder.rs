//! Builds a function body in reading order, with forward references.

use cranelift_entity::PrimaryMap;

use crate::function::{BlockData, InstData};
use crate::*;

/// A phi that does not match its block's predecessors.
#[derive(Debug)]
pub struct BuildError {
    pub inst: Inst,
    pub message: &'static str,
}

impl std::fmt::Display for BuildError {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.message)
    }
}

impl std::error::Error for BuildError {}

/// The tables that a body grows in. Reusing them spares the next body its reallocations and slack.
#[derive(Default)]
pub struct BuilderStorage {
    insts: PrimaryMap<Inst, InstData>,
    operands: Vec<Value>,
    locations: Vec<Location>,
}

pub struct FunctionBuilder {
    function: Function,
    pending_records: Option<Record>,
    /// Each phi, with where its incoming blocks start in `phi_blocks`.
    phis: Vec<(Inst, usize)>,
    phi_blocks: Vec<Block>,
    /// What each placeholder stands for, by instruction index.
    resolved: Vec<Option<Value>>,
}

impl FunctionBuilder {
    pub fn new(global: Global, params: &[Type]) -> FunctionBuilder {
        FunctionBuilder::with_storage(global, params, BuilderStorage::default())
    }

    pub fn with_storage(global: Global, params: &[Type], storage: BuilderStorage) -> FunctionBuilder {
        let mut function = Function {
            global,
            param_count: params.len() as u32,
            insts: storage.insts,
            operands: storage.operands,
            blocks: Default::default(),
            first_block: None.into(),
            last_block: None.into(),
            locations: storage.locations,
            records: Default::default(),
            inst_names: Default::default(),
            block_names: Default::default(),
            phi_orders: Default::default(),
        };
        for &ty in params {
            function.new_inst(Op::Param, ty, Flags::empty(), &[]);
        }
        FunctionBuilder {
            function,
            pending_records: None,
            phis: Vec::new(),
            phi_blocks: Vec::new(),
            resolved: Vec::new(),
        }
    }

    /// The body so far. Phis and placeholders are right only after [`FunctionBuilder::finish`].
    #[inline]
    pub fn function(&self) -> &Function {
        &self.function
    }

    /// A block that can be branched to at once, and filled after [`FunctionBuilder::start_block`].
    pub fn new_block(&mut self) -> Block {
        self.function.blocks.push(BlockData::default())
    }

    /// As [`FunctionBuilder::new_block`], `count` times.
    pub fn new_blocks(&mut self, count: usize) {
        self.function.blocks.reserve_exact(count);
        for _ in 0..count {
            self.new_block();
        }
    }

    /// Puts `block` at the end of the layout. New instructions go there.
    pub fn start_block(&mut self, block: Block) {
        self.function.link_block(block, self.function.last_block.expand());
    }

    #[inline]
    pub fn append(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Inst {
        let inst = self.function.new_inst(op, ty, flags, operands);
        self.function.link_inst(inst, self.function.last_block.expect("a block is started"), None);
        self.function.insts[inst].last_record = self.pending_records.take().into();
        inst
    }

    /// Adds a successor to the current block, in the order that its terminator defines.
    pub fn add_successor(&mut self, to: Block) {
        self.function.link_edge(self.function.last_block.expect("a block is started"), to);
    }

    pub fn append_phi(&mut self, ty: Type, flags: Flags, values: &[Value], blocks: &[Block]) -> Inst {
        let phi = self.append(Op::Phi, ty, flags, values);
        self.phis.push((phi, self.phi_blocks.len()));
        self.phi_blocks.extend_from_slice(blocks);
        phi
    }

    /// An [`Op::LocalMetadata`] or [`Op::Label`] operand.
    pub fn detached(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        self.function.new_inst(op, ty, Flags::empty(), operands).into()
    }

    /// A stand-in for a value that is defined later. Each one must be resolved.
    pub fn placeholder(&mut self, ty: Type) -> Inst {
        self.function.new_inst(Op::Unreachable, ty, Flags::empty(), &[])
    }

    pub fn resolve(&mut self, placeholder: Inst, value: Value) {
        self.resolved.resize(self.resolved.len().max(placeholder.index() + 1), None);
        self.resolved[placeholder.index()] = Some(value);
    }

    #[inline]
    pub fn add_location(&mut self, location: Location) -> Loc {
        self.function.add_location(location)
    }

    #[inline]
    pub fn set_loc(&mut self, inst: Inst, loc: Option<Loc>) {
        self.function.insts[inst].loc = loc;
    }

    pub fn set_attachments(&mut self, inst: Inst, attachments: Attachments) {
        self.function.insts[inst].attachments = attachments;
    }

    /// Adds a record before `inst`, or with `None` before the next instruction appended.
    pub fn add_record(&mut self, inst: Option<Inst>, record: DebugRecord) {
        let record = Some(self.function.new_record(record));
        match inst {
            Some(inst) => {
                let earlier = self.function.insts[inst].last_record.expand();
                self.function.insts[inst].last_record = self.function.join_records(earlier, record).into();
            }
            None => self.pending_records = self.function.join_records(self.pending_records, record),
        }
    }

    pub fn name_inst(&mut self, inst: Inst, name: impl AsRef<[u8]>) {
        self.function.inst_names.set(inst.index(), name.as_ref());
    }

    pub fn name_block(&mut self, block: Block, name: impl AsRef<[u8]>) {
        self.function.block_names.set(block.index(), name.as_ref());
    }

    /// Marks `block` as the one that [`Constant::BlockAddress`] names by `label`.
    pub fn set_address_label(&mut self, block: Block, label: u32) {
        self.function.blocks[block].address_label = Some(label);
    }

    pub fn finish(mut self) -> Result<Function, BuildError> {
        self.replace_placeholders();
        for (phi, start) in std::mem::take(&mut self.phis) {
            self.align_phi(phi, start).map_err(|message| BuildError { inst: phi, message })?;
        }
        Ok(self.function)
    }

    /// Finishes the body in tables of exactly its size, and gives back the emptied ones that it grew in.
    pub fn finish_keeping_storage(self) -> Result<(Function, BuilderStorage), BuildError> {
        fn swap_for_copy<T: Clone>(table: &mut T) -> T {
            std::mem::replace(table, table.clone())
        }
        /// A larger body keeps its tables: their slack is untouched pages, and a copy would touch new ones.
        const MOST_COPIED: usize = 1 << 13;
        let mut function = self.finish()?;
        if function.inst_count() > MOST_COPIED {
            return Ok((function, BuilderStorage::default()));
        }
        let mut storage = BuilderStorage {
            insts: swap_for_copy(&mut function.insts),
            operands: swap_for_copy(&mut function.operands),
            locations: swap_for_copy(&mut function.locations),
        };
        storage.insts.clear();
        storage.operands.clear();
        storage.locations.clear();
        Ok((function, storage))
    }

    fn replace_placeholders(&mut self) {
        if self.resolved.is_empty() {
            return;
        }
        let replace = |value: &mut Value| {
            if let Some(&Some(resolved)) = value.as_inst().and_then(|inst| self.resolved.get(inst.index())) {
                *value = resolved;
            }
        };
        self.function.operands.iter_mut().for_each(replace);
        for (record, _) in self.function.records.values_mut() {
            record.values.iter_mut().for_each(replace);
            if let RecordKind::Assign(assignment) = &mut record.kind {
                replace(&mut assignment.address);
            }
        }
    }

    /// Puts a phi's operands in the order of its block's predecessors.
    fn align_phi(&mut self, phi: Inst, start: usize) -> Result<(), &'static str> {
        let values = self.function.operands(phi);
        let blocks = &self.phi_blocks[start..][..values.len()];
        let predecessors = self.function.predecessors(self.function.block_of(phi).expect("phis are placed"));
        if blocks.len() != predecessors.len() {
            return Err("a phi needs one entry for each edge into its block");
        }
        if blocks == predecessors && (blocks.len() < 2 || (blocks.len() == 2 && blocks[0] != blocks[1])) {
            return Ok(());
        }
        let sorted = |list: &[Block]| {
            let mut positions: Vec<usize> = (0..list.len()).collect();
            positions.sort_by_key(|&position| list[position]);
            positions
        };
        let (written, actual) = (sorted(blocks), sorted(predecessors));
        if written.windows(2).any(|pair| blocks[pair[0]] == blocks[pair[1]] && values[pair[0]] != values[pair[1]]) {
            return Err("a phi has different values for the same predecessor");
        }
        let (mut aligned, mut order) = (values.to_vec(), vec![0; values.len()]);
        for (&written, &actual) in written.iter().zip(&actual) {
            if blocks[written] != predecessors[actual] {
                return Err("a phi's entries do not match its block's predecessors");
            }
            (aligned[actual], order[written]) = (values[written], actual as u32);
        }
        if !order.is_sorted() {
            let start = self.function.insts[phi].start as usize;
            self.function.operands[start..][..aligned.len()].copy_from_slice(&aligned);
            self.function.phi_orders.insert(phi, order.into());
        }
        Ok(())
    }
}

impl Module {
    /// As [`FunctionBuilder::set_address_label`], for a `blockaddress` that is read after the body that it points into.
    /// False if there is no such block.
    pub fn set_address_label(&mut self, function: Global, block: Block, label: u32) -> bool {
        let body = self.bodies.get_mut(function.index()).and_then(Option::as_mut);
        body.and_then(|body| body.blocks.get_mut(block)).map(|block| block.address_label = Some(label)).is_some()
    }
}
