//! Moving lanes: extraction, insertion and shuffles.
//!
//! Besides the shuffles that it says it supports, a target selects those that take one half of a register wider
//! than 128 bits, or join two halves. It also selects access to lane 0 of any 128-bit register, where the vector
//! inserted into is poison.

use limpid_ir::*;

use crate::Legalizer;
use crate::build::Values;

impl Legalizer<'_, '_> {
    fn index(&self, index: u32) -> Value {
        self.cx.int(Type::I32, index.into())
    }

    pub(crate) fn lane(&mut self, vector: Value, index: u32) -> Value {
        self.make(Op::ExtractElement, self.cx.scalar_type(self.ty(vector)), &[vector, self.index(index)])
    }

    pub(crate) fn insert_lane(&mut self, vector: Value, value: Value, index: u32) -> Value {
        self.make(Op::InsertElement, self.ty(vector), &[vector, value, self.index(index)])
    }

    /// The lanes of a vector, or a scalar by itself.
    pub(crate) fn lanes(&mut self, value: Value) -> Vec<Value> {
        let ty = self.ty(value);
        let Some((element, length)) = self.cx.as_vector(ty) else { return vec![value] };
        if let Some((wide, registers)) = self.as_mask(value) {
            let wide = self.pack(wide, &registers);
            return self.lanes(wide).into_iter().map(|lane| self.resize(lane, Type::I1, false)).collect();
        }
        let parts = self.parts(value);
        match self.register_lanes(ty) {
            _ if self.error.is_some() => vec![self.cx.poison(element)],
            Some(lanes) => (0..length).map(|index| self.lane(parts[(index / lanes) as usize], index % lanes)).collect(),
            None => parts.chunks(parts.len() / length as usize).map(|lane| self.pack(element, lane)).collect(),
        }
    }

    pub(crate) fn vector_of(&mut self, ty: Type, lanes: &[Value]) -> Value {
        let parts: Values = match self.register_lanes(ty) {
            Some(count) => {
                let register = self.cx.vector_type(self.cx.scalar_type(ty), count);
                lanes.chunks(count as usize).map(|chunk| self.build_register(register, chunk)).collect()
            }
            None => lanes.iter().flat_map(|&lane| self.parts(lane)).collect(),
        };
        self.pack(ty, &parts)
    }

    /// A legal vector that starts with `lanes`.
    pub(crate) fn build_register(&mut self, ty: Type, lanes: &[Value]) -> Value {
        let (poison, length) = (self.cx.poison(self.cx.scalar_type(ty)), self.length(ty) as usize);
        if self.cx.bits_of(ty) > 128 && lanes.iter().any(|lane| !lane.is_constant()) {
            let half = self.cx.vector_type(self.cx.scalar_type(ty), length as u32 / 2);
            let halves: Values = lanes.chunks(length / 2).map(|chunk| self.build_register(half, chunk)).collect();
            return self.concatenate(ty, &halves);
        }
        let constants =
            (0..length).map(|index| lanes.get(index).copied().filter(|lane| lane.is_constant()).unwrap_or(poison));
        let start = self.cx.aggregate(ty, &constants.collect::<Vec<_>>());
        let variable = lanes.iter().zip(0..).filter(|(lane, _)| !lane.is_constant());
        variable.fold(start, |vector, (&lane, index)| self.insert_lane(vector, lane, index))
    }

    /// `value` in every lane of a vector shaped like `shape`, unless it is a vector already or `shape` is none.
    pub(crate) fn broadcast_to(&mut self, value: Value, shape: Type) -> Value {
        let ty = self.cx.with_scalar_type(shape, self.cx.scalar_type(self.ty(value)));
        if ty == self.ty(value) || value.is_constant() {
            return if ty == self.ty(value) { value } else { self.cx.splat(ty, value) };
        }
        let first = self.insert_lane(self.cx.poison(ty), value, 0);
        self.shuffle(first, first, &vec![Some(0); self.length(ty) as usize])
    }

