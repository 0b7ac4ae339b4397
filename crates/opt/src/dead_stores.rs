//! Removes stores that are overwritten, or whose object dies, before anything reads them.

use limpid_analysis::{AliasAnalysis, Effects, MemoryRef, PointerUsage, is_plain_access};
use limpid_ir::*;
use smallvec::SmallVec;

use crate::dead_code::erase_if_dead;
use crate::sroa::{declarations_of, static_slots};

const MAX_TRACKED: usize = 12;

/// Tells the debugger, when a store to a variable's memory goes, that the memory is out of date.
#[derive(Default)]
pub(crate) struct StaleMemory(Option<Vec<Declaration>>);

impl StaleMemory {
    pub fn note(&mut self, editor: &mut Editor<'_>, store: Inst, memory: &MemoryRef) {
        let Some(base) = memory.root.as_inst().filter(|&base| matches!(editor.op(base), Op::Alloca(..) | Op::Param))
        else {
            return;
        };
        for declaration in declarations_of(self.0.get_or_insert_with(|| editor.variables_in_memory()), base) {
            editor.mark_stale(declaration, store);
        }
    }

    /// Notes that each object is right again after the last of the `stores` in `block` that were delayed.
    pub fn refresh_after_last(&self, editor: &mut Editor<'_>, block: Block, stores: &[Inst]) {
        if self.0.is_none() || stores.is_empty() {
            return;
        }
        let wanted: rustc_hash::FxHashSet<Inst> = stores.iter().copied().collect();
        let delayed = editor.insts_reversed(block).enumerate().filter(|(_, inst)| wanted.contains(inst));
        let object = |store| MemoryRef::of(editor.cx, editor, store)?.root.as_inst();
        let mut objects =
            delayed.filter_map(|(distance, store)| Some((object(store)?, Some((distance, store))))).collect();
        self.refresh(editor, &mut objects);
    }

    /// Notes where each object is right again: after the last of the stores that made its removed ones dead.
    fn refresh(&self, editor: &mut Editor<'_>, removed: &mut Vec<(Inst, Option<(usize, Inst)>)>) {
        removed.sort_unstable();
        removed.dedup_by_key(|entry| entry.0);
        for (base, overwritten) in removed.drain(..) {
            let (Some(all), Some(next)) = (&self.0, overwritten.and_then(|(_, store)| editor.next_inst(store))) else {
                continue;
            };
            declarations_of(all, base).iter().for_each(|declaration| editor.mark_fresh(declaration, next));
        }
    }
}

/// Memory that is written, or gone, before it is next read.
struct Doomed {
    /// A size of `None` stands for a whole slot.
    memory: MemoryRef,
    /// How many instructions from the end of the block it is overwritten, and by which. `None` if it dies.
    overwritten: Option<(usize, Inst)>,
}

/// What `inst` writes, if it does nothing else that matters.
fn removable_write(editor: &Editor<'_>, inst: Inst, effects: Effects) -> Option<MemoryRef> {
    let is_plain = match editor.op(inst) {
        Op::Store(_) => is_plain_access(editor, inst),
        _ => effects.contains(Effects::WRITES_ARGS) && Effects::ARGS.contains(effects),
    };
    is_plain.then(|| MemoryRef::of(editor.cx, editor, inst))?
}

pub(crate) fn remove_dead_stores(editor: &mut Editor<'_>) {
    let (mut aliases, mut stale, mut maybe_dead) = (AliasAnalysis::default(), StaleMemory::default(), Vec::new());
    let slots: Vec<Inst> = static_slots(editor.cx, editor).map(|slot| slot.0).collect();
    let mut unread: Vec<Inst> = slots
        .iter()
        .copied()
        .filter(|&slot| !PointerUsage::of(editor, slot).access.contains(Effects::READS_ARGS))
        .collect();
    unread.sort_unstable();
    let (mut doomed, mut removed) = (SmallVec::<[Doomed; MAX_TRACKED]>::new(), Vec::new());
    for block in editor.blocks().collect::<Vec<Block>>() {
        doomed.clear();
        if editor.op(editor.terminator(block)) == Op::Ret {
            let dying = |&slot: &Inst| Doomed {
                memory: MemoryRef::new(editor.cx, editor, slot.into(), None),
                overwritten: None,
            };
            doomed.extend(slots.iter().take(MAX_TRACKED / 2).map(dying));
        }
        let (mut cursor, mut distance) = (editor.last_inst(block), 0);
        while let Some(inst) = cursor {
            (cursor, distance) = (editor.previous_inst(inst), distance + 1);
            let effects = Effects::of(editor.cx, editor, inst);
            if effects.is_empty() {
                continue;
            }
            let is_marker = matches!(editor.op(inst), Op::Call(Intrinsic::LifetimeEnd, _));
            let written = match is_marker {
                true => editor.operands(inst).last().map(|&slot| MemoryRef::new(editor.cx, editor, slot, None)),
                false => removable_write(editor, inst, effects),
            };
            let fate = |written: MemoryRef| {
                if written.root.as_inst().is_some_and(|root| unread.binary_search(&root).is_ok()) {
                    return Some((written, None));
                }
                let covers = |later: &MemoryRef| {
                    if later.size.is_none() {
                        later.root == written.root
                    } else {
                        later.position_of(&written).is_some()
                    }
                };
                doomed.iter().rfind(|later| covers(&later.memory)).map(|later| (written, later.overwritten))
            };
            if let Some((written, overwritten)) = written.filter(|_| !is_marker).and_then(fate) {
                stale.note(editor, inst, &written);
                removed.extend(written.root.as_inst().map(|root| (root, overwritten)));
                maybe_dead.extend(editor.operands(inst).iter().filter_map(|operand| operand.as_inst()));
                editor.erase(inst);
                continue;
            }
            if let Some(written) =
                written.filter(|written| (is_marker || written.size.is_some()) && doomed.len() < MAX_TRACKED)
            {
                // A later store may give the memory a new type, so its tag says nothing of the reads before it.
                doomed.push(Doomed {
                    memory: MemoryRef { type_tag: None, ..written },
                    overwritten: (!is_marker).then_some((distance, inst)),
                });
            }
            if effects.intersects(Effects::LEAVES) {
                let is_slot = |memory: &MemoryRef| {
                    memory.root.as_inst().is_some_and(|root| matches!(editor.op(root), Op::Alloca(..)))
                };
                doomed.retain(|later| is_slot(&later.memory) && aliases.is_private(editor, &later.memory));
            }
            if effects.intersects(Effects::READS) {
                doomed.retain(|later| !aliases.may_access(editor, inst, effects, &later.memory, Effects::READS));
            }
        }
        stale.refresh(editor, &mut removed);
    }
    erase_if_dead(editor, &mut maybe_dead);
    for slot in unread {
        if editor.block_of(slot).is_some()
            && editor.users(slot).all(|user| crate::sroa::is_lifetime_marker(editor.op(user)))
        {
            editor.users(slot).chain([slot]).collect::<Vec<Inst>>().into_iter().for_each(|inst| editor.erase(inst));
        }
    }
}
