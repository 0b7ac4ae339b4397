//! Encodes a function. Branches start in their shortest form, and grow until all of them reach.

use std::ops::Range;

use limpid_elf::abi::RelocationType;
use limpid_elf::{Assembled, Listing};
use limpid_ir::{Align, AttrKind, EntityRef, Global, Value};
use limpid_mir::{Block, Function, Inst, Opcode, Operand, Symbol};

use crate::{Backend, Labels, Target, Unit};

/// After this many rounds of growing branches one by one, all take their longest form.
const RELAXATION_ROUNDS: usize = 12;

#[derive(Clone, Copy, Debug)]
pub struct Fixup {
    pub offset: u32,
    pub kind: RelocationType,
    pub symbol: Symbol,
    pub addend: i64,
}

#[derive(Default)]
pub struct Sink {
    pub bytes: Vec<u8>,
    pub fixups: Vec<Fixup>,
}

#[derive(Default)]
pub(crate) struct Code {
    pub bytes: Vec<u8>,
    pub align: Align,
    pub fixups: Vec<Fixup>,
    /// The offset of each instruction in layout order, and then the size.
    pub inst_offsets: Vec<u32>,
    pub block_offsets: Vec<u32>,
    pub jump_tables: Vec<Vec<u32>>,
    /// Names that code or data elsewhere uses for places in this function.
    pub labels: Vec<(Vec<u8>, u32)>,
    /// In order of first use.
    pub literals: Vec<Value>,
    /// The index and offset of each piece of inline assembly.
    pub snippets: Vec<(usize, u32)>,
    pub listings: Vec<Listing>,
}

impl Code {
    /// The instructions in layout order, each with its offset and that of the next.
    pub fn placed_insts<'a>(&'a self, func: &'a Function) -> impl Iterator<Item = (&'a Inst, Range<u32>)> {
        let insts = func.layout.iter().flat_map(|&block| &func.blocks[block].insts);
        insts.zip(self.inst_offsets.windows(2).map(|pair| pair[0]..pair[1]))
    }
}

#[derive(Clone, Copy)]
enum Stretch {
    Branch { inst: Inst, target: Block },
    Padding(Align),
}

/// Something whose size depends on the layout, between two runs of finished bytes.
struct Gap {
    at: u32,
    stretch: Stretch,
    size: u32,
}

/// An offset into the finished bytes, and the number of gaps before it.
#[derive(Clone, Copy, Default)]
struct Place(u32, u32);

struct Draft {
    sink: Sink,
    gaps: Vec<Gap>,
    /// The total size of the first `n` gaps.
    shifts: Vec<u32>,
    blocks: Vec<Place>,
}

impl Draft {
    fn here(&self) -> Place {
        Place(self.sink.bytes.len() as u32, self.gaps.len() as u32)
    }

    fn add_gap(&mut self, stretch: Stretch) {
        self.gaps.push(Gap { at: self.sink.bytes.len() as u32, stretch, size: 0 });
    }

    fn offset(&self, place: Place) -> u32 {
        place.0 + self.shifts[place.1 as usize]
    }

    fn distance(&self, gap: usize, target: Block) -> i64 {
        i64::from(self.offset(self.blocks[target.index()])) - i64::from(self.gaps[gap].at + self.shifts[gap])
    }

    fn relax(&mut self, backend: &dyn Backend) {
        for gap in &mut self.gaps {
            if let Stretch::Branch { inst, .. } = gap.stretch {
                gap.size = backend.branch_size(&inst, 0).into();
            }
        }
        self.shifts = vec![0; self.gaps.len() + 1];
        for round in 0.. {
            for (index, gap) in self.gaps.iter_mut().enumerate() {
                let start = gap.at + self.shifts[index];
                if let Stretch::Padding(align) = gap.stretch {
                    gap.size = align.round_up(start.into()) as u32 - start;
                }
                self.shifts[index + 1] = self.shifts[index] + gap.size;
            }
            let mut grown = false;
            for index in 0..self.gaps.len() {
                if let Stretch::Branch { inst, target } = self.gaps[index].stretch {
                    let distance =
                        if round < RELAXATION_ROUNDS { self.distance(index, target) } else { i32::MAX.into() };
                    let needed = backend.branch_size(&inst, distance).into();
                    grown |= needed > self.gaps[index].size;
                    self.gaps[index].size = self.gaps[index].size.max(needed);
                }
            }
            if !grown {
                break;
            }
        }
    }

    /// The final bytes, with fixups moved to match.
    fn fill(&mut self, func: &Function, target: &dyn Target, backend: &dyn Backend) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.offset(self.here()) as usize);
        let mut copied = 0;
        for (index, gap) in self.gaps.iter().enumerate() {
            bytes.extend_from_slice(&self.sink.bytes[copied..gap.at as usize]);
            copied = gap.at as usize;
            match gap.stretch {
                Stretch::Branch { inst, target } => {
                    backend.encode_branch(func, &inst, gap.size as u8, self.distance(index, target), &mut bytes)
                }
                Stretch::Padding(_) => target.pad(gap.size as usize, &mut bytes),
            }
        }
        bytes.extend_from_slice(&self.sink.bytes[copied..]);
        let mut passed = 0;
        for fixup in &mut self.sink.fixups {
            passed += self.gaps[passed..].iter().take_while(|gap| gap.at <= fixup.offset).count();
            fixup.offset += self.shifts[passed];
        }
        bytes
    }
}

