//! Shuffles. A mask is read as bytes, so one pattern serves lanes of every width.

use limpid_codegen::select::{Select, mask_matches as matches};
use limpid_ir::{Inst, Type};
use limpid_mir::{Opcode, Reg};

use super::X86Selector;
use super::operands::*;
use crate::features::Features;
use crate::opcodes::*;

type Mask = Vec<Option<u32>>;

pub enum Plan {
    /// One instruction on the sources with these indices, perhaps with an immediate.
    Binary(Opcode, [usize; 2], Option<u8>),
    /// Steps on the first source: an instruction that reads it twice, or once with an immediate.
    Steps(Vec<(Opcode, Option<u8>)>),
    /// `pshufb` on each source that has a mask, and `por`.
    Bytes([Option<Vec<u8>>; 2]),
    /// `vpermd` on the first source, and on the second for the words that the immediate names.
    Words(Vec<u8>, u8),
    /// `vpermq` on each source that has an order, and then the rest.
    Prepared([Option<u8>; 2], Box<Plan>),
    /// An instruction with an immediate, on the result of the rest.
    Finished(Box<Plan>, Opcode, u8),
    /// An instruction that repeats the first lane, which has this many bytes.
    Broadcast(Opcode, u8),
    /// The even lanes of both sources, which have this many bytes.
    Evens(usize),
    Odds(usize),
    /// The bytes of both sources, from this one on.
    Spliced(u8),
    /// `pshufd` on both sources, and then the words of the second that the bits name.
    Masked(u8, u8),
}

/// The same shuffle on lanes of `width` bytes, if it moves such lanes whole.
fn coarsen(bytes: &[Option<u32>], width: usize) -> Option<Mask> {
    let lane = |chunk: &[Option<u32>]| {
        let Some(lane) = chunk.iter().flatten().next().map(|byte| byte / width as u32) else { return Some(None) };
        matches(chunk, |position| lane * width as u32 + position).then_some(Some(lane))
    };
    bytes.chunks(width).map(lane).collect()
}

/// Two bits for each of four lanes.
fn order(lanes: &[Option<u32>]) -> u8 {
    lanes.iter().zip(0..).map(|(lane, position)| (lane.unwrap_or(position) as u8 % 4) << (2 * position)).sum()
}

/// The shuffle of 16 bytes that a wider one does in each half, if it keeps to the halves.
fn within_halves(bytes: &[Option<u32>]) -> Option<[Mask; 2]> {
    let half = |upper: u32| {
        let local = |byte: &Option<u32>| {
            byte.map_or(Some(None), |byte| (byte / 16 % 2 == upper).then_some(Some(byte / 32 * 16 + byte % 16)))
        };
        bytes[16 * upper as usize..][..16].iter().map(local).collect::<Option<Mask>>()
    };
    Some([half(0)?, half(1)?])
}

fn byte_masks(bytes: &[Option<u32>]) -> Plan {
    const ZERO: u8 = 0x80;
    Plan::Bytes([0, 1].map(|source| {
        let mask: Vec<u8> = bytes
            .iter()
            .map(|byte| byte.filter(|byte| byte / 16 == source).map_or(ZERO, |byte| byte as u8 % 16))
            .collect();
        mask.iter().any(|&byte| byte != ZERO).then_some(mask)
    }))
}

