//! Sinks an addition into all its users: the addresses of loads and stores, and copies to fixed registers.
//!
//! Selection does this for code that limpid compiles itself.

use limpid_codegen::sink::virtual_operands;
use limpid_mir::{Block, Class, Function, Inst, Marks, Opcode, Operand, Reg, RegOperand, Role};
use limpid_mir_text::MachineFunction;
use rustc_hash::FxHashSet;

use super::debug_values::make_unavailable;
use crate::machine::addressing;
use crate::opcodes::*;
use crate::regs::SP;

type Site = (Block, usize);

/// What an addition adds to its first operand.
#[derive(Clone, Copy)]
enum Addend {
    Offset(i64),
    /// A register of eight or four bytes, whether it is signed, and how far it is shifted.
    Index {
        reg: Reg,
        is_wide: bool,
        is_signed: bool,
        shift: i64,
    },
}

enum Rewrite {
    Access(Opcode, Vec<Operand>),
    /// The addition is repeated, into this register.
    Repeat(RegOperand),
    Erase,
    EndValue,
}

struct Folder<'a> {
    function: &'a mut MachineFunction,
    /// By register, the instructions that have read it at some time.
    readers: Vec<Vec<Site>>,
    definitions: Vec<u32>,
    extended: FxHashSet<Reg>,
}

/// Returns the registers that have new uses.
pub(super) fn run(function: &mut MachineFunction) -> FxHashSet<Reg> {
    let func = &function.func;
    let (mut readers, mut definitions) = (vec![Vec::new(); func.reg_count()], vec![0; func.reg_count()]);
    let sites: Vec<Site> =
        func.layout.iter().flat_map(|&block| (0..func.blocks[block].insts.len()).map(move |at| (block, at))).collect();
    for &site in &sites {
        for (reg, role) in virtual_operands(func, &func.blocks[site.0].insts[site.1]) {
            match role {
                Role::Use => readers[reg.index()].push(site),
                _ => definitions[reg.index()] += 1,
            }
        }
    }
    let mut folder = Folder { function, readers, definitions, extended: FxHashSet::default() };
    sites.into_iter().for_each(|site| _ = folder.fold(site));
    folder.extended
}

fn addend(func: &Function, inst: &Inst) -> Option<Addend> {
    let index = |operand: &Operand, is_wide, is_signed, shift| {
        Some(Addend::Index { reg: operand.reg()?, is_wide, is_signed, shift })
    };
    match (inst.opcode, func.operands(inst).get(2..)?) {
        (Opcode::FOREIGN, [reg]) if func.spelled_opcode(inst) == "ADDXrr" => index(reg, true, false, 0),
        _ if inst.size != 8 => None,
        (ADD_IMM, &[Operand::Imm(value @ 0..4096), Operand::Imm(shift @ (0 | 12))]) => {
            Some(Addend::Offset(value << shift))
        }
        (SUB_IMM, &[Operand::Imm(value @ 0..4096), Operand::Imm(shift @ (0 | 12))]) => {
            Some(Addend::Offset(-(value << shift)))
        }
        (ADD, &[ref reg, Operand::Imm(amount @ 0..=4)]) => index(reg, true, false, amount),
        (ADD_EXT, &[ref reg, Operand::Imm(extension)]) => {
            let is_signed = [false, true].into_iter().find(|&signed| shift::extension(4, signed) == extension & !7)?;
            index(reg, false, is_signed, extension & 7)
        }
        _ => None,
    }
}

/// The class within `class` whose members can be a base, which the zero register cannot, or else an index, which
/// the stack pointer cannot.
fn narrowed(class: &str, is_base: bool) -> &str {
    match (class, is_base) {
        ("gpr64", true) | ("gpr64sp", false) => "gpr64common",
        ("gpr64all", true) => "gpr64sp",
        ("gpr64all", false) => "gpr64",
        ("gpr32sp", false) => "gpr32common",
        ("gpr32all", false) => "gpr32",
        _ => class,
    }
}

