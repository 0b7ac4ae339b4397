//! Joins stores to neighbouring elements, and the like operations behind them, into vector code.
//!
//! The vector code goes where the last of the stores was. Scalars that something else uses stay.

use limpid_analysis::{AliasAnalysis, Effects, MemoryRef, is_plain_access, strip_offsets};
use limpid_ir::*;
use smallvec::SmallVec;

use super::costs::{self, Costs, is_lane_type, is_lane_wise, takes_flag};
use crate::Options;
use crate::build::Builder;
use crate::dead_code::erase_if_dead;
use crate::dead_stores::StaleMemory;

/// Stores and loads move past at most this many instructions.
const MAX_DISTANCE: usize = 256;
const MAX_DEPTH: u32 = 10;
const MAX_BUNDLES: usize = 64;

type Lanes = SmallVec<[Value; 8]>;

enum Source {
    /// Constants, one value in every lane, or anything else put in lane by lane.
    Scalars,
    /// Neighbouring elements, and which of them each lane takes.
    Load {
        lowest: Inst,
        order: SmallVec<[u32; 8]>,
    },
    Operation(SmallVec<[usize; 3]>),
}

struct Bundle {
    lanes: Lanes,
    source: Source,
}

/// A plain store of something that can be a lane.
#[derive(Clone, Copy)]
struct Seed {
    /// Of the first store in the block to the same base.
    rank: usize,
    offset: i64,
    position: usize,
    store: Inst,
    ty: Type,
}

pub(crate) fn vectorize_straight_code(editor: &mut Editor<'_>, options: &Options) {
    let (mut machine, mut seeds) = (None, Vec::<Seed>::new());
    let (mut aliases, mut stale, mut ranks) =
        (AliasAnalysis::default(), StaleMemory::default(), rustc_hash::FxHashMap::default());
    let mut cursor = Some(editor.entry()).filter(|_| !options.keeps_straight_code_scalar);
    while let Some(block) = cursor {
        cursor = editor.next_block(block);
        seeds.clear();
        ranks.clear();
        for (position, store) in
            editor.insts(block).enumerate().filter(|found| matches!(editor.op(found.1), Op::Store(_)))
        {
            let (ty, (base, offset)) = (
                editor.value_type(editor.operand(store, 0)),
                strip_offsets(editor.cx, editor, editor.operand(store, 1)),
            );
            if is_lane_type(ty) && is_plain_access(editor, store) && editor.value_type(base) == Type::PTR {
                seeds.push(Seed { rank: *ranks.entry(base).or_insert(position), offset, position, store, ty });
            }
        }
        if seeds.len() <= ranks.len() {
            continue;
        }
        let machine = machine.get_or_insert_with(|| options.machine_of(editor.cx, editor.global()));
        if !super::is_wanted(editor, machine) {
            return;
        }
        seeds.sort_unstable_by_key(|seed| (seed.rank, seed.offset, seed.position));
        let (cx, mut delayed) = (editor.cx, Vec::new());
        let follows = |a: &Seed, b: &Seed| {
            (a.rank, a.ty, a.offset.wrapping_add(cx.store_size_of(a.ty) as i64)) == (b.rank, b.ty, b.offset)
        };
        for mut run in seeds.chunk_by(follows) {
            while run.len() >= 2 {
                let bits = cx.bits_of(run[0].ty) as u32;
                let widths = (1..=run.len().ilog2())
                    .rev()
                    .map(|log| 1u32 << log)
                    .filter(|lanes| (64..=machine.vector_bits).contains(&(lanes * bits)));
                let joined = widths.into_iter().find(|&lanes| {
                    let (costs, bundles) = (Costs { cx, machine, lanes }, Vec::new());
                    let mut tree = Tree {
                        editor,
                        aliases: &mut aliases,
                        costs,
                        bundles,
                        span: Vec::new(),
                        stores: &run[..lanes as usize],
                    };
                    tree.join(&mut stale).map(|store| delayed.push(store)).is_some()
                });
                run = &run[joined.unwrap_or(1) as usize..];
            }
        }
        stale.refresh_after_last(editor, block, &delayed);
    }
}