/// How to shuffle two registers of `size` bytes. The first lane that the mask names is in the first.
pub fn plan(size: usize, mask: &[Option<u32>], features: Features) -> Option<Plan> {
    let width = (size / mask.len()) as u32;
    let bytes: Mask =
        mask.iter().flat_map(|lane| (0..width).map(move |byte| lane.map(|lane| lane * width + byte))).collect();
    let is_single = bytes.iter().flatten().all(|&byte| (byte as usize) < size);
    if matches(mask, |_| 0) {
        if (width, size) == (8, 16) && features.contains(Features::SSE3) {
            return Some(Plan::Broadcast(MOVDDUP, 8));
        } else if features.contains(Features::AVX2) {
            let opcode = [VPBROADCASTB, VPBROADCASTW, VPBROADCASTD, VPBROADCASTQ][width.ilog2() as usize];
            return Some(Plan::Broadcast(opcode, width as u8));
        }
    }
    if let Some(second) = blended(&bytes, 4).filter(|_| features.contains(Features::SSE41)) {
        return Some(Plan::Binary(BLENDPS, [0, 1], Some(second)));
    }
    if size == 16 {
        return narrow_plan(&bytes, is_single, features);
    }
    if let Some(halves) = coarsen(&bytes, 16) {
        return Some(Plan::Binary(
            VPERM2F128,
            [0, 1],
            Some((halves[0].unwrap_or(0) | halves[1].unwrap_or(0) << 4) as u8),
        ));
    }
    features.contains(Features::AVX2).then_some(())?;
    if let Some(plan) = plan_within_halves(&bytes, features) {
        return Some(plan);
    }
    if let Some(quads) = coarsen(&bytes, 8).filter(|_| is_single) {
        return Some(Plan::Steps(vec![(VPERMQ, Some(order(&quads)))]));
    }
    let words = coarsen(&bytes, 4).map(|words| {
        let indices = words.iter().flat_map(|word| (word.unwrap_or(0) % 8).to_le_bytes()).collect();
        Plan::Words(indices, from_second(&words))
    });
    if is_single && words.is_some() {
        return words;
    }
    let in_two_steps = gather_then_place(&bytes, features).or_else(|| place_then_gather(&bytes, features));
    let picks_bytes = |plan: &Plan| matches!(plan, Plan::Prepared(_, rest) | Plan::Finished(rest, ..) if matches!(**rest, Plan::Bytes(_)));
    in_two_steps.filter(|plan| words.is_none() || !picks_bytes(plan)).or(words)
}

/// A bit for each of up to eight lanes that comes from the second source.
fn from_second(lanes: &[Option<u32>]) -> u8 {
    lanes.iter().zip(0..).map(|(lane, at)| u8::from(*lane >= Some(lanes.len() as u32)) << at).sum()
}

/// [`from_second`], if every lane of `width` bytes stays in its place.
fn blended(bytes: &[Option<u32>], width: usize) -> Option<u8> {
    let lanes = coarsen(bytes, width)?;
    let stays = lanes.iter().zip(0..).all(|(lane, at)| lane.is_none_or(|lane| lane as usize % lanes.len() == at));
    stays.then(|| from_second(&lanes))
}

fn plan_within_halves(bytes: &[Option<u32>], features: Features) -> Option<Plan> {
    let [low, high] = within_halves(bytes)?;
    let is_single = bytes.iter().flatten().all(|&byte| byte < 32);
    let merged = low
        .iter()
        .zip(&high)
        .map(|(&low, &high)| (low.is_none() || high.is_none() || low == high).then_some(low.or(high)));
    let same = merged.collect::<Option<Mask>>().and_then(|both| narrow_plan(&both, is_single, features));
    same.filter(|plan| !matches!(plan, Plan::Bytes(_))).or_else(|| Some(byte_masks(&[low, high].concat())))
}

/// Makes each quadword of the result in the half that has its bytes, and then moves it into place.
fn gather_then_place(bytes: &[Option<u32>], features: Features) -> Option<Plan> {
    let (mut inner, mut taken, mut places) = (vec![None; 32], [0, 0], [None; 4]);
    for (quad, place) in bytes.chunks(8).zip(&mut places) {
        let Some(half) = quad.iter().flatten().next().map(|byte| *byte as usize / 16 % 2) else { continue };
        let made = Some(2 * half + taken[half]).filter(|_| taken[half] < 2)?;
        inner[8 * made..][..8].copy_from_slice(quad);
        (*place, taken[half]) = (Some(made as u32), taken[half] + 1);
    }
    Some(Plan::Finished(Box::new(plan_within_halves(&inner, features)?), VPERMQ, order(&places)))
}

