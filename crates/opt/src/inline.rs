//! Decides which calls to inline. Callees are finished before their callers, and are not revisited.

mod specialize;
mod splice;

use limpid_analysis::CallAttrs;
use limpid_ir::*;
use specialize::Specialization;
pub(crate) use specialize::size_of_operation;

use crate::Level;

/// A caller stops taking optional callees at this many instructions.
const MAX_CALLER_SIZE: usize = 40_000;
/// The largest function that moves into its only caller.
const MAX_MOVED_SIZE: i32 = 3000;
/// Each level of such moves copies all the levels below it once more.
const MAX_MOVED_DEPTH: u32 = 24;
/// The largest frame that may join that of a function, which might be recursive, for no other reason than size.
const MAX_FRAME: u64 = 4096;

/// What inlining needs to know of a finished function.
pub(crate) struct Summary {
    order: Vec<Block>,
    size: usize,
    frame_size: u64,
    is_copyable: bool,
    /// It asks about its own frame, or grows it. Only `alwaysinline` overrides that.
    minds_frame: bool,
    has_dynamic_slots: bool,
    has_loops: bool,
    /// It is local, and one call is its only use.
    has_single_caller: bool,
    /// How many levels of calls have been inlined into it.
    pub depth: u32,
}

impl Summary {
    pub fn of(cx: &Context, func: &Function, has_single_caller: bool, depth: u32) -> Summary {
        let (slot_count, frame_size) =
            crate::sroa::static_slots(cx, func).fold((0, 0u64), |sum, slot| (sum.0 + 1, sum.1.saturating_add(slot.1)));
        let mut is_copyable = func.blocks().all(|block| func.address_label(block).is_none());
        let (mut minds_frame, mut allocas) = (false, 0);
        for inst in (0..func.inst_count()).map(Inst::new) {
            match func.op(inst) {
                Op::Alloca(..) => allocas += 1,
                Op::Call(Intrinsic::FrameAddress | Intrinsic::ReturnAddress | Intrinsic::AddressOfReturnAddress, _) => {
                    minds_frame = true
                }
                Op::Call(Intrinsic::VaStart | Intrinsic::SjljSetjmp, _)
                | Op::IndirectBr
                | Op::LocalMetadata
                | Op::Label(_) => is_copyable = false,
                Op::CatchPad | Op::CleanupPad | Op::CatchSwitch { .. } => is_copyable = false,
                Op::Call(Intrinsic::None | Intrinsic::Other, _) | Op::Invoke(_) => {
                    let resists =
                        |attrs: CallAttrs<'_>| attrs.has(AttrKind::ReturnsTwice) || attrs.has(AttrKind::NoDuplicate);
                    let takes_token = func.ty(inst) == Type::TOKEN;
                    is_copyable &= !func.flags(inst).contains(Flags::MUSTTAIL)
                        && !takes_token
                        && !CallAttrs::of(cx, func, inst).is_some_and(resists);
                }
                _ => {}
            }
        }
        let (order, has_dynamic_slots) = (limpid_graph::reverse_postorder(func), allocas > slot_count);
        minds_frame |= has_dynamic_slots;
        let mut is_passed = vec![false; func.block_count()];
        let has_loops = order.iter().any(|&block| {
            is_passed[block.index()] = true;
            func.successors(block).iter().any(|next| is_passed[next.index()])
        });
        Summary {
            order,
            has_loops,
            size: func.inst_count(),
            frame_size,
            is_copyable,
            minds_frame,
            has_dynamic_slots,
            has_single_caller,
            depth,
        }
    }
}

/// The finished functions, by global.
pub(crate) struct Callees<'m> {
    pub bodies: &'m [Option<Function>],
    pub summaries: &'m [Option<Summary>],
    /// Whether a function's address is used other than to call it.
    pub is_passed_around: &'m [bool],
    pub level: Level,
    /// Whether a definition that other images can see may be replaced at load time.
    pub allows_interposition: bool,
}

