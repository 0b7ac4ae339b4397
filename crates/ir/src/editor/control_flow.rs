//! Edits of blocks and edges. Each one repairs the phis and branch weights that it touches.

use smallvec::SmallVec;

use crate::function::BlockData;
use crate::*;

impl Function {
    /// The weight of each successor of a branch, or of the two sides of a select, if it has them.
    pub fn branch_weights(&self, cx: &Context, inst: Inst) -> Option<Vec<u32>> {
        let node = cx.node(cx.attachment(self.attachments(inst), MdKind::PROF)?)?;
        let weights: Vec<u32> = node.operands().flatten().filter_map(|md| Some(cx.md_unsigned(md)? as u32)).collect();
        let expected = if self.op(inst) == Op::Select { 2 } else { self.successors(self.block_of(inst)?).len() };
        (cx.md_string(node.operand(0)?)? == b"branch_weights" && weights.len() == expected).then_some(weights)
    }
}

impl Editor<'_> {
    pub fn set_branch_weights(&mut self, inst: Inst, weights: Option<&[u32]>) {
        let cx = self.cx;
        let node = weights.map(|weights| {
            let tag = Metadata::String(b"branch_weights"[..].into());
            let numbers = weights.iter().map(|&weight| Metadata::Constant(cx.int(Type::I32, weight.into())));
            let operands = std::iter::once(tag).chain(numbers).map(|operand| Some(cx.intern_metadata(operand)));
            cx.intern_metadata(Metadata::Node(Node::tuple(operands)))
        });
        self.set_attachments(inst, cx.with_attachment(self.attachments(inst), MdKind::PROF, node));
    }

    fn invalidate_analyses(&mut self) {
        self.edit_count += 1;
        self.dom_tree.take();
        self.cycles.take();
    }

    /// A block laid out after `previous`. It ends in `unreachable`, before which code can be inserted.
    pub fn new_block(&mut self, previous: Block) -> Block {
        let block = self.new_empty_block(previous);
        let terminator = self.create(Op::Unreachable, Type::VOID, Flags::empty(), &[]);
        self.func.link_inst(terminator, block, None);
        self.drop_line(terminator);
        block
    }

    fn new_empty_block(&mut self, previous: Block) -> Block {
        self.invalidate_analyses();
        let block = self.func.blocks.push(BlockData::default());
        self.func.link_block(block, Some(previous));
        block
    }

    /// Whether `block` has been deleted, or merged into another.
    #[inline]
    pub fn is_removed(&self, block: Block) -> bool {
        self.first_inst(block).is_none()
    }

    /// Moves `block` in the layout.
    pub fn move_block_after(&mut self, block: Block, previous: Block) {
        self.unlink_block(block);
        self.func.link_block(block, Some(previous));
    }

    fn unlink_block(&mut self, block: Block) {
        let (previous, next) = (self.func.blocks[block].previous, self.func.blocks[block].next);
        match previous.expand() {
            Some(previous) => self.func.blocks[previous].next = next,
            None => self.func.first_block = next,
        }
        match next.expand() {
            Some(next) => self.func.blocks[next].previous = previous,
            None => self.func.last_block = previous,
        }
    }

    /// What the phis at the end of `edge` receive along it.
    pub fn edge_values(&self, edge: Edge) -> SmallVec<[Value; 8]> {
        let position = self.edge_position(edge);
        let mut values = SmallVec::new();
        self.phis(self.edge_target(edge)).for_each(|phi| values.push(self.operand(phi, position)));
        values
    }

    /// Sets what the phis at the end of `edge` receive along it.
    pub fn set_edge_values(&mut self, edge: Edge, values: &[Value]) {
        let (mut phi, position) = (self.first_inst(self.edge_target(edge)), self.edge_position(edge));
        for &value in values {
            let current = phi.expect("there is a phi for each value");
            self.set_operand(current, position, value);
            phi = self.next_inst(current);
        }
    }

    /// Takes `edge` out of its target's predecessors and phis. The source's entry is left dangling.
    fn detach(&mut self, edge: Edge) {
        self.invalidate_analyses();
        let (target, position) = (self.edge_target(edge), self.edge_position(edge));
        let data = &mut self.func.blocks[target];
        data.predecessors.swap_remove(position);
        data.positions_in_predecessors.swap_remove(position);
        if position < data.predecessors.len() {
            let moved = self.incoming_edge(target, position);
            self.func.blocks[moved.from].positions_in_successors[moved.index as usize] = position as u32;
        }
        let mut cursor = self.first_inst(target);
        while let Some(phi) = cursor.filter(|&inst| self.op(inst) == Op::Phi) {
            self.swap_remove_operand(phi, position);
            cursor = self.next_inst(phi);
        }
    }

    /// Points the dangling `edge` at `target`. Phis beyond the end of `values` receive poison.
    fn attach(&mut self, edge: Edge, target: Block, values: &[Value]) {
        self.invalidate_analyses();
        let position = self.predecessors(target).len() as u32;
        self.func.blocks[target].predecessors.push(edge.from);
        self.func.blocks[target].positions_in_predecessors.push(edge.index);
        self.func.blocks[edge.from].successors[edge.index as usize] = target;
        self.func.blocks[edge.from].positions_in_successors[edge.index as usize] = position;
        let (mut cursor, mut values) = (self.first_inst(target), values.iter());
        while let Some(phi) = cursor.filter(|&inst| self.op(inst) == Op::Phi) {
            let value = values.next().copied().unwrap_or_else(|| self.cx.poison(self.ty(phi)));
            self.push_phi_operand(phi, value);
            cursor = self.next_inst(phi);
        }
    }

    /// Makes `edge` lead to `target`, whose phis receive `values`, or poison where those run out.
    pub fn redirect_edge(&mut self, edge: Edge, target: Block, values: &[Value]) {
        self.detach(edge);
        self.attach(edge, target, values);
    }

    fn detach_successors(&mut self, block: Block) {
        for index in 0..self.successors(block).len() as u32 {
            self.detach(Edge { from: block, index });
        }
        self.func.blocks[block].successors.clear();
        self.func.blocks[block].positions_in_successors.clear();
    }

    fn push_edge(&mut self, from: Block, target: Block, values: &[Value]) {
        let data = &mut self.func.blocks[from];
        data.successors.push(target);
        data.positions_in_successors.push(0);
        let index = data.successors.len() as u32 - 1;
        self.attach(Edge { from, index }, target, values);
    }

    /// Gives `block` a new terminator without a result, at the old one's location. Phis in a target that
    /// was already a successor keep their values. In other targets they receive poison, for the caller to set.
    pub fn set_terminator(&mut self, block: Block, op: Op, operands: &[Value], targets: &[Block]) -> Inst {
        let mut kept: SmallVec<[(Block, SmallVec<[Value; 8]>); 2]> = SmallVec::new();
        for (index, &target) in (0..).zip(self.successors(block)) {
            if self.phis(target).next().is_some() {
                kept.push((target, self.edge_values(Edge { from: block, index })));
            }
        }
        kept.sort_unstable_by_key(|entry| entry.0);
        self.detach_successors(block);
        for &target in targets {
            let found = kept.binary_search_by_key(&target, |entry| entry.0);
            self.push_edge(block, target, found.map_or(&[], |index| &kept[index].1));
        }
        self.exchange_terminator(block, op, Type::VOID, operands)
    }

    /// Replaces the terminator, and keeps its edges, its location and its loop hints.
    /// One that has a result becomes a tombstone, which [`Editor::replace`] accepts.
    pub fn exchange_terminator(&mut self, block: Block, op: Op, ty: Type, operands: &[Value]) -> Inst {
        let mut terminator = self.terminator(block);
        self.retain_attachments(terminator, |kind, _| kind == MdKind::LOOP);
        if self.ty(terminator) == Type::VOID {
            self.edit_count += 1;
            self.relocate_operands(terminator, operands, operands.len());
            let data = &mut self.func.insts[terminator];
            (data.op, data.ty, data.flags) = (op, ty, Flags::empty());
        } else {
            let old = terminator;
            terminator = self.insert(old, op, ty, Flags::empty(), operands);
            self.erase(old);
        }
        terminator
    }

    /// Ends `block` in a jump to `target`, as [`Editor::set_terminator`] does.
    pub fn set_jump(&mut self, block: Block, target: Block) -> Inst {
        self.set_terminator(block, Op::Br, &[], &[target])
    }

    /// Exchanges the two successors of a conditional branch. The caller inverts the condition.
    pub fn swap_successors(&mut self, block: Block) {
        let data = &mut self.func.blocks[block];
        data.successors.swap(0, 1);
        data.positions_in_successors.swap(0, 1);
        self.renumber_edges(block);
        let branch = self.terminator(block);
        if let Some(weights) = self.branch_weights(self.cx, branch) {
            self.set_branch_weights(branch, Some(&[weights[1], weights[0]]));
        }
    }

    /// Makes the successors of `block` list its edges as they now are.
    fn renumber_edges(&mut self, block: Block) {
        for index in 0..self.successors(block).len() as u32 {
            let edge = Edge { from: block, index };
            let (target, position) = (self.edge_target(edge), self.edge_position(edge));
            self.func.blocks[target].predecessors[position] = block;
            self.func.blocks[target].positions_in_predecessors[position] = index;
        }
    }

    /// Keeps the cases of a switch for which `keep(constant, target)` holds.
    pub fn retain_cases(&mut self, block: Block, keep: impl Fn(&Self, Value, Block) -> bool) {
        let switch = self.terminator(block);
        let (operands, targets) = (self.operands(switch), self.successors(block));
        let is_kept = |&index: &usize| index == 0 || keep(self, operands[index], targets[index]);
        if (1..targets.len()).all(|index| is_kept(&index)) {
            return;
        }
        let kept: Vec<usize> = (0..targets.len()).filter(is_kept).collect();
        let weights = self.branch_weights(self.cx, switch).map(|weights| {
            let to_default = (0..targets.len()).filter(|&index| targets[index] == targets[0] && !is_kept(&index));
            let default = to_default.fold(weights[0], |sum, index| sum.saturating_add(weights[index]));
            std::iter::once(default).chain(kept[1..].iter().map(|&index| weights[index])).collect::<Vec<u32>>()
        });
        let (operands, targets): (Vec<Value>, Vec<Block>) = kept.iter().map(|&at| (operands[at], targets[at])).unzip();
        let switch = self.set_terminator(block, Op::Switch, &operands, &targets);
        if weights.is_some() {
            self.set_branch_weights(switch, weights.as_deref());
        }
    }

    /// Moves the edges of `from`, and its instructions starting at `first`, to the end of `to`.
    fn move_tail(&mut self, from: Block, first: Inst, to: Block) {
        self.invalidate_analyses();
        let mut cursor = Some(first);
        while let Some(inst) = cursor {
            self.func.insts[inst].block = to.into();
            cursor = self.next_inst(inst);
        }
        let (joint, last) = (self.func.blocks[to].last, self.func.blocks[from].last);
        let remaining = std::mem::replace(&mut self.func.insts[first].previous, joint);
        match joint.expand() {
            Some(joint) => self.func.insts[joint].next = first.into(),
            None => self.func.blocks[to].first = first.into(),
        }
        match remaining.expand() {
            Some(remaining) => self.func.insts[remaining].next = None.into(),
            None => self.func.blocks[from].first = None.into(),
        }
        let source = &mut self.func.blocks[from];
        source.last = remaining;
        let edges = (std::mem::take(&mut source.successors), std::mem::take(&mut source.positions_in_successors));
        let target = &mut self.func.blocks[to];
        (target.last, (target.successors, target.positions_in_successors)) = (last, edges);
        self.renumber_edges(to);
    }

    /// Moves `first` and all that follows it to a new block, which it returns. The old block jumps there,
    /// and keeps the records before `first`.
    pub fn split_block(&mut self, first: Inst) -> Block {
        let block = self.block_of(first).expect("the instruction is in a block");
        let jump = self.insert(first, Op::Br, Type::VOID, Flags::empty(), &[]);
        let tail = self.new_empty_block(block);
        self.move_tail(block, first, tail);
        debug_assert_eq!(self.terminator(block), jump);
        self.func.link_edge(block, tail);
        tail
    }

    /// Moves all of the entry block, with its records, to a new block that can be branched to, and returns that.
    pub fn split_entry(&mut self) -> Block {
        let first = self.first_insertion_point(self.entry());
        let body = self.split_block(first);
        let jump = self.terminator(self.entry());
        self.pass_records(jump, first);
        self.drop_line(jump);
        body
    }

    /// Appends to `block` its only successor, which has no other predecessor.
    pub fn merge_successor(&mut self, block: Block) {
        let successor = self.successors(block)[0];
        while let Some(phi) = self.first_inst(successor).filter(|&inst| self.op(inst) == Op::Phi) {
            let value = Some(self.operand(phi, 0)).filter(|&value| value != phi.into());
            self.replace(phi, value.unwrap_or_else(|| self.cx.poison(self.ty(phi))));
        }
        let (jump, first) = (self.terminator(block), self.first_insertion_point(successor));
        self.detach_successors(block);
        self.move_tail(successor, first, block);
        self.erase(jump);
        self.unlink_block(successor);
    }

    /// Puts a new block on `edge`, and returns it. The target must not be an exception pad.
    pub fn split_edge(&mut self, edge: Edge) -> Block {
        let (target, position) = (self.edge_target(edge), self.edge_position(edge));
        let middle = self.new_block(edge.from);
        let jump = self.terminator(middle);
        self.set_op(jump, Op::Br);
        let data = &mut self.func.blocks[middle];
        data.successors.push(target);
        data.positions_in_successors.push(position as u32);
        self.renumber_edges(middle);
        self.attach(edge, middle, &[]);
        middle
    }

    /// Leads `edges`, which all end in `block`, through one new block, with phis where they are needed.
    pub fn split_predecessors(&mut self, block: Block, edges: &[Edge]) -> Block {
        if let [edge] = *edges {
            return self.split_edge(edge);
        }
        let incoming: Vec<_> = edges.iter().map(|&edge| self.edge_values(edge)).collect();
        let middle = self.new_block(edges[0].from);
        edges.iter().for_each(|&edge| self.redirect_edge(edge, middle, &[]));
        let mut merged = incoming[0].clone();
        for (index, value) in merged.iter_mut().enumerate() {
            if incoming.iter().any(|values| values[index] != *value) {
                let values: Vec<Value> = incoming.iter().map(|values| values[index]).collect();
                *value = self.insert_phi(middle, self.value_type(*value), &values).into();
            }
        }
        self.set_op(self.terminator(middle), Op::Br);
        self.push_edge(middle, block, &merged);
        middle
    }

    /// Erases `first` and all that follows it, and ends the block in `unreachable`.
    pub fn truncate_block(&mut self, first: Inst) {
        let block = self.block_of(first).expect("the instruction is in a block");
        self.detach_successors(block);
        let end = self.insert(first, Op::Unreachable, Type::VOID, Flags::empty(), &[]);
        while let Some(inst) = self.last_inst(block).filter(|&last| last != end) {
            self.erase_with_uses(inst);
        }
    }

    /// Erases an instruction that never runs. Its users, which cannot run either, get poison.
    fn erase_with_uses(&mut self, inst: Inst) {
        self.erase(inst);
        if self.ty(inst) != Type::VOID && !self.is_unused(inst) {
            let ty = self.ty(inst);
            self.replace_uses(inst, if ty == Type::TOKEN { self.cx.zero(ty) } else { self.cx.poison(ty) });
        }
    }

    /// Deletes blocks that only each other branch to. One whose address is taken stays, empty.
    pub fn remove_blocks(&mut self, blocks: &[Block]) {
        blocks.iter().for_each(|&block| self.detach_successors(block));
        for &block in blocks {
            while let Some(inst) = self.last_inst(block) {
                self.erase_with_uses(inst);
            }
            if self.address_label(block).is_some() {
                let end = self.create(Op::Unreachable, Type::VOID, Flags::empty(), &[]);
                self.func.link_inst(end, block, None);
                self.drop_line(end);
            } else {
                self.unlink_block(block);
            }
        }
    }

    /// Returns whether there were any.
    pub fn remove_unreachable_blocks(&mut self) -> bool {
        let mut reached = vec![false; self.block_count()];
        let mut pending = Vec::with_capacity(self.block_count());
        pending.push(self.entry());
        reached[self.entry().index()] = true;
        while let Some(block) = pending.pop() {
            let successors = self.successors(block).iter();
            pending.extend(successors.filter(|next| !std::mem::replace(&mut reached[next.index()], true)));
        }
        let is_kept_label = |block| {
            self.address_label(block).is_some() && self.insts(block).all(|inst| self.op(inst) == Op::Unreachable)
        };
        pending.extend(self.blocks().filter(|&block| !reached[block.index()] && !is_kept_label(block)));
        self.remove_blocks(&pending);
        !pending.is_empty()
    }
}
