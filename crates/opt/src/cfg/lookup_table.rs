//! Turns a switch that only chooses constants into a load from a table.

use limpid_ir::*;
use smallvec::SmallVec;

use super::{is_impossible, jump_target};
use crate::build::Builder;

const MIN_CASES: usize = 4;
const MAX_ENTRIES: u64 = 4096;

/// A switch that can be replaced. Finding it changes nothing, and applying it needs new globals.
pub(crate) struct Plan {
    block: Block,
    join: Block,
    first: i64,
    /// For each phi of the join, its value at each index.
    columns: Vec<Vec<Value>>,
}

/// Where `edge` leads, past an empty block, and the constants that it brings there.
fn outcome(editor: &Editor<'_>, mut edge: Edge) -> Option<(Block, SmallVec<[Value; 8]>)> {
    let target = editor.edge_target(edge);
    if editor.first_inst(target) == editor.last_inst(target) && jump_target(editor, target).is_some() {
        edge = Edge { from: target, index: 0 };
    }
    // A table of addresses would need relocations, so only those of this image are allowed.
    let is_tabular = |&value: &Value| match editor.cx.constant(value) {
        Some(Constant::Int(_) | Constant::Float(_) | Constant::Zero) => {
            editor.cx.bits_of(editor.value_type(value)) <= 64
        }
        Some(Constant::Global(global)) => {
            editor.cx.global(global).is_dso_local() && editor.cx.global(global).tls.is_none()
        }
        _ => false,
    };
    Some((editor.edge_target(edge), editor.edge_values(edge)))
        .filter(|(_, values)| !values.is_empty() && values.iter().all(is_tabular))
}

pub(crate) fn plan(editor: &Editor<'_>, block: Block) -> Option<Plan> {
    let switch = Some(editor.terminator(block)).filter(|&switch| editor.op(switch) == Op::Switch)?;
    let operands = Some(editor.operands(switch)).filter(|operands| operands.len() > MIN_CASES)?;
    let width = editor.value_type(operands[0]).int_bits().filter(|width| (8..=64).contains(width))?;
    let at = |index: usize| outcome(editor, Edge { from: block, index: index as u32 });
    let (join, sample) = at(1)?;
    let keys: Vec<i64> = operands[1..].iter().map(|&case| editor.cx.as_signed(case)).collect::<Option<_>>()?;
    let first = *keys.iter().min()?;
    let count = keys
        .iter()
        .max()?
        .abs_diff(first)
        .checked_add(1)
        .filter(|&count| count <= MAX_ENTRIES && count >> (width - 1) <= 1 && count != 1 << width.min(63))?;
    let filler = match at(0).filter(|default| default.0 == join) {
        Some((_, values)) => values,
        None => (count == keys.len() as u64 || is_impossible(editor, editor.successors(block)[0])).then_some(sample)?,
    };
    let mut columns: Vec<Vec<Value>> = filler.iter().map(|&value| vec![value; count as usize]).collect();
    for (index, key) in keys.iter().enumerate() {
        let (_, values) = at(index + 1).filter(|case| case.0 == join)?;
        columns.iter_mut().zip(values).for_each(|(column, value)| column[key.abs_diff(first) as usize] = value);
    }
    // A few ranges with few results are cheaper as comparisons or bit tests.
    let varies = |column: &Vec<Value>| column.iter().collect::<rustc_hash::FxHashSet<_>>().len() > 2;
    (count <= keys.len() as u64 * 8 && columns.iter().any(varies)).then_some(Plan { block, join, first, columns })
}

impl Plan {
    /// Adds a constant global for each column, and returns them with their element types.
    pub fn add_tables(&self, cx: &mut Context) -> Vec<(Global, Type)> {
        let add = |column: &Vec<Value>| {
            let ty = cx.constant_type(column[0]);
            let fits = |&narrow: &Type| {
                narrow.int_bits() < ty.int_bits()
                    && column.iter().all(|&value| {
                        cx.as_signed(value)
                            == cx.as_signed(value).and_then(|signed| cx.as_signed(cx.signed_int(narrow, signed)))
                    })
            };
            let element = [Type::I8, Type::I16, Type::I32].into_iter().find(fits).unwrap_or(ty);
            let narrowed = |&value: &Value| cx.as_signed(value).map_or(value, |signed| cx.signed_int(element, signed));
            let array = cx.array_type(element, column.len() as u64);
            let initializer = Some(cx.aggregate(array, &column.iter().map(narrowed).collect::<Vec<Value>>()));
            let names = (cx.global_count()..).map(|number| format!("switch.table.{number}").into_bytes());
            let name = names.into_iter().find(|name| cx.global_named(name).is_none()).unwrap_or_default();
            let mut data = GlobalData::new(
                &name,
                array,
                GlobalKind::Variable(Variable { initializer, constant: true, ..Variable::default() }),
            );
            (data.linkage, data.unnamed_addr, data.align) =
                (Linkage::Private, Some(UnnamedAddr::Global), Some(cx.align_of(element)));
            (cx.add_global(data), element)
        };
        self.columns.iter().map(add).collect()
    }

    pub fn apply(&self, editor: &mut Editor<'_>, tables: &[(Global, Type)]) {
        let (cx, switch, default) = (editor.cx, editor.terminator(self.block), editor.successors(self.block)[0]);
        for index in 0..editor.successors(self.block).len() {
            let bypassed = editor.successors(self.block)[index];
            if bypassed != self.join && editor.first_inst(bypassed) == editor.last_inst(bypassed) {
                editor.abandon_records(bypassed, switch, false);
            }
        }
        let (tested, lookup) = (editor.operand(switch, 0), editor.new_block(self.block));
        let mut builder = Builder::before(editor, switch);
        let index = builder.with_constant(Op::Add, tested, self.first.wrapping_neg());
        let is_inside = builder.compare(
            IntPredicate::Ult,
            index,
            cx.int(builder.editor.value_type(index), self.columns[0].len() as u128),
        );
        let branch = editor.set_terminator(self.block, Op::CondBr, &[is_inside], &[lookup, default]);
        let jump = editor.set_jump(lookup, self.join);
        editor.set_loc(jump, editor.loc(branch));
        let mut builder = Builder::before(editor, jump);
        let index = builder.resize(index, Type::I64, false);
        let load = |(column, &(table, element)): (&Vec<Value>, &(Global, Type))| {
            let address = builder.operation(Op::Gep(element), Type::PTR, Flags::empty(), &[table.into(), index]);
            let entry = builder.load(element, address, cx.align_of(element));
            builder.cast(Op::SExt, entry.into(), cx.constant_type(column[0]))
        };
        let values: Vec<Value> = self.columns.iter().zip(tables).map(load).collect();
        editor.set_edge_values(Edge { from: lookup, index: 0 }, &values);
    }
}
