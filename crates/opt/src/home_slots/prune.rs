//! Removes the homes that a debugger does not need, and describes their variables by value instead.
//!
//! A variable is *exposed* at an instruction of its scope if its value there is neither a constant nor still needed
//! by the code. It keeps its home if it is exposed at a call, or for long enough that its register is likely to be
//! reused. The decision is for the whole variable: where paths join, a home and a register would not agree.
//! A misjudgment can lose a value, but cannot show a wrong one, since the records say what the stores did.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use limpid_analysis::strip_offsets;
use limpid_graph::DomTree;
use limpid_ir::*;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{is_home, writes_to_home};
use crate::dead_code::erase_if_dead;
use crate::scopes::{Scope, Scopes};
use crate::sroa::is_lifetime_marker;

/// For how many instructions a variable may be exposed.
const TOLERANCE: u32 = 8;
/// The same for one that is assigned in a loop, where a store costs more.
const TOLERANCE_IN_LOOP: u32 = 24;
/// An instruction counts this many times if the code does not compute the value at all.
const WEIGHT_OF_ABSENCE: u32 = 4;
/// The search may take this many steps for each instruction of the function. The homes that it does not reach stay.
const STEPS_PER_INSTRUCTION: usize = 200;

/// Before the loop passes, which home stores hinder. Phis may yet be replaced and values computed later, so no
/// variable may rely on a phi, or on a value that has to outlive a call.
pub(crate) fn prune_early(editor: &mut Editor<'_>) {
    prune(editor, false);
}

pub(crate) fn prune_late(editor: &mut Editor<'_>) {
    prune(editor, true);
}

/// A home that is only written by stores.
struct Home<'d> {
    declarations: &'d [Declaration],
    stores: Vec<(Inst, Piece)>,
    /// The slot, addresses in it, and its lifetime markers, each before its users.
    others: Vec<Inst>,
}

fn prune(editor: &mut Editor<'_>, is_late: bool) {
    let declarations = editor.declarations();
    let groups = declarations.chunk_by(|first, second| first.base == second.base);
    let mut homes: Vec<Home<'_>> = groups.filter_map(|group| Home::new(editor, group)).collect();
    if homes.is_empty() {
        return;
    }
    let pointed_to = bases_of_variables(editor);
    homes.retain(|home| !pointed_to.contains(&home.others[0].into()));
    let mut search = Search::new(editor, is_late);
    let needless: Vec<Home<'_>> = homes.into_iter().filter(|home| search.can_do_without(home).is_some()).collect();
    let mut values = Vec::new();
    for home in needless {
        for (store, piece) in home.stores {
            let value = editor.operand(store, 0);
            home.declarations.iter().for_each(|declared| editor.assign_piece(declared, piece, value, store, false));
            editor.erase(store);
            values.extend(value.as_inst());
        }
        home.others.into_iter().rev().for_each(|inst| editor.erase(inst));
    }
    // A slot that only records name is still where a pointer to its variable points.
    values.retain(|&value| !matches!(editor.op(value), Op::Alloca(..)));
    erase_if_dead(editor, &mut values);
}

/// What the variables without a home point into.
fn bases_of_variables(editor: &Editor<'_>) -> FxHashSet<Value> {
    let insts = editor.blocks().flat_map(|block| editor.insts(block));
    let records = insts.flat_map(|inst| editor.records_before(inst)).map(|record| editor.record(record));
    let values = records.filter(|record| record.kind == RecordKind::Value).flat_map(|record| &record.values);
    values.map(|&value| strip_offsets(editor.cx, editor, editor.resolve(value)).0).collect()
}

impl<'d> Home<'d> {
    fn new(editor: &Editor<'_>, declarations: &'d [Declaration]) -> Option<Self> {
        let slot = declarations[0].base;
        (matches!(editor.op(slot), Op::Alloca(..))
            && editor.block_of(slot).is_some()
            && is_home(editor.cx, editor, slot))
        .then_some(())?;
        let (mut home, mut pointers) = (Home { declarations, stores: Vec::new(), others: vec![slot] }, vec![slot]);
        while let Some(pointer) = pointers.pop() {
            for Use { user, index } in editor.uses(pointer) {
                match editor.op(user) {
                    Op::Store(_) if index == 1 => {
                        let (base, offset) = strip_offsets(editor.cx, editor, pointer.into());
                        let size = editor.cx.store_size_of(editor.value_type(editor.operand(user, 0)));
                        let offset = u64::try_from(offset).ok().filter(|_| base == slot.into())?;
                        home.stores.push((user, Piece { offset, size }));
                        continue;
                    }
                    Op::Gep(_) => pointers.push(user),
                    op if is_lifetime_marker(op) => {}
                    _ => return None,
                }
                home.others.push(user);
            }
        }
        home.stores.sort_by_key(|&(store, piece)| (piece.offset, store));
        let are_apart = |pair: &[(Inst, Piece)]| {
            pair[0].1 == pair[1].1 || pair[0].1.offset.saturating_add(pair[0].1.size) <= pair[1].1.offset
        };
        home.stores.windows(2).all(are_apart).then_some(home)
    }
}

