//! Local variables that are never written become constants, those never read lose their stores,
//! and those whose address goes nowhere are marked for alias analysis.

use limpid_analysis::{Effects, PointerUsage, UNALIASED, is_plain_access, underlying_pointer};
use limpid_ir::*;
use rustc_hash::FxHashSet;

use super::references::{collect_globals, defining_constants};
use crate::passes::{edit, edit_each, is_optimizable};

/// One mention of a variable in a function.
struct Mention {
    variable: Global,
    access: Effects,
    shares_address: bool,
    /// The function and the store, if the mention is the address of a plain store.
    store: Option<(Global, Inst)>,
}

fn is_candidate(data: &GlobalData) -> bool {
    let is_plain =
        |variable: &Variable| !variable.constant && !variable.externally_initialized && variable.initializer.is_some();
    data.linkage.is_local() && data.section.is_none() && data.tls.is_none() && data.as_variable().is_some_and(is_plain)
}

fn mentions(editor: &Editor<'_>) -> Vec<Mention> {
    let (cx, mut all, mut seen, mut found) = (editor.cx, Vec::new(), FxHashSet::default(), Vec::new());
    for user in editor.blocks().flat_map(|block| editor.insts(block)) {
        for (index, &operand) in editor.operands(user).iter().enumerate().filter(|entry| entry.1.is_constant()) {
            collect_globals(cx, operand, &mut seen, &mut found);
            for variable in found.drain(..).filter(|&global| is_candidate(cx.global(global))) {
                let is_address = underlying_pointer(cx, editor, operand) == variable.into();
                let usage = is_address.then(|| PointerUsage::of_uses(editor, std::iter::once(Use { user, index })));
                let (access, shares_address) =
                    usage.map_or((Effects::ARGS, true), |usage| (usage.access, usage.is_lent));
                let is_removable = index == 1 && is_plain_access(editor, user) && is_optimizable(cx, editor.global());
                all.push(Mention {
                    variable,
                    access,
                    shares_address,
                    store: is_removable.then(|| (editor.global(), user)),
                });
            }
            seen.clear();
        }
    }
    all
}

pub(crate) fn optimize(module: &mut Module) {
    let mentions: Vec<Mention> = edit_each(module, |editor| mentions(editor)).into_iter().flatten().collect();
    let cx = &mut module.context;
    let (mut in_constants, mut seen) = (Vec::new(), FxHashSet::default());
    for value in cx.globals().flat_map(|(_, data)| defining_constants(data)).flatten() {
        collect_globals(cx, value, &mut seen, &mut in_constants);
    }
    let mut accesses = vec![Effects::empty(); cx.global_count()];
    in_constants.iter().for_each(|global| accesses[global.index()] = Effects::ARGS);
    for mention in &mentions {
        // A write that cannot be removed keeps the variable as a read does.
        accesses[mention.variable.index()] |=
            mention.access | if mention.store.is_some() { Effects::empty() } else { Effects::READS_ARGS };
    }
    let mut is_shared = vec![false; cx.global_count()];
    let shared = mentions.iter().filter(|mention| mention.shares_address).map(|mention| mention.variable);
    shared.chain(in_constants).for_each(|global| is_shared[global.index()] = true);
    for (index, access) in accesses.iter().enumerate() {
        let data = cx.global_mut(Global::new(index));
        if is_candidate(data)
            && let GlobalKind::Variable(variable) = &mut data.kind
        {
            variable.constant = !access.contains(Effects::WRITES_ARGS);
            if !is_shared[index] {
                variable.attrs = variable.attrs.iter().cloned().chain([unaliased()]).collect();
            }
        }
    }
    let unread = mentions.iter().filter(|mention| accesses[mention.variable.index()] == Effects::WRITES_ARGS);
    let stores: Vec<(Global, Inst)> = unread.filter_map(|mention| mention.store).collect();
    for group in stores.chunk_by(|first, second| first.0 == second.0) {
        if let Some(func) = &mut module.bodies[group[0].0.index()] {
            edit(&module.context, func, |editor| group.iter().for_each(|&(_, store)| editor.erase(store)));
        }
    }
}

fn unaliased() -> Attr {
    Attr::String(UNALIASED.as_bytes().into(), Bytes::default())
}

/// Takes the marks off again, since whatever reads the module next may make them untrue.
pub(crate) fn remove_marks(cx: &mut Context) {
    for index in 0..cx.global_count() {
        if let GlobalKind::Variable(variable) = &mut cx.global_mut(Global::new(index)).kind
            && variable.attrs.string(UNALIASED).is_some()
        {
            variable.attrs = variable.attrs.iter().filter(|&attr| *attr != unaliased()).cloned().collect();
        }
    }
}
