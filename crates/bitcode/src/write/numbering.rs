//! Numbers the globals, constants and metadata that a module uses, in an order that follows the source alone.

use limpid_ir::*;
use rustc_hash::FxHashMap;

use super::Numbered;

const UNSEEN: u32 = 0;
const IN_PROGRESS: u32 = u32::MAX;

pub struct Numbering<'a> {
    cx: &'a Context,
    /// The globals, then the constants with operands before their users.
    pub values: Numbered<Value>,
    pub global_count: usize,
    /// The strings, then the rest with operands before their users where no cycle prevents it.
    pub metadata: Vec<Md>,
    pub string_count: usize,
    /// Indexed by [`Md`]: the id plus one.
    metadata_ids: Vec<u32>,
    /// The position in its function of each block whose address is taken.
    pub addressed_blocks: FxHashMap<(Global, u32), u64>,
}

impl<'a> Numbering<'a> {
    pub fn new(module: &'a Module) -> Self {
        let cx = &module.context;
        let mut numbering = Numbering {
            cx,
            values: Numbered::default(),
            global_count: cx.globals().count(),
            metadata: Vec::new(),
            string_count: 0,
            metadata_ids: vec![UNSEEN; cx.metadata_count()],
            addressed_blocks: FxHashMap::default(),
        };
        for (global, _) in cx.globals() {
            numbering.values.number(global.into());
        }
        for (_, data) in cx.globals() {
            let parts = match &data.kind {
                GlobalKind::Variable(variable) => [variable.initializer, None, None],
                GlobalKind::Function(header) => [header.prefix, header.prologue, header.personality],
                GlobalKind::Alias(target) | GlobalKind::IFunc(target) => [Some(*target), None, None],
                GlobalKind::Removed => [None; 3],
            };
            parts.into_iter().flatten().for_each(|part| numbering.add_value(part));
            data.attachments.iter().for_each(|attachment| numbering.add_metadata(attachment.1));
        }
        cx.named_metadata.iter().flat_map(|named| &named.1).for_each(|&md| numbering.add_metadata(md));
        module.functions().for_each(|function| numbering.add_function(function));

        numbering.metadata.sort_by_key(|&md| cx.md_string(md).is_none());
        numbering.string_count = numbering.metadata.partition_point(|&md| cx.md_string(md).is_some());
        for (id, md) in (1..).zip(&numbering.metadata) {
            numbering.metadata_ids[md.index()] = id;
        }
        numbering
    }

    pub fn value(&self, value: Value) -> u64 {
        let number = self.values.get(value).or_else(|| self.values.get(spelled_out(self.cx, value)));
        number.expect("every constant in use is numbered")
    }

    /// A reference that may be null: the id plus one, or zero.
    pub fn optional_md(&self, md: Option<Md>) -> u64 {
        md.map_or(0, |md| self.metadata_ids[md.index()].into())
    }

    pub fn md(&self, md: Md) -> u64 {
        self.optional_md(Some(md)).saturating_sub(1)
    }

    fn add_function(&mut self, function: &Function) {
        for (position, block) in (0..).zip(function.blocks()) {
            self.addressed_blocks
                .extend(function.address_label(block).map(|label| ((function.global(), label), position)));
            for inst in function.insts(block) {
                for &operand in function.operands(inst) {
                    match operand.as_inst() {
                        Some(wrapper) if function.op(wrapper) == Op::LocalMetadata => {
                            self.add_value(function.operand(wrapper, 0))
                        }
                        _ => self.add_value(operand),
                    }
                }
                self.cx
                    .attachments(function.attachments(inst))
                    .iter()
                    .for_each(|attachment| self.add_metadata(attachment.1));
                function.loc(inst).into_iter().for_each(|loc| self.add_location(function.location(loc)));
                for record in function.records_before(inst).map(|record| function.record(record)) {
                    let location = function.location(record.loc);
                    self.add_location(location);
                    [location.distinct, Some(record.variable), record.expression]
                        .into_iter()
                        .flatten()
                        .for_each(|md| self.add_metadata(md));
                    record.values.iter().for_each(|&value| self.add_value(value));
                    if let RecordKind::Assign(assignment) = &record.kind {
                        self.add_value(assignment.address);
                        [assignment.id, assignment.address_expression].into_iter().for_each(|md| self.add_metadata(md));
                    }
                }
            }
        }
    }

    fn add_location(&mut self, location: &Location) {
        self.add_metadata(location.scope);
        location.inlined_at.into_iter().for_each(|md| self.add_metadata(md));
    }

    /// Recurses no deeper than [`NESTING_LIMIT`].
    fn add_value(&mut self, value: Value) {
        if !value.is_constant() || self.values.get(value).is_some() {
            return;
        }
        if let Some(Constant::Metadata(md)) = self.cx.constant(value) {
            return self.add_metadata(md);
        }
        let value = spelled_out(self.cx, value);
        self.cx.constant_operands(value).into_iter().for_each(|operand| self.add_value(operand));
        self.values.number(value);
    }

    fn add_metadata(&mut self, root: Md) {
        if self.metadata_ids[root.index()] != UNSEEN {
            return;
        }
        // With each entry, whether its operands are done.
        let mut stack = vec![(root, false)];
        while let Some((md, is_ready)) = stack.pop() {
            if is_ready {
                self.metadata.push(md);
            } else if self.metadata_ids[md.index()] == UNSEEN && !names_removed_global(self.cx, md) {
                self.metadata_ids[md.index()] = IN_PROGRESS;
                stack.push((md, true));
                match self.cx.metadata(md) {
                    Metadata::Node(node) => stack.extend(node.references().rev().map(|operand| (operand, false))),
                    Metadata::Constant(value) => self.add_value(*value),
                    Metadata::String(_) => {}
                }
            }
        }
    }
}

/// Such metadata is written as null.
fn names_removed_global(cx: &Context, md: Md) -> bool {
    cx.md_constant(md)
        .and_then(Value::as_global)
        .is_some_and(|global| matches!(cx.global(global).kind, GlobalKind::Removed))
}

/// Bitcode has a scalable splat only as an insertion into lane zero and a shuffle with a zero mask.
fn spelled_out(cx: &Context, value: Value) -> Value {
    let Some(Constant::Splat(lane)) = cx.constant(value) else { return value };
    let ty = cx.constant_type(value);
    let expr = |op, operands: [Value; 3]| {
        cx.intern_constant(
            ty,
            Constant::Expr(&ConstExpr { op, flags: Flags::empty(), operands: operands.into(), in_range: None }),
        )
    };
    let inserted = expr(Op::InsertElement, [cx.poison(ty), lane, cx.int(Type::I64, 0)]);
    expr(Op::ShuffleVector, [inserted, cx.poison(ty), cx.zero(cx.with_scalar_type(ty, Type::I32))])
}
