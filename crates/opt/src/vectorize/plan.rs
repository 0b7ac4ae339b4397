//! The vector form of a loop's body, for any number of lanes.
//!
//! Nodes are made on demand, from the stores and the carried values. A demand says how many low bits it reads, so
//! that arithmetic which C has promoted to `int` runs in the narrow lanes that it came from.

use limpid_analysis::{Facts, Range};
use limpid_ir::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Refusal;
use super::accesses::{Accesses, Shape};
use super::body::Body;
use super::carried::Carried;
use super::costs::{is_lane_type, is_lane_wise};

pub(super) type Id = usize;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// An invariant, truncated to the node's type.
    Splat(Value),
    /// The carried value with this index, unless it is an induction. One that is [`Carried::Previous`] has its source as the operand.
    Carried(usize),
    Operation(Op, Flags),
    /// The access with this index. The operands are a store's value, then any mask. A load through an address that is
    /// not linear has none: its lanes come from [`Plan::indices`].
    Access(usize),
    /// A linear value that is cheaper to step than to compute.
    Ramp(Inst),
    /// Tuples with one lane of each operand. Those of a pattern are invariant.
    Interleave,
    Pattern,
    /// An element of each tuple that the operand has loaded.
    Element {
        factor: u32,
        index: u32,
    },
}

pub(super) struct Node {
    pub kind: Kind,
    /// Of one lane.
    pub ty: Type,
    /// The lanes that it has for each iteration.
    pub factor: u32,
    pub operands: SmallVec<[Id; 3]>,
    pub origin: Option<Inst>,
}

#[derive(Default)]
pub(super) struct Plan {
    /// In the order in which they run.
    pub nodes: Vec<Node>,
    /// For each carried value but an induction, what it becomes.
    pub updates: Vec<Option<Id>>,
    /// The values that scattered loads compute their addresses from.
    pub indices: FxHashMap<Inst, Id>,
    /// By node.
    pub is_needed: Vec<bool>,
}

const NO_FORM: Refusal = "it has an operation without a vector form";

impl Plan {
    pub fn of(
        editor: &Editor<'_>,
        body: &Body<'_>,
        carried: &[(Inst, Carried)],
        accesses: &Accesses,
    ) -> Result<Plan, Refusal> {
        let (plan, made, masks, source_bits) = Default::default();
        let mut planner = Planner { editor, body, carried, accesses, plan, made, masks, source_bits };
        planner.find_source_bits();
        (0..accesses.all.len()).try_for_each(|index| planner.access(index))?;
        for &(phi, ref kind) in carried {
            let next = body.the_loop.inputs(editor, phi).1;
            let update = if matches!(kind, Carried::Induction(_)) { None } else { Some(planner.value(next)?) };
            planner.plan.updates.push(update);
        }
        planner.plan.is_needed = planner.plan.find_needed();
        let works = planner.plan.nodes.iter().any(|node| node.ty != Type::I1);
        if works { Ok(planner.plan) } else { Err("it has no effect") }
    }

    /// The narrowest and the widest lanes.
    pub fn lane_bits(&self, cx: &Context) -> (u32, u32) {
        let widths = self.nodes.iter().filter(|node| node.ty != Type::I1).map(|node| cx.bits_of(node.ty) as u32);
        widths.fold((64, 8), |(least, most), bits| (least.min(bits), most.max(bits)))
    }

    pub fn accumulates_floats(&self) -> bool {
        self.nodes
            .iter()
            .any(|node| matches!(node.kind, Kind::Carried(_)) && node.operands.is_empty() && node.ty.is_float())
    }
}

/// Whether `inst` only leads to an address, so that each lane computes it as a scalar.
pub(super) fn is_addressing(editor: &Editor<'_>, body: &Body<'_>, inst: Inst) -> bool {
    let is_scaling = matches!(editor.op(inst), Op::Add | Op::Mul | Op::Shl) && editor.ty(inst) == Type::I64;
    body.linears.has(inst) || is_scaling || matches!(editor.op(inst), Op::Gep(_) | Op::SExt | Op::ZExt)
}

