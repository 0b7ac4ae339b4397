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
    /// `vpermd` on the first source.
    Words(Vec<u8>),
    /// The even lanes of both sources, which have this many bytes.
    Evens(usize),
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
    if features.contains(Features::AVX2) && matches(mask, |_| 0) {
        return Some(Plan::Steps(vec![(
            [VPBROADCASTB, VPBROADCASTW, VPBROADCASTD, VPBROADCASTQ][width.ilog2() as usize],
            None,
        )]));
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
    if let Some([low, high]) = within_halves(&bytes) {
        let merged = low
            .iter()
            .zip(&high)
            .map(|(&low, &high)| (low.is_none() || high.is_none() || low == high).then_some(low.or(high)));
        let same = merged.collect::<Option<Mask>>().and_then(|both| narrow_plan(&both, is_single, features));
        return same.filter(|plan| !matches!(plan, Plan::Bytes(_))).or_else(|| Some(byte_masks(&[low, high].concat())));
    }
    is_single.then_some(())?;
    let words =
        || Some(Plan::Words(coarsen(&bytes, 4)?.iter().flat_map(|word| word.unwrap_or(0).to_le_bytes()).collect()));
    coarsen(&bytes, 8).map(|quads| Plan::Steps(vec![(VPERMQ, Some(order(&quads)))])).or_else(words)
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
    if features.contains(Features::SSSE3) {
        return Some(byte_masks(bytes));
    }
    if let Some(width) = [1, 2].into_iter().find(|width| matches(bytes, |byte| byte / width * 2 * width + byte % width))
    {
        return Some(Plan::Evens(width as usize));
    }
    let broadcast = [(PSHUFLW, Some(0)), (PSHUFD, Some(0))];
    match halves.filter(|_| is_single) {
        Some(halves) if matches(&halves, |_| 0) => Some(Plan::Steps(broadcast.to_vec())),
        Some(halves) if halves.iter().zip(0..).all(|(half, at)| half.is_none_or(|half| half / 4 == at / 4)) => {
            Some(Plan::Steps(vec![(PSHUFLW, Some(order(&halves[..4]))), (PSHUFHW, Some(order(&halves[4..])))]))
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
        let sources = [operands[0], operands[1]].map(|source| self.reg(source));
        let result = match size.cmp(&self.size(operands[0])) {
            std::cmp::Ordering::Less if mask[0] == Some(0) => sources[0],
            std::cmp::Ordering::Less => {
                self.op(VEXTRACTF128, 32, &[write(to), read(sources[0]), imm(1)]);
                return;
            }
            std::cmp::Ordering::Greater => {
                return self.combine(VINSERTF128, 32, to, sources[0], &[read(sources[1]), imm(1)]);
            }
            std::cmp::Ordering::Equal => {
                self.follow(plan(size.into(), &mask, self.features).expect("a legal shuffle"), size, sources)
            }
        };
        self.copy(to, result);
    }

    fn follow(&mut self, plan: Plan, size: u8, sources: [Reg; 2]) -> Reg {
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
                    (Some(Form::Binary), (opcode, _)) => self.combined(opcode, value, &[read(value)]),
                    (_, (opcode, _)) => {
                        let to = self.base.func.new_reg(self.base.func.reg_info(value));
                        self.op(opcode, size, &[write(to), read(value)]);
                        to
                    }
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
            Plan::Words(indices) => {
                let indices = self.byte_constant(&indices);
                let indices = self.reg(indices);
                self.combined(VPERMD, indices, &[read(sources[0])])
            }
            Plan::Evens(width) => {
                // Sign-extending the wanted lanes keeps the pack from saturating.
                let (up, down, pack) =
                    if width == 1 { (PSLLW_IMM, PSRAW_IMM, PACKSSWB) } else { (PSLLD_IMM, PSRAD_IMM, PACKSSDW) };
                let [first, second] = sources.map(|source| {
                    let raised = self.combined(up, source, &[imm(8 * width as u8)]);
                    self.combined(down, raised, &[imm(8 * width as u8)])
                });
                self.combined(pack, first, &[read(second)])
            }
        }
    }
}