/// Moves the quadwords of each source to the halves that need them, and then picks bytes there.
fn place_then_gather(bytes: &[Option<u32>], features: Features) -> Option<Plan> {
    let (mut inner, mut placed) = (bytes.to_vec(), [[None; 4]; 2]);
    for (at, byte) in inner.iter_mut().enumerate().filter_map(|(at, byte)| Some((at, byte.as_mut()?))) {
        let (source, quad, start) = (*byte / 32, *byte % 32 / 8, at / 16 * 2);
        let slots = &mut placed[source as usize];
        let slot = (start..start + 2).find(|&slot| slots[slot].is_none_or(|held| held == quad))?;
        (slots[slot], *byte) = (Some(quad), 32 * source + 8 * slot as u32 + *byte % 8);
    }
    let orders = placed.map(|quads| (!matches(&quads, |at| at)).then(|| order(&quads)));
    Some(Plan::Prepared(orders, Box::new(plan_within_halves(&inner, features)?)))
}

/// `shufps` to fetch up to two words of each source, and `pshufd` to order them.
fn two_from_each(words: &[Option<u32>]) -> Option<Plan> {
    let (mut fetched, mut places) = ([None; 4], [None; 4]);
    for (word, place) in words.iter().zip(&mut places).filter_map(|(word, place)| Some(((*word)?, place))) {
        let start = word as usize / 4 * 2;
        let slot = (start..start + 2).find(|&slot| fetched[slot].is_none_or(|held| held == word))?;
        (fetched[slot], *place) = (Some(word), Some(slot as u32));
    }
    Some(Plan::Finished(Box::new(Plan::Binary(SHUFPS, [0, 1], Some(order(&fetched)))), PSHUFD, order(&places)))
}

