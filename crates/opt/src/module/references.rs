//! Which globals each global names.

use limpid_ir::*;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

#[derive(Default)]
pub(crate) struct References {
    /// Each direct call whose signature is its callee's.
    pub calls: Vec<(Global, Inst)>,
    /// Every other mention, with repeats.
    pub others: Vec<Global>,
}

impl References {
    pub fn all(&self) -> impl Iterator<Item = Global> + '_ {
        self.calls.iter().map(|call| call.0).chain(self.others.iter().copied())
    }
}

/// Adds the globals that the constant `value` is built from. Parts in `seen` are skipped.
#[inline]
pub(super) fn collect_globals(cx: &Context, value: Value, seen: &mut FxHashSet<Value>, found: &mut Vec<Global>) {
    if let Some(global) = value.as_global() {
        found.push(global);
    } else if cx.as_signed(value).is_none() && !matches!(cx.constant(value), None | Some(Constant::Zero)) {
        let mut pending = cx.constant_operands(value);
        while let Some(part) = pending.pop() {
            match part.as_global() {
                Some(global) => found.push(global),
                None if cx.as_unsigned(part).is_none() && seen.insert(part) => {
                    pending.extend(cx.constant_operands(part))
                }
                None => {}
            }
        }
    }
}

/// The constants that describe a global, apart from its body.
pub(super) fn defining_constants(data: &GlobalData) -> [Option<Value>; 3] {
    match &data.kind {
        GlobalKind::Variable(variable) => [variable.initializer, None, None],
        GlobalKind::Function(header) => [header.personality, header.prefix, header.prologue],
        GlobalKind::Alias(target) | GlobalKind::IFunc(target) => [Some(*target), None, None],
        GlobalKind::Removed => [None; 3],
    }
}

fn of_global(module: &Module, global: Global) -> References {
    let (cx, mut references, mut seen) = (&module.context, References::default(), FxHashSet::default());
    for value in defining_constants(cx.global(global)).into_iter().flatten() {
        collect_globals(cx, value, &mut seen, &mut references.others);
    }
    let Some(func) = module.body(global) else { return references };
    for inst in func.blocks().flat_map(|block| func.insts(block)) {
        let mut operands = func.operands(inst);
        if let Some(site) = func.op(inst).call_site()
            && let Some(callee) =
                operands[0].as_global().filter(|&callee| cx.global(callee).value_type == cx.call_site(site).signature)
        {
            references.calls.push((callee, inst));
            operands = &operands[1..];
        }
        for &operand in operands.iter().filter(|operand| operand.is_constant()) {
            collect_globals(cx, operand, &mut seen, &mut references.others);
        }
    }
    references
}

/// The references of every global, by index.
pub(crate) fn of_module(module: &Module) -> Vec<References> {
    (0..module.context.global_count()).into_par_iter().map(|index| of_global(module, Global::new(index))).collect()
}

/// For each local function that is only ever called directly: its callers, with the calls.
pub(super) fn known_callers(cx: &Context, references: &[References]) -> Vec<Option<Vec<(Global, Inst)>>> {
    let is_closed =
        |data: &GlobalData| data.linkage.is_local() && data.as_function().is_some_and(|header| header.defined);
    let mut callers: Vec<_> =
        (0..references.len()).map(|index| is_closed(cx.global(Global::new(index))).then(Vec::new)).collect();
    for (index, references) in references.iter().enumerate() {
        references.others.iter().for_each(|global| callers[global.index()] = None);
        for &(callee, call) in &references.calls {
            callers[callee.index()].iter_mut().for_each(|calls| calls.push((Global::new(index), call)));
        }
    }
    callers
}
