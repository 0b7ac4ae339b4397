//! Puts one variable in every sequence of places, including those that assignment seldom chooses.

use limpid_mir::{Class, Function, Opcode, Operand, Reg, RegSet, VirtualReg};

use crate::assign::{Piece, Placement, Stage};
use crate::numbering::{Numbering, Range};
use crate::{Registers, check, coalesce, liveness, occupancy, rewrite, variables};

#[test]
fn a_variable_may_move_on_both_sides_of_a_read() {
    let order = [0, 1, 2].map(|number| Reg::physical(Class::Int, number));
    let places = [Some(order[0]), Some(order[1]), Some(order[2]), None];
    for [written, read, later] in
        (0..64).map(|choice| [places[choice / 16], places[choice / 4 % 4], places[choice % 4]])
    {
        let mut func = Function::default();
        let (block, value) = (func.new_block(), func.new_reg(VirtualReg::new(Class::Int, 8)));
        let operands = [Operand::write(value), Operand::read(value), Operand::read(value)];
        let insts =
            operands.map(|operand| func.new_inst(Opcode(Opcode::FIRST_OF_TARGET), 8, &[operand.or_spilled()], None));
        (func.blocks[block].insts, func.blocks[block].frequency, func.layout) = (insts.into(), 1.0, vec![block]);

        let numbering = Numbering::new(&func);
        let mut occupancy = occupancy::Occupancy::new(numbering.point_count(), &order);
        let mut liveness = liveness::Liveness::new(&func, &numbering, &mut occupancy);
        let representatives = coalesce::coalesce(&func, &mut liveness);
        let variables = variables::Variables::new(&func, &numbering, liveness, representatives);
        let middle = numbering.inst_point(block, 1);
        let piece = |(from, to, reg)| {
            let ranges = [Range { from, to }].into_iter().collect();
            Piece { variable: value, ranges, mentions: 0..0, weight: 0.0, stage: Stage::Loops, reg }
        };
        let pieces = [(middle - 1, middle, written), (middle, middle + 1, read), (middle + 1, middle + 3, later)]
            .map(piece)
            .into();
        let placement = Placement { variables, pieces, occupancy, used: RegSet::of(&order) };
        rewrite::rewrite(&mut func, &numbering, &Registers { order: &order, callee_saved: RegSet::EMPTY }, placement);
        assert_eq!(check(&func), Ok(()), "{written:?}, {read:?}, {later:?}");
    }
}
