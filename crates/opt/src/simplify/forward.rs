//! Replaces loads by what earlier loads, stores and block operations left in memory.
//!
//! A search walks backwards from the load, within a budget, and never past the definition of the
//! address. At the first join it tries each edge, with the address as it is on that edge. A value that
//! is missing on just one edge is loaded there.

use limpid_analysis::{Effects, MemoryRef, is_dereferenceable, is_plain_access, strip_offsets};
use limpid_ir::*;

use smallvec::SmallVec;

use super::{Outcome, Simplifier};
use crate::build::{Builder, is_reinterpretable};
use crate::{fold, ssa};

/// The instructions that one search may look at.
const BUDGET: u32 = 256;
const MAX_JOIN_EDGES: usize = 12;
/// The granule that stands for all of a base.
const ANYWHERE: i64 = i64::MIN;

struct Search {
    memory: MemoryRef,
    ty: Type,
    budget: u32,
    /// Whether every path from the start of the last block scanned comes to the load.
    is_anticipated: bool,
}

/// An instruction that leaves the wanted bytes in memory, and how far into its own bytes they lie.
#[derive(Clone, Copy)]
struct Provider {
    inst: Inst,
    position: u64,
}

enum Scan {
    Found(Provider),
    Clobbered,
    /// The search reached the start of this block.
    Reached(Block),
}

impl Simplifier<'_, '_> {
    pub(super) fn visit_load(&mut self, load: Inst) -> Outcome {
        let (pointer, ty) = (self.editor.operand(load, 0), self.editor.ty(load));
        if !is_plain_access(self.editor, load) {
            return Outcome::Kept;
        }
        if self.note_dereference(load, pointer) {
            return Outcome::Replaced(self.cx.poison(ty));
        }
        let constant = pointer.is_constant().then(|| fold::load(self.cx, self.editor, pointer, ty)).flatten();
        let known = constant
            .or_else(|| self.load_both_sides(load))
            .or_else(|| self.load_unpacked(load))
            .or_else(|| self.forwards_memory.then(|| self.forward_load(load))?);
        known.map_or(Outcome::Kept, Outcome::Replaced)
    }

    /// A load from one of two stack slots, as a choice between two loads. The slots can then be promoted.
    fn load_both_sides(&mut self, load: Inst) -> Option<Value> {
        let (Op::Load(access), ty) = (self.editor.op(load), self.editor.ty(load)) else { return None };
        let &[condition, first, second] =
            self.editor.operands(self.defined_by(self.editor.operand(load, 0), Op::Select)?)
        else {
            return None;
        };
        let is_safe =
            |pointer| is_dereferenceable(self.cx, self.editor, pointer, self.cx.store_size_of(ty), access.align);
        (is_safe(first) && is_safe(second) && !(first.is_constant() && second.is_constant())).then(|| {
            let mut builder = self.before(load);
            let [first, second] = [first, second].map(|pointer| builder.load(ty, pointer, access.align).into());
            builder.select(condition, first, second)
        })
    }

    pub(super) fn visit_store(&mut self, store: Inst) -> Outcome {
        let (value, pointer) = (self.editor.operand(store, 0), self.editor.operand(store, 1));
        if !is_plain_access(self.editor, store) {
            return Outcome::Kept;
        }
        self.note_dereference(store, pointer);
        if self.cx.is_undef_or_poison(value) || self.store_unpacked(store).is_some() {
            return Outcome::Erased;
        }
        let Some(memory) = self.forwards_memory.then(|| MemoryRef::of(self.cx, self.editor, store)).flatten() else {
            return Outcome::Kept;
        };
        if memory.size > Some(8) {
            self.note_block_write(&memory);
        }
        if !self.was_accessed(&memory) {
            return Outcome::Kept;
        }
        // A store of another type in between may have been to the same place.
        let memory = MemoryRef { type_tag: None, ..memory };
        let mut search = Search { memory, ty: self.editor.value_type(value), budget: BUDGET / 8, is_anticipated: true };
        let Scan::Found(Provider { inst, position }) = self.scan_straight(store, &mut search) else {
            return Outcome::Kept;
        };
        // A store of the same bits still changes the type of the memory, which later loads rely on.
        let [old_tag, new_tag] =
            [inst, store].map(|access| self.cx.attachment(self.editor.attachments(access), MdKind::TBAA));
        let is_already_there = match self.editor.op(inst) {
            _ if old_tag.is_some() && old_tag != new_tag => false,
            Op::Load(_) => value == inst.into() && position == 0,
            Op::Store(_) => value == self.editor.operand(inst, 0) && position == 0,
            Op::Call(Intrinsic::Memset, _) => self.cx.is_zero(value) && self.cx.is_zero(self.editor.operand(inst, 2)),
            _ => false,
        };
        if is_already_there { Outcome::Erased } else { Outcome::Kept }
    }

