//! Arguments of local functions whose callers are all known: constant ones move into the callee, and unused ones are not passed.

use limpid_ir::*;
use rayon::prelude::*;

use super::references::{self, References};
use crate::passes::{edit, is_optimizable};

/// Whether a parameter is just a value, rather than memory that the call copies or the ABI needs.
fn is_plain(attrs: &AttrSet) -> bool {
    use AttrKind::*;
    ![ByVal, InAlloca, Preallocated, StructRet, SwiftError, Nest, Returned].iter().any(|&kind| attrs.has(kind))
}

/// Makes the variables that show `param` show `value`.
fn redescribe(editor: &mut Editor<'_>, param: Inst, value: Value) {
    for block in editor.blocks().collect::<Vec<Block>>() {
        editor.remap_records(block, |named| if named == param.into() { value } else { named });
    }
}

pub(crate) fn propagate_constants(module: &mut Module, references: &[References]) {
    let cx = &module.context;
    let callers = references::known_callers(cx, references);
    let common_argument = |callee: &Function, param: Inst| {
        let argument = |&(caller, call): &(Global, Inst)| {
            let value = module.body(caller).map_or(param.into(), |func| func.operand(call, 1 + param.index()));
            (caller != callee.global() || value != param.into()).then_some(value)
        };
        let mut arguments = callers[callee.global().index()].as_ref()?.iter().filter_map(argument);
        let first = arguments.next().filter(|first| first.is_constant())?;
        let is_fit =
            is_plain(cx.function_attrs(callee.global()).param(param.index())) && is_optimizable(cx, callee.global());
        (is_fit && arguments.all(|other| other == first)).then_some((param, first))
    };
    let constants: Vec<Vec<(Inst, Value)>> = module
        .bodies
        .iter()
        .map(|body| {
            body.iter().flat_map(|func| func.params().filter_map(|param| common_argument(func, param))).collect()
        })
        .collect();
    module.bodies.par_iter_mut().zip(constants).filter(|entry| !entry.1.is_empty()).for_each(|(body, constants)| {
        let Some(func) = body else { return };
        edit(cx, func, |editor| {
            for (param, constant) in constants {
                editor.replace_uses(param, constant);
                redescribe(editor, param, constant);
            }
            crate::simplify::simplify(editor);
        });
    });
}

/// `attrs` without those of the parameters at `positions`, which poison would break.
fn without_promises(cx: &Context, attrs: Attrs, positions: &[usize]) -> Attrs {
    let mut list = cx.attrs(attrs).clone();
    for (_, param) in list.params.iter_mut().enumerate().filter(|(position, _)| positions.contains(position)) {
        let is_abi = |attr: &&Attr| {
            matches!(attr.kind(), Some(AttrKind::SignExt | AttrKind::ZeroExt | AttrKind::InReg | AttrKind::AlignStack))
        };
        *param = param.iter().filter(is_abi).cloned().collect();
    }
    cx.intern_attrs(list)
}

/// Passes poison for parameters that are never read. Signatures stay, and with them the ABI that debuggers rely on.
pub(crate) fn drop_unused(module: &mut Module, references: &[References]) {
    let callers = references::known_callers(&module.context, references);
    for (index, calls) in callers.iter().enumerate() {
        let (cx, global) = (&module.context, Global::new(index));
        let (Some(calls), Some(Some(func))) = (calls, module.bodies.get_mut(index)) else { continue };
        let mut is_used = vec![!is_optimizable(cx, global); func.params().len()];
        let operands = (0..func.inst_count()).flat_map(|inst| func.operands(Inst::new(inst)));
        operands
            .filter_map(|operand| operand.as_inst())
            .for_each(|inst| is_used.get_mut(inst.index()).into_iter().for_each(|used| *used = true));
        let unused: Vec<usize> = (0..is_used.len())
            .filter(|&position| !is_used[position] && is_plain(cx.function_attrs(global).param(position)))
            .collect();
        if unused.is_empty() {
            continue;
        }
        let mut editor = Editor::new(cx, func);
        for param in unused.iter().copied().map(Inst::new) {
            let poison = cx.poison(editor.ty(param));
            redescribe(&mut editor, param, poison);
        }
        for &(caller, call) in calls {
            let Some(func) = &mut module.bodies[caller.index()] else { continue };
            let mut editor = Editor::new(cx, func);
            let weaken = |site| {
                cx.intern_call_site(CallSiteData {
                    attrs: without_promises(cx, cx.call_site(site).attrs, &unused),
                    ..cx.call_site(site).clone()
                })
            };
            match editor.op(call) {
                Op::Call(intrinsic, site) => editor.set_op(call, Op::Call(intrinsic, weaken(site))),
                Op::Invoke(site) => editor.set_op(call, Op::Invoke(weaken(site))),
                _ => continue,
            }
            for &position in &unused {
                editor.set_operand(
                    call,
                    1 + position,
                    cx.poison(editor.value_type(editor.operand(call, 1 + position))),
                );
            }
        }
        let attrs = without_promises(
            cx,
            cx.global(global).as_function().map(|header| header.attrs).unwrap_or_default(),
            &unused,
        );
        super::attributes::set(&mut module.context, global, attrs);
    }
}
