//! The only way to change a finished function.
//!
//! Passes state intent, and the editor keeps use lists, phis, locations and debug records right.
//!
//! Debug records are not uses, and edits do not visit them. An erased instruction stays behind as a
//! tombstone with its operands, and a replaced one as a copy of its replacement, until
//! [`Editor::compact`] rewrites the records in terms of what is left. Two rules follow:
//!
//! - Never change in place which value an instruction computes. Make a new instruction.
//! - After duplicating blocks, call [`Editor::settle_records`] before simplifying the originals.

mod annotate;
mod assignments;
mod compact;
mod control_flow;
mod copy;
mod derive;
mod records;
mod salvage;
mod uses;

use std::cell::OnceCell;
use std::rc::Rc;

pub use copy::Importer;
use limpid_graph::{CycleInfo, DomTree};
pub use records::{Declaration, Piece, variable_bits};
use rustc_hash::FxHashMap;
pub use uses::Use;
use uses::UseLists;

use crate::*;

pub struct Editor<'a> {
    pub cx: &'a Context,
    func: &'a mut Function,
    uses: OnceCell<UseLists>,
    dom_tree: OnceCell<Rc<DomTree>>,
    cycles: OnceCell<Rc<CycleInfo>>,
    /// The room in the operand pool of each phi that has grown.
    phi_capacities: FxHashMap<Inst, u32>,
    /// The variable that each slot held, for the slots that have become values.
    promoted: FxHashMap<Inst, Pointee>,
    edit_count: usize,
}

/// Why an instruction moves, which decides what it may keep.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Motion {
    /// It runs on the same occasions, or on fewer, and keeps its line.
    Sink,
    /// It runs earlier, but only where it would have run anyway. It loses its line.
    Hoist,
    /// It runs where it may not have before. It also loses annotations that would make that undefined.
    Speculate,
}

impl std::ops::Deref for Editor<'_> {
    type Target = Function;

    #[inline]
    fn deref(&self) -> &Function {
        self.func
    }
}