    pub(super) fn note_block_write(&mut self, memory: &MemoryRef) {
        self.accessed.insert((memory.base, ANYWHERE));
    }

    /// Notes an access, and returns whether an earlier one may have covered it.
    fn was_accessed(&mut self, memory: &MemoryRef) -> bool {
        !self.accessed.insert((memory.base, memory.offset >> 3)) || self.accessed.contains(&(memory.base, ANYWHERE))
    }

    /// Scans backwards from `start`, inclusive, to the start of `block`.
    fn scan_block(&mut self, block: Block, start: Option<Inst>, search: &mut Search) -> Scan {
        let mut cursor = start;
        while let Some(inst) = cursor {
            cursor = self.editor.previous_inst(inst);
            let op = self.editor.op(inst);
            if search.budget == 0 || (search.memory.base == inst.into() && !matches!(op, Op::Phi | Op::Gep(_))) {
                return Scan::Clobbered;
            }
            search.budget -= 1;
            let effects = Effects::of(self.cx, self.editor, inst);
            if effects.is_empty() {
                continue;
            }
            search.is_anticipated &= !effects.intersects(Effects::LEAVES);
            let has_same_base =
                || strip_offsets(self.cx, self.editor, self.editor.operand(inst, 0)).0 == search.memory.base;
            if effects == Effects::READS_ARGS && !(matches!(op, Op::Load(_)) && has_same_base()) {
                continue;
            }
            let accessed = Some(inst)
                .filter(|_| Effects::ARGS.contains(effects))
                .and_then(|inst| MemoryRef::of(self.cx, self.editor, inst));
            if let Some(position) = accessed.and_then(|accessed| accessed.position_of(&search.memory))
                && self.can_provide(inst, search.ty)
            {
                return Scan::Found(Provider { inst, position });
            }
            let clobbers = effects.intersects(Effects::WRITES)
                && match accessed {
                    Some(accessed) => self.aliases.may_alias(self.editor, &accessed, &search.memory),
                    None => self.aliases.may_access(self.editor, inst, effects, &search.memory, Effects::WRITES),
                };
            if clobbers {
                return Scan::Clobbered;
            }
        }
        Scan::Reached(block)
    }

    /// Whether a value of type `ty` can be made from what `inst` accessed. Void asks for a block operation.
    fn can_provide(&self, inst: Inst, ty: Type) -> bool {
        let source = match self.editor.op(inst) {
            Op::Load(_) => self.editor.ty(inst),
            Op::Store(_) => self.editor.value_type(self.editor.operand(inst, 0)),
            _ => return ty == Type::VOID || is_reinterpretable(self.cx, ty),
        };
        let is_whole_bytes =
            |ty| is_reinterpretable(self.cx, ty) && self.cx.bits_of(ty).is_multiple_of(8) && self.cx.bits_of(ty) <= 128;
        is_plain_access(self.editor, inst) && (source == ty || (is_whole_bytes(source) && is_whole_bytes(ty)))
    }

    fn defines_base(&self, block: Block, memory: &MemoryRef) -> bool {
        memory.base.as_inst().is_some_and(|base| self.editor.block_of(base) == Some(block))
    }

    /// Scans backwards from `access` as long as there is only one way.
    fn scan_straight(&mut self, access: Inst, search: &mut Search) -> Scan {
        let (mut block, mut start) =
            (self.editor.block_of(access).expect("the access is placed"), self.editor.previous_inst(access));
        loop {
            match (self.scan_block(block, start, search), self.editor.predecessors(block)) {
                (Scan::Reached(_), &[only]) if !self.defines_base(block, &search.memory) => {
                    search.is_anticipated &= self.editor.successors(only).len() == 1;
                    (block, start) = (only, self.editor.last_inst(only));
                }
                (scan, _) => return scan,
            }
        }
    }

