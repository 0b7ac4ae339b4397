//! Removes the definitions that nothing outside the module can reach.

use limpid_ir::*;

use super::references::{self, References};

/// Returns the references of the globals that remain.
pub(crate) fn remove(module: &mut Module) -> Vec<References> {
    remove_where(module, |_, _| true)
}

/// Removes only `alwaysinline` functions.
pub(crate) fn remove_inlined(module: &mut Module) {
    remove_where(module, |cx, global| cx.function_attrs(global).function.has(AttrKind::AlwaysInline));
}

fn remove_where(module: &mut Module, is_eligible: impl Fn(&Context, Global) -> bool) -> Vec<References> {
    let (cx, mut references) = (&module.context, references::of_module(module));
    // The linker keeps or drops the members of a comdat together.
    let mut members = vec![Vec::new(); cx.comdats.len()];
    let mut pending = Vec::new();
    for (global, data) in cx.globals() {
        data.comdat.iter().for_each(|comdat| members[comdat.index()].push(global));
        if !(data.linkage.is_discardable() && is_eligible(cx, global)) {
            pending.push(global);
        }
    }
    let mut live = vec![false; cx.global_count()];
    while let Some(global) = pending.pop() {
        if !std::mem::replace(&mut live[global.index()], true) {
            pending.extend(references[global.index()].all().filter(|next| !live[next.index()]));
            cx.global(global).comdat.iter().for_each(|comdat| pending.append(&mut members[comdat.index()]));
        }
    }
    let dead: Vec<Global> = cx.globals().map(|entry| entry.0).filter(|global| !live[global.index()]).collect();
    dead.iter().for_each(|&global| module.remove_global(global));
    if !dead.is_empty() {
        crate::passes::edit_each(module, |editor| editor.forget_removed_globals());
    }
    dead.iter().for_each(|global| references[global.index()] = References::default());
    references
}

/// Turns `available_externally` functions, which were only there to be inlined, into declarations.
pub(crate) fn drop_borrowed_definitions(module: &mut Module) {
    let is_borrowed = |&global: &Global| module.context.global(global).linkage == Linkage::AvailableExternally;
    for global in module.functions().map(Function::global).filter(is_borrowed).collect::<Vec<Global>>() {
        module.set_body(global, None);
        let data = module.context.global_mut(global);
        (data.linkage, data.comdat) = (Linkage::External, None);
        data.attachments.clear();
        if let GlobalKind::Function(header) = &mut data.kind {
            (header.personality, header.prefix, header.prologue) = (None, None, None);
        }
    }
}