struct Planner<'p, 'a> {
    editor: &'p Editor<'a>,
    body: &'p Body<'p>,
    carried: &'p [(Inst, Carried)],
    accesses: &'p Accesses,
    plan: Plan,
    /// `None` while a node is being made.
    made: FxHashMap<(Value, Type), Option<Id>>,
    masks: FxHashMap<Block, Option<Id>>,
    /// The widest integer that each one was extended from, if it has no other sources.
    source_bits: FxHashMap<Inst, u32>,
}

impl Planner<'_, '_> {
    fn add(&mut self, kind: Kind, ty: Type, operands: &[Id], origin: Option<Inst>) -> Id {
        self.plan.nodes.push(Node { kind, ty, factor: 1, operands: operands.into(), origin });
        self.plan.nodes.len() - 1
    }

    fn operation(&mut self, op: Op, ty: Type, operands: &[Id], origin: Option<Inst>) -> Id {
        self.add(Kind::Operation(op, Flags::empty()), ty, operands, origin)
    }

    fn access(&mut self, index: usize) -> Result<(), Refusal> {
        let (editor, all) = (self.editor, &self.accesses.all);
        let (access, mut operands) = (&all[index], SmallVec::<[Id; 4]>::new());
        let members = |carrier: usize| {
            all.iter().filter_map(move |member| match member.shape {
                Shape::Interleaved { carrier: own, factor, index } if own == carrier => {
                    Some((index, factor, member.inst))
                }
                _ => None,
            })
        };
        let mut members: Vec<(u32, u32, Inst)> = members(index).collect();
        members.sort_unstable();
        match access.shape {
            Shape::Interleaved { carrier, .. } if carrier != index => return Ok(()),
            Shape::Interleaved { .. } if access.writes => {
                let elements = members.iter().map(|member| self.value(editor.operand(member.2, 0)));
                let elements: SmallVec<[Id; 4]> = elements.collect::<Result<_, _>>()?;
                operands.push(self.plan.interleave(&elements));
            }
            _ if access.writes => operands.push(self.value(editor.operand(access.inst, 0))?),
            Shape::Scattered => self.find_indices(access.pointer)?,
            _ => {}
        }
        if access.is_masked {
            operands.extend(self.block_mask(editor.block_of(access.inst).ok_or(NO_FORM)?)?);
        }
        let node = self.add(Kind::Access(index), access.ty, &operands, Some(access.inst));
        self.made.insert((access.inst.into(), access.ty), Some(node));
        for (index, factor, inst) in members.into_iter().filter(|_| !access.writes) {
            let element = self.add(Kind::Element { factor, index }, access.ty, &[node], Some(access.inst));
            self.made.insert((inst.into(), access.ty), Some(element));
        }
        Ok(())
    }

    fn find_indices(&mut self, address: Value) -> Result<(), Refusal> {
        let (mut pending, mut seen) = (vec![address], Vec::new());
        while let Some(value) = pending.pop() {
            let varying = value.as_inst().filter(|_| !self.body.the_loop.is_invariant(self.editor, value));
            let Some(inst) = varying.filter(|&inst| !self.body.linears.has(inst) && !seen.contains(&inst)) else {
                continue;
            };
            seen.push(inst);
            if is_addressing(self.editor, self.body, inst) {
                pending.extend(self.editor.operands(inst));
            } else {
                let node = self.value(value)?;
                self.plan.indices.insert(inst, node);
            }
        }
        Ok(())
    }

    /// The lanes in which `block` runs, unless that is all of them.
    fn block_mask(&mut self, block: Block) -> Result<Option<Id>, Refusal> {
        if let Some(&known) = self.masks.get(&block) {
            return Ok(known);
        } else if !self.body.is_skipped(block) {
            return Ok(None);
        }
        let mut mask = None;
        for position in 0..self.editor.predecessors(block).len() {
            let edge = self.edge_mask(self.editor.incoming_edge(block, position))?;
            mask = Some(mask.map_or(edge, |others| self.operation(Op::Or, Type::I1, &[others, edge], None)));
        }
        self.masks.insert(block, mask);
        Ok(mask)
    }