struct Tree<'t, 'a> {
    editor: &'t mut Editor<'a>,
    aliases: &'t mut AliasAnalysis,
    costs: Costs<'t>,
    /// In the order of their addresses.
    stores: &'t [Seed],
    /// The instructions up to the last store, last first.
    span: Vec<Inst>,
    /// Operands come before their users.
    bundles: Vec<Bundle>,
}

impl Tree<'_, '_> {
    /// Returns the vector store, if making it is right and pays.
    fn join(&mut self, stale: &mut StaleMemory) -> Option<Inst> {
        let last = self.stores.iter().max_by_key(|seed| seed.position)?.store;
        let values: Lanes = self.stores.iter().map(|seed| self.editor.operand(seed.store, 0)).collect();
        if self.costs.lanes == 2 && !self.is_promising(&values) {
            return None;
        }
        self.span =
            std::iter::successors(Some(last), |&inst| self.editor.previous_inst(inst)).take(MAX_DISTANCE).collect();
        self.bundle(values, MAX_DEPTH);
        let stores: SmallVec<[Inst; 8]> = self.stores.iter().map(|seed| seed.store).collect();
        (self.pays(&stores) && stores.iter().all(|&store| self.can_delay(store, &stores))).then_some(())?;
        let stored = self.emit(last);
        let (ty, pointer) = (self.editor.value_type(stored), self.editor.operand(stores[0], 1));
        let joined =
            Builder::before(self.editor, last).access_like(stores[0], ty, pointer, Some(stored), 0).as_inst()?;
        let mut unused = Vec::new();
        for store in stores {
            if let Some(memory) = MemoryRef::of(self.editor.cx, self.editor, store).filter(|_| store != last) {
                stale.note(self.editor, store, &memory);
            }
            unused.extend(self.editor.operands(store).iter().filter_map(|operand| operand.as_inst()));
            self.editor.erase(store);
        }
        erase_if_dead(self.editor, &mut unused);
        Some(joined)
    }

    /// A quick test, since most pairs of stores have nothing in common.
    fn is_promising(&self, values: &[Value]) -> bool {
        let kind = |value: Value| value.as_inst().map(|inst| std::mem::discriminant(&self.editor.op(inst)));
        kind(values[0]) == kind(values[1])
    }

    /// Whether `access` can move down to the last store, past everything but `ignored`.
    fn can_delay(&mut self, access: Inst, ignored: &[Inst]) -> bool {
        let (editor, writes) = (&*self.editor, self.editor.ty(access) == Type::VOID);
        let (Some(distance), Some(memory)) =
            (self.span.iter().position(|&inst| inst == access), MemoryRef::of(editor.cx, editor, access))
        else {
            return false;
        };
        let wanted = if writes { Effects::MEMORY } else { Effects::WRITES };
        self.span[..distance].iter().filter(|inst| !ignored.contains(inst)).all(|&inst| {
            let effects = Effects::of(editor.cx, editor, inst);
            let skips_write = writes && effects.intersects(Effects::LEAVES);
            !skips_write && !self.aliases.may_access(editor, inst, effects, &memory, wanted)
        })
    }

    fn bundle(&mut self, lanes: Lanes, depth: u32) -> usize {
        if let Some(known) = self.bundles.iter().position(|bundle| bundle.lanes == lanes) {
            return known;
        }
        let source = (depth > 0 && self.bundles.len() < MAX_BUNDLES).then(|| self.source(&lanes, depth)).flatten();
        self.bundles.push(Bundle { lanes, source: source.unwrap_or(Source::Scalars) });
        self.bundles.len() - 1
    }