    pub(super) fn nothing_written_since(&self, earlier: Inst, inst: Inst) -> bool {
        let previous = |&inst: &Inst| {
            self.editor.previous_inst(inst).or_else(|| match *self.editor.predecessors(self.editor.block_of(inst)?) {
                [only] => self.editor.last_inst(only),
                _ => None,
            })
        };
        let path = std::iter::successors(Some(inst), previous).take(BUDGET as usize / 4);
        path.take_while(|&inst| !Effects::of(self.cx, self.editor, inst).intersects(Effects::WRITES))
            .any(|inst| inst == earlier)
    }

    fn forward_load(&mut self, load: Inst) -> Option<Value> {
        let (memory, ty) = (MemoryRef::of(self.cx, self.editor, load)?, self.editor.ty(load));
        let block = self.editor.block_of(load)?;
        let depends_on_edge = self.editor.predecessors(block).len() > 1
            && memory.base.as_inst().is_some_and(|base| self.editor.op(base) == Op::Phi);
        if !self.was_accessed(&memory) && !depends_on_edge {
            return None;
        }
        let mut search = Search { memory, ty, budget: BUDGET, is_anticipated: true };
        match self.scan_straight(load, &mut search) {
            Scan::Found(provider) if MemoryRef::source_of(self.cx, self.editor, provider.inst).is_some() => {
                let source = self.unchanged_source(provider, load, memory.size)?;
                let mut builder = self.before(load);
                let pointer = builder.offset(source.base, source.offset);
                Some(builder.load(ty, pointer, Align::ONE).into())
            }
            Scan::Found(provider) => Some(self.provide(provider, ty, load)),
            Scan::Reached(join) => self.forward_across_join(load, join, search),
            Scan::Clobbered => None,
        }
    }

    /// Where `copy` got the bytes that `user` reads, if they are still there.
    fn unchanged_source(&mut self, copy: Provider, user: Inst, size: Option<u64>) -> Option<MemoryRef> {
        let source = MemoryRef::source_of(self.cx, self.editor, copy.inst)?;
        let source = MemoryRef { offset: source.offset.checked_add_unsigned(copy.position)?, size, ..source };
        if fold::constant_initializer(self.cx, source.root).is_some() {
            return Some(source);
        }
        if self.editor.block_of(copy.inst) != self.editor.block_of(user)
            || matches!(self.editor.op(copy.inst), Op::Call(Intrinsic::Memmove, _))
        {
            return None;
        }
        let mut inst = self.editor.next_inst(copy.inst)?;
        while inst != user {
            if self.aliases.may_access(
                self.editor,
                inst,
                Effects::of(self.cx, self.editor, inst),
                &source,
                Effects::WRITES,
            ) {
                return None;
            }
            inst = self.editor.next_inst(inst)?;
        }
        Some(source)
    }

    /// Makes a copy of a copy read the original, and a copy of a filled block fill its target.
    pub(super) fn forward_copy(&mut self, copy: Inst, written: &MemoryRef, read: &MemoryRef) -> Outcome {
        let mut search = Search { memory: *read, ty: Type::VOID, budget: BUDGET / 4, is_anticipated: true };
        if !self.accessed.contains(&(read.base, ANYWHERE)) {
            return Outcome::Kept;
        }
        let Scan::Found(provider) = self.scan_straight(copy, &mut search) else { return Outcome::Kept };
        let (target, length) = (self.editor.operand(copy, 1), self.editor.operand(copy, 3));
        if MemoryRef::source_of(self.cx, self.editor, provider.inst).is_none() {
            let byte = self.editor.operand(provider.inst, 2);
            self.before(copy).block_operation(Intrinsic::Memset, target, byte, length);
            return Outcome::Erased;
        }
        match self.unchanged_source(provider, copy, read.size) {
            Some(source) if !self.aliases.may_alias(self.editor, &source, written) => {
                let mut builder = self.before(copy);
                let pointer = builder.offset(source.base, source.offset);
                builder.block_operation(Intrinsic::Memcpy, target, pointer, length);
                Outcome::Erased
            }
            _ => Outcome::Kept,
        }
    }

