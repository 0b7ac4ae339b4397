//! What an unwinder needs to know about a function: its frame at each address, and where exceptions land.

mod directives;

use limpid_debuginfo::{Cfi, Encode, UnwindProgram};
use limpid_elf::Assembled;
use limpid_ir::{self as ir, Context, Op, Value};
use limpid_mir::{Function, Inst, InstFlags, Opcode, Operand, UnwindRule};
use rustc_hash::FxHashMap;

use crate::emit::Code;
use crate::{Error, Target};

const OMITTED: u8 = 0xff;
const UNSIGNED_LEB128: u8 = 0x01;
/// Four bytes that hold the distance to a pointer to the thing meant.
const INDIRECT_RELATIVE: u8 = 0x9b;
pub(crate) const TYPE_ENTRY_SIZE: usize = 4;

/// A function's language-specific data area, in the format that the Itanium C++ ABI's personalities share.
pub(crate) struct ExceptionTable {
    pub bytes: Vec<u8>,
    /// Where the entry of each type is. That of a catch-all stays zero, and is not listed.
    pub types: Vec<(usize, Value)>,
}

pub(crate) fn frame_program(
    target: &dyn Target,
    func: &Function,
    code: &Code,
    assembled: Option<&Assembled>,
) -> Result<UnwindProgram, Error> {
    let (mut changes, mut snippets) = (Vec::new(), code.snippets.iter());
    let mut frame = directives::FrameAddress::new(limpid_debuginfo::frame_address_on_entry(target.machine()));
    for (inst, range) in code.placed_insts(func) {
        if let (Opcode::UNWIND, &[Operand::Imm(rule)]) = (inst.opcode, func.operands(inst)) {
            let change = match func.unwind_rules[rule as usize] {
                UnwindRule::FrameAddress { reg, offset } => {
                    Cfi::FrameAddress { register: target.dwarf_register(reg), offset: offset.into() }
                }
                UnwindRule::Saved { reg, offset } => {
                    Cfi::Saved { register: target.dwarf_register(reg), offset: offset.into() }
                }
                UnwindRule::ToggleSigning => Cfi::ToggleReturnAddressSigning,
                UnwindRule::Restored(reg) => Cfi::Restored(target.dwarf_register(reg)),
            };
            frame.follow(change);
            changes.push((range.start, change));
        } else if inst.opcode == Opcode::INLINE_ASM
            && let Some((assembled, &(index, start))) = assembled.zip(snippets.next())
        {
            for (offset, statement) in assembled.snippet(index).cfi {
                let statement = String::from_utf8_lossy(statement);
                let change = frame
                    .parse(target, &statement)
                    .ok_or_else(|| Error::new(format!("'{statement}' in inline assembly is not supported")))?;
                frame.follow(change);
                changes.push((start + *offset as u32, change));
            }
        }
    }
    Ok(UnwindProgram::new(target.machine(), changes))
}

/// The block at which an exception from `call` lands, and the `landingpad` that says which exceptions do.
fn landing(func: &Function, call: &Inst) -> Option<(ir::Block, ir::Inst)> {
    match *func.operands(call) {
        [.., Operand::Block(block), Operand::Imm(pad)] => Some((block, ir::Inst::from_u32(pad as u32))),
        _ => None,
    }
}

/// The chains of actions that call sites point into.
#[derive(Default)]
struct Actions {
    records: Vec<u8>,
    /// The lists of types that filters allow.
    filters: Vec<u8>,
    types: Vec<Value>,
    known: FxHashMap<(bool, Vec<Value>), u64>,
}

impl Actions {
    /// The offset of a pad's first action plus one, or zero if it only cleans up.
    fn of(&mut self, cx: &Context, body: &ir::Function, pad: ir::Inst) -> u64 {
        let (cleanup, clauses) = (body.op(pad) == Op::LandingPad { cleanup: true }, body.operands(pad));
        if clauses.is_empty() {
            return 0;
        }
        *self.known.entry((cleanup, clauses.to_vec())).or_insert_with(|| {
            let start = self.records.len() as u64 + 1;
            let count = clauses.len() + usize::from(cleanup);
            for position in 0..count {
                self.records.signed(match clauses.get(position) {
                    None => 0,
                    Some(&clause) if cx.constant_type(clause).is_pointer() => {
                        limpid_mir::type_id(&mut self.types, clause).into()
                    }
                    Some(&filter) => {
                        let selector = -1 - self.filters.len() as i64;
                        for allowed in (0..).map_while(|index| cx.constant_member(filter, index)) {
                            self.filters.unsigned(limpid_mir::type_id(&mut self.types, allowed).into());
                        }
                        self.filters.push(0);
                        selector
                    }
                });
                // The next action directly follows this byte.
                self.records.push(u8::from(position + 1 < count));
            }
            start
        })
    }
}

/// `None` if no call has a landing pad.
pub(crate) fn exception_table(
    cx: &Context,
    body: &ir::Function,
    func: &Function,
    code: &Code,
) -> Option<ExceptionTable> {
    cx.global(body.global()).as_function()?.personality?;
    let mut actions = Actions { types: func.caught_types.clone(), ..Actions::default() };
    // Each site is a start, a landing pad and an action, and reaches to the next. Personalities take an address that
    // no site covers to mean that nothing may be thrown.
    let mut sites: Vec<(u32, u32, u64)> = Vec::new();
    for (inst, range) in
        code.placed_insts(func).filter(|(inst, _)| inst.is(InstFlags::CALL) || inst.opcode == Opcode::INLINE_ASM)
    {
        let pad = landing(func, inst).filter(|_| inst.is(InstFlags::CALL));
        let (pad, action) =
            pad.map_or((0, 0), |(block, pad)| (code.block_offsets[block.as_u32() as usize], actions.of(cx, body, pad)));
        if sites.last().is_none_or(|last| (last.1, last.2) != (pad, action)) {
            sites.push((range.start, pad, action));
        }
    }
    sites.iter().find(|site| site.1 != 0)?;
    let mut site_table = Vec::new();
    for (&(start, pad, action), end) in
        sites.iter().zip(sites[1..].iter().map(|next| next.0).chain([code.bytes.len() as u32]))
    {
        [start.into(), (end - start).into(), pad.into(), action]
            .into_iter()
            .for_each(|field| site_table.unsigned(field));
    }

    let mut middle = vec![UNSIGNED_LEB128];
    middle.unsigned(site_table.len() as u64);
    middle.extend(site_table.into_iter().chain(actions.records));
    if actions.types.is_empty() && actions.filters.is_empty() {
        return Some(ExceptionTable { bytes: [&[OMITTED, OMITTED], &middle[..]].concat(), types: Vec::new() });
    }
    // Types are listed backwards from a base, and filters forwards from it. Neither needs aligning.
    middle.resize(middle.len() + TYPE_ENTRY_SIZE * actions.types.len(), 0);
    let mut bytes = vec![OMITTED, INDIRECT_RELATIVE];
    bytes.unsigned(middle.len() as u64);
    bytes.extend(middle);
    let entries = (1..).zip(actions.types).map(|(id, ty)| (bytes.len() - id * TYPE_ENTRY_SIZE, ty));
    let types = entries.filter(|&(_, ty)| !cx.is_zero(ty)).collect();
    bytes.extend(actions.filters);
    Some(ExceptionTable { bytes, types })
}
