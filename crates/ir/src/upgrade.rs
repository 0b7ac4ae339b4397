//! Brings the intrinsics and alias tags of older IR to their present form, as LLVM 22 does on reading.

mod atomics;

use rustc_hash::FxHashMap;

use crate::*;

/// Starts of names without `llvm.`, and what they are now.
const RENAMED: [(&str, &str); 11] = [
    ("experimental.vector.reduce.v2.", "vector.reduce."),
    ("experimental.vector.reduce.", "vector.reduce."),
    ("experimental.vector.insert", "vector.insert"),
    ("experimental.vector.extract", "vector.extract"),
    ("experimental.vector.reverse", "vector.reverse"),
    ("experimental.vector.splice", "vector.splice"),
    ("experimental.stepvector", "stepvector"),
    ("invariant.group.barrier", "launder.invariant.group"),
    ("flt.rounds", "get.rounding"),
    ("aarch64.thread.pointer", "thread.pointer"),
    ("arm.thread.pointer", "thread.pointer"),
];

/// How the arguments of an old call become those of a new one.
#[derive(Default)]
struct Change {
    removed: Option<usize>,
    /// The removed argument was the alignment of these, by their new positions.
    aligned: &'static [usize],
    appended: Vec<Value>,
}

impl Change {
    fn of(cx: &Context, stem: &str, params: &[Type]) -> Change {
        let remove = |index, aligned| Change { removed: Some(index), aligned, ..Change::default() };
        let append = |appended| Change { appended, ..Change::default() };
        match (stem, params.len()) {
            ("lifetime.start" | "lifetime.end", 2) => remove(0, &[]),
            ("memcpy" | "memmove", 5) => remove(3, &[0, 1]),
            ("memset", 5) => remove(3, &[0]),
            ("masked.load" | "masked.gather", 4) => remove(1, &[0]),
            ("masked.store" | "masked.scatter", 4) => remove(2, &[1]),
            ("ctlz" | "cttz", 1) => append(vec![Value::FALSE]),
            ("objectsize", count @ (2 | 3)) => append(vec![Value::FALSE; 4 - count]),
            ("var.annotation" | "ptr.annotation", 4) => append(vec![cx.zero(params[1])]),
            ("coro.end", 2) => append(vec![cx.zero(Type::TOKEN)]),
            _ => Change::default(),
        }
    }

    fn apply<T: Clone>(&self, old: &[T], added: impl FnMut(&Value) -> T) -> Vec<T> {
        let kept =
            old.iter().enumerate().filter(|&(index, _)| Some(index) != self.removed).map(|(_, item)| item.clone());
        kept.chain(self.appended.iter().map(added)).collect()
    }

    fn attrs(&self, cx: &Context, old: Attrs, signature: &FunctionType, align: Option<Align>) -> Attrs {
        let old = cx.attrs(old);
        let mut params = self.apply(&old.params, |_| AttrSet::default());
        for (index, align) in self.aligned.iter().filter_map(|&index| Some((index, align?))) {
            params.resize(params.len().max(index + 1), AttrSet::default());
            params[index] = params[index].iter().cloned().chain([Attr::Int(AttrKind::Align, align.bytes())]).collect();
        }
        let result = if signature.result == Type::VOID { AttrSet::default() } else { old.result.clone() };
        cx.intern_attrs(AttrList { function: old.function.clone(), result, params })
    }
}

struct Upgrade {
    old_type: Type,
    new_type: Type,
    name: Vec<u8>,
    change: Change,
}

impl Upgrade {
    /// `None` if the declaration is up to date, or fits no form that the intrinsic ever had.
    fn of(cx: &Context, data: &GlobalData) -> Option<Upgrade> {
        let written = str::from_utf8(data.name.strip_prefix(b"llvm.")?).ok()?;
        let renamed = RENAMED.iter().find_map(|(old, new)| Some(format!("llvm.{new}{}", written.strip_prefix(old)?)));
        let known = IntrinsicSignature::of(renamed.as_ref().map_or(&*data.name, |name| name.as_bytes()))?;
        let old = cx.as_function_type(data.value_type).filter(|_| data.is_declaration())?;
        let change = Change::of(cx, known.stem, &old.params);
        let result = if known.stem == "coro.end" { Type::VOID } else { old.result };
        let new_type =
            cx.function_type(result, &change.apply(&old.params, |&value| cx.constant_type(value)), old.variadic);
        let name = known.symbol(cx, new_type)?;
        (*name != *data.name || new_type != data.value_type).then_some(Upgrade {
            old_type: data.value_type,
            new_type,
            name,
            change,
        })
    }
}

