//! Use lists of local values. They are built on first demand and kept up to date from then on.

use crate::*;

const END: u32 = u32::MAX;

/// Operand number `index` of `user`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Use {
    pub user: Inst,
    pub index: usize,
}

/// The neighbours of one slot of the operand pool, among the uses of the same value.
#[derive(Clone, Copy)]
struct Link {
    user: Inst,
    previous: u32,
    next: u32,
}

pub(super) struct UseLists {
    /// By instruction: the slot of its first use.
    first: Vec<u32>,
    /// By slot of the operand pool.
    links: Vec<Link>,
}

impl UseLists {
    fn new(func: &Function) -> UseLists {
        let unlinked = Link { user: Inst::new(0), previous: END, next: END };
        let mut lists = UseLists { first: vec![END; func.inst_count()], links: vec![unlinked; func.operands.len()] };
        for (user, data) in func.insts.iter().rev().filter(|(_, data)| data.block.is_some()) {
            for slot in data.start..data.start + data.count {
                lists.links[slot as usize].user = user;
                lists.link(slot, func.operands[slot as usize]);
            }
        }
        lists
    }

    #[inline]
    fn link(&mut self, slot: u32, value: Value) {
        let Some(inst) = value.as_inst() else { return };
        let next = std::mem::replace(&mut self.first[inst.index()], slot);
        let link = &mut self.links[slot as usize];
        (link.previous, link.next) = (END, next);
        if next != END {
            self.links[next as usize].previous = slot;
        }
    }

    #[inline]
    fn unlink(&mut self, slot: u32, value: Value) {
        let Some(inst) = value.as_inst() else { return };
        let Link { previous, next, .. } = self.links[slot as usize];
        match previous {
            END => self.first[inst.index()] = next,
            _ => self.links[previous as usize].next = next,
        }
        if next != END {
            self.links[next as usize].previous = previous;
        }
    }
}

impl Editor<'_> {
    #[inline]
    fn use_lists(&self) -> &UseLists {
        self.uses.get_or_init(|| UseLists::new(self.func))
    }

    #[inline]
    fn use_slots(&self, inst: Inst) -> impl Iterator<Item = (u32, Inst)> + '_ {
        let lists = self.use_lists();
        let mut slot = lists.first[inst.index()];
        std::iter::from_fn(move || {
            let link = lists.links.get(slot as usize)?;
            Some((std::mem::replace(&mut slot, link.next), link.user))
        })
    }

    #[inline]
    pub fn uses(&self, inst: Inst) -> impl Iterator<Item = Use> + '_ {
        self.use_slots(inst).map(|(slot, user)| Use { user, index: (slot - self.func.insts[user].start) as usize })
    }

    /// The users of `inst`, each once for every use.
    #[inline]
    pub fn users(&self, inst: Inst) -> impl Iterator<Item = Inst> + '_ {
        self.use_slots(inst).map(|(_, user)| user)
    }

    #[inline]
    pub fn is_unused(&self, inst: Inst) -> bool {
        self.use_lists().first[inst.index()] == END
    }

    #[inline]
    pub fn has_one_use(&self, inst: Inst) -> bool {
        let lists = self.use_lists();
        lists.links.get(lists.first[inst.index()] as usize).is_some_and(|link| link.next == END)
    }

    /// The block at which a use reads its value: for a phi, the predecessor.
    #[inline]
    pub fn use_block(&self, at: Use) -> Block {
        let block = self.block_of(at.user).expect("users are in blocks");
        if self.op(at.user) == Op::Phi { self.predecessors(block)[at.index] } else { block }
    }

    /// Sets an operand to a value that is equal there, or of an instruction that has no result yet.
    #[inline]
    pub fn set_operand(&mut self, inst: Inst, index: usize, value: Value) {
        debug_assert!(index < self.operands(inst).len());
        self.edit_count += 1;
        let slot = self.func.insts[inst].start + index as u32;
        let old = std::mem::replace(&mut self.func.operands[slot as usize], value);
        if let Some(lists) = self.uses.get_mut() {
            lists.unlink(slot, old);
            // A phi's spare slots had no user if the lists were built after it grew.
            lists.links[slot as usize].user = inst;
            lists.link(slot, value);
        }
    }

    /// Makes every user of `inst` take `value`. The instruction and its variables stay.
    pub fn replace_uses(&mut self, inst: Inst, value: Value) {
        self.edit_count += 1;
        self.use_lists();
        let Some(lists) = self.uses.get_mut() else { return };
        let mut slot = std::mem::replace(&mut lists.first[inst.index()], END);
        while slot != END {
            let next = lists.links[slot as usize].next;
            self.func.operands[slot as usize] = value;
            lists.link(slot, value);
            slot = next;
        }
    }

    /// Makes an instruction that uses its operands but is in no block yet.
    #[inline]
    pub(super) fn create(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Inst {
        self.edit_count += 1;
        let inst = self.func.new_inst(op, ty, flags, operands);
        if let Some(lists) = self.uses.get_mut() {
            lists.first.push(END);
            for &operand in operands {
                lists.links.push(Link { user: inst, previous: END, next: END });
                lists.link(lists.links.len() as u32 - 1, operand);
            }
        }
        inst
    }

    /// Adds unlinked slots for `user` to the pool, and returns the first.
    pub(super) fn allocate_operands(&mut self, user: Inst, count: usize) -> u32 {
        let start = self.func.operands.len();
        self.func.operands.resize(start + count, Value::FALSE);
        if let Some(lists) = self.uses.get_mut() {
            lists.links.resize(start + count, Link { user, previous: END, next: END });
        }
        start as u32
    }

    /// Ends the uses that `inst` makes. The operands stay readable.
    #[inline]
    pub(super) fn release_operands(&mut self, inst: Inst) {
        if let Some(lists) = self.uses.get_mut() {
            let data = &self.func.insts[inst];
            for slot in data.start..data.start + data.count {
                lists.unlink(slot, self.func.operands[slot as usize]);
            }
        }
    }

    /// Gives `inst` new operands, in a part of the pool with room for `capacity`.
    pub(super) fn relocate_operands(&mut self, inst: Inst, operands: &[Value], capacity: usize) {
        self.release_operands(inst);
        let start = self.allocate_operands(inst, capacity);
        let data = &mut self.func.insts[inst];
        (data.start, data.count) = (start, operands.len() as u32);
        for (index, &operand) in operands.iter().enumerate() {
            self.set_operand(inst, index, operand);
        }
    }

    pub(super) fn push_phi_operand(&mut self, phi: Inst, value: Value) {
        let count = self.func.insts[phi].count;
        if self.phi_capacities.get(&phi).is_none_or(|&capacity| capacity == count) {
            let operands: smallvec::SmallVec<[Value; 8]> = self.operands(phi).into();
            self.relocate_operands(phi, &operands, count as usize * 2 + 2);
            self.phi_capacities.insert(phi, count * 2 + 2);
        }
        self.func.insts[phi].count += 1;
        self.set_operand(phi, count as usize, value);
    }

    pub(super) fn swap_remove_operand(&mut self, inst: Inst, index: usize) {
        let last = self.operands(inst).len() - 1;
        self.set_operand(inst, index, self.operand(inst, last));
        self.set_operand(inst, last, Value::FALSE);
        self.func.insts[inst].count -= 1;
    }
}
