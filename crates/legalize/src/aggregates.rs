//! What works part by part on any type: phis, selects, members, switches and constant expressions.

use limpid_ir::*;

use crate::Legalizer;
use crate::build::Values;

/// An illegal phi, and the phis of its parts.
pub(crate) struct SplitPhi {
    original: Inst,
    parts: Vec<Inst>,
    pack: Value,
}

impl Legalizer<'_, '_> {
    pub(crate) fn split_phi(&mut self, original: Inst) -> SplitPhi {
        let (block, ty) = (self.ed.block_of(original).expect("a phi is in a block"), self.ed.ty(original));
        let parts: Vec<Inst> = self.part_types(ty).iter().map(|&part| self.ed.insert_empty_phi(block, part)).collect();
        self.at = self.ed.first_insertion_point(block);
        let pack = self.raw(Op::Pack, ty, &parts.iter().map(|&part| part.into()).collect::<Values>());
        self.ed.replace_uses(original, pack);
        SplitPhi { original, parts, pack }
    }

    /// Sets the operands of the parts, once every incoming value is legal.
    pub(crate) fn fill_phi(&mut self, phi: &SplitPhi, reachable: &[bool]) {
        let block = self.ed.block_of(phi.original).expect("a phi is in a block");
        for position in 0..self.ed.predecessors(block).len() {
            let from = self.ed.predecessors(block)[position];
            if reachable[from.index()] {
                self.at = self.ed.terminator(from);
                for (&part, value) in phi.parts.iter().zip(self.parts(self.ed.operand(phi.original, position))) {
                    self.ed.set_operand(part, position, value);
                }
            }
        }
        self.ed.replace(phi.original, phi.pack);
    }

    /// A freeze, or a select on one condition.
    pub(crate) fn by_parts(&mut self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        if self.is_legal(ty) {
            return None;
        }
        let parts: Values = match *operands {
            [condition, if_true, if_false] => {
                let pairs = self.parts(if_true).into_iter().zip(self.parts(if_false));
                pairs.map(|(if_true, if_false)| self.select(condition, if_true, if_false)).collect()
            }
            _ => self.parts(operands[0]).into_iter().map(|part| self.make(op, self.ty(part), &[part])).collect(),
        };
        Some(self.pack(ty, &parts))
    }

    pub(crate) fn member_access(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        let (mut member, mut start) = (self.ty(operands[0]), 0);
        for &index in &operands[if op == Op::InsertValue { 2 } else { 1 }..] {
            let (outer, index) = (member, self.cx.as_unsigned(index).unwrap_or(0) as usize);
            member = self.cx.member_type(outer, index as u64).expect("a verified index");
            start += match self.cx.as_struct(outer) {
                Some(definition) => definition.fields[..index].iter().map(|&field| self.part_types(field).len()).sum(),
                None => index * self.part_types(member).len(),
            };
        }
        let (mut parts, count) = (self.parts(operands[0]), self.part_types(member).len());
        if self.error.is_some() {
            return self.cx.poison(ty);
        }
        if op == Op::ExtractValue {
            return self.pack(ty, &parts[start..start + count]);
        }
        parts[start..start + count].copy_from_slice(&self.parts(operands[1]));
        self.pack(ty, &parts)
    }

    pub(crate) fn switch(&mut self, inst: Inst, operands: &[Value]) {
        let narrow = self.lane_bits(self.ty(operands[0])) < 64;
        let mut replaced: Vec<Value> = (0..operands.len()).map(|index| self.cx.int(Type::I32, index as u128)).collect();
        for (index, &operand) in operands.iter().enumerate() {
            if narrow {
                replaced[index] = self.resize(operand, Type::I64, false);
            } else if index > 0 {
                let matches = self.compare(IntPredicate::Eq, operands[0], operand);
                replaced[0] = self.select(matches, replaced[index], replaced[0]);
            }
        }
        let block = self.ed.block_of(inst).expect("a terminator is in a block");
        self.ed.exchange_terminator(block, Op::Switch, Type::VOID, &replaced);
    }

    /// Turns the computed jump that ends `block` into a switch.
    pub(crate) fn switch_on_label(&mut self, block: Block) {
        let (address, targets) = (self.ed.operand(self.at, 0), self.ed.successors(block).to_vec());
        let mut operands: Vec<Value> = (0..targets.len()).map(|index| self.cx.int(Type::I32, index as u128)).collect();
        for (index, &target) in targets.iter().enumerate().skip(1) {
            if let Some(label) = self.ed.address_label(target) {
                let label =
                    self.cx.intern_constant(Type::PTR, Constant::BlockAddress { function: self.ed.global(), label });
                let matches = self.compare(IntPredicate::Eq, address, label);
                operands[0] = self.select(matches, operands[index], operands[0]);
            }
        }
        self.ed.exchange_terminator(
            block,
            if targets.is_empty() { Op::Unreachable } else { Op::Switch },
            Type::VOID,
            &operands,
        );
    }

    /// Replaces constant expressions, other than an address plus an offset, by instructions.
    #[inline]
    pub(crate) fn expand_constants(&mut self, inst: Inst) {
        for index in 0..self.ed.operands(inst).len() {
            let operand = self.ed.operand(inst, index);
            if operand.is_constant() && matches!(self.cx.constant(operand), Some(Constant::Expr(_))) {
                if let (Op::Phi, Some(block)) = (self.ed.op(inst), self.ed.block_of(inst)) {
                    self.at = self.ed.terminator(self.ed.predecessors(block)[index]);
                }
                let expanded = self.expand_constant(operand);
                self.ed.set_operand(inst, index, expanded);
                self.at = inst;
            }
        }
    }

    /// The readers bound how deeply constants nest.
    pub(crate) fn expand_constant(&mut self, value: Value) -> Value {
        let Some(Constant::Expr(expr)) = self.cx.constant(value) else { return value };
        let ty = self.ty(value);
        if matches!(expr.op, Op::Gep(_))
            && ty.is_pointer()
            && expr.operands[0].as_global().is_some()
            && expr.operands[1..].iter().all(|&index| self.cx.as_signed(index).is_some())
        {
            return value;
        }
        let operands: Values = expr.operands.iter().map(|&operand| self.expand_constant(operand)).collect();
        self.make(expr.op, ty, &operands)
    }
}
