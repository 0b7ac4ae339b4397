//! Checks every row of the table, over random operands, against the system's assemblers.

use limpid_codegen::Sink;
use limpid_mir::{Opcode, Reg};
use limpid_testing::assert_assembles_to;

use crate::machine::{Arg, Memory, Real};
use crate::opcodes::{self as x86, Description, Form, Traits};
use crate::regs::{RCX, RSP, gpr, xmm};

const ROUNDS: usize = 12;

struct Random(fastrand::Rng);

impl Random {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    fn reg(&mut self, is_vector: bool) -> Arg {
        let (any, first) = (self.0.u8(..16), 0);
        let number = self.pick(&[any, any, any, first]);
        Arg::Reg(if is_vector { xmm(number) } else { gpr(number) })
    }

    fn memory(&mut self) -> Arg {
        let mut reg = || Some(gpr(self.0.u8(..16))).filter(|_| self.0.u8(..4) > 0);
        let (base, index): (_, Option<Reg>) = (reg(), reg().filter(|&index| index != RSP));
        let (scale, offset) = (self.pick(&[2, 4, 8]), self.pick(&[0, 1, -128, 127, 128, -70000]));
        Arg::Memory(Memory { base, index, scale, offset, ..Memory::default() })
    }

    fn either(&mut self, is_vector: bool) -> Arg {
        if self.0.bool() { self.reg(is_vector) } else { self.memory() }
    }

    fn immediate(&mut self, size: u8) -> Arg {
        Arg::Imm(self.pick(&[1, -1, 127, -128, 1000, -30000, 1 << 30][..[4, 6, 7, 7][size.ilog2() as usize]]))
    }