/// Inlines the calls worth it among the instructions for which `wanted` holds, and returns the callees.
pub(crate) fn inline_calls(
    editor: &mut Editor<'_>,
    callees: &Callees<'_>,
    wanted: impl Fn(Inst) -> bool,
) -> Vec<Global> {
    let _phase = Phase::of_function("inline", editor.cx, editor.global());
    let is_candidate = |&inst: &Inst| {
        matches!(editor.op(inst), Op::Call(Intrinsic::None, _) | Op::Invoke(_))
            && wanted(inst)
            && callees.find(editor, inst).is_some()
    };
    let calls: Vec<Inst> = editor.blocks().flat_map(|block| editor.insts(block)).filter(is_candidate).collect();
    if calls.is_empty() {
        return Vec::new();
    }
    gather_slots(editor);
    let cycles = editor.cycles();
    let calls: Vec<(Inst, Heat)> = calls.into_iter().map(|call| (call, heat(editor, &cycles, call))).collect();
    let mut inlined = Vec::new();
    // From last to first, each split moves only the instructions up to the previous one.
    for (call, heat) in calls.into_iter().rev() {
        let Some((callee, summary)) = callees.find(editor, call) else { continue };
        if let Some(specialization) = callees.decide(editor, call, callee, summary, heat) {
            splice::splice(editor, call, callee, summary, &specialization);
            inlined.push(callee.global());
        }
    }
    inlined
}

/// Moves the static slots ahead of all calls, so that they stay in the entry block when it is split.
fn gather_slots(editor: &mut Editor<'_>) {
    let Some(first) = editor.insts(editor.entry()).find(|&inst| !matches!(editor.op(inst), Op::Alloca(..))) else {
        return;
    };
    let mut slots: Vec<Inst> = crate::sroa::static_slots(editor.cx, editor).map(|slot| slot.0).collect();
    let leading = editor.insts(editor.entry()).take_while(|&inst| inst != first);
    slots.drain(
        ..leading
            .filter(|&slot| editor.operand(slot, 0).is_constant() && editor.flags(slot).is_empty())
            .count()
            .min(slots.len()),
    );
    slots.into_iter().for_each(|slot| editor.move_before(slot, first, Motion::Hoist));
}

#[derive(Clone, Copy, PartialEq)]
enum Heat {
    Cold,
    Plain,
    InLoop,
}

fn heat(editor: &Editor<'_>, cycles: &limpid_graph::CycleInfo, call: Inst) -> Heat {
    let Some(block) = editor.block_of(call) else { return Heat::Plain };
    let is_unlikely = editor.predecessors(block).len() == 1 && {
        let edge = editor.incoming_edge(block, 0);
        let weights = editor.branch_weights(editor.cx, editor.terminator(edge.from));
        weights.is_some_and(|weights| {
            u64::from(weights[edge.index as usize]) * 100 < weights.iter().copied().map(u64::from).sum()
        })
    };
    match cycles.innermost(block) {
        _ if is_unlikely || editor.op(editor.terminator(block)) == Op::Unreachable => Heat::Cold,
        Some(_) => Heat::InLoop,
        None => Heat::Plain,
    }
}