impl Folder<'_> {
    fn inst(&self, (block, position): Site) -> Inst {
        self.function.func.blocks[block].insts[position]
    }

    fn is_single(&self, reg: Reg) -> bool {
        reg.is_virtual() && self.definitions[reg.index()] == 1
    }

    fn fold(&mut self, site: Site) -> Option<()> {
        let (func, inst) = (&self.function.func, self.inst(site));
        let (addend, operands) = (addend(func, &inst), func.operands(&inst));
        let is_cheap = matches!(inst.opcode, ADD_IMM | SUB_IMM | AND_IMM | ORR_IMM | EOR_IMM);
        let is_plain =
            |operand: &Operand| operand.imm().is_some() || operand.reg().is_some_and(|reg| self.is_single(reg));
        if !(is_cheap || addend.is_some()) || !operands.iter().all(is_plain) {
            return None;
        }
        let (result, base) = (operands.first()?.reg()?, operands.get(1)?.reg()?);
        let (mut rewrites, mut copies) = (vec![(site, Rewrite::Erase)], vec![result]);
        while let Some(value) = copies.pop() {
            for &reader in &self.readers[value.index()] {
                let user = self.inst(reader);
                if virtual_operands(func, &user).all(|(reg, _)| reg != value) {
                    continue;
                }
                let rewrite = match (func.spelled_opcode(&user), func.operands(&user)) {
                    _ if user.opcode == Opcode::DEBUG => Rewrite::EndValue,
                    ("COPY", &[Operand::Reg(to), Operand::Reg(_)]) if self.is_single(to.reg) && to.reg != result => {
                        copies.push(to.reg);
                        Rewrite::Erase
                    }
                    ("COPY", &[Operand::Reg(to), Operand::Reg(_)]) => {
                        let fits = to.reg.is_physical() && to.reg.class() == Class::Int && to.width == inst.size;
                        (is_cheap && fits && to.reg != SP).then_some(Rewrite::Repeat(to))?
                    }
                    // Two registers would stay alive in place of one.
                    _ if matches!(addend, Some(Addend::Index { .. })) && reader.0 != site.0 => return None,
                    _ => self.addressed(&user, value, base, addend?)?,
                };
                rewrites.push((reader, rewrite));
            }
        }
        rewrites.iter().find(|(_, rewrite)| matches!(rewrite, Rewrite::Access(..) | Rewrite::Repeat(_)))?;
        rewrites.into_iter().for_each(|(at, rewrite)| self.apply(&inst, at, rewrite));
        Some(())
    }

    /// `access`, with `base` and `addend` in place of the register `sum`.
    fn addressed(&self, access: &Inst, sum: Reg, base: Reg, addend: Addend) -> Option<Rewrite> {
        let func = &self.function.func;
        let &[data, Operand::Reg(_), Operand::Imm(offset)] = func.operands(access) else { return None };
        let (loads, size) = (matches!(access.opcode, LDR | LDUR), i64::from(access.size));
        let offset = match access.opcode {
            _ if func.operands(access)[1].reg() != Some(sum) => return None,
            _ if virtual_operands(func, access).filter(|&(reg, _)| reg == sum).count() != 1 => return None,
            LDR | STR => offset * size,
            LDUR | STUR => offset,
            _ => return None,
        };
        match addend {
            Addend::Offset(added) => {
                let (opcode, offset) = addressing(loads, access.size, offset + added)?;
                Some(Rewrite::Access(opcode, vec![data, Operand::read(base), Operand::Imm(offset)]))
            }
            Addend::Index { reg, is_wide, is_signed, shift } => {
                let opcode = [[STR_EXTENDED, STR_INDEXED], [LDR_EXTENDED, LDR_INDEXED]][usize::from(loads)]
                    [usize::from(is_wide)];
                let [is_signed, is_scaled] = [is_signed, shift != 0].map(|flag| Operand::Imm(flag.into()));
                (offset == 0 && (shift == 0 || 1 << shift == size)).then(|| {
                    Rewrite::Access(opcode, vec![data, Operand::read(base), Operand::read(reg), is_signed, is_scaled])
                })
            }
        }
    }

    fn apply(&mut self, addition: &Inst, site: Site, rewrite: Rewrite) {
        let mut inst = self.inst(site);
        match rewrite {
            Rewrite::Erase => inst.erase(),
            Rewrite::EndValue => make_unavailable(&mut self.function.func, &inst),
            Rewrite::Repeat(to) => {
                let func = &mut self.function.func;
                inst = func.clone_inst(addition);
                func.pool[inst.operands.start as usize] =
                    Operand::Reg(RegOperand { value: Reg::NONE, marks: Marks::empty(), ..to });
                func.respell(&mut inst, |spelling| spelling.number = None);
            }
            Rewrite::Access(opcode, operands) => {
                for (reg, is_base) in operands[1..].iter().filter_map(Operand::reg).zip([true, false]) {
                    let class = narrowed(self.function.class_of(reg), is_base).to_owned();
                    self.function.set_class(reg, &class);
                }
                (inst.opcode, inst.operands) = (opcode, self.function.func.add_operands(&operands));
                self.function.func.respell(&mut inst, |spelling| spelling.opcode = None);
            }
        }
        for (reg, _) in virtual_operands(&self.function.func, &inst).filter(|&(_, role)| role == Role::Use) {
            if self.readers[reg.index()].last() != Some(&site) {
                self.readers[reg.index()].push(site);
            }
            self.extended.insert(reg);
        }
        self.function.func.blocks[site.0].insts[site.1] = inst;
    }
}