    fn edge_mask(&mut self, edge: Edge) -> Result<Id, Refusal> {
        let (editor, branch) = (self.editor, self.editor.terminator(edge.from));
        let (reached, operands) = (self.block_mask(edge.from)?, editor.operands(branch));
        let can_leave = editor.successors(edge.from).iter().any(|&next| !self.body.the_loop.contains(next));
        if operands.is_empty() || can_leave {
            return reached.map_or_else(|| self.value(Value::TRUE), Ok);
        }
        let (tested, origin) = (self.value(operands[0])?, Some(branch));
        let (mut taken, mut is_inverted) = (tested, edge.index == 1);
        if editor.op(branch) == Op::Switch {
            is_inverted = edge.index == 0;
            taken = self.value(Value::FALSE)?;
            for (at, &case) in (1..).zip(&operands[1..]).filter(|(at, _)| edge.index == 0 || *at == edge.index) {
                let case = self.value(case)?;
                let equal = self.operation(Op::ICmp(IntPredicate::Eq), Type::I1, &[tested, case], origin);
                taken = if at == 1 || !is_inverted {
                    equal
                } else {
                    self.operation(Op::Or, Type::I1, &[taken, equal], origin)
                };
            }
        }
        if is_inverted {
            let ones = self.value(Value::TRUE)?;
            taken = self.operation(Op::Xor, Type::I1, &[taken, ones], origin);
        }
        // The condition may be poison where its block does not run.
        let never = self.value(Value::FALSE)?;
        Ok(reached.map_or(taken, |reached| self.operation(Op::Select, Type::I1, &[reached, taken, never], origin)))
    }

    fn find_source_bits(&mut self) {
        let editor = self.editor;
        for inst in self.body.the_loop.insts(editor) {
            let operands = editor.operands(inst);
            let sources = match editor.op(inst) {
                Op::ZExt | Op::SExt => {
                    self.source_bits.insert(inst, editor.cx.bits_of(editor.value_type(operands[0])) as u32);
                    continue;
                }
                Op::Select | Op::Call(..) => &operands[1..],
                op if op.is_int_binary() => operands,
                _ => continue,
            };
            let bits = sources.iter().try_fold(0, |most, &source| Some(self.bits_behind(source)?.max(most)));
            self.source_bits.extend(bits.map(|bits| (inst, bits)));
        }
    }

    fn bits_behind(&self, value: Value) -> Option<u32> {
        if self.body.the_loop.is_invariant(self.editor, value) {
            Some(0)
        } else {
            self.source_bits.get(&value.as_inst()?).copied()
        }
    }

    fn fits(&self, value: Value, bits: u32, signed: bool) -> bool {
        Facts::new(self.editor.cx, self.editor)
            .range(value)
            .is_some_and(|range| Range::fits(range.bounds(signed), bits, signed))
    }

    /// The narrowest type, of at least `least` bits, that holds all of `values` and is narrower than theirs, and
    /// whether it holds them as signed numbers.
    fn narrowest(&self, values: &[Value], least: u32) -> Option<(Type, bool)> {
        let own = self.editor.value_type(values[0]).int_bits()?;
        let choices = [8, 16, 32]
            .into_iter()
            .filter(|bits| (least..own).contains(bits))
            .flat_map(|bits| [(bits, false), (bits, true)]);
        let mut holding = choices.filter(|&(bits, signed)| values.iter().all(|&value| self.fits(value, bits, signed)));
        holding.next().map(|(bits, signed)| (Type::int(bits), signed))
    }

    fn resize(&mut self, node: Id, ty: Type, signed: bool, origin: Inst) -> Id {
        match self.plan.nodes[node].ty.int_bits().cmp(&ty.int_bits()) {
            std::cmp::Ordering::Equal => node,
            std::cmp::Ordering::Greater => self.operation(Op::Trunc, ty, &[node], Some(origin)),
            std::cmp::Ordering::Less => {
                self.operation(if signed { Op::SExt } else { Op::ZExt }, ty, &[node], Some(origin))
            }
        }
    }

    fn value(&mut self, value: Value) -> Result<Id, Refusal> {
        self.low_bits(value, self.editor.value_type(value))
    }

