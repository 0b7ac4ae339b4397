//! Where the System V ABI puts arguments and results. Front ends have already classified C's aggregates.

use limpid_ir::{Align, AttrKind, AttrList, CallConv, Type};
use limpid_mir::{Class, Reg};
use smallvec::SmallVec;

use super::X86Selector;
use crate::features::Features;
use crate::regs::{INT_ARGUMENTS, INT_RESULTS, R10, VECTOR_ARGUMENTS, VECTOR_RESULTS, xmm};

const SYSTEM_V: CallConv = CallConv(78);

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Location {
    Reg(Reg),
    /// This far into the arguments on the stack, or into the memory for the result.
    Memory(u32),
    /// What the argument points to is copied to the stack.
    Copied {
        offset: u32,
        size: u32,
        align: Align,
    },
    X87,
}

/// One part of one argument, or of the result.
#[derive(Clone, Copy, Debug)]
pub struct Passed {
    pub argument: usize,
    pub part: usize,
    pub ty: Type,
    pub location: Location,
}

#[derive(Default)]
pub struct Convention {
    pub arguments: SmallVec<[Passed; 6]>,
    pub results: SmallVec<[Passed; 2]>,
    /// The size of a result that is returned through a hidden first argument.
    pub result_memory: Option<u32>,
    pub stack_size: u32,
    pub ints_used: usize,
    pub vectors_used: u8,
}

impl Convention {
    /// The size that marks a call or return as passing whole AVX registers.
    pub fn width(parts: &[Passed], selector: &X86Selector<'_>) -> u8 {
        if parts.iter().any(|passed| passed.ty.compound_index().is_some() && selector.reg_info(passed.ty).size > 16) {
            32
        } else {
            8
        }
    }

    fn on_stack(&mut self, size: u64, align: Align) -> u32 {
        let offset = align.round_up(self.stack_size.into());
        self.stack_size = (offset + size.next_multiple_of(8)).min(u32::MAX.into()) as u32;
        offset as u32
    }
}

impl X86Selector<'_> {
    pub(super) fn convention(
        &mut self,
        conv: CallConv,
        attrs: &AttrList,
        result: Type,
        arguments: impl Iterator<Item = Type>,
    ) -> Convention {
        if !matches!(conv, CallConv::C | CallConv::FAST | CallConv::COLD | SYSTEM_V) {
            self.fail(format!("calling convention {} is not supported", conv.0));
        }
        let mut convention = Convention::default();
        self.assign_results(&mut convention, result);
        convention.ints_used = convention.result_memory.is_some().into();
        for (argument, whole) in arguments.enumerate() {
            let (attrs, parts) = (attrs.param(argument), self.passed_parts(whole));
            // The halves of an `i128` go in registers together or not at all.
            let is_pair = whole == Type::I128;
            let pair_fits = convention.ints_used + 2 <= INT_ARGUMENTS.len();
            for (part, ty) in parts.into_iter().enumerate() {
                let info = self.reg_info(ty);
                let location = if let Some(pointee) = attrs.ty(AttrKind::ByVal) {
                    let align = attrs.int(AttrKind::Align).map_or(self.cx.align_of(pointee), Align::covering);
                    let size = self.cx.size_of(pointee);
                    Location::Copied { offset: convention.on_stack(size, align), size: size as u32, align }
                } else if attrs.has(AttrKind::Nest) {
                    Location::Reg(R10)
                } else if info.class == Class::Int
                    && convention.ints_used < INT_ARGUMENTS.len()
                    && (!is_pair || pair_fits)
                {
                    convention.ints_used += 1;
                    Location::Reg(INT_ARGUMENTS[convention.ints_used - 1])
                } else if info.class == Class::Vector && !info.memory_only && convention.vectors_used < VECTOR_ARGUMENTS
                {
                    convention.vectors_used += 1;
                    Location::Reg(xmm(convention.vectors_used - 1))
                } else {
                    Location::Memory(convention.on_stack(
                        info.size.into(),
                        Align::covering(if is_pair && part == 0 { 16 } else { info.size.into() }),
                    ))
                };
                convention.arguments.push(Passed { argument, part, ty, location });
            }
        }
        convention
    }

    fn passed_parts(&mut self, ty: Type) -> limpid_legalize::Parts {
        let parts = self.parts(ty);
        if ty.compound_index().is_some() {
            if self.features.contains(Features::AVX512) && self.cx.as_vector(ty).is_some() && self.cx.bits_of(ty) > 256
            {
                self.fail("passing vectors in AVX-512 registers is not supported");
            } else if parts.is_empty() && (self.cx.bits_of(ty) > 0 || !self.cx.is_aggregate(ty)) {
                self.fail("passing a value that is scalable, opaque or this large is not supported");
            }
        }
        parts
    }

    fn assign_results(&mut self, convention: &mut Convention, result: Type) {
        let parts = self.passed_parts(result);
        let (mut ints, mut vectors, mut x87) = (INT_RESULTS.into_iter(), (0..VECTOR_RESULTS).map(xmm), 0..2);
        let in_registers = parts.iter().map(|&ty| match self.reg_info(ty) {
            info if info.memory_only => x87.next().map(|_| Location::X87),
            info if info.class == Class::Int => ints.next().map(Location::Reg),
            _ => vectors.next().map(Location::Reg),
        });
        let locations = in_registers.collect::<Option<SmallVec<[Location; 2]>>>().unwrap_or_else(|| {
            let in_memory = parts.iter().map(|&ty| {
                let offset = self.cx.align_of(ty).round_up(convention.result_memory.unwrap_or(0).into()) as u32;
                convention.result_memory = Some(offset + self.cx.size_of(ty) as u32);
                Location::Memory(offset)
            });
            in_memory.collect()
        });
        convention.results = parts
            .into_iter()
            .zip(locations)
            .enumerate()
            .map(|(part, (ty, location))| Passed { argument: 0, part, ty, location })
            .collect();
    }
}
