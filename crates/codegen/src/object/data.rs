//! Places variables, and writes constants as bytes and relocations.

use limpid_elf::{Definition, Relocation, Section, SectionId, Target, abi};
use limpid_ir::*;

use super::sections::Content;
use super::{Builder, listed};
use crate::Error;

/// The most that a variable with contents may take. The small code model allows no more.
const LARGEST_VARIABLE: u64 = 1 << 31;
const DEFAULT_PRIORITY: u128 = 65535;

/// `plus - minus + offset`, where the first two have symbols.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    pub plus: Option<Value>,
    pub minus: Option<Value>,
    pub offset: i64,
}

impl Builder<'_> {
    pub(super) fn has_relocations(&self, value: Value) -> bool {
        let (cx, mut pending) = (self.unit.cx, vec![value]);
        while let Some(value) = pending.pop() {
            if self.unit.symbolic(value).is_some() {
                return true;
            }
            pending.extend(cx.constant_operands(value));
        }
        false
    }

    fn content_of(&self, data: &GlobalData, variable: &Variable, initializer: Value, align: Align) -> Content {
        let cx = self.unit.cx;
        let is_zero =
            (cx.is_zero(initializer) || cx.is_undef_or_poison(initializer)) && !self.unit.options.zeros_outside_bss;
        match (data.tls.is_some(), variable.constant) {
            (true, _) if is_zero => Content::ThreadZeros,
            (true, _) => Content::ThreadData,
            (_, false) if is_zero => Content::Zeros,
            (_, false) => Content::Data,
            _ if self.has_relocations(initializer) => Content::Relocated,
            _ => match cx.constant(initializer) {
                Some(Constant::Data(bytes))
                    if data.unnamed_addr == Some(UnnamedAddr::Global)
                        && data.linkage.is_local()
                        && align == Align::ONE
                        && cx.member_type(data.value_type, 0) == Some(Type::I8)
                        && bytes.iter().position(|&byte| byte == 0) == Some(bytes.len() - 1) =>
                {
                    Content::Strings(1)
                }
                _ => Content::ReadOnly,
            },
        }
    }

    pub(super) fn place_variables(&mut self) -> Result<(), Error> {
        let cx = self.unit.cx;
        for (global, data) in cx.globals() {
            let GlobalKind::Variable(variable @ Variable { initializer: Some(initializer), .. }) = &data.kind else {
                continue;
            };
            let is_for_the_compiler =
                data.name.starts_with(b"llvm.") || data.section.as_deref() == Some(b"llvm.metadata");
            if is_for_the_compiler || data.linkage == Linkage::AvailableExternally {
                continue;
            }
            let (size, align) =
                (cx.size_of(data.value_type), data.align.unwrap_or_else(|| cx.preferred_align_of(data.value_type)));
            if data.linkage == Linkage::Common {
                let id = self.global_symbol(global);
                (self.object[id].definition, self.object[id].size) =
                    (Definition::Common { align: align.bytes() }, size.max(1));
                continue;
            }
            let section = self.section_for(global, self.content_of(data, variable, *initializer, align), true);
            if size.max(align.bytes()) > if self.object[section].is_bss() { 1 << 47 } else { LARGEST_VARIABLE } {
                return Err(Error::new(format!(
                    "the variable '{}' is too large: {size} bytes",
                    data.name.escape_ascii()
                )));
            }
            // Two variables must have different addresses, unless the user lays their section out.
            let offset = self.object[section].append_zeros(size.max(data.section.is_none().into()), align.bytes());
            self.define(global, section, offset, size);
            self.unwritten.push((section, offset, *initializer));
        }
        Ok(())
    }

    pub(super) fn place_constructors(&mut self) {
        let cx = self.unit.cx;
        for (list, name, kind) in [
            (b"llvm.global_ctors", ".init_array", abi::SHT_INIT_ARRAY),
            (b"llvm.global_dtors", ".fini_array", abi::SHT_FINI_ARRAY),
        ] {
            for entry in listed(self.unit, list) {
                let [priority, function, key] = [0, 1, 2].map(|index| cx.constant_member(entry, index));
                let Some(function) = function.filter(|&function| !cx.is_zero(function)) else { continue };
                let priority = priority
                    .and_then(|priority| cx.as_unsigned(priority))
                    .filter(|&priority| priority != DEFAULT_PRIORITY);
                let name = priority.map_or(name.to_owned(), |priority| format!("{name}.{priority:05}"));
                let group = key.and_then(Value::as_global).and_then(|key| self.group_of(key));
                let flags = abi::SectionFlags(abi::SHF_ALLOC.0 | abi::SHF_WRITE.0);
                let section = self.object.find_or_add_section(Section {
                    group,
                    entry_size: 8,
                    ..Section::new(name, kind, flags)
                });
                let offset = self.object[section].append_zeros(8, 8);
                self.unwritten.push((section, offset, function));
            }
        }
    }

    pub(super) fn write_constants(&mut self) -> Result<(), Error> {
        let (cx, mut pending) = (self.unit.cx, std::mem::take(&mut self.unwritten));
        pending.reverse();
        while let Some((section, offset, value)) = pending.pop() {
            let (ty, at) = (cx.constant_type(value), offset as usize);
            let mut put = |bytes: &[u8]| {
                let bytes = &bytes[..bytes.len().min(cx.store_size_of(ty) as usize)];
                self.object[section].bytes[at..at + bytes.len()].copy_from_slice(bytes);
            };
            match cx.constant(value) {
                _ if cx.is_zero(value) || cx.is_undef_or_poison(value) => {}
                Some(Constant::Int(bits) | Constant::Float(bits)) => put(&bits.to_le_bytes()),
                Some(Constant::WideInt(words)) => {
                    put(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
                }
                Some(Constant::Data(bytes)) => put(bytes),
                Some(Constant::Aggregate(lanes))
                    if cx.as_vector(ty).is_some_and(|(lane, _)| cx.bits_of(lane) != 8 * cx.size_of(lane)) =>
                {
                    put(&packed_lanes(cx, lanes, cx.bits_of(cx.scalar_type(ty)) as usize));
                }
                Some(Constant::Aggregate(members)) => {
                    pending.extend(
                        members
                            .iter()
                            .enumerate()
                            .rev()
                            .map(|(index, &member)| (section, offset + cx.member_offset(ty, index as u64), member)),
                    );
                }
                _ => self.write_address(section, offset, value)?,
            }
        }
        Ok(())
    }

    /// The readers bound how deeply constants nest.
    pub(super) fn evaluate(&self, value: Value) -> Result<Sum, Error> {
        let cx = self.unit.cx;
        let refuse = || Error::new("an initializer is too complex for the linker to compute");
        let expr = match (cx.constant(value), cx.as_signed(value)) {
            (_, Some(offset)) => return Ok(Sum { offset, ..Sum::default() }),
            (Some(Constant::Zero | Constant::Undef | Constant::Poison), _) => return Ok(Sum::default()),
            (Some(Constant::Expr(expr)), _) => expr,
            _ => {
                return self
                    .unit
                    .symbolic(value)
                    .map(|(symbol, offset)| Sum { plus: Some(symbol), minus: None, offset })
                    .ok_or_else(refuse);
            }
        };
        let add = |a: Sum, b: Sum| {
            let one_of = |a: Option<Value>, b: Option<Value>| {
                if a.is_some() && b.is_some() { Err(refuse()) } else { Ok(a.or(b)) }
            };
            Ok(Sum {
                plus: one_of(a.plus, b.plus)?,
                minus: one_of(a.minus, b.minus)?,
                offset: a.offset.wrapping_add(b.offset),
            })
        };
        let first = self.evaluate(expr.operands[0])?;
        match expr.op {
            Op::IntToPtr if first.plus.is_none() => {
                let bits = cx.bits_of(cx.constant_type(expr.operands[0])).min(64) as u32;
                Ok(Sum { offset: truncate(first.offset as u128, bits) as i64, ..first })
            }
            Op::Trunc | Op::PtrToInt | Op::PtrToAddr | Op::IntToPtr | Op::BitCast | Op::AddrSpaceCast => Ok(first),
            Op::Add => add(first, self.evaluate(expr.operands[1])?),
            Op::Sub => self.evaluate(expr.operands[1]).and_then(|taken| {
                add(first, Sum { plus: taken.minus, minus: taken.plus, offset: taken.offset.wrapping_neg() })
            }),
            Op::Gep(source) => {
                let mut terms = Vec::new();
                let offset = cx.gep_offset(source, &expr.operands[1..], |index, stride| terms.push((index, stride)));
                let start = add(first, Sum { offset, ..Sum::default() })?;
                terms.into_iter().try_fold(start, |sum, (index, stride)| {
                    if stride == 1 { add(sum, self.evaluate(index)?) } else { Err(refuse()) }
                })
            }
            _ => Err(refuse()),
        }
    }

    fn write_address(&mut self, section: SectionId, offset: u64, value: Value) -> Result<(), Error> {
        let (sum, size) =
            (self.evaluate(value)?, self.unit.cx.store_size_of(self.unit.cx.constant_type(value)).min(8) as usize);
        let [plus, minus] = [sum.plus, sum.minus].map(|symbol| symbol.map(|symbol| self.named_symbol(symbol)));
        let [plus_place, minus_place] = [plus, minus].map(|symbol| self.place_of(symbol?));
        let machine = self.object.machine;
        let known = match (plus_place, minus_place) {
            (Some(plus), Some(minus)) if plus.0 == minus.0 => Some(plus.1.wrapping_sub(minus.1) as i64),
            _ => (plus.is_none() && minus.is_none()).then_some(0),
        };
        if let Some(known) = known {
            self.object[section].bytes[offset as usize..][..size]
                .copy_from_slice(&known.wrapping_add(sum.offset).to_le_bytes()[..size]);
            return Ok(());
        }
        let (symbol, kind, addend) = match (plus, minus, minus_place, size) {
            (Some(plus), None, _, 4 | 8) => {
                (plus, if size == 8 { machine.absolute64() } else { machine.absolute32() }, sum.offset)
            }
            (Some(plus), _, Some((home, origin)), 4 | 8) if home == section => (
                plus,
                if size == 8 { machine.relative64() } else { machine.relative32() },
                sum.offset.wrapping_add(offset.wrapping_sub(origin) as i64),
            ),
            _ => return Err(Error::new("an initializer needs a relocation that ELF does not have")),
        };
        self.object[section].relocations.push(Relocation { offset, kind, target: Target::Symbol(symbol), addend });
        Ok(())
    }
}

/// The bytes of a vector whose lanes follow each other without padding.
fn packed_lanes(cx: &Context, lanes: &[Value], width: usize) -> Vec<u8> {
    let mut bytes = vec![0; (lanes.len() * width).div_ceil(8)];
    for position in 0..lanes.len() * width {
        let bit = position % width;
        let set = match cx.constant(lanes[position / width]) {
            Some(Constant::Int(bits) | Constant::Float(bits)) => bits >> bit & 1 != 0,
            Some(Constant::WideInt(words)) => words.get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 != 0),
            _ => false,
        };
        bytes[position / 8] |= u8::from(set) << (position % 8);
    }
    bytes
}