    /// `count` lanes from `first` on. Those past the end are undefined.
    pub(crate) fn slice(&mut self, vector: Value, first: u32, count: u32) -> Value {
        let length = self.length(self.ty(vector));
        self.shuffle(
            vector,
            vector,
            &(first..first + count).map(|lane| (lane < length).then_some(lane)).collect::<Vec<_>>(),
        )
    }

    /// The vector of type `ty` that starts with the lanes of `registers`, which may be halves of its own.
    pub(crate) fn concatenate(&mut self, ty: Type, registers: &[Value]) -> Value {
        let (own, mut registers) = (self.part_types(ty)[0], Values::from(registers));
        while self.ty(registers[0]) != own && self.error.is_none() {
            let (half, lanes) = (self.ty(registers[0]), 2 * self.length(self.ty(registers[0])));
            let mask: Vec<_> = (0..lanes).map(Some).collect();
            let join =
                |pair: &[Value]| self.raw_shuffle(pair[0], pair.get(1).copied().unwrap_or(self.cx.poison(half)), &mask);
            registers = registers.chunks(2).map(join).collect();
        }
        self.pack(ty, &registers)
    }

    fn raw_shuffle(&mut self, first: Value, second: Value, mask: &[Option<u32>]) -> Value {
        let lanes: Vec<Value> =
            mask.iter().map(|lane| lane.map_or(self.cx.poison(Type::I32), |lane| self.index(lane))).collect();
        let shape = self.cx.vector_type(Type::I32, mask.len() as u32);
        let ty = self.cx.with_scalar_type(shape, self.cx.scalar_type(self.ty(first)));
        self.raw(Op::ShuffleVector, ty, &[first, second, self.cx.aggregate(shape, &lanes)])
    }

    fn half_of(&mut self, register: Value, upper: bool) -> Value {
        let lanes = self.length(self.ty(register)) / 2;
        if register.is_constant() {
            let all = self.lanes(register);
            return self.cx.aggregate(
                self.cx.vector_type(self.ty(all[0]), lanes),
                &all[usize::from(upper) * lanes as usize..][..lanes as usize],
            );
        }
        if let Some(join) = register.as_inst().filter(|&join| self.ed.op(join) == Op::ShuffleVector)
            && self.length(self.ty(self.ed.operand(join, 0))) == lanes
        {
            return self.ed.operand(join, upper.into());
        }
        self.raw_shuffle(
            register,
            register,
            &(0..lanes).map(|lane| Some(lane + lanes * u32::from(upper))).collect::<Vec<_>>(),
        )
    }

    pub(crate) fn lane_access(&mut self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        let (vector, shape, inserts) = (operands[0], self.ty(operands[0]), op == Op::InsertElement);
        let (element, length) = self.cx.as_vector(shape)?;
        let Some(index) = self.cx.as_unsigned(operands[operands.len() - 1]) else {
            return Some(self.variable_lane_access(ty, operands));
        };
        let Some(index) = u32::try_from(index).ok().filter(|&index| index < length) else {
            return Some(self.cx.poison(ty));
        };
        if let Some(lane) = self.cx.constant_member(vector, index.into()).filter(|_| !inserts) {
            return Some(self.expand_constant(lane));
        }
        let Some(lanes) = self.register_lanes(shape) else {
            let mut all = self.lanes(vector);
            let lane = all.get_mut(index as usize)?;
            return Some(if inserts {
                *lane = operands[1];
                self.vector_of(ty, &all)
            } else {
                *lane
            });
        };
        let (mut registers, lanes) = if !self.is_legal(shape) {
            (self.parts(vector), lanes)
        } else if self.cx.bits_of(shape) > 128 {
            ([false, true].map(|upper| self.half_of(vector, upper)).into_iter().collect(), lanes / 2)
        } else if (index == 0 && (!inserts || self.cx.is_undef_or_poison(vector)))
            || (index == 0 && self.cx.is_zero(vector) && self.cx.bits_of(element) >= 32)
            || self.target.supports(op, element, shape)
        {
            return None;
        } else {
            return Some(self.awkward_lane_access(vector, inserts.then(|| operands[1]), index));
        };
        let register = registers.get_mut((index / lanes) as usize)?;
        if !inserts {
            return Some(self.lane(*register, index % lanes));
        }
        *register = self.insert_lane(*register, operands[1], index % lanes);
        Some(self.concatenate(ty, &registers))
    }

