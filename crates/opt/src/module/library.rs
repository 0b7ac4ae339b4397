//! What the C standard promises of library functions, written into their declarations as attributes.

use limpid_analysis::Effects;
use limpid_ir::*;

/// Whether calls in `caller` may be taken to mean the standard function `name`.
pub(crate) fn may_assume_library(cx: &Context, caller: Global, name: &[u8]) -> bool {
    let forbids = |attr: &Attr| match attr {
        Attr::String(key, _) => **key == *b"no-builtins" || key.strip_prefix(b"no-builtin-") == Some(name),
        _ => false,
    };
    !cx.function_attrs(caller).function.iter().any(forbids) && *cx.global(caller).name != *name
}

struct Promise {
    /// A letter for each parameter: a pointer that is read (`r`) or otherwise accessed (`w`) and not kept,
    /// any pointer (`p`), an integer (`i`) or a floating-point number (`f`).
    params: &'static str,
    effects: Effects,
    allocates: bool,
}

fn promise(name: &[u8]) -> Option<Promise> {
    let (params, effects) = match name {
        b"strlen" => ("r", Effects::READS_ARGS),
        b"strnlen" => ("ri", Effects::READS_ARGS),
        b"strcmp" | b"strspn" | b"strcspn" => ("rr", Effects::READS_ARGS),
        b"strncmp" | b"memcmp" | b"bcmp" => ("rri", Effects::READS_ARGS),
        b"strchr" | b"strrchr" => ("pi", Effects::READS_ARGS),
        b"memchr" | b"memrchr" => ("pii", Effects::READS_ARGS),
        b"strstr" | b"strpbrk" => ("pr", Effects::READS_ARGS),
        b"strcpy" | b"strcat" | b"stpcpy" => ("pr", Effects::ARGS),
        b"strncpy" | b"strncat" => ("pri", Effects::ARGS),
        b"malloc" => ("i", Effects::HIDDEN),
        b"calloc" | b"aligned_alloc" => ("ii", Effects::HIDDEN),
        b"__muldc3" | b"__mulsc3" | b"__divdc3" | b"__divsc3" => ("ffff", Effects::empty()),
        b"free" => ("w", Effects::HIDDEN | Effects::ARGS),
        _ => match name.strip_suffix(b"f").unwrap_or(name) {
            b"sqrt" | b"sin" | b"cos" | b"tan" | b"asin" | b"acos" | b"atan" | b"sinh" | b"cosh" | b"tanh" => {
                ("f", Effects::empty())
            }
            b"exp" | b"exp2" | b"log" | b"log2" | b"log10" => ("f", Effects::empty()),
            b"pow" | b"atan2" | b"fmod" | b"hypot" => ("ff", Effects::empty()),
            _ => return None,
        },
    };
    Some(Promise { params, effects, allocates: effects == Effects::HIDDEN })
}

pub(crate) fn annotate(module: &mut Module) {
    const ERRNO_WRITE: u64 = 2 << 4;
    const ALLOCATES: Attr = Attr::Int(AttrKind::AllocKind, 1);
    const FREES: Attr = Attr::Int(AttrKind::AllocKind, 4);
    let cx = &module.context;
    let mut changes = Vec::new();
    for (global, data) in cx.globals().filter(|(_, data)| data.is_declaration()) {
        let (Some(promise), Some(signature)) = (promise(&data.name), cx.as_function_type(data.value_type)) else {
            continue;
        };
        let has_shape = signature
            .params
            .iter()
            .map(|ty| (ty.is_int(), ty.is_float()))
            .eq(promise.params.bytes().map(|kind| (kind == b'i', kind == b'f')));
        let mut list = cx.function_attrs(global).clone();
        let is_trusted = |func: &Function| may_assume_library(cx, func.global(), &data.name);
        if !has_shape
            || signature.variadic
            || list.function.has(AttrKind::NoBuiltin)
            || !module.functions().all(is_trusted)
        {
            continue;
        }
        let memory = promise.effects.to_memory_attr()
            | if promise.allocates || promise.params.starts_with('f') && !data.name.starts_with(b"__") {
                ERRNO_WRITE
            } else {
                0
            };
        let memory = memory & list.function.int(AttrKind::Memory).unwrap_or(u64::MAX);
        let kind = promise.allocates.then_some(ALLOCATES).or((*data.name == *b"free").then_some(FREES));
        let added =
            [Attr::Flag(AttrKind::NoUnwind), Attr::Flag(AttrKind::WillReturn), Attr::Int(AttrKind::Memory, memory)];
        list.function = list.function.iter().cloned().chain(added).chain(kind).collect();
        list.params.resize(promise.params.len(), AttrSet::default());
        for (param, kind) in
            list.params.iter_mut().zip(promise.params.bytes()).filter(|entry| matches!(entry.1, b'r' | b'w'))
        {
            let reads_only = (kind == b'r' && !param.has(AttrKind::WriteOnly) && !param.has(AttrKind::ReadNone))
                .then_some(Attr::Flag(AttrKind::ReadOnly));
            *param = param.iter().cloned().chain([Attr::Int(AttrKind::Captures, 0)]).chain(reads_only).collect();
        }
        changes.push((global, cx.intern_attrs(list)));
    }
    changes.into_iter().for_each(|(global, attrs)| super::attributes::set(&mut module.context, global, attrs));
}
