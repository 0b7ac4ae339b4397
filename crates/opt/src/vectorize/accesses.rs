//! How a loop moves through memory, and how many of its iterations may run together.
//!
//! Vector code does all lanes of one access before any lane of the next. That is wrong only where a later access, in an
//! earlier iteration, touches the same bytes.

use limpid_analysis::{AliasAnalysis, MemoryRef};
use limpid_ir::*;

use super::body::Body;
use super::linear::Linear;
use super::{MAX_LANES, Refusal};

const MAX_ACCESSES: usize = 64;
const MAX_CHECKS: usize = 16;
const MAX_INTERLEAVING: i64 = 4;
/// A load that straddles a store stalls until the store is done, unless this many vector iterations lie between.
const STORE_DELAY: i64 = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Forward,
    Backward,
    Uniform,
    /// Element `index` of tuples of `factor`, which the access `carrier` moves whole.
    Interleaved {
        carrier: usize,
        factor: u32,
        index: u32,
    },
    Scattered,
}

pub(super) struct Access {
    pub inst: Inst,
    pub pointer: Value,
    pub ty: Type,
    pub size: i64,
    pub writes: bool,
    pub linear: Option<Linear>,
    pub shape: Shape,
    /// Whether the lanes that skip it must not touch memory.
    pub is_masked: bool,
}

impl Access {
    fn is_parallel_to(&self, other: &Access) -> bool {
        self.linear.as_ref().zip(other.linear.as_ref()).is_some_and(|(own, other)| own.is_parallel_to(other))
    }

    /// The constant part of the address, and how it moves.
    pub fn motion(&self) -> (i64, i64) {
        self.linear.as_ref().map_or((0, 0), |linear| (linear.constant, linear.step))
    }
}

/// Two accesses that may overlap, of which vector code does `early` first.
#[derive(Clone, Copy)]
pub(super) struct Hazard {
    pub early: usize,
    pub late: usize,
    /// The fewest iterations by which `early` must be ahead for an overlap to matter: one, or zero if they have
    /// changed places.
    pub least_lead: i64,
}

/// The hazards between two sets of parallel accesses, named by the first of each.
pub(super) struct Check {
    pub streams: [usize; 2],
    pub hazards: Vec<Hazard>,
}

pub(super) struct Accesses {
    /// In program order.
    pub all: Vec<Access>,
    pub checks: Vec<Check>,
    pub safe_lanes: u32,
    /// Whether a load takes in bytes that only the iteration after its last is sure to touch.
    pub reads_ahead: bool,
}

impl Accesses {
    pub fn of(editor: &Editor<'_>, body: &Body<'_>, aliases: &mut AliasAnalysis) -> Result<Accesses, Refusal> {
        let insts = body.the_loop.insts(editor).filter(|&inst| matches!(editor.op(inst), Op::Load(_) | Op::Store(_)));
        let all = insts.map(|inst| describe(editor, body, inst)).collect::<Result<Vec<_>, _>>()?;
        if all.len() > MAX_ACCESSES {
            return Err("it has too many memory accesses");
        }
        let mut accesses = Accesses { all, checks: Vec::new(), safe_lanes: MAX_LANES, reads_ahead: false };
        accesses.unmask_loads(editor)?;
        accesses.find_tuples();
        accesses.find_hazards(editor, body, aliases)?;
        Ok(accesses)
    }

    /// A load needs no mask if every iteration touches those bytes anyway.
    fn unmask_loads(&mut self, editor: &Editor<'_>) -> Result<(), Refusal> {
        for index in 0..self.all.len() {
            let own = &self.all[index];
            let covers = |other: &&Access| {
                let is_same =
                    other.pointer == own.pointer || (other.is_parallel_to(own) && other.motion() == own.motion());
                !other.is_masked && is_same && other.size >= own.size
            };
            let is_safe =
                || limpid_analysis::is_dereferenceable(editor.cx, editor, own.pointer, own.size as u64, Align::ONE);
            // The load's own address may have wrapped in a lane that skips it.
            let safe =
                || self.all.iter().find(covers).map(|other| other.pointer).or_else(|| is_safe().then_some(own.pointer));
            if let Some(pointer) = (!own.writes && own.is_masked).then(safe).flatten() {
                (self.all[index].is_masked, self.all[index].pointer) = (false, pointer);
            } else if own.is_masked && !matches!(own.shape, Shape::Forward | Shape::Backward) {
                return Err("it has a conditional access that does not walk through an array");
            }
        }
        Ok(())
    }

    /// Joins strided accesses that together walk through an array of tuples.
    fn find_tuples(&mut self) {
        for first in 0..self.all.len() {
            let (own, (_, step)) = (&self.all[first], self.all[first].motion());
            let factor = step / own.size;
            if own.shape != Shape::Scattered || step % own.size != 0 || !(2..=MAX_INTERLEAVING).contains(&factor) {
                continue;
            }
            let is_alike = |other: &Access| {
                let distance = other.motion().0.wrapping_sub(own.motion().0);
                (other.shape, other.ty, other.writes) == (own.shape, own.ty, own.writes)
                    && other.is_parallel_to(own)
                    && distance % own.size == 0
                    && distance.unsigned_abs() < step as u64
            };
            let mut members: Vec<(usize, i64)> = (first..self.all.len())
                .filter(|&other| is_alike(&self.all[other]))
                .map(|other| (other, self.all[other].motion().0.wrapping_sub(own.motion().0) / own.size))
                .collect();
            let lowest = members.iter().map(|member| member.1).min().unwrap_or(0);
            members.retain(|member| member.1 - lowest < factor);
            let has = |index: i64| members.iter().any(|member| member.1 - lowest == index);
            if own.writes && (members.len() as i64 != factor || !(0..factor).all(has)) {
                continue;
            }
            self.reads_ahead |= !has(factor - 1);
            let carrier = if own.writes { members[members.len() - 1].0 } else { first };
            for (member, index) in members {
                self.all[member].shape =
                    Shape::Interleaved { carrier, factor: factor as u32, index: (index - lowest) as u32 };
            }
        }
    }

