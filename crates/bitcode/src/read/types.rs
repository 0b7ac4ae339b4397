//! The table of types.

use limpid_ir::{Bytes, Compound, Type};

use super::fields::{Fields, int_type};
use super::{NESTING_LIMIT, Reader, Result, fail, lookup};
use crate::codes::{block, ty};
use crate::encoding::PRIMITIVE_TYPES;

/// What one record leaves for later ones.
#[derive(Default)]
struct State {
    name: Bytes,
    /// How deeply each type nests, which is bounded so that passes may recurse over types.
    depths: Vec<usize>,
    depth: usize,
}

impl Reader<'_> {
    pub(super) fn type_block(&mut self) -> Result<()> {
        if !self.types.is_empty() {
            return fail("the module has two tables of types");
        }
        let mut state = State::default();
        self.records(block::TYPES, |reader, code, fields| {
            match code {
                ty::COUNT => {}
                ty::NAME => state.name = fields.bytes(),
                _ => {
                    let ty = reader.type_record(code, fields, &mut state)?;
                    if state.depth > NESTING_LIMIT {
                        return fail(format!("a type is nested more than {NESTING_LIMIT} deep"));
                    }
                    reader.types.push(ty);
                    state.depths.push(std::mem::take(&mut state.depth));
                }
            }
            Ok(())
        })
    }

    fn type_record(&mut self, code: u32, mut fields: Fields<'_>, state: &mut State) -> Result<Type> {
        let cx = &mut self.module.context;
        let mut parts = |ids: Fields<'_>| -> Result<Box<[Type]>> {
            let part = |&id: &u64| {
                state.depth = state.depth.max(lookup(&state.depths, id, "type")? + 1);
                Ok(self.types[id as usize])
            };
            ids.0.iter().map(part).collect()
        };
        let check_members = |members: &[Type]| {
            let is_function = |member| cx.as_function_type(member).is_some();
            let is_invalid =
                |&member| matches!(member, Type::VOID | Type::LABEL | Type::METADATA) || is_function(member);
            if members.iter().any(is_invalid) { fail("invalid type for a member") } else { Ok(()) }
        };
        Ok(match code {
            ty::INTEGER => int_type(fields.next()?)?,
            ty::POINTER => Type::pointer(fields.address_space()?),
            ty::TYPED_POINTER => fields.next().and_then(|_| fields.address_space()).map(Type::pointer)?,
            ty::X86_MMX => cx.vector_type(Type::I64, 1),
            ty::ARRAY => {
                let (length, element) = (fields.next()?, parts(fields.take(1)?)?);
                check_members(&element)?;
                cx.array_type(element[0], length)
            }
            ty::VECTOR => {
                let (length, element) = (fields.narrow()?, parts(fields.take(1)?)?[0]);
                let is_target = matches!(cx.compound(element), Some(Compound::Target { .. }));
                if length == 0 || !(element.is_int() || element.is_float() || element.is_pointer() || is_target) {
                    return fail("invalid vector type");
                }
                cx.compound_type(Compound::Vector { element, length, scalable: fields.or_zero() != 0 })
            }
            ty::FUNCTION => {
                let (variadic, result, params) = (fields.next()? != 0, parts(fields.take(1)?)?[0], parts(fields)?);
                let is_function = |&ty: &Type| cx.as_function_type(ty).is_some();
                if params.contains(&Type::VOID) || params.iter().chain([&result]).any(is_function) {
                    return fail("invalid function type");
                }
                cx.function_type(result, &params, variadic)
            }
            ty::OPAQUE => cx.new_struct(&std::mem::take(&mut state.name)),
            ty::LITERAL_STRUCT | ty::NAMED_STRUCT => {
                let (packed, members) = (fields.next()? != 0, parts(fields)?);
                check_members(&members)?;
                if code == ty::LITERAL_STRUCT {
                    return Ok(cx.literal_struct(&members, packed));
                }
                let ty = cx.new_struct(&std::mem::take(&mut state.name));
                let definition = cx.struct_mut(ty);
                (definition.fields, definition.packed, definition.opaque) = (members, packed, false);
                ty
            }
            ty::TARGET => {
                let count = fields.next()?;
                let types = parts(fields.take(count)?)?;
                let ints = (0..fields.0.len()).map(|_| fields.narrow()).collect::<Result<_>>()?;
                cx.compound_type(Compound::Target { name: std::mem::take(&mut state.name), types, ints })
            }
            _ => match PRIMITIVE_TYPES.iter().find(|primitive| primitive.0 == code) {
                Some(primitive) => primitive.1,
                None => return fail(format!("unknown kind of type {code}")),
            },
        })
    }
}