impl Module {
    /// Call it after reading and before verifying. What fits no older form is left for the verifier to report.
    pub fn upgrade(&mut self) {
        self.upgrade_intrinsics();
        self.upgrade_atomics();
        self.upgrade_alias_tags();
    }

    fn upgrade_intrinsics(&mut self) {
        let outdated = |(global, data)| Some((global, Upgrade::of(&self.context, data)?));
        let outdated: Vec<(Global, Upgrade)> = self.context.globals().filter_map(outdated).collect();
        // The back end makes its own checks of the stack guard.
        let obsolete = self.context.global_named(b"llvm.stackprotectorcheck");
        if outdated.is_empty() && obsolete.is_none() {
            return;
        }
        let old_attrs: Vec<_> = outdated
            .iter()
            .map(|&(old, _)| self.context.global(old).as_function().map(|header| header.attrs))
            .collect();
        // All go before any comes, since one may take another's name.
        for old in outdated.iter().map(|entry| entry.0).chain(obsolete) {
            self.remove_global(old);
        }
        let cx = &mut self.context;
        let mut upgrades = FxHashMap::default();
        for ((old, upgrade), attrs) in outdated.into_iter().zip(old_attrs) {
            let new = upgrade.declare(cx, attrs.unwrap_or_default());
            upgrades.insert(old, (new, upgrade));
        }
        for function in self.bodies.iter_mut().flatten() {
            let calls = function.blocks().flat_map(|block| function.insts(block));
            let calls = calls.filter_map(|inst| {
                Some((inst, function.op(inst).call_site()?, function.operand(inst, 0).as_global()?))
            });
            for (inst, site, callee) in calls.collect::<Vec<_>>() {
                match upgrades.get(&callee) {
                    Some((new, upgrade)) => upgrade.rewrite_call(cx, function, inst, site, *new),
                    None if Some(callee) == obsolete && !function.op(inst).is_terminator() => {
                        Editor::new(cx, function).erase(inst)
                    }
                    None => {}
                }
            }
        }
        self.declare_externals();
    }

    /// A tag that is just a scalar type becomes an access to that type at offset zero.
    fn upgrade_alias_tags(&mut self) {
        let cx = &self.context;
        let old_tag = |list: &[(MdKind, Md)]| {
            let &(_, tag) = list.iter().find(|attachment| attachment.0 == MdKind::TBAA)?;
            let node = cx.node(tag).filter(|node| node.kind == NodeKind::Tuple)?;
            cx.md_string(node.operand(0)?).map(|_| (tag, node))
        };
        if (0..cx.attachment_lists.len() as u32).all(|index| old_tag(cx.attachment_lists.get(index)).is_none()) {
            return;
        }
        let tuple = |operands: &[Option<Md>]| Some(cx.intern_metadata(Metadata::Node(Node::tuple(operands.to_vec()))));
        let zero = Some(cx.intern_metadata(Metadata::Constant(cx.int(Type::I64, 0))));
        for inst in self.bodies.iter_mut().flatten().flat_map(|function| function.insts.values_mut()) {
            let Some((tag, node)) = old_tag(cx.attachments(inst.attachments)) else { continue };
            let upgraded = match node.operands().collect::<Vec<_>>()[..] {
                [name, parent, is_constant] => {
                    let scalar = tuple(&[name, parent]);
                    tuple(&[scalar, scalar, zero, is_constant])
                }
                _ => tuple(&[Some(tag), Some(tag), zero]),
            };
            inst.attachments = cx.with_attachment(inst.attachments, MdKind::TBAA, upgraded);
        }
    }
}

