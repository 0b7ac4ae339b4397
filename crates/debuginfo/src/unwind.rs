//! Call frame information, for `.eh_frame` and `.debug_frame`.

use gimli::constants::*;
use limpid_elf::{Machine, Object, Section, SymbolId, Target, abi};

use crate::CodePlace;
use crate::buffer::{ADDRESS_SIZE, Address, Encode, SectionBuffer};

/// Registers with larger numbers, and longer advances, do not fit in an opcode.
const PACKED_LIMIT: u32 = 64;
const DEBUG_FRAME_CIE_ID: u32 = u32::MAX;

/// A change in how to find the caller's frame. Registers go by their DWARF numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cfi {
    /// The canonical frame address is `register + offset`.
    FrameAddress {
        register: u16,
        offset: i64,
    },
    /// The caller's value is in memory, this far from the canonical frame address.
    Saved {
        register: u16,
        offset: i64,
    },
    /// The register's rule is again the one that held on entry.
    Restored(u16),
    Undefined(u16),
    RememberState,
    RestoreState,
    /// The return address is signed from here on, or no longer is.
    ToggleReturnAddressSigning,
}

/// What all frames of a machine have in common.
struct Conventions {
    code_factor: u32,
    data_factor: i64,
    return_address: u16,
    /// The canonical frame address on entry.
    entry: (u16, i64),
    is_return_address_pushed: bool,
}

fn conventions(machine: Machine) -> Conventions {
    match machine {
        Machine::X86_64 => Conventions {
            code_factor: 1,
            data_factor: -8,
            return_address: 16,
            entry: (7, 8),
            is_return_address_pushed: true,
        },
        Machine::Aarch64 => Conventions {
            code_factor: 4,
            data_factor: -4,
            return_address: 30,
            entry: (31, 0),
            is_return_address_pushed: false,
        },
    }
}

/// The register and offset that give the canonical frame address before any change.
pub fn frame_address_on_entry(machine: Machine) -> (u16, i64) {
    conventions(machine).entry
}

/// One function's encoded instructions.
#[derive(Clone, Debug, Default)]
pub struct UnwindProgram(Vec<u8>);

impl UnwindProgram {
    /// `changes` come in order of the code offset from which each holds. The state on entry needs no mention.
    pub fn new(machine: Machine, changes: impl IntoIterator<Item = (u32, Cfi)>) -> UnwindProgram {
        let conventions = conventions(machine);
        Self::encode(&conventions, Some(conventions.entry), changes)
    }

    fn encode(
        conventions: &Conventions,
        mut frame: Option<(u16, i64)>,
        changes: impl IntoIterator<Item = (u32, Cfi)>,
    ) -> Self {
        let (mut out, mut position, mut remembered) = (Vec::new(), 0, Vec::new());
        for (offset, change) in changes {
            if matches!(change, Cfi::FrameAddress { register, offset } if frame == Some((register, offset))) {
                continue;
            }
            advance(&mut out, (offset - std::mem::replace(&mut position, offset)) / conventions.code_factor);
            let mut emit = |opcode: DwCfa, arguments: &[u64]| {
                out.push(opcode.0);
                arguments.iter().for_each(|&argument| out.unsigned(argument));
            };
            match change {
                Cfi::FrameAddress { register, offset } => match frame.replace((register, offset)) {
                    _ if offset < 0 => {
                        emit(DW_CFA_def_cfa_sf, &[register.into()]);
                        out.signed(offset / conventions.data_factor);
                    }
                    Some((same, _)) if same == register => emit(DW_CFA_def_cfa_offset, &[offset as u64]),
                    Some((_, same)) if same == offset => emit(DW_CFA_def_cfa_register, &[register.into()]),
                    _ => emit(DW_CFA_def_cfa, &[register.into(), offset as u64]),
                },
                Cfi::Saved { register, offset } => match offset / conventions.data_factor {
                    factored @ 0.. if u32::from(register) < PACKED_LIMIT => {
                        emit(DwCfa(DW_CFA_offset.0 | register as u8), &[factored as u64]);
                    }
                    factored => {
                        emit(DW_CFA_offset_extended_sf, &[register.into()]);
                        out.signed(factored);
                    }
                },
                Cfi::Restored(register) if u32::from(register) < PACKED_LIMIT => {
                    emit(DwCfa(DW_CFA_restore.0 | register as u8), &[])
                }
                Cfi::Restored(register) => emit(DW_CFA_restore_extended, &[register.into()]),
                Cfi::Undefined(register) => emit(DW_CFA_undefined, &[register.into()]),
                Cfi::RememberState => {
                    remembered.push(frame);
                    emit(DW_CFA_remember_state, &[]);
                }
                Cfi::RestoreState => {
                    frame = remembered.pop().flatten();
                    emit(DW_CFA_restore_state, &[]);
                }
                Cfi::ToggleReturnAddressSigning => emit(DW_CFA_AARCH64_negate_ra_state, &[]),
            }
        }
        UnwindProgram(out)
    }
}