    fn source(&mut self, lanes: &[Value], depth: u32) -> Option<Source> {
        let insts: SmallVec<[Inst; 8]> = lanes.iter().map(|lane| lane.as_inst()).collect::<Option<_>>()?;
        let (editor, first) = (&*self.editor, insts[0]);
        let kind = |inst: Inst| match editor.op(inst) {
            Op::Call(which, _) => Err(Some(which)),
            Op::Load(_) => Err(None),
            op => Ok((op, editor.operands(inst).first().map(|&operand| editor.value_type(operand)))),
        };
        let is_alike = |(at, &inst): (usize, &Inst)| {
            kind(inst) == kind(first)
                && editor.block_of(inst) == editor.block_of(self.span[0])
                && !insts[..at].contains(&inst)
        };
        insts.iter().enumerate().all(is_alike).then_some(())?;
        if let Op::Load(_) = editor.op(first) {
            return self.load(&insts);
        }
        let (op, count) = (editor.op(first), editor.operands(first).len());
        let range = if let Op::Call(which, _) = op { 1..count - usize::from(takes_flag(which)) } else { 0..count };
        let has_lanes = |&operand: &Value| is_lane_type(editor.value_type(operand));
        let is_plain = is_lane_wise(editor, first) && !matches!(op, Op::Gep(_) | Op::Select | Op::Freeze);
        (is_plain && insts.iter().all(|&inst| editor.operands(inst)[range.clone()].iter().all(has_lanes)))
            .then_some(())?;
        let mut columns: SmallVec<[Lanes; 3]> =
            range.map(|at| insts.iter().map(|&inst| editor.operand(inst, at)).collect()).collect();
        if op.is_commutative() || matches!(op, Op::Call(Intrinsic::FMulAdd | Intrinsic::Fma, _)) {
            for lane in 1..insts.len() {
                let likeness = |to: usize, from: usize| self.likeness(columns[to][lane - 1], columns[from][lane]);
                if likeness(0, 1) + likeness(1, 0) > likeness(0, 0) + likeness(1, 1) {
                    (columns[0][lane], columns[1][lane]) = (columns[1][lane], columns[0][lane]);
                }
            }
        }
        Some(Source::Operation(columns.into_iter().map(|column| self.bundle(column, depth - 1)).collect()))
    }

    /// How well two values go into neighbouring lanes.
    fn likeness(&self, first: Value, second: Value) -> u32 {
        let editor = &*self.editor;
        let base = |load| strip_offsets(editor.cx, editor, editor.operand(load, 0)).0;
        match (first.as_inst(), second.as_inst()) {
            _ if first == second => 3,
            (None, None) => 2,
            (Some(a), Some(b)) => match (editor.op(a), editor.op(b)) {
                (Op::Load(_), Op::Load(_)) => 1 + 2 * u32::from(base(a) == base(b)),
                (a, b) => 2 * u32::from(a == b),
            },
            _ => 0,
        }
    }

    fn load(&mut self, loads: &[Inst]) -> Option<Source> {
        let editor = &*self.editor;
        let places: SmallVec<[(Value, i64); 8]> =
            loads.iter().map(|&load| strip_offsets(editor.cx, editor, editor.operand(load, 0))).collect();
        let (size, lowest) =
            (editor.cx.store_size_of(editor.ty(loads[0])) as i64, (0..loads.len()).min_by_key(|&at| places[at].1)?);
        let element = |&(base, offset): &(Value, i64)| {
            let distance =
                offset.checked_sub(places[lowest].1).filter(|distance| base == places[0].0 && distance % size == 0)?;
            u32::try_from(distance / size).ok().filter(|&element| element < self.costs.lanes)
        };
        let order: SmallVec<[u32; 8]> = places.iter().map(element).collect::<Option<_>>()?;
        let is_whole = (0..self.costs.lanes).all(|element| order.contains(&element));
        let stores: SmallVec<[Inst; 8]> = self.stores.iter().map(|seed| seed.store).collect();
        let is_plain = loads.iter().all(|&load| is_plain_access(editor, load));
        // A load that follows one of the stores and reads it keeps that store from being delayed.
        (is_whole && is_plain && loads.iter().all(|&load| self.can_delay(load, &stores) && !self.follows_store(load)))
            .then_some(Source::Load { lowest: loads[lowest], order })
    }

    /// Whether `load` may read what a scalar store has just written, which a wider load would have to wait for.
    fn follows_store(&self, load: Inst) -> bool {
        let editor = &*self.editor;
        let place = strip_offsets(editor.cx, editor, editor.operand(load, 0));
        self.span.iter().skip_while(|&&inst| inst != load).any(|&inst| {
            matches!(editor.op(inst), Op::Store(_))
                && strip_offsets(editor.cx, editor, editor.operand(inst, 1)) == place
        })
    }