fn narrow_plan(bytes: &[Option<u32>], is_single: bool, features: Features) -> Option<Plan> {
    let (words, halves) = (coarsen(bytes, 4), coarsen(bytes, 2));
    if let Some(words) = words.as_ref().filter(|_| is_single) {
        return Some(Plan::Steps(vec![(PSHUFD, Some(order(words)))]));
    }
    let unpacks = [[PUNPCKLBW, PUNPCKHBW], [PUNPCKLWD, PUNPCKHWD], [PUNPCKLDQ, PUNPCKHDQ], [PUNPCKLQDQ, PUNPCKHQDQ]];
    for sources in [[0, 0], [0, 1], [1, 0]] {
        let start = |which: u32| 16 * sources[which as usize] as u32;
        for (width, (upper, opcode)) in
            unpacks.iter().zip(0..).flat_map(|(pair, log)| (0..).zip(*pair).map(move |entry| (1 << log, entry)))
        {
            if matches(bytes, |byte| start(byte / width % 2) + 8 * upper + byte / (2 * width) * width + byte % width) {
                return Some(Plan::Binary(opcode, sources, None));
            }
        }
        if let Some(words) = words.as_ref().filter(|words| {
            words.iter().zip(0..).all(|(word, at)| word.is_none_or(|word| word / 4 == start(at / 2) / 16))
        }) {
            return Some(Plan::Binary(SHUFPS, sources, Some(order(words))));
        }
    }
    for (width, opcode) in [(4, BLENDPS), (2, PBLENDW)].into_iter().filter(|_| features.contains(Features::SSE41)) {
        if let Some(second) = blended(bytes, width) {
            // The immediate for words has bits for both halves.
            return Some(Plan::Binary(opcode, [0, 1], Some(if width == 4 { second * 0x11 } else { second })));
        }
    }
    for shift in 1..16 {
        if matches(bytes, |byte| if byte + shift < 16 { byte + shift } else { u32::MAX }) {
            return Some(Plan::Steps(vec![(PSRLDQ, Some(shift as u8))]));
        }
        let joined = [[1, 0], [0, 1], [0, 0]].into_iter().find(|[high, low]| {
            matches(bytes, |byte| 16 * *(if byte + shift < 16 { low } else { high }) as u32 + (byte + shift) % 16)
        });
        if let Some(sources) = joined.filter(|_| features.contains(Features::SSSE3)) {
            return Some(Plan::Binary(PALIGNR, sources, Some(shift as u8)));
        }
    }
    if let Some(plan) = words.as_ref().and_then(|words| two_from_each(words)) {
        return Some(plan);
    }
    let evens = [1, 2].into_iter().find(|width| matches(bytes, |byte| byte / width * 2 * width + byte % width));
    if let Some(width) = evens.filter(|_| !is_single || !features.contains(Features::SSSE3)) {
        return Some(Plan::Evens(width as usize));
    }
    if features.contains(Features::SSSE3) {
        return Some(byte_masks(bytes));
    }
    if let Some(shift) = (1..16).find(|shift| matches(bytes, |byte| byte + shift)) {
        return Some(Plan::Spliced(shift as u8));
    }
    if let Some(words) = words {
        return Some(Plan::Masked(order(&words), from_second(&words)));
    }
    if let Some(width) =
        [1, 2].into_iter().find(|width| matches(bytes, |byte| byte / width * 2 * width + width + byte % width))
    {
        return Some(Plan::Odds(width as usize));
    }
    let broadcast = [(PSHUFLW, Some(0)), (PSHUFD, Some(0))];
    match halves.filter(|_| is_single) {
        Some(halves) if matches(&halves, |_| 0) => Some(Plan::Steps(broadcast.to_vec())),
        Some(halves) if halves.iter().zip(0..).all(|(half, at)| half.is_none_or(|half| half / 4 == at / 4)) => {
            let steps = [(PSHUFLW, Some(order(&halves[..4]))), (PSHUFHW, Some(order(&halves[4..])))];
            Some(Plan::Steps(steps.into_iter().filter(|step| step.1 != Some(0b11_10_01_00)).collect()))
        }
        _ => matches(bytes, |_| 0).then(|| Plan::Steps([(PUNPCKLBW, None)].into_iter().chain(broadcast).collect())),
    }
}

