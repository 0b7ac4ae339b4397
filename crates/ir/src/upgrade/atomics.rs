//! Turns the GPU targets' retired atomic intrinsics into `atomicrmw`.

use crate::*;

/// Starts of names without `llvm.`.
const RETIRED: [(&str, RmwOp); 17] = [
    ("amdgcn.atomic.inc.", RmwOp::UIncWrap),
    ("amdgcn.atomic.dec.", RmwOp::UDecWrap),
    ("amdgcn.atomic.cond.sub.", RmwOp::USubCond),
    ("amdgcn.atomic.csub.", RmwOp::USubSat),
    ("amdgcn.ds.fadd", RmwOp::FAdd),
    ("amdgcn.ds.fmin", RmwOp::FMin),
    ("amdgcn.ds.fmax", RmwOp::FMax),
    ("amdgcn.global.atomic.fadd", RmwOp::FAdd),
    ("amdgcn.global.atomic.fmin.f", RmwOp::FMin),
    ("amdgcn.global.atomic.fmax.f", RmwOp::FMax),
    ("amdgcn.flat.atomic.fadd", RmwOp::FAdd),
    ("amdgcn.flat.atomic.fmin.f", RmwOp::FMin),
    ("amdgcn.flat.atomic.fmax.f", RmwOp::FMax),
    ("nvvm.atomic.load.add.f32", RmwOp::FAdd),
    ("nvvm.atomic.load.add.f64", RmwOp::FAdd),
    ("nvvm.atomic.load.inc.32", RmwOp::UIncWrap),
    ("nvvm.atomic.load.dec.32", RmwOp::UDecWrap),
];

/// AMDGPU's address spaces.
const FLAT: u32 = 0;
const SHARED: u32 = 3;
const PRIVATE: u128 = 5;

/// The operation of a declaration, and whether it is AMDGPU's. `None` also if its types suit no `atomicrmw`.
fn operation(cx: &Context, data: &GlobalData) -> Option<(RmwOp, bool)> {
    let name = data.name.strip_prefix(b"llvm.")?;
    let &(_, op) = RETIRED.iter().find(|entry| name.starts_with(entry.0.as_bytes()))?;
    let signature = cx.as_function_type(data.value_type).filter(|_| data.is_declaration())?;
    let &[pointer, value, ..] = &signature.params[..] else { return None };
    let is_float = cx.as_vector(value).map_or(value, |vector| vector.0).float_bits().is_some();
    let suits = is_float == matches!(op, RmwOp::FAdd | RmwOp::FMin | RmwOp::FMax) && (is_float || value.is_int());
    (suits && pointer.is_pointer() && value == signature.result).then_some((op, name.starts_with(b"amdgcn")))
}

impl Module {
    pub(super) fn upgrade_atomics(&mut self) {
        let retired = |(global, data)| Some((global, operation(&self.context, data)?));
        let retired: rustc_hash::FxHashMap<Global, (RmwOp, bool)> =
            self.context.globals().filter_map(retired).collect();
        let (cx, mut unused) = (&self.context, retired.clone());
        for function in self.bodies.iter_mut().flatten().filter(|_| !retired.is_empty()) {
            for inst in function.blocks().flat_map(|block| function.insts(block)).collect::<Vec<_>>() {
                if let Op::Call(_, site) = function.op(inst)
                    && let Some(callee) = function.operand(inst, 0).as_global()
                    && let Some(&(op, is_amdgpu)) = retired.get(&callee)
                    && cx.call_site(site).signature == cx.global(callee).value_type
                    && function.operands(inst).len() > 2
                {
                    rewrite(cx, function, inst, op, is_amdgpu);
                }
                function
                    .operands(inst)
                    .iter()
                    .filter_map(|operand| operand.as_global())
                    .for_each(|named| _ = unused.remove(&named));
            }
        }
        unused.into_keys().for_each(|global| self.remove_global(global));
    }
}

fn rewrite(cx: &Context, function: &mut Function, inst: Inst, op: RmwOp, is_amdgpu: bool) {
    let argument = |index: usize| cx.as_unsigned(*function.operands(inst).get(1 + index)?);
    // The optional arguments are the ordering, a scope that is ignored, and whether the access is volatile.
    let ordering = match argument(2) {
        Some(2) => Ordering::Monotonic,
        Some(4) => Ordering::Acquire,
        Some(5) => Ordering::Release,
        Some(6) => Ordering::AcqRel,
        _ => Ordering::SeqCst,
    };
    let is_volatile = function.operands(inst).len() > 5 && argument(4) != Some(0);
    let scope = is_amdgpu.then(|| cx.sync_scope(b"agent")).flatten().unwrap_or(SyncScope::SYSTEM);
    let (ty, space) = (function.ty(inst), function.type_of(cx, function.operand(inst, 1)).address_space());
    let number = |value| Some(cx.intern_metadata(Metadata::Constant(cx.int(Type::I32, value))));
    let mut attachments = Attachments::default();
    for (applies, kind, operands) in [
        (space == Some(FLAT), "noalias.addrspace", vec![number(PRIVATE), number(PRIVATE + 1)]),
        (space != Some(SHARED), "amdgpu.no.fine.grained.memory", Vec::new()),
        (space != Some(SHARED) && op == RmwOp::FAdd && ty == Type::FLOAT, "amdgpu.ignore.denormal.mode", Vec::new()),
    ] {
        if applies && is_amdgpu {
            let node = cx.intern_metadata(Metadata::Node(Node::tuple(operands)));
            attachments = cx.with_attachment(attachments, cx.md_kind(kind.as_bytes()), Some(node));
        }
    }
    let data = &mut function.insts[inst];
    data.op = Op::AtomicRmw(op, Access { align: Align::covering(cx.store_size_of(ty)), ordering, scope });
    (data.start, data.count, data.attachments) = (data.start + 1, 2, attachments);
    data.flags = if is_volatile { Flags::VOLATILE } else { Flags::empty() };
    function.inst_names.set(inst.index(), b"");
}
