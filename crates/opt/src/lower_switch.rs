//! Turns each switch into a balanced tree of two-way branches, for consumers that take nothing else.

use limpid_ir::*;

/// Consecutive cases, from `low` to `high` as signed numbers, that leave by one edge's target with its values.
struct Run {
    low: Value,
    high: Value,
    successor: usize,
}

pub(crate) fn lower_switches(editor: &mut Editor<'_>) {
    let switches: Vec<Block> =
        editor.blocks().filter(|&block| editor.op(editor.terminator(block)) == Op::Switch).collect();
    switches.into_iter().for_each(|block| lower_switch(editor, block));
}

/// The runs of cases, and whether they ascend. Cases too wide to compare stay single and unsorted.
fn find_runs(cx: &Context, cases: &[Value], targets: &[Block]) -> (Vec<Run>, bool) {
    let number = |case| Some(sign_extend(cx.as_unsigned(case)?, cx.constant_type(case).int_bits()?));
    let runs = cases.iter().zip(1..).map(|(&case, successor)| Run { low: case, high: case, successor });
    let mut runs: Vec<Run> = runs.filter(|run| targets[run.successor] != targets[0]).collect();
    if cases.iter().any(|&case| number(case).is_none()) {
        return (runs, false);
    }
    runs.sort_by_key(|run| number(run.low));
    runs.dedup_by(|next, run| {
        let continues = targets[run.successor] == targets[next.successor]
            && number(run.high).map(|high| high + 1) == number(next.low);
        if continues {
            run.high = next.high;
        }
        continues
    });
    (runs, true)
}

pub(crate) fn lower_switch(editor: &mut Editor<'_>, root: Block) {
    let cx = editor.cx;
    let switch = editor.terminator(root);
    let (value, loc, targets) = (editor.operand(switch, 0), editor.loc(switch), editor.successors(root).to_vec());
    let (runs, is_sorted) = find_runs(cx, &editor.operands(switch)[1..], &targets);
    let phi_values: Vec<_> =
        (0..targets.len() as u32).map(|index| editor.edge_values(Edge { from: root, index })).collect();
    if runs.is_empty() {
        editor.set_jump(root, targets[0]);
        return;
    }

    let mut pending = vec![(root, &runs[..])];
    while let Some((block, runs)) = pending.pop() {
        let end = editor.terminator(block);
        editor.set_loc(end, loc);
        let (left, right) = runs.split_at(if is_sorted { runs.len().div_ceil(2) } else { 1 });
        let mut compute =
            |op, ty, operands: [Value; 2]| Value::from(editor.insert(end, op, ty, Flags::empty(), &operands));
        let condition = match (left, right.first()) {
            (_, Some(pivot)) if is_sorted => compute(Op::ICmp(IntPredicate::Slt), Type::I1, [value, pivot.low]),
            _ if left[0].low == left[0].high => compute(Op::ICmp(IntPredicate::Eq), Type::I1, [value, left[0].low]),
            _ => {
                let ty = cx.constant_type(left[0].low);
                let [low, high] = [left[0].low, left[0].high].map(|bound| cx.as_unsigned(bound).unwrap_or(0));
                let offset = compute(Op::Sub, ty, [value, left[0].low]);
                compute(Op::ICmp(IntPredicate::Ule), Type::I1, [offset, cx.int(ty, high.wrapping_sub(low))])
            }
        };
        // Each side is one of the switch's successors, or more cases to tell apart.
        let sides = [(!is_sorted || right.is_empty()).then_some(left[0].successor), right.is_empty().then_some(0)];
        let mut next = [block; 2];
        for (side, remaining) in [(1, right), (0, left)] {
            next[side] = sides[side].map_or_else(|| editor.new_block(block), |successor| targets[successor]);
            pending.extend(sides[side].is_none().then_some((next[side], remaining)));
        }
        editor.set_terminator(block, Op::CondBr, &[condition], &next);
        for (index, successor) in (0..).zip(sides).filter_map(|(index, side)| Some((index, side?))) {
            editor.set_edge_values(Edge { from: block, index }, &phi_values[successor]);
        }
    }
}