    /// `value` truncated to `ty`.
    fn low_bits(&mut self, value: Value, ty: Type) -> Result<Id, Refusal> {
        if let Some(known) = self.made.insert((value, ty), None) {
            self.made.insert((value, ty), known);
            return known.ok_or("each iteration needs a value that the one before computed");
        }
        let own = self.editor.value_type(value);
        let node = match value.as_inst().filter(|_| !self.body.the_loop.is_invariant(self.editor, value)) {
            _ if !is_lane_type(ty) && ty != Type::I1 => return Err("it computes in a type that vectors do not hold"),
            None => self.add(Kind::Splat(value), ty, &[], None),
            Some(inst) if matches!(self.editor.op(inst), Op::Mul | Op::Phi) && self.is_ramp(inst) => {
                self.add(Kind::Ramp(inst), ty, &[], None)
            }
            Some(inst) if ty != own => self.truncated(inst, ty)?,
            Some(inst) => {
                let least = self.source_bits.get(&inst).filter(|&&bits| bits > 0 && !self.editor.op(inst).is_cast());
                match least.and_then(|&least| self.narrowest(&[value], least)) {
                    Some((narrow, signed)) => {
                        let narrow = self.low_bits(value, narrow)?;
                        self.resize(narrow, ty, signed, inst)
                    }
                    None => self.whole(inst)?,
                }
            }
        };
        self.made.insert((value, ty), Some(node));
        Ok(node)
    }

    fn is_ramp(&self, inst: Inst) -> bool {
        let linear = self.body.linears.get(self.editor, inst.into());
        self.editor.ty(inst).is_int() && linear.is_some_and(|linear| linear.extensions.is_empty())
    }

    fn each(&mut self, values: &[Value], ty: Type) -> Result<SmallVec<[Id; 3]>, Refusal> {
        values.iter().map(|&value| self.low_bits(value, ty)).collect()
    }

    /// Computes `inst` in a type that is narrower than its own.
    fn truncated(&mut self, inst: Inst, ty: Type) -> Result<Id, Refusal> {
        use Intrinsic::{Abs, SMax, SMin, UMax, UMin};
        let (editor, bits, origin) = (self.editor, self.editor.cx.bits_of(ty) as u32, Some(inst));
        let (op, operands, own_bits) =
            (editor.op(inst), editor.operands(inst), editor.cx.bits_of(editor.ty(inst)) as u32);
        let count = operands.get(1).and_then(|&count| editor.cx.as_unsigned(count)).map(|count| count.min(64) as u32);
        let carried = self.carried.iter().position(|carried| carried.0 == inst);
        let (wide, signed) = match (op, count) {
            (Op::Phi | Op::Select, _) if carried.is_none() => return self.choice(inst, ty),
            (Op::ZExt | Op::SExt | Op::Trunc, _) => {
                let source = editor.value_type(operands[0]);
                (self.low_bits(operands[0], if source.int_bits() < Some(bits) { source } else { ty })?, op == Op::SExt)
            }
            (Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor, _) | (Op::Shl, Some(_))
                if op != Op::Shl || count < Some(bits) =>
            {
                let operands = self.each(operands, ty)?;
                return Ok(self.operation(op, ty, &operands, origin));
            }
            (Op::LShr | Op::AShr, Some(count)) => {
                let holding =
                    self.narrowest(&operands[..1], bits.max(count + 1)).filter(|found| !found.1 || op == Op::AShr);
                let covering = Some((bits + count).next_power_of_two()).filter(|&bits| bits < own_bits);
                let choices = holding.into_iter().chain(covering.map(|bits| (Type::int(bits), false)));
                match choices.min_by_key(|choice| choice.0.int_bits()) {
                    Some((narrow, signed)) => {
                        let operands = self.each(operands, narrow)?;
                        (self.operation(if signed { Op::AShr } else { Op::LShr }, narrow, &operands, origin), false)
                    }
                    None => (self.whole(inst)?, false),
                }
            }
            (Op::Call(which @ (SMax | SMin | UMax | UMin | Abs), site), _)
                if let arguments = &operands[1..if which == Abs { 2 } else { 3 }]
                    && let Some((narrow, signed)) = self.narrowest(arguments, bits)
                    && (signed || which != Abs) =>
            {
                let unsigned = [(SMax, UMax), (SMin, UMin)].into_iter().find(|pair| pair.0 == which && !signed);
                let arguments = self.each(arguments, narrow)?;
                (
                    self.operation(Op::Call(unsigned.map_or(which, |pair| pair.1), site), narrow, &arguments, origin),
                    false,
                )
            }
            (Op::UDiv | Op::URem, Some(1..)) if let Some((narrow, false)) = self.narrowest(operands, bits.max(16)) => {
                let operands = self.each(operands, narrow)?;
                (self.operation(op, narrow, &operands, origin), false)
            }
            // Accesses are made in their turn, and carried values once.
            (Op::Load(_) | Op::Phi, _) => (self.value(inst.into())?, false),
            _ => (self.whole(inst)?, false),
        };
        Ok(self.resize(wide, ty, signed, inst))
    }