impl X86Selector<'_> {
    fn byte_constant(&mut self, bytes: &[u8]) -> limpid_ir::Value {
        self.cx.data(self.cx.vector_type(Type::I8, bytes.len() as u32), bytes)
    }

    pub(super) fn shuffle(&mut self, inst: Inst) {
        let (to, size, operands) = (self.result(inst), self.size(inst.into()), self.ir.operands(inst));
        let mask = self.shuffle_mask(inst);
        let plan =
            (size == self.size(operands[0])).then(|| plan(size.into(), &mask, self.features).expect("a legal shuffle"));
        if let Some(Plan::Broadcast(opcode, width)) = plan {
            let source = self.first_bytes(operands[0], width);
            self.op(opcode, size, &[write(to), source]);
            return;
        }
        let sources = [operands[0], operands[1]].map(|source| self.reg(source));
        let result = match plan {
            Some(plan) => self.follow(plan, sources),
            None if size > self.size(operands[0]) => {
                return self.combine(VINSERTF128, 32, to, sources[0], &[read(sources[1]), imm(1)]);
            }
            None if mask[0] == Some(0) => sources[0],
            None => {
                self.op(VEXTRACTF128, 32, &[write(to), read(sources[0]), imm(1)]);
                return;
            }
        };
        self.copy(to, result);
    }

    fn follow(&mut self, plan: Plan, sources: [Reg; 2]) -> Reg {
        match plan {
            Plan::Binary(opcode, [left, right], immediate) => self.combined(
                opcode,
                sources[left],
                &[read(sources[right])].into_iter().chain(immediate.map(imm)).collect::<Vec<_>>(),
            ),
            Plan::Steps(steps) => steps.into_iter().fold(sources[0], |value, step| {
                match (describe(step.0).map(|description| description.form), step) {
                    (Some(Form::Extended), (opcode, Some(count))) => self.combined(opcode, value, &[imm(count)]),
                    (_, (opcode, Some(order))) => self.permuted(opcode, value, order),
                    (_, (opcode, _)) => self.combined(opcode, value, &[read(value)]),
                }
            }),
            Plan::Bytes(masks) => {
                let parts = masks.iter().zip(sources).filter_map(|(mask, source)| {
                    let mask = self.byte_constant(mask.as_ref()?);
                    let mask = self.vector_operand(mask);
                    Some(self.combined(PSHUFB, source, &[mask]))
                });
                let parts: Vec<Reg> = parts.collect();
                parts
                    .into_iter()
                    .reduce(|first, second| self.combined(POR, first, &[read(second)]))
                    .unwrap_or(sources[0])
            }
            Plan::Words(indices, second) => {
                let indices = self.byte_constant(&indices);
                let indices = self.reg(indices);
                let first = self.combined(VPERMD, indices, &[read(sources[0])]);
                if second == 0 {
                    return first;
                }
                let other = self.combined(VPERMD, indices, &[read(sources[1])]);
                self.combined(BLENDPS, first, &[read(other), imm(second)])
            }
            Plan::Prepared(orders, rest) => {
                let moved = [0, 1].map(|side| {
                    orders[side].map_or(sources[side], |order| self.permuted(VPERMQ, sources[side], order))
                });
                self.follow(*rest, moved)
            }
            Plan::Finished(rest, opcode, order) => {
                let gathered = self.follow(*rest, sources);
                self.permuted(opcode, gathered, order)
            }
            Plan::Broadcast(..) => unreachable!("a broadcast is never part of another plan"),
            Plan::Evens(width) | Plan::Odds(width) => {
                let is_odd = matches!(plan, Plan::Odds(_));
                let clears = !is_odd && (width == 1 || self.features.contains(Features::SSE41));
                // Extending the wanted lanes, with zeros or by sign, keeps the pack from saturating.
                let (up, down) = if width == 1 { (PSLLW_IMM, PSRAW_IMM) } else { (PSLLD_IMM, PSRAD_IMM) };
                let pack = [[PACKSSWB, PACKSSDW], [PACKUSWB, PACKUSDW]][usize::from(clears)][width - 1];
                let [first, second] = sources.map(|source| {
                    if clears {
                        let size = usize::from(self.func.reg_info(source).size);
                        let mask = self.byte_constant(
                            &(0..size).map(|byte| if byte / width % 2 == 0 { 0xff } else { 0 }).collect::<Vec<_>>(),
                        );
                        let mask = self.vector_operand(mask);
                        return self.combined(PAND, source, &[mask]);
                    }
                    let raised = if is_odd { source } else { self.combined(up, source, &[imm(8 * width as u8)]) };
                    self.combined(down, raised, &[imm(8 * width as u8)])
                });
                self.combined(pack, first, &[read(second)])
            }
            Plan::Spliced(shift) => {
                let (low, high) = (
                    self.combined(PSRLDQ, sources[0], &[imm(shift)]),
                    self.combined(PSLLDQ, sources[1], &[imm(16 - shift)]),
                );
                self.combined(POR, low, &[read(high)])
            }
            Plan::Masked(order, second) => {
                let [first, other] = sources.map(|source| self.permuted(PSHUFD, source, order));
                let mask =
                    self.byte_constant(&std::array::from_fn::<u8, 16, _>(|byte| 0xff * (second >> (byte / 4) & 1)));
                let (mask, differing) = (self.vector_operand(mask), self.combined(PXOR, other, &[read(first)]));
                let flips = self.combined(PAND, differing, &[mask]);
                self.combined(PXOR, flips, &[read(first)])
            }
        }
    }
}