    /// Where in the order of accesses vector code does this one.
    fn turn(&self, index: usize) -> usize {
        if let Shape::Interleaved { carrier, .. } = self.all[index].shape { carrier } else { index }
    }

    fn find_hazards(
        &mut self,
        editor: &Editor<'_>,
        body: &Body<'_>,
        aliases: &mut AliasAnalysis,
    ) -> Result<(), Refusal> {
        let is_parallel = body.the_loop.hint(editor.cx, editor, "limpid.loop.parallel").is_some();
        let extent = |access: &Access| {
            MemoryRef::of(editor.cx, editor, access.inst).map(|memory| MemoryRef { size: None, ..memory })
        };
        let extents: Option<Vec<MemoryRef>> = self.all.iter().map(extent).collect();
        let extents = extents.ok_or("it has an access of unknown size")?;
        for (first, second) in (0..self.all.len()).flat_map(|second| (0..second).map(move |first| (first, second))) {
            let keeps_order = self.turn(first) <= self.turn(second);
            let (early, late) = if keeps_order { (first, second) } else { (second, first) };
            let (hazard, [a, b]) =
                (Hazard { early, late, least_lead: keeps_order.into() }, [early, late].map(|at| &self.all[at]));
            if !(a.writes || b.writes) || self.turn(first) == self.turn(second) || (is_parallel && keeps_order) {
                continue;
            } else if a.is_parallel_to(b) {
                self.safe_lanes = self.safe_lanes.min(safe_lanes(a, b, hazard.least_lead));
            } else if aliases.may_alias(editor, &extents[first], &extents[second]) {
                if a.linear.is_none() || b.linear.is_none() {
                    return Err(
                        "an access through a computed address may overlap a store; 'restrict' can rule that out",
                    );
                }
                self.add_check(hazard);
            }
        }
        if self.safe_lanes < 2 {
            return Err("an iteration uses memory that the one before uses too, and one of them writes it");
        }
        if self.checks.len() > MAX_CHECKS {
            return Err("too many of its arrays may overlap; 'restrict' can rule that out");
        }
        Ok(())
    }

    /// The first access that is parallel to this one.
    pub fn stream(&self, index: usize) -> usize {
        self.all.iter().position(|other| other.is_parallel_to(&self.all[index])).unwrap_or(index)
    }

    fn add_check(&mut self, hazard: Hazard) {
        let mut streams = [hazard.early, hazard.late].map(|index| self.stream(index));
        streams.sort_unstable();
        match self.checks.iter_mut().find(|check| check.streams == streams) {
            Some(check) => check.hazards.push(hazard),
            None => self.checks.push(Check { streams, hazards: vec![hazard] }),
        }
    }
}

fn describe(editor: &Editor<'_>, body: &Body<'_>, inst: Inst) -> Result<Access, Refusal> {
    let (pointer, ty, writes) = match *editor.operands(inst) {
        [value, pointer] => (pointer, editor.value_type(value), true),
        _ => (editor.operand(inst, 0), editor.ty(inst), false),
    };
    if !super::costs::is_lane_type(ty) || editor.value_type(pointer) != Type::PTR {
        return Err("it accesses a type that vectors do not hold");
    }
    let is_modest = |linear: &Linear| linear.step.unsigned_abs() < 1 << 24 && linear.constant.unsigned_abs() < 1 << 40;
    let (linear, size) = (body.linears.get(editor, pointer).filter(is_modest), editor.cx.store_size_of(ty) as i64);
    let shape = match linear.as_ref().map(|linear| linear.step) {
        Some(step) if step == size => Shape::Forward,
        Some(step) if step == -size => Shape::Backward,
        Some(0) if !writes => Shape::Uniform,
        Some(step) if step.abs() > size => Shape::Scattered,
        None if writes => return Err("it stores through an address that does not move by a constant"),
        _ if writes => return Err("its stores may go to the same place in several iterations"),
        _ => Shape::Scattered,
    };
    Ok(Access { inst, pointer, ty, size, writes, linear, shape, is_masked: body.is_conditional(editor, inst) })
}

/// For two parallel accesses.
fn safe_lanes(early: &Access, late: &Access, least_lead: i64) -> u32 {
    let ((start, step), (late_start, _)) = (early.motion(), late.motion());
    let overlaps = |lead: &i64| (1 - early.size..late.size).contains(&(start + step * lead - late_start));
    let safe = (least_lead..MAX_LANES.into()).find(overlaps).unwrap_or(MAX_LANES.into());
    // How many iterations a load comes after the store of its bytes.
    let delay = (1..STORE_DELAY * 4)
        .find(|&delay| if early.writes { !late.writes && overlaps(&-delay) } else { overlaps(&delay) });
    let unstalled = delay.map_or(safe, |delay| (1 << delay.trailing_zeros()).max(delay / STORE_DELAY));
    safe.min(unstalled) as u32
}
