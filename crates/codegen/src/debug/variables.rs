//! Turns debug records into assignments to the parts of variables, in terms of virtual registers and constants.

use std::ops::Range;

use limpid_debuginfo::{Binding, Fragment, FunctionLines, Operand, Recipe};
use limpid_ir::{self as ir, Constant, DebugRecord, Editor, EntityRef, Md, Op, RecordKind, Type, Value};
use limpid_mir::{Lowered, Reg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Subject;
use super::contents::{Contents, Formula, Held, Width};

/// A variable or a fragment of one, in one inlined copy.
pub(super) struct Part {
    pub variable: Md,
    pub inlined_at: Option<Md>,
    pub fragment: Option<Fragment>,
    /// Outside this code the variable is not in scope.
    pub extent: Range<u32>,
    /// The other parts of the variable that an assignment to this one makes out of date.
    pub overlapping: SmallVec<[u32; 2]>,
}

impl Part {
    pub fn binding(&self, range: Range<u32>, recipe: Recipe) -> Binding {
        Binding { variable: self.variable, inlined_at: self.inlined_at, range, fragment: self.fragment, recipe }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Named(Reg, Width),
    Fixed(Held),
}

/// The number of bits and the source of each register's worth of a value.
type Pieces = SmallVec<[(u64, Option<Source>); 2]>;

/// No sources means that the value is unknown from here on.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Assignment {
    pub part: u32,
    /// `None` if the part simply equals its one source.
    pub formula: Option<Formula>,
    pub sources: SmallVec<[Source; 2]>,
}

#[derive(Default)]
pub(super) struct Variables {
    pub parts: Vec<Part>,
    pub assignments: Vec<Assignment>,
    /// Each record's assignments.
    pub of_record: Vec<Range<u32>>,
}

struct Collector<'a, 'c> {
    subject: Subject<'a>,
    body: &'a Editor<'a>,
    contents: &'c mut Contents,
    found: Variables,
    lines: &'a FunctionLines,
    instances: Vec<Instance>,
    /// `None` for a variable whose scope has no code.
    instance_ids: FxHashMap<(Md, Option<Md>), Option<usize>>,
}

/// A variable in one inlined copy.
struct Instance {
    variable: Md,
    inlined_at: Option<Md>,
    extent: Range<u32>,
    /// Sorted by fragment.
    parts: SmallVec<[u32; 2]>,
}

impl Variables {
    /// Variables that stay at one address need no tracking, and go straight into `bindings`.
    pub fn new(
        subject: Subject<'_>,
        body: &Editor<'_>,
        lines: &FunctionLines,
        contents: &mut Contents,
        bindings: &mut Vec<Binding>,
    ) -> Variables {
        let mut collector = Collector {
            subject,
            body,
            contents,
            found: Variables::default(),
            lines,
            instances: Vec::new(),
            instance_ids: FxHashMap::default(),
        };
        for &record in subject.func.all_records() {
            let start = collector.found.assignments.len() as u32;
            collector.record(body.record(record));
            let found = &mut collector.found;
            found.of_record.resize(found.of_record.len().max(record.index() + 1), 0..0);
            found.of_record[record.index()] = start..found.assignments.len() as u32;
        }
        let recipe = Recipe { expression: None, operands: SmallVec::new(), is_address: false };
        bindings.extend(collector.instances.iter().map(|&Instance { variable, inlined_at, .. }| Binding {
            variable,
            inlined_at,
            range: 0..0,
            fragment: None,
            recipe: recipe.clone(),
        }));
        let mut variables = collector.found;
        variables.settle(contents, bindings);
        variables
    }

    /// Binds the parts that are only ever declared at one fixed address, and drops those and the ones never known.
    fn settle(&mut self, contents: &Contents, bindings: &mut Vec<Binding>) {
        #[derive(Clone, Copy)]
        enum Seen<'a> {
            Nothing,
            Only(&'a Assignment),
            Changing,
        }
        let (mut seen, mut is_ever_known) = (vec![Seen::Nothing; self.parts.len()], vec![false; self.parts.len()]);
        for assignment in &self.assignments {
            is_ever_known[assignment.part as usize] |= !assignment.sources.is_empty();
            let seen = &mut seen[assignment.part as usize];
            *seen = match *seen {
                Seen::Nothing => Seen::Only(assignment),
                Seen::Only(first) if first == assignment => Seen::Only(first),
                _ => Seen::Changing,
            };
        }
        let mut is_tracked = false;
        for (index, part) in self.parts.iter().enumerate() {
            if let Seen::Only(Assignment { formula: Some(Formula { expression, is_address: true }), sources, .. }) =
                seen[index]
                && let [Source::Fixed(address)] = sources[..]
                && part.overlapping.is_empty()
            {
                let operands = contents.as_fixed(address).into_iter().collect();
                bindings.push(
                    part.binding(Binding::ALWAYS, Recipe { expression: *expression, operands, is_address: true }),
                );
                is_ever_known[index] = false;
            }
            is_tracked |= is_ever_known[index];
        }
        if !is_tracked {
            *self = Variables::default();
        }
        for assignment in self.assignments.iter_mut().filter(|assignment| !is_ever_known[assignment.part as usize]) {
            assignment.sources.clear();
        }
    }
}

impl Collector<'_, '_> {
    fn record(&mut self, record: &DebugRecord) {
        let cx = self.subject.unit.cx;
        let Some(expression) = record.expression else { return };
        let Some(instance) = self.instance(record.variable, self.body.location(record.loc).inlined_at) else { return };
        let words = cx.expression(expression);
        let (fragment, is_address) = (Fragment::of(words), record.kind == RecordKind::Declare);
        if let RecordKind::Pointer(pointee) = record.kind {
            let inlined_at = self.body.location(pointee.loc).inlined_at;
            let pointer = Operand::Pointer(pointee.variable, inlined_at, pointee.offset);
            let source = self
                .instance(pointee.variable, inlined_at)
                .map(|_| Source::Fixed(self.contents.fixed(pointer, Width::WORD)));
            return self.assign_pieces(instance, fragment, &[(0, source)]);
        }
        let is_plain = |words: &[u64]| !is_address && words.len() == 3 * usize::from(fragment.is_some());
        if let (true, &[value]) = (is_plain(words), &record.values[..])
            && let Some(pieces) = self.pieces(self.body.resolve(value))
        {
            return self.assign_pieces(instance, fragment, &pieces);
        }
        let recomputed;
        let mut record = record;
        if record.values.iter().any(|value| value.as_inst().is_some_and(|inst| !self.is_lowered(inst))) {
            recomputed = self.body.recomputed(record, |inst| self.is_lowered(inst));
            record = &recomputed;
        }
        let sources: Option<SmallVec<_>> = record.values.iter().map(|&value| self.source(value)).collect();
        let is_plain =
            record.values.len() == 1 && record.expression.is_some_and(|expression| is_plain(cx.expression(expression)));
        let formula = (!is_plain).then_some(Formula { expression: record.expression, is_address });
        // A declaration whose memory is gone says nothing about the values that replaced it.
        if is_address && sources.is_none() {
            return;
        }
        let part = self.part(instance, fragment);
        self.found.assignments.push(Assignment { part, formula, sources: sources.unwrap_or_default() });
    }

    fn instance(&mut self, variable: Md, inlined_at: Option<Md>) -> Option<usize> {
        *self.instance_ids.entry((variable, inlined_at)).or_insert_with(|| {
            let extent = self.lines.extent_of(self.subject.unit.cx, variable, inlined_at)?;
            self.instances.push(Instance { variable, inlined_at, extent, parts: SmallVec::new() });
            Some(self.instances.len() - 1)
        })
    }

    fn part(&mut self, instance: usize, fragment: Option<Fragment>) -> u32 {
        let (parts, instance) = (&mut self.found.parts, &mut self.instances[instance]);
        let position = match instance.parts.binary_search_by_key(&fragment, |&part| parts[part as usize].fragment) {
            Ok(position) => return instance.parts[position],
            Err(position) => position,
        };
        let bits =
            |fragment: Option<Fragment>| fragment.map_or(0..u64::MAX, |fragment| fragment.offset..fragment.end());
        let (id, own, mut overlapping) = (parts.len() as u32, bits(fragment), SmallVec::new());
        for &sibling in &instance.parts {
            let other = bits(parts[sibling as usize].fragment);
            if own.start.max(other.start) < own.end.min(other.end) {
                overlapping.push(sibling);
                parts[sibling as usize].overlapping.push(id);
            }
        }
        instance.parts.insert(position, id);
        let Instance { variable, inlined_at, .. } = *instance;
        parts.push(Part { variable, inlined_at, fragment, extent: instance.extent.clone(), overlapping });
        id
    }

    /// `None` unless the legalizer took the value apart.
    fn pieces(&mut self, value: Value) -> Option<Pieces> {
        let (cx, body, inst) = (self.subject.unit.cx, self.body, value.as_inst()?);
        let pieces: Pieces = match self.subject.func.lowered[inst.index()] {
            _ if body.op(inst) == Op::Pack => body
                .operands(inst)
                .iter()
                .map(|&part| (cx.bits_of(body.value_type(part)), self.source_through_casts(part)))
                .collect(),
            Lowered::Reg(first) if !self.is_one_register(body.ty(inst)) => {
                let types = limpid_legalize::parts(cx, self.subject.backend.vector_bits(), body.ty(inst))?;
                let piece = |(index, &ty)| {
                    (cx.bits_of(ty), Some(Source::Named(first.plus(index), Width::of_bytes(cx.store_size_of(ty)))))
                };
                types.iter().enumerate().map(piece).collect()
            }
            _ => return None,
        };
        // The parts of a structure with padding, or of a vector with widened lanes, do not lie as they do in memory.
        let is_like_memory =
            body.ty(inst).is_int() || pieces.iter().map(|piece| piece.0).sum::<u64>() == cx.bits_of(body.ty(inst));
        Some(if is_like_memory { pieces } else { [(0, None)].into_iter().collect() })
    }

    fn assign_pieces(&mut self, instance: usize, whole: Option<Fragment>, pieces: &[(u64, Option<Source>)]) {
        let part = self.part(instance, whole);
        let only = if let [(_, source)] = *pieces { source } else { None };
        self.found.assignments.push(Assignment { part, formula: None, sources: only.into_iter().collect() });
        let (mut offset, end) = whole.map_or((0, u64::MAX), |whole| (whole.offset, whole.end()));
        for &(bits, source) in pieces.iter().filter(|_| pieces.len() > 1) {
            let fragment = Fragment { offset, size: bits.min(end - offset) };
            let part = self.part(instance, Some(fragment));
            self.found.assignments.push(Assignment { part, formula: None, sources: source.into_iter().collect() });
            offset = fragment.end();
        }
    }

    fn is_one_register(&self, ty: Type) -> bool {
        matches!(ty, Type::PTR | Type::I32 | Type::I64)
            || limpid_legalize::parts(self.subject.unit.cx, self.subject.backend.vector_bits(), ty)
                .is_some_and(|parts| parts[..] == [ty])
    }

    fn lowered(&self, inst: ir::Inst) -> Lowered {
        let of = |inst: ir::Inst| self.subject.func.lowered[inst.index()];
        match (of(inst), self.body.op(inst)) {
            (Lowered::Nothing, Op::Part(index)) => match self.body.operand(inst, 0).as_inst().map(of) {
                Some(Lowered::Reg(first)) => Lowered::Reg(first.plus(index as usize)),
                _ => Lowered::Nothing,
            },
            (lowered, _) => lowered,
        }
    }

    fn is_lowered(&self, inst: ir::Inst) -> bool {
        self.lowered(inst) != Lowered::Nothing
    }

    fn source_through_casts(&mut self, mut value: Value) -> Option<Source> {
        while let Some(cast) =
            value.as_inst().filter(|&inst| !self.is_lowered(inst) && self.body.block_of(inst).is_some())
        {
            matches!(self.body.op(cast), Op::Freeze | Op::PtrToInt | Op::BitCast).then_some(())?;
            value = self.body.operand(cast, 0);
        }
        self.source(value)
    }

    fn source(&mut self, value: Value) -> Option<Source> {
        let (unit, ty) = (self.subject.unit, self.body.value_type(value));
        let bytes = unit.cx.is_sized(ty).then(|| unit.cx.store_size_of(ty))?;
        let width = Width::of_bytes(bytes);
        let operand = match (value.as_inst().map(|inst| self.lowered(inst)), unit.cx.constant(value)) {
            _ if let Some(&slot) = value.as_inst().and_then(|inst| self.subject.func.kept_in_slots.get(&inst)) => {
                let (base, offset) = self.subject.backend.slot_address(self.subject.func, slot);
                Operand::Memory(base, offset)
            }
            (Some(Lowered::Reg(reg)), _) => return self.is_one_register(ty).then_some(Source::Named(reg, width)),
            (Some(Lowered::Address(slot, offset)), _) => {
                let (base, start) = self.subject.backend.slot_address(self.subject.func, slot);
                Operand::Address(base, start + i64::from(offset))
            }
            (_, Some(Constant::Int(bits) | Constant::Float(bits))) if bytes > 8 => {
                Operand::Constant { words: [bits as u64, (bits >> 64) as u64], bytes: unit.cx.size_of(ty) as u8 }
            }
            (_, Some(Constant::Int(bits) | Constant::Float(bits))) => {
                let number = unit.cx.as_signed(value).filter(|_| ty != Type::I1).unwrap_or(bits as i64);
                return Some(Source::Fixed(self.contents.integer(number, bytes, width)));
            }
            // A complex number, or another few plain numbers.
            (_, Some(Constant::Aggregate(members))) if bytes <= 16 && unit.cx.is_aggregate(ty) => {
                let bits =
                    (0..).zip(members).try_fold(0, |all, (index, &member)| match unit.cx.constant(member)? {
                        Constant::Int(bits) | Constant::Float(bits) => {
                            Some(all | bits << (8 * unit.cx.member_offset(ty, index)))
                        }
                        _ => None,
                    })?;
                Operand::Constant { words: [bits as u64, (bits >> 64) as u64], bytes: bytes as u8 }
            }
            (_, Some(Constant::Zero)) if bytes <= 16 => Operand::Constant { words: [0; 2], bytes: bytes.max(8) as u8 },
            (_, Some(Constant::Expr(ir::ConstExpr { op: Op::IntToPtr, operands, .. }))) => {
                return Some(Source::Fixed(self.contents.integer(
                    unit.cx.as_unsigned(operands[0])? as i64,
                    bytes,
                    width,
                )));
            }
            _ => {
                let (symbol, offset) = unit.symbolic(value)?;
                let (global, data) = symbol.as_global().map(|global| (global, unit.cx.global(global)))?;
                let is_ours = !data.is_declaration() && data.linkage != ir::Linkage::AvailableExternally;
                (is_ours && data.tls.is_none() && !matches!(data.kind, ir::GlobalKind::IFunc(_)))
                    .then_some(Operand::Global(global, offset))?
            }
        };
        Some(Source::Fixed(self.contents.fixed(operand, width)))
    }
}