/// For each block in which a value is needed, the position of its last use there.
type LastUses = FxHashMap<Block, u32>;
const BEYOND_BLOCK: u32 = u32::MAX;

struct Search<'e, 'a> {
    editor: &'e Editor<'a>,
    is_late: bool,
    tree: Rc<DomTree>,
    scopes: Scopes,
    spans: Vec<(u32, u32)>,
    /// Of each instruction within its block.
    positions: Vec<u32>,
    last_uses: FxHashMap<Inst, Rc<LastUses>>,
    steps: usize,
}

fn is_code(editor: &Editor<'_>, inst: Inst) -> bool {
    let op = editor.op(inst);
    !(matches!(op, Op::Phi | Op::Alloca(..)) || is_lifetime_marker(op) || writes_to_home(editor.cx, editor, inst))
}

fn is_call(editor: &Editor<'_>, inst: Inst) -> bool {
    match editor.op(inst) {
        Op::Call(Intrinsic::Memcpy | Intrinsic::Memmove | Intrinsic::Memset, _) => {
            !editor.operand(inst, 3).is_constant()
        }
        op => matches!(op, Op::Call(Intrinsic::None, _) | Op::Invoke(_)),
    }
}

/// Whether `value` is a constant or an address in the frame, which need no register.
fn is_fixed(editor: &Editor<'_>, value: Value) -> bool {
    strip_offsets(editor.cx, editor, value).0.as_inst().is_none_or(|base| matches!(editor.op(base), Op::Alloca(..)))
}

impl<'e, 'a> Search<'e, 'a> {
    fn new(editor: &'e Editor<'a>, is_late: bool) -> Self {
        let (tree, scopes) = (editor.dom_tree(), Scopes::new(editor, |inst| is_code(editor, inst)));
        let mut positions = vec![0; editor.inst_count()];
        for block in editor.blocks() {
            (0..).zip(editor.insts(block)).for_each(|(position, inst)| positions[inst.index()] = position);
        }
        let (spans, steps) = (scopes.spans(editor, tree.reverse_postorder()), STEPS_PER_INSTRUCTION * positions.len());
        Search { editor, is_late, tree, scopes, spans, positions, last_uses: FxHashMap::default(), steps }
    }

    fn step(&mut self) -> Option<()> {
        self.steps = self.steps.checked_sub(1)?;
        Some(())
    }

    fn can_do_without(&mut self, home: &Home<'_>) -> Option<()> {
        let editor = self.editor;
        let mut scopes =
            home.declarations.iter().map(|declared| self.scopes.of_variable(editor, editor.declared(declared)));
        let scope = scopes.next()?;
        scopes.all(|other| other == scope).then_some(())?;
        let Some(scope) = scope else { return Some(()) };
        let cycles = editor.cycles();
        let is_in_loop = |store| editor.block_of(store).is_some_and(|block| cycles.innermost(block).is_some());
        let tolerance = if home.stores.iter().any(|store| is_in_loop(store.0)) { TOLERANCE_IN_LOOP } else { TOLERANCE };
        let mut pieces = home.stores.chunk_by(|first, second| first.1 == second.1);
        pieces.try_for_each(|stores| self.follow(home.others[0], stores, scope, tolerance))
    }

