//! What is left of a callee for the arguments of one call, and how large that is.

use limpid_analysis::{Facts, is_speculatable, strip_offsets};
use limpid_ir::*;
use smallvec::SmallVec;

use super::Summary;
use crate::fold;
use crate::home_slots::writes_to_home;

/// The cost of a call beyond its arguments, in instructions.
const CALL_COST: i32 = 4;

pub(super) struct Specialization {
    /// By instruction of the callee: the constant that it is.
    pub constants: Vec<Option<Value>>,
    /// By block of the callee.
    pub live: Vec<bool>,
}

impl Specialization {
    /// `None` if the call would grow by more than `limit` instructions.
    pub fn new(editor: &Editor<'_>, call: Inst, callee: &Function, summary: &Summary, limit: i32) -> Option<Self> {
        let (cx, arguments) = (editor.cx, editor.call_args(editor.cx, call));
        let mut this = Self { constants: vec![None; callee.inst_count()], live: vec![false; callee.block_count()] };
        // The parameters that point into the caller's stack slots, where accesses are likely to vanish.
        let mut slots: SmallVec<[Value; 4]> = SmallVec::new();
        let mut non_null: SmallVec<[Value; 4]> = SmallVec::new();
        for (param, &argument) in callee.params().zip(arguments) {
            if cx.function_attrs(callee.global()).param(param.index()).has(AttrKind::ByVal) {
                continue;
            }
            this.constants[param.index()] = Some(argument).filter(|argument| argument.is_constant());
            if callee.ty(param) == Type::PTR && !argument.is_constant() {
                let is_slot = strip_offsets(cx, editor, argument)
                    .0
                    .as_inst()
                    .is_some_and(|base| matches!(editor.op(base), Op::Alloca(..)));
                slots.extend(is_slot.then_some(Value::from(param)));
                non_null.extend(
                    Facts::new(cx, editor)
                        .range(argument)
                        .filter(|range| !range.contains(0))
                        .map(|_| Value::from(param)),
                );
            }
        }
        let mut cost = -(CALL_COST + arguments.len() as i32);
        let mut passed = vec![false; callee.block_count()];
        this.live[callee.entry().index()] = true;
        for &block in &summary.order {
            for inst in callee.insts(block).take_while(|_| this.live[block.index()]) {
                let constant = match (callee.op(inst), callee.operands(inst)) {
                    (Op::Phi, _) => fold_phi(&this.constants, &this.live, cx, callee, inst, &passed),
                    (Op::ICmp(predicate), &[pointer, null])
                        if predicate.is_equality() && non_null.contains(&pointer) && cx.is_zero(null) =>
                    {
                        Some(Value::bool(predicate == IntPredicate::Ne))
                    }
                    _ => fold_inst(&this.constants, cx, callee, inst),
                };
                this.constants[inst.index()] = constant;
                cost += if constant.is_some() { 0 } else { cost_of(&this.constants, cx, callee, inst, &slots) };
                if cost > limit {
                    return None;
                }
            }
            passed[block.index()] = true;
            if !this.live[block.index()] {
                continue;
            }
            for &target in this.successors(cx, callee, block) {
                // Only an irreducible cycle leads back to a block that looked dead.
                if !std::mem::replace(&mut this.live[target.index()], true) && passed[target.index()] {
                    this.constants.fill(None);
                    summary.order.iter().for_each(|block| this.live[block.index()] = true);
                    return (summary.size <= limit as usize).then_some(this);
                }
            }
        }
        Some(this)
    }

    /// The successors of `block` that can still be taken.
    pub fn successors<'f>(&self, cx: &Context, callee: &'f Function, block: Block) -> &'f [Block] {
        successors(&self.constants, cx, callee, block)
    }

    /// Whether the terminator of `block` has become a jump.
    pub fn is_decided(&self, cx: &Context, callee: &Function, block: Block) -> bool {
        decided_edge(&self.constants, cx, callee, block).is_some()
    }
}

fn known(constants: &[Option<Value>], value: Value) -> Option<Value> {
    value.as_inst().map_or(Some(value), |inst| constants[inst.index()])
}

fn decided_edge(constants: &[Option<Value>], cx: &Context, callee: &Function, block: Block) -> Option<usize> {
    let terminator =
        Some(callee.terminator(block)).filter(|&inst| matches!(callee.op(inst), Op::CondBr | Op::Switch))?;
    let tested = known(constants, callee.operand(terminator, 0)).filter(|&tested| cx.as_unsigned(tested).is_some())?;
    Some(match callee.op(terminator) {
        Op::CondBr => usize::from(tested == Value::FALSE),
        _ => callee.operands(terminator).iter().rposition(|&case| case == tested).unwrap_or(0),
    })
}