    /// Reaches a lane through lanes of another width. Every target can reach those of 16 bits.
    fn awkward_lane_access(&mut self, vector: Value, inserted: Option<Value>, index: u32) -> Value {
        let (shape, element) = (self.ty(vector), self.cx.scalar_type(self.ty(vector)));
        let bits = self.lane_bits(shape);
        let words = self.bitcast(vector, self.cx.vector_type(Type::I16, 8));
        let Some(inserted) = inserted else {
            let word = self.lane(words, index * bits / 16);
            let lowered = self.binary_with(Op::LShr, word, index * bits % 16);
            let lane = self.resize(lowered, Type::int(bits), false);
            return self.bitcast(lane, element);
        };
        let inserted = self.bitcast(inserted, Type::int(bits));
        let filled = if bits == 8 {
            let word = self.lane(words, index / 2);
            let (kept, wide) =
                (self.binary_with(Op::And, word, 0xff00 >> (index % 2 * 8)), self.resize(inserted, Type::I16, false));
            let placed = self.binary_with(Op::Shl, wide, index % 2 * 8);
            let word = self.binary(Op::Or, kept, placed);
            self.insert_lane(words, word, index / 2)
        } else {
            (0..bits / 16).fold(words, |words, word| {
                let lowered = self.binary_with(Op::LShr, inserted, 16 * word);
                let piece = self.resize(lowered, Type::I16, false);
                self.insert_lane(words, piece, index * bits / 16 + word)
            })
        };
        self.bitcast(filled, shape)
    }

    fn variable_lane_access(&mut self, ty: Type, operands: &[Value]) -> Value {
        let (vector, shape, inserts) = (operands[0], self.ty(operands[0]), operands.len() == 3);
        let index = self.resize(operands[operands.len() - 1], Type::I64, false);
        if self.register_lanes(shape).is_none() {
            let mut lanes = self.lanes(vector);
            let mut found = lanes[0];
            for (lane, position) in lanes.iter_mut().zip(0..) {
                let chosen = self.compare_with(IntPredicate::Eq, index, position);
                if inserts {
                    *lane = self.select(chosen, operands[1], *lane)
                } else {
                    found = self.select(chosen, *lane, found)
                }
            }
            return if inserts { self.vector_of(ty, &lanes) } else { found };
        }
        // An index out of range gives poison, but must not touch other memory.
        let index = self.apply(Intrinsic::UMin, &[index, self.like(index, i64::from(self.length(shape)) - 1)]);
        let (slot, align) = self.temporary(shape);
        self.store_at(vector, slot, 0, align, Flags::empty());
        let address = self.raw(Op::Gep(self.cx.scalar_type(shape)), Type::PTR, &[slot, index]);
        if inserts {
            self.store_at(operands[1], address, 0, Align::ONE, Flags::empty());
        }
        self.load_at(ty, if inserts { slot } else { address }, 0, Align::ONE, Flags::empty())
    }

    pub(crate) fn shuffle_instruction(&mut self, ty: Type, operands: &[Value]) -> Option<Value> {
        self.part_types(ty);
        if self.error.is_some() {
            return Some(self.cx.poison(ty));
        }
        let lane = |index: u32| Some(self.cx.as_unsigned(self.cx.constant_member(operands[2], index.into())?)? as u32);
        let mask: Vec<Option<u32>> = (0..self.length(ty)).map(lane).collect();
        Some(self.shuffle(operands[0], operands[1], &mask))
    }

    pub(crate) fn shuffle(&mut self, first: Value, second: Value, mask: &[Option<u32>]) -> Value {
        let (source, element) = (self.ty(first), self.cx.scalar_type(self.ty(first)));
        let (ty, length) = (self.cx.vector_type(element, mask.len() as u32), self.length(source));
        let (Some(lanes), Some(_)) = (self.register_lanes(source), self.register_lanes(ty)) else {
            let all = [self.lanes(first), self.lanes(second)].concat();
            let poison = self.cx.poison(element);
            let chosen: Vec<Value> = mask
                .iter()
                .map(|lane| lane.and_then(|lane| all.get(lane as usize).copied()).unwrap_or(poison))
                .collect();
            return self.vector_of(ty, &chosen);
        };
        let registers = [self.parts(first), self.parts(second)];
        let locate = |lane: u32| {
            Some((*registers[(lane / length) as usize].get((lane % length / lanes) as usize)?, lane % length % lanes))
        };
        self.assemble(ty, mask.iter().map(|lane| locate((*lane)?)).collect())
    }