    /// Follows the values that `stores` give to one piece of a variable. `None` if it is exposed too much.
    fn follow(&mut self, slot: Inst, stores: &[(Inst, Piece)], scope: Scope, mut tolerance: u32) -> Option<()> {
        let (editor, (first, last)) = (self.editor, self.spans[scope]);
        let ends_value = |inst: Inst| match editor.op(inst) {
            Op::Store(_) => stores.binary_search_by_key(&inst, |store| store.0).is_ok(),
            op => is_lifetime_marker(op) && editor.operands(inst).last() == Some(&slot.into()),
        };
        // The value is `None` where paths disagree and no phi unites them.
        let start = |&(store, _): &(Inst, Piece)| Some((editor.next_inst(store)?, Some(editor.operand(store, 0))));
        let mut pending: SmallVec<[(Inst, Option<Value>); 8]> = stores.iter().filter_map(start).collect();
        let stored: FxHashSet<Value> = pending.iter().filter_map(|path| path.1).collect();
        let mut on_entry = FxHashMap::<Block, Option<Value>>::default();
        'paths: while let Some((start, value)) = pending.pop() {
            let block = editor.block_of(start)?;
            let needed_until = value.map_or(Some(0), |value| self.needed_until(value, block))?;
            let is_computed = value.is_some_and(|value| {
                value.as_inst().and_then(|inst| self.last_uses.get(&inst)).is_none_or(|uses| !uses.is_empty())
            });
            // The back end may not see that a phi is the variable, and that is too great a risk at a call.
            let may_pass_calls =
                value.is_some_and(|value| (self.is_late || is_fixed(editor, value)) && stored.contains(&value));
            for inst in std::iter::successors(Some(start), |&inst| editor.next_inst(inst)) {
                self.step()?;
                if ends_value(inst) {
                    continue 'paths;
                }
                let position = self.positions[inst.index()];
                if is_call(editor, inst) {
                    ((may_pass_calls && position < needed_until) || !self.scopes.contains(scope, inst)).then_some(())?;
                } else if position > needed_until && self.scopes.contains(scope, inst) {
                    tolerance = tolerance.checked_sub(if is_computed { 1 } else { WEIGHT_OF_ABSENCE })?;
                }
            }
            for index in 0..editor.successors(block).len() as u32 {
                self.step()?;
                let edge = Edge { from: block, index };
                let target = editor.edge_target(edge);
                if !self.tree.is_reachable(block) || !(first..=last).contains(&self.tree.rpo_number(target)) {
                    continue;
                }
                // A way back to the start of the scope begins a new life of the variable.
                if self.tree.rpo_number(target) == first && self.tree.rpo_number(block) >= first && stores.len() == 1 {
                    continue;
                }
                let value = value.map(|value| self.through_phi(value, edge, stores.len() > 1));
                let value = match on_entry.entry(target) {
                    Entry::Vacant(entry) => *entry.insert(value),
                    Entry::Occupied(entry) if entry.get().is_none() || *entry.get() == value => continue,
                    Entry::Occupied(mut entry) => entry.get_mut().take().and(None),
                };
                pending.push((editor.first_inst(target)?, value));
            }
        }
        Some(())
    }

    /// The name that `value` has after `edge`.
    fn through_phi(&mut self, value: Value, edge: Edge, is_reassigned: bool) -> Value {
        let editor = self.editor;
        if !(self.is_late && is_reassigned) {
            return value;
        }
        let mut phis = editor.insts(editor.edge_target(edge)).take_while(|&inst| editor.op(inst) == Op::Phi);
        let receives = |&phi: &Inst| {
            self.steps = self.steps.saturating_sub(1);
            editor.operand(phi, editor.edge_position(edge)) == value
        };
        phis.find(receives).map_or(value, Value::from)
    }

    /// The last position in `block` at which `value` is sure to be found. `None` if the steps run out.
    fn needed_until(&mut self, value: Value, block: Block) -> Option<u32> {
        match value.as_inst() {
            Some(inst) if !is_fixed(self.editor, value) => {
                Some(self.last_uses(inst)?.get(&block).copied().unwrap_or(0))
            }
            _ => Some(BEYOND_BLOCK),
        }
    }

    fn last_uses(&mut self, inst: Inst) -> Option<Rc<LastUses>> {
        if let Some(known) = self.last_uses.get(&inst) {
            return Some(known.clone());
        }
        let (editor, mut found, mut pending) = (self.editor, LastUses::default(), Vec::new());
        for at in editor.uses(inst).filter(|at| !writes_to_home(editor.cx, editor, at.user)) {
            let is_phi = editor.op(at.user) == Op::Phi;
            pending.push((editor.use_block(at), if is_phi { BEYOND_BLOCK } else { self.positions[at.user.index()] }));
        }
        while let Some((block, position)) = pending.pop() {
            self.step()?;
            if !found.contains_key(&block) && editor.block_of(inst) != Some(block) {
                pending.extend(editor.predecessors(block).iter().map(|&source| (source, BEYOND_BLOCK)));
            }
            found.entry(block).and_modify(|last| *last = position.max(*last)).or_insert(position);
        }
        Some(self.last_uses.entry(inst).or_insert(Rc::new(found)).clone())
    }
}
