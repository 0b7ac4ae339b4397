//! What each phi of a loop's header carries from one iteration to the next.

use limpid_analysis::Induction;
use limpid_ir::*;

use super::Refusal;
use super::body::Body;

pub(super) enum Carried {
    Induction(Induction),
    /// Each lane gathers a part, and this intrinsic joins the parts.
    Reduction(Intrinsic, Flags),
    /// It keeps its first value until some iteration chooses this invariant one.
    Latch(Value),
    /// It is what another value was in the iteration before.
    Previous,
}

pub(super) fn classify(editor: &Editor<'_>, body: &Body<'_>) -> Result<Vec<(Inst, Carried)>, Refusal> {
    let the_loop = body.the_loop;
    let classify = |phi: Inst| {
        if let Some(induction) = the_loop.induction(editor.cx, editor, phi).filter(|_| body.linears.has(phi)) {
            return Ok((phi, Carried::Induction(induction)));
        }
        let (mut chain, next) = (vec![Value::from(phi)], the_loop.inputs(editor, phi).1);
        for inst in the_loop
            .insts(editor)
            .filter(|&inst| editor.op(inst) != Op::Phi || editor.block_of(inst) != Some(the_loop.header))
        {
            if editor.operands(inst).iter().any(|operand| chain.contains(operand)) {
                chain.push(inst.into());
            }
        }
        if !chain.contains(&next) {
            return Ok((phi, Carried::Previous));
        }
        let is_shared = |other: Inst| other != phi && chain.contains(&the_loop.inputs(editor, other).1);
        if editor.phis(the_loop.header).any(is_shared) {
            return Err(DEPENDS);
        }
        Ok((phi, reduction(editor, body, &chain)?))
    };
    editor.phis(the_loop.header).map(classify).collect()
}

const DEPENDS: Refusal = "each iteration needs a value that the one before computed";

/// `chain` has the phi, and then all that depends on it within an iteration.
fn reduction(editor: &Editor<'_>, body: &Body<'_>, chain: &[Value]) -> Result<Carried, Refusal> {
    use Intrinsic::*;
    let (mut kind, mut chosen, mut flags) = (Option::None, Option::None, Flags::FAST_MATH);
    for inst in chain[1..].iter().filter_map(|value| value.as_inst()) {
        let (op, operands) = (editor.op(inst), editor.operands(inst));
        let inside = |index: usize| chain.contains(&operands[index]);
        let once = (0..operands.len()).filter(|&index| inside(index)).count() == 1;
        let own = match op {
            Op::FCmp(_) if editor.users(inst).all(|user| float_extreme(editor, user).is_some()) && once => continue,
            Op::Select if let Some(extreme) = float_extreme(editor, inst).filter(|_| inside(1) != inside(2)) => {
                flags &= editor.flags(inst) | Flags::NNAN | Flags::NSZ;
                extreme
            }
            Op::Phi | Op::Select if op == Op::Phi || !inside(0) => {
                for &other in operands[usize::from(op == Op::Select)..].iter().filter(|other| !chain.contains(other)) {
                    let is_same = body.the_loop.is_invariant(editor, other) && *chosen.get_or_insert(other) == other;
                    is_same.then_some(()).ok_or(DEPENDS)?;
                }
                continue;
            }
            _ if !once => return Err(DEPENDS),
            Op::Add => ReduceAdd,
            Op::Sub if inside(0) => ReduceAdd,
            Op::Mul => ReduceMul,
            Op::And => ReduceAnd,
            Op::Or => ReduceOr,
            Op::Xor => ReduceXor,
            Op::FAdd => ReduceFAdd,
            Op::FSub if inside(0) => ReduceFAdd,
            Op::Call(FMulAdd, _) if inside(3) => ReduceFAdd,
            Op::FMul => ReduceFMul,
            Op::Call(SMax, _) => ReduceSMax,
            Op::Call(SMin, _) => ReduceSMin,
            Op::Call(UMax, _) => ReduceUMax,
            Op::Call(UMin, _) => ReduceUMin,
            // Which of two zeros these keep depends on the order.
            Op::Call(MaxNum, _) if editor.flags(inst).contains(Flags::NSZ) => ReduceFMax,
            Op::Call(MinNum, _) if editor.flags(inst).contains(Flags::NSZ) => ReduceFMin,
            _ => return Err(DEPENDS),
        };
        if op != Op::Select {
            flags &= editor.flags(inst);
        }
        if *kind.get_or_insert(own) != own {
            return Err(DEPENDS);
        }
    }
    let ty = editor.value_type(chain[0]);
    match (kind, chosen) {
        (Some(ReduceFAdd | ReduceFMul), _) if !flags.contains(Flags::REASSOC) => {
            Err("it adds or multiplies floating-point numbers in order; -fassociative-math allows another order")
        }
        (Some(kind), Option::None) if ty != Type::I1 => Ok(Carried::Reduction(kind, flags)),
        (Option::None, Some(chosen)) if ty.is_int() && ty != Type::I1 => Ok(Carried::Latch(chosen)),
        _ => Err(DEPENDS),
    }
}

/// The reduction that a select of the larger or smaller number is a step of, if NaNs and signed zeros do not matter.
fn float_extreme(editor: &Editor<'_>, select: Inst) -> Option<Intrinsic> {
    use FloatPredicate::*;
    let (Op::Select, &[test, if_true, if_false]) = (editor.op(select), editor.operands(select)) else { return None };
    let test = test.as_inst().filter(|&test| editor.flags(test).contains(Flags::NNAN | Flags::NSZ))?;
    let Op::FCmp(predicate) = editor.op(test) else { return None };
    let predicate = match *editor.operands(test) {
        [left, right] if (left, right) == (if_true, if_false) => predicate,
        [left, right] if (right, left) == (if_true, if_false) => predicate.swapped(),
        _ => return None,
    };
    match predicate {
        Ogt | Oge | Ugt | Uge => Some(Intrinsic::ReduceFMax),
        Olt | Ole | Ult | Ule => Some(Intrinsic::ReduceFMin),
        _ => None,
    }
}