fn successors<'f>(constants: &[Option<Value>], cx: &Context, callee: &'f Function, block: Block) -> &'f [Block] {
    let all = callee.successors(block);
    decided_edge(constants, cx, callee, block).map_or(all, |index| &all[index..=index])
}

fn fold_phi(
    constants: &[Option<Value>],
    live: &[bool],
    cx: &Context,
    callee: &Function,
    phi: Inst,
    passed: &[bool],
) -> Option<Value> {
    let (block, mut sole) = (callee.block_of(phi)?, None);
    for (&source, &input) in callee.predecessors(block).iter().zip(callee.operands(phi)) {
        let is_taken = || {
            decided_edge(constants, cx, callee, source).is_none_or(|index| callee.successors(source)[index] == block)
        };
        if !passed[source.index()] {
            return None;
        } else if live[source.index()] && is_taken() {
            let input = known(constants, input)?;
            Some(*sole.get_or_insert(input)).filter(|&sole| sole == input)?;
        }
    }
    sole
}

fn fold_inst(constants: &[Option<Value>], cx: &Context, callee: &Function, inst: Inst) -> Option<Value> {
    let (op, ty, operands) = (callee.op(inst), callee.ty(inst), callee.operands(inst));
    let first = known(constants, *operands.first()?)?;
    match op {
        Op::Load(_) => {
            return limpid_analysis::is_plain_access(callee, inst).then(|| fold::load(cx, callee, first, ty))?;
        }
        Op::Select if matches!(first, Value::TRUE | Value::FALSE) => {
            return known(constants, operands[if first == Value::TRUE { 1 } else { 2 }]);
        }
        Op::Call(Intrinsic::IsConstant, _) => {
            return cx.as_unsigned(known(constants, operands[1])?).map(|_| Value::TRUE);
        }
        _ if !op.is_binary() && !is_speculatable(cx, callee, inst) => return None,
        _ => {}
    }
    let operands: SmallVec<[Value; 4]> =
        operands.iter().map(|&operand| known(constants, operand)).collect::<Option<_>>()?;
    fold::operation(cx, callee, op, ty, &operands)
}

fn cost_of(constants: &[Option<Value>], cx: &Context, callee: &Function, inst: Inst, slots: &[Value]) -> i32 {
    let operands = callee.operands(inst);
    match callee.op(inst) {
        Op::Store(_) if callee.flags(inst).contains(Flags::VOLATILE) && writes_to_home(cx, callee, inst) => 0,
        Op::Load(_) | Op::Store(_) => {
            i32::from(slots.is_empty() || !slots.contains(&strip_offsets(cx, callee, operands[operands.len() - 1]).0))
        }
        Op::CondBr | Op::Switch if known(constants, operands[0]).is_some() => 0,
        Op::Switch => operands.len() as i32,
        Op::ICmp(_)
            if callee.next_inst(inst).is_some_and(|next| matches!(callee.op(next), Op::Call(Intrinsic::Assume, _))) =>
        {
            0
        }
        // A call through a pointer that becomes direct may be inlined in turn.
        Op::Call(Intrinsic::None, _) if !operands[0].is_constant() && known(constants, operands[0]).is_some() => {
            -4 * CALL_COST
        }
        Op::Call(Intrinsic::None | Intrinsic::Memcpy | Intrinsic::Memmove | Intrinsic::Memset, _) | Op::Invoke(_) => {
            CALL_COST + operands.len() as i32
        }
        op => size_of_operation(op),
    }
}

/// Roughly how many machine instructions an operation takes.
pub(crate) fn size_of_operation(op: Op) -> i32 {
    match op {
        Op::Phi
        | Op::Br
        | Op::Ret
        | Op::Unreachable
        | Op::Alloca(..)
        | Op::Gep(_)
        | Op::ExtractValue
        | Op::InsertValue => 0,
        Op::Trunc | Op::ZExt | Op::BitCast | Op::PtrToInt | Op::IntToPtr | Op::Freeze => 0,
        Op::Call(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd | Intrinsic::Assume, _) => 0,
        Op::Call(Intrinsic::None, _) | Op::Invoke(_) => CALL_COST,
        _ => 1,
    }
}