    /// Makes the value that `provider` has for a load of `ty`, before `next`.
    fn provide(&mut self, Provider { inst, position }: Provider, ty: Type, next: Inst) -> Value {
        let whole = match self.editor.op(inst) {
            Op::Load(_) => {
                // The new users made none of the promises whose breach would be poison.
                if self.editor.attachments(inst) != self.editor.attachments(next)
                    && self.cx.attachment(self.editor.attachments(inst), MdKind::NOUNDEF).is_none()
                {
                    self.editor.retain_attachments(inst, |kind, _| {
                        !matches!(kind, MdKind::RANGE | MdKind::NONNULL | MdKind::ALIGN)
                    });
                }
                inst.into()
            }
            Op::Store(_) => self.editor.operand(inst, 0),
            _ => {
                let byte = self.editor.operand(inst, 2);
                return self.before(next).repeat_byte(byte, ty);
            }
        };
        if self.editor.value_type(whole) == ty { whole } else { self.before(next).extract_bytes(whole, position, ty) }
    }

    /// The providers that together cover every path to the end of `last`.
    fn providers_at_end(&mut self, last: Block, search: &mut Search) -> Option<SmallVec<[(Block, Provider); 2]>> {
        let mut providers = SmallVec::new();
        let mut pending: SmallVec<[Block; 16]> = smallvec::smallvec![last];
        self.search_count += 1;
        self.searched.resize(self.editor.block_count(), 0);
        self.searched[last.index()] = self.search_count;
        while let Some(block) = pending.pop() {
            match self.scan_block(block, self.editor.last_inst(block), search) {
                Scan::Found(provider) if MemoryRef::source_of(self.cx, self.editor, provider.inst).is_none() => {
                    providers.push((block, provider))
                }
                Scan::Reached(_) if block != self.editor.entry() && !self.defines_base(block, &search.memory) => {
                    for &source in self.editor.predecessors(block) {
                        if std::mem::replace(&mut self.searched[source.index()], self.search_count) != self.search_count
                        {
                            pending.push(source);
                        }
                    }
                }
                _ => return None,
            }
        }
        Some(providers)
    }

    fn forward_across_join(&mut self, load: Inst, join: Block, mut search: Search) -> Option<Value> {
        let (memory, is_anticipated, ty) = (search.memory, search.is_anticipated, search.ty);
        let sources: SmallVec<[Block; 4]> = SmallVec::from_slice(self.editor.predecessors(join));
        let phi = memory.base.as_inst().filter(|_| self.defines_base(join, &memory));
        if !(2..=MAX_JOIN_EDGES).contains(&sources.len()) || phi.is_some_and(|phi| self.editor.op(phi) != Op::Phi) {
            return None;
        }
        if (1..sources.len()).any(|position| sources[..position].contains(&sources[position])) {
            return None;
        }
        let (mut found, mut missing) = (SmallVec::<[_; 4]>::new(), None);
        for (position, &source) in sources.iter().enumerate() {
            if let Some(phi) = phi {
                let moved = MemoryRef::new(self.cx, self.editor, self.editor.operand(phi, position), memory.size);
                search.memory =
                    MemoryRef { offset: moved.offset.wrapping_add(memory.offset), type_tag: memory.type_tag, ..moved };
            }
            let providers = self.providers_at_end(source, &mut search);
            let can_load = is_anticipated
                && search.budget > 0
                && self.editor.op(self.editor.terminator(source)) == Op::Br
                && self.visited[source.index()];
            if providers.is_none() && (!can_load || missing.replace(search.memory).is_some()) {
                return None;
            }
            found.push(providers);
        }
        let mut values: SmallVec<[Value; 4]> = SmallVec::new();
        for (&source, providers) in sources.iter().zip(found) {
            let Some(providers) = providers else {
                let mut builder = Builder::at_end(self.editor, source);
                let pointer = builder.offset(missing?.base, missing?.offset);
                let copy = self.editor.insert_copy(self.editor.terminator(source), load, &[pointer]);
                self.editor.drop_line(copy);
                values.push(copy.into());
                continue;
            };
            let at_end = |(block, provider)| (block, self.provide(provider, ty, self.editor.terminator(block)));
            let definitions: SmallVec<[(Block, Value); 2]> = providers.into_iter().map(at_end).collect();
            values.push(ssa::value_at_end(self.editor, ty, &definitions, source));
        }
        let mut others = values.iter().copied().filter(|&value| value != load.into());
        let first = others.next()?;
        Some(if others.all(|value| value == first) { first } else { self.editor.insert_phi(join, ty, &values).into() })
    }
}