pub(crate) fn emit(
    unit: &Unit<'_>,
    target: &dyn Target,
    backend: &dyn Backend,
    global: Global,
    func: &Function,
    assembled: Option<(&Assembled, usize)>,
) -> Code {
    let mut draft = Draft {
        sink: Sink::default(),
        gaps: Vec::new(),
        shifts: Vec::new(),
        blocks: vec![Place::default(); func.blocks.len()],
    };
    let attrs = &unit.cx.function_attrs(global).function;
    let for_size = attrs.has(AttrKind::OptSize) || attrs.has(AttrKind::MinSize);
    let mut align = unit.cx.global(global).align.unwrap_or_default().max(if for_size {
        Align::ONE
    } else {
        backend.alignments().0
    });
    let (mut places, mut snippets, mut asm_targets) = (Vec::new(), Vec::new(), Vec::new());
    for &block in &func.layout {
        let data = &func.blocks[block];
        if data.align > Align::ONE {
            draft.add_gap(Stretch::Padding(data.align));
            align = align.max(data.align);
        }
        draft.blocks[block.index()] = draft.here();
        for inst in &data.insts {
            places.push(draft.here());
            match (inst.opcode, func.operands(inst), assembled) {
                (Opcode::NOP | Opcode::BARRIER | Opcode::UNWIND, ..) => {}
                (Opcode::PAD, ..) => target.pad(inst.size.into(), &mut draft.sink.bytes),
                (Opcode::JUMP | Opcode::BRANCH, &[Operand::Block(target), ..], _) => {
                    draft.add_gap(Stretch::Branch { inst: *inst, target });
                }
                (Opcode::INLINE_ASM, operands, Some((assembled, first))) => {
                    let snippet = assembled.snippet(first + snippets.len());
                    draft.add_gap(Stretch::Padding(Align::covering(snippet.align)));
                    align = align.max(Align::covering(snippet.align));
                    snippets.push((first + snippets.len(), draft.here()));
                    draft.sink.bytes.extend_from_slice(snippet.bytes);
                    asm_targets.extend(
                        operands.iter().filter_map(|operand| {
                            if let Operand::Block(block) = *operand { Some(block) } else { None }
                        }),
                    );
                }
                _ => backend.encode(func, inst, &mut draft.sink),
            }
        }
    }
    places.push(draft.here());
    draft.relax(backend);

    let mut code = Code { bytes: draft.fill(func, target, backend), align, ..Code::default() };
    let block_offset = |block: Block| draft.offset(draft.blocks[block.index()]);
    code.inst_offsets = places.iter().map(|&place| draft.offset(place)).collect();
    code.block_offsets = func.blocks.keys().map(block_offset).collect();
    code.jump_tables =
        func.jump_tables.iter().map(|table| table.iter().map(|&block| block_offset(block)).collect()).collect();
    code.snippets = snippets.into_iter().map(|(index, place)| (index, draft.offset(place))).collect();
    code.labels = func
        .address_labels
        .iter()
        .map(|&(label, block)| (crate::unit::address_label(global, label), block_offset(block)))
        .collect();
    let mut seen = rustc_hash::FxHashSet::default();
    let literals = draft
        .sink
        .fixups
        .iter()
        .filter_map(|fixup| if let Symbol::Literal(value) = fixup.symbol { Some(value) } else { None });
    code.literals = literals.filter(|&value| seen.insert(value)).collect();
    let labels = Labels { unit, function: global, literals: &code.literals };
    let named = if unit.options.assembly { &func.layout[1..] } else { &asm_targets };
    code.labels.extend(named.iter().map(|&block| (labels.block(block).into_bytes(), block_offset(block))));
    if unit.options.assembly {
        code.listings = list(backend, func, &labels, &draft, &places);
    }
    code.fixups = draft.sink.fixups;
    code
}

/// The text of each instruction. Padding and inline assembly are left to be printed as bytes.
fn list(backend: &dyn Backend, func: &Function, labels: &Labels<'_>, draft: &Draft, places: &[Place]) -> Vec<Listing> {
    let insts = func.layout.iter().flat_map(|&block| &func.blocks[block].insts);
    let listings = insts.zip(places.windows(2)).filter_map(|(inst, pair)| {
        let (mut text, mut size) = (Vec::new(), pair[1].0 - pair[0].0);
        match (inst.opcode, func.operands(inst)) {
            (Opcode::JUMP | Opcode::BRANCH, &[Operand::Block(target), ..]) => {
                size = draft.gaps[pair[0].1 as usize].size;
                backend.print_branch(func, inst, size as u8, &labels.block(target), &mut text);
            }
            _ if size == 0 || matches!(inst.opcode, Opcode::INLINE_ASM | Opcode::PAD) => return None,
            _ => backend.print(func, inst, labels, &mut text),
        }
        Some(Listing { offset: draft.offset(pair[0]).into(), size: size.into(), text })
    });
    listings.collect()
}
