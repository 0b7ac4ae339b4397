//! Checks every member of every row of the table, over random operands, against the system's assemblers.

use limpid_codegen::Sink;
use limpid_mir::Opcode;
use limpid_testing::assert_assembles_to;

use crate::immediates;
use crate::machine::{Arg, Real};
use crate::opcodes::{self, Description, Field, Sizing, data};
use crate::regs::{SP, v, x};

const ROUNDS: usize = 6;

fn random_args(random: &mut fastrand::Rng, opcode: Opcode, row: &Description, size: u8, variant: u8) -> Vec<Arg> {
    use Field::*;
    // Some instructions are unpredictable if two of their registers are the same.
    let mut numbers: Vec<u8> = (0..31).collect();
    random.shuffle(&mut numbers);
    let (bits, lane_bits) = (8 * i64::from(size), 8 * i64::from(variant));
    let args = row.fields.iter().zip(numbers).map(|(&field, number)| {
        let is_special = random.u8(..8) == 0;
        Arg::Imm(match field {
            G(_) if is_special && row.sizing != Sizing::Access => return Arg::Zero,
            Sp(_) | Base if is_special && !row.fields.contains(&Extend) => return Arg::Reg(SP),
            F(_) | Fv(_) | V(_) | Whole(_) | Exact(..) => return Arg::Reg(v(number)),
            Data(_) if variant == data::VECTOR => return Arg::Reg(v(number)),
            G(_) | Sp(_) | W(_) | X(_) | Gv(_) | Extended | Base | WriteBack | Data(_) => return Arg::Reg(x(number)),
            Bits(_, width) => random.i64(0..1 << width),
            Position(_) | TestedBit => random.i64(0..bits),
            Cond(_) => random.i64(0..14),
            Shift => random.i64(0..3) << 6 | random.i64(0..bits),
            Extend => random.i64(0..8) << 3 | random.i64(0..5),
            Imm12 | Scaled => random.i64(1..4096),
            Shift12 => 12 * random.i64(0..2),
            Shift16 => 16 * random.i64(0..bits / 16),
            Logical => {
                immediates::logical(((1u64 << random.u32(1..16)) - 1).rotate_left(random.u32(..16)), size).unwrap()
            }
            Float => random.i64(0..256),
            Unscaled => random.i64(-256..256),
            PairOffset => random.i64(-64..64),
            IndexSigned | IndexScaled => random.i64(0..2),
            Lane | SourceLane => random.i64(0..128 / lane_bits),
            ShiftLeft => random.i64(0..lane_bits),
            ShiftRight => random.i64(1..=lane_bits),
            Target(..) => 4 * random.i64(-5000..5000),
            Page => unreachable!("{opcode:?} needs a symbol"),
        })
    });
    args.collect()
}

#[test]
fn every_encoding_agrees_with_the_assemblers() {
    let (mut random, mut cases) = (fastrand::Rng::with_seed(1), Vec::new());
    let rows = (Opcode::FIRST_OF_TARGET..).map(Opcode).zip(opcodes::TABLE);
    // Every program that names a global checks `adrp`.
    for (opcode, row) in rows.filter(|(opcode, row)| row.sizing != Sizing::Macro && *opcode != opcodes::ADRP) {
        for (size, variant) in row.members().repeat(ROUNDS) {
            let args = random_args(&mut random, opcode, row, size, variant);
            let real = Real { opcode, size, variant, args: &args, descriptor: None };
            let (mut sink, mut text) = (Sink::default(), Vec::new());
            crate::encode::encode(&real, &mut sink);
            crate::print::instruction(&real, &|_, _| unreachable!("there are no symbols"), "", &mut text);
            cases.push((text, sink.bytes));
        }
    }
    assert_assembles_to(&["aarch64-linux-gnu-as", "-march=armv8.1-a+crypto"], &cases);
    assert_assembles_to(&["llvm-mc-22", "-triple=aarch64", "-mattr=+lse,+crc,+aes,+sha2", "-filetype=obj"], &cases);
}
