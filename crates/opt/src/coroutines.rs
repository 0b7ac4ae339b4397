//! Lowers the `llvm.coro.*` intrinsics of C++ coroutines, before any other pass has seen them.
//!
//! A coroutine becomes three functions that share a frame: the ramp, which keeps its name and runs up to the first
//! suspension, and `NAME.resume` and `NAME.destroy`, which take the frame and go on from where it says. The frame
//! starts with the addresses of those two and then the promise, as clang and GCC have it.

mod frame;
mod split;

use limpid_ir::*;

use crate::build::Builder;
use crate::passes::{edit, edit_each};

const WORD: i64 = 8;
const RESUME_OFFSET: i64 = 0;
const DESTROY_OFFSET: i64 = WORD;

fn word_align() -> Align {
    Align::covering(WORD as u64)
}

fn promise_offset(align: Align) -> u64 {
    align.round_up(2 * WORD as u64)
}

/// What follows `llvm.coro.` in the name of the function that `inst` calls.
fn operation<'c>(cx: &'c Context, func: &Function, inst: Inst) -> Option<&'c [u8]> {
    matches!(func.op(inst), Op::Call(Intrinsic::Other, _) | Op::Invoke(_)).then_some(())?;
    cx.global(func.operand(inst, 0).as_global()?).name.strip_prefix(b"llvm.coro.")
}

/// Each call of a coroutine intrinsic, with its [`operation`].
fn calls<'c>(cx: &'c Context, func: &Function) -> Vec<(Inst, &'c [u8])> {
    let all = func.blocks().flat_map(|block| func.insts(block));
    all.filter_map(|inst| Some((inst, operation(cx, func, inst)?))).collect()
}

fn is_coroutine(cx: &Context, function: Global) -> bool {
    cx.function_attrs(function).function.has(AttrKind::PresplitCoroutine)
}

/// A coroutine that cannot be split keeps its `presplitcoroutine`, which the back end refuses.
pub(crate) fn lower(module: &mut Module) {
    if !module.context.globals().any(|(_, data)| data.name.starts_with(b"llvm.coro.")) {
        return;
    }
    let idle = module.context.global_named(b"llvm.coro.noop").map(|_| add_idle_frame(module));
    edit_each(module, |editor| {
        if is_coroutine(editor.cx, editor.global()) {
            frame::keep_lasting_declarations(editor);
        }
        lower_handle_operations(editor, idle);
    });
    let cx = &module.context;
    for global in
        module.functions().map(Function::global).filter(|&global| is_coroutine(cx, global)).collect::<Vec<_>>()
    {
        let Some(mut func) = module.bodies[global.index()].take() else { continue };
        if edit(&module.context, &mut func, frame::prepare) {
            split::split(module, &mut func);
        }
        module.bodies[global.index()] = Some(func);
    }
}

/// The first of `name`, `name.1`, `name.2`... that no global has.
fn unused_name(cx: &Context, name: &[u8]) -> Vec<u8> {
    let numbered = (1..).map(|number| [name, format!(".{number}").as_bytes()].concat());
    let mut names = std::iter::once(name.to_vec()).chain(numbered);
    names.find(|name| cx.global_named(name).is_none()).unwrap_or_default()
}

/// Declares a local function of the kind that a frame points to.
pub(crate) fn add_continuation(cx: &mut Context, name: &[u8], header: FunctionHeader) -> Global {
    let signature = cx.function_type(Type::VOID, &[Type::PTR], false);
    let data = GlobalData::new(&unused_name(cx, name), signature, GlobalKind::Function(header));
    cx.add_global(GlobalData { linkage: Linkage::Internal, ..data })
}