    /// A select, or a phi that joins branches.
    fn choice(&mut self, inst: Inst, ty: Type) -> Result<Id, Refusal> {
        let (editor, operands) = (self.editor, self.editor.operands(inst));
        if editor.op(inst) == Op::Select {
            let (condition, sides) = (self.value(operands[0])?, self.each(&operands[1..], ty)?);
            let flags = editor.flags(inst) & Flags::FAST_MATH;
            return Ok(self.add(Kind::Operation(Op::Select, flags), ty, &[condition, sides[0], sides[1]], Some(inst)));
        }
        let block = editor.block_of(inst).ok_or(NO_FORM)?;
        // An edge that inverts its condition is the one to do without a mask.
        let rest = (0..operands.len()).max_by_key(|&position| editor.incoming_edge(block, position).index).unwrap_or(0);
        let mut chosen = self.low_bits(operands[rest], ty)?;
        for position in (0..operands.len()).filter(|&position| operands[position] != operands[rest]) {
            let (mask, value) =
                (self.edge_mask(editor.incoming_edge(block, position))?, self.low_bits(operands[position], ty)?);
            chosen = self.operation(Op::Select, ty, &[mask, value, chosen], None);
        }
        Ok(chosen)
    }

    /// Computes `inst` in its own type.
    fn whole(&mut self, inst: Inst) -> Result<Id, Refusal> {
        let editor = self.editor;
        let (mut op, ty, mut operands) = (editor.op(inst), editor.ty(inst), editor.operands(inst));
        let mut source = operands.last().map_or(ty, |&last| editor.value_type(last));
        if let Some(index) = self.carried.iter().position(|carried| carried.0 == inst) {
            let next = self.body.the_loop.inputs(editor, inst).1;
            let source = if let Carried::Previous = self.carried[index].1 { Some(self.value(next)?) } else { None };
            let has_form = ty != Type::I1 && !self.body.linears.has(inst);
            return has_form.then(|| self.add(Kind::Carried(index), ty, source.as_slice(), None)).ok_or(NO_FORM);
        }
        match op {
            Op::Phi | Op::Select => return self.choice(inst, ty),
            Op::Load(_) => return Err("a value that one iteration leaves for the next is loaded too late"),
            Op::Trunc if ty != Type::I1 => return self.low_bits(operands[0], ty),
            Op::ICmp(predicate) => {
                let least = operands.iter().try_fold(0, |most, &operand| Some(self.bits_behind(operand)?.max(most)));
                if let Some((narrow, signed)) = least.and_then(|least| self.narrowest(operands, least)) {
                    (op, source) = (Op::ICmp(if signed { predicate } else { predicate.to_unsigned() }), narrow);
                }
            }
            Op::Call(which, _) => {
                operands = &operands[1..operands.len() - usize::from(super::costs::takes_flag(which))];
                source = editor.value_type(operands.first().copied().ok_or(NO_FORM)?);
            }
            _ => {}
        }
        let is_unsafe =
            self.body.is_conditional(editor, inst) && !limpid_analysis::is_speculatable(editor.cx, editor, inst);
        if is_unsafe || !is_lane_wise(editor, inst) || !(is_lane_type(ty) || ty == Type::I1) {
            return Err(NO_FORM);
        }
        let operands = match op {
            Op::Gep(_) => operands.iter().map(|&operand| self.value(operand)).collect::<Result<_, _>>()?,
            _ => self.each(operands, source)?,
        };
        // A reduction's partial results are not those that the promises about wrapping were for.
        let flags = editor.flags(inst) & (Flags::FAST_MATH | Flags::EXACT | Flags::NNEG);
        Ok(self.add(Kind::Operation(op, flags), ty, &operands, Some(inst)))
    }
}
