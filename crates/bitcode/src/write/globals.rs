//! The module's own records: its target, and the declarations of its globals.

use limpid_ir::{AttrList, Bytes, EntityRef, GlobalData, GlobalKind, Value};

use super::{Numbered, Writer, encode_align};
use crate::bitstream::Stream;
use crate::codes::module;
use crate::encoding::LINKAGES;

const EXPLICIT_TYPE: u64 = 2;

/// The number of a member of an enumeration plus one, or zero for none.
macro_rules! optional {
    ($member:expr) => {
        $member.map_or(0, |member| member as u64 + 1)
    };
}

/// The number plus one of a section's or a collector's name, which is written when it is new.
fn name_number<'a>(out: &mut Stream, code: u32, names: &mut Numbered<&'a [u8]>, name: &'a Option<Bytes>) -> u64 {
    let Some(name) = name else { return 0 };
    if names.get(name).is_none() {
        out.text_record(code, &[], name);
    }
    names.number(name) + 1
}

impl<'a> Writer<'a> {
    pub(super) fn globals(&mut self, out: &mut Stream) {
        let cx = self.cx;
        for (code, text) in [
            (module::TRIPLE, cx.triple.as_bytes()),
            (module::DATA_LAYOUT, cx.layout.text().as_bytes()),
            (module::ASSEMBLY, &cx.assembly),
        ] {
            if !text.is_empty() {
                out.text_record(code, &[], text);
            }
        }
        if let Some(name) = &cx.source_filename {
            out.text_record(module::SOURCE_FILENAME, &[], name);
        }
        for comdat in cx.comdats.values() {
            let [offset, size] = self.string(&comdat.name);
            out.record(module::COMDAT, &[offset, size, comdat.selection as u64 + 1]);
        }
        let (mut sections, mut collectors) = (Numbered::default(), Numbered::default());
        for (_, data) in cx.globals() {
            let section = name_number(out, module::SECTION_NAME, &mut sections, &data.section);
            let collector =
                data.as_function().map_or(0, |header| name_number(out, module::GC_NAME, &mut collectors, &header.gc));
            self.global(out, data, section, collector);
        }
    }

    /// Adds a name to the string table, and gives its offset and size.
    fn string(&mut self, name: &[u8]) -> [u64; 2] {
        self.strings.extend_from_slice(name);
        [(self.strings.len() - name.len()) as u64, name.len() as u64]
    }

    fn global(&mut self, out: &mut Stream, data: &GlobalData, section: u64, collector: u64) {
        let numbering = self.numbering;
        let part = |value: Option<Value>| value.map_or(0, |value| numbering.value(value) + 1);
        let mut fields = self.string(&data.name).to_vec();
        fields.push(self.ty(data.value_type));
        let partition = self.string(data.partition.as_deref().unwrap_or_default());
        let linkage = LINKAGES.iter().find(|entry| entry.1 == data.linkage).expect("every linkage has a code").0;
        let (space, align, visibility) =
            (u64::from(data.address_space), encode_align(data.align), data.visibility as u64);
        let (tls, unnamed_addr, dll) = (optional!(data.tls), optional!(data.unnamed_addr), optional!(data.dll_storage));
        let (comdat, dso_local) = (optional!(data.comdat.map(EntityRef::index)), u64::from(data.is_dso_local()));
        let code = match &data.kind {
            GlobalKind::Variable(variable) => {
                let attrs = self
                    .attrs(self.cx.intern_attrs(AttrList { function: variable.attrs.clone(), ..AttrList::default() }));
                fields.extend([space << 2 | EXPLICIT_TYPE | u64::from(variable.constant), part(variable.initializer)]);
                fields.extend([
                    linkage,
                    align,
                    section,
                    visibility,
                    tls,
                    unnamed_addr,
                    variable.externally_initialized.into(),
                ]);
                fields.extend([dll, comdat, attrs, dso_local, partition[0], partition[1]]);
                fields.extend([variable.sanitizer.bits().into(), optional!(variable.code_model)]);
                return out.record(module::VARIABLE, &fields);
            }
            GlobalKind::Function(header) => {
                fields.extend([
                    header.conv.0.into(),
                    (!header.defined).into(),
                    linkage,
                    self.attrs(header.attrs),
                    align,
                    section,
                ]);
                fields.extend([visibility, collector, unnamed_addr, part(header.prologue), dll, comdat]);
                fields.extend([part(header.prefix), part(header.personality), dso_local, space]);
                module::FUNCTION
            }
            GlobalKind::Alias(target) => {
                fields.extend([
                    space,
                    numbering.value(*target),
                    linkage,
                    visibility,
                    dll,
                    tls,
                    unnamed_addr,
                    dso_local,
                ]);
                module::ALIAS
            }
            GlobalKind::IFunc(resolver) => {
                fields.extend([space, numbering.value(*resolver), linkage, visibility, dso_local]);
                module::IFUNC
            }
            GlobalKind::Removed => return,
        };
        fields.extend(partition);
        out.record(code, &fields);
    }
}
