//! What only some instructions have: knowledge of the memory they access, and how they were written in a file.

use limpid_ir::{Md, Value};
use smallvec::SmallVec;

use crate::{Function, Inst, Marks, Opcode, Operand, Reg, RegSet, Role};

/// What an access lies in. Two different identified objects never overlap.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Object {
    #[default]
    Unknown,
    /// A global or a `noalias` parameter.
    Value(Value),
    /// An alloca, which is some stack object.
    Local(Value),
    /// What another parameter points to, which is no stack object of this function.
    Passed,
    /// A stack object, by number.
    Stack(u32),
    /// A stack object whose address the program cannot have.
    Spill(u32),
    /// Memory that nothing writes.
    Constant,
}

#[derive(Clone, Debug, Default)]
pub struct MemoryAccess {
    pub object: Object,
    pub tbaa: Option<Md>,
    /// As a MIR file had it.
    pub text: Option<Box<str>>,
}

/// The parts of an instruction in a MIR file that passes only carry along.
#[derive(Clone, Debug, Default)]
pub struct Spelling {
    /// The opcode and its number of results, until a pass changes the instruction.
    pub opcode: Option<(Box<str>, usize)>,
    /// Such as `frame-setup`.
    pub flags: Vec<Box<str>>,
    /// Its `debug-instr-number`, until a pass changes the instruction.
    pub number: Option<u32>,
    /// Such as `debug-location !7`.
    pub trailers: Vec<Box<str>>,
    /// The lines inside a bundle.
    pub bundled: Vec<Box<str>>,
}

#[derive(Clone, Debug, Default)]
pub struct Note {
    /// Empty if nothing is known.
    pub accesses: SmallVec<[MemoryAccess; 1]>,
    pub spelling: Option<Box<Spelling>>,
}

/// An operand in a MIR file that is not one whole register, a number or a block.
#[derive(Clone, Debug)]
pub struct Verbatim {
    pub text: Box<str>,
    pub reads: RegSet,
    pub writes: RegSet,
    /// The virtual register of which it names a part.
    pub virtual_reg: Option<(Reg, Role)>,
}

impl Verbatim {
    pub fn text(text: impl Into<Box<str>>) -> Verbatim {
        Verbatim { text: text.into(), reads: RegSet::EMPTY, writes: RegSet::EMPTY, virtual_reg: None }
    }
}

static NOTHING: Note = Note { accesses: SmallVec::new_const(), spelling: None };

impl Function {
    /// Returns what [`Inst::note`] calls it.
    pub fn add_note(&mut self, note: Note) -> u32 {
        self.notes.push(note);
        self.notes.len() as u32
    }

    pub fn note(&self, inst: &Inst) -> &Note {
        self.notes.get((inst.note as usize).wrapping_sub(1)).unwrap_or(&NOTHING)
    }

    /// The opcode that `inst` has in a MIR file, unless a pass made it.
    pub fn spelled_opcode(&self, inst: &Inst) -> &str {
        let opcode = self.note(inst).spelling.as_ref().and_then(|spelling| spelling.opcode.as_ref());
        opcode.map_or("", |opcode| &opcode.0)
    }

    /// Gives `inst` a note of its own, after `change` has edited how it is written.
    pub fn respell(&mut self, inst: &mut Inst, change: impl FnOnce(&mut Spelling)) {
        let mut note = self.note(inst).clone();
        change(note.spelling.get_or_insert_default());
        inst.note = self.add_note(note);
    }

    pub fn add_verbatim(&mut self, verbatim: Verbatim) -> Operand {
        self.verbatim.push(verbatim);
        Operand::Verbatim(self.verbatim.len() as u32 - 1)
    }

    /// The text of an operand that is only text.
    pub fn verbatim_text(&self, operand: &Operand) -> Option<&str> {
        if let Operand::Verbatim(index) = *operand { Some(&self.verbatim[index as usize].text) } else { None }
    }

    /// The note for a new instruction that does the work of `originals`.
    pub fn merge_notes(&mut self, originals: &[&Inst], keeps_accesses: bool) -> u32 {
        let notes = || originals.iter().map(|inst| self.note(inst));
        let accesses = notes().flat_map(|note| note.accesses.iter().cloned()).filter(|_| keeps_accesses).collect();
        let spelling = notes().find_map(|note| note.spelling.as_deref()).map(|first| {
            let mut flags: Vec<Box<str>> =
                notes().flat_map(|note| note.spelling.iter().flat_map(|spelling| spelling.flags.clone())).collect();
            flags.retain(|flag| flag.starts_with("frame-"));
            flags.sort_by(|a, b| b.cmp(a));
            flags.dedup();
            Box::new(Spelling { flags, trailers: first.trailers.clone(), ..Spelling::default() })
        });
        self.add_note(Note { accesses, spelling })
    }

    /// The physical registers that `inst` reads, and those that it writes or clobbers.
    pub fn register_effects(&self, inst: &Inst) -> (RegSet, RegSet) {
        let (mut reads, mut writes) = (RegSet::EMPTY, RegSet::EMPTY);
        for operand in self.operands(inst).iter().filter(|_| inst.opcode != Opcode::DEBUG) {
            match *operand {
                Operand::Reg(operand) if operand.reg.is_physical() => {
                    let own = RegSet::of(&[operand.reg]);
                    (reads, writes) = (
                        if operand.reads() && !operand.marks.contains(Marks::UNDEF) { reads | own } else { reads },
                        if operand.writes() { writes | own } else { writes },
                    );
                }
                Operand::Clobbers(clobbered) => writes = writes | clobbered,
                Operand::Verbatim(index) => {
                    let verbatim = &self.verbatim[index as usize];
                    (reads, writes) = (reads | verbatim.reads, writes | verbatim.writes);
                }
                _ => {}
            }
        }
        (reads, writes)
    }

    /// For each block, the physical registers that are live on entry.
    pub fn live_registers(&self) -> Vec<RegSet> {
        let summary = |insts: &[Inst]| {
            let effects = insts.iter().rev().map(|inst| self.register_effects(inst));
            effects.fold((RegSet::EMPTY, RegSet::EMPTY), |(live, written), (reads, writes)| {
                ((live - writes) | reads, written | writes)
            })
        };
        let (mut live, written): (Vec<_>, Vec<_>) = self.blocks.values().map(|data| summary(&data.insts)).unzip();
        let mut pending: Vec<_> = self.blocks.keys().collect();
        while let Some(block) = pending.pop() {
            for &from in &self.blocks[block].predecessors {
                let at = from.as_u32() as usize;
                let grown = live[at] | (live[block.as_u32() as usize] - written[at]);
                if std::mem::replace(&mut live[at], grown) != grown {
                    pending.push(from);
                }
            }
        }
        live
    }
}
