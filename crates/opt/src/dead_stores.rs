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
    // Memory that is written, or gone, before it is next read. A size of `None` stands for a whole slot.
    let mut doomed: SmallVec<[MemoryRef; MAX_TRACKED]> = SmallVec::new();
    for block in editor.blocks().collect::<Vec<Block>>() {
        doomed.clear();
        if editor.op(editor.terminator(block)) == Op::Ret {
            doomed.extend(
                slots.iter().take(MAX_TRACKED / 2).map(|&slot| MemoryRef::new(editor.cx, editor, slot.into(), None)),
            );
        }
        let mut cursor = editor.last_inst(block);
        while let Some(inst) = cursor {
            cursor = editor.previous_inst(inst);
            let effects = Effects::of(editor.cx, editor, inst);
            if effects.is_empty() {
                continue;
            }
            let written = match editor.op(inst) {
                Op::Call(Intrinsic::LifetimeEnd, _) => {
                    editor.operands(inst).last().map(|&slot| MemoryRef::new(editor.cx, editor, slot, None))
                }
                _ => removable_write(editor, inst, effects),
            };
            let is_marker = matches!(editor.op(inst), Op::Call(Intrinsic::LifetimeEnd, _));
            let is_dead = |written: &MemoryRef| {
                let covers = |later: &MemoryRef| {
                    if later.size.is_none() { later.root == written.root } else { later.position_of(written).is_some() }
                };
                doomed.iter().any(covers)
                    || written.root.as_inst().is_some_and(|root| unread.binary_search(&root).is_ok())
            };
            if let Some(written) = written.filter(|written| !is_marker && is_dead(written)) {
                stale.note(editor, inst, &written);
                maybe_dead.extend(editor.operands(inst).iter().filter_map(|operand| operand.as_inst()));
                editor.erase(inst);
                continue;
            }
            if let Some(written) =
                written.filter(|written| (is_marker || written.size.is_some()) && doomed.len() < MAX_TRACKED)
            {
                // A later store may give the memory a new type, so its tag says nothing of the reads before it.
                doomed.push(MemoryRef { type_tag: None, ..written });
            }
            if effects.intersects(Effects::LEAVES) {
                doomed.retain(|memory| {
                    memory.root.as_inst().is_some_and(|root| matches!(editor.op(root), Op::Alloca(..)))
                        && aliases.is_private(editor, memory)
                });
            }
            if effects.intersects(Effects::READS) {
                doomed.retain(|memory| !aliases.may_access(editor, inst, effects, memory, Effects::READS));
            }
        }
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