fn advance(out: &mut Vec<u8>, distance: u32) {
    let (opcode, size) = match distance {
        0 => return,
        1..PACKED_LIMIT => (DW_CFA_advance_loc.0 | distance as u8, 0),
        PACKED_LIMIT..0x100 => (DW_CFA_advance_loc1.0, 1),
        0x100..0x1_0000 => (DW_CFA_advance_loc2.0, 2),
        _ => (DW_CFA_advance_loc4.0, 4),
    };
    out.push(opcode);
    out.extend_from_slice(&distance.to_le_bytes()[..size]);
}

#[derive(Clone, Copy, Debug)]
pub struct UnwindEntry<'a> {
    pub place: CodePlace,
    pub size: u32,
    pub program: &'a UnwindProgram,
    /// A word that holds the address of the personality routine, by custom `DW.ref.<routine>`.
    pub personality: Option<SymbolId>,
    /// The language-specific data area, and an offset from that target.
    pub lsda: Option<(Target, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnwindTable {
    /// `.eh_frame`, which is loaded with the program.
    Runtime,
    /// `.debug_frame`, which has no personalities.
    Debug,
}

pub fn write_unwind_table<'a>(
    object: &mut Object,
    table: UnwindTable,
    entries: impl IntoIterator<Item = UnwindEntry<'a>>,
) {
    let mut entries = entries.into_iter().peekable();
    if entries.peek().is_none() {
        return;
    }
    let mut section = match table {
        UnwindTable::Runtime => {
            SectionBuffer::open(object, Section::new(".eh_frame", object.machine.unwind_section_type(), abi::SHF_ALLOC))
        }
        UnwindTable::Debug => SectionBuffer::open_debug(object, ".debug_frame"),
    };
    object[section.id].align = object[section.id].align.max(ADDRESS_SIZE.into());
    let mut shared_parts = Vec::new();
    for mut entry in entries {
        if table == UnwindTable::Debug {
            (entry.personality, entry.lsda) = (None, None);
        }
        let key = (entry.personality, entry.lsda.is_some());
        let known = shared_parts.iter().find(|&&(other, _)| other == key).map(|&(_, start)| start);
        let shared = known.unwrap_or_else(|| {
            shared_parts.push((key, section.bytes.len()));
            write_shared_part(&mut section, object.machine, table, &entry)
        });
        let length = section.bytes.begin_length();
        if table == UnwindTable::Debug {
            section.offset_into(section.id, shared);
            section.address(entry.place.plus(0));
            section.bytes.u64(entry.size.into());
        } else {
            section.bytes.u32((section.bytes.len() - shared) as u32);
            section.relative_address(entry.place.plus(0));
            section.bytes.u32(entry.size);
            section.bytes.push(entry.lsda.map_or(0, |_| 4));
            if let Some((target, addend)) = entry.lsda {
                section.relative_address(Address { target, addend });
            }
        }
        finish_entry(&mut section.bytes, length, entry.program);
    }
    section.close(object);
}

/// Writes a common information entry, and gives its offset.
fn write_shared_part(
    section: &mut SectionBuffer,
    machine: Machine,
    table: UnwindTable,
    entry: &UnwindEntry<'_>,
) -> usize {
    const RELATIVE: u8 = DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0;
    let conventions = conventions(machine);
    let (has_personality, has_lsda) = (entry.personality.is_some(), entry.lsda.is_some());
    let out = &mut section.bytes;
    let length = out.begin_length();
    out.u32(if table == UnwindTable::Debug { DEBUG_FRAME_CIE_ID } else { 0 });
    out.push(1);
    if table == UnwindTable::Runtime {
        let letters = [(b'z', true), (b'P', has_personality), (b'L', has_lsda), (b'R', true)];
        out.extend(letters.iter().filter(|letter| letter.1).map(|letter| letter.0));
    }
    out.push(0);
    out.unsigned(conventions.code_factor.into());
    out.signed(conventions.data_factor);
    out.push(conventions.return_address as u8);
    if table == UnwindTable::Runtime {
        out.push(1 + 5 * u8::from(has_personality) + u8::from(has_lsda));
        if let Some(personality) = entry.personality {
            out.push(DW_EH_PE_indirect.0 | RELATIVE);
            section.relative_address(Address { target: Target::Symbol(personality), addend: 0 });
        }
        section.bytes.extend(std::iter::repeat_n(RELATIVE, 1 + usize::from(has_lsda)));
    }
    let (register, offset) = conventions.entry;
    let pushed = Cfi::Saved { register: conventions.return_address, offset: -offset };
    let initial =
        [Some(Cfi::FrameAddress { register, offset }), conventions.is_return_address_pushed.then_some(pushed)];
    let program = UnwindProgram::encode(&conventions, None, initial.into_iter().flatten().map(|change| (0, change)));
    finish_entry(&mut section.bytes, length, &program);
    length
}

fn finish_entry(out: &mut Vec<u8>, length: usize, program: &UnwindProgram) {
    out.extend_from_slice(&program.0);
    out.resize(out.len().next_multiple_of(ADDRESS_SIZE.into()), DW_CFA_nop.0);
    out.end_length(length);
}