    fn pays(&self, stores: &[Inst]) -> bool {
        let (editor, costs) = (&*self.editor, self.costs);
        let registers = |value: Value| costs.registers(editor.cx.bits_of(editor.value_type(value)) as u32);
        let kept: Vec<Value> = self
            .bundles
            .iter()
            .filter(|bundle| matches!(bundle.source, Source::Scalars))
            .flat_map(|bundle| bundle.lanes.clone())
            .collect();
        let (mut gone, mut saved, mut spent) = (stores.to_vec(), costs.lanes, 1);
        for bundle in self.bundles.iter().rev() {
            let first = bundle.lanes[0];
            let is_uniform = bundle.lanes.iter().all(|&lane| lane == first);
            spent += match &bundle.source {
                Source::Scalars if bundle.lanes.iter().all(|&lane| editor.cx.is_zero(lane)) => 0,
                Source::Scalars if bundle.lanes.iter().all(|&lane| is_number(editor.cx, lane)) => 1,
                Source::Scalars if is_uniform => 1 + u32::from(!editor.value_type(first).is_float()),
                Source::Scalars => costs.lanes * if editor.value_type(first).is_float() { 1 } else { 2 },
                Source::Load { order, .. } => {
                    registers(first)
                        * if order.is_sorted() {
                            1
                        } else {
                            2 + 8 * u32::from(!costs.machine.has_byte_shuffles && order.len() > 4)
                        }
                }
                Source::Operation(operands) => {
                    let (from, last) =
                        (&self.bundles[operands[0]].lanes, &self.bundles[operands[operands.len() - 1]].lanes);
                    let constant =
                        Some(last[0]).filter(|&lane| lane.is_constant() && last.iter().all(|&other| other == lane));
                    let op = first.as_inst().map_or(Op::Freeze, |inst| editor.op(inst));
                    costs.operation(op, editor.value_type(first), editor.value_type(from[0]), constant)
                }
            };
            for inst in bundle.lanes.iter().filter(|lane| !kept.contains(lane)).filter_map(|lane| lane.as_inst()) {
                if !gone.contains(&inst) && editor.users(inst).all(|user| gone.contains(&user)) {
                    saved += costs::of_scalar(
                        editor.op(inst),
                        editor.operands(inst).last().is_some_and(|last| last.is_constant()),
                    );
                    gone.push(inst);
                }
            }
        }
        spent < saved
    }

    fn emit(&mut self, next: Inst) -> Value {
        let (cx, lanes, mut values) = (self.editor.cx, self.costs.lanes, Vec::<Value>::new());
        let mut builder = Builder::before(self.editor, next);
        for Bundle { lanes: scalars, source } in &self.bundles {
            let lane = builder.editor.value_type(scalars[0]);
            let ty = cx.vector_type(lane, lanes);
            values.push(match source {
                Source::Scalars if scalars.iter().all(|&other| other == scalars[0]) => builder.splat(scalars[0], lanes),
                Source::Scalars => {
                    let numbers: Lanes =
                        scalars.iter().map(|&own| if is_number(cx, own) { own } else { cx.poison(lane) }).collect();
                    let others = scalars.iter().zip(0..).filter(|(own, _)| !is_number(cx, **own));
                    others.fold(cx.aggregate(ty, &numbers), |vector, (&own, at)| builder.insert_lane(vector, own, at))
                }
                Source::Load { lowest, order } => {
                    let loaded = builder.access_like(*lowest, ty, builder.editor.operand(*lowest, 0), None, 0);
                    if order.is_sorted() { loaded } else { builder.shuffle(loaded, loaded, order.iter().copied()) }
                }
                Source::Operation(operands) => {
                    let insts: SmallVec<[Inst; 8]> = scalars.iter().filter_map(|own| own.as_inst()).collect();
                    let flags = insts
                        .iter()
                        .fold(Flags::FAST_MATH | Flags::EXACT, |flags, &inst| flags & builder.editor.flags(inst));
                    let operands: Lanes = operands.iter().map(|&operand| values[operand]).collect();
                    builder.lane_wise(builder.editor.op(insts[0]), ty, flags, &operands)
                }
            });
        }
        values[values.len() - 1]
    }
}

/// Whether `value` is a constant that needs no relocation.
fn is_number(cx: &Context, value: Value) -> bool {
    cx.is_zero(value) || matches!(cx.constant(value), Some(Constant::Int(_) | Constant::Float(_)))
}
