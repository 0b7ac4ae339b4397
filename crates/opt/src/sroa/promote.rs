//! Turns stack slots that are only loaded and stored whole into SSA values, with phis only where a value is live.

use limpid_analysis::is_plain_access;
use limpid_graph::{DomTree, IteratedFrontier};
use limpid_ir::*;
use smallvec::SmallVec;

use super::{declarations_of, is_lifetime_marker};

/// The one type with which `slot` is accessed, if it is used in no other way. Void if it is never accessed.
pub(super) fn accessed_type(editor: &Editor<'_>, slot: Inst) -> Option<Type> {
    let mut common = Type::VOID;
    for Use { user, index } in editor.uses(slot) {
        let ty = match editor.op(user) {
            Op::Load(_) => editor.ty(user),
            Op::Store(_) if index == 1 => editor.value_type(editor.operand(user, 0)),
            op if is_lifetime_marker(op) => continue,
            _ => return None,
        };
        if !is_plain_access(editor, user) || (common != ty && (common != Type::VOID || editor.cx.is_aggregate(ty))) {
            return None;
        }
        common = ty;
    }
    Some(common)
}

const NOT_PROMOTED: u32 = u32::MAX;

struct Variable<'d> {
    ty: Type,
    declarations: &'d [Declaration],
    /// The blocks that write it, and those that read it before writing.
    writers: SmallVec<[Block; 4]>,
    readers: SmallVec<[Block; 4]>,
    /// `None` while it is undefined.
    current: Option<Value>,
}

struct Promoter<'e, 'a, 'd> {
    editor: &'e mut Editor<'a>,
    variables: Vec<Variable<'d>>,
    /// By instruction: the variable of a slot, or of a phi made here.
    variable_of: Vec<u32>,
    /// The accesses of each block in order, the blocks in dominator preorder.
    accesses: Vec<(Inst, u32)>,
    first_phi: usize,
}

pub(super) fn promote(editor: &mut Editor<'_>, slots: &[(Inst, Type)]) {
    if slots.is_empty() {
        return;
    }
    editor.remove_unreachable_blocks();
    let (tree, declarations) = (editor.dom_tree(), editor.declarations());
    let mut variable_of = vec![NOT_PROMOTED; editor.inst_count()];
    let variable = |(index, &(slot, ty)): (u32, &(Inst, Type))| {
        variable_of[slot.index()] = index;
        let (writers, readers) = Default::default();
        Variable { ty, declarations: declarations_of(&declarations, slot), writers, readers, current: None }
    };
    let variables = (0..).zip(slots).map(variable).collect();
    let mut promoter =
        Promoter { first_phi: editor.inst_count(), editor, variables, variable_of, accesses: Vec::new() };
    promoter.find_accesses(&tree);
    promoter.place_phis(&tree);
    promoter.rename(&tree);
    for &(slot, _) in slots {
        editor.note_promotion(declarations_of(&declarations, slot));
        editor.erase(slot);
    }
}