impl<'a> Editor<'a> {
    pub fn new(cx: &'a Context, func: &'a mut Function) -> Editor<'a> {
        let (uses, dom_tree, cycles, phi_capacities, promoted) = Default::default();
        Editor { cx, func, uses, dom_tree, cycles, phi_capacities, promoted, edit_count: 0 }
    }

    #[inline]
    pub fn func(&self) -> &Function {
        self.func
    }

    /// Grows with every edit of the code, so that callers can tell whether anything changed.
    pub fn edit_count(&self) -> usize {
        self.edit_count
    }

    /// The current dominator tree, kept until an edge changes.
    pub fn dom_tree(&self) -> Rc<DomTree> {
        self.dom_tree.get_or_init(|| Rc::new(DomTree::new(self.func))).clone()
    }

    /// The current cycles, kept until an edge changes.
    pub fn cycles(&self) -> Rc<CycleInfo> {
        self.cycles.get_or_init(|| Rc::new(CycleInfo::new(self.func))).clone()
    }

    /// Whether the function has a cycle. Cheaper than finding them.
    pub fn has_cycles(&self) -> bool {
        let tree = self.dom_tree();
        let goes_back =
            |&block: &Block| self.successors(block).iter().any(|&next| tree.rpo_number(next) <= tree.rpo_number(block));
        tree.reverse_postorder().iter().any(goes_back)
    }

    #[inline]
    pub fn value_type(&self, value: Value) -> Type {
        self.func.type_of(self.cx, value)
    }

    /// Adds an instruction just before `next`, with its location, and after the records that precede it.
    #[inline]
    pub fn insert(&mut self, next: Inst, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Inst {
        let inst = self.create(op, ty, flags, operands);
        self.func.insts[inst].loc = self.loc(next);
        self.place(inst, next);
        inst
    }

    /// Adds a phi to `block`, with one value for each predecessor.
    pub fn insert_phi(&mut self, block: Block, ty: Type, values: &[Value]) -> Inst {
        debug_assert_eq!(values.len(), self.predecessors(block).len());
        let phi = self.create(Op::Phi, ty, Flags::empty(), values);
        self.func.link_inst(phi, block, self.func.first_inst(block));
        phi
    }

    /// Adds a phi whose operands are all poison, for the caller to set.
    pub fn insert_empty_phi(&mut self, block: Block, ty: Type) -> Inst {
        let values: smallvec::SmallVec<[Value; 8]> = smallvec::smallvec![Value::FALSE; self.predecessors(block).len()];
        let phi = self.insert_phi(block, ty, &values);
        let start = self.func.insts[phi].start as usize;
        self.func.operands[start..].fill(self.cx.poison(ty));
        phi
    }

    /// The first instruction of `block` that is neither a phi nor a landing pad.
    pub fn first_insertion_point(&self, block: Block) -> Inst {
        let is_leading = |op: Op| op == Op::Phi || (op.is_exception_pad() && !op.is_terminator());
        self.insts(block).find(|&inst| !is_leading(self.op(inst))).expect("a block ends in a terminator")
    }

    /// Removes an instruction that is not a terminator. Any remaining users must go too.
    #[inline]
    pub fn erase(&mut self, inst: Inst) {
        self.unplace(inst);
        self.release_operands(inst);
    }

    /// Makes the users and the variables of `inst` take `value`, and erases it. A parameter that is
    /// replaced leaves the parameter list at the next compaction.
    pub fn replace(&mut self, inst: Inst, value: Value) {
        debug_assert!(value != inst.into());
        if self.block_of(inst).is_some() {
            self.erase(inst);
        }
        self.replace_uses(inst, value);
        let start = self.allocate_operands(inst, 1);
        self.func.operands[start as usize] = value;
        let data = &mut self.func.insts[inst];
        (data.op, data.start, data.count) = (Op::BitCast, start, 1);
    }

    /// Replaces `inst` by `kept`, an equivalent that dominates it. `kept` retains only the promises that both make.
    pub fn merge(&mut self, inst: Inst, kept: Inst) {
        self.set_flags(kept, self.flags(kept) & (self.flags(inst) | !(Flags::POISON | Flags::FAST_MATH)));
        let (ours, theirs) = (self.attachments(kept), self.attachments(inst));
        if ours != theirs {
            let theirs = self.cx.attachments(theirs);
            self.retain_attachments(kept, |kind, md| theirs.contains(&(kind, md)));
        }
        self.replace(inst, kept.into());
    }

    /// Drops a parameter without users at the next compaction. Its variables become unavailable.
    pub fn erase_param(&mut self, param: Inst) {
        self.replace(param, self.cx.poison(self.ty(param)));
    }

    /// Moves `inst` just before `next`. Debug records stay where they are.
    pub fn move_before(&mut self, inst: Inst, next: Inst, motion: Motion) {
        self.unplace(inst);
        self.place(inst, next);
        if motion != Motion::Sink {
            self.drop_line(inst);
        }
        if motion == Motion::Speculate {
            self.retain_attachments(inst, |kind, _| matches!(kind, MdKind::TBAA | MdKind::RANGE | MdKind::FPMATH));
            if let Op::Call(intrinsic, site) = self.op(inst) {
                let site = CallSiteData { attrs: Attrs::default(), ..self.cx.call_site(site).clone() };
                self.set_op(inst, Op::Call(intrinsic, self.cx.intern_call_site(site)));
            }
        }
    }

    /// Moves `inst` to the head of `block`, ahead of the records there, which may name it.
    pub fn sink_to_head(&mut self, inst: Inst, block: Block) {
        self.unplace(inst);
        self.func.link_inst(inst, block, Some(self.first_insertion_point(block)));
        // Stepping must not seem to go back to the line that it came from.
        self.drop_line(inst);
    }

    /// Changes the immediate part of an instruction, in a way that keeps its value.
    pub fn set_op(&mut self, inst: Inst, op: Op) {
        self.func.insts[inst].op = op;
    }

    pub fn set_flags(&mut self, inst: Inst, flags: Flags) {
        self.func.insts[inst].flags = flags;
    }

    pub fn set_loc(&mut self, inst: Inst, loc: Option<Loc>) {
        self.func.insts[inst].loc = loc;
    }

    pub fn set_attachments(&mut self, inst: Inst, attachments: Attachments) {
        self.func.insts[inst].attachments = attachments;
    }

    pub fn retain_attachments(&mut self, inst: Inst, keep: impl Fn(MdKind, Md) -> bool) {
        if self.attachments(inst) == Attachments::default() {
            return;
        }
        let all = self.cx.attachments(self.attachments(inst));
        let kept: smallvec::SmallVec<[_; 4]> = all.iter().copied().filter(|&(kind, md)| keep(kind, md)).collect();
        if kept.len() < all.len() {
            self.set_attachments(inst, self.cx.intern_attachments(&kept));
        }
    }

    /// Takes the source line from `inst`. A call keeps a scope, which inlining needs.
    pub fn drop_line(&mut self, inst: Inst) {
        let is_call = matches!(self.op(inst), Op::Call(Intrinsic::None, _) | Op::Invoke(_));
        let loc =
            ((is_call && self.loc(inst).is_some()) || self.cx.marks_dropped_lines).then(|| self.line_zero()).flatten();
        self.set_loc(inst, loc);
    }

    /// Gives `inst`, which now also stands for `other`, a location that is true of both.
    pub fn merge_locs(&mut self, inst: Inst, other: Inst) {
        let place = |inst| self.loc(inst).map(|loc| self.location(loc)).map(|at| (at.line, at.scope, at.inlined_at));
        let loc = match (place(inst), place(other)) {
            (first, second) if first == second => return,
            (Some((_, scope, site)), Some((_, other_scope, other_site)))
                if (scope, site) == (other_scope, other_site) =>
            {
                Some(self.func.add_location(Location::new(0, 0, scope, site)))
            }
            _ => self.line_zero(),
        };
        self.set_loc(inst, loc);
    }

    fn line_zero(&mut self) -> Option<Loc> {
        let subprogram = self.cx.global(self.global()).attachment(MdKind::DBG)?;
        Some(self.func.add_location(Location::new(0, 0, subprogram, None)))
    }

    /// Links `inst` before `next`. It takes over the records, so that it sees the variables as `next` did.
    #[inline]
    fn place(&mut self, inst: Inst, next: Inst) {
        let block = self.block_of(next).expect("the insertion point is in a block");
        self.func.link_inst(inst, block, Some(next));
        self.func.insts[inst].last_record = std::mem::take(&mut self.func.insts[next].last_record);
    }

    /// Unlinks `inst`. Its records pass to the next instruction, if there is one.
    #[inline]
    fn unplace(&mut self, inst: Inst) {
        self.edit_count += 1;
        let data = &mut self.func.insts[inst];
        let block = data.block.take().expect("the instruction is in a block");
        let (previous, next) = (data.previous, data.next);
        match previous.expand() {
            Some(previous) => self.func.insts[previous].next = next,
            None => self.func.blocks[block].first = next,
        }
        match next.expand() {
            Some(next) => {
                self.func.insts[next].previous = previous;
                self.pass_records(inst, next);
            }
            None => self.func.blocks[block].last = previous,
        }
    }

    /// Moves the records before `from` ahead of those before `to`.
    #[inline]
    fn pass_records(&mut self, from: Inst, to: Inst) {
        if let Some(earlier) = self.func.insts[from].last_record.take() {
            let later = self.func.insts[to].last_record.expand();
            self.func.insts[to].last_record = self.func.join_records(Some(earlier), later).into();
        }
    }
}