    /// The vector of type `ty` whose lanes come from the given lanes of registers.
    pub(crate) fn assemble(&mut self, ty: Type, mut sources: Vec<Option<(Value, u32)>>) -> Value {
        let register = self.part_types(ty)[0];
        let lanes = self.length(register) as usize;
        sources.resize(sources.len().next_multiple_of(lanes), None);
        let mut parts = Values::new();
        for (index, chunk) in sources.chunks(lanes).enumerate() {
            let repeats = index > 0 && chunk == &sources[..lanes];
            parts.push(if repeats { parts[0] } else { self.gather(register, chunk) });
        }
        self.pack(ty, &parts)
    }

    /// Takes lanes from one more of `registers` with each shuffle, if the target selects all those shuffles.
    fn merge_registers(
        &mut self,
        ty: Type,
        registers: &[Value],
        mut sources: Vec<Option<(Value, u32)>>,
    ) -> Option<Value> {
        let (lanes, mut merged) = (sources.len() as u32, registers[0]);
        for &next in &registers[usize::from(registers.len() > 1)..] {
            let locate = |(register, lane)| {
                [merged, next].iter().position(|&own| own == register).map(|side| lane + lanes * side as u32)
            };
            let mask: Vec<_> = sources.iter().map(|source| locate((*source)?)).collect();
            if !mask.iter().zip(0..).all(|(lane, position)| lane.is_none_or(|lane| lane == position)) {
                merged = self.target.supports_shuffle(ty, &mask).then(|| self.raw_shuffle(merged, next, &mask))?;
            }
            for (position, _) in mask.iter().enumerate().filter(|(_, lane)| lane.is_some()) {
                sources[position] = Some((merged, position as u32));
            }
        }
        Some(merged)
    }

    /// A legal vector whose lanes come from the given lanes of other registers.
    fn gather(&mut self, ty: Type, sources: &[Option<(Value, u32)>]) -> Value {
        let sources: Vec<_> =
            sources.iter().map(|source| source.filter(|source| !self.cx.is_undef_or_poison(source.0))).collect();
        let mut registers = Values::new();
        for &(register, _) in sources.iter().flatten() {
            if !registers.contains(&register) {
                registers.push(register);
            }
        }
        let Some(&first) = registers.first() else { return self.cx.poison(ty) };
        let (lanes, source_lanes) = (sources.len() as u32, self.length(self.ty(first)));
        if source_lanes == lanes
            && let Some(shuffled) = self.merge_registers(ty, &registers, sources.clone())
        {
            return shuffled;
        }
        if self.cx.bits_of(ty) > 128 {
            let half = self.cx.vector_type(self.cx.scalar_type(ty), lanes / 2);
            let halves: Values = sources.chunks(sources.len() / 2).map(|chunk| self.gather(half, chunk)).collect();
            return self.concatenate(ty, &halves);
        }
        if source_lanes > lanes {
            let halves: Vec<[Value; 2]> =
                registers.iter().map(|&register| [false, true].map(|upper| self.half_of(register, upper))).collect();
            let narrow = |(register, lane): (Value, u32)| {
                let position = registers.iter().position(|&other| other == register)?;
                Some((halves[position][(2 * lane / source_lanes) as usize], lane % (source_lanes / 2)))
            };
            return self.gather(ty, &sources.iter().map(|source| narrow((*source)?)).collect::<Vec<_>>());
        }
        let poison = self.cx.poison(self.cx.scalar_type(ty));
        let scalars: Vec<Value> =
            sources.iter().map(|source| source.map_or(poison, |(register, lane)| self.lane(register, lane))).collect();
        self.build_register(ty, &scalars)
    }
}