/// The frame of `std::noop_coroutine`, which does nothing when it is resumed or destroyed.
fn add_idle_frame(module: &mut Module) -> Global {
    let function = add_continuation(&mut module.context, b"coroutine.idle", FunctionHeader::default());
    let mut builder = FunctionBuilder::new(function, &[Type::PTR]);
    let entry = builder.new_block();
    builder.start_block(entry);
    builder.append(Op::Ret, Type::VOID, Flags::empty(), &[]);
    module.set_body(function, builder.finish().ok());
    let cx = &mut module.context;
    let ty = cx.array_type(Type::PTR, 2);
    let initializer = Some(cx.aggregate(ty, &[function.into(); 2]));
    let variable = GlobalKind::Variable(Variable { initializer, constant: true, ..Variable::default() });
    let data = GlobalData::new(&unused_name(cx, b"coroutine.idle.frame"), ty, variable);
    cx.add_global(GlobalData { linkage: Linkage::Private, align: Some(word_align()), ..data })
}

/// Replaces a call or invoke by one of `callee`, which may unwind if the old one could.
fn redirect_call(editor: &mut Editor<'_>, old: Inst, callee: Value, result: Type, arguments: &[Value]) -> Inst {
    let cx = editor.cx;
    let signature = cx.function_type(result, &vec![Type::PTR; arguments.len()], false);
    let attrs = editor.op(old).call_site().map(|site| cx.attrs(cx.call_site(site).attrs));
    let no_unwind = attrs.and_then(|attrs| attrs.function.get(AttrKind::NoUnwind)).cloned();
    let attrs = cx.intern_attrs(AttrList { function: no_unwind.into_iter().collect(), ..AttrList::default() });
    let site = cx.intern_call_site(CallSiteData { attrs, ..CallSiteData::plain(signature) });
    let (operands, had_result) = ([&[callee], arguments].concat(), editor.ty(old) != Type::VOID);
    let new = match editor.block_of(old).filter(|_| editor.op(old).is_terminator()) {
        Some(block) => editor.exchange_terminator(block, Op::Invoke(site), result, &operands),
        None => {
            let new = editor.insert(old, Op::Call(Intrinsic::None, site), result, Flags::empty(), &operands);
            editor.erase(old);
            new
        }
    };
    if had_result {
        editor.replace(old, new.into());
    }
    new
}

/// Loads the function at `offset` in `frame`.
fn load_continuation(editor: &mut Editor<'_>, next: Inst, frame: Value, offset: i64) -> Value {
    let mut builder = Builder::before(editor, next);
    let address = builder.offset(frame, offset);
    builder.load(Type::PTR, address, word_align()).into()
}

/// Lowers what any function can do with a coroutine's handle.
fn lower_handle_operations(editor: &mut Editor<'_>, idle: Option<Global>) {
    let cx = editor.cx;
    for (call, name) in calls(cx, editor) {
        let arguments = editor.call_args(cx, call).to_vec();
        match (name, &arguments[..]) {
            (b"resume" | b"destroy", &[frame]) => {
                let offset = if name == b"resume" { RESUME_OFFSET } else { DESTROY_OFFSET };
                let callee = load_continuation(editor, call, frame, offset);
                redirect_call(editor, call, callee, Type::VOID, &[frame]);
            }
            (b"await.suspend.void" | b"await.suspend.bool", &[awaiter, frame, wrapper]) => {
                redirect_call(editor, call, wrapper, editor.ty(call), &[awaiter, frame]);
            }
            _ if editor.op(call).is_terminator() => {}
            (b"done", &[frame]) => {
                let resume = load_continuation(editor, call, frame, RESUME_OFFSET);
                let is_done = Builder::before(editor, call).compare(IntPredicate::Eq, resume, cx.zero(Type::PTR));
                editor.replace(call, is_done);
            }
            (b"promise", &[pointer, align, is_from_promise]) => {
                let offset = promise_offset(Align::covering(cx.as_unsigned(align).unwrap_or(1) as u64)) as i64;
                let offset = if is_from_promise == Value::TRUE { -offset } else { offset };
                let moved = Builder::before(editor, call).offset(pointer, offset);
                editor.replace(call, moved);
            }
            (b"noop", []) => idle.into_iter().for_each(|frame| editor.replace(call, frame.into())),
            _ => {}
        }
    }
}