    /// A size, a variant and operands that `opcode` accepts.
    fn instance(&mut self, opcode: Opcode, row: &Description, vex: bool) -> (u8, u8, Vec<Arg>) {
        let is_vector = row.has(Traits::SSE) || row.has(Traits::LEGACY) || row.name.starts_with('v');
        let is_scalar = ["ss", "sd", "2si"].iter().any(|end| row.name.ends_with(end)) && !row.name.starts_with('p');
        let only_narrow = is_scalar
            || ["aes", "pclm", "pins", "pextr", "phminp", "insertps", "dppd", "pcmpes", "pcmpis"]
                .iter()
                .any(|start| row.name.starts_with(start));
        let size = match opcode {
            x86::VINSERTF128 | x86::VEXTRACTF128 | x86::VPERM2F128 | x86::VPERMD | x86::VPERMQ => 32,
            x86::SETCC => 1,
            x86::PUSH | x86::POP | x86::CALL | x86::JMP => 8,
            _ if row.has(Traits::WIDENS) || row.form == Form::Extend || opcode == x86::BSWAP => self.pick(&[4, 8]),
            _ if row.has(Traits::HAS_BYTE_FORM) => self.pick(&[1, 2, 4, 8]),
            _ if vex && !only_narrow => self.pick(&[16, 32]),
            _ => {
                if is_vector {
                    16
                } else {
                    self.pick(&[2, 4, 8])
                }
            }
        };
        let variant = match opcode {
            x86::CRC32 => {
                if size == 8 {
                    self.pick(&[1, 8])
                } else {
                    self.pick(&[1, 2, 4])
                }
            }
            x86::MOVSX if size == 8 => self.pick(&[1, 2, 4]),
            x86::MOVSX | x86::MOVZX => self.pick(&[1, 2]),
            _ => self.0.u8(..16),
        };
        let gives_integer = row.name.ends_with("2si")
            || row.name.contains("movmsk")
            || row.name.starts_with("pextr")
            || opcode == x86::MOVD_OUT;
        let takes_integer = row.name.starts_with("cvtsi") || row.name.starts_with("pinsr") || opcode == x86::MOVD_IN;
        let (to, from) = (is_vector && !gives_integer, is_vector && !takes_integer);
        let mut args = match (row.form, opcode) {
            (Form::Fixed(_), _) => vec![],
            (_, x86::LEA | x86::MOVSS | x86::MOVSD) => vec![self.reg(to), self.memory()],
            (_, x86::MOVSS_STORE | x86::MOVSD_STORE | x86::MOVUPS_STORE | x86::XCHG) => {
                vec![self.memory(), self.reg(from)]
            }
            (_, x86::PMOVMSKB | x86::MOVMSKPS | x86::MOVMSKPD | x86::PEXTRW | x86::MOVD_IN | x86::MOVD_OUT) => {
                vec![self.reg(to), self.reg(from)]
            }
            _ if row.has(Traits::NARROW_RESULT) => vec![self.reg(true), self.reg(true)],
            (_, x86::VMASKMOVPS | x86::VMASKMOVPD) => vec![self.reg(true), self.reg(true), self.memory()],
            (Form::MaskedStore, _) => vec![self.memory(), self.reg(true), self.reg(true)],
            (Form::Blend, _) => vec![self.reg(true), self.reg(true), self.either(true), self.reg(true)],
            (_, x86::SHLD | x86::SHRD) => vec![self.either(false), self.reg(false), Arg::Reg(RCX)],
            (Form::Arithmetic | Form::Move | Form::Test, _) => match self.0.u8(..3) {
                0 => vec![self.either(false), self.reg(false)],
                1 => vec![self.reg(false), self.memory()],
                _ => vec![self.either(false), self.immediate(size)],
            },
            (Form::Single, _) if !row.has(Traits::SIZED) && opcode != x86::SETCC => vec![self.memory()],
            (Form::Single | Form::Transfer, _) => vec![self.either(false)],
            (Form::Shift, _) => vec![self.either(false), self.pick(&[Arg::Imm(1), Arg::Imm(5), Arg::Reg(RCX)])],
            (Form::Store, _) => vec![self.either(to), self.reg(from)],
            (Form::Multiply, _) => vec![self.reg(false), self.either(false), self.immediate(size)],
            (Form::Register, _) => vec![self.reg(false)],
            (Form::Binary, _) if vex => match (self.reg(to), self.either(from)) {
                // One of the assemblers exchanges these two where that allows a shorter prefix.
                (Arg::Reg(left), right @ Arg::Reg(_)) if to => {
                    vec![self.reg(to), Arg::Reg(xmm(left.number() | 8)), right]
                }
                (left, right) => vec![self.reg(to), left, right],
            },
            (Form::Controlled, _) => vec![self.reg(to), self.either(from), self.reg(to)],
            (Form::Extended, _) => (0..=usize::from(vex)).map(|_| self.reg(to)).collect(),
            _ => vec![self.reg(to), self.either(from)],
        };
        args.extend(row.has(Traits::IMM8).then(|| Arg::Imm(self.0.i64(2..8))));
        (size, variant, args)
    }
}

#[test]
fn every_encoding_agrees_with_the_assemblers() {
    let (mut random, mut cases) = (Random(fastrand::Rng::with_seed(1)), Vec::new());
    let rows = (Opcode::FIRST_OF_TARGET..).map_while(|index| Some((Opcode(index), x86::describe(Opcode(index))?)));
    for (opcode, description) in rows.filter(|row| row.1.form != Form::Macro) {
        for round in 0..ROUNDS {
            let vex = description.has(Traits::VEX) || (description.has(Traits::SSE) && round % 2 == 0);
            let (size, variant, args) = random.instance(opcode, description, vex);
            let real = Real { description, size, variant, lock: false, vex, args: &args };
            let (mut sink, mut text) = (Sink::default(), Vec::new());
            crate::encode::encode(&real, &mut sink);
            crate::print::instruction(&real, &|_, _| unreachable!("there are no symbols"), &mut text);
            cases.push((text, sink.bytes));
        }
    }
    assert_assembles_to(&["x86_64-linux-gnu-as"], &cases);
    assert_assembles_to(&["llvm-mc-22", "-triple=x86_64", "-filetype=obj"], &cases);
}