impl Callees<'_> {
    fn find(&self, editor: &Editor<'_>, call: Inst) -> Option<(&Function, &Summary)> {
        let index = editor.operand(call, 0).as_global()?.index();
        Some((
            self.bodies.get(index)?.as_ref()?,
            self.summaries.get(index)?.as_ref().filter(|summary| summary.is_copyable)?,
        ))
    }

    fn decide(
        &self,
        editor: &Editor<'_>,
        call: Inst,
        callee: &Function,
        summary: &Summary,
        heat: Heat,
    ) -> Option<Specialization> {
        let (cx, attrs) = (editor.cx, CallAttrs::of(editor.cx, editor, call)?);
        let (data, site) = (cx.global(callee.global()), cx.call_site(editor.op(call).call_site()?));
        let (header, caller) = (data.as_function()?, cx.global(editor.global()).as_function()?);
        let is_possible = site.signature == data.value_type
            && site.conv == header.conv
            && site.bundles.is_empty()
            && header.gc == caller.gc
            && header.personality.zip(caller.personality).is_none_or(|(first, second)| first == second)
            && !attrs.site.function.has(AttrKind::NoInline)
            && !attrs.has(AttrKind::Naked)
            && !attrs.has(AttrKind::PresplitCoroutine)
            && !editor.flags(call).contains(Flags::MUSTTAIL);
        if !is_possible {
            return None;
        }
        if attrs.has(AttrKind::AlwaysInline) {
            return Specialization::new(editor, call, callee, summary, i32::MAX);
        }
        let own = &cx.attrs(caller.attrs).function;
        let is_allowed = self.level != Level::O0
            && !(attrs.has(AttrKind::NoInline) || own.has(AttrKind::OptNone) || summary.minds_frame)
            && !(data.linkage.is_interposable() || (self.allows_interposition && !data.is_dso_local()))
            && editor.inst_count() < MAX_CALLER_SIZE
            && summary.frame_size <= MAX_FRAME;
        let limit = self.size_limit(attrs, own, summary, heat);
        // Constant arguments seldom remove nine tenths of a function.
        (is_allowed && summary.size <= limit as usize * 10 + 30 && are_compatible(own, &attrs.callee.function))
            .then(|| Specialization::new(editor, call, callee, summary, limit))?
    }

    /// By how many instructions a call may grow.
    fn size_limit(&self, attrs: CallAttrs<'_>, own: &AttrSet, summary: &Summary, heat: Heat) -> i32 {
        let is_hinted = attrs.has(AttrKind::InlineHint);
        match heat {
            _ if summary.has_single_caller && summary.depth < MAX_MOVED_DEPTH && !attrs.has(AttrKind::Cold) => {
                MAX_MOVED_SIZE
            }
            _ if own.has(AttrKind::MinSize) => 0,
            _ if self.level == Level::Os
                || own.has(AttrKind::OptSize)
                || own.has(AttrKind::Cold)
                || attrs.has(AttrKind::Cold) =>
            {
                4
            }
            Heat::Cold => 4,
            _ if self.level == Level::O1 && !is_hinted => 16,
            // Beside a loop of its own, the call costs little.
            Heat::InLoop if is_hinted && !summary.has_loops => 100,
            _ if is_hinted => 65,
            Heat::InLoop if self.level == Level::O3 => 80,
            Heat::InLoop => 55,
            Heat::Plain if self.level == Level::O3 => 33,
            Heat::Plain => 28,
        }
    }
}

/// Whether code compiled for `callee` means the same inside `caller`.
fn are_compatible(caller: &AttrSet, callee: &AttrSet) -> bool {
    const MUST_AGREE: [AttrKind; 7] = {
        use AttrKind::*;
        [
            NullPointerIsValid,
            StrictFp,
            NoImplicitFloat,
            SanitizeAddress,
            SanitizeMemory,
            SanitizeThread,
            SpeculativeLoadHardening,
        ]
    };
    if std::ptr::eq(caller, callee) {
        return true;
    }
    let protection = |attrs: &AttrSet| {
        [AttrKind::Ssp, AttrKind::SspStrong, AttrKind::SspReq].iter().rposition(|&kind| attrs.has(kind))
    };
    let (ours, theirs) =
        (caller.string("target-features").unwrap_or_default(), callee.string("target-features").unwrap_or_default());
    let features = |list| <[u8]>::split(list, |&byte| byte == b',').filter(|feature| feature.starts_with(b"+"));
    // Every processor has these, so a front end need not list them.
    let is_baseline = |feature: &[u8]| {
        matches!(&feature[1..], b"sse" | b"sse2" | b"fxsr" | b"neon" | b"fp-armv8")
            && !ours.starts_with(b"-")
            && !ours.windows(2).any(|pair| pair == b",-")
    };
    let has_feature = |feature| features(ours).any(|own| own == feature) || is_baseline(feature);
    MUST_AGREE.iter().all(|&kind| caller.has(kind) == callee.has(kind))
        && protection(callee) <= protection(caller)
        && (ours == theirs || features(theirs).all(has_feature))
        && ["target-cpu", "no-builtins", "no-jump-tables"]
            .iter()
            .all(|key| callee.string(key).is_none_or(|value| caller.string(key) == Some(value)))
}