impl Upgrade {
    fn is_sized_lifetime_marker(&self) -> bool {
        self.name.starts_with(b"llvm.lifetime.") && self.change.removed.is_some()
    }

    fn declare(&self, cx: &mut Context, old_attrs: Attrs) -> Global {
        if self.is_sized_lifetime_marker() {
            // LLVM 22 leaves behind an unused declaration that is overloaded on the size. So do we, so that
            // the two tools' outputs can be compared.
            let stem = self.name.rsplitn(2, |&byte| byte == b'.').last().unwrap_or_default();
            cx.declare_intrinsic(&[stem, b".i64"].concat(), cx.function_type(Type::VOID, &[Type::I64], false));
        }
        let is_new = cx.global_named(&self.name).is_none();
        let global = cx.declare_intrinsic(&self.name, self.new_type);
        let attrs =
            cx.as_function_type(self.new_type).map(|signature| self.change.attrs(cx, old_attrs, signature, None));
        if let (GlobalKind::Function(header), Some(attrs), true) = (&mut cx.global_mut(global).kind, attrs, is_new) {
            header.attrs = attrs;
        }
        global
    }

    fn rewrite_call(&self, cx: &Context, function: &mut Function, inst: Inst, site: CallSite, callee: Global) {
        let (site, old_arguments) = (cx.call_site(site), function.call_args(cx, inst));
        let (Some(old), Some(new)) = (cx.as_function_type(self.old_type), cx.as_function_type(self.new_type)) else {
            return;
        };
        let is_call = matches!(function.op(inst), Op::Call(..));
        let mut operands = vec![callee.into()];
        if site.signature != self.old_type || old_arguments.len() < old.params.len() || !is_call {
            let start = function.insts[inst].start as usize;
            function.operands[start] = callee.into();
            return;
        }
        let align =
            self.change.removed.and_then(|index| Align::from_bytes(cx.as_unsigned(old_arguments[index])? as u64));
        operands.extend(self.change.apply(old_arguments, |&value| value));
        operands.extend(&function.operands(inst)[1 + old_arguments.len()..]);
        if self.is_sized_lifetime_marker() {
            match underlying_alloca(cx, function, operands[1]) {
                Some(slot) => operands[1] = slot.into(),
                None => return Editor::new(cx, function).erase(inst),
            }
        }
        if new.result != old.result {
            // Only `coro.end` lost its result, which told whether the coroutine had left its ramp.
            let mut editor = Editor::new(cx, function);
            if !editor.is_unused(inst) {
                let (op, query) = cx.library_call(b"llvm.coro.is_in_ramp", Type::I1, &[]);
                let is_in_ramp = editor.insert(inst, op, Type::I1, Flags::empty(), &[query]);
                let has_left =
                    editor.insert(inst, Op::Xor, Type::I1, Flags::empty(), &[is_in_ramp.into(), Value::TRUE]);
                editor.replace_uses(inst, has_left.into());
            }
        }
        let old_attrs = if self.is_sized_lifetime_marker() { Attrs::default() } else { site.attrs };
        let attrs = self.change.attrs(cx, old_attrs, new, align);
        let site = cx.intern_call_site(CallSiteData { signature: self.new_type, attrs, ..site.clone() });
        let data = &mut function.insts[inst];
        (data.op, data.ty) = (cx.call_op(callee.into(), site), new.result);
        (data.start, data.count) = (function.operands.len() as u32, operands.len() as u32);
        function.operands.extend(operands);
    }
}

/// The alloca that `pointer` is, after the casts that typed pointers needed.
fn underlying_alloca(cx: &Context, function: &Function, pointer: Value) -> Option<Inst> {
    let source = |&inst: &Inst| match (function.op(inst), function.operands(inst)) {
        (Op::BitCast | Op::Gep(_), [source, indices @ ..]) if indices.iter().all(|&index| cx.is_zero(index)) => {
            source.as_inst()
        }
        _ => None,
    };
    // The body is not verified yet, so the casts may go round in a circle.
    let last = std::iter::successors(pointer.as_inst(), source).take(function.inst_count()).last()?;
    matches!(function.op(last), Op::Alloca(..)).then_some(last)
}
