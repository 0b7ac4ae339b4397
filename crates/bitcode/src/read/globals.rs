//! The records that declare variables, functions, aliases and comdats.

use std::collections::VecDeque;

use limpid_ir::*;

use super::fields::{Fields, check_address_space};
use super::{Reader, Result, fail, lookup, lookup_optional};
use crate::codes::module;
use crate::encoding::LINKAGES;

/// A constant that a global refers to before the constants are read.
#[derive(Clone, Copy)]
enum Part {
    /// The initializer, aliasee or resolver.
    Value,
    Prologue,
    Prefix,
    Personality,
}

#[derive(Default)]
pub(super) struct Tables {
    sections: Vec<Bytes>,
    collectors: Vec<Bytes>,
    comdats: Vec<Comdat>,
    parts: Vec<(Global, Part, u64)>,
    /// The functions whose bodies are still to come, in order.
    pub awaiting_bodies: VecDeque<Global>,
}

impl<'a> Reader<'a> {
    pub(super) fn global_record(&mut self, code: u32, mut fields: Fields<'_>) -> Result<()> {
        match code {
            module::SECTION_NAME => self.globals.sections.push(fields.bytes()),
            module::GC_NAME => self.globals.collectors.push(fields.bytes()),
            module::COMDAT => {
                let name = self.string(&mut fields)?.into();
                let selection = *lookup(ComdatSelection::ALL, fields.next()?.wrapping_sub(1), "comdat selection")?;
                self.globals.comdats.push(self.module.context.comdats.push(ComdatData { name, selection }));
            }
            module::VARIABLE | module::FUNCTION | module::ALIAS | module::IFUNC => {
                let name = self.string(&mut fields)?;
                if self.module.context.global_named(name).is_some() {
                    return fail(format!("two globals are called '{}'", name.escape_ascii()));
                }
                let mut data = GlobalData::new(name, self.ty(&mut fields)?, GlobalKind::Removed);
                match code {
                    module::VARIABLE => self.variable(&mut data, fields)?,
                    module::FUNCTION => self.function_header(&mut data, fields)?,
                    _ => self.alias(&mut data, code, fields)?,
                }
                let ty = Type::pointer(data.address_space);
                let global = self.module.context.add_global(data);
                self.values.push((global.into(), ty));
                self.stop_if_sought(limpid_ir::Place::Global(global))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn string(&self, fields: &mut Fields<'_>) -> Result<&'a [u8]> {
        let (offset, size) = (fields.or_zero() as usize, fields.or_zero() as usize);
        let string = self.strings.get(offset..).and_then(|rest| rest.get(..size));
        string.map_or_else(|| fail("a name lies outside the string table"), Ok)
    }

    fn partition(&self, fields: &mut Fields<'_>) -> Result<Option<Bytes>> {
        self.string(fields).map(|name| (!name.is_empty()).then(|| name.into()))
    }

    fn next_global(&self) -> Global {
        Global::new(self.module.context.global_count())
    }

    /// Notes a reference that counts from one, and is zero for none.
    fn defer(&mut self, part: Part, field: u64) {
        if let Some(id) = field.checked_sub(1) {
            self.globals.parts.push((self.next_global(), part, id));
        }
    }

    fn variable(&mut self, data: &mut GlobalData, mut fields: Fields<'_>) -> Result<()> {
        let packed = fields.next()?;
        if packed & 2 == 0 {
            return fail("unsupported form of global variable");
        }
        let mut variable = Variable { constant: packed & 1 != 0, ..Variable::default() };
        data.address_space = check_address_space(packed >> 2)?;
        self.defer(Part::Value, fields.next()?);
        data.linkage = linkage(&mut fields)?;
        data.align = fields.align()?;
        data.section = lookup_optional(&self.globals.sections, fields.or_zero(), "section")?;
        data.visibility = visibility(&mut fields)?;
        data.tls = tls_model(&mut fields)?;
        data.unnamed_addr = unnamed_addr(&mut fields)?;
        variable.externally_initialized = fields.or_zero() != 0;
        data.dll_storage = dll_storage(&mut fields)?;
        data.comdat = lookup_optional(&self.globals.comdats, fields.or_zero(), "comdat")?;
        variable.attrs = self.module.context.attrs(self.attrs(&mut fields)?).function.clone();
        data.dso_local = fields.or_zero() != 0;
        data.partition = self.partition(&mut fields)?;
        variable.sanitizer = SanitizerFlags::from_bits_truncate(fields.or_zero() as u8);
        variable.code_model = lookup_optional(CodeModel::ALL, fields.or_zero(), "code model")?;
        data.kind = GlobalKind::Variable(variable);
        Ok(())
    }

    fn function_header(&mut self, data: &mut GlobalData, mut fields: Fields<'_>) -> Result<()> {
        if self.module.context.as_function_type(data.value_type).is_none() {
            return fail("a function does not have a function type");
        }
        let mut header = FunctionHeader { conv: CallConv(fields.narrow()?), ..FunctionHeader::default() };
        if fields.next()? == 0 {
            self.globals.awaiting_bodies.push_back(self.next_global());
        }
        data.linkage = linkage(&mut fields)?;
        header.attrs = self.attrs(&mut fields)?;
        data.align = fields.align()?;
        data.section = lookup_optional(&self.globals.sections, fields.or_zero(), "section")?;
        data.visibility = visibility(&mut fields)?;
        header.gc = lookup_optional(&self.globals.collectors, fields.or_zero(), "garbage collector")?;
        data.unnamed_addr = unnamed_addr(&mut fields)?;
        self.defer(Part::Prologue, fields.or_zero());
        data.dll_storage = dll_storage(&mut fields)?;
        data.comdat = lookup_optional(&self.globals.comdats, fields.or_zero(), "comdat")?;
        self.defer(Part::Prefix, fields.or_zero());
        self.defer(Part::Personality, fields.or_zero());
        data.dso_local = fields.or_zero() != 0;
        data.address_space = fields.address_space()?;
        data.partition = self.partition(&mut fields)?;
        data.kind = GlobalKind::Function(header);
        Ok(())
    }

    fn alias(&mut self, data: &mut GlobalData, code: u32, mut fields: Fields<'_>) -> Result<()> {
        data.address_space = fields.address_space()?;
        self.defer(Part::Value, fields.next()?.saturating_add(1));
        data.linkage = linkage(&mut fields)?;
        data.visibility = visibility(&mut fields)?;
        data.kind = GlobalKind::IFunc(Value::FALSE);
        if code == module::ALIAS {
            data.kind = GlobalKind::Alias(Value::FALSE);
            data.dll_storage = dll_storage(&mut fields)?;
            data.tls = tls_model(&mut fields)?;
            data.unnamed_addr = unnamed_addr(&mut fields)?;
        }
        data.dso_local = fields.or_zero() != 0;
        data.partition = self.partition(&mut fields)?;
        Ok(())
    }

    pub(super) fn finish_globals(&mut self) -> Result<()> {
        if !self.globals.awaiting_bodies.is_empty() {
            return fail("a defined function has no body");
        }
        for (global, part, id) in std::mem::take(&mut self.globals.parts) {
            let value = self.constant(id)?;
            match (&mut self.module.context.global_mut(global).kind, part) {
                (GlobalKind::Variable(variable), _) => variable.initializer = Some(value),
                (GlobalKind::Alias(target) | GlobalKind::IFunc(target), _) => *target = value,
                (GlobalKind::Function(header), Part::Prologue) => header.prologue = Some(value),
                (GlobalKind::Function(header), Part::Prefix) => header.prefix = Some(value),
                (GlobalKind::Function(header), _) => header.personality = Some(value),
                (GlobalKind::Removed, _) => unreachable!("the reader removes nothing"),
            }
        }
        Ok(())
    }
}

fn linkage(fields: &mut Fields<'_>) -> Result<Linkage> {
    let code = fields.next()?;
    LINKAGES
        .iter()
        .find(|entry| entry.0 == code)
        .map_or_else(|| fail(format!("invalid linkage {code}")), |entry| Ok(entry.1))
}

fn visibility(fields: &mut Fields<'_>) -> Result<Visibility> {
    lookup(Visibility::ALL, fields.or_zero(), "visibility").copied()
}

fn tls_model(fields: &mut Fields<'_>) -> Result<Option<TlsModel>> {
    lookup_optional(TlsModel::ALL, fields.or_zero(), "thread-local model")
}

fn unnamed_addr(fields: &mut Fields<'_>) -> Result<Option<UnnamedAddr>> {
    lookup_optional(UnnamedAddr::ALL, fields.or_zero(), "kind of unnamed_addr")
}

fn dll_storage(fields: &mut Fields<'_>) -> Result<Option<DllStorage>> {
    lookup_optional(DllStorage::ALL, fields.or_zero(), "DLL storage class")
}