impl Promoter<'_, '_, '_> {
    fn find_accesses(&mut self, tree: &DomTree) {
        let editor = &*self.editor;
        for &block in tree.preorder() {
            for inst in editor.insts(block) {
                let op = editor.op(inst);
                if !(matches!(op, Op::Load(_) | Op::Store(_)) || is_lifetime_marker(op)) {
                    continue;
                }
                let slot = editor.operands(inst).last().and_then(|pointer| pointer.as_inst());
                let Some(index) =
                    slot.map(|slot| self.variable_of[slot.index()]).filter(|&index| index != NOT_PROMOTED)
                else {
                    continue;
                };
                self.accesses.push((inst, index));
                let variable = &mut self.variables[index as usize];
                match op {
                    Op::Call(Intrinsic::LifetimeEnd, _) => {}
                    _ if variable.writers.last() == Some(&block) => {}
                    Op::Load(_) if variable.readers.last() == Some(&block) => {}
                    Op::Load(_) => variable.readers.push(block),
                    _ => variable.writers.push(block),
                }
            }
        }
    }

    fn place_phis(&mut self, tree: &DomTree) {
        // By block: the last variable that it writes, that is live on entry, and that is live on exit.
        let mut marks = vec![[NOT_PROMOTED; 3]; self.editor.block_count()];
        let (mut frontiers, mut pending) = (IteratedFrontier::default(), Vec::new());
        for (index, variable) in (0..).zip(&self.variables) {
            let reaches_all =
                |&writer: &Block| variable.readers.iter().all(|&reader| tree.strictly_dominates(writer, reader));
            if variable.readers.is_empty() || (variable.writers.len() == 1 && reaches_all(&variable.writers[0])) {
                continue;
            }
            variable.writers.iter().for_each(|writer| marks[writer.index()][0] = index);
            variable.readers.iter().for_each(|reader| marks[reader.index()][1] = index);
            pending.extend_from_slice(&variable.readers);
            while let Some(block) = pending.pop() {
                for &source in self.editor.predecessors(block) {
                    let [writes, live_in, live_out] = &mut marks[source.index()];
                    *live_out = index;
                    if *writes != index && std::mem::replace(live_in, index) != index {
                        pending.push(source);
                    }
                }
            }
            let reaching = variable.writers.iter().copied().filter(|&writer| marks[writer.index()][2] == index);
            for &block in
                frontiers.compute(self.editor.func(), tree, reaching, |block| marks[block.index()][1] == index)
            {
                self.editor.insert_empty_phi(block, variable.ty);
                self.variable_of.push(index);
            }
        }
    }

    fn value_of(&self, index: u32) -> Value {
        let variable = &self.variables[index as usize];
        variable.current.unwrap_or_else(|| self.editor.cx.undef(variable.ty))
    }

    fn describe(&mut self, index: u32, value: Value, next: Inst, is_phi: bool) {
        let variable = &self.variables[index as usize];
        for declaration in variable.declarations {
            let piece = Piece { offset: 0, size: self.editor.cx.store_size_of(variable.ty) };
            self.editor.assign_piece(declaration, piece, value, next, is_phi);
        }
    }

    /// Our phis, which come before the block's own.
    fn new_phi(&self, inst: Option<Inst>) -> Option<(Inst, u32)> {
        inst.filter(|inst| (self.first_phi..self.variable_of.len()).contains(&inst.index()))
            .map(|phi| (phi, self.variable_of[phi.index()]))
    }

    fn rename(&mut self, tree: &DomTree) {
        // The values that assignments hid, and how many of those there were at the end of each dominator.
        let (mut hidden, mut marks) = (Vec::<(u32, Option<Value>)>::new(), vec![0]);
        let mut accesses = std::mem::take(&mut self.accesses).into_iter().peekable();
        for &block in tree.preorder() {
            marks.truncate(tree.depth(block) as usize + 1);
            for (index, value) in hidden.drain(marks[marks.len() - 1]..).rev() {
                self.variables[index as usize].current = value;
            }
            let (mut cursor, mut head) = (self.editor.first_inst(block), None);
            while let Some((phi, index)) = self.new_phi(cursor) {
                hidden.push((index, self.variables[index as usize].current.replace(phi.into())));
                let head = *head.get_or_insert_with(|| self.editor.first_insertion_point(block));
                self.describe(index, phi.into(), head, true);
                cursor = self.editor.next_inst(phi);
            }
            while let Some((inst, index)) = accesses.next_if(|access| self.editor.block_of(access.0) == Some(block)) {
                let assigned = match self.editor.op(inst) {
                    Op::Load(_) => {
                        crate::hints::replace_load(self.editor, inst, self.value_of(index));
                        continue;
                    }
                    Op::Store(_) => Some(self.editor.operand(inst, 0)),
                    Op::Call(Intrinsic::LifetimeStart, _) => None,
                    _ => self.variables[index as usize].current,
                };
                hidden.push((index, std::mem::replace(&mut self.variables[index as usize].current, assigned)));
                if let (Op::Store(_), Some(value)) = (self.editor.op(inst), assigned) {
                    self.describe(index, value, inst, false);
                }
                self.editor.erase(inst);
            }
            for index in 0..self.editor.successors(block).len() as u32 {
                let edge = Edge { from: block, index };
                let mut cursor = self.editor.first_inst(self.editor.edge_target(edge));
                while let Some((phi, index)) = self.new_phi(cursor) {
                    self.editor.set_operand(phi, self.editor.edge_position(edge), self.value_of(index));
                    cursor = self.editor.next_inst(phi);
                }
            }
            marks.push(hidden.len());
        }
    }
}
